#include "connectors/redis/client.h"

#include <curl/curl.h>
#include <strings.h>

enum { LONGEST_LINE = 64 << 10 };

static const char *url_part(CURLU *url, CURLUPart which, tr_arena *arena)
{
    char *text = NULL;
    curl_url_get(url, which, &text, which == CURLUPART_USER || which == CURLUPART_PASSWORD ? CURLU_URLDECODE : 0);
    const char *copy = text && *text ? tr_arena_string(arena, text) : NULL;
    curl_free(text);
    return copy;
}

TR_DEFINE_AUTO(CURLU, curl_url_cleanup)

/* No message quotes the URL, which may hold a password. */
int tr_redis_server_read(tr_redis_server *server, const char *text, tr_arena *arena, tr_error *error)
{
    TR_AUTO(CURLU) *url = curl_url();
    bool parsed = curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK;
    const char *scheme = parsed ? url_part(url, CURLUPART_SCHEME, arena) : "";
    bool secure = tr_same(scheme, "rediss") || tr_same(scheme, "valkeys");
    if (!secure && !tr_same(scheme, "redis") && !tr_same(scheme, "valkey"))
        return tr_fail(error, TR_CONFIG, "url must be redis://HOST:PORT/DATABASE, or rediss:// for TLS");
    const char *path = url_part(url, CURLUPART_PATH, arena), *port = url_part(url, CURLUPART_PORT, arena);
    if (strspn(path + 1, "0123456789") != strlen(path + 1) || strpbrk(text, "?#"))
        return tr_fail(error, TR_CONFIG, "url may have only a database's number after the port");
    if (!secure && (server->tls.authority || server->tls.certificate))
        return tr_fail(error, TR_CONFIG, "the ssl options need a url that starts with rediss://");
    const char *address = tr_arena_format(arena, "%s:%s", url_part(url, CURLUPART_HOST, arena), port ? port : "6379");
    server->url = tr_arena_format(arena, "%s://%s", secure ? "https" : "http", address);
    server->label = tr_arena_format(arena, "Redis at %s", address);
    server->username = server->username ? server->username : url_part(url, CURLUPART_USER, arena);
    server->password = server->password ? server->password : url_part(url, CURLUPART_PASSWORD, arena);
    server->database = path[1] && !tr_same(path, "/0") ? path + 1 : NULL;
    server->tls.tls_options = "the sink's ssl options";
    return 0;
}

static int blame(const tr_redis *self, tr_error *error)
{
    return tr_wrap(error, "%s", self->server->label);
}

static int log_in(tr_redis *self, tr_error *error)
{
    const tr_redis_server *server = self->server;
    if (server->username)
        TR_REDIS_ADD(self, "AUTH", server->username, server->password ? server->password : "");
    else if (server->password)
        TR_REDIS_ADD(self, "AUTH", server->password);
    if (server->database)
        TR_REDIS_ADD(self, "SELECT", server->database);
    return tr_redis_skip(self, (size_t)(server->username || server->password) + !!server->database, error);
}

int tr_redis_connect(tr_redis *self, const tr_redis_server *server, tr_error *error)
{
    if (self->socket)
        return 0;
    self->server = server;
    if (tr_socket_open(&server->tls, server->url, server->stop_fd, &self->socket, error) < 0)
        return blame(self, error);
    if (log_in(self, error) == 0)
        return 0;
    tr_redis_close(self);
    return -1;
}

void tr_redis_close(tr_redis *self)
{
    if (self->socket)
        tr_socket_close(self->socket);
    tr_buffer_free(&self->out);
    tr_buffer_free(&self->in);
    *self = (tr_redis){0};
}

void tr_redis_add_words(tr_redis *self, size_t more, const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    tr_resp_add_header(&self->out, '*', count + more);
    for (size_t i = 0; i < count; i++)
        tr_resp_add_word(&self->out, tr_bytes_of(words[i]));
}

int tr_redis_send(tr_redis *self, tr_error *error)
{
    size_t length = self->out.length;
    self->out.length = 0;
    return tr_socket_send(self->socket, self->out.data, length, self->server->tls.timeout_ms, error) < 0
               ? blame(self, error)
               : 0;
}

