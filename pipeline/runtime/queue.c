#include "pipeline/runtime/queue.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "core/base/metric.h"

/* Enough to keep the reader busy through a commit. One batch may pass the budget, but only alone. */
enum { BASE_ITEMS = 8, BUDGET_BYTES = 16 << 20 };

static const tr_metric_family queue_fill = {"tailrace_queue_fill_ratio",
                                            TR_GAUGE,
                                            "The share of the queue that waits for a stage, or is in it.",
                                            {"stage"},
                                            0.001};

void tr_queue_init(tr_queue *q, size_t workers)
{
    size_t capacity = BASE_ITEMS + 2 * workers;
    *q = (tr_queue){
        .has_workers = workers > 0,
        .capacity = capacity,
        .spare_count = capacity,
        .items = tr_alloc(capacity * sizeof *q->items),
        .spare = tr_alloc(capacity * sizeof *q->spare),
        .ring = tr_alloc(capacity * sizeof *q->ring),
        .durable_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    for (size_t i = 0; i < capacity; i++)
        q->spare[i] = &q->items[i];
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_mutex_init(&q->lock, NULL);
    pthread_cond_init(&q->reader_wakes, &monotonic);
    pthread_cond_init(&q->worker_wakes, &monotonic);
    pthread_cond_init(&q->writer_wakes, &monotonic);
    pthread_cond_init(&q->part_written, &monotonic);
    pthread_condattr_destroy(&monotonic);
    q->worker_fill = tr_metric_get(&queue_fill, "worker");
    q->writer_fill = tr_metric_get(&queue_fill, "writer");
}

void tr_queue_destroy(tr_queue *q)
{
    for (size_t i = 0; i < q->capacity; i++) {
        tr_batch_free(&q->items[i].batch);
        tr_arena_free(&q->items[i].cells);
        free(q->items[i].plans.items);
        free(q->items[i].output.items);
    }
    free(q->items);
    free(q->spare);
    free(q->ring);
    close(q->durable_fd);
    pthread_cond_destroy(&q->reader_wakes);
    pthread_cond_destroy(&q->worker_wakes);
    pthread_cond_destroy(&q->writer_wakes);
    pthread_cond_destroy(&q->part_written);
    pthread_mutex_destroy(&q->lock);
    tr_metric_set(q->worker_fill, 0);
    tr_metric_set(q->writer_fill, 0);
}

static void measure(const tr_queue *q)
{
    size_t ready = 0;
    for (uint64_t i = q->written; i < q->sent; i++)
        ready += q->ring[i % q->capacity]->ready;
    tr_metric_set(q->writer_fill, (int64_t)(1000 * ready / (q->capacity - 1)));
    tr_metric_set(q->worker_fill, (int64_t)(1000 * (q->sent - q->written - ready) / (q->capacity - 1)));
}

static int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? -1 : timeout_ms ? tr_monotonic_ns() + timeout_ms * INT64_C(1000000) : 0;
}

/* Returns false when there is no point in waiting again. */
static bool await(tr_queue *q, pthread_cond_t *condition, int64_t deadline)
{
    struct timespec until = {deadline / 1000000000, deadline % 1000000000};
    if (q->aborted || !deadline)
        return false;
    return (deadline < 0 ? pthread_cond_wait(condition, &q->lock)
                         : pthread_cond_timedwait(condition, &q->lock, &until)) == 0;
}

static void wake_all(tr_queue *q, bool *flag)
{
    pthread_mutex_lock(&q->lock);
    *flag = true;
    pthread_cond_broadcast(&q->reader_wakes);
    pthread_cond_broadcast(&q->worker_wakes);
    pthread_cond_broadcast(&q->writer_wakes);
    pthread_cond_broadcast(&q->part_written);
    pthread_mutex_unlock(&q->lock);
}

void tr_queue_abort(tr_queue *q)
{
    wake_all(q, &q->aborted);
}

void tr_queue_close(tr_queue *q)
{
    wake_all(q, &q->closed);
}

static bool has_room(const tr_queue *q)
{
    return q->spare_count && q->bytes < BUDGET_BYTES && !q->aborted;
}

/* The item that was used last comes first, so a pipeline that keeps up touches little memory. */
tr_work_item *tr_queue_take_spare(tr_queue *q, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    pthread_mutex_lock(&q->lock);
    while (!has_room(q) && await(q, &q->reader_wakes, deadline)) {
    }
    tr_work_item *item = has_room(q) ? q->spare[--q->spare_count] : NULL;
    pthread_mutex_unlock(&q->lock);
    return item;
}

