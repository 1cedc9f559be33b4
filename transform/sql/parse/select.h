/* A SELECT, as written. All of it lives in the parser's arena. */
#pragma once

#include "core/config/option.h"
#include "transform/sql/parse/syntax.h"

enum { TR_QUERY_LIST_LIMIT = 1600, TR_QUERY_JOIN_LIMIT = 16, TR_SELECT_DEPTH_LIMIT = 32, TR_GROUPING_SET_LIMIT = 256 };

/* A list in an arena, which doubles whenever its count reaches a power of two. Zeroed is empty. A copy of it shares its
 * room, so only one of the two may grow. */
#define TR_ARENA_LIST(type)                                                                                            \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        uint32_t count;                                                                                                \
    }
#define TR_APPEND(arena, list, ...)                                                                                    \
    do {                                                                                                               \
        __typeof__(*(list).items) appended_ = (__VA_ARGS__);                                                           \
        (list).items = tr_list_room(arena, (list).items, (list).count, sizeof appended_);                              \
        (list).items[(list).count++] = appended_;                                                                      \
    } while (0)
void *tr_list_room(tr_arena *arena, const void *items, uint32_t count, size_t size);

typedef TR_ARENA_LIST(tr_ast *) tr_asts;

typedef struct {
    const char *text;
    bool quoted;
} tr_query_name;

typedef struct {
    tr_query_name parts[3];
    size_t count;
    const char *text;
    tr_place place;
    const tr_select *view; /* the query of the view that it names, once all views are read; or NULL */
} tr_table_ref;

typedef enum {
    TR_UNBOUNDED_PRECEDING,
    TR_PRECEDING,
    TR_CURRENT_ROW,
    TR_FOLLOWING,
    TR_UNBOUNDED_FOLLOWING
} tr_frame_edge_kind;

typedef struct {
    tr_frame_edge_kind kind;
    tr_ast *offset;
} tr_frame_edge;

/* What follows OVER, or an entry of WINDOW. */
struct tr_over {
    const char *name; /* of an entry */
    const char *base; /* the entry that it builds on, or NULL */
    tr_asts partition;
    tr_asts order; /* each a TR_AST_SORT */
    bool by_rows;  /* ROWS, as against RANGE */
    bool framed;   /* the frame was written out */
    tr_frame_edge start, end;
};

typedef enum { TR_JOIN_FUNCTION, TR_JOIN_UNNEST, TR_JOIN_WINDOW } tr_join_kind;

/* Something that turns each row into any number of longer ones. */
typedef struct {
    tr_join_kind kind;
    /* A window's arguments are its time, the slide or step if it hops or cumulates, the size, and perhaps an offset. */
    const tr_ast *call;
    bool hops, cumulates;
    bool outer;      /* LEFT JOIN: a row that gives none is kept, with NULLs */
    bool ordinality; /* WITH ORDINALITY */
    const char *alias;
    tr_strings columns;
} tr_query_join;

/* The alias of a window that GROUP BY makes. Its columns are reached only through TUMBLE_START and the like. */
#define TR_GROUP_WINDOW "GROUP BY window"

typedef struct {
    tr_ast *ast;
    bool star;             /* `ast` then only gives the place */
    const char *qualifier; /* of a star */
    const tr_ast *except;  /* a star's: the names are its children; NULL if it has none */
    const char *alias;
    bool alias_quoted;
    tr_strings columns; /* AS (a, b), after a table aggregate */
} tr_query_item;

typedef enum {
    TR_FROM_TABLE,
    TR_FROM_SELECT,
    TR_FROM_CALL,
    TR_FROM_WINDOW,
    TR_FROM_SESSION,
    TR_FROM_JOIN
} tr_from_kind;
typedef enum { TR_INNER, TR_LEFT, TR_RIGHT, TR_FULL } tr_join_side;

typedef struct tr_from tr_from;
struct tr_from {
    tr_from_kind kind;
    const tr_ast *at; /* only gives the place */
    const char *alias;
    tr_strings columns; /* the names after the alias */

    tr_table_ref table;
    const tr_select *select;
    bool lateral;
    tr_query_join call; /* a table function, UNNEST or a window */
    tr_asts partition;  /* of a session */

    const tr_from *left, *right; /* of a join; a window has the rows of `left` */
    tr_join_side side;
    tr_ast *on;
    tr_asts shared; /* the names in USING */
    bool natural;
};

typedef struct {
    tr_query_name name;
    tr_strings columns;
    const tr_select *select;
} tr_named_select;

typedef enum { TR_PLAIN_SELECT, TR_VALUES, TR_NESTED, TR_UNION, TR_INTERSECT, TR_EXCEPT } tr_select_kind;

struct tr_select {
    tr_select_kind kind;
    const tr_ast *at; /* only gives the place */
    TR_ARENA_LIST(tr_named_select) with;

    bool distinct;
    tr_asts distinct_on;
    TR_ARENA_LIST(tr_query_item) items;
    const tr_from *from; /* may be NULL */
    tr_ast *where, *having;
    bool has_group_by;
    tr_asts group_by;                  /* the keys that every grouping has */
    TR_ARENA_LIST(tr_asts) groupings;  /* from ROLLUP and its like: the further keys of each; else empty */
    const tr_query_join *group_window; /* TUMBLE or HOP in GROUP BY */
    TR_ARENA_LIST(tr_over *) windows;

    TR_ARENA_LIST(tr_asts) rows;   /* of VALUES */
    const tr_select *left, *right; /* of a set operation; TR_NESTED is `left` in parentheses */
    bool all;

    tr_asts order;         /* each a TR_AST_SORT */
    int64_t limit, offset; /* the limit is -1 if there is none */
    bool with_ties;
};

/* Reads a scalar that is one query. `fingerprint` is a hash of it that spacing, comments and the letter case of
 * keywords do not change, and may be stored. */
int tr_select_parse(const tr_node *source, tr_arena *arena, const tr_select **select, uint64_t *fingerprint,
                    tr_error *error);
/* Returns 1 after taking `*` or `t.*`, and its EXCEPT; or 0 if no star is next. */
int tr_query_parse_star(tr_parser *parser, tr_query_item *item);
/* A tree for `qualifier`.`name`, at the place of another. */
tr_ast *tr_query_column(tr_arena *arena, const tr_ast *at, const char *qualifier, const char *name);
/* Whether it names the table with this id. Either may have leading parts that the other lacks. */
bool tr_table_ref_matches(const tr_table_ref *ref, const char *table_name);

/* Each member may be NULL. */
typedef struct {
    void (*node)(void *context, const tr_ast *ast); /* each node of each expression, outermost first */
    void (*star)(void *context, const tr_select *select, const tr_query_item *star);
    void (*from)(void *context, const tr_from *from);
    void (*table)(void *context, const tr_table_ref *table); /* a name that no WITH gives */
    void *context;
} tr_select_visitor;

/* Goes into subqueries too. */
void tr_select_walk(const tr_select *select, const tr_select_visitor *visitor);
/* The entry of its WITH, among the first `visible`, that has this name; or NULL. */
const tr_named_select *tr_select_named(const tr_select *select, uint32_t visible, const tr_table_ref *name);
