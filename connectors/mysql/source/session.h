/*
 * One session of the MySQL source. Private to this folder.
 *
 * What must hold: once a batch is applied, the sink has each live table, and each range that a copy has read, exactly
 * as it was at the batch's place in the log. So nothing from the catalog or from a copy is ever ahead of the stream:
 * the stream comes to the end of the log first, while the table is locked against DDL (round.c). That is also why a
 * mask cannot miss a renamed column, for the statement that renamed it has been read by then.
 */
#pragma once

#include "connectors/common/snapshot/copier.h"
#include "connectors/mysql/server/catalog.h"
#include "connectors/mysql/source/place.h"
#include "connectors/mysql/source/tape.h"
#include "connectors/mysql/types/table_map.h"

#define TR_MY_START_OVER "run `tailrace drop` and then run the pipeline again, which copies every table anew"

/* A name at the source. Definitions pass from name to name when tables are renamed. */
typedef struct {
    tr_copy copy; /* first, for the copier's callbacks */
    const char *key;
    tr_my_role role;
    tr_my_definition *definition; /* at the stream's place; NULL while no table has the name */
    tr_my_definition *former;     /* what it had before a tool renamed it to a shadow name; or NULL */

    /* tables.c */
    const tr_table *described;   /* the last version that the pipeline was given */
    const tr_table *table;       /* the same, under the names that it chose */
    const tr_my_reader *readers; /* NULL until `definition` is declared */
    bool in_order;               /* as in tr_declaration */
    bool has_gap;                /* reported since the orders were last asked for */
    uint8_t gap_flags;
    bool refused; /* the pipeline takes no snapshot of this definition */
    char *obstacle;

    /* round.c */
    bool watched;   /* a round waits for the stream, which records the table's events in `window` */
    bool altered;   /* a statement named it meanwhile */
    bool disturbed; /* its rows changed meanwhile in a way that `window` does not tell */
    tr_my_tape window;
    int misses;        /* rounds in a row that could not copy it without a lock */
    int64_t resume_ms; /* no round takes it before then */
} tr_my_table;

/* How far the stream has been read. log.c and stream.c. */
typedef struct {
    char file[TR_MY_FILE_SIZE];
    tr_my_point at;
    uint32_t born;
    uint64_t event_start;
    bool checksummed;
    bool flowing;            /* the server has sent more than a file's opening events */
    bool replaying;          /* it is reading what comes before the session's place */
    tr_my_point settled;     /* before this, a stream that was asked for by GTID may leave transactions out */
    tr_my_point last_change; /* to a captured table */
} tr_my_cursor;

typedef struct {
    char *name;
    uint64_t length; /* of the tape */
} tr_my_savepoint;

/* The transaction, or the statement on its own, that the stream is in. transaction.c. */
typedef struct {
    bool open;
    bool passed;  /* the sink has it, or is not to get it */
    bool undone;  /* it is known to end in ROLLBACK */
    bool emitted; /* the batches have some of it */
    bool taping;  /* its events wait on `tape`, since they may yet be rolled back */
    tr_my_beginning beginning;
    tr_my_point start;
    uint32_t server_id, thread;
    uint64_t events, delivered_events; /* that may change a table; those that an earlier session sent */
    tr_my_tape tape;
    TR_LIST(tr_my_savepoint) savepoints;
    char *xid;
    const tr_provenance *shared; /* in the batch being filled */
} tr_my_transaction;

typedef struct {
    tr_my_point start;
    tr_my_tape tape;
} tr_my_prepared;

typedef struct tr_my_binding tr_my_binding;
typedef struct tr_my_reading tr_my_reading;

typedef struct {
    uint64_t table_id;
    tr_my_binding *binding;
} tr_my_mapped;

/* A connection that reads rows for copies. */
typedef struct {
    tr_my connection;
    const tr_my_table *table; /* whose rows it has asked for and not read to their end, or NULL */
    char *sql;
    MYSQL_RES *result;
} tr_my_lane;

/* What outlives a session. */
typedef struct {
    char server[64];    /* the identity of the server that these are on */
    tr_my_point target; /* of until_caught_up */
    tr_my_point undone; /* a transaction that ends in ROLLBACK */
    bool is_new;        /* the session chose its place from the settings */
} tr_my_memory;

