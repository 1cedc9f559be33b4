/*
 * Window functions. An aggregate over a whole partition is a join with a group. The over operator computes the ranks,
 * the values of neighbouring rows, and COUNT, SUM, AVG, MIN and MAX over any frame. The rest are made of those.
 */
#include "transform/operators/relation/lowering.h"
#include "transform/operators/view/planner.h"
#include "udf/registry.h"

static bool same_lists(tr_asts a, tr_asts b)
{
    for (uint32_t i = 0; a.count == b.count && i < a.count; i++)
        if (!tr_ast_equal(a.items[i], b.items[i]))
            return false;
    return a.count == b.count;
}

/* The tree as a column of the extension, which has each once. */
static tr_ast *store_once(const tr_scope *scope, tr_relation *extension, tr_ast *ast)
{
    for (uint32_t i = 0; i < extension->computed.count; i++)
        if (tr_ast_equal(extension->computed.items[i].ast, ast))
            return tr_column_ast(scope->lowering->all, ast, extension->computed.items[i].column);
    return tr_lower_store(scope, &extension->computed, ast);
}

/* Sets a relation's partition and order to columns of the extension under it. */
static void store_window(const tr_scope *scope, tr_relation *extension, const tr_over *window, tr_relation *out)
{
    for (uint32_t i = 0; i < scope->links.count; i++)
        TR_APPEND(scope->arena, out->partition, scope->links.items[i].inner);
    for (uint32_t i = 0; i < window->partition.count; i++)
        TR_APPEND(scope->arena, out->partition, store_once(scope, extension, window->partition.items[i]));
    for (uint32_t i = 0; i < window->order.count; i++) {
        tr_ast *sort = tr_tree_copy(scope->arena, window->order.items[i]);
        sort->children[0] = store_once(scope, extension, sort->children[0]);
        TR_APPEND(scope->arena, out->order, sort);
    }
}

/* Calls with one partition and order share an operator, so that they agree on the order of ties. */
static tr_relation *over_for(tr_scope *scope, const tr_ast *call)
{
    for (uint32_t i = 0; i < scope->overs.count; i++) {
        tr_relation *over = scope->overs.items[i], *extension = (tr_relation *)over->inputs.items[0], wanted = {0};
        const tr_relation *rows = extension->inputs.items[0];
        if (!tr_relation_covers(rows, call) || !tr_relation_covers_all(rows, call->over->partition) ||
            !tr_relation_covers_all(rows, call->over->order))
            continue;
        store_window(scope, extension, call->over, &wanted);
        if (same_lists(over->partition, wanted.partition) && same_lists(over->order, wanted.order))
            return over;
    }
    tr_relation *extension = tr_relation_new(scope->arena, TR_REL_EXTEND, call, scope->rows, NULL);
    tr_relation *over = tr_relation_new(scope->arena, TR_REL_OVER, call, extension, NULL);
    store_window(scope, extension, call->over, over);
    TR_APPEND(scope->arena, scope->overs, over);
    scope->rows = over;
    return over;
}

/* `value`, which may be NULL, is the call's one argument. */
static tr_ast *add_call(tr_scope *scope, const tr_ast *at, const char *name, tr_ast *value, tr_over window)
{
    tr_ast *call = tr_tree_of(scope->arena, at, TR_AST_CALL, name, &value, value != NULL);
    call->over = (const void *)tr_arena_copy(scope->arena, &window, sizeof window);
    tr_relation *over = over_for(scope, call);
    if (value)
        call->children[0] = store_once(scope, (tr_relation *)over->inputs.items[0], value);
    return tr_lower_store(scope, &over->computed, call);
}

tr_ast *tr_lower_rank(tr_scope *scope, const tr_ast *at, const char *name, tr_asts partition, tr_asts order)
{
    return add_call(scope, at, name, NULL, (tr_over){.partition = partition, .order = order});
}

