/* Looking at topics and groups, and creating or removing them. */
#pragma once

#include "connectors/kafka/client.h"

typedef struct {
    int64_t partitions, replication_factor; /* -1: the broker's default */
    tr_pairs config;
} tr_kafka_topic_plan;

/* Sets `count` to 0 if there is no such topic. */
int tr_kafka_count_partitions(tr_kafka_client *, const char *topic, int32_t *count, tr_error *);
/* Creates the topic unless it is there, and gives the number of its partitions. */
int tr_kafka_ensure_topic(tr_kafka_client *, const char *topic, const tr_kafka_topic_plan *, int32_t *count,
                          tr_error *);
/* One of a topic's settings, which the caller frees; NULL if the cluster does not let this user see it. */
int tr_kafka_topic_setting(tr_kafka_client *, const char *topic, const char *name, char **value, tr_error *);

/* Counts a group's members. */
int tr_kafka_count_members(tr_kafka_client *, const char *group, size_t *count, tr_error *);
/* Removes a group that has no members, with its offsets. It may be gone already. */
int tr_kafka_remove_group(tr_kafka_client *, const char *group, tr_error *);

/* Whether Kafka takes this as a topic's name. */
bool tr_kafka_topic_name_valid(const char *name);
/* Puts _ for each character that a topic's name cannot have, as Debezium does. */
void tr_kafka_topic_name_mend(char *name);
