/* Makes the Avro schema for a Kafka Connect schema, and writes values in it. */
#include "connectors/formats/avro/avro.h"
#include "connectors/formats/connect.h"
#include "core/types/encoding.h"

enum { NULL_FIRST, NULL_LAST }; /* tr_value_layout.manner: a field's default must be of its union's first branch */

typedef struct {
    bool as_connect;
    tr_arena *arena;
    tr_map defined; /* the full names of records */
} planner;

static json_t *type_of(planner *self, tr_value_layout *layout, const char *place);

/* Avro's JSON has a character for each byte. */
static json_t *default_of(const planner *self, const tr_value_layout *layout, const json_t *given)
{
    tr_value bytes;
    if (layout->type == TR_WIRE_STRUCT) {
        json_t *record = json_object();
        for (const tr_value_layout *child = layout->children; child < layout->children + layout->count; child++)
            json_object_set_new(record, child->field, default_of(self, child, json_object_get(given, child->label)));
        return record;
    }
    if (layout->type != TR_WIRE_BYTES || !json_is_string(given) ||
        !tr_base64_decode(json_string_value(given), json_string_length(given), self->arena, &bytes))
        return json_deep_copy(given);
    TR_AUTO(tr_buffer) text = {0};
    for (uint32_t i = 0; i < bytes.length; i++) {
        uint8_t byte = (uint8_t)bytes.bytes[i];
        if (byte >= 0x80)
            tr_buffer_add_char(&text, (char)(0xc0 | byte >> 6));
        tr_buffer_add_char(&text, (char)(byte >= 0x80 ? byte & 0xbf : byte));
    }
    const char *characters = tr_buffer_string(&text);
    return json_stringn(characters, text.length);
}

/* NULL if there is none that Avro can hold: NaN is a string in JSON, and a struct's optional fields are null first. */
static json_t *own_default(const planner *self, const tr_value_layout *layout)
{
    const json_t *given = json_object_get(layout->connect, "default");
    bool holds = given && (json_is_string(given) == (layout->type == TR_WIRE_STRING || layout->type == TR_WIRE_BYTES));
    for (uint32_t i = 0; i < layout->count; i++)
        holds &= !layout->children[i].optional;
    return holds ? default_of(self, layout, given) : NULL;
}

static const char *logical_type(const planner *self, const tr_value_layout *layout)
{
    static const tr_pair of_connect[] = {
        {TR_CONNECT_DECIMAL, "decimal"},
        {"org.apache.kafka.connect.data.Date", "date"},
        {"org.apache.kafka.connect.data.Time", "time-millis"},
        {"org.apache.kafka.connect.data.Timestamp", "timestamp-millis"},
    };
    const char *name = tr_string_in(layout->connect, "name");
    const char *logical = tr_pairs_get((tr_pairs){of_connect, TR_COUNT(of_connect)}, name);
    if (logical || self->as_connect)
        return logical;
    const json_t *parameters = json_object_get(layout->connect, "parameters");
    bool instant = tr_starts_with(tr_string_in(parameters, TR_TYPE_PARAMETER), "TIMESTAMP_LTZ");
    for (const tr_avro_time *time = tr_avro_times; time->name; time++) {
        if (tr_same(name, time->connect_name) && instant == (time->kind == TR_TIMESTAMP_LTZ))
            return time->name;
    }
    return tr_same(tr_text_in(parameters, TR_NATIVE_PARAMETER), "uuid") ? "uuid" : NULL;
}

