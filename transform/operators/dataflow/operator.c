#include "transform/operators/dataflow/operator.h"

enum { SENT_AT_ONCE = 2048, ARENA_BYTES = 256 << 10 };

static tr_bytes whole_key(tr_store_part *part, tr_bytes key)
{
    part->key.length = part->prefix_length;
    tr_buffer_add(&part->key, key.data, key.length);
    return tr_buffer_bytes(&part->key);
}

static int part_get(tr_store *base, tr_bytes key, tr_buffer *value, tr_error *error)
{
    tr_store_part *part = (tr_store_part *)base;
    return part->whole->get(part->whole, whole_key(part, key), value, error);
}

static int part_put(tr_store *base, tr_bytes key, tr_bytes value, tr_error *error)
{
    tr_store_part *part = (tr_store_part *)base;
    return part->whole->put(part->whole, whole_key(part, key), value, error);
}

static int part_remove(tr_store *base, tr_bytes key, tr_error *error)
{
    tr_store_part *part = (tr_store_part *)base;
    return part->whole->remove(part->whole, whole_key(part, key), error);
}

static void part_expect(tr_store *base, tr_bytes key)
{
    tr_store_part *part = (tr_store_part *)base;
    tr_store_expect(part->whole, whole_key(part, key));
}

typedef struct {
    size_t prefix_length;
    tr_store_visitor *visit;
    void *context;
} part_scan;

static int visit_part(void *context, tr_bytes key, tr_bytes value, tr_error *error)
{
    const part_scan *scan = context;
    return scan->visit(scan->context, tr_bytes_after(key, scan->prefix_length), value, error);
}

/* The store reads its bounds throughout a scan, and a visitor may get other keys meanwhile. So they are copied. */
static int part_scan_from(tr_store_part *part, tr_bytes prefix, const tr_bytes *from, bool reverse, part_scan scan,
                          tr_error *error)
{
    TR_AUTO(tr_buffer) key = {0};
    tr_bytes whole = whole_key(part, from ? *from : prefix);
    tr_buffer_add(&key, whole.data, whole.length);
    prefix = (tr_bytes){key.data, part->prefix_length + prefix.length};
    return from ? part->whole->seek(part->whole, prefix, tr_buffer_bytes(&key), reverse, visit_part, &scan, error)
                : part->whole->scan(part->whole, prefix, reverse, visit_part, &scan, error);
}

static int part_scan_all(tr_store *base, tr_bytes prefix, bool reverse, tr_store_visitor *visit, void *context,
                         tr_error *error)
{
    tr_store_part *part = (tr_store_part *)base;
    return part_scan_from(part, prefix, NULL, reverse, (part_scan){part->prefix_length, visit, context}, error);
}

static int part_seek(tr_store *base, tr_bytes prefix, tr_bytes from, bool reverse, tr_store_visitor *visit,
                     void *context, tr_error *error)
{
    tr_store_part *part = (tr_store_part *)base;
    return part_scan_from(part, prefix, &from, reverse, (part_scan){part->prefix_length, visit, context}, error);
}

void tr_store_part_open(tr_store_part *part, tr_store *whole, int64_t generation)
{
    *part = (tr_store_part){{.get = part_get,
                             .put = part_put,
                             .remove = part_remove,
                             .scan = part_scan_all,
                             .seek = part_seek,
                             .expect = part_expect},
                            whole};
    tr_pack_integer(&part->key, generation);
    tr_buffer_add_char(&part->key, 'n');
    part->prefix_length = part->key.length;
}

tr_buffer *tr_operator_key(tr_operator *self, char kind, tr_bytes rest)
{
    self->key.length = 0;
    tr_pack_integer(&self->key, self->vertex->number);
    tr_buffer_add_char(&self->key, kind);
    tr_buffer_add(&self->key, rest.data, rest.length);
    return &self->key;
}

int tr_operator_get(tr_operator *self, tr_error *error)
{
    return self->store->get(self->store, tr_buffer_bytes(&self->key), &self->value, error);
}

int tr_operator_put(tr_operator *self, tr_error *error)
{
    return self->store->put(self->store, tr_buffer_bytes(&self->key), tr_buffer_bytes(&self->value), error);
}

int tr_operator_remove(tr_operator *self, tr_error *error)
{
    return self->store->remove(self->store, tr_buffer_bytes(&self->key), error);
}

static int pass_on(tr_operator *self, tr_error *error)
{
    size_t count = self->out.count;
    self->out.count = 0;
    return count ? self->consumer->type->push(self->consumer, self->side, self->out.items, count, error) : 0;
}

int tr_operator_emit(tr_operator *self, const tr_value *before, const tr_value *after, tr_error *error)
{
    TR_ASSERT(!(self->building && before));
    if (before || after)
        TR_PUSH(self->out, (tr_change){!before ? TR_INSERT
                                       : after ? TR_UPDATE
                                               : TR_DELETE,
                                       0, self->vertex->table, .before = (tr_value *)before, (tr_value *)after});
    return self->out.count < SENT_AT_ONCE ? 0 : pass_on(self, error);
}

int tr_operator_send(tr_operator *self, tr_error *error)
{
    TR_TRY(pass_on(self, error));
    tr_arena_reset(&self->arena);
    return 0;
}

int tr_operator_relieve(tr_operator *self, tr_error *error)
{
    return self->arena.size < ARENA_BYTES ? 0 : tr_operator_send(self, error);
}

void tr_row_pack(tr_buffer *out, const tr_table *table, tr_column_set columns, const tr_value *row)
{
    for (uint32_t i = 0; i < columns.count; i++)
        tr_pack(out, table->columns[columns.items[i]].type, &row[columns.items[i]]);
}

void tr_row_unpack(tr_bytes packed, const tr_column *columns, uint32_t count, tr_value *cells, tr_arena *arena)
{
    for (uint32_t i = 0; i < count; i++)
        cells[i] = tr_unpack(&packed, columns[i].type, arena);
}

int tr_key_values_compute(tr_key_values *self, const tr_terms *terms, const tr_change *changes, size_t count,
                          tr_error *error)
{
    tr_arena_reset(&self->arena);
    const tr_value **rows = tr_arena_take(&self->arena, 2 * count * sizeof *rows);
    self->row_count = self->next = 0;
    for (size_t i = 0; i < count; i++) {
        if (changes[i].before)
            rows[self->row_count++] = changes[i].before;
        if (changes[i].after)
            rows[self->row_count++] = changes[i].after;
    }
    tr_value *values = tr_arena_take(&self->arena, terms->count * self->row_count * sizeof *values);
    self->values = values;
    tr_evaluator_load(self->evaluator, rows, self->row_count, &self->arena);
    for (size_t i = 0; i < terms->count; i++)
        TR_TRY(tr_evaluate(self->evaluator, terms->items[i].expression, NULL, self->row_count,
                           &values[i * self->row_count], error));
    return 0;
}

void tr_key_values_close(tr_key_values *self)
{
    tr_evaluator_close(self->evaluator);
    tr_arena_free(&self->arena);
}
