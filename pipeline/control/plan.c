#include "pipeline/control/plan.h"

#include <inttypes.h>

#include "core/types/schema_diff.h"
#include "pipeline/control/pauses.h"
#include "pipeline/control/stamps.h"

typedef struct {
    const tr_definition *definition;
    const tr_labels *all;
    const tr_table *present; /* NULL if the table is gone, or has another name by now */
    const tr_listed_rule *listed;
    const tr_table_labels *own, *namesake; /* may be NULL, and are mostly the same */
    tr_plan *plan;
} planner;

bool tr_plan_excludes(const tr_definition *definition, const tr_table *table)
{
    return table->selection == TR_EXCLUDED || tr_definition_leaves_out(definition, table);
}

uint64_t tr_plan_recipe(const tr_definition *definition, const tr_table *name)
{
    TR_AUTO(tr_buffer) text = {0};
    if (name->selection == TR_EXCLUDED)
        return TR_EXCLUDED_RECIPE;
    const tr_listed_rule *listed = tr_definition_rule(definition, name);
    if (listed)
        tr_buffer_printf(&text, "%" PRIx64 " %s", tr_rule_fingerprint(listed->rule),
                         definition->sql.time_zone ? definition->sql.time_zone : "");
    /* The rule of a table that the sink excludes still says what its views leave out. */
    if (tr_plan_excludes(definition, name))
        return tr_hash(text.data, text.length, TR_EXCLUDED_RECIPE);
    return tr_hash(text.data, text.length, 0) + tr_router_fingerprint(&definition->routes, name);
}

/* A rule for every table of a schema names none of them. */
static bool names_table(const tr_listed_rule *listed, const tr_table *table)
{
    for (size_t i = 0; listed && i < tr_pattern_alternatives(listed->pattern); i++)
        if (tr_pattern_alternative_matches(listed->pattern, i, table) && !tr_pattern_takes_any_name(listed->pattern, i))
            return true;
    return table->selection == TR_LISTED;
}

static bool sends(const tr_bound_rule *rule, uint32_t column)
{
    const tr_rule_facts *facts = rule ? tr_bound_rule_facts(rule) : NULL;
    for (uint32_t i = 0; facts && i < facts->output->column_count; i++)
        if (facts->copied_from[i] == (int32_t)column)
            return true;
    return !facts;
}

/* Whether the file was edited for a table that the source still has under that name. Only then did the user mean it:
 * a rule that was moved to a table's new name must still cover the backlog under the old one. */
static bool was_edited(const planner *p, const tr_table_labels *earlier)
{
    const tr_table_labels *now = &p->plan->labels;
    return earlier && p->present && tr_same(earlier->table->full_name, now->table->full_name) &&
           (earlier->recipe != now->recipe || (earlier->limits_star && !now->limits_star));
}

/* The columns that the rule used to withhold, and that the edited one sends under the same name. */
static const bool *find_lifted(const planner *p, const tr_table_labels *earlier)
{
    if (!was_edited(p, earlier))
        return NULL;
    TR_AUTO(tr_diagnostics) ignored = {0};
    tr_bound_rule *rule = p->listed ? tr_rule_bind(p->listed->rule, p->present, NULL, &ignored) : NULL;
    bool *lifted = TR_NEW(&p->plan->arena, bool, earlier->table->column_count);
    for (uint32_t i = 0; (rule || !p->listed) && i < earlier->table->column_count; i++) {
        int now = tr_table_find(p->present, earlier->table->columns[i].name);
        lifted[i] = earlier->columns[i].label == TR_WITHHELD && now >= 0 && sends(rule, (uint32_t)now);
    }
    tr_bound_rule_free(rule);
    return lifted;
}

