/* FROM. Each item is joined to scope->rows, which is NULL until there is one. */
#include <strings.h>

#include "transform/operators/relation/lowering.h"

static int lower_item(tr_scope *scope, const tr_from *from);

static void show(tr_scope *scope, const char *qualifier, const char *name, uint32_t column)
{
    TR_APPEND(scope->arena, scope->visible, (tr_visible){qualifier, name, column});
}

static uint32_t show_new(tr_scope *scope, const char *qualifier, const char *name)
{
    uint32_t column = tr_column_new(scope->lowering->all, tr_arena_format(scope->arena, "%s.%s", qualifier, name));
    show(scope, qualifier, name, column);
    return column;
}

/* Gives the columns from `first` on their names. A withheld column gets none by its position, as `*` has none. */
static int rename_columns(tr_scope *scope, const tr_ast *at, uint32_t first, tr_strings names)
{
    size_t given = 0;
    for (uint32_t i = first; i < scope->visible.count && given < names.count; i++, given++)
        if (!scope->visible.items[i].unstarred)
            scope->visible.items[i].name = names.items[given];
    return given == names.count ? 0
                                : TR_LOWER_FAIL(scope, at, "%zu names are given for %zu columns", names.count, given);
}

static void need_rows(tr_scope *scope, const tr_ast *at)
{
    if (!scope->rows)
        scope->rows = tr_relation_new(scope->arena, TR_REL_ONE_ROW, at, NULL, NULL);
}

int tr_lower_expand(tr_scope *scope, tr_query_join call)
{
    const tr_lowering_setup *setup = &scope->lowering->setup;
    tr_strings names = call.columns;
    const char *alias = call.alias ? call.alias : "window";
    need_rows(scope, call.call);
    scope->clause = "FROM";
    if (!(call.call = tr_lower_compute(scope, (tr_ast *)call.call)))
        return -1;
    if (!tr_relation_covers(scope->rows, call.call))
        return TR_LOWER_FAIL(scope, call.call, "%s reads a column that is not on its own side of the join",
                             call.call->text);
    tr_relation *expansion = tr_relation_new(scope->arena, TR_REL_EXPAND, call.call, scope->rows, NULL);
    expansion->call = call;
    expansion->call.alias = call.kind == TR_JOIN_WINDOW ? "window" : alias;
    expansion->call.columns = (tr_strings){0};
    const tr_table *fields = setup->probe(setup->context, expansion);
    if (!fields)
        return -1;
    uint32_t first = scope->visible.count;
    for (uint32_t i = 0; i < fields->column_count; i++)
        TR_APPEND(scope->arena, expansion->columns, show_new(scope, alias, fields->columns[i].name));
    scope->rows = expansion;
    return rename_columns(scope, call.call, first, names);
}

static int lower_call(tr_scope *scope, tr_query_join call)
{
    return (call.call = tr_lower_resolve(scope, call.call)) ? tr_lower_expand(scope, call) : -1;
}

/* A subquery, a WITH entry or another view. */
typedef struct {
    const tr_select *select;
    const tr_with *with;
    tr_strings names;
    bool may_read_outer;
} derived;

/* Two columns with one value are still two: a grouping set may have one and lack the other. */
static void separate_columns(const tr_scope *scope, tr_lowered *query)
{
    tr_relation *copies = NULL;
    TR_AUTO(tr_map) seen = {0};
    for (uint32_t i = 0; i < query->columns.count; i++) {
        tr_ast **column = &query->columns.items[i].column;
        uint32_t number = tr_column_of(*column);
        void **slot = tr_map_slot(&seen, &number, sizeof number);
        if (*slot) {
            if (!copies)
                query->rows = copies = tr_relation_new(scope->arena, TR_REL_EXTEND, *column, query->rows, NULL);
            tr_ast *copy = tr_lower_column(scope, *column);
            TR_APPEND(scope->arena, copies->computed, (tr_computed){tr_column_of(copy), *column});
            *column = copy;
        }
        *slot = *column;
    }
}

