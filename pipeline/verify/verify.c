#include "pipeline/verify/verify.h"

#include <inttypes.h>
#include <malloc.h>

#include "core/base/log.h"
#include "pipeline/control/stamps.h"
#include "pipeline/runtime/run.h"

/* What is known of a sink table from the tables that are written to it. */
typedef struct {
    const tr_table *shape;
    TR_LIST(const char *) sources;
    TR_LIST(const char *) varying; /* the names of columns that are not deterministic */
    bool rows_vary;
    bool keeps_rows; /* that the source no longer has */
    tr_keeping keeping;
} subject;

/* The session runs as any other, but between two adapters: its source shadows, and its sink rehearses. */
typedef struct {
    tr_source source;
    tr_sink sink;
    tr_meeting meeting;
    const tr_definition *real;
    tr_difference_visit *visit;
    tr_verification *verification;
    tr_arena arena;
    tr_map subjects; /* by the sink table's id */

    tr_stored seen; /* the sink's records at the last look */
    bool met;
    const subject *comparing;
    uint64_t found, kept;
    int result;
    tr_error error;
} verifier;

#define VERIFIER(pointer, member) ((verifier *)(void *)((char *)(pointer)-offsetof(verifier, member)))

static int look(tr_meeting *meeting, tr_checkpoint *committed, tr_error *error)
{
    verifier *v = VERIFIER(meeting, meeting);
    TR_TRY(v->real->sink->type->freeze(v->real->sink, committed, error));
    tr_stored_clear(&v->seen);
    /* Only the flows are wanted, and the labels of thousands of tables take megabytes. */
    TR_CHECKPOINT_EACH (key, committed, "pipeline:table:")
        tr_checkpoint_set(committed, key, NULL);
    return tr_stored_load(v->real, committed, &v->seen, error);
}

static bool awaits_snapshot(tr_meeting *meeting, const char *table_name)
{
    verifier *v = VERIFIER(meeting, meeting);
    return tr_reconcile_orders(v->real, &v->seen.flows, table_name).snapshot;
}

static int shadow(tr_source *source, TR_UNUSED const tr_checkpoint *committed, tr_feed *feed, tr_error *error)
{
    verifier *v = VERIFIER(source, source);
    /* This thread cannot reuse what another freed after reading the sink's records, which may be megabytes. */
    malloc_trim(0);
    TR_TRY(v->real->source->type->shadow(v->real->source, feed, &v->meeting, error));
    TR_TRY(feed->sync(feed, error));
    v->met = true;
    return 0;
}

static int keep_alive(tr_source *source, tr_feed *feed, tr_error *error)
{
    verifier *v = VERIFIER(source, source);
    return v->real->source->type->keep_alive ? v->real->source->type->keep_alive(v->real->source, feed, error) : 0;
}

static void release_source(tr_source *source, TR_UNUSED uint64_t durable)
{
    tr_source *real = VERIFIER(source, source)->real->source;
    if (real->type->release)
        real->type->release(real, 0);
}

static subject *subject_named(verifier *v, const char *id)
{
    subject *s = tr_map_get(&v->subjects, id);
    if (!s)
        tr_map_put(&v->subjects, id, s = TR_NEW(&v->arena, subject, 1));
    return s;
}

/* Of the real checkpoint it starts with the labels alone, which know the columns that `*` leaves out. */
static int rehearse(tr_sink *adapter, TR_UNUSED const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    verifier *v = VERIFIER(adapter, sink);
    const tr_definition *real = v->real;
    TR_AUTO(tr_checkpoint) stored = {0};
    TR_AUTO(tr_stored) records = {0};
    TR_AUTO(tr_batch) labels = {0};
    TR_TRY(real->sink->type->peek(real->sink, &stored, error));
    if (!tr_checkpoint_count(&stored))
        return tr_fail(error, TR_CONFIG, "pipeline %s has not written to this sink yet; run it first",
                       real->settings.name);
    TR_TRY(tr_stored_load(real, &stored, &records, error));
    TR_MAP_EACH (entry, &records.labels.by_key)
        records.labels.unsaved = ((tr_table_labels *)entry->value)->unsaved = true;
    tr_stored_save_labels(&records.labels, &labels);
    for (size_t i = 0; i < labels.checkpoint.count; i++)
        tr_checkpoint_set(committed, labels.checkpoint.items[i].key, labels.checkpoint.items[i].value);
    TR_MAP_EACH (entry, &records.flows.sink_tables) {
        const tr_flow_list flows = ((const tr_sink_table *)entry->value)->flows;
        subject *s = subject_named(v, entry->key);
        s->keeping = ((const tr_sink_table *)entry->value)->keeping;
        for (size_t i = 0; i < flows.count; i++)
            s->keeps_rows |= tr_flow_keeps_rows(flows.items[i]) && (!s->keeping || flows.items[i]->kept);
    }
    return real->sink->type->rehearse(real->sink, error);
}

