#include "connectors/formats/connect.h"

#include "connectors/formats/extension_forms.h"

#define DEBEZIUM_TIME "io.debezium.time."

typedef struct {
    const char *type, *name;
} connect_type;

static connect_type counted_type(const tr_style *style, const tr_spelling *spelling)
{
    bool time = spelling->type->kind == TR_TIME, connect = style->modes.time == TR_TIME_CONNECT;
    if (spelling->form == TR_FORM_DAYS)
        return (connect_type){"int32", connect ? "org.apache.kafka.connect.data.Date" : DEBEZIUM_TIME "Date"};
    if (spelling->form == TR_FORM_MICROSECONDS)
        return (connect_type){"int64", time ? DEBEZIUM_TIME "MicroTime" : DEBEZIUM_TIME "MicroTimestamp"};
    if (spelling->form == TR_FORM_NANOSECONDS)
        return (connect_type){"int64", time ? DEBEZIUM_TIME "NanoTime" : DEBEZIUM_TIME "NanoTimestamp"};
    if (time)
        return (connect_type){"int32", connect ? "org.apache.kafka.connect.data.Time" : DEBEZIUM_TIME "Time"};
    return (connect_type){"int64", connect ? "org.apache.kafka.connect.data.Timestamp" : DEBEZIUM_TIME "Timestamp"};
}

static connect_type type_of_kind(const tr_style *style, const tr_spelling *spelling)
{
    static const char *const names[] = {
        [TR_BOOLEAN] = "boolean", [TR_TINYINT] = "int8", [TR_SMALLINT] = "int16", [TR_INT] = "int32",
        [TR_BIGINT] = "int64",    [TR_FLOAT] = "float",  [TR_DOUBLE] = "double",  [TR_ARRAY] = "array",
        [TR_MAP] = "map",         [TR_ROW] = "struct",   [TR_VARIANT] = NULL,
    };
    tr_kind kind = spelling->type->kind;
    if (kind == TR_DECIMAL)
        return (connect_type){"bytes", TR_CONNECT_DECIMAL};
    if (kind == TR_BYTES && style->modes.binary == TR_BINARY_BYTES)
        return (connect_type){"bytes", NULL};
    if ((kind == TR_TIMESTAMP_LTZ || kind == TR_TIMESTAMP_TZ) && spelling->form != TR_FORM_SQL_TIME)
        return (connect_type){"string", DEBEZIUM_TIME "ZonedTimestamp"};
    if (spelling->form == TR_FORM_ISO_UTC)
        return (connect_type){"string", kind == TR_DATE   ? DEBEZIUM_TIME "IsoDate"
                                        : kind == TR_TIME ? DEBEZIUM_TIME "IsoTime"
                                                          : DEBEZIUM_TIME "IsoTimestamp"};
    return (connect_type){names[kind] ? names[kind] : "string", spelling->name};
}

static connect_type type_of(const tr_style *style, const tr_spelling *spelling)
{
    if (spelling->type->json || spelling->type->kind == TR_VARIANT)
        return (connect_type){"string", "io.debezium.data.Json"};
    switch (spelling->form) {
    case TR_FORM_TEXT:
        return (connect_type){"string", NULL};
    case TR_FORM_SCALE_AND_VALUE:
        return (connect_type){"struct", "io.debezium.data.VariableScaleDecimal"};
    case TR_FORM_DOUBLE:
        return (connect_type){"double", NULL};
    case TR_FORM_DAYS ... TR_FORM_NANOSECONDS:
        return counted_type(style, spelling);
    case TR_FORM_BIT:
        return (connect_type){"boolean", NULL};
    case TR_FORM_BITS:
        return (connect_type){"bytes", "io.debezium.data.Bits"};
    case TR_FORM_DURATION:
    case TR_FORM_OID:
        return (connect_type){"int64", spelling->name};
    case TR_FORM_POINT:
    case TR_FORM_POSTGIS:
    case TR_FORM_SPARSE_VECTOR:
        return (connect_type){"struct", spelling->name};
    case TR_FORM_POSTGIS_ARRAY:
    case TR_FORM_VECTOR:
    case TR_FORM_HALF_VECTOR:
        return (connect_type){"array", spelling->name};
    default:
        return type_of_kind(style, spelling);
    }
}

