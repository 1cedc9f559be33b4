/* `emit: final`: how far the watermark has come, which rows are late, and which windows are closed. */
#include "core/base/metric.h"
#include "core/types/datetime.h"
#include "transform/operators/groups/groups.h"
#include "transform/operators/rows/reject.h"
#include "udf/pack.h"

typedef struct tr_watermark {
    tr_recorder *recorder;
    tr_int128 reached, highest; /* in nanoseconds; the windows that end by the first are closed */
    bool unsaved;
    tr_metric *late_rows;
    TR_LIST(tr_view_step) timely;
    tr_arena arena;
} tr_watermark;

static const tr_metric_family late_family = {"tailrace_view_late_rows_total",
                                             TR_COUNTER,
                                             "Rows that came after the watermark had closed their window.",
                                             {"view"}};

static const tr_int128 NEVER = -((tr_int128)1 << 100);

static tr_int128 nanoseconds_of(const tr_value *time)
{
    return time->state == TR_SET && !tr_is_infinite(time->i64) ? tr_nanos_of(time) : NEVER;
}

static int open_mark(tr_aggregator *self, tr_error *error)
{
    tr_watermark *mark = self->watermark = tr_alloc(sizeof *mark);
    mark->late_rows = tr_metric_get(&late_family, self->plan->view->name);
    tr_store *store = self->setup.store;
    int found = store->get(store, tr_groups_key(self, TR_KEY_WATERMARK, (tr_bytes){0}), &self->value, error);
    TR_TRY(found);
    tr_bytes stored = tr_buffer_bytes(&self->value);
    mark->reached = found ? tr_unpack_wide(&stored) : NEVER;
    mark->highest = found ? tr_unpack_wide(&stored) : NEVER;
    return tr_recorder_open(self->plan->watermark, self->setup.host->stop_fd, &mark->recorder, error);
}

static int save_mark(tr_aggregator *self, tr_error *error)
{
    tr_watermark *mark = self->watermark;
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
    tr_watermark *mark = self->watermark;
    if (!mark || self->silent || mark->reached == mark->highest)
        return;
    mark->reached = mark->highest;
    mark->unsaved = true;
}

static bool has_closed(tr_aggregator *self, tr_bytes group_key)
{
    tr_value end = tr_unpack(&group_key, tr_record_type(self->plan, 0), &self->scratch);
    return nanoseconds_of(&end) <= self->watermark->reached;
}

/* A row's windows come in the order of their ends. */
static bool is_late(const tr_aggregator *self, const tr_view_step *step)
{
    return step->after.count && nanoseconds_of(&step->after.cells[0]) <= self->watermark->reached;
}

static int admit(tr_aggregator *self, const tr_view_step *step, tr_records time, tr_error *error)
{
    tr_watermark *mark = self->watermark;
    if (is_late(self, step)) {
        tr_metric_add(mark->late_rows, 1);
        return tr_reject_late(self->setup.host, self->plan->view->name, step->change, error);
    }
    TR_PUSH(mark->timely, *step);
    if (!time.count || step->after.failure || nanoseconds_of(time.cells) <= mark->highest)
        return 0;
    mark->highest = nanoseconds_of(time.cells);
    mark->unsaved = true;
    if (*self->setup.order == TR_IN_ORDER)
        tr_aggregator_advance(self);
    return 0;
}

static int admit_timely(tr_aggregator *self, const tr_view_step **offered, size_t *offered_count, tr_error *error)
{
    const tr_view_step *steps = *offered;
    size_t count = *offered_count;
    tr_watermark *mark = self->watermark;
    mark->timely.count = 0;
    tr_arena_reset(&mark->arena);
    tr_view_step *times = TR_NEW(&mark->arena, tr_view_step, count);
    for (size_t i = 0; i < count; i++)
        times[i].change = steps[i].change;
    TR_TRY(tr_recorder_fill(mark->recorder, times, &count, &mark->arena, error));
    for (size_t i = 0; i < count; i++)
        TR_TRY(admit(self, &steps[i], times[i].after, error));
    *offered = mark->timely.items;
    *offered_count = mark->timely.count;
    return 0;
}

/* Every group is put off from its first row until its window closes. */
static int store_open_windows(tr_aggregator *self, TR_UNUSED const tr_change *latest, TR_UNUSED bool whole,
                              tr_error *error)
{
    for (size_t i = 0; i < self->groups.entries.count; i++) {
        const tr_group *group = (const tr_group *)self->groups.entries.items[i];
        if (!group->changed)
            continue;
        TR_TRY(group->stored ? 0 : tr_groups_put_off(self, group, error));
        TR_TRY(tr_groups_store(self, group, error));
    }
    tr_groups_unload(self);
    return save_mark(self, error);
}

static int forget_group(tr_aggregator *self, const tr_group *group, tr_error *error)
{
    tr_store *store = self->setup.store;
    for (size_t i = 0; i < self->plan->aggregates.count; i++) {
        const tr_aggregate *aggregate = &self->plan->aggregates.items[i];
        if (aggregate->keeps_values)
            TR_TRY(tr_entries_clear(&self->entries, tr_groups_prefix(self, TR_KEY_VALUE, i, group), error));
        if (tr_aggregate_keeps_entries(aggregate))
            TR_TRY(tr_entries_clear(&self->entries, tr_groups_prefix(self, TR_KEY_ENTRY, i, group), error));
    }
    return store->remove(store, tr_groups_key(self, TR_KEY_GROUP, tr_key_bytes(group->key)), error);
}

/* No window closes during a copy, so at its end the closed ones are all the view's rows. */
static int send_closed_windows(tr_aggregator *self, tr_error *error)
{
    tr_aggregator_advance(self);
    self->reading = true;
    int status = tr_aggregator_settle(self, error);
    self->reading = false;
    return status;
}

static void close_mark(tr_aggregator *self)
{
    tr_watermark *mark = self->watermark;
    if (!mark)
        return;
    tr_recorder_close(mark->recorder);
    tr_arena_free(&mark->arena);
    free(mark->timely.items);
    free(mark);
}

const tr_emission tr_emit_final = {store_open_windows, has_closed,   forget_group, send_closed_windows,
                                   open_mark,          admit_timely, close_mark};
