/* Renames the columns in SQL that PostgreSQL has printed, where keywords are in capitals and plain names are not. */
#pragma once

#include "connectors/postgres/cutover/cutover.h"

/* Appends the first `length` bytes of `sql`, with the sink's names for the table's columns. */
void tr_pg_add_renamed(tr_buffer *out, const char *sql, size_t length, const tr_cutover_table *table);
