/* The options, the session and its transactions. */
#include "connectors/redis/sink.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/random.h>

#include "connectors/common/batch_sink/batch_sink.h"
#include "connectors/redis/script.h"
#include "core/types/encoding.h"

#define VERSION_FIELD "sink:version"
#define LAYOUT_FIELD "sink:layout"
#define VERSION "1"

enum {
    SEND_BYTES = 64 << 10,
    GROUP_MS = 25,        /* the server answers nobody else while it runs a transaction, so they are kept short */
    COMMANDS_PER_MS = 20, /* that it runs at the least */
};

typedef struct {
    const char *url, *key;
    int mode;
    int64_t max_length;
    tr_redis_server server;
    tr_encoding encoding;
} config;

static const tr_option options[] = {
    TR_STRING(config, url, "url", .required = true, .secret = true,
              .doc = "`redis://HOST:6379/DATABASE`, or `rediss://` for TLS. The port and the database are optional."),
    TR_STRING(config, server.username, "username", .doc = "The ACL user, unless it is the default one."),
    TR_STRING(config, server.password, "password", .secret = true, .doc = "That user's password."),
    TR_CHOICE(config, mode, "mode", .choices = TR_CHOICES("hash", "json", "stream"), .fallback = "hash",
              .doc = "A hash for each row, a string of JSON for each row, or a stream of changes for each table."),
    TR_STRING(config, key, "key",
              .doc = "A template for the names of keys. The default is `{table}:{key}`, or `{table}` for a stream."),
    TR_INT(config, max_length, "stream.max-length", .fallback = "0",
           .doc = "Trims each stream to about so many entries, read or not. With 0, nothing is trimmed."),
    TR_BATCH_SINK_OPTIONS(config, server.tls),
    TR_ENCODING_OPTIONS(config, encoding, "format", TR_JSON_FORMATS),
    {0},
};

extern const tr_sink_type tr_redis_sink;
static const tr_sink_type stream_sink;

/* Transactions */

void tr_redis_queue(tr_redis_writer *self)
{
    if (!self->session.queued++) {
        TR_REDIS_ADD(&self->session.redis, "MULTI");
        self->session.queued++;
    }
}

/* Reads the server's word that it has queued the commands up to this one. */
static int await_queued(tr_redis_writer *self, size_t count, tr_error *error)
{
    size_t awaited = count - self->session.accepted;
    self->session.accepted = count;
    return tr_redis_skip(&self->session.redis, awaited, error);
}

/* The server works on one part while the next is made. */
int tr_redis_pump(tr_redis_writer *self, tr_error *error)
{
    size_t earlier = self->session.sent;
    if (self->session.redis.out.length < SEND_BYTES)
        return 0;
    TR_TRY(tr_redis_send(&self->session.redis, error));
    self->session.sent = self->session.queued;
    return await_queued(self, earlier, error);
}

static void set_field(tr_redis_writer *self, const char *name, const char *value)
{
    tr_redis_queue(self);
    TR_REDIS_ADD(&self->session.redis, value ? "HSET" : "HDEL", self->position, name, value);
}

static int fail_replaced(const tr_redis_writer *self, tr_error *error)
{
    return tr_fail(error, TR_RETRY, "another process has claimed %s for this pipeline, or the position there is gone",
                   self->server.label);
}

/* EXEC ends a WATCH, so another follows it at once. Leaves the reader at the first of the transaction's replies. */
static int send_transaction(tr_redis_writer *self, int64_t *replies, tr_error *error)
{
    tr_redis *redis = &self->session.redis;
    tr_reply reply;
    TR_REDIS_ADD(redis, "EXEC");
    TR_REDIS_ADD(redis, "WATCH", self->position);
    TR_REDIS_ADD(redis, "HGET", self->position, TR_REDIS_OWNER);
    redis->patience_ms = (int64_t)self->session.queued / COMMANDS_PER_MS;
    TR_TRY(await_queued(self, self->session.queued, error));
    TR_TRY(tr_redis_read(redis, &reply, error));
    self->session.queued = self->session.sent = self->session.accepted = 0;
    self->session.has_script = false;
    *replies = reply.number;
    return reply.kind == '_' ? fail_replaced(self, error) : 0;
}

static int confirm_owner(tr_redis_writer *self, tr_error *error)
{
    tr_reply owner;
    TR_TRY(tr_redis_skip(&self->session.redis, 1, error));
    TR_TRY(tr_redis_read(&self->session.redis, &owner, error));
    return tr_reply_is(&owner, self->session.token) ? 0 : fail_replaced(self, error);
}

