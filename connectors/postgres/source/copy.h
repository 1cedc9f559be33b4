/* Taking snapshots of tables. See copy.c. */
#pragma once

#include "connectors/postgres/source/tables.h"

/* A table that stays open under one snapshot while the stream goes on. There is one at a time. */
typedef struct {
    tr_pg_table *table; /* or NULL */
    tr_copy_chunk chunk;
    tr_pg connection; /* closed once all rows are read */
    char *line;       /* the next row, from libpq; or NULL */
    size_t length;
    bool yielded;
    /* Buckets are read in passes, each of which sorts a share of them. Any other held copy is one pass. */
    uint32_t pass_buckets, pass_end;
    bool asked; /* the rows of a pass are asked for, and have not begun to come */
    int64_t asked_ms, reported_ms;
} tr_pg_held;

typedef struct {
    bool locks, yielded; /* the connection `reading` holds a table's lock; it has given way to another process */
    uint64_t rounds;
    uint64_t idle_turns;          /* in a row, in which no slice could be read */
    uint64_t next_slice;          /* the place that the stream is to reach first */
    int64_t stop_ms, looked_ms;   /* when it last looked for a stop, and for processes that wait for its locks */
    int64_t blocker;              /* the process that a copy was last said to wait for */
    size_t next_asked, end_asked; /* the small tables of a round whose rows are asked for, and not yet read */
    tr_pg_held held;
    tr_pg helpers[TR_PG_MOST_READERS - 1]; /* read further ranges under the snapshot of `reading` */
} tr_pg_copying;

void tr_pg_begin_copying(tr_pg_session *session, tr_feed *feed);
void tr_pg_end_copying(tr_pg_session *session);
/* Between transactions: copies every table that needs it and can be copied, but for those that go beside the stream. */
int tr_pg_copy_tables(tr_pg_session *session, tr_error *error);
/* Between transactions: if the stream has had its turn, copies those for a fraction of a second. */
int tr_pg_copy_slice(tr_pg_session *session, tr_error *error);
/* Returns 1 if a copy of the table would go beside the stream, else 0. */
int tr_pg_would_copy_beside(tr_pg_session *session, tr_pg_table *table, tr_error *error);
/* Ends the backend of a copy if another process waits for a lock that it holds. */
int tr_pg_yield_to_waiters(tr_pg_session *session, tr_error *error);
