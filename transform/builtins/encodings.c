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

typedef struct {
    const char *name;       /* as the user wrote it */
    const char *big_endian; /* if the name leaves the byte order open, its big-endian form; else NULL */
    uint32_t unit;          /* with that: the bytes in a code unit */
} charset;

/* The system would use the processor's byte order for these. Unicode and Java say big-endian, unless the bytes start
 * with a byte order mark. */
static const charset unordered[] = {
    {"UTF-16", "UTF-16BE", 2}, {"UTF16", "UTF-16BE", 2}, {"UNICODE", "UTF-16BE", 2},
    {"UTF-32", "UTF-32BE", 4}, {"UTF32", "UTF-32BE", 4},
};

static iconv_t open_converter(const tr_site *site)
{
    const charset *set = site->prepared;
    const char *name = set->big_endian ? set->big_endian : set->name;
    return site->variant == FROM_UTF8 ? iconv_open(name, "UTF-8") : iconv_open("UTF-8", name);
}

static int bind_charset(tr_site *site, tr_error *error)
{
    const tr_value *name = tr_site_constant(site, 1);
    charset *set = site->prepared = TR_NEW(site->arena, charset, 1);
    set->name = name ? tr_arena_copy(site->arena, name->bytes, name->length) : "";
    for (size_t i = 0; i < TR_COUNT(unordered); i++)
        if (strcasecmp(set->name, unordered[i].name) == 0)
            *set = unordered[i];
    /* The system takes an empty name for the locale's, and options after a slash. */
    iconv_t trial = *set->name && !strchr(set->name, '/') ? open_converter(site) : (iconv_t)-1;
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

/* Takes off a byte order mark, and reverses each unit if that was little-endian. */
static tr_value as_big_endian(tr_value bytes, uint32_t unit, tr_arena *arena)
{
    static const char big[] = "\0\0\xFE\xFF", little[] = "\xFF\xFE\0\0";
    if (bytes.length < unit || bytes.length % unit)
        return bytes;
    tr_value rest = {.bytes = bytes.bytes + unit, .length = bytes.length - unit};
    if (memcmp(bytes.bytes, little, unit) != 0)
        return memcmp(bytes.bytes, big + 4 - unit, unit) == 0 ? rest : bytes;
    char *reversed = tr_arena_take(arena, rest.length);
    for (uint32_t i = 0; i < rest.length; i++)
        reversed[i] = rest.bytes[i ^ (unit - 1)];
    return (tr_value){.bytes = reversed, .length = rest.length};
}

static int convert(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const charset *set = call->site->prepared;
    bool encodes = call->site->variant == FROM_UTF8;
    iconv_t converter = call->state ? call->state : open_converter(call->site);
    if (converter == (iconv_t)-1)
        return tr_fail_errno(call->error, "cannot convert text");
    call->state = converter;

    tr_value given = set->unit && !encodes ? as_big_endian(arguments[0], set->unit, call->arena) : arguments[0];
    size_t left = given.length, room = 4 * left + 16;
    tr_buffer *out = tr_scratch(call);
    /* As in Java, UTF-16 is written with the mark, and UTF-32 without. */
    if (encodes && set->unit == 2 && left)
        tr_buffer_add_string(out, "\xFE\xFF");
    char *from = left ? (char *)given.bytes : (char *)"", *to = tr_buffer_reserve(out, room);
    iconv(converter, NULL, NULL, NULL, NULL);
    bool converted = iconv(converter, &from, &left, &to, &room) == 0 && iconv(converter, NULL, NULL, &to, &room) == 0;
    out->length = (size_t)(to - out->data);
    /* The system lets codes beyond Unicode's last through. */
    if (!converted || (!encodes && !tr_utf8_valid(out->data, out->length)))
        return tr_fail(call->error, TR_DATA,
                       encodes ? "the text has a character that %s lacks" : "the bytes are not %s", set->name);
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
    {"DECODE", "(BYTES bytes, STRING charset) -> STRING", convert, 0, 
     "The text that bytes in that character set stand for. UTF-16 is big-endian, unless it starts with a byte order mark.",
     {"DECODE(UNHEX('00E9'), 'UTF-16BE')", "é"}, bind_charset, TO_UTF8},
    {0},
};
/* clang-format on */
