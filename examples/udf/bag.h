/* An accumulator that keeps every value, as bytes and in order, so that any of them can be retracted. */
#pragma once

#include <tailrace/udf.h>

typedef struct {
    size_t offset;
    uint32_t length;
    int32_t sign; /* -1 takes an equal item out */
    int64_t number;
} bag_item;

/*
 * Items sort by their number, then by their bytes, and may repeat. Changes wait at the end until bag_sort, since
 * putting each in its place would move half of a large bag. Zeroed is empty.
 */
typedef struct {
    bag_item *items;
    size_t count, sorted, capacity;
    char *bytes;
    size_t used, room;
} bag;

int bag_add(tr_call *call, bag *self, int64_t number, tr_value bytes);
int bag_remove(tr_call *call, bag *self, int64_t number, tr_value bytes);
/* Must precede reading. What the bag holds stays the same, so it counts as const. */
int bag_sort(tr_call *call, const bag *self);
tr_value bag_bytes(const bag *self, size_t index);

int bag_merge(tr_call *call, void *accumulator, const void *other);
int bag_save(tr_call *call, const void *accumulator);
int bag_load(tr_call *call, void *accumulator, const void *bytes, size_t length);
void bag_destroy(tr_call *call, void *accumulator);

/* For a descriptor. */
#define BAG_ACCUMULATOR                                                                                                \
    .accumulator_size = sizeof(bag), .merge = bag_merge, .save = bag_save, .load = bag_load, .destroy = bag_destroy
