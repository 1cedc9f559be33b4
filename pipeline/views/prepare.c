/* The workers' side of the views: a batch is cut into segments, and each is taken as far as it can be without state. */
#include "pipeline/views/internal.h"

static void close_tools(tr_view_tools *tools)
{
    tr_recorder_close(tools->recorder);
    tr_grouper_close(&tools->grouper);
    tools->recorder = NULL;
    tools->plan = NULL;
}

void tr_view_worker_free(tr_view_worker *worker, size_t view_count)
{
    for (size_t i = 0; i < view_count; i++) {
        close_tools(&worker->tools[i]);
        free(worker->tools[i].waiting.items);
    }
    tr_map_free(&worker->plans);
    tr_differ_free(&worker->differ);
    free(worker->changes.items);
}

/* A lone worker, or the writer itself, would gain nothing by making accumulators only to merge them. */
static bool makes_partials(const tr_views_run *run, const tr_view_worker *worker)
{
    return run->worker_count > 1 && worker != &run->workers[run->worker_count];
}

static int open_tools(tr_views_run *run, tr_view_worker *worker, tr_view_tools *tools, const tr_view_plan *plan,
                      tr_error *error)
{
    if (tools->plan == plan)
        return 0;
    close_tools(tools);
    TR_TRY(tr_recorder_open(plan, run->host->stop_fd, &tools->recorder, error));
    tr_grouper_use use = makes_partials(run, worker) ? TR_GROUPER_STARTS : TR_GROUPER_SORTS;
    TR_TRY(tr_grouper_open(&tools->grouper, plan, use, run->host->stop_fd, error));
    tools->plan = plan;
    return 0;
}

void tr_views_find_changes(tr_view_worker *worker, const tr_view_plan *plan, const tr_view_step *step)
{
    tr_change model = *step->change;
    model.table = plan->output;
    model.flags &= (uint8_t)~TR_AHEAD_OF_SNAPSHOT;
    tr_differ_run(&worker->differ, &model, step->before, step->after, &worker->changes);
}

static void find_changes(tr_view_worker *worker, tr_view_segment *segment, tr_arena *arena)
{
    worker->changes.count = 0;
    for (size_t i = 0; i < segment->piece.step_count; i++)
        tr_views_find_changes(worker, segment->plan, &segment->piece.steps[i]);
    segment->output_count = worker->changes.count;
    segment->output =
        (tr_change *)tr_arena_copy(arena, worker->changes.items, worker->changes.count * sizeof(tr_change));
}

int tr_views_prepare_segment(tr_views_run *run, tr_view_worker *worker, tr_view_segment *segment, tr_arena *arena,
                             tr_error *error)
{
    tr_view_tools *tools = &worker->tools[segment->view];
    tr_view_piece *piece = &segment->piece;
    if (open_tools(run, worker, tools, segment->plan, error) < 0 ||
        tr_recorder_run(tools->recorder, segment->changes, segment->count, arena, piece, error) < 0)
        return tr_wrap(error, "view %s", segment->plan->view->name);
    if (!segment->plan->grouped) {
        find_changes(worker, segment, arena);
        return 0;
    }
    segment->grouping = tr_grouper_sort(&tools->grouper, piece->steps, piece->step_count, arena);
    return tr_grouper_start(&tools->grouper, &segment->grouping, arena, error);
}

typedef struct {
    tr_views_run *run;
    tr_view_worker *worker;
    tr_arena *arena;
    tr_view_segment **end; /* of the list */
} cutter;

/* A worker goes by the changes as they came, in the hope that the view's memory agrees with them. Here it cannot. */
static bool awaits_memory(const tr_views_run *run, const tr_view_segment *segment)
{
    const tr_change *first = segment->changes[0];
    bool lacks_old_row = first->op == TR_UPDATE
                             ? !first->before
                             : first->op == TR_DELETE && tr_row_has_absent(first->table, first->before);
    return lacks_old_row && tr_views_remember(run, segment->plan);
}

