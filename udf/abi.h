/*
 * <tailrace/udf.h>: user-defined functions for tailrace, in C.
 *
 * A library includes this header, links against nothing of tailrace's, and lists its functions with TR_PLUGIN:
 *
 *     static int add_one(tr_call *call, const tr_value *args, tr_value *result)
 *     {
 *         if (__builtin_add_overflow(args[0].i64, 1, &result->i64))
 *             return tr_call_fail(call, "BIGINT out of range");
 *         return 0;
 *     }
 *
 *     TR_PLUGIN({.name = "AddOne", .signature = "(BIGINT) -> BIGINT", .flags = TR_PURE, .eval = add_one})
 *
 * Compatibility: a library built against one release loads in every later one. The values are frozen. Every other
 * struct has its size recorded, and only grows at the end; a new member that is zero means what its absence did. Enums
 * may gain numbers, so a function that takes ANY should fail on a tr_kind that it does not know.
 *
 * Errors: a callback returns 0, or the -1 of tr_call_fail. A failure costs only the row that caused it.
 *
 * Lifetimes: arguments are borrowed until the callback returns. A result or an emitted row may point into an argument,
 * into memory from tr_call_alloc, or into memory that stays unchanged until `close`; never into the stack.
 *
 * Threads: each tr_call is used by one thread at a time, so its state needs no lock. Different tr_calls of one
 * function run at the same time.
 */
#ifndef TAILRACE_UDF_H
#define TAILRACE_UDF_H

#include <stdarg.h>
#include <stddef.h>

#include "core/types/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Rises with each release that adds to this header. A tailrace refuses a library that was built against a later one. */
#define TR_UDF_VERSION 2

typedef struct tr_type tr_type; /* an SQL type, read through the tr_call_type_* functions; valid until `close` */
typedef struct tr_call tr_call;
typedef struct tr_ticket tr_ticket;

typedef enum {
    TR_SCALAR = 0,          /* eval, and optionally eval_batch */
    TR_TABLE = 1,           /* eval, which emits rows */
    TR_AGGREGATE = 2,       /* accumulate and value */
    TR_TABLE_AGGREGATE = 3, /* accumulate and value, which emits rows */
    TR_ASYNC_SCALAR = 4,    /* start */
    TR_ASYNC_TABLE = 5,     /* start */
} tr_function_kind;

enum {
    /* The same arguments always give the same result, so calls may be folded or shared, and a view may retract them. */
    TR_PURE = 1,
    /* Without this, a NULL argument gives NULL, no rows, or no change to an accumulator, and there is no call. */
    TR_SEES_NULLS = 2,
    /* An aggregate that keeps entries beside its accumulator: see tr_call_entry. Its `merge` is not used. */
    TR_KEEPS_ENTRIES = 4,
};

enum { TR_EMIT_LIMIT = 1000000 }; /* rows from one call */

typedef enum { TR_LEVEL_ERROR = 3, TR_LEVEL_WARNING = 4, TR_LEVEL_INFO = 6, TR_LEVEL_DEBUG = 7 } tr_level;

