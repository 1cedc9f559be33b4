/*
 * Writing each changed entry to its place at every commit would cost a page for each. So entries stay dirty in the
 * cache across commits, and a commit only appends them to a redo log. When the cache or the log is full, they are
 * written back in order of key, many to a page. The state is the store's entries with the redo log on top.
 */
#include "pipeline/views/state.h"

#include <sys/random.h>

#include "core/failpoint.h"
#include "core/metric.h"
#include "transform/view/index.h"
#include "udf/pack.h"

enum { VERSION = 1, CACHE_BYTES = 48 << 20, CHUNK_BYTES = 256 << 10, REDO_CHUNK_LIMIT = 128 };

/* A packed generation starts with a greater byte than these do. */
#define HEADER_KEY "\001"
#define UNDO_PREFIX "\002"
#define REDO_PREFIX "\003"

static const tr_metric_family size_family = {"tailrace_view_state_bytes", TR_GAUGE,
                                             "Bytes in the keys and values of the views' state."};

typedef struct {
    tr_index_key key;
    char *value; /* NULL if the key is not there */
    uint32_t length, room;
    uint32_t saved_in; /* the epoch whose undo record has it */
    bool dirty;
    bool unlogged; /* it has changed since the last commit or write-back */
} entry;

/* Images of entries, stored in numbered chunks. */
typedef struct {
    const char *prefix;
    int64_t chunks;
    tr_buffer next;
} image_log;

typedef TR_LIST(int64_t) generation_list;

struct tr_view_state {
    tr_store cache;
    tr_store *store;

    /* The header. */
    int64_t token, previous_token;
    int64_t bytes, previous_bytes;
    int64_t last_generation;
    image_log undo, redo;
    generation_list retired;

    bool changed;   /* since the last commit, whose undo record and retired generations are then gone */
    uint32_t epoch; /* counts commits, from 1 */
    tr_arena arena;
    tr_index entries;
    TR_LIST(entry *) dirty, unlogged;
    tr_buffer key, value;
};

static tr_bytes bytes_of(const tr_buffer *buffer)
{
    return (tr_bytes){buffer->data, buffer->length};
}

static tr_bytes key_of(const entry *cached)
{
    return (tr_bytes){cached->key.bytes, cached->key.length};
}

static tr_bytes numbered_key(tr_view_state *self, const char *prefix, int64_t number)
{
    self->key.length = 0;
    tr_buffer_add_string(&self->key, prefix);
    tr_pack_integer(&self->key, number);
    return bytes_of(&self->key);
}

static int clear_log(tr_view_state *self, image_log *log, tr_error *error)
{
    bool empty = !log->chunks;
    log->chunks = 0;
    return empty ? 0 : self->store->remove_prefix(self->store, tr_bytes_of(log->prefix), error);
}

static int end_chunk(tr_view_state *self, image_log *log, tr_error *error)
{
    if (log->next.length)
        TR_TRY(
            self->store->put(self->store, numbered_key(self, log->prefix, log->chunks++), bytes_of(&log->next), error));
    log->next.length = 0;
    return 0;
}

static int log_image(tr_view_state *self, image_log *log, const entry *cached, tr_error *error)
{
    tr_pack_blob(&log->next, key_of(cached));
    tr_pack_integer(&log->next, cached->value != NULL);
    tr_pack_blob(&log->next, (tr_bytes){cached->value, cached->length});
    return log->next.length < CHUNK_BYTES ? 0 : end_chunk(self, log, error);
}

static int compare_entries(const void *a, const void *b)
{
    return tr_bytes_order(key_of(*(entry *const *)a), key_of(*(entry *const *)b));
}

/* In order of key, so that each page of the store is visited once. */
static int write_back(tr_view_state *self, tr_error *error)
{
    if (self->dirty.count > 1)
        qsort(self->dirty.items, self->dirty.count, sizeof *self->dirty.items, compare_entries);
    for (size_t i = 0; i < self->dirty.count; i++) {
        entry *cached = self->dirty.items[i];
        TR_TRY(cached->value
                   ? self->store->put(self->store, key_of(cached), (tr_bytes){cached->value, cached->length}, error)
                   : self->store->remove(self->store, key_of(cached), error));
        cached->dirty = cached->unlogged = false;
    }
    self->dirty.count = self->unlogged.count = 0;
    return clear_log(self, &self->redo, error);
}

