/*
 * write-mode append. Each change is a new row of the sink table. Applied by key in the order of _position, the rows
 * give the flow's result. So a later snapshot adds only what differs from the ledger. Where there is nothing to
 * compare with, as in a table with no key, it adds a `truncate` and then every row.
 */
#include "pipeline/output/stamping.h"

static void send(const tr_stamping *self, const char *op, const tr_value *row)
{
    tr_ledger_header *header = &self->ledger->header;
    tr_value *cells = tr_stamping_row(self, row), *stamps = tr_stamps_of(self, cells);
    for (tr_value *cell = cells; cell < stamps; cell++)
        if (cell->state == TR_ABSENT)
            cell->state = TR_NULL;
    header->position = self->output->position = TR_MAX(self->output->position, header->position) + 1;
    self->ledger->unsaved = true;
    stamps[TR_CHANGE_OP] = (tr_value){.bytes = op, .length = (uint32_t)strlen(op)};
    stamps[TR_COMMIT_TIME] = tr_time_cell(self->moment.time_us);
    stamps[TR_CHANGE_POSITION] = (tr_value){.i64 = header->position};
    tr_stamping_send(self, TR_INSERT, NULL, cells);
}

/* With no key, only its old row says which row an update is of. */
static void take_keyless_row(const tr_stamping *self)
{
    const tr_change *change = self->change;
    if (change->before)
        send(self, "delete", change->before);
    if (change->after)
        send(self, change->op == TR_READ ? "read" : "insert", change->after);
}

/* A filter that cannot see the old row sends a delete or an update for a row that may never have passed it. */
static bool may_have_passed(const tr_stamping *self, const tr_ledger_entry *entry)
{
    return entry->live || !self->flow->fitted->filters_blindly;
}

static int take_row(const tr_stamping *self, tr_error *error)
{
    const tr_change *change = self->change;
    tr_ledger *ledger = self->ledger;
    tr_value *old, *row;
    tr_ledger_entry entry;
    TR_TRY(tr_ledger_look_up(ledger, change, &self->output->stamped_cells, &old, &row, &entry, error));
    if (old && may_have_passed(self, &entry)) {
        bool is_filler = change->flags & TR_MAY_REPLACE;
        send(self, "delete",
             entry.live  ? tr_ledger_keep(ledger, &entry, &self->output->stamped_cells)
             : is_filler ? tr_stamping_key(self, old)
                         : old);
        TR_TRY(tr_ledger_put(ledger, NULL, error));
    }
    /* The row may be gone by the time that the snapshot gets there, as with a partition that is detached. */
    bool unread = self->flow->state == TR_FLOW_LOADING && tr_change_is_ahead(change);
    /* A value that neither the update nor the ledger has is not NULL. The snapshot will bring the row. */
    if (!row || (unread && tr_row_has_absent(change->table, row)))
        return 0;
    if (old)
        TR_TRY(tr_ledger_get(ledger, row, &entry, error));
    bool updates = entry.live || (change->op == TR_UPDATE && !old && may_have_passed(self, &entry));
    if (change->op != TR_READ)
        send(self, updates ? "update" : "insert", row);
    else if (!tr_stamping_is_unchanged(self, &entry, row))
        send(self, "read", row);
    return tr_ledger_put(ledger, &(tr_ledger_entry){.live = true, .unread = unread, .row = row}, error);
}

static int delete_if_unread(void *context, const tr_ledger_entry *entry, tr_error *error)
{
    const tr_stamping *self = context;
    if (entry->epoch == self->ledger->header.epoch)
        return 0;
    send(self, "delete", tr_ledger_keep(self->ledger, entry, &self->output->stamped_cells));
    return tr_output_deliver_if_full(self->output, error);
}

/* The sink gets a snapshot of no rows, which empties the table if it is to be replaced. The rows follow as inserts. */
static void begin_snapshot(const tr_stamping *self)
{
    tr_change bound = *self->change;
    tr_stamping empty = *self;
    empty.change = &bound;
    bound.flags &= TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_KEEPS;
    for (bound.op = TR_SNAPSHOT_BEGIN; bound.op <= TR_SNAPSHOT_END; bound.op++)
        tr_stamping_send_bound(&empty, TR_NO_STAMP, 0);
    tr_ledger_header *header = &self->ledger->header;
    bool compares = bound.table->key.count && !header->emptied;
    header->emptied = false;
    header->epoch++;
    if (bound.flags == (TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_KEEPS) && !compares) {
        send(self, "truncate", bound.before);
        tr_ledger_expire(self->ledger, self->moment);
    }
    /* That epoch is for the changes that are ahead of the snapshot. */
    header->epoch++;
    self->ledger->unsaved = true;
}

int tr_append_take(const tr_stamping *self, tr_error *error)
{
    const tr_change *change = self->change;
    tr_ledger *ledger = self->ledger;
    if (tr_op_is_row(change->op) && change->table->key.count) {
        TR_TRY(take_row(self, error));
    } else if (tr_op_is_row(change->op)) {
        take_keyless_row(self);
    } else if (change->op == TR_TRUNCATE) {
        send(self, "truncate", change->before);
        ledger->header.epoch++;
        tr_ledger_expire(ledger, self->moment);
    } else if (change->op == TR_SNAPSHOT_BEGIN && !(change->flags & TR_SNAPSHOT_RESUMED)) {
        begin_snapshot(self);
    } else if (change->op == TR_SNAPSHOT_END && !change->table->append_only) {
        TR_TRY(tr_ledger_each(ledger, delete_if_unread, (void *)self, error));
        tr_ledger_expire(ledger, self->moment);
    }
    /* Rows with no key have no entries, should the table come to have one. */
    if (!change->table->key.count && !ledger->header.emptied)
        ledger->header.emptied = ledger->unsaved = true;
    return 0;
}
