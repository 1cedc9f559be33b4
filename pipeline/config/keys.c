/* The keys of a pipeline file that belong to no connector, rule or function. */
#include "pipeline/config/keys.h"

const tr_option tr_file_options[] = {
    TR_NODE(tr_file_blocks, source, "source", .required = true, .doc = "Where the changes come from."),
    TR_NODE(tr_file_blocks, sink, "sink", .required = true, .doc = "Where they go: one sink, or a list of them."),
    TR_NODE(tr_file_blocks, transform, "transform", .doc = "A list of rules that project and filter tables."),
    TR_NODE(tr_file_blocks, view, "view", .doc = "A list of queries whose results are kept up to date."),
    TR_NODE(tr_file_blocks, route, "route", .doc = "A list of routes that rename, merge and copy tables."),
    TR_NODE(tr_file_blocks, pipeline, "pipeline", .doc = "Settings and functions."),
    {0},
};

const tr_option tr_any_source_options[] = {
    TR_STRING(tr_end_settings, type, "type", .required = true, .doc = "The kind of source."),
    TR_STRING(tr_end_settings, name, "name", .verbatim = true, .doc = "A label for people."),
    {0},
};

const tr_option tr_any_sink_options[] = {
    TR_STRING(tr_end_settings, type, "type", .required = true, .doc = "The kind of sink."),
    TR_STRING(tr_end_settings, name, "name", .verbatim = true,
              .doc = "A label for people. In a list of sinks it is required, and keys the sink's position."),
    TR_STRING(tr_end_settings, tables, "tables",
              .doc = "A pattern of the source tables and views that are sent to the sink. The default is all."),
    TR_STRING(tr_end_settings, exclude_tables, "tables.exclude",
              .doc = "A pattern of source tables that are not sent to the sink. Views still read them. It leaves out a "
                     "view only by its whole name."),
    TR_STRINGS(tr_end_settings, include_changes, "include.schema.changes",
               .doc = "The only kinds of schema change to apply, such as add.column or truncate.table."),
    TR_STRINGS(tr_end_settings, exclude_changes, "exclude.schema.changes",
               .doc = "Kinds of schema change to leave out."),
    {0},
};

const tr_option tr_pipeline_options[] = {
    TR_STRING(tr_pipeline_settings, name, "name", .verbatim = true,
              .doc = "Keys the stored position, so a new name starts afresh. The default is the file's base name."),
    TR_CHOICE(tr_pipeline_settings, compatibility, "compatibility",
              .choices = TR_CHOICES("tailrace", "flink-cdc", "debezium"), .fallback = "tailrace",
              .doc = "Picks the defaults for expressions, schema changes, TRUNCATE and Kafka records."),
    TR_CHOICE(tr_pipeline_settings, dialect, "sql-dialect", .choices = TR_CHOICES("standard", "flink-cdc"),
              .doc = "What expressions mean. The default follows compatibility."),
    TR_INT(tr_pipeline_settings, parallelism, "parallelism", .fallback = "1", .min = 1, .max = 256,
           .doc = "Threads that compute rules and views. The order of changes is kept."),
    TR_INT(tr_pipeline_settings, view_memory_mib, "view-memory-mib", .fallback = "128", .min = 16, .max = 16384,
           .doc = "About how much memory the views may take together. State beyond that is on disk."),
    TR_STRING(tr_pipeline_settings, time_zone, "local-time-zone",
              .doc = "The zone of date and time functions, such as Europe/Paris. The default is the system's."),
    TR_CHOICE(tr_pipeline_settings, behavior, "schema.change.behavior",
              .choices = TR_CHOICES("evolve", "try_evolve", "lenient", "ignore", "exception"),
              .doc = "What a schema change does at the sink. The default is evolve, except that tables are not "
                     "dropped; with compatibility flink-cdc it is lenient."),
    TR_CHOICE(tr_pipeline_settings, on_rule_change, "on-rule-change", .choices = TR_CHOICES("resnapshot", "continue"),
              .doc = "What an edited rule or route does to rows already delivered. The default is resnapshot from "
                     "a database into a sink that holds tables, and otherwise continue."),
    TR_CHOICE(tr_pipeline_settings, route_mode, "route-mode", .choices = TR_CHOICES("all_match", "first_match"),
              .fallback = "all_match", .doc = "Whether a table follows every route that matches, or only the first."),
    TR_CHOICE(tr_pipeline_settings, decimal_mode, "transform.decimal.precision.mode",
              .choices = TR_CHOICES("up_to_19", "up_to_38"), .fallback = "up_to_19",
              .doc = "The most digits of a computed decimal in the flink-cdc dialect. The standard one has 38."),
    TR_CHOICE(tr_pipeline_settings, runtime_mode, "execution.runtime-mode", .choices = TR_CHOICES("streaming", "batch"),
              .fallback = "streaming", .doc = "With batch, a run ends as it does with --until-caught-up."),
    TR_NODE(tr_pipeline_settings, functions, "user-defined-function", .doc = "A list of functions to register."),
    TR_NODE(tr_pipeline_settings, models, "model", .doc = "A list of models for AI_EMBED and AI_COMPLETE."),
    TR_STRINGS(tr_pipeline_settings, udf_path, "udf-path",
               .doc = "Directories to search for functions, after --udf-path. Relative to the pipeline file."),
    TR_STRINGS(tr_pipeline_settings, jars, "jars",
               .doc = "Jars to search for functions, after --jar. Relative to the pipeline file."),
    TR_INT(tr_pipeline_settings, max_retries, "retry.max-attempts", .fallback = "0",
           .doc = "Once connected, the failures in a row after which the run exits with 75. With 0 there is no end."),
    TR_DURATION(tr_pipeline_settings, max_retry_delay_ms, "retry.max-delay", .fallback = "10s", .min = 100,
                .max = 3600000, .doc = "The pause between attempts doubles from 100ms up to this."),
    TR_CHOICE(tr_pipeline_settings, on_error, "on-error", .choices = TR_CHOICES("stop", "dead-letter", "pause-table"),
              .fallback = "stop",
              .doc = "What a message that cannot be read, or a row that cannot be computed or stored, does."),
    TR_STRING(tr_pipeline_settings, dead_letter_path, "dead-letter.path",
              .doc = "The file for dead letters. The default is dead-letters.jsonl in the state directory."),
    TR_STRING(tr_pipeline_settings, dead_letter_topic, "dead-letter.topic",
              .doc = "A Kafka topic for dead letters, in place of the file."),
    TR_PREFIX(tr_pipeline_settings, dead_letter_properties, "dead-letter.properties.", .secret = true,
              .doc = "Kafka properties for that topic. The default is the Kafka sink's, else the source's, "
                     "connection settings."),
    TR_BOOL(tr_pipeline_settings, dead_letter_key_only, "dead-letter.key-only", .fallback = "false",
            .doc = "Keep only the key and the position, not the row or the cause, which may quote it."),
    TR_HARMLESS("sink.partitioning.strategy", "one writer keeps the order of all changes"),
    TR_HARMLESS("operator.uid.prefix", "state is keyed by pipeline.name"),
    TR_HARMLESS("schema.operator.uid", "state is keyed by pipeline.name"),
    TR_HARMLESS("schema-operator.rpc-timeout", "schema changes are made in the process, with no RPC"),
    TR_HARMLESS("flink-conf", "there is no Flink cluster to configure"),
    {0},
};
