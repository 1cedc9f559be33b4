#include "connectors/mysql/server/catalog.h"

#include <strings.h>

#include "connectors/formats/mysql_tokens.h"
#include "core/base/utf8.h"

enum { NAMES_IN_A_QUERY = 256 };

/* Some tables, while they are read. */
typedef struct {
    tr_my_server *server;
    tr_arena arena;
    tr_map entries;
    tr_buffer condition;
} reading;

static void reading_clear(reading *self)
{
    tr_arena_free(&self->arena);
    tr_map_free(&self->entries);
    tr_buffer_free(&self->condition);
}
TR_DEFINE_AUTO_VALUE(reading, reading_clear)

/* The first two columns of each query are a table's database and name. */
static int ask(reading *self, const char *columns, const char *view, const char *rest, MYSQL_RES **result,
               tr_error *error)
{
    return tr_my_query(&self->server->control, result, error,
                       "SELECT table_schema, table_name, %s FROM information_schema.%s WHERE %s %s", columns, view,
                       tr_buffer_string(&self->condition), rest);
}

static tr_my_entry *entry_of(reading *self, MYSQL_ROW row)
{
    return tr_map_get(&self->entries, tr_my_table_key(&self->arena, row[0], row[1]));
}

static void obstruct(reading *self, tr_my_entry *entry, const char *why, const char *fix)
{
    if (!entry->obstacle)
        entry->obstacle = tr_arena_format(&self->arena, "%s.%s %s; %s, or put it in tables.exclude", entry->database,
                                          entry->name, why, fix);
}

static const char *text_or_null(tr_arena *arena, const char *text)
{
    return text && *text ? tr_arena_string(arena, text) : NULL;
}

static int read_tables(reading *self, tr_error *error)
{
    enum { TYPE = 2, ENGINE, ROWS, BYTES, COMMENT };
    TR_AUTO(MYSQL_RES) *result = NULL;
    TR_TRY(ask(self, "table_type, engine, table_rows, data_length, table_comment", "TABLES",
               "AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')", &result, error));
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        tr_arena *arena = &self->arena;
        tr_my_entry *entry = TR_NEW(arena, tr_my_entry, 1);
        *entry = (tr_my_entry){tr_my_table_key(arena, row[0], row[1]),
                               tr_arena_string(arena, row[0]),
                               tr_arena_string(arena, row[1]),
                               tr_my_settings_role(self->server->settings, row[0], row[1]),
                               TR_NEW(arena, tr_my_definition, 1),
                               .rows = (int64_t)tr_my_number(row[ROWS]),
                               .bytes = (int64_t)tr_my_number(row[BYTES])};
        entry->definition->comment = text_or_null(arena, row[COMMENT]);
        if (!tr_same(row[TYPE], "BASE TABLE"))
            obstruct(self, entry, "is system-versioned, so its log has the rows of its history too",
                     "run ALTER TABLE ... DROP SYSTEM VERSIONING");
        if (!row[ENGINE] || (strcasecmp(row[ENGINE], "InnoDB") != 0 && strcasecmp(row[ENGINE], "RocksDB") != 0))
            obstruct(self, entry,
                     tr_arena_format(arena, "has the engine %s, which has no transactions for its log to agree with",
                                     row[ENGINE] ? row[ENGINE] : "unknown"),
                     "run ALTER TABLE ... ENGINE = InnoDB");
        if (entry->role >= TR_MY_EXCLUDED)
            tr_map_put(&self->entries, entry->key, entry);
    }
    return 0;
}

static void read_labels(tr_my_column *column, const char *type, tr_arena *arena)
{
    tr_mysql_tokens tokens = {.rest = type, .arena = arena};
    const char **labels = TR_NEW(arena, const char *, strlen(type) / 3);
    for (tr_mysql_next(&tokens); tokens.kind != TR_MYSQL_END; tr_mysql_next(&tokens))
        if (tokens.kind == TR_MYSQL_STRING)
            labels[column->size++] = tokens.text;
    column->labels = (tr_strings){labels, column->size};
    column->labels_hash = tr_my_hash_labels(column->labels, column->size);
}

enum { NAME = 2, DATA_TYPE, TYPE, NULLABLE, OCTETS, PRECISION, SCALE, DIGITS, CHARSET, COLLATION, COMMENT };
enum { DEFAULT = COMMENT + 1, EXTRA, KEY, PRIVILEGES };

