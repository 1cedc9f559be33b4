#include "connectors/postgres/connection.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>

#include "core/base/log.h"
#include "core/base/secret.h"
#include "core/cdc/batch.h"

static int poll_both(struct pollfd waits[2], int timeout_ms)
{
    int ready;
    while ((ready = poll(waits, 2, timeout_ms)) < 0 && errno == EINTR)
        ;
    return ready;
}

/* Waits as long as the connection's timeout. A long statement, such as a merge, must not leave the log silent. */
static int poll_patiently(const tr_pg *pg, struct pollfd waits[2], int64_t began_ms)
{
    enum { REPORT_MS = 8000 };
    for (int left = pg->timeout_ms; left > 0;) {
        int to_report = REPORT_MS - (int)((tr_monotonic_ms() - began_ms) % REPORT_MS);
        int ready = poll_both(waits, TR_MIN(left, to_report));
        if (ready)
            return ready;
        if (to_report <= left && pg->waits_for_work)
            tr_log(TR_LOG_INFO, "still waiting for a statement in database %s (server process %d), after %d s",
                   pg->database, pg->backend, (int)((tr_monotonic_ms() - began_ms) / 1000));
        left -= to_report;
    }
    return 0;
}

/* Returns the socket's events, or 0 at the timeout. An answer that has arrived counts before a stop. */
static int await(tr_pg *pg, short events, int timeout_ms, tr_error *error)
{
    enum { IN_FLIGHT_MS = 1000 };
    struct pollfd waits[] = {{.fd = PQsocket(pg->raw), .events = events}, {.fd = pg->stop_fd, .events = POLLIN}};
    if (waits[0].fd < 0)
        return tr_pg_fail(pg, NULL, error);
    bool impatient = timeout_ms < 0 && pg->timeout_ms > 0;
    int64_t began_ms = tr_monotonic_ms();
    int ready = impatient ? poll_patiently(pg, waits, began_ms) : poll_both(waits, timeout_ms);
    /* A process that is idle may have only just sent its answer. */
    for (bool at_work = impatient && pg->waits_for_work; !ready && at_work;) {
        at_work = tr_pg_is_at_work(pg);
        ready = at_work ? poll_patiently(pg, waits, began_ms) : poll_both(waits, IN_FLIGHT_MS);
    }
    if (ready < 0)
        return tr_fail_errno(error, "waiting for PostgreSQL");
    if (!ready && impatient)
        return tr_fail(error, TR_RETRY, "the server has been silent for %g s", pg->timeout_ms / 1000.0);
    if (!waits[0].revents && waits[1].revents)
        return tr_fail(error, TR_STOPPED, "stopped");
    if ((waits[0].revents & ~POLLOUT) && !PQconsumeInput(pg->raw))
        return tr_pg_fail(pg, NULL, error);
    return waits[0].revents;
}

int tr_pg_wait(tr_pg *pg, int timeout_ms, tr_error *error)
{
    int events = await(pg, POLLIN, timeout_ms, error);
    return events < 0 ? -1 : events != 0;
}

int tr_pg_flush(tr_pg *pg, tr_error *error)
{
    /* Input is taken meanwhile, since the server may not read on until its own output has gone. */
    for (int left; (left = PQflush(pg->raw)) != 0;) {
        if (left < 0)
            return tr_pg_fail(pg, NULL, error);
        TR_TRY(await(pg, POLLIN | POLLOUT, -1, error));
    }
    return 0;
}

int tr_pg_next_result(tr_pg *pg, PGresult **result, tr_error *error)
{
    *result = NULL;
    TR_TRY(tr_pg_flush(pg, error));
    while (PQisBusy(pg->raw))
        TR_TRY(tr_pg_wait(pg, -1, error));
    *result = PQgetResult(pg->raw);
    return 0;
}

static bool is_refusal(const PGresult *result)
{
    return result && (PQresultStatus(result) == PGRES_FATAL_ERROR || PQresultStatus(result) == PGRES_BAD_RESPONSE);
}

int tr_pg_finish(tr_pg *pg, PGresult **result, tr_error *error)
{
    TR_AUTO(PGresult) *kept = NULL;
    int status = 0;
    for (PGresult *next; (status = tr_pg_next_result(pg, &next, error)) == 0 && next;) {
        ExecStatusType kind = PQresultStatus(next);
        if (is_refusal(kept)) {
            PQclear(next);
        } else {
            PQclear(kept);
            kept = next;
        }
        if (kind == PGRES_COPY_IN || kind == PGRES_COPY_OUT || kind == PGRES_COPY_BOTH)
            break;
    }
    if (is_refusal(kept))
        status = tr_pg_fail(pg, kept, error);
    if (result)
        *result = TR_TAKE(kept);
    return status;
}

