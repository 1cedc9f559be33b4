#include "transform/operators/rows/records.h"

#include "transform/operators/rows/operators.h"

/* What expressions will make of a row is not known beforehand, so pieces start small and grow while they fit. */
enum { FIRST_SPAN = 16, SPAN_GROWTH = 16 };

struct tr_recorder {
    const tr_view_plan *plan;
    size_t span; /* how many changes to try, going by how many the last piece took */
    tr_rowset rowset;
    tr_rows rows, joined;
    tr_arena scratch;        /* working rows */
    tr_expander expanders[]; /* for each join */
};

int tr_recorder_open(const tr_view_plan *plan, int stop_fd, tr_recorder **recorder, tr_error *error)
{
    tr_recorder *self = tr_alloc(sizeof *self + plan->joins.count * sizeof *self->expanders);
    *self = (tr_recorder){plan, FIRST_SPAN};
    int status = tr_rowset_open(&self->rowset, plan->program, tr_rowset_limit(plan), stop_fd, error);
    for (uint32_t i = 0; i < plan->joins.count && status == 0; i++)
        status = tr_expander_open(&self->expanders[i], plan, i + 1, stop_fd, error);
    if (status < 0)
        tr_recorder_close(self);
    else
        *recorder = self;
    return status;
}

void tr_recorder_close(tr_recorder *self)
{
    if (!self)
        return;
    tr_rowset_close(&self->rowset);
    for (size_t i = 0; i < self->plan->joins.count; i++)
        tr_expander_close(&self->expanders[i]);
    tr_rows_free(&self->rows);
    tr_rows_free(&self->joined);
    tr_arena_free(&self->scratch);
    free(self);
}

int tr_recorder_fill(tr_recorder *self, tr_view_step *steps, size_t *count, tr_arena *arena, tr_error *error)
{
    const tr_view_plan *plan = self->plan;
    tr_rowset *rowset = &self->rowset;
    tr_arena_reset(&self->scratch);
    self->rows.count = 0;
    tr_scan(plan, steps, *count, &self->rows, plan->passes_rows ? arena : &self->scratch, arena);
    for (uint32_t depth = 0;; depth++) {
        tr_view_step *cut = NULL;
        self->joined.count = 0;
        for (tr_rowset_start(rowset, &self->rows, arena); !cut && tr_rowset_next(rowset);) {
            tr_scan_supply(plan, rowset);
            TR_TRY(tr_filter(rowset, &plan->conditions, depth, error));
            if (depth < plan->joins.count)
                TR_TRY(tr_expand(&self->expanders[depth], rowset, &self->joined, &self->scratch, &cut, error));
            else
                TR_TRY(tr_project_records(rowset, &plan->record, plan->passes_rows, error));
        }
        if (depth == plan->joins.count)
            return 0;
        *count = cut ? (size_t)(cut - steps) : *count;
        tr_rows spent = self->rows;
        self->rows = self->joined;
        self->joined = spent;
    }
}

int tr_recorder_run(tr_recorder *self, const tr_change *const *changes, size_t count, tr_arena *arena,
                    tr_view_piece *piece, tr_error *error)
{
    count = TR_MIN(count, self->span);
    *piece = (tr_view_piece){tr_arena_take(arena, count * sizeof(tr_view_step)), 0, count};
    for (size_t i = 0; i < count; i++)
        if (!tr_scan_misses(self->plan, changes[i]))
            piece->steps[piece->step_count++].change = changes[i];
    size_t step_count = piece->step_count, size_before = arena->size;
    TR_TRY(tr_recorder_fill(self, piece->steps, &piece->step_count, arena, error));

    if (piece->step_count < step_count)
        for (piece->taken = 0; changes[piece->taken] != piece->steps[piece->step_count].change;)
            piece->taken++;
    size_t fitting = piece->taken * TR_PIECE_BYTES / TR_MAX(arena->size - size_before, 1);
    size_t wished = piece->taken < count ? piece->taken * 2 : TR_MAX(self->span, count * SPAN_GROWTH);
    self->span = TR_MAX(TR_MIN(fitting, wished), 1);
    return 0;
}
