/*
 * A query as a tree of relations: names are resolved, and subqueries have become joins. It has no types yet.
 *
 * Each column has a number and a name that no other has. In an expression, a column is a TR_AST_NAME with both. A
 * relation has all the columns of its inputs, unless it is a group or a union; the graph keeps only those that are
 * used.
 */
#pragma once

#include "core/base/map.h"
#include "transform/operators/view/plan.h"

typedef TR_ARENA_LIST(uint32_t) tr_columns;

typedef struct {
    uint32_t column;
    tr_ast *ast;
} tr_computed;

typedef TR_ARENA_LIST(tr_computed) tr_computed_list;

typedef enum {
    TR_REL_TABLE,   /* `table`, as `columns` */
    TR_REL_ONE_ROW, /* with no columns */
    TR_REL_FILTER,  /* `conditions` */
    TR_REL_EXTEND,  /* adds `computed` */
    TR_REL_EXPAND,  /* adds `columns` from `call` */
    TR_REL_GROUP,   /* `keys`, the aggregates in `computed`, and `columns` from the table aggregate `emitter` */
    TR_REL_PRODUCT, /* an inner join of any number of inputs, on `conditions`, in an order yet to be chosen */
    TR_REL_LEFT,
    TR_REL_FULL,
    TR_REL_MARK,  /* the first input, and a BOOLEAN in `columns`: whether any row of the second meets `conditions` */
    TR_REL_UNION, /* `columns`, from each input's `sources` */
    TR_REL_TOP,   /* the first `limit` rows of each `partition`, in `order` */
    TR_REL_OVER,  /* adds `computed`: calls whose arguments are columns or constants, with their frames in `over` */
} tr_relation_kind;

typedef struct tr_relation tr_relation;
struct tr_relation {
    tr_relation_kind kind;
    const tr_ast *at; /* for messages */
    TR_ARENA_LIST(const tr_relation *) inputs;
    tr_columns columns;
    tr_asts conditions;
    tr_computed_list keys, computed;
    const tr_table *table;
    tr_query_join call;
    tr_ast *emitter;
    const tr_columns *sources;
    tr_asts partition, order; /* columns; those of `order` each under a TR_AST_SORT */
    int64_t limit;
    bool adds_totals; /* a TR_REL_LEFT that has each row of its first input once */
};

typedef struct {
    const char *name;
    const tr_relation *table; /* that it is a column of, or NULL */
} tr_column_facts;

/* What the relations of one view share. */
typedef struct {
    tr_arena *arena;
    TR_ARENA_LIST(tr_column_facts) columns; /* by number */
    tr_map names;
} tr_relations;

/* A column of a query's result. */
typedef struct {
    const char *name; /* NULL if the query gives it none */
    tr_ast *column;
} tr_result_column;

typedef TR_ARENA_LIST(tr_result_column) tr_result_columns;

/* `wanted` is its name, unless another has that. */
uint32_t tr_column_new(tr_relations *all, const char *wanted);
/* A tree that reads the column, at the place of another. */
tr_ast *tr_column_ast(const tr_relations *all, const tr_ast *at, uint32_t column);

static inline uint32_t tr_column_of(const tr_ast *ast)
{
    return (uint32_t)ast->value.i64;
}

bool tr_columns_have(tr_columns set, uint32_t column);
/* Adds what is not there yet. */
void tr_columns_add(tr_arena *arena, tr_columns *set, uint32_t column);
void tr_columns_add_read(tr_arena *arena, tr_columns *set, const tr_ast *ast);
/* NULL if the list does not compute the column. */
const tr_computed *tr_computed_find(tr_computed_list list, uint32_t column);

/* Either input may be NULL. */
tr_relation *tr_relation_new(tr_arena *arena, tr_relation_kind kind, const tr_ast *at, const tr_relation *first,
                             const tr_relation *second);
bool tr_relation_has(const tr_relation *relation, uint32_t column);
/* Whether it has every column that the tree reads. */
bool tr_relation_covers(const tr_relation *relation, const tr_ast *ast);
/* False if the relation is NULL. */
bool tr_relation_covers_all(const tr_relation *relation, tr_asts list);
/* May say no for a column that is never NULL. */
bool tr_relation_never_null(const tr_relation *relation, uint32_t column);

/* pushdown.c. None of these changes its inputs. */

/* Tests each part of the condition as early as it can be. */
const tr_relation *tr_relation_filter(tr_arena *arena, const tr_relation *rows, tr_ast *condition);
/* `left` may be NULL. */
const tr_relation *tr_relation_product(tr_arena *arena, const tr_relation *left, const tr_relation *right);
/* `kind` is TR_REL_LEFT, TR_REL_FULL or TR_REL_MARK. */
tr_relation *tr_relation_join(tr_arena *arena, tr_relation_kind kind, const tr_relation *left, const tr_relation *right,
                              tr_asts conditions);
/* Appends the operands of its ANDs, and what all the operands of an OR have in common. */
void tr_split_condition(tr_arena *arena, tr_ast *condition, tr_asts *parts);
