/* Protobuf's schemas, parsed by libprotobuf and copied into plain structs. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"
#include "core/types/table.h"

/* The numbers are those of descriptor.proto. */
typedef enum {
    TR_PROTO_DOUBLE = 1,
    TR_PROTO_FLOAT,
    TR_PROTO_INT64,
    TR_PROTO_UINT64,
    TR_PROTO_INT32,
    TR_PROTO_FIXED64,
    TR_PROTO_FIXED32,
    TR_PROTO_BOOL,
    TR_PROTO_STRING,
    TR_PROTO_GROUP,
    TR_PROTO_MESSAGE,
    TR_PROTO_BYTES,
    TR_PROTO_UINT32,
    TR_PROTO_ENUM,
    TR_PROTO_SFIXED32,
    TR_PROTO_SFIXED64,
    TR_PROTO_SINT32,
    TR_PROTO_SINT64,
} tr_proto_type;

typedef struct tr_proto_message tr_proto_message;

typedef struct {
    int32_t number;
    const char *name;
} tr_proto_symbol;

typedef struct {
    const char *name;
    uint32_t number;
    tr_proto_type type;
    bool repeated, is_map;
    bool has_presence; /* when it is left out it is null, and not zero */
    int oneof;         /* its index in the message, or -1 */
    tr_proto_message *message;
    const tr_proto_symbol *symbols; /* in order of number */
    uint32_t symbol_count;
    tr_pairs parameters; /* from the option confluent.field_meta */

    /* The reader's own. */
    size_t name_length;
    bool as_json;
} tr_proto_field;

struct tr_proto_message {
    const char *name, *full_name;
    tr_proto_field *fields; /* as declared */
    uint32_t count;
    uint32_t highest_number; /* of a field, or reserved */

    /* The reader's own. */
    int meaning;
    json_t *connect;
    bool in_progress;
};

typedef struct {
    tr_proto_message **messages; /* the one that `path` leads to, then all that it holds at any depth */
    size_t count;
} tr_proto_schema;

/* `texts` are as in tr_schema_texts: .proto files, or their descriptors in base64. `path` has the index of a top-level
 * message in the last one, then of a message nested in that, and so on. Any fault is a TR_DATA error. */
int tr_proto_parse(tr_pairs texts, const int64_t *path, size_t depth, tr_arena *arena, tr_proto_schema *schema,
                   tr_error *error);
