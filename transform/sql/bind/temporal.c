/* Dates, times and intervals: their conversions and their arithmetic. The infinities pass through both. */
#include <math.h>

#include "core/types/datetime.h"
#include "core/types/zone.h"
#include "transform/sql/bind/forms.h"

/* A date or timestamp as its clock reads, and how far that clock is ahead of UTC. */
typedef struct {
    int64_t seconds;
    uint32_t nanos;
    int32_t offset;
} reading;

static bool is_infinite(tr_kind kind, const tr_value *value)
{
    return kind != TR_TIMESTAMP_TZ && tr_kind_has_date(kind) && tr_is_infinite(value->i64);
}

static int read_instant(tr_invocation *call, int64_t instant, uint32_t nanos, reading *clock)
{
    if (!tr_seconds_in_range(instant))
        return tr_out_of_range(call);
    int32_t offset = tr_zone_offset(call->site->zone, instant);
    *clock = (reading){instant + offset, nanos, offset};
    return 0;
}

/* In the pipeline's zone. The offset is set only for an instant. */
static int read_clock(tr_invocation *call, tr_kind kind, const tr_value *value, reading *clock)
{
    if (kind == TR_TIMESTAMP_TZ)
        return read_instant(call, value->zoned->seconds, value->zoned->nanos, clock);
    if (kind == TR_TIMESTAMP_LTZ)
        return read_instant(call, value->i64, value->nanos, clock);
    if (!(kind == TR_DATE ? tr_days_in_range(value->i64) : tr_seconds_in_range(value->i64)))
        return tr_out_of_range(call);
    *clock = kind == TR_DATE ? (reading){value->i64 * TR_SECONDS_PER_DAY} : (reading){value->i64, value->nanos};
    return 0;
}

static tr_value zoned_value(tr_arena *arena, tr_zoned zoned)
{
    return (tr_value){.zoned = memcpy(tr_arena_take(arena, sizeof zoned), &zoned, sizeof zoned)};
}

static int convert_to(tr_invocation *call, tr_kind kind, const tr_value *from, tr_value *to)
{
    tr_kind from_kind = call->site->types[0]->kind;
    if (is_infinite(from_kind, from)) {
        *to = kind == TR_TIME ? tr_null_value() : *from;
        return kind == TR_TIMESTAMP_TZ ? tr_out_of_range(call) : 0;
    }
    reading clock = {0};
    TR_TRY(read_clock(call, from_kind, from, &clock));
    if (kind >= TR_TIMESTAMP_LTZ && from_kind < TR_TIMESTAMP_LTZ)
        TR_TRY(read_instant(call, tr_zone_instant(call->site->zone, clock.seconds, TR_LATER), clock.nanos, &clock));

    if (kind == TR_DATE)
        *to = tr_integer_value(tr_floor_divide(clock.seconds, TR_SECONDS_PER_DAY));
    else if (kind == TR_TIME)
        *to = tr_integer_value(tr_floor_modulo(clock.seconds, TR_SECONDS_PER_DAY) * TR_NANOS_PER_SECOND + clock.nanos);
    else if (kind == TR_TIMESTAMP_TZ)
        *to = zoned_value(call->arena, (tr_zoned){clock.seconds - clock.offset, clock.nanos, clock.offset});
    else
        *to = (tr_value){.i64 = clock.seconds - (kind == TR_TIMESTAMP ? 0 : clock.offset), .nanos = clock.nanos};
    return 0;
}

static int to_result_kind(tr_invocation *call, const tr_value *from, tr_value *to)
{
    return convert_to(call, call->site->result->kind, from, to);
}

static int to_zoned(tr_invocation *call, const tr_value *from, tr_value *to)
{
    return convert_to(call, TR_TIMESTAMP_TZ, from, to);
}

tr_builtin_eval *tr_temporal_conversion(tr_kind from, tr_kind to)
{
    if (from == to)
        return tr_unchanged;
    if (!tr_kind_has_date(from) || !(tr_kind_has_date(to) || (to == TR_TIME && from != TR_DATE)))
        return NULL;
    return to == TR_TIMESTAMP_TZ ? to_zoned : to_result_kind;
}

