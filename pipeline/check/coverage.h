/* A mask must not fail open: these find rules that miss their tables, and data that goes out around a rule. */
#pragma once

#include "pipeline/control/reconcile.h"

/* Lists the rules and routes that apply to no table. Where more tables may yet appear, that is a warning. */
void tr_check_coverage(const tr_definition *definition, const tr_survey *source, const tr_survey *views,
                       const tr_labels *known, tr_diagnostics *diagnostics);
/* Lists the names in the source's `tables` that match none. One that the pipeline has had is only a warning, since its
 * last changes may still be on their way. */
void tr_check_missing_tables(const tr_definition *definition, const tr_survey *source, const tr_labels *known,
                             tr_diagnostics *diagnostics);
/* Lists the tables that the source cannot capture. One that a wildcard has gained since the first run is only a
 * warning, so that a table which the application has just created does not keep the others from going on. */
void tr_check_obstacles(const tr_definition *definition, const tr_survey *source, const tr_flows *flows,
                        tr_diagnostics *diagnostics);
/* Notes the tables that no rule touches, and the views that read what a rule withholds. `plans` holds tr_plans. */
void tr_note_exposure(const tr_definition *definition, const tr_outline *outline, tr_diagnostics *diagnostics);
