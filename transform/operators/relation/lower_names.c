/* Which column a name means, and which columns a SELECT gives. */
#include <ctype.h>
#include <strings.h>

#include "core/base/nearest.h"
#include "transform/operators/relation/lowering.h"
#include "transform/operators/view/planner.h"

size_t tr_lower_look_up(const tr_scope *scope, const char *qualifier, const tr_ast *name, uint32_t first, uint32_t end,
                        tr_visible **found)
{
    size_t count = 0;
    for (int exact = 1; exact >= name->quoted && !count; exact--) {
        for (uint32_t i = first; i < end; i++) {
            tr_visible *each = &scope->visible.items[i];
            if (each->name && (exact ? strcmp : strcasecmp)(each->name, name->text) == 0 &&
                (qualifier ? each->qualifier && strcasecmp(each->qualifier, qualifier) == 0 : !each->only_qualified)) {
                *found = each;
                count++;
            }
        }
    }
    return count;
}

/* The next scope whose columns can be named from this one, or NULL. */
static const tr_scope *outer_of(const tr_scope *scope)
{
    for (; scope->nesting; scope = scope->nesting->outer)
        if (scope->nesting->sees_siblings)
            return scope->nesting->outer;
    return NULL;
}

static bool has_qualifier(const tr_scope *scope, const char *name)
{
    for (uint32_t i = 0; i < scope->visible.count; i++)
        if (scope->visible.items[i].qualifier && strcasecmp(scope->visible.items[i].qualifier, name) == 0)
            return true;
    return false;
}

/* The scope in which to look for a name, or NULL. */
static const tr_scope *owner_of(const tr_scope *scope, const char *qualifier, const tr_ast *name)
{
    tr_visible *found;
    while (scope && !(qualifier ? has_qualifier(scope, qualifier)
                                : tr_lower_look_up(scope, NULL, name, 0, scope->visible.count, &found)))
        scope = outer_of(scope);
    return scope;
}

/* Brings a column of `owner` in through each subquery on the way. */
static tr_ast *import(tr_scope *scope, const tr_scope *owner, tr_ast *column)
{
    if (scope == owner)
        return column;
    tr_nesting *nesting = scope->nesting;
    tr_scope *outer = nesting->outer;
    tr_ast *read = import(outer, owner, column);
    if (read && outer->grouping && !outer->clause)
        read = tr_lower_compute(outer, read);
    if (!read)
        return NULL;
    uint32_t index = 0;
    while (index < nesting->read.count && !tr_ast_equal(nesting->read.items[index], read))
        index++;
    if (index == nesting->read.count)
        TR_APPEND(scope->arena, nesting->read, read);
    if (index < scope->domain.count)
        return tr_column_ast(scope->lowering->all, column, tr_column_of(scope->domain.items[index]));
    if (scope->lends_outer && !nesting->by_domain)
        return read;
    tr_lower_need_domain(scope);
    return NULL;
}

static tr_ast *refuse_name(const tr_scope *scope, const char *qualifier, const tr_ast *ast)
{
    tr_nearest nearest = {.wanted = ast->text};
    for (const tr_scope *each = scope; each; each = outer_of(each))
        for (uint32_t i = 0; i < each->visible.count; i++)
            if (each->visible.items[i].name)
                tr_nearest_offer(&nearest, each->visible.items[i].name);
    const char *hint = tr_nearest_hint(&nearest);
    return tr_lower_fail(scope, ast, "%s has no column %s%s", qualifier ? qualifier : "FROM", ast->text,
                         !*hint && ast->quoted ? "; if this is text, put it in single quotes" : hint);
}

static tr_ast *resolve_name(tr_scope *scope, const char *qualifier, const tr_ast *ast)
{
    const tr_scope *owner = owner_of(scope, qualifier, ast);
    tr_visible *found = NULL;
    size_t count = owner ? tr_lower_look_up(owner, qualifier, ast, 0, owner->visible.count, &found) : 0;
    if (count > 1)
        return tr_lower_fail(scope, ast, "column %s is ambiguous; qualify it, as in %s.%s", ast->text,
                             found->qualifier ? found->qualifier : "t", found->name);
    if (!count)
        return refuse_name(scope, qualifier, ast);
    return import(scope, owner, tr_column_ast(scope->lowering->all, ast, found->column));
}

