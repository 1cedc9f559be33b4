/* Dates and times to and from text and Unix time. The second argument is the pattern, if there is one. */
#include "core/types/decimal.h"
#include "transform/builtins/time_pattern.h"

#define USUAL_PATTERN "yyyy-MM-dd HH:mm:ss"

/* What was constant. */
typedef struct {
    tr_time_pattern pattern;
    const tr_zone *zone;
} conversion;

static bool gives_pattern(const tr_site *site)
{
    return site->count > (site->variant & TR_NAMES_ITS_ZONE ? 2 : 1);
}

static int find_zone(const tr_value *name, const tr_zone **zone, tr_error *error)
{
    if ((*zone = tr_zone_find(name->bytes, name->length)))
        return 0;
    TR_AUTO(tr_buffer) shown = {0};
    tr_text_excerpt(&shown, name->bytes, name->length);
    return tr_fail(error, TR_DATA, "there is no time zone %s: write one as Europe/Paris, UTC or +02:00",
                   tr_buffer_string(&shown));
}

static int bind_conversion(tr_site *site, tr_error *error)
{
    conversion *known = site->prepared = TR_NEW(site->arena, conversion, 1);
    const tr_value *pattern = gives_pattern(site) ? tr_site_constant(site, 1) : NULL;
    if (pattern &&
        tr_time_pattern_compile(pattern, !(site->variant & TR_AS_JAVA), site->arena, &known->pattern, error) < 0)
        return tr_site_blame(site, 1, error);
    if (!(site->variant & TR_NAMES_ITS_ZONE)) {
        known->zone = site->variant & TR_DEFAULT_UTC ? NULL : site->zone;
        return 0;
    }
    const tr_value *zone = tr_site_constant(site, site->count - 1);
    return zone && find_zone(zone, &known->zone, error) < 0 ? tr_site_blame(site, site->count - 1, error) : 0;
}

int tr_bind_default_pattern(tr_site *site, const char *pattern, tr_error *error)
{
    TR_TRY(bind_conversion(site, error));
    if (gives_pattern(site))
        return 0;
    conversion *known = site->prepared;
    return tr_time_pattern_compile(&(tr_value){.bytes = pattern, .length = (uint32_t)strlen(pattern)}, false,
                                   site->arena, &known->pattern, error);
}

/* Adds what varies from row to row. */
static int complete(tr_invocation *call, const tr_value *arguments, conversion *how)
{
    const tr_site *site = call->site;
    *how = *(const conversion *)site->prepared;
    if (!how->pattern.steps && gives_pattern(site))
        TR_TRY(tr_time_pattern_compile(&arguments[1], !(site->variant & TR_AS_JAVA), call->arena, &how->pattern,
                                       call->error));
    if (!how->zone && site->variant & TR_NAMES_ITS_ZONE)
        return find_zone(&arguments[call->count - 1], &how->zone, call->error);
    return 0;
}

static int format(tr_invocation *call, const tr_value *arguments, tr_kind kind, tr_value value, tr_value *result)
{
    conversion how;
    tr_clock clock;
    TR_TRY(complete(call, arguments, &how));
    if (kind == TR_TIMESTAMP_TZ && call->site->variant & TR_NAMES_ITS_ZONE) {
        value = (tr_value){.i64 = value.zoned->seconds, .nanos = value.zoned->nanos};
        kind = TR_TIMESTAMP_LTZ;
    }
    if (!tr_clock_of(kind, &value, how.zone, &clock)) {
        tr_text_print(tr_scratch(call), tr_type_of(kind), &value);
        return tr_return_scratch(call, result);
    }
    if (how.pattern.shows_zone && (kind == TR_DATE || kind == TR_TIMESTAMP)) {
        clock.zone = how.zone;
        clock.offset = (int32_t)(clock.local - tr_zone_instant(how.zone, clock.local, TR_EARLIER));
    }
    tr_time_pattern_print(tr_scratch(call), &how.pattern, &clock);
    return tr_return_scratch(call, result);
}

int tr_builtin_date_format(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    return format(call, arguments, call->site->types[0]->kind, arguments[0], result);
}

