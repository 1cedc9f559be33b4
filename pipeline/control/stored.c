#include "pipeline/control/stored.h"

#include <inttypes.h>
#include <sys/random.h>

#include "pipeline/control/migrate.h"

enum { FORMAT_VERSION = 2 };

static const char *const label_names[] = {"sent", "suspect", "withheld", "remembered", NULL};
static const char *const restriction_names[] = {"all", "some", "none", NULL};

int tr_stored_each(const tr_checkpoint *checkpoint, const char *kind, tr_record_visitor *visit, void *context,
                   tr_error *error)
{
    TR_AUTO(char) *prefix = tr_format("pipeline:%s:", kind);
    TR_CHECKPOINT_EACH (key, checkpoint, prefix) {
        TR_AUTO(json_t) *record = NULL;
        TR_TRY(tr_checkpoint_read_json(checkpoint, key, FORMAT_VERSION, &record, error));
        if (visit(context, key + strlen(prefix), record, error) < 0)
            return tr_wrap(error, "reading %s from the sink's position", key);
    }
    return 0;
}

static int choice_of(const json_t *name, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (tr_same(json_string_value(name), names[i]))
            return i;
    return 0;
}

static uint64_t hash_in(const json_t *record, const char *key)
{
    return strtoull(tr_string_in(record, key), NULL, 16);
}

static json_t *hash_to_json(uint64_t hash)
{
    return json_sprintf("%016" PRIx64, hash);
}

/* Leaves `*table` alone if the record has no such member. */
static int table_in(const json_t *record, const char *key, tr_arena *arena, const tr_table **table, tr_error *error)
{
    tr_table *read;
    if (!json_object_get(record, key))
        return 0;
    TR_TRY(tr_table_from_json(json_object_get(record, key), arena, &read, error));
    *table = read;
    return 0;
}

static int load_labels(void *context, TR_UNUSED const char *key, const json_t *record, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_table *table;
    TR_TRY(tr_table_from_json(json_object_get(record, "table"), &arena, &table, error));
    const json_t *partitions = json_object_get(record, "partitions");
    const json_t *columns = json_object_get(json_object_get(record, "table"), "columns");
    uint64_t *ids = TR_NEW(&arena, uint64_t, json_array_size(partitions));
    for (table->partitions.items = ids; table->partitions.count < json_array_size(partitions);
         table->partitions.count++)
        *ids++ = (uint64_t)json_integer_value(json_array_get(partitions, table->partitions.count));
    tr_table_labels labels = {
        .table = table,
        .columns = TR_NEW(&arena, tr_column_labels, table->column_count),
        .restriction = (tr_restriction)choice_of(json_object_get(record, "rows"), restriction_names),
        .held = tr_text_in(record, "held"),
        .recipe = hash_in(record, "recipe"),
        .named = tr_flag_in(record, "named"),
        .limits_star = tr_flag_in(record, "limits_star"),
        .superseded = tr_flag_in(record, "superseded"),
        .attached = tr_flag_in(record, "attached"),
    };
    for (uint32_t i = 0; i < table->column_count; i++) {
        const json_t *column = json_array_get(columns, i);
        labels.columns[i] = (tr_column_labels){(tr_label)choice_of(json_object_get(column, "label"), label_names),
                                               tr_flag_in(column, "new")};
    }
    tr_labels_note(context, &labels);
    return 0;
}

static int load_vacated(void *context, const char *name, const json_t *record, TR_UNUSED tr_error *error)
{
    tr_labels_vacate(context, name, hash_in(record, "recipe"));
    return 0;
}

static json_t *labels_to_json(const tr_table_labels *labels)
{
    json_t *table = tr_table_to_json(labels->table), *partitions = json_array();
    for (uint32_t i = 0; i < labels->table->column_count; i++) {
        json_t *column = json_array_get(json_object_get(table, "columns"), i);
        if (labels->columns[i].label)
            json_object_set_new(column, "label", json_string(label_names[labels->columns[i].label]));
        if (labels->columns[i].is_new)
            json_object_set_new(column, "new", json_true());
    }
    for (size_t i = 0; i < labels->table->partitions.count; i++)
        json_array_append_new(partitions, json_integer((json_int_t)labels->table->partitions.items[i]));
    return json_pack("{so so ss ss* so sb sb sb sb}", "table", table, "partitions", partitions, "rows",
                     restriction_names[labels->restriction], "held", labels->held, "recipe",
                     hash_to_json(labels->recipe), "named", labels->named, "limits_star", labels->limits_star,
                     "superseded", labels->superseded, "attached", labels->attached);
}

