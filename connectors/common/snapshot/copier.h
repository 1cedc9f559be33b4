/*
 * Snapshots of a database's tables, beside its stream of changes. A source fills in a tr_chunk_reader, and reads the
 * rows. This decides when, how many, and which changes go with them. tests/simulator/source.c is a small example.
 *
 * The stream stands still while a chunk is read, and a chunk is read under one snapshot of the database. A copy takes
 * one of four ways:
 *
 *   at once    One chunk has all the rows. This is for small tables, and for runs that end on catching up.
 *   in ranges  Each chunk is the next range of the key, and takes a fraction of a second. The stream runs in between.
 *              A change is sent if its row is in a range that was read before the change was made. Any other range has
 *              it already, or will. So each change arrives once, with its true old row.
 *   held       A table with no order stays open under one snapshot, and is read for a fraction of a second at a time.
 *              Its changes are set aside on disk, and follow its last row. After a crash it starts again.
 *   in buckets It is held, but the server sorts its rows into buckets by a hash of their values, so that equal rows
 * come together. A change is sent at once if its row's bucket has been read, and is otherwise set aside until then.
 * After a crash, a new snapshot gives the remaining buckets, with the changes that were set aside.
 *
 * What a source does:
 *
 *   between transactions   tr_copier_divide, for the tables that need a copy. Then for each, tr_copy_chunk_plan, a
 *                          declaration, tr_copy_chunk_open, tr_copy_chunk_add_row until it is full, and
 * tr_copy_chunk_close. Then tr_copy_end for the staged tables, and later tr_copy_pass_ranges. for each change
 * tr_copy_lacks_transaction, and tr_copy_note_change once the change is in the batch. before each batch tr_copier_sift,
 * and no boundary while `holding` is set.
 */
#pragma once

#include "connectors/common/snapshot/progress.h"
#include "connectors/common/spool/spool.h"
#include "core/base/metric.h"
#include "core/cdc/source.h"

enum { TR_SLICE_MS = 200, TR_BUCKETS = 1 << 16 };

/* One table's part. The source sets `name`, `record_key`, `orders` and `bytes`, and loads `progress`. */
typedef struct {
    const tr_table *name;
    char *record_key; /* of `progress` in the checkpoint, on the heap; NULL while nothing is to be recorded */
    tr_orders orders; /* as last asked for */
    tr_copy_progress progress;

    int64_t bytes; /* about how large it is, for tr_copier_divide */
    bool divided;  /* which has decided about this copy... */
    bool beside;   /* ...that the stream runs between its chunks */

    bool begun; /* this session has sent a TR_SNAPSHOT_BEGIN, and not its end */
    bool held;
    uint32_t holds; /* how often it has ceased to be */
    tr_spool aside; /* a queue for each bucket, or just one */
    int64_t rows_before, began_ms, reported_ms;
    int64_t ended_ms, least_slice_ms, least_pause_ms; /* of its slices so far, and the time between them; or 0 */
    int64_t slice_rows; /* how many to read in the next chunk, or 0 if that is not known yet */
} tr_copy;

/* Whether a row's key is at most `last_key`, in the order in which chunks are read. */
typedef struct {
    tr_copy *copy;
    const tr_table *table;
    const char *const *key; /* the texts of its columns; NULL for one that is NULL */
    const char *const *last_key;
    bool within; /* the answer */
} tr_key_test;

/* Which bucket an old or a new row is in. */
typedef struct {
    const tr_table *table;
    const char *const *cells; /* the texts of its columns; NULL for one that is NULL or absent */
    uint32_t bucket;          /* the answer */
} tr_bucket_test;

typedef struct tr_copier tr_copier;

typedef struct {
    const char *connector; /* as in tr_provenance */
    /* Each has one label, the table. The last counts finished copies. */
    const tr_metric_family *rows, *expected_rows, *seconds_left, *copies;

    /* Hands the batch over, as the source does with any other. With `wait`, it uses tr_feed.sync. */
    int (*send)(tr_copier *, bool wait, tr_error *);
    /* Brings the table's `orders` up to date. If they call the copy off, it uses tr_copy_set_state. */
    int (*obey)(tr_copier *, tr_copy *, tr_error *);
    /* Whether the range was read after the transaction that the stream is in. */
    bool (*saw_transaction)(tr_copier *, const tr_range *);
    /* Whether the stream is past every transaction that the range saw. */
    bool (*has_passed)(tr_copier *, const tr_range *);
    /* Answers the tests of one batch. Only the server knows its collations, so this is usually one query. */
    int (*compare_keys)(tr_copier *, tr_key_test *tests, size_t count, tr_error *);
    /* The same, for a source that reads tables in buckets. */
    int (*find_buckets)(tr_copier *, tr_bucket_test *tests, size_t count, tr_error *);
} tr_chunk_reader;

