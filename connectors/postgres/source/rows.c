/* From the stream's row messages to changes. */
#include <inttypes.h>

#include "connectors/postgres/source/bounds.h"
#include "connectors/postgres/source/evolution.h"
#include "connectors/postgres/source/session.h"
#include "core/base/utf8.h"

/* A table that a relation's rows belong to. There are two while a table becomes, or ceases to be, a partition. */
typedef struct {
    tr_pg_table *table;
    uint32_t *places; /* the table's column for each of the relation's; NULL until a row needs them */

    /* For the message at hand. */
    bool admitted;
    tr_value *before, *after;
    int after_states;
} binding;

struct tr_pg_streamed_relation {
    uint32_t oid;
    tr_pgoutput_relation *described;
    bool looked_up;      /* the catalog has been read since this description was true */
    uint64_t generation; /* of the session, when the bindings were made */
    TR_LIST(binding) bindings;
    tr_pg_table *archive; /* a table whose rows the sink keeps, of which it may have been a partition, or NULL */
};

static void unbind(tr_pg_streamed_relation *relation)
{
    for (; relation->bindings.count; relation->bindings.count--)
        free(relation->bindings.items[relation->bindings.count - 1].places);
    relation->generation = 0;
}

void tr_pg_free_relations(tr_pg_session *session)
{
    TR_MAP_EACH (each, &session->relations.by_oid) {
        tr_pg_streamed_relation *relation = each->value;
        unbind(relation);
        free(relation->bindings.items);
        free(relation->described);
        free(relation);
    }
    tr_map_free(&session->relations.by_oid);
}

int tr_pg_take_relation(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error)
{
    tr_pgoutput_relation *described;
    TR_TRY(tr_pgoutput_read_relation(message, &described, error));
    void **slot = tr_map_slot(&session->relations.by_oid, &message->relation, sizeof message->relation);
    tr_pg_streamed_relation *relation = *slot = *slot ? *slot : tr_alloc(sizeof *relation);
    unbind(relation);
    free(relation->described);
    relation->oid = message->relation;
    relation->described = described;
    relation->looked_up = false;
    return 0;
}

static int find_relation(tr_pg_session *session, uint32_t oid, tr_pg_streamed_relation **relation, tr_error *error)
{
    if (!session->relations.last || session->relations.last->oid != oid)
        session->relations.last = tr_map_find(&session->relations.by_oid, &oid, sizeof oid);
    *relation = session->relations.last;
    return *relation ? 0 : tr_fail(error, TR_DATA, "the server sent a change of a table that it has not described");
}

static uint32_t current_xid(const tr_pg_session *session)
{
    return (uint32_t)session->transaction.provenance.transaction;
}

/* Makes the catalog at least as new as the transaction. */
static int catch_catalog_up(tr_pg_session *session, bool types_only, tr_error *error)
{
    tr_pg_catalog *catalog = &session->catalog;
    const tr_pg_visibility *snapshot = types_only ? &catalog->types_snapshot : &catalog->snapshot;
    for (int tries = 0; !tr_pg_visibility_sees(snapshot, current_xid(session)); tries++) {
        if (tries)
            TR_TRY(tr_pg_await_visible(session, error));
        TR_TRY((types_only ? tr_pg_catalog_refresh_types : tr_pg_catalog_refresh)(catalog, &session->control, error));
    }
    return 0;
}

static const tr_pg_schema *present_schema(const tr_pg_session *session, const tr_pg_table *table)
{
    const tr_pg_entry *entry = tr_pg_catalog_find(&session->catalog, table->schema->oid);
    return entry ? entry->schema : NULL;
}

static bool has_same_columns(const tr_pg_schema *schema, const tr_pgoutput_relation *described)
{
    uint32_t sent = 0;
    for (size_t i = 0; i < schema->columns.count; i++)
        sent += !schema->columns.items[i].computed;
    for (uint32_t i = 0; i < described->column_count; i++)
        if (!tr_pg_schema_column_named(schema, described->columns[i].name))
            return false;
    return sent == described->column_count;
}

/* The stream does not say whose partition a relation is. If one came and went before the catalog was read, a table that
 * mirrors the source has lost nothing, but one whose rows the sink keeps lacks those. */
