/* One session of the Kafka source: reads a member's partitions into the feed, and keeps their offsets. */
#pragma once

#include "connectors/formats/format.h"
#include "connectors/kafka/member.h"
#include "connectors/kafka/offsets.h"
#include "core/base/metric.h"

typedef enum { TR_TRUNCATE_ALIGN, TR_TRUNCATE_APPLY, TR_TRUNCATE_IGNORE } tr_kafka_truncate_mode;

typedef struct {
    const char *topic;
    int32_t number;
    const char *key;   /* in the position */
    const char *label; /* "topic orders partition 3" */
    tr_kafka_place place;
    tr_kafka_place committed; /* while the reader rewinds: where it is to come to */
    bool unconfirmed;         /* the place's last record is still to be read again */
    int64_t first;            /* its beginning when the session began */
    int64_t sent;             /* `next` as the last batch that was sent has it */
    int64_t proposed;         /* `sent` as of the reader's proposed_mark */
    int64_t durable;          /* the sink has committed at least this far */
    int64_t goal;             /* under until_caught_up: its end when the session began */
    bool at_end;
    tr_metric *lag;

    /* While it is held at a TRUNCATE, which is the message at `next`; else NULL. */
    char *held_table;
    int64_t held_stamp;
} tr_kafka_partition;

typedef struct {
    /* The caller sets these and zeroes the rest. */
    tr_kafka_member *member;
    tr_decoder *decoder;
    const tr_kafka_start *start;
    tr_kafka_truncate_mode truncate_mode;
    bool with_metadata;

    tr_feed *feed;
    tr_kafka_partition *partitions; /* sorted, in the arena */
    size_t partition_count;
    tr_arena arena;
    uint64_t mark, proposed_mark;
    bool is_behind; /* the last batch that was sent said so */
    int64_t report_at, check_at;
    int64_t stuck_since; /* when a held TRUNCATE last saw the other partitions come to their ends; 0 if none is */
} tr_kafka_reader;

int tr_kafka_read(tr_kafka_reader *, const tr_checkpoint *committed, tr_feed *, tr_error *);
/* Brings the lag and the group's offsets up to date, at most once a second. */
void tr_kafka_reader_report(tr_kafka_reader *);
/* Ends the session, in which the sink committed up to the batch marked `durable`. */
void tr_kafka_reader_finish(tr_kafka_reader *, uint64_t durable);

/* NULL if it is not one of the reader's. */
tr_kafka_partition *tr_kafka_reader_find(const tr_kafka_reader *, const char *topic, int32_t number);
/* Has the member fetch every partition from its `next`, bar those that are held. */
int tr_kafka_reader_fetch(tr_kafka_reader *, tr_error *);
