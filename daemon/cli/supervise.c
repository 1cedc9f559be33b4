/*
 * `tailrace run`. The pipeline of each sink has threads of its own; the main thread only watches them: it takes
 * signals, reloads the file, and tells systemd, the endpoint and the status files how things stand. It never waits for
 * a server.
 */
#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/base/metric.h"
#include "core/base/secret.h"
#include "daemon/cli/command.h"
#include "daemon/service/endpoint.h"
#include "daemon/service/gauges.h"
#include "daemon/service/reload_request.h"

enum {
    ABANDON_AFTER_MS = 3000, /* of a stop: the last commit is given up */
    EXIT_AFTER_MS = 4500,    /* of a stop: whatever has not returned is left behind, which is as safe as a crash */
    TICK_MS = 1000,
    QUICK_TICK_MS = 20, /* while a change of phase is awaited */
    DEFAULT_STUCK_MS = 300000,
};

static const tr_metric_family reloads_total = {
    "tailrace_reloads_total", TR_COUNTER, "Reloads of the pipeline file.", {"result"}};
static const tr_metric_family reload_failed = {"tailrace_reload_failed", TR_GAUGE,
                                               "1 if the last reload was refused, so that an older file is running."};
static const tr_metric_family build_info = {"tailrace_build_info", TR_GAUGE, "Always 1.", {"pipeline", "version"}};

typedef struct {
    const tr_launch *launch;
    int signal_fd, done_fd;
    tr_edition *current, *next;
    tr_gauges **gauges; /* for each branch of the current edition */
    size_t gauge_count;
    bool reload_wanted, stopping, ready;
    int64_t stop_asked_ms;              /* of the current edition, for a stop or a reload; else 0 */
    tr_reload_requests waiting, served; /* for the next reload, and for the one under way */
    int64_t took_over_ms;               /* when the reload that they wait for did */
    int64_t watchdog_ms;
    tr_endpoint endpoint;
} supervisor;

#define EACH_BRANCH(branch, edition)                                                                                   \
    for (tr_branch *branch = (edition)->branches; branch < (edition)->branches + (edition)->count; branch++)

static void stop_current(supervisor *s)
{
    EACH_BRANCH (branch, s->current)
        tr_run_stop(&branch->run);
    s->stop_asked_ms = s->stop_asked_ms ? s->stop_asked_ms : tr_monotonic_ms();
}

/* Until a signal comes, or an edition's thread ends. */
static void await_events(supervisor *s, int timeout_ms)
{
    struct pollfd events[] = {{s->signal_fd, POLLIN}, {s->done_fd, POLLIN}};
    eventfd_t unused;
    poll(events, TR_COUNT(events), timeout_ms);
    eventfd_read(s->done_fd, &unused);
    for (struct signalfd_siginfo signal; read(s->signal_fd, &signal, sizeof signal) == sizeof signal;) {
        if (signal.ssi_signo == SIGHUP) {
            s->reload_wanted = true;
        } else if (!s->stopping) {
            s->stopping = true;
            s->stop_asked_ms = 0;
            sd_notify(0, "STOPPING=1");
            tr_log(TR_LOG_INFO, "stopping");
        }
    }
}

static void end_reload(supervisor *s, bool failed)
{
    tr_metric_add(tr_metric_get(&reloads_total, failed ? "refused" : "applied"), 1);
    tr_metric_set(tr_metric_get(&reload_failed), failed);
    s->ready = false;
    for (size_t i = 0; i < s->gauge_count; i++)
        if (s->gauges[i]->phase != TR_SHOWN_STOPPED)
            s->gauges[i]->phase = TR_SHOWN_NOTHING;
}

static void answer_refusal(supervisor *s, const tr_error *error, const char *consequence)
{
    TR_AUTO(char) *message = tr_format("%s; %s", error->message, consequence);
    tr_reload_requests_answer(&s->served, error->kind, message);
}

