/*
 * A view, typed and compiled for one version of its table. Immutable. A rule is a view too, with no joins or groups.
 *
 * A row of the table becomes a working row, which holds only the cells that the query reads. Joins multiply working
 * rows and fill in more cells, and conditions drop some. Each that is left gives a record. Without aggregates, the
 * records are the view's rows. With them, a record holds a group's key and the aggregates' arguments, and the view's
 * rows are computed from group rows: the key, and the aggregates' values.
 */
#pragma once

#include "core/cdc/batch.h"
#include "transform/eval/expression.h"
#include "transform/eval/native_text.h"
#include "transform/operators/view/query.h"
#include "transform/sql/bind/aggregates.h"
#include "udf/function.h"

/* One entry of `view:`; or of `transform:`, which has no name; or one block of a view's graph. */
typedef struct {
    const tr_node *entry;
    const char *name;
    const tr_query *query; /* NULL if it takes a graph (graph/graph.h) */
    const tr_sql_settings *settings;
    tr_strings primary_keys;
    bool append_only; /* the user's word for it */

    /* Of an entry of `view:`. The lists have those of the views that it reads too. */
    const tr_select *select;
    uint64_t fingerprint; /* of their texts */
    TR_ARENA_LIST(const tr_select *) selects;
    TR_ARENA_LIST(const tr_table_ref *) tables;
    tr_ast *watermark; /* over its table's rows, if it has `emit: final` */

    /* Of a block. */
    const tr_native_text *const *natives; /* how the text in each column of its input compares */
    bool inner;                           /* its rows go to another operator, and not to a sink */
} tr_view;

/* A cell of a working row. Stage 0 takes a column of the table, and stage N a field of the Nth join; the field after a
 * join's last is its ordinal. */
typedef struct {
    uint32_t depth, field;
} tr_cell_source;

/* The values of a term that do not fail its row. They come out as absent, which a rule's output may be. */
enum { TR_OLD_ABSENT = 1, TR_NEW_ABSENT = 2, TR_ANY_ABSENT = 3, TR_OLD_FAILED = 4 };
/* With these, the term is not even computed for an old row. */
enum { TR_OLD_SKIPPED = 8 };

typedef struct {
    const tr_expression *expression;
    bool untouched;    /* it is a cell of the working row, passed on without decoding */
    uint8_t tolerates; /* TR_OLD_ABSENT and so on */
    uint32_t depth;    /* of a condition: the first at which all that it reads is there */
    const char *name;  /* for messages, such as "the filter"; may be NULL */
} tr_term;

typedef TR_LIST(tr_term) tr_terms;

typedef struct {
    tr_join_kind kind;
    const char *text;
    bool outer;
    const tr_term *arguments;
    uint32_t argument_count;
    bool withheld;      /* an argument comes from a withheld column */
    const tr_type *row; /* what it gives */
    const tr_bound_function *function;
    bool cumulates;                             /* windows start each `size`, and grow by `slide` */
    bool spreads;                               /* UNNEST: the elements are rows, whose fields become columns */
    __extension__ __int128 slide, size, offset; /* of a window, in nanoseconds */
} tr_join;

typedef struct tr_zone tr_zone;

typedef struct {
    tr_aggregate_kind kind;
    const tr_ast *call;
    const char *text;
    bool distinct;
    bool keeps_values; /* the state counts each value that it was given */
    bool emits;        /* a table aggregate */
    bool withheld;     /* an argument comes from a withheld column */
    int32_t filter;    /* the record's cell, or -1 */
    uint32_t first_argument, argument_count;
    uint32_t order_count; /* the last arguments are the keys of its ORDER BY */
    tr_ast *const *order; /* their directions */
    int32_t never_null;   /* the argument whose NULL makes it skip a row, or -1 */
    unsigned variant;     /* its tr_aggregate_form's; a percentile may add TR_PERCENTILE_DESCENDS */
    double fraction;      /* of a percentile */
    const tr_zone *zone;  /* in which JSON shows an instant */
    const tr_type *const *argument_types;
    const tr_type *result;
    uint32_t cell; /* of the group row; a table aggregate has one for each field, and then its ordinal */
    tr_value separator;
    const tr_bound_function *function;
    const tr_expression *sorted; /* the argument of MIN or MAX, which are given its sort keys */
    const tr_expression *like;   /* an argument whose text compares as the result's does, or NULL */
} tr_aggregate;

