/* The `file` and `stdout` sinks: one event a line. */
#include "connectors/file/avro_folder.h"
#include "connectors/file/output.h"
#include "connectors/formats/format.h"

typedef struct {
    const char *path;
    tr_encoding encoding;
} sink_config;

typedef struct {
    tr_file_output output;
    tr_encoder *encoder;
} file_sink;

extern const tr_sink_type tr_file_sink, tr_stdout_sink;

static const tr_option file_options[] = {
    TR_STRING(sink_config, path, "path", .required = true,
              .doc = "File to write. At first it must be new or empty; `-` is stdout. For Avro it is a folder."),
    TR_ENCODING_OPTIONS(sink_config, encoding, "format", TR_FILE_FORMATS),
    {0},
};

static const tr_option stdout_options[] = {
    TR_ENCODING_OPTIONS(sink_config, encoding, "format", TR_JSON_FORMATS),
    {0},
};

static bool needs_value(const tr_sink *sink, const tr_column *column)
{
    return tr_encoder_needs_value(((const file_sink *)sink)->encoder, column);
}

static tr_sink *create(const void *options, const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    const sink_config *config = options;
    tr_encoder *encoder = tr_encoder_create(&config->encoding, block, host, diagnostics);
    if (!encoder)
        return NULL;
    if (tr_format_chosen(&config->encoding.format)->framing == TR_IN_CONTAINER)
        return tr_avro_folder_create(config->path, encoder, block, host, diagnostics);
    file_sink *self = tr_alloc(sizeof *self);
    self->encoder = encoder;
    self->output.sink.type = config->path ? &tr_file_sink : &tr_stdout_sink;
    self->output.sink.whole_rows = tr_encoder_whole_rows(encoder);
    self->output.sink.says_snapshots = tr_encoder_says_snapshots(encoder);
    self->output.host = host;
    self->output.path = tr_same(config->path, "-") ? NULL : config->path;
    return &self->output.sink;
}

static int write_change(file_sink *self, const tr_change *change, tr_error *error)
{
    tr_buffer *out = &self->output.pending;
    size_t start = out->length;
    tr_change records[2];
    int count = tr_encoder_records(self->encoder, change, records);
    for (int i = 0; i < count; i++) {
        if (tr_encode_value(self->encoder, &records[i], out, error) < 0) {
            out->length = start;
            return self->output.host->reject(self->output.host, &(tr_rejection){.change = change}, error);
        }
        tr_buffer_add_char(out, '\n');
    }
    return tr_file_output_spill(&self->output, error);
}

static int write_changes(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    tr_encoder_read_clock(((file_sink *)sink)->encoder);
    for (size_t i = 0; i < count; i++) {
        tr_encoder_prefetch(changes + i, count - i);
        TR_TRY(write_change((file_sink *)sink, &changes[i], error));
    }
    return 0;
}

static void release(tr_sink *sink)
{
    tr_encoder_reset(((file_sink *)sink)->encoder);
    tr_file_output_release(sink);
}

static void close_sink(tr_sink *sink)
{
    tr_encoder_free(((file_sink *)sink)->encoder);
    free(sink);
}

#define SHARED_MEMBERS                                                                                                 \
    .config_size = sizeof(sink_config), .create = create, .needs_value = needs_value,                                  \
    .inspect = tr_file_output_inspect, .claim = tr_file_output_claim, .write = write_changes,                          \
    .commit = tr_file_output_commit, .release = release, .peek = tr_file_output_peek, .close = close_sink

const tr_sink_type tr_file_sink = {
    .name = "file",
    .doc = "Writes one event a line to a file, or Avro files to a folder, exactly once.",
    .options = file_options,
    SHARED_MEMBERS,
};

const tr_sink_type tr_stdout_sink = {
    .name = "stdout",
    .doc = "Writes one event a line to stdout, at least once.",
    .options = stdout_options,
    SHARED_MEMBERS,
};
