/* The tables of a session: their records, their orders, and what the pipeline is told of them. */
#include "connectors/mysql/source/session.h"
#include "core/base/log.h"
#include "core/types/collation.h"

tr_my_table *tr_my_table_named(tr_my_session *session, const char *database, const char *name)
{
    TR_AUTO(tr_arena) scratch = {0};
    const char *key = tr_my_table_key(&scratch, database, name);
    tr_my_table *table = tr_map_get(&session->tables, key);
    if (table)
        return table;
    table = TR_NEW(&session->arena, tr_my_table, 1);
    table->key = tr_arena_string(&session->arena, key);
    table->role = tr_my_settings_role(session->settings, database, name);
    table->copy.name = tr_my_settings_name(session->settings, database, name, session->feed->arena);
    table->copy.record_key = tr_format(TR_MY_PROGRESS_KEY "%s", key);
    table->copy.progress.state = TR_TABLE_GONE;
    tr_map_put(&session->tables, key, table);
    return table;
}

void tr_my_free_tables(tr_my_session *session)
{
    TR_MAP_EACH (each, &session->tables) {
        tr_my_table *table = each->value;
        tr_copy_clear(&table->copy);
        tr_my_tape_clear(&table->window);
        free(table->obstacle);
    }
    tr_map_free(&session->tables);
}

tr_my_definition *tr_my_new_definition(tr_my_session *session)
{
    tr_my_definition *definition = TR_NEW(&session->arena, tr_my_definition, 1);
    *definition = (tr_my_definition){++session->place.last_table_id, .unconfirmed = true};
    session->place_moved = true;
    return definition;
}

/* A name that has no table is kept only if the sink may have rows of it. */
void tr_my_save_table(tr_my_session *session, const tr_my_table *table)
{
    const tr_copy *copy = &table->copy;
    const tr_my_definition *definition = table->definition;
    tr_batch *batch = session->feed->batch;
    TR_AUTO(char) *key = tr_format(TR_MY_TABLE_KEY "%s", table->key);
    TR_AUTO(json_t) *json =
        json_pack("{ss ss sb sb so* so* sI}", "database", copy->name->schema, "name", copy->name->name, "captured",
                  copy->progress.state != TR_TABLE_GONE, "delivered", copy->progress.delivered, "definition",
                  definition ? tr_my_definition_to_json(definition) : NULL, "former",
                  table->former ? tr_my_definition_to_json(table->former) : NULL, "mapping",
                  (json_int_t)(definition ? tr_my_mapping_hash(&session->server.mapping, definition) : 0));
    TR_AUTO(char) *text = definition || table->former || copy->progress.delivered
                              ? tr_checkpoint_print_json(json, TR_MY_RECORD_VERSION)
                              : NULL;
    tr_batch_record(batch, key, text);
    if (copy->progress.state == TR_TABLE_GONE)
        tr_batch_record(batch, copy->record_key, NULL);
}

void tr_my_report_gap(tr_my_session *session, tr_my_table *table, int flags, const char *reason)
{
    const tr_copy_progress *progress = &table->copy.progress;
    table->disturbed = true;
    if (progress->state == TR_TABLE_GONE || !progress->delivered || (table->has_gap && table->gap_flags == flags))
        return;
    tr_change *gap = tr_batch_add(session->feed->batch, TR_GAP, table->copy.name);
    gap->flags = table->gap_flags = (uint8_t)flags;
    gap->reason = reason;
    table->has_gap = session->orders_due = true;
    session->cursor.last_change = session->cursor.at;
}

void tr_my_report_gap_in_all(tr_my_session *session, const char *reason)
{
    session->transaction.emitted = true;
    TR_MAP_EACH (each, &session->tables)
        tr_my_report_gap(session, each->value, TR_GAP_MISSED, reason);
}

void tr_my_suspend(tr_my_session *session, tr_my_table *table)
{
    bool was_gone = table->copy.progress.state == TR_TABLE_GONE;
    tr_copy_set_state(&session->copier, &table->copy, TR_TABLE_WAITING);
    session->has_work = true;
    if (was_gone)
        tr_my_save_table(session, table);
}

