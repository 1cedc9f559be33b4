/*
 * The sink's part in `verify`. The stand-ins are in a local store. Redis has no snapshots, but it can report each key
 * that changes. So a key is compared as it is now, and passed over if it has changed since the position was read.
 */
#include <inttypes.h>
#include <unistd.h>

#include "connectors/common/sql_sink/database.h"
#include "connectors/redis/sink.h"
#include "core/base/log.h"
#include "core/types/text.h"
#include "core/types/value_json.h"

enum { ROWS_AT_ONCE = 512, JOB_POLL_MS = 50, JOB_WAIT_MS = 60000 };

typedef struct tr_redis_rehearsal {
    tr_host host;
    tr_store *store; /* a table's id, a NUL and a key's name -> its fields */
    tr_redis watcher;
    tr_map changed;
    tr_checkpoint notes;
    tr_buffer key, old, row;
} rehearsal;

/* A row in the store is its label, then names and values, each after its length. NULL in a hash is no field. */
static void add_piece(tr_buffer *out, tr_bytes piece)
{
    uint32_t length = (uint32_t)piece.length;
    tr_buffer_add(out, &length, sizeof length);
    tr_buffer_add(out, piece.data, piece.length);
}

static tr_bytes take_piece(tr_bytes *rest)
{
    uint32_t length;
    memcpy(&length, rest->data, sizeof length);
    tr_bytes piece = {(const char *)rest->data + sizeof length, length};
    *rest = (tr_bytes){(const char *)piece.data + length, rest->length - sizeof length - length};
    return piece;
}

/* `data` is NULL if the row has no such field. */
static tr_bytes find_field(tr_bytes row, const char *name)
{
    for (take_piece(&row); row.length;) {
        bool found = tr_bytes_order(take_piece(&row), tr_bytes_of(name)) == 0;
        tr_bytes value = take_piece(&row);
        if (found)
            return value;
    }
    return (tr_bytes){0};
}

static tr_bytes store_key(rehearsal *r, const tr_redis_table *table, tr_bytes name)
{
    r->key.length = 0;
    tr_buffer_add(&r->key, table->id, strlen(table->id) + 1);
    tr_buffer_add(&r->key, name.data, name.length);
    return tr_buffer_bytes(&r->key);
}

int tr_redis_rehearse(tr_sink *sink, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    rehearsal *r = self->session.rehearsal = tr_alloc(sizeof *r);
    r->host = *self->host;
    r->host.state_directory = tr_arena_format(&self->session.arena, "%s/" TR_VERIFY_DIRECTORY, r->host.state_directory);
    TR_TRY(r->host.open_store(&r->host, "redis-stand-ins", true, &r->store, error));
    TR_TRY(tr_redis_connect(&self->session.side, &self->server, error));
    TR_TRY(tr_redis_connect(&r->watcher, &self->server, error));
    return 0;
}

void tr_redis_end_rehearsal(rehearsal *r)
{
    if (r->store)
        r->store->close(r->store);
    tr_redis_close(&r->watcher);
    tr_map_free(&r->changed);
    tr_checkpoint_clear(&r->notes);
    tr_buffer_free(&r->key);
    tr_buffer_free(&r->old);
    tr_buffer_free(&r->row);
    free(r);
}

static void add_label(tr_buffer *out, const tr_change *change, tr_buffer *text)
{
    const tr_table *shape = change->table;
    text->length = 0;
    for (uint32_t i = 0; i < shape->key.count; i++) {
        uint32_t column = shape->key.items[i];
        const tr_value *cell =
            change->after[column].state == TR_ABSENT ? &change->before[column] : &change->after[column];
        tr_buffer_printf(text, "%s%s=%s", i ? ", " : "", shape->columns[column].name,
                         cell->state == TR_NULL ? "NULL" : "");
        if (cell->state != TR_NULL)
            tr_text_print(text, shape->columns[column].type, cell);
    }
    add_piece(out, tr_buffer_bytes(text));
}

