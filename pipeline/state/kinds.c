#include "pipeline/state/kinds.h"

#include "core/storage/sort.h"
#include "udf/pack.h"

tr_key_kind *tr_key_kind_of(tr_key_kinds *self, tr_bytes key)
{
    tr_bytes rest = key;
    uint64_t hash = (uint64_t)tr_unpack_integer(&rest);
    if (*(const char *)rest.data == 'n') {
        rest = (tr_bytes){(const char *)rest.data + 1, rest.length - 1};
        hash = hash * 37 + (uint64_t)tr_unpack_integer(&rest);
    }
    size_t length = key.length - rest.length + (rest.length > 0);
    tr_key_kind **link = &self->chains[(hash * 101 + ((const uint8_t *)key.data)[length - 1]) % TR_KIND_CHAINS];
    while (*link && ((*link)->length != length || memcmp((*link)->prefix, key.data, length) != 0))
        link = &(*link)->next;
    if (!*link) {
        *link = tr_alloc(sizeof **link + length);
        memcpy((*link)->prefix, key.data, (*link)->length = length);
    }
    return *link;
}

static void free_leaves(tr_key_kind *self)
{
    while (self->leaves.count)
        free(self->leaves.items[--self->leaves.count]);
}

void tr_key_kinds_forget(tr_key_kinds *self, tr_bytes prefix)
{
    for (size_t i = 0; i < TR_KIND_CHAINS; i++) {
        for (tr_key_kind **link = &self->chains[i], *kind; (kind = *link);) {
            if (kind->length < prefix.length || memcmp(kind->prefix, prefix.data, prefix.length) != 0) {
                link = &kind->next;
                continue;
            }
            *link = kind->next;
            free_leaves(kind);
            free(kind->leaves.items);
            free(kind->unsorted.items);
            tr_buffer_free(&kind->greatest);
            free(kind);
        }
    }
}

static tr_bytes key_at(const tr_state_cache *cache, uint32_t place)
{
    return tr_cached_key(tr_state_cache_at(cache, place));
}

static uint32_t present_place(const tr_state_cache *cache, uint32_t place)
{
    return tr_state_cache_at(cache, place)->moved ? tr_state_cache_find(cache, key_at(cache, place)) : place;
}

typedef struct {
    const tr_state_cache *cache;
    tr_bytes key;
    bool past_prefix;
} target;

static bool is_before(const target *wanted, uint32_t place)
{
    tr_bytes key = key_at(wanted->cache, place);
    int order = memcmp(key.data, wanted->key.data, TR_MIN(key.length, wanted->key.length));
    return order ? order < 0 : wanted->past_prefix || key.length < wanted->key.length;
}

/* Searches the last leaf whose first entry is before the target, or else the first. There is one. */
static tr_kind_position search(tr_key_kind *self, const target *wanted)
{
    tr_kind_leaf *const *leaves = self->leaves.items;
    size_t low = 0, high = self->leaves.count, last = self->last_leaf;
    /* Searches tend to follow each other closely, so the first two guesses are the last one's leaf and the next. */
    for (int guess = 0; high - low > 1; guess++) {
        size_t middle = guess < 2 && last + guess > low && last + guess < high ? last + guess : (low + high) / 2;
        *(is_before(wanted, leaves[middle]->places[0]) ? &low : &high) = middle;
    }
    const tr_kind_leaf *leaf = leaves[self->last_leaf = low];
    for (low = 0, high = leaf->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (is_before(wanted, leaf->places[middle]))
            low = middle + 1;
        else
            high = middle;
    }
    return (tr_kind_position){self->last_leaf, low};
}

static tr_kind_leaf *add_leaf(tr_key_kind *self, size_t index)
{
    TR_PUSH(self->leaves, NULL);
    tr_kind_leaf **at = &self->leaves.items[index];
    memmove((void *)(at + 1), (void *)at, (self->leaves.count - 1 - index) * sizeof *at);
    return *at = tr_alloc(sizeof **at);
}

