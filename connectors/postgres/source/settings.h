/* The source's block of the pipeline file, with Flink CDC's, Debezium's and JDBC's keys translated. */
#pragma once

#include "connectors/postgres/connection.h"
#include "core/cdc/host.h"
#include "core/config/pattern.h"

typedef enum {
    TR_STARTUP_INITIAL,
    TR_STARTUP_SNAPSHOT,
    TR_STARTUP_LATEST_OFFSET,
    TR_STARTUP_COMMITTED_OFFSET,
} tr_pg_startup;

typedef enum { TR_PARTITIONS_UNSET = -1, TR_PARTITIONS_TOGETHER, TR_PARTITIONS_APART } tr_pg_partitions;

enum { TR_PG_MOST_READERS = 16 };

/* As the option table fills it. */
typedef struct {
    tr_pg_config connection;
    const char *tables, *exclude, *append_only, *slot, *publication;
    tr_strings metadata, message_prefixes;
    int message_content;
    int startup, plugin, partitions;
    bool database_in_id, failover;
    int64_t heartbeat_ms, connect_timeout_ms, silence_ms, retries, parallelism;
    tr_pairs debezium, jdbc;
} tr_pg_source_config;

extern const tr_option tr_pg_source_options[];

typedef struct {
    tr_arena arena;
    const tr_node *block;
    tr_pg_config connection;
    const char *database, *slot;
    const char *publication, *insert_publication; /* the second is for tables that are append-only */
    bool publication_given;
    tr_pattern *tables, *exclude, *append_only; /* the last two may be NULL */
    const tr_host *host;
    tr_pg_startup startup;
    tr_pg_partitions partitions;
    tr_strings metadata, message_prefixes;
    bool with_metadata; /* each row needs tr_provenance.metadata */
    bool binary_messages;
    bool database_in_id, failover;
    int64_t heartbeat_ms, silence_ms;
    size_t parallelism; /* connections that read one table */
} tr_pg_settings;

/* Lists every problem, and returns -1 if there was one. The caller clears the settings either way. */
int tr_pg_settings_read(tr_pg_settings *settings, const tr_pg_source_config *config, const tr_node *block,
                        const tr_host *host, tr_diagnostics *diagnostics);
void tr_pg_settings_clear(tr_pg_settings *settings);

/* A SQL_ASCII database stores any bytes as text. The server would refuse to send one that is not UTF-8 without saying
 * where it is, so this source takes the bytes as they are and checks them itself. */
static inline bool tr_pg_holds_any_bytes(const tr_pg *pg)
{
    return tr_same(PQparameterStatus(pg->raw, "server_encoding"), "SQL_ASCII");
}

/* Connects to the source's database. A query fails with TR_RETRY if the server is silent for too long. */
int tr_pg_settings_connect(const tr_pg_settings *settings, tr_pg *pg, tr_pg_mode mode, int stop_fd, tr_error *error);

/* A table with the name that the pipeline knows this one by, and with how the settings select it. */
tr_table *tr_pg_settings_name(const tr_pg_settings *settings, const char *schema, const char *name, tr_arena *arena);

/* Whether one of the settings' patterns, which may be NULL, matches a table. A pattern may leave out the database. */
static inline bool tr_pg_settings_match(const tr_pattern *pattern, const char *schema, const char *name)
{
    return pattern && tr_pattern_matches_name(pattern, NULL, schema, name);
}

static inline bool tr_pg_settings_select(const tr_pg_settings *settings, const char *schema, const char *name)
{
    return tr_pg_settings_match(settings->tables, schema, name) &&
           !tr_pg_settings_match(settings->exclude, schema, name);
}

/* Whether each partition is a table of its own, unless the publication sends it under its root's name. */
static inline bool tr_pg_settings_apart(const tr_pg_settings *settings)
{
    return settings->partitions == TR_PARTITIONS_UNSET ? settings->host->like_debezium
                                                       : settings->partitions == TR_PARTITIONS_APART;
}

static inline bool tr_pg_settings_stream(const tr_pg_settings *settings)
{
    return settings->startup != TR_STARTUP_SNAPSHOT;
}

/* How long the server keeps the slot and its lock for a daemon that it no longer hears from. */
static inline int64_t tr_pg_settings_lease_ms(const tr_pg_settings *settings)
{
    return TR_MAX(2 * settings->silence_ms, 10000);
}
