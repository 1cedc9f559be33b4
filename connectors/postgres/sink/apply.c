/*
 * Applying changes, in one transaction from commit to commit.
 *
 * One window is in flight while the next one fills. A window is kept until the server has taken it, and is sent so that
 * it can be undone alone. If the server refuses it, halves of it are tried in turn, which either finds an order that
 * the user's constraints accept, at worst the source's own, or the very rows that they do not.
 *
 * To a distant server several windows are in flight, so that it need not wait for the next. Each but the first starts
 * with a savepoint, which fails once an earlier one was refused. So the server skips them, and they are sent again.
 */
#include "connectors/postgres/sink/send.h"
#include "connectors/postgres/sink/sink.h"
#include "core/base/failpoint.h"

enum {
    POSTPONE_KEY_AT_ROWS = 10000,
    FIRST_REPLAN_AT_CHANGES = 1 << 14,
    SIDE_IDLE_MS = 10000,
    DISTANT_NS = 5000000, /* from here on, the round trips of a COPY cost a window more than it saves */
};

static int begin(tr_pg_sink *self, tr_error *error)
{
    bool was_open = self->transaction.open;
    self->transaction.open = true;
    return was_open ? 0 : tr_pg_wire_send(&self->wire, "BEGIN", error);
}

static int send_undoably(tr_pg_sink *self, const tr_pg_plan *plan, tr_error *error)
{
    tr_pg_transaction *transaction = &self->transaction;
    tr_pg_wire *wire = &self->wire;
    TR_TRY(tr_pg_wire_trim(wire, error));
    wire->tag = TR_PG_FOR_COMMIT;
    TR_TRY(begin(self, error));
    if (transaction->has_savepoint)
        TR_TRY(tr_pg_wire_send(wire, "RELEASE rows", error));
    if (plan->linked && !transaction->defers)
        TR_TRY(tr_pg_wire_send(wire, "SET CONSTRAINTS ALL DEFERRED", error));
    transaction->defers |= plan->linked;
    transaction->has_savepoint = transaction->worth_keeping;
    if (transaction->has_savepoint)
        TR_TRY(tr_pg_wire_send(wire, "SAVEPOINT rows", error));
    wire->tag = TR_PG_FOR_ROWS;
    return tr_pg_send_plan(wire, plan, error);
}

/* The user, or another daemon, may alter a table between two transactions. A new session reads the catalog again. */
static bool is_about_types(const tr_pg_wire *wire, const PGresult *refusal)
{
    if (wire->refused_tag == TR_PG_FOR_TYPES)
        return tr_pg_state_is(refusal, "22012");
    return tr_pg_state_is(refusal, "42804") || tr_pg_state_is(refusal, "42846") || tr_pg_state_is(refusal, "42883");
}

/* Waits for what was sent. Returns 1, with the rows undone and the cause in `error` and `state`, if they were refused.
 */
static int await_rows(tr_pg_sink *self, tr_error *error)
{
    tr_pg_wire *wire = &self->wire;
    TR_TRY(tr_pg_wire_collect(wire, error));
    TR_AUTO(PGresult) *refusal = TR_TAKE(wire->refusal);
    if (!refusal) {
        self->transaction.worth_keeping = true;
        return 0;
    }
    if (wire->refused_tag == TR_PG_FOR_FENCE && tr_pg_state_is(refusal, "22012"))
        return tr_pg_fail_fenced(self, error);
    if (is_about_types(wire, refusal) && !self->met_other_types) {
        self->met_other_types = true;
        return tr_fail(error, TR_RETRY, "someone else has changed a column's type at the sink");
    }
    if (wire->refused_tag == TR_PG_FOR_FENCE || wire->refused_tag == TR_PG_FOR_COMMIT) {
        tr_pg_fail_with_key(self, refusal, error);
        return tr_wrap(error, "committing at the sink");
    }
    tr_pg_fail_refused(self, refusal, error);
    if (error->kind != TR_DATA)
        return tr_wrap(error, "writing to the sink");
    tr_pg_advise_on_rows(refusal, error);
    snprintf(self->state, sizeof self->state, "%s", PQresultErrorField(refusal, PG_DIAG_SQLSTATE));
    bool whole = !self->transaction.has_savepoint;
    if (whole)
        self->transaction = (tr_pg_transaction){0};
    return tr_pg_run(&wire->pg, error, "%s", whole ? "ROLLBACK" : "ROLLBACK TO rows") < 0 ? -1 : 1;
}

