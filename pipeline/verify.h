/*
 * `verify`: the pipeline runs a second time, from a fresh copy of the source into private stand-ins for the sink's
 * tables, up to the very position of a snapshot of the sink. The database then compares the two.
 */
#pragma once

#include "core/map.h"
#include "pipeline/definition.h"

typedef struct {
    /* For each difference, and then once for each table with its totals. */
    int (*difference)(void *context, const tr_table *table, const tr_difference *, tr_error *);
    int (*table)(void *context, const tr_table *table, uint64_t rows, uint64_t differences, tr_error *);
    void *context;

    /* Set on return. The caller frees the map. */
    bool sink_is_behind;
    uint64_t differences;
    tr_map to_copy; /* its keys are the ids of the source tables whose new copy would mend the differences */
} tr_verification;

/* The definition's hosts must have a scratch state directory, which gets the views' state. */
int tr_verify(tr_definition *definition, tr_verification *verification, tr_error *error);
