/* Opening a connection: its parameters, the wait for it, and the settings that it starts with. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "connectors/postgres/connection.h"
#include "core/base/log.h"
#include "core/base/nearest.h"
#include "core/base/scope.h"

enum { ANSWER_MS = 10000, POOL_ANSWER_MS = 2000 };

/* Joined with pg_settings, because not every version of the server has them all. */
static const char settings[] =
    "SET search_path = pg_catalog;"
    "SELECT count(set_config(name, wanted, false)) FROM pg_settings JOIN (VALUES"
    " ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'), ('TimeZone', 'UTC'), ('extra_float_digits', '3'),"
    " ('bytea_output', 'hex'), ('lc_monetary', 'C'), ('xmloption', 'content'), ('array_nulls', 'on'),"
    " ('standard_conforming_strings', 'on'), ('quote_all_identifiers', 'off'), ('transform_null_equals', 'off'),"
    " ('row_security', 'off'), ('client_min_messages', 'warning'), ('jit', 'off'), ('exit_on_error', 'off'),"
    " ('default_transaction_isolation', 'read committed'), ('statement_timeout', '0'), ('lock_timeout', '0'),"
    " ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'), ('transaction_timeout', '0'),"
    " ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '4')"
    ") AS fixed(name, wanted) USING (name)";

void tr_pg_check_config(const tr_pg_config *config, const tr_node *block, tr_diagnostics *diagnostics)
{
    PQconninfoOption *known = PQconninfoParse("", NULL);
    for (size_t i = 0; known && i < config->properties.count; i++) {
        const char *name = config->properties.items[i].key;
        TR_AUTO(char) *key = tr_format("properties.%s", name);
        const tr_node *node = tr_node_get(block, key);
        tr_place place = node ? node->key_place : tr_node_place(block, key);
        tr_nearest nearest = {.wanted = name};
        const PQconninfoOption *option = known;
        for (; option->keyword && strcmp(option->keyword, name) != 0; option++)
            tr_nearest_offer(&nearest, option->keyword);
        if (!option->keyword)
            tr_diagnose(diagnostics, TR_PROBLEM, place, "libpq has no connection parameter %s%s", name,
                        tr_nearest_hint(&nearest));
        else if (tr_same(name, "replication") || tr_same(name, "client_encoding") || tr_same(name, "dbname"))
            tr_diagnose(diagnostics, TR_PROBLEM, place, "tailrace sets the connection parameter %s itself; remove %s",
                        name, key);
    }
    PQconninfoFree(known);
}

/*
 * libpq's non-blocking way to connect still blocks to look a name up, and ignores connect_timeout, so it never moves on
 * from a silent host to the next. The blocking call therefore runs in a thread, which a stop abandons.
 */
typedef struct {
    tr_arena arena;
    TR_LIST(const char *) keys, values;
    PGconn *raw;
    int done_fd;
    atomic_int owners;
} attempt;

static void attempt_release(attempt *self)
{
    if (atomic_fetch_sub(&self->owners, 1) > 1)
        return;
    PQfinish(self->raw);
    close(self->done_fd);
    free(self->keys.items);
    free(self->values.items);
    tr_arena_free(&self->arena);
    free(self);
}
TR_DEFINE_AUTO(attempt, attempt_release)

static void *attempt_run(void *argument)
{
    attempt *self = argument;
    self->raw = PQconnectdbParams(self->keys.items, self->values.items, 0);
    eventfd_write(self->done_fd, 1);
    attempt_release(self);
    return NULL;
}

/* Of two values for one key, libpq takes the later. */
static void set(attempt *self, const char *key, const char *value)
{
    TR_PUSH(self->keys, tr_arena_string(&self->arena, key));
    TR_PUSH(self->values, tr_arena_string(&self->arena, value));
}

/* Turns "a,b:5433,[::1]:5434" into libpq's two lists. */
static void set_hosts(attempt *self, const tr_pg_config *config)
{
    TR_AUTO(tr_buffer) hosts = {0}, ports = {0};
    char *rest = tr_arena_string(&self->arena, config->hostname);
    size_t count = 0;
    for (char *host; (host = strsep(&rest, ",")); count++) {
        host += strspn(host, " ");
        for (size_t length = strlen(host); length && host[length - 1] == ' '; length--)
            host[length - 1] = 0;
        char *colon = strrchr(host, ':'), *bracket = *host == '[' ? strchr(host, ']') : NULL;
        bool has_port = colon && *host != '/' && (bracket ? colon > bracket : colon == strchr(host, ':'));
        if (has_port)
            *colon = 0;
        if (bracket)
            *bracket = 0;
        tr_buffer_printf(&hosts, "%s%s", count ? "," : "", bracket ? host + 1 : host);
        tr_buffer_add_string(&ports, count ? "," : "");
        if (has_port)
            tr_buffer_add_string(&ports, colon + 1);
        else
            tr_buffer_add_int(&ports, config->port);
    }
    set(self, "host", tr_buffer_string(&hosts));
    set(self, "port", tr_buffer_string(&ports));
    if (count > 1)
        set(self, "target_session_attrs", "primary");
}

