#include "core/storage/sqlite_store.h"

#include <errno.h>
#include <sqlite3.h>
#include <unistd.h>

#include "core/storage/directory.h"

enum { FORMAT_VERSION = 1 };

/*
 * SQLite reads the whole of a row that overflows its page each time a search passes it. So a longer value than this is
 * kept in the table `large`, and is NULL in `entries`.
 */
enum { SMALL_VALUE_BYTES = 1400 };

/* One statement for many small puts keeps its place in the tree between them. */
enum { PUTS_AT_ONCE = 64 };
#define FOUR(row) row ", " row ", " row ", " row

enum {
    GET,
    GET_LARGE,
    PUT,
    PUT_OVER_SMALL,
    PUT_MANY_OVER_SMALL,
    PUT_LARGE,
    REMOVE,
    REMOVE_SMALL,
    REMOVE_LARGE,
    REMOVE_RANGE,
    REMOVE_LARGE_RANGE,
    SCAN,
    SCAN_BACK,
    BEGIN,
    COMMIT,
    STATEMENT_COUNT,
};

/* In a range, ?2 is the first key after the prefix. */
static const char *const statement_texts[STATEMENT_COUNT] = {
    [GET] = "SELECT value FROM entries WHERE key = ?1",
    [GET_LARGE] = "SELECT value FROM large WHERE key = ?1",
    [PUT] = "REPLACE INTO entries VALUES (?1, ?2)",
    [PUT_OVER_SMALL] = "INSERT INTO entries VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value NOT NULL",
    [PUT_MANY_OVER_SMALL] = ("INSERT OR FAIL INTO entries VALUES " FOUR(
        FOUR(FOUR("(?, ?)"))) " ON CONFLICT DO UPDATE SET value = excluded.value WHERE value NOT NULL"),
    [PUT_LARGE] = "INSERT INTO large VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2",
    [REMOVE] = "DELETE FROM entries WHERE key = ?1",
    [REMOVE_SMALL] = "DELETE FROM entries WHERE key = ?1 AND value NOT NULL",
    [REMOVE_LARGE] = "DELETE FROM large WHERE key = ?1",
    [REMOVE_RANGE] = "DELETE FROM entries WHERE key >= ?1 AND key < ?2",
    [REMOVE_LARGE_RANGE] = "DELETE FROM large WHERE key >= ?1 AND key < ?2",
    [SCAN] = "SELECT key, value FROM entries WHERE key >= ?1 AND key < ?2 ORDER BY key",
    [SCAN_BACK] = "SELECT key, value FROM entries WHERE key >= ?1 AND key < ?2 ORDER BY key DESC",
    [BEGIN] = "BEGIN IMMEDIATE",
    [COMMIT] = "COMMIT",
};

