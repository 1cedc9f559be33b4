/* The Kafka sink's records: each change's topic, partition, key and value. */
#include <inttypes.h>

#include "connectors/kafka/properties.h"
#include "connectors/kafka/sink.h"

enum { FRAMING_BYTES = 200 }; /* at most, around a record that has a batch to itself */

/* Where the records of one version of a table go. */
typedef struct {
    tr_kafka_topic *topic;
    int64_t limit; /* on a record's bytes */
    rd_kafka_headers_t *headers;
    size_t header_size;
    int32_t keyless_partition; /* records with no key stay in order by sharing one */
} outlet;

int tr_kafka_writer_open_topic(tr_kafka_writer *self, const char *name, tr_kafka_topic **topic, tr_error *error)
{
    TR_TRY(tr_kafka_topics_open(&self->topics, name, topic, error));
    /* The broker's limit is on a batch, and librdkafka neither splits one nor changes their size once it runs. */
    int64_t theirs = (*topic)->max_message_bytes, batch_limit = TR_MAX(theirs - FRAMING_BYTES, 1);
    if (batch_limit >= self->batch_limit)
        return 0;
    self->batch_limit = batch_limit;
    return tr_fail(error, TR_RESTART, "topic %s needs batches of at most %" PRId64 " bytes", name, theirs);
}

static int open_outlet(tr_kafka_writer *self, const tr_table *table, outlet **opened, tr_error *error)
{
    if ((*opened = tr_map_get_address(&self->outlets, table)))
        return 0;
    TR_AUTO(char) *name = tr_kafka_layout_topic(&self->layout, table);
    if (tr_same(name, self->layout.config.positions_topic))
        return tr_fail(error, TR_CONFIG,
                       "table %s would be written to the topic that holds positions; set topic.prefix",
                       table->full_name);
    if (self->share && tr_kafka_subscription_has(self->share->subscription, name))
        return tr_fail(error, TR_CONFIG,
                       "table %s would be written to topic %s, which this pipeline reads; set topic or "
                       "topic.prefix to something that the source does not match",
                       table->full_name, name);
    tr_kafka_topic *target;
    TR_TRY(tr_kafka_writer_open_topic(self, name, &target, error));
    if (tr_kafka_layout_names_after(&self->layout, table))
        TR_TRY(tr_kafka_topics_name_after(&self->topics, target, table->full_name, error));
    TR_TRY(tr_encoder_define(self->encoder, table, name, NULL, error));
    outlet *made = *opened = tr_alloc(sizeof *made);
    made->topic = target;
    made->limit = TR_MIN(tr_kafka_record_limit(&self->cluster), target->max_message_bytes);
    made->headers = tr_kafka_layout_headers(&self->layout, table, &made->header_size);
    made->keyless_partition = rd_kafka_msg_partitioner_murmur2(
        target->handle, table->full_name, strlen(table->full_name), target->partitions, NULL, NULL);
    tr_map_put_address(&self->outlets, table, made);
    return 0;
}

int tr_kafka_define(tr_sink *sink, const tr_table *table, TR_UNUSED bool altered, tr_error *error)
{
    outlet *unused;
    return open_outlet((tr_kafka_writer *)sink, table, &unused, error);
}

static int32_t partition_of(const tr_kafka_writer *self, const outlet *to, tr_bytes key)
{
    if (self->layout.config.partitioning == TR_ALL_TO_ZERO || to->topic->partitions == 1)
        return 0;
    if (!key.data)
        return to->keyless_partition;
    return rd_kafka_msg_partitioner_murmur2(to->topic->handle, key.data, key.length, to->topic->partitions, NULL, NULL);
}

/* Encodes a record into the buffers at `slot`. */
static int encode(tr_kafka_writer *self, const outlet *to, const tr_change *change, int slot, tr_kafka_record *record,
                  int32_t *partition, tr_error *error)
{
    tr_buffer *key = &self->keys[slot], *value = &self->values[slot];
    key->length = value->length = 0;
    int has_key = tr_encode_key(self->encoder, change, key, error);
    TR_TRY(has_key);
    TR_TRY(tr_encode_value(self->encoder, change, value, error));
    *record = (tr_kafka_record){
        .key = {has_key ? key->data : NULL, key->length},
        .value = {value->data, value->length},
        .headers = to->header_size ? to->headers : NULL,
    };
    tr_bytes identity = record->key;
    TR_TRY(tr_encoder_key_identity(self->encoder, change, &identity, error));
    *partition = partition_of(self, to, identity);

    size_t size = key->length + value->length + to->header_size + FRAMING_BYTES;
    if ((int64_t)size <= to->limit)
        return 0;
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, change);
    return tr_fail(error, TR_DATA,
                   "%s: its record for topic %s partition %" PRId32 " has %zu bytes, and the limit is %" PRId64
                   "; raise %s, or leave the large column out with a projection",
                   tr_buffer_string(&row), to->topic->name, *partition, size, to->limit,
                   to->limit < to->topic->max_message_bytes ? "properties.max.request.size"
                                                            : "the topic's max.message.bytes");
}

