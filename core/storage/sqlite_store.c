/*
 * SQLite spends a microsecond on a row, however small. So a row of the table `leaves` holds up to some hundred entries
 * (leaf.h), and the last leaf that was used stays in memory. A leaf has the keys that are less than its bound, and not
 * less than the bound before. A bound is a zero byte and a key, or the byte 1, which is beyond all keys.
 */
#include "core/storage/sqlite_store.h"

#include <errno.h>
#include <sqlite3.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/storage/directory.h"
#include "core/storage/leaf.h"

enum { FORMAT_VERSION = 2 };

/* A leaf that has grown to twice this size is split. Two of this size fill a page. */
enum { LEAF_BYTES = 4000 };
/* A longer value is kept in the table `large`, so that it is not read with its neighbours. */
enum { SMALL_VALUE_BYTES = 1400 };

#define BEYOND_ALL "\001"
#define LEAVES "leaves (id INTEGER PRIMARY KEY, bound BLOB UNIQUE, entries BLOB NOT NULL);"

enum {
    LEAF_AFTER,
    LEAF_BEFORE,
    ADD_LEAF,
    SET_LEAF,
    REMOVE_LEAF,
    REMOVE_LEAVES,
    GET_LARGE,
    PUT_LARGE,
    REMOVE_LARGE,
    REMOVE_LARGE_RANGE,
    REMOVE_LARGE_FROM,
    BEGIN,
    BEGIN_READING,
    COMMIT,
    STATEMENT_COUNT,
};

static const char *const statement_texts[STATEMENT_COUNT] = {
    [LEAF_AFTER] = "SELECT id, bound, entries FROM leaves WHERE bound > ?1 ORDER BY bound",
    [LEAF_BEFORE] = "SELECT id, bound, entries FROM leaves WHERE bound < ?1 ORDER BY bound DESC",
    [ADD_LEAF] = "INSERT OR FAIL INTO leaves (bound, entries) VALUES (?1, ?2)",
    [SET_LEAF] = "UPDATE OR FAIL leaves SET entries = ?1 WHERE id = ?2",
    [REMOVE_LEAF] = "DELETE FROM leaves WHERE bound = ?1",
    [REMOVE_LEAVES] = "DELETE FROM leaves WHERE bound > ?1 AND bound <= ?2",
    [GET_LARGE] = "SELECT value FROM large WHERE key = ?1",
    [PUT_LARGE] = "INSERT INTO large VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2",
    [REMOVE_LARGE] = "DELETE FROM large WHERE key = ?1",
    [REMOVE_LARGE_RANGE] = "DELETE FROM large WHERE key >= ?1 AND key < ?2",
    [REMOVE_LARGE_FROM] = "DELETE FROM large WHERE key >= ?1",
    [BEGIN] = "BEGIN IMMEDIATE",
    [BEGIN_READING] = "BEGIN",
    [COMMIT] = "COMMIT",
};

typedef struct {
    tr_store base;
    char *path;
    int lock_fd;
    bool writes; /* else it only reads, and each read has a transaction of its own */
    sqlite3 *database;
    sqlite3_stmt *statements[STATEMENT_COUNT];

    /* The leaf in memory, unless `bound` is empty. Its range goes down to `least` at least. */
    tr_leaf leaf;
    tr_buffer least, bound;
    int64_t id; /* 0 if it has no row */
    bool changed;

    tr_buffer sought, front, range_end;
    tr_buffer scanned, scanned_bound, scanned_key;
    TR_LIST(tr_leaf_value) values; /* of a leaf that is scanned in reverse, with their keys */
    TR_LIST(tr_bytes) keys;
    tr_arena key_arena;
} sqlite_store;

static int fail(const sqlite_store *store, tr_error *error)
{
    int code = sqlite3_errcode(store->database) & 0xFF;
    bool passes = code == SQLITE_BUSY || code == SQLITE_PROTOCOL || code == SQLITE_FULL || code == SQLITE_IOERR ||
                  code == SQLITE_NOMEM;
    return tr_fail(error, passes ? TR_RETRY : TR_CONFIG, "%s: %s%s", store->path, sqlite3_errmsg(store->database),
                   code == SQLITE_FULL ? "; make room on that disk" : "");
}

