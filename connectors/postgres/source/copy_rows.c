/* Reading the rows of a chunk with COPY: on one connection or on several. */
#include <inttypes.h>

#include "connectors/postgres/source/buckets.h"
#include "connectors/postgres/source/round.h"

/* Rows that one connection reads ahead wait in the sockets, so a larger piece would gain nothing. */
enum { MOST_PIECE_ROWS = 50000, LEAST_PIECE_ROWS = 200 };

bool tr_pg_has_integer_key(const tr_pg_schema *schema)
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

static void add_key_test(tr_buffer *sql, const tr_pg_schema *schema, const char *comparison, const char *key)
{
    if (!key)
        return;
    tr_buffer_add_string(sql, " AND (");
    tr_pg_add_key_names(sql, schema);
    tr_buffer_printf(sql, ") %s (", comparison);
    tr_pg_add_key_values(sql, schema, key);
    tr_buffer_add_char(sql, ')');
}

static void add_rows(tr_buffer *sql, const tr_pg_reading *self)
{
    const tr_pg_schema *schema = self->schema;
    tr_buffer_printf(sql, " FROM %s%s WHERE (%s)", schema->partitioned ? "" : "ONLY ", self->table->key,
                     schema->row_filter ? schema->row_filter : "true");
    add_key_test(sql, schema, ">", self->after_key);
    add_key_test(sql, schema, "<=", self->last_key);
    if (self->end_bucket && self->end_bucket - self->first_bucket < TR_BUCKETS) {
        tr_buffer_add_string(sql, " AND ");
        tr_pg_add_bucket(sql, schema);
        tr_buffer_printf(sql, " <@ int4range(%" PRIu32 ", %" PRIu32 ")", self->first_bucket, self->end_bucket);
    }
    /* Events go by their key if that is an integer, and else by the transactions that wrote them. */
    bool events = self->columns && self->table->in_order;
    if (self->sorted) {
        tr_buffer_add_string(sql, " ORDER BY 1");
    } else if (events && !tr_pg_has_integer_key(schema)) {
        tr_buffer_add_string(sql, " ORDER BY age(xmin) DESC, ctid");
    } else if (self->ordered || events) {
        tr_buffer_add_string(sql, " ORDER BY ");
        tr_pg_add_key_names(sql, schema);
    }
    if (self->limit)
        tr_buffer_printf(sql, " LIMIT %" PRId64, self->limit);
}

void tr_pg_add_query(tr_buffer *sql, const tr_pg_reading *self)
{
    tr_buffer_add_string(sql, "SELECT ");
    if (self->sorted)
        tr_pg_add_bucket(sql, self->schema);
    for (size_t i = 0; self->columns && i < self->schema->columns.count; i++) {
        tr_buffer_add_string(sql, i || self->sorted ? ", " : "");
        tr_pg_add_identifier(sql, self->schema->columns.items[i].name);
    }
    add_rows(sql, self);
}

static tr_pg_reading reading_of(const tr_copy_chunk *chunk)
{
    const tr_pg_table *table = (const tr_pg_table *)chunk->copy;
    return (tr_pg_reading){table,
                           table->schema,
                           chunk->after_key,
                           .ordered = chunk->ordered,
                           .columns = true,
                           .first_bucket = chunk->first_bucket,
                           .end_bucket = TR_BUCKETS};
}

int tr_pg_send_copy(tr_pg *pg, const tr_pg_reading *reading, const char *snapshot, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    if (snapshot)
        tr_buffer_printf(&sql, TR_PG_BEGIN_READING "SET TRANSACTION SNAPSHOT '%s';", snapshot);
    tr_buffer_add_string(&sql, "COPY (");
    tr_pg_add_query(&sql, reading);
    tr_buffer_printf(&sql, ") TO STDOUT%s", snapshot ? "; COMMIT" : "");
    return PQsendQuery(pg->raw, tr_buffer_string(&sql)) ? tr_pg_flush(pg, error) : tr_pg_fail(pg, NULL, error);
}

int tr_pg_take_line(tr_pg_session *session, tr_copy_chunk *chunk, const char *line, size_t length, tr_error *error)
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

