#include "daemon/cli/status_text.h"

#include <ctype.h>

#include "core/base/utf8.h"
#include "pipeline/control/flow.h"

enum { VALUE_COLUMN = 36, LONGEST_LINE = 160, LISTED_FLOWS = 5, LISTED_COPIES = 2 };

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

static void add_flow(tr_buffer *out, const json_t *flow)
{
    const char *from = tr_string_in(flow, "from"), *to = tr_string_in(flow, "to"), *why = tr_text_in(flow, "reason");
    TR_AUTO(char) *name = tr_same(from, to) ? tr_strdup(from) : tr_format("%s -> %s", from, to);
    tr_buffer_printf(out, "  %-*s %s%s%s", VALUE_COLUMN - 2, name, tr_string_in(flow, "state"), why ? ": " : "",
                     why ? why : "");
    double bytes = json_number_value(json_object_get(flow, "state_bytes"));
    if (bytes > 0) {
        tr_buffer_add_string(out, "; keeps ");
        add_size(out, bytes);
    }
    tr_buffer_add_char(out, '\n');
}

static bool is_in(const json_t *flow, tr_flow_state state)
{
    return tr_same(tr_string_in(flow, "state"), tr_flow_state_names[state]);
}

static const tr_flow_state by_urgency[] = {TR_FLOW_FAILED,      TR_FLOW_LOADING,  TR_FLOW_PENDING,
                                           TR_FLOW_CATCHING_UP, TR_FLOW_DETACHED, TR_FLOW_LIVE};

static void describe_flows(tr_buffer *out, json_t *flows)
{
    size_t index;
    json_t *flow;
    tr_buffer_add_string(out, json_array_size(flows) ? "\nFlows\n" : "");
    for (size_t i = 0; i < TR_COUNT(by_urgency); i++)
        json_array_foreach (flows, index, flow)
            if (is_in(flow, by_urgency[i]))
                add_flow(out, flow);
}

static void add_heading(tr_buffer *out, json_t *status)
{
    tr_buffer_printf(out, "%s: %s", tr_string_in(status, "pipeline"), tr_string_in(status, "phase"));
    tr_buffer_printf(out, tr_flag_in(status, "running") ? " (process %d)\n" : "\n", (int)tr_number_in(status, "pid"));
    if (tr_text_in(status, "error"))
        tr_buffer_printf(out, "last error: %s\n", tr_string_in(status, "error"));
}

