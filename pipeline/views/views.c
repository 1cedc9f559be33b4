/* Opening and closing a session of the views, and the reader's side. */
#include "core/base/log.h"
#include "pipeline/views/graphs.h"
#include "pipeline/views/shares.h"

static const tr_metric_family size_family = {
    "tailrace_view_bytes", TR_GAUGE, "Bytes in the keys and values of one view's state.", {"view"}};

void tr_views_log_rebuild(const tr_input *input)
{
    for (size_t i = 0; i < input->flows.count; i++) {
        const tr_flow *flow = input->flows.items[i];
        if (flow->cause == TR_CAUSE_EMPTIED || flow->cause == TR_CAUSE_UNUSABLE) {
            tr_log(TR_LOG_INFO, "%s, so it starts %s", flow->reason,
                   flow->cause == TR_CAUSE_EMPTIED ? "empty"
                   : input->tables.count           ? "from the rows that it has kept"
                                                   : "from a new copy of its table");
            return;
        }
    }
}

int tr_views_open(const tr_views_setup *setup, const tr_claim *claim, tr_views_run **out, tr_error *error)
{
    const tr_views *views = setup->definition->views;
    tr_views_run *run = *out = tr_alloc(sizeof *run);
    *run = (tr_views_run){*setup,
                          views,
                          &setup->definition->source_host,
                          .plans_lock = PTHREAD_MUTEX_INITIALIZER,
                          .worker_count = setup->workers,
                          .shared = claim->shared};
    run->each = TR_NEW(&run->arena, tr_view_run, views->count);
    run->workers = TR_NEW(&run->arena, tr_view_worker, setup->workers + 1);
    for (size_t i = 0; i <= setup->workers; i++)
        run->workers[i].tools = TR_NEW(&run->arena, tr_view_tools, views->count);
    for (size_t i = 0; i < views->count; i++) {
        run->each[i].entry = &views->entries[i];
        run->each[i].input = tr_map_get(&setup->flows->inputs, views->entries[i].view.name);
        TR_ASSERT(run->each[i].input && run->each[i].input->is_view);
        run->each[i].is_live = tr_input_is_live(run->each[i].input);
        if (setup->flows->has_begun)
            tr_views_log_rebuild(run->each[i].input);
        run->each[i].state_bytes = tr_metric_get(&size_family, views->entries[i].view.name);
        tr_metric_set(run->each[i].state_bytes, run->each[i].input->state_bytes);
        if (views->entries[i].has_state)
            TR_TRY(tr_lazy_state_need(setup->state, error));
        if (!views->entries[i].view.query)
            TR_TRY(tr_graph_run_open(run, &run->each[i], error));
    }
    return setup->rewinds ? tr_views_filter_output(run, error) : 0;
}

int tr_views_fail_with(const tr_diagnostics *diagnostics, tr_error *error)
{
    size_t first = 0;
    while (diagnostics->list.items[first].severity != TR_PROBLEM)
        first++;
    return tr_fail(error, TR_CONFIG, "%s", diagnostics->list.items[first].text);
}

static int declare_for(tr_views_run *run, tr_view_run *view, const tr_table *table, tr_view_plan **plan,
                       tr_error *error)
{
    const tr_view *written = &view->entry->view;
    if (strcmp(table->full_name, written->name) == 0)
        return tr_fail_at(error, tr_node_place(written->entry, "name"), TR_VIEW_NAME_TAKEN, written->name);
    const tr_table_ref *ref = tr_view_ref(written, table->full_name);
    if (!ref || view->graph)
        return ref ? tr_graph_run_declare(view->graph, table, error) : 0;
    if (view->table_name && strcmp(view->table_name, table->full_name) != 0)
        return tr_fail_at(error, ref->place, TR_VIEW_TABLE_AMBIGUOUS, ref->text, view->table_name, table->full_name);
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_bound_view bound;
    if (!tr_views_bind(view->entry, run->setup.definition->source, &table, &bound, &diagnostics))
        return tr_views_fail_with(&diagnostics, error);
    *plan = bound.block;
    view->table_name = table->full_name;
    return 0;
}

static void free_plans(const tr_views_run *run, tr_view_plan **plans)
{
    for (size_t i = 0; i < run->views->count; i++)
        tr_view_plan_free(plans[i]);
    free(plans);
}

int tr_views_declare(tr_views_run *run, const tr_table *table, tr_error *error)
{
    if (tr_map_get_address(&run->plans, table))
        return 0;
    tr_view_plan **plans = tr_alloc(run->views->count * sizeof *plans);
    for (size_t i = 0; i < run->views->count; i++) {
        if (declare_for(run, &run->each[i], table, &plans[i], error) < 0) {
            free_plans(run, plans);
            return -1;
        }
    }
    pthread_mutex_lock(&run->plans_lock);
    tr_map_put_address(&run->plans, table, plans);
    pthread_mutex_unlock(&run->plans_lock);
    return 0;
}

void tr_views_close(tr_views_run *run)
{
    for (size_t i = 0; i < run->views->count; i++) {
        tr_aggregator_close(run->each[i].aggregator);
        tr_stand_ins_close(&run->each[i].stand_ins);
        tr_memory_close(&run->each[i].memory);
        tr_graph_run_close(run->each[i].graph);
    }
    for (size_t i = 0; i <= run->worker_count; i++)
        tr_view_worker_free(&run->workers[i], run->views->count);
    TR_MAP_EACH (entry, &run->plans)
        free_plans(run, entry->value);
    tr_map_free(&run->plans);
    tr_arena_free(&run->scratch);
    tr_arena_free(&run->true_arena);
    free(run->true_changes.items);
    tr_arena_free(&run->arena);
    free(run);
}
