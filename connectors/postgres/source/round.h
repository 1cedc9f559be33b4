/* A round of copies. Private to copy.c, which decides when and in which order, and to the files that it reads with. */
#pragma once

#include "connectors/postgres/source/session.h"

enum { TR_PG_GROUP_SIZE = 64 };

#define TR_PG_BEGIN_READING "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL enable_sort = off;"

/* Tables that are copied under one snapshot, which the copier's open transaction and the catalog have. */
typedef struct {
    tr_copy *const *tables; /* each a tr_pg_table */
    size_t count;
    uint64_t lsn;                    /* past every commit that it sees; 0 if there is no stream */
    char exported[64];               /* the snapshot's name, for other connections */
    bool sliced;                     /* a table that can be left unfinished is read only for about TR_SLICE_MS */
    bool others_live, others_follow; /* outside the round: tables that take changes; and that will be copied */
    /* Tables that the copier has locked together. */
    struct {
        size_t first, count;
        int64_t rows[TR_PG_GROUP_SIZE]; /* -1 for one that is large, or has changed since the snapshot */
    } group;
} tr_pg_round;

static inline bool tr_pg_in_group(const tr_pg_round *round, size_t index)
{
    return index >= round->group.first && index - round->group.first < round->group.count;
}

/* The table's rows if it is small, locked and as the snapshot has it; else -1. */
static inline int64_t tr_pg_rows_in_group(const tr_pg_round *round, size_t index)
{
    return tr_pg_in_group(round, index) ? round->group.rows[index - round->group.first] : -1;
}

static inline tr_pg_table *tr_pg_table_in(const tr_pg_round *round, size_t index)
{
    return (tr_pg_table *)round->tables[index];
}

/* Waits a moment for more from a connection that copies. */
int tr_pg_await_copier(tr_pg_session *session, tr_pg *pg, int64_t *silent_ms, tr_error *error);
/* Waits for the answer to what was sent, or for its COPY to begin. */
int tr_pg_await_answer(tr_pg_session *session, tr_pg *pg, PGresult **result, tr_error *error);
/* Runs a statement that may wait for a lock. If the copier gives way meanwhile, there is no result. */
int tr_pg_ask_copier(tr_pg_session *session, const char *sql, PGresult **result, tr_error *error);
/* Replaces the group with one that starts at this table, or with none. */
int tr_pg_lock_group(tr_pg_session *session, tr_pg_round *round, size_t first, tr_error *error);
int tr_pg_unlock(tr_pg_session *session, tr_pg_round *round, tr_error *error);

/* The table still needs a copy afterwards if it has changed since the snapshot, the copier had to give way, or the
 * slice is over. */
int tr_pg_copy_table(tr_pg_session *session, tr_pg_round *round, size_t index, const tr_pg_entry *entry,
                     tr_error *error);
/* copy_rows.c */

/* A query for the rows after one key and up to another, either of which may be NULL. Without `columns`, it has none and
 * serves for planning. `limit` may be 0. */
typedef struct {
    const tr_pg_table *table;
    const tr_pg_schema *schema;
    const char *after_key, *last_key;
    bool ordered, columns;
    int64_t limit;
    /* If `end_bucket` is set, only the rows of these buckets. If `sorted`, they are in that order, each after its own.
     */
    uint32_t first_bucket, end_bucket;
    bool sorted;
} tr_pg_reading;
void tr_pg_add_query(tr_buffer *sql, const tr_pg_reading *reading);
/* With `snapshot`, it is for a helper, and has a transaction of its own. */
int tr_pg_send_copy(tr_pg *pg, const tr_pg_reading *reading, const char *snapshot, tr_error *error);
int tr_pg_take_line(tr_pg_session *session, tr_copy_chunk *chunk, const char *line, size_t length, tr_error *error);
bool tr_pg_has_integer_key(const tr_pg_schema *schema);
/* Reads an open chunk of a table that is locked. Returns a tr_copy_chunk_end. */
int tr_pg_read_chunk(tr_pg_session *session, const tr_pg_round *round, size_t index, tr_copy_chunk *chunk,
                     tr_error *error);
/* Frees the connection of any rows that were asked for ahead. */
int tr_pg_discard_asked(tr_pg_session *session, tr_error *error);
/* Names the table in the error. Returns -1. */
int tr_pg_fail_copying(const tr_pg_table *table, tr_error *error);
void tr_pg_close_readers(tr_pg_session *session);

/* held.c */

/* Starts to read a held chunk, in so many passes if it is in buckets. The connection, with its snapshot and its lock,
 * stays with the table. */
int tr_pg_hold(tr_pg_session *session, const tr_copy_chunk *chunk, uint32_t passes, tr_error *error);
/* Gives the held table another turn, and returns 1; or 0 if the server has no rows yet. `others_follow` is as in a
 * round.
 */
int tr_pg_continue_held(tr_pg_session *session, bool others_follow, tr_error *error);
void tr_pg_close_held(tr_pg_session *session);
