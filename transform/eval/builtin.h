/*
 * Built-in functions. A built-in is one table row, whose example is both its documentation and a test:
 *
 *     {"UPPER", "(STRING) -> STRING", upper, 0, "Upper case, by Unicode rules.", {"UPPER('café')", "CAFÉ"}},
 *
 * Rows with one name are overloads. The binder chooses among them as it does for user functions (udf/signature.h),
 * and casts each argument to its parameter's type. A call whose arguments are constant is computed once.
 *
 * Keyword syntax reaches a built-in as a plain call, with a unit or side as a constant STRING in upper case:
 *
 *     s LIKE p [ESCAPE e]                   LIKE(s, p[, e]); likewise ILIKE and "SIMILAR TO"; NOT is applied outside
 *     SUBSTRING(s FROM a [FOR n])           SUBSTRING(s, a[, n])
 *     OVERLAY(s PLACING r FROM a [FOR n])   OVERLAY(s, r, a[, n])
 *     POSITION(x IN s [FROM a])             POSITION(x, s[, a])
 *     TRIM([side] [c] FROM s)               TRIM(s, c, 'BOTH' | 'LEADING' | 'TRAILING'), where c defaults to ' '
 *     EXTRACT(unit FROM t)                  EXTRACT('UNIT', t)
 *     TIMESTAMPADD(unit, n, t)              TIMESTAMPADD('UNIT', n, t); likewise TIMESTAMPDIFF and TIMESTAMP_DIFF
 *     FLOOR(t TO unit)                      FLOOR(t, 'UNIT'); likewise CEIL and CEILING
 *     CURRENT_DATE                          CURRENT_DATE(); likewise CURRENT_TIME, CURRENT_TIMESTAMP, LOCALTIME and
 *                                           LOCALTIMESTAMP
 *     j -> k, j ->> k                       "->"(j, k), "->>"(j, k)
 *     j IS JSON [kind]                      "IS JSON"(j, 'VALUE' | 'SCALAR' | 'ARRAY' | 'OBJECT')
 *     JSON_VALUE(j, p clauses)              see transform/builtins/json_path.c; likewise JSON_QUERY and JSON_EXISTS
 */
#pragma once

#include "transform/eval/json_cache.h"
#include "transform/eval/settings.h"

typedef struct tr_zone tr_zone;
typedef struct tr_site tr_site;

/* One thread's use of one call site. */
typedef struct {
    const tr_site *site;
    size_t count;        /* of arguments */
    tr_arena *arena;     /* for results: it lives as long as the batch */
    tr_buffer *scratch;  /* shared by all calls: set its length to 0 before use */
    tr_json_cache *json; /* shared by all calls too */
    int64_t now_us;      /* since 1970; one value for all calls over a set of rows */
    void *state;         /* starts NULL and is kept between rows: a cache, say. See tr_site.close. */
    tr_error *error;
    bool quotes_nothing; /* set with an error whose message has no part of any value */
} tr_invocation;

/*
 * Computes one row. The arguments are decoded, and none is NULL unless the row has TR_BUILTIN_SEES_NULLS. `result`
 * starts zeroed, so TR_SET, and may point into an argument. A TR_DATA error fails this row alone; the evaluator adds
 * the expression, the table and the key to its message.
 */
typedef int tr_builtin_eval(tr_invocation *call, const tr_value *arguments, tr_value *result);

/* One call in an expression. It is immutable once bound, and shared between threads. */
struct tr_site {
    const tr_sql_settings *settings;
    const tr_zone *zone; /* the pipeline's */
    tr_arena *arena;     /* lives as long as the site; use it only in `bind` */
    size_t count;
    const tr_type *const *given;      /* the arguments' types as written */
    const tr_value *const *constants; /* for each argument: its value as the signature's type, or NULL if it varies */
    intptr_t variant;                 /* the row's */
    struct tr_collation *collation;   /* under which LIKE matches characters; NULL if it goes by code point */

    /* These start as the row says, and `bind` may change them. */
    const tr_type **types; /* what each argument is cast to */
    const tr_type *result;
    tr_builtin_eval *eval;
    void *prepared;                  /* whatever `bind` works out from constants, such as a compiled pattern */
    void (*release)(void *prepared); /* called with the site's end, even if `bind` fails */
    void (*close)(void *state);      /* called for each tr_invocation.state that is not NULL */
    /* What this call would do in Flink CDC instead, if that may surprise: "LIKE takes a regular expression". The
     * binder turns it into a warning under warn_of_flink. */
    const char *in_flink;
    const char *warning; /* in any dialect: why this call is unlikely to be what was meant */
    int blame;           /* if `bind` fails: the argument that the message is about; starts as -1, for the call */
};

enum {
    TR_BUILTIN_SEES_NULLS = 1,    /* otherwise a NULL argument gives NULL, with no call */
    TR_BUILTIN_VOLATILE = 2,      /* the same arguments may give another result: NOW, UUID */
    TR_BUILTIN_STANDARD_ONLY = 4, /* the row exists in one dialect */
    TR_BUILTIN_FLINK_ONLY = 8,
    TR_BUILTIN_DIGEST = 16, /* its result does not show its arguments, so it may be given a secret */
};

typedef struct {
    const char *name; /* in upper case */
    const char *signature;
    tr_builtin_eval *eval;
    unsigned flags;
    const char *doc; /* NULL on an overload that the one before it describes */
    /* Optional. `value` is as `tailrace eval` prints it in UTC, in the row's dialect; NULL if it varies. */
    struct {
        const char *expression, *value;
    } example;
    /* Optional. Refines the site, or refuses it with a TR_CONFIG error, to which the binder adds the place. */
    int (*bind)(tr_site *site, tr_error *error);
    intptr_t variant; /* lets rows share their callbacks */
} tr_builtin;

typedef struct {
    const char *title;      /* "Text" */
    const tr_builtin *rows; /* ends with {0} */
} tr_builtin_group;

/* The functions of transform/builtins/. Ends with {0}. */
extern const tr_builtin_group tr_builtin_groups[];
/* What the binder knows itself, because it is lazy or takes types: CAST, COALESCE and so on. For documentation. */
extern const tr_builtin tr_builtin_forms[];
