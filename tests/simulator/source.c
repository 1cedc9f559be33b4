/*
 * Only `sync` ends a batch as a boundary, so the dice decide every commit. The catalog is the world as it is now. The
 * stream may be behind it, and shows a table's columns only with a change of its rows.
 */
#include "tests/simulator/source.h"

#include <stdio.h>

#include "connectors/common/snapshot/copier.h"
#include "tests/simulator/dice.h"
#include "tests/simulator/file.h"
#include "tests/simulator/sink.h"
#include "tests/simulator/steps.h"
#include "tests/simulator/story.h"

bool (*source_meanwhile)(bool amid_copy);

enum { NO_KEY = -1, MOST_TURNS = 4000 };

/* What the checkpoint has of a table, besides its copy. It is all numbers, and is stored as a list of them. */
typedef struct {
    int version, append_only;
    int rewrites, removals; /* those of the world's that the pipeline has been told of */
} progress;

/* The table that has one name. */
typedef struct {
    tr_copy copy;
    int name;
    bool known, snapshot_due;
    progress progress;
    int held_as, due, due_version;
    const tr_table *declared;
    role roles[ROLES];
    const bool *whole, *tested;

    /* The chunk being read, and the table as its snapshot has it. */
    tr_copy_chunk chunk;
    table seen;
    int rows_taken;
} tracked;

typedef struct {
    tr_copier copier;
    tr_feed *feed;
    tr_error *error;
    tracked tables[NAMES];
    int position;
    int hold_until; /* nothing commits before the stream is here */
    bool review_due;
} reader;

typedef struct {
    tr_source base;
    const tr_host *host;
} source_with_host;

static tr_table_state state_of(const tracked *t)
{
    return t->copy.progress.state;
}

#define EACH_TRACKED(t, self)                                                                                          \
    for (tracked *t = (self)->tables; t < (self)->tables + NAMES; t++)                                                 \
        if (t->known)

static int log_end(void)
{
    return (int)world.log.count;
}

static const version *version_at(int index)
{
    return &world.versions.items[index];
}

static bool is_selected(int name)
{
    return file.tables[name].exclusion != EXCLUDED_AT_SOURCE;
}

/* The version that the catalog has under this name, or -1. */
static int cataloged(int name)
{
    int index = world_named(name);
    return index >= 0 && is_selected(name) ? world.tables[index].version : -1;
}

static tr_table *describe_present(int index, tr_arena *arena)
{
    role roles[ROLES];
    int name = version_of(index)->name;
    tr_table *described = world_describe(version_of(index), name, arena, roles);
    described->selection = is_selected(name) ? TR_MATCHED : TR_EXCLUDED;
    described->append_only = file.tables[name].mode == TR_APPEND_ONLY;
    return described;
}

static void save(reader *self, tracked *t)
{
    TR_AUTO(tr_buffer) numbers = {0};
    TR_AUTO(char) *key = tr_format("table:%d", t->name);
    for (size_t i = 0; i < sizeof t->progress / sizeof(int); i++)
        tr_buffer_printf(&numbers, "%d ", ((const int *)&t->progress)[i]);
    tr_batch_record(self->feed->batch, key, tr_buffer_string(&numbers));
    if (!t->copy.record_key)
        t->copy.record_key = tr_format("copy:%d", t->name);
    tr_copy_save(&self->copier, &t->copy);
}

static tr_table *name_of(reader *self, int name)
{
    tr_table *named = TR_NEW(self->feed->arena, tr_table, 1);
    tr_table_set_name(named, self->feed->arena, NULL, "public", tr_arena_format(self->feed->arena, "t%d", name));
    return named;
}

