/* The watermark of a view with `emit: final`: how far it has come, and which rows are late. */
#include "core/types/datetime.h"
#include "transform/operators/groups/groups.h"
#include "transform/operators/rows/reject.h"
#include "udf/pack.h"

static const tr_int128 NEVER = -((tr_int128)1 << 100);

static tr_int128 nanoseconds_of(const tr_value *time)
{
    return time->state == TR_SET && !tr_is_infinite(time->i64) ? tr_nanos_of(time) : NEVER;
}

int tr_watermark_open(tr_aggregator *self, tr_error *error)
{
    tr_watermark *mark = &self->watermark;
    tr_store *store = self->setup.store;
    int found = store->get(store, tr_groups_key(self, TR_KEY_WATERMARK, (tr_bytes){0}), &self->value, error);
    TR_TRY(found);
    tr_bytes stored = tr_buffer_bytes(&self->value);
    mark->reached = found ? tr_unpack_wide(&stored) : NEVER;
    mark->highest = found ? tr_unpack_wide(&stored) : NEVER;
    return tr_recorder_open(self->plan->watermark, self->setup.host->stop_fd, &mark->recorder, error);
}

int tr_watermark_save(tr_aggregator *self, tr_error *error)
{
    tr_watermark *mark = &self->watermark;
    tr_store *store = self->setup.store;
    if (!mark->unsaved)
        return 0;
    mark->unsaved = false;
    self->value.length = 0;
    tr_pack_wide(&self->value, mark->reached);
    tr_pack_wide(&self->value, mark->highest);
    return store->put(store, tr_groups_key(self, TR_KEY_WATERMARK, (tr_bytes){0}), tr_buffer_bytes(&self->value),
                      error);
}

void tr_aggregator_advance(tr_aggregator *self)
{
    tr_watermark *mark = &self->watermark;
    if (self->silent || mark->reached == mark->highest)
        return;
    mark->reached = mark->highest;
    mark->unsaved = true;
}

bool tr_watermark_has_closed(tr_aggregator *self, tr_bytes group_key)
{
    tr_value end = tr_unpack(&group_key, tr_record_type(self->plan, 0), &self->scratch);
    return nanoseconds_of(&end) <= self->watermark.reached;
}

/* A row's windows come in the order of their ends. */
static bool is_late(const tr_aggregator *self, const tr_view_step *step)
{
    return step->after.count && nanoseconds_of(&step->after.cells[0]) <= self->watermark.reached;
}

static int admit(tr_aggregator *self, const tr_view_step *step, tr_records time, tr_error *error)
{
    tr_watermark *mark = &self->watermark;
    if (is_late(self, step))
        return tr_reject_change(self->setup.host, self->plan->view->name, step->change,
                                tr_cause_new(&mark->arena, "it is late: the watermark has closed its window; allow a "
                                                           "longer delay, or set pipeline.on-error: dead-letter"),
                                error);
    TR_PUSH(mark->timely, *step);
    if (!time.count || step->after.failure || nanoseconds_of(time.cells) <= mark->highest)
        return 0;
    mark->highest = nanoseconds_of(time.cells);
    mark->unsaved = true;
    if (*self->setup.order == TR_IN_ORDER)
        tr_aggregator_advance(self);
    return 0;
}

int tr_watermark_admit(tr_aggregator *self, const tr_view_step *steps, size_t count, tr_error *error)
{
    tr_watermark *mark = &self->watermark;
    mark->timely.count = 0;
    tr_arena_reset(&mark->arena);
    tr_view_step *times = TR_NEW(&mark->arena, tr_view_step, count);
    for (size_t i = 0; i < count; i++)
        times[i].change = steps[i].change;
    TR_TRY(tr_recorder_fill(mark->recorder, times, &count, &mark->arena, error));
    for (size_t i = 0; i < count; i++)
        TR_TRY(admit(self, &steps[i], times[i].after, error));
    return 0;
}

void tr_watermark_close(tr_watermark *mark)
{
    tr_recorder_close(mark->recorder);
    tr_arena_free(&mark->arena);
    free(mark->timely.items);
}
