/*
 * Copies, in rounds. A round reads its tables under one ordinary snapshot, and the stream later drops the transactions
 * which that snapshot saw. That needs no second slot, and waits only for the writers of those tables.
 */
#include "connectors/postgres/source/round.h"

#include <inttypes.h>
#include <stdio.h>

#include "connectors/postgres/source/metrics.h"
#include "core/base/failpoint.h"
#include "core/base/log.h"

typedef struct {
    TR_LIST(tr_copy *) tables; /* each a tr_pg_table */
} table_list;

static void table_list_clear(table_list *self)
{
    free(self->tables.items);
}
TR_DEFINE_AUTO_VALUE(table_list, table_list_clear)

void tr_pg_begin_copying(tr_pg_session *session, tr_feed *feed)
{
    session->feed = feed;
    session->copier = (tr_copier){&tr_pg_chunk_reader, feed, session->host, tr_pg_settings_stream(session->settings)};
}

void tr_pg_end_copying(tr_pg_session *session)
{
    tr_pg_close_readers(session);
    tr_pg_close_held(session);
    tr_copier_clear(&session->copier);
    tr_map_free(&session->key_casts);
    tr_map_free(&session->wrappings);
}

static int yield(tr_pg_session *session, const tr_pg *holder, bool *yielded, tr_error *error)
{
    TR_AUTO(char) *pid = tr_format("%d", PQbackendPID(holder->raw));
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(
        tr_pg_query(&session->control,
                    "SELECT pid, pg_terminate_backend($1) FROM (SELECT pid FROM pg_locks"
                    " WHERE CASE WHEN locktype = 'relation' AND NOT granted THEN $1 = ANY (pg_blocking_pids(pid)) END"
                    " LIMIT 1) waiter",
                    TR_PG_PARAMETERS(pid), &result, error));
    if ((*yielded = PQntuples(result)))
        tr_log(TR_LOG_INFO, "the copy gives way to server process %s, which waits for its lock",
               PQgetvalue(result, 0, 0));
    return 0;
}

int tr_pg_yield_to_waiters(tr_pg_session *session, tr_error *error)
{
    tr_pg_copying *copying = &session->copying;
    if (copying->held.table && !copying->held.table->copy.held)
        tr_pg_close_held(session);
    if (copying->held.connection.raw && !copying->held.yielded)
        TR_TRY(yield(session, &copying->held.connection, &copying->held.yielded, error));
    if (copying->locks)
        TR_TRY(yield(session, &session->reading, &copying->yielded, error));
    copying->locks &= !copying->yielded;
    return 0;
}

static const char writers_query[] =
    "WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)"
    " SELECT DISTINCT l.relation, x.transactionid::text, coalesce(l.pid, -1) FROM locks l JOIN locks x USING "
    "(virtualtransaction)"
    " WHERE l.locktype = 'relation' AND l.mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock')"
    " AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND x.locktype = 'transactionid' AND x.mode = 'ExclusiveLock'";

static bool has_number(const tr_pg_numbers *list, uint32_t number)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == number)
            return true;
    return false;
}

/*
 * The stream omits what a transaction wrote before its table was published, and an earlier session may have passed a
 * commit that is not visible yet. The snapshot must see both, so it waits for those that were writing when the table
 * was first looked at. Returns the process of one that is still there, or 0.
 */
static int64_t update_writers(tr_pg_table *table, const tr_pg_schema *schema, const PGresult *locks)
{
    bool first = !tr_same(table->writers_for, schema->published);
    tr_pg_numbers left = {0};
    int64_t process = 0;
    for (int row = 0; row < PQntuples(locks); row++) {
        uint32_t xid = (uint32_t)tr_pg_int(locks, row, 1);
        if (tr_pg_schema_member_of(schema, tr_pg_int(locks, row, 0)) && (first || has_number(&table->writers, xid))) {
            TR_PUSH(left, xid);
            process = tr_pg_int(locks, row, 2);
        }
    }
    free(table->writers.items);
    table->writers = left;
    tr_pg_set_text(&table->writers_for, schema->published);
    return process;
}

