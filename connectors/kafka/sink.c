/*
 * The Kafka sink. Records and the position commit in one transaction, and only the current owner can commit:
 *
 * - A pipeline has one transactional id, and taking it fences whoever had it.
 * - The members of a consumer group each have their own. A member also commits the group's offsets, which the broker
 *   refuses once the group has moved on to another generation. It writes the position first, so any transaction that
 *   gets past that check is in the positions topic before the next owner reads it, and that owner awaits its outcome.
 */
#include "connectors/kafka/sink.h"

#include <inttypes.h>

#include "connectors/kafka/group.h"
#include "connectors/kafka/offsets.h"
#include "connectors/kafka/positions.h"
#include "connectors/kafka/properties.h"
#include "connectors/kafka/witness.h"
#include "core/base/failpoint.h"

enum { IDS_TAKEN = 3 };

static void kafka_close(tr_sink *sink)
{
    tr_kafka_writer *self = (tr_kafka_writer *)sink;
    if (self->encoder)
        tr_encoder_free(self->encoder);
    for (size_t i = 0; i < TR_COUNT(self->keys); i++) {
        tr_buffer_free(&self->keys[i]);
        tr_buffer_free(&self->values[i]);
    }
    tr_kafka_message_clear(&self->message);
    tr_map_free(&self->expected);
    tr_kafka_layout_free(&self->layout);
    free(self);
}

extern const tr_sink_type tr_kafka_sink;

static tr_sink *kafka_create(const void *options, const tr_node *block, const tr_host *host,
                             tr_diagnostics *diagnostics)
{
    size_t problems = diagnostics->problems;
    tr_kafka_writer *self = tr_alloc(sizeof *self);
    const tr_kafka_sink_config *config = &self->layout.config;
    tr_kafka_layout_read(&self->layout, options, block, host, diagnostics);
    tr_pairs settings = tr_kafka_translate(config->properties, block, &self->layout.arena, diagnostics);
    self->cluster = (tr_kafka_cluster){host, settings, config->timeout_ms};
    self->encoder = tr_encoder_create(&config->encoding, block, host, diagnostics);
    if (!self->encoder || diagnostics->problems > problems) {
        kafka_close(&self->sink);
        return NULL;
    }
    self->topics = (tr_kafka_topics){&self->producer.client, config};
    self->batch_limit = tr_kafka_batch_limit(&self->cluster);
    self->sink = (tr_sink){.type = &tr_kafka_sink,
                           .whole_rows = tr_encoder_whole_rows(self->encoder),
                           .says_snapshots = tr_encoder_says_snapshots(self->encoder)};
    self->sink.carries_messages = true;
    self->sink.commit_spacing_ms = config->commit_interval_ms;
    if (config->guarantee == TR_EXACTLY_ONCE)
        self->sink.commit_within_ms = tr_kafka_transaction_timeout(&self->cluster) / 4;
    return &self->sink;
}

static bool kafka_needs_value(const tr_sink *sink, const tr_column *column)
{
    return tr_encoder_needs_value(((const tr_kafka_writer *)sink)->encoder, column);
}

static void review_message_key(const tr_table *table, tr_diagnostics *diagnostics)
{
    for (uint32_t i = 0; !table->append_only && i < table->message_key.count; i++) {
        const tr_column *column = &table->columns[table->message_key.items[i]];
        if (!column->in_old_row)
            tr_diagnose(diagnostics, TR_WARNING, TR_NOWHERE,
                        "Debezium keys %s by %s, which its replica identity lacks, so deletes have a made-up key, as "
                        "they do in Debezium; give the table REPLICA IDENTITY FULL",
                        table->full_name, column->name);
    }
}