typedef struct {
    tr_copier copier; /* first, for its callbacks */
    const tr_my_settings *settings;
    const tr_host *host;
    tr_my_memory *memory;
    tr_feed *feed;
    tr_arena arena;
    bool shadows; /* it runs for `verify`, beside the daemon */

    tr_my_server server;
    tr_my stream, locker;
    tr_my_catalog catalog;
    tr_map tables;       /* tr_my_table by key */
    uint64_t generation; /* grows when a name or a foreign key changes hands */

    tr_my_place place;
    bool place_moved, owes_boundary;
    bool lost_count; /* the sink has part of a transaction, and it is not known which */
    int64_t sent_ms, measured_ms;
    tr_my_cursor cursor;
    tr_my_transaction transaction;
    tr_map prepared; /* tr_my_prepared by XID */

    /* rows.c */
    tr_map bindings;              /* by the bytes of a table map that name the table */
    TR_LIST(tr_my_mapped) mapped; /* in the statement that the stream is in */

    /* follow.c and round.c */
    bool orders_due, has_work;
    int64_t review_ms;
    tr_my_point turn; /* where the stream is to be before the next round; zeroed until that is asked */
    uint64_t rounds;
    tr_my_lane lanes[TR_MY_MOST_READERS]; /* the first has the round's tables open */
    size_t lane_count;                    /* that have a snapshot in this round */
    bool lanes_share_table;               /* the round has one table, and each of them has it open */
    tr_my_reading *held;                  /* a read that stays open between rounds */
} tr_my_session;

static inline bool tr_my_streams(const tr_my_session *session)
{
    return session->copier.streams;
}

/* Whether the stream is between transactions, at the session's place. */
static inline bool tr_my_at_rest(const tr_my_session *session)
{
    return !session->transaction.open && !session->cursor.replaying && !session->place.events;
}

/* session.c */

extern const tr_metric_family tr_my_tables_to_copy_metric, tr_my_tables_left_out_metric;

int tr_my_session_open(tr_my_session *session, const tr_my_settings *settings, tr_my_memory *memory, tr_error *error);
void tr_my_session_attach(tr_my_session *session, tr_feed *feed);
void tr_my_session_close(tr_my_session *session);
/* Adds the place to the batch and hands it over, if there is anything in it or owed. With `wait`, until it commits. */
int tr_my_send(tr_my_session *session, bool wait, tr_error *error);
/* Measures the lag now and then, which also shows the server that the holder of the lock is alive. */
int tr_my_keep_alive(tr_my_session *session, tr_error *error);
int tr_my_pause(tr_my_session *session, int milliseconds, tr_error *error);

/* log.c */

/* Chooses where a first run begins, or makes sure that the server still has the place; and asks for the log. */
int tr_my_open_log(tr_my_session *session, tr_error *error);
/* Fails because the server's log does not go on from the place. `why` may point into the error. */
int tr_my_refuse_log(const tr_my_session *session, const char *why, tr_error *error);

/* stream.c: takes one event, or one of the heartbeats that the server sends four times a second. */
int tr_my_step(tr_my_session *session, tr_error *error);

/* transaction.c */

/* Takes any event but those that tell of the log's files. Returns 1 if it ended a transaction. */
int tr_my_take_event(tr_my_session *session, const tr_my_event *event, tr_error *error);
/* Adds a change that belongs to the transaction. */
tr_change *tr_my_add_change(tr_my_session *session, tr_op op, const tr_table *table);
void tr_my_free_transactions(tr_my_session *session);

/* rows.c */

int tr_my_take_table_map(tr_my_session *session, const tr_my_event *event, tr_error *error);
int tr_my_take_rows(tr_my_session *session, const tr_my_event *event, tr_error *error);
void tr_my_free_bindings(tr_my_session *session);

/* statements.c: any statement but those that begin and end transactions. `database` may be empty. */
int tr_my_take_statement(tr_my_session *session, const tr_my_statement *event, const char *database, const char *sql,
                         tr_error *error);

/* writes.c */

/* Takes a statement that writes rows, or a CREATE TABLE, which may. `named` has the keys of the tables that it names.
 */
int tr_my_take_write(tr_my_session *session, const tr_my_statement *event, const char *database, const char *sql,
                     tr_strings named, tr_error *error);
/* Takes any other statement, and reports a gap if an earlier write may not have been as harmless as it seemed. */
void tr_my_review_trust(tr_my_session *session, const char *database, const char *sql);

/* tables.c */

/* Makes the entry if there is none. */
tr_my_table *tr_my_table_named(tr_my_session *session, const char *database, const char *name);
/* A definition with a new id and no columns yet. */
tr_my_definition *tr_my_new_definition(tr_my_session *session);
/* Loads the checkpoint's tables, adds the catalog's, and decides what each needs. With `from_now`, none needs a copy.
 */
int tr_my_begin_tables(tr_my_session *session, const tr_checkpoint *committed, bool from_now, tr_error *error);
/* Whether the checkpoint has the table whole, and with its final columns. */
int tr_my_table_is_settled(const tr_my_table *table, const tr_checkpoint *committed, tr_error *error);
void tr_my_save_table(tr_my_session *session, const tr_my_table *table);
/* Tells the pipeline that rows have changed with no trace in the stream. `flags` are those of a TR_GAP. */
void tr_my_report_gap(tr_my_session *session, tr_my_table *table, int flags, const char *reason);
/* The same for every table, from within a transaction. */
void tr_my_report_gap_in_all(tr_my_session *session, const char *reason);
/* Drops the table's changes until a new copy. */
void tr_my_suspend(tr_my_session *session, tr_my_table *table);
/* The name has no table any more. `new_name` is its name now if it is still captured, and else NULL. */
int tr_my_drop(tr_my_session *session, tr_my_table *table, int flags, const tr_table *new_name, tr_error *error);
/* Takes a change that cannot be read, whose reason is in the error. It stops the run, unless the table is to be copied
 * again anyway. */
