/* From groups to the view's rows, and back into the store. */
#include "core/storage/cursor.h"
#include "core/types/text.h"
#include "transform/operators/groups/groups.h"
#include "transform/operators/rows/operators.h"
#include "transform/operators/rows/reject.h"
#include "udf/pack.h"

/* What is to become of one changed group. */
typedef struct {
    tr_group *group;
    tr_records rows; /* the view's */
    bool put_off;
} outcome;

typedef struct {
    tr_aggregator *self;
    outcome *outcomes;
    size_t count;
    tr_rows *rows; /* group rows */
} publication;

static bool exists(const tr_view_plan *plan, const tr_group *group)
{
    return group->count > 0 || !plan->key_count;
}

/* A group lacks the values of its user aggregates if no step has just changed it, or if they keep entries. */
static int complete_values(publication *work, tr_error *error)
{
    tr_aggregator *self = work->self;
    tr_folder *folder = &self->grouper.folder;
    tr_slot **slots = TR_NEW(&self->arena, tr_slot *, work->count);
    for (size_t a = 0; a < self->plan->aggregates.count; a++) {
        tr_folder_clear(folder);
        for (size_t i = 0; self->grouper.functions[a] && i < work->count; i++) {
            slots[i] = work->outcomes[i].group->slots;
            if (exists(self->plan, work->outcomes[i].group) && !work->outcomes[i].put_off && !slots[i][a].values.cells)
                tr_groups_add_to_fold(self, a, work->outcomes[i].group, i, NULL);
        }
        if (!folder->groups.count)
            continue;
        TR_TRY(tr_folder_run(folder, self->grouper.functions[a], true, &self->scratch, error));
        tr_groups_take_fold(self, a, true, slots);
        tr_entries_keep(&self->entries);
    }
    return 0;
}

static void unpack_key(tr_aggregator *self, const tr_group *group, tr_value *cells)
{
    tr_bytes key = group->spelling.length ? group->spelling : tr_key_bytes(group->key);
    for (uint32_t i = 0; i < self->plan->key_count; i++)
        cells[i] = tr_unpack(&key, tr_record_type(self->plan, i), &self->arena);
}

/* One group row, or one for each row of the table aggregate. */
static int add_group_rows(publication *work, outcome *result, tr_error *error)
{
    tr_aggregator *self = work->self;
    const tr_view_plan *plan = self->plan;
    tr_value *row = TR_NEW(&self->arena, tr_value, plan->group_width);
    unpack_key(self, result->group, row);
    const tr_aggregate *emitter = NULL;
    tr_records emitted = {0};
    for (size_t i = 0; i < plan->aggregates.count && !result->rows.failure; i++) {
        const tr_aggregate *aggregate = &plan->aggregates.items[i];
        const tr_records *values = &result->group->slots[i].values;
        if (!aggregate->function) {
            TR_TRY(tr_groups_builtin_value(self, i, result->group, &row[aggregate->cell], error));
            result->rows.failure = row[aggregate->cell].state == TR_FAILED ? tr_cause_of(&row[aggregate->cell]) : NULL;
        } else if (values->failure) {
            result->rows.failure = values->failure;
        } else if (aggregate->emits) {
            emitter = aggregate;
            emitted = *values;
        } else {
            row[aggregate->cell] = values->cells[0];
        }
    }
    for (uint32_t i = 0; !result->rows.failure && i < (emitter ? emitted.count : 1); i++) {
        if (emitter) {
            size_t size = plan->group_width * sizeof *row, fields = emitter->result->field_count;
            row = memcpy(tr_arena_take(&self->arena, size), row, size);
            memcpy(&row[emitter->cell], &emitted.cells[i * fields], fields * sizeof *row);
            row[emitter->cell + fields] = tr_integer_value(i + 1);
        }
        tr_rows_add(work->rows, row, &result->rows);
    }
    return 0;
}

static tr_records unpack_sent(const tr_table *table, tr_bytes sent, tr_arena *arena)
{
    uint32_t count = sent.length ? (uint32_t)tr_unpack_integer(&sent) : 0;
    tr_value *cells = tr_arena_take(arena, (size_t)count * table->column_count * sizeof *cells), *cell = cells;
    for (uint32_t row = 0; row < count; row++)
        for (uint32_t i = 0; i < table->column_count; i++)
            *cell++ = tr_unpack(&sent, table->columns[i].type, arena);
    return (tr_records){cells, count};
}

