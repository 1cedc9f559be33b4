/* Decides how each message of a writer's schema is read, and describes it in Kafka Connect's terms. */
#include "connectors/formats/connect.h"
#include "connectors/formats/protobuf/protobuf.h"
#include "core/base/utf8.h"

enum { PATH_LIMIT = 32 };

/* Confluent's message indexes: a count, then that many. No indexes stand for the first message. */
static bool take_path(tr_byte_cursor *in, int64_t path[PATH_LIMIT], int64_t *depth)
{
    path[0] = 0;
    if (!tr_take_zigzag(in, depth) || *depth < 0 || *depth > PATH_LIMIT)
        return false;
    for (int64_t i = 0; i < *depth; i++) {
        if (!tr_take_zigzag(in, &path[i]))
            return false;
    }
    *depth = TR_MAX(*depth, 1);
    return true;
}

bool tr_proto_take_selector(tr_byte_cursor *in)
{
    int64_t path[PATH_LIMIT], depth;
    return take_path(in, path, &depth);
}

typedef struct {
    const char *name;
    tr_proto_meaning meaning;
    const char *types; /* of its fields, numbered from 1 */
    const char *sql_type;
} well_known;

static const well_known well_knowns[] = {
    {"google.protobuf.Timestamp", TR_PROTO_TIMESTAMP, (const char[]){TR_PROTO_INT64, TR_PROTO_INT32, 0},
     "TIMESTAMP_LTZ(9)"},
    {"google.protobuf.Duration", TR_PROTO_DURATION, (const char[]){TR_PROTO_INT64, TR_PROTO_INT32, 0},
     "INTERVAL DAY TO SECOND"},
    {"google.type.Date", TR_PROTO_DATE, (const char[]){TR_PROTO_INT32, TR_PROTO_INT32, TR_PROTO_INT32, 0}, "DATE"},
    {"google.type.TimeOfDay", TR_PROTO_TIME,
     (const char[]){TR_PROTO_INT32, TR_PROTO_INT32, TR_PROTO_INT32, TR_PROTO_INT32, 0}, "TIME(9)"},
    {"confluent.type.Decimal", TR_PROTO_DECIMAL, (const char[]){TR_PROTO_BYTES, TR_PROTO_UINT32, TR_PROTO_INT32, 0}},
    {"google.protobuf.Struct", TR_PROTO_JSON_BOX, (const char[]){TR_PROTO_MESSAGE, 0}},
    {"google.protobuf.ListValue", TR_PROTO_JSON_BOX, (const char[]){TR_PROTO_MESSAGE, 0}},
    {"google.protobuf.Value", TR_PROTO_JSON_VALUE,
     (const char[]){TR_PROTO_ENUM, TR_PROTO_DOUBLE, TR_PROTO_STRING, TR_PROTO_BOOL, TR_PROTO_MESSAGE, TR_PROTO_MESSAGE,
                    0}},
};

/* A schema may define a message of its own under such a name, so the fields must agree too. */
static const well_known *find_well_known(const tr_proto_message *message)
{
    for (const well_known *known = well_knowns; known < well_knowns + TR_COUNT(well_knowns); known++) {
        bool same = tr_same(message->full_name, known->name) && message->count == strlen(known->types);
        for (uint32_t i = 0; same && i < message->count; i++)
            same = message->fields[i].number == i + 1 && (char)message->fields[i].type == known->types[i] &&
                   message->fields[i].repeated == (known->meaning == TR_PROTO_JSON_BOX);
        if (same)
            return known;
    }
    return NULL;
}

static bool is_box(const tr_proto_message *message)
{
    const char *name = message->full_name;
    return message->count == 1 && (tr_pairs_get(message->fields->parameters, TR_BOX_PARAMETER) ||
                                   (tr_starts_with(name, "google.protobuf.") && strstr(name, "Value")));
}

static json_t *describe_scalar(tr_proto_type type)
{
    static const char *const types[] = {
        [TR_PROTO_DOUBLE] = "double", [TR_PROTO_FLOAT] = "float",    [TR_PROTO_INT64] = "int64",
        [TR_PROTO_INT32] = "int32",   [TR_PROTO_FIXED32] = "int64",  [TR_PROTO_BOOL] = "boolean",
        [TR_PROTO_STRING] = "string", [TR_PROTO_BYTES] = "bytes",    [TR_PROTO_UINT32] = "int64",
        [TR_PROTO_ENUM] = "string",   [TR_PROTO_SFIXED32] = "int32", [TR_PROTO_SFIXED64] = "int64",
        [TR_PROTO_SINT32] = "int32",  [TR_PROTO_SINT64] = "int64",
    };
    return types[type] ? tr_connect_type_of(types[type], NULL, NULL)
                       : tr_connect_type_of("string", NULL, "DECIMAL(20, 0)");
}

