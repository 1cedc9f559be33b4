/* ClickHouse's types, and values in RowBinary. The server takes any bytes, so all that would not fit is refused here.
 */
#include "connectors/clickhouse/sink.h"
#include "core/types/datetime.h"
#include "core/types/decimal.h"
#include "core/types/text.h"

/* Date32 and DateTime64 hold the years 1900 to 2299. */
enum { FIRST_DAY = -25567, LAST_DAY = 120529, UUID_LENGTH = 36 };

static const char *scalar_type(tr_clickhouse_field *field, bool is_uuid, tr_arena *arena)
{
    const tr_type *type = field->scalar;
    if (type->kind == TR_BOOLEAN || tr_kind_is_integer(type->kind)) {
        field->form = TR_AS_INT;
        field->width = type->kind == TR_BOOLEAN ? 1 : 1 << (type->kind - TR_TINYINT);
        return type->kind == TR_BOOLEAN ? "Bool" : tr_arena_format(arena, "Int%d", field->width * 8);
    }
    if (tr_kind_is_float(type->kind)) {
        field->form = TR_AS_FLOAT;
        field->width = type->kind == TR_FLOAT ? 4 : 8;
        return type->kind == TR_FLOAT ? "Float32" : "Float64";
    }
    if (type->kind == TR_DECIMAL && type->precision) {
        field->form = TR_AS_DECIMAL;
        field->width = type->precision <= 9 ? 4 : type->precision <= 18 ? 8 : 16;
        field->scale = type->scale;
        return tr_arena_format(arena, "Decimal(%d, %d)", type->precision, type->scale);
    }
    if (type->kind == TR_TIMESTAMP || type->kind == TR_TIMESTAMP_LTZ) {
        field->form = TR_AS_TICKS;
        field->width = 8;
        field->scale = type->precision > 6 ? 9 : 6;
        return tr_arena_format(arena, "DateTime64(%d, 'UTC')", field->scale);
    }
    field->form = type->kind == TR_DATE    ? TR_AS_DATE
                  : is_uuid                ? TR_AS_UUID
                  : type->kind == TR_BYTES ? TR_AS_BYTES
                                           : TR_AS_TEXT;
    field->width = type->kind == TR_DATE ? 4 : is_uuid ? 16 : 0;
    return type->kind == TR_DATE ? "Date32" : is_uuid ? "UUID" : "String";
}

void tr_clickhouse_choose_type(tr_clickhouse_field *field, const tr_column *column, tr_arena *arena)
{
    const tr_type *type = column->type;
    field->is_array = type->kind == TR_ARRAY && !tr_kind_is_nested(type->fields[0].type->kind) && !field->in_key;
    field->scalar = field->is_array ? type->fields[0].type : type;
    field->nullable = field->is_array || !column->not_null;
    field->flagged = field->is_array && !column->not_null;
    bool is_uuid = field->scalar->kind == TR_STRING && tr_same(column->native, field->is_array ? "uuid[]" : "uuid");
    field->type = scalar_type(field, is_uuid, arena);
    if (field->nullable)
        field->type = tr_arena_format(arena, field->is_array ? "Array(Nullable(%s))" : "Nullable(%s)", field->type);
}

/* Writing */

void tr_clickhouse_add_length(tr_buffer *out, size_t length)
{
    for (; length >= 0x80; length >>= 7)
        tr_buffer_add_char(out, (char)(length | 0x80));
    tr_buffer_add_char(out, (char)length);
}

void tr_clickhouse_add_string(tr_buffer *out, const char *text, size_t length)
{
    tr_clickhouse_add_length(out, length);
    tr_buffer_add(out, text, length);
}

static inline void add_number(tr_buffer *out, tr_int128 number, int width)
{
    memcpy(tr_buffer_reserve(out, sizeof number), &number, sizeof number);
    out->length += (size_t)width;
}

/* Each half of a UUID is a little-endian number. */
static bool add_uuid(tr_buffer *out, const tr_value *cell)
{
    uint64_t halves[2] = {0};
    for (uint32_t i = 0, digits = 0; cell->length == UUID_LENGTH && i < UUID_LENGTH; i++) {
        char c = cell->bytes[i];
        if (i == 8 || i == 13 || i == 18 || i == 23 ? c != '-' : !tr_is_digit(c) && (c < 'a' || c > 'f'))
            return false;
        if (c != '-') {
            halves[digits / 16] = halves[digits / 16] << 4 | (uint64_t)(tr_is_digit(c) ? c - '0' : c - 'a' + 10);
            digits++;
        }
    }
    tr_buffer_add(out, halves, sizeof halves);
    return cell->length == UUID_LENGTH;
}

