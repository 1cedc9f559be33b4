#include "pipeline/control/reconcile.h"

#include "pipeline/control/evolve.h"
#include "pipeline/control/pauses.h"
#include "pipeline/control/stamps.h"

/* What the file says of one input. */
typedef struct {
    uint64_t recipe, code;
    const tr_table *destinations;
    size_t count;
} intent;

/* An outbox names its own topics, so routes do not apply to it. */
static int route_table(const tr_definition *definition, const tr_table *name, tr_arena *arena, intent *wanted,
                       tr_error *error)
{
    const tr_listed_rule *listed = tr_definition_rule(definition, name);
    const tr_router *routes = listed && tr_rule_scope_of(listed->rule)->outbox ? &(tr_router){0} : &definition->routes;
    return tr_router_apply(routes, name, arena, &wanted->destinations, &wanted->count, error);
}

static bool can_rebuild(const tr_definition *definition, const tr_view_entry *entry)
{
    const tr_source *source = definition->source;
    return source->can_snapshot && !(source->transient_table && tr_view_ref(&entry->view, source->transient_table));
}

static bool is_routed_to(const intent *wanted, const tr_flow *flow)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (tr_same(wanted->destinations[i].full_name, flow->target->name->full_name))
            return true;
    return false;
}

static void detach_unrouted(tr_flows *flows, tr_input *input, const intent *wanted)
{
    for (size_t i = 0; i < input->flows.count; i++) {
        tr_flow *flow = input->flows.items[i];
        if (flow->cause != TR_CAUSE_REMOVED && !is_routed_to(wanted, flow))
            tr_flow_move(flows, flow, TR_ON_DETACHED, TR_CAUSE_REMOVED, "the file no longer sends it there");
    }
}

static bool has_other_code(const tr_flow *flow, const intent *wanted)
{
    return flow->code && flow->code != wanted->code;
}

static void take_intent(tr_flows *flows, tr_flow *flow, const intent *wanted)
{
    if (flow->recipe == wanted->recipe && flow->code == wanted->code)
        return;
    flow->edited |= flow->recipe != wanted->recipe;
    flow->recipe = wanted->recipe;
    flow->code = wanted->code;
    tr_flow_touch(flows, flow);
}

/* Hashing a secret is slow on purpose, and one rule may serve thousands of tables. */
static uint64_t code_of(tr_flows *flows, const tr_listed_rule *listed)
{
    uint64_t *code = listed ? tr_map_get_address(&flows->codes, listed) : &(uint64_t){0};
    if (!code) {
        tr_map_put_address(&flows->codes, listed, code = TR_NEW(&flows->arena, uint64_t, 1));
        *code = tr_rule_code_hash(listed->rule, flows->salt);
    }
    return *code;
}

/* With no key, a snapshot knows the rows that the sink has by their values, and an edit may change those. */
static int refuse_doubling(const tr_flows *flows, const tr_flow *flow, const char *setting, tr_error *error)
{
    if (!tr_flow_keeps_rows(flow) || !flow->schema || flow->schema->key.count ||
        (flows->sink_is_log && flow->mode != TR_APPEND_ONLY))
        return 0;
    return tr_fail(error, TR_CONFIG,
                   "%s was edited, but %s has no key and keeps rows that the source no longer has, so a new copy would "
                   "add its rows a second time; run once with `%s`, which leaves the earlier rows as they are; "
                   "`tailrace resnapshot --replace` can then replace them with the source's",
                   flow->input->name->full_name, flow->target->name->full_name, setting);
}

/* A flow that no snapshot can make whole is never paused: its error stops the run. */
static int pause_flow(tr_flows *flows, tr_flow *flow, bool can_copy, const char *reason, tr_error *error)
{
    if (!can_copy)
        return tr_fail(error, TR_DATA, "%s", reason);
    if (flow->cause != TR_CAUSE_PAUSED || !tr_same(flow->reason, reason))
        tr_flow_move(flows, flow, TR_ON_HELD, TR_CAUSE_PAUSED, reason);
    return 0;
}

