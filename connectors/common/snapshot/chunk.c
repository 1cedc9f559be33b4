/* The rows of one chunk: where they start, how many they are, and what is recorded and reported of them. */
#include "connectors/common/snapshot/internal.h"
#include "core/base/failpoint.h"
#include "core/base/log.h"

enum { REPORT_MS = 10000, LEAST_SLICE_ROWS = 1000, SLICE_GROWTH = 4, BAR_WIDTH = 20 };
/* With no other table to keep up, a slice is bounded only for the sake of the table's own changes, and of VACUUM. */
enum { LONE_SLICE_MS = 2000 };
/* A copy starts with this. Where the sink is far away, a slice takes long whatever its size. */
enum { LEAST_SLICE_BYTES = 256 << 10 };

tr_copy_chunk tr_copy_chunk_plan(tr_copy *copy, bool ordered, bool unchanged)
{
    tr_copy_progress *progress = &copy->progress;
    bool under_way = unchanged && progress->state == TR_TABLE_COPYING;
    tr_copy_chunk chunk = {copy, ordered && !(under_way && progress->in_buckets), .indexed = true};
    chunk.resumed = under_way && (progress->in_buckets ? !progress->torn : ordered);
    chunk.optional = unchanged && copy->orders.spares && progress->state == TR_TABLE_LIVE && !progress->ranges.count;
    if (chunk.resumed && progress->ranges.count && !tr_last_range(progress)->last_key)
        tr_copy_progress_trim(progress, progress->ranges.count - 1);
    /* A held copy has sent rows with no key to go on from. */
    chunk.resumed &= progress->ranges.count || (!progress->rows && !progress->in_buckets);
    if (chunk.resumed && progress->in_buckets)
        chunk.first_bucket = tr_buckets_up_to(tr_last_range(progress));
    else if (chunk.resumed && progress->ranges.count)
        chunk.after_key = tr_last_range(progress)->last_key;
    return chunk;
}

static int64_t row_bytes(const tr_copy_chunk *chunk)
{
    return TR_MAX(chunk->copy->bytes / TR_MAX(chunk->expected_rows, 1), 32);
}

static int choose_way(tr_copier *copier, tr_copy_chunk *chunk, tr_error *error)
{
    tr_copy *copy = chunk->copy;
    TR_TRY(copier->reader->obey(copier, copy, error));
    if (copy->progress.state != TR_TABLE_COPYING || !copy->orders.interleaves)
        return 0;
    bool in_ranges = chunk->ordered && chunk->indexed;
    copy->held =
        !in_ranges && !chunk->after_key && copy->orders.defers && (chunk->sortable || !copy->progress.in_buckets);
    /* An update between two buckets is a delete and an insert, and an archive would keep a trace of that delete. */
    copy->progress.in_buckets |= copy->held && chunk->sortable && !copy->orders.archives;
    chunk->ordered &= !copy->held;
    if (!copy->slice_rows)
        copy->slice_rows = TR_MAX(TR_MAX(copier->slice_bytes, LEAST_SLICE_BYTES) / row_bytes(chunk), 1);
    chunk->limit = in_ranges || copy->held ? copy->slice_rows : 0;
    return 0;
}

