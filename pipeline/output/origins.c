/*
 * A merged table knows whose a row is only by its origin, and a flow's copy replaces only the rows of its present one.
 * But a rename or an edit gives a table another origin, and a flow that takes a sink table over inherits rows of
 * others. So each flow records the origins under which it has rows, and those that it no longer writes to are emptied
 * here.
 */
#include "core/types/text.h"
#include "pipeline/output/internal.h"

/* A JSON object of the origin columns' texts, to be freed; or NULL if the table has none. */
static char *print_origin(const tr_result *result)
{
    const tr_table *table = result->table;
    if (!table->origin.count || !result->origin_row)
        return NULL;
    TR_AUTO(json_t) *json = json_object();
    for (uint32_t i = 0; i < table->origin.count; i++) {
        TR_AUTO(tr_buffer) text = {0};
        const tr_column *column = &table->columns[table->origin.items[i]];
        const tr_value *cell = &result->origin_row[table->origin.items[i]];
        bool has_value = cell->state != TR_NULL && cell->state != TR_ABSENT;
        if (has_value)
            tr_text_print(&text, column->type, cell);
        json_object_set_new(json, column->name, has_value ? json_string(tr_buffer_string(&text)) : json_null());
    }
    return json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
}

/* A row of the shape that has only the origin's cells; or NULL if the shape has other origin columns by now. */
static tr_value *origin_row(const char *origin, const tr_table *shape, tr_arena *arena)
{
    TR_AUTO(json_t) *json = json_loads(origin, 0, NULL);
    tr_value *row = tr_arena_take(arena, shape->column_count * sizeof *row);
    for (uint32_t i = 0; i < shape->column_count; i++) {
        const json_t *cell = json_object_get(json, shape->columns[i].name);
        if (!cell != !tr_column_set_has(shape->origin, i))
            return NULL;
        row[i] = (tr_value){.bytes = tr_arena_string(arena, json_string_value(cell)),
                            .length = (uint32_t)json_string_length(cell),
                            .state = json_is_string(cell) ? TR_TEXT
                                     : cell               ? TR_NULL
                                                          : TR_ABSENT};
    }
    return json_object_size(json) == shape->origin.count ? row : NULL;
}

static const char *latest_origin(const tr_flow *flow)
{
    return flow->origins.count ? flow->origins.items[flow->origins.count - 1] : NULL;
}

void tr_origins_note(tr_output *o, tr_flow *flow)
{
    TR_AUTO(char) *origin = print_origin(flow->fitted);
    if (!flow->written)
        flow->origins.count = 0;
    if (origin && !tr_same(origin, latest_origin(flow))) {
        tr_flow_add_origin(o->flows, flow, origin);
        tr_flow_touch(o->flows, flow);
    }
}

/* Whether the rows of this origin are in the care of a flow that still writes to it. */
static bool is_in_use(const tr_sink_table *target, const char *origin)
{
    for (size_t i = 0; i < target->flows.count; i++) {
        const tr_flow *flow = target->flows.items[i];
        if (flow->state != TR_FLOW_DETACHED && flow->written && tr_same(latest_origin(flow), origin))
            return true;
    }
    return false;
}

/* Sends a snapshot of no rows for one of `owner`'s origins. `marks` is as in the TR_SNAPSHOT_END of an archive. */
static void empty_origin(tr_output *o, tr_flow *owner, const char *origin, tr_value *marks, const tr_change *event)
{
    const tr_table *shape = owner->target->shape;
    bool keeps = tr_flow_keeps_rows(owner) || (owner->mode != TR_MIRROR && !owner->discards);
    tr_change bound = {TR_SNAPSHOT_BEGIN,
                       TR_SNAPSHOT_AGAIN | (keeps ? TR_SNAPSHOT_KEEPS : 0),
                       shape,
                       .before = origin_row(origin, shape, &o->cells),
                       .provenance = event->provenance,
                       .offset = event->offset};
    if (!bound.before || (!o->sink->holds_rows && (keeps || !(o->policy.events & TR_EVENT_TRUNCATE))))
        return;
    tr_output_queue_whole(o, owner, bound);
    bound.op = TR_SNAPSHOT_END;
    bound.after = keeps && owner->mode == TR_SOFT_DELETE ? marks : NULL;
    tr_output_queue_whole(o, owner, bound);
}