static int reconcile_flow(const tr_definition *definition, tr_flows *flows, tr_flow *flow, const intent *wanted,
                          const tr_result *result, tr_error *error)
{
    if (flow->cause == TR_CAUSE_PAUSED)
        tr_flow_move(flows, flow, TR_ON_ATTACHED, TR_CAUSE_UNUSABLE, "an error had paused it");
    bool attached = tr_flow_is_attached(flow);
    const char *edit = (attached ? flow->recipe != wanted->recipe : result->edited) ? "its rule or routes changed"
                       : attached && has_other_code(flow, wanted) ? "a function or a secret in its rule changed"
                                                                  : NULL;
    bool may_copy = definition->copies_on_rule_change && result->mode != TR_OUTBOX &&
                    tr_definition_can_replay(definition, flow->input->name);
    bool copies = edit && may_copy;
    if (copies && attached && !result->table->key.count)
        TR_TRY(refuse_doubling(flows, flow, "on-rule-change: continue", error));
    const char *exposed = edit && flow->written && !flows->sink_is_log ? result->covers : NULL;
    /* An append-only table is a record of what was sent, as a log is. */
    if (exposed && !copies && result->mode != TR_APPEND_ONLY && definition->settings.on_rule_change != TR_CONTINUE)
        return tr_fail(error, TR_CONFIG,
                       "the edit withholds column %s of %s, but the rows that %s has would go on showing it, and this "
                       "source cannot send them again; route it to a new sink table, or mend those rows there and run "
                       "once with `on-rule-change: continue`",
                       exposed, flow->input->name->full_name, flow->target->name->full_name);
    TR_AUTO(char) *caution = exposed && copies && tr_flow_keeps_rows(flow)
                                 ? tr_format("%s; the rows that only the sink has keep their plain %s, until "
                                             "`tailrace resnapshot --replace` removes them",
                                             edit, exposed)
                                 : NULL;
    edit = caution ? caution : edit;
    if (copies)
        tr_stamps_note_edit(flow, result->keeping);
    /* Rows that were kept under another mode are still there. */
    flow->kept |= flow->written && flow->mode != TR_MIRROR && result->mode == TR_MIRROR;
    if (flow->mode != result->mode)
        tr_flow_touch(flows, flow);
    flow->mode = result->mode;
    take_intent(flows, flow, wanted);
    tr_flow_move(flows, flow, TR_ON_ATTACHED, copies ? TR_CAUSE_EDITED : TR_CAUSE_NEW, copies ? edit : NULL);
    if (copies)
        tr_flow_move(flows, flow, TR_ON_INVALIDATED, TR_CAUSE_EDITED, edit);
    else if (edit)
        flow->lacks_rows = flow->drifted = true;
    else if (result->uncovers && !result->edited && may_copy)
        tr_flow_move(flows, flow, TR_ON_INVALIDATED, TR_CAUSE_GAP, TR_UNCOVERED);
    return 0;
}

int tr_reconcile_table(const tr_definition *definition, tr_flows *flows, const tr_table *name, const tr_result *result,
                       tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    if (!result->table && !result->held && !result->unfit)
        return 0;
    tr_input *input = tr_flows_input(flows, name);
    intent wanted = {tr_plan_recipe(definition, name), code_of(flows, tr_definition_rule(definition, name))};
    TR_TRY(route_table(definition, name, &arena, &wanted, error));
    if (input->is_view) {
        input->is_view = false;
        flows->unsaved = input->unsaved = true;
    }
    for (size_t i = 0; i < wanted.count; i++) {
        tr_flow *flow = tr_flows_edge(flows, input, tr_flows_sink_table(flows, &wanted.destinations[i]));
        if (result->unfit && flow->mode == TR_OUTBOX && flow->streamed && !flow->discards)
            return tr_fail(error, TR_CONFIG,
                           "the outbox rule of %s does not fit the columns of its backlog; run with the earlier rule "
                           "until it has caught up",
                           name->full_name);
        const char *pause = tr_pauses_find(definition->pauses, name->full_name, flow->target->name->full_name);
        bool can_copy =
            result->mode != TR_OUTBOX && flow->mode != TR_OUTBOX && tr_definition_can_replay(definition, name);
        if (result->held)
            tr_flow_move(flows, flow, TR_ON_HELD, TR_CAUSE_HELD, result->held);
        else if (pause)
            TR_TRY(pause_flow(flows, flow, can_copy, pause, error));
        else if (result->unfit)
            tr_flow_move(flows, flow, TR_ON_INVALIDATED, TR_CAUSE_UNUSABLE, result->unfit);
        else
            TR_TRY(reconcile_flow(definition, flows, flow, &wanted, result, error));
    }
    return 0;
}

