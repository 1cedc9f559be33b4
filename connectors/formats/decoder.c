/* Takes a message from bytes to changes: parses it, finds its table, and reads its rows. */
#include <ctype.h>
#include <inttypes.h>

#include "connectors/formats/binary/reader.h"
#include "connectors/formats/descriptions.h"
#include "connectors/formats/documents.h"
#include "connectors/formats/frames.h"
#include "connectors/formats/message_key.h"
#include "connectors/formats/statements.h"
#include "connectors/formats/tombstones.h"
#include "core/base/log.h"

struct tr_decoder {
    tr_decoding decoding;
    tr_envelope_kind envelope;
    const tr_host *host;
    tr_arena arena;
    tr_placeholder placeholder;
    tr_json_reader *value_reader, *document_reader;
    tr_frames *frames; /* NULL in the other formats than debezium-json */
    tr_schema_registry *registry;
    tr_binary_reader values, keys; /* each has no codec where it is JSON */
    tr_message_tables tables;

    /* A session's. */
    tr_feed *feed;
    tr_descriptions descriptions;
    tr_last_deletes last_deletes;

    /* A message's. */
    tr_arena scratch;
    tr_message_key key;
    tr_statement statement;
};

tr_decoder *tr_decoder_create(const tr_decoding *decoding, const tr_node *block, const tr_host *host,
                              tr_diagnostics *diagnostics)
{
    size_t problems = diagnostics->problems;
    tr_decoder *decoder = tr_alloc(sizeof *decoder);
    decoder->decoding = *decoding;
    decoder->decoding.metadata = tr_metadata_read(decoding->metadata, block, &decoder->arena, diagnostics);
    decoder->host = host;
    decoder->placeholder = tr_placeholder_make(decoding->modes.placeholder, &decoder->arena);
    decoder->value_reader = tr_json_reader_new();
    decoder->document_reader = tr_json_reader_new();
    decoder->key.reader = tr_json_reader_new();
    decoder->tables.include_database = decoding->include_database;
    const tr_message_format *format = tr_format_chosen(&decoding->format);
    tr_format_check(&decoding->format, block, diagnostics);
    decoder->envelope = format->envelope;
    decoder->registry = tr_schema_registry_create(&decoding->format, &decoding->registry, block, host, diagnostics);
    decoder->values = (tr_binary_reader){format->codec, decoder->registry, format->envelope == TR_DEBEZIUM_ENVELOPE,
                                         decoding->modes.placeholder};
    decoder->keys = (tr_binary_reader){tr_key_codec_chosen(&decoding->format), decoder->registry};
    if (format->envelope == TR_DEBEZIUM_ENVELOPE && !format->codec) {
        tr_json_reader_skip(decoder->value_reader, "schema");
        decoder->frames = tr_frames_new(decoder->value_reader);
    }

    if (!decoding->modes.placeholder[0])
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "debezium-json.unavailable.value.placeholder"),
                    "the placeholder must not be empty");
    tr_declared_tables_read(decoding->schema, decoding->include_database, &decoder->arena, &decoder->tables.declared,
                            diagnostics);
    for (size_t i = 0; i < decoder->tables.declared.count; i++) {
        tr_declared_table *declared = &decoder->tables.declared.items[i];
        if (declared->append_only < 0)
            declared->table.append_only = format->envelope == TR_PLAIN_ROWS && !declared->key_names.count;
        tr_map_put(&decoder->tables.declared_by_name, declared->table.full_name, declared);
    }
    if (diagnostics->problems == problems)
        return decoder;
    tr_decoder_free(decoder);
    return NULL;
}

tr_strings tr_decoder_metadata(const tr_decoder *decoder)
{
    return decoder->decoding.metadata;
}

void tr_decoder_survey(const tr_decoder *decoder, tr_survey *survey)
{
    for (size_t i = 0; i < decoder->tables.declared.count; i++) {
        if (decoder->tables.declared.items[i].table.column_count)
            TR_PUSH(survey->tables, &decoder->tables.declared.items[i].table);
    }
}

