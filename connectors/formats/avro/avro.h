/* Avro's binary encoding. A writer's schema is compiled once into steps, which reading then follows. */
#pragma once

#include "connectors/formats/binary/codec.h"

typedef enum {
    TR_AVRO_NULL,
    TR_AVRO_BOOLEAN,
    TR_AVRO_INT,
    TR_AVRO_LONG,
    TR_AVRO_FLOAT,
    TR_AVRO_DOUBLE,
    TR_AVRO_STRING,
    TR_AVRO_BYTES,
    TR_AVRO_DECIMAL,
    TR_AVRO_UUID,
    TR_AVRO_DURATION,
    TR_AVRO_ENUM,
    TR_AVRO_ARRAY,
    TR_AVRO_MAP,
    TR_AVRO_RECORD,
    TR_AVRO_PAIR, /* a record that is an entry of a map whose keys are no strings */
    TR_AVRO_UNION,
    TR_AVRO_AS_JSON, /* its one member has no SQL type: a union of several, or a record within itself */
} tr_avro_op;

typedef struct tr_avro_step tr_avro_step;

/* A field, a symbol, a branch, or an element. */
typedef struct {
    tr_bytes name;
    const tr_avro_step *step;
} tr_avro_member;

struct tr_avro_step {
    tr_avro_op op;
    uint32_t count;
    const tr_avro_member *members;
    int64_t size;  /* of a `fixed`; -1 where the length comes first */
    int32_t scale; /* of a decimal */
    tr_kind time;  /* of a number that is a date or a time; else TR_UNTYPED */
    int64_t ticks; /* in a second */

    /* While compiling. */
    json_t *connect; /* NULL until the type is complete */
};

int tr_avro_compile(tr_schema_texts texts, tr_bytes selector, tr_arena *arena, tr_compiled *compiled, tr_error *error);
int tr_avro_read(const void *steps, tr_byte_cursor *in, tr_tree *tree);
/* Moves past one record. False if it is malformed, or past a limit. */
bool tr_avro_skip(const tr_avro_step *step, tr_byte_cursor *in);

/* The logical types that count days or parts of a second. */
typedef struct {
    const char *name;
    tr_avro_op op;
    tr_kind kind;
    int64_t ticks;
    const char *sql_type, *connect_name; /* the second gives the unit */
} tr_avro_time;

extern const tr_avro_time tr_avro_times[]; /* ends with {0} */
