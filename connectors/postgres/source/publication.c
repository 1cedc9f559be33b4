/* The publications that tailrace makes: explicit lists, so that no table is published without a replica identity. */
#include "connectors/postgres/source/inspect.h"
#include "connectors/postgres/source/session.h"
#include "core/base/log.h"

static const char *publication_name(const tr_pg_settings *settings, tr_pg_publication_role role)
{
    return role == TR_PUBLICATION_INSERTS ? settings->insert_publication : settings->publication;
}

/* Partitions are published under their own names: only so does the stream show the TRUNCATE of one, and the true
 * replica identity of each. */
void tr_pg_add_create_publication(tr_buffer *sql, const tr_pg_settings *settings, tr_pg_publication_role role,
                                  int server_version)
{
    tr_buffer_add_string(sql, "CREATE PUBLICATION ");
    tr_pg_add_identifier(sql, publication_name(settings, role));
    tr_buffer_printf(sql, " WITH (publish = 'insert, %struncate'%s);",
                     role == TR_PUBLICATION_INSERTS ? "" : "update, delete, ",
                     server_version >= 180000 ? ", publish_generated_columns = stored" : "");
}

void tr_pg_add_alter_publication(tr_buffer *sql, const tr_pg_settings *settings, tr_pg_publication_role role,
                                 const char *verb, const char *table)
{
    tr_buffer_add_string(sql, "ALTER PUBLICATION ");
    tr_pg_add_identifier(sql, publication_name(settings, role));
    tr_buffer_printf(sql, " %s TABLE ONLY %s;", verb, table);
}

int tr_pg_create_publications(tr_pg_session *session, tr_error *error)
{
    const tr_pg_settings *settings = session->settings;
    tr_pg_catalog *catalog = &session->catalog;
    TR_TRY(tr_pg_catalog_refresh(catalog, &session->control, error));
    if (!tr_pg_catalog_manages(catalog))
        return 0;
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) sql = {0};
    for (int role = 0; role < TR_PUBLICATION_COUNT; role++) {
        if (catalog->publications[role].ours)
            continue;
        tr_pg_add_create_publication(&sql, settings, role, PQserverVersion(session->control.raw));
        tr_buffer_printf(&sql, "COMMENT ON PUBLICATION %s IS %s;",
                         tr_pg_identifier(&arena, publication_name(settings, role)),
                         tr_pg_literal(&arena, tr_pg_publication_mark(settings, &arena)));
    }
    if (sql.length && tr_pg_catalog_add_publications(catalog, &session->control, tr_buffer_string(&sql), error) < 0)
        return tr_wrap(error, "creating the publication %s", settings->publication);
    return tr_pg_maintain_publications(session, error);
}

typedef struct {
    TR_LIST(char *) statements;
} script;

static void script_clear(script *self)
{
    for (size_t i = 0; i < self->statements.count; i++)
        free(self->statements.items[i]);
    free(self->statements.items);
}
TR_DEFINE_AUTO_VALUE(script, script_clear)

static void script_add(script *self, const tr_pg_settings *settings, tr_pg_publication_role role, const char *verb,
                       const char *table)
{
    tr_buffer sql = {0};
    tr_pg_add_alter_publication(&sql, settings, role, verb, table);
    TR_PUSH(self->statements, tr_buffer_string(&sql));
}

/* Returns 0 if a table was locked, or has changed since the catalog was read. A later review tries again. */
static int try_statements(tr_pg_session *session, char *const *statements, size_t count, tr_error *error)
{
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(PGresult) *result = NULL;
    tr_buffer_add_string(&sql, "SET LOCAL lock_timeout = '1500ms';");
    for (size_t i = 0; i < count; i++)
        tr_buffer_add_string(&sql, statements[i]);
    if (tr_pg_query(&session->control, tr_buffer_string(&sql), TR_PG_NO_PARAMETERS, &result, error) == 0)
        return 1;
    static const char *const passing[] = {"55P03", "40P01", "42P01", "3F000", "42704", "42710"};
    for (size_t i = 0; i < TR_COUNT(passing); i++) {
        if (tr_pg_state_is(result, passing[i])) {
            if (count == 1)
                tr_log(TR_LOG_INFO, "%s will be tried again: %s", statements[0], error->message);
            return 0;
        }
    }
    return tr_wrap(error, "changing the publication %s", session->settings->publication);
}

static int run_script(tr_pg_session *session, const script *self, tr_error *error)
{
    enum { AT_ONCE = 50 };
    for (size_t first = 0; first < self->statements.count; first += AT_ONCE) {
        size_t count = TR_MIN(self->statements.count - first, AT_ONCE);
        int done = try_statements(session, self->statements.items + first, count, error);
        TR_TRY(done);
        for (size_t i = 0; i < count && !done && count > 1; i++)
            TR_TRY(try_statements(session, self->statements.items + first + i, 1, error));
        TR_TRY(tr_pg_keep_alive(session, error));
    }
    return 0;
}

static int list_removals(tr_pg_session *session, script *changes, tr_error *error)
{
    const tr_pg_settings *settings = session->settings;
    TR_AUTO(PGresult) *members = NULL;
    TR_TRY(tr_pg_query(&session->control,
                       "SELECT p.pubname = $2, r.prrelid, r.prrelid::regclass"
                       " FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid"
                       " WHERE p.pubname IN ($1, $2)",
                       TR_PG_PARAMETERS(settings->publication, settings->insert_publication), &members, error));
    for (int row = 0; row < PQntuples(members); row++) {
        tr_pg_publication_role role = tr_pg_bool(members, row, 0) ? TR_PUBLICATION_INSERTS : TR_PUBLICATION_CHANGES;
        const tr_pg_entry *entry = tr_pg_catalog_find(&session->catalog, tr_pg_int(members, row, 1));
        if (session->catalog.publications[role].ours &&
            (!entry || tr_pg_entry_role(entry) != role || (entry->lacks_identity && role == TR_PUBLICATION_CHANGES)))
            script_add(changes, settings, role, "DROP", PQgetvalue(members, row, 2));
    }
    return 0;
}

int tr_pg_maintain_publications(tr_pg_session *session, tr_error *error)
{
    enum { RETRY_MS = 10000 };
    tr_pg_catalog *catalog = &session->catalog;
    if (!catalog->publications[TR_PUBLICATION_CHANGES].ours || session->publishing.maintained == catalog->generation)
        return 0;
    if (session->publishing.obstructed == catalog->generation && tr_monotonic_ms() < session->publishing.retry_ms)
        return 0;
    TR_AUTO(script) changes = {0};
    TR_TRY(list_removals(session, &changes, error));
    TR_MAP_EACH (each, &catalog->entries) {
        const tr_pg_entry *entry = each->value;
        tr_pg_publication_role role = tr_pg_entry_role(entry);
        if (!entry->published_in[role] && !entry->unfit && entry->owned && catalog->publications[role].ours)
            script_add(&changes, session->settings, role, "ADD", entry->key);
    }
    if (!changes.statements.count) {
        session->publishing.maintained = catalog->generation;
        return 0;
    }
    TR_TRY(run_script(session, &changes, error));
    /* Success changes the catalog. Each failure holds the stream up for the lock's timeout. */
    session->publishing.obstructed = catalog->generation;
    session->publishing.retry_ms = tr_monotonic_ms() + RETRY_MS;
    return tr_pg_catalog_refresh(catalog, &session->control, error);
}
