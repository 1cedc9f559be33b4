#include "core/http/http.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <strings.h>

#include "core/base/secret.h"
#include "core/base/utf8.h"
#include "core/http/curl.h"

enum { DEFAULT_ANSWER_LIMIT = 64 << 20, EXCERPT_LIMIT = 1500, MASKED_BYTES = 64 << 10, UPLOAD_BUFFER = 512 << 10 };

typedef struct tr_http_transfer {
    tr_http_request *request;
    CURL *easy;
    struct curl_slist *headers;
    size_t answer_limit, sent;
    bool ended;
    CURLcode code;
    char detail[CURL_ERROR_SIZE];
} transfer;

struct tr_http {
    tr_http_settings settings;
    CURLM *multi; /* keeps the connections; NULL until the first request */
    TR_LIST(transfer *) transfers;
};

tr_http *tr_http_create(const tr_http_settings *settings)
{
    tr_http *self = tr_alloc(sizeof *self);
    self->settings = *settings;
    if (!settings->answer_limit)
        self->settings.answer_limit = DEFAULT_ANSWER_LIMIT;
    return self;
}

static void discard(tr_http *self, transfer *gone)
{
    size_t at = 0;
    while (self->transfers.items[at] != gone)
        at++;
    memmove(self->transfers.items + at, self->transfers.items + at + 1,
            (--self->transfers.count - at) * sizeof(transfer *));
    curl_multi_remove_handle(self->multi, gone->easy);
    curl_easy_cleanup(gone->easy);
    curl_slist_free_all(gone->headers);
    free(gone);
}

void tr_http_cancel(tr_http *self, tr_http_request *request)
{
    if (request->transfer)
        discard(self, TR_TAKE(request->transfer));
}

void tr_http_free(tr_http *self)
{
    while (self->transfers.count)
        discard(self, self->transfers.items[self->transfers.count - 1]);
    if (self->multi) {
        curl_multi_cleanup(self->multi);
        curl_global_cleanup();
    }
    free(self->transfers.items);
    free(self);
}

void tr_http_request_clear(tr_http_request *request)
{
    tr_buffer_free(&request->answer);
}

static size_t collect(char *bytes, TR_UNUSED size_t one, size_t length, void *context)
{
    transfer *self = context;
    if (self->request->answer.length + length > self->answer_limit)
        return 0;
    tr_buffer_add(&self->request->answer, bytes, length);
    long status = 0;
    if (self->request->on_answer)
        curl_easy_getinfo(self->easy, CURLINFO_RESPONSE_CODE, &status);
    return status == 200 && !self->request->on_answer(self->request) ? 0 : length;
}

static size_t produce(char *to, TR_UNUSED size_t one, size_t room, void *context)
{
    transfer *self = context;
    if (self->sent == self->request->body_length)
        return 0;
    int64_t length = self->request->read_body(self->request, self->sent, to, room);
    self->sent += length > 0 ? (size_t)length : 0;
    return length > 0 ? (size_t)length : CURL_READFUNC_ABORT;
}

/* libcurl starts again if a kept connection turns out to be closed. */
static int rewind_body(void *context, curl_off_t offset, TR_UNUSED int origin)
{
    ((transfer *)context)->sent = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

void tr_curl_configure(const tr_http_settings *settings, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "tailrace/" TR_VERSION);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(easy, CURLOPT_HTTPAUTH, settings->token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, settings->token);
    if (settings->username) {
        curl_easy_setopt(easy, CURLOPT_USERNAME, settings->username);
        curl_easy_setopt(easy, CURLOPT_PASSWORD, settings->password ? settings->password : "");
    }
    if (settings->authority) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, settings->authority);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(easy, CURLOPT_SSLCERT, settings->certificate);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, settings->key);
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, settings->key_password ? settings->key_password : "");
}

