/* The `view:` entries. Views read the source's changes, before any rule. */
#pragma once

#include "core/cdc/source.h"
#include "core/config/write_mode.h"
#include "transform/operators/view/plan.h"

typedef struct {
    tr_view view;
    bool grouped;
    bool starts_empty; /* rebuild: empty */
    tr_keeping keeping;
} tr_view_entry;

typedef struct {
    tr_view_entry *entries;
    size_t count;
    tr_sql_settings settings;
} tr_views;

extern const tr_option tr_view_options[];

#define TR_VIEW_NAME_TAKEN "the source has a table called %s; give the view another name"
#define TR_VIEW_TABLE_AMBIGUOUS "%s may mean %s or %s; write its whole name, in quotes if its case matters"

/* `list` is the `view:` block. NULL if it is missing or empty, or if a problem is listed. Lives in the arena. The other
 * functions take NULL as no views. */
const tr_views *tr_views_parse(const tr_node *list, const tr_sql_settings *settings, tr_arena *arena,
                               tr_diagnostics *diagnostics);
const tr_view_entry *tr_views_find(const tr_views *views, const char *name);
/* tr_view_bind, and the checks that depend on the source. */
tr_view_plan *tr_views_bind(const tr_view *view, const tr_source *source, const tr_table *table,
                            tr_diagnostics *diagnostics);
/* Lists what is wrong with the views over these tables, and adds each view's own table to `outputs`, in its arena. */
void tr_views_inspect(const tr_views *views, const tr_source *source, const tr_survey *survey, tr_survey *outputs,
                      tr_diagnostics *diagnostics);
/* The name of a view that reads this column of this source table, or NULL. */
const char *tr_views_reader_of(const tr_views *views, const tr_table *table, uint32_t column);
/* Whether the view with this name reads this source table. */
bool tr_views_reads(const tr_views *views, const char *name, const tr_table *source_table);
/* Whether it does, and calls something that is not deterministic. */
bool tr_views_vary(const tr_views *views, const char *name, const tr_table *source_table);
/* The name of a view that would be wrong for good if it missed a change of this source table, or of an unknown one if
 * that is NULL. NULL if there is none. */
const char *tr_views_needing_every_change(const tr_views *views, const tr_table *table);
