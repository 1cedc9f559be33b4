/*
 * The Kafka source. The offsets that count are those in the sink's position, partition by partition. A session reads
 * one share of the group's partitions, and a rebalance ends it.
 */
#include "core/cdc/source.h"

#include "connectors/kafka/admin.h"
#include "connectors/kafka/properties.h"
#include "connectors/kafka/reader.h"

typedef struct {
    tr_pairs properties;
    int64_t timeout_ms;
    tr_strings topics;
    const char *pattern;
    tr_decoding decoding;
    int start_mode, expired_offsets, truncate_mode;
    int64_t timestamp_ms, discovery_ms, first_retries;
    const char *specific_offsets;
} config;

static const tr_option options[] = {
    TR_KAFKA_CLUSTER_OPTIONS(config),
    TR_INT(config, first_retries, "connect.max-retries", .fallback = "3", .max = INT32_MAX,
           .doc = "Retries before the first connection. After that, retries have no end."),
    TR_STRINGS(config, topics, "topic", .doc = "The topics to read: a list, or names separated by `;`."),
    TR_STRING(config, pattern, "topic-pattern", .verbatim = true,
              .doc = "Reads each topic whose whole name matches this regular expression, also those made later."),
    TR_DECODING_OPTIONS(config, decoding, "value.format", TR_TOPIC_FORMATS),
    TR_CHOICE(config, decoding.format.key, "key.format", .choices = TR_CHOICES(TR_KEY_FORMATS),
              .doc = "How each key is written; the default is the value's codec. json passes over a key that is no "
                     "JSON object."),
    TR_REGISTRY_OPTIONS(config, decoding.registry),
    TR_CHOICE(config, start_mode, "scan.startup.mode", .fallback = "earliest-offset",
              .choices =
                  TR_CHOICES("earliest-offset", "latest-offset", "group-offsets", "timestamp", "specific-offsets"),
              .doc = "Where a partition starts when the sink has no position for it."),
    TR_INT(config, timestamp_ms, "scan.startup.timestamp-millis", .doc = "For `timestamp`: milliseconds since 1970."),
    TR_STRING(config, specific_offsets, "scan.startup.specific-offsets",
              .doc = "For `specific-offsets`, on one topic: `partition:0,offset:42;partition:1,offset:300`."),
    TR_DURATION(config, discovery_ms, "scan.topic-partition-discovery.interval", .fallback = "10s",
                .doc = "How often to look for new topics and partitions; 0 is only at a start."),
    TR_CHOICE(config, expired_offsets, "scan.expired-offsets", .fallback = "stop",
              .choices = TR_CHOICES("stop", "skip"),
              .doc = "What to do when records were removed before they were read, or the topic was made again. skip "
                     "goes on from the partition's beginning."),
    TR_CHOICE(config, truncate_mode, "scan.truncate", .fallback = "align",
              .choices = TR_CHOICES("align", "apply", "ignore"),
              .doc = "align waits for a TRUNCATE in every partition and applies it once; apply applies each as it "
                     "comes; ignore drops them."),
    {0},
};

typedef struct {
    tr_source source;
    tr_arena arena;
    tr_kafka_cluster cluster;
    tr_kafka_subscription *subscription;
    tr_kafka_start start;
    tr_kafka_member member;
    tr_kafka_reader reader;
    tr_place topic_place;
} kafka_source;

static void kafka_close(tr_source *source)
{
    kafka_source *self = (kafka_source *)source;
    tr_kafka_member_leave(&self->member);
    if (self->reader.decoder)
        tr_decoder_free(self->reader.decoder);
    if (self->subscription)
        tr_kafka_subscription_free(self->subscription);
    tr_auto_tr_kafka_partitions(&self->start.specific);
    tr_arena_free(&self->reader.arena);
    tr_arena_free(&self->arena);
    free(self);
}

/* A mode and the option that belongs to it come together. */
static void check_companion(const tr_node *block, bool chosen, const char *mode, const char *option,
                            tr_diagnostics *diagnostics)
{
    if (chosen != (tr_node_get(block, option) != NULL))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, chosen ? "scan.startup.mode" : option),
                    "scan.startup.mode: %s and %s need each other", mode, option);
}

static void read_start(kafka_source *self, const config *given, const tr_node *block, tr_diagnostics *diagnostics)
{
    const char *option = "scan.startup.specific-offsets";
    self->start = (tr_kafka_start){given->start_mode, given->timestamp_ms, .skip_expired = given->expired_offsets};
    check_companion(block, given->start_mode == TR_START_TIMESTAMP, "timestamp", "scan.startup.timestamp-millis",
                    diagnostics);
    check_companion(block, given->start_mode == TR_START_SPECIFIC, "specific-offsets", option, diagnostics);
    if (given->start_mode != TR_START_SPECIFIC || !self->subscription)
        return;
    const char *topic = tr_kafka_subscription_only(self->subscription);
    if (topic && given->specific_offsets)
        self->start.specific = tr_kafka_parse_offsets(given->specific_offsets, topic);
    if (!self->start.specific && tr_node_get(block, option))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, option),
                    "%s is for one topic, and is written partition:0,offset:42;partition:1,offset:300", option);
}

