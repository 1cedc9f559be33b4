/* The HTTP sink: each request is a POST of a JSON array of events. An event's id is its version in the kit's journal.
 */
#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "connectors/common/batch_sink/batch_sink.h"
#include "connectors/formats/format.h"
#include "connectors/http/signature.h"
#include "core/http/socket.h"
#include "core/types/value_json.h"

enum { VERSION_DIGITS = 19, OWN_HEADERS = 4 };

typedef struct {
    const char *url;
    tr_pairs headers;
    tr_strings secrets;
    int64_t most_events, most_bytes, in_flight;
    tr_http_settings http;
    tr_encoding encoding;
} config;

static const tr_option options[] = {
    TR_STRING(config, url, "url", .required = true, .secret = true,
              .doc = "Where to POST, with `http://` or `https://`."),
    TR_PREFIX(config, headers, "headers.", .secret = true, .doc = "More headers, as in `headers.Authorization`."),
    TR_STRINGS(config, secrets, "secret", .secret = true,
               .doc = "Signs each request, as Standard Webhooks says: `whsec_` and base64. A list signs with each."),
    TR_STRING(config, http.username, "username", .doc = "For basic authentication."),
    TR_STRING(config, http.password, "password", .secret = true, .doc = "That user's password."),
    TR_INT(config, most_events, "batch.size.max", .fallback = "1000", .min = 1, .max = 1000000,
           .doc = "The most events in one request."),
    TR_INT(config, most_bytes, "batch.size.max.bytes", .fallback = "1000000", .min = 1024, .max = 64 << 20,
           .doc = "The most bytes in one request, unless a single event is larger."),
    TR_INT(config, in_flight, "inflight.requests.max", .fallback = "1", .min = 1, .max = 64,
           .doc = "Requests under way at once. With more than 1, only the events of one key keep their order."),
    TR_BATCH_SINK_OPTIONS(config, http),
    TR_ENCODING_OPTIONS(config, encoding, "format", TR_JSON_FORMATS),
    {0},
};

typedef struct {
    tr_batch_sink batch;
    tr_batch_engine engine;
    const config *config;
    tr_arena arena;
    tr_encoder *encoder;
    tr_signer signer;
    const char *id_prefix; /* tells the ids of two pipelines apart */
    tr_buffer key;         /* the table's name, a space, and the row's key as JSON */
} http_sink;

extern const tr_sink_type tr_http_sink;

/* Events */

/* Ids have one length, so that they sort as text. */
static void add_id(const http_sink *self, tr_buffer *out, uint64_t version)
{
    tr_buffer_add_string(out, self->id_prefix);
    char *digits = tr_buffer_reserve(out, VERSION_DIGITS);
    for (int i = VERSION_DIGITS - 1; i >= 0; i--, version /= 10)
        digits[i] = (char)('0' + version % 10);
    out->length += VERSION_DIGITS;
}

/* An envelope gets the id as its first member. A plain row may have a column of that name, so it is wrapped. */
static int encode_event(http_sink *self, const tr_change *record, uint64_t version, tr_buffer *out, tr_error *error)
{
    bool plain = tr_format_chosen(&self->config->encoding.format)->envelope == TR_PLAIN_ROWS;
    tr_buffer_add_string(out, "{\"id\":\"");
    add_id(self, out, version);
    tr_buffer_add_string(out, plain ? "\",\"table\":" : "\"");
    if (plain) {
        tr_json_add_string(out, record->table->full_name, strlen(record->table->full_name));
        tr_buffer_add_string(out, ",\"row\":");
    }
    size_t start = out->length;
    TR_TRY(tr_encode_value(self->encoder, record, out, error));
    if (plain)
        tr_buffer_add_char(out, '}');
    else
        out->data[start] = ',';
    self->key.length = 0;
    tr_buffer_add_string(&self->key, record->table->full_name);
    tr_buffer_add_char(&self->key, ' ');
    return tr_encode_key(self->encoder, record, &self->key, error) < 0 ? -1 : 0;
}

static int write_change(http_sink *self, tr_lane *lane, const tr_change *change, tr_error *error)
{
    tr_change records[2];
    int count = tr_encoder_records(self->encoder, change, records), encoded = 0;
    /* A change of key is two events, and the first must not go out if the second cannot. */
    if (count == 2) {
        encoded = encode_event(self, &records[1], 0, &lane->bundle.bodies, error);
        tr_bundle_undo(&lane->bundle);
    }
    for (int i = 0; i < count; i++) {
        uint64_t version = tr_batch_sink_version(&self->batch);
        if (encoded < 0 || encode_event(self, &records[i], version, &lane->bundle.bodies, error) < 0) {
            tr_bundle_undo(&lane->bundle);
            return self->batch.host->reject(self->batch.host, &(tr_rejection){.change = change}, error);
        }
        TR_TRY(tr_batch_sink_add(&self->batch, lane, tr_op_is_row(records[i].op) ? TR_ITEM_PUT : TR_ITEM_BARRIER,
                                 tr_buffer_bytes(&self->key), version, false, error));
    }
    return 0;
}