/* Lists the changes to a group's rows, and remembers the rows as sent. */
static void replace_rows(tr_aggregator *self, tr_group *group, tr_records rows, const tr_change *model)
{
    const tr_table *table = self->plan->output;
    self->packed.length = 0;
    if (rows.count)
        tr_pack_integer(&self->packed, rows.count);
    for (const tr_value *cell = rows.cells; rows.count && cell < rows.cells + (size_t)rows.count * table->column_count;)
        for (uint32_t i = 0; i < table->column_count; i++)
            tr_pack(&self->packed, table->columns[i].type, cell++);
    if (!self->silent && tr_bytes_order(group->sent, tr_buffer_bytes(&self->packed)) != 0)
        tr_differ_run(&self->differ, model, unpack_sent(table, group->sent, &self->arena), rows, &self->changes);
    group->sent = tr_buffer_bytes(&self->packed);
}

int tr_groups_store(tr_aggregator *self, const tr_group *group, tr_error *error)
{
    tr_store *store = self->setup.store;
    tr_bytes key = tr_groups_key(self, TR_KEY_GROUP, tr_key_bytes(group->key));
    if (!exists(self->plan, group))
        return group->stored ? store->remove(store, key, error) : 0;
    self->value.length = 0;
    tr_pack_integer(&self->value, group->count);
    if (self->plan->key_has_synonyms)
        tr_pack_blob(&self->value, group->spelling);
    for (size_t i = 0; group->count && i < self->plan->aggregates.count; i++)
        tr_pack_blob(&self->value, group->slots[i].state);
    tr_buffer_add(&self->value, group->sent.data, group->sent.length);
    return store->put(store, key, tr_buffer_bytes(&self->value), error);
}

int tr_groups_put_off(tr_aggregator *self, const tr_group *group, tr_error *error)
{
    tr_store *store = self->setup.store;
    self->has_put_off = true;
    return store->put(store, tr_groups_key(self, TR_KEY_PUT_OFF, tr_key_bytes(group->key)), tr_bytes_of(""), error);
}

static int reject_group(tr_aggregator *self, const outcome *result, tr_error *error)
{
    const tr_view_plan *plan = self->plan;
    tr_value *cells = TR_NEW(&self->arena, tr_value, plan->key_count);
    unpack_key(self, result->group, cells);
    TR_AUTO(tr_buffer) key = {0};
    tr_buffer_add_string(&key, "group (");
    for (uint32_t i = 0; i < plan->key_count; i++) {
        tr_buffer_add_string(&key, i ? ", " : "");
        if (tr_expression_withheld(plan->record.items[i].expression))
            tr_buffer_add_string(&key, "withheld");
        else
            tr_text_display(&key, tr_record_type(plan, i), &cells[i], NULL);
    }
    tr_buffer_add_char(&key, ')');
    const char *place = tr_arena_format(&self->arena, "view %s", plan->view->name);
    const char *subject = tr_arena_format(&self->arena, "%s: %.500s", place, tr_buffer_string(&key));
    tr_rejection rejection = {
        .message = tr_buffer_bytes(&key), .partition = place, .is_group = true, .view = plan->view->name};
    return tr_reject_with(self->setup.host, rejection, subject, result->rows.failure, error);
}

static int send_changes(tr_aggregator *self, tr_error *error)
{
    tr_change *changes = self->changes.items;
    size_t count = self->changes.count;
    self->changes.count = 0;
    /* A key that the user chose may pass from one group to another, and must leave the first before it comes back. */
    for (size_t i = 0, deletes = 0; self->plan->view->primary_keys.count && i < count; i++) {
        if (changes[i].op == TR_DELETE) {
            tr_change moved = changes[deletes];
            changes[deletes++] = changes[i];
            changes[i] = moved;
        }
    }
    return count ? self->setup.emit(self->setup.context, changes, count, error) : 0;
}

void tr_groups_unload(tr_aggregator *self)
{
    tr_index_clear(&self->groups);
    tr_arena_reset(&self->arena);
    tr_arena_reset(&self->scratch);
}

static int publish(tr_aggregator *self, const tr_change *latest, bool waits, bool last_chance, tr_error *error)
{
    const tr_view_plan *plan = self->plan;
    TR_AUTO(tr_rows) rows = {0};
    publication work = {self, TR_NEW(&self->arena, outcome, self->groups.entries.count), .rows = &rows};
    for (size_t i = 0; i < self->groups.entries.count; i++) {
        tr_group *group = (tr_group *)self->groups.entries.items[i];
        if (group->changed)
            work.outcomes[work.count++] = (outcome){group, .put_off = waits && exists(plan, group)};
    }
    TR_TRY(complete_values(&work, error));
    for (outcome *result = work.outcomes; result < work.outcomes + work.count; result++)
        if (exists(plan, result->group) && !result->put_off)
            TR_TRY(add_group_rows(&work, result, error));
    for (tr_rowset_start(&self->rowset, &rows, &self->arena); tr_rowset_next(&self->rowset);) {
        TR_TRY(tr_filter(&self->rowset, &plan->having, 0, error));
        TR_TRY(tr_project_records(&self->rowset, &plan->columns, false, error));
    }

    tr_change model = {.op = self->reading ? TR_READ : TR_INSERT,
                       .table = plan->output,
                       .provenance = latest ? latest->provenance : NULL,
                       .offset = latest ? latest->offset : 0};
    for (outcome *result = work.outcomes; result < work.outcomes + work.count; result++) {
        if (result->rows.failure && last_chance) {
            TR_TRY(reject_group(self, result, error));
            result->rows = (tr_records){0};
        }
        if (result->rows.failure || result->put_off)
            TR_TRY(tr_groups_put_off(self, result->group, error));
        else
            replace_rows(self, result->group, result->rows, &model);
        TR_TRY((last_chance ? self->emission->settled : tr_groups_store)(self, result->group, error));
    }
    TR_TRY(send_changes(self, error));
    tr_groups_unload(self);
    return 0;
}

