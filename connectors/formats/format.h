/*
 * The message formats that Kafka and files share: changes to bytes, and bytes to changes. One thread at a time.
 *
 * A format is an envelope, which says what happened to a row; a codec, which makes bytes of that; and a framing, which
 * says where a record's schema is.
 */
#pragma once

#include "core/cdc/source.h"
#include "core/config/metadata.h"

typedef enum { TR_DEBEZIUM_ENVELOPE, TR_CANAL_ENVELOPE, TR_PLAIN_ROWS } tr_envelope_kind;

typedef enum {
    TR_BARE,         /* a record needs nothing outside itself; in a file it is a line */
    TR_BEHIND_ID,    /* it starts with the id of its schema in a registry */
    TR_IN_CONTAINER, /* it is in a block of an Avro file, whose header has the schema */
} tr_framing;

typedef struct {
    tr_envelope_kind envelope;
    const struct tr_codec *codec; /* NULL for JSON */
    tr_framing framing;
} tr_message_format;

#define TR_JSON_FORMATS "debezium-json", "canal-json", "json"
#define TR_FILE_FORMATS TR_JSON_FORMATS, "debezium-avro", "avro"
#define TR_TOPIC_FORMATS                                                                                               \
    TR_JSON_FORMATS, "debezium-avro-confluent", "avro-confluent", "debezium-protobuf-confluent", "protobuf-confluent"
#define TR_KEY_FORMATS "json", "avro-confluent", "protobuf-confluent" /* and, for writing, "csv" */

typedef enum { TR_KEY_JSON, TR_KEY_AVRO, TR_KEY_PROTOBUF, TR_KEY_CSV } tr_key_format;

/* The options' choices. */
typedef struct {
    int value;     /* an index into TR_FILE_FORMATS, or into TR_TOPIC_FORMATS */
    bool in_topic; /* the Kafka connector sets it; records then have keys */
    int key;       /* a tr_key_format, or -1 for the value's codec */
} tr_format_choice;

const tr_message_format *tr_format_chosen(const tr_format_choice *);
/* Lists a problem if this build lacks a codec that is chosen. */
void tr_format_check(const tr_format_choice *, const tr_node *block, tr_diagnostics *);
/* NULL for JSON and CSV. */
const struct tr_codec *tr_key_codec_chosen(const tr_format_choice *);

typedef enum { TR_SUBJECT_TOPIC, TR_SUBJECT_RECORD, TR_SUBJECT_TOPIC_RECORD } tr_subject_strategy;

typedef struct {
    const char *urls[3]; /* under each of the key's spellings */
    const char *user_info, *token;
    const char *authority, *certificate, *key, *key_password;
    int64_t timeout_ms;
    int strategy; /* a tr_subject_strategy */
    bool registers;
} tr_registry_options;

/* Rows of an option table, for the tr_registry_options at `member` in `config`. */
#define TR_REGISTRY_OPTIONS(config, member)                                                                            \
    TR_STRING(config, member.urls[0], "schema-registry.url",                                                           \
              .doc = "The schema registry, or several with commas between them."),                                     \
        TR_STRING(config, member.urls[1], "avro-confluent.url", .doc = "Flink's name for `schema-registry.url`."),     \
        TR_STRING(config, member.urls[2], "debezium-avro-confluent.url",                                               \
                  .doc = "Flink's name for `schema-registry.url`."),                                                   \
        TR_STRING(config, member.user_info, "schema-registry.basic-auth.user-info", .secret = true,                    \
                  .doc = "`USER:PASSWORD` for the registry."),                                                         \
        TR_STRING(config, member.token, "schema-registry.bearer-auth.token", .secret = true,                           \
                  .doc = "A bearer token for the registry."),                                                          \
        TR_STRING(config, member.authority, "schema-registry.ssl.ca.location",                                         \
                  .doc = "A PEM file of the authorities to trust, in place of the system's."),                         \
        TR_STRING(config, member.certificate, "schema-registry.ssl.certificate.location",                              \
                  .doc = "A PEM file with the client's certificate."),                                                 \
        TR_STRING(config, member.key, "schema-registry.ssl.key.location",                                              \
                  .doc = "A PEM file with that certificate's key."),                                                   \
        TR_STRING(config, member.key_password, "schema-registry.ssl.key.password", .secret = true,                     \
                  .doc = "That key's password."),                                                                      \
        TR_DURATION(config, member.timeout_ms, "schema-registry.timeout", .fallback = "30s",                           \
                    .doc = "How long to wait for one answer from the registry.")

