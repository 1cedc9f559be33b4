/* The options, and the requests: statements, inserts and reads. */
#include "connectors/clickhouse/sink.h"

#include "core/types/encoding.h"

extern const tr_sink_type tr_clickhouse_sink;

/* An answer comes only once the statement is done. A column that the table has lost is an error, and not skipped. */
#define SETTINGS                                                                                                       \
    "wait_end_of_query=1&async_insert=0&mutations_sync=1&input_format_skip_unknown_fields=0&transform_null_in=1"       \
    "&select_sequential_consistency=1&max_query_size=268435456"

enum { OLDEST_RELEASE = 2308, INSERT_BYTES = 256 << 20, INSERTS_AT_ONCE = 4, SLOW_TIMEOUTS = 120 };

/* ClickHouse's own error codes. */
enum {
    UNKNOWN_TABLE = 60,
    UNKNOWN_DATABASE = 81,
    READONLY = 164,
    THROWN_BY_FUNCTION = 395,
    VIOLATED_CONSTRAINT = 469,
    ACCESS_DENIED = 497,
    AUTHENTICATION_FAILED = 516,
    ALTER_OF_COLUMN_IS_FORBIDDEN = 524,
};

static const tr_option options[] = {
    TR_STRING(tr_clickhouse_config, url, "url", .required = true,
              .doc = "The server's HTTP interface, such as `http://localhost:8123`."),
    TR_STRING(tr_clickhouse_config, http.username, "username", .fallback = "default", .doc = "The user."),
    TR_STRING(tr_clickhouse_config, http.password, "password", .secret = true, .doc = "That user's password."),
    TR_STRING(tr_clickhouse_config, database, "database",
              .doc = "The database of all tables. By default each is in the one that has the name of its schema."),
    TR_DURATION(tr_clickhouse_config, commit_interval_ms, "commit.interval", .fallback = "1s", .min = 0, .max = 600000,
                .doc = "The least time between two commits, each of which is one insert for each table that changed."),
    TR_BATCH_SINK_OPTIONS(tr_clickhouse_config, http),
    {0},
};

const char *tr_clickhouse_quote(tr_arena *arena, const char *text, char quote)
{
    char *start = tr_arena_take(arena, 2 * strlen(text) + 3), *out = start;
    for (*out++ = quote; *text; *out++ = *text++)
        if (*text == quote || *text == '\\')
            *out++ = '\\';
    *out++ = quote;
    *out = 0;
    return start;
}

const char *tr_clickhouse_url(const tr_clickhouse *self, const char *query, tr_arena *arena)
{
    TR_AUTO(tr_buffer) url = {0};
    tr_buffer_printf(&url, "%s?" SETTINGS "%s", self->base_url, query ? "&query=" : "");
    tr_http_add_escaped(&url, query, query ? strlen(query) : 0);
    return tr_arena_string(arena, tr_buffer_string(&url));
}

/* Answers */

static long code_of(tr_http_request *request)
{
    const char *text = tr_buffer_string(&request->answer);
    return request->status != 200 && tr_starts_with(text, "Code: ") ? strtol(text + strlen("Code: "), NULL, 10) : 0;
}

/* ClickHouse answers 500 to some requests that can never succeed. */
static bool is_transient(tr_http_request *request)
{
    long code = code_of(request);
    return tr_http_is_transient(request->status) && code != READONLY && code != THROWN_BY_FUNCTION &&
           code != VIOLATED_CONSTRAINT && code != ACCESS_DENIED && code != AUTHENTICATION_FAILED &&
           code != ALTER_OF_COLUMN_IS_FORBIDDEN;
}

static int check_answer(tr_batch_sink *sink, tr_http_request *request, tr_error *error)
{
    long code = code_of(request);
    if (request->status == 200)
        return 0;
    if (code == AUTHENTICATION_FAILED)
        return tr_fail(error, TR_CONFIG, "%s refused the credentials; see the sink's %s", sink->server,
                       sink->login_options);
    return tr_batch_sink_fail(sink, code == UNKNOWN_TABLE || code == UNKNOWN_DATABASE ? TR_RETRY : TR_CONFIG, request,
                              error);
}

/* Statements */

static int send_statement(tr_clickhouse *self, tr_http_request *request, tr_buffer *sql, bool slow, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_batch_sink *sink = &self->tables.batch;
    request->url = tr_clickhouse_url(self, NULL, &arena);
    request->body = sql->data;
    request->body_length = sql->length;
    request->timeout_ms = sink->timeout_ms * (slow ? SLOW_TIMEOUTS : 1);
    TR_TRY(tr_batch_sink_ask(sink, request, error));
    return check_answer(sink, request, error);
}

int tr_clickhouse_run(tr_clickhouse *self, bool slow, tr_buffer *answer, tr_error *error, const char *format, ...)
{
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(tr_http_request) request = {0};
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&sql, format, arguments);
    va_end(arguments);
    TR_TRY(send_statement(self, &request, &sql, slow, error));
    if (answer)
        tr_buffer_add(answer, request.answer.data, request.answer.length);
    return 0;
}