static tr_pg_table *find_archive(const tr_pg_session *session, const tr_pg_streamed_relation *relation)
{
    tr_pg_table *archive = NULL;
    if (session->shadows ||
        tr_pg_settings_match(session->settings->exclude, relation->described->schema, relation->described->name))
        return NULL;
    TR_MAP_EACH (each, &session->catalog.entries)
        if (tr_pg_schema_member_of(((tr_pg_entry *)each->value)->schema, relation->oid))
            return NULL;
    TR_MAP_EACH (each, &session->tables) {
        tr_pg_table *table = each->value;
        if (tr_pg_schema_member_of(table->schema, relation->oid))
            return NULL;
        if (table->copy.progress.state == TR_TABLE_LIVE && table->schema->partitioned &&
            (table->schema->append_only || table->copy.orders.archives) &&
            has_same_columns(table->schema, relation->described))
            archive = table;
    }
    return archive;
}

static void find_tables(tr_pg_session *session, tr_pg_streamed_relation *relation)
{
    unbind(relation);
    relation->generation = tr_pg_generation(session);
    TR_MAP_EACH (each, &session->tables) {
        tr_pg_table *table = each->value;
        if (tr_copy_takes_changes(&table->copy) &&
            (tr_pg_schema_member_of(table->schema, relation->oid) ||
             (table->schema->partitioned && tr_pg_schema_member_of(present_schema(session, table), relation->oid))))
            TR_PUSH(relation->bindings, (binding){table});
    }
    relation->archive = relation->bindings.count ? NULL : find_archive(session, relation);
}

static int suspend(tr_pg_session *session, tr_pg_table *table, const char *reason)
{
    tr_pg_suspend(session, table, reason);
    return 0;
}

/* Returns 0 if the server no longer has one of the types. */
static int describe_types(tr_pg_session *session, tr_pg_schema *schema, tr_error *error)
{
    for (size_t i = 0; i < schema->columns.count; i++) {
        tr_pg_schema_column *column = &schema->columns.items[i];
        if (column->detail)
            continue;
        const char *detail;
        TR_TRY(tr_pg_types_describe(&session->catalog.types, &session->control, column->type, column->modifier,
                                    column->collation, &detail, error));
        if (!detail)
            return 0;
        TR_AUTO(char) *sql = tr_format("SELECT format_type(%lld, %d)", (long long)column->type, (int)column->modifier);
        TR_AUTO(PGresult) *name = NULL;
        TR_TRY(tr_pg_query(&session->control, sql, TR_PG_NO_PARAMETERS, &name, error));
        tr_pg_set_text(&column->native, PQgetvalue(name, 0, 0));
        tr_pg_set_text(&column->detail, detail);
    }
    return 1;
}

static bool same_schema(const tr_pg_schema *a, const tr_pg_schema *b)
{
    TR_AUTO(json_t) *left = tr_pg_schema_to_json(a), *right = tr_pg_schema_to_json(b);
    return json_equal(left, right);
}

/* Either finds the places of the relation's columns, or changes something and so ends the bindings' generation. */
static int bind(tr_pg_session *session, const tr_pg_streamed_relation *relation, binding *self, tr_error *error)
{
    tr_pg_table *table = self->table;
    const tr_pgoutput_relation *described = relation->described;
    if (!tr_pg_schema_member_of(table->schema, relation->oid))
        return tr_pg_admit_partition(session, table, relation->oid, error);

    /* The changes from here on may be of rows that the pipeline never got, so it must know before they come. An outbox
     * stops at a gap, and so is told only when it has sent what the stream has. */
    const tr_pg_schema *present = present_schema(session, table);
    const char *missed = present && !table->in_order ? tr_pg_schema_find_missed(table->schema, present) : NULL;
    if (missed)
        tr_pg_report_gap(session, table, TR_GAP_MISSED, missed);

    tr_explanation explanation =
        tr_pg_schema_explain(table->schema, present, described, relation->oid != table->schema->oid,
                             current_xid(session), table->copy.orders.every_change);
    TR_AUTO(tr_pg_schema) *schema = explanation.schema;
    if (!schema)
        return suspend(session, table, explanation.copy_because);
    int described_all = describe_types(session, schema, error);
    if (described_all <= 0)
        return described_all < 0 ? -1 : suspend(session, table, "a type that it had is gone");
    if (explanation.copy_because)
        tr_pg_report_gap(session, table, 0, explanation.copy_because);
    /* A sink would rewrite a large table to take this change, and hold up the others, only for the copy to replace it.
     */
    int waits = explanation.copy_because && !table->copy.orders.every_change
                    ? tr_pg_would_copy_beside(session, table, error)
                    : 0;
    if (waits)
        return waits < 0 ? -1 : suspend(session, table, NULL);
    if (!same_schema(schema, table->schema)) {
        tr_pg_set_text(&schema->signature, NULL);
        session->review.due_ms = 0;
        return tr_pg_adopt(session, table, TR_TAKE(schema), error);
    }
    self->places = tr_alloc((described->column_count + 1) * sizeof *self->places);
    for (uint32_t i = 0; i < described->column_count; i++)
        self->places[i] =
            (uint32_t)(tr_pg_schema_column_named(schema, described->columns[i].name) - schema->columns.items);
    return tr_pg_declare_live(session, table, error);
}

