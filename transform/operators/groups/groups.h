/*
 * What the files behind tr_aggregator share. After the generation, the store's keys are:
 *
 *     g KEY                   a group: its number of records, its key as first spelt, each aggregate's state, and the
 *                             rows that were sent last
 *     v AGGREGATE KEY VALUE   how often a value is in the group, for DISTINCT, MIN, MAX, percentiles and lists
 *                             (under ORDER BY, VALUE is the sort keys, the value, and where the value starts)
 *     e AGGREGATE KEY ...     the entries of a user's aggregate (udf/entries.h)
 *     p KEY                   a group that is put off; under `emit: final` each is, until its window closes
 *     w                       the watermark, and the highest that any row has had
 *     s ...                   see stand_ins.h
 */
#pragma once

#include "core/types/decimal.h"
#include "transform/operators/groups/aggregator.h"
#include "transform/operators/rows/difference.h"
#include "transform/operators/rows/stand_ins.h"
#include "udf/entries.h"

enum { TR_KEY_GROUP = 'g', TR_KEY_VALUE = 'v', TR_KEY_ENTRY = 'e', TR_KEY_PUT_OFF = 'p', TR_KEY_WATERMARK = 'w' };

/* The groups in memory may take about this many bytes. */
enum { TR_GROUPS_BUDGET = 8 << 20 };

typedef struct {
    tr_bytes state;    /* `data` is NULL if there is none yet */
    tr_records values; /* a user aggregate's value or rows, unless `cells` is NULL */
} tr_slot;

typedef struct {
    tr_index_key key;
    bool stored, changed;
    int64_t count;
    tr_bytes spelling, sent;
    tr_slot *slots; /* for each aggregate */
} tr_group;

/* A write that waits until no step can fail any more. */
typedef struct {
    tr_bytes key;
    int64_t count;
} tr_value_count;

/* A value that some records add or retract. */
typedef struct {
    tr_bytes key, value; /* its key in the store, and the end of that */
    int64_t net, count;  /* `count` is how often it is in the group afterwards */
} tr_value_change;

/* In order of value, in the aggregator's scratch. */
typedef struct {
    tr_value_change *items;
    size_t count;
} tr_value_changes;

/* When a group's rows are sent: with each change (flush.c), or once, when its window closes (watermark.c). */
typedef struct {
    int (*flush)(tr_aggregator *, const tr_change *latest, bool whole, tr_error *);
    /* Whether a group that is put off may be settled. If not, neither may those with greater keys. */
    bool (*is_due)(tr_aggregator *, tr_bytes group_key);
    /* Stores or forgets a group that has been settled. */
    int (*settled)(tr_aggregator *, const tr_group *, tr_error *);
    int (*send_all)(tr_aggregator *, tr_error *);

    /* Optional. `admit` leaves out the steps that come too late. */
    int (*open)(tr_aggregator *, tr_error *);
    int (*admit)(tr_aggregator *, const tr_view_step **steps, size_t *count, tr_error *);
    void (*close)(tr_aggregator *);
} tr_emission;

extern const tr_emission tr_emit_changes, tr_emit_final;

struct tr_aggregator {
    const tr_view_plan *plan;
    tr_aggregator_setup setup;
    bool silent;
    bool reading;            /* new rows are sent as TR_READ */
    bool has_put_off;        /* known, to save a look in the store for each commit */
    bool folds;              /* some aggregate is a user's */
    bool costly;             /* a group's rows take a scan of the store */
    const tr_cause *refusal; /* why the last steps that were tried could not be taken; in step_arena */
    tr_stand_ins stand_ins;
    tr_grouper grouper;
    tr_entries entries;
    tr_rowset rowset; /* over group rows */
    tr_differ differ;
    const tr_emission *emission;
    struct tr_watermark *watermark; /* that of tr_emit_final */

    tr_arena arena; /* until the groups are published */
    tr_index groups;
    tr_arena step_arena; /* for one try at some steps */
    tr_arena scratch;    /* for changing or publishing some groups */
    TR_LIST(tr_value_count) writes;
    tr_value_changes value_changes; /* of the group at hand */
    tr_index netted;                /* on the way to those */
    tr_change_list changes;
    tr_buffer key, value, packed;
};

static inline bool tr_aggregate_keeps_entries(const tr_aggregate *aggregate)
{
    return aggregate->function && aggregate->function->keeps_entries;
}

/* aggregator.c */

/* Starts self->key anew with this kind of key, and returns it. */
tr_bytes tr_groups_key(tr_aggregator *self, char kind, tr_bytes rest);
/* The group in memory: from the store, or new. */
int tr_groups_load(tr_aggregator *self, tr_index_key key, tr_group **group, tr_error *error);
void tr_group_read(const tr_view_plan *plan, tr_bytes stored, tr_arena *arena, tr_group *group);
/* Starts self->key anew with what the keys of a group's values or entries start with, and returns it. */
tr_bytes tr_groups_prefix(tr_aggregator *self, char kind, size_t aggregate, const tr_group *group);
/* tr_folder_add_group, with the group's entries if the function keeps any. */
void tr_groups_add_to_fold(tr_aggregator *self, size_t aggregate, const tr_group *group, size_t owner,
                           const tr_bytes *partial);
/* Gives the groups in the folder the states that it computed, and with `valued` their values. `slots` has theirs by
 * owner. */
void tr_groups_take_fold(tr_aggregator *self, size_t aggregate, bool valued, tr_slot *const *slots);

/* flush.c */

int tr_groups_store(tr_aggregator *self, const tr_group *group, tr_error *error);
int tr_groups_put_off(tr_aggregator *self, const tr_group *group, tr_error *error);
/* Forgets the groups in memory, once those that changed are stored. */
void tr_groups_unload(tr_aggregator *self);

/* accumulate.c */

/* Brings one aggregate's slots up to date with a grouping. Returns 1, after setting self->refusal, if some record
 * cannot be taken. Changes only `slots`, self->writes and self->entries. */
int tr_groups_accumulate(tr_aggregator *self, size_t aggregate, const tr_grouping *grouping, tr_group *const *groups,
                         tr_slot *const *slots, tr_error *error);
/* A built-in's value, which may be TR_FAILED. */
int tr_groups_builtin_value(tr_aggregator *self, size_t aggregate, tr_group *group, tr_value *value, tr_error *error);
/* The packed arguments in a VALUE, without its sort keys. */
tr_bytes tr_groups_arguments_in(const tr_aggregate *aggregate, tr_bytes value);
/* A TR_FAILED value, for a cause that quotes no data. */
tr_value tr_groups_failure(tr_aggregator *self, const tr_aggregate *aggregate, const char *cause);

/* lists.c */

int tr_list_value(tr_aggregator *self, size_t aggregate, const tr_group *group, tr_value *value, tr_error *error);

/* percentile.c */

/* The state after self->value_changes. */
tr_bytes tr_percentile_advance(tr_aggregator *self, tr_bytes state);
int tr_percentile_value(tr_aggregator *self, size_t aggregate, tr_group *group, tr_value *value, tr_error *error);

#define TR_NEVER_ADDED                                                                                                 \
    "it changes or deletes a row that the view never got; the source must send each row from its insert on"
