/* The options, and the requests that write and read documents. */
#include "connectors/elasticsearch/sink.h"

#include "core/base/number.h"

extern const tr_sink_type tr_elasticsearch_sink;

#define SCROLL_TIME "10m"

enum { PAGE_SIZE = 500, LARGEST_VECTOR = 16000 };

static const tr_option options[] = {
    TR_STRINGS(tr_search_config, hosts, "hosts", .required = true,
               .doc = "The URLs of one cluster's nodes, with commas between them. The next is tried when one fails."),
    TR_STRING(tr_search_config, http.username, "username", .doc = "The user, for basic authentication."),
    TR_STRING(tr_search_config, http.password, "password", .secret = true, .doc = "That user's password."),
    TR_STRING(tr_search_config, api_key, "api-key", .secret = true,
              .doc = "An Elasticsearch API key in its encoded form, in place of a user."),
    TR_INT(tr_search_config, version, "version", .fallback = "7", .min = 7, .max = 9,
           .doc = "Has no effect, since the server is asked."),
    TR_INT(tr_search_config, batch_size, "batch.size.max", .fallback = "5000", .min = 1, .max = 100000,
           .doc = "The most documents in one bulk request."),
    TR_INT(tr_search_config, batch_bytes, "batch.size.max.bytes", .fallback = "2097152", .min = 1, .max = 1 << 30,
           .doc = "The most bytes in one bulk request. A larger document goes alone."),
    TR_INT(tr_search_config, record_bytes, "record.size.max.bytes", .fallback = "10485760", .min = 1, .max = 1 << 29,
           .doc = "A row whose document is larger is refused."),
    TR_INT(tr_search_config, in_flight, "inflight.requests.max", .fallback = "5", .min = 1, .max = 100,
           .doc = "The most bulk requests under way at once."),
    TR_PREFIX(tr_search_config, dimensions, "vector.dimensions.",
              .doc = "After the name of a column that is an array of numbers: its length. It becomes a vector field."),
    TR_CHOICE(tr_search_config, similarity, "vector.similarity",
              .choices = TR_CHOICES("cosine", "euclidean", "inner-product"), .fallback = "cosine",
              .doc = "How new vector fields measure nearness."),
    TR_BATCH_SINK_OPTIONS(tr_search_config, http),
    TR_HARMLESS("buffer.time.max.ms", "documents are sent with each commit, at least twice a second"),
    TR_HARMLESS("buffered.requests.max", "what waits to be sent is kept on disk"),
    TR_REFUSED("sharding.suffix.", "a table has one index; give that index more shards in an index template"),
    {0},
};

static const char *url_of(const tr_search *self, const char *path, tr_arena *arena)
{
    const char *host = self->hosts.items[self->tables.batch.failures % self->hosts.count];
    return tr_arena_format(arena, "%.*s/%s", (int)strlen(host) - (host[strlen(host) - 1] == '/'), host, path);
}

/* Returns as tr_search_ask does. */
static int send_request(tr_search *self, tr_http_request *request, const char *path, json_t *body, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(char) *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    json_decref(body);
    request->url = url_of(self, path, &arena);
    request->headers = self->headers;
    request->body = text;
    request->body_length = text ? strlen(text) : 0;
    TR_TRY(tr_batch_sink_ask(&self->tables.batch, request, error));
    if (request->status / 100 == 2 || request->status == 404)
        return request->status != 404;
    /* Another session's request may have got there first. */
    bool raced = strstr(tr_buffer_string(&request->answer), "resource_already_exists_exception");
    return tr_batch_sink_fail(&self->tables.batch, raced ? TR_RETRY : TR_CONFIG, request, error);
}

int tr_search_ask(tr_search *self, const char *method, const char *path, json_t *body, json_t **answer, tr_error *error)
{
    TR_AUTO(tr_http_request) request = {method};
    int found = send_request(self, &request, path, body, error);
    if (found > 0 && answer)
        *answer = json_loadb(request.answer.data, request.answer.length, 0, NULL);
    return found;
}

