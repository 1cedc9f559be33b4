/* Whether a view can be computed in shares: if its tables are each split by one column, equal values go to one share,
 * and no row of the view needs rows of two shares. */
#pragma once

#include "transform/operators/graph/graph.h"

enum { TR_PLACEMENT_LIMIT = 64 };

typedef struct {
    const tr_table *tables[TR_PLACEMENT_LIMIT];
    int32_t columns[TR_PLACEMENT_LIMIT]; /* by which each table is split */
    uint32_t count;
} tr_placement;

/* These go by the tables that the placement has, and add those others that the view needs split by some column. */
bool tr_block_fits_placement(const tr_view_plan *block, tr_placement *placement);
bool tr_graph_fits_placement(const tr_graph *graph, tr_placement *placement);
