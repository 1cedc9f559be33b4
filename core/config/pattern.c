#include "core/config/pattern.h"

#include <ctype.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MOST_PARTS = 3 };

TR_DEFINE_AUTO(pcre2_match_data, pcre2_match_data_free)

typedef struct {
    size_t count;
    char *texts[MOST_PARTS];
    pcre2_code *codes[MOST_PARTS];
} choice;

struct tr_pattern {
    TR_LIST(choice) choices;
};

struct tr_name_pattern {
    pcre2_code *code;
};

/* Takes the regular expression up to the next dot or comma that separates, and returns that sign, or 0 at the end. */
static char take_part(const char **cursor, tr_buffer *part)
{
    const char *at = *cursor + strspn(*cursor, " \t\r\n");
    size_t start = part->length;
    for (int brackets = 0; *at && (brackets || (*at != '.' && *at != ',')); at++) {
        if (*at == '\\' && at[1]) {
            if (*++at != '.')
                tr_buffer_add_char(part, '\\');
        } else if (*at == '[' || *at == '{') {
            brackets++;
        } else if ((*at == ']' || *at == '}') && brackets) {
            brackets--;
        }
        tr_buffer_add_char(part, *at);
    }
    while (part->length > start && isspace((unsigned char)part->data[part->length - 1]))
        part->length--;
    *cursor = *at ? at + 1 : at;
    return *at;
}

static int compile(const char *expression, uint32_t flags, const char *pattern, tr_place place, pcre2_code **code,
                   tr_error *error)
{
    int problem;
    PCRE2_SIZE offset;
    *code =
        pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED,
                      flags | PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOTALL | PCRE2_UTF, &problem, &offset, NULL);
    if (*code)
        return 0;
    PCRE2_UCHAR reason[200];
    pcre2_get_error_message(problem, reason, sizeof reason);
    return tr_fail_at(
        error, place,
        "the table pattern %s is not valid: %s; a dot separates the parts of a name, and \\.* matches any "
        "part, as in public.\\.*",
        pattern, (const char *)reason);
}

int tr_pattern_compile(const char *text, tr_place place, tr_pattern **result, tr_error *error)
{
    TR_AUTO(tr_pattern) *pattern = tr_alloc(sizeof *pattern);
    const char *cursor = text;
    for (char sign = ','; sign;) {
        bool starts = sign == ',';
        TR_AUTO(tr_buffer) part = {0};
        sign = take_part(&cursor, &part);
        if (!part.length && starts && !sign && pattern->choices.count)
            break;
        if (starts)
            TR_PUSH(pattern->choices, (choice){0});
        choice *last = &pattern->choices.items[pattern->choices.count - 1];
        if (!part.length || last->count == MOST_PARTS)
            return tr_fail_at(error, place,
                              "the table pattern \"%s\" must have one to three parts, none empty; a dot separates "
                              "them, and \\.* matches any part, as in public.\\.*",
                              text);
        last->texts[last->count] = tr_strdup(tr_buffer_string(&part));
        TR_TRY(compile(part.data, PCRE2_CASELESS, text, place, &last->codes[last->count++], error));
    }
    *result = TR_TAKE(pattern);
    return 0;
}

static bool choice_matches(const choice *c, const char *namespace_, const char *schema, const char *name)
{
    const char *from_last[MOST_PARTS] = {name, schema, schema ? namespace_ : NULL};
    TR_AUTO(pcre2_match_data) *match = pcre2_match_data_create(1, NULL);
    for (size_t part = 0; part < MOST_PARTS && from_last[part]; part++)
        if (part == c->count || pcre2_match(c->codes[c->count - 1 - part], (PCRE2_SPTR)from_last[part],
                                            PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) < 0)
            return false;
    return true;
}

bool tr_pattern_matches_name(const tr_pattern *pattern, const char *namespace_, const char *schema, const char *name)
{
    for (size_t i = 0; i < pattern->choices.count; i++)
        if (choice_matches(&pattern->choices.items[i], namespace_, schema, name))
            return true;
    return false;
}