/* Joins each row to its partition's aggregate. */
static tr_ast *over_partition(tr_scope *scope, const tr_ast *call, tr_asts partition)
{
    tr_arena *arena = scope->arena;
    tr_relation *extension = tr_relation_new(arena, TR_REL_EXTEND, call, scope->rows, NULL), keys = {0};
    store_window(scope, extension, &(tr_over){.partition = partition}, &keys);
    tr_lowered totals = {0};
    for (uint32_t i = 0; i < keys.partition.count; i++)
        TR_APPEND(arena, totals.links, (tr_link){keys.partition.items[i], keys.partition.items[i], true});
    /* Earlier totals do not change which rows there are, and need not be computed a second time. */
    const tr_relation *rows = scope->rows;
    while ((rows->kind == TR_REL_OVER || rows->kind == TR_REL_EXTEND || rows->adds_totals) &&
           tr_relation_covers(rows->inputs.items[0], call) &&
           tr_relation_covers_all(rows->inputs.items[0], partition) && !scope->links.count)
        rows = rows->inputs.items[0];
    tr_relation *again = tr_relation_new(arena, TR_REL_EXTEND, call, rows, NULL);
    again->computed = extension->computed;
    tr_relation *group = tr_lower_distinct(scope, again, &totals.links, (tr_asts){0});
    tr_ast *plain = tr_tree_copy(arena, call);
    plain->over = NULL;
    tr_ast *value = tr_lower_store(scope, &group->computed, plain);
    tr_relation *join = tr_relation_new(arena, TR_REL_LEFT, call, extension, group);
    join->conditions = tr_lower_conditions(arena, &totals);
    join->adds_totals = true;
    scope->rows = join;
    return value;
}

static tr_ast *compute_in(tr_scope *scope, const tr_ast *at, const char *symbol, tr_ast *a, tr_ast *b)
{
    return tr_tree_of(scope->arena, at, TR_AST_OPERATOR, symbol, (tr_ast *[]){a, b}, 2);
}

static int count_argument(const tr_scope *scope, const tr_ast *call, uint32_t index, int64_t least, int64_t *number)
{
    if (tr_tree_integer(call->children[index], number) && *number >= least && *number <= INT32_MAX)
        return 0;
    return TR_LOWER_FAIL(scope, call->children[index], "%s takes a whole number as written here", call->text);
}

/* LAG and LEAD are the value of a frame of one row. */
static tr_ast *lower_neighbour(tr_scope *scope, const tr_ast *call, tr_over window)
{
    int64_t distance = 1;
    if (call->count > 1 && count_argument(scope, call, 1, -INT32_MAX, &distance) < 0)
        return NULL;
    bool follows = tr_ast_is_call(call, "LEAD") == (distance >= 0);
    window.by_rows = true;
    window.start = window.end =
        (tr_frame_edge){follows ? TR_FOLLOWING : TR_PRECEDING, tr_tree_number(scope->arena, call, llabs(distance))};
    tr_ast *value = add_call(scope, call, "FIRST_VALUE", call->children[0], window);
    if (call->count < 3)
        return value;
    tr_ast *is_there = compute_in(scope, call, ">", add_call(scope, call, "COUNT", NULL, window),
                                  tr_tree_number(scope->arena, call, 0));
    return TR_TREE(scope->arena, call, TR_AST_CASE, NULL, is_there, value, call->children[2]);
}

static tr_ast *count_partition(tr_scope *scope, const tr_ast *call, const tr_over *window)
{
    return over_partition(scope, tr_tree_count_rows(scope->arena, call), window->partition);
}

/* The first (rows % tiles) tiles have one row more. */
static tr_ast *lower_tile(tr_scope *scope, const tr_ast *call, tr_over window)
{
    tr_arena *arena = scope->arena;
    int64_t number;
    if (count_argument(scope, call, 0, 1, &number) < 0)
        return NULL;
    tr_ast *one = tr_tree_number(arena, call, 1), *tiles = call->children[0];
    tr_ast *index = compute_in(scope, call, "-", add_call(scope, call, "ROW_NUMBER", NULL, window), one);
    tr_ast *rows = count_partition(scope, call, &window);
    tr_ast *size = compute_in(scope, call, "/", rows, tiles), *larger = compute_in(scope, call, "%", rows, tiles);
    tr_ast *early = compute_in(scope, call, "/", index, compute_in(scope, call, "+", size, one));
    tr_ast *late = compute_in(scope, call, "/", compute_in(scope, call, "-", index, larger), size);
    tr_ast *tile = TR_TREE(arena, call, TR_AST_CASE, NULL, compute_in(scope, call, "<", early, larger), early, late);
    return tr_tree_cast(arena, compute_in(scope, call, "+", tile, one), tr_type_of(TR_INT));
}