static void give_up(tr_output *o, tr_flow *owner, const char *origin, tr_value *marks, const tr_change *event)
{
    if (!is_in_use(owner->target, origin))
        empty_origin(o, owner, origin, marks, event);
    tr_flow_remove_origin(o->flows, owner, origin);
    tr_flow_touch(o->flows, owner);
}

/* `heir` has the table of `former` under its new name, and sends all its rows again. */
static int give_up_renamed(tr_output *o, tr_flow *former, const tr_flow *heir, const tr_change *event, tr_error *error)
{
    tr_value *marks = NULL;
    if (!former->written || !former->origins.count)
        return 0;
    if (heir->fitted)
        TR_TRY(tr_output_fit_row(o, heir, heir->fitted->deleted_row, &marks, error));
    tr_output_define_table(o, former->target, former->target->shape);
    while (former->origins.count)
        give_up(o, former, former->origins.items[0], marks, event);
    former->written = former->mode != TR_MIRROR || former->kept || !o->sink->holds_rows;
    return tr_stamping_release(o, former, error);
}

static bool was_renamed_to(const tr_flow *former, const tr_flow *flow)
{
    return former->state == TR_FLOW_DETACHED && !former->input->is_view && !flow->input->is_view && former->schema &&
           flow->schema && flow->schema->id && former->schema->id == flow->schema->id;
}

int tr_origins_begin_snapshot(tr_output *o, tr_flow *flow, const tr_change *event, tr_error *error)
{
    const tr_flow_list members = flow->target->flows;
    tr_value *marks;
    if (!flow->origins.count || !tr_sink_table_is_merged(flow->target))
        return 0;
    TR_TRY(tr_output_fit_row(o, flow, flow->fitted->deleted_row, &marks, error));
    while (flow->origins.count > 1)
        give_up(o, flow, flow->origins.items[0], marks, event);
    for (size_t i = 0; i < members.count; i++) {
        tr_flow *other = members.items[i];
        if (was_renamed_to(other, flow))
            TR_TRY(give_up_renamed(o, other, flow, event, error));
        for (size_t at = 0; other->written && at + 1 < other->origins.count; at++) {
            if (!tr_same(other->origins.items[at], latest_origin(flow)))
                continue;
            give_up(o, other, latest_origin(flow), marks, event);
            /* A ledger does not go by origin, so it has ended all its rows. */
            if (other->ledger)
                tr_output_invalidate(o, other, TR_CAUSE_UNUSABLE, "another table has taken its earlier origin");
        }
    }
    return 0;
}

void tr_origins_end_snapshot(tr_flow *flow)
{
    if (flow->origins.count > 1)
        flow->origins = (tr_strings){&flow->origins.items[flow->origins.count - 1], 1};
}

int tr_origins_follow_rename(tr_output *o, tr_flow *flow, const tr_change *drop, tr_error *error)
{
    for (size_t i = 0; drop->new_name && i < flow->target->flows.count; i++) {
        const tr_flow *heir = flow->target->flows.items[i];
        if (tr_same(heir->input->name->full_name, drop->new_name->full_name) && tr_flow_is_attached(heir) &&
            heir->written && was_renamed_to(flow, heir))
            return give_up_renamed(o, flow, heir, drop, error);
    }
    return 0;
}

int tr_origins_truncate(tr_output *o, tr_flow *flow, const tr_change *event)
{
    const tr_table *shape = flow->target->shape;
    int count = 0;
    for (size_t i = 0; shape && i < flow->origins.count; i++) {
        tr_change change = {TR_TRUNCATE,
                            0,
                            shape,
                            .before = origin_row(flow->origins.items[i], shape, &o->cells),
                            .provenance = event->provenance,
                            .offset = event->offset};
        if (!change.before)
            continue;
        tr_output_define_table(o, flow->target, shape);
        tr_output_count(flow->target, TR_TRUNCATE, 1);
        tr_output_queue_whole(o, flow, change);
        count++;
    }
    return count;
}
