/* A source's own rules for comparing text, where it can tell them. Any thread may use these, and a call may wait. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/types/value.h"

typedef struct tr_collation tr_collation;
struct tr_collation {
    /* Appends the text's weights: bytes that are equal, and ordered, as texts are at the source. A character that the
     * collation lacks is a TR_DATA error, which does not show it. */
    int (*weigh)(tr_collation *, const tr_value *text, tr_buffer *out, tr_error *);
    /* Returns 1 if LIKE takes two characters for the same, and else 0. */
    int (*matches)(tr_collation *, const tr_value *a, const tr_value *b, tr_error *);
};

typedef struct tr_collations tr_collations;
struct tr_collations {
    /* By the "collation" of a column's native_detail. NULL if it cannot be followed exactly. Does no I/O. */
    tr_collation *(*find)(tr_collations *, const char *name);
    bool in_use; /* the pipeline has rules or views, so a column's collation may decide what the sink has */
};
