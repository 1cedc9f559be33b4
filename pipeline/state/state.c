/*
 * Writing each changed entry to its place at every commit would cost a page for each. So entries stay dirty in the
 * cache across commits, and a commit only appends them to a redo log. When the cache or the log is full, they are
 * written back in order of key, many to a page. The state is the store's entries with the redo log on top, and a
 * scan merges the dirty entries into the store's.
 */
#include "pipeline/state/state.h"

#include <sys/random.h>

#include "core/base/failpoint.h"
#include "core/base/metric.h"
#include "pipeline/state/filter.h"
#include "pipeline/state/kinds.h"
#include "transform/operators/rows/index.h"
#include "udf/pack.h"

/* Version 2 only has more kinds of keys, so version 1 opens as it is. */
enum { VERSION = 2 };
enum { PIECE_BYTES = 256 << 10, SLICE_ENTRIES = 8192, FETCHED_AT_ONCE = 64, ENTRY_BYTE_LIMIT = 512 << 20 };
/* The redo log is read at each start. Every commit adds a piece at least, and one large value makes a large piece. */
enum { REDO_PIECE_LIMIT = 1024, REDO_BYTE_LIMIT = 64 << 20 };

/* What writing an entry back costs beyond its own bytes, as so many more: among stored ones, and after them all. */
enum { SCATTERED_COST = 4096, ENTRY_COST = 64 };

/* A packed generation starts with a greater byte than these do. */
#define HEADER_KEY "\001"
#define UNDO_PREFIX "\002"
#define REDO_PREFIX "\003"

static const tr_metric_family size_family = {"tailrace_view_state_bytes", TR_GAUGE,
                                             "Bytes in the keys and values of the views' state."};

/* Images of entries, stored in numbered pieces. */
typedef struct {
    const char *prefix;
    int64_t pieces;
    size_t bytes; /* in the pieces that have been written or loaded */
    tr_buffer next;
} image_log;

/* Stored as an entry of the generation itself, so that it is taken back with the others. */
typedef struct {
    int64_t generation, bytes;
    bool unsaved;
} generation_size;

#define SIZE_KEY "Z"

struct tr_local_state {
    tr_store front;
    tr_store *store;

    /* The header. */
    int64_t token, previous_token;
    int64_t bytes, previous_bytes;
    int64_t last_generation;
    image_log undo, redo;
    TR_LIST(int64_t) retired;

    bool changed; /* since the last commit, whose undo record and retired generations are then gone */
    tr_state_cache cache;
    uint32_t last_fetched; /* a put mostly follows a get of its key */
    TR_LIST(generation_size) sizes;
    tr_key_kinds kinds;    /* with the dirty entries, which the store does not have yet */
    tr_key_filter written; /* the keys that the store has got since it was opened */
    size_t write_back_cost;
    tr_places unlogged; /* changed since the last commit: in the undo log, and not yet in the redo log */
    bool scanning;      /* the cache must stay as it is */
    tr_places passed;   /* the removed entries that a scan has met */
    tr_buffer key, value, prefix;
};

static tr_bytes numbered_key(tr_local_state *self, const char *prefix, int64_t number)
{
    self->key.length = 0;
    tr_buffer_add_string(&self->key, prefix);
    tr_pack_integer(&self->key, number);
    return tr_buffer_bytes(&self->key);
}

static int clear_log(tr_local_state *self, image_log *log, tr_error *error)
{
    bool empty = !log->pieces;
    log->pieces = 0;
    log->bytes = 0;
    return empty ? 0 : self->store->remove_prefix(self->store, tr_bytes_of(log->prefix), error);
}

static int end_piece(tr_local_state *self, image_log *log, tr_error *error)
{
    if (log->next.length)
        TR_TRY(self->store->put(self->store, numbered_key(self, log->prefix, log->pieces++),
                                tr_buffer_bytes(&log->next), error));
    log->bytes += log->next.length;
    log->next.length = 0;
    return 0;
}

static int log_image(tr_local_state *self, image_log *log, const tr_cached *entry, tr_error *error)
{
    tr_pack_blob(&log->next, tr_cached_key(entry));
    tr_pack_integer(&log->next, entry->exists);
    tr_pack_blob(&log->next, tr_cached_value(entry));
    return log->next.length < PIECE_BYTES ? 0 : end_piece(self, log, error);
}

