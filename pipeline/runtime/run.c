#include "pipeline/runtime/run.h"

#include <sys/eventfd.h>

#include "core/base/log.h"
#include "core/base/metric.h"

enum { FIRST_PAUSE_MS = 100, FIRST_CONNECT_PAUSE_MS = 500, RECOVERED_AFTER_MS = 1500 };

static const tr_metric_family retries_total = {"tailrace_retries_total", TR_COUNTER,
                                               "Failures after which the run started over from its position."};

void tr_run_init(tr_run *run, const tr_definition *definition)
{
    *run = (tr_run){.definition = definition};
    run->progress.working_since_ms =
        tr_alloc((size_t)definition->settings.parallelism * sizeof *run->progress.working_since_ms);
}

void tr_run_clear(tr_run *run)
{
    tr_checked_clear(&run->checked);
    free((void *)run->progress.working_since_ms);
}

int tr_diagnostics_report(const tr_diagnostics *diagnostics, tr_error *error)
{
    const char *problem = NULL;
    for (size_t i = 0; i < diagnostics->list.count; i++)
        if (diagnostics->list.items[i].severity != TR_PROBLEM)
            tr_log(diagnostics->list.items[i].severity == TR_NOTE ? TR_LOG_INFO : TR_LOG_WARNING, "%s",
                   diagnostics->list.items[i].text);
    for (size_t i = 0; i < diagnostics->list.count; i++) {
        if (diagnostics->list.items[i].severity != TR_PROBLEM)
            continue;
        if (problem)
            tr_log(TR_LOG_ERROR, "%s", problem);
        problem = diagnostics->list.items[i].text;
    }
    return problem ? tr_fail(error, TR_CONFIG, "%s", problem) : 0;
}

/* A problem that was found counts even if the rest could not be looked at. */
int tr_run_check(tr_run *run, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_checked_clear(&run->checked);
    int looked =
        tr_check(run->definition, &(tr_check_request){.forecast = run->reloads}, &run->checked, &diagnostics, error);
    if (looked < 0 && error->kind == TR_CONFIG)
        tr_diagnose_error(&diagnostics, error);
    TR_TRY(tr_diagnostics_report(&diagnostics, error));
    run->outlined = looked == 0;
    return looked;
}

static int attempt(tr_run *run, int64_t *failures, tr_error *error)
{
    if (!run->outlined)
        TR_TRY(tr_run_check(run, error));
    run->progress.proven = false;
    tr_session session = {.definition = run->definition, .checked = &run->checked, .progress = &run->progress};
    int result = tr_session_run(&session, error);
    run->connected = run->connected || session.claimed;
    run->committed = run->committed || session.committed;
    run->refused_edit = session.refused_edit;
    if (session.claimed)
        tr_outline_drop_plans(&run->checked.outline);
    if (session.committed)
        *failures = 0;
    return result;
}

/* A commit alone does not shorten the pause: a disk that is all but full takes a few rows in each attempt. */
static int next_pause(const tr_run *run, int pause, int64_t failures, int64_t lasted_ms)
{
    bool recovered = failures == 1 && lasted_ms >= pause;
    int64_t next = !recovered ? 2 * (int64_t)pause : run->connected ? FIRST_PAUSE_MS : FIRST_CONNECT_PAUSE_MS;
    return (int)TR_MIN(next, run->definition->settings.max_retry_delay_ms);
}

static bool gives_up(const tr_run *run, int64_t failures)
{
    int64_t limit = run->definition->settings.max_retries;
    return run->connected ? limit && failures >= limit : failures > run->definition->source->first_retries;
}

static void announce_recovery(tr_run *run)
{
    int64_t failed_ms = atomic_exchange(&run->progress.failed_ms, 0);
    if (!failed_ms)
        return;
    tr_log(TR_LOG_INFO, "the fault has cleared, after %.1f s",
           (double)TR_MAX(run->progress.running_ms - failed_ms, 0) / 1000);
    tr_log_forget_repeats();
}

/* A session may take both ends and fail at its first write, as with a full disk. So it must have lasted a while. */
void tr_run_watch_recovery(tr_run *run)
{
    const tr_progress *progress = &run->progress;
    if (progress->failed_ms && progress->phase == TR_PHASE_RUNNING && progress->proven &&
        tr_monotonic_ms() - progress->running_ms >= RECOVERED_AFTER_MS)
        announce_recovery(run);
}

static int keep_running(tr_run *run, tr_error *error)
{
    tr_metric *retries = tr_metric_get(&retries_total);
    int pause = 0;
    for (int64_t failures = 0; !run->progress.stopping;) {
        int64_t began_ms = tr_monotonic_ms();
        if (attempt(run, &failures, error) == 0) {
            announce_recovery(run);
            return 0;
        }
        if (error->kind == TR_CONFIG || error->kind == TR_DATA)
            return -1;
        if (run->progress.stopping)
            break;
        if (run->definition->source->one_shot && run->connected)
            return tr_wrap(error, "the input cannot be read again, so there is no retry");
        if (error->kind == TR_RESTART) {
            tr_log(TR_LOG_INFO, "%s", error->message);
            continue;
        }
        if (gives_up(run, ++failures))
            return tr_fail(error, TR_RETRY, "giving up after %ld attempts: %s", (long)failures, error->message);
        tr_log(TR_LOG_WARNING, "%s; trying again", error->message);
        tr_metric_add(retries, 1);
        atomic_compare_exchange_strong(&run->progress.failed_ms, &(int64_t){0}, tr_monotonic_ms());
        run->progress.phase = run->outlined || run->connected ? TR_PHASE_RETRYING : TR_PHASE_STARTING;
        pause = next_pause(run, pause, failures, tr_monotonic_ms() - began_ms);
        tr_readable(run->definition->source_host.stop_fd, pause);
    }
    return 0;
}

int tr_run_execute(tr_run *run, tr_error *error)
{
    int result = keep_running(run, error);
    tr_outline_drop_plans(&run->checked.outline);
    tr_source *source = run->definition->source;
    TR_AUTO(tr_buffer) farewell = {0};
    if (result < 0 && source->type->farewell && !run->progress.stopping)
        source->type->farewell(source, &farewell);
    if (farewell.length)
        tr_log(TR_LOG_WARNING, "%s", tr_buffer_string(&farewell));
    run->progress.phase = TR_PHASE_ENDED;
    return result;
}

void tr_run_stop(tr_run *run)
{
    run->progress.stopping = true;
    eventfd_write(run->definition->source_host.stop_fd, 1);
}

void tr_run_abandon(tr_run *run)
{
    tr_run_stop(run);
    eventfd_write(run->definition->sink_host.stop_fd, 1);
}

int64_t tr_run_stuck_ms(tr_run *run)
{
    int64_t in_views = run->progress.in_views_since_ms, now = tr_monotonic_ms();
    int64_t longest = in_views ? now - in_views : 0;
    for (int64_t i = 0; i < run->definition->settings.parallelism; i++) {
        int64_t since = run->progress.working_since_ms[i];
        longest = since ? TR_MAX(longest, now - since) : longest;
    }
    return longest;
}

int64_t tr_run_take_lag_us(tr_run *run)
{
    int64_t committed = atomic_exchange(&run->progress.worst_lag_us, 0), oldest = run->progress.pending_since_us;
    return TR_MAX(committed, oldest ? tr_wall_us() - oldest : 0);
}
