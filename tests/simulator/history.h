/* What has happened since the sink last caught up under a file that was not stale. The model's rules depend on it. */
#pragma once

#include "tests/simulator/file.h"

typedef struct {
    bool moved;              /* it was created, renamed or dropped, or gained or lost a partition */
    bool edited;             /* its rule, route or exclusion */
    unsigned added, renamed; /* a bit for each role */
    bool is_twin;            /* only its columns tell the pipeline what to keep back of it */
    bool altered;            /* a column was added, dropped, renamed or retyped */
    int replacements;        /* how often an error has made the user run `resnapshot --replace` */
} table_history;

extern struct history {
    table_history tables[MOST_TABLES];
    bool edited_names[NAMES];
    bool replaced;            /* by `resnapshot --replace` */
    bool requested;           /* by any `resnapshot` */
    bool paused;              /* some flow has been, so its changes were discarded */
    bool cut_copies[NAMES];   /* a copy was given up half-way, so the next took the place of some changes */
    bool truncated, reshaped; /* anywhere; `reshaped` is any DDL or edit */
} history;

/* These last as long as the seed. */
extern struct past {
    bool used_names[NAMES];
    bool duplicated_key; /* two rows have had the same id or code, or the same row was in two tables */
    bool kept_back;      /* some file has had a mask, a filter or an exclusion */
    bool masked;
    bool continued;  /* an edit was made with no new copy */
    bool sent_email; /* some table has had no mask */
    bool merged;     /* some file has merged tables with no origin */
    bool rekeyed;    /* some file has chosen a key */
    bool unevolved;  /* some file has had schema changes, or TRUNCATE, left out */
    bool keyless;    /* some table or view has had no key */
} past;