static int expect(tr_sink *adapter, const tr_table *const *tables, size_t count, tr_error *error)
{
    tr_sink *sink = VERIFIER(adapter, sink)->real->sink;
    return sink->type->expect ? sink->type->expect(sink, tables, count, error) : 0;
}

static int define(tr_sink *adapter, const tr_table *table, bool altered, tr_error *error)
{
    verifier *v = VERIFIER(adapter, sink);
    subject_named(v, table->full_name)->shape = table;
    return v->real->sink->type->define(v->real->sink, table, altered, error);
}

static int alter(tr_sink *adapter, const tr_alteration *step, tr_error *error)
{
    verifier *v = VERIFIER(adapter, sink);
    if (step->kind == TR_REMOVE_TABLE)
        subject_named(v, step->before->full_name)->shape = NULL;
    return v->real->sink->type->alter(v->real->sink, step, error);
}

static int write_changes(tr_sink *adapter, const tr_change *changes, size_t count, tr_error *error)
{
    tr_sink *sink = VERIFIER(adapter, sink)->real->sink;
    return sink->type->write(sink, changes, count, error);
}

static int commit(tr_sink *adapter, const tr_checkpoint *changes, tr_error *error)
{
    tr_sink *sink = VERIFIER(adapter, sink)->real->sink;
    return sink->type->commit(sink, changes, error);
}

static int take_difference(void *context, const tr_difference *difference, tr_error *error)
{
    verifier *v = context;
    const tr_table *table = v->comparing->shape;
    tr_policy policy = v->real->policy;
    bool adds_columns =
        (policy.events & TR_EVENT_ADD_COLUMN) && policy.behavior != TR_IGNORE && policy.behavior != TR_TRY_EVOLVE;
    if (difference->kind == TR_COLUMN_MISSING && !adds_columns) {
        tr_log(TR_LOG_INFO, "%s: skipping column %s, which the file does not have added at the sink", table->full_name,
               difference->columns);
        return 0;
    }
    if (difference->kind == TR_ROW_EXTRA && v->comparing->keeps_rows) {
        v->kept++;
        return 0;
    }
    v->found++;
    return v->visit(table, difference, error);
}

static int compare(verifier *v, const subject *s, tr_error *error)
{
    const tr_table *table = s->shape;
    bool *skipped = TR_NEW(&v->arena, bool, table->column_count), comparable = !s->rows_vary;
    for (size_t i = 0; i < s->varying.count; i++) {
        int column = tr_table_find(table, s->varying.items[i]);
        if (column < 0 || skipped[column])
            continue;
        skipped[column] = true;
        comparable = comparable && !tr_column_set_has(table->key, (uint32_t)column);
        tr_log(TR_LOG_INFO, "%s: skipping column %s, which is not deterministic", table->full_name,
               s->varying.items[i]);
    }
    if (!comparable) {
        tr_log(TR_LOG_WARNING, "%s: not verified, since its rows or keys do not follow from the source's rows alone",
               table->full_name);
        v->verification->tables_skipped++;
        return 0;
    }
    if (s->keeping == TR_KEEPS_CHANGES) {
        tr_log(TR_LOG_WARNING, "%s: not verified, since it has changes and not the source's rows", table->full_name);
        v->verification->tables_skipped++;
        return 0;
    }
    tr_comparison comparison = {table, skipped, take_difference, v, .ended_by = tr_stamp_of_ending(s->keeping)};
    v->comparing = s;
    v->found = v->kept = 0;
    TR_TRY(v->real->sink->type->compare(v->real->sink, &comparison, error));
    v->verification->differences += v->found;
    for (size_t i = 0; v->found && i < s->sources.count; i++)
        tr_map_put(&v->verification->to_copy, s->sources.items[i], v->verification);
    tr_log(TR_LOG_INFO, "%s: rows compared: %" PRIu64 ", differences: %" PRIu64, table->full_name, comparison.rows,
           v->found);
    if (v->kept)
        tr_log(TR_LOG_INFO, "%s: rows that it keeps, and the source no longer has: %" PRIu64, table->full_name,
               v->kept);
    return 0;
}