int tr_my_drop(tr_my_session *session, tr_my_table *table, int flags, const tr_table *new_name, tr_error *error)
{
    const tr_copy_progress *progress = &table->copy.progress;
    if (progress->delivered)
        tr_log(TR_LOG_INFO, "%s is %s", table->copy.name->full_name,
               flags ? "no longer captured" : "gone from the source");
    /* In a merged table the pipeline needs its columns to tell its rows from the others'. */
    if (!flags && !table->table && progress->state == TR_TABLE_LIVE && table->definition->column_count)
        TR_TRY(tr_my_declare(session, table, TR_MY_FOR_DROP, error));
    tr_change *drop = tr_batch_add(session->feed->batch, TR_DROP_TABLE, table->copy.name);
    drop->flags = (uint8_t)flags;
    drop->new_name = new_name;
    table->definition = flags ? table->definition : NULL;
    table->table = table->described = NULL;
    table->readers = NULL;
    free(TR_TAKE(table->obstacle));
    tr_copy_set_state(&session->copier, &table->copy, TR_TABLE_GONE);
    tr_my_save_table(session, table);
    session->generation++;
    return 0;
}

int tr_my_lose_change(tr_my_session *session, tr_my_table *table, tr_error *error)
{
    tr_error cause = *error;
    table->disturbed = true;
    if (table->copy.progress.state == TR_TABLE_LIVE)
        TR_TRY(tr_my_obey(session, table, error));
    if (!tr_copy_takes_changes(&table->copy))
        return 0;
    const char *name = table->copy.name->full_name;
    if (table->copy.progress.state == TR_TABLE_LIVE && !table->copy.orders.snapshot)
        return tr_fail(error, TR_DATA,
                       "a change to %s cannot be read, in %s of the binary log: %s; to go on past such a change, run "
                       "`tailrace resnapshot` for %s",
                       name, session->cursor.file, cause.message, name);
    tr_log(TR_LOG_WARNING, "passing over the changes to %s until its copy: %s", name, cause.message);
    tr_my_report_gap(session, table, TR_GAP_MISSED, "one of its changes could not be read");
    tr_my_suspend(session, table);
    return 0;
}

int tr_my_obey(tr_my_session *session, tr_my_table *table, tr_error *error)
{
    tr_feed *feed = session->feed;
    tr_orders *orders = &table->copy.orders;
    while (feed->has_events(feed))
        TR_TRY(tr_my_send(session, false, error));
    TR_TRY(feed->orders(feed, table->copy.name->full_name, orders, error));
    /* A log gets every change before a new copy. So does a table whose rows are right, so as not to fall behind. */
    bool streams_on =
        table->copy.progress.state == TR_TABLE_LIVE && (orders->every_change || (!orders->at_once && !table->has_gap));
    table->has_gap = false;
    if (orders->snapshot && tr_copy_takes_changes(&table->copy) && !streams_on)
        tr_my_suspend(session, table);
    session->has_work |= tr_my_needs_round(table);
    return 0;
}

int tr_my_obey_all(tr_my_session *session, tr_error *error)
{
    session->orders_due = false;
    TR_MAP_EACH (each, &session->tables)
        if (((tr_my_table *)each->value)->copy.progress.state != TR_TABLE_GONE)
            TR_TRY(tr_my_obey(session, each->value, error));
    return 0;
}

void tr_my_adopt(tr_my_session *session, tr_my_table *table, const tr_my_definition *fresh, bool from_catalog)
{
    const tr_my_definition *earlier = table->definition;
    tr_my_definition *definition = tr_my_definition_copy(fresh, &session->arena);
    for (uint32_t i = 0; i < definition->column_count; i++)
        definition->columns[i].shown = false;
    const char *gap = tr_my_definition_follow(definition, earlier, session->settings->collations->in_use,
                                              &session->feed->batch->arena);
    definition->unconfirmed = !from_catalog;
    table->definition = definition;
    table->readers = NULL;
    session->generation += definition->cause_count || earlier->cause_count;
    session->has_work |= !from_catalog;
    if (gap)
        tr_my_report_gap(session, table, 0, gap);
    if (tr_copy_is_under_way(&table->copy) && !tr_my_same_rows(earlier, definition))
        tr_my_suspend(session, table);
    tr_my_save_table(session, table);
}

static tr_table *describe(tr_my_session *session, const tr_my_table *table, const tr_my_definition *definition,
                          tr_arena *arena)
{
    tr_table *version = TR_NEW(arena, tr_table, 1);
    *version = *table->copy.name;
    tr_my_describe(version, definition, &session->server.mapping, &session->server.charsets, arena);
    return version;
}