/* The `d` of d.id or public.d.id; or NULL if the tree is no qualified name, but perhaps a field of a column. */
static const char *qualifier_of(const tr_scope *scope, const tr_ast *ast)
{
    const tr_ast *table = ast->kind == TR_AST_FIELD ? ast->children[0] : NULL, *first = table;
    if (table && table->kind == TR_AST_FIELD)
        first = table->children[0];
    const tr_scope *owner = first && first->kind == TR_AST_NAME ? owner_of(scope, table->text, table) : NULL;
    if (!owner)
        return NULL;
    tr_visible *found;
    if (first != table && owner_of(scope, first->text, first))
        return NULL;
    bool is_column = first == table && tr_lower_look_up(owner, table->text, ast, 0, owner->visible.count, &found);
    return is_column || !owner_of(scope, NULL, first) ? table->text : NULL;
}

static int resolve_each(tr_scope *scope, tr_asts list, tr_asts *out)
{
    for (uint32_t i = 0; i < list.count; i++) {
        tr_ast *resolved = tr_lower_resolve(scope, list.items[i]);
        if (!resolved)
            return -1;
        TR_APPEND(scope->arena, *out, resolved);
    }
    return 0;
}

/* Adds a window's parts to `out`, after those of the entry that it builds on, which is among the first `visible`. */
static int resolve_over(tr_scope *scope, const tr_ast *call, const tr_over *over, uint32_t visible, tr_over *out)
{
    if (over->base) {
        uint32_t index = 0;
        while (index < visible && strcasecmp(scope->select->windows.items[index]->name, over->base) != 0)
            index++;
        if (index == visible)
            return TR_LOWER_FAIL(scope, call, "WINDOW has no entry called %s", over->base);
        TR_TRY(resolve_over(scope, call, scope->select->windows.items[index], index, out));
        if (over->partition.count || (over->order.count && out->order.count))
            return TR_LOWER_FAIL(scope, call, "a window that builds on %s cannot replace its clauses", over->base);
    }
    if (over->framed || !over->base) {
        out->by_rows = over->by_rows;
        out->start = over->start;
        out->end = over->end;
    }
    TR_TRY(resolve_each(scope, over->partition, &out->partition));
    return resolve_each(scope, over->order, &out->order);
}

static tr_ast *resolve_window_bound(tr_scope *scope, const tr_ast *ast, const char *bound, bool hops)
{
    const tr_query_join *window = scope->group_window;
    bool matches = window && window->hops == hops && window->call->count == ast->count;
    for (uint32_t i = 0; matches && i < ast->count; i++)
        matches = tr_ast_equal(ast->children[i], window->call->children[i]);
    if (!matches)
        return tr_lower_fail(scope, ast, "%s needs %s in GROUP BY, with the same arguments", ast->text,
                             hops ? "HOP" : "TUMBLE");
    return resolve_name(scope, TR_GROUP_WINDOW, tr_query_column(scope->arena, ast, TR_GROUP_WINDOW, bound));
}

tr_ast *tr_lower_resolve(tr_scope *scope, const tr_ast *ast)
{
    const char *qualifier = qualifier_of(scope, ast);
    if (qualifier || ast->kind == TR_AST_NAME)
        return resolve_name(scope, qualifier, ast);
    tr_visible *found;
    const tr_ast *table = ast->kind == TR_AST_FIELD ? ast->children[0] : ast;
    if (table->kind == TR_AST_NAME && !owner_of(scope, NULL, table) &&
        tr_lower_look_up(scope, NULL, ast, 0, scope->visible.count, &found))
        return tr_lower_fail(scope, table, "FROM has nothing called %s", table->text);
    tr_ast *copy = tr_tree_copy(scope->arena, ast);
    for (uint32_t i = 0; i < ast->count; i++)
        if (!(copy->children[i] = tr_lower_resolve(scope, ast->children[i])))
            return NULL;
    if (ast->filter && !(copy->filter = tr_lower_resolve(scope, ast->filter)))
        return NULL;
    if (ast->over) {
        tr_over *over = TR_NEW(scope->arena, tr_over, 1);
        copy->over = over;
        if (resolve_over(scope, ast, ast->over, scope->select->windows.count, over) < 0)
            return NULL;
    }
    bool hops;
    const char *bound = tr_window_bound_of(ast, &hops);
    return bound ? resolve_window_bound(scope, copy, bound, hops) : copy;
}

