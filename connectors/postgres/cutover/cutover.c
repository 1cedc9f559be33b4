/*
 * What speaks of a column's values (a default, a check, an index's expression or condition) is carried over only if the
 * rule left the column untouched. It could be wrong for other values, and could show what is withheld. A plain index,
 * a unique constraint and a foreign key only name their columns, so they are also tried on one that is masked in place.
 */
#include "connectors/postgres/cutover/cutover.h"

#include "connectors/postgres/cutover/rename.h"
#include "connectors/postgres/sink/sink.h"
#include "connectors/postgres/source/admin.h"
#include "core/base/log.h"

/* The names of the columns of table $1 that an object depends on, as a JSON array. */
#define COLUMNS_OF(class, object)                                                                                      \
    "(SELECT coalesce(json_agg(attname), '[]') FROM pg_attribute WHERE attrelid = $1::regclass AND attnum IN"          \
    " (SELECT refobjsubid FROM pg_depend WHERE classid = '" class "'::regclass AND objid = " object                    \
                                                                  " AND refobjid = $1::regclass AND refclassid = "     \
                                                                  "'pg_class'::regclass))"
#define NAMES_OF(table, numbers)                                                                                       \
    "(SELECT coalesce(json_agg(attname), '[]') FROM pg_attribute WHERE attrelid = " table                              \
    " AND attnum = ANY (" numbers "))"

static const char columns_query[] =
    "SELECT a.attname, a.attnotnull, a.attidentity, a.attgenerated, pg_get_expr(adbin, adrelid),"
    " s.seqrelid::regclass::text, n.nspname, c.relname, s.seqrelid = pg_get_serial_sequence($1::regclass::text, "
    "a.attname)::regclass,"
    " format_type(seqtypid, NULL), seqincrement > 0,"
    " format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', seqincrement, seqmin, seqmax, seqstart,"
    "  seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END)"
    " FROM pg_attribute a LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)"
    " LEFT JOIN pg_sequence s ON CASE WHEN attidentity <> ''"
    "  THEN s.seqrelid = pg_get_serial_sequence($1::regclass::text, a.attname)::regclass"
    "  ELSE s.seqrelid IN (SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid"
    "   AND refclassid = 'pg_class'::regclass) END"
    " LEFT JOIN pg_class c ON c.oid = s.seqrelid LEFT JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
enum {
    COLUMN,
    NOT_NULL,
    IDENTITY,
    GENERATED,
    DEFAULT,
    SEQUENCE,
    SEQUENCE_SCHEMA,
    SEQUENCE_NAME,
    OWNED,
    SEQUENCE_TYPE,
    RISES,
    SEQUENCE_OPTIONS
};

