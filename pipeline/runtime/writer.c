/*
 * The last stage: delivers batches in order, and decides when to commit.
 *
 * A commit falls only at the end of a batch that is a boundary, unless the sink limits how long a transaction may be
 * open. It comes as soon as no batch is waiting, so a quiet pipeline adds no delay and a busy one groups its commits.
 */
#include <inttypes.h>

#include "core/base/failpoint.h"
#include "pipeline/control/request.h"
#include "pipeline/output/dead_letter.h"
#include "pipeline/output/replay.h"
#include "pipeline/runtime/clock.h"
#include "pipeline/runtime/stages.h"

enum {
    LONGEST_GROUP_MS = 500,   /* while batches keep coming, a commit is put off no longer than this */
    BACKLOG_CHANGES = 512,    /* after a batch this large, another is likely on its way... */
    BACKLOG_LINGER_MS = 50,   /* ...and worth this wait */
    DURABLE_WITHIN_MS = 1000, /* of a lazy commit */
    BUSY_SINK_MS = 100,
};

static const tr_metric_family commits_total = {"tailrace_commits_total", TR_COUNTER, "Commits at the sink."};
static const tr_metric_family commit_seconds = {"tailrace_commit_seconds_total", TR_COUNTER,
                                                "Time spent in commits at the sink.", .unit = 1e-9};
static const tr_metric_family last_commit = {"tailrace_last_commit_timestamp_seconds", TR_GAUGE,
                                             "When the sink last committed.", .unit = 1e-6};

static const tr_metric_family flows_gauge = {
    "tailrace_flows", TR_GAUGE, "Flows from a table or a view to a sink table, by their state.", {"state"}};

typedef struct {
    tr_session *session;
    tr_sink *sink;
    uint64_t sequence, mark; /* of the last batch */
    bool boundary, backlog, urgent, repeats;
    int64_t token, stored_token; /* of the local state's last commit, and the one that the sink was given */
    bool inside_batch;           /* only a part of it is written, for which there is no checkpoint */
    int64_t open_since_ms;       /* when the first batch since the last commit came, or 0 */
    int64_t lazy_since_ms;       /* when the first commit that is not yet durable was made, or 0 */
    int64_t committed_ms;
    tr_metric *commits, *commit_time, *committed_at;
} writer;

static void note_oldest_change(tr_progress *progress, const tr_batch *batch)
{
    for (size_t i = 0; i < batch->changes.count && !progress->pending_since_us; i++) {
        const tr_change *change = &batch->changes.items[i];
        if (!change->provenance || change->op == TR_READ)
            continue;
        progress->pending_since_us = change->provenance->time_us;
        if (tr_op_is_row(change->op))
            return;
    }
}

static int deliver(writer *w, tr_work_item *item, tr_error *error)
{
    tr_session *s = w->session;
    tr_batch *batch = &item->batch;
    note_oldest_change(s->progress, batch);
    const tr_change *changes = s->queue.has_workers ? item->output.items : batch->changes.items;
    for (size_t i = item->from; batch->repeats && i < item->to; i++)
        TR_TRY(changes[i].op == TR_SCHEMA ? tr_output_write(s->output, &changes[i], NULL, 1, error) : 0);
    if (item->from < item->to && !batch->repeats)
        TR_TRY(tr_output_write(s->output, changes + item->from, batch->changes.items + item->from,
                               item->to - item->from, error));
    w->open_since_ms = w->open_since_ms ? w->open_since_ms : tr_monotonic_ms();
    w->inside_batch = !tr_work_item_is_complete(item);
    if (w->inside_batch)
        return 0;
    if (s->views) {
        s->progress->in_views_since_ms = tr_monotonic_ms();
        TR_TRY(tr_views_apply(s->views, batch, item->prepared, error));
        s->progress->in_views_since_ms = 0;
    }
    if (batch->boundary) {
        TR_TRY(tr_replay_send(s->output, error));
        TR_TRY(tr_output_judge(s->output, error));
    }
    for (size_t i = 0; i < batch->checkpoint.count; i++)
        tr_checkpoint_set(&s->pending, batch->checkpoint.items[i].key, batch->checkpoint.items[i].value);
    w->sequence = item->sequence;
    w->mark = batch->mark ? batch->mark : w->mark;
    w->boundary = batch->boundary;
    w->urgent = item->urgent;
    w->repeats = batch->repeats;
    w->backlog = batch->changes.count >= BACKLOG_CHANGES;
    return 0;
}

