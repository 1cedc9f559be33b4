/* A plan: what is done to the changes of one version of a source table, up to routing. */
#pragma once

#include "pipeline/definition.h"

/* One worker's share of a plan. */
typedef struct {
    tr_rule_runner *runner;      /* opened on first use */
    TR_LIST(uint32_t) selection; /* the table's rows in the batch at hand */
} tr_lane;

typedef struct {
    const tr_table *input;
    const tr_table *output; /* NULL if the table does not go to the sink */
    tr_bound_rule *rule;    /* NULL if rows pass as they are */
    const bool *hidden;     /* the input's columns that `*` leaves out, or NULL */
    bool *whole;            /* as in tr_demand */
    size_t lane_count;
    tr_lane lanes[];
} tr_plan;

/* Borrows `input` and `new_columns` (pipeline/ledger.h). NULL if a problem is listed. */
tr_plan *tr_plan_make(const tr_definition *definition, const tr_table *input, const bool *new_columns,
                      tr_findings *findings);
int tr_plan_open(tr_plan *plan, size_t lane, const tr_host *host, tr_error *error);
void tr_plan_free(tr_plan *plan);
TR_DEFINE_AUTO(tr_plan, tr_plan_free)
