/*
 * The SQL that changes rows.
 *
 * A statement calls the target `t` and its input `v`, whose columns are n0, n1, ... for the new row and o0, o1, ... for
 * the old. The input is one array parameter for each of those, in that order, or a stage.
 */
#pragma once

#include "connectors/postgres/sink/plan.h"

typedef enum {
    TR_PG_DELETE,
    TR_PG_INSERT,
    TR_PG_UPSERT,   /* with absent cells, only an update */
    TR_PG_DISPLACE, /* removes the row that has the key to which another is about to move */
    TR_PG_REKEY,
    TR_PG_REWRITE,      /* updates one row that equals the old row */
    TR_PG_RENUMBER,     /* gives identity columns their new values, which no other statement may set */
    TR_PG_RENUMBER_OLD, /* the same, for a row that is found by the old row */
    TR_PG_CHECK_TYPES,  /* takes no rows; divides by zero unless the columns still have their types, and locks them */
} tr_pg_verb;

/* A TR_PG_UPSERT that needs its rows and lacks one fails in a cast, whose message quotes this. */
#define TR_PG_MISSING_MARK "tailrace finds rows missing: "

typedef struct {
    const tr_pg_target *target;
    tr_pg_verb verb;
    const char *shape;
    bool binary; /* the array of a column that has an encoder is of the column's type, and not of text */
} tr_pg_form;

typedef enum { TR_PG_NEW = 'n', TR_PG_OLD = 'o' } tr_pg_side;

/* Whether the statement has a parameter for this cell. */
bool tr_pg_form_takes(const tr_pg_form *form, tr_pg_side side, uint32_t column);
void tr_pg_add_statement(tr_buffer *sql, const tr_pg_form *form);
/* Its data has the cells that the TR_PG_INSERT form takes. */
void tr_pg_add_copy(tr_buffer *sql, const tr_pg_form *form);

/* The expression that the index of a table with no key holds. False if no column can be hashed. */
bool tr_pg_add_row_hash(tr_buffer *sql, const tr_pg_target *target);
