/* Creating tables, and binding each version of one to what the file holds. */
#include <ctype.h>

#include "connectors/sqlite/sink.h"
#include "connectors/sqlite/values.h"

/* SQLite keeps a table's definition as it was typed, comments too. */
#define OWN_TABLE_MARK "/* made by tailrace */"

const char *tr_sqlite_name_of(const tr_table *table, tr_arena *arena)
{
    bool bare = !table->schema || tr_same(table->schema, "public") || tr_same(table->schema, "main");
    return bare ? table->name : tr_arena_format(arena, "%s.%s", table->schema, table->name);
}

const char *tr_sqlite_place_of(tr_sqlite_writer *self, const tr_table *table)
{
    tr_arena *arena = &self->database.arena;
    return self->database.rehearsing ? tr_database_stand_in(table, arena) : tr_sqlite_name_of(table, arena);
}

/* SQLite ignores the case of ASCII letters in names. */
static char *folded(tr_arena *arena, const char *name)
{
    char *copy = tr_arena_string(arena, name);
    for (char *c = copy; *c; c++)
        *c = isascii(*c) ? (char)tolower(*c) : *c;
    return copy;
}

const char *tr_sqlite_rowid_name(const tr_table *table)
{
    static const char *const names[] = {"_rowid_", "rowid", "oid"};
    for (size_t i = 0; i < TR_COUNT(names); i++) {
        bool hidden = false;
        for (uint32_t column = 0; column < table->column_count; column++)
            hidden |= strcasecmp(table->columns[column].name, names[i]) == 0;
        if (!hidden)
            return names[i];
    }
    return NULL;
}

int tr_sqlite_check_names(tr_sqlite_writer *self, const tr_table *table, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    const char *name = folded(&arena, tr_sqlite_name_of(table, &arena));
    if (tr_starts_with(name, "tailrace_") || tr_starts_with(name, "sqlite_"))
        return tr_fail(error, TR_CONFIG,
                       "table %s: names that start with tailrace_ or sqlite_ are reserved; rename it in a route",
                       table->full_name);
    if (!tr_sqlite_rowid_name(table))
        return tr_fail(error, TR_CONFIG,
                       "table %s: the sink needs one of the names _rowid_, rowid and oid; rename such a column in a "
                       "projection",
                       table->full_name);
    TR_AUTO(tr_map) seen = {0};
    for (uint32_t i = 0; i < table->column_count; i++) {
        const char *column = table->columns[i].name, *key = folded(&arena, column), *other = tr_map_get(&seen, key);
        if (other)
            return tr_fail(error, TR_CONFIG,
                           "table %s: SQLite cannot tell columns %s and %s apart; rename one in a projection",
                           table->full_name, other, column);
        tr_map_put(&seen, key, (void *)column);
    }
    return tr_database_reserve(&self->database, table, name, error);
}

static bool mentions(const tr_sqlite_relation *relation, const char *word)
{
    return relation->sql && strcasestr(relation->sql, word);
}

int tr_sqlite_describe(tr_sqlite *sqlite, const char *name, tr_arena *arena, tr_sqlite_relation *relation,
                       tr_error *error)
{
    TR_AUTO(sqlite3_stmt) *facts = NULL, *columns = NULL;
    TR_TRY(tr_sqlite_prepare(sqlite, &facts, error,
                             "SELECT max(type = 'table' AND instr(sql, %Q) > 0), max(type = 'trigger'),"
                             " (SELECT count(*) FROM pragma_table_xinfo(%Q)), max(iif(type = 'table', sql, NULL))"
                             " FROM " TR_SQLITE_SCHEMAS " WHERE tbl_name = %Q COLLATE NOCASE",
                             OWN_TABLE_MARK, name, name));
    TR_TRY(tr_sqlite_step(sqlite, facts, error));
    size_t count = (size_t)sqlite3_column_int(facts, 2);
    tr_sqlite_column *items = TR_NEW(arena, tr_sqlite_column, count);
    *relation = (tr_sqlite_relation){.name = tr_arena_string(arena, name),
                                     .sql = tr_arena_string(arena, tr_sqlite_text(facts, 3)),
                                     .exists = count > 0,
                                     .own = sqlite3_column_int(facts, 0),
                                     .has_triggers = sqlite3_column_int(facts, 1),
                                     .columns = items};
    relation->collates = mentions(relation, "collate");
    bool resolves = mentions(relation, "conflict") && (mentions(relation, "replace") || mentions(relation, "ignore"));
    relation->on_conflict = resolves ? "OR ABORT" : "";
    TR_TRY(tr_sqlite_prepare(sqlite, &columns, error,
                             "SELECT name, type, dflt_value, \"notnull\", hidden, pk FROM pragma_table_xinfo(%Q)",
                             name));
    int more = 0;
    while (relation->column_count < count && (more = tr_sqlite_step(sqlite, columns, error)) > 0)
        items[relation->column_count++] = (tr_sqlite_column){
            .name = tr_arena_string(arena, tr_sqlite_text(columns, 0)),
            .type = tr_arena_string(arena, tr_sqlite_text(columns, 1)),
            .default_sql = tr_arena_string(arena, tr_sqlite_text(columns, 2)),
            .affinity = tr_same(tr_sqlite_text(columns, 1), "ANY") && mentions(relation, "strict")
                            ? "BLOB"
                            : tr_sqlite_affinity(tr_sqlite_text(columns, 1)),
            .not_null = sqlite3_column_int(columns, 3),
            .generated = sqlite3_column_int(columns, 4),
            .in_primary_key = sqlite3_column_int(columns, 5),
        };
    return more < 0 ? -1 : 0;
}

