/* Reads a value in a spelling. A string is always taken in its readable spelling too, where that cannot be mistaken. */
#include <ctype.h>
#include <strings.h>

#include "connectors/formats/geometry.h"
#include "connectors/formats/mysql_types.h"
#include "connectors/formats/postgres_forms.h"
#include "connectors/formats/unscaled.h"
#include "core/types/datetime.h"
#include "core/types/decimal.h"
#include "core/types/encoding.h"
#include "core/types/text.h"
#include "core/types/usual_time.h"

/* The value is not quoted, since a rule may withhold its column. */
static int refuse(const char *reason, tr_error *error)
{
    return tr_fail(error, TR_DATA, "the value %s", reason);
}

int tr_reader_check_room(const tr_reader *reader, tr_error *error)
{
    if (reader->arena->size <= reader->arena_limit)
        return 0;
    return tr_fail(error, TR_DATA, "the message's rows take more than the limit of %d MiB beyond %d times its size",
                   TR_ROWS_ALLOWANCE >> 20, TR_ROWS_GROWTH);
}

static tr_value text_cell(const char *text, size_t length)
{
    return (tr_value){.bytes = text, .length = (uint32_t)length, .state = TR_TEXT};
}

/* Whether it is as PostgreSQL would print a number of this type. */
static bool is_canonical(const tr_type *type, const char *text, size_t length)
{
    const char *at = text + (length && *text == '-'), *end = text + length, *first = at;
    while (at < end && tr_is_digit(*at))
        at++;
    ptrdiff_t whole = at - first, scale = 0;
    if (!whole || (whole > 1 && *first == '0'))
        return false;
    if (at + 1 < end && *at == '.') {
        for (at++; at < end && tr_is_digit(*at); at++)
            scale++;
    }
    if (at < end)
        return false;
    if (!type->precision)
        return whole <= TR_WHOLE_DIGIT_LIMIT && scale <= TR_FRACTION_DIGIT_LIMIT;
    return scale == type->scale && whole - (*first == '0') <= type->precision - type->scale;
}

/* Debezium spells these in upper case, and names the sign. */
static const char *special_number(const tr_json *node)
{
    static const tr_pair spellings[] = {
        {"NaN", "NaN"},
        {"Infinity", "Infinity"},
        {"-Infinity", "-Infinity"},
        {"POSITIVE_INFINITY", "Infinity"},
        {"NEGATIVE_INFINITY", "-Infinity"},
    };
    for (size_t i = 0; i < TR_COUNT(spellings); i++) {
        if (tr_text_is_in_any_case(node->text, node->length, spellings[i].key))
            return spellings[i].value;
    }
    return NULL;
}

static int read_decimal_text(const tr_reader *reader, const tr_type *type, const tr_json *node, tr_value *cell,
                             tr_error *error)
{
    const char *special = NULL;
    if (is_canonical(type, node->text, node->length)) {
        *cell = text_cell(node->text, node->length);
    } else if ((special = special_number(node))) {
        *cell = text_cell(special, strlen(special));
    } else if (node->kind == TR_JSON_NUMBER && !type->precision) {
        if (!tr_number_to_plain(node->text, node->length, reader->arena, cell))
            return refuse("has too many digits for a DECIMAL", error);
    } else {
        return tr_json_decode(type, node, reader->arena, cell, error);
    }
    return 0;
}

static int read_unscaled(const tr_reader *reader, const tr_type *type, const tr_json *node, int64_t scale,
                         tr_value *cell, tr_error *error)
{
    tr_value bytes, text;
    if (node->kind != TR_JSON_STRING || !tr_base64_decode(node->text, node->length, reader->arena, &bytes) ||
        !tr_unscaled_to_text(&bytes, scale, reader->arena, &text))
        return refuse("is not a decimal in base64; see debezium-json.decimal.handling.mode", error);
    const tr_json number = {.kind = TR_JSON_NUMBER, .text = text.bytes, .length = text.length, .span = 1};
    if (type->kind != TR_DECIMAL)
        return tr_json_decode(type, &number, reader->arena, cell, error);
    return read_decimal_text(reader, type, &number, cell, error);
}

