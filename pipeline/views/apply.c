/*
 * The writer's side of the views.
 *
 * A view with no groups passes its table's copies on as they come. One with groups is silent during a copy, and sends
 * all its rows as a copy of its own at the end, so that no reader sees an aggregate over part of the table. A view that
 * is live passes over a copy that something else needs, and goes on with the stream.
 */
#include "core/base/log.h"
#include "pipeline/control/reconcile.h"
#include "pipeline/control/stamps.h"
#include "pipeline/output/output.h"
#include "pipeline/views/graphs.h"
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

/* Whether it takes changes while a snapshot is on its way, which will make up for the rows that it lacks. */
static bool awaits_copy(const tr_views_run *run, const tr_view_run *view)
{
    return run->setup.definition->source->can_snapshot && tr_input_find(view->input, TR_FLOW_PENDING, TR_CAUSE_NONE);
}

static int emit(tr_views_run *run, const tr_change *changes, size_t count, tr_error *error)
{
    return count ? run->setup.emit(run->setup.context, changes, count, error) : 0;
}

int tr_views_pass_on(tr_views_run *run, const tr_view_run *view, const tr_change *cause, tr_op op, int flags,
                     tr_error *error)
{
    tr_change event = *cause;
    event.op = (uint8_t)op;
    event.flags = (uint8_t)flags;
    event.table = view->input->name;
    return emit(run, &event, 1, error);
}

void tr_views_note_change(tr_views_run *run, tr_view_run *view)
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
    if (!view->entry->has_state)
        return tr_stand_ins_open(&view->stand_ins, view->plan, keys, generation, error);
    tr_aggregator_setup setup = {
        keys, generation, run->host, run->setup.emit, run->setup.context, view->entry->starts_empty, &run->order};
    if (tr_aggregator_open(view->plan, &setup, is_loading(view), &view->aggregator, error) < 0)
        return tr_wrap(error, "view %s", view->entry->view.name);
    return 0;
}

/* What a view has of its table when its state is opened. */
typedef enum {
    NO_ROWS_YET,
    ALL_TO_COME, /* a snapshot begins, or the table was truncated */
    SOME_ROWS,   /* which a memory that starts now will lack */
} beginning;

static int open_memory(tr_views_run *run, tr_view_run *view, beginning begins, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    const tr_view_plan *plan = view->plan;
    const tr_source *source = run->setup.definition->source;
    tr_memory *memory = &view->memory;
    bool needed = tr_views_remember(run, plan);
    tr_memory_close(memory);
    if (!needed && !(tr_view_may_lose_partitions(plan) && view->input->generation))
        return 0;
    bool *wanted = TR_NEW(&arena, bool, plan->input->column_count);
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        wanted[i] = tr_view_plan_reads(plan, i);
    TR_TRY(tr_memory_open(memory, tr_local_state_keys(run->setup.state->state), view->input->generation,
                          plan->view->name, error));
    if (!needed && !memory->table && begins != ALL_TO_COME)
        return 0;
    memory->may_miss_rows =
        view->entry->starts_empty || (source->skips_snapshot && !plan->grouped) || awaits_copy(run, view);
    memory->source_reads_back = source->can_snapshot;
    memory->partial |= begins == SOME_ROWS && !memory->table;
    if (tr_memory_serves(memory, plan->input, wanted, false, false) ||
        !tr_view_copies_table(run->setup.definition, view->entry, plan->input->full_name))
        return tr_memory_adopt(memory, plan->input, wanted, false, error);
    TR_TRY(tr_reconcile_rebuild(run->setup.definition, run->setup.flows, view->entry,
                                "needs more of its table than it has kept", "undo the change", error));
    tr_views_log_rebuild(view->input);
    view->input->layout = plan->layout;
    return 0;
}

static int renew_state(tr_views_run *run, tr_view_run *view, tr_error *error)
{
    tr_views_note_change(run, view);
    TR_TRY(tr_lazy_state_need(run->setup.state, error));
    TR_TRY(tr_local_state_renew(run->setup.state->state, &view->input->generation, error));
    return open_state(run, view, error);
}

/* Forgets all of the view's state. */
static int start_over(tr_views_run *run, tr_view_run *view, beginning begins, tr_error *error)
{
    bool stores = view->entry->has_state || view->input->generation || tr_views_remember(run, view->plan) ||
                  (begins == ALL_TO_COME && tr_view_may_lose_partitions(view->plan));
    TR_TRY(stores ? renew_state(run, view, error) : open_state(run, view, error));
    return open_memory(run, view, begins, error);
}

static bool has_written(const tr_view_run *view)
{
    for (size_t i = 0; i < view->input->flows.count; i++)
        if (view->input->flows.items[i]->written)
            return true;
    return false;
}

const tr_result *tr_views_result(tr_views_run *run, const tr_view_run *view, const tr_view_plan *plan)
{
    tr_result *result = TR_NEW(&run->arena, tr_result, 1);
    *result =
        (tr_result){plan->output, plan->origin_row, .key_is_unique = plan->key_is_unique,
                    .mode = !view->graph && plan->input->append_only && !plan->grouped ? TR_APPEND_ONLY : TR_MIRROR};
    tr_stamps_choose(run->setup.definition, view->entry->keeping, result);
    return result;
}

