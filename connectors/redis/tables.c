/* What concerns a whole table: its note, its copies and its jobs. */
#include <stdio.h>

#include "connectors/redis/script.h"
#include "connectors/redis/sink.h"
#include "core/base/failpoint.h"

static json_t *jobs_of(const tr_redis_table *table)
{
    return json_object_get(table->note, "jobs");
}

static json_t *copies_of(const tr_redis_table *table)
{
    return json_object_get(table->note, "copies");
}

/* Brings what the rows' path reads into line with the note. */
static void follow_note(const tr_redis_writer *self, tr_redis_table *table)
{
    if (!jobs_of(table))
        json_object_update_new(table->note, json_pack("{s[] s{}}", "jobs", "copies"));
    table->indexed = !self->owns_prefix || json_array_size(jobs_of(table)) || json_object_size(copies_of(table));
    snprintf(table->time, sizeof table->time, "%lld", (long long)tr_number_in(table->note, "clock"));
}

tr_redis_table *tr_redis_table_named(tr_redis_writer *self, const char *id)
{
    tr_arena *arena = &self->session.arena;
    tr_redis_table *table = tr_map_get(&self->session.tables, id);
    if (table)
        return table;
    tr_map_put(&self->session.tables, id, table = TR_NEW(arena, tr_redis_table, 1));
    table->id = tr_arena_string(arena, id);
    table->index = tr_arena_format(arena, TR_REDIS_OWN_PREFIX "index:%s:%s", self->host->pipeline, id);
    table->note = json_object();
    follow_note(self, table);
    return table;
}

void tr_redis_table_touch(tr_redis_writer *self, tr_redis_table *table)
{
    if (!table->unsaved && !table->written)
        TR_PUSH(self->session.touched, table);
}

static void note_changed(tr_redis_writer *self, tr_redis_table *table)
{
    tr_redis_table_touch(self, table);
    table->unsaved = true;
    follow_note(self, table);
}

int tr_redis_table_load(tr_redis_writer *self, const char *id, const char *text, tr_error *error)
{
    tr_redis_table *table = tr_redis_table_named(self, id);
    TR_AUTO(json_t) *note = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (json_object_update(table->note, note) < 0)
        return tr_fail(error, TR_CONFIG, "the note on %s in %s is damaged; start afresh with `tailrace drop`", id,
                       self->position);
    follow_note(self, table);
    if (tr_flag_in(note, "lost"))
        TR_PUSH(self->session.lacking, (tr_pair){table->id, "a write to it may have failed in Redis"});
    if (json_array_size(jobs_of(table)))
        note_changed(self, table);
    return 0;
}

void tr_redis_table_lose(tr_redis_writer *self, tr_redis_table *table)
{
    json_object_set_new(table->note, "lost", json_true());
    note_changed(self, table);
}

/* Definitions */

static int refuse_overlap(const tr_redis_writer *self, const tr_redis_table *table, tr_error *error)
{
    TR_MAP_EACH (entry, &self->session.tables) {
        const tr_redis_table *other = entry->value;
        if (other != table && other->shape && tr_redis_namings_overlap(&table->naming, &other->naming))
            return tr_fail(
                error, TR_CONFIG,
                "rows of %s and %s could have the same Redis key; start the sink's key with {table}:, or add "
                "a route that merges them",
                other->id, table->id);
    }
    return 0;
}

int tr_redis_table_plan(tr_redis_writer *self, const tr_table *shape, tr_error *error)
{
    tr_arena *arena = &self->session.arena;
    tr_redis_table *table = tr_redis_table_named(self, shape->full_name);
    bool per_row = self->mode != TR_REDIS_STREAM;
    if (per_row && !shape->key.count)
        return tr_fail(error, TR_CONFIG,
                       "%s has no key to name its Redis keys by; give it primary-keys in its rule or view, use mode: "
                       "stream, or put it in the sink's tables.exclude",
                       shape->full_name);
    TR_TRY(tr_redis_naming_make(self->template, shape, per_row, arena, &table->naming, error));
    if (per_row && !self->owns_prefix)
        TR_TRY(refuse_overlap(self, table, error));
    table->shape = shape;
    table->labels = TR_NEW(arena, tr_bytes, shape->column_count);
    TR_AUTO(json_t) *columns = json_array();
    for (uint32_t i = 0; per_row && i < shape->column_count; i++) {
        tr_buffer *label = &self->session.text;
        label->length = 0;
        if (self->mode == TR_REDIS_JSON) {
            tr_buffer_add_char(label, i ? ',' : '{');
            tr_redis_add_field(self, label, shape->columns[i].name);
            tr_buffer_add_char(label, ':');
        } else {
            tr_resp_add_word(label, tr_bytes_of(shape->columns[i].name));
        }
        table->labels[i] = tr_bytes_copy(arena, tr_buffer_bytes(label));
        json_array_append_new(columns, json_string(shape->columns[i].name));
    }
    if (per_row && !json_equal(columns, json_object_get(table->note, "columns"))) {
        json_object_set(table->note, "columns", columns);
        json_object_set_new(table->note, "glob", json_string(tr_redis_naming_glob(&table->naming, arena)));
        note_changed(self, table);
    }
    return 0;
}

