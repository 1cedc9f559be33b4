/*
 * The source's entries in a checkpoint, "kafka:TOPIC:PARTITION" = "1 NEXT LAST DIGEST in-group SINCE COUNT", and where
 * a partition starts. Release 0.1.0 ended with the digest.
 */
#pragma once

#include "connectors/kafka/client.h"
#include "core/cdc/checkpoint.h"

enum { TR_KAFKA_KEY_SIZE = 280 };

/* The three after `next` serve to tell a topic from one that was made again: see continuity.h. */
typedef struct {
    int64_t next;      /* the first offset whose changes are not in the feed */
    int64_t last;      /* of the last record that was read, or -1 */
    uint64_t digest;   /* of that record */
    bool was_in_group; /* as loaded: the group had an offset for the partition when this was stored */

    /* If `counted`: the offset at which the pipeline began, and how many records have given rows since. */
    bool counted;
    int64_t since, count;
} tr_kafka_place;

void tr_kafka_offset_key(char key[TR_KAFKA_KEY_SIZE], const char *topic, int32_t partition);
void tr_kafka_offset_record(tr_batch *, const char *key, tr_kafka_place);
/* `next` is RD_KAFKA_OFFSET_INVALID if nothing is stored. */
int tr_kafka_place_load(const tr_checkpoint *, const char *key, tr_kafka_place *, tr_error *);
/* Sets each `offset` to the stored one, or to RD_KAFKA_OFFSET_INVALID. */
int tr_kafka_offsets_load(const tr_checkpoint *, tr_kafka_partitions *, tr_error *);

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

typedef struct {
    tr_kafka_place place; /* where reading goes on */
    int64_t first, end;   /* what the partition holds */
} tr_kafka_span;

/*
 * Gives a span for each partition of `mine`, or fails if records would be missed. `all` is every partition that the
 * group reads. What must be remembered of a first start goes into the batch.
 */
int tr_kafka_find_start(tr_kafka_client *, const tr_kafka_start *, const tr_checkpoint *committed,
                        const tr_kafka_partitions *all, const tr_kafka_partitions *mine, tr_kafka_span *, tr_batch *,
                        tr_error *);
/* Moves the place to the partition's first offset if scan.expired-offsets allows that; else fails. `gap` says why. */
int tr_kafka_pass_gap(const tr_kafka_start *, const char *gap, int64_t first, tr_kafka_place *, tr_error *);
/* A copy of the partitions with the offset that `when` stands for in each: see tr_kafka_look_up. */
int tr_kafka_offsets_at(tr_kafka_client *, const tr_kafka_partitions *, int64_t when, tr_kafka_partitions **,
                        tr_error *);
