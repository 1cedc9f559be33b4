/* Functions in C libraries: what the loader (library.c) and the caller (native.c) share. */
#pragma once

#include "udf/language.h"

/* The `detail` of a bound C function is its tr_descriptor, at the size that this release knows. */
static inline const tr_descriptor *tr_native_descriptor(const tr_bound_function *bound)
{
    return bound->detail;
}

/* Runs `infer`, and sets bound->result. */
int tr_native_infer(tr_bound_function *bound, tr_arena *arena, tr_error *error);
int tr_native_open(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error);

/* Calls an async function's `start`. Returns NULL, or why it failed. */
const char *tr_native_start(tr_instance *instance, const tr_value *arguments, tr_ticket *ticket, tr_arena *arena);
/* Puts the running of tickets around an async function's instance, which is closed if this fails. */
int tr_async_wrap(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error);

/* Visits the functions of every library in the directories. */
void tr_native_list(tr_strings directories, tr_listing_visitor *visit, void *context);

/* "scalar", "table aggregate" */
const char *tr_function_kind_name(tr_function_kind kind);
