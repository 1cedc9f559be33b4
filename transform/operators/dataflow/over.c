/*
 * Window functions. Rows are stored in order, each with the values that were sent for it. At the end of a batch it
 * goes to each place that changed, and computes the rows around it until they come out as before. The store's keys:
 *
 *     r PLACE COPY   where in the place its order and its cells start; its carry (frames.h); its values, once sent
 *     c PLACE        how many rows have this place, if more than one
 *     p PARTITION    how many rows it has; and the order and the carry of its last, unless they are in doubt
 *
 * Rows mostly come in order. If the functions allow it, `p` is kept, and such a row is computed at once with no search.
 */
#include "core/types/text.h"
#include "transform/operators/dataflow/frames.h"

enum { KEY_ROW = 'r', KEY_COPIES = 'c', KEY_PARTITION = 'p' };
enum { FIRST_RUN = 4, LONGEST_RUN = 1024, RUN_BYTES = 1 << 20, PENDING_BYTES = 1 << 20, FRAME_BYTE_LIMIT = 32 << 20 };

typedef struct {
    tr_bytes key, stored;
} changed_place;

typedef struct {
    tr_ordered ordered;
    bool keeps_ends;
    size_t head; /* bytes of a key before the place */
    tr_arena pending_arena;
    TR_LIST(changed_place) pending;
    tr_arena run_arena;
    TR_LIST(tr_frame_row) rows;
    tr_buffer carries[LONGEST_RUN], reach, from, values, saved, end;
    tr_cursor cursor;
} over;

/* An entry's value. */
typedef struct {
    size_t order_at, row_at, row_end;
    tr_bytes carry, sent; /* `sent` is empty until the row has been */
} stored_row;

static stored_row read_stored(tr_bytes value)
{
    stored_row row;
    row.order_at = (size_t)tr_unpack_integer(&value);
    row.row_at = (size_t)tr_unpack_integer(&value);
    row.row_end = (size_t)tr_unpack_integer(&value);
    row.carry = tr_unpack_blob(&value);
    row.sent = value;
    return row;
}

static void write_stored(tr_buffer *out, stored_row row)
{
    out->length = 0;
    tr_pack_integer(out, (int64_t)row.order_at);
    tr_pack_integer(out, (int64_t)row.row_at);
    tr_pack_integer(out, (int64_t)row.row_end);
    tr_pack_blob(out, row.carry);
    tr_buffer_add(out, row.sent.data, row.sent.length);
}

static tr_bytes part_of(const over *self, tr_bytes key, size_t from, size_t to)
{
    return (tr_bytes){(const char *)key.data + self->head + from, to - from};
}

/* The row as it was or is to be sent, with these values, in the operator's arena. */
static const tr_value *row_with(over *self, tr_bytes key, stored_row stored, tr_bytes values)
{
    tr_operator *base = &self->ordered.base;
    uint32_t kept = self->ordered.plan->kept.count;
    if (!values.length)
        return NULL;
    tr_value *cells = tr_ordered_row(&self->ordered, part_of(self, key, stored.row_at, stored.row_end), &base->arena);
    tr_row_unpack(tr_bytes_copy(&base->arena, values), &base->vertex->table->columns[kept],
                  base->vertex->table->column_count - kept, &cells[kept], &base->arena);
    return cells;
}

