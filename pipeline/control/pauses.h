/*
 * on-error: pause-table. An error that no retry would mend ends the session, as it always does, and so takes back what
 * was not committed. If a flow was blamed for it, the run goes on with another session, in which that flow is FAILED.
 * It stays so until `resnapshot`, a reload or the next start, each of which tries it again with a new snapshot.
 *
 * Any thread may call these. All take NULL, which is what the other choices of on-error have.
 */
#pragma once

#include "pipeline/config/definition.h"
#include "pipeline/control/flow.h"

#define TR_PAUSED                                                                                                      \
    "%s is paused: %s. Once that is mended, `tailrace resnapshot`, a reload or the next start copies it again"

tr_pauses *tr_pauses_create(const tr_definition *definition, tr_diagnostics *diagnostics);
void tr_pauses_free(tr_pauses *pauses);

/* Blames the flows from an input to a sink table; NULL stands for any. Only a session's first blame counts. */
void tr_pauses_blame(tr_pauses *pauses, const char *input, const char *sink_table, const tr_error *cause);
/* For an error that is about more than a row, such as a sink's refusal of a whole copy. Blames the view that it starts
 * with, or else the sink table that it names first. */
void tr_pauses_blame_named(tr_pauses *pauses, const tr_flows *flows, const tr_error *cause);
/* After a session that ended with `error`. Returns true, and says so in the log, if that has paused a flow. */
bool tr_pauses_settle(tr_pauses *pauses, const tr_error *error, bool committed);
/* Why this flow is paused, or NULL. With no `sink_table`, why every flow of the input is. */
const char *tr_pauses_find(tr_pauses *pauses, const char *input, const char *sink_table);
/* For `resnapshot`. Returns true if the next session will try the flow again. */
bool tr_pauses_lift(tr_pauses *pauses, const char *input, const char *sink_table);