int tr_copy_chunk_open(tr_copier *copier, tr_copy_chunk *chunk, const tr_table *table, const char *snapshot,
                       tr_provenance origin, tr_error *error)
{
    tr_copy *copy = chunk->copy;
    tr_copy_progress *progress = &copy->progress;
    chunk->table = table;
    chunk->origin = origin;
    chunk->origin.connector = copier->reader->connector;
    /* The checkpoint would show the key at which to resume. */
    for (uint32_t i = 0; i < table->key.count; i++)
        chunk->ordered &= !table->columns[table->key.items[i]].withheld;
    bool beside = copy->beside;
    if (chunk->resumed)
        TR_TRY(copier->reader->obey(copier, copy, error));
    copy->beside = beside;
    if (!chunk->resumed || !(chunk->ordered || progress->in_buckets) || progress->state != TR_TABLE_COPYING) {
        chunk->resumed = copy->begun = progress->in_buckets = progress->torn = false;
        chunk->after_key = NULL;
        chunk->first_bucket = 0;
        tr_copy_let_go(copy);
        tr_copy_progress_trim(progress, 0);
        progress->again = progress->delivered;
        progress->rows = progress->rate = 0;
        /* A held copy sets the changes aside. */
        chunk->optional &= copier->streams && (!beside || !copy->orders.defers || (chunk->ordered && chunk->indexed));
        copy->orders.spares = chunk->optional;
    }
    TR_PUSH(progress->ranges, (tr_range){NULL, tr_strdup(snapshot), origin.lsn});
    progress->state = TR_TABLE_COPYING;
    progress->delivered = true;
    copy->orders.snapshot = false;
    chunk->bucket = chunk->spliced = chunk->first_bucket;
    chunk->expected_rows += progress->in_buckets ? 0 : progress->rows;
    progress->expected_rows = chunk->expected_rows;
    tr_copy_save(copier, copy);
    if (!progress->again && !copier->loading) {
        copier->loading = true;
        tr_batch_record(copier->feed->batch, TR_CHECKPOINT_LOADING, "1");
    }
    if (!copy->begun)
        tr_copy_begin(copier, copy, table,
                      (chunk->resumed ? TR_SNAPSHOT_RESUMED : 0) | (chunk->optional ? TR_SNAPSHOT_OPTIONAL : 0) |
                          (beside && chunk->keeps_pace ? TR_SNAPSHOT_BESIDE : 0));
    /* A copy that cannot resume is better discarded whole, than committed in part and then replaced. */
    copier->holding = !chunk->ordered;
    if (beside)
        TR_TRY(choose_way(copier, chunk, error));
    copier->holding &= !copy->held && progress->state == TR_TABLE_COPYING;
    progress->torn = progress->in_buckets && !copy->held;
    chunk->began_ms = tr_monotonic_ms();
    return progress->state == TR_TABLE_COPYING;
}

/* The stream's last changes are judged first, by the ranges as they were when it brought them. A turn in buckets
 * commits whole, so that the copy can resume after it. */
int tr_copy_chunk_continue(tr_copier *copier, tr_copy_chunk *chunk, tr_error *error)
{
    if (copier->probations.count)
        TR_TRY(copier->reader->send(copier, false, error));
    tr_copy_progress *progress = &chunk->copy->progress;
    copier->holding = progress->torn = progress->in_buckets;
    chunk->limit = chunk->copy->slice_rows;
    chunk->taken = 0;
    chunk->began_ms = tr_monotonic_ms();
    return 0;
}

/* A turn ends between two buckets, unless one is very large because many rows are equal. */
bool tr_copy_chunk_is_full_at(tr_copy_chunk *chunk, uint32_t bucket)
{
    enum { LONGEST_IN_SLICES = 3 };
    chunk->inside_bucket &= bucket == chunk->bucket;
    chunk->bucket = bucket;
    return chunk->taken >= chunk->limit * (chunk->inside_bucket ? LONGEST_IN_SLICES : 1);
}

static void draw_bar(const tr_copy *copy, int64_t seconds_left)
{
    const tr_copy_progress *progress = &copy->progress;
    int percent = (int)(progress->rows * 100 / TR_MAX(progress->expected_rows, 1));
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', (size_t)(percent * BAR_WIDTH / 100));
    TR_AUTO(char) *line = tr_format("[%s] %3d%%  %" PRId64 " s left  %" PRId64 " rows of %s", bar, percent,
                                    seconds_left, progress->rows, copy->name->full_name);
    tr_log_progress(line);
}

static void report(const tr_copier *copier, tr_copy_chunk *chunk, bool done)
{
    const tr_chunk_reader *reader = copier->reader;
    tr_copy *copy = chunk->copy;
    tr_copy_progress *progress = &copy->progress;
    const char *name = copy->name->full_name;
    int64_t now = tr_monotonic_ms(), rows = progress->rows;
    progress->expected_rows = done ? rows : TR_MAX(chunk->expected_rows, rows);
    progress->rate = TR_MAX((rows - copy->rows_before) * 1000 / TR_MAX(now - copy->began_ms, 1), 1);
    int64_t seconds_left = (progress->expected_rows - rows) / progress->rate;
    tr_metric_set(tr_metric_get(reader->rows, name), rows);
    tr_metric_set(tr_metric_get(reader->expected_rows, name), progress->expected_rows);
    tr_metric_set(tr_metric_get(reader->seconds_left, name), seconds_left);
    if (done) {
        tr_log_progress(NULL);
        tr_log(TR_LOG_INFO, "copied %s: %" PRId64 " rows in %.1f s", name, rows, (double)(now - copy->began_ms) / 1000);
        return;
    }
    draw_bar(copy, seconds_left);
    if (now - copy->reported_ms < REPORT_MS)
        return;
    copy->reported_ms = now;
    tr_log(TR_LOG_INFO,
           "copying %s: %" PRId64 " of about %" PRId64 " rows, %" PRId64 " a second, about %" PRId64 " s left", name,
           rows, progress->expected_rows, progress->rate, seconds_left);
}

