/* What the pipeline gives a connector. It outlives the connector. */
#pragma once

#include "core/cdc/batch.h"
#include "core/storage/store.h"

enum { TR_HOME_SIZE = 128 };

typedef enum { TR_NATIVE, TR_FLINK_CDC, TR_DEBEZIUM } tr_compatibility;

/* Something that cannot be processed: a change, or a message that could not be parsed. */
typedef struct {
    const tr_change *change; /* NULL for a message */
    tr_bytes key, message;
    const char *partition; /* as in tr_provenance */
    uint64_t offset;
    bool is_group;           /* of a view; `message` describes it, with no withheld value */
    const tr_table *table;   /* the one that a message is about, if it could be read that far */
    const char *whole_cause; /* if not NULL, the error with the withheld values that it leaves out */
    const char *view;        /* the one that could not take it, or NULL */
    bool is_late;            /* for a window of that view; it is kept under any on-error */
} tr_rejection;

typedef struct tr_host tr_host;
struct tr_host {
    const char *pipeline; /* keys all stored positions: `title`, or in a list of sinks `title`.`sink_name` */
    const char *title;    /* pipeline.name, for what the sink's readers see */
    /* NULL unless `sink` is a list. Each of its sinks has a source of its own, which must then keep apart from the
     * others whatever it holds at the server: a slot, a consumer group, a replica's id. */
    const char *sink_name;
    const char *state_directory; /* this pipeline's own; open_store creates it */
    tr_compatibility compatibility;
    const char *time_zone; /* pipeline.local-time-zone, or NULL for the system's */
    bool until_caught_up;
    const char *source_type; /* for a sink: "postgres", say; NULL if the source's block is wrong */
    bool like_debezium;      /* for a source, once it is created: the sink is a log, to be written as Debezium would */

    /* Becomes readable when the connector should give up. Every wait polls it too, and then fails with TR_STOPPED. */
    int stop_fd;

    /* Opens a store in the state directory. A writer excludes other processes' writers: TR_RETRY while one lives. A
     * reader creates nothing, and gets NULL if there is no such store. */
    int (*open_store)(const tr_host *, const char *name, bool writable, tr_store **, tr_error *);
    /* Takes the TR_DATA error in `cause`. Returns 0 if the item is kept as a dead letter and is to be skipped, or -1,
     * with `cause` set, if the run must stop. Any thread may call it. A sink's dead letter is durable on return. */
    int (*reject)(const tr_host *, const tr_rejection *, tr_error *cause);
    void *context; /* the pipeline's */
};

/* The part of the source that this process has won, and for which it fences the sink. */
typedef struct {
    /* Other processes run the same pipeline on other partitions. If false, the claim covers the whole pipeline. */
    bool shared;
    const char *const *partitions; /* if shared: the keys of the checkpoint that are now this process's; may be none */
    size_t partition_count;
    const char *source_type;
    void *source_detail; /* for a sink of the same type */
    bool can_snapshot;   /* the source can send a table's rows again */
    bool incumbent;      /* if shared: this process had the whole source until the others came */
} tr_claim;

/* For what cannot be shared: the daemon that came later gives up, and the one that was running waits for that. */
static inline tr_error_kind tr_claim_refusal(const tr_claim *claim)
{
    return claim->incumbent ? TR_RETRY : TR_CONFIG;
}
