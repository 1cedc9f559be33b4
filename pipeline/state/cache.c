#include "pipeline/state/cache.h"

#include <sys/mman.h>

/* No entry counts for less, so with a limit of 64 MiB the table stops growing at 16 MiB. */
enum { BYTES_PER_ENTRY = 44 };

enum { HUGE_PAGE = 2 << 20 };

/* Entries are read at random, so with small pages most reads would miss the processor's cache of addresses. */
static void ask_for_huge_pages(void *memory, size_t size)
{
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= skipped + HUGE_PAGE)
        madvise((char *)memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

static uint32_t hash_of(tr_bytes key)
{
    return (uint32_t)tr_hash(key.data, key.length, 0);
}

/* The key's slot, or the empty one where it belongs. */
static tr_cache_slot *slot_of(const tr_state_cache *self, tr_bytes key, uint32_t hash)
{
    size_t mask = self->slot_count - 1, i = hash & mask;
    for (; self->slots[i].place; i = (i + 1) & mask) {
        const tr_cached *entry = tr_state_cache_at(self, self->slots[i].place);
        if (self->slots[i].hash == hash && entry->key_length == key.length &&
            memcmp(entry->bytes, key.data, key.length) == 0)
            break;
    }
    return &self->slots[i];
}

uint32_t tr_state_cache_find(const tr_state_cache *self, tr_bytes key)
{
    return self->count ? slot_of(self, key, hash_of(key))->place : 0;
}

/* This key's slot is fetched now, and the entry of an earlier key, whose slot has arrived meanwhile. */
void tr_state_cache_expect(tr_state_cache *self, tr_bytes key)
{
    if (!self->count)
        return;
    uint32_t *turn = &self->expected[self->expected_count++ % TR_COUNT(self->expected)], earlier = *turn;
    size_t mask = self->slot_count - 1, i = earlier & mask;
    __builtin_prefetch(&self->slots[(*turn = hash_of(key)) & mask]);
    while (self->slots[i].place && self->slots[i].hash != earlier)
        i = (i + 1) & mask;
    if (self->slots[i].place) {
        const char *entry = (const char *)tr_state_cache_at(self, self->slots[i].place);
        __builtin_prefetch(entry);
        __builtin_prefetch(entry + 64);
    }
}

static void grow(tr_state_cache *self)
{
    tr_cache_slot *old = self->slots;
    size_t old_count = self->slot_count;
    self->slot_count = old_count ? old_count * 2 : 256;
    self->slots = tr_alloc(self->slot_count * sizeof *self->slots);
    ask_for_huge_pages(self->slots, self->slot_count * sizeof *self->slots);
    for (size_t i = 0, mask = self->slot_count - 1; i < old_count; i++) {
        size_t at = old[i].hash & mask;
        while (old[i].place && self->slots[at].place)
            at = (at + 1) & mask;
        if (old[i].place)
            self->slots[at] = old[i];
    }
    free(old);
}

/* Makes this the block's last entry, with at least this much room. */
static tr_cached *end_with(tr_state_cache *self, uint32_t place, size_t key_length, size_t room)
{
    size_t head = offsetof(tr_cached, bytes) + key_length, size = ((head + room) | (sizeof(uint32_t) - 1)) + 1;
    size_t end = (place - 1) * sizeof(uint32_t) + size;
    if (end > HUGE_PAGE && self->block.capacity < self->byte_limit) {
        /* Memory is taken only as the block is written. */
        tr_buffer_reserve(&self->block, self->byte_limit);
        ask_for_huge_pages(self->block.data, self->block.capacity);
    }
    tr_buffer_reserve(&self->block, end - self->block.length);
    self->block.length = end;
    tr_cached *entry = tr_state_cache_at(self, place);
    entry->room = (uint32_t)(size - head);
    return entry;
}

static uint32_t append(tr_state_cache *self, tr_bytes key, size_t room)
{
    uint32_t place = self->last = (uint32_t)(self->block.length / sizeof(uint32_t)) + 1;
    tr_cached *entry = end_with(self, place, key.length, room);
    *entry = (tr_cached){(uint32_t)key.length, .room = entry->room};
    memcpy(entry->bytes, key.data, key.length);
    return place;
}

uint32_t tr_state_cache_need(tr_state_cache *self, tr_bytes key, bool *is_new)
{
    if (self->count * 4 >= self->slot_count * 3)
        grow(self);
    uint32_t hash = hash_of(key);
    tr_cache_slot *slot = slot_of(self, key, hash);
    if ((*is_new = !slot->place))
        *slot = (tr_cache_slot){append(self, key, 0), hash};
    self->count += *is_new;
    return slot->place;
}

static uint32_t move(tr_state_cache *self, uint32_t from, tr_bytes key, size_t length)
{
    /* A value that has grown is likely to grow again. */
    size_t had = tr_state_cache_at(self, from)->length;
    uint32_t place = append(self, key, length + TR_MIN(had / 2, 256) + had / 8);
    tr_cached *old = tr_state_cache_at(self, from), *entry = tr_state_cache_at(self, place);
    entry->dirty = old->dirty;
    entry->stored = old->stored;
    old->moved = true;
    old->unlogged = false;
    return slot_of(self, key, hash_of(key))->place = place;
}

uint32_t tr_state_cache_set(tr_state_cache *self, uint32_t place, tr_bytes key, const tr_bytes *value)
{
    size_t length = value ? value->length : 0;
    tr_cached *entry = tr_state_cache_at(self, place);
    if (length > entry->room)
        entry = place == self->last ? end_with(self, place, key.length, length)
                                    : tr_state_cache_at(self, place = move(self, place, key, length));
    entry->exists = value != NULL;
    entry->length = (uint32_t)length;
    if (length)
        memcpy(entry->bytes + key.length, value->data, length);
    return place;
}

bool tr_state_cache_is_past(const tr_state_cache *self, size_t percent)
{
    size_t used = TR_MAX(self->block.length + self->slot_count * sizeof *self->slots, self->count * BYTES_PER_ENTRY);
    return used * 100 >= self->byte_limit * percent;
}

void tr_state_cache_clear(tr_state_cache *self)
{
    if (self->count)
        memset(self->slots, 0, self->slot_count * sizeof *self->slots);
    self->block.length = self->count = 0;
}

void tr_state_cache_free(tr_state_cache *self)
{
    tr_buffer_free(&self->block);
    free(self->slots);
}
