/* What every part of a session needs: handing batches over, waiting, and keeping the connections alive meanwhile. */
#include "connectors/postgres/source/session.h"

#include <inttypes.h>

#include "connectors/postgres/source/metrics.h"
#include "core/base/failpoint.h"
#include "core/base/log.h"

enum { CONFIRM_MS = 100, STATUS_MS = 1000, MEASURE_MS = 1000, STOP_MS = 100, WAITERS_MS = 100 };
/* Where the server is far away, looking for waiters must leave time for the copy itself. */
enum { ROUND_TRIPS_BETWEEN_LOOKS = 8 };

static int hand_over(tr_pg_session *session, bool wait, tr_error *error)
{
    TR_TRY(tr_pg_finish_lookups(session, error));
    TR_TRY(tr_copier_sift(&session->copier, error));
    tr_feed *feed = session->feed;
    tr_batch *batch = feed->batch;
    bool boundary = !session->transaction.emitted && !session->copier.holding && !session->sent.torn &&
                    session->cursor.place.lsn >= session->sent.hold_until;
    if (memcmp(&session->cursor.place, &session->sent.place, sizeof session->cursor.place) != 0)
        tr_pg_write_place(batch, session->cursor.place);
    if (!wait && !batch->changes.count && !batch->checkpoint.count && !(boundary && session->sent.owes_boundary))
        return 0;
    batch->boundary = boundary;
    batch->mark = session->cursor.place.lsn;
    session->sent.owes_boundary = !boundary;
    session->sent.place = session->cursor.place;
    session->transaction.shared = NULL;
    TR_TRY((wait ? feed->sync : feed->send)(feed, error));
    session->sent.at_ms = tr_monotonic_ms();
    return 0;
}

int tr_pg_send(tr_pg_session *session, tr_error *error)
{
    return hand_over(session, false, error);
}

int tr_pg_sync(tr_pg_session *session, tr_error *error)
{
    return hand_over(session, true, error);
}

int tr_pg_send_status(tr_pg_session *session, uint64_t durable, bool reply, tr_error *error)
{
    char status[TR_PGOUTPUT_STATUS_SIZE];
    bool advances = durable > session->feedback.confirmed;
    if (advances)
        tr_failpoint("before-acknowledge");
    session->feedback.confirmed = TR_MAX(session->feedback.confirmed, durable);
    session->feedback.status_ms = tr_monotonic_ms();
    tr_pgoutput_write_status(status, session->feedback.confirmed,
                             session->synchronous.listed ? 0 : session->feedback.confirmed, tr_wall_us(), reply);
    TR_TRY(tr_pg_copy_write(&session->stream, status, sizeof status, error));
    if (advances)
        tr_failpoint("after-acknowledge");
    return 0;
}

/* This also shows the server that the daemon which holds the lock is alive. */
static int measure(tr_pg_session *session, tr_error *error)
{
    const char *slot = session->settings->slot;
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(&session->control,
                       "SELECT pg_current_wal_lsn(), restart_lsn FROM pg_replication_slots"
                       " WHERE slot_name = $1 AND restart_lsn IS NOT NULL",
                       TR_PG_PARAMETERS(slot), &result, error));
    session->feedback.measured_ms = tr_monotonic_ms();
    if (session->feedback.streaming)
        TR_TRY(tr_pg_watch_standby_names(session, error));
    if (!PQntuples(result) || !session->feedback.confirmed)
        return 0;
    uint64_t end = tr_lsn_parse(PQgetvalue(result, 0, 0));
    session->feedback.wal_held = TR_MAX((int64_t)(end - tr_lsn_parse(PQgetvalue(result, 0, 1))), 0);
    tr_metric_set(tr_metric_get(&tr_pg_wal_held_metric, slot), session->feedback.wal_held);
    tr_metric_set(tr_metric_get(&tr_pg_lag_metric, slot), TR_MAX((int64_t)(end - session->feedback.confirmed), 0));
    return 0;
}

int tr_pg_keep_alive(tr_pg_session *session, tr_error *error)
{
    int64_t now = tr_monotonic_ms();
    if (session->feedback.streaming && now - session->feedback.status_ms >= CONFIRM_MS) {
        uint64_t durable = session->feed->durable(session->feed);
        if (durable > session->feedback.confirmed || now - session->feedback.status_ms >= STATUS_MS)
            TR_TRY(tr_pg_send_status(session, durable, false, error));
    }
    if (now - session->copying.stop_ms >= STOP_MS) {
        session->copying.stop_ms = now;
        if (tr_readable(session->host->stop_fd, 0))
            return tr_fail(error, TR_STOPPED, "stopped");
    }
    if (now - session->copying.looked_ms >=
        TR_MAX(WAITERS_MS, ROUND_TRIPS_BETWEEN_LOOKS * session->control.round_trip_ns / 1000000)) {
        session->copying.looked_ms = now;
        TR_TRY(tr_pg_yield_to_waiters(session, error));
    }
    return now - session->feedback.measured_ms >= MEASURE_MS ? measure(session, error) : 0;
}

