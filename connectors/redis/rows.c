/* The path of a row, in the modes hash and json. */
#include "connectors/redis/sink.h"
#include "core/types/text.h"
#include "core/types/value_json.h"

enum { GROUP_ROWS = 256, GROUP_BYTES = 32 << 10 };

typedef struct tr_redis_words words;

static const char there, gone; /* the values of tr_redis_table.fates */

bool tr_redis_add_value(tr_redis_writer *self, tr_buffer *out, const tr_type *type, const tr_value *cell)
{
    if (self->mode == TR_REDIS_JSON)
        tr_json_add_value(out, type, cell, 0, &self->session.scratch);
    else if (cell->state != TR_NULL)
        tr_text_print(out, type, cell);
    return self->mode == TR_REDIS_JSON || cell->state != TR_NULL;
}

void tr_redis_add_field(const tr_redis_writer *self, tr_buffer *out, const char *name)
{
    if (self->mode == TR_REDIS_JSON)
        tr_json_add_string(out, name, strlen(name));
    else
        tr_buffer_add_string(out, name);
}

/* Groups */

static void add_word(words *list, tr_bytes word)
{
    tr_resp_add_word(&list->bytes, word);
    list->count++;
}

static void send_words(tr_redis_writer *self, words *list, const char *command, const char *key)
{
    if (!list->count)
        return;
    tr_redis_queue(self);
    TR_REDIS_START(&self->session.redis, list->count, command, key);
    tr_buffer_add(&self->session.redis.out, list->bytes.data, list->bytes.length);
    list->count = list->bytes.length = 0;
}

/* In the mode hash, `values` holds whole commands. */
void tr_redis_flush_group(tr_redis_writer *self)
{
    tr_redis_group *group = &self->session.group;
    if (!group->table)
        return;
    send_words(self, &group->cleared, "DEL", NULL);
    send_words(self, &group->removed, "HDEL", group->table->index);
    send_words(self, &group->entered, "HSET", group->table->index);
    if (self->mode == TR_REDIS_JSON)
        send_words(self, &group->values, "MSET", NULL);
    tr_buffer_add(&self->session.redis.out, group->values.bytes.data, group->values.bytes.length);
    self->session.queued += group->values.count;
    group->values.count = group->values.bytes.length = 0;
    group->table = NULL;
    tr_slots_clear(&group->hashes);
}

static tr_redis_group *join_group(tr_redis_writer *self, tr_redis_table *table, tr_bytes name)
{
    tr_redis_group *group = &self->session.group;
    uint32_t hash = (uint32_t)tr_hash(name.data, name.length, 0);
    size_t probes = 0;
    if (group->table != table || group->hashes.count >= GROUP_ROWS || group->values.bytes.length >= GROUP_BYTES ||
        tr_slots_next(&group->hashes, hash, &probes) >= 0)
        tr_redis_flush_group(self);
    group->table = table;
    tr_slots_add(&group->hashes, hash, 0);
    return group;
}

/* Rows */

static void note_fate(tr_redis_table *table, tr_bytes name, const char *fate)
{
    if (TR_UNLIKELY(table->shape->partial_needs_row))
        *tr_map_slot(&table->fates, name.data, name.length) = (void *)fate;
}

static void remove_row(tr_redis_writer *self, tr_redis_table *table, tr_bytes name)
{
    tr_redis_group *group = join_group(self, table, name);
    add_word(&group->cleared, name);
    if (table->indexed)
        add_word(&group->removed, name);
    note_fate(table, name, &gone);
}

static void add_hash(tr_redis_writer *self, const tr_redis_table *table, const tr_value *row, size_t fields,
                     words *values)
{
    tr_buffer *out = &values->bytes, *text = &self->session.text;
    tr_resp_add_header(out, '*', 2 + 2 * fields);
    tr_buffer_add_string(out, "$4\r\nHSET\r\n");
    tr_resp_add_word(out, tr_buffer_bytes(&self->session.name));
    for (uint32_t i = 0; i < table->shape->column_count; i++) {
        if (row[i].state == TR_NULL)
            continue;
        tr_buffer_add(out, table->labels[i].data, table->labels[i].length);
        if (row[i].state == TR_TEXT) {
            tr_resp_add_word(out, (tr_bytes){row[i].bytes, row[i].length});
            continue;
        }
        text->length = 0;
        tr_text_print(text, table->shape->columns[i].type, &row[i]);
        tr_resp_add_word(out, tr_buffer_bytes(text));
    }
    values->count++;
}

