/* What an application, an administrator and the pipeline's user do. Each seed takes a random part of the features. */
#pragma once

#include "tests/simulator/history.h"

typedef enum {
    WITH_COLUMN_DDL,
    WITH_TABLE_DDL,
    WITH_PARTITIONS,
    WITH_TRUNCATE,
    WITH_KEYLESS_TABLES,
    WITH_DUPLICATE_KEYS,
    WITH_MASKS,
    WITH_FILTERS,
    WITH_EXCLUSIONS,
    WITH_ARCHIVES,
    WITH_ROUTES,
    WITH_MERGES,
    WITH_CHOSEN_KEYS,
    WITH_VIEWS,
    WITH_SETTINGS,
    WITH_LOG,
    WITH_TROUBLE,
    WITH_STALE_FILES,
    WITH_WRITE_MODES,
    WITH_PAUSES,
    FEATURES,
    /* The rest go by the seed's range. */
    WITH_RESTLESS_COPIES = FEATURES, /* history and append tables, whose copies are frequent and often begin again */
    WITH_JOINS,                      /* views that take a graph */
    WITH_REFERENCES,                 /* the sink's tables have foreign keys, so a first copy is staged too */
    WITH_BOUNDS,                     /* the source says by their ids which rows a partition took with it */
} feature;

extern unsigned features;

static inline bool with(feature f)
{
    return features & 1U << f;
}

/* A table that exists, or -1. */
int any_table(void);

/* writes.c */
void step_write(void);

/* ddl.c */
void create_first_tables(void);
void step_ddl(void);

/* edits.c */
void choose_first_wishes(void);
void step_edit(void);
/* Writes the file again if it is stale. */
void update_file(void);
/* A table can inherit a mask by its name or its columns, so the user says which are to have none. */
void name_emails(void);
/* Notes that a table has become a partition, for the next update of the file. */
void note_attached(int index, int parent);
