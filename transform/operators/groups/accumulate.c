/* What each kind of aggregate keeps, and the value that it gives. */
#include <endian.h>

#include "core/storage/sort.h"
#include "transform/operators/groups/groups.h"
#include "transform/operators/groups/sum.h"
#include "transform/operators/groups/variance.h"
#include "udf/pack.h"

/* The state of MIN or MAX is its value, packed; or nothing, with no values; or this, once the value was retracted. */
static const tr_bytes must_look = {"", 1};

static void pack_value(tr_buffer *out, const tr_aggregate *aggregate, const tr_value *arguments)
{
    uint32_t count = aggregate->argument_count - aggregate->order_count;
    out->length = 0;
    for (uint32_t i = 0; i < aggregate->order_count; i++)
        tr_pack_sort_key(out, aggregate->argument_types[count + i], &arguments[count + i],
                         aggregate->order[i]->descending, aggregate->order[i]->nulls_first);
    uint32_t start = htobe32((uint32_t)out->length);
    for (uint32_t i = 0; i < count; i++)
        (aggregate->distinct ? tr_pack_canonical : tr_pack)(out, aggregate->argument_types[i], &arguments[i]);
    if (aggregate->order_count)
        tr_buffer_add(out, &start, sizeof start);
}

tr_bytes tr_groups_arguments_in(const tr_aggregate *aggregate, tr_bytes value)
{
    if (!aggregate->order_count)
        return value;
    uint32_t start;
    size_t end = value.length - sizeof start;
    memcpy(&start, (const char *)value.data + end, sizeof start);
    return (tr_bytes){(const char *)value.data + be32toh(start), end - be32toh(start)};
}

/* A value of a share, and the sum of its records' signs. */
typedef struct {
    tr_index_key value;
    int64_t net;
} netted;

static tr_value_change announce(tr_aggregator *self, size_t index, const tr_group *group, tr_bytes value, int64_t net)
{
    size_t prefix = tr_groups_prefix(self, TR_KEY_VALUE, index, group).length;
    tr_buffer_add(&self->key, value.data, value.length);
    tr_bytes key = tr_bytes_copy(&self->scratch, tr_buffer_bytes(&self->key));
    tr_store_expect(self->setup.store, key);
    return (tr_value_change){key, tr_bytes_after(key, prefix), net, net};
}

/* The values whose counts differ after a share. */
static tr_value_changes net_values(tr_aggregator *self, size_t index, const tr_group_share *share,
                                   const tr_group *group)
{
    const tr_aggregate *aggregate = &self->plan->aggregates.items[index];
    tr_index *values = &self->netted;
    tr_index_clear(values);
    for (uint32_t i = 0; i < share->count; i++) {
        const tr_value *arguments = tr_aggregate_arguments(aggregate, share->records[i].cells);
        if (!arguments)
            continue;
        pack_value(&self->packed, aggregate, arguments);
        if (share->count == 1) {
            tr_value_change *only = tr_arena_take(&self->scratch, sizeof *only);
            *only = announce(self, index, group, tr_buffer_bytes(&self->packed), share->net);
            return (tr_value_changes){only, 1};
        }
        tr_index_key key = tr_index_key_of(self->packed.data, self->packed.length);
        netted *found = tr_index_find(values, key);
        if (!found) {
            found = tr_arena_take(&self->scratch, sizeof *found);
            *found = (netted){{tr_arena_copy(&self->scratch, key.bytes, key.length), key.length, key.hash}};
            tr_index_add(values, &found->value);
        }
        found->net += share->records[i].sign;
    }
    size_t count = values->entries.count;
    tr_value_changes changes = {tr_arena_take(&self->scratch, count * sizeof *changes.items)};
    tr_sorted_key *keys = tr_arena_take(&self->scratch, count * sizeof *keys);
    for (uint32_t i = 0; i < count; i++)
        keys[i] = (tr_sorted_key){values->entries.items[i]->bytes, values->entries.items[i]->length, i};
    tr_sort_keys(keys, count);
    for (size_t i = 0; i < count; i++) {
        const netted *each = (const netted *)values->entries.items[keys[i].number];
        if (each->net)
            changes.items[changes.count++] = announce(self, index, group, tr_key_bytes(each->value), each->net);
    }
    return changes;
}

