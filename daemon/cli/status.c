/* `tailrace status`: the daemon's own report, and what the source and the sink say now. */
#include <unistd.h>

#include "core/base/secret.h"
#include "core/json/members.h"
#include "daemon/cli/command.h"
#include "daemon/service/report.h"
#include "pipeline/control/stored.h"
#include "pipeline/runtime/run.h"

enum { WATCH_SECONDS = 2, VALUE_COLUMN = 36 };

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
            json_array_append_new(list,
                                  json_pack("{ss ss ss ss*}", "from", entry->key, "to", flow->target->name->full_name,
                                            "state", tr_flow_state_names[flow->state], "reason", flow->reason));
        }
    }
}

/* A server that is down is part of the status, and no failure of the command. */
static void ask_servers(const tr_definition *definition, json_t *status)
{
    tr_source *source = definition->source;
    tr_sink *sink = definition->sink;
    TR_AUTO(tr_checkpoint) committed = {0};
    tr_error error;
    json_t *at_source = json_pack("{ss}", "type", source->type->name);
    json_t *at_sink = json_pack("{ss}", "type", sink->type->name);
    if (sink->type->peek(sink, &committed, &error) < 0)
        json_object_set_new(at_sink, "error", json_string(error.message));
    else
        json_object_set_new(at_sink, "has_position", json_boolean(tr_checkpoint_count(&committed)));
    if (source->type->status && source->type->status(source, &committed, at_source, &error) < 0)
        json_object_set_new(at_source, "error", json_string(error.message));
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

static void add_size(tr_buffer *out, double bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < TR_COUNT(units); unit++)
        bytes /= 1024;
    tr_buffer_printf(out, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
}

/* The unit comes from the end of the name, as in Prometheus. */
static void add_value(tr_buffer *out, const char *name, const json_t *value)
{
    double number = json_number_value(value);
    if (json_is_number(value) && strstr(name, "timestamp"))
        tr_buffer_printf(out, number ? "%.0f s ago" : "never", (double)tr_wall_us() / 1e6 - number);
    else if (json_is_number(value) && strstr(name, "bytes"))
        add_size(out, number);
    else if (json_is_number(value) && strstr(name, "seconds"))
        tr_buffer_printf(out, "%.3f s", number);
    else if (json_is_number(value) && strstr(name, "ratio"))
        tr_buffer_printf(out, "%.0f%%", 100 * number);
    else if (json_is_string(value) || json_is_boolean(value))
        tr_buffer_add_string(out, json_is_string(value) ? json_string_value(value)
                                  : json_is_true(value) ? "yes"
                                                        : "no");
    else {
        TR_AUTO(char) *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
        tr_buffer_add_string(out, text);
    }
}

/* A name as words, without its unit. A `value_follows` on the same line, in a column. */
static void add_label(tr_buffer *out, int indent, const char *name, bool value_follows)
{
    static const char *const endings[][2] = {{"_seconds_total", " time"},
                                             {"_timestamp_seconds", ""},
                                             {"_total", ""},
                                             {"_seconds", ""},
                                             {"_bytes", ""},
                                             {"_ratio", ""}};
    TR_AUTO(char) *words = tr_strdup(name + (tr_starts_with(name, "tailrace_") ? strlen("tailrace_") : 0));
    for (size_t i = 0; i < TR_COUNT(endings); i++) {
        size_t length = strlen(words), cut = strlen(endings[i][0]);
        if (length > cut && tr_same(words + length - cut, endings[i][0]))
            memcpy(words + length - cut, endings[i][1], strlen(endings[i][1]) + 1);
    }
    for (char *c = words; (c = strchr(c, '_'));)
        *c = ' ';
    tr_buffer_printf(out, value_follows ? "%*s%-*s " : "%*s%-*s", indent, "", value_follows ? VALUE_COLUMN - indent : 0,
                     words);
}

/* One of a list, such as a partition, on one line. */
static void add_item(tr_buffer *out, int indent, json_t *item)
{
    const char *name, *separator = NULL;
    json_t *value;
    json_object_foreach (item, name, value) {
        tr_buffer_printf(out, "%*s%s ", separator ? 0 : indent, separator ? separator : "", name);
        add_value(out, name, value);
        separator = ", ";
    }
    tr_buffer_add_string(out, separator ? "\n" : "");
}

static void add_facts(tr_buffer *out, int indent, json_t *facts)
{
    const char *name;
    json_t *value, *item;
    size_t index;
    json_object_foreach (facts, name, value) {
        if (json_is_null(value) || (json_is_array(value) && !json_array_size(value)))
            continue;
        bool simple = !json_is_object(value) && !json_is_object(json_array_get(value, 0));
        add_label(out, indent, name, simple);
        if (simple)
            add_value(out, name, value);
        tr_buffer_add_char(out, '\n');
        add_facts(out, indent + 2, value);
        json_array_foreach (value, index, item)
            add_item(out, indent + 2, item);
    }
}

/* Series that share their first label share a line: "public.t  insert: 5, update: 2". */
static void add_family(tr_buffer *out, const char *name, json_t *series)
{
    TR_AUTO(json_t) *lines = json_object();
    size_t index;
    json_t *one, *label;
    const char *key;
    json_array_foreach (series, index, one) {
        const char *first = NULL;
        TR_AUTO(tr_buffer) text = {0};
        json_object_foreach (json_object_get(one, "labels"), key, label) {
            if (first)
                tr_buffer_printf(&text, "%s: ", json_string_value(label));
            first = first ? first : json_string_value(label);
        }
        add_value(&text, name, json_object_get(one, "value"));
        const char *so_far = json_string_value(json_object_get(lines, first ? first : ""));
        json_object_set_new(lines, first ? first : "",
                            json_sprintf("%s%s%s", so_far ? so_far : "", so_far ? ", " : "", tr_buffer_string(&text)));
    }
    add_label(out, 2, name, json_object_get(lines, ""));
    json_object_foreach (lines, key, one)
        if (*key)
            tr_buffer_printf(out, "\n    %-*s %s", VALUE_COLUMN - 4, key, json_string_value(one));
        else
            tr_buffer_add_string(out, json_string_value(one));
    tr_buffer_add_char(out, '\n');
}

/* The flows that are not live come first. */
static void describe_flows(tr_buffer *out, json_t *flows)
{
    size_t index;
    json_t *flow;
    tr_buffer_add_string(out, json_array_size(flows) ? "\nFlows\n" : "");
    for (int live = 0; live <= 1; live++) {
        json_array_foreach (flows, index, flow) {
            const char *from = tr_string_in(flow, "from"), *to = tr_string_in(flow, "to"),
                       *why = tr_text_in(flow, "reason");
            if (live != tr_same(tr_string_in(flow, "state"), tr_flow_state_names[TR_FLOW_LIVE]))
                continue;
            TR_AUTO(char) *name = tr_same(from, to) ? tr_strdup(from) : tr_format("%s -> %s", from, to);
            tr_buffer_printf(out, "  %-*s %s%s%s\n", VALUE_COLUMN - 2, name, tr_string_in(flow, "state"),
                             why ? ": " : "", why ? why : "");
        }
    }
}

static void describe(tr_buffer *out, json_t *status)
{
    bool runs = tr_flag_in(status, "running");
    json_t *sink = json_object_get(status, "sink");
    tr_buffer_printf(out, "%s: %s", tr_string_in(status, "pipeline"), tr_string_in(status, "phase"));
    tr_buffer_printf(out, runs ? " (process %d)\n" : "\n", (int)tr_number_in(status, "pid"));
    if (tr_text_in(status, "error"))
        tr_buffer_printf(out, "last error: %s\n", tr_string_in(status, "error"));
    tr_buffer_add_string(out, tr_text_in(sink, "error")
                                  ? "\nSource (progress is kept at the sink, so it is missing here)\n"
                                  : "\nSource\n");
    add_facts(out, 2, json_object_get(status, "source"));
    tr_buffer_add_string(out, "\nSink\n");
    add_facts(out, 2, sink);
    describe_flows(out, json_object_get(status, "flows"));

    json_t *metrics = json_object_get(status, "metrics"), *series;
    const char *name;
    if (json_object_size(metrics)) {
        tr_buffer_add_string(out, "\nSince the daemon started, as it reported ");
        add_value(out, "timestamp", json_object_get(status, "reported_at"));
        tr_buffer_add_char(out, '\n');
    }
    json_object_foreach (metrics, name, series)
        if (!tr_same(name, "tailrace_build_info"))
            add_family(out, name, series);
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
            describe(out, status);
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
