/*
 * The columns of a source table that its rule keeps from the sink, by leaving them out or masking them.
 *
 * Rules go by name, and names change. So these are remembered by number, and `*` does not send one that has come out
 * from under its rule: by being renamed, in a backlog that is older than an edit, or in a table that took over the
 * rows. The stored form is a list of [name, number, whether only this memory withholds it].
 */
#pragma once

#include "pipeline/plan.h"

json_t *tr_withheld_of(const tr_plan *plan);
/* For each column, whether the list has it. NULL if it has none. With `by_name`, the list is another table's. */
const bool *tr_withheld_among(const json_t *list, const tr_table *table, bool by_name, tr_arena *arena);
/* After an edit: the list without those that the rule withheld itself and now sends, under the same name. */
json_t *tr_withheld_release(const json_t *list, const tr_plan *present);
/* Logs each column that only the memory withholds. Returns whether there is one. */
bool tr_withheld_warn(const tr_plan *plan);
