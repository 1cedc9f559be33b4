/* An open C function: what its caller (native.c) shares with the services that it calls back. */
#pragma once

#include <setjmp.h>

#include "udf/entries.h"
#include "udf/native.h"

typedef struct {
    tr_instance base;
    tr_call call;
    const tr_bound_function *bound;
    const tr_descriptor *descriptor;

    tr_arena *arena; /* the caller's, or else `own_arena` */
    tr_arena own_arena;
    tr_buffer message, text, saved;

    tr_emitted *emitted; /* NULL unless the running callback may emit */
    size_t emitted_rows; /* by the running callback */
    jmp_buf escape;

    void *accumulator, *partial;

    /* The entries of the group that is being folded. The calls that use them cannot fail, so trouble is noted here. */
    tr_entries *entries; /* NULL where the function may not use them */
    tr_bytes prefix;
    bool only_reads, scanning;
    const char *misuse;
    bool store_failed;
    tr_error *store_error;
} tr_native_instance;

extern const tr_call_services tr_native_services;
