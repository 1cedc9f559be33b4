#include "core/types/decimal.h"

#include <math.h>

__extension__ typedef unsigned __int128 uint128;

#define E19 ((tr_int128)UINT64_C(10000000000000000000))
#define TEN_POWERS(first)                                                                                              \
    (first), (first)*10, (first)*100, (first)*1000, (first)*10000, (first)*100000, (first)*1000000, (first)*10000000,  \
        (first)*100000000, (first)*1000000000
const tr_int128 tr_powers_of_ten[TR_DECIMAL_DIGITS + 1] = {
    TEN_POWERS((tr_int128)1),  TEN_POWERS((tr_int128)10000000000),
    TEN_POWERS(E19 * 10),      E19 * 100000000000,
    E19 * 1000000000000,       E19 * 10000000000000,
    E19 * 100000000000000,     E19 * 1000000000000000,
    E19 * 10000000000000000,   E19 * 100000000000000000,
    E19 * 1000000000000000000, (E19 * E19),
};

#define TOO_LARGE ((uint128)tr_powers_of_ten[TR_DECIMAL_DIGITS])

enum {
    LIMBS = 6,        /* 115 digits: a dividend of 38, shifted by two scales and one digit for rounding */
    LIMB_DIGITS = 19, /* the largest power of ten that fits in a limb */
};

/* An intermediate result. */
typedef struct {
    uint64_t limbs[LIMBS]; /* the magnitude, least significant first */
    int scale;
    bool negative;
    bool inexact; /* digits that are not all zero were dropped */
} wide;

static uint128 magnitude(tr_int128 number)
{
    return number < 0 ? -(uint128)number : (uint128)number;
}

static int count_digits(uint128 number)
{
    uint64_t high = number >> 64;
    int bits = high ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll((uint64_t)number | 1);
    int guess = bits * 1233 >> 12; /* bits * log10(2) */
    return guess + ((number | 1) >= (uint128)tr_powers_of_ten[guess]);
}

static wide widen(const tr_decimal *decimal)
{
    uint128 number = magnitude(decimal->unscaled);
    return (wide){{(uint64_t)number, (uint64_t)(number >> 64)}, decimal->scale, decimal->unscaled < 0, false};
}

static bool is_narrow(const wide *number)
{
    return !(number->limbs[2] | number->limbs[3] | number->limbs[4] | number->limbs[5]);
}

static uint128 low_half(const wide *number)
{
    return (uint128)number->limbs[1] << 64 | number->limbs[0];
}

static void multiply_limb(wide *number, uint64_t factor)
{
    uint128 carry = 0;
    for (int i = 0; i < LIMBS; i++, carry >>= 64) {
        carry += (uint128)number->limbs[i] * factor;
        number->limbs[i] = (uint64_t)carry;
    }
}

/* Returns the remainder. */
static uint128 divide_wide(wide *number, uint128 divisor)
{
    uint128 rest = 0;
    if (is_narrow(number)) {
        uint128 dividend = low_half(number), quotient = dividend / divisor;
        number->limbs[0] = (uint64_t)quotient;
        number->limbs[1] = (uint64_t)(quotient >> 64);
        return dividend - quotient * divisor;
    }
    /* A remainder is below the divisor, so it can take this many more bits without overflow. */
    int room = divisor >> 64 ? __builtin_clzll((uint64_t)(divisor >> 64)) : 64;
    for (int i = LIMBS - 1; i >= 0; i--) {
        uint128 quotient = 0;
        for (int left = rest || number->limbs[i] ? 64 : 0; left > 0;) {
            int bits = TR_MIN(left, room);
            left -= bits;
            rest = rest << bits | (number->limbs[i] >> left & (((uint128)1 << bits) - 1));
            quotient = quotient << bits | rest / divisor;
            rest %= divisor;
        }
        number->limbs[i] = (uint64_t)quotient;
    }
    return rest;
}

