/*
 * The kit for sinks that keep tables at a server which holds, for each key, the row with the highest version.
 *
 * It turns the pipeline's changes into puts and deletes, and does the rest with those and with reading rows back:
 *
 *   an update with absent cells   is completed from the row at the server (rows.c)
 *   TRUNCATE, or a later copy     ends with a sweep of the rows whose versions are older than its start (sweeps.c)
 *   a schema change               is the server's own, or else the rows are read, converted and written again
 * (reshape.c) verify                        runs into local stand-ins, and compares the server's rows with those
 * (verify.c)
 *
 * A table that is gone from the server is made anew, and the pipeline is asked for a copy. A sink is then its encoding,
 * its requests and its DDL.
 */
#pragma once

#include "connectors/common/batch_sink/batch_sink.h"

/* The key of a table that has none, and only gets inserts: a BIGINT that the kit adds as the last column. */
#define TR_ROW_NUMBER "_row"

enum { TR_LONGEST_KEY = 512 };

/* One version of a table, as the sink stores it. It lives until the session ends. */
typedef struct {
    const tr_table *table; /* always has a key */
    bool numbered;         /* that key is TR_ROW_NUMBER */
    bool withholds;        /* no message may quote the server about its rows */
    const char *record;    /* the kit's stored form of it */
    const char *name;      /* at the server; set by `lay_out` */
    void *own;             /* the sink's; set by `lay_out` */
} tr_layout;

typedef struct {
    tr_bytes key; /* the key's values as one text that is not empty, of at most TR_LONGEST_KEY bytes */
    uint64_t version;
    const tr_value *cells; /* one for each column of the layout's table */
    bool deleted;          /* only the key's cells count */
} tr_keyed_row;

typedef int tr_keyed_row_visitor(void *context, const tr_keyed_row *, tr_error *);

/* What is at the server under a table's name. */
typedef struct {
    bool exists;
    bool ours;          /* `create` has marked it for this pipeline */
    bool has_rows;      /* only if asked */
    uint64_t newest;    /* only if asked: no row has a higher version */
    const char *misfit; /* only if asked: why it could not take the layout's rows even after `create`, and what to do */
    const tr_strings *columns; /* NULL if a row may have any */
} tr_found;

/* What the kit is to do about the rows after a schema change. */
typedef enum {
    TR_ROWS_STAND,
    TR_ROWS_REWRITTEN, /* each is written again, with the version that it has */
    TR_TABLE_REMADE,   /* the same, after `remake` */
} tr_reshaping;

typedef struct {
    const tr_layout *before, *after;
    tr_alteration_kind kind;
    uint32_t column;
    bool copy_follows;
    bool rekeys; /* the rows' keys, as texts, do not stay the same */

    /* Set by `alter`. */
    tr_reshaping outcome;
    json_t *definition; /* for `remake`, if the sink wants to tell it anything */
} tr_reshape;

typedef struct tr_table_sink tr_table_sink;

/* Each function that changes the server may be called again after a crash, and must then do no harm. One that finds the
 * table missing fails with TR_RETRY. */