static bool could_be_base64(const tr_json *node)
{
    if (!node->length || node->length % 4)
        return false;
    for (uint32_t i = 0; i < node->length; i++) {
        char c = node->text[i];
        if (!tr_is_digit(c) && c != '+' && c != '/' && c != '=' && !isalpha((unsigned char)c))
            return false;
    }
    return true;
}

/* With no schema and no mode, "1234" could be that number or three bytes. Only Debezium ever means the bytes. */
static int read_any_decimal(const tr_reader *reader, const tr_type *type, const tr_json *node, tr_value *cell,
                            tr_error *error)
{
    bool base64 = type->precision && could_be_base64(node) && !special_number(node);
    if (base64 && reader->from_debezium && is_canonical(type, node->text, node->length))
        return refuse("could be digits or base64; set debezium-json.decimal.handling.mode", error);
    if (base64 && (reader->from_debezium || node->text[node->length - 1] == '='))
        return read_unscaled(reader, type, node, type->scale, cell, error);
    if (read_decimal_text(reader, type, node, cell, error) == 0)
        return 0;
    return base64 ? refuse("is not a number; if it is base64, set debezium-json.decimal.handling.mode: precise", error)
                  : -1;
}

static int read_scale_and_value(const tr_reader *reader, const tr_type *type, const tr_json *node, tr_value *cell,
                                tr_error *error)
{
    const tr_json *scale = tr_json_get(node, "scale"), *value = tr_json_get(node, "value");
    int64_t places = 0;
    if (!scale || !value || tr_int_parse(scale->text, scale->length, &places) != TR_PARSED)
        return refuse("is an object, but not a number's `scale` and `value`", error);
    return read_unscaled(reader, type, value, places, cell, error);
}

static int read_decimal(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                        tr_error *error)
{
    if (node->kind == TR_JSON_OBJECT)
        return read_scale_and_value(reader, spelling->type, node, cell, error);
    if (node->kind == TR_JSON_STRING && spelling->form == TR_FORM_UNSCALED)
        return read_unscaled(reader, spelling->type, node, spelling->scale, cell, error);
    if (node->kind == TR_JSON_STRING && spelling->form == TR_FORM_ANY_DECIMAL)
        return read_any_decimal(reader, spelling->type, node, cell, error);
    return read_decimal_text(reader, spelling->type, node, cell, error);
}

static bool decode_bytes(tr_form form, const tr_json *node, tr_arena *arena, tr_value *cell)
{
    if (node->kind != TR_JSON_STRING)
        return false;
    if (form == TR_FORM_HEX)
        return tr_hex_decode(node->text, node->length, arena, cell);
    if (form != TR_FORM_LATIN1 && form != TR_FORM_BASE64_URL)
        return tr_base64_decode(node->text, node->length, arena, cell);

    const uint8_t *text = (const uint8_t *)node->text;
    char *copy = tr_arena_take(arena, node->length);
    uint32_t length = 0;
    for (uint32_t i = 0; i < node->length; i++) {
        int c = text[i];
        if (form == TR_FORM_BASE64_URL)
            c = c == '-' ? '+' : c == '_' ? '/' : c;
        else if (c > 0xc3)
            return false;
        else if (c >= 0x80)
            c = (c & 3) << 6 | (text[++i] & 0x3f);
        copy[length++] = (char)c;
    }
    *cell = (tr_value){.bytes = copy, .length = length};
    return form == TR_FORM_LATIN1 || tr_base64_decode(copy, length, arena, cell);
}

static int64_t srid_of(const tr_json *geometry)
{
    const tr_json *srid = tr_json_get(geometry, "srid");
    int64_t number = 0;
    return srid && tr_int_parse(srid->text, srid->length, &number) == TR_PARSED ? number : 0;
}