/* Confluent's converter keeps all of Connect's schema. We keep only what Avro's own types do not say. */
static json_t *annotate(const planner *self, const tr_value_layout *layout, json_t *schema)
{
    const json_t *connect = layout->connect;
    const char *logical = logical_type(self, layout), *type = tr_text_in(connect, "type");
    TR_AUTO(json_t) *parameters = json_copy(json_object_get(connect, "parameters"));
    if (tr_same(logical, "decimal")) {
        const char *precision = tr_text_in(parameters, "connect.decimal.precision");
        json_object_set_new(schema, "scale", json_integer(strtoll(tr_string_in(parameters, "scale"), NULL, 10)));
        json_object_set_new(schema, "precision", json_integer(precision ? strtoll(precision, NULL, 10) : 64));
    }
    if (self->as_connect) {
        json_object_set(schema, "connect.doc", json_object_get(connect, "doc"));
        json_object_set(schema, "connect.version", json_object_get(connect, "version"));
    }
    json_object_set(schema, "connect.parameters", parameters);
    json_object_set_new(schema, "connect.default", own_default(self, layout));
    if (tr_same(type, "int8") || tr_same(type, "int16"))
        json_object_set_new(schema, "connect.type", json_string(type));
    if (self->as_connect || tr_same(tr_text_in(connect, "name"), "io.debezium.data.Json"))
        json_object_set(schema, "connect.name", json_object_get(connect, "name"));
    if (logical)
        json_object_set_new(schema, "logicalType", json_string(logical));
    if (json_object_size(schema) > 1)
        return schema;
    json_t *bare = json_incref(json_object_get(schema, "type"));
    json_decref(schema);
    return bare;
}

static json_t *field_of(planner *self, tr_value_layout *layout, const char *name, const char *place)
{
    json_t *field = json_pack("{ss so}", "name", name, "type",
                              type_of(self, layout, tr_arena_format(self->arena, "%s_%s", place, name)));
    json_t *fallback = own_default(self, layout);
    json_object_set_new(field, "default", !fallback && layout->optional ? json_null() : fallback);
    if (!self->as_connect && layout->label && !tr_same(layout->label, name))
        json_object_set_new(field, TR_NAME_PARAMETER, json_string(layout->label));
    return field;
}

/* Starts a record, or returns NULL if it is defined already. `space` is that of the record around it. */
static json_t *define(planner *self, const char *name, const char *place)
{
    if (tr_map_get(&self->defined, name))
        return NULL;
    tr_map_put(&self->defined, name, self);
    const char *dot = strrchr(name, '.');
    json_t *record = json_pack("{ss ss}", "type", "record", "name", dot + 1);
    if (strrchr(place, '.') != place + (dot - name) || strncmp(place, name, (size_t)(dot - name)) != 0)
        json_object_set_new(record, "namespace", json_stringn(name, (size_t)(dot - name)));
    return record;
}

static json_t *reference_to(const char *name, const char *place)
{
    const char *dot = strrchr(name, '.');
    bool beside = strrchr(place, '.') == place + (dot - name) && strncmp(place, name, (size_t)(dot - name)) == 0;
    return json_string(beside ? dot + 1 : name);
}

/* A struct with no name is called after its place. Those of `before` are not met again, since `after` refers to it. */
static json_t *record_of(planner *self, tr_value_layout *layout, const char *place)
{
    const char *own = tr_text_in(layout->connect, "name"), *name = own ? tr_adjust_name(own, true, self->arena) : place;
    while (!own && tr_map_get(&self->defined, name))
        name = tr_arena_format(self->arena, "%s_", name);
    json_t *record = define(self, name, place);
    TR_AUTO(json_t) *fields = json_array();
    for (tr_value_layout *child = layout->children; record && child < layout->children + layout->count; child++)
        json_array_append_new(fields, field_of(self, child, child->field, name));
    if (!record)
        return reference_to(name, place);
    json_object_set(record, "fields", fields);
    annotate(self, layout, record);
    if (own && self->as_connect)
        json_object_set_new(record, "connect.name", json_string(name));
    return record;
}

/* Avro's maps have strings as keys. For any other, Confluent's converter writes an array of records. */
static json_t *map_of(planner *self, tr_value_layout *layout, const char *place)
{
    if (layout->children->type == TR_WIRE_STRING)
        return json_pack("{ss so}", "type", "map", "values", type_of(self, layout->children + 1, place));
    const char *name = "io.confluent.connect.avro.MapEntry";
    json_t *entry = define(self, name, place);
    if (entry)
        json_object_set_new(entry, "fields",
                            json_pack("[oo]", field_of(self, layout->children, "key", name),
                                      field_of(self, layout->children + 1, "value", name)));
    return json_pack("{ss so}", "type", "array", "items", entry ? entry : json_string(name));
}