int tr_reconcile_rebuild(const tr_definition *definition, tr_flows *flows, const tr_view_entry *entry, const char *why,
                         const char *undo, tr_error *error)
{
    const tr_source *source = definition->source;
    tr_input *input = tr_map_get(&flows->inputs, entry->view.name);
    if (!entry->starts_empty && !can_rebuild(definition, entry))
        return tr_fail_at(
            error, entry->view.entry->place,
            "view %s %s, and the %s source cannot replay the earlier rows to build it from; either %s; or "
            "read the source from its start, under a new pipeline.name or after `tailrace drop`; or give "
            "the view `rebuild: empty`, to have it follow only later changes",
            entry->view.name, why, source->type->name, undo);
    TR_AUTO(char) *reason = tr_format("view %s %s", entry->view.name, why);
    for (size_t i = 0; i < input->flows.count; i++) {
        tr_flow *flow = input->flows.items[i];
        /* It may have been waiting for a snapshot under the earlier file. */
        flow->cause = flow->state == TR_FLOW_PENDING ? TR_CAUSE_NEW : flow->cause;
        flow->edited = true;
        tr_flow_move(flows, flow, TR_ON_INVALIDATED, entry->starts_empty ? TR_CAUSE_EMPTIED : TR_CAUSE_UNUSABLE,
                     reason);
    }
    input->layout = "";
    input->began_empty = entry->starts_empty;
    input->unsaved = true;
    return 0;
}

int tr_reconcile_layout(const tr_definition *definition, tr_flows *flows, const tr_view_entry *entry,
                        const char *layout, tr_error *error)
{
    const tr_input *input = tr_map_get(&flows->inputs, entry->view.name);
    if (!*input->layout || tr_view_layout_fits(input->layout, layout))
        return 0;
    TR_TRY(tr_reconcile_rebuild(definition, flows, entry,
                                "was made with other column types, or another state_version of a function",
                                "go back to those (the source's `schema` can fix the types)", error));
    return 1;
}

/* Why a view must be built again, or NULL. */
static const char *find_view_edit(const tr_definition *definition, const tr_view_entry *entry, const tr_input *input,
                                  const intent *wanted, const char **undo)
{
    const tr_flow *earlier = NULL;
    for (size_t i = 0; input->is_view && i < input->flows.count; i++)
        earlier = input->flows.items[i]->cause != TR_CAUSE_REMOVED ? input->flows.items[i] : earlier;
    *undo = !earlier ? "remove it" : "undo the edit";
    if (!earlier)
        return "is new";
    bool awaits_in_vain =
        earlier->cause == TR_CAUSE_UNUSABLE && (entry->starts_empty || !can_rebuild(definition, entry));
    if (earlier->recipe != wanted->recipe || awaits_in_vain)
        return "was edited";
    if (earlier->cause == TR_CAUSE_PAUSED)
        return "was paused by an error";
    *undo = "go back to that code; or, if its results are the same, set pipeline.on-rule-change to continue";
    return has_other_code(earlier, wanted) && definition->settings.on_rule_change != TR_CONTINUE
               ? "calls a function or reads a secret that has changed"
               : NULL;
}

/* A view is computed once for all its flows, so they pause together. Returns 1 if they do. */
static int pause_view(const tr_definition *definition, tr_flows *flows, const tr_view_entry *entry, tr_input *input,
                      const intent *wanted, tr_error *error)
{
    const char *reason = NULL;
    for (size_t i = 0; !reason && i < wanted->count; i++)
        reason = tr_pauses_find(definition->pauses, entry->view.name, wanted->destinations[i].full_name);
    for (size_t i = 0; reason && i < wanted->count; i++)
        TR_TRY(pause_flow(flows, tr_flows_edge(flows, input, tr_flows_sink_table(flows, &wanted->destinations[i])),
                          !entry->starts_empty && can_rebuild(definition, entry), reason, error));
    /* What it remembers of its tables misses their changes from here on. */
    for (size_t i = 0; reason && i < input->tables.count; i++) {
        input->tables.items[i]->state = TR_FLOW_PENDING;
        flows->unsaved = input->unsaved = true;
    }
    return reason != NULL;
}

