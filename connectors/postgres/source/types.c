#include "connectors/postgres/source/types.h"

#include <inttypes.h>
#include <stdio.h>

#include "connectors/postgres/detail.h"

/* "record" is the type's entry in a detail's "types", and "needs" are the types that must exist before it. */
static const char type_query[] =
    "SELECT t.oid, json_build_object("
    " 'bare', t.typname, 'kind', k.kind, 'comma', t.typdelim = ',', 'relation', t.typrelid::int8,"
    " 'element', CASE WHEN t.typtype = 'b' AND t.typlen = -1 AND t.typoutput = 'array_out'::regproc"
    "   THEN t.typelem::int8 END,"
    " 'under', CASE WHEN t.typtype = 'd' THEN t.typbasetype::int8 END, 'modifier', t.typtypmod,"
    " 'collation', t.typcollation::int8,"
    " 'needs', CASE k.kind WHEN 'domain' THEN json_build_array(t.typbasetype::int8)"
    "   WHEN 'range' THEN json_build_array(r.rngsubtype::int8) WHEN 'multirange' THEN "
    "json_build_array(r.rngtypid::int8)"
    "   WHEN 'composite' THEN a.types END,"
    " 'record', json_strip_nulls(json_build_object("
    "   'kind', k.kind, 'name', format_type(t.oid, NULL), 'schema', t.typnamespace::regnamespace,"
    "   'labels', CASE WHEN k.kind = 'enum' THEN coalesce(e.labels, '[]') END,"
    "   'label_ids', CASE WHEN k.kind = 'enum' THEN coalesce(e.ids, '[]') END,"
    "   'base', CASE WHEN k.kind = 'domain' THEN format_type(t.typbasetype, t.typtypmod) END,"
    "   'attributes', CASE WHEN k.kind = 'composite' THEN coalesce(a.attributes, '[]') END,"
    "   'subtype', CASE WHEN k.kind = 'range' THEN format_type(r.rngsubtype, NULL) END,"
    "   'multirange', CASE WHEN k.kind = 'range' THEN format_type(r.rngmultitypid, NULL) END, 'extension', x.extname)))"
    " FROM pg_type t"
    " LEFT JOIN pg_range r ON t.oid IN (r.rngtypid, r.rngmultitypid)"
    " LEFT JOIN pg_depend d ON d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e'"
    " LEFT JOIN pg_extension x ON x.oid = d.refobjid,"
    " LATERAL (SELECT json_agg(enumlabel ORDER BY enumsortorder), json_agg(oid::int8 ORDER BY enumsortorder)"
    "   FROM pg_enum WHERE enumtypid = t.oid) e(labels, ids),"
    " LATERAL (SELECT json_agg(atttypid::int8 ORDER BY attnum), json_agg(json_build_object("
    "     'name', attname, 'type', format_type(atttypid, atttypmod), 'number', attnum) ORDER BY attnum)"
    "   FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) a(types, attributes),"
    " LATERAL (SELECT CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN 'builtin'"
    "   WHEN x.oid IS NOT NULL THEN 'extension' ELSE CASE t.typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain'"
    "   WHEN 'c' THEN 'composite' WHEN 'r' THEN 'range' WHEN 'm' THEN 'multirange' ELSE 'extension' END END) k(kind)"
    " WHERE t.oid = ANY ($1::oid[])";

/* clang-format off */
/* The catalogs are read as JSON, because the names of their columns depend on the server's version. */
static const char collation_query[] =
    "WITH db AS (SELECT coalesce(j->>'datlocprovider', 'c') AS provider, j->>'datcollate' AS sorts,"
    "   j->>'datctype' AS ctype, coalesce(j->>'datlocale', j->>'daticulocale') AS locale"
    "  FROM pg_database d, to_jsonb(d) j WHERE datname = current_database())"
    " SELECT json_strip_nulls(json_build_object("
    "  'collation', CASE WHEN NOT ((k.provider = 'b' OR k.provider = 'c' AND k.sorts ~* '^(C|POSIX|C[.]UTF-?8)$')"
    "    AND getdatabaseencoding() IN ('UTF8', 'LATIN1', 'SQL_ASCII')) THEN k.name END,"
    "  'nondeterministic', nullif(NOT c.collisdeterministic, false),"
    "  'case', CASE WHEN $2 <> 'citext' THEN NULL WHEN used.locale ~ '^(C|POSIX)$' THEN 'ascii'"
    "    WHEN used.locale ~ '^(tr|az|lt)([-_.@]|$)' THEN 'other'"
    "    WHEN db.provider = 'i' OR used.locale = 'PG_UNICODE_FAST' THEN 'full' END))"
    " FROM db, pg_collation c,"
    " LATERAL (SELECT CASE db.provider WHEN 'c' THEN db.ctype ELSE db.locale END) used(locale),"
    " LATERAL (SELECT db.provider, db.sorts, CASE db.provider WHEN 'c' THEN db.sorts ELSE db.locale END"
    "    WHERE c.collprovider = 'd'"
    "   UNION ALL SELECT c.collprovider::text, c.collcollate::text, c.collname::text WHERE c.collprovider <> 'd')"
    "   k(provider, sorts, name)"
    " WHERE c.oid = $1";

