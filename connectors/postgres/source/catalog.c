#include "connectors/postgres/source/catalog.h"

#include <inttypes.h>

#include "connectors/postgres/source/description.h"

/* Every change to a catalog writes a row with a newer xmin, or removes one. Objects from 16384 on are users'. */
#define MARK(rows) "(SELECT concat(count(*), '-', sum(t.xmin::text::int8)) FROM " rows ")"
#define LASTING "relpersistence <> 't' AND relkind IN ('r', 'p', 'f', 'c')"
#define OF_LASTING(catalog, relation)                                                                                  \
    MARK(catalog " t WHERE " relation " >= 16384 AND " relation " IN (SELECT oid FROM lasting)")

/* clang-format off */
static const char fingerprint_query[] =
    "WITH lasting AS (SELECT oid, xmin FROM pg_class WHERE oid >= 16384 AND " LASTING ")"
    " SELECT pg_current_snapshot(), concat_ws(' ', " MARK("lasting t") ","
    OF_LASTING("pg_attribute", "attrelid") "," OF_LASTING("pg_index", "indrelid") ","
    OF_LASTING("pg_attrdef", "adrelid") "," OF_LASTING("pg_inherits", "inhrelid") ","
    MARK("pg_type t WHERE oid >= 16384 AND typrelid = 0 AND typelem = 0") "," MARK("pg_enum t") ","
    MARK("pg_namespace t WHERE nspname !~ '^pg_'") "," MARK("pg_description t WHERE objoid >= 16384") ","
    MARK("pg_depend t WHERE refclassid = 'pg_extension'::regclass AND classid = 'pg_class'::regclass") ","
    MARK("pg_auth_members t") "," MARK("pg_publication t") "," MARK("pg_publication_rel t") "%s)";

static const char types_query[] =
    "SELECT pg_current_snapshot(), concat_ws(' ', " MARK("pg_enum t") ","
    MARK("pg_attribute t WHERE attrelid = ANY ($1::oid[])") ")";
/* clang-format on */

/* The schema `tailrace` holds the PostgreSQL sink's own records. */
static const char list_query[] =
    "SELECT c.oid, n.nspname, c.relname, (SELECT inhparent FROM pg_inherits WHERE "
    "inhrelid = c.oid AND c.relispartition), c.relkind = 'p',"
    " EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e'))"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'"
    " AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'tailrace') ORDER BY 2, 3";

static const char publication_query[] =
    "SELECT pubname = inserts, oid, obj_description(oid, 'pg_publication') IS NOT DISTINCT FROM mark,"
    " pubupdate AND pubdelete, pubtruncate, pubinsert, pubviaroot"
    " FROM pg_publication, (VALUES (%s::name, %s::name, %s)) wanted(changes, inserts, mark)"
    " WHERE pubname IN (changes, inserts);";

static const char expression_query[] =
    "SELECT d.adnum, pg_get_expr(d.adbin, d.adrelid), (SELECT coalesce(json_agg(json_build_object("
    "   'attnum', a.attnum, 'name', a.attname, 'collation', nullif(a.attcollation, 0)::regcollation)), '[]')"
    "  FROM pg_attribute a WHERE a.attrelid = d.adrelid AND a.attnum > 0 AND a.attnum IN"
    "   (SELECT found[1]::int FROM regexp_matches(d.adbin::text, ':varattno (\\d+)', 'g') found))"
    " FROM pg_attrdef d WHERE d.adrelid = $1";

const char *tr_pg_publication_mark(const tr_pg_settings *settings, tr_arena *arena)
{
    return tr_arena_format(arena, "Maintained by tailrace for the slot %s.", settings->slot);
}

static const char *insert_publication(const tr_pg_catalog *catalog)
{
    return catalog->without_inserts ? "" : catalog->settings->insert_publication;
}

static const char *publication_sql(const tr_pg_catalog *catalog, tr_arena *arena)
{
    return tr_arena_format(arena, publication_query, tr_pg_literal(arena, catalog->settings->publication),
                           tr_pg_literal(arena, insert_publication(catalog)),
                           tr_pg_literal(arena, tr_pg_publication_mark(catalog->settings, arena)));
}