static int load(reader *self, const tr_checkpoint *committed)
{
    for (int name = 0; name < NAMES; name++) {
        TR_AUTO(char) *key = tr_format("table:%d", name);
        char *numbers = (char *)tr_checkpoint_get(committed, key);
        tracked *t = &self->tables[name];
        *t = (tracked){{name_of(self, name)}, name, numbers != NULL, .progress.version = -1, .held_as = -1};
        if (!numbers)
            continue;
        for (size_t i = 0; i < sizeof t->progress / sizeof(int); i++)
            ((int *)&t->progress)[i] = (int)strtol(numbers, &numbers, 10);
        t->copy.record_key = tr_format("copy:%d", name);
        TR_TRY(tr_copy_progress_read(committed, t->copy.record_key, &t->copy.progress, self->error));
    }
    const char *position = tr_checkpoint_get(committed, "position");
    self->position = position ? (int)strtol(position, NULL, 10) : log_end();
    self->copier.loading = tr_checkpoint_get(committed, TR_CHECKPOINT_LOADING);
    return 0;
}

static int send(reader *self)
{
    TR_TRY(tr_copier_sift(&self->copier, self->error));
    return self->feed->send(self->feed, self->error);
}

static int commit(reader *self)
{
    if (self->position < self->hold_until)
        return send(self);
    TR_TRY(tr_copier_sift(&self->copier, self->error));
    TR_AUTO(char) *position = tr_format("%d", self->position);
    tr_batch_record(self->feed->batch, "position", position);
    return self->feed->sync(self->feed, self->error);
}

static tr_change *add_event(reader *self, const tracked *t, tr_op op, int flags)
{
    tr_table *name = name_of(self, t->name);
    name->append_only = t->progress.append_only;
    tr_change *event = tr_batch_add(self->feed->batch, op, name);
    event->flags = (uint8_t)flags;
    return event;
}

static void report_gap(reader *self, const tracked *t, int flags, const char *reason)
{
    tell_detail("source: gap in t%d: %s", t->name, reason);
    add_event(self, t, TR_GAP, flags)->reason = reason;
    self->review_due = true;
}

static void set_state(reader *self, tracked *t, tr_table_state state)
{
    t->due = 0;
    t->snapshot_due = false;
    tr_copy_set_state(&self->copier, &t->copy, state);
}

static void suspend(reader *self, tracked *t, const char *reason)
{
    history.cut_copies[t->name] |= tr_copy_is_under_way(&t->copy);
    if (reason && t->copy.progress.delivered)
        report_gap(self, t, 0, reason);
    set_state(self, t, TR_TABLE_WAITING);
}

static int obey(reader *self, tracked *t)
{
    TR_AUTO(char) *name = tr_format("public.t%d", t->name);
    while (self->feed->has_events(self->feed))
        TR_TRY(send(self));
    bool known = t->copy.orders.snapshot;
    TR_TRY(self->feed->orders(self->feed, name, &t->copy.orders, self->error));
    if (!t->copy.orders.snapshot || state_of(t) == TR_TABLE_WAITING || state_of(t) == TR_TABLE_GONE)
        return 0;
    if (state_of(t) != TR_TABLE_LIVE || (t->copy.orders.at_once && !t->copy.orders.every_change))
        suspend(self, t, NULL);
    else
        self->review_due |= !known;
    return 0;
}

static void adopt(tracked *t, int index)
{
    t->progress.version = index;
    t->declared = NULL;
}

typedef enum { FOR_CHANGES, FOR_SNAPSHOT, FOR_DROP } purpose;

/* Returns 0 if the pipeline refuses the version. */
static int declare(reader *self, tracked *t, purpose why)
{
    if (t->declared)
        return 1;
    const version *v = version_at(t->progress.version);
    int itself = world_with_id(v->id), namesake = cataloged(t->name);
    tr_table *described = world_describe(v, t->name, self->feed->arena, t->roles);
    described->append_only = t->progress.append_only;
    ((tr_column *)described->columns)->is_bounded = with(WITH_BOUNDS) && v->partition_count && !described->append_only;
    bool is_present = itself >= 0 && is_selected(version_of(itself)->name);
    tr_declaration declaration = {
        described,
        .tells_present = true,
        .present = is_present ? describe_present(itself, self->feed->arena) : NULL,
        .outdated = why == FOR_DROP || (namesake >= 0 && namesake != t->progress.version),
        .snapshot_follows = why == FOR_SNAPSHOT,
    };
    TR_TRY(self->feed->declare(self->feed, &declaration, self->error));
    tell_detail("source: t%d is table %d in version %d%s", t->name, (int)v->id, t->progress.version,
                declaration.refused ? ", refused" : "");
    if (declaration.refused)
        return 0;
    t->declared = declaration.table;
    t->whole = declaration.whole;
    t->tested = declaration.tested;
    save(self, t);
    return 1;
}

