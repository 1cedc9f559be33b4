/* The type that each of MySQL's has in the pipeline. */
#pragma once

#include "connectors/mysql/types/charsets.h"
#include "connectors/mysql/types/definition.h"
#include "core/cdc/host.h"

typedef enum { TR_MY_ZERO_STOP, TR_MY_ZERO_NULL, TR_MY_ZERO_TEXT } tr_my_zero_dates;
typedef enum { TR_MY_TIME_TEXT, TR_MY_TIME_OF_DAY, TR_MY_TIME_INTERVAL, TR_MY_TIME_COUNT } tr_my_times;

/* What the pipeline file chooses. */
typedef struct {
    tr_compatibility compatibility; /* TR_DEBEZIUM only into a log */
    bool booleans;                  /* TINYINT(1) is BOOLEAN */
    bool narrow_unsigned;           /* BIGINT UNSIGNED is BIGINT */
    bool comments;
    tr_my_zero_dates zero_dates;
    tr_my_times times;
} tr_my_mapping;

/* Fills in the id, columns and key of `table`. Columns whose type is not known yet are left out. */
void tr_my_describe(tr_table *table, const tr_my_definition *definition, const tr_my_mapping *mapping,
                    const tr_my_charsets *charsets, tr_arena *arena);
/* A hash of the choices that decide this table's values. */
uint64_t tr_my_mapping_hash(const tr_my_mapping *mapping, const tr_my_definition *definition);
