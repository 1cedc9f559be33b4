/* The server that the source is connected to: which it is, how it is set up, and how far its log reaches. */
#pragma once

#include "connectors/mysql/binlog/gtid.h"
#include "connectors/mysql/server/settings.h"

/* A place in one server's log: the number that ends a file's name, and an offset in that file. */
typedef struct {
    uint64_t file, offset;
} tr_my_point;

static inline bool tr_my_before(tr_my_point a, tr_my_point b)
{
    return a.file < b.file || (a.file == b.file && a.offset < b.offset);
}

static inline uint64_t tr_my_file_number(const char *name)
{
    return strrchr(name, '.') ? tr_my_number(strrchr(name, '.') + 1) : 0;
}

/* Zeroed is closed. It must not move once it is open. */
typedef struct {
    const tr_my_settings *settings;
    tr_my control; /* for short queries */
    tr_my_address address;
    tr_arena arena;
    tr_map variables;
    const char *identity; /* MySQL's server_uuid, or MariaDB's server_id */
    bool is_mariadb, has_gtids, logs_cascades, folds_names;
    tr_my_mapping mapping;
    tr_my_charsets charsets;
} tr_my_server;

/* Connects to the first of the hosts that answers, and gives its address. */
int tr_my_connect_first(tr_my *my, const tr_my_settings *settings, tr_my_address *address, tr_error *error);
/* The same, and reads how that server is set up. */
int tr_my_server_open(tr_my_server *server, const tr_my_settings *settings, tr_error *error);
/* Makes another connection to the same server. */
int tr_my_server_connect(const tr_my_server *server, tr_my *my, tr_error *error);
void tr_my_server_close(tr_my_server *server);
TR_DEFINE_AUTO_VALUE(tr_my_server, tr_my_server_close)

/* A global variable as it was on connecting, or "" if the server has none of that name. */
const char *tr_my_variable(const tr_my_server *server, const char *name);
/* A name as the server's log and catalog have it. */
const char *tr_my_fold(const tr_my_server *server, const char *name, tr_arena *arena);

/* One row: the file, the offset, the databases that the log is limited to and those that it leaves out. */
int tr_my_log_status(tr_my_server *server, MYSQL_RES **result, MYSQL_ROW *row, tr_error *error);
int tr_my_log_end(tr_my_server *server, tr_my_point *end, tr_error *error);
/* The bytes of the log after a place. */
int tr_my_log_after(tr_my_server *server, tr_my_point from, int64_t *bytes, tr_error *error);
/* The server's number for the connection that holds the pipeline's lock, or 0. */
int tr_my_lock_holder(tr_my_server *server, uint64_t *holder, tr_error *error);

/* Asks for the log from a place in a file, or if `file` is NULL for all but the transactions of `gtids`. */
int tr_my_request_log(const tr_my_server *server, tr_my *stream, const char *file, uint32_t offset,
                      const tr_my_gtids *gtids, tr_error *error);
