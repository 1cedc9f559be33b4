#include "connectors/postgres/source/description.h"

#define XID(alias) alias ".xmin::text::int8"
#define INDEX_NAMES(relation, condition)                                                                               \
    "(SELECT json_agg(a.attname ORDER BY k.place) FROM pg_index x,"                                                    \
    " unnest(x.indkey::int2[]) WITH ORDINALITY k(attnum, place), pg_attribute a"                                       \
    " WHERE x.indrelid = " relation ".oid AND " condition " AND k.place <= x.indnkeyatts"                              \
    " AND a.attrelid = x.indrelid AND a.attnum = k.attnum)"
#define IDENTITY_NAMES(relation)                                                                                       \
    INDEX_NAMES(relation, "x.indisvalid AND x.indimmediate AND CASE " relation ".relreplident"                         \
                          " WHEN 'd' THEN x.indisprimary WHEN 'i' THEN x.indisreplident END")

/* For a table with no primary key, Debezium takes the first unique index of plain columns that the JDBC driver lists,
 * with the columns that it only includes. */
#define FIRST_UNIQUE_NAMES                                                                                             \
    "(SELECT (SELECT json_agg(a.attname ORDER BY k.place) FROM unnest(x.indkey::int2[]) WITH ORDINALITY k(attnum, "    \
    "place),"                                                                                                          \
    " pg_attribute a WHERE a.attrelid = x.indrelid AND a.attnum = k.attnum)"                                           \
    " FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid WHERE x.indrelid = c.oid AND x.indisunique"              \
    " AND x.indexprs IS NULL ORDER BY x.indisclustered DESC, i.relname LIMIT 1)"

/* ATTACH PARTITION writes the catalog's row of every column, while CREATE TABLE writes them along with ctid's. */
#define BORN                                                                                                           \
    "EXISTS (SELECT FROM pg_attribute a, pg_attribute s WHERE a.attrelid = m.oid AND a.attnum > 0"                     \
    " AND NOT a.attisdropped AND s.attrelid = m.oid AND s.attnum = -1 AND a.xmin = s.xmin AND a.cmin = s.cmin)"

/* TRUNCATE numbers the new files of a table and of its TOAST table or first index in a row. A rewrite spends the next
 * two numbers on the types of its scratch table. */
#define TRUNCATED                                                                                                      \
    "EXISTS (SELECT FROM pg_class f WHERE f.relfilenode::int8 = m.relfilenode::int8 + 1"                               \
    " AND f.oid = ANY (m.reltoastrelid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = m.oid)))"

/* By the table. The planner, whose statistics are older than the publication, would go through that for each one. */
#define LISTINGS(relation) "(SELECT * FROM pg_publication_rel WHERE prrelid = " relation ".oid OFFSET 0)"

/* PostgreSQL 18 sets attnotnull for a constraint that is NOT VALID, too. */
#define NOT_NULL                                                                                                       \
    "a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n'"                  \
    " AND NOT convalidated AND conkey[1] = a.attnum)"

/* Nothing here locks the table, so a long ALTER TABLE does not stall the stream. Its names are those of schema.c.
 * $4 asks for Debezium's key. With $5, a partition is in a publication that lists one of its ancestors. */