static int declare_live(reader *self, tracked *t)
{
    if (t->declared)
        return 0;
    bool under_way = tr_copy_is_under_way(&t->copy);
    int taken = declare(self, t, under_way ? FOR_SNAPSHOT : FOR_CHANGES);
    TR_TRY(taken);
    if (!taken) {
        suspend(self, t, NULL);
        return 0;
    }
    return under_way ? tr_copy_rejoin(&self->copier, &t->copy, t->declared, self->error) : obey(self, t);
}

/* Keeping the tables in line with the catalog */

static int begin_tables(reader *self)
{
    EACH_TRACKED(t, self)
    {
        if (state_of(t) == TR_TABLE_GONE)
            continue;
        if (!is_selected(t->name)) {
            add_event(self, t, TR_DROP_TABLE, TR_DROP_DESELECTED);
            set_state(self, t, TR_TABLE_GONE);
        } else if (cataloged(t->name) >= 0 &&
                   t->progress.append_only != (file.tables[t->name].mode == TR_APPEND_ONLY)) {
            suspend(self, t, "tables.append-only was edited");
        }
        TR_TRY(obey(self, t));
    }
    EACH_TRACKED(t, self)
    {
        int taken = state_of(t) == TR_TABLE_LIVE && cataloged(t->name) == t->progress.version
                        ? declare(self, t, FOR_CHANGES)
                        : 1;
        TR_TRY(taken);
        if (!taken)
            suspend(self, t, NULL);
    }
    return 0;
}

static int review_table(reader *self, tracked *t)
{
    int present = cataloged(t->name);
    if ((state_of(t) == TR_TABLE_GONE && present >= 0) || (state_of(t) == TR_TABLE_COPYING && present < 0))
        set_state(self, t, TR_TABLE_WAITING);
    if (state_of(t) == TR_TABLE_GONE)
        return 0;
    if (present < 0 && t->progress.version < 0) {
        add_event(self, t, TR_DROP_TABLE, 0);
        set_state(self, t, TR_TABLE_GONE);
    }
    if (t->held_as != present)
        t->held_as = -1;
    TR_TRY(obey(self, t));
    bool compared = t->progress.version >= 0 && (present < 0 || (state_of(t) == TR_TABLE_LIVE && !t->snapshot_due));
    bool agrees = present == t->progress.version && !t->copy.orders.snapshot &&
                  (present < 0 || version_at(present)->removals == t->progress.removals);
    if (!compared || agrees) {
        t->due = 0;
    } else if (!t->due || t->due_version != present) {
        t->due = log_end();
        t->due_version = present;
    }
    return 0;
}

static int review(reader *self)
{
    for (int name = 0; name < NAMES; name++) {
        int index = world_named(name);
        if (index >= 0 && !is_selected(name))
            TR_TRY(self->feed->declare(self->feed, &(tr_declaration){describe_present(index, self->feed->arena)},
                                       self->error));
        self->tables[name].known |= cataloged(name) >= 0;
    }
    EACH_TRACKED(t, self)
    TR_TRY(review_table(self, t));
    self->review_due = false;
    return 0;
}

static const tr_provenance *provenance_of(reader *self)
{
    int commit = self->position;
    while (world.log.items[commit].kind != COMMITTED)
        commit++;
    tr_provenance *made = TR_NEW(&self->feed->batch->arena, tr_provenance, 1);
    made->time_us = (with(WITH_SETTINGS) ? 1 : 5) * INT64_C(1000000000000000) + commit / 3 * INT64_C(1000);
    made->transaction = (uint64_t)commit;
    return made;
}

/* Gives the gap that was just reported its bounds: of the truncation at the stream's position, or of the partitions
 * that went up to version `now`. */
