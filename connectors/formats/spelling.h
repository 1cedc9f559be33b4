/* How the values of a type are spelt in a message. One spelling serves to write them, to read them and to describe
 * them.
 */
#pragma once

#include "connectors/formats/format.h"
#include "core/base/number.h"
#include "core/types/value_json.h"

typedef enum {
    TR_FORM_PLAIN,  /* exact and readable, as in core/types/value_json.h */
    TR_FORM_TEXT,   /* a string that holds the text form */
    TR_FORM_NESTED, /* an ARRAY, MAP or ROW whose children have forms of their own */

    TR_FORM_JAVA_FLOAT,

    TR_FORM_UNSCALED,        /* base64 of the unscaled number, in two's complement */
    TR_FORM_SCALE_AND_VALUE, /* the same, in an object with its scale */
    TR_FORM_DOUBLE,
    TR_FORM_TRIMMED,       /* without the zeros that end it, as Java prints that: 1E+2 */
    TR_FORM_TRIMMED_PLAIN, /* the same with no exponent */
    TR_FORM_ANY_DECIMAL,   /* for reading: whichever of these it is */

    TR_FORM_BASE64_URL,
    TR_FORM_HEX,
    TR_FORM_LATIN1,         /* for reading: a character for each byte */
    TR_FORM_GEOMETRY,       /* for reading: an object with `wkb` and `srid` */
    TR_FORM_MYSQL_GEOMETRY, /* for reading: MySQL's own bytes, a character for each */

    /* Counted from 1970, or from midnight. */
    TR_FORM_DAYS,
    TR_FORM_MILLISECONDS,
    TR_FORM_MICROSECONDS,
    TR_FORM_NANOSECONDS,
    TR_FORM_ISO_UTC,  /* with a Z even if it has no zone, and at least `scale` digits of a second */
    TR_FORM_SQL_TIME, /* with a space for the T */
    TR_FORM_WHOLE_SECONDS,

    /* Debezium's spellings of PostgreSQL types that are a STRING here. */
    TR_FORM_BIT,
    TR_FORM_BITS, /* `scale` of them, or 0 if that varies */
    TR_FORM_DURATION,
    TR_FORM_ZONED_TIME,
    TR_FORM_POINT,
    TR_FORM_HSTORE,
    TR_FORM_POSTGIS,
    TR_FORM_POSTGIS_ARRAY, /* its one child is the element */
    TR_FORM_VECTOR,
    TR_FORM_HALF_VECTOR,
    TR_FORM_SPARSE_VECTOR,
    TR_FORM_OID,
    TR_FORM_MONEY, /* its one child is the amount */

    /* For reading: the MySQL types that are a STRING here. */
    TR_FORM_ENUM_POSITION,
    TR_FORM_SET_MASK,
    TR_FORM_HOURS, /* a TIME, counted in `scale` ticks a second */
} tr_form;

typedef struct tr_spelling tr_spelling;
struct tr_spelling {
    tr_form form;
    const tr_type *type;
    int32_t scale;
    const tr_spelling *children; /* one for each of the type's fields */

    /* For a Kafka Connect schema; NULL where the type and the form say it all. */
    const char *name;
    const char *allowed; /* an enum's labels */
    bool plain_wkb;      /* a geometry's bytes lack its SRID, as Debezium writes MySQL's */

    /* For reading. */
    tr_strings labels;      /* of MySQL's ENUM or SET */
    bool unit_assumed;      /* the unit of a count comes from the type's precision, since no schema or mode gives it */
    bool precision_assumed; /* and the type was declared with none */
};

/* What decides the spellings that are written. */
typedef struct {
    tr_compatibility compatibility;
    tr_debezium_modes modes;
    bool with_schema;
    bool sql_timestamps, plain_decimals;
    bool counts_instants, counts_times; /* our own spellings in a binary codec */
    bool omit_nulls, drop_null_keys;
    const char *null_key; /* stands for a MAP's NULL key; without it, that is an error */
} tr_style;

/* With `as_text`, a column that can hold a value which its usual spelling cannot is written as text. */
tr_spelling tr_spelling_for_writing(const tr_style *style, const tr_column *column, bool as_text, tr_arena *arena);
/* For a column whose messages do not describe it. */
tr_spelling tr_spelling_for_reading(const tr_debezium_modes *modes, const tr_type *type, tr_arena *arena);

/* What writing needs besides a value. */
typedef struct {
    const tr_style *style;
    tr_arena scratch;
    tr_buffer text;
    /* Set on meeting a value that the spelling's Connect schema does not describe: NaN, or an array of arrays. */
    bool irregular;
} tr_writer;

static inline void tr_writer_free(tr_writer *writer)
{
    tr_arena_free(&writer->scratch);
    tr_buffer_free(&writer->text);
}

int tr_spelling_write_any(tr_writer *writer, const tr_spelling *spelling, const tr_value *cell, tr_buffer *out,
                          tr_error *error);