static void forget_descriptions(tr_decoder *decoder)
{
    TR_MAP_EACH (entry, &decoder->tables.known) {
        tr_known_table_unbind(entry->value);
    }
    tr_descriptions_clear(&decoder->descriptions);
}

static void end_session(tr_decoder *decoder)
{
    tr_message_tables_end(&decoder->tables);
    tr_descriptions_clear(&decoder->descriptions);
    tr_last_deletes_clear(&decoder->last_deletes);
}

void tr_decoder_free(tr_decoder *decoder)
{
    if (!decoder)
        return;
    end_session(decoder);
    tr_frames_free(decoder->frames);
    tr_binary_reader_free(&decoder->values);
    tr_binary_reader_free(&decoder->keys);
    tr_schema_registry_free(decoder->registry);
    tr_json_reader_free(decoder->value_reader);
    tr_json_reader_free(decoder->document_reader);
    tr_json_reader_free(decoder->key.reader);
    tr_map_free(&decoder->tables.declared_by_name);
    tr_arena_free(&decoder->arena);
    tr_arena_free(&decoder->scratch);
    free(decoder->statement.steps.items);
    free(decoder->key.names.items);
    free(decoder);
}

int tr_decoder_start(tr_decoder *decoder, const tr_checkpoint *committed, tr_feed *feed, tr_error *error)
{
    end_session(decoder);
    decoder->feed = feed;
    TR_TRY(tr_last_deletes_load(&decoder->last_deletes, committed, error));
    return tr_message_tables_start(&decoder->tables, committed, feed, error);
}

int tr_decoder_use_schema(tr_decoder *decoder, const char *schema, tr_error *error)
{
    return tr_binary_reader_use(&decoder->values, schema, error);
}

size_t tr_decoder_measure(tr_decoder *decoder, tr_bytes rest, bool decodes_next)
{
    return tr_binary_measure(&decoder->values, rest, decodes_next ? &decoder->feed->batch->arena : NULL);
}

/* Rows */

/* The table keeps what it learns only if the message can then be read, so that a bad one leaves no trace. */
static int learn_and_read(tr_decoder *decoder, tr_known_table *known, const tr_event *event,
                          const tr_description *description, tr_row_reading *reading, tr_row_pair *rows,
                          tr_error *error)
{
    const tr_debezium_modes *modes = &decoder->decoding.modes;
    tr_known_table_take_aliases(known, description, decoder->feed->arena);
    const tr_table *old = known->table, *draft = NULL;
    bool was_described = known->described;
    int32_t last_id = known->last_id;
    tr_known_table_bind(known, NULL, event, modes);
    TR_TRY(tr_learn(known, event, description, &decoder->key, reading->placeholder, &decoder->scratch, &draft, error));
    known->table = tr_table_equal(draft, old) ? old : draft;
    known->described |= description != NULL;
    tr_known_table_bind(known, description, event, modes);
    reading->has_learnt = true;
    int result = tr_rows_read(known, event, reading, rows, error);
    if (result <= 0) {
        known->table = old;
        known->described = was_described;
        known->last_id = last_id;
        tr_known_table_unbind(known);
        return result < 0 ? -1 : tr_fail(error, TR_DATA, "a value fits no type that its column could have");
    }
    if (known->table != old) {
        known->table = tr_table_copy(decoder->feed->arena, draft);
        known->announced = false;
        tr_known_table_take_aliases(known, description, decoder->feed->arena);
        tr_known_table_bind(known, description, event, modes);
    }
    return 0;
}

/* Whether a plain row takes the place of an earlier one with its key. */
static bool takes_place(const tr_known_table *known)
{
    return known->table->key.count && !known->table->append_only;
}

/* Before a table's first row is learnt from. */
static bool will_have_key(const tr_decoder *decoder, const tr_known_table *known)
{
    return !known->delivered &&
           (decoder->key.names.count || (tr_known_table_has_declared_key(known) && known->declared->append_only != 1));
}