static void add_member(tr_buffer *out, const char *key, const char *value)
{
    tr_buffer_printf(out, "%s\"%s\":", out->data[out->length - 1] == '{' ? "" : ",", key);
    tr_json_add_string(out, value, strlen(value));
}

/* Only a type that every PostgreSQL has. Any other arrives as what it is in expressions. */
static bool is_builtin(const tr_column *column)
{
    TR_AUTO(json_t) *detail = column->native_detail ? json_loads(column->native_detail, 0, NULL) : NULL;
    return tr_same(tr_text_in(detail, "kind"), "builtin") && !json_object_get(detail, "types");
}

static void write_parameters(const tr_style *style, const tr_column *column, const tr_spelling *spelling,
                             connect_type type, bool has_precision, tr_buffer *out)
{
    size_t start = out->length;
    tr_buffer_add_string(out, ",\"parameters\":{");
    if (spelling->type->kind == TR_DECIMAL && tr_same(type.type, "bytes")) {
        tr_buffer_printf(out, "\"scale\":\"%d\"", spelling->scale);
        if (has_precision)
            tr_buffer_printf(out, ",\"connect.decimal.precision\":\"%d\"", spelling->type->precision);
    }
    if (spelling->form == TR_FORM_BITS)
        tr_buffer_printf(out, "\"length\":\"%d\"", spelling->scale ? spelling->scale : INT32_MAX);
    if (spelling->allowed)
        add_member(out, "allowed", spelling->allowed);
    if (style->compatibility != TR_DEBEZIUM) {
        TR_AUTO(tr_arena) arena = {0};
        if (spelling->form != TR_FORM_NESTED)
            add_member(out, TR_TYPE_PARAMETER, tr_type_name(&arena, spelling->type));
        if (column && column->native && is_builtin(column))
            add_member(out, TR_NATIVE_PARAMETER, column->native);
        if (column && column->not_null)
            add_member(out, TR_NOT_NULL_PARAMETER, "true");
    }
    if (out->data[out->length - 1] == '{')
        out->length = start;
    else
        tr_buffer_add_char(out, '}');
}

static void write_schema(const tr_style *style, const tr_column *column, const tr_spelling *spelling, bool optional,
                         const char *field, tr_buffer *out);

static void write_children(const tr_style *style, const tr_spelling *spelling, tr_buffer *out)
{
    const tr_type *type = spelling->type;
    if (type->kind == TR_ARRAY) {
        tr_buffer_add_string(out, ",\"items\":");
        write_schema(style, NULL, spelling->children, !spelling->children->allowed, NULL, out);
    } else if (type->kind == TR_MAP) {
        tr_buffer_add_string(out, ",\"keys\":");
        write_schema(style, NULL, &(tr_spelling){.form = TR_FORM_TEXT, .type = type->fields->type}, false, NULL, out);
        tr_buffer_add_string(out, ",\"values\":");
        write_schema(style, NULL, spelling->children + 1, true, NULL, out);
    } else {
        tr_buffer_add_string(out, ",\"fields\":[");
        for (uint32_t i = 0; i < type->field_count; i++) {
            if (i)
                tr_buffer_add_char(out, ',');
            write_schema(style, NULL, spelling->children + i, true, type->fields[i].name, out);
        }
        tr_buffer_add_char(out, ']');
    }
}

#define FIELD(type, optional, name) "{\"type\":\"" #type "\",\"optional\":" #optional ",\"field\":\"" #name "\"}"