/* The connection has lc_monetary = C. The select list switches to the database's own value, and back. */
static const char money_query[] =
    "SELECT json_strip_nulls(json_build_object('money_scale', nullif(scale("
    "   CASE WHEN set_config(name, reset_val, true) IS NOT NULL THEN '1' END::money::numeric), 2))),"
    " set_config(name, 'C', true) FROM pg_settings WHERE name = 'lc_monetary'";
/* clang-format on */

int tr_pg_types_read(tr_pg_types *types, tr_pg *pg, const int64_t *oids, size_t count, tr_error *error)
{
    TR_AUTO(tr_map) asked = {0};
    TR_AUTO(tr_buffer) list = {0};
    for (size_t i = 0; i < count; i++) {
        char key[24];
        snprintf(key, sizeof key, "%" PRId64, oids[i]);
        if (!tr_map_get(&types->rows, key) && !tr_map_get(&asked, key))
            tr_buffer_printf(&list, "%c%s", list.length ? ',' : '{', key);
        tr_map_put(&asked, key, types);
    }
    if (!list.length)
        return 0;
    tr_buffer_add_char(&list, '}');
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(pg, type_query, TR_PG_PARAMETERS(tr_buffer_string(&list)), &result, error));
    for (int i = 0; i < PQntuples(result); i++) {
        if (tr_map_get(&types->rows, PQgetvalue(result, i, 0)))
            continue;
        json_t *row = json_loads(PQgetvalue(result, i, 1), 0, NULL);
        tr_map_put(&types->rows, PQgetvalue(result, i, 0), row);
        if (tr_number_in(row, "relation"))
            tr_buffer_printf(&types->composites, ",%" PRId64, tr_number_in(row, "relation"));
    }
    return 0;
}

/* `row` is borrowed, and NULL if there is no such type. */
static int read_type(tr_pg_types *types, tr_pg *pg, int64_t oid, json_t **row, tr_error *error)
{
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, oid);
    TR_TRY(tr_pg_types_read(types, pg, &oid, 1, error));
    *row = tr_map_get(&types->rows, key);
    return 0;
}

/* Adds the records of the types that `oid` needs, then its own. */
static int list_types(tr_pg_types *types, tr_pg *pg, int64_t oid, json_t *list, tr_error *error)
{
    json_t *row, *each;
    size_t index;
    TR_TRY(read_type(types, pg, oid, &row, error));
    if (tr_number_in(row, "element"))
        return list_types(types, pg, tr_number_in(row, "element"), list, error);
    if (!row || tr_same(tr_text_in(row, "kind"), "builtin"))
        return 0;
    json_t *record = json_object_get(row, "record");
    json_array_foreach (list, index, each)
        if (each == record)
            return 0;
    json_array_foreach (json_object_get(row, "needs"), index, each)
        TR_TRY(list_types(types, pg, json_integer_value(each), list, error));
    if (!tr_same(tr_text_in(row, "kind"), "multirange"))
        json_array_append(list, record);
    return 0;
}

static int strip_domains(tr_pg_types *types, tr_pg *pg, int64_t oid, json_t **row, int64_t *modifier, tr_error *error)
{
    TR_TRY(read_type(types, pg, oid, row, error));
    if (!tr_number_in(*row, "under"))
        return 0;
    if (*modifier < 0)
        *modifier = tr_number_in(*row, "modifier");
    return strip_domains(types, pg, tr_number_in(*row, "under"), row, modifier, error);
}

