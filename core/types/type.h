/* SQL types. A type is immutable; it is static, or lives in the arena that it was made in. */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/types/value.h"

enum {
    TR_UNBOUNDED = 0, /* as a precision: STRING, BYTES, or a DECIMAL whose values each have their own scale */
    TR_DECIMAL_DIGITS = 38,
    TR_TYPE_DEPTH_LIMIT = 32,
};

typedef struct tr_type tr_type;

typedef struct {
    const char *name; /* NULL outside a ROW */
    const tr_type *type;
} tr_field;

struct tr_type {
    tr_kind kind;
    int32_t precision;    /* characters, bytes, decimal digits, or digits of a second */
    int32_t scale;        /* DECIMAL */
    bool fixed;           /* CHAR(n), BINARY(n) */
    bool json;            /* a STRING that holds JSON, and so takes subscripts: PostgreSQL's json and jsonb */
    uint32_t field_count; /* ARRAY: 1, the element; MAP: 2, the key and the value; ROW: its fields */
    const tr_field *fields;
};

/* The plain type of a kind that is not nested: unbounded, or with 6 digits of a second. */
const tr_type *tr_type_of(tr_kind kind);
const tr_type *tr_type_sized(tr_arena *arena, tr_kind kind, int32_t precision, int32_t scale);
const tr_type *tr_type_array(tr_arena *arena, const tr_type *element);
const tr_type *tr_type_map(tr_arena *arena, const tr_type *key, const tr_type *value);
/* Borrows `fields`. */
const tr_type *tr_type_row(tr_arena *arena, const tr_field *fields, uint32_t count);
const tr_type *tr_type_copy(tr_arena *arena, const tr_type *type);

bool tr_type_equal(const tr_type *a, const tr_type *b);
/* The narrowest type that holds every value of both, or NULL if there is none. As in SQL, a float may round them. */
const tr_type *tr_type_common(tr_arena *arena, const tr_type *a, const tr_type *b);
/* The same for a column, whose values must keep every digit. */
const tr_type *tr_type_common_exact(tr_arena *arena, const tr_type *a, const tr_type *b);

/* Flink CDC's spelling: DECIMAL(9, 2), ARRAY<INT>, ROW<`a` INT>. tr_type_parse reads it back, bar the `json` flag. */
void tr_type_print(tr_buffer *out, const tr_type *type);
const char *tr_type_name(tr_arena *arena, const tr_type *type);
/* Reads the type that starts at *cursor, in any letter case and with SQL's synonyms, and moves *cursor past it. */
int tr_type_read(const char **cursor, tr_arena *arena, const tr_type **type, tr_error *error);
/* Reads a whole text. It may end in NOT NULL if `not_null` is given. */
int tr_type_parse(const char *text, tr_arena *arena, const tr_type **type, bool *not_null, tr_error *error);

/* A TR_SET value from its first member and its length or nanoseconds, for hot loops: the processor stalls when it reads
 * whole what it has just written in parts, as it does for a compound literal. */
static inline tr_value tr_value_of_words(uint64_t first, uint32_t second)
{
    const uint32_t rest[] = {second, TR_SET};
    uint64_t last;
    memcpy(&last, rest, sizeof last);
    const uint64_t words __attribute__((vector_size(sizeof(tr_value)))) = {first, last};
    tr_value value;
    memcpy(&value, &words, sizeof value);
    return value;
}

static inline bool tr_kind_is_integer(tr_kind kind)
{
    return kind >= TR_TINYINT && kind <= TR_BIGINT;
}

static inline bool tr_kind_is_float(tr_kind kind)
{
    return kind == TR_FLOAT || kind == TR_DOUBLE;
}

static inline bool tr_kind_is_number(tr_kind kind)
{
    return kind >= TR_TINYINT && kind <= TR_DECIMAL;
}

static inline bool tr_kind_is_exact(tr_kind kind)
{
    return tr_kind_is_integer(kind) || kind == TR_DECIMAL;
}

/* A DATE, or a timestamp of any kind. */
static inline bool tr_kind_has_date(tr_kind kind)
{
    return kind == TR_DATE || (kind >= TR_TIMESTAMP && kind <= TR_TIMESTAMP_TZ);
}

/* A TIME, or a timestamp of any kind. */
static inline bool tr_kind_has_time(tr_kind kind)
{
    return kind >= TR_TIME && kind <= TR_TIMESTAMP_TZ;
}

static inline bool tr_kind_is_interval(tr_kind kind)
{
    return kind == TR_INTERVAL_MONTHS || kind == TR_INTERVAL_SECONDS;
}

static inline bool tr_kind_is_nested(tr_kind kind)
{
    return kind >= TR_ARRAY && kind <= TR_ROW;
}
