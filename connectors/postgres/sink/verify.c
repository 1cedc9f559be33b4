/*
 * The sink's part in `verify`. A stand-in is a temporary table of text columns. Its values are cast to the types of the
 * real table only when the two are compared, so the server itself says which spellings are one value.
 */
#include "connectors/postgres/sink/sink.h"

int tr_pg_freeze(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    tr_pg *pg = &self->wire.pg;
    TR_TRY(tr_pg_drain(self, error));
    TR_TRY(tr_pg_run(pg, error, "%s BEGIN ISOLATION LEVEL REPEATABLE READ", self->transaction.open ? "COMMIT;" : ""));
    self->transaction = (tr_pg_transaction){.open = true, .worth_keeping = true, .frozen = true};
    tr_map_free(&self->compared);
    int found = tr_pg_has_records(pg, error);
    return found > 0 ? tr_pg_load(self, pg, committed, error) : found;
}

typedef struct {
    tr_pg_sink *sink;
    tr_comparison *comparison;
    const tr_table *table;
    tr_pg_relation real;
    const char *expected_rows; /* the stand-in's, for FROM */
    tr_arena *arena;
    /* For each column: whether it is compared, and SQL for its text in the stand-in and in the real table. */
    bool *compared;
    const char **expected, **stored;
} comparer;

static bool identifies(const comparer *self, uint32_t column)
{
    return self->table->key.count ? tr_column_set_has(self->table->key, column) : self->compared[column];
}

/* SQL for a value of the real column as text. Equal numbers, such as 1.0 and 1.00, give one text. */
static const char *image_of(const comparer *self, uint32_t column, const tr_pg_attribute *attribute, const char *value)
{
    const tr_type *type = self->table->columns[column].type;
    bool is_decimal = (type->kind == TR_ARRAY ? type->fields[0].type : type)->kind == TR_DECIMAL;
    if (tr_same(attribute->base, "numeric"))
        return tr_arena_format(self->arena, attribute->modifier < 0 ? "trim_scale(%s)::text" : "%s::text", value);
    if (tr_same(attribute->base, "numeric[]") || (is_decimal && attribute->textual))
        return tr_arena_format(self->arena, "regexp_replace(%s::text, '(\\.\\d*[1-9])0+\\M|\\.0+\\M', '\\1', 'g')",
                               value);
    return tr_arena_format(self->arena, "%s::text", value);
}

/* A value that the real column cannot store as it is must show as a difference, and neither fail nor be rounded. So
 * where there may be one, a function reads the stand-in's text, and leaves such a value as it is. */
static void study_column(comparer *self, uint32_t column, tr_buffer *functions)
{
    const tr_column *given = &self->table->columns[column];
    const tr_pg_attribute *attribute = tr_pg_attribute_named(&self->real, given->name);
    tr_arena *arena = self->arena;
    tr_pg_fit fit = tr_pg_fit_of(self->table, column, tr_pg_wanted_type(self->sink, given, arena), attribute, arena);
    const char *text = attribute->quoted;
    self->stored[column] = image_of(self, column, attribute, text);
    if (fit.amounts)
        text = tr_arena_format(arena, "regexp_replace(%s, '[$]|,(?=\\d)', '', 'g')", text);
    if (fit.vector)
        text = tr_arena_format(arena, "translate(%s, '{}', '[]')", text);
    bool takes_all = fit.as_wanted && fit.tested == TR_PG_TEST_NONE && attribute->builtin &&
                     (given->native || !tr_starts_with(attribute->base, "json"));
    if (takes_all || attribute->is_enum || tr_same(attribute->base, "text")) {
        const char *type = attribute->is_enum ? "text" : attribute->textual ? attribute->base : attribute->type;
        self->expected[column] = image_of(self, column, attribute, tr_arena_format(arena, "%s::%s", text, type));
        return;
    }
    const char *read = image_of(self, column, attribute, tr_arena_format(arena, "x::%s", attribute->type));
    const char *body =
        tr_arena_format(arena,
                        "BEGIN RETURN CASE WHEN %s THEN %s ELSE x END;"
                        " EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN RETURN x; END",
                        fit.condition, read);
    tr_buffer_printf(functions,
                     "CREATE OR REPLACE FUNCTION pg_temp.tailrace_read_%u(x text) RETURNS text STABLE STRICT LANGUAGE "
                     "plpgsql AS %s;",
                     column, tr_pg_literal(arena, body));
    self->expected[column] = tr_arena_format(arena, "pg_temp.tailrace_read_%u(%s)", column, text);
}