static void set_value(tr_view_state *self, entry *cached, const tr_bytes *value)
{
    if (value && (!cached->value || value->length > cached->room)) {
        cached->room = (uint32_t)(value->length | 15);
        cached->value = tr_arena_take(&self->arena, cached->room);
    }
    if (value && value->length)
        memcpy(cached->value, value->data, value->length);
    cached->value = value ? cached->value : NULL;
    cached->length = value ? (uint32_t)value->length : 0;
}

static void mark_dirty(tr_view_state *self, entry *cached)
{
    if (!cached->dirty)
        TR_PUSH(self->dirty, cached);
    cached->dirty = true;
}

/* A full cache is emptied whole, which costs a key in use one more read. */
static int make_room(tr_view_state *self, tr_error *error)
{
    enum { INDEX_BYTES_EACH = 40 };
    if (self->arena.size + self->entries.entries.count * INDEX_BYTES_EACH <= CACHE_BYTES)
        return 0;
    TR_TRY(write_back(self, error));
    tr_index_clear(&self->entries);
    tr_arena_reset(&self->arena);
    return 0;
}

static entry *add_entry(tr_view_state *self, tr_index_key key)
{
    entry *added = tr_arena_take(&self->arena, sizeof *added + key.length);
    key.bytes = memcpy(added + 1, key.bytes, key.length);
    *added = (entry){key};
    tr_index_add(&self->entries, &added->key);
    return added;
}

/* The entry lasts until the next call. */
static int fetch(tr_view_state *self, tr_bytes key, entry **cached, tr_error *error)
{
    TR_TRY(make_room(self, error));
    tr_index_key wanted = tr_index_key_of(key.data, key.length);
    if ((*cached = tr_index_find(&self->entries, wanted)))
        return 0;
    int found = self->store->get(self->store, key, &self->value, error);
    TR_TRY(found);
    *cached = add_entry(self, wanted);
    tr_bytes value = bytes_of(&self->value);
    set_value(self, *cached, found ? &value : NULL);
    return 0;
}

static int subtract_size(void *context, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *error)
{
    ((tr_view_state *)context)->bytes -= (int64_t)(key.length + value.length);
    return 0;
}

/* The last commit will never be taken back once this one is made. */
static int begin_change(tr_view_state *self, tr_error *error)
{
    if (self->changed)
        return 0;
    TR_TRY(clear_log(self, &self->undo, error));
    for (size_t i = 0; i < self->retired.count; i++) {
        TR_TRY(write_back(self, error));
        tr_bytes prefix = numbered_key(self, "", self->retired.items[i]);
        TR_TRY(self->store->scan(self->store, prefix, false, subtract_size, self, error));
        TR_TRY(self->store->remove_prefix(self->store, prefix, error));
    }
    self->retired.count = 0;
    self->previous_bytes = self->bytes;
    self->changed = true;
    return 0;
}

static int change(tr_view_state *self, tr_bytes key, const tr_bytes *value, tr_error *error)
{
    entry *cached;
    TR_TRY(begin_change(self, error));
    TR_TRY(fetch(self, key, &cached, error));
    if (cached->saved_in != self->epoch) {
        cached->saved_in = self->epoch;
        TR_TRY(log_image(self, &self->undo, cached, error));
    }
    self->bytes +=
        (int64_t)(value ? key.length + value->length : 0) - (int64_t)(cached->value ? key.length + cached->length : 0);
    set_value(self, cached, value);
    mark_dirty(self, cached);
    if (!cached->unlogged)
        TR_PUSH(self->unlogged, cached);
    cached->unlogged = true;
    return 0;
}

