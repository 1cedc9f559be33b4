/*
 * What the database sinks share: it turns a sink's stream of changes into calls on one database's engine.
 *
 * It decides where each row goes while tables are copied. A copy that replaces a table is kept in a stage, a table of
 * the sink's own, and merged in one transaction, so that no reader sees the table empty. So is the first copy of a
 * table whose rows refer to others, until the source says that its tables agree, and any copy that must keep the rows
 * that it lacks. What must outlast a session is kept as
 * notes: entries of the stored position that the pipeline never sees.
 */
#pragma once

#include "connectors/common/spool/spool.h"
#include "core/cdc/sink.h"

/* Of the sink's own tables and notes. */
enum { TR_DATABASE_VERSION = 2 };

/*
 * `forget` keeps the entries whose keys start with this, and sets them to TR_DATABASE_STALE. They say which tables the
 * pipeline has filled, so that if it starts afresh, its first copies replace those rows. Other rows are the user's.
 */
#define TR_DATABASE_FILLED "sink:filled:"
#define TR_DATABASE_STALE "stale"

typedef struct tr_staging tr_staging;
struct tr_staging {
    const char *name;      /* needs no quotes */
    const tr_table *table; /* the latest version */
    tr_pairs scope;        /* the origin columns' names and values, as text; none if the copy is of the whole table */
    bool replaces;         /* rows of the scope that the stage lacks are to go */
    bool keeps;            /* they stay, and may include rows that the stage has too (TR_SNAPSHOT_KEEPS) */
    tr_pairs marks;        /* if it keeps them: the columns that are set in them, and the values, as text */
    bool first;            /* the source has sent no rows of the scope before */
    bool beside;           /* other tables wait for their changes meanwhile (TR_SNAPSHOT_BESIDE) */
    bool ended;
    bool queued;      /* in this session: it is to be merged apart, or is being merged */
    tr_staging *next; /* of the same table */
};

/* The rows of a scope, in a table or in one of its stages. */
typedef struct {
    const tr_table *table;
    const tr_staging *staging; /* or NULL */
    tr_pairs scope;
} tr_portion;

typedef struct tr_database tr_database;

enum { TR_MERGE_RUNS, TR_MERGE_DONE, TR_MERGE_REFUSED };

/* The merge that runs on another connection; see merging.h. */
typedef struct {
    tr_staging *staging; /* or NULL */
    int64_t began_ms, reported_ms;
    tr_spool changes;
} tr_merge_apart;

/* Each call takes effect after the earlier ones, in the transaction that the next commit ends. */
typedef struct {
    /* Changes of one version of one table, for `stage` if it is set. Each says which row it means. */
    int (*write_rows)(tr_database *, const tr_staging *staging, const tr_change *changes, size_t count, tr_error *);
    /* These two get all that the source did together, since the tables may refer to each other. */
    int (*empty)(tr_database *, const tr_portion *portions, size_t count, tr_error *);
    int (*merge)(tr_database *, const tr_staging *const *stagings, size_t count, tr_error *);
    int (*create_staging)(tr_database *, const tr_staging *, tr_error *);
    int (*drop_staging)(tr_database *, const tr_staging *, tr_error *);
    /* Optional. Applies the rows that it has buffered. */
    int (*drain)(tr_database *, tr_error *);
    /* Optional. Returns 1 if the database checks the table's rows against other rows, else 0. */
    int (*has_references)(tr_database *, const tr_table *, tr_error *);
    /* Optional. A copy that goes straight into the table begins, or has ended. */
    int (*mark_snapshot)(tr_database *, const tr_table *, bool ended, tr_error *);
    /* Optional. Changes will come between the rows of a copy, so any index that finds rows is best made now. */
    int (*expect_changes)(tr_database *, const tr_table *, const tr_staging *staging, tr_error *);

    /* Optional, all or none: merging on another connection, in a transaction of its own that is fenced like any other.
     * The first returns 1 if that suits the table. The second follows a commit, and returns once the merge is sure to
     * read the stage as that left it. The third returns one of TR_MERGE_*. */
    int (*can_merge_apart)(tr_database *, const tr_staging *, tr_error *);
    int (*start_merge)(tr_database *, const tr_staging *, tr_error *);
    int (*await_merge)(tr_database *, const tr_staging *, bool wait, tr_error *);
} tr_database_engine;

/* The first member of a database sink. */
struct tr_database {
    tr_sink sink;
    const tr_database_engine *engine;
    const tr_host *host;