typedef struct {
    tr_batch_engine requests; /* without `open`, `perform` and `resolve` */

    /* These three do no I/O. `lay_out` refuses a table that the server cannot hold, and `encode` a value, with TR_DATA.
     * An absent cell may be written as anything. `decode` reads what `encode` wrote of a row that is not deleted. */
    int (*lay_out)(tr_table_sink *, tr_layout *, tr_arena *, tr_error *);
    int (*encode)(const tr_layout *, const tr_keyed_row *, tr_buffer *out, tr_arena *scratch, tr_error *);
    int (*decode)(const tr_layout *, tr_bytes body, tr_value *cells, tr_arena *, tr_error *);

    /* Fails unless the server is one that the sink can work with. It precedes all the calls below in a session. */
    int (*greet)(tr_table_sink *, tr_error *);
    int (*look)(tr_table_sink *, const tr_layout *, bool closely, tr_found *, tr_arena *, tr_error *);
    /* Visits the rows with these keys, which have their key cells too; or if `keys` is NULL, all rows. It need not set
     * their `key`. It must see all that has been delivered. */
    int (*read)(tr_table_sink *, const tr_layout *, const tr_keyed_row *keys, size_t count, tr_keyed_row_visitor *,
                void *context, tr_error *);

    /* Makes the table, or the columns that it lacks, and marks it as this pipeline's. */
    int (*create)(tr_table_sink *, const tr_layout *, tr_error *);
    /* Readies a table for requests, as a tr_batch_engine's `open`. Returns 1, or 0 if it is missing or not marked. */
    int (*open)(tr_table_sink *, const tr_layout *, tr_error *);
    int (*alter)(tr_table_sink *, tr_reshape *, tr_error *);
    /* Puts an empty table in the place of the one that is there, if any. */
    int (*remake)(tr_table_sink *, const tr_layout *, const json_t *definition, tr_error *);
    int (*remove)(tr_table_sink *, const tr_layout *, tr_error *);
    /* Optional, if the server can do it faster: deletes, with `version`, all rows whose versions are below `below`. */
    int (*sweep)(tr_table_sink *, const tr_layout *, uint64_t below, uint64_t version, tr_error *);
} tr_table_engine;

/* The first member of such a sink. */
struct tr_table_sink {
    tr_batch_sink batch;
    const tr_table_engine *engine;
    tr_batch_engine requests;

    /* The rest is the kit's, and belongs to a session. */
    tr_arena arena, scratch;
    tr_map layouts; /* by their records */
    tr_map owners;  /* by a name at the server: the lane that writes to it */
    tr_buffer key, old_key;
    TR_LIST(tr_pair) lacking;
    TR_LIST(tr_lane *) stale; /* their first copy has ended, and rows of an earlier pipeline are still there */
    bool greeted, can_snapshot, loading;
    struct tr_rehearsal *rehearsal;
};

/* After the first part of `batch` has been filled in, but for its `engine`. */
void tr_table_sink_init(tr_table_sink *self, const tr_table_engine *engine, const tr_http_settings *settings);

/* For `address` and `judge`: the layout of the rows that are being delivered. */
const tr_layout *tr_table_sink_layout(const tr_lane *lane);
/* For `judge`: the server has refused this row for the reason in `cause`. Returns 0 if the delivery is to go on. */
int tr_table_sink_refuse(tr_table_sink *self, tr_lane *lane, const tr_item *item, tr_error *cause);
/* For `encode`. It does not show the value. */
int tr_table_sink_fail_unfit(const tr_column *column, const char *type, const char *why, tr_error *error);

/* All of a tr_sink_type's functions but `create`, `inspect` and `close`. */
#define TR_TABLE_SINK_FUNCTIONS                                                                                        \
    .claim = tr_table_sink_claim, .define = tr_table_sink_define, .alter = tr_table_sink_alter,                        \
    .write = tr_table_sink_write, .commit = tr_table_sink_commit, .release = tr_table_sink_release,                    \
    .peek = tr_batch_sink_peek, .rehearse = tr_table_sink_rehearse, .freeze = tr_table_sink_freeze,                    \
    .compare = tr_table_sink_compare

int tr_table_sink_inspect(tr_sink *, const tr_table *const *, size_t, tr_buffer *, tr_diagnostics *, tr_error *);
int tr_table_sink_claim(tr_sink *, const tr_claim *, tr_checkpoint *, tr_error *);
int tr_table_sink_define(tr_sink *, const tr_table *, bool, tr_error *);
int tr_table_sink_alter(tr_sink *, const tr_alteration *, tr_error *);
int tr_table_sink_write(tr_sink *, const tr_change *, size_t, tr_error *);
int tr_table_sink_commit(tr_sink *, const tr_checkpoint *, tr_error *);
void tr_table_sink_release(tr_sink *);
int tr_table_sink_rehearse(tr_sink *, tr_error *);
int tr_table_sink_freeze(tr_sink *, tr_checkpoint *, tr_error *);
int tr_table_sink_compare(tr_sink *, tr_comparison *, tr_error *);
