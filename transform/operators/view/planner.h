/*
 * The steps that make a tr_view_plan. A view (plan.c) and a rule (rule/bind.c) each take them in their own order:
 * begin, bind the conditions and the columns, find the key, make the table, and end.
 */
#pragma once

#include "core/base/nearest.h"
#include "transform/operators/view/plan.h"

/* A column that FROM provides. */
typedef struct {
    const char *qualifier, *name; /* an ordinal has no name, unless WITH ORDINALITY gave it one */
    const tr_type *type;
    tr_cell_source source;
    int32_t cell; /* of the working row; -1 until it is read */
    bool in_key;  /* with the others that are, it tells the joined rows apart */
    bool not_null;
    bool unstarred; /* `*` leaves it out */
    bool named;     /* a projection names it, if only after EXCEPT */
} tr_scope_column;

/* A column of the result. */
typedef struct {
    const char *name;
    const tr_ast *ast;
    const tr_expression *expression;
    const tr_scope_column *bare; /* the column of FROM that it is, untouched */
    int32_t group_cell;          /* the same for a group row's cell, or -1 */
    bool not_null;
    bool names_origin; /* it is a constant that tells these rows from others that are routed to the same table */
    bool any_case;     /* its name stands for a column in any letter case */
} tr_selected;

typedef struct {
    tr_view_plan *plan;
    const tr_query *query;
    tr_arena *arena;
    tr_diagnostics *diagnostics;
    bool any_case;        /* a name without quotes matches a column in any letter case */
    bool allows_volatile; /* no row is taken back by computing it again */
    bool masks_in_place;  /* a column that is computed from its namesake takes that one's place in a key */

    tr_binder rows, groups;
    TR_LIST(tr_scope_column) scope;
    uint32_t latest_depth; /* of the columns read since it was last set to 0 */
    const char *clause;    /* being bound, for messages */
    TR_LIST(const tr_ast *) keys;
    TR_LIST(tr_selected) columns;
    tr_table *output;
    tr_column *output_columns;
    const char *missing_key; /* a part of the implied key that is not selected, so that there is none */
} tr_planner;

/* planner.c */

/* Starts a plan whose scope has the table's columns. */
void tr_plan_begin(tr_planner *planner, const tr_view *view, const tr_table *input, tr_diagnostics *diagnostics);
/* Gives planner->output its columns and origin, and the plan a term for each column. */
void tr_plan_table(tr_planner *planner);
/* Returns the plan, or NULL if `status` is negative. */
tr_view_plan *tr_plan_end(tr_planner *planner, int status);

/* plan_scope.c */

/* Binds the joins of FROM, and WHERE. */
int tr_plan_from(tr_planner *planner);
/* The one column with this name, or NULL. With `any_case`, another letter case counts if none is exact. */
tr_scope_column *tr_plan_look_up(tr_planner *planner, const char *name, bool any_case);
/* The column that TUMBLE_START(...) and its like stand for, or NULL if the tree is none of them. */
const char *tr_window_bound_of(const tr_ast *ast, bool *hops);
/* The column that a tree names, or NULL. */
tr_scope_column *tr_plan_find_column(tr_planner *planner, const tr_ast *ast);
/* Lists a name as unknown, with `hint`, or if that is NULL with the nearest name. Returns -1. */
int tr_plan_refuse_name(tr_planner *planner, const tr_ast *ast, tr_nearest *nearest, const char *hint);
const tr_expression *tr_plan_read(tr_planner *planner, tr_scope_column *column);
int tr_plan_resolve_row(tr_binder *binder, const tr_ast *ast, const tr_expression **expression);
/* tr_ast_equal, but for how columns are spelt. */
bool tr_plan_same(tr_planner *planner, const tr_ast *a, const tr_ast *b);
/* Refuses the function of this name, which is not deterministic, unless that is allowed. NULL passes. */
int tr_plan_check_volatile(tr_planner *planner, const tr_ast *ast, const char *name);
/* Binds a tree over working rows, and refuses one that a retraction could not repeat. */
const tr_expression *tr_plan_bind_row(tr_planner *planner, const tr_ast *ast, bool condition);
/* The same for a value that the view stores, or makes rows of. */
const tr_expression *tr_plan_bind_kept(tr_planner *planner, const tr_ast *ast);
/* Binds a call of a user's function, and sets a term for each argument. */
const tr_bound_function *tr_plan_bind_call(tr_planner *planner, const tr_function *function, const tr_ast *call,
                                           tr_term *terms);