int tr_pg_pause(tr_pg_session *session, int milliseconds, tr_error *error)
{
    if (tr_readable(session->host->stop_fd, milliseconds))
        return tr_fail(error, TR_STOPPED, "stopped");
    return tr_pg_keep_alive(session, error);
}

/* A server may rightly say nothing for hours: while it sorts a table, waits for a lock or decodes a huge transaction.
 */
int tr_pg_listen(tr_pg_session *session, tr_pg *pg, int timeout_ms, int64_t *silent_ms, tr_error *error)
{
    int heard = tr_pg_wait(pg, timeout_ms, error);
    *silent_ms = heard ? 0 : *silent_ms + timeout_ms;
    if (*silent_ms < session->settings->silence_ms)
        return heard;
    TR_AUTO(char) *pid = tr_format("%d", pg->backend ? pg->backend : PQbackendPID(pg->raw));
    TR_AUTO(PGresult) *busy = NULL;
    TR_TRY(tr_pg_query(&session->control,
                       "SELECT FROM pg_stat_activity WHERE pid = $1 AND state NOT LIKE 'idle%'"
                       " AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')",
                       TR_PG_PARAMETERS(pid), &busy, error));
    if (!PQntuples(busy) && !tr_readable(PQsocket(pg->raw), 0))
        return tr_fail(error, TR_RETRY, "the source has been silent for %" PRId64 " s", *silent_ms / 1000);
    *silent_ms = 0;
    return 0;
}

/* A commit with nothing in it is flushed by the server's WAL writer, within three times wal_writer_delay. */
static int await_flush(tr_pg_session *session, uint64_t *lsn, tr_error *error)
{
    enum { PAUSE_MS = 10 };
    TR_AUTO(PGresult) *end = NULL;
    TR_TRY(tr_pg_query(&session->control, "SELECT pg_current_xact_id(), pg_current_wal_insert_lsn()",
                       TR_PG_NO_PARAMETERS, &end, error));
    *lsn = tr_lsn_parse(PQgetvalue(end, 0, 1));
    for (;;) {
        TR_AUTO(PGresult) *flushed = NULL;
        TR_TRY(
            tr_pg_query(&session->control, "SELECT pg_current_wal_flush_lsn()", TR_PG_NO_PARAMETERS, &flushed, error));
        if (tr_lsn_parse(PQgetvalue(flushed, 0, 0)) >= *lsn)
            return 0;
        TR_TRY(tr_pg_pause(session, PAUSE_MS, error));
    }
}

/*
 * The stream ends where the WAL is flushed, and a commit with synchronous_commit off is visible before that. Only a
 * transaction that writes makes the server flush at once. Any role may make and remove a large object unless that was
 * revoked, and no reader of changes sees it.
 */
int tr_pg_settle(tr_pg_session *session, uint64_t *lsn, tr_error *error)
{
    if (!session->can_flush)
        return await_flush(session, lsn, error);
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(&session->control,
                       "SELECT CASE WHEN pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn()"
                       " THEN lo_unlink(lo_create(0)) END, pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn()",
                       TR_PG_NO_PARAMETERS, &result, error));
    *lsn = tr_lsn_parse(PQgetvalue(result, 0, PQgetisnull(result, 0, 0) ? 2 : 1));
    return 0;
}

/* A commit is in the WAL, and so in the stream, before it is visible: briefly, or until a synchronous standby has it.
 */
int tr_pg_await_visible(tr_pg_session *session, tr_error *error)
{
    enum { LONGEST_PAUSE_MS = 100 };
    tr_pg_numbers *unseen = &session->cursor.unseen;
    for (int pause = 0; unseen->count; pause = TR_MIN(2 * pause + 1, LONGEST_PAUSE_MS + 1)) {
        if (pause)
            TR_TRY(tr_pg_pause(session, pause, error));
        TR_AUTO(PGresult) *result = NULL;
        TR_AUTO(tr_pg_visibility) snapshot = {0};
        TR_TRY(tr_pg_query(&session->control, "SELECT pg_current_snapshot()", TR_PG_NO_PARAMETERS, &result, error));
        tr_pg_visibility_set(&snapshot, PQgetvalue(result, 0, 0));
        tr_pg_forget_seen(session, &snapshot);
        if (unseen->count && pause < LONGEST_PAUSE_MS && 2 * pause >= LONGEST_PAUSE_MS)
            tr_log(TR_LOG_INFO, "waiting for transaction %" PRIu32 " to become visible at the source",
                   unseen->items[0]);
    }
    return 0;
}

void tr_pg_forget_seen(tr_pg_session *session, const tr_pg_visibility *snapshot)
{
    size_t kept = 0;
    for (size_t i = 0; i < session->cursor.unseen.count; i++)
        if (!tr_pg_visibility_sees(snapshot, session->cursor.unseen.items[i]))
            session->cursor.unseen.items[kept++] = session->cursor.unseen.items[i];
    session->cursor.unseen.count = kept;
}
