/*
 * The PostgreSQL sink, for its own files.
 *
 *   sink.c      options, and the sink's interface
 *   records.c   schema `tailrace`: the fence and the position
 *   apply.c     transactions, in which windows (window.h) become plans (plan.h) and are sent (send.h)
 *   refusals.c  what to say when the server refuses
 *   lineage.c   loops of pipelines, and tables that inherit from others
 *   side.c      a second connection, which creates things
 *   tables.c    creates tables, and binds them as targets (target.h)
 *   expect.c    looks up and creates many tables at once
 *   keys.c      the indexes by which rows are found
 *   types.c     column types, and the user-defined types that they need
 *   alter.c     schema changes
 *   copies.c    stages and TRUNCATE
 *   overlay.c   stages that leave out what the table has (overlay.h)
 *   compare.c   finds out which rows those are
 *   inspect.c   `check`
 *   verify.c    `verify`
 */
#pragma once

#include "connectors/common/sql_sink/database.h"
#include "connectors/postgres/sink/plan.h"
#include "connectors/postgres/sink/wire.h"
#include "connectors/postgres/upstream.h"

#define TR_PG_OWN_SCHEMA "tailrace"
#define TR_PG_UNCOMMITTED "sink:uncommitted:" /* starts the keys by which side.c lists what it has created */
#define TR_PG_WRITES "sink:writes:"           /* and those by which lineage.c lists the tables that are written */
#define TR_PG_OWN_INDEX "tailrace_find_"      /* starts the name of an index that only serves to find rows */

typedef struct {
    tr_pg_config server;
    const char *database;
    int64_t silence_ms;
} tr_pg_sink_config;

typedef struct {
    bool open;
    bool worth_keeping; /* it holds more than the window in flight, so undoing that needs a savepoint */
    bool has_savepoint;
    bool defers;     /* constraints that can be are deferred */
    bool frozen;     /* it holds the snapshot that `verify` compares with, so a commit leaves it open */
    bool has_cursor; /* of the last table that `verify` compared */
    bool holds_ddl;  /* it has changed the catalog in a way that the side connection would wait for, or not see */
} tr_pg_transaction;

/* A window that has been sent, and that the server has not yet been heard to take. */
typedef struct {
    tr_pg_window window;
    tr_pg_transaction transaction; /* as sending it left that */
} tr_pg_flight;

enum { TR_PG_MOST_FLIGHTS = 4 };

/* Where the pipeline's rows come from, as lines of text. Zeroed until the source has been asked. */
typedef struct {
    const char *own, *inherited;
    const char *passed_on;     /* `inherited` as it was when every table's entry was last brought up to date */
    int64_t look_ms, pause_ms; /* when to ask again */
    bool has_readers;          /* the sink's database has a replication slot */
    bool unreadable;           /* the source's database has a sink's records, and its role may not read them */
} tr_pg_lineage;

/* What was found out about a table, together with others, shortly before its `define`. */
typedef struct {
    tr_pg_relation relation;
    bool created;
    bool has_no_loop; /* tr_pg_refuse_loop has nothing left to do */
} tr_pg_expected;

typedef struct {
    tr_database database;
    const tr_pg_sink_config *config;
    bool met_other_types; /* since the last commit, a session ended because a column's type was not as it had read */

    /* The rest belongs to a session. */
    tr_pg_wire wire;
    tr_pg_transaction transaction;
    char state[6]; /* the SQLSTATE of the last attempt that was refused */
    tr_pg side;
    int64_t side_used_ms;
    tr_pg merging; /* while a stage is merged apart */

    bool tried_replica_role, is_replica;
    const tr_pg_upstream *upstream; /* or NULL */
    tr_pg_lineage lineage;

    bool shared;
    const char *fence_sql, *store_sql, *remove_sql;

    tr_map targets;  /* by table id */
    tr_map staged;   /* by the stage's name */
    tr_map expected; /* by quoted name, until the table is bound */
    tr_map compared; /* for `verify`: by table id, the real tables as the frozen snapshot has them */
    uint64_t serials;
    tr_map types_seen, types_lacking;

    tr_pg_window uncompared; /* rows for overlays */
    tr_pg_window filling;
    tr_pg_flight flights[TR_PG_MOST_FLIGHTS]; /* the oldest first */
    size_t flight_count;
    tr_pg_plan plan;
} tr_pg_sink;