static void raise_scale(wide *number, int scale)
{
    while (number->scale < scale) {
        int step = TR_MIN(scale - number->scale, LIMB_DIGITS);
        multiply_limb(number, (uint64_t)tr_powers_of_ten[step]);
        number->scale += step;
    }
}

static int compare_magnitudes(const wide *a, const wide *b)
{
    for (int i = LIMBS - 1; i >= 0; i--) {
        if (a->limbs[i] != b->limbs[i])
            return a->limbs[i] < b->limbs[i] ? -1 : 1;
    }
    return 0;
}

/* Rounds to `scale`, which may be negative. The result is the magnitude; false if that is too large. */
static bool round_wide(wide number, int scale, tr_rounding rounding, uint128 *result)
{
    bool half = false;
    raise_scale(&number, scale);
    while (number.scale > scale) {
        int step = TR_MIN(number.scale - scale, LIMB_DIGITS);
        uint128 unit = (uint128)tr_powers_of_ten[step], dropped = divide_wide(&number, unit);
        number.inexact |= dropped != 0;
        half = dropped >= unit / 2;
        number.scale -= step;
    }
    bool up = rounding == TR_HALF_UP ? half : number.inexact && rounding == (number.negative ? TR_FLOOR : TR_CEILING);
    *result = low_half(&number) + up;
    return is_narrow(&number) && low_half(&number) < TOO_LARGE - up;
}

static int whole_digits(wide number)
{
    int digits = -number.scale;
    for (; !is_narrow(&number) || low_half(&number) >= TOO_LARGE; digits += LIMB_DIGITS)
        divide_wide(&number, (uint128)E19);
    return low_half(&number) ? digits + count_digits(low_half(&number)) : 0;
}

/* `own` is what TR_OWN_SCALE means for the operation. */
static bool finish(const wide *number, int scale, int own, tr_rounding rounding, tr_decimal *result)
{
    bool best = scale == TR_BEST_SCALE;
    if (scale < 0)
        scale = own;
    if (best) {
        int whole = whole_digits(*number);
        scale = TR_MIN(scale, TR_DECIMAL_DIGITS - TR_MAX(whole, 0));
    }
    uint128 rounded;
    if (scale < 0 || scale > TR_DECIMAL_DIGITS)
        return false;
    /* Rounding may carry into one more whole digit. */
    if (!round_wide(*number, scale, rounding, &rounded) &&
        !(best && scale > 0 && round_wide(*number, --scale, rounding, &rounded)))
        return false;
    *result = (tr_decimal){number->negative ? -(tr_int128)rounded : (tr_int128)rounded, scale};
    return true;
}

/* Where the parts of a number's text lie. */
typedef struct {
    const char *whole, *fraction;
    int64_t whole_length, fraction_length, exponent;
} numeral;

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at;
}

static bool split_numeral(const char *at, const char *end, numeral *parts)
{
    *parts = (numeral){.whole = at, .whole_length = skip_digits(at, end) - at};
    at += parts->whole_length;
    if (at < end && *at == '.') {
        parts->fraction = ++at;
        at = skip_digits(at, end);
        parts->fraction_length = at - parts->fraction;
    }
    if (parts->whole_length + parts->fraction_length == 0)
        return false;
    if (at == end)
        return true;
    if ((*at | 0x20) != 'e')
        return false;
    tr_parsed parsed = tr_int_parse(at + 1, end - at - 1, &parts->exponent);
    if (parsed == TR_OUT_OF_RANGE || parts->exponent > UINT32_MAX || parts->exponent < -(int64_t)UINT32_MAX)
        parts->exponent = at[1] == '-' ? -(int64_t)UINT32_MAX : UINT32_MAX;
    return parsed != TR_MALFORMED;
}

static int digit_at(const numeral *parts, int64_t index)
{
    if (index < 0 || index >= parts->whole_length + parts->fraction_length)
        return 0;
    return (index < parts->whole_length ? parts->whole[index] : parts->fraction[index - parts->whole_length]) - '0';
}

