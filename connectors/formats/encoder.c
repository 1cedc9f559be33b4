/* Turns changes into records, by a plan that is made once for each version of a table. */
#include "connectors/formats/binary/registry.h"
#include "connectors/formats/flink_options.h"
#include "connectors/formats/placeholder.h"
#include "connectors/formats/records.h"
#include "core/base/log.h"
#include "core/types/compare.h"
#include "core/types/text.h"

struct tr_encoder {
    tr_record_writer values, keys;
    tr_record_writer identities; /* JSON keys, where the keys are binary */
    tr_buffer identity;
    tr_schema_registry *registry;
};

static void check_options(const tr_encoding *encoding, const tr_node *block, const tr_host *host,
                          tr_diagnostics *diagnostics)
{
    const tr_message_format *format = tr_format_chosen(&encoding->format);
    tr_flink_options_check(encoding, block, diagnostics);
    tr_format_check(&encoding->format, block, diagnostics);
    const tr_debezium_modes *modes = &encoding->modes;
    bool counted = (modes->time != TR_TIME_ADAPTIVE && !(format->codec && modes->time == TR_TIME_ISO)) ||
                   modes->binary != TR_BINARY_BYTES || (modes->decimal >= 0 && modes->decimal != TR_DECIMAL_STRING);
    if (counted && host->compatibility != TR_DEBEZIUM)
        tr_diagnose(
            diagnostics, TR_PROBLEM, block ? block->place : TR_NOWHERE,
            "of Debezium's modes, only decimal.handling.mode: string works without pipeline.compatibility: debezium%s",
            format->codec ? ", and time.precision.mode: isostring" : "");
    if (encoding->include_schema && (format->envelope != TR_DEBEZIUM_ENVELOPE || format->codec))
        tr_diagnose(diagnostics, TR_WARNING, tr_node_place(block, "debezium-json.include-schema.enabled"),
                    "debezium-json.include-schema.enabled has no effect on another format");
}

static tr_style json_style(const tr_encoding *encoding, tr_compatibility compatibility)
{
    const tr_message_format *format = tr_format_chosen(&encoding->format);
    tr_style style = {
        /* Debezium has no Canal format whose values could be imitated. */
        .compatibility =
            compatibility == TR_DEBEZIUM && format->envelope == TR_CANAL_ENVELOPE ? TR_NATIVE : compatibility,
        .modes = encoding->modes,
        .with_schema = encoding->include_schema && format->envelope == TR_DEBEZIUM_ENVELOPE && !format->codec,
    };
    tr_flink_options_apply(encoding, &style);
    return style;
}

/* Flink CDC has no binary format that could be imitated. */
static tr_style binary_style(const tr_encoding *encoding, tr_compatibility compatibility, const tr_codec *codec)
{
    tr_style style = {.compatibility = TR_DEBEZIUM, .modes = encoding->modes, .with_schema = true};
    if (compatibility == TR_DEBEZIUM)
        return style;
    style.compatibility = TR_NATIVE;
    style.counts_instants = style.modes.time != TR_TIME_ISO;
    style.counts_times = style.counts_instants && codec->has_logical_types;
    style.modes.decimal = codec->has_logical_types && style.modes.decimal < 0 ? TR_DECIMAL_PRECISE : TR_DECIMAL_STRING;
    return style;
}

static void start_writer(tr_encoder *encoder, tr_record_writer *self, const tr_encoding *encoding, const tr_host *host,
                         const tr_codec *codec, tr_write_record *write)
{
    *self = (tr_record_writer){
        .write = write,
        .writes_keys = self != &encoder->values,
        .envelope = {.encoding = *encoding,
                     .kind = tr_format_chosen(&encoding->format)->envelope,
                     .binary = codec,
                     .style = codec ? binary_style(encoding, host->compatibility, codec)
                                    : json_style(encoding, host->compatibility)},
        .writer.style = &self->envelope.style,
        .codec = codec,
        .registry = encoder->registry,
    };
    self->envelope.of_mysql = host->compatibility == TR_DEBEZIUM && tr_same(host->source_type, "mysql");
    self->envelope.encoding.server = encoding->server ? encoding->server : host->title;
}

