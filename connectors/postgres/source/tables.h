/* The tables of a session: each one's schema, its progress and its orders. See tables.c and declare.c. */
#pragma once

#include "connectors/common/snapshot/copier.h"
#include "connectors/postgres/source/catalog.h"
#include "connectors/postgres/source/record.h"

typedef struct tr_pg_session tr_pg_session;
typedef TR_LIST(uint32_t) tr_pg_numbers;

typedef struct {
    uint32_t column;
    tr_map labels;
} tr_pg_enum;

/* The table that has one name at the source. When it is renamed, the old name is dropped and the new one is copied. */
typedef struct {
    tr_copy copy;
    char *key;            /* as in the catalog */
    const tr_table *name; /* as the pipeline knows it */
    tr_pg_schema *schema; /* at the stream's position, or its copy's if that is later; NULL before the first copy */

    /* tables.c */
    bool snapshot_due;   /* the stream has come to the ordered snapshot, and its changes flow until that begins */
    char *held_as;       /* the signature of the version that the pipeline refused a snapshot of, or NULL */
    uint64_t due;        /* where the stream catches up with a catalog that differs from `schema`, or 0 */
    char *due_signature; /* that catalog's */
    char *obstacle;      /* the last one that was logged */
    int64_t obstacle_ms; /* since when there has been one */

    /* declare.c: what the pipeline has been told. */
    const tr_table *described;        /* the last version that it was given */
    const tr_table *table;            /* the same, under the names that it chose */
    bool declared;                    /* `table` stands for `schema` */
    bool unsaved;                     /* the checkpoint does not have this schema */
    const bool *whole, *tested;       /* as in tr_declaration */
    bool in_order, remembers;         /* likewise */
    tr_pg_numbers not_null, computed; /* indexes of columns */
    TR_LIST(tr_pg_enum) enums;
    bool has_nested_types; /* a type that can change, in a place where no label is checked */

    /* copy.c: the transactions that were writing to it when it was seen to be published as `writers_for` says. */
    tr_pg_numbers writers;
    char *writers_for;

    /* lookup.c */
    size_t read_back_rows, read_back_widest;
} tr_pg_table;

/* The comparisons of the tables with the catalog. */
typedef struct {
    uint64_t generation; /* the catalog's, at the last one */
    uint64_t next_due;   /* the least place at which a table has something to do */
    int64_t due_ms;      /* when to make the next */
    int64_t probe_ms;    /* how long it takes to see that the catalog is unchanged */
    int64_t to_copy;     /* tables that need a snapshot and have no obstacle */
} tr_pg_reviews;

/* Loads the tables of a position, and gives the latest place at which any was copied. */
int tr_pg_load_tables(tr_pg_session *session, const tr_checkpoint *committed, uint64_t *newest, tr_error *error);
/* Decides what each table needs at the start of a session. With `from_now`, those of the catalog need no copy. */
int tr_pg_begin_tables(tr_pg_session *session, bool from_now, tr_error *error);
/* Reads the catalog, and notes the tables that are new, differ from it or are wanted again. Sends nothing. */
int tr_pg_review(tr_pg_session *session, tr_error *error);
/* At the end of a run: fails if a new table could not be captured. */
int tr_pg_check_none_left_out(const tr_pg_session *session, tr_error *error);
/* Between transactions: brings the tables that are due into line with the catalog. */
int tr_pg_reconcile(tr_pg_session *session, tr_error *error);
/* Takes a partition that the table's schema lacks into it. */
int tr_pg_admit_partition(tr_pg_session *session, tr_pg_table *table, int64_t oid, tr_error *error);
/* Tells the pipeline that rows have changed with no trace in the stream. `flags` are those of a TR_GAP. */
void tr_pg_report_gap(tr_pg_session *session, tr_pg_table *table, int flags, const char *reason);
/* The same, where the stream cannot go on with the table before a new snapshot. `reason` is NULL if the pipeline knows.
 */
void tr_pg_suspend(tr_pg_session *session, tr_pg_table *table, const char *reason);
/* Asks for the table's orders, which may send the batch. If a snapshot is wanted at once, it suspends the table. */
int tr_pg_obey(tr_pg_session *session, tr_pg_table *table, tr_error *error);
/* The catalog's entry under the table's name if it can be copied and streamed now, else NULL. */
const tr_pg_entry *tr_pg_ready_entry(const tr_pg_session *session, const tr_pg_table *table);
void tr_pg_free_tables(tr_pg_session *session);

static inline bool tr_pg_needs_copy(const tr_pg_table *table)
{
    tr_table_state state = table->copy.progress.state;
    return !table->held_as && (table->snapshot_due || state == TR_TABLE_WAITING || state == TR_TABLE_COPYING);
}

/* Takes the schema over as the table's. The pipeline and the checkpoint get it at the next tr_pg_declare. */
int tr_pg_adopt(tr_pg_session *session, tr_pg_table *table, tr_pg_schema *schema, tr_error *error);
typedef enum { TR_FOR_CHANGES, TR_FOR_SNAPSHOT, TR_FOR_DROP } tr_pg_purpose;
/* Returns 0 if the pipeline refuses this version, and else 1. */
int tr_pg_declare(tr_pg_session *session, tr_pg_table *table, tr_pg_purpose purpose, tr_error *error);
/* The same for a table whose changes, or the end of whose copy, are to follow. It suspends the table if that takes a
 * new snapshot first. */
int tr_pg_declare_live(tr_pg_session *session, tr_pg_table *table, tr_error *error);
void tr_pg_forget_declaration(tr_pg_table *table);
