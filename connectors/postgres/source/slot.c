/* The replication slot: winning it, making or adopting it, and proving that it goes on from the sink's position. */
#include <inttypes.h>
#include <stdio.h>

#include "connectors/postgres/source/metrics.h"
#include "connectors/postgres/source/session.h"
#include "core/base/failpoint.h"
#include "core/base/log.h"

#define START_OVER "run `tailrace drop` and then run the pipeline again, which copies every table anew"

typedef struct {
    bool exists, usable, lost;
    int64_t reader; /* the process that has it, or 0 */
    bool reader_is_like_us;
    uint64_t confirmed;
} slot_state;

/* The lock's first key is "tail" in ASCII, and its second a hash of the slot's name. */
#define LOCK_CLASS "1952541036"

static int ask_of_lock(tr_pg *pg, const char *sql, const char *slot, int64_t *answer, tr_error *error)
{
    TR_AUTO(char) *key = tr_format("%" PRIu64, tr_hash_string(slot, 0) & INT32_MAX);
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(pg, sql, TR_PG_PARAMETERS(key), &result, error));
    *answer = tr_pg_int(result, 0, 0);
    return 0;
}

int tr_pg_lock_holder(tr_pg *pg, const char *slot, int64_t *holder, tr_error *error)
{
    return ask_of_lock(
        pg,
        "SELECT min(pid) FROM pg_locks WHERE locktype = 'advisory' AND classid = " LOCK_CLASS
        " AND objid = $1 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
        slot, holder, error);
}

int tr_pg_try_lock(tr_pg *pg, const char *slot, int64_t *holder, tr_error *error)
{
    int64_t won;
    TR_TRY(ask_of_lock(pg, "SELECT pg_try_advisory_lock(" LOCK_CLASS ", $1)::int", slot, &won, error));
    return won ? 1 : tr_pg_lock_holder(pg, slot, holder, error);
}

static int read_slot(tr_pg_session *session, slot_state *slot, tr_error *error)
{
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(&session->control,
                       "SELECT s.plugin = 'pgoutput' AND s.database = current_database() AND NOT s.two_phase,"
                       " s.wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, s.active_pid,"
                       " (a.application_name, a.usename) = (current_setting('application_name'), session_user),"
                       " s.confirmed_flush_lsn"
                       " FROM pg_replication_slots s LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid"
                       " WHERE s.slot_name = $1",
                       TR_PG_PARAMETERS(session->settings->slot), &result, error));
    *slot = (slot_state){0};
    if (PQntuples(result))
        *slot = (slot_state){true,
                             tr_pg_bool(result, 0, 0),
                             tr_pg_bool(result, 0, 1),
                             tr_pg_int(result, 0, 2),
                             tr_pg_bool(result, 0, 3),
                             tr_lsn_parse(tr_pg_text(result, 0, 4))};
    return 0;
}

/* This daemon has the lock, so a reader that connected as it does is one whose daemon is gone. */
static int await_free_slot(tr_pg_session *session, slot_state *slot, tr_error *error)
{
    enum { PAUSE_MS = 20, PAUSES_OF_GRACE = 10 };
    for (int pauses = 0; slot->reader && slot->usable; pauses++) {
        if (slot->reader_is_like_us && session->slot.exists)
            TR_TRY(tr_pg_run(&session->control, error, "SELECT pg_terminate_backend(%" PRId64 ")", slot->reader));
        else if (pauses == PAUSES_OF_GRACE)
            tr_log(TR_LOG_WARNING, "waiting for the slot %s, which server process %" PRId64 " is reading",
                   session->settings->slot, slot->reader);
        TR_TRY(tr_pg_pause(session, pauses < PAUSES_OF_GRACE ? PAUSE_MS : 10 * PAUSE_MS, error));
        TR_TRY(read_slot(session, slot, error));
    }
    return 0;
}

static int check_same_source(const tr_pg_session *session, const char *system, tr_error *error)
{
    const tr_pg_settings *settings = session->settings;
    const tr_pg_slot_record *record = &session->slot;
    if (!tr_same(record->name, settings->slot) || !tr_same(record->database, settings->database) ||
        !tr_same(record->publication, settings->publication))
        return tr_fail(error, TR_CONFIG,
                       "the sink's position is that of the slot %s and the publication %s in the database %s, but the "
                       "pipeline file now names others. If this is a second pipeline into that sink, give it its own "
                       "pipeline.name. Otherwise put them back, or " START_OVER,
                       record->name, record->publication, record->database);
    if (!tr_same(record->system, system))
        return tr_fail(error, TR_CONFIG,
                       "the sink's position comes from another server (system identifier %s, not %s), so the slot %s "
                       "cannot go on from it; connect to that server, or " START_OVER,
                       record->system, system, record->name);
    return 0;
}

