/* From a view's SELECT to relations. */
#pragma once

#include "transform/operators/relation/relation.h"

typedef struct {
    const tr_view *view;
    const tr_table *const *tables; /* for each of the view's `tables` */
    tr_relations *all;
    tr_diagnostics *diagnostics;
    /* The columns that a TR_REL_EXPAND's call or a group's emitter gives, which depend on types. NULL if a problem is
     * listed. */
    const tr_table *(*probe)(void *context, const tr_relation *relation);
    void *context;
} tr_lowering_setup;

/* NULL if a problem is listed. */
const tr_relation *tr_lower(const tr_lowering_setup *setup, tr_result_columns *columns);