static int read_rows(tr_decoder *decoder, tr_known_table *known, size_t message_size, tr_event *event,
                     tr_row_pair *rows, tr_error *error)
{
    const tr_description *description = NULL;
    if (tr_descriptions_full(&decoder->descriptions))
        forget_descriptions(decoder);
    if (event->description)
        TR_TRY(
            tr_descriptions_find(&decoder->descriptions, &decoder->decoding, event->description, &description, error));
    else if (event->tombstone)
        description = known->description;
    tr_arena *arena = &decoder->feed->batch->arena;
    bool ready = (tr_known_table_has_declared_key(known) || tr_message_key_list(&decoder->key, known, event, arena)) &&
                 known->announced && tr_known_table_is_bound(known, description, event);
    tr_row_reading reading = {
        .reader = {.arena = arena,
                   .from_debezium = event->producer.debezium,
                   .from_mysql = event->producer.mysql,
                   .from_postgres = event->producer.postgres,
                   .arena_limit = arena->size + TR_ROWS_GROWTH * message_size + TR_ROWS_ALLOWANCE},
        .event = event,
        .placeholder =
            event->plain && !takes_place(known) && !will_have_key(decoder, known) ? NULL : &decoder->placeholder,
        .strings_are_whole = event->op == TR_INSERT && !event->producer.debezium && !event->plain,
    };
    int result = ready ? tr_rows_read(known, event, &reading, rows, error) : 0;
    TR_TRY(result);
    if (!result)
        TR_TRY(learn_and_read(decoder, known, event, description, &reading, rows, error));
    event->before_may_be_filler = reading.may_be_filler;
    if (reading.partial) {
        if (event->op == TR_INSERT && event->plain)
            event->op = TR_UPDATE;
        const tr_table *table = tr_admit_gaps(known->table, event, rows, decoder->feed->arena);
        known->announced &= table == known->table;
        known->table = table;
    }
    return 0;
}

/* Messages */

static int read_event(tr_decoder *decoder, const char *text, size_t length, tr_event *event, tr_error *error)
{
    tr_arena *arena = &decoder->feed->batch->arena;
    int framed = decoder->frames ? tr_frames_read(decoder->frames, text, length, arena, event, error) : 0;
    if (framed)
        return framed;
    const tr_json *root = NULL;
    if (tr_json_read(decoder->value_reader, tr_arena_copy(arena, text, length), length, arena, &root, error) < 0) {
        const char *guess = tr_guess_foreign_format(text, length);
        return guess ? tr_fail(error, TR_DATA, "the message is not JSON: %s", guess) : -1;
    }
    if (decoder->frames)
        tr_frames_learn(decoder->frames, root);
    return tr_event_read(decoder->envelope, root, event, error);
}

static int read_binary_event(tr_decoder *decoder, tr_bytes record, tr_event *event, tr_error *error)
{
    const tr_json *root, *description;
    TR_TRY(tr_binary_read(&decoder->values, record, &decoder->feed->batch->arena, &root, &description, error));
    if (root->kind != TR_JSON_OBJECT && root->kind != TR_JSON_NULL)
        return tr_fail(error, TR_DATA, "its schema is not one record or message with fields, so it is no row");
    TR_TRY(tr_event_read_payload(decoder->envelope, root, event, error));
    event->description = event->tombstone ? NULL : description;
    return 0;
}

/* A key that does not start as a registry's records do may be JSON or plain text, as it often is beside such values. */
static int read_binary_key(tr_decoder *decoder, const tr_event *event, tr_error *error)
{
    const tr_bytes key = decoder->key.bytes;
    const tr_json *root;
    if (!key.length || *(const char *)key.data || (event->ignored ? !event->tombstone : event->op == TR_TRUNCATE))
        return 0;
    if (tr_binary_read(&decoder->keys, key, &decoder->feed->batch->arena, &root, NULL, error) < 0)
        return tr_wrap(error, error->kind == TR_DATA
                                  ? "its key (if keys are not from the registry, set key.format: json)"
                                  : "reading a key");
    decoder->key.row = root->kind == TR_JSON_OBJECT && root->count ? root : NULL;
    return 0;
}

