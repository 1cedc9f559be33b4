/* What each event does to the flows of its input, and what the sink gets of it. */
#include "core/base/log.h"
#include "pipeline/control/pauses.h"
#include "pipeline/control/reconcile.h"
#include "pipeline/output/internal.h"

/* A new flow takes over a sink table whose rows are all leftovers, or are its own table's from before a rename. */
static int take_over(tr_output *o, tr_flow *flow, tr_error *error)
{
    tr_flow_list others = flow->target->flows;
    uint64_t id = flow->input->result->table->id;
    for (size_t i = 0; i < others.count; i++) {
        const tr_flow *other = others.items[i];
        bool renamed = id && other->state == TR_FLOW_DETACHED && other->schema && other->schema->id == id;
        if (other != flow && tr_flow_is_member(other) && !renamed)
            return 0;
    }
    for (size_t i = 0; !flow->target->planned && i < others.count; i++) {
        tr_flow *other = others.items[i];
        if (other == flow || !other->written)
            continue;
        TR_TRY(tr_stamping_take_over(o, flow, other, error));
        flow->schema = other->schema;
        flow->key_recipe = other->key_recipe;
        if (!flow->written)
            flow->origins.count = 0;
        for (size_t at = 0; at < other->origins.count; at++)
            tr_flow_add_origin(o->flows, flow, other->origins.items[at]);
        flow->kept |= tr_flow_keeps_rows(other);
        flow->streamed |= other->streamed;
        flow->written = flow->edited = true;
        other->written = false;
        tr_flow_touch(o->flows, other);
        tr_flow_touch(o->flows, flow);
    }
    return 0;
}

static bool names_origin(const tr_table *shape, const tr_table *input, const tr_value *row)
{
    bool named = row && shape->origin.count == input->origin.count;
    for (uint32_t i = 0; named && i < shape->origin.count; i++)
        named = row[shape->origin.items[i]].state != TR_ABSENT;
    return named;
}

/* Queues a change that concerns a whole table. In a merged table it must touch this flow's rows alone. */
static int queue_whole(tr_output *o, tr_flow *flow, tr_op op, int flags, const tr_change *event, const char *what,
                       tr_error *error)
{
    const tr_table *input = flow->fitted->table, *shape = flow->target->shape;
    tr_change change = {op, (uint8_t)flags, shape, .provenance = event->provenance, .offset = event->offset};
    bool keeps = flags & TR_SNAPSHOT_KEEPS;
    if (op == TR_SNAPSHOT_END && keeps && flow->mode == TR_SOFT_DELETE)
        TR_TRY(tr_output_fit_row(o, flow, flow->fitted->deleted_row, &change.after, error));
    bool replaces = op == TR_TRUNCATE || (flags & TR_SNAPSHOT_AGAIN), merged = tr_sink_table_is_merged(flow->target);
    if (merged && !replaces)
        change.after = NULL;
    if (merged && (replaces || (flags & TR_SNAPSHOT_JOINS))) {
        TR_TRY(
            tr_output_fit_row(o, flow, input->origin.count ? flow->fitted->origin_row : NULL, &change.before, error));
        bool only_adds = !replaces || (keeps && !flow->target->keeping &&
                                       (flow->mode != TR_SOFT_DELETE || !flow->fitted->deleted_row));
        if (!names_origin(shape, input, change.before) && !only_adds)
            return tr_fail(
                error, TR_CONFIG,
                "%s was %s, but its rows in %s cannot be told from those of the other tables routed there; "
                "project a column that names the origin for each of them, such as `__table_name__ AS origin`, or in a "
                "view a constant of that name in primary-keys; then run `tailrace drop`, empty %s and start again",
                input->full_name, what, shape->full_name, shape->full_name);
        if (!names_origin(shape, input, change.before))
            change.before = NULL;
    }
    if (op == TR_TRUNCATE)
        tr_output_count(flow->target, TR_TRUNCATE, 1);
    tr_output_queue_whole(o, flow, change);
    return 0;
}