typedef struct tr_view_plan {
    const tr_view *view;
    const tr_table *input, *output;
    tr_value *origin_row; /* the values of the output's origin columns, or NULL */
    bool append_only;
    bool calls_users;
    bool key_is_unique; /* the output has no key, or one that no two live rows can share */
    bool varies;        /* it calls something that is not deterministic */

    /* How changes become working rows. */
    bool in_place;         /* a working row is the table's row itself, and is not copied */
    bool passes_rows;      /* so is its record */
    bool takes_upserts;    /* it honours TR_MAY_REPLACE */
    bool doubts_old_rows;  /* what a condition says of an old row now need not be what it said then */
    const bool *unchanged; /* the columns that an update with no old row has not changed; NULL if it needs no old row */
    const tr_expression *event_type, *event_time; /* supplied for each row; NULL if nothing reads them */
    const tr_expression *metadata[TR_META_COUNT]; /* likewise */

    tr_program *program; /* over working rows */
    TR_LIST(tr_cell_source) cells;
    TR_LIST(tr_join) joins;
    tr_terms conditions, record;

    bool grouped;
    uint32_t key_count;        /* the first cells of a record, and of a group row */
    bool key_has_synonyms;     /* equal keys may be spelt differently, so a group remembers one spelling */
    tr_program *group_program; /* over group rows */
    uint32_t group_width;
    TR_LIST(tr_aggregate) aggregates;
    tr_terms having, columns;
    /* With `emit: final`: gives the watermark of each row. A group's first key is then the end of its window. */
    struct tr_view_plan *watermark;

    /* Stored: what the state depends on besides the query, such as types and the functions' state versions. */
    const char *layout;
} tr_view_plan;

/* Whether the view has state, whatever its tables: it has groups, or takes a graph. */
bool tr_view_has_state(const tr_view *view);
/* Whether its query has GROUP BY, HAVING or an aggregate. */
bool tr_view_aggregates(const tr_view *view);
/* The first name in FROM that means the table with this id, or NULL. */
const tr_table_ref *tr_view_ref(const tr_view *view, const char *table_name);
/* Sets wanted[i] for each column that the query may read, going by names alone, so whatever its other tables are. */
void tr_view_mentions(const tr_view *view, const tr_table *table, bool *wanted);
/* Stored: a hash of what decides the view's rows, besides its table. */
uint64_t tr_view_fingerprint(const tr_view *view);
/* Stored: as tr_rule_code_hash. */
uint64_t tr_view_code_hash(const tr_view *view, uint64_t salt);

/* Borrows `view` and `input`. NULL if a problem is listed. */
tr_view_plan *tr_view_bind(const tr_view *view, const tr_table *input, tr_diagnostics *diagnostics);
/* Appends what stored values of this type depend on. */
void tr_layout_add_type(tr_buffer *layout, const tr_type *type);
/* Whether state that was made under one layout means the same under another. */
bool tr_view_layout_fits(const char *made, const char *wanted);
bool tr_view_plan_reads(const tr_view_plan *plan, uint32_t column);
void tr_view_plan_free(tr_view_plan *plan);
TR_DEFINE_AUTO(tr_view_plan, tr_view_plan_free)

static inline const tr_type *tr_record_type(const tr_view_plan *plan, size_t cell)
{
    return tr_expression_type(plan->record.items[cell].expression);
}
