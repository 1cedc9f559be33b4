/* What the files behind tr_graph_bind share. A function that gives a vertex gives NULL after listing a problem. */
#pragma once

#include "transform/operators/graph/graph.h"
#include "transform/operators/relation/trees.h"

typedef struct {
    tr_graph *graph;
    tr_arena *arena;
    tr_relations *all;
    tr_diagnostics *diagnostics;
    /* For each top or over, all the columns that any use of it needs. Its copies must break ties alike. */
    tr_map *tie_breakers;
    bool outgrown; /* one of those has grown since a copy was made */
} tr_grapher;

/* graph.c */

/* A vertex that has at least the needed columns. */
const tr_vertex *tr_graph_add(tr_grapher *grapher, const tr_relation *relation, tr_columns needed);
/* With no columns yet. Its inputs have been added. */
tr_vertex *tr_vertex_new(tr_grapher *grapher, tr_vertex_kind kind, const tr_ast *at, const tr_vertex *first,
                         const tr_vertex *second);
/* One that is no part of the graph, and only describes rows. */
tr_vertex *tr_vertex_shape(tr_grapher *grapher);
void tr_vertex_add_column(tr_grapher *grapher, tr_vertex *vertex, uint32_t number, tr_column column,
                          const tr_native_text *native);
/* Adds those of the input's columns that are wanted, and returns their indexes there. */
tr_column_set tr_vertex_take_columns(tr_grapher *grapher, tr_vertex *vertex, const tr_vertex *input, tr_columns wanted,
                                     bool padded);
/* Does nothing unless the vertex has all its columns. */
void tr_vertex_add_key(tr_grapher *grapher, tr_vertex *vertex, tr_columns key);
/* The index of a column, or -1. */
int32_t tr_vertex_find(const tr_vertex *vertex, uint32_t column);
/* A binder of trees over the rows of a vertex. */
tr_binder tr_vertex_binder(const tr_grapher *grapher, const tr_vertex *vertex, tr_program *program);
tr_columns tr_columns_copy(tr_arena *arena, tr_columns set);

/* graph_block.c */

/* A block that gives exactly these columns, under these names. With `last`, it gives the view's rows. */
const tr_vertex *tr_graph_add_block(tr_grapher *grapher, const tr_relation *relation, tr_result_columns columns,
                                    bool last);
/* The same for columns under their own names. */
const tr_vertex *tr_graph_add_plain_block(tr_grapher *grapher, const tr_relation *relation, tr_columns needed);
/* As tr_lowering_setup.probe. */
const tr_table *tr_graph_probe(tr_grapher *grapher, const tr_relation *relation);
const tr_vertex *tr_graph_add_union(tr_grapher *grapher, const tr_relation *relation, tr_columns needed);

/* graph_join.c */

const tr_vertex *tr_graph_add_join(tr_grapher *grapher, const tr_relation *relation, tr_columns needed);

/* graph_order.c */

/* A top or an over. */
const tr_vertex *tr_graph_add_ordered(tr_grapher *grapher, const tr_relation *relation, tr_columns needed);