/* Returns whether any step had hoped that its keys were new. */
static bool give_up_hope(const tr_pg_plan *plan)
{
    bool any = false;
    for (size_t i = 0; i < plan->steps.count; i++) {
        if (tr_pg_step_is_hopeful(&plan->steps.items[i]))
            any = plan->steps.items[i].target->collides = true;
    }
    return any;
}

static int apply_now(tr_pg_sink *self, tr_pg_plan *plan, const tr_pg_change *changes, size_t count, tr_error *error);

/* Returns as await_rows does. */
static int try_changes(tr_pg_sink *self, tr_pg_plan *plan, const tr_pg_change *changes, size_t count, tr_error *error)
{
    tr_pg_plan_make(plan, changes, count);
    TR_TRY(send_undoably(self, plan, error));
    return await_rows(self, error);
}

/*
 * No later change can name the old row of an update in a table with no key, so that row goes even if the update is set
 * aside. If the old row is one that the table cannot hold, the new row may well fit.
 */
static int reject(tr_pg_sink *self, tr_pg_plan *plan, const tr_pg_change *refused, tr_error *error)
{
    const tr_change *change = &refused->change;
    TR_TRY(tr_pg_blame_column(self, refused, error));
    TR_TRY(tr_database_reject(&self->database, change, error));
    if (change->op != TR_UPDATE || change->table->key.count)
        return 0;
    tr_pg_change removal = {{.op = TR_DELETE, .table = change->table, .before = change->before}, refused->target};
    tr_pg_change addition = {{.op = TR_INSERT, .table = change->table, .after = change->after}, refused->target};
    int status = try_changes(self, plan, &removal, 1, error);
    if (status > 0 && tr_starts_with(self->state, "22") && !tr_row_has_absent(change->table, change->after))
        status = try_changes(self, plan, &addition, 1, error);
    return status < 0 ? -1 : 0;
}

/* Applies changes whose plan the server has just refused. */
static int mend(tr_pg_sink *self, tr_pg_plan *plan, const tr_pg_change *changes, size_t count, tr_error *error)
{
    if (tr_same(self->state, "23505") && give_up_hope(plan))
        return apply_now(self, plan, changes, count, error);
    if (count == 1)
        return reject(self, plan, changes, error);
    TR_TRY(apply_now(self, plan, changes, count / 2, error));
    return apply_now(self, plan, changes + count / 2, count - count / 2, error);
}

static int apply_now(tr_pg_sink *self, tr_pg_plan *plan, const tr_pg_change *changes, size_t count, tr_error *error)
{
    int refused = try_changes(self, plan, changes, count, error);
    return refused <= 0 ? refused : mend(self, plan, changes, count, error);
}

static void forget_oldest_flight(tr_pg_sink *self)
{
    tr_pg_flight landed = self->flights[0];
    tr_pg_window_reset(&landed.window);
    memmove(self->flights, self->flights + 1, --self->flight_count * sizeof landed);
    self->flights[self->flight_count] = landed;
}

/* Applies every window in flight, of which the oldest has just been refused. */
static int mend_flights(tr_pg_sink *self, tr_error *error)
{
    TR_AUTO(tr_pg_plan) plan = {0};
    for (bool oldest = true; self->flight_count; oldest = false) {
        const tr_pg_window *window = &self->flights[0].window;
        if (oldest)
            tr_pg_plan_make(&plan, window->changes.items, window->changes.count);
        TR_TRY((oldest ? mend : apply_now)(self, &plan, window->changes.items, window->changes.count, error));
        forget_oldest_flight(self);
    }
    return 0;
}

/* Sees the oldest window through or, with none in flight, what else was sent. Returns 1 if it was refused: all windows
 * are then applied, and whatever was sent after them is not. */
static int land_oldest(tr_pg_sink *self, tr_error *error)
{
    if (self->flight_count > 1) {
        TR_TRY(tr_pg_wire_collect_oldest(&self->wire, error));
        if (!self->wire.refusal) {
            forget_oldest_flight(self);
            return 0;
        }
        self->transaction = self->flights[0].transaction;
    }
    int refused = await_rows(self, error);
    TR_TRY(refused);
    if (refused)
        TR_TRY(mend_flights(self, error));
    else if (self->flight_count)
        forget_oldest_flight(self);
    return refused;
}

