/* A connection to MySQL or MariaDB. Every wait also watches the host's stop_fd, and gives up on a silent server. */
#pragma once

#include <mysql.h>

#include "core/config/option.h"
#include "core/storage/store.h"

typedef enum {
    TR_MY_TLS_DISABLED,
    TR_MY_TLS_PREFERRED,
    TR_MY_TLS_REQUIRED,
    TR_MY_TLS_VERIFY_CA,
    TR_MY_TLS_VERIFY_IDENTITY
} tr_my_tls;

typedef struct {
    const char *host; /* a name, an address, or the path of a socket */
    unsigned port;
} tr_my_address;

typedef struct {
    const char *hostname, *username, *password;
    int64_t port, timeout_ms, silence_ms;
    int tls; /* a tr_my_tls */
    const char *authority, *certificate, *key, *key_password;
} tr_my_config;

/* Zeroed is closed. */
typedef struct {
    MYSQL *raw;
    int stop_fd;
    int64_t silence_ms;
    /* If the owner sets it, it is called once the server has sent nothing for `idle_ms`. It may use other connections.
     */
    int (*on_idle)(void *context, tr_error *error);
    void *context;
    int idle_ms;
    tr_error *interruption; /* why a wait was given up */
} tr_my;

/* Text goes to the server as UTF-8, and results come back as it stores them. Times are in UTC. */
int tr_my_connect(tr_my *my, const tr_my_config *config, tr_my_address address, int stop_fd, tr_error *error);
void tr_my_close(tr_my *my);
TR_DEFINE_AUTO_VALUE(tr_my, tr_my_close)
TR_DEFINE_AUTO(MYSQL_RES, mysql_free_result)

/* Runs a statement, and gives all its rows unless `result` is NULL. */
int tr_my_query(tr_my *my, MYSQL_RES **result, tr_error *error, const char *format, ...) TR_PRINTF(4, 5);
/* The first cell of its first row, to be freed; NULL if that is NULL or missing. */
int tr_my_value(tr_my *my, char **value, tr_error *error, const char *format, ...) TR_PRINTF(4, 5);
/* The server's number for the last error, or 0. */
static inline unsigned tr_my_code(const tr_my *my)
{
    return my->raw ? mysql_errno(my->raw) : 0;
}

/* Whether such a number is the library's, for a connection that failed, and not the server's answer. */
static inline bool tr_my_is_client_code(unsigned code)
{
    return code / 1000 == 2 || code / 1000 == 5;
}

/* Starts a query whose rows are taken one by one, and does not wait. */
int tr_my_send_query(tr_my *my, const tr_buffer *sql, tr_error *error);
/* Waits for its answer. A result that is not read to its end goes to tr_my_abandon. */
int tr_my_open_rows(tr_my *my, MYSQL_RES **result, tr_error *error);
/* Returns 1 and a row, or 0 at the end. */
int tr_my_next_row(tr_my *my, MYSQL_RES *result, MYSQL_ROW *row, tr_error *error);
/* Closes the connection, and frees the result. */
void tr_my_abandon(tr_my *my, MYSQL_RES *result);

/* Sends a command, and reads what it is answered with packet by packet. A packet lasts until the next is read. */
int tr_my_command(tr_my *my, int command, const tr_buffer *arguments, tr_error *error);
int tr_my_read_packet(tr_my *my, tr_bytes *packet, tr_error *error);

/* Appends UTF-8 text as a literal. */
void tr_my_add_literal(tr_buffer *sql, const char *text);
/* `database`.`name`, which also serves as the table's key in maps and in the checkpoint. */
char *tr_my_table_key(tr_arena *arena, const char *database, const char *name);

static inline uint64_t tr_my_number(const char *text)
{
    return text ? strtoull(text, NULL, 10) : 0;
}
