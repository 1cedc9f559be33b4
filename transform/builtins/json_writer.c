#include "transform/builtins/json_writer.h"

#include "core/types/datetime.h"
#include "core/types/encoding.h"
#include "core/types/value_json.h"

/* The text form of a date or a time, with a T in a timestamp and minutes in an offset. */
static void write_time(tr_buffer *out, tr_kind kind, tr_value value, const tr_zone *zone)
{
    tr_zoned zoned;
    if (kind == TR_TIMESTAMP_LTZ && !tr_is_infinite(value.i64)) {
        zoned = (tr_zoned){value.i64, value.nanos, tr_zone_offset(zone, value.i64)};
        value = (tr_value){.zoned = &zoned};
        kind = TR_TIMESTAMP_TZ;
    }
    char text[TR_DATETIME_SIZE + sizeof ":00"];
    *tr_datetime_print(text, kind, &value, TR_STYLE_SQL) = 0;
    char *gap = kind == TR_TIMESTAMP || kind == TR_TIMESTAMP_TZ ? strchr(text, ' ') : NULL;
    if (gap)
        *gap = 'T';
    if (gap && kind == TR_TIMESTAMP_TZ && value.zoned->offset % 3600 == 0) {
        char *era = strchrnul(gap, ' ');
        memmove(era + strlen(":00"), era, strlen(era) + 1);
        era[0] = ':';
        era[1] = era[2] = '0';
    }
    tr_json_add_string(out, text, strlen(text));
}

static void write_nested(tr_buffer *out, const tr_type *type, const tr_value *value, const tr_zone *zone)
{
    tr_buffer_add_char(out, type->kind == TR_ARRAY ? '[' : '{');
    for (uint32_t i = 0; i < value->length; i++) {
        const tr_field *field = &type->fields[type->kind == TR_ROW ? i : type->kind == TR_MAP];
        if (i)
            tr_buffer_add_char(out, ',');
        if (type->kind == TR_MAP) {
            tr_sql_json_key(out, type->fields[0].type, &value->items[i], zone);
        } else if (type->kind == TR_ROW) {
            tr_json_add_string(out, field->name, strlen(field->name));
            tr_buffer_add_char(out, ':');
        }
        tr_sql_json_add(out, field->type, &value->items[type->kind == TR_MAP ? value->length + i : i], zone);
    }
    tr_buffer_add_char(out, type->kind == TR_ARRAY ? ']' : '}');
}

void tr_sql_json_add(tr_buffer *out, const tr_type *type, const tr_value *value, const tr_zone *zone)
{
    tr_kind kind = value->state == TR_SET ? type->kind : TR_UNTYPED;
    if (tr_kind_is_nested(kind)) {
        write_nested(out, type, value, zone);
    } else if (kind >= TR_DATE && kind <= TR_INTERVAL_SECONDS) {
        write_time(out, kind, *value, zone);
    } else if (kind == TR_BYTES) {
        tr_buffer_add_string(out, "\"\\\\x");
        tr_hex_add(out, value->bytes, value->length);
        tr_buffer_add_char(out, '"');
    } else {
        tr_json_add_value(out, type->json ? tr_type_of(TR_VARIANT) : type, value, 0, NULL);
    }
}

void tr_sql_json_key(tr_buffer *out, const tr_type *type, const tr_value *key, const tr_zone *zone)
{
    size_t start = out->length;
    tr_sql_json_add(out, type, key, zone);
    if (out->data[start] != '"') {
        TR_AUTO(tr_buffer) bare = {0};
        tr_buffer_add(&bare, out->data + start, out->length - start);
        out->length = start;
        tr_json_add_string(out, bare.data, bare.length);
    }
    tr_buffer_add_char(out, ':');
}

tr_value tr_json_node_value(const tr_json *node, tr_buffer *scratch, tr_arena *arena)
{
    if (node->kind != TR_JSON_STRING)
        return tr_json_node_text(node, arena);
    scratch->length = 0;
    tr_json_add_string(scratch, node->text, node->length);
    return (tr_value){.bytes = tr_arena_copy(arena, scratch->data, scratch->length),
                      .length = (uint32_t)scratch->length};
}

tr_value tr_json_node_text(const tr_json *node, tr_arena *arena)
{
    return (tr_value){.bytes = tr_arena_copy(arena, node->text, node->length), .length = node->length};
}
