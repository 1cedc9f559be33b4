/* Local state: an ordered map from bytes to bytes with atomic, durable commits. One thread at a time. */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"
#include "core/base/error.h"

typedef struct {
    const void *data;
    size_t length;
} tr_bytes;

/* Returns 0 to go on, 1 to end the scan, or -1 on an error. The bytes are borrowed until it returns. */
typedef int tr_store_visitor(void *context, tr_bytes key, tr_bytes value, tr_error *error);

/*
 * Reads see the writes that are not committed yet. Writes spill to disk, so a transaction may be of any size, but a key
 * and its value must stay under 1 GB. An error may have undone all that was not committed: only `close` may follow it.
 */
typedef struct tr_store tr_store;
struct tr_store {
    /* Returns 1 and replaces the contents of `value`, or 0 if the key is not there. */
    int (*get)(tr_store *, tr_bytes key, tr_buffer *value, tr_error *);
    int (*put)(tr_store *, tr_bytes key, tr_bytes value, tr_error *);
    int (*remove)(tr_store *, tr_bytes key, tr_error *);
    int (*remove_prefix)(tr_store *, tr_bytes prefix, tr_error *);
    /* Visits the keys that start with `prefix`, in byte order or its reverse. The visitor must not write or scan. */
    int (*scan)(tr_store *, tr_bytes prefix, bool reverse, tr_store_visitor *, void *context, tr_error *);
    int (*commit)(tr_store *, tr_error *);
    /* Discards what is not committed. */
    void (*close)(tr_store *);
    /* A scan that begins in the middle: with the first key that is not less than `from`, or in reverse with the last
     * that is less. `from` starts with the prefix. */
    int (*seek)(tr_store *, tr_bytes prefix, tr_bytes from, bool reverse, tr_store_visitor *, void *context,
                tr_error *);
    /* Optional: see tr_store_expect. */
    void (*expect)(tr_store *, tr_bytes key);
};

enum { TR_EXPECTED_AHEAD = 16 };

/* Says that the key is to be read or written, best after TR_EXPECTED_AHEAD others. Waiting for memory takes most of the
 * time of a look-up, and the processor can wait for many at once. */
static inline void tr_store_expect(tr_store *store, tr_bytes key)
{
    if (store->expect)
        store->expect(store, key);
}

static inline tr_bytes tr_buffer_bytes(const tr_buffer *buffer)
{
    return (tr_bytes){buffer->data, buffer->length};
}

static inline tr_bytes tr_bytes_of(const char *text)
{
    return (tr_bytes){text, strlen(text)};
}

static inline tr_bytes tr_bytes_after(tr_bytes bytes, size_t count)
{
    return (tr_bytes){(const char *)bytes.data + count, bytes.length - count};
}

static inline tr_bytes tr_bytes_copy(tr_arena *arena, tr_bytes bytes)
{
    return (tr_bytes){tr_arena_copy(arena, bytes.data, bytes.length), bytes.length};
}

/* Byte order, with a prefix first. */
static inline int tr_bytes_order(tr_bytes a, tr_bytes b)
{
    int order = a.length && b.length ? memcmp(a.data, b.data, TR_MIN(a.length, b.length)) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}