/* Binds the relation to each table that is to get the current transaction's changes. This may send batches. */
static int prepare(tr_pg_session *session, tr_pg_streamed_relation *relation, tr_error *error)
{
    if (TR_UNLIKELY(!relation->looked_up)) {
        TR_TRY(catch_catalog_up(session, false, error));
        relation->looked_up = true;
    }
    do {
        if (TR_UNLIKELY(relation->generation != tr_pg_generation(session)))
            find_tables(session, relation);
        for (size_t i = 0; i < relation->bindings.count && relation->generation == tr_pg_generation(session); i++) {
            binding *each = &relation->bindings.items[i];
            session->transaction.concerns = true;
            each->admitted = tr_copy_lacks_transaction(&session->copier, &each->table->copy);
            if (TR_UNLIKELY(each->admitted && !each->places))
                TR_TRY(bind(session, relation, each, error));
            if (TR_UNLIKELY(each->admitted && each->table->has_nested_types))
                TR_TRY(catch_catalog_up(session, true, error));
        }
    } while (TR_UNLIKELY(relation->generation != tr_pg_generation(session)));
    return 0;
}

static tr_value *new_row(tr_batch *batch, const tr_pg_table *table)
{
    tr_value *cells = tr_batch_row(batch, table->table);
    for (size_t i = 0; i < table->computed.count; i++)
        cells[table->computed.items[i]] = (tr_value){.state = TR_ABSENT};
    return cells;
}

static int read_rows(tr_batch *batch, const tr_pg_streamed_relation *relation, binding *self,
                     const tr_pgoutput_message *message, tr_error *error)
{
    const tr_table *table = self->table->table;
    const char *cursor = memcpy(tr_arena_take(&batch->arena, message->length), message->body, message->length);
    const char *end = cursor + message->length;
    uint32_t count = relation->described->column_count;
    tr_pgoutput_old old = tr_pgoutput_old_kind(message);
    self->before = self->after = NULL;
    self->after_states = 0;
    if (old) {
        self->before = new_row(batch, self->table);
        TR_TRY(tr_pgoutput_read_row(&cursor, end, self->places, count, self->before, error));
        /* The server sends NULL for a column that it did not keep. */
        if (old == TR_PGOUTPUT_OLD_KEY || self->table->schema->through_root)
            for (uint32_t i = 0; i < table->column_count; i++)
                if (!table->columns[i].in_old_row)
                    self->before[i] = (tr_value){.state = TR_ABSENT};
    }
    if (message->kind == TR_PGOUTPUT_DELETE)
        return 0;
    self->after = new_row(batch, self->table);
    return self->after_states = tr_pgoutput_read_row(&cursor, end, self->places, count, self->after, error);
}

int tr_pg_check_text(const tr_change *change, tr_error *error)
{
    const tr_value *rows[] = {change->after, change->before};
    for (size_t side = 0; side < TR_COUNT(rows); side++) {
        for (uint32_t i = 0; rows[side] && i < change->table->column_count; i++) {
            if (rows[side][i].state != TR_TEXT || tr_utf8_valid(rows[side][i].bytes, rows[side][i].length))
                continue;
            TR_AUTO(tr_buffer) row = {0};
            tr_change_describe(&row, change);
            return tr_fail(error, TR_DATA,
                           "%s: the column %s has bytes that are not UTF-8; correct the value at the source, then run "
                           "`tailrace resnapshot` for the table",
                           tr_buffer_string(&row), change->table->columns[i].name);
        }
    }
    return 0;
}

/* The bytes stay in the WAL when the row is corrected, so only a snapshot gets past them. Returns 1 if one will. */
static int check_bytes(tr_pg_session *session, const binding *self, uint64_t lsn, tr_error *error)
{
    tr_change change = {.table = self->table->table, .before = self->before, .after = self->after, .offset = lsn};
    if (tr_pg_check_text(&change, error) == 0)
        return 0;
    if (!self->table->copy.orders.snapshot)
        return -1;
    tr_pg_suspend(session, self->table, "a change has bytes that are not UTF-8");
    return 1;
}

/* The stream does not say that a column has come to take NULL, or an enum a label. Returns 1 if the new row shows it.
 */