/* Adds the stored counts to self->value_changes, and lists the writes. Returns 1 if a count would be negative. */
static int count_values(tr_aggregator *self, const tr_group *group, tr_error *error)
{
    tr_store *store = self->setup.store;
    for (size_t i = 0; i < self->value_changes.count; i++) {
        tr_value_change *change = &self->value_changes.items[i];
        int found = group->count ? store->get(store, change->key, &self->value, error) : 0;
        TR_TRY(found);
        tr_bytes stored = tr_buffer_bytes(&self->value);
        change->count += found ? tr_unpack_integer(&stored) : 0;
        if (change->count < 0)
            return 1;
        TR_PUSH(self->writes, (tr_value_count){change->key, change->count});
    }
    return 0;
}

static tr_bytes next_extreme(tr_aggregator *self, const tr_aggregate *aggregate, tr_bytes extreme)
{
    if (tr_bytes_order(extreme, must_look) == 0)
        return extreme;
    int better = aggregate->kind == TR_AGGREGATE_MAX ? 1 : -1;
    const tr_value_change *changes = self->value_changes.items, *best = NULL;
    bool gone = false;
    for (size_t i = 0; i < self->value_changes.count; i++) {
        int order = extreme.length ? tr_bytes_order(changes[i].value, extreme) : better;
        gone |= order == 0 && !changes[i].count;
        if (changes[i].count && order * better > 0 && (!best || better > 0))
            best = &changes[i];
    }
    return best ? tr_bytes_copy(&self->arena, best->value) : gone ? must_look : extreme;
}

/* Where rows only come, the best so far is all there is to know. */
static tr_bytes best_so_far(tr_aggregator *self, const tr_aggregate *aggregate, const tr_group_share *share,
                            tr_bytes best)
{
    int better = aggregate->kind == TR_AGGREGATE_MAX ? 1 : -1;
    const void *kept = best.data;
    for (uint32_t i = 0; i < share->count; i++) {
        const tr_value *arguments = tr_aggregate_arguments(aggregate, share->records[i].cells);
        if (!arguments)
            continue;
        pack_value(&self->packed, aggregate, arguments);
        if (!best.length || tr_bytes_order(tr_buffer_bytes(&self->packed), best) * (int64_t)better > 0)
            best = tr_bytes_copy(&self->scratch, tr_buffer_bytes(&self->packed));
    }
    return best.data == kept ? best : tr_bytes_copy(&self->arena, best);
}

/* The input of SUM, AVG, VARIANCE or a user's aggregate: each record, or under DISTINCT each value that comes or
 * goes. */
typedef struct {
    tr_aggregator *self;
    const tr_aggregate *aggregate;
    const tr_group_share *share;
    size_t next;
} input_cursor;

static const tr_value *next_input(input_cursor *cursor, int *sign)
{
    tr_aggregator *self = cursor->self;
    const tr_aggregate *aggregate = cursor->aggregate;
    while (!aggregate->distinct && cursor->next < cursor->share->count) {
        const tr_signed_record *record = &cursor->share->records[cursor->next++];
        const tr_value *arguments = tr_aggregate_arguments(aggregate, record->cells);
        *sign = record->sign;
        if (arguments)
            return arguments;
    }
    while (aggregate->distinct && cursor->next < self->value_changes.count) {
        tr_value_change change = self->value_changes.items[cursor->next++];
        if (change.count && change.count != change.net)
            continue;
        tr_value *arguments = TR_NEW(&self->scratch, tr_value, aggregate->argument_count);
        for (uint32_t i = 0; i < aggregate->argument_count; i++)
            arguments[i] = tr_unpack(&change.value, aggregate->argument_types[i], &self->scratch);
        *sign = change.count ? 1 : -1;
        return arguments;
    }
    return NULL;
}

