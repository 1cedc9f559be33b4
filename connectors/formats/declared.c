#include "connectors/formats/declared.h"

#include "connectors/formats/format.h"
#include "core/base/nearest.h"

typedef struct {
    const char *table, *comment;
    const char *watermark; /* the views read it */
    const tr_node *columns, *comments, *defaults;
    tr_strings keys, partitioned_by;
    int identity, append_only;
} table_config;

const tr_option tr_declared_table_options[] = {
    TR_STRING(table_config, table, "table", .required = true,
              .doc = "Its id: table, schema.table or database.schema.table."),
    TR_NODE(table_config, columns, "columns", .doc = "Each column's name and type, in order."),
    TR_STRINGS(table_config, keys, "primary-keys", .doc = "The key's columns."),
    TR_STRING(table_config, watermark, "watermark", .verbatim = true,
              .doc = "For views with emit: final. A time before which no more rows are expected once a row has come, "
                     "such as at - INTERVAL '5' SECOND."),
    TR_STRINGS(table_config, partitioned_by, "partitioned-by",
               .doc = "Promises that these columns decide a row's Kafka partition, in the same way for all tables. "
                      "Daemons can then share a view that joins and groups by them."),
    TR_STRING(table_config, comment, "comment", .doc = "The table's comment."),
    TR_NODE(table_config, comments, "comments", .doc = "Comments, by column."),
    TR_NODE(table_config, defaults, "defaults",
            .doc = "Defaults, by column. They describe the table, and fill in nothing."),
    TR_CHOICE(table_config, identity, "replica-identity", .choices = TR_CHOICES("full", "default"),
              .doc = "Whether old rows are whole, or hold only the key."),
    TR_CHOICE(table_config, append_only, "append-only", .choices = TR_CHOICES("false", "true"),
              .doc = "Whether rows are only ever added."),
    {0},
};

void tr_table_set_source_name(tr_table *table, const char *id, bool include_database, tr_arena *arena)
{
    const char *parts[3] = {0};
    char *copy = tr_arena_string(arena, id);
    for (int i = 2; i >= 0 && copy; i--) {
        char *dot = strrchr(copy, '.');
        parts[i] = dot ? dot + 1 : copy;
        if (dot)
            *dot = 0;
        else
            copy = NULL;
    }
    tr_table_set_name(table, arena, include_database ? parts[0] : NULL, parts[1], parts[2]);
    table->database = parts[0];
}

static bool is_map_of_text(const tr_node *map, const char *example, tr_diagnostics *diagnostics)
{
    const tr_node *wrong = map->kind == TR_NODE_MAP ? NULL : map;
    for (size_t i = 0; !wrong && i < map->count; i++)
        wrong = map->items[i]->kind == TR_NODE_SCALAR ? NULL : map->items[i];
    if (wrong)
        tr_diagnose(diagnostics, TR_PROBLEM, wrong->place, "%s must be a map, such as %s", map->key, example);
    return !wrong;
}

static int find_column(const tr_table *table, const char *name, tr_place place, tr_diagnostics *diagnostics)
{
    int index = tr_table_find(table, name);
    if (index < 0) {
        tr_nearest nearest = {.wanted = name};
        for (uint32_t i = 0; i < table->column_count; i++)
            tr_nearest_offer(&nearest, table->columns[i].name);
        tr_diagnose(diagnostics, TR_PROBLEM, place, "%s has no column %s%s", table->full_name, name,
                    tr_nearest_hint(&nearest));
    }
    return index;
}

static tr_column *read_columns(const tr_node *map, tr_table *table, tr_arena *arena, tr_diagnostics *diagnostics)
{
    if (!map || !is_map_of_text(map, "{id: BIGINT NOT NULL, name: STRING}", diagnostics))
        return NULL;
    if (map->count > TR_MESSAGE_COLUMN_LIMIT) {
        tr_diagnose(diagnostics, TR_PROBLEM, map->place, "a table may have at most %d columns",
                    TR_MESSAGE_COLUMN_LIMIT);
        return NULL;
    }
    tr_column *columns = TR_NEW(arena, tr_column, map->count);
    for (size_t i = 0; i < map->count; i++) {
        const tr_node *node = map->items[i];
        tr_error error;
        columns[i] = (tr_column){.name = node->key, .in_old_row = true};
        if (tr_type_parse(node->text, arena, &columns[i].type, &columns[i].not_null, &error) == 0)
            continue;
        /* In {a: DECIMAL(9, 2)}, YAML ends the value at the comma. */
        bool cut = i + 1 < map->count && map->items[i + 1]->is_null && strpbrk(node->text, "(<");
        tr_diagnose(diagnostics, TR_PROBLEM, node->place, "column %s: %s", node->key,
                    cut ? "inside {...}, put a type that has a comma in quotes" : error.message);
        columns[i].type = tr_type_of(TR_STRING);
        if (cut)
            break;
    }
    table->columns = columns;
    while (table->column_count < map->count && columns[table->column_count].name)
        table->column_count++;
    return columns;
}

