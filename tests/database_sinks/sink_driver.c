/*
 * Calls a sink as the pipeline would, in whatever order a test wants (driver.py).
 *
 *     sink_driver TYPE PIPELINE stop|dead-letter [KEY VALUE]...
 *
 * Each line of stdin is a call in JSON, and gets one line in answer. SIGUSR1 makes the host's stop_fd readable.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "connectors/connectors.h"
#include "core/types/text.h"

static tr_sink *sink;
static tr_arena session, call_arena;
static tr_map tables; /* by id */
static json_t *answer;
static bool keeps_dead_letters;

static json_t *row_to_json(const tr_table *table, const tr_value *row)
{
    json_t *cells = row ? json_array() : json_null();
    for (uint32_t i = 0; row && i < table->column_count; i++) {
        TR_AUTO(tr_buffer) text = {0};
        if (row[i].state == TR_NULL || row[i].state == TR_ABSENT) {
            json_array_append_new(cells, row[i].state == TR_NULL ? json_null() : json_object());
            continue;
        }
        tr_text_print(&text, table->columns[i].type, &row[i]);
        json_array_append_new(cells, json_stringn(tr_buffer_string(&text), text.length));
    }
    return cells;
}

static int reject(TR_UNUSED const tr_host *host, const tr_rejection *rejection, tr_error *cause)
{
    const tr_change *change = rejection->change;
    json_array_append_new(json_object_get(answer, "rejected"),
                          json_pack("{s:s,s:o,s:o,s:I}", "cause", cause->message, "before",
                                    row_to_json(change->table, change->before), "after",
                                    row_to_json(change->table, change->after), "offset", (json_int_t)change->offset));
    return keeps_dead_letters ? 0 : -1;
}

/* A cell is its text, null, or {} if it is absent. */
static int read_row(const json_t *cells, const tr_table *table, bool decode, tr_value **row, tr_error *error)
{
    *row = json_is_array(cells) ? TR_NEW(&call_arena, tr_value, table->column_count) : NULL;
    for (uint32_t i = 0; *row && i < table->column_count; i++) {
        const json_t *cell = json_array_get(cells, i);
        size_t length = json_string_length(cell);
        (*row)[i] = (tr_value){.bytes = tr_arena_copy(&call_arena, json_string_value(cell), length),
                               .length = (uint32_t)length,
                               .state = json_is_string(cell) ? TR_TEXT
                                        : json_is_null(cell) ? TR_NULL
                                                             : TR_ABSENT};
        if (decode)
            TR_TRY(tr_text_decode(table->columns[i].type, &(*row)[i], &call_arena, &(*row)[i], error));
    }
    return 0;
}

static int write_changes(const json_t *call, tr_error *error)
{
    const json_t *list = json_object_get(call, "changes");
    bool decode = json_is_true(json_object_get(call, "decode"));
    tr_change *changes = TR_NEW(&call_arena, tr_change, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        tr_change *change = &changes[i];
        *change = (tr_change){.op = (uint8_t)json_integer_value(json_array_get(item, 0)),
                              .table = tr_map_get(&tables, json_string_value(json_array_get(item, 1))),
                              .flags = (uint8_t)json_integer_value(json_array_get(item, 4)),
                              .offset = i};
        TR_TRY(read_row(json_array_get(item, 2), change->table, decode, &change->before, error));
        TR_TRY(read_row(json_array_get(item, 3), change->table, decode, &change->after, error));
    }
    return sink->type->write(sink, changes, json_array_size(list), error);
}

static int define(const json_t *call, tr_error *error)
{
    tr_table *table;
    TR_TRY(tr_table_from_json(json_object_get(call, "table"), &session, &table, error));
    for (uint32_t i = 0; i < table->column_count; i++) {
        const json_t *column = json_array_get(json_object_get(json_object_get(call, "table"), "columns"), i);
        ((tr_column *)table->columns)[i].withheld = json_is_true(json_object_get(column, "withheld"));
    }
    bool altered = tr_map_get(&tables, table->full_name);
    tr_map_put(&tables, table->full_name, table);
    return sink->type->define(sink, table, altered, error);
}

static int alter(const json_t *call, tr_error *error)
{
    tr_table *before, *after = NULL;
    TR_TRY(tr_table_from_json(json_object_get(call, "before"), &call_arena, &before, error));
    if (json_is_object(json_object_get(call, "after")))
        TR_TRY(tr_table_from_json(json_object_get(call, "after"), &call_arena, &after, error));
    tr_alteration step = {(tr_alteration_kind)json_integer_value(json_object_get(call, "kind")), before, after,
                          (uint32_t)json_integer_value(json_object_get(call, "column")),
                          json_is_true(json_object_get(call, "copy_follows"))};
    return sink->type->alter(sink, &step, error);
}