/* This and the next return whether the new state is one that adding rows could have given. */
static bool count_up(tr_aggregator *self, const tr_aggregate *aggregate, const tr_group_share *share, tr_slot *slot)
{
    int64_t change = 0;
    for (uint32_t i = 0; !aggregate->distinct && i < share->count; i++)
        change += tr_aggregate_arguments(aggregate, share->records[i].cells) ? share->records[i].sign : 0;
    for (size_t i = 0; aggregate->distinct && i < self->value_changes.count; i++) {
        const tr_value_change *value = &self->value_changes.items[i];
        change += (value->count == value->net) - !value->count;
    }
    if (!change && slot->state.length)
        return true;
    int64_t count = change + (slot->state.length ? tr_unpack_integer(&slot->state) : 0);
    char *state = tr_arena_take(&self->arena, 1 + sizeof count);
    slot->state = (tr_bytes){state, tr_pack_integer_at(state, count)};
    return count >= 0;
}

static bool add_up(input_cursor *inputs, tr_slot *slot)
{
    tr_aggregator *self = inputs->self;
    const tr_value *arguments;
    int sign;
    bool sound;
    self->value.length = 0;
    if (inputs->aggregate->kind == TR_AGGREGATE_VARIANCE) {
        tr_moments moments;
        tr_moments_load(&moments, slot->state);
        while ((arguments = next_input(inputs, &sign)))
            tr_moments_add(&moments, inputs->aggregate->argument_types[0]->kind, arguments, sign);
        sound = tr_moments_save(&moments, &self->value);
    } else {
        tr_sum sum;
        tr_sum_load(&sum, slot->state);
        while ((arguments = next_input(inputs, &sign)))
            tr_sum_add(&sum, inputs->aggregate->argument_types[0]->kind, arguments, sign);
        tr_sum_save(&sum, &self->value);
        sound = tr_sum_is_sound(&sum);
    }
    slot->state = tr_bytes_copy(&self->arena, tr_buffer_bytes(&self->value));
    return sound;
}

static void add_to_fold(input_cursor *inputs, size_t aggregate, const tr_group *group, size_t owner)
{
    tr_folder *folder = &inputs->self->grouper.folder;
    const tr_bytes *partial = inputs->share->partials ? &inputs->share->partials[aggregate] : NULL;
    bool merges = partial && partial->data;
    tr_groups_add_to_fold(inputs->self, aggregate, group, owner, merges ? partial : NULL);
    int sign;
    for (const tr_value *arguments; !merges && (arguments = next_input(inputs, &sign));)
        tr_folder_add_step(folder, inputs->aggregate, arguments, sign);
}

int tr_groups_accumulate(tr_aggregator *self, size_t index, const tr_grouping *grouping, tr_group *const *groups,
                         tr_slot *const *slots, tr_error *error)
{
    const tr_aggregate *aggregate = &self->plan->aggregates.items[index];
    bool extreme = aggregate->kind == TR_AGGREGATE_MIN || aggregate->kind == TR_AGGREGATE_MAX;
    tr_folder *folder = &self->grouper.folder;
    tr_folder_clear(folder);
    tr_value_changes *values = TR_NEW(&self->scratch, tr_value_changes, aggregate->keeps_values ? grouping->count : 0);
    for (size_t i = 0; aggregate->keeps_values && i < grouping->count; i++)
        values[i] = net_values(self, index, &grouping->shares[i], groups[i]);
    for (size_t i = 0; i < grouping->count; i++) {
        input_cursor inputs = {self, aggregate, &grouping->shares[i]};
        tr_slot *slot = &slots[i][index];
        if (aggregate->keeps_values)
            self->value_changes = values[i];
        int unsound = aggregate->keeps_values ? count_values(self, groups[i], error) : 0;
        TR_TRY(unsound);
        /* A group that is left empty starts afresh, so no function is asked for the value of nothing. */
        if (groups[i]->count + inputs.share->net == 0)
            *slot = (tr_slot){0};
        else if (extreme)
            slot->state = aggregate->keeps_values ? next_extreme(self, aggregate, slot->state)
                                                  : best_so_far(self, aggregate, inputs.share, slot->state);
        else if (aggregate->function)
            add_to_fold(&inputs, index, groups[i], i);
        else if (aggregate->kind == TR_AGGREGATE_PERCENTILE)
            slot->state = tr_percentile_advance(self, slot->state);
        else if (aggregate->kind == TR_AGGREGATE_COUNT && !unsound)
            unsound = !count_up(self, aggregate, inputs.share, slot);
        else if (!tr_aggregate_is_list(aggregate->kind) && !unsound)
            unsound = !add_up(&inputs, slot);
        if (unsound) {
            self->refusal = tr_cause_new(&self->step_arena, TR_NEVER_ADDED);
            return 1;
        }
    }
    if (!aggregate->function)
        return 0;
    /* A value that may read every entry waits until the group is published. */
    bool valued = !aggregate->function->keeps_entries;
    TR_TRY(tr_folder_run(folder, self->grouper.functions[index], valued, &self->scratch, error));
    if (folder->failures.count) {
        self->refusal = tr_cause_quoting(&self->step_arena, aggregate->text, folder->failures.items[0].message,
                                         aggregate->withheld);
        return 1;
    }
    tr_groups_take_fold(self, index, valued, slots);
    return 0;
}

