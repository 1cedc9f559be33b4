/*
 * The sink's own records, in schema `tailrace`.
 *
 * `claims` says which session owns each partition of a pipeline; the partition '' stands for all of it. A commit locks
 * its session's claims and fails if one is gone. A new claim waits for that lock, and only then reads the position, so
 * it sees the last commit that the earlier owner can ever make.
 */
#include <inttypes.h>
#include <sys/random.h>

#include "connectors/postgres/sink/sink.h"

static const char create_sql[] =
    "CREATE TABLE tailrace.version (version integer NOT NULL);"
    "INSERT INTO tailrace.version VALUES (%d);"
    "CREATE TABLE tailrace.positions (pipeline text, key text, value text NOT NULL, PRIMARY KEY (pipeline, key));"
    "CREATE TABLE tailrace.claims (pipeline text, partition text, owner bigint NOT NULL, backend integer NOT NULL,"
    "  claimed timestamptz NOT NULL, PRIMARY KEY (pipeline, partition))";

int tr_pg_check_records(tr_pg *pg, tr_error *error)
{
    TR_AUTO(PGresult) *result = NULL;
    if (tr_pg_query(pg, "SELECT max(version) FROM tailrace.version", TR_PG_NO_PARAMETERS, &result, error) < 0)
        return tr_wrap(error, "reading the sink's records in schema tailrace");
    int64_t version = tr_pg_int(result, 0, 0);
    return tr_database_check_version(version, error) < 0 ? -1 : (int)TR_MAX(version, 1);
}

int tr_pg_has_records(tr_pg *pg, tr_error *error)
{
    TR_AUTO(PGresult) *tables = NULL;
    TR_TRY(tr_pg_query(pg, "SELECT FROM pg_tables WHERE schemaname = 'tailrace' AND tablename = 'version'",
                       TR_PG_NO_PARAMETERS, &tables, error));
    return PQntuples(tables) ? tr_pg_check_records(pg, error) : 0;
}

/* Row by row, since thousands of tables have megabytes of entries. */
int tr_pg_load(tr_pg_sink *self, tr_pg *pg, tr_checkpoint *position, tr_error *error)
{
    if (!PQsendQueryParams(pg->raw, "SELECT key, value FROM tailrace.positions WHERE pipeline = $1", 1, NULL,
                           &self->database.host->pipeline, NULL, NULL, 0) ||
        !PQsetSingleRowMode(pg->raw))
        return tr_pg_fail(pg, NULL, error);
    for (;;) {
        TR_AUTO(PGresult) *row = NULL;
        TR_TRY(tr_pg_next_result(pg, &row, error));
        if (PQresultStatus(row) == PGRES_TUPLES_OK)
            return tr_pg_finish(pg, NULL, error);
        if (PQresultStatus(row) != PGRES_SINGLE_TUPLE)
            return tr_pg_fail(pg, row, error);
        TR_TRY(tr_database_load(&self->database, PQgetvalue(row, 0, 0), PQgetvalue(row, 0, 1), position, error));
    }
}

static int ensure_records(tr_pg *pg, tr_error *error)
{
    int found = tr_pg_has_records(pg, error);
    TR_TRY(found);
    if (found == TR_DATABASE_VERSION)
        return 0;
    if (found)
        return tr_pg_run(pg, error, "UPDATE tailrace.version SET version = %d WHERE version < %d", TR_DATABASE_VERSION,
                         TR_DATABASE_VERSION);
    TR_AUTO(char) *sql = tr_format(create_sql, TR_DATABASE_VERSION);
    if (tr_pg_ensure_schema(pg, TR_PG_OWN_SCHEMA, error) < 0 || tr_pg_create(pg, sql, error) < 0)
        return tr_wrap(error, "creating the sink's records in schema tailrace");
    return 0;
}

/*
 * An earlier owner that is paused, or cut off, inside a transaction holds locks on rows that this one will need. A
 * backend that started after the claim only has the same number.
 */
