/*
 * Whether a column at the sink stores a value as it is. The server rounds numbers and times, and clips some strings,
 * without an error; and two keys that differ at the source may be equal under the column's type or collation.
 */
#pragma once

#include "connectors/postgres/sink/relation.h"

/* Which values the server might alter in silence, and so must be tested before they are written. */
typedef enum { TR_PG_TEST_NONE, TR_PG_TEST_PADDED /* those that end in a space */, TR_PG_TEST_ALL } tr_pg_tested;

typedef struct {
    /* SQL about the text `x`. It is false, or fails, unless the column stores that value as it is. */
    const char *condition;
    tr_pg_tested tested;
    bool as_wanted; /* the column has the type that the sink would give it */
    bool folds;     /* it is in the key, and takes different texts as equal, so keys are also compared as text */
    bool amounts;   /* money goes into it as a plain number */
    bool vector;    /* an array of numbers goes into it as pgvector's text, which has square brackets */
} tr_pg_fit;

/* `wanted` is the type that the sink would give the column. Does no I/O. */
tr_pg_fit tr_pg_fit_of(const tr_table *table, uint32_t column, const char *wanted, const tr_pg_attribute *attribute,
                       tr_arena *arena);

static inline bool tr_pg_needs_test(const tr_pg_fit *fit, const tr_value *cell)
{
    return cell->state == TR_TEXT &&
           (fit->tested == TR_PG_TEST_ALL ||
            (fit->tested == TR_PG_TEST_PADDED && cell->length && cell->bytes[cell->length - 1] == ' '));
}

/* Makes "-$1,234.56" "-1234.56", in place, also inside an array. Returns the new length. */
uint32_t tr_pg_strip_money(char *text, uint32_t length);
