/*
 * Delivers the journal: cuts each lane's entries into requests, keeps several under way, and repeats those that fail.
 *
 * Entries leave the journal only when all that was sent has been taken, so what is sent again after a crash is always
 * the end of a lane, in its first order.
 */
#include <unistd.h>

#include "connectors/common/batch_sink/batch_sink.h"
#include "core/base/failpoint.h"
#include "core/base/log.h"
#include "core/base/secret.h"

enum {
    /* The pauses add up to about 11 s. The session then ends, and the pipeline's own retries take over. */
    ATTEMPTS = 9,
    INVITED_ATTEMPTS = 60, /* while the server says when to come back */
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 5000,
    LONGEST_RETRY_AFTER_MS = 3600 * 1000,
    SETTLE_EVERY_MS = 5000,
    SLOWEST_BYTES_PER_MS = 262,
};

static const tr_metric_family requests_total = {
    "tailrace_sink_requests_total",
    TR_COUNTER,
    "Requests with changes in them, by whether the sink's server took them.",
    {"outcome"}};
static const tr_metric_family request_bytes = {"tailrace_sink_request_bytes_total", TR_COUNTER,
                                               "Bytes in the bodies of those requests."};
static const tr_metric_family request_seconds = {"tailrace_sink_request_seconds_total", TR_COUNTER,
                                                 "Time from sending those requests to their answers.", .unit = 1e-9};

typedef struct {
    tr_lane *lane;
    tr_journal_entry entry;
} sent_entry;

typedef struct {
    tr_batch_sink *sink;
    TR_LIST(tr_parcel *) under_way; /* or waiting for their next attempt */
    tr_parcel *filling;
    size_t filling_bytes;
    tr_slots keys_under_way; /* the hashes of their items' keys, if the engine is ordered */
    TR_LIST(sent_entry) sent;
    int64_t settled_ms;
    tr_buffer stored, spare;
    tr_items items;
} delivery;

/* Answers */

int tr_batch_sink_fail(const tr_batch_sink *self, tr_error_kind kind, tr_http_request *request, tr_error *error)
{
    TR_AUTO(tr_buffer) answer = {0}, text = {0};
    tr_secret_mask(&answer, tr_buffer_string(&request->answer));
    char *said = tr_buffer_string(&answer);
    tr_http_blot_out_headers(said, answer.length, request->headers);
    if (self->engine->url_is_secret)
        tr_http_blot_out_url(said, answer.length, request->url);
    tr_http_add_excerpt(&text, said, answer.length);
    return tr_fail(error, kind, "%s answered HTTP %ld%s%s%s", self->server, request->status, text.length ? ": " : "",
                   tr_buffer_string(&text), request->status == 403 ? "; check the privileges of the sink's user" : "");
}

/* Fails with TR_RETRY for a transient answer. The text of a 401 is left out, since it may repeat the credentials. */
static int screen(const tr_batch_sink *self, tr_http_request *request, tr_error *error)
{
    if (request->status / 100 == 3)
        return tr_fail(error, TR_CONFIG,
                       "%s answers with a redirect (HTTP %ld), which is not followed; give the sink the final URL",
                       self->server, request->status);
    if (request->status == 401)
        return tr_fail(error, TR_CONFIG, "%s refused the credentials (HTTP 401); see the sink's %s", self->server,
                       self->login_options);
    bool transient =
        self->engine->is_transient ? self->engine->is_transient(request) : tr_http_is_transient(request->status);
    return transient ? tr_batch_sink_fail(self, TR_RETRY, request, error) : 0;
}

