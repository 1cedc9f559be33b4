/*
 * What is kept back of each source table, remembered by the ids of the table and its columns.
 *
 * Rules and exclusions go by name, and names change. So a mask is a label on a column, and a filter or an exclusion is
 * a label on a table. A table inherits labels from its own past, from the table that had its name, from its partitions
 * and its former parent, and from a table that it looks like. pipeline/control/plan.c acts on them.
 */
#pragma once

#include "core/base/map.h"
#include "core/types/table.h"

typedef enum {
    TR_SENT,
    TR_SUSPECT,    /* another table withholds a column of this name, so this table is held back */
    TR_WITHHELD,   /* the rule masks it, or leaves it out */
    TR_REMEMBERED, /* a rule once did, so `*` leaves it out */
} tr_label;

typedef enum { TR_ALL_ROWS, TR_SOME_ROWS, TR_NO_ROWS } tr_restriction;

typedef struct {
    tr_label label;
    bool is_new; /* it appeared after a rule with `new-columns` first saw the table */
} tr_column_labels;

typedef struct {
    const tr_table *table; /* only its name, ids and partitions, and its columns' names and types */
    tr_column_labels *columns;
    tr_restriction restriction; /* by its own filter or exclusion; or while it is held back, the one that it lacks */
    const char *held;           /* why it is held back, or NULL */
    uint64_t recipe;            /* as in tr_flow */
    bool named;                 /* the file names it */
    bool limits_star;           /* its rule has `new-columns` */
    bool superseded;            /* another table has taken its name */
    bool attached;              /* it has become a partition since, and has yet to inherit from its parent */
    tr_ids gained;              /* until it is noted: the partitions that have just been attached to it */
    bool unsaved;
} tr_table_labels;

typedef struct {
    uint64_t recipe; /* of the table that left it */
    bool unsaved;
} tr_vacated_name;

/* Zeroed is empty. */
typedef struct {
    tr_arena arena;
    tr_map by_key;  /* every table's, by its id, or else its name */
    tr_map by_name; /* of the latest table to have each name */
    tr_map vacated; /* the names that tables were renamed from -> tr_vacated_name */
    TR_LIST(const char *) dropped_keys;
    bool settled; /* the tables that the file was written for are known, so any other has appeared later */
    bool unsaved;
} tr_labels;

/* The labels that were noted for this very table, under any name; or NULL. */
const tr_table_labels *tr_labels_own(const tr_labels *all, const tr_table *table);
/* Copies `noted`. */
void tr_labels_note(tr_labels *all, const tr_table_labels *noted);
tr_vacated_name *tr_labels_vacate(tr_labels *all, const char *name, uint64_t recipe);
/* Whether the file says of this name just what it said when an earlier table had it. */
bool tr_labels_name_is_unedited(const tr_labels *all, const char *name, uint64_t recipe);
bool tr_labels_withhold_any(const tr_labels *all);
void tr_labels_clear(tr_labels *all);

/* Raises `result`, which is of result->table, to what `from` has of the same columns, bar those of `from` that are
 * `lifted`. `lifted` may be NULL. */
void tr_labels_inherit(tr_table_labels *result, const tr_table_labels *from, const bool *lifted, tr_arena *arena);
/* Inherits from the tables whose rows result->table has taken since `own` was noted: by ATTACH, or by being detached.
 * A restriction comes with the reason for it in `held`. A result that is still `attached` takes nothing from its
 * parent. `present` is the table as the source has it now, or NULL. */
void tr_labels_inherit_from_relatives(tr_table_labels *result, const tr_labels *all, const tr_table_labels *own,
                                      const tr_table *present, tr_arena *arena);
/* The same for a table that has appeared later, from those that it looks like. `replaced` is the table that had its
 * name, or NULL: a likeness that this one had too does not count. */
void tr_labels_inherit_from_twins(tr_table_labels *result, const tr_labels *all, const tr_table_labels *replaced,
                                  tr_arena *arena);
