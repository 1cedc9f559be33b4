#include "connectors/postgres/source/translation.h"

#include <inttypes.h>
#include <strings.h>

#include "connectors/common/translation/translation.h"

#define NO_BEAT "an idle pipeline moves its slot on without writing to a table"
#define NO_RETRIES "once connected, tailrace retries without end"
#define NO_DRIVER "libpq has no need of it"

/* The `text` of a PROPERTY is libpq's name for it. */
enum { PROPERTY = TR_KEY_OWN, PUBLICATION, SNAPSHOT_MODE, HEARTBEAT, SSL_SWITCH };

static const tr_key_rule debezium_keys[] = {
    {"database.sslmode", PROPERTY, "sslmode"},
    {"database.sslcert", PROPERTY, "sslcert"},
    {"database.sslkey", PROPERTY, "sslkey"},
    {"database.sslpassword", PROPERTY, "sslpassword"},
    {"database.sslrootcert", PROPERTY, "sslrootcert"},
    {"database.tcpKeepAlive", TR_KEY_HARMLESS, "TCP keep-alives are on"},
    {"publication.name", PUBLICATION},
    {"publication.autocreate.mode", TR_KEY_HARMLESS,
     "a publication that exists is used as it is, and a missing one is made"},
    {"snapshot.mode", SNAPSHOT_MODE},
    {"heartbeat.interval.ms", HEARTBEAT},
    {"plugin.name", TR_KEY_ONLY, "pgoutput"},
    {"slot.drop.on.stop", TR_KEY_ONLY, "false"},
    {"slot.drop_on_stop", TR_KEY_ONLY, "false"},
    {"heartbeat.action.query", TR_KEY_HARMLESS, NO_BEAT},
    {"status.update.interval.ms", TR_KEY_HARMLESS, NO_BEAT},
    {"xmin.fetch.interval.ms", TR_KEY_HARMLESS, NO_BEAT},
    {"slot.max.retries", TR_KEY_HARMLESS, NO_RETRIES},
    {"slot.retry.delay.ms", TR_KEY_HARMLESS, NO_RETRIES},
    {"snapshot.fetch.size", TR_KEY_HARMLESS, TR_PG_NO_CHUNKS},
    {"snapshot.max.threads", TR_KEY_HARMLESS, TR_PG_NO_CHUNKS},
    {"snapshot.lock.timeout.ms", TR_KEY_HARMLESS, "a copy gives way to whatever waits for its lock"},
    {"snapshot.locking.mode", TR_KEY_HARMLESS, "a copy gives way to whatever waits for its lock"},
    {"schema.refresh.mode", TR_KEY_HARMLESS, "schema changes are always found"},
    {"include.schema.comments", TR_KEY_HARMLESS, "comments are always read"},
    {"slot.name", TR_KEY_REFUSED, "use slot.name"},
    {"replica.identity.autoset.values", TR_KEY_REFUSED, "run ALTER TABLE ... REPLICA IDENTITY at the source"},
    {"database.", TR_KEY_REFUSED, "use hostname, port, username, password or properties.*"},
    {0},
};

static const tr_key_rule jdbc_keys[] = {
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
    {"targetServerType", TR_KEY_ONLY, "primary"},
    {"socketTimeout", TR_KEY_HARMLESS, "connect.silence-timeout finds a silent connection"},
    {"tcpKeepAlive", TR_KEY_HARMLESS, "TCP keep-alives are on"},
    {"currentSchema", TR_KEY_HARMLESS, "every name is qualified"},
    {"defaultRowFetchSize", TR_KEY_HARMLESS, TR_PG_NO_CHUNKS},
    {"prepareThreshold", TR_KEY_HARMLESS, NO_DRIVER},
    {"preferQueryMode", TR_KEY_HARMLESS, NO_DRIVER},
    {"assumeMinServerVersion", TR_KEY_HARMLESS, NO_DRIVER},
    {"reWriteBatchedInserts", TR_KEY_HARMLESS, NO_DRIVER},
    {"binaryTransfer", TR_KEY_HARMLESS, NO_DRIVER},
    {"stringtype", TR_KEY_HARMLESS, NO_DRIVER},
    {"", TR_KEY_REFUSED, "use the libpq parameter that does the same, as properties.NAME"},
    {0},
};

typedef struct {
    tr_pg_settings *settings;
    const tr_pg_source_config *config;
    tr_diagnostics *diagnostics;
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
        tr_diagnose(self->diagnostics, TR_PROBLEM, self->place, "%s cannot be honoured; use scan.startup.mode alone",
                    self->key);
    else if (given < 0)
        self->settings->startup = mode;
}

static void translate(void *context, const tr_foreign_key *key, TR_UNUSED tr_diagnostics *diagnostics)
{
    translation *self = context;
    const tr_key_rule *rule = key->rule;
    const char *value = key->value;
    self->key = key->key;
    self->place = key->place;
    tr_pg_settings *settings = self->settings;
    char *end;
    switch (rule->treatment) {
    case PROPERTY:
        add_property(self, rule->text, value);
        break;
    case SSL_SWITCH:
        /* The driver takes this to mean verify-full, unless sslmode says otherwise. */
        if (strcasecmp(value, "false") == 0)
            tr_diagnose(self->diagnostics, TR_WARNING, self->place,
                        "%s has no effect: TLS is used if the server offers it", self->key);
        else if (!tr_pairs_get(self->config->jdbc, "sslmode") &&
                 !tr_pairs_get(self->config->debezium, "database.sslmode"))
            add_property(self, "sslmode", "verify-full");
        break;
    case PUBLICATION:
        if (settings->publication && !tr_same(settings->publication, value))
            tr_diagnose(self->diagnostics, TR_PROBLEM, self->place, "%s differs from publication.name; remove one",
                        self->key);
        settings->publication = value;
        break;
    case SNAPSHOT_MODE:
        translate_snapshot_mode(self, value);
        break;
    case HEARTBEAT:
        settings->heartbeat_ms = strtoll(value, &end, 10);
        if (*end || end == value || settings->heartbeat_ms < 0)
            tr_diagnose(self->diagnostics, TR_PROBLEM, self->place, "%s must be a number of milliseconds", self->key);
        break;
    default:
        break;
    }
}

/* Of two values for a parameter libpq takes the later, so `properties.*` come last. */
void tr_pg_translate_keys(tr_pg_settings *settings, const tr_pg_source_config *config, tr_diagnostics *diagnostics)
{
    tr_pairs given = config->connection.properties;
    size_t most = 1 + config->debezium.count + config->jdbc.count + given.count;
    translation self = {settings, config, diagnostics, TR_NEW(&settings->arena, tr_pair, most)};
    settings->connection.properties = (tr_pairs){self.properties, 0};
    add_property(&self, "connect_timeout",
                 tr_arena_format(&settings->arena, "%" PRId64, (config->connect_timeout_ms + 999) / 1000));
    tr_translate_debezium_keys(settings->block, config->debezium, debezium_keys, translate, &self, diagnostics);
    tr_translate_keys(settings->block, "jdbc.properties.", config->jdbc, jdbc_keys, translate, &self, diagnostics);
    for (size_t i = 0; i < given.count; i++)
        add_property(&self, given.items[i].key, given.items[i].value);
}
