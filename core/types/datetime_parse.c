/* Dates, times and intervals from text. Each reader returns NULL, or what is wrong. */
#include "core/types/datetime.h"

#include <strings.h>

#include "core/types/decimal.h"
#include "core/types/usual_time.h"
#include "core/types/zone.h"

#define NOT_A_DATE "write a date as 2031-04-05"
#define NOT_A_TIME "write a time as 06:07:08"
#define NOT_AN_INTERVAL "write an interval as 1 year 2 months, or as 3 days 04:05:06"
#define OUT_OF_RANGE "it is out of range"

typedef struct {
    const char *at, *end;
} scanner;

/* 0 at the end. */
static char peek(const scanner *in)
{
    return in->at < in->end ? *in->at : 0;
}

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool accept(scanner *in, char c)
{
    bool found = peek(in) == c;
    in->at += found;
    return found;
}

static void skip_spaces(scanner *in)
{
    while (peek(in) == ' ' || (peek(in) >= '\t' && peek(in) <= '\r'))
        in->at++;
}

/* Reads up to `most` digits, which is 9 or fewer, and returns how many there were. */
static int read_number(scanner *in, int most, int32_t *number)
{
    int digits = 0;
    for (*number = 0; digits < most && tr_is_digit(peek(in)); digits++)
        *number = *number * 10 + (*in->at++ - '0');
    return digits;
}

static size_t word_length(const scanner *in)
{
    const char *at = in->at;
    while (at < in->end && is_letter(*at))
        at++;
    return at - in->at;
}

/* Spaces before the word are passed only if it is there. */
static bool accept_word(scanner *in, const char *word)
{
    scanner ahead = *in;
    skip_spaces(&ahead);
    size_t length = word_length(&ahead);
    if (length != strlen(word) || strncasecmp(ahead.at, word, length) != 0)
        return false;
    in->at = ahead.at + length;
    return true;
}

/* A name or its first three or more letters. Returns its place from 1, or 0. */
static int accept_name(scanner *in, const char *const *names, int count)
{
    size_t length = word_length(in);
    for (int i = 0; length >= 3 && i < count; i++) {
        if (strncasecmp(in->at, names[i], length) == 0) {
            in->at += length;
            return i + 1;
        }
    }
    return 0;
}

static void skip_separator(scanner *in)
{
    in->at += peek(in) && strchr("-/.,", peek(in));
    skip_spaces(in);
}

static int accept_month(scanner *in)
{
    static const char *const names[] = {"january", "february", "march",     "april",   "may",      "june",
                                        "july",    "august",   "september", "october", "november", "december"};
    int month = accept_name(in, names, TR_COUNT(names));
    if (month)
        skip_separator(in);
    return month;
}

static void skip_weekday(scanner *in)
{
    static const char *const names[] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};
    if (accept_name(in, names, TR_COUNT(names)))
        skip_separator(in);
}

static const char *read_final_year(scanner *in, tr_date *date)
{
    return read_number(in, 9, &date->year) >= 4 ? NULL : "write the year with four digits";
}

static const char *read_date(scanner *in, tr_date *date)
{
    if (is_letter(peek(in))) {
        skip_weekday(in);
        if ((date->month = accept_month(in))) {
            if (!read_number(in, 2, &date->day) || tr_is_digit(peek(in)))
                return NOT_A_DATE;
            skip_separator(in);
            return read_final_year(in, date);
        }
    }

    bool negative = accept(in, '-'), has_sign = negative || accept(in, '+');
    int32_t first;
    int digits = read_number(in, 8, &first);
    char separator = peek(in);
    if (digits == 8 && !has_sign && separator != '-') {
        *date = (tr_date){first / 10000, first / 100 % 100, first % 100};
        return NULL;
    }
    if (digits == 0 || tr_is_digit(separator) || (has_sign && digits < 4))
        return NOT_A_DATE;
    skip_separator(in);
    date->month = is_letter(peek(in)) ? accept_month(in) : 0;
    if (digits < 4 && date->month) {
        date->day = first;
        return read_final_year(in, date);
    }
    if (!date->month && !(read_number(in, 2, &date->month) && accept(in, separator)))
        return NOT_A_DATE;
    if (digits < 4)
        return "the order of its day, month and year is ambiguous: " NOT_A_DATE;
    date->year = negative ? -first : first;
    return read_number(in, 2, &date->day) && !tr_is_digit(peek(in)) ? NULL : NOT_A_DATE;
}