int tr_redis_rehearse_row(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error)
{
    rehearsal *r = self->session.rehearsal;
    const tr_table *shape = table->shape;
    tr_buffer *text = &self->session.text;
    tr_bytes name = tr_buffer_bytes(&self->session.name);
    tr_bytes old_key = store_key(r, table, change->before ? tr_buffer_bytes(&self->session.old_name) : name);
    bool partial = change->after && tr_row_has_absent(shape, change->after);
    int found = partial ? r->store->get(r->store, old_key, &r->old, error) : 0;
    TR_TRY(found);
    if (change->before)
        TR_TRY(r->store->remove(r->store, old_key, error));
    if (!change->after || (partial && !found && change->op == TR_UPDATE))
        return 0;
    r->row.length = 0;
    add_label(&r->row, change, text);
    for (uint32_t i = 0; i < shape->column_count; i++) {
        tr_bytes value = {0};
        text->length = 0;
        if (change->after[i].state == TR_ABSENT)
            value = found ? find_field(tr_buffer_bytes(&r->old), shape->columns[i].name) : value;
        else if (tr_redis_add_value(self, text, shape->columns[i].type, &change->after[i]))
            value = (tr_bytes){tr_buffer_string(text), text->length};
        if (value.data) {
            add_piece(&r->row, tr_bytes_of(shape->columns[i].name));
            add_piece(&r->row, value);
        }
    }
    table->rehearsed = true;
    return r->store->put(r->store, store_key(r, table, name), tr_buffer_bytes(&r->row), error);
}

/* The server reports a change after it has answered the commands of that moment, so this asks twice. */
static int collect_changes(rehearsal *r, tr_error *error)
{
    for (int round = 0; round < 2; round++) {
        TR_REDIS_ADD(&r->watcher, "PING");
        for (tr_reply reply = {0}; reply.kind != '+';) {
            TR_TRY(tr_redis_read(&r->watcher, &reply, error));
            if (reply.kind == '$')
                *tr_map_slot(&r->changed, reply.text.data, reply.text.length) = r;
        }
    }
    return 0;
}

static json_t *note_of(const rehearsal *r, const char *field)
{
    const char *text = tr_checkpoint_get(&r->notes, field);
    return text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
}

static bool has_jobs(const rehearsal *r)
{
    TR_CHECKPOINT_EACH (field, &r->notes, TR_REDIS_TABLE_NOTE) {
        TR_AUTO(json_t) *note = note_of(r, field);
        if (json_array_size(json_object_get(note, "jobs")))
            return true;
    }
    return false;
}

int tr_redis_freeze(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    rehearsal *r = self->session.rehearsal;
    if (!tr_checkpoint_count(&r->notes)) {
        TR_REDIS_ADD(&r->watcher, "HELLO", "3");
        TR_REDIS_ADD(&r->watcher, "CLIENT", "TRACKING", "ON", "BCAST");
        TR_TRY(tr_redis_skip(&r->watcher, 2, error));
    }
    for (int64_t deadline_ms = tr_monotonic_ms() + JOB_WAIT_MS; tr_monotonic_ms() < deadline_ms;
         usleep(JOB_POLL_MS * 1000)) {
        TR_TRY(collect_changes(r, error));
        tr_map_free(&r->changed);
        tr_checkpoint_clear(committed);
        tr_checkpoint_clear(&r->notes);
        TR_REDIS_ADD(&self->session.side, "HGETALL", self->position);
        TR_TRY(tr_redis_read_position(&self->session.side, committed, &r->notes, error));
        if (!has_jobs(r))
            return 0;
    }
    return tr_fail(error, TR_RETRY, "a change to all rows of a table is still under way in %s; run the pipeline first",
                   self->server.label);
}

/* Comparing */

typedef struct {
    tr_bytes name, row;
    tr_difference difference;
    bool differs;
} finding;

typedef struct {
    tr_redis_writer *sink;
    const tr_redis_table *table;
    tr_comparison *comparison;
    const bool *compared;
    tr_arena arena;
    finding findings[ROWS_AT_ONCE];
    size_t count;
    uint64_t passed_over;
} comparer;

