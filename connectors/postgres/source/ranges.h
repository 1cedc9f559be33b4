/* The ranges of a table's key: reading them, and comparing keys and transactions with them. */
#pragma once

#include "connectors/postgres/source/tables.h"

/* For the session's tr_copier. */
extern const tr_chunk_reader tr_pg_chunk_reader;

/* Whether the table can be read in the order of its key, and so in ranges. */
bool tr_pg_has_key_order(const tr_pg_schema *schema);
/* These append the key's columns, or the values of a tr_range.last_key, with commas between. */
void tr_pg_add_key_names(tr_buffer *sql, const tr_pg_schema *schema);
void tr_pg_add_key_values(tr_buffer *sql, const tr_pg_schema *schema, const char *key);
/* In place of tr_copy_note_change. */
int tr_pg_note_change(tr_pg_session *session, tr_pg_table *table, tr_error *error);
