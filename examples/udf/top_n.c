/* A table aggregate: any number of rows for each group. It keeps every value, since a delete may promote any. */
#include "bag.h"
#include "examples.h"

/* Leaves the signature's result type as it is, and only checks the call before any data moves. */
int top_n_infer(tr_call *call, const char **result_type)
{
    (void)result_type;
    const tr_value *n = call->constants[1];
    if (!n || n->state == TR_NULL || n->i64 < 1)
        return tr_call_fail(call, "n must be a constant, and at least 1");
    return 0;
}

static bag_item item_of(tr_call *call, const tr_value *args)
{
    bool has_extra = call->argument_count == 3;
    return (bag_item){args[0].i64,
                      has_extra ? tr_call_pack(call, call->argument_types[2], &args[2]) : tr_bytes_value("", 0)};
}

/* The function sees NULLs so that it can carry a NULL along. A NULL value has no rank. */
int top_n_accumulate(tr_call *call, void *accumulator, const tr_value *args)
{
    return args[0].state == TR_NULL ? 0 : bag_add(call, accumulator, item_of(call, args), (size_t)args[1].i64);
}

int top_n_retract(tr_call *call, void *accumulator, const tr_value *args)
{
    return args[0].state == TR_NULL ? 0 : bag_remove(call, accumulator, item_of(call, args), (size_t)args[1].i64);
}

int top_n_value(tr_call *call, const void *accumulator, tr_value *result)
{
    (void)result;
    const bag *values = accumulator;
    for (int64_t rank = 1; rank <= call->constants[1]->i64 && rank <= (int64_t)values->count; rank++) {
        size_t index = values->count - (size_t)rank;
        tr_value row[3] = {tr_integer_value(rank), tr_integer_value(values->items[index].number)};
        if (call->argument_count == 3) {
            tr_value packed = values->items[index].bytes;
            row[2] = tr_call_unpack(call, call->argument_types[2], packed.bytes, packed.length);
        }
        if (tr_call_emit(call, row) < 0)
            return -1;
    }
    return 0;
}