/* Whether the other tables' changes must not go on without this one. */
static bool holds_up_stream(const tr_pg_session *session, const tr_pg_table *table)
{
    return session->target.exists || !tr_pg_settings_stream(session->settings) ||
           (table->copy.progress.delivered && table->copy.progress.state != TR_TABLE_LIVE);
}

static void report_writer(tr_pg_session *session, const tr_pg_table *table, int64_t process)
{
    if (process > 0 && process != session->copying.blocker)
        tr_log(TR_LOG_WARNING, "the copy of %s waits for the transaction of server process %" PRId64,
               table->name->full_name, process);
    else if (process && process != session->copying.blocker)
        tr_log(TR_LOG_WARNING, "the copy of %s waits for a prepared transaction (see pg_prepared_xacts)",
               table->name->full_name);
    tr_metric_set(tr_metric_get(&tr_pg_blocker_metric, session->settings->slot), session->copying.blocker = process);
}

static bool has_live_tables(const tr_pg_session *session)
{
    TR_MAP_EACH (each, &session->tables)
        if (((const tr_pg_table *)each->value)->copy.progress.state == TR_TABLE_LIVE)
            return true;
    return false;
}

/* Asking for the size of a table that is locked would wait, so the planner's figure stands in. */
static const char sizes_query[] =
    "SELECT place, sum(CASE WHEN c.oid IN (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock'"
    "  AND relation IS NOT NULL) THEN c.relpages * 8192::int8 ELSE pg_table_size(c.oid) END)"
    " FROM unnest($1::oid[], $2::int[]) member(oid, place) JOIN pg_class c USING (oid) GROUP BY place";

static int measure_tables(tr_pg_session *session, tr_copy *const *tables, size_t count, tr_error *error)
{
    TR_AUTO(tr_buffer) oids = {0}, places = {0};
    TR_AUTO(PGresult) *sizes = NULL;
    for (size_t place = 0; place < count; place++) {
        const tr_pg_entry *entry = tr_map_get(&session->catalog.entries, ((tr_pg_table *)tables[place])->key);
        for (size_t i = 0; entry && !tables[place]->divided && i < entry->schema->members.count; i++) {
            tr_buffer_printf(&oids, "%c%" PRId64, oids.length ? ',' : '{', entry->schema->members.items[i].oid);
            tr_buffer_printf(&places, "%c%zu", places.length ? ',' : '{', place);
        }
    }
    if (!oids.length)
        return 0;
    tr_buffer_add_char(&oids, '}');
    tr_buffer_add_char(&places, '}');
    TR_TRY(tr_pg_query(&session->control, sizes_query,
                       TR_PG_PARAMETERS(tr_buffer_string(&oids), tr_buffer_string(&places)), &sizes, error));
    for (int row = 0; row < PQntuples(sizes); row++)
        tables[tr_pg_int(sizes, row, 0)]->bytes = tr_pg_int(sizes, row, 1);
    return 0;
}

/* A run that ends on catching up has no lag to keep low, and one long read is the fastest. */
static bool may_slice(const tr_pg_session *session)
{
    return !session->target.exists && tr_pg_settings_stream(session->settings);
}

int tr_pg_would_copy_beside(tr_pg_session *session, tr_pg_table *table, tr_error *error)
{
    if (!may_slice(session))
        return 0;
    TR_TRY(measure_tables(session, &(tr_copy *){&table->copy}, 1, error));
    tr_copy trial = {.orders = table->copy.orders, .bytes = table->copy.bytes};
    tr_copier_divide(&session->copier, &(tr_copy *){&trial}, 1, true);
    return trial.beside;
}

/* Decides which of the tables that need a copy go beside the stream. */
static int divide_tables(tr_pg_session *session, tr_error *error)
{
    TR_AUTO(table_list) due = {0};
    if (!may_slice(session))
        return 0;
    TR_MAP_EACH (each, &session->tables)
        if (tr_pg_needs_copy(each->value) && tr_map_get(&session->catalog.entries, each->key))
            TR_PUSH(due.tables, each->value);
    TR_TRY(measure_tables(session, due.tables.items, due.tables.count, error));
    tr_copier_divide(&session->copier, due.tables.items, due.tables.count, has_live_tables(session));
    return 0;
}