/* clang-format off */
static const char query[] =
    "SELECT format('%%I.%%I', n.nspname, c.relname), json_strip_nulls(json_build_object("
    " 'oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'last_attnum', c.relnatts,"
    " 'partitioned', c.relkind = 'p', 'partition', c.relispartition,"
    " 'partitioned_by', CASE WHEN c.relkind = 'p' THEN (SELECT partattrs[0] FROM pg_partitioned_table, pg_opclass o"
    "   WHERE partrelid = c.oid AND partnatts = 1 AND o.oid = partclass[0] AND o.opcdefault"
    "    AND (partstrat = 'l' OR partstrat = 'r' AND partcollation[0] = 0) AND partcollation[0] ="
    "    (SELECT attcollation FROM pg_attribute WHERE (attrelid, attnum) = (c.oid, partattrs[0]))) END,"
    " 'comment', (SELECT description FROM pg_description"
    "   WHERE (objoid, classoid, objsubid) = (c.oid, 'pg_class'::regclass, 0)),"
    " 'owner', c.relowner::regrole, 'owned', pg_has_role(c.relowner, 'USAGE'),"
    " 'row_security', row_security_active(c.oid),"
    " 'usable', has_schema_privilege(n.oid, 'USAGE') IS NOT FALSE, 'full', c.relreplident = 'f',"
    " 'primary_key', " INDEX_NAMES("c", "x.indisprimary") ", 'identity', " IDENTITY_NAMES("c") ","
    " 'first_unique', CASE WHEN $4 THEN " FIRST_UNIQUE_NAMES " END,"
    " 'deferrable', (SELECT NOT indimmediate FROM pg_index WHERE indrelid = c.oid AND indisprimary),"
    " 'columns', (SELECT json_agg(json_build_object("
    "     'name', a.attname, 'attnum', a.attnum, 'type', a.atttypid::int8, 'modifier', a.atttypmod,"
    "     'collation', nullif(a.attcollation, 0)::int8,"
    "     'native', format_type(a.atttypid, a.atttypmod), 'not_null', " NOT_NULL ","
    "     'toastable', a.attlen = -1,"
    "     'changed_by', " XID("a") ", 'default_id', d.oid::int8, 'generated', a.attgenerated <> '',"
    "     'virtual', nullif(a.attgenerated = 'v', false), 'readable', has_column_privilege(c.oid, a.attnum, 'SELECT') IS NOT FALSE,"
    "     'user_code', nullif(a.attgenerated <> '' AND d.adbin::text ~ ':(op)?funcid \\d{5}', false),"
    "     'default_text', CASE WHEN a.attgenerated = '' THEN pg_get_expr(d.adbin, 0) END,"
    "     'comment', (SELECT description FROM pg_description"
    "       WHERE (objoid, classoid, objsubid) = (c.oid, 'pg_class'::regclass, a.attnum))) ORDER BY a.attnum)"
    "   FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (c.oid, a.attnum)"
    "   WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),"
    " 'dropped', (SELECT json_agg(json_build_object('attnum', a.attnum, 'dropped_by', " XID("a") ") ORDER BY a.attnum)"
    "   FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.attisdropped),"
    " 'members', (WITH RECURSIVE tree(oid, attached_by, top) AS (SELECT c.oid, 0::int8, NULL::oid UNION ALL"
    "     SELECT i.inhrelid, " XID("i") ", coalesce(tree.top, i.inhrelid)"
    "     FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid"
    "     WHERE c.relkind = 'p' AND NOT i.inhdetachpending)"
    "   SELECT json_agg((SELECT json_build_object("
    "       'oid', m.oid::int8, 'filenode', m.relfilenode::int8, 'attached_by', tree.attached_by,"
    "       'born', m.oid <> c.oid AND " BORN ", 'kind', m.relkind, 'logged', m.relpersistence = 'p',"
    "       'bound', CASE WHEN m.oid = tree.top THEN pg_get_expr(m.relpartbound, 0) END,"
    "       'top', nullif(tree.top, m.oid)::int8,"
    "       'toast', m.reltoastrelid::int8, 'truncated', " TRUNCATED ","
    "       'narrowed', m.oid <> c.oid AND EXISTS (SELECT FROM " LISTINGS("m") " r, pg_publication p, to_jsonb(r) j"
    "         WHERE r.prpubid = p.oid AND p.pubname IN ($2, $3)"
    "         AND coalesce(j->>'prqual', j->>'prattrs') IS NOT NULL),"
    "       'name', m.relnamespace::regnamespace || '.' || quote_ident(m.relname),"
    "       'full', m.relreplident = 'f', 'identity', " IDENTITY_NAMES("m") ","
    "       'fills', (SELECT json_object_agg(attname, array_to_string(attmissingval, '') ORDER BY attnum)"
    "         FROM pg_attribute WHERE attrelid = m.oid AND attnum > 0 AND atthasmissing AND NOT attisdropped))"
    "     FROM pg_class m WHERE m.oid = tree.oid) ORDER BY tree.oid) FROM tree),"
    " 'publications', (SELECT json_agg(json_build_object("
    "     'inserts', p.pubname = $3, 'stamp', p.oid || ':' || coalesce(r.oid, s.oid, 0), 'root', p.pubviaroot,"
    "     'listed', r.prrelid = c.oid, %s)"
    "     ORDER BY p.oid)"
    "   FROM pg_publication p LEFT JOIN LATERAL (SELECT r.*"
    "     FROM unnest(c.oid || ARRAY(SELECT pg_partition_ancestors(c.oid)::oid WHERE $5 AND c.relispartition)) a(oid),"
    "     LATERAL " LISTINGS("a") " r WHERE prpubid = p.oid"
    "     ORDER BY prrelid <> c.oid, r.oid LIMIT 1) r ON true LEFT JOIN %s"
    "   WHERE p.pubname IN ($2, $3) AND (p.puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL))))"
    " FROM unnest($1::oid[]) wanted(oid), LATERAL (SELECT * FROM pg_class WHERE oid = wanted.oid OFFSET 0) c"
    " JOIN pg_namespace n ON n.oid = c.relnamespace";
