/* The source's block of the pipeline file, with Flink CDC's, Debezium's and JDBC's keys translated. */
#pragma once

#include "connectors/mysql/server/connection.h"
#include "connectors/mysql/types/mapping.h"
#include "core/config/pattern.h"

typedef enum {
    TR_MY_START_INITIAL,
    TR_MY_START_SNAPSHOT,
    TR_MY_START_LATEST,
    TR_MY_START_EARLIEST,
    TR_MY_START_SPECIFIC,
    TR_MY_START_TIMESTAMP,
} tr_my_startup;

enum { TR_MY_MOST_READERS = 16 };

/* As the option table fills it. */
typedef struct {
    tr_my_config connection;
    const char *tables, *exclude, *server_id, *start_file, *start_gtids;
    int64_t start_offset, start_ms, retries, parallelism;
    int startup, booleans, zero_dates, times, cascades;
    bool comments;
    tr_strings metadata;
    tr_pairs debezium, jdbc;
} tr_my_source_config;

extern const tr_option tr_my_source_options[];

typedef struct tr_my_settings {
    tr_arena arena;
    const tr_node *block;
    const tr_host *host;
    tr_my_source_config given; /* with what the translated keys say */
    TR_LIST(tr_my_address) addresses;
    tr_pattern *tables, *exclude; /* the second may be NULL */
    tr_strings metadata;
    bool with_metadata; /* each row needs tr_provenance.metadata */
    bool precise_unsigned;
    bool copies_on_delete; /* rather than refuse a table whose rows a cascade deletes */
    const char *lock;      /* the name of the server's lock that the daemon holds */
    const struct tr_collations *collations;
} tr_my_settings;

/* Lists every problem, and returns -1 if there was one. The caller clears the settings either way. */
int tr_my_settings_read(tr_my_settings *settings, const tr_my_source_config *config, const tr_node *block,
                        const tr_host *host, tr_diagnostics *diagnostics);
void tr_my_settings_clear(tr_my_settings *settings);
/* Only once the sink is created too. */
tr_my_mapping tr_my_settings_mapping(const tr_my_settings *settings);

typedef enum {
    TR_MY_UNSELECTED,
    TR_MY_SHADOW, /* `tables` matches it, but it belongs to a tool that alters another table */
    TR_MY_EXCLUDED,
    TR_MY_CAPTURED
} tr_my_role;

tr_my_role tr_my_settings_role(const tr_my_settings *settings, const char *database, const char *name);
/* A table with the name that the pipeline knows this one by, and with how the settings select it. */
tr_table *tr_my_settings_name(const tr_my_settings *settings, const char *database, const char *name, tr_arena *arena);

static inline bool tr_my_settings_stream(const tr_my_settings *settings)
{
    return settings->given.startup != TR_MY_START_SNAPSHOT;
}
