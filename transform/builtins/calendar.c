/* The present time, the parts of a date, and sums and differences in units of time. */
#include "core/types/decimal.h"
#include "transform/builtins/clock.h"

const tr_time_unit tr_time_units[] = {
    {"NANOSECOND", TR_NANOSECOND, 1},
    {"MICROSECOND", TR_MICROSECOND, 1000},
    {"MILLISECOND", TR_MILLISECOND, 1000000},
    {"SECOND", TR_SECOND, TR_NANOS_PER_SECOND},
    {"MINUTE", TR_MINUTE, 60 * TR_NANOS_PER_SECOND},
    {"HOUR", TR_HOUR, 3600 * TR_NANOS_PER_SECOND},
    {"DAY", TR_DAY, TR_NANOS_PER_DAY},
    {"WEEK", TR_WEEK, 7 * TR_NANOS_PER_DAY},
    {"MONTH", TR_MONTH, 0, 1},
    {"QUARTER", TR_QUARTER, 0, 3},
    {"YEAR", TR_YEAR, 0, 12},
    {"DECADE", TR_DECADE, 0, 120},
    {"CENTURY", TR_CENTURY, 0, 1200},
    {"MILLENNIUM", TR_MILLENNIUM, 0, 12000},
    {"DOY", TR_DOY},
    {"DOW", TR_DOW},
    {"ISODOW", TR_ISODOW},
    {"ISOYEAR", TR_ISOYEAR},
    {"DAYOFWEEK", TR_DAYOFWEEK},
    {"EPOCH", TR_EPOCH},
};

bool tr_clock_of(tr_kind kind, const tr_value *value, const tr_zone *zone, tr_clock *clock)
{
    if (kind == TR_TIME) {
        *clock = (tr_clock){value->i64 / TR_NANOS_PER_SECOND, (uint32_t)(value->i64 % TR_NANOS_PER_SECOND)};
    } else if (kind == TR_TIMESTAMP_TZ) {
        *clock = (tr_clock){value->zoned->seconds + value->zoned->offset, value->zoned->nanos, value->zoned->offset};
    } else if (tr_is_infinite(value->i64)) {
        return false;
    } else if (kind == TR_DATE) {
        *clock = (tr_clock){value->i64 * TR_SECONDS_PER_DAY};
    } else if (kind == TR_TIMESTAMP) {
        *clock = (tr_clock){value->i64, value->nanos};
    } else {
        int32_t offset = tr_zone_offset(zone, value->i64);
        *clock = (tr_clock){value->i64 + offset, value->nanos, offset, zone};
    }
    return true;
}

int tr_fail_out_of_time(tr_invocation *call)
{
    return tr_fail(call->error, TR_DATA, "the result is out of range: a year must be within %d of 0", TR_YEAR_LIMIT);
}

/* The other way. An instant keeps the clock's offset, unless the calendar has moved under it. */
static int return_clock(tr_invocation *call, tr_clock clock, bool new_day, tr_value *result)
{
    tr_kind kind = call->site->result->kind;
    if (!tr_seconds_in_range(clock.local))
        return tr_fail_out_of_time(call);
    if (kind == TR_DATE)
        return tr_return_integer(result, tr_clock_days(&clock));
    if (kind == TR_TIME)
        return tr_return_integer(result,
                                 tr_floor_modulo(clock.local, TR_SECONDS_PER_DAY) * TR_NANOS_PER_SECOND + clock.nanos);
    int64_t seconds =
        new_day && clock.zone ? tr_zone_instant(clock.zone, clock.local, TR_LATER) : clock.local - clock.offset;
    if (kind == TR_TIMESTAMP_TZ) {
        tr_zoned *zoned = tr_arena_take(call->arena, sizeof *zoned);
        *zoned = (tr_zoned){seconds, clock.nanos, clock.offset};
        result->zoned = zoned;
    } else {
        *result = (tr_value){.i64 = seconds, .nanos = clock.nanos};
    }
    return 0;
}

int tr_bind_moment(tr_site *site, size_t index, tr_error *error)
{
    tr_kind kind = site->given[index]->kind;
    if (kind == TR_UNTYPED || kind == TR_STRING)
        site->types[index] = tr_type_of(TR_TIMESTAMP);
    else if (kind < TR_DATE || kind > TR_TIMESTAMP_TZ)
        return tr_site_refuse(site, index, "a date, a time or a timestamp", error);
    return 0;
}