/* sink.c */
/* `setup` is SQL that the connection starts with. */
int tr_pg_sink_connect(const tr_pg_sink *self, tr_pg *pg, const char *setup, tr_error *error);

/* records.c */
/* Returns the version of the sink's records, or 0 if it has none. */
int tr_pg_has_records(tr_pg *pg, tr_error *error);
/* The same where they are known to be there. */
int tr_pg_check_records(tr_pg *pg, tr_error *error);
int tr_pg_load(tr_pg_sink *self, tr_pg *pg, tr_checkpoint *position, tr_error *error);
int tr_pg_claim(tr_pg_sink *self, const tr_claim *claim, tr_checkpoint *committed, tr_error *error);
int tr_pg_fail_fenced(const tr_pg_sink *self, tr_error *error);
/* Sends the check of the fence, and the unsaved entries. */
int tr_pg_send_position(tr_pg_sink *self, tr_error *error);
int tr_pg_peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error);
int tr_pg_forget(tr_sink *sink, tr_error *error);

/* apply.c */
int tr_pg_write_rows(tr_database *database, const tr_staging *staging, const tr_change *changes, size_t count,
                     tr_error *error);
/* Puts a change in the window that is filling, and sends that if it is full. */
int tr_pg_add_row(tr_pg_sink *self, tr_pg_target *target, const tr_change *change, tr_error *error);
/* Applies all that was written. The wire's connection is then free for queries. */
int tr_pg_drain(tr_pg_sink *self, tr_error *error);
/* Runs statements after all that was written, in the same transaction. If the server refuses, and trying again later
 * would not help, they are undone, `error` and `state` say why, and it returns 1. */
int tr_pg_attempt(tr_pg_sink *self, tr_error *error, const char *format, ...) TR_PRINTF(3, 4);
/* The same, and adds the results as tr_pg_query_all does. */
int tr_pg_attempt_queries(tr_pg_sink *self, const char *sql, tr_pg_results *results, tr_error *error);
int tr_pg_commit(tr_pg_sink *self, const tr_checkpoint *changes, bool durable, tr_error *error);

/* The result of tr_pg_attempt, where a refusal is a failure. */
static inline int tr_pg_required(int attempted)
{
    return attempted ? -1 : 0;
}

/* refusals.c */
/* These two fill `error`, and return -1. The second adds the key that broke a constraint. */
int tr_pg_fail_refused(const tr_pg_sink *self, const PGresult *refusal, tr_error *error);
int tr_pg_fail_with_key(const tr_pg_sink *self, const PGresult *refusal, tr_error *error);
/* These two improve the error for rows that were refused. The second needs the wire to be free, and `state`. */
void tr_pg_advise_on_rows(const PGresult *refusal, tr_error *error);
int tr_pg_blame_column(tr_pg_sink *self, const tr_pg_change *refused, tr_error *error);

/* lineage.c */
/* Records where the table's rows come from, and fails if changes to it would come back. */
int tr_pg_refuse_loop(tr_pg_sink *self, const tr_pg_relation *relation, tr_error *error);
/* Does that for those of the tables that nothing reads, which is the usual case, and marks them. */
int tr_pg_rule_out_loops(tr_pg_sink *self, tr_pg_expected *const *tables, size_t count, tr_error *error);
/* Now and then, looks again for every table if the pipelines upstream have changed. */
int tr_pg_watch_for_loops(tr_pg_sink *self, tr_error *error);
/* After tr_pg_refuse_loop: keeps changes of the tables that this one inherits from off its rows. */
int tr_pg_record_child(tr_pg_sink *self, const tr_pg_relation *relation, tr_error *error);
/* After tr_pg_describe: leaves out the rows of its children if a pipeline writes to one of them. */
int tr_pg_spare_children(tr_pg_sink *self, tr_pg_relation *relation, tr_arena *arena, tr_error *error);

