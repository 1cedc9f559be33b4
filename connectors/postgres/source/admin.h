/* What the operator asks of a source that need not be running. */
#pragma once

#include "connectors/postgres/source/settings.h"
#include "core/cdc/checkpoint.h"
#include "core/cdc/source.h"

int tr_pg_status(const tr_pg_settings *settings, tr_pg *pg, const tr_checkpoint *committed, json_t *facts,
                 tr_error *error);
int tr_pg_drop(const tr_pg_settings *settings, tr_pg *pg, const tr_checkpoint *committed, tr_error *error);
/* Sets -1 if there is no such slot, or it holds nothing any more. */
int tr_pg_wal_held(tr_pg *pg, const char *slot, int64_t *bytes, tr_error *error);
/* Outside a session: opens an ordinary connection to the source's database. */
int tr_pg_source_connect(tr_source *source, tr_pg *pg, tr_error *error);