/* What functions compute with is decoded. Only a value that cannot be is still text here. */
static int load_row(over *self, tr_bytes key, tr_bytes value, int64_t number, tr_frame_row *row, tr_error *error)
{
    tr_arena *arena = &self->run_arena;
    const tr_vertex *vertex = self->ordered.base.vertex;
    *row = (tr_frame_row){tr_bytes_copy(arena, key), .number = number, .stored = tr_bytes_copy(arena, value)};
    stored_row stored = read_stored(row->stored);
    row->order = part_of(self, row->key, stored.order_at, stored.row_at);
    row->carry = stored.carry;
    row->cells = tr_ordered_row(&self->ordered, part_of(self, key, stored.row_at, stored.row_end), arena);
    for (size_t i = 0; i < vertex->order.functions.count; i++) {
        const tr_over_function *function = &vertex->order.functions.items[i];
        if (function->kind < TR_OVER_SUM || function->kind > TR_OVER_MAX)
            continue;
        tr_value *cell = &row->cells[function->argument];
        const tr_column *column = &vertex->table->columns[function->argument];
        if (tr_text_decode(column->type, cell, arena, cell, error) < 0)
            return tr_fail(error, TR_DATA, "view %s: a value of %s is no %s, so a frame cannot take it",
                           vertex->table->full_name, column->name, tr_type_name(arena, column->type));
    }
    if (arena->size <= FRAME_BYTE_LIMIT)
        return 0;
    return tr_fail(error, TR_DATA,
                   "view %s: the rows of one frame take more than the limit of %d MiB; partition further, or order by "
                   "more columns, so that fewer rows tie",
                   vertex->table->full_name, FRAME_BYTE_LIMIT >> 20);
}

/* Returns 1 after reading the cursor's next row. */
static int next_row(over *self, int64_t number, tr_frame_row *row, tr_error *error)
{
    tr_entry entry;
    int found = tr_cursor_next(&self->cursor, &entry, error);
    return found > 0 && load_row(self, entry.key, entry.value, number, row, error) < 0 ? -1 : found;
}

static void set_bytes(tr_buffer *buffer, tr_bytes bytes)
{
    buffer->length = 0;
    tr_buffer_add(buffer, bytes.data, bytes.length);
}

/* Sets self->from to the first row whose frame has the changed place. */
static int find_start(over *self, changed_place place, size_t prefix_length, tr_error *error)
{
    const tr_vertex *vertex = self->ordered.base.vertex;
    set_bytes(&self->from, place.key);
    tr_cursor_start(&self->cursor, self->ordered.base.store, place.key, prefix_length, true);
    for (int64_t number = -1; tr_frames_look_ahead(vertex); number--) {
        tr_frame_row changed, row;
        tr_arena_reset(&self->run_arena);
        TR_TRY(load_row(self, place.key, place.stored, 0, &changed, error));
        int found = next_row(self, number, &row, error);
        if (found <= 0 || !tr_frames_reach(vertex, &row, &changed))
            return found < 0 ? -1 : 0;
        set_bytes(&self->from, row.key);
    }
    return 0;
}

static void reverse_rows(tr_frame_row *rows, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        tr_frame_row row = rows[i];
        rows[i] = rows[count - 1 - i];
        rows[count - 1 - i] = row;
    }
}

/* Up to `length` rows from self->from, those that they reach, the anchor, and one row more. */
static int load_run(over *self, size_t prefix_length, size_t length, tr_frame_run *run, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    tr_frame_row row;
    size_t taken = 0;
    int found;
    tr_arena_reset(&self->run_arena);
    self->rows.count = 0;
    tr_cursor_start(&self->cursor, base->store, tr_buffer_bytes(&self->from), prefix_length, false);
    self->cursor.page_size = length + 1;
    while ((found = next_row(self, (int64_t)self->rows.count, &row, error)) > 0) {
        TR_PUSH(self->rows, row);
        if (taken + 1 == self->rows.count && taken < length && (!taken || self->run_arena.size < RUN_BYTES))
            taken++;
        else if (!tr_frames_reach(base->vertex, &self->rows.items[taken - 1], &row))
            break;
    }
    TR_TRY(found);
    *run = (tr_frame_run){.carries = self->carries, .arena = &self->run_arena, .saved = &self->saved};
    size_t ahead = self->rows.count;
    reverse_rows(self->rows.items, ahead);
    tr_cursor_start(&self->cursor, base->store, tr_buffer_bytes(&self->from), prefix_length, true);
    while (taken && !run->anchored && (found = next_row(self, -1 - (int64_t)run->first, &row, error)) > 0) {
        run->anchored = !tr_frames_reach(base->vertex, &self->rows.items[ahead - 1], &row);
        run->first++;
        TR_PUSH(self->rows, row);
    }
    reverse_rows(self->rows.items, self->rows.count);
    run->rows = self->rows.items;
    run->count = self->rows.count;
    run->end = run->first + taken;
    return found < 0 ? -1 : 0;
}

