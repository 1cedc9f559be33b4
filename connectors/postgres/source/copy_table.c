/* One table's turn in a round: locking it, and opening and closing its chunk. */
#include "connectors/postgres/source/buckets.h"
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
    uint32_t passes; /* if it may be read in buckets */
} copy;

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
    tr_pg_add_query(&sql,
                    &(tr_pg_reading){self->table, self->schema, self->chunk.after_key, .ordered = self->chunk.ordered});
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

/* For a table that goes beside the stream, and not in ranges of its key. */
static int plan_passes(copy *self, tr_error *error)
{
    const tr_table *table = self->table->table;
    bool in_ranges = self->chunk.ordered && self->chunk.indexed;
    for (uint32_t i = 0; i < table->key.count; i++)
        in_ranges &= !table->columns[table->key.items[i]].withheld;
    if (in_ranges || !self->table->copy.beside || !tr_pg_has_buckets(self->schema))
        return 0;
    TR_AUTO(PGresult) *limit = NULL;
    TR_TRY(tr_pg_query(&self->session->control,
                       "SELECT setting::int8 * 1024 FROM pg_settings WHERE name = 'temp_file_limit'",
                       TR_PG_NO_PARAMETERS, &limit, error));
    self->passes = tr_pg_count_passes(self->table->copy.bytes, tr_pg_int(limit, 0, 0));
    self->chunk.sortable = self->passes > 0;
    return 0;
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
    self->chunk.ordered &= !table->in_order || tr_pg_has_integer_key(self->schema);
    self->chunk.keeps_pace = self->round->others_live;
    TR_TRY(plan_passes(self, error));
    table->snapshot_due = false;
    table->due = 0;
    const tr_pg_visibility *snapshot = &session->catalog.snapshot;
    return tr_copy_chunk_open(&session->copier, &self->chunk, table->table, snapshot->text,
                              (tr_provenance){.transaction = snapshot->oldest, .lsn = self->round->lsn}, error);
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

static int copy_rows(copy *self, tr_error *error)
{
    tr_pg_session *session = self->session;
    int begun = begin(self, error);
    if (begun <= 0)
        return begun;
    if (self->table->copy.held)
        return tr_pg_hold(session, &self->chunk, self->passes, error);
    int end = tr_pg_read_chunk(session, self->round, self->index, &self->chunk, error);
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
        return tr_pg_fail_copying(table, error);
    if (!tr_pg_in_group(round, index + 1) || session->copying.yielded)
        TR_TRY(tr_pg_unlock(session, round, error));
    if (session->sent.owes_boundary || tr_batch_full(session->feed->batch) ||
        tr_monotonic_ms() - session->sent.at_ms >= SEND_MS)
        TR_TRY(tr_pg_send(session, error));
    tr_failpoint("after-copy");
    return 0;
}
