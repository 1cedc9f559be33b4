/*
 * What the files of table_sink.h share. A table's lane has the table's name. Its notes, by their kinds:
 *
 *   table   its layout, as far as the journal has been delivered; only a table that the kit has made has one
 *   lacks   why the server lacks rows of it, until the pipeline has ordered a copy
 *   keeps   it has rows that no copy could bring back
 *   filled  it had rows before this pipeline wrote to it
 *   stale   a version: the rows below it are from a pipeline of this name whose state is gone
 *   copy    the version at which a copy began that will end with a sweep; the name has the copy's scope too
 */
#pragma once

#include "connectors/common/batch_sink/table_sink.h"

/* A lane's `own`. The pipeline writes ahead of the delivery, so each has its layout. Either may be NULL. */
typedef struct {
    const tr_layout *written, *delivered;
    bool removed; /* in this session */
} tr_target;

tr_target *tr_target_of(tr_table_sink *self, tr_lane *lane);
int tr_layout_of_table(tr_table_sink *self, const tr_table *table, const tr_layout **layout, tr_error *error);
int tr_layout_of_record(tr_table_sink *self, const char *record, const tr_layout **layout, tr_error *error);
/* NULL is for a table that is gone. */
int tr_set_delivered(tr_table_sink *self, tr_lane *lane, const tr_layout *layout, tr_error *error);
int tr_greet(tr_table_sink *self, tr_error *error);

/* rows.c */

/* Appends a value's text, which is the same however the value came. */
void tr_add_canonical(tr_buffer *out, const tr_type *type, const tr_value *cell, tr_arena *scratch);
/* Replaces the contents of `out` with a row's key. */
tr_bytes tr_key_of(tr_buffer *out, const tr_table *table, const tr_value *cells, tr_arena *scratch);
/* The engine's `read`, or the stand-ins', with the rows' keys set. */
int tr_read_rows(tr_table_sink *self, const tr_layout *layout, const tr_keyed_row *keys, size_t count,
                 tr_keyed_row_visitor *visit, void *context, tr_error *error);
/* During a delivery: adds a row in the lane's delivered layout, or has it refused. */
int tr_add_row(tr_table_sink *self, tr_lane *lane, const tr_keyed_row *row, tr_arena *scratch, tr_error *error);
int tr_resolve_patches(tr_batch_sink *batch, tr_lane *lane, const tr_items *items, tr_error *error);
/* The cells of an item that is not a delete. */
int tr_item_cells(tr_table_sink *self, const tr_layout *layout, const tr_item *item, tr_value **cells, tr_arena *arena,
                  tr_error *error);
/* Adds to a count that lasts until tr_forget_counts, unless that would make it negative. Gives the count before. */
int tr_count(tr_table_sink *self, tr_bytes key, int64_t amount, int64_t *before, tr_error *error);
int tr_forget_counts(tr_table_sink *self, tr_error *error);
/* Replaces the contents of `out` with a digest of the first `count` cells, but for those that are `skipped`. */
tr_bytes tr_digest_of(tr_buffer *out, const tr_table *table, const tr_value *cells, uint32_t count, const bool *skipped,
                      tr_arena *scratch);

/* sweeps.c */

int tr_take_table_event(tr_table_sink *self, tr_lane *lane, const tr_change *change, tr_error *error);
int tr_sweep_stale(tr_table_sink *self, tr_error *error);
int tr_perform_sweep(tr_table_sink *self, tr_lane *lane, const json_t *action, tr_error *error);

/* reshape.c */

/* Fails with TR_DATA for a step that the rows would not survive. */
int tr_judge_step(tr_table_sink *self, const tr_alteration *step, const tr_layout *after, tr_error *error);
int tr_perform_step(tr_table_sink *self, tr_lane *lane, const json_t *action, tr_error *error);

/* verify.c */

int tr_stand_in_read(tr_table_sink *self, const tr_layout *layout, const tr_keyed_row *keys, size_t count,
                     tr_keyed_row_visitor *visit, void *context, tr_error *error);
int tr_stand_in_empty(tr_table_sink *self, const tr_layout *layout, tr_error *error);
void tr_rehearsal_end(tr_table_sink *self);
