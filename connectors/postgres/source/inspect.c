#include "connectors/postgres/source/inspect.h"

#include "connectors/postgres/source/messages.h"

enum { OLDEST_VERSION = 140000 };

/* Where faults go: to a list, and their fixes to a script; or only the first, to a string. While `table` is set, the
 * list is the survey's obstacles. */
typedef struct {
    const tr_pg_settings *settings;
    tr_diagnostics *diagnostics;
    tr_buffer *script;
    tr_survey *survey;
    const tr_table *table;
    char *first;
} report;

/* `mend` may be NULL. It follows the text, which then ends in "run". */
static TR_PRINTF(4, 5) void fault(report *self, const char *key, const char *mend, const char *format, ...)
{
    TR_AUTO(tr_buffer) text = {0};
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (mend)
        tr_buffer_printf(&text, " %s", mend);
    if (mend && self->script)
        tr_buffer_printf(self->script, "%s\n", mend);
    if (self->table)
        TR_PUSH(self->survey->obstacles,
                ((tr_obstacle){self->table, tr_arena_string(self->survey->arena, tr_buffer_string(&text))}));
    else if (self->diagnostics)
        tr_diagnose(self->diagnostics, TR_PROBLEM, tr_node_place(self->settings->block, key), "%s",
                    tr_buffer_string(&text));
    else if (!self->first)
        self->first = tr_strdup(tr_buffer_string(&text));
}

static void check_reading(report *self, const tr_pg_entry *entry)
{
    TR_AUTO(tr_arena) arena = {0};
    const char *user = self->settings->connection.username, *role = tr_pg_identifier(&arena, user);
    if (!entry->readable)
        fault(self, "tables",
              tr_arena_format(&arena, "GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %s;",
                              tr_pg_identifier(&arena, entry->schema->namespace_), role, entry->key, role),
              "the role %s cannot read the table %s; run", user, entry->key);
    if (entry->row_security)
        fault(self, "tables", tr_arena_format(&arena, "ALTER ROLE %s BYPASSRLS;", role),
              "the table %s has row-level security, which would hide rows from a copy but not from the stream; run",
              entry->key);
}

/* A wildcard also matches the tables that this one's owner will create beside it. */
static void grant_later_tables(report *self, const tr_pg_entry *entry)
{
    TR_AUTO(tr_arena) arena = {0};
    const char *sql =
        tr_arena_format(&arena, "ALTER DEFAULT PRIVILEGES FOR ROLE %s IN SCHEMA %s GRANT SELECT ON TABLES TO %s;\n",
                        entry->owner, tr_pg_identifier(&arena, entry->schema->namespace_),
                        tr_pg_identifier(&arena, self->settings->connection.username));
    if (!strstr(tr_buffer_string(self->script), sql))
        tr_buffer_add_string(self->script, sql);
}

/* The sink would silently miss what the table's publications leave out. */
static void check_operations(report *self, const tr_pg_catalog *catalog, const tr_pg_entry *entry)
{
    const tr_pg_publication *changes = &catalog->publications[TR_PUBLICATION_CHANGES];
    bool inserts = false;
    for (int role = 0; role < TR_PUBLICATION_COUNT; role++)
        inserts |= entry->published_in[role] && catalog->publications[role].publishes_inserts;
    if (inserts && (entry->schema->append_only || (changes->publishes_changes && changes->publishes_truncate)))
        return;
    TR_AUTO(tr_arena) arena = {0};
    const char *name = self->settings->publication;
    if (!entry->published_in[TR_PUBLICATION_CHANGES])
        fault(self, "tables", NULL, "the publication %s does not publish the inserts of %s",
              self->settings->insert_publication, entry->key);
    else
        fault(self, "tables", NULL,
              "the publication %s leaves out some changes of %s. If only its inserts matter, name it in "
              "tables.append-only. Or else, once every table in the publication has a replica identity, run ALTER "
              "PUBLICATION %s SET (publish = 'insert, update, delete, truncate');",
              name, entry->key, tr_pg_identifier(&arena, name));
}

static void report_unpublished(report *self, const tr_pg_catalog *catalog, const tr_pg_entry *entry)
{
    const tr_pg_settings *settings = self->settings;
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg_publication_role role = tr_pg_entry_role(entry);
    if (tr_pg_catalog_manages(catalog)) {
        if (entry->owned || !catalog->publications[TR_PUBLICATION_CHANGES].oid)
            return;
        tr_pg_add_alter_publication(&sql, settings, role, "ADD", entry->key);
        fault(self, "tables", tr_buffer_string(&sql),
              "the role %s does not own the table %s, so it cannot publish it; as an administrator, run",
              settings->connection.username, entry->key);
    } else if (!catalog->publications[role].oid && entry->schema->append_only && entry->lacks_identity) {
        fault(self, "tables", NULL,
              "the table %s is not in the publication %s, and has no replica identity. Give it one and add it; or, "
              "before the slot is made, add it to a publication %s that has publish = 'insert, truncate'",
              entry->key, settings->publication, settings->insert_publication);
    } else {
        tr_pg_add_alter_publication(&sql, settings, catalog->publications[role].oid ? role : TR_PUBLICATION_CHANGES,
                                    "ADD", entry->key);
        fault(self, "tables", tr_buffer_string(&sql),
              "the table %s is not in the publication %s, which tailrace did not make and so leaves alone; name it in "
              "tables.exclude, or run",
              entry->key, settings->publication);
    }
}

