#include "pipeline/load.h"

#include <ctype.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "connectors/connectors.h"
#include "core/base/nearest.h"
#include "core/config/metadata.h"
#include "core/storage/sqlite_store.h"
#include "core/types/collation.h"
#include "core/types/zone.h"
#include "pipeline/config/document.h"
#include "pipeline/config/keys.h"
#include "pipeline/config/sink_list.h"
#include "pipeline/control/pauses.h"
#include "pipeline/output/dead_letter.h"
#include "udf/registry.h"

enum { LONGEST_NAME = 80 };

static int open_store(const tr_host *host, const char *name, bool writable, tr_store **store, tr_error *error)
{
    return tr_store_open(host->state_directory, name, writable, store, error);
}

static const char *base_name(const char *path, tr_arena *arena)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
    return tr_arena_copy(arena, name, dot && dot != name ? (size_t)(dot - name) : strlen(name));
}

/* Any name gives one directory of its own inside the root. */
static const char *state_directory(const char *root, const char *name, tr_arena *arena)
{
    TR_AUTO(tr_buffer) path = {0};
    tr_buffer_printf(&path, "%s/", root);
    for (const char *c = name; *c; c++) {
        if (isalnum((unsigned char)*c) || (*c & 0x80) || strchr("_-", *c) || (*c == '.' && c != name))
            tr_buffer_add_char(&path, *c);
        else
            tr_buffer_printf(&path, "%%%02X", *c);
    }
    return tr_arena_copy(arena, path.data, path.length);
}

/* letters.jsonl becomes letters.NAME.jsonl. */
static const char *path_of_sink(const char *path, const char *sink, tr_arena *arena)
{
    const char *slash = strrchr(path, '/'), *dot = strrchr(slash ? slash : path, '.');
    size_t stem = dot ? (size_t)(dot - path) : strlen(path);
    return tr_arena_format(arena, "%.*s.%s%s", (int)stem, path, sink, path + stem);
}

/* The command line's paths, then the file's, which are relative to the file. */
static tr_strings join_paths(tr_strings given, tr_strings listed, const char *file, tr_arena *arena)
{
    const char **items = TR_NEW(arena, const char *, given.count + listed.count), *slash = strrchr(file, '/');
    for (size_t i = 0; i < given.count; i++)
        items[i] = given.items[i];
    for (size_t i = 0; i < listed.count; i++)
        items[given.count + i] = listed.items[i][0] == '/' || !slash
                                     ? listed.items[i]
                                     : tr_arena_format(arena, "%.*s/%s", (int)(slash - file), file, listed.items[i]);
    return (tr_strings){items, given.count + listed.count};
}

static void read_settings(tr_definition *d, const tr_launch *launch, const tr_node *block, tr_diagnostics *diagnostics)
{
    tr_pipeline_settings *s = &d->settings;
    const char *path = launch->path ? launch->path : "pipeline";
    tr_options_read(block, "the pipeline block", tr_pipeline_options, s, &d->arena, diagnostics);
    s->compatibility = TR_MAX(s->compatibility, TR_NATIVE);
    s->name = s->name ? s->name : base_name(path, &d->arena);
    if (!*s->name || strlen(s->name) > LONGEST_NAME)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "name"), "pipeline.name must be 1 to %d bytes long",
                    LONGEST_NAME);

    const tr_zone *zone;
    tr_error error;
    if (s->time_zone && (!strcasecmp(s->time_zone, "system") || !strcasecmp(s->time_zone, "systemDefault")))
        s->time_zone = NULL;
    if (s->time_zone && tr_zone_open(s->time_zone, &zone, &error) < 0)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "local-time-zone"), "%s", error.message);

    bool flink = s->dialect >= 0 ? s->dialect == TR_DIALECT_FLINK_CDC : s->compatibility == TR_FLINK_CDC;
    d->sql = (tr_sql_settings){
        .dialect = flink ? TR_DIALECT_FLINK_CDC : TR_DIALECT_STANDARD,
        .warn_of_flink = s->dialect < 0 && !tr_node_get(block, "compatibility"),
        .dialect_unchosen = s->dialect < 0 && !tr_node_get(block, "compatibility"),
        .decimal_digits = flink && s->decimal_mode != TR_UP_TO_38 ? 19 : TR_DECIMAL_DIGITS,
        .time_zone = s->time_zone,
        .functions = tr_registry_create(launch->ends_only ? NULL : s->functions,
                                        join_paths(launch->udf_path, s->udf_path, path, &d->arena),
                                        join_paths(launch->jars, s->jars, path, &d->arena), diagnostics),
    };
    d->routes.first_match = s->route_mode == TR_FIRST_MATCH;
}

