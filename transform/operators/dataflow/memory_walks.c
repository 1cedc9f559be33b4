/* What goes through all of a memory's rows, or a range of them. */
#include "core/types/compare.h"
#include "core/types/text.h"
#include "transform/operators/dataflow/memory_rows.h"

typedef struct {
    tr_memory *memory;
    tr_change model;
    tr_change_receiver *receive;
    void *context;
    tr_change_list changes;
    tr_arena arena;
    tr_cursor cursor;
} walk;

static void walk_clear(walk *self)
{
    free(self->changes.items);
    tr_arena_free(&self->arena);
    tr_cursor_close(&self->cursor);
}
TR_DEFINE_AUTO_VALUE(walk, walk_clear)

/* `first`, unless NULL, is the least value of the column that leads the keys. */
static void start_at(walk *self, const tr_type *type, const tr_value *first)
{
    tr_buffer *key = tr_memory_key(self->memory, TR_KEY_MEMORY_ROW);
    size_t prefix_length = key->length;
    if (first)
        tr_pack_canonical(key, type, first);
    tr_cursor_start(&self->cursor, self->memory->store, tr_buffer_bytes(key), prefix_length, false);
}

static int send_changes(walk *self, tr_error *error)
{
    size_t count = self->changes.count;
    self->changes.count = 0;
    return count ? self->receive(self->context, self->changes.items, count, error) : 0;
}

static int send_copies(walk *self, tr_value *before, tr_value *after, int64_t copies, tr_error *error)
{
    for (; copies > 0; copies--) {
        tr_memory_add_change(&self->changes, &self->model, before, after);
        TR_TRY(self->changes.count < TR_BATCH_CHANGES ? 0 : send_changes(self, error));
    }
    if (self->arena.size < TR_BATCH_BYTES)
        return 0;
    TR_TRY(send_changes(self, error));
    tr_arena_reset(&self->arena);
    return 0;
}

/* Leaves `left` of the rows of an entry, and sends the deletes of the others. */
static int remove_rows(walk *self, tr_entry entry, int64_t left, tr_error *error)
{
    tr_memory *memory = self->memory;
    tr_stored_row stored = tr_memory_unpack(memory, entry.value);
    if (stored.count == left)
        return 0;
    tr_value *row = tr_memory_row(memory, stored, &self->arena);
    memory->key.length = 0;
    tr_buffer_add(&memory->key, entry.key.data, entry.key.length);
    TR_TRY(tr_memory_store(memory, row, left, left, error));
    return send_copies(self, row, NULL, stored.count - left, error);
}

int tr_memory_begin_snapshot(tr_memory *self, tr_error *error)
{
    self->snapshot++;
    return tr_memory_save(self, error);
}

int tr_memory_sweep(tr_memory *self, tr_change_receiver *receive, void *context, tr_error *error)
{
    TR_AUTO(walk) way = {self, {.table = self->table}, receive, context};
    start_at(&way, NULL, NULL);
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&way.cursor, &entry, error));)
        TR_TRY(found < 0 ? -1 : remove_rows(&way, entry, tr_memory_unpack(self, entry.value).seen, error));
    return send_changes(&way, error);
}

int tr_memory_replay(tr_memory *self, tr_change_receiver *receive, void *context, tr_error *error)
{
    TR_AUTO(walk) way = {self, {.table = self->table}, receive, context};
    start_at(&way, NULL, NULL);
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&way.cursor, &entry, error));) {
        TR_TRY(found);
        tr_stored_row stored = tr_memory_unpack(self, entry.value);
        TR_TRY(send_copies(&way, NULL, tr_memory_row(self, stored, &way.arena), stored.count, error));
    }
    return send_changes(&way, error);
}

/* The ends of one of the bounds. An open one is NULL. */
typedef struct {
    tr_value first, last;
    bool has_last; /* else the rows end before it */
} span;

static bool read_end(const tr_type *type, const char *text, tr_arena *arena, tr_value *end)
{
    tr_error unreadable;
    *end = tr_null_value();
    return !text || tr_text_parse(type, text, strlen(text), arena, end, &unreadable) == 0;
}

static int remove_span(walk *self, const tr_type *type, const span *within, tr_error *error)
{
    start_at(self, type, within->first.state == TR_SET ? &within->first : NULL);
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&self->cursor, &entry, error));) {
        TR_TRY(found);
        tr_bytes key = tr_bytes_after(entry.key, self->cursor.prefix_length);
        tr_value value = tr_unpack(&key, type, &self->arena);
        if (value.state != TR_SET ||
            (within->last.state == TR_SET && tr_value_compare(type, &value, &within->last) >= within->has_last))
            break;
        TR_TRY(remove_rows(self, entry, 0, error));
    }
    return 0;
}

int tr_memory_remove_within(tr_memory *self, const tr_change *gap, tr_change_receiver *receive, void *context,
                            tr_error *error)
{
    const tr_bounds *bounds = tr_gap_bounds(gap);
    tr_column_set key = self->table ? tr_memory_last(self)->key : (tr_column_set){0};
    if (!bounds || self->partial || !key.count || !self->table->columns[key.items[0]].is_bounded)
        return 1;
    const tr_type *type = self->table->columns[key.items[0]].type;
    TR_AUTO(tr_arena) arena = {0};
    TR_ARENA_LIST(span) spans = {0};
    for (; bounds; bounds = bounds->next) {
        span each = {.has_last = bounds->equal != NULL};
        if (!read_end(type, each.has_last ? bounds->equal : bounds->from, &arena, &each.first) ||
            !read_end(type, each.has_last ? bounds->equal : bounds->before, &arena, &each.last))
            return 1;
        TR_APPEND(&arena, spans, each);
    }
    /* A value that its type cannot hold, such as a NaN, stays text, and sorts after the others whatever it is. */
    TR_AUTO(walk) way = {self, {.table = self->table, .provenance = gap->provenance, gap->offset}, receive, context};
    start_at(&way, type, &(tr_value){.state = TR_TEXT});
    int has_text = tr_cursor_next(&way.cursor, &(tr_entry){0}, error);
    if (has_text)
        return has_text;
    for (uint32_t i = 0; i < spans.count; i++)
        TR_TRY(remove_span(&way, type, &spans.items[i], error));
    return send_changes(&way, error);
}