/* A file that has taken over may still be refused, so the answer waits until each sink has got past the edit. */
static void answer_success(supervisor *s)
{
    bool proven = true;
    EACH_BRANCH (branch, s->current)
        proven &= branch->run.progress.proven || branch->definition->source->standby ||
                  (branch->job.done && branch->job.result == 0);
    if (!s->served.count || s->next || !(proven || tr_monotonic_ms() - s->took_over_ms >= TR_RELOAD_PROOF_MS))
        return;
    TR_AUTO(char) *message = tr_format("reloaded %s%s", s->launch->path,
                                       proven ? "" : ", but the edit has yet to reach the sink; `status` says why");
    tr_reload_requests_answer(&s->served, TR_OK, message);
}

static int refuse_takeover(const tr_edition *current, tr_edition *next)
{
    const tr_definition *old = current->branches->definition, *new = next->branches->definition;
    tr_error *error = &next->job.error;
    if (!tr_same(old->source_host.title, new->source_host.title))
        return tr_fail(error, TR_CONFIG, "pipeline.name changed, which starts afresh; restart to do that");
    if (!old->source_host.sink_name != !new->source_host.sink_name)
        return tr_fail(error, TR_CONFIG, "`sink` %s a list, which starts afresh; restart to do that",
                       new->source_host.sink_name ? "has become" : "is no longer");
    if (old->source->one_shot)
        return tr_fail(error, TR_CONFIG, "the source cannot be read again, so changes would be lost");
    return 0;
}

static tr_gauges *take_gauges(supervisor *s, const tr_branch *branch)
{
    for (size_t i = 0; i < s->gauge_count; i++)
        if (s->gauges[i] && tr_same(s->gauges[i]->name, branch->name))
            return TR_TAKE(s->gauges[i]);
    return tr_gauges_open(branch);
}

/* A sink that the edition keeps also keeps its gauges. With no edition, all are closed. */
static void rearrange_gauges(supervisor *s, const tr_edition *edition)
{
    size_t count = edition ? edition->count : 0;
    tr_gauges **gauges = count ? tr_alloc(count * sizeof *gauges) : NULL;
    for (size_t i = 0; i < count; i++) {
        gauges[i] = take_gauges(s, &edition->branches[i]);
        gauges[i]->phase = TR_SHOWN_NOTHING;
    }
    for (size_t i = 0; i < s->gauge_count; i++)
        if (s->gauges[i])
            tr_gauges_close(s->gauges[i]);
    free(s->gauges);
    s->gauges = gauges;
    s->gauge_count = count;
}

static bool has_sink(const tr_edition *edition, const char *name)
{
    EACH_BRANCH (branch, edition)
        if (tr_same(branch->name, name))
            return true;
    return false;
}

/* Nothing reads the slot of a sink that has left the file, so the source would keep its log for ever. */
static void warn_of_leftovers(const supervisor *s)
{
    static const char advice[] =
        "the source may be keeping its log for it; to free that, take the earlier file and run";
    const char *home = s->current->branches->definition->home;
    TR_AUTO(char) *folder = tr_format("%s" TR_SINKS_SUFFIX, home);
    TR_AUTO(char) *single = tr_format("%s/status.json", home);
    if (s->current->branches->name && access(single, F_OK) == 0)
        tr_log(TR_LOG_WARNING, "this pipeline ran with a sink that was not in a list, and %s `tailrace drop`", advice);
    DIR *sinks = s->launch->sink ? NULL : opendir(folder);
    for (const struct dirent *entry; sinks && (entry = readdir(sinks));) {
        TR_AUTO(char) *report = tr_format("%s/%s/status.json", folder, entry->d_name);
        if (entry->d_name[0] != '.' && !has_sink(s->current, entry->d_name) && access(report, F_OK) == 0)
            tr_log(TR_LOG_WARNING, "the sink %s has left the file, and %s `tailrace drop --sink %s`", entry->d_name,
                   advice, entry->d_name);
    }
    if (sinks)
        closedir(sinks);
}