    /* The rest belongs to a session. */
    bool rehearsing; /* for `verify`: all goes to temporary stand-ins, and nothing is stored */
    tr_arena arena;
    tr_checkpoint notes;
    tr_checkpoint unsaved; /* entries that the next commit stores */
    tr_map stagings;       /* by table id: the first of a list */
    tr_map owners;         /* by the name of a table in the database: the id that writes to it */
    tr_map lost;           /* the ids of tables that were dropped at the sink, and not yet copied again */
    TR_LIST(tr_portion) truncated;
    bool withholds; /* a table has a withheld column, whose values no error may show */
    bool merge_due;
    tr_merge_apart apart;
    bool copying;            /* the source's tables may not agree with each other */
    bool copying_recorded;   /* the position says so */
    const tr_error *failure; /* if set, nothing more may be done */
    tr_buffer scratch;
};

/* Fails unless this release can read records of that version. */
int tr_database_check_version(int64_t version, tr_error *error);
/* Takes one stored entry, as a note or into `position`. */
int tr_database_load(tr_database *self, const char *key, const char *value, tr_checkpoint *position, tr_error *error);
/* After `claim` has loaded all: the database has lost the rows of this stage, so its table must be copied again. */
int tr_database_lose_staging(tr_database *self, tr_staging *staging, tr_error *error);
/* For those who only read the position: says that it is not yet true of the tables, if a stage is still to be merged.
 */
void tr_database_tell_of_merges(const tr_database *self, tr_checkpoint *position);
/* Forgets the session, or what was loaded outside one. */
void tr_database_reset(tr_database *self);

const char *tr_database_note(const tr_database *self, const char *kind, const char *name);
/* A NULL value removes it. */
void tr_database_set_note(tr_database *self, const char *kind, const char *name, const char *value);

/* Refuses a second table id for one table of the database, since a copy of either would remove the other's rows. */
int tr_database_reserve(tr_database *self, const tr_table *table, const char *name, tr_error *error);

/* The name of a table's stand-in, which needs no quotes. */
const char *tr_database_stand_in(const tr_table *table, tr_arena *arena);
/* Reports a missing table or columns. `compared` says which columns the table has, and is left saying which to compare.
 * Returns 1 if the rows can be compared, else 0. */
int tr_compare_columns(const tr_comparison *comparison, bool exists, bool *compared, tr_error *error);

/* A tr_sink_type's `write`. */
int tr_database_write(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error);
/* Does the TRUNCATEs and merges that are waiting for more of their kind. */
int tr_database_catch_up(tr_database *self, tr_error *error);
/* Call it first in `define`. */
int tr_database_define(tr_database *self, const tr_table *table, tr_error *error);
/* Call it when a table was missing, and has been created. If it had been filled, it takes no change before a new copy.
 */
void tr_database_created(tr_database *self, const tr_table *table);
/* Whether this pipeline has ever taken a snapshot into the table with this name. */
bool tr_database_has_filled(tr_database *self, const char *full_name);
/* Call it first in `alter`. All that was written has then been applied. */
int tr_database_before_alter(tr_database *self, const tr_alteration *step, tr_error *error);
/* Call it once the engine has made a step, in the table and in its stages. */
int tr_database_altered(tr_database *self, const tr_alteration *step, tr_error *error);
/* Call it first in a commit. The engine then stores `unsaved`, and clears it. */
int tr_database_prepare_commit(tr_database *self, const tr_checkpoint *changes, tr_error *error);

/* Call it last in a commit, if the engine has `start_merge`. */
int tr_database_committed(tr_database *self, tr_error *error);

/* Fails with TR_DATA for a value that a column of this type at the sink would alter. It does not show the value. */
int tr_database_fail_unfit(const tr_column *column, const char *type, tr_error *error);
/* Names the row in the TR_DATA error in `cause`, and offers it as a dead letter. Returns 0 if it is to be skipped. */
int tr_database_reject(tr_database *self, const tr_change *change, tr_error *cause);

static inline tr_staging *tr_database_stagings(const tr_database *self, const tr_table *table)
{
    return tr_map_get(&self->stagings, table->full_name);
}

/* Whether a copy would only have to start again if the database lost the stage's rows in a crash. */
static inline bool tr_staging_is_expendable(const tr_staging *staging)
{
    return staging->replaces && !staging->first;
}

/* Whether an update or a delete means the row that equals its old row, since no key singles one out. */
static inline bool tr_finds_by_values(const tr_table *table)
{
    return !table->key.count || table->key_deferrable;
}

/* A cell that tells rows apart, and that only one of an update's rows has, did not change: this gives it to both. */
void tr_complete_update(const tr_table *table, tr_value *before, tr_value *after);
/* A table whose key cannot be NULL gets a primary key; any other, a unique index. */
bool tr_key_is_required(const tr_table *table);
/* For `inspect`: a table has rows before the pipeline's first run. */
void tr_database_warn_of_rows(tr_diagnostics *diagnostics, const tr_table *table);
