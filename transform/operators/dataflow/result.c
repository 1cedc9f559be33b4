#include "transform/operators/dataflow/result.h"

enum { KEY_HELD = 'H', SUMS_BYTES = 1 << 20 };

typedef struct {
    tr_index_key row;
    int64_t weight;
} sum;

static const tr_table *table_of(const tr_result_operator *self)
{
    return self->base.vertex->block->output;
}

static int deliver(tr_result_operator *self, tr_error *error)
{
    tr_change_list *out = &self->base.out;
    size_t count = out->count;
    for (tr_change *change = out->items; count && change < out->items + count; change++) {
        change->op = self->base.building ? TR_READ : change->op == TR_READ ? TR_INSERT : change->op;
        change->table = table_of(self);
        change->provenance = self->latest ? self->latest->provenance : NULL;
        change->offset = self->latest ? self->latest->offset : 0;
    }
    out->count = 0;
    return count ? self->receive(self->context, out->items, count, error) : 0;
}

static int read_held(tr_result_operator *self, const sum *each, const tr_value *cells, bool comes, int64_t *count,
                     tr_error *error)
{
    tr_operator *base = &self->base;
    tr_buffer *key = tr_operator_key(base, KEY_HELD, (tr_bytes){0});
    tr_row_pack(key, table_of(self), table_of(self)->key, cells);
    tr_buffer_add_char(key, comes);
    tr_buffer_add(key, each->row.bytes, each->row.length);
    int found = tr_operator_get(base, error);
    tr_bytes stored = tr_buffer_bytes(&base->value);
    *count = found > 0 ? tr_unpack_integer(&stored) : 0;
    return found;
}

static int write_held(tr_result_operator *self, const sum *each, int64_t weight, tr_error *error)
{
    tr_operator *base = &self->base;
    base->value.length = 0;
    tr_pack_integer(&base->value, weight);
    tr_pack_integer(&base->value, each->row.length);
    return weight ? tr_operator_put(base, error) : tr_operator_remove(base, error);
}

static int hold(tr_result_operator *self, const sum *each, const tr_value *cells, tr_error *error)
{
    int64_t opposite, alike;
    self->has_held = true;
    TR_TRY(read_held(self, each, cells, each->weight < 0, &opposite, error));
    int64_t weight = opposite + each->weight;
    bool turns = weight && (weight < 0) == (each->weight < 0);
    if (opposite)
        TR_TRY(write_held(self, each, turns ? 0 : weight, error));
    if (!turns)
        return 0;
    TR_TRY(read_held(self, each, cells, weight > 0, &alike, error));
    return write_held(self, each, alike + weight, error);
}

/* A row that comes or goes many times is sent in parts, so that memory stays bounded. */
static int send_copies(tr_result_operator *self, const tr_value *cells, int64_t weight, tr_error *error)
{
    for (int64_t copy = 0; copy < llabs(weight); copy++) {
        TR_PUSH(self->base.out,
                (tr_change){weight < 0 ? TR_DELETE : TR_INSERT, .before = weight < 0 ? (tr_value *)cells : NULL,
                            weight < 0 ? NULL : (tr_value *)cells});
        TR_TRY(self->base.out.count < TR_BATCH_CHANGES ? 0 : deliver(self, error));
    }
    return 0;
}

static int result_flush(tr_operator *base, TR_UNUSED bool whole, tr_error *error)
{
    tr_result_operator *self = (tr_result_operator *)base;
    const tr_table *table = table_of(self);
    size_t width = table->column_count, count = self->sums.entries.count;
    tr_value *room = tr_arena_take(&base->arena, 2 * count * width * sizeof *room);
    tr_records singles[] = {{room}, {room + count * width}}; /* those that go once, and those that come once */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < count; i++) {
            const sum *each = (const sum *)self->sums.entries.items[i];
            if (!each->weight || pass != (each->weight > 1))
                continue;
            bool single = llabs(each->weight) == 1 && !self->holding;
            tr_records *list = &singles[each->weight > 0];
            tr_value *cells =
                single ? (tr_value *)&list->cells[list->count++ * width] : TR_NEW(&base->arena, tr_value, width);
            tr_row_unpack(tr_key_bytes(each->row), table->columns, table->column_count, cells, &base->arena);
            if (!single)
                TR_TRY(self->holding ? hold(self, each, cells, error) : send_copies(self, cells, each->weight, error));
        }
        if (pass == 0)
            tr_differ_run(&self->differ, &(tr_change){.table = table}, singles[0], singles[1], &base->out);
    }
    TR_TRY(deliver(self, error));
    tr_index_clear(&self->sums);
    tr_arena_reset(&base->arena);
    return 0;
}

