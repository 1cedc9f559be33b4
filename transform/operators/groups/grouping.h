/* Records sorted into their groups. This needs no state either, so workers do it, and start on the accumulators. */
#pragma once

#include "transform/operators/rows/index.h"
#include "transform/operators/rows/records.h"

typedef struct {
    const tr_value *cells;
    int sign; /* 1 to add, -1 to retract */
} tr_signed_record;

typedef struct {
    tr_index_key key;          /* packed */
    tr_signed_record *records; /* in the order of their changes */
    uint32_t count;
    int64_t net; /* the sum of the signs */
    /* NULL, or for each aggregate an accumulator of all the records; one whose `data` is NULL was not made. */
    tr_bytes *partials;
} tr_group_share;

typedef struct {
    tr_group_share *shares; /* in order of key, in which the store reads them fastest */
    size_t count;
} tr_grouping;

/* The arguments of one user's aggregate for some groups, on their way to tr_function_fold. Zeroed is empty. */
typedef struct {
    TR_LIST(tr_fold_group) groups;
    TR_LIST(size_t) owners; /* for each group, the caller's number for it */
    TR_LIST(tr_value) arguments;
    TR_LIST(bool) retracts;
    tr_entries *entries; /* NULL unless the function keeps them */
    tr_bytes *states;    /* the outcome */
    tr_emitted values;
    tr_failures failures;
} tr_folder;

void tr_folder_clear(tr_folder *folder);
void tr_folder_add_group(tr_folder *folder, size_t owner, tr_bytes state, const tr_bytes *partial);
/* To the last group. */
void tr_folder_add_step(tr_folder *folder, const tr_aggregate *aggregate, const tr_value *arguments, int sign);
int tr_folder_run(tr_folder *folder, tr_instance *function, bool with_values, tr_arena *arena, tr_error *error);

/* One thread's, with the plan's user aggregates opened. */
typedef struct {
    const tr_view_plan *plan;
    tr_instance **functions; /* for each aggregate; NULL unless it is open */
    tr_folder folder;
    tr_index index;
    tr_buffer key;
    tr_arena scratch;
} tr_grouper;

/* Which functions it opens: none, those that can make partial accumulators, or all. */
typedef enum { TR_GROUPER_SORTS, TR_GROUPER_STARTS, TR_GROUPER_FOLDS } tr_grouper_use;

/* Close it even if this fails. */
int tr_grouper_open(tr_grouper *grouper, const tr_view_plan *plan, tr_grouper_use use, int stop_fd, tr_error *error);
/* The grouping lives in the arena. */
tr_grouping tr_grouper_sort(tr_grouper *grouper, const tr_view_step *steps, size_t count, tr_arena *arena);
/* Makes partial accumulators for the groups that only gain rows. */
int tr_grouper_start(tr_grouper *grouper, tr_grouping *grouping, tr_arena *arena, tr_error *error);
void tr_grouper_close(tr_grouper *grouper);

/* The aggregate's arguments in a record, or NULL if its filter drops the record, or it skips the NULL that it is given.
 */
static inline const tr_value *tr_aggregate_arguments(const tr_aggregate *aggregate, const tr_value *record)
{
    const tr_value *arguments = &record[aggregate->first_argument];
    if (aggregate->filter >= 0 && !(record[aggregate->filter].state == TR_SET && record[aggregate->filter].i64))
        return NULL;
    return aggregate->never_null >= 0 && arguments[aggregate->never_null].state == TR_NULL ? NULL : arguments;
}
