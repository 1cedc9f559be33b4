/*
 * What a language implements. udf/function.c stands between it and every caller: rows that the NULL rule settles never
 * arrive, results are checked afterwards, calls are counted, and the function's name is put before every message.
 */
#pragma once

#include "udf/registry.h"
#include "udf/signature.h"

/* One entry of `user-defined-function`. It lives as long as the registry. */
typedef struct {
    const tr_node *entry;
    const char *name;
    const char *classpath; /* NULL if a language claims the entry */
    tr_pairs options;
    const tr_type *return_type; /* NULL unless declared */
    int64_t async_capacity, async_timeout_ms, async_retries;
    int64_t cache_rows, cache_ttl_ms; /* 0: no cache, and no expiry */
} tr_registration;

/* Where to look, and what to tell the user if no language finds the function. */
typedef struct {
    tr_strings directories; /* the whole UDF path; these and the jars live as long as the registry */
    tr_strings jars;        /* those named outright, without those on the UDF path */
    tr_arena *arena;        /* the registry's */
    void **shared;          /* the language's own, for all its functions in this registry; starts as NULL */
    tr_buffer *searched;    /* append one line for each kind of place, as "\n  a class in a.jar, b.jar" */
    tr_nearest *nearest;    /* offer whole classpaths that outlive the call, from `arena` for one */
} tr_function_search;

typedef struct tr_language tr_language;

/* The first member of each language's own struct. */
struct tr_function {
    /* `find` sets these. */
    tr_function_kind kind;
    const tr_signature *signatures; /* for the listing; only `text` need be set */
    size_t signature_count;
    const char *doc;
    uint64_t code;        /* a hash of the code that runs, wherever it was found */
    tr_strings arguments; /* what the language hands that code besides the registration's options */

    /* The registry sets these. */
    const tr_language *language;
    const tr_registration *registration;
};

typedef struct tr_instance_type tr_instance_type;

/* The first member of each language's own struct, and of a wrapper around another instance. */
struct tr_instance {
    const tr_instance_type *type;
};

/* As in udf/function.h. Only what the function's kind uses need be set. `failures` and `emitted` arrive empty, and
 * `results` zeroed. One input that emits more than TR_EMIT_LIMIT rows must fail. */
struct tr_instance_type {
    int (*call)(tr_instance *, const tr_value *arguments, size_t count, tr_value *results, tr_arena *, tr_failures *,
                tr_error *);
    int (*expand)(tr_instance *, const tr_value *arguments, size_t count, tr_emitted *, tr_arena *, tr_failures *,
                  tr_error *);
    int (*fold)(tr_instance *, const tr_fold *, tr_bytes *states, tr_emitted *values, tr_arena *, tr_failures *,
                tr_error *);
    void (*close)(tr_instance *);
};

struct tr_language {
    const char *name;         /* "C", "Java" */
    const tr_option *options; /* more keys of an entry, or NULL */
    size_t config_size;

    /* Optional. Whether the entry holds this language's code itself, and so needs no classpath. */
    bool (*claims)(const void *config);
    /* Returns 1 with the function, 0 if the classpath is not this language's, or -1 if it is and cannot be loaded. The
     * caller adds the place to the error. `config` is filled from `options`, and lives as long as the registry. */
    int (*find)(const tr_registration *, const void *config, const tr_function_search *, tr_function **, tr_error *);
    /*
     * Any thread may bind. `bound` arrives with `function`, `name`, `argument_count` and `constants` set, the constants
     * being of the `arguments` types. This sets the rest. `result` may be left NULL, and a registration's `return-type`
     * replaces it. A function that emits must end up with a ROW.
     */
    int (*bind)(const tr_function *, const tr_type *const *arguments, tr_arena *, tr_bound_function *bound, tr_error *);
    int (*open)(const tr_bound_function *, int stop_fd, tr_instance **, tr_error *);
    /* Optional. Frees a function, and after all of those, what the language kept in `shared` if that is not NULL. */
    void (*free_function)(tr_function *);
    void (*free_shared)(void *shared);
};

/* Copies of constants of the `from` types, as the `to` types. One that only the evaluator can convert becomes NULL. */
const tr_value *const *tr_constants_convert(const tr_value *const *constants, const tr_type *const *from,
                                            const tr_type *const *to, uint32_t count, tr_arena *arena);

/* Sets bound->key to the fields of `row` that `names` lists, between commas. With either NULL, there is no key. */
int tr_key_choose(tr_bound_function *bound, const char *names, const tr_type *row, tr_arena *arena, tr_error *error);

extern const tr_language tr_c_language;
/* The languages that run in worker processes, in the order in which they are tried after C. Ends with NULL. */
extern const tr_language *const tr_hosted_languages[];
