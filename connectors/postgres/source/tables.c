/*
 * The tables of a session, and how each is kept in line with the catalog.
 *
 * The catalog shows the present, and the stream may be far behind it. So a difference is not acted on when it is seen:
 * the table becomes due at the place that the WAL had reached by then. By the time that the stream gets there, its own
 * descriptions have brought the table through the versions in between, and what still differs is a change that the
 * stream does not show.
 */
#include <inttypes.h>

#include "connectors/postgres/source/bounds.h"
#include "connectors/postgres/source/evolution.h"
#include "connectors/postgres/source/inspect.h"
#include "connectors/postgres/source/metrics.h"
#include "connectors/postgres/source/redaction.h"
#include "connectors/postgres/source/session.h"
#include "core/base/log.h"

/* A migration may take a key away in one transaction and add another in the next. */
enum { OBSTACLE_GRACE_MS = 3000 };

static tr_pg_table *add_table(tr_pg_session *session, const char *key, const tr_pg_schema *named)
{
    tr_pg_table *table = tr_alloc(sizeof *table);
    table->key = tr_strdup(key);
    table->name = tr_pg_settings_name(session->settings, named->namespace_, named->name, session->feed->arena);
    table->copy.name = table->name;
    tr_map_put(&session->tables, key, table);
    return table;
}

void tr_pg_free_tables(tr_pg_session *session)
{
    TR_MAP_EACH (each, &session->tables) {
        tr_pg_table *table = each->value;
        tr_pg_forget_declaration(table);
        tr_copy_clear(&table->copy);
        tr_pg_schema_free(table->schema);
        void *owned[] = {
            table->key,         table->held_as,        table->due_signature,  table->obstacle,      table->writers_for,
            table->enums.items, table->not_null.items, table->computed.items, table->writers.items, table};
        for (size_t i = 0; i < TR_COUNT(owned); i++)
            free(owned[i]);
    }
    tr_map_free(&session->tables);
}

int tr_pg_load_tables(tr_pg_session *session, const tr_checkpoint *committed, uint64_t *newest, tr_error *error)
{
    TR_CHECKPOINT_EACH (key, committed, TR_PG_TABLE_KEY) {
        key += strlen(TR_PG_TABLE_KEY);
        tr_pg_schema *schema;
        TR_TRY(tr_pg_read_schema(committed, key, &schema, error));
        tr_pg_table *table = add_table(session, key, schema);
        table->schema = schema;
        table->copy.record_key = tr_format(TR_PG_PROGRESS_KEY "%s", key);
        TR_TRY(tr_pg_read_progress(committed, key, &table->copy.progress, error));
        for (size_t at = 0; at < table->copy.progress.ranges.count; at++)
            *newest = TR_MAX(*newest, table->copy.progress.ranges.items[at].lsn);
    }
    session->copier.loading = tr_checkpoint_get(committed, TR_CHECKPOINT_LOADING) != NULL;
    return 0;
}

static void set_state(tr_pg_session *session, tr_pg_table *table, tr_table_state state)
{
    table->snapshot_due = false;
    table->due = 0;
    tr_copy_set_state(&session->copier, &table->copy, state);
}

void tr_pg_report_gap(tr_pg_session *session, tr_pg_table *table, int flags, const char *reason)
{
    tr_batch *batch = session->feed->batch;
    tr_table *name = tr_table_name_only(&batch->arena, table->name);
    name->append_only = table->schema && table->schema->append_only;
    tr_change *gap = tr_batch_add(batch, TR_GAP, name);
    gap->flags = (uint8_t)flags;
    gap->reason = reason;
    session->review.due_ms = 0;
}

void tr_pg_suspend(tr_pg_session *session, tr_pg_table *table, const char *reason)
{
    if (reason && table->copy.progress.delivered)
        tr_pg_report_gap(session, table, TR_GAP_MISSED | TR_GAP_REWRITTEN, reason);
    session->transaction.lost_table |= session->transaction.changes > 0;
    session->review.next_due = 0;
    set_state(session, table, TR_TABLE_WAITING);
}

int tr_pg_obey(tr_pg_session *session, tr_pg_table *table, tr_error *error)
{
    tr_feed *feed = session->feed;
    tr_orders *orders = &table->copy.orders;
    bool known = orders->snapshot;
    while (feed->has_events(feed))
        TR_TRY(tr_pg_send(session, error));
    TR_TRY(feed->orders(feed, table->name->full_name, orders, error));
    tr_table_state state = table->copy.progress.state;
    if (!orders->snapshot || state == TR_TABLE_WAITING || state == TR_TABLE_GONE)
        return 0;
    bool streams_on = state == TR_TABLE_LIVE && table->copy.progress.delivered &&
                      tr_pg_settings_stream(session->settings) && (orders->every_change || !orders->at_once);
    if (!streams_on)
        tr_pg_suspend(session, table, NULL);
    else if (!known)
        session->review.due_ms = 0;
    return 0;
}