static int commit_with_header(tr_local_state *self, tr_error *error)
{
    int64_t fields[] = {VERSION,           self->token,          self->previous_token,
                        self->bytes,       self->previous_bytes, self->last_generation,
                        self->undo.pieces, self->redo.pieces};
    self->value.length = 0;
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        tr_pack_integer(&self->value, fields[i]);
    for (size_t i = 0; i < self->retired.count; i++)
        tr_pack_integer(&self->value, self->retired.items[i]);
    TR_TRY(self->store->put(self->store, tr_bytes_of(HEADER_KEY), tr_buffer_bytes(&self->value), error));
    tr_metric_set(tr_metric_get(&size_family), self->bytes);
    return self->store->commit(self->store, error);
}

static int64_t generation_of(tr_bytes key)
{
    return tr_unpack_integer(&key);
}

static void raise_greatest(tr_key_kind *kind, tr_bytes key)
{
    if (tr_bytes_order(key, tr_buffer_bytes(&kind->greatest)) <= 0)
        return;
    kind->greatest.length = 0;
    tr_buffer_add(&kind->greatest, key.data, key.length);
}

static int note_greatest(void *kind, tr_bytes key, TR_UNUSED tr_bytes value, TR_UNUSED tr_error *error)
{
    raise_greatest(kind, key);
    return 1;
}

/* Returns 0 if the store has no key of its kind from this one on. New keys mostly ascend, and so need no search. */
static int store_reaches(tr_local_state *self, tr_key_kind *kind, tr_bytes key, tr_error *error)
{
    if (!kind->knows_greatest) {
        TR_TRY(
            self->store->scan(self->store, (tr_bytes){kind->prefix, kind->length}, true, note_greatest, kind, error));
        kind->began_empty = !kind->greatest.length;
    }
    kind->knows_greatest = true;
    return tr_bytes_order(key, tr_buffer_bytes(&kind->greatest)) <= 0;
}

/* Returns 0 if the store cannot have the key. That spares a new view most searches for keys in no order. */
static int store_may_have(tr_local_state *self, tr_bytes key, tr_error *error)
{
    tr_key_kind *kind = tr_key_kind_of(&self->kinds, key);
    int reaches = store_reaches(self, kind, key, error);
    return reaches > 0 && kind->began_empty ? tr_key_filter_may_have(&self->written, key) : reaches;
}

static int write_entry(tr_local_state *self, tr_cached *entry, tr_error *error)
{
    tr_store *store = self->store;
    bool was_stored = entry->stored;
    entry->dirty = false;
    entry->stored = entry->exists;
    if (!entry->exists)
        return was_stored ? store->remove(store, tr_cached_key(entry), error) : 0;
    return store->put(store, tr_cached_key(entry), tr_cached_value(entry), error);
}

/*
 * In order of key, so that each page of the store is visited once. Between commits the redo log has all that is dirty,
 * so the store may commit any part of it: slices keep the store's own log short, and in the processor's cache.
 */
static int write_kind(tr_local_state *self, tr_key_kind *kind, tr_error *error)
{
    tr_places dirty = tr_key_kind_take(kind, &self->cache);
    int status = 0;
    if (dirty.count)
        raise_greatest(kind, tr_cached_key(tr_state_cache_at(&self->cache, dirty.items[dirty.count - 1])));
    for (size_t i = 0; i < dirty.count && status == 0; i++) {
        /* In a loop of its own, the processor fetches many entries at once. */
        for (size_t k = i; i % FETCHED_AT_ONCE == 0 && k < TR_MIN(i + FETCHED_AT_ONCE, dirty.count); k++)
            tr_key_filter_add(&self->written, tr_cached_key(tr_state_cache_at(&self->cache, dirty.items[k])));
        status = write_entry(self, tr_state_cache_at(&self->cache, dirty.items[i]), error);
        if (status == 0 && !self->changed && (i + 1) % SLICE_ENTRIES == 0)
            status = commit_with_header(self, error);
    }
    free(dirty.items);
    return status;
}

