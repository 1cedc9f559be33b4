/* The first stage: the tr_feed through which a running source hands its batches to the queue. */
#include <unistd.h>

#include "core/base/log.h"
#include "pipeline/control/request.h"
#include "pipeline/runtime/clock.h"
#include "pipeline/runtime/stages.h"

enum { KEEP_ALIVE_MS = 100, REQUEST_POLL_MS = 500 };

/* A `resnapshot` request whose file is removed once its effect on the flows is committed. */
typedef struct {
    char *path;
    uint64_t sequence;
} taken_request;

typedef struct {
    tr_feed feed;
    tr_session *session;
    tr_work_item *item;
    uint64_t sent, last_event; /* sequence numbers of batches */
    size_t plain;              /* so many changes of the batch being filled are known to be rows */
    tr_stage_clock clock;
    TR_LIST(taken_request) requests;
    int64_t requests_polled_ms;
} reader;

static int declare(tr_feed *feed, tr_declaration *declaration, tr_error *error)
{
    return tr_session_declare(((reader *)feed)->session, declaration, feed->batch, error);
}

/* Requests that wait together are one event, since each event gives a paused table another try. */
static tr_change *request_event(reader *r, const char *table_name)
{
    tr_batch *batch = r->feed.batch;
    for (size_t i = batch->changes.count; i-- > 0 && batch->changes.items[i].op == TR_RESNAPSHOT;)
        if (tr_same(batch->changes.items[i].table->full_name, table_name))
            return &batch->changes.items[i];
    tr_table *table = TR_NEW(&r->session->arena, tr_table, 1);
    tr_table_set_full_name(table, &r->session->arena, table_name);
    return tr_batch_add(batch, TR_RESNAPSHOT, table);
}

static void take_request(void *context, const char *path, const char *table_name, bool replaces)
{
    reader *r = context;
    for (size_t i = 0; i < r->requests.count; i++)
        if (tr_same(r->requests.items[i].path, path))
            return;
    request_event(r, table_name)->flags |= replaces ? TR_RESNAPSHOT_REPLACES : 0;
    TR_PUSH(r->requests, (taken_request){tr_strdup(path), r->sent + 1});
}

static void remove_requests(reader *r)
{
    uint64_t durable = tr_queue_await_durable(&r->session->queue, 0, 0);
    size_t kept = 0;
    for (size_t i = 0; i < r->requests.count; i++) {
        taken_request request = r->requests.items[i];
        if (request.sequence <= durable && unlink(request.path) == 0)
            free(request.path);
        else
            r->requests.items[kept++] = request;
    }
    r->requests.count = kept;
}

static bool batch_has_events(reader *r)
{
    const tr_batch *batch = r->feed.batch;
    while (r->plain < batch->changes.count && tr_op_is_row(batch->changes.items[r->plain].op))
        r->plain++;
    return r->plain < batch->changes.count;
}

static bool has_events(tr_feed *feed)
{
    reader *r = (reader *)feed;
    if (tr_monotonic_ms() - r->requests_polled_ms >= REQUEST_POLL_MS) {
        tr_requests_each(r->session->definition->source_host.state_directory, take_request, r);
        r->requests_polled_ms = tr_monotonic_ms();
    }
    return batch_has_events(r);
}

/* Gives each row its plan here, since the map of plans is this thread's alone. */
static int annotate(reader *r, tr_error *error)
{
    const tr_batch *batch = r->feed.batch;
    const tr_table *table = NULL;
    tr_plan *plan = NULL;
    r->item->plans.count = 0;
    for (size_t i = 0; i < batch->changes.count; i++) {
        const tr_change *change = &batch->changes.items[i];
        if (tr_op_is_row(change->op) && change->table != table &&
            !(plan = tr_map_get_address(&r->session->plans, table = change->table)))
            return tr_fail(error, TR_DATA, "the source sent a change of %s before its schema", table->full_name);
        TR_PUSH(r->item->plans, plan);
    }
    return 0;
}