static bool is_left_out(const tr_query_item *star, const tr_visible *column, bool *used)
{
    bool left_out = false;
    for (uint32_t i = 0; star->except && i < star->except->count; i++) {
        const tr_ast *name = star->except->children[i];
        if ((name->quoted ? strcmp : strcasecmp)(name->text, column->name) == 0)
            left_out = used[i] = true;
    }
    return left_out;
}

static int add_star(tr_scope *scope, const tr_query_item *star, tr_result_columns *columns)
{
    if (star->qualifier && !has_qualifier(scope, star->qualifier))
        return TR_LOWER_FAIL(scope, star->ast, "FROM has nothing called %s", star->qualifier);
    bool *used = TR_NEW(scope->arena, bool, star->except ? star->except->count : 0);
    for (uint32_t i = 0; i < scope->visible.count; i++) {
        const tr_visible *each = &scope->visible.items[i];
        bool covered = star->qualifier ? each->qualifier && strcasecmp(each->qualifier, star->qualifier) == 0
                                       : !each->only_qualified;
        if (covered && !(each->name && is_left_out(star, each, used)) && !each->unstarred)
            TR_APPEND(scope->arena, *columns,
                      (tr_result_column){each->name, tr_column_ast(scope->lowering->all, star->ast, each->column)});
    }
    /* A name that means nothing is refused, lest a slip leak a column. */
    for (uint32_t i = 0; star->except && i < star->except->count; i++)
        if (!used[i])
            return refuse_name(scope, star->qualifier, star->except->children[i]) ? 0 : -1;
    return 0;
}

/* As in PostgreSQL, a column keeps its name, a call takes its function's, and a subquery its column's. */
static const char *name_of(const tr_scope *scope, const tr_query_item *item)
{
    const tr_ast *ast = item->ast;
    if (item->alias)
        return item->alias;
    if (ast->select && !ast->text)
        return ast->select->items.count ? name_of(scope, ast->select->items.items) : NULL;
    bool hops;
    if (tr_window_bound_of(ast, &hops))
        return tr_window_bound_of(ast, &hops);
    if (ast->kind == TR_AST_CALL || (ast->select && !ast->count)) {
        char *name = tr_arena_string(scope->arena, ast->text);
        for (char *c = name; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        return name;
    }
    if (ast->kind != TR_AST_NAME && ast->kind != TR_AST_FIELD)
        return NULL;
    tr_visible *found;
    const char *qualifier = qualifier_of(scope, ast);
    bool is_column = (qualifier || ast->kind == TR_AST_NAME) &&
                     tr_lower_look_up(scope, qualifier, ast, 0, scope->visible.count, &found);
    return is_column ? found->name : ast->text;
}

int tr_lower_items(tr_scope *scope, tr_result_columns *columns)
{
    const tr_select *select = scope->select;
    for (uint32_t i = 0; i < select->items.count; i++) {
        const tr_query_item *item = &select->items.items[i];
        if (item->star) {
            TR_TRY(add_star(scope, item, columns));
            continue;
        }
        tr_ast *value = tr_lower_resolve(scope, item->ast);
        if (!value)
            return -1;
        if (item->columns.count && !tr_is_table_aggregate(scope->lowering->setup.view->settings, value))
            return TR_LOWER_FAIL(scope, value, "only a table aggregate takes a list of names; write AS name");
        TR_APPEND(scope->arena, *columns, (tr_result_column){name_of(scope, item), value});
    }
    if (columns->count > TR_QUERY_LIST_LIMIT)
        return TR_LOWER_FAIL(scope, select->at, "this SELECT has more than the limit of %d columns",
                             TR_QUERY_LIST_LIMIT);
    return 0;
}