/* Adds what the database's locale decides: how text compares, or how many digits of money are a fraction. */
static int add_locale(tr_pg *pg, int64_t collation, const char *base, json_t *detail, tr_error *error)
{
    TR_AUTO(PGresult) *result = NULL;
    TR_AUTO(char) *oid = tr_format("%" PRId64, collation);
    if (collation)
        TR_TRY(tr_pg_query(pg, collation_query, TR_PG_PARAMETERS(oid, base), &result, error));
    else if (tr_same(base, "money"))
        TR_TRY(tr_pg_query(pg, money_query, TR_PG_NO_PARAMETERS, &result, error));
    if (PQntuples(result))
        json_object_update_new(detail, json_loads(PQgetvalue(result, 0, 0), 0, NULL));
    return 0;
}

int tr_pg_types_describe(tr_pg_types *types, tr_pg *pg, int64_t oid, int64_t modifier, int64_t collation,
                         const char **detail, tr_error *error)
{
    char key[72];
    snprintf(key, sizeof key, "%" PRId64 " %" PRId64 " %" PRId64, oid, modifier, collation);
    if ((*detail = tr_map_get(&types->details, key)))
        return 0;

    json_t *base, *element = NULL;
    TR_TRY(strip_domains(types, pg, oid, &base, &modifier, error));
    int64_t element_oid = tr_number_in(base, "element");
    if (element_oid) {
        TR_TRY(read_type(types, pg, element_oid, &element, error));
        TR_TRY(strip_domains(types, pg, element_oid, &base, &modifier, error));
    }
    if (!base)
        return 0;

    TR_AUTO(json_t) *list = json_array();
    TR_TRY(list_types(types, pg, oid, list, error));
    TR_AUTO(json_t) *json =
        json_pack("{si ss ss sO*}", "version", TR_POSTGRES_DETAIL_VERSION, "base", tr_text_in(base, "bare"), "kind",
                  tr_text_in(base, "kind"), "labels", json_object_get(json_object_get(base, "record"), "labels"));
    if (modifier >= 0)
        json_object_set_new(json, "modifier", json_integer(modifier));
    if (element)
        json_object_set_new(json, "array", json_true());
    if (element && (!tr_flag_in(element, "comma") || tr_number_in(base, "element")))
        json_object_set_new(json, "opaque", json_true());
    if (json_array_size(list))
        json_object_set(json, "types", list);
    TR_TRY(
        add_locale(pg, collation ? collation : tr_number_in(base, "collation"), tr_text_in(base, "bare"), json, error));
    char *text = json_dumps(json, JSON_COMPACT);
    tr_map_put(&types->details, key, text);
    *detail = text;
    return 0;
}

void tr_pg_types_keep_builtin(tr_pg_types *types)
{
    enum { FIRST_USER_OID = 16384 };
    TR_MAP_EACH (entry, &types->rows)
        if (strtoll(entry->key, NULL, 10) >= FIRST_USER_OID)
            json_decref(TR_TAKE(entry->value));
    TR_MAP_EACH (entry, &types->details)
        if (entry->value && (strtoll(entry->key, NULL, 10) >= FIRST_USER_OID ||
                             strtoll(strrchr(entry->key, ' '), NULL, 10) >= FIRST_USER_OID))
            free(TR_TAKE(entry->value));
    tr_buffer_free(&types->composites);
}

void tr_pg_types_clear(tr_pg_types *types)
{
    TR_MAP_EACH (entry, &types->rows)
        json_decref(entry->value);
    TR_MAP_EACH (entry, &types->details)
        free(entry->value);
    tr_map_free(&types->rows);
    tr_map_free(&types->details);
    tr_buffer_free(&types->composites);
    *types = (tr_pg_types){0};
}

static const tr_type *numeric_type(int64_t modifier, tr_arena *arena)
{
    int32_t precision = tr_pg_numeric_precision(modifier), scale = tr_pg_numeric_scale(modifier);
    if (modifier < 0 || precision > TR_DECIMAL_DIGITS || scale < 0 || scale > precision)
        return tr_type_of(TR_DECIMAL);
    return tr_type_sized(arena, TR_DECIMAL, precision, scale);
}