static void inherit_own_restriction(const planner *p)
{
    const tr_table_labels *own = p->own;
    tr_table_labels *labels = &p->plan->labels;
    bool renamed = !tr_same(own->table->full_name, labels->table->full_name);
    /* A backlog from before the table was renamed to an excluded name goes by what the file has always said of it. */
    bool precedes_exclusion = renamed && !p->present && own->restriction == TR_NO_ROWS &&
                              tr_labels_name_is_unedited(p->all, labels->table->full_name, labels->recipe);
    if (!own->held && (was_edited(p, own) || precedes_exclusion))
        return;
    labels->restriction = own->restriction;
    labels->held = own->held          ? tr_arena_string(&p->plan->arena, own->held)
                   : own->restriction ? tr_arena_format(&p->plan->arena, "it was %s as %s",
                                                        own->restriction == TR_NO_ROWS ? "excluded" : "filtered",
                                                        own->table->full_name)
                                      : NULL;
}

static void inherit(const planner *p)
{
    tr_table_labels *labels = &p->plan->labels;
    tr_arena *arena = &p->plan->arena;
    if (p->own) {
        tr_labels_inherit(labels, p->own, find_lifted(p, p->own), arena);
        inherit_own_restriction(p);
        labels->attached = p->own->attached && !p->present;
    }
    if (p->namesake && p->namesake != p->own)
        tr_labels_inherit(labels, p->namesake, find_lifted(p, p->namesake), arena);
    if (p->all->settled)
        tr_labels_inherit_from_relatives(labels, p->all, p->own, p->present, arena);
    if (p->all->settled && !p->own)
        tr_labels_inherit_from_twins(labels, p->all, p->namesake, arena);
}

/* For each column, its index in the labels of the table that had this name, or -1. NULL if there are none. */
static const int32_t *find_earlier_columns(const planner *p, const tr_table_labels **earlier)
{
    *earlier = p->namesake ? p->namesake : p->own;
    return *earlier ? tr_schema_diff(p->plan->input, (*earlier)->table, TR_BY_NAME_FIRST, &p->plan->arena) : NULL;
}

/* A column with another name and another type may be a new one that the source took for a renamed one. */
static void find_new_columns(const planner *p)
{
    const tr_table_labels *earlier;
    const int32_t *was = find_earlier_columns(p, &earlier);
    const tr_table *input = p->plan->input;
    for (uint32_t i = 0; was && p->plan->labels.limits_star && earlier->limits_star && i < input->column_count; i++) {
        const tr_column *old = was[i] < 0 ? NULL : &earlier->table->columns[was[i]], *now = &input->columns[i];
        p->plan->labels.columns[i].is_new = !old || earlier->columns[was[i]].is_new ||
                                            (!tr_same(old->name, now->name) && !tr_type_equal(old->type, now->type));
    }
}

/* Under new-columns: stop, a new column is fine once the projection names it or leaves it out. */
static void refuse_new_columns(const planner *p, tr_diagnostics *diagnostics)
{
    const tr_plan *plan = p->plan;
    if (!p->listed || tr_rule_scope_of(p->listed->rule)->new_columns != TR_NEW_COLUMNS_STOP)
        return;
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        if (plan->labels.columns[i].is_new && !tr_bound_rule_facts(plan->rule)->named[i])
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(p->listed->entry, "new-columns"),
                        "%s has a new column %s, and new-columns is stop; name it in the projection to send it, or in "
                        "* EXCEPT (...) to leave it out",
                        plan->input->full_name, plan->input->columns[i].name);
}

static const tr_rule *rule_of(const planner *p)
{
    return p->listed ? p->listed->rule : p->definition->plain_rule;
}

/* Whether the file has just come to say this of the table. One that takes over a name does not take over what the file
 * said of the one before it. */
static bool is_freshly_meant(const planner *p)
{
    const tr_table_labels *labels = &p->plan->labels;
    return p->present && !tr_labels_name_is_unedited(p->all, labels->table->full_name, labels->recipe);
}

/* A projection may name a remembered column to have it sent. If it was written for another column, the table waits. */
static void take_naming(const planner *p, uint32_t column)
{
    tr_table_labels *labels = &p->plan->labels;
    if (is_freshly_meant(p))
        labels->columns[column].label = TR_SENT;
    else
        p->plan->exposure = tr_arena_format(&p->plan->arena, "its rule would send column %s, which was withheld",
                                            labels->table->columns[column].name);
}