/* Sets `event->ignored` if there is nothing to add. */
static int read_message(tr_decoder *decoder, const tr_message *message, tr_event *event, tr_error *error)
{
    const char *text = message->value.data;
    size_t length = message->value.length;
    if (length > TR_MESSAGE_LIMIT)
        return tr_fail(error, TR_DATA, "the message is larger than the limit of %d MiB", TR_MESSAGE_LIMIT >> 20);
    decoder->key.bytes = message->key;
    decoder->key.row = NULL;
    decoder->key.names.count = 0;
    decoder->key.none = false;
    if (decoder->values.codec && length)
        return read_binary_event(decoder, message->value, event, error);
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        length -= 3;
    }
    while (length && text[length - 1] != '}' && isspace((unsigned char)text[length - 1]))
        length--;
    if (length)
        return read_event(decoder, text, length, event, error);
    *event = (tr_event){.ignored = true, .tombstone = true};
    return 0;
}

/* Makes the event a delete, unless the tombstone has nothing to delete. */
static int read_tombstone(tr_decoder *decoder, const tr_message *message, tr_event *event, tr_known_table **known,
                          tr_error *error)
{
    if (!message->key.length || tr_last_deletes_precede(&decoder->last_deletes, message))
        return 0;
    const tr_json *key = tr_message_key_parse(&decoder->key, &decoder->feed->batch->arena);
    bool plain = decoder->envelope == TR_PLAIN_ROWS;
    if (!plain || !key)
        TR_TRY(tr_tombstone_table(&decoder->tables, message->table, key, known, error));
    *event = (tr_event){
        .op = TR_DELETE,
        .row_count = 1,
        .ignored = plain ? !key : !*known,
        .tombstone = true,
        .plain = plain,
        .before_is_exact = true,
        .producer = *known ? (*known)->producer : (tr_producer){0},
    };
    return 0;
}

/* Where Debezium has routed several tables to one topic, only the key says which one a plain row is of. */
static const char *fallback_name(tr_decoder *decoder, const tr_message *message, const tr_event *event)
{
    if (!event->plain || !message->key.length ||
        (!decoder->key.row &&
         !memmem(message->key.data, message->key.length, TR_PHYSICAL_TABLE_MEMBER, strlen(TR_PHYSICAL_TABLE_MEMBER))))
        return message->table;
    const tr_json *name =
        tr_json_get(tr_message_key_parse(&decoder->key, &decoder->feed->batch->arena), TR_PHYSICAL_TABLE_MEMBER);
    return name && name->length ? tr_arena_copy(&decoder->scratch, name->text, name->length) : message->table;
}

static int read_documents(tr_decoder *decoder, tr_known_table *known, tr_event *event, tr_error *error)
{
    /* Where Debezium looks up the document after each update, it finds none that has since been deleted. */
    if (event->op == TR_UPDATE && !event->after && known->whole_new_rows) {
        event->ignored = true;
        return 0;
    }
    if (event->op == TR_UPDATE && event->after && !known->whole_new_rows) {
        known->whole_new_rows = true;
        known->recorded = false;
    }
    tr_arena *arena = &decoder->feed->batch->arena;
    const tr_json *key = event->after ? NULL : tr_message_key_parse(&decoder->key, arena);
    return tr_documents_read(event, key, decoder->document_reader, arena, error);
}

/* Finds the event's table and the objects that hold its rows. */
static int place_event(tr_decoder *decoder, const tr_message *message, tr_event *event, tr_known_table **known,
                       tr_error *error)
{
    if (!*known && !(*known = tr_message_tables_again(&decoder->tables, event)))
        TR_TRY(
            tr_message_tables_look_up(&decoder->tables, event, fallback_name(decoder, message, event), known, error));
    if (event->producer.mongodb && event->op != TR_TRUNCATE)
        return read_documents(decoder, *known, event, error);
    if (event->op != TR_DELETE || event->before)
        return 0;
    event->before = tr_message_key_parse(&decoder->key, &decoder->feed->batch->arena);
    event->before_is_key = true;
    return event->before ? 0 : tr_fail(error, TR_DATA, "a delete needs the row, or its key, in `before`");
}

