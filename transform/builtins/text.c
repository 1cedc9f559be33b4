/* Positions count characters in a STRING and bytes in BYTES, from 1. A result that is part of an argument is not
 * copied. */
#include "transform/builtins/common.h"

static const tr_value space = {.bytes = " ", .length = 1};

static bool is_binary(const tr_invocation *call)
{
    return call->site->types[0]->kind == TR_BYTES;
}

/* The units in the first `length` bytes. */
static int64_t count_units(const tr_invocation *call, const tr_value *text, size_t length)
{
    return (int64_t)(is_binary(call) ? length : tr_utf8_count(text->bytes, length));
}

/* The offset that lies `units` past `from`, kept within the text. */
static size_t advance(const tr_invocation *call, const tr_value *text, size_t from, int64_t units)
{
    if (units <= 0 || from == text->length)
        return from;
    size_t rest = text->length - from;
    return from + (is_binary(call) ? TR_MIN((size_t)units, rest) : tr_utf8_prefix(text->bytes + from, rest, units));
}

/* A position or a count, brought near enough to any text's length that sums of them cannot overflow. */
static int64_t bounded(const tr_value *number)
{
    return TR_MAX(TR_MIN(number->i64, INT64_MAX / 4), INT64_MIN / 4);
}

static int length(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    return tr_return_integer(result, count_units(call, &arguments[0], arguments[0].length));
}

static int octet_length(TR_UNUSED tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    return tr_return_integer(result, arguments[0].length);
}

static int substring(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0];
    int64_t skipped = bounded(&arguments[1]) - 1;
    size_t from = advance(call, text, 0, skipped);
    if (call->count < 3)
        return tr_return_slice(result, text, from, text->length);
    if (arguments[2].i64 < 0)
        return tr_fail(call->error, TR_DATA, "a substring's length cannot be negative");
    return tr_return_slice(result, text, from, advance(call, text, from, bounded(&arguments[2]) + TR_MIN(skipped, 0)));
}

static int bind_substring(tr_site *site, TR_UNUSED tr_error *error)
{
    const tr_value *start = tr_site_constant(site, 1);
    if (start && start->i64 < 0)
        site->in_flink = "a substring's negative start counts from the end";
    else if (start && start->i64 == 0 && site->count > 2)
        site->in_flink = "a substring's start of 0 means 1";
    return 0;
}

int tr_builtin_end(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0];
    int64_t count = bounded(&arguments[1]);
    if (call->site->variant == TR_LEFT) {
        count += count < 0 ? count_units(call, text, text->length) : 0;
        return tr_return_slice(result, text, 0, advance(call, text, 0, count));
    }
    int64_t skipped = count < 0 ? -count : count_units(call, text, text->length) - count;
    return tr_return_slice(result, text, advance(call, text, 0, skipped), text->length);
}

static int bind_end(tr_site *site, TR_UNUSED tr_error *error)
{
    const tr_value *count = tr_site_constant(site, 1);
    if (count && count->i64 < 0)
        site->in_flink = "LEFT and RIGHT give an empty text for a negative count";
    return 0;
}

int tr_builtin_overlay(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0], *insert = &arguments[1];
    int64_t kept = bounded(&arguments[2]) - 1;
    if (kept < 0)
        return tr_fail(call->error, TR_DATA, "the start must be 1 or more");
    int64_t replaced = call->count > 3 ? bounded(&arguments[3]) : count_units(call, insert, insert->length);
    tr_value tail;
    tr_return_slice(&tail, text, advance(call, text, 0, kept + replaced), text->length);
    tr_buffer *out = tr_scratch(call);
    tr_buffer_add(out, text->bytes, advance(call, text, 0, kept));
    tr_buffer_add(out, insert->bytes, insert->length);
    tr_buffer_add(out, tail.bytes, tail.length);
    return tr_return_scratch(call, result);
}

