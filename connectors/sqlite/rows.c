/* Applies changes. In a statement, ?1 to ?N are the new row's N cells, and the next N are the old row's. */
#include "connectors/sqlite/sink.h"
#include "connectors/sqlite/values.h"

enum {
    MOST_STATEMENTS = 1024,
    INDEX_AFTER_STEPS = 10000, /* rows that a statement may pass over before its table gets an index */
};

typedef enum {
    INSERT,
    UPDATE,     /* the row with the new row's key */
    UPDATE_OLD, /* the row that the old row means */
    DELETE,
    DISPLACE, /* removes the row that has the key to which another is about to move */
} verb;

/* A change, with the key complete in both rows. */
typedef struct {
    tr_sqlite_writer *sink;
    tr_sqlite_target *target;
    const tr_table *table;
    const tr_value *before, *after;
} row_change;

static bool is_written(const row_change *self, uint32_t column)
{
    return self->after[column].state != TR_ABSENT && !self->target->columns[column]->generated;
}

static bool is_compared(const row_change *self, uint32_t column)
{
    return tr_column_set_has(self->table->key, column) ||
           (tr_finds_by_values(self->table) && self->before[column].state != TR_ABSENT &&
            !self->target->columns[column]->generated);
}

static void add_key_match(tr_buffer *sql, const row_change *self, bool old)
{
    const tr_table *table = self->table;
    for (uint32_t i = 0; i < table->key.count; i++) {
        uint32_t column = table->key.items[i];
        uint32_t parameter = column + 1 + (old ? table->column_count : 0);
        tr_buffer_add_string(sql, i ? " AND " : "");
        tr_sqlite_add_name(sql, table->columns[column].name);
        tr_buffer_printf(sql, " IS ?%u", parameter);
        if (!self->target->relation.collates)
            continue;
        /* The first test can use the index, and this one tells apart the keys that its collation does not. */
        tr_buffer_add_string(sql, " AND ");
        tr_sqlite_add_name(sql, table->columns[column].name);
        tr_buffer_printf(sql, " IS ?%u COLLATE BINARY", parameter);
    }
}

static void add_pair(tr_buffer *names, tr_buffer *values, const char *name, uint32_t parameter)
{
    tr_buffer_add_string(names, names->length ? ", " : "");
    tr_sqlite_add_name(names, name);
    tr_buffer_printf(values, "%s?%u", values->length ? ", " : "", parameter);
}

static void add_old_match(tr_buffer *sql, const row_change *self)
{
    const tr_table *table = self->table;
    if (!tr_finds_by_values(table)) {
        add_key_match(sql, self, true);
        return;
    }
    const char *rowid = tr_sqlite_rowid_name(table);
    tr_buffer_printf(sql, "%s = (SELECT %s FROM ", rowid, rowid);
    tr_sqlite_add_name(sql, self->target->relation.name);
    tr_buffer_add_string(sql, " WHERE ");
    /* Of two rows that share a deferrable key for now, the one that equals the old row. */
    add_key_match(sql, self, true);
    tr_buffer_add_string(sql, table->key.count ? " ORDER BY " : "");
    /* As one row value, since SQLite takes a chain of at most 1000 ANDs. */
    TR_AUTO(tr_buffer) names = {0}, values = {0}, exact = {0};
    for (uint32_t column = 0; column < table->column_count; column++) {
        if (!is_compared(self, column))
            continue;
        uint32_t parameter = table->column_count + column + 1;
        add_pair(&names, &values, table->columns[column].name, parameter);
        tr_buffer_printf(&exact, "%s?%u COLLATE BINARY", exact.length ? ", " : "", parameter);
    }
    if (self->target->relation.collates)
        tr_buffer_printf(sql, "(%s) IS (%s) AND ", tr_buffer_string(&names), tr_buffer_string(&exact));
    tr_buffer_printf(sql, "(%s) IS (%s) %s LIMIT 1)", tr_buffer_string(&names), tr_buffer_string(&values),
                     table->key.count ? "DESC" : "");
}

