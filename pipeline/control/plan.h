/* A plan: what is done to the changes of one version of a source table, given the file and the table's labels. */
#pragma once

#include "pipeline/config/definition.h"
#include "pipeline/control/flow.h"
#include "pipeline/control/labels.h"

/* One worker's share of a plan. */
typedef struct {
    tr_rule_runner *runner;      /* opened on first use */
    TR_LIST(uint32_t) selection; /* the table's rows in the batch at hand */
} tr_plan_seat;

typedef struct {
    tr_arena arena;
    const tr_table *input;
    tr_result result;
    tr_bound_rule *rule;    /* NULL if rows pass as they are */
    tr_table_labels labels; /* to be noted when the plan is put to use */
    bool is_past;           /* they are not, since the table has been noted under a later name */
    bool paused;            /* its rows go to no flow, so the rule is not run */
    const char *exposure;   /* why its rule cannot be used, or NULL */
    const bool *arrivals;   /* for each column: it is new, and `*` sends it beside columns that the rule withholds */
    bool *whole;            /* as in tr_declaration */
    bool remembers;         /* likewise */
    size_t seat_count;
    tr_plan_seat seats[];
} tr_plan;

/* Does no I/O and notes nothing, but labels the withheld columns of `input`, which it borrows. `present` is the table
 * as the source has it now, or NULL if it is gone. Gives NULL if a problem is listed. */
tr_plan *tr_plan_make(const tr_definition *definition, const tr_labels *labels, const tr_table *input,
                      const tr_table *present, tr_diagnostics *diagnostics);
/* A hash of all in the file that decides which rows of this table reach which sink table. It is stored, so what goes
 * into it must not change: that would copy every table again after an upgrade. */
uint64_t tr_plan_recipe(const tr_definition *definition, const tr_table *name);
/* Whether the sink's tables.exclude, or the source's, leaves the table out. */
bool tr_plan_excludes(const tr_definition *definition, const tr_table *table);
/* The first of the columns in `whole`, which may be NULL, that the source may have to read back; or NULL. */
const tr_column *tr_plan_find_read_back(const tr_definition *definition, const tr_table *input, const bool *whole);
/* Whether two plans do the same to the same table, so that one's open functions can serve the other. */
bool tr_plan_is_like(const tr_plan *a, const tr_plan *b);
/* Fills in what `result` takes from the bound rule. */
void tr_plan_describe(tr_plan *plan);
int tr_plan_open(tr_plan *plan, size_t seat, const tr_host *host, tr_error *error);
void tr_plan_free(tr_plan *plan);
TR_DEFINE_AUTO(tr_plan, tr_plan_free)

enum { TR_EXCLUDED_RECIPE = 1 };

#define TR_HELD_BACK                                                                                                   \
    "%s is held back: %s. To send it, give it a rule of its own, or edit the one that it has; to leave it out, name "  \
    "it in tables.exclude"
