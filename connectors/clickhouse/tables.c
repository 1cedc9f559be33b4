/* Tables at the server: what they must be like, and the statements that make and change them. */
#include <inttypes.h>

#include "connectors/clickhouse/sink.h"
#include "core/types/encoding.h"

#define ENGINE "ReplacingMergeTree(_version, _deleted)"
#define EACH_FIELD(field, table)                                                                                       \
    for (const tr_clickhouse_field *field = (table)->fields; field < (table)->fields + (table)->count; field++)

static tr_clickhouse_field *add_field(tr_clickhouse_table *table, tr_clickhouse_field field, tr_arena *arena)
{
    field.quoted = tr_clickhouse_quote(arena, field.name, '`');
    table->fields[table->count] = field;
    return &table->fields[table->count++];
}

int tr_clickhouse_lay_out(tr_table_sink *sink, tr_layout *layout, tr_arena *arena, tr_error *error)
{
    const tr_table *given = layout->table;
    const char *database = ((tr_clickhouse *)sink)->config->database;
    tr_clickhouse_table *table = layout->own = TR_NEW(arena, tr_clickhouse_table, 1);
    *table = (tr_clickhouse_table){database ? database : given->schema ? given->schema : "default", given->name};
    table->quoted = layout->name = tr_arena_format(arena, "%s.%s", tr_clickhouse_quote(arena, table->database, '`'),
                                                   tr_clickhouse_quote(arena, table->name, '`'));
    size_t arrays = 0;
    for (uint32_t i = 0; i < given->column_count; i++)
        arrays += given->columns[i].type->kind == TR_ARRAY;
    table->fields = TR_NEW(arena, tr_clickhouse_field, given->column_count + arrays + 2);
    for (uint32_t i = 0; i < given->column_count; i++) {
        const char *name = given->columns[i].name;
        tr_clickhouse_field *field = add_field(
            table, (tr_clickhouse_field){name, .column = i, .in_key = tr_column_set_has(given->key, i)}, arena);
        tr_clickhouse_choose_type(field, &given->columns[i], arena);
        if (field->flagged)
            add_field(table,
                      (tr_clickhouse_field){tr_arena_format(arena, "%s" TR_CLICKHOUSE_NULL_SUFFIX, name),
                                            .type = "Bool", TR_HOLDS_NULL_FLAG, i},
                      arena);
    }
    add_field(table, (tr_clickhouse_field){"_version", .type = "UInt64", TR_HOLDS_VERSION}, arena);
    add_field(table, (tr_clickhouse_field){"_deleted", .type = "UInt8", TR_HOLDS_DELETED}, arena);
    EACH_FIELD (field, table)
        if (field->role != TR_HOLDS_CELL && tr_table_find(given, field->name) >= 0)
            return tr_fail(error, TR_DATA, "the sink needs the name of its column %s; rename that in a projection",
                           field->name);
    return 0;
}

/* What is there */

/* By name, each column's row of system.columns; and the table's own facts. Both are NULL if there is no such table. */
typedef struct {
    json_t *columns;
    const json_t *facts;
    tr_arena arena;
} description;

static void end_description(description *self)
{
    json_decref(self->columns);
    tr_arena_free(&self->arena);
}
TR_DEFINE_AUTO_VALUE(description, end_description)