#define END_EARLIER_OWNERS_SQL                                                                                         \
    "SELECT pg_terminate_backend(a.pid) FROM pg_stat_activity a"                                                       \
    " WHERE a.usename = session_user AND a.state <> 'idle' AND a.pid <> pg_backend_pid()"                              \
    "  AND EXISTS (SELECT FROM %s AND backend = a.pid AND claimed >= a.backend_start);"

int tr_pg_claim(tr_pg_sink *self, const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    tr_pg *pg = &self->wire.pg;
    tr_arena *arena = &self->database.arena;
    const char *pipeline = tr_pg_literal(arena, self->database.host->pipeline);
    int64_t owner;
    if (getrandom(&owner, sizeof owner, 0) < 0)
        return tr_fail_errno(error, "choosing a number for this session");

    size_t count = claim->shared ? claim->partition_count : 1;
    TR_AUTO(tr_buffer) partitions = {0};
    for (size_t i = 0; i < count; i++) {
        tr_buffer_add_string(&partitions, i ? ", " : "");
        tr_pg_add_literal(&partitions, claim->shared ? claim->partitions[i] : "");
    }
    const char *list = tr_buffer_string(&partitions);
    TR_AUTO(char) *taken = claim->shared
                               ? tr_format("tailrace.claims WHERE pipeline = %s AND partition = ANY (ARRAY[%s]::text[] "
                                           "|| ''::text)",
                                           pipeline, list)
                               : tr_format("tailrace.claims WHERE pipeline = %s", pipeline);

    TR_TRY(ensure_records(pg, error));
    /* One message, so that a process which is paused here holds no lock. Its commit also makes durable whatever the
     * earlier owner had only published. */
    TR_TRY(tr_pg_run(pg, error,
                     END_EARLIER_OWNERS_SQL
                     "SELECT pg_advisory_xact_lock(hashtextextended('tailrace.claims ' || %s, 0)); DELETE FROM %s;"
                     "INSERT INTO tailrace.claims"
                     " SELECT %s, unnest(ARRAY[%s]::text[]), %" PRId64 ", pg_backend_pid(), now()",
                     taken, pipeline, taken, pipeline, list, owner));

    self->shared = claim->shared;
    self->fence_sql = tr_arena_format(arena,
                                      "SELECT 1 / (count(*) = %zu)::integer AS still_claimed FROM (SELECT FROM "
                                      "tailrace.claims WHERE pipeline = %s AND owner = %" PRId64 " FOR SHARE) held",
                                      count, pipeline, owner);
    /* Sorted, so that daemons which share an entry lock in one order. */
    self->store_sql =
        tr_arena_format(arena,
                        "INSERT INTO tailrace.positions SELECT %s, unnest($1::text[]), unnest($2::text[]) %s"
                        " ON CONFLICT (pipeline, key) DO UPDATE SET value = excluded.value",
                        pipeline, claim->shared ? "ORDER BY 2" : "");
    /* A look-up for each key, where `key = ANY` may compare each with every entry. */
    self->remove_sql =
        tr_arena_format(arena,
                        "DELETE FROM tailrace.positions WHERE ctid = ANY (ARRAY(SELECT (SELECT ctid"
                        " FROM tailrace.positions WHERE pipeline = %s AND key = gone) FROM unnest($1::text[]) gone))",
                        pipeline);
    TR_TRY(tr_pg_load(self, pg, committed, error));
    return tr_pg_drop_uncommitted(self, error);
}

int tr_pg_fail_fenced(const tr_pg_sink *self, tr_error *error)
{
    return tr_fail(error, TR_RETRY, "another process has claimed the sink for pipeline %s",
                   self->database.host->pipeline);
}

/* Some of the unsaved entries. */
typedef struct {
    size_t first, end, removed;
} piece;

