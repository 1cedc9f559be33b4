#include "pipeline/config/sink_list.h"

#include <ctype.h>

enum { LONGEST_NAME = 32 };

static const char *name_of(const tr_node *entry)
{
    const tr_node *name = entry->kind == TR_NODE_MAP ? tr_node_get(entry, "name") : NULL;
    return name && name->text ? name->text : "";
}

static bool is_plain(const char *name)
{
    const char *c = name;
    while (!(*c & 0x80) && (isalnum(*c) || *c == '_' || *c == '-'))
        c++;
    return !*c && c > name && c - name <= LONGEST_NAME;
}

/* A slot's name has neither capitals nor hyphens. */
static bool are_alike(const char *a, const char *b)
{
    for (; *a && (*a == '-' ? '_' : tolower(*a)) == (*b == '-' ? '_' : tolower(*b)); a++)
        b++;
    return !*a && !*b;
}

static void check_name(const tr_node *list, size_t index, tr_diagnostics *diagnostics)
{
    const tr_node *entry = list->items[index];
    const char *name = name_of(entry);
    tr_place place = *name ? tr_node_place(entry, "name") : entry->place;
    if (!is_plain(name)) {
        tr_diagnose(diagnostics, TR_PROBLEM, place,
                    "each sink of a list needs a name of 1 to %d letters, digits, _ and -, which keys its position",
                    LONGEST_NAME);
        return;
    }
    for (size_t i = 0; i < index; i++)
        if (are_alike(name, name_of(list->items[i])))
            tr_diagnose(diagnostics, TR_PROBLEM, place, "the sink on line %u is named %s; give this one another name",
                        list->items[i]->place.line, name_of(list->items[i]));
}

tr_strings tr_sink_list_names(const tr_node *root, tr_arena *arena, tr_diagnostics *diagnostics)
{
    const tr_node *list = root && root->kind == TR_NODE_MAP ? tr_node_get(root, "sink") : NULL;
    if (!list || list->kind != TR_NODE_LIST)
        return (tr_strings){TR_NEW(arena, const char *, 1), 1};
    if (!list->count)
        tr_diagnose(diagnostics, TR_PROBLEM, list->place, "the list of sinks is empty");
    const char **names = TR_NEW(arena, const char *, list->count);
    for (size_t i = 0; i < list->count; i++) {
        check_name(list, i, diagnostics);
        names[i] = name_of(list->items[i]);
    }
    return (tr_strings){names, list->count};
}

/* A copy of a map or list whose members the caller may replace. */
static tr_node *copy_of(const tr_node *node, const tr_node ***items, tr_arena *arena)
{
    tr_node *copy = TR_NEW(arena, tr_node, 1);
    *copy = *node;
    copy->items = *items = TR_NEW(arena, const tr_node *, node->count);
    for (size_t i = 0; i < node->count; i++)
        (*items)[i] = node->items[i];
    return copy;
}

const tr_node *tr_sink_list_choose(const tr_node *root, const char *name, tr_arena *arena)
{
    const tr_node *list = tr_node_get(root, "sink"), **blocks;
    for (size_t i = 0; list && list->kind == TR_NODE_LIST && i < list->count; i++) {
        if (!tr_same(name_of(list->items[i]), name))
            continue;
        tr_node *entry = TR_NEW(arena, tr_node, 1), *file = copy_of(root, &blocks, arena);
        *entry = *list->items[i];
        entry->key = list->key;
        entry->key_place = entry->place;
        for (size_t at = 0; at < file->count; at++)
            blocks[at] = blocks[at] == list ? entry : blocks[at];
        return file;
    }
    return NULL;
}

/* A wildcard in tables.exclude is there to leave out the tables that the views read, so it takes no view. */
static bool sends_view(const tr_definition *definition, const tr_table *view)
{
    const tr_pattern *excluded = definition->sink_exclude;
    for (size_t i = 0; excluded && i < tr_pattern_alternatives(excluded); i++)
        if (tr_pattern_is_literal(excluded, i) && tr_pattern_alternative_matches(excluded, i, view))
            return false;
    return !definition->sink_tables || tr_pattern_matches(definition->sink_tables, view);
}

const tr_node *tr_sink_list_views(tr_definition *definition, const tr_node *views)
{
    const tr_node **items;
    tr_node *sent = copy_of(views, &items, &definition->arena);
    sent->count = 0;
    for (size_t i = 0; i < views->count; i++) {
        tr_table *view = TR_NEW(&definition->arena, tr_table, 1);
        tr_table_set_full_name(view, &definition->arena, name_of(views->items[i]));
        TR_PUSH(definition->view_names, view);
        if (!*view->full_name || sends_view(definition, view))
            items[sent->count++] = views->items[i];
    }
    return sent;
}
