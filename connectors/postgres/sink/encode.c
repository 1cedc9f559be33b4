#include "connectors/postgres/sink/encode.h"

#include <endian.h>

#include "core/types/datetime.h"
#include "core/types/encoding.h"
#include "core/types/text.h"

/* Whether any of eight bytes is a backslash or below 14, as are tab, line feed and carriage return. */
static bool may_need_escape(uint64_t bytes)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t backslashes = bytes ^ (ones * '\\');
    return (((bytes - ones * 14) & ~bytes) | ((backslashes - ones) & ~backslashes)) & (ones * 128);
}

void tr_pg_add_escaped(tr_buffer *data, const char *text, size_t length)
{
    static const char letters[256] = {['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['\\'] = '\\'};
    char *out = tr_buffer_reserve(data, 2 * length);
    for (const char *end = text + length; text < end;) {
        uint64_t bytes;
        size_t span = TR_MIN((size_t)(end - text), sizeof bytes);
        if (span == sizeof bytes && (memcpy(&bytes, text, sizeof bytes), !may_need_escape(bytes))) {
            out = mempcpy(out, &bytes, sizeof bytes);
            text += sizeof bytes;
            continue;
        }
        for (; span; span--, text++) {
            char letter = letters[(unsigned char)*text];
            if (TR_UNLIKELY(letter))
                *out++ = '\\';
            *out++ = letter ? letter : *text;
        }
    }
    data->length = (size_t)(out - data->data);
}

/* PostgreSQL counts from 2000-01-01. */
enum { EPOCH_DAYS = 10957, MICROS_PER_SECOND = 1000000 };

/* The low `size` bytes, the most significant first. */
static void add_integer(tr_buffer *data, int64_t number, size_t size)
{
    uint64_t bytes = htobe64((uint64_t)number << (64 - 8 * size));
    memcpy(tr_buffer_reserve(data, sizeof bytes), &bytes, sizeof bytes);
    data->length += size;
}

/* None of the kinds that come here needs an arena. */
static bool parse(const tr_type *type, const tr_value *cell, tr_value *value)
{
    tr_error ignored;
    return tr_text_parse(type, cell->bytes, cell->length, NULL, value, &ignored) == 0;
}

static bool encode_text(tr_buffer *data, TR_UNUSED const tr_type *type, const tr_value *cell)
{
    tr_buffer_add(data, cell->bytes, cell->length);
    return true;
}

static bool encode_jsonb(tr_buffer *data, const tr_type *type, const tr_value *cell)
{
    tr_buffer_add_char(data, 1); /* the format's version */
    return encode_text(data, type, cell);
}

static bool encode_integer(tr_buffer *data, const tr_type *type, const tr_value *cell)
{
    static const size_t sizes[] = {
        [TR_BOOLEAN] = 1, [TR_TINYINT] = 2, [TR_SMALLINT] = 2, [TR_INT] = 4, [TR_BIGINT] = 8};
    tr_value value;
    if (!parse(type, cell, &value))
        return false;
    add_integer(data, value.i64, sizes[type->kind]);
    return true;
}

static bool encode_float(tr_buffer *data, const tr_type *type, const tr_value *cell)
{
    tr_value value;
    if (!parse(type, cell, &value))
        return false;
    union {
        float number;
        uint32_t bits;
    } single = {(float)value.f64};
    add_integer(data, type->kind == TR_FLOAT ? single.bits : value.i64, type->kind == TR_FLOAT ? 4 : 8);
    return true;
}

static bool encode_date(tr_buffer *data, const tr_type *type, const tr_value *cell)
{
    tr_value value;
    if (!parse(type, cell, &value))
        return false;
    if (tr_is_infinite(value.i64))
        add_integer(data, value.i64 > 0 ? INT32_MAX : INT32_MIN, 4);
    else if (llabs(value.i64 - EPOCH_DAYS) < INT32_MAX)
        add_integer(data, value.i64 - EPOCH_DAYS, 4);
    else
        return false;
    return true;
}

/* Rounding is left to the server. */
static bool encode_time(tr_buffer *data, const tr_type *type, const tr_value *cell)
{
    tr_value value;
    if (!parse(type, cell, &value) || value.i64 % 1000)
        return false;
    add_integer(data, value.i64 / 1000, 8);
    return true;
}

static bool encode_timestamp(tr_buffer *data, const tr_type *type, const tr_value *cell)
{
    tr_value value;
    if (!parse(type, cell, &value) || value.nanos % 1000)
        return false;
    if (!tr_is_infinite(value.i64)) {
        int64_t seconds = value.i64 - EPOCH_DAYS * TR_SECONDS_PER_DAY;
        if (llabs(seconds) >= INT64_MAX / MICROS_PER_SECOND)
            return false;
        value.i64 = seconds * MICROS_PER_SECOND + value.nanos / 1000;
    }
    add_integer(data, value.i64, 8);
    return true;
}

static bool add_hex(tr_buffer *data, const char *text, size_t length)
{
    if (!tr_hex_read(tr_buffer_reserve(data, length / 2), text, length))
        return false;
    data->length += length / 2;
    return true;
}

static bool encode_bytea(tr_buffer *data, TR_UNUSED const tr_type *type, const tr_value *cell)
{
    return cell->length >= 2 && memcmp(cell->bytes, "\\x", 2) == 0 && add_hex(data, cell->bytes + 2, cell->length - 2);
}

static bool encode_uuid(tr_buffer *data, TR_UNUSED const tr_type *type, const tr_value *cell)
{
    static const size_t groups[] = {8, 4, 4, 4, 12};
    if (cell->length != 36)
        return false;
    for (size_t i = 0, at = 0; i < TR_COUNT(groups); at += groups[i++] + 1)
        if ((i && cell->bytes[at - 1] != '-') || !add_hex(data, cell->bytes + at, groups[i]))
            return false;
    return true;
}

/* A count of digits, the weight of the first, a sign and the scale; then digits in base 10,000, aligned at the point.
 */
static bool encode_numeric(tr_buffer *data, TR_UNUSED const tr_type *type, const tr_value *cell)
{
    enum { MOST_CHARACTERS = 1000, NEGATIVE = 0x4000 };
    bool negative = cell->length && *cell->bytes == '-';
    const char *text = cell->bytes + negative;
    int length = (int)cell->length - negative;
    const char *point = length ? memchr(text, '.', (size_t)length) : NULL;
    int whole = point ? (int)(point - text) : length, scale = point ? length - whole - 1 : 0;
    if (!whole || length > MOST_CHARACTERS)
        return false;
    int leading = (whole + 3) / 4, count = leading + (scale + 3) / 4;
    add_integer(data, count, 2);
    add_integer(data, leading - 1, 2);
    add_integer(data, negative ? NEGATIVE : 0, 2);
    add_integer(data, scale, 2);
    for (int place = whole - 4 * leading; count; count--) {
        int digits = 0;
        for (int i = 0; i < 4; i++, place++) {
            int at = place + (place >= whole);
            int digit = at < 0 || at >= length ? 0 : text[at] - '0';
            if (digit < 0 || digit > 9)
                return false;
            digits = digits * 10 + digit;
        }
        add_integer(data, digits, 2);
    }
    return true;
}

tr_pg_encoder *tr_pg_encoder_for(const tr_pg_attribute *attribute, const tr_type *type)
{
    /* A row with a kind reads values as that kind, and so serves only columns that have it. */
    static const struct {
        const char *base;
        tr_kind kind;
        tr_pg_encoder *encode;
    } encoders[] = {
        {"text", TR_UNTYPED, encode_text},
        {"character varying", TR_UNTYPED, encode_text},
        {"bpchar", TR_UNTYPED, encode_text},
        {"json", TR_UNTYPED, encode_text},
        {"jsonb", TR_UNTYPED, encode_jsonb},
        {"uuid", TR_UNTYPED, encode_uuid},
        {"bytea", TR_UNTYPED, encode_bytea},
        {"numeric", TR_UNTYPED, encode_numeric},
        {"boolean", TR_BOOLEAN, encode_integer},
        {"smallint", TR_TINYINT, encode_integer},
        {"smallint", TR_SMALLINT, encode_integer},
        {"integer", TR_INT, encode_integer},
        {"bigint", TR_BIGINT, encode_integer},
        {"real", TR_FLOAT, encode_float},
        {"double precision", TR_DOUBLE, encode_float},
        {"date", TR_DATE, encode_date},
        {"time without time zone", TR_TIME, encode_time},
        {"timestamp without time zone", TR_TIMESTAMP, encode_timestamp},
        {"timestamp with time zone", TR_TIMESTAMP_LTZ, encode_timestamp},
    };
    for (size_t i = 0; i < TR_COUNT(encoders); i++)
        if (tr_same(attribute->base, encoders[i].base) && (!encoders[i].kind || encoders[i].kind == type->kind))
            return encoders[i].encode;
    return attribute->is_enum ? encode_text : NULL;
}

bool tr_pg_add_binary_cell(tr_buffer *data, tr_pg_encoder *encode, const tr_type *type, const tr_value *cell)
{
    add_integer(data, -1, sizeof(uint32_t)); /* the length of NULL */
    if (cell->state != TR_TEXT)
        return true;
    size_t start = data->length;
    if (!encode(data, type, cell))
        return false;
    uint32_t length = htobe32((uint32_t)(data->length - start));
    memcpy(data->data + start - sizeof length, &length, sizeof length);
    return true;
}

void tr_pg_add_binary_header(tr_buffer *data)
{
    /* The signature, no flags and no extension. */
    static const char header[19] = "PGCOPY\n\377\r\n";
    tr_buffer_add(data, header, sizeof header);
}

bool tr_pg_add_binary_row(tr_buffer *data, const tr_table *table, tr_pg_encoder *const *encoders, const tr_value *row)
{
    size_t start = data->length;
    uint16_t count = 0;
    add_integer(data, 0, sizeof count);
    for (uint32_t column = 0; column < table->column_count; column++) {
        if (!encoders[column])
            continue;
        count++;
        if (!tr_pg_add_binary_cell(data, encoders[column], table->columns[column].type, &row[column])) {
            data->length = start;
            return false;
        }
    }
    count = htobe16(count);
    memcpy(data->data + start, &count, sizeof count);
    return true;
}

void tr_pg_add_binary_trailer(tr_buffer *data)
{
    add_integer(data, -1, sizeof(uint16_t));
}
