/*
 * TRUNCATE and copies. A copy's rows go straight into the table, with new versions. What still has a version from
 * before the copy's start when it ends is a row that the source no longer has, and a sweep deletes or marks it.
 *
 * The action: {"below": VERSION, "version": VERSION, "scope": {COLUMN: TEXT}, "marks": {COLUMN: TEXT}, "repeats": BOOL}
 */
#include "connectors/common/batch_sink/tables.h"
#include "core/types/text.h"

static json_t *cell_to_json(tr_table_sink *self, const tr_type *type, const tr_value *cell)
{
    if (cell->state == TR_NULL || cell->state == TR_ABSENT)
        return json_null();
    self->key.length = 0;
    tr_add_canonical(&self->key, type, cell, &self->scratch);
    return json_stringn(tr_buffer_string(&self->key), self->key.length);
}

/* In a merged table: the origin of the rows that an event is about. */
static json_t *scope_of(tr_table_sink *self, const tr_change *change)
{
    const tr_table *table = change->table;
    json_t *scope = json_object();
    for (uint32_t i = 0; change->before && i < table->origin.count; i++) {
        const tr_column *column = &table->columns[table->origin.items[i]];
        json_object_set_new(scope, column->name,
                            cell_to_json(self, column->type, &change->before[table->origin.items[i]]));
    }
    return scope;
}

static json_t *marks_of(tr_table_sink *self, const tr_change *change)
{
    const tr_table *table = change->table;
    json_t *marks = json_object();
    for (uint32_t i = 0; change->after && i < table->column_count; i++)
        if (change->after[i].state != TR_ABSENT)
            json_object_set_new(marks, table->columns[i].name,
                                cell_to_json(self, table->columns[i].type, &change->after[i]));
    return marks;
}

static int add_sweep(tr_table_sink *self, tr_lane *lane, uint64_t below, json_t *scope, json_t *marks, bool repeats,
                     tr_error *error)
{
    return tr_batch_sink_act(&self->batch, lane,
                             json_pack("{ss sI sI sO* sO* sb}", "do", "sweep", "below", (json_int_t)below, "version",
                                       (json_int_t)tr_batch_sink_version(&self->batch), "scope", scope, "marks", marks,
                                       "repeats", repeats),
                             error);
}

/* By the scope's values alone, since its columns may be renamed during the copy. */
static const char *name_copy(tr_table_sink *self, const tr_lane *lane, json_t *scope)
{
    const char *name = lane->name, *column;
    json_t *value;
    json_object_foreach (scope, column, value) {
        TR_AUTO(char) *text = json_dumps(value, JSON_ENCODE_ANY);
        name = tr_arena_format(&self->scratch, "%s\n%s", name, text);
    }
    return name;
}

static int begin_copy(tr_table_sink *self, tr_lane *lane, const tr_change *change, json_t *scope, tr_error *error)
{
    tr_journal *journal = &self->batch.journal;
    bool again = change->flags & TR_SNAPSHOT_AGAIN, keeps = change->flags & TR_SNAPSHOT_KEEPS;
    bool replaces_all = again && !keeps && !json_object_size(scope);
    if (change->flags & TR_SNAPSHOT_RESUMED)
        return 0;
    if (keeps || replaces_all) {
        TR_TRY(tr_journal_set_note(journal, "keeps", lane->name, keeps ? "yes" : NULL, error));
        TR_TRY(tr_journal_set_note(journal, "stale", lane->name, NULL, error));
    }
    bool sweeps = again || (keeps && tr_journal_note(journal, "filled", lane->name));
    const char *start = tr_arena_format(&self->scratch, "%llu", (unsigned long long)journal->next_version);
    return tr_journal_set_note(journal, "copy", name_copy(self, lane, scope), sweeps ? start : NULL, error);
}

static int end_copy(tr_table_sink *self, tr_lane *lane, const tr_change *change, json_t *scope, tr_error *error)
{
    tr_journal *journal = &self->batch.journal;
    const char *name = name_copy(self, lane, scope), *start = tr_journal_note(journal, "copy", name);
    bool keeps = change->flags & TR_SNAPSHOT_KEEPS, keyless = !change->table->key.count;
    if (tr_journal_note(journal, "stale", lane->name))
        TR_PUSH(self->stale, lane);
    if (!start && (change->flags & TR_SNAPSHOT_AGAIN))
        return tr_fail(error, TR_DATA, "the sink has lost the start of its copy of %s: run `tailrace resnapshot`",
                       lane->name);
    TR_AUTO(json_t) *marks = keeps ? marks_of(self, change) : NULL;
    if (start && (!keeps || keyless || json_object_size(marks)))
        TR_TRY(add_sweep(self, lane, strtoull(start, NULL, 10), scope, marks, keeps && keyless, error));
    return tr_journal_set_note(journal, "copy", name, NULL, error);
}

int tr_take_table_event(tr_table_sink *self, tr_lane *lane, const tr_change *change, tr_error *error)
{
    TR_AUTO(json_t) *scope = scope_of(self, change);
    if (change->op == TR_TRUNCATE)
        return add_sweep(self, lane, self->batch.journal.next_version, scope, NULL, false, error);
    if (change->op == TR_SNAPSHOT_BEGIN)
        return begin_copy(self, lane, change, scope, error);
    return change->op == TR_SNAPSHOT_END ? end_copy(self, lane, change, scope, error) : 0;
}