/* Constraints and indexes. A foreign key to a partitioned table has a child for each partition, which is skipped. */
static const char objects_query[] =
    "SELECT conname, contype, pg_get_constraintdef(k.oid),"
    " (SELECT json_agg(DISTINCT x) FROM (SELECT json_array_elements_text(" NAMES_OF(
        "conrelid",
        "conkey") ") UNION"
                  "  SELECT json_array_elements_text(" COLUMNS_OF(
                      "pg_class",
                      "CASE WHEN contype <> 'f' THEN conindid END") ") UNION"
                                                                    "  SELECT json_array_elements_text(" NAMES_OF(
                                                                        "conrelid",
                                                                        "(SELECT indkey::int2[] FROM pg_index WHERE"
                                                                        "   indexrelid = conindid AND contype <> "
                                                                        "'f')::int2[]") ")) names(x)),"
                                                                                        " contype IN ('p', 'u', "
                                                                                        "'f'), confrelid, "
                                                                                        "confrelid::regclass::text,"
                                                                                        " " NAMES_OF(
                                                                                            "confrelid",
                                                                                            "confkey") " FROM "
                                                                                                       "pg_"
                                                                                                       "constraint "
                                                                                                       "k WHERE "
                                                                                                       "conrelid = "
                                                                                                       "$1::"
                                                                                                       "regclass "
                                                                                                       "AND "
                                                                                                       "contype IN "
                                                                                                       "('p', 'u', "
                                                                                                       "'c', 'x', "
                                                                                                       "'f')"
                                                                                                       " AND NOT "
                                                                                                       "EXISTS "
                                                                                                       "(SELECT "
                                                                                                       "FROM "
                                                                                                       "pg_"
                                                                                                       "constraint "
                                                                                                       "parent "
                                                                                                       "WHERE "
                                                                                                       "parent.oid "
                                                                                                       "= "
                                                                                                       "k."
                                                                                                       "conparentid"
                                                                                                       " AND "
                                                                                                       "parent."
                                                                                                       "conrelid = "
                                                                                                       "k.conrelid)"
                                                                                                       " UNION ALL "
                                                                                                       "SELECT "
                                                                                                       "relname, "
                                                                                                       "CASE WHEN "
                                                                                                       "indisunique"
                                                                                                       " THEN 'U' "
                                                                                                       "ELSE 'i' "
                                                                                                       "END::"
                                                                                                       "\"char\","
                                                                                                       " substr(pg_"
                                                                                                       "get_"
                                                                                                       "indexdef("
                                                                                                       "indexrelid)"
                                                                                                       ", "
                                                                                                       "strpos(pg_"
                                                                                                       "get_"
                                                                                                       "indexdef("
                                                                                                       "indexrelid)"
                                                                                                       ", "
                                                                                                       "indrelid::"
                                                                                                       "regclass::"
                                                                                                       "text || ' "
                                                                                                       "USING ')"
                                                                                                       "  + "
                                                                                                       "length("
                                                                                                       "indrelid::"
                                                                                                       "regclass::"
                                                                                                       "text) + "
                                                                                                       "1),"
                                                                                                       " " COLUMNS_OF(
                                                                                                           "pg_"
                                                                                                           "class",
                                                                                                           "indexre"
                                                                                                           "lid") ","
                                                                                                                  " ind"
                                                                                                                  "expr"
                                                                                                                  "s "
                                                                                                                  "IS "
                                                                                                                  "NULL"
                                                                                                                  " AND"
                                                                                                                  " ind"
                                                                                                                  "pred"
                                                                                                                  " IS "
                                                                                                                  "NULL"
                                                                                                                  ", "
                                                                                                                  "0, "
                                                                                                                  "NULL"
                                                                                                                  ", "
                                                                                                                  "NULL"
                                                                                                                  " FRO"
                                                                                                                  "M "
                                                                                                                  "pg_"
                                                                                                                  "inde"
                                                                                                                  "x "
                                                                                                                  "JOIN"
                                                                                                                  " pg_"
                                                                                                                  "clas"
                                                                                                                  "s c "
                                                                                                                  "ON "
                                                                                                                  "c."
                                                                                                                  "oid "
                                                                                                                  "= "
                                                                                                                  "inde"
                                                                                                                  "xrel"
                                                                                                                  "id"
                                                                                                                  " WHE"
                                                                                                                  "RE "
                                                                                                                  "indr"
                                                                                                                  "elid"
                                                                                                                  " = "
                                                                                                                  "$1::"
                                                                                                                  "regc"
                                                                                                                  "lass"
                                                                                                                  " AND"
                                                                                                                  " ind"
                                                                                                                  "isva"
                                                                                                                  "lid"
                                                                                                                  " AND"
                                                                                                                  " NOT"
                                                                                                                  " EXI"
                                                                                                                  "STS "
                                                                                                                  "(SEL"
                                                                                                                  "ECT "
                                                                                                                  "FROM"
                                                                                                                  " pg_"
                                                                                                                  "cons"
                                                                                                                  "trai"
                                                                                                                  "nt "
                                                                                                                  "WHER"
                                                                                                                  "E "
                                                                                                                  "coni"
                                                                                                                  "ndid"
                                                                                                                  " = "
                                                                                                                  "inde"
                                                                                                                  "xrel"
                                                                                                                  "id "
                                                                                                                  "AND "
                                                                                                                  "cont"
                                                                                                                  "ype "
                                                                                                                  "IN "
                                                                                                                  "('p'"
                                                                                                                  ", "
                                                                                                                  "'u',"
                                                                                                                  " 'x'"
                                                                                                                  ")) "
                                                                                                                  "ORDE"
                                                                                                                  "R "
                                                                                                                  "BY "
                                                                                                                  "1";