static int read_bytes(const tr_reader *reader, tr_form form, const tr_json *node, tr_value *cell, tr_error *error)
{
    const tr_json *wkb = tr_json_get(node, "wkb");
    if (wkb || form == TR_FORM_GEOMETRY || form == TR_FORM_MYSQL_GEOMETRY) {
        bool valid = wkb ? decode_bytes(TR_FORM_PLAIN, wkb, reader->arena, cell) &&
                               tr_geometry_set_srid(cell, (uint32_t)srid_of(node), reader->arena)
                         : decode_bytes(TR_FORM_LATIN1, node, reader->arena, cell) &&
                               tr_geometry_from_mysql(cell, reader->arena);
        return valid ? 0 : refuse("is not a geometry in WKB", error);
    }
    if (decode_bytes(form, node, reader->arena, cell))
        return 0;
    return refuse(form == TR_FORM_HEX      ? "is not hex"
                  : form == TR_FORM_LATIN1 ? "is not bytes as Canal writes them, one character for each"
                                           : "is not base64; see debezium-json.binary.handling.mode",
                  error);
}

/* Debezium has no spelling for infinity, and writes certain far dates instead. */
static void restore_infinity(tr_kind kind, tr_value *cell)
{
    int64_t at = cell->i64;
    if (kind == TR_DATE ? at == TR_DEBEZIUM_LAST_DAY || at == TR_DEBEZIUM_SNAPSHOT_LAST_DAY
                        : at == TR_DEBEZIUM_INFINITY / 1000000)
        *cell = (tr_value){.i64 = TR_INFINITY};
    else if (kind == TR_DATE ? at == TR_DEBEZIUM_FIRST_DAY || at == TR_DEBEZIUM_SNAPSHOT_FIRST_DAY
                             : at == tr_floor_divide(TR_DEBEZIUM_MINUS_INFINITY, 1000000))
        *cell = (tr_value){.i64 = TR_MINUS_INFINITY};
}

/*
 * Read in too fine a unit, a time of our age lands near 1970, and in too coarse a one, after the year 9999. A precision
 * that the user gave is believed near 1970, and so is PostgreSQL's default one, but for the first months of that year.
 */
static bool may_have_other_unit(const tr_reader *reader, const tr_spelling *spelling, const tr_value *timestamp)
{
    const int64_t year_10000 = INT64_C(253402300800), seconds = timestamp->i64;
    if (tr_is_infinite(seconds))
        return false;
    if (seconds >= year_10000 + TR_SECONDS_PER_DAY)
        return seconds != TR_DEBEZIUM_INFINITY / 1000000;
    if (spelling->precision_assumed && !reader->from_postgres)
        return (seconds || timestamp->nanos) && llabs(seconds) <= year_10000 / 1000;
    bool may_be_seconds = !spelling->type->precision && !reader->from_mysql && !reader->from_postgres;
    return (spelling->precision_assumed || may_be_seconds) && seconds > 100000 && seconds < 10000000;
}