int tr_pg_query(tr_pg *pg, const char *sql, tr_strings parameters, PGresult **result, tr_error *error)
{
    if (result)
        *result = NULL;
    int64_t began_ns = tr_monotonic_ns();
    int sent = parameters.count
                   ? PQsendQueryParams(pg->raw, sql, (int)parameters.count, NULL, parameters.items, NULL, NULL, 0)
                   : PQsendQuery(pg->raw, sql);
    TR_TRY(sent ? tr_pg_finish(pg, result, error) : tr_pg_fail(pg, NULL, error));
    int64_t took_ns = tr_monotonic_ns() - began_ns;
    pg->round_trip_ns = pg->round_trip_ns ? TR_MIN(pg->round_trip_ns, took_ns) : took_ns;
    return 0;
}

void tr_pg_results_clear(tr_pg_results *results)
{
    for (size_t i = 0; i < results->count; i++)
        PQclear(results->items[i]);
    free(results->items);
    *results = (tr_pg_results){0};
}

int tr_pg_query_all(tr_pg *pg, const char *sql, tr_pg_results *results, PGresult **refusal, tr_error *error)
{
    if (!PQsendQuery(pg->raw, sql))
        return tr_pg_fail(pg, NULL, error);
    TR_AUTO(PGresult) *refused = NULL;
    int status;
    for (PGresult *next; (status = tr_pg_next_result(pg, &next, error)) == 0 && next;) {
        if (is_refusal(next) && !refused)
            refused = next;
        else if (PQresultStatus(next) == PGRES_TUPLES_OK)
            TR_PUSH(*results, next);
        else
            PQclear(next);
    }
    if (refused)
        status = tr_pg_fail(pg, refused, error);
    if (refusal)
        *refusal = TR_TAKE(refused);
    return status;
}

int tr_pg_run(tr_pg *pg, tr_error *error, const char *format, ...)
{
    TR_AUTO(tr_buffer) sql = {0};
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&sql, format, arguments);
    va_end(arguments);
    return tr_pg_query(pg, tr_buffer_string(&sql), TR_PG_NO_PARAMETERS, NULL, error);
}

int tr_pg_copy_read(tr_pg *pg, int timeout_ms, char **data, size_t *length, tr_error *error)
{
    int size;
    while ((size = PQgetCopyData(pg->raw, data, 1)) == 0) {
        int ready = tr_pg_wait(pg, timeout_ms, error);
        if (ready <= 0)
            return ready < 0 ? -1 : TR_PG_COPY_TIMEOUT;
    }
    if (size == -1)
        return tr_pg_finish(pg, NULL, error) < 0 ? -1 : TR_PG_COPY_DONE;
    if (size < 0)
        return tr_pg_fail(pg, NULL, error);
    *length = (size_t)size;
    return TR_PG_COPY_ROW;
}

int tr_pg_copy_write(tr_pg *pg, const void *data, size_t length, tr_error *error)
{
    /* In pieces, so that libpq's own buffer stays small. */
    enum { PIECE = 1 << 16 };
    for (size_t done = 0; done < length; done += PIECE) {
        if (PQputCopyData(pg->raw, (const char *)data + done, (int)TR_MIN(length - done, (size_t)PIECE)) != 1)
            return tr_pg_fail(pg, NULL, error);
        TR_TRY(tr_pg_flush(pg, error));
    }
    return 0;
}

int tr_pg_copy_end(tr_pg *pg, tr_error *error)
{
    return PQputCopyEnd(pg->raw, NULL) == 1 ? tr_pg_flush(pg, error) : tr_pg_fail(pg, NULL, error);
}

bool tr_pg_state_is(const PGresult *result, const char *prefix)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    return state && tr_starts_with(state, prefix);
}