static void make_document(tr_redis_writer *self, const tr_redis_table *table, const tr_value *row)
{
    tr_buffer *text = &self->session.text;
    text->length = 0;
    for (uint32_t i = 0; i < table->shape->column_count; i++) {
        tr_buffer_add(text, table->labels[i].data, table->labels[i].length);
        tr_json_add_value(text, table->shape->columns[i].type, &row[i], 0, &self->session.scratch);
    }
    tr_buffer_add_char(text, '}');
}

static void put_row(tr_redis_writer *self, tr_redis_table *table, const tr_value *row, size_t fields)
{
    tr_bytes name = tr_buffer_bytes(&self->session.name);
    tr_redis_group *group = join_group(self, table, name);
    if (self->mode == TR_REDIS_JSON) {
        add_word(&group->values, name);
        add_word(&group->values, tr_buffer_bytes(&self->session.text));
    } else {
        add_word(&group->cleared, name);
        add_hash(self, table, row, fields, &group->values);
    }
    if (table->indexed) {
        add_word(&group->entered, name);
        add_word(&group->entered, tr_bytes_of(table->time));
    }
    note_fate(table, name, &there);
}

static void patch_row(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, size_t known)
{
    tr_buffer *out = &self->session.redis.out, *text = &self->session.text;
    const tr_bytes names[] = {tr_buffer_bytes(&self->session.old_name), tr_buffer_bytes(&self->session.name)};
    tr_redis_flush_group(self);
    tr_redis_queue(self);
    tr_redis_start_script(self, table, change->op == TR_UPDATE ? "update" : "insert", 2, names, 1 + 2 * known);
    tr_resp_add_word(out, tr_bytes_of(table->indexed ? table->time : ""));
    for (uint32_t i = 0; i < table->shape->column_count; i++) {
        if (change->after[i].state == TR_ABSENT)
            continue;
        text->length = 0;
        tr_redis_add_field(self, text, table->shape->columns[i].name);
        tr_resp_add_word(out, tr_buffer_bytes(text));
        text->length = 0;
        tr_buffer_add_char(text, '=');
        bool stored = tr_redis_add_value(self, text, table->shape->columns[i].type, &change->after[i]);
        tr_resp_add_word(out, (tr_bytes){text->data, stored ? text->length : 0});
    }
    note_fate(table, names[0], &gone);
    note_fate(table, names[1], &there);
}

/* Returns 1 if the key will be there once the transaction so far is committed. */
static int has_row(tr_redis_writer *self, const tr_redis_table *table, tr_bytes name, tr_error *error)
{
    const char *fate = tr_map_find(&table->fates, name.data, name.length);
    tr_reply count;
    if (fate || table->emptied)
        return fate == &there;
    TR_TRY(tr_redis_connect(&self->session.side, &self->server, error));
    TR_REDIS_START(&self->session.side, 1, "EXISTS");
    tr_resp_add_word(&self->session.side.out, name);
    TR_TRY(tr_redis_read(&self->session.side, &count, error));
    return count.number > 0;
}

static int refuse(tr_redis_writer *self, const tr_change *change, const char *column, const char *why, tr_error *error)
{
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, change);
    tr_fail(error, TR_DATA, "the sink refused %s: %s%s%s%s", tr_buffer_string(&row), column ? "column " : "",
            column ? column : "", column ? " " : "", why);
    return self->host->reject(self->host, &(tr_rejection){.change = change}, error);
}

#define TOO_LARGE "is larger than the 512 MiB that Redis takes in one value"

static bool is_too_large(const tr_type *type, const tr_value *cell)
{
    bool has_length =
        cell->state == TR_TEXT || (cell->state == TR_SET && (type->kind == TR_STRING || type->kind == TR_VARIANT));
    return has_length ? cell->length >= TR_REDIS_VALUE_LIMIT
                      : cell->state == TR_SET && type->kind == TR_BYTES && cell->length >= TR_REDIS_VALUE_LIMIT / 2 - 1;
}

