#include "pipeline/config/views.h"

#include "transform/sql/parse/syntax.h"

enum { REBUILD_SNAPSHOT, REBUILD_EMPTY };
enum { EMIT_CHANGES, EMIT_FINAL };

typedef struct {
    const char *name, *query, *watermark, *description;
    tr_strings primary_keys;
    bool append_only;
    int rebuild, emit, keeping;
} view_config;

const tr_option tr_view_options[] = {
    TR_STRING(view_config, name, "name", .required = true, .verbatim = true,
              .doc = "The table that the view becomes, such as public.by_category. Routes apply to it."),
    TR_STRING(view_config, query, "query", .required = true, .verbatim = true,
              .doc = "A SELECT over the source's tables and other views."),
    TR_STRINGS(view_config, primary_keys, "primary-keys", .verbatim = true,
               .doc = "Columns that tell the view's rows apart, in place of the key that follows from the query."),
    TR_WRITE_MODE_OPTION(view_config, keeping),
    TR_BOOL(view_config, append_only, "append-only",
            .doc =
                "Promises that its tables only get inserts, which allows functions that cannot retract. An update or "
                "a delete is then a failing row."),
    TR_CHOICE(view_config, rebuild, "rebuild", .choices = TR_CHOICES("snapshot", "empty"), .fallback = "snapshot",
              .doc = "How a view starts when it is new or edited, or its state is lost: from a new copy of its table, "
                     "or with no rows, to follow only later changes."),
    TR_CHOICE(view_config, emit, "emit", .choices = TR_CHOICES("changes", "final"), .fallback = "changes",
              .doc = "With final, a view of windows gives each window once, when the watermark passes it, and then "
                     "forgets it. This implies append-only."),
    TR_STRING(view_config, watermark, "watermark", .verbatim = true,
              .doc = "The watermark for emit: final, in place of the one in the source's schema."),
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
                    config.append_only || config.emit == EMIT_FINAL};
    if (config.watermark && config.emit != EMIT_FINAL)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(node, "watermark"), "a watermark needs emit: final");
    tr_error error;
    if (tr_select_parse(tr_node_get(node, "query"), arena, &view.select, &view.fingerprint, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    else
        views->entries[views->count++] =
            (tr_view_entry){view, .starts_empty = config.rebuild == REBUILD_EMPTY,
                            (tr_keeping)TR_MAX(config.keeping, 0), .emits_final = config.emit == EMIT_FINAL};
}

/* A walk through one view's query, and through those of the views that it reads. */
typedef struct {
    tr_views *views;
    tr_view *view;
    tr_arena *arena;
    tr_diagnostics *diagnostics;
} linker;

/* Only its whole name means a view, since a shorter one could come to mean a table that is not there yet. */
static void note_named_view(void *context, const tr_table_ref *ref)
{
    const linker *self = context;
    for (size_t i = 0; i < self->views->count; i++) {
        const tr_view *other = &self->views->entries[i].view;
        if (other == self->view || strlen(other->name) != strlen(ref->text) || !tr_table_ref_matches(ref, other->name))
            continue;
        ((tr_table_ref *)ref)->view = other->select;
        if (self->views->entries[i].emits_final)
            tr_diagnose(self->diagnostics, TR_PROBLEM, ref->place,
                        "view %s has emit: final and forgets its rows, so no other view can read it", other->name);
    }
}

static void gather_table(void *context, const tr_table_ref *ref)
{
    const linker *self = context;
    tr_view *view = self->view;
    if (!ref->view) {
        TR_APPEND(self->arena, view->tables, ref);
        return;
    }
    if (ref->view == view->select)
        tr_diagnose(self->diagnostics, TR_PROBLEM, ref->place, "view %s reads itself, through other views", view->name);
    for (uint32_t i = 0; i < view->selects.count; i++)
        if (view->selects.items[i] == ref->view)
            return;
    TR_APPEND(self->arena, view->selects, ref->view);
}

static uint64_t fingerprint_of(const tr_views *views, const tr_view *view)
{
    uint64_t hash = view->fingerprint;
    for (uint32_t k = 1; k < view->selects.count; k++)
        for (size_t i = 0; i < views->count; i++)
            if (views->entries[i].view.select == view->selects.items[k])
                hash = tr_hash(&views->entries[i].view.fingerprint, sizeof hash, hash);
    return hash;
}

/* A view that reads another has that one's query written into its own. */
static void link_views(tr_views *views, tr_arena *arena, tr_diagnostics *diagnostics)
{
    uint64_t *fingerprints = TR_NEW(arena, uint64_t, views->count);
    for (size_t i = 0; i < views->count; i++) {
        tr_view *view = &views->entries[i].view;
        tr_select_walk(view->select,
                       &(tr_select_visitor){.table = note_named_view, &(linker){views, view, arena, diagnostics}});
    }
    for (size_t i = 0; i < views->count; i++) {
        tr_view *view = &views->entries[i].view;
        TR_APPEND(arena, view->selects, view->select);
        for (uint32_t k = 0; k < view->selects.count; k++)
            tr_select_walk(view->selects.items[k],
                           &(tr_select_visitor){.table = gather_table, &(linker){views, view, arena, diagnostics}});
        view->query = view->tables.count == 1 ? tr_query_of(view->select, arena) : NULL;
        if (view->query && view->query->distinct && tr_view_aggregates(view))
            view->query = NULL;
        views->entries[i].has_state = tr_view_has_state(view);
        fingerprints[i] = fingerprint_of(views, view);
    }
    for (size_t i = 0; i < views->count; i++)
        views->entries[i].view.fingerprint = fingerprints[i];
}

/* A `schema` of one table need not be a list. */
static size_t count_tables(const tr_node *schema)
{
    return !schema ? 0 : schema->kind == TR_NODE_LIST ? schema->count : 1;
}

static const tr_node *table_at(const tr_node *schema, size_t index)
{
    return schema->kind == TR_NODE_LIST ? schema->items[index] : schema;
}

static const tr_node *find_watermark(const tr_view *view, const tr_node *schema)
{
    const tr_node *found = tr_node_get(view->entry, "watermark");
    for (size_t i = 0; !found && i < count_tables(schema); i++) {
        const tr_node *entry = table_at(schema, i), *table = tr_node_get(entry, "table");
        if (table && table->text && tr_table_ref_matches(view->tables.items[0], table->text))
            found = tr_node_get(entry, "watermark");
    }
    return found && found->text && !found->is_null ? found : NULL;
}

static int parse_watermark(tr_view *view, const tr_node *schema, tr_arena *arena, tr_error *error)
{
    tr_place place = tr_node_place(view->entry, "emit");
    if (!view->query)
        return tr_fail_at(
            error, place,
            "emit: final is for the windows of one table; joins, unions, subqueries, ranks and sessions may "
            "change a window at any time");
    const tr_node *node = find_watermark(view, schema);
    if (!node)
        return tr_fail_at(error, place,
                          "emit: final needs a watermark, here or in the source's schema, as in watermark: \"at - "
                          "INTERVAL '5' SECOND\"");
    tr_parser parser;
    TR_TRY(tr_parser_start(&parser, node, arena, error));
    if (!(view->watermark = tr_parse_expression(&parser)))
        return -1;
    return tr_parser_peek(&parser, 0)->kind == TR_TOKEN_END ? 0
                                                            : tr_parser_unexpected(&parser, "an operator or the end");
}

const tr_views *tr_views_parse(const tr_node *list, const tr_node *sent, const tr_node *schema,
                               const tr_sql_settings *settings, tr_arena *arena, tr_diagnostics *diagnostics)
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
    *views = (tr_views){TR_NEW(arena, tr_view_entry, list->count), 0, *settings, schema};
    /* Flink CDC has no views, so none can have meant something else there. */
    views->settings.warn_of_flink = false;
    for (size_t i = 0; i < list->count; i++)
        parse_entry(views, list->items[i], arena, diagnostics);
    link_views(views, arena, diagnostics);
    tr_error error;
    for (tr_view_entry *entry = views->entries; entry < views->entries + views->count; entry++)
        if (entry->emits_final && parse_watermark(&entry->view, schema, arena, &error) < 0)
            tr_diagnose_error(diagnostics, &error);
    size_t kept = 0;
    for (size_t i = 0; i < views->count && kept < sent->count; i++)
        if (views->entries[i].view.entry == sent->items[kept])
            views->entries[kept++] = views->entries[i];
    views->count = kept;
    return views->count && diagnostics->problems == problems ? views : NULL;
}

