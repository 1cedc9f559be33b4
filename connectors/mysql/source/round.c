/*
 * A round reads some tables' definitions, and a chunk of their rows if they need a copy, as of one place in the log:
 *
 *   1. Take a snapshot that has seen all that the stream has.
 *   2. Open each table in that transaction, which keeps DDL away from it until the end.
 *   3. Ask where the log ends, and let the stream come there. Its events for these tables go into their windows.
 *   4. The catalog now shows each table as it is at the stream's place, unless a statement on the way named it. So does
 *      the snapshot, but for the rows in the window (chunks.c).
 *
 * A table with no key has no way to find those rows, and MySQL with no GTIDs cannot make sure of step 1. Then LOCK
 * TABLES ... READ keeps writers out during steps 1 to 3's question, and the snapshot is exact.
 */
#include <mysqld_error.h>

#include "connectors/mysql/source/session.h"
#include "core/base/failpoint.h"
#include "core/base/log.h"

enum { GROUP_SIZE = 64, SMALL_BYTES = 1 << 20, MISSES_BEFORE_LOCK = 2, BUSY_MS = 2000, OBSTACLE_MS = 3000 };
/* DDL that waits for the round holds up every writer behind it. */
enum { CATCH_UP_MS = 5000 };

#define BEGIN_READING "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"

typedef enum { BUSY, MISSING, DENIED, OPEN } outcome;

typedef struct {
    tr_my_table *table;
    outcome outcome;
    bool wants_lock, is_empty;
} member;

typedef struct {
    tr_my_session *session;
    tr_arena arena;
    member *members;
    size_t count;
    size_t waiting;    /* tables that need a copy and are left for later rounds */
    size_t next_asked; /* the first member that no lane was offered yet */
    bool copies;       /* else it only reads definitions */
    bool keeps_pace;   /* other tables are live */
    bool locked, sees_stream;
} table_round;

static void round_clear(table_round *self)
{
    for (size_t i = 0; i < self->count; i++) {
        self->members[i].table->watched = false;
        tr_my_tape_clear(&self->members[i].table->window);
    }
    tr_arena_free(&self->arena);
}
TR_DEFINE_AUTO_VALUE(table_round, round_clear)

static int refresh(table_round *self, tr_my_table *const *tables, size_t count, tr_error *error)
{
    tr_my_name *names = TR_NEW(&self->arena, tr_my_name, count);
    for (size_t i = 0; i < count; i++)
        names[i] = (tr_my_name){tables[i]->copy.name->schema, tables[i]->copy.name->name};
    return tr_my_catalog_refresh(&self->session->catalog, &self->session->server, names, count, error);
}

static const tr_my_entry *entry_of(const table_round *self, const tr_my_table *table)
{
    return tr_map_get(&self->session->catalog.entries, table->key);
}

static bool is_emptied_by_cascades(const tr_my_entry *entry)
{
    for (size_t i = 0; entry && i < entry->definition->cause_count; i++)
        if (!entry->definition->causes[i].column)
            return true;
    return false;
}

/* Decides which go beside the stream, and puts them in order. */
static int arrange(table_round *self, tr_my_table **tables, size_t count, tr_error *error)
{
    tr_my_session *session = self->session;
    TR_AUTO(tr_map) parents = {0};
    tr_my_table **undivided = TR_NEW(&self->arena, tr_my_table *, count);
    size_t undivided_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!tables[i]->copy.divided)
            undivided[undivided_count++] = tables[i];
    TR_TRY(refresh(self, undivided, undivided_count, error));
    for (size_t i = 0; i < count; i++) {
        const tr_my_entry *entry = entry_of(self, tables[i]);
        tr_copy **known = TR_NEW(&self->arena, tr_copy *, (entry ? entry->parents.count : 0) + 1);
        tables[i]->copy.bytes = entry ? entry->bytes : 0;
        tr_map_put_address(&parents, tables[i], known);
        for (size_t at = 0; entry && at < entry->parents.count; at++)
            known += (*known = tr_map_get(&session->tables, entry->parents.items[at])) != NULL;
    }
    tr_copier_divide(&session->copier, (tr_copy *const *)tables, count, self->keeps_pace);
    /* Each delete from its parent would make such a copy start again. */
    for (size_t i = 0; i < count; i++)
        tables[i]->copy.beside &= !is_emptied_by_cascades(entry_of(self, tables[i]));
    tr_copies_order((tr_copy **)tables, count, &parents);
    return 0;
}

