#include "connectors/mysql/server/settings.h"

#include <inttypes.h>
#include <strings.h>

#include "connectors/common/translation/translation.h"
#include "connectors/formats/mysql_ddl.h"
#include "connectors/mysql/binlog/gtid.h"
#include "core/base/number.h"
#include "core/config/metadata.h"

#define CONFIG tr_my_source_config
#define NO_CHUNKS "a copy sizes its own chunks, by the table's key"
#define ALWAYS_NEW "a table that the pattern gains is always copied"
#define WHOLE_TRANSACTIONS "the stream starts between transactions; give the position of one"

enum { CASCADES_REFUSE, CASCADES_COPY };
static const char *const tls_modes[] = {"disabled", "preferred", "required", "verify-ca", "verify-identity", NULL};

const tr_option tr_my_source_options[] = {
    TR_STRING(CONFIG, connection.hostname, "hostname", .required = true,
              .doc = "The server's name, address or socket. Several, as in `a,b:3307`, are tried in turn."),
    TR_INT(CONFIG, connection.port, "port", .fallback = "3306", .min = 1, .max = 65535,
           .doc = "The port of each host that names none."),
    TR_STRING(CONFIG, connection.username, "username", .required = true, .doc = "The user to connect as."),
    TR_STRING(CONFIG, connection.password, "password", .secret = true, .doc = "Its password."),
    TR_CHOICE(CONFIG, connection.tls, "ssl.mode", .choices = tls_modes,
              .doc = "As MySQL's `--ssl-mode`. The default is `preferred`, or `verify-identity` with `ssl.ca`."),
    TR_STRING(CONFIG, connection.authority, "ssl.ca",
              .doc = "A PEM file of the certificates to trust, in place of the system's."),
    TR_STRING(CONFIG, connection.certificate, "ssl.cert", .doc = "A PEM file with the client's certificate."),
    TR_STRING(CONFIG, connection.key, "ssl.key", .doc = "A PEM file with its key."),
    TR_STRING(CONFIG, connection.key_password, "ssl.key-password", .secret = true, .doc = "The key's password."),
    TR_STRING(CONFIG, tables, "tables", .required = true,
              .doc = "The tables to capture, as patterns of the form `database.table`."),
    TR_STRING(CONFIG, exclude, "tables.exclude", .doc = "Tables to leave out."),
    TR_STRING(CONFIG, server_id, "server-id",
              .doc = "Any text that tells this pipeline from another with the same name and tables. The id that the "
                     "server sees is picked at random, so that it collides with no replica's."),
    TR_CHOICE(CONFIG, startup, "scan.startup.mode",
              .choices =
                  TR_CHOICES("initial", "snapshot", "latest-offset", "earliest-offset", "specific-offset", "timestamp"),
              .doc = "How the first run begins: `initial` (the default) copies and then streams, `snapshot` copies and "
                     "ends, and the others stream from a place in the log with no copy."),
    TR_STRING(CONFIG, start_file, "scan.startup.specific-offset.file", .doc = "The file of the log to start in."),
    TR_INT(CONFIG, start_offset, "scan.startup.specific-offset.pos", .fallback = "4", .min = 4, .max = INT64_MAX,
           .doc = "The offset in that file."),
    TR_STRING(CONFIG, start_gtids, "scan.startup.specific-offset.gtid-set",
              .doc = "The transactions to start after, in place of a file."),
    TR_INT(CONFIG, start_ms, "scan.startup.timestamp-millis", .fallback = "0",
           .doc = "With `timestamp`, the time to start at, in milliseconds since 1970."),
    TR_INT(CONFIG, parallelism, "scan.snapshot.parallelism", .fallback = "1", .min = 1, .max = TR_MY_MOST_READERS,
           .doc = "How many connections read at a time in a copy, each a range of a large table or a small table."),
    TR_CHOICE(CONFIG, booleans, "treat-tinyint1-as-boolean.enabled", .choices = TR_CHOICES("false", "true"),
              .doc = "Whether TINYINT(1) is BOOLEAN, so that a value other than 0 and 1 stops the run. The default is "
                     "`true`, or `false` into Kafka or a file with `compatibility: debezium`."),
    TR_CHOICE(CONFIG, zero_dates, "zero-dates", .choices = TR_CHOICES("stop", "null", "text"),
              .doc = "What a date such as `0000-00-00` or `2031-02-00` does. It stops the run (the default), or "
                     "becomes NULL; or every DATE, DATETIME and TIMESTAMP is a STRING."),
    TR_CHOICE(CONFIG, times, "time-type", .choices = TR_CHOICES("text", "time", "interval"),
              .doc =
                  "The type of a TIME, which runs from -838 to 838 hours. With `time`, a value that is no time of day "
                  "stops the run. The default is `text`, or `time` with `compatibility: flink-cdc`."),
    TR_CHOICE(CONFIG, cascades, "on-delete-cascade", .choices = TR_CHOICES("refuse", "copy"), .fallback = "refuse",
              .doc = "For a table whose foreign key has ON DELETE CASCADE or SET NULL, on a server that does not log "
                     "what those do. `copy` copies it again after each delete from the parent."),
    TR_BOOL(CONFIG, comments, "include-comments.enabled", .fallback = "false",
            .doc = "Passes on the comments of tables and columns."),
    TR_METADATA_OPTION(CONFIG, metadata),
    TR_DURATION(CONFIG, connection.timeout_ms, "connect.timeout", .fallback = "10s",
                .doc = "How long to wait for each host to accept a connection."),
    TR_DURATION(CONFIG, connection.silence_ms, "connect.silence-timeout", .fallback = "30s",
                .doc = "How long a connection may be silent before it is given up and made again."),
    TR_INT(CONFIG, retries, "connect.max-retries", .fallback = "3", .min = 0, .max = INT32_MAX,
           .doc = "Retries before the first connection. After it, retries have no end."),

    TR_HARMLESS("server-time-zone", "instants are read in UTC; pipeline.local-time-zone is the zone of expressions"),
    TR_HARMLESS("schema-change.enabled", "schema changes are always found; see pipeline.schema.change.behavior"),
    TR_HARMLESS("use.legacy.json.format", "JSON is written as the server prints it"),
    TR_HARMLESS("heartbeat.interval", "an idle pipeline moves its position on every second"),
    TR_HARMLESS("connection.pool.size", "the source needs no pool; see scan.snapshot.parallelism"),
    TR_HARMLESS("chunk-meta.group.size", NO_CHUNKS),
    TR_HARMLESS("chunk-key.", NO_CHUNKS),
    TR_HARMLESS("split-key.", NO_CHUNKS),
    TR_HARMLESS("scan.snapshot.fetch.size", NO_CHUNKS),
    TR_HARMLESS("scan.incremental.snapshot.backfill.skip", "a change made during a copy always arrives once"),
    TR_HARMLESS("scan.incremental.snapshot.", NO_CHUNKS),
    TR_HARMLESS("scan.incremental.close-idle-reader.enabled", "a copy's connection always closes when it ends"),
    TR_HARMLESS("scan.newly-added-table.enabled", ALWAYS_NEW),
    TR_HARMLESS("scan.binlog.newly-added-table.enabled", ALWAYS_NEW),
    TR_HARMLESS("scan.parse.online.schema.changes.enabled", "gh-ost and pt-online-schema-change are always followed"),
    TR_REFUSED("scan.startup.specific-offset.skip-events", WHOLE_TRANSACTIONS),
    TR_REFUSED("scan.startup.specific-offset.skip-rows", WHOLE_TRANSACTIONS),
    TR_PREFIX(CONFIG, debezium, "debezium.", .secret = true,
              .doc = "Debezium's keys. Each is translated, accepted with a warning, or refused with its replacement."),
    TR_PREFIX(CONFIG, jdbc, "jdbc.properties.", .secret = true,
              .doc = "The JDBC driver's keys, treated likewise. Its TLS switches become `ssl.mode`."),
    {0},
};

