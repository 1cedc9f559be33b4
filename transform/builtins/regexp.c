/* The REGEXP_* functions. */
#include "transform/builtins/regex.h"

/* Starts `search` on the first two arguments, or returns from the callback. */
#define START(search, flags)                                                                                           \
    do {                                                                                                               \
        int started_ = tr_regex_search_start(call, &arguments[0], &arguments[1], (unsigned)(flags), &(search));        \
        if (started_ <= 0)                                                                                             \
            return started_ < 0 ? -1 : tr_return_null(result);                                                         \
    } while (0)

int tr_builtin_regexp_like(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_regex_search search;
    START(search, call->site->variant);
    int found = tr_regex_search_next(&search, call->error);
    return found < 0 ? -1 : tr_return_integer(result, found);
}

int tr_builtin_regexp_count(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_regex_search search;
    START(search, call->site->variant);
    int found;
    while ((found = tr_regex_search_next(&search, call->error)) > 0)
        result->i64++;
    return found;
}

int tr_builtin_regexp_instr(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_regex_search search;
    START(search, call->site->variant);
    int found = tr_regex_search_next(&search, call->error);
    if (found > 0)
        result->i64 = (int64_t)tr_utf8_count(arguments[0].bytes, search.bounds[0]) + 1;
    return found < 0 ? -1 : 0;
}

static int no_such_group(tr_invocation *call, int64_t group, tr_value *result)
{
    if (call->site->variant & TR_REGEX_BAD_IS_NULL)
        return tr_return_null(result);
    return tr_fail(call->error, TR_DATA, "the pattern has no group %lld", (long long)group);
}

int tr_builtin_regexp_extract(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_regex_search search;
    START(search, call->site->variant);
    int64_t group = call->count > 2 ? arguments[2].i64 : 0;
    if (group < 0 || group > search.group_count)
        return no_such_group(call, group, result);
    int found = tr_regex_search_next(&search, call->error);
    if (found <= 0)
        return found < 0 ? -1 : tr_return_null(result);
    *result = tr_regex_search_group(&search, (uint32_t)group);
    return 0;
}

int tr_builtin_regexp_extract_all(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_regex_search search;
    START(search, call->site->variant);
    int64_t group = call->count > 2 ? arguments[2].i64 : search.group_count > 0;
    if (group < 0 || group > search.group_count)
        return no_such_group(call, group, result);
    tr_buffer *items = tr_scratch(call);
    int found;
    while ((found = tr_regex_search_next(&search, call->error)) > 0) {
        tr_value item = tr_regex_search_group(&search, (uint32_t)group);
        tr_buffer_add(items, &item, sizeof item);
    }
    result->items = (const tr_value *)tr_arena_copy(call->arena, items->data, items->length);
    result->length = (uint32_t)(items->length / sizeof(tr_value));
    return found;
}

/* \1 to \9 are groups, \& is the whole match and \\ is a backslash. Any other backslash stays. */
static int add_replacement(tr_invocation *call, const tr_regex_search *search, const tr_value *replacement,
                           unsigned flags)
{
    tr_buffer *out = call->scratch;
    if (flags & TR_REGEX_LITERAL) {
        tr_buffer_add(out, replacement->bytes, replacement->length);
        return tr_check_growth(call, search->text, out->length);
    }
    for (uint32_t i = 0; i < replacement->length; i++) {
        char next = replacement->bytes[i] == '\\' && i + 1 < replacement->length ? replacement->bytes[i + 1] : 0;
        if (next == '&' || (next >= '1' && next <= '9')) {
            tr_value group = tr_regex_search_group(search, next == '&' ? 0 : next - '0');
            TR_TRY(tr_check_growth(call, search->text, out->length + group.length));
            tr_buffer_add(out, group.bytes, group.length);
            i++;
        } else {
            tr_buffer_add_char(out, replacement->bytes[i]);
            i += next == '\\';
        }
    }
    return tr_check_growth(call, search->text, out->length);
}

static int read_flags(const tr_value *letters, unsigned *flags, tr_error *error)
{
    for (uint32_t i = 0; i < letters->length; i++) {
        if (letters->bytes[i] != 'g' && letters->bytes[i] != 'i')
            return tr_fail(error, TR_DATA, "the flags are g, for every match, and i, to ignore case");
        *flags |= letters->bytes[i] == 'g' ? TR_REGEX_EVERY : TR_REGEX_CASE_BLIND;
    }
    return 0;
}