/* The variant is the index of the argument that is searched in. */
static int position(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[call->site->variant], *needle = &arguments[!call->site->variant];
    int64_t skipped = call->count > 2 ? bounded(&arguments[2]) - 1 : 0;
    int64_t found = tr_text_search(text, advance(call, text, 0, skipped), needle);
    int64_t before = found < 0 ? -1 : count_units(call, text, found);
    return tr_return_integer(result, before < skipped ? 0 : before + 1);
}

static int has_end(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0], *end = &arguments[1];
    if (end->length == 0 || end->length > text->length)
        return tr_return_integer(result, end->length == 0);
    size_t at = call->site->variant == TR_LEFT ? 0 : text->length - end->length;
    return tr_return_integer(result, memcmp(text->bytes + at, end->bytes, end->length) == 0);
}

static bool is_among(const tr_value *set, const char *character, size_t size)
{
    if (set->length <= 1)
        return set->length == size && *set->bytes == *character;
    return memmem(set->bytes, set->length, character, size);
}

static int trim(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0], *set = call->count > 1 ? &arguments[1] : &space;
    intptr_t ends = call->site->prepared ? *(const int *)call->site->prepared : call->site->variant;
    size_t from = 0, to = text->length;
    while (ends & TR_LEFT && from < to && is_among(set, text->bytes + from, tr_next_character(text, from) - from))
        from = tr_next_character(text, from);
    while (ends & TR_RIGHT && from < to) {
        size_t last = to - 1;
        while (last > from && (text->bytes[last] & 0xC0) == 0x80)
            last--;
        if (!is_among(set, text->bytes + last, to - last))
            break;
        to = last;
    }
    return tr_return_slice(result, text, from, to);
}

static bool is_word(const tr_value *text, const char *word)
{
    return text && tr_text_is_in_any_case(text->bytes, text->length, word);
}

static int bind_trim(tr_site *site, tr_error *error)
{
    const tr_value *side = tr_site_constant(site, 2);
    int *ends = site->prepared = TR_NEW(site->arena, int, 1);
    bool both = site->count < 3 || is_word(side, "BOTH");
    *ends = (both || is_word(side, "LEADING") ? TR_LEFT : 0) | (both || is_word(side, "TRAILING") ? TR_RIGHT : 0);
    if (!*ends) {
        tr_fail(error, TR_CONFIG, "the side must be 'BOTH', 'LEADING' or 'TRAILING'");
        return tr_site_blame(site, 2, error);
    }
    if (!both || !is_word(tr_site_constant(site, 1), " "))
        site->in_flink = "TRIM takes white space from both ends, whatever its arguments say";
    return 0;
}

/* Fills `length` bytes with copies of `unit`, and returns their end. */
static char *fill(char *out, const tr_value *unit, size_t length)
{
    size_t done = TR_MIN(length, unit->length);
    if (done)
        memcpy(out, unit->bytes, done);
    for (; done < length; done *= 2)
        memcpy(out + done, out, TR_MIN(done, length - done));
    return out + length;
}

int tr_builtin_pad(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0], *padding = call->count > 2 ? &arguments[2] : &space;
    int64_t wanted = TR_MIN(bounded(&arguments[1]), UINT32_MAX),
            missing = wanted - count_units(call, text, text->length);
    int64_t unit = count_units(call, padding, padding->length);
    if (missing <= 0 || unit == 0)
        return tr_return_slice(result, text, 0, advance(call, text, 0, wanted));
    size_t added = missing / unit * padding->length + advance(call, padding, 0, missing % unit);
    TR_TRY(tr_check_growth(call, text, text->length + added));
    char *out = tr_arena_take(call->arena, text->length + added);
    *result = (tr_value){.bytes = out, .length = (uint32_t)(text->length + added)};
    if (call->site->variant == TR_LEFT)
        fill(fill(out, padding, added), text, text->length);
    else
        fill(fill(out, text, text->length), padding, added);
    return 0;
}

