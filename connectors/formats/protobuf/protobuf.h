/* Protobuf's binary encoding. */
#pragma once

#include "connectors/formats/binary/codec.h"
#include "connectors/formats/protobuf/descriptors.h"

/* On the one field of a message that only stands for that field's value, which could not be null or repeated itself. */
#define TR_BOX_PARAMETER "tailrace.box"

typedef enum { TR_PROTO_VARINT, TR_PROTO_EIGHT_BYTES, TR_PROTO_SIZED, TR_PROTO_FOUR_BYTES = 5 } tr_proto_wire;

/* Messages that are read as one value. */
typedef enum {
    TR_PROTO_ROW,
    TR_PROTO_BOX, /* its one field */
    TR_PROTO_TIMESTAMP,
    TR_PROTO_DURATION,
    TR_PROTO_DATE,
    TR_PROTO_TIME,
    TR_PROTO_DECIMAL,
    TR_PROTO_JSON_BOX, /* Struct and ListValue */
    TR_PROTO_JSON_VALUE,
} tr_proto_meaning;

bool tr_proto_take_selector(tr_byte_cursor *in);
int tr_proto_compile(tr_schema_texts texts, tr_bytes selector, tr_arena *arena, tr_compiled *compiled, tr_error *error);
int tr_proto_read(const void *steps, tr_byte_cursor *in, tr_tree *tree);
