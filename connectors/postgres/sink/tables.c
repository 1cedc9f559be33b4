/* Creating tables, and binding each version of one to what the sink's catalog holds. */
#include "connectors/postgres/sink/sink.h"
#include "core/base/log.h"

enum { NAME_LIMIT = 63 };

static int check_name(const tr_table *table, const char *name, const char *fix, tr_error *error)
{
    if (*name && strlen(name) <= NAME_LIMIT)
        return 0;
    return tr_fail(error, TR_CONFIG,
                   "table %s: PostgreSQL takes names of 1 to %d bytes, so not \"%s\"; rename it in a %s",
                   table->full_name, NAME_LIMIT, name, fix);
}

int tr_pg_check_names(const tr_table *table, tr_error *error)
{
    if (tr_same(table->schema, TR_PG_OWN_SCHEMA))
        return tr_fail(error, TR_CONFIG,
                       "table %s: the sink keeps its own records in schema " TR_PG_OWN_SCHEMA
                       "; exclude the table, or route it to another schema",
                       table->full_name);
    TR_TRY(check_name(table, tr_pg_schema_of(table), "route", error));
    TR_TRY(check_name(table, table->name, "route", error));
    for (uint32_t i = 0; i < table->column_count; i++)
        TR_TRY(check_name(table, table->columns[i].name, "projection", error));
    return 0;
}

static void add_column_comment(tr_buffer *sql, const tr_pg_relation *relation, const tr_column *column)
{
    if (!column->comment)
        return;
    tr_buffer_printf(sql, "COMMENT ON COLUMN %s.", relation->quoted);
    tr_pg_add_identifier(sql, column->name);
    tr_buffer_add_string(sql, " IS ");
    tr_pg_add_literal(sql, column->comment);
    tr_buffer_add_char(sql, ';');
}

/* Only the key is NOT NULL: the stream may still hold rows from before the source's constraint. */
int tr_pg_add_new_table(tr_pg_sink *self, tr_buffer *sql, const tr_pg_relation *relation, const tr_table *table,
                        tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_buffer_printf(sql, "CREATE TABLE %s (", relation->quoted);
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_column *column = &table->columns[i];
        TR_TRY(tr_pg_ensure_types(self, column, error));
        tr_buffer_printf(sql, "%s%s %s", i ? ", " : "", tr_pg_identifier(&arena, column->name),
                         tr_pg_column_type(self, column, &arena));
    }
    /* A stand-in gets its key when a change needs it, and most never have one. */
    if (table->key.count && !self->database.rehearsing) {
        tr_buffer_add_string(sql, ", ");
        tr_pg_add_key(sql, table, true);
    }
    tr_buffer_add_string(sql, ");");
    if (table->comment)
        tr_buffer_printf(sql, "COMMENT ON TABLE %s IS %s;", relation->quoted, tr_pg_literal(&arena, table->comment));
    for (uint32_t i = 0; i < table->column_count; i++)
        add_column_comment(sql, relation, &table->columns[i]);
    tr_log(TR_LOG_DEBUG, "creating table %s at the sink", table->full_name);
    return 0;
}

static int create_table(tr_pg_sink *self, const tr_pg_relation *relation, const tr_table *table, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg *side;
    if (!self->database.rehearsing) {
        TR_TRY(tr_pg_open_side(self, &side, error));
        TR_TRY(tr_pg_ensure_schema(side, tr_pg_identifier(&arena, relation->schema), error));
        TR_TRY(tr_pg_free_type_name(self, relation->quoted, error));
    }
    TR_TRY(tr_pg_add_new_table(self, &sql, relation, table, error));
    return tr_pg_create_object(self, relation->quoted, tr_buffer_string(&sql), error);
}

int tr_pg_add_new_column(tr_pg_sink *self, tr_buffer *sql, const tr_pg_relation *relation, const tr_column *column,
                         tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_TRY(tr_pg_ensure_types(self, column, error));
    const char *name = tr_pg_identifier(&arena, column->name);
    tr_buffer_printf(sql, "ALTER TABLE %s ADD COLUMN IF NOT EXISTS %s %s", relation->quoted, name,
                     tr_pg_column_type(self, column, &arena));
    /* The server keeps a default for the rows that are there, and so need not write them again. */
    if (column->fill)
        tr_buffer_printf(sql, " DEFAULT %s; ALTER TABLE %s ALTER COLUMN %s DROP DEFAULT",
                         tr_pg_literal(&arena, column->fill), relation->quoted, name);
    tr_buffer_add_char(sql, ';');
    add_column_comment(sql, relation, column);
    return 0;
}

