/* Row changes that wait on disk, first in and first out. The file has no name, so it ends with the process. */
#pragma once

#include <stdio.h>

#include "core/cdc/batch.h"

/* Zeroed is empty. */
typedef struct {
    FILE *in, *out;
    uint64_t count;
    bool unflushed;
    tr_buffer record;
} tr_spool;

/* The change's table must outlive the spool. The file is made in `directory` when it is first needed. */
int tr_spool_add(tr_spool *spool, const char *directory, const tr_change *change, tr_error *error);
/* Moves the oldest change to the end of the batch. There must be one. */
int tr_spool_take(tr_spool *spool, tr_batch *batch, tr_error *error);
void tr_spool_clear(tr_spool *spool);
