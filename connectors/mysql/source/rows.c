/* From table maps and row events to changes. */
#include <inttypes.h>

#include "connectors/mysql/source/session.h"

/* A captured table whose rows a foreign key changes along with this one's. */
typedef struct {
    tr_my_table *table;
    const char *column; /* as in tr_my_cause */
} dependent;

/* What is known of one name in the log. It is worked out again only when the name's table map changes. */
struct tr_my_binding {
    const char *database, *name, *key;
    tr_buffer description; /* the rest of its latest table map */
    bool parsed;
    tr_my_table_map map;
    tr_my_bytes *values; /* room for two rows */

    uint64_t generation; /* the session's, when these two were found */
    tr_my_table *table;  /* NULL unless it is captured */
    TR_LIST(dependent) dependents;

    const tr_my_reader *readers; /* the table's, when the map was last found to fit them */
};

void tr_my_free_bindings(tr_my_session *session)
{
    TR_MAP_EACH (each, &session->bindings) {
        tr_my_binding *binding = each->value;
        tr_buffer_free(&binding->description);
        free(binding->dependents.items);
    }
    tr_map_free(&session->bindings);
    free(session->mapped.items);
}

static void find_tables(tr_my_session *session, tr_my_binding *binding)
{
    bool captured = tr_my_settings_role(session->settings, binding->database, binding->name) == TR_MY_CAPTURED;
    tr_my_table *table = binding->table =
        captured ? tr_my_table_named(session, binding->database, binding->name) : NULL;
    /* It was made with no statement in the log, or the user may not see it. */
    if (table && !table->definition) {
        table->definition = tr_my_new_definition(session);
        tr_my_suspend(session, table);
        tr_my_save_table(session, table);
    }
    binding->dependents.count = 0;
    TR_MAP_EACH (each, &session->tables) {
        tr_my_table *child = each->value;
        for (size_t i = 0; child->role == TR_MY_CAPTURED && child->definition && i < child->definition->cause_count;
             i++)
            if (tr_same(child->definition->causes[i].table, binding->key))
                TR_PUSH(binding->dependents, (dependent){child, child->definition->causes[i].column});
    }
    binding->generation = session->generation;
}

static int record(tr_my_session *session, tr_my_table *table, const tr_my_event *event, tr_error *error)
{
    enum { WINDOW_LIMIT = 4 << 20 };
    table->disturbed |= tr_my_tape_length(&table->window) > WINDOW_LIMIT;
    return table->disturbed ? 0 : tr_my_tape_add(&table->window, session->host->state_directory, event, error);
}

int tr_my_take_table_map(tr_my_session *session, const tr_my_event *event, tr_error *error)
{
    tr_my_map_heading heading;
    TR_TRY(tr_my_map_heading_read(event, &heading, error));
    tr_my_binding *binding = tr_map_find(&session->bindings, heading.names.at, tr_my_left(&heading.names));
    if (TR_UNLIKELY(!binding)) {
        binding = TR_NEW(&session->arena, tr_my_binding, 1);
        binding->database = tr_my_string(heading.database, &session->arena);
        binding->name = tr_my_string(heading.name, &session->arena);
        binding->key = tr_my_table_key(&session->arena, binding->database, binding->name);
        *tr_map_slot(&session->bindings, heading.names.at, tr_my_left(&heading.names)) = binding;
    }
    if (TR_UNLIKELY(binding->generation != session->generation))
        find_tables(session, binding);
    TR_PUSH(session->mapped, (tr_my_mapped){heading.table_id, binding});
    if (!binding->table && !binding->dependents.count)
        return 0;
    size_t length = tr_my_left(&heading.rest);
    if (TR_UNLIKELY(!length || binding->description.length != length ||
                    memcmp(binding->description.data, heading.rest.at, length) != 0)) {
        binding->description.length = 0;
        tr_buffer_add(&binding->description, heading.rest.at, length);
        binding->parsed = false;
        binding->readers = NULL;
    }
    return binding->table && TR_UNLIKELY(binding->table->watched) ? record(session, binding->table, event, error) : 0;
}

static int parse(tr_my_session *session, tr_my_binding *binding, tr_error *error)
{
    if (binding->parsed)
        return 0;
    tr_my_bytes description = tr_my_bytes_of(tr_buffer_string(&binding->description), binding->description.length);
    TR_TRY(tr_my_table_map_read(description, session->server.is_mariadb, &session->server.charsets, &session->arena,
                                &binding->map, error));
    binding->values = TR_NEW(&session->arena, tr_my_bytes, 2 * binding->map.definition.column_count);
    binding->parsed = true;
    return 0;
}

static bool same_bytes(tr_my_bytes a, tr_my_bytes b)
{
    return a.at && b.at ? tr_my_left(&a) == tr_my_left(&b) && !memcmp(a.at, b.at, tr_my_left(&a)) : a.at == b.at;
}

/* If the rows cannot be read, they may. */
static bool may_update(tr_my_session *session, tr_my_binding *binding, tr_my_rows rows, const char *column)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_error ignored;
    const tr_my_table_map *map = &binding->map;
    if (parse(session, binding, &ignored) < 0 || tr_my_rows_check(&rows, map, &ignored) < 0 ||
        (rows.zipped && tr_my_rows_keep(&rows, &arena, &ignored) < 0))
        return true;
    int index = tr_my_find_column(&map->definition, column);
    tr_my_bytes *before = binding->values, *after = before + map->definition.column_count;
    while (tr_my_left(&rows.data))
        if (index < 0 || tr_my_row_split(&rows, false, map, before, &arena, &ignored) < 0 ||
            tr_my_row_split(&rows, true, map, after, &arena, &ignored) < 0 || !same_bytes(before[index], after[index]))
            return true;
    return false;
}

