/*
 * Reading a table's rows, as they are at the stream's place.
 *
 * The reader's snapshot was taken a moment before that place, and MySQL cannot say just when. But the table's window
 * has every change since a place that the snapshot is known to have seen. A row that the window touches is taken from
 * its last change there, and any other row is the same in the snapshot as it is now.
 */
#include <inttypes.h>

#include "connectors/mysql/source/session.h"
#include "core/types/compare.h"
#include "core/types/text.h"

/* A key that the window touches. */
typedef struct {
    const tr_value *row; /* NULL if it is gone, or has been sent */
} late_row;

struct tr_my_reading {
    tr_my_session *session;
    tr_my_table *table;
    tr_copy_chunk chunk;
    tr_my_scan scan;
    bool is_last, ends_in_row;

    tr_arena arena, scratch;
    tr_map late; /* late_row by the bytes of its key */
    tr_buffer key;
    tr_my_table_map map; /* the window's latest */
};

static void free_reading(tr_my_reading *self)
{
    tr_my_scan_clear(&self->scan);
    tr_arena_free(&self->arena);
    tr_arena_free(&self->scratch);
    tr_map_free(&self->late);
    tr_buffer_free(&self->key);
    free(self);
}
TR_DEFINE_AUTO(tr_my_reading, free_reading)

void tr_my_free_held(tr_my_session *session)
{
    if (session->held)
        free_reading(TR_TAKE(session->held));
}

/* Both rows of an update are in the window, so keys that a collation takes for one need not be known as such. */
static void spell_key(tr_my_reading *self, const tr_value *row)
{
    const tr_table *table = self->table->table;
    self->key.length = 0;
    for (uint32_t i = 0; i < table->key.count; i++) {
        size_t start = self->key.length;
        tr_text_print(&self->key, table->columns[table->key.items[i]].type, &row[table->key.items[i]]);
        tr_my_add_little(&self->key, self->key.length - start, 4);
    }
}

static int note_late_row(tr_my_reading *self, tr_my_rows *rows, bool is_new, tr_error *error)
{
    uint32_t width = self->map.definition.column_count;
    tr_my_bytes *values = TR_NEW(&self->arena, tr_my_bytes, width);
    tr_value *row = TR_NEW(&self->arena, tr_value, width);
    TR_TRY(tr_my_row_split(rows, is_new, &self->map, values, &self->arena, error));
    TR_TRY(tr_my_row_decode(&self->map, self->table->readers, values, row, &self->arena, error));
    spell_key(self, row);
    late_row **late = (late_row **)tr_map_slot(&self->late, self->key.data, self->key.length);
    *late = *late ? *late : TR_NEW(&self->arena, late_row, 1);
    (*late)->row = is_new ? row : NULL;
    return 0;
}

static int take_late_event(void *context, const tr_my_event *event, tr_error *error)
{
    tr_my_reading *self = context;
    const tr_my_server *server = &self->session->server;
    tr_my_map_heading heading;
    tr_my_rows rows;
    if (event->type == TR_MY_TABLE_MAP) {
        TR_TRY(tr_my_map_heading_read(event, &heading, error));
        TR_TRY(
            tr_my_table_map_read(heading.rest, server->is_mariadb, &server->charsets, &self->arena, &self->map, error));
        return tr_my_same_rows(&self->map.definition, self->table->definition)
                   ? 0
                   : tr_fail(error, TR_DATA, "the log and the catalog give it different columns");
    }
    if (!self->table->definition->key.count)
        return tr_fail(error, TR_DATA, "it has no key to find a changed row by");
    TR_TRY(tr_my_rows_read(event, &rows, error));
    TR_TRY(tr_my_rows_check(&rows, &self->map, error));
    TR_TRY(tr_my_rows_keep(&rows, &self->arena, error));
    while (tr_my_left(&rows.data)) {
        if (rows.kind != TR_MY_INSERTS)
            TR_TRY(note_late_row(self, &rows, false, error));
        if (rows.kind != TR_MY_DELETES)
            TR_TRY(note_late_row(self, &rows, true, error));
    }
    return 0;
}

/* Whether each of the rows is at most this key, which is in the form of tr_range.last_key. */
static int test_keys(tr_my_reading *self, late_row *const *rows, size_t count, const char *last_key,
                     tr_key_test **tests, tr_error *error)
{
    const tr_table *table = self->table->table;
    const char *const *bound = tr_range_key_parts(last_key, table->key.count, &self->scratch);
    *tests = TR_NEW(&self->scratch, tr_key_test, count);
    for (size_t i = 0; i < count; i++) {
        TR_AUTO(char) *key = tr_range_key_of(table, rows[i]->row);
        (*tests)[i] =
            (tr_key_test){&self->table->copy, table, tr_range_key_parts(key, table->key.count, &self->scratch), bound};
    }
    return tr_my_compare_keys(&self->session->copier, *tests, count, error);
}

