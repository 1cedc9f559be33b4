/* From a pipeline file to its definition, with its connectors made and its functions loaded. */
#pragma once

#include "pipeline/config/definition.h"

/* What the command line adds to the file. */
typedef struct {
    const char *path;       /* may be NULL under expressions_only */
    tr_bytes text;          /* unless its `data` is NULL, read in place of the file */
    const char *state_root; /* holds one directory for each pipeline */
    const char *sink;       /* the name of one sink of a list */
    tr_strings udf_path, jars;
    bool until_caught_up;
    bool expressions_only; /* read only the `pipeline:` block, for its functions and settings */
    bool ends_only; /* leave out functions, rules, routes and views, so that a broken one does not hinder upkeep */
} tr_launch;

/* Reads the file into launch->text, unless that is set, so that all its sinks come from the same reading. Gives the
 * names to set launch->sink to: those in the list, only launch->sink if that is set, or one NULL if there is no list.
 */
tr_strings tr_launch_sinks(tr_launch *launch, tr_arena *arena, tr_diagnostics *diagnostics);
/* Puts the sink's name before the message, unless it is NULL. Returns -1. */
int tr_blame_sink(tr_error *error, const char *sink_name);

/* Lists every problem that it finds, and returns NULL if there was one. */
tr_definition *tr_definition_read(const tr_launch *launch, tr_diagnostics *diagnostics);
void tr_definition_free(tr_definition *definition);
TR_DEFINE_AUTO(tr_definition, tr_definition_free)
