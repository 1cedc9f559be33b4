/* GROUP BY and aggregates. Grouping sets are one group, in which each row comes once for each set. */
#include <strings.h>

#include "transform/operators/relation/lowering.h"
#include "transform/operators/view/planner.h"

typedef struct {
    tr_ast *written; /* resolved */
    tr_ast *value;   /* as the groups' rows have it */
    tr_asts sets;    /* the numbers of the sets that have it; empty if all do */
} group_key;

struct tr_grouping_scope {
    tr_relation *group;
    TR_ARENA_LIST(group_key) keys;
    tr_ast *set;      /* the number of a row's grouping set, or NULL */
    bool has_padding; /* an empty group's row comes from a join, so its counts are NULL */
};

static const tr_sql_settings *settings_of(const tr_scope *scope)
{
    return scope->lowering->setup.view->settings;
}

static bool has_aggregate(const tr_sql_settings *settings, const tr_ast *ast)
{
    bool has = !ast->over && tr_is_aggregate(settings, ast);
    for (uint32_t i = 0; !has && i < ast->count; i++)
        has = has_aggregate(settings, ast->children[i]);
    for (uint32_t i = 0; !has && ast->over && i < ast->over->order.count; i++)
        has = has_aggregate(settings, ast->over->order.items[i]);
    return has;
}

bool tr_lower_is_grouped(const tr_scope *scope)
{
    const tr_select *select = scope->select;
    bool grouped = select->has_group_by || select->having;
    for (uint32_t i = 0; !grouped && i < select->items.count; i++)
        grouped = has_aggregate(settings_of(scope), select->items.items[i].ast);
    return grouped;
}

static tr_ast *add_key(const tr_scope *scope, tr_relation *group, tr_ast *ast)
{
    for (uint32_t i = 0; i < group->keys.count; i++)
        if (tr_ast_equal(group->keys.items[i].ast, ast))
            return tr_column_ast(scope->lowering->all, ast, group->keys.items[i].column);
    tr_ast *column = tr_lower_column(scope, ast);
    TR_APPEND(scope->arena, group->keys, (tr_computed){tr_column_of(column), ast});
    return column;
}

tr_relation *tr_lower_distinct(const tr_scope *scope, const tr_relation *rows, tr_links *links, tr_asts keys)
{
    tr_relation *group = tr_relation_new(scope->arena, TR_REL_GROUP, scope->select->at, rows, NULL);
    for (uint32_t i = 0; i < links->count; i++)
        links->items[i].inner = add_key(scope, group, links->items[i].inner);
    for (uint32_t i = 0; i < keys.count; i++)
        keys.items[i] = add_key(scope, group, keys.items[i]);
    return group;
}

static group_key *find_key(const tr_grouping_scope *grouping, const tr_ast *ast)
{
    for (uint32_t i = 0; i < grouping->keys.count; i++)
        if (tr_ast_equal(grouping->keys.items[i].written, ast))
            return &grouping->keys.items[i];
    return NULL;
}

/* GROUP BY may also give a column of the result, by its number or its name. */
static tr_ast *resolve_key(tr_scope *scope, const tr_ast *ast, tr_result_columns columns)
{
    int64_t number;
    tr_visible *found;
    if (ast->kind == TR_AST_NUMBER)
        return tr_tree_integer(ast, &number) && number >= 1 && number <= columns.count
                   ? columns.items[number - 1].column
                   : tr_lower_fail(scope, ast, "SELECT has no column number %s", ast->text);
    if (ast->kind == TR_AST_NAME && !tr_lower_look_up(scope, NULL, ast, 0, scope->visible.count, &found))
        for (uint32_t i = 0; i < columns.count; i++)
            if (columns.items[i].name && (ast->quoted ? strcmp : strcasecmp)(columns.items[i].name, ast->text) == 0)
                return columns.items[i].column;
    return tr_lower_resolve(scope, ast);
}

/* `set` is NULL for keys that every set has, which come first. */
static int note_keys(tr_scope *scope, tr_grouping_scope *grouping, tr_asts keys, tr_ast *set, tr_result_columns columns)
{
    for (uint32_t i = 0; i < keys.count; i++) {
        tr_ast *written = resolve_key(scope, keys.items[i], columns);
        if (!written)
            return -1;
        group_key *key = find_key(grouping, written);
        if (key && !key->sets.count)
            continue;
        if (!key) {
            TR_APPEND(scope->arena, grouping->keys, (group_key){written});
            key = &grouping->keys.items[grouping->keys.count - 1];
        }
        if (set)
            TR_APPEND(scope->arena, key->sets, set);
    }
    return 0;
}

