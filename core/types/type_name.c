/* Types as text, both ways. */
#include <ctype.h>

#include "core/base/nearest.h"
#include "core/types/type.h"

typedef struct {
    const char *words;
    tr_kind kind;
    bool fixed;
} spelling;

/* The first spelling of a kind is the one printed. On reading, the longest match counts. */
static const spelling spellings[] = {
    {"NULL", TR_UNTYPED},
    {"BOOLEAN", TR_BOOLEAN},
    {"BOOL", TR_BOOLEAN},
    {"TINYINT", TR_TINYINT},
    {"SMALLINT", TR_SMALLINT},
    {"INT2", TR_SMALLINT},
    {"INT", TR_INT},
    {"INTEGER", TR_INT},
    {"INT4", TR_INT},
    {"BIGINT", TR_BIGINT},
    {"INT8", TR_BIGINT},
    {"FLOAT", TR_FLOAT},
    {"REAL", TR_FLOAT},
    {"FLOAT4", TR_FLOAT},
    {"DOUBLE", TR_DOUBLE},
    {"DOUBLE PRECISION", TR_DOUBLE},
    {"FLOAT8", TR_DOUBLE},
    {"DECIMAL", TR_DECIMAL},
    {"NUMERIC", TR_DECIMAL},
    {"DEC", TR_DECIMAL},
    {"STRING", TR_STRING},
    {"TEXT", TR_STRING},
    {"VARCHAR", TR_STRING},
    {"CHARACTER VARYING", TR_STRING},
    {"CHAR", TR_STRING, true},
    {"CHARACTER", TR_STRING, true},
    {"BYTES", TR_BYTES},
    {"BYTEA", TR_BYTES},
    {"VARBINARY", TR_BYTES},
    {"BINARY", TR_BYTES, true},
    {"DATE", TR_DATE},
    {"TIME", TR_TIME},
    {"TIMESTAMP", TR_TIMESTAMP},
    {"TIMESTAMP_LTZ", TR_TIMESTAMP_LTZ},
    {"TIMESTAMPTZ", TR_TIMESTAMP_LTZ},
    {"TIMESTAMP_TZ", TR_TIMESTAMP_TZ},
    {"INTERVAL YEAR TO MONTH", TR_INTERVAL_MONTHS},
    {"INTERVAL DAY TO SECOND", TR_INTERVAL_SECONDS},
    {"ARRAY", TR_ARRAY},
    {"MAP", TR_MAP},
    {"ROW", TR_ROW},
    {"VARIANT", TR_VARIANT},
};

static void print_fields(tr_buffer *out, const tr_type *type)
{
    tr_buffer_add_char(out, '<');
    for (uint32_t i = 0; i < type->field_count; i++) {
        tr_buffer_add_string(out, i ? ", " : "");
        if (type->fields[i].name) {
            tr_buffer_add_quoted(out, type->fields[i].name, '`');
            tr_buffer_add_char(out, ' ');
        }
        tr_type_print(out, type->fields[i].type);
    }
    tr_buffer_add_char(out, '>');
}

void tr_type_print(tr_buffer *out, const tr_type *type)
{
    const spelling *name = spellings;
    while (name->kind != type->kind)
        name++;
    if (type->kind == TR_TIMESTAMP_TZ)
        tr_buffer_printf(out, "TIMESTAMP(%d) WITH TIME ZONE", type->precision);
    else if (tr_kind_has_time(type->kind))
        tr_buffer_printf(out, "%s(%d)", name->words, type->precision);
    else if (type->kind == TR_DECIMAL && type->precision)
        tr_buffer_printf(out, "DECIMAL(%d, %d)", type->precision, type->scale);
    else if ((type->kind == TR_STRING || type->kind == TR_BYTES) && type->precision)
        tr_buffer_printf(out, "%s%s(%d)", type->fixed ? "" : "VAR", type->kind == TR_STRING ? "CHAR" : "BINARY",
                         type->precision);
    else
        tr_buffer_add_string(out, name->words);
    if (tr_kind_is_nested(type->kind))
        print_fields(out, type);
}