/* Puts the unit that argument `index` names, which is no later in the table than `last`, in site->prepared. */
static int bind_unit(tr_site *site, size_t index, tr_time_part last, tr_error *error)
{
    const tr_value *text = tr_site_constant(site, index);
    if (!text) {
        tr_fail(error, TR_CONFIG, "the unit must be a constant, such as DAY");
        return tr_site_blame(site, index, error);
    }
    const char *name = tr_arena_copy(site->arena, text->bytes, text->length);
    name += strncasecmp(name, "SQL_TSI_", 8) == 0 ? 8 : 0;
    TR_AUTO(tr_buffer) names = {0};
    for (const tr_time_unit *unit = tr_time_units; unit <= &tr_time_units[last]; unit++) {
        size_t length = strlen(unit->name);
        if (strncasecmp(name, unit->name, length) == 0 && (!name[length] || strcasecmp(name + length, "S") == 0)) {
            site->prepared = (void *)unit;
            return 0;
        }
        tr_buffer_printf(&names, "%s%s", names.length ? ", " : "", unit->name);
    }
    tr_fail(error, TR_CONFIG, "the unit must be one of %s", tr_buffer_string(&names));
    return tr_site_blame(site, index, error);
}

/* Checks that argument `index` has the site's unit. */
static int bind_moment_with_unit(tr_site *site, size_t index, tr_error *error)
{
    const tr_time_unit *unit = site->prepared;
    TR_TRY(tr_bind_moment(site, index, error));
    if (site->types[index]->kind == TR_TIME && unit->part > TR_HOUR && unit->part != TR_EPOCH)
        return tr_site_refuse(site, index, "a date or a timestamp", error);
    return 0;
}

/* The variant is the step, in microseconds, that the time is cut to; 0 for none. */
int tr_builtin_now(tr_invocation *call, TR_UNUSED const tr_value *arguments, tr_value *result)
{
    int64_t now = call->now_us - (call->site->variant ? tr_floor_modulo(call->now_us, call->site->variant) : 0);
    tr_value instant = tr_value_of_ticks(now, 1000000);
    tr_clock clock = {0};
    tr_clock_of(TR_TIMESTAMP_LTZ, &instant, call->site->zone, &clock);
    if (call->site->result->kind != TR_TIMESTAMP_LTZ)
        clock.offset = 0;
    return return_clock(call, clock, false, result);
}

/* SQL has no year 0, and its first century starts with year 1. */
static int64_t ordinal(int64_t year, int64_t size)
{
    return year > 0 ? (year + size - 1) / size : -((size - year) / size);
}

static int64_t clock_part(const tr_clock *clock, const tr_time_unit *unit)
{
    int64_t days = tr_clock_days(clock), seconds = clock->local - days * TR_SECONDS_PER_DAY;
    int32_t year;
    switch (unit->part) {
    case TR_MINUTE:
        return seconds / 60 % 60;
    case TR_HOUR:
        return seconds / 3600;
    case TR_DAY:
        return tr_date_of(days).day;
    case TR_WEEK:
        return tr_iso_week(days, &year);
    case TR_MONTH:
        return tr_date_of(days).month;
    case TR_QUARTER:
        return (tr_date_of(days).month + 2) / 3;
    case TR_DECADE:
        return tr_floor_divide(tr_date_of(days).year, 10);
    case TR_YEAR:
    case TR_CENTURY:
    case TR_MILLENNIUM:
        return ordinal(tr_date_of(days).year, unit->months / 12);
    case TR_DOY:
        return days - tr_days_of((tr_date){tr_date_of(days).year, 1, 1}) + 1;
    case TR_DOW:
    case TR_DAYOFWEEK:
        return tr_weekday(days) % 7 + (unit->part == TR_DAYOFWEEK);
    case TR_ISODOW:
        return tr_weekday(days);
    case TR_ISOYEAR:
        tr_iso_week(days, &year);
        return ordinal(year, 1);
    default:
        __builtin_unreachable();
    }
}

/* A count of `unit`, with its fraction if the result is a DECIMAL. */
static int return_units(tr_invocation *call, tr_int128 nanos, int64_t unit, tr_value *result)
{
    const tr_type *type = call->site->result;
    if (type->kind != TR_DECIMAL)
        return tr_return_integer(result, (int64_t)(nanos / unit));
    *result = tr_decimal_value(call->arena, (tr_decimal){nanos * tr_powers_of_ten[type->scale] / unit, type->scale});
    return 0;
}

