/*
 * A TRUNCATE across partitions. The sink writes one to every partition of the topic. Each partition is held at its
 * copy until all have come to theirs; the table is then truncated once, and all move on in the same commit.
 */
#pragma once

#include "connectors/kafka/reader.h"

/*
 * Takes the message at the partition's `next`, which gave no row. `change` is its TRUNCATE, the last of the feed's
 * batch, or NULL. A copy counts even if it gave no change, as when it comes before the first row of its table.
 */
int tr_kafka_truncate_arrive(tr_kafka_reader *, tr_kafka_partition *, const rd_kafka_message_t *,
                             const tr_change *change, tr_error *);
/* Fails if a partition has long been held for copies that the others do not have. */
int tr_kafka_truncate_check(tr_kafka_reader *, tr_error *);