/* Returns 1, with `error` set, if a command failed while the others took effect. */
static int execute(tr_redis_writer *self, tr_error *error)
{
    for (size_t i = 0; i < self->session.touched.count; i++) {
        tr_redis_table *table = self->session.touched.items[i];
        TR_AUTO(char) *name = table->unsaved ? tr_format(TR_REDIS_TABLE_NOTE "%s", table->id) : NULL;
        TR_AUTO(char) *note = table->unsaved ? json_dumps(table->note, JSON_COMPACT) : NULL;
        if (table->unsaved)
            set_field(self, name, note);
        table->unsaved = false;
    }
    int64_t replies = 0;
    bool failed = false;
    if (!self->session.queued)
        return 0;
    TR_TRY(send_transaction(self, &replies, error));
    for (tr_reply reply; replies > 0; replies--) {
        TR_TRY(tr_redis_read_any(&self->session.redis, &reply, error));
        if (reply.kind == '-' && !failed)
            failed = tr_redis_fail(&self->session.redis, &reply, error) < 0;
    }
    return confirm_owner(self, error) < 0 ? -1 : failed;
}

static int record_loss(tr_redis_writer *self, tr_error *error)
{
    tr_error cause = *error;
    for (size_t i = 0; i < self->session.touched.count; i++)
        if (self->session.touched.items[i]->written)
            tr_redis_table_lose(self, self->session.touched.items[i]);
    TR_TRY(execute(self, error));
    return tr_fail(error, TR_CONFIG,
                   "%s. That was inside a transaction, whose other commands took effect; mend the cause, and the "
                   "next run will copy its tables again",
                   cause.message);
}

static int finish_transaction(tr_redis_writer *self, tr_error *error)
{
    int failed = execute(self, error);
    if (failed)
        return failed < 0 ? -1 : record_loss(self, error);
    for (size_t i = 0; i < self->session.touched.count; i++) {
        tr_redis_table *table = self->session.touched.items[i];
        TR_TRY(tr_redis_do_jobs(self, table, error));
        if (table->unsaved && execute(self, error) != 0)
            return -1;
        tr_map_free(&table->fates);
        table->written = table->emptied = false;
    }
    self->session.touched.count = 0;
    return 0;
}

static int commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    if (self->session.rehearsal)
        return 0;
    tr_redis_flush_group(self);
    for (size_t i = 0; i < tr_checkpoint_count(changes); i++) {
        const char *name, *value;
        tr_checkpoint_at(changes, i, &name, &value);
        set_field(self, name, value);
    }
    return finish_transaction(self, error);
}

/* The position */

int tr_redis_read_position(tr_redis *redis, tr_checkpoint *committed, tr_checkpoint *notes, tr_error *error)
{
    tr_reply fields, reply;
    TR_TRY(tr_redis_read(redis, &fields, error));
    for (int64_t i = 0; i < fields.number; i += 2) {
        TR_AUTO(tr_arena) arena = {0};
        TR_TRY(tr_redis_read(redis, &reply, error));
        const char *name = tr_bytes_copy(&arena, reply.text).data;
        TR_TRY(tr_redis_read(redis, &reply, error));
        if (tr_same(name, VERSION_FIELD) && !tr_reply_is(&reply, VERSION))
            return tr_fail(error, TR_CONFIG, "a newer tailrace wrote the position in %s; upgrade this one",
                           redis->server->label);
        tr_checkpoint *into = tr_starts_with(name, TR_REDIS_NOTE_PREFIX) ? notes : committed;
        if (into)
            tr_checkpoint_set(into, name, tr_bytes_copy(&arena, reply.text).data);
    }
    return 0;
}

static const char *layout_of(tr_redis_writer *self)
{
    static const char *const modes[] = {"hash", "json", "stream"};
    return tr_arena_format(&self->session.arena, "mode: %s and key: %s", modes[self->mode], self->template);
}

static int check_layout(tr_redis_writer *self, const tr_checkpoint *notes, tr_error *error)
{
    const char *stored = tr_checkpoint_get(notes, LAYOUT_FIELD);
    if (!stored || tr_same(stored, layout_of(self)))
        return 0;
    return tr_fail(error, TR_CONFIG,
                   "what is in %s was written with %s; go back to those, or start afresh with `tailrace drop`",
                   self->server.label, stored);
}

