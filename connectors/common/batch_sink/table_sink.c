/* A session, and the life of a table in it: created, found lost, removed. */
#include "connectors/common/batch_sink/tables.h"

#define TABLE_NOTES TR_NOTE_PREFIX "table:"

enum { RECORD_VERSION = 1 };

/* Layouts */

static void add_row_number(tr_table *table, tr_arena *arena)
{
    tr_column *columns = TR_NEW(arena, tr_column, table->column_count + 1);
    uint32_t *key = TR_NEW(arena, uint32_t, 1);
    *key = table->column_count++;
    table->columns = memcpy(columns, table->columns, *key * sizeof *columns);
    columns[*key] = (tr_column){TR_ROW_NUMBER, tr_type_of(TR_BIGINT), .not_null = true};
    table->key = (tr_column_set){key, 1};
}

int tr_layout_of_record(tr_table_sink *self, const char *record, const tr_layout **result, tr_error *error)
{
    if ((*result = tr_map_get(&self->layouts, record)))
        return 0;
    TR_AUTO(json_t) *json = json_loads(record, 0, NULL);
    tr_table *table;
    if (tr_number_in(json, "version") > RECORD_VERSION)
        return tr_fail(error, TR_CONFIG, "a newer tailrace wrote the sink's journal; upgrade this one");
    TR_TRY(tr_table_from_json(json_object_get(json, "table"), &self->arena, &table, error));
    const json_t *withheld = json_object_get(json, "withheld");
    for (size_t i = 0; i < json_array_size(withheld); i++)
        tr_table_label_withheld(table, (uint32_t)json_integer_value(json_array_get(withheld, i)), true);
    tr_layout *layout = TR_NEW(&self->arena, tr_layout, 1);
    *layout = (tr_layout){table, !table->key.count, json_array_size(withheld), tr_arena_string(&self->arena, record)};
    if (layout->numbered && tr_table_find(table, TR_ROW_NUMBER) >= 0)
        return tr_fail(error, TR_DATA,
                       "it has no key, so the sink needs the name of its column " TR_ROW_NUMBER
                       "; rename that in a projection");
    if (layout->numbered)
        add_row_number(table, &self->arena);
    TR_TRY(self->engine->lay_out(self, layout, &self->arena, error));
    tr_map_put(&self->layouts, record, layout);
    *result = layout;
    return 0;
}

int tr_layout_of_table(tr_table_sink *self, const tr_table *table, const tr_layout **layout, tr_error *error)
{
    TR_AUTO(json_t) *json = json_pack("{so s[]}", "table", tr_table_to_json(table), "withheld");
    for (uint32_t column = 0; column < table->column_count; column++)
        if (table->columns[column].withheld)
            json_array_append_new(json_object_get(json, "withheld"), json_integer(column));
    TR_AUTO(char) *record = tr_checkpoint_print_json(json, RECORD_VERSION);
    return tr_layout_of_record(self, record, layout, error);
}

/* The layout of a table that is to take rows, whose faults are the file's to mend. */
static int admit(tr_table_sink *self, const tr_table *table, const tr_layout **layout, tr_error *error)
{
    const char *type = self->batch.sink.type->name;
    if (tr_layout_of_table(self, table, layout, error) < 0)
        return tr_fail(error, TR_CONFIG, "the %s sink cannot hold %s: %s", type, table->full_name, error->message);
    if (!table->key.count && !table->append_only)
        return tr_fail(error, TR_CONFIG,
                       "%s has no key, and the %s sink finds the row of an update or a delete by its key; give the "
                       "table a primary key, or name columns that are unique in `primary-keys`",
                       table->full_name, type);
    const char *owner = tr_map_get(&self->owners, (*layout)->name);
    if (owner && !tr_same(owner, table->full_name))
        return tr_fail(error, TR_CONFIG,
                       "%s and %s would both be %s at the sink: add a route that gives one another name, or that "
                       "merges them",
                       owner, table->full_name, (*layout)->name);
    tr_map_put(&self->owners, (*layout)->name, (char *)(*layout)->table->full_name);
    return 0;
}

tr_target *tr_target_of(tr_table_sink *self, tr_lane *lane)
{
    return lane->own ? lane->own : (lane->own = TR_NEW(&self->arena, tr_target, 1));
}

const tr_layout *tr_table_sink_layout(const tr_lane *lane)
{
    return ((const tr_target *)lane->own)->delivered;
}