enum { NAME, KIND, DEFINITION, COLUMNS, ONLY_NAMES, PARENT, PARENT_NAME, PARENT_COLUMNS };

static const char others_query[] =
    "SELECT 'trigger ' || tgname FROM pg_trigger WHERE tgrelid = $1::regclass AND NOT tgisinternal"
    " UNION ALL SELECT 'policy ' || polname FROM pg_policy WHERE polrelid = $1::regclass"
    " UNION ALL SELECT 'its partitioning' FROM pg_partitioned_table WHERE partrelid = $1::regclass";

/* What the sink's table has already, each as a word and a name or a definition. */
static const char existing_query[] =
    "SELECT 'name ' || conname FROM pg_constraint WHERE conrelid = to_regclass($1)"
    " UNION SELECT 'name ' || relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = "
    "to_regclass($1)"
    " UNION SELECT 'key ' || (SELECT string_agg(attname, ',' ORDER BY attname) FROM pg_attribute"
    "  WHERE attrelid = conrelid AND attnum = ANY (conkey)) FROM pg_constraint WHERE conrelid = to_regclass($1) AND "
    "contype = 'p'"
    " UNION SELECT 'required ' || attname FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnotnull"
    " UNION SELECT 'identity ' || attname FROM pg_attribute WHERE attrelid = to_regclass($1) AND attidentity <> ''";

typedef struct {
    tr_pg source, sink;
    tr_cutover_tables tables;
    bool only_prints;
    tr_buffer *out;
    size_t made, left_out;

    /* The table at hand. */
    tr_arena arena;
    const tr_cutover_table *table;
    const char *from, *to; /* its names, as in SQL */
    tr_map existing;
} cutter;

static void cutter_clear(cutter *self)
{
    tr_pg_close(&self->source);
    tr_pg_close(&self->sink);
    tr_arena_free(&self->arena);
    tr_map_free(&self->existing);
}
TR_DEFINE_AUTO_VALUE(cutter, cutter_clear)

static void leave_out(cutter *self, const char *what, const char *why)
{
    size_t start = self->out->length;
    tr_buffer_printf(self->out, "-- left out of %s: %s, since %s", self->table->sink->full_name, what, why);
    /* A name may hold a line break, which would end the comment. */
    for (char *c = self->out->data + start; c < self->out->data + self->out->length; c++)
        *c = *c == '\n' || *c == '\r' ? ' ' : *c;
    tr_buffer_add_char(self->out, '\n');
    self->left_out++;
}

static int carry(cutter *self, const char *what, const char *sql, tr_error *error)
{
    if (!self->only_prints && tr_pg_run(&self->sink, error, "%s", sql) < 0) {
        if (error->kind != TR_DATA && error->kind != TR_CONFIG)
            return tr_wrap(error, "making %s of %s at the sink", what, self->table->sink->full_name);
        leave_out(self, what, tr_arena_format(&self->arena, "the sink refused it: %s", error->message));
        return 0;
    }
    tr_buffer_printf(self->out, "%s;\n", sql);
    self->made++;
    return 0;
}

static bool has(cutter *self, const char *kind, const char *name)
{
    return tr_map_get(&self->existing, tr_arena_format(&self->arena, "%s %s", kind, name));
}

