/* What the files behind copier.h share. */
#pragma once

#include <inttypes.h>

#include "connectors/common/snapshot/copier.h"

/* A change in the batch, about which tr_copier_sift decides. */
struct tr_probation {
    size_t change;
    tr_copy *copy;
    bool aside; /* it waits for the end of a held copy */
    /* The last key of the ranges that lack the change, or NULL if none does. */
    const char *const *lacking_to;
    /* Whether a change to a row that is still to be read is wanted too; and the last key that has been read, if that is
     * not `lacking_to`. */
    bool sends_unread;
    const char *const *read_to;
};

/* Adds a TR_SNAPSHOT_BEGIN. */
void tr_copy_begin(tr_copier *copier, tr_copy *copy, const tr_table *table, int flags);
/* The copy is no longer held, and what it had set aside is discarded. */
void tr_copy_let_go(tr_copy *copy);