int tr_set_delivered(tr_table_sink *self, tr_lane *lane, const tr_layout *layout, tr_error *error)
{
    tr_target_of(self, lane)->delivered = layout;
    return tr_journal_set_note(&self->batch.journal, "table", lane->name, layout ? layout->record : NULL, error);
}

int tr_greet(tr_table_sink *self, tr_error *error)
{
    if (!self->greeted)
        TR_TRY(self->engine->greet(self, error));
    self->greeted = true;
    return 0;
}

/* Delivery */

static int note_lost(tr_table_sink *self, const tr_lane *lane, tr_error *error)
{
    return tr_journal_set_note(&self->batch.journal, "lacks", lane->name,
                               "its table at the sink is gone, or is another one", error);
}

/* Only a claim can tell the pipeline of it. The table is made anew, so that the journal can be delivered first. */
static int replace_lost(tr_table_sink *self, tr_lane *lane, tr_error *error)
{
    const tr_layout *layout = tr_table_sink_layout(lane);
    if (!self->batch.recovering)
        return tr_fail(error, TR_RETRY, "%s is gone from %s", layout->name, self->batch.server);
    TR_TRY(note_lost(self, lane, error));
    TR_TRY(tr_journal_commit(&self->batch.journal, NULL, error));
    return self->engine->create(self, layout, error);
}

static int open_lane(tr_batch_sink *batch, tr_lane *lane, tr_error *error)
{
    tr_table_sink *self = (tr_table_sink *)batch;
    int opened = self->engine->open(self, tr_table_sink_layout(lane), error);
    if (opened == 0 && replace_lost(self, lane, error) == 0)
        opened = self->engine->open(self, tr_table_sink_layout(lane), error);
    else if (opened == 0)
        return -1;
    return opened ? opened : tr_fail(error, TR_RETRY, "%s keeps vanishing at the sink", lane->name);
}

static int need_table(tr_table_sink *self, tr_lane *lane, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_found found = {0};
    if (!self->batch.recovering)
        return 0;
    TR_TRY(self->engine->look(self, tr_table_sink_layout(lane), false, &found, &arena, error));
    return found.ours ? 0 : replace_lost(self, lane, error);
}

static int resolve(tr_batch_sink *batch, tr_lane *lane, const tr_items *items, tr_error *error)
{
    TR_TRY(need_table((tr_table_sink *)batch, lane, error));
    return tr_resolve_patches(batch, lane, items, error);
}

static int perform(tr_batch_sink *batch, tr_lane *lane, const json_t *action, tr_error *error)
{
    tr_table_sink *self = (tr_table_sink *)batch;
    const tr_table_engine *engine = self->engine;
    const char *what = tr_string_in(action, "do");
    const tr_layout *layout = tr_target_of(self, lane)->delivered;
    if (tr_same(what, "sweep") || tr_same(what, "alter")) {
        TR_TRY(need_table(self, lane, error));
        return (tr_same(what, "sweep") ? tr_perform_sweep : tr_perform_step)(self, lane, action, error);
    }
    if (tr_same(what, "remake"))
        return self->rehearsal ? tr_stand_in_empty(self, layout, error)
                               : engine->remake(self, layout, json_object_get(action, "definition"), error);
    TR_TRY(tr_layout_of_record(self, tr_string_in(action, "table"), &layout, error));
    if (tr_same(what, "remove")) {
        TR_TRY(self->rehearsal ? tr_stand_in_empty(self, layout, error) : engine->remove(self, layout, error));
        return tr_set_delivered(self, lane, NULL, error);
    }
    if (tr_same(what, "create") && !self->rehearsal)
        TR_TRY(engine->create(self, layout, error));
    return tr_set_delivered(self, lane, layout, error);
}

void tr_table_sink_init(tr_table_sink *self, const tr_table_engine *engine, const tr_http_settings *settings)
{
    self->engine = engine;
    self->requests = engine->requests;
    self->requests.open = open_lane;
    self->requests.perform = perform;
    self->requests.resolve = resolve;
    self->batch.engine = &self->requests;
    self->batch.sink.holds_rows = self->batch.sink.whole_rows = self->batch.sink.needs_unique_keys = true;
    tr_batch_sink_init(&self->batch, settings);
}

/* Sessions */