/* Most decimals are a few digits, with as many places as are wanted. */
static bool parse_short(const char *text, size_t length, int scale, tr_decimal *result)
{
    size_t first = length && *text == '-', point = length;
    int64_t number = 0;
    if (length <= first || length > LIMB_DIGITS - 1)
        return false;
    for (size_t i = first; i < length; i++) {
        if (tr_is_digit(text[i]))
            number = number * 10 + (text[i] - '0');
        else if (text[i] == '.' && point == length && i > first)
            point = i;
        else
            return false;
    }
    int places = point < length ? (int)(length - point - 1) : 0;
    if (scale >= 0 && scale != places)
        return false;
    *result = (tr_decimal){first ? -number : number, places};
    return true;
}

tr_parsed tr_decimal_parse(const char *text, size_t length, int scale, tr_decimal *result)
{
    if (parse_short(text, length, scale, result))
        return TR_PARSED;
    numeral parts;
    bool negative = length && *text == '-';
    if (!length || !split_numeral(text + (negative || *text == '+'), text + length, &parts))
        return TR_MALFORMED;

    int64_t count = parts.whole_length + parts.fraction_length, point = parts.whole_length + parts.exponent, first = 0;
    while (first < count && digit_at(&parts, first) == 0)
        first++;
    int64_t whole = first == count ? 0 : TR_MAX(point - first, 0);
    int64_t places = scale >= 0 ? scale : TR_MAX(count - point, 0);
    if (scale == TR_BEST_SCALE)
        places = TR_MIN(places, TR_MAX(TR_DECIMAL_DIGITS - whole, 0));
    if (whole + places > TR_DECIMAL_DIGITS)
        return TR_OUT_OF_RANGE;

    uint128 number = 0;
    for (int64_t i = first; first < count && i < point + places; i++)
        number = number * 10 + digit_at(&parts, i);
    number += digit_at(&parts, point + places) >= 5;
    if (number == TOO_LARGE) {
        if (scale != TR_BEST_SCALE || places-- == 0)
            return TR_OUT_OF_RANGE;
        number /= 10;
    }
    *result = (tr_decimal){negative ? -(tr_int128)number : (tr_int128)number, (int32_t)places};
    return TR_PARSED;
}

char *tr_decimal_print(char *out, const tr_decimal *decimal)
{
    char digits[TR_NUMBER_SIZE], *end = digits + sizeof digits, *start = end;
    uint128 number = magnitude(decimal->unscaled);
    if (number >> 64) {
        uint64_t low = (uint64_t)(number % (uint128)E19);
        for (int i = 0; i < LIMB_DIGITS; i++, low /= 10)
            *--start = (char)('0' + low % 10);
        number /= (uint128)E19;
    }
    for (uint64_t rest = (uint64_t)number; rest || end - start <= decimal->scale; rest /= 10)
        *--start = (char)('0' + rest % 10);

    if (decimal->unscaled < 0)
        *out++ = '-';
    out = mempcpy(out, start, end - start - decimal->scale);
    if (decimal->scale == 0)
        return out;
    *out++ = '.';
    return mempcpy(out, end - decimal->scale, decimal->scale);
}

/* The unscaled number at a scale that is not less than its own, if that is easily seen to fit. */
static bool quickly_at_scale(const tr_decimal *decimal, int scale, tr_int128 *unscaled)
{
    int shift = scale - decimal->scale;
    *unscaled = decimal->unscaled;
    if (shift == 0)
        return true;
    if (shift < 0 || shift >= LIMB_DIGITS || *unscaled != (int64_t)*unscaled)
        return false;
    *unscaled *= tr_powers_of_ten[shift];
    return true;
}

