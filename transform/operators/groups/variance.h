/* The exact sums of some numbers and of their squares, kept apart by class as in sum.h, and the variance from them. */
#pragma once

#include <gmp.h>

#include "transform/operators/groups/sum.h"

typedef struct {
    int64_t class_, count;
    mpz_t sum, squares;
} tr_moments_part;

typedef struct {
    tr_moments_part parts[TR_SUM_CLASSES]; /* in order of class */
    size_t part_count;
} tr_moments;

/* No bytes are no numbers. Only tr_moments_save frees what this takes. */
void tr_moments_load(tr_moments *moments, tr_bytes saved);
/* `sign` is 1 or -1. */
void tr_moments_add(tr_moments *moments, tr_kind kind, const tr_value *number, int sign);
/* False if something was taken out that was never added. */
bool tr_moments_save(tr_moments *moments, tr_buffer *out);

/* From saved moments, as a DOUBLE or a DECIMAL. `variant` is a sum of TR_VARIANCE_ flags. False if it does not fit. */
bool tr_variance_value(tr_bytes saved, unsigned variant, const tr_type *type, tr_arena *arena, tr_value *value);