static void add_bounds(reader *self, const tracked *t, const version *now)
{
    tr_batch *batch = self->feed->batch;
    const tr_bounds *bounds = NULL;
    for (const lost_row *gone = world.lost.items; gone < world.lost.items + world.lost.count; gone++) {
        const version *v = version_at(gone->version);
        if (v->id != version_at(t->progress.version)->id || gone->truncated != !now ||
            (now ? v->removals <= t->progress.removals || v->removals > now->removals
                 : gone->position != self->position))
            continue;
        if (world_id_is_reused(gone))
            return;
        tr_bounds *one = TR_NEW(&batch->arena, tr_bounds, 1);
        *one = (tr_bounds){.equal = tr_arena_format(&batch->arena, "%d", gone->id), .next = bounds};
        bounds = one;
    }
    tr_provenance *made = TR_NEW(&batch->arena, tr_provenance, 1);
    *made = now ? *made : *provenance_of(self);
    made->removed = bounds;
    batch->changes.items[batch->changes.count - 1].provenance = made;
}

static int report_removal(reader *self, tracked *t, const version *now)
{
    int declared = with(WITH_BOUNDS) && !t->progress.append_only ? declare(self, t, FOR_CHANGES) : 0;
    TR_TRY(declared);
    report_gap(self, t, TR_GAP_REMOVED | (now ? 0 : TR_GAP_TRUNCATED),
               now ? "a partition was detached or dropped" : "a partition was truncated");
    if (declared)
        add_bounds(self, t, now);
    return 0;
}

static int reconcile_table(reader *self, tracked *t)
{
    int present = cataloged(t->name);
    t->due = 0;
    if (present < 0) {
        if (state_of(t) == TR_TABLE_LIVE)
            TR_TRY(declare(self, t, FOR_DROP));
        tell_detail("source: t%d is gone", t->name);
        int itself = world_with_id(version_at(t->progress.version)->id);
        bool renamed = itself >= 0 && is_selected(version_of(itself)->name);
        add_event(self, t, TR_DROP_TABLE, 0)->new_name = renamed ? name_of(self, version_of(itself)->name) : NULL;
        t->declared = NULL;
        set_state(self, t, TR_TABLE_GONE);
        return 0;
    }
    const version *v = version_at(present);
    if (v->id != version_at(t->progress.version)->id)
        report_gap(self, t, 0, "another table has taken its name");
    else if (v->rewrites != t->progress.rewrites)
        report_gap(self, t, 0, "it was rewritten, or a partition was attached");
    else if (v->removals != t->progress.removals)
        TR_TRY(report_removal(self, t, v));
    TR_TRY(obey(self, t));
    if (t->copy.orders.snapshot) {
        if (!t->copy.orders.every_change)
            suspend(self, t, NULL);
        t->snapshot_due = state_of(t) == TR_TABLE_LIVE;
        return 0;
    }
    adopt(t, present);
    t->progress.removals = v->removals;
    return declare_live(self, t);
}

static bool needs_snapshot(const tracked *t)
{
    return t->held_as < 0 && cataloged(t->name) >= 0 && (t->snapshot_due || state_of(t) <= TR_TABLE_COPYING);
}

static int reconcile(reader *self)
{
    bool open = false;
    EACH_TRACKED(t, self)
    {
        tr_copy_pass_ranges(&self->copier, &t->copy);
        if (t->due && t->due <= self->position)
            TR_TRY(reconcile_table(self, t));
        open |= t->copy.progress.ranges.count || needs_snapshot(t);
    }
    if (!open)
        tr_copier_end_loading(&self->copier);
    return 0;
}

/* The stream */

static tr_value *encode(reader *self, const tracked *t, const row *r)
{
    tr_value *cells = tr_batch_row(self->feed->batch, t->declared);
    for (uint32_t c = 0; c < t->declared->column_count; c++) {
        int32_t value = r->cells[t->roles[c]];
        const char *spelt = tr_arena_format(&self->feed->batch->arena, holds_text(t->roles[c]) ? "x~%d" : "%d", value);
        cells[c] = value == NO_VALUE ? (tr_value){.state = TR_NULL}
                                     : (tr_value){.bytes = spelt, .length = (uint32_t)strlen(spelt), .state = TR_TEXT};
    }
    return cells;
}