static int interval_part(tr_invocation *call, tr_kind kind, const tr_value *interval, tr_value *result)
{
    const tr_time_unit *unit = call->site->prepared;
    int64_t months = kind == TR_INTERVAL_MONTHS ? interval->i64 : 0;
    tr_int128 nanos = kind == TR_INTERVAL_MONTHS ? 0 : tr_nanos_of(interval);
    if (unit->part == TR_EPOCH) {
        /* PostgreSQL's year has 365.25 days here, and its month 30. */
        nanos += ((tr_int128)(months / 12) * 1461 + months % 12 * 120) * (TR_NANOS_PER_DAY / 4);
        return return_units(call, nanos, TR_NANOS_PER_SECOND, result);
    }
    if (unit->part == TR_QUARTER)
        return tr_return_integer(result, months % 12 / 3 + 1);
    if (unit->months)
        return tr_return_integer(result, unit->part == TR_MONTH ? months % 12 : months / unit->months);
    if (unit->part < TR_DAY)
        nanos %= tr_time_units[TR_MAX(unit->part + 1, TR_MINUTE)].nanos;
    return return_units(call, nanos, unit->nanos, result);
}

/* The last argument is the value. */
int tr_builtin_part(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_time_unit *unit = call->site->prepared;
    const tr_value *value = &arguments[call->count - 1];
    tr_kind kind = call->site->types[call->count - 1]->kind;
    tr_clock clock;
    if (kind >= TR_INTERVAL_MONTHS)
        return interval_part(call, kind, value, result);
    if (!tr_clock_of(kind, value, call->site->zone, &clock)) {
        if (unit->months >= 12 || unit->part == TR_ISOYEAR || unit->part == TR_EPOCH)
            return tr_fail(call->error, TR_DATA, "the %s of an infinite date is not a number", unit->name);
        return tr_return_null(result);
    }
    if (unit->part == TR_EPOCH)
        return return_units(call, (tr_int128)(clock.local - clock.offset) * TR_NANOS_PER_SECOND + clock.nanos,
                            TR_NANOS_PER_SECOND, result);
    if (unit->part <= TR_SECOND)
        return return_units(call, tr_floor_modulo(clock.local, 60) * TR_NANOS_PER_SECOND + clock.nanos, unit->nanos,
                            result);
    /* A TIME may be 24:00. */
    return tr_return_integer(result,
                             kind == TR_TIME && unit->part == TR_HOUR ? clock.local / 3600 : clock_part(&clock, unit));
}

static int bind_value_with_part(tr_site *site, tr_error *error)
{
    const tr_time_unit *unit = site->prepared;
    tr_kind kind = site->given[site->count - 1]->kind;
    if (tr_kind_is_interval(kind) && (unit->part < TR_DOY || unit->part == TR_EPOCH))
        return 0;
    return bind_moment_with_unit(site, site->count - 1, error);
}

/* The variant is the part. */
static int bind_part(tr_site *site, tr_error *error)
{
    site->prepared = (void *)&tr_time_units[site->variant];
    return bind_value_with_part(site, error);
}

int tr_bind_extract(tr_site *site, tr_error *error)
{
    TR_TRY(bind_unit(site, 0, TR_EPOCH, error));
    return bind_value_with_part(site, error);
}

static int bind_exact_extract(tr_site *site, tr_error *error)
{
    TR_TRY(tr_bind_extract(site, error));
    const tr_time_unit *unit = site->prepared;
    const tr_type *type = site->types[1];
    if (unit->part == TR_DOW)
        site->in_flink = "DOW counts Sunday as 1, not 0";
    if ((unit->part > TR_SECOND && unit->part != TR_EPOCH) || type->kind == TR_DATE)
        return 0;
    int digits = type->kind <= TR_TIMESTAMP_TZ && type->precision > 6 ? 9 : 6;
    int scale = unit->part == TR_EPOCH ? digits : digits - 3 * (TR_SECOND - (int)unit->part);
    if (scale > 0) {
        site->result = tr_type_sized(site->arena, TR_DECIMAL, digits + (unit->part == TR_EPOCH ? 26 : 2), scale);
        site->in_flink = unit->part == TR_SECOND ? "EXTRACT gives whole seconds, as SECOND() does here" : NULL;
    }
    return 0;
}

