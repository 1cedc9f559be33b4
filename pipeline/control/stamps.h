/*
 * Stamps: the columns that a write mode adds to a sink table. Flows, shapes, schema evolution and the key index know
 * nothing of them. They are added to each table and row on its way to the sink.
 *
 *   soft-delete   _deleted_at
 *   history       _valid_from, which joins the key, and _valid_to
 *   append        _op, _commit_time and _position, which is the whole key
 */
#pragma once

#include "pipeline/config/definition.h"
#include "pipeline/control/flow.h"

/* The places of the stamps, counted from the end of the shape's own columns. */
enum { TR_DELETED_AT };
enum { TR_VALID_FROM, TR_VALID_TO };
enum { TR_CHANGE_OP, TR_COMMIT_TIME, TR_CHANGE_POSITION };

/* The table as the sink has it. With TR_KEEPS_CURRENT that is `shape` itself. */
const tr_table *tr_stamped_shape(const tr_table *shape, tr_keeping keeping, tr_arena *arena);
/* The name of the stamp that is NULL in the rows which the source has now; NULL if there is no such stamp. */
const char *tr_stamp_of_ending(tr_keeping keeping);
/* Sets the result's mode for a write mode of the file. A log has every change already, and so takes none. */
void tr_stamps_choose(const tr_definition *definition, tr_keeping wanted, tr_result *result);
tr_keeping tr_stamps_of_view(const tr_definition *definition, const tr_view_entry *entry);
/* Fails if rows of this table cannot be kept in that way. */
int tr_stamps_check(const tr_table *table, tr_keeping keeping, bool merged, tr_error *error);
/* Notes an edit of the write mode. A mirror has no row to lose, so its next snapshot may replace them all. */
void tr_stamps_note_edit(tr_flow *flow, tr_keeping keeping);
/* Fails if the flow's sink table has another write mode, and taking this one would falsify or lose its rows. */
int tr_stamps_review_edit(const tr_flow *flow, tr_keeping keeping, bool snapshot_follows, tr_error *error);
