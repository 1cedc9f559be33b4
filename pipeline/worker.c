/* The middle stage: applies each table's rule to a batch, and does the views' work that needs no state. */
#include "pipeline/session.h"
#include "pipeline/stage.h"

typedef struct {
    tr_session *session;
    size_t number;
    TR_LIST(tr_plan *) touched; /* the plans that have rows in the batch at hand */
} worker;

/* Rows that a rule computes are gathered table by table, so that each expression runs once over all of them. */
static void sort_changes(worker *w, tr_parcel *parcel)
{
    parcel->output.count = w->touched.count = 0;
    for (uint32_t i = 0; i < parcel->batch.changes.count; i++) {
        tr_change change = parcel->batch.changes.items[i];
        tr_plan *plan = parcel->plans.items[i];
        change.table = plan->output;
        if (plan->rule && tr_op_is_row(change.op)) {
            tr_lane *lane = &plan->lanes[w->number];
            if (!lane->selection.count)
                TR_PUSH(w->touched, plan);
            TR_PUSH(lane->selection, i);
        } else if (plan->rule && change.op == TR_SCHEMA) {
            change.before = (tr_value *)tr_bound_rule_facts(plan->rule)->origin_row;
        }
        TR_PUSH(parcel->output, change);
    }
}

static int compute(worker *w, tr_parcel *parcel, tr_error *error)
{
    tr_session *s = w->session;
    tr_batch *batch = &parcel->batch;
    int result = 0;
    sort_changes(w, parcel);
    for (size_t i = 0; i < w->touched.count; i++) {
        tr_plan *plan = w->touched.items[i];
        tr_lane *lane = &plan->lanes[w->number];
        if (result == 0)
            result = tr_plan_open(plan, w->number, &s->definition->source_host, error);
        if (result == 0)
            result = tr_rule_apply(lane->runner, batch->changes.items, lane->selection.items, lane->selection.count,
                                   parcel->output.items, &batch->arena, error);
        lane->selection.count = 0;
    }
    return result == 0 && s->views ? tr_views_prepare(s->views, w->number, batch, &parcel->prepared, error) : result;
}

void tr_session_work(tr_session *s, size_t number)
{
    worker w = {s, number};
    tr_stage_clock clock = tr_stage_clock_start("worker", "busy", "idle");
    for (tr_parcel *parcel; (parcel = tr_queue_start_work(&s->queue));) {
        tr_stage_lap(&clock, clock.waiting);
        s->progress->working_since_ms[number] = clock.since_ns / 1000000;
        tr_error error;
        parcel->failure = compute(&w, parcel, &error) < 0
                              ? memcpy(tr_arena_take(&parcel->batch.arena, sizeof error), &error, sizeof error)
                              : NULL;
        s->progress->working_since_ms[number] = 0;
        tr_queue_finish_work(&s->queue, parcel);
        tr_stage_lap(&clock, clock.busy);
    }
    free(w.touched.items);
}
