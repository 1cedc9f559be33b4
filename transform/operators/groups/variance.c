#include "transform/operators/groups/variance.h"

#include <math.h>

#include "transform/sql/bind/aggregates.h"
#include "udf/pack.h"

__extension__ typedef unsigned __int128 uint128;

static void pack_big(tr_buffer *out, const mpz_t number)
{
    size_t length = mpz_sgn(number) ? mpz_sizeinbase(number, 256) : 0;
    tr_pack_integer(out, (int64_t)length * mpz_sgn(number));
    mpz_export(tr_buffer_reserve(out, length), NULL, 1, 1, 0, 0, number);
    out->length += length;
}

static void unpack_big(tr_bytes *in, mpz_t number)
{
    int64_t signed_length = tr_unpack_integer(in);
    size_t length = TR_MIN((size_t)llabs(signed_length), in->length);
    mpz_init(number);
    mpz_import(number, length, 1, 1, 0, 0, in->data);
    if (signed_length < 0)
        mpz_neg(number, number);
    *in = (tr_bytes){(const char *)in->data + length, in->length - length};
}

void tr_moments_load(tr_moments *self, tr_bytes saved)
{
    for (self->part_count = 0; saved.length && self->part_count < TR_SUM_CLASSES; self->part_count++) {
        tr_moments_part *part = &self->parts[self->part_count];
        part->class_ = tr_unpack_integer(&saved);
        part->count = tr_unpack_integer(&saved);
        unpack_big(&saved, part->sum);
        unpack_big(&saved, part->squares);
    }
}

static void free_moments(tr_moments *self)
{
    for (size_t i = 0; i < self->part_count; i++)
        mpz_clears(self->parts[i].sum, self->parts[i].squares, NULL);
}

void tr_moments_add(tr_moments *self, tr_kind kind, const tr_value *number, int sign)
{
    _Static_assert(sizeof(mp_limb_t) == sizeof(uint64_t), "an addend is taken to fit two limbs");
    tr_int128 integer;
    int64_t class_ = tr_sum_classify(kind, number, &integer);
    tr_moments_part *part = self->parts, *end = part + self->part_count;
    while (part < end && part->class_ < class_)
        part++;
    if (part == end || part->class_ != class_) {
        memmove(part + 1, part, (size_t)(end - part) * sizeof *part);
        *part = (tr_moments_part){class_};
        mpz_inits(part->sum, part->squares, NULL);
        self->part_count++;
    }
    uint128 magnitude = integer < 0 ? -(uint128)integer : (uint128)integer;
    const mp_limb_t limbs[] = {(mp_limb_t)magnitude, (mp_limb_t)(magnitude >> 64)};
    mpz_t addend;
    mpz_roinit_n(addend, limbs, integer < 0 ? -2 : 2);
    part->count += sign;
    (sign > 0 ? mpz_add : mpz_sub)(part->sum, part->sum, addend);
    (sign > 0 ? mpz_addmul : mpz_submul)(part->squares, addend, addend);
}

bool tr_moments_save(tr_moments *self, tr_buffer *out)
{
    bool sound = true;
    for (const tr_moments_part *part = self->parts; part < self->parts + self->part_count; part++) {
        sound &= part->count > 0 ? mpz_sgn(part->squares) >= 0
                                 : !part->count && !mpz_sgn(part->sum) && !mpz_sgn(part->squares);
        if (!part->count)
            continue;
        tr_pack_integer(out, part->class_);
        tr_pack_integer(out, part->count);
        pack_big(out, part->sum);
        pack_big(out, part->squares);
    }
    free_moments(self);
    return sound;
}

/* The variance is top / bottom, in units of the finest class squared. */
typedef struct {
    mpz_t top, bottom;
    mpz_t sum, unit, work;
} ratio;

static void find_ratio(ratio *self, const tr_moments *moments, bool floats, int64_t count, bool of_sample)
{
    for (const tr_moments_part *part = moments->parts; part < moments->parts + moments->part_count; part++) {
        if (floats)
            mpz_ui_pow_ui(self->unit, 2, (unsigned long)(part->class_ - moments->parts[0].class_) * TR_CLASS_BITS);
        else
            mpz_ui_pow_ui(self->unit, 10,
                          (unsigned long)(moments->parts[moments->part_count - 1].class_ - part->class_));
        mpz_addmul(self->sum, part->sum, self->unit);
        mpz_mul(self->unit, self->unit, self->unit);
        mpz_addmul(self->top, part->squares, self->unit);
    }
    mpz_mul_si(self->top, self->top, count);
    mpz_submul(self->top, self->sum, self->sum);
    mpz_set_si(self->bottom, count);
    mpz_mul_si(self->bottom, self->bottom, count - of_sample);
}