static const tr_pg_entry *entry_of(const tr_pg_session *session, const tr_pg_table *table)
{
    return tr_map_get(&session->catalog.entries, table->key);
}

const tr_pg_entry *tr_pg_ready_entry(const tr_pg_session *session, const tr_pg_table *table)
{
    const tr_pg_entry *entry = entry_of(session, table);
    if (!entry || entry->unfit || !entry->readable || entry->row_security)
        return NULL;
    return !tr_pg_settings_stream(session->settings) || tr_pg_entry_is_published(entry) ? entry : NULL;
}

static int begin_from_now(tr_pg_session *session, tr_error *error)
{
    TR_MAP_EACH (each, &session->catalog.entries) {
        const tr_pg_entry *entry = each->value;
        if (tr_map_get(&session->tables, entry->key))
            continue;
        tr_pg_table *table = add_table(session, entry->key, entry->schema);
        if (!tr_pg_ready_entry(session, table))
            continue;
        table->copy.progress.state = TR_TABLE_LIVE;
        TR_TRY(tr_pg_adopt(session, table, tr_pg_schema_copy(entry->schema), error));
    }
    return 0;
}

/* For a table that the catalog's entries lack: if so, it was dropped or renamed, and its last changes are still due. */
static bool may_be_selected(const tr_pg_settings *settings, const tr_pg_schema *schema)
{
    if (schema->by_ancestor)
        return tr_pg_settings_apart(settings) &&
               !tr_pg_settings_match(settings->exclude, schema->namespace_, schema->name);
    return tr_pg_settings_select(settings, schema->namespace_, schema->name);
}

static bool is_deselected(const tr_pg_session *session, const tr_pg_schema *schema)
{
    return !may_be_selected(session->settings, schema) ||
           tr_map_find(&session->catalog.of_extensions, &schema->oid, sizeof schema->oid);
}

static int begin_table(tr_pg_session *session, tr_pg_table *table, tr_error *error)
{
    const tr_pg_entry *entry = entry_of(session, table),
                      *itself = tr_pg_catalog_find(&session->catalog, table->schema->oid);
    bool same_types = tr_pg_unredact(table->schema, itself ? itself->schema : NULL);
    if (table->copy.progress.state == TR_TABLE_GONE)
        return 0;
    if (!entry && is_deselected(session, table->schema)) {
        tr_log(TR_LOG_INFO, "%s is no longer captured", table->name->full_name);
        tr_batch_add(session->feed->batch, TR_DROP_TABLE, table->name)->flags = TR_DROP_DESELECTED;
        set_state(session, table, TR_TABLE_GONE);
    } else if (entry && entry->schema->append_only != table->schema->append_only) {
        tr_pg_report_gap(session, table, TR_GAP_MISSED, "tables.append-only was edited");
        tr_pg_suspend(session, table, NULL);
    } else if (!same_types || table->copy.progress.has_gap) {
        tr_pg_report_gap(session, table, 0,
                         same_types ? "an earlier release had planned it" : "a type that it uses changed");
        tr_copy_save(&session->copier, &table->copy);
    }
    return tr_pg_obey(session, table, error);
}

/* The orders that these declarations give rise to are taken at the next review, for all tables at once. */
int tr_pg_begin_tables(tr_pg_session *session, bool from_now, tr_error *error)
{
    if (from_now)
        TR_TRY(begin_from_now(session, error));
    TR_TRY(tr_pg_catalog_refresh(&session->catalog, &session->control, error));
    TR_MAP_EACH (each, &session->tables)
        if (((tr_pg_table *)each->value)->schema)
            TR_TRY(begin_table(session, each->value, error));
    TR_MAP_EACH (each, &session->tables) {
        tr_pg_table *table = each->value;
        const tr_pg_entry *entry = entry_of(session, table);
        bool unchanged = table->copy.progress.state == TR_TABLE_LIVE && entry &&
                         (!table->copy.record_key || tr_same(entry->schema->signature, table->schema->signature));
        int taken = unchanged ? tr_pg_declare(session, table, TR_FOR_CHANGES, error) : 1;
        TR_TRY(taken);
        if (!taken)
            tr_pg_suspend(session, table, NULL);
        table->copy.progress.delivered |= table->copy.progress.state == TR_TABLE_LIVE;
    }
    return 0;
}

