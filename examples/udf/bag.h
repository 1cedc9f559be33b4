/*
 * An accumulator that keeps every value, in order, so that any of them can be retracted. It holds the largest few
 * itself, and the others are the group's entries. So a change costs one look-up in a bag of any size, and a small
 * bag never visits the store.
 */
#pragma once

#include <stdbool.h>
#include <tailrace/udf.h>

/* Items sort by their number, then by their bytes, and may repeat. */
typedef struct {
    int64_t number;
    tr_value bytes;
} bag_item;

/* Zeroed is empty. */
typedef struct {
    bag_item *items; /* from the smallest; none is smaller than an entry */
    size_t count, capacity;
    bool has_entries;
    char *loaded; /* the stored form, which items point into */
    size_t loaded_length;
} bag;

/* Afterwards `items` has the `wanted` largest, or all that there are. */
int bag_add(tr_call *call, bag *self, bag_item item, size_t wanted);
int bag_remove(tr_call *call, bag *self, bag_item item, size_t wanted);
/* Visits all, from the smallest, until `visit` returns false. */
void bag_each(tr_call *call, const bag *self, bool (*visit)(void *context, bag_item item), void *context);

int bag_save(tr_call *call, const void *accumulator);
int bag_load(tr_call *call, void *accumulator, const void *bytes, size_t length);
void bag_destroy(tr_call *call, void *accumulator);

/* For a descriptor, whose flags must include TR_KEEPS_ENTRIES. */
#define BAG_ACCUMULATOR .accumulator_size = sizeof(bag), .save = bag_save, .load = bag_load, .destroy = bag_destroy
