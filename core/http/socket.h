/* A plain or TLS connection for a protocol other than HTTP, made as the HTTP client would make it. */
#pragma once

#include "core/http/http.h"

typedef struct tr_socket tr_socket;

/* Connects to the host and port of `url`, with TLS if it is https, and sends nothing. Fails as tr_http_ask does. The
 * settings outlive the socket. `stop_fd` ends each of its waits. */
int tr_socket_open(const tr_http_settings *settings, const char *url, int stop_fd, tr_socket **socket, tr_error *error);
void tr_socket_close(tr_socket *socket);
TR_DEFINE_AUTO(tr_socket, tr_socket_close)

/* These two fail with TR_RETRY if nothing moves for `timeout_ms`, or the peer has gone. */
int tr_socket_send(tr_socket *socket, const char *bytes, size_t length, int64_t timeout_ms, tr_error *error);
/* Appends at least one byte. */
int tr_socket_receive(tr_socket *socket, tr_buffer *in, int64_t timeout_ms, tr_error *error);
