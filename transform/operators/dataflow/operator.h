/*
 * An operator turns the changes of its inputs into those of its own rows. One thread at a time.
 *
 * A change is a row with weight -1 (`before`), a row with weight +1 (`after`), or both; no other member of it counts.
 * Every run of changes from the start gives a true table: a row goes only after it came, with the very same cells, and
 * no two rows share one of the vertex's keys. Only at the end of a source transaction is that table the query's answer.
 *
 * While it is `building`, an operator gets only new rows, a join all those of its second input first. It then sends
 * only rows that will stay, and the rest when it is told to `finish`.
 */
#pragma once

#include "core/cdc/host.h"
#include "core/storage/cursor.h"
#include "transform/operators/graph/graph.h"
#include "transform/operators/rows/difference.h"
#include "udf/pack.h"

typedef struct tr_operator tr_operator;

/* All but `push` are optional. `flush` ends a batch, and `settle` a source transaction. */
typedef struct {
    size_t size;
    int (*open)(tr_operator *, tr_error *);
    /* The changes and their cells are borrowed until it returns. */
    int (*push)(tr_operator *, int side, const tr_change *changes, size_t count, tr_error *);
    int (*flush)(tr_operator *, bool whole, tr_error *);
    int (*settle)(tr_operator *, tr_error *);
    int (*finish)(tr_operator *, tr_error *);
    void (*close)(tr_operator *);
} tr_operator_type;

/* A part of a store, whose keys all start with a generation and the letter n. */
typedef struct {
    tr_store base;
    tr_store *whole;
    size_t prefix_length;
    tr_buffer key;
} tr_store_part;

/* The first member of each operator's own struct. */
struct tr_operator {
    const tr_operator_type *type;
    const tr_vertex *vertex;
    const tr_host *host;
    tr_store *store; /* its keys start with the vertex's number, packed, and a letter */
    bool building;
    tr_operator *consumer;
    int side; /* that it is to its consumer */

    tr_change_list out;
    tr_arena arena; /* for the rows in `out` */
    tr_buffer key, value;
    bool has_faults, has_new_faults;
};

extern const tr_operator_type tr_block_operator, tr_join_operator, tr_top_operator, tr_over_operator;

/* operator.c */

void tr_store_part_open(tr_store_part *part, tr_store *whole, int64_t generation);
/* Starts self->key anew with this kind of key, and returns it. */
tr_buffer *tr_operator_key(tr_operator *self, char kind, tr_bytes rest);
/* These take self->key, and self->value. */
int tr_operator_get(tr_operator *self, tr_error *error);
int tr_operator_put(tr_operator *self, tr_error *error);
int tr_operator_remove(tr_operator *self, tr_error *error);

/* Either row may be NULL. They must last until the next tr_operator_send. */
int tr_operator_emit(tr_operator *self, const tr_value *before, const tr_value *after, tr_error *error);
/* Passes on what was emitted, and empties the arena. */
int tr_operator_send(tr_operator *self, tr_error *error);
/* The same if the arena has grown large. */
int tr_operator_relieve(tr_operator *self, tr_error *error);

/* Appends these cells of a row. */
void tr_row_pack(tr_buffer *out, const tr_table *table, tr_column_set columns, const tr_value *row);
/* Reads `count` cells, of a table's columns from the first given on. They may point into the bytes. */
void tr_row_unpack(tr_bytes packed, const tr_column *columns, uint32_t count, tr_value *cells, tr_arena *arena);

/* The terms' values for some changes. Zeroed is empty. */
typedef struct {
    tr_evaluator *evaluator;
    tr_arena arena;
    const tr_value *values; /* term by term, and in each row by row */
    size_t row_count, next;
} tr_key_values;

enum { TR_KEYED_CHANGES = TR_EVALUATOR_ROWS / 2 };

/* Computes them for each old and each new row of at most TR_KEYED_CHANGES changes. */
int tr_key_values_compute(tr_key_values *self, const tr_terms *terms, const tr_change *changes, size_t count,
                          tr_error *error);
void tr_key_values_close(tr_key_values *self);

/* A term's value for the row that is `next`. */
static inline const tr_value *tr_key_value(const tr_key_values *self, size_t term)
{
    return &self->values[term * self->row_count + self->next];
}

/*
 * faults.c: rows that cannot be computed. Such a row is left out, and remembered by an image of it. It may well go
 * again before its transaction ends, and only if it has not is it reported.
 */

int tr_faults_open(tr_operator *self, tr_error *error);
int tr_faults_add(tr_operator *self, tr_bytes image, int64_t times, const tr_cause *cause, tr_error *error);
/* For a row that goes: returns 1 if it was left out. `cause` is why it cannot be computed now, or NULL. */
int tr_faults_take(tr_operator *self, tr_bytes image, int64_t times, const tr_cause *cause, tr_error *error);
int tr_faults_report(tr_operator *self, tr_error *error);