enum { TLS_MODE = TR_KEY_OWN, USE_TLS, REQUIRE_TLS, VERIFY_TLS, SNAPSHOT_MODE, UNSIGNED_MODE, ZERO_DATES, BOOLEANS };

#define NO_DRIVER "tailrace has no need of it"
#define NO_LOCKS "a copy takes no global lock"
#define NO_HISTORY "the log itself describes each table"
#define USE_PEM "use ssl.ca, ssl.cert and ssl.key, which are PEM files"

static const tr_key_rule debezium_keys[] = {
    {"database.ssl.mode", TLS_MODE},
    {"database.ssl.", TR_KEY_REFUSED, USE_PEM},
    {"database.allowPublicKeyRetrieval", TR_KEY_HARMLESS, NO_DRIVER},
    {"database.connectionTimeZone", TR_KEY_HARMLESS, "instants are read in UTC"},
    {"database.serverTimezone", TR_KEY_HARMLESS, "instants are read in UTC"},
    {"database.history.", TR_KEY_HARMLESS, NO_HISTORY},
    {"schema.history.", TR_KEY_HARMLESS, NO_HISTORY},
    {"inconsistent.schema.handling.mode", TR_KEY_HARMLESS, NO_HISTORY},
    {"snapshot.mode", SNAPSHOT_MODE},
    {"snapshot.locking.mode", TR_KEY_HARMLESS, NO_LOCKS},
    {"snapshot.lock.timeout.ms", TR_KEY_HARMLESS, NO_LOCKS},
    {"snapshot.fetch.size", TR_KEY_HARMLESS, NO_CHUNKS},
    {"snapshot.max.threads", TR_KEY_HARMLESS, "see scan.snapshot.parallelism"},
    {"min.row.count.to.stream.results", TR_KEY_HARMLESS, NO_CHUNKS},
    {"bigint.unsigned.handling.mode", UNSIGNED_MODE},
    {"connect.", TR_KEY_HARMLESS, "connect.silence-timeout finds a silent connection"},
    {"heartbeat.", TR_KEY_HARMLESS, "an idle pipeline moves its position on without writing to a table"},
    {"database.", TR_KEY_REFUSED, "use hostname, port, username, password, tables or ssl.mode"},
    {0},
};

