/*
 * What the user wants, and the pipeline file that says so. The user's wishes go with a table whatever it is called, but
 * a file goes by names. So DDL can make the file stale, until the user writes it again.
 */
#pragma once

#include "core/base/buffer.h"
#include "pipeline/control/stored.h"
#include "tests/simulator/world.h"

typedef enum { UNMASKED, MASKED, LEFT_OUT } masking;
typedef enum { INCLUDED, EXCLUDED_AT_SOURCE, EXCLUDED_AT_SINK } exclusion;
typedef enum { OWN_NAME, OTHER_NAME, MERGED_WITH_ORIGIN, MERGED } routing;
typedef enum { BY_DEFAULT, EVOLVE, TRY_EVOLVE, LENIENT, IGNORE, EXCEPTION, BEHAVIORS } behavior;
typedef enum {
    NO_VIEW,
    ALL_COLUMNS,
    SOME_ROWS,
    BY_CODE,
    SUMS,
    GREATEST,
    TOTAL,
    /* These read a second table, which may be the same one. */
    INNER_JOIN,
    LEFT_JOIN,
    NOT_IN,
    JOINED_SUMS,
    VIEW_KINDS
} view_kind;

typedef struct {
    masking mask;
    bool filtered, keyed_by_code;
    exclusion exclusion;
    tr_write_mode mode;
    tr_keeping keeping; /* if it keeps more than a mirror, `mode` is TR_SOFT_DELETE */
    routing route;
    bool names_email; /* so that it is sent though an earlier rule kept it back */
    int answers;      /* how often the table was held back, and the user edited its rule to have it sent */
} wish;

typedef struct {
    view_kind kind;
    int table, other;
    tr_keeping keeping;
} view_wish;

static inline bool view_is_graph(view_wish view)
{
    return view.kind >= INNER_JOIN;
}

/* Whether it has its first table's `*`. */
static inline bool view_has_star(view_wish view)
{
    return view.kind <= BY_CODE || (view_is_graph(view) && view.kind != JOINED_SUMS);
}

enum { VIEWS = 2 };

typedef struct {
    bool sink_is_log, pauses;
    int parallelism;
    behavior behavior;
    enum { UNSAID, RESNAPSHOT, CONTINUE } on_rule_change;
    view_wish views[VIEWS];
} settings;

extern struct wishes {
    wish tables[MOST_TABLES];
    settings settings;
} wishes;

typedef struct {
    char text[8192];
    settings settings;
    /* By name. */
    wish tables[NAMES];
    const char *targets[NAMES];
    uint64_t rule_hashes[NAMES];
} pipeline_file;

/* The one that runs. */
extern pipeline_file file;

/* Says the wishes with the names that the tables and columns have now. */
void file_write(pipeline_file *out);
bool file_is_stale(void);
/* A view goes when its table does, and has no place over a table that the source does not send whole. */
bool view_is_possible(view_wish view);
