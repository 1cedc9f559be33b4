/* A Bloom filter of keys, whose bits for one key are in one word. Zeroed is empty, but for its size. */
#pragma once

#include "core/storage/store.h"

typedef struct {
    size_t size; /* in bytes, which are taken with the first key */
    uint64_t *words;
} tr_key_filter;

static inline uint64_t tr_key_filter_bits(const tr_key_filter *filter, tr_bytes key, size_t *word)
{
    uint64_t hash = tr_hash(key.data, key.length, 0), one = 1;
    *word = (hash >> 32) * (filter->size / sizeof *filter->words) >> 32;
    return one << (hash & 63) | one << (hash >> 6 & 63) | one << (hash >> 12 & 63);
}

static inline void tr_key_filter_add(tr_key_filter *filter, tr_bytes key)
{
    size_t word;
    uint64_t bits = tr_key_filter_bits(filter, key, &word);
    filter->words = filter->words ? filter->words : tr_alloc(filter->size);
    filter->words[word] |= bits;
}

static inline bool tr_key_filter_may_have(const tr_key_filter *filter, tr_bytes key)
{
    size_t word;
    uint64_t bits = tr_key_filter_bits(filter, key, &word);
    return filter->words && (filter->words[word] & bits) == bits;
}

static inline void tr_key_filter_free(tr_key_filter *filter)
{
    free(filter->words);
}
