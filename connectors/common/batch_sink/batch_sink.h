/*
 * The kit for sinks that send batches over HTTP, to a server that has no transactions.
 *
 * Nothing is sent before it is committed. `write` encodes each change as an item and adds it to a lane: a table, say,
 * or an endpoint. The lanes go to a journal on the local disk (journal.h), which commits with the checkpoint. The
 * commit then delivers the journal, and returns once the server has taken all of it. After a crash, the next claim
 * delivers the same bytes again.
 *
 * So the server never sees a change that the pipeline could take back, and an item has the same version each time it
 * is sent. Versions rise in source order. A server that keeps the highest for each key is safe from repeats and from
 * requests that arrive late, and for any other server the version is the event's id.
 *
 * A sink that keeps tables builds on table_sink.h, which builds on this.
 */
#pragma once

#include "connectors/common/batch_sink/bundle.h"
#include "connectors/common/batch_sink/journal.h"
#include "core/base/metric.h"
#include "core/cdc/sink.h"
#include "core/http/http.h"

/* The options for TLS and the time limit. `field` is a tr_http_settings. */
#define TR_BATCH_SINK_OPTIONS(config, field)                                                                           \
    TR_STRING(config, field.authority, "ssl.ca.location",                                                              \
              .doc = "A PEM file of the certificates to trust, in place of the system's."),                            \
        TR_STRING(config, field.certificate, "ssl.certificate.location",                                               \
                  .doc = "A PEM file of the client's certificate, for a server that asks for one."),                   \
        TR_STRING(config, field.key, "ssl.key.location", .doc = "A PEM file of that certificate's private key."),      \
        TR_STRING(config, field.key_password, "ssl.key.password", .secret = true,                                      \
                  .doc = "The password of that key, if it has one."),                                                  \
        TR_DURATION(config, field.timeout_ms, "request.timeout", .fallback = "30s", .min = 1, .max = 86400000,         \
                    .doc = "How long to wait for an answer. A large request gets 4 s more for each MiB.")

typedef struct {
    TR_LIST(tr_journal_entry) list;
} tr_entry_list;

/* Items that go to one place, in order. It lives until the session ends. */
typedef struct {
    const char *name;
    void *own;        /* the sink's */
    tr_bundle bundle; /* an item's body is appended to `bundle.bodies` */
    tr_entry_list due;
    bool opened;
} tr_lane;

/* One request with items in it. */
typedef struct {
    tr_http_request http;
    tr_lane *lane;
    tr_items items;   /* none if the engine `streams` */
    tr_bytes preface; /* if it streams: what `address` wants before the items */
    tr_arena arena;   /* for `address` and `judge`, until the request has been taken */

    /* The rest is the kit's. */
    tr_buffer body;
    tr_entry_list entries;
    int journal_fd, attempts;
    int64_t started_ns, retry_at_ms;
} tr_parcel;

typedef struct tr_batch_sink tr_batch_sink;

typedef struct {
    /* What comes before, between and after the items of a body; NULL for nothing. */
    const char *opening, *separator, *closing;
    /* Two requests that share a key are never under way together, for the server knows no versions. */
    bool ordered;
    /* The URL's path and query may hold a token, so they are kept out of messages. */
    bool url_is_secret;
    /* A body is read from the journal as it is sent, so it may be of any size. It is the items, end to end. */
    bool streams;
    /* A request that got no answer may still arrive, so `open` is called again before the lane's next entry. */
    bool reopens;

    /* Optional. Precedes a lane's first request in a session, and its first after each action. */
    int (*open)(tr_batch_sink *, tr_lane *, tr_error *);
    /* Sets the URL and the headers, before each attempt. Unless the engine streams, the body is there. */
    void (*address)(tr_batch_sink *, tr_parcel *);
    /* Optional. Whether an answer says "try again later". The default is tr_http_is_transient. */
    bool (*is_transient)(tr_http_request *);
    /* Takes any other answer but a redirect or 401. It may set `again` on items, which are then sent again. */
    int (*judge)(tr_batch_sink *, tr_parcel *, tr_error *);

    /* For a sink that adds actions, or patches. All before them in the lane has been delivered. The items and actions
     * that these two add take their place, and they are called again if the process dies before that is recorded. */
    int (*perform)(tr_batch_sink *, tr_lane *, const json_t *action, tr_error *);
    int (*resolve)(tr_batch_sink *, tr_lane *, const tr_items *, tr_error *);
    /* If set, takes the items, and no request is made. */
    int (*take)(tr_batch_sink *, tr_lane *, const tr_items *, tr_error *);
} tr_batch_engine;

