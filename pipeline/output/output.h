/*
 * The last stage before the sink, in the writer's thread. It gives each change to the flows of its input, fits rows to
 * their sink tables, and applies each flow's write mode. Events move the flows, and keep the sink's tables in step.
 */
#pragma once

#include "pipeline/config/definition.h"
#include "pipeline/control/flow.h"
#include "pipeline/state/state.h"

/* On a view's TR_SNAPSHOT_BEGIN: its flows are LOADING from here, but the sink gets its rows only in a second one. */
enum { TR_SNAPSHOT_SILENT = 16 };

typedef struct tr_output tr_output;

typedef struct {
    const tr_definition *definition;
    tr_flows *flows; /* reconciled */
    const tr_claim *claim;
    tr_lazy_state *state;
} tr_output_setup;

tr_output *tr_output_open(const tr_output_setup *setup);
/* Takes note of the tables of which the sink, when it was claimed, said that it has lost rows. */
int tr_output_begin(tr_output *output, tr_error *error);
/* Takes any tr_op, and passes over changes with no table. `originals`, unless NULL, has each change as it was before
 * its rule. */
int tr_output_write(tr_output *output, const tr_change *changes, const tr_change *originals, size_t count,
                    tr_error *error);
/* At the end of a source transaction: fails if two live rows share a key. */
int tr_output_judge(tr_output *output, tr_error *error);
/* Whether the sink was given anything since the last call. */
bool tr_output_take_news(tr_output *output);
/* Whether the last failure was a schema change that an edit of the file asked for. */
bool tr_output_refused_edit(const tr_output *output);
void tr_output_close(tr_output *output);
