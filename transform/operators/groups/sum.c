#include "transform/operators/groups/sum.h"

#include <math.h>

#include "udf/pack.h"

void tr_sum_load(tr_sum *sum, tr_bytes saved)
{
    for (sum->part_count = 0; saved.length && sum->part_count < TR_SUM_CLASSES; sum->part_count++) {
        tr_sum_part *part = &sum->parts[sum->part_count];
        part->class_ = tr_unpack_integer(&saved);
        part->count = tr_unpack_integer(&saved);
        part->total = tr_unpack_wide(&saved);
        part->carry = tr_unpack_integer(&saved);
    }
}

void tr_sum_save(const tr_sum *sum, tr_buffer *out)
{
    for (const tr_sum_part *part = sum->parts; part < sum->parts + sum->part_count; part++) {
        if (!part->count)
            continue;
        tr_pack_integer(out, part->class_);
        tr_pack_integer(out, part->count);
        tr_pack_wide(out, part->total);
        tr_pack_integer(out, part->carry);
    }
}

static int64_t classify_float(double number, tr_int128 *integer)
{
    *integer = 0;
    if (!isfinite(number))
        return isnan(number) ? TR_CLASS_NAN : number > 0 ? TR_CLASS_INFINITY : TR_CLASS_MINUS_INFINITY;
    uint64_t bits, hidden = UINT64_C(1) << 52;
    memcpy(&bits, &number, sizeof bits);
    int exponent = (int)(bits >> 52 & 0x7ff);
    uint64_t mantissa = (bits & (hidden - 1)) | (exponent ? hidden : 0);
    int shift = exponent ? exponent - 1 : 0;
    *integer = ((tr_int128)mantissa << shift % TR_CLASS_BITS) * (number < 0 ? -1 : 1);
    return shift / TR_CLASS_BITS;
}

int64_t tr_sum_classify(tr_kind kind, const tr_value *number, tr_int128 *integer)
{
    *integer = kind == TR_DECIMAL ? number->decimal->unscaled : number->i64;
    return kind == TR_DECIMAL         ? number->decimal->scale
           : tr_kind_is_integer(kind) ? 0
                                      : classify_float(number->f64, integer);
}

void tr_sum_add(tr_sum *sum, tr_kind kind, const tr_value *number, int sign)
{
    tr_int128 integer;
    int64_t class_ = tr_sum_classify(kind, number, &integer);
    tr_sum_part *part = sum->parts, *end = part + sum->part_count;
    while (part < end && part->class_ < class_)
        part++;
    if (part == end || part->class_ != class_) {
        memmove(part + 1, part, (size_t)(end - part) * sizeof *part);
        *part = (tr_sum_part){class_};
        sum->part_count++;
    }
    part->count += sign;
    integer *= sign;
    if (__builtin_add_overflow(part->total, integer, &part->total))
        part->carry += integer < 0 ? -1 : 1;
}

bool tr_sum_is_sound(const tr_sum *sum)
{
    for (const tr_sum_part *part = sum->parts; part < sum->parts + sum->part_count; part++)
        if (part->count < 0 || (!part->count && (part->total || part->carry)))
            return false;
    return true;
}

/* From the highest class down, exactly until there are far more bits than a double has. Returns the exponent. */
static int float_total(const tr_sum *sum, double *mantissa)
{
    const tr_int128 plenty = (tr_int128)1 << 90;
    tr_int128 total = 0;
    int64_t at = sum->parts[sum->part_count - 1].class_;
    for (size_t i = sum->part_count; i-- > 0;) {
        const tr_sum_part *part = &sum->parts[i];
        for (; at > part->class_ && total > -plenty && total < plenty; at--)
            total *= (tr_int128)1 << TR_CLASS_BITS;
        int64_t below = (at - part->class_) * TR_CLASS_BITS;
        total += below < 127 ? part->total / ((tr_int128)1 << below) : 0;
    }
    *mantissa = (double)total;
    return (int)at * TR_CLASS_BITS + TR_LOWEST_EXPONENT;
}

static bool float_value(const tr_sum *sum, int64_t divisor, bool single, double *result)
{
    *result = 0;
    for (const tr_sum_part *part = sum->parts; part < sum->parts + sum->part_count; part++)
        if (part->class_ >= TR_CLASS_NAN)
            *result += part->class_ == TR_CLASS_NAN ? NAN : part->class_ == TR_CLASS_INFINITY ? INFINITY : -INFINITY;
    if (!isfinite(*result))
        return true;
    double mantissa;
    int exponent = float_total(sum, &mantissa);
    *result = ldexp(mantissa / (double)divisor, exponent);
    if (single)
        *result = (float)*result;
    return isfinite(*result);
}

bool tr_sum_value(const tr_sum *sum, bool mean, const tr_type *type, tr_arena *arena, tr_value *value)
{
    int64_t count = 0;
    for (size_t i = 0; i < sum->part_count; i++)
        count += sum->parts[i].count;
    *value = (tr_value){.state = count ? TR_SET : TR_NULL};
    if (!count)
        return true;
    if (type->kind == TR_FLOAT || type->kind == TR_DOUBLE)
        return float_value(sum, mean ? count : 1, type->kind == TR_FLOAT, &value->f64);

    const tr_int128 limit = tr_powers_of_ten[TR_DECIMAL_DIGITS];
    tr_decimal total = {0};
    for (const tr_sum_part *part = sum->parts; part < sum->parts + sum->part_count; part++)
        if (part->carry || part->total >= limit || part->total <= -limit ||
            !tr_decimal_add(&total, &(tr_decimal){part->total, (int32_t)part->class_}, TR_OWN_SCALE, &total))
            return false;
    if (type->kind == TR_BIGINT)
        return tr_decimal_to_int(&total, TR_HALF_UP, &value->i64);
    if (mean && !tr_decimal_divide(&total, &(tr_decimal){count, 0}, TR_BEST_SCALE, TR_HALF_UP, &total))
        return false;
    *value = tr_decimal_value(arena, total);
    return true;
}
