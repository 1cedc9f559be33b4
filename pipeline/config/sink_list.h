/*
 * `sink` as a list. Each entry is run as a pipeline of its own, with its own reading of the source, position and state,
 * so that nothing which one sink waits for can hold up another. The code that runs a pipeline sees a file with one
 * sink.
 */
#pragma once

#include "pipeline/config/definition.h"

/* The names of the entries, in the arena; or one NULL if `sink` is no list. Lists what is wrong with them. */
tr_strings tr_sink_list_names(const tr_node *root, tr_arena *arena, tr_diagnostics *diagnostics);
/* The file with the entry of this name in place of the list, or NULL if it has no such entry. */
const tr_node *tr_sink_list_choose(const tr_node *root, const char *name, tr_arena *arena);
/* The `view:` list without the entries that the sink's `tables` and `tables.exclude` leave out. */
const tr_node *tr_sink_list_views(tr_definition *definition, const tr_node *views);
