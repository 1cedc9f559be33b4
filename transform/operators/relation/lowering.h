/*
 * What the files behind tr_lower share. A function that gives a pointer gives NULL, and any other -1, after listing a
 * problem or asking for another attempt at a subquery.
 *
 * A subquery that reads the outer query's columns becomes a join in one of two ways:
 *
 *   - If only its WHERE reads them, those conditions become the join's. Should it group or rank its rows, they must be
 *     equalities, and it does that apart for each value of their inner sides.
 *   - Otherwise its FROM gains a *domain*: the distinct values that those columns have in the outer query. It is
 * computed apart for each of them, and joined back on them.
 *
 * The first way is tried first. A name that it cannot serve is added to the domain, and the subquery is lowered again.
 */
#pragma once

#include "transform/operators/relation/lower.h"
#include "transform/operators/relation/trees.h"

/* A table's rows with their sessions. */
typedef struct {
    const tr_relation *rows;
    tr_asts keys; /* the columns that tell sessions apart: the partition's, and the start */
    tr_ast *end, *time, *gap;
} tr_sessions;

typedef struct {
    tr_lowering_setup setup;
    tr_arena *arena;
    tr_relations *all;
    size_t selects, depth; /* lowered so far, and under way */
    tr_sessions sessions;  /* the last that were lowered */
} tr_lowering;

/* A column that FROM provides. */
typedef struct {
    const char *qualifier, *name;
    uint32_t column;
    bool unstarred;      /* `*` leaves it out */
    bool only_qualified; /* USING has merged it into another, or it is a bound of GROUP BY's window */
} tr_visible;

/* The WITH entries that can be named. */
typedef struct tr_with {
    const tr_select *select;
    uint32_t visible;
    const struct tr_with *outer;
} tr_with;

/* A value of the outer query, and the column of a subquery that must equal it. */
typedef struct {
    tr_ast *outer, *inner;
    bool null_safe;
} tr_link;

typedef TR_ARENA_LIST(tr_link) tr_links;

typedef struct tr_scope tr_scope;

/* How a subquery stands to the query around it. */
typedef struct {
    tr_scope *outer;
    bool sees_siblings; /* it may name the columns of the outer query's FROM, and not only those further out */
    bool is_value;      /* a scalar subquery, in which no row means NULL */
    tr_asts read;       /* the outer columns that it reads */
    bool by_domain, again;
} tr_nesting;

typedef struct {
    const tr_relation *rows;
    tr_result_columns columns;
    tr_links links;
    tr_asts conditions; /* further ones between its rows and the outer query's */
    bool single;        /* it has at most one row for each of the outer query's */
    bool counts;        /* where it has none, its value is 0 */
} tr_lowered;

typedef struct tr_grouping_scope tr_grouping_scope;

/* One SELECT, as it is being lowered. */
struct tr_scope {
    tr_lowering *lowering;
    tr_arena *arena;
    const tr_select *select;
    const tr_with *with;
    tr_nesting *nesting; /* NULL for the view's own query */
    TR_ARENA_LIST(tr_visible) visible;
    const tr_relation *rows;
    const tr_relation *other_rows; /* in the ON of an outer join: its second side */
    tr_links links;                /* with a domain, one for each of nesting->read */
    tr_asts domain;                /* its columns, as FROM has them */
    bool lends_outer;              /* an outer column may be read as it is */
    const char *clause;            /* where aggregates and OVER are refused, its name; else NULL */
    tr_grouping_scope *grouping;   /* once the rows are groups */
    TR_ARENA_LIST(tr_relation *) overs;
    const tr_query_join *group_window; /* with its names resolved */
};

/* lower.c */

void *tr_lower_fail(const tr_scope *scope, const tr_ast *at, const char *format, ...) TR_PRINTF(3, 4);
#define TR_LOWER_FAIL(scope, at, ...) (tr_lower_fail(scope, at, __VA_ARGS__), -1)
/* `nesting` may be NULL. */
int tr_lower_select(tr_lowering *lowering, const tr_select *select, const tr_with *with, tr_nesting *nesting,
                    tr_lowered *out);
