/* Reads a store's keys in order, a page at a time, so that the store may be written and scanned in between. */
#pragma once

#include "core/storage/store.h"

typedef struct {
    tr_bytes key, value;
} tr_entry;

/* Zeroed is closed. A write to a key that it has yet to give may go unseen. */
typedef struct {
    tr_store *store;
    bool reverse, ended;
    size_t prefix_length, page_size, next;
    tr_buffer from;
    tr_arena arena;
    TR_LIST(tr_entry) page;
} tr_cursor;

/* Starts it anew, as tr_store.seek does, over the keys that share the first `prefix_length` bytes of `from`. */
void tr_cursor_start(tr_cursor *cursor, tr_store *store, tr_bytes from, size_t prefix_length, bool reverse);
/* Returns 1 with an entry, which lasts until the next call, or 0 at the end. */
int tr_cursor_next(tr_cursor *cursor, tr_entry *entry, tr_error *error);
void tr_cursor_close(tr_cursor *cursor);
TR_DEFINE_AUTO_VALUE(tr_cursor, tr_cursor_close)

/* Returns 1 if some key starts with the prefix. */
int tr_store_has_prefix(tr_store *store, tr_bytes prefix, tr_error *error);