static int write_kinds(tr_local_state *self, tr_error *error)
{
    for (size_t i = 0; i < TR_KIND_CHAINS; i++)
        for (tr_key_kind *kind = self->kinds.chains[i]; kind; kind = kind->next)
            TR_TRY(write_kind(self, kind, error));
    return 0;
}

static int write_back(tr_local_state *self, tr_error *error)
{
    TR_TRY(write_kinds(self, error));
    self->write_back_cost = 0;
    while (self->unlogged.count)
        tr_state_cache_at(&self->cache, self->unlogged.items[--self->unlogged.count])->unlogged = false;
    return clear_log(self, &self->redo, error);
}

/* Returns the entry's new place. */
static uint32_t set_dirty(tr_local_state *self, uint32_t place, tr_bytes key, const tr_bytes *value)
{
    place = self->last_fetched = tr_state_cache_set(&self->cache, place, key, value);
    tr_cached *entry = tr_state_cache_at(&self->cache, place);
    if (!entry->dirty) {
        tr_key_kind *kind = tr_key_kind_of(&self->kinds, key);
        bool among_stored = tr_bytes_order(key, tr_buffer_bytes(&kind->greatest)) <= 0 || !kind->knows_greatest;
        self->write_back_cost += key.length + entry->length + (among_stored ? SCATTERED_COST : ENTRY_COST);
        TR_PUSH(kind->unsorted, place);
    }
    entry->dirty = true;
    return place;
}

/* A full cache is emptied whole, which costs a key in use one more read. That is cheaper between commits. */
static int make_room(tr_local_state *self, tr_error *error)
{
    if (!tr_state_cache_is_past(&self->cache, self->changed ? 100 : 92))
        return 0;
    TR_TRY(write_back(self, error));
    tr_state_cache_clear(&self->cache);
    self->last_fetched = 0;
    return 0;
}

static bool was_fetched_last(const tr_local_state *self, tr_bytes key)
{
    const tr_cached *last = self->last_fetched ? tr_state_cache_at(&self->cache, self->last_fetched) : NULL;
    return last && last->key_length == key.length && memcmp(last->bytes, key.data, key.length) == 0;
}

/* The place lasts until the next call. */
static int fetch(tr_local_state *self, tr_bytes key, uint32_t *place, tr_error *error)
{
    bool is_new = false;
    TR_TRY(make_room(self, error));
    if (!was_fetched_last(self, key))
        self->last_fetched = tr_state_cache_need(&self->cache, key, &is_new);
    int found = is_new ? store_may_have(self, key, error) : 0;
    found = found > 0 ? self->store->get(self->store, key, &self->value, error) : found;
    if (found > 0) {
        tr_bytes value = tr_buffer_bytes(&self->value);
        self->last_fetched = tr_state_cache_set(&self->cache, self->last_fetched, key, &value);
        tr_state_cache_at(&self->cache, self->last_fetched)->stored = true;
    }
    *place = self->last_fetched;
    return found < 0 ? -1 : 0;
}

static int add_size(void *sum, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *error)
{
    *(int64_t *)sum += (int64_t)(key.length + value.length);
    return 0;
}

/* The last commit will never be taken back once this one is made. */
static int begin_change(tr_local_state *self, tr_error *error)
{
    if (self->changed)
        return 0;
    if (self->redo.pieces >= REDO_PIECE_LIMIT || self->redo.bytes >= REDO_BYTE_LIMIT)
        TR_TRY(write_back(self, error));
    self->changed = true;
    TR_TRY(clear_log(self, &self->undo, error));
    for (size_t i = 0; i < self->retired.count; i++) {
        TR_TRY(write_back(self, error));
        tr_bytes prefix = numbered_key(self, "", self->retired.items[i]);
        int64_t bytes = 0;
        TR_TRY(self->store->scan(self->store, prefix, false, add_size, &bytes, error));
        self->bytes -= bytes;
        TR_TRY(self->store->remove_prefix(self->store, prefix, error));
        tr_key_kinds_forget(&self->kinds, prefix);
    }
    self->retired.count = 0;
    self->previous_bytes = self->bytes;
    return 0;
}

