#include "pipeline/check/coverage.h"

#include "core/base/nearest.h"

static bool matches_known(const tr_pattern *pattern, size_t alternative, const tr_labels *known)
{
    TR_MAP_EACH (entry, &known->by_name)
        if (tr_pattern_alternative_matches(pattern, alternative, ((const tr_table_labels *)entry->value)->table))
            return true;
    return false;
}

void tr_check_missing_tables(const tr_definition *definition, const tr_survey *source, const tr_labels *known,
                             tr_diagnostics *diagnostics)
{
    tr_place place = tr_node_place(tr_node_get(definition->root, "source"), "tables");
    for (size_t i = 0; i < source->missing.count; i++) {
        TR_AUTO(tr_pattern) *pattern = NULL;
        tr_error ignored;
        tr_nearest nearest = {.wanted = source->missing.items[i]};
        for (size_t at = 0; at < source->others.count; at++)
            tr_nearest_offer(&nearest, source->others.items[at]);
        if (tr_pattern_compile(nearest.wanted, place, &pattern, &ignored) == 0 && matches_known(pattern, 0, known))
            tr_diagnose(diagnostics, TR_WARNING, place, "tables names %s, which the source no longer has",
                        nearest.wanted);
        else
            tr_diagnose(diagnostics, TR_PROBLEM, place, "tables names %s, but the source has no such table%s",
                        nearest.wanted, tr_nearest_hint(&nearest));
    }
}

void tr_check_obstacles(const tr_definition *definition, const tr_survey *source, const tr_flows *flows,
                        tr_diagnostics *diagnostics)
{
    tr_place place = tr_node_place(tr_node_get(definition->root, "source"), "tables");
    for (size_t i = 0; i < source->obstacles.count; i++) {
        const tr_obstacle *obstacle = &source->obstacles.items[i];
        const tr_input *input = tr_map_get(&flows->inputs, obstacle->table->full_name);
        bool is_new = flows->has_begun && obstacle->table->selection == TR_MATCHED;
        for (size_t at = 0; input && at < input->flows.count; at++)
            is_new &= !input->flows.items[at]->written;
        tr_diagnose(diagnostics, is_new ? TR_WARNING : TR_PROBLEM, place, "%s", obstacle->text);
    }
}

/* A table that was renamed is no such case: its rule must follow it. */
static bool was_dropped(const tr_pattern *pattern, size_t alternative, const tr_survey *source, const tr_labels *known)
{
    for (size_t i = 0; i < source->tables.count; i++) {
        const tr_table_labels *own = tr_labels_own(known, source->tables.items[i]);
        if (own && tr_pattern_alternative_matches(pattern, alternative, own->table))
            return false;
    }
    return matches_known(pattern, alternative, known);
}

static const char *spell(const tr_pattern *pattern, size_t alternative, tr_buffer *text)
{
    for (size_t part = 0; part < tr_pattern_parts(pattern, alternative); part++)
        tr_buffer_printf(text, "%s%s", part ? "." : "", tr_pattern_part(pattern, alternative, part));
    return tr_buffer_string(text);
}

