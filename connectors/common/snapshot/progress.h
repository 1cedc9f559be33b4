/* How far a table's snapshot has come, and the record of that in the checkpoint. */
#pragma once

#include "core/cdc/batch.h"
#include "core/cdc/checkpoint.h"

typedef enum {
    TR_TABLE_WAITING, /* for a copy; its changes are dropped */
    TR_TABLE_COPYING,
    TR_TABLE_STAGED, /* a later copy has all its rows, and waits for others so that they take effect together */
    TR_TABLE_LIVE,
    TR_TABLE_GONE,
} tr_table_state;

/* The rows after the range before, up to and with a key, as one read of the database saw them. */
typedef struct {
    /* The text of the key's one column, or a JSON list of its columns' texts, or a bucket's number. NULL: up to the
     * end; or while the table is being copied, none yet. */
    char *last_key;
    /* These two are the source's, which alone reads them. */
    char *snapshot; /* which transactions the read saw, in any text */
    uint64_t lsn;   /* a place in the stream that is past all of them, or 0 */
} tr_range;

typedef struct {
    tr_table_state state;
    bool delivered;  /* the sink may have rows of it */
    bool again;      /* the copy under way replaces such rows */
    bool in_buckets; /* its ranges are of buckets, and not of the key */
    bool torn;       /* a part of the bucket after them has been sent, so the copy cannot resume from here */
    bool has_gap;    /* read from the first release's records; never written */
    int64_t rows, expected_rows; /* of the copy under way */
    int64_t rate;                /* its rows a second, or 0 */
    TR_LIST(tr_range) ranges;    /* later ones were read later */
} tr_copy_progress;

/* A table with no record is live: the record is left out once the stream has passed all its ranges. */
int tr_copy_progress_read(const tr_checkpoint *checkpoint, const char *key, tr_copy_progress *progress,
                          tr_error *error);
void tr_copy_progress_write(tr_batch *batch, const char *key, const tr_copy_progress *progress);
/* For `status`: how far the copy is, or NULL if the table is live or gone. */
json_t *tr_copy_progress_describe(const tr_copy_progress *progress);

/* Keeps the first `count` ranges. */
void tr_copy_progress_trim(tr_copy_progress *progress, size_t count);
void tr_copy_progress_clear(tr_copy_progress *progress);
TR_DEFINE_AUTO_VALUE(tr_copy_progress, tr_copy_progress_clear)

static inline tr_range *tr_last_range(const tr_copy_progress *progress)
{
    return progress->ranges.count ? &progress->ranges.items[progress->ranges.count - 1] : NULL;
}

/* A row's key in the form of tr_range.last_key, to be freed. */
char *tr_range_key_of(const tr_table *table, const tr_value *row);
/* The texts of the columns of such a key, in the arena. */
const char *const *tr_range_key_parts(const char *key, size_t column_count, tr_arena *arena);
