#include "connectors/mysql/types/cells.h"

#include <arpa/inet.h>
#include <inttypes.h>

#include "connectors/formats/geometry.h"
#include "core/types/datetime.h"
#include "core/types/encoding.h"

tr_my_reader *tr_my_readers(const tr_my_definition *definition, const tr_table *table, const tr_my_mapping *mapping,
                            const tr_my_charsets *charsets, tr_arena *arena)
{
    tr_my_reader *readers = TR_NEW(arena, tr_my_reader, table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_my_column *column = &definition->columns[i];
        readers[i] = (tr_my_reader){column,
                                    mapping,
                                    table->columns[i].type->kind,
                                    tr_my_charset_named(charsets, column->charset ? column->charset : "utf8mb4"),
                                    tr_column_set_has(table->key, i),
                                    table->columns[i].withheld};
    }
    return readers;
}

static int put_copy(const tr_my_slot *slot, const char *start, const char *end, tr_state state)
{
    uint32_t length = (uint32_t)(end - start);
    *slot->cell = (tr_value){.bytes = tr_arena_copy(slot->arena, start, length), .length = length, .state = state};
    return 0;
}

static int put_unsigned_text(uint64_t number, const tr_my_slot *slot)
{
    char text[TR_NUMBER_SIZE], *end = text + sizeof text, *start = end;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    return put_copy(slot, start, end, TR_TEXT);
}

static int put_bits(const tr_my_reader *reader, uint64_t bits, const tr_my_slot *slot)
{
    char text[64];
    bool digits = reader->kind == TR_STRING;
    uint32_t length = digits ? reader->column->size : (reader->column->size + 7) / 8;
    for (uint32_t i = 0; i < length; i++)
        text[length - 1 - i] = (char)(digits ? '0' + (bits >> i & 1) : bits >> 8 * i);
    return put_copy(slot, text, text + length, TR_SET);
}

int tr_my_put_integer(const tr_my_reader *reader, uint64_t bits, const tr_my_slot *slot)
{
    if (reader->kind > TR_BIGINT)
        return reader->kind == TR_DECIMAL ? put_unsigned_text(bits, slot) : put_bits(reader, bits, slot);
    *slot->cell = (tr_value){.i64 = (int64_t)bits};
    if (reader->kind == TR_BOOLEAN ? bits <= 1 : bits <= INT64_MAX || !reader->column->is_unsigned)
        return 0;
    if (reader->withheld)
        return put_unsigned_text(bits, slot);
    return tr_fail(slot->error, TR_DATA, "%s",
                   reader->kind == TR_BOOLEAN
                       ? "its value is neither 0 nor 1, and a TINYINT(1) is a BOOLEAN; set "
                         "treat-tinyint1-as-boolean.enabled to false, which makes it a number"
                       : "its value is too large for the signed number that Debezium sends a BIGINT UNSIGNED as; set "
                         "debezium.bigint.unsigned.handling.mode to precise");
}

static int put_clock_text(const tr_my_reader *reader, const tr_my_clock *clock, tr_state state, const tr_my_slot *slot)
{
    char text[TR_MY_CLOCK_SIZE];
    tr_my_family family = reader->column->family;
    char *end = tr_my_clock_print(text, clock, family != TR_MY_TIME, family != TR_MY_DATE, reader->column->scale);
    return put_copy(slot, text, end, state);
}

static int put_time(const tr_my_reader *reader, const tr_my_clock *clock, int64_t seconds, const tr_my_slot *slot)
{
    int64_t nanos = (seconds * TR_NANOS_PER_SECOND + clock->micros * INT64_C(1000)) * (clock->negative ? -1 : 1);
    if (reader->kind == TR_INTERVAL_SECONDS)
        *slot->cell = tr_value_of_ticks(nanos, TR_NANOS_PER_SECOND);
    else
        *slot->cell = (tr_value){.i64 = reader->kind == TR_BIGINT ? nanos / 1000 : nanos};
    if (reader->kind != TR_TIME || (nanos >= 0 && nanos <= TR_NANOS_PER_DAY))
        return 0;
    if (reader->withheld)
        return put_clock_text(reader, clock, TR_TEXT, slot);
    return tr_fail(slot->error, TR_DATA, "its value is not a time of day; set time-type to text or interval");
}

static int put_false_date(const tr_my_reader *reader, const tr_my_clock *clock, const tr_my_slot *slot)
{
    if (reader->mapping->zero_dates == TR_MY_ZERO_NULL && !reader->in_key) {
        *slot->cell = (tr_value){.state = TR_NULL};
        return 0;
    }
    if (reader->withheld && !reader->in_key)
        return put_clock_text(reader, clock, TR_TEXT, slot);
    return tr_fail(slot->error, TR_DATA,
                   "its value is a zero date, or another that no calendar has; set zero-dates to %s",
                   reader->in_key ? "text, since a key cannot be NULL" : "null or text");
}