/* Rounds once, from a quotient with more bits than a double has and a last bit that says whether it is exact. */
static bool float_variance(ratio *self, int64_t class_, bool root, double *result)
{
    long shift = 62 - ((long)mpz_sizeinbase(self->top, 2) - (long)mpz_sizeinbase(self->bottom, 2));
    mpz_ptr shifted = shift > 0 ? self->top : self->bottom;
    mpz_mul_2exp(shifted, shifted, (mp_bitcnt_t)labs(shift));
    mpz_tdiv_qr(self->top, self->work, self->top, self->bottom);
    *result = ldexp((double)(mpz_get_ui(self->top) | (mpz_sgn(self->work) != 0)),
                    (int)(2 * (class_ * TR_CLASS_BITS + TR_LOWEST_EXPONENT) - shift));
    *result = root ? sqrt(*result) : *result;
    return isfinite(*result);
}

/* The place and the value of a number's first group of four digits, by which PostgreSQL chooses a quotient's scale. */
static long first_group(ratio *self, const mpz_t number, long scale, unsigned long *group)
{
    mpz_ui_pow_ui(self->unit, 10, (unsigned long)(-scale & 3));
    mpz_mul(self->work, number, self->unit);
    long place = -((scale + 3) / 4);
    for (; mpz_cmp_ui(self->work, 10000) >= 0; place++)
        mpz_tdiv_q_ui(self->work, self->work, 10000);
    *group = mpz_get_ui(self->work);
    return place;
}

static void shift_left(ratio *self, mpz_t number, long digits)
{
    mpz_ui_pow_ui(self->unit, 10, (unsigned long)digits);
    mpz_mul(number, number, self->unit);
}

/* Halves a number that was doubled and cut, which rounds it half up. */
static void halve(mpz_t number)
{
    mpz_add_ui(number, number, 1);
    mpz_tdiv_q_2exp(number, number, 1);
}

/* PostgreSQL rounds the variance to the quotient's scale, and then its root to the same. */
static bool decimal_variance(ratio *self, long top_scale, bool root, tr_decimal *result)
{
    unsigned long top_group, bottom_group;
    long place =
        first_group(self, self->top, top_scale, &top_group) - first_group(self, self->bottom, 0, &bottom_group);
    long scale = TR_MAX(16 - 4 * (place - (top_group <= bottom_group)), top_scale);
    shift_left(self, self->top, scale - top_scale);
    mpz_mul_2exp(self->top, self->top, 1);
    mpz_tdiv_q(self->top, self->top, self->bottom);
    halve(self->top);
    if (root) {
        shift_left(self, self->top, scale);
        mpz_mul_2exp(self->top, self->top, 2);
        mpz_sqrt(self->top, self->top);
        halve(self->top);
    }
    TR_AUTO(tr_buffer) text = {0};
    text.length = strlen(mpz_get_str(tr_buffer_reserve(&text, mpz_sizeinbase(self->top, 10) + 2), 10, self->top));
    tr_buffer_printf(&text, "e-%ld", scale);
    return tr_decimal_parse(text.data, text.length, TR_BEST_SCALE, result) == TR_PARSED;
}

static bool compute(const tr_moments *moments, unsigned variant, bool floats, tr_arena *arena, tr_value *value)
{
    int64_t count = 0;
    for (size_t i = 0; i < moments->part_count; i++)
        count += moments->parts[i].count;
    bool of_sample = variant & TR_VARIANCE_OF_SAMPLE, root = variant & TR_VARIANCE_ROOT;
    *value = (tr_value){.state = count > of_sample ? TR_SET : TR_NULL};
    if (value->state == TR_NULL)
        return true;
    int64_t last_class = moments->parts[moments->part_count - 1].class_;
    if (last_class >= TR_CLASS_NAN) {
        value->f64 = NAN;
        return true;
    }
    ratio exact;
    mpz_inits(exact.top, exact.bottom, exact.sum, exact.unit, exact.work, NULL);
    find_ratio(&exact, moments, floats, count, of_sample);
    tr_decimal decimal = {0};
    bool fits = mpz_sgn(exact.top) <= 0 || (floats ? float_variance(&exact, moments->parts[0].class_, root, &value->f64)
                                                   : decimal_variance(&exact, 2 * last_class, root, &decimal));
    if (!floats)
        *value = tr_decimal_value(arena, decimal);
    mpz_clears(exact.top, exact.bottom, exact.sum, exact.unit, exact.work, NULL);
    return fits;
}

bool tr_variance_value(tr_bytes saved, unsigned variant, const tr_type *type, tr_arena *arena, tr_value *value)
{
    tr_moments moments;
    tr_moments_load(&moments, saved);
    bool fits = compute(&moments, variant, type->kind == TR_DOUBLE, arena, value);
    free_moments(&moments);
    return fits;
}