static void extend_reach(over *self, tr_bytes key)
{
    if (tr_bytes_order(key, tr_buffer_bytes(&self->reach)) > 0)
        set_bytes(&self->reach, key);
}

/* Computes a run, and sends and stores what has changed. */
static int renew_run(over *self, const tr_frame_run *run, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    const tr_table *table = base->vertex->table;
    for (size_t i = run->first; i < run->end; i++)
        self->carries[i - run->first].length = 0;
    TR_TRY(tr_frames_compute(base->vertex, run, error));
    for (size_t i = run->first; i < run->end; i++) {
        const tr_frame_row *row = &run->rows[i];
        stored_row old = read_stored(row->stored), new = old;
        self->values.length = 0;
        for (uint32_t k = self->ordered.plan->kept.count; k < table->column_count; k++)
            tr_pack(&self->values, table->columns[k].type, &row->cells[k]);
        new.sent = tr_buffer_bytes(&self->values);
        new.carry = tr_buffer_bytes(&self->carries[i - run->first]);
        bool sends = tr_bytes_order(old.sent, new.sent) != 0, moves = tr_bytes_order(old.carry, new.carry) != 0;
        if (sends)
            TR_TRY(tr_operator_emit(base, row_with(self, row->key, old, old.sent),
                                    row_with(self, row->key, new, new.sent), error));
        if (moves)
            extend_reach(self, row->key);
        write_stored(&base->value, new);
        if (sends || moves)
            TR_TRY(base->store->put(base->store, row->key, tr_buffer_bytes(&base->value), error));
        TR_TRY(tr_operator_relieve(base, error));
    }
    return 0;
}

/* Whether the row after the run has an anchor that lies beyond all that changed. */
static bool has_settled(const over *self, const tr_frame_run *run)
{
    for (size_t i = run->end; i-- > 0;)
        if (!tr_frames_reach(self->ordered.base.vertex, &run->rows[run->end], &run->rows[i]))
            return tr_bytes_order(run->rows[i].key, tr_buffer_bytes(&self->reach)) > 0;
    return false;
}

static bool has_prefix(tr_bytes key, const void *prefix, size_t length)
{
    return key.length >= length && memcmp(key.data, prefix, length) == 0;
}

/* Loads self->end, and gives the number of the partition's rows and what follows that. */
static int read_end(over *self, tr_bytes partition, int64_t *count, tr_bytes *last, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    int found = base->store->get(base->store, tr_buffer_bytes(tr_operator_key(base, KEY_PARTITION, partition)),
                                 &self->end, error);
    *last = found > 0 ? tr_buffer_bytes(&self->end) : (tr_bytes){0};
    *count = found > 0 ? tr_unpack_integer(last) : 0;
    return found;
}

/* Under the key that was read last. `run`, unless NULL, has been computed and ends with the partition. */
static int write_end(over *self, int64_t count, const tr_frame_run *run, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    base->value.length = 0;
    tr_pack_integer(&base->value, count);
    if (run) {
        const tr_buffer *carry = &run->carries[run->end - 1 - run->first];
        tr_pack_blob(&base->value, run->rows[run->end - 1].order);
        tr_buffer_add(&base->value, carry->data, carry->length);
    }
    return count ? tr_operator_put(base, error) : tr_operator_remove(base, error);
}

static int note_end(over *self, tr_bytes partition, const tr_frame_run *run, tr_error *error)
{
    int64_t count;
    TR_TRY(read_end(self, partition, &count, &(tr_bytes){0}, error));
    return write_end(self, count, run, error);
}

