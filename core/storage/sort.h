/* Sorts keys as tr_bytes_order does. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const void *key;
    uint32_t length;
    uint32_t number; /* the caller's */
    uint64_t head;   /* the sort's own */
} tr_sorted_key;

void tr_sort_keys(tr_sorted_key *keys, size_t count);