static const tr_key_rule jdbc_keys[] = {
    {"sslMode", TLS_MODE},
    {"useSSL", USE_TLS},
    {"requireSSL", REQUIRE_TLS},
    {"verifyServerCertificate", VERIFY_TLS},
    {"zeroDateTimeBehavior", ZERO_DATES},
    {"tinyInt1isBit", BOOLEANS},
    {"trustCertificateKeyStoreUrl", TR_KEY_REFUSED, USE_PEM},
    {"clientCertificateKeyStoreUrl", TR_KEY_REFUSED, USE_PEM},
    {"allowPublicKeyRetrieval", TR_KEY_HARMLESS, NO_DRIVER},
    {"useUnicode", TR_KEY_HARMLESS, NO_DRIVER},
    {"characterEncoding", TR_KEY_HARMLESS, NO_DRIVER},
    {"characterSetResults", TR_KEY_HARMLESS, NO_DRIVER},
    {"serverTimezone", TR_KEY_HARMLESS, "instants are read in UTC"},
    {"connectionTimeZone", TR_KEY_HARMLESS, "instants are read in UTC"},
    {"autoReconnect", TR_KEY_HARMLESS, "a lost connection is always made again"},
    {"connectTimeout", TR_KEY_HARMLESS, "see connect.timeout"},
    {"socketTimeout", TR_KEY_HARMLESS, "connect.silence-timeout finds a silent connection"},
    {"useCursorFetch", TR_KEY_HARMLESS, NO_DRIVER},
    {"useInformationSchema", TR_KEY_HARMLESS, NO_DRIVER},
    {"rewriteBatchedStatements", TR_KEY_HARMLESS, NO_DRIVER},
    {"", TR_KEY_REFUSED, "tailrace has no JDBC driver, so remove it"},
    {0},
};

/* The index of the value among the choices, in any case and with _ for -; or -1. */
static int find_choice(const char *value, const char *const *choices)
{
    TR_AUTO(char) *spelt = tr_strdup(value);
    for (char *at = spelt; (at = strchr(at, '_'));)
        *at = '-';
    for (int i = 0; choices[i]; i++)
        if (!strcasecmp(spelt, choices[i]))
            return i;
    return -1;
}

