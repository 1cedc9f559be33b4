#include "transform/builtins/time_pattern.h"

#include "core/decimal.h"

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

static bool has(const tr_time_pattern *pattern, char letter)
{
    for (const tr_pattern_step *step = pattern->steps; step < pattern->end; step++) {
        if (step->letter == letter)
            return true;
    }
    return false;
}

static int check_intent(const tr_time_pattern *pattern, tr_error *error)
{
    if (has(pattern, 'Y') && !has(pattern, 'w'))
        return tr_fail(error, TR_DATA, "Y is the year that a week belongs to: write a date as yyyy-MM-dd");
    if (has(pattern, 'D') && has(pattern, 'M') && !has(pattern, 'd'))
        return tr_fail(error, TR_DATA, "D is the day of the year: write a date as yyyy-MM-dd");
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

static void add_padded(tr_buffer *out, int64_t number, int width)
{
    int digits = 1;
    for (int64_t rest = number; rest >= 10; rest /= 10)
        digits++;
    digits = TR_MAX(digits, width);
    char *at = tr_buffer_reserve(out, digits);
    out->length += digits;
    for (; digits--; number /= 10)
        at[digits] = (char)('0' + number % 10);
}

static void add_year(tr_buffer *out, int32_t year, int count)
{
    if (count == 2) {
        add_padded(out, abs(year) % 100, 2);
        return;
    }
    if (year < 0 || (count >= 4 && year >= tr_powers_of_ten[count]))
        tr_buffer_add_char(out, year < 0 ? '-' : '+');
    add_padded(out, abs(year), count);
}

/* Three letters or fewer give the short name, four the full one and five its initial. */
static void add_name(tr_buffer *out, const char *name, int count)
{
    tr_buffer_add(out, name, count == 4 ? strlen(name) : count == 5 ? 1 : 3);
}

/* +01, +0130, +01:30, +013015 or +01:30:15, as X has them for each count. */
static void add_offset(tr_buffer *out, int32_t offset, int count)
{
    int size = abs(offset), parts = count > 3 && size % 60 ? 3 : count > 1 || size / 60 % 60 ? 2 : 1;
    tr_buffer_add_char(out, offset < 0 ? '-' : '+');
    add_padded(out, size / 3600, 2);
    for (int part = 2; part <= parts; part++) {
        if (count == 3 || count == 5)
            tr_buffer_add_char(out, ':');
        add_padded(out, part == 2 ? size / 60 % 60 : size % 60, 2);
    }
}

static void add_zone(tr_buffer *out, const tr_clock *clock, char letter, int count)
{
    int32_t offset = clock->offset;
    if ((letter == 'V' || letter == 'z') && clock->zone) {
        tr_buffer_add_string(out, letter == 'V' ? tr_zone_name(clock->zone)
                                                : tr_zone_abbreviation(clock->zone, clock->local - offset));
    } else if (letter == 'O' || (letter == 'Z' && count == 4)) {
        tr_buffer_add_string(out, "GMT");
        if (offset && count == 4)
            add_offset(out, offset, 5);
        else if (offset)
            tr_buffer_printf(out, offset % 3600 ? "%c%d:%02d" : "%c%d", offset < 0 ? '-' : '+', abs(offset) / 3600,
                             abs(offset) / 60 % 60);
    } else if (letter == 'x' || (letter == 'Z' && count < 4)) {
        add_offset(out, offset, letter == 'x' ? count : 2);
    } else if (offset == 0) {
        tr_buffer_add_char(out, 'Z');
    } else {
        add_offset(out, offset, letter == 'X' ? count : 5);
    }
}

static void add_date_part(tr_buffer *out, int64_t days, tr_date date, char letter, int count)
{
    static const char *const quarters[] = {"1st quarter", "2nd quarter", "3rd quarter", "4th quarter"};
    /* Weeks are Java's for English: they start on Sunday, and the one that holds 1 January is the first. */
    int from_sunday = letter == 'y' || letter == 'M' ? 0 : tr_weekday(days) % 7, quarter = (date.month - 1) / 3;
    int64_t saturday = days + 6 - from_sunday;
    switch (letter) {
    case 'G':
        tr_buffer_add_string(out, count == 4   ? (date.year > 0 ? "Anno Domini" : "Before Christ")
                                  : count == 5 ? (date.year > 0 ? "A" : "B")
                                               : (date.year > 0 ? "AD" : "BC"));
        break;
    case 'y':
    case 'u':
        add_year(out, date.year > 0 || letter == 'u' ? date.year : 1 - date.year, count);
        break;
    case 'Y':
        add_year(out, tr_date_of(saturday).year, count);
        break;
    case 'Q':
    case 'q':
        if (count == 3)
            tr_buffer_add_char(out, 'Q');
        if (count == 4)
            tr_buffer_add_string(out, quarters[quarter]);
        else
            add_padded(out, quarter + 1, count == 2 ? 2 : 1);
        break;
    case 'M':
    case 'L':
        if (count > 2)
            add_name(out, tr_month_names[date.month - 1], count);
        else
            add_padded(out, date.month, count);
        break;
    case 'w':
        add_padded(out, (saturday - tr_days_of((tr_date){tr_date_of(saturday).year, 1, 1})) / 7 + 1, count);
        break;
    case 'W':
        add_padded(out, (date.day + 5 - from_sunday) / 7 + 1, count);
        break;
    case 'D':
        add_padded(out, days - tr_days_of((tr_date){date.year, 1, 1}) + 1, count);
        break;
    default:
        if (letter == 'E' || count > 2)
            add_name(out, tr_weekday_names[tr_weekday(days) - 1], count);
        else
            add_padded(out, from_sunday + 1, count);
    }
}

void tr_time_pattern_print(tr_buffer *out, const tr_time_pattern *pattern, const tr_clock *clock)
{
    int64_t days = tr_clock_days(clock), seconds = clock->local - days * TR_SECONDS_PER_DAY, hour = seconds / 3600;
    tr_date date = tr_date_of(days);
    for (const tr_pattern_step *step = pattern->steps; step < pattern->end; step++) {
        int count = step->count;
        switch (step->letter) {
        case 0:
            tr_buffer_add_char(out, step->literal);
            break;
        case '[':
        case ']':
            break;
        case 'd':
            add_padded(out, date.day, count);
            break;
        case 'a':
            tr_buffer_add_string(out, hour < 12 ? "AM" : "PM");
            break;
        case 'H':
        case 'K':
            add_padded(out, step->letter == 'H' ? hour : hour % 12, count);
            break;
        case 'k':
        case 'h':
            add_padded(out, step->letter == 'k' ? (hour + 23) % 24 + 1 : (hour + 11) % 12 + 1, count);
            break;
        case 'm':
            add_padded(out, seconds / 60 % 60, count);
            break;
        case 's':
            add_padded(out, seconds % 60, count);
            break;
        case 'S':
            add_padded(out, clock->nanos / (uint32_t)tr_powers_of_ten[9 - count], count);
            break;
        case 'n':
            add_padded(out, clock->nanos, count);
            break;
        case 'A':
        case 'N':
            add_padded(out, (seconds * TR_NANOS_PER_SECOND + clock->nanos) / (step->letter == 'A' ? 1000000 : 1),
                       count);
            break;
        case 'V':
        case 'z':
        case 'O':
        case 'X':
        case 'x':
        case 'Z':
            add_zone(out, clock, step->letter, count);
            break;
        default:
            add_date_part(out, days, date, step->letter, count);
        }
    }
}
