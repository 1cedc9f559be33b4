#include "pipeline/check/check.h"

#include "pipeline/check/coverage.h"
#include "pipeline/config/view_sharing.h"
#include "pipeline/control/evolve.h"
#include "pipeline/control/stamps.h"

/* A sink's position can be slow to read beside a daemon that has just died. So `run`, whose session reconciles anyway,
 * reads it here only if the file could not be judged without it. */
static bool needs_records(const tr_definition *definition, const tr_check_request *request, const tr_survey *survey)
{
    bool needed = request->forecast || survey->missing.count || survey->obstacles.count || definition->sink->holds_rows;
    for (size_t i = 0; i < definition->rules.count; i++)
        needed |= tr_rule_scope_of(definition->rules.items[i].rule)->new_columns != TR_NEW_COLUMNS_INCLUDE;
    return needed && !request->offline;
}

static void forecast_flow(const tr_definition *definition, const tr_flow *flow, const tr_result *result,
                          tr_diagnostics *diagnostics)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_evolution evolution = tr_evolution_of(definition, flow, result, flow->state == TR_FLOW_PENDING, &arena);
    const tr_table *shape;
    tr_error error;
    if (tr_flow_is_attached(flow) && result->mode != TR_OUTBOX && flow->edited && flow->written && evolution.shape &&
        (tr_stamps_review_edit(flow, result->keeping, flow->state == TR_FLOW_PENDING, &error) < 0 ||
         tr_evolve(&evolution, &arena, &shape, &error) < 0))
        tr_diagnose_error(diagnostics, &error);
}

static const tr_flow *find_pending(const tr_input *input)
{
    for (size_t i = 0; input && i < input->flows.count; i++)
        if (input->flows.items[i]->state == TR_FLOW_PENDING && input->flows.items[i]->cause > TR_CAUSE_NEW)
            return input->flows.items[i];
    return NULL;
}

static void forecast_table(const tr_definition *definition, const tr_check_request *request, const tr_flows *flows,
                           const tr_plan *plan, tr_diagnostics *diagnostics)
{
    const char *name = plan->input->full_name;
    const tr_input *input = tr_map_get(&flows->inputs, name);
    const tr_flow *pending = find_pending(input);
    for (size_t i = 0; input && plan->result.table && i < input->flows.count; i++)
        forecast_flow(definition, input->flows.items[i], &plan->result, diagnostics);
    if (request->notes && plan->result.held)
        tr_diagnose(diagnostics, TR_WARNING, TR_NOWHERE, TR_HELD_BACK, name, plan->result.held);
    else if (request->notes && pending)
        tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE, "%s will be copied again at the next start or reload, since %s",
                    name, pending->reason);
}

static void forecast_view(const tr_definition *definition, const tr_check_request *request, tr_flows *flows,
                          size_t index, const tr_checked *checked, tr_diagnostics *diagnostics)
{
    const tr_view_entry *entry = &definition->views->entries[index];
    const tr_bound_view *bound = &checked->outline.bound_views[index];
    const tr_view *view = &entry->view;
    const tr_input *input = tr_map_get(&flows->inputs, view->name);
    tr_error error;
    /* A source that does not know all its tables may have learnt more of this one than it can list. */
    if (checked->survey.complete && bound->block &&
        tr_reconcile_layout(definition, flows, entry, bound->block->layout, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    for (size_t i = 0; checked->survey.complete && bound->result && i < input->flows.count; i++)
        forecast_flow(definition, input->flows.items[i],
                      &(tr_result){bound->result->output, .keeping = tr_stamps_of_view(definition, entry)},
                      diagnostics);
    if (request->notes && bound->result) {
        TR_AUTO(tr_buffer) plan = {0};
        tr_bound_view_describe(bound, definition->source, &plan);
        char *rest = (char *)tr_buffer_string(&plan) + 1;
        for (int step = 1; rest; step++)
            tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE, "view %s, step %2d:%s", view->name, step,
                        strsep(&rest, "\n"));
    }
    if (request->notes && entry->has_state && definition->source->reads_kafka)
        tr_view_note_sharing(definition->views, entry, definition->source, &checked->survey, diagnostics);
    const tr_flow *pending = request->notes && flows->has_begun ? find_pending(input) : NULL;
    if (pending && pending->cause == TR_CAUSE_EMPTIED)
        tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE, "%s will be emptied at the next start or reload, since %s",
                    view->name, pending->reason);
    else if (pending)
        tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE, "%s will be %s again at the next start or reload, since %s",
                    view->query ? view->tables.items[0]->text : view->name, view->query ? "copied" : "built",
                    pending->reason);
}