/* Debezium's ways to write a value, in the order of their options' choices. -1 is unset. */
typedef enum { TR_DECIMAL_PRECISE, TR_DECIMAL_STRING, TR_DECIMAL_DOUBLE } tr_decimal_mode;
typedef enum { TR_BINARY_BYTES, TR_BINARY_BASE64, TR_BINARY_BASE64_URL, TR_BINARY_HEX } tr_binary_mode;
typedef enum {
    TR_TIME_ADAPTIVE,
    TR_TIME_ADAPTIVE_MICROSECONDS,
    TR_TIME_CONNECT,
    TR_TIME_ISO,
    TR_TIME_MICROSECONDS,
    TR_TIME_NANOSECONDS,
} tr_time_mode;

typedef struct {
    int decimal, time, binary;
    const char *placeholder; /* stands for an unchanged large value */
} tr_debezium_modes;

/* Rows of an option table, for the tr_debezium_modes at `modes` in `config`. `when` starts each description. */
#define TR_DEBEZIUM_MODE_OPTIONS(config, modes, when)                                                                  \
    TR_CHOICE(config, modes.decimal, "debezium-json.decimal.handling.mode",                                            \
              .choices = TR_CHOICES("precise", "string", "double"), .doc = when "how Debezium writes decimals."),      \
        TR_CHOICE(config, modes.time, "debezium-json.time.precision.mode", .fallback = "adaptive",                     \
                  .choices = TR_CHOICES("adaptive", "adaptive_time_microseconds", "connect", "isostring",              \
                                        "microseconds", "nanoseconds"),                                                \
                  .doc = when "how Debezium writes dates and times."),                                                 \
        TR_CHOICE(config, modes.binary, "debezium-json.binary.handling.mode", .fallback = "bytes",                     \
                  .choices = TR_CHOICES("bytes", "base64", "base64-url-safe", "hex"),                                  \
                  .doc = when "how Debezium writes binary values."),                                                   \
        TR_STRING(config, modes.placeholder, "debezium-json.unavailable.value.placeholder",                            \
                  .fallback = "__debezium_unavailable_value",                                                          \
                  .doc = "What Debezium writes in place of an unchanged large value.")

/* Writing */

typedef struct {
    tr_format_choice format;
    bool include_schema;
    tr_debezium_modes modes;
    tr_pairs flink_debezium, flink_canal, flink_json; /* Flink's JSON options, without their prefix */

    /* A sink sets these itself, if it has such options. */
    const char
        *server; /* Debezium's topic.prefix, which names schemas and `source.name`; NULL for the pipeline's name */
    tr_registry_options registry;
} tr_encoding;

/* Rows of a sink's option table, for the tr_encoding at `member` in `config`. `key` names the format. */
#define TR_ENCODING_OPTIONS(config, member, key, formats)                                                              \
    TR_CHOICE(config, member.format.value, key, .fallback = "debezium-json", .choices = TR_CHOICES(formats),           \
              .doc = "How each change is written."),                                                                   \
        TR_BOOL(config, member.include_schema, "debezium-json.include-schema.enabled", .fallback = "false",            \
                .doc = "Wraps each record as {schema, payload}, for Kafka Connect's JsonConverter."),                  \
        TR_DEBEZIUM_MODE_OPTIONS(config, member.modes, "With `compatibility: debezium`: "),                            \
        TR_PREFIX(config, member.flink_debezium, "debezium-json.", .doc = "Flink's JSON options for this format."),    \
        TR_PREFIX(config, member.flink_canal, "canal-json.", .doc = "Flink's JSON options for this format."),          \
        TR_PREFIX(config, member.flink_json, "json.", .doc = "Flink's JSON options for this format.")