static int describe(tr_table_sink *sink, const tr_layout *layout, description *self, tr_error *error)
{
    const tr_clickhouse_table *table = layout->own;
    const char *database = tr_clickhouse_quote(&self->arena, table->database, '\''),
               *name = tr_clickhouse_quote(&self->arena, table->name, '\'');
    TR_AUTO(tr_buffer) answer = {0};
    /* A column of the key must be in ORDER BY as it is, and not only inside a function. */
    TR_TRY(tr_clickhouse_run(
        (tr_clickhouse *)sink, false, &answer, error,
        "WITH (SELECT (any(engine_full), replaceRegexpOne(any(sorting_key), '^[(](.*)[)]$', '\\\\1'))"
        " FROM system.tables WHERE database = %s AND name = %s) AS t"
        " SELECT name, type, comment, t.1 AS engine, toBool(is_in_sorting_key OR is_in_partition_key) AS places,"
        " toBool(is_in_sorting_key AND (position(t.2, '(') = 0 OR hasAny(splitByString(', ', t.2), [name, '`' || name "
        "|| '`']))) AS sorts"
        " FROM system.columns WHERE database = %s AND table = %s FORMAT JSON",
        database, name, database, name));
    TR_AUTO(json_t) *json = json_loads(tr_buffer_string(&answer), 0, NULL);
    json_t *rows = json_object_get(json, "data");
    if (!json_is_array(rows))
        return tr_fail(error, TR_RETRY, "%s gave no description of %s", sink->batch.server, layout->name);
    self->facts = json_array_get(rows, 0);
    self->columns = self->facts ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_object_set(self->columns, tr_string_in(json_array_get(rows, i), "name"), json_array_get(rows, i));
    return 0;
}

static const char *type_there(const description *there, const char *name)
{
    return tr_text_in(json_object_get(there->columns, name), "type");
}

static const char *mark_of(const tr_table_sink *sink, tr_arena *arena)
{
    return tr_arena_format(arena, "Written by the tailrace pipeline \"%s\".", sink->batch.host->pipeline);
}

static const char *marks_there(const description *there)
{
    return tr_string_in(json_object_get(there->columns, "_version"), "comment");
}

static bool is_ours(const tr_table_sink *sink, description *there)
{
    return strstr(marks_there(there), mark_of(sink, &there->arena));
}

/* A type with each wrapper(...) taken off. */
static const char *without(const char *type, const char *wrapper, tr_arena *arena)
{
    const char *at = strstr(type, wrapper);
    return at ? tr_arena_format(arena, "%.*s%.*s", (int)(at - type), type, (int)strlen(at + strlen(wrapper)) - 1,
                                at + strlen(wrapper))
              : type;
}

/* LowCardinality does not show in RowBinary. */
static bool is_stored_alike(const char *type, const tr_clickhouse_field *field, tr_arena *arena)
{
    return tr_same(without(type, "LowCardinality(", arena), field->type);
}

static bool holds(const char *type, const tr_clickhouse_field *field, tr_arena *arena)
{
    return is_stored_alike(type, field, arena) || is_stored_alike(without(type, "Nullable(", arena), field, arena);
}

static const char *find_misfit(const tr_layout *layout, const description *there, bool needs_all, tr_arena *arena)
{
    const tr_clickhouse_table *table = layout->own;
    const char *engine = tr_string_in(there->facts, "engine"), *name;
    const char *remedy = "make it so, or drop the table, which the sink then creates and fills";
    if (!strstr(engine, "ReplacingMergeTree(") || !strstr(engine, "_version, _deleted)"))
        return tr_arena_format(arena, "%s at the sink must be a " ENGINE "; %s", layout->name, remedy);
    EACH_FIELD (field, table) {
        const char *type = type_there(there, field->name);
        if (field->in_key && !tr_flag_in(json_object_get(there->columns, field->name), "sorts"))
            return tr_arena_format(arena, "%s at the sink must have %s in its ORDER BY, since that is in the key; %s",
                                   layout->name, field->quoted, remedy);
        if (type ? !holds(type, field, arena) : needs_all)
            return tr_arena_format(arena, "column %s of %s at the sink is %s, and must be %s; %s", field->quoted,
                                   layout->name, type ? type : "missing", field->type, remedy);
    }
    json_t *column;
    json_object_foreach (there->columns, name, column) {
        int index = tr_table_find(layout->table, name);
        if (tr_flag_in(column, "places") && (index < 0 || !tr_column_set_has(layout->table->key, (uint32_t)index)))
            return tr_arena_format(arena,
                                   "%s at the sink must not have `%s` in its ORDER BY or PARTITION BY, since that is "
                                   "not in the key, and an "
                                   "update or a delete would leave the old row; %s",
                                   layout->name, name, remedy);
    }
    return NULL;
}