tr_encoder *tr_encoder_create(const tr_encoding *encoding, const tr_node *block, const tr_host *host,
                              tr_diagnostics *diagnostics)
{
    static tr_write_record *const writers[][2] = {
        [TR_DEBEZIUM_ENVELOPE] = {tr_json_write_debezium, tr_binary_write_envelope},
        [TR_CANAL_ENVELOPE] = {tr_json_write_canal},
        [TR_PLAIN_ROWS] = {tr_json_write_plain, tr_binary_write_plain},
    };
    size_t problems = diagnostics->problems;
    const tr_message_format *format = tr_format_chosen(&encoding->format);
    const tr_codec *key_codec = tr_key_codec_chosen(&encoding->format);
    check_options(encoding, block, host, diagnostics);
    tr_encoder *encoder = tr_alloc(sizeof *encoder);
    encoder->registry = tr_schema_registry_create(&encoding->format, &encoding->registry, block, host, diagnostics);
    start_writer(encoder, &encoder->values, encoding, host, format->codec,
                 writers[format->envelope][format->codec != NULL]);
    start_writer(encoder, &encoder->keys, encoding, host, key_codec,
                 key_codec                            ? tr_binary_write_key
                 : encoding->format.key == TR_KEY_CSV ? tr_csv_write_key
                                                      : tr_json_write_key);
    start_writer(encoder, &encoder->identities, encoding, host, NULL, tr_json_write_key);
    encoder->identities.envelope.style = (tr_style){.compatibility = TR_NATIVE, .modes = encoding->modes};
    if (diagnostics->problems == problems)
        return encoder;
    tr_encoder_free(encoder);
    return NULL;
}

bool tr_encoder_whole_rows(const tr_encoder *encoder)
{
    return encoder->values.envelope.style.compatibility != TR_DEBEZIUM ||
           encoder->values.envelope.kind != TR_DEBEZIUM_ENVELOPE;
}

/* Where no placeholder fits, Debezium writes null, which a reader takes for NULL. */
bool tr_encoder_needs_value(const tr_encoder *encoder, const tr_column *column)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_spelling spelling = tr_spelling_for_writing(&encoder->values.envelope.style, column, false, &arena);
    return !tr_placeholder_fits(&spelling);
}

bool tr_encoder_says_snapshots(const tr_encoder *encoder)
{
    return encoder->values.envelope.kind != TR_PLAIN_ROWS && encoder->values.envelope.style.compatibility == TR_NATIVE;
}

void tr_encoder_read_clock(tr_encoder *encoder)
{
    encoder->values.envelope.now_us = tr_wall_us();
}

static void forget_plans(tr_record_writer *self)
{
    tr_map_free(&self->plans);
    tr_arena_free(&self->arena);
    self->last = NULL;
}

void tr_encoder_reset(tr_encoder *encoder)
{
    forget_plans(&encoder->values);
    forget_plans(&encoder->keys);
    forget_plans(&encoder->identities);
}

void tr_encoder_free(tr_encoder *encoder)
{
    if (!encoder)
        return;
    tr_encoder_reset(encoder);
    tr_record_writer *const writers[] = {&encoder->values, &encoder->keys, &encoder->identities};
    for (size_t i = 0; i < TR_COUNT(writers); i++) {
        tr_writer_free(&writers[i]->writer);
        tr_buffer_free(&writers[i]->spelt);
        tr_json_reader_free(writers[i]->parser);
    }
    tr_buffer_free(&encoder->identity);
    tr_schema_registry_free(encoder->registry);
    free(encoder);
}

/* Plans */

