/* LIKE, ILIKE and SIMILAR TO. */
#include "core/types/collation.h"
#include "transform/builtins/regex.h"

static const tr_value backslash = {.bytes = "\\", .length = 1};

static bool is_at(const tr_value *text, size_t at, const tr_value *part)
{
    return part->length && at + part->length <= text->length && text->bytes[at] == *part->bytes &&
           memcmp(text->bytes + at, part->bytes, part->length) == 0;
}

static int check_escape(const tr_value *pattern, const tr_value *escape, tr_error *error)
{
    if (tr_utf8_count(escape->bytes, escape->length) > 1)
        return tr_fail(error, TR_DATA, "the escape must be one character, or empty");
    for (size_t at = 0; at < pattern->length; at = tr_next_character(pattern, at)) {
        if (is_at(pattern, at, escape) && (at += escape->length) == pattern->length)
            return tr_fail(error, TR_DATA, "the pattern ends in its escape character");
    }
    return 0;
}

static int same_character(const tr_invocation *call, const tr_value *text, size_t at, const tr_value *pattern,
                          size_t step)
{
    tr_value a, b;
    tr_return_slice(&a, text, at, tr_next_character(text, at));
    tr_return_slice(&b, pattern, step, tr_next_character(pattern, step));
    return call->site->collation->matches(call->site->collation, &a, &b, call->error);
}

/* Only the last % need be tried again, further on: whatever an earlier one could take, the last can take instead. */
static int matches(const tr_invocation *call, const tr_value *text, const tr_value *pattern, const tr_value *escape)
{
    bool collated = call->site->collation;
    size_t at = 0, step = 0, retry_at = 0, retry_step = SIZE_MAX;
    while (at < text->length || step < pattern->length) {
        if (step < pattern->length) {
            bool escaped = is_at(pattern, step, escape);
            step += escaped ? escape->length : 0;
            if (!escaped && pattern->bytes[step] == '%') {
                retry_step = ++step;
                retry_at = at;
                if (step == pattern->length)
                    return true;
                continue;
            }
            if (at == text->length)
                return false;
            bool any = !escaped && pattern->bytes[step] == '_';
            int same = any        ? 1
                       : collated ? same_character(call, text, at, pattern, step)
                                  : pattern->bytes[step] == text->bytes[at];
            TR_TRY(same);
            if (same) {
                at = any || collated ? tr_next_character(text, at) : at + 1;
                step = collated ? tr_next_character(pattern, step) : step + 1;
                continue;
            }
        }
        if (retry_step == SIZE_MAX)
            return false;
        at = retry_at = tr_next_character(text, retry_at);
        step = retry_step;
    }
    return true;
}

/* The variant is 1 to ignore case. */
static int like(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_value parts[] = {arguments[0], arguments[1], call->count > 2 ? arguments[2] : backslash};
    for (size_t i = 0; call->site->variant && i < TR_COUNT(parts); i++)
        parts[i] = tr_change_case(call, &parts[i], 0);
    if (!call->site->prepared)
        TR_TRY(check_escape(&parts[1], &parts[2], call->error));
    int found = matches(call, &parts[0], &parts[1], &parts[2]);
    return found < 0 ? -1 : tr_return_integer(result, found);
}

/* A pattern that is plain text, with or without a % at either end. */
typedef struct {
    tr_value core;
    bool open_start, open_end;
} plain_pattern;

static int like_plain(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const plain_pattern *pattern = call->site->prepared;
    const tr_value *text = &arguments[0], *core = &pattern->core;
    if (pattern->open_start && pattern->open_end)
        return tr_return_integer(result, tr_text_search(text, 0, core) >= 0);
    bool fits = pattern->open_start || pattern->open_end ? text->length >= core->length : text->length == core->length;
    size_t at = pattern->open_start ? text->length - core->length : 0;
    return tr_return_integer(result, fits && (core->length == 0 || is_at(text, at, core)));
}

static bool looks_like_regex(const tr_value *pattern)
{
    static const char *const signs[] = {".*", ".+", ".?", "\\d", "\\w", "\\s", "\\."};
    for (size_t i = 0; i < TR_COUNT(signs); i++) {
        if (tr_text_search(pattern, 0, &(tr_value){.bytes = signs[i], .length = 2}) >= 0)
            return true;
    }
    if (!tr_has_any_of(pattern, "%"))
        return tr_has_any_of(pattern, "^$[|*+?(");
    return pattern->bytes[0] == '^' || pattern->bytes[pattern->length - 1] == '$';
}

