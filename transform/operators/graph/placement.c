/*
 * Each function asks of a vertex that its rows can be computed in shares, and that one of its columns then has the
 * value that decides a row's share. ANY_COLUMN asks only the first. A choice that fails is taken back.
 */
#include "transform/operators/graph/placement.h"

#include "transform/operators/graph/grapher.h"

enum { ANY_COLUMN = -1, NO_COLUMN = -2, MOST_STEPS = 100000 };

typedef struct {
    tr_placement *placement;
    int steps;
} search;

static bool fits(search *self, const tr_vertex *vertex, int32_t column);

static bool table_fits(tr_placement *placement, const tr_table *table, int32_t column)
{
    if (column == ANY_COLUMN)
        return true;
    for (uint32_t i = 0; i < placement->count; i++)
        if (placement->tables[i] == table)
            return placement->columns[i] == column;
    if (placement->count == TR_PLACEMENT_LIMIT)
        return false;
    placement->tables[placement->count] = table;
    placement->columns[placement->count++] = column;
    return true;
}

static int32_t cell_of(const tr_term *term)
{
    int32_t cell = tr_expression_input_index(term->expression);
    return cell < 0 ? NO_COLUMN : cell;
}

/* `input` is NULL for a block that reads a source table itself. */
static bool record_fits(search *self, const tr_view_plan *block, const tr_vertex *input, int32_t term)
{
    int32_t column = term < 0 ? term : cell_of(&block->record.items[term]);
    if (column >= 0 && !block->in_place)
        column = block->cells.items[column].depth ? NO_COLUMN : (int32_t)block->cells.items[column].field;
    return input ? fits(self, input, column) : column != NO_COLUMN && table_fits(self->placement, block->input, column);
}

static bool block_fits(search *self, const tr_view_plan *block, const tr_vertex *input, int32_t column)
{
    if (!block->grouped)
        return record_fits(self, block, input, column);
    for (int32_t key = 0; key < (int32_t)block->key_count; key++)
        if ((column == ANY_COLUMN || cell_of(&block->columns.items[column]) == key) &&
            record_fits(self, block, input, key))
            return true;
    return false;
}

static int32_t place_in(const tr_vertex *input, uint32_t number)
{
    int32_t index = tr_vertex_find(input, number);
    return index < 0 ? NO_COLUMN : index;
}

/* A side that may be padded has NULLs in every share, so none of its columns will do. */
static bool join_fits(search *self, const tr_vertex *vertex, int32_t column)
{
    const tr_join_plan *join = &vertex->join;
    uint32_t number = column < 0 ? 0 : vertex->columns.items[column], placed = self->placement->count;
    int side = column >= 0 && tr_vertex_find(vertex->inputs[0], number) < 0;
    if (column >= 0 && (join->kind == TR_REL_FULL || (side && join->kind != TR_REL_PRODUCT)))
        return false;
    for (uint32_t i = 0; i < join->equalities.count; i++) {
        const uint32_t *equal = join->equalities.items[i].columns;
        if ((column < 0 || equal[side] == number ||
             fits(self, vertex->inputs[side], place_in(vertex->inputs[side], number))) &&
            fits(self, vertex->inputs[0], place_in(vertex->inputs[0], equal[0])) &&
            fits(self, vertex->inputs[1], place_in(vertex->inputs[1], equal[1])))
            return true;
        self->placement->count = placed;
    }
    return false;
}

static bool order_fits(search *self, const tr_vertex *vertex, int32_t column)
{
    const tr_vertex *input = vertex->inputs[0];
    uint32_t placed = self->placement->count;
    int32_t wanted = column < 0 ? column : place_in(input, vertex->columns.items[column]);
    for (uint32_t i = 0; i < vertex->order.partition_count; i++) {
        int32_t key = cell_of(&vertex->order.keys.items[i]);
        if ((wanted == ANY_COLUMN || wanted == key || fits(self, input, wanted)) && fits(self, input, key))
            return true;
        self->placement->count = placed;
    }
    return false;
}

static bool vertex_fits(search *self, const tr_vertex *vertex, int32_t column)
{
    switch (vertex->kind) {
    case TR_VERTEX_TABLE:
        return table_fits(self->placement, vertex->source, column);
    case TR_VERTEX_BLOCK:
        return block_fits(self, vertex->block, vertex->inputs[0], column);
    case TR_VERTEX_JOIN:
        return join_fits(self, vertex, column);
    case TR_VERTEX_UNION:
        return fits(self, vertex->inputs[0], column) && fits(self, vertex->inputs[1], column);
    case TR_VERTEX_TOP:
    case TR_VERTEX_OVER:
        return order_fits(self, vertex, column);
    default:
        return false;
    }
}

static bool fits(search *self, const tr_vertex *vertex, int32_t column)
{
    uint32_t placed = self->placement->count;
    if (column != NO_COLUMN && self->steps++ < MOST_STEPS && vertex_fits(self, vertex, column))
        return true;
    self->placement->count = placed;
    return false;
}

bool tr_block_fits_placement(const tr_view_plan *block, tr_placement *placement)
{
    return block_fits(&(search){placement}, block, NULL, ANY_COLUMN);
}

bool tr_graph_fits_placement(const tr_graph *graph, tr_placement *placement)
{
    return fits(&(search){placement}, graph->vertices.items[graph->vertices.count - 1], ANY_COLUMN);
}
