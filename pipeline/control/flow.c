#include "pipeline/control/flow.h"

const char *const tr_flow_state_names[] = {"pending", "loading", "catching up", "live", "detached", "failed", NULL};
const char *const tr_cause_names[] = {"",         "new",  "emptied", "unindexed", "gap",    "requested", "edited",
                                      "unusable", "gone", "removed", "held",      "paused", NULL};
const char *const tr_keeping_names[] = {TR_KEEPING_NAMES, NULL};
const char *const tr_write_mode_names[] = {"mirror", "soft-delete", "append-only", "outbox", NULL};

#define IN(state) (1U << (state))
#define ATTACHED (IN(TR_FLOW_PENDING) | IN(TR_FLOW_LOADING) | IN(TR_FLOW_CATCHING_UP) | IN(TR_FLOW_LIVE))

static const struct {
    unsigned from;
    tr_flow_state to;
} transitions[] = {
    [TR_ON_INVALIDATED] = {ATTACHED, TR_FLOW_PENDING},
    /* A snapshot that one flow needs is taken by all the flows of its input. Another view may pass over it. */
    [TR_ON_SNAPSHOT_BEGAN] = {ATTACHED, TR_FLOW_LOADING},
    [TR_ON_SNAPSHOT_ENDED] = {IN(TR_FLOW_LOADING), TR_FLOW_CATCHING_UP},
    [TR_ON_STREAM_PASSED] = {IN(TR_FLOW_CATCHING_UP), TR_FLOW_LIVE},
    [TR_ON_SNAPSHOT_SKIPPED] = {IN(TR_FLOW_PENDING), TR_FLOW_LIVE},
    [TR_ON_DETACHED] = {ATTACHED | IN(TR_FLOW_FAILED) | IN(TR_FLOW_DETACHED), TR_FLOW_DETACHED},
    [TR_ON_HELD] = {ATTACHED | IN(TR_FLOW_FAILED) | IN(TR_FLOW_DETACHED), TR_FLOW_FAILED},
    [TR_ON_ATTACHED] = {IN(TR_FLOW_FAILED) | IN(TR_FLOW_DETACHED), TR_FLOW_PENDING},
};

void tr_flow_touch(tr_flows *flows, tr_flow *flow)
{
    flows->unsaved = flow->unsaved = true;
}

bool tr_flow_keeps_rows(const tr_flow *flow)
{
    return flow->written && flow->streamed && !flow->discards &&
           (flow->mode != TR_MIRROR || flow->kept || flow->cause == TR_CAUSE_UNINDEXED);
}

bool tr_flow_needs_every_change(const tr_flows *flows, const tr_flow *flow)
{
    bool adds = flow->state == TR_FLOW_LOADING && flow->snapshot_flags == (TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_KEEPS);
    return flows->sink_is_log || adds || tr_flow_keeps_rows(flow);
}

/* Whether a flow that has just become PENDING has no use for changes. */
static bool must_wait(const tr_flows *flows, const tr_flow *flow, tr_flow_state was)
{
    if (was == TR_FLOW_LOADING || flow->cause == TR_CAUSE_UNUSABLE || flow->cause <= TR_CAUSE_EMPTIED)
        return true;
    if (flow->cause <= TR_CAUSE_GAP)
        return flow->waits;
    return !tr_flow_needs_every_change(flows, flow) || (flow->waits && flow->written);
}

bool tr_flow_move(tr_flows *flows, tr_flow *flow, tr_flow_event event, tr_flow_cause cause, const char *reason)
{
    tr_flow_state was = flow->state;
    if (!(transitions[event].from & IN(was)))
        return false;
    flow->state = transitions[event].to;
    if (was != TR_FLOW_PENDING || flow->state != TR_FLOW_PENDING || cause > flow->cause) {
        flow->cause = cause;
        flow->reason = tr_arena_string(&flows->arena, reason);
    }
    flow->streamed |= flow->state == TR_FLOW_CATCHING_UP || flow->state == TR_FLOW_LIVE;
    flow->waits = flow->state == TR_FLOW_PENDING ? must_wait(flows, flow, was) : flow->cause == TR_CAUSE_PAUSED;
    tr_flow_touch(flows, flow);
    TR_ASSERT((flow->cause == TR_CAUSE_NONE) == (flow->state >= TR_FLOW_LOADING && flow->state <= TR_FLOW_LIVE));
    TR_ASSERT((flow->cause >= TR_CAUSE_GONE) == !tr_flow_is_attached(flow));
    return true;
}

/* A new list, with room for one more. */
static tr_strings without(tr_strings list, const char *text, tr_arena *arena)
{
    const char **items = TR_NEW(arena, const char *, list.count + 1);
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++)
        if (!tr_same(list.items[i], text))
            items[count++] = list.items[i];
    return (tr_strings){items, count};
}

static tr_strings ending_with(tr_strings list, const char *text, tr_arena *arena)
{
    list = without(list, text, arena);
    ((const char **)list.items)[list.count++] = tr_arena_string(arena, text);
    return list;
}

void tr_flow_abandon_column(tr_flows *flows, tr_flow *flow, const char *name)
{
    flow->abandoned = ending_with(flow->abandoned, name, &flows->arena);
}

void tr_flow_add_origin(tr_flows *flows, tr_flow *flow, const char *origin)
{
    flow->origins = ending_with(flow->origins, origin, &flows->arena);
}

void tr_flow_remove_origin(tr_flows *flows, tr_flow *flow, const char *origin)
{
    flow->origins = without(flow->origins, origin, &flows->arena);
}