void tr_temporal_round(tr_invocation *call, const tr_type *type, tr_value *value)
{
    int64_t step = (int64_t)tr_powers_of_ten[9 - type->precision];
    bool zoned = type->kind == TR_TIMESTAMP_TZ;
    int64_t nanos = type->kind == TR_TIME ? value->i64 : zoned ? value->zoned->nanos : value->nanos;
    if (nanos % step == 0)
        return;
    if (type->kind == TR_TIME) {
        value->i64 = (nanos + step / 2) / step * step;
        return;
    }
    /* PostgreSQL counts from the year 2000, and rounds a half away from there. */
    enum { YEAR_2000 = 946684800 };
    int64_t seconds = zoned ? value->zoned->seconds : value->i64;
    nanos = (nanos + step / 2 - (seconds < YEAR_2000)) / step * step;
    seconds += nanos / TR_NANOS_PER_SECOND;
    uint32_t fraction = (uint32_t)(nanos % TR_NANOS_PER_SECOND);
    *value = zoned ? zoned_value(call->arena, (tr_zoned){seconds, fraction, value->zoned->offset})
                   : (tr_value){.i64 = seconds, .nanos = fraction};
}

/* Months, or nanoseconds: of an interval, or since the start of the count of a time or a timestamp. */
static tr_int128 amount_of(tr_kind kind, const tr_value *value)
{
    if (kind == TR_TIMESTAMP_TZ)
        return (tr_int128)value->zoned->seconds * TR_NANOS_PER_SECOND + value->zoned->nanos;
    if (kind == TR_INTERVAL_MONTHS || kind == TR_TIME)
        return value->i64;
    return tr_nanos_of(value);
}

static tr_int128 operand_amount(const tr_invocation *call, const tr_value *operands, size_t index)
{
    return amount_of(call->site->types[index]->kind, &operands[index]);
}

static int store_amount(tr_invocation *call, tr_int128 amount, tr_value *result)
{
    if (call->site->result->kind == TR_INTERVAL_MONTHS) {
        result->i64 = (int64_t)amount;
        return amount == (int32_t)amount ? 0 : tr_out_of_range(call);
    }
    *result = tr_value_of_nanos(amount);
    return tr_seconds_in_range(result->i64) ? 0 : tr_out_of_range(call);
}

/* In the kernels below, the variant's sign says whether the second operand is added or taken away. */
enum { ADDED = 1, ADDED_BY_CALENDAR = 2 };

static int sign_of(const tr_invocation *call)
{
    return call->site->variant < 0 ? -1 : 1;
}

static int add_amounts(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    if (is_infinite(call->site->types[0]->kind, &operands[0]) || is_infinite(call->site->types[1]->kind, &operands[1]))
        return tr_fail(call->error, TR_DATA, "there is no difference from an infinite timestamp");
    return store_amount(call, operand_amount(call, operands, 0) + sign_of(call) * operand_amount(call, operands, 1),
                        result);
}

static int add_to_time(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    int64_t change = (int64_t)(sign_of(call) * operand_amount(call, operands, 1) % TR_NANOS_PER_DAY);
    result->i64 = tr_floor_modulo(operands[0].i64 + change, TR_NANOS_PER_DAY);
    return 0;
}

static int add_days(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    tr_int128 days = operands[0].i64 + sign_of(call) * (tr_int128)operands[1].i64;
    result->i64 = tr_is_infinite(operands[0].i64) ? operands[0].i64 : (int64_t)days;
    return tr_is_infinite(operands[0].i64) || (days == result->i64 && tr_days_in_range(result->i64))
               ? 0
               : tr_out_of_range(call);
}

static int days_between(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    if (tr_is_infinite(operands[0].i64) || tr_is_infinite(operands[1].i64))
        return tr_fail(call->error, TR_DATA, "there is no difference from an infinite date");
    result->i64 = operands[0].i64 - operands[1].i64;
    return result->i64 == (int32_t)result->i64 ? 0 : tr_out_of_range(call);
}