/* `*` has just come to give a column that its table's rule left out, and that the rows at the sink lack. */
static void notice_uncovered(tr_views_run *run, tr_view_run *view, const tr_change *event)
{
    const tr_table *output = view->plan->output;
    if (!event->result->uncovers || !tr_view_copies_table(run->setup.definition, view->entry, event->table->full_name))
        return;
    for (size_t i = 0; i < view->input->flows.count; i++) {
        tr_flow *flow = view->input->flows.items[i];
        for (uint32_t at = 0; flow->written && flow->schema && at < output->column_count; at++)
            if (tr_table_find(flow->schema, output->columns[at].name) < 0)
                tr_flow_move(run->setup.flows, flow, TR_ON_INVALIDATED, TR_CAUSE_GAP, TR_UNCOVERED);
    }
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
        tr_views_note_change(run, view);
    view->input->layout = plan->layout;
    notice_uncovered(run, view, segment->changes[0]);

    bool emptied = tr_input_find(view->input, TR_FLOW_PENDING, TR_CAUSE_EMPTIED);
    beginning begins =
        has_written(view) && !emptied && !(run->setup.rewinds && view->entry->has_state) ? SOME_ROWS : NO_ROWS_YET;
    tr_change event = *segment->changes[0];
    event.result = tr_views_result(run, view, plan);
    TR_TRY(tr_views_pass_on(run, view, &event, TR_SCHEMA, event.flags, error));
    if (is_waiting(view))
        return 0;
    if (emptied || !view->input->generation)
        return start_over(run, view, begins, error);
    TR_TRY(open_state(run, view, error));
    return open_memory(run, view, begins, error);
}

static int begin_snapshot(tr_views_run *run, tr_view_run *view, const tr_change *change, tr_error *error)
{
    /* Its flows were told that a snapshot follows, and would wait for that to fit their tables. */
    if ((view->passes_over = tr_view_passes_over(tr_input_is_live(view->input), change)))
        return tr_views_pass_on(run, view, &(tr_change){.result = view->input->result}, TR_SCHEMA, 0, error);
    int flags = (change->flags & (TR_SNAPSHOT_RESUMED | TR_SNAPSHOT_BESIDE)) |
                (view->entry->has_state ? TR_SNAPSHOT_SILENT : 0);
    TR_TRY(tr_views_pass_on(run, view, change, TR_SNAPSHOT_BEGIN, flags, error));
    return flags & TR_SNAPSHOT_RESUMED ? 0 : start_over(run, view, ALL_TO_COME, error);
}

static int end_snapshot(tr_views_run *run, tr_view_run *view, const tr_change *change, tr_error *error)
{
    view->passes_over = false;
    if (!is_loading(view))
        return 0;
    if (view->aggregator) {
        TR_TRY(tr_aggregator_settle(view->aggregator, error));
        TR_TRY(tr_views_pass_on(run, view, change, TR_SNAPSHOT_BEGIN, 0, error));
        TR_TRY(tr_aggregator_send_all(view->aggregator, error));
    }
    return tr_views_pass_on(run, view, change, TR_SNAPSHOT_END, 0, error);
}