/* A new column, named after the tree. */
tr_ast *tr_lower_column(const tr_scope *scope, const tr_ast *ast);
/* The tree as a column of `extension`, a TR_REL_EXTEND or a group's keys, unless it is a column already. */
tr_ast *tr_lower_store(const tr_scope *scope, tr_computed_list *extension, tr_ast *ast);
/* The same, in a new relation over scope->rows. */
tr_ast *tr_lower_extend(tr_scope *scope, tr_ast *ast);
/* Resolves a tree and then computes it. */
tr_ast *tr_lower_expression(tr_scope *scope, const tr_ast *ast);
/* Replaces a resolved tree's subqueries, aggregates and windows by columns, which it adds to scope->rows. */
tr_ast *tr_lower_compute(tr_scope *scope, tr_ast *ast);
/* Keeps the rows that meet a resolved condition. */
int tr_lower_filter(tr_scope *scope, tr_ast *condition);

/* lower_names.c */

/* A copy in which each name is a column. It does not go into subqueries. */
tr_ast *tr_lower_resolve(tr_scope *scope, const tr_ast *ast);
/* Counts the columns with this name among scope->visible from `first` up to `end`, and gives one. */
size_t tr_lower_look_up(const tr_scope *scope, const char *qualifier, const tr_ast *name, uint32_t first, uint32_t end,
                        tr_visible **found);
/* The result's columns, resolved but not computed. A table aggregate is one, with no name. */
int tr_lower_items(tr_scope *scope, tr_result_columns *columns);

/* lower_from.c */

/* Sets scope->rows and scope->visible. */
int tr_lower_from(tr_scope *scope);
/* Joins scope->rows to what a resolved call gives for each, and adds those columns to scope->visible. */
int tr_lower_expand(tr_scope *scope, tr_query_join call);

/* lower_subquery.c */

/* Lowers a subquery, as often as it takes. */
int tr_lower_nested(tr_scope *scope, const tr_select *select, const tr_with *with, tr_nesting *nesting,
                    tr_lowered *out);
/* Asks for another attempt, with a domain. Returns -1. */
int tr_lower_need_domain(const tr_scope *scope);
/* A new copy of the domain, or NULL if there is none. Sets the links to it. */
int tr_lower_domain(const tr_scope *scope, const tr_relation **rows, tr_links *links);
/* All that joins a subquery to the outer query. */
tr_asts tr_lower_conditions(tr_arena *arena, const tr_lowered *subquery);
/* With `tested`, only whether the result is true matters. */
tr_ast *tr_lower_subquery(tr_scope *scope, tr_ast *ast, bool tested);

/* lower_group.c */

/* Whether the SELECT has groups. */
bool tr_lower_is_grouped(const tr_scope *scope);
/* Groups scope->rows. Each table aggregate among `columns` is replaced by its fields. */
int tr_lower_group(tr_scope *scope, tr_result_columns *columns);
/* Returns 1 with *value set if a group's row has the tree, or else 0 if the tree is to be computed from its operands.
 */
int tr_lower_from_group(tr_scope *scope, tr_ast *ast, tr_ast **value);
/* A group by these columns, and by the links, which then lead to it. Replaces each key by the group's own. */
tr_relation *tr_lower_distinct(const tr_scope *scope, const tr_relation *rows, tr_links *links, tr_asts keys);

/* lower_over.c */

tr_ast *tr_lower_over(tr_scope *scope, tr_ast *call);
/* ROW_NUMBER() or another call with no arguments, over computed trees. */
tr_ast *tr_lower_rank(tr_scope *scope, const tr_ast *at, const char *name, tr_asts partition, tr_asts order);
/* Gives each row of scope->rows its window_start and window_end. */
int tr_lower_sessions(tr_scope *scope, const tr_from *from);

/* lower_set.c */

/* UNION, INTERSECT or EXCEPT. Sets scope->rows and scope->links. */
int tr_lower_set(tr_scope *scope, tr_result_columns *columns);
