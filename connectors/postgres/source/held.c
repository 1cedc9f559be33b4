/* Reading a table that stays open under one snapshot, a turn at a time. */
#include <inttypes.h>

#include "connectors/postgres/source/round.h"
#include "core/base/log.h"

enum { PATIENCE_MS = 100, REPORT_MS = 8000 };

static int ask_for_pass(tr_pg_held *self, tr_error *error)
{
    const tr_pg_table *table = self->table;
    tr_pg_reading reading = {table, table->schema, .columns = true, .first_bucket = self->pass_end,
                             .sorted = table->copy.progress.in_buckets};
    reading.end_bucket = self->pass_end = TR_MIN(self->pass_end + self->pass_buckets, (uint32_t)TR_BUCKETS);
    self->asked = true;
    self->asked_ms = self->reported_ms = tr_monotonic_ms();
    return tr_pg_send_copy(&self->connection, &reading, NULL, error);
}

int tr_pg_hold(tr_pg_session *session, const tr_copy_chunk *chunk, uint32_t passes, tr_error *error)
{
    tr_pg_held *self = &session->copying.held;
    uint32_t buckets = chunk->copy->progress.in_buckets ? (TR_BUCKETS + passes - 1) / passes : TR_BUCKETS;
    *self = (tr_pg_held){(tr_pg_table *)chunk->copy, *chunk,
                         session->reading,           .yielded = session->copying.yielded,
                         .pass_buckets = buckets,    .pass_end = chunk->first_bucket};
    session->reading = (tr_pg){0};
    session->copying.locks = false;
    return self->yielded ? 0 : ask_for_pass(self, error);
}

/* Returns 1 once the first row of the pass has come, or it is known to have none. A sort may take hours. */
static int await_pass(tr_pg_session *session, tr_pg_held *self, tr_error *error)
{
    tr_pg *pg = &self->connection;
    int64_t until_ms = self->asked_ms + PATIENCE_MS, now;
    do {
        now = tr_monotonic_ms();
        TR_TRY(tr_pg_wait(pg, (int)TR_MAX(until_ms - now, 0), error));
    } while (PQisBusy(pg->raw) && now < until_ms);
    if (!PQisBusy(pg->raw)) {
        self->asked = false;
        return tr_pg_finish(pg, NULL, error) < 0 ? -1 : 1;
    }
    if (now - self->reported_ms >= REPORT_MS)
        tr_log(TR_LOG_INFO, "the source is still sorting the rows of %s (server process %d), after %" PRId64 " s",
               self->table->name->full_name, PQbackendPID(pg->raw),
               ((self->reported_ms = now) - self->asked_ms) / 1000);
    session->review.due_ms = TR_MIN(session->review.due_ms, now + TR_MAX((now - self->asked_ms) / 4, PATIENCE_MS));
    return 0;
}

static int end_pass(tr_pg_held *self, tr_error *error)
{
    TR_TRY(tr_pg_finish(&self->connection, NULL, error));
    if (self->pass_end == TR_BUCKETS)
        return TR_CHUNK_LAST;
    tr_copy_chunk_is_full_at(&self->chunk, self->pass_end);
    return ask_for_pass(self, error) < 0 ? -1 : TR_CHUNK_FULL;
}

/* Returns a tr_copy_chunk_end. The row that the turn has no room for is left in `line`. */
static int read_turn(tr_pg_session *session, tr_pg_held *self, tr_error *error)
{
    bool in_buckets = self->table->copy.progress.in_buckets;
    for (int64_t silent_ms = 0; !self->yielded;) {
        int length = self->line ? (int)self->length : PQgetCopyData(self->connection.raw, &self->line, 1);
        if (length < 0)
            return length == -1 ? end_pass(self, error) : tr_pg_fail(&self->connection, NULL, error);
        if (length == 0) {
            TR_TRY(tr_pg_await_copier(session, &self->connection, &silent_ms, error));
            continue;
        }
        self->length = (size_t)length;
        char *cells = self->line;
        if (in_buckets ? tr_copy_chunk_is_full_at(&self->chunk, (uint32_t)strtoul(self->line, &cells, 10))
                       : tr_copy_chunk_is_full(&self->chunk))
            return TR_CHUNK_FULL;
        cells += in_buckets;
        TR_TRY(tr_pg_take_line(session, &self->chunk, cells, (size_t)(self->line + length - cells), error));
        PQfreemem(TR_TAKE(self->line));
    }
    return TR_CHUNK_BROKEN;
}

static int take_turn(tr_pg_session *session, tr_pg_held *self, bool others_follow, tr_error *error)
{
    int ready = self->asked && !self->yielded ? await_pass(session, self, error) : 1;
    if (ready <= 0)
        return ready;
    int end = TR_CHUNK_BROKEN;
    if (!self->yielded || !self->connection.raw) {
        TR_TRY(tr_copy_chunk_continue(&session->copier, &self->chunk, error));
        TR_TRY(end = self->connection.raw ? read_turn(session, self, error) : TR_CHUNK_LAST);
    }
    if (end != TR_CHUNK_FULL)
        tr_pg_close(&self->connection);
    if (end == TR_CHUNK_LAST && self->chunk.provenance && self->table->copy.orders.every_change)
        tr_copy_chunk_mark_last_row(&session->copier, &self->chunk, !others_follow);
    return tr_copy_chunk_close(&session->copier, &self->chunk, (tr_copy_chunk_end)end, error) < 0 ? -1 : 1;
}

int tr_pg_continue_held(tr_pg_session *session, bool others_follow, tr_error *error)
{
    tr_pg_table *table = session->copying.held.table;
    int status = take_turn(session, &session->copying.held, others_follow, error);
    if (status < 0)
        return tr_pg_fail_copying(table, error);
    if (!table->copy.held)
        tr_pg_close_held(session);
    return status;
}

void tr_pg_close_held(tr_pg_session *session)
{
    tr_pg_held *held = &session->copying.held;
    tr_pg_close(&held->connection);
    PQfreemem(held->line);
    *held = (tr_pg_held){0};
}