static int kafka_inspect(tr_sink *sink, const tr_table *const *tables, size_t count, TR_UNUSED tr_buffer *sql,
                         tr_diagnostics *diagnostics, tr_error *error)
{
    tr_kafka_writer *self = (tr_kafka_writer *)sink;
    const tr_kafka_sink_config *config = &self->layout.config;
    const char *id = config->guarantee == TR_EXACTLY_ONCE ? config->id_prefix : NULL;
    tr_kafka_layout_check_names(&self->layout, tables, count, diagnostics);
    for (size_t i = 0; i < count; i++)
        review_message_key(tables[i], diagnostics);
    tr_map_free(&self->expected);
    TR_AUTO(tr_kafka_producer) producer = {0};
    TR_TRY(tr_kafka_producer_connect(&producer, &self->cluster, id, self->batch_limit, error));
    for (size_t i = 0; i <= count; i++) {
        TR_AUTO(char) *name =
            i < count ? tr_kafka_layout_topic(&self->layout, tables[i]) : tr_strdup(config->positions_topic);
        tr_map_put(&self->expected, name, self);
        int32_t partitions;
        if (tr_kafka_count_partitions(&producer.client, name, &partitions, error) == 0)
            continue;
        if (error->kind != TR_CONFIG)
            return -1;
        tr_diagnose_error(diagnostics, error);
    }
    return 0;
}

/* A member's transactional id is named after its first partition, which no other member has. */
static char *member_id(const tr_kafka_writer *self, const rd_kafka_topic_partition_t *first)
{
    return tr_format("%s.%s.%s.%" PRId32, self->layout.config.id_prefix, self->cluster.host->pipeline, first->topic,
                     first->partition);
}

/* A lost member's open transaction holds readers back until it times out, unless its id is taken. Partitions are dealt
 * in turn, so the one that named it is now among the first few of another member. */
static int end_abandoned(tr_kafka_writer *self, const tr_kafka_partitions *mine, tr_error *error)
{
    for (int i = 1; i < TR_MIN(mine->cnt, IDS_TAKEN); i++) {
        TR_AUTO(char) *id = member_id(self, &mine->elems[i]);
        TR_AUTO(tr_kafka_producer) producer = {0};
        TR_TRY(tr_kafka_producer_open(&producer, &self->cluster, id, self->batch_limit, error));
    }
    return 0;
}

/* Sets `share` if the source reads from the cluster that this sink writes to. */
static int find_share(tr_kafka_writer *self, const tr_claim *claim, tr_kafka_share **share, tr_error *error)
{
    if (!tr_same(claim->source_type, "kafka") || !claim->source_detail)
        return 0;
    TR_AUTO(tr_kafka_client) client = {0};
    TR_TRY(tr_kafka_open(&client, &self->cluster, RD_KAFKA_PRODUCER, NULL, error));
    TR_AUTO(char) *cluster_id = tr_kafka_cluster_id(&client);
    tr_kafka_share *theirs = claim->source_detail;
    if (*cluster_id && tr_same(cluster_id, theirs->cluster_id))
        *share = theirs;
    return 0;
}

/* Picks the fence: `id` gets the transactional id, or NULL for none. */
static int choose_fence(tr_kafka_writer *self, const tr_claim *claim, char **id, tr_error *error)
{
    const tr_kafka_sink_config *config = &self->layout.config;
    tr_kafka_share *share = NULL;
    TR_TRY(find_share(self, claim, &share, error));
    self->share = share;
    if (share && tr_kafka_subscription_has(share->subscription, config->positions_topic))
        return tr_fail(error, TR_CONFIG,
                       "the source would read topic %s, which holds positions; set positions.topic to something that "
                       "the source does not match",
                       config->positions_topic);
    if (config->guarantee != TR_EXACTLY_ONCE)
        return 0;
    if (!share && claim->shared)
        return tr_fail(error, tr_claim_refusal(claim),
                       "several daemons share this pipeline, which is exactly once only if its source and sink are in "
                       "one Kafka cluster; run one daemon, or set sink.delivery-guarantee: at-least-once");
    if (!share) {
        *id = tr_format("%s.%s", config->id_prefix, self->cluster.host->pipeline);
    } else if (share->partitions->cnt > 0) {
        TR_TRY(end_abandoned(self, share->partitions, error));
        *id = member_id(self, &share->partitions->elems[0]);
        share->sink_commits_offsets = true;
        self->offsets = rd_kafka_topic_partition_list_copy(share->partitions);
    }
    return 0;
}

static int open_positions(tr_kafka_writer *self, tr_error *error)
{
    const tr_kafka_sink_config *config = &self->layout.config;
    self->positions = rd_kafka_topic_new(self->producer.client.handle, config->positions_topic, NULL);
    return tr_kafka_positions_ensure(&self->producer.client, config->positions_topic,
                                     config->creation.replication_factor, error);
}

