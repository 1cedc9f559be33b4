/*
 * A sink. Within a session (core/cdc/source.h) it gets `claim`, then any series of `define`, `alter`, `write` and
 * `commit`, then `release`. After an error only `release` follows. A sink is used by one thread at a time.
 *
 * For a table with a key, a sink that holds rows takes an insert, a read or an update as "this key now has this row",
 * whether or not the key was there, and a delete of a missing key as done. An update with absent cells keeps their
 * values, also when its key changes, and does nothing if the row is missing, unless `partial_needs_row` makes it fail.
 * With no key, an update or delete affects one row that equals its old row.
 *
 * A snapshot may span many commits, and the stream goes on meanwhile: changes of any table, its own too, may come
 * between TR_SNAPSHOT_BEGIN and TR_SNAPSHOT_END. A row that such a change writes counts as one of the snapshot's.
 *
 * Write modes ask nothing more of a sink than this and TR_SNAPSHOT_KEEPS: pipeline/output adds their columns to the
 * tables, and turns each change into plain rows.
 */
#pragma once

#include "core/cdc/checkpoint.h"
#include "core/cdc/host.h"
#include "core/config/option.h"

#define TR_PARTIAL_WITHOUT_ROW                                                                                         \
    "the row is new to the sink, as when it enters a filter, but its update left out a large value that it did not "   \
    "change; have the source send whole old rows (REPLICA IDENTITY FULL)"

/* In the state directory: where `verify` and a sink that rehearses keep what they need. The pipeline removes it. */
#define TR_VERIFY_DIRECTORY "verify"

typedef enum {
    TR_ADD_COLUMN,    /* `column` of `after`, at the end; rows already there get its `fill`, or NULL */
    TR_DROP_COLUMN,   /* `column` of `before` */
    TR_RENAME_COLUMN, /* `column` of both */
    TR_RETYPE_COLUMN, /* `column` of both: its type, native type or not_null differs */
    TR_CHANGE_KEY,
    TR_COMMENT_TABLE,
    TR_REMOVE_TABLE, /* `after` is NULL */
} tr_alteration_kind;

/* One step of a schema change. The tables are borrowed until `alter` returns. */
typedef struct {
    tr_alteration_kind kind;
    const tr_table *before, *after;
    uint32_t column;
    bool copy_follows; /* a new copy will replace every row, so values that do not convert need not be kept */
    bool may_copy;     /* the sink may ask for such a copy */
} tr_alteration;

/* What `verify` finds. */
typedef enum { TR_ROW_MISSING, TR_ROW_EXTRA, TR_ROW_DIFFERS, TR_COLUMN_MISSING, TR_TABLE_MISSING } tr_difference_kind;

typedef struct {
    tr_difference_kind kind;
    const char *key;     /* "id=7, region=eu", or the whole row where there is no key; NULL unless it is about a row */
    const char *columns; /* the names of those that differ, joined by ", ", or of the one that is missing; else NULL */
} tr_difference;

typedef struct {
    const tr_table *table; /* as last defined */
    const bool *skipped;   /* for each column, whether to leave it out; none is in the key */
    int (*visit)(void *context, const tr_difference *, tr_error *);
    void *context;
    uint64_t rows; /* set on return: how many the table should have */
    /* If set, a column that the sink's table has and `table` lacks. Only the rows in which it is NULL count. */
    const char *ended_by;
} tr_comparison;

/* Whether a mark of TR_SNAPSHOT_KEEPS in this column says when a row went. A row that has such a time keeps it. */
static inline bool tr_mark_is_time(const tr_column *marked)
{
    return marked->type->kind == TR_TIMESTAMP_LTZ;
}

typedef struct tr_sink_type tr_sink_type;

/* The first member of each sink's own struct. `create` fills it in. */
typedef struct {
    const tr_sink_type *type;
    bool holds_rows;       /* a database, as against a log of changes */
    bool whole_rows;       /* its format wants every cell of a new row, so absent ones are read back */
    bool shows_deletes;    /* though it holds rows, its readers can see the key of a deleted one */
    bool says_snapshots;   /* a log whose readers replace their rows by a new copy */
    bool carries_messages; /* it takes the changes of an outbox rule, whose tables it is never told of */
    /* Set by `define`, if at all: it checks rows of one table against another's, so no table may fall behind. */
    _Atomic bool checks_references;
    /* While it is set, the sink has work in the background: it gets a commit about ten times a second, even with
     * nothing new. A run may end meanwhile, so the next session must be able to take that work up. */
    bool busy;
    bool needs_unique_keys; /* two rows must not share a key even within a transaction, as a deferrable key allows */
    /* If not 0, a commit comes at most this long after a write, inside a source transaction if need be. */
    int64_t commit_within_ms;
    /* If a large commit is bad for its server: how long one is put off for further batches, in place of the usual. */
    int64_t longest_group_ms;
    /* If a commit is dear: the least time from one to the next. */
    int64_t commit_spacing_ms;
    /* Set by `inspect`, if at all: tells its database from every other, however that is addressed. */
    char home[TR_HOME_SIZE];
    /* Set by `claim` or `define`, if at all: the tables that lack rows, each with the reason. They are copied again. */
    tr_pairs lacking;
} tr_sink;

