#include "pipeline/config/views.h"

#include "core/base/nearest.h"

enum { REBUILD_SNAPSHOT, REBUILD_EMPTY };

typedef struct {
    const char *name, *query, *description;
    tr_strings primary_keys;
    bool append_only;
    int rebuild, keeping;
} view_config;

const tr_option tr_view_options[] = {
    TR_STRING(view_config, name, "name", .required = true, .verbatim = true,
              .doc = "The table that the view becomes, such as public.by_category. Routes apply to it."),
    TR_STRING(view_config, query, "query", .required = true, .verbatim = true,
              .doc = "A SELECT over one table of the source."),
    TR_STRINGS(view_config, primary_keys, "primary-keys", .verbatim = true,
               .doc = "Columns that tell the view's rows apart, in place of the key that follows from the query."),
    TR_WRITE_MODE_OPTION(view_config, keeping),
    TR_BOOL(view_config, append_only, "append-only",
            .doc =
                "Promises that the table only gets inserts, which allows functions that cannot retract. An update or "
                "a delete is then a failing row."),
    TR_CHOICE(view_config, rebuild, "rebuild", .choices = TR_CHOICES("snapshot", "empty"), .fallback = "snapshot",
              .doc = "How a view starts when it is new or edited, or its state is lost: from a new copy of its table, "
                     "or with no rows, to follow only later changes."),
    TR_STRING(view_config, description, "description", .verbatim = true, .doc = "For people; it has no effect."),
    {0},
};

static bool is_table_name(const char *name)
{
    size_t parts = 0;
    for (const char *part = name; part; parts++) {
        if (*part == '.' || !*part)
            return false;
        part = strchr(part, '.');
        part = part ? part + 1 : NULL;
    }
    return parts <= 3;
}

static void parse_entry(tr_views *views, const tr_node *node, tr_arena *arena, tr_diagnostics *diagnostics)
{
    view_config config = {0};
    tr_options_read(node, "a view", tr_view_options, &config, arena, diagnostics);
    if (!config.name || !config.query)
        return;
    if (!is_table_name(config.name))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(node, "name"),
                    "a view's name has one to three parts with dots between them, as public.by_category does");
    for (size_t i = 0; i < views->count; i++)
        if (strcmp(views->entries[i].view.name, config.name) == 0)
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(node, "name"), "two views are called %s; rename one",
                        config.name);
    tr_view view = {node,
                    config.name,
                    NULL,
                    &views->settings,
                    tr_query_split_names(config.primary_keys, arena),
                    config.append_only};
    tr_error error;
    const tr_select *select;
    uint64_t fingerprint;
    if (tr_select_parse(tr_node_get(node, "query"), arena, &select, &fingerprint, &error) < 0) {
        tr_diagnose_error(diagnostics, &error);
        return;
    }
    tr_query *query = tr_query_of(select, arena);
    if (!query) {
        tr_diagnose(diagnostics, TR_PROBLEM, tr_ast_place(select->at),
                    "joins of tables, subqueries, OVER, LIMIT and set operations are not supported in a view");
        return;
    }
    query->fingerprint = fingerprint;
    view.query = query;
    views->entries[views->count++] = (tr_view_entry){view, tr_view_is_grouped(&view), config.rebuild == REBUILD_EMPTY,
                                                     (tr_keeping)TR_MAX(config.keeping, 0)};
}

const tr_views *tr_views_parse(const tr_node *list, const tr_sql_settings *settings, tr_arena *arena,
                               tr_diagnostics *diagnostics)
{
    if (!list || list->is_null)
        return NULL;
    if (list->kind != TR_NODE_LIST) {
        tr_diagnose(diagnostics, TR_PROBLEM, list->place,
                    "view must be a list; start each entry with a dash, as in \"- name: public.by_category\"");
        return NULL;
    }
    size_t problems = diagnostics->problems;
    tr_views *views = TR_NEW(arena, tr_views, 1);
    *views = (tr_views){TR_NEW(arena, tr_view_entry, list->count), 0, *settings};
    /* Flink CDC has no views, so none can have meant something else there. */
    views->settings.warn_of_flink = false;
    for (size_t i = 0; i < list->count; i++)
        parse_entry(views, list->items[i], arena, diagnostics);
    return views->count && diagnostics->problems == problems ? views : NULL;
}

static bool has_old_rows(const tr_table *table)
{
    for (uint32_t i = 0; i < table->column_count; i++)
        if (!table->columns[i].in_old_row)
            return false;
    return true;
}