static int read_changes(tr_decoder *decoder, const tr_message *message, tr_event *event, tr_known_table **known,
                        tr_row_pair **rows, tr_error *error)
{
    TR_TRY(read_message(decoder, message, event, error));
    if (decoder->keys.codec)
        TR_TRY(read_binary_key(decoder, event, error));
    if (event->tombstone)
        TR_TRY(read_tombstone(decoder, message, event, known, error));
    if (event->statement)
        return tr_statement_read(&decoder->statement, &decoder->tables, event, &decoder->scratch, error);
    if (!event->ignored)
        TR_TRY(place_event(decoder, message, event, known, error));
    if (event->ignored)
        return 0;
    const char *full_name = (*known)->table->full_name;
    *rows = TR_NEW(&decoder->feed->batch->arena, tr_row_pair, event->row_count);
    if (event->op == TR_TRUNCATE) {
        if ((event->ignored = event->before && decoder->decoding.ignores_truncate))
            return 0;
        if (event->before)
            return tr_fail(
                error, TR_DATA,
                "this empties only the part of %s that came from one of several merged tables, which a "
                "source cannot pass on; merge the tables in this pipeline instead, or keep the old rows with "
                "scan.truncate: ignore or on-error: dead-letter",
                full_name);
        event->ignored = !(*known)->table->column_count && !event->description;
        if (event->ignored)
            tr_log(TR_LOG_WARNING,
                   "a TRUNCATE of %s is left out, since no row has told its columns; declare them in `schema`",
                   full_name);
        if (event->ignored || (*known)->table->column_count)
            return 0;
    }
    if (read_rows(decoder, *known, message->value.length, event, *rows, error) < 0)
        return tr_wrap(error, "table %s", full_name);
    if ((*known)->table->append_only && (event->op == TR_UPDATE || event->op == TR_DELETE))
        return tr_fail(error, TR_DATA,
                       "%s only takes new rows; in `schema`, give it `primary-keys` or `append-only: false`",
                       full_name);
    return 0;
}

/* Keeps what a later tombstone or statement will need. */
static void take_note(tr_decoder *decoder, const tr_message *message, const tr_event *event, tr_known_table *known)
{
    if (!known->delivered)
        known->since_us = event->provenance.time_us;
    if (!message->key.length || event->tombstone)
        return;
    tr_message_tables_note_topic(&decoder->tables, known, message->table);
    if (memcmp(&known->producer, &event->producer, sizeof event->producer) != 0) {
        known->producer = event->producer;
        known->recorded = false;
    }
    if (event->op == TR_DELETE)
        tr_last_deletes_note(&decoder->last_deletes, message, decoder->feed->batch);
}

int tr_decode(tr_decoder *decoder, const tr_message *message, tr_error *error)
{
    if (decoder->scratch.size)
        tr_arena_reset(&decoder->scratch);
    tr_event event;
    tr_known_table *known = NULL;
    tr_row_pair *rows = NULL;
    if (read_changes(decoder, message, &event, &known, &rows, error) < 0) {
        if (error->kind != TR_DATA)
            return -1;
        tr_wrap(error, "%s %s %" PRIu64, message->partition, message->offset_name, message->offset);
        const tr_rejection rejection = {.key = message->key,
                                        .message = message->value,
                                        .partition = message->partition,
                                        .offset = message->offset,
                                        .table = known ? known->table : NULL};
        return decoder->host->reject(decoder->host, &rejection, error);
    }
    if (event.ignored && !event.statement)
        return 0;

    tr_batch *batch = decoder->feed->batch;
    tr_provenance *provenance = tr_arena_take(&batch->arena, sizeof *provenance);
    *provenance = event.provenance;
    provenance->partition = message->partition;
    provenance->time_us = provenance->time_us ? provenance->time_us : message->time_us;
    if (event.statement)
        return tr_statement_apply(&decoder->statement, &decoder->tables, provenance, error);

    take_note(decoder, message, &event, known);
    if (!known->announced || !known->recorded)
        TR_TRY(tr_message_tables_announce(&decoder->tables, known, error));
    for (uint32_t i = 0; i < event.row_count; i++) {
        tr_change *change = tr_batch_add(batch, event.op, known->table);
        change->flags = (event.plain && takes_place(known)) || event.before_may_be_filler ? TR_MAY_REPLACE : 0;
        change->before = rows[i].before;
        change->after = rows[i].after;
        change->provenance = provenance;
        change->offset = message->offset;
    }
    return 0;
}
