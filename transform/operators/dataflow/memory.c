/* From the changes as they come to the true ones. */
#include "transform/operators/dataflow/memory_rows.h"

/* A copy with its kept cells in their normal form; or NULL. */
static tr_value *normal_row(const tr_memory *self, const tr_value *row, tr_arena *arena)
{
    const tr_table_version *last = tr_memory_last(self);
    size_t size = self->table->column_count * sizeof *row;
    tr_value *cells = row ? memcpy(tr_arena_take(arena, size), row, size) : NULL;
    for (uint32_t i = 0; cells && i < last->kept.count; i++) {
        uint32_t column = last->kept.items[i];
        if (row[column].state == TR_TEXT && self->table->columns[column].type->kind == TR_STRING)
            cells[column].state = TR_SET;
        else if (row[column].state == TR_TEXT)
            cells[column] = tr_memory_normal_form(last, column, row[column], arena);
    }
    return cells;
}

/* Fills these cells, where they are absent, from another row, which may be NULL. Returns whether all are there. */
static bool complete(tr_value *row, tr_column_set columns, const tr_value *other)
{
    bool whole = true;
    for (uint32_t i = 0; i < columns.count; i++) {
        tr_value *cell = &row[columns.items[i]];
        *cell = cell->state == TR_ABSENT && other ? other[columns.items[i]] : *cell;
        whole &= cell->state != TR_ABSENT;
    }
    return whole;
}

static bool same_cells(tr_memory *self, tr_column_set columns, const tr_value *a, const tr_value *b)
{
    self->packed.length = self->old_packed.length = 0;
    tr_row_pack(&self->packed, self->table, columns, a);
    tr_row_pack(&self->old_packed, self->table, columns, b);
    return tr_bytes_order(tr_buffer_bytes(&self->packed), tr_buffer_bytes(&self->old_packed)) == 0;
}

void tr_memory_add_change(tr_change_list *out, const tr_change *model, tr_value *before, tr_value *after)
{
    uint8_t op = !after ? TR_DELETE : before ? TR_UPDATE : model->op == TR_READ ? TR_READ : TR_INSERT;
    if (before || after)
        TR_PUSH(*out, (tr_change){op, 0, model->table, .before = before, after, model->provenance, model->offset});
}

static int refuse(const tr_memory *self, const tr_change *change, const char *why, tr_error *error)
{
    if (self->may_miss_rows)
        return 0;
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, change);
    return tr_fail(
        error, TR_DATA,
        "view %s: %s: %s; the change cannot be skipped, unless the view has `rebuild: empty`, which lets it miss rows",
        self->view, tr_buffer_string(&row), why);
}

#define LACKING                                                                                                        \
    "a value is needed that the source did not send; have it send whole old rows, as PostgreSQL does under REPLICA "   \
    "IDENTITY FULL"

static int take_in_bag(tr_memory *self, const tr_change *change, tr_value *before, tr_value *after, tr_change_list *out,
                       tr_error *error)
{
    tr_column_set kept = tr_memory_kept(tr_memory_last(self));
    tr_stored_row stored;
    if ((change->op == TR_UPDATE && !before) || (before && !complete(before, kept, NULL)) ||
        (after && !complete(after, kept, before)))
        return refuse(self, change, LACKING, error);
    if (before) {
        TR_TRY(tr_memory_find(self, before, &stored, error));
        if (stored.count)
            TR_TRY(tr_memory_store(self, before, stored.count - 1, TR_MAX(stored.seen - 1, 0), error));
        else
            TR_TRY(refuse(self, change, "it changes or deletes a row that the view never got", error));
        before = stored.count ? before : NULL;
    }
    if (after && !self->forgetful) {
        TR_TRY(tr_memory_find(self, after, &stored, error));
        bool comes = change->op != TR_READ || stored.seen == stored.count;
        TR_TRY(tr_memory_store(self, after, stored.count + comes, stored.seen + 1, error));
        after = comes ? after : NULL;
    }
    tr_memory_add_change(out, change, before, after);
    return 0;
}

/* Sets `old` to the row that the view has under a row's key, or to NULL. `claimed` is the source's word for it. */
static int find_old(tr_memory *self, const tr_value *row, tr_value *claimed, tr_arena *arena, tr_value **old,
                    bool *seen, tr_error *error)
{
    tr_stored_row stored;
    int found = tr_memory_find(self, row, &stored, error);
    *old = stored.count ? tr_memory_row(self, stored, arena) : !found && self->partial ? claimed : NULL;
    *seen = stored.seen > 0;
    return found;
}

static int take_by_key(tr_memory *self, const tr_change *change, tr_value *before, tr_value *after, tr_arena *arena,
                       tr_change_list *out, tr_error *error)
{
    tr_column_set kept = tr_memory_kept(tr_memory_last(self)), key = self->table->key;
    bool came_whole = !after || complete(after, kept, NULL), seen;
    if ((after && !complete(after, key, before)) || (before && !complete(before, key, after)))
        return refuse(self, change, LACKING, error);
    tr_value *old, *replaced = NULL;
    int found = find_old(self, before ? before : after, before, arena, &old, &seen, error);
    TR_TRY(found);
    /* Only the source's word can tell what a partial memory lacks. */
    bool unknown = self->partial && !found && (change->op == TR_UPDATE || change->op == TR_DELETE);
    if (unknown && !(before && complete(before, kept, NULL))) {
        TR_PUSH(*out, *change);
        return after && complete(after, kept, NULL) && tr_memory_store(self, after, 1, 1, error) < 0 ? -1 : 1;
    }
    if (after && !complete(after, kept, old) && !complete(after, kept, before))
        return self->source_reads_back && !old ? 0 : refuse(self, change, LACKING, error);
    bool moves = before && after && !same_cells(self, key, before, after);
    if (old && (moves || !after))
        TR_TRY(tr_memory_store(self, old, 0, 0, error));
    if (moves)
        TR_TRY(find_old(self, after, NULL, arena, &replaced, &seen, error));
    bool stays = !moves && old && after && same_cells(self, kept, old, after);
    if (after && !(stays && seen))
        TR_TRY(tr_memory_store(self, after, 1, 1, error));
    tr_memory_add_change(out, change, replaced, NULL);
    if (!stays)
        tr_memory_add_change(out, change, old, after);
    if (replaced || !came_whole || change->flags & TR_MAY_REPLACE)
        return !replaced && came_whole && !old && after && !before;
    return old ? before && same_cells(self, kept, old, before) : change->op == TR_INSERT || change->op == TR_READ;
}

int tr_memory_take(tr_memory *self, const tr_change *change, tr_arena *arena, tr_change_list *out, tr_error *error)
{
    bool has_old = change->op == TR_UPDATE || change->op == TR_DELETE;
    tr_value *before = normal_row(self, has_old ? change->before : NULL, arena);
    tr_value *after = normal_row(self, change->op == TR_DELETE ? NULL : change->after, arena);
    return tr_memory_last(self)->is_bag ? take_in_bag(self, change, before, after, out, error)
                                        : take_by_key(self, change, before, after, arena, out, error);
}