int tr_clickhouse_look(tr_table_sink *sink, const tr_layout *layout, bool closely, tr_found *found, tr_arena *arena,
                       tr_error *error)
{
    TR_AUTO(description) there = {0};
    TR_AUTO(tr_buffer) answer = {0};
    TR_TRY(describe(sink, layout, &there, error));
    const char **names = TR_NEW(arena, const char *, json_object_size(there.columns)), *name;
    tr_strings *columns = TR_NEW(arena, tr_strings, 1);
    json_t *column;
    columns->items = names;
    json_object_foreach (there.columns, name, column)
        names[columns->count++] = tr_arena_string(arena, name);
    *found = (tr_found){there.columns, is_ours(sink, &there), .columns = columns};
    if (!closely || !found->exists || (found->misfit = find_misfit(layout, &there, false, arena)))
        return 0;
    TR_TRY(tr_clickhouse_run((tr_clickhouse *)sink, true, &answer, error,
                             "SELECT max(_version), count() FROM %s FORMAT TSV", layout->name));
    char *end;
    found->newest = strtoull(tr_buffer_string(&answer), &end, 10);
    found->has_rows = strtoull(end, NULL, 10) > 0;
    return 0;
}

/* With the server's own names for the types in the header, an insert fails if someone changes a column under it. */
int tr_clickhouse_open(tr_table_sink *sink, const tr_layout *layout, tr_error *error)
{
    tr_clickhouse_table *table = layout->own;
    TR_AUTO(description) there = {0};
    TR_AUTO(tr_buffer) header = {0}, names = {0}, structure = {0};
    TR_TRY(describe(sink, layout, &there, error));
    if (!is_ours(sink, &there))
        return 0;
    const char *misfit = find_misfit(layout, &there, true, &there.arena);
    if (misfit)
        return tr_fail(error, TR_CONFIG, "%s", misfit);
    bool alike = true;
    tr_clickhouse_add_length(&header, table->count);
    EACH_FIELD (field, table) {
        alike &= is_stored_alike(type_there(&there, field->name), field, &there.arena);
        tr_clickhouse_add_string(&header, field->name, strlen(field->name));
        tr_buffer_printf(&structure, "%s%s %s", names.length ? ", " : "", field->quoted, field->type);
        tr_buffer_printf(&names, "%s%s", names.length ? ", " : "", field->quoted);
    }
    EACH_FIELD (field, table) {
        const char *type = alike ? type_there(&there, field->name) : field->type;
        tr_clickhouse_add_string(&header, type, strlen(type));
    }
    /* Where a column takes NULL at the server alone, the server converts. */
    const char *through = alike
                              ? ""
                              : tr_arena_format(&there.arena, "(%s) SELECT * FROM input(%s) ", tr_buffer_string(&names),
                                                tr_clickhouse_quote(&there.arena, tr_buffer_string(&structure), '\''));
    const char *insert =
        tr_arena_format(&there.arena, "INSERT INTO %s %sFORMAT RowBinaryWithNamesAndTypes", table->quoted, through);
    const char *url = tr_clickhouse_url((tr_clickhouse *)sink, insert, &there.arena);
    if (!tr_same(url, table->insert_url) || tr_bytes_order(table->header, tr_buffer_bytes(&header))) {
        table->insert_url = tr_arena_string(&sink->arena, url);
        table->header = tr_bytes_copy(&sink->arena, tr_buffer_bytes(&header));
    }
    return 1;
}

/* Making tables */

static void add_comment(tr_buffer *sql, const char *comment, tr_arena *arena)
{
    if (comment)
        tr_buffer_printf(sql, " COMMENT %s", tr_clickhouse_quote(arena, comment, '\''));
}

