/* In the reader's thread: from a version of a source table to its plan, and to the TR_SCHEMA change that tells of it.
 */
#include "core/base/log.h"
#include "core/types/schema_diff.h"
#include "pipeline/control/pauses.h"
#include "pipeline/runtime/stages.h"

/* A source that cannot list its tables has shown its usual ones by then. */
enum { SETTLED_AFTER_MS = 60000 };

static int fail_with(const tr_diagnostics *diagnostics, const tr_table *table, tr_error *error)
{
    TR_AUTO(tr_buffer) text = {0};
    for (size_t i = 0; i < diagnostics->list.count; i++)
        if (diagnostics->list.items[i].severity == TR_PROBLEM)
            tr_buffer_printf(&text, "%s%s", text.length ? "; also " : "", diagnostics->list.items[i].text);
    return tr_fail(error, TR_CONFIG, "%s (for %s as the source now sends it)", tr_buffer_string(&text),
                   table->full_name);
}

/* The check at the start has opened the table's functions. They serve if nothing has changed since. */
static void borrow_functions(tr_session *s, tr_plan *plan)
{
    tr_map *checked = &s->checked->outline.plans;
    tr_plan *opened = tr_map_get(checked, plan->input->full_name);
    if (!opened || !opened->seats[0].runner || !tr_plan_is_like(opened, plan))
        return;
    tr_bound_rule *unopened = plan->rule;
    plan->rule = opened->rule;
    plan->seats[0].runner = TR_TAKE(opened->seats[0].runner);
    opened->rule = unopened;
    tr_plan_describe(plan);
}

static int make_plan(tr_session *s, const tr_table *table, const tr_table *present, tr_plan **result, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    TR_AUTO(tr_plan) *plan = tr_plan_make(s->definition, &s->records.labels, table, present, &diagnostics);
    if (!plan)
        return fail_with(&diagnostics, table, error);
    if (s->views && !plan->result.held && table->selection != TR_EXCLUDED)
        TR_TRY(tr_views_declare(s->views, table, error));
    for (size_t i = 0; !s->checked->survey.tables.count && i < diagnostics.list.count; i++)
        tr_log(TR_LOG_WARNING, "%s", diagnostics.list.items[i].text);
    borrow_functions(s, plan);
    *result = TR_TAKE(plan);
    return 0;
}

/* The table with the names that its columns have now, where those are free; or NULL if that changes none. */
static const tr_table *with_present_names(const tr_table *table, const tr_table *present, tr_arena *arena)
{
    if (!present)
        return NULL;
    tr_table *renamed = tr_table_copy(arena, table);
    tr_column *columns = (tr_column *)renamed->columns;
    const int32_t *now = tr_schema_diff(table, present, TR_BY_ID, arena);
    bool differs = false;
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (now[i] >= 0 && tr_table_find(renamed, present->columns[now[i]].name) < 0) {
            columns[i].name = tr_arena_string(arena, present->columns[now[i]].name);
            differs = true;
        }
    }
    return differs ? renamed : NULL;
}

/*
 * The file was checked against the source's present, which a stream that is behind has not reached. If the file does
 * not fit an older version, its columns get their present names early, and keep them from then on. If that is not
 * enough, the version is refused, and `*plan` stays NULL.
 */
static int plan_version(tr_session *s, tr_declaration *declaration, tr_plan **plan, tr_error *error)
{
    const tr_table *table = declaration->table, *present = declaration->tells_present ? declaration->present : table;
    const tr_table *renamed = declaration->outdated ? with_present_names(table, present, &s->arena) : NULL;
    if (!(renamed && tr_map_get(&s->renamed_early, table->full_name))) {
        int status = make_plan(s, table, present, plan, error);
        if (status == 0 || !declaration->outdated || error->kind != TR_CONFIG)
            return status;
    }
    if (!renamed)
        return 0;
    if (make_plan(s, renamed, present, plan, error) < 0)
        return error->kind == TR_CONFIG ? 0 : -1;
    tr_map_put(&s->renamed_early, table->full_name, s);
    declaration->table = renamed;
    return 0;
}

static void report(const tr_plan *plan)
{
    const tr_table *table = plan->input;
    if (plan->result.held)
        tr_log(TR_LOG_WARNING, TR_HELD_BACK, table->full_name, plan->result.held);
    for (uint32_t i = 0; plan->result.table && i < table->column_count; i++) {
        if (plan->labels.columns[i].label == TR_REMEMBERED)
            tr_log(
                TR_LOG_WARNING,
                "column %s of %s is left out, since a rule masked it or left it out under an earlier name or file; to "
                "send it, masked or not, name it in a projection",
                table->columns[i].name, table->full_name);
        else if (plan->arrivals[i])
            tr_log(TR_LOG_WARNING,
                   "%s has a new column %s, which `*` sends as it is, while the rule withholds others; new-columns can "
                   "keep such columns back",
                   table->full_name, table->columns[i].name);
    }
}

/* Under pause-table, a rule that no longer fits its table pauses it. The source then sends none of its changes, so that
 * will not do for a table that a view reads. Returns 0 if the table is paused already. */
static int pause_unfit(const tr_session *s, const tr_table *table, const tr_error *error)
{
    const tr_definition *d = s->definition;
    bool may_pause = error->kind == TR_CONFIG && !tr_plan_excludes(d, table);
    for (size_t i = 0; d->views && i < d->views->count; i++)
        may_pause &= !tr_view_ref(&d->views->entries[i].view, table->full_name);
    if (may_pause && tr_pauses_find(d->pauses, table->full_name, NULL))
        return 0;
    if (may_pause)
        tr_pauses_blame(d->pauses, table->full_name, NULL, error);
    return -1;
}

int tr_session_declare(tr_session *s, tr_declaration *declaration, tr_batch *batch, tr_error *error)
{
    static const tr_result unfit = {.unfit = "the rules do not fit its earlier columns"};
    tr_labels *labels = &s->records.labels;
    labels->settled |= tr_monotonic_ms() - s->began_ms >= SETTLED_AFTER_MS;
    tr_plan *plan = tr_map_get_address(&s->plans, declaration->table);
    if (!plan && plan_version(s, declaration, &plan, error) < 0)
        TR_TRY(pause_unfit(s, declaration->table, error));
    const tr_table *table = declaration->table;
    if (plan && plan->result.held && !tr_definition_can_replay(s->definition, table)) {
        tr_fail(error, TR_CONFIG, TR_HELD_BACK, table->full_name, plan->result.held);
        tr_plan_free(plan);
        return -1;
    }
    if (plan && !plan->is_past)
        tr_labels_note(labels, &plan->labels);
    if (plan && table->selection == TR_EXCLUDED) {
        tr_plan_free(plan);
        return 0;
    }
    if (plan) {
        tr_map_put_address(&s->plans, table, plan);
        report(plan);
    }
    tr_change *change = tr_batch_add(batch, TR_SCHEMA, table);
    change->flags = declaration->snapshot_follows ? TR_SCHEMA_SNAPSHOT_FOLLOWS : 0;
    change->result = plan ? &plan->result : &unfit;
    declaration->refused = !plan || plan->result.held;
    declaration->in_order = plan && plan->result.mode == TR_OUTBOX;
    declaration->whole = plan ? plan->whole : NULL;
    declaration->remembers = plan && plan->remembers;
    declaration->tested = plan && plan->rule ? tr_bound_rule_facts(plan->rule)->tested : NULL;
    return 0;
}
