/* The sink's part in copies and TRUNCATE; connectors/common/sql_sink decides when each is due. */
#include "connectors/postgres/sink/merge.h"
#include "connectors/postgres/sink/sink.h"

/* Returns as tr_pg_attempt does. */
static int change_rows(tr_pg_sink *self, bool only_tables, const char *sql, tr_error *error)
{
    if (only_tables || !self->wire.set_replica_role)
        return tr_pg_attempt(self, error, "%s", sql);
    return tr_pg_attempt(self, error, TR_PG_UNMUTE_SQL "; %s;" TR_PG_MUTE_SQL, sql);
}

/* One statement for all, so that foreign keys are checked when every table is empty. */
static int empty(tr_database *database, const tr_portion *portions, size_t count, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    TR_AUTO(tr_buffer) truncates = {0}, deletes = {0};
    bool only_tables = true;
    for (size_t i = 0; i < count; i++) {
        tr_pg_target *target;
        TR_TRY(tr_pg_target_of(self, portions[i].table, portions[i].staging, &target, error));
        if (!portions[i].staging)
            TR_TRY(tr_pg_flatten_unfinished(self, target, error));
        const tr_pg_relation *relation = &target->relation;
        only_tables &= relation->is_table;
        if (relation->may_truncate && !relation->referenced && !portions[i].scope.count) {
            tr_buffer_printf(&truncates, "%s %s", truncates.length ? "," : "TRUNCATE", relation->rows);
            continue;
        }
        tr_buffer_printf(&deletes, "%s gone%zu AS (DELETE FROM %s t WHERE ", deletes.length ? "," : "WITH", i,
                         relation->rows);
        tr_pg_add_scope(&deletes, target, portions[i].scope);
        tr_buffer_add_char(&deletes, ')');
    }
    TR_AUTO(char) *sql = tr_format("%s; %s SELECT", tr_buffer_string(&truncates), tr_buffer_string(&deletes));
    if (change_rows(self, only_tables, sql, error) != 0)
        return tr_wrap(error, "truncating %s%s at the sink", portions->table->full_name,
                       count > 1 ? " and others" : "");
    return 0;
}

int tr_pg_remove_within(tr_sink *sink, const tr_table *table, uint32_t column, const tr_bounds *bounds, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg_target *target;
    TR_TRY(tr_database_catch_up(&self->database, error));
    TR_TRY(tr_pg_target_of(self, table, NULL, &target, error));
    const tr_pg_attribute *attribute = target->columns[column];
    if (tr_database_stagings(&self->database, table) || attribute->folds || attribute->generated ||
        target->relation.has_triggers ||
        !tr_pg_has_type(attribute, tr_pg_column_type(self, &table->columns[column], &arena)))
        return 1;
    tr_buffer_printf(&sql, "DELETE FROM %s WHERE ", target->relation.rows);
    tr_pg_add_bounds(&sql, attribute->quoted, bounds);
    return change_rows(self, target->relation.is_table, tr_buffer_string(&sql), error);
}

/* Appends statements that put an empty table's postponed types, and then the stage's rows, in place. */
static int add_refill(tr_pg_sink *self, const tr_pg_merge *merge, tr_buffer *sql, tr_error *error)
{
    TR_TRY(tr_pg_add_postponed_types(self, &merge->target->relation, sql, error));
    TR_AUTO(tr_buffer) columns = {0};
    for (uint32_t i = 0; i < merge->target->table->column_count; i++)
        tr_buffer_printf(&columns, "%s%s", i ? ", " : "", merge->target->columns[i]->quoted);
    tr_buffer_printf(sql, "INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s",
                     merge->target->relation.quoted, tr_buffer_string(&columns), tr_buffer_string(&columns),
                     merge->staging->relation.quoted);
    return 0;
}

/* A table whose types lag is never linked, and so comes alone. */
static int add_merges(tr_pg_sink *self, const tr_pg_merge *merges, size_t count, tr_buffer *sql, tr_error *error)
{
    if (merges->target->types_lag)
        return add_refill(self, merges, sql, error);
    /* A small sample shows how many rows there are, and in what order. */
    tr_buffer_add_string(sql, "SET LOCAL default_statistics_target = 10;");
    for (size_t i = 0; i < count; i++)
        tr_buffer_printf(sql, "ANALYZE %s;", merges[i].staging->relation.quoted);
    if (merges->staging->overlay)
        tr_buffer_printf(sql, "ANALYZE %s;", merges->staging->overlay->superseded);
    tr_pg_add_merges(sql, merges, count);
    return 0;
}

static int run_merges(tr_pg_sink *self, const tr_pg_merge *merges, size_t count, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    if (add_merges(self, merges, count, &sql, error) < 0 ||
        change_rows(self, merges->target->relation.is_table, tr_buffer_string(&sql), error) != 0)
        return tr_wrap(error, "putting the copy of %s%s in place at the sink", merges->target->table->full_name,
                       count > 1 ? " and others" : "");
    return 0;
}