/* Leaves the join to the caller. */
static int lower_derived(tr_scope *scope, const tr_from *from, derived query, tr_lowered *out)
{
    tr_nesting nesting = {scope, from->lateral};
    uint32_t first = scope->visible.count;
    scope->clause = "FROM";
    TR_TRY(query.may_read_outer ? tr_lower_nested(scope, query.select, query.with, &nesting, out)
                                : tr_lower_select(scope->lowering, query.select, query.with, NULL, out));
    for (uint32_t i = 0; i < nesting.read.count; i++)
        if (!scope->rows || !tr_relation_covers(scope->rows, nesting.read.items[i]))
            return TR_LOWER_FAIL(
                scope, nesting.read.items[i],
                "this column is not on the subquery's own side of the join, so it cannot be read here");
    separate_columns(scope, out);
    for (uint32_t i = 0; i < out->columns.count; i++)
        show(scope, from->alias, out->columns.items[i].name, tr_column_of(out->columns.items[i].column));
    return rename_columns(scope, from->at, first, query.names);
}

static bool find_derived(const tr_scope *scope, const tr_from *from, derived *query)
{
    *query = (derived){from->select, scope->with, .may_read_outer = true};
    if (from->kind != TR_FROM_TABLE)
        return from->kind == TR_FROM_SELECT;
    for (const tr_with *with = scope->with; with; with = with->outer) {
        const tr_named_select *named = tr_select_named(with->select, with->visible, &from->table);
        if (named) {
            tr_with *earlier = TR_NEW(scope->arena, tr_with, 1);
            *earlier = (tr_with){with->select, (uint32_t)(named - with->select->with.items), with->outer};
            *query = (derived){named->select, earlier, named->columns, with->select == scope->select};
            return true;
        }
    }
    *query = (derived){from->table.view};
    return from->table.view;
}

static const tr_relation *lower_table(tr_scope *scope, const tr_from *from)
{
    const tr_lowering_setup *setup = &scope->lowering->setup;
    size_t index = 0;
    while (setup->view->tables.items[index] != &from->table)
        index++;
    tr_relation *rows = tr_relation_new(scope->arena, TR_REL_TABLE, from->at, NULL, NULL);
    rows->table = setup->tables[index];
    for (uint32_t i = 0; i < rows->table->column_count; i++) {
        uint32_t column = show_new(scope, from->alias, rows->table->columns[i].name);
        scope->lowering->all->columns.items[column].table = rows;
        scope->visible.items[scope->visible.count - 1].unstarred = rows->table->columns[i].withheld;
        TR_APPEND(scope->arena, rows->columns, column);
    }
    return rows;
}

/* An item that is not joined to anything yet. */
static int lower_apart(tr_scope *scope, const tr_from *from, tr_lowered *out)
{
    derived query;
    uint32_t first = scope->visible.count;
    if (find_derived(scope, from, &query)) {
        TR_TRY(lower_derived(scope, from, query, out));
        return rename_columns(scope, from->at, first, from->columns);
    }
    const tr_relation *earlier = scope->rows;
    scope->rows = NULL;
    TR_TRY(lower_item(scope, from));
    *out = (tr_lowered){scope->rows};
    scope->rows = earlier;
    return 0;
}

/* The window's arguments see only its own table. */
static int lower_window(tr_scope *scope, const tr_from *from)
{
    tr_scope own = {scope->lowering, scope->arena, scope->select, scope->with};
    TR_TRY(lower_item(&own, from->left));
    TR_TRY(from->kind == TR_FROM_SESSION ? tr_lower_sessions(&own, from) : lower_call(&own, from->call));
    for (uint32_t i = 0; i < own.visible.count; i++) {
        own.visible.items[i].qualifier = from->alias;
        TR_APPEND(scope->arena, scope->visible, own.visible.items[i]);
    }
    scope->rows = tr_relation_product(scope->arena, scope->rows, own.rows);
    return 0;
}

/* The places in scope->visible of a join's two sides. */
typedef struct {
    uint32_t first, middle, end;
} sides;

typedef struct {
    const char *name;
    tr_ast *left, *right;
} shared_column;

typedef TR_ARENA_LIST(shared_column) shared_columns;

static tr_ast *take_shared(tr_scope *scope, const tr_ast *name, uint32_t first, uint32_t end, const char **spelling)
{
    tr_visible *found;
    if (tr_lower_look_up(scope, NULL, name, first, end, &found) != 1)
        return tr_lower_fail(scope, name, "each side of the join needs exactly one column called %s", name->text);
    found->only_qualified = true;
    *spelling = found->name;
    return tr_column_ast(scope->lowering->all, name, found->column);
}