/* A table may wait long for its copy. Its columns need their ids before that, or a mask would miss a rename. */
static void put_strangers_first(table_round *self, tr_my_table *const *waiting)
{
    size_t count = 0;
    for (size_t i = 0; i < self->waiting && count < GROUP_SIZE; i++)
        if (!waiting[i]->definition->column_count)
            self->members[count++].table = waiting[i];
    self->copies = !count;
    self->count = count ? count : self->count;
}

/* Definitions come first. Then a large table has a round to itself, and small ones share one. */
static int choose(table_round *self, tr_error *error)
{
    tr_my_session *session = self->session;
    size_t all = session->tables.entries.count, copy_count = 0;
    tr_my_table **copies = TR_NEW(&self->arena, tr_my_table *, all);
    self->members = TR_NEW(&self->arena, member, all);
    int64_t now = tr_monotonic_ms();
    TR_MAP_EACH (each, &session->tables) {
        tr_my_table *table = each->value;
        self->keeps_pace |= table->copy.progress.state == TR_TABLE_LIVE && !session->host->until_caught_up;
        if (!tr_my_needs_round(table) || now < table->resume_ms)
            continue;
        if (tr_my_needs_copy(table))
            copies[copy_count++] = table;
        else if (self->count < GROUP_SIZE)
            self->members[self->count++].table = table;
    }
    if (self->count || !copy_count)
        return 0;
    TR_TRY(arrange(self, copies, copy_count, error));
    self->copies = true;
    for (size_t i = 0; i < copy_count && (i < GROUP_SIZE || !tr_my_streams(session)); i++) {
        bool alone = tr_my_streams(session) && copies[i]->copy.bytes > SMALL_BYTES;
        if (alone && i)
            break;
        self->members[self->count++].table = copies[i];
        if (alone)
            break;
    }
    self->waiting = copy_count - self->count;
    put_strangers_first(self, copies + self->count);
    return 0;
}