/* From here on, as in a subscription, only triggers that are enabled ALWAYS or for a REPLICA fire, if the role may. */
static int become_replica(tr_pg_sink *self, tr_error *error)
{
    self->tried_replica_role = true;
    TR_AUTO(PGresult) *role = NULL;
    TR_TRY(tr_pg_drain(self, error));
    TR_TRY(tr_pg_query(&self->wire.pg, "SHOW session_replication_role", TR_PG_NO_PARAMETERS, &role, error));
    if ((self->is_replica = tr_same(PQgetvalue(role, 0, 0), "replica")))
        return 0;
    int refused = tr_pg_attempt(self, error, "SET session_replication_role = replica");
    self->is_replica = self->wire.set_replica_role = refused == 0;
    return refused < 0 ? -1 : 0;
}

/* Allows for this session's role, and for the other tables that are written. */
static int put_in_context(tr_pg_sink *self, tr_pg_relation *relation, tr_error *error)
{
    if (relation->role_matters && !self->tried_replica_role)
        TR_TRY(become_replica(self, error));
    if (relation->role_matters && self->is_replica)
        relation->has_triggers = relation->has_replica_triggers;
    if (relation->has_children)
        TR_TRY(tr_pg_drain(self, error));
    return tr_pg_spare_children(self, relation, &self->database.arena, error);
}

static int describe(tr_pg_sink *self, tr_pg_relation *relation, tr_error *error)
{
    TR_TRY(tr_pg_drain(self, error));
    TR_TRY(tr_pg_describe(&self->wire.pg, relation->schema, relation->name, &self->database.arena, relation, error));
    return put_in_context(self, relation, error);
}

/* Adds the columns that the relation lacks, and brings the types of the others up to date. */
static int complete(tr_pg_sink *self, tr_pg_relation *relation, const tr_table *table, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_pg_attribute *attribute = tr_pg_attribute_named(relation, table->columns[i].name);
        if (!attribute)
            TR_TRY(tr_pg_add_new_column(self, &sql, relation, &table->columns[i], error));
        else if (!attribute->builtin)
            TR_TRY(tr_pg_ensure_types(self, &table->columns[i], error));
    }
    if (!sql.length)
        return 0;
    TR_TRY(tr_pg_required(tr_pg_attempt(self, error, "%s", tr_buffer_string(&sql))));
    return describe(self, relation, error);
}

static void choose_encoders(tr_pg_target *target, tr_arena *arena)
{
    target->encoders = TR_NEW(arena, tr_pg_encoder *, target->table->column_count);
    /* Rows that may refer to each other must not be split between a binary COPY and one of text. */
    target->copies_binary = !target->relation.references;
    for (uint32_t i = 0; i < target->table->column_count; i++) {
        if (target->columns[i]->generated)
            continue;
        target->encoders[i] = tr_pg_encoder_for(target->columns[i], target->table->columns[i].type);
        target->copies_binary &= target->encoders[i] != NULL;
    }
}

static void study_fits(tr_pg_sink *self, tr_pg_target *target)
{
    const tr_table *table = target->table;
    tr_arena *arena = &self->database.arena;
    target->fits = TR_NEW(arena, tr_pg_fit, table->column_count);
    target->tests_values = target->respells = false;
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (target->columns[i]->generated)
            continue;
        const char *wanted = tr_pg_column_type(self, &table->columns[i], arena);
        target->fits[i] = tr_pg_fit_of(table, i, wanted, target->columns[i], arena);
        target->tests_values |= target->fits[i].tested != TR_PG_TEST_NONE;
        target->respells |= target->fits[i].amounts || target->fits[i].vector;
    }
}

static int bind_columns(tr_pg_sink *self, tr_pg_target *target, tr_error *error)
{
    const tr_table *table = target->table;
    target->serial = ++self->serials;
    target->columns = TR_NEW(&self->database.arena, const tr_pg_attribute *, table->column_count);
    target->has_identity = false;
    for (uint32_t i = 0; i < table->column_count; i++) {
        target->columns[i] = tr_pg_attribute_named(&target->relation, table->columns[i].name);
        if (!target->columns[i])
            return tr_fail(error, TR_RETRY, "the sink's table %s was changed by someone else", table->full_name);
        target->has_identity |= target->columns[i]->identity_always;
    }
    target->has_extra = target->relation.attribute_count > table->column_count;
    target->types_lag = tr_pg_has_postponed_types(self, &target->relation);
    choose_encoders(target, &self->database.arena);
    study_fits(self, target);
    tr_pg_study_indexes(self, target);
    return 0;
}

