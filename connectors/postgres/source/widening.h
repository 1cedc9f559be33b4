/*
 * ALTER TYPE rewrites a table, and the catalog does not tell whether a USING clause changed its values. An event
 * trigger of the user's can: it vouches for the rewrite in a logical message. docs/connectors/postgres-source.md has
 * it.
 */
#pragma once

#include "connectors/postgres/source/pgoutput.h"
#include "connectors/postgres/source/tables.h"

#define TR_PG_WIDENING_PREFIX "tailrace.plain-cast"

/* If the rewrite only widened integers, the table's schema takes the new storage for the one that it knew. */
int tr_pg_take_widening(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error);