/* Jobs */

static json_int_t tick(tr_redis_writer *self, tr_redis_table *table)
{
    json_int_t time = (json_int_t)tr_number_in(table->note, "clock") + 1;
    tr_redis_flush_group(self);
    json_object_set_new(table->note, "clock", json_integer(time));
    return time;
}

/* Takes the references. The job is for the rows that have the fields of `where`, which may be NULL. */
static int add_job(tr_redis_writer *self, tr_redis_table *table, json_t *job, json_t *where, tr_error *error)
{
    json_object_set_new(job, "time", json_integer(tick(self, table)));
    json_object_set_new(job, "where", where ? where : json_array());
    /* A table that was never defined has no rows. */
    if (self->session.rehearsal || !json_object_get(table->note, "glob"))
        json_decref(job);
    else
        json_array_append_new(jobs_of(table), job);
    note_changed(self, table);
    return table->rehearsed
               ? tr_fail(error, TR_RETRY, "%s was truncated or altered just now; verify it again", table->id)
               : 0;
}

static json_t *field_of(tr_redis_writer *self, const char *name)
{
    tr_buffer *text = &self->session.text;
    text->length = 0;
    tr_redis_add_field(self, text, name);
    return json_string(tr_buffer_string(text));
}

/* Appends a name and a value to a job's list of fields, and returns the list. */
static json_t *with_field(tr_redis_writer *self, json_t *fields, const tr_column *column, const tr_value *cell)
{
    tr_buffer *text = &self->session.text;
    json_array_append_new(fields, field_of(self, column->name));
    text->length = 0;
    bool stored = cell && tr_redis_add_value(self, text, column->type, cell);
    json_array_append_new(fields, stored ? json_stringn(tr_buffer_string(text), text->length) : json_false());
    return fields;
}

/* The fields that the rows have which an event is about. */
static json_t *scope_of(tr_redis_writer *self, const tr_change *change)
{
    const tr_table *shape = change->table;
    json_t *scope = json_array();
    for (uint32_t i = 0; change->before && i < shape->origin.count; i++)
        with_field(self, scope, &shape->columns[shape->origin.items[i]], &change->before[shape->origin.items[i]]);
    return scope;
}

/* A copy is known by the values of its scope, since a column can be renamed while it runs. */
static const char *name_copy(tr_redis_writer *self, const json_t *scope)
{
    TR_AUTO(json_t) *values = json_array();
    for (size_t i = 1; i < json_array_size(scope); i += 2)
        json_array_append(values, json_array_get(scope, i));
    TR_AUTO(char) *text = json_dumps(values, JSON_COMPACT);
    return tr_arena_string(&self->session.arena, text);
}

static int begin_copy(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error)
{
    TR_AUTO(json_t) *scope = scope_of(self, change);
    const char *name = name_copy(self, scope);
    bool again = change->flags & TR_SNAPSHOT_AGAIN;
    if (change->flags & TR_SNAPSHOT_RESUMED)
        return self->encoder || !again || json_object_get(copies_of(table), name)
                   ? 0
                   : tr_fail(error, TR_DATA, "the sink has lost its unfinished copy of %s: run `tailrace resnapshot`",
                             table->id);
    bool replaces = again || tr_flag_in(table->note, "stale") || (change->flags & TR_SNAPSHOT_KEEPS);
    json_object_del(table->note, "stale");
    json_object_del(table->note, "lost");
    /* A table that has become a merged one, or ceased to be, never ends a copy of the other kind. */
    if (again && !json_array_size(scope))
        json_object_clear(copies_of(table));
    else if (again)
        json_object_del(copies_of(table), "[]");
    if (replaces && !self->encoder && (again || !json_object_get(copies_of(table), name)))
        json_object_set_new(copies_of(table), name, json_integer(tick(self, table)));
    note_changed(self, table);
    return 0;
}

