/* The `route:` entries: which sink tables a table's changes go to. */
#pragma once

#include "core/config/option.h"
#include "core/config/pattern.h"

typedef struct {
    const char *source_table, *sink_table, *replace_symbol, *description;
    const tr_node *entry;
    tr_name_pattern *pattern;
} tr_route;

typedef struct {
    TR_LIST(tr_route) list;
    bool first_match;
} tr_router;

extern const tr_option tr_route_options[];

void tr_router_add(tr_router *routes, const tr_node *entry, tr_arena *arena, tr_diagnostics *diagnostics);
bool tr_route_matches(const tr_route *route, const char *name);
/* The distinct destinations of a table, as tables that have only a name. With no match it keeps its own. */
int tr_router_apply(const tr_router *routes, const tr_table *table, tr_arena *arena, const tr_table **destinations,
                    size_t *count, tr_error *error);
/* Whether a table that has not been seen yet could be sent to one of this table's destinations. */
bool tr_router_may_merge(const tr_router *routes, const tr_table *table);
/* A hash of a table's destinations, in any order. It is stored. */
uint64_t tr_router_fingerprint(const tr_router *routes, const tr_table *table);
void tr_router_free(tr_router *routes);
