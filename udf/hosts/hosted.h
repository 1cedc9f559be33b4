/* What functions in worker processes have in common, whatever their language. */
#pragma once

#include "udf/hosts/pool.h"
#include "udf/language.h"

/* The keys of an entry that both languages take. */
typedef struct {
    tr_strings arguments;
    const char *key_fields;
    int deterministic; /* 0, 1, or -1 if unset */
    int64_t timeout_ms, retries;
} tr_hosted_settings;

/* Rows for an option table whose struct starts with a tr_hosted_settings. */
#define TR_HOSTED_OPTIONS                                                                                              \
    TR_STRINGS(tr_hosted_settings, arguments, "arguments",                                                             \
               .doc = "Java and Python: a list of arguments for the class's constructor."),                            \
        TR_STRING(tr_hosted_settings, key_fields, "key-fields",                                                        \
                  .doc = "Java and Python: the fields that tell the rows of one call apart, separated by commas. "     \
                         "Without it, their order does."),                                                             \
        TR_CHOICE(tr_hosted_settings, deterministic, "deterministic", .choices = TR_CHOICES("false", "true"),          \
                  .doc = "Java and Python: whether the same arguments always give the same result. It overrides what " \
                         "the function says, or is assumed to do."),                                                   \
        TR_DURATION(tr_hosted_settings, timeout_ms, "worker.timeout", .fallback = "1 min", .min = 100,                 \
                    .max = INT32_MAX,                                                                                  \
                    .doc = "Java and Python: how long one row may take before its worker counts as hung."),            \
        TR_INT(tr_hosted_settings, retries, "worker.retries", .fallback = "2", .max = 100,                             \
               .doc = "Java and Python: how often a batch is tried again after its worker died or hung.")

typedef enum {
    TR_VARIES = 0,
    TR_DETERMINISTIC = 1,
    TR_UNDECLARED = 2, /* the function has no way to say */
} tr_determinism;

typedef struct {
    tr_function base;
    tr_worker_pool *pool;
    tr_hosted_settings settings;
    tr_bytes entry; /* as the protocol sends it */
    tr_determinism determinism;
    bool sees_nulls, can_retract, can_merge, keeps_entries;
    uint32_t state_version;
    const char *digest; /* of the code that the worker read from disk by itself */
} tr_hosted_function;

/* The file or folder of that name among the hosts: beside the binary in a build tree, else where they are installed. */
const char *tr_hosted_file(const char *name, tr_arena *arena);

/* Asks a worker about a classpath, or about the entry's own `code`. Returns as a language's `find` does. */
int tr_hosted_describe(tr_worker_pool *pool, const tr_registration *registration, const char *classpath,
                       const char *code, const tr_function_search *search, tr_hosted_function **function,
                       tr_error *error);

/* Notes one more setting that decides the function's results. NULL is none. */
void tr_hosted_depends_on(tr_hosted_function *function, const char *setting, tr_arena *arena);

/* The first part of the reply to TR_REQUEST_DESCRIBE, from the kind to the digest. */
void tr_hosted_read_traits(tr_wire_reader *reply, tr_hosted_function *function);

/* A request that needs no open function. The reply is in reply->arena. Returns as tr_worker_ask does. */
int tr_hosted_ask(const tr_hosted_function *function, tr_buffer *request, tr_wire_reader *reply, tr_error *error);
/* How long starting a runtime and loading or opening a function may take. */
int64_t tr_hosted_loading_patience(const tr_hosted_function *function);

/* Makes the bound function's `detail`: the tr_bytes of its call site, as the protocol sends it. */
const tr_bytes *tr_hosted_site(tr_bound_function *bound, const tr_type *const *arguments, tr_arena *arena);
/* Sets the rest of a bound function, once it has its parameters and result. */
int tr_hosted_complete(tr_bound_function *bound, tr_arena *arena, tr_error *error);

int tr_hosted_open(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error);

extern const tr_language tr_java_language, tr_python_language;
