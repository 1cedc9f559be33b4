/*
 * Values as bytes that sort as the values do (core/types/compare.h), end by themselves, and read back exactly. The form
 * is stored, in view state and by functions, so it never changes.
 */
#pragma once

#include <endian.h>

#include "core/storage/store.h"
#include "core/types/decimal.h"

/* Appends a cell in any state. Only TR_SET and TR_NULL cells sort by value. */
void tr_pack(tr_buffer *out, const tr_type *type, const tr_value *cell);
/* The same, but equal values give equal bytes: 1.0 and 1.00, 0 and -0, one instant in two zones. */
void tr_pack_canonical(tr_buffer *out, const tr_type *type, const tr_value *cell);
/* For ORDER BY: bytes that sort in the given direction, and are equal for equal values. They cannot be read back. */
void tr_pack_sort_key(tr_buffer *out, const tr_type *type, const tr_value *value, bool descending, bool nulls_first);
/* Whether the first two can differ for this type. */
bool tr_pack_has_synonyms(const tr_type *type);
void tr_pack_wide(tr_buffer *out, tr_int128 number);

/* A number is a byte that gives its sign and length, then its bytes from the highest. Small ones fit in the first. */
enum { TR_PACKED_NEGATIVE = 17, TR_PACKED_SMALL = 220, TR_PACKED_POSITIVE = TR_PACKED_NEGATIVE + TR_PACKED_SMALL };

/* Returns its length, but may write to nine bytes. */
static inline size_t tr_pack_integer_at(char *at, int64_t number)
{
    if (number >= 0 && number < TR_PACKED_SMALL) {
        *at = (char)(TR_PACKED_NEGATIVE + 1 + number);
        return 1;
    }
    int length = 8 - __builtin_clzll((uint64_t)(number < 0 ? ~number : number) | 1) / 8;
    uint64_t bytes = htobe64((uint64_t)number << (64 - 8 * length));
    at[0] = (char)(number < 0 ? TR_PACKED_NEGATIVE - length : TR_PACKED_POSITIVE + length);
    memcpy(at + 1, &bytes, sizeof bytes);
    return (size_t)length + 1;
}

static inline void tr_pack_integer(tr_buffer *out, int64_t number)
{
    char *at = tr_buffer_reserve(out, 1 + sizeof number);
    size_t length = out->length;
    out->length = length + tr_pack_integer_at(at, number);
}

/* Each of these takes from the front of `in`, and never reads past its end. A value may point into the bytes. */
tr_value tr_unpack(tr_bytes *in, const tr_type *type, tr_arena *arena);
tr_int128 tr_unpack_wide(tr_bytes *in);

static inline int64_t tr_unpack_integer(tr_bytes *in)
{
    const uint8_t *at = in->data;
    int first = in->length ? *at : 0;
    if (first > TR_PACKED_NEGATIVE && first <= TR_PACKED_POSITIVE) {
        *in = tr_bytes_after(*in, 1);
        return first - TR_PACKED_NEGATIVE - 1;
    }
    uint64_t number = first <= TR_PACKED_NEGATIVE ? UINT64_MAX : 0;
    size_t size = 1 + (size_t)(first <= TR_PACKED_NEGATIVE ? TR_PACKED_NEGATIVE - first : first - TR_PACKED_POSITIVE);
    size = TR_MIN(size, in->length);
    for (size_t i = 1; i < size; i++)
        number = number << 8 | at[i];
    *in = size ? tr_bytes_after(*in, size) : *in;
    return (int64_t)number;
}

/* Any bytes, after their length. These do not sort. */
static inline void tr_pack_blob(tr_buffer *out, tr_bytes bytes)
{
    tr_pack_integer(out, (int64_t)bytes.length);
    tr_buffer_add(out, bytes.data, bytes.length);
}

static inline tr_bytes tr_unpack_blob(tr_bytes *in)
{
    size_t length = (size_t)tr_unpack_integer(in);
    tr_bytes taken = {in->data, TR_MIN(length, in->length)};
    *in = taken.length ? tr_bytes_after(*in, taken.length) : *in;
    return taken;
}