/* A trial binding shows which columns the rule sends. `*` sends no new column, and no remembered one. */
static int label_columns(const planner *p, tr_diagnostics *diagnostics)
{
    tr_plan *plan = p->plan;
    tr_column_labels *columns = plan->labels.columns;
    bool *hidden = TR_NEW(&plan->arena, bool, plan->input->column_count);
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        hidden[i] = columns[i].is_new;
    TR_AUTO(tr_diagnostics) said_later = {0};
    tr_bound_rule *trial = p->listed ? tr_rule_bind(p->listed->rule, plan->input, hidden, &said_later) : NULL;
    if (p->listed && !trial) {
        tr_bound_rule_free(tr_rule_bind(p->listed->rule, plan->input, hidden, diagnostics));
        return -1;
    }
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        if (!sends(trial, i))
            columns[i].label = TR_WITHHELD;
        else if (columns[i].label == TR_REMEMBERED)
            hidden[i] = plan->result.withholds = true;
    tr_bound_rule_free(trial);

    trial = plan->result.withholds ? tr_rule_bind(rule_of(p), plan->input, hidden, &said_later) : NULL;
    plan->result.withholds = false;
    for (uint32_t i = 0; i < plan->input->column_count; i++) {
        if (columns[i].label == TR_REMEMBERED && trial && sends(trial, i))
            take_naming(p, i);
        plan->result.withholds |= columns[i].label == TR_REMEMBERED;
        tr_table_label_withheld(plan->input, i, columns[i].label >= TR_WITHHELD);
    }
    tr_bound_rule_free(trial);
    return 0;
}

static bool has_view(const planner *p)
{
    const tr_views *views = p->definition->views;
    for (size_t i = 0; views && i < views->count; i++)
        if (tr_view_ref(&views->entries[i].view, p->plan->input->full_name))
            return true;
    return false;
}

static bool uncovers_column(const planner *p, const tr_table_labels *earlier, const int32_t *was)
{
    for (uint32_t i = 0; was && i < p->plan->input->column_count; i++)
        if (p->plan->labels.columns[i].label == TR_SENT && was[i] >= 0 && earlier->columns[was[i]].label != TR_SENT)
            return true;
    return false;
}

/* An excluded table keeps its masks for the day on which it is sent again. If only the sink excludes it, views still
 * read it, and their `*` goes by its rule; with no view, nothing of any column may be told. */
static void label_excluded(const planner *p, tr_diagnostics *diagnostics)
{
    tr_plan *plan = p->plan;
    tr_column_labels *columns = plan->labels.columns;
    const tr_table_labels *earlier = p->own ? p->own : p->namesake;
    bool viewed = plan->input->selection != TR_EXCLUDED && has_view(p);
    if (plan->input->selection != TR_EXCLUDED) {
        TR_AUTO(tr_diagnostics) ignored = {0};
        inherit(p);
        find_new_columns(p);
        /* If the rule no longer fits, the labels that it left will do. */
        label_columns(p, viewed && !earlier ? diagnostics : &ignored);
        for (uint32_t i = 0; i < plan->input->column_count; i++)
            tr_table_label_withheld(plan->input, i, !viewed || columns[i].label >= TR_WITHHELD);
        const tr_table_labels *compared = NULL;
        const int32_t *was = viewed ? find_earlier_columns(p, &compared) : NULL;
        plan->result.uncovers = uncovers_column(p, compared, was);
    } else if (earlier) {
        const int32_t *now = tr_schema_diff(earlier->table, plan->input, TR_BY_ID, &plan->arena);
        for (uint32_t i = 0; i < earlier->table->column_count; i++)
            if (now[i] >= 0)
                columns[now[i]].label = earlier->columns[i].label;
    }
    if (plan->input->selection == TR_EXCLUDED && p->all->settled)
        tr_labels_inherit_from_relatives(&plan->labels, p->all, p->own, p->present, &plan->arena);
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        columns[i].label = columns[i].label == TR_SUSPECT ? TR_SENT : columns[i].label;
    /* No view may read a table that the source excluded, just because it has taken the name of the view's table. */
    const tr_table_labels *own = p->own;
    bool was_unread = own && (own->held ? own->restriction == TR_NO_ROWS : own->recipe == TR_EXCLUDED_RECIPE);
    bool waits = viewed && was_unread && !is_freshly_meant(p);
    plan->result.held = plan->labels.held = waits ? plan->labels.held : NULL;
    plan->labels.restriction = TR_NO_ROWS;
}