static int find_shared(tr_scope *scope, const tr_from *join, sides span, shared_columns *shared)
{
    tr_asts names = join->shared;
    for (uint32_t i = span.first; join->natural && i < span.middle; i++) {
        tr_visible *each = &scope->visible.items[i], *found;
        tr_ast *name = each->name ? tr_tree_of(scope->arena, join->at, TR_AST_NAME, each->name, NULL, 0) : NULL;
        if (!name || each->only_qualified || !tr_lower_look_up(scope, NULL, name, span.middle, span.end, &found))
            continue;
        if (each->unstarred || found->unstarred)
            return TR_LOWER_FAIL(scope, join->at, "NATURAL would join on %s, which a rule withholds; write USING",
                                 each->name);
        TR_APPEND(scope->arena, names, name);
    }
    for (uint32_t i = 0; i < names.count; i++) {
        shared_column column = {0};
        if (!(column.right = take_shared(scope, names.items[i], span.middle, span.end, &column.name)) ||
            !(column.left = take_shared(scope, names.items[i], span.first, span.middle, &column.name)))
            return -1;
        TR_APPEND(scope->arena, *shared, column);
    }
    return 0;
}

static bool is_unstarred(const tr_scope *scope, const tr_ast *column)
{
    for (uint32_t i = 0; i < scope->visible.count; i++)
        if (scope->visible.items[i].column == tr_column_of(column))
            return scope->visible.items[i].unstarred;
    return false;
}

/* The merged columns come before the others. */
static void show_shared(tr_scope *scope, const tr_from *join, uint32_t first, shared_columns shared)
{
    for (uint32_t i = 0; i < shared.count; i++) {
        const shared_column *each = &shared.items[i];
        tr_ast *merged = join->side == TR_FULL
                             ? tr_lower_extend(scope, tr_tree_coalesce(scope->arena, each->left, each->right))
                         : join->side == TR_RIGHT ? each->right
                                                  : each->left;
        tr_visible column = {NULL, each->name, tr_column_of(merged),
                             is_unstarred(scope, each->left) || is_unstarred(scope, each->right)};
        TR_APPEND(scope->arena, scope->visible, column);
        tr_visible *place = &scope->visible.items[first + i];
        memmove(place + 1, place, (scope->visible.count - 1 - first - i) * sizeof *place);
        *place = column;
    }
}

static int join_outer(tr_scope *scope, const tr_from *join, const tr_relation *right, tr_asts conditions, tr_ast *on)
{
    scope->other_rows = right;
    if (on && !(on = tr_lower_compute(scope, on)))
        return -1;
    if (on)
        TR_APPEND(scope->arena, conditions, on);
    const tr_relation *both[] = {scope->rows, TR_TAKE(scope->other_rows)};
    bool swaps = join->side == TR_RIGHT;
    scope->rows = tr_relation_join(scope->arena, join->side == TR_FULL ? TR_REL_FULL : TR_REL_LEFT, both[swaps],
                                   both[!swaps], conditions);
    if (on && !tr_relation_covers(scope->rows, on))
        return TR_LOWER_FAIL(scope, on, "this ON reads a column that is on neither side of its join");
    return 0;
}

static int join_call(tr_scope *scope, const tr_from *join)
{
    bool plain = !join->on || (join->on->kind == TR_AST_BOOLEAN && join->on->text[0] == 'T');
    if (join->side > TR_LEFT || join->natural || join->shared.count || (join->side == TR_LEFT && !plain))
        return TR_LOWER_FAIL(
            scope, join->at,
            "a table function takes JOIN ... ON, or LEFT JOIN ... ON TRUE; for more, call it in a subquery");
    tr_query_join call = join->right->call;
    call.outer = join->side == TR_LEFT;
    TR_TRY(lower_call(scope, call));
    scope->clause = "ON";
    return plain ? 0 : tr_lower_filter(scope, tr_lower_resolve(scope, join->on));
}