static bool same_version(const tr_table *a, const tr_table *b)
{
    return b && a->id == b->id && tr_table_equal(a, b) && a->partitions.count == b->partitions.count;
}

/* The catalog has no ids, so the table that has the name now stands for this one's present. */
static int tell_pipeline(tr_my_session *session, tr_my_table *table, tr_my_purpose purpose, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    const tr_table *version = describe(session, table, table->definition, &arena);
    if (same_version(version, table->described))
        return 1;
    const tr_my_entry *entry = tr_map_get(&session->catalog.entries, table->key);
    version = tr_table_copy(session->feed->arena, version);
    tr_declaration declaration = {
        version,
        .tells_present = true,
        .present = entry ? describe(session, table, entry->definition, &arena) : NULL,
        .outdated = purpose == TR_MY_FOR_DROP || !entry || !tr_my_same_rows(entry->definition, table->definition),
        .snapshot_follows = purpose == TR_MY_FOR_SNAPSHOT,
    };
    TR_TRY(session->feed->declare(session->feed, &declaration, error));
    table->described = declaration.refused ? NULL : version;
    table->table = declaration.table;
    table->in_order = declaration.in_order;
    return !declaration.refused;
}

/* Of an excluded table the pipeline needs only the names of its columns, so those of the present will do at first. */
static int declare_excluded(tr_my_session *session, tr_my_table *table, tr_error *error)
{
    const tr_my_entry *entry = tr_map_get(&session->catalog.entries, table->key);
    if (!table->definition->column_count && entry)
        tr_my_adopt(session, table, entry->definition, true);
    return table->definition->column_count ? tell_pipeline(session, table, TR_MY_FOR_CHANGES, error) : 1;
}

int tr_my_declare(tr_my_session *session, tr_my_table *table, tr_my_purpose purpose, tr_error *error)
{
    if (table->role == TR_MY_EXCLUDED)
        return declare_excluded(session, table, error);
    if (table->readers)
        return 1;
    int taken = tell_pipeline(session, table, purpose, error);
    TR_TRY(taken);
    if (!taken)
        tr_my_suspend(session, table);
    tr_my_definition *definition = table->definition;
    if (!taken || purpose == TR_MY_FOR_DROP)
        return taken;
    table->readers =
        tr_my_readers(definition, table->table, &session->server.mapping, &session->server.charsets, &session->arena);
    /* Only now is it known which columns the record must say nothing of. */
    bool changed = false;
    for (uint32_t i = 0; i < definition->column_count; i++) {
        changed |= definition->columns[i].shown == table->table->columns[i].withheld;
        definition->columns[i].shown = !table->table->columns[i].withheld;
    }
    if (changed)
        tr_my_save_table(session, table);
    return 1;
}

int tr_my_declare_live(tr_my_session *session, tr_my_table *table, tr_error *error)
{
    tr_copy *copy = &table->copy;
    if (table->has_gap)
        TR_TRY(tr_my_obey(session, table, error));
    if (table->readers || !tr_copy_takes_changes(copy))
        return 0;
    bool copying = tr_copy_is_under_way(copy);
    int taken = tr_my_declare(session, table, copying ? TR_MY_FOR_SNAPSHOT : TR_MY_FOR_CHANGES, error);
    if (taken <= 0)
        return taken;
    return copying ? tr_copy_rejoin(&session->copier, copy, table->table, error) : tr_my_obey(session, table, error);
}

static int load_definition(tr_my_session *session, const json_t *record, const char *member,
                           tr_my_definition **definition, tr_error *error)
{
    const json_t *json = json_object_get(record, member);
    if (json && !(*definition = tr_my_definition_from_json(json, &session->arena)))
        return tr_fail(error, TR_CONFIG, "the record of %s in the sink's position is damaged",
                       tr_string_in(record, "name"));
    return 0;
}

