/* Reading one table with COPY. */
#include <inttypes.h>

#include "connectors/postgres/source/round.h"
#include "core/base/failpoint.h"

enum { SEND_MS = 1000 };

typedef struct {
    tr_pg_session *session;
    tr_pg_round *round;
    size_t index; /* in the round */
    tr_pg_table *table;
    const tr_pg_schema *schema;
    tr_copy_chunk chunk;
} copy;

static bool has_integer_key(const tr_pg_schema *schema)
{
    bool found = false;
    for (size_t i = 0; i < schema->columns.count; i++) {
        const tr_pg_schema_column *column = &schema->columns.items[i];
        if (column->key && column->type != TR_OID_INT2 && column->type != TR_OID_INT4 && column->type != TR_OID_INT8)
            return false;
        found |= column->key > 0;
    }
    return found;
}

static void add_query(tr_buffer *sql, const copy *self, bool with_columns)
{
    const tr_pg_schema *schema = self->schema;
    tr_buffer_add_string(sql, "SELECT ");
    for (size_t i = 0; with_columns && i < schema->columns.count; i++) {
        tr_buffer_add_string(sql, i ? ", " : "");
        tr_pg_add_identifier(sql, schema->columns.items[i].name);
    }
    tr_buffer_printf(sql, " FROM %s%s WHERE (%s)", schema->partitioned ? "" : "ONLY ", self->table->key,
                     schema->row_filter ? schema->row_filter : "true");
    if (self->chunk.after_key) {
        tr_buffer_add_string(sql, " AND (");
        tr_pg_add_key_names(sql, schema);
        tr_buffer_add_string(sql, ") > (");
        tr_pg_add_key_values(sql, schema, self->chunk.after_key);
        tr_buffer_add_char(sql, ')');
    }
    /* Events go by their key if that is an integer, and else by the transactions that wrote them. */
    bool events = with_columns && self->table->in_order;
    if (events && !has_integer_key(schema)) {
        tr_buffer_add_string(sql, " ORDER BY age(xmin) DESC, ctid");
    } else if (self->chunk.ordered || events) {
        tr_buffer_add_string(sql, " ORDER BY ");
        tr_pg_add_key_names(sql, schema);
    }
    if (self->chunk.limit && !self->table->copy.held)
        tr_buffer_printf(sql, " LIMIT %" PRId64, self->chunk.limit + 1);
}

/*
 * Planning the query locks the table and its partitions, and estimates its rows. A table that was altered between the
 * snapshot and the lock may look empty, or have other columns under the same names. Returns 1 if it was not.
 */
static int lock_table(copy *self, const tr_pg_entry *entry, tr_error *error)
{
    tr_pg_session *session = self->session;
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(PGresult) *plan = NULL;
    if (!self->round->sliced && !tr_pg_in_group(self->round, self->index))
        TR_TRY(tr_pg_lock_group(session, self->round, self->index, error));
    if (session->copying.yielded)
        return 0;
    if (!self->chunk.resumed && (self->chunk.expected_rows = tr_pg_rows_in_group(self->round, self->index)) >= 0)
        return 1;
    /* A long copy must not hold the locks of other tables, and give way for their sake. */
    TR_TRY(tr_pg_unlock(session, self->round, error));
    /* Nor must the stream wait for a long ALTER TABLE. */
    if (self->round->sliced)
        tr_buffer_printf(&sql, "SET LOCAL lock_timeout = %d;", TR_SLICE_MS / 2);
    tr_buffer_add_string(&sql, "EXPLAIN (FORMAT JSON) ");
    add_query(&sql, self, false);
    session->copying.locks = true;
    tr_error refusal;
    int status = tr_pg_ask_copier(self->session, tr_buffer_string(&sql), &plan, &refusal);
    if (session->copying.yielded || (self->round->sliced && tr_pg_state_is(plan, "55P03")))
        return 0;
    if (status == 0 || refusal.kind == TR_CONFIG) {
        int current = tr_pg_catalog_is_current(&session->catalog, &session->control, entry, error);
        if (current <= 0)
            return current;
    }
    if (status < 0) {
        *error = refusal;
        return -1;
    }
    self->chunk.indexed = !strstr(PQgetvalue(plan, 0, 0), "\"Node Type\": \"Sort\"");
    TR_AUTO(json_t) *json = json_loads(PQgetvalue(plan, 0, 0), 0, NULL);
    self->chunk.expected_rows =
        (int64_t)json_number_value(json_object_get(json_object_get(json_array_get(json, 0), "Plan"), "Plan Rows"));
    return 1;
}

