/*
 * The queries that read a chunk's rows, on one connection or several.
 *
 * Each connection has a snapshot of its own, taken within the round. They differ only in the rows of the table's
 * window, which chunks.c takes from the log. So a range is cut into pieces that the connections read ahead in turn, and
 * small tables are asked for before their turn comes.
 */
#include <inttypes.h>

#include "connectors/mysql/source/session.h"

/* What a connection reads ahead waits in its sockets, so a larger piece would gain nothing. */
enum { PIECE_BYTES = 4 << 20, LEAST_PIECE_ROWS = 200 };

static void add_query(tr_buffer *sql, const char *key, const tr_my_definition *definition, bool keys_only)
{
    for (uint32_t i = 0; i < (keys_only ? definition->key.count : definition->column_count); i++) {
        tr_buffer_add_string(sql, i ? ", " : "SELECT ");
        tr_my_add_selected(sql, &definition->columns[keys_only ? definition->key.items[i] : i]);
    }
    tr_buffer_printf(sql, " FROM %s", key);
}

static void add_order(tr_buffer *sql, const tr_my_definition *definition)
{
    for (uint32_t i = 0; i < definition->key.count; i++) {
        tr_buffer_add_string(sql, i ? ", " : " ORDER BY ");
        tr_buffer_add_quoted(sql, definition->columns[definition->key.items[i]].name, '`');
    }
}

static int add_rest(tr_buffer *sql, const tr_my_scan *self, bool keys_only, tr_error *error)
{
    add_query(sql, self->table->key, self->table->definition, keys_only);
    if (self->after_key) {
        tr_buffer_add_string(sql, " WHERE ");
        TR_TRY(tr_my_add_after(sql, self->table, self->after_key, error));
    }
    if (self->ordered)
        add_order(sql, self->table->definition);
    return 0;
}

static int send_query(tr_my_lane *lane, tr_buffer *sql, const tr_my_table *table, tr_error *error)
{
    lane->table = table;
    lane->sql = tr_strdup(tr_buffer_string(sql));
    return tr_my_send_query(&lane->connection, sql, error);
}

static void forget_query(tr_my_lane *lane)
{
    mysql_free_result(TR_TAKE(lane->result));
    free(TR_TAKE(lane->sql));
    lane->table = NULL;
}

void tr_my_close_lane(tr_my_lane *lane)
{
    tr_my_abandon(&lane->connection, TR_TAKE(lane->result));
    forget_query(lane);
}

void tr_my_close_lanes(tr_my_session *session)
{
    for (size_t i = 0; i < TR_COUNT(session->lanes); i++)
        tr_my_close_lane(&session->lanes[i]);
    session->lane_count = 0;
}

/* Gives the key of the last of so many rows, to be freed; or NULL if there are fewer. */
static int find_cut(const tr_my_scan *self, tr_my_lane *lane, int64_t rows, char **cut, tr_error *error)
{
    const tr_table *table = self->table->table;
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(MYSQL_RES) *result = NULL;
    TR_TRY(add_rest(&sql, self, true, error));
    TR_TRY(
        tr_my_query(&lane->connection, &result, error, "%s LIMIT 1 OFFSET %" PRId64, tr_buffer_string(&sql), rows - 1));
    MYSQL_ROW row = mysql_fetch_row(result);
    tr_value *cells = TR_NEW(&arena, tr_value, table->column_count);
    for (uint32_t i = 0; row && i < table->key.count; i++) {
        uint32_t column = table->key.items[i];
        TR_TRY(tr_my_read_cell(&self->table->readers[column], row[i], mysql_fetch_lengths(result)[i],
                               &(tr_my_slot){&cells[column], &arena, error}));
    }
    *cut = row ? tr_range_key_of(table, cells) : NULL;
    return 0;
}

/* The cut is found under the lane's own snapshot, so its piece ends at that very key. */
static int ask_for_piece(tr_my_scan *self, tr_my_lane *lane, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(char) *cut = NULL;
    int64_t rows = TR_MIN(self->piece_rows, self->rows_left);
    if (!rows)
        return 0;
    if (rows < self->rows_left)
        TR_TRY(find_cut(self, lane, rows, &cut, error));
    TR_TRY(add_rest(&sql, self, false, error));
    if (rows < INT64_MAX)
        tr_buffer_printf(&sql, " LIMIT %" PRId64, rows);
    self->rows_left = cut ? self->rows_left - rows : 0;
    free(self->after_key);
    self->after_key = TR_TAKE(cut);
    return send_query(lane, &sql, self->table, error);
}