/* Indexes and sequences share the names of a schema, where a table may be routed beside its own namesake. */
static const char *name_at_sink(cutter *self, const char *name)
{
    enum { NAME_BYTES = 63 };
    const char *was = self->table->source->name, *is = self->table->sink->name;
    char *renamed = tr_starts_with(name, was) || tr_same(was, is)
                        ? tr_arena_format(&self->arena, "%s%s", tr_same(was, is) ? "" : is,
                                          name + (tr_same(was, is) ? 0 : strlen(was)))
                        : tr_arena_format(&self->arena, "%s_%s", is, name);
    size_t length = strlen(renamed);
    if (length <= NAME_BYTES)
        return renamed;
    for (length = NAME_BYTES - 9; (renamed[length] & 0xC0) == 0x80;)
        length--;
    return tr_arena_format(&self->arena, "%.*s_%08x", (int)length, renamed, (unsigned)tr_hash_string(renamed, 0));
}

static const tr_cutover_column *column_named(const tr_cutover_table *table, const char *name)
{
    static const tr_cutover_column not_sent = {0};
    int index = tr_table_find(table->source, name);
    return index < 0 ? &not_sent : &table->columns[index];
}

/* Why the rule does not leave this column fit for it; or NULL. */
static const char *find_unfit(cutter *self, const tr_cutover_table *table, const char *name, bool only_names)
{
    const tr_cutover_column *column = column_named(table, name);
    if (column->name && (only_names || !column->computed))
        return NULL;
    return tr_arena_format(&self->arena, "the rule of %s %s column %s", table->source->full_name,
                           column->name ? "computes" : "leaves out", name);
}

static const char *find_any_unfit(cutter *self, const tr_cutover_table *table, const char *names, bool only_names)
{
    TR_AUTO(json_t) *list = json_loads(names ? names : "[]", 0, NULL);
    const char *why = NULL;
    for (size_t i = 0; !why && i < json_array_size(list); i++)
        why = find_unfit(self, table, json_string_value(json_array_get(list, i)), only_names);
    return why;
}

/* Columns */

/* A sequence that the sink's application has moved on is not moved back. */
static int carry_position(cutter *self, const PGresult *columns, int row, const char *sequence, tr_error *error)
{
    TR_AUTO(PGresult) *now = NULL;
    const char *own = tr_pg_text(columns, row, SEQUENCE);
    const char *query = tr_arena_format(&self->arena, "SELECT last_value, is_called FROM %s", own);
    if (tr_pg_query(&self->source, query, TR_PG_NO_PARAMETERS, &now, error) < 0)
        return tr_pg_state_is(now, "42501")
                   ? tr_fail(error, TR_CONFIG,
                             "the source's role may not read a sequence; run there: GRANT SELECT ON %s TO %s;", own,
                             tr_pg_identifier(&self->arena, PQuser(self->source.raw)))
                   : tr_wrap(error, "reading %s at the source", own);
    const char *value = tr_pg_text(now, 0, 0);
    return carry(self, tr_arena_format(&self->arena, "the value of sequence %s", own),
                 tr_arena_format(&self->arena,
                                 "SELECT setval(%s, %s, %s) FROM %s WHERE NOT is_called OR last_value %s %s",
                                 tr_pg_literal(&self->arena, sequence), value, tr_pg_bool(now, 0, 1) ? "true" : "false",
                                 sequence, tr_pg_bool(columns, row, RISES) ? "<" : ">", value),
                 error);
}

static int carry_identity(cutter *self, const PGresult *columns, int row, const char *column, const char *what,
                          tr_error *error)
{
    tr_arena *arena = &self->arena;
    const char *sequence = tr_pg_qualified(arena, tr_pg_schema_of(self->table->sink),
                                           name_at_sink(self, tr_pg_text(columns, row, SEQUENCE_NAME)));
    if (has(self, "identity", column)) {
        TR_AUTO(PGresult) *own = NULL;
        TR_TRY(tr_pg_query(&self->sink, "SELECT pg_get_serial_sequence($1, $2)", TR_PG_PARAMETERS(self->to, column),
                           &own, error));
        sequence = tr_arena_string(arena, PQgetvalue(own, 0, 0));
    } else {
        TR_TRY(
            carry(self, what,
                  tr_arena_format(arena, "ALTER TABLE %s ALTER %s ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)",
                                  self->to, tr_pg_identifier(arena, column),
                                  *tr_pg_text(columns, row, IDENTITY) == 'a' ? "ALWAYS" : "BY DEFAULT", sequence,
                                  tr_pg_text(columns, row, SEQUENCE_OPTIONS)),
                  error));
    }
    return carry_position(self, columns, row, sequence, error);
}

