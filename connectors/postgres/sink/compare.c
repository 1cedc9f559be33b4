/*
 * Comparing the rows of a copy with those of its table, so that only the ones that differ go to an overlay (overlay.h).
 *
 * Both sides are compared as the lines of a COPY, key first. Equal texts are equal values. If the sink spells a value
 * in another way, or sorts keys in another order, rows are staged that need not be, and after a while comparing stops.
 */
#include "connectors/postgres/sink/sink.h"

/* Credit is counted in rows: one that is kept earns as much as one that is staged costs. */
enum { MOST_CREDIT = 200000, QUERY_COST = 100 };

typedef struct {
    tr_pg_sink *sink;
    tr_pg_target *target;
    TR_LIST(const tr_change *) rows; /* NULL for one that need not be staged */
    size_t next;                     /* the rows before this one have been passed */
    const tr_value *last;            /* the last row whose key the table has */
    tr_map by_key;                   /* the index of the last row with each key, plus one; made when first needed */
    tr_buffer line, superseded;      /* the second is a VALUES list */
    size_t confirmed;                /* its length up to the key of `last` */
    int64_t kept;
} comparer;

static void comparer_clear(comparer *self)
{
    free(self->rows.items);
    tr_map_free(&self->by_key);
    tr_buffer_free(&self->line);
    tr_buffer_free(&self->superseded);
}
TR_DEFINE_AUTO_VALUE(comparer, comparer_clear)

static bool follows_key(const tr_pg_target *target, uint32_t column)
{
    return !tr_column_set_has(target->table->key, column) && !target->columns[column]->generated;
}

/* No line from the server has the mark of an absent cell. */
static void add_cell(tr_buffer *line, const tr_value *cell)
{
    if (cell->state == TR_TEXT)
        tr_pg_add_escaped(line, cell->bytes, cell->length);
    else
        tr_buffer_add(line, cell->state == TR_NULL ? "\\N" : "\\A", 2);
    tr_buffer_add_char(line, '\t');
}

static void print_key(comparer *self, size_t index)
{
    tr_column_set key = self->target->table->key;
    self->line.length = 0;
    for (uint32_t i = 0; i < key.count; i++)
        add_cell(&self->line, &self->rows.items[index]->after[key.items[i]]);
}

/* `line` ends with a tab, like each of its cells. */
static bool is_same(comparer *self, size_t index, const char *line, size_t length)
{
    print_key(self, index);
    for (uint32_t column = 0; column < self->target->table->column_count; column++)
        if (follows_key(self->target, column))
            add_cell(&self->line, &self->rows.items[index]->after[column]);
    return self->line.length == length && memcmp(self->line.data, line, length) == 0;
}

/* Of rows with one key only the last counts, or an earlier one might be staged over a later one that is kept. */
static void index_rows(comparer *self)
{
    for (size_t i = self->next; i < self->rows.count; i++) {
        print_key(self, i);
        void **slot = tr_map_slot(&self->by_key, self->line.data, self->line.length);
        if (*slot)
            self->rows.items[(uintptr_t)*slot - 1] = NULL;
        *slot = (void *)(uintptr_t)(i + 1);
    }
}

/* The escapes of COPY are also those of an E'' string. */
static void supersede(comparer *self, const char *key, size_t length)
{
    tr_buffer *sql = &self->superseded;
    tr_buffer_add_string(sql, sql->length ? ", (E'" : "(E'");
    for (size_t i = 0; i + 1 < length; i++) {
        if (key[i] == '\t' || key[i] == '\'')
            tr_buffer_add_string(sql, key[i] == '\t' ? "', E'" : "''");
        else
            tr_buffer_add_char(sql, key[i]);
    }
    tr_buffer_add_string(sql, "')");
}

static void take_line(comparer *self, const char *line, size_t length)
{
    size_t index = self->next;
    bool same = index < self->rows.count && self->rows.items[index] && is_same(self, index, line, length);
    if (!same) {
        const char *end = line;
        for (uint32_t i = 0; i < self->target->table->key.count; i++)
            end = (const char *)memchr(end, '\t', (size_t)(line + length - end)) + 1;
        if (!self->by_key.entries.count)
            index_rows(self);
        size_t place = (uintptr_t)tr_map_find(&self->by_key, line, (size_t)(end - line));
        bool found = place > self->next;
        same = found && is_same(self, place - 1, line, length);
        if (!same)
            supersede(self, line, (size_t)(end - line));
        if (!found)
            return;
        index = place - 1;
    }
    self->last = self->rows.items[index]->after;
    self->next = index + 1;
    self->confirmed = self->superseded.length;
    self->kept += same;
    if (same)
        self->rows.items[index] = NULL;
}

static void add_after_last_key(tr_buffer *sql, const tr_pg_target *target, const char *prefix)
{
    if (!target->overlay->last_key)
        return;
    tr_buffer_add_string(sql, " AND ");
    tr_pg_add_key_row(sql, target->table, prefix);
    tr_buffer_add_string(sql, " > ");
    tr_pg_add_last_key(sql, target->table, target->overlay);
}