/* How long to wait before the next attempt, or -1 if there is to be none. */
static int64_t pause_after(tr_batch_sink *self, const tr_http_request *request, int attempts, const tr_error *error)
{
    self->failures++;
    if (error->kind != TR_RETRY || attempts >= (request->retry_after_ms ? INVITED_ATTEMPTS : ATTEMPTS))
        return -1;
    int64_t pause_ms = TR_MIN((int64_t)FIRST_PAUSE_MS << TR_MIN(attempts - 1, ATTEMPTS), LONGEST_PAUSE_MS);
    pause_ms = TR_MAX(pause_ms, TR_MIN(request->retry_after_ms, LONGEST_RETRY_AFTER_MS));
    tr_log(pause_ms >= 4L * FIRST_PAUSE_MS ? TR_LOG_WARNING : TR_LOG_DEBUG, "%s; sending it again", error->message);
    return pause_ms;
}

int tr_batch_sink_ask(tr_batch_sink *self, tr_http_request *request, tr_error *error)
{
    for (int attempts = 1;; attempts++) {
        if (tr_http_ask(self->http, request, self->host->stop_fd, error) < 0) {
            self->failures++;
            return error->kind == TR_STOPPED ? -1 : tr_wrap(error, "%s", self->server);
        }
        if (screen(self, request, error) == 0)
            return 0;
        int64_t pause_ms = pause_after(self, request, attempts, error);
        TR_TRY(pause_ms);
        if (tr_readable(self->host->stop_fd, (int)pause_ms))
            return tr_fail(error, TR_STOPPED, "stopped while waiting for %s", self->server);
    }
}

/* Parcels */

static void free_parcel(tr_batch_sink *sink, tr_parcel *parcel)
{
    tr_http_cancel(sink->http, &parcel->http);
    tr_http_request_clear(&parcel->http);
    tr_items_free(&parcel->items);
    tr_arena_free(&parcel->arena);
    tr_buffer_free(&parcel->body);
    free(parcel->entries.list.items);
    free(parcel);
}

static int64_t read_body(tr_http_request *request, size_t offset, char *to, size_t room)
{
    const tr_parcel *parcel = request->context;
    if (offset < parcel->preface.length) {
        size_t length = TR_MIN(room, parcel->preface.length - offset);
        memcpy(to, (const char *)parcel->preface.data + offset, length);
        return (int64_t)length;
    }
    offset -= parcel->preface.length;
    const tr_journal_entry *entry = parcel->entries.list.items;
    for (; offset >= entry->bodies_length; entry++)
        offset -= entry->bodies_length;
    return pread(parcel->journal_fd, to, TR_MIN(room, entry->bodies_length - offset), (off_t)(entry->offset + offset));
}

static void add_text(tr_buffer *out, const char *text)
{
    if (text)
        tr_buffer_add_string(out, text);
}

/* Until the body is closed, an item's has only its length, since the buffer may move. */
static void add_item(const tr_batch_engine *engine, tr_parcel *parcel, tr_item item)
{
    add_text(&parcel->body, parcel->items.list.count ? engine->separator : engine->opening);
    tr_buffer_add(&parcel->body, item.body.data, item.body.length);
    item.again = false;
    TR_PUSH(parcel->items.list, item);
}

static void close_body(const tr_batch_engine *engine, tr_parcel *parcel)
{
    add_text(&parcel->body, engine->closing);
    size_t between = engine->separator ? strlen(engine->separator) : 0;
    const char *at = tr_buffer_string(&parcel->body) + (engine->opening ? strlen(engine->opening) : 0);
    for (size_t i = 0; i < parcel->items.list.count; i++) {
        tr_bytes *body = &parcel->items.list.items[i].body;
        body->data = at;
        at += body->length + (i + 1 < parcel->items.list.count ? between : 0);
    }
}

static void attempt(delivery *d, tr_parcel *parcel)
{
    tr_batch_sink *sink = d->sink;
    tr_http_request *request = &parcel->http;
    request->context = parcel;
    request->body = parcel->body.data;
    request->body_length = parcel->body.length;
    sink->engine->address(sink, parcel);
    if (sink->engine->streams) {
        request->read_body = read_body;
        request->body_length = parcel->preface.length;
        for (size_t i = 0; i < parcel->entries.list.count; i++)
            request->body_length += parcel->entries.list.items[i].bodies_length;
    }
    request->timeout_ms = sink->timeout_ms + (int64_t)(request->body_length / SLOWEST_BYTES_PER_MS);
    parcel->attempts++;
    parcel->retry_at_ms = 0;
    parcel->started_ns = tr_monotonic_ns();
    tr_http_start(sink->http, request);
}