static bool shift(tr_clock *clock, const tr_time_unit *unit, int64_t count)
{
    int64_t days = tr_clock_days(clock), later, months;
    if (unit->months) {
        if (__builtin_mul_overflow(count, unit->months, &months) || !tr_add_months(days, months, &later))
            return false;
        clock->local += (later - days) * TR_SECONDS_PER_DAY;
        return true;
    }
    if (unit->part >= TR_SECOND)
        return !__builtin_mul_overflow(count, unit->nanos / TR_NANOS_PER_SECOND, &later) &&
               !__builtin_add_overflow(clock->local, later, &clock->local);
    int64_t per_second = TR_NANOS_PER_SECOND / unit->nanos;
    int64_t nanos = tr_floor_modulo(count, per_second) * unit->nanos + clock->nanos;
    clock->local += tr_floor_divide(count, per_second) + nanos / TR_NANOS_PER_SECOND;
    clock->nanos = (uint32_t)(nanos % TR_NANOS_PER_SECOND);
    return true;
}

int tr_builtin_add_time(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_site *site = call->site;
    const tr_time_unit *unit = site->prepared;
    tr_clock clock;
    if (!tr_clock_of(site->types[2]->kind, &arguments[2], site->variant & TR_DEFAULT_UTC ? NULL : site->zone, &clock))
        return tr_return_integer(result, arguments[2].i64);
    if (!shift(&clock, unit, arguments[1].i64))
        return tr_fail_out_of_time(call);
    return return_clock(call, clock, unit->part >= TR_DAY && arguments[1].i64, result);
}

int tr_bind_add_time(tr_site *site, tr_error *error)
{
    TR_TRY(bind_unit(site, 0, TR_MILLENNIUM, error));
    TR_TRY(bind_moment_with_unit(site, 2, error));
    tr_time_part part = ((const tr_time_unit *)site->prepared)->part;
    const tr_type *type = site->result = site->types[2];
    int digits = part < TR_SECOND ? 3 * (TR_SECOND - (int)part) : 0;
    if (type->kind == TR_DATE && part < TR_DAY)
        site->result = tr_type_sized(site->arena, TR_TIMESTAMP, digits, 0);
    else if (type->kind != TR_DATE && type->precision < digits)
        site->result = tr_type_sized(site->arena, type->kind, digits, 0);
    return 0;
}

static int64_t whole_months(const tr_clock *from, const tr_clock *to)
{
    tr_date a = tr_date_of(tr_clock_days(from)), b = tr_date_of(tr_clock_days(to));
    int64_t months = (int64_t)(b.year - a.year) * 12 + b.month - a.month;
    int64_t seconds = tr_floor_modulo(to->local, TR_SECONDS_PER_DAY) - tr_floor_modulo(from->local, TR_SECONDS_PER_DAY);
    int64_t rest = (b.day - a.day) * TR_NANOS_PER_DAY + seconds * TR_NANOS_PER_SECOND + to->nanos - from->nanos;
    return months - (months > 0 && rest < 0) + (months < 0 && rest > 0);
}

/* Days and longer units are counted on the calendar, and shorter ones in time that passed. */
static int difference(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_site *site = call->site;
    const tr_time_unit *unit = site->prepared;
    tr_clock from, to;
    if (!tr_clock_of(site->types[1]->kind, &arguments[1], site->zone, &from) ||
        !tr_clock_of(site->types[2]->kind, &arguments[2], site->zone, &to))
        return tr_fail(call->error, TR_DATA, "there is no counting to or from an infinite date");
    if (unit->months)
        return tr_return_integer(result, whole_months(&from, &to) / unit->months);
    int64_t seconds = to.local - from.local - (unit->part < TR_DAY ? to.offset - from.offset : 0);
    tr_int128 count = ((tr_int128)seconds * TR_NANOS_PER_SECOND + to.nanos - from.nanos) / unit->nanos;
    if (count != (int64_t)count)
        return tr_out_of_range(call);
    return tr_return_integer(result, (int64_t)count);
}