static void measure_commit(writer *w, int64_t started_ns)
{
    tr_progress *progress = w->session->progress;
    int64_t now = tr_wall_us(), oldest = progress->pending_since_us;
    if (oldest && now - oldest > progress->worst_lag_us)
        progress->worst_lag_us = now - oldest;
    tr_metric_add(w->commits, 1);
    tr_metric_add(w->commit_time, tr_monotonic_ns() - started_ns);
    tr_metric_set(w->committed_at, now);
}

/* The local state may be at most one commit ahead of the sink, so where there is one, every commit is durable. */
static bool may_be_lazy(const writer *w)
{
    return w->sink->type->commit_lazily && !w->session->state.state && !w->urgent && !w->session->replays &&
           (!w->lazy_since_ms || tr_monotonic_ms() - w->lazy_since_ms < DURABLE_WITHIN_MS);
}

static void measure_flows(const tr_flows *flows)
{
    int64_t counts[TR_FLOW_FAILED + 1] = {0};
    TR_MAP_EACH (entry, &flows->inputs) {
        const tr_flow_list list = ((const tr_input *)entry->value)->flows;
        for (size_t i = 0; i < list.count; i++)
            counts[list.items[i]->state] += list.items[i]->state != TR_FLOW_DETACHED || list.items[i]->written;
    }
    for (size_t state = 0; state < TR_COUNT(counts); state++)
        tr_metric_set(tr_metric_get(&flows_gauge, tr_flow_state_names[state]), counts[state]);
}

/* State that is one member's share, or is still being rebuilt, is of no use to a later session. Its token is 0. */
static int commit_local_state(writer *w, tr_error *error)
{
    tr_session *s = w->session;
    int64_t token = 0;
    if (s->state.state)
        TR_TRY(tr_local_state_commit(s->state.state, &token, error));
    w->token = token ? token : w->token;
    token = s->rewinds && (s->shared || w->repeats) ? 0 : w->token;
    TR_AUTO(char) *text = token != w->stored_token ? tr_format("%" PRId64, token) : NULL;
    if (text)
        tr_checkpoint_set(&s->pending, TR_LOCAL_STATE_KEY, text);
    w->stored_token = token;
    return 0;
}

static bool awaits_edit(const tr_flows *flows)
{
    TR_MAP_EACH (entry, &flows->inputs) {
        const tr_flow *pending = tr_input_find(entry->value, TR_FLOW_PENDING, TR_CAUSE_NONE);
        if (pending && pending->edited && pending->written)
            return true;
    }
    return false;
}

static void note_commit(tr_session *s)
{
    if (s->replays && !s->records.flows.replays) {
        tr_replay_request_remove(s->definition->source_host.state_directory);
        s->replays = false;
    }
    if (!s->progress->proven)
        s->progress->proven = !s->replays && !awaits_edit(&s->records.flows);
}

static int commit(writer *w, bool durably, tr_error *error)
{
    tr_session *s = w->session;
    int64_t started_ns = tr_monotonic_ns();
    if (s->views) {
        s->progress->in_views_since_ms = tr_monotonic_ms();
        TR_TRY(tr_views_settle(s->views, error));
        s->progress->in_views_since_ms = 0;
    }
    if (w->boundary)
        TR_TRY(tr_output_judge(s->output, error));
    tr_replay_note_unkept(s->output);
    if (s->records.flows.unsaved)
        measure_flows(&s->records.flows);
    tr_stored_save_flows(&s->records, &s->pending);
    TR_TRY(commit_local_state(w, error));
    if (s->definition->dead_letters)
        TR_TRY(tr_dead_letters_flush(s->definition->dead_letters, error));
    if (tr_output_take_news(s->output) || tr_checkpoint_count(&s->pending) || w->lazy_since_ms || w->sink->busy) {
        tr_failpoint("before-commit");
        TR_TRY((durably ? w->sink->type->commit : w->sink->type->commit_lazily)(w->sink, &s->pending, error));
        tr_failpoint("after-commit");
        tr_checkpoint_clear(&s->pending);
        measure_commit(w, started_ns);
        w->committed_ms = tr_monotonic_ms();
        w->lazy_since_ms = durably ? 0 : w->lazy_since_ms ? w->lazy_since_ms : w->committed_ms;
        s->committed = true;
        /* The sink may have refused a row only in that commit. */
        if (tr_replay_note_unkept(s->output))
            return commit(w, durably, error);
    }
    note_commit(s);
    s->progress->pending_since_us = 0;
    w->open_since_ms = 0;
    w->urgent = false;
    if (!w->lazy_since_ms)
        tr_queue_set_durable(&s->queue, w->sequence, w->mark);
    return 0;
}

