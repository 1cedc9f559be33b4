/*
 * The values of window functions over a run of a partition's rows.
 *
 * A rank, or a frame that starts with the partition, depends on all the rows before. So each row has a *carry*: what
 * those functions have gathered up to and with it. A run then needs only the carry of one row before it, its *anchor*.
 */
#pragma once

#include "transform/operators/dataflow/ordered.h"

typedef struct {
    tr_bytes key, order; /* in the store; and the part of it that ORDER BY gives */
    int64_t number;      /* counts up from any start */
    tr_value *cells;     /* a row of the operator */
    tr_bytes stored;     /* the entry's value */
    tr_bytes carry;      /* as stored */
} tr_frame_row;

/* Whether the values of `row` depend on this earlier or later one, other than through a carry. */
bool tr_frames_reach(const tr_vertex *over, const tr_frame_row *row, const tr_frame_row *other);
/* Whether that can be so for a later one. */
bool tr_frames_look_ahead(const tr_vertex *over);
/* Whether a row that is ordered after all others needs no more than the carry and the order of the last. */
bool tr_frames_only_carry(const tr_vertex *over);

/*
 * Sets the functions' cells of the rows from `first` up to `end`, and appends to their `carries`. The other rows are
 * all that those reach; with `anchored`, rows[0] is the anchor.
 */
typedef struct {
    tr_frame_row *rows;
    size_t count, first, end;
    bool anchored;
    tr_buffer *carries; /* from `first` */
    tr_arena *arena;
    tr_buffer *saved; /* room to work in */
} tr_frame_run;

int tr_frames_compute(const tr_vertex *over, const tr_frame_run *run, tr_error *error);
