/* What the files behind copier.h share. */
#pragma once

#include <inttypes.h>

#include "connectors/common/snapshot/copier.h"

/* A change in the batch, about which tr_copier_sift decides. */
struct tr_probation {
    size_t change;
    tr_copy *copy;
    bool aside;     /* a held copy lacks it, and it waits for its row unless that is in one of these ranges */
    uint32_t holds; /* which held copy that is */
    bool in_buckets;
    uint32_t lacking_buckets; /* if so, in place of what follows: so many lack the change */
    /* The last key of the ranges that lack the change, or NULL if none does. */
    const char *const *lacking_to;
    /* Whether a change to a row that is still to be read is wanted too; and the last key that has been read, if that is
     * not `lacking_to`. */
    bool sends_unread;
    const char *const *read_to;
};

/* How many buckets there are up to the end of a range that has a `last_key`. */
static inline uint32_t tr_buckets_up_to(const tr_range *range)
{
    return (uint32_t)strtoul(range->last_key, NULL, 10) + 1;
}

/* Adds a TR_SNAPSHOT_BEGIN. */
void tr_copy_begin(tr_copier *copier, tr_copy *copy, const tr_table *table, int flags);
/* The copy is no longer held, and what it had set aside is discarded. */
void tr_copy_let_go(tr_copy *copy);