static int repeat(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    uint64_t size = (uint64_t)TR_MAX(TR_MIN(arguments[1].i64, UINT32_MAX), 0) * arguments[0].length;
    TR_TRY(tr_check_growth(call, &arguments[0], size));
    char *out = tr_arena_take(call->arena, size);
    fill(out, &arguments[0], size);
    *result = (tr_value){.bytes = out, .length = (uint32_t)size};
    return 0;
}

static int replace(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0], *old = &arguments[1], *new = &arguments[2];
    tr_buffer *out = tr_scratch(call);
    size_t done = 0;
    for (int64_t found; old->length && (found = tr_text_search(text, done, old)) >= 0; done = found + old->length) {
        TR_TRY(tr_check_growth(call, text, out->length + (text->length - done) + new->length - old->length));
        tr_buffer_add(out, text->bytes + done, found - done);
        tr_buffer_add(out, new->bytes, new->length);
    }
    if (done == 0)
        return tr_return_slice(result, text, 0, text->length);
    tr_buffer_add(out, text->bytes + done, text->length - done);
    return tr_return_scratch(call, result);
}

static int split_index(TR_UNUSED tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0], *separator = &arguments[1];
    size_t from = 0;
    for (int64_t index = 0; index <= arguments[2].i64; index++) {
        int64_t found = separator->length ? tr_text_search(text, from, separator) : -1;
        if (index == arguments[2].i64)
            return tr_return_slice(result, text, from, found < 0 ? text->length : (size_t)found);
        if (found < 0)
            break;
        from = found + separator->length;
    }
    return tr_return_null(result);
}

int tr_bind_as_text(tr_site *site, TR_UNUSED tr_error *error)
{
    for (size_t i = 0; i < site->count; i++) {
        if (site->types[i]->kind != TR_STRING)
            site->types[i] = tr_type_of(TR_STRING);
    }
    return 0;
}

static int bind_concat(tr_site *site, tr_error *error)
{
    TR_TRY(tr_bind_as_text(site, error));
    /* PostgreSQL joins a boolean as t or f, unlike its cast. */
    for (size_t i = 0; i < site->count; i++) {
        if (site->given[i]->kind == TR_BOOLEAN)
            site->types[i] = site->given[i];
    }
    return 0;
}

/* The variant is 1 if the first argument is a separator. */
int tr_builtin_concat(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *separator = call->site->variant ? &arguments[0] : &(tr_value){0};
    if (separator->state == TR_NULL)
        return tr_return_null(result);
    tr_buffer *out = tr_scratch(call);
    for (size_t i = call->site->variant, joined = 0; i < call->count && out->length <= TR_LENGTH_LIMIT; i++) {
        if (arguments[i].state == TR_NULL)
            continue;
        if (joined++)
            tr_buffer_add(out, separator->bytes, separator->length);
        tr_text_print(out, call->site->types[i], &arguments[i]);
    }
    return tr_return_scratch(call, result);
}