static bool may_stand_in(const tracked *t, const row *present, const row *changed)
{
    for (uint32_t c = 0; c < t->declared->column_count; c++)
        if ((t->roles[c] == ID || (t->tested && t->tested[c])) &&
            present->cells[t->roles[c]] != changed->cells[t->roles[c]])
            return false;
    return true;
}

/* An unchanged large value is left out, or read back from the table as it is now. */
static void omit_large_value(reader *self, const tracked *t, const log_entry *entry, tr_value *cells)
{
    uint32_t c = 0;
    while (t->roles[c] != LARGE)
        c++;
    cells[c] = (tr_value){.state = TR_ABSENT};
    int index = world_with_id(version_at(entry->version)->id);
    bool wanted =
        entry->before.cells[ID] != entry->after.cells[ID] || t->copy.orders.whole_rows || (t->whole && t->whole[c]);
    for (int at = 0; wanted && index >= 0 && at < world.tables[index].row_count; at++)
        if (may_stand_in(t, &world.tables[index].rows[at], &entry->after))
            cells[c] = encode(self, t, &world.tables[index].rows[at])[c];
}

/* In some seeds the source's clock is behind this machine's, and in the others ahead of it. */
static void add_row_change(reader *self, tracked *t, const log_entry *entry)
{
    bool whole = version_at(entry->version)->whole_old_rows;
    bool has_old = entry->kind != INSERTED, has_new = entry->kind != DELETED;
    tr_change *change = tr_batch_add(self->feed->batch,
                                     !has_new  ? TR_DELETE
                                     : has_old ? TR_UPDATE
                                               : TR_INSERT,
                                     t->declared);
    change->provenance = provenance_of(self);
    if (has_old && (whole || !has_new || entry->before.cells[ID] != entry->after.cells[ID]))
        change->before = encode(self, t, &entry->before);
    for (uint32_t c = 1; change->before && !whole && c < t->declared->column_count; c++)
        change->before[c] = (tr_value){.state = TR_ABSENT};
    if (has_new)
        change->after = encode(self, t, &entry->after);
    if (has_new && entry->kind == UPDATED && !whole && entry->before.cells[LARGE] == entry->after.cells[LARGE])
        omit_large_value(self, t, entry, change->after);
    tr_copy_note_change(&self->copier, &t->copy);
}

/* Whether a table that was described as `a` must be described again for a change of `b`. */
static bool looks_different(const version *a, const version *b)
{
    bool differs = a->rewrites != b->rewrites;
    for (role r = 0; r < ROLES; r++)
        differs |= a->columns[r].id != b->columns[r].id || a->columns[r].kind != b->columns[r].kind ||
                   !tr_same(a->columns[r].name, b->columns[r].name);
    return differs;
}

static int stream_to_table(reader *self, tracked *t, const log_entry *entry)
{
    progress *p = &t->progress;
    const version *v = version_at(entry->version);
    if (!tr_copy_lacks_transaction(&self->copier, &t->copy) || version_at(p->version)->id != v->id)
        return 0;
    if (looks_different(version_at(p->version), v)) {
        if (tr_copy_is_under_way(&t->copy)) {
            suspend(self, t, "it was altered during its copy");
            return 0;
        }
        /* PostgreSQL's stream cannot always explain a change of columns. */
        if (one_in(12)) {
            suspend(self, t, "the stream does not explain its columns");
            return 0;
        }
        if (v->rewrites != p->rewrites)
            report_gap(self, t, 0, "it was rewritten, or a partition was attached");
        p->rewrites = v->rewrites;
        adopt(t, entry->version);
        self->review_due = true;
    }
    TR_TRY(declare_live(self, t));
    if (!tr_copy_takes_changes(&t->copy))
        return 0;
    if ((entry->kind == TRUNCATED || entry->kind == PARTITION_TRUNCATED) &&
        tr_copy_is_cut_by_truncate(&self->copier, &t->copy))
        suspend(self, t, "it was truncated during its copy");
    else if (entry->kind == TRUNCATED)
        tr_batch_add(self->feed->batch, TR_TRUNCATE, t->declared)->provenance = provenance_of(self);
    else if (entry->kind == PARTITION_TRUNCATED)
        return report_removal(self, t, NULL);
    else if (entry->kind == INSERTED || !p->append_only)
        add_row_change(self, t, entry);
    return 0;
}

