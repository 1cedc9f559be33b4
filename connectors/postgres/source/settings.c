#include "connectors/postgres/source/settings.h"

#include <inttypes.h>
#include <strings.h>

#include "core/nearest.h"

#define CONFIG tr_pg_source_config
#define NO_CHUNKS "a table is read by one COPY, which resumes by key"
#define NO_FORMAT "values keep PostgreSQL's own form; the sink's format decides how they are written"
#define NO_QUEUE "batches and queues size themselves"
#define NO_BEAT "an idle pipeline moves its slot on without writing to a table"
#define NO_RETRIES "once connected, tailrace retries without end"
#define NO_DRIVER "libpq has no need of it"
#define USE_PROJECTION "use a transform rule with a projection"
#define USE_TABLES "use tables and tables.exclude"

const tr_option tr_pg_source_options[] = {
    TR_PG_OPTIONS(CONFIG, connection),
    TR_STRING(CONFIG, tables, "tables", .required = true,
              .doc = "The tables to capture, as patterns of the form `database.schema.table` with one database."),
    TR_STRING(CONFIG, exclude, "tables.exclude", .doc = "Tables to leave out."),
    TR_STRING(CONFIG, append_only, "tables.append-only",
              .doc = "Tables whose updates and deletes are not captured. They need no replica identity."),
    TR_STRING(CONFIG, slot, "slot.name", .required = true,
              .doc = "The replication slot, which no other pipeline may use: lower-case letters, digits and `_`."),
    TR_BOOL(CONFIG, failover, "slot.failover", .fallback = "true",
            .doc = "On PostgreSQL 17 and later, creates a slot that standbys can keep a copy of."),
    TR_STRING(CONFIG, publication, "publication.name",
              .doc = "A publication that exists is used as it is; otherwise tailrace makes and maintains it. "
                     "The default is `tailrace_` and the slot's name."),
    TR_CHOICE(CONFIG, startup, "scan.startup.mode",
              .choices = TR_CHOICES("initial", "snapshot", "latest-offset", "committed-offset"),
              .doc = "How the first run begins: `initial` (the default) copies and then streams, `snapshot` copies and "
                     "ends, `latest-offset` streams from now, and `committed-offset` takes over an existing slot."),
    TR_BOOL(CONFIG, database_in_id, "table-id.include-database", .fallback = "false",
            .doc = "Names tables `database.schema.table` instead of `schema.table`."),
    TR_STRING(CONFIG, metadata, "metadata.list",
              .doc = "More columns for expressions, separated by commas: `op_ts`, `table_name`, `schema_name`, "
                     "`database_name`, `row_kind`."),
    TR_DURATION(CONFIG, heartbeat_ms, "heartbeat.interval", .fallback = "10s",
                .doc = "How often a pipeline with no changes lets the server remove WAL."),
    TR_DURATION(CONFIG, connect_timeout_ms, "connect.timeout", .fallback = "10s",
                .doc = "How long to wait for each host to accept a connection."),
    TR_DURATION(CONFIG, silence_ms, "connect.silence-timeout", .fallback = "30s",
                .doc = "How long a connection may be silent before it is given up and made again."),
    TR_INT(CONFIG, retries, "connect.max-retries", .fallback = "3", .min = 0, .max = INT32_MAX,
           .doc = "Retries before the first connection. After it, retries have no end."),
    TR_CHOICE(CONFIG, plugin, "decoding.plugin.name", .choices = TR_CHOICES("pgoutput"), .fallback = "pgoutput",
              .doc = "Only `pgoutput`, which every server has."),

    TR_HARMLESS("server-time-zone", "instants are read in UTC; pipeline.local-time-zone is the zone of expressions"),
    TR_HARMLESS("schema-change.enabled", "schema changes are always found; see pipeline.schema.change.behavior"),
    TR_HARMLESS("connection.pool.size", "the source uses at most three connections"),
    TR_HARMLESS("chunk-meta.group.size", NO_CHUNKS),
    TR_HARMLESS("chunk-key.even-distribution.factor.upper-bound", NO_CHUNKS),
    TR_HARMLESS("chunk-key.even-distribution.factor.lower-bound", NO_CHUNKS),
    TR_HARMLESS("scan.snapshot.fetch.size", NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.enabled", NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.chunk.size", NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.chunk.key-column", NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.unbounded-chunk-first.enabled", NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.backfill.skip", "a change made during a copy always arrives once"),
    TR_HARMLESS("scan.incremental.close-idle-reader.enabled", "a copy's connection always closes when it ends"),
    TR_HARMLESS("scan.lsn-commit.checkpoints-num-delay", "a position is confirmed once the sink has committed it"),
    TR_HARMLESS("scan.newly-added-table.enabled", "a table that the pattern gains is always copied"),
    TR_HARMLESS("scan.include-partitioned-tables.enabled", "a partitioned table is always captured as one table"),
    TR_PREFIX(CONFIG, debezium, "debezium.", .secret = true,
              .doc = "Debezium's keys. Each is translated, accepted with a warning, or refused with its replacement."),
    TR_PREFIX(CONFIG, jdbc, "jdbc.properties.", .secret = true,
              .doc = "The JDBC driver's keys, treated likewise. TLS settings become `properties.*`."),
    {0},
};

typedef enum { PROPERTY, HARMLESS, REFUSED, PUBLICATION, SNAPSHOT_MODE, HEARTBEAT, SSL_SWITCH, ONLY } treatment;

/* A key that ends in a dot is a prefix. `text` is libpq's name, the reason, the replacement, or the one value that
 * describes what tailrace does anyway. */
typedef struct {
    const char *key;
    treatment treatment;
    const char *text;
} foreign_key;

static const foreign_key debezium_keys[] = {
    {"database.sslmode", PROPERTY, "sslmode"},
    {"database.sslcert", PROPERTY, "sslcert"},
    {"database.sslkey", PROPERTY, "sslkey"},
    {"database.sslpassword", PROPERTY, "sslpassword"},
    {"database.sslrootcert", PROPERTY, "sslrootcert"},
    {"database.tcpKeepAlive", HARMLESS, "TCP keep-alives are on"},
    {"publication.name", PUBLICATION},
    {"publication.autocreate.mode", HARMLESS, "a publication that exists is used as it is, and a missing one is made"},
    {"snapshot.mode", SNAPSHOT_MODE},
    {"heartbeat.interval.ms", HEARTBEAT},
    {"plugin.name", ONLY, "pgoutput"},
    {"slot.drop.on.stop", ONLY, "false"},
    {"slot.drop_on_stop", ONLY, "false"},
    {"skipped.operations", ONLY, "none"},
    {"event.processing.failure.handling.mode", ONLY, "fail"},
    {"heartbeat.action.query", HARMLESS, NO_BEAT},
    {"status.update.interval.ms", HARMLESS, NO_BEAT},
    {"xmin.fetch.interval.ms", HARMLESS, NO_BEAT},
    {"slot.max.retries", HARMLESS, NO_RETRIES},
    {"slot.retry.delay.ms", HARMLESS, NO_RETRIES},
    {"errors.max.retries", HARMLESS, NO_RETRIES},
    {"retriable.restart.connector.wait.ms", HARMLESS, NO_RETRIES},
    {"max.batch.size", HARMLESS, NO_QUEUE},
    {"max.queue.size", HARMLESS, NO_QUEUE},
    {"max.queue.size.in.bytes", HARMLESS, NO_QUEUE},
    {"poll.interval.ms", HARMLESS, NO_QUEUE},
    {"snapshot.fetch.size", HARMLESS, NO_CHUNKS},
    {"snapshot.max.threads", HARMLESS, NO_CHUNKS},
    {"snapshot.lock.timeout.ms", HARMLESS, "a copy gives way to whatever waits for its lock"},
    {"snapshot.locking.mode", HARMLESS, "a copy gives way to whatever waits for its lock"},
    {"decimal.handling.mode", HARMLESS, NO_FORMAT},
    {"time.precision.mode", HARMLESS, NO_FORMAT},
    {"binary.handling.mode", HARMLESS, NO_FORMAT},
    {"hstore.handling.mode", HARMLESS, NO_FORMAT},
    {"interval.handling.mode", HARMLESS, NO_FORMAT},
    {"include.unknown.datatypes", HARMLESS, "columns of every type are captured"},
    {"schema.refresh.mode", HARMLESS, "schema changes are always found"},
    {"include.schema.changes", HARMLESS, "schema changes are always found"},
    {"include.schema.comments", HARMLESS, "comments are always read"},
    {"tombstones.on.delete", REFUSED, "use the kafka sink's tombstones"},
    {"slot.name", REFUSED, "use slot.name"},
    {"column.", REFUSED, USE_PROJECTION},
    {"table.", REFUSED, USE_TABLES},
    {"schema.", REFUSED, USE_TABLES},
    {"message.key.columns", REFUSED, "use a transform rule with primary-keys"},
    {"snapshot.select.statement.overrides", REFUSED, "use a transform rule with a filter"},
    {"snapshot.select.statement.overrides.", REFUSED, "use a transform rule with a filter"},
    {"replica.identity.autoset.values", REFUSED, "run ALTER TABLE ... REPLICA IDENTITY at the source"},
    {"database.", REFUSED, "use hostname, port, username, password or properties.*"},
    {"", REFUSED, "tailrace has nothing like it, so remove it"},
    {0},
};

static const foreign_key jdbc_keys[] = {
    {"ssl", SSL_SWITCH},
    {"useSSL", SSL_SWITCH},
    {"sslmode", PROPERTY, "sslmode"},
    {"sslcert", PROPERTY, "sslcert"},
    {"sslkey", PROPERTY, "sslkey"},
    {"sslpassword", PROPERTY, "sslpassword"},
    {"sslrootcert", PROPERTY, "sslrootcert"},
    {"gssEncMode", PROPERTY, "gssencmode"},
    {"channelBinding", PROPERTY, "channel_binding"},
    {"kerberosServerName", PROPERTY, "krbsrvname"},
    {"ApplicationName", PROPERTY, "application_name"},
    {"connectTimeout", PROPERTY, "connect_timeout"},
    {"loginTimeout", PROPERTY, "connect_timeout"},
    {"options", PROPERTY, "options"},
    {"targetServerType", ONLY, "primary"},
    {"socketTimeout", HARMLESS, "connect.silence-timeout finds a silent connection"},
    {"tcpKeepAlive", HARMLESS, "TCP keep-alives are on"},
    {"currentSchema", HARMLESS, "every name is qualified"},
    {"defaultRowFetchSize", HARMLESS, NO_CHUNKS},
    {"prepareThreshold", HARMLESS, NO_DRIVER},
    {"preferQueryMode", HARMLESS, NO_DRIVER},
    {"assumeMinServerVersion", HARMLESS, NO_DRIVER},
    {"reWriteBatchedInserts", HARMLESS, NO_DRIVER},
    {"binaryTransfer", HARMLESS, NO_DRIVER},
    {"stringtype", HARMLESS, NO_DRIVER},
    {"", REFUSED, "use the libpq parameter that does the same, as properties.NAME"},
    {0},
};

typedef struct {
    tr_pg_settings *settings;
    const tr_pg_source_config *config;
    tr_findings *findings;
    tr_pair *properties; /* the settings' own, with room for all */
    const char *key;     /* the one being translated */
    tr_place place;
} translation;

static void add_property(translation *self, const char *name, const char *value)
{
    self->properties[self->settings->connection.properties.count++] = (tr_pair){name, value};
}

static void translate_snapshot_mode(translation *self, const char *value)
{
    int mode = !strcasecmp(value, "initial")                                  ? TR_STARTUP_INITIAL
               : !strcasecmp(value, "initial_only")                           ? TR_STARTUP_SNAPSHOT
               : !strcasecmp(value, "never") || !strcasecmp(value, "no_data") ? TR_STARTUP_LATEST_OFFSET
                                                                              : -1;
    int given = self->config->startup;
    bool agrees = given == mode || (given == TR_STARTUP_COMMITTED_OFFSET && mode == TR_STARTUP_LATEST_OFFSET);
    if (mode < 0 || (given >= 0 && !agrees))
        tr_find(self->findings, TR_PROBLEM, self->place, "%s cannot be honoured; use scan.startup.mode alone",
                self->key);
    else if (given < 0)
        self->settings->startup = mode;
}

static void translate(translation *self, const foreign_key *rule, const char *value)
{
    tr_pg_settings *settings = self->settings;
    char *end;
    switch (rule->treatment) {
    case PROPERTY:
        add_property(self, rule->text, value);
        break;
    case SSL_SWITCH:
        /* The driver takes this to mean verify-full, unless sslmode says otherwise. */
        if (strcasecmp(value, "false") == 0)
            tr_find(self->findings, TR_WARNING, self->place, "%s has no effect: TLS is used if the server offers it",
                    self->key);
        else if (!tr_pairs_get(self->config->jdbc, "sslmode") &&
                 !tr_pairs_get(self->config->debezium, "database.sslmode"))
            add_property(self, "sslmode", "verify-full");
        break;
    case PUBLICATION:
        if (settings->publication && !tr_same(settings->publication, value))
            tr_find(self->findings, TR_PROBLEM, self->place, "%s differs from publication.name; remove one", self->key);
        settings->publication = value;
        break;
    case SNAPSHOT_MODE:
        translate_snapshot_mode(self, value);
        break;
    case HEARTBEAT:
        settings->heartbeat_ms = strtoll(value, &end, 10);
        if (*end || end == value || settings->heartbeat_ms < 0)
            tr_find(self->findings, TR_PROBLEM, self->place, "%s must be a number of milliseconds", self->key);
        break;
    case ONLY:
        if (strcasecmp(value, rule->text) != 0)
            tr_find(self->findings, TR_PROBLEM, self->place, "%s can only be %s; remove it", self->key, rule->text);
        break;
    case HARMLESS:
        tr_find(self->findings, TR_WARNING, self->place, "%s has no effect: %s", self->key, rule->text);
        break;
    case REFUSED:
        tr_find(self->findings, TR_PROBLEM, self->place, "%s cannot be honoured: %s", self->key, rule->text);
    }
}

static bool covers(const char *rule, const char *key)
{
    size_t length = strlen(rule);
    return !length || rule[length - 1] == '.' ? tr_starts_with(key, rule) : !strcasecmp(rule, key);
}

static void translate_all(translation *self, const char *prefix, tr_pairs pairs, const foreign_key *rules)
{
    for (size_t i = 0; i < pairs.count; i++) {
        self->key = tr_arena_format(&self->settings->arena, "%s%s", prefix, pairs.items[i].key);
        const tr_node *node = tr_node_get(self->settings->block, self->key);
        self->place = node ? node->key_place : tr_node_place(self->settings->block, self->key);
        const foreign_key *rule = rules;
        while (!covers(rule->key, pairs.items[i].key))
            rule++;
        translate(self, rule, pairs.items[i].value);
    }
}

/* Of two values for a parameter libpq takes the later, so `properties.*` come last. */
static void read_foreign_keys(tr_pg_settings *settings, const tr_pg_source_config *config, tr_findings *findings)
{
    tr_pairs given = config->connection.properties;
    size_t most = 1 + config->debezium.count + config->jdbc.count + given.count;
    translation self = {settings, config, findings, TR_NEW(&settings->arena, tr_pair, most)};
    settings->connection.properties = (tr_pairs){self.properties, 0};
    add_property(&self, "connect_timeout",
                 tr_arena_format(&settings->arena, "%" PRId64, (config->connect_timeout_ms + 999) / 1000));
    translate_all(&self, "debezium.", config->debezium, debezium_keys);
    translate_all(&self, "jdbc.properties.", config->jdbc, jdbc_keys);
    for (size_t i = 0; i < given.count; i++)
        add_property(&self, given.items[i].key, given.items[i].value);
}

static void read_pattern(tr_pg_settings *settings, const char *key, const char *text, tr_pattern **pattern,
                         tr_findings *findings)
{
    tr_error error;
    tr_place place = tr_node_place(settings->block, key);
    if (!text || (!*text && pattern != &settings->tables))
        return;
    if (tr_pattern_compile(text, place, pattern, &error) < 0) {
        tr_find_error(findings, &error);
        return;
    }
    for (size_t i = 0; i < tr_pattern_alternatives(*pattern); i++)
        if (tr_pattern_parts(*pattern, i) != 3 && (pattern == &settings->tables || tr_pattern_parts(*pattern, i) != 2))
            tr_find(findings, TR_PROBLEM, place,
                    "each pattern of %s must be database.schema.table, as in shop.public.orders or shop.public.\\.*",
                    key);
}

static void read_database(tr_pg_settings *settings, tr_findings *findings)
{
    for (size_t i = 0; settings->tables && i < tr_pattern_alternatives(settings->tables); i++) {
        const char *name = tr_pattern_part(settings->tables, i, 0);
        if (tr_pattern_parts(settings->tables, i) != 3)
            continue;
        if (strpbrk(name, "*+?|()[]{}^\\") || (settings->database && !tr_same(settings->database, name)))
            tr_find(findings, TR_PROBLEM, tr_node_place(settings->block, "tables"),
                    "a slot reads one database, so every pattern of tables must begin with the same plain name");
        settings->database = name;
    }
}

static void read_metadata(tr_pg_settings *settings, const char *list, tr_findings *findings)
{
    static const char *const known[] = {"op_ts", "table_name", "schema_name", "database_name", "row_kind"};
    const char **names = TR_NEW(&settings->arena, const char *, list ? strlen(list) : 0);
    settings->metadata.items = names;
    for (char *rest = tr_arena_string(&settings->arena, list), *name; (name = strsep(&rest, ", "));) {
        tr_nearest nearest = {.wanted = name};
        size_t i = 0;
        for (; i < TR_COUNT(known) && strcasecmp(known[i], name) != 0; i++)
            tr_nearest_offer(&nearest, known[i]);
        if (i < TR_COUNT(known))
            names[settings->metadata.count++] = known[i];
        else if (*name)
            tr_find(findings, TR_PROBLEM, tr_node_place(settings->block, "metadata.list"),
                    "metadata.list takes op_ts, table_name, schema_name, database_name and row_kind, not %s%s", name,
                    tr_nearest_hint(&nearest));
    }
}

/* The server cuts names to 63 bytes, so one that is too long ends in a hash of the whole. */
static const char *bounded_name(tr_arena *arena, const char *prefix, const char *name, const char *suffix)
{
    enum { LIMIT = 63, HASH = 9 };
    int room = LIMIT - (int)(strlen(prefix) + strlen(suffix));
    if ((int)strlen(name) <= room)
        return tr_arena_format(arena, "%s%s%s", prefix, name, suffix);
    for (room -= HASH; (name[room] & 0xc0) == 0x80;)
        room--;
    return tr_arena_format(arena, "%s%.*s_%08x%s", prefix, room, name, (unsigned)tr_hash(name, strlen(name), 0),
                           suffix);
}

static void read_names(tr_pg_settings *settings, tr_findings *findings)
{
    size_t length = strlen(settings->slot);
    if (!length || length > 63 || strspn(settings->slot, "abcdefghijklmnopqrstuvwxyz0123456789_") != length)
        tr_find(findings, TR_PROBLEM, tr_node_place(settings->block, "slot.name"),
                "slot.name must be 1 to 63 lower-case letters, digits and underscores");
    settings->publication_given = settings->publication != NULL;
    if (!settings->publication)
        settings->publication = bounded_name(&settings->arena, "tailrace_", settings->slot, "");
    if (!*settings->publication || strlen(settings->publication) > 63)
        tr_find(findings, TR_PROBLEM, tr_node_place(settings->block, "publication.name"),
                "publication.name must be 1 to 63 bytes long");
    settings->insert_publication = bounded_name(&settings->arena, "", settings->publication, "_inserts");
    if (settings->startup == TR_STARTUP_COMMITTED_OFFSET && !settings->publication_given)
        tr_find(findings, TR_PROBLEM, tr_node_place(settings->block, "scan.startup.mode"),
                "committed-offset takes over a slot, so publication.name must name the publication that it was read "
                "with (Debezium's default is dbz_publication)");
}

int tr_pg_settings_read(tr_pg_settings *settings, const tr_pg_source_config *config, const tr_node *block,
                        tr_findings *findings)
{
    enum { SHORTEST_WAIT_MS = 2000, USUAL_HEARTBEAT_MS = 10000 };
    size_t problems = findings->problems;
    *settings = (tr_pg_settings){
        .block = block,
        .connection = config->connection,
        .slot = config->slot,
        .publication = config->publication,
        .startup = config->startup < 0 ? TR_STARTUP_INITIAL : config->startup,
        .database_in_id = config->database_in_id,
        .failover = config->failover,
        .heartbeat_ms = config->heartbeat_ms,
        .silence_ms = TR_MIN(TR_MAX(config->silence_ms, SHORTEST_WAIT_MS), INT32_MAX / 4),
    };
    tr_pg_check_config(&config->connection, block, findings);
    read_foreign_keys(settings, config, findings);
    /* To Debezium 0 means never, but an idle pipeline must not hold WAL back. */
    if (!settings->heartbeat_ms)
        settings->heartbeat_ms = USUAL_HEARTBEAT_MS;
    read_pattern(settings, "tables", config->tables, &settings->tables, findings);
    read_pattern(settings, "tables.exclude", config->exclude, &settings->exclude, findings);
    read_pattern(settings, "tables.append-only", config->append_only, &settings->append_only, findings);
    read_database(settings, findings);
    read_metadata(settings, config->metadata, findings);
    read_names(settings, findings);
    return findings->problems > problems ? -1 : 0;
}

void tr_pg_settings_clear(tr_pg_settings *settings)
{
    tr_pattern *patterns[] = {settings->tables, settings->exclude, settings->append_only};
    for (size_t i = 0; i < TR_COUNT(patterns); i++)
        if (patterns[i])
            tr_pattern_free(patterns[i]);
    tr_arena_free(&settings->arena);
}

int tr_pg_settings_connect(const tr_pg_settings *settings, tr_pg *pg, tr_pg_mode mode, int stop_fd, tr_error *error)
{
    if (tr_pg_connect(pg, &settings->connection, settings->database, mode, stop_fd, error) < 0)
        return tr_wrap(error, "connecting to the source");
    pg->timeout_ms = (int)settings->silence_ms;
    return 0;
}