/* `sum`, unless NULL, is the size of its generation. */
static int change_entry(tr_local_state *self, tr_bytes key, const tr_bytes *value, generation_size *sum,
                        tr_error *error)
{
    size_t size = value ? key.length + value->length : 0;
    if (size > ENTRY_BYTE_LIMIT)
        return tr_fail(error, TR_DATA, "a group's state is larger than the limit of %d MiB", ENTRY_BYTE_LIMIT >> 20);
    uint32_t place;
    TR_TRY(begin_change(self, error));
    TR_TRY(fetch(self, key, &place, error));
    tr_cached *entry = tr_state_cache_at(&self->cache, place);
    if (!entry->unlogged)
        TR_TRY(log_image(self, &self->undo, entry, error));
    int64_t growth = (int64_t)size - (int64_t)(entry->exists ? key.length + entry->length : 0);
    self->bytes += growth;
    if (sum && growth)
        *sum = (generation_size){sum->generation, sum->bytes + growth, true};
    place = set_dirty(self, place, key, value);
    entry = tr_state_cache_at(&self->cache, place);
    if (!entry->unlogged)
        TR_PUSH(self->unlogged, place);
    entry->unlogged = true;
    return 0;
}

static tr_bytes size_key(tr_buffer *key, int64_t generation)
{
    tr_pack_integer(key, generation);
    tr_buffer_add_string(key, SIZE_KEY);
    return tr_buffer_bytes(key);
}

/* A generation that has no size stored is measured. */
static int load_size(tr_local_state *self, int64_t generation, tr_error *error)
{
    TR_AUTO(tr_buffer) key = {0};
    uint32_t place;
    TR_TRY(fetch(self, size_key(&key, generation), &place, error));
    const tr_cached *entry = tr_state_cache_at(&self->cache, place);
    tr_bytes stored = tr_cached_value(entry);
    generation_size size = {generation, entry->exists ? tr_unpack_integer(&stored) : 0, !entry->exists};
    TR_TRY(size.unsaved ? write_kinds(self, error) : 0);
    if (size.unsaved)
        TR_TRY(self->store->scan(self->store, numbered_key(self, "", generation), false, add_size, &size.bytes, error));
    TR_PUSH(self->sizes, size);
    return 0;
}

static int find_size(tr_local_state *self, int64_t generation, generation_size **size, tr_error *error)
{
    size_t index = 0;
    while (index < self->sizes.count && self->sizes.items[index].generation != generation)
        index++;
    TR_TRY(index < self->sizes.count ? 0 : load_size(self, generation, error));
    *size = &self->sizes.items[index];
    return 0;
}

int tr_local_state_size(tr_local_state *self, int64_t generation, int64_t *bytes, tr_error *error)
{
    generation_size *size;
    TR_TRY(find_size(self, generation, &size, error));
    *bytes = size->bytes;
    return 0;
}

static int save_sizes(tr_local_state *self, tr_error *error)
{
    for (size_t i = 0; i < self->sizes.count; i++) {
        TR_AUTO(tr_buffer) key = {0}, value = {0};
        generation_size *size = &self->sizes.items[i];
        if (!size->unsaved)
            continue;
        size->unsaved = false;
        tr_pack_integer(&value, size->bytes);
        TR_TRY(
            change_entry(self, size_key(&key, size->generation), &(tr_bytes){value.data, value.length}, NULL, error));
    }
    return 0;
}

static int change(tr_local_state *self, tr_bytes key, const tr_bytes *value, tr_error *error)
{
    generation_size *size;
    TR_ASSERT(!self->scanning);
    TR_TRY(find_size(self, generation_of(key), &size, error));
    return change_entry(self, key, value, size, error);
}

static int cache_get(tr_store *front, tr_bytes key, tr_buffer *value, tr_error *error)
{
    tr_local_state *self = (tr_local_state *)front;
    uint32_t place;
    if (!self->scanning)
        TR_TRY(fetch(self, key, &place, error));
    else if (!(place = tr_state_cache_find(&self->cache, key)))
        return self->store->get(self->store, key, value, error);
    const tr_cached *entry = tr_state_cache_at(&self->cache, place);
    value->length = 0;
    tr_buffer_add(value, tr_cached_value(entry).data, entry->length);
    return entry->exists;
}

static void cache_expect(tr_store *front, tr_bytes key)
{
    tr_state_cache_expect(&((tr_local_state *)front)->cache, key);
}

