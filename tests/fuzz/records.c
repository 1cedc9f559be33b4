/*
 * Feeds the binary codecs. An input is a schema, a NUL, and a record; a schema that starts with `s` is Protobuf's, and
 * its record starts with message indexes. With Avro the record goes on through the decoder, as plain rows and in
 * Debezium's envelope. An input that starts with `O` is taken for an Avro file.
 */
#include "connectors/file/blocks.h"
#include "connectors/formats/binary/codec.h"
#include "core/types/text.h"
#include "core/types/value_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int declare(tr_feed *feed, tr_declaration *declaration, tr_error *error TR_UNUSED)
{
    tr_batch_add(feed->batch, TR_SCHEMA, declaration->table);
    return 0;
}

static int reject(const tr_host *host TR_UNUSED, const tr_rejection *rejection TR_UNUSED, tr_error *cause TR_UNUSED)
{
    return 0;
}

static void show_rows(tr_batch *batch)
{
    for (const tr_change *change = batch->changes.items; change && change < batch->changes.items + batch->changes.count;
         change++) {
        TR_AUTO(tr_buffer) text = {0};
        const tr_value *row = change->after ? change->after : change->before;
        for (uint32_t i = 0; row && i < change->table->column_count; i++)
            tr_text_display(&text, change->table->columns[i].type, &row[i], &batch->arena);
    }
}

/* With no schema, the bytes are a file. */
static void decode_avro(int format, const char *schema, tr_bytes bytes)
{
    const tr_decoding decoding = {.format.value = format, .modes = {.decimal = -1, .placeholder = "__u"}};
    const tr_host host = {.reject = reject};
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    TR_AUTO(tr_arena) tables = {0};
    TR_AUTO(tr_batch) batch = {0};
    tr_feed feed = {.arena = &tables, .batch = &batch, .declare = declare};
    tr_error error;
    tr_decoder *decoder = tr_decoder_create(&decoding, &(tr_node){.kind = TR_NODE_MAP}, &host, &diagnostics);
    tr_message message = {.value = bytes, .partition = "p", .offset_name = "offset", .table = "t"};
    if (tr_decoder_start(decoder, &(tr_checkpoint){0}, &feed, &error) < 0)
        abort();
    if (schema && tr_decoder_use_schema(decoder, schema, &error) == 0) {
        if (tr_decoder_measure(decoder, bytes, true) > bytes.length || tr_decode(decoder, &message, &error) < 0)
            abort();
    } else if (!schema) {
        tr_lines input = {.name = "file", .ended = true, .buffer = {(char *)bytes.data, bytes.length}};
        tr_blocks blocks = {0};
        for (int i = 0; i < 100 && tr_blocks_next(&blocks, &input, decoder, &message.value, &error) > 0; i++)
            tr_decode(decoder, &message, &error);
        tr_blocks_free(&blocks);
    }
    show_rows(&batch);
    tr_decoder_free(decoder);
}

/* What is read must be one well-formed tree. */
static void read_protobuf(const char *schema, tr_bytes bytes)
{
    const tr_codec *codec = &tr_protobuf_codec;
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) text = {0};
    tr_byte_cursor in = tr_byte_cursor_over(bytes);
    tr_compiled compiled;
    tr_error error;
    if (!codec->read || !codec->take_selector(&in) ||
        codec->compile((tr_schema_texts){&(tr_pair){"", schema}, 1}, bytes, &arena, &compiled, &error) < 0)
        return;
    json_decref(compiled.connect);
    tr_tree tree = {.arena = &arena, .arena_limit = 16 << 20, .error = &error};
    if (codec->read(compiled.steps, &in, &tree) == 0) {
        if (tree.depth || tree.nodes->span != tree.count)
            abort();
        tr_json_add_node(&text, tree.nodes, 0);
    }
    free(tree.nodes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { DEBEZIUM_AVRO = 3, AVRO };
    const uint8_t *end = size ? memchr(data, 0, size) : NULL;
    if (!end)
        return 0;
    const tr_bytes record = {end + 1, (size_t)(data + size - end - 1)};
    if (*data == 'O') {
        decode_avro(AVRO, NULL, (tr_bytes){data, size});
    } else if (*data == 's') {
        read_protobuf((const char *)data, record);
    } else {
        decode_avro(AVRO, (const char *)data, record);
        decode_avro(DEBEZIUM_AVRO, (const char *)data, record);
    }
    return 0;
}
