/* The buckets of a table that cannot be read in the order of a key: a hash of each row, which the server computes. */
#pragma once

#include "connectors/postgres/source/tables.h"

/* Whether the table's rows, and the old rows of its changes, have a bucket. */
bool tr_pg_has_buckets(const tr_pg_schema *schema);
/* Appends an expression for the bucket of a row of the table. */
void tr_pg_add_bucket(tr_buffer *sql, const tr_pg_schema *schema);
/* How many passes over the table keep each sort within the server's means, or 0 if that would take too many.
 * `temp_file_limit` is in bytes, or negative. */
uint32_t tr_pg_count_passes(int64_t table_bytes, int64_t temp_file_limit);

/* Call it for a table's version before its changes are tested. */
void tr_pg_note_buckets(tr_pg_session *session, const tr_pg_table *table);
int tr_pg_find_buckets(tr_pg_session *session, tr_bucket_test *tests, size_t count, tr_error *error);
