#include "tests/simulator/file.h"

#include <stdio.h>

#include "tests/simulator/story.h"

struct wishes wishes;
pipeline_file file;

static void add_rule(tr_buffer *out, const wish *w, const version *v)
{
    const char *email = v->columns[EMAIL].id ? v->columns[EMAIL].name : NULL;
    const char *key = v->columns[w->keyed_by_code && w->route < MERGED_WITH_ORIGIN ? CODE : ID].name;
    TR_AUTO(tr_buffer) items = {0}, keys = {0};
    if (email && w->mask == LEFT_OUT)
        tr_buffer_printf(&items, " EXCEPT (%s)", email);
    else if (email && w->mask == MASKED)
        tr_buffer_printf(&items, ", UPPER(%s) AS %s", email, email);
    else if (email && w->names_email)
        tr_buffer_printf(&items, ", %s", email);
    if (w->answers)
        tr_buffer_printf(&items, ", %s", v->columns[SCORE + w->answers % 2].name);
    if (w->route == MERGED_WITH_ORIGIN) {
        tr_buffer_add_string(&items, ", __table_name__ AS origin");
        tr_buffer_printf(&keys, ", primary-keys: 'origin, %s'", key);
    } else if (key == v->columns[CODE].name) {
        tr_buffer_printf(&keys, ", primary-keys: %s", key);
    }
    if (w->keeping) {
        tr_buffer_printf(&keys, ", write-mode: %s", tr_keeping_names[w->keeping]);
    } else if (w->mode == TR_SOFT_DELETE) {
        tr_buffer_add_string(&items, ", __data_event_type__ AS op");
        tr_buffer_add_string(&keys, ", converter-after-transform: SOFT_DELETE");
    }
    if (w->filtered)
        tr_buffer_printf(&keys, ", filter: %s < %d", v->columns[SCORE].name, LEAST_FILTERED_SCORE);
    if (items.length || keys.length)
        tr_buffer_printf(out, "  - {source-table: public.t%d, optional: true, projection: '*%s'%s}\n", v->name,
                         tr_buffer_string(&items), tr_buffer_string(&keys));
}

static bool is_sent_whole(int index)
{
    const wish *w = &wishes.tables[index];
    return world.tables[index].exists && w->exclusion != EXCLUDED_AT_SOURCE && w->mode != TR_APPEND_ONLY;
}

bool view_is_possible(view_wish view)
{
    return view.kind && is_sent_whole(view.table) &&
           (view_is_graph(view) ? is_sent_whole(view.other) : version_of(view.table)->whole_old_rows);
}

static void add_graph(tr_buffer *out, view_wish view)
{
    const version *a = version_of(view.table), *b = version_of(view.other);
    const char *group = a->columns[GROUP].name, *score = a->columns[SCORE].name;
    if (view.kind == NOT_IN) {
        tr_buffer_printf(out, "* FROM public.t%d WHERE %s NOT IN (SELECT b.%s FROM public.t%d b WHERE b.%s > 0)",
                         a->name, score, b->columns[SCORE].name, b->name, b->columns[GROUP].name);
        return;
    }
    if (view.kind == JOINED_SUMS)
        tr_buffer_printf(out, "a.%s AS label, count(*) AS n, sum(b.%s) AS result", group, b->columns[SCORE].name);
    else
        tr_buffer_printf(out, "a.*, b.%s AS other_id, b.large AS other_large", b->columns[ID].name);
    tr_buffer_printf(out, " FROM public.t%d a %sJOIN public.t%d b ON a.%s = b.%s", a->name,
                     view.kind == LEFT_JOIN ? "LEFT " : "", b->name, view.kind == LEFT_JOIN ? score : group,
                     b->columns[GROUP].name);
    if (view.kind == JOINED_SUMS)
        tr_buffer_printf(out, " GROUP BY a.%s", group);
}

static void add_block(tr_buffer *out, view_wish view)
{
    const version *v = version_of(view.table);
    const char *group = v->columns[GROUP].name, *score = v->columns[SCORE].name;
    if (view.kind <= BY_CODE)
        tr_buffer_add_string(out, "*");
    else if (view.kind == TOTAL)
        tr_buffer_printf(out, "count(*) AS n, sum(%s) AS result", score);
    else
        tr_buffer_printf(out, "%s AS label, count(*) AS n, %s(%s) AS result", group, view.kind == SUMS ? "sum" : "max",
                         score);
    tr_buffer_printf(out, " FROM public.t%d", v->name);
    if (view.kind == SOME_ROWS)
        tr_buffer_printf(out, " WHERE %s > 0", group);
    else if (view.kind == SUMS || view.kind == GREATEST)
        tr_buffer_printf(out, " GROUP BY %s", group);
}