static int cache_put(tr_store *front, tr_bytes key, tr_bytes value, tr_error *error)
{
    return change((tr_local_state *)front, key, &value, error);
}

static int cache_remove(tr_store *front, tr_bytes key, tr_error *error)
{
    return change((tr_local_state *)front, key, NULL, error);
}

/* A scan, which gives the dirty entries among the store's. */
typedef struct {
    tr_local_state *state;
    tr_bytes prefix;
    bool reverse;
    tr_store_visitor *visit;
    void *context;
    tr_key_kind *kind;
    tr_kind_position position;
    uint32_t next; /* the dirty entry that is due, or 0 */
    bool stopped;
} merge;

static void advance(merge *scan)
{
    const tr_state_cache *cache = &scan->state->cache;
    uint32_t place = tr_key_kind_step(scan->kind, cache, &scan->position, scan->reverse);
    const tr_cached *entry = place ? tr_state_cache_at(cache, place) : NULL;
    bool within = entry && entry->key_length >= scan->prefix.length &&
                  memcmp(entry->bytes, scan->prefix.data, scan->prefix.length) == 0;
    scan->next = within ? place : 0;
}

/* Visits the dirty entries up to one of the store's, and that one unless they replace it. An empty key is the end. */
static int visit_up_to(void *context, tr_bytes key, tr_bytes value, tr_error *error)
{
    merge *scan = context;
    int status = 0, order = -1;
    while (status == 0 && order < 0 && scan->next) {
        const tr_cached *entry = tr_state_cache_at(&scan->state->cache, scan->next);
        if (key.length)
            order =
                scan->reverse ? tr_bytes_order(key, tr_cached_key(entry)) : tr_bytes_order(tr_cached_key(entry), key);
        if (order > 0)
            break;
        if (entry->exists)
            status = scan->visit(scan->context, tr_cached_key(entry), tr_cached_value(entry), error);
        else
            TR_PUSH(scan->state->passed, scan->next);
        advance(scan);
    }
    if (status == 0 && order != 0 && key.length)
        status = scan->visit(scan->context, key, value, error);
    scan->stopped = status != 0;
    return status;
}

/* Removals that a scan has met are written back, so that no later one has to step over them. */
static int drop_passed(tr_local_state *self, tr_key_kind *kind, tr_error *error)
{
    while (self->passed.count) {
        tr_cached *entry = tr_state_cache_at(&self->cache, self->passed.items[--self->passed.count]);
        tr_key_kind_drop(kind, &self->cache, tr_cached_key(entry));
        TR_TRY(write_entry(self, entry, error));
    }
    return 0;
}

/* `from` is NULL for the whole prefix. */
static int scan_merged(merge scan, const tr_bytes *from, tr_error *error)
{
    tr_local_state *self = scan.state;
    tr_store *store = self->store;
    /* A visitor may reuse the caller's buffer. */
    self->prefix.length = 0;
    tr_buffer_add(&self->prefix, scan.prefix.data, scan.prefix.length);
    scan.prefix = tr_buffer_bytes(&self->prefix);
    scan.kind = tr_key_kind_of(&self->kinds, scan.prefix);
    scan.position = tr_key_kind_seek(scan.kind, &self->cache, from ? *from : scan.prefix, scan.reverse && !from);
    advance(&scan);
    int status = store_reaches(self, scan.kind, from && !scan.reverse ? *from : scan.prefix, error);
    self->scanning = true;
    if (status > 0)
        status = from ? store->seek(store, scan.prefix, *from, scan.reverse, visit_up_to, &scan, error)
                      : store->scan(store, scan.prefix, scan.reverse, visit_up_to, &scan, error);
    if (status == 0 && !scan.stopped)
        status = visit_up_to(&scan, (tr_bytes){0}, (tr_bytes){0}, error);
    self->scanning = false;
    if (status < 0)
        self->passed.count = 0;
    return status < 0 ? -1 : drop_passed(self, scan.kind, error);
}

static int cache_scan(tr_store *front, tr_bytes prefix, bool reverse, tr_store_visitor *visit, void *context,
                      tr_error *error)
{
    return scan_merged((merge){(tr_local_state *)front, prefix, reverse, visit, context}, NULL, error);
}