static int report(comparer *c, tr_error *error)
{
    rehearsal *r = c->sink->session.rehearsal;
    TR_TRY(collect_changes(r, error));
    for (size_t i = 0; i < c->count; i++) {
        const finding *found = &c->findings[i];
        if (found->differs && tr_map_find(&r->changed, found->name.data, found->name.length))
            c->passed_over++;
        else if (found->differs)
            TR_TRY(c->comparison->visit(c->comparison->context, &found->difference, error));
    }
    c->count = 0;
    tr_arena_reset(&c->arena);
    return 0;
}

static void add_members(comparer *c, tr_bytes document, tr_buffer *row)
{
    tr_buffer *text = &c->sink->session.text;
    const tr_json *root;
    tr_error damaged;
    if (tr_json_parse(document.data, document.length, &c->arena, &root, &damaged) < 0 || root->kind != TR_JSON_OBJECT)
        return;
    TR_JSON_EACH (member, root) {
        text->length = 0;
        tr_json_add_node(text, member, 0);
        add_piece(row, (tr_bytes){member->key, member->key_length});
        add_piece(row, tr_buffer_bytes(text));
    }
}

/* Reads the reply to HGETALL or GET in the store's form. Returns 0 if there is no such row. */
static int read_row(comparer *c, tr_buffer *row, tr_error *error)
{
    tr_redis *side = &c->sink->session.side;
    tr_reply reply, piece;
    TR_TRY(tr_redis_read_any(side, &reply, error));
    if (reply.kind == '-' && memcmp(reply.text.data, "WRONGTYPE", TR_MIN(reply.text.length, strlen("WRONGTYPE"))) != 0)
        return tr_redis_fail(side, &reply, error);
    row->length = 0;
    add_piece(row, (tr_bytes){0});
    if (reply.kind == '$')
        add_members(c, reply.text, row);
    for (int64_t i = 0; reply.kind == '*' && i < reply.number; i++) {
        TR_TRY(tr_redis_read(side, &piece, error));
        add_piece(row, piece.text);
    }
    return reply.kind == '$' || reply.number > 0;
}

static bool is_same_value(comparer *c, tr_bytes expected, tr_bytes real)
{
    if (c->sink->mode == TR_REDIS_HASH)
        return !expected.data == !real.data && tr_bytes_order(expected, real) == 0;
    tr_buffer *text = &c->sink->session.text;
    const tr_json *node;
    tr_error damaged;
    expected = expected.data ? expected : tr_bytes_of("null");
    real = real.data ? real : tr_bytes_of("null");
    text->length = 0;
    if (tr_bytes_order(expected, real) == 0)
        return true;
    /* The real value has been written out again, without its white space. */
    if (tr_json_parse(expected.data, expected.length, &c->arena, &node, &damaged) == 0)
        tr_json_add_node(text, node, 0);
    return tr_bytes_order(tr_buffer_bytes(text), real) == 0;
}

static int compare_findings(comparer *c, tr_error *error)
{
    const tr_table *shape = c->comparison->table;
    tr_buffer *real = &c->sink->session.rehearsal->row;
    TR_AUTO(tr_buffer) columns = {0};
    TR_TRY(tr_redis_send(&c->sink->session.side, error));
    for (finding *each = c->findings; each < c->findings + c->count; each++) {
        int found = read_row(c, real, error);
        TR_TRY(found);
        columns.length = 0;
        for (uint32_t i = 0; found && i < shape->column_count; i++) {
            const char *name = shape->columns[i].name;
            if (c->compared[i] &&
                !is_same_value(c, find_field(each->row, name), find_field(tr_buffer_bytes(real), name)))
                tr_buffer_printf(&columns, "%s%s", columns.length ? ", " : "", name);
        }
        each->differs = !found || columns.length;
        if (each->differs)
            each->difference = (tr_difference){found ? TR_ROW_DIFFERS : TR_ROW_MISSING,
                                               tr_bytes_copy(&c->arena, take_piece(&each->row)).data,
                                               found ? tr_arena_string(&c->arena, tr_buffer_string(&columns)) : NULL};
    }
    return report(c, error);
}

