/* An aggregate whose accumulator owns memory, and so is saved and loaded by the function. */
#include <string.h>

#include "bag.h"
#include "examples.h"

int concat_agg_accumulate(tr_call *call, void *accumulator, const tr_value *args)
{
    return bag_add(call, accumulator, 0, args[0]);
}

int concat_agg_retract(tr_call *call, void *accumulator, const tr_value *args)
{
    return bag_remove(call, accumulator, 0, args[0]);
}

int concat_agg_value(tr_call *call, const void *accumulator, tr_value *result)
{
    const bag *texts = accumulator;
    if (bag_sort(call, texts) < 0)
        return -1;
    if (texts->used + texts->count > INT32_MAX)
        return tr_call_fail(call, "the result would be longer than 2 GiB");
    char *joined = tr_call_alloc(call, texts->used + texts->count);
    size_t length = 0;
    for (size_t i = 0; i < texts->count; i++) {
        tr_value text = bag_bytes(texts, i);
        if (i)
            joined[length++] = ',';
        memcpy(joined + length, text.bytes, text.length);
        length += text.length;
    }
    *result = texts->count ? tr_bytes_value(joined, length) : tr_null_value();
    return 0;
}
