/* A batch: up to a few thousand changes in source order, whose cells all live in one arena. */
#pragma once

#include "core/types/table.h"

typedef enum {
    /* Rows. `before` and `after` have one cell for each column of the table. */
    TR_INSERT, /* after */
    TR_UPDATE, /* after, and before unless the source sent no old row, which means that the key is unchanged */
    TR_DELETE, /* before */
    TR_READ,   /* after: a row that a snapshot found */

    /* Whole tables. On the way to a sink, `before` is set if only the rows with its values in the table's `origin`
     * columns are meant. */
    TR_TRUNCATE,
    TR_SNAPSHOT_BEGIN, /* TR_READ rows follow; `flags` say how they relate to earlier rows */
    TR_SNAPSHOT_END, /* the table is now exactly the rows read since the last TR_SNAPSHOT_BEGIN that was not resumed */

    /* Events, from a source to the pipeline only. But for TR_SCHEMA, their table may have only a name. */
    TR_SCHEMA,          /* a table, or a new version of it: made by tr_feed.declare */
    TR_SNAPSHOT_PASSED, /* the stream has passed the point at which the table's snapshot was taken */
    TR_GAP,             /* rows changed in a way that the stream does not show: see `reason` and the flags */
    TR_DROP_TABLE,
    TR_RESNAPSHOT, /* the user asked for a new snapshot: made by tr_feed.has_events */
} tr_op;

enum {
    /*
     * On TR_SNAPSHOT_BEGIN and TR_SNAPSHOT_END: rows of this table were sent before. A log gets a TRUNCATE and then the
     * rows. A database keeps the rows aside, over any number of commits, and puts them in place of the old at
     * TR_SNAPSHOT_END. Without this flag the rows go straight into the table.
     */
    TR_SNAPSHOT_AGAIN = 1,
    /* On TR_SNAPSHOT_BEGIN: an earlier session's copy goes on from its last commit, so the rows sent so far stand. */
    TR_SNAPSHOT_RESUMED = 2,
    /* On TR_INSERT: the source cannot tell it from an update with no old row. On TR_DELETE: the old row may be filler,
       but for its key. */
    TR_MAY_REPLACE = 4,
    /*
     * On TR_SNAPSHOT_BEGIN and TR_SNAPSHOT_END, to a sink that holds rows: the table has rows that the source no longer
     * has, and they stay. A row of the snapshot replaces the one with its key; with no key, only rows that the table
     * lacks are added. If TR_SNAPSHOT_END has an `after`, the rows that the snapshot lacks get its cells that are not
     * absent, which is how a soft delete is marked.
     */
    TR_SNAPSHOT_KEEPS = 8,
    /* On TR_SNAPSHOT_BEGIN and TR_SNAPSHOT_END of a first snapshot: it joins a merged table whose other rows are live.
     * Their changes must not wait with its rows. `before` has its origin, if the table names one. */
    TR_SNAPSHOT_JOINS = 16,
    /* On TR_SNAPSHOT_BEGIN: other tables are waiting for their changes, which come between its rows. So nothing that is
     * left for its end should take long. Changes to its own rows may come between them with or without this. */
    TR_SNAPSHOT_BESIDE = 32,
    /* On TR_SNAPSHOT_BEGIN, under tr_orders.spares: the stream has brought every change so far, and goes on doing so.
     * A view that is live can pass over the snapshot, and take the changes that are ahead of it. */
    TR_SNAPSHOT_OPTIONAL = 128,
    /*
     * On a row, to a sink: it changes what the table's unfinished snapshot has sent. A sink that keeps the rows of that
     * snapshot aside applies it to those, and under TR_SNAPSHOT_KEEPS to the table as well.
     */
    TR_AMENDS_SNAPSHOT = 1,
    /*
     * On a row: the table's unfinished snapshot has not come to this row, and will bring it as it is by then. Only logs
     * and tables under TR_SNAPSHOT_KEEPS get such a change. Whatever counts the snapshot's rows must pass over it.
     */
    TR_AHEAD_OF_SNAPSHOT = 2,
    /* On TR_INSERT, to a sink that carries messages: the row is one, as core/cdc/outbox.h lays it out. */
    TR_IS_MESSAGE = 64,