static int stream_transaction(reader *self)
{
    for (; world.log.items[self->position].kind != COMMITTED; self->position++) {
        EACH_TRACKED(t, self)
        TR_TRY(stream_to_table(self, t, &world.log.items[self->position]));
        if (one_in(8))
            TR_TRY(send(self));
    }
    self->position++;
    return one_in(3) ? commit(self) : 0;
}

/* Snapshots */

static int send_for_copier(tr_copier *copier, bool wait, TR_UNUSED tr_error *error)
{
    return (wait ? commit : send)((reader *)copier);
}

static int obey_for_copier(tr_copier *copier, tr_copy *copy, TR_UNUSED tr_error *error)
{
    return obey((reader *)copier, (tracked *)copy);
}

static bool is_ahead_of_stream(tr_copier *copier, const tr_range *range)
{
    return (int)range->lsn > ((reader *)copier)->position;
}

static bool has_passed(tr_copier *copier, const tr_range *range)
{
    return !is_ahead_of_stream(copier, range);
}

static int compare_keys(TR_UNUSED tr_copier *copier, tr_key_test *tests, size_t count, TR_UNUSED tr_error *error)
{
    for (size_t i = 0; i < count; i++)
        tests[i].within = strtol(*tests[i].key, NULL, 10) <= strtol(*tests[i].last_key, NULL, 10);
    return 0;
}

/* Texts are left out, since a large one may be absent from a change. */
static int find_buckets(TR_UNUSED tr_copier *copier, tr_bucket_test *tests, size_t count, TR_UNUSED tr_error *error)
{
    for (size_t i = 0; i < count; i++)
        for (uint32_t c = 0; c < tests[i].table->column_count; c++)
            tests[i].bucket = (tests[i].bucket + (tests[i].cells[c] ? strtoul(tests[i].cells[c], NULL, 10) : 0)) % 5;
    return 0;
}

static uint32_t bucket_of(reader *self, const tracked *t, const row *r)
{
    const tr_value *cells = encode(self, t, r);
    const char *texts[ROLES];
    for (uint32_t c = 0; c < t->declared->column_count; c++)
        texts[c] = cells[c].bytes;
    tr_bucket_test test = {t->declared, texts};
    find_buckets(NULL, &test, 1, NULL);
    return test.bucket;
}

/* Leaves the rows of the buckets that are still to be read, in their order. */
static void sort_into_buckets(reader *self, tracked *t)
{
    table all = t->seen;
    t->seen.row_count = 0;
    for (uint32_t bucket = t->chunk.first_bucket; bucket < 5; bucket++)
        for (int i = 0; i < all.row_count; i++)
            if (bucket_of(self, t, &all.rows[i]) == bucket)
                t->seen.rows[t->seen.row_count++] = all.rows[i];
}

static bool is_full_at(reader *self, tracked *t, const row *r)
{
    return t->copy.held && t->copy.progress.in_buckets ? tr_copy_chunk_is_full_at(&t->chunk, bucket_of(self, t, r))
                                                       : tr_copy_chunk_is_full(&t->chunk);
}

static const tr_metric_family any_metric = {"tailrace_simulated", TR_GAUGE, "", {"table"}};
static const tr_chunk_reader chunk_reader = {"world",     &any_metric,     &any_metric,     &any_metric,
                                             &any_metric, send_for_copier, obey_for_copier, is_ahead_of_stream,
                                             has_passed,  compare_keys,    find_buckets};