/* side.c */
/* Opens the side connection if need be. */
int tr_pg_open_side(tr_pg_sink *self, tr_pg **side, tr_error *error);
/* Runs DDL that commits at once. It is no error if another process was first to create the same thing. */
int tr_pg_create(tr_pg *pg, const char *sql, tr_error *error);
/* The same on the side connection, for the table or type with this quoted name. */
int tr_pg_create_aside(tr_pg_sink *self, const char *name, const char *sql, tr_error *error);
/* The same or, if the side connection could not do it now, in the transaction. */
int tr_pg_create_object(tr_pg_sink *self, const char *name, const char *sql, tr_error *error);
/* Creates tables as tr_pg_create_object does, all or none. Returns 1 if the server refused one, else 0. */
int tr_pg_create_tables(tr_pg_sink *self, tr_strings names, const char *sql, tr_error *error);
/* After a claim and tr_pg_load: drops what an earlier session created and never committed a position for. */
int tr_pg_drop_uncommitted(tr_pg_sink *self, tr_error *error);
/* `quoted` is as in SQL. */
int tr_pg_ensure_schema(tr_pg *pg, const char *quoted, tr_error *error);

/* tables.c */
/* Fails for a name that the server would cut short, or a table in the sink's own schema. */
int tr_pg_check_names(const tr_table *table, tr_error *error);
/* Appends the statements that create a table, once it has created the types that they need. */
int tr_pg_add_new_table(tr_pg_sink *self, tr_buffer *sql, const tr_pg_relation *relation, const tr_table *table,
                        tr_error *error);
/* The schema and name of what takes the rows of a table, or of its stage. */
tr_pg_relation tr_pg_place_of(const tr_pg_sink *self, const tr_table *table, const tr_staging *staging,
                              tr_arena *arena);
/* The target of this version of a table, or of its stage. Creates what is missing. */
int tr_pg_target_of(tr_pg_sink *self, const tr_table *table, const tr_staging *staging, tr_pg_target **target,
                    tr_error *error);
/* Reads the catalog again, after DDL. */
int tr_pg_rebind(tr_pg_sink *self, tr_pg_target *target, tr_error *error);
/* Makes the next use of a table and its stages read the catalog again. */
void tr_pg_unbind(tr_pg_sink *self, const tr_table *table);
/* Appends a statement and a semicolon. */
int tr_pg_add_new_column(tr_pg_sink *self, tr_buffer *sql, const tr_pg_relation *relation, const tr_column *column,
                         tr_error *error);

/* expect.c */
int tr_pg_expect(tr_sink *sink, const tr_table *const *tables, size_t count, tr_error *error);

/* keys.c */
/* Appends "PRIMARY KEY (...)" or "UNIQUE (...)". */
void tr_pg_add_key(tr_buffer *sql, const tr_table *table, bool may_be_primary);
void tr_pg_add_key_columns(tr_buffer *sql, const tr_table *table);
/* These append statements, each with a semicolon, or nothing. */
void tr_pg_add_drop_key(tr_buffer *sql, const tr_pg_relation *relation, const tr_table *table);
void tr_pg_add_drop_own_indexes(tr_buffer *sql, const tr_pg_relation *relation);
/* Sets what the target knows of its indexes. */
void tr_pg_study_indexes(const tr_pg_sink *self, tr_pg_target *target);
void tr_pg_set_key_pending(tr_pg_sink *self, const tr_pg_relation *relation, bool pending);
/* Drops the key of a table that is being filled, since building it once at the end is faster. */
int tr_pg_postpone_key(tr_pg_sink *self, tr_pg_target *target, tr_error *error);
/* Builds a pending key. Of rows that share a key, the last is kept. */
int tr_pg_finish_key(tr_pg_sink *self, tr_pg_target *target, tr_error *error);
/* Gives the target an index to find its rows by, if this role may. */
int tr_pg_ensure_index(tr_pg_sink *self, tr_pg_target *target, tr_error *error);