/* Returns 0 if the pipeline holds the table back, or calls the copy off. */
static int begin(copy *self, tr_error *error)
{
    tr_pg_session *session = self->session;
    tr_pg_table *table = self->table;
    if (!self->chunk.resumed)
        TR_TRY(tr_pg_adopt(session, table, tr_pg_schema_copy(self->schema), error));
    int taken = tr_pg_declare(session, table, TR_FOR_SNAPSHOT, error);
    TR_TRY(taken);
    if (!taken) {
        tr_pg_suspend(session, table, NULL);
        tr_pg_set_text(&table->held_as, self->schema->signature);
        return 0;
    }
    self->chunk.ordered &= !table->in_order || has_integer_key(self->schema);
    self->chunk.keeps_pace = self->round->others_live;
    table->snapshot_due = false;
    table->due = 0;
    const tr_pg_visibility *snapshot = &session->catalog.snapshot;
    return tr_copy_chunk_open(&session->copier, &self->chunk, table->table, snapshot->text,
                              (tr_provenance){.transaction = snapshot->oldest, .lsn = self->round->lsn}, error);
}

static int take_line(tr_pg_session *session, tr_copy_chunk *chunk, const char *line, size_t length, tr_error *error)
{
    tr_change *row;
    TR_TRY(tr_copy_chunk_add_row(&session->copier, chunk, &row, error));
    tr_batch *batch = session->feed->batch;
    TR_TRY(tr_pgoutput_read_copy_line(tr_arena_copy(&batch->arena, line, length), length, row->after,
                                      chunk->table->column_count, error));
    if (TR_UNLIKELY(session->settings->with_metadata))
        tr_pg_add_metadata(batch, row, 0, (uint64_t)chunk->copy->progress.rows);
    return TR_UNLIKELY(session->checks_text) ? tr_pg_check_text(row, error) : 0;
}

/* Returns a tr_copy_chunk_end. The row that a full chunk has no room for is left in `rest`. */
static int read_rows(tr_pg_session *session, tr_pg *pg, const bool *yielded, tr_copy_chunk *chunk, char **rest,
                     size_t *rest_length, tr_error *error)
{
    for (int64_t silent_ms = 0; !*yielded;) {
        char *line = TR_TAKE(*rest);
        int length = line ? (int)*rest_length : PQgetCopyData(pg->raw, &line, 1);
        if (length == -1)
            return tr_pg_finish(pg, NULL, error) < 0 ? -1 : TR_CHUNK_LAST;
        if (length < 0)
            return tr_pg_fail(pg, NULL, error);
        if (length == 0) {
            TR_TRY(tr_pg_await_copier(session, pg, &silent_ms, error));
        } else if (tr_copy_chunk_is_full(chunk)) {
            *rest = line;
            *rest_length = (size_t)length;
            return TR_CHUNK_FULL;
        } else {
            int status = take_line(session, chunk, line, (size_t)length, error);
            PQfreemem(line);
            TR_TRY(status);
        }
    }
    return TR_CHUNK_BROKEN;
}

/* Readers of a log wait for the snapshot's very last row, and empty tables may follow it. Returns 1 if it is this. */
static int is_last_with_rows(copy *self, tr_error *error)
{
    tr_pg_session *session = self->session;
    bool last = !self->round->others_follow;
    for (size_t i = self->index + 1; last && i < self->round->count; i++) {
        const tr_pg_entry *entry = tr_pg_ready_entry(session, tr_pg_table_in(self->round, i));
        int64_t known = tr_pg_rows_in_group(self->round, i);
        last = known <= 0;
        if (!entry || known >= 0)
            continue;
        self->round->group.count = 0;
        TR_AUTO(char) *sql = tr_format("ROLLBACK TO unlocked; SELECT FROM %s%s LIMIT 1",
                                       entry->schema->partitioned ? "" : "ONLY ", entry->key);
        TR_AUTO(PGresult) *row = NULL;
        if (tr_pg_ask_copier(self->session, sql, &row, error) < 0 && error->kind != TR_CONFIG)
            return -1;
        last = PQresultStatus(row) == PGRES_TUPLES_OK && !PQntuples(row);
    }
    return last;
}