static int look(tr_redis_writer *self, tr_redis *redis, tr_checkpoint *committed, tr_checkpoint *notes, tr_error *error)
{
    TR_TRY(tr_redis_connect(redis, &self->server, error));
    TR_REDIS_ADD(redis, "HGETALL", self->position);
    return tr_redis_read_position(redis, committed, notes, error);
}

static int peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    TR_AUTO(tr_redis) redis = {0};
    return look((tr_redis_writer *)sink, &redis, committed, NULL, error);
}

static int claim(tr_sink *sink, const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    TR_AUTO(tr_checkpoint) notes = {0};
    if (claim->shared)
        return tr_fail(
            error, tr_claim_refusal(claim),
            "the redis sink has one position, so it cannot share a consumer group with other daemons; run one");
    uint64_t token = 0;
    if (getrandom(&token, sizeof token, 0) < 0)
        return tr_fail_errno(error, "cannot get random bytes");
    self->session.token = tr_arena_format(&self->session.arena, "%016" PRIx64, token);
    TR_TRY(tr_redis_connect(&self->session.redis, &self->server, error));
    set_field(self, TR_REDIS_OWNER, self->session.token);
    if (execute(self, error) != 0)
        return -1;
    TR_TRY(look(self, &self->session.redis, committed, &notes, error));
    TR_TRY(check_layout(self, &notes, error));
    TR_CHECKPOINT_EACH (name, &notes, TR_REDIS_TABLE_NOTE)
        TR_TRY(tr_redis_table_load(self, name + strlen(TR_REDIS_TABLE_NOTE), tr_checkpoint_get(&notes, name), error));
    TR_TRY(finish_transaction(self, error));
    sink->lacking = (tr_pairs){self->session.lacking.items, self->session.lacking.count};
    /* These go with the first commit, so that a pipeline which never made one can still be edited. */
    if (!tr_checkpoint_get(&notes, LAYOUT_FIELD)) {
        set_field(self, VERSION_FIELD, VERSION);
        set_field(self, LAYOUT_FIELD, layout_of(self));
    }
    return 0;
}

/* Each table's note stays, with its clock, to say that the next first copy replaces the rows which are there. */
static int forget(tr_sink *sink, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    TR_AUTO(tr_redis) redis = {0};
    TR_AUTO(tr_checkpoint) notes = {0};
    size_t commands = 3;
    TR_TRY(look(self, &redis, NULL, &notes, error));
    TR_REDIS_ADD(&redis, "MULTI");
    TR_REDIS_ADD(&redis, "DEL", self->position);
    TR_CHECKPOINT_EACH (name, &notes, TR_REDIS_TABLE_NOTE) {
        TR_AUTO(json_t) *earlier = json_loads(tr_checkpoint_get(&notes, name), JSON_ALLOW_NUL, NULL);
        TR_AUTO(char) *note = tr_format("{\"clock\":%lld,\"stale\":true}", (long long)tr_number_in(earlier, "clock"));
        if (self->mode != TR_REDIS_STREAM)
            TR_REDIS_ADD(&redis, "HSET", self->position, name, note, VERSION_FIELD, VERSION);
        commands += self->mode != TR_REDIS_STREAM;
    }
    TR_REDIS_ADD(&redis, "EXEC");
    return tr_redis_skip(&redis, commands, error);
}

/* The sink */

static int define(tr_sink *sink, const tr_table *shape, bool altered, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    tr_redis_flush_group(self);
    TR_TRY(tr_redis_table_plan(self, shape, error));
    return self->encoder && !altered ? tr_redis_check_stream(self, tr_redis_table_named(self, shape->full_name), error)
                                     : 0;
}

static bool needs_value(const tr_sink *sink, const tr_column *column)
{
    return tr_encoder_needs_value(((const tr_redis_writer *)sink)->encoder, column);
}

static void release(tr_sink *sink)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    tr_redis_group *group = &self->session.group;
    tr_buffer *buffers[] = {&self->session.name,   &self->session.old_name, &self->session.text, &group->cleared.bytes,
                            &group->entered.bytes, &group->removed.bytes,   &group->values.bytes};
    for (size_t i = 0; i < TR_COUNT(buffers); i++)
        tr_buffer_free(buffers[i]);
    TR_MAP_EACH (entry, &self->session.tables) {
        json_decref(((tr_redis_table *)entry->value)->note);
        tr_map_free(&((tr_redis_table *)entry->value)->fates);
    }
    if (self->session.rehearsal)
        tr_redis_end_rehearsal(self->session.rehearsal);
    if (self->encoder)
        tr_encoder_reset(self->encoder);
    tr_redis_close(&self->session.redis);
    tr_redis_close(&self->session.side);
    tr_slots_free(&group->hashes);
    tr_map_free(&self->session.tables);
    free(self->session.touched.items);
    free(self->session.lacking.items);
    sink->lacking = (tr_pairs){0};
    tr_arena_free(&self->session.arena);
    tr_arena_free(&self->session.scratch);
    memset(&self->session, 0, sizeof self->session);
}