/* The chunk's next row, or NULL. */
static const row *next_row(const tracked *t, int after)
{
    const row *next = NULL, *rows = t->seen.rows;
    if (!t->chunk.ordered)
        return t->rows_taken < t->seen.row_count ? &rows[t->rows_taken] : NULL;
    for (const row *r = rows; r < rows + t->seen.row_count; r++)
        if (r->cells[ID] > after && (!next || r->cells[ID] < next->cells[ID]))
            next = r;
    return next;
}

/* The dice, and not the clock, say how long a chunk is. A read breaks off when it gives way to DDL. */
static int read_rows(reader *self, tracked *t)
{
    tr_copy_chunk *chunk = &t->chunk;
    /* Slices grow when changes are set aside faster than they are sent, as the clock would have them do. */
    if (chunk->limit)
        chunk->limit = t->copy.slice_rows = 1 + roll(2) + (t->copy.aside.count > 32 ? 1000 : 0);
    bool broken = t->progress.version != cataloged(t->name);
    const row *r = next_row(t, chunk->after_key ? (int)strtol(chunk->after_key, NULL, 10) : NO_KEY);
    for (; r && !broken && !is_full_at(self, t, r); r = next_row(t, r->cells[ID])) {
        tr_change *change;
        TR_TRY(tr_copy_chunk_add_row(&self->copier, chunk, &change, self->error));
        memcpy(change->after, encode(self, t, r), t->declared->column_count * sizeof *change->after);
        t->rows_taken++;
        broken = chunk->ordered && one_in(6);
    }
    tr_copy_chunk_end end = broken ? TR_CHUNK_BROKEN : r ? TR_CHUNK_FULL : TR_CHUNK_LAST;
    tell_detail("source: a chunk of t%d ends in way %d%s", t->name, end, t->copy.held ? ", held" : "");
    TR_TRY(tr_copy_chunk_close(&self->copier, chunk, end, self->error));
    return one_in(2) ? commit(self) : 0;
}

static int take_chunk(reader *self, tracked *t)
{
    if (t->copy.held) {
        TR_TRY(tr_copy_chunk_continue(&self->copier, &t->chunk, self->error));
        return read_rows(self, t);
    }
    progress *p = &t->progress;
    int present = cataloged(t->name);
    const version *v = version_at(present);
    bool resumes = p->version == present && v->removals == p->removals && !one_in(with(WITH_RESTLESS_COPIES) ? 5 : 16);
    t->chunk = tr_copy_chunk_plan(&t->copy, !v->keyless, resumes);
    if (!t->chunk.resumed) {
        adopt(t, present);
        p->append_only = file.tables[t->name].mode == TR_APPEND_ONLY;
        p->rewrites = v->rewrites;
        p->removals = v->removals;
    }
    int taken = declare(self, t, FOR_SNAPSHOT);
    TR_TRY(taken);
    if (!taken) {
        suspend(self, t, NULL);
        t->held_as = present;
        return 0;
    }
    t->snapshot_due = false;
    t->due = t->rows_taken = 0;
    t->seen = world.tables[world_named(t->name)];
    t->chunk.keeps_pace = !one_in(4);
    t->chunk.sortable = v->keyless && !p->append_only && present % 4;
    int opened = tr_copy_chunk_open(&self->copier, &t->chunk, t->declared, "",
                                    (tr_provenance){.lsn = (uint64_t)log_end()}, self->error);
    if (opened > 0 && t->copy.progress.in_buckets)
        sort_into_buckets(self, t);
    return opened <= 0 ? opened : read_rows(self, t);
}

/* Returns 1 if there was a table to take. */
static int take_round(reader *self, bool beside)
{
    bool drop_is_due = false, streams_first = false, chosen[NAMES] = {0}, any = false;
    EACH_TRACKED(t, self)
    drop_is_due |= t->due && cataloged(t->name) < 0;
    EACH_TRACKED(t, self)
    {
        if (!needs_snapshot(t) || (!t->copy.progress.delivered && drop_is_due))
            continue;
        t->copy.bytes = one_in(3) ? 0 : INT32_MAX;
        tr_copier_divide(&self->copier, &(tr_copy *){&t->copy}, 1, true);
        any |= chosen[t->name] = t->copy.beside == beside;
        streams_first |= chosen[t->name] && tr_copy_needs_stream_first(&t->copy);
    }
    while (streams_first && self->position < log_end())
        TR_TRY(stream_transaction(self));
    EACH_TRACKED(t, self)
    if (chosen[t->name])
        TR_TRY(take_chunk(self, t));
    return any;
}

