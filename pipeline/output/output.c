/* The path of a row through the output. */
#include "pipeline/control/pauses.h"
#include "pipeline/output/internal.h"

tr_output *tr_output_open(const tr_output_setup *setup)
{
    tr_output *output = tr_alloc(sizeof *output);
    *output = (tr_output){*setup, setup->flows, setup->definition->sink, setup->definition->policy};
    output->follows_letters = setup->definition->settings.on_error == TR_ON_ERROR_DEAD_LETTER;
    TR_MAP_EACH (entry, &setup->flows->inputs)
        output->follows_letters |= ((tr_input *)entry->value)->letters || ((tr_input *)entry->value)->lacks_letters;
    return output;
}

int tr_output_begin(tr_output *o, tr_error *error)
{
    TR_MAP_EACH (entry, &o->flows->sink_tables)
        TR_TRY(tr_stamping_doubt(o, entry->value, error));
    return tr_stamping_save(o, error);
}

int tr_output_blame(const tr_output *o, const tr_flow *flow, const tr_sink_table *target, const tr_error *error)
{
    /* An edit that cannot be made is the file's fault, and a reload must be able to go back on it. */
    if (!o->sink_failed && !o->refused_edit)
        tr_pauses_blame(o->setup.definition->pauses, flow ? flow->input->name->full_name : NULL,
                        target->name->full_name, error);
    return -1;
}

int tr_output_fit_row(tr_output *o, const tr_flow *flow, const tr_value *row, tr_value **fitted, tr_error *error)
{
    tr_fit fit = tr_fit_make(flow->fitted->table, flow->target->shape, &o->cells);
    return tr_fit_row(&fit, row, TR_ABSENT, &o->cells, &o->scratch, fitted, error);
}

/* Returns 0 if the change became a dead letter. */
static int fit_change(tr_output *o, const tr_flow *flow, const tr_fit *fit, const tr_change *change, tr_change *out,
                      tr_error *error)
{
    /* A database may hold any value in a column that the input lacks, so an old row must not be matched by it. */
    tr_state unknown = o->sink->holds_rows ? TR_ABSENT : TR_NULL;
    /* Nor may it be blanked by an update that left a value out: after a lenient rename, that value is there. */
    bool softens = change->op == TR_DELETE && flow->mode == TR_SOFT_DELETE && !flow->target->keeping;
    const tr_value *written = softens ? change->before : change->after;
    tr_state lacking = written && tr_row_has_absent(fit->input, written) ? unknown : TR_NULL;
    if (tr_fit_row(fit, change->before, softens ? lacking : unknown, &o->cells, &o->scratch, &out->before, error) ==
            0 &&
        tr_fit_row(fit, change->after, lacking, &o->cells, &o->scratch, &out->after, error) == 0)
        return 1;
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, change);
    tr_wrap(error, "%s", tr_buffer_string(&row));
    tr_output_blame(o, flow, flow->target, error);
    const tr_host *host = &o->setup.definition->source_host;
    TR_TRY(host->reject(host, &(tr_rejection){.change = change}, error));
    o->flows->unsaved = flow->input->letters_unsaved = flow->input->lacks_letters = true;
    return 0;
}

int tr_output_take_rows(tr_output *o, tr_flow *flow, tr_fit *fit, const tr_change *changes, const tr_change *originals,
                        size_t count, tr_error *error)
{
    tr_sink_table *target = flow->target;
    if (flow->mode == TR_OUTBOX) {
        tr_outbox_take_rows(o, flow, changes, count);
        return 0;
    }
    if (TR_UNLIKELY(!flow->fitted))
        TR_TRY(tr_output_fit_table(o, flow, false, error));
    TR_ASSERT(target->shape && flow->written);
    if (TR_UNLIKELY(fit->shape != target->shape))
        *fit = tr_fit_make(changes->table, target->shape, &o->arena);
    bool amid_snapshot = flow->state == TR_FLOW_LOADING && changes->op != TR_READ;
    bool plain = !amid_snapshot && !target->guarded && !target->keeping &&
                 (changes->op != TR_DELETE || flow->mode != TR_SOFT_DELETE);
    size_t queued = o->queued.count;
    for (size_t i = 0; i < count; i++) {
        tr_change out = changes[i];
        if (amid_snapshot && tr_change_is_ahead(&out) && !tr_flow_needs_every_change(o->flows, flow))
            continue;
        out.table = fit->shape;
        int fitted = fit->identical ? 1 : fit_change(o, flow, fit, &changes[i], &out, error);
        TR_TRY(fitted);
        if (fitted && plain)
            TR_PUSH(o->queued, out);
        else if (fitted && target->guarded)
            TR_TRY(tr_keys_take_row(o, flow, &out, originals ? &originals[i] : NULL, error));
        else if (fitted)
            tr_output_queue_row(o, flow, out);
    }
    if (plain)
        tr_output_count(target, changes->op, o->queued.count - queued);
    return 0;
}

