/* The rows of a row event. */
#include "connectors/mysql/binlog/json.h"
#include "connectors/mysql/types/table_map.h"
#include "core/types/datetime.h"

static bool has_bit(const uint8_t *bits, uint32_t index)
{
    return bits[index / 8] >> index % 8 & 1;
}

int tr_my_rows_check(const tr_my_rows *rows, const tr_my_table_map *map, tr_error *error)
{
    if (rows->width != map->field_count)
        return tr_my_malformed("row event", error);
    if (rows->partial_json)
        return tr_fail(error, TR_DATA,
                       "the log has a partial JSON update of it; set binlog_row_value_options to '' in every session");
    for (uint32_t i = 0; i < map->field_count; i++)
        if (TR_UNLIKELY(!has_bit(rows->present[0], i) || !has_bit(rows->present[1], i)) && map->fields[i].column >= 0)
            return tr_fail(error, TR_DATA,
                           "the log has a partial row image of it; set binlog_row_image to FULL in every session");
    return 0;
}

/* A row is a bit for each column that it has, set for a NULL, and then the other values. */
int tr_my_row_split(tr_my_rows *rows, bool is_new, const tr_my_table_map *map, tr_my_bytes *values, tr_arena *arena,
                    tr_error *error)
{
    const uint8_t *present = rows->present[is_new];
    uint32_t count = map->field_count;
    for (uint32_t i = 0; TR_UNLIKELY(map->field_count > map->definition.column_count) && i < map->field_count; i++)
        count -= !has_bit(present, i);
    tr_my_bytes data = rows->data, hidden;
    const uint8_t *nulls = tr_my_take(&data, (count + 7) / 8).at;
    for (uint32_t i = 0, taken = 0; i < map->field_count && !data.overrun; i++) {
        const tr_my_field *field = &map->fields[i];
        if (field->column < 0 && !has_bit(present, i))
            continue;
        tr_my_bytes *value = field->column < 0 ? &hidden : &values[field->column];
        if (has_bit(nulls, taken++))
            *value = (tr_my_bytes){0};
        else
            *value = tr_my_take(&data, field->length_size ? tr_my_little(&data, field->length_size) : field->size);
        if (TR_UNLIKELY(field->compressed) && value->at != value->end)
            TR_TRY(tr_my_inflate(value, true, arena, error));
    }
    rows->data = data;
    return data.overrun ? tr_my_malformed("row", error) : 0;
}

static int decode_decimal(const tr_my_reader *reader, tr_my_bytes value, const tr_my_slot *slot)
{
    const tr_my_column *column = reader->column;
    char *text = tr_arena_take(slot->arena, column->size + 3);
    char *end = tr_my_decimal_print(text, value, column->size, column->scale);
    if (!end)
        return tr_my_malformed("decimal", slot->error);
    *slot->cell = (tr_value){
        .bytes = text, .length = (uint32_t)(end - text), .state = reader->kind == TR_DECIMAL ? TR_TEXT : TR_SET};
    return 0;
}

/* The whole seconds are followed by a byte for every two digits of the fraction. */
static const int64_t micros_in_unit[] = {0, 10000, 100, 1};

/* Both parts are one number, which is offset so that it sorts as bytes. */
static tr_my_clock unpack_clock(tr_my_bytes value, uint32_t scale, bool has_date)
{
    size_t size = tr_my_left(&value), fraction_size = (scale + 1) / 2;
    uint64_t bits = tr_my_big(&value, size), zero = UINT64_C(1) << (8 * size - 1);
    uint64_t magnitude = bits < zero ? zero - bits : bits - zero, whole = magnitude >> 8 * fraction_size;
    uint64_t micros = (magnitude - (whole << 8 * fraction_size)) * (uint64_t)micros_in_unit[fraction_size];
    tr_my_clock clock = tr_my_clock_unpack((int64_t)((whole << 24 | (micros & 0xffffff)) & INT64_MAX), has_date);
    clock.negative = bits < zero;
    return clock;
}

static int decode_timestamp(const tr_my_reader *reader, tr_my_bytes value, const tr_my_slot *slot)
{
    uint32_t seconds = (uint32_t)tr_my_big(&value, 4), of_day = seconds % TR_SECONDS_PER_DAY;
    size_t size = tr_my_left(&value);
    uint32_t micros = (uint32_t)(tr_my_big(&value, size) * (uint64_t)micros_in_unit[size] % 1000000);
    if ((seconds || micros) && reader->kind != TR_STRING) {
        *slot->cell = (tr_value){.i64 = seconds, .nanos = micros * 1000};
        return 0;
    }
    tr_date date = seconds || micros ? tr_date_of(seconds / TR_SECONDS_PER_DAY) : (tr_date){0};
    tr_my_clock clock = {date.year, date.month, date.day, of_day / 3600, of_day / 60 % 60, of_day % 60, micros};
    return tr_my_put_clock(reader, &clock, slot);
}

