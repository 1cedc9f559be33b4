/*
 * Makes a .proto file for a Kafka Connect schema, and writes values in it.
 *
 * A field keeps the number that it has in the subject's latest version, and a new one gets a number that was never
 * used. Protobuf's lists cannot be null, hold a null or hold a list, so such a value is put in a message of its own.
 */
#include "connectors/formats/connect.h"
#include "connectors/formats/protobuf/protobuf.h"
#include "core/types/datetime.h"

/* tr_value_layout.manner */
enum { AS_TIMESTAMP = 1, AS_DECIMAL = 2, BOXED = 4 };

typedef struct {
    bool as_connect;
    tr_arena *arena;
    tr_proto_schema previous;
    tr_map defined;  /* layouts, by the names of their messages; or the planner, for a box */
    tr_map named;    /* the names of messages, by Connect's name for their struct */
    tr_buffer later; /* the messages after the first */
    unsigned manners;
    bool has_parameters;
} planner;

static bool is_collection(const tr_value_layout *layout)
{
    return layout->type == TR_WIRE_ARRAY || layout->type == TR_WIRE_MAP;
}

static void choose_manners(planner *self, tr_value_layout *layout, bool is_element)
{
    const json_t *parameters = json_object_get(layout->connect, "parameters");
    if (tr_same(tr_text_in(layout->connect, "name"), TR_CONNECT_DECIMAL)) {
        layout->manner = AS_DECIMAL;
        layout->scale = (int32_t)strtol(tr_string_in(parameters, "scale"), NULL, 10);
    } else if (layout->type == TR_WIRE_BIGINT &&
               tr_starts_with(tr_string_in(parameters, TR_TYPE_PARAMETER), "TIMESTAMP_LTZ")) {
        layout->manner = AS_TIMESTAMP;
    }
    if (is_element ? layout->optional || is_collection(layout) : layout->optional && is_collection(layout))
        layout->manner |= BOXED;
    self->manners |= layout->manner;
    for (uint32_t i = 0; i < layout->count; i++)
        choose_manners(self, &layout->children[i], is_collection(layout));
}

static void add_literal(tr_buffer *out, const char *text)
{
    tr_buffer_add_char(out, '"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\' || (uint8_t)*text < ' ')
            tr_buffer_printf(out, "\\%03o", (uint8_t)*text);
        else
            tr_buffer_add_char(out, *text);
    }
    tr_buffer_add_char(out, '"');
}

/* `layout` gives the parameters of the type, and `field`, if not NULL, the name. */
static void add_options(planner *self, const tr_value_layout *layout, const tr_value_layout *field, tr_buffer *out)
{
    TR_AUTO(json_t) *all = tr_connect_copy(layout->connect);
    const char *name = tr_text_in(all, "name"), *type = tr_text_in(all, "type"), *key, *separator = "";
    if (name && (self->as_connect ? layout->type != TR_WIRE_STRUCT || strstr(name, "io.debezium.data.")
                                  : tr_same(name, "io.debezium.data.Json")))
        tr_connect_set_parameter(all, "connect.name", name);
    if (tr_same(type, "int8") || tr_same(type, "int16"))
        tr_connect_set_parameter(all, "connect.type", type);
    if (!field)
        tr_connect_set_parameter(all, TR_BOX_PARAMETER, "true");
    else if (!self->as_connect && !tr_same(field->label, field->field))
        tr_connect_set_parameter(all, TR_NAME_PARAMETER, field->label);
    json_t *parameters = json_object_get(all, "parameters"), *value;
    if (!parameters)
        return;
    self->has_parameters = true;
    tr_buffer_add_string(out, " [(confluent.field_meta) = {params: [");
    json_object_foreach (parameters, key, value) {
        tr_buffer_printf(out, "%s{key: \"%s\", value: ", separator, key);
        add_literal(out, json_string_value(value));
        tr_buffer_add_char(out, '}');
        separator = ", ";
    }
    tr_buffer_add_string(out, "]}]");
}

