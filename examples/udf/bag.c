#include "bag.h"

#include <stdlib.h>
#include <string.h>

tr_value bag_bytes(const bag *self, size_t index)
{
    return tr_bytes_value(self->bytes + self->items[index].offset, self->items[index].length);
}

static int compare(const bag *self, size_t index, int64_t number, tr_value bytes)
{
    const bag_item *item = &self->items[index];
    if (item->number != number)
        return item->number < number ? -1 : 1;
    size_t shared = item->length < bytes.length ? item->length : bytes.length;
    int order = shared ? memcmp(self->bytes + item->offset, bytes.bytes, shared) : 0;
    return order ? order : (item->length > bytes.length) - (item->length < bytes.length);
}

/* The index of the first item that is greater. */
static size_t place_after(const bag *self, int64_t number, tr_value bytes)
{
    size_t low = 0, high = self->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare(self, middle, number, bytes) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int insert(tr_call *call, bag *self, size_t index, int64_t number, tr_value bytes)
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
    memmove(&self->items[index + 1], &self->items[index], (self->count - index) * sizeof(bag_item));
    self->items[index] = (bag_item){self->used, bytes.length, number};
    self->count++;
    if (bytes.length)
        memcpy(self->bytes + self->used, bytes.bytes, bytes.length);
    self->used += bytes.length;
    return 0;
}

int bag_add(tr_call *call, bag *self, int64_t number, tr_value bytes)
{
    return insert(call, self, place_after(self, number, bytes), number, bytes);
}

/* The item's bytes stay behind until the bag is saved. */
int bag_remove(tr_call *call, bag *self, int64_t number, tr_value bytes)
{
    size_t after = place_after(self, number, bytes);
    if (after == 0 || compare(self, after - 1, number, bytes) != 0)
        return tr_call_fail(call, "a value was retracted that was never added");
    memmove(&self->items[after - 1], &self->items[after], (self->count - after) * sizeof(bag_item));
    self->count--;
    return 0;
}

int bag_merge(tr_call *call, void *accumulator, const void *other)
{
    const bag *from = other;
    for (size_t i = 0; i < from->count; i++)
        if (bag_add(call, accumulator, from->items[i].number, bag_bytes(from, i)) < 0)
            return -1;
    return 0;
}

int bag_save(tr_call *call, const void *accumulator)
{
    const bag *self = accumulator;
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
        if (insert(call, self, self->count, item.number, tr_bytes_value(at, item.length)) < 0)
            return -1;
        at += item.length;
    }
    return 0;
}

void bag_destroy(tr_call *call, void *accumulator)
{
    (void)call;
    bag *self = accumulator;
    free(self->items);
    free(self->bytes);
}