static int check_values(tr_pg_session *session, const binding *self, tr_error *error)
{
    tr_pg_table *table = self->table;
    for (size_t i = 0; (self->after_states & 1 << TR_NULL) && i < table->not_null.count; i++) {
        if (TR_UNLIKELY(self->after[table->not_null.items[i]].state == TR_NULL)) {
            tr_pg_schema *schema = tr_pg_schema_copy(table->schema);
            schema->columns.items[table->not_null.items[i]].not_null = false;
            tr_pg_set_text(&schema->signature, NULL);
            return tr_pg_adopt(session, table, schema, error) < 0 ? -1 : 1;
        }
    }
    for (size_t i = 0; self->after && i < table->enums.count; i++) {
        const tr_value *cell = &self->after[table->enums.items[i].column];
        if (cell->state != TR_TEXT || tr_map_find(&table->enums.items[i].labels, cell->bytes, cell->length))
            continue;
        bool known = tr_pg_visibility_sees(&session->catalog.snapshot, current_xid(session));
        TR_TRY(known ? suspend(session, table, "a label of an enum was renamed")
                     : catch_catalog_up(session, false, error));
        return 1;
    }
    return 0;
}

static bool key_changed(const tr_table *table, const tr_value *before, const tr_value *after)
{
    for (uint32_t i = 0; before && i < table->key.count; i++) {
        const tr_value *old = &before[table->key.items[i]], *new = &after[table->key.items[i]];
        if (old->state != new->state || old->length != new->length ||
            (old->state == TR_TEXT && memcmp(old->bytes, new->bytes, old->length) != 0))
            return true;
    }
    return false;
}

/* Returns whether some cell is still absent. */
static bool fill_from_old_row(const binding *self)
{
    bool absent = false;
    for (uint32_t i = 0; i < self->table->table->column_count; i++) {
        if (self->after[i].state == TR_ABSENT && self->before)
            self->after[i] = self->before[i];
        absent |= self->after[i].state == TR_ABSENT;
    }
    return absent;
}

void tr_pg_add_metadata(tr_batch *batch, tr_change *change, uint64_t commit, uint64_t number)
{
    tr_batch_add_metadata(batch, change, tr_arena_format(&batch->arena, "%016" PRIX64 "-%012" PRIu64, commit, number));
}

inline tr_change *tr_pg_add_change(tr_pg_session *session, tr_op op, const tr_table *table, uint64_t lsn)
{
    tr_batch *batch = session->feed->batch;
    if (!session->transaction.shared) {
        tr_provenance *origin = tr_arena_take(&batch->arena, sizeof *origin);
        *origin = session->transaction.provenance;
        session->transaction.shared = origin;
    }
    session->transaction.emitted = true;
    tr_change *change = tr_batch_add(batch, op, table);
    change->provenance = session->transaction.shared;
    change->offset = lsn;
    if (TR_UNLIKELY(session->settings->with_metadata))
        tr_pg_add_metadata(batch, change, change->provenance->commit_lsn, session->transaction.changes);
    return change;
}

static int emit(tr_pg_session *session, binding *self, const tr_pgoutput_message *message, tr_error *error)
{
    tr_pg_table *table = self->table;
    tr_op op = !self->after ? TR_DELETE : message->kind == TR_PGOUTPUT_INSERT ? TR_INSERT : TR_UPDATE;
    bool absent = (self->after_states & 1 << TR_ABSENT) && fill_from_old_row(self);
    bool moved = absent && !table->remembers && key_changed(table->table, self->before, self->after);
    tr_change *change = tr_pg_add_change(session, op, table->table, message->lsn);
    change->before = self->before;
    change->after = self->after;
    if (TR_UNLIKELY(table->copy.progress.ranges.count != 0))
        TR_TRY(tr_pg_note_change(session, table, error));
    bool everything = moved || (absent && table->copy.orders.whole_rows);
    if (TR_UNLIKELY(table->computed.count || everything || (absent && table->whole)))
        return tr_pg_look_up(session, table, everything, error);
    return 0;
}

/* A publication that the user gave may have tables that are not captured. One of those was no partition of the archive
 * if it is still there, and either belongs to another table or is as it was before this transaction. */
static int is_another_table(tr_pg_session *session, const tr_pg_streamed_relation *relation, tr_error *error)
{
    TR_AUTO(PGresult) *found = NULL;
    TR_AUTO(char) *sql =
        tr_format("SELECT FROM pg_class WHERE oid = %u AND (age(xmin) > age('%u'::xid) OR relispartition"
                  " AND %lld NOT IN (SELECT relid::oid FROM pg_partition_ancestors(oid)))",
                  relation->oid, current_xid(session), (long long)relation->archive->schema->oid);
    TR_TRY(tr_pg_query(&session->control, sql, TR_PG_NO_PARAMETERS, &found, error));
    return PQntuples(found);
}