static int cache_get(tr_store *cache, tr_bytes key, tr_buffer *value, tr_error *error)
{
    entry *cached;
    TR_TRY(fetch((tr_view_state *)cache, key, &cached, error));
    value->length = 0;
    tr_buffer_add(value, cached->value, cached->length);
    return cached->value != NULL;
}

static int cache_put(tr_store *cache, tr_bytes key, tr_bytes value, tr_error *error)
{
    return change((tr_view_state *)cache, key, &value, error);
}

static int cache_remove(tr_store *cache, tr_bytes key, tr_error *error)
{
    return change((tr_view_state *)cache, key, NULL, error);
}

static int cache_scan(tr_store *cache, tr_bytes prefix, bool reverse, tr_store_visitor *visit, void *context,
                      tr_error *error)
{
    tr_view_state *self = (tr_view_state *)cache;
    TR_TRY(write_back(self, error));
    return self->store->scan(self->store, prefix, reverse, visit, context, error);
}

static int read_header(tr_view_state *self, const tr_host *host, tr_error *error)
{
    int found = self->store->get(self->store, tr_bytes_of(HEADER_KEY), &self->value, error);
    if (found <= 0)
        return found;
    tr_bytes header = bytes_of(&self->value);
    if (tr_unpack_integer(&header) != VERSION)
        return tr_fail(error, TR_CONFIG, "the views' state in %s was written by a newer tailrace; upgrade this one",
                       host->state_directory);
    int64_t *fields[] = {&self->token,           &self->previous_token, &self->bytes,      &self->previous_bytes,
                         &self->last_generation, &self->undo.chunks,    &self->redo.chunks};
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        *fields[i] = tr_unpack_integer(&header);
    while (header.length)
        TR_PUSH(self->retired, tr_unpack_integer(&header));
    return 0;
}

static int commit_with_header(tr_view_state *self, tr_error *error)
{
    int64_t fields[] = {VERSION,           self->token,          self->previous_token,
                        self->bytes,       self->previous_bytes, self->last_generation,
                        self->undo.chunks, self->redo.chunks};
    self->value.length = 0;
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        tr_pack_integer(&self->value, fields[i]);
    for (size_t i = 0; i < self->retired.count; i++)
        tr_pack_integer(&self->value, self->retired.items[i]);
    TR_TRY(self->store->put(self->store, tr_bytes_of(HEADER_KEY), bytes_of(&self->value), error));
    tr_metric_set(tr_metric_get(&size_family), self->bytes);
    return self->store->commit(self->store, error);
}

/* Puts one chunk's images in the cache, from the first or from the last. */
static int load_chunk(tr_view_state *self, const image_log *log, int64_t number, bool backwards, tr_error *error)
{
    int found = self->store->get(self->store, numbered_key(self, log->prefix, number), &self->value, error);
    if (found <= 0)
        return found ? -1
                     : tr_fail(error, TR_CONFIG, "the views' state is damaged; remove it to have them built again");
    TR_LIST(tr_bytes) images = {0};
    for (tr_bytes rest = bytes_of(&self->value); rest.length; tr_unpack_blob(&rest)) {
        TR_PUSH(images, rest);
        tr_unpack_blob(&rest);
        tr_unpack_integer(&rest);
    }
    for (size_t i = 0; i < images.count; i++) {
        tr_bytes *image = &images.items[backwards ? images.count - 1 - i : i], key = tr_unpack_blob(image);
        bool exists = tr_unpack_integer(image);
        tr_bytes value = tr_unpack_blob(image);
        tr_index_key wanted = tr_index_key_of(key.data, key.length);
        entry *cached = tr_index_find(&self->entries, wanted);
        cached = cached ? cached : add_entry(self, wanted);
        set_value(self, cached, exists ? &value : NULL);
        mark_dirty(self, cached);
    }
    free(images.items);
    return 0;
}