static void check_table(report *self, const tr_pg_catalog *catalog, const tr_pg_entry *entry, bool copying)
{
    if (entry->unfit)
        fault(self, "tables", entry->mend, "the table %s %s", entry->key, entry->unfit);
    if (copying)
        check_reading(self, entry);
    /* Without a fix that comes first, publishing it would break the application. */
    if (tr_pg_settings_stream(self->settings) && (!entry->unfit || entry->mend))
        (tr_pg_entry_is_published(entry) ? check_operations : report_unpublished)(self, catalog, entry);
}

char *tr_pg_obstacle(const tr_pg_catalog *catalog, const tr_pg_entry *entry, bool copying)
{
    report self = {catalog->settings};
    check_table(&self, catalog, entry, copying);
    return self.first;
}

static const char server_query[] =
    "SELECT current_setting('wal_level'), pg_is_in_recovery(), rds.oid IS NOT NULL,"
    " me.rolsuper OR me.rolreplication OR coalesce(pg_has_role(rds.oid, 'MEMBER'), false),"
    " current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),"
    " current_setting('max_slot_wal_keep_size') = '-1', has_database_privilege(current_database(), 'CREATE'),"
    " slot.slot_name IS NOT NULL, slot.wal_status = 'lost', current_setting('max_wal_senders')::int"
    " FROM pg_roles me LEFT JOIN pg_roles rds ON rds.rolname = 'rds_replication'"
    " LEFT JOIN pg_replication_slots slot ON slot.slot_name = $1 WHERE me.rolname = current_user";
enum { WAL_LEVEL, STANDBY, ON_RDS, REPLICATES, SLOTS, SLOTS_USED, UNLIMITED, CREATES, HAS_SLOT, SLOT_LOST, SENDERS };

static void check_replication(report *self, const PGresult *server)
{
    TR_AUTO(tr_arena) arena = {0};
    const tr_pg_settings *settings = self->settings;
    const char *user = settings->connection.username, *role = tr_pg_identifier(&arena, user);
    bool on_rds = tr_pg_bool(server, 0, ON_RDS), has_slot = tr_pg_bool(server, 0, HAS_SLOT);
    if (tr_pg_bool(server, 0, STANDBY))
        fault(self, "hostname", NULL, "the source is a standby; name the primary, or every host with commas between");
    if (!tr_same(PQgetvalue(server, 0, WAL_LEVEL), "logical"))
        fault(self, "hostname", on_rds ? NULL : "ALTER SYSTEM SET wal_level = logical;",
              "the source's wal_level is %s, not logical; %s", PQgetvalue(server, 0, WAL_LEVEL),
              on_rds ? "set rds.logical_replication to 1 in its parameter group, and reboot it"
                     : "restart the server after you run");
    if (!tr_pg_bool(server, 0, REPLICATES))
        fault(self, "username",
              on_rds ? tr_arena_format(&arena, "GRANT rds_replication TO %s;", role)
                     : tr_arena_format(&arena, "ALTER ROLE %s REPLICATION;", role),
              "the role %s may not use replication; run", user);
    if (!tr_pg_int(server, 0, SENDERS))
        fault(self, "hostname", "ALTER SYSTEM SET max_wal_senders = 10;",
              "the source's max_wal_senders is 0; restart the server after you run");

    if (settings->startup == TR_STARTUP_COMMITTED_OFFSET && !has_slot)
        fault(self, "slot.name", NULL, "committed-offset takes over a slot, but there is no slot %s", settings->slot);
    else if (!has_slot && tr_pg_int(server, 0, SLOTS_USED) >= tr_pg_int(server, 0, SLOTS))
        fault(self, "slot.name",
              tr_arena_format(&arena, "ALTER SYSTEM SET max_replication_slots = %d;",
                              (int)tr_pg_int(server, 0, SLOTS) + 10),
              "the source has no free replication slot; drop one, or restart the server after you run");
    if (tr_pg_bool(server, 0, SLOT_LOST))
        fault(self, "slot.name", NULL,
              "the server has invalidated the slot %s, so changes are lost (see max_slot_wal_keep_size); run `tailrace "
              "drop` and then run the pipeline again, which copies every table anew",
              settings->slot);
    if (tr_pg_bool(server, 0, UNLIMITED))
        tr_diagnose(
            self->diagnostics, TR_WARNING, TR_NOWHERE,
            "the source's max_slot_wal_keep_size is unlimited, so the slot can fill its disk while the pipeline is "
            "stopped; to bound that, run ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();");
}

