/*
 * Views whose source is shared out by partition (pipeline/config/view_sharing.h).
 *
 * A member's state is of its own partitions, and lasts for one session. So each session begins by rewinding: the source
 * sends again all that was committed of those partitions, and the views take it in silence. A view's rows depend only
 * on its tables' rows, so the state is then the one that goes with the sink. A daemon that is left alone does the same
 * once, and from then on keeps its state.
 */
#pragma once

#include "pipeline/views/views.h"

/* Decides whether the session begins by rewinding. Fails if a view needs every row, and other processes have some.
 * `intact` says that the local state is the one that the records mean. */
int tr_views_choose_rewinding(const tr_definition *definition, const tr_survey *survey, const tr_flows *flows,
                              const tr_claim *claim, bool intact, bool *rewinds, tr_error *error);
/* For a session that rewinds: keeps from the sink what it has already, and what would replace other members' rows. */
int tr_views_filter_output(tr_views_run *run, tr_error *error);