int tr_my_ask_ahead(tr_my_session *session, const tr_my_table *table, const tr_my_definition *definition,
                    tr_error *error)
{
    for (tr_my_lane *lane = session->lanes + 1; lane < session->lanes + session->lane_count; lane++) {
        if (lane->table || !lane->connection.raw)
            continue;
        TR_AUTO(tr_buffer) sql = {0};
        add_query(&sql, table->key, definition, false);
        if (definition->key_is_ordered)
            add_order(&sql, definition);
        return send_query(lane, &sql, table, error) < 0 ? -1 : 1;
    }
    return 0;
}

/* Returns 1 if the rows were asked for ahead, and are coming. DDL that waits for the table makes that fail. */
static int take_over_lane(tr_my_scan *self, tr_error *error)
{
    tr_my_session *session = self->session;
    TR_AUTO(tr_buffer) sql = {0};
    TR_TRY(add_rest(&sql, self, false, error));
    for (tr_my_lane *lane = session->lanes + 1; lane < session->lanes + session->lane_count; lane++) {
        if (lane->table != self->table)
            continue;
        bool fits = tr_same(lane->sql, tr_buffer_string(&sql)) ||
                    (!self->ordered && tr_starts_with(lane->sql, tr_buffer_string(&sql)));
        if (fits && self->rows_left == INT64_MAX && !self->table->copy.held &&
            tr_my_open_rows(&lane->connection, &lane->result, error) == 0) {
            self->lanes = lane;
            self->rows_left = 0;
            return 1;
        }
        tr_my_close_lane(lane);
    }
    return 0;
}

int tr_my_scan_start(tr_my_scan *self, tr_my_session *session, const tr_my_table *table, const tr_copy_chunk *chunk,
                     int64_t rows, tr_error *error)
{
    *self = (tr_my_scan){session,
                         table,
                         .ordered = chunk->ordered || table->in_order,
                         .after_key = chunk->after_key ? tr_strdup(chunk->after_key) : NULL,
                         .rows_left = rows,
                         .piece_rows = INT64_MAX,
                         .lanes = session->lanes,
                         .lane_count = 1};
    int taken = take_over_lane(self, error);
    if (taken)
        return TR_MIN(taken, 0);
    int64_t expected = TR_MAX(chunk->expected_rows, 1), row_bytes = TR_MAX(table->copy.bytes / expected, 1);
    int64_t share = TR_MIN(rows, expected) / (int64_t)session->lane_count + 1;
    if (session->lanes_share_table && chunk->ordered && share >= LEAST_PIECE_ROWS) {
        self->lane_count = session->lane_count;
        self->piece_rows = TR_MIN(share, PIECE_BYTES / row_bytes + LEAST_PIECE_ROWS);
    }
    for (size_t i = 0; i < self->lane_count; i++)
        TR_TRY(ask_for_piece(self, &self->lanes[i], error));
    return 0;
}

int tr_my_scan_next(tr_my_scan *self, MYSQL_ROW *row, const unsigned long **lengths, tr_error *error)
{
    for (tr_my_lane *lane; (lane = &self->lanes[self->turn])->table == self->table;) {
        if (TR_UNLIKELY(!lane->result))
            TR_TRY(tr_my_open_rows(&lane->connection, &lane->result, error));
        int found = tr_my_next_row(&lane->connection, lane->result, row, error);
        *lengths = found > 0 ? mysql_fetch_lengths(lane->result) : NULL;
        if (found)
            return found;
        forget_query(lane);
        TR_TRY(ask_for_piece(self, lane, error));
        self->turn = (self->turn + 1) % self->lane_count;
    }
    return 0;
}

void tr_my_scan_clear(tr_my_scan *self)
{
    for (size_t i = 0; i < self->lane_count; i++)
        if (self->lanes[i].table == self->table)
            tr_my_close_lane(&self->lanes[i]);
    free(self->after_key);
}