static uint8_t flags_among_others(const tr_flow *flow)
{
    const tr_flow_list members = flow->target->flows;
    for (size_t i = 0; tr_sink_table_is_merged(flow->target) && i < members.count; i++)
        if (members.items[i] != flow && members.items[i]->streamed)
            return TR_SNAPSHOT_JOINS;
    return 0;
}

/* Whether another flow has rows in the table that its changes may have to find. */
static bool others_change_rows(const tr_flow *flow)
{
    const tr_flow_list members = flow->target->flows;
    bool keyed = flow->input->result->table->key.count;
    for (size_t i = 0; i < members.count; i++)
        if (members.items[i] != flow && members.items[i]->written &&
            (keyed || members.items[i]->mode != TR_APPEND_ONLY))
            return true;
    return false;
}

/*
 * For the first snapshot of an archive. A sink stages it, and with no origin to go by would put the changes of the
 * other tables that are merged with it there too, where they find no rows. So one that marks rows counts as a later
 * snapshot of its origin, if it has one. The rows of any other go straight in, if there are such changes to come.
 */
static uint8_t flags_of_first(const tr_flow *flow)
{
    const tr_result *result = flow->input->result;
    if (result->keeping == TR_KEEPS_CHANGES || !tr_sink_table_is_merged(flow->target))
        return TR_SNAPSHOT_KEEPS;
    if (flow->mode == TR_SOFT_DELETE && result->table->origin.count)
        return TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_KEEPS;
    return others_change_rows(flow) ? TR_SNAPSHOT_JOINS : TR_SNAPSHOT_KEEPS;
}

/* How the sink is to take the flow's next snapshot. A log has no rows to keep: it only gets no TRUNCATE. */
static int choose_snapshot_flags(const tr_output *o, const tr_flow *flow, uint8_t *flags, tr_error *error)
{
    bool keeps = tr_flow_keeps_rows(flow);
    if (o->sink->holds_rows && keeps && flow->drifted && !flow->input->result->table->key.count)
        return tr_fail(error, TR_CONFIG,
                       "%s needs a new copy (%s), but its values have changed, and %s has no key to find its rows by, "
                       "so they would be there twice; route the table to a new sink table, or run `tailrace resnapshot "
                       "--replace %s`, which removes the rows that the source no longer has",
                       flow->input->name->full_name, flow->reason ? flow->reason : "for a view",
                       flow->target->name->full_name, flow->input->name->full_name);
    if (o->sink->holds_rows) {
        /* An archive may have rows from an earlier pipeline, too. */
        keeps |= flow->mode != TR_MIRROR && !flow->discards;
        *flags = flow->written ? TR_SNAPSHOT_AGAIN | (keeps ? TR_SNAPSHOT_KEEPS : 0)
                 : keeps       ? flags_of_first(flow)
                               : flags_among_others(flow);
        return 0;
    }
    *flags = flow->written && (o->policy.events & TR_EVENT_TRUNCATE) && !keeps ? TR_SNAPSHOT_AGAIN : 0;
    if (keeps && flow->mode == TR_APPEND_ONLY && !flow->input->result->table->key.count)
        return tr_fail(error, TR_CONFIG,
                       "%s needs a new copy (%s), but it is append-only and has no key, so readers of the log would "
                       "count its rows twice, or lose those that the source no longer has; `tailrace resnapshot "
                       "--replace %s` chooses the latter",
                       flow->input->name->full_name, flow->reason ? flow->reason : "for a view",
                       flow->input->name->full_name);
    return 0;
}