typedef struct tr_probation tr_probation;

/* One session's copies. The source sets the first four members, and `loading` from the checkpoint. */
struct tr_copier {
    const tr_chunk_reader *reader;
    tr_feed *feed;
    const tr_host *host;
    bool streams; /* changes follow the copies */

    bool loading;        /* the checkpoint has TR_CHECKPOINT_LOADING */
    bool holding;        /* the rows being read must commit together, so no batch may be a boundary */
    bool has_read_rows;  /* since the last row that was marked as the last */
    uint64_t generation; /* grows when a table's state changes */
    int64_t slice_bytes; /* of a table, that were last read in one slice; or 0 */
    TR_LIST(tr_probation) probations;
};

void tr_copier_clear(tr_copier *copier);
void tr_copy_clear(tr_copy *copy);

/* copier.c: a table's state. */

/* Ends any copy under way, forgets its ranges, and records that. */
void tr_copy_set_state(tr_copier *copier, tr_copy *copy, tr_table_state state);
void tr_copy_save(tr_copier *copier, const tr_copy *copy);
/* Sets `divided` and `beside` for the tables that need a copy. `others_live` says that a stream would be held up. */
void tr_copier_divide(const tr_copier *copier, tr_copy *const *copies, size_t count, bool others_live);
/* Puts tables after those that they refer to, since a sink may have the source's foreign keys, and otherwise the
 * smaller first if they go beside the stream. `parents` maps the address of a tr_copy to a list of others that ends
 * with NULL. */
void tr_copies_order(tr_copy **copies, size_t count, const tr_map *parents);
/* Before the first change or the end of a copy that an earlier session began, once the table is declared with
 * `snapshot_follows`. The orders may call the copy off instead. */
int tr_copy_rejoin(tr_copier *copier, tr_copy *copy, const tr_table *table, tr_error *error);
/* Puts a staged table in place. No batch may then be a boundary until the stream has passed its last range, so that
 * readers never see it ahead of the others. */
void tr_copy_end(tr_copier *copier, tr_copy *copy, const tr_table *table);
/* Between transactions: forgets the ranges that the stream has passed, and tells the pipeline if that was the last. */
void tr_copy_pass_ranges(tr_copier *copier, tr_copy *copy);
/* Call it when no table has ranges, or needs a copy that it can have. */
void tr_copier_end_loading(tr_copier *copier);

static inline bool tr_copy_is_under_way(const tr_copy *copy)
{
    return copy->progress.state == TR_TABLE_COPYING || copy->progress.state == TR_TABLE_STAGED;
}

static inline bool tr_copy_takes_changes(const tr_copy *copy)
{
    return copy->progress.state == TR_TABLE_LIVE || tr_copy_is_under_way(copy);
}

/* Whether the stream must come as far as the next chunk's snapshot before that chunk is read, so that a log or an
 * archive gets every change, and in order. */
static inline bool tr_copy_needs_stream_first(const tr_copy *copy)
{
    const tr_copy_progress *progress = &copy->progress;
    return (copy->orders.every_change || copy->orders.spares) &&
           (progress->state == TR_TABLE_LIVE || (progress->state == TR_TABLE_COPYING && progress->again));
}

/* chunk.c: reading rows. */

