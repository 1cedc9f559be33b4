/*
 * Values as bytes that sort as the values do (core/types/compare.h), end by themselves, and read back exactly. The form
 * is stored, in view state and by functions, so it never changes.
 */
#pragma once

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
void tr_pack_integer(tr_buffer *out, int64_t number);
void tr_pack_wide(tr_buffer *out, tr_int128 number);

/* Each of these takes from the front of `in`, and never reads past its end. A value may point into the bytes. */
tr_value tr_unpack(tr_bytes *in, const tr_type *type, tr_arena *arena);
int64_t tr_unpack_integer(tr_bytes *in);
tr_int128 tr_unpack_wide(tr_bytes *in);

/* Any bytes, after their length. These do not sort. */
void tr_pack_blob(tr_buffer *out, tr_bytes bytes);
tr_bytes tr_unpack_blob(tr_bytes *in);