static int load_table(tr_my_session *session, const tr_checkpoint *committed, const char *key, tr_error *error)
{
    TR_AUTO(json_t) *record = NULL;
    TR_TRY(tr_checkpoint_read_json(committed, key, TR_MY_RECORD_VERSION, &record, error));
    tr_my_table *table = tr_my_table_named(session, tr_string_in(record, "database"), tr_string_in(record, "name"));
    tr_copy_progress *progress = &table->copy.progress;
    TR_TRY(load_definition(session, record, "definition", &table->definition, error));
    TR_TRY(load_definition(session, record, "former", &table->former, error));
    if (session->shadows)
        return 0;
    if (tr_flag_in(record, "captured") && table->definition)
        TR_TRY(tr_copy_progress_read(committed, table->copy.record_key, progress, error));
    progress->delivered = tr_flag_in(record, "delivered") || tr_copy_takes_changes(&table->copy);
    if (progress->state != TR_TABLE_GONE && table->role != TR_MY_CAPTURED)
        return tr_my_drop(session, table, TR_DROP_DESELECTED, NULL, error);
    if (table->definition &&
        (uint64_t)tr_number_in(record, "mapping") != tr_my_mapping_hash(&session->server.mapping, table->definition)) {
        tr_my_report_gap(session, table, 0, "the file now gives some of its columns other types");
        tr_my_save_table(session, table);
    }
    if (session->lost_count)
        tr_my_report_gap(session, table, TR_GAP_MISSED, "the sink had part of a transaction when the server changed");
    return 0;
}

int tr_my_table_is_settled(const tr_my_table *table, const tr_checkpoint *committed, tr_error *error)
{
    TR_AUTO(char) *key = tr_format(TR_MY_TABLE_KEY "%s", table->key);
    TR_AUTO(json_t) *record = NULL;
    TR_TRY(tr_checkpoint_read_json(committed, key, TR_MY_RECORD_VERSION, &record, error));
    return tr_flag_in(record, "captured") && !tr_checkpoint_get(committed, table->copy.record_key) &&
           !tr_flag_in(json_object_get(record, "definition"), "unconfirmed");
}

static int begin_table(tr_my_session *session, tr_my_table *table, bool from_now, tr_error *error)
{
    const tr_my_entry *entry = tr_map_get(&session->catalog.entries, table->key);
    tr_my_definition *definition = table->definition;
    tr_copy_progress *progress = &table->copy.progress;
    if (table->role == TR_MY_EXCLUDED)
        return tr_my_declare(session, table, TR_MY_FOR_CHANGES, error);
    if (progress->state == TR_TABLE_GONE && from_now && entry && !entry->obstacle) {
        progress->delivered = true;
        definition->causes = entry->definition->causes;
        definition->cause_count = entry->definition->cause_count;
        tr_copy_set_state(&session->copier, &table->copy, TR_TABLE_LIVE);
        tr_my_save_table(session, table);
    }
    /* A copy that has no key to go on from was lost with the session. */
    const tr_range *last = tr_last_range(progress);
    if (progress->state == TR_TABLE_GONE ||
        (progress->state == TR_TABLE_COPYING && !(last && progress->ranges.items->last_key)))
        tr_my_suspend(session, table);
    bool differs = !entry || entry->obstacle || !tr_my_same_rows(definition, entry->definition) ||
                   definition->cause_count != entry->definition->cause_count;
    definition->unconfirmed |= differs;
    return 0;
}

int tr_my_begin_tables(tr_my_session *session, const tr_checkpoint *committed, bool from_now, tr_error *error)
{
    session->copier.loading = !session->shadows && tr_checkpoint_get(committed, TR_CHECKPOINT_LOADING);
    TR_TRY(tr_my_catalog_read(&session->catalog, &session->server, NULL, error));
    TR_CHECKPOINT_EACH (key, committed, TR_MY_TABLE_KEY)
        TR_TRY(load_table(session, committed, key, error));
    TR_MAP_EACH (each, &session->catalog.entries) {
        const tr_my_entry *entry = each->value;
        tr_my_table *table = tr_my_table_named(session, entry->database, entry->name);
        table->definition = table->definition ? table->definition : tr_my_new_definition(session);
    }
    TR_MAP_EACH (each, &session->tables) {
        tr_my_table *table = each->value;
        if (table->role >= TR_MY_EXCLUDED && table->definition)
            TR_TRY(begin_table(session, table, from_now, error));
    }
    TR_TRY(tr_my_obey_all(session, error));
    /* A table that differs from the catalog is declared only with its first row, or once the stream has caught up. */
    TR_MAP_EACH (each, &session->tables) {
        tr_my_table *table = each->value;
        if (table->copy.progress.state == TR_TABLE_LIVE && !table->definition->unconfirmed)
            TR_TRY(tr_my_declare(session, table, TR_MY_FOR_CHANGES, error));
    }
    return tr_my_obey_all(session, error);
}