/* Adds a parameter: the keys or the values of the entries that are set, or the keys of those that are removed. */
static void add_entries(tr_pg_sink *self, piece entries, bool removed, bool values)
{
    tr_pg_wire *wire = &self->wire;
    tr_pg_wire_begin_array(wire, TR_PG_TEXT_OID,
                           removed ? entries.removed : entries.end - entries.first - entries.removed);
    for (size_t i = entries.first; i < entries.end; i++) {
        const char *key, *value;
        tr_checkpoint_at(&self->database.unsaved, i, &key, &value);
        const char *text = values ? value : key;
        if (text && removed == !value)
            tr_pg_wire_add_element(wire, text, (uint32_t)strlen(text));
    }
    tr_pg_wire_end_array(wire);
}

static int send_entries(tr_pg_sink *self, piece entries, tr_error *error)
{
    for (size_t i = entries.first; i < entries.end; i++) {
        const char *key, *value;
        tr_checkpoint_at(&self->database.unsaved, i, &key, &value);
        entries.removed += !value;
    }
    if (entries.removed) {
        add_entries(self, entries, true, false);
        TR_TRY(tr_pg_wire_send(&self->wire, self->remove_sql, error));
    }
    if (entries.removed == entries.end - entries.first)
        return 0;
    add_entries(self, entries, false, false);
    add_entries(self, entries, false, true);
    return tr_pg_wire_send(&self->wire, self->store_sql, error);
}

int tr_pg_send_position(tr_pg_sink *self, tr_error *error)
{
    enum { ENTRIES_AT_ONCE = 500 };
    tr_pg_wire *wire = &self->wire;
    wire->tag = TR_PG_FOR_FENCE;
    TR_TRY(tr_pg_wire_send(wire, self->fence_sql, error));
    wire->tag = TR_PG_FOR_COMMIT;
    /* Daemons that share entries must lock them in one order, and so in one statement. */
    size_t total = tr_checkpoint_count(&self->database.unsaved), step = self->shared ? total : ENTRIES_AT_ONCE;
    for (size_t first = 0; first < total; first += step) {
        if (first)
            TR_TRY(tr_pg_flush(&wire->pg, error));
        TR_TRY(send_entries(self, (piece){first, TR_MIN(first + step, total)}, error));
    }
    return 0;
}

/* Outside a session. Returns as tr_pg_has_records does. */
static int connect_and_load(tr_pg_sink *self, tr_pg *pg, tr_checkpoint *position, tr_error *error)
{
    TR_TRY(tr_pg_sink_connect(self, pg, "", error));
    int found = tr_pg_has_records(pg, error);
    return found > 0 && tr_pg_load(self, pg, position, error) < 0 ? -1 : found;
}

int tr_pg_peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    TR_AUTO(tr_pg) pg = {0};
    int found = connect_and_load(self, &pg, committed, error);
    tr_database_tell_of_merges(&self->database, committed);
    tr_database_reset(&self->database);
    return found < 0 ? -1 : 0;
}

int tr_pg_forget(tr_sink *sink, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    TR_AUTO(tr_pg) pg = {0};
    TR_AUTO(tr_checkpoint) position = {0};
    TR_AUTO(tr_buffer) sql = {0};
    int found = connect_and_load(self, &pg, &position, error);
    const char *pipeline = tr_pg_literal(&self->database.arena, self->database.host->pipeline);
    tr_buffer_printf(&sql,
                     "DELETE FROM tailrace.claims WHERE pipeline = %s;"
                     "DELETE FROM tailrace.positions WHERE pipeline = %s AND NOT starts_with(key, '" TR_DATABASE_FILLED
                     "');"
                     "UPDATE tailrace.positions SET value = '" TR_DATABASE_STALE "' WHERE pipeline = %s",
                     pipeline, pipeline, pipeline);
    TR_MAP_EACH (entry, &self->database.stagings)
        for (const tr_staging *staging = entry->value; staging; staging = staging->next)
            tr_buffer_printf(&sql, "; DROP TABLE IF EXISTS tailrace.%s, %s", staging->name,
                             tr_pg_superseded_name(staging, &self->database.arena));
    tr_database_reset(&self->database);
    return found <= 0 ? found : tr_pg_run(&pg, error, "%s", tr_buffer_string(&sql));
}