struct tr_sink_type {
    const char *name;
    const char *doc;
    const tr_option *options; /* `type`, `name`, `tables.exclude` and the schema change lists are the pipeline's */
    size_t config_size;

    /* Does no I/O. `config` is filled from `options`; it and `block` outlive the sink. NULL if a problem is listed. */
    tr_sink *(*create)(const void *config, const tr_node *block, const tr_host *, tr_diagnostics *);
    /* Optional. Changes nothing. Lists whatever would keep it from taking these tables; fails only if it cannot look.
     * If `sql` is not NULL, it gets the set-up script for an administrator. */
    int (*inspect)(tr_sink *, const tr_table *const *tables, size_t count, tr_buffer *sql, tr_diagnostics *,
                   tr_error *);
    /* Optional, and for any thread. Where `whole_rows` is false: whether a new row needs this cell all the same. */
    bool (*needs_value)(const tr_sink *, const tr_column *);
    /* Fences any earlier owner of the claim, then reports the whole of the last committed checkpoint. */
    int (*claim)(tr_sink *, const tr_claim *, tr_checkpoint *committed, tr_error *);
    /* Optional. These tables are all to be defined, in this order and for the first time in the session, before the
     * next `alter` or commit. A sink that is a network away can look them up, and create them, together. */
    int (*expect)(tr_sink *, const tr_table *const *tables, size_t count, tr_error *);
    /* Optional. Precedes the changes of each version of a table in a session, after any `alter` that led to it.
     * `altered` is false the first time that a session names the table's id. Creates what is missing. */
    int (*define)(tr_sink *, const tr_table *, bool altered, tr_error *);
    /* Optional. Takes effect after the earlier writes, and commits with them. A step that is already made is no error.
     * If the sink refuses the step, the error is TR_DATA and, as an exception, the session may go on without it.
     * Under `may_copy`, it returns 1 if the rows that it has cannot follow the step. */
    int (*alter)(tr_sink *, const tr_alteration *, tr_error *);
    /* May buffer. The changes and their cells are borrowed until this returns. Nothing is visible yet. */
    int (*write)(tr_sink *, const tr_change *changes, size_t count, tr_error *);
    /* Optional. After the earlier writes, deletes the rows within bounds on this column, in place of the bounds' own.
     * Returns 1 if it cannot be sure to compare the values as the source did; the table is then copied again. */
    int (*remove_within)(tr_sink *, const tr_table *, uint32_t column, const tr_bounds *, tr_error *);
    /* Makes all since the last commit, and the changed entries of the checkpoint, durable together or not at all. Fails
     * with TR_RETRY if another process has claimed the sink since. */
    int (*commit)(tr_sink *, const tr_checkpoint *changes, tr_error *);
    /* Optional. Like `commit`, and visible at once, but a crash of the sink may undo it, whole and with its checkpoint,
     * until the next `commit` returns. That one may have nothing new in it. */
    int (*commit_lazily)(tr_sink *, const tr_checkpoint *changes, tr_error *);
    /* Ends a session, even a failed one. Discards what is not committed, and forgets the session's tables. */
    void (*release)(tr_sink *);
    /* Outside a session: reads the committed checkpoint without fencing or creating anything. */
    int (*peek)(tr_sink *, tr_checkpoint *committed, tr_error *);
    /* Optional. Outside a session: removes the checkpoint and the sink's other records of the pipeline, not the data.
     * The pipeline removes the state directory. */
    int (*forget)(tr_sink *, tr_error *);

    /* Optional, for `verify`. `rehearse` takes the place of `claim`: it fences nothing, and in this session all that is
     * written goes to private, empty stand-ins for the tables, which vanish with it. The sink's own tables and records
     * are only read. `freeze` follows a commit: it fixes what later calls see of those, until it is called again, and
     * gives the checkpoint in them. `compare` follows the last commit, and holds a table against its stand-in. */
    int (*rehearse)(tr_sink *, tr_error *);
    int (*freeze)(tr_sink *, tr_checkpoint *committed, tr_error *);
    int (*compare)(tr_sink *, tr_comparison *, tr_error *);

    void (*close)(tr_sink *);
};
