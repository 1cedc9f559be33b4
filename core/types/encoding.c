#include "core/types/encoding.h"

void tr_base64_add(tr_buffer *out, const void *bytes, size_t length)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *in = bytes;
    size_t size = (length + 2) / 3 * 4;
    char *at = tr_buffer_reserve(out, size);
    for (size_t i = 0; i < length; i += 3, at += 4) {
        bool second = i + 1 < length, third = i + 2 < length;
        uint32_t group = in[i] << 16 | (second ? in[i + 1] << 8 : 0) | (third ? in[i + 2] : 0);
        at[0] = alphabet[group >> 18];
        at[1] = alphabet[group >> 12 & 63];
        at[2] = second ? alphabet[group >> 6 & 63] : '=';
        at[3] = third ? alphabet[group & 63] : '=';
    }
    out->length += size;
}

/* Each table holds a digit's value plus one, so that 0 marks what is not a digit. */
#define TWO(first, value) [first] = (value) + 1, [(first) + 1] = (value) + 2
#define SIX(first, value) TWO(first, value), TWO((first) + 2, (value) + 2), TWO((first) + 4, (value) + 4)
#define TEN(first, value) SIX(first, value), TWO((first) + 6, (value) + 6), TWO((first) + 8, (value) + 8)
#define LETTERS(first, value) TEN(first, value), TEN((first) + 10, (value) + 10), SIX((first) + 20, (value) + 20)
static const uint8_t base64_digits[256] = {LETTERS('A', 0), LETTERS('a', 26), TEN('0', 52), ['+'] = 63, ['/'] = 64};
static const uint8_t hex_digits[256] = {TEN('0', 0), SIX('a', 10), SIX('A', 10)};

bool tr_base64_decode(const char *text, size_t length, tr_arena *arena, tr_value *bytes)
{
    char *start = tr_arena_take(arena, length / 4 * 3 + 2), *out = start;
    uint32_t group = 0;
    size_t digits = 0, padding = 0;
    for (size_t i = 0; i < length; i++) {
        uint8_t c = (uint8_t)text[i];
        if (base64_digits[c] && !padding) {
            group = group << 6 | (base64_digits[c] - 1);
            if (digits++ % 4)
                *out++ = (char)(group >> (8 - 2 * (digits % 4)) % 8);
        } else if (c == '=') {
            padding++;
        } else if (c != ' ' && (c < '\t' || c > '\r')) {
            return false;
        }
    }
    if (digits % 4 == 1 || (padding && (padding > 2 || (digits + padding) % 4)))
        return false;
    *bytes = (tr_value){.bytes = start, .length = (uint32_t)(out - start)};
    return true;
}

char *tr_hex_print(char *out, const void *bytes, size_t length)
{
    static const char alphabet[] = "0123456789abcdef";
    const uint8_t *in = bytes;
    for (size_t i = 0; i < length; i++) {
        *out++ = alphabet[in[i] >> 4];
        *out++ = alphabet[in[i] & 15];
    }
    return out;
}

void tr_hex_add(tr_buffer *out, const void *bytes, size_t length)
{
    tr_hex_print(tr_buffer_reserve(out, 2 * length), bytes, length);
    out->length += 2 * length;
}

bool tr_hex_read(char *out, const char *text, size_t length)
{
    for (size_t i = 0; i + 1 < length; i += 2) {
        uint8_t high = hex_digits[(uint8_t)text[i]], low = hex_digits[(uint8_t)text[i + 1]];
        if (!high || !low)
            return false;
        out[i / 2] = (char)((high - 1) << 4 | (low - 1));
    }
    return length % 2 == 0;
}

bool tr_hex_decode(const char *text, size_t length, tr_arena *arena, tr_value *bytes)
{
    char *out = tr_arena_take(arena, length / 2);
    if (!tr_hex_read(out, text, length))
        return false;
    *bytes = (tr_value){.bytes = out, .length = (uint32_t)(length / 2)};
    return true;
}
