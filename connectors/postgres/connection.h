/*
 * A connection to PostgreSQL, for the source and the sink alike.
 *
 * The socket never blocks: every wait also watches the host's stop_fd, and then fails with TR_STOPPED. Whatever the
 * server's, the database's or the role's defaults, values are read and written in the form that core/types/text.h
 * describes, search_path is pg_catalog alone, row-level security is an error, and no timeout ends a statement or the
 * session.
 */
#pragma once

#include <libpq-fe.h>

#include "core/config/option.h"

TR_DEFINE_AUTO(PGresult, PQclear)

typedef struct {
    const char *hostname, *username, *password;
    int64_t port;
    tr_pairs properties;
} tr_pg_config;

/* The rows of an option table for a struct `config` that has a tr_pg_config named `member`. */
#define TR_PG_OPTIONS(config, member)                                                                                  \
    TR_STRING(config, member.hostname, "hostname", .required = true,                                                   \
              .doc = "The server's name, address or socket directory. Several, as in `a,b:5433`, are tried in turn "   \
                     "until one takes writes."),                                                                       \
        TR_INT(config, member.port, "port", .fallback = "5432", .min = 1, .max = 65535,                                \
               .doc = "The port of each host that names none."),                                                       \
        TR_STRING(config, member.username, "username", .required = true, .doc = "The role to connect as."),            \
        TR_STRING(config, member.password, "password", .secret = true,                                                 \
                  .doc = "Its password. Falls back on libpq's password file."),                                        \
        TR_PREFIX(config, member.properties, "properties.", .secret = true,                                            \
                  .doc = "Any libpq connection parameter, such as `properties.sslmode`.")

/* Lists each of `properties.*` that libpq does not know, or that tailrace must set itself. Does no I/O. */
void tr_pg_check_config(const tr_pg_config *config, const tr_node *block, tr_diagnostics *diagnostics);

/* Zeroed is closed. */
typedef struct {
    PGconn *raw;
    int stop_fd;
    /* If the owner sets it, a wait with no limit of its own fails with TR_RETRY once the server is silent this long. */
    int timeout_ms;
    /* If the owner sets it, the wait goes on past `timeout_ms` for as long as the server's process is at work. */
    bool waits_for_work;

    const tr_pg_config *config;
    const char *database;
    int backend;           /* that process; 0 on a replication connection */
    int64_t round_trip_ns; /* the least time that tr_pg_query has taken */
} tr_pg;

typedef enum { TR_PG_NORMAL, TR_PG_REPLICATION } tr_pg_mode;

/* A refusal that waiting cannot mend (a password, a missing database or privilege, TLS) is TR_CONFIG. `config` and
 * `database` must outlive the connection. */
int tr_pg_connect(tr_pg *pg, const tr_pg_config *config, const char *database, tr_pg_mode mode, int stop_fd,
                  tr_error *error);
/* The same for TR_PG_NORMAL. It also runs `setup`, in the round trip that makes the usual settings. */
int tr_pg_connect_with(tr_pg *pg, const tr_pg_config *config, const char *database, const char *setup, int stop_fd,
                       tr_error *error);
void tr_pg_close(tr_pg *pg);
TR_DEFINE_AUTO_VALUE(tr_pg, tr_pg_close)
/* Asks, on a second connection, whether the server's process is running a statement or waiting for a lock. */
bool tr_pg_is_at_work(const tr_pg *pg);

/* Text parameters for tr_pg_query; NULL is SQL's NULL. */
#define TR_PG_PARAMETERS(...)                                                                                          \
    ((tr_strings){(const char *const[]){__VA_ARGS__}, TR_COUNT(((const char *[]){__VA_ARGS__}))})
#define TR_PG_NO_PARAMETERS ((tr_strings){0})

/*
 * Runs SQL and gives its last result, or the one that starts a COPY. Without parameters it may be several statements,
 * and suits a replication connection. `result` may be NULL. If the server refuses, *result is that refusal, for
 * tr_pg_state_is; the caller clears it either way.
 */