/* Partitions have no common order, so each gets the TRUNCATE, and a reader lines them up by its header. */
static int send_truncate(tr_kafka_writer *self, const outlet *to, const tr_table *table, tr_kafka_record record,
                         tr_error *error)
{
    int64_t now = tr_wall_us();
    self->truncate_stamp = TR_MAX(self->truncate_stamp + 1, now);
    TR_AUTO(char) *label =
        tr_format("1 %" PRId64 " %" PRId32 " %s", self->truncate_stamp, to->topic->partitions, table->full_name);
    rd_kafka_headers_t *headers = rd_kafka_headers_copy(to->headers);
    rd_kafka_header_add(headers, TR_KAFKA_TRUNCATE_HEADER, -1, label, -1);
    record.headers = headers;
    /* A compacted topic takes no record without a key. */
    TR_AUTO(char) *marker = tr_format("truncate %" PRId64, self->truncate_stamp);
    TR_AUTO(tr_buffer) key = {0};
    if (to->topic->compacted) {
        tr_encode_marker_key(self->encoder, table, marker, &key);
        record.key = tr_buffer_bytes(&key);
    }
    int result = 0;
    for (int32_t partition = 0; partition < to->topic->partitions && result == 0; partition++)
        result = tr_kafka_send(&self->producer, to->topic->handle, partition, &record, error);
    rd_kafka_headers_destroy(headers);
    return result;
}

static int send_row(tr_kafka_writer *self, const outlet *to, tr_op op, tr_kafka_record *record, int32_t partition,
                    tr_error *error)
{
    TR_TRY(tr_kafka_send(&self->producer, to->topic->handle, partition, record, error));
    /* Debezium writes a tombstone even where there is no key. */
    if (op != TR_DELETE || !self->layout.config.tombstones ||
        (!record->key.data && self->cluster.host->compatibility != TR_DEBEZIUM))
        return 0;
    record->value = (tr_bytes){0};
    return tr_kafka_send(&self->producer, to->topic->handle, partition, record, error);
}

static int reject(const tr_kafka_writer *self, const tr_change *change, tr_error *error)
{
    const tr_host *host = self->cluster.host;
    return error->kind == TR_DATA ? host->reject(host, &(tr_rejection){.change = change}, error) : -1;
}

static int reject_message(const tr_kafka_writer *self, const tr_change *change, tr_error *error)
{
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, change);
    tr_wrap(error, "%s", tr_buffer_string(&row));
    return reject(self, change, error);
}

static int read_message(tr_kafka_writer *self, const tr_change *change, tr_error *error)
{
    size_t header_size;
    rd_kafka_headers_t *headers = tr_kafka_layout_headers(&self->layout, change->table, &header_size);
    TR_TRY(tr_kafka_message_read(&self->message, change, headers, header_size, error));
    const char *name = self->message.topic;
    if (tr_same(name, self->layout.config.positions_topic) || tr_starts_with(name, "__"))
        return tr_fail(error, TR_DATA, "outbox.topic is %s, which is reserved for tailrace's or Kafka's own records",
                       name);
    if (self->share && tr_kafka_subscription_has(self->share->subscription, name))
        return tr_fail(error, TR_DATA, "outbox.topic is %s, which this pipeline reads", name);
    return 0;
}

/* Messages with no key stay in order by sharing a partition. */
static int write_message(tr_kafka_writer *self, const tr_change *change, tr_error *error)
{
    const tr_kafka_message *message = &self->message;
    outlet to = {0};
    if (read_message(self, change, error) < 0)
        return reject_message(self, change, error);
    TR_TRY(tr_kafka_writer_open_topic(self, message->topic, &to.topic, error));
    int64_t limit = TR_MIN(tr_kafka_record_limit(&self->cluster), to.topic->max_message_bytes);
    if ((int64_t)message->size + FRAMING_BYTES > limit) {
        tr_fail(error, TR_DATA, "its message for topic %s has %zu bytes, and the limit is %" PRId64 "; raise %s",
                message->topic, message->size + FRAMING_BYTES, limit,
                limit < to.topic->max_message_bytes ? "properties.max.request.size" : "the topic's max.message.bytes");
        return reject_message(self, change, error);
    }
    to.topic->written = true;
    return tr_kafka_send(&self->producer, to.topic->handle, partition_of(self, &to, message->record.key),
                         &message->record, error);
}

static int write_change(tr_kafka_writer *self, const outlet *to, const tr_change *change, tr_error *error)
{
    tr_change parts[2];
    tr_kafka_record records[2];
    int32_t partitions[2];
    int count = tr_encoder_records(self->encoder, change, parts);
    /* All are encoded before any is sent, so that a dead letter never leaves half of a key change behind. */
    for (int i = 0; i < count; i++) {
        if (encode(self, to, &parts[i], i, &records[i], &partitions[i], error) < 0)
            return reject(self, change, error);
    }
    for (int i = 0; i < count; i++)
        TR_TRY(parts[i].op == TR_TRUNCATE ? send_truncate(self, to, change->table, records[i], error)
                                          : send_row(self, to, parts[i].op, &records[i], partitions[i], error));
    return 0;
}

int tr_kafka_write(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    tr_kafka_writer *self = (tr_kafka_writer *)sink;
    outlet *to = NULL;
    tr_encoder_read_clock(self->encoder);
    for (size_t i = 0; i < count; i++) {
        if (changes[i].flags & TR_IS_MESSAGE) {
            TR_TRY(write_message(self, &changes[i], error));
            continue;
        }
        if (i == 0 || changes[i].table != changes[i - 1].table) {
            TR_TRY(open_outlet(self, changes[i].table, &to, error));
            to->topic->written = true;
        }
        TR_TRY(write_change(self, to, &changes[i], error));
    }
    return tr_kafka_submit(&self->producer, error);
}

void tr_kafka_outlets_clear(tr_kafka_writer *self)
{
    TR_MAP_EACH (entry, &self->outlets) {
        rd_kafka_headers_destroy(((outlet *)entry->value)->headers);
        free(entry->value);
    }
    tr_map_free(&self->outlets);
}