/* This follows the labels, since an error in an expression must not quote a withheld column. */
static int bind_rule(const planner *p, tr_diagnostics *diagnostics)
{
    tr_plan *plan = p->plan;
    bool *hidden = TR_NEW(&plan->arena, bool, plan->input->column_count);
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        hidden[i] = plan->labels.columns[i].is_new || plan->labels.columns[i].label == TR_REMEMBERED;
    if (!p->listed && !plan->result.withholds)
        return 0;
    return (plan->rule = tr_rule_bind(rule_of(p), plan->input, hidden, diagnostics)) ? 0 : -1;
}

/* A table is held back if the plan keeps back less than its labels ask for, unless the file has just come to name it.
 */
static void judge(const planner *p)
{
    tr_table_labels *labels = &p->plan->labels;
    tr_restriction has = p->listed && tr_rule_scope_of(p->listed->rule)->has_filter ? TR_SOME_ROWS : TR_ALL_ROWS;
    bool newly_named =
        labels->named && p->present && (!p->own || (!p->own->named && p->own == p->namesake) || is_freshly_meant(p));
    bool lacks = labels->restriction > has;
    for (uint32_t i = 0; i < labels->table->column_count; i++) {
        if (labels->columns[i].label == TR_SUSPECT && newly_named)
            labels->columns[i].label = TR_SENT;
        lacks |= labels->columns[i].label == TR_SUSPECT;
    }
    if (p->plan->exposure) {
        labels->held = p->plan->exposure;
    } else if (!lacks || newly_named) {
        labels->held = NULL;
        labels->restriction = has;
    } else if (!labels->held) {
        labels->held = "it has the columns of a table that was held back";
    }
}

/* Whether the sink table goes on having a column that the rule withholds: it is masked, or it is not dropped. */
static bool stays_at_sink(const planner *p, const char *column)
{
    const tr_policy *policy = &p->definition->policy;
    return tr_table_find(tr_bound_rule_facts(p->plan->rule)->output, column) >= 0 ||
           !(policy->events & TR_EVENT_DROP_COLUMN) || policy->behavior == TR_LENIENT || policy->behavior == TR_IGNORE;
}

static void compare_with_earlier(const planner *p)
{
    tr_plan *plan = p->plan;
    const tr_table_labels *earlier;
    const int32_t *was = find_earlier_columns(p, &earlier);
    bool *arrivals = TR_NEW(&plan->arena, bool, plan->input->column_count), masks = false;
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        masks |= plan->labels.columns[i].label >= TR_WITHHELD;
    for (uint32_t i = 0; was && i < plan->input->column_count; i++) {
        bool sent = plan->labels.columns[i].label == TR_SENT;
        /* Labels from format 1 of the records may lack the columns. */
        arrivals[i] =
            sent && masks && was[i] < 0 && earlier->table->column_count && !tr_bound_rule_facts(plan->rule)->named[i];
        if (plan->labels.columns[i].label == TR_WITHHELD && was[i] >= 0 && earlier->columns[was[i]].label == TR_SENT &&
            stays_at_sink(p, plan->input->columns[i].name))
            plan->result.covers = plan->input->columns[i].name;
    }
    plan->arrivals = arrivals;
    plan->result.uncovers = uncovers_column(p, earlier, was);
    /* The source knows a name that a table has left, and gives no snapshot to a flow that is new under it. */
    const char *name = plan->input->full_name;
    plan->result.edited = (p->namesake || tr_map_get(&p->all->vacated, name)) &&
                          !tr_labels_name_is_unedited(p->all, name, plan->labels.recipe);
}

