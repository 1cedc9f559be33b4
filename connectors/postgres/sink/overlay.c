/* Making, recording and flattening overlays. overlay.h says what they are. */
#include "connectors/postgres/sink/merge.h"
#include "connectors/postgres/sink/sink.h"

#define NOTE "overlay"

enum { LEAST_TABLE_BYTES = 1 << 20, FIRST_CREDIT = 50000 };

void tr_pg_add_key_row(tr_buffer *sql, const tr_table *table, const char *prefix)
{
    for (uint32_t i = 0; i < table->key.count; i++) {
        tr_buffer_printf(sql, "%s%s", i ? ", " : "(", prefix);
        tr_pg_add_identifier(sql, table->columns[table->key.items[i]].name);
    }
    tr_buffer_add_char(sql, ')');
}

void tr_pg_add_superseded_row(tr_buffer *sql, const tr_table *table, const char *prefix)
{
    for (uint32_t i = 0; i < table->key.count; i++)
        tr_buffer_printf(sql, "%s%sk%u", i ? ", " : "(", prefix, i);
    tr_buffer_add_char(sql, ')');
}

void tr_pg_add_last_key(tr_buffer *sql, const tr_table *table, const tr_pg_overlay *overlay)
{
    for (uint32_t i = 0; i < table->key.count; i++) {
        tr_buffer_add_string(sql, i ? ", " : "(");
        tr_pg_add_literal(sql, overlay->last_key[i]);
    }
    tr_buffer_add_char(sql, ')');
}

/* The table must be read by an index in the order of its key, and that key must mean the same in all three tables. */
static bool can_compare(const tr_pg_target *target, const tr_staging *staging)
{
    const tr_table *table = target->table;
    const tr_pg_index *index = tr_pg_key_index(&target->relation, table);
    if (!index || !index->primary || table->key_deferrable || target->types_lag ||
        !tr_pg_merge_pairs_up(&(tr_pg_merge){target, NULL, staging}))
        return false;
    for (uint32_t i = 0; i < table->key.count; i++) {
        const tr_pg_attribute *attribute = target->columns[table->key.items[i]];
        if (attribute->number != index->numbers[i] || !attribute->builtin || attribute->domain || attribute->array ||
            attribute->generated)
            return false;
    }
    return tr_key_is_required(table);
}

const char *tr_pg_superseded_name(const tr_staging *staging, tr_arena *arena)
{
    return tr_arena_format(arena, TR_PG_OWN_SCHEMA ".%s" TR_PG_SUPERSEDED, staging->name);
}

void tr_pg_save_overlay(tr_pg_sink *self, const tr_table *table, const tr_pg_overlay *overlay)
{
    json_t *key = json_array();
    for (uint32_t i = 0; overlay->last_key && i < table->key.count; i++)
        json_array_append_new(key, json_string(overlay->last_key[i]));
    TR_AUTO(json_t) *json = json_pack("{so sI}", "last_key", key, "kept", (json_int_t)overlay->kept);
    TR_AUTO(char) *note = json_dumps(json, JSON_COMPACT);
    tr_database_set_note(&self->database, NOTE, overlay->name, note);
}

/* A crash of the server empties both tables. A row of NULLs tells that from a copy in which nothing has differed. */
int tr_pg_create_overlay(tr_pg_sink *self, const tr_pg_target *target, const tr_staging *staging, tr_error *error)
{
    const tr_table *table = target->table;
    if (!tr_staging_is_expendable(staging) || self->database.rehearsing || !can_compare(target, staging))
        return 0;
    TR_AUTO(PGresult) *size = NULL;
    TR_TRY(tr_pg_query(&self->wire.pg,
                       "SELECT sum(pg_relation_size(relid)) FROM"
                       " (SELECT relid FROM pg_partition_tree($1::regclass) UNION SELECT $1::regclass) tree",
                       TR_PG_PARAMETERS(target->relation.quoted), &size, error));
    if (tr_pg_int(size, 0, 0) <= LEAST_TABLE_BYTES)
        return 0;
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) names = {0}, key = {0};
    const char *name = tr_pg_superseded_name(staging, &arena);
    tr_pg_add_superseded_row(&names, table, "");
    tr_pg_add_key_columns(&key, table);
    TR_TRY(tr_pg_required(tr_pg_attempt(self, error,
                                        "DROP TABLE IF EXISTS %s; CREATE UNLOGGED TABLE %s %s AS SELECT %s FROM %s"
                                        " WITH NO DATA; CREATE UNIQUE INDEX ON %s %s; INSERT INTO %s DEFAULT VALUES",
                                        name, name, tr_buffer_string(&names), tr_buffer_string(&key),
                                        target->relation.quoted, name, names.data, name)));
    tr_pg_save_overlay(self, table, &(tr_pg_overlay){staging->name});
    return 0;
}

