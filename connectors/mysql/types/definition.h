/*
 * A table's columns and key, in the terms that the catalog and the log's table maps share.
 *
 * MySQL has no ids for tables or columns, so this source gives them, and carries them from one definition to the next
 * by the statements in the log. A statement says which column is which; the next table map, or the catalog, says what
 * their types have become.
 */
#pragma once

#include "core/config/option.h"

typedef enum {
    TR_MY_UNKNOWN,
    TR_MY_INTEGER, /* size: bytes */
    TR_MY_DECIMAL, /* size: digits */
    TR_MY_FLOAT,   /* size: bytes */
    TR_MY_BIT,     /* size: bits */
    TR_MY_YEAR,
    TR_MY_DATE,
    TR_MY_TIME, /* these three have a scale */
    TR_MY_DATETIME,
    TR_MY_TIMESTAMP,
    TR_MY_CHAR, /* size: bytes. With the character set `binary`, these three are BINARY, VARBINARY and BLOB. */
    TR_MY_VARCHAR,
    TR_MY_TEXT, /* size: the bytes of its length */
    TR_MY_ENUM, /* size: labels */
    TR_MY_SET,
    TR_MY_JSON,
    TR_MY_GEOMETRY,
    TR_MY_VECTOR,
} tr_my_family;

/* Types that the log does not tell from others: TINYINT(1), and MariaDB's that it shows as BINARY. */
typedef enum { TR_MY_PLAIN, TR_MY_BOOLEAN, TR_MY_UUID, TR_MY_INET4, TR_MY_INET6, TR_MY_POINT } tr_my_variant;

/* What statements have done to a column since its type was last seen. */
typedef enum { TR_MY_UNEDITED, TR_MY_ADDED, TR_MY_REDEFINED } tr_my_edit;

typedef struct {
    const char *name;
    int32_t id;
    tr_my_family family;
    uint32_t size, scale;
    bool is_unsigned, nullable;
    const char *charset, *collation; /* NULL if the type has none */
    tr_strings labels;               /* in UTF-8 */
    uint64_t labels_hash;

    /* The log lacks these. The texts may be NULL. */
    tr_my_variant variant;
    const char *comment, *default_text;

    tr_my_edit edit;
    tr_my_variant next_variant; /* as the statement had it */
    bool lenient;               /* the statement may have altered values that did not fit */
    const char *fill;           /* as in tr_column */
    bool shown; /* the pipeline sends it, so its labels, comment and default may be stored at the sink */
} tr_my_column;

/* A change to another table that a foreign key carries on to this one, with no trace in the log. */
typedef struct {
    const char *table;  /* its key: `db`.`name` */
    const char *column; /* an update of this column; NULL for a delete */
} tr_my_cause;

typedef struct {
    uint64_t id;
    int32_t last_column_id;
    tr_my_column *columns; /* none, until a table map or the catalog has shown them */
    uint32_t column_count;
    tr_column_set key;
    tr_ids relatives; /* the tables that it has exchanged rows with */

    /* The log lacks these. */
    const char *comment;
    bool key_is_ordered; /* an index gives the rows in the order of their key */
    const tr_my_cause *causes;
    size_t cause_count;

    bool edited;      /* a statement has altered it since its types were last seen */
    bool unconfirmed; /* or since it was last read from the catalog */
} tr_my_definition;

tr_my_definition *tr_my_definition_copy(const tr_my_definition *definition, tr_arena *arena);
/* The index of the column with this name in any letter case, or -1. */
int tr_my_find_column(const tr_my_definition *definition, const char *name);
/* From a type as SQL spells it, in lower case: "tinyint(1)". */
tr_my_variant tr_my_variant_of(const char *type);
uint64_t tr_my_hash_labels(tr_strings labels, size_t count);

static inline bool tr_my_is_binary(const tr_my_column *column)
{
    return column->family >= TR_MY_CHAR && column->family <= TR_MY_TEXT && tr_same(column->charset, "binary");
}

/* Whether they have the same columns and key, as far as the log shows. */
bool tr_my_same_rows(const tr_my_definition *a, const tr_my_definition *b);
/* Gives a definition from the log what only `known` has, column by column by name. */
void tr_my_definition_complete(tr_my_definition *from_log, const tr_my_definition *known);
/* Gives `next` the ids of `earlier`. Returns why rows may have changed on the way, in `arena`; or NULL.
 * With `compares`, expressions may read its text, and so a new collation is such a reason too. */
const char *tr_my_definition_follow(tr_my_definition *next, const tr_my_definition *earlier, bool compares,
                                    tr_arena *arena);

/* The stored form has no fills, and no labels, comment or default of a column that is not shown. */
json_t *tr_my_definition_to_json(const tr_my_definition *definition);
/* NULL if it is malformed. */
tr_my_definition *tr_my_definition_from_json(const json_t *json, tr_arena *arena);
