#include "connectors/postgres/source/admin.h"

#include <inttypes.h>

#include "connectors/postgres/source/session.h"
#include "core/base/log.h"

static const char slot_query[] =
    "SELECT pg_current_wal_lsn() - restart_lsn, active_pid, wal_status FROM pg_replication_slots WHERE slot_name = $1";
enum { HELD, READER, WAL_STATUS };

int tr_pg_wal_held(tr_pg *pg, const char *slot, int64_t *bytes, tr_error *error)
{
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(pg, slot_query, TR_PG_PARAMETERS(slot), &result, error));
    *bytes = PQntuples(result) && tr_pg_text(result, 0, HELD) ? TR_MAX(tr_pg_int(result, 0, HELD), 0) : -1;
    return 0;
}

static int add_tables(const tr_checkpoint *committed, json_t *facts, tr_error *error)
{
    TR_AUTO(json_t) *copies = json_object();
    json_int_t live = 0;
    TR_CHECKPOINT_EACH (key, committed, TR_PG_TABLE_KEY) {
        key += strlen(TR_PG_TABLE_KEY);
        TR_AUTO(tr_copy_progress) progress = {0};
        TR_TRY(tr_pg_read_progress(committed, key, &progress, error));
        live += progress.state == TR_TABLE_LIVE;
        json_t *copy = tr_copy_progress_describe(&progress);
        if (copy)
            json_object_set_new(copies, key, copy);
    }
    json_object_set_new(facts, "live_tables", json_integer(live));
    if (json_object_size(copies))
        json_object_set(facts, "copies", copies);
    const char *snapshot = tr_checkpoint_get(committed, TR_CHECKPOINT_LOADING) ? "under way"
                           : tr_checkpoint_count(committed)                    ? "done"
                                                                               : "not begun";
    json_object_set_new(facts, "snapshot", json_string(snapshot));
    return 0;
}

int tr_pg_status(const tr_pg_settings *settings, tr_pg *pg, const tr_checkpoint *committed, json_t *facts,
                 tr_error *error)
{
    tr_pg_place place;
    TR_AUTO(PGresult) *slot = NULL, *end = NULL;
    TR_TRY(tr_pg_read_place(committed, &place, error));
    TR_TRY(add_tables(committed, facts, error));
    if (!tr_pg_settings_stream(settings))
        return 0;
    TR_TRY(tr_pg_query(pg, slot_query, TR_PG_PARAMETERS(settings->slot), &slot, error));
    TR_TRY(tr_pg_query(pg, "SELECT pg_current_wal_lsn()", TR_PG_NO_PARAMETERS, &end, error));
    json_object_set_new(facts, "slot", json_string(settings->slot));
    const char *state = !PQntuples(slot)                                   ? "missing"
                        : tr_same(tr_pg_text(slot, 0, WAL_STATUS), "lost") ? "invalidated"
                        : tr_pg_text(slot, 0, READER)                      ? "active"
                                                                           : "inactive";
    json_object_set_new(facts, "slot_state", json_string(state));
    if (PQntuples(slot))
        json_object_set_new(facts, "wal_held_bytes", json_integer(TR_MAX(tr_pg_int(slot, 0, HELD), 0)));
    if (place.lsn) {
        int64_t lag = (int64_t)(tr_lsn_parse(PQgetvalue(end, 0, 0)) - place.lsn);
        json_object_set_new(facts, "position", json_sprintf(TR_LSN_FORMAT, TR_LSN_PARTS(place.lsn)));
        json_object_set_new(facts, "lag_bytes", json_integer(TR_MAX(lag, 0)));
    }
    return 0;
}

/* The server may take a moment to notice that a daemon has gone. */
static int await_lock(tr_pg *pg, const char *slot, tr_error *error)
{
    enum { TRIES = 20, PAUSE_MS = 50 };
    int64_t holder;
    for (int tries = 0; tries < TRIES; tries++) {
        int won = tr_pg_try_lock(pg, slot, &holder, error);
        if (won)
            return won;
        if (tr_readable(pg->stop_fd, PAUSE_MS))
            return tr_fail(error, TR_STOPPED, "stopped");
    }
    return tr_fail(error, TR_CONFIG, "a daemon is running on the slot %s (server process %" PRId64 "); stop it first",
                   slot, holder);
}

static int drop_slot(tr_pg *pg, const char *slot, tr_error *error)
{
    TR_AUTO(PGresult) *dropped = NULL;
    TR_TRY(tr_pg_query(pg,
                       "SELECT pg_terminate_backend(pid, 10000) FROM pg_replication_slots JOIN pg_stat_activity"
                       " ON pid = active_pid WHERE slot_name = $1"
                       " AND (application_name, usename) = (current_setting('application_name'), session_user)",
                       TR_PG_PARAMETERS(slot), NULL, error));
    if (tr_pg_query(pg, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
                    TR_PG_PARAMETERS(slot), &dropped, error) < 0)
        return tr_wrap(error, "dropping the slot %s", slot);
    if (PQntuples(dropped))
        tr_log(TR_LOG_INFO, "dropped the slot %s", slot);
    return 0;
}

static int drop_publications(const tr_pg_settings *settings, tr_pg *pg, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(PGresult) *ours = NULL;
    TR_TRY(tr_pg_query(pg, "SELECT pubname FROM pg_publication WHERE obj_description(oid, 'pg_publication') = $1",
                       TR_PG_PARAMETERS(tr_pg_publication_mark(settings, &arena)), &ours, error));
    for (int row = 0; row < PQntuples(ours); row++) {
        TR_TRY(tr_pg_run(pg, error, "DROP PUBLICATION %s", tr_pg_identifier(&arena, PQgetvalue(ours, row, 0))));
        tr_log(TR_LOG_INFO, "dropped the publication %s", PQgetvalue(ours, row, 0));
    }
    return 0;
}

/* The position says which slot is the pipeline's, whatever the file says now. */
int tr_pg_drop(const tr_pg_settings *settings, tr_pg *pg, const tr_checkpoint *committed, tr_error *error)
{
    tr_pg_slot_record record;
    TR_TRY(tr_pg_read_slot_record(committed, &record, error));
    tr_pg_settings recorded = *settings;
    recorded.slot = record.exists ? record.name : settings->slot;
    TR_AUTO(tr_pg) other = {0};
    if (record.exists && !tr_same(record.database, settings->database)) {
        recorded.database = record.database;
        TR_TRY(tr_pg_settings_connect(&recorded, &other, TR_PG_NORMAL, pg->stop_fd, error));
        pg = &other;
    }
    TR_TRY(await_lock(pg, recorded.slot, error));

    TR_AUTO(PGresult) *server = NULL;
    TR_TRY(tr_pg_query(pg,
                       "SELECT system_identifier, EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)"
                       " FROM pg_control_system()",
                       TR_PG_PARAMETERS(recorded.slot), &server, error));
    if (record.ours && tr_same(record.system, PQgetvalue(server, 0, 0))) {
        TR_TRY(drop_slot(pg, recorded.slot, error));
    } else if (tr_pg_bool(server, 0, 1)) {
        tr_log(TR_LOG_WARNING,
               "the slot %s stays, because this pipeline has no record of making it; it holds WAL until you run "
               "SELECT pg_drop_replication_slot('%s');",
               recorded.slot, recorded.slot);
        return 0;
    }
    return drop_publications(&recorded, pg, error);
}
