/*
 * Keys and values, packed into one block. The more entries fit, the more of them share each page that a write-back
 * touches, so an entry is known by a 32-bit place and holds no pointer. Zeroed is empty, but for its limit.
 */
#pragma once

#include "core/storage/store.h"

typedef struct {
    uint32_t key_length, length, room;
    bool exists;
    bool dirty, unlogged; /* the caller's; an entry starts without them, also when it has moved */
    char bytes[];         /* the key, then the value */
} tr_cached;

typedef struct {
    tr_buffer block;
    uint32_t *slots; /* a hash table of places; none is 0 */
    size_t slot_count, count;
    size_t byte_limit; /* of the block */
} tr_state_cache;

/* The key's place, or 0. */
uint32_t tr_state_cache_find(const tr_state_cache *cache, tr_bytes key);
/* `place` is the key's, or 0 if it has none; `value` is NULL for a key that does not exist. Neither may point into the
 * cache. Returns the new place. An entry that moves leaves one behind that is neither dirty nor unlogged. */
uint32_t tr_state_cache_set(tr_state_cache *cache, uint32_t place, tr_bytes key, const tr_bytes *value);
/* How full it is. Nothing is refused past 100, but the caller should clear it. */
size_t tr_state_cache_percent(const tr_state_cache *cache);
void tr_state_cache_clear(tr_state_cache *cache);
void tr_state_cache_free(tr_state_cache *cache);

/* Valid until the next tr_state_cache_set. */
static inline tr_cached *tr_state_cache_at(const tr_state_cache *cache, uint32_t place)
{
    return (tr_cached *)((uint32_t *)(void *)cache->block.data + place - 1);
}

static inline tr_bytes tr_cached_key(const tr_cached *entry)
{
    return (tr_bytes){entry->bytes, entry->key_length};
}

static inline tr_bytes tr_cached_value(const tr_cached *entry)
{
    return (tr_bytes){entry->bytes + entry->key_length, entry->length};
}