/* Appends a cell that is not absent. Plain strings and numbers take the short way. */
static inline int tr_spelling_write(tr_writer *writer, const tr_spelling *spelling, const tr_value *cell,
                                    tr_buffer *out, tr_error *error)
{
    tr_kind kind = spelling->form == TR_FORM_PLAIN && cell->state != TR_NULL ? spelling->type->kind : TR_UNTYPED;
    if (kind == TR_STRING)
        tr_json_add_string(out, cell->bytes, cell->length);
    else if (cell->state == TR_SET && tr_kind_is_integer(kind))
        tr_buffer_add_int(out, cell->i64);
    else if (cell->state == TR_TEXT && tr_kind_is_number(kind) && cell->length &&
             tr_is_digit(cell->bytes[cell->length - 1]))
        tr_buffer_add(out, cell->bytes, cell->length);
    else
        return tr_spelling_write_any(writer, spelling, cell, out, error);
    return 0;
}

/* The parts of that which a binary codec needs. A text form lasts until the writer is used again. */
tr_value tr_spelling_text(tr_writer *writer, const tr_type *type, const tr_value *cell);
int tr_spelling_count(const tr_writer *writer, const tr_spelling *spelling, const tr_value *value, int64_t *count,
                      tr_error *error);
int tr_spelling_unscaled(tr_writer *writer, const tr_spelling *spelling, const tr_value *cell, tr_value *bytes,
                         int32_t *scale, tr_error *error);

/* Appends what Debezium makes up for a NOT NULL column that an old row lacks: its default if that is a constant, else
 * a zero. */
void tr_spelling_write_default(tr_writer *writer, const tr_column *column, const tr_spelling *spelling, tr_buffer *out);

typedef struct {
    tr_arena *arena;    /* for the values */
    bool from_debezium; /* the message is Debezium's own, whose decimals are base64 unless it was told otherwise */
    bool from_mysql, from_postgres; /* by `source.connector` */
    size_t arena_limit;             /* the size of `arena` past which the message is refused */
} tr_reader;

/* A short message can stand for a great deal: `{}` for a wide row, or 1e99999 for its digits. */
int tr_reader_check_room(const tr_reader *reader, tr_error *error);
/* Whether the value is right for the source, but more than the spelling's type holds: a TIME of MySQL's that is no time
 * of day, or a point with a spatial reference. */
bool tr_spelling_overflows(const tr_spelling *spelling, const tr_json *node);

int tr_spelling_read_rest(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node, tr_value *cell,
                          tr_error *error);

/* The value may point where the node's text does. */
static inline int tr_spelling_read(const tr_reader *reader, const tr_spelling *spelling, const tr_json *node,
                                   tr_value *cell, tr_error *error)
{
    tr_kind kind = spelling->type->kind;
    if (node->kind == TR_JSON_NULL) {
        *cell = (tr_value){.state = TR_NULL};
        return 0;
    }
    if (kind == TR_STRING) {
        *cell = (tr_value){.bytes = node->text, .length = node->length};
        if (spelling->form < TR_FORM_BIT)
            return 0;
    } else if (kind == TR_INT || kind == TR_BIGINT) {
        *cell = (tr_value){0};
        if (tr_int_parse(node->text, node->length, &cell->i64) == TR_PARSED &&
            (kind == TR_BIGINT || cell->i64 == (int32_t)cell->i64))
            return 0;
    }
    return tr_spelling_read_rest(reader, spelling, node, cell, error);
}

#define TR_DEBEZIUM_POINT "io.debezium.data.geometry.Point"

/* In plain JSON, marks a row that is gone, as Debezium's ExtractNewRecordState does. */
#define TR_DELETED_MEMBER "__deleted"
/* In the `source` of our binary records: the positions of the fields that `before` and `after` have no value for. */
#define TR_ABSENT_BEFORE "absent_before"
#define TR_ABSENT_AFTER "absent_after"
/* In Flink CDC's keys, beside the key columns. */
#define TR_FLINK_TABLE_MEMBER "TableId"

/* What Debezium writes for an infinite timestamp, in microseconds. */
#define TR_DEBEZIUM_INFINITY INT64_C(9223372036825200000)
#define TR_DEBEZIUM_MINUS_INFINITY INT64_C(-9223372036832400000)
/* The same for a date. In a snapshot it writes the numbers above, taken for milliseconds, as days, cut to 32 bits. */
enum {
    TR_DEBEZIUM_LAST_DAY = -2147472692,
    TR_DEBEZIUM_FIRST_DAY = -2147472691,
    TR_DEBEZIUM_SNAPSHOT_LAST_DAY = -622191234,
    TR_DEBEZIUM_SNAPSHOT_FIRST_DAY = 622191232,
};

static inline bool tr_form_is_count(tr_form form)
{
    return form >= TR_FORM_DAYS && form <= TR_FORM_NANOSECONDS;
}

static inline int64_t tr_form_ticks_per_second(tr_form form)
{
    return form == TR_FORM_MILLISECONDS ? 1000 : form == TR_FORM_MICROSECONDS ? 1000000 : 1000000000;
}