static tr_table_plan *make_plan(tr_record_writer *self, const tr_table *table, bool as_text)
{
    tr_arena *arena = &self->arena;
    tr_planned_column *columns = TR_NEW(arena, tr_planned_column, table->column_count);
    TR_AUTO(tr_buffer) label = {0};
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_column *column = &table->columns[i];
        label.length = 0;
        tr_json_add_string(&label, column->name, strlen(column->name));
        tr_buffer_add_char(&label, ':');
        columns[i].label = (tr_bytes){tr_arena_copy(arena, label.data, label.length), label.length};
        columns[i].spelling = tr_spelling_for_writing(&self->envelope.style, column, as_text, arena);
    }
    tr_table_plan *plan = TR_NEW(arena, tr_table_plan, 1);
    *plan = (tr_table_plan){.table = table, .columns = columns};
    plan->key = table->message_key.count ? table->message_key : table->key;
    tr_envelope_plan(&self->envelope, plan, arena);
    return plan;
}

static tr_table_plan *plan_for(tr_record_writer *self, const tr_table *table)
{
    if (TR_UNLIKELY(!self->last || self->last->table != table)) {
        void **slot = tr_map_slot(&self->plans, (const void *)&table, sizeof(const tr_table *));
        if (!*slot)
            *slot = make_plan(self, table, false);
        self->last = *slot;
    }
    return self->last;
}

static bool has_keys(const tr_encoder *encoder, const tr_table *table)
{
    return table->key.count || table->message_key.count || encoder->keys.envelope.style.compatibility == TR_FLINK_CDC;
}

int tr_encoder_define(tr_encoder *encoder, const tr_table *table, const char *topic, const char **schema,
                      tr_error *error)
{
    const char *unused;
    if (encoder->keys.codec && has_keys(encoder, table))
        TR_TRY(tr_binary_define(&encoder->keys, plan_for(&encoder->keys, table), topic, &unused, error));
    if (!encoder->values.codec)
        return 0;
    return tr_binary_define(&encoder->values, plan_for(&encoder->values, table), topic, schema ? schema : &unused,
                            error);
}

/* Records */

static bool same_cell(tr_encoder *encoder, const tr_type *type, const tr_value *a, const tr_value *b)
{
    if (a->state == TR_ABSENT || b->state == TR_ABSENT)
        return true;
    if (a->state == TR_TEXT && b->state == TR_TEXT)
        return tr_bytes_compare(a, b) == 0;
    tr_value left, right;
    tr_error unreadable;
    return tr_text_decode(type, a, &encoder->values.writer.scratch, &left, &unreadable) == 0 &&
           tr_text_decode(type, b, &encoder->values.writer.scratch, &right, &unreadable) == 0 &&
           tr_value_equal(type, &left, &right);
}

static bool changes_any(tr_encoder *encoder, const tr_change *update, tr_column_set set)
{
    for (uint32_t i = 0; i < set.count; i++) {
        uint32_t column = set.items[i];
        if (!same_cell(encoder, update->table->columns[column].type, &update->before[column], &update->after[column]))
            return true;
    }
    return false;
}

/* If the old row lacks the message's key, that may have changed with the table's. */
static bool splits(tr_encoder *encoder, const tr_change *update)
{
    const tr_table *table = update->table;
    bool plain = encoder->values.envelope.kind == TR_PLAIN_ROWS;
    if (!plain && !encoder->values.envelope.encoding.format.in_topic &&
        encoder->values.envelope.style.compatibility != TR_DEBEZIUM)
        return false;
    return changes_any(encoder, update, table->key) || changes_any(encoder, update, table->message_key) ||
           (plain && !table->key.count);
}