static int connect_to(tr_my_session *session, tr_my *my, tr_error *error)
{
    if (my->raw)
        return 0;
    TR_TRY(tr_my_server_connect(&session->server, my, error));
    TR_TRY(tr_my_query(my, NULL, error, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"));
    return tr_my_query(my, NULL, error, "SET lock_wait_timeout = 1");
}

static bool can_tell_visibility(const tr_my_session *session)
{
    return session->server.is_mariadb || (session->server.has_gtids && session->place.has_gtids);
}

static int lock_tables(table_round *self, tr_error *error)
{
    tr_my_session *session = self->session;
    TR_AUTO(tr_buffer) sql = {0};
    for (member *each = self->members; each < self->members + self->count; each++) {
        const tr_my_entry *entry = entry_of(self, each->table);
        each->wants_lock =
            entry && !entry->obstacle && (!can_tell_visibility(session) || each->table->misses >= MISSES_BEFORE_LOCK);
        if (each->wants_lock)
            tr_buffer_printf(&sql, "%s %s READ", sql.length ? "," : "LOCK TABLES", each->table->key);
    }
    if (!sql.length)
        return 0;
    TR_TRY(connect_to(session, &session->locker, error));
    self->locked = tr_my_query(&session->locker, NULL, error, "%s", tr_buffer_string(&sql)) == 0;
    unsigned code = tr_my_code(&session->locker);
    if (code == ER_DBACCESS_DENIED_ERROR)
        return tr_fail(error, TR_CONFIG, "%s, which a copy needs for a moment %s; grant LOCK TABLES on that database",
                       error->message,
                       can_tell_visibility(session) ? "when a table has no key and is busy"
                                                    : "when MySQL has no GTIDs");
    if (code == ER_LOCK_WAIT_TIMEOUT)
        tr_log(TR_LOG_WARNING, "the copy of %s waits for a transaction that has written to it",
               self->members->table->copy.name->full_name);
    bool passing = code == ER_LOCK_WAIT_TIMEOUT || code == ER_LOCK_DEADLOCK || code == ER_NO_SUCH_TABLE ||
                   code == ER_BAD_DB_ERROR || code == ER_TABLEACCESS_DENIED_ERROR;
    return self->locked || passing ? 0 : -1;
}

/* A commit is in the log before it is visible: briefly, or until a semi-synchronous replica has it. */
static int await_gtids(table_round *self, tr_error *error)
{
    tr_my_session *session = self->session;
    TR_AUTO(tr_buffer) gtids = {0};
    TR_AUTO(char) *timed_out = NULL;
    tr_my_gtids_print(&gtids, session->place.gtids.items, session->place.gtids.count);
    TR_TRY(tr_my_value(&session->lanes->connection, &timed_out, error, "SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', 1)",
                       tr_buffer_string(&gtids)));
    self->sees_stream = tr_same(timed_out, "0");
    return 0;
}

static int compare_snapshot(table_round *self, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    tr_my_point seen = {0};
    TR_TRY(tr_my_query(&self->session->lanes->connection, &result, error, "SHOW STATUS LIKE 'binlog\\_snapshot\\_%%'"));
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        if (strcasestr(row[0], "file"))
            seen.file = tr_my_file_number(row[1]);
        else
            seen.offset = tr_my_number(row[1]);
    }
    self->sees_stream = !tr_my_before(seen, self->session->cursor.at);
    return 0;
}

static int open_table(table_round *self, member *each, tr_error *error)
{
    tr_my *reader = &self->session->lanes->connection;
    TR_AUTO(MYSQL_RES) *rows = NULL;
    bool asks_for_row = self->copies && self->count > 1 && each->table->copy.orders.every_change;
    int status = tr_my_query(reader, &rows, error, "SELECT * FROM %s LIMIT %d", each->table->key, asks_for_row);
    each->is_empty = asks_for_row && rows && !mysql_num_rows(rows);
    switch (status < 0 ? tr_my_code(reader) : 0) {
    case ER_NO_SUCH_TABLE:
    case ER_BAD_DB_ERROR:
        each->outcome = MISSING;
        return 0;
    case ER_DBACCESS_DENIED_ERROR:
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_COLUMNACCESS_DENIED_ERROR:
        each->outcome = DENIED;
        return 0;
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_TABLE_DEF_CHANGED:
        each->outcome = BUSY;
        return 0;
    default:
        each->outcome = OPEN;
        return status;
    }
}

/* Their snapshots come after the first one, so they too have seen all that the stream has. A run with no stream has no
 * windows to make up for the differences between them. */
static int open_more_lanes(table_round *self, tr_error *error)
{
    tr_my_session *session = self->session;
    const member *first = self->members;
    bool alone = self->count == 1,
         worth_it = !alone || (first->outcome == OPEN && first->table->copy.bytes > SMALL_BYTES);
    size_t wanted =
        self->copies && tr_my_streams(session) && worth_it ? (size_t)session->settings->given.parallelism : 1;
    for (session->lane_count = 1; session->lane_count < wanted; session->lane_count++) {
        tr_my_lane *lane = &session->lanes[session->lane_count];
        TR_TRY(connect_to(session, &lane->connection, error));
        TR_TRY(tr_my_query(&lane->connection, NULL, error, BEGIN_READING));
        if (!alone || tr_my_query(&lane->connection, NULL, error, "SELECT * FROM %s LIMIT 0", first->table->key) == 0)
            continue;
        if (tr_my_code(&lane->connection) != ER_LOCK_WAIT_TIMEOUT)
            return -1;
        tr_my_close_lane(lane);
        break;
    }
    session->lanes_share_table = alone && session->lane_count > 1;
    return 0;
}

static int open_tables(table_round *self, tr_my_point *end, tr_error *error)
{
    tr_my_session *session = self->session;
    bool needs_sight = self->copies && tr_my_streams(session);
    TR_TRY(connect_to(session, &session->lanes->connection, error));
    self->sees_stream = !needs_sight;
    if (needs_sight && can_tell_visibility(session) && !session->server.is_mariadb)
        TR_TRY(await_gtids(self, error));
    if (needs_sight)
        TR_TRY(lock_tables(self, error));
    TR_TRY(tr_my_query(&session->lanes->connection, NULL, error, BEGIN_READING));
    if (needs_sight && session->server.is_mariadb)
        TR_TRY(compare_snapshot(self, error));
    for (size_t i = 0; i < self->count; i++)
        TR_TRY(open_table(self, &self->members[i], error));
    TR_TRY(open_more_lanes(self, error));
    if (tr_my_streams(session))
        TR_TRY(tr_my_log_end(&session->server, end, error));
    tr_my_close(&session->locker);

    tr_my_table **unknown = TR_NEW(&self->arena, tr_my_table *, self->count);
    size_t count = 0;
    for (size_t i = 0; i < self->count; i++) {
        tr_my_table *table = self->members[i].table;
        if (table->definition->unconfirmed || !tr_copy_is_under_way(&table->copy))
            unknown[count++] = table;
    }
    return refresh(self, unknown, count, error);
}

/* Returns 0 if that takes too long. */
static int catch_up(table_round *self, tr_my_point end, tr_error *error)
{
    tr_my_session *session = self->session;
    for (member *each = self->members; each < self->members + self->count; each++) {
        each->table->altered = each->table->disturbed = false;
        each->table->watched = self->copies && !(self->locked && each->wants_lock);
    }
    int64_t deadline_ms = tr_monotonic_ms() + CATCH_UP_MS;
    while (tr_my_before(session->cursor.at, end) || session->transaction.open) {
        if (tr_monotonic_ms() > deadline_ms)
            return 0;
        TR_TRY(tr_my_step(session, error));
    }
    return 1;
}

/* A table that the sink has must not fall behind unnoticed, so the run stops. A new one waits until it is mended,
 * because a scratch table should not stop the others. */
static int take_obstacle(tr_my_session *session, tr_my_table *table, const char *obstacle, tr_error *error)
{
    if (obstacle && (table->copy.progress.delivered || session->shadows || !tr_my_streams(session)))
        return tr_fail_at(error, tr_node_place(session->settings->block, "tables"), "%s", obstacle);
    if (obstacle && !tr_same(obstacle, table->obstacle))
        tr_log(TR_LOG_WARNING, "not capturing %s: %s", table->copy.name->full_name, obstacle);
    free(table->obstacle);
    table->obstacle = obstacle ? tr_strdup(obstacle) : NULL;
    table->resume_ms = obstacle ? tr_monotonic_ms() + OBSTACLE_MS : 0;
    return obstacle != NULL;
}

static bool has_rows_after(const table_round *self, const member *each)
{
    while (++each < self->members + self->count)
        if (!each->is_empty)
            return true;
    return self->waiting > 0;
}

static int copy_table(table_round *self, const member *each, bool disturbed, tr_error *error)
{
    tr_my_session *session = self->session;
    tr_my_table *table = each->table;
    bool exact = self->locked && each->wants_lock;
    int done = exact || (self->sees_stream && !disturbed);
    int taken = done ? tr_my_declare(session, table, TR_MY_FOR_SNAPSHOT, error) : 1;
    TR_TRY(taken);
    table->refused = !taken;
    if (done && taken)
        TR_TRY(done = tr_my_read_chunk(session, table, self->keeps_pace, !has_rows_after(self, each), error));
    table->misses = done ? 0 : table->misses + 1;
    if (!done && each->wants_lock)
        table->resume_ms = tr_monotonic_ms() + BUSY_MS;
    tr_failpoint("after-copy");
    return 0;
}

static int take_table(table_round *self, const member *each, tr_error *error)
{
    tr_my_session *session = self->session;
    tr_my_table *table = each->table;
    const tr_my_entry *entry = entry_of(self, table);
    bool disturbed = table->disturbed;
    if (table->altered)
        return 0;
    if (each->outcome == BUSY) {
        table->resume_ms = tr_monotonic_ms() + BUSY_MS / 4;
        return 0;
    }
    if (each->outcome == MISSING || (each->outcome == OPEN && !entry))
        return tr_my_drop(session, table, 0, NULL, error);
    const char *denied =
        tr_arena_format(&self->arena, "%s may not be read; grant SELECT on it, or put it in tables.exclude",
                        table->copy.name->full_name);
    int obstructed = take_obstacle(session, table, each->outcome == DENIED ? denied : entry->obstacle, error);
    if (obstructed)
        return obstructed;
    if (table->definition->unconfirmed || !tr_my_same_rows(table->definition, entry->definition))
        tr_my_adopt(session, table, entry->definition, true);
    if (table->has_gap)
        TR_TRY(tr_my_obey(session, table, error));
    if (self->copies && tr_my_needs_copy(table))
        return copy_table(self, each, disturbed, error);
    if (table->copy.progress.state != TR_TABLE_WAITING)
        return tr_my_declare_live(session, table, error);
    int taken = tr_my_declare(session, table, TR_MY_FOR_SNAPSHOT, error);
    table->refused = !taken;
    return taken;
}

/* Gives each idle lane one of the small tables that come after the member at `index`. */
static int ask_ahead(table_round *self, size_t index, tr_error *error)
{
    for (self->next_asked = TR_MAX(self->next_asked, index + 1); self->next_asked < self->count; self->next_asked++) {
        const member *each = &self->members[self->next_asked];
        const tr_my_table *table = each->table;
        const tr_my_entry *entry = entry_of(self, table);
        if (each->outcome != OPEN || !entry || entry->obstacle || table->altered || table->copy.beside)
            continue;
        int asked = tr_my_ask_ahead(self->session, table, entry->definition, error);
        if (asked <= 0)
            return asked;
    }
    return 0;
}

/* The first lane stays in its transaction for a read that is held. */
static int end_snapshots(tr_my_session *session, tr_error *error)
{
    for (tr_my_lane *lane = session->lanes + (session->held != NULL); lane < session->lanes + session->lane_count;
         lane++) {
        if (lane->table)
            tr_my_close_lane(lane);
        else if (lane->connection.raw)
            TR_TRY(tr_my_query(&lane->connection, NULL, error, "ROLLBACK"));
    }
    return 0;
}

int tr_my_run_round(tr_my_session *session, tr_error *error)
{
    if (session->held)
        return tr_my_continue_held(session, error);
    TR_AUTO(table_round) self = {session};
    tr_my_point end = {0};
    TR_TRY(choose(&self, error));
    if (!self.count)
        return 0;
    session->rounds++;
    TR_TRY(open_tables(&self, &end, error));
    int arrived = catch_up(&self, end, error);
    TR_TRY(arrived);
    TR_TRY(tr_copier_sift(&session->copier, error));
    int64_t end_ms = tr_monotonic_ms() + TR_SLICE_MS;
    for (size_t i = 0; arrived && i < self.count && !session->held; i++) {
        if (i && self.keeps_pace && tr_monotonic_ms() > end_ms)
            break;
        TR_TRY(ask_ahead(&self, i, error));
        TR_TRY(take_table(&self, &self.members[i], error));
    }
    return end_snapshots(session, error);
}