/* Moves a timestamp by months and days of its own calendar, keeping the time of day. */
static int move_date(tr_invocation *call, const tr_value *timestamp, tr_int128 months, tr_int128 days, tr_int128 *moved)
{
    tr_kind kind = call->site->result->kind;
    reading clock = {0};
    if (kind == TR_TIMESTAMP_TZ)
        clock = (reading){timestamp->zoned->seconds + timestamp->zoned->offset, timestamp->zoned->nanos,
                          timestamp->zoned->offset};
    else
        TR_TRY(read_clock(call, kind, timestamp, &clock));

    int64_t day = tr_floor_divide(clock.seconds, TR_SECONDS_PER_DAY);
    if (months != (int32_t)months || !tr_days_in_range(day) || !tr_add_months(day, (int64_t)months, &day) ||
        !tr_days_in_range(day += (int64_t)days))
        return tr_out_of_range(call);
    int64_t local = day * TR_SECONDS_PER_DAY + tr_floor_modulo(clock.seconds, TR_SECONDS_PER_DAY);
    int64_t seconds =
        kind == TR_TIMESTAMP_LTZ ? tr_zone_instant(call->site->zone, local, TR_LATER) : local - clock.offset;
    *moved = (tr_int128)seconds * TR_NANOS_PER_SECOND + clock.nanos;
    return 0;
}

static int add_to_timestamp(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    tr_kind kind = call->site->result->kind;
    if (is_infinite(kind, &operands[0]))
        return tr_unchanged(call, operands, result);
    tr_int128 start = operand_amount(call, operands, 0), change = sign_of(call) * operand_amount(call, operands, 1);
    if (call->site->types[1]->kind == TR_INTERVAL_MONTHS) {
        if (change)
            TR_TRY(move_date(call, &operands[0], change, 0, &start));
        change = 0;
    } else if (kind == TR_TIMESTAMP_LTZ && labs(call->site->variant) == ADDED_BY_CALENDAR &&
               change / TR_NANOS_PER_DAY) {
        TR_TRY(move_date(call, &operands[0], 0, change / TR_NANOS_PER_DAY, &start));
        change %= TR_NANOS_PER_DAY;
    }
    TR_TRY(store_amount(call, start + change, result));
    if (kind == TR_TIMESTAMP_TZ)
        *result = zoned_value(call->arena, (tr_zoned){result->i64, result->nanos, operands[0].zoned->offset});
    return 0;
}

/* The variant is * or /. A result that is not exact is rounded to microseconds; months must come out whole. */
static int scale_interval(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    tr_int128 amount = operand_amount(call, operands, 0);
    bool divides = call->site->variant == '/', whole = tr_kind_is_integer(call->site->types[1]->kind);
    if (whole && !divides)
        return __builtin_mul_overflow(amount, operands[1].i64, &amount) || amount == (tr_int128)((__uint128_t)1 << 127)
                   ? tr_out_of_range(call)
                   : store_amount(call, amount, result);

    long double factor = whole ? (long double)operands[1].i64 : operands[1].f64;
    if (divides && factor == 0)
        return tr_division_by_zero(call);
    long double scaled = divides ? (long double)amount / factor : (long double)amount * factor;
    if (!(fabsl(scaled) < 0x1p100L))
        return tr_out_of_range(call);
    if (call->site->result->kind == TR_INTERVAL_SECONDS)
        return store_amount(call, (tr_int128)rintl(scaled / 1000) * 1000, result);
    if (fabsl(scaled - rintl(scaled)) > 1e-9L)
        return tr_fail(call->error, TR_DATA, "the result is not a whole number of months; use an interval of days");
    return store_amount(call, (tr_int128)rintl(scaled), result);
}

static const tr_expression *make(tr_binder *binder, const tr_ast *ast, tr_builtin_eval *row, intptr_t variant,
                                 const tr_type *result, const tr_expression *a, const tr_expression *b)
{
    return tr_make_binary(binder, ast, (tr_kernel){row, TR_KERNEL_TOTAL}, variant, result, a, b);
}