static bool may_be_unwanted(const tr_views_run *run, const tr_view_segment *segment)
{
    const tr_change *first = segment->changes[0];
    return tr_change_is_ahead(first) ||
           (first->op == TR_READ && run->setup.definition->source->can_snapshot && run->each[segment->view].is_live);
}

static int end_segment(cutter *cut, size_t view, tr_error *error)
{
    tr_view_tools *tools = &cut->worker->tools[view];
    size_t count = tools->waiting.count;
    if (!count)
        return 0;
    tools->waiting.count = 0;
    const tr_change *const *changes =
        (const void *)tr_arena_copy(cut->arena, tools->waiting.items, count * sizeof *tools->waiting.items);
    for (size_t size_before = cut->arena->size; count;) {
        tr_view_segment *segment = *cut->end = TR_NEW(cut->arena, tr_view_segment, 1);
        *segment = (tr_view_segment){NULL, view, tools->waiting_plan, changes, count};
        cut->end = &segment->next;
        if (!tr_op_is_row(changes[0]->op) || awaits_memory(cut->run, segment) || may_be_unwanted(cut->run, segment))
            return 0;
        TR_TRY(tr_views_prepare_segment(cut->run, cut->worker, segment, cut->arena, error));
        /* The batch must not grow without bound while it waits, so the rest is left to the writer. */
        if (cut->arena->size - size_before >= 2 * (size_t)TR_PIECE_BYTES)
            return 0;
        segment->count = segment->piece.taken;
        changes += segment->count;
        count -= segment->count;
    }
    return 0;
}

/* A write mode records what each transaction makes of a group, so then a segment has the changes of only one. */
static bool belong_together(const tr_view_entry *entry, const tr_change *a, const tr_change *b)
{
    return a->table == b->table && tr_op_is_row(a->op) && tr_op_is_row(b->op) &&
           (a->op == TR_READ) == (b->op == TR_READ) && !((a->flags ^ b->flags) & TR_AHEAD_OF_SNAPSHOT) &&
           !(entry->keeping && entry->has_state && a->op != TR_READ && a->provenance != b->provenance);
}

static const tr_view_plan *const *plans_of(tr_views_run *run, tr_view_worker *worker, const tr_table *table)
{
    void *plans = tr_map_get_address(&worker->plans, table);
    if (plans)
        return plans;
    pthread_mutex_lock(&run->plans_lock);
    plans = tr_map_get_address(&run->plans, table);
    pthread_mutex_unlock(&run->plans_lock);
    tr_map_put_address(&worker->plans, table, plans);
    return plans;
}

int tr_views_prepare(tr_views_run *run, size_t worker, tr_batch *batch, void **prepared, tr_error *error)
{
    tr_view_segment *first = NULL;
    cutter cut = {run, &run->workers[worker], &batch->arena, &first};
    const tr_table *table = NULL;
    const tr_view_plan *const *plans = NULL;
    for (size_t i = 0; i < batch->changes.count; i++) {
        const tr_change *change = &batch->changes.items[i];
        bool by_name = !tr_op_is_row(change->op) && change->op != TR_SCHEMA;
        if (!by_name && change->table != table)
            plans = plans_of(run, cut.worker, table = change->table);
        for (size_t view = 0; (plans || by_name) && view < run->views->count; view++) {
            tr_view_tools *tools = &cut.worker->tools[view];
            if (by_name
                    ? run->each[view].graph || !tr_view_ref(&run->views->entries[view].view, change->table->full_name)
                    : !plans[view])
                continue;
            if (tools->waiting.count && !belong_together(&run->views->entries[view], tools->waiting.items[0], change))
                TR_TRY(end_segment(&cut, view, error));
            tools->waiting_plan = by_name ? NULL : plans[view];
            TR_PUSH(tools->waiting, change);
        }
    }
    for (size_t view = 0; view < run->views->count; view++)
        TR_TRY(end_segment(&cut, view, error));
    *prepared = first;
    return 0;
}