static bool has_committed(const tr_edition *edition)
{
    bool committed = true;
    EACH_BRANCH (branch, edition)
        committed &= branch->run.committed;
    return committed;
}

static void take_over(supervisor *s)
{
    bool goes_back = s->next->goes_back;
    tr_bytes earlier = s->current->launch.text;
    bool same = tr_bytes_order(earlier, s->next->launch.text) == 0;
    /* The same file, read twice, has proved nothing by having been started. */
    if (same && !has_committed(s->current) && s->current->earlier.length)
        earlier = tr_buffer_bytes(&s->current->earlier);
    if (!goes_back)
        tr_buffer_add(&s->next->earlier, earlier.data, earlier.length);
    for (size_t i = 0; i < s->gauge_count; i++)
        if (!has_sink(s->next, s->gauges[i]->name))
            tr_gauges_finish(s->gauges[i], &s->current->branches[i], NULL);
    rearrange_gauges(s, s->next);
    tr_edition_free(s->current);
    s->current = TR_TAKE(s->next);
    EACH_BRANCH (branch, s->current)
        branch->run.connected = true;
    s->stop_asked_ms = 0;
    s->took_over_ms = tr_monotonic_ms();
    tr_edition_run(s->current);
    if (goes_back)
        tr_log(TR_LOG_ERROR, "reload refused; the earlier pipeline runs again");
    else
        tr_log(TR_LOG_INFO, "reloaded %s", s->launch->path);
    warn_of_leftovers(s);
    end_reload(s, goes_back);
}

/* Some faults in a file show only once it has both ends: a slot that does not go with the sink's position, or an edit
 * whose schema change the sink refuses. The earlier file then runs again, which to the flows is one more edit. */
static bool goes_back_for(const supervisor *s, const tr_branch *ended)
{
    return s->current->earlier.length && ended->job.result < 0 &&
           (ended->run.refused_edit || (ended->job.error.kind == TR_CONFIG && !ended->run.committed));
}

static void log_failure(const tr_branch *branch, const char *consequence)
{
    tr_error error = branch->job.error;
    tr_blame_sink(&error, branch->name);
    tr_log(TR_LOG_ERROR, "%s%s", error.message, consequence);
}

/* A branch that fails stays stopped, beside the others, until the next reload or start. */
static void note_endings(supervisor *s)
{
    for (size_t i = 0; !s->next && !s->stopping && i < s->gauge_count; i++) {
        tr_branch *branch = &s->current->branches[i];
        if (s->gauges[i]->phase == TR_SHOWN_STOPPED || !tr_job_has_finished(&branch->job))
            continue;
        tr_error error = branch->job.error;
        if (branch->job.result < 0 && tr_blame_sink(&error, branch->name) < 0)
            answer_refusal(s, &error,
                           goes_back_for(s, branch) ? "the earlier pipeline runs again"
                                                    : "this has stopped the new pipeline");
        if (goes_back_for(s, branch)) {
            tr_launch earlier = *s->launch;
            earlier.text = tr_buffer_bytes(&s->current->earlier);
            log_failure(branch, "");
            s->next = tr_edition_load(&earlier, true, s->done_fd);
        } else if (!tr_edition_has_ended(s->current)) {
            if (branch->job.result < 0)
                log_failure(branch, "; this sink has stopped, and the others go on");
            tr_gauges_finish(s->gauges[i], branch, branch->job.result < 0 ? branch->job.error.message : NULL);
        }
    }
}