static int fail_copying(const tr_pg_table *table, tr_error *error)
{
    return error->kind == TR_STOPPED || error->kind == TR_RESTART
               ? -1
               : tr_wrap(error, "copying %s", table->name->full_name);
}

void tr_pg_close_held(tr_pg_session *session)
{
    tr_pg_held *held = &session->copying.held;
    tr_pg_close(&held->connection);
    PQfreemem(held->line);
    *held = (tr_pg_held){0};
}

int tr_pg_continue_held(tr_pg_session *session, bool others_follow, tr_error *error)
{
    tr_pg_held *held = &session->copying.held;
    tr_pg_table *table = held->table;
    tr_copy_chunk_continue(&held->chunk);
    int end = held->connection.raw ? read_rows(session, &held->connection, &held->yielded, &held->chunk, &held->line,
                                               &held->length, error)
                                   : TR_CHUNK_LAST;
    if (end < 0)
        return fail_copying(table, error);
    if (end != TR_CHUNK_FULL)
        tr_pg_close(&held->connection);
    if (end == TR_CHUNK_LAST && held->chunk.provenance && table->copy.orders.every_change)
        tr_copy_chunk_mark_last_row(&session->copier, &held->chunk, !others_follow);
    TR_TRY(tr_copy_chunk_close(&session->copier, &held->chunk, (tr_copy_chunk_end)end, error));
    if (!table->copy.held)
        tr_pg_close_held(session);
    return 0;
}

/* The connection, with its snapshot and its lock, stays with the table. */
static void hold(copy *self)
{
    tr_pg_session *session = self->session;
    session->copying.held =
        (tr_pg_held){self->table, self->chunk, session->reading, .yielded = session->copying.yielded};
    session->reading = (tr_pg){0};
    session->copying.locks = false;
}

static int copy_rows(copy *self, tr_error *error)
{
    tr_pg_session *session = self->session;
    TR_AUTO(tr_buffer) sql = {0};
    int begun = begin(self, error);
    if (begun <= 0)
        return begun;
    tr_buffer_add_string(&sql, "COPY (");
    add_query(&sql, self, true);
    tr_buffer_add_string(&sql, ") TO STDOUT");
    TR_TRY(tr_pg_ask_copier(session, tr_buffer_string(&sql), NULL, error));
    if (self->table->copy.held) {
        hold(self);
        return 0;
    }
    char *extra = NULL;
    size_t length;
    int end = read_rows(session, &session->reading, &session->copying.yielded, &self->chunk, &extra, &length, error);
    PQfreemem(TR_TAKE(extra));
    if (end == TR_CHUNK_FULL)
        TR_TRY(read_rows(session, &session->reading, &session->copying.yielded, &self->chunk, &extra, &length, error));
    TR_TRY(end);
    if (end == TR_CHUNK_LAST && self->chunk.provenance && self->table->copy.orders.every_change) {
        int last = is_last_with_rows(self, error);
        TR_TRY(last);
        tr_copy_chunk_mark_last_row(&session->copier, &self->chunk, last);
    }
    return tr_copy_chunk_close(&session->copier, &self->chunk, (tr_copy_chunk_end)end, error);
}

int tr_pg_copy_table(tr_pg_session *session, tr_pg_round *round, size_t index, const tr_pg_entry *entry,
                     tr_error *error)
{
    tr_pg_table *table = tr_pg_table_in(round, index);
    bool unchanged = table->schema && tr_same(table->schema->signature, entry->schema->signature);
    copy self = {session,       round,
                 index,         table,
                 entry->schema, tr_copy_chunk_plan(&table->copy, tr_pg_has_key_order(entry->schema), unchanged)};
    int current = lock_table(&self, entry, error);
    if (current < 0 || (current && copy_rows(&self, error) < 0))
        return fail_copying(table, error);
    if (!tr_pg_in_group(round, index + 1) || session->copying.yielded)
        TR_TRY(tr_pg_unlock(session, round, error));
    if (session->sent.owes_boundary || tr_batch_full(session->feed->batch) ||
        tr_monotonic_ms() - session->sent.at_ms >= SEND_MS)
        TR_TRY(tr_pg_send(session, error));
    tr_failpoint("after-copy");
    return 0;
}