int tr_encoder_records(tr_encoder *encoder, const tr_change *change, tr_change records[2])
{
    records[0] = *change;
    if (change->op == TR_UPDATE && change->before && splits(encoder, change)) {
        records[1] = *change;
        records[0].op = TR_DELETE;
        records[0].after = NULL;
        records[1].op = TR_INSERT;
        records[1].before = NULL;
        return 2;
    }
    if (tr_op_is_row(change->op))
        return 1;
    if (!tr_change_empties_log(change))
        return 0;
    /* A TRUNCATE of the source comes only if the pipeline asks for it. One that starts a copy is this format's choice.
     */
    if (change->op == TR_SNAPSHOT_BEGIN && !tr_encoder_says_snapshots(encoder)) {
        tr_log(TR_LOG_WARNING, "%s was copied again, which this format cannot say; readers keep rows that are gone",
               change->table->full_name);
        return 0;
    }
    records[0].op = TR_TRUNCATE;
    return 1;
}

/* A JSON record with a value that its schema cannot describe is written again, with a schema that has text there. */
static inline int encode(tr_record_writer *self, const tr_change *record, tr_buffer *out, tr_error *error)
{
    tr_table_plan *plan = plan_for(self, record->table);
    const tr_style *style = &self->envelope.style;
    size_t start = out->length;
    if (self->writer.scratch.size)
        tr_arena_reset(&self->writer.scratch);
    self->writer.irregular = false;
    int result = self->write(self, plan, record, out, error);
    if (TR_UNLIKELY(self->writer.irregular) && result == 0 && style->with_schema && !self->codec &&
        style->compatibility != TR_DEBEZIUM) {
        if (!plan->as_text)
            plan->as_text = make_plan(self, plan->table, true);
        out->length = start;
        result = self->write(self, plan->as_text, record, out, error);
    }
    if (TR_UNLIKELY(result < 0)) {
        TR_AUTO(tr_buffer) row = {0};
        tr_change_describe(&row, record);
        out->length = start;
        return tr_wrap(error, "writing %s", tr_buffer_string(&row));
    }
    return 0;
}

int tr_encode_value(tr_encoder *encoder, const tr_change *record, tr_buffer *out, tr_error *error)
{
    if (TR_UNLIKELY(record->op == TR_TRUNCATE) && encoder->values.envelope.kind == TR_PLAIN_ROWS) {
        TR_AUTO(tr_buffer) row = {0};
        tr_change_describe(&row, record);
        return tr_fail(error, TR_DATA,
                       "writing %s: %s cannot say TRUNCATE; use %s, or let readers keep the old rows with "
                       "exclude.schema.changes: [truncate.table] in the sink",
                       tr_buffer_string(&row), encoder->values.codec ? "plain rows" : "the format json",
                       encoder->values.codec ? "Debezium's envelope" : "debezium-json");
    }
    return encode(&encoder->values, record, out, error);
}

int tr_encode_key(tr_encoder *encoder, const tr_change *record, tr_buffer *out, tr_error *error)
{
    if (!tr_op_is_row(record->op) || !has_keys(encoder, record->table))
        return 0;
    TR_TRY(encode(&encoder->keys, record, out, error));
    return 1;
}

int tr_encoder_key_identity(tr_encoder *encoder, const tr_change *record, tr_bytes *key, tr_error *error)
{
    size_t skip = encoder->keys.key_schema_length;
    if (!key->data || encoder->keys.envelope.style.compatibility != TR_NATIVE)
        return 0;
    if (encoder->keys.codec) {
        encoder->identity.length = 0;
        TR_TRY(encode(&encoder->identities, record, &encoder->identity, error));
        *key = tr_buffer_bytes(&encoder->identity);
    } else if (skip) {
        *key = (tr_bytes){(const char *)key->data + skip, key->length - skip - 1};
    }
    return 0;
}

void tr_encode_marker_key(tr_encoder *encoder, const tr_table *table, const char *label, tr_buffer *out)
{
    if (encoder->keys.codec && has_keys(encoder, table))
        tr_binary_write_marker(&encoder->keys, plan_for(&encoder->keys, table), label, out);
    else if (encoder->keys.envelope.encoding.include_schema)
        tr_buffer_printf(out, "{\"schema\":{\"type\":\"string\"},\"payload\":\"%s\"}", label);
    else
        tr_buffer_printf(out, "\"%s\"", label);
}