static int end_copy(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error)
{
    const tr_table *shape = change->table;
    TR_AUTO(json_t) *scope = scope_of(self, change);
    TR_AUTO(json_t) *marks = json_array();
    const char *name = name_copy(self, scope);
    json_int_t began = json_integer_value(json_object_get(copies_of(table), name));
    if (!began)
        return 0;
    for (uint32_t i = 0; change->after && i < shape->column_count; i++) {
        if (change->after[i].state == TR_ABSENT)
            continue;
        with_field(self, marks, &shape->columns[i], &change->after[i]);
        if (tr_mark_is_time(&shape->columns[i]))
            with_field(self, scope, &shape->columns[i], &(tr_value){.state = TR_NULL});
    }
    tr_redis_flush_group(self);
    json_object_del(copies_of(table), name);
    note_changed(self, table);
    bool keeps = change->flags & TR_SNAPSHOT_KEEPS;
    if (self->session.rehearsal)
        return 0;
    /* A job that does nothing is still what ends the index. */
    json_t *job =
        json_pack("{sI sb sO}", "before", keeps && !json_array_size(marks) ? 0 : began, "remove", !keeps, "set", marks);
    return add_job(self, table, job, TR_TAKE(scope), error);
}

int tr_redis_take_event(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error)
{
    if (change->op == TR_SNAPSHOT_BEGIN)
        return begin_copy(self, table, change, error);
    if (self->encoder)
        return 0;
    if (change->op == TR_SNAPSHOT_END)
        return end_copy(self, table, change, error);
    if (!change->before) {
        tr_map_free(&table->fates);
        table->emptied = true;
    }
    return add_job(self, table, json_pack("{sb}", "remove", true), scope_of(self, change), error);
}

/* Schema changes */

/* Whether each value of one type is stored as the same value of the other would be. */
static bool is_stored_alike(const tr_redis_writer *self, const tr_type *from, const tr_type *to)
{
    if (from->kind == TR_ARRAY && to->kind == TR_ARRAY)
        return is_stored_alike(self, from->fields->type, to->fields->type);
    if (to->kind == TR_DECIMAL)
        return tr_kind_is_exact(from->kind) && (!to->precision || to->scale == from->scale);
    return from->kind == TR_UNTYPED || (tr_kind_is_integer(from->kind) && tr_kind_is_integer(to->kind)) ||
           (from->kind == to->kind && (!tr_kind_is_nested(to->kind) || tr_type_equal(from, to))) ||
           (to->kind == TR_STRING && self->mode == TR_REDIS_HASH);
}

/* Where the rows cannot be made what they should be in place. */
static int ask_for_copy(const tr_alteration *step, const char *what, tr_error *error)
{
    if (step->copy_follows)
        return 0;
    return step->may_copy ? 1
                          : tr_fail(error, TR_DATA,
                                    "Redis cannot %s without a new copy that replaces every row; run `tailrace "
                                    "resnapshot --replace`, or route the table to a new name",
                                    what);
}

static int retype(tr_redis_writer *self, tr_redis_table *table, const tr_alteration *step, tr_error *error)
{
    const tr_type *from = step->before->columns[step->column].type, *to = step->after->columns[step->column].type;
    if (is_stored_alike(self, from, to))
        return 0;
    if (to->kind == TR_STRING && tr_kind_is_number(from->kind))
        return add_job(self, table, json_pack("{so}", "quote", field_of(self, step->after->columns[step->column].name)),
                       NULL, error);
    /* A number that is spelt otherwise, such as 5 for 5.00, is still the same number. */
    if (tr_kind_is_number(from->kind) && tr_kind_is_number(to->kind) && !step->may_copy)
        return 0;
    return ask_for_copy(step, "convert a column's values", error);
}

static json_t *setting(tr_redis_writer *self, const tr_column *column, const tr_value *cell)
{
    return json_pack("{so}", "set", with_field(self, json_array(), column, cell));
}