static int reconcile_view(const tr_definition *definition, tr_flows *flows, const tr_view_entry *entry, bool state_lost,
                          tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_table name = {0};
    tr_table_set_full_name(&name, &arena, entry->view.name);
    tr_input *input = tr_flows_input(flows, &name);
    tr_keeping keeping = tr_stamps_of_view(definition, entry);
    intent wanted = {tr_view_fingerprint(&entry->view) + keeping, tr_view_code_hash(&entry->view, flows->salt)};
    TR_TRY(tr_router_apply(&definition->routes, &name, &arena, &wanted.destinations, &wanted.count, error));
    const char *undo, *why = find_view_edit(definition, entry, input, &wanted, &undo);
    if (!why && state_lost && (input->generation || input->tables.count) &&
        (entry->has_state || tr_layout_needs_memory(input->layout))) {
        why = tr_arena_format(&arena, "has lost its state, which in %s is missing or not the sink's",
                              definition->source_host.state_directory);
        undo = "use the --state-dir of the last run, and stop any other daemon";
    }
    /* A view that was being built has to start over for a sink table that lacks the first of its rows. */
    bool building = tr_input_find(input, TR_FLOW_LOADING, TR_CAUSE_NONE) ||
                    tr_input_find(input, TR_FLOW_PENDING, TR_CAUSE_UNUSABLE);
    bool rerouted = false;
    detach_unrouted(flows, input, &wanted);
    input->unsaved |= !input->is_view;
    input->is_view = true;
    int paused = pause_view(definition, flows, entry, input, &wanted, error);
    if (paused)
        return TR_MIN(paused, 0);
    for (size_t i = 0; i < wanted.count; i++) {
        tr_flow *flow = tr_flows_edge(flows, input, tr_flows_sink_table(flows, &wanted.destinations[i]));
        if (why && !entry->starts_empty && definition->source->can_snapshot && tr_flow_is_attached(flow))
            TR_TRY(refuse_doubling(flows, flow, "rebuild: empty", error));
        if (why)
            tr_stamps_note_edit(flow, keeping);
        rerouted |= tr_flow_move(flows, flow, TR_ON_ATTACHED, TR_CAUSE_NEW, NULL);
        take_intent(flows, flow, &wanted);
    }
    if (!why && rerouted &&
        (building || (definition->copies_on_rule_change && !entry->starts_empty && can_rebuild(definition, entry))))
        why = "has other routes";
    /* A source that is told to skip its snapshot would send changes of rows that the groups never got. */
    bool needs_rows = flows->has_begun || (entry->has_state && can_rebuild(definition, entry));
    return why && needs_rows ? tr_reconcile_rebuild(definition, flows, entry, why, undo, error) : 0;
}

/* Detaches the flows that the file no longer has. A hold is decided anew when the source declares the table. */
static int detach_removed(const tr_definition *definition, tr_flows *flows, tr_error *error)
{
    TR_MAP_EACH (entry, &flows->inputs) {
        TR_AUTO(tr_arena) arena = {0};
        tr_input *input = entry->value;
        intent wanted = {0};
        if (input->is_view && tr_views_find(definition->views, entry->key))
            continue;
        if (!input->is_view && !tr_plan_excludes(definition, input->name))
            TR_TRY(route_table(definition, input->name, &arena, &wanted, error));
        detach_unrouted(flows, input, &wanted);
        for (size_t i = 0; i < input->flows.count; i++)
            if (input->flows.items[i]->cause == TR_CAUSE_HELD)
                tr_flow_move(flows, input->flows.items[i], TR_ON_DETACHED, TR_CAUSE_GONE, "it was held back");
    }
    return 0;
}

