/* The changes that wait for the sink's `write`, and the tables that wait for its `define`. */
#include "pipeline/output/internal.h"

static const tr_metric_family changes_total = {"tailrace_changes_total",
                                               TR_COUNTER,
                                               "Changes written to the sink, by its table and the operation.",
                                               {"table", "op"}};

void tr_output_count(tr_sink_table *target, uint8_t op, size_t count)
{
    static const char *const op_names[] = {"insert", "update", "delete", "read", "truncate"};
    if (!target->counters[op])
        target->counters[op] = tr_metric_get(&changes_total, target->name->full_name, op_names[op]);
    tr_metric_add(target->counters[op], (int64_t)count);
}

/* The old row of an update that left the filter, or gave up its key, is marked like any other that is gone. */
static tr_value *mark_deleted(tr_output *output, const tr_result *result, const tr_table *shape, const tr_value *old)
{
    tr_value *row = (void *)tr_arena_copy(&output->cells, old, shape->column_count * sizeof *old);
    for (uint32_t i = 0; result->deleted_row && i < result->table->column_count; i++) {
        int at = result->deleted_row[i].state == TR_ABSENT ? -1 : tr_table_find(shape, result->table->columns[i].name);
        if (at >= 0)
            row[at] = result->deleted_row[i];
    }
    return row;
}

void tr_output_queue_row(tr_output *output, const tr_flow *flow, tr_change change)
{
    if (flow->target->keeping) {
        tr_output_count(flow->target, change.op, 1);
        tr_stamping_take(output, (tr_flow *)flow, &change);
        return;
    }
    /* A soft delete writes the old row, with the deletion marked in it. What it lacks, the sink keeps. */
    if (change.op == TR_DELETE && flow->mode == TR_SOFT_DELETE) {
        change.after = mark_deleted(output, flow->fitted, change.table, TR_TAKE(change.before));
        change.op = tr_row_has_absent(change.table, change.after) ? TR_UPDATE : TR_INSERT;
    }
    if (flow->state == TR_FLOW_LOADING && change.op != TR_READ && !tr_change_is_ahead(&change))
        change.flags |= TR_AMENDS_SNAPSHOT;
    tr_output_count(flow->target, change.op, 1);
    TR_PUSH(output->queued, change);
}

void tr_output_queue_whole(tr_output *output, const tr_flow *flow, tr_change change)
{
    if (flow->target->keeping)
        tr_stamping_take(output, (tr_flow *)flow, &change);
    else
        TR_PUSH(output->queued, change);
}

static int announce_new_tables(tr_output *output, tr_error *error)
{
    if (!output->sink->type->expect || !output->shapes.count)
        return 0;
    const tr_table **tables = TR_NEW(&output->cells, const tr_table *, output->shapes.count);
    size_t count = 0;
    for (size_t i = 0; i < output->shapes.count; i++)
        if (!output->shapes.items[i].altered)
            tables[count++] = output->shapes.items[i].shape;
    return count ? output->sink->type->expect(output->sink, tables, count, error) : 0;
}

static int write_queued(tr_output *output, size_t from, size_t to, tr_error *error)
{
    return from < to ? output->sink->type->write(output->sink, output->queued.items + from, to - from, error) : 0;
}

static int deliver(tr_output *output, tr_error *error)
{
    TR_TRY(announce_new_tables(output, error));
    size_t written = 0;
    for (size_t i = 0; i < output->shapes.count; i++) {
        const tr_queued_shape *queued = &output->shapes.items[i];
        TR_TRY(write_queued(output, written, queued->after, error));
        written = queued->after;
        TR_TRY(output->sink->type->define(output->sink, queued->shape, queued->altered, error));
    }
    return write_queued(output, written, output->queued.count, error);
}

static int deliver_queued(tr_output *output, tr_error *error)
{
    output->news = output->news || output->queued.count || output->shapes.count;
    int result = deliver(output, error);
    output->sink_failed |= result < 0;
    output->queued.count = output->shapes.count = 0;
    return result;
}

int tr_output_deliver_if_full(tr_output *output, tr_error *error)
{
    if (output->queued.count < TR_BATCH_CHANGES && output->stamped_cells.size < TR_BATCH_BYTES)
        return 0;
    int result = deliver_queued(output, error);
    tr_arena_reset(&output->stamped_cells);
    return result;
}

int tr_output_flush(tr_output *output, tr_error *error)
{
    if (output->failure.kind != TR_OK) {
        *error = output->failure;
        return -1;
    }
    int result = deliver_queued(output, error);
    tr_arena_reset(&output->cells);
    tr_arena_reset(&output->stamped_cells);
    return result < 0 ? -1 : tr_stamping_save(output, error);
}