static void take_publications(tr_pg_catalog *catalog, const PGresult *result)
{
    memset(catalog->publications, 0, sizeof catalog->publications);
    for (int row = 0; row < PQntuples(result); row++)
        catalog->publications[tr_pg_bool(result, row, 0) ? TR_PUBLICATION_INSERTS : TR_PUBLICATION_CHANGES] =
            (tr_pg_publication){tr_pg_int(result, row, 1),  tr_pg_bool(result, row, 2), tr_pg_bool(result, row, 3),
                                tr_pg_bool(result, row, 4), tr_pg_bool(result, row, 5), tr_pg_bool(result, row, 6)};
}

int tr_pg_catalog_add_publications(tr_pg_catalog *catalog, tr_pg *pg, const char *sql, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(pg, tr_arena_format(&arena, "%s%s", sql, publication_sql(catalog, &arena)), TR_PG_NO_PARAMETERS,
                       &result, error));
    take_publications(catalog, result);
    return 0;
}

static bool keeps_apart(const tr_pg_catalog *catalog)
{
    return tr_pg_settings_apart(catalog->settings) && !catalog->publications[TR_PUBLICATION_CHANGES].through_root;
}

/* A partition belongs to its table if `tables` matches that, even when tables.exclude then leaves the table out. */
static bool is_selected(const tr_pg_settings *settings, const PGresult *list, const tr_map *rows, int row)
{
    if (!tr_pg_settings_select(settings, PQgetvalue(list, row, 1), PQgetvalue(list, row, 2)))
        return false;
    while ((row = (int)(intptr_t)tr_map_get(rows, PQgetvalue(list, row, 3)) - 1) >= 0)
        if (tr_pg_settings_match(settings->tables, PQgetvalue(list, row, 1), PQgetvalue(list, row, 2)))
            return false;
    return true;
}

/* An extension fills its tables itself, at the sink too. So one is captured only if `tables` names it. */
static bool is_left_to_extension(tr_pg_catalog *catalog, const PGresult *list, int row)
{
    TR_AUTO(tr_arena) arena = {0};
    if (!tr_pg_bool(list, row, 5) ||
        tr_pg_settings_name(catalog->settings, PQgetvalue(list, row, 1), PQgetvalue(list, row, 2), &arena)->selection ==
            TR_LISTED)
        return false;
    int64_t oid = tr_pg_int(list, row, 0);
    *tr_map_slot(&catalog->of_extensions, &oid, sizeof oid) = catalog;
    return true;
}

static int describe(const tr_pg_catalog *catalog, tr_pg *pg, const char *oids, PGresult **result, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    const tr_pg_settings *settings = catalog->settings;
    const char *with_message_key = settings->host->like_debezium ? "t" : "f";
    const char *through_ancestors = keeps_apart(catalog) && !tr_pg_catalog_manages(catalog) ? "t" : "f";
    return tr_pg_query(
        pg, tr_pg_description_query(PQserverVersion(pg->raw), &arena),
        TR_PG_PARAMETERS(oids, settings->publication, insert_publication(catalog), with_message_key, through_ancestors),
        result, error);
}

/* A signature is the hash of the description, then that of all else that went into the schema. */
static bool has_description(const tr_pg_entry *entry, const char *description)
{
    return entry && strtoull(entry->schema->signature, NULL, 16) == tr_hash_string(description, 0);
}