static int commit(const json_t *call, tr_error *error)
{
    TR_AUTO(tr_checkpoint) changes = {0};
    json_t *entries = json_object_get(call, "position");
    for (void *at = json_object_iter(entries); at; at = json_object_iter_next(entries, at))
        tr_checkpoint_set(&changes, json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    bool lazy = json_is_true(json_object_get(call, "publish")) && sink->type->commit_lazily;
    return (lazy ? sink->type->commit_lazily : sink->type->commit)(sink, &changes, error);
}

static int read_position(const json_t *call, const char *name, tr_error *error)
{
    const json_t *list = json_object_get(call, "partitions");
    const char **partitions = TR_NEW(&call_arena, const char *, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        partitions[i] = json_string_value(json_array_get(list, i));
    tr_claim claim = {json_is_array(list), partitions, json_array_size(list), "test"};
    TR_AUTO(tr_checkpoint) position = {0};
    if (tr_same(name, "claim"))
        TR_TRY(sink->type->claim(sink, &claim, &position, error));
    else
        TR_TRY((tr_same(name, "peek") ? sink->type->peek : sink->type->freeze)(sink, &position, error));
    json_t *entries = json_object();
    for (size_t i = 0; i < tr_checkpoint_count(&position); i++) {
        const char *key, *value;
        tr_checkpoint_at(&position, i, &key, &value);
        json_object_set_new(entries, key, json_string(value));
    }
    return json_object_set_new(answer, "position", entries);
}

static int inspect(const json_t *call, tr_error *error)
{
    const json_t *list = json_object_get(call, "tables");
    tr_table **wanted = TR_NEW(&call_arena, tr_table *, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        TR_TRY(tr_table_from_json(json_array_get(list, i), &call_arena, &wanted[i], error));
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    TR_AUTO(tr_buffer) sql = {0};
    TR_TRY(
        sink->type->inspect(sink, (const tr_table *const *)wanted, json_array_size(list), &sql, &diagnostics, error));
    json_t *found = json_array();
    for (size_t i = 0; i < diagnostics.list.count; i++)
        json_array_append_new(found,
                              json_pack("[i,s]", diagnostics.list.items[i].severity, diagnostics.list.items[i].text));
    json_object_set_new(answer, "findings", found);
    return json_object_set_new(answer, "sql", json_string(tr_buffer_string(&sql)));
}

static int list_difference(void *list, const tr_difference *difference, TR_UNUSED tr_error *error)
{
    static const char *const kinds[] = {"missing", "extra", "differs", "no column", "no table"};
    return json_array_append_new(list,
                                 json_pack("[s,s?,s?]", kinds[difference->kind], difference->key, difference->columns));
}

static int compare(const json_t *call, tr_error *error)
{
    const tr_table *table = tr_map_get(&tables, json_string_value(json_object_get(call, "table")));
    bool *skipped = TR_NEW(&call_arena, bool, table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++)
        skipped[i] = json_is_true(json_array_get(json_object_get(call, "skipped"), i));
    tr_comparison comparison = {table, skipped, list_difference, json_array()};
    json_object_set_new(answer, "differences", comparison.context);
    TR_TRY(sink->type->compare(sink, &comparison, error));
    return json_object_set_new(answer, "rows", json_integer((json_int_t)comparison.rows));
}

static void release(void)
{
    sink->type->release(sink);
    tr_map_free(&tables);
    tr_arena_free(&session);
}

static int dispatch(const json_t *call, tr_error *error)
{
    const char *name = json_string_value(json_object_get(call, "call"));
    if (tr_same(name, "claim") || tr_same(name, "peek") || tr_same(name, "freeze"))
        return read_position(call, name, error);
    if (tr_same(name, "rehearse"))
        return sink->type->rehearse(sink, error);
    if (tr_same(name, "compare"))
        return compare(call, error);
    if (tr_same(name, "define"))
        return define(call, error);
    if (tr_same(name, "alter"))
        return alter(call, error);
    if (tr_same(name, "write"))
        return write_changes(call, error);
    if (tr_same(name, "commit"))
        return commit(call, error);
    if (tr_same(name, "inspect"))
        return inspect(call, error);
    if (tr_same(name, "forget"))
        return sink->type->forget(sink, error);
    release();
    return 0;
}

static void serve(void)
{
    static const char *const kinds[] = {"ok", "config", "data", "retry", "restart", "stopped"};
    TR_AUTO(char) *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        TR_AUTO(json_t) *call = json_loads(line, JSON_ALLOW_NUL, NULL);
        tr_error error;
        answer = json_pack("{s:[]}", "rejected");
        if (dispatch(call, &error) < 0)
            json_object_set_new(answer, "error", json_pack("[s,s]", kinds[error.kind], error.message));
        json_dumpf(answer, stdout, JSON_COMPACT);
        puts("");
        fflush(stdout);
        json_decref(answer);
        /* So that a sanitizer sees a sink that keeps what it only borrowed. */
        tr_arena_free(&call_arena);
    }
}

int main(int argc, char **argv)
{
    const tr_sink_type *const *type = tr_sink_types;
    while (!tr_same((*type)->name, argv[1]))
        type++;
    keeps_dead_letters = tr_same(argv[3], "dead-letter");
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGUSR1);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    tr_host host = {.pipeline = argv[2], .stop_fd = signalfd(-1, &stop, 0), .reject = reject};

    TR_AUTO(tr_arena) arena = {0};
    const tr_node **members = TR_NEW(&arena, const tr_node *, argc);
    tr_node block = {.kind = TR_NODE_MAP, .items = members};
    for (int i = 4; i + 1 < argc; i += 2) {
        tr_node *member = TR_NEW(&arena, tr_node, 1);
        *member = (tr_node){.key = argv[i], .text = argv[i + 1], .source = argv[i + 1]};
        members[block.count++] = member;
    }
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    void *config = tr_arena_zeroed(&arena, (*type)->config_size);
    if (tr_options_read(&block, "the sink", (*type)->options, config, &arena, &diagnostics) < 0 ||
        !(sink = (*type)->create(config, &block, &host, &diagnostics))) {
        fprintf(stderr, "%s\n", diagnostics.list.items[0].text);
        return 1;
    }
    serve();
    release();
    sink->type->close(sink);
    return 0;
}