static uint32_t hash_key(const tr_item *item)
{
    return (uint32_t)tr_hash(item->key.data, item->key.length, 0);
}

/* Keeps only the items that are to be sent again, and says whether there are any. */
static bool keep_refused(delivery *d, tr_parcel *parcel)
{
    const tr_batch_engine *engine = d->sink->engine;
    size_t count = parcel->items.list.count;
    tr_buffer earlier = parcel->body;
    parcel->body = d->spare;
    d->spare = earlier;
    parcel->body.length = parcel->items.list.count = 0;
    for (size_t i = 0; i < count; i++) {
        tr_item item = parcel->items.list.items[i];
        if (item.again)
            add_item(engine, parcel, item);
        else if (engine->ordered)
            tr_slots_remove(&d->keys_under_way, hash_key(&item), (uint32_t)item.version >> 1);
    }
    if (!parcel->items.list.count)
        return false;
    close_body(engine, parcel);
    parcel->attempts = parcel->items.list.count < count ? 1 : parcel->attempts;
    return true;
}

static int conclude(delivery *d, tr_parcel *parcel, bool answered, tr_error *error)
{
    tr_batch_sink *sink = d->sink;
    long status = parcel->http.status;
    if (!answered)
        tr_wrap(error, "%s", sink->server);
    if (sink->engine->reopens && (!answered || status == 502 || status == 504))
        parcel->lane->opened = false;
    bool taken = answered && screen(sink, &parcel->http, error) == 0;
    if (taken)
        TR_TRY(sink->engine->judge(sink, parcel, error));
    if (taken && keep_refused(d, parcel)) {
        taken = false;
        tr_fail(error, TR_RETRY, "%s is too busy for some rows of %s", sink->server, parcel->lane->name);
    }
    tr_metric_add(tr_metric_get(&requests_total, taken ? "taken" : "failed"), 1);
    tr_metric_add(tr_metric_get(&request_bytes), (int64_t)parcel->http.body_length);
    tr_metric_add(tr_metric_get(&request_seconds), tr_monotonic_ns() - parcel->started_ns);
    if (!taken) {
        int64_t pause_ms = pause_after(sink, &parcel->http, parcel->attempts, error);
        parcel->retry_at_ms = tr_monotonic_ms() + pause_ms + 1;
        return pause_ms < 0 ? -1 : 0;
    }
    size_t at = 0;
    while (d->under_way.items[at] != parcel)
        at++;
    d->under_way.items[at] = d->under_way.items[--d->under_way.count];
    free_parcel(sink, parcel);
    return 0;
}

/* Waits until a request ends, or is due for its next attempt. */
static int await_one(delivery *d, tr_error *error)
{
    int64_t now_ms = tr_monotonic_ms(), wait_ms = -1;
    for (size_t i = 0; i < d->under_way.count; i++) {
        tr_parcel *parcel = d->under_way.items[i];
        if (parcel->retry_at_ms && parcel->retry_at_ms <= now_ms)
            attempt(d, parcel);
        else if (parcel->retry_at_ms && (wait_ms < 0 || parcel->retry_at_ms - now_ms < wait_ms))
            wait_ms = parcel->retry_at_ms - now_ms;
    }
    tr_http_request *ended;
    int result = tr_http_wait(d->sink->http, (int)wait_ms, d->sink->host->stop_fd, &ended, error);
    return ended ? conclude(d, ended->context, result == 0, error) : result;
}