static int check_publications(const tr_pg_session *session, tr_error *error)
{
    for (int role = 0; role < TR_PUBLICATION_COUNT; role++)
        if (session->slot.publications[role] &&
            session->catalog.publications[role].oid != session->slot.publications[role])
            return tr_fail(error, TR_CONFIG,
                           "the publication %s was dropped or renamed, and the slot %s cannot be read past that; run "
                           "`tailrace drop` and then run the pipeline again, which copies every table anew",
                           role ? session->settings->insert_publication : session->settings->publication,
                           session->settings->slot);
    return 0;
}

/* A table that the sink has must not fall behind unnoticed, so the run stops. A new one waits until it is mended,
 * because a scratch table should not stop the others. Returns 1 if there is an obstacle. */
static int check_obstacle(tr_pg_session *session, tr_pg_table *table, const tr_pg_entry *entry, tr_error *error)
{
    TR_AUTO(char) *obstacle = tr_pg_obstacle(&session->catalog, entry, tr_pg_needs_copy(table));
    if (obstacle && !table->obstacle)
        table->obstacle_ms = tr_monotonic_ms();
    bool in_grace = !session->target.exists && tr_monotonic_ms() - table->obstacle_ms < OBSTACLE_GRACE_MS;
    bool patient =
        !session->shadows && tr_pg_settings_stream(session->settings) && (!table->copy.progress.delivered || in_grace);
    if (obstacle && !patient)
        return tr_fail_at(error, tr_node_place(session->settings->block, "tables"), "%s", obstacle);
    if (obstacle && !tr_same(obstacle, table->obstacle))
        tr_log(TR_LOG_WARNING, "not capturing %s: %s", table->name->full_name, obstacle);
    tr_pg_set_text(&table->obstacle, obstacle);
    return obstacle != NULL;
}

int tr_pg_check_none_left_out(const tr_pg_session *session, tr_error *error)
{
    TR_MAP_EACH (each, &session->tables) {
        const tr_pg_table *table = each->value;
        if (table->obstacle)
            return tr_fail_at(error, tr_node_place(session->settings->block, "tables"), "%s", table->obstacle);
    }
    return 0;
}

/* `settled` is 0 until some table needs it. */
static int schedule(tr_pg_session *session, tr_pg_table *table, uint64_t *settled, tr_error *error)
{
    const tr_pg_entry *entry = entry_of(session, table);
    const char *signature = entry ? entry->schema->signature : "gone";
    if (!table->copy.orders.snapshot && tr_same(signature, table->schema->signature)) {
        table->due = 0;
    } else if (!table->due || !tr_same(signature, table->due_signature)) {
        if (!*settled)
            TR_TRY(tr_pg_settle(session, settled, error));
        table->due = *settled;
        tr_pg_set_text(&table->due_signature, signature);
    }
    return 0;
}

static void find_next_due(tr_pg_session *session)
{
    session->review.next_due = UINT64_MAX;
    TR_MAP_EACH (each, &session->tables) {
        const tr_pg_table *table = each->value;
        if (table->due)
            session->review.next_due = TR_MIN(session->review.next_due, table->due);
        if (table->copy.progress.state == TR_TABLE_LIVE && table->copy.progress.ranges.count)
            session->review.next_due = TR_MIN(session->review.next_due, tr_last_range(&table->copy.progress)->lsn);
    }
}

static int review_table(tr_pg_session *session, tr_pg_table *table, uint64_t *settled, tr_error *error)
{
    const tr_pg_entry *entry = entry_of(session, table);
    if (table->copy.progress.state == TR_TABLE_GONE && entry)
        set_state(session, table, TR_TABLE_WAITING);
    tr_table_state state = table->copy.progress.state;
    if (state == TR_TABLE_GONE)
        return 0;
    if (state == TR_TABLE_COPYING && !entry)
        set_state(session, table, TR_TABLE_WAITING);
    if (!entry && !table->schema) {
        tr_batch_add(session->feed->batch, TR_DROP_TABLE, table->name);
        set_state(session, table, TR_TABLE_GONE);
    }
    if (!entry || !tr_same(table->held_as, entry->schema->signature))
        tr_pg_set_text(&table->held_as, NULL);
    TR_TRY(tr_pg_obey(session, table, error));
    bool compared = table->schema && (!entry || (table->copy.progress.state == TR_TABLE_LIVE && !table->snapshot_due));
    if (compared && tr_pg_settings_stream(session->settings))
        TR_TRY(schedule(session, table, settled, error));
    else
        table->due = 0;
    if (!entry)
        tr_pg_set_text(&table->obstacle, NULL);
    return entry && !table->held_as ? check_obstacle(session, table, entry, error) : 0;
}

