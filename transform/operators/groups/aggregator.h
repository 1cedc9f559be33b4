/*
 * The part of a view that has state: its groups. One thread at a time.
 *
 * Steps change groups in memory; publishing computes their rows, sends what differs from the rows sent last, and puts
 * the groups back in the store. A step that fails changes nothing, and is given to host->reject.
 */
#pragma once

#include "core/cdc/host.h"
#include "transform/operators/groups/grouping.h"

typedef struct tr_aggregator tr_aggregator;

typedef struct {
    tr_store *store;
    int64_t generation; /* all keys start with it, packed */
    const tr_host *host;
    int (*emit)(void *context, const tr_change *changes, size_t count, tr_error *);
    void *context;
    bool may_miss_rows;          /* the view has `rebuild: empty` */
    const tr_batch_order *order; /* of the batch that is being applied; needed for a watermark */
} tr_aggregator_setup;

/* With `silent`, rows are computed and stored but not sent, until tr_aggregator_send_all. */
int tr_aggregator_open(const tr_view_plan *plan, const tr_aggregator_setup *setup, bool silent,
                       tr_aggregator **aggregator, tr_error *error);
/* `grouping`, if not NULL, is that of all the steps. Both are borrowed until this returns. */
int tr_aggregator_apply(tr_aggregator *aggregator, const tr_view_step *steps, size_t count, const tr_grouping *grouping,
                        tr_error *error);
/*
 * Ends a batch, whose last change `latest`, which may be NULL, lends its origin. Inside a source transaction or a copy,
 * a group may be in a state that the query never sees: unless `whole`, one whose rows fail, or are costly, is put off.
 */
int tr_aggregator_flush(tr_aggregator *aggregator, const tr_change *latest, bool whole, tr_error *error);
/* Says that the source has no earlier rows left to read, so that a watermark may rise to the highest so far. */
void tr_aggregator_advance(tr_aggregator *aggregator);
/* Publishes the groups that were put off; with a watermark, those of closed windows, which it then forgets. One whose
 * rows still fail goes to host->reject, and has no rows. */
int tr_aggregator_settle(tr_aggregator *aggregator, tr_error *error);
/* After settling: sends every row as a TR_READ, and ends the silence. */
int tr_aggregator_send_all(tr_aggregator *aggregator, tr_error *error);
/* Sends a TR_DELETE for every row that was sent. The aggregator can then only be closed. */
int tr_aggregator_delete_all(tr_aggregator *aggregator, const tr_change *cause, tr_error *error);
/* Discards what is not published. */
void tr_aggregator_close(tr_aggregator *aggregator);
