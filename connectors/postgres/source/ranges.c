#include "connectors/postgres/source/ranges.h"

#include <inttypes.h>

#include "connectors/postgres/source/buckets.h"
#include "connectors/postgres/source/metrics.h"
#include "connectors/postgres/source/session.h"

/* NULL past the key's last column. */
static const tr_pg_schema_column *key_column(const tr_pg_schema *schema, size_t place)
{
    for (size_t i = 0; i < schema->columns.count; i++)
        if (schema->columns.items[i].key == (int64_t)place + 1)
            return &schema->columns.items[i];
    return NULL;
}

/* The operators of an extension's type are not on the search path, and a cast to text would stand in for them. */
bool tr_pg_has_key_order(const tr_pg_schema *schema)
{
    const tr_pg_schema_column *column;
    for (size_t i = 0; (column = key_column(schema, i)); i++) {
        TR_AUTO(json_t) *detail = json_loads(column->detail ? column->detail : "", 0, NULL);
        if (column->computed || !tr_same(tr_text_in(detail, "kind"), "builtin") || json_object_get(detail, "array"))
            return false;
    }
    return key_column(schema, 0) && !schema->key_deferrable;
}

void tr_pg_add_key_names(tr_buffer *sql, const tr_pg_schema *schema)
{
    const tr_pg_schema_column *column;
    for (size_t i = 0; (column = key_column(schema, i)); i++) {
        tr_buffer_add_string(sql, i ? ", " : "");
        tr_pg_add_identifier(sql, column->name);
    }
}

void tr_pg_add_key_values(tr_buffer *sql, const tr_pg_schema *schema, const char *key)
{
    TR_AUTO(tr_arena) arena = {0};
    size_t count = 0;
    while (key_column(schema, count))
        count++;
    const char *const *parts = tr_range_key_parts(key, count, &arena);
    for (size_t i = 0; i < count; i++) {
        tr_buffer_add_string(sql, i ? ", " : "");
        tr_pg_add_literal(sql, parts[i]);
        tr_buffer_printf(sql, "::%s", key_column(schema, i)->native);
    }
}

/* For each column of the key: "::text COLLATE x". The table's schema may have moved on when its keys are compared. */
static int find_casts(tr_pg_session *session, const tr_pg_table *table, tr_error *error)
{
    tr_arena *arena = session->feed->arena;
    const char **casts = TR_NEW(arena, const char *, table->table->key.count);
    const tr_pg_schema_column *column;
    for (size_t i = 0; i < table->table->key.count && (column = key_column(table->schema, i)); i++) {
        TR_AUTO(char) *oid = tr_format("%" PRId64, column->collation);
        TR_AUTO(PGresult) *name = NULL;
        if (column->collation)
            TR_TRY(tr_pg_query(&session->control, "SELECT $1::oid::regcollation", TR_PG_PARAMETERS(oid), &name, error));
        casts[i] = tr_arena_format(arena, "::%s%s%s", column->native, name ? " COLLATE " : "",
                                   name ? PQgetvalue(name, 0, 0) : "");
    }
    tr_map_put_address(&session->key_casts, table->table, casts);
    return 0;
}

int tr_pg_note_change(tr_pg_session *session, tr_pg_table *table, tr_error *error)
{
    size_t before = session->copier.probations.count;
    tr_copy_note_change(&session->copier, &table->copy);
    if (session->copier.probations.count == before)
        return 0;
    if (table->copy.progress.in_buckets) {
        tr_pg_note_buckets(session, table);
        return 0;
    }
    return tr_map_get_address(&session->key_casts, table->table) ? 0 : find_casts(session, table, error);
}

static tr_pg_session *session_of(tr_copier *copier)
{
    return (tr_pg_session *)(void *)((char *)copier - offsetof(tr_pg_session, copier));
}

static void add_key(tr_buffer *sql, const tr_table *table, const char *const *parts, const char *const *casts)
{
    for (uint32_t i = 0; i < table->key.count; i++) {
        tr_buffer_add_string(sql, i ? ", " : "(");
        tr_pg_add_literal(sql, parts[i]);
        tr_buffer_add_string(sql, casts[i]);
    }
    tr_buffer_add_char(sql, ')');
}

static int compare_keys(tr_copier *copier, tr_key_test *tests, size_t count, tr_error *error)
{
    tr_pg_session *session = session_of(copier);
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(PGresult) *answers = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *const *casts = tr_map_get_address(&session->key_casts, tests[i].table);
        tr_buffer_add_string(&sql, i ? "), (" : "VALUES (");
        add_key(&sql, tests[i].table, tests[i].key, casts);
        tr_buffer_add_string(&sql, " <= ");
        add_key(&sql, tests[i].table, tests[i].last_key, casts);
    }
    tr_buffer_add_char(&sql, ')');
    TR_TRY(tr_pg_query(&session->control, tr_buffer_string(&sql), TR_PG_NO_PARAMETERS, &answers, error));
    for (size_t i = 0; i < count; i++)
        tests[i].within = tr_pg_bool(answers, (int)i, 0);
    return 0;
}

static int find_buckets(tr_copier *copier, tr_bucket_test *tests, size_t count, tr_error *error)
{
    return tr_pg_find_buckets(session_of(copier), tests, count, error);
}

static bool saw_transaction(tr_copier *copier, const tr_range *range)
{
    const tr_provenance *transaction = &session_of(copier)->transaction.provenance;
    return transaction->commit_lsn < range->lsn &&
           tr_pg_snapshot_sees(range->snapshot, (uint32_t)transaction->transaction);
}

static bool has_passed(tr_copier *copier, const tr_range *range)
{
    return range->lsn <= session_of(copier)->cursor.place.lsn;
}

static int send_batch(tr_copier *copier, bool wait, tr_error *error)
{
    return (wait ? tr_pg_sync : tr_pg_send)(session_of(copier), error);
}

static int obey(tr_copier *copier, tr_copy *copy, tr_error *error)
{
    return tr_pg_obey(session_of(copier), (tr_pg_table *)copy, error);
}

const tr_chunk_reader tr_pg_chunk_reader = {
    .connector = "postgresql",
    .rows = &tr_pg_copied_rows_metric,
    .expected_rows = &tr_pg_expected_rows_metric,
    .seconds_left = &tr_pg_copy_left_metric,
    .copies = &tr_pg_copies_metric,
    .send = send_batch,
    .obey = obey,
    .saw_transaction = saw_transaction,
    .has_passed = has_passed,
    .compare_keys = compare_keys,
    .find_buckets = find_buckets,
};
