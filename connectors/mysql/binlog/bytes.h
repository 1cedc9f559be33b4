/* Reads the fields of an event in turn. A read past the end gives zeros and sets `overrun`, so one test covers many. */
#pragma once

#include <endian.h>

#include "core/storage/store.h"

typedef struct {
    const uint8_t *at, *end;
    bool overrun;
} tr_my_bytes;

static inline tr_my_bytes tr_my_bytes_of(const void *data, size_t length)
{
    return (tr_my_bytes){(const uint8_t *)data, (const uint8_t *)data + length};
}

static inline size_t tr_my_left(const tr_my_bytes *bytes)
{
    return (size_t)(bytes->end - bytes->at);
}

/* The next `length` bytes, or none. */
static inline tr_my_bytes tr_my_take(tr_my_bytes *bytes, uint64_t length)
{
    if (TR_UNLIKELY(length > tr_my_left(bytes))) {
        *bytes = (tr_my_bytes){bytes->end, bytes->end, true};
        return *bytes;
    }
    bytes->at += length;
    return (tr_my_bytes){bytes->at - length, bytes->at};
}

/* A number of up to 8 bytes, the least significant first. */
static inline uint64_t tr_my_little(tr_my_bytes *bytes, size_t size)
{
    tr_my_bytes taken = tr_my_take(bytes, size);
    uint64_t number = 0;
    if (TR_UNLIKELY(taken.overrun))
        return 0;
    if (size == 1 || size == 2)
        return taken.at[0] | (size == 2 ? (uint64_t)taken.at[1] << 8 : 0);
    if (size == 4 || size == 8) {
        memcpy(&number, taken.at, size == 4 ? 4 : 8);
        return le64toh(number);
    }
    while (taken.end > taken.at)
        number = number << 8 | *--taken.end;
    return number;
}

static inline uint64_t tr_my_big(tr_my_bytes *bytes, size_t size)
{
    tr_my_bytes taken = tr_my_take(bytes, size);
    uint64_t number = 0;
    while (taken.at < taken.end)
        number = number << 8 | *taken.at++;
    return number;
}

/* The protocol's length-encoded integer. */
static inline uint64_t tr_my_packed(tr_my_bytes *bytes)
{
    uint64_t first = tr_my_little(bytes, 1);
    return first < 252 ? first : tr_my_little(bytes, first == 252 ? 2 : first == 253 ? 3 : 8);
}

/* The integer of MySQL 8.3's events: the ones that end its first byte count the bytes that follow. */
static inline uint64_t tr_my_varying(tr_my_bytes *bytes)
{
    uint64_t first = tr_my_little(bytes, 1);
    size_t more = (size_t)__builtin_ctzll(~first);
    uint64_t rest = tr_my_little(bytes, more);
    return more == 8 ? rest : (rest << 8 | first) >> (more + 1);
}

static inline char *tr_my_string(tr_my_bytes bytes, tr_arena *arena)
{
    return tr_arena_copy(arena, bytes.at, tr_my_left(&bytes));
}

static inline void tr_my_add_little(tr_buffer *out, uint64_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        tr_buffer_add_char(out, (char)(number >> 8 * i));
}
