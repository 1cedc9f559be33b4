/* What one of MySQL's statements does to the rows that a table already has. Anything else in it is passed over. */
#pragma once

#include "core/types/type.h"

typedef enum {
    TR_DDL_ADD_COLUMN,
    TR_DDL_DROP_COLUMN,
    TR_DDL_RENAME_COLUMN,
    TR_DDL_MOVE_ROWS, /* a partition is dropped, emptied, or exchanged with `new_table` */
    TR_DDL_CREATE_TABLE,
    TR_DDL_DROP_TABLE,
    TR_DDL_RENAME_TABLE,

    /* Only a reader of the binary log itself needs these. */
    TR_DDL_ALTER_TABLE, /* comes before the other steps of an ALTER TABLE, and stands for an index that comes or goes */
    TR_DDL_REDEFINE_COLUMN, /* with no `column`, each that holds text */
    TR_DDL_REWRITE_ROWS,    /* any row may have changed or gone */
    TR_DDL_ADD_CASCADE,     /* a foreign key that changes rows */
    TR_DDL_TRUNCATE,
    TR_DDL_DROP_DATABASE,
    TR_DDL_WRITE_ROWS, /* an INSERT, say, that may write to `table`; or to any table, if that has no name */
} tr_ddl_kind;

typedef struct {
    const char *database; /* NULL if the statement leaves it out */
    const char *name;
} tr_ddl_table;

typedef struct {
    tr_ddl_kind kind;
    tr_ddl_table table, new_table;
    const char *column, *new_column;

    /* Of a column that is added or redefined. */
    const char *type_name; /* in lower case, with its first number: "tinyint(1)" */
    const tr_type *type;
    const char *fill;  /* as in tr_column */
    bool fill_unknown; /* older rows get values that the statement does not spell out */
    bool fill_is_zero_date;
} tr_ddl_step;

typedef TR_LIST(tr_ddl_step) tr_ddl_steps;

/* If this is a name that gh-ost or pt-online-schema-change gives its own tables, the name of the table that it works
 * on; else NULL. They fill such a table, and swap it with that one. */
const char *tr_mysql_shadowed_table(const char *name, tr_arena *arena);

/* Appends the statement's steps, whose text is in `arena`. */
void tr_mysql_ddl_read(const char *sql, tr_arena *arena, tr_ddl_steps *steps);
