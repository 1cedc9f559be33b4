/* What surrounds the rows of a record. All that depends only on the table is written once, into its plan. */
#pragma once

#include "connectors/formats/spelling.h"

typedef struct {
    tr_bytes label; /* "name": */
    tr_spelling spelling;
} tr_planned_column;

typedef struct tr_binary_plan tr_binary_plan;
typedef struct tr_table_plan tr_table_plan;
struct tr_table_plan {
    const tr_table *table;
    const tr_planned_column *columns;
    tr_column_set key;               /* of its records */
    tr_bytes value_start, key_start; /* the schemas, or nothing */
    tr_bytes naming;                 /* the members that name the table */
    tr_table_plan *as_text;          /* for records with an irregular value; made when one is first met */

    /* For a binary codec. */
    tr_value database, schema, name, key_names; /* as in `source` */
    tr_binary_plan *binary;
};

/* The last number that was printed in one place, and how. Many records in a row share one. */
typedef struct {
    int64_t value;
    size_t length;
    char digits[TR_NUMBER_SIZE];
} tr_printed;

/* What follows the rows of one event of MySQL's log. Its records differ there only in the number of the row. */
typedef struct {
    const tr_table_plan *plan;
    uint64_t transaction, offset;
    int64_t now_us;
    uint8_t op;
    size_t number_at, length;
    char text[768]; /* without that number */
} tr_event_ending;

typedef struct {
    tr_encoding encoding;
    tr_envelope_kind kind;
    bool binary;
    bool of_mysql; /* Debezium's `source` is that of its MySQL connector */
    tr_style style;
    int64_t now_us;
    tr_printed now, time, transaction;
    tr_event_ending ending;
} tr_envelope;

/* Fills in the plan's text from its table and columns. */
void tr_envelope_plan(const tr_envelope *envelope, tr_table_plan *plan, tr_arena *arena);
/* Appends what follows the rows, up to the brace that closes the payload. */
void tr_envelope_finish(tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record, tr_buffer *out);

/* Appends Kafka Connect's schema of the table's keys, or of its values. */
void tr_envelope_describe(const tr_envelope *envelope, const tr_table_plan *plan, bool of_key, tr_buffer *out);

/* Debezium's envelope for a binary codec: the values of the schema's fields, which start with `before` and `after`. */
typedef struct {
    tr_value members[8], source[17];
    char sequence[2 * TR_NUMBER_SIZE + 8];
} tr_envelope_values;

/* Fills in all but the rows. */
void tr_envelope_fill(const tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record,
                      tr_arena *scratch, tr_envelope_values *values);

/* A binary record has every field, so ours say in `source` which of their nulls stand for values that are not known. */
static inline bool tr_envelope_lists_absent(const tr_envelope *envelope)
{
    return envelope->binary && envelope->kind == TR_DEBEZIUM_ENVELOPE && envelope->style.compatibility == TR_NATIVE;
}

/* For text in a plan. That is in an arena, so a short piece can be copied at a fixed size, with no call. */
static inline void tr_add_planned(tr_buffer *out, tr_bytes text)
{
    enum { SHORT = TR_ARENA_PADDING / 2 };
    if (text.length > SHORT) {
        tr_buffer_add(out, text.data, text.length);
    } else if (text.length) {
        memcpy(tr_buffer_reserve(out, SHORT), text.data, SHORT);
        out->length += text.length;
    }
}

#define TR_ADD_LITERAL(out, literal) tr_buffer_add(out, "" literal, sizeof(literal) - 1)
