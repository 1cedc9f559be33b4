/* The `view:` entries. Views read the source's changes, before any rule. */
#pragma once

#include "core/config/write_mode.h"
#include "transform/operators/view/plan.h"

typedef struct {
    tr_view view;
    bool has_state;    /* whatever its tables: see tr_view_has_state */
    bool starts_empty; /* rebuild: empty */
    tr_keeping keeping;
    bool emits_final;
} tr_view_entry;

typedef struct {
    tr_view_entry *entries;
    size_t count;
    tr_sql_settings settings;
    const tr_node *schema; /* the source's, or NULL */
} tr_views;

extern const tr_option tr_view_options[];

/* `list` is the `view:` block, and `sent` those of its entries that are to run. `schema` is the source's, or NULL. NULL
 * if there are none, or if a problem is listed. Lives in the arena. The other functions take NULL as no views. */
const tr_views *tr_views_parse(const tr_node *list, const tr_node *sent, const tr_node *schema,
                               const tr_sql_settings *settings, tr_arena *arena, tr_diagnostics *diagnostics);
const tr_view_entry *tr_views_find(const tr_views *views, const char *name);
/* A key of the table's entry in the source's `schema`, or NULL. */
const tr_node *tr_views_declared(const tr_views *views, const char *table_name, const char *key);
/* Whether any has `emit: final`. */
bool tr_views_emit_final(const tr_views *views);
/* The name of a view that would be wrong for good if it missed a change of this source table, or of an unknown one if
 * that is NULL. NULL if there is none. */
const char *tr_views_needing_every_change(const tr_views *views, const tr_table *table);
