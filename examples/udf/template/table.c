#include <tailrace/udf.h>

/* A row for each number from 1 to the argument. */
static int eval(tr_call *call, const tr_value *args, tr_value *unused)
{
    (void)unused;
    for (int64_t n = 1; n <= args[0].i64; n++) {
        tr_value row[] = {tr_integer_value(n)};
        if (tr_call_emit(call, row) < 0)
            return -1;
    }
    return 0;
}

TR_PLUGIN({
    .name = "MyFunction",
    .signature = "(BIGINT) -> ROW<n BIGINT>",
    .kind = TR_TABLE,
    .flags = TR_PURE,
    .key = "n",
    .eval = eval,
})