/* libpq gives no SQLSTATE for a failure to connect. A server that speaks another language is simply retried. */
static bool needs_operator(PGconn *raw)
{
    static const char *const signs[] = {
        "authentication failed",
        "does not exist",
        "pg_hba.conf",
        "not permitted",
        "permission denied",
        "must be superuser",
        "replication role",
        "certificate",
        "private key",
        "does not support SSL",
        "invalid ",
        "could not match",
        "wal_level",
        "channel binding",
        "unsupported startup parameter",
        "no such database",
    };
    for (size_t i = 0; i < TR_COUNT(signs); i++)
        if (strstr(PQerrorMessage(raw), signs[i]))
            return true;
    return PQconnectionNeedsPassword(raw);
}

/* The first sign that the message has counts. */
static void add_hint(tr_error *error)
{
    static const char *const hints[][2] = {
        {"no password supplied", "give `password`, as ${NAME} for an environment variable or a credential"},
        {"password authentication failed", "check `username` and `password`"},
        {"pg_hba.conf", "allow this host, role and database in the server's pg_hba.conf, or set properties.sslmode"},
        {"could not translate host name", "check the spelling of `hostname`, and that this machine can look it up"},
        {"Connection refused", "check that the server is running, `port`, and its listen_addresses"},
        {"timeout expired", "check `hostname`, `port`, and any firewall on the way"},
        {"FATAL: role ", "check `username`, or have the role created"},
        {"FATAL: database ", "check the database's name, or have it created"},
        {"permission denied for database", "have an administrator GRANT CONNECT on it to the role"},
        {"too many", "the server has no connection to spare; see its max_connections"},
    };
    for (size_t i = 0; i < TR_COUNT(hints); i++) {
        if (strstr(error->message, hints[i][0])) {
            /* libpq's own question would now be said twice. */
            const char *question = strstr(error->message, " Is the server running");
            int length = question && !strstr(question, "connection to server") ? (int)(question - error->message) : -1;
            tr_fail(error, error->kind, "%.*s; %s", length, error->message, hints[i][1]);
            return;
        }
    }
}

static void log_notice(TR_UNUSED void *context, const PGresult *notice)
{
    const char *text = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    tr_log(TR_LOG_DEBUG, "PostgreSQL says: %s", text ? text : "");
}

/* Opens a connection with none of tailrace's settings, whose queries must be answered promptly. */
static int open_bare(tr_pg *pg, const tr_pg_config *config, const char *database, tr_pg_mode mode, int stop_fd,
                     tr_error *error)
{
    TR_AUTO(attempt) *self = tr_alloc(sizeof *self);
    self->owners = 1;
    self->done_fd = eventfd(0, EFD_CLOEXEC);
    if (self->done_fd < 0)
        return tr_fail_errno(error, "connecting to PostgreSQL");

    set_hosts(self, config);
    set(self, "user", config->username);
    set(self, "password", config->password);
    set(self, "fallback_application_name", "tailrace");
    set(self, "connect_timeout", "10");
    set(self, "keepalives_idle", "10");
    set(self, "keepalives_interval", "5");
    set(self, "keepalives_count", "4");
    set(self, "tcp_user_timeout", "60000"); /* keepalives are not sent while data awaits acknowledgement */
    for (size_t i = 0; i < config->properties.count; i++)
        set(self, config->properties.items[i].key, config->properties.items[i].value);
    set(self, "dbname", database);
    set(self, "client_encoding", "UTF8");
    /* PgBouncer before 1.23 refuses this parameter even if it is false. */
    if (mode == TR_PG_REPLICATION)
        set(self, "replication", "database");
    set(self, NULL, NULL);

    pthread_t thread;
    self->owners = 2;
    if ((errno = tr_thread_start(&thread, attempt_run, self))) {
        self->owners = 1;
        return tr_fail_errno(error, "connecting to PostgreSQL");
    }
    struct pollfd waits[] = {{.fd = self->done_fd, .events = POLLIN}, {.fd = stop_fd, .events = POLLIN}};
    while (poll(waits, TR_COUNT(waits), -1) < 0 && errno == EINTR)
        ;
    if (!waits[0].revents) {
        pthread_detach(thread);
        return tr_fail(error, TR_STOPPED, "stopped");
    }
    pthread_join(thread, NULL);

    *pg = (tr_pg){
        .raw = TR_TAKE(self->raw), .stop_fd = stop_fd, .timeout_ms = ANSWER_MS, .config = config, .database = database};
    if (PQstatus(pg->raw) != CONNECTION_OK || PQsetnonblocking(pg->raw, 1) < 0) {
        tr_pg_fail(pg, NULL, error);
        error->kind = needs_operator(pg->raw) ? TR_CONFIG : TR_RETRY;
        add_hint(error);
        if (strstr(error->message, "startup parameter: replication"))
            tr_fail(error, TR_CONFIG,
                    "this pooler cannot carry a replication connection: connect to the server itself");
        tr_pg_close(pg);
        return -1;
    }
    PQsetNoticeReceiver(pg->raw, log_notice, NULL);
    return 0;
}

