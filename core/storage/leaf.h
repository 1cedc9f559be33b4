/*
 * Neighbouring entries of a store, in order of key, as one run of bytes. Each entry is three numbers and two strings:
 *
 *     how many bytes its key shares with the key before it, how many follow, and the value's length plus one;
 *     those that follow, and the value
 *
 * A number has seven bits to a byte, the lowest first. A length of 0 says that the value is kept elsewhere.
 */
#pragma once

#include "core/storage/store.h"

/* Zeroed is empty. */
typedef struct {
    tr_buffer bytes;

    /* The last search: its key, the first entry that is not less, and how much the key shares with the entry before
     * that one and with that one. The next search goes on from there, unless its key is less. */
    tr_buffer sought;
    size_t at, shared_before, shared_at;
    tr_buffer head;
} tr_leaf;

typedef struct {
    tr_bytes value;
    bool is_elsewhere;
} tr_leaf_value;

void tr_leaf_load(tr_leaf *leaf, tr_bytes bytes);
/* Moves to the key's entry, or to where that belongs. The value lasts until the leaf changes. */
bool tr_leaf_find(tr_leaf *leaf, tr_bytes key, tr_leaf_value *value);
/* These two follow a search: for a key that was not found, and for one that was or that starts the entry's key. */
void tr_leaf_insert(tr_leaf *leaf, tr_leaf_value value);
void tr_leaf_remove(tr_leaf *leaf);
void tr_leaf_replace(tr_leaf *leaf, tr_leaf_value value);
/* Returns whether there were any. */
bool tr_leaf_remove_prefix(tr_leaf *leaf, tr_bytes prefix);
/* Empty if it has no entry. */
tr_bytes tr_leaf_first_key(const tr_leaf *leaf);
/* Moves the first entries, of about `size` bytes, to `front`, and appends to `bound` a short key that is greater than
 * those and no greater than the rest. False if there is only one entry. */
bool tr_leaf_split(tr_leaf *leaf, size_t size, tr_buffer *front, tr_buffer *bound);
void tr_leaf_free(tr_leaf *leaf);

/* Takes the next entry off `rest`. `key` has the key before it, and gets this one's. */
tr_leaf_value tr_leaf_read(tr_bytes *rest, tr_buffer *key);
