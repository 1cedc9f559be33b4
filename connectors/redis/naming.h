/* The names of Redis keys, from the sink's `key` template. Two rows never share one, in one table or in two. */
#pragma once

#include "core/cdc/batch.h"
#include "core/storage/store.h"

#define TR_REDIS_OWN_PREFIX "tailrace:"

/* A template, filled in for one table: texts[0], the value of columns[0], texts[1], ... texts[count]. */
typedef struct {
    const tr_bytes *texts; /* each with a NUL after it */
    const uint32_t *columns;
    uint32_t count;
} tr_redis_naming;

/* With `per_row` false it names the table's stream, and has no column. */
int tr_redis_naming_make(const char *template, const tr_table *table, bool per_row, tr_arena *arena,
                         tr_redis_naming *naming, tr_error *error);
/* Whether the two could give one name. */
bool tr_redis_namings_overlap(const tr_redis_naming *a, const tr_redis_naming *b);
/* Appends a row's name. A cell that `row` lacks is taken from `other`, which may be NULL. False if both lack it. */
bool tr_redis_add_name(tr_buffer *out, const tr_redis_naming *naming, const tr_table *table, const tr_value *row,
                       const tr_value *other);
/* A pattern for SCAN that matches every name that starts as these do. */
const char *tr_redis_naming_glob(const tr_redis_naming *naming, tr_arena *arena);