typedef struct {
    tr_copy *copy;
    /* The source may clear these two before tr_copy_chunk_open. */
    bool ordered; /* the rows are read in the order of their key */
    bool indexed; /* the server reads only the rows that it sends */
    /* The source sets these before tr_copy_chunk_open. */
    int64_t expected_rows; /* from `after_key` on */
    bool keeps_pace;       /* other tables are live, and the sink should not keep them waiting at the end */
    bool sortable;         /* the server can sort the table into buckets */

    /* What to read. tr_copy_chunk_open has the last word. */
    bool resumed;          /* rows that were read before stand */
    bool optional;         /* as TR_SNAPSHOT_OPTIONAL */
    const char *after_key; /* as tr_range.last_key; NULL to read from the start */
    int64_t limit;         /* of rows, or 0. Ask the server for one more, which shows whether the table ends here. */
    /* Under tr_copy_progress.in_buckets: the first of those to read. They are wanted in order if the copy is held. */
    uint32_t first_bucket;

    const tr_table *table;
    int64_t taken, began_ms;
    uint32_t bucket;    /* that of the next row; those before it are whole */
    bool inside_bucket; /* some of its own rows have been taken */
    uint32_t spliced;   /* the buckets before this one have had their changes */
    tr_provenance origin;
    const tr_value *last_row;        /* in the batch being filled */
    const tr_provenance *provenance; /* likewise */
} tr_copy_chunk;

/* `ordered` says that the table can be read in the order of its key, and `unchanged` that it is the very table of which
 * any earlier ranges were read. Unless the chunk is `resumed`, the source then takes the table's present schema. */
tr_copy_chunk tr_copy_chunk_plan(tr_copy *copy, bool ordered, bool unchanged);
/* `table` is as declared. `snapshot` and `origin.lsn` are as in tr_range, and `origin` goes with each row. Returns 1 if
 * the rows are to be read, or 0 if the orders called the copy off. If the copy is then `held`, the source keeps the
 * chunk and its query, and goes on with them in later turns. */
int tr_copy_chunk_open(tr_copier *copier, tr_copy_chunk *chunk, const tr_table *table, const char *snapshot,
                       tr_provenance origin, tr_error *error);
/* Adds a TR_READ change, whose cells the source fills in from the batch's arena. This may send the batch first. */
int tr_copy_chunk_add_row(tr_copier *copier, tr_copy_chunk *chunk, tr_change **row, tr_error *error);
/* Once a table's last row is in the batch, for readers of a log. `of_all` says that no table with rows follows. */
void tr_copy_chunk_mark_last_row(tr_copier *copier, tr_copy_chunk *chunk, bool of_all);

typedef enum {
    TR_CHUNK_BROKEN, /* the read was cut short; its rows stand if the table has an order */
    TR_CHUNK_FULL,   /* there are more rows */
    TR_CHUNK_LAST,   /* a held chunk is closed with this in each turn, until the copy is no longer held */
} tr_copy_chunk_end;
int tr_copy_chunk_close(tr_copier *copier, tr_copy_chunk *chunk, tr_copy_chunk_end end, tr_error *error);
/* Starts another turn of a held chunk. */
int tr_copy_chunk_continue(tr_copier *copier, tr_copy_chunk *chunk, tr_error *error);
/* In place of tr_copy_chunk_is_full, for a held copy in buckets. It notes that the next row, if there is one, is in
 * this bucket or a later one. */
bool tr_copy_chunk_is_full_at(tr_copy_chunk *chunk, uint32_t bucket);

static inline bool tr_copy_chunk_is_full(const tr_copy_chunk *chunk)
{
    return chunk->limit && chunk->taken >= chunk->limit;
}

/* splice.c: the changes that meet a copy. */

/* Whether a TRUNCATE in the transaction that the stream is in must have the copy begin again. That is so even after its
 * last chunk, if that was read later: it has rows from after the TRUNCATE, which the stream will not bring again. */
bool tr_copy_is_cut_by_truncate(tr_copier *copier, const tr_copy *copy);

/* For the two that follow. */
bool tr_copy_ranges_lack_transaction(tr_copier *copier, tr_copy *copy);
void tr_copy_put_on_probation(tr_copier *copier, tr_copy *copy);

/* Whether the table may need changes of the transaction that the stream is in. If not, they need not be decoded. */
static inline bool tr_copy_lacks_transaction(tr_copier *copier, tr_copy *copy)
{
    return (!copy->progress.ranges.count && copy->progress.state == TR_TABLE_LIVE) ||
           tr_copy_ranges_lack_transaction(copier, copy);
}

/* The batch's last change is a row of this table. Its place in the batch must then stay until tr_copier_sift. */
static inline void tr_copy_note_change(tr_copier *copier, tr_copy *copy)
{
    if (TR_UNLIKELY(copy->progress.ranges.count != 0))
        tr_copy_put_on_probation(copier, copy);
}

/* Removes from the batch, cuts down or sets aside the changes that were noted. Their cells must be complete. */
int tr_copier_sift(tr_copier *copier, tr_error *error);