static int pass_time(reader *r, tr_error *error)
{
    const tr_definition *d = r->session->definition;
    tr_stage_lap(&r->clock, r->clock.waiting);
    if (tr_readable(d->source_host.stop_fd, 0))
        return tr_fail(error, TR_STOPPED, "stopped");
    return d->source->type->keep_alive ? d->source->type->keep_alive(d->source, &r->feed, error) : 0;
}

/* The source must have a batch of its own at all times, even after a failure, so the next one is taken first. */
static int send_batch(tr_feed *feed, tr_error *error)
{
    reader *r = (reader *)feed;
    tr_session *s = r->session;
    tr_stage_lap(&r->clock, r->clock.busy);
    if (s->progress->stopping)
        return tr_fail(error, TR_STOPPED, "stopped");
    feed->batch->repeats = feed->rewinds;
    if (s->queue.has_workers)
        TR_TRY(annotate(r, error));
    r->plain = 0; /* the source may have removed changes since it last asked */
    if (s->definition->source->can_snapshot && batch_has_events(r))
        r->last_event = r->sent + 1;
    tr_stored_save_labels(&s->records.labels, feed->batch);
    tr_work_item *next;
    while (!(next = tr_queue_take_spare(&s->queue, KEEP_ALIVE_MS)))
        TR_TRY(pass_time(r, error));
    tr_stage_lap(&r->clock, r->clock.waiting);
    tr_queue_send(&s->queue, r->item);
    r->sent++;
    r->plain = 0;
    r->item = next;
    feed->batch = &next->batch;
    return 0;
}

/* The flows are the writer's, and only events move them. With none on the way, this thread may read their states. */
static int give_orders(tr_feed *feed, const char *table_name, tr_orders *orders, tr_error *error)
{
    reader *r = (reader *)feed;
    tr_session *s = r->session;
    TR_ASSERT(!batch_has_events(r));
    while (r->last_event && !tr_queue_await_written(&s->queue, r->last_event, KEEP_ALIVE_MS))
        TR_TRY(pass_time(r, error));
    r->last_event = 0;
    *orders = tr_reconcile_orders(s->definition, &s->records.flows, table_name);
    return 0;
}

static int sync_batch(tr_feed *feed, tr_error *error)
{
    reader *r = (reader *)feed;
    feed->batch->boundary = r->item->urgent = true;
    TR_TRY(send_batch(feed, error));
    while (tr_queue_await_durable(&r->session->queue, r->sent, KEEP_ALIVE_MS) < r->sent)
        TR_TRY(pass_time(r, error));
    tr_stage_lap(&r->clock, r->clock.waiting);
    remove_requests(r);
    return 0;
}

static uint64_t durable(tr_feed *feed)
{
    reader *r = (reader *)feed;
    if (r->requests.count)
        remove_requests(r);
    return tr_queue_durable_mark(&r->session->queue);
}

/* A source of messages declares a table only with its next change, and a replay must not wait for that. */
static int declare_for_replay(reader *r, tr_error *error)
{
    const tr_session *s = r->session;
    for (size_t i = 0; i < s->to_replay.count; i++)
        TR_TRY(declare(&r->feed, &(tr_declaration){s->to_replay.items[i]}, error));
    r->feed.batch->boundary = true;
    return send_batch(&r->feed, error);
}

int tr_session_read(tr_session *s, const tr_checkpoint *committed, tr_error *error)
{
    reader r = {
        .feed = {&s->arena, NULL, s->queue.durable_fd, declare, has_events, give_orders, send_batch, sync_batch,
                 durable, s->rewinds},
        .session = s,
        .item = tr_queue_take_spare(&s->queue, 0),
        .clock = tr_stage_clock_start("reader", "reading", "blocked"),
        .requests_polled_ms = tr_monotonic_ms() - REQUEST_POLL_MS,
    };
    if (!r.item)
        return tr_fail(error, TR_STOPPED, "stopped");
    r.feed.batch = &r.item->batch;
    tr_source *source = s->definition->source;
    int result = s->replays && !source->can_snapshot && declare_for_replay(&r, error) < 0
                     ? -1
                     : source->type->run(source, committed, &r.feed, error);
    remove_requests(&r);
    for (size_t i = 0; i < r.requests.count; i++)
        free(r.requests.items[i].path);
    free(r.requests.items);
    return result;
}
