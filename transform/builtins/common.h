/*
 * What the families of built-ins share. Each family's file gives the standard behaviour. flink.c holds every row that
 * differs in the flink-cdc dialect, and builds on the callbacks that are declared here.
 */
#pragma once

#include "core/types/text.h"
#include "transform/eval/kernel.h"

enum { TR_GROWTH_LIMIT = 16 << 20 }; /* bytes by which REPEAT, LPAD, REPLACE and the like may lengthen a text */

/* Flags, short enough for a table. */
enum {
    STANDARD = TR_BUILTIN_STANDARD_ONLY,
    FLINK = TR_BUILTIN_FLINK_ONLY,
    SEES_NULLS = TR_BUILTIN_SEES_NULLS,
    VOLATILE = TR_BUILTIN_VOLATILE,
    DIGEST = TR_BUILTIN_DIGEST,
};

extern const tr_builtin tr_math_builtins[], tr_text_builtins[], tr_case_builtins[], tr_like_builtins[],
    tr_regexp_builtins[], tr_calendar_builtins[], tr_time_text_builtins[], tr_nested_builtins[], tr_json_builtins[],
    tr_digest_builtins[], tr_real_builtins[], tr_character_builtins[], tr_url_builtins[], tr_array_builtins[],
    tr_json_path_builtins[], tr_encoding_builtins[], tr_flink_builtins[];

/* An argument that is constant and not NULL, or else NULL. */
static inline const tr_value *tr_site_constant(const tr_site *site, size_t index)
{
    const tr_value *constant = index < site->count ? site->constants[index] : NULL;
    return constant && constant->state == TR_SET ? constant : NULL;
}

/* Makes the error that has just been set a TR_CONFIG error about one argument. */
static inline int tr_site_blame(tr_site *site, size_t index, tr_error *error)
{
    site->blame = (int)index;
    error->kind = TR_CONFIG;
    return -1;
}

/* Refuses an argument whose type is not `wanted`, which is said in words: "a number". */
int tr_site_refuse(tr_site *site, size_t index, const char *wanted, tr_error *error);

/* The tr_return_* functions end a callback. */
static inline int tr_return_null(tr_value *result)
{
    *result = (tr_value){.state = TR_NULL};
    return 0;
}

static inline int tr_return_integer(tr_value *result, int64_t number)
{
    *result = (tr_value){.i64 = number};
    return 0;
}

/* Bytes `from` up to `to` of a text, with no copy. */
static inline int tr_return_slice(tr_value *result, const tr_value *text, size_t from, size_t to)
{
    *result = (tr_value){.bytes = text->length ? text->bytes + from : "", .length = (uint32_t)(to - from)};
    return 0;
}

/* Fails if a result of `length` bytes, made from `source`, is past a limit. */
int tr_check_growth(tr_invocation *call, const tr_value *source, uint64_t length);

/* The offset of `needle` in `text` at or after `from`, or -1. */
int64_t tr_text_search(const tr_value *text, size_t from, const tr_value *needle);

static inline bool tr_has_any_of(const tr_value *text, const char *characters)
{
    for (; text->length && *characters; characters++) {
        if (memchr(text->bytes, *characters, text->length))
            return true;
    }
    return false;
}

/* Where the character after the one at `at` starts. */
static inline size_t tr_next_character(const tr_value *text, size_t at)
{
    do
        at++;
    while (at < text->length && (text->bytes[at] & 0xC0) == 0x80);
    return at;
}

/* math.c. The row's variant is a tr_rounding; ABS and ROUND may add TR_WRAPS, for integers that wrap around. */
enum { TR_WRAPS = 0x100 };
tr_builtin_eval tr_builtin_abs, tr_builtin_round;
int tr_bind_number(tr_site *site, tr_error *error);
/* Has every argument, which must be a number, cast to DOUBLE. */
int tr_bind_doubles(tr_site *site, tr_error *error);

/* text.c. A variant names the ends to work on. */
enum { TR_LEFT = 1, TR_RIGHT = 2 };
tr_builtin_eval tr_builtin_concat, tr_builtin_end, tr_builtin_overlay, tr_builtin_pad;
int tr_bind_as_text(tr_site *site, tr_error *error);

/* case.c. The variant is a sum of these. Full rules may change the number of characters. */
enum { TR_TO_UPPER = 1, TR_FULL_RULES = 2 };
tr_builtin_eval tr_builtin_case;
tr_value tr_change_case(tr_invocation *call, const tr_value *text, intptr_t how);

/* regexp.c. The variant holds the flags of regex.h. */
tr_builtin_eval tr_builtin_regexp_like, tr_builtin_regexp_count, tr_builtin_regexp_instr, tr_builtin_regexp_extract,
    tr_builtin_regexp_extract_all, tr_builtin_regexp_replace;

/* nested.c */
tr_builtin_eval tr_builtin_array_position;

/* json.c. The variant is a sum of these. */
enum { TR_BAD_JSON_IS_NULL = 1, TR_REFUSE_DUPLICATES = 2 };
tr_builtin_eval tr_builtin_parse_json;
int tr_bind_json_text(tr_site *site, tr_error *error);
/* The same, but refuses a first argument that is neither a STRING nor a VARIANT. */
int tr_bind_json_document(tr_site *site, tr_error *error);

/* digest.c */
tr_builtin_eval tr_builtin_from_base64;
