/* Locking and checking several small tables at once, so that one round trip can then bring the rows of all. */
#include "connectors/postgres/source/round.h"
#include "core/base/log.h"

enum { WAIT_MS = 100, REPORT_S = 8, SMALL_ROWS = 5000 };

int tr_pg_await_copier(tr_pg_session *session, tr_pg *pg, int64_t *silent_ms, tr_error *error)
{
    TR_TRY(tr_pg_listen(session, pg, WAIT_MS, silent_ms, error));
    return tr_pg_keep_alive(session, error);
}

int tr_pg_await_answer(tr_pg_session *session, tr_pg *pg, PGresult **result, tr_error *error)
{
    int64_t silent_ms = 0;
    TR_TRY(tr_pg_flush(pg, error));
    for (int64_t began_ms = tr_monotonic_ms(), reports = 1; PQisBusy(pg->raw) && !session->copying.yielded;) {
        TR_TRY(tr_pg_await_copier(session, pg, &silent_ms, error));
        if (tr_monotonic_ms() - began_ms >= reports * REPORT_S * 1000)
            tr_log(TR_LOG_INFO, "a copy still waits for the source (server process %d), after %d s",
                   PQbackendPID(pg->raw), (int)(reports++ * REPORT_S));
    }
    return session->copying.yielded ? 0 : tr_pg_finish(pg, result, error);
}

int tr_pg_ask_copier(tr_pg_session *session, const char *sql, PGresult **result, tr_error *error)
{
    tr_pg *pg = &session->reading;
    TR_TRY(tr_pg_discard_asked(session, error));
    if (session->copying.yielded)
        return 0;
    return PQsendQuery(pg->raw, sql) ? tr_pg_await_answer(session, pg, result, error) : tr_pg_fail(pg, NULL, error);
}

int tr_pg_unlock(tr_pg_session *session, tr_pg_round *round, tr_error *error)
{
    TR_TRY(tr_pg_discard_asked(session, error));
    bool locks = session->copying.locks;
    session->copying.locks = false;
    round->group.count = 0;
    return locks && !session->copying.yielded ? tr_pg_run(&session->reading, error, "ROLLBACK TO unlocked") : 0;
}

/* Counting locks a table and its partitions. If the server refuses, each table is left to find out why by itself. */
int tr_pg_lock_group(tr_pg_session *session, tr_pg_round *round, size_t first, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(PGresult) *counts = NULL;
    const tr_pg_entry *entries[TR_PG_GROUP_SIZE];
    bool current[TR_PG_GROUP_SIZE];
    size_t count = 0;
    TR_TRY(tr_pg_unlock(session, round, error));
    for (; count < TR_PG_GROUP_SIZE && first + count < round->count; count++) {
        const tr_pg_entry *entry = entries[count] = tr_pg_ready_entry(session, tr_pg_table_in(round, first + count));
        if (!entry || entry->schema->partitioned)
            break;
        tr_buffer_printf(&sql, "%s (SELECT count(*) FROM (SELECT FROM ONLY %s LIMIT %d) t)", count ? "," : "SELECT",
                         entry->key, SMALL_ROWS + 1);
    }
    if (count < 2)
        return 0;
    session->copying.locks = true;
    if (tr_pg_ask_copier(session, tr_buffer_string(&sql), &counts, error) < 0)
        return error->kind == TR_CONFIG ? tr_pg_unlock(session, round, error) : -1;
    if (session->copying.yielded)
        return 0;
    TR_TRY(tr_pg_catalog_are_current(&session->catalog, &session->control, entries, count, current, error));
    round->group.first = first;
    round->group.count = count;
    for (size_t i = 0; i < count; i++) {
        int64_t rows = tr_pg_int(counts, 0, (int)i);
        round->group.rows[i] = current[i] && rows <= SMALL_ROWS ? rows : -1;
    }
    return 0;
}
