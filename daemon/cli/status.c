/* `tailrace status`: the daemon's own report, and what the source and the sink say now. */
#include <unistd.h>

#include "core/base/secret.h"
#include "core/json/members.h"
#include "daemon/cli/command.h"
#include "daemon/cli/status_text.h"
#include "daemon/service/report.h"
#include "pipeline/control/stored.h"
#include "pipeline/runtime/run.h"

enum { WATCH_SECONDS = 2 };

static void mask_strings(json_t *json)
{
    const char *key;
    size_t index;
    json_t *member;
    if (json_is_string(json)) {
        TR_AUTO(tr_buffer) masked = {0};
        tr_secret_mask(&masked, json_string_value(json));
        json_string_set(json, tr_buffer_string(&masked));
    }
    json_array_foreach (json, index, member)
        mask_strings(member);
    json_object_foreach (json, key, member)
        if (!tr_same(key, "type") && !tr_same(key, "phase") && !tr_same(key, "state"))
            mask_strings(member);
}

static void add_flows(const tr_definition *definition, const tr_checkpoint *committed, json_t *status)
{
    TR_AUTO(tr_stored) records = {0};
    tr_error error;
    json_t *list = json_array();
    json_object_set_new(status, "flows", list);
    if (tr_stored_load(definition, committed, &records, &error) < 0)
        return;
    TR_MAP_EACH (entry, &records.flows.inputs) {
        const tr_input *input = entry->value;
        for (size_t i = 0; i < input->flows.count; i++) {
            const tr_flow *flow = input->flows.items[i];
            json_array_append_new(
                list, json_pack("{ss ss ss ss* so*}", "from", entry->key, "to", flow->target->name->full_name, "state",
                                tr_flow_state_names[flow->state], "reason", flow->reason, "state_bytes",
                                input->state_bytes ? json_integer(input->state_bytes) : NULL));
        }
    }
}

/* A server that is down is part of the status, and no failure of the command. The messages may not be UTF-8 until
 * they are masked. */
static void ask_servers(const tr_definition *definition, json_t *status)
{
    tr_source *source = definition->source;
    tr_sink *sink = definition->sink;
    TR_AUTO(tr_checkpoint) committed = {0};
    tr_error error;
    json_t *at_source = json_pack("{ss}", "type", source->type->name);
    json_t *at_sink = json_pack("{ss}", "type", sink->type->name);
    if (sink->type->peek(sink, &committed, &error) < 0)
        json_object_set_new(at_sink, "error", json_string_nocheck(error.message));
    else
        json_object_set_new(at_sink, "has_position", json_boolean(tr_checkpoint_count(&committed)));
    if (source->type->status && source->type->status(source, &committed, at_source, &error) < 0)
        json_object_set_new(at_source, "error", json_string_nocheck(error.message));
    json_object_set_new(status, "source", at_source);
    json_object_set_new(status, "sink", at_sink);
    add_flows(definition, &committed, status);
}

static int gather(const tr_definition *definition, json_t **result, tr_error *error)
{
    const char *directory = definition->source_host.state_directory;
    TR_AUTO(json_t) *report = NULL;
    /* In this order, since a daemon makes its last report before it lets go of the lock. */
    bool runs = tr_report_daemon_runs(directory);
    TR_TRY(tr_report_read(directory, &report, error));
    const char *phase = tr_text_in(report, "phase"), *failure = tr_text_in(report, "error");
    bool ended = !phase || tr_same(phase, "stopped");
    if (!runs && !ended)
        failure = "the daemon ended without a last report: it crashed or was killed, or its disk was full";
    json_t *metrics = json_object_get(report, "metrics");
    *result = json_pack("{ss sb ss sO? sO? ss?}", "pipeline", definition->settings.name, "running", runs, "phase",
                        !runs   ? "stopped"
                        : phase ? phase
                                : "connecting",
                        "pid", runs ? json_object_get(report, "pid") : NULL, "reported_at",
                        json_object_get(report, "time"), "error", failure);
    ask_servers(definition, *result);
    json_object_set_new(*result, "metrics", metrics ? json_incref(metrics) : json_object());
    mask_strings(*result);
    return 0;
}

typedef TR_LIST(tr_definition *) definitions;

static void free_definitions(definitions *all)
{
    for (size_t i = 0; i < all->count; i++)
        tr_definition_free(all->items[i]);
    free(all->items);
}
TR_DEFINE_AUTO_VALUE(definitions, free_definitions)

static int load_all(tr_arguments *arguments, definitions *all, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_launch launch = arguments->launch;
    launch.ends_only = true;
    tr_strings names = tr_launch_sinks(&launch, &arguments->arena, &diagnostics);
    TR_TRY(tr_diagnostics_report(&diagnostics, error));
    for (size_t i = 0; i < names.count; i++) {
        tr_definition *definition;
        launch.sink = names.items[i];
        if (tr_command_load(&launch, &definition, error) < 0)
            return tr_blame_sink(error, launch.sink);
        TR_PUSH(*all, definition);
    }
    return 0;
}

/* The status of a list is {"pipeline": NAME, "sinks": [...]}, with the status of each sink and its name. */
static int show(const definitions *all, const tr_arguments *arguments, tr_buffer *out, tr_error *error)
{
    TR_AUTO(json_t) *whole = NULL;
    tr_buffer_add_string(out, !arguments->json && arguments->watch && isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "");
    for (size_t i = 0; i < all->count; i++) {
        const tr_host *host = &all->items[i]->sink_host;
        TR_AUTO(json_t) *status = NULL;
        TR_TRY(gather(all->items[i], &status, error));
        if (host->sink_name)
            json_object_set_new(status, "name", json_string(host->sink_name));
        if (!whole)
            whole = host->sink_name ? json_pack("{ss s[]}", "pipeline", host->title, "sinks") : json_incref(status);
        json_array_append(json_object_get(whole, "sinks"), status);
        if (!arguments->json) {
            tr_buffer_add_string(out, i ? "\n" : "");
            (arguments->all ? tr_status_add_all : tr_status_add_summary)(out, status);
        }
    }
    TR_AUTO(char) *text = arguments->json ? json_dumps(whole, JSON_COMPACT | JSON_REAL_PRECISION(15)) : NULL;
    if (text)
        tr_buffer_printf(out, "%s\n", text);
    return 0;
}

int tr_command_status(tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(definitions) all = {0};
    TR_TRY(load_all(arguments, &all, error));
    for (;; sleep(WATCH_SECONDS)) {
        TR_AUTO(tr_buffer) out = {0};
        TR_TRY(show(&all, arguments, &out, error));
        TR_TRY(tr_command_print(&out, error));
        if (!arguments->watch)
            return 0;
    }
}
