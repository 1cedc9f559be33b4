/*
 * The HTTP client. Redirects are not followed and no proxy is used, so credentials go only to the URL that was given.
 * A client keeps its connections between requests, and is used by one thread at a time.
 */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

/* What is not needed is NULL or 0. */
typedef struct {
    const char *username, *password; /* basic authentication */
    const char *token;               /* bearer authentication */
    const char *authority;           /* a PEM file of the certificates to trust, in place of the system's */
    const char *certificate, *key, *key_password; /* the client's own */
    const char *tls_options;                      /* for messages: "the ssl options" */
    int64_t timeout_ms;                           /* for a whole request */
    size_t answer_limit;                          /* in bytes; the default is 64 MiB */
} tr_http_settings;

typedef struct tr_http tr_http;

/* The caller fills in the first part, and zeroes the rest. All of it stays in place until the request has ended. */
typedef struct tr_http_request tr_http_request;
struct tr_http_request {
    const char *method; /* NULL: POST if there is a body, else GET */
    const char *url;
    const char *const *headers; /* "Name: value", ending with NULL; or NULL */
    const char *body;
    size_t body_length;
    /* In place of `body`: copies some of it, from `offset` on, and returns how many bytes; or -1. */
    int64_t (*read_body)(tr_http_request *, size_t offset, char *to, size_t room);
    /* Optional. Called each time that an answer with status 200 has grown, and may take bytes out of it. If it returns
     * false, the request fails. */
    bool (*on_answer)(tr_http_request *);
    int64_t timeout_ms; /* if not 0, in place of the client's */
    void *context;      /* the caller's */

    long status;
    int64_t retry_after_ms; /* from the Retry-After header, or 0 */
    tr_buffer answer;       /* emptied at each start; tr_http_request_clear frees it */

    struct tr_http_transfer *transfer; /* private */
};

/* Does no I/O. Copies the settings, but not their strings. */
tr_http *tr_http_create(const tr_http_settings *settings);
/* Abandons the requests that have not ended. */
void tr_http_free(tr_http *http);
TR_DEFINE_AUTO(tr_http, tr_http_free)

/*
 * Sends one request and waits for its answer, whatever its status. Fails only if no whole answer comes: with TR_CONFIG
 * where trying again is of no use, with TR_STOPPED if `stop_fd` (which may be -1) becomes readable, else with TR_RETRY.
 * Requests that were started earlier go on meanwhile.
 */
int tr_http_ask(tr_http *http, tr_http_request *request, int stop_fd, tr_error *error);

/* For several requests at once. They move only while the caller is in tr_http_wait or tr_http_ask. */
void tr_http_start(tr_http *http, tr_http_request *request);
/*
 * Waits at most `timeout_ms` (-1 is for ever, 0 only moves what can be moved) for a request to end, and sets `ended` to
 * it, or to NULL. Fails as tr_http_ask does; `ended` is then the request that got no answer, or NULL for TR_STOPPED.
 */
int tr_http_wait(tr_http *http, int timeout_ms, int stop_fd, tr_http_request **ended, tr_error *error);
/* Abandons a request if it has not ended. The server may still carry it out. */
void tr_http_cancel(tr_http *http, tr_http_request *request);

/* Frees the answer of a request that has ended. */
void tr_http_request_clear(tr_http_request *request);
TR_DEFINE_AUTO_VALUE(tr_http_request, tr_http_request_clear)

/* Whether a status says "try again later". */
static inline bool tr_http_is_transient(long status)
{
    return status >= 500 || status == 408 || status == 429;
}

/* Appends text with every byte but letters, digits, `-`, `_` and an inner `.` as %XX: one step of a path, or a value.
 */
void tr_http_add_escaped(tr_buffer *out, const char *text, size_t length);
/* A server may repeat what it was sent. These overwrite that in its text: the values of a request's headers, and its
 * URL's path and query. */
void tr_http_blot_out_headers(char *text, size_t length, const char *const *headers);
void tr_http_blot_out_url(char *text, size_t length, const char *url);
/* Appends the start of a server's text on one line, for a message. */
void tr_http_add_excerpt(tr_buffer *out, const char *text, size_t length);
/* Ends the sentence "the URL ...", or is NULL if nothing is wrong. Do not quote a refused URL: it may hold a password.
 */
const char *tr_http_url_fault(const char *url, bool may_have_query);
