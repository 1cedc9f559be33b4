/* What the three stages of a session share. */
#pragma once

#include <stdatomic.h>

#include "pipeline/check/check.h"
#include "pipeline/output/output.h"
#include "pipeline/runtime/queue.h"
#include "pipeline/views/views.h"

typedef enum { TR_PHASE_STARTING, TR_PHASE_WAITING, TR_PHASE_RUNNING, TR_PHASE_RETRYING, TR_PHASE_ENDED } tr_phase;

/* What a run's sessions share with the thread that watches and stops them. */
typedef struct {
    _Atomic int phase; /* a tr_phase */
    _Atomic bool stopping;
    _Atomic bool proven; /* the sink has taken the schema changes that an edit of the file needs, and any replay */
    _Atomic int64_t failed_ms;         /* when the failures began from which the run has yet to recover, or 0 */
    _Atomic int64_t running_ms;        /* when the latest session took both ends */
    _Atomic int64_t pending_since_us;  /* the source's time of the oldest change that the writer holds, or 0 */
    _Atomic int64_t worst_lag_us;      /* of the commits since the watcher last cleared it */
    _Atomic int64_t in_views_since_ms; /* when the writer entered the views, or they last heard from the sink; or 0 */
    _Atomic int64_t *working_since_ms; /* for each worker: when it took the batch that it has, or 0 */
} tr_progress;

typedef struct {
    const tr_definition *definition;
    tr_checked *checked;
    tr_progress *progress;
    bool claimed, committed; /* how far it got */
    bool refused_edit;       /* it failed on a schema change that an edit of the file asked for */

    bool replays; /* `replay` has asked for it, and that is not committed yet */

    bool rewinds; /* the views rebuild their state first: see pipeline/views/shares.h */
    bool shared;  /* as in its tr_claim */

    int64_t began_ms;
    tr_queue queue;
    tr_stored records; /* the labels are the reader's, and the flows the writer's */
    tr_outline outline;
    tr_views_run *views;

    /* The reader's. */
    tr_arena arena;       /* tables */
    tr_map plans;         /* a table's address -> its tr_plan */
    tr_map renamed_early; /* the names of the tables whose columns have had their present names early */

    TR_LIST(const tr_table *) to_replay; /* tables with dead letters, of a source that may not declare them */

    /* The writer's. */
    tr_output *output;
    tr_lazy_state state;
    tr_checkpoint pending; /* entries for the next commit */
} tr_session;

/* The three stages. */
int tr_session_read(tr_session *session, const tr_checkpoint *committed, tr_error *error);
void tr_session_work(tr_session *session, size_t worker);
int tr_session_write(tr_session *session, tr_error *error);

/* The `declare` of the reader's tr_feed. */
int tr_session_declare(tr_session *session, tr_declaration *declaration, tr_batch *batch, tr_error *error);