static int read_count(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                      tr_error *error)
{
    tr_kind kind = spelling->type->kind;
    /* From MySQL, Debezium counts a TIME of any precision in microseconds. */
    tr_form form =
        kind == TR_TIME && spelling->unit_assumed && reader->from_mysql ? TR_FORM_MICROSECONDS : spelling->form;
    int64_t count = 0, ticks = tr_form_ticks_per_second(form), nanos_per_tick = TR_NANOS_PER_SECOND / ticks;
    bool valid = tr_int_parse(node->text, node->length, &count) == TR_PARSED;
    if (kind == TR_DATE) {
        valid &= tr_days_in_range(count);
        *cell = (tr_value){.i64 = count};
    } else if (kind == TR_TIME) {
        valid &= count >= 0 && count <= TR_SECONDS_PER_DAY * ticks;
        *cell = (tr_value){.i64 = valid ? count * nanos_per_tick : 0};
        if (!valid && reader->from_mysql)
            return refuse("is no time of day; declare the column INTERVAL DAY TO SECOND", error);
    } else if (kind < TR_TIMESTAMP_TZ && (count == TR_DEBEZIUM_INFINITY || count == TR_DEBEZIUM_MINUS_INFINITY)) {
        *cell = (tr_value){.i64 = count > 0 ? TR_INFINITY : TR_MINUS_INFINITY};
    } else {
        *cell = tr_value_of_ticks(count, ticks);
        valid &= tr_seconds_in_range(cell->i64);
        if (valid && spelling->unit_assumed && may_have_other_unit(reader, spelling, cell))
            return refuse("is a count whose unit is in doubt; declare the column with the precision of the count, such "
                          "as TIMESTAMP(3) for milliseconds, or set debezium-json.time.precision.mode",
                          error);
    }
    if (kind == TR_TIMESTAMP_TZ) {
        tr_zoned *zoned = TR_NEW(reader->arena, tr_zoned, 1);
        *zoned = (tr_zoned){.seconds = cell->i64, .nanos = cell->nanos};
        *cell = (tr_value){.zoned = zoned};
    }
    return valid ? 0
                 : refuse("is out of range; see the column's precision and debezium-json.time.precision.mode", error);
}

/* Checks 2031-04-05T06:07:08.120Z, or the same with no zone, and respells it as the text form, with no decoding. */
static bool read_usual_timestamp(const tr_json *node, bool instant, tr_arena *arena, tr_value *cell)
{
    enum { LONGEST = 29 };
    const char *text = node->text;
    size_t length = node->length - instant;
    if (length < TR_USUAL_SECONDS_END || length > LONGEST || (instant && text[length] != 'Z') ||
        !tr_usual_date_read(text, &(tr_date){0}) || tr_usual_seconds_read(text) < 0 ||
        (length > TR_USUAL_SECONDS_END && text[TR_USUAL_SECONDS_END] != '.'))
        return false;
    size_t kept = TR_USUAL_SECONDS_END;
    for (size_t i = kept + 1; i < length; i++) {
        if (!tr_is_digit(text[i]))
            return false;
        kept = text[i] == '0' ? kept : i + 1;
    }
    char *copy = memcpy(tr_arena_take(arena, LONGEST + 3), text, kept);
    copy[TR_USUAL_DATE_END] = ' ';
    memcpy(copy + kept, (const char[]){'+', '0', '0'}, 3);
    *cell = text_cell(copy, instant ? kept + 3 : kept);
    return true;
}

static int read_time(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                     tr_error *error)
{
    tr_kind kind = spelling->type->kind;
    if ((kind == TR_TIMESTAMP || kind == TR_TIMESTAMP_LTZ) &&
        read_usual_timestamp(node, kind == TR_TIMESTAMP_LTZ, reader->arena, cell))
        return 0;
    tr_date date;
    if (kind == TR_DATE && node->length == TR_USUAL_DATE_END && tr_usual_date_read(node->text, &date)) {
        *cell = (tr_value){.i64 = tr_days_of(date)};
        return 0;
    }
    if (kind != TR_TIME && tr_mysql_is_zero_date((tr_bytes){node->text, node->length})) {
        *cell = (tr_value){.state = TR_NULL};
        return 0;
    }
    bool counted = node->kind == TR_JSON_NUMBER && tr_form_is_count(spelling->form);
    TR_TRY(counted ? read_count(reader, spelling, node, cell, error)
                   : tr_json_decode(spelling->type, node, reader->arena, cell, error));
    if ((counted || reader->from_debezium) && (kind == TR_DATE || kind == TR_TIMESTAMP))
        restore_infinity(kind, cell);
    return 0;
}