/* A key is in the undo log again if the cache was emptied in between, so the earliest image must come last. */
static int take_back(tr_view_state *self, tr_error *error)
{
    for (int64_t number = self->undo.chunks; number-- > 0;) {
        TR_TRY(make_room(self, error));
        TR_TRY(load_chunk(self, &self->undo, number, true, error));
    }
    TR_TRY(write_back(self, error));
    TR_TRY(clear_log(self, &self->undo, error));
    self->token = self->previous_token;
    self->previous_token = 0;
    self->bytes = self->previous_bytes;
    self->retired.count = 0;
    tr_failpoint("views-taking-back");
    return commit_with_header(self, error);
}

static int recover(tr_view_state *self, const tr_host *host, int64_t token, bool *intact, tr_error *error)
{
    TR_TRY(host->open_store(host, "views", true, &self->store, error));
    TR_TRY(read_header(self, host, error));
    *intact = token && (token == self->token || token == self->previous_token);
    if (!*intact) {
        self->token = self->bytes = self->undo.chunks = self->redo.chunks = 0;
        self->retired.count = 0;
        TR_TRY(self->store->remove_prefix(self->store, tr_bytes_of(""), error));
        return begin_change(self, error);
    }
    tr_metric_set(tr_metric_get(&size_family), self->bytes);
    /* These were all in the cache together, so they fit again. */
    for (int64_t number = 0; number < self->redo.chunks; number++)
        TR_TRY(load_chunk(self, &self->redo, number, false, error));
    return token == self->token ? 0 : take_back(self, error);
}

int tr_view_state_open(const tr_host *host, int64_t token, tr_view_state **state, bool *intact, tr_error *error)
{
    tr_view_state *self = tr_alloc(sizeof *self);
    self->cache = (tr_store){.get = cache_get, .put = cache_put, .remove = cache_remove, .scan = cache_scan};
    self->epoch = 1;
    self->undo.prefix = UNDO_PREFIX;
    self->redo.prefix = REDO_PREFIX;
    if (recover(self, host, token, intact, error) < 0) {
        tr_view_state_close(self);
        return -1;
    }
    *state = self;
    return 0;
}

tr_store *tr_view_state_store(tr_view_state *self)
{
    return &self->cache;
}

int tr_view_state_renew(tr_view_state *self, int64_t *generation, tr_error *error)
{
    TR_TRY(tr_view_state_retire(self, *generation, error));
    *generation = ++self->last_generation;
    return 0;
}

int tr_view_state_retire(tr_view_state *self, int64_t generation, tr_error *error)
{
    TR_TRY(begin_change(self, error));
    if (generation)
        TR_PUSH(self->retired, generation);
    return 0;
}

static int log_changes(tr_view_state *self, tr_error *error)
{
    for (size_t i = 0; i < self->unlogged.count; i++) {
        TR_TRY(log_image(self, &self->redo, self->unlogged.items[i], error));
        self->unlogged.items[i]->unlogged = false;
    }
    self->unlogged.count = 0;
    return end_chunk(self, &self->redo, error);
}

int tr_view_state_commit(tr_view_state *self, int64_t *token, tr_error *error)
{
    *token = 0;
    if (!self->changed)
        return 0;
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return tr_fail_errno(error, "cannot make a token for the views' state");
    self->previous_token = self->token;
    self->token = (int64_t)(random >> 1 | 1);
    TR_TRY(self->redo.chunks < REDO_CHUNK_LIMIT ? log_changes(self, error) : write_back(self, error));
    TR_TRY(end_chunk(self, &self->undo, error));
    tr_failpoint("views-before-commit");
    TR_TRY(commit_with_header(self, error));
    tr_failpoint("views-after-commit");
    self->changed = false;
    self->epoch++;
    *token = self->token;
    return 0;
}

void tr_view_state_close(tr_view_state *self)
{
    if (!self)
        return;
    if (self->store)
        self->store->close(self->store);
    tr_arena_free(&self->arena);
    tr_index_free(&self->entries);
    free(self->dirty.items);
    free(self->retired.items);
    free(self->unlogged.items);
    tr_buffer_free(&self->undo.next);
    tr_buffer_free(&self->redo.next);
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->value);
    free(self);
}
