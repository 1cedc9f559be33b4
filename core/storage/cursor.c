#include "core/storage/cursor.h"

/* Many readers want only a key or two, so pages start small. */
enum { FIRST_PAGE = 2, PAGE_GROWTH = 4, LARGEST_PAGE = 512, PAGE_BYTES = 256 << 10 };

void tr_cursor_start(tr_cursor *self, tr_store *store, tr_bytes from, size_t prefix_length, bool reverse)
{
    self->store = store;
    self->reverse = reverse;
    self->ended = false;
    self->prefix_length = prefix_length;
    self->page_size = FIRST_PAGE;
    self->next = self->page.count = self->from.length = 0;
    tr_buffer_add(&self->from, from.data, from.length);
}

static int add_entry(void *context, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *error)
{
    tr_cursor *self = context;
    TR_PUSH(self->page, (tr_entry){tr_bytes_copy(&self->arena, key), tr_bytes_copy(&self->arena, value)});
    self->ended = self->page.count < self->page_size && self->arena.size < PAGE_BYTES;
    return !self->ended;
}

int tr_cursor_next(tr_cursor *self, tr_entry *entry, tr_error *error)
{
    if (self->next == self->page.count && !self->ended) {
        if (self->page.count) {
            tr_bytes last = self->page.items[self->page.count - 1].key;
            self->from.length = 0;
            tr_buffer_add(&self->from, last.data, last.length);
            tr_buffer_add(&self->from, "", !self->reverse);
            self->page_size = TR_MIN(self->page_size * PAGE_GROWTH, LARGEST_PAGE);
        }
        tr_arena_reset(&self->arena);
        self->next = self->page.count = 0;
        self->ended = true;
        TR_TRY(self->store->seek(self->store, (tr_bytes){self->from.data, self->prefix_length},
                                 tr_buffer_bytes(&self->from), self->reverse, add_entry, self, error));
    }
    if (self->next == self->page.count)
        return 0;
    *entry = self->page.items[self->next++];
    return 1;
}

void tr_cursor_close(tr_cursor *self)
{
    tr_buffer_free(&self->from);
    tr_arena_free(&self->arena);
    free(self->page.items);
    *self = (tr_cursor){0};
}

static int note_any(void *found, TR_UNUSED tr_bytes key, TR_UNUSED tr_bytes value, TR_UNUSED tr_error *error)
{
    *(int *)found = 1;
    return 1;
}

int tr_store_has_prefix(tr_store *store, tr_bytes prefix, tr_error *error)
{
    int found = 0;
    return store->scan(store, prefix, false, note_any, &found, error) < 0 ? -1 : found;
}