static void add_position(tr_my_reading *self, tr_change *change)
{
    tr_batch *batch = self->session->feed->batch;
    tr_batch_add_metadata(
        batch, change,
        tr_arena_format(&batch->arena, "%016d-%010d-%012" PRId64, 0, 0, self->table->copy.progress.rows));
}

/* Takes the late rows up to a key, or all if that is NULL. With `sends` they go into the batch; else an earlier range
 * has them. */
static int take_late_rows(tr_my_reading *self, const char *last_key, bool sends, tr_error *error)
{
    const tr_table *table = self->table->table;
    tr_batch *batch = self->session->feed->batch;
    tr_arena_reset(&self->scratch);
    late_row **rows = TR_NEW(&self->scratch, late_row *, self->late.entries.count);
    size_t count = 0;
    TR_MAP_EACH (each, &self->late)
        if (((late_row *)each->value)->row)
            rows[count++] = each->value;
    tr_key_test *tests = NULL;
    if (count && last_key)
        TR_TRY(test_keys(self, rows, count, last_key, &tests, error));
    for (size_t i = 0; i < count; i++) {
        const tr_value *row = tests && !tests[i].within ? NULL : TR_TAKE(rows[i]->row);
        if (!row || !sends)
            continue;
        tr_change *change = tr_batch_add(batch, TR_READ, table);
        change->after = tr_batch_row(batch, table);
        change->provenance = (const void *)tr_arena_copy(&batch->arena, &self->chunk.origin, sizeof self->chunk.origin);
        change->offset = self->chunk.origin.lsn;
        for (uint32_t column = 0; column < table->column_count; column++)
            change->after[column] = tr_value_copy(table->columns[column].type, &row[column], &batch->arena);
        self->table->copy.progress.rows++;
        self->ends_in_row = true;
        if (self->session->settings->with_metadata)
            add_position(self, change);
    }
    return 0;
}

/* Before the checkpoint says that the range has come to its last row. */
static int send_late_rows_so_far(tr_my_reading *self, tr_error *error)
{
    if (!self->late.entries.count || !self->chunk.last_row)
        return 0;
    TR_AUTO(char) *key = tr_range_key_of(self->table->table, self->chunk.last_row);
    return take_late_rows(self, key, true, error);
}

int tr_my_read_cell(const tr_my_reader *reader, const char *text, size_t length, const tr_my_slot *slot)
{
    if (!text) {
        *slot->cell = (tr_value){.state = TR_NULL};
        return 0;
    }
    if (reader->column->family >= TR_MY_CHAR || reader->column->family == TR_MY_DECIMAL)
        text = tr_arena_copy(slot->arena, text, length);
    if (tr_my_put_text(reader, text, length, slot) == 0)
        return 0;
    return slot->error->kind == TR_DATA ? tr_wrap(slot->error, "column %s", reader->column->name) : -1;
}

static int is_late(tr_my_reading *self, MYSQL_ROW row, const unsigned long *lengths, tr_error *error)
{
    const tr_table *table = self->table->table;
    tr_arena_reset(&self->scratch);
    tr_value *cells = tr_arena_take(&self->scratch, table->column_count * sizeof *cells);
    for (const uint32_t *column = table->key.items; column < table->key.items + table->key.count; column++)
        TR_TRY(tr_my_read_cell(&self->table->readers[*column], row[*column], lengths[*column],
                               &(tr_my_slot){&cells[*column], &self->scratch, error}));
    spell_key(self, cells);
    return tr_map_find(&self->late, self->key.data, self->key.length) != NULL;
}

static int add_row(tr_my_reading *self, MYSQL_ROW row, const unsigned long *lengths, tr_error *error)
{
    tr_my_session *session = self->session;
    tr_change *change;
    if (TR_UNLIKELY(tr_batch_full(session->feed->batch)))
        TR_TRY(send_late_rows_so_far(self, error));
    TR_TRY(tr_copy_chunk_add_row(&session->copier, &self->chunk, &change, error));
    tr_arena *arena = &session->feed->batch->arena;
    for (uint32_t i = 0; i < change->table->column_count; i++)
        TR_TRY(tr_my_read_cell(&self->table->readers[i], row[i], lengths[i],
                               &(tr_my_slot){&change->after[i], arena, error}));
    self->ends_in_row = true;
    if (TR_UNLIKELY(session->settings->with_metadata))
        add_position(self, change);
    return 0;
}

