/*
 * Compares what the file asks for with what the source has and the records say, and moves the flows to match. It does
 * no I/O. `check`, a reload and every session of `run` call it, so they cannot disagree; only a session saves the
 * records afterwards. The flows' states are its actions: a PENDING flow is an order for a snapshot.
 */
#pragma once

#include "pipeline/control/plan.h"
#include "pipeline/control/stored.h"

/* What the pipeline would write if the source stayed as it is now. Zeroed is empty. */
typedef struct {
    tr_arena arena;
    tr_map plans;               /* a source table's name -> its tr_plan */
    tr_survey views;            /* each view's own table */
    tr_map shapes;              /* a sink table's name -> the tr_table that it would be created as */
    tr_map keepings;            /* and -> its tr_keeping */
    tr_bound_view *bound_views; /* for each of the file's */
    size_t bound_view_count;
} tr_outline;

/* `state_lost` says that the local state is not the one that the records refer to. Lists what is wrong, and what will
 * be copied again. */
void tr_reconcile(const tr_definition *definition, const tr_survey *survey, bool state_lost, tr_stored *records,
                  tr_outline *outline, tr_diagnostics *diagnostics);
/* The same for one source table, when the stream brings a version of it. */
int tr_reconcile_table(const tr_definition *definition, tr_flows *flows, const tr_table *name, const tr_result *result,
                       tr_error *error);
/* Has a view built again, or fails if its source cannot do that. `why` ends the sentence "view X ...", and `undo` is
 * the way back. */
int tr_reconcile_rebuild(const tr_definition *definition, tr_flows *flows, const tr_view_entry *entry, const char *why,
                         const char *undo, tr_error *error);
/* The same, if the view's state does not mean under `layout` what it meant when it was made. Returns 1 then. */
int tr_reconcile_layout(const tr_definition *definition, tr_flows *flows, const tr_view_entry *entry,
                        const char *layout, tr_error *error);
/* Whether a view that takes a graph starts from a snapshot of this table, as against no rows. */
bool tr_view_copies_table(const tr_definition *definition, const tr_view_entry *entry, const char *table_name);
/* What the flows of a source table, and of the views over it, want of the source. */
tr_orders tr_reconcile_orders(const tr_definition *definition, const tr_flows *flows, const char *table_name);

/* Frees the plans, and closes their functions. The shapes and the views' tables stay. */
void tr_outline_drop_plans(tr_outline *outline);
void tr_outline_clear(tr_outline *outline);
TR_DEFINE_AUTO_VALUE(tr_outline, tr_outline_clear)
