/* The proleptic Gregorian calendar, and dates and times as text. Year 0 is 1 BC. */
#pragma once

#include "core/base/number.h"
#include "core/types/type.h"

#define TR_NANOS_PER_SECOND INT64_C(1000000000)
#define TR_SECONDS_PER_DAY INT64_C(86400)
#define TR_NANOS_PER_DAY (TR_SECONDS_PER_DAY * TR_NANOS_PER_SECOND)

/* No date lies this many years or more from year 0, so that sums of days and of seconds cannot overflow. */
enum { TR_YEAR_LIMIT = 10000000 };

typedef struct tr_zone tr_zone;

typedef struct {
    int32_t year, month, day; /* month and day count from 1 */
} tr_date;

static inline int64_t tr_floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t tr_floor_modulo(int64_t a, int64_t b)
{
    return a % b + (a % b < 0 ? b : 0);
}

static inline bool tr_is_infinite(int64_t days_or_seconds)
{
    return days_or_seconds == TR_INFINITY || days_or_seconds == TR_MINUS_INFINITY;
}

/* The nanoseconds in an INTERVAL_SECONDS, or from 1970 to a TIMESTAMP or TIMESTAMP_LTZ. */
static inline tr_int128 tr_nanos_of(const tr_value *value)
{
    return (tr_int128)value->i64 * TR_NANOS_PER_SECOND + value->nanos;
}

/* The reverse. Seconds that do not fit 64 bits become an infinity. */
static inline tr_value tr_value_of_nanos(tr_int128 nanos)
{
    if (nanos == (int64_t)nanos)
        return tr_value_of_words((uint64_t)tr_floor_divide((int64_t)nanos, TR_NANOS_PER_SECOND),
                                 (uint32_t)tr_floor_modulo((int64_t)nanos, TR_NANOS_PER_SECOND));
    int64_t rest = (int64_t)(nanos % TR_NANOS_PER_SECOND);
    tr_int128 seconds = nanos / TR_NANOS_PER_SECOND - (rest < 0);
    return (tr_value){.i64 = (int64_t)TR_MAX(TR_MIN(seconds, TR_INFINITY), TR_MINUS_INFINITY),
                      .nanos = (uint32_t)tr_floor_modulo(rest, TR_NANOS_PER_SECOND)};
}

/* The same from a count of other units, of which a second has a power of ten. */
static inline tr_value tr_value_of_ticks(int64_t count, int64_t per_second)
{
    return (tr_value){.i64 = tr_floor_divide(count, per_second),
                      .nanos = (uint32_t)(tr_floor_modulo(count, per_second) * (TR_NANOS_PER_SECOND / per_second))};
}

/* Whether days, or seconds, since 1970 are within TR_YEAR_LIMIT. The functions below take no others. */
bool tr_days_in_range(int64_t days);
bool tr_seconds_in_range(int64_t seconds);

tr_date tr_date_of(int64_t days);
int64_t tr_days_of(tr_date date);
int tr_days_in_month(int32_t year, int month);
/* 1 for Monday to 7 for Sunday. */
int tr_weekday(int64_t days);
/* The ISO 8601 week, and the year that it belongs to. */
int tr_iso_week(int64_t days, int32_t *year);
/* A day past the end of the new month becomes its last. False if the result is out of range. */
bool tr_add_months(int64_t days, int64_t months, int64_t *result);

/* What a text said. */
typedef struct {
    bool has_date, has_time, has_offset;
    int64_t days;        /* or TR_INFINITY, TR_MINUS_INFINITY */
    int64_t nanos;       /* since midnight, up to 24:00 */
    int32_t offset;      /* seconds east of UTC */
    const tr_zone *zone; /* if it named one; the offset is then that zone's at that time */
} tr_moment;

/*
 * Reads a date, a time or both, in any letter case, with spaces around.
 *   date    2031-04-05, 2031-4-5, 2031/04/05, 2031.04.05, 20310405, 5 Apr 2031, 05-Apr-2031, April 5, 2031, with BC or
 *           AD last; +12031-04-05 and -0043-03-15 as in ISO 8601; infinity, -infinity, epoch
 *   time    after a space or T: 6:07, 06:07:08, 06:07:08.123456789 (or a comma), 060708 after a date, with AM or PM
 *   zone    Z, UTC, +02, +0200, +02:00, +02:00:30, Europe/Paris, +02:00[Europe/Paris]
 * 04/05/2031 is refused as ambiguous. Returns NULL, or a few words on what is wrong.
 */
const char *tr_moment_parse(const char *text, size_t length, tr_moment *moment);

/*
 * Reads a DATE, a TIME or one of the three timestamps, by PostgreSQL's rules: parts that the kind lacks are dropped,
 * and a missing time is midnight. `zone` (NULL is UTC) places an instant whose text has none. Returns as above.
 */
const char *tr_datetime_parse(tr_kind kind, const char *text, size_t length, const tr_zone *zone, tr_arena *arena,
                              tr_value *value);
/* Reads an INTERVAL_MONTHS or INTERVAL_SECONDS: `1 year 2 mons`, `3 days 04:05:06.7`, `90 minutes`, `P1Y2M`, `PT1.5S`.
 */
const char *tr_interval_parse(tr_kind kind, const char *text, size_t length, tr_value *value);

typedef enum {
    TR_STYLE_SQL,     /* the text form: 2031-04-05 06:07:08.12+00, 0044-03-15 BC, 1 day 02:00:00 */
    TR_STYLE_ISO,     /* in JSON: 2031-04-05T06:07:08.12Z, -0043-03-15, PT26H */
    TR_STYLE_DISPLAY, /* Flink CDC's: 2031-04-05T06:07:08.120, 06:07 */
} tr_time_style;

enum { TR_DATETIME_SIZE = 64 };

/* Prints a TR_SET value of a kind from TR_DATE to TR_INTERVAL_SECONDS: at most TR_DATETIME_SIZE bytes and no NUL.
 * Returns the end. */
char *tr_datetime_print(char *out, tr_kind kind, const tr_value *value, tr_time_style style);
