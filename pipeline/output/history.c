/*
 * write-mode history. A version is a row of the sink table, found by its key and its _valid_from. A change ends the
 * current version and adds the next. A further change in the same transaction rewrites that one, or takes it back.
 *
 * A snapshot is staged by the sink as for any table that keeps rows. An unchanged row is sent as the version that it
 * is, and any other as a new one. The sink ends the versions that the snapshot lacks, when it puts it in place. So the
 * table is right afterwards even if the ledger was not.
 */
#include "pipeline/output/stamping.h"

/* The rows of a snapshot count as one transaction. Those of the stream have odd numbers. */
static tr_source_time moment_of_snapshot(const tr_ledger *ledger)
{
    return (tr_source_time){ledger->header.snapshot_us, 2 * ledger->header.snapshot_us};
}

static bool is_staged(const tr_stamping *self)
{
    return self->change->op == TR_READ && self->ledger->header.snapshot_us;
}

static bool began_in(const tr_ledger_entry *entry, tr_source_time moment)
{
    return moment.transaction && entry->since.transaction == moment.transaction;
}

/* Clocks can stand still or go back, and a snapshot has this machine's time. A version must still last a while. */
static tr_source_time next_moment(const tr_stamping *self, const tr_ledger_entry *entry, tr_source_time moment)
{
    tr_ledger_header *header = &self->ledger->header;
    moment.time_us = TR_MAX(moment.time_us, header->floor_us);
    if (entry->epoch)
        moment.time_us = TR_MAX(moment.time_us, entry->since.time_us + entry->live);
    if (moment.time_us > header->latest.time_us)
        header->latest = moment;
    header->last_transaction = moment.transaction;
    self->ledger->unsaved = true;
    return moment;
}

static tr_value *from(const tr_stamping *self, tr_value *row, int64_t time_us)
{
    tr_stamps_of(self, row)[TR_VALID_FROM] = tr_time_cell(time_us);
    return row;
}

static void send_version(const tr_stamping *self, tr_op op, const tr_value *row, int64_t from_us)
{
    tr_stamping_send(self, is_staged(self) ? TR_READ : op, NULL, from(self, tr_stamping_row(self, row), from_us));
}

static void send_end(const tr_stamping *self, const tr_value *key, int64_t from_us, int64_t to_us)
{
    tr_value *row = from(self, tr_stamping_key(self, key), from_us);
    tr_stamps_of(self, row)[TR_VALID_TO] = tr_time_cell(to_us);
    tr_stamping_send(self, TR_UPDATE, NULL, row);
}

static void send_removal(const tr_stamping *self, const tr_value *key, int64_t from_us)
{
    tr_stamping_send(self, TR_DELETE, from(self, tr_stamping_key(self, key), from_us), NULL);
}

/* A version that an unfinished snapshot made is not in the table yet, and may never get there. Before anything but that
 * snapshot builds on it, it is put there. Returns whether that was done. */
static bool publish_staged(const tr_stamping *self, tr_ledger_entry *entry)
{
    const tr_ledger_header *header = &self->ledger->header;
    int64_t transaction = entry->since.transaction;
    if (!header->snapshot_us || !entry->live || transaction % 2 || transaction / 2 <= header->expired.time_us ||
        (is_staged(self) && transaction / 2 == header->snapshot_us))
        return false;
    const tr_value *row = tr_ledger_keep(self->ledger, entry, &self->output->stamped_cells);
    if (entry->earlier_from_us)
        send_end(self, row, entry->earlier_from_us, entry->since.time_us);
    tr_stamping_send(self, TR_INSERT, NULL, from(self, tr_stamping_row(self, row), entry->since.time_us));
    entry->since.transaction = entry->earlier_from_us = 0;
    entry->epoch = header->epoch;
    return true;
}

/* Ends the entry's version, if it has one, and leaves the entry at the moment when the next one begins. */
static void end_version(const tr_stamping *self, const tr_value *key, tr_ledger_entry *entry, tr_source_time moment)
{
    tr_source_time at = next_moment(self, entry, moment);
    /* The sink ends what the snapshot lacks, but a version that was sent during the snapshot counts as part of it. */
    bool sink_ends_it = is_staged(self) && at.time_us == moment.time_us && entry->epoch != self->ledger->header.epoch;
    if (entry->live && !sink_ends_it)
        send_end(self, key, entry->since.time_us, at.time_us);
    entry->earlier_from_us = entry->live ? entry->since.time_us : 0;
    entry->earlier_hash = entry->live ? tr_ledger_hash(self->ledger, entry->row) : 0;
    entry->since = at;
}

static int leave(const tr_stamping *self, const tr_value *key, tr_ledger_entry *entry, tr_error *error)
{
    if (!entry->live)
        return 0;
    publish_staged(self, entry);
    if (began_in(entry, self->moment))
        send_removal(self, key, entry->since.time_us);
    else
        end_version(self, key, entry, self->moment);
    entry->live = false;
    return tr_ledger_put(self->ledger, entry, error);
}