/* What is inside another value is never left as text. */
static int read_item(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *item,
                     tr_error *error)
{
    TR_TRY(tr_reader_check_room(reader, error));
    TR_TRY(tr_spelling_read(reader, spelling, node, item, error));
    return tr_text_decode(spelling->type, item, reader->arena, item, error);
}

/* PostgreSQL's numeric[] holds values that a DECIMAL cannot, such as NaN, so it stays as text. */
static int read_decimal_array(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                              tr_error *error)
{
    tr_value *items = TR_NEW(reader->arena, tr_value, node->count), *item = items;
    size_t size = 2;
    TR_JSON_EACH (element, node) {
        TR_TRY(tr_reader_check_room(reader, error));
        TR_TRY(tr_spelling_read(reader, spelling->children, element, item, error));
        if (item->state == TR_SET) {
            char *printed = tr_arena_take(reader->arena, TR_NUMBER_SIZE);
            *item = text_cell(printed, (size_t)(tr_decimal_print(printed, item->decimal) - printed));
        } else if (item->state == TR_NULL) {
            *item = text_cell("NULL", 4);
        }
        size += item++->length + 1;
    }
    char *text = tr_arena_take(reader->arena, size), *out = text;
    *out++ = '{';
    for (uint32_t i = 0; i < node->count; i++) {
        if (i)
            *out++ = ',';
        out = mempcpy(out, items[i].bytes, items[i].length);
    }
    *out++ = '}';
    *cell = text_cell(text, (size_t)(out - text));
    return 0;
}

static int read_array(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                      tr_error *error)
{
    if (spelling->children->type->kind == TR_DECIMAL)
        return read_decimal_array(reader, spelling, node, cell, error);
    tr_value *items = TR_NEW(reader->arena, tr_value, node->count);
    *cell = (tr_value){.items = items, .length = node->count};
    TR_JSON_EACH (element, node) {
        TR_TRY(read_item(reader, spelling->children, element, items++, error));
    }
    return 0;
}

/* An object, or Kafka Connect's list of pairs. */
static int read_map(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                    tr_error *error)
{
    tr_value *key = TR_NEW(reader->arena, tr_value, (size_t)node->count * 2);
    *cell = (tr_value){.items = key, .length = node->count};
    TR_JSON_EACH (entry, node) {
        const tr_json *value = entry;
        if (node->kind == TR_JSON_OBJECT) {
            const tr_json name = {.kind = TR_JSON_STRING, .text = entry->key, .length = entry->key_length, .span = 1};
            TR_TRY(tr_json_decode(spelling->children->type, &name, reader->arena, key, error));
        } else if ((value = tr_json_element(entry, 1)) && entry->count == 2) {
            TR_TRY(read_item(reader, spelling->children, entry + 1, key, error));
        } else {
            return refuse("is not a key and a value", error);
        }
        TR_TRY(read_item(reader, spelling->children + 1, value, key++ + node->count, error));
    }
    return 0;
}

static int read_row(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                    tr_error *error)
{
    const tr_type *type = spelling->type;
    tr_value *items = TR_NEW(reader->arena, tr_value, type->field_count);
    uint32_t found = 0;
    for (uint32_t i = 0; i < type->field_count; i++) {
        const tr_json *member = tr_json_get(node, type->fields[i].name);
        items[i].state = TR_NULL;
        if (member)
            TR_TRY(read_item(reader, &spelling->children[i], member, &items[i], error));
        found += member != NULL;
    }
    *cell = (tr_value){.items = items, .length = type->field_count};
    return found == node->count ? 0 : refuse("has a member that its ROW type lacks", error);
}

