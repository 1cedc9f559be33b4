/*
 * A ledger: the latest row that a flow has written under each key, in the local state. History and append need it to
 * complete an update that left values out, to pass over what has not changed, and to find what a snapshot lacks.
 *
 * Values are kept as text, in slots that follow the sink table's columns, so a schema change rewrites no entry. Nor
 * does a TRUNCATE or a snapshot remove one: each begins a new epoch, and the entries of earlier epochs count as
 * deleted.
 */
#pragma once

#include "core/cdc/sink.h"
#include "pipeline/state/state.h"

/* When something happened at the source. Changes of one transaction share a number, which is 0 where none is known. */
typedef struct {
    int64_t time_us, transaction;
} tr_source_time;

typedef struct {
    bool live;            /* else the row was deleted, or the key is unknown */
    bool unread;          /* for tr_ledger_put: it goes in the epoch before the present one */
    int64_t epoch;        /* in which it was written; 0 if the key is unknown */
    tr_source_time since; /* when it got these values, or was deleted */
    /* The version that since.transaction ended, which that transaction may still bring back; 0 if there is none. */
    int64_t earlier_from_us;
    uint64_t earlier_hash;
    tr_value *row; /* if it is live: TR_TEXT and TR_NULL cells, valid until the next tr_ledger_get */
} tr_ledger_entry;

/* What a ledger knows of its table as a whole. Whoever changes it sets `unsaved`. */
typedef struct {
    int64_t epoch;
    int64_t first_live_epoch, earlier_live_epoch; /* since the last tr_ledger_expire, and before it */
    tr_source_time expired;
    tr_source_time latest; /* the greatest time that was written */
    int64_t last_transaction;
    int64_t snapshot_us; /* the time of the snapshot that is under way or was interrupted, or 0 */
    int64_t position;    /* the last that was given to a change */
    int64_t emptied;     /* 1 if the entries no longer say which rows the sink table has, until a snapshot */
    int64_t floor_us;    /* when a history last ended all its versions for that reason; none may begin earlier */
} tr_ledger_header;

typedef struct {
    const char *column; /* NULL once it is dropped */
    const char *fill;   /* for entries that are older than the slot */
} tr_ledger_slot;

typedef struct {
    tr_ledger_header header;
    bool unsaved;

    tr_store *store;
    int64_t generation;
    TR_LIST(tr_ledger_slot) slots;
    const tr_table *shape;
    int32_t *columns; /* for each slot: its column in the shape, or -1 */
    tr_arena arena, entry_arena;
    tr_buffer key, value, next_value, scratch;
} tr_ledger;

int tr_ledger_open(tr_local_state *state, int64_t generation, tr_ledger **ledger, tr_error *error);
/* Says which shape the rows of later calls have. */
void tr_ledger_use(tr_ledger *ledger, const tr_table *shape);
/* Follows a step that the sink has made. A change of the key gives the ledger a new generation. */
int tr_ledger_alter(tr_ledger *ledger, tr_local_state *state, const tr_alteration *step, tr_error *error);
/* Forgets the entries, and keeps the header. This gives the ledger a new generation. */
int tr_ledger_empty(tr_ledger *ledger, tr_local_state *state, tr_error *error);
/* Before a commit. */
int tr_ledger_save(tr_ledger *ledger, tr_error *error);
void tr_ledger_close(tr_ledger *ledger);

/*
 * Reads the entry of the row that a change is about, and gives the change as rows of text, in the arena. `old` is set
 * if the row is deleted or leaves its key, and is then the entry's key. `row` is the new row, if there is one, with the
 * entry's values for those that were left out.
 */
int tr_ledger_look_up(tr_ledger *ledger, const tr_change *change, tr_arena *arena, tr_value **old, tr_value **row,
                      tr_ledger_entry *entry, tr_error *error);
/* Reads the entry for the key of a row of text. */
int tr_ledger_get(tr_ledger *ledger, const tr_value *row, tr_ledger_entry *entry, tr_error *error);
/* Writes the entry whose key was last read, in the present epoch. NULL removes it. */
int tr_ledger_put(tr_ledger *ledger, const tr_ledger_entry *entry, tr_error *error);

typedef int tr_ledger_visitor(void *context, const tr_ledger_entry *entry, tr_error *error);
/* Visits the live entries. The visitor must not use the local state. */
int tr_ledger_each(tr_ledger *ledger, tr_ledger_visitor *visit, void *context, tr_error *error);
/* Deletes, at that moment, the rows that were not written in the present epoch. */
void tr_ledger_expire(tr_ledger *ledger, tr_source_time moment);

/* A copy of a live entry's row. */
tr_value *tr_ledger_keep(const tr_ledger *ledger, const tr_ledger_entry *entry, tr_arena *arena);
/* These take rows of text. */
bool tr_ledger_is_unchanged(tr_ledger *ledger, const tr_ledger_entry *entry, const tr_value *row);
uint64_t tr_ledger_hash(const tr_ledger *ledger, const tr_value *row);