static int load_sink_table(void *context, TR_UNUSED const char *name, const json_t *record, tr_error *error)
{
    tr_flows *flows = context;
    tr_table *shape;
    TR_TRY(tr_table_from_json(json_object_get(record, "table"), &flows->arena, &shape, error));
    tr_sink_table *target = tr_flows_sink_table(flows, shape);
    target->shape = shape;
    target->keeping = (tr_keeping)choice_of(json_object_get(record, "write_mode"), tr_keeping_names);
    target->generation = tr_number_in(record, "generation");
    target->last_claimant = tr_number_in(record, "last_claimant");
    return 0;
}

static int load_view(void *context, const char *name, const json_t *record, TR_UNUSED tr_error *error)
{
    tr_flows *flows = context;
    tr_table named = {0};
    tr_table_set_full_name(&named, &flows->arena, name);
    tr_input *input = tr_flows_input(flows, &named);
    input->is_view = true;
    input->layout = tr_arena_string(&flows->arena, tr_string_in(record, "shape"));
    input->generation = tr_number_in(record, "generation");
    input->state_bytes = tr_number_in(record, "bytes");
    input->began_empty = tr_flag_in(record, "began_empty");
    const json_t *tables = json_object_get(record, "tables");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        tr_flow_state state = (tr_flow_state)choice_of(json_object_get(table, "state"), tr_flow_state_names);
        tr_input_add_table(flows, input, tr_string_in(table, "name"), state)->generation =
            tr_number_in(table, "generation");
    }
    return 0;
}

static int load_letters(void *context, TR_UNUSED const char *name, const json_t *record, tr_error *error)
{
    tr_flows *flows = context;
    tr_table *named;
    TR_TRY(tr_table_from_json(json_object_get(record, "input"), &flows->arena, &named, error));
    tr_input *input = tr_flows_input(flows, named);
    input->letters = tr_number_in(record, "generation");
    input->lacks_letters = tr_flag_in(record, "others");
    return 0;
}

static json_t *view_to_json(const tr_input *input)
{
    json_t *tables = input->tables.count ? json_array() : NULL;
    for (size_t i = 0; i < input->tables.count; i++) {
        const tr_view_table *table = input->tables.items[i];
        json_array_append_new(tables,
                              json_pack("{ss ss sI}", "name", table->name, "state", tr_flow_state_names[table->state],
                                        "generation", (json_int_t)table->generation));
    }
    return json_pack("{ss sI sI sb so*}", "shape", input->layout, "generation", (json_int_t)input->generation, "bytes",
                     (json_int_t)input->state_bytes, "began_empty", input->began_empty, "tables", tables);
}

static int load_flow(void *context, TR_UNUSED const char *name, const json_t *record, tr_error *error)
{
    tr_flows *flows = context;
    tr_table *input, *target;
    TR_TRY(tr_table_from_json(json_object_get(record, "input"), &flows->arena, &input, error));
    TR_TRY(tr_table_from_json(json_object_get(record, "sink"), &flows->arena, &target, error));
    tr_flow *flow = tr_flows_edge(flows, tr_flows_input(flows, input), tr_flows_sink_table(flows, target));
    uint64_t salt = hash_in(record, "salt");
    flows->salt = flows->salt ? flows->salt : salt;
    *flow = (tr_flow){
        flow->input,
        flow->target,
        .state = (tr_flow_state)choice_of(json_object_get(record, "state"), tr_flow_state_names),
        .cause = (tr_flow_cause)choice_of(json_object_get(record, "cause"), tr_cause_names),
        .reason = tr_arena_string(&flows->arena, tr_text_in(record, "reason")),
        .recipe = hash_in(record, "recipe"),
        /* Daemons that share a consumer group may each have drawn a salt at their first start. */
        .code = salt == flows->salt ? hash_in(record, "code") : 0,
        .mode = (tr_write_mode)choice_of(json_object_get(record, "mode"), tr_write_mode_names),
        .claimant = tr_number_in(record, "claimant"),
        .ledger = tr_number_in(record, "ledger"),
        .roster = tr_number_in(record, "roster"),
        .key_recipe = hash_in(record, "key_recipe"),
        .waits = tr_flag_in(record, "waits"),
        .written = tr_flag_in(record, "written"),
        .streamed = tr_flag_in(record, "streamed"),
        .drifted = tr_flag_in(record, "drifted"),
        .kept = tr_flag_in(record, "kept"),
        .lacks_rows = tr_flag_in(record, "lacks_rows"),
        .edited = tr_flag_in(record, "edited"),
        .snapshot_merged = tr_flag_in(record, "merged"),
        .discards = tr_flag_in(record, "discards"),
        .snapshot_flags = (uint8_t)((tr_flag_in(record, "replaces") ? TR_SNAPSHOT_AGAIN : 0) |
                                    (tr_flag_in(record, "keeps") ? TR_SNAPSHOT_KEEPS : 0) |
                                    (tr_flag_in(record, "joins") ? TR_SNAPSHOT_JOINS : 0)),
    };
    const json_t *abandoned = json_object_get(record, "abandoned");
    for (size_t i = 0; i < json_array_size(abandoned); i++)
        tr_flow_abandon_column(flows, flow, json_string_value(json_array_get(abandoned, i)));
    const json_t *origins = json_object_get(record, "origins");
    for (size_t i = 0; i < json_array_size(origins); i++)
        tr_flow_add_origin(flows, flow, json_string_value(json_array_get(origins, i)));
    return table_in(record, "schema", &flows->arena, &flow->schema, error);
}

