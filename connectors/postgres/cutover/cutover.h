/* Gives the tables of a PostgreSQL sink the defaults, constraints, indexes and sequences of a PostgreSQL source. */
#pragma once

#include "core/cdc/sink.h"
#include "core/cdc/source.h"

/* What has become of a column of the source. */
typedef struct {
    const char *name; /* at the sink; NULL if it is not sent */
    bool computed;    /* an expression has taken its place */
} tr_cutover_column;

typedef struct {
    const tr_table *source;
    const tr_table *sink;             /* only its name */
    const tr_cutover_column *columns; /* one for each of the source's */
    const char *obstacle;             /* why it is to get nothing, or NULL */
} tr_cutover_table;

typedef TR_LIST(tr_cutover_table) tr_cutover_tables;

/* Outside a session. Appends the statements to `out`, and as comments what is left out. Unless `only_prints`, it runs
 * each in a transaction of its own. One that the sink refuses is left out too. What the sink has already is skipped. */
int tr_pg_cut_over(tr_source *source, tr_sink *sink, tr_cutover_tables tables, bool only_prints, tr_buffer *out,
                   tr_error *error);