static int recall_tables(tr_table_sink *self, tr_error *error)
{
    const tr_checkpoint *notes = &self->batch.journal.notes;
    TR_CHECKPOINT_EACH (key, notes, TABLE_NOTES) {
        tr_target *target = tr_target_of(self, tr_batch_sink_lane(&self->batch, key + strlen(TABLE_NOTES)));
        if (tr_layout_of_record(self, tr_checkpoint_get(notes, key), &target->delivered, error) < 0)
            return tr_wrap(error, "%s", key + strlen(TABLE_NOTES));
    }
    return 0;
}

/* These changes to the notes commit together with the pipeline's order for a copy. */
static int list_lacking(tr_table_sink *self, tr_lane *lane, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_journal *journal = &self->batch.journal;
    const tr_layout *layout = tr_target_of(self, lane)->delivered;
    tr_found found = {0};
    if (layout && !lane->opened)
        TR_TRY(self->engine->look(self, layout, false, &found, &arena, error));
    if (layout && !lane->opened && !found.ours) {
        TR_TRY(note_lost(self, lane, error));
        TR_TRY(tr_set_delivered(self, lane, NULL, error));
    }
    const char *reason = tr_journal_note(journal, "lacks", lane->name);
    if (reason)
        TR_PUSH(self->lacking, (tr_pair){lane->name, tr_arena_string(&self->arena, reason)});
    return tr_journal_set_note(journal, "lacks", lane->name, NULL, error);
}

int tr_table_sink_claim(tr_sink *sink, const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    tr_table_sink *self = (tr_table_sink *)sink;
    self->can_snapshot = claim->can_snapshot;
    TR_TRY(tr_batch_sink_open(&self->batch, claim, committed, error));
    self->loading = tr_checkpoint_get(committed, TR_CHECKPOINT_LOADING);
    TR_TRY(tr_greet(self, error));
    TR_TRY(recall_tables(self, error));
    TR_TRY(tr_batch_sink_recover(&self->batch, error));
    TR_MAP_EACH (entry, &self->batch.lanes)
        TR_TRY(list_lacking(self, entry->value, error));
    sink->lacking = (tr_pairs){self->lacking.items, self->lacking.count};
    return 0;
}

int tr_table_sink_commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    tr_table_sink *self = (tr_table_sink *)sink;
    for (size_t i = 0; i < tr_checkpoint_count(changes); i++) {
        const char *key, *value;
        tr_checkpoint_at(changes, i, &key, &value);
        if (tr_same(key, TR_CHECKPOINT_LOADING))
            self->loading = value != NULL;
    }
    if (!self->loading)
        TR_TRY(tr_sweep_stale(self, error));
    return tr_batch_sink_commit(sink, changes, error);
}

void tr_table_sink_release(tr_sink *sink)
{
    tr_table_sink *self = (tr_table_sink *)sink;
    tr_batch_sink_release(sink);
    tr_rehearsal_end(self);
    tr_arena_free(&self->arena);
    tr_arena_free(&self->scratch);
    tr_map_free(&self->layouts);
    tr_map_free(&self->owners);
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->old_key);
    free(self->lacking.items);
    free(self->stale.items);
    sink->lacking = (tr_pairs){0};
    *self = (tr_table_sink){self->batch, self->engine, self->requests};
}

/* Tables */

static int act_on_table(tr_table_sink *self, tr_lane *lane, const char *what, const tr_layout *layout, tr_error *error)
{
    return tr_batch_sink_act(&self->batch, lane, json_pack("{ss ss}", "do", what, "table", layout->record), error);
}

/* A table that the kit has not made may be there all the same. */
static int adopt(tr_table_sink *self, tr_lane *lane, const tr_layout *layout, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_journal *journal = &self->batch.journal;
    tr_found found = {0};
    TR_TRY(self->engine->look(self, layout, true, &found, &arena, error));
    if (found.misfit)
        return tr_fail(error, TR_CONFIG, "%s", found.misfit);
    if (found.newest >= INT64_MAX / 4 * 3)
        return tr_fail(error, TR_CONFIG, "%s at the sink has rows with versions too high to be replaced; empty it",
                       layout->name);
    /* A server that refuses the table does so before the commit, when an edit of the file can still take effect. */
    if (!found.exists)
        TR_TRY(self->engine->create(self, layout, error));
    journal->next_version = TR_MAX(journal->next_version, found.newest + 1);
    const char *version = tr_arena_format(&arena, "%llu", (unsigned long long)journal->next_version);
    TR_TRY(tr_journal_set_note(journal, "filled", lane->name, found.has_rows ? "yes" : NULL, error));
    return tr_journal_set_note(journal, "stale", lane->name, found.has_rows && found.ours ? version : NULL, error);
}

