/* Creating, altering and dropping the sink's tables. */
#include "core/base/log.h"
#include "pipeline/control/evolve.h"
#include "pipeline/control/log_readers.h"
#include "pipeline/control/stamps.h"
#include "pipeline/output/internal.h"

#define LACKS_VALUES "its rows at the sink lack the values of a column"

/* `target` is NULL if the step's tables have their stamps already. */
static int alter(tr_output *o, tr_sink_table *target, const tr_alteration *step, tr_error *error)
{
    o->news = true;
    if (o->sink->type->alter && target && target->keeping)
        return tr_stamping_alter(o, target, step, error);
    if (o->sink->type->alter)
        return o->sink->type->alter(o->sink, step, error);
    tr_warn_of_older_records(step);
    return 0;
}

typedef struct {
    tr_output *output;
    tr_sink_table *target;
    bool flush_failed;
    tr_error failure;
} step_taker;

/* What is queued goes first. If that fails, the evolution must end, and not take it for a refusal of the step. */
static int take_step(void *context, const tr_alteration *step, tr_error *error)
{
    step_taker *self = context;
    self->flush_failed = tr_output_flush(self->output, &self->failure) < 0;
    return self->flush_failed ? tr_fail(error, TR_STOPPED, "stopped") : alter(self->output, self->target, step, error);
}

void tr_output_define_table(tr_output *o, tr_sink_table *target, const tr_table *shape)
{
    bool differs = shape != target->shape || (target->defined && !target->stamped), altered = target->defined;
    o->flows->unsaved |= differs;
    target->unsaved |= differs;
    target->shape = shape;
    target->defined = true;
    if (!differs && altered)
        return;
    target->stamped = tr_stamped_shape(shape, target->keeping, &o->flows->arena);
    if (o->sink->type->define)
        TR_PUSH(o->shapes, (tr_queued_shape){target->stamped, altered, o->queued.count});
}

/* Gives the sink table the stamps of another write mode. No policy for schema changes has a say in that. */
static int change_keeping(tr_output *o, tr_flow *flow, tr_keeping keeping, bool snapshot_follows, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_sink_table *target = flow->target;
    if (tr_stamps_review_edit(flow, keeping, snapshot_follows, error) < 0) {
        o->refused_edit = flow->edited;
        return -1;
    }
    step_taker steps = {o};
    const tr_table *was = tr_stamped_shape(target->shape, target->keeping, &arena), *unused;
    tr_evolution evolution = {.policy = {TR_EVOLVE, ~0U},
                              .shape = was,
                              .input = tr_stamped_shape(target->shape, keeping, &arena),
                              .previous = was,
                              .copy_follows = flow->discards && snapshot_follows,
                              .alter = take_step,
                              .context = &steps};
    if (was && tr_evolve(&evolution, &arena, &unused, error) < 0) {
        if (steps.flush_failed)
            *error = steps.failure;
        return -1;
    }
    target->keeping = keeping;
    target->stamped = NULL;
    o->flows->unsaved = target->unsaved = true;
    return tr_stamping_forget(o, target, error);
}

/* A merged table drops no column, so the flow's rows keep their values in one that its input has lost. */
static void note_abandoned_columns(tr_output *o, tr_flow *flow, const tr_table *input)
{
    const tr_table *previous = flow->schema;
    if (!previous || !flow->written || !tr_sink_table_is_merged(flow->target))
        return;
    for (uint32_t i = 0; i < previous->column_count; i++)
        if (tr_table_find(input, previous->columns[i].name) < 0)
            tr_flow_abandon_column(o->flows, flow, previous->columns[i].name);
}

/* The other flows of a merged table will find a new column there already, though their rows were sent without it. */
static void copy_others_that_lack(tr_output *o, const tr_flow *flow, const tr_table *shape)
{
    const tr_sink_table *target = flow->target;
    for (uint32_t at = 0; target->flows.count > 1 && at < shape->column_count; at++) {
        const char *name = shape->columns[at].name;
        if (tr_table_find(target->shape, name) >= 0)
            continue;
        for (size_t i = 0; i < target->flows.count; i++) {
            tr_flow *other = target->flows.items[i];
            if (other != flow && other->schema && tr_flow_is_attached(other) &&
                tr_table_find(other->schema, name) >= 0 &&
                tr_definition_can_replay(o->setup.definition, other->input->name))
                tr_output_invalidate(o, other, TR_CAUSE_GAP, LACKS_VALUES);
        }
    }
}

