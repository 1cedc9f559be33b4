/*
 * The changes that meet a copy. Whether one is wanted depends on the range that its key is in, and only the server
 * knows the order of keys. So it goes into the batch on probation, and one query decides about them all.
 */
#include "connectors/common/snapshot/internal.h"
#include "core/types/text.h"

/* Where a row is, for one change. */
typedef enum {
    NOWHERE, /* there is no such row, or the copy has the change or will have it */
    LACKING, /* in a range that was read before the change */
    UNREAD,  /* beyond the ranges, and the change is wanted all the same */
} place;

/* The ranges that have rows. That of a held copy counts from the start. */
static size_t count_ranges(const tr_copy *copy)
{
    const tr_copy_progress *progress = &copy->progress;
    bool unfinished = progress->state == TR_TABLE_COPYING && !copy->held;
    return progress->ranges.count - (unfinished && progress->ranges.count && !tr_last_range(progress)->last_key);
}

/* Later ranges were read later, so those that saw a transaction are the last few. */
static size_t count_lacking(tr_copier *copier, const tr_copy *copy)
{
    size_t lacking = 0, count = count_ranges(copy);
    while (lacking < count && !copier->reader->saw_transaction(copier, &copy->progress.ranges.items[lacking]))
        lacking++;
    return lacking;
}

static bool sends_unread(const tr_copy *copy)
{
    return copy->progress.state == TR_TABLE_COPYING && copy->progress.again &&
           (copy->orders.every_change || copy->orders.spares) && !copy->held && count_ranges(copy);
}

bool tr_copy_ranges_lack_transaction(tr_copier *copier, tr_copy *copy)
{
    size_t lacking = count_lacking(copier, copy);
    bool leaves_out = lacking < count_ranges(copy) || (copy->progress.state == TR_TABLE_COPYING && !sends_unread(copy));
    if (leaves_out && copy->orders.spares) {
        tr_change *gap = tr_batch_add(copier->feed->batch, TR_GAP, copy->name);
        gap->flags = TR_GAP_MISSED;
        gap->reason = "a view that passed over its copy lacks a change";
        copy->orders.spares = false;
    }
    return lacking || sends_unread(copy);
}

bool tr_copy_is_cut_by_truncate(tr_copier *copier, const tr_copy *copy)
{
    return tr_copy_is_under_way(copy) ||
           (copy->progress.ranges.count && count_lacking(copier, copy) < count_ranges(copy));
}

void tr_copy_put_on_probation(tr_copier *copier, tr_copy *copy)
{
    tr_batch *batch = copier->feed->batch;
    const tr_range *ranges = copy->progress.ranges.items;
    size_t change = batch->changes.count - 1, lacking = count_lacking(copier, copy), count = count_ranges(copy);
    size_t width = batch->changes.items[change].table->key.count;
    tr_probation probation = {change, copy, copy->held, .sends_unread = sends_unread(copy)};
    if (!copy->held && lacking && !ranges[lacking - 1].last_key)
        return;
    if (!copy->held && lacking)
        probation.lacking_to = tr_range_key_parts(ranges[lacking - 1].last_key, width, &batch->arena);
    if (probation.sends_unread && lacking < count)
        probation.read_to = tr_range_key_parts(ranges[count - 1].last_key, width, &batch->arena);
    TR_PUSH(copier->probations, probation);
}

/* A cell of the key that an update leaves out is that of its other row. */
static const char *const *key_of(const tr_table *table, const tr_value *row, const tr_value *other, tr_arena *arena)
{
    const char **key = TR_NEW(arena, const char *, table->key.count);
    TR_AUTO(tr_buffer) text = {0};
    for (uint32_t i = 0; i < table->key.count; i++) {
        uint32_t column = table->key.items[i];
        const tr_value *cell = row[column].state == TR_ABSENT && other ? &other[column] : &row[column];
        if (cell->state == TR_NULL || cell->state == TR_ABSENT)
            continue;
        text.length = 0;
        tr_text_print(&text, table->columns[column].type, cell);
        key[i] = tr_arena_copy(arena, text.data, text.length);
    }
    return key;
}

static void add_tests(const tr_probation *probation, const tr_change *change, tr_arena *arena, tr_key_test **next)
{
    const tr_value *rows[] = {change->before, change->after};
    const char *const *bounds[] = {probation->lacking_to, probation->read_to};
    for (size_t side = 0; side < TR_COUNT(rows); side++)
        for (size_t i = 0; rows[side] && i < TR_COUNT(bounds); i++)
            if (bounds[i])
                *(*next)++ = (tr_key_test){probation->copy, change->table,
                                           key_of(change->table, rows[side], rows[!side], arena), bounds[i]};
}

static place take_answers(const tr_probation *probation, const tr_value *row, const tr_key_test **next)
{
    bool lacking = row && probation->lacking_to && (*next)++->within;
    bool read = row && probation->read_to && (*next)++->within;
    return lacking ? LACKING : row && probation->sends_unread && !read ? UNREAD : NOWHERE;
}

static void add_placed(tr_batch *batch, tr_change change, place where)
{
    change.flags |= where == UNREAD ? TR_AHEAD_OF_SNAPSHOT : 0;
    if (where != NOWHERE)
        TR_PUSH(batch->changes, change);
}

/* An update may move a row from one place to another, and is then a delete in the first and an insert in the second. */
static void add_judged(tr_batch *batch, tr_change change, place old, place new)
{
    if (!change.before || !change.after || old == new) {
        add_placed(batch, change, change.after ? new : old);
        return;
    }
    tr_change removal = change;
    removal.op = TR_DELETE;
    removal.after = change.before = NULL;
    change.op = tr_row_has_absent(change.table, change.after) ? TR_UPDATE : TR_INSERT;
    add_placed(batch, removal, old);
    add_placed(batch, change, new);
}

int tr_copier_sift(tr_copier *copier, tr_error *error)
{
    enum { MOST_TESTS = 4 };
    size_t count = copier->probations.count;
    if (!count)
        return 0;
    tr_batch *batch = copier->feed->batch;
    const tr_probation *probation = copier->probations.items, *end = probation + count;
    TR_AUTO(tr_arena) arena = {0};
    tr_key_test *tests = TR_NEW(&arena, tr_key_test, MOST_TESTS * count), *last = tests;
    for (const tr_probation *each = probation; each < end; each++)
        add_tests(each, &batch->changes.items[each->change], &arena, &last);
    if (last > tests && copier->reader->compare_keys(copier, tests, (size_t)(last - tests), error) < 0)
        return tr_wrap(error, "comparing keys with those that a copy has reached");

    size_t change_count = batch->changes.count;
    const tr_change *changes =
        (const void *)tr_arena_copy(&arena, batch->changes.items, change_count * sizeof *changes);
    const tr_key_test *answer = tests;
    batch->changes.count = copier->probations.count = 0;
    for (size_t i = 0; i < change_count; i++) {
        if (probation == end || probation->change != i) {
            TR_PUSH(batch->changes, changes[i]);
            continue;
        }
        if (probation->aside && probation->copy->held)
            TR_TRY(tr_spool_add(&probation->copy->aside, copier->host->state_directory, &changes[i], error));
        place old = take_answers(probation, changes[i].before, &answer);
        add_judged(batch, changes[i], old, take_answers(probation, changes[i].after, &answer));
        probation++;
    }
    return 0;
}