/* Behind a pooler, PQbackendPID is a number that the pooler made up. */
#define BACKEND_SQL "SELECT pg_catalog.pg_backend_pid()"

static int identify_backend(tr_pg *pg, tr_error *error)
{
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(pg, BACKEND_SQL, TR_PG_NO_PARAMETERS, &result, error));
    pg->backend = (int)tr_pg_int(result, 0, 0);
    return 0;
}

/*
 * A pooler in transaction mode would lose this session's settings and locks, and pass them on to its other clients. It
 * gives itself away by lending the backend that has just answered to a second connection.
 */
static int refuse_shared_backend(const tr_pg *pg, tr_error *error)
{
    TR_AUTO(tr_pg) second = {0};
    tr_error ignored;
    if (pg->backend == PQbackendPID(pg->raw) ||
        open_bare(&second, pg->config, pg->database, TR_PG_NORMAL, pg->stop_fd, &ignored) < 0)
        return 0;
    second.timeout_ms = POOL_ANSWER_MS;
    if (identify_backend(&second, &ignored) < 0 || second.backend != pg->backend)
        return 0;
    return tr_fail(error, TR_CONFIG,
                   "a pooler shares the server's sessions between clients: use pool_mode = session, or connect to the "
                   "server itself");
}

/*
 * The setting ends the statement of a daemon that has died; a server on Windows refuses any value but 0. It comes
 * before the look at the backend, since some poolers stop sharing one once they see a SET.
 */
static int greet_backend(tr_pg *pg, tr_error *error)
{
    TR_AUTO(PGresult) *result = NULL;
    if (tr_pg_query(pg, "SET client_connection_check_interval = 1000; " BACKEND_SQL, TR_PG_NO_PARAMETERS, &result,
                    error) < 0)
        return tr_pg_state_is(result, "22023") || tr_pg_state_is(result, "42704") ? identify_backend(pg, error) : -1;
    pg->backend = (int)tr_pg_int(result, 0, 0);
    return 0;
}

static int open_prepared(tr_pg *pg, const tr_pg_config *config, const char *database, tr_pg_mode mode,
                         const char *setup, int stop_fd, tr_error *error)
{
    TR_TRY(open_bare(pg, config, database, mode, stop_fd, error));
    if ((mode == TR_PG_NORMAL && (greet_backend(pg, error) < 0 || refuse_shared_backend(pg, error) < 0)) ||
        tr_pg_run(pg, error, "%s; %s", settings, setup) < 0) {
        tr_pg_close(pg);
        return -1;
    }
    pg->timeout_ms = 0;
    return 0;
}

int tr_pg_connect(tr_pg *pg, const tr_pg_config *config, const char *database, tr_pg_mode mode, int stop_fd,
                  tr_error *error)
{
    return open_prepared(pg, config, database, mode, "", stop_fd, error);
}

int tr_pg_connect_with(tr_pg *pg, const tr_pg_config *config, const char *database, const char *setup, int stop_fd,
                       tr_error *error)
{
    return open_prepared(pg, config, database, TR_PG_NORMAL, setup, stop_fd, error);
}

bool tr_pg_is_at_work(const tr_pg *pg)
{
    TR_AUTO(tr_pg) second = {0};
    TR_AUTO(PGresult) *busy = NULL;
    TR_AUTO(char) *pid = tr_format("%d", pg->backend);
    tr_error error;
    /* A server that is full cannot be asked, and a long statement must still get to finish. */
    if (open_bare(&second, pg->config, pg->database, TR_PG_NORMAL, pg->stop_fd, &error) < 0)
        return strstr(error.message, "too many") || strstr(error.message, "connection slots");
    return tr_pg_query(&second,
                       "SELECT FROM pg_catalog.pg_stat_activity WHERE pid = $1 AND usename = session_user"
                       " AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')",
                       TR_PG_PARAMETERS(pid), &busy, &error) == 0 &&
           PQntuples(busy) > 0;
}

void tr_pg_close(tr_pg *pg)
{
    PQfinish(TR_TAKE(pg->raw));
}