    /* On TR_GAP: rows were only truncated, dropped, or came and went. With none of these, values have changed. */
    TR_GAP_TRUNCATED = 1,
    TR_GAP_REMOVED = 2,
    TR_GAP_MISSED = 4,
    TR_GAP_REWRITTEN = 8, /* with TR_GAP_MISSED: values may have changed too */
    /* On TR_DROP_TABLE: the table is still there, but the source's options no longer select it. */
    TR_DROP_DESELECTED = 1,
    /* On TR_RESNAPSHOT: the rows that only the sink has are to go. */
    TR_RESNAPSHOT_REPLACES = 1,
    /* On TR_SCHEMA: the table's next change is a TR_SNAPSHOT_BEGIN. */
    TR_SCHEMA_SNAPSHOT_FOLLOWS = 1,
};

/* The metadata columns whose values a source supplies for each row. */
typedef enum {
    TR_META_POSITION,    /* STRING */
    TR_META_TRANSACTION, /* BIGINT */
    TR_META_TOPIC,       /* STRING */
    TR_META_PARTITION,   /* INT */
    TR_META_OFFSET,      /* BIGINT */
    TR_META_TIMESTAMP,   /* TIMESTAMP_LTZ(3) */
    TR_META_HEADERS,     /* MAP<STRING, STRING> */
    TR_META_COUNT,
} tr_metadata_cell;

/* A transaction's place in MySQL's binary log, for Debezium's envelope. What is not known is 0 or empty. */
typedef struct {
    uint32_t server, thread;
    char gtid[96], file[104];
} tr_log_place;

/* The rows whose value in one column equals a text, or else is from one up to another; and those of `next`, which is
 * of the same column. A NULL end is open. */
typedef struct tr_bounds tr_bounds;
struct tr_bounds {
    uint32_t column; /* in the table's latest version */
    const char *equal, *from, *before;
    const tr_bounds *next;
};

/* Where changes come from. The changes of one transaction may share one. What is not known is 0 or NULL. */
typedef struct {
    int64_t time_us;          /* of the commit at the source, since 1970 */
    uint64_t transaction;     /* PostgreSQL's xid */
    uint64_t commit_lsn;      /* of that transaction */
    uint64_t previous_lsn;    /* the end of the commit before it */
    uint64_t lsn;             /* of the change, as a message reported it; else see tr_change.offset */
    const char *connector;    /* "postgresql" */
    const char *partition;    /* for people: a file's path, or "topic orders partition 3" */
    const char *snapshot;     /* a TR_READ row's place in its snapshot, in Debezium's words, if it is first or last */
    const tr_value *metadata; /* by tr_metadata_cell, if metadata.list needs them */
    const tr_log_place *in_log;
    uint32_t row;             /* with that: its number among the rows of its event */
    const tr_bounds *removed; /* of a TR_GAP_REMOVED: exactly the rows that went */
} tr_provenance;

typedef struct {
    uint8_t op; /* a tr_op */
    uint8_t flags;
    const tr_table *table;
    union {
        tr_value *before;
        const char *reason;             /* of TR_GAP; it ends the sentence "public.t will be copied again: " */
        const struct tr_result *result; /* of TR_SCHEMA: what the pipeline makes of the table */
        const tr_table *new_name;       /* of TR_DROP_TABLE, if the table was only renamed; or NULL */
    };
    tr_value *after;
    const tr_provenance *provenance; /* may be NULL */
    uint64_t offset;                 /* the row's LSN, the message's offset or the line's number */
} tr_change;