static int begin_snapshot(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    int resumed = event->flags & TR_SNAPSHOT_RESUMED;
    if (event->flags & TR_SNAPSHOT_SILENT) {
        tr_flow_move(o->flows, flow, TR_ON_SNAPSHOT_BEGAN, TR_CAUSE_NONE, NULL);
        return 0;
    }
    TR_ASSERT(!resumed || flow->state != TR_FLOW_PENDING);
    if (!resumed)
        TR_TRY(choose_snapshot_flags(o, flow, &flow->snapshot_flags, error));
    if (!flow->fitted)
        TR_TRY(tr_output_fit_table(o, flow, true, error));
    /* Only a flow from format 1 of the records can be LIVE in the middle of a snapshot. */
    if (resumed && flow->state != TR_FLOW_LOADING)
        flow->snapshot_flags = event->flags & TR_SNAPSHOT_AGAIN;
    /* The sink finds that a table was dropped there only when it is told of it. */
    if (!resumed && flow->target->keeping == TR_KEEPS_CHANGES) {
        TR_TRY(tr_output_flush(o, error));
        TR_TRY(tr_stamping_doubt(o, flow->target, error));
    }
    if (!resumed) {
        TR_TRY(tr_origins_begin_snapshot(o, flow, event, error));
        flow->snapshot_merged = tr_sink_table_is_merged(flow->target);
        TR_TRY(tr_keys_begin_snapshot(o, flow, error));
        TR_TRY(tr_roster_begin(o, flow, error));
        if (tr_flow_keeps_rows(flow) && flow->cause != TR_CAUSE_UNINDEXED)
            tr_log(TR_LOG_INFO, "%s keeps the rows that the new copy lacks; `resnapshot --replace` removes them",
                   flow->target->name->full_name);
    }
    flow->written = true;
    flow->lacks_rows = false;
    o->keeps_rows |= flow->snapshot_flags & TR_SNAPSHOT_KEEPS;
    tr_flow_move(o->flows, flow, TR_ON_SNAPSHOT_BEGAN, TR_CAUSE_NONE, NULL);
    return queue_whole(o, flow, TR_SNAPSHOT_BEGIN,
                       flow->snapshot_flags | (event->flags & (TR_SNAPSHOT_RESUMED | TR_SNAPSHOT_BESIDE)), event,
                       "to be copied again", error);
}

static int end_snapshot(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    if (!tr_flow_move(o->flows, flow, TR_ON_SNAPSHOT_ENDED, TR_CAUSE_NONE, NULL))
        return 0;
    int flags = flow->snapshot_flags;
    flow->kept &= !flow->discards;
    flow->discards = flow->drifted = false;
    flow->abandoned.count = 0;
    flow->snapshot_flags = 0;
    tr_origins_end_snapshot(flow);
    return queue_whole(o, flow, TR_SNAPSHOT_END, flags, event, "to be copied again", error);
}

/* A snapshot of no rows. It empties a database's table even where TRUNCATE is left out, or marks its rows as deleted.
 */
static int send_empty_snapshot(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    uint8_t flags;
    TR_TRY(choose_snapshot_flags(o, flow, &flags, error));
    TR_TRY(tr_origins_begin_snapshot(o, flow, event, error));
    TR_TRY(tr_keys_forget(o, flow, error));
    TR_TRY(queue_whole(o, flow, TR_SNAPSHOT_BEGIN, flags, event, "emptied", error));
    return queue_whole(o, flow, TR_SNAPSHOT_END, flags, event, "emptied", error);
}

static int take_schema(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    flow->fitted = NULL;
    if (!flow->written)
        TR_TRY(take_over(o, flow, error));
    flow->mode = flow->input->result->mode;
    tr_flow_cause cause = flow->cause;
    if (event->flags & TR_SCHEMA_SNAPSHOT_FOLLOWS) {
        /* The rest of a snapshot that began without this flow would not do. */
        if (flow->state == TR_FLOW_PENDING)
            tr_flow_move(o->flows, flow, TR_ON_INVALIDATED, TR_CAUSE_GAP, "it has not had a whole copy");
        else if (flow->state == TR_FLOW_LOADING && tr_output_would_lack_values(o, flow))
            tr_output_invalidate(o, flow, TR_CAUSE_GAP, "the rows that were copied so far lack a column");
        else if (flow->snapshot_flags && flow->snapshot_merged != tr_sink_table_is_merged(flow->target))
            tr_output_invalidate(o, flow, TR_CAUSE_GAP, "its sink table gained or lost other tables during its copy");
        return 0;
    }
    bool empties = cause == TR_CAUSE_EMPTIED && flow->written;
    if (flow->state == TR_FLOW_PENDING && (cause <= TR_CAUSE_EMPTIED || !o->setup.definition->source->can_snapshot)) {
        tr_flow_move(o->flows, flow, TR_ON_SNAPSHOT_SKIPPED, TR_CAUSE_NONE, NULL);
        flow->lacks_rows = true;
    }
    /* The old rows of a flow that waits need not fit the new columns, so its table changes only with the snapshot. */
    if (flow->waits)
        return 0;
    TR_TRY(tr_output_fit_table(o, flow, empties, error));
    return empties ? send_empty_snapshot(o, flow, event, error) : 0;
}