/* plan_select.c */

/* The columns that a star stands for, with a NULL after the last. NULL if a problem is listed. */
tr_scope_column **tr_plan_star(tr_planner *planner, const tr_query_item *star);
/* Makes a value fit for a column of the result. */
const tr_expression *tr_plan_output(const tr_planner *planner, tr_binder *binder, const tr_expression *value,
                                    const tr_ast *ast);
/* Binds one item that is no star, and does not add it. If a problem is listed, its `expression` is NULL. */
tr_selected tr_plan_select(tr_planner *planner, const tr_query_item *item);
/* Passes on an expression, and refuses one that would fail for every row. */
const tr_expression *tr_plan_unless_failed(tr_planner *planner, const tr_ast *ast, const tr_expression *expression);
/* The index of the result's column with this name, or -1. `any_case` is as in tr_plan_look_up. */
int tr_plan_find_selected(const tr_planner *planner, const char *name, bool any_case);

/* plan_keys.c */

/* Sets planner->output->key to the chosen key, or else to the one that the query implies, which may add a column. */
int tr_plan_key(tr_planner *planner);
/* The result's columns that the entry's option `key` names. */
int tr_plan_listed(tr_planner *planner, const char *key, tr_strings names, tr_column_set *set);
/* What these columns of the table become in the result. Empty unless all of them are there. */
tr_column_set tr_plan_inherit(tr_planner *planner, tr_column_set set);

/* plan_aggregates.c */

/* Binds aggregate->call, a built-in, and sets a term for each argument that it keeps. */
int tr_plan_builtin_aggregate(tr_planner *planner, tr_aggregate *aggregate, tr_term *terms);

/* The type of SUM or AVG over values of this one. */
const tr_type *tr_total_type(tr_arena *arena, tr_aggregate_kind kind, const tr_type *type);

/* plan_groups.c */

bool tr_is_aggregate(const tr_sql_settings *settings, const tr_ast *ast);
bool tr_is_table_aggregate(const tr_sql_settings *settings, const tr_ast *ast);
int tr_plan_add_key(tr_planner *planner, const tr_ast *ast);
/* The index of the key that a tree is, or -1. */
int tr_plan_find_key(tr_planner *planner, const tr_ast *ast);
/* The aggregate for a call, added unless an equal call has one. It moves when the next is added. NULL on failure. */
const tr_aggregate *tr_plan_aggregate(tr_planner *planner, const tr_ast *call);
/* NULL if there is none. */
const tr_aggregate *tr_plan_table_aggregate(const tr_view_plan *plan);
int tr_plan_resolve_group(tr_binder *binder, const tr_ast *ast, const tr_expression **expression);

/* plan_watermark.c */

/* `keys` are those of GROUP BY. None of them may have been added yet. */
int tr_plan_watermark(tr_planner *planner, const tr_ast *const *keys, size_t count);

/* fingerprint.c */

typedef struct {
    const tr_sql_settings *settings;
    bool aggregates;    /* it has GROUP BY, HAVING or an aggregate */
    uint64_t functions; /* a hash of the user's functions that it calls, or 0 */
} tr_view_facts;

tr_view_facts tr_view_facts_of(const tr_view *view);
const char *tr_plan_layout(const tr_view_plan *plan, tr_arena *arena);

/* Lists a problem, and returns -1. */
#define TR_PLAN_FAIL(planner, ast, ...) (tr_bind_fail(&(planner)->rows, ast, __VA_ARGS__), -1)