/* PERCENT_RANK is (rank - 1) / (rows - 1), and CUME_DIST the rows up to its last peer / rows. */
static tr_ast *lower_share(tr_scope *scope, const tr_ast *call, tr_over window)
{
    tr_arena *arena = scope->arena;
    bool by_rank = tr_ast_is_call(call, "PERCENT_RANK");
    tr_ast *less = tr_tree_number(arena, call, by_rank);
    tr_over up_to_peers = {.partition = window.partition, .order = window.order, .end.kind = TR_CURRENT_ROW};
    tr_ast *part =
        compute_in(scope, call, "-", add_call(scope, call, by_rank ? "RANK" : "COUNT", NULL, up_to_peers), less);
    tr_ast *whole = compute_in(scope, call, "-", count_partition(scope, call, &window), less);
    whole = tr_tree_keyword(arena, call, "GREATEST", (tr_ast *[]){whole, tr_tree_number(arena, call, 1)}, 2);
    return compute_in(scope, call, "/", tr_tree_cast(arena, part, tr_type_of(TR_DOUBLE)), whole);
}

static tr_ast *lower_rank(tr_scope *scope, const tr_ast *call, tr_over window)
{
    return tr_lower_rank(scope, call, call->text, window.partition, window.order);
}

static tr_ast *lower_edge_value(tr_scope *scope, const tr_ast *call, tr_over window)
{
    /* The last row of a partition is the first in the opposite order, which is cheap to keep. */
    if (tr_ast_is_call(call, "LAST_VALUE") && window.start.kind == TR_UNBOUNDED_PRECEDING &&
        window.end.kind == TR_UNBOUNDED_FOLLOWING && window.order.count) {
        tr_ast *last = tr_tree_of(scope->arena, call, TR_AST_CALL, "LAST_VALUE", call->children, 1);
        tr_asts operands = {0};
        for (uint32_t i = 0; i <= window.order.count; i++)
            TR_APPEND(scope->arena, operands, i ? window.order.items[i - 1] : call->children[0]);
        last->children = operands.items;
        last->count = operands.count;
        return over_partition(scope, last, window.partition);
    }
    if (window.start.kind == TR_UNBOUNDED_PRECEDING && window.end.kind == TR_UNBOUNDED_FOLLOWING &&
        tr_ast_is_call(call, "FIRST_VALUE"))
        window.end.kind = TR_CURRENT_ROW;
    return add_call(scope, call, call->text, call->children[0], window);
}

static const struct {
    const char *name;
    uint32_t least, most; /* arguments */
    tr_ast *(*lower)(tr_scope *, const tr_ast *call, tr_over window);
} functions[] = {
    {"ROW_NUMBER", 0, 0, lower_rank},       {"RANK", 0, 0, lower_rank},       {"DENSE_RANK", 0, 0, lower_rank},
    {"PERCENT_RANK", 0, 0, lower_share},    {"CUME_DIST", 0, 0, lower_share}, {"NTILE", 1, 1, lower_tile},
    {"LAG", 1, 3, lower_neighbour},         {"LEAD", 1, 3, lower_neighbour},  {"FIRST_VALUE", 1, 1, lower_edge_value},
    {"LAST_VALUE", 1, 1, lower_edge_value},
};

static tr_ast *lower_aggregate(tr_scope *scope, const tr_ast *call, tr_over window)
{
    static const char *const framed[] = {"COUNT", "SUM", "AVG", "MIN", "MAX", NULL};
    const tr_sql_settings *settings = scope->lowering->setup.view->settings;
    if (!tr_is_aggregate(settings, call) || tr_is_table_aggregate(settings, call))
        return tr_lower_fail(scope, call, "%s is neither a window function nor an aggregate, so it takes no OVER",
                             call->text);
    bool all_peers = !window.order.count && !window.by_rows && !window.start.offset && !window.end.offset;
    if (all_peers || (window.start.kind == TR_UNBOUNDED_PRECEDING && window.end.kind == TR_UNBOUNDED_FOLLOWING))
        return over_partition(scope, call, window.partition);
    const char *const *name = framed;
    while (*name && !tr_ast_is_call(call, *name))
        name++;
    if (!*name || call->distinct || tr_registry_find(settings->functions, call->text))
        return tr_lower_fail(
            scope, call,
            "over a frame, a view can keep COUNT, SUM, AVG, MIN and MAX, without DISTINCT; %s would be "
            "computed anew for each row, so take it over the whole partition, or join and group",
            tr_ast_quote(scope->arena, call));
    if (call->count != !call->star || (call->star && name != framed))
        return tr_lower_fail(scope, call, "%s takes one value", call->text);
    tr_ast *value = call->count ? call->children[0] : call->filter ? tr_tree_number(scope->arena, call, 1) : NULL;
    if (call->filter)
        value = TR_TREE(scope->arena, call, TR_AST_CASE, NULL, call->filter, value, tr_tree_null(scope->arena, call));
    return add_call(scope, call, *name, value, window);
}