void tr_status_add_all(tr_buffer *out, json_t *status)
{
    json_t *sink = json_object_get(status, "sink");
    add_heading(out, status);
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

/* The summary */

/* The sum of a metric's series; with `label`, of those in which it has that value. */
static double total_of(json_t *status, const char *metric, const char *label, const char *value)
{
    double total = 0;
    size_t index;
    json_t *series;
    json_array_foreach (json_object_get(json_object_get(status, "metrics"), metric), index, series)
        if (!label || tr_same(tr_text_in(json_object_get(series, "labels"), label), value))
            total += json_number_value(json_object_get(series, "value"));
    return total;
}

static void add_problems(tr_buffer *out, json_t *status)
{
    static const char *const ends[] = {"source", "sink"};
    static const char left_out[] = "tables that match but cannot be captured: %.0f; `check` names them";
    static const struct {
        const char *metric, *text;
    } counted[] = {
        {"tailrace_reload_failed", "the last reload was refused, so an older file is running; `check` says why"},
        {"tailrace_postgres_tables_left_out", left_out},
        {"tailrace_mysql_tables_left_out", left_out},
        {"tailrace_postgres_blocking_pid", "a copy waits for the transaction of server process %.0f"},
        {"tailrace_dead_letters_total", "dead letters since the daemon started: %.0f"},
    };
    for (size_t i = 0; i < TR_COUNT(ends); i++)
        if (tr_text_in(json_object_get(status, ends[i]), "error"))
            tr_buffer_printf(out, "problem: the %s did not answer: %s\n", ends[i],
                             tr_string_in(json_object_get(status, ends[i]), "error"));
    if (tr_same(tr_text_in(json_object_get(status, "source"), "slot_state"), "invalidated"))
        tr_buffer_add_string(out, "problem: the source has invalidated the slot\n");
    for (size_t i = 0; tr_flag_in(status, "running") && i < TR_COUNT(counted); i++) {
        double total = total_of(status, counted[i].metric, NULL, NULL);
        if (total == 0)
            continue;
        tr_buffer_add_string(out, "problem: ");
        tr_buffer_printf(out, counted[i].text, total);
        tr_buffer_add_char(out, '\n');
    }
}

static void cut_line(tr_buffer *out, size_t start)
{
    if (out->length - start <= LONGEST_LINE + 1)
        return;
    out->length = start + tr_utf8_prefix(out->data + start, out->length - start, LONGEST_LINE - 3);
    out->length -= out->data[out->length - 1] == '\n';
    tr_buffer_add_string(out, "...\n");
}

/* A live flow is named only if all are. */
static void summarize_flows(tr_buffer *out, json_t *flows)
{
    TR_AUTO(tr_buffer) counts = {0}, lines = {0};
    size_t index, listed = 0, unlisted = 0;
    json_t *flow;
    for (size_t i = 0; i < TR_COUNT(by_urgency); i++) {
        bool is_listed = by_urgency[i] != TR_FLOW_LIVE || json_array_size(flows) <= LISTED_FLOWS;
        size_t count = 0;
        json_array_foreach (flows, index, flow) {
            size_t start = lines.length;
            count += is_in(flow, by_urgency[i]);
            if (!is_in(flow, by_urgency[i]) || !is_listed)
                continue;
            if (listed++ < LISTED_FLOWS)
                add_flow(&lines, flow);
            else
                unlisted++;
            cut_line(&lines, start);
        }
        if (count)
            tr_buffer_printf(&counts, "%s%zu %s", counts.length ? ", " : "", count, tr_flow_state_names[by_urgency[i]]);
    }
    if (counts.length)
        tr_buffer_printf(out, "\nFlows: %s\n%s", tr_buffer_string(&counts), tr_buffer_string(&lines));
    if (unlisted)
        tr_buffer_printf(out, "  and %zu more that are not live\n", unlisted);
}

/* Its simple facts and the lengths of its lists share a line. The first copies that have begun follow. */
static void summarize_end(tr_buffer *out, const char *title, json_t *facts)
{
    const char *name;
    json_t *value;
    tr_buffer_printf(out, "%s: %s", title, tr_string_in(facts, "type"));
    json_object_foreach (facts, name, value) {
        if (json_is_null(value) || json_is_object(value) || tr_same(name, "type") || tr_same(name, "error"))
            continue;
        tr_buffer_add_string(out, ", ");
        add_label(out, 0, name, false);
        tr_buffer_add_char(out, ' ');
        if (json_is_array(value))
            tr_buffer_add_int(out, (int64_t)json_array_size(value));
        else
            add_value(out, name, value);
    }
    tr_buffer_add_char(out, '\n');
    size_t listed = 0;
    json_object_foreach (json_object_get(facts, "copies"), name, value)
        if (json_is_string(value) && isdigit((unsigned char)*json_string_value(value)) && listed++ < LISTED_COPIES)
            tr_buffer_printf(out, "  %-*s %s\n", VALUE_COLUMN - 2, name, json_string_value(value));
}

static void summarize_slot(tr_buffer *out, const json_t *source)
{
    static const char *const names[] = {"type", "slot", "slot_state", "wal_held_bytes"};
    TR_AUTO(json_t) *facts = json_pack("{ss}", "progress", "unknown without the sink");
    for (size_t i = 0; i < TR_COUNT(names); i++)
        if (json_object_get(source, names[i]))
            json_object_set(facts, names[i], json_object_get(source, names[i]));
    summarize_end(out, "Source", facts);
}

static void add_measure(tr_buffer *out, json_t *status, const char *before, const char *metric)
{
    TR_AUTO(json_t) *value = json_real(total_of(status, metric, NULL, NULL));
    tr_buffer_add_string(out, before);
    add_value(out, metric, value);
}

static void summarize_metrics(tr_buffer *out, json_t *status)
{
    static const char *const ops[] = {"read", "insert", "update", "delete"};
    if (!json_object_size(json_object_get(status, "metrics")))
        return;
    tr_buffer_add_string(out, "Rows since the daemon started");
    for (size_t i = 0; i < TR_COUNT(ops); i++)
        tr_buffer_printf(out, "%s %s: %.0f", i ? "," : ";", ops[i],
                         total_of(status, "tailrace_changes_total", "op", ops[i]));
    add_measure(out, status, "\nLast commit ", "tailrace_last_commit_timestamp_seconds");
    if (tr_flag_in(status, "running"))
        add_measure(out, status, ", lag ", "tailrace_lag_seconds");
    tr_buffer_printf(out, ", retries %.0f\n", total_of(status, "tailrace_retries_total", NULL, NULL));
}

void tr_status_add_summary(tr_buffer *out, json_t *status)
{
    add_heading(out, status);
    add_problems(out, status);
    summarize_flows(out, json_object_get(status, "flows"));
    tr_buffer_add_char(out, '\n');
    json_t *source = json_object_get(status, "source");
    /* With no position to go by, the source would say that nothing has been copied. */
    if (tr_text_in(json_object_get(status, "sink"), "error"))
        summarize_slot(out, source);
    else
        summarize_end(out, "Source", source);
    summarize_end(out, "Sink", json_object_get(status, "sink"));
    summarize_metrics(out, status);
    tr_buffer_add_string(out, "--all lists every table and metric.\n");
}
