#include "pipeline/config/view_binding.h"

#include "core/base/nearest.h"
#include "transform/eval/expression.h"

#define MEMORY_MARK "+rows"

static bool has_old_rows(const tr_table *table)
{
    for (uint32_t i = 0; i < table->column_count; i++)
        if (!table->columns[i].in_old_row)
            return false;
    return true;
}

static bool has_own_key(const tr_table *table)
{
    return table->key.count && !table->key_deferrable;
}

/* A database's log has each change once. A topic or a file may have one twice, or with filler for its old row. */
bool tr_view_remembers(const tr_view *view, const tr_source *source, const tr_table *table)
{
    return has_own_key(table) && !view->append_only && !table->append_only &&
           !(source->can_snapshot && has_old_rows(table));
}

bool tr_view_may_lose_partitions(const tr_view_plan *block)
{
    return !block->append_only && tr_table_find_bounded(block->input) >= 0;
}

bool tr_layout_needs_memory(const char *layout)
{
    return strstr(layout, MEMORY_MARK);
}

/* Only PostgreSQL can tell beforehand. Elsewhere a change without its old row fails by itself. */
static bool check_old_rows(const tr_view *view, const tr_source *source, const tr_table_ref *ref, const tr_table *table,
                           tr_diagnostics *diagnostics)
{
    if (view->append_only || table->append_only || has_own_key(table) || has_old_rows(table) ||
        strcmp(source->type->name, "postgres") != 0)
        return true;
    TR_AUTO(tr_buffer) name = {0};
    tr_buffer_add_quoted(&name, table->schema, '"');
    tr_buffer_add_char(&name, '.');
    tr_buffer_add_quoted(&name, table->name, '"');
    tr_diagnose(diagnostics, TR_PROBLEM, ref->place,
                "view %s needs a key, or else the old row of each update and delete; run: ALTER TABLE %s REPLICA "
                "IDENTITY FULL;",
                view->name, tr_buffer_string(&name));
    return false;
}

bool tr_views_bind(const tr_view_entry *entry, const tr_source *source, const tr_table *const *tables,
                   tr_bound_view *bound, tr_diagnostics *diagnostics)
{
    const tr_view *view = &entry->view;
    *bound = (tr_bound_view){0};
    if (view->query && (bound->block = tr_view_bind(view, tables[0], diagnostics))) {
        tr_view_plan *block = bound->block;
        if (source->can_snapshot && tr_view_remembers(view, source, tables[0]))
            block->layout = tr_arena_format(tr_program_arena(block->program), "%s" MEMORY_MARK, block->layout);
        *bound = (tr_bound_view){block, NULL, block, block->varies};
    } else if (!view->query && (bound->graph = tr_graph_bind(view, tables, diagnostics))) {
        *bound = (tr_bound_view){NULL, bound->graph, bound->graph->result, bound->graph->varies};
    }
    bool fits = bound->result;
    for (uint32_t i = 0; i < view->tables.count; i++)
        fits &= check_old_rows(view, source, view->tables.items[i], tables[i], diagnostics);
    if (!fits)
        tr_bound_view_free(bound);
    return fits;
}

static void report_missing_table(const tr_views *views, const tr_view *view, const tr_table_ref *ref,
                                 const tr_survey *survey, tr_diagnostics *diagnostics)
{
    for (size_t i = 0; i < views->count; i++) {
        const char *name = views->entries[i].view.name;
        if (!tr_table_ref_matches(ref, name))
            continue;
        if (strcmp(name, view->name) == 0)
            tr_diagnose(diagnostics, TR_PROBLEM, ref->place, "%s is a view, and cannot read itself", ref->text);
        else
            tr_diagnose(diagnostics, TR_PROBLEM, ref->place, "to read the view %s, write its whole name", name);
        return;
    }
    tr_nearest nearest = {.wanted = ref->text};
    for (size_t i = 0; i < survey->tables.count; i++)
        tr_nearest_offer(&nearest,
                         ref->count == 1 ? survey->tables.items[i]->name : survey->tables.items[i]->full_name);
    if (survey->complete)
        tr_diagnose(diagnostics, TR_PROBLEM, ref->place, "view %s reads %s, which is not among the source's tables%s",
                    view->name, ref->text, tr_nearest_hint(&nearest));
}

