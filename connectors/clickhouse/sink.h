/* The ClickHouse sink: a ReplacingMergeTree for each table, written in RowBinary over HTTP. */
#pragma once

#include "connectors/common/batch_sink/table_sink.h"

/* ClickHouse has no array that can be NULL, so a column with this after its name says where one is. */
#define TR_CLICKHOUSE_NULL_SUFFIX "_is_null"

typedef struct {
    const char *url, *database;
    int64_t commit_interval_ms;
    tr_http_settings http;
} tr_clickhouse_config;

typedef struct {
    tr_table_sink tables;
    const tr_clickhouse_config *config;
    char *base_url, *server;
} tr_clickhouse;

typedef enum {
    TR_AS_INT,
    TR_AS_FLOAT,
    TR_AS_DECIMAL,
    TR_AS_UUID,
    TR_AS_BYTES,
    TR_AS_TEXT,
    TR_AS_DATE,
    TR_AS_TICKS
} tr_clickhouse_form;

/* A column at the server. A row is these in order: the table's, each with its flag if it has one, then the last two. */
typedef struct {
    const char *name, *quoted, *type;
    enum { TR_HOLDS_CELL, TR_HOLDS_NULL_FLAG, TR_HOLDS_VERSION, TR_HOLDS_DELETED } role;
    uint32_t column;       /* of the table */
    const tr_type *scalar; /* that column's type, or its elements' */
    tr_clickhouse_form form;
    int width, scale; /* in bytes, and in digits after the point */
    bool is_array, nullable, flagged, in_key;
} tr_clickhouse_field;

/* A layout's `own`. */
typedef struct {
    const char *database, *name, *quoted;
    tr_clickhouse_field *fields;
    size_t count;
    const char *insert_url; /* these two are set by `open` */
    tr_bytes header;
} tr_clickhouse_table;

/* values.c */

/* Sets the field's type, and how its values are written. */
void tr_clickhouse_choose_type(tr_clickhouse_field *field, const tr_column *column, tr_arena *arena);
void tr_clickhouse_add_string(tr_buffer *out, const char *text, size_t length);
void tr_clickhouse_add_length(tr_buffer *out, size_t length);
int tr_clickhouse_add_cell(tr_buffer *out, const tr_layout *layout, const tr_clickhouse_field *field,
                           const tr_value *cell, tr_arena *scratch, tr_error *error);
int tr_clickhouse_encode(const tr_layout *layout, const tr_keyed_row *row, tr_buffer *out, tr_arena *scratch,
                         tr_error *error);
/* Returns how many bytes the row took, or 0 if they are not all there. */
size_t tr_clickhouse_read_row(const tr_layout *layout, tr_bytes bytes, tr_value *cells, uint64_t *version,
                              tr_arena *arena);

/* sink.c */

/* Between backquotes or single quotes. */
const char *tr_clickhouse_quote(tr_arena *arena, const char *text, char quote);
const char *tr_clickhouse_url(const tr_clickhouse *self, const char *query, tr_arena *arena);
/* Runs a statement. `answer` may be NULL. One that is `slow` may read or rewrite a whole table. */
int tr_clickhouse_run(tr_clickhouse *self, bool slow, tr_buffer *answer, tr_error *error, const char *format, ...)
    TR_PRINTF(5, 6);

/* tables.c */

int tr_clickhouse_lay_out(tr_table_sink *, tr_layout *, tr_arena *, tr_error *);
int tr_clickhouse_look(tr_table_sink *, const tr_layout *, bool closely, tr_found *, tr_arena *, tr_error *);
int tr_clickhouse_create(tr_table_sink *, const tr_layout *, tr_error *);
int tr_clickhouse_open(tr_table_sink *, const tr_layout *, tr_error *);
int tr_clickhouse_alter(tr_table_sink *, tr_reshape *, tr_error *);
int tr_clickhouse_remake(tr_table_sink *, const tr_layout *, const json_t *definition, tr_error *);
int tr_clickhouse_remove(tr_table_sink *, const tr_layout *, tr_error *);
int tr_clickhouse_sweep(tr_table_sink *, const tr_layout *, uint64_t below, uint64_t version, tr_error *);