static void bind_bytes(sqlite3_stmt *statement, int index, tr_bytes bytes)
{
    sqlite3_bind_blob64(statement, index, bytes.length ? bytes.data : "", bytes.length, SQLITE_STATIC);
}

static tr_bytes column_bytes(sqlite3_stmt *statement, int index)
{
    const void *data = sqlite3_column_blob(statement, index);
    return (tr_bytes){data ? data : "", (size_t)sqlite3_column_bytes(statement, index)};
}

static tr_bytes set_bytes(tr_buffer *buffer, tr_bytes bytes)
{
    buffer->length = 0;
    tr_buffer_add(buffer, bytes.data, bytes.length);
    return tr_buffer_bytes(buffer);
}

static tr_bytes as_bound(tr_buffer *out, tr_bytes key)
{
    out->length = 0;
    tr_buffer_add_char(out, 0);
    tr_buffer_add(out, key.data, key.length);
    return tr_buffer_bytes(out);
}

/* The least bound that is beyond all keys with this prefix. */
static tr_bytes bound_past(tr_buffer *out, tr_bytes prefix)
{
    as_bound(out, prefix);
    while ((uint8_t)out->data[out->length - 1] == 0xFF)
        out->length--;
    out->data[out->length - 1] = (char)((uint8_t)out->data[out->length - 1] + 1);
    return tr_buffer_bytes(out);
}

static bool is_below(tr_bytes key, tr_bytes bound)
{
    return *(const char *)bound.data || tr_bytes_order(key, tr_bytes_after(bound, 1)) < 0;
}

static int execute(sqlite_store *store, int which, tr_error *error)
{
    int result = sqlite3_step(store->statements[which]) == SQLITE_DONE ? 0 : fail(store, error);
    sqlite3_reset(store->statements[which]);
    return result;
}

static int begin(sqlite_store *store, tr_error *error)
{
    return sqlite3_get_autocommit(store->database) ? execute(store, store->writes ? BEGIN : BEGIN_READING, error) : 0;
}

static int change(sqlite_store *store, int which, tr_bytes first, const tr_bytes *second, tr_error *error)
{
    bind_bytes(store->statements[which], 1, first);
    if (second)
        bind_bytes(store->statements[which], 2, *second);
    return execute(store, which, error);
}

static int save_leaf(sqlite_store *store, tr_error *error)
{
    tr_bytes bound = tr_buffer_bytes(&store->bound), entries = tr_buffer_bytes(&store->leaf.bytes);
    if (!store->changed)
        return 0;
    store->changed = false;
    if (!entries.length) {
        store->bound.length = 0;
        return change(store, REMOVE_LEAF, bound, NULL, error);
    }
    if (store->id) {
        sqlite3_bind_int64(store->statements[SET_LEAF], 2, store->id);
        return change(store, SET_LEAF, entries, NULL, error);
    }
    TR_TRY(change(store, ADD_LEAF, bound, &entries, error));
    store->id = sqlite3_last_insert_rowid(store->database);
    return 0;
}

/* Makes the first leaf after a bound, or the last before it, the one in memory. Returns 0 if there is none. */
static int load_leaf(sqlite_store *store, int which, tr_bytes bound, tr_error *error)
{
    sqlite3_stmt *statement = store->statements[which];
    TR_TRY(begin(store, error));
    TR_TRY(save_leaf(store, error));
    bind_bytes(statement, 1, bound);
    int code = sqlite3_step(statement), found = code == SQLITE_ROW ? 1 : code == SQLITE_DONE ? 0 : fail(store, error);
    if (found > 0) {
        store->id = sqlite3_column_int64(statement, 0);
        set_bytes(&store->bound, column_bytes(statement, 1));
        tr_leaf_load(&store->leaf, column_bytes(statement, 2));
        set_bytes(&store->least, tr_leaf_first_key(&store->leaf));
    }
    sqlite3_reset(statement);
    return found;
}

