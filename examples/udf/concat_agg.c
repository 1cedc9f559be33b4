/* An aggregate whose accumulator owns memory, and so is saved and loaded by the function. */
#include <string.h>

#include "bag.h"
#include "examples.h"

int concat_agg_accumulate(tr_call *call, void *accumulator, const tr_value *args)
{
    return bag_add(call, accumulator, (bag_item){0, args[0]}, 1);
}

int concat_agg_retract(tr_call *call, void *accumulator, const tr_value *args)
{
    return bag_remove(call, accumulator, (bag_item){0, args[0]}, 1);
}

/* The texts so far, each with a comma after it. */
typedef struct {
    tr_call *call;
    char *bytes;
    size_t length, room;
} joined;

static bool join(void *context, bag_item item)
{
    joined *text = context;
    size_t start = text->length;
    text->length += item.bytes.length + 1;
    if (text->length > INT32_MAX)
        return false;
    if (text->length > text->room) {
        char *larger = tr_call_alloc(text->call, text->room = text->length * 2 + 256);
        text->bytes = start ? memcpy(larger, text->bytes, start) : larger;
    }
    if (item.bytes.length)
        memcpy(text->bytes + start, item.bytes.bytes, item.bytes.length);
    text->bytes[text->length - 1] = ',';
    return true;
}

int concat_agg_value(tr_call *call, const void *accumulator, tr_value *result)
{
    joined text = {.call = call};
    bag_each(call, accumulator, join, &text);
    if (text.length > INT32_MAX)
        return tr_call_fail(call, "the result would be longer than 2 GiB");
    *result = text.length ? tr_bytes_value(text.bytes, text.length - 1) : tr_null_value();
    return 0;
}