/* A table's rows as text c0, c1, ..., each with `k` to match it by. Rows that share a key are numbered. */
static void add_side(tr_buffer *sql, const comparer *self, const char *from, const char *const *texts)
{
    const tr_table *table = self->table;
    const tr_pg_index *index = tr_pg_key_index(&self->real, table);
    TR_AUTO(tr_buffer) cells = {0}, key = {0};
    for (uint32_t column = 0; column < table->column_count; column++) {
        if (!self->compared[column])
            continue;
        tr_buffer_printf(&cells, "%s %s COLLATE \"C\" AS c%u", cells.length ? "," : "", texts[column], column);
        if (identifies(self, column))
            tr_buffer_printf(&key, "%sc%u", key.length ? ", " : "", column);
    }
    TR_AUTO(char) *image = tr_format("ROW(%s)::text COLLATE \"C\"", tr_buffer_string(&key));
    tr_buffer_printf(sql, "(SELECT *, %s", image);
    if (!index || !index->primary || self->real.has_children)
        tr_buffer_printf(sql, " || row_number() OVER (PARTITION BY %s)", image);
    tr_buffer_printf(sql, " AS k FROM (SELECT %s FROM %s) cells)", tr_buffer_string(&cells), from);
}

/* Yields whether a row is missing, whether it is extra, its key, and the columns that differ. */
static void add_query(tr_buffer *sql, const comparer *self)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) key = {0}, names = {0}, differs = {0};
    for (uint32_t column = 0; column < self->table->column_count; column++) {
        const char *name = tr_pg_literal(&arena, self->table->columns[column].name);
        if (identifies(self, column)) {
            tr_buffer_printf(&key, ", %s || '=' || left(coalesce(e.c%u, t.c%u, 'NULL'), 200)", name, column, column);
        } else if (self->compared[column]) {
            tr_buffer_printf(&names, ", CASE WHEN e.c%u IS DISTINCT FROM t.c%u THEN %s END", column, column, name);
            tr_buffer_printf(&differs, " OR e.c%u IS DISTINCT FROM t.c%u", column, column);
        }
    }
    tr_buffer_printf(sql,
                     "SELECT t.k IS NULL, e.k IS NULL, array_to_string(ARRAY[NULL::text%s], ', '),"
                     " array_to_string(ARRAY[NULL::text%s], ', ') FROM ",
                     tr_buffer_string(&key), tr_buffer_string(&names));
    add_side(sql, self, self->expected_rows, self->expected);
    tr_buffer_add_string(sql, " e FULL JOIN ");
    const char *ended_by = self->comparison->ended_by;
    const tr_pg_attribute *end = ended_by ? tr_pg_attribute_named(&self->real, ended_by) : NULL;
    add_side(sql, self,
             end ? tr_arena_format(&arena, "%s WHERE %s IS NULL", self->real.rows, end->quoted) : self->real.rows,
             self->stored);
    tr_buffer_printf(sql, " t ON e.k = t.k WHERE e.k IS NULL OR t.k IS NULL%s ORDER BY 3", tr_buffer_string(&differs));
}

/* An older snapshot sees such a table empty. The cursor's lock keeps it from happening from now on. */
static void add_look_for_rewrite(tr_buffer *sql, const comparer *self)
{
    tr_buffer_printf(sql,
                     "WITH RECURSIVE family(oid) AS (SELECT %s::regclass::oid"
                     " UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)"
                     " SELECT FROM family"
                     " WHERE (SELECT relfilenode FROM pg_class WHERE oid = family.oid) <> pg_relation_filenode(oid);",
                     tr_pg_literal(self->arena, self->real.quoted));
}

static int report(const comparer *self, const PGresult *rows, tr_error *error)
{
    for (int row = 0; row < PQntuples(rows); row++) {
        tr_difference difference = {TR_ROW_DIFFERS, PQgetvalue(rows, row, 2), PQgetvalue(rows, row, 3)};
        if (tr_pg_bool(rows, row, 0) || tr_pg_bool(rows, row, 1))
            difference = (tr_difference){tr_pg_bool(rows, row, 0) ? TR_ROW_MISSING : TR_ROW_EXTRA, difference.key};
        TR_TRY(self->comparison->visit(self->comparison->context, &difference, error));
    }
    return 0;
}

enum { FEW_ROWS = 1000 }; /* for which any plan will do */

#define FETCH_SQL "FETCH 1000 FROM differences"

/* `sql` counts the stand-in's rows. With no differences, all takes one round trip. */
static int compare_rows(comparer *self, tr_buffer *sql, const tr_pg_target *stand_in, tr_error *error)
{
    tr_pg_sink *sink = self->sink;
    self->expected = TR_NEW(self->arena, const char *, self->table->column_count);
    self->stored = TR_NEW(self->arena, const char *, self->table->column_count);
    for (uint32_t column = 0; column < self->table->column_count; column++)
        if (self->compared[column])
            study_column(self, column, sql);
    if (stand_in->changes > FEW_ROWS || !stand_in->key_pending)
        tr_buffer_printf(sql, "ANALYZE %s;", stand_in->relation.quoted);
    tr_buffer_printf(sql, "%s DECLARE differences NO SCROLL CURSOR FOR ",
                     sink->transaction.has_cursor ? "CLOSE differences;" : "");
    add_query(sql, self);
    tr_buffer_add_char(sql, ';');
    add_look_for_rewrite(sql, self);
    tr_buffer_add_string(sql, FETCH_SQL);
    TR_AUTO(tr_pg_results) results = {0};
    TR_TRY(tr_pg_required(tr_pg_attempt_queries(sink, tr_buffer_string(sql), &results, error)));
    sink->transaction.has_cursor = true;
    self->comparison->rows = (uint64_t)tr_pg_int(results.items[0], 0, 0);
    if (PQntuples(results.items[1]))
        return tr_fail(error, TR_RETRY, "it was truncated or rewritten meanwhile");
    for (PGresult **rows = &results.items[2]; PQntuples(*rows);) {
        TR_TRY(report(self, *rows, error));
        PQclear(*rows);
        TR_TRY(tr_pg_query(&sink->wire.pg, FETCH_SQL, TR_PG_NO_PARAMETERS, rows, error));
    }
    return 0;
}

