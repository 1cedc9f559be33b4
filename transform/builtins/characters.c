/* Text functions that go character by character, and splitting. */
#include <utf8proc.h>

#include "transform/builtins/common.h"

static tr_value character_at(const tr_value *text, size_t at)
{
    return (tr_value){.bytes = text->bytes + at, .length = (uint32_t)(tr_next_character(text, at) - at)};
}

static int32_t code_of(tr_value character)
{
    int32_t code;
    utf8proc_iterate((const uint8_t *)character.bytes, character.length, &code);
    return code;
}

static void add_code(tr_buffer *out, int32_t code)
{
    out->length += (size_t)utf8proc_encode_char(code, (uint8_t *)tr_buffer_reserve(out, 4));
}

static int first_code(TR_UNUSED tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    return tr_return_integer(result, arguments[0].length ? code_of(character_at(&arguments[0], 0)) : 0);
}

static int character_of(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    int64_t code = arguments[0].i64;
    if (code < 1 || code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
        return tr_fail(call->error, TR_DATA, "no character has the code %lld", (long long)code);
    add_code(tr_scratch(call), (int32_t)code);
    return tr_return_scratch(call, result);
}

static int reverse(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0];
    char *out = tr_arena_take(call->arena, text->length);
    for (size_t at = 0, next; at < text->length; at = next) {
        next = tr_next_character(text, at);
        memcpy(out + text->length - next, text->bytes + at, next - at);
    }
    *result = (tr_value){.bytes = out, .length = text->length};
    return 0;
}

static int capitalise(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0];
    tr_buffer *out = tr_scratch(call);
    bool in_word = false;
    for (size_t at = 0; at < text->length; at = tr_next_character(text, at)) {
        tr_value character = character_at(text, at);
        int32_t code = code_of(character);
        if (code < 0 || code == u'ß')
            tr_buffer_add(out, character.bytes, character.length);
        else
            add_code(out, in_word ? utf8proc_tolower(code) : utf8proc_toupper(code));
        utf8proc_category_t category = utf8proc_category(code);
        in_word = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL;
    }
    return tr_return_scratch(call, result);
}

static int translate(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0], *from = &arguments[1], *to = &arguments[2];
    tr_buffer *out = tr_scratch(call);
    for (size_t at = 0; at < text->length; at = tr_next_character(text, at)) {
        tr_value character = character_at(text, at);
        int64_t found = tr_text_search(from, 0, &character);
        if (found >= 0) {
            size_t place =
                to->length ? tr_utf8_prefix(to->bytes, to->length, tr_utf8_count(from->bytes, (size_t)found)) : 0;
            character = place < to->length ? character_at(to, place) : (tr_value){0};
        }
        tr_buffer_add(out, character.bytes, character.length);
    }
    return tr_return_scratch(call, result);
}

/* The variant says whether an empty separator splits between characters. */
static int split(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0], *separator = &arguments[1];
    tr_buffer *items = tr_scratch(call);
    for (size_t from = 0, to = 0; to < text->length; from = to + separator->length) {
        int64_t found = separator->length     ? tr_text_search(text, from, separator)
                        : call->site->variant ? (int64_t)tr_next_character(text, from)
                                              : -1;
        to = found < 0 ? text->length : (size_t)found;
        tr_value part;
        tr_return_slice(&part, text, from, to);
        tr_buffer_add(items, &part, sizeof part);
        TR_TRY(tr_check_length(call, items->length));
    }
    result->items = (const tr_value *)tr_arena_copy(call->arena, items->data, items->length);
    result->length = (uint32_t)(items->length / sizeof(tr_value));
    return 0;
}

static int split_part(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    int64_t place = arguments[2].i64;
    if (place == 0)
        return tr_fail(call->error, TR_DATA, "parts count from 1, or back from -1");
    tr_value parts = {0};
    TR_TRY(split(call, arguments, &parts));
    place += place < 0 ? (int64_t)parts.length : -1;
    *result = place >= 0 && place < parts.length ? parts.items[place] : (tr_value){.bytes = ""};
    return 0;
}

static int choose(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    if (arguments[0].state == TR_NULL || arguments[0].i64 < 1 || arguments[0].i64 >= (int64_t)call->count)
        return tr_return_null(result);
    *result = arguments[arguments[0].i64];
    return 0;
}

/* clang-format off */
const tr_builtin tr_character_builtins[] = {
    {"ASCII", "(STRING text) -> INT", first_code, 0, "The Unicode code point of the first character; 0 if there is none.",
     {"ASCII('abc')", "97"}},
    {"CHR", "(BIGINT code) -> STRING", character_of, 0, "The character with this code point.", {"CHR(233)", "é"}},
    {"REVERSE", "(STRING text) -> STRING", reverse, 0, "The characters from last to first.", {"REVERSE('café')", "éfac"}},
    {"INITCAP", "(STRING text) -> STRING", capitalise, 0,
     "Each run of letters and digits in lower case, with its first in upper case.",
     {"INITCAP('jean-LUC émery')", "Jean-Luc Émery"}},
    {"TRANSLATE", "(STRING text, STRING from, STRING to) -> STRING", translate, 0,
     "Each character of `from` becomes the one at its place in `to`, or is removed if there is none.",
     {"TRANSLATE('(555) 01-99', '-() ', '.')", "55501.99"}},
    {"SPLIT", "(STRING text, STRING separator) -> ARRAY<STRING>", split, 0,
     "The parts between separators. An empty separator gives each character, and an empty text no part.",
     {"SPLIT('a,,b', ',')", "[a, , b]"}, NULL, true},
    {"STRING_TO_ARRAY", "(STRING text, STRING separator) -> ARRAY<STRING>", split, 0,
     "The same, but an empty separator gives the whole text.", {"STRING_TO_ARRAY('a b', ' ')", "[a, b]"}},
    {"SPLIT_PART", "(STRING text, STRING separator, BIGINT place) -> STRING", split_part, 0,
     "One part, counting from 1 or back from -1. It is empty if there is no such part.",
     {"SPLIT_PART('a.b.c', '.', -1)", "c"}},
    {"ELT", "(BIGINT place, T first, T...) -> T", choose, SEES_NULLS, "The value at that place, counting from 1, or NULL.",
     {"ELT(2, 'low', 'high')", "high"}},
    {0},
};
/* clang-format on */