static int64_t read_fraction(scanner *in)
{
    if ((peek(in) != '.' && peek(in) != ',') || in->at + 1 == in->end || !tr_is_digit(in->at[1]))
        return 0;
    in->at++;
    int32_t fraction;
    int digits = read_number(in, 9, &fraction);
    bool up = peek(in) >= '5' && peek(in) <= '9';
    while (tr_is_digit(peek(in)))
        in->at++;
    return fraction * (int64_t)tr_powers_of_ten[9 - digits] + up;
}

static const char *read_time(scanner *in, int64_t *nanos)
{
    int32_t hour, minute = 0, second = 0;
    int64_t fraction = 0;
    int digits = read_number(in, 6, &hour);
    bool bare_hour = false;
    if (digits == 6) {
        second = hour % 100;
        minute = hour / 100 % 100;
        hour /= 10000;
        fraction = read_fraction(in);
    } else if (digits == 4) {
        minute = hour % 100;
        hour /= 100;
    } else if (digits == 0 || digits > 2) {
        return NOT_A_TIME;
    } else if (!accept(in, ':')) {
        bare_hour = true;
    } else if (!read_number(in, 2, &minute)) {
        return NOT_A_TIME;
    } else if (accept(in, ':')) {
        if (!read_number(in, 2, &second))
            return NOT_A_TIME;
        fraction = read_fraction(in);
    }

    bool more = peek(in) == ' ' || is_letter(peek(in));
    bool afternoon = more && accept_word(in, "pm");
    if (afternoon || (more && accept_word(in, "am"))) {
        if (hour > 12)
            return "an hour past 12 takes no AM or PM";
        hour = hour % 12 + (afternoon ? 12 : 0);
    } else if (bare_hour) {
        return NOT_A_TIME;
    }
    *nanos = (hour * 3600 + minute * 60 + second) * TR_NANOS_PER_SECOND + fraction;
    return minute > 59 || second > 60 || *nanos > TR_NANOS_PER_DAY ? "there is no such time of day" : NULL;
}

static const char *read_offset(scanner *in, int32_t *offset)
{
    bool negative = *in->at++ == '-';
    int32_t hours, minutes = 0, seconds = 0;
    int digits = read_number(in, 4, &hours);
    if (digits > 2) {
        minutes = hours % 100;
        hours /= 100;
    } else if (accept(in, ':') &&
               (read_number(in, 2, &minutes) != 2 || (accept(in, ':') && read_number(in, 2, &seconds) != 2))) {
        digits = 0;
    }
    *offset = (hours * 3600 + minutes * 60 + seconds) * (negative ? -1 : 1);
    return !digits || minutes > 59 || seconds > 59 || abs(*offset) > 18 * 3600 ? "write an offset as +02:00" : NULL;
}

static const char *read_zone(scanner *in, tr_moment *moment)
{
    if (peek(in) == '+' || peek(in) == '-') {
        const char *fault = read_offset(in, &moment->offset);
        if (fault)
            return fault;
        moment->has_offset = true;
    } else if (accept_word(in, "z")) {
        moment->has_offset = true;
    }
    bool bracket = accept(in, '[');
    if (!bracket && (moment->has_offset || !is_letter(peek(in))))
        return NULL;
    const char *name = in->at;
    while (peek(in) > ' ' && peek(in) != ']')
        in->at++;
    moment->zone = tr_zone_find(name, in->at - name);
    if (!moment->zone || (bracket && !accept(in, ']')))
        return "its time zone is not known: write one as Europe/Paris or +02:00";
    return NULL;
}

/* Returns whether it says BC. */
static bool accept_era(scanner *in)
{
    return in->at < in->end && !accept_word(in, "ad") && accept_word(in, "bc");
}

static bool starts_with_time(scanner in)
{
    int32_t number;
    int digits = read_number(&in, 3, &number);
    return digits && digits < 3 && (peek(&in) == ':' || accept_word(&in, "am") || accept_word(&in, "pm"));
}

static bool accept_special(scanner *in, tr_moment *moment)
{
    scanner ahead = *in;
    bool negative = accept(&ahead, '-');
    if (!negative)
        accept(&ahead, '+');
    if (accept_word(&ahead, "infinity")) {
        *in = ahead;
        moment->days = negative ? TR_MINUS_INFINITY : TR_INFINITY;
    } else if (accept_word(in, "epoch")) {
        moment->has_offset = true;
    } else {
        return false;
    }
    moment->has_date = true;
    skip_spaces(in);
    return true;
}