static void add_packed(tr_result_operator *self, tr_bytes packed, int64_t weight)
{
    tr_index_key key = tr_index_key_of(packed.data, packed.length);
    sum *found = tr_index_find(&self->sums, key);
    if (!found) {
        found = TR_NEW(&self->base.arena, sum, 1);
        found->row = key;
        found->row.bytes = tr_arena_copy(&self->base.arena, key.bytes, key.length);
        tr_index_add(&self->sums, &found->row);
    }
    found->weight += weight;
}

static void add_row(tr_result_operator *self, const tr_value *cells, int64_t weight)
{
    const tr_table *table = table_of(self);
    self->packed.length = 0;
    for (uint32_t i = 0; cells && i < table->column_count; i++)
        tr_pack(&self->packed, table->columns[i].type, &cells[i]);
    if (cells)
        add_packed(self, tr_buffer_bytes(&self->packed), weight);
}

static int relieve(tr_result_operator *self, tr_error *error)
{
    size_t unpacked = self->sums.entries.count * table_of(self)->column_count * sizeof(tr_value);
    return self->base.arena.size + unpacked < SUMS_BYTES ? 0 : result_flush(&self->base, false, error);
}

static int result_push(tr_operator *base, TR_UNUSED int side, const tr_change *changes, size_t count, tr_error *error)
{
    tr_result_operator *self = (tr_result_operator *)base;
    /* Groups have added up their changes already. */
    bool as_they_are =
        base->building || (!self->holding && (base->vertex->block->grouped || table_of(self)->append_only));
    for (size_t i = 0; i < count; i++) {
        if (as_they_are) {
            TR_PUSH(base->out, changes[i]);
            continue;
        }
        add_row(self, changes[i].before, -1);
        add_row(self, changes[i].after, 1);
        TR_TRY(relieve(self, error));
    }
    return deliver(self, error);
}

int tr_result_release(tr_result_operator *self, tr_error *error)
{
    tr_operator *base = &self->base;
    TR_AUTO(tr_cursor) cursor = {0};
    TR_TRY(result_flush(base, false, error));
    self->holding = false;
    tr_bytes prefix = tr_buffer_bytes(tr_operator_key(base, KEY_HELD, (tr_bytes){0}));
    tr_cursor_start(&cursor, base->store, prefix, prefix.length, false);
    tr_entry entry;
    for (int found; self->has_held && (found = tr_cursor_next(&cursor, &entry, error));) {
        TR_TRY(found);
        int64_t weight = tr_unpack_integer(&entry.value);
        add_packed(self, tr_bytes_after(entry.key, entry.key.length - (size_t)tr_unpack_integer(&entry.value)), weight);
        TR_TRY(base->store->remove(base->store, entry.key, error));
        TR_TRY(relieve(self, error));
    }
    self->has_held = false;
    return result_flush(base, false, error);
}

static int result_open(tr_operator *base, tr_error *error)
{
    tr_result_operator *self = (tr_result_operator *)base;
    int found =
        tr_store_has_prefix(base->store, tr_buffer_bytes(tr_operator_key(base, KEY_HELD, (tr_bytes){0})), error);
    self->holding = self->has_held = found > 0;
    return found < 0 ? -1 : 0;
}

static void result_close(tr_operator *base)
{
    tr_result_operator *self = (tr_result_operator *)base;
    tr_index_free(&self->sums);
    tr_differ_free(&self->differ);
    tr_buffer_free(&self->packed);
}

const tr_operator_type tr_result_operator_type = {sizeof(tr_result_operator), result_open, result_push, result_flush,
                                                  .close = result_close};
