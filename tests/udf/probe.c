/* Functions that show what the host does, and some that misbehave. Most fail on the number 13. */
#include "probe.h"

#include <stdlib.h>
#include <string.h>

int64_t number_option(tr_call *call, const char *key)
{
    const char *text = tr_call_option(call, key);
    return text ? strtoll(text, NULL, 10) : 0;
}

static tr_value text_value(const char *text)
{
    return tr_bytes_value(text, strlen(text));
}

typedef struct {
    int64_t calls, batches, retracts, merges;
} tally;

static int open_tally(tr_call *call)
{
    if (tr_call_option(call, "refuse"))
        return tr_call_fail(call, "refused: %s", tr_call_option(call, "refuse"));
    call->state = calloc(1, sizeof(tally));
    tr_call_log(call, TR_LEVEL_INFO, "opened");
    return 0;
}

static void close_tally(tr_call *call)
{
    tally *seen = call->state;
    tr_call_log(call, TR_LEVEL_INFO, "closed calls=%lld batches=%lld retracts=%lld merges=%lld", (long long)seen->calls,
                (long long)seen->batches, (long long)seen->retracts, (long long)seen->merges);
    free(seen);
}

static int scale(tr_call *call, const tr_value *args, tr_value *result)
{
    ((tally *)call->state)->calls++;
    if (args[0].i64 == 13)
        return tr_call_fail(call, "unlucky %d%%s", 13);
    result->i64 = args[0].i64 * number_option(call, "by");
    return 0;
}

static int scale_batch(tr_call *call, const tr_value *args, size_t count, tr_value *results)
{
    ((tally *)call->state)->batches++;
    for (size_t i = 0; i < count; i++) {
        if (args[i].i64 == 13)
            return -1;
        results[i].i64 = args[i].i64 * number_option(call, "by");
    }
    return 0;
}

static int describe(tr_call *call, const tr_value *args, tr_value *result)
{
    const char *text = "";
    for (uint32_t i = 0; i < call->argument_count; i++) {
        tr_value shown =
            args[i].state == TR_NULL ? text_value("null") : tr_call_text(call, call->argument_types[i], &args[i]);
        text = tr_call_format(call, "%s%s%s=%.*s", text, i ? ";" : "", tr_call_type_name(call, call->argument_types[i]),
                              (int)shown.length, shown.bytes);
    }
    *result = text_value(text);
    return 0;
}

static int infer_pair(tr_call *call, const char **type)
{
    const tr_value *name = call->constants[0];
    if (!name)
        return tr_call_fail(call, "the name must be a constant");
    *type = tr_call_format(call, "ROW<%.*s %s, kind INT>", (int)name->length, name->bytes,
                           tr_call_type_name(call, call->argument_types[1]));
    return 0;
}

static int pair(tr_call *call, const tr_value *args, tr_value *result)
{
    tr_value *fields = tr_call_alloc(call, 2 * sizeof *fields);
    fields[0] = args[1];
    fields[1] = tr_integer_value(tr_call_type_kind(call, tr_call_type_field(call, call->result_type, 0, NULL)));
    *result = tr_items_value(fields, 2);
    return 0;
}

/* With a return-type, this gives any bits as any type. */
static int same(tr_call *call, const tr_value *args, tr_value *result)
{
    (void)call;
    *result = args[0];
    return 0;
}

/* Counts from 1. A negative count never ends, and -2 does not even heed the host. */
static int series(tr_call *call, const tr_value *args, tr_value *result)
{
    (void)result;
    if (call->state)
        ((tally *)call->state)->calls++;
    for (int64_t n = 1; n <= args[0].i64 || args[0].i64 < 0; n++) {
        tr_value row[] = {tr_integer_value(args[0].i64 == 14 && n == 2 ? INT64_MAX : n)};
        if (tr_call_emit(call, row) < 0 && args[0].i64 != -2)
            return -1;
    }
    return args[0].i64 == 13 ? tr_call_fail(call, "unlucky") : 0;
}

/* Fails only after it has changed the accumulator. */
static int add(tr_call *call, void *sum, const tr_value *args)
{
    *(int64_t *)sum += args[0].i64;
    return args[0].i64 == 13 ? tr_call_fail(call, "unlucky") : 0;
}

static int subtract(tr_call *call, void *sum, const tr_value *args)
{
    ((tally *)call->state)->retracts++;
    *(int64_t *)sum -= args[0].i64;
    return 0;
}

static int merge(tr_call *call, void *sum, const void *other)
{
    ((tally *)call->state)->merges++;
    *(int64_t *)sum += *(const int64_t *)other;
    return 0;
}

static int total(tr_call *call, const void *sum, tr_value *result)
{
    result->i64 = *(const int64_t *)sum;
    int64_t most = number_option(call, "most");
    return most && result->i64 > most ? tr_call_fail(call, "too much") : 0;
}

/* Two rows, with no key. */
static int halves(tr_call *call, const void *sum, tr_value *result)
{
    (void)result;
    int64_t whole = *(const int64_t *)sum;
    tr_value rows[] = {tr_integer_value(whole / 2), tr_integer_value(whole - whole / 2)};
    return tr_call_emit(call, &rows[0]) || tr_call_emit(call, &rows[1]);
}

#define TALLIED .flags = TR_PURE, .open = open_tally, .close = close_tally
#define SUMS TALLIED, .accumulator_size = sizeof(int64_t), .accumulate = add
#define SERVED .open = open_service, .close = close_service, .start = start_request

TR_PLUGIN({"Scale", "(BIGINT) -> BIGINT", TALLIED, .eval = scale},
          {"ScaleBatch", "(BIGINT) -> BIGINT", TALLIED, .eval = scale, .eval_batch = scale_batch},
          {"Describe", "(ANY...) -> STRING", .flags = TR_PURE | TR_SEES_NULLS, .eval = describe},
          {"Widened", "(DOUBLE, DECIMAL, TIMESTAMP) -> STRING", .flags = TR_PURE, .eval = describe},
          {"Tied", "(BIGINT, INT) -> STRING", .eval = describe}, {"Tied", "(INT, BIGINT) -> STRING", .eval = describe},
          {"Pair", "(STRING name, ANY)", .flags = TR_PURE, .infer = infer_pair, .eval = pair},
          {"Same", "(ANY)", .flags = TR_PURE, .eval = same}, {"Impure", "(T) -> T", .eval = same},
          {"NoEval", "(INT) -> INT"}, {"BadSignature", "(INT -> INT", .eval = same},
          {"Series", "(BIGINT) -> ROW<n INT>", .kind = TR_TABLE, TALLIED, .eval = series},
          {"Total", "(BIGINT) -> BIGINT", .kind = TR_AGGREGATE, SUMS, .retract = subtract, .merge = merge,
           .value = total},
          {"Growing", "(BIGINT) -> BIGINT", .kind = TR_AGGREGATE, SUMS, .value = total},
          {"Halves", "(BIGINT) -> ROW<half BIGINT>", .kind = TR_TABLE_AGGREGATE, SUMS, .retract = subtract,
           .value = halves},
          {"Slow", "(BIGINT) -> STRING", .kind = TR_ASYNC_SCALAR, SERVED},
          {"SlowRows", "(BIGINT) -> ROW<text STRING>", .kind = TR_ASYNC_TABLE, .flags = TR_PURE, SERVED})