/* One overload of a function. Leave out what its kind does not use. */
typedef struct {
    const char *name; /* the part of a classpath after the library's name; descriptors that share one are overloads */
    /*
     * "(STRING, INT count) -> ARRAY<STRING>". A parameter may have a name. ANY takes every type, a single capital
     * letter is a type variable, and `...` after the last parameter repeats it any number of times. A function that
     * emits returns a ROW. With no "-> TYPE", the type comes from `infer` or from the registration's `return-type`.
     * Overloads are tried in this order: exact, widening, generic, variadic. Arguments arrive converted.
     */
    const char *signature;
    const char *doc;
    uint32_t kind;  /* a tr_function_kind */
    uint32_t flags; /* TR_PURE, TR_SEES_NULLS, TR_KEEPS_ENTRIES */
    /* The fields that tell the rows of one call apart, separated by commas. Without it, their order does. */
    const char *key;

    /* Optional. Names the result's type, from the call's argument types, constants and options. Precedes `open`. */
    int (*infer)(tr_call *call, const char **result_type);
    /* Optional. Runs once for each call site and worker, and may set call->state. */
    int (*open)(tr_call *call);
    /* Optional. Runs exactly once for each `open` that succeeded. No ticket may be used after it returns. */
    void (*close)(tr_call *call);

    /* A scalar function fills `result`, which starts zeroed. A table function emits instead. */
    int (*eval)(tr_call *call, const tr_value *args, tr_value *result);
    /* Optional. Row i's arguments start at args[i * call->argument_count]. If it fails, `eval` finds the row. */
    int (*eval_batch)(tr_call *call, const tr_value *args, size_t count, tr_value *results);

    /* An accumulator is this many bytes, aligned to 16, and starts zeroed. It must copy what it keeps of arguments. */
    size_t accumulator_size;
    /* Any kind: change it when its results or stored accumulators no longer mean the same, and views are rebuilt. */
    uint32_t state_version;
    int (*accumulate)(tr_call *call, void *accumulator, const tr_value *args);
    /* Undoes any earlier `accumulate`. Without it, the function takes only input that never changes. */
    int (*retract)(tr_call *call, void *accumulator, const tr_value *args);
    /* Optional. Adds in another worker's accumulator, which has seen later rows and no `retract`. */
    int (*merge)(tr_call *call, void *accumulator, const void *other);
    /* An aggregate fills `result`; a table aggregate emits instead. Either may point into the accumulator. */
    int (*value)(tr_call *call, const void *accumulator, tr_value *result);
    /* All three, unless the accumulator is flat bytes. `save` calls tr_call_write; `load` gets those bytes, unaligned,
     * and a zeroed accumulator. `destroy` frees what an accumulator points to, also after a callback failed. */
    int (*save)(tr_call *call, const void *accumulator);
    int (*load)(tr_call *call, void *accumulator, const void *bytes, size_t length);
    void (*destroy)(tr_call *call, void *accumulator);

    /* Begins a lookup and returns at once. If it returns 0, some thread must later end the ticket, exactly once, even
     * after the host has stopped waiting for it. If it fails, the ticket must not be used. */
    int (*start)(tr_call *call, const tr_value *args, tr_ticket *ticket);
} tr_descriptor;

/* What a library exports as tr_plugin_v1. TR_PLUGIN writes it. */
typedef struct {
    size_t size;
    size_t version; /* TR_UDF_VERSION */
    size_t descriptor_size;
    size_t count;
    const tr_descriptor *descriptors;
} tr_plugin;

#ifdef __cplusplus
#define TR_PLUGIN_LINKAGE extern "C"
#else
#define TR_PLUGIN_LINKAGE extern
#endif

#define TR_PLUGIN(...)                                                                                                 \
    static const tr_descriptor tr_descriptors_[] = {__VA_ARGS__};                                                      \
    TR_PLUGIN_LINKAGE __attribute__((visibility("default"))) const tr_plugin tr_plugin_v1;                             \
    const tr_plugin tr_plugin_v1 = {sizeof(tr_plugin), TR_UDF_VERSION, sizeof(tr_descriptor),                          \
                                    sizeof tr_descriptors_ / sizeof(tr_descriptor), tr_descriptors_};

typedef enum { TR_FORWARDS = 0, TR_BACKWARDS = 1 } tr_direction;

/* Gets an entry's key and value, which are borrowed until it returns. Returns 0 to go on, or 1 to end the scan. */
typedef int tr_entry_visitor(void *context, tr_value key, tr_value value);