static void sort_in(tr_key_kind *self, const tr_state_cache *cache, uint32_t place)
{
    tr_kind_position at = {0};
    if (self->leaves.count)
        at = search(self, &(target){cache, key_at(cache, place)});
    tr_kind_leaf *leaf = self->leaves.count ? self->leaves.items[at.leaf] : add_leaf(self, 0);
    if (leaf->count == TR_KIND_LEAF_PLACES) {
        tr_kind_leaf *upper = add_leaf(self, at.leaf + 1);
        upper->count = leaf->count / 2;
        leaf->count -= upper->count;
        memcpy(upper->places, &leaf->places[leaf->count], upper->count * sizeof place);
        if (at.index > leaf->count) {
            at.index -= leaf->count;
            leaf = upper;
        }
    }
    memmove(&leaf->places[at.index + 1], &leaf->places[at.index], (leaf->count++ - at.index) * sizeof place);
    leaf->places[at.index] = place;
}

tr_kind_position tr_key_kind_seek(tr_key_kind *self, const tr_state_cache *cache, tr_bytes key, bool past_prefix)
{
    for (size_t i = 0; i < self->unsorted.count; i++)
        sort_in(self, cache, self->unsorted.items[i]);
    self->unsorted.count = 0;
    return self->leaves.count ? search(self, &(target){cache, key, past_prefix}) : (tr_kind_position){0};
}

uint32_t tr_key_kind_step(tr_key_kind *self, const tr_state_cache *cache, tr_kind_position *at, bool reverse)
{
    tr_kind_leaf *const *leaves = self->leaves.items;
    if (!self->leaves.count)
        return 0;
    if (at->index == (reverse ? 0 : leaves[at->leaf]->count)) {
        if (at->leaf == (reverse ? 0 : self->leaves.count - 1))
            return 0;
        at->leaf = reverse ? at->leaf - 1 : at->leaf + 1;
        at->index = reverse ? leaves[at->leaf]->count : 0;
    }
    uint32_t *place = &leaves[at->leaf]->places[reverse ? --at->index : at->index++];
    return *place = present_place(cache, *place);
}

void tr_key_kind_drop(tr_key_kind *self, const tr_state_cache *cache, tr_bytes key)
{
    tr_kind_position at = search(self, &(target){cache, key});
    tr_key_kind_step(self, cache, &at, false);
    tr_kind_leaf **link = &self->leaves.items[at.leaf], *leaf = *link;
    memmove(&leaf->places[at.index - 1], &leaf->places[at.index], (leaf->count - at.index) * sizeof *leaf->places);
    if (--leaf->count)
        return;
    free(leaf);
    memmove((void *)link, (void *)(link + 1), (--self->leaves.count - at.leaf) * sizeof *link);
}

/* Moves the places with lesser keys than some one's to the front, and returns how many they are. */
static size_t divide_places(const tr_state_cache *cache, uint32_t *places, size_t count, uint64_t chance)
{
    tr_bytes pivot = key_at(cache, places[chance % count]);
    size_t lesser = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t place = places[i];
        if (tr_bytes_order(key_at(cache, place), pivot) >= 0)
            continue;
        places[i] = places[lesser];
        places[lesser++] = place;
    }
    return lesser;
}

/* In parts, so that it takes only a few MiB beside the cache. */
static void sort_places(const tr_state_cache *cache, uint32_t *places, size_t count)
{
    enum { SORTED_AT_ONCE = 1 << 16 };
    for (uint64_t round = 0; count > SORTED_AT_ONCE; round++) {
        size_t lesser = divide_places(cache, places, count, tr_hash(&count, sizeof count, round));
        sort_places(cache, places, lesser);
        places += lesser;
        count -= lesser;
    }
    tr_sorted_key *keys = tr_realloc(NULL, (count + 1) * sizeof *keys);
    for (size_t i = 0; i < count; i++) {
        tr_bytes key = key_at(cache, places[i]);
        keys[i] = (tr_sorted_key){key.data, (uint32_t)key.length, places[i]};
    }
    tr_sort_keys(keys, count);
    for (size_t i = 0; i < count; i++)
        places[i] = keys[i].number;
    free(keys);
}

tr_places tr_key_kind_take(tr_key_kind *self, const tr_state_cache *cache)
{
    if (self->leaves.count)
        tr_key_kind_seek(self, cache, tr_bytes_of(""), false);
    tr_places all = self->unsorted;
    self->unsorted = (tr_places){0};
    if (all.count > 1)
        sort_places(cache, all.items, all.count);
    for (size_t i = 0; i < all.count; i++)
        all.items[i] = present_place(cache, all.items[i]);
    tr_kind_position at = {0};
    for (uint32_t place; (place = tr_key_kind_step(self, cache, &at, false));)
        TR_PUSH(all, place);
    free_leaves(self);
    return all;
}
