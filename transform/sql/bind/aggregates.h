/* The names of the built-in aggregates, and what each one computes. */
#pragma once

#include "transform/eval/expression.h"

typedef enum {
    TR_AGGREGATE_COUNT,
    TR_AGGREGATE_SUM,
    TR_AGGREGATE_AVG,
    TR_AGGREGATE_MIN, /* with ORDER BY, the first value */
    TR_AGGREGATE_MAX, /* and the last */
    TR_AGGREGATE_VARIANCE,
    TR_AGGREGATE_PERCENTILE,
    TR_AGGREGATE_LISTAGG,
    TR_AGGREGATE_ARRAY,
    TR_AGGREGATE_JSON_ARRAY,
    TR_AGGREGATE_JSON_OBJECT,
    TR_AGGREGATE_USER,
} tr_aggregate_kind;

/* The variants of each kind. */
enum { TR_EXTREME_OF_BOOLEANS = 1, TR_EXTREME_BY_ORDER = 2, TR_EXTREME_ANY = 3 };
enum { TR_VARIANCE_OF_SAMPLE = 1, TR_VARIANCE_ROOT = 2 };
enum { TR_PERCENTILE_DISCRETE = 1, TR_PERCENTILE_MEDIAN = 2, TR_PERCENTILE_DESCENDS = 4 };

typedef struct {
    const char *name;
    tr_aggregate_kind kind;
    unsigned variant;
} tr_aggregate_form;

/* In any letter case. NULL if there is none. */
const tr_aggregate_form *tr_aggregate_form_find(const char *name);

/* Whether its result holds every value of the group. */
static inline bool tr_aggregate_is_list(tr_aggregate_kind kind)
{
    return kind >= TR_AGGREGATE_LISTAGG && kind <= TR_AGGREGATE_JSON_OBJECT;
}

/* Lists a problem and returns -1 if `what`, such as "GROUP BY", cannot compare values of the type. */
int tr_require_comparable(tr_binder *binder, const tr_ast *ast, const tr_type *type, const char *what);
