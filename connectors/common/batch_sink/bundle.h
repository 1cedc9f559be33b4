/* A bundle: items on their way to one place, gathered in memory and stored as one entry of the journal. */
#pragma once

#include "core/base/slots.h"
#include "core/storage/store.h"

typedef enum {
    TR_ITEM_PUT,
    TR_ITEM_DELETE,
    TR_ITEM_PATCH,   /* cannot be sent as it is: the engine's `resolve` makes other items of it */
    TR_ITEM_BARRIER, /* where order counts: it comes after every earlier item, and before every later one */
} tr_item_kind;

/* One row or event, in the form that the server takes. */
typedef struct {
    tr_bytes key, body;
    uint64_t version;
    uint8_t kind; /* a tr_item_kind */
    bool again;   /* set by an engine's `judge` */
} tr_item;

typedef struct {
    uint64_t version;
    uint32_t key_at, key_length, body_length;
    uint8_t kind;
    bool replaced;
    uint8_t unused[2];
} tr_bundle_record;

/* Zeroed is empty. */
typedef struct {
    tr_buffer bodies, keys;
    TR_LIST(tr_bundle_record) records;
    size_t bodies_taken; /* what follows in `bodies` belongs to the next item */
    tr_slots by_key;
    bool has_replaced, has_patches;
} tr_bundle;

typedef struct {
    TR_LIST(tr_item) list;
} tr_items;

static inline void tr_items_free(tr_items *items)
{
    free(items->list.items);
}
TR_DEFINE_AUTO_VALUE(tr_items, tr_items_free)

/* Adds the item whose body has been appended to `bodies`. If it `replaces`, an earlier such item with its key goes. */
void tr_bundle_add(tr_bundle *bundle, tr_item_kind kind, tr_bytes key, uint64_t version, bool replaces);
/* Takes back what has been appended to `bodies` since the last item. */
static inline void tr_bundle_undo(tr_bundle *bundle)
{
    bundle->bodies.length = bundle->bodies_taken;
}

static inline size_t tr_bundle_size(const tr_bundle *bundle)
{
    return bundle->bodies_taken + bundle->keys.length + bundle->records.count * sizeof(tr_bundle_record);
}

/* Leaves the stored form in `bodies`: the bodies, end to end, then the keys, the records and their count. Returns the
 * length of the first part. Only tr_bundle_clear or tr_bundle_free may follow. */
size_t tr_bundle_seal(tr_bundle *bundle);
/* Replaces `items` with those of a stored bundle, into which they point. */
void tr_bundle_read(tr_bytes stored, size_t bodies_length, tr_items *items);
/* Empties it, and keeps its memory. */
void tr_bundle_clear(tr_bundle *bundle);
void tr_bundle_free(tr_bundle *bundle);
