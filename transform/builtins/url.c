/* The parts of a URL, and the encoding of forms. */
#include <ctype.h>
#include <strings.h>

#include "core/types/compare.h"
#include "core/types/encoding.h"
#include "transform/builtins/common.h"

static int url_encode(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_buffer *out = tr_scratch(call);
    for (uint32_t i = 0; i < arguments[0].length; i++) {
        uint8_t c = (uint8_t)arguments[0].bytes[i];
        if (c == ' ')
            tr_buffer_add_char(out, '+');
        else if (c && c < 0x80 && (isalnum(c) || strchr(".-*_", c)))
            tr_buffer_add_char(out, (char)c);
        else
            tr_buffer_add(out, (char[]){'%', "0123456789ABCDEF"[c >> 4], "0123456789ABCDEF"[c & 15]}, 3);
    }
    return tr_return_scratch(call, result);
}

static int url_decode(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0];
    tr_buffer *out = tr_scratch(call);
    for (uint32_t i = 0; i < text->length; i++) {
        char byte = (char)(text->bytes[i] == '+' ? ' ' : text->bytes[i]);
        if (text->bytes[i] == '%') {
            if (text->length - i < 3 || !tr_hex_read(&byte, text->bytes + i + 1, 2))
                return tr_return_null(result);
            i += 2;
        }
        tr_buffer_add_char(out, byte);
    }
    return !out->length || tr_utf8_valid(out->data, out->length) ? tr_return_scratch(call, result)
                                                                 : tr_return_null(result);
}

static const tr_value missing = {.state = TR_NULL};

/* Cuts `text` before the first of a character, and returns what followed it, or NULL. */
static tr_value cut_at(tr_value *text, char character)
{
    const char *found = text->length ? memchr(text->bytes, character, text->length) : NULL;
    if (!found)
        return missing;
    tr_value rest = {.bytes = found + 1, .length = (uint32_t)(text->bytes + text->length - found - 1)};
    text->length = (uint32_t)(found - text->bytes);
    return rest;
}

enum { PROTOCOL, AUTHORITY, USERINFO, HOST, PATH, QUERY, FILE_AND_QUERY, REF, PART_COUNT };
static const char *const part_names[PART_COUNT] = {"PROTOCOL", "AUTHORITY", "USERINFO", "HOST",
                                                   "PATH",     "QUERY",     "FILE",     "REF"};

static void split_authority(tr_value *parts)
{
    tr_value host = parts[AUTHORITY];
    const char *at = host.length ? memrchr(host.bytes, '@', host.length) : NULL;
    parts[USERINFO] = at ? (tr_value){.bytes = host.bytes, .length = (uint32_t)(at - host.bytes)} : missing;
    tr_return_slice(&host, &parts[AUTHORITY], at ? parts[USERINFO].length + 1 : 0, host.length);
    if (host.length && host.bytes[0] == '[')
        host.length += cut_at(&host, ']').state == TR_SET;
    else
        cut_at(&host, ':');
    parts[HOST] = host;
}

/* False unless the text starts with a scheme and `://`. */
static bool split_url(tr_value url, tr_value *parts)
{
    tr_value rest = cut_at(&url, ':');
    parts[PROTOCOL] = url;
    for (uint32_t i = 0; i < url.length; i++) {
        uint8_t c = (uint8_t)url.bytes[i];
        if (c >= 0x80 || !(isalpha(c) || (i && (isdigit(c) || c == '+' || c == '-' || c == '.'))))
            return false;
    }
    if (!url.length || rest.length < 2 || memcmp(rest.bytes, "//", 2) != 0)
        return false;
    rest = (tr_value){.bytes = rest.bytes + 2, .length = rest.length - 2};
    parts[REF] = cut_at(&rest, '#');
    const char *end = rest.bytes + rest.length;
    parts[QUERY] = cut_at(&rest, '?');
    parts[AUTHORITY] = rest;
    cut_at(&parts[AUTHORITY], '/');
    const char *path = rest.bytes + parts[AUTHORITY].length;
    parts[PATH] = (tr_value){.bytes = path, .length = rest.length - parts[AUTHORITY].length};
    parts[FILE_AND_QUERY] = (tr_value){.bytes = path, .length = (uint32_t)(end - path)};
    split_authority(parts);
    return true;
}

static int find_part(const tr_value *name, size_t *part, tr_error *error)
{
    for (*part = 0; *part < PART_COUNT; ++*part)
        if (tr_text_is_in_any_case(name->bytes, name->length, part_names[*part]))
            return 0;
    return tr_fail(error, TR_DATA, "the part must be PROTOCOL, AUTHORITY, USERINFO, HOST, PATH, QUERY, FILE or REF");
}

static int bind_part(tr_site *site, tr_error *error)
{
    const tr_value *name = tr_site_constant(site, 1);
    return name && find_part(name, &(size_t){0}, error) < 0 ? tr_site_blame(site, 1, error) : 0;
}

static int parse_url(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    size_t part;
    tr_value parts[PART_COUNT];
    TR_TRY(find_part(&arguments[1], &part, call->error));
    if (!split_url(arguments[0], parts) || (call->count > 2 && part != QUERY))
        return tr_return_null(result);
    *result = part == PROTOCOL ? tr_change_case(call, &parts[part], 0) : parts[part];
    if (call->count < 3)
        return 0;
    for (tr_value pair = parts[QUERY], rest; pair.state == TR_SET; pair = rest) {
        rest = cut_at(&pair, '&');
        *result = cut_at(&pair, '=');
        if (result->state == TR_SET && tr_bytes_compare(&pair, &arguments[2]) == 0)
            return 0;
    }
    return tr_return_null(result);
}

/* clang-format off */
const tr_builtin tr_url_builtins[] = {
    {"PARSE_URL", "(STRING url, STRING part) -> STRING", parse_url, 0,
     "The PROTOCOL, AUTHORITY, USERINFO, HOST, PATH, QUERY, FILE (path and query) or REF (after `#`), or one parameter "
     "of the query, not decoded. NULL if it is not there, or if the text does not start with a scheme and `://`.",
     {"PARSE_URL('https://example.org:8080/a?b=1', 'HOST')", "example.org"}, bind_part},
    {"PARSE_URL", "(STRING url, STRING part, STRING parameter) -> STRING", parse_url, 0, NULL,
     {"PARSE_URL('https://example.org/?a=1&b=2', 'QUERY', 'b')", "2"}, bind_part},
    {"URL_ENCODE", "(STRING text) -> STRING", url_encode, 0, "As a form encodes it, with `+` for a space.",
     {"URL_ENCODE('a b&é')", "a+b%26%C3%A9"}},
    {"URL_DECODE", "(STRING text) -> STRING", url_decode, 0, "The reverse. NULL if it is malformed, or not UTF-8.",
     {"URL_DECODE('a+b%26%C3%A9')", "a b&é"}},
    {0},
};
/* clang-format on */