/* Messages do not say that a column was renamed: one member stops coming, and another starts. */
static void refuse_likely_rename(const planner *p, tr_diagnostics *diagnostics)
{
    const tr_plan *plan = p->plan;
    const char *gone = NULL;
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        if (plan->input->columns[i].vanished && plan->labels.columns[i].label >= TR_WITHHELD)
            gone = plan->input->columns[i].name;
    if (!gone || (p->listed && tr_node_get(p->listed->entry, "new-columns")))
        return;
    for (uint32_t i = 0; i < plan->input->column_count; i++)
        if (plan->arrivals[i])
            tr_diagnose(
                diagnostics, TR_PROBLEM, p->listed ? p->listed->entry->place : TR_NOWHERE,
                "a message of %s has a new column %s and lacks %s, which is withheld, so that one may have been "
                "renamed; name the new one in the projection to send or mask it, or in * EXCEPT (...) to leave "
                "it out",
                plan->input->full_name, plan->input->columns[i].name, gone);
}

const tr_column *tr_plan_find_read_back(const tr_definition *definition, const tr_table *input, const bool *whole)
{
    if (!whole || !definition->source->can_snapshot || input->append_only)
        return NULL;
    for (uint32_t i = 0; i < input->column_count; i++)
        if (whole[i] && input->columns[i].may_be_absent && !input->columns[i].in_old_row)
            return &input->columns[i];
    return NULL;
}

/* What is read back may be newer than its change. A mirror soon gets the newer change too, but a version would stay. */
static void refuse_late_values(const planner *p, tr_diagnostics *diagnostics)
{
    const tr_plan *plan = p->plan;
    if (!plan->rule || !p->listed || !tr_keeping_needs_ledger(plan->result.keeping))
        return;
    const tr_column *column =
        tr_plan_find_read_back(p->definition, plan->input, tr_bound_rule_facts(plan->rule)->whole);
    if (column)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(p->listed->entry, "write-mode"),
                    "the rule needs %s at each change, but an update of %s leaves out a large value that it did not "
                    "change, so a version could get a later one; have the source send whole old rows: %s",
                    column->name, plan->input->full_name, tr_bound_rule_full_identity(plan->rule));
}

static void find_whole(const planner *p)
{
    tr_plan *plan = p->plan;
    const tr_sink *sink = p->definition->sink;
    const tr_rule_facts *facts = plan->rule ? tr_bound_rule_facts(plan->rule) : NULL;
    /* After a dead letter the sink lacks the row or its values, so the update that mends it must bring them all. */
    bool skips_rows = p->definition->settings.on_error == TR_ON_ERROR_DEAD_LETTER;
    bool whole_rows = sink->whole_rows || (sink->holds_rows && skips_rows);
    bool has_ledger = tr_keeping_needs_ledger(plan->result.keeping);
    bool *whole = TR_NEW(&plan->arena, bool, plan->input->column_count);
    plan->remembers = has_ledger && !has_view(p);
    for (uint32_t i = 0; i < plan->input->column_count; i++) {
        const tr_column *column = &plan->input->columns[i];
        bool needed =
            whole_rows || (column->may_be_absent && sink->type->needs_value && sink->type->needs_value(sink, column));
        /* A ledger has the value that the row had then. What is read back may be a later one. */
        needed &= !has_ledger || skips_rows;
        whole[i] = (facts && facts->whole && facts->whole[i]) || (needed && (has_ledger || sends(plan->rule, i)));
        /* A row is not read back if its filter's columns have changed since. A view then waits for that change. */
        whole[i] |= column->may_be_absent && facts && facts->tested && has_view(p);
        if (whole[i] || whole_rows)
            plan->whole = whole;
    }
}

void tr_plan_describe(tr_plan *plan)
{
    tr_result *result = &plan->result;
    const tr_rule_facts *facts =
        plan->rule ? tr_bound_rule_facts(plan->rule) : &(tr_rule_facts){plan->input, .key_is_unique = true};
    result->held = plan->labels.held;
    result->table = result->held ? NULL : facts->output;
    result->origin_row = facts->origin_row;
    result->copied_from = facts->copied_from;
    result->deleted_row = facts->deleted_row;
    result->source = plan->input;
    result->rule = plan->rule;
    result->key_recipe = facts->key_recipe;
    result->filters_blindly = facts->filters_blindly;
    result->key_is_unique = facts->key_is_unique;
    result->source_has_key = plan->input->key.count && !plan->input->key_deferrable;
}