static void apply_parameters(const tr_proto_field *field, json_t *connect)
{
    for (size_t i = 0; i < field->parameters.count; i++) {
        const tr_pair *pair = &field->parameters.items[i];
        if (tr_same(pair->key, "connect.name"))
            json_object_set_new(connect, "name", json_string(pair->value));
        else if (!tr_same(pair->key, "connect.type"))
            tr_connect_set_parameter(connect, tr_same(pair->key, "precision") ? "connect.decimal.precision" : pair->key,
                                     pair->value);
        else if (field->type == TR_PROTO_INT32 && (tr_same(pair->value, "int8") || tr_same(pair->value, "int16")))
            json_object_set_new(connect, "type", json_string(pair->value));
    }
}

static void describe_message(tr_proto_message *message, int depth);

/* One value of a field. Past the depth of SQL's types, as within itself, a message is JSON. */
static json_t *describe_element(tr_proto_field *field, int depth)
{
    tr_proto_message *message = field->message;
    if (!message)
        return describe_scalar(field->type);
    if (!message->in_progress && depth < TR_TYPE_DEPTH_LIMIT / 2)
        describe_message(message, depth + 1);
    field->as_json = !message->connect || !message->count || message->meaning >= TR_PROTO_JSON_BOX;
    return field->as_json ? tr_connect_variant() : tr_connect_copy(message->connect);
}

/* The parameters of a repeated field or a map are its element's, unless that is a message with fields to hold them. */
static json_t *describe_field(tr_proto_field *field, int depth)
{
    tr_proto_field *inner = field->is_map ? &field->message->fields[1] : field;
    json_t *element = describe_element(inner, depth), *whole = element;
    if (field->repeated) {
        whole = tr_connect_type_of(field->is_map ? "map" : "array", NULL, NULL);
        json_object_set_new(whole, field->is_map ? "values" : "items", element);
        if (field->is_map)
            json_object_set_new(whole, "keys", describe_scalar(field->message->fields->type));
    }
    apply_parameters(field, inner->message && inner->message->meaning <= TR_PROTO_BOX ? whole : element);
    json_object_set_new(whole, "optional", json_boolean(field->has_presence));
    return whole;
}

static void describe_message(tr_proto_message *message, int depth)
{
    if (message->connect || message->meaning >= TR_PROTO_JSON_BOX)
        return;
    if (message->meaning > TR_PROTO_BOX) {
        const char *sql_type = find_well_known(message)->sql_type;
        message->connect =
            tr_connect_type_of(sql_type ? "string" : "bytes", sql_type ? NULL : TR_CONNECT_DECIMAL, sql_type);
        return;
    }
    message->in_progress = true;
    TR_AUTO(json_t) *fields = json_array();
    for (tr_proto_field *field = message->fields; field < message->fields + message->count; field++) {
        json_t *described = describe_field(field, depth);
        json_object_set_new(described, "field", json_string(field->name));
        json_array_append_new(fields, described);
    }
    message->connect = message->meaning == TR_PROTO_BOX ? json_incref(json_array_get(fields, 0))
                                                        : json_pack("{ss sO}", "type", "struct", "fields", fields);
    message->in_progress = false;
}

static int prepare(tr_proto_message *message, tr_error *error)
{
    const well_known *known = find_well_known(message);
    TR_AUTO(tr_map) seen = {0};
    message->meaning = (int)(known ? known->meaning : is_box(message) ? TR_PROTO_BOX : TR_PROTO_ROW);
    for (tr_proto_field *field = message->fields; field < message->fields + message->count; field++) {
        const char *own_name = tr_pairs_get(field->parameters, TR_NAME_PARAMETER);
        field->name = own_name && tr_utf8_valid(own_name, strlen(own_name)) ? own_name : field->name;
        field->name_length = strlen(field->name);
        if (field->type == TR_PROTO_GROUP || tr_map_get(&seen, field->name))
            return tr_fail(error, TR_DATA, "field %.100s is a group, which is not read, or has the name of another",
                           field->name);
        tr_map_put(&seen, field->name, field);
    }
    return 0;
}

int tr_proto_compile(tr_schema_texts texts, tr_bytes selector, tr_arena *arena, tr_compiled *compiled, tr_error *error)
{
    int64_t path[PATH_LIMIT], depth = 0;
    tr_byte_cursor in = tr_byte_cursor_over(selector);
    tr_proto_schema schema;
    if (!take_path(&in, path, &depth))
        return tr_fail(error, TR_DATA, "the record's message indexes are malformed");
    TR_TRY(tr_proto_parse(texts, path, (size_t)depth, arena, &schema, error));
    for (size_t i = 0; i < schema.count; i++)
        TR_TRY(prepare(schema.messages[i], error));
    tr_proto_message *root = schema.messages[0];
    describe_message(root, 0);
    *compiled = (tr_compiled){root, root->connect ? json_incref(root->connect) : tr_connect_variant()};
    for (size_t i = 0; i < schema.count; i++)
        json_decref(TR_TAKE(schema.messages[i]->connect));
    return 0;
}
