/* A row as the lines of a bulk request, and back. */
#include <math.h>

#include "connectors/elasticsearch/sink.h"
#include "core/types/text.h"
#include "core/types/value_json.h"

/* A vector may be an array, or pgvector's text, which is JSON too. */
static int add_vector(tr_buffer *out, const tr_column *column, int dimensions, const tr_value *cell, tr_arena *scratch,
                      tr_error *error)
{
    const tr_type *type = column->type->kind == TR_ARRAY ? column->type : tr_type_array(scratch, tr_type_of(TR_FLOAT));
    tr_value vector = *cell;
    vector.state = column->type->kind == TR_ARRAY ? cell->state : TR_TEXT;
    bool fits = tr_text_decode(type, &vector, scratch, &vector, error) == 0 && vector.length == (uint32_t)dimensions;
    for (uint32_t i = 0; fits && i < vector.length; i++)
        fits = vector.items[i].state == TR_SET &&
               (!tr_kind_is_float(type->fields[0].type->kind) || isfinite(vector.items[i].f64));
    if (!fits)
        return tr_table_sink_fail_unfit(column, "a vector",
                                        tr_arena_format(scratch, "it must have %d finite numbers", dimensions), error);
    tr_json_add_value(out, type, &vector, 0, scratch);
    return 0;
}

int tr_search_encode(const tr_layout *layout, const tr_keyed_row *row, tr_buffer *out, tr_arena *scratch,
                     tr_error *error)
{
    const tr_search_index *index = layout->own;
    const tr_table *table = layout->table;
    tr_buffer_add_string(out, row->deleted ? "{\"delete\":{\"_id\":" : "{\"index\":{\"_id\":");
    tr_json_add_string(out, row->key.data, row->key.length);
    tr_buffer_add_string(out, ",\"version_type\":\"external_gte\",\"version\":");
    tr_buffer_add_int(out, (int64_t)row->version);
    tr_buffer_add_string(out, "}}\n");
    if (row->deleted)
        return 0;
    size_t start = out->length;
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_search_field *field = &index->fields[i];
        const tr_value *cell = &row->cells[i];
        tr_buffer_add(out, field->opening.data, field->opening.length);
        if (TR_UNLIKELY(field->dimensions) && cell->state != TR_NULL && cell->state != TR_ABSENT)
            TR_TRY(add_vector(out, &table->columns[i], field->dimensions, cell, scratch, error));
        else
            tr_json_add_value(out, table->columns[i].type, cell, TR_JSON_QUOTE_DECIMALS, scratch);
    }
    tr_buffer_add_string(out, "}\n");
    if (out->length - start > index->record_bytes)
        return tr_fail(error, TR_DATA, "its document has %zu bytes, and record.size.max.bytes is %zu",
                       out->length - start, index->record_bytes);
    return 0;
}

static tr_value read_cell(const tr_type *type, const tr_json *node, tr_arena *arena)
{
    tr_value value;
    tr_error ignored;
    if (!node || node->kind == TR_JSON_NULL)
        return (tr_value){.state = TR_NULL};
    if (tr_json_decode(type, node, arena, &value, &ignored) == 0)
        return value;
    return (tr_value){.bytes = node->text, .length = node->length, .state = TR_TEXT};
}

void tr_search_read_source(const tr_layout *layout, const tr_json *source, tr_value *cells, tr_arena *arena)
{
    const tr_table *table = layout->table;
    const tr_json *next = source + 1, *end = source + source->span;
    for (uint32_t i = 0; i < table->column_count; i++) {
        const char *name = table->columns[i].name;
        const tr_json *member =
            next < end && tr_json_key_is(next, name, strlen(name)) ? next : tr_json_get(source, name);
        next = member ? member + member->span : next;
        cells[i] = read_cell(table->columns[i].type, member, arena);
    }
}

int tr_search_decode(const tr_layout *layout, tr_bytes body, tr_value *cells, tr_arena *arena, tr_error *error)
{
    const char *document = (const char *)memchr(body.data, '\n', body.length) + 1;
    const tr_json *source;
    TR_TRY(tr_json_parse(document, body.length - (size_t)(document - (const char *)body.data), arena, &source, error));
    tr_search_read_source(layout, source, cells, arena);
    return 0;
}
