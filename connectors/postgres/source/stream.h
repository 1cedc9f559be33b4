/* Reading the slot: where the stream is, and what the server has been told. */
#pragma once

#include "connectors/postgres/source/tables.h"

typedef struct {
    bool open;
    bool concerns;     /* it has a change of one of the pipeline's tables */
    bool lost_table;   /* a table stopped in it, until its next snapshot */
    bool emitted;      /* some of its changes are in batches */
    uint64_t changes;  /* messages so far, whether or not they gave a change */
    uint64_t messages; /* the logical messages among them */
    tr_provenance provenance;
    const tr_provenance *shared; /* a copy in the batch being filled */
} tr_pg_streamed_transaction;

typedef struct {
    tr_pg_place place;
    uint64_t last_commit; /* the end of the last transaction */
    uint64_t last_change; /* the same, of the last that had any for the pipeline's tables */
    tr_pg_numbers unseen; /* transactions from the stream that no snapshot has seen yet */
} tr_pg_cursor;

typedef struct {
    const char *slot; /* the one that is read */
    bool streaming;
    uint64_t confirmed;
    int64_t status_ms, measured_ms;
    int64_t wal_held; /* as last measured, or -1 */
} tr_pg_feedback;

typedef struct {
    tr_pg_session *session;
    bool behind, review_due;
    int64_t silent_ms;
    int short_reads; /* in a row */
} tr_pg_reader;

/* Takes one message, or waits a moment for one. It never takes a snapshot. */
int tr_pg_stream_step(tr_pg_reader *reader, tr_error *error);
/* Streams up to `lsn`, or to the first transaction that the catalog's snapshot does not see. */
int tr_pg_stream_visible(tr_pg_session *session, uint64_t lsn, tr_error *error);
void tr_pg_fix_window(const tr_pg *stream);
/* Confirms `durable` and ends the stream, so that the slot is free when this returns. */
void tr_pg_end_stream(tr_pg_session *session, uint64_t durable);