int tr_output_fit_table(tr_output *o, tr_flow *flow, bool snapshot_follows, tr_error *error)
{
    const tr_definition *definition = o->setup.definition;
    const tr_result *result = flow->input->result;
    tr_sink_table *target = flow->target;
    tr_arena *arena = &o->flows->arena;

    tr_keeping keeping = result->is_backlog && target->shape ? target->keeping : result->keeping;
    TR_TRY(tr_stamps_check(result->table, keeping, !result->is_backlog && tr_sink_table_is_merged(target), error));
    if (keeping != target->keeping)
        TR_TRY(change_keeping(o, flow, keeping, snapshot_follows, error));
    step_taker steps = {o, target};
    tr_evolution evolution = tr_evolution_of(definition, flow, result, snapshot_follows, arena);
    evolution.alter = take_step;
    evolution.context = &steps;
    bool sends_again = target->shape && !snapshot_follows && tr_log_needs_copy(definition, &evolution);
    evolution.copy_follows |= sends_again;
    if (!target->shape && target->planned) {
        evolution.policy = (tr_policy){TR_EVOLVE, ~0U};
        evolution.shape = tr_table_copy(arena, target->planned);
        evolution.alter = NULL;
    }
    const tr_table *shape = evolution.shape ? NULL : tr_shape_create(evolution.input, target->name, arena);
    if (!shape && tr_evolve(&evolution, arena, &shape, error) < 0) {
        o->refused_edit = flow->edited && !steps.flush_failed;
        if (error->kind == TR_DATA && o->sink->holds_rows && flow->state == TR_FLOW_PENDING &&
            tr_flow_keeps_rows(flow)) {
            tr_error cause = *error;
            tr_fail(
                error, TR_DATA,
                "%s. If the rows that only the sink has are in the way, `tailrace resnapshot --replace` removes them",
                cause.message);
        }
        if (steps.flush_failed)
            *error = steps.failure;
        return -1;
    }
    bool lacks_values = evolution.needs_copy && target->shape && !snapshot_follows && o->sink->holds_rows;
    flow->drifted |= lacks_values;
    if ((sends_again || lacks_values) && tr_definition_can_replay(definition, flow->input->name))
        tr_output_invalidate(o, flow, TR_CAUSE_GAP, LACKS_VALUES);
    if (target->shape && o->sink->holds_rows)
        copy_others_that_lack(o, flow, shape);

    if (flow->edited || flow->key_recipe != result->key_recipe || !flow->schema ||
        !tr_table_equal(flow->schema, result->table) || !(flow->written || snapshot_follows))
        tr_flow_touch(o->flows, flow);
    note_abandoned_columns(o, flow, result->table);
    flow->schema = result->table;
    flow->key_recipe = result->key_recipe;
    flow->fitted = result;
    flow->edited = false;
    tr_origins_note(o, flow);
    flow->written |= !snapshot_follows;
    tr_output_define_table(o, target, shape);
    TR_TRY(tr_keys_review(o, flow, error));
    return tr_roster_review(o, flow, error);
}

bool tr_output_would_lack_values(const tr_output *o, const tr_flow *flow)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_evolution evolution = tr_evolution_of(o->setup.definition, flow, flow->input->result, false, &arena);
    const tr_table *shape;
    tr_error ignored;
    return evolution.shape && tr_evolve(&evolution, &arena, &shape, &ignored) == 0 && evolution.needs_copy;
}

int tr_output_remove_table(tr_output *o, tr_sink_table *target, tr_error *error)
{
    TR_TRY(tr_output_flush(o, error));
    if (target->shape &&
        alter(o, target, &(tr_alteration){.kind = TR_REMOVE_TABLE, .before = target->shape}, error) < 0) {
        if (error->kind != TR_DATA || o->policy.behavior != TR_TRY_EVOLVE)
            return tr_wrap(error, "dropping %s at the sink", target->name->full_name);
        tr_log(TR_LOG_WARNING, "the sink refused to drop %s: %s", target->name->full_name, error->message);
        return 0;
    }
    target->shape = NULL;
    target->defined = false;
    o->flows->unsaved = target->unsaved = true;
    return 0;
}

void tr_output_invalidate(tr_output *o, tr_flow *flow, tr_flow_cause cause, const char *reason)
{
    bool news = flow->state != TR_FLOW_PENDING && flow->written;
    if (tr_flow_move(o->flows, flow, TR_ON_INVALIDATED, cause, reason) && news)
        tr_log(TR_LOG_INFO, "%s will be copied again: %s", flow->input->name->full_name, reason);
}