/* A date, or a timestamp with no offset or with that of UTC. */
static bool read_usual(const char *text, size_t length, tr_moment *moment)
{
    tr_date date;
    bool has_time = length >= TR_USUAL_SECONDS_END;
    int seconds = has_time ? tr_usual_seconds_read(text) : length == TR_USUAL_DATE_END ? 0 : -1;
    if (seconds < 0 || !tr_usual_date_read(text, &date))
        return false;
    scanner in = {text + TR_MIN(length, TR_USUAL_SECONDS_END), text + length};
    int64_t nanos = seconds * TR_NANOS_PER_SECOND + read_fraction(&in);
    bool in_utc = tr_text_is(in.at, (size_t)(in.end - in.at), "+00");
    *moment = (tr_moment){
        .days = tr_days_of(date), .nanos = nanos, .has_date = true, .has_time = has_time, .has_offset = in_utc};
    return in_utc || in.at == in.end;
}

const char *tr_moment_parse(const char *text, size_t length, tr_moment *moment)
{
    if (read_usual(text, length, moment))
        return NULL;
    *moment = (tr_moment){0};
    if (length == 0)
        return "it is empty";
    scanner in = {text, text + length};
    skip_spaces(&in);
    if (!tr_is_digit(peek(&in)) && accept_special(&in, moment))
        return in.at == in.end ? NULL : "more text follows it";

    const char *fault = NULL;
    tr_date date = {1970, 1, 1};
    moment->has_time = starts_with_time(in);
    if (!moment->has_time) {
        if ((fault = read_date(&in, &date)))
            return fault;
        moment->has_date = true;
        accept(&in, ',');
        skip_spaces(&in);
        in.at += (peek(&in) | 0x20) == 't' && in.at + 1 < in.end && tr_is_digit(in.at[1]);
        moment->has_time = tr_is_digit(peek(&in));
    }
    if (moment->has_time && (fault = read_time(&in, &moment->nanos)))
        return fault;
    bool before_christ = accept_era(&in);
    skip_spaces(&in);
    if (in.at < in.end && (fault = read_zone(&in, moment)))
        return fault;
    before_christ |= accept_era(&in);
    skip_spaces(&in);
    if (in.at < in.end)
        return "more text follows it";

    if (before_christ) {
        if (date.year < 1)
            return "there is no such year";
        date.year = 1 - date.year;
    }
    if (abs(date.year) >= TR_YEAR_LIMIT - 1)
        return OUT_OF_RANGE;
    if (date.month < 1 || date.month > 12)
        return "there is no such month";
    if (date.day < 1 || date.day > tr_days_in_month(date.year, date.month))
        return "that month has no such day";
    moment->days = tr_days_of(date);
    if (moment->zone && !moment->has_offset) {
        int64_t local = moment->days * TR_SECONDS_PER_DAY + moment->nanos / TR_NANOS_PER_SECOND;
        moment->offset = (int32_t)(local - tr_zone_instant(moment->zone, local, TR_LATER));
        moment->has_offset = true;
    }
    return NULL;
}

const char *tr_datetime_parse(tr_kind kind, const char *text, size_t length, const tr_zone *zone, tr_arena *arena,
                              tr_value *value)
{
    tr_moment moment;
    const char *fault = tr_moment_parse(text, length, &moment);
    if (fault)
        return fault;
    if (kind == TR_TIME) {
        if (!moment.has_time)
            return NOT_A_TIME;
        *value = (tr_value){.i64 = moment.nanos};
        return NULL;
    }
    if (!moment.has_date)
        return "it has no date";
    if (kind == TR_DATE || tr_is_infinite(moment.days)) {
        if (kind == TR_TIMESTAMP_TZ)
            return "a timestamp with a zone cannot be infinite";
        *value = (tr_value){.i64 = moment.days};
        return NULL;
    }

    int64_t local = moment.days * TR_SECONDS_PER_DAY + moment.nanos / TR_NANOS_PER_SECOND, seconds = local;
    uint32_t nanos = (uint32_t)(moment.nanos % TR_NANOS_PER_SECOND);
    if (kind != TR_TIMESTAMP)
        seconds = moment.has_offset ? local - moment.offset : tr_zone_instant(zone, local, TR_LATER);
    if (kind == TR_TIMESTAMP_TZ) {
        tr_zoned *zoned = tr_arena_take(arena, sizeof *zoned);
        *zoned = (tr_zoned){seconds, nanos, (int32_t)(local - seconds)};
        *value = (tr_value){.zoned = zoned};
    } else {
        *value = (tr_value){.i64 = seconds, .nanos = nanos};
    }
    return NULL;
}

typedef struct {
    tr_int128 months, nanos;
} duration;

typedef struct {
    const char *names[4]; /* each may end in an s */
    int64_t months, nanos;
} interval_unit;

