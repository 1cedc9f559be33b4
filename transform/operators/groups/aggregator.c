/*
 * Applies steps to groups. Many are tried at once, and nothing is changed until all have passed; after a failure the
 * range is halved until the step is found.
 *
 * A rejected change leaves the groups as they were, and a stand-in records that (stand_ins.h).
 */
#include "core/storage/cursor.h"
#include "core/types/compare.h"
#include "transform/operators/groups/groups.h"
#include "transform/operators/rows/reject.h"
#include "udf/pack.h"

enum { APPLIED, REFUSED };
enum { ACCUMULATED_AT_ONCE = 128 };

tr_bytes tr_groups_key(tr_aggregator *self, char kind, tr_bytes rest)
{
    self->key.length = 0;
    tr_pack_integer(&self->key, self->setup.generation);
    tr_buffer_add_char(&self->key, kind);
    tr_buffer_add(&self->key, rest.data, rest.length);
    return tr_buffer_bytes(&self->key);
}

void tr_group_read(const tr_view_plan *plan, tr_bytes stored, tr_arena *arena, tr_group *group)
{
    group->slots = TR_NEW(arena, tr_slot, plan->aggregates.count);
    if (!stored.length)
        return;
    stored = tr_bytes_copy(arena, stored);
    group->stored = true;
    group->count = tr_unpack_integer(&stored);
    if (plan->key_has_synonyms)
        group->spelling = tr_unpack_blob(&stored);
    for (size_t i = 0; group->count && i < plan->aggregates.count; i++)
        group->slots[i].state = tr_unpack_blob(&stored);
    group->sent = stored;
}

int tr_groups_load(tr_aggregator *self, tr_index_key key, tr_group **out, tr_error *error)
{
    if ((*out = tr_index_find(&self->groups, key)))
        return 0;
    tr_store *store = self->setup.store;
    int found = store->get(store, tr_groups_key(self, TR_KEY_GROUP, tr_key_bytes(key)), &self->value, error);
    TR_TRY(found);
    tr_group *group = *out = TR_NEW(&self->arena, tr_group, 1);
    group->key = (tr_index_key){tr_arena_copy(&self->arena, key.bytes, key.length), key.length, key.hash};
    tr_group_read(self->plan, found ? tr_buffer_bytes(&self->value) : (tr_bytes){0}, &self->arena, group);
    tr_index_add(&self->groups, &group->key);
    return 0;
}

tr_bytes tr_groups_prefix(tr_aggregator *self, char kind, size_t aggregate, const tr_group *group)
{
    tr_groups_key(self, kind, (tr_bytes){0});
    tr_pack_integer(&self->key, (int64_t)aggregate);
    tr_buffer_add(&self->key, group->key.bytes, group->key.length);
    return tr_buffer_bytes(&self->key);
}

void tr_groups_add_to_fold(tr_aggregator *self, size_t index, const tr_group *group, size_t owner,
                           const tr_bytes *partial)
{
    tr_folder *folder = &self->grouper.folder;
    tr_folder_add_group(folder, owner, group->slots[index].state, partial);
    if (!tr_aggregate_keeps_entries(&self->plan->aggregates.items[index]))
        return;
    folder->entries = &self->entries;
    folder->groups.items[folder->groups.count - 1].prefix =
        tr_bytes_copy(&self->scratch, tr_groups_prefix(self, TR_KEY_ENTRY, index, group));
}

