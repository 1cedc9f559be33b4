/* Numbers and bytes as digits, and text in other character sets. */
#include <ctype.h>
#include <iconv.h>

#include "core/types/encoding.h"
#include "transform/builtins/common.h"

/* The variant is the number of bits in a digit. A negative number is in two's complement. */
static int digits_of(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    enum { BITS = 64 };
    char *end = (char *)tr_arena_take(call->arena, BITS) + BITS, *start = end;
    uint64_t rest = (uint64_t)arguments[0].i64;
    do
        *--start = "0123456789ABCDEF"[rest & ((1U << call->site->variant) - 1)];
    while (rest >>= call->site->variant);
    *result = (tr_value){.bytes = start, .length = (uint32_t)(end - start)};
    return 0;
}

static int to_hex(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_buffer *out = tr_scratch(call);
    tr_hex_add(out, arguments[0].bytes, arguments[0].length);
    for (size_t i = 0; i < out->length; i++)
        out->data[i] = (char)toupper(out->data[i]);
    return tr_return_scratch(call, result);
}

static int from_hex(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    return tr_hex_decode(arguments[0].bytes, arguments[0].length, call->arena, result) ? 0 : tr_return_null(result);
}

static void close_converter(void *converter)
{
    iconv_close(converter);
}

enum { FROM_UTF8, TO_UTF8 };

static iconv_t open_converter(const tr_site *site)
{
    return site->variant == FROM_UTF8 ? iconv_open(site->prepared, "UTF-8") : iconv_open("UTF-8", site->prepared);
}

static int bind_charset(tr_site *site, tr_error *error)
{
    const tr_value *name = tr_site_constant(site, 1);
    site->prepared = name ? tr_arena_copy(site->arena, name->bytes, name->length) : NULL;
    /* The system takes an empty name for the locale's, and options after a slash. */
    iconv_t trial = name && name->length && !tr_has_any_of(name, "/") ? open_converter(site) : (iconv_t)-1;
    if (trial == (iconv_t)-1) {
        tr_fail(error, TR_CONFIG,
                "this must be the name of a character set, such as 'UTF-8', 'ISO-8859-1' or 'UTF-16BE'; for other "
                "encodings there are HEX, UNHEX, TO_BASE64 and FROM_BASE64");
        return tr_site_blame(site, 1, error);
    }
    iconv_close(trial);
    site->close = close_converter;
    return 0;
}

static int convert(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    iconv_t converter = call->state ? call->state : open_converter(call->site);
    if (converter == (iconv_t)-1)
        return tr_fail_errno(call->error, "cannot convert text");
    call->state = converter;
    size_t left = arguments[0].length, room = 4 * left + 16;
    tr_buffer *out = tr_scratch(call);
    char *from = left ? (char *)arguments[0].bytes : (char *)"", *to = tr_buffer_reserve(out, room);
    iconv(converter, NULL, NULL, NULL, NULL);
    if (iconv(converter, &from, &left, &to, &room) != 0 || iconv(converter, NULL, NULL, &to, &room) != 0)
        return tr_fail(call->error, TR_DATA,
                       call->site->variant == FROM_UTF8 ? "the text has a character that %s lacks"
                                                        : "the bytes are not %s",
                       (const char *)call->site->prepared);
    out->length = (size_t)(to - out->data);
    return tr_return_scratch(call, result);
}

/* clang-format off */
const tr_builtin tr_encoding_builtins[] = {
    {"BIN", "(BIGINT number) -> STRING", digits_of, 0, "In binary digits. A negative number has 64.",
     {"BIN(12)", "1100"}, NULL, 1},
    {"HEX", "(BIGINT number) -> STRING", digits_of, 0, "A number, a text's UTF-8, or bytes, in upper-case hex.",
     {"HEX(255)", "FF"}, NULL, 4},
    {"HEX", "(STRING text) -> STRING", to_hex, 0, NULL, {"HEX('é')", "C3A9"}},
    {"HEX", "(BYTES bytes) -> STRING", to_hex},
    {"UNHEX", "(STRING hex) -> BYTES", from_hex, 0, "The bytes that pairs of hex digits stand for; NULL for other text.",
     {"HEX(UNHEX('00ff'))", "00FF"}},
    {"ENCODE", "(STRING text, STRING charset) -> BYTES", convert, 0,
     "The text in a character set, which must be a constant. A character that it lacks is an error.",
     {"HEX(ENCODE('é', 'ISO-8859-1'))", "E9"}, bind_charset, FROM_UTF8},
    {"DECODE", "(BYTES bytes, STRING charset) -> STRING", convert, 0, "The text that bytes in that character set stand for.",
     {"DECODE(UNHEX('00E9'), 'UTF-16BE')", "é"}, bind_charset, TO_UTF8},
    {0},
};
/* clang-format on */