/* The stand-ins vanish with the session, so this is the last moment to compare. */
static void compare_and_release(tr_sink *adapter)
{
    verifier *v = VERIFIER(adapter, sink);
    TR_MAP_EACH (entry, &v->subjects)
        if (v->met && v->result == 0 && ((subject *)entry->value)->shape)
            v->result = compare(v, entry->value, &v->error);
    v->real->sink->type->release(v->real->sink);
}

static int note_output(verifier *v, const tr_table *source, const tr_table *output, const bool *varies, bool rows_vary,
                       tr_error *error)
{
    const tr_table *destinations;
    size_t count;
    TR_TRY(tr_router_apply(&v->real->routes, output, &v->arena, &destinations, &count, error));
    for (size_t i = 0; i < count; i++) {
        subject *s = subject_named(v, destinations[i].full_name);
        TR_PUSH(s->sources, tr_arena_string(&v->arena, source->full_name));
        s->rows_vary = s->rows_vary || rows_vary;
        for (uint32_t column = 0; varies && column < output->column_count; column++)
            if (varies[column])
                TR_PUSH(s->varying, tr_arena_string(&v->arena, output->columns[column].name));
    }
    return 0;
}

static int study(verifier *v, const tr_outline *outline, tr_error *error)
{
    const tr_views *views = v->real->views;
    TR_MAP_EACH (entry, &outline->plans) {
        const tr_plan *plan = entry->value;
        const tr_rule_facts *facts = plan->rule ? tr_bound_rule_facts(plan->rule) : &(tr_rule_facts){0};
        if (plan->result.table)
            TR_TRY(note_output(v, plan->input, plan->result.table, facts->varies, facts->rows_vary, error));
        for (size_t i = 0; i < outline->bound_view_count; i++) {
            const tr_bound_view *view = &outline->bound_views[i];
            if (view->result && tr_view_ref(&views->entries[i].view, plan->input->full_name))
                TR_TRY(note_output(v, plan->input, view->result->output, NULL, view->varies || view->result->watermark,
                                   error));
        }
    }
    return 0;
}

static int run_shadow(verifier *v, tr_run *run, tr_error *error)
{
    TR_TRY(tr_run_check(run, error));
    TR_TRY(study(v, &run->checked.outline, error));
    tr_outline_clear(&run->checked.outline);
    const tr_source_type source_type = {
        .name = v->source.type->name, .run = shadow, .keep_alive = keep_alive, .release = release_source};
    const tr_sink_type sink_type = {.name = v->sink.type->name,
                                    .claim = rehearse,
                                    .expect = expect,
                                    .define = define,
                                    .alter = alter,
                                    .write = write_changes,
                                    .commit = commit,
                                    .release = compare_and_release};
    tr_definition adapted = *v->real;
    v->source.type = &source_type;
    v->sink.type = &sink_type;
    adapted.source = &v->source;
    adapted.sink = &v->sink;
    adapted.only_mirrors = true;
    tr_session session = {.definition = &adapted, .checked = &run->checked, .progress = &run->progress};
    if (tr_session_run(&session, error) < 0 && !v->met)
        return -1;
    *error = v->error;
    return v->result;
}

int tr_verify(tr_definition *definition, tr_difference_visit *visit, tr_verification *verification, tr_error *error)
{
    if (!definition->sink->type->compare)
        return tr_fail(error, TR_CONFIG, "verify needs a database to compare, and this is a %s sink",
                       definition->sink->type->name);
    if (!definition->source->type->shadow)
        return tr_fail(error, TR_CONFIG,
                       "verify needs a source that has tables to compare with, and this is a %s source",
                       definition->source->type->name);
    verifier v = {*definition->source, *definition->sink, {look, awaits_snapshot}, definition, visit, verification};
    tr_run run;
    _Atomic uint64_t rejected = 0;
    definition->rehearsal_rejects = &rejected;
    tr_run_init(&run, definition);
    int result = run_shadow(&v, &run, error);
    verification->rejected = rejected;
    verification->sink_is_behind = v.meeting.sink_is_behind;
    tr_run_clear(&run);
    TR_MAP_EACH (entry, &v.subjects) {
        free(((subject *)entry->value)->sources.items);
        free(((subject *)entry->value)->varying.items);
    }
    tr_map_free(&v.subjects);
    tr_stored_clear(&v.seen);
    tr_arena_free(&v.arena);
    return result;
}
