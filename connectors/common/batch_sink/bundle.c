#include "connectors/common/batch_sink/bundle.h"

static void replace_earlier(tr_bundle *self, tr_bytes key)
{
    uint32_t hash = (uint32_t)tr_hash(key.data, key.length, 0);
    size_t probes = 0;
    for (int64_t found; (found = tr_slots_next(&self->by_key, hash, &probes)) >= 0;) {
        tr_bundle_record *earlier = &self->records.items[found];
        if (tr_bytes_order(key, (tr_bytes){self->keys.data + earlier->key_at, earlier->key_length}) == 0) {
            earlier->replaced = self->has_replaced = true;
            tr_slots_remove(&self->by_key, hash, (size_t)found);
            break;
        }
    }
    tr_slots_add(&self->by_key, hash, self->records.count);
}

void tr_bundle_add(tr_bundle *self, tr_item_kind kind, tr_bytes key, uint64_t version, bool replaces)
{
    /* A patch may need any item before it. */
    self->has_patches |= kind == TR_ITEM_PATCH;
    if (replaces && !self->has_patches)
        replace_earlier(self, key);
    TR_PUSH(self->records, (tr_bundle_record){version, (uint32_t)self->keys.length, (uint32_t)key.length,
                                              (uint32_t)(self->bodies.length - self->bodies_taken), (uint8_t)kind});
    tr_buffer_add(&self->keys, key.data, key.length);
    self->bodies_taken = self->bodies.length;
}

static void drop_replaced(tr_bundle *self)
{
    size_t from = 0, to = 0, kept = 0;
    for (size_t i = 0; i < self->records.count; i++) {
        tr_bundle_record record = self->records.items[i];
        if (!record.replaced) {
            memmove(self->bodies.data + to, self->bodies.data + from, record.body_length);
            to += record.body_length;
            self->records.items[kept++] = record;
        }
        from += record.body_length;
    }
    self->bodies.length = to;
    self->records.count = kept;
}

size_t tr_bundle_seal(tr_bundle *self)
{
    if (self->has_replaced)
        drop_replaced(self);
    size_t bodies_length = self->bodies.length;
    uint64_t count = self->records.count;
    tr_buffer_add(&self->bodies, self->keys.data, self->keys.length);
    tr_buffer_add(&self->bodies, self->records.items, count * sizeof *self->records.items);
    tr_buffer_add(&self->bodies, &count, sizeof count);
    return bodies_length;
}

void tr_bundle_read(tr_bytes stored, size_t bodies_length, tr_items *items)
{
    const char *body = stored.data, *keys = body + bodies_length, *end = body + stored.length - sizeof(uint64_t);
    uint64_t count;
    memcpy(&count, end, sizeof count);
    items->list.count = 0;
    for (const char *at = end - count * sizeof(tr_bundle_record); at < end; at += sizeof(tr_bundle_record)) {
        tr_bundle_record record;
        memcpy(&record, at, sizeof record);
        TR_PUSH(items->list, (tr_item){{keys + record.key_at, record.key_length},
                                       {body, record.body_length},
                                       record.version,
                                       record.kind});
        body += record.body_length;
    }
}

void tr_bundle_clear(tr_bundle *self)
{
    self->bodies.length = self->keys.length = self->records.count = self->bodies_taken = 0;
    self->has_replaced = self->has_patches = false;
    tr_slots_clear(&self->by_key);
}

void tr_bundle_free(tr_bundle *self)
{
    tr_buffer_free(&self->bodies);
    tr_buffer_free(&self->keys);
    free(self->records.items);
    tr_slots_free(&self->by_key);
    *self = (tr_bundle){0};
}
