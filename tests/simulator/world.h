/* The source database: its tables, their rows and its log. A position in the log is a count of entries. */
#pragma once

#include "core/types/table.h"

enum { NAMES = 8, MOST_TABLES = 16, MOST_ROWS = 10, MOST_PARTITIONS = 3, NO_VALUE = -1 };

/* A column's role. Its name may change. Each text is unique, so it shows which row and column it came from. */
typedef enum {
    ID,    /* the key, if there is one */
    CODE,  /* unique too: the key that a rule may choose */
    SCORE, /* what a filter reads */
    GROUP,
    EMAIL, /* a text that a rule may mask */
    LARGE, /* a text that an update leaves out */
    NOTE,  /* a text that stays with its row for good */
    EXTRA, /* from here on: numbers that are added, dropped and retyped */
    ROLES = EXTRA + 3
} role;

enum { LEAST_FILTERED_SCORE = 6 };

typedef struct {
    int32_t cells[ROLES]; /* a number, or the index of a text */
    uint64_t partition;
} row;

typedef struct {
    const char *name;
    int32_t id; /* 0 if the table has no column in this role */
    tr_kind kind;
    int32_t fill;
} column;

/* A table's definition between two DDL statements. */
typedef struct {
    uint64_t id;
    int name;
    column columns[ROLES];
    bool keyless, whole_old_rows;
    uint64_t partitions[MOST_PARTITIONS];
    size_t partition_count;
    int rewrites, removals; /* how often rows changed, or went with their partition, with no entry in the log */
} version;

typedef struct {
    int version;
    bool exists;
    row rows[MOST_ROWS];
    int row_count;
} table;

typedef struct {
    int table;
    role role;
    bool passed;      /* its row has passed the filter while it had this text */
    bool overwritten; /* another row has taken its row's key */
} text;

typedef enum { INSERTED, UPDATED, DELETED, TRUNCATED, PARTITION_TRUNCATED, COMMITTED } entry_kind;

typedef struct {
    entry_kind kind;
    int version;
    row before, after;
} log_entry;

/* A row that went with its partition, before this place in the log. */
typedef struct {
    int version; /* its table's, just after */
    int32_t id;
    int position;
    bool truncated;
} lost_row;

extern struct world {
    table tables[MOST_TABLES];
    int table_count;
    TR_LIST(version) versions;
    TR_LIST(text) texts;
    TR_LIST(log_entry) log;
    TR_LIST(lost_row) lost;
    int32_t last_number;
} world;

static inline const version *version_of(int index)
{
    return &world.versions.items[world.tables[index].version];
}

static inline bool holds_text(role r)
{
    return r >= EMAIL && r <= NOTE;
}

static inline bool passes_filter(const row *r)
{
    return r->cells[SCORE] != NO_VALUE && r->cells[SCORE] < LEAST_FILTERED_SCORE;
}

/* These give a table's index, or -1. */
int world_named(int name);
int world_with_id(uint64_t id);
/* No two calls give the same number. Keys and ids come from here. */
int32_t world_number(void);
int32_t world_text(int index, role r);

version world_first_version(void);
int world_create(version definition);
/* The table's next version, to be changed at once. */
version *world_alter(int index);
row world_new_row(int index);
void world_insert(int index, row new);
void world_update(int index, int at, row new);
void world_delete(int index, int at);
/* With 0, of the whole table. */
void world_truncate(int index, uint64_t partition);
/* Takes a partition's rows away with no entry in the log, and gives them to table `heir` unless that is -1. */
void world_remove_rows(int index, uint64_t partition, int heir);
/* Whether another row of the table has had the id since. */
bool world_id_is_reused(const lost_row *gone);
void world_commit(void);
void world_clear(void);

/* The version as a source would declare it. `roles` gets the role of each column. */
tr_table *world_describe(const version *v, int name, tr_arena *arena, role *roles);
