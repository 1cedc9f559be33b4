/*
 * Exact decimals of up to 38 digits, with a scale from 0 to 38. Intermediate results are wide enough to be exact, so a
 * result is rounded once. A function that returns bool gives false when the result needs more than 38 digits.
 * `result` may be an operand.
 */
#pragma once

#include "core/base/number.h"
#include "core/types/type.h"

typedef enum { TR_HALF_UP /* away from zero */, TR_TOWARD_ZERO, TR_FLOOR, TR_CEILING } tr_rounding;

/* In place of a result's scale. */
enum {
    /* PostgreSQL's: the larger of the two for + and -, their sum for *, at least 16 significant digits for /. */
    TR_OWN_SCALE = -1,
    /* The same, less the digits of the fraction that do not fit. */
    TR_BEST_SCALE = -2,
};

extern const tr_int128 tr_powers_of_ten[TR_DECIMAL_DIGITS + 1];

/* `-1.50`, `.5`, `1e3`, with no spaces. Rounds half up to `scale`. */
tr_parsed tr_decimal_parse(const char *text, size_t length, int scale, tr_decimal *result);
/* Plain, at its full scale. Writes at most TR_NUMBER_SIZE bytes and no NUL, and returns the end. */
char *tr_decimal_print(char *out, const tr_decimal *decimal);

/* By value: 1.0 equals 1.00. */
int tr_decimal_compare(const tr_decimal *a, const tr_decimal *b);
/* Digits in the unscaled number; 1 for zero. */
int tr_decimal_digits(const tr_decimal *decimal);
/* Without the zeros that end its fraction. */
tr_decimal tr_decimal_trimmed(const tr_decimal *decimal);

/* These round half up. */
bool tr_decimal_add(const tr_decimal *a, const tr_decimal *b, int scale, tr_decimal *result);
bool tr_decimal_subtract(const tr_decimal *a, const tr_decimal *b, int scale, tr_decimal *result);
bool tr_decimal_multiply(const tr_decimal *a, const tr_decimal *b, int scale, tr_decimal *result);
/* For both, `b` must not be zero. The remainder has the sign of `a` and the larger scale. */
bool tr_decimal_divide(const tr_decimal *a, const tr_decimal *b, int scale, tr_rounding rounding, tr_decimal *result);
bool tr_decimal_remainder(const tr_decimal *a, const tr_decimal *b, tr_decimal *result);

/* To `places` digits after the point. A negative number rounds to tens, hundreds and so on, and gives scale 0. */
bool tr_decimal_round(const tr_decimal *decimal, int places, tr_rounding rounding, tr_decimal *result);
/* Rounds half up to a DECIMAL type's scale; false if that passes its precision. An unbounded type takes all as it is.
 */
bool tr_decimal_fit(const tr_decimal *decimal, const tr_type *type, tr_decimal *result);

/* False outside BIGINT's range. */
bool tr_decimal_to_int(const tr_decimal *decimal, tr_rounding rounding, int64_t *number);
/* The nearest double, or the nearest float if `single`. */
double tr_decimal_to_float(const tr_decimal *decimal, bool single);
/* From the float's shortest digits. False also for NaN and the infinities. */
bool tr_decimal_from_float(double number, bool single, int scale, tr_decimal *result);

static inline tr_value tr_decimal_value(tr_arena *arena, tr_decimal decimal)
{
    tr_decimal *copy = (tr_decimal *)tr_arena_take(arena, sizeof decimal);
    *copy = decimal;
    return (tr_value){.decimal = copy};
}