static int land_all_but(tr_pg_sink *self, size_t count, tr_error *error)
{
    while (self->flight_count > count)
        TR_TRY(land_oldest(self, error));
    return 0;
}

/* Sends the window that has been filling, once there is room for it. If it is empty, all the others land. */
static int launch(tr_pg_sink *self, tr_error *error)
{
    tr_pg_wire *wire = &self->wire;
    if (!self->filling.changes.count)
        return land_all_but(self, 0, error);
    tr_pg_plan_make(&self->plan, self->filling.changes.items, self->filling.changes.count);
    /* Only COPY sends a large value piece by piece. */
    bool avoids_copy = wire->pg.round_trip_ns >= DISTANT_NS && !tr_pg_window_overfull(&self->filling);
    if (avoids_copy && wire->avoids_copy)
        TR_TRY(land_all_but(self, TR_PG_MOST_FLIGHTS - 1, error));
    if (!avoids_copy || !wire->avoids_copy || tr_pg_wire_needs_trim(wire))
        TR_TRY(land_all_but(self, 0, error));
    wire->avoids_copy = avoids_copy;
    self->transaction.worth_keeping |= self->flight_count > 0;

    tr_pg_flight *flight = &self->flights[self->flight_count++];
    tr_pg_window empty = flight->window;
    flight->window = self->filling;
    self->filling = empty;
    TR_TRY(send_undoably(self, &self->plan, error));
    flight->transaction = self->transaction;
    return 0;
}

int tr_pg_drain(tr_pg_sink *self, tr_error *error)
{
    TR_TRY(tr_pg_compare_rows(self, error));
    TR_TRY(launch(self, error));
    return land_all_but(self, 0, error);
}

/* Sees to it that the target has the index that this change needs, and none that slows a large copy. */
static int adapt_indexes(tr_pg_sink *self, tr_pg_target *target, const tr_change *change, tr_error *error)
{
    if (change->op != TR_READ)
        target->fresh = false;
    else if (target->fresh && target->copying && ++target->rows_read == POSTPONE_KEY_AT_ROWS)
        return tr_pg_postpone_key(self, target, error);
    if (target->indexed || target->unindexable)
        return 0;
    bool looks = target->table->key.count ? change->op != TR_READ || !target->key_pending
                                          : change->op == TR_UPDATE || change->op == TR_DELETE;
    return looks ? tr_pg_ensure_index(self, target, error) : 0;
}

/* While a table is small all its indexes look alike to the server, so statements are planned anew as it grows. And one
 * key that collided need not slow its inserts for ever. */
static void count_change(tr_pg_sink *self, tr_pg_target *target)
{
    uint64_t count = ++target->changes;
    if (count < FIRST_REPLAN_AT_CHANGES || (count & (count - 1)))
        return;
    target->serial = ++self->serials;
    target->collides = false;
}

inline int tr_pg_add_row(tr_pg_sink *self, tr_pg_target *target, const tr_change *change, tr_error *error)
{
    TR_TRY(adapt_indexes(self, target, change, error));
    count_change(self, target);
    tr_pg_window_add(&self->filling, target, change);
    if (!tr_pg_window_full(&self->filling))
        return 0;
    TR_TRY(launch(self, error));
    return tr_pg_wire_dispatch(&self->wire, error);
}

int tr_pg_write_rows(tr_database *database, const tr_staging *staging, const tr_change *changes, size_t count,
                     tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    tr_pg_target *target;
    TR_TRY(tr_pg_target_of(self, changes->table, staging, &target, error));
    if (TR_UNLIKELY(target->types_lag))
        TR_TRY(tr_pg_make_postponed_types(self, target, error));
    /* Again, since a table may have been defined before the source published it. */
    if (!target->changes && self->lineage.has_readers) {
        tr_pg_relation real = tr_pg_place_of(self, changes->table, NULL, &database->arena);
        if (tr_pg_refuse_loop(self, &real, error) < 0)
            return tr_wrap(error, "writing %s to the sink", changes->table->full_name);
    }
    if (TR_UNLIKELY(!staging && database->stagings.entries.count))
        TR_TRY(tr_pg_flatten_unfinished(self, target, error));
    for (size_t i = 0; i < count; i++)
        TR_TRY(TR_UNLIKELY(target->overlay != NULL) ? tr_pg_write_to_overlay(self, target, &changes[i], error)
                                                    : tr_pg_add_row(self, target, &changes[i], error));
    return 0;
}

