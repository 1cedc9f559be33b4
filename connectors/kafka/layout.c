#include "connectors/kafka/layout.h"

#include <ctype.h>

#include "connectors/kafka/handover.h"
#include "core/base/map.h"

const tr_option tr_kafka_sink_options[] = {
    TR_KAFKA_CLUSTER_OPTIONS(tr_kafka_sink_config),
    TR_STRING(tr_kafka_sink_config, topic, "topic", .doc = "One topic for all tables. Without it, each has its own."),
    TR_STRING(tr_kafka_sink_config, mapping, "sink.tableId-to-topic.mapping",
              .doc = "`pattern:topic;pattern:topic`: the first table pattern that matches picks the topic."),
    TR_STRING(tr_kafka_sink_config, topic_prefix, "topic.prefix",
              .doc = "Names a table's own topic PREFIX.schema.table. With `compatibility: debezium` the default is the "
                     "pipeline's name."),
    TR_INT(tr_kafka_sink_config, creation.partitions, "topic.creation.partitions", .fallback = "-1", .min = -1,
           .max = 100000, .doc = "Partitions of a topic that the sink creates; -1 is the broker's default."),
    TR_INT(tr_kafka_sink_config, creation.replication_factor, "topic.creation.replication-factor", .fallback = "-1",
           .min = -1, .max = 1000, .doc = "Replicas of a topic that the sink creates; -1 is the broker's default."),
    TR_PREFIX(tr_kafka_sink_config, creation.config, "topic.creation.config.",
              .doc = "Settings of a topic that the sink creates, such as `retention.ms`."),
    TR_CHOICE(tr_kafka_sink_config, lost, "topic.lost", .fallback = "stop", .choices = TR_CHOICES("stop", "continue"),
              .doc = "What to do when a topic that the pipeline wrote to was deleted or made again."),
    TR_CHOICE(tr_kafka_sink_config, added_partitions, "topic.added-partitions", .fallback = "ignore",
              .choices = TR_CHOICES("ignore", "use"),
              .doc = "use spreads keys over partitions that were added to a topic, which moves them."),
    TR_CHOICE(tr_kafka_sink_config, partitioning, "partition.strategy",
              .choices = TR_CHOICES("all-to-zero", "hash-by-key"),
              .doc = "The default is hash-by-key, or all-to-zero with `compatibility: flink-cdc`."),
    TR_CHOICE(tr_kafka_sink_config, encoding.format.key, "key.format", .choices = TR_CHOICES(TR_KEY_FORMATS, "csv"),
              .doc = "How each key is written; the default is the value's codec."),
    TR_ENCODING_OPTIONS(tr_kafka_sink_config, encoding, "value.format", TR_TOPIC_FORMATS),
    TR_REGISTRY_OPTIONS(tr_kafka_sink_config, encoding.registry),
    TR_CHOICE(tr_kafka_sink_config, encoding.registry.strategy, "schema-registry.subject-name-strategy",
              .fallback = "topic", .choices = TR_CHOICES("topic", "record", "topic-record"),
              .doc = "Names subjects TOPIC-key and TOPIC-value, or after the record's full name, or TOPIC-RECORD."),
    TR_BOOL(tr_kafka_sink_config, encoding.registry.registers, "schema-registry.auto-register", .fallback = "true",
            .doc = "Registers new schemas. If false, each must be under its subject already."),
    TR_BOOL(tr_kafka_sink_config, tombstones, "tombstones",
            .doc = "Follows each delete with a null value, so that compaction removes the key. The default is true "
                   "only with `compatibility: debezium`."),
    TR_BOOL(tr_kafka_sink_config, table_headers, "sink.add-tableId-to-header-enabled", .fallback = "false",
            .doc = "Adds the headers namespace, schemaName and tableName."),
    TR_STRING(tr_kafka_sink_config, custom_headers, "sink.custom-header",
              .doc = "`name:value;name:value`: headers for every record."),
    TR_CHOICE(tr_kafka_sink_config, guarantee, "sink.delivery-guarantee", .fallback = "exactly-once",
              .choices = TR_CHOICES("exactly-once", "at-least-once", "none"),
              .doc = "at-least-once is for brokers without transactions; none is the same."),
    TR_DURATION(tr_kafka_sink_config, commit_interval_ms, "commit.interval", .fallback = "100ms",
                .doc = "The least time between two commits, up to 500 ms. A change after a quiet spell does not wait."),
    TR_STRING(tr_kafka_sink_config, id_prefix, "sink.transactional-id-prefix", .fallback = "tailrace",
              .doc = "Transactional ids start with this, a dot and the pipeline's name."),
    TR_STRING(tr_kafka_sink_config, positions_topic, "positions.topic", .fallback = TR_KAFKA_POSITIONS_TOPIC,
              .doc = "The compacted topic that holds the pipeline's position."),
    {0},
};