const char *tr_type_name(tr_arena *arena, const tr_type *type)
{
    TR_AUTO(tr_buffer) text = {0};
    tr_type_print(&text, type);
    return tr_arena_copy(arena, text.data, text.length);
}

static bool is_word_byte(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

static const char *skip_space(const char *at)
{
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

/* Takes whole words, or a sign, if they come next. */
static bool accept(const char **cursor, const char *words)
{
    const char *at = skip_space(*cursor);
    for (; *words; words++) {
        if (*words == ' ' ? !isspace((unsigned char)*at) : toupper((unsigned char)*at) != *words)
            return false;
        at = *words == ' ' ? skip_space(at) : at + 1;
    }
    if (is_word_byte(words[-1]) && is_word_byte(*at))
        return false;
    *cursor = at;
    return true;
}

static int expect(const char **cursor, const char *sign, tr_error *error)
{
    return accept(cursor, sign) ? 0 : tr_fail(error, TR_CONFIG, "expected %s in the type", sign);
}

static int read_number(const char **cursor, const char *what, long min, long max, int32_t *number, tr_error *error)
{
    char *end;
    long read = strtol(*cursor, &end, 10);
    if (end == *cursor || read < min || read > max)
        return tr_fail(error, TR_CONFIG, "the %s must be a number from %ld to %ld", what, min, max);
    *cursor = end;
    *number = (int32_t)read;
    return 0;
}

static int read_size(const char **cursor, tr_type *type, tr_error *error)
{
    bool has_length = type->kind == TR_STRING || type->kind == TR_BYTES;
    if (!(has_length || tr_kind_has_time(type->kind) || type->kind == TR_DECIMAL) || !accept(cursor, "("))
        return 0;
    if (has_length) {
        TR_TRY(read_number(cursor, "length", 1, INT32_MAX, &type->precision, error));
        if (type->precision == INT32_MAX && !type->fixed)
            type->precision = TR_UNBOUNDED;
    } else if (type->kind == TR_DECIMAL) {
        TR_TRY(read_number(cursor, "precision of a DECIMAL", 1, TR_DECIMAL_DIGITS, &type->precision, error));
        if (accept(cursor, ","))
            TR_TRY(read_number(cursor, "scale", 0, type->precision, &type->scale, error));
    } else {
        TR_TRY(read_number(cursor, "precision of a time", 0, 9, &type->precision, error));
    }
    return expect(cursor, ")", error);
}

static int read_field_name(const char **cursor, tr_arena *arena, const char **name, tr_error *error)
{
    const char *at = skip_space(*cursor);
    TR_AUTO(tr_buffer) text = {0};
    if (*at == '`' || *at == '"') {
        for (char quote = *at++; *at != quote || *++at == quote; at++) {
            if (!*at)
                return tr_fail(error, TR_CONFIG, "a field's name has no closing %c", quote);
            tr_buffer_add_char(&text, *at);
        }
    } else {
        while (is_word_byte(*at))
            tr_buffer_add_char(&text, *at++);
        if (!text.length)
            return tr_fail(error, TR_CONFIG, "expected a field's name, as in ROW<a INT>");
    }
    *name = tr_arena_copy(arena, text.data, text.length);
    *cursor = at;
    return 0;
}

static int read_type(const char **cursor, int depth, tr_arena *arena, const tr_type **result, tr_error *error);

static int read_fields(const char **cursor, int depth, tr_arena *arena, tr_type *type, tr_error *error)
{
    const char *closing = type->kind == TR_ROW && accept(cursor, "(") ? ")" : ">";
    if (*closing == '>')
        TR_TRY(expect(cursor, "<", error));
    TR_AUTO(tr_buffer) fields = {0};
    do {
        tr_field field = {0};
        if (type->kind == TR_ROW)
            TR_TRY(read_field_name(cursor, arena, &field.name, error));
        TR_TRY(read_type(cursor, depth + 1, arena, &field.type, error));
        accept(cursor, "NOT NULL");
        tr_buffer_add(&fields, &field, sizeof field);
        type->field_count++;
    } while (accept(cursor, ","));
    if (type->kind != TR_ROW && type->field_count != (type->kind == TR_MAP ? 2 : 1))
        return tr_fail(error, TR_CONFIG, "write it as %s", type->kind == TR_MAP ? "MAP<KEY, VALUE>" : "ARRAY<ELEMENT>");
    type->fields = memcpy(tr_arena_take(arena, fields.length), fields.data, fields.length);
    return expect(cursor, closing, error);
}

static int fail_unknown(const char *at, tr_arena *arena, tr_error *error)
{
    at = skip_space(at);
    size_t length = 0;
    while (is_word_byte(at[length]))
        length++;
    if (!length)
        return tr_fail(error, TR_CONFIG, "expected a type, such as INT or STRING");
    tr_nearest nearest = {.wanted = tr_arena_copy(arena, at, length)};
    for (size_t i = 0; i < TR_COUNT(spellings); i++)
        tr_nearest_offer(&nearest, spellings[i].words);
    return tr_fail(error, TR_CONFIG, "unknown type %s%s", nearest.wanted, tr_nearest_hint(&nearest));
}

static int fail_depth(tr_error *error)
{
    return tr_fail(error, TR_CONFIG, "the type is nested more than %d deep", TR_TYPE_DEPTH_LIMIT);
}

static int read_type(const char **cursor, int depth, tr_arena *arena, const tr_type **result, tr_error *error)
{
    if (depth > TR_TYPE_DEPTH_LIMIT)
        return fail_depth(error);
    const spelling *found = NULL;
    const char *end = *cursor;
    for (size_t i = 0; i < TR_COUNT(spellings); i++) {
        const char *at = *cursor;
        if (accept(&at, spellings[i].words) && at > end) {
            found = &spellings[i];
            end = at;
        }
    }
    if (!found)
        return fail_unknown(*cursor, arena, error);
    *cursor = end;

    tr_type *type = TR_NEW(arena, tr_type, 1);
    *type = (tr_type){
        .kind = found->kind, .fixed = found->fixed, .precision = tr_kind_has_time(found->kind) ? 6 : found->fixed};
    TR_TRY(tr_kind_is_nested(type->kind) ? read_fields(cursor, depth, arena, type, error)
                                         : read_size(cursor, type, error));
    if (type->kind == TR_TIMESTAMP && accept(cursor, "WITH TIME ZONE"))
        type->kind = TR_TIMESTAMP_TZ;
    else if (type->kind == TR_TIMESTAMP && accept(cursor, "WITH LOCAL TIME ZONE"))
        type->kind = TR_TIMESTAMP_LTZ;
    else if (type->kind == TR_TIMESTAMP || type->kind == TR_TIME)
        accept(cursor, "WITHOUT TIME ZONE");

    for (*result = type; accept(cursor, "ARRAY"); *result = tr_type_array(arena, *result))
        if (++depth > TR_TYPE_DEPTH_LIMIT)
            return fail_depth(error);
    return 0;
}

int tr_type_read(const char **cursor, tr_arena *arena, const tr_type **type, tr_error *error)
{
    return read_type(cursor, 0, arena, type, error);
}

int tr_type_parse(const char *text, tr_arena *arena, const tr_type **type, bool *not_null, tr_error *error)
{
    TR_TRY(tr_type_read(&text, arena, type, error));
    if (not_null && !(*not_null = accept(&text, "NOT NULL")))
        accept(&text, "NULL");
    text = skip_space(text);
    return *text ? tr_fail(error, TR_CONFIG, "unexpected \"%s\" after the type", text) : 0;
}