void tr_http_start(tr_http *self, tr_http_request *request)
{
    TR_ASSERT(!request->transfer);
    if (!self->multi) {
        curl_global_init(CURL_GLOBAL_DEFAULT);
        self->multi = curl_multi_init();
    }
    transfer *made = request->transfer = tr_alloc(sizeof *made);
    /* Waiting for "100 Continue" would add a round trip to every large body. */
    *made = (transfer){request, curl_easy_init(), curl_slist_append(NULL, "Expect:"), self->settings.answer_limit};
    for (const char *const *header = request->headers; header && *header; header++)
        curl_slist_append(made->headers, *header);
    request->status = request->retry_after_ms = 0;
    request->answer.length = 0;

    CURL *easy = made->easy;
    tr_curl_configure(&self->settings, easy);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                     (long)(request->timeout_ms ? request->timeout_ms : self->settings.timeout_ms));
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, made->headers);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, made->detail);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, made);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, made);
    if (request->read_body) {
        curl_easy_setopt(easy, CURLOPT_POST, 1L);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_length);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, produce);
        curl_easy_setopt(easy, CURLOPT_READDATA, made);
        curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
        curl_easy_setopt(easy, CURLOPT_SEEKDATA, made);
    } else if (request->body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_length);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    }
    if (request->body_length > UPLOAD_BUFFER)
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER);
    if (tr_same(request->method, "HEAD"))
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    else
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_multi_add_handle(self->multi, easy);
    TR_PUSH(self->transfers, made);
}

int tr_curl_fail(const tr_http_settings *settings, CURLcode code, const char *detail, tr_error *error)
{
    const char *options = settings->tls_options;
    if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL)
        return tr_fail(error, TR_CONFIG, "%s", *detail ? detail : "the URL is malformed");
    if (code == CURLE_WRITE_ERROR)
        return tr_fail(error, TR_CONFIG, "its answer is larger than the limit of %zu MiB",
                       settings->answer_limit >> 20);
    bool of_tls = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
                  code == CURLE_SSL_CACERT_BADFILE || code == CURLE_BAD_FUNCTION_ARGUMENT ||
                  strstr(detail, " alert ") || strstr(detail, "wrong version number");
    if (of_tls)
        return tr_fail(error, TR_CONFIG, "%s; see the URL's scheme%s%s", *detail ? detail : curl_easy_strerror(code),
                       options ? " and " : "", options ? options : "");
    const char *hint = code == CURLE_COULDNT_RESOLVE_HOST ? "; check its spelling, and that this machine can look it up"
                       : code == CURLE_COULDNT_CONNECT    ? "; check that the server is running, and the URL's port"
                                                          : "";
    return tr_fail(error, TR_RETRY, "%s%s", *detail ? detail : curl_easy_strerror(code), hint);
}

/* An error page may repeat the Authorization header that libcurl made. */
static void blot_out_credentials(const tr_http_settings *settings, tr_buffer *answer)
{
    tr_secret_blot_out(answer->data, answer->length, settings->token);
    if (!settings->username || !settings->password)
        return;
    TR_AUTO(char) *pair = tr_format("%s:%s", settings->username, settings->password);
    TR_AUTO(char) *encoded = tr_alloc(2 * strlen(pair) + 5);
    EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)pair, (int)strlen(pair));
    tr_secret_blot_out(answer->data, answer->length, encoded);
}

static int conclude(tr_http *self, transfer *ended, tr_error *error)
{
    tr_http_request *request = ended->request;
    curl_off_t seconds = 0;
    curl_easy_getinfo(ended->easy, CURLINFO_RESPONSE_CODE, &request->status);
    curl_easy_getinfo(ended->easy, CURLINFO_RETRY_AFTER, &seconds);
    request->retry_after_ms = TR_MAX(0, TR_MIN(seconds, INT32_MAX)) * 1000;
    if (request->status / 100 != 2 && request->answer.length)
        blot_out_credentials(&self->settings, &request->answer);
    int result = ended->code == CURLE_OK ? 0 : tr_curl_fail(&self->settings, ended->code, ended->detail, error);
    tr_http_cancel(self, request);
    return result;
}

/* Moves every transfer, and gives one that has ended: `wanted`, or if that is NULL the oldest. */
static transfer *advance(tr_http *self, const transfer *wanted)
{
    int count;
    curl_multi_perform(self->multi, &count);
    for (const CURLMsg *done; (done = curl_multi_info_read(self->multi, &count));) {
        transfer *ended = NULL;
        curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &ended);
        ended->ended = true;
        ended->code = done->data.result;
    }
    for (size_t i = 0; i < self->transfers.count; i++)
        if (self->transfers.items[i]->ended && (!wanted || self->transfers.items[i] == wanted))
            return self->transfers.items[i];
    return NULL;
}

