/*
 * Writes records in a binary codec. Cells become values of Kafka Connect's few types, in the same spellings as for
 * JSON, and the codec writes those. The commonest go straight there; any other is spelt as JSON and taken from that.
 */
#include <endian.h>

#include "connectors/formats/binary/registry.h"
#include "connectors/formats/placeholder.h"
#include "connectors/formats/records.h"
#include "core/types/text.h"

typedef enum { AS_IT_IS, DECODED, PRINTED, COUNTED, UNSCALED, BY_JSON } conversion;

struct tr_binary_plan {
    tr_value_layout root;
    const tr_value_layout *row;
    conversion *conversions; /* for each of the row's fields that is a column */
    tr_value *cells;         /* room for two rows */
    tr_bytes header;         /* what comes before each record */
    const char *schema;
};

static conversion conversion_for(const tr_value_layout *field, const tr_spelling *spelling)
{
    tr_kind kind = spelling->type->kind;
    bool plain = spelling->form == TR_FORM_PLAIN || spelling->form == TR_FORM_JAVA_FLOAT;
    if (field->type == TR_WIRE_STRING && (spelling->form == TR_FORM_TEXT || (plain && kind == TR_STRING)))
        return kind == TR_STRING ? AS_IT_IS : PRINTED;
    if (plain && field->type != TR_WIRE_STRING && ((kind >= TR_BOOLEAN && kind <= TR_DOUBLE) || kind == TR_BYTES))
        return DECODED;
    return tr_form_is_count(spelling->form) ? COUNTED : spelling->form == TR_FORM_UNSCALED ? UNSCALED : BY_JSON;
}

static char *subject_for(const tr_record_writer *self, const char *topic, const char *record_name)
{
    int strategy = self->envelope.encoding.registry.strategy;
    if (strategy == TR_SUBJECT_TOPIC)
        return tr_format("%s-%s", topic, self->writes_keys ? "key" : "value");
    return strategy == TR_SUBJECT_RECORD ? tr_strdup(record_name) : tr_format("%s-%s", topic, record_name);
}

static int make_schema(tr_record_writer *self, tr_binary_plan *plan, const char *topic, tr_error *error)
{
    const tr_codec *codec = self->codec;
    TR_AUTO(tr_arena) scratch = {0};
    TR_AUTO(tr_buffer) text = {0};
    tr_codec_request request = {&plan->root, self->envelope.style.compatibility == TR_DEBEZIUM};
    const char *name = tr_adjust_name(tr_text_in(plan->root.connect, "name"), true, &scratch);
    TR_AUTO(char) *subject = self->registry ? subject_for(self, topic, name) : NULL;
    if (subject && codec->needs_previous)
        TR_TRY(tr_schema_registry_latest(self->registry, subject, codec, &scratch, &request.previous, error));
    TR_TRY(codec->plan(&request, &scratch, &text, error));
    plan->schema = tr_arena_string(&self->arena, tr_buffer_string(&text));
    if (!subject)
        return 0;
    uint32_t id = 0;
    TR_TRY(tr_schema_registry_register(self->registry, subject, codec, plan->schema, &id, error));
    id = htobe32(id);
    text.length = 0;
    tr_buffer_add_char(&text, 0);
    tr_buffer_add(&text, &id, sizeof id);
    tr_buffer_add(&text, codec->selector.data, codec->selector.length);
    plan->header = tr_bytes_copy(&self->arena, tr_buffer_bytes(&text));
    return 0;
}

static int define(tr_record_writer *self, tr_table_plan *table, const char *topic, tr_error *error)
{
    TR_AUTO(tr_buffer) text = {0};
    tr_envelope_describe(&self->envelope, table, self->writes_keys, &text);
    json_error_t fault;
    TR_AUTO(json_t) *connect = json_loadb(text.data, text.length, JSON_ALLOW_NUL, &fault);
    if (!connect)
        return tr_fail(error, TR_CONFIG, "its schema cannot be made: %s", fault.text);
    tr_binary_plan *plan = TR_NEW(&self->arena, tr_binary_plan, 1);
    TR_TRY(tr_value_layout_parse(connect, &self->arena, &plan->root, error));
    TR_TRY(make_schema(self, plan, topic, error));

    plan->row = self->writes_keys || self->envelope.kind == TR_PLAIN_ROWS ? &plan->root : plan->root.children;
    uint32_t count = self->writes_keys ? table->key.count : table->table->column_count;
    plan->conversions = TR_NEW(&self->arena, conversion, count);
    plan->cells = TR_NEW(&self->arena, tr_value, 2 * (size_t)plan->row->count);
    for (uint32_t i = 0; i < count; i++)
        plan->conversions[i] = conversion_for(&plan->row->children[i],
                                              &table->columns[self->writes_keys ? table->key.items[i] : i].spelling);
    table->binary = plan;
    return 0;
}