/* A server that does not tell this user what it is counts as a recent Elasticsearch. */
static int greet(tr_table_sink *sink, tr_error *error)
{
    tr_search *self = (tr_search *)sink;
    TR_AUTO(tr_http_request) request = {0};
    int found = -1;
    for (size_t tried = 0; found < 0 && tried < self->hosts.count && (!tried || error->kind == TR_RETRY); tried++)
        found = send_request(self, &request, "", NULL, error);
    if (request.status == 403 || request.status == 405)
        return 0;
    TR_TRY(found);
    TR_AUTO(json_t) *answer = json_loads(tr_buffer_string(&request.answer), 0, NULL);
    const json_t *version = json_object_get(answer, "version");
    const char *number = tr_text_in(version, "number");
    if (!number)
        return tr_fail(error, TR_CONFIG, "%s does not answer as Elasticsearch or OpenSearch does; see the sink's hosts",
                       sink->batch.server);
    char *end;
    long major = strtol(number, &end, 10), minor = *end ? strtol(end + 1, NULL, 10) : 0;
    self->is_opensearch = tr_same(tr_text_in(version, "distribution"), "opensearch") ||
                          strstr(tr_string_in(answer, "tagline"), "OpenSearch");
    if (!self->is_opensearch && (major < 7 || (major == 7 && minor < 10)))
        return tr_fail(error, TR_CONFIG, "%s is version %ld.%ld, and the sink needs 7.10 or later", sink->batch.server,
                       major, minor);
    return 0;
}

/* Answers with documents in them */

static bool text_is(const tr_json *node, const char *text)
{
    return node && tr_text_is(node->text, node->length, text);
}

static int64_t number_of(const tr_json *node)
{
    int64_t number;
    return node && tr_int_parse(node->text, node->length, &number) == TR_PARSED ? number : 0;
}

static int parse_answer(const tr_batch_sink *sink, tr_http_request *request, tr_arena *arena, const tr_json **root,
                        tr_error *error)
{
    if (tr_json_parse(tr_buffer_string(&request->answer), request->answer.length, arena, root, error) < 0)
        return tr_fail(error, TR_RETRY, "the answer of %s cannot be read: %s", sink->server, error->message);
    return 0;
}

/* Writing */

static void address(tr_batch_sink *sink, tr_parcel *parcel)
{
    const tr_search *self = (tr_search *)sink;
    const tr_search_index *index = tr_table_sink_layout(parcel->lane)->own;
    const char *path =
        tr_arena_format(&parcel->arena, "%s%s/_bulk?require_alias=true&filter_path=errors,items.*.status,items.*.error",
                        index->path, index->alias);
    parcel->http.url = url_of(self, path, &parcel->arena);
    parcel->http.headers = self->bulk_headers;
}

static int judge_item(tr_table_sink *sink, tr_lane *lane, tr_item *item, const tr_json *outcome, tr_error *error)
{
    const tr_layout *layout = tr_table_sink_layout(lane);
    const tr_json *fault = tr_json_get(outcome, "error"), *type = tr_json_get(fault, "type");
    int64_t status = number_of(tr_json_get(outcome, "status"));
    item->again = fault && tr_http_is_transient(status);
    /* In a conflict, the server has a newer version already. */
    if (!fault || item->again || text_is(type, "version_conflict_engine_exception"))
        return 0;
    if (text_is(type, "index_not_found_exception") || text_is(type, "invalid_index_name_exception"))
        return tr_fail(error, TR_RETRY, "index %s is gone, or another run of this pipeline has taken it over",
                       layout->name);
    TR_AUTO(tr_buffer) why = {0};
    if (type)
        tr_http_add_excerpt(&why, type->text, type->length);
    for (; fault && !layout->withholds; fault = tr_json_get(fault, "caused_by")) {
        const tr_json *reason = tr_json_get(fault, "reason");
        tr_buffer_add_string(&why, reason ? ": " : "");
        tr_http_add_excerpt(&why, reason ? reason->text : "", reason ? reason->length : 0);
    }
    if (status != 400 || item->kind == TR_ITEM_DELETE || text_is(type, "index_closed_exception"))
        return tr_fail(error, TR_CONFIG, "%s takes no changes to index %s: %s", sink->batch.server, layout->name,
                       tr_buffer_string(&why));
    tr_fail(error, TR_DATA, "%s", tr_buffer_string(&why));
    return tr_table_sink_refuse(sink, lane, item, error);
}

static int judge(tr_batch_sink *sink, tr_parcel *parcel, tr_error *error)
{
    tr_http_request *request = &parcel->http;
    if (request->status == 413)
        return tr_fail(error, TR_CONFIG,
                       "%s takes no request of %zu bytes; lower batch.size.max.bytes, or raise the server's "
                       "http.max_content_length",
                       sink->server, request->body_length);
    if (request->status != 200)
        return tr_batch_sink_fail(sink, request->status == 404 ? TR_RETRY : TR_CONFIG, request, error);
    if (tr_starts_with(tr_buffer_string(&request->answer), "{\"errors\":false"))
        return 0;
    TR_AUTO(tr_arena) arena = {0};
    const tr_json *root;
    TR_TRY(parse_answer(sink, request, &arena, &root, error));
    const tr_json *outcomes = tr_json_get(root, "items");
    if (!outcomes || outcomes->count != parcel->items.list.count)
        return tr_batch_sink_fail(sink, TR_RETRY, request, error);
    tr_item *item = parcel->items.list.items;
    TR_JSON_EACH (outcome, outcomes)
        TR_TRY(judge_item((tr_table_sink *)sink, parcel->lane, item++, outcome->count ? outcome + 1 : NULL, error));
    return 0;
}