static void read_type(tr_my_column *column, MYSQL_ROW row, tr_arena *arena)
{
    static const struct {
        const char *names;
        tr_my_family family;
        uint32_t size;
    } types[] = {
        {" tinyint ", TR_MY_INTEGER, 1},
        {" smallint ", TR_MY_INTEGER, 2},
        {" mediumint ", TR_MY_INTEGER, 3},
        {" int ", TR_MY_INTEGER, 4},
        {" bigint ", TR_MY_INTEGER, 8},
        {" decimal ", TR_MY_DECIMAL},
        {" float ", TR_MY_FLOAT, 4},
        {" double ", TR_MY_FLOAT, 8},
        {" bit ", TR_MY_BIT},
        {" year ", TR_MY_YEAR},
        {" date ", TR_MY_DATE},
        {" time ", TR_MY_TIME},
        {" datetime ", TR_MY_DATETIME},
        {" timestamp ", TR_MY_TIMESTAMP},
        {" char binary ", TR_MY_CHAR},
        {" uuid inet6 ", TR_MY_CHAR, 16},
        {" inet4 ", TR_MY_CHAR, 4},
        {" varchar varbinary ", TR_MY_VARCHAR},
        {" tinytext tinyblob ", TR_MY_TEXT, 1},
        {" text blob ", TR_MY_TEXT, 2},
        {" mediumtext mediumblob ", TR_MY_TEXT, 3},
        {" longtext longblob ", TR_MY_TEXT, 4},
        {" enum ", TR_MY_ENUM},
        {" set ", TR_MY_SET},
        {" json ", TR_MY_JSON},
        {" vector ", TR_MY_VECTOR},
        {" geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection "
         "geomcollection ",
         TR_MY_GEOMETRY},
    };
    const char *word = tr_arena_format(arena, " %s ", row[DATA_TYPE]);
    for (size_t i = 0; !column->family && i < TR_COUNT(types); i++)
        if (strstr(types[i].names, word))
            *column = (tr_my_column){.family = types[i].family, .size = types[i].size};
    tr_my_family family = column->family;
    if (family == TR_MY_DECIMAL || family == TR_MY_BIT)
        column->size = (uint32_t)tr_my_number(row[PRECISION]);
    if ((family == TR_MY_CHAR || family == TR_MY_VARCHAR) && !column->size)
        column->size = (uint32_t)tr_my_number(row[OCTETS]);
    if (family == TR_MY_ENUM || family == TR_MY_SET)
        read_labels(column, row[TYPE], arena);
    column->scale = (uint32_t)tr_my_number(row[family == TR_MY_DECIMAL ? SCALE : DIGITS]);
    column->is_unsigned = family <= TR_MY_DECIMAL && strstr(row[TYPE], "unsigned");
    column->variant = tr_my_variant_of(row[TYPE]);
}

/* A constant, as a literal; or NULL. MariaDB gives a default as SQL, and MySQL gives its value. */
static const char *read_default(const tr_my_server *server, const tr_my_column *column, MYSQL_ROW row, tr_arena *arena)
{
    const char *text = row[DEFAULT];
    if (!text || tr_my_is_binary(column) || !tr_utf8_valid(text, strlen(text)))
        return NULL;
    if (column->family <= TR_MY_FLOAT || column->family == TR_MY_YEAR)
        return !text[strspn(text, "0123456789.-")] ? tr_arena_string(arena, text) : NULL;
    if (server->is_mariadb)
        return *text == '\'' ? tr_arena_string(arena, text) : NULL;
    TR_AUTO(tr_buffer) literal = {0};
    tr_buffer_add_quoted(&literal, text, '\'');
    return strstr(row[EXTRA], "DEFAULT_GENERATED") || column->family == TR_MY_BIT
               ? NULL
               : tr_arena_copy(arena, literal.data, literal.length);
}

static void read_column(reading *self, tr_my_entry *entry, tr_my_column *column, MYSQL_ROW row)
{
    tr_arena *arena = &self->arena;
    read_type(column, row, arena);
    /* MariaDB logs a vector as the bytes that it is. */
    if (column->family == TR_MY_VECTOR && self->server->is_mariadb)
        *column = (tr_my_column){.family = TR_MY_VARCHAR, .size = (uint32_t)tr_my_number(row[OCTETS])};
    column->name = tr_arena_string(arena, row[NAME]);
    column->nullable = tr_same(row[NULLABLE], "YES");
    const tr_my_charset *charset = tr_my_charset_named(&self->server->charsets, row[CHARSET] ? row[CHARSET] : "binary");
    if (column->family >= TR_MY_CHAR && column->family <= TR_MY_SET && charset) {
        column->charset = column->variant ? "binary" : charset->name;
        column->collation = column->variant ? NULL : tr_my_usual_collation(row[COLLATION], arena);
    }
    column->comment = text_or_null(arena, row[COMMENT]);
    column->default_text = read_default(self->server, column, row, arena);
    if (!column->family || !charset)
        obstruct(self, entry,
                 tr_arena_format(arena, "has a column %s of the type %s, which tailrace cannot read", column->name,
                                 row[DATA_TYPE]),
                 "give it another type");
    if (strstr(row[TYPE], "/* mariadb-5.3 */") || tr_same(row[TYPE], "year(2)"))
        obstruct(self, entry, tr_arena_format(arena, "stores column %s in an old form", column->name),
                 "run ALTER TABLE ... FORCE");
    if (!strstr(row[PRIVILEGES], "select"))
        obstruct(self, entry, "may not be read", "grant SELECT on it");
}

