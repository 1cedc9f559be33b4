/* What the files behind pipeline/views/views.h share. */
#pragma once

#include <pthread.h>

#include "pipeline/views/views.h"
#include "transform/operators/dataflow/memory.h"
#include "transform/operators/groups/aggregator.h"
#include "transform/operators/rows/difference.h"
#include "transform/operators/rows/stand_ins.h"

/* One thread's means of preparing one view's changes. */
typedef struct {
    const tr_view_plan *plan; /* that the next two are open for */
    tr_recorder *recorder;
    tr_grouper grouper;

    /* Row changes that wait to become a segment. */
    const tr_view_plan *waiting_plan;
    TR_LIST(const tr_change *) waiting;
} tr_view_tools;

typedef struct {
    tr_view_tools *tools; /* for each view */
    tr_map plans;         /* what it has looked up in the run's */
    tr_differ differ;
    tr_change_list changes;
} tr_view_worker;

/* Changes of one view's table that follow each other in a batch: rows, or one change of the whole table. */
typedef struct tr_view_segment {
    struct tr_view_segment *next;
    size_t view;
    const tr_view_plan *plan; /* NULL for an event other than TR_SCHEMA */
    const tr_change *const *changes;
    size_t count;

    /* What is prepared, for as many rows as piece.taken says. */
    tr_view_piece piece;
    tr_grouping grouping;
    tr_change *output; /* of a view that is not grouped */
    size_t output_count;
} tr_view_segment;

typedef struct tr_graph_run tr_graph_run;

typedef struct {
    const tr_view_entry *entry;
    tr_graph_run *graph;    /* if it takes one; the workers then have no part in it */
    const char *table_name; /* the reader's: of the table that it reads, once that is declared */
    _Atomic bool is_live;   /* the writer's hint to the workers that it will pass over a snapshot */

    /* The writer's. */
    bool passes_over; /* the snapshot that is under way */
    tr_input *input;
    const tr_view_plan *plan;
    tr_aggregator *aggregator;
    tr_memory memory; /* has a table if tr_view_remembers, or if partitions may go */
    tr_metric *state_bytes;
    tr_stand_ins stand_ins;  /* of a view without groups */
    const tr_change *latest; /* in the batch that is being applied */
} tr_view_run;

struct tr_views_run {
    tr_views_setup setup;
    const tr_views *views;
    const tr_host *host;
    tr_arena arena; /* the writer's, once the threads have started */
    tr_view_run *each;

    /* For each version of a table, by address: each view's plan, or NULL. The reader adds, and workers look up. */
    tr_map plans;
    pthread_mutex_t plans_lock;

    tr_view_worker *workers; /* and after them the writer's */
    size_t worker_count;

    tr_arena scratch;
    /* What a memory makes of a segment. */
    tr_arena true_arena;
    tr_change_list true_changes;
    tr_batch_order order;
    bool at_boundary;
    bool shared; /* other processes have part of the source, so a view that can do without state has none */

    /* In a session that rewinds (shares.h). */
    bool silent; /* the sink has what the views make of the last batch */
    tr_views_setup unfiltered;
    tr_host filtered_host;
};

/* Prepares the segment's first rows, in the arena. */
int tr_views_prepare_segment(tr_views_run *run, tr_view_worker *worker, tr_view_segment *segment, tr_arena *arena,
                             tr_error *error);
/* Appends to worker->changes what a step changes in a view without groups. */
void tr_views_find_changes(tr_view_worker *worker, const tr_view_plan *plan, const tr_view_step *step);
/* Says why the view is to be built again, if it is. */
void tr_views_log_rebuild(const tr_input *input);
void tr_view_worker_free(tr_view_worker *worker, size_t view_count);
/* Fails with the first problem, after a view could not be bound. */
int tr_views_fail_with(const tr_diagnostics *diagnostics, tr_error *error);
/* Has the view's record saved. */
void tr_views_note_change(tr_views_run *run, tr_view_run *view);
/* What the output needs to know of the block that gives the view's rows. */
const tr_result *tr_views_result(tr_views_run *run, const tr_view_run *view, const tr_view_plan *plan);
/* Sends an event under the view's own name. */
int tr_views_pass_on(tr_views_run *run, const tr_view_run *view, const tr_change *cause, tr_op op, int flags,
                     tr_error *error);

/* Whether a view passes over the snapshot that begins. One that is live where a snapshot resumes did so before. */
static inline bool tr_view_passes_over(bool is_live, const tr_change *begin)
{
    return is_live && (begin->flags & (TR_SNAPSHOT_OPTIONAL | TR_SNAPSHOT_RESUMED));
}

/* A view takes either a snapshot's rows, or the changes that are ahead of it. */
static inline bool tr_view_takes_row(bool passes_over, const tr_change *change)
{
    return passes_over ? change->op != TR_READ : !tr_change_is_ahead(change);
}

static inline bool tr_views_remember(const tr_views_run *run, const tr_view_plan *plan)
{
    return (!run->shared || plan->grouped) && tr_view_remembers(plan->view, run->setup.definition->source, plan->input);
}
