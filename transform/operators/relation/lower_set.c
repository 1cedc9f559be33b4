/* UNION, INTERSECT and EXCEPT. All but UNION ALL group the rows of both sides, and count each side's. */
#include "transform/operators/relation/lowering.h"

static tr_asts values_of(tr_arena *arena, tr_result_columns columns)
{
    tr_asts values = {0};
    for (uint32_t i = 0; i < columns.count; i++)
        TR_APPEND(arena, values, columns.items[i].column);
    return values;
}

/* Lowers one side, and lists its columns: the links', its own, and what the operation needs beyond those. */
static int lower_side(tr_scope *scope, bool second, tr_lowered *side, tr_asts *columns)
{
    const tr_select *select = scope->select;
    TR_TRY(tr_lower_select(scope->lowering, second ? select->right : select->left, scope->with, scope->nesting, side));
    if ((side->links.count || side->conditions.count) && !scope->nesting->by_domain)
        return tr_lower_need_domain(scope);
    tr_scope own = {scope->lowering, scope->arena, select, .rows = side->rows, .links = side->links};
    for (uint32_t i = 0; i < side->links.count; i++)
        TR_APPEND(scope->arena, *columns, side->links.items[i].inner);
    for (uint32_t i = 0; i < side->columns.count; i++)
        TR_APPEND(scope->arena, *columns, side->columns.items[i].column);
    if (select->kind == TR_UNION)
        return 0;
    /* With ALL, equal rows are numbered, and then count as different ones. */
    if (select->all) {
        tr_ast *number =
            tr_lower_rank(&own, select->at, "ROW_NUMBER", values_of(scope->arena, side->columns), (tr_asts){0});
        if (!number)
            return -1;
        TR_APPEND(scope->arena, *columns, number);
    }
    TR_APPEND(scope->arena, *columns, tr_lower_extend(&own, tr_tree_boolean(scope->arena, select->at, second)));
    side->rows = own.rows;
    return 0;
}

/* Whether a group has rows of one side. */
static tr_ast *has_rows(tr_scope *scope, tr_relation *group, tr_ast *is_second, bool second)
{
    tr_arena *arena = scope->arena;
    tr_ast *count = tr_tree_count_rows(arena, is_second);
    count->filter = second ? is_second : TR_TREE(arena, is_second, TR_AST_NOT, NULL, is_second);
    tr_ast *column = tr_lower_store(scope, &group->computed, count);
    return TR_TREE(arena, is_second, TR_AST_OPERATOR, ">", column, tr_tree_number(arena, is_second, 0));
}

static void compare_sides(tr_scope *scope, tr_asts values)
{
    tr_arena *arena = scope->arena;
    const tr_select *select = scope->select;
    tr_ast *is_second = select->kind == TR_UNION ? NULL : values.items[--values.count];
    tr_relation *group = tr_lower_distinct(scope, scope->rows, &scope->links, values);
    scope->rows = group;
    if (!is_second)
        return;
    tr_ast *first = has_rows(scope, group, is_second, false), *second = has_rows(scope, group, is_second, true);
    if (select->kind == TR_EXCEPT)
        second = TR_TREE(arena, select->at, TR_AST_NOT, NULL, second);
    scope->rows = tr_relation_filter(arena, group, TR_TREE(arena, select->at, TR_AST_AND, NULL, first, second));
}

int tr_lower_set(tr_scope *scope, tr_result_columns *columns)
{
    tr_arena *arena = scope->arena;
    const tr_select *select = scope->select;
    tr_lowered sides[2];
    tr_asts lists[2] = {0}, values = {0};
    for (int i = 0; i < 2; i++)
        TR_TRY(lower_side(scope, i, &sides[i], &lists[i]));
    if (sides[0].columns.count != sides[1].columns.count)
        return TR_LOWER_FAIL(scope, select->at, "the queries on the two sides give %u and %u columns",
                             sides[0].columns.count, sides[1].columns.count);
    tr_relation *both = tr_relation_new(arena, TR_REL_UNION, select->at, sides[0].rows, sides[1].rows);
    tr_columns *sources = TR_NEW(arena, tr_columns, 2);
    both->sources = sources;
    scope->rows = both;
    scope->links = sides[0].links;
    for (uint32_t i = 0; i < lists[0].count; i++) {
        tr_ast *column = tr_lower_column(scope, lists[0].items[i]);
        TR_APPEND(arena, both->columns, tr_column_of(column));
        for (int side = 0; side < 2; side++)
            TR_APPEND(arena, sources[side], tr_column_of(lists[side].items[i]));
        if (i < scope->links.count)
            scope->links.items[i].inner = column;
        else
            TR_APPEND(arena, values, column);
    }
    if (select->kind != TR_UNION || !select->all)
        compare_sides(scope, values);
    for (uint32_t i = 0; i < sides[0].columns.count; i++)
        TR_APPEND(arena, *columns, (tr_result_column){sides[0].columns.items[i].name, values.items[i]});
    return 0;
}
