/*
 * A flow is one edge of the pipeline: from an input (a source table after its rule, or a view) to one sink table. Its
 * state says what the sink table has of that input. Nothing else keeps that knowledge.
 *
 *   PENDING ──▶ LOADING ──▶ CATCHING_UP ──▶ LIVE
 *      ▲ ▲         │             │           │
 *      │ └─────────┴─────────────┴───────────┘  invalidated: an edit, a gap, `resnapshot`
 *      └──── DETACHED, FAILED ◀── any state
 *
 *   PENDING      The sink table lacks its rows, or has wrong ones. The source is ordered to take a snapshot.
 *   LOADING      The snapshot's rows are arriving.
 *   CATCHING_UP  All have arrived, and the stream has not yet passed the point at which they were read.
 *   LIVE         The sink table equals the input.
 *   DETACHED     Its table, view or route is gone. Its rows may have stayed at the sink.
 *   FAILED       Its table is held back until the file names it, or an error has paused it. Other flows go on.
 *
 * `reconcile` moves a flow when the file has changed, and pipeline/output when an event of the source reaches it. A
 * flow's record commits with the data, so after a crash it is true of the sink.
 */
#pragma once

#include "core/base/map.h"
#include "core/base/metric.h"
#include "core/cdc/source.h"
#include "core/config/write_mode.h"

typedef enum {
    TR_FLOW_PENDING,
    TR_FLOW_LOADING,
    TR_FLOW_CATCHING_UP,
    TR_FLOW_LIVE,
    TR_FLOW_DETACHED,
    TR_FLOW_FAILED
} tr_flow_state;

typedef enum {
    TR_ON_INVALIDATED,
    TR_ON_SNAPSHOT_BEGAN,
    TR_ON_SNAPSHOT_ENDED,
    TR_ON_STREAM_PASSED,
    TR_ON_SNAPSHOT_SKIPPED,
    TR_ON_DETACHED,
    TR_ON_HELD,
    TR_ON_ATTACHED,
} tr_flow_event;

/* Why a flow is PENDING, DETACHED or FAILED. Of two causes to be PENDING, the later in this list stands. */
typedef enum {
    TR_CAUSE_NONE,
    TR_CAUSE_NEW,       /* it takes the snapshot that the source gives a new table, and asks for none */
    TR_CAUSE_EMPTIED,   /* a view starts again with no rows */
    TR_CAUSE_UNINDEXED, /* its rows are right, and are only written again: for the key index, say */
    TR_CAUSE_GAP,       /* its rows lack a change, or a column's values */
    TR_CAUSE_REQUESTED,
    TR_CAUSE_EDITED,
    TR_CAUSE_UNUSABLE, /* its changes cannot be computed: a view is not built, or a rule does not fit old columns */
    TR_CAUSE_GONE,     /* from the source */
    TR_CAUSE_REMOVED,  /* from the file */
    TR_CAUSE_HELD,
    TR_CAUSE_PAUSED,
} tr_flow_cause;

#define TR_UNCOVERED "a column that was left out is now sent"

/* What a delete means at the sink table. Changes stay true changes until pipeline/output applies this. TR_SOFT_DELETE
 * is any way of writing a delete down: as the rule's `deleted_row`, or with the stamps of a tr_keeping. */
typedef enum { TR_MIRROR, TR_SOFT_DELETE, TR_APPEND_ONLY, TR_OUTBOX } tr_write_mode;

