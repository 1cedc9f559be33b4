#include <tailrace/udf.h>

/* Twice a number. */
static int eval(tr_call *call, const tr_value *args, tr_value *result)
{
    if (__builtin_mul_overflow(args[0].i64, 2, &result->i64))
        return tr_call_fail(call, "BIGINT out of range");
    return 0;
}

TR_PLUGIN({.name = "MyFunction", .signature = "(BIGINT) -> BIGINT", .flags = TR_PURE, .eval = eval})
