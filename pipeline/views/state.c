#include "pipeline/views/state.h"

#include <sys/random.h>

#include "core/failpoint.h"
#include "core/metric.h"
#include "transform/view/index.h"
#include "udf/pack.h"

enum { VERSION = 1, CACHE_BYTES = 24 << 20, UNDO_CHUNK_BYTES = 256 << 10 };

/* A packed generation starts with a greater byte than these do. */
#define HEADER_KEY "\001"
#define UNDO_PREFIX "\002"

static const tr_metric_family size_family = {"tailrace_view_state_bytes", TR_GAUGE,
                                             "Bytes in the keys and values of the views' state."};

typedef struct {
    tr_index_key key;
    char *value; /* NULL if the key is not there */
    uint32_t length, room;
    uint32_t saved_in; /* the epoch whose undo record has it */
    bool dirty;
} entry;

typedef TR_LIST(int64_t) generation_list;

struct tr_view_state {
    tr_store cache;
    tr_store *store;

    /* The header. */
    int64_t token, previous_token;
    int64_t bytes, previous_bytes;
    int64_t last_generation;
    int64_t undo_chunks;
    generation_list retired;

    bool changed;   /* since the last commit, whose undo record and retired generations are then gone */
    uint32_t epoch; /* counts commits, from 1 */
    tr_arena arena;
    tr_index entries;
    TR_LIST(entry *) dirty;
    tr_buffer undo, key, value;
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
        cached->dirty = false;
    }
    self->dirty.count = 0;
    return 0;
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

/* The entry lasts until the next call. A full cache is emptied whole, which costs a key in use one more read. */
static int fetch(tr_view_state *self, tr_bytes key, entry **out, tr_error *error)
{
    enum { INDEX_BYTES_EACH = 48 };
    if (self->arena.size + self->entries.entries.count * INDEX_BYTES_EACH > CACHE_BYTES) {
        TR_TRY(write_back(self, error));
        tr_index_clear(&self->entries);
        tr_arena_reset(&self->arena);
    }
    tr_index_key wanted = tr_index_key_of(key.data, key.length);
    if ((*out = tr_index_find(&self->entries, wanted)))
        return 0;
    int found = self->store->get(self->store, key, &self->value, error);
    TR_TRY(found);
    entry *cached = *out = tr_arena_take(&self->arena, sizeof *cached + key.length);
    wanted.bytes = memcpy(cached + 1, key.data, key.length);
    *cached = (entry){wanted};
    tr_bytes value = bytes_of(&self->value);
    set_value(self, cached, found ? &value : NULL);
    tr_index_add(&self->entries, &cached->key);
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
    TR_TRY(self->store->remove_prefix(self->store, tr_bytes_of(UNDO_PREFIX), error));
    for (size_t i = 0; i < self->retired.count; i++) {
        tr_bytes prefix = numbered_key(self, "", self->retired.items[i]);
        TR_TRY(self->store->scan(self->store, prefix, false, subtract_size, self, error));
        TR_TRY(self->store->remove_prefix(self->store, prefix, error));
    }
    self->retired.count = 0;
    self->undo_chunks = 0;
    self->previous_bytes = self->bytes;
    self->changed = true;
    return 0;
}

static int write_undo(tr_view_state *self, tr_error *error)
{
    if (!self->undo.length)
        return 0;
    TR_TRY(self->store->put(self->store, numbered_key(self, UNDO_PREFIX, self->undo_chunks++), bytes_of(&self->undo),
                            error));
    self->undo.length = 0;
    return 0;
}