/* A restore or a failover keeps the system identifier, and may lose changes that the sink already has. */
static int check_history(tr_pg_session *session, int64_t timeline, uint64_t end, uint64_t newest, tr_error *error)
{
    if (timeline < session->slot.timeline) {
        end = 0;
    } else if (timeline > session->slot.timeline) {
        TR_AUTO(char) *command = tr_format("TIMELINE_HISTORY %" PRId64, timeline);
        TR_AUTO(PGresult) *history = NULL;
        TR_TRY(tr_pg_query(&session->stream, command, TR_PG_NO_PARAMETERS, &history, error));
        end = tr_timeline_end(PQgetvalue(history, 0, 1), (uint32_t)session->slot.timeline);
    }
    if (newest > end)
        return tr_fail(error, TR_CONFIG,
                       "the source's history has forked: the sink has changes up to " TR_LSN_FORMAT " of timeline "
                       "%" PRId64 ", but the server, on timeline %" PRId64 ", has that one only up to " TR_LSN_FORMAT
                       ". It was restored, or failed over to a standby that was behind; " START_OVER,
                       TR_LSN_PARTS(newest), session->slot.timeline, timeline, TR_LSN_PARTS(end));
    if (timeline != session->slot.timeline) {
        tr_log(TR_LOG_INFO, "the source has moved to timeline %" PRId64, timeline);
        session->slot.timeline = timeline;
        tr_pg_write_slot_record(session->feed->batch, &session->slot);
    }
    return 0;
}

static int check_usable(const tr_pg_session *session, const slot_state *slot, tr_error *error)
{
    const char *name = session->settings->slot;
    if (!slot->usable)
        return tr_fail(error, TR_CONFIG,
                       "the slot %s is not a pgoutput slot of the database %s with two_phase off; choose another "
                       "slot.name",
                       name, session->settings->database);
    if (slot->lost)
        return tr_fail(
            error, TR_CONFIG,
            "the server has invalidated the slot %s, so changes are lost (see max_slot_wal_keep_size); " START_OVER,
            name);
    return 0;
}

static int check_continuity(tr_pg_session *session, slot_state *slot, tr_error *error)
{
    const char *name = session->settings->slot;
    TR_TRY(await_free_slot(session, slot, error));
    if (!slot->exists)
        return tr_fail(error, TR_CONFIG,
                       "the slot %s is gone, and a new one would skip the changes since " TR_LSN_FORMAT "; " START_OVER,
                       name, TR_LSN_PARTS(session->cursor.place.lsn));
    TR_TRY(check_usable(session, slot, error));
    if (slot->confirmed > session->cursor.place.lsn)
        return tr_fail(error, TR_CONFIG,
                       "the slot %s is at " TR_LSN_FORMAT ", ahead of the sink's position " TR_LSN_FORMAT
                       ", so the changes between them are lost. Something else has read the slot, or the sink was "
                       "restored; " START_OVER,
                       name, TR_LSN_PARTS(slot->confirmed), TR_LSN_PARTS(session->cursor.place.lsn));
    return 0;
}

/* A new slot waits for every transaction that has written anything, in any database. */
static int report_blocker(tr_pg_session *session, int64_t *known, tr_error *error)
{
    TR_AUTO(char) *pid = tr_format("%d", PQbackendPID(session->stream.raw));
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(&session->control,
                       "SELECT coalesce(nullif(b.pid, 0), -1), CASE WHEN b.pid = 0"
                       "  THEN 'a prepared transaction (see pg_prepared_xacts)'"
                       "  ELSE concat('the transaction of server process ', b.pid, ' (role ', a.usename, ', database ',"
                       "   a.datname, ', application ' || nullif(a.application_name, ''),"
                       "   ', begun ' || date_trunc('second', a.xact_start), ')') END"
                       " FROM unnest(pg_blocking_pids($1)) b(pid) LEFT JOIN pg_stat_activity a USING (pid)",
                       TR_PG_PARAMETERS(pid), &result, error));
    int64_t blocker = PQntuples(result) ? tr_pg_int(result, 0, 0) : 0;
    if (blocker && blocker != *known)
        tr_log(TR_LOG_WARNING, "creating the slot %s waits for %s", session->settings->slot, PQgetvalue(result, 0, 1));
    tr_metric_set(tr_metric_get(&tr_pg_blocker_metric, session->settings->slot), *known = blocker);
    return 0;
}

