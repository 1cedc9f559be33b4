/* The loop of a session. It alone calls both the stream and the rounds. */
#include "connectors/mysql/source/session.h"

enum { REVIEW_MS = 1000, SEND_MS = 500, PAUSE_MS = 50 };

typedef struct {
    int64_t to_copy, left_out;
    bool ready;   /* some table can have its round now */
    bool pending; /* or soon */
} workload;

static workload survey_work(tr_my_session *session)
{
    workload work = {.ready = session->held, .pending = session->held};
    int64_t now = tr_monotonic_ms();
    TR_MAP_EACH (each, &session->tables) {
        const tr_my_table *table = each->value;
        if (!tr_my_needs_round(table))
            continue;
        work.left_out += table->obstacle != NULL;
        work.to_copy += !table->obstacle && tr_my_needs_copy(table);
        work.pending |= !table->obstacle;
        work.ready |= now >= table->resume_ms;
    }
    tr_metric_set(tr_metric_get(&tr_my_tables_to_copy_metric), work.to_copy);
    tr_metric_set(tr_metric_get(&tr_my_tables_left_out_metric), work.left_out);
    if (!work.to_copy)
        tr_copier_end_loading(&session->copier);
    if (!work.pending)
        tr_my_close_lanes(session);
    return work;
}

/* Returns 1 if there may be more to do before the stream's next event. */
static int do_work(tr_my_session *session, tr_error *error)
{
    if (tr_my_before(session->cursor.at, session->turn))
        return 0;
    workload work = survey_work(session);
    session->has_work = work.pending;
    if (!work.ready)
        return 0;
    if (tr_my_streams(session) && !session->turn.file) {
        TR_TRY(tr_my_log_end(&session->server, &session->turn, error));
        return 1;
    }
    session->turn = (tr_my_point){0};
    session->has_work = true;
    TR_TRY(tr_my_run_round(session, error));
    return 1;
}

static int check_none_left_out(const tr_my_session *session, tr_error *error)
{
    TR_MAP_EACH (each, &session->tables) {
        const tr_my_table *table = each->value;
        if (table->obstacle)
            return tr_fail_at(error, tr_node_place(session->settings->block, "tables"), "%s", table->obstacle);
    }
    return 0;
}

/* What is done between transactions. Returns 1 when a run that has a target is there. */
static int tend(tr_my_session *session, const tr_my_point *target, tr_error *error)
{
    for (int more = 1; more && tr_my_at_rest(session);) {
        int64_t now = tr_monotonic_ms();
        bool arrived = target && !tr_my_before(session->cursor.at, *target);
        if (TR_UNLIKELY(now >= session->review_ms || session->orders_due || (arrived && !session->has_work))) {
            session->review_ms = now + REVIEW_MS;
            session->has_work |= session->copier.loading;
            TR_TRY(tr_my_obey_all(session, error));
            TR_TRY(tr_my_keep_alive(session, error));
        }
        if (TR_UNLIKELY(now - session->sent_ms >= SEND_MS)) {
            session->sent_ms = now;
            TR_TRY(tr_my_send(session, false, error));
        }
        TR_TRY(more = TR_UNLIKELY(session->has_work) ? do_work(session, error) : 0);
        if (arrived && !more && !session->has_work && !session->orders_due)
            return 1;
    }
    return 0;
}

int tr_my_follow(tr_my_session *session, const tr_my_point *target, tr_error *error)
{
    int ended;
    while (!(ended = tend(session, target, error)))
        TR_TRY(tr_my_streams(session) ? tr_my_step(session, error) : tr_my_pause(session, PAUSE_MS, error));
    TR_TRY(ended);
    TR_TRY(tr_my_send(session, true, error));
    return check_none_left_out(session, error);
}

/* Whether the sink has every table whole, and every change that this session has. */
static int has_caught_up(tr_my_session *session, tr_meeting *meeting, const tr_checkpoint *committed,
                         const tr_my_place *place, tr_error *error)
{
    if (!tr_same(place->server, session->server.identity) || !*place->file || place->events ||
        tr_my_before(tr_my_place_point(place), session->cursor.last_change) ||
        tr_checkpoint_get(committed, TR_CHECKPOINT_LOADING))
        return 0;
    TR_MAP_EACH (each, &session->tables) {
        const tr_my_table *table = each->value;
        if (table->copy.progress.state != TR_TABLE_LIVE)
            continue;
        int settled = tr_my_table_is_settled(table, committed, error);
        if (settled <= 0 || meeting->awaits_snapshot(meeting, table->copy.name->full_name))
            return TR_MIN(settled, 0);
    }
    return 1;
}

/* Looks at the sink until it has caught up, and gives its place; or leaves `point` alone if it never will. */
static int await_sink(tr_my_session *session, tr_meeting *meeting, tr_my_point *point, tr_error *error)
{
    for (uint64_t daemon = 1;;) {
        TR_AUTO(tr_checkpoint) committed = {0};
        TR_AUTO(tr_my_place) place = {0};
        TR_TRY(tr_my_send(session, true, error));
        TR_TRY(meeting->look(meeting, &committed, error));
        TR_TRY(tr_my_place_read(&committed, &place, error));
        int caught_up = tr_my_streams(session) ? has_caught_up(session, meeting, &committed, &place, error) : 1;
        TR_TRY(caught_up);
        meeting->sink_is_behind = !caught_up;
        *point = caught_up ? tr_my_place_point(&place) : *point;
        if (caught_up || !daemon)
            return 0;
        TR_TRY(tr_my_lock_holder(&session->server, &daemon, error));
        if (daemon)
            TR_TRY(tr_my_pause(session, PAUSE_MS, error));
    }
}

/* The stream starts at the sink's own place, so that the tables and columns have the ids that its labels go by. */
int tr_my_shadow(tr_my_session *session, tr_meeting *meeting, tr_error *error)
{
    TR_AUTO(tr_checkpoint) committed = {0};
    tr_my_point target = {0};
    session->shadows = true;
    TR_TRY(tr_my_send(session, true, error));
    TR_TRY(meeting->look(meeting, &committed, error));
    TR_TRY(tr_my_place_read(&committed, &session->place, error));
    if (tr_my_streams(session))
        TR_TRY(tr_my_open_log(session, error));
    TR_TRY(tr_my_begin_tables(session, &committed, false, error));
    TR_TRY(tr_my_follow(session, &target, error));
    /* A table that has to be read again on the way takes the stream past the place. */
    for (uint64_t rounds = UINT64_MAX; rounds != session->rounds;) {
        TR_TRY(await_sink(session, meeting, &target, error));
        rounds = session->rounds;
        TR_TRY(tr_my_follow(session, tr_my_streams(session) ? &target : &(tr_my_point){0}, error));
    }
    return 0;
}
