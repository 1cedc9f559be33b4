/* Regular expressions for built-ins, on PCRE2. A constant pattern is compiled once; others are cached by each thread.
 */
#pragma once

#include "transform/builtins/common.h"

enum {
    /* The pattern is Java's. Otherwise `.` takes a line break, `$` means the very end, and \w and \d know Unicode, as
       in PostgreSQL. */
    TR_REGEX_JAVA = 1,
    TR_REGEX_CASE_BLIND = 2,
    TR_REGEX_BAD_IS_NULL = 4, /* a pattern that Java rejects, or a wrong group number, gives NULL */
    TR_REGEX_EVERY = 8,       /* for REGEXP_REPLACE */
    TR_REGEX_LITERAL = 16,    /* its replacement has no escapes */
    TR_REGEX_READS_GROUPS = 32,
};

typedef struct tr_matcher tr_matcher;

typedef struct {
    tr_matcher *matcher;
    const void *code;
    const tr_value *text;
    size_t next;          /* where the next search starts */
    uint32_t group_count; /* in the pattern */
    const size_t *bounds; /* of the last match: the start and the end of each group, from group 0 */
    int bounds_count;

    size_t stride;       /* places that one call of PCRE2 may try */
    size_t untimed;      /* places tried since the clock was read */
    int64_t deadline_ms; /* of the thread's processor time; 0 until the clock is first read */
} tr_regex_search;

/* Readies a site, and compiles `pattern` unless that is NULL, because it varies. */
int tr_regex_bind(tr_site *site, const tr_value *pattern, unsigned flags, tr_error *error);
/* The `bind` of a row whose second argument is the pattern, and whose variant holds the flags. */
int tr_bind_regex(tr_site *site, tr_error *error);

/* Starts a search. `pattern` and `flags` count only if the site compiled none. Returns 1; or 0 for BAD_IS_NULL; or -1.
 */
int tr_regex_search_start(tr_invocation *call, const tr_value *text, const tr_value *pattern, unsigned flags,
                          tr_regex_search *search);
/* Returns 1 for a match, 0 when there are no more, and -1 past a limit. */
int tr_regex_search_next(tr_regex_search *search, tr_error *error);
/* NULL if the group took no part in the match. */
tr_value tr_regex_search_group(const tr_regex_search *search, uint32_t group);
