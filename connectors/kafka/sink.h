/* What the Kafka sink's two files share: sink.c has its sessions and commits, and records.c turns changes into records.
 */
#pragma once

#include "connectors/kafka/group.h"
#include "connectors/kafka/outbox.h"
#include "connectors/kafka/producer.h"
#include "connectors/kafka/topics.h"
#include "core/cdc/sink.h"

typedef struct {
    tr_sink sink;
    tr_kafka_layout layout;
    tr_kafka_cluster cluster;
    tr_encoder *encoder;
    int64_t batch_limit;
    int64_t truncate_stamp;
    tr_buffer keys[2], values[2];
    tr_kafka_message message;
    tr_map expected; /* the topics of the tables that `inspect` was given */

    /* The session */
    tr_kafka_producer producer;
    rd_kafka_topic_t *positions;
    tr_kafka_bookmark positions_bookmark;
    const tr_kafka_share *share;  /* if the source is in the same cluster */
    tr_kafka_partitions *offsets; /* if its group's generation is the fence */
    tr_kafka_topics topics;
    tr_map outlets; /* by the table's address */
} tr_kafka_writer;

/* Fails with TR_RESTART if the topic takes only smaller batches than this session's producer makes. */
int tr_kafka_writer_open_topic(tr_kafka_writer *self, const char *name, tr_kafka_topic **topic, tr_error *error);
int tr_kafka_define(tr_sink *sink, const tr_table *table, bool altered, tr_error *error);
int tr_kafka_write(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error);
/* Forgets where the session's tables go. */
void tr_kafka_outlets_clear(tr_kafka_writer *self);
