/* Row changes that wait on disk, in numbered queues. The file has no name, so it ends with the process. */
#pragma once

#include <stdio.h>

#include "core/cdc/batch.h"

/* Where the oldest and the newest of its records start in the file, counted from 1; or 0. */
typedef struct {
    uint64_t first, last;
} tr_spool_queue;

/* Zeroed is empty. */
typedef struct {
    FILE *file;
    uint64_t count;        /* in all queues */
    uint64_t size, newest; /* of the file, and where its last record starts */
    TR_LIST(tr_spool_queue) queues;
    tr_buffer record;
} tr_spool;

/* The change's table must outlive the spool. The file is made in `directory` when it is first needed. */
int tr_spool_add(tr_spool *spool, uint32_t queue, const char *directory, const tr_change *change, tr_error *error);
/* Moves the queue's oldest change to the end of the batch. There must be one. */
int tr_spool_take(tr_spool *spool, uint32_t queue, tr_batch *batch, tr_error *error);
void tr_spool_clear(tr_spool *spool);

static inline bool tr_spool_has(const tr_spool *spool, uint32_t queue)
{
    return queue < spool->queues.count && spool->queues.items[queue].first;
}
