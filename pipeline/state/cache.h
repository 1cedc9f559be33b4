/*
 * Keys and values, packed into one block. The more entries fit, the more of them share each page that a write-back
 * touches, so an entry is known by a 32-bit place and holds no pointer. Zeroed is empty, but for its limit.
 */
#pragma once

#include "core/storage/store.h"

typedef struct {
    uint32_t key_length, length, room;
    bool exists;
    bool moved; /* only its key still counts; the entry has another place */
    /* The caller's. A new entry starts without them, and one that has moved without `unlogged`. */
    bool dirty : 1, unlogged : 1, stored : 1;
    char bytes[]; /* the key, then the value */
} tr_cached;

/* With the hash here, a search reads no entry but the one that it finds. */
typedef struct {
    uint32_t place, hash; /* no place is 0 */
} tr_cache_slot;

typedef struct {
    tr_buffer block;
    tr_cache_slot *slots; /* a hash table */
    size_t slot_count, count;
    uint32_t last;        /* the entry that ends the block, and so can grow where it is */
    size_t byte_limit;    /* of the block and the slots */
    uint32_t expected[8]; /* the hashes of the last keys that were announced, as a ring */
    size_t expected_count;
} tr_state_cache;

/* The key's place, or 0. */
uint32_t tr_state_cache_find(const tr_state_cache *cache, tr_bytes key);
/* As tr_store_expect. */
void tr_state_cache_expect(tr_state_cache *cache, tr_bytes key);
/* The key's place. If it had none, it gets one as a key that does not exist. */
uint32_t tr_state_cache_need(tr_state_cache *cache, tr_bytes key, bool *is_new);
/* `place` is the key's; `value` is NULL for a key that does not exist. Neither may point into the cache. Returns the
 * new place. */
uint32_t tr_state_cache_set(tr_state_cache *cache, uint32_t place, tr_bytes key, const tr_bytes *value);
/* Whether it is this full. Nothing is refused past 100, but the caller should clear it. */
bool tr_state_cache_is_past(const tr_state_cache *cache, size_t percent);
void tr_state_cache_clear(tr_state_cache *cache);
void tr_state_cache_free(tr_state_cache *cache);

/* Valid until the next tr_state_cache_need or tr_state_cache_set. */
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
