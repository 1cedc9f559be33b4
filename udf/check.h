/* A function's results are not trusted: a value that breaks its type would corrupt whatever is built from it. */
#pragma once

#include "core/type.h"

/* Returns NULL if the value is one of the type, and otherwise what is wrong with it. Rounds a DECIMAL to the type's
 * scale and a FLOAT to single precision, in a copy if the value is nested. */
const char *tr_result_check(const tr_type *type, tr_value *value, tr_arena *arena);
