#include <tailrace/udf.h>

/* A histogram: a row for each last digit that occurs, with how often it does. */
typedef struct {
    int64_t counts[10];
} histogram;

static int64_t *count_of(histogram *digits, int64_t number)
{
    return &digits->counts[number < 0 ? -(number % 10) : number % 10];
}

static int accumulate(tr_call *call, void *digits, const tr_value *args)
{
    (void)call;
    ++*count_of(digits, args[0].i64);
    return 0;
}

static int retract(tr_call *call, void *digits, const tr_value *args)
{
    (void)call;
    --*count_of(digits, args[0].i64);
    return 0;
}

static int value(tr_call *call, const void *accumulator, tr_value *unused)
{
    (void)unused;
    const histogram *digits = accumulator;
    for (int digit = 0; digit < 10; digit++) {
        tr_value row[] = {tr_integer_value(digit), tr_integer_value(digits->counts[digit])};
        if (digits->counts[digit] && tr_call_emit(call, row) < 0)
            return -1;
    }
    return 0;
}

TR_PLUGIN({
    .name = "MyFunction",
    .signature = "(BIGINT) -> ROW<digit INT, times BIGINT>",
    .kind = TR_TABLE_AGGREGATE,
    .flags = TR_PURE,
    .key = "digit",
    .accumulator_size = sizeof(histogram),
    .accumulate = accumulate,
    .retract = retract,
    .value = value,
})