/* Printing an expression locks its table, so it is done only when the table has changed. */
static int read_expressions(tr_pg *pg, tr_pg_schema *schema, const tr_pg_schema *unchanged, tr_error *error)
{
    TR_AUTO(char) *oid = tr_format("%" PRId64, schema->oid);
    TR_AUTO(PGresult) *result = NULL, *filter = NULL;
    for (size_t i = 0; i < schema->columns.count; i++) {
        tr_pg_schema_column *column = &schema->columns.items[i];
        const tr_pg_schema_column *known = tr_pg_schema_column_at(unchanged, column->attnum);
        if (!column->computed)
            continue;
        if (known) {
            tr_pg_set_text(&column->expression, known->expression);
            tr_pg_set_text(&column->inputs, known->inputs);
            continue;
        }
        if (!result)
            TR_TRY(tr_pg_query(pg, expression_query, TR_PG_PARAMETERS(oid), &result, error));
        for (int row = 0; row < PQntuples(result); row++) {
            if (tr_pg_int(result, row, 0) == column->attnum) {
                tr_pg_set_text(&column->expression, tr_pg_text(result, row, 1));
                tr_pg_set_text(&column->inputs, tr_pg_text(result, row, 2));
            }
        }
        if (!column->expression)
            return tr_fail(error, TR_RESTART, "a table was dropped while its definition was read");
    }
    if (schema->row_filter && !unchanged)
        TR_TRY(tr_pg_query(
            pg,
            "SELECT string_agg(DISTINCT '(' || pg_get_expr(prqual, prrelid) || ')', ' OR ')"
            " FROM pg_publication_rel WHERE prrelid = $1 AND md5(prqual::text) = ANY (string_to_array($2, ' '))",
            TR_PG_PARAMETERS(oid, schema->row_filter), &filter, error));
    if (schema->row_filter)
        tr_pg_set_text(&schema->row_filter, unchanged ? unchanged->row_filter : tr_pg_text(filter, 0, 0));
    return 0;
}

static int read_entry(tr_pg_catalog *catalog, tr_pg *pg, const char *key, const char *text, json_t *description,
                      const tr_map *earlier, tr_error *error)
{
    tr_pg_split_describe(&catalog->split, description);
    TR_AUTO(tr_pg_entry) *entry = tr_pg_entry_from_description(catalog, PQserverVersion(pg->raw), key, description);
    tr_pg_schema *schema = entry->schema;
    uint64_t rest = schema->append_only;
    for (size_t i = 0; i < schema->columns.count; i++) {
        tr_pg_schema_column *column = &schema->columns.items[i];
        const char *detail;
        TR_TRY(tr_pg_types_describe(&catalog->types, pg, column->type, column->modifier, column->collation, &detail,
                                    error));
        if (!detail)
            return tr_fail(error, TR_RESTART, "a type was dropped while the definition of %s was read", key);
        tr_pg_set_text(&column->detail, detail);
        rest = tr_hash_string(detail, rest);
    }
    const tr_pg_entry *known = tr_map_get(earlier, key);
    TR_TRY(read_expressions(pg, schema, has_description(known, text) ? known->schema : NULL, error));
    schema->signature = tr_format("%016" PRIx64 " %016" PRIx64, tr_hash_string(text, 0), rest);
    *tr_map_slot(&catalog->by_oid, &schema->oid, sizeof schema->oid) = entry;
    tr_map_put(&catalog->entries, key, TR_TAKE(entry));
    return 0;
}

static int read_types(tr_pg_catalog *catalog, tr_pg *pg, const json_t *descriptions, tr_error *error)
{
    TR_LIST(int64_t) oids = {0};
    for (size_t i = 0; i < json_array_size(descriptions); i++) {
        const json_t *columns = json_object_get(json_array_get(descriptions, i), "columns");
        for (size_t at = 0; at < json_array_size(columns); at++)
            TR_PUSH(oids, tr_number_in(json_array_get(columns, at), "type"));
    }
    int status = tr_pg_types_read(&catalog->types, pg, oids.items, oids.count, error);
    free(oids.items);
    return status;
}

static int read_entries(tr_pg_catalog *catalog, tr_pg *pg, const char *oids, const tr_map *earlier, tr_error *error)
{
    TR_AUTO(PGresult) *tables = NULL;
    TR_AUTO(json_t) *descriptions = json_array();
    TR_TRY(describe(catalog, pg, oids, &tables, error));
    for (int i = 0; i < PQntuples(tables); i++)
        if (json_array_append_new(descriptions, json_loads(PQgetvalue(tables, i, 1), 0, NULL)) < 0)
            return tr_fail(error, TR_DATA, "the definition of %s is not UTF-8", PQgetvalue(tables, i, 0));
    TR_TRY(read_types(catalog, pg, descriptions, error));
    for (int i = 0; i < PQntuples(tables); i++)
        TR_TRY(read_entry(catalog, pg, PQgetvalue(tables, i, 0), PQgetvalue(tables, i, 1),
                          json_array_get(descriptions, (size_t)i), earlier, error));
    return 0;
}