static tr_error_kind kind_of(const PGresult *result)
{
    /* The first match counts. */
    static const struct {
        const char *state;
        tr_error_kind kind;
    } kinds[] = {
        {"08", TR_RETRY},     /* the connection */
        {"25006", TR_RETRY},  /* read-only: a standby, perhaps about to be promoted */
        {"25P03", TR_RETRY},  /* idle for too long */
        {"40", TR_RETRY},     /* a deadlock or a serialization failure */
        {"53400", TR_CONFIG}, /* a configured limit */
        {"53", TR_RETRY},     /* out of disk, memory or connections */
        {"55006", TR_RETRY},  /* in use */
        {"55P03", TR_RETRY},  /* locked */
        {"57", TR_RETRY},     /* cancelled, or shutting down */
        {"58P01", TR_CONFIG}, /* a missing file: WAL, or a library */
        {"58", TR_RETRY},     /* I/O */
        {"72", TR_RETRY},     /* the snapshot is too old */
        {"21", TR_DATA},      /* too many rows */
        {"22", TR_DATA},      /* a value */
        {"23", TR_DATA},      /* a constraint */
        {"27", TR_DATA},      /* a trigger changed the same row */
        {"44", TR_DATA},      /* a check option */
        {"54", TR_DATA},      /* too large */
        {"P0", TR_DATA},      /* a trigger raised it */
    };
    if (!PQresultErrorField(result, PG_DIAG_SQLSTATE))
        return TR_RETRY;
    for (size_t i = 0; i < TR_COUNT(kinds); i++)
        if (tr_pg_state_is(result, kinds[i].state))
            return kinds[i].kind;
    return TR_CONFIG;
}

static void add_on_one_line(tr_buffer *out, const char *text)
{
    for (bool gap = false; *text; text++) {
        if (isspace((unsigned char)*text)) {
            gap = true;
            continue;
        }
        if (gap)
            tr_buffer_add_char(out, ' ');
        tr_buffer_add_char(out, *text);
        gap = false;
    }
}

int tr_pg_fail(const tr_pg *pg, const PGresult *result, tr_error *error)
{
    tr_error_kind kind = PQstatus(pg->raw) == CONNECTION_OK ? kind_of(result) : TR_RETRY;
    const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    TR_AUTO(tr_buffer) text = {0}, masked = {0}, line = {0};
    tr_buffer_add_string(&text, primary ? primary : PQerrorMessage(pg->raw));
    if (!text.length)
        tr_buffer_add_string(&text, "the connection to PostgreSQL was lost");
    if (detail && kind != TR_DATA)
        tr_buffer_printf(&text, " (%s)", detail);
    if (tr_pg_state_is(result, "53100"))
        tr_buffer_add_string(&text, "; the server's disk is full, so make room there");
    if (primary && tr_starts_with(primary, "permission denied for "))
        tr_buffer_add_string(&text, "; have its owner GRANT the role access");
    tr_secret_mask(&masked, tr_buffer_string(&text));
    add_on_one_line(&line, tr_buffer_string(&masked));
    return tr_fail(error, kind, "%s", tr_buffer_string(&line));
}

void tr_pg_add_identifier(tr_buffer *sql, const char *name)
{
    tr_buffer_add_quoted(sql, name, '"');
}

void tr_pg_add_qualified(tr_buffer *sql, const char *schema, const char *name)
{
    if (schema) {
        tr_pg_add_identifier(sql, schema);
        tr_buffer_add_char(sql, '.');
    }
    tr_pg_add_identifier(sql, name);
}

void tr_pg_add_literal(tr_buffer *sql, const char *text)
{
    if (text)
        tr_buffer_add_quoted(sql, text, '\'');
    else
        tr_buffer_add_string(sql, "NULL");
}

const char *tr_pg_identifier(tr_arena *arena, const char *name)
{
    return tr_pg_qualified(arena, NULL, name);
}

const char *tr_pg_qualified(tr_arena *arena, const char *schema, const char *name)
{
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg_add_qualified(&sql, schema, name);
    return tr_arena_copy(arena, sql.data, sql.length);
}

const char *tr_pg_literal(tr_arena *arena, const char *text)
{
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg_add_literal(&sql, text);
    return tr_arena_copy(arena, sql.data, sql.length);
}

/* A restored copy of a server has its system identifier, but not its start time. */
int tr_pg_home(tr_pg *pg, char *home, size_t size, tr_error *error)
{
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(pg, "SELECT pg_postmaster_start_time() || ' ' || current_database()", TR_PG_NO_PARAMETERS,
                       &result, error));
    snprintf(home, size, "postgres %s", PQgetvalue(result, 0, 0));
    return 0;
}

void tr_pg_add_bounds(tr_buffer *sql, const char *column, const tr_bounds *bounds)
{
    tr_buffer_add_string(sql, "(false");
    for (; bounds; bounds = bounds->next) {
        const char *const operators[] = {"=", ">=", "<"}, *values[] = {bounds->equal, bounds->from, bounds->before};
        tr_buffer_printf(sql, " OR %s IS NOT NULL", column);
        for (size_t i = 0; i < TR_COUNT(values); i++) {
            if (!values[i])
                continue;
            tr_buffer_printf(sql, " AND %s %s ", column, operators[i]);
            tr_pg_add_literal(sql, values[i]);
        }
    }
    tr_buffer_add_char(sql, ')');
}