static const tr_type *builtin_type(const char *name, int64_t modifier, tr_arena *arena)
{
    static const struct {
        const char *name;
        tr_kind kind;
    } namesakes[] = {
        {"bool", TR_BOOLEAN},
        {"int2", TR_SMALLINT},
        {"int4", TR_INT},
        {"int8", TR_BIGINT},
        {"float4", TR_FLOAT},
        {"float8", TR_DOUBLE},
        {"bytea", TR_BYTES},
        {"date", TR_DATE},
        {"time", TR_TIME},
        {"timestamp", TR_TIMESTAMP},
        {"timestamptz", TR_TIMESTAMP_LTZ},
    };
    for (size_t i = 0; i < TR_COUNT(namesakes); i++)
        if (tr_same(name, namesakes[i].name))
            return modifier < 0 ? tr_type_of(namesakes[i].kind)
                                : tr_type_sized(arena, namesakes[i].kind, (int32_t)modifier, 0);
    if (tr_same(name, "numeric"))
        return numeric_type(modifier, arena);

    bool sized = modifier > 4 && (tr_same(name, "varchar") || tr_same(name, "bpchar"));
    bool json = tr_same(name, "json") || tr_same(name, "jsonb");
    if (!sized && !json)
        return tr_type_of(TR_STRING);
    tr_type *type = TR_NEW(arena, tr_type, 1);
    *type = (tr_type){.kind = TR_STRING,
                      .precision = sized ? (int32_t)modifier - 4 : TR_UNBOUNDED,
                      .fixed = tr_same(name, "bpchar"),
                      .json = json};
    return type;
}

const tr_type *tr_pg_type_of_detail(const char *detail, tr_arena *arena)
{
    TR_AUTO(json_t) *json = json_loads(detail, 0, NULL);
    if (json_object_get(json, "opaque"))
        return tr_type_of(TR_STRING);
    int64_t modifier = json_object_get(json, "modifier") ? tr_number_in(json, "modifier") : -1;
    const tr_type *type = tr_same(tr_text_in(json, "kind"), "builtin")
                              ? builtin_type(tr_text_in(json, "base"), modifier, arena)
                              : tr_type_of(TR_STRING);
    return json_object_get(json, "array") ? tr_type_array(arena, type) : type;
}

static bool keeps_labels(const json_t *before, const json_t *after)
{
    const json_t *old_ids = json_object_get(before, "label_ids"), *new_ids = json_object_get(after, "label_ids");
    size_t at = 0;
    for (size_t i = 0; i < json_array_size(old_ids); i++) {
        while (at < json_array_size(new_ids) && !json_equal(json_array_get(old_ids, i), json_array_get(new_ids, at)))
            at++;
        if (!json_equal(json_array_get(json_object_get(before, "labels"), i),
                        json_array_get(json_object_get(after, "labels"), at)))
            return false;
    }
    return true;
}

static bool keeps_attributes(const json_t *before, const json_t *after)
{
    const json_t *old = json_object_get(before, "attributes"), *now = json_object_get(after, "attributes");
    for (size_t i = 0; i < json_array_size(old); i++)
        if (tr_number_in(json_array_get(old, i), "number") != tr_number_in(json_array_get(now, i), "number"))
            return false;
    return json_array_size(old) == json_array_size(now);
}

bool tr_pg_detail_keeps_values(const char *before, const char *after)
{
    if (tr_same(before, after))
        return true;
    TR_AUTO(json_t) *old = json_loads(before, 0, NULL), *now = json_loads(after, 0, NULL);
    const json_t *old_types = json_object_get(old, "types"), *new_types = json_object_get(now, "types");
    for (size_t i = 0; i < json_array_size(old_types); i++) {
        const json_t *was = json_array_get(old_types, i), *is = json_array_get(new_types, i);
        if (!keeps_labels(was, is) || !keeps_attributes(was, is))
            return false;
    }
    return json_array_size(old_types) == json_array_size(new_types);
}

bool tr_pg_detail_can_change(const json_t *detail)
{
    const json_t *list = json_object_get(detail, "types");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *kind = tr_text_in(json_array_get(list, i), "kind");
        if (tr_same(kind, "enum") || tr_same(kind, "composite"))
            return true;
    }
    return false;
}

const char *tr_pg_detail_operator_schema(const char *detail, tr_arena *arena)
{
    TR_AUTO(json_t) *json = json_loads(detail, 0, NULL);
    if (!tr_same(tr_text_in(json, "kind"), "extension") || json_object_get(json, "array"))
        return "pg_catalog";
    return tr_arena_string(arena, tr_text_in(json_array_get(json_object_get(json, "types"), 0), "schema"));
}