/* Moves `offsets` on to those that the position names. */
static int advance_offsets(tr_kafka_writer *self, const tr_checkpoint *position, tr_error *error)
{
    TR_AUTO(tr_kafka_partitions) *named = rd_kafka_topic_partition_list_copy(self->offsets);
    TR_TRY(tr_kafka_offsets_load(position, named, error));
    for (int i = 0; i < named->cnt; i++)
        if (named->elems[i].offset >= 0)
            self->offsets->elems[i].offset = named->elems[i].offset;
    return 0;
}

static int test_bookmarks(tr_kafka_writer *self, tr_error *error)
{
    const char *positions = self->layout.config.positions_topic, *lost;
    TR_AUTO(tr_kafka_partitions) *bookmarks = rd_kafka_topic_partition_list_new(0);
    tr_kafka_topics_list_bookmarks(&self->topics, bookmarks);
    tr_kafka_bookmark_list(bookmarks, positions, &self->positions_bookmark);
    TR_TRY(tr_kafka_bookmarks_test(&self->producer.client, bookmarks, &lost, error));
    if (tr_same(lost, positions))
        return tr_kafka_fail_lost_positions(positions, error);
    return lost ? tr_fail(error, TR_RESTART, "topic %s is not as the pipeline left it", lost) : 0;
}

/* Waits for the records, and fails if a topic that they went to is not the one that earlier records went to. It tests
 * during a long wait too, since librdkafka waits for a deleted topic to come back. */
static int flush_and_test(tr_kafka_writer *self, tr_error *error)
{
    for (int flushed = 0; !flushed;) {
        TR_TRY(flushed = tr_kafka_flush(&self->producer, error));
        TR_TRY(test_bookmarks(self, error));
    }
    return 0;
}

/* Sends the changed entries of the checkpoint, and the sink's own with them. */
static int send_checkpoint(tr_kafka_writer *self, const tr_checkpoint *changes, tr_error *error)
{
    bool saves = tr_kafka_topics_unsaved(&self->topics);
    TR_AUTO(tr_checkpoint) own = {0};
    if (saves || !self->producer.transactional)
        TR_TRY(flush_and_test(self, error));
    if (saves)
        TR_TRY(tr_kafka_topics_save(&self->topics, &own, error));
    TR_TRY(tr_kafka_positions_send(&self->producer, self->positions, &own, error));
    return tr_kafka_positions_send(&self->producer, self->positions, changes, error);
}

static int send_offsets(tr_kafka_writer *self, const tr_checkpoint *changes, tr_error *error)
{
    if (self->share->in_group)
        TR_TRY(tr_kafka_group_check(&self->producer.client, self->share, error));
    TR_TRY(advance_offsets(self, changes, error));
    return tr_kafka_send_offsets(&self->producer, self->offsets, self->share->generation, error);
}

static int kafka_commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    tr_kafka_writer *self = (tr_kafka_writer *)sink;
    tr_kafka_producer *producer = &self->producer;
    if (self->positions)
        TR_TRY(send_checkpoint(self, changes, error));
    if (producer->in_transaction)
        TR_TRY(flush_and_test(self, error));
    if (producer->in_transaction && self->offsets)
        TR_TRY(send_offsets(self, changes, error));
    tr_failpoint("kafka_before_commit");
    TR_TRY(tr_kafka_commit(producer, error));
    tr_failpoint("kafka_after_commit");
    tr_kafka_topics_committed(&self->topics);
    if (self->positions && tr_checkpoint_count(changes) > 0 && tr_kafka_bookmark_is_due(self->positions_bookmark))
        return tr_kafka_witness_renew(&producer->client, self->layout.config.positions_topic, &self->positions_bookmark,
                                      error);
    return 0;
}

static int fence(tr_kafka_writer *self, const tr_claim *claim, tr_error *error)
{
    TR_AUTO(char) *id = NULL;
    TR_TRY(choose_fence(self, claim, &id, error));
    return tr_kafka_producer_open(&self->producer, &self->cluster, id, self->batch_limit, error);
}

