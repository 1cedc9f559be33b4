/*
 * The writer's side of the views.
 *
 * A view with no groups passes its table's copies on as they come. One with groups is silent during a copy, and sends
 * all its rows as a copy of its own at the end, so that no reader sees an aggregate over part of the table.
 */
#include "core/base/log.h"
#include "pipeline/control/reconcile.h"
#include "pipeline/control/stamps.h"
#include "pipeline/output/output.h"
#include "pipeline/views/internal.h"
#include "transform/operators/rows/reject.h"

/* Whether it awaits a snapshot of its table, and has no use for changes until then. */
static bool is_waiting(const tr_view_run *view)
{
    for (size_t i = 0; i < view->input->flows.count; i++)
        if (view->input->flows.items[i]->waits)
            return true;
    return false;
}

static bool is_loading(const tr_view_run *view)
{
    return tr_input_find(view->input, TR_FLOW_LOADING, TR_CAUSE_NONE);
}

static int emit(tr_views_run *run, const tr_change *changes, size_t count, tr_error *error)
{
    return count ? run->setup.emit(run->setup.context, changes, count, error) : 0;
}

/* Sends an event of its table under the view's own name. */
static int pass_on(tr_views_run *run, const tr_view_run *view, const tr_change *cause, tr_op op, int flags,
                   tr_error *error)
{
    tr_change event = *cause;
    event.op = (uint8_t)op;
    event.flags = (uint8_t)flags;
    event.table = view->input->name;
    return emit(run, &event, 1, error);
}

static void note_change(tr_views_run *run, tr_view_run *view)
{
    run->setup.flows->unsaved = view->input->unsaved = true;
}

static void close_groups(tr_view_run *view)
{
    tr_aggregator_close(view->aggregator);
    view->aggregator = NULL;
}

static int open_state(tr_views_run *run, tr_view_run *view, tr_error *error)
{
    int64_t generation = view->input->generation;
    tr_store *keys = generation ? tr_local_state_keys(run->setup.state->state) : NULL;
    close_groups(view);
    if (!view->entry->grouped)
        return tr_stand_ins_open(&view->stand_ins, view->plan, keys, generation, error);
    tr_aggregator_setup setup = {
        keys, generation, run->host, run->setup.emit, run->setup.context, view->entry->starts_empty};
    if (tr_aggregator_open(view->plan, &setup, is_loading(view), &view->aggregator, error) < 0)
        return tr_wrap(error, "view %s", view->entry->view.name);
    return 0;
}

static int renew_state(tr_views_run *run, tr_view_run *view, tr_error *error)
{
    note_change(run, view);
    TR_TRY(tr_lazy_state_need(run->setup.state, error));
    TR_TRY(tr_local_state_renew(run->setup.state->state, &view->input->generation, error));
    return open_state(run, view, error);
}

/* Forgets all of the view's state. */
static int start_over(tr_views_run *run, tr_view_run *view, tr_error *error)
{
    return view->entry->grouped || view->input->generation ? renew_state(run, view, error)
                                                           : open_state(run, view, error);
}

static int take_schema(tr_views_run *run, tr_view_run *view, const tr_view_segment *segment, tr_error *error)
{
    const tr_view_plan *plan = segment->plan;
    if (view->aggregator)
        TR_TRY(tr_aggregator_flush(view->aggregator, view->latest, false, error));
    close_groups(view);
    view->plan = plan;
    int rebuilds = tr_reconcile_layout(run->setup.definition, run->setup.flows, view->entry, plan->layout, error);
    TR_TRY(rebuilds);
    if (rebuilds)
        tr_views_log_rebuild(view->input);
    if (strcmp(view->input->layout, plan->layout) != 0)
        note_change(run, view);
    view->input->layout = plan->layout;

    bool emptied = tr_input_find(view->input, TR_FLOW_PENDING, TR_CAUSE_EMPTIED);
    tr_result *result = TR_NEW(&run->arena, tr_result, 1);
    *result = (tr_result){plan->output, plan->origin_row, .key_is_unique = plan->key_is_unique,
                          .mode = plan->input->append_only && !plan->grouped ? TR_APPEND_ONLY : TR_MIRROR};
    tr_stamps_choose(run->setup.definition, view->entry->keeping, result);
    tr_change event = *segment->changes[0];
    event.result = result;
    TR_TRY(pass_on(run, view, &event, TR_SCHEMA, event.flags, error));
    if (is_waiting(view))
        return 0;
    return emptied || !view->input->generation ? start_over(run, view, error) : open_state(run, view, error);
}

static int begin_snapshot(tr_views_run *run, tr_view_run *view, const tr_change *change, tr_error *error)
{
    int flags =
        (change->flags & (TR_SNAPSHOT_RESUMED | TR_SNAPSHOT_BESIDE)) | (view->entry->grouped ? TR_SNAPSHOT_SILENT : 0);
    TR_TRY(pass_on(run, view, change, TR_SNAPSHOT_BEGIN, flags, error));
    return flags & TR_SNAPSHOT_RESUMED ? 0 : start_over(run, view, error);
}

static int end_snapshot(tr_views_run *run, tr_view_run *view, const tr_change *change, tr_error *error)
{
    if (!is_loading(view))
        return 0;
    if (view->aggregator) {
        TR_TRY(tr_aggregator_settle(view->aggregator, error));
        TR_TRY(pass_on(run, view, change, TR_SNAPSHOT_BEGIN, 0, error));
        TR_TRY(tr_aggregator_send_all(view->aggregator, error));
    }
    return pass_on(run, view, change, TR_SNAPSHOT_END, 0, error);
}

