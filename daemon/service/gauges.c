#include "daemon/service/gauges.h"

#include "core/base/metric.h"
#include "core/base/scope.h"

enum {
    MEASURE_MS = 500,
    WAITING_READY_MS = 2000,
    QUIET_REPORT_MS = 10000, /* between status files while nothing happens */
};

static const tr_metric_family lag_seconds = {
    "tailrace_lag_seconds", TR_GAUGE, "The age of the oldest change on its way to the sink, by the source's clock.",
    .unit = 1e-6};
static const tr_metric_family connected = {"tailrace_connected", TR_GAUGE,
                                           "1 while the source and the sink are both held, else 0."};
static const tr_metric_family standby = {"tailrace_standby", TR_GAUGE,
                                         "1 while other daemons have all of the source, else 0."};

static const char *const phase_names[] = {"connecting", "connecting", "standby", "running",
                                          "retrying",   "stopping",   "stopped"};

tr_gauges *tr_gauges_open(const tr_branch *branch)
{
    tr_gauges *g = tr_alloc(sizeof *g);
    g->name = branch->name ? tr_strdup(branch->name) : NULL;
    g->report = (tr_report){tr_strdup(branch->definition->source_host.state_directory), .lock_fd = -1};
    return g;
}

static void sum_activity(void *sum, const tr_metric *metric)
{
    if (!metric->family->unit && tr_metric_in_scope(metric))
        *(uint64_t *)sum += (uint64_t)metric->value;
}

static bool report(tr_gauges *g, tr_shown_phase phase)
{
    uint64_t activity = (uint64_t)g->lag_us; /* while a sink is stalled, nothing else moves */
    tr_metric_each(sum_activity, &activity);
    if (phase == g->phase && activity == g->activity && tr_monotonic_ms() - g->reported_ms < QUIET_REPORT_MS)
        return false;
    tr_report_write(&g->report, phase_names[phase], NULL);
    g->reported_ms = tr_monotonic_ms();
    g->phase = phase;
    g->activity = activity;
    return true;
}

static tr_shown_phase phase_to_show(const tr_branch *branch, tr_phase phase, bool stopping)
{
    if (stopping || phase == TR_PHASE_ENDED)
        return TR_SHOWN_STOPPING;
    if (branch->definition->source->standby)
        return TR_SHOWN_STANDBY;
    return phase == TR_PHASE_RUNNING    ? TR_SHOWN_RUNNING
           : phase == TR_PHASE_RETRYING ? TR_SHOWN_RETRYING
                                        : TR_SHOWN_CONNECTING;
}

bool tr_gauges_update(tr_gauges *g, tr_branch *branch, bool stopping)
{
    tr_phase phase = branch->run.progress.phase;
    tr_shown_phase shown = phase_to_show(branch, phase, stopping);
    bool reported = false;
    if (g->phase == TR_SHOWN_STOPPED)
        return false;
    tr_scope_enter(g->name);
    tr_run_watch_recovery(&branch->run);
    g->report.creates = g->report.creates || g->name || (phase != TR_PHASE_STARTING && phase != TR_PHASE_ENDED);
    tr_metric_set(tr_metric_get(&connected), shown == TR_SHOWN_RUNNING);
    tr_metric_set(tr_metric_get(&standby), shown == TR_SHOWN_STANDBY);
    if (shown != g->phase || tr_monotonic_ms() - g->measured_ms >= MEASURE_MS) {
        g->lag_us = tr_run_take_lag_us(&branch->run);
        tr_metric_set(tr_metric_get(&lag_seconds), g->lag_us);
        g->measured_ms = tr_monotonic_ms();
        reported = report(g, shown);
    }
    tr_scope_enter(NULL);
    return reported;
}

void tr_gauges_finish(tr_gauges *g, const tr_branch *branch, const char *failure)
{
    tr_scope_enter(g->name);
    g->phase = TR_SHOWN_STOPPED;
    g->report.creates = g->report.creates || (branch->job.done && branch->run.outlined);
    tr_metric_set(tr_metric_get(&connected), 0);
    tr_report_write(&g->report, phase_names[g->phase], failure);
    tr_scope_enter(NULL);
}

/* Once the check has passed, taking both ends usually takes a moment. A standby, which may wait for days, is ready too.
 */
bool tr_gauges_settled(tr_gauges *g, const tr_branch *branch)
{
    tr_phase phase = branch->run.progress.phase;
    g->waiting_ms = phase != TR_PHASE_WAITING ? 0 : g->waiting_ms ? g->waiting_ms : tr_monotonic_ms();
    return phase == TR_PHASE_RUNNING || phase == TR_PHASE_RETRYING ||
           (g->waiting_ms && tr_monotonic_ms() - g->waiting_ms >= WAITING_READY_MS);
}

void tr_gauges_describe(const tr_gauges *g, tr_buffer *out)
{
    if (g->name)
        tr_buffer_printf(out, "%s%s: ", out->length ? "; " : "", g->name);
    tr_buffer_add_string(out, phase_names[g->phase]);
    /* Away from the source, no lag means only that none is known. */
    if (g->phase == TR_SHOWN_RUNNING || g->lag_us)
        tr_buffer_printf(out, ", lag %.1f s", (double)g->lag_us / 1e6);
}

void tr_gauges_close(tr_gauges *g)
{
    if (g->name)
        tr_metric_retire(g->name);
    tr_report_close(&g->report);
    free(g->name);
    free(g);
}