static int change(tr_view_state *self, tr_bytes key, const tr_bytes *value, tr_error *error)
{
    entry *cached;
    TR_TRY(begin_change(self, error));
    TR_TRY(fetch(self, key, &cached, error));
    if (cached->saved_in != self->epoch) {
        cached->saved_in = self->epoch;
        tr_pack_blob(&self->undo, key);
        tr_pack_integer(&self->undo, cached->value != NULL);
        tr_pack_blob(&self->undo, (tr_bytes){cached->value, cached->length});
        if (self->undo.length >= UNDO_CHUNK_BYTES)
            TR_TRY(write_undo(self, error));
    }
    self->bytes +=
        (int64_t)(value ? key.length + value->length : 0) - (int64_t)(cached->value ? key.length + cached->length : 0);
    set_value(self, cached, value);
    if (!cached->dirty)
        TR_PUSH(self->dirty, cached);
    cached->dirty = true;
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
    int64_t *fields[] = {&self->token,          &self->previous_token,  &self->bytes,
                         &self->previous_bytes, &self->last_generation, &self->undo_chunks};
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        *fields[i] = tr_unpack_integer(&header);
    while (header.length)
        TR_PUSH(self->retired, tr_unpack_integer(&header));
    return 0;
}

static int commit_with_header(tr_view_state *self, tr_error *error)
{
    int64_t fields[] = {VERSION,          self->token,          self->previous_token,
                        self->bytes,      self->previous_bytes, self->last_generation,
                        self->undo_chunks};
    self->value.length = 0;
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        tr_pack_integer(&self->value, fields[i]);
    for (size_t i = 0; i < self->retired.count; i++)
        tr_pack_integer(&self->value, self->retired.items[i]);
    TR_TRY(self->store->put(self->store, tr_bytes_of(HEADER_KEY), bytes_of(&self->value), error));
    tr_metric_set(tr_metric_get(&size_family), self->bytes);
    return self->store->commit(self->store, error);
}

/* A key is in the record again if the cache was emptied in between, so the earliest image must be written last. */
static int undo_chunk(tr_view_state *self, tr_bytes chunk, tr_error *error)
{
    TR_LIST(tr_bytes) images = {0};
    while (chunk.length) {
        TR_PUSH(images, chunk);
        tr_unpack_blob(&chunk);
        tr_unpack_integer(&chunk);
        tr_unpack_blob(&chunk);
    }
    int status = 0;
    for (size_t i = images.count; i-- > 0 && status == 0;) {
        tr_bytes key = tr_unpack_blob(&images.items[i]);
        bool existed = tr_unpack_integer(&images.items[i]);
        status = existed ? self->store->put(self->store, key, tr_unpack_blob(&images.items[i]), error)
                         : self->store->remove(self->store, key, error);
    }
    free(images.items);
    return status;
}

static int take_back(tr_view_state *self, tr_error *error)
{
    while (self->undo_chunks > 0) {
        int found =
            self->store->get(self->store, numbered_key(self, UNDO_PREFIX, --self->undo_chunks), &self->value, error);
        TR_TRY(found);
        if (!found)
            return tr_fail(error, TR_CONFIG, "the views' state is damaged; remove it to have the views built again");
        TR_TRY(undo_chunk(self, bytes_of(&self->value), error));
    }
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
    if (token && token == self->previous_token)
        TR_TRY(take_back(self, error));
    *intact = token && token == self->token;
    if (*intact) {
        tr_metric_set(tr_metric_get(&size_family), self->bytes);
        return 0;
    }
    self->token = self->bytes = 0;
    self->retired.count = 0;
    TR_TRY(self->store->remove_prefix(self->store, tr_bytes_of(""), error));
    return begin_change(self, error);
}

int tr_view_state_open(const tr_host *host, int64_t token, tr_view_state **state, bool *intact, tr_error *error)
{
    tr_view_state *self = tr_alloc(sizeof *self);
    self->cache = (tr_store){.get = cache_get, .put = cache_put, .remove = cache_remove, .scan = cache_scan};
    self->epoch = 1;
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
    TR_TRY(write_back(self, error));
    TR_TRY(write_undo(self, error));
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
    tr_buffer_free(&self->undo);
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->value);
    free(self);
}