static int ask_for_row(void *context, tr_bytes key, tr_bytes row, tr_error *error)
{
    comparer *c = context;
    size_t prefix = strlen(c->table->id) + 1;
    tr_bytes name = {(const char *)key.data + prefix, key.length - prefix};
    c->findings[c->count++] = (finding){tr_bytes_copy(&c->arena, name), tr_bytes_copy(&c->arena, row)};
    c->comparison->rows++;
    TR_REDIS_START(&c->sink->session.side, 1, c->sink->mode == TR_REDIS_HASH ? "HGETALL" : "GET");
    tr_resp_add_word(&c->sink->session.side.out, name);
    return c->count == ROWS_AT_ONCE || c->arena.size > TR_BATCH_BYTES ? compare_findings(c, error) : 0;
}

/* A scan may give a key twice, so one that has been reported is added to the stand-in. */
static int note_if_extra(comparer *c, tr_bytes name, tr_error *error)
{
    rehearsal *r = c->sink->session.rehearsal;
    tr_bytes key = store_key(r, c->table, name);
    int expected = r->store->get(r->store, key, &r->old, error);
    if (expected)
        return TR_MIN(expected, 0);
    name = tr_bytes_copy(&c->arena, name);
    c->findings[c->count++] = (finding){name, .difference = {TR_ROW_EXTRA, name.data}, .differs = true};
    TR_TRY(r->store->put(r->store, key, tr_bytes_of(""), error));
    return c->count == ROWS_AT_ONCE ? report(c, error) : 0;
}

static int find_extra_rows(comparer *c, tr_error *error)
{
    tr_redis_writer *self = c->sink;
    tr_redis *side = &self->session.side;
    const char *glob = tr_redis_naming_glob(&c->table->naming, &self->session.arena);
    TR_AUTO(char) *cursor = tr_strdup("0");
    do {
        tr_reply reply, names;
        if (self->owns_prefix)
            TR_REDIS_ADD(side, "SCAN", cursor, "MATCH", glob, "COUNT", "1000", "TYPE",
                         self->mode == TR_REDIS_HASH ? "hash" : "string");
        else
            TR_REDIS_ADD(side, "HSCAN", c->table->index, cursor, "COUNT", "1000");
        TR_TRY(tr_redis_read(side, &reply, error));
        TR_TRY(tr_redis_read(side, &reply, error));
        free(cursor);
        cursor = tr_format("%.*s", (int)reply.text.length, (const char *)reply.text.data);
        TR_TRY(tr_redis_read(side, &names, error));
        for (int64_t i = 0; i < names.number; i++) {
            TR_TRY(tr_redis_read(side, &reply, error));
            if (self->owns_prefix || i % 2 == 0)
                TR_TRY(note_if_extra(c, reply.text, error));
        }
    } while (!tr_same(cursor, "0"));
    return report(c, error);
}

int tr_redis_compare(tr_sink *sink, tr_comparison *comparison, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    rehearsal *r = self->session.rehearsal;
    const tr_table *shape = comparison->table;
    TR_AUTO(json_t) *note =
        note_of(r, tr_arena_format(&self->session.arena, TR_REDIS_TABLE_NOTE "%s", shape->full_name));
    bool *compared = TR_NEW(&self->session.arena, bool, shape->column_count);
    const json_t *columns = json_object_get(note, "columns");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        int column = tr_table_find(shape, json_string_value(json_array_get(columns, i)));
        if (column >= 0)
            compared[column] = true;
    }
    int comparable = tr_compare_columns(comparison, columns != NULL, compared, error);
    if (comparable <= 0)
        return comparable;
    comparer c = {self, tr_redis_table_named(self, shape->full_name), comparison, compared};
    bool failed =
        r->store->scan(r->store, (tr_bytes){c.table->id, strlen(c.table->id) + 1}, false, ask_for_row, &c, error) < 0 ||
        compare_findings(&c, error) < 0 || find_extra_rows(&c, error) < 0;
    tr_arena_free(&c.arena);
    if (c.passed_over)
        tr_log(TR_LOG_INFO, "%s: rows that changed during the comparison, and were passed over: %" PRIu64,
               shape->full_name, c.passed_over);
    return failed ? -1 : 0;
}