static int check_aliases(const tr_scope *scope, const tr_from *join, sides span)
{
    const tr_visible *all = scope->visible.items;
    for (uint32_t k = span.middle; k < span.end; k++)
        for (uint32_t i = span.first;
             all[k].qualifier && (k == span.middle || all[k].qualifier != all[k - 1].qualifier) && i < span.middle; i++)
            if (all[i].qualifier && strcasecmp(all[i].qualifier, all[k].qualifier) == 0)
                return TR_LOWER_FAIL(scope, join->right->at, "%s is in FROM twice; give one another name with AS",
                                     all[k].qualifier);
    return 0;
}

static int lower_join(tr_scope *scope, const tr_from *join)
{
    /* What came before must not be padded with this join's first side. */
    const tr_relation *earlier = join->side >= TR_RIGHT ? TR_TAKE(scope->rows) : NULL;
    sides span = {scope->visible.count};
    TR_TRY(lower_item(scope, join->left));
    span.middle = scope->visible.count;
    if (join->right->kind == TR_FROM_CALL)
        return join_call(scope, join);
    tr_lowered right;
    TR_TRY(lower_apart(scope, join->right, &right));
    span.end = scope->visible.count;
    TR_TRY(check_aliases(scope, join, span));
    tr_asts conditions = tr_lower_conditions(scope->arena, &right);
    if (conditions.count && join->side >= TR_RIGHT)
        return TR_LOWER_FAIL(scope, join->at, "a subquery that reads other tables takes only JOIN or LEFT JOIN");
    shared_columns shared = {0};
    TR_TRY(find_shared(scope, join, span, &shared));
    for (uint32_t i = 0; i < shared.count; i++)
        TR_APPEND(
            scope->arena, conditions,
            tr_tree_equal(scope->arena, shared.items[i].left, shared.items[i].left, shared.items[i].right, false));
    scope->clause = "ON";
    tr_ast *on = join->on ? tr_lower_resolve(scope, join->on) : NULL;
    if (join->on && !on)
        return -1;
    if (join->side == TR_INNER) {
        scope->rows = tr_relation_filter(scope->arena, tr_relation_product(scope->arena, scope->rows, right.rows),
                                         tr_tree_logic(scope->arena, join->at, TR_AST_AND, conditions));
        TR_TRY(on ? tr_lower_filter(scope, on) : 0);
    } else {
        TR_TRY(join_outer(scope, join, right.rows, conditions, on));
    }
    show_shared(scope, join, span.first, shared);
    scope->rows = tr_relation_product(scope->arena, earlier, scope->rows);
    return 0;
}

static int lower_item(tr_scope *scope, const tr_from *from)
{
    derived query;
    uint32_t first = scope->visible.count;
    if (from->kind == TR_FROM_JOIN)
        return lower_join(scope, from);
    if (from->kind == TR_FROM_CALL)
        return lower_call(scope, from->call);
    if (find_derived(scope, from, &query)) {
        tr_lowered rows;
        TR_TRY(lower_apart(scope, from, &rows));
        scope->rows = tr_relation_filter(
            scope->arena, tr_relation_product(scope->arena, scope->rows, rows.rows),
            tr_tree_logic(scope->arena, from->at, TR_AST_AND, tr_lower_conditions(scope->arena, &rows)));
        return 0;
    }
    if (from->kind == TR_FROM_TABLE)
        scope->rows = tr_relation_product(scope->arena, scope->rows, lower_table(scope, from));
    else
        TR_TRY(lower_window(scope, from));
    return rename_columns(scope, from->at, first, from->columns);
}

int tr_lower_from(tr_scope *scope)
{
    const tr_select *select = scope->select;
    TR_TRY(tr_lower_domain(scope, &scope->rows, &scope->links));
    for (uint32_t i = 0; i < scope->links.count; i++)
        TR_APPEND(scope->arena, scope->domain, scope->links.items[i].inner);
    if (select->from)
        TR_TRY(lower_item(scope, select->from));
    need_rows(scope, select->at);
    if (!select->group_window)
        return 0;
    tr_query_join *window = TR_NEW(scope->arena, tr_query_join, 1);
    *window = *select->group_window;
    scope->group_window = window;
    TR_TRY((window->call = tr_lower_resolve(scope, window->call)) ? tr_lower_expand(scope, *window) : -1);
    for (uint32_t i = 1; i <= 2; i++)
        scope->visible.items[scope->visible.count - i].only_qualified = true;
    return 0;
}