int tr_decimal_compare(const tr_decimal *a, const tr_decimal *b)
{
    int scale = TR_MAX(a->scale, b->scale);
    tr_int128 left, right;
    if (quickly_at_scale(a, scale, &left) && quickly_at_scale(b, scale, &right))
        return (left > right) - (left < right);
    wide x = widen(a), y = widen(b);
    if (x.negative != y.negative)
        return x.negative ? -1 : 1;
    raise_scale(&x, scale);
    raise_scale(&y, scale);
    return x.negative ? compare_magnitudes(&y, &x) : compare_magnitudes(&x, &y);
}

int tr_decimal_digits(const tr_decimal *decimal)
{
    return count_digits(magnitude(decimal->unscaled));
}

tr_decimal tr_decimal_trimmed(const tr_decimal *decimal)
{
    tr_decimal trimmed = *decimal;
    for (; trimmed.scale > 0 && trimmed.unscaled % 10 == 0; trimmed.scale--)
        trimmed.unscaled /= 10;
    return trimmed;
}

bool tr_decimal_add(const tr_decimal *a, const tr_decimal *b, int scale, tr_decimal *result)
{
    int own = TR_MAX(a->scale, b->scale);
    tr_int128 left, right, sum;
    if ((scale < 0 || scale == own) && quickly_at_scale(a, own, &left) && quickly_at_scale(b, own, &right) &&
        !__builtin_add_overflow(left, right, &sum) && magnitude(sum) < TOO_LARGE) {
        *result = (tr_decimal){sum, own};
        return true;
    }
    wide x = widen(a), y = widen(b);
    raise_scale(&x, own);
    raise_scale(&y, own);
    wide *larger = compare_magnitudes(&x, &y) < 0 ? &y : &x, *smaller = larger == &x ? &y : &x;
    tr_int128 carry = 0;
    for (int i = 0; i < LIMBS; i++, carry >>= 64) {
        carry += larger->limbs[i];
        carry += x.negative == y.negative ? smaller->limbs[i] : -(tr_int128)smaller->limbs[i];
        larger->limbs[i] = (uint64_t)carry;
    }
    return finish(larger, scale, own, TR_HALF_UP, result);
}

bool tr_decimal_subtract(const tr_decimal *a, const tr_decimal *b, int scale, tr_decimal *result)
{
    return tr_decimal_add(a, &(tr_decimal){-b->unscaled, b->scale}, scale, result);
}

bool tr_decimal_multiply(const tr_decimal *a, const tr_decimal *b, int scale, tr_decimal *result)
{
    int own = a->scale + b->scale;
    /* Two factors that fit in 64 bits give fewer than 39 digits. */
    if ((scale < 0 || scale == own) && own <= TR_DECIMAL_DIGITS && a->unscaled == (int64_t)a->unscaled &&
        b->unscaled == (int64_t)b->unscaled) {
        *result = (tr_decimal){a->unscaled * b->unscaled, own};
        return true;
    }
    wide x = widen(a), y = widen(b), product = {.scale = own, .negative = x.negative != y.negative};
    for (int i = 0; i < 2; i++) {
        uint128 carry = 0;
        for (int j = 0; j < 3; j++, carry >>= 64) {
            carry += (uint128)x.limbs[i] * y.limbs[j] + product.limbs[i + j];
            product.limbs[i + j] = (uint64_t)carry;
        }
    }
    return finish(&product, scale, own, TR_HALF_UP, result);
}

/* PostgreSQL estimates a quotient's size from each operand's first group of four digits. Returns the group's place. */
static int first_group(const tr_decimal *decimal, int *group)
{
    *group = 0;
    if (decimal->unscaled == 0)
        return 0;
    int exponent = tr_decimal_digits(decimal) - decimal->scale - 1;
    int place = exponent >= 0 ? exponent / 4 : -((3 - exponent) / 4), after = decimal->scale + 4 * place;
    tr_int128 number = (tr_int128)magnitude(decimal->unscaled);
    *group = (int)(after >= 0 ? number / tr_powers_of_ten[after] : number * tr_powers_of_ten[-after]);
    return place;
}

