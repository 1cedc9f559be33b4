/* Reading again what the pipeline has committed, so that views can rebuild their state: see tr_feed.rewinds. */
#pragma once

#include "connectors/kafka/reader.h"

/* Moves each partition back to where the pipeline began, with the committed place as its goal. Fails unless every
 * member could do so, now and after a later rebalance; nothing has been given up by then. */
int tr_kafka_rewind_begin(tr_kafka_reader *, const tr_checkpoint *committed, tr_error *);
/* Returns true, and stops the partition, if the message is at or past its goal. */
bool tr_kafka_rewind_reaches(tr_kafka_reader *, tr_kafka_partition *, const rd_kafka_message_t *);
/* Puts each partition at its committed place again. Fails if it gave other records than the first time. */
int tr_kafka_rewind_end(tr_kafka_reader *, tr_error *);
