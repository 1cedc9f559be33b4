/* The order of values, as SQL's comparison operators see it. */
#pragma once

#include "core/type.h"

/*
 * Negative, zero or positive, for two decoded values of one type. Text is in code point order, and NaN equals itself
 * and follows all numbers. NULL equals itself and follows everything, as it does inside PostgreSQL's arrays. Maps are
 * equal if they hold the same entries in any order; they and variants have no meaningful order.
 */
int tr_value_compare(const tr_type *type, const tr_value *a, const tr_value *b);
/* Whether `<` means something for the type. */
bool tr_type_is_ordered(const tr_type *type);