static void check_alternative(const tr_definition *definition, const tr_listed_rule *listed, size_t alternative,
                              const tr_survey *source, const tr_labels *known, tr_diagnostics *diagnostics)
{
    TR_AUTO(tr_buffer) text = {0};
    tr_nearest nearest = {.wanted = tr_pattern_alternatives(listed->pattern) > 1
                                        ? spell(listed->pattern, alternative, &text)
                                        : tr_rule_scope_of(listed->rule)->source_table};
    const tr_table *taken = NULL;
    for (size_t i = 0; i < source->tables.count; i++) {
        const tr_table *table = source->tables.items[i];
        if (table->selection == TR_EXCLUDED)
            continue;
        if (!tr_pattern_alternative_matches(listed->pattern, alternative, table))
            tr_nearest_offer(&nearest, table->full_name);
        else if (tr_definition_rule(definition, table) == listed)
            return;
        else
            taken = table;
    }
    tr_severity severity =
        definition->settings.compatibility == TR_FLINK_CDC || !source->complete ? TR_WARNING : TR_PROBLEM;
    tr_place place = tr_node_place(listed->entry, "source-table");
    if (taken)
        tr_diagnose(
            diagnostics, severity, place,
            "this rule never applies to %s, because the rule on line %u matches it first; move this one above that "
            "one, or add optional: true",
            taken->full_name, tr_definition_rule(definition, taken)->entry->place.line);
    else if (source->complete && was_dropped(listed->pattern, alternative, source, known))
        tr_diagnose(diagnostics, TR_WARNING, place, "%s matches only a table that the source no longer has",
                    nearest.wanted);
    else
        tr_diagnose(diagnostics, severity, place,
                    "%s matches none of the source's tables (optional: true allows that)%s", nearest.wanted,
                    tr_nearest_hint(&nearest));
}

static bool routes_any(const tr_route *route, const tr_survey *survey, tr_nearest *nearest)
{
    for (size_t i = 0; i < survey->tables.count; i++) {
        if (tr_route_matches(route, survey->tables.items[i]->full_name))
            return true;
        tr_nearest_offer(nearest, survey->tables.items[i]->full_name);
    }
    return false;
}

static bool selects_any(const tr_definition *definition, const tr_pattern *pattern, size_t alternative,
                        const tr_survey *source, tr_nearest *nearest)
{
    size_t tables = source->tables.count;
    for (size_t i = 0; i < tables + definition->view_names.count; i++) {
        const tr_table *table = i < tables ? source->tables.items[i] : definition->view_names.items[i - tables];
        if (tr_pattern_alternative_matches(pattern, alternative, table))
            return true;
        tr_nearest_offer(nearest, table->full_name);
    }
    return false;
}

/* Data that the file means to hold back must not go out because of a slip in the pattern. */
static void check_exclusion(const tr_definition *definition, const tr_survey *source, tr_diagnostics *diagnostics)
{
    const tr_node *node = tr_node_get(tr_node_get(definition->root, "sink"), "tables.exclude");
    tr_nearest nearest = {.wanted = node->text};
    for (size_t i = 0; i < tr_pattern_alternatives(definition->sink_exclude); i++)
        if (selects_any(definition, definition->sink_exclude, i, source, &nearest))
            return;
    tr_diagnose(diagnostics, TR_WARNING, node->place, "tables.exclude matches none of the source's tables%s",
                tr_nearest_hint(&nearest));
}

static void check_selection(const tr_definition *definition, const tr_survey *source, const tr_labels *known,
                            tr_diagnostics *diagnostics)
{
    const tr_pattern *pattern = definition->sink_tables;
    for (size_t i = 0; i < tr_pattern_alternatives(pattern); i++) {
        TR_AUTO(tr_buffer) text = {0};
        tr_nearest nearest = {.wanted = spell(pattern, i, &text)};
        bool is_slip = source->complete && tr_pattern_is_literal(pattern, i) && !matches_known(pattern, i, known);
        if (!selects_any(definition, pattern, i, source, &nearest))
            tr_diagnose(diagnostics, is_slip ? TR_PROBLEM : TR_WARNING,
                        tr_node_place(tr_node_get(definition->root, "sink"), "tables"),
                        "%s matches none of the source's tables, and no view%s", nearest.wanted,
                        tr_nearest_hint(&nearest));
    }
}

