/* A target: one version of a table, bound to the sink's table or stage that takes its rows. */
#pragma once

#include "connectors/postgres/sink/encode.h"
#include "connectors/postgres/sink/fit.h"
#include "connectors/postgres/sink/overlay.h"

typedef struct {
    const tr_table *table;
    tr_pg_relation relation;
    const tr_pg_attribute **columns; /* for each of the table's */
    tr_pg_encoder **encoders;        /* likewise; NULL for one that has none, or is generated */
    tr_pg_fit *fits;                 /* likewise */
    bool tests_values, respells;     /* one of those says so */
    bool copies_binary;              /* every column that is written has an encoder */
    uint64_t serial;                 /* names its statements; no other target has it */
    bool is_staging;
    tr_pg_overlay *overlay; /* if the stage is one */

    bool has_extra;    /* the relation has columns of its own, which a change must leave alone */
    bool has_identity; /* a column is GENERATED ALWAYS AS IDENTITY */
    bool indexed;      /* an index finds a row by its key or, where there is none, by its values */
    int leading;       /* the number of that index's first attribute, or 0 */
    bool unindexable;  /* there is none, and none can be made */
    bool key_unique;   /* the server refuses a second row with a key at once */
    bool collides;     /* it has done so, so inserts are not assumed to be new */

    bool key_pending; /* the key is to be built when a copy ends */
    bool types_lag;   /* see tr_pg_postponed_type */
    bool fresh;       /* this session made the table, and it has had nothing but a copy's rows */
    bool copying;     /* a copy is going straight into it */
    size_t rows_read;
    uint64_t changes; /* written so far */

    /* The planner's: the rows that it holds back for this target, if `plan` is the number of the current plan. */
    uint64_t plan;
    uint32_t first_held, last_held;
    bool has_removals;
} tr_pg_target;

static inline bool tr_pg_is_linked(const tr_pg_target *target)
{
    return target->relation.references || target->relation.referenced;
}

/* Rows are being copied into a table that has no key yet, so they are not compared. */
static inline bool tr_pg_is_loading(const tr_pg_target *target)
{
    return target->key_pending && !target->indexed;
}
