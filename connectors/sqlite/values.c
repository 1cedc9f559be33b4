#include "connectors/sqlite/values.h"

#include <ctype.h>
#include <math.h>

#include "core/base/number.h"
#include "core/types/encoding.h"
#include "core/types/text.h"

static int class_of(const tr_type *type)
{
    if (type->kind == TR_BOOLEAN || tr_kind_is_integer(type->kind))
        return SQLITE_INTEGER;
    if (tr_kind_is_float(type->kind))
        return SQLITE_FLOAT;
    return type->kind == TR_BYTES ? SQLITE_BLOB : SQLITE_TEXT;
}

const char *tr_sqlite_type(const tr_type *type)
{
    static const char *const names[] = {
        [SQLITE_INTEGER] = "INTEGER", [SQLITE_FLOAT] = "REAL", [SQLITE_TEXT] = "TEXT", [SQLITE_BLOB] = "BLOB"};
    return names[class_of(type)];
}

const char *tr_sqlite_affinity(const char *declared)
{
    /* SQLite's rules, in its order. */
    static const char *const rules[][2] = {{"INT", "INTEGER"}, {"CHAR", "TEXT"}, {"CLOB", "TEXT"}, {"TEXT", "TEXT"},
                                           {"BLOB", "BLOB"},   {"REAL", "REAL"}, {"FLOA", "REAL"}, {"DOUB", "REAL"}};
    for (size_t i = 0; i < TR_COUNT(rules); i++)
        if (strcasestr(declared, rules[i][0]))
            return rules[i][1];
    return *declared ? "NUMERIC" : "BLOB";
}

typedef struct {
    int class;
    tr_value value;
} stored;

static tr_value text_of(const tr_type *type, const tr_value *cell, tr_arena *arena, tr_buffer *scratch)
{
    if (cell->state == TR_TEXT || type->kind == TR_STRING)
        return *cell;
    scratch->length = 0;
    tr_text_print(scratch, type, cell);
    return (tr_value){.bytes = tr_arena_copy(arena, scratch->data, scratch->length),
                      .length = (uint32_t)scratch->length};
}

static int store(const tr_type *type, const tr_value *cell, tr_arena *arena, tr_buffer *scratch, stored *out,
                 tr_error *error)
{
    out->class = cell->state == TR_NULL || cell->state == TR_ABSENT ? SQLITE_NULL : class_of(type);
    if (out->class == SQLITE_NULL)
        return 0;
    if (out->class == SQLITE_TEXT) {
        out->value = text_of(type, cell, arena, scratch);
    } else if (type->kind == TR_FLOAT) {
        /* By its digits, so that 0.1 does not become 0.10000000149. */
        tr_value text = text_of(type, cell, arena, scratch);
        TR_TRY(tr_text_parse(tr_type_of(TR_DOUBLE), text.bytes, text.length, arena, &out->value, error));
    } else {
        TR_TRY(tr_text_decode(type, cell, arena, &out->value, error));
    }
    /* SQLite would store NULL. */
    if (out->class == SQLITE_FLOAT && isnan(out->value.f64))
        *out = (stored){SQLITE_TEXT, {.bytes = "NaN", .length = 3}};
    if ((out->class == SQLITE_TEXT || out->class == SQLITE_BLOB) && !out->value.length)
        out->value.bytes = "";
    return 0;
}

int tr_sqlite_bind(sqlite3_stmt *statement, int index, const tr_type *type, const tr_value *cell, tr_arena *arena,
                   tr_buffer *scratch, tr_error *error)
{
    stored item;
    TR_TRY(store(type, cell, arena, scratch, &item, error));
    int status;
    if (item.class == SQLITE_INTEGER)
        status = sqlite3_bind_int64(statement, index, item.value.i64);
    else if (item.class == SQLITE_FLOAT)
        status = sqlite3_bind_double(statement, index, item.value.f64);
    else if (item.class == SQLITE_TEXT)
        status = sqlite3_bind_text64(statement, index, item.value.bytes, item.value.length, SQLITE_STATIC, SQLITE_UTF8);
    else if (item.class == SQLITE_BLOB)
        status = sqlite3_bind_blob64(statement, index, item.value.bytes, item.value.length, SQLITE_STATIC);
    else
        status = sqlite3_bind_null(statement, index);
    return status == SQLITE_OK ? 0 : tr_fail(error, TR_DATA, "%s", sqlite3_errstr(status));
}

/* A number as its significant digits and an exponent, "-15e-1" for -1.50. NULL if the text is no number to SQLite. */
static const char *normal_number(const char *text, tr_arena *arena)
{
    char *digits = TR_NEW(arena, char, strlen(text) + 1), *end;
    size_t count = 0, seen = 0;
    long exponent = 0;
    text += strspn(text, " \t\n\v\f\r");
    bool negative = *text == '-', in_fraction = false;
    for (text += negative || *text == '+'; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        seen++;
        exponent -= in_fraction;
        if (count || *text != '0')
            digits[count++] = *text;
    }
    if (*text == 'e' || *text == 'E') {
        long power = strtol(text + 1, &end, 10);
        exponent += TR_MAX(TR_MIN(power, (long)INT32_MAX), (long)INT32_MIN);
        text = end == text + 1 ? text : end;
    }
    if (!seen || text[strspn(text, " \t\n\v\f\r")])
        return NULL;
    for (; count && digits[count - 1] == '0'; count--)
        exponent++;
    return count ? tr_arena_format(arena, "%s%.*se%ld", negative ? "-" : "", (int)count, digits, exponent) : "0";
}