/* An ENUM's 0 is the empty string that a lenient server stores for a value that is no label. */
static int decode_labels(const tr_my_column *column, uint64_t number, const tr_my_slot *slot)
{
    tr_strings labels = column->labels;
    if (column->family == TR_MY_ENUM ? number > labels.count : labels.count < 64 && number >> labels.count)
        return tr_my_malformed("ENUM or SET", slot->error);
    TR_AUTO(tr_buffer) joined = {0};
    for (uint64_t rest = column->family == TR_MY_SET ? number : 0; rest; rest &= rest - 1) {
        tr_buffer_add(&joined, ",", joined.length > 0);
        tr_buffer_add_string(&joined, labels.items[__builtin_ctzll(rest)]);
    }
    const char *text = joined.length                            ? tr_buffer_string(&joined)
                       : number && column->family == TR_MY_ENUM ? labels.items[number - 1]
                                                                : "";
    *slot->cell = (tr_value){.bytes = tr_arena_string(slot->arena, text), .length = (uint32_t)strlen(text)};
    return 0;
}

/* Debezium writes JSON from the log with no spaces, and JSON from a copy as the server does. */
static int decode_json(const tr_my_reader *reader, tr_my_bytes value, const tr_my_slot *slot)
{
    TR_AUTO(tr_buffer) text = {0};
    tr_buffer_reserve(&text, 2 * tr_my_left(&value));
    TR_TRY(tr_my_json_print(&text, value, reader->mapping->compatibility == TR_DEBEZIUM, slot->error));
    return tr_my_put_bytes(reader, tr_arena_copy(slot->arena, text.data, text.length), text.length, slot);
}

static int decode(const tr_my_reader *reader, const tr_my_column *logged, tr_my_bytes value, const tr_my_slot *slot)
{
    size_t size = tr_my_left(&value);
    tr_my_clock clock;
    union {
        uint64_t bits;
        double number;
        float single;
    } raw;
    switch (logged->family) {
    case TR_MY_INTEGER:
        raw.bits = tr_my_little(&value, size);
        if (!logged->is_unsigned)
            raw.bits = (uint64_t)((int64_t)(raw.bits << (64 - 8 * size)) >> (64 - 8 * size));
        return tr_my_put_integer(reader, raw.bits, slot);
    case TR_MY_DECIMAL:
        return decode_decimal(reader, value, slot);
    case TR_MY_FLOAT:
        memcpy(&raw, value.at, size);
        *slot->cell = (tr_value){.f64 = size == 4 ? raw.single : raw.number};
        return 0;
    case TR_MY_BIT:
        return tr_my_put_integer(reader, tr_my_big(&value, size), slot);
    case TR_MY_YEAR:
        return tr_my_put_integer(reader, *value.at ? 1900 + *value.at : 0, slot);
    case TR_MY_DATE:
        raw.bits = tr_my_little(&value, size);
        return tr_my_put_clock(reader, &(tr_my_clock){raw.bits >> 9, raw.bits >> 5 & 15, raw.bits & 31}, slot);
    case TR_MY_TIME:
    case TR_MY_DATETIME:
        clock = unpack_clock(value, logged->scale, logged->family == TR_MY_DATETIME);
        return tr_my_put_clock(reader, &clock, slot);
    case TR_MY_TIMESTAMP:
        return decode_timestamp(reader, value, slot);
    case TR_MY_ENUM:
    case TR_MY_SET:
        return decode_labels(logged, tr_my_little(&value, size), slot);
    case TR_MY_JSON:
        return decode_json(reader, value, slot);
    default:
        return tr_my_put_bytes(reader, value.at, size, slot);
    }
}

int tr_my_row_decode(const tr_my_table_map *map, const tr_my_reader *readers, const tr_my_bytes *values,
                     tr_value *cells, tr_arena *arena, tr_error *error)
{
    const tr_my_column *columns = map->definition.columns;
    for (uint32_t i = 0; i < map->definition.column_count; i++) {
        if (!values[i].at)
            cells[i] = (tr_value){.state = TR_NULL};
        else if (decode(&readers[i], &columns[i], values[i], &(tr_my_slot){&cells[i], arena, error}) < 0)
            return error->kind == TR_DATA ? tr_wrap(error, "column %s", columns[i].name) : -1;
    }
    return 0;
}
