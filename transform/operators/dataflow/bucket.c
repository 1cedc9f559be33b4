#include "transform/operators/dataflow/bucket.h"

/* A side's rows share the entry while they are this small, or this few. */
enum { SHARED_BYTES = 400, SHARED_ROWS = 2, PAGE_ROWS = TR_KEYED_CHANGES, PAGE_BYTES = 256 << 10 };

static tr_bucket_row read_counts(tr_bytes row, tr_bytes *counts)
{
    int64_t weight = tr_unpack_integer(counts);
    return (tr_bucket_row){row, weight, tr_unpack_integer(counts)};
}

static void add_counts(tr_buffer *out, const tr_bucket_row *row)
{
    tr_pack_integer(out, row->weight);
    tr_pack_integer(out, row->matches);
}

int tr_bucket_load(tr_bucket *self, tr_bytes key, tr_error *error)
{
    tr_store *store = self->join->store;
    self->key = key;
    int found =
        store->get(store, tr_buffer_bytes(tr_operator_key(self->join, TR_KEY_BUCKET, key)), &self->entry, error);
    TR_TRY(found);
    tr_bytes rest = tr_buffer_bytes(&self->entry);
    for (int side = 0; side < 2; side++) {
        int64_t total = found ? tr_unpack_integer(&rest) : 0;
        self->sides[side].apart = total < 0;
        self->sides[side].total = llabs(total);
        self->sides[side].rows.count = 0;
        while (total > 0) {
            tr_bucket_row row = read_counts(tr_unpack_blob(&rest), &rest);
            TR_PUSH(self->sides[side].rows, row);
            total -= TR_MAX(row.weight, 1);
        }
    }
    return 0;
}

static tr_buffer *key_apart(tr_bucket *self, int side, tr_bytes row)
{
    tr_buffer *key = tr_operator_key(self->join, (char)('0' + side), self->key);
    tr_buffer_add(key, row.data, row.length);
    return key;
}

static int store_apart(tr_bucket *self, int side, const tr_bucket_row *row, tr_error *error)
{
    key_apart(self, side, row->row);
    self->join->value.length = 0;
    add_counts(&self->join->value, row);
    return row->weight ? tr_operator_put(self->join, error) : tr_operator_remove(self->join, error);
}

int tr_bucket_change(tr_bucket *self, int side, tr_bytes packed, int sign, int64_t *matches, tr_error *error)
{
    tr_bucket_rows *rows = &self->sides[side].rows;
    bool apart = self->sides[side].apart;
    size_t index = 0;
    if (apart) {
        key_apart(self, side, packed);
        int found = tr_operator_get(self->join, error);
        TR_TRY(found);
        tr_bytes counts = tr_buffer_bytes(&self->join->value);
        rows->count = 0;
        if (found)
            TR_PUSH(*rows, read_counts(packed, &counts));
    }
    while (index < rows->count &&
           (rows->items[index].row.length != packed.length || tr_bytes_order(rows->items[index].row, packed) != 0))
        index++;
    if (index == rows->count)
        TR_PUSH(*rows, (tr_bucket_row){packed});
    tr_bucket_row *row = &rows->items[index];
    if (row->weight + sign < 0)
        return tr_fail(
            error, TR_DATA,
            "view %s is to take back a row that it never joined, so a function in it gives other results than "
            "it did; run `tailrace resnapshot`",
            self->join->vertex->table->full_name);
    row->weight += sign;
    self->sides[side].total += sign;
    if (sign < 0)
        *matches = row->matches;
    row->matches = *matches;
    return apart ? store_apart(self, side, row, error) : 0;
}

int tr_bucket_page(tr_bucket *self, int side, bool first, tr_error *error)
{
    tr_bucket_rows *rows = &self->sides[side].rows;
    if (!self->sides[side].apart)
        return first && rows->count;
    if (first) {
        tr_bytes prefix = tr_buffer_bytes(key_apart(self, side, (tr_bytes){0}));
        tr_cursor_start(&self->cursor, self->join->store, prefix, prefix.length, false);
        self->cursor.page_size = PAGE_ROWS;
    }
    rows->count = 0;
    tr_arena_reset(&self->page_arena);
    tr_entry entry;
    for (int found; rows->count < PAGE_ROWS && self->page_arena.size < PAGE_BYTES &&
                    (found = tr_cursor_next(&self->cursor, &entry, error));) {
        TR_TRY(found);
        tr_bytes row = tr_bytes_copy(&self->page_arena, tr_bytes_after(entry.key, self->cursor.prefix_length));
        TR_PUSH(*rows, read_counts(row, &entry.value));
    }
    return rows->count > 0;
}

int tr_bucket_recount(tr_bucket *self, int side, const tr_bucket_row *row, tr_error *error)
{
    return self->sides[side].apart ? store_apart(self, side, row, error) : 0;
}

static int move_apart(tr_bucket *self, int side, tr_error *error)
{
    const tr_bucket_rows *rows = &self->sides[side].rows;
    size_t bytes = 0;
    for (size_t i = 0; !self->sides[side].apart && rows->count > SHARED_ROWS && i < rows->count; i++)
        bytes += rows->items[i].weight ? rows->items[i].row.length + 3 : 0;
    for (size_t i = 0; bytes > SHARED_BYTES && i < rows->count; i++)
        TR_TRY(store_apart(self, side, &rows->items[i], error));
    self->sides[side].apart |= bytes > SHARED_BYTES;
    return 0;
}

int tr_bucket_save(tr_bucket *self, tr_error *error)
{
    tr_operator *join = self->join;
    for (int side = 0; side < 2; side++)
        TR_TRY(move_apart(self, side, error));
    join->value.length = 0;
    for (int side = 0; side < 2; side++) {
        const tr_bucket_rows *rows = &self->sides[side].rows;
        tr_pack_integer(&join->value, self->sides[side].apart ? -self->sides[side].total : self->sides[side].total);
        for (size_t i = 0; !self->sides[side].apart && i < rows->count; i++) {
            if (rows->items[i].weight) {
                tr_pack_blob(&join->value, rows->items[i].row);
                add_counts(&join->value, &rows->items[i]);
            }
        }
    }
    tr_operator_key(join, TR_KEY_BUCKET, self->key);
    return self->sides[0].total || self->sides[1].total ? tr_operator_put(join, error)
                                                        : tr_operator_remove(join, error);
}

void tr_bucket_close(tr_bucket *self)
{
    tr_buffer_free(&self->entry);
    free(self->sides[0].rows.items);
    free(self->sides[1].rows.items);
    tr_cursor_close(&self->cursor);
    tr_arena_free(&self->page_arena);
}