tr_view_plan *tr_views_bind(const tr_view *view, const tr_source *source, const tr_table *table,
                            tr_diagnostics *diagnostics)
{
    TR_AUTO(tr_view_plan) *plan = tr_view_bind(view, table, diagnostics);
    /* Other sources cannot tell beforehand, so there a change without its old row fails by itself. */
    if (view->append_only || table->append_only || has_old_rows(table) || strcmp(source->type->name, "postgres") != 0)
        return TR_TAKE(plan);
    TR_AUTO(tr_buffer) name = {0};
    tr_buffer_add_quoted(&name, table->schema, '"');
    tr_buffer_add_char(&name, '.');
    tr_buffer_add_quoted(&name, table->name, '"');
    tr_diagnose(diagnostics, TR_PROBLEM, view->query->table.place,
                "view %s needs the old row of each update and delete; run: ALTER TABLE %s REPLICA IDENTITY FULL;",
                view->name, tr_buffer_string(&name));
    return NULL;
}

static void report_missing_table(const tr_views *views, const tr_view *view, const tr_survey *survey,
                                 tr_diagnostics *diagnostics)
{
    const tr_query *query = view->query;
    for (size_t i = 0; i < views->count; i++) {
        if (tr_query_reads(query, views->entries[i].view.name)) {
            tr_diagnose(diagnostics, TR_PROBLEM, query->table.place, "%s is a view; a view reads a table of the source",
                        query->table.text);
            return;
        }
    }
    tr_nearest nearest = {.wanted = query->table.text};
    for (size_t i = 0; i < survey->tables.count; i++)
        tr_nearest_offer(&nearest,
                         query->table.count == 1 ? survey->tables.items[i]->name : survey->tables.items[i]->full_name);
    if (survey->complete)
        tr_diagnose(diagnostics, TR_PROBLEM, query->table.place,
                    "view %s reads %s, which is not among the source's tables%s", view->name, query->table.text,
                    tr_nearest_hint(&nearest));
}

static const tr_table *find_table(const tr_views *views, const tr_view *view, const tr_survey *survey,
                                  tr_diagnostics *diagnostics)
{
    const tr_table *found = NULL;
    for (size_t i = 0; i < survey->tables.count; i++) {
        const tr_table *table = survey->tables.items[i];
        if (strcmp(table->full_name, view->name) == 0)
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(view->entry, "name"), TR_VIEW_NAME_TAKEN, view->name);
        if (!tr_query_reads(view->query, table->full_name))
            continue;
        if (found) {
            tr_diagnose(diagnostics, TR_PROBLEM, view->query->table.place, TR_VIEW_TABLE_AMBIGUOUS,
                        view->query->table.text, found->full_name, table->full_name);
            return NULL;
        }
        found = table;
    }
    if (!found)
        report_missing_table(views, view, survey, diagnostics);
    return found;
}

void tr_views_inspect(const tr_views *views, const tr_source *source, const tr_survey *survey, tr_survey *outputs,
                      tr_diagnostics *diagnostics)
{
    for (size_t i = 0; views && i < views->count; i++) {
        const tr_view *view = &views->entries[i].view;
        const tr_table *table = find_table(views, view, survey, diagnostics);
        TR_AUTO(tr_view_plan) *plan = table ? tr_views_bind(view, source, table, diagnostics) : NULL;
        if (plan)
            TR_PUSH(outputs->tables, tr_table_copy(outputs->arena, plan->output));
    }
}

const char *tr_views_reader_of(const tr_views *views, const tr_table *table, uint32_t column)
{
    for (size_t i = 0; views && i < views->count; i++) {
        const tr_view *view = &views->entries[i].view;
        TR_AUTO(tr_diagnostics) ignored = {0};
        TR_AUTO(tr_view_plan) *plan =
            tr_query_reads(view->query, table->full_name) ? tr_view_bind(view, table, &ignored) : NULL;
        if (plan && tr_view_plan_reads(plan, column))
            return view->name;
    }
    return NULL;
}

const tr_view_entry *tr_views_find(const tr_views *views, const char *name)
{
    for (size_t i = 0; views && i < views->count; i++)
        if (strcmp(views->entries[i].view.name, name) == 0)
            return &views->entries[i];
    return NULL;
}

static const tr_view *find_reader(const tr_views *views, const char *name, const tr_table *table)
{
    const tr_view_entry *entry = tr_views_find(views, name);
    return entry && tr_query_reads(entry->view.query, table->full_name) ? &entry->view : NULL;
}

bool tr_views_reads(const tr_views *views, const char *name, const tr_table *source_table)
{
    return find_reader(views, name, source_table) != NULL;
}

bool tr_views_vary(const tr_views *views, const char *name, const tr_table *source_table)
{
    const tr_view *view = find_reader(views, name, source_table);
    TR_AUTO(tr_diagnostics) ignored = {0};
    TR_AUTO(tr_view_plan) *plan = view ? tr_view_bind(view, source_table, &ignored) : NULL;
    return plan && plan->varies;
}

const char *tr_views_needing_every_change(const tr_views *views, const tr_table *table)
{
    for (size_t i = 0; views && i < views->count; i++) {
        const tr_view_entry *entry = &views->entries[i];
        if (!entry->view.append_only && !entry->starts_empty &&
            (!table || (!table->append_only && tr_query_reads(entry->view.query, table->full_name))))
            return entry->view.name;
    }
    return NULL;
}