/* Returns a tr_copy_chunk_end. The query has asked for one row past the chunk's limit, which only shows that the table
 * goes on. */
static int read_piece(tr_pg_session *session, tr_pg *pg, tr_copy_chunk *chunk, tr_error *error)
{
    tr_copy_chunk_end end = TR_CHUNK_LAST;
    TR_TRY(tr_pg_await_answer(session, pg, NULL, error));
    for (int64_t silent_ms = 0; !session->copying.yielded;) {
        char *line = NULL;
        int length = PQgetCopyData(pg->raw, &line, 1), status = 0;
        if (length == -1)
            return tr_pg_finish(pg, NULL, error) < 0 ? -1 : (int)end;
        if (length < 0)
            return tr_pg_fail(pg, NULL, error);
        if (length == 0)
            status = tr_pg_await_copier(session, pg, &silent_ms, error);
        else if (tr_copy_chunk_is_full(chunk))
            end = TR_CHUNK_FULL;
        else
            status = tr_pg_take_line(session, chunk, line, (size_t)length, error);
        PQfreemem(line);
        TR_TRY(status);
    }
    return end == TR_CHUNK_FULL ? TR_CHUNK_FULL : TR_CHUNK_BROKEN;
}

/* Gives the key that is so many rows on, in the arena; or NULL. Any key will do, so this needs no snapshot. */
static int find_cut(tr_pg_session *session, tr_pg_reading reading, int64_t rows, tr_arena *arena, const char **key,
                    tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(PGresult) *result = NULL;
    *key = NULL;
    /* DDL that waits for the copy's own lock would keep this waiting too, and nobody would give way to it. */
    tr_buffer_add_string(&sql, "SET LOCAL lock_timeout = 50; SET LOCAL enable_sort = off; SELECT ");
    tr_pg_add_key_names(&sql, reading.schema);
    add_rows(&sql, &reading);
    tr_buffer_printf(&sql, " OFFSET %" PRId64 " LIMIT 1", rows - 1);
    if (tr_pg_query(&session->control, tr_buffer_string(&sql), TR_PG_NO_PARAMETERS, &result, error) < 0)
        return tr_pg_state_is(result, "55P03") ? 0 : -1;
    if (!PQntuples(result))
        return 0;
    const tr_table *table = reading.table->table;
    tr_value *row = TR_NEW(arena, tr_value, table->column_count);
    for (int i = 0; i < PQnfields(result); i++)
        row[table->key.items[i]] = (tr_value){
            .bytes = PQgetvalue(result, 0, i), .length = (uint32_t)PQgetlength(result, 0, i), .state = TR_TEXT};
    TR_AUTO(char) *text = tr_range_key_of(table, row);
    *key = tr_arena_string(arena, text);
    return 0;
}

/* Has each connection read the next piece, and takes their rows in order. The helpers' pieces end at keys, and the last
 * one after a count, so that it shows whether the table goes on. */
static int read_pieces(tr_pg_session *session, const tr_pg_round *round, tr_copy_chunk *chunk, tr_pg_reading reading,
                       int64_t rows, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_pg *helpers = session->copying.helpers;
    size_t count = 0;
    for (; count + 1 < session->settings->parallelism; count++) {
        const char *cut;
        TR_TRY(find_cut(session, reading, rows, &arena, &cut, error));
        if (!cut)
            break;
        if (!helpers[count].raw)
            TR_TRY(tr_pg_settings_connect(session->settings, &helpers[count], TR_PG_NORMAL, session->host->stop_fd,
                                          error));
        reading.last_key = cut;
        TR_TRY(tr_pg_send_copy(&helpers[count], &reading, round->exported, error));
        reading.after_key = TR_TAKE(reading.last_key);
    }
    reading.limit = rows + 1;
    TR_TRY(tr_pg_send_copy(&session->reading, &reading, NULL, error));
    chunk->limit = 0;
    for (size_t i = 0; i < count; i++) {
        int end = read_piece(session, &helpers[i], chunk, error);
        if (end != TR_CHUNK_LAST)
            return end;
    }
    chunk->limit = chunk->taken + rows;
    return read_piece(session, &session->reading, chunk, error);
}