int tr_bind_date_format(tr_site *site, tr_error *error)
{
    TR_TRY(tr_bind_moment(site, 0, error));
    return tr_bind_default_pattern(site, USUAL_PATTERN, error);
}

/* The instant that lies `count` units after 1970, where a second has 10^digits units. */
static int instant_after(tr_invocation *call, const tr_value *count, int digits, tr_value *instant)
{
    tr_kind kind = call->site->types[0]->kind;
    if (tr_kind_is_integer(kind)) {
        *instant = tr_value_of_ticks(count->i64, (int64_t)tr_powers_of_ten[digits]);
    } else {
        tr_decimal nanos;
        if (kind == TR_DECIMAL ? !tr_decimal_round(count->decimal, 9 - digits, TR_FLOOR, &nanos)
                               : !tr_decimal_from_float(count->f64, kind == TR_FLOAT, 9 - digits, &nanos))
            return tr_fail_out_of_time(call);
        *instant = tr_value_of_nanos(nanos.unscaled);
    }
    return tr_seconds_in_range(instant->i64) ? 0 : tr_fail_out_of_time(call);
}

int tr_builtin_from_unixtime(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_value instant;
    TR_TRY(instant_after(call, &arguments[0], 0, &instant));
    return format(call, arguments, TR_TIMESTAMP_LTZ, instant, result);
}

static int bind_count(tr_site *site, tr_error *error)
{
    if (site->given[0]->kind == TR_UNTYPED)
        site->types[0] = tr_type_of(TR_BIGINT);
    return tr_kind_is_number(site->types[0]->kind) ? 0 : tr_site_refuse(site, 0, "a number", error);
}

int tr_bind_from_unixtime(tr_site *site, tr_error *error)
{
    TR_TRY(bind_count(site, error));
    return tr_bind_default_pattern(site, USUAL_PATTERN, error);
}

static int check_digits(const tr_value *digits, tr_error *error)
{
    if (digits->i64 < 0 || digits->i64 > 9)
        return tr_fail(error, TR_DATA, "the digits of a second go from 0 to 9: 0 is seconds, and 3 is milliseconds");
    return 0;
}

int tr_builtin_from_epoch(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    if (call->count > 1)
        TR_TRY(check_digits(&arguments[1], call->error));
    TR_TRY(instant_after(call, &arguments[0], call->count > 1 ? (int)arguments[1].i64 : 3, result));
    result->nanos -= result->nanos % (uint32_t)tr_powers_of_ten[9 - call->site->result->precision];
    return 0;
}

int tr_bind_from_epoch(tr_site *site, tr_error *error)
{
    const tr_value *digits = tr_site_constant(site, 1);
    if (digits && check_digits(digits, error) < 0)
        return tr_site_blame(site, 1, error);
    return bind_count(site, error);
}

static int bind_exact_epoch(tr_site *site, tr_error *error)
{
    const tr_value *digits = tr_site_constant(site, 1);
    if (site->count > 1 && (!digits || digits->i64 > 6))
        site->result = tr_type_sized(site->arena, TR_TIMESTAMP_LTZ, 9, 0);
    return tr_bind_from_epoch(site, error);
}

