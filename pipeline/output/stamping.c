/* The way of rows and tables through a write mode, and the whole of soft-delete, which needs no ledger. */
#include "pipeline/output/stamping.h"

#include "core/types/compare.h"

tr_value *tr_stamping_row(const tr_stamping *self, const tr_value *row)
{
    uint32_t own = self->change->table->column_count, count = self->flow->target->stamped->column_count;
    tr_value *cells = tr_arena_take(&self->output->stamped_cells, count * sizeof *cells);
    for (uint32_t i = 0; i < count; i++)
        cells[i] = i < own && row ? row[i] : (tr_value){.state = i < own ? TR_ABSENT : TR_NULL};
    return cells;
}

tr_value *tr_stamping_key(const tr_stamping *self, const tr_value *row)
{
    tr_column_set key = self->change->table->key;
    tr_value *cells = tr_stamping_row(self, NULL);
    for (uint32_t i = 0; i < key.count; i++)
        cells[key.items[i]] = row[key.items[i]];
    return cells;
}

bool tr_stamping_is_unchanged(const tr_stamping *self, const tr_ledger_entry *entry, tr_value *row)
{
    const tr_table *shape = self->change->table, *input = self->flow->fitted->table;
    if (!entry->live || shape->column_count <= input->column_count)
        return tr_ledger_is_unchanged(self->ledger, entry, row);
    tr_arena *arena = &self->output->stamped_cells;
    tr_value *filled = tr_arena_take(arena, shape->column_count * sizeof *row);
    for (uint32_t i = 0; i < shape->column_count; i++) {
        const tr_column *column = &shape->columns[i];
        bool lost = row[i].state == TR_NULL && entry->row[i].state != TR_NULL && tr_table_find(input, column->name) < 0;
        filled[i] = lost ? tr_value_copy(column->type, &entry->row[i], arena) : row[i];
    }
    if (!tr_ledger_is_unchanged(self->ledger, entry, filled))
        return false;
    memcpy(row, filled, shape->column_count * sizeof *row);
    return true;
}

void tr_stamping_send(const tr_stamping *self, tr_op op, tr_value *before, tr_value *after)
{
    const tr_change *change = self->change;
    bool amid_snapshot =
        self->flow->state == TR_FLOW_LOADING && op < TR_READ && self->flow->target->keeping != TR_KEEPS_CHANGES;
    uint8_t flags = !amid_snapshot ? 0 : tr_change_is_ahead(change) ? TR_AHEAD_OF_SNAPSHOT : TR_AMENDS_SNAPSHOT;
    TR_PUSH(self->output->queued, (tr_change){op, flags, self->flow->target->stamped, .before = before, after,
                                              change->provenance, change->offset});
}

static void send_bound(const tr_stamping *self, tr_op op, int flags, uint32_t stamp, int64_t time_us)
{
    const tr_change *change = self->change;
    tr_value *marks = NULL;
    /* In a merged table, the first snapshot of one flow says nothing of the rows that are there. */
    if (op == TR_SNAPSHOT_END && stamp != TR_NO_STAMP && (flags & TR_SNAPSHOT_KEEPS) &&
        (change->before || !tr_sink_table_is_merged(self->flow->target))) {
        marks = tr_stamping_row(self, NULL);
        for (uint32_t i = change->table->column_count; i < self->flow->target->stamped->column_count; i++)
            marks[i].state = TR_ABSENT;
        tr_stamps_of(self, marks)[stamp] = tr_time_cell(time_us);
    }
    tr_stamping_send(self, op, change->before ? tr_stamping_row(self, change->before) : NULL, marks);
    self->output->queued.items[self->output->queued.count - 1].flags = (uint8_t)flags;
}

void tr_stamping_send_bound(const tr_stamping *self, uint32_t stamp, int64_t time_us)
{
    send_bound(self, self->change->op, self->change->flags, stamp, time_us);
}

void tr_stamping_mark_all(const tr_stamping *self, uint32_t stamp, int64_t time_us)
{
    send_bound(self, TR_SNAPSHOT_BEGIN, TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_KEEPS, stamp, time_us);
    send_bound(self, TR_SNAPSHOT_END, TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_KEEPS, stamp, time_us);
}

/* The sink has the row's last values, and an old row may not: so where there is a key, only that is sent. */
static void mark_deleted(const tr_stamping *self)
{
    const tr_value *old = self->change->before;
    bool keyed = self->change->table->key.count;
    tr_value *marked = keyed ? tr_stamping_key(self, old) : tr_stamping_row(self, old);
    tr_stamps_of(self, marked)[TR_DELETED_AT] = tr_time_cell(self->moment.time_us);
    tr_stamping_send(self, TR_UPDATE, keyed ? NULL : tr_stamping_row(self, old), marked);
}

