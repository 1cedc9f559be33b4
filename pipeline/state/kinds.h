/*
 * The keys of one kind start alike: with a generation and a letter, or, after an `n`, with an operator's number and its
 * own letter. A scan stays within one kind. So each kind lists its own dirty entries, and only a kind that is scanned
 * pays for keeping them in order.
 */
#pragma once

#include "pipeline/state/cache.h"

typedef TR_LIST(uint32_t) tr_places;

enum { TR_KIND_LEAF_PLACES = 127, TR_KIND_CHAINS = 256 };

/* Never empty. */
typedef struct {
    uint32_t count, places[TR_KIND_LEAF_PLACES];
} tr_kind_leaf;

typedef struct tr_key_kind tr_key_kind;
struct tr_key_kind {
    tr_key_kind *next;
    /* Each dirty entry is in one of these two, by a place that it has or has moved from. */
    tr_places unsorted;
    TR_LIST(tr_kind_leaf *) leaves;
    size_t last_leaf; /* where the last search ended */

    /* The caller's: no key of this kind in the store is greater. It is empty if the store has none. */
    tr_buffer greatest;
    bool knows_greatest;
    bool began_empty; /* the store had none when that was looked up */

    size_t length;
    char prefix[];
};

/* Zeroed is empty. */
typedef struct {
    tr_key_kind *chains[TR_KIND_CHAINS];
} tr_key_kinds;

/* A gap between two sorted entries. */
typedef struct {
    size_t leaf, index;
} tr_kind_position;

tr_key_kind *tr_key_kind_of(tr_key_kinds *kinds, tr_bytes key);
/* Frees the kinds that start with this prefix. */
void tr_key_kinds_forget(tr_key_kinds *kinds, tr_bytes prefix);

/* Sorts all dirty entries in, and gives the position before the first whose key is not less. With `past_prefix`, it is
 * the position after all whose keys start with `key`. */
tr_kind_position tr_key_kind_seek(tr_key_kind *kind, const tr_state_cache *cache, tr_bytes key, bool past_prefix);
/* Steps over an entry, and returns its present place; or 0 at the end. */
uint32_t tr_key_kind_step(tr_key_kind *kind, const tr_state_cache *cache, tr_kind_position *position, bool reverse);
/* Takes a sorted entry off the list. */
void tr_key_kind_drop(tr_key_kind *kind, const tr_state_cache *cache, tr_bytes key);
/* Empties the list, and returns the present places of what it had, in order of key. The caller frees them. */
tr_places tr_key_kind_take(tr_key_kind *kind, const tr_state_cache *cache);
