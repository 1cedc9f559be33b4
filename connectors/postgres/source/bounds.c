#include "connectors/postgres/source/bounds.h"

#include "connectors/postgres/source/session.h"

static bool take(const char **cursor, const char *text)
{
    bool there = tr_starts_with(*cursor, text);
    *cursor += there ? strlen(text) : 0;
    return there;
}

/* A constant as the server prints it: a number, or a quoted text. NULL for anything else. */
static const char *take_constant(const char **cursor, tr_arena *arena)
{
    TR_AUTO(tr_buffer) text = {0};
    if (!take(cursor, "'")) {
        size_t length = strspn(*cursor, "0123456789.-");
        *cursor += length;
        return length ? tr_arena_copy(arena, *cursor - length, length) : NULL;
    }
    while (**cursor && !(take(cursor, "'") && **cursor != '\''))
        tr_buffer_add_char(&text, *(*cursor)++);
    return tr_arena_string(arena, tr_buffer_string(&text));
}

const tr_bounds *tr_pg_bounds_of(const tr_pg_schema *schema, const tr_pg_schema_member *member, const tr_bounds *next,
                                 tr_arena *arena)
{
    const tr_pg_schema_column *column = tr_pg_schema_column_at(schema, schema->partitioned_by);
    const char *cursor = column && member->bound ? member->bound : "";
    bool is_range = take(&cursor, "FOR VALUES FROM (");
    if ((!is_range && !take(&cursor, "FOR VALUES IN (")) || !tr_pg_column_is_bounded(schema, column))
        return NULL;
    do {
        tr_bounds *bounds = TR_NEW(arena, tr_bounds, 1);
        *bounds = (tr_bounds){(uint32_t)(column - schema->columns.items), .next = next};
        next = bounds;
        bool read = is_range ? (take(&cursor, "MINVALUE") || (bounds->from = take_constant(&cursor, arena))) &&
                                   take(&cursor, ") TO (") &&
                                   (take(&cursor, "MAXVALUE") || (bounds->before = take_constant(&cursor, arena)))
                             : (bounds->equal = take_constant(&cursor, arena)) != NULL;
        if (!read)
            return NULL;
    } while (!is_range && take(&cursor, ", "));
    return tr_same(cursor, ")") ? next : NULL;
}

/* Another partition may cover the bounds by now, and the sink have rows of it. A query that reads no page shows that
 * any such partition is untouched. Returns 1 if so. */
static int is_vacant(tr_pg_session *session, const tr_pg_table *table, const tr_pg_schema *present,
                     const tr_bounds *bounds, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0}, name = {0};
    TR_AUTO(PGresult) *result = NULL;
    tr_pg_add_identifier(&name, tr_pg_schema_column_at(present, present->partitioned_by)->name);
    tr_buffer_printf(&sql,
                     "SET LOCAL statement_timeout = 500; SET LOCAL enable_indexscan = off;"
                     "SET LOCAL enable_bitmapscan = off; EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT FROM %s WHERE ",
                     table->key);
    tr_pg_add_bounds(&sql, tr_buffer_string(&name), bounds);
    tr_buffer_add_string(&sql, " LIMIT 1");
    if (tr_pg_query(&session->control, tr_buffer_string(&sql), TR_PG_NO_PARAMETERS, &result, error) < 0)
        return error->kind == TR_CONFIG || tr_pg_state_is(result, "57014") ? 0 : -1;
    TR_AUTO(json_t) *json = json_loads(PQgetvalue(result, 0, 0), 0, NULL);
    const json_t *plan = json_object_get(json_array_get(json, 0), "Plan");
    return plan && !tr_number_in(plan, "Shared Hit Blocks") && !tr_number_in(plan, "Shared Read Blocks");
}

int tr_pg_find_lost_bounds(tr_pg_session *session, const tr_pg_table *table, const tr_pg_schema *present,
                           const tr_bounds **bounds, tr_error *error)
{
    const tr_pg_schema *stored = table->schema;
    const tr_bounds *found = *bounds = NULL;
    if (stored->append_only || stored->partitioned_by != present->partitioned_by)
        return 0;
    for (size_t i = 0; i < stored->members.count; i++) {
        const tr_pg_schema_member *old = &stored->members.items[i], *now = tr_pg_schema_member_of(present, old->oid);
        bool may_be_truncated =
            now && now->filenode != old->filenode && (stored->through_root || present->through_root);
        bool went_with_top =
            old->top && tr_pg_schema_member_of(stored, old->top) && !tr_pg_schema_member_of(present, old->top);
        if (may_be_truncated ||
            (!now && !went_with_top && !(found = tr_pg_bounds_of(stored, old, found, &session->feed->batch->arena))))
            return 0;
    }
    int vacant = found ? is_vacant(session, table, present, found, error) : 0;
    *bounds = vacant > 0 ? found : NULL;
    return vacant < 0 ? -1 : 0;
}

void tr_pg_report_removal(tr_pg_session *session, tr_pg_table *table, int flags, const char *reason,
                          const tr_bounds *bounds)
{
    tr_batch *batch = session->feed->batch;
    uint64_t lsn = session->cursor.place.lsn;
    /* The deletes that it may come to have this provenance. */
    tr_provenance *provenance = TR_NEW(&batch->arena, tr_provenance, 1);
    *provenance = session->transaction.changes
                      ? session->transaction.provenance
                      : (tr_provenance){.time_us = tr_wall_us(), .commit_lsn = lsn, .connector = "postgresql"};
    provenance->removed = bounds;
    tr_pg_report_gap(session, table, flags, reason);
    tr_change *gap = &batch->changes.items[batch->changes.count - 1];
    gap->provenance = provenance;
    gap->offset = lsn;
    if (session->settings->with_metadata)
        tr_pg_add_metadata(batch, gap, provenance->commit_lsn, session->transaction.changes);
}