static int receive(tr_redis *self, tr_error *error)
{
    if (self->taken)
        memmove(self->in.data, self->in.data + self->taken, self->in.length -= self->taken);
    self->taken = 0;
    int64_t timeout_ms = self->server->tls.timeout_ms + self->patience_ms;
    return tr_socket_receive(self->socket, &self->in, timeout_ms, error) < 0 ? blame(self, error) : 0;
}

static int fail_protocol(const tr_redis *self, tr_error *error)
{
    return tr_fail(error, TR_CONFIG, "%s does not speak Redis's protocol; see the url's scheme and port",
                   self->server->label);
}

static int read_line(tr_redis *self, tr_bytes *line, tr_error *error)
{
    for (;;) {
        size_t left = self->in.length - self->taken;
        const char *start = left ? self->in.data + self->taken : NULL, *end = left ? memchr(start, '\n', left) : NULL;
        if (end ? end - start < 2 : left > LONGEST_LINE)
            return fail_protocol(self, error);
        if (end) {
            *line = (tr_bytes){start, (size_t)(end - start) - 1};
            self->taken += line->length + 2;
            return 0;
        }
        TR_TRY(receive(self, error));
    }
}

int tr_redis_read_any(tr_redis *self, tr_reply *reply, tr_error *error)
{
    tr_bytes line = {0};
    TR_TRY(read_line(self, &line, error));
    const char *text = line.data;
    *reply = (tr_reply){*text, .text = {text + 1, line.length - 1}};
    if (*text == '+' || *text == '-' || *text == '_')
        return 0;
    if (!*text || !strchr(":$*%>", *text) || tr_int_parse(text + 1, line.length - 1, &reply->number) != TR_PARSED)
        return fail_protocol(self, error);
    if (reply->number < 0 && reply->kind != ':')
        *reply = (tr_reply){'_'};
    if (reply->kind != '$')
        return 0;
    while (self->in.length - self->taken < (size_t)reply->number + 2)
        TR_TRY(receive(self, error));
    reply->text = (tr_bytes){self->in.data + self->taken, (size_t)reply->number};
    self->taken += reply->text.length + 2;
    return 0;
}

int tr_redis_fail(const tr_redis *self, const tr_reply *reply, tr_error *error)
{
    static const char *const passing[] = {
        "LOADING",    "BUSY",    "MASTERDOWN", "READONLY",  "OOM",
        "NOREPLICAS", "MISCONF", "TRYAGAIN",   "EXECABORT", "ERR max number of clients"};
    TR_AUTO(tr_buffer) excerpt = {0};
    tr_http_add_excerpt(&excerpt, reply->text.data, reply->text.length);
    /* The server quotes the arguments of a command that it does not know, which may be a password. */
    char *text = tr_buffer_string(&excerpt), *arguments = strstr(text, ", with args");
    if (arguments)
        *arguments = 0;
    tr_error_kind kind = TR_CONFIG;
    for (size_t i = 0; i < TR_COUNT(passing); i++)
        kind = tr_starts_with(text, passing[i]) ? TR_RETRY : kind;
    if (tr_starts_with(text, "MOVED") || strcasestr(text, "cluster"))
        return tr_fail(error, TR_CONFIG, "%s " TR_REDIS_IS_CLUSTER, self->server->label);
    bool of_login =
        tr_starts_with(text, "NOAUTH") || tr_starts_with(text, "WRONGPASS") || strstr(text, "unauthenticated");
    return tr_fail(error, kind, "%s answered: %s%s", self->server->label, text,
                   of_login ? "; see the sink's username and password" : "");
}

int tr_redis_read(tr_redis *self, tr_reply *reply, tr_error *error)
{
    if (self->out.length)
        TR_TRY(tr_redis_send(self, error));
    TR_TRY(tr_redis_read_any(self, reply, error));
    return reply->kind == '-' ? tr_redis_fail(self, reply, error) : 0;
}

int tr_redis_skip(tr_redis *self, size_t count, tr_error *error)
{
    for (tr_reply reply; count; count--) {
        TR_TRY(tr_redis_read(self, &reply, error));
        count += reply.kind == '*' ? (size_t)reply.number : reply.kind == '%' ? 2 * (size_t)reply.number : 0;
    }
    return 0;
}
