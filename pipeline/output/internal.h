/* What the files behind pipeline/output/output.h share. */
#pragma once

#include "pipeline/output/fit.h"
#include "pipeline/output/output.h"

/* One version of an input's table. */
typedef struct {
    tr_input *input;
    size_t flow_count;
    tr_fit fits[]; /* one for each flow; made anew when its sink table's shape has moved on */
} tr_version;

/* A call of the sink's `define` that is due after this many of the queued changes. */
typedef struct {
    const tr_table *shape;
    bool altered;
    size_t after;
} tr_queued_shape;

struct tr_output {
    tr_output_setup setup;
    tr_flows *flows;
    tr_sink *sink;
    tr_policy policy;
    tr_map versions; /* by the table's address */
    tr_arena arena;

    TR_LIST(tr_change) queued;
    TR_LIST(tr_queued_shape) shapes;
    tr_arena cells; /* of the queued changes */
    tr_buffer scratch;
    bool news, refused_edit, sink_failed;
    bool keeps_rows; /* a snapshot with TR_SNAPSHOT_KEEPS has begun in this session */

    /* stamping.c */
    tr_arena stamped_cells;
    tr_map ledgers;   /* by the flow's address */
    int64_t position; /* the last that write-mode append gave, or 0 */
    tr_error failure; /* of a change that was to be queued; the next flush fails with it */

    /* replay.c, which also uses the buffers of keys.c */
    uint8_t *letter_filter;
    int64_t last_letter_us;
    bool follows_letters;

    tr_map rosters; /* roster.c: the open ones, by the flow's address */

    /* keys.c */
    tr_local_state *state;
    tr_buffer key, owner, entry, next_entry;
    TR_LIST(tr_sink_table *) guarded;
};

/* output.c */

/* For on-error: pause-table. Blames the flow, or with none its sink table, unless the sink failed. Returns -1. */
int tr_output_blame(const tr_output *output, const tr_flow *flow, const tr_sink_table *target, const tr_error *error);
/* Fits a row of the flow's input, which may be NULL, to its sink table. Cells that it lacks are absent. */
int tr_output_fit_row(tr_output *output, const tr_flow *flow, const tr_value *row, tr_value **fitted, tr_error *error);
/* The changes are all of one table and one operation. `fit` is kept for that table from call to call; it starts zeroed.
 */
int tr_output_take_rows(tr_output *output, tr_flow *flow, tr_fit *fit, const tr_change *changes,
                        const tr_change *originals, size_t count, tr_error *error);

/* queue.c */

/* Queues a row change of the flow's sink table, as the flow's write mode has it. */
void tr_output_queue_row(tr_output *output, const tr_flow *flow, tr_change change);
/* The same for a TRUNCATE, or the begin or end of a snapshot. */
void tr_output_queue_whole(tr_output *output, const tr_flow *flow, tr_change change);
/* Hands the queued changes to the sink if they are many. Unlike a flush, it leaves the local state alone. */
int tr_output_deliver_if_full(tr_output *output, tr_error *error);
void tr_output_count(tr_sink_table *target, uint8_t op, size_t count);
int tr_output_flush(tr_output *output, tr_error *error);

/* keys.c */

/* Decides whether the flow's sink table needs a key index, now that the flow fits it. */
int tr_keys_review(tr_output *output, tr_flow *flow, tr_error *error);
/* In place of tr_output_queue_row where the table is `guarded`. */
int tr_keys_take_row(tr_output *output, tr_flow *flow, const tr_change *change, const tr_change *original,
                     tr_error *error);
/* The flow's rows are gone, or are to be sent again. */
int tr_keys_forget(tr_output *output, tr_flow *flow, tr_error *error);
/* The same before a snapshot from its start, which is also when an index can begin to know every row. */
int tr_keys_begin_snapshot(tr_output *output, tr_flow *flow, tr_error *error);
/* Frees the index of a sink table that no flow writes to any more. */
int tr_keys_release(tr_output *output, tr_flow *flow, tr_error *error);

/* roster.c */