static int create_slot(tr_pg_session *session, tr_error *error)
{
    enum { LOOK_MS = 500 };
    tr_pg *stream = &session->stream;
    bool failover = session->settings->failover && PQserverVersion(stream->raw) >= 170000;
    TR_AUTO(char) *command = tr_format("CREATE_REPLICATION_SLOT \"%s\" LOGICAL pgoutput %s", session->settings->slot,
                                       failover ? "(SNAPSHOT 'nothing', FAILOVER true)" : "NOEXPORT_SNAPSHOT");
    if (!PQsendQuery(stream->raw, command))
        return tr_pg_fail(stream, NULL, error);
    TR_TRY(tr_pg_flush(stream, error));
    for (int64_t blocker = 0, silent_ms = 0; PQisBusy(stream->raw);) {
        int heard = tr_pg_listen(session, stream, LOOK_MS, &silent_ms, error);
        TR_TRY(heard);
        if (!heard)
            TR_TRY(report_blocker(session, &blocker, error));
    }
    tr_metric_set(tr_metric_get(&tr_pg_blocker_metric, session->settings->slot), 0);
    TR_AUTO(PGresult) *result = NULL;
    if (tr_pg_finish(stream, &result, error) < 0)
        return tr_wrap(error, "creating the slot %s", session->settings->slot);
    session->cursor.place.lsn = tr_lsn_parse(PQgetvalue(result, 0, 1));
    tr_log(TR_LOG_INFO, "created the slot %s at " TR_LSN_FORMAT, session->settings->slot,
           TR_LSN_PARTS(session->cursor.place.lsn));
    return 0;
}

static void record_slot(tr_pg_session *session, bool ours, const char *system, int64_t timeline)
{
    tr_pg_slot_record *record = &session->slot;
    *record = (tr_pg_slot_record){.exists = true, .ours = ours, .timeline = timeline};
    for (int role = 0; role < TR_PUBLICATION_COUNT; role++)
        record->publications[role] = session->catalog.publications[role].oid;
    snprintf(record->name, sizeof record->name, "%s", session->settings->slot);
    snprintf(record->database, sizeof record->database, "%s", session->settings->database);
    snprintf(record->publication, sizeof record->publication, "%s", session->settings->publication);
    snprintf(record->system, sizeof record->system, "%s", system);
    session->catalog.without_inserts = !record->publications[TR_PUBLICATION_INSERTS];
    tr_pg_write_slot_record(session->feed->batch, record);
}

static int adopt(tr_pg_session *session, slot_state *slot, const char *system, int64_t timeline, tr_error *error)
{
    const tr_pg_settings *settings = session->settings;
    TR_TRY(await_free_slot(session, slot, error));
    if (!slot->exists)
        return tr_fail_at(error, tr_node_place(settings->block, "slot.name"),
                          "committed-offset takes over a slot, but there is no slot %s", settings->slot);
    TR_TRY(check_usable(session, slot, error));
    session->catalog.without_inserts = true;
    TR_TRY(tr_pg_catalog_refresh(&session->catalog, &session->control, error));
    if (!session->catalog.publications[TR_PUBLICATION_CHANGES].oid)
        return tr_fail_at(error, tr_node_place(settings->block, "publication.name"), "there is no publication %s",
                          settings->publication);
    record_slot(session, false, system, timeline);
    session->cursor.place.lsn = slot->confirmed;
    tr_log(TR_LOG_INFO, "took over the slot %s at " TR_LSN_FORMAT, settings->slot, TR_LSN_PARTS(slot->confirmed));
    return 0;
}

/* A slot reads a publication as it was at each change, so the publications come first. The record comes before the
 * slot, so that a slot left by a run that was killed here is known to be the pipeline's own. */
static int make(tr_pg_session *session, slot_state *slot, const char *system, int64_t timeline, tr_error *error)
{
    const tr_pg_settings *settings = session->settings;
    if (slot->exists && !(session->slot.ours && slot->usable))
        return tr_fail_at(error, tr_node_place(settings->block, "slot.name"),
                          "the slot %s exists, but the sink has no position of it, so it belongs to something else or "
                          "the sink has lost its data. Choose another slot.name; or take the slot over with "
                          "scan.startup.mode: committed-offset and its publication.name; or, if nothing needs it, run "
                          "SELECT pg_drop_replication_slot('%s');",
                          settings->slot, settings->slot);
    TR_TRY(await_free_slot(session, slot, error));
    if (slot->exists)
        TR_TRY(tr_pg_run(&session->control, error, "SELECT pg_drop_replication_slot('%s')", settings->slot));
    TR_TRY(tr_pg_create_publications(session, error));
    tr_failpoint("after-publication");
    record_slot(session, true, system, timeline);
    TR_TRY(session->feed->sync(session->feed, error));
    tr_failpoint("before-slot");
    TR_TRY(create_slot(session, error));
    tr_failpoint("after-slot");
    return 0;
}