/* A row whose key the stage has is left out, so that what has come for that key is staged too. */
static void add_query(tr_buffer *sql, const tr_pg_target *target, size_t count)
{
    const tr_table *table = target->table;
    tr_buffer_add_string(sql, "SET LOCAL enable_sort = off; COPY (SELECT ");
    tr_pg_add_key_columns(sql, table);
    for (uint32_t column = 0; column < table->column_count; column++)
        if (follows_key(target, column))
            tr_buffer_printf(sql, ", %s", target->columns[column]->quoted);
    tr_buffer_printf(sql, " FROM %s t WHERE NOT EXISTS (SELECT FROM %s s WHERE ", target->overlay->rows,
                     target->overlay->stage);
    tr_pg_add_key_row(sql, table, "s.");
    tr_buffer_add_string(sql, " = ");
    tr_pg_add_key_row(sql, table, "t.");
    add_after_last_key(sql, target, "s.");
    tr_buffer_add_char(sql, ')');
    add_after_last_key(sql, target, "t.");
    tr_buffer_add_string(sql, " ORDER BY ");
    tr_pg_add_key_columns(sql, table);
    tr_buffer_printf(sql, " LIMIT %zu) TO STDOUT; SET LOCAL enable_sort TO DEFAULT", count);
}

static void move_last_key(comparer *self)
{
    tr_column_set key = self->target->table->key;
    tr_arena *arena = &self->sink->database.arena;
    const char **texts = self->target->overlay->last_key = TR_NEW(arena, const char *, key.count);
    for (uint32_t i = 0; i < key.count; i++)
        texts[i] = tr_arena_format(arena, "%.*s", (int)self->last[key.items[i]].length, self->last[key.items[i]].bytes);
}

/* Reads as many of the table's rows as are left to pass. Returns 1 if another query may find more of them. */
static int compare_next(comparer *self, tr_error *error)
{
    tr_pg *pg = &self->sink->wire.pg;
    TR_AUTO(tr_buffer) sql = {0};
    size_t first = self->next, left = self->rows.count - first, length;
    add_query(&sql, self->target, left);
    self->target->overlay->credit -= QUERY_COST;
    TR_TRY(tr_pg_query(pg, tr_buffer_string(&sql), TR_PG_NO_PARAMETERS, NULL, error));
    char *line;
    int status;
    for (; (status = tr_pg_copy_read(pg, -1, &line, &length, error)) == TR_PG_COPY_ROW; left--) {
        line[length - 1] = '\t';
        take_line(self, line, length);
        PQfreemem(line);
    }
    TR_TRY(status);
    self->superseded.length = self->confirmed;
    if (self->next == first)
        return 0;
    move_last_key(self);
    return !left && self->next < self->rows.count && self->target->overlay->credit > 0;
}

/* With few rows kept, an ordinary stage is the better one: it can refill a table, and needs no second look-up. */
static int give_up(comparer *self, tr_error *error)
{
    const tr_pg_overlay *overlay = self->target->overlay;
    const tr_staging *staging = tr_database_stagings(&self->sink->database, self->target->table);
    while (!tr_same(staging->name, overlay->name))
        staging = staging->next;
    return overlay->kept > MOST_CREDIT ? 0 : tr_pg_flatten(self->sink, staging, overlay->rows, error);
}

static int compare(comparer *self, tr_error *error)
{
    tr_pg_overlay *overlay = self->target->overlay;
    TR_TRY(tr_pg_drain(self->sink, error));
    for (int more = 1; more;)
        TR_TRY(more = compare_next(self, error));
    if (self->confirmed)
        TR_TRY(tr_pg_required(tr_pg_attempt(self->sink, error, "INSERT INTO %s VALUES %s", overlay->superseded,
                                            tr_buffer_string(&self->superseded))));
    overlay->kept += self->kept;
    overlay->credit = TR_MIN(overlay->credit + 2 * self->kept - (int64_t)self->rows.count, MOST_CREDIT);
    tr_pg_save_overlay(self->sink, self->target->table, overlay);
    if (overlay->credit <= 0)
        TR_TRY(give_up(self, error));
    for (size_t i = 0; i < self->rows.count; i++)
        if (self->rows.items[i])
            TR_TRY(tr_pg_add_row(self->sink, self->target, self->rows.items[i], error));
    return 0;
}

static int compare_window(tr_pg_sink *sink, tr_pg_window *window, tr_error *error)
{
    tr_pg_change *changes = window->changes.items;
    for (size_t first = 0; first < window->changes.count; first++) {
        TR_AUTO(comparer) self = {sink, changes[first].target};
        for (size_t i = first; self.target && i < window->changes.count; i++) {
            if (changes[i].target == self.target) {
                TR_PUSH(self.rows, &changes[i].change);
                changes[i].target = NULL;
            }
        }
        if (self.target && compare(&self, error) < 0)
            return tr_wrap(error, "comparing the copy of %s with the sink's rows", self.target->table->full_name);
    }
    return 0;
}

/* The window is taken away meanwhile, since comparing drains the sink, which compares. */
int tr_pg_compare_rows(tr_pg_sink *self, tr_error *error)
{
    if (!self->uncompared.changes.count)
        return 0;
    tr_pg_window window = self->uncompared;
    self->uncompared = (tr_pg_window){0};
    int status = compare_window(self, &window, error);
    tr_pg_window_reset(&window);
    self->uncompared = window;
    return status;
}

int tr_pg_write_to_overlay(tr_pg_sink *self, tr_pg_target *target, const tr_change *change, tr_error *error)
{
    if (change->op != TR_READ || target->overlay->credit <= 0) {
        TR_TRY(tr_pg_compare_rows(self, error));
        return tr_pg_add_row(self, target, change, error);
    }
    tr_pg_window_add(&self->uncompared, target, change);
    return tr_pg_window_full(&self->uncompared) ? tr_pg_compare_rows(self, error) : 0;
}
