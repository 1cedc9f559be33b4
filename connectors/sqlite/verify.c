/* The sink's part in `verify`. The file is opened only to be read, and a stand-in is a temporary table. */
#include "connectors/sqlite/sink.h"
#include "connectors/sqlite/values.h"

int tr_sqlite_rehearse(tr_sink *sink, tr_error *error)
{
    tr_sqlite_writer *self = (tr_sqlite_writer *)sink;
    self->database.rehearsing = true;
    TR_TRY(tr_sqlite_open_records(self, &self->sqlite, SQLITE_OPEN_READONLY, error));
    if (!self->sqlite.raw)
        return tr_fail(error, TR_CONFIG, "the sink's file %s does not exist: run the pipeline first", self->path);
    return tr_sqlite_run(&self->sqlite, error, "PRAGMA temp_store = FILE; PRAGMA foreign_keys = OFF");
}

int tr_sqlite_freeze(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    tr_sqlite_writer *self = (tr_sqlite_writer *)sink;
    TR_TRY(tr_sqlite_run(&self->sqlite, error, self->in_transaction ? "COMMIT; BEGIN" : "BEGIN"));
    self->in_transaction = true;
    int found = tr_sqlite_has_records(&self->sqlite, error);
    return found > 0 ? tr_sqlite_load(self, &self->sqlite, committed, error) : found;
}

/* Pieces of SQL about the stand-in `e` and the real table `t`. */
typedef struct {
    tr_buffer label;    /* names a row of a table called `x` */
    tr_buffer identity; /* what tells rows apart, each after a comma */
    tr_buffer same_key; /* or, with no key, the list of the columns */
    tr_buffer differing;
} pieces;

static void pieces_free(pieces *self)
{
    tr_buffer_free(&self->label);
    tr_buffer_free(&self->identity);
    tr_buffer_free(&self->same_key);
    tr_buffer_free(&self->differing);
}
TR_DEFINE_AUTO_VALUE(pieces, pieces_free)

/* The unary plus leaves the real column no say in the comparison, where it might take 007 for 7 or A for a. */
static void add_same(tr_buffer *sql, const tr_column *column)
{
    bool by_value = column->type->kind == TR_DECIMAL;
    tr_sqlite_add_comparable(sql, "e", column, by_value);
    tr_buffer_add_string(sql, " IS +");
    tr_sqlite_add_comparable(sql, "t", column, by_value);
}

static void make_pieces(pieces *self, const tr_table *table, const bool *compared, const tr_sqlite_relation *real)
{
    for (uint32_t index = 0; index < table->column_count; index++) {
        const tr_column *column = &table->columns[index];
        TR_AUTO(tr_buffer) quoted = {0}, literal = {0};
        tr_sqlite_add_name(&quoted, column->name);
        tr_buffer_add_quoted(&literal, column->name, '\'');
        const char *name = tr_buffer_string(&quoted), *text = tr_buffer_string(&literal);
        /* SQLite takes a chain of at most 1000 operators, so each text is made in parts. */
        if (index % 100 == 99) {
            tr_buffer_add_string(&self->label, ") || (''");
            tr_buffer_add_string(&self->differing, ") || (''");
        }
        if (!compared[index])
            continue;
        if (table->key.count && !tr_column_set_has(table->key, index)) {
            tr_buffer_add_string(&self->differing, " || iif(");
            add_same(&self->differing, column);
            tr_buffer_printf(&self->differing, ", '', ', ' || %s)", text);
            continue;
        }
        tr_buffer_printf(
            &self->label,
            " || (', ' || %s || '=' || substr(iif(typeof(x.%s) IN ('blob', 'null'), quote(x.%s), x.%s), 1, 200))", text,
            name, name, name);
        bool other_class = !tr_same(tr_sqlite_column_named(real, column->name)->affinity, tr_sqlite_type(column->type));
        tr_buffer_add_string(&self->identity, ", ");
        tr_sqlite_add_comparable(&self->identity, NULL, column,
                                 column->type->kind == TR_DECIMAL || (other_class && !table->key.count));
        if (table->key.count) {
            tr_buffer_add_string(&self->same_key, " AND ");
            add_same(&self->same_key, column);
        } else {
            tr_buffer_printf(&self->same_key, ", %s", name);
        }
    }
}