static tr_host make_host(tr_definition *d, const tr_launch *launch)
{
    return (tr_host){
        .pipeline =
            launch->sink ? tr_arena_format(&d->arena, "%s.%s", d->settings.name, launch->sink) : d->settings.name,
        .title = d->settings.name,
        .sink_name = tr_arena_string(&d->arena, launch->sink),
        .state_directory =
            launch->sink ? tr_arena_format(&d->arena, "%s" TR_SINKS_SUFFIX "/%s", d->home, launch->sink) : d->home,
        .compatibility = (tr_compatibility)d->settings.compatibility,
        .time_zone = d->settings.time_zone,
        .until_caught_up = launch->until_caught_up || d->settings.runtime_mode == TR_BATCH,
        .stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .open_store = open_store,
        .reject = tr_reject,
        .context = d,
    };
}

/* The index of the block's type among the connectors that `name_at` lists, or -1 after listing a problem. */
static int find_type(const tr_node *block, const char *end, const char *(*name_at)(int), tr_diagnostics *diagnostics)
{
    const tr_node *type = tr_node_get(block, "type");
    const char *wanted = type && type->text ? type->text : "";
    tr_nearest nearest = {.wanted = wanted};
    TR_AUTO(tr_buffer) all = {0};
    for (int i = 0; name_at(i); i++) {
        if (!strcasecmp(name_at(i), wanted))
            return i;
        tr_nearest_offer(&nearest, name_at(i));
        tr_buffer_printf(&all, "%s%s", i ? ", " : "", name_at(i));
    }
    if (*wanted)
        tr_diagnose(diagnostics, TR_PROBLEM, type->place, "there is no %s of type %s (the types are %s)%s", end, wanted,
                    tr_buffer_string(&all), tr_nearest_hint(&nearest));
    else if (block)
        tr_diagnose(diagnostics, TR_PROBLEM, block->key_place, "the %s needs a type, indented under it: one of %s", end,
                    tr_buffer_string(&all));
    return -1;
}

static const char *source_name_at(int index)
{
    return tr_source_types[index] ? tr_source_types[index]->name : NULL;
}

static const char *sink_name_at(int index)
{
    return tr_sink_types[index] ? tr_sink_types[index]->name : NULL;
}

static void read_source(tr_definition *d, const tr_node *block, tr_diagnostics *diagnostics)
{
    int index = find_type(block, "source", source_name_at, diagnostics);
    if (index < 0)
        return;
    const tr_source_type *type = tr_source_types[index];
    tr_end_settings end = {0};
    void *config = tr_arena_zeroed(&d->arena, type->config_size);
    const tr_option_target targets[] = {{tr_any_source_options, &end}, {type->options, config}};
    const char *what = tr_arena_format(&d->arena, "the %s source", type->name);
    if (tr_options_read_all(block, what, targets, TR_COUNT(targets), &d->arena, diagnostics) == 0)
        d->source = type->create(config, block, &d->source_host, diagnostics);
    if (d->source) {
        if (!d->source->reads_kafka)
            tr_metadata_refuse_kafka(d->source->metadata, block, diagnostics);
        d->sql.metadata = d->source->metadata;
        d->sql.source_reads_back = d->source->can_snapshot;
        d->sql.collations = d->source->collations;
    }
}

