/*
 * The rows that a join has for one key, on both sides. Most keys have few, and those share one entry, so that a change
 * costs one look-up. A side that outgrows it gets an entry for each row; or, if its rows never change, one for each
 * pack of rows that has filled up. The store's keys:
 *
 *     k KEY                  for each side: its number of rows, how many of them are apart, and the others
 *     0 KEY ROW, 1 KEY ROW   a row that is apart
 *     0 KEY N, 1 KEY N       a pack, with N rows before it
 */
#pragma once

#include "transform/operators/dataflow/operator.h"

typedef struct {
    tr_bytes row;    /* its kept cells, packed */
    int64_t weight;  /* how many rows are like it */
    int64_t matches; /* how many of the other side's it meets, if the join counts that */
} tr_bucket_row;

typedef TR_LIST(tr_bucket_row) tr_bucket_rows;

typedef struct {
    bool packs; /* set by the join: rows only come, and their `matches` are not kept */
    int64_t total, apart;
    tr_bytes shared; /* the rows in the key's entry, as they were loaded */
    bool listed, changed;
    tr_bucket_rows rows; /* the shared rows, once `listed`; for a side that packs, those that were added */
} tr_bucket_side;

/* Zeroed is empty, but for `join` and `packs`. */
typedef struct {
    tr_operator *join;
    tr_bytes key;
    tr_buffer entry, written;
    tr_bucket_side sides[2];
    tr_bucket_rows *page, read;
    tr_cursor cursor;
    tr_arena page_arena;
} tr_bucket;

enum { TR_KEY_BUCKET = 'k' };

/* Borrows the key. */
int tr_bucket_load(tr_bucket *bucket, tr_bytes key, tr_error *error);
/* Adds a row, which it borrows until it is saved, or with a `sign` of -1 takes one out and gives its `matches`. */
int tr_bucket_change(tr_bucket *bucket, int side, tr_bytes row, int sign, int64_t *matches, tr_error *error);
/* Sets `page` to the first, or the next, of that side's rows. Returns 0 once there are no more. */
int tr_bucket_page(tr_bucket *bucket, int side, bool first, tr_error *error);
/* After a change to the `matches` of a row in the page. */
int tr_bucket_recount(tr_bucket *bucket, int side, const tr_bucket_row *row, tr_error *error);
int tr_bucket_save(tr_bucket *bucket, tr_error *error);
void tr_bucket_close(tr_bucket *bucket);
