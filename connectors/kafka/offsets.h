/* The source's entries in a position, "kafka:TOPIC:PARTITION" = "1 NEXT_OFFSET", and where a partition starts. */
#pragma once

#include "connectors/kafka/client.h"
#include "core/position.h"

enum { TR_KAFKA_KEY_SIZE = 280 };

void tr_kafka_offset_key(char key[TR_KAFKA_KEY_SIZE], const char *topic, int32_t partition);
void tr_kafka_offset_record(tr_batch *, const char *key, int64_t next);
/* Sets each `offset` to the stored one, or to RD_KAFKA_OFFSET_INVALID. */
int tr_kafka_offsets_load(const tr_position *, tr_kafka_partitions *, tr_error *);

typedef enum {
    TR_START_EARLIEST,
    TR_START_LATEST,
    TR_START_GROUP,
    TR_START_TIMESTAMP,
    TR_START_SPECIFIC,
} tr_kafka_start_mode;

typedef struct {
    int mode; /* a tr_kafka_start_mode */
    int64_t timestamp_ms;
    tr_kafka_partitions *specific;
    bool skip_expired;
} tr_kafka_start;

/* Reads Flink's "partition:0,offset:42;partition:1,offset:300". NULL if that is not its form. */
tr_kafka_partitions *tr_kafka_parse_offsets(const char *text, const char *topic);
/*
 * Sets the `offset` of each partition of `mine` to where reading goes on, or fails if records would be missed. `all`
 * is every partition that the group reads. What must be remembered of a first start goes into the batch.
 */
int tr_kafka_find_start(tr_kafka_client *, const tr_kafka_start *, const tr_position *committed,
                        const tr_kafka_partitions *all, tr_kafka_partitions *mine, tr_batch *, tr_error *);
/* A copy of the partitions with the offset that `when` stands for in each: see tr_kafka_look_up. */
int tr_kafka_offsets_at(tr_kafka_client *, const tr_kafka_partitions *, int64_t when, tr_kafka_partitions **,
                        tr_error *);
