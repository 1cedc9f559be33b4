/*
 * The source's entries in the checkpoint. Each is a JSON object with a "version".
 *
 *   mysql:place          how far the stream has come
 *   mysql:table:KEY      a table's definition at that place
 *   mysql:progress:KEY   how far its copy has come, as in connectors/common/snapshot/progress.h
 */
#pragma once

#include "connectors/mysql/server/server.h"
#include "core/cdc/checkpoint.h"

#define TR_MY_TABLE_KEY "mysql:table:"
#define TR_MY_PROGRESS_KEY "mysql:progress:"

enum { TR_MY_RECORD_VERSION = 1, TR_MY_FILE_SIZE = 512 };

typedef struct {
    bool exists;
    char server[64]; /* the identity of the server that `file` is on */

    /* Every transaction before this is whole. `file` is empty while only the GTIDs can say where that is. */
    char file[TR_MY_FILE_SIZE];
    uint64_t offset;
    /* These tell the file from another of its name: when it was begun, and the offset and hash of the event that ended
     * its last transaction. 0 if not known. */
    uint32_t born;
    uint64_t anchor, anchor_hash;

    bool has_gtids;
    tr_my_gtids gtids;

    uint64_t transactions; /* how many have been passed; unlike the offset, this only grows across a failover */
    uint64_t events;       /* of the next transaction, if some of it is at the sink too */
    tr_my_point prepared;  /* the oldest XA transaction that is prepared and not ended; zeroed if there is none */
    int64_t since_ms;      /* earlier transactions are passed over, until a later one comes */
    uint64_t last_table_id;

    /* Statements that write to these databases, the members of an object, were passed over on the word of the catalog
     * as it was at a later point. NULL if there are none. */
    json_t *trusted;
    tr_my_point trusted_until;
} tr_my_place;

/* A place that the checkpoint lacks is read as zeroed. The caller clears it. */
int tr_my_place_read(const tr_checkpoint *checkpoint, tr_my_place *place, tr_error *error);
void tr_my_place_write(tr_batch *batch, const tr_my_place *place);

static inline tr_my_point tr_my_place_point(const tr_my_place *place)
{
    return (tr_my_point){tr_my_file_number(place->file), place->offset};
}

static inline void tr_my_place_clear(tr_my_place *place)
{
    tr_my_gtids_clear(&place->gtids);
    json_decref(place->trusted);
}
TR_DEFINE_AUTO_VALUE(tr_my_place, tr_my_place_clear)