void tr_groups_take_fold(tr_aggregator *self, size_t index, bool valued, tr_slot *const *slots)
{
    const tr_aggregate *aggregate = &self->plan->aggregates.items[index];
    const tr_folder *folder = &self->grouper.folder;
    if (!valued) {
        for (size_t i = 0; i < folder->owners.count; i++)
            slots[folder->owners.items[i]][index] = (tr_slot){tr_bytes_copy(&self->arena, folder->states[i])};
        return;
    }
    size_t width = aggregate->emits ? aggregate->result->field_count : 1;
    tr_value *cells = tr_arena_take(&self->arena, folder->values.cells.count * sizeof *cells);
    for (size_t i = 0; i < folder->values.cells.count; i++)
        cells[i] = tr_value_copy(aggregate->emits ? aggregate->result->fields[i % width].type : aggregate->result,
                                 &folder->values.cells.items[i], &self->arena);
    for (size_t i = 0; i < folder->failures.count; i++)
        folder->states[folder->failures.items[i].index] = (tr_bytes){0};
    for (uint32_t i = 0, start = 0; i < folder->owners.count; start = folder->values.ends.items[i++])
        slots[folder->owners.items[i]][index] =
            (tr_slot){tr_bytes_copy(&self->arena, folder->states[i]),
                      {&cells[start * width], folder->values.ends.items[i] - start}};
    for (size_t i = 0; i < folder->failures.count; i++) {
        const tr_failure *failure = &folder->failures.items[i];
        tr_slot *slot = &slots[folder->owners.items[failure->index]][index];
        slot->state = folder->groups.items[failure->index].state;
        slot->values.failure = tr_cause_quoting(&self->arena, aggregate->text, failure->message, aggregate->withheld);
    }
}

static int write_count(tr_aggregator *self, tr_bytes key, int64_t count, tr_error *error)
{
    tr_store *store = self->setup.store;
    self->value.length = 0;
    tr_pack_integer(&self->value, count);
    return count ? store->put(store, key, tr_buffer_bytes(&self->value), error) : store->remove(store, key, error);
}

static int update_group(tr_aggregator *self, tr_group *group, const tr_group_share *share, const tr_slot *slots,
                        tr_error *error)
{
    const tr_view_plan *plan = self->plan;
    if (plan->key_has_synonyms && !group->spelling.length) {
        self->packed.length = 0;
        for (uint32_t i = 0; i < plan->key_count; i++)
            tr_pack(&self->packed, tr_record_type(plan, i), &share->records[0].cells[i]);
        group->spelling = tr_bytes_copy(&self->arena, tr_buffer_bytes(&self->packed));
    }
    group->count += share->net;
    group->changed = true;
    memcpy(group->slots, slots, plan->aggregates.count * sizeof *slots);
    for (size_t i = 0; !group->count && i < plan->aggregates.count; i++)
        if (tr_aggregate_keeps_entries(&plan->aggregates.items[i]))
            TR_TRY(tr_entries_clear(&self->entries, tr_groups_prefix(self, TR_KEY_ENTRY, i, group), error));
    return 0;
}

/* Cuts the grouping down to the groups that fit in memory together, at least one, and loads those. */
static int load_groups(tr_aggregator *self, tr_grouping *grouping, tr_group **groups, tr_error *error)
{
    size_t loaded_from = self->arena.size, count = 0;
    for (size_t expected = 0; count < grouping->count && self->arena.size - loaded_from <= TR_GROUPS_BUDGET; count++) {
        for (; expected < TR_MIN(count + TR_EXPECTED_AHEAD, grouping->count); expected++)
            tr_store_expect(self->setup.store,
                            tr_groups_key(self, TR_KEY_GROUP, tr_key_bytes(grouping->shares[expected].key)));
        TR_TRY(tr_groups_load(self, grouping->shares[count].key, &groups[count], error));
    }
    grouping->count = count;
    return 0;
}