int tr_pg_discard_asked(tr_pg_session *session, tr_error *error)
{
    tr_pg_copying *copying = &session->copying;
    tr_pg *pg = &session->reading;
    for (int64_t silent_ms = 0; copying->next_asked < copying->end_asked && !copying->yielded;) {
        char *line = NULL;
        int length = PQgetCopyData(pg->raw, &line, 1);
        PQfreemem(line);
        if (length < -1)
            return tr_pg_fail(pg, NULL, error);
        copying->next_asked += length == -1;
        if (length <= 0)
            TR_TRY(length ? tr_pg_finish(pg, NULL, error) : tr_pg_await_copier(session, pg, &silent_ms, error));
    }
    return 0;
}

/* Asks for the rows of this small table, and of those that follow it in its group. */
static int ask_ahead(tr_pg_session *session, const tr_pg_round *round, size_t first, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    size_t end = first;
    for (; tr_pg_rows_in_group(round, end) >= 0; end++) {
        const tr_pg_table *table = tr_pg_table_in(round, end);
        const tr_pg_entry *entry = tr_pg_ready_entry(session, table);
        if (!entry || table->in_order)
            break;
        tr_buffer_add_string(&sql, "COPY (");
        tr_pg_add_query(&sql, &(tr_pg_reading){table, entry->schema, .ordered = tr_pg_has_key_order(entry->schema),
                                               .columns = true});
        tr_buffer_add_string(&sql, ") TO STDOUT;");
    }
    TR_TRY(tr_pg_ask_copier(session, tr_buffer_string(&sql), NULL, error));
    session->copying.next_asked = first;
    session->copying.end_asked = end;
    return 0;
}

int tr_pg_read_chunk(tr_pg_session *session, const tr_pg_round *round, size_t index, tr_copy_chunk *chunk,
                     tr_error *error)
{
    tr_pg_copying *copying = &session->copying;
    if (tr_pg_rows_in_group(round, index) >= 0 && !chunk->after_key && !chunk->first_bucket &&
        !tr_pg_table_in(round, index)->in_order) {
        if (copying->next_asked != index || copying->next_asked == copying->end_asked)
            TR_TRY(ask_ahead(session, round, index, error));
        copying->next_asked++;
        return read_piece(session, &session->reading, chunk, error);
    }
    TR_TRY(tr_pg_discard_asked(session, error));
    if (copying->yielded)
        return TR_CHUNK_BROKEN;
    tr_pg_reading reading = reading_of(chunk);
    int64_t limit = chunk->limit, readers = (int64_t)session->settings->parallelism;
    int64_t rows = limit ? limit / readers
                         : TR_MIN((chunk->expected_rows - chunk->copy->progress.rows) / readers, MOST_PIECE_ROWS);
    if (readers == 1 || !chunk->ordered || !chunk->indexed || rows < LEAST_PIECE_ROWS) {
        reading.limit = limit ? limit + 1 : 0;
        TR_TRY(tr_pg_send_copy(&session->reading, &reading, NULL, error));
        return read_piece(session, &session->reading, chunk, error);
    }
    int end = read_pieces(session, round, chunk, reading, rows, error);
    while (end == TR_CHUNK_FULL && !limit && !session->copying.yielded) {
        TR_AUTO(char) *reached = tr_range_key_of(chunk->table, chunk->last_row);
        reading.after_key = reached;
        end = read_pieces(session, round, chunk, reading, MOST_PIECE_ROWS, error);
    }
    return end == TR_CHUNK_FULL && !limit ? TR_CHUNK_BROKEN : end;
}

void tr_pg_close_readers(tr_pg_session *session)
{
    session->copying.next_asked = session->copying.end_asked = 0;
    tr_pg_close(&session->reading);
    for (size_t i = 0; i < TR_COUNT(session->copying.helpers); i++)
        tr_pg_close(&session->copying.helpers[i]);
}

int tr_pg_fail_copying(const tr_pg_table *table, tr_error *error)
{
    return error->kind == TR_STOPPED || error->kind == TR_RESTART
               ? -1
               : tr_wrap(error, "copying %s", table->name->full_name);
}