static const char *new_name(planner *self, const char *name, void *owner)
{
    while (tr_map_get(&self->defined, name))
        name = tr_arena_format(self->arena, "%s_", name);
    tr_map_put(&self->defined, name, owner);
    return name;
}

static void add_field(planner *self, tr_value_layout *layout, bool in_box, const char *place, tr_buffer *out);
static const char *define_struct(planner *self, tr_value_layout *layout, const char *place, tr_buffer *out);

/* The name of the type of one value, which is defined if it has to be. */
static const char *type_of(planner *self, tr_value_layout *layout, bool in_box, const char *place)
{
    static const char *const scalars[] = {"string", "bool", "int32", "int64", "float", "double", "string", "bytes"};
    TR_AUTO(tr_buffer) text = {0};
    const char *name;
    if (layout->manner & BOXED && !in_box) {
        name = new_name(self, place, self);
        tr_buffer_printf(&text, "\nmessage %s {\n", name);
        add_field(self, layout, true, tr_arena_format(self->arena, "%s_value", name), &text);
        tr_buffer_add_string(&text, "}\n");
    } else if (layout->type == TR_WIRE_STRUCT) {
        name = define_struct(self, layout, place, &text);
    } else {
        return layout->manner & AS_TIMESTAMP ? ".google.protobuf.Timestamp"
               : layout->manner & AS_DECIMAL ? ".confluent.type.Decimal"
                                             : scalars[layout->type];
    }
    tr_buffer_add(&self->later, text.data, text.length);
    return name;
}

static void add_field(planner *self, tr_value_layout *layout, bool in_box, const char *place, tr_buffer *out)
{
    const tr_value_layout *described = layout;
    if (is_collection(layout) && (in_box || !(layout->manner & BOXED))) {
        tr_value_layout *element = &layout->children[layout->count - 1];
        const char *type = type_of(self, element, false, place);
        if (layout->type == TR_WIRE_MAP)
            tr_buffer_printf(out, "  map<%s, %s>", type_of(self, layout->children, false, place), type);
        else
            tr_buffer_printf(out, "  repeated %s", type);
        described = element->manner & BOXED || element->type == TR_WIRE_STRUCT ? layout : element;
    } else {
        bool is_scalar = layout->type < TR_WIRE_ARRAY && !(layout->manner & ~BOXED);
        const char *type = type_of(self, layout, in_box, place);
        tr_buffer_printf(out, "  %s%s", layout->optional && is_scalar ? "optional " : "", type);
    }
    tr_buffer_printf(out, " %s = %u", in_box ? "value" : layout->field, in_box ? 1 : layout->number);
    add_options(self, described, in_box ? NULL : layout, out);
    tr_buffer_add_string(out, ";\n");
}

static void copy_numbers(tr_value_layout *to, const tr_value_layout *from)
{
    for (uint32_t i = 0; i < to->count; i++) {
        to->children[i].number = from->children[i].number;
        copy_numbers(&to->children[i], &from->children[i]);
    }
}

/* Returns the highest number that was ever used. */
static uint32_t number_fields(const planner *self, tr_value_layout *layout, const char *name)
{
    const tr_proto_message *old = NULL;
    for (size_t i = self->previous.count; i--;)
        old = tr_same(self->previous.messages[i]->name, name) ? self->previous.messages[i] : old;
    uint32_t highest = old ? old->highest_number : 0;
    for (tr_value_layout *child = layout->children; child < layout->children + layout->count; child++) {
        for (const tr_proto_field *was = old ? old->fields : NULL; was && was < old->fields + old->count; was++) {
            /* A column that had no type has never been written, so it starts afresh. */
            bool was_untyped = tr_same(tr_pairs_get(was->parameters, TR_TYPE_PARAMETER), "NULL");
            if (tr_same(was->name, child->field) && (!was_untyped || child->type == TR_WIRE_NOTHING))
                child->number = was->number;
        }
        child->number = child->number ? child->number : ++highest;
    }
    return highest;
}