/* Changes all of these groups or, if one refuses or this is only a trial, none. */
static int change_groups(tr_aggregator *self, const tr_grouping *grouping, tr_group *const *groups, bool trial,
                         tr_error *error)
{
    size_t aggregate_count = self->plan->aggregates.count;
    tr_arena_reset(&self->scratch);
    tr_entries_keep(&self->entries);
    self->writes.count = 0;
    tr_slot **slots = TR_NEW(&self->scratch, tr_slot *, grouping->count);
    for (size_t i = 0; i < grouping->count; i++) {
        int64_t left = groups[i]->count;
        for (uint32_t j = 0; j < grouping->shares[i].count && left >= 0; j++)
            left += grouping->shares[i].records[j].sign;
        if (left < 0) {
            self->refusal = tr_cause_new(&self->step_arena, TR_NEVER_ADDED);
            return REFUSED;
        }
        slots[i] = tr_arena_take(&self->scratch, aggregate_count * sizeof(tr_slot));
        memcpy(slots[i], groups[i]->slots, aggregate_count * sizeof(tr_slot));
    }
    /* A few groups' records stay in the processor's cache for all aggregates, but a user's function wants many. */
    size_t span = self->folds ? grouping->count : ACCUMULATED_AT_ONCE;
    for (size_t first = 0; first < grouping->count; first += span) {
        tr_grouping part = {grouping->shares + first, TR_MIN(span, grouping->count - first)};
        for (size_t i = 0; i < aggregate_count; i++) {
            int status = tr_groups_accumulate(self, i, &part, groups + first, slots + first, error);
            if (status != 0)
                return status < 0 || tr_entries_undo(&self->entries, 0, error) < 0 ? -1 : REFUSED;
        }
    }
    if (trial)
        return tr_entries_undo(&self->entries, 0, error) < 0 ? -1 : APPLIED;
    tr_entries_keep(&self->entries);
    for (size_t i = 0; i < self->writes.count; i++) {
        if (i + TR_EXPECTED_AHEAD < self->writes.count)
            tr_store_expect(self->setup.store, self->writes.items[i + TR_EXPECTED_AHEAD].key);
        TR_TRY(write_count(self, self->writes.items[i].key, self->writes.items[i].count, error));
    }
    for (size_t i = 0; i < grouping->count; i++)
        TR_TRY(update_group(self, groups[i], &grouping->shares[i], slots[i], error));
    return APPLIED;
}

static int change_in_parts(tr_aggregator *self, tr_grouping rest, tr_group **groups, const tr_change *latest,
                           bool trial, tr_error *error)
{
    while (rest.count) {
        tr_grouping part = rest;
        TR_TRY(tr_aggregator_flush(self, latest, false, error));
        TR_TRY(load_groups(self, &part, groups, error));
        int status = change_groups(self, &part, groups, trial, error);
        if (status != APPLIED)
            return status;
        rest = (tr_grouping){rest.shares + part.count, rest.count - part.count};
    }
    return APPLIED;
}

/* Applies all the steps or none. */
static int try_steps(tr_aggregator *self, const tr_view_step *steps, size_t count, const tr_grouping *sorted,
                     tr_error *error)
{
    tr_grouping all = sorted ? *sorted : tr_grouper_sort(&self->grouper, steps, count, &self->step_arena), part = all;
    tr_group **groups = TR_NEW(&self->step_arena, tr_group *, all.count);
    TR_TRY(load_groups(self, &part, groups, error));
    if (part.count == all.count)
        return change_groups(self, &all, groups, false, error);

    /* Groups that do not fit in memory together are gone through twice: once to see that none refuses. */
    const tr_change *latest = steps[count - 1].change;
    int status = change_in_parts(self, all, groups, latest, true, error);
    if (status != APPLIED)
        return status;
    status = change_in_parts(self, all, groups, latest, false, error);
    return status == REFUSED ? tr_fail(error, TR_DATA, "view %s: %s", self->plan->view->name, self->refusal->shown)
                             : status;
}

static int apply_one(tr_aggregator *self, tr_view_step step, tr_error *error)
{
    TR_TRY(tr_stand_ins_take(&self->stand_ins, &step, self->setup.may_miss_rows, &self->step_arena, error));
    const tr_cause *cause = step.after.failure ? step.after.failure : step.before.failure;
    if (!cause) {
        int status = try_steps(self, &step, 1, NULL, error);
        if (status != REFUSED)
            return status;
        cause = self->refusal;
    }
    /* An old row that the groups never got is nothing to stand in with. */
    if (strcmp(cause->shown, TR_NEVER_ADDED) == 0)
        step.before.count = 0;
    TR_TRY(tr_reject_change(self->setup.host, self->plan->view->name, step.change, cause, error));
    if (step.change->op == TR_DELETE || self->plan->append_only)
        return 0;
    return tr_stand_ins_add(&self->stand_ins, step.change, step.before, &self->step_arena, error);
}

