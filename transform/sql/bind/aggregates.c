#include "transform/sql/bind/aggregates.h"

#include <strings.h>

static const tr_aggregate_form forms[] = {
    {"COUNT", TR_AGGREGATE_COUNT},
    {"SUM", TR_AGGREGATE_SUM},
    {"AVG", TR_AGGREGATE_AVG},
    {"MIN", TR_AGGREGATE_MIN},
    {"MAX", TR_AGGREGATE_MAX},
    {"ANY_VALUE", TR_AGGREGATE_MIN, TR_EXTREME_ANY},
    {"BOOL_AND", TR_AGGREGATE_MIN, TR_EXTREME_OF_BOOLEANS},
    {"EVERY", TR_AGGREGATE_MIN, TR_EXTREME_OF_BOOLEANS},
    {"BOOL_OR", TR_AGGREGATE_MAX, TR_EXTREME_OF_BOOLEANS},
    {"FIRST_VALUE", TR_AGGREGATE_MIN, TR_EXTREME_BY_ORDER},
    {"LAST_VALUE", TR_AGGREGATE_MAX, TR_EXTREME_BY_ORDER},
    {"VAR_POP", TR_AGGREGATE_VARIANCE},
    {"VAR_SAMP", TR_AGGREGATE_VARIANCE, TR_VARIANCE_OF_SAMPLE},
    {"VARIANCE", TR_AGGREGATE_VARIANCE, TR_VARIANCE_OF_SAMPLE},
    {"STDDEV_POP", TR_AGGREGATE_VARIANCE, TR_VARIANCE_ROOT},
    {"STDDEV_SAMP", TR_AGGREGATE_VARIANCE, TR_VARIANCE_ROOT | TR_VARIANCE_OF_SAMPLE},
    {"STDDEV", TR_AGGREGATE_VARIANCE, TR_VARIANCE_ROOT | TR_VARIANCE_OF_SAMPLE},
    {"PERCENTILE_CONT", TR_AGGREGATE_PERCENTILE},
    {"PERCENTILE_DISC", TR_AGGREGATE_PERCENTILE, TR_PERCENTILE_DISCRETE},
    {"MEDIAN", TR_AGGREGATE_PERCENTILE, TR_PERCENTILE_MEDIAN},
    {"LISTAGG", TR_AGGREGATE_LISTAGG},
    {"STRING_AGG", TR_AGGREGATE_LISTAGG},
    {"ARRAY_AGG", TR_AGGREGATE_ARRAY},
    {"JSON_ARRAYAGG", TR_AGGREGATE_JSON_ARRAY},
    {"JSON_AGG", TR_AGGREGATE_JSON_ARRAY},
    {"JSONB_AGG", TR_AGGREGATE_JSON_ARRAY},
    {"JSON_OBJECTAGG", TR_AGGREGATE_JSON_OBJECT},
    {"JSON_OBJECT_AGG", TR_AGGREGATE_JSON_OBJECT},
    {"JSONB_OBJECT_AGG", TR_AGGREGATE_JSON_OBJECT},
};

const tr_aggregate_form *tr_aggregate_form_find(const char *name)
{
    for (size_t i = 0; i < TR_COUNT(forms); i++)
        if (strcasecmp(name, forms[i].name) == 0)
            return &forms[i];
    return NULL;
}

static bool is_comparable(const tr_type *type)
{
    for (uint32_t i = 0; i < type->field_count; i++)
        if (!is_comparable(type->fields[i].type))
            return false;
    return type->kind != TR_MAP;
}

int tr_require_comparable(tr_binder *binder, const tr_ast *ast, const tr_type *type, const char *what)
{
    if (is_comparable(type))
        return 0;
    tr_bind_fail(binder, ast, "%s cannot compare values of %s", what,
                 tr_type_name(tr_program_arena(binder->program), type));
    return -1;
}