static int write_with(tr_table_sink *self, tr_lane *lane, const tr_layout *layout, tr_error *error)
{
    tr_target *target = tr_target_of(self, lane);
    const tr_layout *latest = target->written || target->removed ? target->written : target->delivered;
    if (!latest && !target->removed && !self->rehearsal)
        TR_TRY(adopt(self, lane, layout, error));
    target->written = layout;
    return latest == layout ? 0 : act_on_table(self, lane, latest ? "describe" : "create", layout, error);
}

int tr_table_sink_define(tr_sink *sink, const tr_table *table, TR_UNUSED bool altered, tr_error *error)
{
    tr_table_sink *self = (tr_table_sink *)sink;
    const tr_layout *layout;
    TR_TRY(admit(self, table, &layout, error));
    return write_with(self, tr_batch_sink_lane(&self->batch, table->full_name), layout, error);
}

static int remove_table(tr_table_sink *self, tr_lane *lane, const tr_layout *layout, tr_error *error)
{
    static const char *const kinds[] = {"keeps", "filled", "stale", "copy"};
    tr_target *target = tr_target_of(self, lane);
    target->written = NULL;
    target->removed = true;
    tr_map_put(&self->owners, layout->name, NULL);
    for (size_t i = 0; i < TR_COUNT(kinds); i++)
        TR_TRY(tr_journal_set_note(&self->batch.journal, kinds[i], lane->name, NULL, error));
    return act_on_table(self, lane, "remove", layout, error);
}

int tr_table_sink_alter(tr_sink *sink, const tr_alteration *step, tr_error *error)
{
    tr_table_sink *self = (tr_table_sink *)sink;
    tr_lane *lane = tr_batch_sink_lane(&self->batch, step->before->full_name);
    const tr_layout *before, *after;
    TR_TRY(tr_layout_of_table(self, step->before, &before, error));
    if (step->kind == TR_REMOVE_TABLE)
        return remove_table(self, lane, before, error);
    TR_TRY(tr_layout_of_table(self, step->after, &after, error));
    TR_TRY(tr_judge_step(self, step, after, error));
    TR_TRY(write_with(self, lane, before, error));
    tr_target_of(self, lane)->written = after;
    return tr_batch_sink_act(&self->batch, lane,
                             json_pack("{ss ss si si sb}", "do", "alter", "table", after->record, "kind", step->kind,
                                       "column", step->column, "copy_follows", step->copy_follows),
                             error);
}

/* Only before its first write: later, the pipeline may be about to alter the table. */
static int inspect_table(tr_table_sink *self, const tr_layout *layout, tr_diagnostics *diagnostics, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_found found = {0};
    TR_TRY(self->engine->look(self, layout, true, &found, &arena, error));
    if (found.misfit)
        tr_diagnose(diagnostics, TR_PROBLEM, TR_NOWHERE, "%s", found.misfit);
    else if (found.has_rows && !found.ours)
        tr_diagnose(diagnostics, TR_WARNING, TR_NOWHERE,
                    "%s at the sink already has rows, and %s; empty it if they should go", layout->name,
                    layout->numbered ? "all of them will stay" : "those whose keys never arrive will stay");
    return 0;
}

int tr_table_sink_inspect(tr_sink *sink, const tr_table *const *tables, size_t count, TR_UNUSED tr_buffer *sql,
                          tr_diagnostics *diagnostics, tr_error *error)
{
    tr_table_sink *self = (tr_table_sink *)sink;
    TR_AUTO(tr_journal) journal = {0};
    TR_AUTO(tr_checkpoint) committed = {0};
    int result = tr_journal_peek(&journal, self->batch.host, &committed, error) < 0 ? -1 : tr_greet(self, error);
    for (size_t i = 0; i < count; i++) {
        const tr_layout *layout;
        tr_error refusal;
        if (admit(self, tables[i], &layout, &refusal) < 0)
            tr_diagnose_error(diagnostics, &refusal);
        else if (result == 0 && !tr_journal_note(&journal, "table", tables[i]->full_name))
            result = inspect_table(self, layout, diagnostics, error);
    }
    tr_table_sink_release(sink);
    return result;
}