/* Reads text as the site's result: a DATE, a TIMESTAMP, an instant, or an instant's seconds as a BIGINT. */
int tr_builtin_read_time(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_type *type = call->site->result;
    const tr_value *text = &arguments[0];
    intptr_t variant = call->site->variant;
    conversion how;
    tr_moment moment;
    TR_TRY(complete(call, arguments, &how));
    const char *fault = how.pattern.steps ? tr_time_pattern_read(&how.pattern, text, variant & TR_IGNORE_REST, &moment)
                                          : tr_moment_parse(text->bytes, text->length, &moment);
    if (!fault && !moment.has_date)
        fault = "it has no date";
    if (!fault && type->kind == TR_BIGINT && tr_is_infinite(moment.days))
        fault = "it is infinite";
    if (fault)
        return tr_text_refuse(type->kind == TR_DATE ? type : tr_type_of(TR_TIMESTAMP), text->bytes, text->length, fault,
                              call->error);
    if (type->kind == TR_DATE || tr_is_infinite(moment.days))
        return tr_return_integer(result, moment.days);

    result->i64 = moment.days * TR_SECONDS_PER_DAY + moment.nanos / TR_NANOS_PER_SECOND;
    if (type->kind != TR_TIMESTAMP)
        result->i64 = moment.has_offset ? result->i64 - moment.offset
                                        : tr_zone_instant(moment.zone ? moment.zone : how.zone, result->i64,
                                                          variant & TR_AS_JAVA ? TR_EARLIER : TR_LATER);
    if (type->kind != TR_BIGINT) {
        uint32_t nanos = (uint32_t)(moment.nanos % TR_NANOS_PER_SECOND);
        result->nanos = nanos - nanos % (uint32_t)tr_powers_of_ten[9 - type->precision];
    }
    return 0;
}

static int bind_read_instant(tr_site *site, tr_error *error)
{
    if (tr_zone_offset(site->zone, 0) || tr_zone_offset(site->zone, tr_wall_us() / 1000000))
        site->in_flink = "TO_TIMESTAMP_LTZ reads text in UTC, not in the pipeline's zone; name the zone to be sure";
    return bind_conversion(site, error);
}

static int seconds_of(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_kind kind = call->site->types[0]->kind;
    tr_clock clock;
    if (!tr_clock_of(kind, &arguments[0], NULL, &clock))
        return tr_fail(call->error, TR_DATA, "an infinite date has no Unix time");
    return tr_return_integer(result, kind >= TR_TIMESTAMP_LTZ
                                         ? clock.local - clock.offset
                                         : tr_zone_instant(call->site->zone, clock.local, TR_LATER));
}

static int seconds_now(tr_invocation *call, TR_UNUSED const tr_value *arguments, tr_value *result)
{
    return tr_return_integer(result, tr_floor_divide(call->now_us, 1000000));
}

/* The first argument may be text, in any spelling. */
int tr_builtin_date_of(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_site *site = call->site;
    const tr_value *value = &arguments[0];
    tr_clock clock;
    if (site->types[0]->kind == TR_STRING)
        return tr_text_parse(tr_type_of(TR_DATE), value->bytes, value->length, call->arena, result, call->error);
    bool finite = tr_clock_of(site->types[0]->kind, value, site->variant & TR_DEFAULT_UTC ? NULL : site->zone, &clock);
    return tr_return_integer(result, finite ? tr_clock_days(&clock) : value->i64);
}

int tr_bind_date_of(tr_site *site, tr_error *error)
{
    if (site->given[0]->kind == TR_STRING)
        return 0;
    TR_TRY(tr_bind_moment(site, 0, error));
    return site->types[0]->kind == TR_TIME ? tr_site_refuse(site, 0, "a date or a timestamp", error) : 0;
}

static int bind_to_date(tr_site *site, tr_error *error)
{
    if (site->given[0]->kind == TR_TIMESTAMP_LTZ && tr_zone_offset(site->zone, tr_wall_us() / 1000000))
        site->in_flink = "TO_DATE takes an instant's date in UTC, not in the pipeline's zone";
    return tr_bind_date_of(site, error);
}

int tr_builtin_date_add(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    TR_TRY(tr_builtin_date_of(call, arguments, result));
    if (!tr_is_infinite(result->i64) &&
        (__builtin_add_overflow(result->i64, arguments[1].i64, &result->i64) || !tr_days_in_range(result->i64)))
        return tr_fail_out_of_time(call);
    return 0;
}