static const tr_table *find_table(const tr_views *views, const tr_view *view, const tr_table_ref *ref,
                                  const tr_survey *survey, tr_diagnostics *diagnostics)
{
    const tr_table *found = NULL;
    for (size_t i = 0; i < survey->tables.count; i++) {
        const tr_table *table = survey->tables.items[i];
        if (!tr_table_ref_matches(ref, table->full_name))
            continue;
        if (found) {
            tr_diagnose(diagnostics, TR_PROBLEM, ref->place, TR_VIEW_TABLE_AMBIGUOUS, ref->text, found->full_name,
                        table->full_name);
            return NULL;
        }
        found = table;
    }
    if (!found)
        report_missing_table(views, view, ref, survey, diagnostics);
    return found;
}

typedef struct {
    const tr_survey *survey;
    tr_diagnostics *diagnostics;
} name_check;

/* A view called `orders` must not quietly stand in for public.orders. */
static void refuse_shadowing(void *context, const tr_table_ref *ref)
{
    const name_check *check = context;
    for (size_t i = 0; ref->view && i < check->survey->tables.count; i++)
        if (tr_table_ref_matches(ref, check->survey->tables.items[i]->full_name))
            tr_diagnose(check->diagnostics, TR_PROBLEM, ref->place,
                        "%s may mean a view or the table %s; write the table's whole name, or rename the view",
                        ref->text, check->survey->tables.items[i]->full_name);
}

tr_bound_view tr_view_inspect(const tr_views *views, const tr_view_entry *entry, const tr_source *source,
                              const tr_survey *survey, tr_arena *arena, tr_diagnostics *diagnostics)
{
    const tr_view *view = &entry->view;
    for (size_t k = 0; k < survey->tables.count; k++)
        if (strcmp(survey->tables.items[k]->full_name, view->name) == 0)
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(view->entry, "name"), TR_VIEW_NAME_TAKEN, view->name);
    tr_select_walk(view->select, &(tr_select_visitor){.table = refuse_shadowing, &(name_check){survey, diagnostics}});
    const tr_table **tables = TR_NEW(arena, const tr_table *, view->tables.count);
    bool known = true;
    for (uint32_t k = 0; k < view->tables.count; k++)
        known &= (tables[k] = find_table(views, view, view->tables.items[k], survey, diagnostics)) != NULL;
    tr_bound_view bound = {0};
    if (known)
        tr_views_bind(entry, source, tables, &bound, diagnostics);
    return bound;
}

tr_bound_view *tr_views_inspect(const tr_views *views, const tr_source *source, const tr_survey *survey,
                                tr_arena *arena, tr_diagnostics *diagnostics)
{
    tr_bound_view *bound = TR_NEW(arena, tr_bound_view, views ? views->count : 0);
    for (size_t i = 0; views && i < views->count; i++)
        bound[i] = tr_view_inspect(views, &views->entries[i], source, survey, arena, diagnostics);
    return bound;
}

bool tr_bound_view_reads(const tr_bound_view *bound, const tr_table *table, uint32_t column)
{
    if (bound->graph)
        return tr_graph_reads(bound->graph, table, column);
    return bound->block && bound->block->input == table && tr_view_plan_reads(bound->block, column);
}

void tr_bound_view_describe(const tr_bound_view *bound, const tr_source *source, tr_buffer *out)
{
    if (bound->graph)
        tr_graph_describe(bound->graph, source->can_snapshot, out);
    else
        tr_block_describe(bound->block,
                          tr_view_remembers(bound->block->view, source, bound->block->input) ||
                              tr_view_may_lose_partitions(bound->block),
                          out);
}

void tr_bound_view_free(tr_bound_view *bound)
{
    tr_view_plan_free(bound->block);
    tr_graph_free(bound->graph);
    *bound = (tr_bound_view){0};
}