/* Returns 1 if there was one. */
static int end_staged(reader *self)
{
    int ended = 0;
    EACH_TRACKED(t, self)
    {
        if (state_of(t) != TR_TABLE_STAGED)
            continue;
        ended = 1;
        TR_TRY(declare_live(self, t));
        if (state_of(t) != TR_TABLE_STAGED)
            continue;
        self->hold_until = TR_MAX(self->hold_until, (int)tr_last_range(&t->copy.progress)->lsn);
        tr_copy_end(&self->copier, &t->copy, t->declared);
    }
    return ended;
}

/* Returns 1 if there may be more to do. */
static int take_turn(reader *self)
{
    if (self->review_due || self->position == log_end())
        TR_TRY(review(self));
    TR_TRY(reconcile(self));
    int more = take_round(self, false);
    if (!more)
        more = end_staged(self);
    if (!more && self->position >= self->hold_until && (self->position == log_end() || one_in(3)))
        more = take_round(self, true);
    TR_TRY(more);
    if (more) {
        self->review_due = true;
        return 1;
    }
    if (self->position < log_end()) {
        TR_TRY(stream_transaction(self));
        return 1;
    }
    TR_TRY(review(self));
    EACH_TRACKED(t, self)
    more |= t->due || needs_snapshot(t);
    return more;
}

static int take_turns(reader *self)
{
    for (int turns = 0; turns < MOST_TURNS; turns++) {
        int more = take_turn(self);
        TR_TRY(more);
        bool copies = false;
        EACH_TRACKED(t, self)
        copies |= state_of(t) == TR_TABLE_COPYING;
        if (more && (self->position < self->hold_until || !one_in(copies ? 2 : 8)))
            continue;
        TR_TRY(commit(self));
        if (source_meanwhile && source_meanwhile(copies || sink_is_busy))
            TR_TRY(review(self));
        else if (!more && !sink_is_busy)
            return 0;
    }
    return tr_fail(self->error, TR_DATA, "the run never catches up");
}

static int run(tr_source *source, const tr_checkpoint *committed, tr_feed *feed, tr_error *error)
{
    reader self = {{&chunk_reader, feed, ((source_with_host *)source)->host, true}, feed, error, .review_due = true};
    int status = load(&self, committed) < 0 || begin_tables(&self) < 0 ? -1 : take_turns(&self);
    for (int name = 0; name < NAMES; name++)
        tr_copy_clear(&self.tables[name].copy);
    tr_copier_clear(&self.copier);
    return status;
}

static int inspect(TR_UNUSED tr_source *source, TR_UNUSED bool offline, tr_survey *survey,
                   TR_UNUSED tr_diagnostics *diagnostics, TR_UNUSED tr_error *error)
{
    for (int name = 0; name < NAMES; name++)
        if (world_named(name) >= 0)
            TR_PUSH(survey->tables, describe_present(world_named(name), survey->arena));
    survey->complete = true;
    return 0;
}

static tr_source *create(TR_UNUSED const void *config, TR_UNUSED const tr_node *block, const tr_host *host,
                         TR_UNUSED tr_diagnostics *diagnostics)
{
    source_with_host *source = tr_alloc(sizeof *source);
    *source = (source_with_host){{&world_source, .can_snapshot = true}, host};
    return &source->base;
}

static void close_source(tr_source *source)
{
    free(source);
}

/* The source takes these from `file`, and so has no use for their text. */
typedef struct {
    const char *exclude, *append_only;
} config;

static const tr_option options[] = {
    TR_STRING(config, exclude, "tables.exclude"),
    TR_STRING(config, append_only, "tables.append-only"),
    {0},
};

const tr_source_type world_source = {
    "world",    .options = options,    .config_size = sizeof(config), .create = create, .inspect = inspect,
    .run = run, .close = close_source,
};
