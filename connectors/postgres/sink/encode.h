/* Values as a COPY or an array takes them: as text, or in PostgreSQL's binary form, which costs the server less. */
#pragma once

#include "connectors/postgres/sink/relation.h"

/* Appends a piece of a cell's text, with escapes. */
void tr_pg_add_escaped(tr_buffer *data, const char *text, size_t length);

/* How a column's text becomes binary. Returns false if only the server can read this text. */
typedef bool tr_pg_encoder(tr_buffer *data, const tr_type *type, const tr_value *cell);

/* NULL if the column's values must go as text. */
tr_pg_encoder *tr_pg_encoder_for(const tr_pg_attribute *attribute, const tr_type *type);
/* Appends a length and a value, as in a row or an array. Returns as the encoder does. */
bool tr_pg_add_binary_cell(tr_buffer *data, tr_pg_encoder *encode, const tr_type *type, const tr_value *cell);
void tr_pg_add_binary_header(tr_buffer *data);
/* `encoders` has NULL for the columns that are left out. Returns false, having added nothing, if one of them does. */
bool tr_pg_add_binary_row(tr_buffer *data, const tr_table *table, tr_pg_encoder *const *encoders, const tr_value *row);
void tr_pg_add_binary_trailer(tr_buffer *data);