static const char *add_ticks(tr_buffer *out, const tr_clickhouse_field *field, const tr_value *value)
{
    int64_t per_second = field->scale == 6 ? 1000000 : TR_NANOS_PER_SECOND, unit = TR_NANOS_PER_SECOND / per_second;
    if (value->i64 < FIRST_DAY * TR_SECONDS_PER_DAY || value->i64 >= (LAST_DAY + 1) * TR_SECONDS_PER_DAY)
        return "it is outside the years 1900 to 2299";
    if (value->i64 >= INT64_MAX / per_second)
        return "it is after April 2262";
    if (value->nanos % unit)
        return "it has more digits of a second";
    add_number(out, value->i64 * per_second + value->nanos / unit, 8);
    return NULL;
}

static void add_text(tr_buffer *out, const tr_type *type, const tr_value *cell)
{
    TR_AUTO(tr_buffer) text = {0};
    tr_text_print(&text, type, cell);
    tr_clickhouse_add_string(out, text.data, text.length);
}

/* Returns NULL, or why the value does not fit. */
static inline const char *add_scalar(tr_buffer *out, const tr_clickhouse_field *field, const tr_value *cell,
                                     tr_arena *scratch, tr_error *error)
{
    const tr_type *type = field->scalar;
    if (field->form == TR_AS_TEXT) {
        if (cell->state == TR_TEXT || type->kind == TR_STRING)
            tr_clickhouse_add_string(out, cell->bytes, cell->length);
        else
            add_text(out, type, cell);
        return NULL;
    }
    tr_value value = *cell;
    tr_decimal decimal;
    if (cell->state == TR_TEXT && tr_text_decode(type, cell, scratch, &value, error) < 0)
        return field->form == TR_AS_DECIMAL ? "it is NaN, or has too many digits" : "it is out of range";
    switch (field->form) {
    case TR_AS_FLOAT:
        tr_buffer_add(out, field->width == 4 ? (void *)&(float){(float)value.f64} : &value.f64, (size_t)field->width);
        return NULL;
    case TR_AS_DECIMAL:
        if (!tr_decimal_fit(value.decimal, type, &decimal) ||
            (value.decimal->scale > decimal.scale && tr_decimal_compare(value.decimal, &decimal) != 0))
            return "it has too many digits";
        add_number(out, decimal.unscaled, field->width);
        return NULL;
    case TR_AS_UUID:
        return add_uuid(out, &value) ? NULL : "it is not a UUID in lower case";
    case TR_AS_BYTES:
        tr_clickhouse_add_string(out, value.bytes, value.length);
        return NULL;
    case TR_AS_TICKS:
        return add_ticks(out, field, &value);
    default:
        add_number(out, value.i64, field->width);
        return field->form == TR_AS_DATE && (value.i64 < FIRST_DAY || value.i64 > LAST_DAY)
                   ? "it is outside the years 1900 to 2299"
                   : NULL;
    }
}

static const char *add_array(tr_buffer *out, const tr_clickhouse_field *field, const tr_type *type,
                             const tr_value *cell, tr_arena *scratch, tr_error *error)
{
    tr_value array;
    if (tr_text_decode(type, cell, scratch, &array, error) < 0)
        return "it has several dimensions, does not start at 1, or has an element that does not fit";
    tr_clickhouse_add_length(out, array.length);
    const char *fault = NULL;
    for (uint32_t i = 0; i < array.length && !fault; i++) {
        tr_buffer_add_char(out, (char)(array.items[i].state == TR_NULL));
        if (array.items[i].state != TR_NULL)
            fault = add_scalar(out, field, &array.items[i], scratch, error);
    }
    return fault;
}

inline int tr_clickhouse_add_cell(tr_buffer *out, const tr_layout *layout, const tr_clickhouse_field *field,
                                  const tr_value *cell, tr_arena *scratch, tr_error *error)
{
    const tr_column *column = &layout->table->columns[field->column];
    const char *fault = NULL;
    bool empty = cell->state == TR_NULL || cell->state == TR_ABSENT;
    if (field->role == TR_HOLDS_NULL_FLAG || (field->nullable && !field->is_array))
        tr_buffer_add_char(out, (char)empty);
    if (field->role == TR_HOLDS_NULL_FLAG)
        return 0;
    if (!empty)
        fault = field->is_array ? add_array(out, field, column->type, cell, scratch, error)
                                : add_scalar(out, field, cell, scratch, error);
    else if (cell->state == TR_NULL && column->not_null)
        fault = "it is NULL";
    else if (field->is_array || !field->nullable)
        add_number(out, 0, field->is_array || !field->width ? 1 : field->width);
    return TR_UNLIKELY(fault) ? tr_table_sink_fail_unfit(column, field->type, fault, error) : 0;
}

