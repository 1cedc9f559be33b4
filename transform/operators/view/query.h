/* A block: a SELECT over one table, with table functions, WHERE and GROUP BY, but no subquery, OVER or LIMIT. */
#pragma once

#include "transform/sql/parse/select.h"

typedef struct {
    const char *alias;
    tr_query_join joins[TR_QUERY_JOIN_LIMIT + 1];
    size_t join_count;

    bool distinct;
    tr_query_item *items;
    size_t item_count;
    tr_ast *where, *having;
    bool has_group_by;
    tr_ast **group_by;
    size_t group_count;
} tr_query;

/* The block that a SELECT is, in the arena; or NULL if it is more than one. */
tr_query *tr_query_of(const tr_select *select, tr_arena *arena);
/* The column names in an option such as primary-keys. They are not SQL: each is all that stands between two commas,
 * with or without quotes. */
tr_strings tr_query_split_names(tr_strings given, tr_arena *arena);
/* Calls `visit` for each node of each expression, outermost first. */
void tr_query_walk(const tr_query *query, void (*visit)(void *context, const tr_ast *ast), void *context);