static const interval_unit units[] = {
    {{"year", "yr", "y"}, 12, 0},
    {{"quarter"}, 3, 0},
    {{"month", "mon"}, 1, 0},
    {{"week", "w"}, 0, 7 * TR_NANOS_PER_DAY},
    {{"day", "d"}, 0, TR_NANOS_PER_DAY},
    {{"hour", "hr", "h"}, 0, 3600 * TR_NANOS_PER_SECOND},
    {{"millisecond", "msec", "ms"}, 0, 1000000},
    {{"minute", "min", "m"}, 0, 60 * TR_NANOS_PER_SECOND},
    {{"second", "sec", "s"}, 0, TR_NANOS_PER_SECOND},
    {{"microsecond", "usec", "us"}, 0, 1000},
    {{"nanosecond", "ns"}, 0, 1},
};

static const interval_unit *find_unit(const char *word, size_t length)
{
    for (const interval_unit *unit = units; length && unit < units + TR_COUNT(units); unit++) {
        for (const char *const *name = unit->names; *name; name++) {
            size_t stem = strlen(*name);
            if ((length == stem || (length == stem + 1 && (word[stem] | 0x20) == 's')) &&
                strncasecmp(word, *name, stem) == 0)
                return unit;
        }
    }
    return NULL;
}

static const char *add_amount(duration *total, const tr_decimal *amount, const interval_unit *unit)
{
    tr_decimal product;
    tr_int128 *sum = unit->months ? &total->months : &total->nanos;
    if (!tr_decimal_multiply(amount, &(tr_decimal){unit->months + unit->nanos, 0}, 0, &product) ||
        __builtin_add_overflow(*sum, product.unscaled, sum))
        return OUT_OF_RANGE;
    bool whole = tr_decimal_trimmed(amount).scale == 0;
    return unit->months == 1 && !whole ? "a month cannot be divided" : NULL;
}

/* What follows the hours in `-04:05:06.7`. */
static const char *add_clock(scanner *in, duration *total, const tr_decimal *hours, bool negative)
{
    int32_t minutes, seconds = 0;
    if (hours->scale || !read_number(in, 2, &minutes) || (accept(in, ':') && !read_number(in, 2, &seconds)) ||
        minutes > 59 || seconds > 59)
        return NOT_AN_INTERVAL;
    int64_t nanos = (minutes * 60 + seconds) * TR_NANOS_PER_SECOND + read_fraction(in);
    const char *fault = add_amount(total, &(tr_decimal){negative ? -nanos : nanos, 0}, find_unit("ns", 2));
    return fault ? fault : add_amount(total, hours, find_unit("h", 1));
}

static const char *read_duration(scanner *in, duration *total)
{
    bool iso = accept(in, 'P') || accept(in, 'p'), after_t = false;
    do {
        after_t |= iso && (accept(in, 'T') || accept(in, 't'));
        const char *start = in->at, *fault;
        bool negative = accept(in, '-');
        while (tr_is_digit(peek(in)) || peek(in) == '.' || (in->at == start && peek(in) == '+'))
            in->at++;
        tr_decimal amount;
        if (tr_decimal_parse(start, in->at - start, TR_BEST_SCALE, &amount) != TR_PARSED)
            return NOT_AN_INTERVAL;
        if (!iso && accept(in, ':')) {
            fault = add_clock(in, total, &amount, negative);
        } else {
            skip_spaces(in);
            size_t length = TR_MIN(word_length(in), iso ? 1 : SIZE_MAX);
            bool month = iso && !after_t && (peek(in) | 0x20) == 'm';
            const interval_unit *unit = month ? find_unit("mon", 3) : find_unit(in->at, length);
            in->at += length;
            fault = unit ? add_amount(total, &amount, unit) : NOT_AN_INTERVAL;
        }
        if (fault)
            return fault;
        accept(in, ',');
        skip_spaces(in);
    } while (in->at < in->end);
    return NULL;
}

const char *tr_interval_parse(tr_kind kind, const char *text, size_t length, tr_value *value)
{
    if (length == 0)
        return "it is empty";
    scanner in = {text, text + length};
    duration total = {0};
    skip_spaces(&in);
    const char *fault = read_duration(&in, &total);
    if (fault)
        return fault;
    if (kind == TR_INTERVAL_MONTHS ? total.nanos != 0 : total.months != 0)
        return "an interval has either years and months, or days and a time";
    if (total.months != (int64_t)total.months)
        return OUT_OF_RANGE;
    *value = kind == TR_INTERVAL_MONTHS ? (tr_value){.i64 = (int64_t)total.months} : tr_value_of_nanos(total.nanos);
    return tr_is_infinite(value->i64) ? OUT_OF_RANGE : NULL;
}
