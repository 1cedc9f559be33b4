#include "daemon/service/endpoint.h"

#include <microhttpd.h>
#include <netdb.h>
#include <unistd.h>

#include "core/base/buffer.h"
#include "core/base/log.h"
#include "core/base/metric.h"
#include "core/base/secret.h"

enum { MOST_CONNECTIONS = 32, IDLE_SECONDS = 20 };

typedef struct {
    tr_buffer text;
    const char *family;
} exposition;

static void add_label_value(tr_buffer *out, const char *value)
{
    TR_AUTO(tr_buffer) masked = {0};
    tr_secret_mask(&masked, value);
    for (const char *c = tr_buffer_string(&masked); *c; c++) {
        if (strchr("\\\"\n", *c))
            tr_buffer_add_char(out, '\\');
        tr_buffer_add_char(out, *c == '\n' ? 'n' : *c);
    }
}

static void add_metric(void *context, const tr_metric *metric)
{
    exposition *page = context;
    tr_buffer *out = &page->text;
    const tr_metric_family *family = metric->family;
    if (!tr_same(page->family, family->name))
        tr_buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name,
                         family->kind == TR_COUNTER ? "counter" : "gauge");
    page->family = family->name;
    tr_buffer_add_string(out, family->name);
    for (size_t i = 0; i < TR_COUNT(family->labels) && family->labels[i]; i++) {
        tr_buffer_printf(out, "%c%s=\"", i ? ',' : '{', family->labels[i]);
        add_label_value(out, metric->labels[i]);
        tr_buffer_add_char(out, '"');
    }
    if (metric->scope)
        tr_buffer_printf(out, "%csink=\"%s\"", family->labels[0] ? ',' : '{', metric->scope);
    tr_buffer_add_string(out, family->labels[0] || metric->scope ? "} " : " ");
    if (family->unit)
        tr_buffer_printf(out, "%.15g", (double)metric->value * family->unit);
    else
        tr_buffer_add_int(out, metric->value);
    tr_buffer_add_char(out, '\n');
}

static unsigned answer_for(const tr_endpoint *endpoint, const char *method, const char *url, exposition *page)
{
    bool health = tr_same(url, "/healthz"), readiness = tr_same(url, "/readyz");
    if (!tr_same(method, "GET") && !tr_same(method, "HEAD"))
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    if (tr_same(url, "/metrics")) {
        tr_metric_each(add_metric, page);
        return MHD_HTTP_OK;
    }
    bool well = endpoint->healthy && (health || endpoint->ready);
    tr_buffer_add_string(&page->text, !health && !readiness ? "the paths are /metrics, /healthz and /readyz\n"
                                      : well                ? "ok\n"
                                      : endpoint->healthy   ? "not connected to both ends\n"
                                                            : "a function has not returned\n");
    return !health && !readiness ? MHD_HTTP_NOT_FOUND : well ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

static enum MHD_Result serve(void *endpoint, struct MHD_Connection *connection, const char *url, const char *method,
                             TR_UNUSED const char *version, TR_UNUSED const char *upload, TR_UNUSED size_t *upload_size,
                             TR_UNUSED void **request)
{
    exposition page = {0};
    unsigned status = answer_for(endpoint, method, url, &page);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(page.text.length, tr_buffer_string(&page.text), MHD_RESPMEM_MUST_COPY);
    tr_buffer_free(&page.text);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

typedef struct addrinfo address_list;
TR_DEFINE_AUTO(address_list, freeaddrinfo)

static int open_socket(const char *address, int *fd, tr_error *error)
{
    const char *colon = strrchr(address, ':');
    char *end = NULL;
    long port = colon ? strtol(colon + 1, &end, 10) : 0;
    if (port < 1 || port > 65535 || *end)
        return tr_fail(error, TR_CONFIG, "--listen takes HOST:PORT, such as 127.0.0.1:8490");
    int bracketed = *address == '[' && colon[-1] == ']';
    TR_AUTO(char) *host = tr_format("%.*s", (int)(colon - address) - 2 * bracketed, address + bracketed);
    TR_AUTO(address_list) *found = NULL;
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV};
    int problem = getaddrinfo(*host ? host : NULL, colon + 1, &wanted, &found), yes = 1;
    if (problem)
        return tr_fail(error, problem == EAI_AGAIN ? TR_RETRY : TR_CONFIG, "--listen %s: %s", address,
                       gai_strerror(problem));
    *fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        bind(*fd, found->ai_addr, found->ai_addrlen) == 0 && listen(*fd, MOST_CONNECTIONS) == 0)
        return 0;
    tr_fail_errno(error, "cannot listen on %s", address);
    if (*fd >= 0)
        close(*fd);
    return -1;
}

int tr_endpoint_start(tr_endpoint *endpoint, const char *address, tr_error *error)
{
    int fd = -1;
    TR_TRY(open_socket(address, &fd, error));
    endpoint->server = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, serve, endpoint,
                                        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MOST_CONNECTIONS,
                                        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (!endpoint->server)
        return tr_fail(error, TR_RETRY, "cannot serve metrics on %s", address);
    tr_log(TR_LOG_INFO, "serving metrics on http://%s/metrics", address);
    return 0;
}

void tr_endpoint_stop(tr_endpoint *endpoint)
{
    if (endpoint->server)
        MHD_stop_daemon(endpoint->server);
}