/* What the file holds back of a partitioned table must not go out under the names of its partitions. */
static void check_split(const tr_definition *definition, const tr_table *parent, const tr_survey *source,
                        tr_diagnostics *diagnostics)
{
    const tr_listed_rule *listed = tr_definition_rule(definition, parent);
    bool excluded = definition->sink_exclude && tr_pattern_matches(definition->sink_exclude, parent);
    for (size_t i = 0; (listed || excluded) && i < source->tables.count; i++) {
        const tr_table *table = source->tables.items[i];
        if (table->selection == TR_EXCLUDED || !tr_ids_have(parent->partitions, table->id) ||
            tr_definition_leaves_out(definition, table) || (!excluded && tr_definition_rule(definition, table)))
            continue;
        tr_diagnose(diagnostics, TR_PROBLEM,
                    excluded ? tr_node_place(tr_node_get(definition->root, "sink"), "tables.exclude")
                             : tr_node_place(listed->entry, "source-table"),
                    "this matches %s but not its partition %s, which is a table of its own, as in Debezium; match the "
                    "partitions too, or set partitions: together in the source",
                    parent->full_name, table->full_name);
        return;
    }
}

void tr_check_coverage(const tr_definition *definition, const tr_survey *source, const tr_survey *views,
                       const tr_labels *known, tr_diagnostics *diagnostics)
{
    for (size_t i = 0; i < definition->rules.count; i++) {
        const tr_listed_rule *listed = &definition->rules.items[i];
        for (size_t a = 0; !tr_rule_scope_of(listed->rule)->optional && a < tr_pattern_alternatives(listed->pattern);
             a++)
            check_alternative(definition, listed, a, source, known, diagnostics);
    }
    for (size_t i = 0; i < definition->routes.list.count; i++) {
        const tr_route *route = &definition->routes.list.items[i];
        tr_nearest nearest = {.wanted = route->source_table};
        bool matches = routes_any(route, source, &nearest) || routes_any(route, views, &nearest);
        for (size_t at = 0; at < definition->view_names.count; at++)
            matches |= tr_route_matches(route, definition->view_names.items[at]->full_name);
        if (!matches)
            tr_diagnose(diagnostics, TR_WARNING, tr_node_place(route->entry, "source-table"),
                        "this route matches no table%s", tr_nearest_hint(&nearest));
    }
    for (size_t i = 0; i < source->split.count; i++)
        check_split(definition, source->split.items[i], source, diagnostics);
    if (definition->sink_exclude)
        check_exclusion(definition, source, diagnostics);
    if (definition->sink_tables)
        check_selection(definition, source, known, diagnostics);
}

/* The name of a view that reads this column of a source table, or NULL. */
static const char *reader_of(const tr_definition *definition, const tr_outline *outline, const tr_table *table,
                             uint32_t column)
{
    for (size_t i = 0; i < outline->bound_view_count; i++)
        if (tr_bound_view_reads(&outline->bound_views[i], table, column))
            return definition->views->entries[i].view.name;
    return NULL;
}

void tr_note_exposure(const tr_definition *definition, const tr_outline *outline, tr_diagnostics *diagnostics)
{
    TR_AUTO(tr_buffer) untouched = {0};
    TR_MAP_EACH (entry, &outline->plans) {
        const tr_plan *plan = entry->value;
        if (plan->result.table && !plan->rule)
            tr_buffer_printf(&untouched, "%s%s", untouched.length ? ", " : "", entry->key);
        for (uint32_t i = 0; plan->rule && definition->views && i < plan->input->column_count; i++) {
            const char *view =
                !plan->input->columns[i].withheld ? NULL : reader_of(definition, outline, plan->input, i);
            if (view)
                tr_diagnose(
                    diagnostics, TR_WARNING, TR_NOWHERE,
                    "the view %s reads column %s of %s, which its rule masks or drops; a view sees the table as it "
                    "is at the source",
                    view, plan->input->columns[i].name, entry->key);
        }
        if (tr_plan_find_read_back(definition, plan->input, plan->whole))
            tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE,
                        "%s: a large value that an update leaves unchanged is read back from the source, so such a row "
                        "is exact only on catching up; REPLICA IDENTITY FULL avoids that",
                        entry->key);
    }
    if (untouched.length)
        tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE, "these tables go out untransformed: %s",
                    tr_buffer_string(&untouched));
}