/* How many tables that can be copied go beside the stream. */
static size_t count_beside(const tr_pg_session *session)
{
    size_t count = 0;
    TR_MAP_EACH (each, &session->tables) {
        const tr_pg_table *table = each->value;
        count += table->copy.beside && tr_pg_needs_copy(table) && tr_pg_ready_entry(session, table);
    }
    return count;
}

/* The rest of an interrupted copy would swallow the changes that were made since, if it came before the stream. */
static bool awaits_stream(const tr_pg_session *session, const tr_copy *copy)
{
    return !session->feedback.streaming && !session->shadows && tr_pg_settings_stream(session->settings) &&
           copy->orders.every_change && copy->progress.state == TR_TABLE_COPYING && copy->progress.again;
}

/* Lists the tables that can be copied now, in slices or not. Returns 1 if the stream must wait for one that cannot be
 * yet. */
static int choose_tables(tr_pg_session *session, table_list *chosen, bool sliced, bool waited_long, tr_error *error)
{
    TR_AUTO(PGresult) *locks = NULL;
    const tr_pg_table *blocked = NULL;
    int64_t blocker = 0;
    bool must_wait = false;
    TR_TRY(divide_tables(session, error));
    /* A new table may be an old one under another name, and take over its sink table once that is free. */
    bool drop_is_due = false;
    TR_MAP_EACH (each, &session->tables)
        drop_is_due |= ((tr_pg_table *)each->value)->due && !tr_map_get(&session->catalog.entries, each->key);
    TR_MAP_EACH (each, &session->tables) {
        tr_pg_table *table = each->value;
        if (!tr_pg_needs_copy(table) || (!table->copy.progress.delivered && drop_is_due))
            continue;
        if (sliced != table->copy.beside)
            continue;
        if (awaits_stream(session, &table->copy)) {
            session->review.next_due = 0;
            continue;
        }
        const tr_pg_entry *entry = tr_pg_ready_entry(session, table);
        if (entry && !locks && tr_pg_settings_stream(session->settings))
            TR_TRY(tr_pg_query(&session->control, writers_query, TR_PG_NO_PARAMETERS, &locks, error));
        int64_t writer = entry ? update_writers(table, entry->schema, locks) : 0;
        if (writer) {
            blocked = table;
            blocker = writer;
        }
        if (entry && !writer)
            TR_PUSH(chosen->tables, &table->copy);
        else if (entry || (tr_map_get(&session->catalog.entries, table->key) && !table->obstacle && !session->shadows))
            must_wait |= !waited_long || holds_up_stream(session, table);
        else if (table->copy.progress.state == TR_TABLE_COPYING)
            tr_pg_suspend(session, table, "its copy was interrupted");
    }
    if (blocker ? waited_long : sliced || !count_beside(session))
        report_writer(session, blocked, blocker);
    return must_wait;
}

static int order_by_references(tr_pg_session *session, table_list *list, tr_error *error)
{
    TR_AUTO(PGresult) *links = NULL;
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_map) parents = {0};
    TR_TRY(tr_pg_query(&session->control,
                       "SELECT conrelid::regclass, confrelid::regclass, count(*) OVER (PARTITION BY conrelid)"
                       " FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY conrelid",
                       TR_PG_NO_PARAMETERS, &links, error));
    for (int row = 0; row < PQntuples(links);) {
        int64_t count = tr_pg_int(links, row, 2);
        const tr_pg_table *child = tr_map_get(&session->tables, PQgetvalue(links, row, 0));
        tr_copy **next = TR_NEW(&arena, tr_copy *, count + 1);
        tr_map_put_address(&parents, child, next);
        for (; count; count--)
            next += (*next = tr_map_get(&session->tables, PQgetvalue(links, row++, 1))) != NULL;
    }
    tr_copies_order(list->tables.items, list->tables.count, &parents);
    return 0;
}