/* A key of the source's own wins over a foreign one, and of two TLS switches the stricter. */
static void translate(void *context, const tr_foreign_key *key, tr_diagnostics *diagnostics)
{
    static const int switched_tls[][2] = {
        {TR_MY_TLS_DISABLED, TR_MY_TLS_PREFERRED}, {-1, TR_MY_TLS_REQUIRED}, {-1, TR_MY_TLS_VERIFY_CA}};
    tr_my_settings *settings = context;
    tr_my_source_config *given = &settings->given;
    int treatment = key->rule->treatment, choice = find_choice(key->value, TR_CHOICES("false", "true"));
    if (treatment == TLS_MODE)
        choice = find_choice(key->value, tls_modes);
    if (treatment <= VERIFY_TLS && choice >= 0 && !tr_node_get(settings->block, "ssl.mode"))
        given->connection.tls =
            TR_MAX(given->connection.tls, treatment == TLS_MODE ? choice : switched_tls[treatment - USE_TLS][choice]);
    if (treatment == BOOLEANS && given->booleans < 0)
        given->booleans = choice;
    if (treatment == UNSIGNED_MODE)
        settings->precise_unsigned = (choice = find_choice(key->value, TR_CHOICES("long", "precise"))) == 1;
    if (treatment == ZERO_DATES) {
        choice = find_choice(key->value, TR_CHOICES("exception", "convert-to-null", "convertToNull"));
        given->zero_dates = given->zero_dates < 0 ? choice > 0 : given->zero_dates;
    }
    if (treatment == SNAPSHOT_MODE) {
        choice = TR_MIN(find_choice(key->value, TR_CHOICES("initial", "initial-only", "no-data", "schema-only")),
                        TR_MY_START_LATEST);
        choice = given->startup < 0 || given->startup == choice ? (given->startup = choice) : -1;
    }
    if (choice < 0)
        tr_diagnose(diagnostics, TR_PROBLEM, key->place, "%s cannot be honoured with this value; use %s", key->key,
                    treatment <= VERIFY_TLS      ? "ssl.mode"
                    : treatment == SNAPSHOT_MODE ? "scan.startup.mode alone"
                    : treatment == UNSIGNED_MODE ? "long or precise"
                    : treatment == ZERO_DATES    ? "zero-dates"
                                                 : "true or false");
}

static void read_pattern(tr_my_settings *settings, const char *key, const char *text, tr_pattern **pattern,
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
        if (tr_pattern_parts(*pattern, i) != 2)
            tr_diagnose(diagnostics, TR_PROBLEM, place,
                        "each pattern of %s must be database.table, as in shop.orders or shop.\\.*", key);
}

static void read_addresses(tr_my_settings *settings, tr_diagnostics *diagnostics)
{
    const tr_my_config *config = &settings->given.connection;
    tr_strings hosts = tr_strings_split((tr_strings){&config->hostname, 1}, &settings->arena);
    for (size_t i = 0; i < hosts.count; i++) {
        char *host = tr_arena_string(&settings->arena, hosts.items[i]), *colon = strrchr(host, ':');
        int64_t port = config->port;
        if (colon && *host != '/' && (*host == '[' ? colon[-1] == ']' : colon == strchr(host, ':'))) {
            *colon++ = 0;
            port = tr_int_parse(colon, strlen(colon), &port) == TR_PARSED ? port : 0;
        }
        if (*host == '[')
            *strchrnul(++host, ']') = 0;
        if (*host && port >= 1 && port <= UINT16_MAX)
            TR_PUSH(settings->addresses, (tr_my_address){host, (unsigned)port});
    }
    if (!hosts.count || settings->addresses.count < hosts.count)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(settings->block, "hostname"),
                    "hostname must be HOST or HOST:PORT, or several of those with commas between them");
}

static void check_start(const tr_my_settings *settings, tr_diagnostics *diagnostics)
{
    const tr_my_source_config *given = &settings->given;
    tr_place place = tr_node_place(settings->block, "scan.startup.mode");
    TR_AUTO(tr_my_gtids) gtids = {0};
    if ((given->startup == TR_MY_START_SPECIFIC) != (given->start_file || given->start_gtids))
        tr_diagnose(diagnostics, TR_PROBLEM, place,
                    "scan.startup.mode: specific-offset goes with scan.startup.specific-offset.file and .pos, or with "
                    ".gtid-set");
    if ((given->startup == TR_MY_START_TIMESTAMP) != (given->start_ms > 0))
        tr_diagnose(diagnostics, TR_PROBLEM, place,
                    "scan.startup.mode: timestamp goes with scan.startup.timestamp-millis");
    if (given->start_gtids && !tr_my_gtids_parse(&gtids, given->start_gtids))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(settings->block, "scan.startup.specific-offset.gtid-set"),
                    "this is not a GTID set, such as MySQL's UUID:1-19 or MariaDB's 0-1-19");
}

