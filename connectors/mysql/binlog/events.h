/* The events of a binary log, as MySQL 8 and MariaDB 10 write them. Nothing here does I/O or trusts its input. */
#pragma once

#include "connectors/mysql/binlog/gtid.h"

typedef enum {
    TR_MY_QUERY = 2,
    TR_MY_ROTATE = 4,
    TR_MY_FORMAT = 15,
    TR_MY_XID = 16,
    TR_MY_LOAD_QUERY = 18,
    TR_MY_TABLE_MAP = 19,
    TR_MY_WRITE_ROWS_V1 = 23,
    TR_MY_DELETE_ROWS_V1 = 25,
    TR_MY_INCIDENT = 26,
    TR_MY_HEARTBEAT = 27,
    TR_MY_WRITE_ROWS = 30,
    TR_MY_DELETE_ROWS = 32,
    TR_MY_GTID = 33,
    TR_MY_ANONYMOUS_GTID = 34,
    TR_MY_PREVIOUS_GTIDS = 35,
    TR_MY_XA_PREPARE = 38,
    TR_MY_PARTIAL_JSON_ROWS = 39,
    TR_MY_PAYLOAD = 40,
    TR_MY_TAGGED_GTID = 42,
    TR_MY_MARIADB_GTID = 162,
    TR_MY_ZIPPED_QUERY = 165,
    TR_MY_ZIPPED_WRITE_ROWS_V1 = 166,
    TR_MY_ZIPPED_WRITE_ROWS = 169,
    TR_MY_ZIPPED_DELETE_ROWS = 171,
} tr_my_event_type;

enum { TR_MY_HEADER_SIZE = 19, TR_MY_EVENT_LIMIT = 1 << 30 };

typedef struct {
    uint8_t type;
    uint16_t flags;
    uint32_t time, server_id;
    uint32_t end; /* the low 32 bits of the offset after it; 0 if it is not in the file */
    tr_my_bytes body;
} tr_my_event;

/* `checksummed` says whether events end in a CRC. A format event sets it for those that follow. */
int tr_my_event_read(tr_bytes raw, bool *checksummed, tr_my_event *event, tr_error *error);
/* Whether a reader that does not act on this event loses nothing. */
bool tr_my_event_is_harmless(const tr_my_event *event);
int tr_my_malformed(const char *what, tr_error *error);

/* The event that begins a transaction, or a statement that stands alone. */
typedef struct {
    tr_my_gtid id;
    int64_t time_us;
    bool is_transaction, is_xa; /* MySQL says these in the statement that follows */
    bool is_void;               /* the start or the rollback of MariaDB's two-phase ALTER */
} tr_my_beginning;

int tr_my_beginning_read(const tr_my_event *event, tr_my_beginning *beginning, tr_error *error);

typedef struct {
    uint32_t thread;
    uint32_t collation; /* of the text; 0 if it is not known */
    bool strict;        /* it would have failed rather than alter a value */
    tr_my_bytes database, text;
    /* Of every table that it used, through triggers, views and functions too, each with a NUL after it. `at` is NULL if
     * they are not listed: in MariaDB, or where there are many. */
    tr_my_bytes databases;
} tr_my_statement;

/* The text may point into `scratch`. */
int tr_my_statement_read(const tr_my_event *event, tr_arena *scratch, tr_my_statement *statement, tr_error *error);

typedef enum { TR_MY_INSERTS, TR_MY_UPDATES, TR_MY_DELETES } tr_my_rows_kind;

typedef struct {
    tr_my_rows_kind kind;
    uint64_t table_id, width;
    bool ends_statement, zipped, partial_json;
    const uint8_t *present[2]; /* which columns the rows have; the second is for an update's new rows */
    tr_my_bytes data;
} tr_my_rows;

static inline bool tr_my_event_has_rows(uint8_t type)
{
    return (type >= TR_MY_WRITE_ROWS_V1 && type <= TR_MY_DELETE_ROWS_V1) ||
           (type >= TR_MY_WRITE_ROWS && type <= TR_MY_DELETE_ROWS) || type == TR_MY_PARTIAL_JSON_ROWS ||
           (type >= TR_MY_ZIPPED_WRITE_ROWS_V1 && type <= TR_MY_ZIPPED_DELETE_ROWS);
}

int tr_my_rows_read(const tr_my_event *event, tr_my_rows *rows, tr_error *error);
/* Copies the rows into the arena, uncompressed, so that cells may point at them. */
int tr_my_rows_keep(tr_my_rows *rows, tr_arena *arena, tr_error *error);

/* MariaDB's compressed bytes: a header, their full length, and zlib's stream. */
int tr_my_inflate(tr_my_bytes *bytes, bool is_column, tr_arena *arena, tr_error *error);

typedef int tr_my_event_visitor(void *context, const tr_my_event *event, tr_error *error);
/* Visits the events in a compressed transaction, with one of them in memory at a time. */
int tr_my_payload_each(const tr_my_event *event, tr_my_event_visitor *visit, void *context, tr_error *error);
