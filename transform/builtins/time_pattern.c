#include "transform/builtins/time_pattern.h"

enum { PATTERN_LIMIT = 1000 };

const char *const tr_month_names[] = {"January", "February", "March",     "April",   "May",      "June",
                                      "July",    "August",   "September", "October", "November", "December"};
const char *const tr_weekday_names[] = {"Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"};

/* How many times each letter may be repeated. */
static const uint8_t longest[128] = {
    ['G'] = 5,  ['y'] = 19, ['u'] = 19, ['Y'] = 19, ['Q'] = 4, ['q'] = 4, ['M'] = 5, ['L'] = 5,
    ['w'] = 2,  ['W'] = 1,  ['D'] = 3,  ['d'] = 2,  ['E'] = 5, ['e'] = 5, ['c'] = 5, ['a'] = 1,
    ['H'] = 2,  ['k'] = 2,  ['K'] = 2,  ['h'] = 2,  ['m'] = 2, ['s'] = 2, ['S'] = 9, ['n'] = 19,
    ['A'] = 19, ['N'] = 19, ['V'] = 2,  ['z'] = 3,  ['O'] = 4, ['X'] = 5, ['x'] = 5, ['Z'] = 5,
};

static bool has(const tr_time_pattern *pattern, const char *letters)
{
    for (const tr_pattern_step *step = pattern->steps; step < pattern->end; step++) {
        if (step->letter && strchr(letters, step->letter))
            return true;
    }
    return false;
}

static int check_intent(const tr_time_pattern *pattern, tr_error *error)
{
    if (has(pattern, "Y") && !has(pattern, "w"))
        return tr_fail(error, TR_DATA, "Y is the year that a week belongs to: write a date as yyyy-MM-dd");
    if (has(pattern, "D") && has(pattern, "M") && !has(pattern, "d"))
        return tr_fail(error, TR_DATA, "D is the day of the year: write a date as yyyy-MM-dd");
    bool has_hour = has(pattern, "HhKk");
    if (has(pattern, "m") && has(pattern, "yu") && !has(pattern, "MLD") && (has(pattern, "d") || !has_hour))
        return tr_fail(error, TR_DATA, "m is the minute: write a date as yyyy-MM-dd");
    for (const tr_pattern_step *step = pattern->steps + 1; has_hour && step < pattern->end; step++) {
        bool follows_colon = step[-1].literal == ':';
        if (follows_colon && step->letter == 'M' && !has(pattern, "m"))
            return tr_fail(error, TR_DATA, "M is the month: write a time as HH:mm:ss");
        if (follows_colon && step->letter == 'S' && !has(pattern, "s"))
            return tr_fail(error, TR_DATA, "S is the fraction of a second: write a time as HH:mm:ss");
    }
    return 0;
}

int tr_time_pattern_compile(const tr_value *text, bool wary, tr_arena *arena, tr_time_pattern *pattern, tr_error *error)
{
    if (text->length > PATTERN_LIMIT)
        return tr_fail(error, TR_DATA, "the pattern is past the limit of %d bytes", PATTERN_LIMIT);
    tr_pattern_step *step = tr_arena_take(arena, text->length * sizeof *step);
    *pattern = (tr_time_pattern){.steps = step};
    bool quoted = false;
    int open = 0;
    for (uint32_t i = 0; i < text->length; i++) {
        char c = text->bytes[i];
        uint16_t count = 1;
        if (c == '\'' && i + 1 < text->length && text->bytes[i + 1] == '\'') {
            *step++ = (tr_pattern_step){.literal = text->bytes[i++]};
        } else if (c == '\'') {
            quoted = !quoted;
        } else if (!quoted && (c == '[' || c == ']')) {
            if ((open += c == '[' ? 1 : -1) < 0)
                return tr_fail(error, TR_DATA, "the pattern has a ] with no [");
            *step++ = (tr_pattern_step){.letter = c};
        } else if (quoted || (c | 0x20) < 'a' || (c | 0x20) > 'z') {
            *step++ = (tr_pattern_step){.literal = c};
        } else {
            for (; i + 1 < text->length && text->bytes[i + 1] == c; i++)
                count++;
            if (!longest[(int)c])
                return tr_fail(error, TR_DATA, "%c is not a pattern letter: put plain text in single quotes", c);
            if (count > longest[(int)c])
                return tr_fail(error, TR_DATA, "the pattern letter %c may come at most %d times", c, longest[(int)c]);
            *step++ = (tr_pattern_step){.letter = c, .count = count};
            pattern->shows_zone |= strchr("VzOXxZ", c) != NULL;
        }
    }
    pattern->end = step;
    if (quoted)
        return tr_fail(error, TR_DATA, "the pattern has a quote that is not closed");
    return wary ? check_intent(pattern, error) : 0;
}