/* These statements may read whole tables, unlike those for rows. */
static int attempt_once(tr_pg_sink *self, const char *sql, bool check_first, tr_pg_results *results, tr_error *error)
{
    tr_pg_transaction *transaction = &self->transaction;
    tr_pg *pg = &self->wire.pg;
    TR_AUTO(char) *script =
        tr_format("%s%sSAVEPOINT attempt; SET LOCAL enable_seqscan = on; %s%s;"
                  "SET LOCAL enable_seqscan = off; RELEASE attempt",
                  transaction->open ? "" : "BEGIN;", transaction->has_savepoint ? "RELEASE rows;" : "",
                  check_first ? "SET CONSTRAINTS ALL IMMEDIATE;" : "", sql);
    transaction->open = transaction->worth_keeping = true;
    transaction->has_savepoint = false;
    transaction->defers &= !check_first;
    TR_AUTO(PGresult) *result = NULL;
    if (tr_pg_query_all(pg, script, results, &result, error) == 0)
        return 0;
    tr_pg_results_clear(results);
    bool checks_pending = !check_first && tr_pg_state_is(result, "55006");
    if (!checks_pending && error->kind != TR_DATA && error->kind != TR_CONFIG)
        return -1;
    tr_pg_fail_with_key(self, result, error);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    snprintf(self->state, sizeof self->state, "%s", state ? state : "");
    /* With a syntax error nothing ran, not even SAVEPOINT. */
    if (tr_same(self->state, "42601"))
        return -1;
    TR_TRY(tr_pg_run(pg, error, "ROLLBACK TO attempt; RELEASE attempt"));
    /* A table cannot be altered while deferred checks of it are waiting. */
    return checks_pending ? attempt_once(self, sql, true, results, error) : 1;
}

int tr_pg_attempt_queries(tr_pg_sink *self, const char *sql, tr_pg_results *results, tr_error *error)
{
    TR_TRY(tr_pg_drain(self, error));
    return attempt_once(self, sql, false, results, error);
}

int tr_pg_attempt(tr_pg_sink *self, tr_error *error, const char *format, ...)
{
    TR_AUTO(tr_buffer) sql = {0};
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&sql, format, arguments);
    va_end(arguments);
    TR_AUTO(tr_pg_results) ignored = {0};
    return tr_pg_attempt_queries(self, tr_buffer_string(&sql), &ignored, error);
}

int tr_pg_commit(tr_pg_sink *self, const tr_checkpoint *changes, bool durable, tr_error *error)
{
    tr_pg_wire *wire = &self->wire;
    TR_TRY(tr_database_prepare_commit(&self->database, changes, error));
    TR_TRY(tr_pg_compare_rows(self, error));
    if (self->transaction.frozen)
        return tr_pg_drain(self, error);
    TR_TRY(tr_pg_watch_for_loops(self, error));
    TR_TRY(launch(self, error));
    tr_failpoint("postgres-sink-before-commit");
    /* The last window and the commit go in one round trip. If the window is refused, the server skips the commit. */
    for (int mended = 1; mended;) {
        wire->tag = TR_PG_FOR_COMMIT;
        TR_TRY(begin(self, error));
        if (!self->database.rehearsing)
            TR_TRY(tr_pg_send_position(self, error));
        if (!durable)
            TR_TRY(tr_pg_wire_send(wire, "SET LOCAL synchronous_commit = off", error));
        TR_TRY(tr_pg_wire_send(wire, "COMMIT", error));
        do
            TR_TRY(mended = land_oldest(self, error));
        while (self->flight_count);
    }
    tr_failpoint("postgres-sink-after-commit");
    self->transaction = (tr_pg_transaction){0};
    self->met_other_types = false;
    tr_checkpoint_clear(&self->database.unsaved);
    if (self->side.raw && tr_monotonic_ms() - self->side_used_ms > SIDE_IDLE_MS)
        tr_pg_close(&self->side);
    return tr_database_committed(&self->database, error);
}
