/* What the main thread shows of one branch: its gauges, its status file, and its part of systemd's status line. */
#pragma once

#include "daemon/service/edition.h"
#include "daemon/service/report.h"

typedef enum {
    TR_SHOWN_NOTHING,
    TR_SHOWN_CONNECTING,
    TR_SHOWN_STANDBY,
    TR_SHOWN_RUNNING,
    TR_SHOWN_RETRYING,
    TR_SHOWN_STOPPING,
    TR_SHOWN_STOPPED,
} tr_shown_phase;

/* It outlives a reload that keeps its sink, and with it the lock on the state directory. */
typedef struct {
    char *name; /* as in tr_branch */
    tr_report report;
    tr_shown_phase phase; /* as last reported */
    int64_t lag_us, measured_ms, reported_ms, waiting_ms;
    uint64_t activity;
} tr_gauges;

tr_gauges *tr_gauges_open(const tr_branch *branch);
/* Measures the branch if that is due, and reports what has changed. Returns whether it did report. */
bool tr_gauges_update(tr_gauges *gauges, tr_branch *branch, bool stopping);
/* The last report. `failure` may be NULL. */
void tr_gauges_finish(tr_gauges *gauges, const tr_branch *branch, const char *failure);
/* Whether the branch is past its start, for better or worse. */
bool tr_gauges_settled(tr_gauges *gauges, const tr_branch *branch);
void tr_gauges_describe(const tr_gauges *gauges, tr_buffer *out);
void tr_gauges_close(tr_gauges *gauges);
