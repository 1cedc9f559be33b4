/* The states of a table that is copied, and the order and manner of the copies. */
#include "connectors/common/snapshot/internal.h"

#include "core/base/log.h"

/* Reading these takes a few hundredths, and a few tenths, of a second. */
enum { SMALL_BYTES = 1 << 20, AT_ONCE_BYTES = 8 << 20 };
enum { USUAL_ROW_BYTES = 128 };

void tr_copier_clear(tr_copier *copier)
{
    free(copier->probations.items);
    *copier = (tr_copier){0};
    tr_log_progress(NULL);
}

void tr_copy_clear(tr_copy *copy)
{
    free(copy->record_key);
    tr_copy_progress_clear(&copy->progress);
    tr_spool_clear(&copy->aside);
}

void tr_copy_save(tr_copier *copier, const tr_copy *copy)
{
    if (copy->record_key)
        tr_copy_progress_write(copier->feed->batch, copy->record_key, &copy->progress);
}

void tr_copy_let_go(tr_copy *copy)
{
    copy->held = false;
    copy->holds++;
    tr_spool_clear(&copy->aside);
}

void tr_copy_set_state(tr_copier *copier, tr_copy *copy, tr_table_state state)
{
    if (copy->begun)
        tr_log_progress(NULL);
    copy->progress.state = state;
    copy->begun = copy->divided = copy->beside = copy->progress.in_buckets = copy->progress.torn = false;
    tr_copy_let_go(copy);
    tr_copy_progress_trim(&copy->progress, 0);
    tr_copy_save(copier, copy);
    copier->generation++;
}

/* Small tables go at once, so that a later copy of one commits together with the changes around it. */
void tr_copier_divide(const tr_copier *copier, tr_copy *const *copies, size_t count, bool others_live)
{
    int64_t small_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        tr_copy *copy = copies[i];
        /* The source may have been unable to measure a table that is locked. */
        if (!copy->bytes && copy->progress.state == TR_TABLE_COPYING)
            copy->bytes = copy->progress.expected_rows * USUAL_ROW_BYTES;
        small_bytes += !copy->divided && copy->bytes <= SMALL_BYTES ? copy->bytes : 0;
    }
    bool too_many = others_live && small_bytes > AT_ONCE_BYTES;
    for (size_t i = 0; i < count; i++) {
        tr_copy *copy = copies[i];
        if (!copy->divided)
            copy->beside = copier->streams && (copy->bytes > SMALL_BYTES || too_many);
        copy->divided = true;
        copy->beside &= copy->orders.interleaves || copy->held;
    }
}

static void place_after_parents(tr_copy *copy, tr_map *unplaced, const tr_map *parents, tr_copy ***next)
{
    tr_map_put_address(unplaced, copy, NULL);
    for (tr_copy *const *parent = tr_map_get_address(parents, copy); parent && *parent; parent++)
        if (tr_map_get_address(unplaced, *parent))
            place_after_parents(*parent, unplaced, parents, next);
    *(*next)++ = copy;
}

static int compare_sizes(const void *a, const void *b)
{
    const tr_copy *left = *(tr_copy *const *)a, *right = *(tr_copy *const *)b;
    return left->bytes == right->bytes  ? strcmp(left->name->full_name, right->name->full_name)
           : left->bytes < right->bytes ? -1
                                        : 1;
}

void tr_copies_order(tr_copy **copies, size_t count, const tr_map *parents)
{
    if (count && copies[0]->beside)
        qsort(copies, count, sizeof *copies, compare_sizes);
    TR_AUTO(tr_map) unplaced = {0};
    for (size_t i = 0; i < count; i++)
        tr_map_put_address(&unplaced, copies[i], copies[i]);
    TR_MAP_EACH (each, &unplaced)
        if (each->value)
            place_after_parents(each->value, &unplaced, parents, &copies);
}

void tr_copy_begin(tr_copier *copier, tr_copy *copy, const tr_table *table, int flags)
{
    tr_batch_add(copier->feed->batch, TR_SNAPSHOT_BEGIN, table)->flags =
        (uint8_t)((copy->progress.again ? TR_SNAPSHOT_AGAIN : 0) | flags);
    if ((flags & TR_SNAPSHOT_RESUMED) && copy->progress.state == TR_TABLE_COPYING && !copy->progress.torn)
        tr_log(TR_LOG_INFO, "resuming the copy of %s after %" PRId64 " rows", copy->name->full_name,
               copy->progress.rows);
    copier->generation++;
    copy->begun = true;
    copy->rows_before = copy->progress.rows;
    copy->began_ms = copy->reported_ms = tr_monotonic_ms();
    copy->slice_rows = copy->ended_ms = copy->least_slice_ms = copy->least_pause_ms = 0;
}

int tr_copy_rejoin(tr_copier *copier, tr_copy *copy, const tr_table *table, tr_error *error)
{
    TR_TRY(copier->reader->obey(copier, copy, error));
    if (tr_copy_is_under_way(copy) && !copy->begun)
        tr_copy_begin(copier, copy, table, TR_SNAPSHOT_RESUMED | TR_SNAPSHOT_BESIDE);
    return 0;
}

void tr_copy_end(tr_copier *copier, tr_copy *copy, const tr_table *table)
{
    tr_batch *batch = copier->feed->batch;
    tr_batch_add(batch, TR_SNAPSHOT_END, table)->flags = copy->progress.again ? TR_SNAPSHOT_AGAIN : 0;
    copier->generation++;
    copy->begun = copy->divided = copy->beside = false;
    copy->progress.state = TR_TABLE_LIVE;
    if (!copier->streams) {
        tr_copy_progress_trim(&copy->progress, 0);
        tr_batch_add(batch, TR_SNAPSHOT_PASSED, copy->name);
    }
    tr_copy_save(copier, copy);
    tr_metric_add(tr_metric_get(copier->reader->copies, copy->name->full_name), 1);
}

void tr_copy_pass_ranges(tr_copier *copier, tr_copy *copy)
{
    tr_copy_progress *progress = &copy->progress;
    tr_range *ranges = progress->ranges.items;
    size_t count = progress->ranges.count, passed = 0;
    while (passed < count && copier->reader->has_passed(copier, &ranges[passed]) &&
           (ranges[passed].last_key || progress->state == TR_TABLE_LIVE))
        passed++;
    bool done = progress->state == TR_TABLE_LIVE && count && passed == count;
    /* Of those that are passed, the last stays: it says how far they all reach. */
    size_t dropped = done ? count : passed ? passed - 1 : 0;
    if (!dropped)
        return;
    for (size_t i = dropped; i < count; i++) {
        tr_range later = ranges[i];
        ranges[i] = ranges[i - dropped];
        ranges[i - dropped] = later;
    }
    tr_copy_progress_trim(progress, count - dropped);
    tr_copy_save(copier, copy);
    if (done)
        tr_batch_add(copier->feed->batch, TR_SNAPSHOT_PASSED, copy->name);
}

void tr_copier_end_loading(tr_copier *copier)
{
    if (!copier->loading)
        return;
    copier->loading = false;
    tr_batch_record(copier->feed->batch, TR_CHECKPOINT_LOADING, NULL);
    tr_log(TR_LOG_INFO, "the snapshot is done");
}
