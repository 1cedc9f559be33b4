/* The sink's part in copies and TRUNCATE; connectors/common/sql_sink decides when each is due. */
#include "connectors/sqlite/sink.h"
#include "connectors/sqlite/values.h"

/* Appends each pair's name between `before` (or `first`, for the first) and `after`. */
static void add_names(tr_buffer *sql, tr_pairs pairs, const char *first, const char *before, const char *after)
{
    for (size_t i = 0; i < pairs.count; i++) {
        tr_buffer_add_string(sql, i ? before : first);
        tr_sqlite_add_name(sql, pairs.items[i].key);
        tr_buffer_add_string(sql, after);
    }
}

static int bind_values(tr_sqlite_writer *self, sqlite3_stmt *statement, size_t skipped, const tr_table *table,
                       tr_pairs pairs, tr_error *error)
{
    for (size_t i = 0; i < pairs.count; i++) {
        const char *text = pairs.items[i].value;
        int column = tr_table_find(table, pairs.items[i].key);
        tr_value cell = {.bytes = text, .length = text ? (uint32_t)strlen(text) : 0, .state = text ? TR_TEXT : TR_NULL};
        TR_TRY(tr_sqlite_bind(statement, (int)(skipped + i + 1),
                              column < 0 ? tr_type_of(TR_STRING) : table->columns[column].type, &cell, &self->row_arena,
                              &self->scratch, error));
    }
    return 0;
}

/* Gives the marks to the rows `t` of a scope for which `condition` holds. With no marks, it deletes those rows. */
static int retire_rows(tr_sqlite_writer *self, const tr_sqlite_target *target, tr_pairs scope, tr_pairs marks,
                       const char *condition, tr_error *error)
{
    TR_AUTO(tr_buffer) assignments = {0}, in_scope = {0};
    add_names(&assignments, marks, "SET ", ", ", " = ?");
    add_names(&in_scope, scope, " AND ", " AND ", " IS ?");
    if (marks.count && tr_mark_is_time(&target->table->columns[tr_table_find(target->table, marks.items->key)]))
        add_names(&in_scope, marks, " AND ", " AND ", " IS NULL");
    TR_AUTO(sqlite3_stmt) *statement = NULL;
    TR_TRY(tr_sqlite_prepare(&self->sqlite, &statement, error, "%s \"%w\" AS t %s WHERE %s%s",
                             marks.count ? "UPDATE" : "DELETE FROM", target->relation.name,
                             tr_buffer_string(&assignments), condition, tr_buffer_string(&in_scope)));
    TR_TRY(bind_values(self, statement, 0, target->table, marks, error));
    TR_TRY(bind_values(self, statement, marks.count, target->table, scope, error));
    return tr_sqlite_step(&self->sqlite, statement, error);
}

static int delete_rows(tr_sqlite_writer *self, const tr_sqlite_target *target, tr_pairs scope, tr_error *error)
{
    return retire_rows(self, target, scope, (tr_pairs){0}, "true", error);
}

static int empty(tr_database *database, const tr_portion *portions, size_t count, tr_error *error)
{
    tr_sqlite_writer *self = (tr_sqlite_writer *)database;
    for (size_t i = 0; i < count; i++) {
        tr_sqlite_target *target;
        TR_TRY(tr_sqlite_target_of(self, portions[i].table, portions[i].staging, &target, error));
        if (delete_rows(self, target, portions[i].scope, error) < 0)
            return tr_wrap(error, "truncating %s at the sink", portions[i].table->full_name);
    }
    return 0;
}

/* Pieces of SQL about the table `t` and its stage `s`. A comparison has the collation of its left side, which in a
 * stage tells all texts apart. */
typedef struct {
    tr_buffer names, stored, staged, same_key;
} pieces;

static void pieces_free(pieces *self)
{
    tr_buffer_free(&self->names);
    tr_buffer_free(&self->stored);
    tr_buffer_free(&self->staged);
    tr_buffer_free(&self->same_key);
}
TR_DEFINE_AUTO_VALUE(pieces, pieces_free)

static void make_pieces(pieces *self, const tr_sqlite_target *target)
{
    TR_AUTO(tr_buffer) quoted = {0};
    for (uint32_t column = 0; column < target->table->column_count; column++) {
        quoted.length = 0;
        tr_sqlite_add_name(&quoted, target->table->columns[column].name);
        const char *name = tr_buffer_string(&quoted), *comma = self->names.length ? ", " : "";
        if (tr_column_set_has(target->table->key, column))
            tr_buffer_printf(&self->same_key, "%st.%s IS s.%s AND s.%s IS t.%s", self->same_key.length ? " AND " : "",
                             name, name, name, name);
        if (target->columns[column]->generated)
            continue;
        tr_buffer_printf(&self->names, "%s%s", comma, name);
        tr_buffer_printf(&self->stored, "%st.%s", comma, name);
        tr_buffer_printf(&self->staged, "%ss.%s", comma, name);
    }
}

