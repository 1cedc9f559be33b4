/* Runs the part of a plan that needs no state, from the table's changes to records (view/plan.h). */
#pragma once

#include "transform/operators/rows/rows.h"

typedef struct {
    tr_view_step *steps; /* an update that the view cannot see has none */
    size_t step_count;
    size_t taken; /* how many of the changes are done: at least one, but no more than gives a bounded number of rows */
} tr_view_piece;

enum { TR_PIECE_BYTES = 2 << 20 }; /* what a piece should take of its arena */

typedef struct tr_recorder tr_recorder; /* one thread's, with its functions opened */

int tr_recorder_open(const tr_view_plan *plan, int stop_fd, tr_recorder **recorder, tr_error *error);
/* Fills in the images of steps that have their `change`. Records live in the arena, and point into the changes. If
 * joins give too many rows, it lowers *count, though not to 0. */
int tr_recorder_fill(tr_recorder *recorder, tr_view_step *steps, size_t *count, tr_arena *arena, tr_error *error);
/* The same for as many of these row changes as fit a piece, whose steps live in the arena too. */
int tr_recorder_run(tr_recorder *recorder, const tr_change *const *changes, size_t count, tr_arena *arena,
                    tr_view_piece *piece, tr_error *error);
void tr_recorder_close(tr_recorder *recorder);

/* How many rows to compute at a time. A user's function may be far away, and then the number of calls counts for more
 * than the processor's cache. */
static inline size_t tr_rowset_limit(const tr_view_plan *plan)
{
    return plan->calls_users ? 2 * TR_BATCH_CHANGES : TR_EVALUATOR_ROWS;
}