void tr_input_invalidate(tr_flows *flows, tr_input *input, tr_flow_cause cause, const char *reason)
{
    for (size_t i = 0; i < input->flows.count; i++)
        tr_flow_move(flows, input->flows.items[i], TR_ON_INVALIDATED, cause, reason);
}

const tr_flow *tr_input_find(const tr_input *input, tr_flow_state state, tr_flow_cause cause)
{
    for (size_t i = 0; i < input->flows.count; i++)
        if (input->flows.items[i]->state == state && (!cause || input->flows.items[i]->cause == cause))
            return input->flows.items[i];
    return NULL;
}

bool tr_input_is_live(const tr_input *input)
{
    for (size_t i = 0; i < input->flows.count; i++)
        if (input->flows.items[i]->state < TR_FLOW_LIVE)
            return false;
    return tr_input_find(input, TR_FLOW_LIVE, TR_CAUSE_NONE);
}

void tr_input_add_orders(const tr_flows *flows, const tr_input *input, tr_orders *orders)
{
    orders->spares |= input && input->is_view && tr_input_is_live(input);
    for (size_t i = 0; input && i < input->flows.count; i++) {
        const tr_flow *flow = input->flows.items[i];
        if (!tr_flow_is_attached(flow))
            continue;
        bool snapshot = flow->state == TR_FLOW_PENDING && flow->cause > TR_CAUSE_EMPTIED;
        orders->snapshot |= snapshot;
        orders->at_once |= snapshot && flow->waits;
        bool every_change = tr_flow_needs_every_change(flows, flow), keeps = every_change && !flows->sink_is_log;
        orders->every_change |= every_change;
        orders->archives |= flow->mode == TR_SOFT_DELETE && !flows->sink_is_log;
        /* What an archive misses is lost for good, and a view passes over the changes that are ahead of a snapshot. */
        keeps |= tr_flow_keeps_rows(flow);
        orders->defers &= !keeps;
        orders->interleaves &= !(keeps && input->is_view);
        /* A newer event must not overtake those that the snapshot has yet to send. */
        orders->interleaves &= flow->mode != TR_OUTBOX;
        orders->whole_rows |= flow->lacks_rows && !flows->sink_is_log && !input->is_view;
    }
}

/* A table that was dropped leaves its rows to the other tables that are routed with it. In a sink table of its own
 * name they are only leftovers, unless they say where they came from. Rows of an archive that say so outlast its route
 * too. */
bool tr_flow_is_member(const tr_flow *flow)
{
    if (tr_flow_is_attached(flow))
        return true;
    bool own = tr_same(flow->input->name->full_name, flow->target->name->full_name);
    bool has_origin = flow->schema && flow->schema->origin.count;
    if (flow->cause == TR_CAUSE_REMOVED)
        return has_origin && tr_flow_keeps_rows(flow);
    return flow->written && (!own || has_origin);
}

bool tr_sink_table_is_merged(const tr_sink_table *target)
{
    size_t members = 0;
    for (size_t i = 0; members < 2 && i < target->flows.count; i++)
        members += tr_flow_is_member(target->flows.items[i]);
    return members > 1 || target->planned;
}

tr_input *tr_flows_input(tr_flows *flows, const tr_table *name)
{
    tr_input *input = tr_map_get(&flows->inputs, name->full_name);
    if (!input) {
        input = TR_NEW(&flows->arena, tr_input, 1);
        *input = (tr_input){tr_table_name_only(&flows->arena, name), .layout = ""};
        tr_map_put(&flows->inputs, name->full_name, input);
    }
    return input;
}

tr_sink_table *tr_flows_sink_table(tr_flows *flows, const tr_table *name)
{
    tr_sink_table *target = tr_map_get(&flows->sink_tables, name->full_name);
    if (!target) {
        target = TR_NEW(&flows->arena, tr_sink_table, 1);
        target->name = tr_table_name_only(&flows->arena, name);
        tr_map_put(&flows->sink_tables, name->full_name, target);
    }
    return target;
}

tr_flow *tr_flows_edge(tr_flows *flows, tr_input *input, tr_sink_table *target)
{
    for (size_t i = 0; i < input->flows.count; i++)
        if (input->flows.items[i]->target == target)
            return input->flows.items[i];
    tr_flow *flow = TR_NEW(&flows->arena, tr_flow, 1);
    *flow = (tr_flow){input, target, TR_FLOW_DETACHED, TR_CAUSE_REMOVED};
    TR_PUSH(input->flows, flow);
    TR_PUSH(target->flows, flow);
    return flow;
}

tr_view_table *tr_input_add_table(tr_flows *flows, tr_input *input, const char *name, tr_flow_state state)
{
    tr_view_table *table = TR_NEW(&flows->arena, tr_view_table, 1);
    *table = (tr_view_table){tr_arena_string(&flows->arena, name), state};
    TR_PUSH(input->tables, table);
    return table;
}

void tr_flows_clear(tr_flows *flows)
{
    TR_MAP_EACH (entry, &flows->inputs) {
        free(((tr_input *)entry->value)->flows.items);
        free(((tr_input *)entry->value)->tables.items);
    }
    TR_MAP_EACH (entry, &flows->sink_tables)
        free(((tr_sink_table *)entry->value)->flows.items);
    tr_map_free(&flows->inputs);
    tr_map_free(&flows->sink_tables);
    tr_map_free(&flows->codes);
    tr_arena_free(&flows->arena);
    *flows = (tr_flows){0};
}