/* The position is not at the server, so an insert that it has confirmed must be on its disk. */
static int make_table(tr_table_sink *sink, const tr_layout *layout, const char *verb, tr_error *error)
{
    const tr_clickhouse_table *table = layout->own;
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) sql = {0};
    EACH_FIELD (field, table) {
        tr_buffer_printf(&sql, "%s%s %s", sql.length ? ", " : "(", field->quoted, field->type);
        add_comment(&sql,
                    field->role == TR_HOLDS_VERSION ? mark_of(sink, &arena)
                    : field->role == TR_HOLDS_CELL  ? layout->table->columns[field->column].comment
                                                    : NULL,
                    &arena);
    }
    tr_buffer_add_string(&sql, ") ENGINE = " ENGINE " ORDER BY (");
    for (uint32_t i = 0; i < layout->table->key.count; i++)
        tr_buffer_printf(&sql, "%s%s", i ? ", " : "",
                         tr_clickhouse_quote(&arena, layout->table->columns[layout->table->key.items[i]].name, '`'));
    tr_buffer_add_string(&sql, ") SETTINGS allow_nullable_key = 1, fsync_after_insert = 1, fsync_part_directory = 1");
    add_comment(&sql, layout->table->comment, &arena);

    /* A user who may not create databases is refused even with IF NOT EXISTS. */
    TR_AUTO(tr_buffer) exists = {0};
    tr_clickhouse *self = (tr_clickhouse *)sink;
    const char *database = tr_clickhouse_quote(&arena, table->database, '`');
    TR_TRY(tr_clickhouse_run(self, false, &exists, error, "EXISTS DATABASE %s", database));
    if (*tr_buffer_string(&exists) != '1')
        TR_TRY(tr_clickhouse_run(self, false, NULL, error, "CREATE DATABASE IF NOT EXISTS %s", database));
    return tr_clickhouse_run(self, false, NULL, error, "%s %s %s", verb, table->quoted, tr_buffer_string(&sql));
}

static int add_column(tr_table_sink *sink, const tr_layout *layout, const tr_clickhouse_field *field, const char *fill,
                      tr_error *error)
{
    const tr_clickhouse_table *table = layout->own;
    return tr_clickhouse_run(
        (tr_clickhouse *)sink, false, NULL, error, "ALTER TABLE %s ADD COLUMN IF NOT EXISTS %s %s%s%s %s%s",
        table->quoted, field->quoted, field->type, fill ? " DEFAULT " : "", fill ? fill : "",
        field == table->fields ? "FIRST" : "AFTER ", field == table->fields ? "" : field[-1].quoted);
}

int tr_clickhouse_create(tr_table_sink *sink, const tr_layout *layout, tr_error *error)
{
    const tr_clickhouse_table *table = layout->own;
    tr_clickhouse *self = (tr_clickhouse *)sink;
    TR_AUTO(description) there = {0};
    TR_TRY(describe(sink, layout, &there, error));
    if (!there.columns)
        return make_table(sink, layout, "CREATE TABLE IF NOT EXISTS", error);
    const char *misfit = find_misfit(layout, &there, false, &there.arena), *marks = marks_there(&there);
    if (misfit)
        return tr_fail(error, TR_CONFIG, "%s", misfit);
    EACH_FIELD (field, table) {
        const char *flag = tr_arena_format(&there.arena, "%s" TR_CLICKHOUSE_NULL_SUFFIX, field->name);
        if (!type_there(&there, field->name))
            TR_TRY(add_column(sink, layout, field, NULL, error));
        /* An earlier pipeline left it, and this one does not write it. */
        if (field->is_array && !field->flagged && type_there(&there, flag) && tr_table_find(layout->table, flag) < 0)
            TR_TRY(tr_clickhouse_run(self, false, NULL, error, "ALTER TABLE %s MODIFY COLUMN %s DEFAULT false",
                                     table->quoted, tr_clickhouse_quote(&there.arena, flag, '`')));
    }
    if (is_ours(sink, &there))
        return 0;
    marks = tr_arena_format(&there.arena, "%s%s%s", marks, *marks ? " " : "", mark_of(sink, &there.arena));
    return tr_clickhouse_run(self, false, NULL, error, "ALTER TABLE %s COMMENT COLUMN _version %s", table->quoted,
                             tr_clickhouse_quote(&there.arena, marks, '\''));
}