/* Opens the copier's transaction, and reads the catalog as its snapshot has it. */
static int take_snapshot(tr_pg_session *session, tr_pg_round *round, uint64_t *flushed, tr_error *error)
{
    tr_pg *copier = &session->reading;
    TR_AUTO(tr_pg_results) results = {0};
    if (!copier->raw)
        TR_TRY(tr_pg_settings_connect(session->settings, copier, TR_PG_NORMAL, session->host->stop_fd, error));
    TR_TRY(tr_pg_await_visible(session, error));
    TR_AUTO(char) *sql = tr_format(TR_PG_BEGIN_READING
                                   "SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_flush_lsn() END, %s;"
                                   "SAVEPOINT unlocked",
                                   session->settings->parallelism > 1 ? "pg_export_snapshot()" : "''");
    TR_TRY(tr_pg_query_all(copier, sql, &results, NULL, error));
    const PGresult *result = results.items[0];
    snprintf(round->exported, sizeof round->exported, "%s", PQgetvalue(result, 0, 1));
    *flushed = tr_lsn_parse(tr_pg_text(result, 0, 0));
    TR_TRY(tr_pg_catalog_refresh(&session->catalog, copier, error));
    return tr_pg_run(copier, error, "ROLLBACK TO unlocked");
}

/*
 * Commits do not always become visible in the order of the WAL. If the stream meets one that the snapshot missed, and
 * that was on disk before it was taken, then the snapshot may have seen a later one, which the log would get only as
 * part of the copy. Another snapshot is unlikely to fall in the same gap.
 */
static int open_round(tr_pg_session *session, tr_pg_round *round, bool streams_first, tr_error *error)
{
    enum { TRIES = 20 };
    for (int tries = 1;; tries++) {
        uint64_t flushed;
        TR_TRY(take_snapshot(session, round, &flushed, error));
        /* Rows must not reach the sink from a commit that a crash of the server could still undo. */
        if (tr_pg_settings_stream(session->settings))
            TR_TRY(tr_pg_settle(session, &round->lsn, error));
        if (streams_first)
            TR_TRY(tr_pg_stream_visible(session, round->lsn, error));
        if (!streams_first || session->cursor.place.lsn >= flushed || tries == TRIES)
            return 0;
        TR_TRY(tr_pg_run(&session->reading, error, "ROLLBACK"));
    }
}

static int run_round(tr_pg_session *session, table_list *list, bool sliced, tr_error *error)
{
    bool streams_first = false;
    for (size_t i = 0; i < list->tables.count; i++)
        streams_first |= tr_copy_needs_stream_first(list->tables.items[i]) && session->feedback.streaming;
    if (list->tables.count > 1)
        TR_TRY(order_by_references(session, list, error));
    tr_pg_round round = {list->tables.items, list->tables.count, .sliced = sliced,
                         .others_live = has_live_tables(session), .others_follow = !sliced && count_beside(session)};
    TR_TRY(open_round(session, &round, streams_first, error));
    session->target.lsn = TR_MAX(session->target.lsn, round.lsn);
    session->copying.rounds++;

    int64_t end_ms = sliced ? tr_monotonic_ms() + TR_SLICE_MS : INT64_MAX;
    bool unfinished = false;
    for (size_t i = 0; i < round.count && !session->copying.yielded && !unfinished && tr_monotonic_ms() < end_ms; i++) {
        tr_pg_table *table = tr_pg_table_in(&round, i);
        const tr_pg_entry *entry = tr_pg_ready_entry(session, table);
        /* The stream may have called the copy off on its way to the snapshot. */
        if (entry && (table->copy.beside || !sliced) && tr_same(entry->schema->published, table->writers_for))
            TR_TRY(tr_pg_copy_table(session, &round, i, entry, error));
        if (!tr_pg_needs_copy(table))
            tr_metric_set(tr_metric_get(&tr_pg_tables_to_copy_metric), --session->review.to_copy);
        unfinished = sliced && table->copy.progress.state == TR_TABLE_COPYING;
    }
    session->copying.locks = false;
    if (unfinished && session->reading.raw && !session->copying.yielded)
        TR_TRY(tr_pg_run(&session->reading, error, "ROLLBACK"));
    else
        tr_pg_close_readers(session);
    session->copying.yielded = false;
    return tr_pg_send(session, error);
}