static const char *trimmed(tr_arena *arena, const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    return tr_arena_copy(arena, start, end - start);
}

/* Reads the next "left:right" of a list separated by semicolons. Without a colon, `key` is NULL. */
static bool next_pair(tr_arena *arena, const char **cursor, bool last_colon, tr_pair *pair)
{
    if (!*cursor)
        return false;
    const char *start = *cursor + strspn(*cursor, "; \t\r\n"), *end = strchrnul(start, ';');
    const char *colon = last_colon ? memrchr(start, ':', end - start) : memchr(start, ':', end - start);
    *pair = colon ? (tr_pair){trimmed(arena, start, colon), trimmed(arena, colon + 1, end)} : (tr_pair){0};
    *cursor = end;
    return start != end;
}

static void check_name(const char *name, const tr_node *block, const char *option, tr_diagnostics *diagnostics)
{
    if (name && !tr_kafka_topic_name_valid(name))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, option),
                    "%s: \"%s\" cannot name a topic; use at most 249 letters, digits, . _ and -", option, name);
}

static void read_mappings(tr_kafka_layout *layout, const tr_node *block, tr_diagnostics *diagnostics)
{
    const char *option = "sink.tableId-to-topic.mapping", *cursor = layout->config.mapping;
    for (tr_pair pair; next_pair(&layout->arena, &cursor, true, &pair);) {
        tr_kafka_mapping mapping = {.topic = pair.value};
        tr_error error;
        check_name(pair.value, block, option, diagnostics);
        if (!pair.key)
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, option),
                        "write %s as pattern:topic;pattern:topic", option);
        else if (tr_pattern_compile(pair.key, tr_node_place(block, option), &mapping.pattern, &error) < 0)
            tr_diagnose_error(diagnostics, &error);
        else
            TR_PUSH(layout->mappings, mapping);
    }
}

static void read_headers(tr_kafka_layout *layout, const tr_node *block, tr_diagnostics *diagnostics)
{
    const char *cursor = layout->config.custom_headers;
    for (tr_pair pair; next_pair(&layout->arena, &cursor, false, &pair);) {
        if (pair.key && *pair.key)
            TR_PUSH(layout->headers, pair);
        else
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "sink.custom-header"),
                        "write sink.custom-header as name:value;name:value");
    }
}

void tr_kafka_layout_read(tr_kafka_layout *layout, const tr_kafka_sink_config *given, const tr_node *block,
                          const tr_host *host, tr_diagnostics *diagnostics)
{
    *layout = (tr_kafka_layout){.config = *given};
    tr_kafka_sink_config *config = &layout->config;
    check_name(config->topic, block, "topic", diagnostics);
    check_name(config->topic_prefix, block, "topic.prefix", diagnostics);
    check_name(config->positions_topic, block, "positions.topic", diagnostics);
    if (tr_same(config->topic, config->positions_topic))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "topic"), "topic %s holds positions; pick another",
                    config->topic);
    read_mappings(layout, block, diagnostics);
    read_headers(layout, block, diagnostics);

    if (config->partitioning < 0)
        config->partitioning = host->compatibility == TR_FLINK_CDC ? TR_ALL_TO_ZERO : TR_HASH_BY_KEY;
    if (host->compatibility == TR_DEBEZIUM && !tr_node_get(block, "tombstones"))
        config->tombstones = true;
    if (host->compatibility == TR_DEBEZIUM && !config->topic_prefix)
        config->topic_prefix = host->title;
    config->encoding.server = config->topic_prefix;
    config->encoding.format.in_topic = true;
}

