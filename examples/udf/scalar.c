/* Scalar functions: one value for each row. */
#include <string.h>

#include "examples.h"

/* Serves INT too: the host refuses a result that is out of its type's range. */
int add_one(tr_call *call, const tr_value *args, tr_value *result)
{
    if (__builtin_add_overflow(args[0].i64, 1, &result->i64))
        return tr_call_fail(call, "BIGINT out of range");
    return 0;
}

/* Writes the filled pattern to `out` unless that is NULL, and returns its length. The pattern is the user's text, so
 * it never reaches printf. */
static size_t fill(char *out, tr_value pattern, tr_value text)
{
    size_t length = 0;
    for (uint32_t i = 0; i < pattern.length; i++) {
        tr_value piece = tr_bytes_value(&pattern.bytes[i], 1);
        char next = pattern.bytes[i] == '%' && i + 1 < pattern.length ? pattern.bytes[i + 1] : 0;
        if (next == 'd' || next == 's')
            piece = text;
        if (next == 'd' || next == 's' || next == '%')
            i++;
        if (out && piece.length)
            memcpy(out + length, piece.bytes, piece.length);
        length += piece.length;
    }
    return length;
}

int format(tr_call *call, const tr_value *args, tr_value *result)
{
    tr_value text = tr_call_text(call, call->argument_types[0], &args[0]);
    size_t length = fill(NULL, args[1], text);
    if (length > INT32_MAX)
        return tr_call_fail(call, "the result would be longer than 2 GiB");
    char *out = tr_call_alloc(call, length);
    *result = tr_bytes_value(out, fill(out, args[1], text));
    return 0;
}

/* Text is UTF-8, in which every byte but those of the form 10xxxxxx starts a character. */
int str_length(tr_call *call, const tr_value *args, tr_value *result)
{
    (void)call;
    for (uint32_t i = 0; i < args[0].length; i++)
        result->i64 += (args[0].bytes[i] & 0xC0) != 0x80;
    return 0;
}

/* A map's items start with its keys, so the result is a view of the argument. */
int map_keys(tr_call *call, const tr_value *args, tr_value *result)
{
    (void)call;
    *result = tr_items_value(args[0].items, args[0].length);
    return 0;
}