bool tr_pattern_alternative_matches(const tr_pattern *pattern, size_t alternative, const tr_table *table)
{
    return choice_matches(&pattern->choices.items[alternative], table->namespace_, table->schema, table->name);
}

bool tr_pattern_matches(const tr_pattern *pattern, const tr_table *table)
{
    return tr_pattern_matches_name(pattern, table->namespace_, table->schema, table->name);
}

size_t tr_pattern_alternatives(const tr_pattern *pattern)
{
    return pattern->choices.count;
}

size_t tr_pattern_parts(const tr_pattern *pattern, size_t alternative)
{
    return pattern->choices.items[alternative].count;
}

bool tr_pattern_takes_any_name(const tr_pattern *pattern, size_t alternative)
{
    static const char *const wildcards[] = {".*", ".+", "(.*)", "(.+)", "\\w+", "\\w*", "\\S+", "\\S*"};
    const choice *one = &pattern->choices.items[alternative];
    for (size_t i = 0; i < TR_COUNT(wildcards); i++)
        if (tr_same(one->texts[one->count - 1], wildcards[i]))
            return true;
    return false;
}

bool tr_pattern_is_literal(const tr_pattern *pattern, size_t alternative)
{
    const choice *one = &pattern->choices.items[alternative];
    for (size_t part = one->count > 2 ? one->count - 2 : 0; part < one->count; part++)
        for (const char *c = one->texts[part]; *c; c++)
            if (*c == '\\' ? !*++c || isalnum((unsigned char)*c) : strchr(".*+?[{(|", *c) != NULL)
                return false;
    return true;
}

const char *tr_pattern_part(const tr_pattern *pattern, size_t alternative, size_t part)
{
    return pattern->choices.items[alternative].texts[part];
}

void tr_pattern_free(tr_pattern *pattern)
{
    if (!pattern)
        return;
    for (size_t i = 0; i < pattern->choices.count; i++) {
        for (size_t part = 0; part < pattern->choices.items[i].count; part++) {
            free(pattern->choices.items[i].texts[part]);
            pcre2_code_free(pattern->choices.items[i].codes[part]);
        }
    }
    free(pattern->choices.items);
    free(pattern);
}

int tr_name_pattern_compile(const char *text, tr_place place, tr_name_pattern **pattern, tr_error *error)
{
    TR_AUTO(tr_buffer) expression = {0};
    const char *cursor = text;
    for (char sign; (sign = take_part(&cursor, &expression));) {
        if (sign == '.' && *cursor == '*')
            return tr_fail_at(error, place, "in the table pattern %s, write \\.* to match any part: public.\\.*", text);
        tr_buffer_add_string(&expression, sign == '.' ? "\\." : "|");
    }
    pcre2_code *code;
    TR_TRY(compile(tr_buffer_string(&expression), 0, text, place, &code, error));
    *pattern = tr_alloc(sizeof **pattern);
    (*pattern)->code = code;
    return 0;
}

int tr_name_pattern_apply(const tr_name_pattern *pattern, const char *name, const char *replacement, tr_buffer *out,
                          tr_error *error)
{
    TR_AUTO(pcre2_match_data) *match = pcre2_match_data_create_from_pattern(pattern->code, NULL);
    if (pcre2_match(pattern->code, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) < 0)
        return 0;
    const PCRE2_SIZE *groups = pcre2_get_ovector_pointer(match);
    for (const char *at = replacement; *at; at++) {
        if (*at != '$' || !isdigit((unsigned char)at[1])) {
            tr_buffer_add_char(out, *at);
            continue;
        }
        uint32_t group = (uint32_t)(*++at - '0');
        if (group >= pcre2_get_ovector_count(match))
            return tr_fail(error, TR_CONFIG, "%s uses $%u, but the pattern has no such group in parentheses",
                           replacement, group);
        if (groups[2 * group] != PCRE2_UNSET)
            tr_buffer_add(out, name + groups[2 * group], groups[2 * group + 1] - groups[2 * group]);
    }
    return 1;
}

void tr_name_pattern_free(tr_name_pattern *pattern)
{
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}