static int inspect_sink(const tr_definition *definition, const tr_check_request *request, const tr_outline *outline,
                        tr_diagnostics *diagnostics, tr_error *error)
{
    tr_sink *sink = definition->sink;
    if (request->offline || !sink->type->inspect)
        return 0;
    TR_LIST(const tr_table *) shapes = {0};
    TR_MAP_EACH (entry, &outline->shapes)
        TR_PUSH(shapes, entry->value);
    int result = sink->type->inspect(sink, shapes.items, shapes.count, request->sql, diagnostics, error);
    for (size_t i = 0; definition->source->type->reads && i < shapes.count; i++)
        if (definition->source->type->reads(definition->source, sink->home, shapes.items[i]))
            tr_diagnose(
                diagnostics, TR_PROBLEM, tr_node_place(definition->root, "sink"),
                "the sink is the source's own database, and the source would read back what is written to %s; use "
                "another database, or route the table to a name that the source's tables do not match",
                shapes.items[i]->full_name);
    free(shapes.items);
    return result;
}

int tr_check(const tr_definition *definition, const tr_check_request *request, tr_checked *checked,
             tr_diagnostics *diagnostics, tr_error *error)
{
    tr_survey *survey = &checked->survey;
    tr_outline *outline = &checked->outline;
    *survey = (tr_survey){.arena = &checked->arena, .sql = request->sql};
    TR_TRY(definition->source->type->inspect(definition->source, request->offline, survey, diagnostics, error));

    /* A sink that cannot be reached must not hide what is wrong with the rules. */
    TR_AUTO(tr_checkpoint) committed = {0};
    TR_AUTO(tr_stored) records = {0};
    int loaded = needs_records(definition, request, survey)
                     ? definition->sink->type->peek(definition->sink, &committed, error)
                     : 0;
    if (loaded == 0)
        loaded = tr_stored_load(definition, &committed, &records, error);
    tr_check_obstacles(definition, survey, &records.flows, diagnostics);
    tr_check_missing_tables(definition, survey, &records.labels, diagnostics);
    tr_reconcile(definition, survey, false, &records, outline, diagnostics);

    TR_MAP_EACH (entry, &outline->plans) {
        tr_error refusal;
        if (!request->offline && tr_plan_open(entry->value, 0, &definition->source_host, &refusal) < 0 &&
            refusal.kind != TR_RETRY)
            tr_diagnose_error(diagnostics, &refusal);
        if (request->forecast)
            forecast_table(definition, request, &records.flows, entry->value, diagnostics);
    }
    for (size_t i = 0; request->forecast && definition->views && i < definition->views->count; i++)
        forecast_view(definition, request, &records.flows, i, checked, diagnostics);
    if (survey->complete || survey->tables.count)
        tr_check_coverage(definition, survey, &outline->views, &records.labels, diagnostics);
    if (request->notes)
        tr_note_exposure(definition, outline, diagnostics);
    return loaded < 0 ? -1 : inspect_sink(definition, request, outline, diagnostics, error);
}

void tr_checked_clear(tr_checked *checked)
{
    tr_outline_clear(&checked->outline);
    tr_survey_clear(&checked->survey);
    tr_arena_free(&checked->arena);
    *checked = (tr_checked){0};
}