/* Renews the rows around the pending place `*next`, and moves past each pending place that it meets. */
static int renew_around(over *self, size_t *next, tr_error *error)
{
    const changed_place *pending = self->pending.items, place = pending[*next];
    size_t prefix_length = self->head + read_stored(place.stored).order_at;
    TR_TRY(find_start(self, place, prefix_length, error));
    set_bytes(&self->reach, place.key);
    for (size_t length = FIRST_RUN;; length = TR_MIN(length * 4, LONGEST_RUN)) {
        tr_frame_run run;
        TR_TRY(load_run(self, prefix_length, length, &run, error));
        TR_TRY(renew_run(self, &run, error));
        bool ended = run.end == run.count;
        while (*next < self->pending.count && (ended ? has_prefix(pending[*next].key, place.key.data, prefix_length)
                                                     : tr_bytes_order(pending[*next].key, run.rows[run.end].key) < 0))
            extend_reach(self, pending[(*next)++].key);
        if (ended && run.end > run.first && self->keeps_ends)
            TR_TRY(note_end(self, part_of(self, place.key, 0, prefix_length - self->head), &run, error));
        if (ended || has_settled(self, &run))
            return 0;
        set_bytes(&self->from, run.rows[run.end].key);
    }
}

static int by_key(const void *a, const void *b)
{
    return tr_bytes_order(((const changed_place *)a)->key, ((const changed_place *)b)->key);
}

static int over_flush(tr_operator *base, TR_UNUSED bool whole, tr_error *error)
{
    over *self = (over *)base;
    if (self->pending.count)
        qsort(self->pending.items, self->pending.count, sizeof *self->pending.items, by_key);
    for (size_t next = 0; next < self->pending.count;)
        TR_TRY(renew_around(self, &next, error));
    self->pending.count = 0;
    tr_arena_reset(&self->pending_arena);
    return tr_operator_send(base, error);
}

/* Gives the number of the copy that comes or goes, which is the last. */
static int count_copies(over *self, tr_bytes place, int sign, int64_t *copy, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    *copy = 0;
    tr_pack_integer(tr_operator_key(base, KEY_ROW, place), 0);
    int found = sign > 0 ? tr_operator_get(base, error) : 1;
    if (found <= 0)
        return found;
    tr_operator_key(base, KEY_COPIES, place);
    TR_TRY(found = tr_operator_get(base, error));
    tr_bytes stored = tr_buffer_bytes(&base->value);
    int64_t count = (found ? tr_unpack_integer(&stored) : 1) + sign;
    *copy = count - (sign > 0);
    base->value.length = 0;
    tr_pack_integer(&base->value, count);
    return count > 1 ? tr_operator_put(base, error) : found ? tr_operator_remove(base, error) : 0;
}

static void note_pending(over *self, tr_bytes key, tr_bytes stored)
{
    TR_PUSH(self->pending,
            (changed_place){tr_bytes_copy(&self->pending_arena, key), tr_bytes_copy(&self->pending_arena, stored)});
}

/* Returns 1 if the row comes after all others of its partition, and has been stored and sent. */
static int take_at_end(over *self, tr_row_place place, int sign, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    tr_bytes partition = {place.bytes.data, place.order_at}, last;
    tr_bytes order = {(const char *)place.bytes.data + place.order_at, place.row_at - place.order_at};
    int64_t count;
    TR_TRY(read_end(self, partition, &count, &last, error));
    bool known = last.length > 0;
    tr_frame_row rows[2] = {{.order = tr_unpack_blob(&last), .number = -1}};
    rows->carry = last;
    if (sign < 0 || base->building || (count && !(known && tr_bytes_order(order, rows->order) > 0)))
        return write_end(self, count + sign, NULL, error);

    tr_arena_reset(&self->run_arena);
    tr_pack_integer(tr_operator_key(base, KEY_ROW, place.bytes), 0);
    write_stored(&base->value, (stored_row){place.order_at, place.row_at, place.bytes.length});
    TR_TRY(load_row(self, tr_buffer_bytes(&base->key), tr_buffer_bytes(&base->value), 0, &rows[known], error));
    tr_frame_run run = {rows, known + 1, known, known + 1, known, self->carries, &self->run_arena, &self->saved};
    TR_TRY(renew_run(self, &run, error));
    tr_operator_key(base, KEY_PARTITION, partition);
    return write_end(self, count + 1, &run, error) < 0 ? -1 : 1;
}