int tr_bind_difference(tr_site *site, tr_error *error)
{
    TR_TRY(bind_unit(site, 0, TR_MILLENNIUM, error));
    TR_TRY(bind_moment_with_unit(site, 1, error));
    TR_TRY(bind_moment_with_unit(site, 2, error));
    tr_kind from = site->types[1]->kind, to = site->types[2]->kind;
    if ((from == TR_TIME) != (to == TR_TIME) && site->given[1]->kind != TR_UNTYPED &&
        site->given[2]->kind != TR_UNTYPED)
        return tr_site_refuse(site, 2, from == TR_TIME ? "a time" : "a date or a timestamp", error);
    for (size_t i = 1; i <= 2 && TR_MAX(from, to) >= TR_TIMESTAMP_LTZ; i++) {
        if (site->types[i]->kind != TR_TIMESTAMP_LTZ)
            site->types[i] = tr_type_sized(site->arena, TR_TIMESTAMP_LTZ, 9, 0);
    }
    return 0;
}

static int bind_whole_difference(tr_site *site, tr_error *error)
{
    TR_TRY(tr_bind_difference(site, error));
    if (((const tr_time_unit *)site->prepared)->months)
        site->in_flink = "months and years are subtracted as calendar fields, so January 31 to February 1 is a month";
    return 0;
}

static void cut_to_unit(tr_clock *clock, const tr_time_unit *unit)
{
    if (unit->part < TR_SECOND) {
        clock->nanos -= clock->nanos % unit->nanos;
        return;
    }
    int64_t days = tr_clock_days(clock);
    clock->nanos = 0;
    if (unit->months) {
        tr_date date = tr_date_of(days);
        int64_t months = (int64_t)date.year * 12 + date.month - 1;
        months -= tr_floor_modulo(months - (unit->part >= TR_CENTURY ? 12 : 0), unit->months);
        date = (tr_date){(int32_t)tr_floor_divide(months, 12), (int32_t)tr_floor_modulo(months, 12) + 1, 1};
        clock->local = tr_days_of(date) * TR_SECONDS_PER_DAY;
    } else if (unit->part == TR_WEEK) {
        clock->local = (days - tr_weekday(days) + 1) * TR_SECONDS_PER_DAY;
    } else {
        clock->local -= tr_floor_modulo(clock->local, unit->nanos / TR_NANOS_PER_SECOND);
    }
}

enum { UPWARD = 1, UNIT_FIRST = 2 };

static int round_time(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_time_unit *unit = call->site->prepared;
    const tr_value *value = &arguments[call->site->variant == UNIT_FIRST];
    tr_clock clock;
    if (!tr_clock_of(call->site->result->kind, value, call->site->zone, &clock))
        return tr_return_integer(result, value->i64);
    tr_clock cut = clock;
    cut_to_unit(&cut, unit);
    if (call->site->variant == UPWARD && (cut.local != clock.local || cut.nanos != clock.nanos) &&
        !shift(&cut, unit, 1))
        return tr_fail_out_of_time(call);
    return return_clock(call, cut, unit->part >= TR_DAY, result);
}

static int bind_round_time(tr_site *site, tr_error *error)
{
    size_t index = site->variant == UNIT_FIRST;
    TR_TRY(bind_unit(site, !index, TR_MILLENNIUM, error));
    TR_TRY(bind_moment_with_unit(site, index, error));
    site->result = site->types[index];
    return 0;
}

#define PART(name, part, doc, literal, value)                                                                          \
    {                                                                                                                  \
        name, "(ANY moment) -> BIGINT", tr_builtin_part, 0, doc, {name "(" literal ")", value}, bind_part, part        \
    }