static bool is_set(const row_change *self, verb action, uint32_t column)
{
    return is_written(self, column) && (action != UPDATE || !tr_column_set_has(self->table->key, column));
}

static void add_insert_or_update(tr_buffer *sql, const row_change *self, verb action)
{
    TR_AUTO(tr_buffer) names = {0}, values = {0};
    for (uint32_t column = 0; column < self->table->column_count; column++)
        if (is_set(self, action, column))
            add_pair(&names, &values, self->table->columns[column].name, column + 1);
    /* With nothing to set, an update must still say whether the row is there. */
    if (!names.length) {
        tr_sqlite_add_name(&names, self->table->columns[0].name);
        tr_sqlite_add_name(&values, self->table->columns[0].name);
    }
    tr_buffer_printf(sql, action == INSERT ? "INSERT %s INTO " : "UPDATE %s ", self->target->relation.on_conflict);
    tr_sqlite_add_name(sql, self->target->relation.name);
    tr_buffer_printf(sql, action == INSERT ? " (%s) VALUES (%s)" : " SET (%s) = (%s) WHERE ", tr_buffer_string(&names),
                     tr_buffer_string(&values));
}

static void add_statement(tr_buffer *sql, const row_change *self, verb action)
{
    if (action == DELETE || action == DISPLACE) {
        tr_buffer_add_string(sql, "DELETE FROM ");
        tr_sqlite_add_name(sql, self->target->relation.name);
        tr_buffer_add_string(sql, " WHERE ");
    } else {
        add_insert_or_update(sql, self, action);
    }
    if (action == UPDATE || action == DISPLACE)
        add_key_match(sql, self, false);
    else if (action != INSERT)
        add_old_match(sql, self);
    if (action != DISPLACE)
        return;
    tr_buffer_add_string(sql, " AND NOT (");
    add_key_match(sql, self, true);
    tr_buffer_add_string(sql, ") AND EXISTS (SELECT 1 FROM ");
    tr_sqlite_add_name(sql, self->target->relation.name);
    tr_buffer_add_string(sql, " WHERE ");
    add_key_match(sql, self, true);
    tr_buffer_add_char(sql, ')');
}

void tr_sqlite_forget_statements(tr_sqlite_writer *self)
{
    TR_MAP_EACH (entry, &self->statements)
        sqlite3_finalize(entry->value);
    tr_map_free(&self->statements);
}

/* A statement depends on the binding, the verb and which cells are absent. */
static int statement_for(const row_change *self, verb action, sqlite3_stmt **statement, tr_error *error)
{
    tr_sqlite_writer *sink = self->sink;
    tr_buffer *key = &sink->scratch;
    key->length = 0;
    tr_buffer_add(key, &self->target->serial, sizeof self->target->serial);
    tr_buffer_add_char(key, (char)action);
    for (uint32_t column = 0; column < self->table->column_count; column++)
        tr_buffer_add_char(key, (char)((self->after && self->after[column].state == TR_ABSENT) |
                                       (self->before && self->before[column].state == TR_ABSENT) << 1));
    if ((*statement = tr_map_find(&sink->statements, key->data, key->length)))
        return 0;
    if (sink->statements.entries.count >= MOST_STATEMENTS)
        tr_sqlite_forget_statements(sink);
    TR_AUTO(tr_buffer) sql = {0};
    add_statement(&sql, self, action);
    TR_TRY(tr_sqlite_prepare(&sink->sqlite, statement, error, "%s", tr_buffer_string(&sql)));
    *tr_map_slot(&sink->statements, key->data, key->length) = *statement;
    return 0;
}

/* SQLite has one code for a table that has changed under a statement, and for an expression of the user's, in an index
 * or a trigger, that fails on a row. Only after the second does the statement still compile. */
