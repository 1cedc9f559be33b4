/* Finds what would keep the sink from taking a pipeline's tables, and the SQL that mends each. Changes nothing. */
#include "connectors/postgres/sink/sink.h"

enum { OLDEST_SERVER = 140000 };

typedef struct {
    tr_pg_sink *sink;
    tr_pg pg;
    tr_arena arena;
    tr_buffer *script;
    tr_diagnostics *diagnostics;
    const char *role; /* quoted */
    bool first_run;
    tr_map schemas; /* those already looked at */
    tr_map types;   /* likewise: by name, a bool that says whether the sink has it */
    bool tried_replica_role, may_be_replica;
} inspection;

static void advise(inspection *self, tr_severity severity, const char *wrong, const char *sql)
{
    tr_diagnose(self->diagnostics, severity, TR_NOWHERE, "%s; in the sink's database, run: %s;", wrong, sql);
    if (self->script && !memmem(tr_buffer_string(self->script), self->script->length, sql, strlen(sql)))
        tr_buffer_printf(self->script, "%s;\n", sql);
}

#define TEXT(...) tr_arena_format(&self->arena, __VA_ARGS__)

/* `quoted` is a schema in which something is to be created. */
static int inspect_schema(inspection *self, const char *quoted, tr_error *error)
{
    if (tr_map_get(&self->schemas, quoted))
        return 0;
    tr_map_put(&self->schemas, quoted, self);
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(&self->pg,
                       "SELECT n IS NOT NULL, has_database_privilege(current_database(), 'CREATE'),"
                       " has_schema_privilege(n, 'USAGE') AND has_schema_privilege(n, 'CREATE')"
                       " FROM CAST(to_regnamespace($1) AS oid) n",
                       TR_PG_PARAMETERS(quoted), &result, error));
    bool exists = tr_pg_bool(result, 0, 0);
    if (!exists && !tr_pg_bool(result, 0, 1))
        advise(self, TR_PROBLEM, TEXT("role %s may not create schema %s at the sink", self->role, quoted),
               TEXT("CREATE SCHEMA %s AUTHORIZATION %s", quoted, self->role));
    else if (exists && !tr_pg_bool(result, 0, 2))
        advise(self, TR_PROBLEM, TEXT("role %s may not create in schema %s at the sink", self->role, quoted),
               TEXT("GRANT USAGE, CREATE ON SCHEMA %s TO %s", quoted, self->role));
    return 0;
}

/* Returns whether this role may. */
static bool inspect_access(inspection *self, const tr_pg_relation *relation)
{
    if (!relation->may_write)
        advise(self, TR_PROBLEM, TEXT("role %s may not write to %s at the sink", self->role, relation->quoted),
               TEXT("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON %s TO %s",
                    tr_pg_identifier(&self->arena, relation->schema), self->role, relation->quoted, self->role));
    if (relation->has_policies)
        advise(self, TR_PROBLEM, TEXT("row-level security on %s would hide rows from the sink", relation->quoted),
               TEXT("ALTER ROLE %s BYPASSRLS", self->role));
    return relation->may_write && !relation->has_policies;
}

static int inspect_records(inspection *self, tr_error *error)
{
    tr_pg_relation records[] = {
        {TR_PG_OWN_SCHEMA, "version"}, {TR_PG_OWN_SCHEMA, "positions"}, {TR_PG_OWN_SCHEMA, "claims"}};
    TR_TRY(inspect_schema(self, TR_PG_OWN_SCHEMA, error));
    TR_TRY(tr_pg_describe_all(&self->pg, records, TR_COUNT(records), &self->arena, error));
    self->first_run = true;
    bool readable = true;
    for (size_t i = 0; i < TR_COUNT(records); i++)
        readable &= records[i].exists && inspect_access(self, &records[i]);
    if (!readable)
        return 0;
    if (tr_pg_check_records(&self->pg, error) < 0) {
        tr_diagnose_error(self->diagnostics, error);
        return error->kind == TR_CONFIG ? 0 : -1;
    }
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(&self->pg,
                       "SELECT FROM tailrace.positions WHERE pipeline = $1 AND key NOT LIKE '" TR_PG_UNCOMMITTED
                       "%' AND key NOT LIKE '" TR_PG_WRITES "%' LIMIT 1",
                       TR_PG_PARAMETERS(self->sink->database.host->pipeline), &result, error));
    self->first_run = !PQntuples(result);
    return 0;
}