/* Nothing commits from here until the stream has reached the snapshots, so readers never see one table ahead. */
static int end_staged_copies(tr_pg_session *session, tr_error *error)
{
    TR_AUTO(table_list) staged = {0};
    TR_MAP_EACH (each, &session->tables) {
        tr_pg_table *table = each->value;
        if (table->copy.progress.state != TR_TABLE_STAGED)
            continue;
        /* An earlier session may have staged it. */
        TR_TRY(tr_pg_declare_live(session, table, error));
        if (table->copy.progress.state == TR_TABLE_STAGED)
            TR_PUSH(staged.tables, &table->copy);
    }
    if (staged.tables.count > 1)
        TR_TRY(order_by_references(session, &staged, error));
    for (size_t i = 0; i < staged.tables.count; i++) {
        tr_pg_table *table = (tr_pg_table *)staged.tables.items[i];
        const tr_range *last = tr_last_range(&table->copy.progress);
        tr_failpoint("before-copy-end");
        session->sent.hold_until = TR_MAX(session->sent.hold_until, last ? last->lsn : 0);
        tr_copy_end(&session->copier, &table->copy, table->table);
    }
    return 0;
}

int tr_pg_copy_tables(tr_pg_session *session, tr_error *error)
{
    enum { PATIENCE_MS = 200, SHORT_PAUSE_MS = 5, LONG_PAUSE_MS = 100 };
    /* A wait that has outlasted one call is not worth holding the stream up for again. */
    int64_t patient_until = session->copying.blocker ? 0 : tr_monotonic_ms() + PATIENCE_MS;
    for (;;) {
        TR_TRY(tr_pg_review(session, error));
        TR_AUTO(table_list) chosen = {0};
        bool waited_long = tr_monotonic_ms() >= patient_until;
        int must_wait = choose_tables(session, &chosen, false, waited_long, error);
        TR_TRY(must_wait);
        /* Tables that are ready wait a moment for the rest, so that one snapshot has them all. */
        if (chosen.tables.count && (!must_wait || waited_long))
            TR_TRY(run_round(session, &chosen, false, error));
        else if (!must_wait)
            break;
        else if (tr_pg_send(session, error) < 0 ||
                 tr_pg_pause(session, waited_long ? LONG_PAUSE_MS : SHORT_PAUSE_MS, error) < 0)
            return -1;
    }
    uint64_t before = session->copier.generation;
    TR_TRY(end_staged_copies(session, error));
    return session->copier.generation == before ? 0 : tr_pg_copy_tables(session, error);
}

/* Returns 0 if there is nothing to read now. */
static int read_slice(tr_pg_session *session, tr_error *error)
{
    const tr_pg_table *held = session->copying.held.table;
    if (held && held->copy.held)
        return tr_pg_continue_held(session, count_beside(session) > 1, error);
    tr_pg_close_held(session);
    TR_AUTO(table_list) chosen = {0};
    TR_TRY(choose_tables(session, &chosen, true, session->copying.idle_turns > 1, error));
    session->copying.idle_turns = chosen.tables.count ? 0 : session->copying.idle_turns + 1;
    if (chosen.tables.count)
        return run_round(session, &chosen, true, error) < 0 ? -1 : 1;
    tr_pg_close_readers(session);
    return 0;
}

int tr_pg_copy_slice(tr_pg_session *session, tr_error *error)
{
    uint64_t turn = TR_MAX(session->copying.next_slice, session->sent.hold_until);
    if (session->cursor.place.lsn >= turn) {
        TR_TRY(tr_pg_review(session, error));
        int read = read_slice(session, error);
        if (read <= 0)
            return read;
        TR_TRY(end_staged_copies(session, error));
        TR_TRY(tr_pg_settle(session, &session->copying.next_slice, error));
        turn = session->copying.next_slice;
    }
    TR_TRY(tr_pg_reconcile(session, error));
    session->review.next_due = TR_MIN(session->review.next_due, turn);
    return 0;
}