/* A server that has said when to come back gets no new request until then. */
static bool must_wait(const delivery *d)
{
    for (size_t i = 0; i < d->under_way.count; i++)
        if (d->under_way.items[i]->retry_at_ms && d->under_way.items[i]->http.retry_after_ms)
            return true;
    return (int64_t)d->under_way.count >= d->sink->limits.in_flight;
}

static bool shares_key(const delivery *d, const tr_parcel *parcel)
{
    for (size_t i = 0; i < parcel->items.list.count; i++) {
        size_t probes = 0;
        if (tr_slots_next(&d->keys_under_way, hash_key(&parcel->items.list.items[i]), &probes) >= 0)
            return true;
    }
    return false;
}

static int dispatch(delivery *d, tr_error *error)
{
    const tr_batch_engine *engine = d->sink->engine;
    tr_parcel *parcel = d->filling;
    if (!parcel)
        return 0;
    while (must_wait(d) || (engine->ordered && shares_key(d, parcel)))
        TR_TRY(await_one(d, error));
    for (size_t i = 0; engine->ordered && i < parcel->items.list.count; i++)
        tr_slots_add(&d->keys_under_way, hash_key(&parcel->items.list.items[i]),
                     (uint32_t)parcel->items.list.items[i].version >> 1);
    if (!engine->streams)
        close_body(engine, parcel);
    TR_PUSH(d->under_way, TR_TAKE(d->filling));
    attempt(d, parcel);
    return 0;
}

static int drain(delivery *d, tr_error *error)
{
    TR_TRY(dispatch(d, error));
    while (d->under_way.count)
        TR_TRY(await_one(d, error));
    return 0;
}

/* Leaves a parcel to be filled that has room for so many bytes. */
static int make_room(delivery *d, tr_lane *lane, size_t bytes, tr_error *error)
{
    tr_batch_sink *sink = d->sink;
    if (d->filling && (d->filling->lane != lane || (int64_t)(d->filling_bytes + bytes) > sink->limits.bytes ||
                       (!sink->engine->streams && (int64_t)d->filling->items.list.count >= sink->limits.items)))
        TR_TRY(dispatch(d, error));
    if (!d->filling) {
        d->filling = tr_alloc(sizeof *d->filling);
        *d->filling = (tr_parcel){.lane = lane, .journal_fd = sink->journal.fd};
        d->filling_bytes = 0;
    }
    d->filling_bytes += bytes;
    return 0;
}

/* Entries */

static int read_items(delivery *d, const tr_journal_entry *entry, tr_error *error)
{
    TR_TRY(tr_journal_read(&d->sink->journal, entry, &d->stored, error));
    tr_bundle_read(tr_buffer_bytes(&d->stored), entry->bodies_length, &d->items);
    return 0;
}

static int send_entry(delivery *d, tr_lane *lane, const tr_journal_entry *entry, tr_error *error)
{
    const tr_batch_engine *engine = d->sink->engine;
    if (engine->streams) {
        TR_TRY(make_room(d, lane, entry->bodies_length, error));
        TR_PUSH(d->filling->entries.list, *entry);
        return 0;
    }
    TR_TRY(read_items(d, entry, error));
    if (engine->take)
        return engine->take(d->sink, lane, &d->items, error);
    for (size_t i = 0; i < d->items.list.count; i++) {
        tr_item item = d->items.list.items[i];
        if (item.kind == TR_ITEM_BARRIER)
            TR_TRY(drain(d, error));
        TR_TRY(make_room(d, lane, item.body.length + 1, error));
        item.key = tr_bytes_copy(&d->filling->arena, item.key);
        add_item(engine, d->filling, item);
        if (item.kind == TR_ITEM_BARRIER)
            TR_TRY(drain(d, error));
    }
    return 0;
}

/* Waits for all that was sent, and records that it is done. */
static int settle(delivery *d, tr_error *error)
{
    tr_journal *journal = &d->sink->journal;
    TR_TRY(drain(d, error));
    if (d->sent.count)
        tr_failpoint("after-delivery");
    for (size_t i = 0; i < d->sent.count; i++)
        TR_TRY(tr_journal_remove(journal, d->sent.items[i].lane->name, &d->sent.items[i].entry, 1, error));
    d->sent.count = 0;
    d->settled_ms = tr_monotonic_ms();
    return tr_journal_commit(journal, NULL, error);
}

