/*
 * An overlay: a stage that leaves out the rows which its table already has. Most rows of a later copy are such rows,
 * and reading them from the table costs the server about half of storing them, and far less than merging them
 * afterwards.
 *
 * The copy's rows are compared with the table's, in the order of the key (compare.c). A row of the table is *kept*, and
 * counts as one of the stage's, if all of this holds:
 *
 *   - Its key is at most the last that was compared.
 *   - The stage has no row with its key.
 *   - Its key is not in a second table, of the keys that are *superseded*: the copy lacks the row or has other values
 * for it, or a change has been applied to it since.
 *
 * A change that needs a kept row first moves it into the stage. The merge reads no kept row. Whatever cannot allow for
 * kept rows first *flattens* the overlay, which makes an ordinary stage of it.
 */
#pragma once

#include "connectors/common/sql_sink/database.h"

#define TR_PG_SUPERSEDED "_superseded" /* follows the stage's name. Its columns are k0, k1 and so on. */

typedef struct {
    const char *name;                      /* the stage's */
    const char *rows, *stage, *superseded; /* the three tables, as in SQL */
    const char **last_key;                 /* the texts of its columns, or NULL before the first row */
    int64_t kept;                          /* how many rows were found to be the same */
    int64_t credit;                        /* comparing goes on while this is positive */
    /* Supersedes keys, and moves their kept rows into the stage. It takes an array for each column of the key, and
     * then `last_key` as one more. */
    const char *supersede_sql;
} tr_pg_overlay;

/* These append a row of the key's columns, each after `prefix`; the same for the superseded keys; and `last_key`. */
void tr_pg_add_key_row(tr_buffer *sql, const tr_table *table, const char *prefix);
void tr_pg_add_superseded_row(tr_buffer *sql, const tr_table *table, const char *prefix);
void tr_pg_add_last_key(tr_buffer *sql, const tr_table *table, const tr_pg_overlay *overlay);