/* clang-format on */

const char *tr_pg_description_query(int server_version, tr_arena *arena)
{
    if (server_version < 150000)
        return tr_arena_format(arena, query, "'generated', false", "(SELECT 0::oid AS oid) s ON false");
    return tr_arena_format(arena, query,
                           tr_arena_format(arena,
                                           "'generated', %s, 'columns', r.prattrs::int2[],"
                                           " 'filter', CASE WHEN s.oid IS NULL THEN md5(r.prqual::text) END",
                                           server_version < 180000 ? "false" : "p.pubgencols = 's'"),
                           "pg_publication_namespace s ON (s.pnnspid, s.pnpubid) = (c.relnamespace, p.oid)");
}

/* The place of `value` in a list, from 1, or 0. */
static int64_t place_in(const json_t *list, json_t *value)
{
    TR_AUTO(json_t) *wanted = value;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), wanted))
            return (int64_t)i + 1;
    return 0;
}

/* The first reason counts. Both strings are taken over. */
static void refuse(tr_pg_entry *entry, char *reason, char *mend)
{
    if (entry->unfit) {
        free(reason);
        free(mend);
        return;
    }
    entry->unfit = reason;
    entry->mend = mend;
}

static bool is_leaf(const json_t *member)
{
    return !tr_same(tr_text_in(member, "kind"), "p");
}

/* Returns the publication whose settings apply to the table, or NULL. The server sends a row that passes any of the
 * publications' filters, and ignores the filter of one that also covers the table's schema. `row_filter` gets the
 * filters' hashes, for the catalog to look up. */
static const json_t *read_publications(tr_pg_entry *entry, const json_t *description)
{
    TR_AUTO(tr_buffer) stamp = {0}, filters = {0};
    bool unfiltered = false;
    const json_t *list = json_object_get(description, "publications"), *first = NULL;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *each = json_array_get(list, i);
        entry->published_in[tr_flag_in(each, "inserts") ? TR_PUBLICATION_INSERTS : TR_PUBLICATION_CHANGES] = true;
        tr_buffer_printf(&stamp, "%s%s", i ? " " : "", tr_text_in(each, "stamp"));
        unfiltered |= !tr_text_in(each, "filter");
        tr_buffer_printf(&filters, "%s ", tr_string_in(each, "filter"));
        entry->schema->stays_logged |= !entry->schema->partitioned && tr_flag_in(each, "listed");
        entry->schema->through_root |= entry->schema->partitioned && tr_flag_in(each, "root");
        if (tr_flag_in(description, "partition") && tr_flag_in(each, "root"))
            refuse(entry,
                   tr_strdup("is a partition, and its publication has publish_via_partition_root; name the "
                             "partitioned table in tables instead"),
                   NULL);
        first = first && tr_flag_in(each, "inserts") ? first : each;
    }
    tr_pg_set_text(&entry->schema->published, tr_buffer_string(&stamp));
    tr_pg_set_text(&entry->schema->row_filter, first && !unfiltered ? tr_buffer_string(&filters) : NULL);
    return first;
}

