/* What the sink has: tables of texts, and the checkpoint. Names and cells are interned, and NULL is NULL. */
#pragma once

#include "core/cdc/sink.h"

enum { MOST_COLUMNS = 32 };

typedef struct {
    const char *cells[MOST_COLUMNS];
} replica_row;

typedef struct {
    const char *name;
    const char *columns[MOST_COLUMNS]; /* NULL where there is none */
    TR_LIST(replica_row) rows;
} replica_table;

typedef struct {
    tr_map tables;
    tr_checkpoint checkpoint;
} replica;

void replica_copy(replica *to, const replica *from);
void replica_clear(replica *self);
/* Creates the table, and the columns of `shape` that it lacks. */
replica_table *replica_need(replica *self, const char *name, const tr_table *shape);
void replica_drop(replica *self, const char *name);

/* The place of a column, or -1. */
int replica_find(const replica_table *t, const char *column_name);
const char *replica_cell(const replica_table *t, const replica_row *r, const char *column_name);
const char *replica_text(const tr_column *column, const tr_value *cell);
void replica_alter(replica_table *t, const tr_alteration *step);
/* As core/cdc/sink.h says of a sink that holds rows. */
void replica_apply(replica_table *t, const tr_change *change);
bool replica_in_scope(const replica_table *t, const replica_row *r, tr_pairs scope);
void replica_empty(replica_table *t, tr_pairs scope);
/* Whether two rows have the same key, or with no key, the same cells. */
bool replica_same_row(const tr_table *shape, const replica_table *t, const replica_row *a, const replica_table *u,
                      const replica_row *b);
void replica_print_row(tr_buffer *out, const replica_table *t, const replica_row *r);
/* Whether two rows are equal in the key of this shape. */
bool replica_repeats_key(const replica_table *t, const tr_table *shape);