/* Returns 1 if the sink has the type, else 0. */
static int has_type(inspection *self, const char *name, tr_error *error)
{
    bool *known = tr_map_get(&self->types, name);
    if (known)
        return *known;
    TR_AUTO(PGresult) *result = NULL;
    if (tr_pg_query(&self->pg, "SELECT to_regtype($1) IS NOT NULL", TR_PG_PARAMETERS(name), &result, error) < 0 &&
        !tr_pg_state_is(result, "42501"))
        return -1;
    tr_map_put(&self->types, name, known = TR_NEW(&self->arena, bool, 1));
    return *known = PQntuples(result) && tr_pg_bool(result, 0, 0);
}

/* A column's own types are created in their own schemas. */
static int inspect_new_column(inspection *self, const tr_table *table, const tr_column *column, tr_error *error)
{
    tr_kind kind = column->type->kind;
    if (!column->native && tr_kind_has_time(kind) && column->type->precision > 6)
        tr_diagnose(self->diagnostics, TR_WARNING, TR_NOWHERE,
                    "PostgreSQL stores microseconds, so a finer value in column %s of %s is refused; cast the column "
                    "to STRING, or to 6 digits of a second",
                    column->name, table->full_name);
    TR_AUTO(json_t) *detail = column->native_detail ? json_loads(column->native_detail, 0, NULL) : NULL;
    const json_t *types = json_object_get(detail, "types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *kind_name, *name, *schema;
        if (json_unpack(json_array_get(types, i), "{s:s,s:s,s:s}", "kind", &kind_name, "name", &name, "schema",
                        &schema) < 0)
            continue;
        int found = has_type(self, name, error);
        TR_TRY(found);
        if (found)
            continue;
        if (tr_same(kind_name, "extension"))
            tr_diagnose(self->diagnostics, TR_NOTE, TR_NOWHERE,
                        "the sink has no type %s, so it stores such values as text", name);
        else
            TR_TRY(inspect_schema(self, schema, error));
    }
    return 0;
}

static int inspect_columns(inspection *self, const tr_table *table, const tr_pg_relation *relation, tr_error *error)
{
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_column *column = &table->columns[i];
        if (tr_pg_attribute_named(relation, column->name))
            continue;
        TR_TRY(inspect_new_column(self, table, column, error));
        /* After the first run the column may be one that the pipeline is going to rename, or leave out. */
        if (!relation->owned)
            advise(self, self->first_run ? TR_PROBLEM : TR_WARNING,
                   TEXT("the sink's table %s lacks column %s, and only its owner may add it", table->full_name,
                        column->name),
                   TEXT("ALTER TABLE %s ADD COLUMN %s %s", relation->quoted,
                        tr_pg_identifier(&self->arena, column->name),
                        tr_pg_column_type(self->sink, column, &self->arena)));
    }
    for (size_t i = 0; self->first_run && i < relation->attribute_count; i++) {
        const tr_pg_attribute *attribute = &relation->attributes[i];
        if (attribute->not_null && !attribute->has_default && tr_table_find(table, attribute->name) < 0)
            advise(self, relation->has_triggers ? TR_WARNING : TR_PROBLEM,
                   TEXT("nothing fills column %s of the sink's table %s, which is NOT NULL", attribute->name,
                        table->full_name),
                   TEXT("ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL", relation->quoted, attribute->quoted));
    }
    return 0;
}

