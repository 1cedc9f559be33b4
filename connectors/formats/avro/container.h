/* Avro's object container files: a header with the schema, then blocks of records. Nothing here does I/O. */
#pragma once

#include "connectors/formats/binary/tree.h"

enum { TR_AVRO_SYNC_SIZE = 16, TR_AVRO_BLOCK_LIMIT = 128 << 20 /* bytes, compressed or not */ };

/* The parts point into the bytes that were read. */
typedef struct {
    tr_bytes schema, table; /* the second is our own entry, and may be empty */
    int compression;
    uint8_t sync[TR_AVRO_SYNC_SIZE];
} tr_avro_header;

typedef struct {
    int64_t count;
    tr_bytes stored;
} tr_avro_block;

/* No block starts with the first byte of a header, so files may be joined end to end. */
static inline bool tr_avro_header_is_next(tr_byte_cursor in)
{
    return in.at != in.end && *in.at == 'O';
}

/* Each returns 1, or 0 if more bytes are needed. Any fault is a TR_DATA error. */
int tr_avro_take_header(tr_byte_cursor *in, tr_avro_header *header, tr_error *error);
int tr_avro_take_block(tr_byte_cursor *in, const tr_avro_header *header, tr_avro_block *block, tr_error *error);
/* The block's records: its own bytes, or the contents of `room`. */
int tr_avro_expand(const tr_avro_header *header, tr_bytes stored, tr_buffer *room, tr_bytes *records, tr_error *error);

/* These write with no compression. */
void tr_avro_add_header(tr_buffer *out, const tr_avro_header *header);
void tr_avro_add_block(tr_buffer *out, const uint8_t sync[TR_AVRO_SYNC_SIZE], tr_avro_block block);