static void read_sink(tr_definition *d, const tr_node *block, tr_diagnostics *diagnostics)
{
    int index = find_type(block, "sink", sink_name_at, diagnostics);
    if (index < 0)
        return;
    const tr_sink_type *type = tr_sink_types[index];
    tr_end_settings end = {0};
    void *config = tr_arena_zeroed(&d->arena, type->config_size);
    const tr_option_target targets[] = {{tr_any_sink_options, &end}, {type->options, config}};
    const char *what = tr_arena_format(&d->arena, "the %s sink", type->name);
    d->sink_host.source_type = d->source ? d->source->type->name : NULL;
    if (tr_options_read_all(block, what, targets, TR_COUNT(targets), &d->arena, diagnostics) == 0)
        d->sink = type->create(config, block, &d->sink_host, diagnostics);
    d->source_host.like_debezium = d->sink && !d->sink->holds_rows && d->sink_host.compatibility == TR_DEBEZIUM;

    tr_error error;
    if (end.tables && tr_pattern_compile(end.tables, tr_node_place(block, "tables"), &d->sink_tables, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    if (end.exclude_tables &&
        tr_pattern_compile(end.exclude_tables, tr_node_place(block, "tables.exclude"), &d->sink_exclude, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    d->policy = tr_policy_make(d->sink_host.compatibility, d->settings.behavior, block,
                               tr_strings_split(end.include_changes, &d->arena),
                               tr_strings_split(end.exclude_changes, &d->arena), diagnostics);
}

static size_t count_entries(const tr_node *list, tr_diagnostics *diagnostics)
{
    if (list && list->kind != TR_NODE_LIST)
        tr_diagnose(diagnostics, TR_PROBLEM, list->place, "%s must be a list: start each entry with \"- \"", list->key);
    return list && list->kind == TR_NODE_LIST ? list->count : 0;
}

static void read_rule(tr_definition *d, const tr_node *entry, tr_diagnostics *diagnostics)
{
    tr_listed_rule listed = {.rule = tr_rule_parse(entry, &d->sql, &d->arena, diagnostics), .entry = entry};
    tr_error error;
    if (!listed.rule)
        return;
    if (tr_rule_scope_of(listed.rule)->outbox && d->sink && !d->sink->carries_messages && !d->sink_host.sink_name)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(entry, "outbox"),
                    "outbox makes messages, which the %s sink cannot carry; use the kafka sink, or a projection",
                    d->sink->type->name);
    d->withholds |= tr_rule_scope_of(listed.rule)->may_withhold;
    if (tr_pattern_compile(tr_rule_scope_of(listed.rule)->source_table, tr_node_place(entry, "source-table"),
                           &listed.pattern, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    else
        TR_PUSH(d->rules, listed);
}

static void make_plain_rule(tr_definition *d, const char *path, tr_diagnostics *diagnostics)
{
    const tr_node *entry;
    tr_error error;
    if (tr_document_read(path, tr_bytes_of("source-table: any"), &d->arena, &entry, &error) == 0)
        d->plain_rule = tr_rule_parse(entry, &d->sql, &d->arena, diagnostics);
}

static void choose_rule_change(tr_definition *d, const tr_node *block, tr_diagnostics *diagnostics)
{
    int chosen = d->settings.on_rule_change;
    d->copies_on_rule_change = chosen >= 0 ? chosen == TR_COPY_AGAIN : d->source->can_snapshot && d->sink->holds_rows;
    if (d->copies_on_rule_change && !d->source->can_snapshot)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "on-rule-change"),
                    "this %s source cannot send a table again; set on-rule-change to continue", d->source->type->name);
}

static void read_blocks(tr_definition *d, const tr_launch *launch, tr_diagnostics *diagnostics)
{
    if (launch->expressions_only) {
        read_settings(d, launch, tr_node_get(d->root, "pipeline"), diagnostics);
        tr_registry_add_models(d->sql.functions, d->settings.models, NULL, diagnostics);
        return;
    }
    tr_file_blocks blocks = {0};
    tr_options_read(d->root, "a pipeline file", tr_file_options, &blocks, &d->arena, diagnostics);
    read_settings(d, launch, blocks.pipeline, diagnostics);
    d->home = state_directory(launch->state_root, d->settings.name, &d->arena);
    d->source_host = make_host(d, launch);
    d->sink_host = make_host(d, launch);
    tr_registry_add_models(d->sql.functions, launch->ends_only ? NULL : d->settings.models,
                           d->sink_host.state_directory, diagnostics);
    d->settings.name = d->sink_host.pipeline;
    if (launch->sink && d->settings.dead_letter_path)
        d->settings.dead_letter_path = path_of_sink(d->settings.dead_letter_path, launch->sink, &d->arena);
    read_source(d, blocks.source, diagnostics);
    read_sink(d, blocks.sink, diagnostics);
    if (d->sql.collations)
        d->sql.collations->in_use = blocks.transform || blocks.view;
    if (launch->ends_only)
        return;
    for (size_t i = 0; i < count_entries(blocks.transform, diagnostics); i++)
        read_rule(d, blocks.transform->items[i], diagnostics);
    make_plain_rule(d, launch->path, diagnostics);
    for (size_t i = 0; i < count_entries(blocks.route, diagnostics); i++)
        tr_router_add(&d->routes, blocks.route->items[i], &d->arena, diagnostics);
    if (count_entries(blocks.view, diagnostics))
        d->views = tr_views_parse(blocks.view, tr_sink_list_views(d, blocks.view), tr_node_get(blocks.source, "schema"),
                                  &d->sql, &d->arena, diagnostics);
    if (d->source && d->sink) {
        d->sql.sink_holds_rows = d->sink->holds_rows;
        choose_rule_change(d, blocks.pipeline, diagnostics);
        d->dead_letters = tr_dead_letters_create(d, diagnostics);
        d->pauses = tr_pauses_create(d, diagnostics);
    }
}

static int read_document(tr_definition *d, const tr_launch *launch, tr_error *error)
{
    if (launch->text.data)
        d->text = tr_bytes_copy(&d->arena, launch->text);
    else
        TR_TRY(tr_document_load(launch->path, &d->arena, &d->text, error));
    TR_TRY(tr_document_read(launch->path, d->text, &d->arena, &d->root, error));
    if (launch->sink && !(d->root = tr_sink_list_choose(d->root, launch->sink, &d->arena)))
        return tr_fail(error, TR_CONFIG, "%s has no sink named %s in a list", launch->path, launch->sink);
    return 0;
}

tr_strings tr_launch_sinks(tr_launch *launch, tr_arena *arena, tr_diagnostics *diagnostics)
{
    const tr_node *root;
    tr_error error;
    if ((!launch->text.data && tr_document_load(launch->path, arena, &launch->text, &error) < 0) ||
        tr_document_read(launch->path, launch->text, arena, &root, &error) < 0) {
        tr_diagnose_error(diagnostics, &error);
        return (tr_strings){0};
    }
    tr_strings names = tr_sink_list_names(root, arena, diagnostics);
    if (!launch->sink)
        return names;
    tr_nearest nearest = {.wanted = launch->sink};
    for (size_t i = 0; i < names.count && names.items[i]; i++) {
        if (tr_same(names.items[i], launch->sink))
            return (tr_strings){&names.items[i], 1};
        tr_nearest_offer(&nearest, names.items[i]);
    }
    tr_diagnose(diagnostics, TR_PROBLEM, TR_NOWHERE, "%s has no sink named %s in a list%s", launch->path, launch->sink,
                tr_nearest_hint(&nearest));
    return (tr_strings){0};
}

int tr_blame_sink(tr_error *error, const char *sink_name)
{
    return sink_name ? tr_wrap(error, "sink %s", sink_name) : -1;
}

tr_definition *tr_definition_read(const tr_launch *launch, tr_diagnostics *diagnostics)
{
    TR_AUTO(tr_definition) *definition = tr_alloc(sizeof *definition);
    size_t problems = diagnostics->problems;
    tr_error error;
    definition->source_host.stop_fd = definition->sink_host.stop_fd = -1;
    if (launch->path && read_document(definition, launch, &error) < 0)
        tr_diagnose_error(diagnostics, &error);
    else
        read_blocks(definition, launch, diagnostics);
    return diagnostics->problems > problems ? NULL : TR_TAKE(definition);
}

void tr_definition_free(tr_definition *d)
{
    if (d->dead_letters)
        tr_dead_letters_free(d->dead_letters);
    tr_pauses_free(d->pauses);
    if (d->source)
        d->source->type->close(d->source);
    if (d->sink)
        d->sink->type->close(d->sink);
    if (d->source_host.stop_fd >= 0)
        close(d->source_host.stop_fd);
    if (d->sink_host.stop_fd >= 0)
        close(d->sink_host.stop_fd);
    for (size_t i = 0; i < d->rules.count; i++)
        tr_pattern_free(d->rules.items[i].pattern);
    free(d->rules.items);
    tr_router_free(&d->routes);
    tr_pattern_free(d->sink_tables);
    tr_pattern_free(d->sink_exclude);
    free(d->view_names.items);
    if (d->sql.functions)
        tr_registry_free(d->sql.functions);
    tr_arena_free(&d->arena);
    free(d);
}