static void report_cascades(tr_my_session *session, tr_my_binding *binding, const tr_my_rows *rows)
{
    for (size_t i = 0; i < binding->dependents.count; i++) {
        dependent child = binding->dependents.items[i];
        if (child.column ? rows->kind == TR_MY_UPDATES && may_update(session, binding, *rows, child.column)
                         : rows->kind == TR_MY_DELETES)
            tr_my_report_gap(session, child.table, TR_GAP_MISSED | TR_GAP_REWRITTEN,
                             tr_arena_format(&session->feed->batch->arena,
                                             "a foreign key may have carried a change to %s.%s on to it",
                                             binding->database, binding->name));
    }
}

/* Makes the table's definition that of the map, and declares it. The table may then take no more changes. */
static int fit(tr_my_session *session, tr_my_binding *binding, tr_error *error)
{
    tr_my_table *table = binding->table;
    const tr_my_definition *known = table->definition;
    TR_TRY(parse(session, binding, error));
    if (known->edited || !tr_my_same_rows(known, &binding->map.definition)) {
        TR_AUTO(tr_arena) arena = {0};
        tr_my_definition *fresh = tr_my_definition_copy(&binding->map.definition, &arena);
        const tr_my_entry *entry = tr_map_get(&session->catalog.entries, table->key);
        tr_my_definition_complete(fresh, known->column_count || !entry ? known : entry->definition);
        TR_TRY(tr_copier_sift(&session->copier, error));
        tr_my_adopt(session, table, fresh, false);
    }
    TR_TRY(tr_my_declare_live(session, table, error));
    binding->readers = table->readers;
    return 0;
}

static int read_row(tr_my_binding *binding, tr_my_rows *rows, bool is_new, tr_batch *batch, tr_value **cells,
                    tr_error *error)
{
    *cells = tr_batch_row(batch, binding->table->table);
    TR_TRY(tr_my_row_split(rows, is_new, &binding->map, binding->values, &batch->arena, error));
    return tr_my_row_decode(&binding->map, binding->readers, binding->values, *cells, &batch->arena, error);
}

static void add_details(tr_my_session *session, tr_change *change, uint32_t row)
{
    tr_batch *batch = session->feed->batch;
    if (session->settings->with_metadata)
        tr_batch_add_metadata(batch, change,
                              tr_arena_format(&batch->arena, "%016" PRIX64 "-%010" PRIu64 "-%06" PRIu32,
                                              change->provenance->commit_lsn, session->transaction.events, row));
    if (change->provenance->in_log && row) {
        tr_provenance *origin = (void *)tr_arena_copy(&batch->arena, change->provenance, sizeof *origin);
        origin->row = row;
        change->provenance = origin;
    }
}

static int emit_rows(tr_my_session *session, tr_my_binding *binding, tr_my_rows *rows, tr_error *error)
{
    static const tr_op ops[] = {[TR_MY_INSERTS] = TR_INSERT, [TR_MY_UPDATES] = TR_UPDATE, [TR_MY_DELETES] = TR_DELETE};
    tr_my_table *table = binding->table;
    if (TR_UNLIKELY(!binding->readers || binding->readers != table->readers)) {
        TR_TRY(fit(session, binding, error));
        if (!tr_copy_lacks_transaction(&session->copier, &table->copy))
            return 0;
    }
    tr_batch *batch = session->feed->batch;
    bool has_details = session->settings->with_metadata || session->host->like_debezium;
    TR_TRY(tr_my_rows_check(rows, &binding->map, error));
    TR_TRY(tr_my_rows_keep(rows, &batch->arena, error));
    for (uint32_t row = 0; tr_my_left(&rows->data); row++) {
        tr_value *before = NULL, *after = NULL;
        if (rows->kind != TR_MY_INSERTS)
            TR_TRY(read_row(binding, rows, false, batch, &before, error));
        if (rows->kind != TR_MY_DELETES)
            TR_TRY(read_row(binding, rows, true, batch, &after, error));
        tr_change *change = tr_my_add_change(session, ops[rows->kind], table->table);
        change->before = before;
        change->after = after;
        if (TR_UNLIKELY(has_details))
            add_details(session, change, row);
        tr_copy_note_change(&session->copier, &table->copy);
    }
    return 0;
}

int tr_my_take_rows(tr_my_session *session, const tr_my_event *event, tr_error *error)
{
    tr_my_rows rows;
    tr_my_binding *binding = NULL;
    TR_TRY(tr_my_rows_read(event, &rows, error));
    for (size_t i = session->mapped.count; i && !binding; i--)
        binding = session->mapped.items[i - 1].table_id == rows.table_id ? session->mapped.items[i - 1].binding : NULL;
    if (rows.ends_statement)
        session->mapped.count = 0;
    /* An event with no rows may only mark the end of a statement. */
    if (TR_UNLIKELY(!binding))
        return tr_my_left(&rows.data) ? tr_my_malformed("row event, with no table map", error) : 0;
    /* A batch that is sent on the way must not count this event as delivered. */
    if (session->transaction.events < session->transaction.delivered_events) {
        session->transaction.events++;
        return 0;
    }
    if (TR_UNLIKELY(binding->dependents.count))
        report_cascades(session, binding, &rows);
    tr_my_table *table = binding->table;
    if (table) {
        session->cursor.last_change = session->cursor.at;
        if (TR_UNLIKELY(table->watched))
            TR_TRY(record(session, table, event, error));
        if (tr_copy_lacks_transaction(&session->copier, &table->copy) && emit_rows(session, binding, &rows, error) < 0)
            TR_TRY(error->kind == TR_DATA ? tr_my_lose_change(session, table, error) : -1);
    }
    session->transaction.events++;
    return tr_batch_full(session->feed->batch) ? tr_my_send(session, false, error) : 0;
}