static int blame_row(tr_sqlite *sqlite, sqlite3_stmt *statement, tr_error *error)
{
    if (sqlite3_errcode(sqlite->raw) != SQLITE_ERROR)
        return -1;
    TR_AUTO(char) *message = tr_strdup(sqlite3_errmsg(sqlite->raw));
    TR_AUTO(sqlite3_stmt) *again = NULL;
    TR_TRY(tr_sqlite_prepare(sqlite, &again, error, "%s", sqlite3_sql(statement)));
    return tr_fail(error, TR_DATA, "%s", message);
}

/* Returns how many rows it changed. */
static int run(const row_change *self, verb action, tr_error *error)
{
    tr_sqlite_writer *sink = self->sink;
    sqlite3_stmt *statement;
    TR_TRY(statement_for(self, action, &statement, error));
    int count = (int)self->table->column_count, parameters = sqlite3_bind_parameter_count(statement);
    for (int i = 0; i < parameters; i++) {
        const tr_value *row = i < count ? self->after : self->before;
        const tr_column *column = &self->table->columns[i % count];
        if (row && tr_sqlite_bind(statement, i + 1, column->type, &row[i % count], &sink->row_arena, &sink->scratch,
                                  error) < 0)
            return column->withheld ? tr_database_fail_unfit(column, self->target->columns[i % count]->type, error)
                                    : tr_wrap(error, "column %s", column->name);
    }
    if (tr_sqlite_step(&sink->sqlite, statement, error) < 0)
        return blame_row(&sink->sqlite, statement, error);
    int changed = sqlite3_changes(sink->sqlite.raw);
    if (!self->target->indexed &&
        sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_FULLSCAN_STEP, 0) > INDEX_AFTER_STEPS)
        TR_TRY(tr_sqlite_ensure_index(sink, self->target, error));
    return changed;
}

static int put(const row_change *self, tr_error *error)
{
    int changed = run(self, UPDATE, error);
    if (changed != 0)
        return changed;
    if (!tr_row_has_absent(self->table, self->after))
        return run(self, INSERT, error);
    return self->table->partial_needs_row ? tr_fail(error, TR_DATA, TR_PARTIAL_WITHOUT_ROW) : 0;
}

static int move(const row_change *self, tr_error *error)
{
    tr_sqlite *sqlite = &self->sink->sqlite;
    TR_TRY(tr_sqlite_run(sqlite, error, "SAVEPOINT move"));
    int changed = run(self, DISPLACE, error);
    if (changed >= 0)
        changed = run(self, UPDATE_OLD, error);
    if (changed == 0 && !tr_row_has_absent(self->table, self->after))
        changed = put(self, error);
    if (changed < 0 && (error->kind != TR_DATA || sqlite3_get_autocommit(sqlite->raw)))
        return -1;
    TR_TRY(tr_sqlite_run(sqlite, error, changed < 0 ? "ROLLBACK TO move; RELEASE move" : "RELEASE move"));
    return changed;
}

static bool same_key(const row_change *self)
{
    for (uint32_t i = 0; i < self->table->key.count; i++) {
        uint32_t column = self->table->key.items[i];
        const tr_value *old = &self->before[column], *new = &self->after[column];
        bool has_bytes =
            old->state == TR_TEXT || (old->state == TR_SET && self->table->columns[column].type->kind == TR_STRING);
        /* Equal values that this misses only take the slower way. */
        if (old->state != new->state || old->length != new->length ||
            (has_bytes ? old->length && memcmp(old->bytes, new->bytes, old->length) != 0 : old->i64 != new->i64))
            return false;
    }
    return true;
}

/* An old row's cell is tested too, since it would otherwise find the row that has what SQLite makes of it. */
static int test_values(const row_change *self, tr_error *error)
{
    for (uint32_t i = 0; i < self->table->column_count; i++) {
        const tr_sqlite_column *real = self->target->doubtful[i];
        const tr_column *column = &self->table->columns[i];
        const tr_value *rows[] = {self->after, real && self->before && is_compared(self, i) ? self->before : NULL};
        for (size_t j = 0; real && j < TR_COUNT(rows); j++)
            if (rows[j] && tr_sqlite_would_alter(real->affinity, column->type, &rows[j][i], &self->sink->row_arena,
                                                 &self->sink->scratch))
                return tr_database_fail_unfit(column, real->type, error);
    }
    return 0;
}