/* `committed` gets the sink's own entries too. */
static int recover(tr_kafka_writer *self, tr_checkpoint *committed, tr_error *error)
{
    TR_TRY(open_positions(self, error));
    TR_AUTO(tr_checkpoint) torn = {0};
    TR_TRY(tr_kafka_positions_read(&self->cluster, self->layout.config.positions_topic, committed, &torn, error));
    if (self->offsets)
        TR_TRY(tr_kafka_offsets_load(committed, self->offsets, error));
    return kafka_commit(&self->sink, &torn, error);
}

/* Finds a lost topic now, and not only when its table next changes. */
static int open_known_topics(tr_kafka_writer *self, tr_error *error)
{
    tr_kafka_topic *unused;
    TR_MAP_EACH (entry, &self->expected)
        if (tr_kafka_topics_known(&self->topics, entry->key))
            TR_TRY(tr_kafka_writer_open_topic(self, entry->key, &unused, error));
    /* Committing the group's offsets must wait until the source has looked at them. */
    return self->offsets || !tr_kafka_topics_unsaved(&self->topics)
               ? 0
               : kafka_commit(&self->sink, &(tr_checkpoint){0}, error);
}

/* With no `committed` the caller keeps no checkpoint here, as for dead letters. */
static int kafka_claim(tr_sink *sink, const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    tr_kafka_writer *self = (tr_kafka_writer *)sink;
    tr_kafka_client *client = &self->producer.client;
    const char *positions = self->layout.config.positions_topic;
    TR_TRY(fence(self, claim, error));
    if (!committed)
        return 0;
    TR_TRY(recover(self, committed, error));
    tr_kafka_topics_separate(committed, &self->topics.stored);
    if (tr_checkpoint_count(committed) == 0)
        return tr_kafka_witness_check(client, positions, error);
    TR_TRY(tr_kafka_witness_renew(client, positions, &self->positions_bookmark, error));
    return open_known_topics(self, error);
}

static void kafka_release(tr_sink *sink)
{
    tr_kafka_writer *self = (tr_kafka_writer *)sink;
    tr_kafka_outlets_clear(self);
    tr_kafka_topics_clear(&self->topics);
    self->positions_bookmark = (tr_kafka_bookmark){0};
    if (self->positions)
        rd_kafka_topic_destroy(TR_TAKE(self->positions));
    if (self->offsets)
        rd_kafka_topic_partition_list_destroy(TR_TAKE(self->offsets));
    self->share = NULL;
    tr_kafka_producer_close(&self->producer);
    tr_encoder_reset(self->encoder);
}

static int kafka_peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    tr_kafka_writer *self = (tr_kafka_writer *)sink;
    TR_TRY(tr_kafka_positions_read(&self->cluster, self->layout.config.positions_topic, committed, NULL, error));
    TR_AUTO(tr_checkpoint) own = {0};
    tr_kafka_topics_separate(committed, &own);
    return 0;
}

static int remove_position(tr_kafka_writer *self, tr_error *error)
{
    TR_AUTO(tr_checkpoint) committed = {0};
    TR_AUTO(tr_checkpoint) removals = {0};
    TR_TRY(fence(self, &(tr_claim){0}, error));
    TR_TRY(recover(self, &committed, error));
    TR_CHECKPOINT_EACH (key, &committed, "")
        tr_checkpoint_set(&removals, key, NULL);
    return kafka_commit(&self->sink, &removals, error);
}

static int kafka_forget(tr_sink *sink, tr_error *error)
{
    int result = remove_position((tr_kafka_writer *)sink, error);
    kafka_release(sink);
    return result;
}

const tr_sink_type tr_kafka_sink = {
    .name = "kafka",
    .doc = "Writes each change as a record of a Kafka topic, exactly once.",
    .options = tr_kafka_sink_options,
    .config_size = sizeof(tr_kafka_sink_config),
    .create = kafka_create,
    .inspect = kafka_inspect,
    .needs_value = kafka_needs_value,
    .claim = kafka_claim,
    .define = tr_kafka_define,
    .write = tr_kafka_write,
    .commit = kafka_commit,
    .release = kafka_release,
    .peek = kafka_peek,
    .forget = kafka_forget,
    .close = kafka_close,
};
