/* The SQL that puts copies in place. */
#pragma once

#include "connectors/common/sql_sink/database.h"
#include "connectors/postgres/sink/target.h"

/* A condition on `t` that holds for the rows of the scope. */
void tr_pg_add_scope(tr_buffer *sql, const tr_pg_target *target, tr_pairs scope);

typedef struct {
    const tr_pg_target *target, *staging;
    const tr_staging *copy;
} tr_pg_merge;

/* Whether each row of the table can be paired with one of the stage. Only then may the stage be an overlay. */
bool tr_pg_merge_pairs_up(const tr_pg_merge *merge);
/* Statements that bring the targets into line with their stages. Foreign keys are checked once all have changed. */
void tr_pg_add_merges(tr_buffer *sql, const tr_pg_merge *merges, size_t count);
