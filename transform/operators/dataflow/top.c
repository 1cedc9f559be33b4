/*
 * The first rows of each partition. It knows the last of them, so a change beyond that one costs no search, and any
 * other at most one. Rows that only ever come are forgotten once they are out. The store's keys:
 *
 *     t PARTITION   how many rows it has; the place of the last that is taken, and how many of those like it are
 *     r PLACE       how many rows have it, and where in it their cells start
 */
#include "transform/operators/dataflow/ordered.h"

enum { KEY_TOP = 't', KEY_ROW = 'r' };

typedef struct {
    tr_ordered ordered;
    bool forgets;
    tr_cursor cursor;

    /* Of the partition at hand. */
    tr_bytes partition;
    int64_t total, last_copies;
    uint32_t last_row_at;
    tr_buffer last;
} top;

static void set_last(top *self, tr_bytes place, uint32_t row_at, int64_t copies)
{
    self->last.length = 0;
    tr_buffer_add(&self->last, place.data, place.length);
    self->last_row_at = row_at;
    self->last_copies = copies;
}

static void read_top(top *self, tr_bytes stored)
{
    self->total = tr_unpack_integer(&stored);
    int64_t copies = tr_unpack_integer(&stored), row_at = tr_unpack_integer(&stored);
    set_last(self, stored, (uint32_t)row_at, copies);
}

static int save_top(top *self, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    tr_operator_key(base, KEY_TOP, self->partition);
    base->value.length = 0;
    tr_pack_integer(&base->value, self->total);
    tr_pack_integer(&base->value, self->last_copies);
    tr_pack_integer(&base->value, self->last_row_at);
    tr_buffer_add(&base->value, self->last.data, self->last.length);
    return self->total ? tr_operator_put(base, error) : tr_operator_remove(base, error);
}

/* The one row of a top that forgets is in the partition's own entry. */
static bool stores_rows(const top *self)
{
    return !self->forgets || self->ordered.plan->limit > 1;
}

/* Adds to how many rows have a place, and gives the sum. */
static int count_row(top *self, tr_bytes place, uint32_t row_at, int sign, int64_t *count, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    tr_operator_key(base, KEY_ROW, place);
    int found = stores_rows(self) ? tr_operator_get(base, error) : 0;
    TR_TRY(found);
    tr_bytes stored = tr_buffer_bytes(&base->value);
    *count = (found ? tr_unpack_integer(&stored) : 0) + sign;
    base->value.length = 0;
    tr_pack_integer(&base->value, *count);
    tr_pack_integer(&base->value, row_at);
    if (!sign || !stores_rows(self))
        return 0;
    return *count > 0 ? tr_operator_put(base, error) : tr_operator_remove(base, error);
}

static void start_at(top *self, tr_bytes place, bool after, bool reverse)
{
    tr_operator *base = &self->ordered.base;
    tr_buffer *key = tr_operator_key(base, KEY_ROW, place);
    size_t prefix_length = key->length - place.length + self->partition.length;
    tr_buffer_add(key, "", after);
    tr_cursor_start(&self->cursor, base->store, tr_buffer_bytes(key), prefix_length, reverse);
}

/* Makes the cursor's next place the last, with all its rows. There is one. */
static int take_next(top *self, tr_error *error)
{
    tr_entry entry;
    int found = tr_cursor_next(&self->cursor, &entry, error);
    if (found <= 0)
        return found ? -1
                     : tr_fail(error, TR_CONFIG, "the views' state is damaged; remove it to have them built again");
    int64_t count = tr_unpack_integer(&entry.value);
    set_last(self, tr_bytes_after(entry.key, self->cursor.prefix_length - self->partition.length),
             (uint32_t)tr_unpack_integer(&entry.value), count);
    return 0;
}

static int step_back(top *self, tr_error *error)
{
    start_at(self, tr_buffer_bytes(&self->last), false, true);
    self->cursor.page_size = 1;
    return take_next(self, error);
}

static const tr_value *row_at_place(top *self, tr_bytes place, uint32_t row_at)
{
    tr_operator *base = &self->ordered.base;
    return base->building ? NULL : tr_ordered_row(&self->ordered, tr_bytes_after(place, row_at), &base->arena);
}

static const tr_value *last_row(top *self)
{
    return row_at_place(self, tr_buffer_bytes(&self->last), self->last_row_at);
}