int tr_builtin_regexp_replace(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *text = &arguments[0];
    unsigned flags = (unsigned)call->site->variant;
    if (call->count > 3)
        TR_TRY(read_flags(&arguments[3], &flags, call->error));
    tr_regex_search search;
    START(search, flags);
    int found = tr_regex_search_next(&search, call->error);
    if (found == 0)
        return tr_return_slice(result, text, 0, text->length);

    tr_buffer *out = tr_scratch(call);
    size_t done = 0;
    for (; found > 0; found = flags & TR_REGEX_EVERY ? tr_regex_search_next(&search, call->error) : 0) {
        if (search.bounds[0] > done)
            tr_buffer_add(out, text->bytes + done, search.bounds[0] - done);
        TR_TRY(add_replacement(call, &search, &arguments[2], flags));
        done = search.bounds[1];
    }
    TR_TRY(found);
    TR_TRY(tr_check_growth(call, text, out->length + text->length - done));
    if (done < text->length)
        tr_buffer_add(out, text->bytes + done, text->length - done);
    return tr_return_scratch(call, result);
}

static int bind_replace(tr_site *site, tr_error *error)
{
    unsigned flags = 0;
    const tr_value *letters = tr_site_constant(site, 3);
    if (letters && read_flags(letters, &flags, error) < 0)
        return tr_site_blame(site, 3, error);
    if (site->count < 4 && site->settings->dialect_unchosen)
        return tr_fail(error, TR_CONFIG,
                       "REGEXP_REPLACE without flags replaces the first match in PostgreSQL and every match in Flink "
                       "CDC; write REGEXP_REPLACE(text, pattern, new, 'g') for every match, or "
                       "REGEXP_REPLACE(text, pattern, new, '') for the first, or set pipeline.sql-dialect");
    return tr_regex_bind(site, site->count < 4 || letters ? tr_site_constant(site, 1) : NULL, flags, error);
}

/* clang-format off */
const tr_builtin tr_regexp_builtins[] = {
    {"REGEXP_LIKE", "(STRING text, STRING pattern) -> BOOLEAN", tr_builtin_regexp_like, 0,
     "Whether the pattern matches anywhere in the text.",
     {"REGEXP_LIKE('Order 66', '(?i)^order')", "true"}, tr_bind_regex},
    {"REGEXP_COUNT", "(STRING text, STRING pattern) -> INT", tr_builtin_regexp_count, STANDARD,
     "The number of matches.",
     {"REGEXP_COUNT('1, 22, 333', '\\d+')", "3"}, tr_bind_regex},
    {"REGEXP_INSTR", "(STRING text, STRING pattern) -> INT", tr_builtin_regexp_instr, STANDARD,
     "The position of the first match, or 0.",
     {"REGEXP_INSTR('Order 66', '\\d')", "7"}, tr_bind_regex},
    {"REGEXP_SUBSTR", "(STRING text, STRING pattern) -> STRING", tr_builtin_regexp_extract, STANDARD,
     "The first match, or NULL.",
     {"REGEXP_SUBSTR('Order 66', '\\d+')", "66"}, tr_bind_regex},
    {"REGEXP_EXTRACT", "(STRING text, STRING pattern) -> STRING", tr_builtin_regexp_extract, STANDARD,
     "One group of the first match, or NULL. Group 0, the default, is the whole match.", .bind = tr_bind_regex},
    {"REGEXP_EXTRACT", "(STRING text, STRING pattern, BIGINT group) -> STRING", tr_builtin_regexp_extract, STANDARD,
     NULL, {"REGEXP_EXTRACT('ann@example.org', '(.*)@(.*)', 2)", "example.org"}, tr_bind_regex},
    {"REGEXP_EXTRACT_ALL", "(STRING text, STRING pattern) -> ARRAY<STRING>", tr_builtin_regexp_extract_all, STANDARD,
     "One group of every match. The default is group 1, or the whole match if the pattern has no group.",
     {"REGEXP_EXTRACT_ALL('a=1, b=2', '(\\w)=(\\d)')", "[a, b]"}, tr_bind_regex},
    {"REGEXP_EXTRACT_ALL", "(STRING text, STRING pattern, BIGINT group) -> ARRAY<STRING>",
     tr_builtin_regexp_extract_all, STANDARD, NULL,
     {"REGEXP_EXTRACT_ALL('a=1, b=2', '(\\w)=(\\d)', 2)", "[1, 2]"}, tr_bind_regex},
    {"REGEXP_REPLACE", "(STRING text, STRING pattern, STRING new) -> STRING", tr_builtin_regexp_replace, STANDARD,
     "With `new` in place of the first match, or of every match if the flags have `g`; the flag `i` ignores case. "
     "In `new`, `\\1` to `\\9` are the groups and `\\&` is the match. A pipeline with no `sql-dialect` must give the flags.",
     {"REGEXP_REPLACE('Ann Lee', '(\\w+) (\\w+)', '\\2, \\1', '')", "Lee, Ann"}, bind_replace},
    {"REGEXP_REPLACE", "(STRING text, STRING pattern, STRING new, STRING flags) -> STRING", tr_builtin_regexp_replace,
     0, NULL, {"REGEXP_REPLACE('555-0199', '\\d', '#', 'g')", "###-####"}, bind_replace},
    {0},
};
/* clang-format on */