static int read_nested(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                       tr_error *error)
{
    tr_kind kind = spelling->type->kind;
    if (kind == TR_ARRAY && node->kind == TR_JSON_STRING && node->length > 1 && node->text[node->length - 1] == '}') {
        /* PostgreSQL's own spelling. Only the sink can check one with bounds or several dimensions. */
        *cell = text_cell(node->text, node->length);
        bool flat = node->text[0] != '[' && node->text[1] != '{' && spelling->type->fields->type->kind != TR_DECIMAL;
        return flat ? tr_text_decode(spelling->type, cell, reader->arena, cell, error) : 0;
    }
    if (spelling->form == TR_FORM_NESTED && kind == TR_ARRAY && node->kind == TR_JSON_ARRAY)
        return read_array(reader, spelling, node, cell, error);
    if (spelling->form == TR_FORM_NESTED && kind == TR_MAP && node->kind >= TR_JSON_ARRAY)
        return read_map(reader, spelling, node, cell, error);
    if (spelling->form == TR_FORM_NESTED && kind == TR_ROW && node->kind == TR_JSON_OBJECT)
        return read_row(reader, spelling, node, cell, error);
    return tr_json_decode(spelling->type, node, reader->arena, cell, error);
}

bool tr_spelling_overflows(const tr_spelling *spelling, const tr_json *node)
{
    if (spelling->form == TR_FORM_POINT)
        return srid_of(node) != 0;
    int64_t count = 0;
    return spelling->type->kind == TR_TIME && tr_form_is_count(spelling->form) &&
           tr_int_parse(node->text, node->length, &count) == TR_PARSED &&
           (count < 0 || count > TR_SECONDS_PER_DAY * tr_form_ticks_per_second(spelling->form));
}

/* From (1,2) to PostGIS's SRID=4326;POINT(1 2). */
static void add_reference(int64_t srid, tr_arena *arena, tr_value *point)
{
    char *text = tr_arena_format(arena, "SRID=%lld;POINT%.*s", (long long)srid, (int)point->length, point->bytes);
    *strchr(text, ',') = ' ';
    *point = (tr_value){.bytes = text, .length = (uint32_t)strlen(text)};
}

static int read_string(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                       tr_error *error)
{
    int64_t count = 0;
    if (spelling->form == TR_FORM_ENUM_POSITION || spelling->form == TR_FORM_SET_MASK) {
        const char *fault = tr_mysql_labels(spelling, (tr_bytes){node->text, node->length}, reader->arena, cell);
        return fault ? refuse(fault, error) : 0;
    }
    bool valid = spelling->form == TR_FORM_HOURS ? tr_int_parse(node->text, node->length, &count) == TR_PARSED &&
                                                       tr_mysql_time(count, spelling->scale, reader->arena, cell)
                                                 : tr_postgres_form_read(spelling, node, reader->arena, cell);
    if (valid && tr_spelling_overflows(spelling, node))
        add_reference(srid_of(node), reader->arena, cell);
    return valid ? 0 : refuse("is not what the message's schema says", error);
}

int tr_spelling_read_rest(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                          tr_error *error)
{
    const tr_type *type = spelling->type;
    switch (type->kind) {
    case TR_STRING:
        return read_string(reader, spelling, node, cell, error);
    case TR_TINYINT ... TR_DOUBLE:
        if (node->kind == TR_JSON_OBJECT) /* Oracle's NUMBER, say */
            return read_scale_and_value(reader, type, node, cell, error);
        break;
    case TR_DECIMAL:
        return read_decimal(reader, spelling, node, cell, error);
    case TR_BYTES:
        return read_bytes(reader, spelling->form, node, cell, error);
    case TR_INTERVAL_SECONDS:
    case TR_DATE ... TR_TIMESTAMP_TZ:
        return read_time(reader, spelling, node, cell, error);
    case TR_ARRAY ... TR_ROW:
        return read_nested(reader, spelling, node, cell, error);
    case TR_VARIANT:
        if (spelling->form == TR_FORM_TEXT && node->kind == TR_JSON_STRING)
            return tr_text_parse(type, node->text, node->length, reader->arena, cell, error);
        break;
    default:
        break;
    }
    return tr_json_decode(type, node, reader->arena, cell, error);
}
