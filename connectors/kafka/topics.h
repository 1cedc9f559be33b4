/*
 * The sink's topics in one session. What must outlast the session is stored with the checkpoint, in the sink's own
 * entries "kafka-sink:TOPIC", which the pipeline never sees: a bookmark, how many partitions the keys are spread over,
 * and the table that the topic is named after.
 */
#pragma once

#include "connectors/kafka/bookmark.h"
#include "connectors/kafka/layout.h"
#include "core/cdc/checkpoint.h"

typedef struct {
    const char *name;
    rd_kafka_topic_t *handle;
    int32_t partitions; /* that are written to */
    bool compacted;
    int64_t max_message_bytes; /* INT64_MAX if it is not known */
    bool written;              /* since the last commit; the caller sets it */

    tr_kafka_bookmark bookmark;
    const char *table; /* that it is named after, or NULL */
    bool unsaved;
} tr_kafka_topic;

/* Zeroed, but for the first two, is empty. */
typedef struct {
    tr_kafka_client *client;
    const tr_kafka_sink_config *config;
    tr_checkpoint stored;
    tr_map open; /* by name */
    tr_arena arena;
} tr_kafka_topics;

/* Moves the sink's own entries from `committed` to `own`. */
void tr_kafka_topics_separate(tr_checkpoint *committed, tr_checkpoint *own);
/* Whether an earlier session has written to the topic. */
bool tr_kafka_topics_known(const tr_kafka_topics *, const char *name);
/* Creates the topic if it is new. Fails if it has lost what earlier sessions wrote, unless topic.lost allows that. */
int tr_kafka_topics_open(tr_kafka_topics *, const char *name, tr_kafka_topic **, tr_error *);
/* Notes that the topic is named after this table, and fails if it is named after another too. */
int tr_kafka_topics_name_after(tr_kafka_topics *, tr_kafka_topic *, const char *table, tr_error *);
/* Lists the bookmarks of the topics that were written. */
void tr_kafka_topics_list_bookmarks(tr_kafka_topics *, tr_kafka_partitions *list);
/* Whether tr_kafka_topics_save would have anything to do. */
bool tr_kafka_topics_unsaved(const tr_kafka_topics *);
/* Renews the bookmarks that are due, and gives the entries that changed. The records must be flushed, and the old
 * bookmarks tested. */
int tr_kafka_topics_save(tr_kafka_topics *, tr_checkpoint *changes, tr_error *);
void tr_kafka_topics_committed(tr_kafka_topics *);
/* To be called before the client is closed. */
void tr_kafka_topics_clear(tr_kafka_topics *);
