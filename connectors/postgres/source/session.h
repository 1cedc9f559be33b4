/*
 * One session of the PostgreSQL source. Private to this folder.
 *
 * What must hold: once a batch is applied, the sink has each live table as its copy found it, plus every transaction
 * up to the batch's position that the copy's snapshot did not see. The server is told of a position only when the sink
 * has committed it. connectors/common/snapshot/copier.h says how copies and the stream take turns.
 */
#pragma once

#include "connectors/postgres/source/copy.h"
#include "connectors/postgres/source/messages.h"
#include "connectors/postgres/source/ranges.h"
#include "connectors/postgres/source/rows.h"
#include "connectors/postgres/source/slot.h"
#include "connectors/postgres/source/stream.h"

/* The batches that were handed over, and what keeps the next from being a boundary. */
typedef struct {
    tr_pg_place place;
    int64_t at_ms;
    uint64_t hold_until; /* a new copy is ahead of the other tables until here */
    bool torn;           /* a transaction went out without one of its tables, whose snapshot must commit with it */
    bool owes_boundary;  /* the last batch was none */
} tr_pg_sent;

/* Where the session ends, if it has an end. */
typedef struct {
    bool exists;
    uint64_t lsn;
    bool arrived; /* the stream has been there once */
} tr_pg_session_end;

struct tr_pg_session {
    const tr_pg_settings *settings;
    const tr_host *host;
    tr_feed *feed;
    tr_pg control, stream;
    tr_pg reading; /* for the rows of copies */
    tr_copier copier;
    bool shadows;     /* it runs beside the daemon, on a temporary slot, and changes nothing */
    bool can_flush;   /* the role may make a large object; see tr_pg_settle */
    bool checks_text; /* see tr_pg_holds_any_bytes */
    tr_pg_catalog catalog;
    tr_map tables;            /* tr_pg_table by key */
    const tr_table *messages; /* pg.messages once it is declared, or NULL */
    uint64_t adopted;         /* grows when a table's schema changes */

    /* Each part belongs to the header that declares its type. */
    tr_pg_sent sent;
    tr_pg_session_end target;
    tr_pg_reviews review;
    tr_pg_cursor cursor;
    tr_pg_streamed_transaction transaction;
    tr_pg_feedback feedback;
    tr_pg_relations relations;
    tr_pg_lookups lookups;
    tr_map key_casts; /* ranges.c: by the address of a tr_table */
    tr_map wrappings; /* buckets.c: likewise */
    tr_pg_copying copying;
    tr_pg_slot_record slot;
    tr_pg_publishing publishing;
    tr_pg_synchronous synchronous;
};

/* session.c */

/* Completes the batch's rows, adds the position and hands it over, if there is anything in it or owed. */
int tr_pg_send(tr_pg_session *session, tr_error *error);
/* The same between transactions, and waits for the commit. */
int tr_pg_sync(tr_pg_session *session, tr_error *error);
/* Does what is due: answers the server, measures, gives way to DDL, and fails with TR_STOPPED on a stop. */
int tr_pg_keep_alive(tr_pg_session *session, tr_error *error);
int tr_pg_pause(tr_pg_session *session, int milliseconds, tr_error *error);
int tr_pg_send_status(tr_pg_session *session, uint64_t durable, bool reply, tr_error *error);
/* Like tr_pg_wait. It adds up in *silent_ms the waits since the last input, and fails with TR_RETRY if they come to
 * too much while the server is not at work either. */
int tr_pg_listen(tr_pg_session *session, tr_pg *pg, int timeout_ms, int64_t *silent_ms, tr_error *error);
/* Gives a place that is past every commit that is visible now, and that the stream is sure to reach at once. */
int tr_pg_settle(tr_pg_session *session, uint64_t *lsn, tr_error *error);
/* Waits until a new snapshot would see every transaction that the stream has brought. */
int tr_pg_await_visible(tr_pg_session *session, tr_error *error);
void tr_pg_forget_seen(tr_pg_session *session, const tr_pg_visibility *snapshot);

static inline uint64_t tr_pg_generation(const tr_pg_session *session)
{
    return session->adopted + session->copier.generation + session->catalog.generation;
}

/* follow.c */

/* Streams, and takes snapshots between transactions. Returns 0 only if the session has a target: with the stream
 * exactly there, unless the target had to move on. */
int tr_pg_follow(tr_pg_session *session, tr_error *error);

/* shadow.c */

int tr_pg_shadow(tr_pg_session *session, tr_meeting *meeting, tr_error *error);