/* With no key, if the old row is missing, as after a dead letter, the new one is added. */
static int rewrite(const row_change *self, tr_error *error)
{
    int changed = run(self, UPDATE_OLD, error);
    return changed || self->table->key.count || tr_row_has_absent(self->table, self->after) ? changed
                                                                                            : run(self, INSERT, error);
}

static int apply(const row_change *self, tr_op op, tr_error *error)
{
    if (self->target->doubtful)
        TR_TRY(test_values(self, error));
    if (!self->after)
        return run(self, DELETE, error);
    int row_id = self->target->row_id;
    if (row_id >= 0 && self->after[row_id].state == TR_NULL)
        return tr_fail(error, TR_DATA, "column %s is NULL, and is the primary key", self->table->columns[row_id].name);
    if (self->before && tr_finds_by_values(self->table))
        return rewrite(self, error);
    if (self->before && !same_key(self))
        return move(self, error);
    bool may_repeat = !self->table->key.count || (self->table->key_deferrable && op == TR_INSERT);
    return may_repeat ? run(self, INSERT, error) : put(self, error);
}

/*
 * No later change can name the old row of an update in a table with no key, so that row goes even if the update is set
 * aside. If the old row is one that the table cannot hold, the new row may well fit.
 */
static int salvage(const row_change *self, tr_error *error)
{
    row_change removal = *self, addition = *self;
    removal.after = addition.before = NULL;
    int status = self->target->doubtful ? test_values(&removal, error) : 0;
    if (status == 0)
        status = apply(&removal, TR_DELETE, error);
    else if (!tr_row_has_absent(self->table, self->after))
        status = apply(&addition, TR_INSERT, error);
    return status < 0 && (error->kind != TR_DATA || sqlite3_get_autocommit(self->sink->sqlite.raw)) ? -1 : 0;
}

static tr_value *copy_row(tr_sqlite_writer *self, const tr_table *table, const tr_value *row)
{
    size_t size = table->column_count * sizeof *row;
    return memcpy(tr_arena_take(&self->row_arena, size), row, size);
}

int tr_sqlite_write_rows(tr_database *database, const tr_staging *staging, const tr_change *changes, size_t count,
                         tr_error *error)
{
    tr_sqlite_writer *self = (tr_sqlite_writer *)database;
    const tr_table *table = changes->table;
    tr_sqlite_target *target;
    TR_TRY(tr_sqlite_target_of(self, table, staging, &target, error));
    for (const tr_change *change = changes; change < changes + count; change++) {
        tr_arena_reset(&self->row_arena);
        row_change row = {self, target, table,
                          change->op == TR_UPDATE || change->op == TR_DELETE ? change->before : NULL,
                          change->op != TR_DELETE ? change->after : NULL};
        if (row.before && row.after) {
            tr_value *before = copy_row(self, table, row.before), *after = copy_row(self, table, row.after);
            tr_complete_update(table, before, after);
            row.before = before;
            row.after = after;
        }
        if (apply(&row, change->op, error) >= 0)
            continue;
        if (error->kind != TR_DATA)
            return tr_wrap(error, "writing %s to the sink", table->full_name);
        /* The user's ON CONFLICT ROLLBACK, say, has undone the rows before this one too. */
        if (sqlite3_get_autocommit(self->sqlite.raw))
            return tr_wrap(error, "the sink's table %s rolled the transaction back", table->full_name);
        TR_TRY(tr_database_reject(database, change, error));
        if (row.before && row.after && !table->key.count && salvage(&row, error) < 0)
            return tr_wrap(error, "writing %s to the sink", table->full_name);
    }
    return 0;
}