static void inspect_key(inspection *self, const tr_table *table, const tr_pg_relation *relation)
{
    TR_AUTO(tr_buffer) key = {0}, drop = {0};
    const tr_pg_index *index = tr_pg_key_index(relation, table);
    if (!table->key.count || !relation->is_table || !self->first_run)
        return;
    if (!index && !relation->may_index) {
        tr_pg_add_key_columns(&key, table);
        advise(self, TR_WARNING, TEXT("the sink's table %s has no unique index on its key", table->full_name),
               TEXT("CREATE UNIQUE INDEX ON %s (%s)", relation->quoted, tr_buffer_string(&key)));
    } else if (index && index->immediate && table->key_deferrable) {
        tr_pg_add_drop_key(&drop, relation, table);
        tr_pg_add_key(&key, table, index->primary);
        advise(self, TR_WARNING,
               TEXT("the key of %s is deferrable at the source but not at the sink", table->full_name),
               TEXT("%s ALTER TABLE %s ADD %s", tr_buffer_string(&drop), relation->quoted, tr_buffer_string(&key)));
    }
}

static int try_replica_role(inspection *self, tr_error *error)
{
    TR_AUTO(PGresult) *result = NULL;
    self->tried_replica_role = true;
    self->may_be_replica = tr_pg_query(&self->pg,
                                       "SELECT set_config('session_replication_role', 'replica', true)"
                                       " WHERE current_setting('session_replication_role') <> 'replica'",
                                       TR_PG_NO_PARAMETERS, &result, error) == 0;
    return self->may_be_replica || tr_pg_state_is(result, "42501") ? 0 : -1;
}

/* Leaves `has_triggers` saying whether any will fire. */
static int inspect_triggers(inspection *self, const tr_table *table, tr_pg_relation *relation, tr_error *error)
{
    if (!relation->role_matters)
        return 0;
    if (!self->tried_replica_role)
        TR_TRY(try_replica_role(self, error));
    if (!self->may_be_replica && relation->has_triggers)
        advise(self, TR_WARNING,
               TEXT("the triggers of the sink's table %s fire again on replicated rows, since role %s may not set "
                    "session_replication_role",
                    table->full_name, self->role),
               TEXT(PQserverVersion(self->pg.raw) >= 150000 ? "GRANT SET ON PARAMETER session_replication_role TO %s"
                                                            : "ALTER ROLE %s SET session_replication_role = replica",
                    self->role));
    if (!self->may_be_replica)
        return 0;
    tr_diagnose(self->diagnostics, TR_NOTE, TR_NOWHERE,
                "the sink's table %s has triggers, so rows are written as by a subscription: only triggers that are "
                "enabled ALWAYS or for a REPLICA fire, and foreign keys are not enforced",
                table->full_name);
    relation->has_triggers = relation->has_replica_triggers;
    return 0;
}

/* Returns 1 if any rows that the table has deserve a warning, else 0. */
static int inspect_table(inspection *self, const tr_table *table, tr_pg_relation *relation, tr_error *error)
{
    tr_error wrong;
    if (tr_pg_check_names(table, &wrong) < 0 ||
        tr_database_reserve(&self->sink->database, table, relation->quoted, &wrong) < 0) {
        tr_diagnose_error(self->diagnostics, &wrong);
        return 0;
    }
    if (!relation->exists) {
        for (uint32_t i = 0; i < table->column_count; i++)
            TR_TRY(inspect_new_column(self, table, &table->columns[i], error));
        return inspect_schema(self, tr_pg_identifier(&self->arena, relation->schema), error);
    }
    TR_TRY(inspect_triggers(self, table, relation, error));
    TR_TRY(inspect_columns(self, table, relation, error));
    inspect_key(self, table, relation);
    return inspect_access(self, relation) && self->first_run;
}

