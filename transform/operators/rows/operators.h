/* The operators that need no state, one to a file. Each fails only for what is no row's fault. */
#pragma once

#include "transform/operators/rows/rows.h"

/* scan.c */

/* Starts each step's images, and adds a working row for each. A row that must be made goes in `row_arena`. */
void tr_scan(const tr_view_plan *plan, tr_view_step *steps, size_t count, tr_rows *rows, tr_arena *row_arena,
             tr_arena *arena);
/* Gives the rowset's evaluator the kind and the time of each row's change, if the plan reads them. */
void tr_scan_supply(const tr_view_plan *plan, tr_rowset *rowset);
/* Whether the change is an update of none of the cells that the plan reads. It may say no for one that is. */
bool tr_scan_misses(const tr_view_plan *plan, const tr_change *change);
/* Appends bytes that are the same for any two images that the plan cannot tell apart. */
void tr_scan_pack_image(tr_buffer *out, const tr_view_plan *plan, const tr_change *change, bool before,
                        tr_arena *scratch);

/* filter.c */

/* Drops the rows that fail a condition of this depth. */
int tr_filter(tr_rowset *rowset, const tr_terms *conditions, uint32_t depth, tr_error *error);

/* project.c */

/* Writes `width` cells to the rowset's `outputs` for each selected row. */
int tr_project(tr_rowset *rowset, const tr_term *terms, size_t width, tr_error *error);
/* Makes a record of each selected row, in the rowset's arena, and adds it to the row's image. With `passes_rows`, an
 * image's one row is its record already. */
int tr_project_records(tr_rowset *rowset, const tr_terms *terms, bool passes_rows, tr_error *error);

/* expand.c */

/* Joins each row to those that a table function, UNNEST or a window gives for it. Zeroed is closed. */
typedef struct {
    const tr_view_plan *plan;
    uint32_t depth;
    tr_instance *function;
    tr_emitted emitted;
    tr_failures failures;
    const tr_records *image; /* of the last row */
    size_t image_rows;       /* how many rows it has given */
} tr_expander;

int tr_expander_open(tr_expander *expander, const tr_view_plan *plan, uint32_t depth, int stop_fd, tr_error *error);
/* Adds the joined rows, made in `row_arena`, to `out`. If those come to too many, it stops before a later step than
 * their first, and sets *cut to that step. */
int tr_expand(tr_expander *expander, tr_rowset *rowset, tr_rows *out, tr_arena *row_arena, tr_view_step **cut,
              tr_error *error);
void tr_expander_close(tr_expander *expander);
