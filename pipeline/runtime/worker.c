/*
 * The middle stage: applies each table's rule to a batch, and does the views' work that needs no state.
 *
 * A rule may make far more bytes than it reads. So a worker takes as many rows at a time as should fit its budget, by
 * what the last ones came to. If a batch takes several such slices, only their results are kept, and not the values
 * on the way to them. Once those too have spent the budget, the worker waits for the writer before it goes on.
 */
#include "core/types/compare.h"
#include "pipeline/runtime/clock.h"
#include "pipeline/runtime/stages.h"

enum { CELL_BUDGET = 2 << 20, FIRST_SLICE = 16, SLICE_GROWTH = 16 };

typedef struct {
    tr_session *session;
    size_t number;
    size_t slice;               /* how many changes to take next */
    tr_arena scratch;           /* all that a slice computes, if it is one of several */
    TR_LIST(tr_plan *) touched; /* the plans that have rows among them */
} worker;

/* Rows that a rule computes are gathered table by table, so that each expression runs once over all of them. */
static size_t sort_changes(worker *w, tr_work_item *item, size_t end)
{
    size_t rows = 0;
    item->output.count = item->to;
    w->touched.count = 0;
    for (uint32_t i = (uint32_t)item->to; i < end; i++) {
        tr_change change = item->batch.changes.items[i];
        tr_plan *plan = item->plans.items[i];
        if (tr_op_is_row(change.op))
            change.table = plan->paused || item->batch.repeats ||
                                   (plan->result.mode == TR_OUTBOX && change.op != TR_INSERT && change.op != TR_READ)
                               ? NULL
                               : plan->result.table;
        if (tr_op_is_row(change.op) && change.table && plan->rule) {
            tr_plan_seat *seat = &plan->seats[w->number];
            if (!seat->selection.count)
                TR_PUSH(w->touched, plan);
            TR_PUSH(seat->selection, i);
            rows++;
        }
        TR_PUSH(item->output, change);
    }
    return rows;
}

static tr_value *keep_row(const tr_table *table, const tr_value *row, tr_arena *arena)
{
    tr_value *kept = row ? tr_arena_take(arena, table->column_count * sizeof *kept) : NULL;
    for (uint32_t i = 0; kept && i < table->column_count; i++)
        kept[i] = tr_value_copy(table->columns[i].type, &row[i], arena);
    return kept;
}

static void keep_results(tr_work_item *item, const tr_plan_seat *seat)
{
    for (size_t i = 0; i < seat->selection.count; i++) {
        tr_change *change = &item->output.items[seat->selection.items[i]];
        if (change->table) {
            change->before = keep_row(change->table, change->before, &item->cells);
            change->after = keep_row(change->table, change->after, &item->cells);
        }
    }
}

static int compute_slice(worker *w, tr_work_item *item, tr_error *error)
{
    size_t end = TR_MIN(item->to + w->slice, item->batch.changes.count);
    tr_arena *arena = w->slice >= item->batch.changes.count && !item->to ? &item->cells : &w->scratch;
    size_t rows = sort_changes(w, item, end);
    int result = 0;
    for (size_t i = 0; i < w->touched.count; i++) {
        tr_plan *plan = w->touched.items[i];
        tr_plan_seat *seat = &plan->seats[w->number];
        if (result == 0)
            result = tr_plan_open(plan, w->number, &w->session->definition->source_host, error);
        if (result == 0)
            result = tr_rule_apply(seat->runner, item->batch.changes.items, seat->selection.items,
                                   seat->selection.count, item->output.items, arena, error);
        if (result == 0 && arena == &w->scratch)
            keep_results(item, seat);
        seat->selection.count = 0;
    }
    if (rows) {
        size_t fitting = rows * CELL_BUDGET / TR_MAX(arena->size, 1);
        w->slice = TR_MAX(TR_MIN(fitting, TR_MAX(w->slice, rows * SLICE_GROWTH)), 1);
    }
    tr_arena_reset(&w->scratch);
    item->to = end;
    return result;
}

static int compute_part(worker *w, tr_work_item *item, tr_error *error)
{
    tr_views_run *views = w->session->views;
    while (!tr_work_item_is_complete(item) && item->cells.size < CELL_BUDGET)
        TR_TRY(compute_slice(w, item, error));
    if (views && tr_work_item_is_complete(item))
        return tr_views_prepare(views, w->number, &item->batch, &item->prepared, error);
    return 0;
}

/* Returns whether the item has more parts. */
static bool work_on(worker *w, tr_work_item *item, tr_stage_clock *clock)
{
    tr_session *s = w->session;
    tr_error error;
    tr_stage_lap(clock, clock->waiting);
    s->progress->working_since_ms[w->number] = clock->since_ns / 1000000;
    item->failure = compute_part(w, item, &error) < 0
                        ? memcpy(tr_arena_take(&item->batch.arena, sizeof error), &error, sizeof error)
                        : NULL;
    bool more = !item->failure && !tr_work_item_is_complete(item);
    s->progress->working_since_ms[w->number] = 0;
    tr_queue_finish_work(&s->queue, item);
    tr_stage_lap(clock, clock->busy);
    return more;
}

void tr_session_work(tr_session *s, size_t number)
{
    worker w = {s, number, FIRST_SLICE};
    tr_stage_clock clock = tr_stage_clock_start("worker", "busy", "idle");
    for (tr_work_item *item; (item = tr_queue_start_work(&s->queue));)
        while (work_on(&w, item, &clock) && tr_queue_resume_work(&s->queue, item)) {
        }
    free(w.touched.items);
    tr_arena_free(&w.scratch);
}