static int compute_each(tr_scope *scope, tr_asts *list)
{
    tr_asts computed = {0};
    for (uint32_t i = 0; i < list->count; i++) {
        if (tr_tree_has_over(list->items[i]))
            return TR_LOWER_FAIL(scope, list->items[i], "a window function cannot be inside another; use a subquery");
        TR_APPEND(scope->arena, computed, tr_lower_compute(scope, list->items[i]));
        if (!computed.items[i])
            return -1;
    }
    *list = computed;
    return 0;
}

tr_ast *tr_lower_over(tr_scope *scope, tr_ast *written)
{
    tr_ast *call = tr_tree_copy(scope->arena, written);
    tr_over window = *call->over;
    tr_asts arguments = {call->children, call->count};
    if (compute_each(scope, &arguments) < 0 || compute_each(scope, &window.partition) < 0 ||
        compute_each(scope, &window.order) < 0 ||
        (call->filter && !(call->filter = tr_lower_compute(scope, call->filter))))
        return NULL;
    call->children = arguments.items;
    for (size_t i = 0; i < TR_COUNT(functions); i++) {
        if (!tr_ast_is_call(call, functions[i].name))
            continue;
        if (call->count < functions[i].least || call->count > functions[i].most || call->star || call->distinct ||
            call->filter || call->skips_nulls)
            return tr_lower_fail(scope, call, "%s takes %u to %u arguments, and no DISTINCT, FILTER or IGNORE NULLS",
                                 call->text, functions[i].least, functions[i].most);
        return functions[i].lower(scope, call, window);
    }
    return lower_aggregate(scope, call, window);
}

/* The over gives each row its session's start, and the session ends one gap after its last row. */
int tr_lower_sessions(tr_scope *scope, const tr_from *from)
{
    tr_arena *arena = scope->arena;
    const tr_ast *at = from->call.call;
    tr_over window = {.end.kind = TR_CURRENT_ROW};
    scope->clause = "FROM";
    for (uint32_t i = 0; i < from->partition.count; i++) {
        TR_APPEND(arena, window.partition,
                  tr_lower_extend(scope, tr_lower_expression(scope, from->partition.items[i])));
        if (!window.partition.items[i])
            return -1;
    }
    tr_ast *time = tr_lower_extend(scope, tr_lower_expression(scope, at->children[0])), *gap = at->children[1];
    if (time && gap->kind != TR_AST_INTERVAL)
        return TR_LOWER_FAIL(scope, gap, "a session's gap is a constant interval, such as INTERVAL '5' MINUTE");
    if (!time)
        return -1;
    tr_ast *is_set = TR_TREE(arena, at, TR_AST_IS, "NULL", time);
    is_set->negated = true;
    scope->rows = tr_relation_filter(arena, scope->rows, is_set);
    TR_APPEND(arena, window.order, TR_TREE(arena, time, TR_AST_SORT, NULL, time));
    tr_ast *start = add_call(scope, at, "SESSION", compute_in(scope, at, "+", time, gap), window);
    tr_asts session = {0};
    for (uint32_t i = 0; i <= window.partition.count; i++)
        TR_APPEND(arena, session, i < window.partition.count ? window.partition.items[i] : start);
    tr_ast *last = over_partition(scope, TR_TREE(arena, at, TR_AST_CALL, "MAX", time), session);
    tr_ast *end = tr_lower_extend(scope, compute_in(scope, at, "+", last, gap));
    scope->lowering->sessions = (tr_sessions){scope->rows, session, end, time, gap};
    TR_APPEND(arena, scope->visible, (tr_visible){NULL, "window_start", tr_column_of(start)});
    TR_APPEND(arena, scope->visible, (tr_visible){NULL, "window_end", tr_column_of(end)});
    return 0;
}
