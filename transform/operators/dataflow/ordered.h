/* What the top and the over share: each row has a place, which is its partition, its order and then its cells. */
#pragma once

#include "transform/operators/dataflow/operator.h"

typedef struct {
    tr_bytes bytes; /* they sort as the rows do */
    uint32_t order_at, row_at;
} tr_row_place;

/* The first member of either operator. */
typedef struct tr_ordered tr_ordered;
struct tr_ordered {
    tr_operator base;
    const tr_order_plan *plan;
    /* The place lasts until it returns. */
    int (*take)(tr_ordered *, tr_row_place place, int sign, tr_error *);
    /* Tells the store which keys that will use. */
    void (*expect)(tr_ordered *, tr_row_place place);
    tr_key_values keys;
    tr_buffer place;
    tr_arena places;
};

int tr_ordered_open(tr_ordered *self, tr_error *error);
/* Gives `take` the place of each old and each new row. */
int tr_ordered_push(tr_operator *base, int side, const tr_change *changes, size_t count, tr_error *error);
/* A row of the operator with the kept cells filled in, all in the arena. */
tr_value *tr_ordered_row(const tr_ordered *self, tr_bytes packed, tr_arena *arena);
void tr_ordered_close(tr_ordered *self);