static void take_softly(const tr_stamping *self)
{
    const tr_change *change = self->change;
    if (change->op == TR_DELETE)
        mark_deleted(self);
    else if (tr_op_is_row(change->op))
        tr_stamping_send(self, change->op, change->before ? tr_stamping_row(self, change->before) : NULL,
                         tr_stamping_row(self, change->after));
    else if (change->op == TR_TRUNCATE)
        tr_stamping_mark_all(self, TR_DELETED_AT, self->moment.time_us);
    else
        tr_stamping_send_bound(self, TR_DELETED_AT, self->moment.time_us);
}

/* What a snapshot finds, and what comes from a source with no clock, has the time at which it is seen here. */
static tr_source_time moment_of(const tr_change *change)
{
    const tr_provenance *source = change->provenance;
    if (!source || source->time_us <= 0)
        return (tr_source_time){tr_wall_us()};
    const uint64_t parts[] = {(uint64_t)source->time_us, source->transaction, source->commit_lsn};
    bool known = source->transaction || source->commit_lsn;
    return (tr_source_time){source->time_us, known ? (int64_t)(tr_hash(parts, sizeof parts, 0) >> 1 | 1) : 0};
}

/* Ledgers */

static int open_ledger(tr_output *o, const tr_flow *flow, tr_ledger **ledger, tr_error *error)
{
    if ((*ledger = tr_map_get_address(&o->ledgers, flow)))
        return 0;
    int result = tr_ledger_open(o->setup.state->state, flow->ledger, ledger, error);
    tr_map_put_address(&o->ledgers, flow, *ledger);
    return result;
}

static void close_ledger(tr_output *o, const tr_flow *flow)
{
    tr_ledger *ledger = tr_map_get_address(&o->ledgers, flow);
    if (ledger)
        tr_ledger_close(ledger);
    tr_map_put_address(&o->ledgers, flow, NULL);
}

static int drop_ledger(tr_output *o, tr_flow *flow, tr_error *error)
{
    if (!flow->ledger)
        return 0;
    close_ledger(o, flow);
    TR_TRY(tr_local_state_retire(o->setup.state->state, &flow->ledger, error));
    tr_flow_touch(o->flows, flow);
    return 0;
}

/* Positions rise through all tables. A new ledger starts at the clock, and so after those of an earlier pipeline. */
static int find_last_position(tr_output *o, tr_error *error)
{
    TR_MAP_EACH (entry, &o->flows->inputs) {
        const tr_flow_list flows = ((const tr_input *)entry->value)->flows;
        for (size_t i = 0; i < flows.count; i++) {
            tr_ledger *ledger;
            if (!flows.items[i]->ledger || flows.items[i]->target->keeping != TR_KEEPS_CHANGES)
                continue;
            TR_TRY(open_ledger(o, flows.items[i], &ledger, error));
            o->position = TR_MAX(o->position, ledger->header.position);
        }
    }
    return 0;
}

int tr_stamping_take_over(tr_output *o, tr_flow *flow, tr_flow *other, tr_error *error)
{
    if (!other->ledger)
        return 0;
    TR_TRY(drop_ledger(o, flow, error));
    flow->ledger = other->ledger;
    other->ledger = 0;
    tr_map_put_address(&o->ledgers, flow, tr_map_get_address(&o->ledgers, other));
    tr_map_put_address(&o->ledgers, other, NULL);
    return 0;
}

static int need_ledger(tr_output *o, tr_flow *flow, tr_ledger **ledger, tr_error *error)
{
    if (flow->ledger)
        return open_ledger(o, flow, ledger, error);
    if (o->setup.claim->shared)
        return tr_fail(error, tr_claim_refusal(o->setup.claim),
                       "write-mode %s needs every change of %s, and another member of the consumer group has some of "
                       "them; run one daemon",
                       tr_keeping_names[flow->target->keeping], flow->input->name->full_name);
    TR_TRY(tr_lazy_state_need(o->setup.state, error));
    TR_TRY(tr_local_state_renew(o->setup.state->state, &flow->ledger, error));
    tr_flow_touch(o->flows, flow);
    TR_TRY(open_ledger(o, flow, ledger, error));
    (*ledger)->header.position = tr_wall_us();
    /* Until a snapshot has filled it, it cannot say which of the table's earlier rows have gone. */
    (*ledger)->header.emptied = flow->target->keeping == TR_KEEPS_CHANGES;
    (*ledger)->unsaved = true;
    return 0;
}