static void write_schema(const tr_style *style, const tr_column *column, const tr_spelling *spelling, bool optional,
                         const char *field, tr_buffer *out)
{
    bool money = spelling->form == TR_FORM_MONEY;
    if (money)
        spelling = spelling->children;
    connect_type type = type_of(style, spelling);
    const char *doc = NULL;
    tr_buffer_printf(out, "{\"type\":\"%s\"", type.type);
    if (spelling->form == TR_FORM_NESTED) {
        write_children(style, spelling, out);
    } else if (spelling->form == TR_FORM_SCALE_AND_VALUE) {
        tr_buffer_add_string(out, ",\"fields\":[" FIELD(int32, false, scale) "," FIELD(bytes, false, value) "]");
        doc = "Variable scaled decimal";
    } else if (tr_same(type.name, TR_DEBEZIUM_POINT)) {
        tr_buffer_add_string(out, ",\"fields\":[" FIELD(double, false, x) "," FIELD(double, false, y) ",");
        tr_buffer_add_string(out, FIELD(bytes, true, wkb) "," FIELD(int32, true, srid) "]");
        doc = "Geometry (POINT)";
    } else if (spelling->form == TR_FORM_POSTGIS) {
        tr_buffer_add_string(out, ",\"fields\":[" FIELD(bytes, false, wkb) "," FIELD(int32, true, srid) "]");
        doc = strrchr(type.name, '.') + 1;
        optional = true;
    } else if (spelling->form == TR_FORM_POSTGIS_ARRAY) {
        tr_buffer_add_string(out, ",\"items\":");
        write_schema(style, NULL, spelling->children, true, NULL, out);
    } else if (spelling->form == TR_FORM_VECTOR || spelling->form == TR_FORM_HALF_VECTOR) {
        tr_buffer_printf(out, ",\"items\":{\"type\":\"%s\",\"optional\":false}",
                         spelling->form == TR_FORM_VECTOR ? "double" : "float");
    } else if (spelling->form == TR_FORM_SPARSE_VECTOR) {
        tr_buffer_add_string(out, ",\"fields\":[" FIELD(int16, false, dimensions) ",{\"type\":\"map\",");
        tr_buffer_add_string(out, "\"keys\":{\"type\":\"int16\",\"optional\":false},"
                                  "\"values\":{\"type\":\"double\",\"optional\":false},"
                                  "\"optional\":false,\"field\":\"vector\"}]");
        doc = "Sparse double vector";
    }
    tr_buffer_printf(out, ",\"optional\":%s", optional ? "true" : "false");
    if (type.name)
        tr_buffer_printf(out, ",\"name\":\"%s\",\"version\":1", type.name);
    if (doc)
        add_member(out, "doc", doc);
    write_parameters(style, column, spelling, type, !money, out);
    /* JsonConverter reads a null as the default, so a column that may be NULL is given none. */
    if (column && column->default_text && !optional && style->compatibility == TR_DEBEZIUM &&
        spelling->form != TR_FORM_NESTED && !tr_form_is_extensions(spelling->form)) {
        tr_writer writer = {.style = style};
        tr_buffer_add_string(out, ",\"default\":");
        tr_spelling_write_default(&writer, column, spelling, out);
        tr_writer_free(&writer);
    }
    if (field)
        add_member(out, "field", field);
    tr_buffer_add_char(out, '}');
}

void tr_connect_write_field(const tr_style *style, const tr_column *column, const tr_spelling *spelling, bool optional,
                            tr_buffer *out)
{
    write_schema(style, column, spelling, optional, column->name, out);
}

void tr_connect_write_name(const char *server, const tr_table *table, const char *suffix, tr_buffer *out)
{
    TR_AUTO(char) *name = tr_format("%s.%s%s%s.%s", server, table->schema ? table->schema : "",
                                    table->schema ? "." : "", table->name, suffix);
    add_member(out, "name", name);
}