static int connect_stream(tr_pg_session *session, tr_error *error)
{
    const tr_pg_settings *settings = session->settings;
    TR_TRY(tr_pg_settings_connect(settings, &session->stream, TR_PG_REPLICATION, session->host->stop_fd, error));
    tr_pg_fix_window(&session->stream);
    /* The server's own limit may be shorter than a query of this daemon's may take. */
    return tr_pg_run(&session->stream, error, "SET wal_sender_timeout = %" PRId64, tr_pg_settings_lease_ms(settings));
}

int tr_pg_borrow_slot(tr_pg_session *session, tr_error *error)
{
    const char *name = session->settings->slot;
    slot_state slot;
    TR_TRY(read_slot(session, &slot, error));
    if (!slot.exists)
        return tr_fail(error, TR_CONFIG, "there is no slot %s; run the pipeline first", name);
    TR_TRY(check_usable(session, &slot, error));
    TR_TRY(connect_stream(session, error));
    TR_AUTO(char) *sql = tr_format("SELECT slot_name, lsn FROM pg_copy_logical_replication_slot('%s',"
                                   " 'tailrace_verify_' || pg_backend_pid(), true)",
                                   name);
    TR_AUTO(PGresult) *copy = NULL;
    if (tr_pg_query(&session->stream, sql, TR_PG_NO_PARAMETERS, &copy, error) < 0)
        return tr_wrap(error, "making a temporary copy of the slot %s", name);
    session->feedback.slot = tr_arena_string(session->feed->arena, PQgetvalue(copy, 0, 0));
    session->cursor.place.lsn = session->feedback.confirmed = tr_lsn_parse(PQgetvalue(copy, 0, 1));
    return 0;
}

int tr_pg_open_slot(tr_pg_session *session, uint64_t newest, tr_error *error)
{
    const tr_pg_settings *settings = session->settings;
    TR_AUTO(PGresult) *server = NULL;
    TR_TRY(connect_stream(session, error));
    TR_TRY(tr_pg_query(&session->stream, "IDENTIFY_SYSTEM", TR_PG_NO_PARAMETERS, &server, error));
    const char *system = PQgetvalue(server, 0, 0);
    int64_t timeline = tr_pg_int(server, 0, 1);
    slot_state slot;
    TR_TRY(read_slot(session, &slot, error));
    if (session->slot.exists)
        TR_TRY(check_same_source(session, system, error));
    if (session->cursor.place.lsn) {
        session->catalog.without_inserts = !session->slot.publications[TR_PUBLICATION_INSERTS];
        TR_TRY(check_history(session, timeline, tr_lsn_parse(PQgetvalue(server, 0, 2)), newest, error));
        TR_TRY(check_continuity(session, &slot, error));
        session->feedback.confirmed = session->cursor.place.lsn;
        return 0;
    }
    TR_TRY((settings->startup == TR_STARTUP_COMMITTED_OFFSET ? adopt : make)(session, &slot, system, timeline, error));
    session->feedback.confirmed = session->cursor.place.lsn;
    return 1;
}

int tr_pg_start_stream(tr_pg_session *session, tr_error *error)
{
    const tr_pg_settings *settings = session->settings;
    TR_AUTO(tr_buffer) names = {0}, list = {0};
    tr_pg_add_identifier(&names, settings->publication);
    if (session->slot.publications[TR_PUBLICATION_INSERTS]) {
        tr_buffer_add_char(&names, ',');
        tr_pg_add_identifier(&names, settings->insert_publication);
    }
    tr_pg_add_literal(&list, tr_buffer_string(&names));
    TR_TRY(tr_pg_watch_standby_names(session, error));
    TR_TRY(tr_pg_move_slot(session, error));
    if (tr_pg_run(&session->stream, error,
                  "START_REPLICATION SLOT \"%s\" LOGICAL " TR_LSN_FORMAT " (proto_version '1', publication_names %s%s)",
                  session->feedback.slot, TR_LSN_PARTS(session->cursor.place.lsn), tr_buffer_string(&list),
                  session->messages || PQserverVersion(session->stream.raw) >= 140000 ? ", messages 'true'" : "") < 0)
        return tr_wrap(error, "reading the slot %s", settings->slot);
    session->feedback.streaming = true;

    /* The server would silently start later if the slot had moved, or been made anew, since it was last looked at. */
    slot_state slot;
    TR_TRY(read_slot(session, &slot, error));
    slot.reader = 0;
    if (!session->shadows)
        TR_TRY(check_continuity(session, &slot, error));
    return tr_pg_send_status(session, 0, true, error);
}

int tr_pg_restart_stream(tr_pg_session *session, tr_error *error)
{
    tr_pg_end_stream(session, session->feed->durable(session->feed));
    tr_pg_close(&session->stream);
    session->feedback.streaming = false;
    slot_state slot;
    TR_TRY(read_slot(session, &slot, error));
    TR_TRY(await_free_slot(session, &slot, error));
    TR_TRY(connect_stream(session, error));
    return tr_pg_start_stream(session, error);
}