static int take_run(tr_output *o, const tr_change *changes, const tr_change *originals, size_t count, tr_error *error)
{
    tr_version *version = tr_map_get_address(&o->versions, changes->table);
    if (!version)
        return tr_fail(error, TR_DATA, "the source sent a change of %s before its schema", changes->table->full_name);
    for (size_t i = 0; i < version->flow_count; i++) {
        tr_flow *flow = version->input->flows.items[i];
        if (!tr_flow_takes_changes(flow))
            continue;
        if (tr_output_take_rows(o, flow, &version->fits[i], changes, originals, count, error) < 0 ||
            (flow->roster && tr_roster_take(o, flow, changes, count, error) < 0))
            return tr_output_blame(o, flow, flow->target, error);
    }
    return 0;
}

/* A snapshot that keeps rows must still remove one that the source has, and that the filter no longer passes. */
static int remove_filtered(tr_output *o, const tr_change *read, tr_error *error)
{
    const tr_input *input = tr_map_get(&o->flows->inputs, read->table->full_name);
    for (size_t i = 0; input && i < input->flows.count; i++) {
        const tr_flow *flow = input->flows.items[i];
        if (flow->state != TR_FLOW_LOADING || flow->snapshot_flags != (TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_KEEPS) ||
            flow->mode != TR_MIRROR || !flow->fitted || !flow->fitted->copied_from ||
            tr_sink_table_is_merged(flow->target))
            continue;
        const tr_table *table = flow->fitted->table;
        tr_value *row = TR_NEW(&o->cells, tr_value, table->column_count);
        bool found = table->key.count && !table->key_deferrable;
        for (uint32_t at = 0; at < table->column_count; at++) {
            int32_t from = tr_column_set_has(table->key, at) ? flow->fitted->copied_from[at] : -1;
            row[at] = from >= 0 ? read->after[from] : (tr_value){.state = TR_ABSENT};
            found &= from >= 0 || !tr_column_set_has(table->key, at);
        }
        if (!found)
            continue;
        tr_change delete = {TR_DELETE, 0, flow->target->shape, .provenance = read->provenance};
        tr_fit fit = tr_fit_make(table, delete.table, &o->cells);
        TR_TRY(tr_fit_row(&fit, row, TR_ABSENT, &o->cells, &o->scratch, &delete.before, error));
        tr_output_queue_row(o, flow, delete);
    }
    return 0;
}

int tr_output_write(tr_output *o, const tr_change *changes, const tr_change *originals, size_t count, tr_error *error)
{
    for (size_t start = 0, end; start < count; start = end) {
        const tr_change *first = &changes[start];
        for (end = start + 1; tr_op_is_row(first->op) && end < count; end++)
            if (changes[end].table != first->table || changes[end].op != first->op)
                break;
        if (TR_UNLIKELY(o->follows_letters) && first->op != TR_SCHEMA)
            TR_TRY(tr_replay_follow(o, first, originals ? originals + start : NULL, end - start, error));
        if (first->table && tr_op_is_row(first->op))
            TR_TRY(take_run(o, first, originals ? originals + start : NULL, end - start, error));
        else if (first->table)
            TR_TRY(tr_output_take_event(o, first, error));
        if (TR_UNLIKELY(o->follows_letters) && first->op == TR_SCHEMA)
            TR_TRY(tr_replay_follow(o, first, NULL, 1, error));
        for (size_t i = start; TR_UNLIKELY(o->keeps_rows) && !first->table && originals && i < end; i++)
            if (originals[i].op == TR_READ)
                TR_TRY(remove_filtered(o, &originals[i], error));
    }
    return tr_output_flush(o, error);
}

bool tr_output_take_news(tr_output *output)
{
    bool news = output->news;
    output->news = false;
    return news;
}

bool tr_output_refused_edit(const tr_output *output)
{
    return output->refused_edit;
}

void tr_output_close(tr_output *output)
{
    tr_buffer *buffers[] = {&output->scratch, &output->key, &output->owner, &output->entry, &output->next_entry};
    for (size_t i = 0; i < TR_COUNT(buffers); i++)
        tr_buffer_free(buffers[i]);
    tr_stamping_close(output);
    tr_rosters_close(output);
    tr_map_free(&output->versions);
    tr_arena_free(&output->stamped_cells);
    tr_arena_free(&output->arena);
    tr_arena_free(&output->cells);
    free(output->queued.items);
    free(output->shapes.items);
    free(output->guarded.items);
    free(output);
}