/* What a rule or a view makes of one version of its table. A TR_SCHEMA change carries it to the output. */
typedef struct tr_result {
    const tr_table *table;            /* NULL if nothing goes to the sink */
    const tr_value *origin_row;       /* the values of the table's `origin` columns, or NULL */
    const tr_value *deleted_row;      /* the cells that mark a soft delete, or NULL */
    const int32_t *copied_from;       /* of a rule: as in tr_rule_facts */
    const tr_table *source;           /* the table before its rule; NULL for a view */
    const struct tr_bound_rule *rule; /* NULL if it has none */
    tr_write_mode mode;
    tr_keeping keeping;
    uint64_t key_recipe;  /* a hash of the expressions in its key; 0 if that has only plain columns */
    bool filters_blindly; /* its filter reads a column that old rows may lack */
    bool is_backlog;      /* the source no longer has a table of this name, so the file need not speak of it */
    bool key_is_unique;   /* no two live rows can share the key */
    bool source_has_key;  /* the changes before the rule have a key that tells their rows apart */
    bool edited;          /* the table was seen before, under another rule or other routes */
    bool withholds;       /* it lacks a column that only a label keeps back, and that nobody asked to drop */
    bool uncovers;        /* it has a column that was kept back before */
    const char *covers;   /* a column that was sent before, is withheld now, and stays at the sink; or NULL */
    const char *held;     /* why the table is held back, or NULL */
    const char *unfit;    /* why this version of it cannot be computed, or NULL */
} tr_result;

/* The source's column whose very values this column of the result has, or -1. */
static inline int32_t tr_result_copied_from(const tr_result *result, uint32_t column)
{
    return result->copied_from ? result->copied_from[column] : (int32_t)column;
}

/* What a view that takes a graph has of one of its tables (pipeline/views/graphs.h). It has the states of a flow. */
typedef struct {
    const char *name;
    tr_flow_state state;
    int64_t generation; /* of its memory in the local state */
} tr_view_table;

typedef struct tr_flow tr_flow;
typedef TR_LIST(tr_flow *) tr_flow_list;

typedef struct {
    const tr_table *name;
    tr_flow_list flows;
    const tr_result *result; /* the latest in this session, or NULL */

    /* The record of its dead letters: see pipeline/output/replay.h. */
    int64_t letters;    /* the generation of those that are kept in the local state, or 0 */
    bool lacks_letters; /* it has others */
    bool letters_unsaved;
    bool replay_due; /* in this session */

    /* A view's own record. */
    bool is_view, unsaved;
    const char *layout;  /* of its state, as in tr_view_plan; "" until its table is declared */
    int64_t generation;  /* of its keys in the local state, or 0 */
    bool began_empty;    /* under `rebuild: empty`, after the source had */
    int64_t state_bytes; /* within a few per cent, for `status` */
    TR_LIST(tr_view_table *) tables;
} tr_input;

typedef struct {
    const tr_table *name;
    const tr_table *shape; /* NULL until it is created */
    tr_keeping keeping;    /* which stamps it has besides */
    tr_flow_list flows;
    int64_t generation; /* of its key index in the local state, or 0 */
    int64_t last_claimant;
    bool unsaved;

    /* For this session. */
    const tr_table *planned; /* if it is known from the start to be merged: the shape that holds all its inputs */
    const tr_table *stamped; /* the shape as the sink has it */
    bool defined, guarded, uncontested;
    tr_metric *counters[TR_TRUNCATE + 1];
} tr_sink_table;

struct tr_flow {
    tr_input *input;
    tr_sink_table *target;
    tr_flow_state state;
    tr_flow_cause cause;
    const char *reason;     /* the cause in words, or NULL */
    uint64_t recipe;        /* a hash of the rule and routes, or of the view's query */
    uint64_t code;          /* a hash of the functions and secrets in them; 0 if there are none, or it is not known */
    const tr_table *schema; /* the version of the input that the sink table was last fitted to, or NULL */
    tr_write_mode mode;
    tr_strings abandoned; /* the columns of a merged table in which its rows have values that its input has lost */
    tr_strings origins;   /* under which the sink table has rows of it; the present one is last (output/origins.c) */
    int64_t claimant;     /* what its rows are called in the key index; 0 if they are not in it */
    int64_t ledger;       /* the generation of its ledger in the local state, or 0 */
    int64_t roster;       /* the same of its roster (output/roster.c) */
    uint64_t key_recipe;  /* of `schema`, as in tr_result */