int tr_my_lose_change(tr_my_session *session, tr_my_table *table, tr_error *error);
/* Asks for the table's orders, which may send the batch, and suspends it if they say so. */
int tr_my_obey(tr_my_session *session, tr_my_table *table, tr_error *error);
int tr_my_obey_all(tr_my_session *session, tr_error *error);
/* Makes a copy of `fresh` the table's definition, with the ids of the earlier one, and reports any gap between them. */
void tr_my_adopt(tr_my_session *session, tr_my_table *table, const tr_my_definition *fresh, bool from_catalog);
typedef enum { TR_MY_FOR_CHANGES, TR_MY_FOR_SNAPSHOT, TR_MY_FOR_DROP } tr_my_purpose;
/* Returns 0 if the pipeline refuses this version, and else 1. A captured table is then suspended. */
int tr_my_declare(tr_my_session *session, tr_my_table *table, tr_my_purpose purpose, tr_error *error);
/* Declares a table whose changes are to follow, and obeys its orders. */
int tr_my_declare_live(tr_my_session *session, tr_my_table *table, tr_error *error);
void tr_my_free_tables(tr_my_session *session);

static inline bool tr_my_needs_copy(const tr_my_table *table)
{
    tr_table_state state = table->copy.progress.state;
    return state != TR_TABLE_GONE && !table->refused && (state != TR_TABLE_LIVE || table->copy.orders.snapshot);
}

/* Whether a round has anything to do for it. */
static inline bool tr_my_needs_round(const tr_my_table *table)
{
    return tr_my_needs_copy(table) || (table->copy.progress.state == TR_TABLE_LIVE && table->definition->unconfirmed);
}

/* round.c: between transactions, with the stream near the end of the log. Reads some tables' definitions or rows. */
int tr_my_run_round(tr_my_session *session, tr_error *error);

/* chunks.c */

/* Reads the table's next chunk under the round's snapshots. `is_last` says that no other table has rows to copy.
 * Returns 0 if the events in the table's window make that impossible. */
int tr_my_read_chunk(tr_my_session *session, tr_my_table *table, bool keeps_pace, bool is_last, tr_error *error);
int tr_my_continue_held(tr_my_session *session, tr_error *error);
void tr_my_free_held(tr_my_session *session);
/* From the text that a query gives, which may be NULL. */
int tr_my_read_cell(const tr_my_reader *reader, const char *text, size_t length, const tr_my_slot *slot);

/* scan.c */

typedef struct {
    tr_my_session *session;
    const tr_my_table *table;
    bool ordered;
    char *after_key;   /* where the rows start that no lane has asked for yet */
    int64_t rows_left; /* and how many of them to ask for */
    int64_t piece_rows;
    tr_my_lane *lanes;
    size_t lane_count, turn;
} tr_my_scan;

/* Asks for so many of the chunk's rows, or with INT64_MAX for all. The caller clears the scan either way. */
int tr_my_scan_start(tr_my_scan *scan, tr_my_session *session, const tr_my_table *table, const tr_copy_chunk *chunk,
                     int64_t rows, tr_error *error);
/* Returns 1 and a row, or 0 at the end. */
int tr_my_scan_next(tr_my_scan *scan, MYSQL_ROW *row, const unsigned long **lengths, tr_error *error);
void tr_my_scan_clear(tr_my_scan *scan);
/* Has an idle lane start on all of a table, for a later scan to take over. Returns 0 if none is idle, and else 1. */
int tr_my_ask_ahead(tr_my_session *session, const tr_my_table *table, const tr_my_definition *definition,
                    tr_error *error);
void tr_my_close_lane(tr_my_lane *lane);
void tr_my_close_lanes(tr_my_session *session);

/* keys.c */

/* Whether the rows can be read in ranges of the key, and a change placed in one. The table must be declared. */
bool tr_my_has_key_order(const tr_my_table *table);
/* Appends the condition that a row comes after this key, which is in the form of tr_range.last_key. */
int tr_my_add_after(tr_buffer *sql, const tr_my_table *table, const char *last_key, tr_error *error);
int tr_my_compare_keys(tr_copier *copier, tr_key_test *tests, size_t count, tr_error *error);

/* follow.c */

/* The loop of a session. With a target it returns once the stream is there and every table is whole. */
int tr_my_follow(tr_my_session *session, const tr_my_point *target, tr_error *error);
/* For `verify`: copies every table, and brings the stream to the very place that the sink is at. */
int tr_my_shadow(tr_my_session *session, tr_meeting *meeting, tr_error *error);
