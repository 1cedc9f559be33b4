/* What tr_function_open puts around a language's instance. Each owns the instance that it is given. */
#pragma once

#include "udf/language.h"

tr_instance *tr_guard_wrap(const tr_bound_function *bound, tr_instance *inner);
/* Around a guard, so that only checked results are kept, and only real calls counted. */
tr_instance *tr_cache_wrap(const tr_bound_function *bound, tr_instance *inner);

/* The cells in each row that a function gives, and the type of one. A function that does not emit gives one cell. */
static inline size_t tr_result_width(const tr_bound_function *bound)
{
    return tr_function_emits(bound->function) ? bound->result->field_count : 1;
}

static inline const tr_type *tr_result_type(const tr_bound_function *bound, size_t cell)
{
    return tr_function_emits(bound->function) ? bound->result->fields[cell].type : bound->result;
}
