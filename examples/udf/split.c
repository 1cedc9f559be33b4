/* A table function: any number of rows for each row. */
#include <string.h>

#include "examples.h"

static const char *find(const char *text, size_t length, tr_value separator)
{
    if (separator.length == 1)
        return memchr(text, separator.bytes[0], length);
    return separator.length ? memmem(text, length, separator.bytes, separator.length) : NULL;
}

/* As PostgreSQL's string_to_array: an empty text has no parts, and an empty separator never matches. */
int split(tr_call *call, const tr_value *args, tr_value *result)
{
    (void)result;
    tr_value text = args[0], separator = args[1];
    if (!text.length)
        return 0;
    const char *start = text.bytes, *end = start + text.length;
    for (int64_t pos = 1;; pos++) {
        const char *found = find(start, (size_t)(end - start), separator);
        tr_value row[] = {tr_integer_value(pos), tr_bytes_value(start, (size_t)((found ? found : end) - start))};
        if (tr_call_emit(call, row) < 0)
            return -1;
        if (!found)
            return 0;
        start = found + separator.length;
    }
}