static int greet(tr_table_sink *sink, tr_error *error)
{
    TR_AUTO(tr_buffer) answer = {0};
    TR_TRY(tr_clickhouse_run((tr_clickhouse *)sink, false, &answer, error, "SELECT version()"));
    char *end;
    long year = strtol(tr_buffer_string(&answer), &end, 10), month = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
    if (!month || year > 9999 || month > 99)
        return tr_fail(error, TR_CONFIG, "%s does not answer as ClickHouse does; see the sink's url",
                       sink->batch.server);
    if (year * 100 + month < OLDEST_RELEASE)
        return tr_fail(error, TR_CONFIG, "%s is version %ld.%ld, and the sink needs 23.8 or later", sink->batch.server,
                       year, month);
    return 0;
}

/* Inserts */

static void address(TR_UNUSED tr_batch_sink *sink, tr_parcel *parcel)
{
    const tr_clickhouse_table *table = tr_table_sink_layout(parcel->lane)->own;
    parcel->http.url = table->insert_url;
    parcel->preface = table->header;
}

static bool refuses_a_row(tr_http_request *request)
{
    return code_of(request) == VIOLATED_CONSTRAINT || code_of(request) == THROWN_BY_FUNCTION;
}

/* A row that breaks a constraint fails its whole insert, so the rows are sent again in halves until it stands alone. */
static int insert_apart(tr_table_sink *sink, tr_lane *lane, const tr_item *items, size_t count, tr_error *error)
{
    const tr_layout *layout = tr_table_sink_layout(lane);
    const tr_clickhouse_table *table = layout->own;
    TR_AUTO(tr_buffer) body = {0};
    tr_buffer_add(&body, table->header.data, table->header.length);
    for (size_t i = 0; i < count; i++)
        tr_buffer_add(&body, items[i].body.data, items[i].body.length);
    TR_AUTO(tr_http_request) request = {.url = table->insert_url, .body = body.data, .body_length = body.length};
    TR_TRY(tr_batch_sink_ask(&sink->batch, &request, error));
    if (!refuses_a_row(&request))
        return check_answer(&sink->batch, &request, error);
    if (count > 1) {
        TR_TRY(insert_apart(sink, lane, items, count / 2, error));
        return insert_apart(sink, lane, items + count / 2, count - count / 2, error);
    }
    if (items->kind == TR_ITEM_DELETE)
        return tr_fail(error, TR_CONFIG,
                       "a constraint of %s refuses the row that marks a delete; add `OR _deleted` to it", layout->name);
    request.answer.length = layout->withholds ? 0 : request.answer.length;
    tr_batch_sink_fail(&sink->batch, TR_DATA, &request, error);
    return tr_table_sink_refuse(sink, lane, items, error);
}

static int judge(tr_batch_sink *sink, tr_parcel *parcel, tr_error *error)
{
    TR_AUTO(tr_buffer) stored = {0};
    TR_AUTO(tr_items) items = {0};
    if (!refuses_a_row(&parcel->http))
        return check_answer(sink, &parcel->http, error);
    for (size_t i = 0; i < parcel->entries.list.count; i++) {
        TR_TRY(tr_journal_read(&sink->journal, &parcel->entries.list.items[i], &stored, error));
        tr_bundle_read(tr_buffer_bytes(&stored), parcel->entries.list.items[i].bodies_length, &items);
        TR_TRY(insert_apart((tr_table_sink *)sink, parcel->lane, items.list.items, items.list.count, error));
    }
    return 0;
}

/* Reads */

static int decode(const tr_layout *layout, tr_bytes body, tr_value *cells, tr_arena *arena, tr_error *error)
{
    uint64_t version;
    return tr_clickhouse_read_row(layout, body, cells, &version, arena)
               ? 0
               : tr_fail(error, TR_CONFIG, "the journal has a broken row of %s", layout->name);
}

typedef struct {
    const tr_layout *layout;
    tr_keyed_row_visitor *visit;
    void *context;
    tr_arena arena;
    tr_error failure;
} reading;

static bool take_rows(tr_http_request *request)
{
    reading *self = request->context;
    tr_buffer *answer = &request->answer;
    size_t done = 0;
    for (size_t length = 1; length && done < answer->length; done += length) {
        tr_arena_reset(&self->arena);
        tr_value *cells = TR_NEW(&self->arena, tr_value, self->layout->table->column_count);
        tr_keyed_row row = {.cells = cells};
        length = tr_clickhouse_read_row(self->layout, (tr_bytes){answer->data + done, answer->length - done}, cells,
                                        &row.version, &self->arena);
        if (length && self->visit(self->context, &row, &self->failure) < 0)
            return false;
    }
    if (done)
        memmove(answer->data, answer->data + done, answer->length -= done);
    return true;
}

