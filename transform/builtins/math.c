#include <math.h>

#include "core/types/decimal.h"
#include "transform/builtins/common.h"

int tr_bind_number(tr_site *site, tr_error *error)
{
    if (site->given[0]->kind == TR_UNTYPED)
        site->result = site->types[0] = tr_type_of(TR_INT);
    return tr_kind_is_number(site->types[0]->kind) ? 0 : tr_site_refuse(site, 0, "a number", error);
}

static int return_whole(tr_invocation *call, tr_int128 number, tr_value *result)
{
    result->i64 = tr_integer_wrap((int64_t)number, call->site->result->kind);
    return result->i64 == number || call->site->variant & TR_WRAPS ? 0 : tr_out_of_range(call);
}

int tr_builtin_abs(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_kind kind = call->site->types[0]->kind;
    if (tr_kind_is_integer(kind))
        return return_whole(call, arguments[0].i64 < 0 ? -(tr_int128)arguments[0].i64 : arguments[0].i64, result);
    if (kind != TR_DECIMAL)
        result->f64 = fabs(arguments[0].f64);
    else if (arguments[0].decimal->unscaled >= 0)
        *result = arguments[0];
    else
        *result =
            tr_decimal_value(call->arena, (tr_decimal){-arguments[0].decimal->unscaled, arguments[0].decimal->scale});
    return 0;
}

/* Rounds the digits that the float prints as, so 2.675 goes up although the nearest double lies just below it. */
static double round_float(double number, bool single, int places, tr_rounding rounding)
{
    if (places == 0 && rounding != TR_HALF_UP)
        return rounding == TR_FLOOR ? floor(number) : rounding == TR_CEILING ? ceil(number) : trunc(number);
    if (!isfinite(number))
        return number;
    char text[2 * TR_NUMBER_SIZE], *end = tr_float_print(text, number, single), *mark = memchr(text, 'e', end - text);
    int64_t exponent = 0;
    if (mark)
        tr_int_parse(mark + 1, end - mark - 1, &exponent);
    tr_decimal digits;
    tr_decimal_parse(text, (mark ? mark : end) - text, TR_OWN_SCALE, &digits);
    if (places + exponent >= digits.scale)
        return number;
    tr_decimal_round(&digits, (int)(places + exponent), rounding, &digits);
    end = tr_decimal_print(text, &digits);
    *end++ = 'e';
    end = tr_int_print(end, exponent);
    return tr_float_parse(text, end - text, single, &number) == TR_PARSED ? number : INFINITY;
}

int tr_builtin_round(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    enum { PAST_ANY_DIGIT = 1000 };
    const tr_type *type = call->site->result;
    tr_rounding rounding = (tr_rounding)(call->site->variant & ~TR_WRAPS);
    int places = call->count > 1 ? (int)TR_MAX(TR_MIN(arguments[1].i64, PAST_ANY_DIGIT), -PAST_ANY_DIGIT) : 0;
    tr_decimal rounded;
    if (tr_kind_is_integer(type->kind)) {
        tr_decimal_round(&(tr_decimal){arguments[0].i64, 0}, TR_MIN(places, 0), rounding, &rounded);
        return return_whole(call, rounded.unscaled, result);
    }
    if (type->kind != TR_DECIMAL) {
        result->f64 = round_float(arguments[0].f64, type->kind == TR_FLOAT, places, rounding);
        return isinf(result->f64) && isfinite(arguments[0].f64) ? tr_out_of_range(call) : 0;
    }
    if (type->precision != TR_UNBOUNDED)
        places = TR_MIN(places, type->scale);
    if (!tr_decimal_round(arguments[0].decimal, places, rounding, &rounded))
        return tr_out_of_range(call);
    *result = tr_decimal_value(call->arena, rounded);
    return 0;
}

static int round_to_even(TR_UNUSED tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    result->f64 = rint(arguments[0].f64);
    return 0;
}

static int bind_round(tr_site *site, tr_error *error)
{
    TR_TRY(tr_bind_number(site, error));
    const tr_type *type = site->types[0];
    if (tr_kind_is_float(type->kind) && site->count == 1 && site->variant == TR_HALF_UP) {
        site->eval = round_to_even;
        site->in_flink = "ROUND takes a floating-point half away from zero, not to the even number";
    }
    if (type->kind != TR_DECIMAL)
        return 0;
    const tr_value *places = site->count > 1 ? tr_site_constant(site, 1) : &(tr_value){.i64 = 0};
    site->result = tr_type_of(TR_DECIMAL);
    if (!places || type->precision == TR_UNBOUNDED || places->i64 > TR_DECIMAL_DIGITS)
        return 0;
    int scale = (int)TR_MAX(places->i64, 0);
    int precision = type->precision - type->scale + (places->i64 < type->scale) + scale;
    if (precision <= TR_DECIMAL_DIGITS)
        site->result = tr_type_sized(site->arena, TR_DECIMAL, TR_MAX(precision, 1), scale);
    return 0;
}

