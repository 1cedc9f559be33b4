/*
 * Schema evolution: the steps that take a sink table from its present shape to one that fits a table of changes.
 * The steps come from comparing the two, not from events, so a change that was missed or refused is found again.
 */
#pragma once

#include "pipeline/config/definition.h"
#include "pipeline/control/flow.h"

typedef struct {
    tr_policy policy;
    const tr_table *shape;    /* the sink table as it is */
    const tr_table *input;    /* what is to be written to it from now on */
    const tr_table *previous; /* what was written before, from the same table; NULL if nothing was */
    tr_strings abandoned;     /* as in tr_flow */
    bool merged;              /* other tables are written to it too: columns are only added and widened */
    bool copy_follows;
    bool edited;     /* the rule or view has changed since `previous`, so a column is known by its name before its id */
    bool keeps_rows; /* a snapshot must find the table's rows by their key, and leaves those that it does not find */
    bool key_rewritten; /* the edit changed an expression in the key */
    bool key_is_fixed;  /* no copy can give the sink's rows another key, and the file has not accepted that */
    bool may_copy;      /* a new copy could replace every row */

    /* Makes a step at the sink, as tr_sink_type.alter does. NULL to compute the result only. */
    int (*alter)(void *context, const tr_alteration *, tr_error *);
    void *context;

    /* Set on return: rows at the sink lack values of a new column that only a copy can give them. */
    bool needs_copy;
} tr_evolution;

#define TR_NEW_MERGED_KEY "a merged table cannot change its key, so route the tables to a new name as well"

/* What it takes for a flow's sink table to fit `result`. It makes no step until `alter` is set. */
tr_evolution tr_evolution_of(const tr_definition *definition, const tr_flow *flow, const tr_result *result,
                             bool snapshot_follows, tr_arena *arena);
/* Whether a reader of a log that goes by the table's key could lose rows: a log does not say where a transaction ends.
 */
bool tr_key_is_unsafe(const tr_sink *sink, const tr_table *table);
/* The table as the sink is to have it: without an unsafe key, unless the records are plain rows or another tool's. */
const tr_table *tr_table_as_sent(const tr_sink *sink, const tr_table *table, tr_arena *arena);
/* The shape of a new sink table for `input`, under the name of `destination`. */
tr_table *tr_shape_create(const tr_table *input, const tr_table *destination, tr_arena *arena);
/* Takes the steps. `*result` is evolution->shape itself if nothing about it differs, else a new table. */
int tr_evolve(tr_evolution *evolution, tr_arena *arena, const tr_table **result, tr_error *error);