int tr_stamping_save(tr_output *o, tr_error *error)
{
    TR_MAP_EACH (entry, &o->ledgers)
        TR_TRY(tr_ledger_save(entry->value, error));
    return 0;
}

void tr_stamping_close(tr_output *o)
{
    TR_MAP_EACH (entry, &o->ledgers)
        tr_ledger_close(entry->value);
    tr_map_free(&o->ledgers);
}

/* Changes */

static int take(tr_output *o, tr_flow *flow, const tr_change *change, tr_error *error)
{
    tr_stamping self = {o, flow, NULL, change, moment_of(change)};
    tr_keeping keeping = flow->target->keeping;
    if (keeping == TR_KEEPS_DELETED) {
        take_softly(&self);
        return 0;
    }
    if (TR_UNLIKELY(keeping == TR_KEEPS_CHANGES && !o->position))
        TR_TRY(find_last_position(o, error));
    if (change->op == TR_SNAPSHOT_BEGIN && !(change->flags & (TR_SNAPSHOT_KEEPS | TR_SNAPSHOT_RESUMED))) {
        TR_TRY(need_ledger(o, flow, &self.ledger, error));
        TR_TRY(drop_ledger(o, flow, error));
    }
    TR_TRY(need_ledger(o, flow, &self.ledger, error));
    tr_ledger_use(self.ledger, change->table);
    return (keeping == TR_KEEPS_VERSIONS ? tr_history_take : tr_append_take)(&self, error);
}

void tr_stamping_take(tr_output *o, tr_flow *flow, const tr_change *change)
{
    if (o->failure.kind != TR_OK)
        return;
    if (take(o, flow, change, &o->failure) < 0)
        tr_output_blame(o, flow, flow->target, &o->failure);
    else
        o->failure.kind = TR_OK;
}

/* Tables */

int tr_stamping_alter(tr_output *o, tr_sink_table *target, const tr_alteration *step, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_alteration stamped = *step;
    stamped.before = tr_stamped_shape(step->before, target->keeping, &arena);
    stamped.after = tr_stamped_shape(step->after, target->keeping, &arena);
    bool changes_table = !stamped.after || !tr_table_equal(stamped.before, stamped.after);
    int made = changes_table ? o->sink->type->alter(o->sink, &stamped, error) : 0;
    TR_TRY(made);
    for (size_t i = 0; i < target->flows.count; i++) {
        tr_flow *flow = target->flows.items[i];
        tr_ledger *ledger;
        if (!step->after)
            TR_TRY(drop_ledger(o, flow, error));
        if (!flow->ledger)
            continue;
        TR_TRY(open_ledger(o, flow, &ledger, error));
        TR_TRY(tr_ledger_alter(ledger, o->setup.state->state, step, error));
        /* Applied by the new key, the earlier changes may give other rows. */
        ledger->header.emptied |= step->kind == TR_CHANGE_KEY && target->keeping == TR_KEEPS_CHANGES;
        flow->ledger = ledger->generation;
        tr_flow_touch(o->flows, flow);
    }
    return made;
}

int tr_stamping_release(tr_output *o, tr_flow *flow, tr_error *error)
{
    tr_ledger *ledger;
    if (!flow->ledger)
        return 0;
    TR_TRY(open_ledger(o, flow, &ledger, error));
    TR_TRY(tr_ledger_empty(ledger, o->setup.state->state, error));
    flow->ledger = ledger->generation;
    tr_flow_touch(o->flows, flow);
    return 0;
}

int tr_stamping_doubt(tr_output *o, const tr_sink_table *target, tr_error *error)
{
    bool lacks = false;
    for (size_t i = 0; i < o->sink->lacking.count; i++)
        lacks |= tr_same(o->sink->lacking.items[i].key, target->name->full_name);
    for (size_t i = 0; lacks && target->keeping == TR_KEEPS_CHANGES && i < target->flows.count; i++) {
        tr_ledger *ledger;
        if (!target->flows.items[i]->ledger)
            continue;
        TR_TRY(open_ledger(o, target->flows.items[i], &ledger, error));
        ledger->header.emptied = ledger->unsaved = true;
    }
    return 0;
}

int tr_stamping_forget(tr_output *o, tr_sink_table *target, tr_error *error)
{
    for (size_t i = 0; i < target->flows.count; i++)
        TR_TRY(drop_ledger(o, target->flows.items[i], error));
    return 0;
}