static int await(tr_http *self, const transfer *wanted, int timeout_ms, int stop_fd, tr_http_request **request,
                 tr_error *error)
{
    struct curl_waitfd stop = {.fd = stop_fd, .events = CURL_WAIT_POLLIN};
    int64_t deadline_ms = tr_monotonic_ms() + timeout_ms;
    *request = NULL;
    if (!self->transfers.count)
        stop.revents = timeout_ms && tr_readable(stop_fd, timeout_ms);
    while (self->transfers.count && !stop.revents) {
        transfer *ended = advance(self, wanted);
        if (ended) {
            *request = ended->request;
            return conclude(self, ended, error);
        }
        int64_t left_ms = timeout_ms < 0 ? 1000 : deadline_ms - tr_monotonic_ms();
        if (left_ms <= 0)
            break;
        curl_multi_poll(self->multi, &stop, stop_fd >= 0, (int)left_ms, NULL);
    }
    return stop.revents ? tr_fail(error, TR_STOPPED, "stopped while waiting for an answer") : 0;
}

int tr_http_wait(tr_http *self, int timeout_ms, int stop_fd, tr_http_request **ended, tr_error *error)
{
    return await(self, NULL, timeout_ms, stop_fd, ended, error);
}

int tr_http_ask(tr_http *self, tr_http_request *request, int stop_fd, tr_error *error)
{
    tr_http_request *ended;
    tr_http_start(self, request);
    int result = await(self, request->transfer, -1, stop_fd, &ended, error);
    tr_http_cancel(self, request);
    return result;
}

void tr_http_add_escaped(tr_buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        /* A name that starts with a dot could be a step up in the path. */
        if ((c < 128 && isalnum(c)) || c == '-' || c == '_' || (c == '.' && i))
            tr_buffer_add_char(out, (char)c);
        else
            tr_buffer_printf(out, "%%%02X", c);
    }
}

/* Blotting out a value such as the 2 of `v=2` would only garble the text. */
static void blot_out_value(char *text, size_t length, const char *value)
{
    enum { SHORTEST_SECRET = 4 };
    if (value && strlen(value) >= SHORTEST_SECRET)
        tr_secret_blot_out(text, length, value);
}

void tr_http_blot_out_headers(char *text, size_t length, const char *const *headers)
{
    for (; headers && *headers; headers++) {
        const char *value = strstr(*headers, ": ");
        if (!value || strncasecmp(*headers, "Content-Type:", strlen("Content-Type:")) == 0)
            continue;
        blot_out_value(text, length, value + 2);
        blot_out_value(text, length, strrchr(value, ' ') + 1); /* the token after "Bearer" */
    }
}

void tr_http_blot_out_url(char *text, size_t length, const char *url)
{
    const char *host = strstr(url, "//") + 2;
    TR_AUTO(char) *path = tr_strdup(host + strcspn(host, "/?"));
    char *rest = path;
    for (char *part; (part = strsep(&rest, "/?&"));)
        blot_out_value(text, length, strchr(part, '=') ? strchr(part, '=') + 1 : part);
}

/* Secrets are masked before the text is cut, since part of one would not be. */
void tr_http_add_excerpt(tr_buffer *out, const char *text, size_t length)
{
    TR_AUTO(tr_buffer) start = {0}, masked = {0};
    tr_buffer_add(&start, text, TR_MIN(length, MASKED_BYTES));
    tr_secret_mask(&masked, tr_buffer_string(&start));
    while (masked.length && (uint8_t)masked.data[masked.length - 1] <= ' ')
        masked.length--;
    for (size_t i = 0, end = tr_utf8_prefix(masked.data, masked.length, EXCERPT_LIMIT); i < end; i++)
        tr_buffer_add_char(out, (char)((uint8_t)masked.data[i] < ' ' ? ' ' : masked.data[i]));
}

const char *tr_http_url_fault(const char *url, bool may_have_query)
{
    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return "must start with http:// or https://";
    const char *host = strstr(url, "//") + 2;
    if (memchr(host, '@', may_have_query ? strcspn(host, "/?") : strlen(host)))
        return "must not hold a user or a password";
    if (strpbrk(url, may_have_query ? "# \t\r\n" : "?# \t\r\n"))
        return may_have_query ? "must have no spaces and no #" : "must have no query and no spaces";
    CURLU *parsed = curl_url();
    CURLUcode code = *host == '/' ? CURLUE_NO_HOST : curl_url_set(parsed, CURLUPART_URL, url, 0);
    curl_url_cleanup(parsed);
    return code == CURLUE_OK ? NULL : "is malformed";
}
