#include "udf/entries.h"

static tr_bytes whole_key(tr_entries *self, tr_bytes prefix, tr_bytes key)
{
    self->key.length = 0;
    tr_buffer_add(&self->key, prefix.data, prefix.length);
    tr_buffer_add(&self->key, key.data, key.length);
    return tr_buffer_bytes(&self->key);
}

int tr_entries_get(tr_entries *self, tr_bytes prefix, tr_bytes key, tr_bytes *value, tr_error *error)
{
    int found = self->store->get(self->store, whole_key(self, prefix, key), &self->value, error);
    *value = tr_buffer_bytes(&self->value);
    return found;
}

static int write_entry(tr_store *store, tr_bytes key, const tr_bytes *value, tr_error *error)
{
    return value ? store->put(store, key, *value, error) : store->remove(store, key, error);
}

int tr_entries_set(tr_entries *self, tr_bytes prefix, tr_bytes key, const tr_bytes *value, tr_error *error)
{
    tr_bytes old;
    int found = tr_entries_get(self, prefix, key, &old, error);
    TR_TRY(found);
    key = tr_bytes_copy(&self->arena, tr_buffer_bytes(&self->key));
    TR_PUSH(self->undo, (tr_overwritten){key, found ? tr_bytes_copy(&self->arena, old) : (tr_bytes){0}});
    return write_entry(self->store, key, value, error);
}

typedef struct {
    size_t prefix;
    tr_store_visitor *visit;
    void *context;
} scan;

static int visit_entry(void *context, tr_bytes key, tr_bytes value, tr_error *error)
{
    const scan *self = context;
    return self->visit(self->context, (tr_bytes){(const char *)key.data + self->prefix, key.length - self->prefix},
                       value, error);
}

int tr_entries_scan(tr_entries *self, tr_bytes prefix, const tr_bytes *from, bool reverse, tr_store_visitor *visit,
                    void *context, tr_error *error)
{
    scan outer = {prefix.length, visit, context};
    if (!from)
        return self->store->scan(self->store, prefix, reverse, visit_entry, &outer, error);
    whole_key(self, prefix, *from);
    if (reverse)
        tr_buffer_add_char(&self->key, 0);
    return self->store->seek(self->store, prefix, tr_buffer_bytes(&self->key), reverse, visit_entry, &outer, error);
}

int tr_entries_undo(tr_entries *self, size_t mark, tr_error *error)
{
    while (self->undo.count > mark) {
        const tr_overwritten *old = &self->undo.items[--self->undo.count];
        TR_TRY(write_entry(self->store, old->key, old->value.data ? &old->value : NULL, error));
    }
    return 0;
}

int tr_entries_undo_group(tr_entries *self, tr_bytes prefix, size_t mark, tr_error *error)
{
    for (size_t i = self->undo.count; i-- > mark;) {
        const tr_overwritten *old = &self->undo.items[i];
        if (old->key.length >= prefix.length && memcmp(old->key.data, prefix.data, prefix.length) == 0)
            TR_TRY(write_entry(self->store, old->key, old->value.data ? &old->value : NULL, error));
    }
    return 0;
}

void tr_entries_keep(tr_entries *self)
{
    self->undo.count = 0;
    tr_arena_reset(&self->arena);
}

enum { REMOVED_AT_ONCE = 4096 };

/* Undoing what this notes removes the entry. */
static int note_removal(void *context, tr_bytes key, TR_UNUSED tr_bytes value, TR_UNUSED tr_error *error)
{
    tr_entries *self = context;
    TR_PUSH(self->undo, (tr_overwritten){tr_bytes_copy(&self->arena, key)});
    return self->undo.count == REMOVED_AT_ONCE;
}

int tr_entries_clear(tr_entries *self, tr_bytes prefix, tr_error *error)
{
    for (bool more = true; more;) {
        tr_entries_keep(self);
        TR_TRY(self->store->scan(self->store, prefix, false, note_removal, self, error));
        more = self->undo.count == REMOVED_AT_ONCE;
        TR_TRY(tr_entries_undo(self, 0, error));
    }
    return 0;
}

void tr_entries_free(tr_entries *self)
{
    free(self->undo.items);
    tr_arena_free(&self->arena);
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->value);
}