static int read_tables(tr_pg_catalog *catalog, tr_pg *pg, const PGresult *list, const tr_map *earlier, tr_error *error)
{
    enum { TABLES_AT_ONCE = 100 };
    TR_AUTO(tr_map) rows = {0};
    TR_AUTO(tr_buffer) oids = {0};
    for (int row = 0; row < PQntuples(list); row++)
        tr_map_put(&rows, PQgetvalue(list, row, 0), (void *)(intptr_t)(row + 1));
    bool apart = keeps_apart(catalog);
    tr_pg_split_clear(&catalog->split);
    if (apart)
        tr_pg_split_read(&catalog->split, catalog->settings, list, &rows);
    TR_TRY(tr_pg_unselected_read(&catalog->unselected, catalog->settings, apart, pg, list, error));
    for (int row = 0; row < PQntuples(list);) {
        oids.length = 0;
        for (int count = 0; row < PQntuples(list) && count < TABLES_AT_ONCE; row++)
            if ((apart ? tr_pg_split_selects(&catalog->split, PQgetvalue(list, row, 0))
                       : is_selected(catalog->settings, list, &rows, row)) &&
                !is_left_to_extension(catalog, list, row))
                tr_buffer_printf(&oids, "%c%s", count++ ? ',' : '{', PQgetvalue(list, row, 0));
        if (!oids.length)
            break;
        tr_buffer_add_char(&oids, '}');
        TR_TRY(read_entries(catalog, pg, tr_buffer_string(&oids), earlier, error));
    }
    return 0;
}

static void free_entries(tr_map *entries)
{
    TR_MAP_EACH (entry, entries)
        tr_pg_entry_free(entry->value);
    tr_map_free(entries);
}

static const char *fingerprint_sql(const tr_pg *pg, tr_arena *arena)
{
    return tr_arena_format(arena, fingerprint_query,
                           PQserverVersion(pg->raw) < 150000 ? "" : "," MARK("pg_publication_namespace t"));
}

static void take_fingerprint(tr_pg_catalog *catalog, const PGresult *result)
{
    tr_pg_visibility_set(&catalog->snapshot, PQgetvalue(result, 0, 0));
    tr_pg_visibility_set(&catalog->types_snapshot, PQgetvalue(result, 0, 0));
    tr_pg_set_text(&catalog->fingerprint, PQgetvalue(result, 0, 1));
}

/* Runs `first`, and then returns 1 if the catalog differs from what was read. */
static int probe(tr_pg_catalog *catalog, tr_pg *pg, const char *first, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(pg, tr_arena_format(&arena, "%s%s", first, fingerprint_sql(pg, &arena)), TR_PG_NO_PARAMETERS,
                       &result, error));
    bool differs = !tr_same(catalog->fingerprint, PQgetvalue(result, 0, 1)) ||
                   catalog->without_inserts != catalog->was_without_inserts;
    if (!differs)
        take_fingerprint(catalog, result);
    return differs;
}

static int read_all(tr_pg_catalog *catalog, tr_pg *pg, const char *first, tr_error *error)
{
    enum { FINGERPRINT, PUBLICATIONS, LIST };
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_pg_results) results = {0};
    TR_TRY(tr_pg_query_all(pg,
                           tr_arena_format(&arena, "%s%s; %s%s", first, fingerprint_sql(pg, &arena),
                                           publication_sql(catalog, &arena), list_query),
                           &results, NULL, error));
    take_fingerprint(catalog, results.items[FINGERPRINT]);
    take_publications(catalog, results.items[PUBLICATIONS]);
    tr_map earlier = catalog->entries;
    catalog->entries = (tr_map){0};
    tr_map_free(&catalog->of_extensions);
    tr_map_free(&catalog->by_oid);
    tr_pg_types_keep_builtin(&catalog->types);
    catalog->generation++;
    catalog->was_without_inserts = catalog->without_inserts;
    int status = read_tables(catalog, pg, results.items[LIST], &earlier, error);
    free_entries(&earlier);
    return status;
}

