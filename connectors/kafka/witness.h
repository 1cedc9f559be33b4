/*
 * A bookmark of the positions topic, kept in the state directory. Without it, a pipeline whose positions topic was
 * deleted would look like one that has never run, and would send everything again.
 */
#pragma once

#include "connectors/kafka/bookmark.h"

/* For a pipeline with no checkpoint: fails if this machine has stored one in a topic of this name that is now gone. */
int tr_kafka_witness_check(tr_kafka_client *, const char *topic, tr_error *);
/* Takes a new bookmark, and stores it. */
int tr_kafka_witness_renew(tr_kafka_client *, const char *topic, tr_kafka_bookmark *, tr_error *);
int tr_kafka_fail_lost_positions(const char *topic, tr_error *);
