#include "core/http/socket.h"

#include <poll.h>

#include "core/http/curl.h"

enum { RECEIVE_BYTES = 64 << 10, POLL_MS = 1000 };

struct tr_socket {
    const tr_http_settings *settings;
    CURLM *multi;
    CURL *easy;
    curl_socket_t fd;
    int stop_fd;
    char detail[CURL_ERROR_SIZE];
};

void tr_socket_close(tr_socket *self)
{
    curl_multi_remove_handle(self->multi, self->easy);
    curl_easy_cleanup(self->easy);
    curl_multi_cleanup(self->multi);
    curl_global_cleanup();
    free(self);
}

static int await_connection(tr_socket *self, tr_error *error)
{
    struct curl_waitfd stop = {.fd = self->stop_fd, .events = CURL_WAIT_POLLIN};
    while (!stop.revents) {
        int count;
        curl_multi_perform(self->multi, &count);
        const CURLMsg *done = curl_multi_info_read(self->multi, &count);
        if (done)
            return done->data.result ? tr_curl_fail(self->settings, done->data.result, self->detail, error) : 0;
        curl_multi_poll(self->multi, &stop, self->stop_fd >= 0, POLL_MS, NULL);
    }
    return tr_fail(error, TR_STOPPED, "stopped while connecting");
}

int tr_socket_open(const tr_http_settings *settings, const char *url, int stop_fd, tr_socket **socket, tr_error *error)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    TR_AUTO(tr_socket) *self = tr_alloc(sizeof *self);
    *self = (tr_socket){settings, curl_multi_init(), curl_easy_init(), .stop_fd = stop_fd};
    tr_curl_configure(settings, self->easy);
    curl_easy_setopt(self->easy, CURLOPT_URL, url);
    curl_easy_setopt(self->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(self->easy, CURLOPT_SSL_ENABLE_ALPN, 0L);
    curl_easy_setopt(self->easy, CURLOPT_CONNECTTIMEOUT_MS, (long)settings->timeout_ms);
    curl_easy_setopt(self->easy, CURLOPT_ERRORBUFFER, self->detail);
    curl_multi_add_handle(self->multi, self->easy);
    TR_TRY(await_connection(self, error));
    curl_easy_getinfo(self->easy, CURLINFO_ACTIVESOCKET, &self->fd);
    *socket = TR_TAKE(self);
    return 0;
}

/* Takes a result of curl_easy_send or curl_easy_recv other than success. */
static int await_ready(tr_socket *self, CURLcode code, short event, int64_t timeout_ms, tr_error *error)
{
    if (code != CURLE_AGAIN)
        return *self->detail ? tr_curl_fail(self->settings, code, self->detail, error)
                             : tr_fail(error, TR_RETRY, "the connection was lost");
    struct pollfd events[] = {{self->fd, event}, {self->stop_fd, POLLIN}};
    if (poll(events, TR_COUNT(events), (int)TR_MIN(timeout_ms, INT32_MAX)) == 0)
        return tr_fail(error, TR_RETRY, "no answer for %.1f s", (double)timeout_ms / 1000);
    return events[1].revents ? tr_fail(error, TR_STOPPED, "stopped while waiting for an answer") : 0;
}

int tr_socket_send(tr_socket *self, const char *bytes, size_t length, int64_t timeout_ms, tr_error *error)
{
    for (size_t at = 0, sent = 0; at < length; at += sent) {
        CURLcode code = curl_easy_send(self->easy, bytes + at, length - at, &sent);
        if (code == CURLE_OK)
            continue;
        sent = 0;
        TR_TRY(await_ready(self, code, POLLOUT, timeout_ms, error));
    }
    return 0;
}

int tr_socket_receive(tr_socket *self, tr_buffer *in, int64_t timeout_ms, tr_error *error)
{
    size_t received = 0;
    for (CURLcode code;
         (code = curl_easy_recv(self->easy, tr_buffer_reserve(in, RECEIVE_BYTES), RECEIVE_BYTES, &received));)
        TR_TRY(await_ready(self, code, POLLIN, timeout_ms, error));
    in->length += received;
    return received ? 0 : tr_fail(error, TR_RETRY, "the server closed the connection");
}
