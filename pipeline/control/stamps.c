#include "pipeline/control/stamps.h"

#include <strings.h>

static const tr_type instant = {TR_TIMESTAMP_LTZ, 6}, word = {TR_STRING}, number = {TR_BIGINT};

static const struct {
    uint32_t count;
    tr_column columns[3];
} stamps[] = {
    [TR_KEEPS_DELETED] = {1, {{"_deleted_at", &instant}}},
    [TR_KEEPS_VERSIONS] = {2, {{"_valid_from", &instant, true, true}, {"_valid_to", &instant}}},
    [TR_KEEPS_CHANGES] = {3,
                          {{"_op", &word, true}, {"_commit_time", &instant, true}, {"_position", &number, true, true}}},
};

static tr_column_set with_column(tr_column_set set, uint32_t column, tr_arena *arena)
{
    uint32_t *items = TR_NEW(arena, uint32_t, set.count + 1);
    for (uint32_t i = 0; i < set.count; i++)
        items[i] = set.items[i];
    items[set.count] = column;
    return (tr_column_set){items, set.count + 1};
}

const tr_table *tr_stamped_shape(const tr_table *shape, tr_keeping keeping, tr_arena *arena)
{
    if (!shape || keeping == TR_KEEPS_CURRENT)
        return shape;
    uint32_t own = shape->column_count;
    tr_table *table = TR_NEW(arena, tr_table, 1);
    *table = *shape;
    table->column_count += stamps[keeping].count;
    tr_column *columns = TR_NEW(arena, tr_column, table->column_count);
    table->columns = memcpy(columns, shape->columns, own * sizeof *columns);
    memcpy(columns + own, stamps[keeping].columns, stamps[keeping].count * sizeof *columns);
    /* A row is marked by its key alone. The row for a TRUNCATE has no values at all. */
    for (uint32_t i = 0; i < own; i++) {
        columns[i].may_be_absent = keeping != TR_KEEPS_CHANGES && shape->key.count && !tr_column_set_has(shape->key, i);
        columns[i].not_null &= keeping != TR_KEEPS_CHANGES;
    }
    table->key_deferrable = table->partial_needs_row = false;
    table->append_only = keeping == TR_KEEPS_CHANGES;
    table->message_key.count = 0;
    if (keeping == TR_KEEPS_VERSIONS)
        table->key = with_column(shape->key, own + TR_VALID_FROM, arena);
    if (keeping == TR_KEEPS_CHANGES) {
        table->key = with_column((tr_column_set){0}, own + TR_CHANGE_POSITION, arena);
        table->partition_key.count = 0;
    }
    return table;
}

const char *tr_stamp_of_ending(tr_keeping keeping)
{
    if (keeping == TR_KEEPS_DELETED)
        return stamps[keeping].columns[TR_DELETED_AT].name;
    return keeping == TR_KEEPS_VERSIONS ? stamps[keeping].columns[TR_VALID_TO].name : NULL;
}

static tr_keeping in_effect(const tr_definition *definition, tr_keeping wanted)
{
    return definition->sink->holds_rows && !definition->only_mirrors ? wanted : TR_KEEPS_CURRENT;
}

void tr_stamps_choose(const tr_definition *definition, tr_keeping wanted, tr_result *result)
{
    result->keeping = in_effect(definition, wanted);
    if (result->keeping != TR_KEEPS_CURRENT)
        result->mode = TR_SOFT_DELETE;
}

tr_keeping tr_stamps_of_view(const tr_definition *definition, const tr_view_entry *entry)
{
    return in_effect(definition, entry->keeping);
}

int tr_stamps_check(const tr_table *table, tr_keeping keeping, bool merged, tr_error *error)
{
    for (uint32_t i = 0; i < stamps[keeping].count; i++)
        for (uint32_t column = 0; column < table->column_count; column++)
            if (strcasecmp(table->columns[column].name, stamps[keeping].columns[i].name) == 0)
                return tr_fail(error, TR_CONFIG,
                               "write-mode %s adds a column %s, and %s has one of that name; rename that one in a "
                               "projection, or leave it out",
                               tr_keeping_names[keeping], stamps[keeping].columns[i].name, table->full_name);
    if (keeping == TR_KEEPS_VERSIONS && !table->key.count)
        return tr_fail(error, TR_CONFIG,
                       "write-mode history needs a key, to tell which row a version belongs to, and %s has none; give "
                       "it primary-keys, or use write-mode append",
                       table->full_name);
    if (tr_keeping_needs_ledger(keeping) && merged && !table->origin.count)
        return tr_fail(error, TR_CONFIG,
                       "%s shares its sink table with others, and write-mode %s must know which rows are its own; "
                       "project `__table_name__ AS origin` for each of them",
                       table->full_name, tr_keeping_names[keeping]);
    return 0;
}

static bool changes_key(const tr_flow *flow, tr_keeping keeping)
{
    return flow->target->shape && flow->target->keeping == TR_KEEPS_CURRENT && tr_keeping_needs_ledger(keeping);
}

void tr_stamps_note_edit(tr_flow *flow, tr_keeping keeping)
{
    flow->discards |= changes_key(flow, keeping) && flow->written && !tr_flow_keeps_rows(flow);
}

int tr_stamps_review_edit(const tr_flow *flow, tr_keeping keeping, bool snapshot_follows, tr_error *error)
{
    const tr_sink_table *target = flow->target;
    bool merged = tr_sink_table_is_merged(target);
    if (!target->shape || target->keeping == keeping || (flow->discards && snapshot_follows && !merged) ||
        (target->keeping == TR_KEEPS_CURRENT && keeping == TR_KEEPS_DELETED))
        return 0;
    return tr_fail(error, TR_CONFIG,
                   "%s has write-mode %s, but the rows of %s at the sink were written as %s; route it to a new sink "
                   "table%s",
                   flow->input->name->full_name, tr_keeping_names[keeping], target->name->full_name,
                   tr_keeping_names[target->keeping],
                   merged ? "" : ", or run `tailrace resnapshot --replace`, which replaces all those rows");
}