/* A sequence that the column owns moves with its table. Sets `expression` to name it there. */
static int carry_sequence(cutter *self, const PGresult *columns, int row, const char *column, const char **expression,
                          tr_error *error)
{
    tr_arena *arena = &self->arena;
    bool owned = tr_pg_bool(columns, row, OWNED);
    const char *name = tr_pg_text(columns, row, SEQUENCE_NAME), *own = tr_pg_text(columns, row, SEQUENCE);
    const char *schema = owned ? tr_pg_schema_of(self->table->sink) : tr_pg_text(columns, row, SEQUENCE_SCHEMA);
    const char *sequence = tr_pg_qualified(arena, schema, owned ? name_at_sink(self, name) : name);
    TR_AUTO(tr_buffer) sql = {0}, was = {0};
    if (!tr_same(schema, tr_pg_schema_of(self->table->sink)))
        tr_buffer_printf(&sql, "CREATE SCHEMA IF NOT EXISTS %s; ", tr_pg_identifier(arena, schema));
    tr_buffer_printf(&sql, "CREATE SEQUENCE IF NOT EXISTS %s AS %s %s", sequence,
                     tr_pg_text(columns, row, SEQUENCE_TYPE), tr_pg_text(columns, row, SEQUENCE_OPTIONS));
    if (owned)
        tr_buffer_printf(&sql, " OWNED BY %s.%s", self->to, tr_pg_identifier(arena, column));
    TR_TRY(carry(self, tr_arena_format(arena, "sequence %s", own), tr_buffer_string(&sql), error));
    tr_buffer_add_quoted(&was, own, '\'');
    const char *at = strstr(*expression, tr_buffer_string(&was));
    if (at)
        *expression = tr_arena_format(arena, "%.*s%s%s", (int)(at - *expression), *expression,
                                      tr_pg_literal(arena, sequence), at + was.length);
    return carry_position(self, columns, row, sequence, error);
}

static int carry_column(cutter *self, const PGresult *columns, int row, tr_error *error)
{
    tr_arena *arena = &self->arena;
    const char *name = tr_pg_text(columns, row, COLUMN), *expression = tr_pg_text(columns, row, DEFAULT);
    const char *column = column_named(self->table, name)->name, *why = find_unfit(self, self->table, name, false);
    const char *alter =
        column ? tr_arena_format(arena, "ALTER TABLE %s ALTER %s", self->to, tr_pg_identifier(arena, column)) : NULL;
    bool is_identity = *tr_pg_text(columns, row, IDENTITY), is_generated = *tr_pg_text(columns, row, GENERATED);
    if (column && tr_pg_bool(columns, row, NOT_NULL) && !has(self, "required", column))
        TR_TRY(carry(self, tr_arena_format(arena, "NOT NULL of column %s", name),
                     tr_arena_format(arena, "%s SET NOT NULL", alter), error));
    if (!expression && !is_identity)
        return 0;
    const char *what = tr_arena_format(arena, "the %s of column %s",
                                       is_identity    ? "identity"
                                       : is_generated ? "expression"
                                                      : "default",
                                       name);
    if (why || is_generated) {
        leave_out(self, what, why ? why : "PostgreSQL cannot make a column that has values a generated one");
        return 0;
    }
    if (is_identity)
        return carry_identity(self, columns, row, column, what, error);
    if (tr_pg_text(columns, row, SEQUENCE))
        TR_TRY(carry_sequence(self, columns, row, column, &expression, error));
    return carry(self, what, tr_arena_format(arena, "%s SET DEFAULT %s", alter, expression), error);
}