tr_plan *tr_plan_make(const tr_definition *definition, const tr_labels *labels, const tr_table *input,
                      const tr_table *present, tr_diagnostics *diagnostics)
{
    size_t seats = (size_t)definition->settings.parallelism, problems = diagnostics->problems;
    TR_AUTO(tr_plan) *plan = tr_alloc(sizeof *plan + seats * sizeof *plan->seats);
    bool excluded = tr_plan_excludes(definition, input);
    planner p = {definition,
                 labels,
                 present && tr_same(present->full_name, input->full_name) ? present : NULL,
                 input->selection == TR_EXCLUDED ? NULL : tr_definition_rule(definition, input),
                 tr_labels_own(labels, input),
                 tr_map_get(&labels->by_name, input->full_name),
                 plan};
    plan->input = input;
    plan->seat_count = seats;
    plan->is_past = !p.present && p.own && !tr_same(p.own->table->full_name, input->full_name);
    plan->labels = (tr_table_labels){
        input,
        TR_NEW(&plan->arena, tr_column_labels, input->column_count),
        .recipe = tr_plan_recipe(definition, input),
        .named = names_table(p.listed, input),
        .limits_star = p.listed && tr_rule_has_star(p.listed->rule) &&
                       tr_rule_scope_of(p.listed->rule)->new_columns != TR_NEW_COLUMNS_INCLUDE,
    };
    if (excluded) {
        label_excluded(&p, diagnostics);
        return diagnostics->problems > problems ? NULL : TR_TAKE(plan);
    }
    if (p.listed && tr_rule_scope_of(p.listed->rule)->outbox && !definition->sink->carries_messages)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(p.listed->entry, "outbox"),
                    "outbox makes messages, which the %s sink cannot carry; put %s in that sink's tables.exclude",
                    definition->sink->type->name, input->full_name);
    inherit(&p);
    find_new_columns(&p);
    if (label_columns(&p, diagnostics) < 0 || bind_rule(&p, diagnostics) < 0)
        return NULL;
    refuse_new_columns(&p, diagnostics);
    judge(&p);
    compare_with_earlier(&p);
    refuse_likely_rename(&p, diagnostics);
    tr_plan_describe(plan);
    plan->result.mode = p.listed && tr_rule_scope_of(p.listed->rule)->outbox        ? TR_OUTBOX
                        : input->append_only                                        ? TR_APPEND_ONLY
                        : p.listed && tr_rule_scope_of(p.listed->rule)->soft_delete ? TR_SOFT_DELETE
                                                                                    : TR_MIRROR;
    tr_stamps_choose(definition, p.listed ? tr_rule_scope_of(p.listed->rule)->keeping : TR_KEEPS_CURRENT,
                     &plan->result);
    plan->paused = tr_pauses_find(definition->pauses, input->full_name, NULL);
    plan->result.is_backlog = !p.present;
    if (plan->result.mode != TR_OUTBOX)
        find_whole(&p);
    refuse_late_values(&p, diagnostics);
    return diagnostics->problems > problems ? NULL : TR_TAKE(plan);
}

bool tr_plan_is_like(const tr_plan *a, const tr_plan *b)
{
    bool alike = a->result.table && b->result.table && tr_table_equal(a->input, b->input);
    for (uint32_t i = 0; alike && i < a->input->column_count; i++)
        alike = a->labels.columns[i].label == b->labels.columns[i].label &&
                a->labels.columns[i].is_new == b->labels.columns[i].is_new;
    return alike;
}

int tr_plan_open(tr_plan *plan, size_t seat, const tr_host *host, tr_error *error)
{
    return !plan->rule || plan->seats[seat].runner ? 0
                                                   : tr_rule_open(plan->rule, host, &plan->seats[seat].runner, error);
}

void tr_plan_free(tr_plan *plan)
{
    for (size_t i = 0; i < plan->seat_count; i++) {
        if (plan->seats[i].runner)
            tr_rule_close(plan->seats[i].runner);
        free(plan->seats[i].selection.items);
    }
    tr_bound_rule_free(plan->rule);
    tr_arena_free(&plan->arena);
    free(plan);
}