static const char *define_struct(planner *self, tr_value_layout *layout, const char *place, tr_buffer *out)
{
    const char *own = tr_text_in(layout->connect, "name"), *name = own ? tr_map_get(&self->named, own) : NULL;
    if (name) {
        copy_numbers(layout, tr_map_get(&self->defined, name));
        return name;
    }
    name = new_name(self, own ? tr_adjust_name(strrchr(own, '.') + 1, false, self->arena) : place, layout);
    if (own)
        tr_map_put(&self->named, own, (void *)name);
    uint32_t highest = number_fields(self, layout, name), used = 0;
    tr_buffer_printf(out, "\nmessage %s {\n", name);
    for (tr_value_layout *child = layout->children; child < layout->children + layout->count; child++) {
        add_field(self, child, false, tr_arena_format(self->arena, "%s_%s", name, child->field), out);
        used = TR_MAX(used, child->number);
    }
    if (highest > used)
        tr_buffer_printf(out, "  reserved %u to %u;\n", used + 1, highest);
    tr_buffer_add_string(out, "}\n");
    return name;
}

static int plan(const tr_codec_request *request, tr_arena *arena, tr_buffer *schema, tr_error *error)
{
    static const int64_t first_message = 0;
    TR_AUTO(tr_arena) scratch = {0};
    planner self = {.as_connect = request->as_connect, .arena = arena};
    if (request->previous.count &&
        tr_proto_parse(request->previous, &first_message, 1, &scratch, &self.previous, error) < 0)
        return tr_fail(error, TR_CONFIG, "the subject's latest schema cannot be read: %s", error->message);
    choose_manners(&self, request->layout, false);
    TR_AUTO(tr_buffer) first = {0};
    define_struct(&self, request->layout, "", &first);
    const char *name = tr_adjust_name(tr_text_in(request->layout->connect, "name"), true, arena);
    tr_buffer_printf(schema, "syntax = \"proto3\";\npackage %.*s;\n\n%s%s%s%s%s", (int)(strrchr(name, '.') - name),
                     name, self.has_parameters ? "import \"confluent/meta.proto\";\n" : "",
                     self.manners & AS_DECIMAL ? "import \"confluent/type/decimal.proto\";\n" : "",
                     self.manners & AS_TIMESTAMP ? "import \"google/protobuf/timestamp.proto\";\n" : "",
                     tr_buffer_string(&first), tr_buffer_string(&self.later));
    tr_map_free(&self.defined);
    tr_map_free(&self.named);
    tr_buffer_free(&self.later);

    /* Protobuf has rules of its own, such as that a_b and aB are one name. */
    const tr_pair text = {"", tr_buffer_string(schema)};
    if (tr_proto_parse((tr_pairs){&text, 1}, &first_message, 1, &scratch, &self.previous, error) < 0)
        return tr_fail(error, TR_CONFIG, "Protobuf does not allow its schema; rename the column in a projection: %s",
                       error->message);
    return 0;
}

/* Values */

static void add_tag(tr_buffer *out, uint32_t number, tr_proto_wire wire)
{
    tr_add_varint(out, (uint64_t)number << 3 | wire);
}

static void add_integer(tr_buffer *out, uint32_t number, int64_t value)
{
    if (!value)
        return;
    add_tag(out, number, TR_PROTO_VARINT);
    tr_add_varint(out, (uint64_t)value);
}

/* Leaves one byte for the length, and returns where the contents start. */
static size_t open_sized(tr_buffer *out, uint32_t number)
{
    add_tag(out, number, TR_PROTO_SIZED);
    tr_buffer_add_char(out, 0);
    return out->length;
}

static void close_sized(tr_buffer *out, size_t start)
{
    size_t length = out->length - start, more = 0;
    for (size_t rest = length >> 7; rest; rest >>= 7)
        more++;
    if (more) {
        tr_buffer_reserve(out, more + 16);
        memmove(out->data + start + more, out->data + start, length);
    }
    out->length = start - 1;
    tr_add_varint(out, length);
    out->length += length;
}