/* NULL if the stage is not an overlay. */
static tr_pg_overlay *read_overlay(tr_pg_sink *self, const tr_staging *staging, const char *rows, tr_arena *arena)
{
    const char *note = tr_database_note(&self->database, NOTE, staging->name);
    if (!note)
        return NULL;
    TR_AUTO(json_t) *json = json_loads(note, 0, NULL);
    const json_t *key = json_object_get(json, "last_key");
    tr_pg_overlay *overlay = TR_NEW(arena, tr_pg_overlay, 1);
    *overlay = (tr_pg_overlay){staging->name, rows, tr_pg_place_of(self, staging->table, staging, arena).quoted,
                               tr_pg_superseded_name(staging, arena), .kept = tr_number_in(json, "kept")};
    if (json_array_size(key))
        overlay->last_key = TR_NEW(arena, const char *, json_array_size(key));
    for (size_t i = 0; i < json_array_size(key); i++)
        overlay->last_key[i] = tr_arena_string(arena, json_string_value(json_array_get(key, i)));
    return overlay;
}

/* Adds to the stage the rows `t` that the rest of the statement, `from`, gives and that the stage lacks. */
static void add_moving(tr_buffer *sql, const tr_table *table, const tr_pg_overlay *overlay, const char *from)
{
    TR_AUTO(tr_buffer) columns = {0};
    for (uint32_t i = 0; i < table->column_count; i++) {
        tr_buffer_add_string(&columns, i ? ", " : "");
        tr_pg_add_identifier(&columns, table->columns[i].name);
    }
    tr_buffer_printf(sql, "INSERT INTO %s (%s) SELECT %s FROM %s AND NOT EXISTS (SELECT FROM %s s WHERE ",
                     overlay->stage, tr_buffer_string(&columns), columns.data, from, overlay->stage);
    tr_pg_add_key_row(sql, table, "s.");
    tr_buffer_add_string(sql, " = ");
    tr_pg_add_key_row(sql, table, "t.");
}

/* A key is superseded even if the table lacks it, since a merge that is under way may add that row. OFFSET keeps the
 * server to one look-up for each key, however small it takes the tables to be. */
static const char *supersede_sql(const tr_pg_target *stage, const tr_pg_overlay *overlay, tr_arena *arena)
{
    const tr_table *table = stage->table;
    uint32_t count = table->key.count;
    TR_AUTO(tr_buffer) sql = {0}, from = {0};
    tr_buffer_printf(&sql, "WITH fresh AS (INSERT INTO %s SELECT * FROM (SELECT ", overlay->superseded);
    for (uint32_t i = 0; i < count; i++)
        tr_buffer_printf(&sql, "%sunnest($%u::text[])::%s AS k%u", i ? ", " : "", i + 1,
                         stage->columns[table->key.items[i]]->base, i);
    tr_buffer_add_string(&sql, ") v WHERE ");
    tr_pg_add_superseded_row(&sql, table, "v.");
    for (uint32_t i = 0; i < count; i++) {
        const tr_pg_attribute *attribute = stage->columns[table->key.items[i]];
        /* The column of the stage lends the value its collation. */
        tr_buffer_printf(&sql, "%scoalesce((SELECT %s FROM %s LIMIT 0), ($%u::text[])[%u]::%s)", i ? ", " : " <= (",
                         attribute->quoted, overlay->stage, count + 1, i + 1, attribute->base);
    }
    tr_buffer_add_string(&sql, ") ON CONFLICT DO NOTHING RETURNING *) ");
    tr_buffer_printf(&from, "(SELECT t.* FROM fresh, LATERAL (SELECT * FROM %s t WHERE ", overlay->rows);
    tr_pg_add_key_row(&from, table, "t.");
    tr_buffer_add_string(&from, " = ");
    tr_pg_add_superseded_row(&from, table, "fresh.");
    tr_buffer_add_string(&from, " OFFSET 0) t) t WHERE true");
    add_moving(&sql, table, overlay, tr_buffer_string(&from));
    tr_buffer_add_string(&sql, " OFFSET 0)");
    return tr_arena_string(arena, tr_buffer_string(&sql));
}

