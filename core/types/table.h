/*
 * One version of a table's schema. It is immutable once shared, and lives until the session ends (core/cdc/source.h),
 * so its address identifies it. A schema change makes a new tr_table.
 */
#pragma once

#include "core/json/members.h"
#include "core/types/type.h"

typedef struct {
    const char *name;
    const tr_type *type;
    bool not_null;
    bool in_old_row;    /* the old row of every UPDATE and DELETE has it, or the new row's value is the old one's */
    bool may_be_absent; /* the new row of an UPDATE may lack it */
    int32_t id;         /* stays the same when the column is renamed; 0 where the source cannot tell */
    /* A label from the pipeline, on a source table's column: its rule masks it or leaves it out. Nothing of it may
     * reach a sink, a log or an error, unless a query names it. Not stored, and not compared. */
    bool withheld;
    /* From a source without ids: the message that brought this version's new columns lacked this one, which may
     * therefore have been renamed. Not stored, and not compared. */
    bool vanished;
    /* The source may say by bounds on this column which rows are gone (tr_provenance.removed). A table has one such at
     * most. Not stored, and not compared. */
    bool is_bounded;
    const char *comment, *default_text; /* as declared, or NULL */

    /* The rest is NULL unless the column comes from a source that knows it, untouched by any expression. A view may
     * also set `native` alone, to choose the type that its key is stored as. */
    const char *native;        /* PostgreSQL's name for the type, qualified and quoted: numeric(12,2), public.mood[] */
    const char *native_detail; /* what connectors need beyond that name (an enum's labels, say), as JSON */
    const char *fill;          /* the text form of the value in rows that are older than the column */
} tr_column;

/* How far the text in a STRING column, or in an array of them, compares as its native type does. Most alike first. */
typedef enum {
    TR_TEXT_ALIKE,
    TR_TEXT_IS_UUID,         /* alike, in lower case */
    TR_TEXT_SORTS_OTHERWISE, /* an enum, say */
    TR_TEXT_HAS_SYNONYMS,    /* two texts may be one value, as in citext and interval; or the type has no equality */
} tr_text_likeness;

tr_text_likeness tr_column_likeness(const tr_column *column);

typedef struct {
    const char *key, *value;
} tr_pair;

typedef struct {
    const tr_pair *items;
    size_t count;
} tr_pairs;

typedef struct {
    const uint32_t *items; /* indexes into the table's columns */
    uint32_t count;
} tr_column_set;

typedef struct {
    const uint64_t *items;
    size_t count;
} tr_ids;

/* How the source's own options select a table. */
typedef enum { TR_MATCHED, TR_LISTED /* by name, with no wildcard */, TR_EXCLUDED } tr_selection;

typedef struct {
    const char *full_name;                  /* the parts below, joined by dots: what patterns and messages use */
    const char *namespace_, *schema, *name; /* a part that the name lacks is NULL; a part may itself hold dots */
    const char *database;                   /* where the rows come from, if known, even when the name leaves it out */
    uint64_t id;            /* stays the same when the table is renamed; 0 where the source cannot tell */
    tr_ids partitions;      /* the ids of the tables that hold its rows; not stored */
    tr_selection selection; /* not stored */

    const tr_column *columns;
    uint32_t column_count;
    tr_column_set key; /* empty: rows are told apart by all their values, and may repeat */
    tr_column_set partition_key;
    /* The key that Debezium gives the table's messages, where that is not `key`. Old rows may lack it. */
    tr_column_set message_key;
    /* In a table merged from several: the columns whose values say which of them a row came from. */
    tr_column_set origin;
    tr_pairs options;
    const char *comment;

    bool append_only;       /* the source sends no UPDATE or DELETE */
    bool key_deferrable;    /* within a transaction two rows may share a key; old rows are whole */
    bool partial_needs_row; /* a row that enters a filter may come as an update with absent cells, and must not be lost
                             */
    bool key_chosen;        /* the pipeline file names the key, and so vouches for it; not stored */
} tr_table;

/* Sets the name and its parts, copied into the arena. */
void tr_table_set_name(tr_table *table, tr_arena *arena, const char *namespace_, const char *schema, const char *name);
/* The same from a dotted name of one to three parts. */
void tr_table_set_full_name(tr_table *table, tr_arena *arena, const char *full_name);
/* The index of the column with exactly this name, or -1. */
int tr_table_find(const tr_table *table, const char *name);
/* A table that has only the name of another. */
tr_table *tr_table_name_only(tr_arena *arena, const tr_table *table);
/* The one change that a finished table takes: its planner labels it before any change refers to it. */
void tr_table_label_withheld(const tr_table *table, uint32_t column, bool withheld);
/* The index of the column that `is_bounded`, or -1. */
int tr_table_find_bounded(const tr_table *table);
bool tr_ids_have(tr_ids ids, uint64_t id);
bool tr_column_set_has(tr_column_set set, uint32_t column);
tr_table *tr_table_copy(tr_arena *arena, const tr_table *table);
bool tr_table_equal(const tr_table *a, const tr_table *b);

/* The stored form. Whoever stores it gives the enclosing record a version. */
json_t *tr_table_to_json(const tr_table *table);
int tr_table_from_json(const json_t *json, tr_arena *arena, tr_table **table, tr_error *error);
