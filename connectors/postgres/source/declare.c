/* Telling the pipeline of a table's schema. */
#include "connectors/postgres/source/redaction.h"
#include "connectors/postgres/source/session.h"

void tr_pg_forget_declaration(tr_pg_table *table)
{
    for (size_t i = 0; i < table->enums.count; i++)
        tr_map_free(&table->enums.items[i].labels);
    table->enums.count = table->not_null.count = table->computed.count = 0;
    table->has_nested_types = table->declared = false;
}

int tr_pg_adopt(tr_pg_session *session, tr_pg_table *table, tr_pg_schema *schema, tr_error *error)
{
    TR_AUTO(tr_pg_schema) *taken = schema;
    TR_TRY(tr_pg_finish_lookups(session, error));
    tr_pg_schema_free(table->schema);
    table->schema = TR_TAKE(taken);
    table->unsaved = true;
    tr_pg_forget_declaration(table);
    session->adopted++;
    return 0;
}

static void note_type(tr_pg_table *table, uint32_t index, const tr_pg_schema_column *column)
{
    if (!strstr(column->detail, "\"types\""))
        return;
    TR_AUTO(json_t) *detail = json_loads(column->detail, 0, NULL);
    const json_t *labels = json_object_get(detail, "labels");
    if (!labels || json_object_get(detail, "array") || column->computed) {
        table->has_nested_types |= tr_pg_detail_can_change(detail);
        return;
    }
    tr_pg_enum checked = {index};
    for (size_t i = 0; i < json_array_size(labels); i++)
        tr_map_put(&checked.labels, json_string_value(json_array_get(labels, i)), table);
    TR_PUSH(table->enums, checked);
}

static bool same_version(const tr_table *a, const tr_table *b)
{
    return b && tr_table_equal(a, b) && tr_table_find_bounded(a) == tr_table_find_bounded(b) &&
           a->partitions.count == b->partitions.count &&
           memcmp(a->partitions.items, b->partitions.items, a->partitions.count * sizeof *a->partitions.items) == 0;
}

/* Returns 0 if the pipeline refuses the version. */
static int tell_pipeline(tr_pg_session *session, tr_pg_table *table, tr_pg_purpose purpose, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    const tr_table *version = tr_pg_schema_table(table->schema, session->settings, &arena);
    if (same_version(version, table->described))
        return 1;
    const tr_pg_entry *itself = tr_pg_catalog_find(&session->catalog, table->schema->oid);
    const tr_pg_entry *namesake = tr_map_get(&session->catalog.entries, table->key);
    version = tr_table_copy(session->feed->arena, version);
    tr_declaration declaration = {
        version,
        .tells_present = true,
        .present = itself ? tr_pg_schema_table(itself->schema, session->settings, &arena) : NULL,
        .outdated =
            purpose == TR_FOR_DROP || (namesake && !tr_same(namesake->schema->signature, table->schema->signature)),
        .snapshot_follows = purpose == TR_FOR_SNAPSHOT,
    };
    TR_TRY(session->feed->declare(session->feed, &declaration, error));
    table->described = declaration.refused ? NULL : version;
    table->table = declaration.table;
    table->whole = declaration.whole;
    table->tested = declaration.tested;
    table->remembers = declaration.remembers;
    table->in_order = declaration.in_order;
    return !declaration.refused;
}

int tr_pg_declare(tr_pg_session *session, tr_pg_table *table, tr_pg_purpose purpose, tr_error *error)
{
    if (table->declared)
        return 1;
    int taken = tell_pipeline(session, table, purpose, error);
    if (taken <= 0)
        return taken;
    for (uint32_t i = 0; i < table->schema->columns.count; i++) {
        const tr_pg_schema_column *column = &table->schema->columns.items[i];
        if (column->computed)
            TR_PUSH(table->computed, i);
        if (column->not_null)
            TR_PUSH(table->not_null, i);
        note_type(table, i, column);
    }
    /* Only now is it known which columns the record must say nothing of. */
    if (tr_pg_mark_redacted(table->schema, table->table) || table->unsaved)
        tr_pg_write_schema(session->feed->batch, table->key, table->schema);
    table->unsaved = false;
    table->declared = true;
    if (!table->copy.record_key)
        table->copy.record_key = tr_format(TR_PG_PROGRESS_KEY "%s", table->key);
    return 1;
}

int tr_pg_declare_live(tr_pg_session *session, tr_pg_table *table, tr_error *error)
{
    if (table->declared)
        return 0;
    bool under_way = tr_copy_is_under_way(&table->copy);
    if (under_way && !table->schema->signature) {
        tr_pg_suspend(session, table, "it was altered during its copy");
        return 0;
    }
    int taken = tr_pg_declare(session, table, under_way ? TR_FOR_SNAPSHOT : TR_FOR_CHANGES, error);
    TR_TRY(taken);
    if (!taken) {
        tr_pg_suspend(session, table, NULL);
        return 0;
    }
    return under_way ? tr_copy_rejoin(&session->copier, &table->copy, table->table, error)
                     : tr_pg_obey(session, table, error);
}