static int left_of(int64_t since_ms, int64_t limit_ms)
{
    return (int)TR_MAX(0, since_ms + limit_ms - tr_monotonic_ms());
}

/* How long a commit may be put off for the sake of further batches; -1 if none is possible or needed now. */
static int time_to_commit(const writer *w)
{
    int64_t limit_ms = w->sink->commit_within_ms;
    if (w->inside_batch)
        return -1;
    if (!w->open_since_ms && w->sink->busy)
        return left_of(w->committed_ms, BUSY_SINK_MS);
    if (!w->open_since_ms)
        return w->lazy_since_ms ? left_of(w->lazy_since_ms, DURABLE_WITHIN_MS) : -1;
    if (!w->boundary)
        return limit_ms ? left_of(w->open_since_ms, limit_ms) : -1;
    if (w->urgent || w->session->progress->stopping)
        return 0;
    int64_t group_ms = w->sink->longest_group_ms ? w->sink->longest_group_ms : LONGEST_GROUP_MS;
    if (limit_ms)
        return left_of(w->open_since_ms, TR_MIN(limit_ms, group_ms));
    return TR_MAX(left_of(w->open_since_ms, group_ms), left_of(w->committed_ms, w->sink->commit_spacing_ms));
}

/* How long to wait at a boundary for another batch. */
static int time_to_linger(const writer *w)
{
    int spacing = w->sink->commit_spacing_ms ? left_of(w->committed_ms, w->sink->commit_spacing_ms) : 0;
    return w->backlog ? TR_MAX(spacing, BACKLOG_LINGER_MS) : spacing;
}

/* What came before the end, or before a batch that failed, is kept if it is whole. */
static int finish(writer *w, tr_error *error)
{
    bool whole = !w->inside_batch && (!w->open_since_ms || w->boundary || w->sink->commit_within_ms);
    return whole && (w->open_since_ms || w->lazy_since_ms) ? commit(w, true, error) : 0;
}

int tr_session_write(tr_session *s, tr_error *error)
{
    writer w = {
        .session = s,
        .stored_token = s->rewinds ? -1 : 0,
        .sink = s->definition->sink,
        .commits = tr_metric_get(&commits_total),
        .commit_time = tr_metric_get(&commit_seconds),
        .committed_at = tr_metric_get(&last_commit),
    };
    measure_flows(&s->records.flows);
    /* A source of messages may have nothing to say for a long time. */
    s->progress->proven = !s->definition->source->can_snapshot && !s->replays;
    tr_stage_clock clock = tr_stage_clock_start("writer", "busy", "idle");
    for (;;) {
        int allowed = time_to_commit(&w), linger = time_to_linger(&w);
        bool ended = false, at_boundary = w.open_since_ms && w.boundary && !w.inside_batch;
        tr_stage_lap(&clock, clock.busy);
        tr_work_item *item =
            allowed ? tr_queue_receive(&s->queue, at_boundary ? TR_MIN(allowed, linger) : allowed, &ended) : NULL;
        tr_stage_lap(&clock, clock.waiting);
        if (ended)
            return finish(&w, error);
        if (!item) {
            TR_TRY(commit(&w, !may_be_lazy(&w), error));
        } else if (item->failure || (s->progress->stopping && !w.open_since_ms)) {
            TR_TRY(finish(&w, error));
            return item->failure ? tr_fail(error, item->failure->kind, "%s", item->failure->message)
                                 : tr_fail(error, TR_STOPPED, "stopped");
        } else {
            TR_TRY(deliver(&w, item, error));
            tr_queue_recycle(&s->queue, item);
        }
    }
}