int tr_pg_review(tr_pg_session *session, tr_error *error)
{
    enum { USUAL_MS = 1000, SHARE_OF_TIME = 20, LONGEST_MS = 30000 };
    int64_t began = tr_monotonic_ms(), left_out = 0, to_copy = 0;
    uint64_t generation = session->catalog.generation, settled = 0;
    TR_TRY(tr_pg_catalog_refresh(&session->catalog, &session->control, error));
    if (generation == session->catalog.generation)
        session->review.probe_ms = tr_monotonic_ms() - began;
    tr_pg_forget_seen(session, &session->catalog.snapshot);
    if (tr_pg_settings_stream(session->settings)) {
        TR_TRY(check_publications(session, error));
        if (!session->shadows)
            TR_TRY(tr_pg_maintain_publications(session, error));
    }
    const tr_pg_unselected *unselected = &session->catalog.unselected;
    for (size_t i = 0; session->review.generation != session->catalog.generation && i < unselected->excluded.count; i++)
        TR_TRY(session->feed->declare(session->feed, &(tr_declaration){unselected->excluded.items[i]}, error));
    TR_MAP_EACH (each, &session->catalog.entries) {
        const tr_pg_entry *entry = each->value;
        if (!tr_map_get(&session->tables, entry->key))
            add_table(session, entry->key, entry->schema);
    }
    TR_MAP_EACH (each, &session->tables) {
        int obstructed = review_table(session, each->value, &settled, error);
        TR_TRY(obstructed);
        left_out += obstructed;
        to_copy += !obstructed && tr_pg_needs_copy(each->value) && entry_of(session, each->value);
    }
    tr_metric_set(tr_metric_get(&tr_pg_tables_left_out_metric), left_out);
    tr_metric_set(tr_metric_get(&tr_pg_tables_to_copy_metric), session->review.to_copy = to_copy);
    find_next_due(session);
    session->review.generation = session->catalog.generation;
    session->review.due_ms =
        tr_monotonic_ms() + TR_MIN(TR_MAX(USUAL_MS, session->review.probe_ms * SHARE_OF_TIME), LONGEST_MS);
    return 0;
}

/* Whether a partition that `present` has and the table's schema lacks may have rows that the stream never brought. */
static int has_attached_rows(tr_pg_session *session, const tr_pg_schema *stored, const tr_pg_schema *present,
                             tr_error *error)
{
    TR_AUTO(tr_buffer) oids = {0};
    bool attached = false;
    for (size_t i = 0; i < present->members.count; i++) {
        const tr_pg_schema_member *member = &present->members.items[i];
        if (tr_pg_schema_member_of(stored, member->oid))
            continue;
        attached |= !member->born || tr_pg_member_may_have_been_unlogged(NULL, member);
        tr_buffer_printf(&oids, "%c%" PRId64, oids.length ? ',' : '{', member->oid);
    }
    if (!attached)
        return 0;
    tr_buffer_add_char(&oids, '}');
    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(tr_pg_query(&session->control,
                       "SELECT FROM unnest($1::oid[]) oid WHERE pg_relation_size(oid) IS DISTINCT FROM 0",
                       TR_PG_PARAMETERS(tr_buffer_string(&oids)), &result, error));
    return PQntuples(result) > 0;
}

static bool same_columns(const tr_pg_schema *a, const tr_pg_schema *b)
{
    for (size_t i = 0; i < a->columns.count && i < b->columns.count; i++)
        if (a->columns.items[i].changed_by != b->columns.items[i].changed_by)
            return false;
    return a->columns.count == b->columns.count;
}

static int compare_members(const void *a, const void *b)
{
    int64_t left = ((const tr_pg_schema_member *)a)->oid, right = ((const tr_pg_schema_member *)b)->oid;
    return (left > right) - (left < right);
}

