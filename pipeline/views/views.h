/*
 * One session of the views. A view is to the output what a source is to the pipeline: under its own name it sends
 * TR_SCHEMA, rows, snapshots and events. Whether it is built is the state of its flows (pipeline/control/flow.h).
 */
#pragma once

#include "pipeline/config/definition.h"
#include "pipeline/control/flow.h"
#include "pipeline/control/labels.h"
#include "pipeline/state/state.h"

typedef struct tr_views_run tr_views_run;

typedef struct {
    const tr_definition *definition;
    tr_flows *flows; /* reconciled */
    tr_lazy_state *state;
    size_t workers;
    /* Called in the writer's thread. The changes are borrowed until it returns, and their tables until `close`. */
    int (*emit)(void *context, const tr_change *changes, size_t count, tr_error *);
    void *context;
    const tr_labels *labels; /* read only while it opens */
    const tr_survey *survey;
    bool rewinds; /* see shares.h */
} tr_views_setup;

int tr_views_open(const tr_views_setup *setup, const tr_claim *claim, tr_views_run **run, tr_error *error);
/* In the reader's thread: binds each view that reads this version of a table. After a failure it may be called again.
 */
int tr_views_declare(tr_views_run *run, const tr_table *table, tr_error *error);
/* In worker number `worker`, for batches in any order: the work that needs no state. `prepared` lives in the batch's
 * arena. The batch's changes are not modified. */
int tr_views_prepare(tr_views_run *run, size_t worker, tr_batch *batch, void **prepared, tr_error *error);
/* In the writer's thread, in source order. May hold output back until `settle`. */
int tr_views_apply(tr_views_run *run, tr_batch *batch, void *prepared, tr_error *error);
/* Before a commit: emits what is held back. */
int tr_views_settle(tr_views_run *run, tr_error *error);
/* Once all threads have ended. */
void tr_views_close(tr_views_run *run);
