/* Two sinks in memory: a database, over the real staging code, and a log whose reader replays it by key. */
#pragma once

#include "tests/simulator/replica.h"

extern const tr_sink_type database_sink, log_sink;
/* What is committed. */
extern replica delivered;
/* As tr_sink.busy, after the last commit. The source does not end a run before that work is done. */
extern _Atomic bool sink_is_busy;

typedef enum {
    NOWHERE,
    BEFORE_STATE_COMMIT,
    BEFORE_COMMIT,
    AFTER_COMMIT,
    AT_ROW,
    AT_ALTER,
    TROUBLE_SPOTS
} trouble_spot;

/* What is to go wrong in the next run: a crash around a commit, or the refusal of a row or a schema change. */
extern struct trouble {
    trouble_spot spot;
    int countdown;
    bool refused_key; /* in this run, the sink had rows that a new key does not tell apart */
    bool struck;
} trouble;

#define TROUBLE_MESSAGE "simulated trouble"

int trouble_at(trouble_spot spot, tr_error *error);