/* A role that may not make the publications gets a script with which an administrator does. */
static void check_creation(report *self, const tr_pg_catalog *catalog, bool may_create, int server_version)
{
    const tr_pg_settings *settings = self->settings;
    const char *foreign = NULL;
    TR_AUTO(tr_buffer) sql = {0};
    for (int role = 0; role < TR_PUBLICATION_COUNT; role++) {
        tr_buffer_add_string(&sql, role ? " " : "");
        tr_pg_add_create_publication(&sql, settings, role, server_version);
    }
    TR_MAP_EACH (each, &catalog->entries) {
        const tr_pg_entry *entry = each->value;
        foreign = foreign || entry->owned ? foreign : entry->key;
        if (entry->unfit && !entry->mend)
            continue;
        tr_buffer_add_char(&sql, ' ');
        tr_pg_add_alter_publication(&sql, settings, tr_pg_entry_role(entry), "ADD", entry->key);
    }
    if (foreign || !may_create)
        fault(self, "username", tr_buffer_string(&sql),
              "the role %s cannot create the publication %s, because it %s %s; as an administrator, run",
              settings->connection.username, settings->publication,
              foreign ? "does not own the table" : "lacks CREATE on the database",
              foreign ? foreign : settings->database);
}

static void check_publication(report *self, const tr_pg_catalog *catalog, bool may_create, int server_version)
{
    const tr_pg_settings *settings = self->settings;
    const tr_pg_publication *publication = &catalog->publications[TR_PUBLICATION_CHANGES];
    if (!publication->oid && settings->startup == TR_STARTUP_COMMITTED_OFFSET)
        fault(self, "publication.name", NULL, "there is no publication %s", settings->publication);
    else if (!publication->oid && settings->publication_given && settings->host->sink_name)
        fault(self, "publication.name", NULL,
              "there is no publication %s, and the sinks of a list can share only one that you maintain; create it, or "
              "leave publication.name out to have one made for each sink",
              settings->publication);
    else if (!publication->oid)
        check_creation(self, catalog, may_create, server_version);
}

int tr_pg_survey(tr_pg_catalog *catalog, tr_pg *pg, tr_survey *survey, tr_diagnostics *diagnostics, tr_error *error)
{
    const tr_pg_settings *settings = catalog->settings;
    report self = {settings, diagnostics, survey->sql, survey};
    int version = PQserverVersion(pg->raw);
    if (version < OLDEST_VERSION) {
        fault(&self, "hostname", NULL, "the source is PostgreSQL %s, and tailrace needs 14 or later",
              PQparameterStatus(pg->raw, "server_version"));
        return 0;
    }
    TR_AUTO(PGresult) *server = NULL;
    catalog->without_inserts = settings->startup == TR_STARTUP_COMMITTED_OFFSET;
    TR_TRY(tr_pg_query(pg, server_query, TR_PG_PARAMETERS(settings->slot), &server, error));
    TR_TRY(tr_pg_catalog_refresh(catalog, pg, error));
    if (tr_pg_settings_stream(settings))
        check_replication(&self, server);
    TR_MAP_EACH (each, &catalog->entries) {
        const tr_pg_entry *entry = each->value;
        self.table = tr_pg_schema_table(entry->schema, settings, survey->arena);
        TR_PUSH(survey->tables, self.table);
        check_table(&self, catalog, entry, true);
        if (self.script && !entry->readable && self.table->selection == TR_MATCHED)
            grant_later_tables(&self, entry);
    }
    self.table = NULL;
    if (settings->message_prefixes.count)
        TR_PUSH(survey->tables, tr_pg_messages_table(settings, survey->arena));
    TR_MAP_EACH (each, &catalog->split.parents)
        TR_PUSH(survey->split, tr_table_copy(survey->arena, each->value));
    const tr_pg_unselected *unselected = &catalog->unselected;
    for (size_t i = 0; i < unselected->excluded.count; i++)
        TR_PUSH(survey->tables, tr_table_copy(survey->arena, unselected->excluded.items[i]));
    for (size_t i = 0; i < unselected->missing.count; i++)
        TR_PUSH(survey->missing, tr_arena_string(survey->arena, unselected->missing.items[i]));
    for (size_t i = 0; i < unselected->others.count; i++)
        TR_PUSH(survey->others, tr_arena_string(survey->arena, unselected->others.items[i]));
    if (tr_pg_settings_stream(settings))
        check_publication(&self, catalog, tr_pg_bool(server, 0, CREATES), version);
    if (!catalog->entries.entries.count && !settings->message_prefixes.count)
        tr_diagnose(diagnostics, TR_WARNING, tr_node_place(settings->block, "tables"),
                    "no table of the database %s matches; any name is written \\.*, as in %s.public.\\.*",
                    settings->database, settings->database);
    survey->complete = true;
    return 0;
}