static int bind_like(tr_site *site, tr_error *error)
{
    const tr_value *pattern = tr_site_constant(site, 1),
                   *escape = site->count > 2 ? tr_site_constant(site, 2) : &backslash;
    if (!pattern || !escape || site->variant)
        return 0;
    if (site->count == 2 && looks_like_regex(pattern))
        site->in_flink =
            "LIKE takes a regular expression; here % and _ are its only wildcards, and REGEXP_LIKE takes one";
    if (check_escape(pattern, escape, error) < 0)
        return tr_site_blame(site, 1, error);

    plain_pattern *plain = site->prepared = TR_NEW(site->arena, plain_pattern, 1);
    plain->open_start = pattern->length > 0 && pattern->bytes[0] == '%';
    plain->open_end = pattern->length > 1 && pattern->bytes[pattern->length - 1] == '%';
    tr_return_slice(&plain->core, pattern, plain->open_start, pattern->length - plain->open_end);
    plain->core.bytes = tr_arena_copy(site->arena, plain->core.bytes, plain->core.length);
    if (!site->collation && !tr_has_any_of(&plain->core, "%_") &&
        (escape->length == 0 || tr_text_search(pattern, 0, escape) < 0))
        site->eval = like_plain;
    return 0;
}

/* Writes SQL's regular expression as PCRE2's. An escaped letter keeps its meaning there, as it does in PostgreSQL. */
static int translate(tr_buffer *out, const tr_value *pattern, const tr_value *escape, tr_error *error)
{
    TR_TRY(check_escape(pattern, escape, error));
    int brackets = 0;
    size_t first_member = 0;
    tr_buffer_add_string(out, "\\A(?:");
    for (size_t at = 0; at < pattern->length; at++) {
        char c = pattern->bytes[at];
        if (is_at(pattern, at, escape)) {
            at += escape->length;
            tr_buffer_add_char(out, '\\');
            tr_buffer_add_char(out, pattern->bytes[at]);
        } else if (c == '\\') {
            tr_buffer_add_string(out, "\\\\");
        } else if (brackets) {
            first_member += c == '^' && at == first_member && pattern->bytes[at - 1] == '[';
            brackets += c == '[' && at + 1 < pattern->length && pattern->bytes[at + 1] == ':';
            brackets -= c == ']' && at != first_member;
            tr_buffer_add_char(out, c);
        } else if (c == '%' || c == '_' || c == '(') {
            tr_buffer_add_string(out, c == '%' ? ".*" : c == '_' ? "." : "(?:");
        } else {
            if (c == '.' || c == '^' || c == '$')
                tr_buffer_add_char(out, '\\');
            tr_buffer_add_char(out, c);
            brackets = c == '[';
            first_member = at + 1;
        }
    }
    tr_buffer_add_string(out, ")\\z");
    return 0;
}

static int similar(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_buffer *regex = tr_scratch(call);
    if (!call->site->prepared)
        TR_TRY(translate(regex, &arguments[1], call->count > 2 ? &arguments[2] : &backslash, call->error));
    tr_value translated[] = {arguments[0], {.bytes = regex->data, .length = (uint32_t)regex->length}};
    return tr_builtin_regexp_like(call, translated, result);
}

static int bind_similar(tr_site *site, tr_error *error)
{
    const tr_value *pattern = tr_site_constant(site, 1),
                   *escape = site->count > 2 ? tr_site_constant(site, 2) : &backslash;
    if (!pattern || !escape)
        return tr_regex_bind(site, NULL, 0, error);
    TR_AUTO(tr_buffer) regex = {0};
    if (translate(&regex, pattern, escape, error) < 0)
        return tr_site_blame(site, 1, error);
    return tr_regex_bind(site, &(tr_value){.bytes = regex.data, .length = (uint32_t)regex.length}, 0, error);
}

/* clang-format off */
const tr_builtin tr_like_builtins[] = {
    {"LIKE", "(STRING text, STRING pattern) -> BOOLEAN", like, STANDARD,
     "Whether the whole text matches: `%` is any text and `_` any character. The default escape is a backslash.",
     {"'tailrace' LIKE 't_il%'", "true"}, bind_like},
    {"LIKE", "(STRING text, STRING pattern, STRING escape) -> BOOLEAN", like, 0, NULL,
     {"'100 kg' LIKE '100!%' ESCAPE '!'", "false"}, bind_like},
    {"ILIKE", "(STRING text, STRING pattern) -> BOOLEAN", like, 0, "LIKE, ignoring case.",
     {"'CAFÉ' ILIKE '%é'", "true"}, bind_like, 1},
    {"ILIKE", "(STRING text, STRING pattern, STRING escape) -> BOOLEAN", like, .bind = bind_like, .variant = 1},
    {"SIMILAR TO", "(STRING text, STRING pattern) -> BOOLEAN", similar, 0,
     "LIKE, with alternatives, groups, `[...]`, `*`, `+`, `?` and `{m,n}` as in a regular expression.",
     {"'AB-12' SIMILAR TO '(AB|CD)-[0-9]+'", "true"}, bind_similar},
    {"SIMILAR TO", "(STRING text, STRING pattern, STRING escape) -> BOOLEAN", similar, .bind = bind_similar},
    {0},
};
/* clang-format on */
