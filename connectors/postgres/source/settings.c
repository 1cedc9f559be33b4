#include "connectors/postgres/source/settings.h"

#include <ctype.h>

#include "connectors/postgres/source/translation.h"
#include "core/config/metadata.h"

#define CONFIG tr_pg_source_config

enum { CONTENT_TEXT, CONTENT_BYTES };

const tr_option tr_pg_source_options[] = {
    TR_PG_OPTIONS(CONFIG, connection),
    TR_STRING(CONFIG, tables, "tables", .required = true,
              .doc = "The tables to capture, as patterns of the form `database.schema.table` with one database."),
    TR_STRING(CONFIG, exclude, "tables.exclude", .doc = "Tables to leave out."),
    TR_STRING(CONFIG, append_only, "tables.append-only",
              .doc = "Tables whose updates and deletes are not captured. They need no replica identity."),
    TR_CHOICE(CONFIG, partitions, "partitions", .choices = TR_CHOICES("together", "apart"),
              .doc = "Whether a partitioned table is one table, or each partition is. The default is `together`, or "
                     "`apart` into Kafka or a file with `compatibility: debezium`."),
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
    TR_INT(CONFIG, parallelism, "scan.snapshot.parallelism", .fallback = "1", .min = 1, .max = TR_PG_MOST_READERS,
           .doc = "How many connections read a large table at a time, each a range of its key."),
    TR_BOOL(CONFIG, database_in_id, "table-id.include-database", .fallback = "false",
            .doc = "Names tables `database.schema.table` instead of `schema.table`."),
    TR_METADATA_OPTION(CONFIG, metadata),
    TR_STRINGS(CONFIG, message_prefixes, "messages.prefix",
               .doc = "Captures what `pg_logical_emit_message` sends with one of these prefixes, as the table "
                      "`pg.messages`. A `*` at the end stands for any text."),
    TR_CHOICE(CONFIG, message_content, "messages.content", .choices = TR_CHOICES("text", "bytes"), .fallback = "text",
              .doc = "The type of the column `content` of `pg.messages`."),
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
    TR_HARMLESS("connection.pool.size", "the source needs no pool; see scan.snapshot.parallelism"),
    TR_HARMLESS("chunk-meta.group.size", TR_PG_NO_CHUNKS),
    TR_HARMLESS("chunk-key.even-distribution.factor.upper-bound", TR_PG_NO_CHUNKS),
    TR_HARMLESS("chunk-key.even-distribution.factor.lower-bound", TR_PG_NO_CHUNKS),
    TR_HARMLESS("split-key.even-distribution.factor.upper-bound", TR_PG_NO_CHUNKS),
    TR_HARMLESS("split-key.even-distribution.factor.lower-bound", TR_PG_NO_CHUNKS),
    TR_HARMLESS("scan.snapshot.fetch.size", TR_PG_NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.enabled", TR_PG_NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.chunk.size", TR_PG_NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.chunk.key-column", TR_PG_NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.unbounded-chunk-first.enabled", TR_PG_NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.backfill.skip", "a change made during a copy always arrives once"),
    TR_HARMLESS("scan.incremental.close-idle-reader.enabled", "a copy's connection always closes when it ends"),
    TR_HARMLESS("scan.lsn-commit.checkpoints-num-delay", "a position is confirmed once the sink has committed it"),
    TR_HARMLESS("scan.newly-added-table.enabled", "a table that the pattern gains is always copied"),
    TR_HARMLESS("scan.include-partitioned-tables.enabled", "a partitioned table is always captured; see partitions"),
    TR_PREFIX(CONFIG, debezium, "debezium.", .secret = true,
              .doc = "Debezium's keys. Each is translated, accepted with a warning, or refused with its replacement."),
    TR_PREFIX(CONFIG, jdbc, "jdbc.properties.", .secret = true,
              .doc = "The JDBC driver's keys, treated likewise. TLS settings become `properties.*`."),
    {0},
};

static void read_pattern(tr_pg_settings *settings, const char *key, const char *text, tr_pattern **pattern,
                         tr_diagnostics *diagnostics)
{
    tr_error error;
    tr_place place = tr_node_place(settings->block, key);
    if (!text || (!*text && pattern != &settings->tables))
        return;
    if (tr_pattern_compile(text, place, pattern, &error) < 0) {
        tr_diagnose_error(diagnostics, &error);
        return;
    }
    for (size_t i = 0; i < tr_pattern_alternatives(*pattern); i++)
        if (tr_pattern_parts(*pattern, i) != 3 && (pattern == &settings->tables || tr_pattern_parts(*pattern, i) != 2))
            tr_diagnose(
                diagnostics, TR_PROBLEM, place,
                "each pattern of %s must be database.schema.table, as in shop.public.orders or shop.public.\\.*", key);
}

static void read_database(tr_pg_settings *settings, tr_diagnostics *diagnostics)
{
    for (size_t i = 0; settings->tables && i < tr_pattern_alternatives(settings->tables); i++) {
        const char *name = tr_pattern_part(settings->tables, i, 0);
        if (tr_pattern_parts(settings->tables, i) != 3)
            continue;
        if (strpbrk(name, "*+?|()[]{}^\\") || (settings->database && !tr_same(settings->database, name)))
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(settings->block, "tables"),
                        "a slot reads one database, so every pattern of tables must begin with the same plain name");
        settings->database = name;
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
    return tr_arena_format(arena, "%s%.*s_%08x%s", prefix, room, name, (unsigned)tr_hash_string(name, 0), suffix);
}

static const char *slot_of_sink(tr_pg_settings *settings)
{
    char *slot = tr_arena_format(&settings->arena, "%s_%s", settings->slot, settings->host->sink_name);
    for (char *c = slot + strlen(settings->slot); *c; c++)
        *c = *c == '-' ? '_' : (char)tolower(*c);
    return slot;
}

static void read_names(tr_pg_settings *settings, tr_diagnostics *diagnostics)
{
    if (settings->host->sink_name)
        settings->slot = slot_of_sink(settings);
    size_t length = strlen(settings->slot);
    if (!length || length > 63 || strspn(settings->slot, "abcdefghijklmnopqrstuvwxyz0123456789_") != length)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(settings->block, "slot.name"),
                    "slot.name must be 1 to 63 lower-case letters, digits and underscores%s",
                    settings->host->sink_name ? ", counting the _ and the sink's name that are added to it" : "");
    settings->publication_given = settings->publication != NULL;
    if (!settings->publication)
        settings->publication = bounded_name(&settings->arena, "tailrace_", settings->slot, "");
    if (!*settings->publication || strlen(settings->publication) > 63)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(settings->block, "publication.name"),
                    "publication.name must be 1 to 63 bytes long");
    settings->insert_publication = bounded_name(&settings->arena, "", settings->publication, "_inserts");
    if (settings->startup == TR_STARTUP_COMMITTED_OFFSET && !settings->publication_given)
        tr_diagnose(
            diagnostics, TR_PROBLEM, tr_node_place(settings->block, "scan.startup.mode"),
            "committed-offset takes over a slot, so publication.name must name the publication that it was read "
            "with (Debezium's default is dbz_publication)");
}

