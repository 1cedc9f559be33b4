/* Moves conditions towards the tables, so that joins keep fewer rows, and turns a limit on ROW_NUMBER() into a top. */
#include "transform/operators/relation/relation.h"
#include "transform/operators/relation/trees.h"

static bool is_among(tr_asts list, const tr_ast *ast)
{
    for (uint32_t i = 0; i < list.count; i++)
        if (tr_ast_equal(list.items[i], ast))
            return true;
    return false;
}

/* (a AND b) OR (a AND c) is a AND (b OR c), and `a` may be what joins two tables. */
static void split_or(tr_arena *arena, tr_ast *condition, tr_asts *parts)
{
    tr_asts *each = TR_NEW(arena, tr_asts, condition->count), common = {0}, rest = {0};
    for (uint32_t i = 0; i < condition->count; i++)
        tr_split_condition(arena, condition->children[i], &each[i]);
    for (uint32_t k = 0; k < each->count; k++) {
        bool in_all = each->items[k]->kind == TR_AST_OPERATOR;
        for (uint32_t i = 1; in_all && i < condition->count; i++)
            in_all = is_among(each[i], each->items[k]);
        if (in_all) {
            TR_APPEND(arena, common, each->items[k]);
            TR_APPEND(arena, *parts, each->items[k]);
        }
    }
    for (uint32_t i = 0; common.count && i < condition->count; i++) {
        tr_asts own = {0};
        for (uint32_t k = 0; k < each[i].count; k++)
            if (!is_among(common, each[i].items[k]))
                TR_APPEND(arena, own, each[i].items[k]);
        TR_APPEND(arena, rest, tr_tree_logic(arena, condition->children[i], TR_AST_AND, own));
    }
    TR_APPEND(arena, *parts, common.count ? tr_tree_logic(arena, condition, TR_AST_OR, rest) : condition);
}

void tr_split_condition(tr_arena *arena, tr_ast *condition, tr_asts *parts)
{
    if (condition->kind == TR_AST_OR)
        split_or(arena, condition, parts);
    else if (condition->kind != TR_AST_AND)
        TR_APPEND(arena, *parts, condition);
    else
        for (uint32_t i = 0; i < condition->count; i++)
            tr_split_condition(arena, condition->children[i], parts);
}

static tr_relation *copy_of(tr_arena *arena, const tr_relation *relation)
{
    tr_relation *copy = TR_NEW(arena, tr_relation, 1);
    *copy = *relation;
    copy->inputs.count = copy->conditions.count = 0;
    for (uint32_t i = 0; i < relation->inputs.count; i++)
        TR_APPEND(arena, copy->inputs, relation->inputs.items[i]);
    for (uint32_t i = 0; i < relation->conditions.count; i++)
        TR_APPEND(arena, copy->conditions, relation->conditions.items[i]);
    return copy;
}

static const tr_relation *with_input(tr_arena *arena, const tr_relation *relation, uint32_t index,
                                     const tr_relation *input)
{
    tr_relation *copy = copy_of(arena, relation);
    copy->inputs.items[index] = input;
    return copy;
}

static const tr_relation *filter_here(tr_arena *arena, const tr_relation *rows, tr_ast *condition)
{
    bool adds = rows->kind == TR_REL_FILTER || rows->kind == TR_REL_PRODUCT;
    tr_relation *filter = adds ? copy_of(arena, rows) : tr_relation_new(arena, TR_REL_FILTER, condition, rows, NULL);
    TR_APPEND(arena, filter->conditions, condition);
    return filter;
}

/* The highest value of a column that the condition lets through, or -1. `exact` says whether it tests nothing else. */
static int64_t highest_of(const tr_ast *condition, uint32_t *column, bool *exact)
{
    bool between = condition->kind == TR_AST_BETWEEN && !condition->negated && !condition->symmetric;
    if (!between && (condition->kind != TR_AST_OPERATOR || condition->count != 2))
        return -1;
    bool mirrored = !between && condition->children[1]->kind == TR_AST_NAME;
    const tr_ast *name = condition->children[mirrored], *limit = condition->children[between ? 2 : !mirrored];
    const char *symbol = between ? "=" : condition->text;
    bool below = tr_same(symbol, mirrored ? ">" : "<"), up_to = tr_same(symbol, mirrored ? ">=" : "<=");
    int64_t number;
    if (name->kind != TR_AST_NAME || !tr_tree_integer(limit, &number) || number < 1 ||
        !(below || up_to || tr_same(symbol, "=")))
        return -1;
    *column = tr_column_of(name);
    *exact = below || up_to || (!between && number == 1);
    return number - below;
}

