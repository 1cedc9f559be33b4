#include "transform/operators/groups/grouping.h"

#include "core/storage/sort.h"
#include "udf/pack.h"

void tr_folder_clear(tr_folder *self)
{
    self->groups.count = self->owners.count = self->arguments.count = self->retracts.count = 0;
    self->entries = NULL;
}

void tr_folder_add_group(tr_folder *self, size_t owner, tr_bytes state, const tr_bytes *partial)
{
    TR_PUSH(self->groups, (tr_fold_group){state, partial, partial != NULL});
    TR_PUSH(self->owners, owner);
}

void tr_folder_add_step(tr_folder *self, const tr_aggregate *aggregate, const tr_value *arguments, int sign)
{
    for (uint32_t i = 0; i < aggregate->argument_count; i++)
        TR_PUSH(self->arguments, arguments[i]);
    TR_PUSH(self->retracts, sign < 0);
    self->groups.items[self->groups.count - 1].step_count++;
}

int tr_folder_run(tr_folder *self, tr_instance *function, bool with_values, tr_arena *arena, tr_error *error)
{
    tr_fold fold = {self->groups.items,   self->groups.count,   self->arguments.items,
                    self->retracts.items, self->retracts.count, self->entries};
    self->states = TR_NEW(arena, tr_bytes, fold.group_count);
    return tr_function_fold(function, &fold, self->states, with_values ? &self->values : NULL, arena, &self->failures,
                            error);
}

static bool can_start(const tr_aggregate *aggregate)
{
    return aggregate->function->can_merge && !aggregate->distinct;
}

int tr_grouper_open(tr_grouper *self, const tr_view_plan *plan, tr_grouper_use use, int stop_fd, tr_error *error)
{
    *self = (tr_grouper){plan, tr_alloc((plan->aggregates.count + 1) * sizeof *self->functions)};
    for (size_t i = 0; i < plan->aggregates.count; i++) {
        const tr_aggregate *aggregate = &plan->aggregates.items[i];
        if (aggregate->function && (use == TR_GROUPER_FOLDS || (use == TR_GROUPER_STARTS && can_start(aggregate))))
            TR_TRY(tr_function_open(aggregate->function, stop_fd, &self->functions[i], error));
    }
    return 0;
}

void tr_grouper_close(tr_grouper *self)
{
    for (size_t i = 0; self->functions && i < self->plan->aggregates.count; i++)
        tr_function_close(self->functions[i]);
    free(self->functions);
    free(self->folder.groups.items);
    free(self->folder.owners.items);
    free(self->folder.arguments.items);
    free(self->folder.retracts.items);
    free(self->folder.failures.items);
    tr_emitted_free(&self->folder.values);
    tr_index_free(&self->index);
    tr_buffer_free(&self->key);
    tr_arena_free(&self->scratch);
    *self = (tr_grouper){0};
}

static tr_group_share *share_of(tr_grouper *self, const tr_value *record, tr_grouping *grouping, tr_arena *arena)
{
    self->key.length = 0;
    for (uint32_t i = 0; i < self->plan->key_count; i++)
        tr_pack_canonical(&self->key, tr_record_type(self->plan, i), &record[i]);
    tr_index_key key = tr_index_key_of(self->key.data, self->key.length);
    tr_group_share *share = tr_index_find(&self->index, key);
    if (!share) {
        key.bytes = tr_arena_copy(arena, key.bytes, key.length);
        share = &grouping->shares[grouping->count++];
        *share = (tr_group_share){key};
        tr_index_add(&self->index, &share->key);
    }
    return share;
}

static void order_shares(tr_grouping *grouping, tr_arena *scratch, tr_arena *arena)
{
    tr_sorted_key *keys = tr_arena_take(scratch, grouping->count * sizeof *keys);
    for (uint32_t i = 0; i < grouping->count; i++)
        keys[i] = (tr_sorted_key){grouping->shares[i].key.bytes, grouping->shares[i].key.length, i};
    tr_sort_keys(keys, grouping->count);
    tr_group_share *ordered = tr_arena_take(arena, grouping->count * sizeof *ordered);
    for (size_t i = 0; i < grouping->count; i++)
        ordered[i] = grouping->shares[keys[i].number];
    grouping->shares = ordered;
}

tr_grouping tr_grouper_sort(tr_grouper *self, const tr_view_step *steps, size_t count, tr_arena *arena)
{
    size_t total = 0, width = self->plan->record.count;
    for (size_t i = 0; i < count; i++)
        total += (size_t)steps[i].before.count + steps[i].after.count;
    tr_arena_reset(&self->scratch);
    tr_grouping grouping = {tr_arena_take(&self->scratch, total * sizeof(tr_group_share))};
    struct {
        tr_signed_record record;
        tr_group_share *share;
    } *found = tr_arena_take(&self->scratch, total * sizeof *found), *next = found;

    tr_index_clear(&self->index);
    for (size_t i = 0; i < count * 2; i++) {
        const tr_records *records = i % 2 ? &steps[i / 2].after : &steps[i / 2].before;
        for (size_t j = 0; j < records->count; j++, next++) {
            next->record = (tr_signed_record){&records->cells[j * width], i % 2 ? 1 : -1};
            next->share = share_of(self, next->record.cells, &grouping, arena);
            next->share->count++;
            next->share->net += next->record.sign;
        }
    }
    tr_signed_record *sorted = tr_arena_take(arena, total * sizeof *sorted);
    for (tr_group_share *share = grouping.shares; share < grouping.shares + grouping.count; share++) {
        share->records = sorted;
        sorted += share->count;
        share->count = 0;
    }
    for (next = found; next < found + total; next++)
        next->share->records[next->share->count++] = next->record;
    order_shares(&grouping, &self->scratch, arena);
    return grouping;
}

int tr_grouper_start(tr_grouper *self, tr_grouping *grouping, tr_arena *arena, tr_error *error)
{
    tr_folder *folder = &self->folder;
    for (size_t a = 0; a < self->plan->aggregates.count; a++) {
        const tr_aggregate *aggregate = &self->plan->aggregates.items[a];
        if (!self->functions[a])
            continue;
        tr_folder_clear(folder);
        for (size_t i = 0; i < grouping->count; i++) {
            const tr_group_share *share = &grouping->shares[i];
            /* Merging one row would save the writer nothing. */
            if (share->count < 2 || share->net != share->count)
                continue;
            tr_folder_add_group(folder, i, (tr_bytes){0}, NULL);
            for (uint32_t j = 0; j < share->count; j++) {
                const tr_value *arguments = tr_aggregate_arguments(aggregate, share->records[j].cells);
                if (arguments)
                    tr_folder_add_step(folder, aggregate, arguments, 1);
            }
        }
        TR_TRY(tr_folder_run(folder, self->functions[a], false, arena, error));
        /* The writer takes these groups' rows one by one, and so finds the culprit. */
        for (size_t i = 0; i < folder->failures.count; i++)
            folder->states[folder->failures.items[i].index].data = NULL;
        for (size_t i = 0; i < folder->owners.count; i++) {
            tr_group_share *share = &grouping->shares[folder->owners.items[i]];
            if (!share->partials)
                share->partials = TR_NEW(arena, tr_bytes, self->plan->aggregates.count);
            share->partials[a] = folder->states[i];
        }
    }
    return 0;
}