static int cache_seek(tr_store *front, tr_bytes prefix, tr_bytes from, bool reverse, tr_store_visitor *visit,
                      void *context, tr_error *error)
{
    return scan_merged((merge){(tr_local_state *)front, prefix, reverse, visit, context}, &from, error);
}

static int read_header(tr_local_state *self, const tr_host *host, tr_error *error)
{
    int found = self->store->get(self->store, tr_bytes_of(HEADER_KEY), &self->value, error);
    if (found <= 0)
        return found;
    tr_bytes header = tr_buffer_bytes(&self->value);
    if (tr_unpack_integer(&header) > VERSION)
        return tr_fail(error, TR_CONFIG, "the views' state in %s was written by a newer tailrace; upgrade this one",
                       host->state_directory);
    int64_t *fields[] = {&self->token,           &self->previous_token, &self->bytes,      &self->previous_bytes,
                         &self->last_generation, &self->undo.pieces,    &self->redo.pieces};
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        *fields[i] = tr_unpack_integer(&header);
    while (header.length)
        TR_PUSH(self->retired, tr_unpack_integer(&header));
    return 0;
}

/* Puts one piece's images in the cache, from the first or from the last. */
static int load_piece(tr_local_state *self, image_log *log, int64_t number, bool backwards, tr_error *error)
{
    int found = self->store->get(self->store, numbered_key(self, log->prefix, number), &self->value, error);
    if (found <= 0)
        return found ? -1
                     : tr_fail(error, TR_CONFIG, "the views' state is damaged; remove it to have them built again");
    log->bytes += self->value.length;
    TR_LIST(tr_bytes) images = {0};
    for (tr_bytes rest = tr_buffer_bytes(&self->value); rest.length; tr_unpack_blob(&rest)) {
        TR_PUSH(images, rest);
        tr_unpack_blob(&rest);
        tr_unpack_integer(&rest);
    }
    for (size_t i = 0; i < images.count; i++) {
        tr_bytes *image = &images.items[backwards ? images.count - 1 - i : i], key = tr_unpack_blob(image);
        bool exists = tr_unpack_integer(image);
        tr_bytes value = tr_unpack_blob(image);
        uint32_t place = tr_state_cache_need(&self->cache, key, &(bool){false});
        place = set_dirty(self, place, key, exists ? &value : NULL);
        tr_state_cache_at(&self->cache, place)->stored = true; /* it may be */
    }
    free(images.items);
    return 0;
}

/* A key is in the undo log again if it was written back in between, so the earliest image must come last. */
static int take_back(tr_local_state *self, tr_error *error)
{
    self->changed = true;
    for (int64_t number = self->undo.pieces; number-- > 0;) {
        TR_TRY(make_room(self, error));
        TR_TRY(load_piece(self, &self->undo, number, true, error));
    }
    TR_TRY(write_back(self, error));
    TR_TRY(clear_log(self, &self->undo, error));
    self->token = self->previous_token;
    self->previous_token = 0;
    self->bytes = self->previous_bytes;
    self->retired.count = 0;
    self->changed = false;
    tr_failpoint("views-taking-back");
    return commit_with_header(self, error);
}

static int recover(tr_local_state *self, const tr_host *host, int64_t token, bool *intact, tr_error *error)
{
    TR_TRY(host->open_store(host, "views", true, &self->store, error));
    TR_TRY(read_header(self, host, error));
    *intact = token && (token == self->token || token == self->previous_token);
    if (!*intact) {
        self->token = self->bytes = self->undo.pieces = self->redo.pieces = 0;
        self->retired.count = 0;
        TR_TRY(self->store->remove_prefix(self->store, tr_bytes_of(""), error));
        return begin_change(self, error);
    }
    tr_metric_set(tr_metric_get(&size_family), self->bytes);
    /* These were all in the cache together, so they fit again. */
    for (int64_t number = 0; number < self->redo.pieces; number++)
        TR_TRY(load_piece(self, &self->redo, number, false, error));
    return token == self->token ? 0 : take_back(self, error);
}