static const char *float_text(double number, tr_arena *arena)
{
    char text[TR_NUMBER_SIZE];
    return tr_arena_copy(arena, text, (size_t)(tr_float_print(text, number, false) - text));
}

/* A decimal must keep its value, and any other text its spelling. */
static bool alters_text(const char *affinity, const tr_type *type, const char *text, tr_arena *arena)
{
    const char *number = normal_number(text, arena);
    if (!number)
        return false;
    int64_t integer;
    bool whole = !tr_same(affinity, "REAL") && tr_int_parse(text, strlen(text), &integer) == TR_PARSED;
    const char *kept =
        whole ? tr_arena_format(arena, "%lld", (long long)integer) : float_text(strtod(text, NULL), arena);
    return type->kind == TR_DECIMAL ? !tr_same(number, normal_number(kept, arena)) : !tr_same(text, kept);
}

bool tr_sqlite_would_alter(const char *affinity, const tr_type *type, const tr_value *cell, tr_arena *arena,
                           tr_buffer *scratch)
{
    stored item;
    tr_error ignored;
    if (store(type, cell, arena, scratch, &item, &ignored) < 0)
        return false;
    /* SQLite prints a float with 15 digits. */
    if (tr_same(affinity, "TEXT"))
        return item.class == SQLITE_FLOAT &&
               strtod(tr_arena_format(arena, "%.15g", item.value.f64), NULL) != item.value.f64;
    if (item.class == SQLITE_INTEGER && tr_same(affinity, "REAL"))
        return (double)item.value.i64 >= 0x1p63 || (int64_t)(double)item.value.i64 != item.value.i64;
    return item.class == SQLITE_TEXT &&
           alters_text(affinity, type, tr_arena_copy(arena, item.value.bytes, item.value.length), arena);
}

void tr_sqlite_number(sqlite3_context *context, TR_UNUSED int count, sqlite3_value **arguments)
{
    TR_AUTO(tr_arena) arena = {0};
    int class = sqlite3_value_type(arguments[0]);
    const char *number = NULL;
    if (class == SQLITE_FLOAT)
        number = normal_number(float_text(sqlite3_value_double(arguments[0]), &arena), &arena);
    else if (class == SQLITE_INTEGER || class == SQLITE_TEXT)
        number = normal_number((const char *)sqlite3_value_text(arguments[0]), &arena);
    if (number)
        sqlite3_result_text(context, number, -1, SQLITE_TRANSIENT);
    else
        sqlite3_result_value(context, arguments[0]);
}

/* The text form of a stored value, as a cast to text would give it. */
static tr_value stored_text(tr_sqlite_conversion *self, sqlite3_value *value)
{
    tr_buffer *text = &self->scratch;
    text->length = 0;
    if (sqlite3_value_type(value) == SQLITE_FLOAT) {
        tr_text_print(text, tr_type_of(TR_DOUBLE), &(tr_value){.f64 = sqlite3_value_double(value)});
    } else if (self->from->kind == TR_BOOLEAN && self->to->kind == TR_STRING) {
        tr_buffer_add_string(text, sqlite3_value_int(value) ? "true" : "false");
    } else if (sqlite3_value_type(value) == SQLITE_BLOB) {
        const void *bytes = sqlite3_value_blob(value);
        tr_buffer_add_string(text, "\\x");
        tr_hex_add(text, bytes, (size_t)sqlite3_value_bytes(value));
    } else {
        const unsigned char *bytes = sqlite3_value_text(value);
        tr_buffer_add(text, bytes, (size_t)sqlite3_value_bytes(value));
    }
    return (tr_value){.bytes = tr_arena_copy(&self->arena, text->data, text->length),
                      .length = (uint32_t)text->length,
                      .state = TR_TEXT};
}

void tr_sqlite_convert(sqlite3_context *context, TR_UNUSED int count, sqlite3_value **arguments)
{
    tr_sqlite_conversion *self = sqlite3_user_data(context);
    if (sqlite3_value_type(arguments[0]) == SQLITE_NULL)
        return;
    tr_arena_reset(&self->arena);
    tr_value cell = stored_text(self, arguments[0]);
    tr_error error;
    stored item;
    /* What a column of numbers held beyond a decoded value's range, such as NaN, it can still hold as text. */
    bool kept = self->to->kind == TR_DECIMAL && tr_kind_is_number(self->from->kind);
    tr_value decoded;
    int status = tr_text_decode(self->to, &cell, &self->arena, &decoded, &error);
    if (status == 0 || kept)
        status = store(self->to, status == 0 ? &decoded : &cell, &self->arena, &self->scratch, &item, &error);
    if (status < 0 && self->lenient) {
        sqlite3_result_value(context, arguments[0]);
    } else if (status < 0) {
        sqlite3_result_error(context, self->withheld ? "a value does not convert" : error.message, -1);
        sqlite3_result_error_code(context, SQLITE_MISMATCH);
    } else if (item.class == SQLITE_INTEGER) {
        sqlite3_result_int64(context, item.value.i64);
    } else if (item.class == SQLITE_FLOAT) {
        sqlite3_result_double(context, item.value.f64);
    } else if (item.class == SQLITE_TEXT) {
        sqlite3_result_text64(context, item.value.bytes, item.value.length, SQLITE_TRANSIENT, SQLITE_UTF8);
    } else if (item.class == SQLITE_BLOB) {
        sqlite3_result_blob64(context, item.value.bytes, item.value.length, SQLITE_TRANSIENT);
    }
}