static void add_shape(tr_flows *flows, const tr_table *table, const tr_table *destination, tr_outline *outline,
                      tr_diagnostics *diagnostics)
{
    const tr_table *shape = tr_map_get(&outline->shapes, destination->full_name);
    tr_evolution evolution = {.policy = {TR_EVOLVE, ~0U}, .shape = shape, .input = table, .merged = true};
    tr_error error;
    if (!shape)
        shape = tr_shape_create(table, destination, &outline->arena);
    else if (tr_evolve(&evolution, &outline->arena, &shape, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    else
        tr_flows_sink_table(flows, destination)->planned = shape;
    tr_map_put(&outline->shapes, destination->full_name, (void *)shape);
}

/* All that is routed to one sink table must have one write mode. */
static void add_keeping(const tr_table *table, tr_keeping keeping, const tr_table *destination, tr_outline *outline,
                        tr_diagnostics *diagnostics)
{
    const tr_keeping *known = tr_map_get(&outline->keepings, destination->full_name);
    tr_error error;
    if (tr_stamps_check(table, keeping, known != NULL, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    if (known && *known != keeping)
        tr_diagnose(diagnostics, TR_PROBLEM, TR_NOWHERE,
                    "%s has write-mode %s, and another table that is routed to %s has %s; give them the same one",
                    table->full_name, tr_keeping_names[keeping], destination->full_name, tr_keeping_names[*known]);
    tr_map_put(&outline->keepings, destination->full_name, tr_arena_copy(&outline->arena, &keeping, sizeof keeping));
}

static void add_shapes(const tr_definition *definition, tr_flows *flows, const tr_table *table, tr_keeping keeping,
                       tr_outline *outline, tr_diagnostics *diagnostics)
{
    const tr_table *destinations, *sent = tr_table_as_sent(definition->sink, table, &outline->arena);
    size_t count = 0;
    tr_error error;
    if (tr_key_is_unsafe(definition->sink, table))
        tr_diagnose(
            diagnostics, TR_WARNING, TR_NOWHERE,
            "the key of %s is deferrable, so two rows may share it inside a transaction, %s; if they never do, name it "
            "in primary-keys",
            table->full_name,
            sent == table ? "and a reader that goes by it would lose one" : "and its records have no key");
    if (tr_router_apply(&definition->routes, sent, &outline->arena, &destinations, &count, &error) < 0) {
        tr_diagnose_error(diagnostics, &error);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        add_keeping(table, keeping, &destinations[i], outline, diagnostics);
        add_shape(flows, sent, &destinations[i], outline, diagnostics);
    }
}

/* The labels of a known table follow the stream, which may be far behind the survey. So only a new table's are noted.
 */
static void plan_table(const tr_definition *definition, tr_stored *records, const tr_table *surveyed,
                       tr_outline *outline, tr_diagnostics *diagnostics)
{
    const tr_table *table = tr_table_copy(&outline->arena, surveyed);
    const tr_table_labels *namesake = tr_map_get(&records->labels.by_name, table->full_name);
    tr_plan *plan = tr_plan_make(definition, &records->labels, table, table, diagnostics);
    tr_error error;
    if (!plan)
        return;
    if (!namesake && !tr_labels_own(&records->labels, table))
        tr_labels_note(&records->labels, &plan->labels);
    if ((namesake || plan->result.edited) && plan->result.table &&
        tr_reconcile_table(definition, &records->flows, table, &plan->result, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    if (table->selection != TR_EXCLUDED && tr_map_get(&outline->plans, table->full_name))
        tr_diagnose(diagnostics, TR_PROBLEM, TR_NOWHERE, "two source tables are both named %s; exclude one of them",
                    table->full_name);
    else if (table->selection != TR_EXCLUDED)
        tr_map_put(&outline->plans, table->full_name, TR_TAKE(plan));
    if (plan)
        tr_plan_free(plan);
}

void tr_reconcile(const tr_definition *definition, const tr_survey *survey, bool state_lost, tr_stored *records,
                  tr_outline *outline, tr_diagnostics *diagnostics)
{
    tr_flows *flows = &records->flows;
    tr_error error;
    if (detach_removed(definition, flows, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    /* Tables that keep something back go first, so that a twin which appeared with one of them is found. */
    for (int plain = 0; plain <= 1; plain++)
        for (size_t i = 0; i < survey->tables.count; i++) {
            const tr_table *table = survey->tables.items[i];
            if (plain == (!tr_plan_excludes(definition, table) && !tr_definition_rule(definition, table)))
                plan_table(definition, records, table, outline, diagnostics);
        }
    records->labels.settled |= survey->complete;

    TR_AUTO(tr_survey) labelled = {.complete = survey->complete};
    for (size_t i = 0; i < survey->tables.count; i++) {
        const tr_table *table = survey->tables.items[i];
        const tr_plan *plan = tr_map_get(&outline->plans, table->full_name);
        if (table->selection != TR_EXCLUDED)
            TR_PUSH(labelled.tables, plan ? plan->input : table);
        if (plan && plan->result.table && plan->result.mode != TR_OUTBOX && table->selection != TR_EXCLUDED)
            add_shapes(definition, flows, plan->result.table, plan->result.keeping, outline, diagnostics);
    }
    outline->bound_views =
        tr_views_inspect(definition->views, definition->source, &labelled, &outline->arena, diagnostics);
    outline->bound_view_count = definition->views ? definition->views->count : 0;
    for (size_t i = 0; i < outline->bound_view_count; i++) {
        if (!outline->bound_views[i].result)
            continue;
        const tr_table *view = tr_table_copy(&outline->arena, outline->bound_views[i].result->output);
        TR_PUSH(outline->views.tables, view);
        add_shapes(definition, flows, view, tr_stamps_of_view(definition, &definition->views->entries[i]), outline,
                   diagnostics);
    }
    TR_MAP_EACH (entry, &outline->shapes)
        entry->value = (void *)tr_stamped_shape(entry->value, *(tr_keeping *)tr_map_get(&outline->keepings, entry->key),
                                                &outline->arena);
    for (size_t i = 0; definition->views && i < definition->views->count; i++)
        if (reconcile_view(definition, flows, &definition->views->entries[i], state_lost, &error) < 0)
            tr_diagnose_error(diagnostics, &error);
}

bool tr_view_copies_table(const tr_definition *definition, const tr_view_entry *entry, const char *table_name)
{
    const tr_source *source = definition->source;
    return source->can_snapshot && !entry->starts_empty && !tr_same(source->transient_table, table_name);
}

/* Its flows order nothing, since it is built from its memories. */
static void add_graph_orders(const tr_definition *definition, const tr_view_entry *entry, const tr_input *input,
                             const char *table_name, tr_orders *orders)
{
    if (input && tr_input_find(input, TR_FLOW_FAILED, TR_CAUSE_PAUSED))
        return;
    bool lacks = tr_view_copies_table(definition, entry, table_name);
    for (size_t i = 0; input && i < input->tables.count; i++) {
        if (strcmp(input->tables.items[i]->name, table_name) != 0)
            continue;
        lacks = input->tables.items[i]->state == TR_FLOW_PENDING;
        orders->spares |= input->tables.items[i]->state == TR_FLOW_LIVE;
    }
    orders->snapshot |= lacks;
    orders->at_once |= lacks;
}

tr_orders tr_reconcile_orders(const tr_definition *definition, const tr_flows *flows, const char *table_name)
{
    const tr_sink *sink = definition->sink;
    /* A snapshot that begins again must be able to take back the rows that it had sent. */
    bool takes_back = sink->holds_rows || (sink->says_snapshots && (definition->policy.events & TR_EVENT_TRUNCATE));
    tr_orders orders = {
        .every_change = flows->sink_is_log, .interleaves = !sink->checks_references, .defers = takes_back};
    tr_input_add_orders(flows, tr_map_get(&flows->inputs, table_name), &orders);
    for (size_t i = 0; definition->views && i < definition->views->count; i++) {
        const tr_view_entry *entry = &definition->views->entries[i];
        if (!tr_view_ref(&entry->view, table_name))
            continue;
        const tr_input *input = tr_map_get(&flows->inputs, entry->view.name);
        if (entry->view.query)
            tr_input_add_orders(flows, input, &orders);
        else
            add_graph_orders(definition, entry, input, table_name, &orders);
    }
    orders.every_change |= orders.snapshot && orders.spares;
    return orders;
}

void tr_outline_drop_plans(tr_outline *outline)
{
    TR_MAP_EACH (entry, &outline->plans)
        tr_plan_free(entry->value);
    tr_map_free(&outline->plans);
    while (outline->bound_view_count)
        tr_bound_view_free(&outline->bound_views[--outline->bound_view_count]);
}

void tr_outline_clear(tr_outline *outline)
{
    tr_outline_drop_plans(outline);
    tr_map_free(&outline->shapes);
    tr_map_free(&outline->keepings);
    tr_survey_clear(&outline->views);
    tr_arena_free(&outline->arena);
    *outline = (tr_outline){0};
}
