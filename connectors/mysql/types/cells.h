/* Makes cells. The log's values and a copy's text both end in these functions, so that they cannot disagree. */
#pragma once

#include "connectors/mysql/binlog/numbers.h"
#include "connectors/mysql/types/mapping.h"

/* How one column's values become cells. */
typedef struct {
    const tr_my_column *column;
    const tr_my_mapping *mapping;
    tr_kind kind;
    tr_my_charset *charset;
    bool in_key;
    /* A value that its type cannot hold is passed on as text, and so fails only if an expression reads it. */
    bool withheld;
} tr_my_reader;

/* One for each column of a definition whose types are all known. `table` is its description. */
tr_my_reader *tr_my_readers(const tr_my_definition *definition, const tr_table *table, const tr_my_mapping *mapping,
                            const tr_my_charsets *charsets, tr_arena *arena);

/* Where a cell goes. An error says what is wrong with "its value", and never shows it. */
typedef struct {
    tr_value *cell;
    tr_arena *arena;
    tr_error *error;
} tr_my_slot;

/* For an integer, a YEAR or a BIT. A signed one has its sign extended. */
int tr_my_put_integer(const tr_my_reader *reader, uint64_t bits, const tr_my_slot *slot);
int tr_my_put_clock(const tr_my_reader *reader, const tr_my_clock *clock, const tr_my_slot *slot);
/* For strings, bytes and geometries. The cell may point at them. */
int tr_my_put_bytes(const tr_my_reader *reader, const void *bytes, size_t length, const tr_my_slot *slot);

/* Appends what a copy selects for the column. */
void tr_my_add_selected(tr_buffer *sql, const tr_my_column *column);
/* Takes what the server sent for that, with no conversion of its character set. The cell may point at it. */
int tr_my_put_text(const tr_my_reader *reader, const char *text, size_t length, const tr_my_slot *slot);
