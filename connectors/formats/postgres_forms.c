#include "connectors/formats/postgres_forms.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <math.h>

#include "connectors/formats/extension_forms.h"
#include "core/types/datetime.h"
#include "core/types/encoding.h"

/* Little-endian, with no zero bytes at the end. */
static void write_bits(tr_writer *writer, const char *text, tr_buffer *out)
{
    text += strspn(text, "0");
    size_t count = strlen(text), size = (count + 7) / 8;
    uint8_t *bytes = tr_arena_zeroed(&writer->scratch, size);
    for (size_t i = 0; i < count; i++)
        bytes[i / 8] |= (uint8_t)((text[count - 1 - i] == '1') << i % 8);
    tr_buffer_add_char(out, '"');
    tr_base64_add(out, bytes, size);
    tr_buffer_add_char(out, '"');
}

/* From "1 year 2 mons -3 days +04:05:06.7". Debezium counts in doubles, with a twelfth of 365.25 days to a month. */
static int write_duration(const char *text, tr_buffer *out, tr_error *error)
{
    double days = 0, seconds = 0;
    int64_t micros = 0;
    for (char *at = (char *)text; *at; at += strspn(at, " ")) {
        int sign = *at == '-' ? -1 : 1;
        char *start = at;
        double number = (double)strtoll(at, &at, 10);
        if (at == start)
            return tr_fail(error, TR_DATA, "Debezium's format cannot hold the interval %s", text);
        if (*at == ':') {
            double minutes = (double)strtol(at + 1, &at, 10);
            seconds = sign * (fabs(number) * 3600 + minutes * 60);
            micros = *at == ':' ? sign * llround(strtod(at + 1, &at) * 1e6) : 0;
        } else {
            at += strspn(at, " ");
            days += number * (*at == 'y' ? 365.25 : *at == 'm' ? 365.25 / 12 : 1);
            at += strcspn(at, " ");
        }
    }
    double total = (days * 86400 + seconds) * 1e6 + (double)micros;
    if (fabs(total) >= 0x1p63)
        return tr_fail(error, TR_DATA, "Debezium's format cannot hold the interval %s", text);
    tr_buffer_add_int(out, (int64_t)total);
    return 0;
}

static int write_zoned_time(const char *text, tr_buffer *out, tr_error *error)
{
    tr_moment moment;
    const char *fault = tr_moment_parse(text, strlen(text), &moment);
    if (fault)
        return tr_fail(error, TR_DATA, "%s is not a time: %s", text, fault);
    tr_value time = {.i64 = tr_floor_modulo(moment.nanos - moment.offset * TR_NANOS_PER_SECOND, TR_NANOS_PER_DAY)};
    char printed[TR_DATETIME_SIZE];
    tr_buffer_printf(out, "\"%.*sZ\"", (int)(tr_datetime_print(printed, TR_TIME, &time, TR_STYLE_ISO) - printed),
                     printed);
    return 0;
}

static int write_point(tr_writer *writer, const char *text, tr_buffer *out, tr_error *error)
{
    const tr_spelling number = {.form = TR_FORM_JAVA_FLOAT, .type = tr_type_of(TR_DOUBLE)};
    uint8_t well_known[21] = {1, 1}; /* little-endian, a point, then x and y */
    char *at = (char *)text;
    for (size_t i = 0; i < 2; i++) {
        tr_value coordinate = {.f64 = strtod(at + (*at != 0), &at)};
        uint64_t bits = htole64((uint64_t)coordinate.i64);
        memcpy(well_known + 5 + i * sizeof bits, &bits, sizeof bits);
        tr_buffer_add_string(out, i ? ",\"y\":" : "{\"x\":");
        TR_TRY(tr_spelling_write(writer, &number, &coordinate, out, error));
    }
    tr_buffer_add_string(out, ",\"wkb\":\"");
    tr_base64_add(out, well_known, sizeof well_known);
    tr_buffer_add_string(out, "\",\"srid\":null}");
    return 0;
}

/* From `"a"=>"1", "b"=>NULL` to a string that holds a JSON object. */
static void write_hstore(tr_writer *writer, const char *text, tr_buffer *out)
{
    tr_buffer *object = &writer->text;
    char *item = tr_arena_take(&writer->scratch, strlen(text) + 1);
    object->length = 0;
    tr_buffer_add_char(object, '{');
    for (const char *at = text; *at; at++) {
        if (*at == '"') {
            size_t length = 0;
            for (; at[1] && at[1] != '"'; at++) {
                at += at[1] == '\\' && at[2];
                item[length++] = at[1];
            }
            at += at[1] != 0;
            tr_json_add_string(object, item, length);
        } else if (*at == '>' || *at == ',' || *at == 'N') {
            tr_buffer_add_string(object, *at == '>' ? ":" : *at == ',' ? "," : "null");
        }
    }
    tr_buffer_add_char(object, '}');
    tr_json_add_string(out, object->data, object->length);
}