/* The type of `a`, with more digits of a second if a constant interval needs them. */
static const tr_type *moved_type(tr_binder *binder, const tr_type *type, const tr_expression *interval)
{
    int32_t digits = type->precision;
    const tr_value *constant = tr_expression_value(interval);
    if (interval->type->kind == TR_INTERVAL_SECONDS && !constant)
        digits = TR_MAX(digits, 6);
    while (interval->type->kind == TR_INTERVAL_SECONDS && constant && constant->state == TR_SET &&
           constant->nanos % tr_powers_of_ten[9 - digits])
        digits++;
    return digits == type->precision ? type : tr_type_sized(tr_binder_arena(binder), type->kind, digits, 0);
}

static const tr_expression *refuse(tr_binder *binder, const tr_ast *ast, char symbol, const tr_expression *a,
                                   const tr_expression *b)
{
    return tr_bind_fail(binder, ast, "there is no %s %c %s; a date or time is moved as in x + INTERVAL '1' DAY",
                        tr_type_name_of(binder, a), symbol, tr_type_name_of(binder, b));
}

static const tr_expression *bind_difference(tr_binder *binder, const tr_ast *ast, const tr_expression *a,
                                            const tr_expression *b)
{
    const tr_expression *operands[] = {a, b};
    if (!tr_common_type(binder, TR_TO_COMPARE, operands, 2))
        return refuse(binder, ast, '-', a, b);
    const tr_type *type = tr_unify(binder, ast, TR_TO_COMPARE, "the operands", operands, 2);
    if (!type)
        return NULL;
    if (type->kind == TR_DATE)
        return make(binder, ast, days_between, 0, tr_type_of(TR_INT), operands[0], operands[1]);
    const tr_type *result = tr_kind_is_interval(type->kind) ? type : tr_type_of(TR_INTERVAL_SECONDS);
    tr_expression *difference =
        (tr_expression *)make(binder, ast, add_amounts, -ADDED, result, operands[0], operands[1]);
    difference->in_days |= tr_kind_has_date(type->kind);
    return difference;
}

/* Orders the operands of + and *: a date or timestamp, a time, an interval, anything else. */
static int rank_of(const tr_expression *operand)
{
    tr_kind kind = operand->type->kind;
    return tr_kind_has_date(kind) ? 0 : kind == TR_TIME ? 1 : tr_kind_is_interval(kind) ? 2 : 3;
}

const tr_expression *tr_temporal_arithmetic(tr_binder *binder, const tr_ast *ast, char symbol, const tr_expression *a,
                                            const tr_expression *b)
{
    if ((symbol == '+' || symbol == '*') && rank_of(a) > rank_of(b))
        return tr_temporal_arithmetic(binder, ast, symbol, b, a);
    tr_kind left = a->type->kind, right = b->type->kind;
    int sign = symbol == '-' ? -1 : 1;
    if (symbol != '+' && symbol != '-') {
        if (symbol == '%' || !tr_kind_is_interval(left) || !(tr_kind_is_number(right) || right == TR_UNTYPED))
            return refuse(binder, ast, symbol, a, b);
        b = tr_kind_is_integer(right) ? b : tr_bind_coerce(binder, b, tr_type_of(TR_DOUBLE), ast);
        return make(binder, ast, scale_interval, symbol, a->type, a, b);
    }

    if (left == TR_DATE && tr_kind_is_integer(right))
        return make(binder, ast, add_days, sign, a->type, a, b);
    if (tr_kind_has_date(left) && (tr_kind_is_interval(right) || (right == TR_TIME && symbol == '+'))) {
        const tr_type *type = left == TR_DATE ? tr_type_of(TR_TIMESTAMP) : a->type;
        return make(binder, ast, add_to_timestamp, sign * (b->in_days ? ADDED_BY_CALENDAR : ADDED),
                    moved_type(binder, type, b), tr_bind_coerce(binder, a, type, ast), b);
    }
    if (left == TR_TIME && right == TR_INTERVAL_SECONDS)
        return make(binder, ast, add_to_time, sign, moved_type(binder, a->type, b), a, b);
    if (symbol == '+' && tr_kind_is_interval(left) && left == right)
        return make(binder, ast, add_amounts, ADDED, a->type, a, b);
    if (symbol == '+' && right == TR_UNTYPED)
        return tr_make_constant(binder, ast, a->type, tr_null_value());
    return symbol == '-' ? bind_difference(binder, ast, a, b) : refuse(binder, ast, symbol, a, b);
}