/* At most TR_PG_TABLES_AT_ONCE. */
static int inspect_tables(inspection *self, const tr_table *const *tables, size_t count, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_pg_relation *relations = TR_NEW(&arena, tr_pg_relation, count);
    for (size_t i = 0; i < count; i++)
        relations[i] = (tr_pg_relation){tr_pg_schema_of(tables[i]), tables[i]->name};
    TR_TRY(tr_pg_describe_all(&self->pg, relations, count, &arena, error));
    TR_AUTO(tr_buffer) sql = {0};
    for (size_t i = 0; i < count; i++) {
        int looks = inspect_table(self, tables[i], &relations[i], error);
        TR_TRY(looks);
        if (looks)
            tr_buffer_printf(&sql, "SELECT %zu FROM %s LIMIT 1;", i, relations[i].rows);
    }
    TR_AUTO(tr_pg_results) rows = {0};
    if (sql.length)
        TR_TRY(tr_pg_query_all(&self->pg, tr_buffer_string(&sql), &rows, NULL, error));
    for (size_t i = 0; i < rows.count; i++)
        if (PQntuples(rows.items[i]))
            tr_database_warn_of_rows(self->diagnostics, tables[tr_pg_int(rows.items[i], 0, 0)]);
    return 0;
}

static int inspect_all(inspection *self, const tr_table *const *tables, size_t count, tr_error *error)
{
    TR_TRY(tr_pg_sink_connect(self->sink, &self->pg, "", error));
    if (PQserverVersion(self->pg.raw) < OLDEST_SERVER) {
        tr_diagnose(self->diagnostics, TR_PROBLEM, TR_NOWHERE, "the sink runs PostgreSQL %s, and 14 or later is needed",
                    PQparameterStatus(self->pg.raw, "server_version"));
        return 0;
    }
    TR_TRY(tr_pg_home(&self->pg, self->sink->database.sink.home, TR_HOME_SIZE, error));
    TR_AUTO(char) *describing = tr_pg_describing_setup();
    TR_TRY(tr_pg_run(&self->pg, error, "%s", describing));
    self->role = tr_pg_identifier(&self->arena, PQuser(self->pg.raw));
    if (tr_same(PQparameterStatus(self->pg.raw, "in_hot_standby"), "on"))
        tr_diagnose(self->diagnostics, TR_WARNING, TR_NOWHERE, "the sink's server is a standby, and takes no writes");
    TR_TRY(inspect_records(self, error));
    for (size_t done = 0; done < count; done += TR_PG_TABLES_AT_ONCE)
        TR_TRY(inspect_tables(self, tables + done, TR_MIN(count - done, (size_t)TR_PG_TABLES_AT_ONCE), error));
    return 0;
}

/* The whole may be piped into one server, so after statements for the source these are only comments. */
static void add_script(tr_buffer *sql, const tr_buffer *script)
{
    bool commented = sql->length;
    tr_buffer_printf(sql, "-- In the sink's database%s:\n", commented ? ", once the above is done" : "");
    for (size_t i = 0; i < script->length; i++) {
        if (commented && (!i || script->data[i - 1] == '\n' || script->data[i - 1] == '\r'))
            tr_buffer_add_string(sql, "-- ");
        tr_buffer_add_char(sql, script->data[i]);
    }
}

int tr_pg_inspect(tr_sink *sink, const tr_table *const *tables, size_t count, tr_buffer *sql,
                  tr_diagnostics *diagnostics, tr_error *error)
{
    TR_AUTO(tr_buffer) script = {0};
    inspection self = {.sink = (tr_pg_sink *)sink, .script = sql ? &script : NULL, .diagnostics = diagnostics};
    int status = inspect_all(&self, tables, count, error);
    if (script.length)
        add_script(sql, &script);
    tr_pg_close(&self.pg);
    tr_arena_free(&self.arena);
    tr_map_free(&self.schemas);
    tr_map_free(&self.types);
    tr_database_reset(&self.sink->database);
    return status;
}