int tr_binary_define(tr_record_writer *self, tr_table_plan *plan, const char *topic, const char **schema,
                     tr_error *error)
{
    if (!plan->binary && define(self, plan, topic, error) < 0)
        return tr_wrap(error, "table %s in %s", plan->table->full_name, self->codec->name);
    *schema = plan->binary->schema;
    return 0;
}

/* Values */

/* Converts what has been spelt in `self->spelt`. */
static bool take_spelt(tr_record_writer *self, const tr_value_layout *field, tr_value *value)
{
    tr_arena *arena = &self->writer.scratch;
    size_t length = self->spelt.length;
    const char *text = tr_arena_copy(arena, self->spelt.data, length);
    const tr_json simple = {.kind = TR_JSON_STRING, .text = text + 1, .length = (uint32_t)length - 2, .span = 1};
    const tr_json *node = &simple;
    tr_error malformed;
    self->spelt.length = 0;
    if (!self->parser)
        self->parser = tr_json_reader_new();
    return ((*text == '"' && !memchr(text, '\\', length)) ||
            tr_json_read(self->parser, text, length, arena, &node, &malformed) == 0) &&
           tr_value_layout_take(field, node, arena, value);
}

static int convert_rest(tr_record_writer *self, conversion way, const tr_value_layout *field,
                        const tr_spelling *spelling, const tr_value *cell, tr_value *value, tr_error *error)
{
    tr_writer *writer = &self->writer;
    if (way == DECODED || way == COUNTED) {
        tr_value decoded;
        TR_TRY(tr_text_decode(spelling->type, cell, &writer->scratch, way == DECODED ? value : &decoded, error));
        if (way == DECODED)
            return 0;
        *value = (tr_value){0};
        return tr_spelling_count(writer, spelling, &decoded, &value->i64, error);
    }
    if (way == UNSCALED)
        return tr_spelling_unscaled(writer, spelling, cell, value, &(int32_t){0}, error);
    if (way == PRINTED) {
        *value = tr_spelling_text(writer, spelling->type, cell);
        if (cell->state != TR_TEXT)
            value->bytes = tr_arena_copy(&writer->scratch, value->bytes, value->length);
        return 0;
    }
    self->spelt.length = 0;
    TR_TRY(tr_spelling_write(writer, spelling, cell, &self->spelt, error));
    if (take_spelt(self, field, value))
        return 0;
    return tr_fail(error, TR_DATA,
                   "its %s type cannot hold the value: an array has one dimension that starts at 1, and an enum in it "
                   "is not NULL; cast the column to STRING in a projection",
                   self->codec->name);
}

typedef enum { NEW_ROW, OLD_ROW } row_role;

/* As in JSON, an unchanged value is the placeholder, and Debezium makes up what an old row lacks. */
static int convert_absent(tr_record_writer *self, const tr_column *column, const tr_value_layout *field,
                          const tr_spelling *spelling, row_role role, tr_value *value, tr_error *error)
{
    self->spelt.length = 0;
    if (role == NEW_ROW && tr_placeholder_fits(spelling))
        tr_placeholder_write(&self->writer, spelling, &self->spelt);
    else if (role == OLD_ROW && !field->optional)
        tr_spelling_write_default(&self->writer, column, spelling, &self->spelt);
    if (self->spelt.length && take_spelt(self, field, value))
        return 0;
    *value = tr_value_layout_blank(field, &self->writer.scratch);
    if (role == OLD_ROW || tr_envelope_lists_absent(&self->envelope))
        return 0;
    return tr_fail(error, TR_DATA,
                   "the source left out its unchanged value, and its type has no placeholder; give the table REPLICA "
                   "IDENTITY FULL");
}

