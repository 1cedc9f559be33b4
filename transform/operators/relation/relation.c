#include "transform/operators/relation/relation.h"

uint32_t tr_column_new(tr_relations *all, const char *wanted)
{
    const char *name = wanted;
    if (tr_map_get(&all->names, wanted))
        for (size_t number = (size_t)tr_map_get(&all->names, wanted); tr_map_get(&all->names, name);) {
            name = tr_arena_format(all->arena, "%s #%zu", wanted, ++number);
            tr_map_put(&all->names, wanted, (void *)number);
        }
    tr_map_put(&all->names, name, (void *)1);
    TR_APPEND(all->arena, all->columns, (tr_column_facts){name});
    return all->columns.count - 1;
}

tr_ast *tr_column_ast(const tr_relations *all, const tr_ast *at, uint32_t column)
{
    tr_ast *ast = TR_NEW(all->arena, tr_ast, 1);
    *ast = (tr_ast){TR_AST_NAME,
                    all->columns.items[column].name,
                    .value.i64 = column,
                    .quoted = true,
                    .source = at->source,
                    .start = at->start,
                    .end = at->end,
                    .at = at->at,
                    .depth = 1};
    return ast;
}

bool tr_columns_have(tr_columns set, uint32_t column)
{
    return tr_column_set_has((tr_column_set){set.items, set.count}, column);
}

void tr_columns_add(tr_arena *arena, tr_columns *set, uint32_t column)
{
    if (!tr_columns_have(*set, column))
        TR_APPEND(arena, *set, column);
}

void tr_columns_add_read(tr_arena *arena, tr_columns *set, const tr_ast *ast)
{
    if (!ast)
        return;
    if (ast->kind == TR_AST_NAME)
        tr_columns_add(arena, set, tr_column_of(ast));
    for (uint32_t i = 0; i < ast->count; i++)
        tr_columns_add_read(arena, set, ast->children[i]);
    tr_columns_add_read(arena, set, ast->filter);
}

const tr_computed *tr_computed_find(tr_computed_list list, uint32_t column)
{
    for (uint32_t i = 0; i < list.count; i++)
        if (list.items[i].column == column)
            return &list.items[i];
    return NULL;
}

tr_relation *tr_relation_new(tr_arena *arena, tr_relation_kind kind, const tr_ast *at, const tr_relation *first,
                             const tr_relation *second)
{
    tr_relation *relation = TR_NEW(arena, tr_relation, 1);
    *relation = (tr_relation){kind, at};
    if (first)
        TR_APPEND(arena, relation->inputs, first);
    if (second)
        TR_APPEND(arena, relation->inputs, second);
    return relation;
}

/* How many of its inputs show their columns through it. */
static uint32_t count_shown(const tr_relation *relation)
{
    if (relation->kind == TR_REL_GROUP || relation->kind == TR_REL_UNION)
        return 0;
    return relation->kind == TR_REL_MARK ? 1 : relation->inputs.count;
}

bool tr_relation_has(const tr_relation *relation, uint32_t column)
{
    bool has = tr_columns_have(relation->columns, column) || tr_computed_find(relation->keys, column) ||
               tr_computed_find(relation->computed, column);
    for (uint32_t i = 0; !has && i < count_shown(relation); i++)
        has = tr_relation_has(relation->inputs.items[i], column);
    return has;
}

bool tr_relation_covers(const tr_relation *relation, const tr_ast *ast)
{
    if (ast->kind == TR_AST_NAME)
        return tr_relation_has(relation, tr_column_of(ast));
    for (uint32_t i = 0; i < ast->count; i++)
        if (!tr_relation_covers(relation, ast->children[i]))
            return false;
    return !ast->filter || tr_relation_covers(relation, ast->filter);
}

bool tr_relation_covers_all(const tr_relation *relation, tr_asts list)
{
    for (uint32_t i = 0; relation && i < list.count; i++)
        if (!tr_relation_covers(relation, list.items[i]))
            return false;
    return relation;
}

bool tr_relation_never_null(const tr_relation *relation, uint32_t column)
{
    for (uint32_t i = 0; relation->table && i < relation->columns.count; i++)
        if (relation->columns.items[i] == column)
            return relation->table->columns[i].not_null;
    uint32_t unpadded = relation->kind == TR_REL_FULL ? 0 : relation->kind == TR_REL_LEFT ? 1 : count_shown(relation);
    for (uint32_t i = 0; i < unpadded; i++)
        if (tr_relation_never_null(relation->inputs.items[i], column))
            return true;
    return false;
}
