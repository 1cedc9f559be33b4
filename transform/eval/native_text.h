/* Text that the source compares otherwise than by its bytes: an enum, citext, an interval, a collated column. */
#pragma once

#include "core/config/option.h"
#include "core/types/collation.h"
#include "core/types/table.h"

/* How citext is made lower case. */
typedef enum { TR_KEEPS_CASE, TR_FOLDS_ASCII, TR_FOLDS_CHARACTERS, TR_FOLDS_WORDS } tr_folding;

/* It describes a STRING, or those inside a nested value. */
typedef struct {
    /* `type` is NULL for plain text. `base` is NULL also for a mix of types, of which only the likeness is known. */
    const char *type, *base;
    const char *column; /* that it comes from, for messages */
    bool array;         /* that column is one */
    tr_text_likeness likeness;
    tr_strings labels; /* of an enum, in order */
    tr_folding folding;
    int money_scale;

    const char *collation; /* NULL if the order is by code point */
    const char *collated_column;
    bool nondeterministic;
    tr_collation *rules;    /* NULL unless the source can tell how the collation compares */
    bool keeps_case;        /* the collation does, though it is nondeterministic */
    int precedence;         /* of two collations that meet, the higher wins; 0 if the source has no such order */
    const char *rival;      /* a column whose collation is another of the same precedence, so that neither wins */
    bool collation_written; /* COLLATE "C", which overrules the collation of what it meets */
} tr_native_text;

/* NULL if the column has nothing but text that compares by its bytes. `collations` may be NULL. */
const tr_native_text *tr_native_text_of(const tr_column *column, tr_collations *collations, tr_arena *arena);
