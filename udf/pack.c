#include "udf/pack.h"

#include <math.h>

/* Each cell starts with one of these. END closes a list, and so sorts it before any longer one. */
enum { END, SET, NULL_CELL, TEXT, ABSENT };

void tr_pack_wide(tr_buffer *out, tr_int128 number)
{
    if (number == (int64_t)number) {
        tr_pack_integer(out, (int64_t)number);
        return;
    }
    char *at = tr_buffer_reserve(out, 17);
    int length = 1;
    for (tr_int128 rest = (number < 0 ? ~number : number) >> 8; rest; rest >>= 8)
        length++;
    at[0] = (char)(number < 0 ? TR_PACKED_NEGATIVE - length : TR_PACKED_POSITIVE + length);
    for (int i = length; i > 0; i--, number >>= 8)
        at[i] = (char)(number & 0xff);
    out->length += (size_t)length + 1;
}

static tr_bytes take(tr_bytes *in, size_t length)
{
    tr_bytes taken = {in->data, TR_MIN(length, in->length)};
    if (taken.length)
        *in = (tr_bytes){(const char *)in->data + taken.length, in->length - taken.length};
    return taken;
}

static int take_byte(tr_bytes *in)
{
    return in->length ? *(const uint8_t *)take(in, 1).data : END;
}

tr_int128 tr_unpack_wide(tr_bytes *in)
{
    int first = take_byte(in);
    if (first > TR_PACKED_NEGATIVE && first <= TR_PACKED_POSITIVE)
        return first - TR_PACKED_NEGATIVE - 1;
    __extension__ unsigned __int128 number = first <= TR_PACKED_NEGATIVE ? ~(unsigned __int128)0 : 0;
    for (int length = first <= TR_PACKED_NEGATIVE ? TR_PACKED_NEGATIVE - first : first - TR_PACKED_POSITIVE; length > 0;
         length--)
        number = number << 8 | (unsigned)take_byte(in);
    return (tr_int128)number;
}

/* A zero byte is written as 00 01, and the end as 00 00. */
static void pack_bytes(tr_buffer *out, const char *bytes, size_t length)
{
    for (const char *zero; TR_UNLIKELY(length && (zero = memchr(bytes, 0, length)));) {
        size_t run = (size_t)(zero - bytes) + 1;
        tr_buffer_add(out, bytes, run);
        tr_buffer_add_char(out, 1);
        bytes += run;
        length -= run;
    }
    char *at = tr_buffer_reserve(out, length + 2);
    out->length += length + 2;
    at[length] = at[length + 1] = 0;
    if (length)
        memcpy(at, bytes, length);
}

static tr_value unpack_bytes(tr_bytes *in, tr_arena *arena)
{
    const char *start = in->length ? in->data : "";
    const char *end = memchr(start, 0, in->length);
    size_t length = end ? (size_t)(end - start) : in->length;
    if (length + 2 <= in->length && !start[length + 1]) {
        *in = tr_bytes_after(*in, length + 2);
        return tr_value_of_words((uintptr_t)start, (uint32_t)length);
    }
    length = 0;
    for (;;) {
        const char *zero = in->length ? memchr(in->data, 0, in->length) : NULL;
        length += take(in, zero ? (size_t)(zero - (const char *)in->data) : in->length).length;
        take_byte(in);
        if (take_byte(in) == 0)
            break;
        length++;
    }
    char *copy = tr_arena_take(arena, length);
    for (size_t i = 0; i < length; i++) {
        copy[i] = *start;
        start += *start ? 1 : 2;
    }
    return tr_value_of_words((uintptr_t)copy, (uint32_t)length);
}