/* Brings the leaf that a key belongs in into memory. */
static int open_leaf(sqlite_store *store, tr_bytes key, tr_error *error)
{
    if (store->bound.length && is_below(key, tr_buffer_bytes(&store->bound)) &&
        tr_bytes_order(key, tr_buffer_bytes(&store->least)) >= 0)
        return 0;
    int found = load_leaf(store, LEAF_AFTER, as_bound(&store->sought, key), error);
    TR_TRY(found);
    if (!found) {
        store->id = 0;
        set_bytes(&store->bound, tr_bytes_of(BEYOND_ALL));
        tr_leaf_load(&store->leaf, (tr_bytes){0});
    }
    if (!found || tr_bytes_order(key, tr_buffer_bytes(&store->least)) < 0)
        set_bytes(&store->least, key);
    return 0;
}

static int find(sqlite_store *store, tr_bytes key, tr_leaf_value *value, tr_error *error)
{
    return open_leaf(store, key, error) < 0 ? -1 : tr_leaf_find(&store->leaf, key, value);
}

static int mark_changed(sqlite_store *store, tr_error *error)
{
    store->changed = true;
    return begin(store, error);
}

static int read_large(sqlite_store *store, tr_bytes key, tr_buffer *value, tr_error *error)
{
    sqlite3_stmt *statement = store->statements[GET_LARGE];
    bind_bytes(statement, 1, key);
    int code = sqlite3_step(statement);
    int result = code == SQLITE_ROW    ? 0
                 : code == SQLITE_DONE ? tr_fail(error, TR_CONFIG, "%s is damaged: a value is missing", store->path)
                                       : fail(store, error);
    if (result == 0)
        set_bytes(value, column_bytes(statement, 0));
    sqlite3_reset(statement);
    return result;
}

/* Another process may write, so a reader keeps neither its transaction nor its leaf. `nested` is within a scan. */
static int end_read(sqlite_store *store, bool nested, int result, tr_error *error)
{
    if (store->writes || nested || result < 0)
        return result;
    store->bound.length = 0;
    return execute(store, COMMIT, error) < 0 ? -1 : result;
}

static int store_get(tr_store *base, tr_bytes key, tr_buffer *value, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    bool nested = !sqlite3_get_autocommit(store->database);
    tr_leaf_value stored;
    int found = find(store, key, &stored, error);
    if (found > 0 && stored.is_elsewhere)
        TR_TRY(read_large(store, key, value, error));
    else if (found > 0)
        set_bytes(value, stored.value);
    return end_read(store, nested, found, error);
}

/* The front of the leaf becomes a row of its own. */
static int split_leaf(sqlite_store *store, tr_error *error)
{
    while (store->leaf.bytes.length > (size_t)2 * LEAF_BYTES) {
        store->front.length = 0;
        as_bound(&store->sought, (tr_bytes){0});
        if (!tr_leaf_split(&store->leaf, LEAF_BYTES, &store->front, &store->sought))
            break;
        tr_bytes bound = tr_buffer_bytes(&store->sought), entries = tr_buffer_bytes(&store->front);
        set_bytes(&store->least, tr_bytes_after(bound, 1));
        TR_TRY(change(store, ADD_LEAF, bound, &entries, error));
    }
    return 0;
}

static int put_in_leaf(sqlite_store *store, tr_bytes key, tr_leaf_value value, tr_error *error)
{
    tr_leaf_value old;
    int found = find(store, key, &old, error);
    TR_TRY(found < 0 ? -1 : mark_changed(store, error));
    if (found && old.is_elsewhere && !value.is_elsewhere)
        TR_TRY(change(store, REMOVE_LARGE, key, NULL, error));
    (found ? tr_leaf_replace : tr_leaf_insert)(&store->leaf, value);
    return split_leaf(store, error);
}

static int store_put(tr_store *base, tr_bytes key, tr_bytes value, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    bool large = value.length > SMALL_VALUE_BYTES;
    TR_TRY(put_in_leaf(store, key, (tr_leaf_value){value, large}, error));
    return large ? change(store, PUT_LARGE, key, &value, error) : 0;
}