/* The query yields a tr_difference_kind, a key, the columns that differ, and how many times to report it. */
static int prepare_query(tr_sqlite *sqlite, const tr_table *table, const char *stand_in, const char *real, pieces *sql,
                         sqlite3_stmt **query, tr_error *error)
{
    const char *same_key = tr_buffer_string(&sql->same_key), *identity = tr_buffer_string(&sql->identity);
    TR_AUTO(char) *label = tr_format("(''%s)", tr_buffer_string(&sql->label));
    TR_AUTO(char) *differing = tr_format("(''%s)", tr_buffer_string(&sql->differing));
    if (!table->key.count)
        return tr_sqlite_prepare(
            sqlite, query, error,
            "SELECT iif(sum(tailrace_sign) > 0, %d, %d), substr(%s, 3), NULL, abs(sum(tailrace_sign))"
            " FROM (SELECT 1 AS tailrace_sign%s FROM %s UNION ALL SELECT -1%s FROM %s) AS x"
            " GROUP BY NULL%s HAVING sum(tailrace_sign)",
            TR_ROW_MISSING, TR_ROW_EXTRA, label, same_key, stand_in, same_key, real, identity);
    const char *rowid = tr_sqlite_rowid_name(table);
    /* Only the stand-in can be given an index that suits the comparison, so every join looks rows up there. */
    TR_TRY(tr_sqlite_run(sqlite, error, "CREATE INDEX IF NOT EXISTS %s_compared ON %s (%s)", stand_in, stand_in,
                         identity + 1));
    return tr_sqlite_prepare(
        sqlite, query, error,
        "SELECT %d, substr(%s, 3), x.tailrace_differing, 1 FROM (SELECT e.*, substr(%s, 3) AS tailrace_differing"
        " FROM %s AS t CROSS JOIN %s AS e ON true%s) AS x WHERE x.tailrace_differing <> ''"
        " UNION ALL SELECT %d, substr(%s, 3), NULL, 1 FROM %s AS x"
        " WHERE x.%s NOT IN (SELECT e.%s FROM %s AS t CROSS JOIN %s AS e ON true%s)"
        " UNION ALL SELECT %d, substr(%s, 3), NULL, 1 FROM (SELECT * FROM %s AS t"
        " WHERE NOT EXISTS (SELECT 1 FROM %s AS e WHERE true%s)) AS x",
        TR_ROW_DIFFERS, label, differing, real, stand_in, same_key, TR_ROW_MISSING, label, stand_in, rowid, rowid, real,
        stand_in, same_key, TR_ROW_EXTRA, label, real, stand_in, same_key);
}

static int compare_rows(tr_sqlite *sqlite, tr_comparison *comparison, const char *stand_in,
                        const tr_sqlite_relation *real, const bool *compared, tr_error *error)
{
    TR_AUTO(pieces) sql = {0};
    TR_AUTO(sqlite3_stmt) *query = NULL;
    make_pieces(&sql, comparison->table, compared, real);
    TR_AUTO(tr_buffer) rows = {0};
    bool only_current = comparison->ended_by && tr_sqlite_column_named(real, comparison->ended_by);
    tr_buffer_add_string(&rows, only_current ? "(SELECT * FROM " : "");
    tr_sqlite_add_name(&rows, real->name);
    if (only_current) {
        tr_buffer_add_string(&rows, " WHERE ");
        tr_sqlite_add_name(&rows, comparison->ended_by);
        tr_buffer_add_string(&rows, " IS NULL)");
    }
    TR_TRY(prepare_query(sqlite, comparison->table, stand_in, tr_buffer_string(&rows), &sql, &query, error));
    int more;
    while ((more = tr_sqlite_step(sqlite, query, error)) > 0) {
        tr_difference difference = {(tr_difference_kind)sqlite3_column_int(query, 0), tr_sqlite_text(query, 1),
                                    tr_sqlite_text(query, 2)};
        for (int64_t times = sqlite3_column_int64(query, 3); times > 0; times--)
            TR_TRY(comparison->visit(comparison->context, &difference, error));
    }
    return more;
}

static int compare(tr_sqlite_writer *self, tr_comparison *comparison, tr_error *error)
{
    const tr_table *table = comparison->table;
    tr_sqlite_target *stand_in;
    TR_AUTO(sqlite3_stmt) *count = NULL;
    TR_TRY(tr_sqlite_target_of(self, table, NULL, &stand_in, error));
    TR_TRY(tr_sqlite_prepare(&self->sqlite, &count, error, "SELECT count(*) FROM %s", stand_in->relation.name));
    TR_TRY(tr_sqlite_step(&self->sqlite, count, error));
    comparison->rows = (uint64_t)sqlite3_column_int64(count, 0);

    TR_AUTO(tr_arena) arena = {0};
    tr_sqlite_relation real;
    TR_TRY(tr_sqlite_describe(&self->sqlite, tr_sqlite_name_of(table, &arena), &arena, &real, error));
    bool *compared = TR_NEW(&arena, bool, table->column_count);
    for (uint32_t column = 0; column < table->column_count; column++)
        compared[column] = tr_sqlite_column_named(&real, table->columns[column].name);
    int comparable = tr_compare_columns(comparison, real.exists, compared, error);
    if (comparable <= 0)
        return comparable;
    return compare_rows(&self->sqlite, comparison, stand_in->relation.name, &real, compared, error);
}

int tr_sqlite_compare(tr_sink *sink, tr_comparison *comparison, tr_error *error)
{
    if (compare((tr_sqlite_writer *)sink, comparison, error) < 0)
        return tr_wrap(error, "comparing %s at the sink", comparison->table->full_name);
    return 0;
}