static void read_notes(const tr_node *map, bool comments, const tr_table *table, tr_column *columns,
                       tr_diagnostics *diagnostics)
{
    if (!map || !is_map_of_text(map, "{id: some text}", diagnostics))
        return;
    for (size_t i = 0; i < map->count; i++) {
        int index = find_column(table, map->items[i]->key, map->items[i]->key_place, diagnostics);
        if (index >= 0 && columns)
            *(comments ? &columns[index].comment : &columns[index].default_text) = map->items[i]->text;
    }
}

static void read_key(const tr_node *node, tr_declared_table *declared, tr_column *columns, tr_arena *arena,
                     tr_diagnostics *diagnostics)
{
    tr_table *table = &declared->table;
    uint32_t *key = TR_NEW(arena, uint32_t, declared->key_names.count);
    table->key.items = key;
    for (size_t i = 0; columns && i < declared->key_names.count; i++) {
        int index = find_column(table, declared->key_names.items[i], tr_node_place(node, "primary-keys"), diagnostics);
        if (index >= 0 && !tr_column_set_has(table->key, (uint32_t)index)) {
            key[table->key.count++] = (uint32_t)index;
            columns[index].not_null = true;
        }
    }
}

/* A row that moved to another partition would stay for good in the views of the daemon that had it. */
static void check_partitioning(const tr_node *node, tr_strings names, const tr_table *table,
                               tr_diagnostics *diagnostics)
{
    tr_place place = tr_node_place(node, "partitioned-by");
    for (size_t i = 0; i < names.count; i++) {
        int index = find_column(table, names.items[i], place, diagnostics);
        if (index >= 0 && table->key.count && !table->append_only && !tr_column_set_has(table->key, (uint32_t)index))
            tr_diagnose(diagnostics, TR_PROBLEM, place,
                        "an update of %s would move its row to another partition, so it must be in primary-keys, "
                        "unless the table is append-only",
                        names.items[i]);
    }
}

static bool read_table(const tr_node *node, bool include_database, tr_arena *arena, tr_declared_table *declared,
                       tr_diagnostics *diagnostics)
{
    table_config config = {0};
    if (node->kind != TR_NODE_MAP) {
        tr_diagnose(diagnostics, TR_PROBLEM, node->place, "schema must be a list of {table, columns, primary-keys}");
        return false;
    }
    if (tr_options_read(node, "a table in schema", tr_declared_table_options, &config, arena, diagnostics) < 0)
        return false;
    *declared = (tr_declared_table){
        .table = {.comment = config.comment, .append_only = config.append_only == 1},
        .key_names = tr_strings_split(config.keys, arena),
        .identity = config.identity,
        .append_only = config.append_only,
        .place = node->place,
    };
    tr_table *table = &declared->table;
    tr_table_set_source_name(table, config.table, include_database, arena);
    tr_column *columns = read_columns(config.columns, table, arena, diagnostics);
    bool *lacks_precision = TR_NEW(arena, bool, table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++)
        lacks_precision[i] = !strchr(config.columns->items[i]->text, '(');
    declared->lacks_precision = lacks_precision;
    read_notes(config.comments, true, table, columns, diagnostics);
    read_notes(config.defaults, false, table, columns, diagnostics);
    read_key(node, declared, columns, arena, diagnostics);
    check_partitioning(node, config.partitioned_by, &declared->table, diagnostics);
    for (uint32_t i = 0; columns && config.identity == TR_IDENTITY_DEFAULT && i < table->column_count; i++)
        columns[i].in_old_row = tr_column_set_has(table->key, i);
    return true;
}

int tr_declared_tables_read(const tr_node *schema, bool include_database, tr_arena *arena, tr_declared_tables *tables,
                            tr_diagnostics *diagnostics)
{
    *tables = (tr_declared_tables){0};
    if (!schema)
        return 0;
    size_t problems = diagnostics->problems, count = schema->kind == TR_NODE_LIST ? schema->count : 1;
    TR_AUTO(tr_map) seen = {0};
    tables->items = TR_NEW(arena, tr_declared_table, count);
    for (size_t i = 0; i < count; i++) {
        tr_declared_table *declared = &tables->items[tables->count];
        if (!read_table(schema->kind == TR_NODE_LIST ? schema->items[i] : schema, include_database, arena, declared,
                        diagnostics))
            continue;
        if (tr_map_get(&seen, declared->table.full_name))
            tr_diagnose(diagnostics, TR_PROBLEM, declared->place, "%s is declared twice%s", declared->table.full_name,
                        declared->table.database && !include_database
                            ? "; to keep databases apart, set table-id.include-database: true"
                            : "");
        tr_map_put(&seen, declared->table.full_name, declared);
        tables->count++;
    }
    return diagnostics->problems > problems ? -1 : 0;
}