const tr_sqlite_column *tr_sqlite_column_named(const tr_sqlite_relation *relation, const char *name)
{
    for (size_t i = 0; i < relation->column_count; i++)
        if (sqlite3_stricmp(relation->columns[i].name, name) == 0)
            return &relation->columns[i];
    return NULL;
}

static bool is_key_name(const tr_table *table, const char *name)
{
    for (uint32_t i = 0; i < table->key.count; i++)
        if (sqlite3_stricmp(table->columns[table->key.items[i]].name, name) == 0)
            return true;
    return false;
}

/* The key's columns or, if there is none, all. */
static void add_identity(tr_buffer *sql, const tr_table *table)
{
    for (uint32_t i = 0; i < (table->key.count ? table->key.count : table->column_count); i++) {
        tr_buffer_add_string(sql, i ? ", " : "");
        tr_sqlite_add_name(sql, table->columns[table->key.count ? table->key.items[i] : i].name);
    }
}

int tr_sqlite_create(tr_sqlite_writer *self, const tr_sqlite_relation *relation, const tr_table *keyed, tr_error *error)
{
    /* SQLite cannot defer a key, so such a table only gets an index. */
    bool has_key = keyed && keyed->key.count && !keyed->key_deferrable, primary = has_key && tr_key_is_required(keyed);
    TR_AUTO(tr_buffer) sql = {0};
    for (size_t i = 0; i < relation->column_count; i++) {
        const tr_sqlite_column *column = &relation->columns[i];
        tr_buffer_add_string(&sql, i ? ", " : "");
        tr_sqlite_add_name(&sql, column->name);
        tr_buffer_printf(&sql, " %s%s", column->type, column->clauses ? column->clauses : "");
        if (primary && is_key_name(keyed, column->name))
            tr_buffer_add_string(&sql, TR_SQLITE_KEY_CLAUSE);
    }
    if (has_key) {
        tr_buffer_add_string(&sql, primary ? ", PRIMARY KEY (" : ", UNIQUE (");
        add_identity(&sql, keyed);
        tr_buffer_add_char(&sql, ')');
    }
    return tr_sqlite_run(&self->sqlite, error, "CREATE %s TABLE \"%w\" " OWN_TABLE_MARK " (%s)",
                         self->database.rehearsing ? "TEMP" : "", relation->name, tr_buffer_string(&sql));
}

static int create_table(tr_sqlite_writer *self, const char *name, const tr_table *table, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_sqlite_column *columns = TR_NEW(&arena, tr_sqlite_column, table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++)
        columns[i] = (tr_sqlite_column){table->columns[i].name, tr_sqlite_type(table->columns[i].type)};
    tr_sqlite_relation wanted = {.name = name, .columns = columns, .column_count = table->column_count};
    tr_database_set_note(&self->database, "key", name, NULL);
    return tr_sqlite_create(self, &wanted, table, error);
}

int tr_sqlite_add_column(tr_sqlite_writer *self, const tr_sqlite_relation *relation, const tr_column *column,
                         tr_error *error)
{
    tr_sqlite *sqlite = &self->sqlite;
    const tr_sqlite_column *present = tr_sqlite_column_named(relation, column->name);
    if (!present)
        TR_TRY(tr_sqlite_run(sqlite, error, "ALTER TABLE \"%w\" ADD COLUMN \"%w\" %s", relation->name, column->name,
                             tr_sqlite_type(column->type)));
    if (!column->fill || (present && present->generated))
        return 0;
    TR_AUTO(sqlite3_stmt) *fill = NULL;
    TR_TRY(tr_sqlite_prepare(sqlite, &fill, error, "UPDATE \"%w\" SET \"%w\" = ?1 WHERE \"%w\" IS NULL", relation->name,
                             column->name, column->name));
    tr_value cell = {.bytes = column->fill, .length = (uint32_t)strlen(column->fill), .state = TR_TEXT};
    TR_TRY(tr_sqlite_bind(fill, 1, column->type, &cell, &self->row_arena, &self->scratch, error));
    return tr_sqlite_step(sqlite, fill, error);
}