/* Repeats each of scope->rows for each number, and gives the column that has it. */
static tr_ast *repeat_rows(tr_scope *scope, tr_asts numbers)
{
    const tr_ast *at = scope->select->at;
    tr_ast *list = tr_tree_keyword(scope->arena, at, "ARRAY", numbers.items, numbers.count);
    if (tr_lower_expand(scope, (tr_query_join){TR_JOIN_UNNEST, TR_TREE(scope->arena, at, TR_AST_CALL, "UNNEST", list),
                                               .alias = "grouping set"}) < 0)
        return NULL;
    return tr_column_ast(scope->lowering->all, at, scope->visible.items[--scope->visible.count].column);
}

/* `inside` in the sets that have the key, and else `outside`. */
static tr_ast *by_set(tr_arena *arena, tr_ast *set, const group_key *key, tr_ast *inside, tr_ast *outside)
{
    if (!key->sets.count || !inside)
        return inside;
    tr_asts operands = {0};
    for (uint32_t i = 0; i <= key->sets.count; i++)
        TR_APPEND(arena, operands, i ? key->sets.items[i - 1] : set);
    return TR_TREE(arena, inside, TR_AST_CASE, NULL,
                   tr_tree_of(arena, inside, TR_AST_IN, NULL, operands.items, operands.count), inside, outside);
}

/* A set with no keys has its group even with no rows. So the groups are joined to a row for each such set, and each
 * value of the domain. */
static int pad_groups(tr_scope *scope, tr_grouping_scope *grouping, tr_asts empty_sets)
{
    tr_links wanted;
    tr_asts conditions = {0};
    TR_TRY(tr_lower_domain(scope, &scope->rows, &wanted));
    tr_ast *set = grouping->set ? repeat_rows(scope, empty_sets) : NULL;
    if (grouping->set && !set)
        return -1;
    const tr_ast *at = scope->select->at;
    for (uint32_t i = 0; i < wanted.count; i++)
        TR_APPEND(scope->arena, conditions,
                  tr_tree_equal(scope->arena, at, wanted.items[i].inner, scope->links.items[i].inner, true));
    if (set)
        TR_APPEND(scope->arena, conditions, tr_tree_equal(scope->arena, at, set, grouping->set, false));
    scope->rows =
        tr_relation_join(scope->arena, set ? TR_REL_FULL : TR_REL_LEFT, scope->rows, grouping->group, conditions);
    for (uint32_t i = 0; i < wanted.count; i++) {
        tr_ast **inner = &scope->links.items[i].inner;
        *inner = set ? tr_lower_extend(scope, tr_tree_coalesce(scope->arena, wanted.items[i].inner, *inner))
                     : wanted.items[i].inner;
    }
    grouping->set = tr_lower_extend(scope, tr_tree_coalesce(scope->arena, set, grouping->set));
    grouping->has_padding = true;
    return 0;
}

/* Computes an aggregate's arguments over the rows before they are grouped. */
static tr_ast *compute_call(tr_scope *scope, tr_relation *group, const tr_ast *ast)
{
    const tr_relation *groups = scope->rows;
    tr_ast *call = tr_tree_copy(scope->arena, ast);
    scope->rows = group->inputs.items[0];
    scope->clause = "another aggregate";
    bool computed = !ast->filter || (call->filter = tr_lower_compute(scope, ast->filter));
    for (uint32_t i = 0; computed && i < ast->count; i++)
        computed = (call->children[i] = tr_lower_compute(scope, ast->children[i]));
    group->inputs.items[0] = scope->rows;
    scope->rows = groups;
    scope->clause = NULL;
    return computed ? call : NULL;
}

static int add_emitter(tr_scope *scope, tr_relation *group, const tr_ast *call, tr_result_columns *columns)
{
    const tr_lowering_setup *setup = &scope->lowering->setup;
    if (group->emitter)
        return TR_LOWER_FAIL(scope, call, "a SELECT can have one table aggregate; write another for this one");
    const tr_table *fields =
        (group->emitter = compute_call(scope, group, call)) ? setup->probe(setup->context, group) : NULL;
    if (!fields)
        return -1;
    const tr_query_item *item = scope->select->items.items;
    while (item->ast->at != call->at)
        item++;
    tr_strings names = item->alias ? (tr_strings){&item->alias, 1} : item->columns;
    if (names.count && names.count != fields->column_count)
        return TR_LOWER_FAIL(scope, call, "%s needs %u names, as in AS (a, b)", call->text, fields->column_count);
    for (uint32_t i = 0; i < fields->column_count; i++) {
        tr_ast *column = tr_lower_column(scope, call);
        TR_APPEND(scope->arena, group->columns, tr_column_of(column));
        TR_APPEND(scope->arena, *columns,
                  (tr_result_column){names.count ? names.items[i] : fields->columns[i].name, column});
    }
    return 0;
}