int tr_aggregator_flush(tr_aggregator *self, const tr_change *latest, bool whole, tr_error *error)
{
    return self->emission->flush(self, latest, whole, error);
}

enum { SETTLED_AT_ONCE = 256 };

typedef struct {
    tr_aggregator *self;
    size_t prefix, count;
    bool more; /* it came to a group that is not due */
    tr_bytes keys[SETTLED_AT_ONCE];
} put_off_keys;

static int collect_key(void *context, tr_bytes key, TR_UNUSED tr_bytes value, TR_UNUSED tr_error *error)
{
    put_off_keys *found = context;
    if (!found->self->emission->is_due(found->self, tr_bytes_after(key, found->prefix)))
        return found->more = true;
    found->keys[found->count++] = tr_bytes_copy(&found->self->arena, key);
    return found->count == SETTLED_AT_ONCE;
}

int tr_aggregator_settle(tr_aggregator *self, tr_error *error)
{
    tr_store *store = self->setup.store;
    TR_TRY(tr_aggregator_flush(self, NULL, true, error));
    while (self->has_put_off) {
        put_off_keys found = {self, tr_groups_key(self, TR_KEY_PUT_OFF, (tr_bytes){0}).length};
        TR_TRY(store->scan(store, tr_buffer_bytes(&self->key), false, collect_key, &found, error));
        self->has_put_off = found.count > 0 || found.more;
        if (!found.count)
            return 0;
        for (size_t i = 0; i < found.count && (!i || self->arena.size <= TR_GROUPS_BUDGET); i++) {
            tr_bytes key = found.keys[i];
            tr_group *group;
            TR_TRY(store->remove(store, key, error));
            TR_TRY(tr_groups_load(self,
                                  tr_index_key_of((const char *)key.data + found.prefix, key.length - found.prefix),
                                  &group, error));
            group->changed = true;
        }
        TR_TRY(publish(self, NULL, false, true, error));
    }
    return 0;
}

/* `model` is a TR_READ or a TR_DELETE. Whoever gets the changes may write to the store. */
static int send_groups(tr_aggregator *self, tr_change model, tr_error *error)
{
    TR_AUTO(tr_cursor) cursor = {0};
    tr_bytes prefix = tr_groups_key(self, TR_KEY_GROUP, (tr_bytes){0});
    tr_cursor_start(&cursor, self->setup.store, prefix, prefix.length, false);
    model.table = self->plan->output;
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&cursor, &entry, error));) {
        TR_TRY(found);
        tr_group group = {0};
        tr_group_read(self->plan, entry.value, &self->arena, &group);
        tr_records rows = unpack_sent(self->plan->output, group.sent, &self->arena), none = {0};
        bool deletes = model.op == TR_DELETE;
        tr_differ_run(&self->differ, &model, deletes ? rows : none, deletes ? none : rows, &self->changes);
        if (self->changes.count >= TR_BATCH_CHANGES || self->arena.size >= TR_BATCH_BYTES) {
            TR_TRY(send_changes(self, error));
            tr_arena_reset(&self->arena);
        }
    }
    return send_changes(self, error);
}

int tr_aggregator_send_all(tr_aggregator *self, tr_error *error)
{
    self->silent = false;
    return self->emission->send_all(self, error);
}

int tr_aggregator_delete_all(tr_aggregator *self, const tr_change *cause, tr_error *error)
{
    return send_groups(self, (tr_change){.op = TR_DELETE, .provenance = cause->provenance, .offset = cause->offset},
                       error);
}

static int publish_changed(tr_aggregator *self, const tr_change *latest, bool whole, tr_error *error)
{
    return self->groups.entries.count ? publish(self, latest, !whole && self->costly, false, error) : 0;
}

static bool is_always_due(TR_UNUSED tr_aggregator *self, TR_UNUSED tr_bytes group_key)
{
    return true;
}

static int send_stored(tr_aggregator *self, tr_error *error)
{
    return send_groups(self, (tr_change){.op = TR_READ}, error);
}

const tr_emission tr_emit_changes = {
    .flush = publish_changed, .is_due = is_always_due, .settled = tr_groups_store, .send_all = send_stored};
