/* What is wrong with a server's set-up, and the SQL that mends it. */
#pragma once

#include "connectors/postgres/source/catalog.h"
#include "core/cdc/source.h"

int tr_pg_survey(tr_pg_catalog *catalog, tr_pg *pg, tr_survey *survey, tr_diagnostics *diagnostics, tr_error *error);

/* Says why the table cannot be captured, with the fix, in text that the caller frees; or NULL. A table that only waits
 * to be added to tailrace's own publication can be. With `copying` it must be readable as well. */
char *tr_pg_obstacle(const tr_pg_catalog *catalog, const tr_pg_entry *entry, bool copying);

/* These append one statement. They are in publication.c. */
void tr_pg_add_create_publication(tr_buffer *sql, const tr_pg_settings *settings, tr_pg_publication_role role,
                                  int server_version);
void tr_pg_add_alter_publication(tr_buffer *sql, const tr_pg_settings *settings, tr_pg_publication_role role,
                                 const char *verb, const char *table);