static int write_changes(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    http_sink *self = (http_sink *)sink;
    tr_lane *lane = tr_batch_sink_lane(&self->batch, "events");
    tr_encoder_read_clock(self->encoder);
    for (size_t i = 0; i < count; i++)
        TR_TRY(write_change(self, lane, &changes[i], error));
    return 0;
}

/* Requests */

/* A request with the same events has the same id. Its time, and so its signature, is that of the attempt. */
static void address_events(const http_sink *self, tr_http_request *request, const tr_item *events, size_t count,
                           tr_arena *arena)
{
    tr_pairs given = self->config->headers;
    const char **headers = TR_NEW(arena, const char *, given.count + OWN_HEADERS + 1), **next = headers;
    const char *id =
        tr_arena_format(arena, "msg_%s%0*" PRIu64 "_%zu", self->id_prefix, VERSION_DIGITS, events->version, count);
    const char *now = tr_arena_format(arena, "%" PRId64, tr_wall_us() / 1000000);
    bool has_type = false;
    for (size_t i = 0; i < given.count; i++) {
        *next++ = tr_arena_format(arena, *given.items[i].value ? "%s: %s" : "%s;%s", given.items[i].key,
                                  given.items[i].value);
        has_type |= strcasecmp(given.items[i].key, "Content-Type") == 0;
    }
    if (!has_type)
        *next++ = "Content-Type: application/json";
    *next++ = tr_arena_format(arena, "webhook-id: %s", id);
    *next++ = tr_arena_format(arena, "webhook-timestamp: %s", now);
    if (self->signer.count)
        *next = tr_arena_format(
            arena, "webhook-signature: %s",
            tr_signer_sign(&self->signer, id, now, (tr_bytes){request->body, request->body_length}, arena));
    request->url = self->config->url;
    request->headers = headers;
}

static void address(tr_batch_sink *sink, tr_parcel *parcel)
{
    address_events((http_sink *)sink, &parcel->http, parcel->items.list.items, parcel->items.list.count,
                   &parcel->arena);
}

/* A conflict, a lock and "too early" pass by themselves too. */
static bool is_transient(tr_http_request *request)
{
    return tr_http_is_transient(request->status) || request->status == 409 || request->status == 423 ||
           request->status == 425;
}

static int judge_events(http_sink *self, tr_http_request *request, const tr_item *events, size_t count,
                        tr_error *error);

static int post(http_sink *self, const tr_item *events, size_t count, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) body = {0};
    for (size_t i = 0; i < count; i++) {
        tr_buffer_add_char(&body, i ? ',' : '[');
        tr_buffer_add(&body, events[i].body.data, events[i].body.length);
    }
    tr_buffer_add_char(&body, ']');
    TR_AUTO(tr_http_request) request = {.body = body.data, .body_length = body.length};
    address_events(self, &request, events, count, &arena);
    TR_TRY(tr_batch_sink_ask(&self->batch, &request, error));
    return judge_events(self, &request, events, count, error);
}

/* A receiver that objects to what it was sent gets each half in turn, until the events at fault stand alone. */
static int judge_events(http_sink *self, tr_http_request *request, const tr_item *events, size_t count, tr_error *error)
{
    if (request->status / 100 == 2)
        return 0;
    if (request->status != 400 && request->status != 413 && request->status != 422)
        return tr_batch_sink_fail(&self->batch, TR_CONFIG, request, error);
    if (count > 1)
        return post(self, events, count / 2, error) < 0 ? -1 : post(self, events + count / 2, count - count / 2, error);
    tr_batch_sink_fail(&self->batch, TR_DATA, request, error);
    tr_wrap(error, "the sink refused an event of %.*s", (int)TR_MIN(events->key.length, 300),
            (const char *)events->key.data);
    return self->batch.host->reject(
        self->batch.host, &(tr_rejection){.key = events->key, .message = events->body, .is_group = true}, error);
}

static int judge(tr_batch_sink *sink, tr_parcel *parcel, tr_error *error)
{
    return judge_events((http_sink *)sink, &parcel->http, parcel->items.list.items, parcel->items.list.count, error);
}

/* The sink */

