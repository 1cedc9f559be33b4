/* Sends records, inside a transaction or not, and knows whether all of them arrived. */
#pragma once

#include "connectors/kafka/client.h"
#include "core/base/map.h"

typedef struct tr_kafka_buffer tr_kafka_buffer;

typedef struct {
    tr_kafka_client client;
    tr_kafka_buffer *buffers;
    bool transactional, in_transaction;
    tr_map purged;    /* the topics whose records librdkafka has dropped, because of an earlier failure */
    tr_error failure; /* of the first record that was not delivered */
} tr_kafka_producer;

/* A NULL key or value is null. The headers may be NULL, and are borrowed. */
typedef struct {
    tr_bytes key, value;
    const rd_kafka_headers_t *headers;
} tr_kafka_record;

/* The largest record that the user's settings let through, and the size that several are batched up to. */
int64_t tr_kafka_record_limit(const tr_kafka_cluster *);
int64_t tr_kafka_batch_limit(const tr_kafka_cluster *);
/* In milliseconds. */
int64_t tr_kafka_transaction_timeout(const tr_kafka_cluster *);

/* Only tries the settings that the next would use, and fences nobody. Close it even if this fails. */
int tr_kafka_producer_connect(tr_kafka_producer *, const tr_kafka_cluster *, const char *id, int64_t batch_limit,
                              tr_error *);
/* With an `id` it is transactional, and this fences the id's earlier holder. Close it even if this fails. */
int tr_kafka_producer_open(tr_kafka_producer *, const tr_kafka_cluster *, const char *id, int64_t batch_limit,
                           tr_error *);
/* Queues a copy, and begins a transaction if none is open. Waits while the queue is full. */
int tr_kafka_send(tr_kafka_producer *, rd_kafka_topic_t *, int32_t partition, const tr_kafka_record *, tr_error *);
/* Starts all that is queued on its way. Fails if a record is known not to have arrived. To be called often, since it
 * also frees those that have. */
int tr_kafka_submit(tr_kafka_producer *, tr_error *);
/* Waits for a second at most. Returns 1 once the brokers have all that was sent, else 0. */
int tr_kafka_flush(tr_kafka_producer *, tr_error *);
/* Adds a group's offsets to the open transaction. Fails unless `generation` is still the group's. */
int tr_kafka_send_offsets(tr_kafka_producer *, const tr_kafka_partitions *,
                          const rd_kafka_consumer_group_metadata_t *generation, tr_error *);
/* Flushes, and commits the transaction if one is open. */
int tr_kafka_commit(tr_kafka_producer *, tr_error *);
/* Aborts what is not committed. The caller has destroyed its topic handles. */
void tr_kafka_producer_close(tr_kafka_producer *);
TR_DEFINE_AUTO_VALUE(tr_kafka_producer, tr_kafka_producer_close)