/* `first` begins the transaction, unless the connection is in one. */
static int read_snapshot(tr_pg_catalog *catalog, tr_pg *pg, const char *first, tr_error *error)
{
    if (read_all(catalog, pg, first, error) == 0)
        return 0;
    if (strstr(error->message, "cache lookup failed"))
        error->kind = TR_RESTART;
    return tr_wrap(error, "reading the source's catalog");
}

/* Functions that print names see the present, in which a thing that the snapshot has may be gone or renamed. So the
 * catalog is read again if it changed meanwhile, but not for ever, since it may never stand still. */
int tr_pg_catalog_refresh(tr_pg_catalog *catalog, tr_pg *pg, tr_error *error)
{
    enum { CLEAN_TRIES = 2, ALL_TRIES = 8 };
    int differs = catalog->fingerprint ? probe(catalog, pg, "", error) : 1;
    if (PQtransactionStatus(pg->raw) != PQTRANS_IDLE)
        return differs <= 0 ? differs : read_snapshot(catalog, pg, "", error);
    for (int tries = 1; differs > 0; tries++) {
        int status = read_snapshot(catalog, pg, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;", error);
        if (status < 0 && (error->kind != TR_RESTART || tries == ALL_TRIES))
            return -1;
        if (status == 0 && tries < CLEAN_TRIES)
            differs = probe(catalog, pg, "ROLLBACK;", error);
        else
            differs = tr_pg_run(pg, error, "ROLLBACK") < 0 ? -1 : status < 0;
    }
    return differs;
}

int tr_pg_catalog_refresh_types(tr_pg_catalog *catalog, tr_pg *pg, tr_error *error)
{
    TR_AUTO(char) *relations = tr_format("{0%s}", tr_buffer_string(&catalog->types.composites));
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(pg, types_query, TR_PG_PARAMETERS(relations), &result, error));
    tr_pg_visibility_set(&catalog->types_snapshot, PQgetvalue(result, 0, 0));
    if (tr_same(catalog->types_fingerprint, PQgetvalue(result, 0, 1)))
        return 0;
    tr_pg_set_text(&catalog->types_fingerprint, PQgetvalue(result, 0, 1));
    return tr_pg_catalog_refresh(catalog, pg, error);
}

int tr_pg_catalog_are_current(tr_pg_catalog *catalog, tr_pg *pg, const tr_pg_entry *const *entries, size_t count,
                              bool *current, tr_error *error)
{
    TR_AUTO(tr_buffer) oids = {0};
    TR_AUTO(PGresult) *result = NULL;
    for (size_t i = 0; i < count; i++)
        tr_buffer_printf(&oids, "%c%" PRId64 "%s", i ? ',' : '{', entries[i]->schema->oid, i + 1 < count ? "" : "}");
    TR_TRY(describe(catalog, pg, tr_buffer_string(&oids), &result, error));
    for (size_t i = 0; i < count; i++) {
        current[i] = false;
        for (int row = 0; row < PQntuples(result); row++)
            if (tr_same(entries[i]->key, PQgetvalue(result, row, 0)))
                current[i] = has_description(entries[i], PQgetvalue(result, row, 1));
    }
    return 0;
}

int tr_pg_catalog_is_current(tr_pg_catalog *catalog, tr_pg *pg, const tr_pg_entry *entry, tr_error *error)
{
    bool current;
    return tr_pg_catalog_are_current(catalog, pg, &entry, 1, &current, error) < 0 ? -1 : current;
}

void tr_pg_catalog_clear(tr_pg_catalog *catalog)
{
    free_entries(&catalog->entries);
    tr_map_free(&catalog->of_extensions);
    tr_map_free(&catalog->by_oid);
    tr_pg_types_clear(&catalog->types);
    tr_pg_unselected_clear(&catalog->unselected);
    tr_pg_split_clear(&catalog->split);
    tr_pg_visibility_clear(&catalog->snapshot);
    tr_pg_visibility_clear(&catalog->types_snapshot);
    free(catalog->fingerprint);
    free(catalog->types_fingerprint);
    *catalog = (tr_pg_catalog){.settings = catalog->settings};
}
