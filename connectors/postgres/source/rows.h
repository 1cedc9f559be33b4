/* From the stream's row messages to changes, and reading back the cells that they lack. See rows.c and lookup.c. */
#pragma once

#include "connectors/postgres/source/pgoutput.h"
#include "connectors/postgres/source/tables.h"

typedef struct tr_pg_streamed_relation tr_pg_streamed_relation;

/* What the stream has described. */
typedef struct {
    tr_map by_oid;
    tr_pg_streamed_relation *last;
} tr_pg_relations;

typedef struct {
    size_t change; /* its index in the batch */
    tr_pg_table *table;
    bool everything; /* every absent cell is wanted, not only those in demand */
} tr_pg_lookup;

typedef struct {
    TR_LIST(tr_pg_lookup) list;
    size_t read_backs;
} tr_pg_lookups;

int tr_pg_take_relation(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error);
int tr_pg_take_row(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error);
int tr_pg_take_truncate(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error);
void tr_pg_free_relations(tr_pg_session *session);
/* Adds a change of the transaction at hand, whose message is at `lsn`. */
tr_change *tr_pg_add_change(tr_pg_session *session, tr_op op, const tr_table *table, uint64_t lsn);
/* A row's position is its commit, or 0 in a snapshot, and its number there. */
void tr_pg_add_metadata(tr_batch *batch, tr_change *change, uint64_t commit, uint64_t number);
/* Fails, naming the table, the row and the column, if a cell is not UTF-8. */
int tr_pg_check_text(const tr_change *change, tr_error *error);

/* Notes that the batch's last change lacks cells that the server can supply. */
int tr_pg_look_up(tr_pg_session *session, tr_pg_table *table, bool everything, tr_error *error);
/* Fills them in. This must precede sending the batch, and changing the schema of a table. */
int tr_pg_finish_lookups(tr_pg_session *session, tr_error *error);