int tr_pg_rebind(tr_pg_sink *self, tr_pg_target *target, tr_error *error)
{
    TR_TRY(describe(self, &target->relation, error));
    return bind_columns(self, target, error);
}

tr_pg_relation tr_pg_place_of(const tr_pg_sink *self, const tr_table *table, const tr_staging *staging, tr_arena *arena)
{
    tr_pg_relation place = {.schema = staging ? TR_PG_OWN_SCHEMA : tr_pg_schema_of(table),
                            .name = staging ? staging->name : table->name};
    if (self->database.rehearsing)
        place =
            (tr_pg_relation){.schema = "pg_temp", .name = staging ? staging->name : tr_database_stand_in(table, arena)};
    place.quoted = tr_pg_qualified(arena, place.schema, place.name);
    return place;
}

/* If the relation was looked up with others, this fills it in. One that is not known to exist is looked up again. */
static tr_pg_expected take_expected(tr_pg_sink *self, tr_pg_relation *relation)
{
    const tr_pg_expected *expected = tr_map_get(&self->expected, relation->quoted);
    if (!expected)
        return (tr_pg_expected){0};
    tr_map_put(&self->expected, relation->quoted, NULL);
    *relation = expected->relation;
    return *expected;
}

static int bind(tr_pg_sink *self, tr_pg_target *target, const tr_table *table, const tr_staging *staging,
                tr_error *error)
{
    tr_pg_relation relation = tr_pg_place_of(self, table, staging, &self->database.arena);
    tr_pg_expected expected = take_expected(self, &relation);
    TR_TRY(relation.exists ? put_in_context(self, &relation, error) : describe(self, &relation, error));
    if (!staging)
        TR_TRY(tr_database_reserve(&self->database, table, relation.quoted, error));
    if (!relation.exists) {
        if (staging)
            return tr_fail(error, TR_CONFIG, "%s, which held an unfinished copy, is gone: run `tailrace resnapshot`",
                           relation.quoted);
        TR_TRY(create_table(self, &relation, table, error));
        TR_TRY(describe(self, &relation, error));
        if (!relation.exists)
            return tr_fail(error, TR_CONFIG, "something else has the name %s: route the table to another name",
                           relation.quoted);
        expected.created = true;
    }
    if (expected.created) {
        tr_database_created(&self->database, table);
        tr_pg_set_key_pending(self, &relation, false);
        tr_pg_forget_postponed_types(self, &relation);
        target->fresh = !self->shared;
    }
    if (!staging && !expected.has_no_loop)
        TR_TRY(tr_pg_refuse_loop(self, &relation, error));
    if (!staging)
        TR_TRY(tr_pg_record_child(self, &relation, error));
    TR_TRY(complete(self, &relation, table, error));
    target->table = table;
    target->relation = relation;
    target->is_staging = staging != NULL;
    TR_TRY(bind_columns(self, target, error));
    return staging ? tr_pg_bind_overlay(self, target, staging, error) : 0;
}

int tr_pg_target_of(tr_pg_sink *self, const tr_table *table, const tr_staging *staging, tr_pg_target **target,
                    tr_error *error)
{
    tr_map *targets = staging ? &self->staged : &self->targets;
    const char *key = staging ? staging->name : table->full_name;
    *target = tr_map_get(targets, key);
    if (*target && (*target)->table == table)
        return 0;
    /* Rows that are still buffered use the binding as it is. */
    if (*target)
        TR_TRY(tr_pg_drain(self, error));
    TR_TRY(tr_pg_check_names(table, error));
    if (!*target)
        tr_map_put(targets, key, *target = TR_NEW(&self->database.arena, tr_pg_target, 1));
    return bind(self, *target, table, staging, error) < 0 ? tr_wrap(error, "preparing %s at the sink", table->full_name)
                                                          : 0;
}

void tr_pg_unbind(tr_pg_sink *self, const tr_table *table)
{
    tr_map_put(&self->targets, table->full_name, NULL);
    for (const tr_staging *staging = tr_database_stagings(&self->database, table); staging; staging = staging->next)
        tr_map_put(&self->staged, staging->name, NULL);
}