static int arrive(const tr_stamping *self, tr_value *row, tr_ledger_entry *entry, tr_error *error)
{
    tr_ledger *ledger = self->ledger;
    tr_source_time moment = is_staged(self) ? moment_of_snapshot(ledger) : self->moment;
    bool published = publish_staged(self, entry);
    if (tr_stamping_is_unchanged(self, entry, row)) {
        if (is_staged(self))
            send_version(self, TR_READ, row, entry->since.time_us);
        if (!published && entry->epoch == ledger->header.epoch)
            return 0;
    } else if (!began_in(entry, moment)) {
        end_version(self, row, entry, moment);
        send_version(self, TR_INSERT, row, entry->since.time_us);
    } else if (entry->earlier_from_us && entry->earlier_hash == tr_ledger_hash(ledger, row)) {
        if (entry->live)
            send_removal(self, row, entry->since.time_us);
        *entry = (tr_ledger_entry){.since = {entry->earlier_from_us}};
        send_version(self, TR_UPDATE, row, entry->since.time_us);
    } else {
        next_moment(self, &(tr_ledger_entry){0}, entry->since);
        send_version(self, entry->live ? TR_UPDATE : TR_INSERT, row, entry->since.time_us);
    }
    entry->live = true;
    entry->row = row;
    return tr_ledger_put(ledger, entry, error);
}

/* An update that lacks values, of a row that was never seen, is of a row that the source could not read back. */
static int pass_over_partial(const tr_stamping *self, tr_error *error)
{
    const tr_definition *definition = self->output->setup.definition;
    if (definition->source->can_snapshot)
        return 0;
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, self->change);
    tr_fail(error, TR_DATA,
            "%s: the row is new to the history, but its update left out a large value that it did not change; have the "
            "source send whole old rows (REPLICA IDENTITY FULL)",
            tr_buffer_string(&row));
    return definition->sink_host.reject(&definition->sink_host, &(tr_rejection){.change = self->change}, error);
}

static int take_row(const tr_stamping *self, tr_error *error)
{
    const tr_change *change = self->change;
    tr_ledger *ledger = self->ledger;
    tr_value *old, *row;
    tr_ledger_entry entry;
    TR_TRY(tr_ledger_look_up(ledger, change, &self->output->stamped_cells, &old, &row, &entry, error));
    if (old)
        TR_TRY(leave(self, old, &entry, error));
    if (!row)
        return 0;
    if (tr_row_has_absent(change->table, row))
        return pass_over_partial(self, error);
    if (old)
        TR_TRY(tr_ledger_get(ledger, row, &entry, error));
    return arrive(self, row, &entry, error);
}

static int remove_if_uncommitted(void *context, const tr_ledger_entry *entry, tr_error *error)
{
    const tr_stamping *self = context;
    if (!began_in(entry, self->moment))
        return 0;
    send_removal(self, tr_ledger_keep(self->ledger, entry, &self->output->stamped_cells), entry->since.time_us);
    return tr_output_deliver_if_full(self->output, error);
}

/* A moment after every version began, or at which those of its own transaction did. */
static tr_source_time after_all(const tr_stamping *self, tr_source_time moment)
{
    tr_ledger_entry latest = {.epoch = 1, .since = self->ledger->header.latest};
    latest.live = !began_in(&latest, moment);
    return next_moment(self, &latest, moment);
}

static int take_truncate(const tr_stamping *self, tr_error *error)
{
    tr_ledger *ledger = self->ledger;
    if (self->moment.transaction && ledger->header.last_transaction == self->moment.transaction)
        TR_TRY(tr_ledger_each(ledger, remove_if_uncommitted, (void *)self, error));
    tr_source_time at = after_all(self, self->moment);
    tr_stamping_mark_all(self, TR_VALID_TO, at.time_us);
    ledger->header.epoch++;
    tr_ledger_expire(ledger, at);
    return 0;
}

/* A snapshot that begins again takes a later time too. Some versions of the interrupted one may be in the table, and
 * this one must be able to end them. */
static void begin_snapshot(const tr_stamping *self)
{
    tr_ledger_header *header = &self->ledger->header;
    header->snapshot_us = after_all(self, (tr_source_time){self->moment.time_us}).time_us;
    header->epoch++;
    self->ledger->unsaved = true;
}

int tr_history_take(const tr_stamping *self, tr_error *error)
{
    const tr_change *change = self->change;
    tr_ledger_header *header = &self->ledger->header;
    /* With no snapshot to do so, the first change ends the versions that an earlier pipeline left. */
    if (TR_UNLIKELY(!header->latest.time_us) && tr_op_is_row(change->op) &&
        !tr_sink_table_is_merged(self->flow->target)) {
        tr_stamping whole = *self;
        whole.change = &(tr_change){.table = change->table, .provenance = change->provenance, .offset = change->offset};
        tr_stamping_mark_all(&whole, TR_VALID_TO, after_all(self, self->moment).time_us);
    }
    /* A table is back, and the ledger no longer knows which of its versions are current. */
    if (change->op == TR_SNAPSHOT_BEGIN && header->emptied) {
        header->floor_us = after_all(self, (tr_source_time){self->moment.time_us}).time_us;
        header->emptied = false;
        tr_stamping_mark_all(self, TR_VALID_TO, header->floor_us);
    }
    if (tr_op_is_row(change->op))
        return take_row(self, error);
    if (change->op == TR_TRUNCATE)
        return take_truncate(self, error);
    if (change->op == TR_SNAPSHOT_BEGIN && !(change->flags & TR_SNAPSHOT_RESUMED))
        begin_snapshot(self);
    tr_stamping_send_bound(self, TR_VALID_TO, header->snapshot_us);
    if (change->op == TR_SNAPSHOT_END) {
        tr_ledger_expire(self->ledger, (tr_source_time){header->snapshot_us});
        header->snapshot_us = 0;
    }
    return 0;
}