/* Rows that stay are updated, which keeps what the user has attached to them. */
static int merge_by_key(tr_sqlite_writer *self, const tr_sqlite_target *target, const tr_staging *staging, pieces *sql,
                        tr_error *error)
{
    const char *name = target->relation.name, *same_key = tr_buffer_string(&sql->same_key);
    const char *names = tr_buffer_string(&sql->names), *staged = tr_buffer_string(&sql->staged);
    TR_AUTO(char) *gone = tr_format("NOT EXISTS (SELECT 1 FROM %s AS s WHERE %s)", staging->name, same_key);
    if (staging->replaces || staging->marks.count)
        TR_TRY(retire_rows(self, target, staging->scope, staging->marks, gone, error));
    const char *on_conflict = target->relation.on_conflict;
    return tr_sqlite_run(&self->sqlite, error,
                         "UPDATE %s \"%w\" AS t SET (%s) = (%s) FROM %s AS s WHERE %s AND (%s) IS NOT (%s);"
                         "INSERT %s INTO \"%w\" (%s) SELECT %s FROM %s AS s"
                         " WHERE NOT EXISTS (SELECT 1 FROM \"%w\" AS t WHERE %s)",
                         on_conflict, name, names, staged, staging->name, same_key, staged,
                         tr_buffer_string(&sql->stored), on_conflict, name, names, staged, staging->name, name,
                         same_key);
}

/* A condition on the rows of one table: that they are left once each row of the other has cancelled an equal one. */
static char *surplus(const tr_sqlite_target *target, const char *one, const char *other)
{
    TR_AUTO(tr_buffer) sql = {0}, cells = {0}, names = {0};
    for (uint32_t column = 0; column < target->table->column_count; column++) {
        if (target->columns[column]->generated)
            continue;
        tr_buffer_add_string(&cells, ", ");
        tr_sqlite_add_comparable(&cells, NULL, &target->table->columns[column],
                                 target->doubtful && target->doubtful[column]);
        tr_buffer_printf(&cells, " COLLATE BINARY AS c%u", column);
        tr_buffer_printf(&names, "%sc%u", names.length ? ", " : "", column);
    }
    const char *rowid = tr_sqlite_rowid_name(target->table);
    /* The other's rows sort first, so that the running sum turns positive once they are used up. */
    tr_buffer_printf(&sql,
                     "%s IN (SELECT id FROM (SELECT id, sum(weight) OVER (PARTITION BY %s ORDER BY weight"
                     " ROWS UNBOUNDED PRECEDING) AS excess FROM (SELECT %s AS id, 1 AS weight%s FROM ",
                     rowid, tr_buffer_string(&names), rowid, tr_buffer_string(&cells));
    tr_sqlite_add_name(&sql, one);
    tr_buffer_printf(&sql, " UNION ALL SELECT NULL, -1%s FROM ", tr_buffer_string(&cells));
    tr_sqlite_add_name(&sql, other);
    tr_buffer_add_string(&sql, ")) WHERE excess > 0)");
    return tr_strdup(tr_buffer_string(&sql));
}

static int add_rows(tr_sqlite_writer *self, const tr_sqlite_target *target, const tr_staging *staging, pieces *sql,
                    const char *condition, tr_error *error)
{
    return tr_sqlite_run(&self->sqlite, error, "INSERT %s INTO \"%w\" (%s) SELECT %s FROM %s AS s WHERE %s",
                         target->relation.on_conflict, target->relation.name, tr_buffer_string(&sql->names),
                         tr_buffer_string(&sql->staged), staging->name, condition);
}

/* With no key, and no row to go: each row is added as many times as the stage has it more often. */
static int merge_by_count(tr_sqlite_writer *self, const tr_sqlite_target *target, const tr_staging *staging,
                          pieces *sql, tr_error *error)
{
    TR_AUTO(char) *lacking = surplus(target, staging->name, target->relation.name);
    TR_AUTO(char) *gone = surplus(target, target->relation.name, staging->name);
    TR_TRY(add_rows(self, target, staging, sql, lacking, error));
    return staging->marks.count ? retire_rows(self, target, staging->scope, staging->marks, gone, error) : 0;
}

static int merge_one(tr_sqlite_writer *self, const tr_staging *staging, tr_error *error)
{
    const tr_table *table = staging->table;
    tr_sqlite_target *target, *staged;
    TR_TRY(tr_sqlite_target_of(self, table, NULL, &target, error));
    TR_TRY(tr_sqlite_target_of(self, table, staging, &staged, error));
    const tr_sqlite_relation *relation = &target->relation;
    TR_AUTO(pieces) sql = {0};
    make_pieces(&sql, target);

    bool key_pending = tr_database_note(&self->database, "key", relation->name);
    bool attached = relation->has_triggers || relation->column_count > table->column_count || staging->scope.count;
    if (table->key.count && (staging->keeps || (attached && !key_pending))) {
        TR_TRY(tr_sqlite_ensure_index(self, target, error));
        TR_TRY(tr_sqlite_ensure_index(self, staged, error));
        TR_TRY(merge_by_key(self, target, staging, &sql, error));
    } else if (staging->keeps) {
        TR_TRY(merge_by_count(self, target, staging, &sql, error));
    } else {
        TR_TRY(delete_rows(self, target, staging->scope, error));
        TR_TRY(add_rows(self, target, staging, &sql, "true", error));
    }
    if (!key_pending || staging->scope.count)
        return 0;
    tr_database_set_note(&self->database, "key", relation->name, NULL);
    tr_map_put(&self->targets, table->full_name, NULL);
    return tr_sqlite_rekey(self, relation, table, error);
}

static int merge(tr_database *database, const tr_staging *const *stagings, size_t count, tr_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (merge_one((tr_sqlite_writer *)database, stagings[i], error) < 0)
            return tr_wrap(error, "putting the copy of %s in place at the sink", stagings[i]->table->full_name);
    return 0;
}

const tr_database_engine tr_sqlite_engine = {
    .write_rows = tr_sqlite_write_rows,
    .empty = empty,
    .merge = merge,
    .create_staging = tr_sqlite_create_staging,
    .drop_staging = tr_sqlite_drop_staging,
};