int tr_pg_settings_read(tr_pg_settings *settings, const tr_pg_source_config *config, const tr_node *block,
                        const tr_host *host, tr_diagnostics *diagnostics)
{
    enum { SHORTEST_WAIT_MS = 2000, USUAL_HEARTBEAT_MS = 10000 };
    size_t problems = diagnostics->problems;
    *settings = (tr_pg_settings){
        .block = block,
        .host = host,
        .partitions = config->partitions,
        .connection = config->connection,
        .slot = config->slot,
        .publication = config->publication,
        .startup = config->startup < 0 ? TR_STARTUP_INITIAL : config->startup,
        .database_in_id = config->database_in_id,
        .failover = config->failover,
        .heartbeat_ms = config->heartbeat_ms,
        .silence_ms = TR_MIN(TR_MAX(config->silence_ms, SHORTEST_WAIT_MS), INT32_MAX / 4),
        .parallelism = (size_t)config->parallelism,
    };
    tr_pg_check_config(&config->connection, block, diagnostics);
    tr_pg_translate_keys(settings, config, diagnostics);
    /* To Debezium 0 means never, but an idle pipeline must not hold WAL back. */
    if (!settings->heartbeat_ms)
        settings->heartbeat_ms = USUAL_HEARTBEAT_MS;
    read_pattern(settings, "tables", config->tables, &settings->tables, diagnostics);
    read_pattern(settings, "tables.exclude", config->exclude, &settings->exclude, diagnostics);
    read_pattern(settings, "tables.append-only", config->append_only, &settings->append_only, diagnostics);
    read_database(settings, diagnostics);
    settings->metadata = tr_metadata_read(config->metadata, block, &settings->arena, diagnostics);
    settings->with_metadata = tr_metadata_needs_cells(settings->metadata);
    settings->message_prefixes = tr_strings_split(config->message_prefixes, &settings->arena);
    settings->binary_messages = config->message_content == CONTENT_BYTES;
    if (settings->message_prefixes.count && !tr_pg_settings_stream(settings))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "messages.prefix"),
                    "logical messages are only in the stream, which scan.startup.mode: snapshot does not read");
    read_names(settings, diagnostics);
    return diagnostics->problems > problems ? -1 : 0;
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
    return tr_pg_holds_any_bytes(pg) ? tr_pg_run(pg, error, "SET client_encoding = 'SQL_ASCII'") : 0;
}

tr_table *tr_pg_settings_name(const tr_pg_settings *settings, const char *schema, const char *name, tr_arena *arena)
{
    tr_table *table = TR_NEW(arena, tr_table, 1);
    const tr_table bare = {.schema = schema, .name = name};
    tr_table_set_name(table, arena, settings->database_in_id ? settings->database : NULL, schema, name);
    for (size_t i = 0; i < tr_pattern_alternatives(settings->tables); i++)
        if (tr_pattern_is_literal(settings->tables, i) && tr_pattern_alternative_matches(settings->tables, i, &bare))
            table->selection = TR_LISTED;
    return table;
}
