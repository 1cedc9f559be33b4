#include <utf8proc.h>

#include "transform/builtins/common.h"

enum {
    SHARP_S = 0xDF,
    DOTTED_I = 0x130,
    DOT_ABOVE = 0x307,
    SIGMA = 0x3A3,
    FINAL_SIGMA = 0x3C2,
    CAPITAL_SHARP_S = 0x1E9E
};

static void add_character(tr_buffer *out, int32_t character)
{
    out->length += utf8proc_encode_char(character, (uint8_t *)tr_buffer_reserve(out, 4));
}

/* -1 if no character starts at `at`. */
static int32_t character_at(const tr_value *text, size_t at)
{
    int32_t character = -1;
    if (at < text->length)
        utf8proc_iterate((const uint8_t *)text->bytes + at, (ssize_t)(text->length - at), &character);
    return character;
}

static bool is_cased(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool is_passed_over(int32_t character)
{
    return character == '\'' || utf8proc_category(character) == UTF8PROC_CATEGORY_MN;
}

static bool word_goes_on(const tr_value *text, size_t at)
{
    while (is_passed_over(character_at(text, at)))
        at = tr_next_character(text, at);
    return is_cased(character_at(text, at));
}

/* A character whose capital is several characters is one that case folding expands, unless it is a capital itself. */
static void add_full_upper(tr_buffer *out, int32_t character)
{
    int32_t folded[4];
    ssize_t count = utf8proc_decompose_char(character, folded, TR_COUNT(folded), UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || character == DOTTED_I || character == CAPITAL_SHARP_S) {
        folded[0] = character;
        count = 1;
    }
    for (ssize_t i = 0; i < count; i++)
        add_character(out, utf8proc_toupper(folded[i]));
}

static void add_changed(tr_buffer *out, const tr_value *text, intptr_t how)
{
    bool in_word = false;
    for (size_t at = 0, next; at < text->length; at = next) {
        int32_t character = character_at(text, at);
        next = tr_next_character(text, at);
        if (character < 0) {
            tr_buffer_add(out, text->bytes + at, next - at);
        } else if (how == TR_TO_UPPER) {
            /* utf8proc gives U+1E9E here, which Unicode's own mapping does not. */
            add_character(out, character == SHARP_S ? character : utf8proc_toupper(character));
        } else if (how & TR_TO_UPPER) {
            add_full_upper(out, character);
        } else if (how & TR_FULL_RULES) {
            bool final = character == SIGMA && in_word && !word_goes_on(text, next);
            add_character(out, final ? FINAL_SIGMA : utf8proc_tolower(character));
            if (character == DOTTED_I)
                add_character(out, DOT_ABOVE);
            in_word = is_cased(character) || (in_word && is_passed_over(character));
        } else {
            add_character(out, utf8proc_tolower(character));
        }
    }
}

tr_value tr_change_case(tr_invocation *call, const tr_value *text, intptr_t how)
{
    /* Eight bytes at a time, on the guess that all are ASCII. The arena's sizes are multiples of 16. */
    const uint64_t ones = UINT64_C(0x0101010101010101), first = how & TR_TO_UPPER ? 'a' : 'A';
    char *changed = tr_arena_take(call->arena, text->length);
    uint64_t seen = 0;
    for (size_t at = 0; at < text->length && !(seen & ones * 0x80); at += 8) {
        uint64_t word = 0;
        if (text->length - at >= 8)
            memcpy(&word, text->bytes + at, 8);
        else
            memcpy(&word, text->bytes + at, text->length - at);
        seen |= word;
        word ^= ((word + ones * (0x80 - first)) & ~(word + ones * (0x80 - first - 26)) & ones * 0x80) >> 2;
        memcpy(changed + at, &word, 8);
    }
    if (!(seen & ones * 0x80))
        return (tr_value){.bytes = changed, .length = text->length};
    tr_buffer *out = tr_scratch(call);
    add_changed(out, text, how);
    return (tr_value){.bytes = tr_arena_copy(call->arena, out->data, out->length), .length = (uint32_t)out->length};
}

int tr_builtin_case(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    *result = tr_change_case(call, &arguments[0], call->site->variant);
    return 0;
}

/* clang-format off */
const tr_builtin tr_case_builtins[] = {
    {"UPPER", "(STRING text) -> STRING", tr_builtin_case, STANDARD,
     "Upper case, by Unicode's rules for single characters, whatever the locale.",
     {"UPPER('café')", "CAFÉ"}, NULL, TR_TO_UPPER},
    {"LOWER", "(STRING text) -> STRING", tr_builtin_case, STANDARD, "Lower case, likewise.",
     {"LOWER('ÅNGSTRÖM')", "ångström"}},
    {0},
};
/* clang-format on */