int tr_my_put_clock(const tr_my_reader *reader, const tr_my_clock *clock, const tr_my_slot *slot)
{
    int64_t seconds = clock->hour * INT64_C(3600) + clock->minute * INT64_C(60) + clock->second;
    if (reader->kind == TR_STRING)
        return put_clock_text(reader, clock, TR_SET, slot);
    if (reader->column->family == TR_MY_TIME)
        return put_time(reader, clock, seconds, slot);
    tr_date date = {(int32_t)clock->year, (int32_t)clock->month, (int32_t)clock->day};
    if (date.month < 1 || date.month > 12 || date.day < 1 ||
        (date.day > 28 && date.day > tr_days_in_month(date.year, date.month)))
        return put_false_date(reader, clock, slot);
    int64_t days = tr_days_of(date);
    *slot->cell = reader->kind == TR_DATE
                      ? (tr_value){.i64 = days}
                      : (tr_value){.i64 = days * TR_SECONDS_PER_DAY + seconds, .nanos = clock->micros % 1000000 * 1000};
    return 0;
}

static int put_address(const tr_my_reader *reader, const char *bytes, const tr_my_slot *slot)
{
    char text[INET6_ADDRSTRLEN];
    if (reader->column->variant != TR_MY_UUID) {
        inet_ntop(reader->column->variant == TR_MY_INET4 ? AF_INET : AF_INET6, bytes, text, sizeof text);
        return put_copy(slot, text, text + strlen(text), TR_SET);
    }
    char *out = text;
    for (int i = 0; i < 16; i++) {
        if (i >= 4 && i <= 10 && i % 2 == 0)
            *out++ = '-';
        out = tr_hex_print(out, bytes + i, 1);
    }
    return put_copy(slot, text, out, TR_SET);
}

static int put_geometry(const tr_my_reader *reader, const tr_my_slot *slot)
{
    /* A NOT NULL column that was added to a table with rows has no bytes at all. */
    if (slot->cell->length && !tr_geometry_from_mysql(slot->cell, slot->arena))
        return tr_fail(slot->error, TR_DATA, "its value is not a geometry");
    if (reader->kind == TR_STRING) {
        char *hex = tr_arena_take(slot->arena, 2 * (size_t)slot->cell->length + 1);
        tr_hex_print(hex, slot->cell->bytes, slot->cell->length);
        *slot->cell = (tr_value){.bytes = hex, .length = 2 * slot->cell->length};
    }
    return 0;
}

int tr_my_put_bytes(const tr_my_reader *reader, const void *bytes, size_t length, const tr_my_slot *slot)
{
    const tr_my_column *column = reader->column;
    tr_value *cell = slot->cell;
    *cell = (tr_value){.bytes = bytes, .length = (uint32_t)length};
    if (column->family == TR_MY_GEOMETRY)
        return put_geometry(reader, slot);
    if (reader->kind == TR_STRING && !column->variant)
        return tr_my_to_utf8(reader->charset, cell, slot->arena, slot->error);
    /* The log leaves out the zeros that end a BINARY. */
    if (column->family == TR_MY_CHAR && cell->length < column->size)
        *cell = (tr_value){.bytes = memcpy(tr_arena_zeroed(slot->arena, column->size), cell->bytes, cell->length),
                           .length = column->size};
    return column->variant ? put_address(reader, cell->bytes, slot) : 0;
}

void tr_my_add_selected(tr_buffer *sql, const tr_my_column *column)
{
    bool is_address = column->family == TR_MY_CHAR && column->variant;
    tr_buffer_add_string(sql, is_address ? "CAST(" : "");
    tr_buffer_add_quoted(sql, column->name, '`');
    /* The server prints a FLOAT with six digits, and a DOUBLE with all that it needs. */
    tr_buffer_add_string(sql, is_address ? " AS BINARY)" : column->family == TR_MY_FLOAT ? " * 1e0" : "");
}

static bool parse_integer(const char *text, size_t length, uint64_t *bits)
{
    bool negative = length && *text == '-';
    *bits = 0;
    for (size_t i = negative; i < length; i++) {
        if (!tr_is_digit(text[i]))
            return false;
        *bits = *bits * 10 + (uint64_t)(text[i] - '0');
    }
    *bits = negative ? -*bits : *bits;
    return length > negative;
}

int tr_my_put_text(const tr_my_reader *reader, const char *text, size_t length, const tr_my_slot *slot)
{
    tr_my_bytes bytes = tr_my_bytes_of(text, length);
    tr_my_clock clock;
    uint64_t bits;
    switch (reader->column->family) {
    case TR_MY_INTEGER:
    case TR_MY_YEAR:
        if (parse_integer(text, length, &bits))
            return tr_my_put_integer(reader, bits, slot);
        break;
    case TR_MY_BIT:
        return tr_my_put_integer(reader, tr_my_big(&bytes, length), slot);
    case TR_MY_DECIMAL:
        for (; length > 1 && *text == '0' && text[1] != '.'; length--) /* ZEROFILL */
            text++;
        *slot->cell = (tr_value){
            .bytes = text, .length = (uint32_t)length, .state = reader->kind == TR_DECIMAL ? TR_TEXT : TR_SET};
        return 0;
    case TR_MY_FLOAT:
        *slot->cell = (tr_value){0};
        if (tr_float_parse(text, length, false, &slot->cell->f64) == TR_PARSED)
            return 0;
        break;
    case TR_MY_DATE ... TR_MY_TIMESTAMP:
        if (tr_my_clock_parse(text, length, reader->column->family != TR_MY_TIME, &clock))
            return tr_my_put_clock(reader, &clock, slot);
        break;
    default:
        return tr_my_put_bytes(reader, text, length, slot);
    }
    return tr_fail(slot->error, TR_DATA, "its value is not of the type that the catalog gives");
}
