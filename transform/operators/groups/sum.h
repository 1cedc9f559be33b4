/*
 * A sum from which any addend can be taken out again without a trace, floats too. Addends are kept apart by class, a
 * decimal's scale or a range of a float's exponent, and each class is summed as an integer.
 */
#pragma once

#include "core/storage/store.h"
#include "core/types/decimal.h"

enum { TR_SUM_CLASSES = 72 };

typedef struct {
    int64_t class_, count;
    tr_int128 total;
    int64_t carry; /* times 2^128 */
} tr_sum_part;

typedef struct {
    tr_sum_part parts[TR_SUM_CLASSES]; /* in order of class */
    size_t part_count;
} tr_sum;

/* A finite float is an integer times 2^(TR_CLASS_BITS * class + TR_LOWEST_EXPONENT). The other classes are only
 * counted. */
enum { TR_CLASS_BITS = 32, TR_LOWEST_EXPONENT = -1074, TR_CLASS_NAN = 64, TR_CLASS_INFINITY, TR_CLASS_MINUS_INFINITY };

/* A number's class, and the integer that stands for it there. */
int64_t tr_sum_classify(tr_kind kind, const tr_value *number, tr_int128 *integer);

/* No bytes are an empty sum. */
void tr_sum_load(tr_sum *sum, tr_bytes saved);
void tr_sum_save(const tr_sum *sum, tr_buffer *out);
/* `sign` is 1 or -1. */
void tr_sum_add(tr_sum *sum, tr_kind kind, const tr_value *number, int sign);
/* False if something was taken out that was never added. */
bool tr_sum_is_sound(const tr_sum *sum);
/* The sum or the mean as a value of `type`; NULL if the sum is empty. False if the type cannot hold it. */
bool tr_sum_value(const tr_sum *sum, bool mean, const tr_type *type, tr_arena *arena, tr_value *value);