/* The key's columns go into `key` in any order. They are those of a unique index if there is no primary key. */
static int read_columns(reading *self, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    TR_TRY(ask(self,
               "column_name, data_type, column_type, is_nullable, character_octet_length, numeric_precision,"
               " numeric_scale, datetime_precision, character_set_name, collation_name, column_comment, column_default,"
               " extra, column_key, privileges",
               "COLUMNS", "ORDER BY ordinal_position", &result, error));
    for (int pass = 0; pass < 2; pass++, mysql_data_seek(result, 0)) {
        for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
            tr_my_entry *entry = entry_of(self, row);
            tr_my_definition *definition = entry ? entry->definition : &(tr_my_definition){0};
            if (!pass || !entry) {
                definition->column_count++;
                continue;
            }
            if (!definition->columns) {
                definition->columns = TR_NEW(&self->arena, tr_my_column, definition->column_count);
                definition->key.items = TR_NEW(&self->arena, uint32_t, definition->column_count);
                definition->column_count = 0;
            }
            if (tr_same(row[KEY], "PRI"))
                ((uint32_t *)definition->key.items)[definition->key.count++] = definition->column_count;
            read_column(self, entry, &definition->columns[definition->column_count++], row);
        }
    }
    return 0;
}

/* An index while its rows are read. */
typedef struct {
    tr_my_entry *entry;
    const char *name;
    uint32_t columns[64], count;
    bool is_key, ascends;
} index_parts;

static void end_index(const index_parts *index)
{
    tr_my_definition *definition = index->entry ? index->entry->definition : NULL;
    if (!definition || !index->is_key || index->count != definition->key.count ||
        (definition->unconfirmed && !tr_same(index->name, "PRIMARY")))
        return;
    memcpy((uint32_t *)definition->key.items, index->columns, index->count * sizeof *index->columns);
    definition->key_is_ordered = index->ascends;
    definition->unconfirmed = true; /* here, that the key is found */
}

static int read_keys(reading *self, tr_error *error)
{
    enum { INDEX = 2, COLUMN, PREFIX, ORDER, SEQUENCE };
    TR_AUTO(MYSQL_RES) *result = NULL;
    TR_TRY(ask(self, "index_name, column_name, sub_part, collation, seq_in_index", "STATISTICS",
               "AND non_unique = 0 ORDER BY CAST(table_name AS BINARY), index_name, seq_in_index", &result, error));
    index_parts index = {0};
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        if (tr_my_number(row[SEQUENCE]) == 1) {
            end_index(&index);
            index = (index_parts){entry_of(self, row), row[INDEX], .is_key = true, .ascends = true};
        }
        int column = index.entry && row[COLUMN] ? tr_my_find_column(index.entry->definition, row[COLUMN]) : -1;
        index.is_key &= column >= 0 && index.count < TR_COUNT(index.columns) &&
                        tr_column_set_has(index.entry->definition->key, (uint32_t)column);
        index.ascends &= !row[PREFIX] && tr_same(row[ORDER], "A");
        if (index.is_key)
            index.columns[index.count++] = (uint32_t)column;
    }
    end_index(&index);
    TR_MAP_EACH (each, &self->entries)
        ((tr_my_entry *)each->value)->definition->unconfirmed = false;
    return 0;
}

static int read_references(reading *self, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    TR_TRY(ask(self, "1", "KEY_COLUMN_USAGE", "AND referenced_table_name IS NOT NULL", &result, error));
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        tr_my_entry *entry = entry_of(self, row);
        if (entry && entry->role == TR_MY_CAPTURED && !entry->obstacle && !entry->parents.count)
            TR_TRY(tr_my_read_cascades(self->server, entry, &self->arena, error));
    }
    return 0;
}