/* Before the batch is sent. */
static void save(tr_copier *copier, tr_copy_chunk *chunk)
{
    if (chunk->last_row) {
        tr_range *range = tr_last_range(&chunk->copy->progress);
        free(range->last_key);
        range->last_key = tr_range_key_of(chunk->table, chunk->last_row);
    }
    report(copier, chunk, false);
    tr_copy_save(copier, chunk->copy);
    chunk->last_row = NULL;
    chunk->provenance = NULL;
}

static tr_provenance *new_provenance(const tr_copier *copier, const tr_copy_chunk *chunk, const char *place_in_snapshot)
{
    tr_provenance *origin = TR_NEW(&copier->feed->batch->arena, tr_provenance, 1);
    *origin = chunk->origin;
    origin->snapshot = place_in_snapshot;
    return origin;
}

/* A full batch waits for the next row, so that a table's last row can still be marked when the read ends. */
int tr_copy_chunk_add_row(tr_copier *copier, tr_copy_chunk *chunk, tr_change **row, tr_error *error)
{
    if (TR_UNLIKELY(chunk->provenance && tr_batch_full(copier->feed->batch))) {
        save(copier, chunk);
        TR_TRY(copier->reader->send(copier, false, error));
        tr_failpoint("during-copy");
    }
    tr_batch *batch = copier->feed->batch;
    if (TR_UNLIKELY(!chunk->provenance))
        chunk->provenance = new_provenance(copier, chunk, NULL);
    tr_change *change = *row = tr_batch_add(batch, TR_READ, chunk->table);
    change->after = tr_batch_row(batch, chunk->table);
    change->provenance = chunk->provenance;
    change->offset = chunk->origin.lsn;
    if (TR_UNLIKELY(chunk->copy->progress.rows++ == 0))
        change->provenance =
            new_provenance(copier, chunk, copier->has_read_rows ? "first_in_data_collection" : "first");
    copier->has_read_rows = true;
    chunk->last_row = chunk->ordered ? change->after : NULL;
    chunk->taken++;
    chunk->inside_bucket = true;
    return 0;
}

void tr_copy_chunk_mark_last_row(tr_copier *copier, tr_copy_chunk *chunk, bool of_all)
{
    tr_batch *batch = copier->feed->batch;
    tr_change *row = &batch->changes.items[batch->changes.count - 1];
    /* As in Debezium, the very first row stays "first" though it ends its table. */
    if (!of_all && tr_same(row->provenance->snapshot, "first"))
        return;
    tr_provenance *marked = new_provenance(copier, chunk, of_all ? "last" : "last_in_data_collection");
    marked->metadata = row->provenance->metadata;
    row->provenance = marked;
    copier->has_read_rows = !of_all;
}

static void keep_least(int64_t *least, int64_t value)
{
    *least = *least ? TR_MIN(*least, value) : value;
}

/* The first slice is small, so the shortest one shows what round trips and a commit cost. Where a server is far away,
 * slices grow longer, or there would be little time left for rows. */
static int64_t choose_slice_ms(const tr_copy_chunk *chunk, int64_t now)
{
    enum { TIMES_THE_OVERHEAD = 3, LONGEST_MS = 800 };
    tr_copy *copy = chunk->copy;
    keep_least(&copy->least_slice_ms, now - chunk->began_ms + 1);
    if (copy->ended_ms)
        keep_least(&copy->least_pause_ms, chunk->began_ms - copy->ended_ms + 1);
    copy->ended_ms = now;
    int64_t wanted = TIMES_THE_OVERHEAD * (copy->least_slice_ms + copy->least_pause_ms);
    return chunk->keeps_pace ? TR_MAX(TR_MIN(wanted, LONGEST_MS), TR_SLICE_MS) : TR_MAX(wanted, LONE_SLICE_MS);
}

