#include "transform/operators/view/query.h"

#include <ctype.h>

static void note_beyond_block(void *found, const tr_ast *ast)
{
    *(bool *)found |= ast->select || ast->over;
}

static bool is_true(const tr_ast *ast)
{
    return !ast || (ast->kind == TR_AST_BOOLEAN && ast->text[0] == 'T');
}

static bool add_join(tr_query *query, tr_query_join join)
{
    if (query->join_count > TR_QUERY_JOIN_LIMIT)
        return false;
    query->joins[query->join_count++] = join;
    return true;
}

static bool take_from(tr_query *query, const tr_from *from)
{
    if (from->kind == TR_FROM_JOIN) {
        tr_query_join join = from->right->call;
        join.outer = from->side == TR_LEFT;
        return from->right->kind == TR_FROM_CALL && from->side <= TR_LEFT && is_true(from->on) && !from->natural &&
               !from->shared.count && take_from(query, from->left) && add_join(query, join);
    }
    const tr_from *rows = from->kind == TR_FROM_WINDOW ? from->left : from;
    query->alias = from->alias;
    return rows->kind == TR_FROM_TABLE && !rows->table.view && !from->columns.count &&
           (rows == from || add_join(query, from->call));
}

tr_query *tr_query_of(const tr_select *select, tr_arena *arena)
{
    bool beyond = select->kind != TR_PLAIN_SELECT || select->with.count || !select->from || select->distinct_on.count ||
                  select->groupings.count || select->limit >= 0 || select->offset;
    tr_select_walk(select, &(tr_select_visitor){note_beyond_block, .context = &beyond});
    tr_query *query = TR_NEW(arena, tr_query, 1);
    *query = (tr_query){.distinct = select->distinct,
                        .items = select->items.items,
                        .item_count = select->items.count,
                        .where = select->where,
                        .having = select->having,
                        .has_group_by = select->has_group_by,
                        .group_by = select->group_by.items,
                        .group_count = select->group_by.count};
    return !beyond && take_from(query, select->from) &&
                   (!select->group_window || add_join(query, *select->group_window))
               ? query
               : NULL;
}

tr_strings tr_query_split_names(tr_strings given, tr_arena *arena)
{
    size_t room = 0, count = 0;
    for (size_t i = 0; i < given.count; i++)
        room += strlen(given.items[i]);
    const char **names = TR_NEW(arena, const char *, room);
    for (size_t i = 0; i < given.count; i++) {
        for (const char *start = given.items[i]; *start;) {
            start += strspn(start, " \t\r\n");
            const char *closing = *start == '`' || *start == '"' ? strchr(start + 1, *start) : NULL;
            const char *comma = strchrnul(closing ? closing : start, ','), *end = closing ? closing : comma;
            start += closing != NULL;
            while (!closing && start < end && isspace((unsigned char)end[-1]))
                end--;
            if (start < end)
                names[count++] = tr_arena_copy(arena, start, (size_t)(end - start));
            start = comma + (*comma == ',');
        }
    }
    return (tr_strings){names, count};
}

static void walk(const tr_ast *ast, void (*visit)(void *, const tr_ast *), void *context)
{
    if (!ast)
        return;
    visit(context, ast);
    for (uint32_t i = 0; i < ast->count; i++)
        walk(ast->children[i], visit, context);
    walk(ast->filter, visit, context);
}

void tr_query_walk(const tr_query *query, void (*visit)(void *context, const tr_ast *ast), void *context)
{
    for (size_t i = 0; i < query->item_count; i++)
        walk(query->items[i].ast, visit, context);
    for (size_t i = 0; i < query->join_count; i++)
        walk(query->joins[i].call, visit, context);
    for (size_t i = 0; i < query->group_count; i++)
        walk(query->group_by[i], visit, context);
    walk(query->where, visit, context);
    walk(query->having, visit, context);
}
