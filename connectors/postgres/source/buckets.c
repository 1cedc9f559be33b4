/*
 * A row's bucket must stay the same from one session to the next, and be the same whether it is computed from the
 * stored row or from the text in a change. Any subset of the columns that tell rows apart will do, so those for which
 * that is in doubt are left out.
 */
#include "connectors/postgres/source/buckets.h"

#include "connectors/postgres/source/session.h"

/* What goes before and after a column's name, or a literal, in the hash. Both are NULL for a column that is left out.
 */
typedef struct {
    const char *before, *after;
} wrapping;

static bool is_one_of(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (tr_same(name, *names))
            return true;
    return false;
}

static bool has_key(const tr_pg_schema *schema)
{
    for (size_t i = 0; i < schema->columns.count; i++)
        if (schema->columns.items[i].key)
            return true;
    return false;
}

/*
 * The common types have a hash function, which is faster than their text. The text of `regclass` and its kin changes
 * with other objects' names, and a composite or a range may hold one. Keys that differ in their text may be equal, as
 * under citext, and must not be parted, since the sink would then have both for a while.
 */
static wrapping wrapping_of(const tr_pg_schema_column *column, bool keyed, tr_arena *arena)
{
    static const char *const hashed[] = {"bool", "int2", "int4", "int8",      "float4",      "float8", "numeric",
                                         "date", "time", "uuid", "timestamp", "timestamptz", "bytea",  NULL};
    static const char *const texts[] = {"text", "varchar", "bpchar", NULL};
    TR_AUTO(json_t) *detail = json_loads(column->detail ? column->detail : "", 0, NULL);
    const char *base = tr_string_in(detail, "base"), *kind = tr_string_in(detail, "kind");
    bool builtin = tr_same(kind, "builtin"), scalar = !json_object_get(detail, "array");
    if (column->computed || (keyed && (!column->key || tr_flag_in(detail, "nondeterministic"))))
        return (wrapping){0};
    if (builtin && scalar && is_one_of(base, hashed))
        return (wrapping){"", tr_arena_format(arena, "::%s", base)};
    if (builtin && scalar && is_one_of(base, texts))
        return (wrapping){"", tr_arena_format(arena, "::%s COLLATE \"C\"", base)};
    bool stable = builtin ? !tr_starts_with(base, "reg") && !tr_same(base, "aclitem") : tr_same(base, "citext");
    if (tr_same(kind, "enum") || (stable && !keyed))
        return (wrapping){"concat(", ") COLLATE \"C\""};
    return (wrapping){0};
}

static const wrapping *wrappings_of(const tr_pg_schema *schema, tr_arena *arena)
{
    wrapping *wrappings = TR_NEW(arena, wrapping, schema->columns.count);
    bool keyed = has_key(schema);
    for (size_t i = 0; i < schema->columns.count; i++)
        wrappings[i] = wrapping_of(&schema->columns.items[i], keyed, arena);
    return wrappings;
}

/* The stream does not show the updates of an append-only table, which would move rows to other buckets. */
bool tr_pg_has_buckets(const tr_pg_schema *schema)
{
    TR_AUTO(tr_arena) arena = {0};
    const wrapping *wrappings = wrappings_of(schema, &arena);
    for (size_t i = 0; !schema->append_only && i < schema->columns.count; i++)
        if (wrappings[i].before)
            return true;
    return false;
}

static void add_hash(tr_buffer *sql, const wrapping *wrappings, const char *const *values, size_t count,
                     void (*add_value)(tr_buffer *, const char *))
{
    const char *comma = "";
    tr_buffer_add_string(sql, "(hash_record(ROW(");
    for (size_t i = 0; i < count; i++) {
        if (!wrappings[i].before)
            continue;
        tr_buffer_printf(sql, "%s%s", comma, wrappings[i].before);
        add_value(sql, values[i]);
        tr_buffer_add_string(sql, wrappings[i].after);
        comma = ", ";
    }
    tr_buffer_printf(sql, ")) & %d)", TR_BUCKETS - 1);
}

void tr_pg_add_bucket(tr_buffer *sql, const tr_pg_schema *schema)
{
    TR_AUTO(tr_arena) arena = {0};
    const char **names = TR_NEW(&arena, const char *, schema->columns.count);
    for (size_t i = 0; i < schema->columns.count; i++)
        names[i] = schema->columns.items[i].name;
    add_hash(sql, wrappings_of(schema, &arena), names, schema->columns.count, tr_pg_add_identifier);
}

/* A sort's files are about as large as its rows, and each pass reads the whole table. */
uint32_t tr_pg_count_passes(int64_t table_bytes, int64_t temp_file_limit)
{
    enum { PASS_BYTES = 1 << 30, USUAL_MOST = 8, MOST = 32, MARGIN = 3 };
    int64_t passes = TR_MIN(table_bytes / PASS_BYTES + 1, USUAL_MOST);
    if (temp_file_limit >= 0)
        passes = TR_MAX(passes, table_bytes * MARGIN / TR_MAX(temp_file_limit, 1) + 1);
    return passes <= MOST ? (uint32_t)passes : 0;
}

/* The table's schema may have moved on when its changes are tested. */
void tr_pg_note_buckets(tr_pg_session *session, const tr_pg_table *table)
{
    if (!tr_map_get_address(&session->wrappings, table->table))
        tr_map_put_address(&session->wrappings, table->table,
                           (void *)wrappings_of(table->schema, session->feed->arena));
}

int tr_pg_find_buckets(tr_pg_session *session, tr_bucket_test *tests, size_t count, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(PGresult) *answers = NULL;
    for (size_t i = 0; i < count; i++) {
        tr_buffer_add_string(&sql, i ? ", " : "VALUES ");
        add_hash(&sql, tr_map_get_address(&session->wrappings, tests[i].table), tests[i].cells,
                 tests[i].table->column_count, tr_pg_add_literal);
    }
    TR_TRY(tr_pg_query(&session->control, tr_buffer_string(&sql), TR_PG_NO_PARAMETERS, &answers, error));
    for (size_t i = 0; i < count; i++)
        tests[i].bucket = (uint32_t)tr_pg_int(answers, (int)i, 0);
    return 0;
}