static int truncate_view(tr_views_run *run, tr_view_run *view, const tr_change *change, tr_error *error)
{
    /* Rows that outlived their groups would be sent a second time, and never deleted. */
    if (view->aggregator && !(run->setup.definition->policy.events & TR_EVENT_TRUNCATE))
        TR_TRY(tr_aggregator_delete_all(view->aggregator, change, error));
    else
        TR_TRY(tr_views_pass_on(run, view, change, TR_TRUNCATE, 0, error));
    return start_over(run, view, ALL_TO_COME, error);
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

static tr_view_segment segment_of(tr_views_run *run, size_t view, const tr_view_plan *plan, const tr_change *changes,
                                  size_t count)
{
    const tr_change **each = TR_NEW(&run->true_arena, const tr_change *, count);
    for (size_t i = 0; i < count; i++)
        each[i] = &changes[i];
    return (tr_view_segment){NULL, view, plan, each, count};
}

/* Replaces the segment by the changes that it truly comes to, unless those are the same. */
static int consult_memory(tr_views_run *run, tr_view_run *view, tr_view_segment *segment, tr_error *error)
{
    bool same = true;
    tr_arena_reset(&run->true_arena);
    run->true_changes.count = 0;
    for (size_t i = 0; i < segment->count; i++) {
        if (i + TR_EXPECTED_AHEAD < segment->count)
            tr_memory_expect(&view->memory, segment->changes[i + TR_EXPECTED_AHEAD], &run->true_arena);
        int as_it_came =
            tr_memory_take(&view->memory, segment->changes[i], &run->true_arena, &run->true_changes, error);
        TR_TRY(as_it_came);
        same &= as_it_came;
    }
    if (same)
        return 0;
    *segment = segment_of(run, segment->view, segment->plan, run->true_changes.items, run->true_changes.count);
    return 0;
}

/* What a worker left undone, because it gave too many rows to hold at once, is done here piece by piece. */
static int apply_rows(tr_views_run *run, tr_view_run *view, tr_view_segment segment, tr_error *error)
{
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

static int take_rows(tr_views_run *run, tr_view_run *view, tr_view_segment segment, tr_error *error)
{
    view->latest = segment.changes[segment.count - 1];
    TR_TRY(view->memory.table ? consult_memory(run, view, &segment, error) : 0);
    return apply_rows(run, view, segment, error);
}

typedef struct {
    tr_views_run *run;
    size_t view;
} removal;

static int apply_removed(void *context, const tr_change *changes, size_t count, tr_error *error)
{
    const removal *self = context;
    tr_view_run *view = &self->run->each[self->view];
    tr_arena_reset(&self->run->true_arena);
    return apply_rows(self->run, view, segment_of(self->run, self->view, view->plan, changes, count), error);
}

/* After a gap, old rows need not be those that the groups got, so these wait for the snapshot. */
static int take_gap(tr_views_run *run, tr_view_run *view, const tr_change *change, tr_error *error)
{
    view->latest = change;
    int needs_copy = !tr_input_is_live(view->input)
                         ? 1
                         : tr_memory_remove_within(&view->memory, change, apply_removed,
                                                   &(removal){run, (size_t)(view - run->each)}, error);
    if (needs_copy <= 0)
        return needs_copy;
    TR_TRY(tr_views_pass_on(run, view, change, TR_GAP, change->flags, error));
    view->memory.may_miss_rows |= awaits_copy(run, view);
    if (!view->entry->has_state || !tr_view_copies_table(run->setup.definition, view->entry, change->table->full_name))
        return 0;
    for (size_t i = 0; i < view->input->flows.count; i++) {
        tr_flow *flow = view->input->flows.items[i];
        if (flow->state == TR_FLOW_PENDING && !flow->waits)
            tr_flow_move(run->setup.flows, flow, TR_ON_INVALIDATED, TR_CAUSE_UNUSABLE, flow->reason);
    }
    return 0;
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
        return (first->flags & TR_GAP_REMOVED) && first->table->append_only ? 0 : take_gap(run, view, first, error);
    case TR_SNAPSHOT_PASSED:
    case TR_RESNAPSHOT:
        return tr_views_pass_on(run, view, first, first->op, first->flags, error);
    case TR_DROP_TABLE:
        return 0;
    default:
        return is_waiting(view) || !tr_view_takes_row(view->passes_over, first) ? 0
                                                                                : take_rows(run, view, *segment, error);
    }
}

static bool is_current(const tr_view_run *view)
{
    return !is_waiting(view) && !is_loading(view);
}

int tr_views_apply(tr_views_run *run, tr_batch *batch, void *prepared, tr_error *error)
{
    run->order = batch->order;
    run->silent = batch->repeats;
    for (const tr_view_segment *segment = prepared; segment; segment = segment->next)
        TR_TRY(apply_segment(run, segment, error));
    run->at_boundary = batch->boundary;
    for (tr_view_run *view = run->each; view < run->each + run->views->count; view++) {
        if (view->aggregator && batch->order == TR_PARTITIONS_LEVEL)
            tr_aggregator_advance(view->aggregator);
        if (view->aggregator)
            TR_TRY(tr_aggregator_flush(view->aggregator, view->latest, batch->boundary && is_current(view), error));
        view->latest = NULL;
        view->is_live = tr_input_is_live(view->input);
        if (view->graph)
            TR_TRY(tr_graph_run_apply(view->graph, batch, error));
    }
    return 0;
}

/* The record goes to the sink, so it follows only large steps. */
static int measure_state(tr_views_run *run, tr_view_run *view, tr_error *error)
{
    enum { STEPS = 32 };
    tr_input *input = view->input;
    int64_t total = 0;
    for (size_t i = 0; i <= input->tables.count; i++) {
        int64_t generation = i ? input->tables.items[i - 1]->generation : input->generation, bytes = 0;
        TR_TRY(generation ? tr_local_state_size(run->setup.state->state, generation, &bytes, error) : 0);
        total += bytes;
    }
    tr_metric_set(view->state_bytes, total);
    if (llabs(total - input->state_bytes) > input->state_bytes / STEPS) {
        input->state_bytes = total;
        tr_views_note_change(run, view);
    }
    return 0;
}

int tr_views_settle(tr_views_run *run, tr_error *error)
{
    for (tr_view_run *view = run->each; view < run->each + run->views->count; view++) {
        if (view->aggregator && run->at_boundary && is_current(view))
            TR_TRY(tr_aggregator_settle(view->aggregator, error));
        if (view->graph && run->at_boundary)
            TR_TRY(tr_graph_run_settle(view->graph, error));
        TR_TRY(measure_state(run, view, error));
    }
    return 0;
}