void tr_queue_send(tr_queue *q, tr_work_item *item)
{
    item->bytes = item->batch.arena.size;
    item->ready = !q->has_workers;
    item->from = 0;
    item->to = q->has_workers ? 0 : item->batch.changes.count;
    pthread_mutex_lock(&q->lock);
    q->bytes += item->bytes;
    q->ring[q->sent++ % q->capacity] = item;
    item->sequence = q->sent;
    measure(q);
    pthread_mutex_unlock(&q->lock);
    pthread_cond_signal(q->has_workers ? &q->worker_wakes : &q->writer_wakes);
}

uint64_t tr_queue_await_durable(tr_queue *q, uint64_t sequence, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    pthread_mutex_lock(&q->lock);
    while (q->durable_sequence < sequence && await(q, &q->reader_wakes, deadline)) {
    }
    sequence = q->durable_sequence;
    pthread_mutex_unlock(&q->lock);
    return sequence;
}

bool tr_queue_await_written(tr_queue *q, uint64_t sequence, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    pthread_mutex_lock(&q->lock);
    while (q->written < sequence && await(q, &q->reader_wakes, deadline)) {
    }
    bool written = q->written >= sequence;
    pthread_mutex_unlock(&q->lock);
    return written;
}

uint64_t tr_queue_durable_mark(tr_queue *q)
{
    pthread_mutex_lock(&q->lock);
    eventfd_t unused;
    if (q->durable_unread)
        eventfd_read(q->durable_fd, &unused);
    q->durable_unread = false;
    uint64_t mark = q->durable_mark;
    pthread_mutex_unlock(&q->lock);
    return mark;
}

tr_work_item *tr_queue_start_work(tr_queue *q)
{
    pthread_mutex_lock(&q->lock);
    while (q->started == q->sent && !q->closed && await(q, &q->worker_wakes, -1)) {
    }
    tr_work_item *item = q->started < q->sent && !q->aborted ? q->ring[q->started++ % q->capacity] : NULL;
    pthread_mutex_unlock(&q->lock);
    return item;
}

void tr_queue_finish_work(tr_queue *q, tr_work_item *item)
{
    pthread_mutex_lock(&q->lock);
    q->bytes -= item->bytes;
    item->bytes = item->batch.arena.size + item->cells.size;
    q->bytes += item->bytes;
    item->ready = true;
    measure(q);
    pthread_mutex_unlock(&q->lock);
    pthread_cond_signal(&q->writer_wakes);
}

bool tr_queue_resume_work(tr_queue *q, tr_work_item *item)
{
    pthread_mutex_lock(&q->lock);
    while (item->ready && await(q, &q->part_written, -1)) {
    }
    bool resumed = !q->aborted;
    pthread_mutex_unlock(&q->lock);
    return resumed;
}

static tr_work_item *next_ready(const tr_queue *q)
{
    tr_work_item *item = q->written < q->sent && !q->aborted ? q->ring[q->written % q->capacity] : NULL;
    return item && item->ready ? item : NULL;
}

static bool at_end(const tr_queue *q)
{
    return q->aborted || (q->closed && q->written == q->sent);
}

tr_work_item *tr_queue_receive(tr_queue *q, int timeout_ms, bool *ended)
{
    int64_t deadline = deadline_after(timeout_ms);
    pthread_mutex_lock(&q->lock);
    while (!next_ready(q) && !at_end(q) && await(q, &q->writer_wakes, deadline)) {
    }
    tr_work_item *item = next_ready(q);
    *ended = at_end(q);
    pthread_mutex_unlock(&q->lock);
    return item;
}

void tr_queue_recycle(tr_queue *q, tr_work_item *item)
{
    tr_arena_reset(&item->cells);
    if (!tr_work_item_is_complete(item)) {
        pthread_mutex_lock(&q->lock);
        item->from = item->to;
        item->ready = false;
        pthread_mutex_unlock(&q->lock);
        pthread_cond_broadcast(&q->part_written);
        return;
    }
    tr_batch_reset(&item->batch);
    item->urgent = false;
    pthread_mutex_lock(&q->lock);
    q->bytes -= item->bytes;
    q->written++;
    q->spare[q->spare_count++] = item;
    measure(q);
    pthread_mutex_unlock(&q->lock);
    pthread_cond_signal(&q->reader_wakes);
}

void tr_queue_set_durable(tr_queue *q, uint64_t sequence, uint64_t mark)
{
    pthread_mutex_lock(&q->lock);
    q->durable_sequence = sequence;
    q->durable_mark = mark;
    if (!q->durable_unread)
        eventfd_write(q->durable_fd, 1);
    q->durable_unread = true;
    pthread_mutex_unlock(&q->lock);
    pthread_cond_signal(&q->reader_wakes);
}
