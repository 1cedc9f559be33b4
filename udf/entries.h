/*
 * The entries that aggregates keep in the store beside their accumulators: for each group, an ordered map from bytes to
 * bytes under the group's prefix. Writes go to the store at once, and are noted so that they can be undone.
 */
#pragma once

#include "udf/function.h"

typedef struct {
    tr_bytes key, value; /* `value.data` is NULL if there was no entry */
} tr_overwritten;

/* Zeroed, but for the store, is ready. One thread at a time. */
struct tr_entries {
    tr_store *store;
    TR_LIST(tr_overwritten) undo;
    tr_arena arena; /* for `undo` */
    tr_buffer key, value;
};

/* Returns 1 with a value that lasts until the next call, or 0. */
int tr_entries_get(tr_entries *entries, tr_bytes prefix, tr_bytes key, tr_bytes *value, tr_error *error);
/* A NULL `value` removes the entry. */
int tr_entries_set(tr_entries *entries, tr_bytes prefix, tr_bytes key, const tr_bytes *value, tr_error *error);
/* From the key `from`, or the next in that direction; from the end if it is NULL. The visitor gets no prefix. */
int tr_entries_scan(tr_entries *entries, tr_bytes prefix, const tr_bytes *from, bool reverse, tr_store_visitor *visit,
                    void *context, tr_error *error);

/* Takes back the writes that were made since undo.count was `mark`. */
int tr_entries_undo(tr_entries *entries, size_t mark, tr_error *error);
/* The same for one group's writes, which stay listed. */
int tr_entries_undo_group(tr_entries *entries, tr_bytes prefix, size_t mark, tr_error *error);
/* Makes the writes so far final. */
void tr_entries_keep(tr_entries *entries);
/* Removes all of a group's entries, for good. */
int tr_entries_clear(tr_entries *entries, tr_bytes prefix, tr_error *error);
void tr_entries_free(tr_entries *entries);
