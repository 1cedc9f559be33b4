/* Partitions whose rows have gone, told by their bounds so that a sink needs no new copy of the rest. */
#pragma once

#include "connectors/postgres/source/tables.h"

/* The bounds of one member of the table, in the arena and before `next`; or NULL if they cannot be told. */
const tr_bounds *tr_pg_bounds_of(const tr_pg_schema *schema, const tr_pg_schema_member *member, const tr_bounds *next,
                                 tr_arena *arena);
/* Gives those of all the partitions that `present` has lost, in the batch's arena, if the table has lost no other rows
 * and has none within them now. Else it gives NULL. */
int tr_pg_find_lost_bounds(tr_pg_session *session, const tr_pg_table *table, const tr_pg_schema *present,
                           const tr_bounds **bounds, tr_error *error);
/* As tr_pg_report_gap. `bounds` may be NULL. */
void tr_pg_report_removal(tr_pg_session *session, tr_pg_table *table, int flags, const char *reason,
                          const tr_bounds *bounds);
