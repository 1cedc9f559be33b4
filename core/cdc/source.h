/*
 * A source of changes. It reports what it sees (tables, changes, gaps) and obeys orders. It knows nothing of rules or
 * sinks, and takes a table's snapshot when the table is new to it, when it cannot go on without one, or when ordered.
 *
 * A run is a series of sessions: acquire the source, claim the sink and read its checkpoint, run from there, release
 * both. TR_RETRY or TR_RESTART from either end closes the session, discards what is not committed and begins the
 * next, so a connector has no retry loop of its own. A source is used by one thread at a time.
 */
#pragma once

#include "core/cdc/checkpoint.h"
#include "core/cdc/host.h"
#include "core/config/option.h"

/* A version of a table, as a source tells the pipeline of it. */
typedef struct {
    const tr_table *table;
    /* A source whose stream can be behind its catalog sets `tells_present`, and `present` to the table with the same id
     * as it is now, or NULL if that is gone. `present` is only borrowed. */
    bool tells_present;
    const tr_table *present;
    bool outdated; /* if the file does not fit this version, a snapshot of a later one will do */
    bool snapshot_follows;

    /* Set on return. `table` may have been replaced by one with the present names of its columns. */
    bool refused; /* no change of this version may be sent; a snapshot of a later one may */
    /* For each column, whether a new row must not have it absent; NULL if no column must. A source always fills an
     * absent cell from the old row if it can. Failing that, it reads these columns back, and every column when the key
     * changed. A cell stays absent only if the source cannot read back, or the row is gone. */
    const bool *whole;
    /* For each column, whether it decides if a row is sent; or NULL. Nothing is read back from a row in which one of
     * these has changed since, for that row may be one to keep back. The change that altered it follows. */
    const bool *tested;
    bool remembers; /* the pipeline has each row's earlier values, so none is to be read back for a changed key */
    bool in_order;  /* its rows are events, so a snapshot should give them in the order of their inserts */
} tr_declaration;

/* What the pipeline wants of a table, from a source that can take snapshots. */
typedef struct {
    bool snapshot;     /* until a TR_SNAPSHOT_BEGIN that is not resumed has been sent */
    bool at_once;      /* some of its changes are discarded until then, so other tables should not go on without it */
    bool every_change; /* a snapshot is no substitute for the changes before it: the sink is a log, or an archive */
    bool archives;     /* the sink keeps the rows that the source loses */
    bool whole_rows;   /* the sink may lack rows, so an update must bring every cell */
    bool interleaves;  /* the stream may go on during a snapshot, with changes to the rows that it has sent */
    bool defers;       /* or those may wait for its end, and be lost if it has to begin again */
    bool spares;       /* a view has all its rows, and needs no snapshot unless the stream leaves out a change */
} tr_orders;

/* The way from a running source into the pipeline. */
typedef struct tr_feed tr_feed;
struct tr_feed {
    tr_arena *arena; /* lives until the session ends: for tables */
    tr_batch *batch; /* the batch to fill; `send` puts an empty one here */
    int durable_fd;  /* becomes readable after a commit, until `durable` is called */

    /* Binds the rules to a table and adds a TR_SCHEMA change. It must precede any other change of this version of the
     * table in this session. If it fails, batches that were sent up to a boundary are still committed. A table that is
     * TR_EXCLUDED is only noted, so that it stays out under another name; it needs only its id and its columns' names.
     */
    int (*declare)(tr_feed *, tr_declaration *, tr_error *);
    /* Whether the batch being filled has anything but rows. It must then be sent before `orders` is called. */
    bool (*has_events)(tr_feed *);
    /* Waits until the events that were sent have had their effect. Ask after a declaration or a gap, and every second
     * or so. */
    int (*orders)(tr_feed *, const char *table_name, tr_orders *, tr_error *);
    /* Hands the batch over. Waits while the queues are full. */
    int (*send)(tr_feed *, tr_error *);
    /* Sends the batch as a boundary, and waits until it is committed. The sink then has no transaction open. */
    int (*sync)(tr_feed *, tr_error *);
    /* The `mark` of the last batch committed in this session, or 0. */
    uint64_t (*durable)(tr_feed *);

    /* The views have no state for this claim. A source that `can_rewind` first sends all the changes that it has
     * committed once more, and syncs. It then clears this, and syncs again. */
    bool rewinds;
};

/* Why one table cannot be captured. */
typedef struct {
    const tr_table *table;
    const char *text;
} tr_obstacle;

/* What `inspect` learns. */
typedef struct {
    tr_arena *arena; /* for the tables */
    TR_LIST(const tr_table *) tables;
    bool complete; /* these are all the tables that there are now, the excluded ones too */
    /* The entries of the source's `tables` that have no wildcard and match no table; and if there are any, the names of
     * all the tables that it does not select, spelt like them. */
    TR_LIST(const char *) missing, others;
    /* Partitioned tables whose partitions are listed as tables in their stead. Each has only its name and ids. */
    TR_LIST(const tr_table *) split;
    /* The pipeline lists these: as warnings for a table that has appeared since its first run, and else as problems. */
    TR_LIST(tr_obstacle) obstacles;
    tr_buffer *sql; /* if not NULL, gets the set-up script for an administrator */
} tr_survey;

