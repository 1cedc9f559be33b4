/*
 * Where a binary codec puts what it reads: the nodes that the JSON parser would make of the same record, as Kafka
 * Connect's JsonConverter writes it. Envelopes, tables and values are then read in one way for every codec.
 *
 * There are two differences. A decimal is a number, and the text of an array or object is only its brackets.
 */
#pragma once

#include "core/base/number.h"
#include "core/json/json_reader.h"
#include "core/storage/store.h"
#include "core/types/value.h"

/* Zeroed is empty. A function that fails fills `error` with a TR_DATA error. */
typedef struct {
    tr_json *nodes;
    size_t count, capacity;

    /* Set for each record. */
    tr_arena *arena; /* for the nodes' texts, which cells may point at */
    size_t arena_limit;
    bool readable; /* dates and times are ISO text, for a reader that has no schema to give the unit of a count */
    bool in_text;  /* the nodes are about to become JSON text */
    int depth;
    tr_error *error;
} tr_tree;

void tr_tree_grow(tr_tree *tree);
int tr_tree_refuse(tr_tree *tree, const char *reason);
int tr_tree_refuse_size(tr_tree *tree);

static inline void tr_tree_add(tr_tree *tree, tr_json_kind kind, const char *text, size_t length)
{
    if (TR_UNLIKELY(tree->count == tree->capacity))
        tr_tree_grow(tree);
    tree->nodes[tree->count++] = (tr_json){.text = text, .length = (uint32_t)length, .span = 1, .kind = (uint8_t)kind};
}

static inline void tr_tree_name(tr_tree *tree, size_t node, tr_bytes name)
{
    tree->nodes[node].key = name.data;
    tree->nodes[node].key_length = (uint32_t)name.length;
}

/* A few bytes can stand for many values, so each loop over them calls this. */
static inline int tr_tree_check_room(tr_tree *tree)
{
    bool full =
        tree->count > TR_JSON_VALUE_LIMIT || tree->depth > TR_JSON_DEPTH_LIMIT || tree->arena->size > tree->arena_limit;
    return TR_UNLIKELY(full) ? tr_tree_refuse_size(tree) : 0;
}

/* Starts an array or an object, as node `tree->count`. */
static inline int tr_tree_open(tr_tree *tree, tr_json_kind kind)
{
    tr_tree_add(tree, kind, kind == TR_JSON_ARRAY ? "[]" : "{}", 2);
    tree->depth++;
    return tr_tree_check_room(tree);
}

static inline void tr_tree_close(tr_tree *tree, size_t node, size_t children)
{
    tree->nodes[node].count = (uint32_t)children;
    tree->nodes[node].span = (uint32_t)(tree->count - node);
    tree->depth--;
}

static inline void tr_tree_add_null(tr_tree *tree)
{
    tr_tree_add(tree, TR_JSON_NULL, "null", 4);
}

static inline void tr_tree_add_boolean(tr_tree *tree, bool value)
{
    tr_tree_add(tree, value ? TR_JSON_TRUE : TR_JSON_FALSE, value ? "true" : "false", value ? 4 : 5);
}

static inline void tr_tree_add_integer(tr_tree *tree, int64_t number)
{
    char *text = tr_arena_take(tree->arena, TR_NUMBER_SIZE);
    tr_tree_add(tree, TR_JSON_NUMBER, text, (size_t)(tr_int_print(text, number) - text));
}

/* These copy. The first checks that the text is UTF-8. */
int tr_tree_add_string(tr_tree *tree, tr_bytes text);
void tr_tree_add_bytes(tr_tree *tree, tr_bytes bytes);
void tr_tree_add_printed(tr_tree *tree, tr_json_kind kind, const char *format, ...) TR_PRINTF(3, 4);
/* From the little-endian bytes of a float or a double. */
void tr_tree_add_float(tr_tree *tree, const uint8_t *bytes, bool single);
/* From big-endian two's complement. */
int tr_tree_add_decimal(tr_tree *tree, tr_bytes unscaled, int64_t scale);
/* A date, a time, a timestamp or an interval, as ISO text. */
int tr_tree_add_time(tr_tree *tree, tr_kind kind, tr_value value);
/* Replaces the last value, which starts at `node`, by a string that holds its JSON. A null stays as it is. */
int tr_tree_fold(tr_tree *tree, size_t node);

/* The bytes that a codec has yet to read. */
typedef struct {
    const uint8_t *at, *end;
} tr_byte_cursor;

static inline tr_byte_cursor tr_byte_cursor_over(tr_bytes bytes)
{
    return bytes.length ? (tr_byte_cursor){bytes.data, (const uint8_t *)bytes.data + bytes.length}
                        : (tr_byte_cursor){0};
}

static inline bool tr_take_bytes(tr_byte_cursor *in, uint64_t length, tr_bytes *bytes)
{
    if (TR_UNLIKELY(length > (size_t)(in->end - in->at)))
        return false;
    *bytes = (tr_bytes){in->at, length};
    if (length)
        in->at += length;
    return true;
}

/* Seven bits a byte, the lowest first. False if it is cut off, or has more than 64 bits. */
static inline bool tr_take_varint(tr_byte_cursor *in, uint64_t *number)
{
    uint64_t sum = 0;
    const uint8_t *at = in->at, *end = in->end;
    if (at != end && *at < 0x80) {
        *number = *at;
        in->at = at + 1;
        return true;
    }
    for (int shift = 0; at != end; shift += 7) {
        uint64_t byte = *at++;
        if (TR_UNLIKELY(shift == 63 && byte > 1))
            break;
        sum |= (byte & 0x7f) << shift;
        if (byte < 0x80) {
            *number = sum;
            in->at = at;
            return true;
        }
    }
    in->at = at;
    return false;
}

static inline int64_t tr_unzigzag(uint64_t number)
{
    return (int64_t)((number >> 1) ^ (0 - (number & 1)));
}

static inline bool tr_take_zigzag(tr_byte_cursor *in, int64_t *number)
{
    uint64_t bits = 0;
    bool taken = tr_take_varint(in, &bits);
    *number = tr_unzigzag(bits);
    return taken;
}

#define TR_CUT_OFF "is cut off, or was not written with this schema"
