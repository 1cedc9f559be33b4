#include "bag.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

tr_value bag_bytes(const bag *self, size_t index)
{
    return tr_bytes_value(self->bytes + self->items[index].offset, self->items[index].length);
}

static int compare_values(const bag_item *a, const bag_item *b, const char *bytes)
{
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    int order = memcmp(bytes + a->offset, bytes + b->offset, a->length < b->length ? a->length : b->length);
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

/* A value is added before it is taken out. */
static int compare_changes(const void *a, const void *b, void *bytes)
{
    int order = compare_values(a, b, bytes);
    return order ? order : ((const bag_item *)b)->sign - ((const bag_item *)a)->sign;
}

static int append(tr_call *call, bag *self, int64_t number, tr_value bytes, int32_t sign)
{
    if (self->count == self->capacity) {
        bag_item *items = realloc(self->items, (self->capacity * 2 + 8) * sizeof *items);
        if (!items)
            return tr_call_fail(call, "out of memory");
        self->items = items;
        self->capacity = self->capacity * 2 + 8;
    }
    if (bytes.length >= self->room - self->used) {
        char *larger = realloc(self->bytes, self->room * 2 + bytes.length + 64);
        if (!larger)
            return tr_call_fail(call, "out of memory");
        self->bytes = larger;
        self->room = self->room * 2 + bytes.length + 64;
    }
    self->items[self->count++] = (bag_item){self->used, bytes.length, sign, number};
    if (bytes.length)
        memcpy(self->bytes + self->used, bytes.bytes, bytes.length);
    self->used += bytes.length;
    return 0;
}

int bag_add(tr_call *call, bag *self, int64_t number, tr_value bytes)
{
    return append(call, self, number, bytes, 1);
}

/* The item's bytes stay behind until the bag is saved. */
int bag_remove(tr_call *call, bag *self, int64_t number, tr_value bytes)
{
    return append(call, self, number, bytes, -1);
}

int bag_sort(tr_call *call, const bag *unsorted)
{
    bag *self = (bag *)unsorted;
    if (self->sorted == self->count)
        return 0;
    bag_item *merged = malloc(self->count * sizeof *merged);
    if (!merged)
        return tr_call_fail(call, "out of memory");
    const bag_item *old = self->items, *middle = old + self->sorted, *change = middle, *end = old + self->count;
    qsort_r(&self->items[self->sorted], self->count - self->sorted, sizeof *merged, compare_changes, self->bytes);
    size_t count = 0;
    while (old < middle || change < end) {
        bool takes_old = change == end || (old < middle && compare_values(old, change, self->bytes) <= 0);
        const bag_item *next = takes_old ? old++ : change++;
        if (next->sign > 0) {
            merged[count++] = *next;
        } else if (!count || compare_values(&merged[--count], next, self->bytes) != 0) {
            free(merged);
            return tr_call_fail(call, "a value was retracted that was never added");
        }
    }
    free(self->items);
    self->items = merged;
    self->capacity = self->count;
    self->count = self->sorted = count;
    return 0;
}

int bag_merge(tr_call *call, void *accumulator, const void *other)
{
    const bag *from = other;
    for (size_t i = 0; i < from->count; i++)
        if (append(call, accumulator, from->items[i].number, bag_bytes(from, i), from->items[i].sign) < 0)
            return -1;
    return 0;
}

int bag_save(tr_call *call, const void *accumulator)
{
    const bag *self = accumulator;
    if (bag_sort(call, self) < 0)
        return -1;
    for (const bag_item *item = self->items; item && item < self->items + self->count; item++) {
        tr_call_write(call, &item->number, sizeof item->number);
        tr_call_write(call, &item->length, sizeof item->length);
        tr_call_write(call, self->bytes + item->offset, item->length);
    }
    return 0;
}

int bag_load(tr_call *call, void *accumulator, const void *bytes, size_t length)
{
    bag *self = accumulator;
    for (const char *at = bytes, *end = at + length; at < end;) {
        bag_item item;
        memcpy(&item.number, at, sizeof item.number);
        at += sizeof item.number;
        memcpy(&item.length, at, sizeof item.length);
        at += sizeof item.length;
        if (bag_add(call, self, item.number, tr_bytes_value(at, item.length)) < 0)
            return -1;
        at += item.length;
    }
    self->sorted = self->count;
    return 0;
}

void bag_destroy(tr_call *call, void *accumulator)
{
    (void)call;
    bag *self = accumulator;
    free(self->items);
    free(self->bytes);
}