/* Starts the flow's roster anew, if it needs one: the sink has none of its rows, or is to get them all again. */
int tr_roster_begin(tr_output *output, tr_flow *flow, tr_error *error);
/* The flow has just been fitted. */
int tr_roster_review(tr_output *output, tr_flow *flow, tr_error *error);
/* For a flow that has one. */
int tr_roster_take(tr_output *output, const tr_flow *flow, const tr_change *changes, size_t count, tr_error *error);
/* Sends a delete for each row within a TR_GAP's bounds. Returns 1 if it cannot tell them. */
int tr_roster_remove_within(tr_output *output, tr_flow *flow, const tr_change *gap, tr_error *error);
int tr_roster_drop(tr_output *output, tr_flow *flow, tr_error *error);
void tr_rosters_close(tr_output *output);

/* origins.c */

/* The flow has just been fitted. */
void tr_origins_note(tr_output *output, tr_flow *flow);
/* Before a snapshot from its start: empties the origins that a merged table has its rows under, bar the present one. */
int tr_origins_begin_snapshot(tr_output *output, tr_flow *flow, const tr_change *event, tr_error *error);
void tr_origins_end_snapshot(tr_flow *flow);
/* For a flow that `drop` has detached: the same, if its table's snapshot under the new name has begun already. */
int tr_origins_follow_rename(tr_output *output, tr_flow *flow, const tr_change *drop, tr_error *error);
/* Queues a TRUNCATE for each of the flow's origins, and returns how many. */
int tr_origins_truncate(tr_output *output, tr_flow *flow, const tr_change *event);

/* sink_tables.c */

/* Gives a sink table its shape, and has the sink told of it unless it has been in this session. */
void tr_output_define_table(tr_output *output, tr_sink_table *target, const tr_table *shape);
/* Creates or alters the flow's sink table, so that it fits the latest version of the input. */
int tr_output_fit_table(tr_output *output, tr_flow *flow, bool snapshot_follows, tr_error *error);
/* Whether fitting would give the sink table a column whose values the rows that it has of this flow lack. */
bool tr_output_would_lack_values(const tr_output *output, const tr_flow *flow);
int tr_output_remove_table(tr_output *output, tr_sink_table *target, tr_error *error);
/* Invalidates a flow, and says so in the log. */
void tr_output_invalidate(tr_output *output, tr_flow *flow, tr_flow_cause cause, const char *reason);

/* stamping.c */

/* Queues what the write mode of the flow's sink table makes of a change. */
void tr_stamping_take(tr_output *output, tr_flow *flow, const tr_change *change);
/* Makes a step at the sink, and in the ledgers. Returns as the sink does. */
int tr_stamping_alter(tr_output *output, tr_sink_table *target, const tr_alteration *step, tr_error *error);
/* Gives a flow the ledger of the one whose rows it takes over. The caller touches both. */
int tr_stamping_take_over(tr_output *output, tr_flow *flow, tr_flow *other, tr_error *error);
/* Frees the rows in the ledger of a flow whose table is gone. */
int tr_stamping_release(tr_output *output, tr_flow *flow, tr_error *error);
/* If the sink says that it has lost rows of an append table, has its next snapshots send every row. */
int tr_stamping_doubt(tr_output *output, const tr_sink_table *target, tr_error *error);
/* Drops the ledgers of a sink table. */
int tr_stamping_forget(tr_output *output, tr_sink_table *target, tr_error *error);
int tr_stamping_save(tr_output *output, tr_error *error);
void tr_stamping_close(tr_output *output);

/* replay.c */

/* For a run of rows, or one event: before the flows take it, unless it is a TR_SCHEMA. */
int tr_replay_follow(tr_output *output, const tr_change *changes, const tr_change *originals, size_t count,
                     tr_error *error);

/* events.c */

int tr_output_take_event(tr_output *output, const tr_change *event, tr_error *error);

/* outbox.c */

/* For a flow whose mode is TR_OUTBOX, in place of the handling of a table. */
int tr_outbox_take_event(tr_output *output, tr_flow *flow, const tr_change *event, tr_error *error);
void tr_outbox_take_rows(tr_output *output, const tr_flow *flow, const tr_change *changes, size_t count);