/* Describes the real tables of all the stand-ins, which are about to be compared. */
static int describe_real_tables(tr_pg_sink *self, tr_error *error)
{
    tr_arena *arena = &self->database.arena;
    tr_pg_relation *relations = TR_NEW(arena, tr_pg_relation, self->targets.entries.count);
    size_t count = 0;
    TR_MAP_EACH (entry, &self->targets) {
        const tr_table *table = ((const tr_pg_target *)entry->value)->table;
        if (!table || tr_map_get(&self->compared, entry->key))
            continue;
        relations[count] = (tr_pg_relation){tr_pg_schema_of(table), table->name};
        tr_map_put(&self->compared, entry->key, &relations[count++]);
    }
    return tr_pg_describe_all(&self->wire.pg, relations, count, arena, error);
}

/* One that has no key yet may have several rows with one key, of which the last counts. */
static const char *rows_of(const tr_pg_target *stand_in, tr_arena *arena)
{
    if (!stand_in->key_pending)
        return stand_in->relation.quoted;
    TR_AUTO(tr_buffer) key = {0};
    tr_pg_add_key_columns(&key, stand_in->table);
    const char *columns = tr_buffer_string(&key);
    return tr_arena_format(arena, "(SELECT DISTINCT ON (%s) * FROM %s ORDER BY %s, ctid DESC) latest", columns,
                           stand_in->relation.quoted, columns);
}

static int compare(comparer *self, tr_error *error)
{
    tr_pg_sink *sink = self->sink;
    const tr_table *table = self->table;
    tr_pg_target *stand_in;
    TR_TRY(tr_pg_target_of(sink, table, NULL, &stand_in, error));
    TR_TRY(tr_pg_drain(sink, error));
    if (!tr_map_get(&sink->compared, table->full_name))
        TR_TRY(describe_real_tables(sink, error));
    self->real = *(const tr_pg_relation *)tr_map_get(&sink->compared, table->full_name);
    TR_TRY(tr_pg_spare_children(sink, &self->real, self->arena, error));
    self->compared = TR_NEW(self->arena, bool, table->column_count);
    for (uint32_t column = 0; column < table->column_count; column++)
        self->compared[column] = tr_pg_attribute_named(&self->real, table->columns[column].name);
    int comparable = tr_compare_columns(self->comparison, self->real.exists, self->compared, error);
    TR_TRY(comparable);

    TR_AUTO(tr_buffer) sql = {0};
    self->expected_rows = rows_of(stand_in, self->arena);
    tr_buffer_printf(&sql, "SELECT count(*) FROM %s;", self->expected_rows);
    if (comparable)
        return compare_rows(self, &sql, stand_in, error);
    TR_AUTO(PGresult) *count = NULL;
    TR_TRY(tr_pg_query(&sink->wire.pg, tr_buffer_string(&sql), TR_PG_NO_PARAMETERS, &count, error));
    self->comparison->rows = (uint64_t)tr_pg_int(count, 0, 0);
    return 0;
}

int tr_pg_compare(tr_sink *sink, tr_comparison *comparison, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    comparer self = {(tr_pg_sink *)sink, comparison, comparison->table, .arena = &arena};
    return compare(&self, error) < 0 ? tr_wrap(error, "comparing %s at the sink", self.table->full_name) : 0;
}

/* The server drops a session's temporary tables in one transaction. Thousands overflow its table of locks, and then
 * stay to make the next session that needs one fail. */
void tr_pg_drop_stand_ins(tr_pg_sink *self)
{
    tr_pg *pg = &self->wire.pg;
    tr_error ignored;
    if (self->targets.entries.count <= TR_PG_TABLES_AT_ONCE || !pg->raw ||
        tr_pg_wire_collect(&self->wire, &ignored) < 0)
        return;
    pg->stop_fd = -1;
    for (int status = tr_pg_run(pg, &ignored, "ROLLBACK; SET synchronous_commit = off"); status == 0;) {
        TR_AUTO(char) *sql = tr_format("SELECT string_agg(oid::regclass::text, ', ') FROM (SELECT oid FROM pg_class"
                                       " WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r' LIMIT %d) t",
                                       TR_PG_TABLES_AT_ONCE);
        TR_AUTO(PGresult) *names = NULL;
        if (tr_pg_query(pg, sql, TR_PG_NO_PARAMETERS, &names, &ignored) < 0 || PQgetisnull(names, 0, 0))
            return;
        status = tr_pg_run(pg, &ignored, "DROP TABLE %s", PQgetvalue(names, 0, 0));
    }
}
