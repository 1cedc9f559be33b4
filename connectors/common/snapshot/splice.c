/*
 * The changes that meet a copy. Whether one is wanted depends on the range that its key is in, and only the server
 * knows the order of keys. So it goes into the batch on probation, and one query decides about them all.
 */
#include "connectors/common/snapshot/internal.h"
#include "core/types/text.h"

/* Where a row is, for one change. */
typedef struct {
    enum {
        NOWHERE, /* there is no such row, or the copy has the change or will have it */
        LACKING, /* in a range that was read before the change */
        UNREAD,  /* beyond the ranges, and the change is wanted all the same */
        HELD,    /* still to come from a held copy, which lacks the change */
    } kind;
    uint32_t queue; /* if held */
} place;

/* The questions of one batch for the server, in the order of its changes. */
typedef struct {
    tr_key_test *keys;
    tr_bucket_test *buckets;
} tests;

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
           (copy->orders.every_change || copy->orders.spares) && !copy->held && !copy->progress.in_buckets &&
           count_ranges(copy);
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
    tr_probation probation = {change,
                              copy,
                              copy->held && lacking == count,
                              copy->holds,
                              copy->progress.in_buckets,
                              .sends_unread = sends_unread(copy)};
    /* The range that is being read may have no rows yet. Any other that has no last key reaches to the end. */
    lacking -= probation.aside && lacking && !ranges[lacking - 1].last_key;
    if (lacking && !ranges[lacking - 1].last_key)
        return;
    if (lacking && probation.in_buckets)
        probation.lacking_buckets = tr_buckets_up_to(&ranges[lacking - 1]);
    else if (lacking)
        probation.lacking_to = tr_range_key_parts(ranges[lacking - 1].last_key, width, &batch->arena);
    if (probation.sends_unread && lacking < count)
        probation.read_to = tr_range_key_parts(ranges[count - 1].last_key, width, &batch->arena);
    TR_PUSH(copier->probations, probation);
}

/* A cell that an update leaves out is that of its other row. */
static const char *text_of(const tr_table *table, uint32_t column, const tr_value *row, const tr_value *other,
                           tr_arena *arena)
{
    const tr_value *cell = row[column].state == TR_ABSENT && other ? &other[column] : &row[column];
    if (cell->state == TR_NULL || cell->state == TR_ABSENT)
        return NULL;
    TR_AUTO(tr_buffer) text = {0};
    tr_text_print(&text, table->columns[column].type, cell);
    return tr_arena_string(arena, tr_buffer_string(&text));
}

static void add_tests(const tr_probation *probation, const tr_table *table, const tr_value *row, const tr_value *other,
                      tr_arena *arena, tests *next)
{
    if (!row)
        return;
    if (probation->in_buckets) {
        const char **cells = TR_NEW(arena, const char *, table->column_count);
        for (uint32_t i = 0; i < table->column_count; i++)
            cells[i] = text_of(table, i, row, other, arena);
        *next->buckets++ = (tr_bucket_test){table, cells};
    }
    const char *const *bounds[] = {probation->lacking_to, probation->read_to};
    for (size_t bound = 0; bound < TR_COUNT(bounds); bound++) {
        if (!bounds[bound])
            continue;
        const char **key = TR_NEW(arena, const char *, table->key.count);
        for (uint32_t i = 0; i < table->key.count; i++)
            key[i] = text_of(table, table->key.items[i], row, other, arena);
        *next->keys++ = (tr_key_test){probation->copy, table, key, bounds[bound]};
    }
}

static place take_answers(const tr_probation *probation, const tr_value *row, tests *next)
{
    if (!row)
        return (place){NOWHERE};
    uint32_t bucket = probation->in_buckets ? next->buckets++->bucket : 0;
    bool lacking = probation->lacking_to ? next->keys++->within : bucket < probation->lacking_buckets;
    bool read = probation->read_to && next->keys++->within;
    if (lacking)
        return (place){LACKING};
    if (probation->aside && probation->holds == probation->copy->holds)
        return (place){HELD, bucket};
    return (place){probation->sends_unread && !read ? UNREAD : NOWHERE};
}

static int add_placed(tr_copier *copier, tr_copy *copy, tr_change change, place where, tr_error *error)
{
    if (where.kind == HELD)
        return tr_spool_add(&copy->aside, where.queue, copier->host->state_directory, &change, error);
    change.flags |= where.kind == UNREAD ? TR_AHEAD_OF_SNAPSHOT : 0;
    if (where.kind != NOWHERE)
        TR_PUSH(copier->feed->batch->changes, change);
    return 0;
}

/* An update may move a row from one place to another, and is then a delete in the first and an insert in the second. */
static int add_judged(tr_copier *copier, const tr_probation *probation, tr_change change, tests *answers,
                      tr_error *error)
{
    place old = take_answers(probation, change.before, answers), new = take_answers(probation, change.after, answers);
    if (!change.before || !change.after || (old.kind == new.kind &&old.queue == new.queue))
        return add_placed(copier, probation->copy, change, change.after ? new : old, error);
    tr_change removal = change;
    removal.op = TR_DELETE;
    removal.after = change.before = NULL;
    change.op = tr_row_has_absent(change.table, change.after) ? TR_UPDATE : TR_INSERT;
    TR_TRY(add_placed(copier, probation->copy, removal, old, error));
    return add_placed(copier, probation->copy, change, new, error);
}

static int ask_server(tr_copier *copier, tr_arena *arena, tests *all, tr_error *error)
{
    enum { SIDES = 2, BOUNDS = 2 };
    size_t count = copier->probations.count;
    tests end = *all =
        (tests){TR_NEW(arena, tr_key_test, count * SIDES * BOUNDS), TR_NEW(arena, tr_bucket_test, count * SIDES)};
    for (size_t i = 0; i < count; i++) {
        const tr_probation *probation = &copier->probations.items[i];
        const tr_change *change = &copier->feed->batch->changes.items[probation->change];
        add_tests(probation, change->table, change->before, change->after, arena, &end);
        add_tests(probation, change->table, change->after, change->before, arena, &end);
    }
    size_t keys = (size_t)(end.keys - all->keys), buckets = (size_t)(end.buckets - all->buckets);
    if ((keys && copier->reader->compare_keys(copier, all->keys, keys, error) < 0) ||
        (buckets && copier->reader->find_buckets(copier, all->buckets, buckets, error) < 0))
        return tr_wrap(error, "comparing keys with those that a copy has reached");
    return 0;
}

int tr_copier_sift(tr_copier *copier, tr_error *error)
{
    if (!copier->probations.count)
        return 0;
    tr_batch *batch = copier->feed->batch;
    const tr_probation *probation = copier->probations.items, *end = probation + copier->probations.count;
    TR_AUTO(tr_arena) arena = {0};
    tests answers;
    TR_TRY(ask_server(copier, &arena, &answers, error));

    size_t count = batch->changes.count;
    const tr_change *changes = (const void *)tr_arena_copy(&arena, batch->changes.items, count * sizeof *changes);
    batch->changes.count = copier->probations.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (probation < end && probation->change == i)
            TR_TRY(add_judged(copier, probation++, changes[i], &answers, error));
        else
            TR_PUSH(batch->changes, changes[i]);
    }
    return 0;
}