/* Whether a log says this change with a TRUNCATE. */
static inline bool tr_change_empties_log(const tr_change *change)
{
    return change->op == TR_TRUNCATE ||
           (change->op == TR_SNAPSHOT_BEGIN &&
            (change->flags & (TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_RESUMED)) == TR_SNAPSHOT_AGAIN);
}

typedef struct tr_encoder tr_encoder;

/* Copies `encoding`. What it writes follows host->compatibility. NULL if a problem is listed. */
tr_encoder *tr_encoder_create(const tr_encoding *encoding, const tr_node *block, const tr_host *, tr_diagnostics *);
/* The value for tr_sink.whole_rows. */
bool tr_encoder_whole_rows(const tr_encoder *);
/* The answer of tr_sink_type.needs_value. Any thread may ask. */
bool tr_encoder_needs_value(const tr_encoder *, const tr_column *);
/* The value for tr_sink.says_snapshots. */
bool tr_encoder_says_snapshots(const tr_encoder *);
/*
 * Precedes a table's records in a session. Where the format has schemas it makes them, and registers them under the
 * subjects of `topic`, which is NULL for a file. `schema`, if not NULL, gets the values' until the session ends.
 */
int tr_encoder_define(tr_encoder *, const tr_table *, const char *topic, const char **schema, tr_error *);
/* Sets the time that records give as that of their writing. A sink calls it at the start of each `write`. */
void tr_encoder_read_clock(tr_encoder *);
/* Precedes the encoding of the first of these changes. Another core wrote the rows, so a later row's cells are asked
 * for first, and what they point to once they have come. */
__attribute__((always_inline)) static inline void tr_encoder_prefetch(const tr_change *changes, size_t count)
{
    enum { TEXT_AHEAD = 3, CELLS_AHEAD = 6 };
    if (count <= CELLS_AHEAD)
        return;
    const tr_change *near = &changes[TEXT_AHEAD], *far = &changes[CELLS_AHEAD];
    if (far->provenance) {
        __builtin_prefetch(far->provenance);
        __builtin_prefetch(&far->provenance->lsn);
    }
    for (uint32_t i = 0; far->after && i < far->table->column_count; i += 2)
        __builtin_prefetch(&far->after[i]);
    for (uint32_t i = 0; near->after && i < near->table->column_count; i++) {
        if (near->after[i].length)
            __builtin_prefetch(near->after[i].bytes);
    }
}
/*
 * The records that stand for any change that a sink is given: none (the end of a copy, or a start that the format
 * cannot say), one (a repeated copy starts with a TR_TRUNCATE), or two (a change of key). Returns how many.
 */
int tr_encoder_records(tr_encoder *, const tr_change *change, tr_change records[2]);
/* Appends a record's value; JSON has no line break in or after it. A value that the format cannot hold is a TR_DATA
 * error, for host->reject; `out` is then as it was. */
int tr_encode_value(tr_encoder *, const tr_change *record, tr_buffer *out, tr_error *);
/* Appends a record's key and returns 1, or returns 0 if its key is null. Fails as tr_encode_value does. */
int tr_encode_key(tr_encoder *, const tr_change *record, tr_buffer *out, tr_error *);
/* The bytes that decide the partition of the key just appended. Ours are the key's bare JSON in every codec, since a
 * new schema must not move the keys. They last until the next key. */
int tr_encoder_key_identity(tr_encoder *, const tr_change *record, tr_bytes *key, tr_error *);
/* Appends a key that readers of the table's keys can decode, but that is no row's. `label` needs no escapes. */
void tr_encode_marker_key(tr_encoder *, const tr_table *, const char *label, tr_buffer *out);
/* Forgets the session's tables. A sink calls it in `release`. */
void tr_encoder_reset(tr_encoder *);
void tr_encoder_free(tr_encoder *);