/* An archive outlives a TRUNCATE, as it does a delete, unless the file asks for TRUNCATE by name. A write mode
 * with stamps takes it, and removes no row. */
static bool applies_truncate(const tr_output *o, const tr_flow *flow)
{
    return (o->policy.events & TR_EVENT_TRUNCATE) &&
           (flow->mode == TR_MIRROR || flow->target->keeping || o->policy.names_truncate);
}

static void leave_out_truncate(tr_output *o, tr_flow *flow)
{
    tr_log(TR_LOG_WARNING,
           "a TRUNCATE of %s was left out, so its rows stay at the sink; sink.include.schema.changes "
           "can name truncate.table",
           flow->input->name->full_name);
    flow->kept |= flow->mode == TR_MIRROR || flow->target->keeping;
    tr_flow_touch(o->flows, flow);
}

static int take_truncate(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    if (!tr_flow_takes_changes(flow))
        return 0;
    if (!flow->fitted)
        TR_TRY(tr_output_fit_table(o, flow, false, error));
    TR_TRY(tr_keys_forget(o, flow, error));
    TR_TRY(tr_roster_begin(o, flow, error));
    if (applies_truncate(o, flow)) {
        flow->kept = false;
        tr_flow_touch(o->flows, flow);
        return queue_whole(o, flow, TR_TRUNCATE, 0, event, "truncated", error);
    }
    if (flow->mode == TR_SOFT_DELETE && o->sink->holds_rows && (o->policy.events & TR_EVENT_TRUNCATE))
        return send_empty_snapshot(o, flow, event, error);
    leave_out_truncate(o, flow);
    return 0;
}

/* The column of the sink table that has the very values of this one of the source's, in just the flow's rows; or -1. */
static int find_mirrored_column(const tr_flow *flow, uint32_t column)
{
    const tr_result *result = flow->fitted;
    const tr_sink_table *target = flow->target;
    if (!result || flow->state != TR_FLOW_LIVE || flow->mode != TR_MIRROR || flow->kept || flow->drifted ||
        flow->input->is_view || target->guarded || tr_sink_table_is_merged(target))
        return -1;
    for (uint32_t i = 0; i < result->table->column_count; i++) {
        const tr_column *sent = &result->table->columns[i];
        bool copied = tr_result_copied_from(result, i) == (int32_t)column;
        int at = copied && tr_column_likeness(sent) <= TR_TEXT_SORTS_OTHERWISE
                     ? tr_table_find(target->shape, sent->name)
                     : -1;
        if (at >= 0 && tr_same(target->shape->columns[at].native, sent->native))
            return at;
    }
    return -1;
}

/* Returns 1 if the sink cannot tell the rows that are gone. */
static int remove_within(tr_output *o, const tr_flow *flow, const tr_bounds *bounds, tr_error *error)
{
    int column = bounds && o->sink->type->remove_within ? find_mirrored_column(flow, bounds->column) : -1;
    if (column < 0)
        return 1;
    TR_TRY(tr_output_flush(o, error));
    o->news = true;
    return o->sink->type->remove_within(o->sink, flow->target->stamped, (uint32_t)column, bounds, error);
}

