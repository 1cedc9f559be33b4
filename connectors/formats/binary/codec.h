/* A binary codec: Avro or Protobuf. It knows nothing of envelopes, tables or where schemas are kept. */
#pragma once

#include "connectors/formats/binary/layout.h"
#include "connectors/formats/binary/tree.h"
#include "core/types/table.h"

enum {
    TR_SCHEMA_SIZE_LIMIT =
        4 << 20,                 /* bytes of a schema with those it refers to, and of its types written out in full */
    TR_SCHEMA_TYPE_LIMIT = 2000, /* named types in them */
};

/* Schemas' texts by the names that others refer to them by. Each comes after those it needs; the last is the one meant.
 */
typedef tr_pairs tr_schema_texts;

/* A writer's schema, ready for reading. */
typedef struct {
    const void *steps;
    json_t *connect; /* the same type as Kafka Connect describes it; the caller releases it */
} tr_compiled;

/* What a codec is asked to write. */
typedef struct {
    tr_value_layout *layout;  /* the codec fills in its own members */
    bool as_connect;          /* the schema is to be the one that Confluent's converter for Kafka Connect makes */
    tr_schema_texts previous; /* the subject's latest version, if there is one and the codec has `needs_previous` */
} tr_codec_request;

typedef struct tr_codec {
    const char *name;          /* for messages */
    const char *registry_type; /* the registry's `schemaType` */
    bool needs_previous;
    bool has_logical_types; /* for dates, times and decimals; else they are text */
    tr_bytes selector;      /* what we write between the schema's id and the record */
    tr_bytes spare_field; /* a start of bytes that readers pass over at the end of a record, with a length to follow */

    /* Optional. Takes the bytes that choose one of a schema's types. False if they are malformed. */
    bool (*take_selector)(tr_byte_cursor *in);
    /* A schema that cannot be used is a TR_DATA error. */
    int (*compile)(tr_schema_texts texts, tr_bytes selector, tr_arena *arena, tr_compiled *compiled, tr_error *error);
    /* Adds one record's value, and moves past it. */
    int (*read)(const void *steps, tr_byte_cursor *in, tr_tree *tree);

    /* Appends the schema's text. */
    int (*plan)(const tr_codec_request *request, tr_arena *arena, tr_buffer *schema, tr_error *error);
    void (*write)(const tr_value_layout *layout, const tr_value *value, tr_buffer *out);
} tr_codec;

extern const tr_codec tr_avro_codec, tr_protobuf_codec;

/* For codecs, which describe what they read. Each returns a new reference. `name` and `sql_type` may be NULL. */
json_t *tr_connect_type_of(const char *type, const char *name, const char *sql_type);
/* A value that has no SQL type of its own, and is read as a string that holds its JSON: see tr_tree_fold. */
json_t *tr_connect_variant(void);
/* A copy, to change. */
json_t *tr_connect_copy(const json_t *connect);
void tr_connect_set_parameter(json_t *connect, const char *key, const char *value);
