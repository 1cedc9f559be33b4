/* Looking through a SELECT. */
#include "transform/sql/parse/select.h"

#include <strings.h>

void *tr_list_room(tr_arena *arena, const void *items, uint32_t count, size_t size)
{
    if (count & (count - 1))
        return (void *)items;
    void *larger = tr_arena_take(arena, TR_MAX(count * 2, 1) * size);
    return count ? memcpy(larger, items, count * size) : larger;
}

tr_ast *tr_query_column(tr_arena *arena, const tr_ast *at, const char *qualifier, const char *name)
{
    tr_ast *nodes = TR_NEW(arena, tr_ast, 2);
    nodes[0] = nodes[1] = (tr_ast){TR_AST_NAME,        qualifier,      .quoted = true, .source = at->source,
                                   .start = at->start, .end = at->end, .at = at->at,   .depth = 1};
    nodes[0].kind = TR_AST_FIELD;
    nodes[0].text = name;
    nodes[0].children = TR_NEW(arena, tr_ast *, 1);
    nodes[0].children[nodes[0].count++] = &nodes[1];
    return nodes;
}

bool tr_table_ref_matches(const tr_table_ref *ref, const char *table_name)
{
    size_t left = strlen(table_name);
    for (size_t i = ref->count; i-- > 0;) {
        const tr_query_name *part = &ref->parts[i];
        size_t length = strlen(part->text);
        if (length > left ||
            (part->quoted ? strncmp : strncasecmp)(table_name + left - length, part->text, length) != 0)
            return false;
        left -= length;
        if (left == 0)
            return true;
        if (table_name[--left] != '.')
            return false;
    }
    return true;
}

const tr_named_select *tr_select_named(const tr_select *select, uint32_t visible, const tr_table_ref *name)
{
    for (uint32_t i = 0; name->count == 1 && i < visible; i++)
        if ((name->parts->quoted ? strcmp : strcasecmp)(select->with.items[i].name.text, name->text) == 0)
            return &select->with.items[i];
    return NULL;
}

/* A place in the walk, with the WITH entries that can be named there. */
typedef struct place {
    const tr_select_visitor *visitor;
    const tr_select *select;
    uint32_t visible;
    const struct place *outer;
} place;

static void walk_select(const place *outer, const tr_select *select);
static void walk_over(const place *here, const tr_over *over);

static void walk_ast(const place *here, const tr_ast *ast)
{
    if (!ast)
        return;
    if (here->visitor->node)
        here->visitor->node(here->visitor->context, ast);
    for (uint32_t i = 0; i < ast->count; i++)
        walk_ast(here, ast->children[i]);
    walk_ast(here, ast->filter);
    walk_over(here, ast->over);
    walk_select(here, ast->select);
}

static void walk_list(const place *here, tr_asts list)
{
    for (uint32_t i = 0; i < list.count; i++)
        walk_ast(here, list.items[i]);
}

static void walk_over(const place *here, const tr_over *over)
{
    if (!over)
        return;
    walk_list(here, over->partition);
    walk_list(here, over->order);
    walk_ast(here, over->start.offset);
    walk_ast(here, over->end.offset);
}

static void walk_from(const place *here, const tr_from *from)
{
    const tr_select_visitor *visitor = here->visitor;
    if (!from)
        return;
    if (visitor->from)
        visitor->from(visitor->context, from);
    bool is_table = from->kind == TR_FROM_TABLE;
    for (const place *each = here; is_table && each->select; each = each->outer)
        is_table = !tr_select_named(each->select, each->visible, &from->table);
    if (is_table && visitor->table)
        visitor->table(visitor->context, &from->table);
    walk_from(here, from->left);
    walk_from(here, from->right);
    walk_select(here, from->select);
    walk_ast(here, from->call.call);
    walk_list(here, from->partition);
    walk_list(here, from->shared);
    walk_ast(here, from->on);
}

/* The order of the walk goes into stored hashes. */
static void walk_select(const place *outer, const tr_select *select)
{
    if (!select)
        return;
    place here = {outer->visitor, select, 0, outer};
    for (; here.visible < select->with.count; here.visible++)
        walk_select(&here, select->with.items[here.visible].select);
    for (uint32_t i = 0; i < select->items.count; i++) {
        if (select->items.items[i].star && here.visitor->star)
            here.visitor->star(here.visitor->context, select, &select->items.items[i]);
        walk_ast(&here, select->items.items[i].ast);
    }
    walk_from(&here, select->from);
    walk_ast(&here, select->group_window ? select->group_window->call : NULL);
    walk_list(&here, select->group_by);
    walk_ast(&here, select->where);
    walk_ast(&here, select->having);
    for (uint32_t i = 0; i < select->groupings.count; i++)
        walk_list(&here, select->groupings.items[i]);
    for (uint32_t i = 0; i < select->windows.count; i++)
        walk_over(&here, select->windows.items[i]);
    for (uint32_t i = 0; i < select->rows.count; i++)
        walk_list(&here, select->rows.items[i]);
    walk_list(&here, select->distinct_on);
    walk_select(&here, select->left);
    walk_select(&here, select->right);
    walk_list(&here, select->order);
}

void tr_select_walk(const tr_select *select, const tr_select_visitor *visitor)
{
    walk_select(&(place){visitor}, select);
}