static int take_gap(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    flow->drifted |= !event->flags || (event->flags & TR_GAP_REWRITTEN);
    if ((event->flags & TR_GAP_REMOVED) && flow->mode == TR_APPEND_ONLY)
        return 0;
    if ((event->flags & TR_GAP_TRUNCATED) && !applies_truncate(o, flow) && flow->mode != TR_SOFT_DELETE &&
        !flow->input->is_view) {
        leave_out_truncate(o, flow);
        return 0;
    }
    int needs_copy = flow->roster ? tr_roster_remove_within(o, flow, event, error)
                                  : remove_within(o, flow, tr_gap_bounds(event), error);
    if (needs_copy > 0)
        tr_output_invalidate(o, flow, TR_CAUSE_GAP, event->reason);
    else if (needs_copy == 0)
        tr_log(TR_LOG_INFO, "deleted rows from %s, since %s", flow->target->name->full_name, event->reason);
    return needs_copy < 0 ? -1 : 0;
}

/* Rows of a merged table that do not name their origin cannot be replaced, but the snapshot can be written over them.
 */
static void take_request(tr_output *o, tr_flow *flow, const tr_change *event)
{
    bool overwrites =
        tr_sink_table_is_merged(flow->target) && flow->schema && flow->schema->key.count && !flow->schema->origin.count;
    if (overwrites)
        tr_log(TR_LOG_WARNING, "the rows of %s do not name their origin, so the copy of %s will remove none of them",
               flow->target->name->full_name, flow->input->name->full_name);
    flow->discards |= !overwrites && (event->flags & TR_RESNAPSHOT_REPLACES);
    tr_output_invalidate(o, flow, overwrites ? TR_CAUSE_UNINDEXED : TR_CAUSE_REQUESTED, "`resnapshot` asked for it");
}

static int remove_rows(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    if (!tr_sink_table_is_merged(flow->target)) {
        TR_TRY(tr_keys_forget(o, flow, error));
        /* A log cannot say this, so its readers keep the rows until a later table of that name replaces them. */
        if (!o->sink->type->alter)
            return 0;
        TR_TRY(tr_output_remove_table(o, flow->target, error));
        flow->written = flow->target->shape != NULL;
        flow->schema = flow->written ? flow->schema : NULL;
        return 0;
    }
    if (tr_origins_truncate(o, flow, event)) {
        flow->written = false;
        return tr_keys_forget(o, flow, error);
    }
    if (!flow->fitted && flow->input->result && flow->input->result->table)
        TR_TRY(tr_output_fit_table(o, flow, false, error));
    if (!flow->fitted)
        return 0;
    TR_TRY(tr_keys_forget(o, flow, error));
    flow->written = false;
    return queue_whole(o, flow, TR_TRUNCATE, 0, event, "dropped", error);
}

static int take_drop(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    const char *name = flow->input->name->full_name;
    bool dropped = flow->written && !(event->flags & TR_DROP_DESELECTED);
    bool wanted = dropped && (o->policy.events & TR_EVENT_DROP_TABLE) && o->policy.behavior != TR_IGNORE;
    if (wanted && o->policy.behavior == TR_EXCEPTION)
        return tr_fail(error, TR_DATA,
                       "%s was dropped, and pipeline.schema.change.behavior is exception; set it to evolve, lenient or "
                       "ignore to go on",
                       name);
    bool marks = flow->target->keeping && tr_sink_table_is_merged(flow->target);
    if (wanted && (marks || !tr_flow_keeps_rows(flow)))
        TR_TRY(remove_rows(o, flow, event, error));
    else if (dropped)
        tr_log(TR_LOG_WARNING, "%s is gone from the source; its rows stay at the sink%s", name,
               event->new_name && flow->origins.count ? ", unless it is copied there under its new name" : "");
    flow->fitted = NULL;
    tr_flow_move(o->flows, flow, TR_ON_DETACHED, TR_CAUSE_GONE,
                 event->flags & TR_DROP_DESELECTED ? "the source's tables no longer match it"
                                                   : "its table is gone from the source");
    TR_TRY(tr_origins_follow_rename(o, flow, event, error));
    TR_TRY(tr_roster_drop(o, flow, error));
    return tr_keys_release(o, flow, error);
}