/* Whether rows that were written before those of a batch may still follow it. */
typedef enum {
    TR_IN_ORDER,          /* never: the source is one log */
    TR_PARTITIONS_BEHIND, /* they may: partitions are read in no common order */
    TR_PARTITIONS_LEVEL,  /* only inside the batch, since each partition has been read to its end */
} tr_batch_order;

typedef struct {
    TR_LIST(tr_change) changes;
    tr_arena arena;

    /* The entries of the checkpoint that differ once all these changes are applied; a NULL value removes one. */
    TR_LIST(tr_pair) checkpoint;
    /* The batch ends where a reader of the sink may look: not inside a source transaction. Only a sink with a
     * `commit_within_ms` is committed anywhere else. */
    bool boundary;
    tr_batch_order order;
    bool repeats;  /* the pipeline sets it: the batch was sent under tr_feed.rewinds */
    uint64_t mark; /* any number; tr_feed.durable gives it back once the batch is committed */
} tr_batch;

enum { TR_BATCH_CHANGES = 4096, TR_BATCH_BYTES = 1 << 20 };

/* A source sends a batch on when this is true, and as soon as it has nothing more to read. */
static inline bool tr_batch_full(const tr_batch *batch)
{
    return batch->changes.count >= TR_BATCH_CHANGES || batch->arena.size >= TR_BATCH_BYTES;
}

/* The pointer is valid until the next change is added. */
static inline tr_change *tr_batch_add(tr_batch *batch, tr_op op, const tr_table *table)
{
    TR_PUSH(batch->changes, (tr_change){.op = (uint8_t)op, .table = table});
    return &batch->changes.items[batch->changes.count - 1];
}

/* Cells for one row of `table`, not initialised. */
static inline tr_value *tr_batch_row(tr_batch *batch, const tr_table *table)
{
    return (tr_value *)tr_arena_take(&batch->arena, table->column_count * sizeof(tr_value));
}

static inline bool tr_row_has_absent(const tr_table *table, const tr_value *row)
{
    for (uint32_t column = 0; column < table->column_count; column++)
        if (row[column].state == TR_ABSENT)
            return true;
    return false;
}

static inline bool tr_op_is_row(uint8_t op)
{
    return op <= TR_READ;
}

enum { TR_PREFETCHED_CHANGES = 8 };

/* For a loop over changes that another core has made: has the processor fetch a later one's row meanwhile. */
static inline void tr_change_prefetch(const tr_change *later)
{
    enum { LINE = 64, MOST = 4 * LINE };
    size_t size = tr_op_is_row(later->op) && later->after ? later->table->column_count * sizeof(tr_value) : 0;
    for (size_t at = 0; at < TR_MIN(size, MOST); at += LINE)
        __builtin_prefetch((const char *)later->after + at);
}

/* Exactly the rows that an event says are gone, or NULL. */
static inline const tr_bounds *tr_gap_bounds(const tr_change *event)
{
    return event->op == TR_GAP && event->provenance ? event->provenance->removed : NULL;
}

static inline bool tr_change_is_ahead(const tr_change *change)
{
    return tr_op_is_row(change->op) && (change->flags & TR_AHEAD_OF_SNAPSHOT);
}

/* Gives a row change a provenance of its own, and returns its metadata cells: `position`, which is borrowed, the
 * transaction if that is known, and NULLs. */
tr_value *tr_batch_add_metadata(tr_batch *batch, tr_change *change, const char *position);
/* Sets an entry of the checkpoint, copying both. Of two with one key, the later counts. */
void tr_batch_record(tr_batch *batch, const char *key, const char *value);
void tr_batch_reset(tr_batch *batch);
void tr_batch_free(tr_batch *batch);
TR_DEFINE_AUTO_VALUE(tr_batch, tr_batch_free)

/* Appends "public.t, row id=7" for a message. A row with no key is named by its place in the source, not its values. */
void tr_change_describe(tr_buffer *out, const tr_change *change);