/* types.c */
/* Creates the types that a column needs, or brings them up to date. */
int tr_pg_ensure_types(tr_pg_sink *self, const tr_column *column, tr_error *error);
/* Whether a column of the table needs a composite type, which may be the row type of another table. */
bool tr_pg_needs_composite(const tr_table *table);
/* Renames the composite type, if any, that the sink made for the row type of a table which it is now to create. */
int tr_pg_free_type_name(tr_pg_sink *self, const char *quoted, tr_error *error);
/* The type that the sink gives a column, once its types are ensured. For a stand-in, the second is always text. */
const char *tr_pg_wanted_type(const tr_pg_sink *self, const tr_column *column, tr_arena *arena);
const char *tr_pg_column_type(const tr_pg_sink *self, const tr_column *column, tr_arena *arena);

/* alter.c */
int tr_pg_alter(tr_sink *sink, const tr_alteration *step, tr_error *error);
/*
 * A large table whose rows a copy is about to replace keeps the old types of its columns, and its rows, until then.
 * This gives the type that such a column is to have, in the session's arena; or NULL.
 */
const char *tr_pg_postponed_type(tr_pg_sink *self, const tr_pg_relation *relation, const tr_pg_attribute *attribute);
bool tr_pg_has_postponed_types(const tr_pg_sink *self, const tr_pg_relation *relation);
void tr_pg_forget_postponed_types(tr_pg_sink *self, const tr_pg_relation *relation);
/* Whether emptying the table loses nothing that a whole copy does not bring back. */
bool tr_pg_is_replaceable(const tr_pg_relation *relation, const tr_table *table);
/* Appends statements that empty the table and give its columns those types. */
int tr_pg_add_postponed_types(tr_pg_sink *self, const tr_pg_relation *relation, tr_buffer *sql, tr_error *error);
/* Converts the rows to those types after all, since they are to stay. */
int tr_pg_make_postponed_types(tr_pg_sink *self, tr_pg_target *target, tr_error *error);

/* copies.c */
extern const tr_database_engine tr_pg_engine;
int tr_pg_remove_within(tr_sink *sink, const tr_table *table, uint32_t column, const tr_bounds *bounds,
                        tr_error *error);
/* After a claim: finds the stages that a crash of the server has emptied. */
int tr_pg_check_stages(tr_pg_sink *self, tr_error *error);

/* overlay.c */
/* Makes an overlay of a new stage, if that suits it and its table. */
int tr_pg_create_overlay(tr_pg_sink *self, const tr_pg_target *target, const tr_staging *staging, tr_error *error);
/* Sets the `overlay` of a stage's target. */
int tr_pg_bind_overlay(tr_pg_sink *self, tr_pg_target *stage, const tr_staging *staging, tr_error *error);
void tr_pg_save_overlay(tr_pg_sink *self, const tr_table *table, const tr_pg_overlay *overlay);
const char *tr_pg_superseded_name(const tr_staging *staging, tr_arena *arena);
/* These do nothing to an ordinary stage. `rows` is as in the relation of its table. */
int tr_pg_flatten(tr_pg_sink *self, const tr_staging *staging, const char *rows, tr_error *error);
int tr_pg_drop_overlay(tr_pg_sink *self, const tr_staging *staging, tr_error *error);
/* Before the table's own rows change. */
int tr_pg_flatten_unfinished(tr_pg_sink *self, const tr_pg_target *target, tr_error *error);

/* compare.c */
int tr_pg_write_to_overlay(tr_pg_sink *self, tr_pg_target *target, const tr_change *change, tr_error *error);
/* Passes on those of the `uncompared` rows that their tables lack. */
int tr_pg_compare_rows(tr_pg_sink *self, tr_error *error);

/* verify.c */
/* At the end of a rehearsal. */
void tr_pg_drop_stand_ins(tr_pg_sink *self);
int tr_pg_freeze(tr_sink *sink, tr_checkpoint *committed, tr_error *error);
int tr_pg_compare(tr_sink *sink, tr_comparison *comparison, tr_error *error);

/* inspect.c */
int tr_pg_inspect(tr_sink *sink, const tr_table *const *tables, size_t count, tr_buffer *sql,
                  tr_diagnostics *diagnostics, tr_error *error);