/* Reading */

typedef struct {
    tr_format_choice format;
    const tr_node *schema;
    bool include_database;
    tr_strings metadata; /* as it was written: see tr_decoder_metadata */
    tr_debezium_modes modes;

    /* A source sets these itself, if it has such options. */
    bool ignores_truncate;
    tr_registry_options registry;
} tr_decoding;

/* Rows of a source's option table, for the tr_decoding at `member` in `config`. `key` names the format. */
#define TR_DECODING_OPTIONS(config, member, key, formats)                                                              \
    TR_CHOICE(config, member.format.value, key, .fallback = "debezium-json", .choices = TR_CHOICES(formats),           \
              .doc = "How each message is written."),                                                                  \
        TR_NODE(config, member.schema, "schema",                                                                       \
                .doc = "Declares tables: a list of {table, columns, primary-keys, comments, defaults}."),              \
        TR_BOOL(config, member.include_database, "table-id.include-database", .fallback = "false",                     \
                .doc = "Names tables database.schema.table."),                                                         \
        TR_METADATA_OPTION(config, member.metadata),                                                                   \
        TR_DEBEZIUM_MODE_OPTIONS(config, member.modes, "Where a message does not say: ")

enum {
    TR_MESSAGE_LIMIT = 256 << 20, /* bytes */
    TR_STATEMENT_LIMIT = 1 << 20, /* bytes of MySQL's SQL in a message */
    /* A message's rows may take this many times its size in memory, and this many bytes more. */
    TR_ROWS_GROWTH = 4,
    TR_ROWS_ALLOWANCE = 128 << 20,
    TR_MESSAGE_COLUMN_LIMIT = 1600,
    TR_MESSAGE_TABLE_LIMIT = 100000,
};

typedef struct {
    tr_bytes key, value;   /* `data` is NULL for a null one; a null value is a tombstone */
    const char *partition; /* as in tr_provenance; it lives until the session ends */
    uint64_t offset;
    const char *offset_name; /* what messages call the offset: "offset" or "line" */
    const char *table;       /* the id of the table, where the message names none: the topic, or the file's name */
    int64_t time_us;         /* of the change, where the message has none; 0 if not known */
} tr_message;

typedef struct tr_decoder tr_decoder;

/* Copies `decoding`, and reads its `schema`. NULL if a problem is listed. */
tr_decoder *tr_decoder_create(const tr_decoding *decoding, const tr_node *block, const tr_host *, tr_diagnostics *);
/* The value for tr_source.metadata. */
tr_strings tr_decoder_metadata(const tr_decoder *);
/* Lists the tables that `schema` declares. They live as long as the decoder. */
void tr_decoder_survey(const tr_decoder *, tr_survey *);
/* Starts a session. What earlier ones learnt is in the checkpoint, under keys that start with "table:" or "deleted:".
 */
int tr_decoder_start(tr_decoder *, const tr_checkpoint *committed, tr_feed *, tr_error *);
/*
 * Adds a message's changes, if any, to the feed's batch, after declaring any table that is new or has changed. It
 * copies what it needs and never sends the batch. A message that cannot be read adds no row and goes to host->reject,
 * with its partition and offset in the cause.
 */
int tr_decode(tr_decoder *, const tr_message *, tr_error *);
/* For TR_IN_CONTAINER: sets the schema of the messages that follow. */
int tr_decoder_use_schema(tr_decoder *, const char *schema, tr_error *);
/* The length of the message at the start of a block's remaining bytes, or 0 if its end cannot be found.
 * `decodes_next` promises that tr_decode gets it before the batch is sent. */
size_t tr_decoder_measure(tr_decoder *, tr_bytes rest, bool decodes_next);
void tr_decoder_free(tr_decoder *);