static inline int convert(tr_record_writer *self, const tr_table_plan *plan, uint32_t position, uint32_t column,
                          const tr_value *cell, row_role role, tr_value *value, tr_error *error)
{
    const tr_value_layout *field = &plan->binary->row->children[position];
    const tr_spelling *spelling = &plan->columns[column].spelling;
    conversion way = plan->binary->conversions[position];
    int result = 0;
    if (TR_UNLIKELY(cell->state == TR_ABSENT))
        result = convert_absent(self, &plan->table->columns[column], field, spelling, role, value, error);
    else if (cell->state == TR_NULL && !field->optional)
        result = tr_fail(error, TR_DATA, "it is NULL, which its field in the schema cannot be");
    else if (cell->state == TR_NULL || way == AS_IT_IS || (way == DECODED && cell->state == TR_SET))
        *value = *cell;
    else
        result = convert_rest(self, way, field, spelling, cell, value, error);
    return TR_UNLIKELY(result < 0) ? tr_wrap(error, "column %s", plan->table->columns[column].name) : 0;
}

static int convert_row(tr_record_writer *self, const tr_table_plan *plan, const tr_value *cells, row_role role,
                       tr_value *row, tr_error *error)
{
    uint32_t count = plan->binary->row->count;
    tr_value *items = plan->binary->cells + (role == OLD_ROW ? count : 0);
    *row = cells ? (tr_value){.items = items, .length = count} : (tr_value){.state = TR_NULL};
    for (uint32_t i = 0; cells && i < plan->table->column_count; i++)
        TR_TRY(convert(self, plan, i, i, &cells[i], role, &items[i], error));
    return 0;
}

static void write_record(const tr_record_writer *self, const tr_binary_plan *plan, const tr_value *root, tr_buffer *out)
{
    tr_add_planned(out, plan->header);
    self->codec->write(&plan->root, root, out);
}

int tr_binary_write_envelope(tr_record_writer *self, const tr_table_plan *plan, const tr_change *record, tr_buffer *out,
                             tr_error *error)
{
    tr_envelope_values values;
    TR_TRY(convert_row(self, plan, record->before, OLD_ROW, &values.members[0], error));
    TR_TRY(convert_row(self, plan, record->after, NEW_ROW, &values.members[1], error));
    tr_envelope_fill(&self->envelope, plan, record, &self->writer.scratch, &values);
    write_record(self, plan->binary, &(tr_value){.items = values.members, .length = plan->binary->root.count}, out);
    return 0;
}

int tr_binary_write_plain(tr_record_writer *self, const tr_table_plan *plan, const tr_change *record, tr_buffer *out,
                          tr_error *error)
{
    tr_value row;
    TR_TRY(convert_row(self, plan, record->after ? record->after : record->before, record->after ? NEW_ROW : OLD_ROW,
                       &row, error));
    if (row.length > plan->table->column_count)
        ((tr_value *)row.items)[row.length - 1] =
            record->op == TR_DELETE ? (tr_value){.bytes = "true", .length = 4} : (tr_value){.state = TR_NULL};
    write_record(self, plan->binary, &row, out);
    return 0;
}

int tr_binary_write_key(tr_record_writer *self, const tr_table_plan *plan, const tr_change *record, tr_buffer *out,
                        tr_error *error)
{
    tr_value *items = plan->binary->cells;
    for (uint32_t i = 0; i < plan->key.count; i++) {
        uint32_t column = plan->key.items[i];
        TR_TRY(convert(self, plan, i, column, tr_key_cell(record, column), OLD_ROW, &items[i], error));
    }
    write_record(self, plan->binary, &(tr_value){.items = items, .length = plan->key.count}, out);
    return 0;
}

void tr_binary_write_marker(tr_record_writer *self, const tr_table_plan *plan, const char *label, tr_buffer *out)
{
    const tr_value blank = tr_value_layout_blank(&plan->binary->root, &self->writer.scratch);
    write_record(self, plan->binary, &blank, out);
    tr_buffer_add(out, self->codec->spare_field.data, self->codec->spare_field.length);
    tr_add_varint(out, strlen(label));
    tr_buffer_add_string(out, label);
}