/* Counts the steps at the front that have not failed already, and have no stand-in. */
static int count_plain(tr_aggregator *self, const tr_view_step *steps, size_t limit, size_t *count, tr_error *error)
{
    for (*count = 0; *count < limit && !steps[*count].before.failure && !steps[*count].after.failure; ++*count) {
        int found = tr_stand_ins_find(&self->stand_ins, steps[*count].change, &self->step_arena, error);
        if (found)
            return found < 0 ? -1 : 0;
    }
    return 0;
}

int tr_aggregator_apply(tr_aggregator *self, const tr_view_step *steps, size_t count, const tr_grouping *grouping,
                        tr_error *error)
{
    size_t offered = count;
    TR_TRY(self->emission->admit ? self->emission->admit(self, &steps, &count, error) : 0);
    grouping = count == offered ? grouping : NULL;
    for (size_t done = 0, span = count; done < count;) {
        if (self->arena.size > TR_GROUPS_BUDGET)
            TR_TRY(tr_aggregator_flush(self, steps[done].change, false, error));
        tr_arena_reset(&self->step_arena);
        size_t plain;
        TR_TRY(count_plain(self, &steps[done], TR_MIN(span, count - done), &plain, error));
        int status = plain <= 1 ? apply_one(self, steps[done], error)
                                : try_steps(self, &steps[done], plain, plain == count ? grouping : NULL, error);
        TR_TRY(status);
        done += status == APPLIED ? TR_MAX(plain, 1) : 0;
        span = status == APPLIED ? TR_MIN(span * 2, count) : plain / 2;
    }
    return 0;
}

static int start(tr_aggregator *self, tr_error *error)
{
    const tr_view_plan *plan = self->plan;
    tr_store *store = self->setup.store;
    for (size_t i = 0; i < plan->aggregates.count; i++) {
        const tr_aggregate *aggregate = &plan->aggregates.items[i];
        self->folds |= aggregate->function != NULL;
        self->costly |= tr_aggregate_is_list(aggregate->kind) || aggregate->kind == TR_AGGREGATE_PERCENTILE ||
                        tr_aggregate_keeps_entries(aggregate);
    }
    TR_TRY(tr_grouper_open(&self->grouper, plan, TR_GROUPER_FOLDS, self->setup.host->stop_fd, error));
    TR_TRY(tr_rowset_open(&self->rowset, plan->group_program, TR_EVALUATOR_ROWS, self->setup.host->stop_fd, error));
    TR_TRY(tr_stand_ins_open(&self->stand_ins, plan, store, self->setup.generation, error));
    TR_TRY(self->emission->open ? self->emission->open(self, error) : 0);
    int found = tr_store_has_prefix(store, tr_groups_key(self, TR_KEY_PUT_OFF, (tr_bytes){0}), error);
    TR_TRY(found);
    self->has_put_off = found;
    if (plan->key_count)
        return 0;
    /* An aggregate over the whole table has its one group even with no rows. */
    tr_group *group;
    TR_TRY(tr_groups_load(self, tr_index_key_of("", 0), &group, error));
    group->changed = !group->stored;
    return 0;
}

int tr_aggregator_open(const tr_view_plan *plan, const tr_aggregator_setup *setup, bool silent,
                       tr_aggregator **aggregator, tr_error *error)
{
    tr_aggregator *self = tr_alloc(sizeof *self);
    *self = (tr_aggregator){plan, *setup, silent, .entries = {setup->store},
                            .emission = plan->watermark ? &tr_emit_final : &tr_emit_changes};
    if (start(self, error) < 0) {
        tr_aggregator_close(self);
        return -1;
    }
    *aggregator = self;
    return 0;
}

void tr_aggregator_close(tr_aggregator *self)
{
    if (!self)
        return;
    tr_grouper_close(&self->grouper);
    tr_rowset_close(&self->rowset);
    tr_stand_ins_close(&self->stand_ins);
    if (self->emission->close)
        self->emission->close(self);
    tr_differ_free(&self->differ);
    tr_entries_free(&self->entries);
    tr_arena_free(&self->arena);
    tr_arena_free(&self->scratch);
    tr_arena_free(&self->step_arena);
    tr_index_free(&self->groups);
    tr_index_free(&self->netted);
    free(self->writes.items);
    free(self->changes.items);
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->value);
    tr_buffer_free(&self->packed);
    free(self);
}
