/*
 * When a partition goes away, the source knows only its bounds. Unless the sink can delete by those, the flow keeps a
 * roster in the local state: what a delete would say of each row, in the order of the bounded column. It starts with a
 * snapshot. A flow that has none takes a new snapshot instead.
 */
#include "pipeline/output/internal.h"
#include "transform/operators/dataflow/memory.h"

/* The column of the flow's input that has the very values of the source's bounded one, or -1. */
static int find_bounded(const tr_result *result)
{
    int column = result->source ? tr_table_find_bounded(result->source) : -1;
    const tr_table *table = result->table;
    for (uint32_t i = 0; column >= 0 && i < table->column_count; i++)
        if (tr_result_copied_from(result, i) == column && (!table->key.count || tr_column_set_has(table->key, i)))
            return (int)i;
    return -1;
}

static bool tells_rows_apart(const tr_result *result)
{
    const tr_table *table = result->table;
    for (uint32_t i = 0; !table->key.count && i < table->column_count; i++)
        if (!table->columns[i].in_old_row)
            return false;
    return !table->key.count || (result->key_is_unique && !table->key_deferrable);
}

static bool needs_roster(const tr_output *o, const tr_flow *flow)
{
    bool sink_can = o->sink->type->remove_within && flow->mode == TR_MIRROR && !flow->target->guarded &&
                    !tr_sink_table_is_merged(flow->target);
    return !sink_can && (flow->mode == TR_MIRROR || flow->mode == TR_SOFT_DELETE) && find_bounded(flow->fitted) >= 0 &&
           tells_rows_apart(flow->fitted);
}

static void free_memory(tr_memory *memory)
{
    if (memory)
        tr_memory_close(memory);
    free(memory);
}

static void close_memory(tr_output *o, const tr_flow *flow)
{
    free_memory(tr_map_get_address(&o->rosters, flow));
    tr_map_put_address(&o->rosters, flow, NULL);
}

int tr_roster_drop(tr_output *o, tr_flow *flow, tr_error *error)
{
    if (!flow->roster)
        return 0;
    close_memory(o, flow);
    TR_TRY(tr_local_state_retire(o->setup.state->state, &flow->roster, error));
    tr_flow_touch(o->flows, flow);
    return 0;
}

int tr_roster_review(tr_output *o, tr_flow *flow, tr_error *error)
{
    if (!flow->roster || !needs_roster(o, flow))
        return tr_roster_drop(o, flow, error);
    close_memory(o, flow);
    tr_memory *memory = tr_alloc(sizeof *memory);
    tr_map_put_address(&o->rosters, flow, memory);
    TR_TRY(tr_memory_open(memory, tr_local_state_keys(o->setup.state->state), flow->roster,
                          flow->input->name->full_name, error));
    memory->may_miss_rows = true;

    tr_table *table = tr_table_copy(&o->arena, flow->fitted->table);
    bool *wanted = TR_NEW(&o->cells, bool, table->column_count);
    bool key_is_enough =
        table->key.count && (flow->target->keeping || (o->sink->holds_rows && flow->mode == TR_MIRROR));
    int bounded = find_bounded(flow->fitted);
    for (uint32_t i = 0; i < table->column_count; i++) {
        ((tr_column *)table->columns)[i].is_bounded = (int)i == bounded;
        wanted[i] = table->columns[i].in_old_row && !key_is_enough;
    }
    return tr_memory_serves(memory, table, wanted, false, false) ? tr_memory_adopt(memory, table, wanted, false, error)
                                                                 : tr_roster_drop(o, flow, error);
}

int tr_roster_begin(tr_output *o, tr_flow *flow, tr_error *error)
{
    if (!needs_roster(o, flow))
        return tr_roster_drop(o, flow, error);
    TR_TRY(tr_lazy_state_need(o->setup.state, error));
    TR_TRY(tr_local_state_renew(o->setup.state->state, &flow->roster, error));
    tr_flow_touch(o->flows, flow);
    return tr_roster_review(o, flow, error);
}

int tr_roster_take(tr_output *o, const tr_flow *flow, const tr_change *changes, size_t count, tr_error *error)
{
    tr_memory *memory = tr_map_get_address(&o->rosters, flow);
    tr_change_list unused = {0};
    int status = 0;
    for (size_t i = 0; i < count && status >= 0; i++, unused.count = 0) {
        if (i + TR_EXPECTED_AHEAD < count)
            tr_memory_expect(memory, &changes[i + TR_EXPECTED_AHEAD], &o->cells);
        if (flow->state != TR_FLOW_LOADING || !tr_change_is_ahead(&changes[i]))
            status = tr_memory_take(memory, &changes[i], &o->cells, &unused, error);
    }
    free(unused.items);
    return status < 0 ? -1 : 0;
}

typedef struct {
    tr_output *output;
    tr_flow *flow;
    tr_fit fit;
} removal;

static int send_deletes(void *context, const tr_change *changes, size_t count, tr_error *error)
{
    removal *self = context;
    TR_TRY(tr_output_take_rows(self->output, self->flow, &self->fit, changes, NULL, count, error));
    if (tr_readable(self->output->setup.definition->sink_host.stop_fd, 0))
        return tr_fail(error, TR_STOPPED, "stopped");
    return tr_output_flush(self->output, error);
}

int tr_roster_remove_within(tr_output *o, tr_flow *flow, const tr_change *gap, tr_error *error)
{
    tr_memory *memory = flow->state == TR_FLOW_LIVE && flow->fitted ? tr_map_get_address(&o->rosters, flow) : NULL;
    return memory ? tr_memory_remove_within(memory, gap, send_deletes, &(removal){o, flow}, error) : 1;
}

void tr_rosters_close(tr_output *o)
{
    TR_MAP_EACH (entry, &o->rosters)
        free_memory(entry->value);
    tr_map_free(&o->rosters);
}
