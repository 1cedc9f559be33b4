/* The views against the source's tables. */
#pragma once

#include "core/cdc/source.h"
#include "pipeline/config/views.h"
#include "transform/operators/graph/graph.h"

#define TR_VIEW_NAME_TAKEN "the source has a table called %s; give the view another name"
#define TR_VIEW_TABLE_AMBIGUOUS "%s may mean %s or %s; write its whole name, in quotes if its case matters"

/* A view for one version of each of its tables. Zeroed is unbound. */
typedef struct {
    tr_view_plan *block; /* one of these two is set */
    tr_graph *graph;
    const tr_view_plan *result; /* the block that gives its rows */
    bool varies;                /* it calls something that is not deterministic */
} tr_bound_view;

/* Whether a view that is one block needs a memory of this table, since the source's word for an old row will not do. */
bool tr_view_remembers(const tr_view *view, const tr_source *source, const tr_table *table);
/* If so, it keeps them from its next snapshot on all the same, to tell which rows a partition took with it. */
bool tr_view_may_lose_partitions(const tr_view_plan *block);
/* Whether a block's layout says that it cannot do without that memory. */
bool tr_layout_needs_memory(const char *layout);

/* `tables` has one for each of the view's. Makes the checks that depend on the source too. False if a problem is
 * listed. */
bool tr_views_bind(const tr_view_entry *entry, const tr_source *source, const tr_table *const *tables,
                   tr_bound_view *bound, tr_diagnostics *diagnostics);
/* Lists what is wrong with the views over these tables. Gives one for each entry, in the arena; it is unbound if a
 * table is not known. `views` may be NULL. */
tr_bound_view *tr_views_inspect(const tr_views *views, const tr_source *source, const tr_survey *survey,
                                tr_arena *arena, tr_diagnostics *diagnostics);
/* The same for one of them. */
tr_bound_view tr_view_inspect(const tr_views *views, const tr_view_entry *entry, const tr_source *source,
                              const tr_survey *survey, tr_arena *arena, tr_diagnostics *diagnostics);
bool tr_bound_view_reads(const tr_bound_view *bound, const tr_table *table, uint32_t column);
/* Appends its plan, and what state it keeps, in lines that each start with a line break. */
void tr_bound_view_describe(const tr_bound_view *bound, const tr_source *source, tr_buffer *out);
void tr_bound_view_free(tr_bound_view *bound);
TR_DEFINE_AUTO_VALUE(tr_bound_view, tr_bound_view_free)