int tr_redis_alter(tr_sink *sink, const tr_alteration *step, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    tr_redis_table *table = tr_redis_table_named(self, step->before->full_name);
    const tr_column *old = &step->before->columns[step->kind == TR_ADD_COLUMN ? 0 : step->column];
    const tr_column *new = step->after && step->kind != TR_DROP_COLUMN ? &step->after->columns[step->column] : old;
    switch (step->kind) {
    case TR_ADD_COLUMN: {
        tr_value fill = {.bytes = new->fill,
                         .length = new->fill ? (uint32_t)strlen(new->fill) : 0,
                         .state = new->fill ? TR_TEXT : TR_NULL};
        return new->fill || self->mode == TR_REDIS_JSON ? add_job(self, table, setting(self, new, &fill), NULL, error)
                                                        : 0;
    }
    case TR_DROP_COLUMN:
        return add_job(self, table, setting(self, old, NULL), NULL, error);
    case TR_RENAME_COLUMN:
        return add_job(self, table,
                       json_pack("{so so}", "rename", field_of(self, old->name), "to", field_of(self, new->name)), NULL,
                       error);
    case TR_RETYPE_COLUMN:
        return retype(self, table, step, error);
    case TR_CHANGE_KEY: {
        bool same = step->before->key.count == step->after->key.count &&
                    (!step->after->key.count || memcmp(step->before->key.items, step->after->key.items,
                                                       step->after->key.count * sizeof(uint32_t)) == 0);
        return same ? 0 : ask_for_copy(step, "give its keys other names", error);
    }
    case TR_REMOVE_TABLE:
        table->shape = NULL;
        json_object_clear(copies_of(table));
        json_object_del(table->note, "columns");
        return add_job(self, table, json_pack("{sb}", "remove", true), NULL, error);
    default:
        return 0;
    }
}

/* Running the script */

void tr_redis_start_script(tr_redis_writer *self, const tr_redis_table *table, const char *action, size_t keys,
                           const tr_bytes *more_keys, size_t more_arguments)
{
    tr_redis *redis = &self->session.redis;
    /* Only inside one transaction is the server sure to keep a script. */
    bool known = self->session.has_script;
    self->session.has_script = self->session.queued > 0;
    TR_AUTO(char) *jobs = json_dumps(jobs_of(table), JSON_COMPACT);
    const char count[] = {(char)('1' + keys), 0};
    TR_REDIS_START(redis, keys + 3 + more_arguments, known ? "EVALSHA" : "EVAL",
                   known ? self->script_hash : TR_REDIS_SCRIPT, count, table->index);
    for (size_t i = 0; i < keys; i++)
        tr_resp_add_word(&redis->out, more_keys[i]);
    tr_resp_add_word(&redis->out, tr_bytes_of(action));
    tr_resp_add_word(&redis->out, tr_bytes_of(self->mode == TR_REDIS_HASH ? "hash" : "string"));
    tr_resp_add_word(&redis->out, tr_bytes_of(jobs));
}

static bool has_work(const tr_redis_table *table)
{
    size_t i;
    const json_t *job;
    json_array_foreach (jobs_of(table), i, job)
        if (!json_object_get(job, "before") || tr_number_in(job, "before"))
            return true;
    return false;
}

int tr_redis_do_jobs(tr_redis_writer *self, tr_redis_table *table, tr_error *error)
{
    tr_redis *redis = &self->session.redis;
    tr_reply cursor = {.text = tr_bytes_of("0")};
    if (!json_array_size(jobs_of(table)))
        return 0;
    for (bool more = has_work(table); more; more = !tr_reply_is(&cursor, "0")) {
        tr_bytes position = tr_bytes_of(self->position);
        tr_redis_start_script(self, table, "slice", 1, &position, 3);
        tr_resp_add_word(&redis->out, tr_bytes_of(self->session.token));
        tr_resp_add_word(&redis->out, cursor.text);
        tr_resp_add_word(&redis->out, tr_bytes_of(self->owns_prefix ? tr_string_in(table->note, "glob") : ""));
        TR_TRY(tr_redis_read(redis, &cursor, error));
        tr_failpoint("redis-slice");
        if (cursor.kind == '_')
            return tr_fail(error, TR_RETRY, "another process has claimed %s for this pipeline", self->server.label);
    }
    json_array_clear(jobs_of(table));
    table->unsaved = true;
    follow_note(self, table);
    if (!table->indexed) {
        tr_redis_queue(self);
        TR_REDIS_ADD(redis, "UNLINK", table->index);
    }
    return 0;
}