/* Gives text for text, and a TIMESTAMP for anything else. */
static int convert_zone(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_zone *from, *to;
    const tr_type *timestamp = tr_type_of(TR_TIMESTAMP);
    bool is_text = call->site->types[0]->kind == TR_STRING;
    TR_TRY(find_zone(&arguments[1], &from, call->error));
    TR_TRY(find_zone(&arguments[2], &to, call->error));
    tr_moment written = {0};
    *result = arguments[0];
    if (is_text) {
        TR_TRY(tr_text_parse(timestamp, arguments[0].bytes, arguments[0].length, call->arena, result, call->error));
        tr_moment_parse(arguments[0].bytes, arguments[0].length, &written);
    }
    if (!tr_is_infinite(result->i64)) {
        int64_t instant =
            written.has_offset ? result->i64 - written.offset : tr_zone_instant(from, result->i64, TR_LATER);
        result->i64 = instant + tr_zone_offset(to, instant);
        if (!tr_seconds_in_range(result->i64))
            return tr_fail_out_of_time(call);
    }
    if (!is_text)
        return 0;
    tr_text_print(tr_scratch(call), timestamp, result);
    return tr_return_scratch(call, result);
}

static int bind_convert_zone(tr_site *site, tr_error *error)
{
    const tr_zone *zone;
    for (size_t i = 1; i < site->count; i++)
        if (tr_site_constant(site, i) && find_zone(site->constants[i], &zone, error) < 0)
            return tr_site_blame(site, i, error);
    tr_kind kind = site->given[0]->kind;
    if (kind != TR_TIMESTAMP && kind != TR_STRING && kind != TR_UNTYPED)
        return tr_site_refuse(site, 0, "text or a TIMESTAMP with no zone (DATE_FORMAT_TZ shows an instant in any zone)",
                              error);
    site->result = site->types[0] = kind == TR_TIMESTAMP ? site->given[0] : tr_type_of(TR_STRING);
    return 0;
}

