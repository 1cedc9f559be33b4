#include "pipeline/state/cache.h"

/* With a limit of 64 MiB, the table then stops growing at 2^21 slots. */
enum { BYTES_PER_ENTRY = 54 };

/* The key's slot, or the empty one where it belongs. */
static uint32_t *slot_of(const tr_state_cache *self, tr_bytes key)
{
    size_t mask = self->slot_count - 1, i = tr_hash(key.data, key.length, 0) & mask;
    for (; self->slots[i]; i = (i + 1) & mask) {
        const tr_cached *entry = tr_state_cache_at(self, self->slots[i]);
        if (entry->key_length == key.length && memcmp(entry->bytes, key.data, key.length) == 0)
            break;
    }
    return &self->slots[i];
}

uint32_t tr_state_cache_find(const tr_state_cache *self, tr_bytes key)
{
    return self->count ? *slot_of(self, key) : 0;
}

static void grow(tr_state_cache *self)
{
    uint32_t *old = self->slots;
    size_t old_count = self->slot_count;
    self->slot_count = old_count ? old_count * 2 : 256;
    self->slots = tr_alloc(self->slot_count * sizeof *self->slots);
    for (size_t i = 0; i < old_count; i++)
        if (old[i])
            *slot_of(self, tr_cached_key(tr_state_cache_at(self, old[i]))) = old[i];
    free(old);
}

static uint32_t append(tr_state_cache *self, tr_bytes key, size_t room)
{
    if (self->count * 8 >= self->slot_count * 5)
        grow(self);
    /* At least one byte is to spare, so a count fits where its key was found missing. */
    size_t size = ((offsetof(tr_cached, bytes) + key.length + room) | (sizeof(uint32_t) - 1)) + 1;
    uint32_t place = (uint32_t)(self->block.length / sizeof(uint32_t)) + 1, *slot = slot_of(self, key);
    tr_buffer_reserve(&self->block, size);
    self->block.length += size;
    tr_cached *entry = tr_state_cache_at(self, place);
    *entry = (tr_cached){(uint32_t)key.length, .room = (uint32_t)(size - offsetof(tr_cached, bytes) - key.length)};
    memcpy(entry->bytes, key.data, key.length);
    self->count += !*slot;
    return *slot = place;
}

uint32_t tr_state_cache_set(tr_state_cache *self, uint32_t place, tr_bytes key, const tr_bytes *value)
{
    size_t length = value ? value->length : 0;
    tr_cached *entry = place ? tr_state_cache_at(self, place) : NULL;
    if (!entry) {
        place = append(self, key, length);
    } else if (length > entry->room) {
        entry->dirty = entry->unlogged = false;
        /* A value that has grown is likely to grow again. */
        place = append(self, key, length + entry->length / 8);
    }
    entry = tr_state_cache_at(self, place);
    entry->exists = value != NULL;
    entry->length = (uint32_t)length;
    if (length)
        memcpy(entry->bytes + key.length, value->data, length);
    return place;
}

size_t tr_state_cache_percent(const tr_state_cache *self)
{
    return TR_MAX(self->block.length, self->count * BYTES_PER_ENTRY) * 100 / self->byte_limit;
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
