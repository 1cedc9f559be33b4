/*
 * What a view remembers of a source table: the columns that it reads, by the table's key. That gives each change its
 * whole old row, makes an event that comes twice count once, and turns a new snapshot into the changes that it brings.
 * A table with no key, or with one that may repeat, is remembered as a bag. One thread at a time.
 *
 * A row stays as it was stored when its table is altered, and is converted when it is read. After the generation, the
 * store's keys are:
 *
 *     M              the versions of the table, and the rest of tr_memory's header, as JSON
 *     I KEYING KEY   a row: its version, its snapshot, how many are like it and how many of those that snapshot has
 *                    seen, and its cells
 */
#pragma once

#include "transform/operators/dataflow/result.h"

typedef struct tr_table_version tr_table_version;

/* Zeroed is closed. */
typedef struct {
    tr_store *store;
    int64_t generation;
    const char *view;
    bool may_miss_rows; /* a change that needs a row which is not there is skipped */
    /* The source reads a left-out value back when a row changes its key, as from the part that a copy has yet to read.
     * If that fails, a later change deletes the row or brings it whole, so its changes until then are skipped. */
    bool source_reads_back;

    /* The header. */
    TR_LIST(tr_table_version *) versions;
    int64_t keying, snapshot;
    bool partial;   /* the view has rows that are not remembered, so it believes the old rows of unknown keys */
    bool forgetful; /* it only lets new rows through, and keeps none */

    const tr_table *table; /* the last version, or NULL */
    tr_arena arena;
    tr_buffer key, value, packed, old_packed;
} tr_memory;

int tr_memory_open(tr_memory *memory, tr_store *store, int64_t generation, const char *view, tr_error *error);
int tr_memory_save(tr_memory *memory, tr_error *error);

/* Whether the rows so far could serve this version of the table. They cannot if they lack a column that they had at the
 * source, nor without `may_rekey` if their key is another. */
bool tr_memory_serves(const tr_memory *memory, const tr_table *table, const bool *wanted, bool as_bag, bool may_rekey);
/* Makes it the last version, which it borrows. `wanted` has a flag for each column. */
int tr_memory_adopt(tr_memory *memory, const tr_table *table, const bool *wanted, bool as_bag, tr_error *error);

/* As tr_store_expect, for a change that it is soon to take. */
void tr_memory_expect(tr_memory *memory, const tr_change *change, tr_arena *arena);
/* Takes a row change, and appends the true ones that it comes to, with rows in the arena. Only the wanted cells of
 * those count. Returns 1 if that is the change as it came, and 0 if not. */
int tr_memory_take(tr_memory *memory, const tr_change *change, tr_arena *arena, tr_change_list *out, tr_error *error);
/* The rows so far count as unseen, until a change or a TR_READ brings them again. */
int tr_memory_begin_snapshot(tr_memory *memory, tr_error *error);
/* Removes the rows that are unseen, and sends their deletes. */
int tr_memory_sweep(tr_memory *memory, tr_change_receiver *receive, void *context, tr_error *error);
/* Removes the rows within the bounds that a TR_GAP has, and sends their deletes. It reads no others. Returns 1, and
 * does nothing, if it cannot tell which they are. */
int tr_memory_remove_within(tr_memory *memory, const tr_change *gap, tr_change_receiver *receive, void *context,
                            tr_error *error);
/* Sends each row as an insert. */
int tr_memory_replay(tr_memory *memory, tr_change_receiver *receive, void *context, tr_error *error);
void tr_memory_close(tr_memory *memory);