const tr_view_entry *tr_views_find(const tr_views *views, const char *name)
{
    for (size_t i = 0; views && i < views->count; i++)
        if (strcmp(views->entries[i].view.name, name) == 0)
            return &views->entries[i];
    return NULL;
}

const tr_node *tr_views_declared(const tr_views *views, const char *table_name, const char *key)
{
    for (size_t i = 0; i < count_tables(views->schema); i++) {
        const tr_node *entry = table_at(views->schema, i), *table = tr_node_get(entry, "table");
        /* The entry may name the database too. */
        const char *rest = table && table->text ? strchr(table->text, '.') : NULL;
        if (table &&
            (tr_same(table->text, table_name) || (rest && strchr(table_name, '.') && tr_same(rest + 1, table_name))))
            return tr_node_get(entry, key);
    }
    return NULL;
}

bool tr_views_emit_final(const tr_views *views)
{
    for (size_t i = 0; views && i < views->count; i++)
        if (views->entries[i].emits_final)
            return true;
    return false;
}

const char *tr_views_needing_every_change(const tr_views *views, const tr_table *table)
{
    for (size_t i = 0; views && i < views->count; i++) {
        const tr_view_entry *entry = &views->entries[i];
        if (!entry->view.append_only && !entry->starts_empty &&
            (!table || (!table->append_only && tr_view_ref(&entry->view, table->full_name))))
            return entry->view.name;
    }
    return NULL;
}
