/* Which views the members of a consumer group can keep between them, each for its own partitions. */
#pragma once

#include "pipeline/config/view_binding.h"

/* Why a view with state needs all the partitions, and what would change that; NULL if it does not. The text ends the
 * sentence "view v needs one daemon: ". */
const char *tr_view_needs_all_partitions(const tr_views *views, const tr_view_entry *entry, const tr_source *source,
                                         const tr_survey *survey, tr_arena *arena);
/* Says that in a note, for `check`. */
void tr_view_note_sharing(const tr_views *views, const tr_view_entry *entry, const tr_source *source,
                          const tr_survey *survey, tr_diagnostics *diagnostics);
