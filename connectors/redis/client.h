/* A connection to Redis. Commands are gathered and sent together, and their replies are read one element at a time. */
#pragma once

#include "core/base/number.h"
#include "core/config/node.h"
#include "core/http/socket.h"
#include "core/storage/store.h"

#define TR_REDIS_IS_CLUSTER                                                                                            \
    "is a node of a cluster, which cannot commit keys of several slots together with the position; use a server that " \
    "is not in cluster mode"

typedef struct {
    tr_http_settings tls; /* and the time limit */
    const char *url;      /* for tr_socket_open */
    const char *label;    /* for messages: "Redis at localhost:6379" */
    const char *username, *password;
    const char *database;
    int stop_fd;
} tr_redis_server;

/* Fills in what the sink's `url` says. The user and the password that are already set come first. */
int tr_redis_server_read(tr_redis_server *server, const char *url, tr_arena *arena, tr_error *error);

/* Zeroed is closed. */
typedef struct {
    const tr_redis_server *server;
    tr_socket *socket;
    tr_buffer out, in;
    size_t taken;        /* of `in` */
    int64_t patience_ms; /* added to the time limit */
} tr_redis;

/* One element of a reply. An array's elements follow it. */
typedef struct {
    char kind;      /* the protocol's first byte; '_' for every kind of nil */
    int64_t number; /* an integer, or the length of an array */
    tr_bytes text;  /* of a string or an error; valid until the next read */
} tr_reply;

/* Logs in and chooses the database. Does nothing if it is open. */
int tr_redis_connect(tr_redis *redis, const tr_redis_server *server, tr_error *error);
void tr_redis_close(tr_redis *redis);
TR_DEFINE_AUTO_VALUE(tr_redis, tr_redis_close)

/* A header of the protocol: `*3` before a command of three words, or `$5` before a word of five bytes. */
static inline void tr_resp_add_header(tr_buffer *out, char kind, size_t number)
{
    char *at = tr_buffer_reserve(out, TR_NUMBER_SIZE + 3);
    *at++ = kind;
    if (number < 10)
        *at++ = (char)('0' + number);
    else
        at = tr_int_print(at, (int64_t)number);
    *at++ = '\r';
    *at++ = '\n';
    out->length = (size_t)(at - out->data);
}

static inline void tr_resp_add_word(tr_buffer *out, tr_bytes word)
{
    tr_resp_add_header(out, '$', word.length);
    tr_buffer_add(out, word.data, word.length);
    tr_buffer_add(out, "\r\n", 2);
}

/* Adds a command's first words, which end with NULL. `more` words are to follow. */
void tr_redis_add_words(tr_redis *redis, size_t more, const char *const *words);
#define TR_REDIS_START(redis, more, ...) tr_redis_add_words(redis, more, (const char *const[]){__VA_ARGS__, NULL})
#define TR_REDIS_ADD(redis, ...) TR_REDIS_START(redis, 0, __VA_ARGS__)

int tr_redis_send(tr_redis *redis, tr_error *error);
/* Reads what has been asked for; it sends nothing. An error reply is an element like any other. */
int tr_redis_read_any(tr_redis *redis, tr_reply *reply, tr_error *error);
/* Sends what has been added, and reads. An error reply fails. */
int tr_redis_read(tr_redis *redis, tr_reply *reply, tr_error *error);
/* The same for so many whole replies, which are dropped. */
int tr_redis_skip(tr_redis *redis, size_t count, tr_error *error);
/* Fails with what an error reply means. */
int tr_redis_fail(const tr_redis *redis, const tr_reply *reply, tr_error *error);

static inline bool tr_reply_is(const tr_reply *reply, const char *text)
{
    return reply->kind != '_' && tr_bytes_order(reply->text, tr_bytes_of(text)) == 0;
}
