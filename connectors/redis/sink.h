/*
 * The Redis sink. All that one commit covers goes into one MULTI, with the position, so a change is applied exactly
 * once.
 *
 * The position is the hash tailrace:position:PIPELINE. A claim writes a new token into it, and every transaction
 * WATCHes it, so one that a replaced process sends late is discarded by the server.
 *
 * Redis does not undo a transaction when one of its commands fails. So a row is written with commands that cannot fail:
 * its key is deleted, and made again.
 *
 * What concerns every row of a table (TRUNCATE, a schema change, the end of a later copy) would block the server for
 * long. It is committed as a *job*, and done in slices straight afterwards, or by the next claim. Each table has a
 * clock, which each job advances. While a job or a later copy is open, the table's *index*, a hash, says at what time
 * each row was written, so that a job passes over the rows that came after it. With a `key` of the user's own, the
 * index is always kept, since nothing else says which keys are the table's.
 */
#pragma once

#include "connectors/formats/format.h"
#include "connectors/redis/client.h"
#include "connectors/redis/naming.h"
#include "core/cdc/sink.h"

typedef enum { TR_REDIS_HASH, TR_REDIS_JSON, TR_REDIS_STREAM } tr_redis_mode;

enum { TR_REDIS_VALUE_LIMIT = 512 << 20, TR_REDIS_TIME_SIZE = 24 };

/* The fields of the position that are the sink's own. A table's note is "sink:table:" and its id. */
#define TR_REDIS_NOTE_PREFIX "sink:"
#define TR_REDIS_OWNER TR_REDIS_NOTE_PREFIX "owner"
#define TR_REDIS_TABLE_NOTE TR_REDIS_NOTE_PREFIX "table:"

/* A sink table. It lives until the session ends. */
typedef struct {
    const char *id, *index;
    /* Its note: `clock`; `copies`, the time at which each open copy began, by its scope; `jobs`; `glob`; `columns`;
     * `stale` if a dropped pipeline left its rows; `lost` if a command of a transaction failed. */
    json_t *note;
    bool unsaved, written; /* in this transaction */
    bool indexed;
    char time[TR_REDIS_TIME_SIZE];

    const tr_table *shape; /* NULL until it is defined */
    tr_redis_naming naming;
    tr_bytes *labels; /* what comes before each column's value */

    /* Under partial_needs_row: whether this transaction has left a key there or not, and has emptied the table. */
    tr_map fates;
    bool emptied;
    bool rehearsed; /* its stand-in has had rows */
} tr_redis_table;

/* Rows of one table with distinct keys, so that one command can do the same to them all. */
typedef struct {
    tr_redis_table *table;
    tr_slots hashes;
    struct tr_redis_words {
        tr_buffer bytes;
        size_t count;
    } cleared, entered, removed, values;
} tr_redis_group;

typedef struct {
    tr_sink sink;
    const tr_host *host;
    tr_arena arena;
    tr_redis_server server;
    tr_redis_mode mode;
    const char *template, *position, *max_length;
    bool owns_prefix;    /* the template is the default, so all keys that start with a table's id are its rows */
    tr_encoder *encoder; /* for streams */
    char script_hash[41];

    /* The rest belongs to a session. */
    struct {
        tr_arena arena;
        tr_redis redis;
        tr_redis side; /* for questions while a MULTI is open */
        const char *token;
        tr_map tables;
        TR_LIST(tr_redis_table *) touched;
        TR_LIST(tr_pair) lacking;
        tr_redis_table *last;
        tr_redis_group group;
        size_t queued, sent, accepted; /* commands, counting MULTI */
        bool has_script;
        tr_buffer name, old_name, text;
        tr_arena scratch;
        struct tr_redis_rehearsal *rehearsal; /* for `verify` */
    } session;
} tr_redis_writer;

/* sink.c */

/* Call it before adding each command of the transaction. */
void tr_redis_queue(tr_redis_writer *self);
/* Sends what has been added, if it is much. */
int tr_redis_pump(tr_redis_writer *self, tr_error *error);
/* Reads the reply to HGETALL of the position. Either of `committed` and `notes` may be NULL. */
int tr_redis_read_position(tr_redis *redis, tr_checkpoint *committed, tr_checkpoint *notes, tr_error *error);

/* tables.c */

tr_redis_table *tr_redis_table_named(tr_redis_writer *self, const char *id);
int tr_redis_table_load(tr_redis_writer *self, const char *id, const char *note, tr_error *error);
void tr_redis_table_touch(tr_redis_writer *self, tr_redis_table *table);
/* Records in the table's note that its rows can no longer be trusted. */
void tr_redis_table_lose(tr_redis_writer *self, tr_redis_table *table);
/* Refuses a table that the mode cannot hold, or whose keys could be those of another that has been defined. */
int tr_redis_table_plan(tr_redis_writer *self, const tr_table *shape, tr_error *error);
int tr_redis_alter(tr_sink *sink, const tr_alteration *step, tr_error *error);
int tr_redis_take_event(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error);
/* Adds the start of a call of rows.lua, up to the table's jobs. */
void tr_redis_start_script(tr_redis_writer *self, const tr_redis_table *table, const char *action, size_t keys,
                           const tr_bytes *more_keys, size_t more_arguments);
/* Outside a transaction: does the table's jobs, and queues the commands that say so. */
int tr_redis_do_jobs(tr_redis_writer *self, tr_redis_table *table, tr_error *error);

/* rows.c */

int tr_redis_write(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error);
void tr_redis_flush_group(tr_redis_writer *self);
/* Appends a cell as the mode stores it. Returns false for NULL in a hash, which has no field. */
bool tr_redis_add_value(tr_redis_writer *self, tr_buffer *out, const tr_type *type, const tr_value *cell);
/* Appends a column's name as rows.lua knows it. */
void tr_redis_add_field(const tr_redis_writer *self, tr_buffer *out, const char *name);

/* stream.c */

int tr_redis_append(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error);
/* Refuses a stream's name that holds something else. */
int tr_redis_check_stream(tr_redis_writer *self, const tr_redis_table *table, tr_error *error);

/* inspect.c */

int tr_redis_inspect(tr_sink *sink, const tr_table *const *tables, size_t count, tr_buffer *sql,
                     tr_diagnostics *diagnostics, tr_error *error);

/* verify.c */

int tr_redis_rehearse(tr_sink *sink, tr_error *error);
int tr_redis_freeze(tr_sink *sink, tr_checkpoint *committed, tr_error *error);
int tr_redis_compare(tr_sink *sink, tr_comparison *comparison, tr_error *error);
/* A change of a row, whose names are in the session's `name` and `old_name`. */
int tr_redis_rehearse_row(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error);
void tr_redis_end_rehearsal(struct tr_redis_rehearsal *rehearsal);
