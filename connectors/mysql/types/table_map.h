/* A table map, which describes a table before each statement's rows; and those rows. */
#pragma once

#include "connectors/mysql/binlog/events.h"
#include "connectors/mysql/types/cells.h"

/* How one column is stored in a row. */
typedef struct {
    uint8_t length_size; /* the bytes of the length before each value; 0 if all have `size` */
    uint32_t size;
    bool compressed;
    int32_t column; /* its index in the definition, or -1 for one that the server keeps for an index */
} tr_my_field;

typedef struct {
    tr_my_definition definition;
    tr_my_field *fields;
    uint32_t field_count;
} tr_my_table_map;

/* The start of the event, which is enough to tell whether the rest is of interest. */
typedef struct {
    uint64_t table_id;
    tr_my_bytes database, name;
    tr_my_bytes names; /* the bytes that hold both */
    tr_my_bytes rest;
} tr_my_map_heading;

int tr_my_map_heading_read(const tr_my_event *event, tr_my_map_heading *heading, tr_error *error);
/* A table that cannot be read is a TR_DATA error, which gives the reason. */
int tr_my_table_map_read(tr_my_bytes rest, bool of_mariadb, const tr_my_charsets *charsets, tr_arena *arena,
                         tr_my_table_map *map, tr_error *error);

/* Fails with the reason if the rows lack a part of some column's value. */
int tr_my_rows_check(const tr_my_rows *rows, const tr_my_table_map *map, tr_error *error);
/* Takes the next row: the bytes of each column of the definition, whose `at` is NULL for a NULL. */
int tr_my_row_split(tr_my_rows *rows, bool is_new, const tr_my_table_map *map, tr_my_bytes *values, tr_arena *arena,
                    tr_error *error);
/* Makes the cells of such a row. They may point at its bytes. */
int tr_my_row_decode(const tr_my_table_map *map, const tr_my_reader *readers, const tr_my_bytes *values,
                     tr_value *cells, tr_arena *arena, tr_error *error);
