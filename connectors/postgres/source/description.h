/* The query that describes tables, and what is concluded from its answer. Private to catalog.c. */
#pragma once

#include "connectors/postgres/source/catalog.h"

/* Takes the tables' OIDs and the two publications' names, and gives each table's quoted name and its description. */
const char *tr_pg_description_query(int server_version, tr_arena *arena);

/* Makes an entry, bar its signature and its columns' details and expressions. */
tr_pg_entry *tr_pg_entry_from_description(const tr_pg_catalog *catalog, int server_version, const char *key,
                                          const json_t *description);
void tr_pg_entry_free(tr_pg_entry *entry);
TR_DEFINE_AUTO(tr_pg_entry, tr_pg_entry_free)