/* The topic that the file picks for the table, or NULL. */
static const char *chosen_topic(const tr_kafka_layout *layout, const tr_table *table)
{
    if (layout->config.topic)
        return layout->config.topic;
    for (size_t i = 0; i < layout->mappings.count; i++)
        if (tr_pattern_matches(layout->mappings.items[i].pattern, table))
            return layout->mappings.items[i].topic;
    return NULL;
}

bool tr_kafka_layout_names_after(const tr_kafka_layout *layout, const tr_table *table)
{
    return !chosen_topic(layout, table);
}

char *tr_kafka_layout_topic(const tr_kafka_layout *layout, const tr_table *table)
{
    const char *chosen = chosen_topic(layout, table);
    if (chosen)
        return tr_strdup(chosen);
    const char *prefix = layout->config.topic_prefix;
    char *name = prefix ? tr_format("%s.%s", prefix, table->full_name) : tr_strdup(table->full_name);
    tr_kafka_topic_name_mend(name);
    return name;
}

int tr_kafka_fail_shared_name(const char *table, const char *other_table, const char *topic, tr_error *error)
{
    return tr_fail(error, TR_CONFIG,
                   "tables %s and %s would both be written to topic %s, since a topic's name has only ASCII letters, "
                   "digits, . _ and -, and Kafka takes . for _; give one of them a topic in "
                   "sink.tableId-to-topic.mapping, or another name with a route",
                   table, other_table, topic);
}

void tr_kafka_layout_check_names(const tr_kafka_layout *layout, const tr_table *const *tables, size_t count,
                                 tr_diagnostics *diagnostics)
{
    TR_AUTO(tr_map) owners = {0};
    for (size_t i = 0; i < count; i++) {
        if (chosen_topic(layout, tables[i]))
            continue;
        TR_AUTO(char) *topic = tr_kafka_layout_topic(layout, tables[i]), *folded = tr_strdup(topic);
        for (char *dot = folded; (dot = strchr(dot, '.'));)
            *dot = '_';
        const tr_table *owner = tr_map_get(&owners, folded);
        tr_error error;
        if (!owner) {
            tr_map_put(&owners, folded, (void *)tables[i]);
        } else if (!tr_same(owner->full_name, tables[i]->full_name)) {
            tr_kafka_fail_shared_name(owner->full_name, tables[i]->full_name, topic, &error);
            tr_diagnose_error(diagnostics, &error);
        }
    }
}

static void add_header(rd_kafka_headers_t *headers, const char *name, const char *value, size_t *size)
{
    value = value ? value : "";
    rd_kafka_header_add(headers, name, -1, value, -1);
    *size += strlen(name) + strlen(value) + 10;
}

rd_kafka_headers_t *tr_kafka_layout_headers(const tr_kafka_layout *layout, const tr_table *table, size_t *size)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(0);
    *size = 0;
    if (layout->config.table_headers) {
        add_header(headers, "namespace", table->namespace_, size);
        add_header(headers, "schemaName", table->schema, size);
        add_header(headers, "tableName", table->name, size);
    }
    for (size_t i = 0; i < layout->headers.count; i++)
        add_header(headers, layout->headers.items[i].key, layout->headers.items[i].value, size);
    return headers;
}

void tr_kafka_layout_free(tr_kafka_layout *layout)
{
    for (size_t i = 0; i < layout->mappings.count; i++)
        tr_pattern_free(layout->mappings.items[i].pattern);
    free(layout->mappings.items);
    free(layout->headers.items);
    tr_arena_free(&layout->arena);
}