int tr_local_state_open(const tr_host *host, size_t budget, int64_t token, tr_local_state **state, bool *intact,
                        tr_error *error)
{
    tr_local_state *self = tr_alloc(sizeof *self);
    self->front = (tr_store){.get = cache_get,
                             .put = cache_put,
                             .remove = cache_remove,
                             .scan = cache_scan,
                             .seek = cache_seek,
                             .expect = cache_expect};
    self->cache.byte_limit = budget / 2;
    self->written.size = budget / 128;
    self->undo.prefix = UNDO_PREFIX;
    self->redo.prefix = REDO_PREFIX;
    if (recover(self, host, token, intact, error) < 0) {
        tr_local_state_close(self);
        return -1;
    }
    *state = self;
    return 0;
}

tr_store *tr_local_state_keys(tr_local_state *self)
{
    return &self->front;
}

int tr_local_state_renew(tr_local_state *self, int64_t *generation, tr_error *error)
{
    TR_TRY(tr_local_state_retire(self, generation, error));
    *generation = ++self->last_generation;
    TR_PUSH(self->sizes, (generation_size){*generation, 0, true});
    return 0;
}

tr_bytes tr_local_key(tr_buffer *key, int64_t generation, char kind)
{
    key->length = 0;
    tr_pack_integer(key, generation);
    tr_buffer_add_char(key, kind);
    return tr_buffer_bytes(key);
}

int tr_local_state_retire(tr_local_state *self, int64_t *held, tr_error *error)
{
    TR_TRY(begin_change(self, error));
    int64_t generation = *held;
    *held = 0;
    if (generation)
        TR_PUSH(self->retired, generation);
    for (size_t i = 0; i < self->sizes.count; i++)
        if (self->sizes.items[i].generation == generation)
            self->sizes.items[i] = self->sizes.items[--self->sizes.count];
    return 0;
}

/* What is logged is written twice in the end. Many large entries with new keys are better written back at once. */
static bool log_would_cost_more(const tr_local_state *self)
{
    size_t bytes = 0;
    if (self->write_back_cost < PIECE_BYTES)
        return false;
    for (size_t i = 0; i < self->unlogged.count && 2 * bytes < self->write_back_cost; i++) {
        const tr_cached *entry = tr_state_cache_at(&self->cache, self->unlogged.items[i]);
        bytes += entry->unlogged ? entry->key_length + entry->length : 0;
    }
    return 2 * bytes >= self->write_back_cost;
}

static int log_changes(tr_local_state *self, tr_error *error)
{
    if (log_would_cost_more(self))
        return write_back(self, error);
    for (size_t i = 0; i < self->unlogged.count; i++) {
        tr_cached *entry = tr_state_cache_at(&self->cache, self->unlogged.items[i]);
        if (entry->unlogged)
            TR_TRY(log_image(self, &self->redo, entry, error));
        entry->unlogged = false;
    }
    self->unlogged.count = 0;
    return end_piece(self, &self->redo, error);
}

int tr_local_state_commit(tr_local_state *self, int64_t *token, tr_error *error)
{
    *token = 0;
    if (!self->changed)
        return 0;
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return tr_fail_errno(error, "cannot make a token for the views' state");
    self->previous_token = self->token;
    self->token = (int64_t)(random >> 1 | 1);
    TR_TRY(save_sizes(self, error));
    TR_TRY(log_changes(self, error));
    TR_TRY(end_piece(self, &self->undo, error));
    tr_failpoint("views-before-commit");
    TR_TRY(commit_with_header(self, error));
    tr_failpoint("views-after-commit");
    self->changed = false;
    *token = self->token;
    return 0;
}

void tr_local_state_close(tr_local_state *self)
{
    if (!self)
        return;
    if (self->store)
        self->store->close(self->store);
    tr_state_cache_free(&self->cache);
    tr_key_kinds_forget(&self->kinds, tr_bytes_of(""));
    tr_key_filter_free(&self->written);
    free(self->passed.items);
    free(self->retired.items);
    free(self->sizes.items);
    free(self->unlogged.items);
    tr_buffer_free(&self->undo.next);
    tr_buffer_free(&self->redo.next);
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->value);
    tr_buffer_free(&self->prefix);
    free(self);
}

void tr_local_state_note_unused(void)
{
    tr_metric_set(tr_metric_get(&size_family), 0);
}
