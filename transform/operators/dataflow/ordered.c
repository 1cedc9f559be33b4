#include "transform/operators/dataflow/ordered.h"

enum { FEW = 32 };
_Static_assert(TR_KEYED_CHANGES % FEW == 0, "the keys of a few changes are computed together");

int tr_ordered_open(tr_ordered *self, tr_error *error)
{
    self->plan = &self->base.vertex->order;
    return tr_evaluator_open(self->plan->program, self->base.host->stop_fd, &self->keys.evaluator, error);
}

static int find_place(tr_ordered *self, const tr_value *cells, tr_row_place *place, tr_error *error)
{
    tr_buffer *out = &self->place;
    const tr_order_plan *plan = self->plan;
    *place = (tr_row_place){0};
    out->length = 0;
    if (!cells)
        return 0;
    for (size_t i = 0; i < plan->keys.count; i++) {
        const tr_value *value = tr_key_value(&self->keys, i);
        const tr_ast *sort = i < plan->partition_count ? &(tr_ast){0} : plan->order.items[i - plan->partition_count];
        if (value->state == TR_FAILED)
            return tr_fail(error, TR_DATA, "view %s cannot order a row: %s", self->base.vertex->table->full_name,
                           tr_cause_of(value)->shown);
        tr_pack_sort_key(out, tr_expression_type(plan->keys.items[i].expression), value, sort->descending,
                         sort->nulls_first);
        place->order_at = i < plan->partition_count ? (uint32_t)out->length : place->order_at;
    }
    self->keys.next++;
    place->row_at = (uint32_t)out->length;
    tr_row_pack(out, self->base.vertex->inputs[0]->table, plan->kept, cells);
    place->bytes = tr_bytes_copy(&self->places, tr_buffer_bytes(out));
    self->expect(self, *place);
    return 0;
}

/* The places of a few changes are found first, so that the store can get ready for them. */
static int take_few(tr_ordered *self, const tr_change *changes, size_t count, tr_error *error)
{
    tr_row_place old[FEW], new[FEW];
    tr_arena_reset(&self->places);
    for (size_t i = 0; i < count; i++) {
        TR_TRY(find_place(self, changes[i].before, &old[i], error));
        TR_TRY(find_place(self, changes[i].after, &new[i], error));
    }
    for (size_t i = 0; i < count; i++) {
        if (changes[i].before && changes[i].after && tr_bytes_order(old[i].bytes, new[i].bytes) == 0)
            continue;
        TR_TRY(changes[i].before ? self->take(self, old[i], -1, error) : 0);
        TR_TRY(changes[i].after ? self->take(self, new[i], 1, error) : 0);
        TR_TRY(tr_operator_relieve(&self->base, error));
    }
    return 0;
}

int tr_ordered_push(tr_operator *base, TR_UNUSED int side, const tr_change *changes, size_t count, tr_error *error)
{
    tr_ordered *self = (tr_ordered *)base;
    for (size_t i = 0; i < count; i += FEW) {
        if (i % TR_KEYED_CHANGES == 0)
            TR_TRY(tr_key_values_compute(&self->keys, &self->plan->keys, &changes[i],
                                         TR_MIN(count - i, TR_KEYED_CHANGES), error));
        TR_TRY(take_few(self, &changes[i], TR_MIN(count - i, FEW), error));
    }
    return tr_operator_send(base, error);
}

tr_value *tr_ordered_row(const tr_ordered *self, tr_bytes packed, tr_arena *arena)
{
    const tr_table *table = self->base.vertex->table;
    tr_value *cells = tr_arena_take(arena, table->column_count * sizeof *cells);
    tr_row_unpack(tr_bytes_copy(arena, packed), table->columns, self->plan->kept.count, cells, arena);
    return cells;
}

void tr_ordered_close(tr_ordered *self)
{
    tr_key_values_close(&self->keys);
    tr_buffer_free(&self->place);
    tr_arena_free(&self->places);
}
