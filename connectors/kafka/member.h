/*
 * This process as a member of a consumer group. It outlives sessions, so that a retry causes no rebalance. The group
 * only deals partitions out: nothing is fetched until the sink has said where each of them goes on.
 */
#pragma once

#include "connectors/kafka/handover.h"

typedef struct {
    /* The caller sets these and zeroes the rest. */
    const tr_kafka_cluster *cluster;
    const tr_kafka_subscription *subscription;
    const char *group;
    int64_t discovery_ms;
    bool deals_by_range; /* so that a member gets the same partitions of each topic */

    tr_kafka_client client;
    tr_kafka_partitions *all; /* that the group reads, sorted */
    tr_kafka_share share;
    bool assigned;  /* the share is what the group last gave */
    bool revoked;   /* the group wants it back, and waits until the next tr_kafka_member_join */
    bool alone;     /* no other member has a partition */
    bool incumbent; /* it has been alone, and the group has not given it up since */
    bool stale;     /* a topic that it read is gone, so the next tr_kafka_member_join starts with a new client */
    bool leaving;
    bool needs_waking;
    int64_t discover_at;
    int64_t batch_limit; /* on what a compressed batch holds */
} tr_kafka_member;

/* Waits until the group has given this process a share. It is empty only under until_caught_up. Sets `standby` while
 * others have all the partitions. */
int tr_kafka_member_join(tr_kafka_member *, _Atomic bool *standby, tr_error *);
/* Fetches these partitions from their offsets, and forgets what was fetched before. */
int tr_kafka_member_fetch(tr_kafka_member *, const tr_kafka_partitions *, tr_error *);
/* Fetches no more of a partition until the next tr_kafka_member_fetch. */
void tr_kafka_member_pause(tr_kafka_member *, const char *topic, int32_t partition);
/* Ends the session, because the share is revoked. */
int tr_kafka_member_fail_revoked(const tr_kafka_member *, tr_error *);
/* Judges a message that is an error, other than the end of a partition. Returns 0 if it will pass by itself. */
int tr_kafka_member_judge(tr_kafka_member *, const rd_kafka_message_t *, tr_error *);
/* To be called between batches: notices a stop, a lost cluster and new partitions, and keeps the fetchers going. */
int tr_kafka_member_tend(tr_kafka_member *, tr_error *);
void tr_kafka_member_leave(tr_kafka_member *);