static inline void tr_survey_clear(tr_survey *survey)
{
    free(survey->tables.items);
    free(survey->missing.items);
    free(survey->others.items);
    free(survey->split.items);
    free(survey->obstacles.items);
}
TR_DEFINE_AUTO_VALUE(tr_survey, tr_survey_clear)

/* A table as a checkpoint of format 1 has it. That format had other ids for its columns: `numbers` has them. */
typedef void tr_recall_visitor(void *context, const tr_table *table, const int32_t *numbers);

/* How `verify` brings its own pass over the source to the very point that the sink is at. */
typedef struct tr_meeting tr_meeting;
struct tr_meeting {
    /* Takes a new snapshot of the sink, and gives the checkpoint in it. Call it only straight after tr_feed.sync. */
    int (*look)(tr_meeting *, tr_checkpoint *committed, tr_error *);
    /* Whether, at the last look, the sink awaited a snapshot of this table. */
    bool (*awaits_snapshot)(tr_meeting *, const char *table_name);
    bool sink_is_behind; /* the source sets it if the sink lacks changes, and no daemon is there to bring them */
};

typedef struct tr_source_type tr_source_type;

/* The first member of each source's own struct. `create` fills it in. */
typedef struct {
    const tr_source_type *type;
    bool can_snapshot;    /* it can send a table's rows again */
    bool skips_snapshot;  /* it is told to begin with the changes, though tables may have rows */
    bool can_rewind;      /* it honours tr_feed.rewinds */
    bool one_shot;        /* its input cannot be read again, so there is no second session */
    int first_retries;    /* retries before the first connection, after which the run exits with 75 */
    _Atomic bool standby; /* `acquire` sets it once it waits only because others have all the work; the run clears it */
    tr_strings metadata;  /* metadata.list: more pseudo-columns for expressions */
    bool reads_kafka;     /* it has the metadata of a Kafka record */
    /* The name of a table whose rows exist only in the stream, so that it has no snapshot; or NULL. */
    const char *transient_table;
    struct tr_collations *collations; /* core/types/collation.h; NULL if it can tell none */
} tr_source;

struct tr_source_type {
    const char *name;
    const char *doc;
    const tr_option *options; /* `type` and `name` are the pipeline's */
    size_t config_size;

    /* Does no I/O. `config` is filled from `options`; it and `block` outlive the source. NULL if a problem is listed.
     */
    tr_source *(*create)(const void *config, const tr_node *block, const tr_host *, tr_diagnostics *);
    /* Changes nothing. Lists the tables and whatever is wrong with the set-up; fails only if it cannot look. With
     * `offline` it connects nowhere. */
    int (*inspect)(tr_source *, bool offline, tr_survey *, tr_diagnostics *, tr_error *);
    /* Optional, after `inspect`. Whether it would read this table if a sink with this `home` wrote it. */
    bool (*reads)(const tr_source *, const char *home, const tr_table *);
    /* Optional, for migrating the pipeline's records. Does no I/O. */
    int (*recall)(tr_source *, const tr_checkpoint *committed, tr_recall_visitor *, void *context, tr_error *);
    /* Optional. Waits until this process has won the source, or a share of it. The claim lives until `release`. */
    int (*acquire)(tr_source *, tr_claim *, tr_error *);
    /* Sends the changes after `committed`, which is empty on a first run. Returns 0 at the end of its input, or when
     * it has caught up under until_caught_up; the pipeline then commits what was sent up to a boundary. */
    int (*run)(tr_source *, const tr_checkpoint *committed, tr_feed *, tr_error *);
    /* Optional. For `verify`, in place of `acquire` and `run`: beside any daemon, and leaving no trace, it copies every
     * table and follows the changes. It returns 0 once it has sent exactly what the sink held at the last `look`. */
    int (*shadow)(tr_source *, tr_feed *, tr_meeting *, tr_error *);
    /* Optional. Called about ten times a second while `send` or `sync` waits, to keep connections alive. */
    int (*keep_alive)(tr_source *, tr_feed *, tr_error *);
    /* Optional. Ends a session, even a failed one, after its last commit: `durable` is that commit's mark, or 0. */
    void (*release)(tr_source *, uint64_t durable);
    /* Optional. Appends what the operator should know when the run ends for good, such as the WAL that a slot holds. */
    void (*farewell)(tr_source *, tr_buffer *out);
    /* Optional. Adds facts for `status` to a JSON object. Changes nothing, and works beside a running daemon. */
    int (*status)(tr_source *, const tr_checkpoint *committed, json_t *facts, tr_error *);
    /* Optional. Removes what the source made at the server. Refuses while a daemon is running. */
    int (*drop)(tr_source *, const tr_checkpoint *committed, tr_error *);
    void (*close)(tr_source *);
};