/* clang-format off */
const tr_builtin tr_text_builtins[] = {
    {"CHAR_LENGTH", "(STRING text) -> INT", length, STANDARD | DIGEST, "The number of characters (Unicode code points).",
     {"CHAR_LENGTH('naïve 🙂')", "7"}},
    {"CHARACTER_LENGTH", "(STRING text) -> INT", length, STANDARD, "The same as CHAR_LENGTH.",
     {"CHARACTER_LENGTH('')", "0"}},
    {"LENGTH", "(STRING text) -> INT", length, 0, "The number of characters, or of bytes.", {"LENGTH('naïve')", "5"}},
    {"LENGTH", "(BYTES bytes) -> INT", length, 0, NULL, {"LENGTH(FROM_BASE64_BINARY('AAEC'))", "3"}},
    {"OCTET_LENGTH", "(STRING text) -> INT", octet_length, 0, "The number of bytes, in UTF-8.",
     {"OCTET_LENGTH('naïve')", "6"}},
    {"OCTET_LENGTH", "(BYTES bytes) -> INT", octet_length},

    {"CONCAT", "(ANY first, ANY...) -> STRING", tr_builtin_concat, STANDARD | SEES_NULLS,
     "Its arguments as text, joined. A NULL is left out.",
     {"CONCAT('order-', NULL, 7)", "order-7"}, bind_concat},
    {"CONCAT_WS", "(STRING separator, ANY first, ANY...) -> STRING", tr_builtin_concat, STANDARD | SEES_NULLS,
     "The same, with a separator between them.",
     {"CONCAT_WS(', ', 'Lyon', NULL, 'France')", "Lyon, France"}, bind_concat, 1},

    {"SUBSTRING", "(STRING text, BIGINT start) -> STRING", substring, STANDARD,
     "The part from position `start` to the end, or for `length` positions. The first position is 1. "
     "A negative length is an error.",
     {"SUBSTRING('tailrace' FROM 5)", "race"}, bind_substring},
    {"SUBSTRING", "(STRING text, BIGINT start, BIGINT length) -> STRING", substring, STANDARD, NULL,
     {"SUBSTRING('tailrace' FROM 1 FOR 4)", "tail"}, bind_substring},
    {"SUBSTRING", "(BYTES bytes, BIGINT start) -> BYTES", substring},
    {"SUBSTRING", "(BYTES bytes, BIGINT start, BIGINT length) -> BYTES", substring},
    {"SUBSTR", "(STRING text, BIGINT start) -> STRING", substring, STANDARD, "The same as SUBSTRING.",
     {"SUBSTR('tailrace', 5)", "race"}, bind_substring},
    {"SUBSTR", "(STRING text, BIGINT start, BIGINT length) -> STRING", substring, STANDARD, NULL,
     {"SUBSTR('tailrace', 0, 3)", "ta"}, bind_substring},
    {"LEFT", "(STRING text, BIGINT count) -> STRING", tr_builtin_end, STANDARD,
     "The first `count` characters. A negative count leaves that many off the other end.",
     {"LEFT('tailrace', 4)", "tail"}, bind_end, TR_LEFT},
    {"RIGHT", "(STRING text, BIGINT count) -> STRING", tr_builtin_end, STANDARD, "The last characters, likewise.",
     {"RIGHT('tailrace', -5)", "ace"}, bind_end, TR_RIGHT},
    {"SPLIT_INDEX", "(STRING text, STRING separator, BIGINT index) -> STRING", split_index, 0,
     "One part of the text, counting from 0, or NULL if there is no such part.",
     {"SPLIT_INDEX('ann@example.org', '@', 1)", "example.org"}},

    {"POSITION", "(STRING part, STRING text) -> INT", position, 0,
     "Where `part` first occurs, at or after `start`; 0 if it does not.",
     {"POSITION('a' IN 'tailrace')", "2"}, NULL, 1},
    {"POSITION", "(STRING part, STRING text, BIGINT start) -> INT", position, 0, NULL,
     {"POSITION('a' IN 'tailrace' FROM 3)", "6"}, NULL, 1},
    {"POSITION", "(BYTES part, BYTES bytes) -> INT", position, .variant = 1},
    {"POSITION", "(BYTES part, BYTES bytes, BIGINT start) -> INT", position, .variant = 1},
    {"LOCATE", "(STRING part, STRING text) -> INT", position, 0, "The same as POSITION.",
     {"LOCATE('x', 'tailrace')", "0"}, NULL, 1},
    {"LOCATE", "(STRING part, STRING text, BIGINT start) -> INT", position, .variant = 1},
    {"INSTR", "(STRING text, STRING part) -> INT", position, 0, "POSITION with its arguments the other way round.",
     {"INSTR('tailrace', 'race')", "5"}},
    {"STARTSWITH", "(STRING text, STRING part) -> BOOLEAN", has_end, 0, "Whether it starts with `part`.",
     {"STARTSWITH('tailrace', 'tail')", "true"}, NULL, TR_LEFT},
    {"STARTSWITH", "(BYTES bytes, BYTES part) -> BOOLEAN", has_end, .variant = TR_LEFT},
    {"ENDSWITH", "(STRING text, STRING part) -> BOOLEAN", has_end, 0, "Whether it ends with `part`.",
     {"ENDSWITH('tailrace', 'tail')", "false"}, NULL, TR_RIGHT},
    {"ENDSWITH", "(BYTES bytes, BYTES part) -> BOOLEAN", has_end, .variant = TR_RIGHT},

    {"TRIM", "(STRING text) -> STRING", trim, STANDARD,
     "The text without spaces, or without any of `characters`, at both ends or at the one that is named.",
     {"TRIM('  a b  ')", "a b"}, NULL, TR_LEFT | TR_RIGHT},
    {"TRIM", "(STRING text, STRING characters) -> STRING", trim, STANDARD, .bind = bind_trim},
    {"TRIM", "(STRING text, STRING characters, STRING side) -> STRING", trim, STANDARD, NULL,
     {"TRIM(LEADING '0' FROM '00700')", "700"}, bind_trim},
    {"BTRIM", "(STRING text) -> STRING", trim, 0, "TRIM at both ends.", .variant = TR_LEFT | TR_RIGHT},
    {"BTRIM", "(STRING text, STRING characters) -> STRING", trim, 0, NULL,
     {"BTRIM('<[a]>', '<>[]')", "a"}, NULL, TR_LEFT | TR_RIGHT},
    {"LTRIM", "(STRING text) -> STRING", trim, 0, "TRIM at the start.", .variant = TR_LEFT},
    {"LTRIM", "(STRING text, STRING characters) -> STRING", trim, 0, NULL,
     {"LTRIM('00700', '0')", "700"}, NULL, TR_LEFT},
    {"RTRIM", "(STRING text) -> STRING", trim, 0, "TRIM at the end.", .variant = TR_RIGHT},
    {"RTRIM", "(STRING text, STRING characters) -> STRING", trim, 0, NULL,
     {"RTRIM('00700', '0')", "007"}, NULL, TR_RIGHT},

    {"LPAD", "(STRING text, BIGINT length) -> STRING", tr_builtin_pad, 0,
     "Brought to `length` characters by putting spaces, or `padding`, before it. A longer text loses its end.",
     .variant = TR_LEFT},
    {"LPAD", "(STRING text, BIGINT length, STRING padding) -> STRING", tr_builtin_pad, STANDARD, NULL,
     {"LPAD('42', 5, '0')", "00042"}, NULL, TR_LEFT},
    {"RPAD", "(STRING text, BIGINT length) -> STRING", tr_builtin_pad, 0, "The same, with the padding after it.",
     .variant = TR_RIGHT},
    {"RPAD", "(STRING text, BIGINT length, STRING padding) -> STRING", tr_builtin_pad, STANDARD, NULL,
     {"RPAD('42', 5, '.-')", "42.-."}, NULL, TR_RIGHT},
    {"REPEAT", "(STRING text, BIGINT count) -> STRING", repeat, 0, "The text `count` times over.",
     {"REPEAT('ab', 3)", "ababab"}},
    {"REPLACE", "(STRING text, STRING old, STRING new) -> STRING", replace, 0, "With `new` in place of each `old`.",
     {"REPLACE('1-800-555', '-', '')", "1800555"}},
    {"OVERLAY", "(STRING text, STRING new, BIGINT start) -> STRING", tr_builtin_overlay, STANDARD,
     "With `new` in place of `length` positions from `start`. The default length is that of `new`.",
     {"OVERLAY('555-0199' PLACING '***' FROM 1)", "***-0199"}},
    {"OVERLAY", "(STRING text, STRING new, BIGINT start, BIGINT length) -> STRING", tr_builtin_overlay, STANDARD, NULL,
     {"OVERLAY('555-0199' PLACING '*' FROM 5 FOR 4)", "555-*"}},
    {"OVERLAY", "(BYTES bytes, BYTES new, BIGINT start) -> BYTES", tr_builtin_overlay},
    {"OVERLAY", "(BYTES bytes, BYTES new, BIGINT start, BIGINT length) -> BYTES", tr_builtin_overlay},
    {0},
};
/* clang-format on */
