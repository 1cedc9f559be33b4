/* A pipeline file, read and checked as far as that goes with no server: its connectors, rules, routes and views. */
#pragma once

#include "core/cdc/sink.h"
#include "core/cdc/source.h"
#include "pipeline/config/policy.h"
#include "pipeline/config/router.h"
#include "pipeline/config/view_binding.h"
#include "transform/operators/rule/rule.h"

/* The sinks of a list have their state in HOME+sinks/NAME, beside any that the pipeline had with a single sink. */
#define TR_SINKS_SUFFIX "+sinks"

typedef struct tr_dead_letters tr_dead_letters;
typedef struct tr_pauses tr_pauses;

/* The `pipeline:` block. */
typedef struct {
    const char *name, *time_zone;
    int compatibility, dialect, behavior, on_rule_change, route_mode, decimal_mode, runtime_mode, on_error;
    int64_t parallelism, view_memory_mib, max_retries, max_retry_delay_ms;
    const tr_node *functions, *models;
    tr_strings udf_path, jars;
    const char *dead_letter_path, *dead_letter_topic;
    tr_pairs dead_letter_properties;
    bool dead_letter_key_only;
} tr_pipeline_settings;

enum { TR_ON_ERROR_STOP, TR_ON_ERROR_DEAD_LETTER, TR_ON_ERROR_PAUSE };
enum { TR_COPY_AGAIN, TR_CONTINUE };

typedef struct {
    const tr_rule *rule;
    const tr_node *entry;
    tr_pattern *pattern;
} tr_listed_rule;

typedef struct {
    tr_arena arena;
    tr_bytes text;       /* of the file */
    const tr_node *root; /* of a list of sinks, it has only this definition's own */
    const char *home;    /* the pipeline's state directory, unless `sink` is a list: see TR_SINKS_SUFFIX */
    tr_pipeline_settings settings;
    tr_sql_settings sql;
    tr_policy policy;
    bool copies_on_rule_change;
    bool only_mirrors; /* write-mode has no effect, since `verify` wants the present rows */
    bool withholds;    /* some rule can mask a column or leave one out */

    TR_LIST(tr_listed_rule) rules;
    const tr_rule *plain_rule; /* `*`, for a table with no rule that must have columns left out */
    tr_router routes;
    const tr_views *views;                  /* may be NULL */
    tr_pattern *sink_tables, *sink_exclude; /* may be NULL */
    TR_LIST(const tr_table *) view_names;   /* of all the file's views, also those that this sink does not get */

    /* Each end has a stop_fd of its own: the source stops first, so that the sink can still commit. */
    tr_host source_host, sink_host;
    tr_source *source;
    tr_sink *sink;
    _Atomic uint64_t *rehearsal_rejects; /* set by `verify`: what would be a dead letter is only counted here */
    tr_dead_letters *dead_letters;       /* NULL unless on-error is dead-letter */
    tr_pauses *pauses;                   /* NULL unless it is pause-table */
} tr_definition;

/* For the reference page: the top level, the `pipeline:` block, and the keys that every source and sink takes. */
extern const tr_option tr_file_options[], tr_pipeline_options[], tr_any_source_options[], tr_any_sink_options[];

/* The first rule that matches the table, or NULL. */
const tr_listed_rule *tr_definition_rule(const tr_definition *definition, const tr_table *table);
/* Whether the sink's `tables` or `tables.exclude` leaves out this source table. Views still read it. */
bool tr_definition_leaves_out(const tr_definition *definition, const tr_table *table);
/* Whether the source can send the rows of this table again. */
bool tr_definition_can_replay(const tr_definition *definition, const tr_table *table);