/* clang-format off */
const tr_builtin tr_calendar_builtins[] = {
    {"NOW", "() -> TIMESTAMP_LTZ(6)", tr_builtin_now, STANDARD | VOLATILE,
     "The instant at which the row is processed.", {"NOW()", NULL}},
    {"CURRENT_TIMESTAMP", "() -> TIMESTAMP_LTZ(6)", tr_builtin_now, STANDARD | VOLATILE, "The same as NOW.",
     {"CURRENT_TIMESTAMP = NOW()", "true"}},
    {"LOCALTIMESTAMP", "() -> TIMESTAMP(6)", tr_builtin_now, STANDARD | VOLATILE,
     "The date and time now, in the pipeline's zone.", {"LOCALTIMESTAMP", NULL}},
    {"CURRENT_DATE", "() -> DATE", tr_builtin_now, VOLATILE, "Its date.", {"CURRENT_DATE", NULL}},
    {"LOCALTIME", "() -> TIME(6)", tr_builtin_now, STANDARD | VOLATILE, "Its time.", {"LOCALTIME", NULL}},
    {"CURRENT_TIME", "() -> TIME(6)", tr_builtin_now, STANDARD | VOLATILE, "The same as LOCALTIME.",
     {"CURRENT_TIME = LOCALTIME", "true"}},

    {"EXTRACT", "(STRING unit, ANY moment) -> BIGINT", tr_builtin_part, STANDARD,
     "One part of a date, a time or an interval: any unit, or DOY, DOW (Sunday is 0), ISODOW (Sunday is 7), ISOYEAR "
     "or EPOCH (seconds since 1970). SECOND, MILLISECOND and EPOCH keep their fraction, as a DECIMAL.",
     {"EXTRACT(SECOND FROM TIMESTAMP '2031-04-05 06:07:08.25')", "8.250000"}, bind_exact_extract},
    PART("YEAR", TR_YEAR, "The year.", "DATE '2031-04-05'", "2031"),
    PART("QUARTER", TR_QUARTER, "1 to 4.", "DATE '2031-04-05'", "2"),
    PART("MONTH", TR_MONTH, "1 to 12.", "DATE '2031-04-05'", "4"),
    PART("WEEK", TR_WEEK, "The ISO 8601 week, 1 to 53.", "DATE '2031-04-05'", "14"),
    PART("DAYOFYEAR", TR_DOY, "1 to 366.", "DATE '2031-04-05'", "95"),
    PART("DAYOFMONTH", TR_DAY, "1 to 31.", "DATE '2031-04-05'", "5"),
    PART("DAYOFWEEK", TR_DAYOFWEEK, "1 for Sunday to 7 for Saturday.", "DATE '2031-04-05'", "7"),
    PART("HOUR", TR_HOUR, "0 to 23.", "TIME '06:07:08.25'", "6"),
    PART("MINUTE", TR_MINUTE, "0 to 59.", "TIME '06:07:08.25'", "7"),
    PART("SECOND", TR_SECOND, "0 to 59, with no fraction.", "TIME '06:07:08.25'", "8"),

    {"TIMESTAMPADD", "(STRING unit, BIGINT count, T moment) -> T", tr_builtin_add_time, STANDARD,
     "Moved by `count` units. Days and longer units keep the time on the clock, and stop at a month's last day.",
     {"TIMESTAMPADD(MONTH, 1, DATE '2031-01-31')", "2031-02-28"}, tr_bind_add_time},
    {"TIMESTAMPDIFF", "(STRING unit, ANY earlier, ANY later) -> BIGINT", difference, STANDARD,
     "The whole units from the first to the second; negative if the second comes first.",
     {"TIMESTAMPDIFF(MONTH, DATE '2031-01-31', DATE '2031-03-30')", "1"}, bind_whole_difference},
    {"TIMESTAMP_DIFF", "(STRING unit, ANY earlier, ANY later) -> BIGINT", difference, STANDARD,
     "The same as TIMESTAMPDIFF.",
     {"TIMESTAMP_DIFF('MINUTE', TIME '06:00:00', TIME '07:30:59')", "90"}, bind_whole_difference},
    {"FLOOR", "(T moment, STRING unit) -> T", round_time, 0, "The start of the unit that it lies in. A week starts on Monday.",
     {"FLOOR(TIMESTAMP '2031-04-05 06:07:08' TO HOUR)", "2031-04-05T06:00"}, bind_round_time},
    {"DATE_TRUNC", "(STRING unit, T moment) -> T", round_time, 0, "The same as FLOOR.",
     {"DATE_TRUNC('week', DATE '2031-04-05')", "2031-03-31"}, bind_round_time, UNIT_FIRST},
    {"CEIL", "(T moment, STRING unit) -> T", round_time, 0, "The first start of a unit that is not before it.",
     {"CEIL(DATE '2031-04-05' TO MONTH)", "2031-05-01"}, bind_round_time, UPWARD},
    {"CEILING", "(T moment, STRING unit) -> T", round_time, 0, "The same as CEIL.",
     {"CEILING(TIME '06:07:08' TO MINUTE)", "06:08"}, bind_round_time, UPWARD},
    {0},
};
/* clang-format on */
