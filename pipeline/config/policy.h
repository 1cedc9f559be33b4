/* Which schema changes reach the sink: schema.change.behavior, and the sink's include and exclude lists. */
#pragma once

#include "core/cdc/host.h"
#include "core/config/option.h"

typedef enum { TR_EVOLVE, TR_TRY_EVOLVE, TR_LENIENT, TR_IGNORE, TR_EXCEPTION } tr_behavior;

enum {
    TR_EVENT_ADD_COLUMN = 1 << 0,
    TR_EVENT_DROP_COLUMN = 1 << 1,
    TR_EVENT_RENAME_COLUMN = 1 << 2,
    TR_EVENT_RETYPE_COLUMN = 1 << 3,
    TR_EVENT_CREATE_TABLE = 1 << 4,
    TR_EVENT_DROP_TABLE = 1 << 5,
    TR_EVENT_TRUNCATE = 1 << 6,
    TR_EVENT_COMMENT = 1 << 7,
};

typedef struct {
    tr_behavior behavior;
    unsigned events;     /* those that the lists and the defaults let through; the behavior then decides what is done */
    bool names_truncate; /* the include list asks for TRUNCATE */
    bool asks_to_drop;   /* the file chose a behavior, or its include list asks for dropped columns */
} tr_policy;

/* `behavior` is -1 if the file leaves it out. `sink` is the block that holds the two lists. */
tr_policy tr_policy_make(tr_compatibility compatibility, int behavior, const tr_node *sink, tr_strings include,
                         tr_strings exclude, tr_diagnostics *diagnostics);
