#include "connectors/formats/binary/layout.h"

#include <ctype.h>
#include <endian.h>

#include "connectors/formats/connect.h"
#include "core/types/encoding.h"

const char *tr_adjust_name(const char *name, bool dotted, tr_arena *arena)
{
    TR_AUTO(tr_buffer) out = {0};
    bool starts = true;
    for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
        if (starts && (isdigit(*at) || (dotted && *at == '.')))
            tr_buffer_add_char(&out, '_');
        starts = dotted && *at == '.';
        if (starts || (*at < 0x80 && isalnum(*at)))
            tr_buffer_add_char(&out, (char)*at);
        else if ((*at & 0xc0) != 0x80) /* Java counts a character of four bytes as two */
            tr_buffer_add_string(&out, *at >= 0xf0 ? "__" : "_");
    }
    if (starts)
        tr_buffer_add_char(&out, '_');
    return tr_arena_string(arena, tr_buffer_string(&out));
}

static tr_wire_type type_of(const json_t *connect, tr_arena *arena)
{
    static const struct {
        const char *name;
        tr_wire_type type;
    } types[] = {
        {"boolean", TR_WIRE_BOOLEAN}, {"int8", TR_WIRE_INT},    {"int16", TR_WIRE_INT},     {"int32", TR_WIRE_INT},
        {"int64", TR_WIRE_BIGINT},    {"float", TR_WIRE_FLOAT}, {"double", TR_WIRE_DOUBLE}, {"bytes", TR_WIRE_BYTES},
        {"array", TR_WIRE_ARRAY},     {"map", TR_WIRE_MAP},     {"struct", TR_WIRE_STRUCT},
    };
    for (size_t i = 0; i < TR_COUNT(types); i++) {
        if (tr_same(tr_text_in(connect, "type"), types[i].name))
            return types[i].type;
    }
    const char *sql_type = tr_text_in(json_object_get(connect, "parameters"), TR_TYPE_PARAMETER);
    return tr_same(sql_type, tr_type_name(arena, tr_type_of(TR_UNTYPED))) && tr_flag_in(connect, "optional")
               ? TR_WIRE_NOTHING
               : TR_WIRE_STRING;
}

static int check_names(const tr_value_layout *layout, tr_error *error)
{
    TR_AUTO(tr_map) seen = {0};
    for (tr_value_layout *child = layout->children; child < layout->children + layout->count; child++) {
        const tr_value_layout *other = tr_map_get(&seen, child->field);
        if (other)
            return tr_fail(error, TR_CONFIG,
                           "%s and %s would both be the field %s, since a name has only ASCII letters, digits and _; "
                           "rename one of them in a projection",
                           other->label, child->label, child->field);
        tr_map_put(&seen, child->field, child);
    }
    return 0;
}

int tr_value_layout_parse(const json_t *connect, tr_arena *arena, tr_value_layout *layout, tr_error *error)
{
    const json_t *fields = json_object_get(connect, "fields");
    tr_wire_type type = type_of(connect, arena);
    *layout = (tr_value_layout){
        .type = type,
        .optional = tr_flag_in(connect, "optional"),
        .count = type == TR_WIRE_ARRAY ? 1
                 : type == TR_WIRE_MAP ? 2
                                       : (uint32_t)json_array_size(fields),
        .connect = connect,
        .label = tr_text_in(connect, "field"),
    };
    layout->field = layout->label ? tr_adjust_name(layout->label, false, arena) : NULL;
    layout->children = TR_NEW(arena, tr_value_layout, layout->count);
    for (uint32_t i = 0; i < layout->count; i++) {
        const char *part = type == TR_WIRE_ARRAY ? "items" : i ? "values" : "keys";
        TR_TRY(tr_value_layout_parse(fields ? json_array_get(fields, i) : json_object_get(connect, part), arena,
                                     &layout->children[i], error));
    }
    return fields ? check_names(layout, error) : 0;
}

static bool take_children(const tr_value_layout *layout, const tr_json *node, tr_arena *arena, tr_value *value)
{
    bool is_map = layout->type == TR_WIRE_MAP, is_struct = layout->type == TR_WIRE_STRUCT;
    if (node->kind < TR_JSON_ARRAY || (is_struct && node->count != layout->count))
        return false;
    tr_value *item = TR_NEW(arena, tr_value, (size_t)node->count * (is_map ? 2 : 1));
    const tr_value_layout *child = layout->children;
    *value = (tr_value){.items = item, .length = node->count};
    TR_JSON_EACH (member, node) {
        const tr_json name = {.kind = TR_JSON_STRING, .text = member->key, .length = member->key_length, .span = 1};
        const tr_json *key = member->key ? &name : tr_json_element(member, 0);
        const tr_json *rest = member->key || !is_map ? member : tr_json_element(member, 1);
        if (!rest || (is_map && !tr_value_layout_take(child, key, arena, item)) ||
            !tr_value_layout_take(child + is_map, rest, arena, item + (is_map ? node->count : 0)))
            return false;
        item++;
        child += is_struct;
    }
    return true;
}

bool tr_value_layout_take(const tr_value_layout *layout, const tr_json *node, tr_arena *arena, tr_value *value)
{
    *value = (tr_value){.state = node->kind == TR_JSON_NULL ? TR_NULL : TR_SET};
    if (node->kind == TR_JSON_NULL)
        return layout->optional;
    switch (layout->type) {
    case TR_WIRE_NOTHING:
        return false;
    case TR_WIRE_BOOLEAN:
        value->i64 = node->kind == TR_JSON_TRUE;
        return node->kind <= TR_JSON_TRUE;
    case TR_WIRE_INT:
    case TR_WIRE_BIGINT:
        return tr_int_parse(node->text, node->length, &value->i64) == TR_PARSED &&
               (layout->type == TR_WIRE_BIGINT || value->i64 == (int32_t)value->i64);
    case TR_WIRE_FLOAT:
    case TR_WIRE_DOUBLE:
        return tr_float_parse(node->text, node->length, layout->type == TR_WIRE_FLOAT, &value->f64) == TR_PARSED;
    case TR_WIRE_STRING:
        *value = (tr_value){.bytes = node->text, .length = node->length};
        return true;
    case TR_WIRE_BYTES:
        return tr_base64_decode(node->text, node->length, arena, value);
    default:
        return take_children(layout, node, arena, value);
    }
}

tr_value tr_value_layout_blank(const tr_value_layout *layout, tr_arena *arena)
{
    if (layout->optional)
        return (tr_value){.state = TR_NULL};
    if (layout->type == TR_WIRE_BYTES)
        return (tr_value){.bytes = "", .length = 1}; /* which is a decimal too */
    if (layout->type != TR_WIRE_STRUCT)
        return (tr_value){0};
    tr_value *items = TR_NEW(arena, tr_value, layout->count);
    for (uint32_t i = 0; i < layout->count; i++)
        items[i] = tr_value_layout_blank(&layout->children[i], arena);
    return (tr_value){.items = items, .length = layout->count};
}

void tr_add_float(tr_buffer *out, double number, bool single)
{
    const union {
        double number;
        uint64_t bits;
    } wide = {number};
    const union {
        float number;
        uint32_t bits;
    } narrow = {single ? (float)number : 0};
    uint64_t bits = htole64(single ? narrow.bits : wide.bits);
    tr_buffer_add(out, &bits, single ? sizeof narrow : sizeof wide);
}
