/* An aggregate with a flat accumulator, which the host stores as it is. */
#include "examples.h"

static int add(tr_call *call, weighted_sum *sum, weighted_sum more)
{
    if (__builtin_add_overflow(sum->total, more.total, &sum->total) ||
        __builtin_add_overflow(sum->weight, more.weight, &sum->weight))
        return tr_call_fail(call, "BIGINT out of range");
    return 0;
}

static int add_row(tr_call *call, weighted_sum *sum, const tr_value *args, int64_t sign)
{
    weighted_sum row;
    if (__builtin_mul_overflow(args[1].i64, sign, &row.weight) ||
        __builtin_mul_overflow(args[0].i64, row.weight, &row.total))
        return tr_call_fail(call, "BIGINT out of range");
    return add(call, sum, row);
}

int weighted_avg_accumulate(tr_call *call, void *accumulator, const tr_value *args)
{
    return add_row(call, accumulator, args, 1);
}

int weighted_avg_retract(tr_call *call, void *accumulator, const tr_value *args)
{
    return add_row(call, accumulator, args, -1);
}

int weighted_avg_merge(tr_call *call, void *accumulator, const void *other)
{
    return add(call, accumulator, *(const weighted_sum *)other);
}

int weighted_avg_value(tr_call *call, const void *accumulator, tr_value *result)
{
    (void)call;
    const weighted_sum *sum = accumulator;
    *result = sum->weight ? tr_double_value((double)sum->total / (double)sum->weight) : tr_null_value();
    return 0;
}