/* The first member of such a sink. Its `create` fills in the first part, and then calls tr_batch_sink_init. */
struct tr_batch_sink {
    tr_sink sink;
    const tr_batch_engine *engine;
    const tr_host *host;
    const char *server;        /* for messages, with no secret in it: "ClickHouse at http://localhost:8123" */
    const char *login_options; /* for messages: "username and password" */
    struct {
        int64_t items, bytes; /* in one request, unless a single item is larger */
        int64_t in_flight;
    } limits;

    tr_http *http;
    int64_t timeout_ms;
    uint64_t failures; /* requests that were not taken, ever; a sink with several URLs chooses by it */

    /* The rest belongs to a session. */
    tr_journal journal;
    tr_map lanes;
    TR_LIST(tr_lane *) busy; /* the lanes that have something to deliver */
    size_t buffered;         /* bytes in their bundles */
    bool recovering;         /* the claim is delivering what an earlier session left */
};

/* Does no I/O. The strings of the settings outlive the sink. */
void tr_batch_sink_init(tr_batch_sink *self, const tr_http_settings *settings);

/* These are a tr_sink_type's functions of those names. `close` frees the sink's own struct too. */
int tr_batch_sink_claim(tr_sink *sink, const tr_claim *claim, tr_checkpoint *committed, tr_error *error);
int tr_batch_sink_commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error);
void tr_batch_sink_release(tr_sink *sink);
int tr_batch_sink_peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error);
void tr_batch_sink_close(tr_sink *sink);

/* The lane with this name, which is made if need be. */
tr_lane *tr_batch_sink_lane(tr_batch_sink *self, const char *name);

/* A version above all earlier ones, and below 2^63. */
static inline uint64_t tr_batch_sink_version(tr_batch_sink *self)
{
    return self->journal.next_version++;
}

/* Adds an item as tr_bundle_add does. */
int tr_batch_sink_add(tr_batch_sink *self, tr_lane *lane, tr_item_kind kind, tr_bytes key, uint64_t version,
                      bool replaces, tr_error *error);
/* Adds an action, such as a schema change, after the lane's items so far. Takes the reference. */
int tr_batch_sink_act(tr_batch_sink *self, tr_lane *lane, json_t *action, tr_error *error);

/* Makes one request of the sink's own, at once. It is repeated while the answer is transient. A redirect and 401 are
 * errors; any other answer is the caller's to judge. */
int tr_batch_sink_ask(tr_batch_sink *self, tr_http_request *request, tr_error *error);
/* Fails with "SERVER answered HTTP 400: its text". */
int tr_batch_sink_fail(const tr_batch_sink *self, tr_error_kind kind, tr_http_request *request, tr_error *error);

/* For the kit itself. A claim is the first two. */
int tr_batch_sink_open(tr_batch_sink *self, const tr_claim *claim, tr_checkpoint *committed, tr_error *error);
int tr_batch_sink_recover(tr_batch_sink *self, tr_error *error);
int tr_batch_sink_flush(tr_batch_sink *self, tr_lane *lane, tr_error *error);
int tr_batch_sink_deliver(tr_batch_sink *self, tr_error *error);