static bool names_partitioning(const tr_node *schema)
{
    for (size_t i = 0; schema && schema->kind == TR_NODE_LIST && i < schema->count; i++)
        if (tr_node_get(schema->items[i], "partitioned-by"))
            return true;
    return tr_node_get(schema, "partitioned-by");
}

extern const tr_source_type tr_kafka_source;

static tr_source *kafka_create(const void *options_read, const tr_node *block, const tr_host *host,
                               tr_diagnostics *diagnostics)
{
    const config *given = options_read;
    size_t problems = diagnostics->problems;
    kafka_source *self = tr_alloc(sizeof *self);
    tr_pairs settings = tr_kafka_translate(given->properties, block, &self->arena, diagnostics);
    const char *group = tr_pairs_get(settings, "group.id");
    if (group && host->sink_name)
        group = tr_arena_format(&self->arena, "%s.%s", group, host->sink_name);
    self->cluster = (tr_kafka_cluster){host, settings, given->timeout_ms};
    self->subscription = tr_kafka_subscription_create(given->topics, given->pattern, block, diagnostics);
    self->topic_place = tr_node_place(block, given->pattern ? "topic-pattern" : "topic");
    read_start(self, given, block, diagnostics);
    self->member = (tr_kafka_member){&self->cluster, self->subscription, group ? group : host->pipeline,
                                     given->discovery_ms ? given->discovery_ms : INT64_MAX / 2,
                                     names_partitioning(tr_node_get(block, "schema"))};
    tr_decoding decoding = given->decoding;
    decoding.format.in_topic = true;
    decoding.ignores_truncate = given->truncate_mode == TR_TRUNCATE_IGNORE;
    self->reader = (tr_kafka_reader){&self->member, tr_decoder_create(&decoding, block, host, diagnostics),
                                     &self->start, given->truncate_mode};
    if (!self->reader.decoder || diagnostics->problems > problems) {
        kafka_close(&self->source);
        return NULL;
    }
    self->source = (tr_source){
        .type = &tr_kafka_source,
        .first_retries = (int)given->first_retries,
        .metadata = tr_decoder_metadata(self->reader.decoder),
        .reads_kafka = true,
        .can_rewind = given->truncate_mode != TR_TRUNCATE_APPLY,
    };
    self->reader.with_metadata = tr_metadata_needs_cells(self->source.metadata);
    return &self->source;
}

/* A client that only looks: it is in no group. */
static int open_observer(kafka_source *self, tr_kafka_client *client, tr_error *error)
{
    rd_kafka_conf_t *conf = tr_kafka_configure(&self->cluster, NULL);
    tr_kafka_set(conf, "group.id", NULL);
    return tr_kafka_open(client, &self->cluster, RD_KAFKA_CONSUMER, conf, error);
}

static int kafka_inspect(tr_source *source, bool offline, tr_survey *survey, tr_diagnostics *diagnostics,
                         tr_error *error)
{
    kafka_source *self = (kafka_source *)source;
    tr_decoder_survey(self->reader.decoder, survey);
    if (offline)
        return 0;
    TR_AUTO(tr_kafka_client) client = {0};
    TR_TRY(open_observer(self, &client, error));
    TR_AUTO(tr_kafka_partitions) *partitions = NULL;
    TR_AUTO(tr_buffer) missing = {0};
    TR_TRY(tr_kafka_subscription_resolve(self->subscription, &client, &partitions, &missing, error));
    /* A daemon waits for a topic, which its producer may not have made yet. */
    if (missing.length)
        tr_diagnose(diagnostics, self->cluster.host->until_caught_up ? TR_PROBLEM : TR_WARNING, self->topic_place, "%s",
                    tr_buffer_string(&missing));
    return 0;
}

/* Which cluster is meant cannot be told offline, so only the home "kafka" counts, and stands for this one. */
static bool kafka_reads(const tr_source *source, const char *home, const tr_table *table)
{
    return tr_same(home, tr_kafka_source.name) &&
           tr_kafka_subscription_has(((const kafka_source *)source)->subscription, table->full_name);
}

