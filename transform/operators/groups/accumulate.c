/* What each kind of aggregate keeps, and the value that it gives. */
#include <endian.h>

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

static int compare_value_changes(const void *a, const void *b)
{
    return tr_bytes_order(((const tr_value_change *)a)->value, ((const tr_value_change *)b)->value);
}

/* Sets self->value_changes to the values whose counts differ after a share, in order. */
static void net_values(tr_aggregator *self, const tr_aggregate *aggregate, const tr_group_share *share)
{
    self->value_changes.count = 0;
    for (uint32_t i = 0; i < share->count; i++) {
        const tr_value *arguments = tr_aggregate_arguments(aggregate, share->records[i].cells);
        if (!arguments)
            continue;
        pack_value(&self->packed, aggregate, arguments);
        TR_PUSH(self->value_changes, (tr_value_change){tr_bytes_copy(&self->scratch, tr_buffer_bytes(&self->packed)),
                                                       share->records[i].sign});
    }
    tr_value_change *changes = self->value_changes.items;
    size_t count = self->value_changes.count, kept = 0;
    if (count > 1)
        qsort(changes, count, sizeof *changes, compare_value_changes);
    for (size_t i = 0; i < count; kept += changes[kept].net != 0) {
        changes[kept] = changes[i++];
        while (i < count && compare_value_changes(&changes[kept], &changes[i]) == 0)
            changes[kept].net += changes[i++].net;
        changes[kept].count = changes[kept].net;
    }
    self->value_changes.count = kept;
}

/* Adds the stored counts to self->value_changes, and lists the writes. Returns 1 if a count would be negative. */
static int count_values(tr_aggregator *self, size_t aggregate, const tr_group *group, tr_error *error)
{
    tr_store *store = self->setup.store;
    size_t prefix = tr_groups_prefix(self, TR_KEY_VALUE, aggregate, group).length;
    for (size_t i = 0; i < self->value_changes.count; i++) {
        tr_value_change *change = &self->value_changes.items[i];
        self->key.length = prefix;
        tr_buffer_add(&self->key, change->value.data, change->value.length);
        int found = group->count ? store->get(store, tr_buffer_bytes(&self->key), &self->value, error) : 0;
        TR_TRY(found);
        tr_bytes stored = tr_buffer_bytes(&self->value);
        change->count += found ? tr_unpack_integer(&stored) : 0;
        if (change->count < 0)
            return 1;
        TR_PUSH(self->writes,
                (tr_value_count){tr_bytes_copy(&self->scratch, tr_buffer_bytes(&self->key)), change->count});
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

/* The input of COUNT, SUM, AVG, VARIANCE or a user's aggregate: each record, or under DISTINCT each value that comes or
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

/* Returns whether the new state is one that adding rows could have given. */
static bool add_up(input_cursor *inputs, tr_slot *slot)
{
    tr_aggregator *self = inputs->self;
    const tr_value *arguments;
    int sign;
    bool sound;
    self->value.length = 0;
    if (inputs->aggregate->kind == TR_AGGREGATE_COUNT) {
        int64_t count = slot->state.length ? tr_unpack_integer(&slot->state) : 0;
        while (next_input(inputs, &sign))
            count += sign;
        tr_pack_integer(&self->value, count);
        sound = count >= 0;
    } else if (inputs->aggregate->kind == TR_AGGREGATE_VARIANCE) {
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
    for (size_t i = 0; i < grouping->count; i++) {
        input_cursor inputs = {self, aggregate, &grouping->shares[i]};
        tr_slot *slot = &slots[i][index];
        if (aggregate->keeps_values || extreme)
            net_values(self, aggregate, inputs.share);
        int unsound = aggregate->keeps_values ? count_values(self, index, groups[i], error) : 0;
        TR_TRY(unsound);
        /* A group that is left empty starts afresh, so no function is asked for the value of nothing. */
        if (groups[i]->count + inputs.share->net == 0)
            *slot = (tr_slot){0};
        else if (extreme)
            slot->state = next_extreme(self, aggregate, slot->state);
        else if (aggregate->function)
            add_to_fold(&inputs, index, groups[i], i);
        else if (aggregate->kind == TR_AGGREGATE_PERCENTILE)
            slot->state = tr_percentile_advance(self, slot->state);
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
