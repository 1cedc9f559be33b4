/* From the server's types to the details in ../detail.h, and from those to SQL types. */
#pragma once

#include "connectors/postgres/connection.h"
#include "core/base/map.h"

/* The OIDs of built-in types never change. */
enum {
    TR_OID_INT8 = 20,
    TR_OID_INT2 = 21,
    TR_OID_INT4 = 23,
    TR_OID_TEXT = 25,
    TR_OID_FLOAT4 = 700,
    TR_OID_FLOAT8 = 701,
    TR_OID_VARCHAR = 1043,
    TR_OID_NUMERIC = 1700,
    TR_OID_UUID = 2950,
};

/* What has been read of pg_type. Zeroed is empty. */
typedef struct {
    tr_map rows, details;
    tr_buffer composites; /* ",OID" for the relation of each composite type that was read */
} tr_pg_types;

/* Reads many types in one round trip, ahead of their use. */
int tr_pg_types_read(tr_pg_types *types, tr_pg *pg, const int64_t *oids, size_t count, tr_error *error);
/* Sets `detail`, which lives until the cache forgets it, or NULL if the server no longer has the type. A `collation`
 * of 0 is the type's own. */
int tr_pg_types_describe(tr_pg_types *types, tr_pg *pg, int64_t oid, int64_t modifier, int64_t collation,
                         const char **detail, tr_error *error);
/* Call it when the catalog changes. */
void tr_pg_types_keep_builtin(tr_pg_types *types);
void tr_pg_types_clear(tr_pg_types *types);

const tr_type *tr_pg_type_of_detail(const char *detail, tr_arena *arena);
/* Whether every value of a type that had one detail reads the same now that the type has another. */
bool tr_pg_detail_keeps_values(const char *before, const char *after);
/* Whether ALTER TYPE can change which texts are values of the type: there is an enum or a composite in it. */
bool tr_pg_detail_can_change(const json_t *detail);
/* For a type from an extension, the quoted schema that has its operators, in `arena`; else "pg_catalog". */
const char *tr_pg_detail_operator_schema(const char *detail, tr_arena *arena);

static inline int32_t tr_pg_numeric_precision(int64_t modifier)
{
    return (int32_t)((modifier - 4) >> 16 & 0xffff);
}

/* Eleven bits with a sign. */
static inline int32_t tr_pg_numeric_scale(int64_t modifier)
{
    return (int32_t)(((modifier - 4) & 0x7ff) ^ 1024) - 1024;
}