/* Leaves out the columns that a publication's list does. */
static void read_columns(tr_pg_entry *entry, const json_t *description, const json_t *listed, bool streams_generated)
{
    tr_pg_schema *schema = entry->schema;
    const json_t *members = json_object_get(description, "members");
    size_t kept = 0;
    entry->readable = tr_flag_in(description, "usable");
    for (size_t i = 0; i < schema->columns.count; i++) {
        tr_pg_schema_column column = schema->columns.items[i];
        const json_t *described = json_array_get(json_object_get(description, "columns"), i);
        if (listed && !place_in(listed, json_integer(column.attnum))) {
            tr_pg_schema_column_clear(&column);
            continue;
        }
        entry->readable &= tr_flag_in(described, "readable");
        column.computed = column.generated && !listed && (!streams_generated || tr_flag_in(described, "virtual"));
        for (size_t at = 0; at < json_array_size(members) && !column.fill; at++)
            tr_pg_set_text(&column.fill,
                           tr_text_in(json_object_get(json_array_get(members, at), "fills"), column.name));
        schema->columns.items[kept++] = column;
    }
    schema->columns.count = kept;
    if (!kept)
        refuse(entry, tr_strdup("has no columns; name it in tables.exclude"), NULL);
}

/* Whether the old rows of every partition have all these columns; with NULL, whether they are whole. */
static bool identity_covers(const json_t *description, const json_t *names, tr_buffer *mend)
{
    const json_t *members = json_object_get(description, "members");
    bool all = true, any = false;
    for (size_t at = 0; at < json_array_size(members); at++) {
        const json_t *member = json_array_get(members, at), *identity = json_object_get(member, "identity");
        bool covers = names != NULL;
        for (size_t i = 0; i < json_array_size(names); i++)
            covers &= place_in(identity, json_incref(json_array_get(names, i))) != 0;
        any |= is_leaf(member);
        if (!is_leaf(member) || covers || tr_flag_in(member, "full"))
            continue;
        all = false;
        if (mend)
            tr_buffer_printf(mend, "%sALTER TABLE %s REPLICA IDENTITY FULL;", mend->length ? " " : "",
                             tr_text_in(member, "name"));
    }
    return any ? all : names || tr_flag_in(description, "full");
}

static bool some_leaf_lacks_identity(const json_t *description, bool full_is_none)
{
    const json_t *members = json_object_get(description, "members");
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        if (is_leaf(member) && (tr_flag_in(member, "full") ? full_is_none : !json_object_get(member, "identity")))
            return true;
    }
    return false;
}

static void read_key(tr_pg_entry *entry, const json_t *description, bool needs_identity)
{
    tr_pg_schema *schema = entry->schema;
    const json_t *primary = json_object_get(description, "primary_key"), *key = primary;
    const json_t *identity = json_object_get(description, "identity");
    bool full = identity_covers(description, NULL, NULL), deferrable = tr_flag_in(description, "deferrable");
    if (!full && identity &&
        (!schema->partitioned || !primary || deferrable || !identity_covers(description, primary, NULL)))
        key = identity;
    schema->identity_full = full;
    schema->key_deferrable = key == primary && deferrable;

    size_t found = 0;
    bool computed_key = false;
    for (size_t i = 0; i < schema->columns.count; i++) {
        tr_pg_schema_column *column = &schema->columns.items[i];
        column->key = place_in(key, json_string(column->name));
        column->identity = full || column->key;
        found += column->key != 0;
        computed_key |= column->key && column->computed;
    }
    if (found < json_array_size(key))
        refuse(entry, tr_strdup("is published without its whole key; add the key's columns to the publication"), NULL);

    TR_AUTO(tr_buffer) mend = {0};
    bool needs_full = !key || schema->key_deferrable || computed_key;
    entry->lacks_identity = some_leaf_lacks_identity(description, false);
    if (!needs_identity || identity_covers(description, needs_full ? NULL : key, &mend))
        return;
    const char *why = computed_key             ? "has a generated column in its key, which the stream omits, so its "
                                                 "replica identity must be FULL"
                      : schema->key_deferrable ? "has a deferrable key, which cannot be its replica identity"
                      : !key                   ? "has no primary key and no other replica identity"
                                               : "has a replica identity that lacks its key";
    if (!mend.length)
        tr_buffer_printf(&mend, "ALTER TABLE %s REPLICA IDENTITY FULL;", entry->key);
    refuse(entry, tr_format("%s; if only its inserts matter, name it in tables.append-only, or else run", why),
           tr_strdup(tr_buffer_string(&mend)));
}