/* Leaves the table's types postponed only if the stage can refill it. */
static int review_types(tr_pg_sink *self, tr_pg_target *target, const tr_staging *staging, tr_error *error)
{
    bool refills = staging->replaces && !staging->scope.count && tr_pg_is_replaceable(&target->relation, target->table);
    return target->types_lag && !refills ? tr_pg_make_postponed_types(self, target, error) : 0;
}

static int prepare_merge(tr_pg_sink *self, const tr_staging *staging, tr_pg_merge *merge, tr_error *error)
{
    tr_pg_target *target, *staged;
    TR_TRY(tr_pg_target_of(self, staging->table, NULL, &target, error));
    TR_TRY(tr_pg_target_of(self, staging->table, staging, &staged, error));
    TR_TRY(review_types(self, target, staging, error));
    *merge = (tr_pg_merge){target, staged, staging};
    TR_TRY(tr_pg_compare_rows(self, error));
    if (target->types_lag || !tr_pg_merge_pairs_up(merge))
        TR_TRY(tr_pg_flatten(self, staging, target->relation.rows, error));
    return tr_pg_finish_key(self, staged, error);
}

static int complete_merge(tr_pg_sink *self, const tr_staging *staging, tr_error *error)
{
    tr_pg_target *target;
    TR_TRY(tr_pg_target_of(self, staging->table, NULL, &target, error));
    if (target->types_lag) {
        tr_pg_forget_postponed_types(self, &target->relation);
        TR_TRY(tr_pg_rebind(self, target, error));
    }
    return tr_pg_finish_key(self, target, error);
}

static int merge(tr_database *database, const tr_staging *const *stagings, size_t count, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    TR_AUTO(tr_arena) arena = {0};
    tr_pg_merge *linked = TR_NEW(&arena, tr_pg_merge, count);
    size_t linked_count = 0;
    for (size_t i = 0; i < count; i++) {
        tr_pg_merge one;
        TR_TRY(prepare_merge(self, stagings[i], &one, error));
        if (tr_pg_is_linked(one.target))
            linked[linked_count++] = one;
        else
            TR_TRY(run_merges(self, &one, 1, error));
    }
    if (linked_count)
        TR_TRY(run_merges(self, linked, linked_count, error));
    for (size_t i = 0; i < count; i++)
        TR_TRY(complete_merge(self, stagings[i], error));
    return 0;
}

/* Triggers and foreign keys reach other tables, which the first connection is writing to. */
static int can_merge_apart(tr_database *database, const tr_staging *staging, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    tr_pg_merge merge;
    TR_TRY(prepare_merge(self, staging, &merge, error));
    const tr_pg_relation *relation = &merge.target->relation;
    return relation->is_table && !relation->has_triggers && (self->is_replica || !tr_pg_is_linked(merge.target));
}

/* The statements commit by themselves, since the first connection may be waiting for one of their locks. */
static int start_merge(tr_database *database, const tr_staging *staging, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    tr_pg_target *target, *staged;
    TR_TRY(tr_pg_target_of(self, staging->table, NULL, &target, error));
    TR_TRY(tr_pg_target_of(self, staging->table, staging, &staged, error));
    TR_AUTO(tr_buffer) sql = {0};
    /* Nor must it wait for ever for a row of another origin, which that connection holds while it waits for this. */
    if (staging->scope.count)
        tr_buffer_add_string(&sql, "SET LOCAL lock_timeout = '5s';");
    TR_TRY(add_merges(self, &(tr_pg_merge){target, staged, staging}, 1, &sql, error));
    tr_buffer_printf(&sql, "; %s; COMMIT", self->fence_sql);
    tr_pg *pg = &self->merging;
    TR_TRY(tr_pg_sink_connect(self, pg, "SET synchronous_commit = off", error));
    TR_TRY(tr_pg_run(pg, error, "BEGIN ISOLATION LEVEL REPEATABLE READ; %s; SELECT",
                     self->wire.set_replica_role ? TR_PG_MUTE_SQL : ""));
    return PQsendQuery(pg->raw, tr_buffer_string(&sql)) ? tr_pg_flush(pg, error) : tr_pg_fail(pg, NULL, error);
}

static int await_merge(tr_database *database, const tr_staging *staging, bool wait, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    tr_pg *pg = &self->merging;
    for (;;) {
        while (PQisBusy(pg->raw)) {
            int heard = tr_pg_wait(pg, wait ? -1 : 0, error);
            if (heard <= 0)
                return heard < 0 ? -1 : TR_MERGE_RUNS;
        }
        TR_AUTO(PGresult) *result = PQgetResult(pg->raw);
        if (result && PQresultStatus(result) != PGRES_FATAL_ERROR)
            continue;
        tr_pg_close(pg);
        return result ? TR_MERGE_REFUSED : complete_merge(self, staging, error) < 0 ? -1 : TR_MERGE_DONE;
    }
}