/* Reading */

typedef struct {
    tr_search *sink;
    const tr_layout *layout;
    tr_keyed_row_visitor *visit;
    void *context;
    tr_http_request request;
    tr_arena arena;
    const tr_json *root;
} reading;

static void end_reading(reading *self)
{
    tr_http_request_clear(&self->request);
    tr_arena_free(&self->arena);
}
TR_DEFINE_AUTO_VALUE(reading, end_reading)

/* An answer that lacks a shard's documents would pass for one that has them all. */
static int fetch(reading *self, const char *path, json_t *body, tr_error *error)
{
    tr_batch_sink *sink = &self->sink->tables.batch;
    self->request.method = "POST";
    int found = send_request(self->sink, &self->request, path, body, error);
    TR_TRY(found);
    tr_arena_reset(&self->arena);
    TR_TRY(parse_answer(sink, &self->request, &self->arena, &self->root, error));
    if (!found || number_of(tr_json_get(tr_json_get(self->root, "_shards"), "failed")) ||
        text_is(tr_json_get(self->root, "timed_out"), "true"))
        return tr_fail(error, TR_RETRY, "%s could not read all of index %s", sink->server, self->layout->name);
    return 0;
}

static int visit_documents(reading *self, const tr_json *documents, tr_error *error)
{
    tr_value *cells = TR_NEW(&self->arena, tr_value, self->layout->table->column_count);
    for (const tr_json *each = documents ? documents + 1 : NULL; each && each < documents + documents->span;
         each += each->span) {
        const tr_json *id = tr_json_get(each, "_id"), *source = tr_json_get(each, "_source");
        if (text_is(tr_json_get(each, "found"), "false"))
            continue;
        if (!id || !source)
            return tr_fail(error, TR_RETRY, "%s could not read a document of index %s", self->sink->tables.batch.server,
                           self->layout->name);
        tr_search_read_source(self->layout, source, cells, &self->arena);
        TR_TRY(self->visit(
            self->context,
            &(tr_keyed_row){{id->text, id->length}, (uint64_t)number_of(tr_json_get(each, "_version")), cells}, error));
    }
    return 0;
}

static int read_all(reading *self, const char *index, tr_error *error)
{
    TR_AUTO(char) *refresh = tr_format("%s/_refresh", index);
    TR_AUTO(char) *search = tr_format("%s/_search?allow_partial_search_results=false&scroll=" SCROLL_TIME, index);
    TR_TRY(fetch(self, refresh, NULL, error));
    TR_TRY(fetch(self, search, json_pack("{si sb s[s]}", "size", PAGE_SIZE, "version", true, "sort", "_doc"), error));
    /* A page whose answer was lost is not sent again, so the documents are counted. */
    int64_t left = number_of(tr_json_get(tr_json_get(tr_json_get(self->root, "hits"), "total"), "value"));
    for (;;) {
        const tr_json *id = tr_json_get(self->root, "_scroll_id"),
                      *hits = tr_json_get(tr_json_get(self->root, "hits"), "hits");
        int result = visit_documents(self, hits, error);
        left -= hits ? hits->count : 0;
        if (result == 0 && (!id || !hits || (!hits->count && left)))
            result = tr_fail(error, TR_RETRY, "%s did not give all of index %s", self->sink->tables.batch.server,
                             self->layout->name);
        json_t *next = id ? json_pack("{ss%}", "scroll_id", id->text, (size_t)id->length) : NULL;
        if (result == 0 && left) {
            TR_TRY(fetch(self, "_search/scroll?scroll=" SCROLL_TIME, next, error));
            continue;
        }
        tr_error ignored;
        if (next)
            tr_search_ask(self->sink, "DELETE", "_search/scroll", next, NULL, &ignored);
        return result;
    }
}

