/*
 * The batches between the reader, the workers and the writer. Workers take them in any order; the writer gets them in
 * the order in which they were sent. Their number and their bytes are bounded, which is what bounds memory.
 */
#pragma once

#include <pthread.h>

#include "core/base/metric.h"
#include "pipeline/control/plan.h"

/* A batch, with what the stages add to it. */
typedef struct {
    tr_batch batch;
    uint64_t sequence;         /* from 1 */
    bool urgent;               /* the reader waits for its commit */
    TR_LIST(tr_plan *) plans;  /* one for each change; filled only if there are workers */
    TR_LIST(tr_change) output; /* likewise: each change after its rule */
    tr_arena cells;            /* those that the rules computed */
    size_t from, to;           /* the output that is ready. Rules that make much of little hand it over in parts. */
    void *prepared;            /* the views' */
    tr_error *failure;         /* a worker's, in the batch's arena */
    size_t bytes;
    bool ready;
} tr_work_item;

static inline bool tr_work_item_is_complete(const tr_work_item *item)
{
    return item->to == item->batch.changes.count;
}

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t reader_wakes, worker_wakes, writer_wakes, part_written;
    bool has_workers, closed, aborted;
    size_t capacity, spare_count, bytes;
    tr_work_item *items, **spare, **ring;
    uint64_t sent, started, written; /* counts, and so indexes into the ring */
    uint64_t durable_sequence, durable_mark;
    int durable_fd;
    bool durable_unread; /* durable_fd is readable */
    tr_metric *worker_fill, *writer_fill;
} tr_queue;

void tr_queue_init(tr_queue *queue, size_t workers);
void tr_queue_destroy(tr_queue *queue);
/* Wakes every thread, and makes each wait below return at once. */
void tr_queue_abort(tr_queue *queue);

/* The reader's side. An empty item, or NULL if none came free in time. */
tr_work_item *tr_queue_take_spare(tr_queue *queue, int timeout_ms);
void tr_queue_send(tr_queue *queue, tr_work_item *item);
/* Waits for a commit that covers this sequence number; returns the last one that is covered. */
uint64_t tr_queue_await_durable(tr_queue *queue, uint64_t sequence, int timeout_ms);
/* Waits until the writer is done with this batch, whether or not it is committed. False if it is not in time. */
bool tr_queue_await_written(tr_queue *queue, uint64_t sequence, int timeout_ms);
uint64_t tr_queue_durable_mark(tr_queue *queue);
/* No more will be sent. */
void tr_queue_close(tr_queue *queue);

/* A worker's side. NULL at the end. */
tr_work_item *tr_queue_start_work(tr_queue *queue);
void tr_queue_finish_work(tr_queue *queue, tr_work_item *item);
/* After `finish_work` on a part that is not the last: waits until the writer is done with it. False on an abort. */
bool tr_queue_resume_work(tr_queue *queue, tr_work_item *item);

/* The writer's side. NULL if none came in time, or at the end, which sets `*ended`. A negative timeout has no end. */
tr_work_item *tr_queue_receive(tr_queue *queue, int timeout_ms, bool *ended);
/* Gives the item back to its worker if more parts are to come, and otherwise to the reader. */
void tr_queue_recycle(tr_queue *queue, tr_work_item *item);
void tr_queue_set_durable(tr_queue *queue, uint64_t sequence, uint64_t mark);
