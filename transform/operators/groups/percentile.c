/*
 * Percentiles. The store has the group's values in order, and the state is a bookmark among them: the last answer, and
 * how many values lie below it. A change moves the wanted rank by about one, so the next answer is a few steps away.
 */
#include <math.h>

#include "transform/operators/groups/groups.h"
#include "udf/pack.h"

typedef struct {
    int64_t total, below;
    tr_bytes mark; /* a packed value, which may have left the group since; empty at first */
} bookmark;

static bookmark load(tr_bytes state)
{
    bookmark self = {0};
    if (state.length) {
        self.total = tr_unpack_integer(&state);
        self.below = tr_unpack_integer(&state);
        self.mark = state;
    }
    return self;
}

static tr_bytes save(tr_aggregator *self, const bookmark *at)
{
    self->value.length = 0;
    tr_pack_integer(&self->value, at->total);
    tr_pack_integer(&self->value, at->below);
    tr_buffer_add(&self->value, at->mark.data, at->mark.length);
    return tr_bytes_copy(&self->arena, tr_buffer_bytes(&self->value));
}

tr_bytes tr_percentile_advance(tr_aggregator *self, tr_bytes state)
{
    bookmark at = load(state);
    for (size_t i = 0; i < self->value_changes.count; i++) {
        const tr_value_change *change = &self->value_changes.items[i];
        at.total += change->net;
        at.below += tr_bytes_order(change->value, at.mark) < 0 ? change->net : 0;
    }
    return save(self, &at);
}

/* A walk from the bookmark to the value of some rank, counted from 0. */
typedef struct {
    bookmark *at;
    int64_t rank;
    bool backwards;
    size_t prefix;
    tr_arena *arena;
} walk;

static int step(void *context, tr_bytes key, tr_bytes stored, TR_UNUSED tr_error *error)
{
    walk *self = context;
    tr_bytes value = {(const char *)key.data + self->prefix, key.length - self->prefix};
    int64_t count = tr_unpack_integer(&stored);
    if (self->backwards) {
        self->at->below -= count;
        if (self->at->below > self->rank)
            return 0;
    } else if (self->at->below + count <= self->rank) {
        self->at->below += count;
        return 0;
    }
    self->at->mark = tr_bytes_copy(self->arena, value);
    return 1;
}

static int value_at(tr_aggregator *self, size_t index, const tr_group *group, bookmark *at, int64_t rank,
                    tr_value *value, tr_error *error)
{
    const tr_aggregate *aggregate = &self->plan->aggregates.items[index];
    tr_store *store = self->setup.store;
    rank = aggregate->variant & TR_PERCENTILE_DESCENDS ? at->total - 1 - rank : rank;
    walk way = {at, rank, rank < at->below, tr_groups_prefix(self, TR_KEY_VALUE, index, group).length, &self->arena};
    tr_buffer_add(&self->key, at->mark.data, at->mark.length);
    TR_TRY(store->seek(store, (tr_bytes){self->key.data, way.prefix}, tr_buffer_bytes(&self->key), way.backwards, step,
                       &way, error));
    tr_bytes packed = at->mark;
    *value = tr_unpack(&packed, aggregate->result, &self->arena);
    return 0;
}

int tr_percentile_value(tr_aggregator *self, size_t index, tr_group *group, tr_value *value, tr_error *error)
{
    const tr_aggregate *aggregate = &self->plan->aggregates.items[index];
    bookmark at = load(group->slots[index].state);
    *value = tr_null_value();
    if (!at.total)
        return 0;
    if (aggregate->variant & TR_PERCENTILE_DISCRETE) {
        int64_t place = (int64_t)ceil(aggregate->fraction * (double)at.total);
        TR_TRY(value_at(self, index, group, &at, TR_MAX(place, 1) - 1, value, error));
    } else {
        double place = aggregate->fraction * (double)(at.total - 1), whole = floor(place);
        TR_TRY(value_at(self, index, group, &at, (int64_t)whole, value, error));
        if (place > whole) {
            tr_value next;
            TR_TRY(value_at(self, index, group, &at, (int64_t)whole + 1, &next, error));
            value->f64 += (place - whole) * (next.f64 - value->f64);
        }
    }
    group->slots[index].state = save(self, &at);
    return 0;
}
