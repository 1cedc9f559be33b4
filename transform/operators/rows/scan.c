/* From changes to working rows. */
#include "core/types/compare.h"
#include "core/types/text.h"
#include "transform/eval/program.h"
#include "transform/operators/rows/operators.h"
#include "udf/pack.h"

/* An update's missing cell comes from its other row only where that is known to hold the same. */
static const tr_value *cell_of(const tr_view_plan *plan, const tr_change *change, bool before, uint32_t column)
{
    static const tr_value absent = {.state = TR_ABSENT};
    if (before && !change->before)
        return change->after && plan->unchanged[column] ? &change->after[column] : &absent;
    if (before || (change->before && change->after[column].state == TR_ABSENT))
        return &change->before[column];
    return &change->after[column];
}

static const tr_value *make_row(const tr_view_plan *plan, const tr_change *change, bool before, tr_arena *arena)
{
    static const tr_value null = {.state = TR_NULL};
    tr_value *cells = tr_arena_take(arena, plan->cells.count * sizeof *cells);
    for (size_t i = 0; i < plan->cells.count; i++) {
        const tr_cell_source *source = &plan->cells.items[i];
        cells[i] = *(source->depth == 0 ? cell_of(plan, change, before, source->field) : &null);
    }
    return cells;
}

void tr_scan(const tr_view_plan *plan, tr_view_step *steps, size_t count, tr_rows *rows, tr_arena *row_arena,
             tr_arena *arena)
{
    for (tr_view_step *step = steps; step < steps + count; step++) {
        const tr_change *change = step->change;
        if (steps + count - step > TR_PREFETCHED_CHANGES)
            tr_change_prefetch(step[TR_PREFETCHED_CHANGES].change);
        bool retracts = change->op == TR_UPDATE || change->op == TR_DELETE;
        bool replaces = plan->takes_upserts && (change->flags & TR_MAY_REPLACE);
        step->before = step->after = (tr_records){0};
        if (TR_UNLIKELY(retracts && plan->append_only)) {
            step->before.failure = step->after.failure = tr_cause_new(arena, TR_NOT_AN_INSERT);
            continue;
        }
        if ((retracts || replaces) && (change->before || plan->unchanged)) {
            step->before.weight = -1;
            step->before.doubtful = plan->doubts_old_rows || (replaces && change->op == TR_DELETE);
            tr_rows_add(rows,
                        plan->in_place && change->before ? change->before : make_row(plan, change, true, row_arena),
                        &step->before);
        }
        if (change->op != TR_DELETE) {
            step->after.weight = 1;
            tr_rows_add(rows, plan->in_place ? change->after : make_row(plan, change, false, row_arena), &step->after);
        }
    }
}

void tr_scan_supply(const tr_view_plan *plan, tr_rowset *rowset)
{
    tr_value *types = plan->event_type ? tr_evaluator_supply(rowset->evaluator, plan->event_type) : NULL;
    for (size_t i = 0; types && i < rowset->loaded; i++) {
        bool old = rowset->images[i]->weight < 0, update = tr_step_of(rowset->images[i])->change->op == TR_UPDATE;
        types[i] = tr_bytes_value(update ? (old ? "-U" : "+U") : (old ? "-D" : "+I"), 2);
    }
    tr_value *times = plan->event_time ? tr_evaluator_supply(rowset->evaluator, plan->event_time) : NULL;
    for (size_t i = 0; times && i < rowset->loaded; i++) {
        const tr_change *change = tr_step_of(rowset->images[i])->change;
        times[i] =
            tr_integer_value(change->provenance && change->op != TR_READ ? change->provenance->time_us / 1000 : 0);
    }
    for (int cell = 0; cell < TR_META_COUNT; cell++) {
        tr_value *values = plan->metadata[cell] ? tr_evaluator_supply(rowset->evaluator, plan->metadata[cell]) : NULL;
        for (size_t i = 0; values && i < rowset->loaded; i++)
            values[i] = tr_step_of(rowset->images[i])->change->provenance->metadata[cell];
    }
}

/* May say no for cells that are equal. */
static bool plainly_same(const tr_type *type, const tr_value *a, const tr_value *b)
{
    if (a->state != b->state || a->state != TR_SET)
        return a->state == b->state && (a->state == TR_NULL || (a->state == TR_TEXT && tr_bytes_compare(a, b) == 0));
    return !tr_pack_has_synonyms(type) && !tr_kind_is_nested(type->kind) && tr_value_equal(type, a, b);
}

bool tr_scan_misses(const tr_view_plan *plan, const tr_change *change)
{
    for (size_t i = 0; change->op == TR_UPDATE && i < plan->cells.count; i++) {
        if (plan->cells.items[i].depth != 0)
            continue;
        uint32_t column = plan->cells.items[i].field;
        if (!plainly_same(plan->input->columns[column].type, cell_of(plan, change, true, column),
                          cell_of(plan, change, false, column)))
            return false;
    }
    return change->op == TR_UPDATE;
}

void tr_scan_pack_image(tr_buffer *out, const tr_view_plan *plan, const tr_change *change, bool before,
                        tr_arena *scratch)
{
    for (size_t i = 0; i < plan->cells.count; i++) {
        if (plan->cells.items[i].depth != 0)
            continue;
        const tr_type *type = plan->input->columns[plan->cells.items[i].field].type;
        tr_value cell = *cell_of(plan, change, before, plan->cells.items[i].field), decoded;
        tr_error ignored;
        tr_pack(out, type, tr_text_decode(type, &cell, scratch, &decoded, &ignored) == 0 ? &decoded : &cell);
    }
}