static int truncate_view(tr_views_run *run, tr_view_run *view, const tr_change *change, tr_error *error)
{
    /* Rows that outlived their groups would be sent a second time, and never deleted. */
    if (view->aggregator && !(run->setup.definition->policy.events & TR_EVENT_TRUNCATE))
        TR_TRY(tr_aggregator_delete_all(view->aggregator, change, error));
    else
        TR_TRY(pass_on(run, view, change, TR_TRUNCATE, 0, error));
    return start_over(run, view, error);
}

/* Only a user's function can fail on a row at one time and not at another, so only then is a stand-in needed. */
static int note_missing_row(tr_views_run *run, tr_view_run *view, const tr_change *change, tr_error *error)
{
    if (!view->plan->calls_users || view->plan->append_only || run->shared)
        return 0;
    if (!view->input->generation)
        TR_TRY(renew_state(run, view, error));
    return tr_stand_ins_add(&view->stand_ins, change, (tr_records){0}, &run->scratch, error);
}

/* An image that failed has no rows, so the view stays the query over the rows that can be computed. */
static int review_step(tr_views_run *run, tr_view_run *view, tr_view_step *step, tr_error *error)
{
    TR_TRY(tr_stand_ins_take(&view->stand_ins, step, view->entry->starts_empty, &run->scratch, error));
    const tr_cause *cause = step->after.failure ? step->after.failure : step->before.failure;
    if (cause)
        TR_TRY(tr_reject_change(run->host, view->entry->view.name, step->change, cause, error));
    return step->after.failure ? note_missing_row(run, view, step->change, error) : 0;
}

static int apply_piece(tr_views_run *run, tr_view_run *view, const tr_view_segment *segment, tr_error *error)
{
    const tr_view_piece *piece = &segment->piece;
    if (view->aggregator)
        return tr_aggregator_apply(view->aggregator, piece->steps, piece->step_count, &segment->grouping, error);
    bool plain = !view->stand_ins.any;
    for (size_t i = 0; i < piece->step_count; i++)
        plain &= !piece->steps[i].before.failure && !piece->steps[i].after.failure;
    if (plain)
        return emit(run, segment->output, segment->output_count, error);

    /* The worker found the changes without knowing of stand-ins. */
    tr_view_worker *writer = &run->workers[run->worker_count];
    writer->changes.count = 0;
    for (size_t i = 0; i < piece->step_count; i++) {
        TR_TRY(review_step(run, view, &piece->steps[i], error));
        tr_views_find_changes(writer, view->plan, &piece->steps[i]);
    }
    return emit(run, writer->changes.items, writer->changes.count, error);
}

/* What a worker left undone, because it gave too many rows to hold at once, is done here piece by piece. */
static int apply_rows(tr_views_run *run, tr_view_run *view, tr_view_segment segment, tr_error *error)
{
    view->latest = segment.changes[segment.count - 1];
    for (;;) {
        TR_TRY(apply_piece(run, view, &segment, error));
        tr_arena_reset(&run->scratch);
        segment.changes += segment.piece.taken;
        segment.count -= segment.piece.taken;
        if (!segment.count)
            return view->aggregator && view->entry->keeping && !is_loading(view)
                       ? tr_aggregator_flush(view->aggregator, view->latest, true, error)
                       : 0;
        TR_TRY(tr_views_prepare_segment(run, &run->workers[run->worker_count], &segment, &run->scratch, error));
    }
}

static int apply_segment(tr_views_run *run, const tr_view_segment *segment, tr_error *error)
{
    tr_view_run *view = &run->each[segment->view];
    const tr_change *first = segment->changes[0];
    switch ((tr_op)first->op) {
    case TR_SCHEMA:
        return take_schema(run, view, segment, error);
    case TR_SNAPSHOT_BEGIN:
        return begin_snapshot(run, view, first, error);
    case TR_SNAPSHOT_END:
        return end_snapshot(run, view, first, error);
    case TR_TRUNCATE:
        return is_waiting(view) ? 0 : truncate_view(run, view, first, error);
    case TR_GAP:
        if ((first->flags & TR_GAP_REMOVED) && first->table->append_only)
            return 0;
        return pass_on(run, view, first, first->op, first->flags, error);
    case TR_SNAPSHOT_PASSED:
    case TR_RESNAPSHOT:
        return pass_on(run, view, first, first->op, first->flags, error);
    case TR_DROP_TABLE:
        return 0;
    default:
        return is_waiting(view) ? 0 : apply_rows(run, view, *segment, error);
    }
}

static bool is_current(const tr_view_run *view)
{
    return !is_waiting(view) && !is_loading(view);
}

int tr_views_apply(tr_views_run *run, tr_batch *batch, void *prepared, tr_error *error)
{
    for (const tr_view_segment *segment = prepared; segment; segment = segment->next)
        TR_TRY(apply_segment(run, segment, error));
    run->at_boundary = batch->boundary;
    for (tr_view_run *view = run->each; view < run->each + run->views->count; view++) {
        if (view->aggregator)
            TR_TRY(tr_aggregator_flush(view->aggregator, view->latest, batch->boundary && is_current(view), error));
        view->latest = NULL;
    }
    return 0;
}

int tr_views_settle(tr_views_run *run, tr_error *error)
{
    for (tr_view_run *view = run->each; view < run->each + run->views->count; view++)
        if (view->aggregator && run->at_boundary && is_current(view))
            TR_TRY(tr_aggregator_settle(view->aggregator, error));
    return 0;
}