typedef struct {
    tr_store base;
    char *path;
    int lock_fd;
    sqlite3 *database;
    sqlite3_stmt *statements[STATEMENT_COUNT];
    tr_buffer range_end;

    /* The small puts that SQLite has yet to get: each key, and then its value. */
    tr_bytes waiting[2 * PUTS_AT_ONCE];
    size_t waiting_count;
    tr_arena waiting_arena;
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

static tr_bytes range_end(sqlite_store *store, tr_bytes prefix)
{
    tr_buffer *end = &store->range_end;
    end->length = 0;
    tr_buffer_add(end, prefix.data, prefix.length);
    while (end->length && (uint8_t)end->data[end->length - 1] == 0xFF)
        end->length--;
    if (end->length)
        end->data[end->length - 1] = (char)((uint8_t)end->data[end->length - 1] + 1);
    else
        for (size_t i = 0; i < prefix.length + 256; i++)
            tr_buffer_add_char(end, (char)0xFF);
    return tr_buffer_bytes(end);
}

static int execute(sqlite_store *store, int which, tr_error *error)
{
    int result = sqlite3_step(store->statements[which]) == SQLITE_DONE ? 0 : fail(store, error);
    sqlite3_reset(store->statements[which]);
    return result;
}

/* A writer also reads inside its transaction, which saves taking a lock for each read. */
static int begin(sqlite_store *store, tr_error *error)
{
    return store->lock_fd >= 0 && sqlite3_get_autocommit(store->database) ? execute(store, BEGIN, error) : 0;
}

/* Returns how many rows it changed. `second` is NULL for an SQL NULL, and for a statement with one parameter. */
static int change(sqlite_store *store, int which, tr_bytes key, const tr_bytes *second, tr_error *error)
{
    sqlite3_stmt *statement = store->statements[which];
    TR_TRY(begin(store, error));
    bind_bytes(statement, 1, key);
    if (second)
        bind_bytes(statement, 2, *second);
    else if (sqlite3_bind_parameter_count(statement) > 1)
        sqlite3_bind_null(statement, 2);
    TR_TRY(execute(store, which, error));
    return sqlite3_changes(store->database);
}

static int read_value(sqlite_store *store, int which, tr_bytes key, tr_buffer *value, tr_error *error)
{
    sqlite3_stmt *statement = store->statements[which];
    bind_bytes(statement, 1, key);
    int code = sqlite3_step(statement), result = code == SQLITE_ROW ? 1 : code == SQLITE_DONE ? 0 : fail(store, error);
    if (result == 1 && sqlite3_column_type(statement, 0) == SQLITE_NULL) {
        result = read_value(store, GET_LARGE, key, value, error);
    } else if (result == 1) {
        tr_bytes found = column_bytes(statement, 0);
        value->length = 0;
        tr_buffer_add(value, found.data, found.length);
    }
    sqlite3_reset(statement);
    return result;
}

static int put_now(sqlite_store *store, tr_bytes key, tr_bytes value, tr_error *error)
{
    bool small = value.length <= SMALL_VALUE_BYTES;
    int done = small ? change(store, PUT_OVER_SMALL, key, &value, error) : 0;
    if (done != 0)
        return done < 0 ? -1 : 0;
    TR_TRY(change(store, PUT, key, small ? &value : NULL, error));
    TR_TRY(small ? change(store, REMOVE_LARGE, key, NULL, error) : change(store, PUT_LARGE, key, &value, error));
    return 0;
}

/* If one of many replaces a large value, all are put again one by one. */
static int put_waiting(sqlite_store *store, tr_error *error)
{
    size_t count = store->waiting_count;
    bool done = false;
    store->waiting_count = 0;
    if (count == TR_COUNT(store->waiting)) {
        TR_TRY(begin(store, error));
        for (size_t i = 0; i < count; i++)
            bind_bytes(store->statements[PUT_MANY_OVER_SMALL], (int)i + 1, store->waiting[i]);
        TR_TRY(execute(store, PUT_MANY_OVER_SMALL, error));
        done = sqlite3_changes(store->database) == PUTS_AT_ONCE;
    }
    for (size_t i = 0; !done && i < count; i += 2)
        TR_TRY(put_now(store, store->waiting[i], store->waiting[i + 1], error));
    if (count)
        tr_arena_reset(&store->waiting_arena);
    return 0;
}

static int store_get(tr_store *base, tr_bytes key, tr_buffer *value, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    TR_TRY(put_waiting(store, error));
    TR_TRY(begin(store, error));
    return read_value(store, GET, key, value, error);
}

static int store_put(tr_store *base, tr_bytes key, tr_bytes value, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    if (value.length > SMALL_VALUE_BYTES || key.length > SMALL_VALUE_BYTES)
        return put_waiting(store, error) < 0 ? -1 : put_now(store, key, value, error);
    store->waiting[store->waiting_count++] = tr_bytes_copy(&store->waiting_arena, key);
    store->waiting[store->waiting_count++] = tr_bytes_copy(&store->waiting_arena, value);
    return store->waiting_count < TR_COUNT(store->waiting) ? 0 : put_waiting(store, error);
}

static int store_remove(tr_store *base, tr_bytes key, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    TR_TRY(put_waiting(store, error));
    int done = change(store, REMOVE_SMALL, key, NULL, error);
    if (done == 0)
        done = change(store, REMOVE_LARGE, key, NULL, error) < 0 ? -1 : change(store, REMOVE, key, NULL, error);
    return done < 0 ? -1 : 0;
}

static int store_remove_prefix(tr_store *base, tr_bytes prefix, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    tr_bytes end = range_end(store, prefix);
    TR_TRY(put_waiting(store, error));
    TR_TRY(change(store, REMOVE_RANGE, prefix, &end, error));
    TR_TRY(change(store, REMOVE_LARGE_RANGE, prefix, &end, error));
    return 0;
}

static int visit_row(sqlite_store *store, sqlite3_stmt *row, tr_store_visitor *visit, void *context, tr_error *error)
{
    tr_bytes key = column_bytes(row, 0);
    if (sqlite3_column_type(row, 1) != SQLITE_NULL)
        return visit(context, key, column_bytes(row, 1), error);
    TR_AUTO(tr_buffer) value = {0};
    TR_TRY(read_value(store, GET_LARGE, key, &value, error));
    return visit(context, key, tr_buffer_bytes(&value), error);
}

static int scan_range(sqlite_store *store, tr_bytes low, tr_bytes end, bool reverse, tr_store_visitor *visit,
                      void *context, tr_error *error)
{
    sqlite3_stmt *statement = store->statements[reverse ? SCAN_BACK : SCAN];
    TR_TRY(put_waiting(store, error));
    TR_TRY(begin(store, error));
    bind_bytes(statement, 1, low);
    bind_bytes(statement, 2, end);
    int code, result = 0;
    while (!result && (code = sqlite3_step(statement)) != SQLITE_DONE)
        result = code == SQLITE_ROW ? visit_row(store, statement, visit, context, error) : fail(store, error);
    sqlite3_reset(statement);
    return result < 0 ? -1 : 0;
}

static int store_scan(tr_store *base, tr_bytes prefix, bool reverse, tr_store_visitor *visit, void *context,
                      tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    return scan_range(store, prefix, range_end(store, prefix), reverse, visit, context, error);
}

static int store_seek(tr_store *base, tr_bytes prefix, tr_bytes from, bool reverse, tr_store_visitor *visit,
                      void *context, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    return scan_range(store, reverse ? prefix : from, reverse ? from : range_end(store, prefix), reverse, visit,
                      context, error);
}

static int store_commit(tr_store *base, tr_error *error)
{
    sqlite_store *store = (sqlite_store *)base;
    TR_TRY(put_waiting(store, error));
    return sqlite3_get_autocommit(store->database) ? 0 : execute(store, COMMIT, error);
}

static void close_store(sqlite_store *store)
{
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(store->statements[i]);
    sqlite3_close(store->database);
    if (store->lock_fd >= 0)
        close(store->lock_fd);
    tr_buffer_free(&store->range_end);
    tr_arena_free(&store->waiting_arena);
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

static int set_up(sqlite_store *store, int version, tr_error *error)
{
    /*
     * Large states are cached by their user and read in order of key, so few pages are kept here; at 8 KiB, a
     * write-back takes half the system calls. EXTRA is FULL under a WAL, and stays durable where the file system cannot
     * have one. Without FAST, Debian's SQLite writes zeros over every page that is freed.
     */
    const char *settings = "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = EXTRA;"
                           "PRAGMA cache_size = -2048; PRAGMA journal_size_limit = 67108864;"
                           "PRAGMA secure_delete = FAST";
    TR_AUTO(char) *create = tr_format("BEGIN; CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID;"
                                      "CREATE TABLE large (key BLOB UNIQUE, value BLOB NOT NULL);"
                                      "PRAGMA user_version = %d; COMMIT",
                                      FORMAT_VERSION);
    if (sqlite3_exec(store->database, settings, NULL, NULL, NULL) != SQLITE_OK ||
        (!version && sqlite3_exec(store->database, create, NULL, NULL, NULL) != SQLITE_OK))
        return fail(store, error);
    return 0;
}

int tr_store_open(const char *directory, const char *name, bool writable, tr_store **result, tr_error *error)
{
    TR_AUTO(sqlite_store) *store = tr_alloc(sizeof *store);
    *store = (sqlite_store){
        .base = {store_get, store_put, store_remove, store_remove_prefix, store_scan, store_commit, store_close,
                 store_seek},
        .path = tr_format("%s/%s.db", directory, name),
        .lock_fd = -1,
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
    if (writable)
        TR_TRY(set_up(store, version, error));
    else if (!version)
        return 0;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        if (sqlite3_prepare_v3(store->database, statement_texts[i], -1, SQLITE_PREPARE_PERSISTENT,
                               &store->statements[i], NULL) != SQLITE_OK)
            return fail(store, error);
    *result = &TR_TAKE(store)->base;
    return 0;
}