/* NULL unless the condition keeps only the first rows of each partition, and the later ones do not affect those. */
static const tr_relation *limit_ranks(tr_arena *arena, const tr_relation *over, tr_ast *condition)
{
    uint32_t column = 0;
    bool exact = false;
    int64_t limit = highest_of(condition, &column, &exact);
    const tr_computed *rank = limit < 0 ? NULL : tr_computed_find(over->computed, column);
    if (!rank || !tr_ast_is_call(rank->ast, "ROW_NUMBER"))
        return NULL;
    for (uint32_t i = 0; i < over->computed.count; i++) {
        const tr_ast *call = over->computed.items[i].ast;
        if (!tr_ast_is_call(call, "ROW_NUMBER") && !tr_ast_is_call(call, "RANK") && !tr_ast_is_call(call, "DENSE_RANK"))
            return NULL;
    }
    tr_relation *top = tr_relation_new(arena, TR_REL_TOP, over->at, over->inputs.items[0], NULL);
    top->partition = over->partition;
    top->order = over->order;
    top->limit = limit;
    tr_relation *ranked = tr_relation_new(arena, TR_REL_EXTEND, over->at, top, NULL);
    tr_ast *one = tr_tree_cast(arena, tr_tree_number(arena, over->at, 1), tr_type_of(TR_BIGINT));
    for (uint32_t i = 0; i < over->computed.count; i++)
        TR_APPEND(arena, ranked->computed, (tr_computed){over->computed.items[i].column, one});
    const tr_relation *rows = limit == 1 ? ranked : with_input(arena, over, 0, top);
    return exact ? rows : filter_here(arena, rows, condition);
}

static const tr_relation *place(tr_arena *arena, const tr_relation *rows, tr_ast *condition);

/* NULL if the condition can go no further than this relation. */
static const tr_relation *push(tr_arena *arena, const tr_relation *rows, tr_ast *condition)
{
    uint32_t open = 0;
    switch (rows->kind) {
    case TR_REL_OVER:
        return limit_ranks(arena, rows, condition);
    case TR_REL_FILTER: {
        const tr_relation *input = rows->inputs.items[0], *deeper = push(arena, input, condition);
        return deeper ? with_input(arena, rows, 0, deeper) : NULL;
    }
    case TR_REL_PRODUCT:
        open = rows->inputs.count;
        break;
    case TR_REL_EXTEND:
    case TR_REL_EXPAND:
    case TR_REL_LEFT:
    case TR_REL_MARK:
        open = 1;
        break;
    default:
        break;
    }
    for (uint32_t i = 0; i < open; i++)
        if (tr_relation_covers(rows->inputs.items[i], condition))
            return with_input(arena, rows, i, place(arena, rows->inputs.items[i], condition));
    return rows->kind == TR_REL_PRODUCT ? filter_here(arena, rows, condition) : NULL;
}

static const tr_relation *place(tr_arena *arena, const tr_relation *rows, tr_ast *condition)
{
    if (condition->kind == TR_AST_BOOLEAN && condition->text[0] == 'T')
        return rows;
    const tr_relation *pushed = push(arena, rows, condition);
    return pushed ? pushed : filter_here(arena, rows, condition);
}

const tr_relation *tr_relation_filter(tr_arena *arena, const tr_relation *rows, tr_ast *condition)
{
    tr_asts parts = {0};
    tr_split_condition(arena, condition, &parts);
    for (uint32_t i = 0; i < parts.count; i++)
        rows = place(arena, rows, parts.items[i]);
    return rows;
}

const tr_relation *tr_relation_product(tr_arena *arena, const tr_relation *left, const tr_relation *right)
{
    if (!left || left->kind == TR_REL_ONE_ROW)
        return right;
    tr_relation *product = left->kind == TR_REL_PRODUCT ? copy_of(arena, left)
                                                        : tr_relation_new(arena, TR_REL_PRODUCT, right->at, left, NULL);
    bool flattens = right->kind == TR_REL_PRODUCT;
    for (uint32_t i = 0; i < (flattens ? right->inputs.count : 1); i++)
        TR_APPEND(arena, product->inputs, flattens ? right->inputs.items[i] : right);
    for (uint32_t i = 0; flattens && i < right->conditions.count; i++)
        TR_APPEND(arena, product->conditions, right->conditions.items[i]);
    return product;
}

tr_relation *tr_relation_join(tr_arena *arena, tr_relation_kind kind, const tr_relation *left, const tr_relation *right,
                              tr_asts conditions)
{
    tr_relation *join = tr_relation_new(arena, kind, right->at, left, right);
    tr_asts parts = {0};
    for (uint32_t i = 0; i < conditions.count; i++)
        tr_split_condition(arena, conditions.items[i], &parts);
    for (uint32_t i = 0; i < parts.count; i++) {
        if (kind != TR_REL_FULL && tr_relation_covers(right, parts.items[i]))
            join->inputs.items[1] = place(arena, join->inputs.items[1], parts.items[i]);
        else
            TR_APPEND(arena, join->conditions, parts.items[i]);
    }
    return join;
}