/* From "-$1,234.50". */
static int write_money(tr_writer *writer, const tr_spelling *spelling, const char *text, tr_buffer *out,
                       tr_error *error)
{
    char *plain = tr_arena_take(&writer->scratch, strlen(text) + 1);
    tr_value amount = {.bytes = plain, .state = TR_TEXT};
    for (const char *at = text; *at; at++) {
        if (isdigit((unsigned char)*at) || *at == '-' || *at == '.')
            plain[amount.length++] = *at;
    }
    return tr_spelling_write(writer, spelling->children, &amount, out, error);
}

int tr_postgres_form_write(tr_writer *writer, const tr_spelling *spelling, const char *text, tr_buffer *out,
                           tr_error *error)
{
    switch (spelling->form) {
    case TR_FORM_BIT:
        tr_buffer_add_string(out, text[0] == '1' ? "true" : "false");
        return 0;
    case TR_FORM_BITS:
        write_bits(writer, text, out);
        return 0;
    case TR_FORM_DURATION:
        return write_duration(text, out, error);
    case TR_FORM_ZONED_TIME:
        return write_zoned_time(text, out, error);
    case TR_FORM_POINT:
        return write_point(writer, text, out, error);
    case TR_FORM_HSTORE:
        write_hstore(writer, text, out);
        return 0;
    case TR_FORM_POSTGIS ... TR_FORM_SPARSE_VECTOR:
        return tr_extension_form_write(writer, spelling, text, out, error);
    case TR_FORM_MONEY:
        return write_money(writer, spelling, text, out, error);
    default:
        tr_buffer_add_int(out, strtoll(text, NULL, 10));
        return 0;
    }
}

static const char *read_bits(const tr_spelling *spelling, const tr_json *node, tr_arena *arena)
{
    tr_value bytes;
    if (node->kind != TR_JSON_STRING || !tr_base64_decode(node->text, node->length, arena, &bytes))
        return NULL;
    const uint8_t *bits = (const uint8_t *)bytes.bytes;
    size_t used = (size_t)bytes.length * 8;
    while (used && !(bits[(used - 1) / 8] >> (used - 1) % 8 & 1))
        used--;
    size_t count = TR_MAX(used, (size_t)TR_MAX(spelling->scale, 1));
    char *text = tr_arena_zeroed(arena, count + 1);
    for (size_t i = 0; i < count; i++)
        text[count - 1 - i] = i < used && bits[i / 8] >> i % 8 & 1 ? '1' : '0';
    return text;
}

/* Whole days are given as days, as people most often write them. */
static const char *read_duration(const tr_json *node, tr_arena *arena)
{
    int64_t micros = 0;
    if (node->kind != TR_JSON_NUMBER || tr_int_parse(node->text, node->length, &micros) != TR_PARSED)
        return NULL;
    tr_value interval = tr_value_of_ticks(micros, 1000000);
    char *text = tr_arena_take(arena, TR_DATETIME_SIZE + 1);
    *tr_datetime_print(text, TR_INTERVAL_SECONDS, &interval, TR_STYLE_SQL) = 0;
    return text;
}

static const char *read_point(const tr_json *node, tr_arena *arena)
{
    char *text = tr_arena_take(arena, 2 * TR_NUMBER_SIZE + 4), *out = text;
    for (int i = 0; i < 2; i++) {
        const tr_json *member = tr_json_get(node, i ? "y" : "x");
        double coordinate = 0;
        if (!member || tr_float_parse(member->text, member->length, false, &coordinate) != TR_PARSED)
            return NULL;
        *out++ = i ? ',' : '(';
        out = tr_float_print(out, coordinate, false);
    }
    memcpy(out, ")", 2);
    return text;
}

bool tr_postgres_form_read(const tr_spelling *spelling, const tr_json *node, tr_arena *arena, tr_value *cell)
{
    const char *text = NULL;
    if (spelling->form == TR_FORM_BITS)
        text = read_bits(spelling, node, arena);
    else if (spelling->form == TR_FORM_DURATION)
        text = read_duration(node, arena);
    else if (spelling->form == TR_FORM_POINT)
        text = read_point(node, arena);
    else if (spelling->form == TR_FORM_ZONED_TIME && node->kind == TR_JSON_STRING && node->length)
        text = node->text[node->length - 1] == 'Z'
                   ? tr_arena_format(arena, "%.*s+00", (int)node->length - 1, node->text)
                   : tr_arena_copy(arena, node->text, node->length);
    if (text)
        *cell = (tr_value){.bytes = text, .length = (uint32_t)strlen(text)};
    return text;
}