/* The other tables' changes must not wait behind this slice's rows, so it ends only when they are at the sink. */
static int end_slice(tr_copier *copier, tr_copy_chunk *chunk, tr_error *error)
{
    const int64_t MOST_SLICE_BYTES = (int64_t)1 << 36;
    save(copier, chunk);
    TR_TRY(copier->reader->send(copier, true, error));
    int64_t now = tr_monotonic_ms(), slice_ms = choose_slice_ms(chunk, now);
    int64_t rows = chunk->copy->slice_rows, fitting = rows * slice_ms / TR_MAX(now - chunk->began_ms, 1);
    fitting = tr_copy_chunk_is_full(chunk) ? fitting : TR_MIN(fitting, rows);
    int64_t least = TR_MIN(LEAST_SLICE_BYTES / row_bytes(chunk), LEAST_SLICE_ROWS) + 1;
    int64_t most = TR_MIN(rows * SLICE_GROWTH, MOST_SLICE_BYTES / row_bytes(chunk));
    chunk->copy->slice_rows = TR_MAX(TR_MIN(fitting, most), least);
    copier->slice_bytes = chunk->copy->slice_rows * row_bytes(chunk) * TR_SLICE_MS / slice_ms / 2;
    tr_failpoint("after-slice");
    return 0;
}

enum { ROWS_FOR_A_CHANGE = 4 }; /* what it costs a sink */

static int send_change_set_aside(tr_copier *copier, tr_copy_chunk *chunk, uint32_t queue, tr_error *error)
{
    if (tr_batch_full(copier->feed->batch))
        TR_TRY(copier->reader->send(copier, false, error));
    chunk->taken += ROWS_FOR_A_CHANGE;
    return tr_spool_take(&chunk->copy->aside, queue, copier->feed->batch, error);
}

/* Follows the buckets that are whole with their changes, and extends the range over them. */
static int splice_buckets(tr_copier *copier, tr_copy_chunk *chunk, tr_error *error)
{
    tr_copy *copy = chunk->copy;
    save(copier, chunk);
    for (; chunk->spliced < chunk->bucket; chunk->spliced++)
        while (tr_spool_has(&copy->aside, chunk->spliced))
            TR_TRY(send_change_set_aside(copier, chunk, chunk->spliced, error));
    tr_range *range = tr_last_range(&copy->progress);
    free(range->last_key);
    range->last_key = chunk->bucket > chunk->first_bucket ? tr_format("%" PRIu32, chunk->bucket - 1) : NULL;
    copy->progress.torn = chunk->inside_bucket;
    return 0;
}

/* After a held copy's rows. Returns 1 if there is more for the next turn. */
static int send_changes_set_aside(tr_copier *copier, tr_copy_chunk *chunk, tr_copy_chunk_end end, tr_error *error)
{
    tr_spool *aside = &chunk->copy->aside;
    if (chunk->copy->progress.in_buckets) {
        if (end == TR_CHUNK_LAST)
            tr_copy_chunk_is_full_at(chunk, TR_BUCKETS);
        return splice_buckets(copier, chunk, error) < 0 ? -1 : end == TR_CHUNK_FULL;
    }
    if (end == TR_CHUNK_FULL)
        return 1;
    chunk->provenance = NULL;
    while (aside->count && !tr_copy_chunk_is_full(chunk))
        TR_TRY(send_change_set_aside(copier, chunk, 0, error));
    return aside->count > 0;
}

int tr_copy_chunk_close(tr_copier *copier, tr_copy_chunk *chunk, tr_copy_chunk_end end, tr_error *error)
{
    tr_copy *copy = chunk->copy;
    copier->holding &= copy->held;
    int more = end == TR_CHUNK_BROKEN ? 0
               : copy->held           ? send_changes_set_aside(copier, chunk, end, error)
                                      : end == TR_CHUNK_FULL;
    copier->holding = false;
    if (end == TR_CHUNK_BROKEN) {
        tr_copy_let_go(copy);
        save(copier, chunk);
        return 0;
    }
    if (more)
        return more < 0 ? -1 : end_slice(copier, chunk, error);
    copy->progress.torn = false;
    tr_copy_let_go(copy);
    tr_range *range = tr_last_range(&copy->progress);
    free(TR_TAKE(range->last_key));
    report(copier, chunk, true);
    copy->progress.state = TR_TABLE_STAGED;
    if (copy->progress.again)
        tr_copy_save(copier, copy);
    else
        tr_copy_end(copier, copy, chunk->table);
    return 0;
}