/* Constraints and indexes */

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool is_primary_key(cutter *self, const char *names)
{
    TR_AUTO(json_t) *list = json_loads(names, 0, NULL);
    TR_AUTO(tr_buffer) joined = {0};
    size_t count = json_array_size(list);
    const char **sorted = TR_NEW(&self->arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        sorted[i] = column_named(self->table, json_string_value(json_array_get(list, i)))->name;
    qsort(sorted, count, sizeof *sorted, compare_names);
    for (size_t i = 0; i < count; i++)
        tr_buffer_printf(&joined, "%s%s", i ? "," : "", sorted[i]);
    return has(self, "key", tr_buffer_string(&joined));
}

/* Of the sink tables of one source table, that in the same schema as the table at hand, or else the first. */
static const tr_cutover_table *find_parent(const cutter *self, uint64_t id)
{
    const tr_cutover_table *found = NULL;
    if (self->table->source->id == id)
        return self->table;
    for (const tr_cutover_table *each = self->tables.items; each < self->tables.items + self->tables.count; each++)
        if (each->source->id == id && !each->obstacle &&
            (!found || tr_same(each->sink->schema, self->table->sink->schema)))
            found = each;
    return found;
}

/* Returns why it cannot be made, or NULL. */
static const char *add_foreign_key(cutter *self, tr_buffer *sql, const PGresult *objects, int row)
{
    const char *definition = tr_pg_text(objects, row, DEFINITION), *name = tr_pg_text(objects, row, PARENT_NAME);
    const tr_cutover_table *parent = find_parent(self, (uint64_t)tr_pg_int(objects, row, PARENT));
    if (!parent)
        return tr_arena_format(&self->arena, "the sink has no mirror of %s", name);
    const char *why = find_any_unfit(self, parent, tr_pg_text(objects, row, PARENT_COLUMNS), true);
    const char *middle = tr_arena_format(&self->arena, ") REFERENCES %s(", name), *at = strstr(definition, middle);
    if (why || !at)
        return why ? why : "its definition cannot be read";
    const char *columns = at + strlen(middle), *end = columns;
    for (bool quoted = false; *end && (quoted || *end != ')'); end++)
        quoted ^= *end == '"';
    tr_pg_add_renamed(sql, definition, (size_t)(at - definition), self->table);
    tr_buffer_printf(sql, ") REFERENCES %s(",
                     tr_pg_qualified(&self->arena, tr_pg_schema_of(parent->sink), parent->sink->name));
    tr_pg_add_renamed(sql, columns, (size_t)(end - columns), parent);
    tr_pg_add_renamed(sql, end, strlen(end), self->table);
    return NULL;
}

static int carry_object(cutter *self, const PGresult *objects, int row, tr_error *error)
{
    char kind = *tr_pg_text(objects, row, KIND);
    bool is_index = kind == 'i' || kind == 'U';
    const char *definition = tr_pg_text(objects, row, DEFINITION), *columns = tr_pg_text(objects, row, COLUMNS);
    const char *what =
        tr_arena_format(&self->arena, "%s %s", is_index ? "index" : "constraint", tr_pg_text(objects, row, NAME));
    const char *name = name_at_sink(self, tr_pg_text(objects, row, NAME));
    const char *why = find_any_unfit(self, self->table, columns, tr_pg_bool(objects, row, ONLY_NAMES));
    if (!why && (kind == 'p' ? is_primary_key(self, columns) : has(self, "name", name)))
        return 0;
    /* The rule has chosen another key, or left the table with none. */
    if (kind == 'p' && has(self, "name", name = tr_arena_format(&self->arena, "%.56s_source", name)))
        return 0;
    TR_AUTO(tr_buffer) sql = {0};
    if (is_index)
        tr_buffer_printf(&sql, "CREATE %sINDEX %s ON %s ", kind == 'U' ? "UNIQUE " : "",
                         tr_pg_identifier(&self->arena, name), self->to);
    else
        tr_buffer_printf(&sql, "ALTER TABLE %s ADD CONSTRAINT %s %s", self->to, tr_pg_identifier(&self->arena, name),
                         kind == 'p' ? "UNIQUE" : "");
    definition += kind == 'p' ? strlen("PRIMARY KEY") : 0;
    if (kind == 'f' && !why)
        why = add_foreign_key(self, &sql, objects, row);
    else
        tr_pg_add_renamed(&sql, definition, strlen(definition), self->table);
    if (why)
        leave_out(self, what, why);
    return why ? 0 : carry(self, what, tr_buffer_string(&sql), error);
}

/* Tables */

static int begin_table(cutter *self, const tr_cutover_table *table, tr_error *error)
{
    TR_AUTO(PGresult) *existing = NULL;
    tr_arena_reset(&self->arena);
    tr_map_free(&self->existing);
    self->table = table;
    self->from = tr_pg_qualified(&self->arena, table->source->schema, table->source->name);
    self->to = tr_pg_qualified(&self->arena, tr_pg_schema_of(table->sink), table->sink->name);
    TR_TRY(tr_pg_query(&self->sink, existing_query, TR_PG_PARAMETERS(self->to), &existing, error));
    for (int row = 0; row < PQntuples(existing); row++)
        tr_map_put(&self->existing, PQgetvalue(existing, row, 0), self);
    return 0;
}

static int carry_objects(cutter *self, bool foreign_keys, tr_error *error)
{
    TR_AUTO(PGresult) *objects = NULL;
    TR_TRY(tr_pg_query(&self->source, objects_query, TR_PG_PARAMETERS(self->from), &objects, error));
    for (int row = 0; row < PQntuples(objects); row++)
        if (foreign_keys == (*tr_pg_text(objects, row, KIND) == 'f'))
            TR_TRY(carry_object(self, objects, row, error));
    return 0;
}

static int carry_table(cutter *self, tr_error *error)
{
    TR_AUTO(PGresult) *columns = NULL, *others = NULL;
    if (self->table->obstacle) {
        leave_out(self, tr_arena_format(&self->arena, "all of %s", self->table->source->full_name),
                  self->table->obstacle);
        return 0;
    }
    TR_TRY(tr_pg_query(&self->source, columns_query, TR_PG_PARAMETERS(self->from), &columns, error));
    for (int row = 0; row < PQntuples(columns); row++)
        TR_TRY(carry_column(self, columns, row, error));
    TR_TRY(carry_objects(self, false, error));
    TR_TRY(tr_pg_query(&self->source, others_query, TR_PG_PARAMETERS(self->from), &others, error));
    for (int row = 0; row < PQntuples(others); row++)
        leave_out(self, PQgetvalue(others, row, 0), "cutover does not copy those");
    return 0;
}

int tr_pg_cut_over(tr_source *source, tr_sink *sink, tr_cutover_tables tables, bool only_prints, tr_buffer *out,
                   tr_error *error)
{
    TR_AUTO(cutter) self = {.tables = tables, .only_prints = only_prints, .out = out};
    TR_TRY(tr_pg_source_connect(source, &self.source, error));
    TR_TRY(tr_pg_sink_connect((tr_pg_sink *)sink, &self.sink, "", error));
    for (size_t i = 0; i < tables.count; i++) {
        TR_TRY(begin_table(&self, &tables.items[i], error));
        TR_TRY(carry_table(&self, error));
    }
    /* A foreign key needs the unique constraints of other tables. */
    for (size_t i = 0; i < tables.count; i++) {
        TR_TRY(begin_table(&self, &tables.items[i], error));
        if (!self.table->obstacle)
            TR_TRY(carry_objects(&self, true, error));
    }
    tr_log(self.left_out ? TR_LOG_WARNING : TR_LOG_INFO, "statements %s: %zu, things left out: %zu",
           only_prints ? "printed" : "run at the sink", self.made, self.left_out);
    return 0;
}
