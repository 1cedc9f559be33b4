/*
 * A view that is more than one block, typed and compiled for one version of each of its tables. Immutable.
 *
 * It is a tree of vertices, each of which becomes one operator (dataflow/operator.h). A vertex takes the changes of its
 * inputs, and gives those of a table of its own, which has only the columns that are used further on.
 */
#pragma once

#include "core/types/decimal.h"
#include "transform/operators/relation/relation.h"

enum { TR_VERTEX_LIMIT = 500 };

typedef enum {
    TR_VERTEX_TABLE,   /* `source`, with other names for its columns */
    TR_VERTEX_ONE_ROW, /* with no columns */
    TR_VERTEX_BLOCK,   /* filters, table functions, groups and computed columns: view/plan.h */
    TR_VERTEX_JOIN,
    TR_VERTEX_UNION, /* its inputs have its own columns */
    TR_VERTEX_TOP,
    TR_VERTEX_OVER,
} tr_vertex_kind;

typedef struct {
    tr_program *program; /* over the input's rows */
    tr_terms keys;
    tr_column_set kept; /* the input's columns that it stores */
} tr_join_side_plan;

/* Two columns that are equal in each pair, and compare in the join as each does with its own like. */
typedef struct {
    uint32_t columns[2];
} tr_equality;

/* A pair is the first side's kept columns and then the second's. The rows of a TR_REL_MARK are the first side's kept
 * columns and the mark, and those of any other kind are pairs. */
typedef struct {
    tr_relation_kind kind; /* TR_REL_PRODUCT, TR_REL_LEFT, TR_REL_FULL or TR_REL_MARK */
    tr_join_side_plan sides[2];
    bool *null_safe;     /* for each key, whether NULL matches NULL */
    tr_program *program; /* over pairs */
    tr_terms conditions; /* what a pair must meet beyond equal keys */
    TR_ARENA_LIST(tr_equality) equalities;
} tr_join_plan;

typedef enum {
    TR_OVER_ROW_NUMBER,
    TR_OVER_RANK,
    TR_OVER_DENSE_RANK,
    TR_OVER_SESSION, /* when the row's session starts; the argument is the row's time plus the gap */
    TR_OVER_COUNT,
    TR_OVER_SUM,
    TR_OVER_AVG,
    TR_OVER_MIN,
    TR_OVER_MAX,
    TR_OVER_FIRST_VALUE,
    TR_OVER_LAST_VALUE,
} tr_over_kind;

typedef struct {
    tr_frame_edge_kind kind;
    int64_t rows;        /* from the row, in a ROWS frame: negative before it */
    tr_decimal distance; /* the same in a RANGE frame: in the order's own unit, or in seconds */
} tr_edge_plan;

typedef struct {
    tr_over_kind kind;
    int32_t argument; /* among the kept columns, or -1 */
    const tr_type *type;
    bool by_rows;
    tr_edge_plan start, end;
} tr_over_function;

/* Of a top or an over. Its rows are the kept columns, and then the value of each function. */
typedef struct {
    tr_program *program;
    tr_terms keys; /* the partition's, and then the order's */
    uint32_t partition_count;
    tr_asts order; /* for their directions */
    tr_column_set kept;
    int64_t limit;
    TR_LIST(tr_over_function) functions;
    int32_t measured; /* the kept column in which RANGE frames and sessions measure distances, or -1 */
} tr_order_plan;

typedef struct tr_vertex tr_vertex;
struct tr_vertex {
    tr_vertex_kind kind;
    uint32_t number; /* from 1; each input's is lower */
    const tr_vertex *inputs[2];
    const char *text; /* what it does, for `check` */

    tr_table *table;
    tr_columns columns; /* the relations' number for each column */
    TR_ARENA_LIST(const tr_native_text *) natives;
    /* Sets of columns in which no two rows are ever equal, even between two changes. An empty one means one row. */
    TR_ARENA_LIST(tr_columns) keys;

    const tr_table *source;
    tr_columns used; /* those of the source's columns that are read, by their index */
    tr_view_plan *block;
    tr_join_plan join;
    tr_order_plan order;
};

typedef struct {
    tr_arena arena;
    const tr_view *view;
    TR_LIST(tr_vertex *) vertices; /* the last is a block, which gives the view's rows */
    const tr_view_plan *result;    /* that block */
    const char *layout;            /* as in tr_view_plan */
    bool varies;
    bool is_single; /* it never has more than one row */
} tr_graph;

/* `tables` has one for each of view->tables. Borrows them and the view. NULL if a problem is listed. */
tr_graph *tr_graph_bind(const tr_view *view, const tr_table *const *tables, tr_diagnostics *diagnostics);
bool tr_graph_reads(const tr_graph *graph, const tr_table *table, uint32_t column);
void tr_graph_free(tr_graph *graph);
TR_DEFINE_AUTO(tr_graph, tr_graph_free)

/* describe.c: each appends a line for each step, and what it keeps. */

/* Without `keeps_all`, the rows of an append-only table are not kept. */
void tr_graph_describe(const tr_graph *graph, bool keeps_all, tr_buffer *out);
/* `remembers` says whether the table's rows are kept too. */
void tr_block_describe(const tr_view_plan *block, bool remembers, tr_buffer *out);
