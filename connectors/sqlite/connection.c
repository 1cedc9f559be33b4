#include "connectors/sqlite/connection.h"

#include "connectors/sqlite/values.h"

enum {
    BUSY_PAUSE_MS = 10,
    BUSY_LIMIT_MS = 30000,
    STEPS_BETWEEN_LOOKS = 1000000,
};

static int wait_while_busy(void *context, int pauses)
{
    const tr_sqlite *self = context;
    return pauses < BUSY_LIMIT_MS / BUSY_PAUSE_MS && !tr_readable(self->stop_fd, BUSY_PAUSE_MS);
}

static int is_stopped(void *context)
{
    return tr_readable(((const tr_sqlite *)context)->stop_fd, 0);
}

/* The last call's result code decides the kind of error. */
static int fail(const tr_sqlite *self, tr_error *error)
{
    const char *message = sqlite3_errmsg(self->raw);
    switch (sqlite3_errcode(self->raw) & 0xff) {
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH:
    case SQLITE_TOOBIG:
        return tr_fail(error, TR_DATA, "%s", message);
    case SQLITE_INTERRUPT:
    case SQLITE_BUSY:
        if (tr_readable(self->stop_fd, 0))
            return tr_fail(error, TR_STOPPED, "stopped");
        return tr_fail(error, TR_RETRY, "%s: %s", self->path, message);
    case SQLITE_FULL:
        return tr_fail(error, TR_RETRY, "%s: %s; make room on that disk", self->path, message);
    case SQLITE_IOERR:
    case SQLITE_NOMEM:
    case SQLITE_PROTOCOL:
        return tr_fail(error, TR_RETRY, "%s: %s", self->path, message);
    case SQLITE_CANTOPEN:
        return tr_fail(error, TR_CONFIG, "%s: %s (%s)", self->path, message, strerror(sqlite3_system_errno(self->raw)));
    default:
        return tr_fail(error, TR_CONFIG, "%s: %s", self->path, message);
    }
}

int tr_sqlite_open(tr_sqlite *self, const char *path, int flags, int stop_fd, tr_error *error)
{
    *self = (tr_sqlite){.path = path, .stop_fd = stop_fd};
    /* Some names, such as ":memory:" and "file:x", would otherwise not be files. */
    TR_AUTO(char) *file = tr_format("%s%s", *path == '/' ? "" : "./", path);
    if (sqlite3_open_v2(file, &self->raw, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK) {
        fail(self, error);
        tr_sqlite_close(self);
        return -1;
    }
    sqlite3_busy_handler(self->raw, wait_while_busy, self);
    sqlite3_progress_handler(self->raw, STEPS_BETWEEN_LOOKS, is_stopped, self);
    /* A quoted name that is no column must be an error, and not a string. */
    sqlite3_db_config(self->raw, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sqlite3_create_function(self->raw, "tailrace_number", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, tr_sqlite_number,
                            NULL, NULL);
    return 0;
}

void tr_sqlite_close(tr_sqlite *self)
{
    sqlite3_close_v2(TR_TAKE(self->raw));
}

int tr_sqlite_run(tr_sqlite *self, tr_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    if (!sql)
        return tr_fail(error, TR_RETRY, "%s: out of memory", self->path);
    int status = sqlite3_exec(self->raw, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
    return status == SQLITE_OK ? 0 : fail(self, error);
}

int tr_sqlite_prepare(tr_sqlite *self, sqlite3_stmt **statement, tr_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    if (!sql)
        return tr_fail(error, TR_RETRY, "%s: out of memory", self->path);
    int status = sqlite3_prepare_v2(self->raw, sql, -1, statement, NULL);
    sqlite3_free(sql);
    return status == SQLITE_OK ? 0 : fail(self, error);
}

int tr_sqlite_step(tr_sqlite *self, sqlite3_stmt *statement, tr_error *error)
{
    int status = sqlite3_step(statement);
    if (status == SQLITE_ROW)
        return 1;
    status = status == SQLITE_DONE ? 0 : fail(self, error);
    sqlite3_reset(statement);
    return status;
}
