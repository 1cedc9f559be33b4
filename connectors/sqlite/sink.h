/*
 * The SQLite sink, for its own files. It applies changes one by one, in the source's order, since a statement costs no
 * round trip.
 *
 *   sink.c      options, and the sink's interface
 *   records.c   transactions, the fence and the position
 *   tables.c    creates tables, and binds them as targets
 *   rows.c      changes
 *   alter.c     schema changes
 *   copies.c    stages and TRUNCATE
 *   verify.c    `verify`
 */
#pragma once

#include "connectors/common/sql_sink/database.h"
#include "connectors/sqlite/connection.h"

#define TR_SQLITE_OWN_INDEX "tailrace_find_" /* starts the name of an index that only serves to find rows */

#define TR_SQLITE_KEY_CLAUSE " NOT NULL" /* ends the definition of each column of a primary key that the sink made */

#define TR_SQLITE_SCHEMAS "(SELECT * FROM sqlite_schema UNION ALL SELECT * FROM sqlite_temp_schema)"

typedef struct {
    const char *name, *type;
    const char *default_sql; /* or NULL */
    const char *clauses;     /* for tr_sqlite_create: what follows the type, or NULL */
    const char *affinity;    /* as from tr_sqlite_affinity */
    bool not_null, generated, in_primary_key;
} tr_sqlite_column;

/* What the file's schema says of a table. */
typedef struct {
    const char *name;
    const char *sql; /* its CREATE statement, if it is a table */
    bool exists;
    bool own; /* the sink made it, and so knows all its constraints */
    bool has_triggers;
    bool collates; /* a column may take different texts as equal */
    /* "OR ABORT" if a constraint would otherwise replace or ignore a row in silence, else "" */
    const char *on_conflict;
    const tr_sqlite_column *columns;
    size_t column_count;
} tr_sqlite_relation;

/* One version of a table, bound to the table or stage that takes its rows. */
typedef struct {
    const tr_table *table;
    tr_sqlite_relation relation;
    const tr_sqlite_column **columns; /* for each of the table's */
    /* Likewise, or NULL for none: the real table's column if its type may make SQLite alter a value, else NULL. */
    const tr_sqlite_column **doubtful;
    bool indexed;    /* its key is the primary key, or it has the sink's own index */
    int row_id;      /* its INTEGER PRIMARY KEY, in which SQLite makes up a value for a NULL; or -1 */
    uint64_t serial; /* no other binding of the session has it */
} tr_sqlite_target;

typedef struct {
    tr_database database;
    const char *path;

    /* The rest belongs to a session. */
    tr_sqlite sqlite;
    bool in_transaction;
    int64_t owner;
    tr_map targets; /* by table id, or the stage's name */
    tr_map statements;
    uint64_t serials;
    tr_arena row_arena;
    tr_buffer scratch;
} tr_sqlite_writer;

/* records.c */
/* These two return 1 if the file has the sink's records, else 0. The second first opens it, if it exists. */
int tr_sqlite_has_records(tr_sqlite *sqlite, tr_error *error);
int tr_sqlite_open_records(tr_sqlite_writer *self, tr_sqlite *sqlite, int flags, tr_error *error);
int tr_sqlite_load(tr_sqlite_writer *self, tr_sqlite *sqlite, tr_checkpoint *position, tr_error *error);
int tr_sqlite_claim(tr_sink *sink, const tr_claim *claim, tr_checkpoint *committed, tr_error *error);
/* Takes the file's write lock, unless it is held, and checks the fence. */
int tr_sqlite_begin(tr_sqlite_writer *self, tr_error *error);
int tr_sqlite_commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error);
int tr_sqlite_peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error);
int tr_sqlite_forget(tr_sink *sink, tr_error *error);

/* tables.c */
const char *tr_sqlite_name_of(const tr_table *table, tr_arena *arena);
/* The same, or in a rehearsal its stand-in's. */
const char *tr_sqlite_place_of(tr_sqlite_writer *self, const tr_table *table);
/* Fails for names that SQLite cannot tell apart, or that are its own or the sink's. */
int tr_sqlite_check_names(tr_sqlite_writer *self, const tr_table *table, tr_error *error);
/* One of SQLite's three names for a row's own number that no column of the table hides; NULL if all are. */
const char *tr_sqlite_rowid_name(const tr_table *table);
int tr_sqlite_describe(tr_sqlite *sqlite, const char *name, tr_arena *arena, tr_sqlite_relation *relation,
                       tr_error *error);
/* In any letter case; NULL if there is none. */
const tr_sqlite_column *tr_sqlite_column_named(const tr_sqlite_relation *relation, const char *name);
/* `keyed` gives the key, by its columns' names; NULL for none. */
int tr_sqlite_create(tr_sqlite_writer *self, const tr_sqlite_relation *relation, const tr_table *keyed,
                     tr_error *error);
int tr_sqlite_add_column(tr_sqlite_writer *self, const tr_sqlite_relation *relation, const tr_column *column,
                         tr_error *error);
/* The target of this version of a table, or of its stage. Creates what is missing. */
int tr_sqlite_target_of(tr_sqlite_writer *self, const tr_table *table, const tr_staging *staging,
                        tr_sqlite_target **target, tr_error *error);
int tr_sqlite_create_staging(tr_database *database, const tr_staging *staging, tr_error *error);
int tr_sqlite_drop_staging(tr_database *database, const tr_staging *staging, tr_error *error);
int tr_sqlite_ensure_index(tr_sqlite_writer *self, tr_sqlite_target *target, tr_error *error);

static inline void tr_sqlite_add_name(tr_buffer *sql, const char *name)
{
    tr_buffer_add_quoted(sql, name, '"');
}

/* Appends a column, of table `alias` unless that is NULL. With `by_value`, equal numbers are equal however stored. */
static inline void tr_sqlite_add_comparable(tr_buffer *sql, const char *alias, const tr_column *column, bool by_value)
{
    tr_buffer_printf(sql, "%s(%s%s", by_value ? "tailrace_number" : "", alias ? alias : "", alias ? "." : "");
    tr_sqlite_add_name(sql, column->name);
    tr_buffer_add_char(sql, ')');
}

/* rows.c */
int tr_sqlite_write_rows(tr_database *database, const tr_staging *staging, const tr_change *changes, size_t count,
                         tr_error *error);
void tr_sqlite_forget_statements(tr_sqlite_writer *self);

/* alter.c */
int tr_sqlite_alter(tr_sink *sink, const tr_alteration *step, tr_error *error);
/* Makes one of the sink's own tables anew with the key of `keyed`, keeping its rows, indexes and triggers. */
int tr_sqlite_rekey(tr_sqlite_writer *self, const tr_sqlite_relation *relation, const tr_table *keyed, tr_error *error);

/* verify.c */
int tr_sqlite_rehearse(tr_sink *sink, tr_error *error);
int tr_sqlite_freeze(tr_sink *sink, tr_checkpoint *committed, tr_error *error);
int tr_sqlite_compare(tr_sink *sink, tr_comparison *comparison, tr_error *error);

/* copies.c */
extern const tr_database_engine tr_sqlite_engine;