static void add_view(tr_buffer *out, int number, view_wish view)
{
    const version *v = version_of(view.table);
    tr_buffer_printf(out, "  - {name: views.v%d, query: 'SELECT ", number);
    (view_is_graph(view) ? add_graph : add_block)(out, view);
    tr_buffer_printf(out, "', write-mode: %s%s%s}\n", tr_keeping_names[view.keeping],
                     view.kind == BY_CODE ? ", primary-keys: " : "", view.kind == BY_CODE ? v->columns[CODE].name : "");
}

static void add_unless_empty(tr_buffer *out, const char *before, tr_buffer *part, const char *after)
{
    if (part->length)
        tr_buffer_printf(out, "%s%s%s", before, tr_buffer_string(part), after);
}

static void list_name(tr_buffer *list, int name)
{
    tr_buffer_printf(list, "%spublic.t%d", list->length ? ", " : "", name);
}

static void add_settings(tr_buffer *out, const settings *s)
{
    static const char *const behaviors[] = {NULL, "evolve", "try_evolve", "lenient", "ignore", "exception"};
    tr_buffer_printf(out, "pipeline: {name: simulated, parallelism: %d", s->parallelism);
    if (s->behavior)
        tr_buffer_printf(out, ", schema.change.behavior: %s", behaviors[s->behavior]);
    if (s->on_rule_change)
        tr_buffer_printf(out, ", on-rule-change: %s", s->on_rule_change == CONTINUE ? "continue" : "resnapshot");
    tr_buffer_add_string(out, s->pauses ? ", on-error: pause-table}" : "}");
}

void file_write(pipeline_file *out)
{
    TR_AUTO(tr_buffer) all = {0}, rules = {0}, routes = {0}, views = {0};
    TR_AUTO(tr_buffer) at_source = {0}, at_sink = {0}, append_only = {0};
    *out = (pipeline_file){.settings = wishes.settings};
    for (int name = 0; name < NAMES; name++) {
        int index = world_named(name);
        const wish *w = &out->tables[name];
        if (index >= 0)
            out->tables[name] = wishes.tables[index];
        out->targets[name] = w->route == OWN_NAME     ? intern("public.t%d", name)
                             : w->route == OTHER_NAME ? intern("out.r%d", index)
                                                      : intern("out.%s", w->route == MERGED ? "merged" : "origins");
        size_t start = rules.length;
        if (index >= 0 && w->exclusion != EXCLUDED_AT_SOURCE)
            add_rule(&rules, w, version_of(index));
        out->rule_hashes[name] = tr_hash(tr_buffer_string(&rules) + start, rules.length - start,
                                         tr_hash_string(out->targets[name], w->exclusion + 4 * w->mode));
        if (w->route)
            tr_buffer_printf(&routes, "  - {source-table: public.t%d, sink-table: %s}\n", name, out->targets[name]);
        if (w->exclusion)
            list_name(w->exclusion == EXCLUDED_AT_SOURCE ? &at_source : &at_sink, name);
        if (w->mode == TR_APPEND_ONLY)
            list_name(&append_only, name);
    }
    for (int i = 0; i < VIEWS; i++)
        if (view_is_possible(wishes.settings.views[i]))
            add_view(&views, i, wishes.settings.views[i]);
        else
            out->settings.views[i].kind = NO_VIEW;

    tr_buffer_add_string(&all, "source: {type: world");
    add_unless_empty(&all, ", tables.exclude: '", &at_source, "'");
    add_unless_empty(&all, ", tables.append-only: '", &append_only, "'");
    tr_buffer_printf(&all, "}\nsink: {type: %s", out->settings.sink_is_log ? "log" : "database");
    add_unless_empty(&all, ", tables.exclude: '", &at_sink, "'");
    tr_buffer_add_string(&all, "}\n");
    add_unless_empty(&all, "transform:\n", &rules, "");
    add_unless_empty(&all, "route:\n", &routes, "");
    add_unless_empty(&all, "view:\n", &views, "");
    add_settings(&all, &out->settings);
    snprintf(out->text, sizeof out->text, "%s", tr_buffer_string(&all));
}

bool file_is_stale(void)
{
    pipeline_file wanted;
    file_write(&wanted);
    return !tr_same(wanted.text, file.text);
}
