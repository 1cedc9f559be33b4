/*
 * A bookmark tells a topic from one that was made again under its name, and needs no right to read it. It says: in this
 * partition, every record from this time on is at this offset or later. Writing, expiry and compaction all keep that
 * true. A new topic is either too short, or has such a record at a lower offset.
 */
#pragma once

#include "connectors/kafka/client.h"

typedef struct {
    int32_t partition;
    int64_t offset; /* 0 if there is no bookmark */
    int64_t time_ms;
} tr_kafka_bookmark;

/* Takes one at the present end of the longest of the topic's first `partitions`. */
int tr_kafka_bookmark_take(tr_kafka_client *, const char *topic, int32_t partitions, tr_kafka_bookmark *, tr_error *);
/* Adds a bookmark, if it is one, to a list that is to be tested. The list borrows it. */
void tr_kafka_bookmark_list(tr_kafka_partitions *list, const char *topic, tr_kafka_bookmark *);
/* Sets `lost` to a topic of the list whose bookmark does not hold, or to NULL. */
int tr_kafka_bookmarks_test(tr_kafka_client *, tr_kafka_partitions *list, const char **lost, tr_error *);
/* The same for one topic, which now has this many partitions. Returns 1 if the bookmark holds, else 0. */
int tr_kafka_bookmark_holds(tr_kafka_client *, const char *topic, int32_t partitions, tr_kafka_bookmark, tr_error *);

json_t *tr_kafka_bookmark_to_json(tr_kafka_bookmark);
tr_kafka_bookmark tr_kafka_bookmark_from_json(const json_t *);
/* Whether it is time for a new one: looking an old time up makes the broker read old segments. */
bool tr_kafka_bookmark_is_due(tr_kafka_bookmark);
