/* What the files behind tr_memory share. */
#pragma once

#include "transform/operators/dataflow/memory.h"

enum { TR_KEY_MEMORY_HEADER = 'M', TR_KEY_MEMORY_ROW = 'I' };

struct tr_table_version {
    const tr_table *table;
    tr_columns kept;
    bool is_bag;
    /* The columns of an entry's key, in its order: the table's key, or all that a bag keeps; a bounded one first. */
    tr_column_set key;
    /* For each of the last version's columns: its index here, or -1; and if so the value that older rows have. */
    int32_t *sources;
    const char **fills;
};

/* An entry's value. */
typedef struct {
    int64_t version, snapshot, count, seen;
    tr_bytes cells;
} tr_stored_row;

static inline const tr_table_version *tr_memory_last(const tr_memory *self)
{
    return self->versions.items[self->versions.count - 1];
}

static inline tr_column_set tr_memory_kept(const tr_table_version *version)
{
    return (tr_column_set){version->kept.items, version->kept.count};
}

/* memory_rows.c */

/* Starts self->key anew with this kind of key, and returns it. */
tr_buffer *tr_memory_key(tr_memory *self, char kind);
/* Whether a stored value of one type is, as it stands, one of the other. */
bool tr_stores_alike(const tr_type *from, const tr_type *to);
/* One value must always be stored as the same bytes, however it came. A nested one keeps its text, unless it is a key.
 */
tr_value tr_memory_normal_form(const tr_table_version *version, uint32_t column, tr_value cell, tr_arena *arena);
tr_stored_row tr_memory_unpack(const tr_memory *self, tr_bytes value);
/* A row of the last version. Its cells that are not kept are absent. */
tr_value *tr_memory_row(tr_memory *self, tr_stored_row stored, tr_arena *arena);
/* Returns 1 if the row's key has an entry. The key stays in self->key. */
int tr_memory_find(tr_memory *self, const tr_value *row, tr_stored_row *stored, tr_error *error);
/* Under self->key. A partial memory notes that a key is gone, so as to believe no further old row of it. */
int tr_memory_store(tr_memory *self, const tr_value *row, int64_t count, int64_t seen, tr_error *error);

/* memory.c */

/* Either row may be NULL. */
void tr_memory_add_change(tr_change_list *out, const tr_change *model, tr_value *before, tr_value *after);
