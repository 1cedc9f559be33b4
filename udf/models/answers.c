#include "udf/models/answers.h"

#include <inttypes.h>
#include <pthread.h>
#include <sqlite3.h>

#include "core/storage/directory.h"

enum { FORMAT_VERSION = 1, BUSY_MS = 30000 };
enum { VERSION, SET_UP_COUNT, FIND = SET_UP_COUNT, ADD, USED_BYTES, DROP_OLDEST, STATEMENT_COUNT };

static const char *const statement_texts[STATEMENT_COUNT] = {
    [VERSION] = "PRAGMA user_version",
    [FIND] = "SELECT answer FROM answers WHERE question = ?1",
    [ADD] = "INSERT OR IGNORE INTO answers VALUES (?1, ?2)",
    [USED_BYTES] = ("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
                    "pragma_page_size"),
    [DROP_OLDEST] = "DELETE FROM answers WHERE rowid < (SELECT min(rowid) + 32 FROM answers)",
};

struct tr_answers {
    char *path;
    int64_t limit;
    sqlite3 *database;
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

static int fail(const tr_answers *self, tr_error *error)
{
    int code = sqlite3_errcode(self->database);
    bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    bool passes = code == SQLITE_BUSY || code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_NOMEM;
    return tr_fail(error, passes ? TR_RETRY : TR_CONFIG, "%s: %s%s", self->path, sqlite3_errmsg(self->database),
                   damaged ? "; remove the file, which only saves calls" : "");
}

static int execute(tr_answers *self, const char *sql, tr_error *error)
{
    return sqlite3_exec(self->database, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : fail(self, error);
}

/* Sets `number`, which may be NULL, to the first cell of the result. */
static int run(tr_answers *self, int which, int64_t *number, tr_error *error)
{
    sqlite3_stmt *statement = self->statements[which];
    int code = sqlite3_step(statement), status = code == SQLITE_ROW || code == SQLITE_DONE ? 0 : fail(self, error);
    if (number)
        *number = sqlite3_column_int64(statement, 0);
    sqlite3_reset(statement);
    return status;
}

static int prepare(tr_answers *self, size_t from, size_t to, tr_error *error)
{
    for (size_t i = from; i < to; i++)
        if (sqlite3_prepare_v2(self->database, statement_texts[i], -1, &self->statements[i], NULL) != SQLITE_OK)
            return fail(self, error);
    return 0;
}

static int set_up(tr_answers *self, tr_error *error)
{
    if (sqlite3_open_v2(self->path, &self->database, SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                        NULL) != SQLITE_OK)
        return fail(self, error);
    sqlite3_busy_timeout(self->database, BUSY_MS);
    int64_t version;
    TR_TRY(prepare(self, 0, SET_UP_COUNT, error));
    TR_TRY(run(self, VERSION, &version, error));
    if (version > FORMAT_VERSION)
        return tr_fail(error, TR_CONFIG, "%s was written by a newer tailrace; upgrade this one, or remove the file",
                       self->path);
    TR_AUTO(char) *create = tr_format("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;"
                                      "CREATE TABLE IF NOT EXISTS answers (question BLOB UNIQUE, answer BLOB);"
                                      "PRAGMA user_version = %d; COMMIT",
                                      FORMAT_VERSION);
    TR_TRY(version ? 0 : execute(self, create, error));
    TR_TRY(execute(self, "PRAGMA synchronous = NORMAL", error));
    return prepare(self, SET_UP_COUNT, STATEMENT_COUNT, error);
}

int tr_answers_open(const tr_model *model, tr_answers **answers, tr_error *error)
{
    /* SQLite does not wait for its turn to give a new file a WAL. */
    static pthread_mutex_t creating = PTHREAD_MUTEX_INITIALIZER;
    *answers = NULL;
    if (!model->directory || !model->cache_mib)
        return 0;
    TR_TRY(tr_directory_make(model->directory, error));
    tr_answers *self = tr_alloc(sizeof *self);
    *self = (tr_answers){tr_format("%s/model-%016" PRIx64 ".db", model->directory, tr_hash_string(model->name, 0)),
                         model->cache_mib << 20};
    pthread_mutex_lock(&creating);
    int status = set_up(self, error);
    pthread_mutex_unlock(&creating);
    if (status < 0)
        tr_answers_close(self);
    else
        *answers = self;
    return status;
}

int tr_answers_find(tr_answers *self, const uint8_t *hash, tr_arena *arena, tr_bytes *answer, tr_error *error)
{
    if (!self)
        return 0;
    sqlite3_stmt *statement = self->statements[FIND];
    sqlite3_bind_blob(statement, 1, hash, TR_QUESTION_HASH_BYTES, SQLITE_STATIC);
    int code = sqlite3_step(statement), found = code == SQLITE_ROW ? 1 : code == SQLITE_DONE ? 0 : fail(self, error);
    if (found > 0) {
        const void *data = sqlite3_column_blob(statement, 0);
        *answer = tr_bytes_copy(arena, (tr_bytes){data, (size_t)sqlite3_column_bytes(statement, 0)});
    }
    sqlite3_reset(statement);
    return found;
}

static int add_all(tr_answers *self, const uint8_t *const *hashes, const tr_bytes *added, size_t count, tr_error *error)
{
    for (size_t i = 0; i < count; i++) {
        sqlite3_bind_blob(self->statements[ADD], 1, hashes[i], TR_QUESTION_HASH_BYTES, SQLITE_STATIC);
        sqlite3_bind_blob64(self->statements[ADD], 2, added[i].data, added[i].length, SQLITE_STATIC);
        TR_TRY(added[i].data ? run(self, ADD, NULL, error) : 0);
    }
    for (int64_t used;;) {
        TR_TRY(run(self, USED_BYTES, &used, error));
        if (used <= self->limit)
            return 0;
        TR_TRY(run(self, DROP_OLDEST, NULL, error));
        if (!sqlite3_changes(self->database))
            return 0;
    }
}

int tr_answers_add(tr_answers *self, const uint8_t *const *hashes, const tr_bytes *added, size_t count, tr_error *error)
{
    if (!self)
        return 0;
    TR_TRY(execute(self, "BEGIN IMMEDIATE", error));
    if (add_all(self, hashes, added, count, error) == 0 && execute(self, "COMMIT", error) == 0)
        return 0;
    sqlite3_exec(self->database, "ROLLBACK", NULL, NULL, NULL);
    return -1;
}

void tr_answers_close(tr_answers *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(self->statements[i]);
    sqlite3_close(self->database);
    free(self->path);
    free(self);
}