/* A stage has the sink's own types, but its rows are bound for the real table. */
static int find_doubtful(tr_sqlite_writer *self, tr_sqlite_target *target, bool is_staging, tr_error *error)
{
    const tr_table *table = target->table;
    tr_arena *arena = &self->database.arena;
    tr_sqlite_relation real = target->relation;
    if (is_staging)
        TR_TRY(tr_sqlite_describe(&self->sqlite, tr_sqlite_place_of(self, table), arena, &real, error));
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_sqlite_column *column = tr_sqlite_column_named(&real, table->columns[i].name);
        if (!column || column->generated || tr_same(column->affinity, "BLOB") ||
            tr_same(column->affinity, tr_sqlite_type(table->columns[i].type)))
            continue;
        if (!target->doubtful)
            target->doubtful = TR_NEW(arena, const tr_sqlite_column *, table->column_count);
        target->doubtful[i] = column;
    }
    return 0;
}

static int bind(tr_sqlite_writer *self, tr_sqlite_target *target, const char *name, bool is_staging, tr_error *error)
{
    const tr_table *table = target->table;
    tr_sqlite_relation *relation = &target->relation;
    tr_arena *arena = &self->database.arena;
    TR_TRY(tr_sqlite_describe(&self->sqlite, name, arena, relation, error));
    if (!relation->exists && is_staging)
        return tr_fail(error, TR_CONFIG, "%s, which held an unfinished copy, is gone: run `tailrace resnapshot`", name);
    if (!relation->exists) {
        TR_TRY(create_table(self, name, table, error));
        tr_database_created(&self->database, table);
    }
    for (uint32_t i = 0; relation->exists && i < table->column_count; i++)
        if (!tr_sqlite_column_named(relation, table->columns[i].name))
            TR_TRY(tr_sqlite_add_column(self, relation, &table->columns[i], error));
    TR_TRY(tr_sqlite_describe(&self->sqlite, name, arena, relation, error));

    target->serial = ++self->serials;
    target->columns = TR_NEW(arena, const tr_sqlite_column *, table->column_count);
    target->indexed = table->key.count > 0;
    size_t primary = 0;
    for (size_t i = 0; i < relation->column_count; i++) {
        primary += relation->columns[i].in_primary_key;
        target->indexed &= relation->columns[i].in_primary_key == is_key_name(table, relation->columns[i].name);
    }
    target->row_id = -1;
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_sqlite_column *column = target->columns[i] = tr_sqlite_column_named(relation, table->columns[i].name);
        if (primary == 1 && column->in_primary_key && sqlite3_stricmp(column->type, "INTEGER") == 0)
            target->row_id = (int)i;
    }
    return find_doubtful(self, target, is_staging, error);
}

int tr_sqlite_target_of(tr_sqlite_writer *self, const tr_table *table, const tr_staging *staging,
                        tr_sqlite_target **target, tr_error *error)
{
    TR_TRY(tr_sqlite_begin(self, error));
    const char *key = staging ? staging->name : table->full_name;
    *target = tr_map_get(&self->targets, key);
    if (*target && (*target)->table == table)
        return 0;
    TR_TRY(tr_sqlite_check_names(self, table, error));
    *target = TR_NEW(&self->database.arena, tr_sqlite_target, 1);
    (*target)->table = table;
    if (bind(self, *target, staging ? staging->name : tr_sqlite_place_of(self, table), staging, error) < 0)
        return tr_wrap(error, "preparing %s at the sink", table->full_name);
    tr_map_put(&self->targets, key, *target);
    return 0;
}

int tr_sqlite_create_staging(tr_database *database, const tr_staging *staging, tr_error *error)
{
    tr_sqlite_writer *self = (tr_sqlite_writer *)database;
    TR_TRY(tr_sqlite_drop_staging(database, staging, error));
    return create_table(self, staging->name, staging->table, error);
}

int tr_sqlite_drop_staging(tr_database *database, const tr_staging *staging, tr_error *error)
{
    tr_sqlite_writer *self = (tr_sqlite_writer *)database;
    tr_map_put(&self->targets, staging->name, NULL);
    TR_TRY(tr_sqlite_begin(self, error));
    return tr_sqlite_run(&self->sqlite, error, "DROP TABLE IF EXISTS %s", staging->name);
}

int tr_sqlite_ensure_index(tr_sqlite_writer *self, tr_sqlite_target *target, tr_error *error)
{
    if (target->indexed)
        return 0;
    target->indexed = true;
    TR_AUTO(tr_buffer) columns = {0};
    add_identity(&columns, target->table);
    const char *name = target->relation.name;
    return tr_sqlite_run(&self->sqlite, error,
                         "CREATE INDEX IF NOT EXISTS \"" TR_SQLITE_OWN_INDEX "%w\" ON \"%w\" (%s)", name, name,
                         tr_buffer_string(&columns));
}