int tr_pg_bind_overlay(tr_pg_sink *self, tr_pg_target *stage, const tr_staging *staging, tr_error *error)
{
    tr_arena *arena = &self->database.arena;
    tr_pg_target *real;
    stage->overlay = NULL;
    if (!tr_database_note(&self->database, NOTE, staging->name))
        return 0;
    TR_TRY(tr_pg_target_of(self, stage->table, NULL, &real, error));
    tr_pg_overlay *overlay = stage->overlay = read_overlay(self, staging, real->relation.rows, arena);
    overlay->credit = can_compare(real, staging) ? FIRST_CREDIT : 0;
    overlay->supersede_sql = supersede_sql(stage, overlay, arena);
    return stage->indexed ? 0 : tr_pg_ensure_index(self, stage, error);
}

int tr_pg_drop_overlay(tr_pg_sink *self, const tr_staging *staging, tr_error *error)
{
    TR_TRY(tr_pg_drain(self, error));
    if (!tr_database_note(&self->database, NOTE, staging->name))
        return 0;
    tr_database_set_note(&self->database, NOTE, staging->name, NULL);
    tr_pg_target *stage = tr_map_get(&self->staged, staging->name);
    if (stage)
        stage->overlay = NULL;
    TR_AUTO(tr_arena) arena = {0};
    return tr_pg_required(
        tr_pg_attempt(self, error, "DROP TABLE IF EXISTS %s", tr_pg_superseded_name(staging, &arena)));
}

int tr_pg_flatten(tr_pg_sink *self, const tr_staging *staging, const char *rows, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) sql = {0}, from = {0};
    const tr_table *table = staging->table;
    if (!tr_database_note(&self->database, NOTE, staging->name))
        return 0;
    TR_TRY(tr_pg_drain(self, error));
    const tr_pg_overlay *overlay = read_overlay(self, staging, rows, &arena);
    if (overlay && overlay->last_key) {
        tr_buffer_printf(&from, "%s t WHERE ", rows);
        tr_pg_add_key_row(&from, table, "t.");
        tr_buffer_add_string(&from, " <= ");
        tr_pg_add_last_key(&from, table, overlay);
        tr_buffer_printf(&from, " AND NOT EXISTS (SELECT FROM %s x WHERE ", overlay->superseded);
        tr_pg_add_superseded_row(&from, table, "x.");
        tr_buffer_add_string(&from, " = ");
        tr_pg_add_key_row(&from, table, "t.");
        tr_buffer_add_char(&from, ')');
        add_moving(&sql, table, overlay, tr_buffer_string(&from));
        if (tr_pg_attempt(self, error, "%s)", tr_buffer_string(&sql)) != 0)
            return tr_wrap(error, "completing the copy of %s at the sink", table->full_name);
    }
    return tr_pg_drop_overlay(self, staging, error);
}

int tr_pg_flatten_unfinished(tr_pg_sink *self, const tr_pg_target *target, tr_error *error)
{
    for (const tr_staging *each = tr_database_stagings(&self->database, target->table); each; each = each->next)
        if (!each->ended)
            TR_TRY(tr_pg_flatten(self, each, target->relation.rows, error));
    return 0;
}
