/*
 * The pipeline's own entries in the checkpoint. Each is a JSON object with a version.
 *
 *   pipeline:table:KEY           a source table's labels; the reader saves these into a batch
 *   pipeline:vacated:NAME        what the file said of a name when its table was renamed; saved likewise
 *   pipeline:flow:INPUT -> SINK  a flow
 *   pipeline:sink:NAME           a sink table's shape
 *   pipeline:view:NAME           where a view's state is
 *   pipeline:letters:INPUT       where the dead letters are that `replay` can send
 *   pipeline:view-state          a number: the commit of the local state that goes with this checkpoint
 */
#pragma once

#include "pipeline/config/definition.h"
#include "pipeline/control/flow.h"
#include "pipeline/control/labels.h"

#define TR_LOCAL_STATE_KEY "pipeline:view-state"

/* Zeroed is empty. */
typedef struct {
    tr_labels labels;
    tr_flows flows;
    tr_checkpoint obsolete; /* has the keys of the entries that were migrated */
} tr_stored;

/* Migrates the records of an earlier release, and refuses those of a later one. */
int tr_stored_load(const tr_definition *definition, const tr_checkpoint *committed, tr_stored *records,
                   tr_error *error);
/* These add the records that have changed since the last call. */
void tr_stored_save_labels(tr_labels *labels, tr_batch *batch);
void tr_stored_save_flows(tr_stored *records, tr_checkpoint *changes);
void tr_stored_clear(tr_stored *records);
TR_DEFINE_AUTO_VALUE(tr_stored, tr_stored_clear)

typedef int tr_record_visitor(void *context, const char *name, const json_t *record, tr_error *error);
/* Visits the records of one kind. */
int tr_stored_each(const tr_checkpoint *checkpoint, const char *kind, tr_record_visitor *visit, void *context,
                   tr_error *error);