/* The host's side of the tr_call_* functions below. */
typedef struct {
    size_t size;
    void *(*alloc)(tr_call *, size_t size);
    int (*emit)(tr_call *, const tr_value *fields);
    void (*fail)(tr_call *, const char *format, va_list);
    void (*log)(tr_call *, int level, const char *format, va_list);
    const char *(*format)(tr_call *, const char *format, va_list);
    const char *(*option)(tr_call *, const char *key);
    void (*write)(tr_call *, const void *bytes, size_t length);
    tr_value (*text)(tr_call *, const tr_type *, const tr_value *);
    tr_value (*pack)(tr_call *, const tr_type *, const tr_value *);
    tr_value (*unpack)(tr_call *, const tr_type *, const void *bytes, size_t length);
    tr_kind (*type_kind)(const tr_type *);
    int32_t (*type_precision)(const tr_type *);
    int32_t (*type_scale)(const tr_type *);
    const tr_type *(*type_field)(const tr_type *, uint32_t index, const char **name);
    const char *(*type_name)(tr_call *, const tr_type *);
    tr_value (*entry)(tr_call *, tr_value key);
    void (*set_entry)(tr_call *, tr_value key, tr_value value);
    void (*scan_entries)(tr_call *, tr_value from, int direction, tr_entry_visitor *, void *context);
} tr_call_services;

/* One call site on one worker. A function writes only `state`. */
struct tr_call {
    size_t size;
    const tr_call_services *host;
    void *state;
    uint32_t argument_count;
    const tr_type *const *argument_types;
    const tr_value *const *constants; /* for each argument: its value if that is the same in every row, else NULL */
    const tr_type *result_type;       /* NULL in `infer` */
};

#define TR_UDF_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Memory for results, aligned to 16 and not zeroed. Never NULL. The host frees it: do not keep it across callbacks. */
static inline void *tr_call_alloc(tr_call *call, size_t size)
{
    return call->host->alloc(call, size);
}

/* Adds a row: one value for each field of the result type. The array is copied, but not what it points to. Fails past
 * TR_EMIT_LIMIT rows, and the function must then return. */
static inline int tr_call_emit(tr_call *call, const tr_value *fields)
{
    return call->host->emit(call, fields);
}

/* Says why the callback fails, and returns -1. The host adds the function's name, the table and the row's key. */
TR_UDF_PRINTF(2) static inline int tr_call_fail(tr_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    call->host->fail(call, format, arguments);
    va_end(arguments);
    return -1;
}

/* Any thread may log. */
TR_UDF_PRINTF(3) static inline void tr_call_log(tr_call *call, tr_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    call->host->log(call, (int)level, format, arguments);
    va_end(arguments);
}

/* Formats into memory from tr_call_alloc. */
TR_UDF_PRINTF(2) static inline const char *tr_call_format(tr_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = call->host->format(call, format, arguments);
    va_end(arguments);
    return text;
}

/* An entry of the registration's `options`, or NULL. Valid until `close`. */
static inline const char *tr_call_option(tr_call *call, const char *key)
{
    return call->host->option(call, key);
}

/* In `save`: appends to the accumulator's stored form. */
static inline void tr_call_write(tr_call *call, const void *bytes, size_t length)
{
    call->host->write(call, bytes, length);
}

/* Any value as a STRING, in PostgreSQL's text form and in memory from tr_call_alloc. NULL stays NULL. */
static inline tr_value tr_call_text(tr_call *call, const tr_type *type, const tr_value *value)
{
    return call->host->text(call, type, value);
}

/* Any value, even NULL, as BYTES in memory from tr_call_alloc: for an accumulator to keep. The bytes sort as the values
 * do, with NULL last, and mean the same in every release. */
static inline tr_value tr_call_pack(tr_call *call, const tr_type *type, const tr_value *value)
{
    return call->host->pack(call, type, value);
}

/* The value that was packed. It may point into `bytes`. */
static inline tr_value tr_call_unpack(tr_call *call, const tr_type *type, const void *bytes, size_t length)
{
    return call->host->unpack(call, type, bytes, length);
}

/*
 * Under TR_KEEPS_ENTRIES, each group has a map from BYTES to BYTES on disk, in byte order of its keys. Only the entries
 * that a callback touches are read, so the map may be of any size. It starts empty, commits with the accumulator, and
 * is emptied with its group. What a failed callback wrote is undone. `value` may only read it, and `destroy` not even
 * that.
 *
 * This gives an entry's value, in memory from tr_call_alloc, or NULL if there is none.
 */