    bool waits;             /* PENDING or paused, and its changes are discarded until a snapshot */
    bool written;           /* the sink table may have rows of it */
    bool streamed;          /* it has been whole, and taken changes */
    bool kept;              /* some of them are rows that the source no longer has, though its mode is TR_MIRROR */
    bool lacks_rows;        /* it began, or was edited, with no snapshot */
    bool edited;            /* since `schema` */
    bool drifted;           /* a snapshot would give other values for rows that the sink has */
    bool discards;          /* the next snapshot removes the rows that only the sink has */
    uint8_t snapshot_flags; /* while LOADING: TR_SNAPSHOT_AGAIN, _KEEPS and _JOINS, as the sink was told */
    bool snapshot_merged;   /* and whether the sink table was a merged one then */
    bool unsaved;

    const tr_result *fitted; /* in this session: the result that the sink table fits */
};

/* All the flows of a pipeline. Zeroed is empty. */
typedef struct {
    tr_arena arena;
    tr_map inputs, sink_tables; /* by name */
    bool sink_is_log;
    bool replays;   /* an input has replay_due */
    bool has_begun; /* the source has a place in the checkpoint */
    uint64_t salt;  /* of the flows' `code` */
    tr_map codes;   /* a rule's address -> its hash under that salt */
    bool unsaved;
} tr_flows;

/* These make what is not there. A new flow is DETACHED. */
tr_input *tr_flows_input(tr_flows *flows, const tr_table *name);
tr_sink_table *tr_flows_sink_table(tr_flows *flows, const tr_table *name);
tr_flow *tr_flows_edge(tr_flows *flows, tr_input *input, tr_sink_table *target);
/* Copies the name. */
tr_view_table *tr_input_add_table(tr_flows *flows, tr_input *input, const char *name, tr_flow_state state);
void tr_flows_clear(tr_flows *flows);

/* Notes that the flow's record has changed. */
void tr_flow_touch(tr_flows *flows, tr_flow *flow);
/* Returns false, and does nothing, if the event means nothing in the flow's state. `reason` is copied. */
bool tr_flow_move(tr_flows *flows, tr_flow *flow, tr_flow_event event, tr_flow_cause cause, const char *reason);
/* Copies the name. */
void tr_flow_abandon_column(tr_flows *flows, tr_flow *flow, const char *name);
/* Copies the origin, and makes it the last. */
void tr_flow_add_origin(tr_flows *flows, tr_flow *flow, const char *origin);
void tr_flow_remove_origin(tr_flows *flows, tr_flow *flow, const char *origin);
/* Invalidates each flow of an input. */
void tr_input_invalidate(tr_flows *flows, tr_input *input, tr_flow_cause cause, const char *reason);

static inline bool tr_flow_is_attached(const tr_flow *flow)
{
    return flow->state <= TR_FLOW_LIVE;
}

static inline bool tr_flow_takes_changes(const tr_flow *flow)
{
    return tr_flow_is_attached(flow) && !flow->waits;
}

/* Whether the next snapshot must leave alone the rows that only the sink has. */
bool tr_flow_keeps_rows(const tr_flow *flow);
/* Whether a snapshot is no substitute for the changes before it. */
bool tr_flow_needs_every_change(const tr_flows *flows, const tr_flow *flow);
/* Whether its rows count as part of the sink table, as against leftovers that the next flow replaces. */
bool tr_flow_is_member(const tr_flow *flow);
bool tr_sink_table_is_merged(const tr_sink_table *target);
/* A flow of the input that is in this state, for this cause unless that is TR_CAUSE_NONE; or NULL. */
const tr_flow *tr_input_find(const tr_input *input, tr_flow_state state, tr_flow_cause cause);
/* Whether it has flows, and all of them are LIVE. */
bool tr_input_is_live(const tr_input *input);
/* Adds what the input's flows want of the source. `input` may be NULL. */
void tr_input_add_orders(const tr_flows *flows, const tr_input *input, tr_orders *orders);

/* The names in the stored records and in `status`. Each list ends with NULL. */
extern const char *const tr_flow_state_names[], *const tr_cause_names[], *const tr_write_mode_names[],
                                                                             *const tr_keeping_names[];