static tr_proto_wire wire_of(const tr_value_layout *layout)
{
    if (layout->manner || layout->type >= TR_WIRE_STRING)
        return TR_PROTO_SIZED;
    return layout->type == TR_WIRE_FLOAT    ? TR_PROTO_FOUR_BYTES
           : layout->type == TR_WIRE_DOUBLE ? TR_PROTO_EIGHT_BYTES
                                            : TR_PROTO_VARINT;
}

static void add_scalar(const tr_value_layout *layout, const tr_value *value, tr_buffer *out)
{
    if (layout->type >= TR_WIRE_STRING) {
        tr_add_varint(out, value->length);
        tr_buffer_add(out, value->bytes, value->length);
    } else if (layout->type >= TR_WIRE_FLOAT) {
        tr_add_float(out, value->f64, layout->type == TR_WIRE_FLOAT);
    } else {
        tr_add_varint(out, (uint64_t)value->i64);
    }
}

static void write_field(const tr_value_layout *layout, unsigned manner, uint32_t number, const tr_value *value,
                        tr_buffer *out);

/* A zero is left out where that means the same, as Protobuf's own writers do, so that keys have their bytes. */
static void write_struct(const tr_value_layout *layout, const tr_value *value, tr_buffer *out)
{
    for (uint32_t i = 0; i < layout->count; i++) {
        const tr_value_layout *field = &layout->children[i];
        const tr_value *item = &value->items[i];
        bool implied = !field->optional && !field->manner && field->type < TR_WIRE_ARRAY &&
                       (field->type >= TR_WIRE_STRING ? !item->length : !item->i64);
        if (item->state != TR_NULL && !implied)
            write_field(field, field->manner, field->number, item, out);
    }
}

static void write_collection(const tr_value_layout *layout, uint32_t number, const tr_value *value, tr_buffer *out)
{
    const tr_value_layout *first = layout->children;
    bool is_map = layout->type == TR_WIRE_MAP, packed = !is_map && wire_of(first) != TR_PROTO_SIZED && value->length;
    size_t start = packed ? open_sized(out, number) : 0;
    for (uint32_t i = 0; i < value->length; i++) {
        if (is_map) {
            start = open_sized(out, number);
            write_field(first, first->manner, 1, &value->items[i], out);
            write_field(first + 1, first[1].manner, 2, &value->items[value->length + i], out);
            close_sized(out, start);
        } else if (packed) {
            add_scalar(first, &value->items[i], out);
        } else {
            write_field(first, first->manner, number, &value->items[i], out);
        }
    }
    if (packed)
        close_sized(out, start);
}

static void write_field(const tr_value_layout *layout, unsigned manner, uint32_t number, const tr_value *value,
                        tr_buffer *out)
{
    if (!manner && layout->type < TR_WIRE_ARRAY) {
        add_tag(out, number, wire_of(&(tr_value_layout){.type = layout->type}));
        add_scalar(layout, value, out);
        return;
    }
    if (!manner && is_collection(layout)) {
        write_collection(layout, number, value, out);
        return;
    }
    size_t start = open_sized(out, number);
    if (manner & BOXED) {
        if (value->state != TR_NULL)
            write_field(layout, manner & ~BOXED, 1, value, out);
    } else if (manner == AS_TIMESTAMP) {
        add_integer(out, 1, tr_floor_divide(value->i64, 1000000));
        add_integer(out, 2, tr_floor_modulo(value->i64, 1000000) * 1000);
    } else if (manner == AS_DECIMAL) {
        write_field(layout, 0, 1, value, out);
        add_integer(out, 3, layout->scale);
    } else {
        write_struct(layout, value, out);
    }
    close_sized(out, start);
}

const tr_codec tr_protobuf_codec = {
    .name = "Protobuf",
    .registry_type = "PROTOBUF",
    .needs_previous = true,
    .selector = {"", 1},
    .spare_field = {"\xfa\xe1\x09", 3}, /* field 19999, a number that no schema may use */
    .take_selector = tr_proto_take_selector,
    .compile = tr_proto_compile,
    .read = tr_proto_read,
    .plan = plan,
    .write = write_struct,
};