int tr_pg_query(tr_pg *pg, const char *sql, tr_strings parameters, PGresult **result, tr_error *error);
/* The same with no parameters and no result. */
int tr_pg_run(tr_pg *pg, tr_error *error, const char *format, ...) TR_PRINTF(3, 4);

typedef TR_LIST(PGresult *) tr_pg_results;
void tr_pg_results_clear(tr_pg_results *results);
TR_DEFINE_AUTO_VALUE(tr_pg_results, tr_pg_results_clear)
/* Runs several statements in one round trip, and adds the result of each that yields rows, even if none. */
int tr_pg_query_all(tr_pg *pg, const char *sql, tr_pg_results *results, PGresult **refusal, tr_error *error);

/* The second half of tr_pg_query: after PQsend*, or the end of a COPY. */
int tr_pg_finish(tr_pg *pg, PGresult **result, tr_error *error);
/* Waits for PQgetResult's next answer, which may be NULL or a refusal. Fails only if the wait does. */
int tr_pg_next_result(tr_pg *pg, PGresult **result, tr_error *error);

/* As tr_sink.home. */
int tr_pg_home(tr_pg *pg, char *home, size_t size, tr_error *error);

/* Sends all that libpq has buffered. */
int tr_pg_flush(tr_pg *pg, tr_error *error);
/* Waits for input for at most `timeout_ms` (-1: no limit), and hands it to libpq. Returns 1 if there was some, else 0.
 */
int tr_pg_wait(tr_pg *pg, int timeout_ms, tr_error *error);

enum { TR_PG_COPY_DONE = 0, TR_PG_COPY_ROW = 1, TR_PG_COPY_TIMEOUT = 2 };
/* The next row or message of a COPY, which the caller gives to PQfreemem. At the end it checks the COPY's result. */
int tr_pg_copy_read(tr_pg *pg, int timeout_ms, char **data, size_t *length, tr_error *error);
/* Both send at once. tr_pg_finish then gives the COPY's result. */
int tr_pg_copy_write(tr_pg *pg, const void *data, size_t length, tr_error *error);
int tr_pg_copy_end(tr_pg *pg, tr_error *error);

/* Whether `result`, which may be NULL, is a refusal whose SQLSTATE starts with `prefix`. */
bool tr_pg_state_is(const PGresult *result, const char *prefix);
/*
 * Fills `error` from a refusal, whose SQLSTATE decides the kind, or from the connection if `result` is NULL. Returns
 * -1. The DETAIL of a data error is left out, because it may hold a whole row.
 */
int tr_pg_fail(const tr_pg *pg, const PGresult *result, tr_error *error);

/* Append to SQL. A NULL `schema` is left out; a NULL `text` is SQL's NULL. */
void tr_pg_add_identifier(tr_buffer *sql, const char *name);
void tr_pg_add_qualified(tr_buffer *sql, const char *schema, const char *name);
void tr_pg_add_literal(tr_buffer *sql, const char *text);
/* A condition on a column, which is given as SQL. */
struct tr_bounds;
void tr_pg_add_bounds(tr_buffer *sql, const char *column, const struct tr_bounds *bounds);
/* The first three as strings in an arena. */
const char *tr_pg_identifier(tr_arena *arena, const char *name);
const char *tr_pg_qualified(tr_arena *arena, const char *schema, const char *name);
const char *tr_pg_literal(tr_arena *arena, const char *text);

/* Cells of a text result. */
static inline const char *tr_pg_text(const PGresult *result, int row, int column)
{
    return PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
}

static inline bool tr_pg_bool(const PGresult *result, int row, int column)
{
    return *PQgetvalue(result, row, column) == 't';
}

static inline int64_t tr_pg_int(const PGresult *result, int row, int column)
{
    return strtoll(PQgetvalue(result, row, column), NULL, 10);
}