int tr_pg_admit_partition(tr_pg_session *session, tr_pg_table *table, int64_t oid, tr_error *error)
{
    const tr_pg_schema *present = tr_pg_catalog_find(&session->catalog, table->schema->oid)->schema;
    int attached = has_attached_rows(session, table->schema, present, error);
    TR_TRY(attached);
    if (attached)
        tr_pg_report_gap(session, table, TR_GAP_MISSED, "a partition was attached");
    tr_pg_schema *schema = tr_pg_schema_copy(table->schema);
    tr_pg_schema_member member = *tr_pg_schema_member_of(present, oid);
    /* Its storage is known only as of now, which is after any rewrite that came with a change of columns. */
    if (!same_columns(schema, present))
        member.filenode = -1;
    member.bound = member.bound ? tr_strdup(member.bound) : NULL;
    TR_PUSH(schema->members, member);
    qsort(schema->members.items, schema->members.count, sizeof member, compare_members);
    tr_pg_set_text(&schema->signature, NULL);
    return tr_pg_adopt(session, table, schema, error);
}

static int drop_table(tr_pg_session *session, tr_pg_table *table, tr_error *error)
{
    bool deselected = is_deselected(session, table->schema);
    tr_log(TR_LOG_INFO, "%s is %s", table->name->full_name, deselected ? "no longer captured" : "gone from the source");
    /* In a merged table the pipeline needs its columns to tell its rows from the others'. */
    if (!table->table && table->copy.progress.state == TR_TABLE_LIVE)
        TR_TRY(tr_pg_declare(session, table, TR_FOR_DROP, error));
    const tr_pg_entry *itself = tr_pg_catalog_find(&session->catalog, table->schema->oid);
    const tr_pg_table *renamed = itself ? tr_map_get(&session->tables, itself->key) : NULL;
    tr_change *drop = tr_batch_add(session->feed->batch, TR_DROP_TABLE, table->name);
    drop->flags = deselected ? TR_DROP_DESELECTED : 0;
    drop->new_name = renamed ? renamed->name : NULL;
    TR_TRY(tr_pg_finish_lookups(session, error));
    tr_pg_forget_declaration(table);
    table->table = table->described = NULL;
    set_state(session, table, TR_TABLE_GONE);
    return 0;
}

static int reconcile_table(tr_pg_session *session, tr_pg_table *table, tr_error *error)
{
    const tr_pg_entry *entry = entry_of(session, table);
    table->due = 0;
    if (!entry)
        return drop_table(session, table, error);
    int flags;
    const char *reason = tr_pg_schema_find_gap(table->schema, entry->schema, &flags);
    int attached = flags & TR_GAP_MISSED ? 0 : has_attached_rows(session, table->schema, entry->schema, error);
    TR_TRY(attached);
    if (attached)
        flags = TR_GAP_MISSED | (flags ? 0 : TR_GAP_REWRITTEN);
    /* Bounds name their column by its place, so the pipeline must have the version that they are of. */
    const tr_bounds *removed = NULL;
    int declared = reason && flags == TR_GAP_REMOVED ? tr_pg_declare(session, table, TR_FOR_CHANGES, error) : 0;
    TR_TRY(declared);
    if (declared)
        TR_TRY(tr_pg_find_lost_bounds(session, table, entry->schema, &removed, error));
    if (removed)
        tr_pg_report_removal(session, table, flags, reason, removed);
    else if (reason || attached)
        tr_pg_report_gap(session, table, flags, attached ? "a partition was attached" : reason);
    TR_TRY(tr_pg_obey(session, table, error));
    if (table->copy.orders.snapshot) {
        if (!table->copy.orders.every_change)
            tr_pg_suspend(session, table, NULL);
        table->snapshot_due = table->copy.progress.state == TR_TABLE_LIVE;
        return 0;
    }
    TR_TRY(tr_pg_adopt(session, table, tr_pg_schema_copy(entry->schema), error));
    return tr_pg_declare_live(session, table, error);
}

int tr_pg_reconcile(tr_pg_session *session, tr_error *error)
{
    /* A table is due only for the catalog that it was last reviewed against. */
    if (session->review.generation != session->catalog.generation)
        TR_TRY(tr_pg_review(session, error));
    bool open = false;
    TR_MAP_EACH (each, &session->tables) {
        tr_pg_table *table = each->value;
        tr_copy_progress *progress = &table->copy.progress;
        tr_copy_pass_ranges(&session->copier, &table->copy);
        if (table->due && table->due <= session->cursor.place.lsn)
            TR_TRY(reconcile_table(session, table, error));
        open |= progress->ranges.count || (tr_pg_needs_copy(table) && tr_pg_ready_entry(session, table));
    }
    if (!open)
        tr_copier_end_loading(&session->copier);
    find_next_due(session);
    return 0;
}