static int read_rows(tr_table_sink *sink, const tr_layout *layout, const tr_keyed_row *keys, size_t count,
                     tr_keyed_row_visitor *visit, void *context, tr_error *error)
{
    const tr_search_index *index = layout->own;
    TR_AUTO(reading) self = {(tr_search *)sink, layout, visit, context};
    if (!keys)
        return read_all(&self, index->path, error);
    json_t *ids = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(ids, json_stringn(keys[i].key.data, keys[i].key.length));
    TR_AUTO(char) *path = tr_format("%s/_mget", index->path);
    TR_TRY(fetch(&self, path, json_pack("{so}", "ids", ids), error));
    return visit_documents(&self, tr_json_get(self.root, "docs"), error);
}

static const tr_table_engine engine = {
    .requests = {.reopens = true, .address = address, .judge = judge},
    .lay_out = tr_search_lay_out,
    .encode = tr_search_encode,
    .decode = tr_search_decode,
    .greet = greet,
    .look = tr_search_look,
    .read = read_rows,
    .create = tr_search_create,
    .open = tr_search_open,
    .alter = tr_search_alter,
    .remake = tr_search_remake,
    .remove = tr_search_remove,
};

static void check_options(const tr_search *self, const tr_node *block, tr_diagnostics *diagnostics)
{
    const tr_search_config *config = self->config;
    for (size_t i = 0; i < TR_MAX(self->hosts.count, 1); i++) {
        const char *fault = tr_http_url_fault(self->hosts.count ? self->hosts.items[i] : "", false);
        if (fault)
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "hosts"), "each URL in hosts %s", fault);
    }
    if (config->api_key && (config->http.username || strpbrk(config->api_key, "\r\n")))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "api-key"),
                    "api-key must be one line, and cannot be used with a username");
    for (size_t i = 0; i < config->dimensions.count; i++) {
        tr_pair pair = config->dimensions.items[i];
        int64_t number;
        if (tr_int_parse(pair.value, strlen(pair.value), &number) != TR_PARSED || number < 1 || number > LARGEST_VECTOR)
            tr_diagnose(diagnostics, TR_PROBLEM, block->place, "vector.dimensions.%s must be a number from 1 to %d",
                        pair.key, LARGEST_VECTOR);
    }
}

static tr_sink *create(const void *settings, const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    const tr_search_config *config = settings;
    size_t problems = diagnostics->problems;
    tr_search *self = tr_alloc(sizeof *self);
    self->config = config;
    self->hosts = tr_strings_split(config->hosts, &self->arena);
    check_options(self, block, diagnostics);
    if (diagnostics->problems != problems) {
        tr_arena_free(&self->arena);
        free(self);
        return NULL;
    }
    self->headers[0] = "Content-Type: application/json";
    self->bulk_headers[0] = "Content-Type: application/x-ndjson";
    if (config->api_key)
        self->headers[1] = self->bulk_headers[1] =
            tr_arena_format(&self->arena, "Authorization: ApiKey %s", config->api_key);
    self->tables.batch = (tr_batch_sink){
        .sink = {&tr_elasticsearch_sink},
        .host = host,
        .server = tr_arena_format(&self->arena, "the search cluster at %s", self->hosts.items[0]),
        .login_options = "username and password, or api-key",
        .limits = {config->batch_size, config->batch_bytes, config->in_flight},
    };
    tr_http_settings http = config->http;
    http.answer_limit = TR_JSON_SIZE_LIMIT;
    tr_table_sink_init(&self->tables, &engine, &http);
    return &self->tables.batch.sink;
}

static int inspect(tr_sink *sink, const tr_table *const *tables, size_t count, tr_buffer *sql,
                   tr_diagnostics *diagnostics, tr_error *error)
{
    tr_pairs dimensions = ((tr_search *)sink)->config->dimensions;
    for (size_t i = 0; count && i < dimensions.count; i++) {
        size_t at = 0;
        while (at < count && tr_table_find(tables[at], dimensions.items[i].key) < 0)
            at++;
        if (at == count)
            tr_diagnose(diagnostics, TR_WARNING, TR_NOWHERE,
                        "vector.dimensions names the column %s, which no table has", dimensions.items[i].key);
    }
    return tr_table_sink_inspect(sink, tables, count, sql, diagnostics, error);
}

static void close_sink(tr_sink *sink)
{
    tr_arena_free(&((tr_search *)sink)->arena);
    tr_batch_sink_close(sink);
}

const tr_sink_type tr_elasticsearch_sink = {
    .name = "elasticsearch",
    .doc = "Keeps an index in Elasticsearch or OpenSearch for each table.",
    .options = options,
    .config_size = sizeof(tr_search_config),
    .create = create,
    .inspect = inspect,
    TR_TABLE_SINK_FUNCTIONS,
    .close = close_sink,
};