static int inspect(tr_sink *sink, const tr_table *const *tables, size_t count, tr_buffer *sql,
                   tr_diagnostics *diagnostics, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    TR_AUTO(tr_checkpoint) notes = {0};
    tr_error refusal;
    int result = tr_redis_inspect(sink, tables, count, sql, diagnostics, error);
    if (result == 0 && !diagnostics->problems)
        result = look(self, &self->session.side, NULL, &notes, error);
    if (result == 0 && check_layout(self, &notes, &refusal) < 0)
        tr_diagnose_error(diagnostics, &refusal);
    release(sink);
    return result;
}

static void close_sink(tr_sink *sink)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    release(sink);
    tr_encoder_free(self->encoder);
    tr_arena_free(&self->arena);
    free(self);
}

static void read_stream_options(tr_redis_writer *self, const config *given, const tr_node *block,
                                tr_diagnostics *diagnostics)
{
    static const char *const only_for_streams[] = {"format", "stream.max-length"};
    for (size_t i = 0; self->mode != TR_REDIS_STREAM && i < TR_COUNT(only_for_streams); i++)
        if (tr_node_get(block, only_for_streams[i]))
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, only_for_streams[i]), "%s needs mode: stream",
                        only_for_streams[i]);
    tr_encoding encoding = given->encoding;
    encoding.format.in_topic = true;
    encoding.format.key = TR_KEY_JSON;
    self->encoder = self->mode == TR_REDIS_STREAM ? tr_encoder_create(&encoding, block, self->host, diagnostics) : NULL;
    self->max_length = given->max_length ? tr_arena_format(&self->arena, "%" PRId64, given->max_length) : NULL;
    if (self->encoder)
        self->sink =
            (tr_sink){&stream_sink, .whole_rows = tr_encoder_whole_rows(self->encoder),
                      .says_snapshots = tr_encoder_says_snapshots(self->encoder), .longest_group_ms = GROUP_MS};
}

static tr_sink *create(const void *options_read, const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    const config *given = options_read;
    size_t problems = diagnostics->problems;
    const char *usual = given->mode == TR_REDIS_STREAM ? "{table}" : "{table}:{key}";
    tr_redis_writer *self = tr_alloc(sizeof *self);
    *self =
        (tr_redis_writer){{&tr_redis_sink, .holds_rows = true, .needs_unique_keys = true, .longest_group_ms = GROUP_MS},
                          host,
                          .server = given->server,
                          .mode = (tr_redis_mode)given->mode,
                          .template = given->key ? given->key : usual};
    self->owns_prefix = tr_same(self->template, usual);
    self->position = tr_arena_format(&self->arena, TR_REDIS_OWN_PREFIX "position:%s", host->pipeline);
    self->server.stop_fd = host->stop_fd;
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    EVP_Digest(TR_REDIS_SCRIPT, strlen(TR_REDIS_SCRIPT), digest, &length, EVP_sha1(), NULL);
    tr_hex_print(self->script_hash, digest, length);

    tr_error error;
    if (tr_redis_server_read(&self->server, given->url, &self->arena, &error) < 0)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "url"), "%s", error.message);
    read_stream_options(self, given, block, diagnostics);
    if (diagnostics->problems == problems)
        return &self->sink;
    close_sink(&self->sink);
    return NULL;
}

#define SHARED_MEMBERS                                                                                                 \
    .name = "redis", .inspect = inspect, .claim = claim, .define = define, .write = tr_redis_write, .commit = commit,  \
    .release = release, .peek = peek, .forget = forget, .close = close_sink

const tr_sink_type tr_redis_sink = {
    SHARED_MEMBERS,
    .doc = "Keeps a key for each row in Redis or Valkey, or a stream for each table, exactly once.",
    .options = options,
    .config_size = sizeof(config),
    .create = create,
    .alter = tr_redis_alter,
    .rehearse = tr_redis_rehearse,
    .freeze = tr_redis_freeze,
    .compare = tr_redis_compare,
};

static const tr_sink_type stream_sink = {SHARED_MEMBERS, .needs_value = needs_value};