static int take(tr_ordered *ordered, tr_row_place place, int sign, tr_error *error)
{
    over *self = (over *)ordered;
    tr_operator *base = &ordered->base;
    int done = self->keeps_ends ? take_at_end(self, place, sign, error) : 0;
    if (done)
        return done < 0 ? -1 : 0;
    int64_t copy;
    TR_TRY(count_copies(self, place.bytes, sign, &copy, error));
    tr_pack_integer(tr_operator_key(base, KEY_ROW, place.bytes), copy);
    int found = sign < 0 ? tr_operator_get(base, error) : 0;
    TR_TRY(found);
    tr_bytes key = tr_buffer_bytes(&base->key);
    if (found) {
        stored_row gone = read_stored(tr_buffer_bytes(&base->value));
        TR_TRY(tr_operator_emit(base, row_with(self, key, gone, gone.sent), NULL, error));
    }
    write_stored(&base->value, (stored_row){place.order_at, place.row_at, place.bytes.length});
    TR_TRY(sign > 0 ? tr_operator_put(base, error) : tr_operator_remove(base, error));
    if (!base->building)
        note_pending(self, key, tr_buffer_bytes(&base->value));
    return self->pending_arena.size < PENDING_BYTES ? 0 : over_flush(base, false, error);
}

static void expect(tr_ordered *ordered, tr_row_place place)
{
    tr_buffer *key = tr_operator_key(&ordered->base, KEY_ROW, place.bytes);
    tr_pack_integer(key, 0);
    tr_store_expect(ordered->base.store, tr_buffer_bytes(key));
}

/* No row has a carry yet, so the one place that changed is enough to renew all of its partition. */
static int over_finish(tr_operator *base, tr_error *error)
{
    over *self = (over *)base;
    TR_AUTO(tr_cursor) partitions = {0};
    tr_operator_key(base, KEY_ROW, (tr_bytes){0});
    for (;;) {
        tr_entry entry;
        tr_cursor_start(&partitions, base->store, tr_buffer_bytes(&base->key), self->head, false);
        partitions.page_size = 1;
        int found = tr_cursor_next(&partitions, &entry, error);
        if (found <= 0)
            return found < 0 ? -1 : tr_operator_send(base, error);
        note_pending(self, entry.key, entry.value);
        TR_TRY(renew_around(self, &(size_t){0}, error));
        self->pending.count = 0;
        tr_arena_reset(&self->pending_arena);
        set_bytes(&base->key, self->rows.items[self->rows.count - 1].key);
        tr_buffer_add_char(&base->key, 0);
    }
}

static int over_open(tr_operator *base, tr_error *error)
{
    over *self = (over *)base;
    self->ordered.take = take;
    self->ordered.expect = expect;
    self->keeps_ends = tr_frames_only_carry(base->vertex);
    self->head = tr_operator_key(base, KEY_ROW, (tr_bytes){0})->length;
    return tr_ordered_open(&self->ordered, error);
}

static void over_close(tr_operator *base)
{
    over *self = (over *)base;
    tr_ordered_close(&self->ordered);
    tr_arena_free(&self->pending_arena);
    tr_arena_free(&self->run_arena);
    free(self->pending.items);
    free(self->rows.items);
    for (size_t i = 0; i < LONGEST_RUN; i++)
        tr_buffer_free(&self->carries[i]);
    tr_buffer_free(&self->reach);
    tr_buffer_free(&self->from);
    tr_buffer_free(&self->values);
    tr_buffer_free(&self->saved);
    tr_buffer_free(&self->end);
    tr_cursor_close(&self->cursor);
}

const tr_operator_type tr_over_operator = {sizeof(over),          over_open, tr_ordered_push, over_flush,
                                           .finish = over_finish, over_close};
