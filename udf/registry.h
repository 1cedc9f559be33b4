/* The functions of one pipeline, found and loaded. Immutable once made. A new registry loads changed code afresh. */
#pragma once

#include "core/base/nearest.h"
#include "core/config/option.h"
#include "udf/function.h"

typedef struct tr_registry tr_registry;

/*
 * `entries` is the `user-defined-function` list, or NULL; it must outlive the registry. $TAILRACE_UDF_PATH and the
 * installed directory are searched after `udf_path`. Lists every problem. There is a registry even then, in which a
 * function that could not be loaded is known by name, and fails to bind.
 */
tr_registry *tr_registry_create(const tr_node *entries, tr_strings udf_path, tr_strings jars,
                                tr_diagnostics *diagnostics);
/* Adds the models of `pipeline.model`, which may be NULL. Their answers are kept in `directory`, unless that is NULL.
 */
void tr_registry_add_models(tr_registry *registry, const tr_node *entries, const char *directory,
                            tr_diagnostics *diagnostics);
/* After every instance is closed. */
void tr_registry_free(tr_registry *registry);
TR_DEFINE_AUTO(tr_registry, tr_registry_free)

/* In any letter case; NULL if there is none. A registered name hides a built-in, and AI_EMBED and AI_COMPLETE, which
 * this finds once there are models. `registry` may be NULL. */
const tr_function *tr_registry_find(const tr_registry *registry, const char *name);
/* Offers each registered name. `registry` may be NULL. */
void tr_registry_offer(const tr_registry *registry, tr_nearest *nearest);

typedef struct {
    const char *name;      /* NULL for a function that is on the UDF path but not registered */
    const char *classpath; /* NULL for code that is written in the pipeline file */
    const char *language, *kind, *signature;
    const char *doc; /* may be NULL */
} tr_listed_function;

typedef void tr_listing_visitor(void *context, const tr_listed_function *function);

/* Visits each overload of the registered functions and then, with `available`, of every C library on the UDF path. */
void tr_registry_list(const tr_registry *registry, bool available, tr_listing_visitor *visit, void *context);

/* The option tables of an entry of `user-defined-function`, for the reference page. NULL past the last. */
const tr_option *tr_registry_options(size_t index);