/* It waits until the source has copied all its tables, since several may be merged into one. */
int tr_sweep_stale(tr_table_sink *self, tr_error *error)
{
    for (; self->stale.count; self->stale.count--) {
        tr_lane *lane = self->stale.items[self->stale.count - 1];
        const char *below = tr_journal_note(&self->batch.journal, "stale", lane->name);
        if (below)
            TR_TRY(add_sweep(self, lane, strtoull(below, NULL, 10), NULL, NULL, false, error));
        TR_TRY(tr_journal_set_note(&self->batch.journal, "stale", lane->name, NULL, error));
    }
    return 0;
}

/* Delivery */

typedef struct {
    tr_table_sink *sink;
    tr_lane *lane;
    const tr_table *table;
    uint64_t below, version;
    json_t *scope, *marks;
    bool repeats; /* the table has no key, and keeps its rows: only those go that the copy has brought again */
    tr_buffer text;
    tr_arena scratch;
} sweep;

static void end_sweep(sweep *self)
{
    tr_buffer_free(&self->text);
    tr_arena_free(&self->scratch);
}
TR_DEFINE_AUTO_VALUE(sweep, end_sweep)

static bool has_values(sweep *self, const tr_value *cells, json_t *values)
{
    const char *name;
    json_t *value;
    json_object_foreach (values, name, value) {
        int column = tr_table_find(self->table, name);
        if ((cells[column].state == TR_NULL) != json_is_null(value))
            return false;
        self->text.length = 0;
        if (cells[column].state != TR_NULL)
            tr_add_canonical(&self->text, self->table->columns[column].type, &cells[column], &self->scratch);
        if (tr_bytes_order(tr_buffer_bytes(&self->text),
                           (tr_bytes){json_string_value(value), json_string_length(value)}))
            return false;
    }
    return true;
}

static int mark_row(sweep *self, const tr_keyed_row *row, tr_error *error)
{
    tr_value *cells = (void *)tr_arena_copy(&self->scratch, row->cells, self->table->column_count * sizeof *cells);
    const char *name;
    json_t *value;
    json_object_foreach (self->marks, name, value) {
        int column = tr_table_find(self->table, name);
        if (tr_mark_is_time(&self->table->columns[column]) && cells[column].state != TR_NULL)
            return 0;
        cells[column] = (tr_value){.bytes = json_string_value(value),
                                   .length = (uint32_t)json_string_length(value),
                                   .state = json_is_null(value) ? TR_NULL : TR_TEXT};
    }
    if (has_values(self, row->cells, self->marks))
        return 0;
    return tr_add_row(self->sink, self->lane, &(tr_keyed_row){row->key, self->version, cells}, &self->scratch, error);
}

static int count_row(sweep *self, const tr_keyed_row *row, int64_t amount, int64_t *before, tr_error *error)
{
    tr_bytes digest =
        tr_digest_of(&self->text, self->table, row->cells, self->table->column_count - 1, NULL, &self->scratch);
    return tr_count(self->sink, digest, amount, before, error);
}

static int count_copied(void *context, const tr_keyed_row *row, tr_error *error)
{
    sweep *self = context;
    int64_t before;
    tr_arena_reset(&self->scratch);
    return row->version < self->below ? 0 : count_row(self, row, 1, &before, error);
}

static int sweep_row(void *context, const tr_keyed_row *row, tr_error *error)
{
    sweep *self = context;
    int64_t copies = 0;
    tr_arena_reset(&self->scratch);
    if (row->version >= self->below || !has_values(self, row->cells, self->scope))
        return 0;
    if (self->repeats)
        TR_TRY(count_row(self, row, -1, &copies, error));
    if (!copies && (self->repeats || json_object_size(self->marks)))
        return mark_row(self, row, error);
    return tr_add_row(self->sink, self->lane, &(tr_keyed_row){row->key, self->version, row->cells, .deleted = true},
                      &self->scratch, error);
}

int tr_perform_sweep(tr_table_sink *sink, tr_lane *lane, const json_t *action, tr_error *error)
{
    const tr_layout *layout = tr_table_sink_layout(lane);
    TR_AUTO(sweep) self = {sink,
                           lane,
                           layout->table,
                           (uint64_t)tr_number_in(action, "below"),
                           (uint64_t)tr_number_in(action, "version"),
                           json_object_get(action, "scope"),
                           json_object_get(action, "marks"),
                           tr_flag_in(action, "repeats")};
    bool plain = !json_object_size(self.scope) && !json_object_size(self.marks) && !self.repeats;
    if (plain && sink->engine->sweep && !sink->rehearsal)
        return sink->engine->sweep(sink, layout, self.below, self.version, error);
    if (self.repeats)
        TR_TRY(tr_read_rows(sink, layout, NULL, 0, count_copied, &self, error));
    TR_TRY(tr_read_rows(sink, layout, NULL, 0, sweep_row, &self, error));
    return tr_forget_counts(sink, error);
}
