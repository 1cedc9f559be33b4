#include "core/cdc/batch.h"

#include "core/types/text.h"

enum { LONGEST_KEY_SHOWN = 200 };

void tr_batch_record(tr_batch *batch, const char *key, const char *value)
{
    TR_PUSH(batch->checkpoint, (tr_pair){tr_arena_string(&batch->arena, key), tr_arena_string(&batch->arena, value)});
}

void tr_batch_reset(tr_batch *batch)
{
    batch->changes.count = 0;
    batch->checkpoint.count = 0;
    batch->boundary = false;
    batch->order = TR_IN_ORDER;
    batch->mark = 0;
    tr_arena_reset(&batch->arena);
}

void tr_batch_free(tr_batch *batch)
{
    free(batch->changes.items);
    free(batch->checkpoint.items);
    tr_arena_free(&batch->arena);
    *batch = (tr_batch){0};
}

static void describe_cell(tr_buffer *out, const tr_column *column, const tr_value *cell)
{
    tr_buffer_printf(out, "%s=", column->name);
    if (column->withheld) {
        tr_buffer_add_string(out, "(withheld)");
        return;
    }
    if (cell->state == TR_NULL || cell->state == TR_ABSENT) {
        tr_buffer_add_string(out, cell->state == TR_NULL ? "NULL" : "?");
        return;
    }
    size_t limit = out->length + LONGEST_KEY_SHOWN;
    tr_text_print(out, column->type, cell);
    if (out->length > limit) {
        for (out->length = limit; (out->data[out->length] & 0xC0) == 0x80;)
            out->length--;
        tr_buffer_add_string(out, "...");
    }
}

void tr_change_describe(tr_buffer *out, const tr_change *change)
{
    const tr_table *table = change->table;
    const tr_value *row = change->after ? change->after : change->before;
    bool named = table->key.count > 0;
    tr_buffer_add_string(out, table->full_name);
    for (uint32_t i = 0; row && i < table->key.count; i++) {
        tr_buffer_add_string(out, i ? ", " : ", row ");
        describe_cell(out, &table->columns[table->key.items[i]], &row[table->key.items[i]]);
        named &= !table->columns[table->key.items[i]].withheld;
    }
    if (change->provenance && change->provenance->partition)
        tr_buffer_printf(out, " (%s:%lu)", change->provenance->partition, (unsigned long)change->offset);
    else if (!named && change->offset)
        tr_buffer_printf(out, ", the row at LSN %X/%X", (uint32_t)(change->offset >> 32), (uint32_t)change->offset);
}

tr_value *tr_batch_add_metadata(tr_batch *batch, tr_change *change, const char *position)
{
    tr_provenance *own = TR_NEW(&batch->arena, tr_provenance, 1);
    tr_value *cells = TR_NEW(&batch->arena, tr_value, TR_META_COUNT);
    if (change->provenance)
        *own = *change->provenance;
    for (int i = 0; i < TR_META_COUNT; i++)
        cells[i].state = TR_NULL;
    cells[TR_META_POSITION] = (tr_value){.bytes = position, .length = (uint32_t)strlen(position)};
    if (own->transaction && change->op != TR_READ)
        cells[TR_META_TRANSACTION] = (tr_value){.i64 = (int64_t)own->transaction};
    own->metadata = cells;
    change->provenance = own;
    return cells;
}