int tr_clickhouse_remake(tr_table_sink *sink, const tr_layout *layout, TR_UNUSED const json_t *definition,
                         tr_error *error)
{
    return make_table(sink, layout, "CREATE OR REPLACE TABLE", error);
}

int tr_clickhouse_remove(tr_table_sink *sink, const tr_layout *layout, tr_error *error)
{
    return tr_clickhouse_run((tr_clickhouse *)sink, true, NULL, error, "DROP TABLE IF EXISTS %s", layout->name);
}

/* Rows that mark the deletes go in first, and stay, so that an insert which arrives late brings no row back. The rest
 * would go with the next merges, but may hold values that a new rule keeps back. */
int tr_clickhouse_sweep(tr_table_sink *sink, const tr_layout *layout, uint64_t below, uint64_t version, tr_error *error)
{
    const tr_clickhouse_table *table = layout->own;
    TR_AUTO(tr_buffer) key = {0};
    EACH_FIELD (field, table)
        if (field->in_key)
            tr_buffer_printf(&key, "%s, ", field->quoted);
    TR_TRY(tr_clickhouse_run(
        (tr_clickhouse *)sink, true, NULL, error,
        "INSERT INTO %s (%s_version, _deleted) SELECT %s%" PRIu64 ", 1 FROM %s FINAL WHERE _version < %" PRIu64,
        table->quoted, tr_buffer_string(&key), tr_buffer_string(&key), version, table->quoted, below));
    return tr_clickhouse_run((tr_clickhouse *)sink, false, NULL, error,
                             "ALTER TABLE %s DELETE WHERE _version < %" PRIu64
                             " AND NOT _deleted SETTINGS mutations_sync = 0",
                             table->quoted, below);
}

/* Changing tables */

static const tr_clickhouse_field *field_of(const tr_layout *layout, uint32_t column)
{
    const tr_clickhouse_field *field = ((const tr_clickhouse_table *)layout->own)->fields;
    while (field->column != column)
        field++;
    return field;
}

static int drop_column(tr_table_sink *sink, const tr_layout *layout, const tr_clickhouse_field *field, tr_error *error)
{
    return tr_clickhouse_run((tr_clickhouse *)sink, true, NULL, error, "ALTER TABLE %s DROP COLUMN IF EXISTS %s%s%s",
                             layout->name, field->quoted, field->flagged ? ", DROP COLUMN IF EXISTS " : "",
                             field->flagged ? field[1].quoted : "");
}

/* The server reads the value in RowBinary, and spells it as a literal. */
static int spell_fill(tr_table_sink *sink, const tr_layout *layout, const tr_clickhouse_field *field, const char *fill,
                      tr_buffer *literal, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) value = {0}, hex = {0};
    tr_value cell = {.bytes = fill, .length = (uint32_t)strlen(fill), .state = TR_TEXT};
    TR_TRY(tr_clickhouse_add_cell(&value, layout, field, &cell, &arena, error));
    tr_hex_add(&hex, value.data, value.length);
    return tr_clickhouse_run((tr_clickhouse *)sink, false, literal, error,
                             "SELECT * FROM format(RowBinary, %s, unhex('%s')) SETTINGS "
                             "output_format_decimal_trailing_zeros = 1 FORMAT Values",
                             tr_clickhouse_quote(&arena, tr_arena_format(&arena, "v %s", field->type), '\''),
                             tr_buffer_string(&hex));
}

static int add_new_column(tr_table_sink *sink, const tr_layout *layout, uint32_t column, const char *fill,
                          tr_error *error)
{
    const tr_clickhouse_field *field = field_of(layout, column);
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) literal = {0};
    const char *expression = NULL;
    if (fill) {
        TR_TRY(spell_fill(sink, layout, field, fill, &literal, error));
        /* Read again from its text, since the parser of statements would take a long decimal for a float. */
        expression = tr_buffer_string(&literal);
        if (field->form == TR_AS_DECIMAL)
            expression =
                tr_arena_format(&arena, "CAST('%.*s' AS %s)", (int)literal.length - 2, literal.data + 1, field->type);
    }
    TR_TRY(add_column(sink, layout, field, expression, error));
    return field->flagged ? add_column(sink, layout, field + 1, fill ? NULL : "true", error) : 0;
}