/* clang-format off */
const tr_builtin tr_time_text_builtins[] = {
    {"DATE_FORMAT", "(ANY moment, STRING pattern) -> STRING", tr_builtin_date_format, STANDARD,
     "A date, a time or a timestamp as text. An instant is shown in the pipeline's zone.",
     {"DATE_FORMAT(TIMESTAMP '2031-04-05 18:07:08', 'EEE d MMM yyyy, h:mm a')", "Sat 5 Apr 2031, 6:07 PM"},
     tr_bind_date_format},
    {"DATE_FORMAT_TZ", "(ANY moment, STRING zone) -> STRING", tr_builtin_date_format, 0,
     "The same in the zone that is named; a TIMESTAMP, which has no zone, is not moved. The default pattern is `"
     USUAL_PATTERN "`.",
     {"DATE_FORMAT_TZ(TO_TIMESTAMP_LTZ(0), 'Asia/Tokyo')", "1970-01-01 09:00:00"}, tr_bind_date_format,
     TR_NAMES_ITS_ZONE},
    {"DATE_FORMAT_TZ", "(ANY moment, STRING pattern, STRING zone) -> STRING", tr_builtin_date_format, STANDARD, NULL,
     {"DATE_FORMAT_TZ(TO_TIMESTAMP_LTZ(0), 'HH:mm XXX', 'Asia/Kolkata')", "05:30 +05:30"}, tr_bind_date_format,
     TR_NAMES_ITS_ZONE},
    {"FROM_UNIXTIME", "(ANY seconds) -> STRING", tr_builtin_from_unixtime, 0,
     "Seconds since 1970 as text, in the pipeline's zone, with the same default pattern.",
     {"FROM_UNIXTIME(86400)", "1970-01-02 00:00:00"}, tr_bind_from_unixtime},
    {"FROM_UNIXTIME", "(ANY seconds, STRING pattern) -> STRING", tr_builtin_from_unixtime, STANDARD, NULL,
     {"FROM_UNIXTIME(86400, 'yyyyMMdd')", "19700102"}, tr_bind_from_unixtime},
    {"UNIX_TIMESTAMP", "() -> BIGINT", seconds_now, VOLATILE,
     "Whole seconds since 1970: now, or at the time that is given.", {"UNIX_TIMESTAMP()", NULL}},
    {"UNIX_TIMESTAMP", "(ANY moment) -> BIGINT", seconds_of, 0, NULL,
     {"UNIX_TIMESTAMP(DATE '1970-01-02')", "86400"}, tr_bind_date_of},
    {"UNIX_TIMESTAMP", "(STRING text) -> BIGINT", tr_builtin_read_time, STANDARD, NULL,
     {"UNIX_TIMESTAMP('1970-01-01T01:00:05+01:00')", "5"}, bind_conversion},
    {"UNIX_TIMESTAMP", "(STRING text, STRING pattern) -> BIGINT", tr_builtin_read_time, STANDARD,
     .bind = bind_conversion},
    {"TO_DATE", "(ANY moment) -> DATE", tr_builtin_date_of, STANDARD,
     "The date of a timestamp, or text read as a date. Text that cannot be read is an error.",
     {"TO_DATE('April 5, 2031')", "2031-04-05"}, bind_to_date},
    {"TO_DATE", "(STRING text, STRING pattern) -> DATE", tr_builtin_read_time, STANDARD, NULL,
     {"TO_DATE('05/04/2031', 'dd/MM/yyyy')", "2031-04-05"}, bind_conversion},
    {"TO_TIMESTAMP", "(STRING text) -> TIMESTAMP(6)", tr_builtin_read_time, STANDARD,
     "Text read as a timestamp with no zone.",
     {"TO_TIMESTAMP('2031-04-05 6:07 pm')", "2031-04-05T18:07"}, bind_conversion},
    {"TO_TIMESTAMP", "(STRING text, STRING pattern) -> TIMESTAMP(6)", tr_builtin_read_time, STANDARD, NULL,
     {"TO_TIMESTAMP('20310405060708', 'yyyyMMddHHmmss')", "2031-04-05T06:07:08"}, bind_conversion},
    {"TO_TIMESTAMP_LTZ", "(ANY count) -> TIMESTAMP_LTZ(6)", tr_builtin_from_epoch, STANDARD,
     "The instant that lies a number of milliseconds after 1970, or of seconds with `digits` 0, microseconds with 6, "
     "and so on.",
     {"TO_TIMESTAMP_LTZ(1500)", "1970-01-01T00:00:01.500"}, bind_exact_epoch},
    {"TO_TIMESTAMP_LTZ", "(ANY count, BIGINT digits) -> TIMESTAMP_LTZ(6)", tr_builtin_from_epoch, STANDARD, NULL,
     {"TO_TIMESTAMP_LTZ(1500, 0)", "1970-01-01T00:25"}, bind_exact_epoch},
    {"TO_TIMESTAMP_LTZ", "(STRING text) -> TIMESTAMP_LTZ(6)", tr_builtin_read_time, STANDARD,
     "Text read as an instant. Unless it has a zone of its own, it is in `zone`, or else in the pipeline's.",
     {"TO_TIMESTAMP_LTZ('2031-04-05T06:07:08+02:00')", "2031-04-05T04:07:08"}, bind_read_instant},
    {"TO_TIMESTAMP_LTZ", "(STRING text, STRING pattern) -> TIMESTAMP_LTZ(6)", tr_builtin_read_time, STANDARD,
     .bind = bind_read_instant},
    {"TO_TIMESTAMP_LTZ", "(STRING text, STRING pattern, STRING zone) -> TIMESTAMP_LTZ(6)", tr_builtin_read_time,
     STANDARD, NULL, {"TO_TIMESTAMP_LTZ('2031-04-05', 'yyyy-MM-dd', 'Asia/Tokyo')", "2031-04-04T15:00"},
     bind_conversion, TR_NAMES_ITS_ZONE},
    {"CONVERT_TZ", "(T timestamp, STRING from, STRING to) -> T", convert_zone, 0,
     "What clocks in the zone `to` show, when those in `from` show this TIMESTAMP or text.",
     {"CONVERT_TZ('2031-04-05 12:00:00', 'UTC', 'Asia/Tokyo')", "2031-04-05 21:00:00"}, bind_convert_zone},
    {"DATE_ADD", "(ANY moment, BIGINT days) -> DATE", tr_builtin_date_add, STANDARD,
     "The date that TO_DATE gives, moved by some days.",
     {"DATE_ADD(DATE '2031-04-05', -5)", "2031-03-31"}, tr_bind_date_of},
    {0},
};
/* clang-format on */
