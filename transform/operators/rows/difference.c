#include "transform/operators/rows/difference.h"

#include "core/types/compare.h"
#include "udf/pack.h"

/* An old row. Those with one key, which only a table with no key has, are chained from the first. */
typedef struct old_row {
    tr_index_key key;
    const tr_value *cells;
    struct old_row *twin;
    bool matched;
} old_row;

static tr_bytes pack_row(tr_buffer *out, const tr_table *table, const tr_value *row, bool key_only)
{
    out->length = 0;
    for (uint32_t i = 0; i < (key_only ? table->key.count : table->column_count); i++) {
        uint32_t column = key_only ? table->key.items[i] : i;
        tr_pack(out, table->columns[column].type, &row[column]);
    }
    return tr_buffer_bytes(out);
}

static bool same_cell(tr_differ *self, const tr_type *type, const tr_value *a, const tr_value *b)
{
    if (a->state == TR_SET && b->state == TR_SET && tr_kind_is_integer(type->kind))
        return a->i64 == b->i64;
    if (a->state == b->state && (a->state == TR_TEXT || (a->state == TR_SET && type->kind == TR_STRING)))
        return a->length == b->length && tr_bytes_compare(a, b) == 0;
    self->left.length = self->right.length = 0;
    tr_pack(&self->left, type, a);
    tr_pack(&self->right, type, b);
    return tr_bytes_order(tr_buffer_bytes(&self->left), tr_buffer_bytes(&self->right)) == 0;
}

static bool same(tr_differ *self, const tr_table *table, const tr_value *a, const tr_value *b, bool key_only)
{
    for (uint32_t i = 0; i < (key_only ? table->key.count : table->column_count); i++) {
        uint32_t column = key_only ? table->key.items[i] : i;
        if (!same_cell(self, table->columns[column].type, &a[column], &b[column]))
            return false;
    }
    return true;
}

static void add(tr_change_list *out, const tr_change *model, const tr_value *before, const tr_value *after)
{
    uint8_t op = before && after ? TR_UPDATE : before ? TR_DELETE : model->op == TR_READ ? TR_READ : TR_INSERT;
    TR_PUSH(*out, (tr_change){op, 0, model->table, .before = (tr_value *)before, (tr_value *)after, model->provenance,
                              model->offset});
}

static void match_rows(tr_differ *self, const tr_change *model, tr_records before, tr_records after,
                       tr_change_list *out)
{
    const tr_table *table = model->table;
    size_t width = table->column_count;
    bool keyed = table->key.count > 0;
    tr_arena_reset(&self->arena);
    tr_index_clear(&self->index);
    old_row *old = TR_NEW(&self->arena, old_row, before.count);
    for (size_t i = 0; i < before.count; i++) {
        tr_bytes key = pack_row(&self->left, table, &before.cells[i * width], keyed);
        old[i] = (old_row){tr_index_key_of(tr_arena_copy(&self->arena, key.data, key.length), key.length),
                           &before.cells[i * width]};
        old_row *first = tr_index_find(&self->index, old[i].key);
        if (first) {
            old[i].twin = first->twin;
            first->twin = &old[i];
        } else {
            tr_index_add(&self->index, &old[i].key);
        }
    }
    const tr_value **matches = TR_NEW(&self->arena, const tr_value *, after.count);
    for (size_t i = 0; i < after.count; i++) {
        tr_bytes key = pack_row(&self->left, table, &after.cells[i * width], keyed);
        old_row *first = tr_index_find(&self->index, tr_index_key_of(key.data, key.length));
        old_row *match = first && first->matched ? first->twin : first;
        if (!match)
            continue;
        if (match != first)
            first->twin = match->twin;
        match->matched = true;
        matches[i] = match->cells;
    }
    for (size_t i = 0; i < before.count; i++)
        if (!old[i].matched)
            add(out, model, old[i].cells, NULL);
    for (size_t i = 0; i < after.count; i++)
        if (!matches[i] || (keyed && !same(self, table, matches[i], &after.cells[i * width], false)))
            add(out, model, matches[i], &after.cells[i * width]);
}

void tr_differ_run(tr_differ *self, const tr_change *model, tr_records before, tr_records after, tr_change_list *out)
{
    const tr_table *table = model->table;
    if (before.count == 1 && after.count == 1 && same(self, table, before.cells, after.cells, true)) {
        if (!same(self, table, before.cells, after.cells, false))
            add(out, model, before.cells, after.cells);
    } else if (before.count && after.count) {
        match_rows(self, model, before, after, out);
    } else {
        for (size_t i = 0; i < before.count; i++)
            add(out, model, &before.cells[i * table->column_count], NULL);
        for (size_t i = 0; i < after.count; i++)
            add(out, model, NULL, &after.cells[i * table->column_count]);
    }
}

void tr_differ_free(tr_differ *self)
{
    tr_arena_free(&self->arena);
    tr_index_free(&self->index);
    tr_buffer_free(&self->left);
    tr_buffer_free(&self->right);
}
