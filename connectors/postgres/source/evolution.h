/*
 * What happened to a table between two schemas. These functions do no I/O.
 *
 * The stream describes a table by the names and types of its columns at some moment between the schema that is stored
 * and the catalog's present. Where that is enough to tell which column is which, and the rows that were delivered are
 * still right, the change is a schema change. Every doubt is settled by a new copy of the table.
 */
#pragma once

#include "connectors/postgres/source/pgoutput.h"
#include "connectors/postgres/source/schema.h"
#include "core/cdc/batch.h"

typedef struct {
    /* The table as the stream has it, or NULL if rows cannot be delivered before a new copy. A column of a type that
     * neither schema knows has no `native` and no `detail`. */
    tr_pg_schema *schema;
    const char *copy_because; /* why a new copy is needed, at once or on catching up; NULL if none is */
} tr_explanation;

/*
 * Explains a description that came with transaction `xid`, which the catalog that gave `present` sees. `present` is
 * NULL if the table is gone. `of_partition` says that it describes one partition, whose columns have any order.
 * `any_retype` says that the sink has no old values to convert, so rows can follow any change of type.
 */
tr_explanation tr_pg_schema_explain(const tr_pg_schema *stored, const tr_pg_schema *present,
                                    const tr_pgoutput_relation *relation, bool of_partition, uint32_t xid,
                                    bool any_retype);

/* Whether the type has every value of the column's. */
bool tr_pg_schema_widens(const tr_pg_schema_column *old, int64_t type, int64_t modifier);

/* Whether a relation may have been unlogged for a while, which keeps its changes out of the WAL. `old` is NULL for one
 * that was created since. */
bool tr_pg_member_may_have_been_unlogged(const tr_pg_schema_member *old, const tr_pg_schema_member *now);

/* Why the stream may lack changes from somewhere between the two schemas, or NULL. */
const char *tr_pg_schema_find_missed(const tr_pg_schema *stored, const tr_pg_schema *present);

/* For a stream that has caught up with `present`: how rows have changed with no trace in it, or NULL. Sets the flags of
 * the TR_GAP. Partitions that only `present` has are the caller's to judge. */
const char *tr_pg_schema_find_gap(const tr_pg_schema *stored, const tr_pg_schema *present, int *flags);
/* Of two types' OIDs. */
bool tr_pg_integer_widens(int64_t from, int64_t to);