/* NULL if there are none. */
static json_t *strings_to_json(tr_strings strings)
{
    json_t *list = strings.count ? json_array() : NULL;
    for (size_t i = 0; i < strings.count; i++)
        json_array_append_new(list, json_string(strings.items[i]));
    return list;
}

static json_t *flow_to_json(const tr_flows *flows, const tr_flow *flow)
{
    return json_pack("{so so ss ss ss* so so so so* so* so* ss sI sI so sI sb sb sb sb sb sb sb sb sb sb sb sb}",
                     "input", tr_table_to_json(flow->input->name), "sink", tr_table_to_json(flow->target->name),
                     "state", tr_flow_state_names[flow->state], "cause", tr_cause_names[flow->cause], "reason",
                     flow->reason, "recipe", hash_to_json(flow->recipe), "code", hash_to_json(flow->code), "salt",
                     hash_to_json(flows->salt), "schema", flow->schema ? tr_table_to_json(flow->schema) : NULL,
                     "abandoned", strings_to_json(flow->abandoned), "origins", strings_to_json(flow->origins), "mode",
                     tr_write_mode_names[flow->mode], "ledger", (json_int_t)flow->ledger, "roster",
                     (json_int_t)flow->roster, "key_recipe", hash_to_json(flow->key_recipe), "claimant",
                     (json_int_t)flow->claimant, "waits", flow->waits, "written", flow->written, "streamed",
                     flow->streamed, "drifted", flow->drifted, "kept", flow->kept, "lacks_rows", flow->lacks_rows,
                     "edited", flow->edited, "discards", flow->discards, "replaces",
                     flow->snapshot_flags & TR_SNAPSHOT_AGAIN, "keeps", flow->snapshot_flags & TR_SNAPSHOT_KEEPS,
                     "joins", flow->snapshot_flags & TR_SNAPSHOT_JOINS, "merged", flow->snapshot_merged);
}

int tr_stored_load(const tr_definition *definition, const tr_checkpoint *committed, tr_stored *records, tr_error *error)
{
    tr_flows *flows = &records->flows;
    flows->sink_is_log = !definition->sink->holds_rows;
    TR_CHECKPOINT_EACH (key, committed, "")
        flows->has_begun |= !tr_starts_with(key, "pipeline:");
    TR_TRY(tr_stored_each(committed, "table", load_labels, &records->labels, error));
    TR_MAP_EACH (entry, &records->labels.by_key)
        ((tr_table_labels *)entry->value)->unsaved = false;
    TR_TRY(tr_stored_each(committed, "vacated", load_vacated, &records->labels, error));
    TR_TRY(tr_stored_each(committed, "sink", load_sink_table, flows, error));
    TR_TRY(tr_stored_each(committed, "view", load_view, flows, error));
    TR_TRY(tr_stored_each(committed, "flow", load_flow, flows, error));
    TR_TRY(tr_stored_each(committed, "letters", load_letters, flows, error));
    TR_TRY(tr_migrate(definition, committed, records, error));
    records->labels.settled = records->labels.by_key.entries.count > 0;
    if (!flows->salt && getrandom(&flows->salt, sizeof flows->salt, 0) < 0)
        return tr_fail_errno(error, "cannot draw a salt");
    return 0;
}