int tr_clickhouse_encode(const tr_layout *layout, const tr_keyed_row *row, tr_buffer *out, tr_arena *scratch,
                         tr_error *error)
{
    static const tr_value absent = {.state = TR_ABSENT};
    const tr_clickhouse_table *table = layout->own;
    for (const tr_clickhouse_field *field = table->fields; field->role != TR_HOLDS_VERSION; field++)
        TR_TRY(tr_clickhouse_add_cell(
            out, layout, field, row->deleted && !field->in_key ? &absent : &row->cells[field->column], scratch, error));
    add_number(out, (tr_int128)row->deleted << 64 | row->version, 9);
    return 0;
}

/* Reading */

/* Past its end it gives zeros, and `at` becomes NULL. */
typedef struct {
    const char *at, *end;
} cursor;

static const char *take(cursor *from, size_t length)
{
    const char *start = from->at && (size_t)(from->end - from->at) >= length ? from->at : NULL;
    from->at = start ? start + length : NULL;
    return start;
}

static tr_int128 take_number(cursor *from, int width)
{
    const char *bytes = take(from, (size_t)width);
    tr_int128 number = bytes && (bytes[width - 1] & 0x80) ? -1 : 0;
    if (bytes)
        memcpy(&number, bytes, (size_t)width);
    return number;
}

/* No count is larger than the bytes that are left. */
static uint32_t take_length(cursor *from)
{
    uint64_t length = 0;
    for (int shift = 0, byte = 0x80; (byte & 0x80) && shift < 35; shift += 7)
        length |= (uint64_t)((byte = (int)take_number(from, 1)) & 0x7F) << shift;
    if (from->at && length > (size_t)(from->end - from->at))
        from->at = NULL;
    return from->at ? (uint32_t)length : 0;
}

static tr_value uuid_of(tr_int128 number, tr_arena *arena)
{
    uint64_t first = (uint64_t)number, second = (uint64_t)(number >> 64);
    return (tr_value){.bytes = tr_arena_format(arena, "%08x-%04x-%04x-%04x-%012llx", (unsigned)(first >> 32),
                                               (unsigned)(first >> 16 & 0xFFFF), (unsigned)(first & 0xFFFF),
                                               (unsigned)(second >> 48), (unsigned long long)second & 0xFFFFFFFFFFFF),
                      .length = UUID_LENGTH};
}

static tr_value take_scalar(cursor *from, const tr_clickhouse_field *field, tr_arena *arena)
{
    if (field->nullable && take_number(from, 1))
        return (tr_value){.state = TR_NULL};
    if (!field->width) {
        uint32_t length = take_length(from);
        const char *bytes = take(from, length);
        tr_value text = {.bytes = bytes ? bytes : "",
                         .length = length,
                         .state = field->form == TR_AS_BYTES ? TR_SET : TR_TEXT},
                 value;
        tr_error ignored;
        return field->is_array && tr_text_decode(field->scalar, &text, arena, &value, &ignored) == 0 ? value : text;
    }
    tr_int128 number = take_number(from, field->width);
    int64_t per_second = field->scale == 6 ? 1000000 : TR_NANOS_PER_SECOND;
    float single;
    switch (field->form) {
    case TR_AS_FLOAT:
        memcpy(&single, &number, sizeof single);
        return field->width == 4 ? (tr_value){.f64 = single} : (tr_value){.i64 = (int64_t)number};
    case TR_AS_DECIMAL:
        return tr_decimal_value(arena, (tr_decimal){number, field->scale});
    case TR_AS_UUID:
        return uuid_of(number, arena);
    case TR_AS_TICKS:
        return tr_value_of_ticks((int64_t)number, per_second);
    default:
        return (tr_value){.i64 = (int64_t)number};
    }
}

size_t tr_clickhouse_read_row(const tr_layout *layout, tr_bytes bytes, tr_value *cells, uint64_t *version,
                              tr_arena *arena)
{
    const tr_clickhouse_table *table = layout->own;
    cursor from = {bytes.data, (const char *)bytes.data + bytes.length};
    for (const tr_clickhouse_field *field = table->fields; field->role != TR_HOLDS_VERSION; field++) {
        tr_value *cell = &cells[field->column];
        if (field->role == TR_HOLDS_NULL_FLAG) {
            cell->state = take_number(&from, 1) ? TR_NULL : cell->state;
        } else if (field->is_array) {
            uint32_t count = take_length(&from);
            tr_value *items = tr_arena_take(arena, count * sizeof *items);
            for (uint32_t i = 0; i < count; i++)
                items[i] = take_scalar(&from, field, arena);
            *cell = (tr_value){.items = items, .length = count};
        } else {
            *cell = take_scalar(&from, field, arena);
        }
    }
    *version = (uint64_t)take_number(&from, 9);
    return from.at ? (size_t)(from.at - (const char *)bytes.data) : 0;
}