/* A range is read to the end of its query, which has a row to spare. A held read stops where its turn does. */
static int read_rows(tr_my_reading *self, tr_copy_chunk_end *end, tr_error *error)
{
    *end = TR_CHUNK_LAST;
    for (;;) {
        MYSQL_ROW row;
        const unsigned long *lengths;
        if (self->table->copy.held && tr_copy_chunk_is_full(&self->chunk)) {
            *end = TR_CHUNK_FULL;
            return 0;
        }
        int found = tr_my_scan_next(&self->scan, &row, &lengths, error);
        if (found <= 0)
            return found;
        int late = TR_UNLIKELY(self->late.entries.count) ? is_late(self, row, lengths, error) : 0;
        TR_TRY(late);
        if (!late && tr_copy_chunk_is_full(&self->chunk))
            *end = TR_CHUNK_FULL;
        else if (!late)
            TR_TRY(add_row(self, row, lengths, error));
    }
}

static int read_turn(tr_my_reading *self, tr_error *error)
{
    tr_my_session *session = self->session;
    tr_copy *copy = &self->table->copy;
    tr_copy_chunk_end end;
    self->ends_in_row = false;
    TR_TRY(read_rows(self, &end, error));
    TR_TRY(end == TR_CHUNK_LAST ? take_late_rows(self, NULL, true, error) : send_late_rows_so_far(self, error));
    if (end == TR_CHUNK_LAST && self->ends_in_row && copy->orders.every_change)
        tr_copy_chunk_mark_last_row(&session->copier, &self->chunk, self->is_last);
    TR_TRY(tr_copy_chunk_close(&session->copier, &self->chunk, end, error));
    if (copy->progress.state == TR_TABLE_STAGED)
        tr_copy_end(&session->copier, copy, self->table->table);
    tr_copy_pass_ranges(&session->copier, copy);
    return 0;
}

static tr_provenance origin_of_rows(tr_my_reading *self)
{
    const tr_my_session *session = self->session;
    tr_provenance origin = {.lsn = session->cursor.at.offset};
    if (session->host->like_debezium) {
        tr_log_place *place = TR_NEW(session->feed->arena, tr_log_place, 1);
        snprintf(place->file, sizeof place->file, "%s", session->cursor.file);
        origin.in_log = place;
    }
    return origin;
}

static int read_chunk(tr_my_reading *self, bool keeps_pace, tr_error *error)
{
    tr_my_session *session = self->session;
    tr_my_table *table = self->table;
    const tr_my_entry *entry = tr_map_get(&session->catalog.entries, table->key);
    bool was_delivered = table->copy.progress.delivered;
    if (tr_my_tape_play(&table->window, take_late_event, self, error) < 0)
        return error->kind == TR_DATA ? 0 : -1;
    self->chunk = tr_copy_chunk_plan(&table->copy, tr_my_has_key_order(table), true);
    self->chunk.expected_rows =
        TR_MAX((entry ? entry->rows : 0) - (self->chunk.resumed ? table->copy.progress.rows : 0), 0);
    self->chunk.keeps_pace = keeps_pace;
    int opened = tr_copy_chunk_open(&session->copier, &self->chunk, table->table, "", origin_of_rows(self), error);
    TR_TRY(opened);
    if (!was_delivered)
        tr_my_save_table(session, table);
    if (!opened)
        return 1;
    if (self->chunk.after_key || table->copy.held)
        TR_TRY(take_late_rows(self, self->chunk.after_key, table->copy.held, error));
    int64_t rows =
        self->chunk.limit && !table->copy.held ? self->chunk.limit + 1 + (int64_t)self->late.entries.count : INT64_MAX;
    TR_TRY(tr_my_scan_start(&self->scan, session, table, &self->chunk, rows, error));
    return read_turn(self, error) < 0 ? -1 : 1;
}

static int blame(const tr_my_table *table, tr_error *error)
{
    return error->kind == TR_STOPPED || error->kind == TR_RESTART
               ? -1
               : tr_wrap(error, "copying %s", table->copy.name->full_name);
}

int tr_my_read_chunk(tr_my_session *session, tr_my_table *table, bool keeps_pace, bool is_last, tr_error *error)
{
    TR_AUTO(tr_my_reading) *self = tr_alloc(sizeof *self);
    *self = (tr_my_reading){session, table, .is_last = is_last};
    int status = read_chunk(self, keeps_pace, error);
    if (status > 0 && table->copy.held)
        session->held = TR_TAKE(self);
    return status < 0 ? blame(table, error) : status;
}

int tr_my_continue_held(tr_my_session *session, tr_error *error)
{
    tr_my_reading *self = session->held;
    if (self->table->copy.held) {
        TR_TRY(tr_copy_chunk_continue(&session->copier, &self->chunk, error));
        if (read_turn(self, error) < 0)
            return blame(self->table, error);
    }
    if (!self->table->copy.held) {
        tr_my_free_held(session);
        tr_my_close_lane(session->lanes);
    }
    return 0;
}