/* Flipping all but the sign of a negative float makes its bits sort as a signed integer. It undoes itself. */
static int64_t flip_negative(int64_t bits)
{
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

/* Most decimals fit a machine word, and dividing those takes no call. `unit` is positive. */
static tr_int128 divide(tr_int128 number, tr_int128 unit)
{
    return number == (int64_t)number && unit == (int64_t)unit ? (int64_t)number / (int64_t)unit : number / unit;
}

/* The floor, the fraction two digits to a byte and without the zeros that end it, and the scale. */
static void pack_decimal(tr_buffer *out, tr_decimal decimal)
{
    tr_int128 unit = tr_powers_of_ten[decimal.scale];
    tr_int128 whole = divide(decimal.unscaled, unit), fraction = decimal.unscaled - whole * unit;
    if (fraction < 0) {
        whole--;
        fraction += unit;
    }
    tr_pack_wide(out, whole);
    for (int left = decimal.scale; fraction; left -= 2) {
        tr_int128 pair = left == 1 ? fraction * 10 : divide(fraction, tr_powers_of_ten[left - 2]);
        fraction = left == 1 ? 0 : fraction - pair * tr_powers_of_ten[left - 2];
        tr_buffer_add_char(out, (char)(pair + 1));
    }
    tr_buffer_add_char(out, END);
    tr_buffer_add_char(out, (char)decimal.scale);
}

static tr_decimal unpack_decimal(tr_bytes *in)
{
    tr_int128 whole = tr_unpack_wide(in), fraction = 0;
    int digits = 0;
    for (int pair; (pair = take_byte(in)) != END && digits < TR_DECIMAL_DIGITS; digits += 2)
        fraction = fraction * 100 + (pair - 1);
    int scale = take_byte(in);
    scale = TR_MIN(scale, TR_DECIMAL_DIGITS);
    fraction = digits > scale ? fraction / 10 : fraction * tr_powers_of_ten[scale - digits];
    return (tr_decimal){whole * tr_powers_of_ten[scale] + fraction, scale};
}

static const tr_type *item_type(const tr_type *type, size_t index, size_t length)
{
    return type->fields[type->kind == TR_ROW ? index : type->kind == TR_MAP && index >= length].type;
}

static void pack_any(tr_buffer *out, const tr_type *type, const tr_value *cell, bool canonical);

/* Most cells are integers, and those should not pay for the registers and the stack that the others need. */
static inline void pack(tr_buffer *out, const tr_type *type, const tr_value *cell, bool canonical)
{
    if (cell->state != TR_SET || !tr_kind_is_integer(type->kind) || out->capacity - out->length <= 2 * sizeof *cell) {
        pack_any(out, type, cell, canonical);
        return;
    }
    char *at = out->data + out->length;
    out->length += 1 + tr_pack_integer_at(at + 1, cell->i64);
    *at = SET;
}

static void pack_any(tr_buffer *out, const tr_type *type, const tr_value *cell, bool canonical)
{
    static const char tags[] = {[TR_SET] = SET, [TR_NULL] = NULL_CELL, [TR_ABSENT] = ABSENT, [TR_TEXT] = TEXT};
    tr_buffer_add_char(out, tags[cell->state]);
    if (cell->state == TR_TEXT)
        pack_bytes(out, cell->bytes, cell->length);
    if (cell->state != TR_SET)
        return;
    switch (type->kind) {
    case TR_FLOAT:
    case TR_DOUBLE: {
        tr_value number = {.f64 = isnan(cell->f64) ? NAN : canonical && cell->f64 == 0 ? 0 : cell->f64};
        tr_pack_integer(out, flip_negative(number.i64));
        break;
    }
    case TR_DECIMAL:
        pack_decimal(out,
                     canonical && type->precision == TR_UNBOUNDED ? tr_decimal_trimmed(cell->decimal) : *cell->decimal);
        break;
    case TR_STRING:
    case TR_BYTES:
    case TR_VARIANT:
        pack_bytes(out, cell->bytes, cell->length);
        break;
    case TR_TIMESTAMP:
    case TR_TIMESTAMP_LTZ:
    case TR_INTERVAL_SECONDS:
        tr_pack_integer(out, cell->i64);
        tr_pack_integer(out, cell->nanos);
        break;
    case TR_TIMESTAMP_TZ:
        tr_pack_integer(out, cell->zoned->seconds);
        tr_pack_integer(out, cell->zoned->nanos);
        tr_pack_integer(out, canonical ? 0 : cell->zoned->offset);
        break;
    case TR_ARRAY:
    case TR_MAP:
    case TR_ROW:
        if (type->kind == TR_MAP)
            tr_pack_integer(out, cell->length);
        for (size_t i = 0; i < (size_t)cell->length * (type->kind == TR_MAP ? 2 : 1); i++)
            pack(out, item_type(type, i, cell->length), &cell->items[i], canonical);
        if (type->kind == TR_ARRAY)
            tr_buffer_add_char(out, END);
        break;
    default:
        tr_pack_integer(out, cell->i64);
    }
}

void tr_pack(tr_buffer *out, const tr_type *type, const tr_value *cell)
{
    pack(out, type, cell, false);
}

void tr_pack_canonical(tr_buffer *out, const tr_type *type, const tr_value *cell)
{
    pack(out, type, cell, true);
}

void tr_pack_sort_key(tr_buffer *out, const tr_type *type, const tr_value *value, bool descending, bool nulls_first)
{
    size_t start = out->length;
    pack(out, type, value, true);
    if (value->state == TR_NULL && nulls_first)
        out->data[start] = END;
    for (size_t i = start + 1; descending && i < out->length; i++)
        out->data[i] = (char)~out->data[i];
}

bool tr_pack_has_synonyms(const tr_type *type)
{
    for (uint32_t i = 0; i < type->field_count; i++)
        if (tr_pack_has_synonyms(type->fields[i].type))
            return true;
    return type->kind == TR_FLOAT || type->kind == TR_DOUBLE || type->kind == TR_TIMESTAMP_TZ ||
           (type->kind == TR_DECIMAL && type->precision == TR_UNBOUNDED);
}

static tr_value unpack_array(tr_bytes *in, const tr_type *element, tr_arena *arena)
{
    tr_value *items = NULL;
    uint32_t count = 0;
    for (uint32_t room = 0; in->length && *(const char *)in->data != END; count++) {
        if (count == room) {
            room = room ? room * 2 : 4;
            tr_value *larger = tr_arena_take(arena, room * sizeof *items);
            items = count ? memcpy(larger, items, count * sizeof *items) : larger;
        }
        items[count] = tr_unpack(in, element, arena);
    }
    take_byte(in);
    return (tr_value){.items = items, .length = count};
}

static tr_value unpack_fields(tr_bytes *in, const tr_type *type, tr_arena *arena)
{
    size_t length = type->field_count;
    if (type->kind == TR_MAP) {
        length = (size_t)tr_unpack_integer(in);
        length = TR_MIN(length, in->length);
    }
    size_t count = type->kind == TR_MAP ? length * 2 : length;
    tr_value *items = tr_arena_take(arena, count * sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = tr_unpack(in, item_type(type, i, length), arena);
    return (tr_value){.items = items, .length = (uint32_t)length};
}

tr_value tr_unpack(tr_bytes *in, const tr_type *type, tr_arena *arena)
{
    int tag = take_byte(in);
    if (tag == TEXT) {
        tr_value value = unpack_bytes(in, arena);
        value.state = TR_TEXT;
        return value;
    }
    if (tag != SET)
        return (tr_value){.state = tag == ABSENT ? TR_ABSENT : TR_NULL};
    switch (type->kind) {
    case TR_FLOAT:
    case TR_DOUBLE:
        return tr_value_of_words((uint64_t)flip_negative(tr_unpack_integer(in)), 0);
    case TR_DECIMAL:
        return tr_decimal_value(arena, unpack_decimal(in));
    case TR_STRING:
    case TR_BYTES:
    case TR_VARIANT:
        return unpack_bytes(in, arena);
    case TR_TIMESTAMP:
    case TR_TIMESTAMP_LTZ:
    case TR_INTERVAL_SECONDS: {
        int64_t seconds = tr_unpack_integer(in);
        return tr_value_of_words((uint64_t)seconds, (uint32_t)tr_unpack_integer(in));
    }
    case TR_TIMESTAMP_TZ: {
        tr_zoned *zoned = TR_NEW(arena, tr_zoned, 1);
        zoned->seconds = tr_unpack_integer(in);
        zoned->nanos = (uint32_t)tr_unpack_integer(in);
        zoned->offset = (int32_t)tr_unpack_integer(in);
        return (tr_value){.zoned = zoned};
    }
    case TR_ARRAY:
        return unpack_array(in, type->fields[0].type, arena);
    case TR_MAP:
    case TR_ROW:
        return unpack_fields(in, type, arena);
    default:
        return tr_value_of_words((uint64_t)tr_unpack_integer(in), 0);
    }
}
