/* The indexes by which the sink finds rows: a table's key, or a hash of its values if it has none. */
#include <inttypes.h>

#include "connectors/postgres/sink/sink.h"
#include "connectors/postgres/sink/statements.h"
#include "core/base/log.h"

void tr_pg_add_key_columns(tr_buffer *sql, const tr_table *table)
{
    for (uint32_t i = 0; i < table->key.count; i++) {
        tr_buffer_add_string(sql, i ? ", " : "");
        tr_pg_add_identifier(sql, table->columns[table->key.items[i]].name);
    }
}

void tr_pg_add_key(tr_buffer *sql, const tr_table *table, bool may_be_primary)
{
    tr_buffer_add_string(sql, may_be_primary && tr_key_is_required(table) ? "PRIMARY KEY (" : "UNIQUE (");
    tr_pg_add_key_columns(sql, table);
    tr_buffer_add_string(sql, table->key_deferrable ? ") DEFERRABLE INITIALLY DEFERRED" : ")");
}

void tr_pg_add_drop_key(tr_buffer *sql, const tr_pg_relation *relation, const tr_table *table)
{
    const tr_pg_index *index = tr_pg_key_index(relation, table);
    if (!index || !index->constraint)
        return;
    tr_buffer_printf(sql, "ALTER TABLE %s DROP CONSTRAINT ", relation->quoted);
    tr_pg_add_identifier(sql, index->constraint);
    tr_buffer_add_char(sql, ';');
}

void tr_pg_add_drop_own_indexes(tr_buffer *sql, const tr_pg_relation *relation)
{
    for (size_t i = 0; i < relation->index_count; i++) {
        if (!tr_starts_with(relation->indexes[i].name, TR_PG_OWN_INDEX))
            continue;
        tr_buffer_add_string(sql, "DROP INDEX IF EXISTS ");
        tr_pg_add_qualified(sql, relation->schema, relation->indexes[i].name);
        tr_buffer_add_char(sql, ';');
    }
}

/* What the sink's own index would hold, and its name, which depends on that. NULL if it can have none. */
static char *own_index(const tr_pg_target *target, tr_buffer *columns)
{
    if (target->table->key.count)
        tr_pg_add_key_columns(columns, target->table);
    else if (!tr_pg_add_row_hash(columns, target))
        return NULL;
    const char *table = target->relation.name;
    return tr_format(TR_PG_OWN_INDEX "%016" PRIx64, tr_hash(columns->data, columns->length, tr_hash_string(table, 0)));
}

void tr_pg_study_indexes(const tr_pg_sink *self, tr_pg_target *target)
{
    const tr_pg_relation *relation = &target->relation;
    TR_AUTO(tr_buffer) columns = {0};
    TR_AUTO(char) *own = own_index(target, &columns);
    target->leading = 0;
    target->indexed = target->key_unique = target->unindexable = false;
    for (size_t i = 0; i < relation->index_count; i++) {
        const tr_pg_index *index = &relation->indexes[i];
        size_t prefix = tr_pg_key_prefix(relation, index, target->table);
        bool finds = tr_same(index->name, own) ||
                     (prefix && (prefix == target->table->key.count || (index->unique && prefix == index->count)));
        if (finds && !target->indexed)
            target->leading = prefix ? index->numbers[0] : 0;
        target->indexed |= finds;
        target->key_unique |=
            index->unique && index->immediate && prefix && prefix == index->count && !relation->has_children;
    }
    target->key_pending =
        target->table->key.count && !tr_pg_key_index(relation, target->table) &&
        (target->is_staging || self->database.rehearsing || tr_database_note(&self->database, "key", relation->quoted));
}

void tr_pg_set_key_pending(tr_pg_sink *self, const tr_pg_relation *relation, bool pending)
{
    tr_database_set_note(&self->database, "key", relation->quoted, pending ? "pending" : NULL);
}

int tr_pg_postpone_key(tr_pg_sink *self, tr_pg_target *target, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg_add_drop_key(&sql, &target->relation, target->table);
    if (!sql.length)
        return 0;
    int refused = tr_pg_attempt(self, error, "%s", tr_buffer_string(&sql));
    if (refused)
        return refused < 0 ? -1 : 0;
    tr_pg_set_key_pending(self, &target->relation, true);
    return tr_pg_rebind(self, target, error);
}

/* Returns as tr_pg_attempt does. */
static int build_key(tr_pg_sink *self, tr_pg_target *target, bool drop_repeats, tr_error *error)
{
    const tr_pg_relation *relation = &target->relation;
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg_add_drop_own_indexes(&sql, relation);
    if (drop_repeats) {
        tr_buffer_printf(&sql, "DELETE FROM %s t USING (SELECT tableoid, ctid, row_number() OVER (PARTITION BY ",
                         relation->rows);
        tr_pg_add_key_columns(&sql, target->table);
        for (uint32_t column = 0; column < target->table->column_count; column++)
            if (target->fits[column].folds)
                tr_buffer_printf(&sql, ", %s::text COLLATE \"C\"", target->columns[column]->quoted);
        tr_buffer_printf(&sql,
                         " ORDER BY ctid DESC) AS place FROM %s) r"
                         " WHERE r.place > 1 AND t.ctid = r.ctid AND t.tableoid = r.tableoid;",
                         relation->rows);
    }
    tr_buffer_printf(&sql, "ALTER TABLE %s ADD ", relation->quoted);
    tr_pg_add_key(&sql, target->table, !relation->index_count || !relation->indexes[0].primary);
    int refused = tr_pg_attempt(self, error, "%s", tr_buffer_string(&sql));
    if (refused)
        return refused;
    tr_pg_set_key_pending(self, relation, false);
    return tr_pg_rebind(self, target, error);
}

int tr_pg_finish_key(tr_pg_sink *self, tr_pg_target *target, tr_error *error)
{
    if (!target->key_pending)
        return 0;
    int refused = build_key(self, target, false, error);
    if (refused > 0 && tr_same(self->state, "23505"))
        refused = build_key(self, target, true, error);
    return refused ? tr_wrap(error, "building the key of %s at the sink", target->table->full_name) : 0;
}

int tr_pg_ensure_index(tr_pg_sink *self, tr_pg_target *target, tr_error *error)
{
    int refused = target->key_pending ? build_key(self, target, false, error) : 1;
    if (refused <= 0)
        return refused;
    TR_AUTO(tr_buffer) columns = {0};
    TR_AUTO(char) *name = own_index(target, &columns);
    TR_AUTO(tr_buffer) outdated = {0};
    tr_pg_add_drop_own_indexes(&outdated, &target->relation);
    if (name && target->relation.may_index)
        refused = tr_pg_attempt(self, error, "%s CREATE INDEX IF NOT EXISTS %s ON %s (%s)", tr_buffer_string(&outdated),
                                name, target->relation.quoted, tr_buffer_string(&columns));
    TR_TRY(refused);
    if (!refused)
        TR_TRY(tr_pg_rebind(self, target, error));
    if (target->indexed)
        return 0;
    if (target->key_pending)
        return tr_wrap(error, "building the key of %s at the sink", target->table->full_name);
    target->unindexable = true;
    tr_log(TR_LOG_WARNING, "the sink's table %s has no index to find rows by, so each change may read all of it",
           target->table->full_name);
    return 0;
}
