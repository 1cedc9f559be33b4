/*
 * The source's entries in a position. Each but the last is a JSON object with a "version".
 *
 *   postgres:slot           which slot, on which server; committed before the slot is created
 *   postgres:place          how far the stream has come; there once the slot is ready
 *   postgres:table:NAME     a table's schema
 *   postgres:progress:NAME  how far its copy has come; left out for a live table that the stream has caught up with
 *   copying                 "1" until the first copies are done and the stream has passed them; the sink may read it
 */
#pragma once

#include "connectors/common/snapshot/progress.h"
#include "connectors/postgres/source/history.h"
#include "connectors/postgres/source/schema.h"
#include "core/cdc/source.h"

#define TR_PG_TABLE_KEY "postgres:table:"
#define TR_PG_PROGRESS_KEY "postgres:progress:"

typedef struct {
    bool exists;
    bool ours; /* tailrace made the slot */
    char name[64], database[64], publication[64], system[24];
    int64_t timeline;
    int64_t publications[2]; /* their OIDs, by tr_pg_publication_role; 0 for one that the slot does not read */
} tr_pg_slot_record;

/* Row LSNs repeat and go backwards, so a place inside a transaction is its commit and a count. */
typedef struct {
    uint64_t lsn;      /* every transaction whose commit starts before this is whole */
    uint64_t commit;   /* the next one, if some of it is there too; else 0 */
    uint64_t changes;  /* how many of its changes to tables */
    uint64_t messages; /* and of its logical messages, which the server sends only when asked */
} tr_pg_place;

/* A record that the position lacks is read as zeroed, but progress as that of a live table. */
int tr_pg_read_slot_record(const tr_checkpoint *position, tr_pg_slot_record *slot, tr_error *error);
int tr_pg_read_place(const tr_checkpoint *position, tr_pg_place *place, tr_error *error);
int tr_pg_read_schema(const tr_checkpoint *position, const char *table, tr_pg_schema **schema, tr_error *error);
int tr_pg_read_progress(const tr_checkpoint *position, const char *table, tr_copy_progress *progress, tr_error *error);
/* The `recall` of tr_source_type. */
int tr_pg_recall(const tr_pg_settings *settings, const tr_checkpoint *position, tr_recall_visitor *visit, void *context,
                 tr_error *error);

void tr_pg_write_slot_record(tr_batch *batch, const tr_pg_slot_record *slot);
void tr_pg_write_place(tr_batch *batch, tr_pg_place place);
void tr_pg_write_schema(tr_batch *batch, const char *table, const tr_pg_schema *schema);