static int add_row(top *self, tr_row_place place, int order, tr_error *error)
{
    int64_t limit = self->ordered.plan->limit, count;
    bool full = self->total >= limit;
    if (full && order >= 0 && self->forgets)
        return 0;
    TR_TRY(count_row(self, place.bytes, place.row_at, 1, &count, error));
    self->total += !(full && self->forgets);
    if (full && order >= 0)
        return save_top(self, error);
    TR_TRY(tr_operator_emit(&self->ordered.base, full ? last_row(self) : NULL,
                            row_at_place(self, place.bytes, place.row_at), error));
    if (full && self->forgets)
        TR_TRY(count_row(self, tr_buffer_bytes(&self->last), self->last_row_at, -1, &count, error));
    if (limit == 1 || (!full && order >= 0))
        set_last(self, place.bytes, place.row_at, order || limit == 1 ? 1 : self->last_copies + 1);
    else if (full && --self->last_copies == 0)
        TR_TRY(step_back(self, error));
    return save_top(self, error);
}

static int remove_row(top *self, tr_row_place place, int order, tr_error *error)
{
    int64_t count;
    TR_TRY(count_row(self, place.bytes, place.row_at, -1, &count, error));
    self->total--;
    if (order > 0 || (order == 0 && count >= self->last_copies))
        return save_top(self, error);
    self->last_copies -= order == 0;
    bool refills = self->total >= self->ordered.plan->limit;
    if (refills && order)
        TR_TRY(count_row(self, tr_buffer_bytes(&self->last), self->last_row_at, 0, &count, error));
    if (refills && count > self->last_copies) {
        self->last_copies++;
    } else if (refills) {
        start_at(self, tr_buffer_bytes(&self->last), true, false);
        self->cursor.page_size = 1;
        TR_TRY(take_next(self, error));
        self->last_copies = 1;
    } else if (self->total && !self->last_copies) {
        TR_TRY(step_back(self, error));
    }
    TR_TRY(tr_operator_emit(&self->ordered.base, row_at_place(self, place.bytes, place.row_at),
                            refills ? last_row(self) : NULL, error));
    return save_top(self, error);
}

static int take(tr_ordered *ordered, tr_row_place place, int sign, tr_error *error)
{
    top *self = (top *)ordered;
    if (!ordered->plan->limit)
        return 0;
    self->partition = (tr_bytes){place.bytes.data, place.order_at};
    tr_operator_key(&ordered->base, KEY_TOP, self->partition);
    int found = tr_operator_get(&ordered->base, error);
    TR_TRY(found);
    self->total = 0;
    if (found)
        read_top(self, tr_buffer_bytes(&ordered->base.value));
    int order = found ? tr_bytes_order(place.bytes, tr_buffer_bytes(&self->last)) : 1;
    return (sign > 0 ? add_row : remove_row)(self, place, order, error);
}

static void expect(tr_ordered *ordered, tr_row_place place)
{
    tr_bytes partition = {place.bytes.data, place.order_at};
    tr_store_expect(ordered->base.store, tr_buffer_bytes(tr_operator_key(&ordered->base, KEY_TOP, partition)));
}

static int send_partition(top *self, tr_error *error)
{
    tr_operator *base = &self->ordered.base;
    int64_t left = TR_MIN(self->total, self->ordered.plan->limit);
    bool searches = left > self->last_copies;
    start_at(self, self->partition, false, false);
    while (left > 0) {
        TR_TRY(searches ? take_next(self, error) : 0);
        const tr_value *row = tr_ordered_row(
            &self->ordered, tr_bytes_after(tr_buffer_bytes(&self->last), self->last_row_at), &base->arena);
        for (int64_t copy = 0; copy < self->last_copies && left > 0; copy++, left--)
            TR_TRY(tr_operator_emit(base, NULL, row, error));
        TR_TRY(tr_operator_relieve(base, error));
    }
    return 0;
}

static int top_finish(tr_operator *base, tr_error *error)
{
    top *self = (top *)base;
    TR_AUTO(tr_cursor) partitions = {0};
    tr_bytes prefix = tr_buffer_bytes(tr_operator_key(base, KEY_TOP, (tr_bytes){0}));
    tr_cursor_start(&partitions, base->store, prefix, prefix.length, false);
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&partitions, &entry, error));) {
        TR_TRY(found);
        self->partition = tr_bytes_after(entry.key, partitions.prefix_length);
        read_top(self, entry.value);
        TR_TRY(send_partition(self, error));
    }
    return tr_operator_send(base, error);
}

static int top_open(tr_operator *base, tr_error *error)
{
    top *self = (top *)base;
    self->ordered.take = take;
    self->ordered.expect = expect;
    self->forgets = base->vertex->inputs[0]->table->append_only;
    return tr_ordered_open(&self->ordered, error);
}

static void top_close(tr_operator *base)
{
    top *self = (top *)base;
    tr_ordered_close(&self->ordered);
    tr_cursor_close(&self->cursor);
    tr_buffer_free(&self->last);
}

const tr_operator_type tr_top_operator = {sizeof(top), top_open, tr_ordered_push, .finish = top_finish, top_close};
