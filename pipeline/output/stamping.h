/* What the write modes share. Each turns a flow's changes into plain changes of the table with its stamps. */
#pragma once

#include "pipeline/control/stamps.h"
#include "pipeline/output/internal.h"
#include "pipeline/output/ledger.h"

#define TR_NO_STAMP UINT32_MAX

/* One change on its way. */
typedef struct {
    tr_output *output;
    const tr_flow *flow;
    tr_ledger *ledger;       /* NULL for soft-delete */
    const tr_change *change; /* its table is the shape, with no stamps */
    tr_source_time moment;
} tr_stamping;

static inline tr_value tr_time_cell(int64_t time_us)
{
    return (tr_value){.i64 = time_us / 1000000, .nanos = (uint32_t)(time_us % 1000000 * 1000)};
}

/* These make a row of the stamped table, whose stamps are NULL: with the cells of `row`, or with only its key. Cells
 * that `row` does not give are absent. */
tr_value *tr_stamping_row(const tr_stamping *self, const tr_value *row);
tr_value *tr_stamping_key(const tr_stamping *self, const tr_value *row);

static inline tr_value *tr_stamps_of(const tr_stamping *self, tr_value *row)
{
    return row + self->change->table->column_count;
}

/* Whether a row of text is the entry's, but for columns that the flow's input has lost and the sink table keeps. If so,
 * the row gets the entry's values in those. */
bool tr_stamping_is_unchanged(const tr_stamping *self, const tr_ledger_entry *entry, tr_value *row);

void tr_stamping_send(const tr_stamping *self, tr_op op, tr_value *before, tr_value *after);
/* Sends the change, which is the begin or the end of a snapshot. A row that the snapshot lacks gets `time_us` in
 * this stamp, unless that is TR_NO_STAMP. */
void tr_stamping_send_bound(const tr_stamping *self, uint32_t stamp, int64_t time_us);
/* Sends a snapshot of no rows, which does the same to every row of the flow. */
void tr_stamping_mark_all(const tr_stamping *self, uint32_t stamp, int64_t time_us);

/* history.c and append.c */
int tr_history_take(const tr_stamping *self, tr_error *error);
int tr_append_take(const tr_stamping *self, tr_error *error);
