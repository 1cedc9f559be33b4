/*
 * The protocol between the daemon and a worker process. The Java and Python hosts implement the other side, and ship
 * with the daemon, so the two sides are always of one release.
 *
 * Requests and replies alternate. Each is a u32 length and that many bytes. Numbers are in the machine's byte order, a
 * string is a u32 length and UTF-8, and a list is a u32 count and its items. A request starts with a tr_request byte.
 * A reply starts with a tr_reply_kind byte, which is followed by a message if it is TR_REPLY_FAILED.
 *
 *   request                                                    reply
 *   DESCRIBE  entry                                            kind, determinism, sees NULLs, can retract, can merge,
 *                                                              keeps entries (bytes), u32 state version, digest of
 *                                                              the code, doc, list of signatures
 *   BIND      entry, site                                      list of parameter types, optional result type
 *   OPEN      u32 id, entry, list of parameter types,          nothing
 *             result type, site
 *   CALL      u32 id, inputs, failures                         column of results, failures
 *   EXPAND    u32 id, inputs, failures                         emitted, failures
 *   FOLD      u32 id, u32 groups, a byte of TR_FOLD_ flags,    BYTES column of states, emitted if values are wanted,
 *             BYTES column of states, u32 partial counts,      writes if there are entries, failures
 *             BYTES column of partials, u32 step counts,
 *             inputs, a byte for each step: retract, failures
 *   CLOSE     u32 id                                           nothing
 *
 * In the midst of a FOLD with entries, a worker may reply TR_REPLY_READ: u32 group, a byte that is 1 for a scan, and a
 * key. The next request is an ANSWER: a byte that is 0 if the read failed, each entry as a 1, its key and its value,
 * and a 0. A scan gives the next few entries that share the key's first byte. Keys and values are sent as strings are.
 *
 *   writes    list of u32 group, key and optional value
 *   entry     name, classpath, code, list of constructor arguments, list of option keys and values,
 *             u32 async capacity, timeout in milliseconds and retries
 *   site      list of arguments: its type, and optionally a column that holds its constant value
 *   inputs    u32 rows, and a column for each argument
 *   emitted   list of u32: the rows so far after each input that is done; then a column for each field
 *   failures  list of u32 index and message. Those in a request have failed already: the worker must skip them.
 *   optional  a byte, and the item if that is 1
 *   type      kind byte, i32 precision, i32 scale, list of fields: name and type
 *
 * A column starts with a byte that says whether it has NULLs, and if so a byte for each value: 1 for NULL. The other
 * values follow, one array for each of their parts, so that an interpreter can convert them in bulk:
 *
 *   booleans, integers, DATE, TIME, months     i64
 *   FLOAT, DOUBLE                              f64
 *   timestamps, seconds                        i64 seconds, u32 nanoseconds, and for a zoned one i32 offsets
 *   STRING, BYTES, VARIANT, DECIMAL (as text)  u32 lengths, then the bytes
 *   ARRAY, MAP                                 u32 lengths, then a column of all elements, or of keys and of values
 *   ROW                                        a column for each field
 */
#pragma once

#include "core/types/type.h"

typedef enum {
    TR_REQUEST_DESCRIBE = 1,
    TR_REQUEST_BIND = 2,
    TR_REQUEST_OPEN = 3,
    TR_REQUEST_CALL = 4,
    TR_REQUEST_EXPAND = 5,
    TR_REQUEST_FOLD = 6,
    TR_REQUEST_CLOSE = 7,
    TR_REQUEST_ANSWER = 8,
} tr_request;

enum { TR_FOLD_VALUES = 1, TR_FOLD_ENTRIES = 2 };

typedef enum {
    TR_REPLY_DONE = 0,
    TR_REPLY_FAILED = 1,
    TR_REPLY_NOT_FOUND = 2, /* only to DESCRIBE; a list of the classpaths that do exist there follows */
    TR_REPLY_READ = 3,
} tr_reply_kind;

enum { TR_FRAME_LIMIT = 1 << 30 };

/* Empties `out`, and leaves room for the length. */
void tr_wire_begin(tr_buffer *out, tr_request request);
void tr_wire_put_u32(tr_buffer *out, uint32_t number);
/* NULL is sent as "". */
void tr_wire_put_string(tr_buffer *out, const char *text);
void tr_wire_put_type(tr_buffer *out, const tr_type *type);
/* The cells are `stride` apart. */
void tr_wire_put_column(tr_buffer *out, const tr_type *type, const tr_value *cells, size_t stride, size_t count,
                        tr_arena *scratch);

/* A reply, in `arena`; what is read from it lives there too. Once it is found broken, reads give zeros and NULLs. */
typedef struct {
    const char *next, *end;
    tr_arena *arena;
    bool broken;
} tr_wire_reader;

uint8_t tr_wire_get_byte(tr_wire_reader *in);
uint32_t tr_wire_get_u32(tr_wire_reader *in);
/* The length of a list, which is never more than the bytes that are left. */
uint32_t tr_wire_get_count(tr_wire_reader *in);
const char *tr_wire_get_string(tr_wire_reader *in);
const tr_type *tr_wire_get_type(tr_wire_reader *in);
void tr_wire_get_column(tr_wire_reader *in, const tr_type *type, tr_value *cells, size_t stride, size_t count);
/* Fails unless the reply was read exactly to its end. */
int tr_wire_finish(const tr_wire_reader *in, tr_error *error);
