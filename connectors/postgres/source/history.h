/* Places in a server's history: positions in its WAL, and snapshots, which say which transactions had committed. */
#pragma once

#include "core/base/base.h"

/* printf(TR_LSN_FORMAT, TR_LSN_PARTS(lsn)) */
#define TR_LSN_FORMAT "%X/%X"
#define TR_LSN_PARTS(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)

/* 0 if the text is NULL or no LSN. */
uint64_t tr_lsn_parse(const char *text);

/* Transaction ids wrap around, so only those less than 2^31 apart compare. A slot keeps its own that close. */
static inline bool tr_xid_precedes(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

/* Zeroed sees nothing. */
typedef struct {
    char *text; /* as pg_current_snapshot() gave it */
    uint32_t oldest, next;
    TR_LIST(uint32_t) running;
} tr_pg_visibility;

void tr_pg_visibility_set(tr_pg_visibility *snapshot, const char *text);
/* `xid` is that of a top-level transaction that has committed. */
bool tr_pg_visibility_sees(const tr_pg_visibility *snapshot, uint32_t xid);
/* The same for a snapshot's text. */
bool tr_pg_snapshot_sees(const char *text, uint32_t xid);
void tr_pg_visibility_clear(tr_pg_visibility *snapshot);
TR_DEFINE_AUTO_VALUE(tr_pg_visibility, tr_pg_visibility_clear)

/* Where a timeline's history file says that `timeline` was left, or 0 if it is no ancestor. */
uint64_t tr_timeline_end(const char *history, uint32_t timeline);