typedef struct {
    tr_arena *arena;
    size_t prefix;
    tr_bytes value;
} first_value;

static int take_first(void *context, tr_bytes key, TR_UNUSED tr_bytes count, TR_UNUSED tr_error *error)
{
    first_value *first = context;
    first->value =
        tr_bytes_copy(first->arena, (tr_bytes){(const char *)key.data + first->prefix, key.length - first->prefix});
    return 1;
}

static int extreme_value(tr_aggregator *self, size_t index, tr_group *group, tr_value *value, tr_error *error)
{
    const tr_aggregate *aggregate = &self->plan->aggregates.items[index];
    tr_bytes *state = &group->slots[index].state;
    if (tr_bytes_order(*state, must_look) == 0) {
        tr_store *store = self->setup.store;
        tr_bytes prefix = tr_groups_prefix(self, TR_KEY_VALUE, index, group);
        first_value first = {&self->arena, prefix.length};
        TR_TRY(store->scan(store, prefix, aggregate->kind == TR_AGGREGATE_MAX, take_first, &first, error));
        *state = first.value;
    }
    *value = tr_null_value();
    if (state->length) {
        tr_bytes packed = tr_groups_arguments_in(aggregate, *state);
        *value = tr_unpack(&packed, aggregate->result, &self->arena);
    }
    return 0;
}

tr_value tr_groups_failure(tr_aggregator *self, const tr_aggregate *aggregate, const char *cause)
{
    return tr_failed_value(tr_cause_quoting(&self->arena, aggregate->text, cause, false));
}

static tr_value total_value(tr_aggregator *self, const tr_aggregate *aggregate, tr_bytes state)
{
    tr_value value;
    bool fits;
    if (aggregate->kind == TR_AGGREGATE_VARIANCE) {
        fits = tr_variance_value(state, aggregate->variant, aggregate->result, &self->arena, &value);
    } else {
        tr_sum sum;
        tr_sum_load(&sum, state);
        fits = tr_sum_value(&sum, aggregate->kind == TR_AGGREGATE_AVG, aggregate->result, &self->arena, &value);
    }
    if (fits)
        return value;
    return tr_groups_failure(
        self, aggregate,
        tr_arena_format(&self->arena, "%s out of range", tr_type_name(&self->arena, aggregate->result)));
}

int tr_groups_builtin_value(tr_aggregator *self, size_t index, tr_group *group, tr_value *value, tr_error *error)
{
    const tr_aggregate *aggregate = &self->plan->aggregates.items[index];
    tr_bytes state = group->slots[index].state;
    switch (aggregate->kind) {
    case TR_AGGREGATE_COUNT:
        *value = tr_integer_value(state.length ? tr_unpack_integer(&state) : 0);
        return 0;
    case TR_AGGREGATE_SUM:
    case TR_AGGREGATE_AVG:
    case TR_AGGREGATE_VARIANCE:
        *value = total_value(self, aggregate, state);
        return 0;
    case TR_AGGREGATE_MIN:
    case TR_AGGREGATE_MAX:
        return extreme_value(self, index, group, value, error);
    case TR_AGGREGATE_PERCENTILE:
        return tr_percentile_value(self, index, group, value, error);
    default:
        return tr_list_value(self, index, group, value, error);
    }
}