static json_t *type_of(planner *self, tr_value_layout *layout, const char *place)
{
    static const char *const scalars[] = {"null", "boolean", "int", "long", "float", "double", "string", "bytes"};
    json_t *type;
    if (layout->type == TR_WIRE_NOTHING)
        return json_string("null");
    if (layout->type == TR_WIRE_STRUCT)
        type = record_of(self, layout, place);
    else if (layout->type == TR_WIRE_MAP)
        type = annotate(self, layout, map_of(self, layout, place));
    else if (layout->type == TR_WIRE_ARRAY)
        type = annotate(self, layout,
                        json_pack("{ss so}", "type", "array", "items", type_of(self, layout->children, place)));
    else
        type = annotate(self, layout, json_pack("{ss}", "type", scalars[layout->type]));
    if (!layout->optional)
        return type;
    return layout->manner == NULL_LAST ? json_pack("[os]", type, "null") : json_pack("[so]", "null", type);
}

static void order_unions(const planner *self, tr_value_layout *layout)
{
    TR_AUTO(json_t) *fallback = own_default(self, layout);
    layout->manner = fallback ? NULL_LAST : NULL_FIRST;
    for (uint32_t i = 0; i < layout->count; i++)
        order_unions(self, &layout->children[i]);
}

static int plan(const tr_codec_request *request, tr_arena *arena, tr_buffer *schema, TR_UNUSED tr_error *error)
{
    planner self = {.as_connect = request->as_connect, .arena = arena};
    order_unions(&self, request->layout);
    TR_AUTO(json_t) *type = type_of(&self, request->layout, "");
    TR_AUTO(char) *text = json_dumps(type, JSON_COMPACT);
    tr_buffer_add_string(schema, text);
    tr_map_free(&self.defined);
    return 0;
}

static void write_children(const tr_value_layout *layout, const tr_value *value, tr_buffer *out);
static void write_one(const tr_value_layout *layout, const tr_value *value, tr_buffer *out);

static inline void write_value(const tr_value_layout *layout, const tr_value *value, tr_buffer *out)
{
    const tr_wire_type type = layout->type;
    const bool is_null = value->state == TR_NULL, is_sized = type == TR_WIRE_STRING || type == TR_WIRE_BYTES;
    const size_t length = is_sized && !is_null ? value->length : 0, before = out->length;
    char *start = tr_buffer_reserve(out, 1 + TR_VARINT_SIZE + length), *at = start;
    if (layout->optional && type != TR_WIRE_NOTHING)
        *at++ = is_null == (layout->manner == NULL_LAST) ? 2 : 0;
    if (is_null) {
        out->length = before + (size_t)(at - start);
        return;
    }
    if (is_sized) {
        at = tr_put_varint(at, tr_zigzag((int64_t)length));
        at = length ? mempcpy(at, value->bytes, length) : at;
    } else if (type == TR_WIRE_INT || type == TR_WIRE_BIGINT) {
        at = tr_put_varint(at, tr_zigzag(value->i64));
    } else if (type == TR_WIRE_BOOLEAN) {
        *at++ = (char)(value->i64 != 0);
    }
    out->length = before + (size_t)(at - start);
    if (type >= TR_WIRE_ARRAY)
        write_children(layout, value, out);
    else if (type == TR_WIRE_FLOAT || type == TR_WIRE_DOUBLE)
        tr_add_float(out, value->f64, type == TR_WIRE_FLOAT);
}

static void write_children(const tr_value_layout *layout, const tr_value *value, tr_buffer *out)
{
    if (layout->type == TR_WIRE_STRUCT) {
        for (uint32_t i = 0; i < layout->count; i++)
            write_value(&layout->children[i], &value->items[i], out);
        return;
    }
    if (value->length)
        tr_add_zigzag(out, value->length);
    for (uint32_t i = 0; i < value->length; i++) {
        write_one(layout->children, &value->items[i], out);
        if (layout->type == TR_WIRE_MAP)
            write_one(layout->children + 1, &value->items[value->length + i], out);
    }
    tr_buffer_add_char(out, 0);
}

static void write_one(const tr_value_layout *layout, const tr_value *value, tr_buffer *out)
{
    write_value(layout, value, out);
}

const tr_codec tr_avro_codec = {
    .name = "Avro",
    .registry_type = "AVRO",
    .has_logical_types = true,
    .compile = tr_avro_compile,
    .read = tr_avro_read,
    .plan = plan,
    .write = write_one,
};
