#include <tailrace/udf.h>

/* The sum of squares. The accumulator is one int64_t. */
static int add(tr_call *call, int64_t *sum, int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product) || __builtin_add_overflow(*sum, product, sum))
        return tr_call_fail(call, "BIGINT out of range");
    return 0;
}

static int accumulate(tr_call *call, void *sum, const tr_value *args)
{
    return add(call, sum, args[0].i64, args[0].i64);
}

/* Only what `accumulate` took is retracted, so the negation cannot overflow. */
static int retract(tr_call *call, void *sum, const tr_value *args)
{
    return add(call, sum, args[0].i64, -args[0].i64);
}

static int merge(tr_call *call, void *sum, const void *other)
{
    return add(call, sum, *(const int64_t *)other, 1);
}

static int value(tr_call *call, const void *sum, tr_value *result)
{
    (void)call;
    result->i64 = *(const int64_t *)sum;
    return 0;
}

TR_PLUGIN({
    .name = "MyFunction",
    .signature = "(BIGINT) -> BIGINT",
    .kind = TR_AGGREGATE,
    .flags = TR_PURE,
    .accumulator_size = sizeof(int64_t),
    .accumulate = accumulate,
    .retract = retract,
    .merge = merge,
    .value = value,
})