static inline tr_value tr_call_entry(tr_call *call, tr_value key)
{
    return call->host->entry(call, key);
}

/* Copies both. A NULL value removes the entry. */
static inline void tr_call_set_entry(tr_call *call, tr_value key, tr_value value)
{
    call->host->set_entry(call, key, value);
}

/* Visits entries in order of key, starting at `from` or the next one in that direction, or at the very first or last if
 * `from` is NULL. The visitor must not use the entries itself. */
static inline void tr_call_scan_entries(tr_call *call, tr_value from, tr_direction direction, tr_entry_visitor *visit,
                                        void *context)
{
    call->host->scan_entries(call, from, (int)direction, visit, context);
}

static inline tr_kind tr_call_type_kind(tr_call *call, const tr_type *type)
{
    return call->host->type_kind(type);
}

/* Characters, bytes, decimal digits or digits of a second. 0 for a length or DECIMAL with no bound. */
static inline int32_t tr_call_type_precision(tr_call *call, const tr_type *type)
{
    return call->host->type_precision(type);
}

static inline int32_t tr_call_type_scale(tr_call *call, const tr_type *type)
{
    return call->host->type_scale(type);
}

/* An ARRAY's element (0), a MAP's key (0) and value (1), or a ROW's field; NULL past the last. `name` may be NULL. */
static inline const tr_type *tr_call_type_field(tr_call *call, const tr_type *type, uint32_t index, const char **name)
{
    return call->host->type_field(type, index, name);
}

/* As a signature spells it, in memory from tr_call_alloc. */
static inline const char *tr_call_type_name(tr_call *call, const tr_type *type)
{
    return call->host->type_name(call, type);
}

/* The host's side of the tr_ticket_* functions below. */
typedef struct {
    size_t size;
    int (*emit)(tr_ticket *, const tr_value *fields);
    void (*complete)(tr_ticket *, const tr_value *result);
    void (*fail)(tr_ticket *, const char *format, va_list);
} tr_ticket_services;

/* One lookup of an async function. Any one thread at a time may use it. Values given to it are copied whole. */
struct tr_ticket {
    size_t size;
    const tr_ticket_services *host;
};

/* Adds a row of an async table function. After a failure, the ticket must still be ended. */
static inline int tr_ticket_emit(tr_ticket *ticket, const tr_value *fields)
{
    return ticket->host->emit(ticket, fields);
}

/* Ends the ticket with a scalar function's result, or with NULL after a table function's rows. */
static inline void tr_ticket_complete(tr_ticket *ticket, const tr_value *result)
{
    ticket->host->complete(ticket, result);
}

/* Ends the ticket with a failure, which the host may retry with a new one. */
TR_UDF_PRINTF(2) static inline void tr_ticket_fail(tr_ticket *ticket, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ticket->host->fail(ticket, format, arguments);
    va_end(arguments);
}

static inline tr_value tr_integer_value(int64_t number)
{
    tr_value value = {{number}, {0}, TR_SET, {0}};
    return value;
}

static inline tr_value tr_null_value(void)
{
    tr_value value = {{0}, {0}, TR_NULL, {0}};
    return value;
}

static inline tr_value tr_double_value(double number)
{
    tr_value value = tr_integer_value(0);
    value.f64 = number;
    return value;
}

/* A STRING, BYTES or VARIANT. Borrows `bytes`. */
static inline tr_value tr_bytes_value(const char *bytes, size_t length)
{
    tr_value value = tr_integer_value(0);
    value.bytes = bytes;
    value.length = (uint32_t)length;
    return value;
}

/* An ARRAY or ROW; or a MAP, with `length` keys and then as many values. Borrows `items`. */
static inline tr_value tr_items_value(const tr_value *items, size_t length)
{
    tr_value value = tr_integer_value(0);
    value.items = items;
    value.length = (uint32_t)length;
    return value;
}

#ifdef __cplusplus
}
#endif

#endif