static int store_remove(tr_store *base, tr_bytes key, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    tr_leaf_value old;
    int found = find(store, key, &old, error);
    if (found <= 0)
        return found;
    TR_TRY(mark_changed(store, error));
    tr_leaf_remove(&store->leaf);
    return old.is_elsewhere ? change(store, REMOVE_LARGE, key, NULL, error) : 0;
}

static int trim_leaf(sqlite_store *store, tr_bytes key, tr_bytes prefix, tr_error *error)
{
    TR_TRY(open_leaf(store, key, error));
    store->changed |= tr_leaf_remove_prefix(&store->leaf, prefix);
    return 0;
}

/* Only the first and the last leaf of the range may have other keys too. */
static int store_remove_prefix(tr_store *base, tr_bytes prefix, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    TR_AUTO(tr_buffer) first_bound = {0}, last_bound = {0};
    tr_bytes end = bound_past(&last_bound, prefix), end_key = tr_bytes_after(end, 1);
    TR_TRY(begin(store, error));
    TR_TRY(end_key.length ? change(store, REMOVE_LARGE_RANGE, prefix, &end_key, error)
                          : change(store, REMOVE_LARGE_FROM, prefix, NULL, error));
    TR_TRY(trim_leaf(store, prefix, prefix, error));
    tr_bytes start = set_bytes(&first_bound, tr_buffer_bytes(&store->bound));
    if (tr_bytes_order(start, end) >= 0)
        return 0;
    TR_TRY(change(store, REMOVE_LEAVES, start, &end, error));
    return trim_leaf(store, tr_bytes_after(start, 1), prefix, error);
}

/* A scan, of the keys from `least` on that are below `bound`. */
typedef struct {
    tr_bytes least, bound;
    tr_store_visitor *visit;
    void *context;
} range;

static int visit_entry(sqlite_store *store, const range *scan, tr_bytes key, tr_leaf_value value, tr_error *error)
{
    if (!value.is_elsewhere)
        return scan->visit(scan->context, key, value.value, error);
    TR_AUTO(tr_buffer) large = {0};
    TR_TRY(read_large(store, key, &large, error));
    return scan->visit(scan->context, key, tr_buffer_bytes(&large), error);
}

/* A visitor may get other keys, so it is given a copy of the leaf. */
static tr_bytes copy_leaf(sqlite_store *store, size_t start, size_t end)
{
    set_bytes(&store->scanned_bound, tr_buffer_bytes(&store->bound));
    return set_bytes(&store->scanned, (tr_bytes){store->leaf.bytes.data + start, end - start});
}

static int scan_forward(sqlite_store *store, const range *scan, tr_error *error)
{
    tr_buffer *key = &store->scanned_key;
    for (set_bytes(key, scan->least);; set_bytes(key, tr_bytes_after(tr_buffer_bytes(&store->scanned_bound), 1))) {
        /* The first entry shares no more with the one before it than with the key that was sought. */
        TR_TRY(find(store, tr_buffer_bytes(key), &(tr_leaf_value){0}, error));
        for (tr_bytes rest = copy_leaf(store, store->leaf.at, store->leaf.bytes.length); rest.length;) {
            tr_leaf_value value = tr_leaf_read(&rest, key);
            int status = is_below(tr_buffer_bytes(key), scan->bound)
                             ? visit_entry(store, scan, tr_buffer_bytes(key), value, error)
                             : 1;
            if (status != 0)
                return status;
        }
        if (tr_bytes_order(tr_buffer_bytes(&store->scanned_bound), scan->bound) >= 0)
            return 0;
    }
}

/* Visits the entries of the leaf in memory that lie before `end`, from the last. */
static int visit_backward(sqlite_store *store, const range *scan, size_t end, tr_error *error)
{
    tr_buffer *key = &store->scanned_key;
    int status = 0, leaves_range = 0;
    tr_arena_reset(&store->key_arena);
    store->keys.count = store->values.count = 0;
    for (tr_bytes rest = copy_leaf(store, 0, end); rest.length;) {
        tr_leaf_value value = tr_leaf_read(&rest, key);
        if (!store->keys.count && tr_bytes_order(tr_buffer_bytes(key), scan->least) < 0) {
            leaves_range = 1;
            continue;
        }
        TR_PUSH(store->values, value);
        TR_PUSH(store->keys, tr_bytes_copy(&store->key_arena, tr_buffer_bytes(key)));
    }
    for (size_t i = store->keys.count; status == 0 && i-- > 0;)
        status = visit_entry(store, scan, store->keys.items[i], store->values.items[i], error);
    return status ? status : leaves_range;
}

