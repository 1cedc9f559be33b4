/* What a binary codec writes: a Kafka Connect schema, parsed once, and values of Connect's own few types. */
#pragma once

#include "core/json/json_reader.h"
#include "core/json/members.h"
#include "core/types/type.h"

/* Each is a TR_NULL or TR_SET tr_value, of the SQL kind that has its name. A struct is a ROW. */
typedef enum {
    TR_WIRE_NOTHING, /* a column that has no type yet, and is always null */
    TR_WIRE_BOOLEAN,
    TR_WIRE_INT,
    TR_WIRE_BIGINT,
    TR_WIRE_FLOAT,
    TR_WIRE_DOUBLE,
    TR_WIRE_STRING,
    TR_WIRE_BYTES,
    TR_WIRE_ARRAY,
    TR_WIRE_MAP,
    TR_WIRE_STRUCT,
} tr_wire_type;

typedef struct tr_value_layout tr_value_layout;
struct tr_value_layout {
    tr_wire_type type;
    bool optional;
    uint32_t count;
    tr_value_layout *children; /* an array's element, a map's key and value, or a struct's fields */

    /* Only while the codec plans. */
    const json_t *connect;
    const char *label; /* a field's own name */
    const char *field; /* the same, as Avro and Protobuf allow it */

    /* The codec's own. */
    uint32_t number;
    int32_t scale;
    uint8_t manner;
};

/* Two fields of a struct whose adjusted names are the same are a TR_CONFIG error. */
int tr_value_layout_parse(const json_t *connect, tr_arena *arena, tr_value_layout *layout, tr_error *error);
/* As Debezium's `avro` adjustment mode: each other character than a letter, a digit or _ becomes _, and a name that
 * starts with a digit gets one in front. With `dotted`, the parts between dots are names. */
const char *tr_adjust_name(const char *name, bool dotted, tr_arena *arena);
/* Converts a value from Connect's JSON. False if it does not fit. */
bool tr_value_layout_take(const tr_value_layout *layout, const tr_json *node, tr_arena *arena, tr_value *value);
/* Null where that is allowed, else zero or empty. */
tr_value tr_value_layout_blank(const tr_value_layout *layout, tr_arena *arena);

enum { TR_VARINT_SIZE = 10 };

static inline char *tr_put_varint(char *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    return at;
}

static inline uint64_t tr_zigzag(int64_t number)
{
    return (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
}

static inline void tr_add_varint(tr_buffer *out, uint64_t number)
{
    char *start = tr_buffer_reserve(out, TR_VARINT_SIZE);
    out->length += (size_t)(tr_put_varint(start, number) - start);
}

static inline void tr_add_zigzag(tr_buffer *out, int64_t number)
{
    tr_add_varint(out, tr_zigzag(number));
}

/* Little-endian. */
void tr_add_float(tr_buffer *out, double number, bool single);
