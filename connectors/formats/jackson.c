#include "connectors/formats/jackson.h"

#include <ctype.h>

void tr_jackson_respell(tr_buffer *out, size_t start, tr_arena *scratch)
{
    size_t length = out->length - start;
    const uint8_t *at = (uint8_t *)tr_arena_copy(scratch, out->data + start, length), *end = at + length;
    for (out->length = start; at < end;) {
        if (*at >= 0xf0 && end - at >= 4) {
            unsigned beyond = ((at[0] & 7U) << 18 | (at[1] & 63U) << 12 | (at[2] & 63U) << 6 | (at[3] & 63U)) - 0x10000;
            tr_buffer_printf(out, "\\u%04X\\u%04X", 0xd800 + (beyond >> 10), 0xdc00 + (beyond & 0x3ff));
            at += 4;
            continue;
        }
        size_t size = *at != '\\' ? 1 : at[1] == 'u' ? 6 : 2;
        tr_buffer_add(out, at, size);
        if (size == 6)
            out->data[out->length - 1] = (char)toupper(at[5]);
        at += size;
    }
}

void tr_jackson_add_csv_field(tr_buffer *out, const char *text, size_t length)
{
    enum { LONGEST_BARE = 24 };
    bool quoted = length > LONGEST_BARE;
    for (size_t i = 0; i < length; i++)
        quoted |= (unsigned char)text[i] <= ',';
    if (quoted)
        tr_buffer_add_char(out, '"');
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            tr_buffer_add_char(out, '"');
        tr_buffer_add_char(out, text[i]);
    }
    if (quoted)
        tr_buffer_add_char(out, '"');
}
