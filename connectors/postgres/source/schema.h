/*
 * A table as the server's catalog has it at one moment. It says more than a tr_table does: enough to tell, from two
 * schemas, whether rows changed in a way that the stream does not show. A schema owns all that it points to.
 */
#pragma once

#include "connectors/postgres/source/settings.h"

typedef struct {
    char *name;
    int64_t attnum;
    int64_t type, modifier, collation;
    char *native, *detail; /* see ../detail.h */
    char *comment, *default_text, *fill;
    int64_t changed_by;  /* the transaction that last wrote the column's row of the catalog */
    int64_t default_id;  /* ALTER TYPE makes a default anew, which VACUUM FULL does not */
    int64_t key;         /* its place in the key, from 1, or 0 */
    int64_t message_key; /* the same in tr_table.message_key */
    bool not_null, toastable;
    bool identity; /* every old row has it */

    /* The pipeline withholds it, so the stored record lacks its comment, default and fill. In place of a detail that
     * describes a user's type, the record has a digest. */
    bool redacted;
    int64_t detail_digest;

    bool generated;
    bool computed;    /* generated and not in the stream, so this source asks the server to compute it */
    bool user_code;   /* its expression calls a function that is not built in */
    char *expression; /* if computed */
    char *inputs;     /* if computed: a JSON list of {attnum, name, collation}, named as the expression names them */
} tr_pg_schema_column;

/* A relation that holds rows of the table: itself, or one of its partitions at any depth. */
typedef struct {
    int64_t oid, filenode; /* a relation with no storage of its own has no filenode */
    int64_t attached_by;   /* the transaction that made it a partition */
    int64_t toast;         /* the OID of its TOAST table, or 0 */
    char *bound;           /* as in CREATE TABLE, if it is just below the table; else NULL */
    int64_t top;           /* if it is further down: the OID of the one just below the table that it is a part of */
    bool born;             /* it was created as a partition */
    bool truncated;        /* its storage is known to come from a TRUNCATE */
} tr_pg_schema_member;

typedef struct {
    int64_t attnum, dropped_by;
} tr_pg_schema_dropped;

typedef struct {
    int64_t oid;
    char *namespace_, *name, *comment;
    char *signature; /* equal for schemas that were read from an unchanged catalog; NULL for one that was inferred */
    char *published; /* differs if the table has left its publication since, even for a moment */
    char *row_filter;
    int64_t last_attnum;
    /* The attnum of the one plain column that decides a row's partition, by a list or by a range that needs no
     * collation; or 0. */
    int64_t partitioned_by;
    bool partitioned;
    bool stays_logged; /* a publication lists it and it has no partitions, so the server refuses SET UNLOGGED */
    bool through_root; /* the stream names the table and not its partitions, and omits the TRUNCATE of one */
    bool by_ancestor;  /* a partition that is a table of its own, because `tables` matches an ancestor */
    bool identity_full, key_deferrable, append_only;
    TR_LIST(tr_pg_schema_column) columns;
    TR_LIST(tr_pg_schema_member) members;
    TR_LIST(tr_pg_schema_dropped) dropped;
} tr_pg_schema;

/* The server's description and the stored form are the same JSON. A member that is missing is 0, false or NULL. */
tr_pg_schema *tr_pg_schema_from_json(const json_t *json);
json_t *tr_pg_schema_to_json(const tr_pg_schema *schema);
tr_pg_schema *tr_pg_schema_copy(const tr_pg_schema *schema);
void tr_pg_schema_free(tr_pg_schema *schema);
TR_DEFINE_AUTO(tr_pg_schema, tr_pg_schema_free)

tr_pg_schema_column tr_pg_schema_column_copy(const tr_pg_schema_column *column);
void tr_pg_schema_column_clear(tr_pg_schema_column *column);
/* Replaces a string that a schema owns with a copy of `text`, which may be NULL. */
void tr_pg_set_text(char **field, const char *text);

/* These give NULL if there is none. `schema` may be NULL. */
tr_pg_schema_column *tr_pg_schema_column_at(const tr_pg_schema *schema, int64_t attnum);
tr_pg_schema_column *tr_pg_schema_column_named(const tr_pg_schema *schema, const char *name);
tr_pg_schema_member *tr_pg_schema_member_of(const tr_pg_schema *schema, int64_t oid);

/* Whether the bounds of the partitions say which rows they have. */
bool tr_pg_column_is_bounded(const tr_pg_schema *schema, const tr_pg_schema_column *column);
/* The table that the pipeline sees. Its id is the OID, and a column's id is its attnum. */
tr_table *tr_pg_schema_table(const tr_pg_schema *schema, const tr_pg_settings *settings, tr_arena *arena);