static void read_message_key(tr_pg_schema *schema, const json_t *description)
{
    const json_t *names = json_object_get(description, "primary_key");
    names = names ? names : json_object_get(description, "first_unique");
    bool differs = false;
    size_t found = 0;
    for (size_t i = 0; i < schema->columns.count; i++) {
        tr_pg_schema_column *column = &schema->columns.items[i];
        column->message_key = place_in(names, json_string(column->name));
        differs |= column->message_key != column->key;
        found += column->message_key > 0;
    }
    for (size_t i = 0; (!differs || found < json_array_size(names)) && i < schema->columns.count; i++)
        schema->columns.items[i].message_key = 0;
}

static void check_members(tr_pg_entry *entry, const json_t *description)
{
    const json_t *members = json_object_get(description, "members");
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        const char *name = tr_text_in(member, "name");
        if (tr_same(tr_text_in(member, "kind"), "f"))
            refuse(entry,
                   tr_format("has the foreign partition %s, whose changes are not in this server's WAL; name the other "
                             "partitions in tables instead",
                             name),
                   NULL);
        else if (is_leaf(member) && !tr_flag_in(member, "logged"))
            refuse(entry,
                   tr_strdup("is unlogged, so its changes are not in the WAL; name it in tables.exclude, or run"),
                   tr_format("ALTER TABLE %s SET LOGGED;", name));
        else if (tr_flag_in(member, "narrowed") && !entry->schema->through_root)
            refuse(entry,
                   tr_format("has the partition %s, which is published with a row filter or a column list of its own; "
                             "remove that, or name the partitions in tables instead",
                             name),
                   NULL);
    }
}

/* PostgreSQL 18 refuses the UPDATE of a published table whose identity has a generated column that it cannot send. */
static void check_generated_identity(tr_pg_entry *entry, const json_t *description)
{
    for (size_t i = 0; i < entry->schema->columns.count; i++) {
        const tr_pg_schema_column *column = &entry->schema->columns.items[i];
        if (column->computed && some_leaf_lacks_identity(description, true)) {
            entry->lacks_identity = true;
            refuse(
                entry,
                tr_format("has REPLICA IDENTITY FULL and the generated column %s, which is virtual or not published, "
                          "so the server would refuse its updates; name it in tables.append-only, or give it a "
                          "primary key and run",
                          column->name),
                tr_format("ALTER TABLE %s REPLICA IDENTITY DEFAULT;", entry->key));
        }
    }
}

tr_pg_entry *tr_pg_entry_from_description(const tr_pg_catalog *catalog, int server_version, const char *key,
                                          const json_t *description)
{
    const tr_pg_settings *settings = catalog->settings;
    tr_pg_entry *entry = tr_alloc(sizeof *entry);
    tr_pg_schema *schema = entry->schema = tr_pg_schema_from_json(description);
    entry->key = tr_strdup(key);
    entry->owner = tr_strdup(tr_string_in(description, "owner"));
    entry->owned = tr_flag_in(description, "owned");
    entry->row_security = tr_flag_in(description, "row_security");
    schema->append_only |= tr_pg_settings_match(settings->append_only, schema->namespace_, schema->name);

    bool streams = tr_pg_settings_stream(settings), needs_identity = streams && !schema->append_only;
    const json_t *publication = streams ? read_publications(entry, description) : NULL;
    read_columns(entry, description, json_object_get(publication, "columns"),
                 publication ? tr_flag_in(publication, "generated") : server_version >= 180000);
    if (streams)
        check_members(entry, description);
    read_key(entry, description, needs_identity);
    if (settings->host->like_debezium)
        read_message_key(schema, description);
    if (needs_identity && server_version >= 180000)
        check_generated_identity(entry, description);
    return entry;
}

void tr_pg_entry_free(tr_pg_entry *entry)
{
    tr_pg_schema_free(entry->schema);
    free(entry->key);
    free(entry->owner);
    free(entry->unfit);
    free(entry->mend);
    free(entry);
}