static void advance_reload(supervisor *s)
{
    for (size_t i = 0; i < s->gauge_count; i++)
        if (s->gauges[i]->report.lock_fd >= 0)
            s->reload_wanted |= tr_reload_requests_take(&s->waiting, s->gauges[i]->report.directory);
    if (s->reload_wanted && !s->next && !s->stopping) {
        s->reload_wanted = false;
        while (s->waiting.count)
            TR_PUSH(s->served, s->waiting.items[--s->waiting.count]);
        sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%ld", (long)(tr_monotonic_ns() / 1000));
        s->next = tr_edition_load(s->launch, true, s->done_fd);
    }
    if (!s->next || !tr_job_has_finished(&s->next->job) || s->stopping)
        return;
    if (s->next->job.result < 0 || refuse_takeover(s->current, s->next) < 0) {
        tr_log(TR_LOG_ERROR, "%s", s->next->job.error.message);
        answer_refusal(s, &s->next->job.error, "the earlier pipeline runs on");
        if (s->next->goes_back)
            tr_buffer_free(&s->current->earlier);
        else
            tr_log(TR_LOG_ERROR, "reload refused; the earlier pipeline runs on");
        tr_edition_free(TR_TAKE(s->next));
        end_reload(s, true);
    } else if (!tr_edition_has_ended(s->current)) {
        stop_current(s);
    } else {
        take_over(s);
    }
}

static void exit_at_once(const supervisor *s)
{
    _exit(s->launch->until_caught_up ? EX_TEMPFAIL : EX_OK);
}

static void hurry_stop(supervisor *s)
{
    int64_t waited = s->stop_asked_ms ? tr_monotonic_ms() - s->stop_asked_ms : 0;
    for (size_t i = 0; waited >= ABANDON_AFTER_MS && i < s->current->count; i++)
        tr_run_abandon(&s->current->branches[i].run);
    if (waited < EXIT_AFTER_MS || !s->stopping)
        return;
    tr_log(TR_LOG_WARNING, "a thread has not returned; exiting without it, which loses nothing");
    for (size_t i = 0; i < s->gauge_count; i++)
        if (s->gauges[i]->phase != TR_SHOWN_STOPPED)
            tr_gauges_finish(s->gauges[i], &s->current->branches[i], NULL);
    exit_at_once(s);
}

static void announce_status(const supervisor *s)
{
    TR_AUTO(tr_buffer) line = {0};
    for (size_t i = 0; i < s->gauge_count; i++)
        tr_gauges_describe(s->gauges[i], &line);
    sd_notifyf(0, "STATUS=%s%s", tr_buffer_string(&line),
               tr_metric_get(&reload_failed)->value ? "; the last reload was refused" : "");
}

/* Waiting for a server is healthy. A rule, view or function that keeps one batch for a whole watchdog period is not. */
static void watch(supervisor *s)
{
    bool healthy = true, running = true, settled = false, reported = false;
    tr_metric_get(&reload_failed);
    for (size_t i = 0; i < s->gauge_count; i++) {
        tr_branch *branch = &s->current->branches[i];
        healthy &= tr_run_stuck_ms(&branch->run) < (s->watchdog_ms ? s->watchdog_ms : DEFAULT_STUCK_MS);
        settled |= tr_gauges_settled(s->gauges[i], branch);
        reported |= tr_gauges_update(s->gauges[i], branch, s->stopping);
        running &= s->gauges[i]->phase == TR_SHOWN_RUNNING;
    }
    s->endpoint.healthy = healthy;
    s->endpoint.ready = running;
    if (!healthy)
        tr_log(TR_LOG_WARNING, "a rule or function has not returned from its batch, so the pipeline is stuck");
    else if (s->watchdog_ms)
        sd_notify(0, "WATCHDOG=1");
    if (reported)
        announce_status(s);
    if (!s->ready && !s->next && !s->stopping && settled) {
        s->ready = true;
        sd_notify(0, "READY=1");
    }
}

static int next_tick_ms(const supervisor *s)
{
    if (!s->ready || s->stop_asked_ms || s->served.count || (s->reload_wanted && !s->next))
        return QUICK_TICK_MS;
    int64_t tick = s->endpoint.ready ? TICK_MS : TICK_MS / 5;
    return (int)(s->watchdog_ms ? TR_MIN(tick, s->watchdog_ms / 3) : tick);
}