static int scan_backward(sqlite_store *store, const range *scan, tr_error *error)
{
    bool endless = *(const char *)scan->bound.data;
    int found = endless ? load_leaf(store, LEAF_BEFORE, tr_bytes_of(BEYOND_ALL BEYOND_ALL), error)
                : find(store, tr_bytes_after(scan->bound, 1), &(tr_leaf_value){0}, error) < 0 ? -1
                                                                                              : 1;
    for (size_t end = endless ? store->leaf.bytes.length : store->leaf.at; found > 0; end = store->leaf.bytes.length) {
        int status = visit_backward(store, scan, end, error);
        if (status != 0)
            return status;
        found = load_leaf(store, LEAF_BEFORE, tr_buffer_bytes(&store->scanned_bound), error);
    }
    return found;
}

static int scan_range(sqlite_store *store, range scan, bool reverse, tr_error *error)
{
    int status = (reverse ? scan_backward : scan_forward)(store, &scan, error);
    return end_read(store, false, status < 0 ? -1 : 0, error);
}

static int store_scan(tr_store *base, tr_bytes prefix, bool reverse, tr_store_visitor *visit, void *context,
                      tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    return scan_range(store, (range){prefix, bound_past(&store->range_end, prefix), visit, context}, reverse, error);
}

static int store_seek(tr_store *base, tr_bytes prefix, tr_bytes from, bool reverse, tr_store_visitor *visit,
                      void *context, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    tr_bytes bound = reverse ? as_bound(&store->range_end, from) : bound_past(&store->range_end, prefix);
    return scan_range(store, (range){reverse ? prefix : from, bound, visit, context}, reverse, error);
}

static int store_commit(tr_store *base, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    TR_TRY(save_leaf(store, error));
    return sqlite3_get_autocommit(store->database) ? 0 : execute(store, COMMIT, error);
}

static void close_store(sqlite_store *store)
{
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(store->statements[i]);
    sqlite3_close(store->database);
    if (store->lock_fd >= 0)
        close(store->lock_fd);
    tr_buffer *buffers[] = {&store->least,   &store->bound,         &store->sought,      &store->front,
                            &store->scanned, &store->scanned_bound, &store->scanned_key, &store->range_end};
    for (size_t i = 0; i < TR_COUNT(buffers); i++)
        tr_buffer_free(buffers[i]);
    tr_leaf_free(&store->leaf);
    free(store->values.items);
    free(store->keys.items);
    tr_arena_free(&store->key_arena);
    free(store->path);
    free(store);
}
TR_DEFINE_AUTO(sqlite_store, close_store)

static void store_close(tr_store *base)
{
    close_store((sqlite_store *)base);
}

static int read_version(sqlite_store *store, int *version, tr_error *error)
{
    sqlite3_stmt *statement = NULL;
    bool read = sqlite3_prepare_v2(store->database, "PRAGMA user_version", -1, &statement, NULL) == SQLITE_OK &&
                sqlite3_step(statement) == SQLITE_ROW;
    int result = read ? 0 : fail(store, error);
    *version = read ? sqlite3_column_int(statement, 0) : 0;
    sqlite3_finalize(statement);
    if (*version > FORMAT_VERSION)
        return tr_fail(error, TR_CONFIG, "%s was written by a newer tailrace (format %d); upgrade this one",
                       store->path, *version);
    return result;
}

static int run_script(sqlite_store *store, const char *script, tr_error *error)
{
    return sqlite3_exec(store->database, script, NULL, NULL, NULL) == SQLITE_OK ? 0 : fail(store, error);
}

