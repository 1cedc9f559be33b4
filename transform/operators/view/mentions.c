/* Which tables and columns a view's text names. */
#include <strings.h>

#include "transform/operators/view/plan.h"

const tr_table_ref *tr_view_ref(const tr_view *view, const char *table_name)
{
    for (uint32_t i = 0; i < view->tables.count; i++)
        if (tr_table_ref_matches(view->tables.items[i], table_name))
            return view->tables.items[i];
    return NULL;
}

typedef struct {
    const tr_table *table;
    bool *wanted;
    const tr_select *tested; /* the subquery of the last EXISTS, whose `*` reads nothing */
} search;

static void note_name(void *context, const tr_ast *ast)
{
    search *self = context;
    if (ast->select && ast->text && !ast->count && !ast->select->distinct)
        self->tested = ast->select;
    for (uint32_t i = 0; (ast->kind == TR_AST_NAME || ast->kind == TR_AST_FIELD) && i < self->table->column_count; i++)
        self->wanted[i] |= strcasecmp(self->table->columns[i].name, ast->text) == 0;
}

/* Whether the table is among these items of FROM, under this alias unless that is NULL. */
static bool has_table(const search *self, const tr_from *from, const char *alias)
{
    if (!from || from->kind == TR_FROM_JOIN)
        return from && (has_table(self, from->left, alias) || has_table(self, from->right, alias));
    if (alias && (!from->alias || strcasecmp(from->alias, alias) != 0))
        return false;
    return from->kind == TR_FROM_TABLE ? tr_table_ref_matches(&from->table, self->table->full_name)
                                       : has_table(self, from->left, NULL);
}

static void want_all(search *self)
{
    for (uint32_t i = 0; i < self->table->column_count; i++)
        self->wanted[i] |= !self->table->columns[i].withheld;
}

static void note_star(void *context, const tr_select *select, const tr_query_item *star)
{
    search *self = context;
    if (select != self->tested && has_table(self, select->from, star->qualifier))
        want_all(self);
}

static void note_from(void *context, const tr_from *from)
{
    if ((from->natural || from->columns.count) && has_table(context, from, NULL))
        want_all(context);
}

void tr_view_mentions(const tr_view *view, const tr_table *table, bool *wanted)
{
    search self = {table, wanted};
    for (uint32_t i = 0; i < view->selects.count; i++)
        tr_select_walk(view->selects.items[i], &(tr_select_visitor){note_name, note_star, note_from, .context = &self});
}
