#include "transform/operators/dataflow/bucket.h"

/* A side's rows share the entry while they are this small, or this few. */
enum { SHARED_BYTES = 400, SHARED_ROWS = 2 };
/* A page has room for a last pack, in which each row takes three bytes at least. */
enum { PAGE_ROWS = TR_KEYED_CHANGES - SHARED_BYTES / 3 - 1, PAGE_BYTES = 256 << 10 };
_Static_assert(PAGE_ROWS > SHARED_BYTES / 3, "a page holds the shared rows");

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

static void read_rows(tr_bytes stored, tr_bucket_rows *out)
{
    while (stored.length) {
        tr_bytes row = tr_unpack_blob(&stored);
        TR_PUSH(*out, read_counts(row, &stored));
    }
}

static void list_shared(tr_bucket_side *own)
{
    if (!own->listed)
        read_rows(own->shared, &own->rows);
    own->listed = true;
}

int tr_bucket_load(tr_bucket *self, tr_bytes key, tr_error *error)
{
    tr_store *store = self->join->store;
    self->key = key;
    int found =
        store->get(store, tr_buffer_bytes(tr_operator_key(self->join, TR_KEY_BUCKET, key)), &self->entry, error);
    TR_TRY(found);
    tr_bytes rest = tr_buffer_bytes(&self->entry);
    for (tr_bucket_side *own = self->sides; own < self->sides + 2; own++) {
        own->total = found ? tr_unpack_integer(&rest) : 0;
        own->apart = own->total ? tr_unpack_integer(&rest) : 0;
        own->shared = own->total > own->apart ? tr_unpack_blob(&rest) : (tr_bytes){0};
        own->listed = own->changed = false;
        own->rows.count = 0;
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
    tr_bucket_side *own = &self->sides[side];
    tr_bucket_rows *rows = &own->rows;
    bool apart = own->apart && !own->packs;
    size_t index = 0;
    if (!own->packs)
        list_shared(own);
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
    own->total += sign;
    own->apart += apart ? sign : 0;
    own->changed = true;
    if (sign < 0)
        *matches = row->matches;
    row->matches = *matches;
    if (!apart)
        return 0;
    rows->count = 0;
    return store_apart(self, side, row, error);
}

int tr_bucket_page(tr_bucket *self, int side, bool first, tr_error *error)
{
    tr_bucket_side *own = &self->sides[side];
    if (!own->apart && !own->packs) {
        list_shared(own);
        self->page = &own->rows;
        return first && own->rows.count;
    }
    tr_bucket_rows *rows = self->page = &self->read;
    rows->count = 0;
    if (first)
        read_rows(own->shared, rows);
    if (!own->apart)
        return rows->count > 0;
    if (first) {
        tr_bytes prefix = tr_buffer_bytes(key_apart(self, side, (tr_bytes){0}));
        tr_cursor_start(&self->cursor, self->join->store, prefix, prefix.length, false);
        self->cursor.page_size = PAGE_ROWS;
    }
    tr_arena_reset(&self->page_arena);
    tr_entry entry;
    for (int found; rows->count < PAGE_ROWS && self->page_arena.size < PAGE_BYTES &&
                    (found = tr_cursor_next(&self->cursor, &entry, error));) {
        TR_TRY(found);
        tr_bytes stored = own->packs ? entry.value : tr_bytes_after(entry.key, self->cursor.prefix_length);
        stored = tr_bytes_copy(&self->page_arena, stored);
        if (own->packs)
            read_rows(stored, rows);
        else
            TR_PUSH(*rows, read_counts(stored, &entry.value));
    }
    return rows->count > 0;
}

int tr_bucket_recount(tr_bucket *self, int side, const tr_bucket_row *row, tr_error *error)
{
    self->sides[side].changed = true;
    return self->sides[side].apart ? store_apart(self, side, row, error) : 0;
}

/* Appends a side to self->written. Shared rows that have grown too large are moved apart. */
static int write_side(tr_bucket *self, int side, tr_error *error)
{
    tr_bucket_side *own = &self->sides[side];
    tr_buffer *anew = &self->join->value;
    tr_bytes shared = own->shared;
    if (own->changed) {
        anew->length = 0;
        tr_buffer_add(anew, shared.data, own->packs ? shared.length : 0);
        for (size_t i = 0; i < own->rows.count; i++) {
            if (own->rows.items[i].weight) {
                tr_pack_blob(anew, own->rows.items[i].row);
                add_counts(anew, &own->rows.items[i]);
            }
        }
        shared = tr_buffer_bytes(anew);
    }
    int64_t count = own->packs ? own->total - own->apart : (int64_t)own->rows.count;
    if (shared.length > SHARED_BYTES && count > SHARED_ROWS && own->changed) {
        if (own->packs) {
            tr_pack_integer(key_apart(self, side, (tr_bytes){0}), own->apart);
            TR_TRY(tr_operator_put(self->join, error));
        }
        for (size_t i = 0; !own->packs && i < own->rows.count; i++)
            TR_TRY(store_apart(self, side, &own->rows.items[i], error));
        own->apart = own->total;
    }
    tr_pack_integer(&self->written, own->total);
    if (own->total)
        tr_pack_integer(&self->written, own->apart);
    if (own->total > own->apart)
        tr_pack_blob(&self->written, shared);
    return 0;
}

int tr_bucket_save(tr_bucket *self, tr_error *error)
{
    tr_store *store = self->join->store;
    self->written.length = 0;
    for (int side = 0; side < 2; side++)
        TR_TRY(write_side(self, side, error));
    tr_bytes key = tr_buffer_bytes(tr_operator_key(self->join, TR_KEY_BUCKET, self->key));
    return self->sides[0].total || self->sides[1].total ? store->put(store, key, tr_buffer_bytes(&self->written), error)
                                                        : store->remove(store, key, error);
}

void tr_bucket_close(tr_bucket *self)
{
    tr_buffer_free(&self->written);
    free(self->read.items);
    tr_buffer_free(&self->entry);
    free(self->sides[0].rows.items);
    free(self->sides[1].rows.items);
    tr_cursor_close(&self->cursor);
    tr_arena_free(&self->page_arena);
}
