/*
 * Calling a user's function, whatever its language: bind it to argument types, open it once for each call site and
 * worker, then call it a batch at a time. This layer applies the NULL rule, checks each result against its type and
 * keeps the metrics.
 *
 * Arguments are row by row: row i's start at arguments[i * argument_count]. They are TR_SET or TR_NULL at every depth,
 * and already of the bound `parameters` types. Results live in the given arena, or point into the arguments' memory.
 * A row that fails is listed in `failures` and costs no other row; -1 means that the whole call failed.
 */
#pragma once

#include "core/storage/store.h"
#include "core/types/type.h"
#include "udf/abi.h"

typedef struct tr_function tr_function; /* one registration: see udf/registry.h */
typedef struct tr_instance tr_instance; /* opened; one thread at a time */
typedef struct tr_entries tr_entries;   /* udf/entries.h */

/* Immutable. It lives in the arena that it was bound in, and must not outlive its registry. */
typedef struct {
    const tr_function *function;
    const char *name; /* as registered */
    uint32_t argument_count;
    const tr_type *const *parameters; /* the caller casts each argument to its parameter's type */
    const tr_value *const *constants; /* for each argument: its value, of the parameter's type, or NULL */
    const tr_type *result;            /* a ROW, for a function that emits */
    bool deterministic;
    bool sees_nulls;

    const uint32_t *key; /* the fields of `result` that tell one call's rows apart */
    uint32_t key_count;

    bool can_retract, can_merge;
    bool keeps_entries; /* it then cannot merge */
    uint32_t state_version;
    const void *detail; /* the language's */
} tr_bound_function;

typedef struct {
    uint32_t index;      /* of the row, or of the group in a fold */
    const char *message; /* the cause, after the function's name: "inc: BIGINT out of range"; in the call's arena */
} tr_failure;

/* In order of index. Each call empties it first. Zeroed is empty; free `items` when done. */
typedef TR_LIST(tr_failure) tr_failures;

/* The rows that some inputs gave. Each call empties it first. Zeroed is empty. */
typedef struct {
    TR_LIST(tr_value) cells; /* row by row */
    TR_LIST(uint32_t) ends;  /* for each input that is done: how many rows it and the inputs before it gave */
} tr_emitted;

void tr_emitted_free(tr_emitted *emitted);

/* An async function is called like its plain twin, so this is never TR_ASYNC_SCALAR or TR_ASYNC_TABLE. */
tr_function_kind tr_function_kind_of(const tr_function *function);
/* Whether it gives rows, rather than one value. */
bool tr_function_emits(const tr_function *function);
/* Stored: a hash of the registration's keys that decide results, with no secret in it. */
uint64_t tr_function_fingerprint(const tr_function *function);
/* Stored: a hash of the code that runs, and of its options with each ${NAME} expanded, which count as secrets. */
uint64_t tr_function_code_hash(const tr_function *function, uint64_t salt);

/* `constants`, or any entry of it, may be NULL. A TR_CONFIG error has no place: the caller adds that of the call. */
int tr_function_bind(const tr_function *function, const tr_type *const *arguments, const tr_value *const *constants,
                     uint32_t count, tr_arena *arena, const tr_bound_function **bound, tr_error *error);
/* Any thread may open. Waits give up with TR_STOPPED once `stop_fd`, which may be -1, is readable. */
int tr_function_open(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error);
void tr_function_close(tr_instance *instance);

/* A scalar function. The result of a row that failed is NULL. */
int tr_function_call(tr_instance *instance, const tr_value *arguments, size_t count, tr_value *results, tr_arena *arena,
                     tr_failures *failures, tr_error *error);

/* A table function stops taking inputs once it has emitted about this many rows. */
enum { TR_EXPAND_ROWS = 65536 };

/* A table function. Does the first emitted->ends.count inputs, at least one; call again for the rest. A row that failed
 * emits nothing. */
int tr_function_expand(tr_instance *instance, const tr_value *arguments, size_t count, tr_emitted *emitted,
                       tr_arena *arena, tr_failures *failures, tr_error *error);

/* One accumulator's share of a fold: load `state`, merge the partials, take the steps, and save. */
typedef struct {
    tr_bytes state;           /* `data` is NULL for a new accumulator */
    const tr_bytes *partials; /* saved by other instances of the same bound function */
    uint32_t partial_count;
    uint32_t step_count; /* its steps follow those of the groups before it */
    tr_bytes prefix;     /* of its entries' keys */
} tr_fold_group;

typedef struct {
    const tr_fold_group *groups;
    size_t group_count;
    const tr_value *arguments; /* a row for each step */
    const bool *retracts;      /* for each step: `retract` rather than `accumulate` */
    size_t step_count;
    tr_entries *entries; /* for a function that keeps them; NULL if there is no store */
} tr_fold;

/*
 * An aggregate or table aggregate. An instance keeps no accumulator between calls, so a call may be repeated or its
 * outcome dropped, once its writes to the entries are undone. `states` gets each group's new state, whose `data` is
 * never NULL. `values`, unless NULL, gets each group's rows; for an aggregate, one row of one cell. A group that failed
 * has no rows and no writes, and its state means nothing.
 */
int tr_function_fold(tr_instance *instance, const tr_fold *fold, tr_bytes *states, tr_emitted *values, tr_arena *arena,
                     tr_failures *failures, tr_error *error);