static int write_new_row(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, bool moves,
                         tr_error *error)
{
    const tr_table *shape = table->shape;
    size_t absent = 0, nulls = 0;
    for (uint32_t i = 0; i < shape->column_count; i++) {
        absent += change->after[i].state == TR_ABSENT;
        nulls += change->after[i].state == TR_NULL;
        if (TR_UNLIKELY(change->after[i].length >= TR_REDIS_VALUE_LIMIT / 4) &&
            is_too_large(shape->columns[i].type, &change->after[i]))
            return refuse(self, change, shape->columns[i].name, TOO_LARGE, error);
    }
    if (absent) {
        if (!moves) {
            self->session.old_name.length = 0;
            tr_buffer_add(&self->session.old_name, self->session.name.data, self->session.name.length);
        }
        int found = shape->partial_needs_row && change->op == TR_UPDATE
                        ? has_row(self, table, tr_buffer_bytes(&self->session.old_name), error)
                        : 1;
        if (found <= 0)
            return found < 0 ? -1 : refuse(self, change, NULL, TR_PARTIAL_WITHOUT_ROW, error);
        patch_row(self, table, change, shape->column_count - absent);
        return 0;
    }
    if (self->mode == TR_REDIS_HASH && nulls == shape->column_count)
        return refuse(self, change, NULL, "all its values are NULL, and Redis has no empty hash; use mode: json",
                      error);
    if (self->mode == TR_REDIS_JSON)
        make_document(self, table, change->after);
    if (self->mode == TR_REDIS_JSON && self->session.text.length > TR_REDIS_VALUE_LIMIT)
        return refuse(self, change, NULL, "it " TOO_LARGE, error);
    if (moves)
        remove_row(self, table, tr_buffer_bytes(&self->session.old_name));
    put_row(self, table, change->after, shape->column_count - nulls);
    return 0;
}

static int write_row(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error)
{
    tr_buffer *name = &self->session.name, *old_name = &self->session.old_name;
    const tr_value *row = change->after ? change->after : change->before;
    name->length = old_name->length = 0;
    if (!tr_redis_add_name(name, &table->naming, table->shape, row, change->before))
        return refuse(self, change, NULL, "the change lacks its key", error);
    if (TR_UNLIKELY(!self->owns_prefix) && tr_starts_with(tr_buffer_string(name), TR_REDIS_OWN_PREFIX))
        return refuse(self, change, NULL,
                      "its Redis key would start with " TR_REDIS_OWN_PREFIX ", as tailrace's own do", error);
    if (change->before)
        tr_redis_add_name(old_name, &table->naming, table->shape, change->before, row);
    if (TR_UNLIKELY(self->session.rehearsal))
        return tr_redis_rehearse_row(self, table, change, error);
    if (change->after)
        return write_new_row(self, table, change,
                             change->before && tr_bytes_order(tr_buffer_bytes(name), tr_buffer_bytes(old_name)), error);
    remove_row(self, table, tr_buffer_bytes(name));
    return 0;
}

static int write_change(tr_redis_writer *self, const tr_change *change, tr_error *error)
{
    tr_redis_table *table = self->session.last;
    if (TR_UNLIKELY(!table || table->shape != change->table)) {
        table = self->session.last = tr_redis_table_named(self, change->table->full_name);
        TR_ASSERT(table->shape == change->table);
    }
    if (TR_UNLIKELY(!tr_op_is_row(change->op)))
        TR_TRY(tr_redis_take_event(self, table, change, error));
    tr_redis_table_touch(self, table);
    table->written = true;
    if (self->encoder)
        return tr_redis_append(self, table, change, error);
    return tr_op_is_row(change->op) ? write_row(self, table, change, error) : 0;
}

int tr_redis_write(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    if (self->encoder)
        tr_encoder_read_clock(self->encoder);
    for (size_t i = 0; i < count; i++) {
        TR_TRY(write_change(self, &changes[i], error));
        if (self->session.scratch.size)
            tr_arena_reset(&self->session.scratch);
        TR_TRY(tr_redis_pump(self, error));
    }
    return 0;
}