/* A renamed table may yet take its sink table over, with the ledger. So that stays until the table is dropped. */
static int release_ledgers(tr_output *o, const tr_input *dropped, tr_error *error)
{
    uint64_t id = 0;
    for (size_t i = 0; i < dropped->flows.count; i++) {
        tr_flow *flow = dropped->flows.items[i];
        id = flow->cause == TR_CAUSE_GONE && flow->schema ? flow->schema->id : id;
        TR_TRY(tr_stamping_release(o, flow, error));
    }
    TR_MAP_EACH (entry, &o->flows->inputs) {
        const tr_flow_list flows = ((const tr_input *)entry->value)->flows;
        for (size_t i = 0; id && i < flows.count; i++)
            if (flows.items[i]->state == TR_FLOW_DETACHED && flows.items[i]->schema && flows.items[i]->schema->id == id)
                TR_TRY(tr_stamping_release(o, flows.items[i], error));
    }
    return 0;
}

static int take_event(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    if (flow->mode == TR_OUTBOX && event->op != TR_DROP_TABLE)
        return tr_outbox_take_event(o, flow, event, error);
    switch ((tr_op)event->op) {
    case TR_SCHEMA:
        return take_schema(o, flow, event, error);
    case TR_SNAPSHOT_BEGIN:
        return begin_snapshot(o, flow, event, error);
    case TR_SNAPSHOT_END:
        return end_snapshot(o, flow, event, error);
    case TR_SNAPSHOT_PASSED:
        tr_flow_move(o->flows, flow, TR_ON_STREAM_PASSED, TR_CAUSE_NONE, NULL);
        return 0;
    case TR_TRUNCATE:
        return take_truncate(o, flow, event, error);
    case TR_GAP:
        return take_gap(o, flow, event, error);
    case TR_RESNAPSHOT:
        take_request(o, flow, event);
        return 0;
    case TR_DROP_TABLE:
        return take_drop(o, flow, event, error);
    default:
        return 0;
    }
}

static int note_version(tr_output *o, const tr_change *event, tr_error *error)
{
    const tr_result *result = event->result;
    if (!tr_views_find(o->setup.definition->views, event->table->full_name))
        TR_TRY(tr_reconcile_table(o->setup.definition, o->flows, event->table, result, error));
    tr_input *input = tr_map_get(&o->flows->inputs, event->table->full_name);
    if (input)
        input->result = result;
    if (result->table && !tr_map_get_address(&o->versions, result->table)) {
        tr_version *version = tr_arena_zeroed(&o->arena, sizeof *version + input->flows.count * sizeof *version->fits);
        *version = (tr_version){input, input->flows.count};
        tr_map_put_address(&o->versions, result->table, version);
    }
    return 0;
}

int tr_output_take_event(tr_output *o, const tr_change *event, tr_error *error)
{
    if (event->op == TR_SCHEMA)
        TR_TRY(note_version(o, event, error));
    const tr_input *input = tr_map_get(&o->flows->inputs, event->table->full_name);
    bool has_rows = event->op <= TR_SCHEMA;
    if (!input || (has_rows && !(input->result && input->result->table)))
        return 0;
    for (size_t i = 0; i < input->flows.count; i++) {
        tr_flow *flow = input->flows.items[i];
        if (event->op == TR_RESNAPSHOT && flow->cause == TR_CAUSE_PAUSED &&
            tr_pauses_lift(o->setup.definition->pauses, input->name->full_name, flow->target->name->full_name))
            return tr_fail(error, TR_RESTART, "trying %s again", input->name->full_name);
        if ((tr_flow_is_attached(flow) || (flow->state == TR_FLOW_FAILED && event->op == TR_DROP_TABLE)) &&
            take_event(o, flow, event, error) < 0)
            return tr_output_blame(o, flow, flow->target, error);
    }
    bool is_gone = event->op == TR_DROP_TABLE && !event->flags && !event->new_name;
    return is_gone ? release_ledgers(o, input, error) : 0;
}