/* Takes over `record`, and gives its text, to be freed. NULL stays NULL. */
static char *print(json_t *record)
{
    TR_AUTO(json_t) *taken = record;
    return taken ? tr_checkpoint_print_json(taken, FORMAT_VERSION) : NULL;
}

static void save_in_batch(tr_batch *batch, const char *kind, const char *name, json_t *record)
{
    TR_AUTO(char) *key = tr_format("pipeline:%s:%s", kind, name), *text = print(record);
    tr_batch_record(batch, key, text);
}

void tr_stored_save_labels(tr_labels *labels, tr_batch *batch)
{
    if (!labels->unsaved)
        return;
    for (; labels->dropped_keys.count; labels->dropped_keys.count--)
        save_in_batch(batch, "table", labels->dropped_keys.items[labels->dropped_keys.count - 1], NULL);
    TR_MAP_EACH (entry, &labels->by_key) {
        tr_table_labels *each = entry->value;
        if (each->unsaved)
            save_in_batch(batch, "table", entry->key, labels_to_json(each));
        each->unsaved = false;
    }
    TR_MAP_EACH (entry, &labels->vacated) {
        tr_vacated_name *each = entry->value;
        if (each->unsaved)
            save_in_batch(batch, "vacated", entry->key, json_pack("{so}", "recipe", hash_to_json(each->recipe)));
        each->unsaved = false;
    }
    labels->unsaved = false;
}

static void save(tr_checkpoint *changes, const char *kind, const char *name, json_t *record)
{
    TR_AUTO(char) *key = tr_format("pipeline:%s:%s", kind, name), *text = print(record);
    tr_checkpoint_set(changes, key, text);
}

static void save_input(const tr_flows *flows, tr_input *input, tr_checkpoint *changes)
{
    if (input->unsaved)
        save(changes, "view", input->name->full_name, input->is_view ? view_to_json(input) : NULL);
    if (input->letters_unsaved)
        save(changes, "letters", input->name->full_name,
             input->letters || input->lacks_letters
                 ? json_pack("{so sI sb}", "input", tr_table_to_json(input->name), "generation",
                             (json_int_t)input->letters, "others", input->lacks_letters)
                 : NULL);
    input->unsaved = input->letters_unsaved = false;
    for (size_t i = 0; i < input->flows.count; i++) {
        tr_flow *flow = input->flows.items[i];
        if (!flow->unsaved)
            continue;
        /* A flow that left nothing at the sink is forgotten. */
        TR_AUTO(char) *name = tr_format("%s -> %s", input->name->full_name, flow->target->name->full_name);
        save(changes, "flow", name,
             flow->state == TR_FLOW_DETACHED && !flow->written && !flow->ledger && !flow->roster
                 ? NULL
                 : flow_to_json(flows, flow));
        flow->unsaved = false;
    }
}

void tr_stored_save_flows(tr_stored *records, tr_checkpoint *changes)
{
    tr_flows *flows = &records->flows;
    if (!flows->unsaved)
        return;
    TR_CHECKPOINT_EACH (key, &records->obsolete, "")
        tr_checkpoint_set(changes, key, NULL);
    tr_checkpoint_clear(&records->obsolete);
    TR_MAP_EACH (entry, &flows->inputs)
        save_input(flows, entry->value, changes);
    TR_MAP_EACH (entry, &flows->sink_tables) {
        tr_sink_table *target = entry->value;
        if (target->unsaved)
            save(changes, "sink", entry->key,
                 target->shape
                     ? json_pack("{so ss sI sI}", "table", tr_table_to_json(target->shape), "write_mode",
                                 tr_keeping_names[target->keeping], "generation", (json_int_t)target->generation,
                                 "last_claimant", (json_int_t)target->last_claimant)
                     : NULL);
        target->unsaved = false;
    }
    flows->unsaved = false;
}

void tr_stored_clear(tr_stored *records)
{
    tr_labels_clear(&records->labels);
    tr_flows_clear(&records->flows);
    tr_checkpoint_clear(&records->obsolete);
}