static int kafka_acquire(tr_source *source, tr_claim *claim, tr_error *error)
{
    kafka_source *self = (kafka_source *)source;
    TR_TRY(tr_kafka_member_join(&self->member, &source->standby, error));
    const tr_kafka_partitions *mine = self->member.share.partitions;
    const char **keys = TR_NEW(&self->reader.arena, const char *, mine->cnt);
    for (int i = 0; i < mine->cnt; i++) {
        char key[TR_KAFKA_KEY_SIZE];
        tr_kafka_offset_key(key, mine->elems[i].topic, mine->elems[i].partition);
        keys[i] = tr_arena_string(&self->reader.arena, key);
    }
    *claim = (tr_claim){
        .shared = !self->member.alone,
        .incumbent = self->member.incumbent,
        .partitions = keys,
        .partition_count = mine->cnt,
        .source_type = tr_kafka_source.name,
        .source_detail = &self->member.share,
    };
    return 0;
}

static int kafka_run(tr_source *source, const tr_checkpoint *committed, tr_feed *feed, tr_error *error)
{
    kafka_source *self = (kafka_source *)source;
    return tr_kafka_read(&self->reader, committed, feed, error);
}

/* Heartbeats have their own thread. A member whose sink stalls past max.poll.interval.ms gives its share up. */
static int kafka_keep_alive(tr_source *source, TR_UNUSED tr_feed *feed, TR_UNUSED tr_error *error)
{
    tr_kafka_reader_report(&((kafka_source *)source)->reader);
    return 0;
}

static void kafka_release(tr_source *source, uint64_t durable)
{
    tr_kafka_reader_finish(&((kafka_source *)source)->reader, durable);
}

static int kafka_status(tr_source *source, const tr_checkpoint *committed, json_t *facts, tr_error *error)
{
    kafka_source *self = (kafka_source *)source;
    TR_AUTO(tr_kafka_client) client = {0};
    TR_AUTO(tr_kafka_partitions) *stored = NULL;
    TR_AUTO(tr_kafka_partitions) *firsts = NULL;
    TR_AUTO(tr_kafka_partitions) *ends = NULL;
    TR_AUTO(tr_buffer) missing = {0};
    TR_TRY(open_observer(self, &client, error));
    TR_TRY(tr_kafka_subscription_resolve(self->subscription, &client, &stored, &missing, error));
    TR_TRY(tr_kafka_offsets_load(committed, stored, error));
    TR_TRY(tr_kafka_offsets_at(&client, stored, RD_KAFKA_OFFSET_BEGINNING, &firsts, error));
    TR_TRY(tr_kafka_offsets_at(&client, stored, RD_KAFKA_OFFSET_END, &ends, error));

    json_t *partitions = json_array();
    json_int_t total = 0;
    for (int i = 0; i < stored->cnt; i++) {
        json_int_t offset = stored->elems[i].offset, first = firsts->elems[i].offset, end = ends->elems[i].offset;
        json_int_t lag = TR_MAX(end - TR_MAX(offset, first), 0);
        total += lag;
        json_t *entry =
            json_pack("{ss si so sI sI}", "topic", stored->elems[i].topic, "partition", stored->elems[i].partition,
                      "offset", offset < 0 ? json_null() : json_integer(offset), "end", end, "lag", lag);
        if (offset >= 0 && offset < first)
            json_object_set_new(entry, "expired", json_integer(first - offset));
        json_array_append_new(partitions, entry);
    }
    json_object_set_new(facts, "group", json_string(self->member.group));
    json_object_set_new(facts, "lag", json_integer(total));
    json_object_set_new(facts, "partitions", partitions);
    if (missing.length)
        json_object_set_new(facts, "waiting", json_string(tr_buffer_string(&missing)));
    return 0;
}

static int kafka_drop(tr_source *source, TR_UNUSED const tr_checkpoint *committed, tr_error *error)
{
    kafka_source *self = (kafka_source *)source;
    TR_AUTO(tr_kafka_client) client = {0};
    TR_TRY(open_observer(self, &client, error));
    size_t members = 0;
    TR_TRY(tr_kafka_count_members(&client, self->member.group, &members, error));
    if (members > 0)
        return tr_fail(error, TR_CONFIG, "a daemon is still running in group %s; stop it first", self->member.group);
    /* A group that the user named may hold offsets that tailrace did not make. */
    if (tr_pairs_get(self->cluster.settings, "group.id"))
        return 0;
    return tr_kafka_remove_group(&client, self->member.group, error);
}

const tr_source_type tr_kafka_source = {
    .name = "kafka",
    .doc = "Reads changes or rows from Kafka topics. Daemons that run the same pipeline share the partitions.",
    .options = options,
    .config_size = sizeof(config),
    .create = kafka_create,
    .inspect = kafka_inspect,
    .reads = kafka_reads,
    .acquire = kafka_acquire,
    .run = kafka_run,
    .keep_alive = kafka_keep_alive,
    .release = kafka_release,
    .status = kafka_status,
    .drop = kafka_drop,
    .close = kafka_close,
};
