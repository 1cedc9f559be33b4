#include "pipeline/config/view_sharing.h"

#include "transform/operators/graph/placement.h"

static bool fits(const tr_bound_view *bound, tr_placement *placement)
{
    return bound->graph ? tr_graph_fits_placement(bound->graph, placement)
                        : tr_block_fits_placement(bound->block, placement);
}

/* Column number `place` of the table's `partitioned-by`, or -1. */
static int32_t declared_column(const tr_views *views, const tr_table *table, size_t place)
{
    const tr_node *list = tr_views_declared(views, table->full_name, "partitioned-by");
    if (list && list->kind == TR_NODE_LIST)
        list = place < list->count ? list->items[place] : NULL;
    else if (place)
        list = NULL;
    return list && list->text ? tr_table_find(table, list->text) : -1;
}

/* Rows that agree in all the columns of `partitioned-by` are together, so the view must keep to each of them. */
static bool fits_as_declared(const tr_views *views, const tr_view *view, const tr_bound_view *bound,
                             const tr_survey *survey)
{
    for (size_t place = 0;; place++) {
        tr_placement placement = {0};
        uint32_t declared = 0;
        for (size_t i = 0; i < survey->tables.count; i++) {
            const tr_table *table = survey->tables.items[i];
            if (!tr_view_ref(view, table->full_name))
                continue;
            if (placement.count == TR_PLACEMENT_LIMIT)
                return false;
            placement.tables[placement.count] = table;
            declared += (placement.columns[placement.count++] = declared_column(views, table, place)) >= 0;
        }
        if (!declared)
            return place > 0;
        if (declared < placement.count || !fits(bound, &placement))
            return false;
    }
}

static const char *name_keys(const tr_bound_view *bound, tr_arena *arena)
{
    tr_placement placement = {0};
    if (!fits(bound, &placement))
        return "no one column is in all of its joins, groups and ranks, so no way to partition its topics would do";
    const char *keys = placement.count ? "" : "each table by its key";
    for (uint32_t i = 0; i < placement.count; i++)
        keys = tr_arena_format(arena, "%s%s%s by %s", keys, i ? " and " : "", placement.tables[i]->full_name,
                               placement.tables[i]->columns[placement.columns[i]].name);
    return tr_arena_format(arena, "to share it, partition %s, and say so with partitioned-by in the source's schema",
                           keys);
}

const char *tr_view_needs_all_partitions(const tr_views *views, const tr_view_entry *entry, const tr_source *source,
                                         const tr_survey *survey, tr_arena *arena)
{
    if (entry->starts_empty)
        return "it has rebuild: empty, so a member could not rebuild its share";
    if (entry->emits_final)
        return "it has emit: final, and its watermark goes by all the partitions";
    TR_AUTO(tr_diagnostics) said_by_check = {0};
    TR_AUTO(tr_bound_view) bound = tr_view_inspect(views, entry, source, survey, arena, &said_by_check);
    if (!bound.result)
        return "the source's schema does not declare the columns of all its tables";
    if (bound.varies)
        return "it is not deterministic, so a member could not rebuild its share";
    if (!fits_as_declared(views, &entry->view, &bound, survey))
        return name_keys(&bound, arena);
    return source->can_rewind ? NULL : "under scan.truncate: apply, a member could not rebuild its share";
}

void tr_view_note_sharing(const tr_views *views, const tr_view_entry *entry, const tr_source *source,
                          const tr_survey *survey, tr_diagnostics *diagnostics)
{
    TR_AUTO(tr_arena) arena = {0};
    const char *why = tr_view_needs_all_partitions(views, entry, source, survey, &arena);
    if (why)
        tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE, "view %s needs one daemon: %s", entry->view.name, why);
    else
        tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE, "view %s can be shared by the members of a consumer group",
                    entry->view.name);
}
