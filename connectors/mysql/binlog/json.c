#include "connectors/mysql/binlog/json.h"

#include <inttypes.h>
#include <math.h>

#include "connectors/mysql/binlog/events.h"
#include "connectors/mysql/binlog/numbers.h"
#include "core/base/number.h"
#include "core/types/encoding.h"

enum { SMALL_OBJECT, LARGE_OBJECT, SMALL_ARRAY, LARGE_ARRAY, LITERAL, INT16, UINT16, INT32, UINT32, INT64, UINT64 };
enum { DOUBLE = 11, STRING, OPAQUE = 15 };
enum { DEPTH_LIMIT = 150 };

typedef struct {
    tr_buffer *out;
    size_t spaces; /* after a comma or a colon */
    /* Offsets could make many values share their bytes, and a small document print as a huge one. */
    size_t limit;
} printer;

static void print_escaped(tr_buffer *out, tr_my_bytes text)
{
    static const char letters[] = {
        ['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    tr_buffer_add_char(out, '"');
    for (const uint8_t *plain = text.at;; plain = ++text.at) {
        while (text.at < text.end && *text.at >= ' ' && *text.at != '"' && *text.at != '\\')
            text.at++;
        tr_buffer_add(out, plain, (size_t)(text.at - plain));
        if (text.at == text.end)
            break;
        if (letters[*text.at])
            tr_buffer_add(out, (char[]){'\\', letters[*text.at]}, 2);
        else
            tr_buffer_printf(out, "\\u%04x", *text.at);
    }
    tr_buffer_add_char(out, '"');
}

/* Most keys and strings are short, and need no escape. */
static inline void print_string(tr_buffer *out, tr_my_bytes text)
{
    char *to = tr_buffer_reserve(out, tr_my_left(&text) + 2);
    *to++ = '"';
    for (const uint8_t *at = text.at; at < text.end; *to++ = (char)*at++) {
        if (TR_UNLIKELY(*at < ' ' || *at == '"' || *at == '\\')) {
            print_escaped(out, text);
            return;
        }
    }
    *to++ = '"';
    out->length = (size_t)(to - out->data);
}

static inline void print_sign(const printer *self, char sign)
{
    memcpy(tr_buffer_reserve(self->out, 2), (char[]){sign, ' '}, 2);
    self->out->length += 1 + self->spaces;
}

static void add_zeros(tr_buffer *out, int count)
{
    while (count-- > 0)
        tr_buffer_add_char(out, '0');
}

/* The shortest digits: plain from 1e-15 to 1e15 and wherever there is a fraction, and else as 1.5e20. */
static void print_double(tr_buffer *out, double number)
{
    enum { PLAIN_DIGITS = 15 };
    char shortest[TR_NUMBER_SIZE + 1], digits[TR_NUMBER_SIZE];
    *tr_float_print(shortest, fabs(number), false) = 0;
    const char *exponent = strchrnul(shortest, 'e');
    int count = 0, point = (int)strcspn(shortest, ".e") + (*exponent ? (int)strtol(exponent + 1, NULL, 10) : 0);
    for (const char *at = shortest; at < exponent; at++) {
        if (*at == '0' && !count && number != 0)
            point--;
        else if (*at != '.')
            digits[count++] = *at;
    }
    while (count > 1 && digits[count - 1] == '0')
        count--;
    tr_buffer_add(out, "-", !!signbit(number));
    if (point <= -PLAIN_DIGITS || (point > PLAIN_DIGITS && count <= point)) {
        tr_buffer_printf(out, "%.1s%s%.*se%d", digits, count > 1 ? "." : "", count - 1, digits + 1, point - 1);
    } else if (point <= 0) {
        tr_buffer_add_string(out, "0.");
        add_zeros(out, -point);
        tr_buffer_add(out, digits, (size_t)count);
    } else if (point < count) {
        tr_buffer_printf(out, "%.*s.%.*s", point, digits, count - point, digits + point);
    } else {
        tr_buffer_add(out, digits, (size_t)count);
        add_zeros(out, point - count);
        tr_buffer_add_string(out, ".0");
    }
}

static inline tr_my_bytes take_counted(tr_my_bytes *bytes)
{
    uint64_t length = 0, byte = 0x80;
    for (int shift = 0; (byte & 0x80) && shift < 35; shift += 7)
        length |= ((byte = tr_my_little(bytes, 1)) & 0x7f) << shift;
    return tr_my_take(bytes, length);
}

/* A value of an SQL type that JSON lacks. */
static bool print_opaque(tr_buffer *out, uint64_t type, tr_my_bytes value)
{
    enum { TIMESTAMP = 7, DATE = 10, TIME, DATETIME, DECIMAL = 246, VAR_STRING = 253, BASE64_LINE_BYTES = 57 };
    char text[TR_MY_DECIMAL_SIZE], *end;
    if (type == DECIMAL) {
        uint32_t precision = (uint32_t)tr_my_little(&value, 1), scale = (uint32_t)tr_my_little(&value, 1);
        if ((end = tr_my_decimal_print(text, value, precision, scale)))
            tr_buffer_add(out, text, (size_t)(end - text));
        return end;
    }
    if (type == TIMESTAMP || (type >= DATE && type <= DATETIME)) {
        tr_my_clock clock = tr_my_clock_unpack((int64_t)tr_my_little(&value, 8), type != TIME);
        end = tr_my_clock_print(text, &clock, type != TIME, type != DATE, 6);
        print_string(out, tr_my_bytes_of(text, (size_t)(end - text)));
    } else if (type == VAR_STRING) {
        print_string(out, value);
    } else {
        tr_buffer_printf(out, "\"base64:type%" PRIu64 ":", type);
        while (tr_my_left(&value)) {
            size_t length = TR_MIN(tr_my_left(&value), (size_t)BASE64_LINE_BYTES);
            tr_base64_add(out, tr_my_take(&value, length).at, length);
            tr_buffer_add_string(out, tr_my_left(&value) ? "\\n" : "");
        }
        tr_buffer_add_char(out, '"');
    }
    return !value.overrun;
}

/* These two take the ends of the bytes, which unlike a tr_my_bytes travel in registers. */
static bool print_value(const printer *self, uint64_t type, const uint8_t *at, const uint8_t *end, int depth);

static tr_my_bytes from_offset(tr_my_bytes whole, uint64_t offset)
{
    tr_my_take(&whole, offset);
    return whole;
}

/* The count and the size, an entry for each key, an entry for each value, and then what the entries point at. */
static bool print_container(const printer *self, uint64_t type, const uint8_t *at, const uint8_t *end, int depth)
{
    const tr_my_bytes whole = {at, end};
    bool is_object = type <= LARGE_OBJECT, large = type == LARGE_OBJECT || type == LARGE_ARRAY;
    size_t width = large ? 4 : 2;
    tr_my_bytes entries = whole;
    uint64_t count = tr_my_little(&entries, width);
    tr_my_take(&entries, width);
    tr_my_bytes keys = tr_my_take(&entries, is_object ? count * (width + 2) : 0);
    tr_buffer_add_char(self->out, is_object ? '{' : '[');
    for (uint64_t i = 0; i < count; i++) {
        if (i)
            print_sign(self, ',');
        if (is_object) {
            tr_my_bytes rest = from_offset(whole, tr_my_little(&keys, width));
            print_string(self->out, tr_my_take(&rest, tr_my_little(&keys, 2)));
            print_sign(self, ':');
            entries.overrun |= rest.overrun;
        }
        uint64_t member = tr_my_little(&entries, 1);
        tr_my_bytes value = tr_my_take(&entries, width);
        if (member < LITERAL || member > (large ? UINT32 : UINT16))
            value = from_offset(whole, tr_my_little(&value, width));
        if (entries.overrun || !print_value(self, member, value.at, value.end, depth + 1))
            return false;
    }
    tr_buffer_add_char(self->out, is_object ? '}' : ']');
    return !entries.overrun;
}

static bool print_value(const printer *self, uint64_t type, const uint8_t *at, const uint8_t *end, int depth)
{
    static const char *const literals[] = {"null", "true", "false"};
    tr_buffer *out = self->out;
    tr_my_bytes bytes = {at, end};
    if (depth > DEPTH_LIMIT || out->length > self->limit)
        return false;
    if (type <= LARGE_ARRAY)
        return print_container(self, type, at, end, depth);
    if (type == LITERAL) {
        uint64_t which = tr_my_little(&bytes, 1);
        if (which >= TR_COUNT(literals))
            return false;
        tr_buffer_add_string(out, literals[which]);
    } else if (type == UINT64) {
        tr_buffer_printf(out, "%" PRIu64, tr_my_little(&bytes, 8));
    } else if (type <= INT64) {
        uint64_t bits = tr_my_little(&bytes, type == INT64 ? 8 : type >= INT32 ? 4 : 2);
        tr_buffer_add_int(out, type == INT16 ? (int16_t)bits : type == INT32 ? (int32_t)bits : (int64_t)bits);
    } else if (type == DOUBLE) {
        union {
            uint64_t bits;
            double number;
        } value = {tr_my_little(&bytes, 8)};
        if (!isfinite(value.number))
            return false;
        print_double(out, value.number);
    } else if (type == STRING) {
        print_string(out, take_counted(&bytes));
    } else {
        uint64_t sql_type = tr_my_little(&bytes, 1);
        if (type != OPAQUE || !print_opaque(out, sql_type, take_counted(&bytes)))
            return false;
    }
    return !bytes.overrun;
}

int tr_my_json_print(tr_buffer *out, tr_my_bytes document, bool compact, tr_error *error)
{
    enum { GROWTH_LIMIT = 8 };
    /* A NOT NULL column that was given no value. */
    if (!tr_my_left(&document)) {
        tr_buffer_add_string(out, "null");
        return 0;
    }
    printer self = {out, !compact, out->length + GROWTH_LIMIT * tr_my_left(&document)};
    uint64_t type = tr_my_little(&document, 1);
    return print_value(&self, type, document.at, document.end, 0) ? 0 : tr_my_malformed("JSON value", error);
}