/* Any request could have an effect at the receiver, so this only connects. */
static int inspect(tr_sink *sink, TR_UNUSED const tr_table *const *tables, TR_UNUSED size_t count,
                   TR_UNUSED tr_buffer *sql, TR_UNUSED tr_diagnostics *diagnostics, tr_error *error)
{
    http_sink *self = (http_sink *)sink;
    tr_http_settings settings = self->config->http;
    TR_AUTO(tr_socket) *socket = NULL;
    settings.tls_options = "the sink's ssl options";
    return tr_socket_open(&settings, self->config->url, self->batch.host->stop_fd, &socket, error) < 0
               ? tr_wrap(error, "%s", self->batch.server)
               : 0;
}

static bool needs_value(const tr_sink *sink, const tr_column *column)
{
    return tr_encoder_needs_value(((const http_sink *)sink)->encoder, column);
}

static void release(tr_sink *sink)
{
    if (((http_sink *)sink)->encoder)
        tr_encoder_reset(((http_sink *)sink)->encoder);
    tr_batch_sink_release(sink);
}

static void close_sink(tr_sink *sink)
{
    http_sink *self = (http_sink *)sink;
    tr_encoder_free(TR_TAKE(self->encoder));
    tr_buffer_free(&self->key);
    tr_arena_free(&self->arena);
    tr_batch_sink_close(sink);
}

static const char *header_fault(tr_pair header)
{
    static const char *const own[] = {"Content-Length", "Transfer-Encoding", "webhook-id", "webhook-timestamp",
                                      "webhook-signature"};
    for (size_t i = 0; i < TR_COUNT(own); i++)
        if (strcasecmp(header.key, own[i]) == 0)
            return "is set by tailrace";
    for (const char *c = header.key; *c; c++)
        if ((*c & 0x80) || (!isalnum(*c) && !strchr("!#$%&'*+-.^_`|~", *c)))
            return "is not a header's name";
    return !*header.key ? "needs a name" : strpbrk(header.value, "\r\n") ? "must be one line" : NULL;
}

static void check_options(http_sink *self, const tr_node *block, tr_diagnostics *diagnostics)
{
    const config *given = self->config;
    const char *fault = tr_http_url_fault(given->url, true);
    tr_error error;
    if (fault) {
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "url"), "the URL %s", fault);
    } else {
        /* The path and the query may hold a token. */
        const char *host = strstr(given->url, "//") + 2;
        self->batch.server = tr_arena_format(&self->arena, "the receiver at %.*s", (int)strcspn(host, "/?"), host);
    }
    for (size_t i = 0; i < given->headers.count; i++) {
        const char *key = tr_arena_format(&self->arena, "headers.%s", given->headers.items[i].key);
        if ((fault = header_fault(given->headers.items[i])))
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, key), "%s %s", key, fault);
    }
    if (tr_signer_make(given->secrets, &self->arena, &self->signer, &error) < 0)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "secret"), "%s", error.message);
}

static tr_sink *create(const void *options_read, const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    const config *given = options_read;
    size_t problems = diagnostics->problems;
    http_sink *self = tr_alloc(sizeof *self);
    tr_encoding encoding = given->encoding;
    encoding.format.in_topic = true;
    encoding.format.key = TR_KEY_JSON;
    *self = (http_sink){
        {{&tr_http_sink},
         &self->engine,
         host,
         .login_options = "headers, secret, username and password",
         .limits = {given->most_events, given->most_bytes - 1, given->in_flight}},
        {"[", ",", "]", .ordered = given->in_flight > 1, .url_is_secret = true, .address = address,
         .is_transient = is_transient, .judge = judge},
        given,
        .encoder = tr_encoder_create(&encoding, block, host, diagnostics),
    };
    self->id_prefix = tr_arena_format(&self->arena, "%08x_", (unsigned)tr_hash_string(host->pipeline, 0));
    tr_batch_sink_init(&self->batch, &given->http);
    check_options(self, block, diagnostics);
    if (diagnostics->problems > problems) {
        close_sink(&self->batch.sink);
        return NULL;
    }
    self->batch.sink.whole_rows = tr_encoder_whole_rows(self->encoder);
    self->batch.sink.says_snapshots = tr_encoder_says_snapshots(self->encoder);
    return &self->batch.sink;
}

const tr_sink_type tr_http_sink = {
    .name = "http",
    .doc = "Posts arrays of events to a URL, at least once and in order.",
    .options = options,
    .config_size = sizeof(config),
    .create = create,
    .inspect = inspect,
    .needs_value = needs_value,
    .claim = tr_batch_sink_claim,
    .write = write_changes,
    .commit = tr_batch_sink_commit,
    .release = release,
    .peek = tr_batch_sink_peek,
    .close = close_sink,
};