static int work_out(delivery *d, tr_lane *lane, const tr_journal_entry *entry, tr_error *error)
{
    tr_batch_sink *sink = d->sink;
    if (entry->kind == TR_ENTRY_PATCHES) {
        TR_TRY(read_items(d, entry, error));
        return sink->engine->resolve(sink, lane, &d->items, error);
    }
    TR_TRY(tr_journal_read(&sink->journal, entry, &d->stored, error));
    TR_AUTO(json_t) *action = json_loadb(d->stored.data, d->stored.length, JSON_ALLOW_NUL, NULL);
    lane->opened = false;
    return sink->engine->perform(sink, lane, action, error);
}

/* Puts in the place of an action, or of a bundle with patches, what the engine makes of it. */
static int replace_entry(delivery *d, tr_lane *lane, tr_journal_entry entry, tr_error *error)
{
    tr_journal *journal = &d->sink->journal;
    TR_TRY(settle(d, error));
    journal->replacing = entry.number + 1;
    int result = work_out(d, lane, &entry, error) < 0 ? -1 : tr_batch_sink_flush(d->sink, lane, error);
    journal->replacing = 0;
    TR_TRY(result);
    TR_PUSH(d->sent, (sent_entry){lane, entry});
    return settle(d, error);
}

static int deliver_lane(delivery *d, tr_lane *lane, tr_error *error);

static int deliver_entries(delivery *d, tr_lane *lane, const tr_entry_list *entries, tr_error *error)
{
    const tr_batch_engine *engine = d->sink->engine;
    for (size_t i = 0; i < entries->list.count; i++) {
        const tr_journal_entry *entry = &entries->list.items[i];
        if (entry->kind != TR_ENTRY_ITEMS) {
            TR_TRY(replace_entry(d, lane, *entry, error));
            TR_TRY(deliver_lane(d, lane, error));
            continue;
        }
        if (!lane->opened && engine->open) {
            if (i)
                TR_TRY(drain(d, error));
            TR_TRY(engine->open(d->sink, lane, error));
        }
        lane->opened = true;
        TR_TRY(send_entry(d, lane, entry, error));
        TR_PUSH(d->sent, (sent_entry){lane, *entry});
        if (tr_monotonic_ms() - d->settled_ms >= SETTLE_EVERY_MS)
            TR_TRY(settle(d, error));
    }
    return 0;
}

static int deliver_lane(delivery *d, tr_lane *lane, tr_error *error)
{
    tr_entry_list entries = lane->due;
    lane->due = (tr_entry_list){0};
    int result = deliver_entries(d, lane, &entries, error);
    free(entries.list.items);
    return result;
}

static void end_delivery(delivery *d)
{
    for (size_t i = 0; i < d->under_way.count; i++)
        free_parcel(d->sink, d->under_way.items[i]);
    if (d->filling)
        free_parcel(d->sink, d->filling);
    free(d->under_way.items);
    free(d->sent.items);
    tr_slots_free(&d->keys_under_way);
    tr_buffer_free(&d->stored);
    tr_buffer_free(&d->spare);
    tr_items_free(&d->items);
}
TR_DEFINE_AUTO_VALUE(delivery, end_delivery)

int tr_batch_sink_deliver(tr_batch_sink *self, tr_error *error)
{
    TR_AUTO(delivery) d = {self, .settled_ms = tr_monotonic_ms()};
    for (size_t i = 0; i < self->busy.count; i++)
        TR_TRY(deliver_lane(&d, self->busy.items[i], error));
    self->busy.count = 0;
    TR_TRY(settle(&d, error));
    return tr_journal_empty(&self->journal, error);
}