/* The run ends with the failure that a restart is least likely to mend. */
static int conclude(supervisor *s, tr_error *error)
{
    const tr_branch *worst = NULL;
    EACH_BRANCH (branch, s->current)
        if (branch->job.result < 0 && (!worst || branch->job.error.kind < worst->job.error.kind))
            worst = branch;
    for (size_t i = 0; i < s->gauge_count; i++) {
        const tr_branch *branch = &s->current->branches[i];
        if (branch->job.result < 0 && branch != worst && s->gauges[i]->phase != TR_SHOWN_STOPPED)
            log_failure(branch, "");
        tr_gauges_finish(s->gauges[i], branch, branch->job.result < 0 ? branch->job.error.message : NULL);
    }
    if (worst) {
        *error = worst->job.error;
        return tr_blame_sink(error, worst->name);
    }
    /* A script that waits for the sink to catch up must not take a stop for that. */
    return s->stopping && s->launch->until_caught_up ? tr_fail(error, TR_RETRY, "stopped before the sink had caught up")
                                                     : 0;
}

static int supervise(supervisor *s, tr_error *error)
{
    tr_edition_run(s->current);
    for (;;) {
        await_events(s, next_tick_ms(s));
        if (s->stopping && !s->stop_asked_ms)
            stop_current(s);
        advance_reload(s);
        hurry_stop(s);
        watch(s);
        bool ended = tr_edition_has_ended(s->current);
        note_endings(s);
        answer_success(s);
        if (ended && (!s->next || (s->stopping && tr_job_has_finished(&s->next->job))))
            return conclude(s, error);
    }
}

static int prepare(supervisor *s, const char *listen, tr_error *error)
{
    /* A function may take minutes to load, and a stop need not wait for that. */
    s->current = tr_edition_load(s->launch, false, s->done_fd);
    do {
        await_events(s, -1);
        if (s->stopping)
            exit_at_once(s);
    } while (!tr_job_has_finished(&s->current->job));
    if (s->current->job.result < 0) {
        *error = s->current->job.error;
        return -1;
    }
    rearrange_gauges(s, s->current);
    warn_of_leftovers(s);
    tr_metric_set(tr_metric_get(&build_info, s->current->branches->definition->source_host.title, TR_VERSION), 1);
    return listen ? tr_endpoint_start(&s->endpoint, listen, error) : 0;
}

/* `systemctl status` shows this line even to those who may not read the journal. */
static void leave_status(const char *message)
{
    TR_AUTO(tr_buffer) masked = {0};
    tr_secret_mask(&masked, message);
    const char *text = tr_buffer_string(&masked);
    sd_notifyf(0, "STATUS=%.*s", (int)strcspn(text, "\r\n"), text);
}

int tr_command_run(tr_arguments *arguments, tr_error *error)
{
    /* Blocked before any thread exists, so that every thread inherits it. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    uint64_t watchdog_us = 0;
    supervisor s = {
        .launch = &arguments->launch,
        .signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK),
        .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .watchdog_ms = sd_watchdog_enabled(0, &watchdog_us) > 0 ? (int64_t)(watchdog_us + 999) / 1000 : 0,
        .endpoint.healthy = true,
    };
    int result = prepare(&s, arguments->listen, error) < 0 ? -1 : supervise(&s, error);
    leave_status(result < 0 ? error->message : "stopped");
    tr_reload_requests_answer(&s.served, TR_RETRY, "the daemon has stopped");
    tr_reload_requests_answer(&s.waiting, TR_RETRY, "the daemon has stopped");
    tr_endpoint_stop(&s.endpoint);
    tr_edition_free(s.next);
    tr_edition_free(s.current);
    rearrange_gauges(&s, NULL);
    close(s.signal_fd);
    close(s.done_fd);
    return result;
}
