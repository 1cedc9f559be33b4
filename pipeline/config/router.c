#include "pipeline/config/router.h"

const tr_option tr_route_options[] = {
    TR_STRING(tr_route, source_table, "source-table", .required = true, .verbatim = true,
              .doc = "The tables to route: one case-sensitive pattern over the whole name."),
    TR_STRING(tr_route, sink_table, "sink-table", .required = true, .verbatim = true,
              .doc = "Their name at the sink. $1 stands for the pattern's first group in parentheses."),
    TR_STRING(tr_route, replace_symbol, "replace-symbol", .verbatim = true,
              .doc = "Text in sink-table that stands for the source table's own name, without its schema."),
    TR_STRING(tr_route, description, "description", .verbatim = true, .doc = "A note for people."),
    {0},
};

void tr_router_add(tr_router *routes, const tr_node *entry, tr_arena *arena, tr_diagnostics *diagnostics)
{
    tr_route route = {.entry = entry};
    tr_error error;
    if (tr_options_read(entry, "a route", tr_route_options, &route, arena, diagnostics) < 0)
        return;
    if (tr_name_pattern_compile(route.source_table, tr_node_place(entry, "source-table"), &route.pattern, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    else
        TR_PUSH(routes->list, route);
}

bool tr_route_matches(const tr_route *route, const char *name)
{
    TR_AUTO(tr_buffer) unused = {0};
    tr_error error;
    return tr_name_pattern_apply(route->pattern, name, "", &unused, &error) > 0;
}

static const char *replace_symbol(const char *part, const char *symbol, const char *name, tr_arena *arena)
{
    if (!part || !symbol || !*symbol)
        return part;
    TR_AUTO(tr_buffer) text = {0};
    for (const char *found; (found = strstr(part, symbol)); part = found + strlen(symbol))
        tr_buffer_printf(&text, "%.*s%s", (int)(found - part), part, name);
    return tr_arena_format(arena, "%s%s", tr_buffer_string(&text), part);
}

/* The symbol is replaced part by part, so that a dot in the table's own name stays inside its part. */
static int follow(const tr_route *route, const tr_table *table, tr_arena *arena, tr_table *destination, tr_error *error)
{
    TR_AUTO(tr_buffer) name = {0};
    tr_place place = tr_node_place(route->entry, "sink-table");
    int matched = tr_name_pattern_apply(route->pattern, table->full_name, route->sink_table, &name, error);
    if (matched <= 0)
        return matched ? tr_fail_at(error, place, "%s", error->message) : 0;
    tr_table named = {0};
    tr_table_set_full_name(&named, arena, tr_buffer_string(&name));
    if (!*named.name || tr_same(named.schema, "") || tr_same(named.namespace_, ""))
        return tr_fail_at(error, place, "this route sends %s to \"%s\", a name with an empty part", table->full_name,
                          name.data);
    const char *symbol = route->replace_symbol;
    tr_table_set_name(destination, arena, replace_symbol(named.namespace_, symbol, table->name, arena),
                      replace_symbol(named.schema, symbol, table->name, arena),
                      replace_symbol(named.name, symbol, table->name, arena));
    return 1;
}

int tr_router_apply(const tr_router *routes, const tr_table *table, tr_arena *arena, const tr_table **destinations,
                    size_t *count, tr_error *error)
{
    TR_AUTO(tr_buffer) list = {0};
    *count = 0;
    for (size_t i = 0; i < routes->list.count && !(*count && routes->first_match); i++) {
        tr_table destination = {0};
        int fresh = follow(&routes->list.items[i], table, arena, &destination, error);
        TR_TRY(fresh);
        for (size_t j = 0; fresh && j < *count; j++)
            fresh = !tr_same(((const tr_table *)(void *)list.data)[j].full_name, destination.full_name);
        if (fresh) {
            tr_buffer_add(&list, &destination, sizeof destination);
            ++*count;
        }
    }
    if (!*count) {
        tr_table same = {0};
        tr_table_set_name(&same, arena, table->namespace_, table->schema, table->name);
        tr_buffer_add(&list, &same, sizeof same);
        *count = 1;
    }
    *destinations = (const void *)tr_arena_copy(arena, list.data, list.length);
    return 0;
}

/* Whether the pattern can vary in a place that does not pass into the sink table's name. */
static bool forgets_a_difference(const tr_route *route)
{
    bool groups_pass = strchr(route->sink_table, '$'), varies = false, last_part_varies = false;
    int depth = 0;
    for (const char *c = route->source_table; *c; c++) {
        depth += (*c == '(') - (*c == ')');
        bool escaped = *c == '\\' && c[1];
        c += escaped;
        if (!escaped && *c == '.') {
            varies |= last_part_varies;
            last_part_varies = false;
        } else if (!(groups_pass && depth > 0)) {
            last_part_varies |= strchr(escaped ? ".dDwWsS" : "[*+?{|,", *c) != NULL;
        }
    }
    return varies || (last_part_varies && !(route->replace_symbol && strstr(route->sink_table, route->replace_symbol)));
}

bool tr_router_may_merge(const tr_router *routes, const tr_table *table)
{
    for (size_t i = 0; i < routes->list.count; i++) {
        const tr_route *route = &routes->list.items[i];
        if (!tr_route_matches(route, table->full_name)) {
            if (tr_same(route->sink_table, table->full_name))
                return true;
            continue;
        }
        for (size_t other = 0; other < routes->list.count; other++)
            if (other == i ? forgets_a_difference(route)
                           : tr_same(route->sink_table, routes->list.items[other].sink_table))
                return true;
    }
    return false;
}

uint64_t tr_router_fingerprint(const tr_router *routes, const tr_table *table)
{
    TR_AUTO(tr_arena) arena = {0};
    const tr_table *destinations;
    size_t count;
    tr_error error;
    uint64_t sum = 0;
    if (tr_router_apply(routes, table, &arena, &destinations, &count, &error) == 0)
        for (size_t i = 0; i < count; i++)
            sum += tr_hash_string(destinations[i].full_name, 1);
    return sum;
}

void tr_router_free(tr_router *routes)
{
    for (size_t i = 0; i < routes->list.count; i++)
        tr_name_pattern_free(routes->list.items[i].pattern);
    free(routes->list.items);
}
