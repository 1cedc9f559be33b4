/* For `verify`: a copy of every table, brought by a temporary slot to the very place that the sink is at. */
#include "connectors/postgres/source/session.h"

enum { PAUSE_MS = 50 };

/* Whether the daemon is there: it holds the slot's lock even while it copies or reconnects to the sink. */
static int daemon_runs(tr_pg_session *session, tr_error *error)
{
    int64_t holder;
    TR_TRY(tr_pg_lock_holder(&session->control, session->settings->slot, &holder, error));
    return holder != 0;
}

/* Whether the sink has every table whole, with the columns that this session has. */
static int has_same_tables(const tr_pg_session *session, tr_meeting *meeting, const tr_checkpoint *committed,
                           tr_error *error)
{
    TR_MAP_EACH (each, &session->tables) {
        const tr_pg_table *table = each->value;
        if (table->copy.progress.state != TR_TABLE_LIVE)
            continue;
        TR_AUTO(tr_pg_schema) *schema = NULL;
        TR_AUTO(tr_copy_progress) progress = {0};
        TR_TRY(tr_pg_read_schema(committed, table->key, &schema, error));
        TR_TRY(tr_pg_read_progress(committed, table->key, &progress, error));
        if (!schema || progress.state != TR_TABLE_LIVE || meeting->awaits_snapshot(meeting, table->name->full_name) ||
            progress.ranges.count || schema->oid != table->schema->oid ||
            schema->last_attnum < table->schema->last_attnum)
            return 0;
    }
    return !tr_checkpoint_get(committed, TR_CHECKPOINT_LOADING);
}

/* Looks at the sink until it has all that this session has, and gives its place; or 0 if it never will. */
static int await_sink(tr_pg_session *session, tr_meeting *meeting, uint64_t *lsn, tr_error *error)
{
    for (int running = 1;;) {
        TR_AUTO(tr_checkpoint) committed = {0};
        tr_pg_place place;
        TR_TRY(tr_pg_sync(session, error));
        TR_TRY(meeting->look(meeting, &committed, error));
        TR_TRY(tr_pg_read_place(&committed, &place, error));
        int same = has_same_tables(session, meeting, &committed, error);
        TR_TRY(same);
        *lsn = same && !place.commit && place.lsn >= session->cursor.last_change ? place.lsn : 0;
        if (*lsn || !running)
            return 0;
        TR_TRY(running = daemon_runs(session, error));
        if (running)
            TR_TRY(tr_pg_pause(session, PAUSE_MS, error));
    }
}

/* With no slot there is no place to meet at: the source is taken as it is now. */
static int compare_with_present(tr_pg_session *session, tr_meeting *meeting, tr_error *error)
{
    TR_AUTO(tr_checkpoint) committed = {0};
    TR_TRY(tr_pg_copy_tables(session, error));
    TR_TRY(tr_pg_reconcile(session, error));
    TR_TRY(tr_pg_sync(session, error));
    return meeting->look(meeting, &committed, error);
}

/* It says which publications the slot can read. */
static int read_slot_record(tr_pg_session *session, tr_meeting *meeting, tr_error *error)
{
    TR_AUTO(tr_checkpoint) committed = {0};
    TR_TRY(tr_pg_sync(session, error));
    TR_TRY(meeting->look(meeting, &committed, error));
    return tr_pg_read_slot_record(&committed, &session->slot, error);
}

int tr_pg_shadow(tr_pg_session *session, tr_meeting *meeting, tr_error *error)
{
    session->shadows = session->target.exists = true;
    if (!tr_pg_settings_stream(session->settings))
        return compare_with_present(session, meeting, error);

    TR_TRY(read_slot_record(session, meeting, error));
    session->catalog.without_inserts = !session->slot.publications[TR_PUBLICATION_INSERTS];
    TR_TRY(tr_pg_borrow_slot(session, error));
    session->cursor.last_change = session->cursor.place.lsn;
    TR_TRY(tr_pg_copy_tables(session, error));
    TR_TRY(tr_pg_start_stream(session, error));
    TR_TRY(tr_pg_follow(session, error));

    /* A table that has to be copied again on the way takes the stream past the place. */
    for (uint64_t place, rounds = UINT64_MAX; rounds != session->copying.rounds;) {
        TR_TRY(await_sink(session, meeting, &place, error));
        meeting->sink_is_behind = !place;
        rounds = session->copying.rounds;
        session->target.lsn = TR_MAX(place, session->cursor.place.lsn);
        TR_TRY(tr_pg_follow(session, error));
    }
    return tr_pg_sync(session, error);
}