static bool same_entry(const tr_my_entry *kept, const tr_my_entry *read)
{
    for (uint32_t i = 0; i < read->definition->column_count; i++)
        read->definition->columns[i].shown = true;
    TR_AUTO(json_t) *before = kept->definition ? tr_my_definition_to_json(kept->definition) : NULL,
                    *now = tr_my_definition_to_json(read->definition);
    return json_equal(before, now) && tr_same(kept->obstacle, read->obstacle) &&
           kept->parents.count == read->parents.count;
}

/* The arena grows only when a table has changed. */
static void keep(tr_my_catalog *catalog, const char *key, const tr_my_entry *read)
{
    tr_arena *arena = &catalog->arena;
    tr_my_entry *kept = tr_map_get(&catalog->entries, key);
    if (!read || !read->definition->column_count) {
        tr_map_put(&catalog->entries, key, NULL);
        return;
    }
    if (!kept) {
        tr_map_put(&catalog->entries, key, kept = TR_NEW(arena, tr_my_entry, 1));
        *kept = (tr_my_entry){tr_arena_string(arena, key), tr_arena_string(arena, read->database),
                              tr_arena_string(arena, read->name), read->role};
    }
    kept->rows = read->rows;
    kept->bytes = read->bytes;
    if (same_entry(kept, read))
        return;
    const char **parents = TR_NEW(arena, const char *, read->parents.count);
    for (size_t i = 0; i < read->parents.count; i++)
        parents[i] = tr_arena_string(arena, read->parents.items[i]);
    kept->parents = (tr_strings){parents, read->parents.count};
    kept->definition = tr_my_definition_copy(read->definition, arena);
    kept->obstacle = tr_arena_string(arena, read->obstacle);
}

/* MariaDB looks into every database unless the query names just one. */
static int refresh_database(tr_my_catalog *catalog, tr_my_server *server, const tr_my_name *names, size_t count,
                            tr_error *error)
{
    TR_AUTO(reading) self = {server};
    tr_buffer_add_string(&self.condition, "table_schema = ");
    tr_my_add_literal(&self.condition, names->database);
    tr_buffer_add_string(&self.condition, count > 1 ? " AND table_name IN (" : " AND table_name = (");
    for (size_t i = 0; i < count; i++) {
        tr_my_add_literal(&self.condition, names[i].name);
        tr_buffer_add_char(&self.condition, i + 1 < count ? ',' : ')');
    }
    if (read_tables(&self, error) < 0 || read_columns(&self, error) < 0 || read_keys(&self, error) < 0 ||
        read_references(&self, error) < 0)
        return tr_wrap(error, "reading the source's catalog");
    for (size_t i = 0; i < count; i++) {
        const char *key = tr_my_table_key(&self.arena, names[i].database, names[i].name);
        keep(catalog, key, tr_map_get(&self.entries, key));
    }
    return 0;
}

int tr_my_catalog_refresh(tr_my_catalog *catalog, tr_my_server *server, const tr_my_name *names, size_t count,
                          tr_error *error)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && end - first < NAMES_IN_A_QUERY && tr_same(names[end].database, names[first].database))
            end++;
        TR_TRY(refresh_database(catalog, server, names + first, end - first, error));
    }
    return 0;
}

int tr_my_catalog_read(tr_my_catalog *catalog, tr_my_server *server, tr_my_names *all, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    TR_TRY(tr_my_query(&server->control, &result, error,
                       "SELECT table_schema, table_name, table_type FROM information_schema.TABLES WHERE table_schema"
                       " NOT IN ('information_schema', 'performance_schema', 'sys') ORDER BY 1, 2"));
    TR_AUTO(tr_arena) arena = {0};
    tr_my_name *selected = TR_NEW(&arena, tr_my_name, mysql_num_rows(result));
    size_t count = 0;
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));) {
        if (!tr_same(row[2], "BASE TABLE") && !tr_same(row[2], "SYSTEM VERSIONED"))
            continue;
        if (all)
            TR_PUSH(*all,
                    (tr_my_name){tr_arena_string(&catalog->arena, row[0]), tr_arena_string(&catalog->arena, row[1])});
        if (tr_my_settings_role(server->settings, row[0], row[1]) >= TR_MY_EXCLUDED)
            selected[count++] = (tr_my_name){row[0], row[1]};
    }
    tr_map_free(&catalog->entries);
    return tr_my_catalog_refresh(catalog, server, selected, count, error);
}

void tr_my_catalog_clear(tr_my_catalog *catalog)
{
    tr_map_free(&catalog->entries);
    tr_arena_free(&catalog->arena);
}