static int quotient_scale(const tr_decimal *a, const tr_decimal *b)
{
    int top, bottom, place = first_group(a, &top) - first_group(b, &bottom);
    return TR_MAX(16 - 4 * (place - (top <= bottom)), TR_MAX(a->scale, b->scale));
}

bool tr_decimal_divide(const tr_decimal *a, const tr_decimal *b, int scale, tr_rounding rounding, tr_decimal *result)
{
    int own = scale < 0 ? quotient_scale(a, b) : scale;
    wide quotient = widen(a);
    raise_scale(&quotient, TR_MIN(own, TR_DECIMAL_DIGITS) + 1 + b->scale);
    quotient.inexact = divide_wide(&quotient, magnitude(b->unscaled)) != 0;
    quotient.scale -= b->scale;
    quotient.negative ^= b->unscaled < 0;
    return finish(&quotient, scale, own, rounding, result);
}

bool tr_decimal_remainder(const tr_decimal *a, const tr_decimal *b, tr_decimal *result)
{
    int scale = TR_MAX(a->scale, b->scale);
    wide x = widen(a), y = widen(b);
    raise_scale(&x, scale);
    raise_scale(&y, scale);
    /* One of the two was not raised, so the smaller has at most 38 digits. */
    uint128 rest = compare_magnitudes(&x, &y) < 0 ? low_half(&x) : divide_wide(&x, low_half(&y));
    *result = (tr_decimal){x.negative ? -(tr_int128)rest : (tr_int128)rest, scale};
    return true;
}

bool tr_decimal_round(const tr_decimal *decimal, int places, tr_rounding rounding, tr_decimal *result)
{
    if (places == decimal->scale) {
        *result = *decimal;
        return true;
    }
    wide number = widen(decimal);
    if (places >= 0)
        return finish(&number, places, places, rounding, result);
    uint128 units;
    places = TR_MAX(places, -TR_DECIMAL_DIGITS - 1);
    if (!round_wide(number, places, rounding, &units))
        return false;
    number = (wide){{(uint64_t)units, (uint64_t)(units >> 64)}, places, number.negative, false};
    return finish(&number, 0, 0, rounding, result);
}

bool tr_decimal_fit(const tr_decimal *decimal, const tr_type *type, tr_decimal *result)
{
    if (type->precision == TR_UNBOUNDED) {
        *result = *decimal;
        return true;
    }
    tr_decimal rounded;
    if (!tr_decimal_round(decimal, type->scale, TR_HALF_UP, &rounded) ||
        magnitude(rounded.unscaled) >= (uint128)tr_powers_of_ten[type->precision])
        return false;
    *result = rounded;
    return true;
}

bool tr_decimal_to_int(const tr_decimal *decimal, tr_rounding rounding, int64_t *number)
{
    tr_decimal whole;
    if (!tr_decimal_round(decimal, 0, rounding, &whole) || whole.unscaled != (int64_t)whole.unscaled)
        return false;
    *number = (int64_t)whole.unscaled;
    return true;
}

double tr_decimal_to_float(const tr_decimal *decimal, bool single)
{
    /* Both operands are then exact as doubles, and a division rounds correctly. */
    if (!single && magnitude(decimal->unscaled) >> 53 == 0 && decimal->scale < LIMB_DIGITS)
        return (double)(int64_t)decimal->unscaled / (double)(int64_t)tr_powers_of_ten[decimal->scale];
    char text[TR_NUMBER_SIZE];
    double number = 0;
    tr_float_parse(text, tr_decimal_print(text, decimal) - text, single, &number);
    return number;
}

bool tr_decimal_from_float(double number, bool single, int scale, tr_decimal *result)
{
    char text[TR_NUMBER_SIZE];
    return isfinite(number) &&
           tr_decimal_parse(text, tr_float_print(text, number, single) - text, scale, result) == TR_PARSED;
}