/* The keys travel in RowBinary too, so that no value needs a literal. A key that does not fit its type has no row. */
static void add_keys(tr_buffer *sql, const tr_layout *layout, const tr_keyed_row *keys, size_t count, tr_arena *arena)
{
    const tr_clickhouse_table *table = layout->own;
    TR_AUTO(tr_buffer) names = {0}, structure = {0}, values = {0};
    tr_error ignored;
    for (const tr_clickhouse_field *field = table->fields; field < table->fields + table->count; field++) {
        if (!field->in_key)
            continue;
        tr_buffer_printf(&structure, "%sk%u %s", names.length ? ", " : "", field->column, field->type);
        tr_buffer_printf(&names, "%s%s", names.length ? ", " : "", field->quoted);
    }
    for (size_t i = 0; i < count; i++) {
        size_t start = values.length;
        bool fits = true;
        for (const tr_clickhouse_field *field = table->fields; field < table->fields + table->count; field++)
            fits &= !field->in_key ||
                    tr_clickhouse_add_cell(&values, layout, field, &keys[i].cells[field->column], arena, &ignored) == 0;
        values.length = fits ? values.length : start;
    }
    tr_buffer_printf(sql, " WHERE (%s) IN (SELECT * FROM format(RowBinary, %s, unhex('", tr_buffer_string(&names),
                     tr_clickhouse_quote(arena, tr_buffer_string(&structure), '\''));
    tr_hex_add(sql, values.data, values.length);
    tr_buffer_add_string(sql, "')))");
}

static int read_rows(tr_table_sink *sink, const tr_layout *layout, const tr_keyed_row *keys, size_t count,
                     tr_keyed_row_visitor *visit, void *context, tr_error *error)
{
    const tr_clickhouse_table *table = layout->own;
    reading r = {layout, visit, context};
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(tr_http_request) request = {.on_answer = take_rows, .context = &r};
    for (size_t i = 0; i < table->count; i++)
        tr_buffer_printf(&sql, "%sCAST(%s AS %s)", i ? ", " : "SELECT ", table->fields[i].quoted,
                         table->fields[i].type);
    tr_buffer_printf(&sql, " FROM %s FINAL", table->quoted);
    if (keys)
        add_keys(&sql, layout, keys, count, &r.arena);
    tr_buffer_add_string(&sql, " FORMAT RowBinary");
    int result = send_statement((tr_clickhouse *)sink, &request, &sql, !keys, error);
    tr_arena_free(&r.arena);
    if (r.failure.kind != TR_OK)
        *error = r.failure;
    else if (result == 0 && request.answer.length)
        return tr_fail(error, TR_RETRY, "the rows of %s from %s were cut short", layout->name, sink->batch.server);
    return result;
}

static const tr_table_engine engine = {
    .requests = {.streams = true, .address = address, .is_transient = is_transient, .judge = judge},
    .lay_out = tr_clickhouse_lay_out,
    .encode = tr_clickhouse_encode,
    .decode = decode,
    .greet = greet,
    .look = tr_clickhouse_look,
    .read = read_rows,
    .create = tr_clickhouse_create,
    .open = tr_clickhouse_open,
    .alter = tr_clickhouse_alter,
    .remake = tr_clickhouse_remake,
    .remove = tr_clickhouse_remove,
    .sweep = tr_clickhouse_sweep,
};

static tr_sink *create(const void *settings, const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    const tr_clickhouse_config *config = settings;
    const char *fault = tr_http_url_fault(config->url, false);
    if (fault) {
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "url"), "url %s", fault);
        return NULL;
    }
    tr_clickhouse *self = tr_alloc(sizeof *self);
    self->config = config;
    self->base_url = tr_format(strchr(strstr(config->url, "//") + 2, '/') ? "%s" : "%s/", config->url);
    self->server = tr_format("ClickHouse at %s", config->url);
    self->tables.batch = (tr_batch_sink){
        .sink = {&tr_clickhouse_sink, .shows_deletes = true, .commit_spacing_ms = config->commit_interval_ms},
        .host = host,
        .server = self->server,
        .login_options = "username and password",
        .limits = {.bytes = INSERT_BYTES, .in_flight = INSERTS_AT_ONCE},
    };
    tr_http_settings http = config->http;
    http.answer_limit = 1 << 30;
    tr_table_sink_init(&self->tables, &engine, &http);
    return &self->tables.batch.sink;
}

static void close_sink(tr_sink *sink)
{
    free(((tr_clickhouse *)sink)->base_url);
    free(((tr_clickhouse *)sink)->server);
    tr_batch_sink_close(sink);
}

const tr_sink_type tr_clickhouse_sink = {
    .name = "clickhouse",
    .doc = "Keeps a ReplacingMergeTree in ClickHouse for each table.",
    .options = options,
    .config_size = sizeof(tr_clickhouse_config),
    .create = create,
    .inspect = tr_table_sink_inspect,
    TR_TABLE_SINK_FUNCTIONS,
    .close = close_sink,
};