static int group_rows(tr_scope *scope, tr_grouping_scope *grouping, tr_asts sets)
{
    tr_ast *set = sets.count ? repeat_rows(scope, sets) : NULL;
    tr_asts keys = {0};
    if (sets.count && !set)
        return -1;
    scope->clause = "GROUP BY";
    for (uint32_t i = 0; i < grouping->keys.count; i++) {
        const group_key *key = &grouping->keys.items[i];
        tr_ast *value = by_set(scope->arena, set, key, tr_lower_compute(scope, key->written),
                               tr_tree_null(scope->arena, key->written));
        if (!value)
            return -1;
        TR_APPEND(scope->arena, keys, value);
    }
    if (set)
        TR_APPEND(scope->arena, keys, set);
    scope->rows = grouping->group = tr_lower_distinct(scope, scope->rows, &scope->links, keys);
    for (uint32_t i = 0; i < keys.count; i++)
        *(i < grouping->keys.count ? &grouping->keys.items[i].value : &grouping->set) = keys.items[i];
    return 0;
}

/* Whether the keys are a session's partition, start and end, so that each group is one whole session. */
static bool groups_sessions(const tr_scope *scope, const tr_grouping_scope *grouping)
{
    const tr_sessions *sessions = &scope->lowering->sessions;
    bool whole = scope->rows == sessions->rows && !scope->links.count && find_key(grouping, sessions->end);
    for (uint32_t i = 0; whole && i < sessions->keys.count; i++)
        whole = find_key(grouping, sessions->keys.items[i]);
    for (uint32_t i = 0; whole && i < grouping->keys.count; i++) {
        whole = tr_ast_equal(grouping->keys.items[i].written, sessions->end);
        for (uint32_t k = 0; !whole && k < sessions->keys.count; k++)
            whole = tr_ast_equal(grouping->keys.items[i].written, sessions->keys.items[k]);
    }
    return whole;
}

/* The end is computed from the group. As a key, it would move all of a session's rows each time the session grew. */
static void group_sessions(tr_scope *scope, tr_grouping_scope *grouping)
{
    const tr_sessions *sessions = &scope->lowering->sessions;
    tr_relation *group = tr_lower_distinct(scope, scope->rows, &scope->links, (tr_asts){0});
    scope->rows = grouping->group = group;
    for (uint32_t i = 0; i < sessions->keys.count; i++)
        find_key(grouping, sessions->keys.items[i])->value = add_key(scope, group, sessions->keys.items[i]);
    tr_ast *last = TR_TREE(scope->arena, sessions->time, TR_AST_CALL, "MAX", sessions->time);
    last = tr_lower_store(scope, &group->computed, last);
    find_key(grouping, sessions->end)->value =
        tr_lower_extend(scope, TR_TREE(scope->arena, last, TR_AST_OPERATOR, "+", last, sessions->gap));
}

int tr_lower_group(tr_scope *scope, tr_result_columns *columns)
{
    const tr_select *select = scope->select;
    tr_grouping_scope *grouping = TR_NEW(scope->arena, tr_grouping_scope, 1);
    tr_asts sets = {0}, empty_sets = {0};
    TR_TRY(note_keys(scope, grouping, select->group_by, NULL, *columns));
    for (uint32_t i = 0; i < select->groupings.count; i++) {
        TR_APPEND(scope->arena, sets, tr_tree_number(scope->arena, select->at, i));
        TR_TRY(note_keys(scope, grouping, select->groupings.items[i], sets.items[i], *columns));
        if (!select->group_by.count && !select->groupings.items[i].count)
            TR_APPEND(scope->arena, empty_sets, sets.items[i]);
    }
    if (!sets.count && groups_sessions(scope, grouping))
        group_sessions(scope, grouping);
    else
        TR_TRY(group_rows(scope, grouping, sets));
    if (empty_sets.count || (scope->domain.count && !grouping->keys.count && !sets.count))
        TR_TRY(pad_groups(scope, grouping, empty_sets));
    scope->grouping = grouping;

    tr_result_columns written = *columns;
    *columns = (tr_result_columns){0};
    for (uint32_t i = 0; i < written.count; i++) {
        if (tr_is_table_aggregate(settings_of(scope), written.items[i].column))
            TR_TRY(add_emitter(scope, grouping->group, written.items[i].column, columns));
        else
            TR_APPEND(scope->arena, *columns, written.items[i]);
    }
    return 0;
}