/* It has the types of the table's own columns, and none of its constraints. One that can be filled again writes no WAL.
 */
static int create_staging(tr_database *database, const tr_staging *staging, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    tr_pg_target *target;
    TR_TRY(tr_pg_target_of(self, staging->table, NULL, &target, error));
    TR_TRY(review_types(self, target, staging, error));
    TR_AUTO(tr_buffer) columns = {0};
    for (uint32_t i = 0; i < staging->table->column_count; i++) {
        const char *type = target->types_lag ? tr_pg_postponed_type(self, &target->relation, target->columns[i]) : NULL;
        tr_buffer_add_string(&columns, i ? ", " : "");
        if (type)
            tr_buffer_printf(&columns, "NULL::%s AS ", type);
        tr_buffer_add_string(&columns, target->columns[i]->quoted);
    }
    const char *name = tr_pg_place_of(self, staging->table, staging, &database->arena).quoted;
    if (tr_pg_attempt(self, error, "DROP TABLE IF EXISTS %s; CREATE %s TABLE %s AS SELECT %s FROM %s WITH NO DATA",
                      name, tr_staging_is_expendable(staging) && !database->rehearsing ? "UNLOGGED" : "", name,
                      tr_buffer_string(&columns), target->relation.quoted) != 0)
        return tr_wrap(error, "making room for a copy of %s at the sink", staging->table->full_name);
    return tr_pg_create_overlay(self, target, staging, error);
}

/* A crash leaves an unlogged table with no pages. One that never had a row costs nothing to fill again. */
int tr_pg_check_stages(tr_pg_sink *self, tr_error *error)
{
    TR_MAP_EACH (entry, &self->database.stagings) {
        for (tr_staging *staging = entry->value, *next; staging; staging = next) {
            next = staging->next;
            TR_AUTO(PGresult) *emptied = NULL;
            const char *name = tr_pg_place_of(self, staging->table, staging, &self->database.arena).quoted;
            TR_TRY(tr_pg_query(&self->wire.pg,
                               "SELECT FROM pg_class WHERE oid = to_regclass($1)"
                               " AND CASE WHEN relpersistence = 'u' THEN pg_relation_size(oid) = 0 END"
                               " AND coalesce(pg_relation_size(to_regclass($2)), 0) = 0",
                               TR_PG_PARAMETERS(name, tr_pg_superseded_name(staging, &self->database.arena)), &emptied,
                               error));
            if (PQntuples(emptied))
                TR_TRY(tr_database_lose_staging(&self->database, staging, error));
        }
    }
    return 0;
}

static int drop_staging(tr_database *database, const tr_staging *staging, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    TR_TRY(tr_pg_drop_overlay(self, staging, error));
    tr_map_put(&self->staged, staging->name, NULL);
    const char *name = tr_pg_place_of(self, staging->table, staging, &database->arena).quoted;
    return tr_pg_required(tr_pg_attempt(self, error, "DROP TABLE IF EXISTS %s", name));
}

static int has_references(tr_database *database, const tr_table *table, tr_error *error)
{
    tr_pg_target *target;
    TR_TRY(tr_pg_target_of((tr_pg_sink *)database, table, NULL, &target, error));
    return target->relation.references;
}

static int mark_snapshot(tr_database *database, const tr_table *table, bool ended, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    tr_pg_target *target;
    TR_TRY(tr_pg_target_of(self, table, NULL, &target, error));
    target->copying = !ended;
    target->fresh &= !ended;
    return ended && !database->rehearsing ? tr_pg_finish_key(self, target, error) : 0;
}

static int expect_changes(tr_database *database, const tr_table *table, const tr_staging *staging, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)database;
    tr_pg_target *target;
    TR_TRY(tr_pg_target_of(self, table, staging, &target, error));
    bool needless = target->indexed || target->unindexable || (!table->key.count && table->append_only);
    return needless ? 0 : tr_pg_ensure_index(self, target, error);
}

static int drain(tr_database *database, tr_error *error)
{
    return tr_pg_drain((tr_pg_sink *)database, error);
}

const tr_database_engine tr_pg_engine = {
    .drain = drain,
    .write_rows = tr_pg_write_rows,
    .empty = empty,
    .merge = merge,
    .create_staging = create_staging,
    .drop_staging = drop_staging,
    .has_references = has_references,
    .mark_snapshot = mark_snapshot,
    .expect_changes = expect_changes,
    .can_merge_apart = can_merge_apart,
    .start_merge = start_merge,
    .await_merge = await_merge,
};
