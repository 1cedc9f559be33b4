/* A memory's entries. */
#include "transform/operators/dataflow/memory_rows.h"

#include "core/types/text.h"

tr_buffer *tr_memory_key(tr_memory *self, char kind)
{
    self->key.length = 0;
    tr_pack_integer(&self->key, self->generation);
    tr_buffer_add_char(&self->key, kind);
    if (kind == TR_KEY_MEMORY_ROW)
        tr_pack_integer(&self->key, self->keying);
    return &self->key;
}

bool tr_stores_alike(const tr_type *from, const tr_type *to)
{
    TR_AUTO(tr_buffer) old = {0}, new = {0};
    tr_layout_add_type(&old, from);
    tr_layout_add_type(&new, to);
    return tr_view_layout_fits(tr_buffer_string(&old), tr_buffer_string(&new));
}

tr_value tr_memory_normal_form(const tr_table_version *version, uint32_t column, tr_value cell, tr_arena *arena)
{
    const tr_type *type = version->table->columns[column].type;
    if (cell.state != TR_TEXT || (tr_kind_is_nested(type->kind) && !tr_column_set_has(version->key, column)))
        return cell;
    tr_value decoded;
    tr_error stays_text;
    return tr_text_decode(type, &cell, arena, &decoded, &stays_text) == 0 ? decoded : cell;
}

tr_value *tr_memory_row(tr_memory *self, tr_stored_row stored, tr_arena *arena)
{
    const tr_table_version *version = self->versions.items[stored.version], *last = tr_memory_last(self);
    const tr_table *table = version->table;
    tr_value *cells = tr_arena_take(arena, table->column_count * sizeof *cells);
    tr_bytes packed = tr_bytes_copy(arena, stored.cells);
    for (uint32_t i = 0; i < table->column_count; i++)
        cells[i] = (tr_value){.state = TR_ABSENT};
    for (uint32_t i = 0; i < version->kept.count; i++)
        cells[version->kept.items[i]] = tr_unpack(&packed, table->columns[version->kept.items[i]].type, arena);
    if (version == last)
        return cells;
    tr_value *row = tr_arena_take(arena, self->table->column_count * sizeof *row);
    for (uint32_t i = 0; i < self->table->column_count; i++) {
        if (!tr_columns_have(last->kept, i)) {
            row[i] = (tr_value){.state = TR_ABSENT};
            continue;
        }
        int32_t source = version->sources[i];
        const char *fill = version->fills[i];
        row[i] = source >= 0 ? cells[source]
                 : fill      ? (tr_value){.bytes = fill, .length = (uint32_t)strlen(fill), .state = TR_TEXT}
                             : tr_null_value();
        row[i] = row[i].state == TR_ABSENT ? tr_null_value() : row[i];
        if (row[i].state == TR_SET && !tr_type_equal(table->columns[source].type, self->table->columns[i].type) &&
            !tr_stores_alike(table->columns[source].type, self->table->columns[i].type)) {
            TR_AUTO(tr_buffer) text = {0};
            tr_text_print(&text, table->columns[source].type, &row[i]);
            row[i] = (tr_value){.bytes = tr_arena_copy(arena, text.data, text.length),
                                .length = (uint32_t)text.length,
                                .state = TR_TEXT};
        }
        row[i] = tr_memory_normal_form(last, i, row[i], arena);
    }
    return row;
}

tr_stored_row tr_memory_unpack(const tr_memory *self, tr_bytes value)
{
    tr_stored_row row;
    row.version = tr_unpack_integer(&value);
    row.snapshot = tr_unpack_integer(&value);
    row.count = tr_unpack_integer(&value);
    row.seen = tr_unpack_integer(&value);
    row.seen = row.snapshot == self->snapshot ? row.seen : 0;
    row.cells = value;
    return row;
}

void tr_memory_expect(tr_memory *self, const tr_change *change, tr_arena *arena)
{
    const tr_table_version *last = tr_memory_last(self);
    const tr_value *row = change->op == TR_DELETE ? change->before : change->after;
    if (last->is_bag)
        return;
    tr_memory_key(self, TR_KEY_MEMORY_ROW);
    for (uint32_t i = 0; i < last->key.count; i++) {
        uint32_t column = last->key.items[i];
        tr_value cell = tr_memory_normal_form(last, column, row[column], arena);
        tr_pack_canonical(&self->key, self->table->columns[column].type, &cell);
    }
    tr_store_expect(self->store, tr_buffer_bytes(&self->key));
}

int tr_memory_find(tr_memory *self, const tr_value *row, tr_stored_row *stored, tr_error *error)
{
    const tr_table_version *last = tr_memory_last(self);
    tr_column_set key = last->key;
    tr_memory_key(self, TR_KEY_MEMORY_ROW);
    for (uint32_t i = 0; i < key.count; i++)
        (last->is_bag ? tr_pack : tr_pack_canonical)(&self->key, self->table->columns[key.items[i]].type,
                                                     &row[key.items[i]]);
    int found = self->store->get(self->store, tr_buffer_bytes(&self->key), &self->value, error);
    *stored = found > 0 ? tr_memory_unpack(self, tr_buffer_bytes(&self->value)) : (tr_stored_row){0};
    return found;
}

int tr_memory_store(tr_memory *self, const tr_value *row, int64_t count, int64_t seen, tr_error *error)
{
    tr_store *store = self->store;
    if (!count && !self->partial)
        return store->remove(store, tr_buffer_bytes(&self->key), error);
    const int64_t fields[] = {(int64_t)self->versions.count - 1, self->snapshot, count, seen};
    self->packed.length = 0;
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        tr_pack_integer(&self->packed, fields[i]);
    tr_row_pack(&self->packed, self->table, tr_memory_kept(tr_memory_last(self)), row);
    return store->put(store, tr_buffer_bytes(&self->key), tr_buffer_bytes(&self->packed), error);
}