static int prepare(sqlite_store *store, tr_error *error)
{
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        if (sqlite3_prepare_v3(store->database, statement_texts[i], -1, SQLITE_PREPARE_PERSISTENT,
                               &store->statements[i], NULL) != SQLITE_OK)
            return fail(store, error);
    return 0;
}

/* Format 1 has a row for each entry, with NULL for a value that is in `large`. */
static int gather_rows(sqlite_store *store, tr_error *error)
{
    sqlite3_stmt *rows = NULL;
    int code = sqlite3_prepare_v2(store->database, "SELECT key, value FROM entries ORDER BY key", -1, &rows, NULL);
    int status = code == SQLITE_OK ? 0 : fail(store, error);
    while (status == 0 && (code = sqlite3_step(rows)) != SQLITE_DONE) {
        bool large = sqlite3_column_type(rows, 1) == SQLITE_NULL;
        status = code != SQLITE_ROW
                     ? fail(store, error)
                     : put_in_leaf(store, column_bytes(rows, 0), (tr_leaf_value){column_bytes(rows, 1), large}, error);
    }
    sqlite3_finalize(rows);
    return status < 0 ? -1 : save_leaf(store, error);
}

/* Brings a new file, or one of format 1, to this format. A reader leaves the file as it is. */
static int upgrade(sqlite_store *store, int version, tr_error *error)
{
    if (version && store->writes)
        tr_log(TR_LOG_INFO, "converting %s to format %d", store->path, FORMAT_VERSION);
    TR_TRY(
        run_script(store, store->writes ? "BEGIN; CREATE TABLE " LEAVES : "BEGIN; CREATE TEMP TABLE " LEAVES, error));
    TR_TRY(version ? 0 : run_script(store, "CREATE TABLE large (key BLOB UNIQUE, value BLOB NOT NULL)", error));
    TR_TRY(prepare(store, error));
    TR_TRY(version ? gather_rows(store, error) : 0);
    TR_AUTO(char) *mark = tr_format("DROP TABLE IF EXISTS entries; PRAGMA user_version = %d", FORMAT_VERSION);
    TR_TRY(store->writes ? run_script(store, mark, error) : 0);
    store->bound.length = 0;
    return execute(store, COMMIT, error);
}

/*
 * Large states are cached by their user and read in order of key, so few pages are kept here; at 8 KiB, a write-back
 * takes half the system calls. EXTRA is FULL under a WAL, and stays durable where the file system cannot have one.
 * Without FAST, Debian's SQLite writes zeros over every page that is freed.
 */
#define WRITER_SETTINGS                                                                                                \
    "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = EXTRA; PRAGMA cache_size = -4096;"       \
    "PRAGMA journal_size_limit = 67108864; PRAGMA secure_delete = FAST"

int tr_store_open(const char *directory, const char *name, bool writable, tr_store **result, tr_error *error)
{
    TR_AUTO(sqlite_store) *store = tr_alloc(sizeof *store);
    *store = (sqlite_store){
        .base = {store_get, store_put, store_remove, store_remove_prefix, store_scan, store_commit, store_close,
                 store_seek},
        .path = tr_format("%s/%s.db", directory, name),
        .lock_fd = -1,
        .writes = writable,
    };
    *result = NULL;
    if (writable)
        TR_TRY(tr_directory_lock(directory, name, &store->lock_fd, error));
    else if (access(store->path, R_OK) < 0)
        return errno == ENOENT ? 0 : tr_fail_errno(error, "cannot read %s", store->path);

    int version, flags = SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_READWRITE | (writable ? SQLITE_OPEN_CREATE : 0);
    if (sqlite3_open_v2(store->path, &store->database, flags, NULL) != SQLITE_OK)
        return fail(store, error);
    sqlite3_busy_timeout(store->database, 2000);
    TR_TRY(read_version(store, &version, error));
    if (!writable && !version)
        return 0;
    TR_TRY(writable ? run_script(store, WRITER_SETTINGS, error) : 0);
    TR_TRY(version < FORMAT_VERSION ? upgrade(store, version, error) : prepare(store, error));
    *result = &TR_TAKE(store)->base;
    return 0;
}