static bool widens(const tr_clickhouse_field *from, const tr_clickhouse_field *to)
{
    const tr_type *a = from->scalar, *b = to->scalar;
    if (from->form != to->form || from->is_array != to->is_array || (from->nullable && !to->nullable))
        return false;
    if (to->form == TR_AS_DECIMAL)
        return b->scale >= a->scale && b->precision - b->scale >= a->precision - a->scale;
    return to->form == TR_AS_INT ? (a->kind == TR_BOOLEAN) == (b->kind == TR_BOOLEAN) && to->width >= from->width
                                 : to->width == from->width && to->scale == from->scale;
}

/* ClickHouse cannot change a table's ORDER BY, or a column in it. */
static int ask_remake(tr_table_sink *sink, tr_reshape *step, tr_error *error)
{
    const tr_clickhouse_table *before = step->before->own;
    TR_AUTO(description) there = {0};
    TR_TRY(describe(sink, step->before, &there, error));
    const char *misfit = find_misfit(step->after, &there, true, &there.arena),
               *engine = tr_string_in(there.facts, "engine");
    if (!there.columns)
        return tr_fail(error, TR_RETRY, "the table is gone");
    if (!misfit)
        return 0;
    if (json_object_size(there.columns) > before->count || strstr(engine, " PARTITION BY ") ||
        strstr(engine, " TTL ") || tr_starts_with(engine, "Replicated"))
        return tr_fail(
            error, TR_CONFIG,
            "the table would have to be made anew, and would lose its own columns, partitions, TTL or replicas: %s",
            misfit);
    step->outcome = TR_TABLE_REMADE;
    return 0;
}

static int retype_column(tr_table_sink *sink, tr_reshape *step, const tr_clickhouse_field *from,
                         const tr_clickhouse_field *to, tr_error *error)
{
    const char *name = step->after->name;
    if (widens(from, to)) {
        if (!tr_same(from->type, to->type))
            TR_TRY(tr_clickhouse_run((tr_clickhouse *)sink, true, NULL, error, "ALTER TABLE %s MODIFY COLUMN %s %s",
                                     name, to->quoted, to->type));
        return to->flagged ? add_column(sink, step->after, to + 1, NULL, error) : 0;
    }
    if (!step->copy_follows)
        return ask_remake(sink, step, error);
    TR_TRY(drop_column(sink, step->before, from, error));
    return add_new_column(sink, step->after, step->column, NULL, error);
}

int tr_clickhouse_alter(tr_table_sink *sink, tr_reshape *step, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_clickhouse *self = (tr_clickhouse *)sink;
    const tr_layout *after = step->after;
    if (step->kind == TR_ADD_COLUMN)
        return add_new_column(sink, after, step->column, after->table->columns[step->column].fill, error);
    if (step->kind == TR_COMMENT_TABLE)
        return tr_clickhouse_run(self, false, NULL, error, "ALTER TABLE %s MODIFY COMMENT %s", after->name,
                                 tr_clickhouse_quote(&arena, after->table->comment ? after->table->comment : "", '\''));
    const tr_clickhouse_field *from = field_of(step->before, step->column);
    if (step->kind == TR_CHANGE_KEY || from->in_key)
        return ask_remake(sink, step, error);
    if (step->kind == TR_DROP_COLUMN)
        return drop_column(sink, step->before, from, error);
    const tr_clickhouse_field *to = field_of(after, step->column);
    if (step->kind == TR_RETYPE_COLUMN)
        return retype_column(sink, step, from, to, error);
    for (int i = 0; i <= from->flagged; i++)
        TR_TRY(tr_clickhouse_run(self, true, NULL, error, "ALTER TABLE %s RENAME COLUMN IF EXISTS %s TO %s",
                                 after->name, from[i].quoted, to[i].quoted));
    return 0;
}
