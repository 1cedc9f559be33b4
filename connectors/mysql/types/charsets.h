/*
 * The server's character sets, and their text as UTF-8. MySQL's tables differ from the C library's (its latin1 is
 * neither ISO 8859-1 nor quite Windows-1252), so the server is asked what each character is, once.
 */
#pragma once

#include "core/base/map.h"
#include "core/storage/store.h"
#include "core/types/value.h"

typedef struct tr_my_charsets tr_my_charsets;

typedef struct {
    const char *name;
    uint32_t widest; /* bytes in a character */
    enum {
        TR_MY_UTF8,
        TR_MY_ONE_BYTE,
        TR_MY_WIDE,
        TR_MY_UTF16,
        TR_MY_UTF16LE,
        TR_MY_SJIS,
        TR_MY_EUC_JP,
        TR_MY_CJK
    } scheme;
    bool extends_ascii;
    tr_my_charsets *all;
    tr_map characters; /* their bytes -> their UTF-8 */
} tr_my_charset;

/* Set `ask` and `context`, and zero the rest. */
struct tr_my_charsets {
    /* Appends the UTF-8 of one character, or nothing if it has none. */
    int (*ask)(void *context, const char *charset, tr_bytes character, tr_buffer *out, tr_error *error);
    void *context;
    tr_arena arena;
    tr_map by_name, by_collation, collation_names;
};

void tr_my_charsets_add(tr_my_charsets *all, uint32_t collation, const char *collation_name, const char *name,
                        uint32_t widest);
/* These give NULL for one that is not known. */
tr_my_charset *tr_my_charset_named(const tr_my_charsets *all, const char *name);
tr_my_charset *tr_my_charset_of(const tr_my_charsets *all, uint64_t collation);
/* These give NULL for `binary`, which is no collation of text. */
const char *tr_my_collation_of(const tr_my_charsets *all, uint64_t collation);
const char *tr_my_usual_collation(const char *name, tr_arena *arena);
void tr_my_charsets_clear(tr_my_charsets *all);

/* Converts a cell in place. A character that Unicode lacks is a TR_DATA error, which does not show it. */
int tr_my_to_utf8(tr_my_charset *charset, tr_value *cell, tr_arena *arena, tr_error *error);
