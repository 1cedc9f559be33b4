/* A run: checks a pipeline against its servers, then keeps a session going, starting another after each failure. */
#pragma once

#include "pipeline/runtime/session.h"

typedef struct {
    const tr_definition *definition;
    tr_progress progress;
    tr_checked checked;
    bool reloads;      /* another file is running, so the check looks ahead, to refuse what would end the daemon */
    bool outlined;     /* the check has passed */
    bool connected;    /* retries no longer have a low limit */
    bool committed;    /* a session has committed something */
    bool refused_edit; /* as in tr_session */
} tr_run;

void tr_run_init(tr_run *run, const tr_definition *definition);
/* Changes nothing. `execute` does this first, unless it has been done. */
int tr_run_check(tr_run *run, tr_error *error);
/* Returns 0 at the end of the input, on catching up if that was asked for, and after a stop. Logs warnings, retries
 * and all but the last of the problems that it finds. */
int tr_run_execute(tr_run *run, tr_error *error);
void tr_run_clear(tr_run *run);

/* Any thread may call these. After `stop`, what has arrived whole is committed; `abandon` gives that up too. */
void tr_run_stop(tr_run *run);
void tr_run_abandon(tr_run *run);
/* Call it every second or so. It says in the log when the run has recovered from the failures that it warned of. */
void tr_run_watch_recovery(tr_run *run);
/* For how long the slowest worker, or the views in the writer, have had one batch. */
int64_t tr_run_stuck_ms(tr_run *run);
/* How old, by the source's clock, the oldest change was that was committed since the last call or is still pending. */
int64_t tr_run_take_lag_us(tr_run *run);

/* Logs the findings, except for the last problem, with which it fails. */
int tr_diagnostics_report(const tr_diagnostics *diagnostics, tr_error *error);