static tr_ast *lower_aggregate(tr_scope *scope, const tr_ast *ast)
{
    const tr_grouping_scope *grouping = scope->grouping;
    tr_relation *group = grouping->group;
    if (tr_is_table_aggregate(settings_of(scope), ast))
        return tr_lower_fail(scope, ast, "%s emits rows, so it must stand alone after SELECT, as in %s(...) AS (a, b)",
                             ast->text, ast->text);
    tr_ast *call = compute_call(scope, group, ast), *value = NULL;
    for (uint32_t i = 0; call && i < group->computed.count; i++)
        if (tr_ast_equal(group->computed.items[i].ast, call))
            value = tr_column_ast(scope->lowering->all, ast, group->computed.items[i].column);
    value = value ? value : tr_lower_store(scope, &group->computed, call);
    return grouping->has_padding && tr_ast_is_call(ast, "COUNT")
               ? tr_tree_coalesce(scope->arena, value, tr_tree_number(scope->arena, ast, 0))
               : value;
}

/* GROUPING(a, b) has a bit for each key that the row's set lacks. */
static tr_ast *lower_grouping_call(tr_scope *scope, const tr_ast *ast)
{
    enum { MOST = 31 };
    tr_arena *arena = scope->arena;
    tr_ast *sum = tr_tree_number(arena, ast, 0);
    for (uint32_t i = 0; i < ast->count; i++) {
        const group_key *key = find_key(scope->grouping, ast->children[i]);
        if (!key || ast->count > MOST)
            return tr_lower_fail(scope, ast->children[i], "GROUPING takes up to %d expressions of GROUP BY", MOST);
        tr_ast *bit = by_set(arena, scope->grouping->set, key, tr_tree_number(arena, ast, 0),
                             tr_tree_number(arena, ast, INT64_C(1) << (ast->count - 1 - i)));
        sum = TR_TREE(arena, ast, TR_AST_OPERATOR, "+", sum, bit);
    }
    return sum;
}

/* Whether every group has the whole key of the column's table, and so one value of the column. */
static bool follows_from_keys(const tr_scope *scope, const tr_ast *column)
{
    const tr_relation *rows = scope->lowering->all->columns.items[tr_column_of(column)].table;
    for (uint32_t i = 0; rows && i < rows->table->key.count; i++) {
        const group_key *key = find_key(scope->grouping, tr_column_ast(scope->lowering->all, column,
                                                                       rows->columns.items[rows->table->key.items[i]]));
        if (!key || key->sets.count)
            return false;
    }
    return rows && rows->table->key.count;
}

static tr_ast *lower_column(tr_scope *scope, tr_ast *column)
{
    for (uint32_t i = 0; i < scope->domain.count; i++)
        if (tr_ast_equal(scope->domain.items[i], column))
            return scope->links.items[i].inner;
    if (tr_relation_has(scope->rows, tr_column_of(column)))
        return column;
    if (follows_from_keys(scope, column))
        return lower_aggregate(scope, TR_TREE(scope->arena, column, TR_AST_CALL, "ANY_VALUE", column));
    return tr_lower_fail(scope, column, "column %.*s must be in GROUP BY, or inside an aggregate",
                         (int)strcspn(column->text, "#") - (strchr(column->text, '#') != NULL), column->text);
}

int tr_lower_from_group(tr_scope *scope, tr_ast *ast, tr_ast **value)
{
    const group_key *key = find_key(scope->grouping, ast);
    if (key)
        *value = tr_column_ast(scope->lowering->all, ast, tr_column_of(key->value));
    else if (!ast->over && tr_is_aggregate(settings_of(scope), ast))
        *value = lower_aggregate(scope, ast);
    else if (tr_ast_is_call(ast, "GROUPING"))
        *value = lower_grouping_call(scope, ast);
    else if (ast->kind == TR_AST_NAME)
        *value = lower_column(scope, ast);
    else
        return 0;
    return *value ? 1 : -1;
}
