#include "bag.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* A bag holds up to twice this many items beyond those that are wanted, and moves about this many at a time. */
enum { SPARE = 64 };

#define SIGN_BIT (UINT64_C(1) << 63)

/* An entry's key sorts as its item does, and its value is how often the item is there. */
static tr_value key_of(tr_call *call, bag_item item)
{
    uint64_t number = htobe64((uint64_t)item.number ^ SIGN_BIT);
    char *key = tr_call_alloc(call, sizeof number + item.bytes.length);
    memcpy(key, &number, sizeof number);
    if (item.bytes.length)
        memcpy(key + sizeof number, item.bytes.bytes, item.bytes.length);
    return tr_bytes_value(key, sizeof number + item.bytes.length);
}

static bag_item item_of(tr_value key)
{
    uint64_t number;
    memcpy(&number, key.bytes, sizeof number);
    return (bag_item){(int64_t)(be64toh(number) ^ SIGN_BIT),
                      tr_bytes_value(key.bytes + sizeof number, key.length - sizeof number)};
}

static int64_t times_of(tr_value entry)
{
    int64_t times = 0;
    if (entry.state == TR_SET)
        memcpy(&times, entry.bytes, sizeof times);
    return times;
}

static int change_entry(tr_call *call, bag_item item, int64_t change)
{
    tr_value key = key_of(call, item);
    int64_t times = times_of(tr_call_entry(call, key)) + change;
    if (times < 0)
        return tr_call_fail(call, "a value was retracted that was never added");
    tr_call_set_entry(call, key, times ? tr_bytes_value((const char *)&times, sizeof times) : tr_null_value());
    return 0;
}

static int compare(bag_item a, bag_item b)
{
    if (a.number != b.number)
        return a.number < b.number ? -1 : 1;
    size_t shared = a.bytes.length < b.bytes.length ? a.bytes.length : b.bytes.length;
    int order = shared ? memcmp(a.bytes.bytes, b.bytes.bytes, shared) : 0;
    return order ? order : (a.bytes.length > b.bytes.length) - (a.bytes.length < b.bytes.length);
}

/* The index of the first item that is not smaller. */
static size_t place_of(const bag *self, bag_item item)
{
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare(self->items[middle], item) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool make_room(bag *self)
{
    if (self->count < self->capacity)
        return true;
    bag_item *items = realloc(self->items, (self->capacity * 2 + 16) * sizeof *items);
    if (items) {
        self->items = items;
        self->capacity = self->capacity * 2 + 16;
    }
    return items != NULL;
}

/* Copies the item's bytes. */
static bool insert(bag *self, size_t at, bag_item item)
{
    char *copy = NULL;
    if (!make_room(self) || (item.bytes.length && !(copy = malloc(item.bytes.length))))
        return false;
    if (copy)
        memcpy(copy, item.bytes.bytes, item.bytes.length);
    memmove(&self->items[at + 1], &self->items[at], (self->count++ - at) * sizeof item);
    self->items[at] = (bag_item){item.number, tr_bytes_value(copy, item.bytes.length)};
    return true;
}

static void drop(bag *self, size_t at, size_t count)
{
    for (size_t i = at; i < at + count; i++) {
        const char *bytes = self->items[i].bytes.bytes;
        if ((uintptr_t)bytes - (uintptr_t)self->loaded > self->loaded_length)
            free((char *)bytes);
    }
    self->count -= count;
    if (count)
        memmove(&self->items[at], &self->items[at + count], (self->count - at) * sizeof(bag_item));
}

typedef struct {
    bag *self;
    size_t goal;
    bool out_of_memory;
} refill;

static int take_back(void *context, tr_value key, tr_value entry)
{
    refill *work = context;
    for (int64_t times = times_of(entry); times > 0 && work->self->count < work->goal; times--)
        if ((work->out_of_memory = !insert(work->self, 0, item_of(key))))
            return 1;
    return work->self->count == work->goal;
}

/* Moves the smallest items to the entries if there are too many, and the largest entries back if too few. */
static int balance(tr_call *call, bag *self, size_t wanted)
{
    size_t before = self->count, goal = wanted + SPARE;
    if (before > goal + SPARE) {
        for (size_t i = 0; i < before - goal; i++)
            change_entry(call, self->items[i], 1);
        drop(self, 0, before - goal);
        self->has_entries = true;
    } else if (before < wanted && self->has_entries) {
        refill work = {self, goal, false};
        tr_call_scan_entries(call, tr_null_value(), TR_BACKWARDS, take_back, &work);
        if (work.out_of_memory)
            return tr_call_fail(call, "out of memory");
        for (size_t i = 0; i < self->count - before; i++)
            change_entry(call, self->items[i], -1);
        self->has_entries = self->count == goal;
    }
    return 0;
}

int bag_add(tr_call *call, bag *self, bag_item item, size_t wanted)
{
    size_t at = place_of(self, item);
    if (at == 0 && self->has_entries)
        return change_entry(call, item, 1);
    return insert(self, at, item) ? balance(call, self, wanted) : tr_call_fail(call, "out of memory");
}

int bag_remove(tr_call *call, bag *self, bag_item item, size_t wanted)
{
    size_t at = place_of(self, item);
    if (at == self->count || compare(self->items[at], item) != 0)
        return change_entry(call, item, -1);
    drop(self, at, 1);
    return balance(call, self, wanted);
}

typedef struct {
    bool (*visit)(void *context, bag_item item);
    void *context;
    bool goes_on;
} tour;

static int visit_entry(void *context, tr_value key, tr_value entry)
{
    tour *work = context;
    for (int64_t times = times_of(entry); times > 0 && work->goes_on; times--)
        work->goes_on = work->visit(work->context, item_of(key));
    return !work->goes_on;
}

void bag_each(tr_call *call, const bag *self, bool (*visit)(void *context, bag_item item), void *context)
{
    tour work = {visit, context, true};
    if (self->has_entries)
        tr_call_scan_entries(call, tr_null_value(), TR_FORWARDS, visit_entry, &work);
    for (size_t i = 0; i < self->count && work.goes_on; i++)
        work.goes_on = visit(context, self->items[i]);
}

/* Each item's number, length and bytes, and then one more byte if there are entries. */
int bag_save(tr_call *call, const void *accumulator)
{
    const bag *self = accumulator;
    for (size_t i = 0; i < self->count; i++) {
        const bag_item *item = &self->items[i];
        tr_call_write(call, &item->number, sizeof item->number);
        tr_call_write(call, &item->bytes.length, sizeof item->bytes.length);
        tr_call_write(call, item->bytes.bytes, item->bytes.length);
    }
    tr_call_write(call, "", self->has_entries);
    return 0;
}

int bag_load(tr_call *call, void *accumulator, const void *bytes, size_t length)
{
    bag *self = accumulator;
    if (!(self->loaded = malloc(length + 1)))
        return tr_call_fail(call, "out of memory");
    const char *at = memcpy(self->loaded, bytes, self->loaded_length = length), *end = at + length;
    while (end - at > 1) {
        if (!make_room(self))
            return tr_call_fail(call, "out of memory");
        int64_t number;
        uint32_t size;
        memcpy(&number, at, sizeof number);
        memcpy(&size, at + sizeof number, sizeof size);
        at += sizeof number + sizeof size;
        self->items[self->count++] = (bag_item){number, tr_bytes_value(at, size)};
        at += size;
    }
    self->has_entries = at < end;
    return 0;
}

void bag_destroy(tr_call *call, void *accumulator)
{
    (void)call;
    bag *self = accumulator;
    drop(self, 0, self->count);
    free(self->items);
    free(self->loaded);
}