int tr_my_settings_read(tr_my_settings *settings, const tr_my_source_config *config, const tr_node *block,
                        const tr_host *host, tr_diagnostics *diagnostics)
{
    enum { SHORTEST_WAIT_MS = 2000 };
    size_t problems = diagnostics->problems;
    *settings = (tr_my_settings){
        .block = block, .host = host, .given = *config, .copies_on_delete = config->cascades == CASCADES_COPY};
    tr_my_source_config *given = &settings->given;
    tr_my_config *connection = &given->connection;
    tr_translate_debezium_keys(block, config->debezium, debezium_keys, translate, settings, diagnostics);
    tr_translate_keys(block, "jdbc.properties.", config->jdbc, jdbc_keys, translate, settings, diagnostics);
    given->startup = TR_MAX(given->startup, TR_MY_START_INITIAL);
    connection->silence_ms = TR_MIN(TR_MAX(connection->silence_ms, SHORTEST_WAIT_MS), INT32_MAX / 4);
    connection->timeout_ms = TR_MIN(TR_MAX(connection->timeout_ms, SHORTEST_WAIT_MS), INT32_MAX);
    if (connection->tls < 0)
        connection->tls = connection->authority ? TR_MY_TLS_VERIFY_IDENTITY : TR_MY_TLS_PREFERRED;
    if (connection->tls == TR_MY_TLS_VERIFY_CA && !connection->authority)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "ssl.mode"),
                    "verify-ca needs ssl.ca; verify-identity can use the system's certificates");
    read_addresses(settings, diagnostics);
    read_pattern(settings, "tables", config->tables, &settings->tables, diagnostics);
    read_pattern(settings, "tables.exclude", config->exclude, &settings->exclude, diagnostics);
    check_start(settings, diagnostics);
    settings->metadata = tr_metadata_read(config->metadata, block, &settings->arena, diagnostics);
    settings->with_metadata = tr_metadata_needs_cells(settings->metadata);
    const char *identity = tr_arena_format(&settings->arena, "%s\n%s\n%s", host->pipeline, config->tables,
                                           config->server_id ? config->server_id : "");
    settings->lock = tr_arena_format(&settings->arena, "tailrace_%016" PRIx64, tr_hash_string(identity, 0));
    return diagnostics->problems > problems ? -1 : 0;
}

void tr_my_settings_clear(tr_my_settings *settings)
{
    TR_AUTO(tr_pattern) *tables = settings->tables, *exclude = settings->exclude;
    (void)tables, (void)exclude;
    free(settings->addresses.items);
    tr_arena_free(&settings->arena);
}

tr_my_mapping tr_my_settings_mapping(const tr_my_settings *settings)
{
    const tr_my_source_config *given = &settings->given;
    bool debezium = settings->host->like_debezium, flink = settings->host->compatibility == TR_FLINK_CDC;
    tr_my_times usual_times = debezium ? TR_MY_TIME_COUNT : flink ? TR_MY_TIME_OF_DAY : TR_MY_TIME_TEXT;
    return (tr_my_mapping){
        .compatibility = debezium ? TR_DEBEZIUM
                         : flink  ? TR_FLINK_CDC
                                  : TR_NATIVE,
        .booleans = given->booleans < 0 ? !debezium : given->booleans,
        .narrow_unsigned = debezium && !settings->precise_unsigned,
        .comments = given->comments,
        .zero_dates = TR_MAX(given->zero_dates, TR_MY_ZERO_STOP),
        .times = given->times < 0 ? usual_times : (tr_my_times)given->times,
    };
}

static bool is_listed(const tr_my_settings *settings, const char *database, const char *name)
{
    for (size_t i = 0; i < tr_pattern_alternatives(settings->tables); i++)
        if (tr_pattern_is_literal(settings->tables, i) &&
            tr_pattern_alternative_matches(settings->tables, i, &(tr_table){.schema = database, .name = name}))
            return true;
    return false;
}

tr_my_role tr_my_settings_role(const tr_my_settings *settings, const char *database, const char *name)
{
    TR_AUTO(tr_arena) arena = {0};
    if (!tr_pattern_matches_name(settings->tables, NULL, database, name))
        return TR_MY_UNSELECTED;
    bool is_servers =
        find_choice(database, TR_CHOICES("mysql", "sys", "performance-schema", "information-schema")) >= 0;
    if ((is_servers || tr_mysql_shadowed_table(name, &arena)) && !is_listed(settings, database, name))
        return is_servers ? TR_MY_UNSELECTED : TR_MY_SHADOW;
    return settings->exclude && tr_pattern_matches_name(settings->exclude, NULL, database, name) ? TR_MY_EXCLUDED
                                                                                                 : TR_MY_CAPTURED;
}

tr_table *tr_my_settings_name(const tr_my_settings *settings, const char *database, const char *name, tr_arena *arena)
{
    tr_table *table = TR_NEW(arena, tr_table, 1);
    tr_table_set_name(table, arena, NULL, database, name);
    table->selection = tr_my_settings_role(settings, database, name) == TR_MY_EXCLUDED ? TR_EXCLUDED
                       : is_listed(settings, database, name)                           ? TR_LISTED
                                                                                       : TR_MATCHED;
    return table;
}