static int refuse_lost_partition(tr_pg_session *session, tr_pg_streamed_relation *relation, tr_error *error)
{
    if (!tr_copy_lacks_transaction(&session->copier, &relation->archive->copy) ||
        relation->archive->copy.orders.snapshot)
        return 0;
    int unrelated = is_another_table(session, relation, error);
    if (unrelated) {
        relation->archive = NULL;
        return TR_MIN(unrelated, 0);
    }
    return tr_fail(
        error, TR_DATA,
        "the stream has rows of %s.%s, which looks like a partition of %s that was dropped or detached before "
        "the pipeline saw it, so the sink would never get them; to go on without them, run `tailrace "
        "resnapshot` for that table; if it was no partition, name it in tables.exclude",
        relation->described->schema, relation->described->name, relation->archive->name->full_name);
}

int tr_pg_take_row(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error)
{
    tr_pg_streamed_relation *relation;
    TR_TRY(find_relation(session, message->relation, &relation, error));
    for (int again = 1; again;) {
        TR_TRY(prepare(session, relation, error));
        again = 0;
        for (size_t i = 0; i < relation->bindings.count && !again; i++) {
            binding *each = &relation->bindings.items[i];
            each->admitted &= message->kind == TR_PGOUTPUT_INSERT || !each->table->schema->append_only;
            if (!each->admitted)
                continue;
            TR_TRY(read_rows(session->feed->batch, relation, each, message, error));
            TR_TRY(again = check_values(session, each, error));
            if (TR_UNLIKELY(session->checks_text && !again))
                TR_TRY(again = check_bytes(session, each, message->lsn, error));
        }
    }
    for (size_t i = 0; i < relation->bindings.count; i++)
        if (relation->bindings.items[i].admitted)
            TR_TRY(emit(session, &relation->bindings.items[i], message, error));
    return TR_UNLIKELY(relation->archive && message->kind == TR_PGOUTPUT_INSERT)
               ? refuse_lost_partition(session, relation, error)
               : 0;
}

static bool is_truncated(const tr_pgoutput_message *message, int64_t oid)
{
    for (uint32_t i = 0; i < message->count; i++)
        if (tr_pgoutput_truncated(message, i) == oid)
            return true;
    return false;
}

static bool is_truncated_whole(const tr_pgoutput_message *message, const tr_pg_schema *schema)
{
    for (size_t i = 0; i < schema->members.count; i++)
        if (schema->members.items[i].filenode && !is_truncated(message, schema->members.items[i].oid))
            return is_truncated(message, schema->oid);
    return true;
}

static void report_truncated_partitions(tr_pg_session *session, tr_pg_table *table, const tr_pgoutput_message *message)
{
    const tr_pg_schema *schema = table->schema;
    const tr_bounds *bounds = NULL;
    for (size_t i = 0; i < schema->members.count; i++)
        if (is_truncated(message, schema->members.items[i].oid) &&
            !(bounds = tr_pg_bounds_of(schema, &schema->members.items[i], bounds, &session->feed->batch->arena)))
            break;
    tr_pg_report_removal(session, table, TR_GAP_REMOVED | TR_GAP_TRUNCATED, "a partition was truncated", bounds);
}

int tr_pg_take_truncate(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error)
{
    tr_pg_streamed_relation *relation;
    for (uint64_t generation = 0; generation != tr_pg_generation(session);) {
        generation = tr_pg_generation(session);
        for (uint32_t i = 0; i < message->count; i++) {
            TR_TRY(find_relation(session, tr_pgoutput_truncated(message, i), &relation, error));
            TR_TRY(prepare(session, relation, error));
        }
    }
    TR_AUTO(tr_map) done = {0};
    for (uint32_t i = 0; i < message->count; i++) {
        TR_TRY(find_relation(session, tr_pgoutput_truncated(message, i), &relation, error));
        for (size_t at = 0; at < relation->bindings.count; at++) {
            tr_pg_table *table = relation->bindings.items[at].table;
            if (!relation->bindings.items[at].admitted || tr_map_get(&done, table->key))
                continue;
            tr_map_put(&done, table->key, table);
            if (tr_copy_is_cut_by_truncate(&session->copier, &table->copy))
                tr_pg_suspend(session, table, "it was truncated during its copy");
            else if (is_truncated_whole(message, table->schema))
                tr_pg_add_change(session, TR_TRUNCATE, table->table, message->lsn);
            else
                report_truncated_partitions(session, table, message);
        }
    }
    return 0;
}
