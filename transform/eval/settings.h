/* What a pipeline decides for all of its expressions. */
#pragma once

#include "core/config/option.h"

typedef enum { TR_DIALECT_STANDARD, TR_DIALECT_FLINK_CDC } tr_dialect;

typedef struct tr_registry tr_registry;

typedef struct {
    tr_dialect dialect;
    bool warn_of_flink;    /* warn where an expression would mean something else in Flink CDC */
    int decimal_digits;    /* the most that a result's type may have: 19 or 38 */
    const char *time_zone; /* NULL for the system's */
    tr_strings metadata;   /* the source's metadata.list */
    /* The source reads absent values back, so a new row that still lacks one is gone, and a later change settles it.
     * Otherwise such a row fails if a filter, or an expression over other columns too, needs the value. */
    bool source_reads_back;
    bool sink_holds_rows;
    tr_registry *functions;
    bool dialect_unchosen;            /* refuse what would leak if the other dialect was meant */
    struct tr_collations *collations; /* the source's, or NULL */
} tr_sql_settings;