static int sign(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_kind kind = call->site->types[0]->kind;
    if (tr_kind_is_float(kind))
        return tr_return_integer(result, (arguments[0].f64 > 0) - (arguments[0].f64 < 0));
    tr_int128 number = kind == TR_DECIMAL ? arguments[0].decimal->unscaled : arguments[0].i64;
    return tr_return_integer(result, (number > 0) - (number < 0));
}

int tr_bind_doubles(tr_site *site, tr_error *error)
{
    for (size_t i = 0; i < site->count; i++) {
        if (site->given[i]->kind != TR_UNTYPED && !tr_kind_is_number(site->given[i]->kind))
            return tr_site_refuse(site, i, "a number", error);
        site->types[i] = tr_type_of(TR_DOUBLE);
    }
    return 0;
}

static int power(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    double base = arguments[0].f64, exponent = arguments[1].f64;
    if (base == 0 && exponent < 0)
        return tr_fail(call->error, TR_DATA, "zero has no negative power");
    if (base < 0 && floor(exponent) < exponent)
        return tr_fail(call->error, TR_DATA, "a negative number has no fractional power");
    result->f64 = pow(base, exponent);
    bool lost = isinf(result->f64) || (result->f64 == 0 && base != 0);
    return lost && isfinite(base) && isfinite(exponent) ? tr_out_of_range(call) : 0;
}

static int square_root(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    if (arguments[0].f64 < 0)
        return tr_fail(call->error, TR_DATA, "a negative number has no square root");
    result->f64 = sqrt(arguments[0].f64);
    return 0;
}

/* clang-format off */
const tr_builtin tr_math_builtins[] = {
    {"ABS", "(T number) -> T", tr_builtin_abs, STANDARD, "The number without its sign.",
     {"ABS(-1.50)", "1.50"}, tr_bind_number},
    {"SIGN", "(ANY number) -> INT", sign, 0, "-1, 0 or 1.",
     {"SIGN(-1.50)", "-1"}, tr_bind_number},
    {"CEIL", "(T number) -> T", tr_builtin_round, STANDARD, "The least whole number that is not below it.",
     {"CEIL(-1.5)", "-1"}, bind_round, TR_CEILING},
    {"CEILING", "(T number) -> T", tr_builtin_round, STANDARD, "The same as CEIL.",
     {"CEILING(1.2)", "2"}, bind_round, TR_CEILING},
    {"FLOOR", "(T number) -> T", tr_builtin_round, STANDARD, "The greatest whole number that is not above it.",
     {"FLOOR(-1.5)", "-2"}, bind_round, TR_FLOOR},
    {"ROUND", "(T number) -> T", tr_builtin_round, STANDARD,
     "The nearest whole number. A half goes away from zero, but to the even number in a FLOAT or DOUBLE.",
     {"ROUND(2.5)", "3"}, bind_round, TR_HALF_UP},
    {"ROUND", "(T number, BIGINT places) -> T", tr_builtin_round, STANDARD,
     "Rounded to `places` digits after the point, or before it if that is negative. A half goes away from zero.",
     {"ROUND(1234.567, 2)", "1234.57"}, bind_round, TR_HALF_UP},
    {"TRUNC", "(T number) -> T", tr_builtin_round, 0, "Like ROUND, but toward zero.",
     {"TRUNC(-1.9)", "-1"}, bind_round, TR_TOWARD_ZERO},
    {"TRUNC", "(T number, BIGINT places) -> T", tr_builtin_round, 0, NULL,
     {"TRUNC(1299, -2)", "1200"}, bind_round, TR_TOWARD_ZERO},
    {"TRUNCATE", "(T number) -> T", tr_builtin_round, 0, "The same as TRUNC.", .bind = bind_round,
     .variant = TR_TOWARD_ZERO},
    {"TRUNCATE", "(T number, BIGINT places) -> T", tr_builtin_round, 0, NULL,
     {"TRUNCATE(42.325, 2)", "42.32"}, bind_round, TR_TOWARD_ZERO},
    {"POWER", "(ANY base, ANY exponent) -> DOUBLE", power, 0,
     "One number raised to another. A result that is not real, or does not fit a DOUBLE, is an error.",
     {"POWER(2, 10)", "1024.0"}, tr_bind_doubles},
    {"SQRT", "(ANY number) -> DOUBLE", square_root, 0, "The square root. A negative number is an error.",
     {"SQRT(6.25)", "2.5"}, tr_bind_doubles},
    {0},
};
/* clang-format on */
