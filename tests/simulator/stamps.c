#include "tests/simulator/stamps.h"

#include "core/types/text.h"
#include "tests/simulator/sink.h"
#include "tests/simulator/story.h"

/* How things stood when the sink last caught up. */
static struct stamps {
    table tables[MOST_TABLES];
    size_t sink_rows[MOST_TABLES], position;
    bool known;
    /* By the sink table's name, at any time: its key's columns, and whether it has had others. */
    tr_map keys, rekeyed;
} stamps;

static int note_key(TR_UNUSED void *context, const char *name, const json_t *record, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_table *shape;
    TR_TRY(tr_table_from_json(json_object_get(record, "table"), &arena, &shape, error));
    const char *key = intern("key"), *earlier = tr_map_get(&stamps.keys, name);
    for (uint32_t i = 0; i < shape->key.count; i++)
        key = intern("%s %s", key, shape->columns[shape->key.items[i]].name);
    if (earlier && earlier != key)
        tr_map_put(&stamps.rekeyed, name, &stamps);
    tr_map_put(&stamps.keys, name, (void *)key);
    return 0;
}

void stamps_watch_record(const char *key, const char *value)
{
    TR_AUTO(tr_checkpoint) one = {0};
    tr_error error;
    tr_checkpoint_set(&one, key, value);
    if (tr_stored_each(&one, "sink", note_key, NULL, &error) < 0)
        fault("%s", error.message);
}

static bool was_rekeyed(const replica_table *t)
{
    return past.rekeyed && tr_map_get(&stamps.rekeyed, t->name);
}

static void remove_row(replica_table *t, size_t at)
{
    t->rows.items[at] = t->rows.items[--t->rows.count];
}

static int64_t time_in(const replica_table *t, const replica_row *r, const char *stamp)
{
    tr_value time = {.i64 = INT64_MAX / 1000000};
    tr_error error;
    const char *cell = replica_cell(t, r, stamp);
    if (cell && tr_text_parse(tr_type_of(TR_TIMESTAMP_LTZ), cell, strlen(cell), NULL, &time, &error) < 0)
        fault("%s", error.message);
    return time.i64 * 1000000 + time.nanos / 1000;
}

static void check_periods(const tr_table *shape, const replica_table *t)
{
    for (const replica_row *a = t->rows.items; a && a < t->rows.items + t->rows.count; a++) {
        /* A row of the earlier write mode: the table was routed away before the copy that was to replace it ended. */
        if (!replica_cell(t, a, "_valid_from"))
            continue;
        int64_t from = time_in(t, a, "_valid_from"), to = time_in(t, a, "_valid_to");
        bool wrong = from >= to;
        for (const replica_row *b = t->rows.items; !was_rekeyed(t) && b < a; b++)
            wrong |= replica_same_row(shape, t, a, t, b) && from < time_in(t, b, "_valid_to") &&
                     time_in(t, b, "_valid_from") < to;
        TR_AUTO(tr_buffer) cells = {0};
        replica_print_row(&cells, t, a);
        if (wrong)
            fault("a version has no time of its own: %s has%s", t->name, tr_buffer_string(&cells));
    }
}

static int by_position(const void *a, const void *b, void *t)
{
    return strcmp(replica_cell(t, a, "_position"), replica_cell(t, b, "_position"));
}

static bool same_origin(const replica_table *t, const replica_row *truncate, const replica_row *r)
{
    const char *origin = replica_cell(t, truncate, "origin");
    return !origin || origin == replica_cell(t, r, "origin");
}

static bool same_values(const replica_table *t, const replica_row *a, const replica_row *b)
{
    for (int c = 0; c < MOST_COLUMNS; c++)
        if (t->columns[c] && t->columns[c][0] != '_' && a->cells[c] != b->cells[c])
            return false;
    return true;
}

/*
 * The key may have been another when the change was written, so a row is also found by its note. But a copy that finds
 * a row under a new key adds it before it deletes the old one, and both have the note. So such a delete goes by the
 * row's last values, which it has.
 */
static bool supersedes(const tr_table *shape, const replica_table *t, const replica_row *change, const replica_row *r)
{
    const char *op = replica_cell(t, change, "_op"), *note = replica_cell(t, change, "note");
    if (tr_same(op, "truncate"))
        return same_origin(t, change, r);
    if (tr_same(op, "delete") && was_rekeyed(t) && shape->key.count)
        return same_values(t, change, r);
    bool same_note = note && note == replica_cell(t, r, "note") && same_origin(t, change, r) &&
                     replica_cell(t, change, "other_id") == replica_cell(t, r, "other_id");
    return ((was_rekeyed(t) || !shape->key.count) && same_note) || replica_same_row(shape, t, change, t, r);
}

static void replay_changes(const tr_table *shape, replica_table *t)
{
    replica_table changes = *t;
    memset(&t->rows, 0, sizeof t->rows);
    if (changes.rows.count)
        qsort_r(changes.rows.items, changes.rows.count, sizeof(replica_row), by_position, t);
    for (size_t i = 0; i < changes.rows.count; i++) {
        const replica_row *change = &changes.rows.items[i];
        const char *op = replica_cell(t, change, "_op");
        bool removes = tr_same(op, "truncate") || tr_same(op, "delete");
        for (size_t at = t->rows.count; (shape->key.count || removes) && at-- > 0;)
            if (supersedes(shape, t, change, &t->rows.items[at]))
                remove_row(t, at);
        if (!removes)
            TR_PUSH(t->rows, *change);
    }
    free(changes.rows.items);
}

static int reduce_table(void *copy, const char *name, const json_t *record, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_table *shape;
    replica_table *t = tr_map_get(&((replica *)copy)->tables, name);
    TR_TRY(tr_table_from_json(json_object_get(record, "table"), &arena, &shape, error));
    if (t && replica_find(t, "_valid_from") >= 0)
        check_periods(shape, t);
    if (t && replica_find(t, "_position") >= 0)
        replay_changes(shape, t);
    for (size_t at = t ? t->rows.count : 0; at-- > 0;)
        if (replica_cell(t, &t->rows.items[at], "_deleted_at") || replica_cell(t, &t->rows.items[at], "_valid_to"))
            remove_row(t, at);
    return 0;
}

void stamps_keep_current(replica *copy)
{
    tr_error error;
    if (tr_stored_each(&delivered.checkpoint, "sink", reduce_table, copy, &error) < 0)
        fault("%s", error.message);
}

static int find_id(const table *t, int32_t id)
{
    for (int at = 0; at < t->row_count; at++)
        if (t->rows[at].cells[ID] == id)
            return at;
    return -1;
}

static void apply(table *t, const log_entry *entry)
{
    int old = entry->kind == UPDATED || entry->kind == DELETED ? find_id(t, entry->before.cells[ID]) : -1;
    if (old >= 0)
        t->rows[old] = t->rows[--t->row_count];
    if (entry->kind == INSERTED || entry->kind == UPDATED)
        t->rows[t->row_count++] = entry->after;
    if (entry->kind == TRUNCATED)
        t->row_count = 0;
}

static void want_version(int index, const replica_table *t, const row *r)
{
    static const role compared[] = {ID, CODE, SCORE, GROUP, NOTE};
    for (size_t at = 0; at < t->rows.count; at++) {
        bool same = true;
        for (size_t i = 0; i < TR_COUNT(compared); i++) {
            const char *name = version_of(index)->columns[compared[i]].name;
            int32_t value = r->cells[compared[i]];
            same &= replica_find(t, name) < 0 ||
                    replica_cell(t, &t->rows.items[at], name) ==
                        (value == NO_VALUE ? NULL : intern(compared[i] == NOTE ? "x~%d" : "%d", value));
        }
        if (same)
            return;
    }
    fault("a version is lost: %s lacks id %d with score %d", t->name, r->cells[ID], r->cells[SCORE]);
}

/* How many rows the log since the last time must have added, or -1 if a copy took the place of some of it. */
static int count_additions(int index, const replica_table *t)
{
    table committed = stamps.tables[index], now = committed;
    int versions = 0, changes = 0;
    for (const log_entry *entry = world.log.items + stamps.position; entry < world.log.items + world.log.count;
         entry++) {
        for (const row *r = now.rows; entry->kind == COMMITTED && r < now.rows + now.row_count; r++) {
            int was = find_id(&committed, r->cells[ID]);
            if (was >= 0 && !memcmp(committed.rows[was].cells, r->cells, sizeof r->cells))
                continue;
            versions++;
            want_version(index, t, r);
        }
        if (entry->kind == COMMITTED)
            committed = now;
        if (entry->kind == COMMITTED || world.versions.items[entry->version].id != version_of(index)->id)
            continue;
        if (entry->kind == PARTITION_TRUNCATED || (entry->kind == TRUNCATED && history.requested))
            return -1;
        changes += 1 + (entry->kind == UPDATED && entry->before.cells[ID] != entry->after.cells[ID]);
        apply(&now, entry);
    }
    return wishes.tables[index].keeping == TR_KEEPS_VERSIONS ? versions : changes;
}

/* Whether each change of the table is one change of its sink table, and nothing but changes has come since. */
static bool is_plain(int index)
{
    const wish *w = &wishes.tables[index];
    const table_history *h = &history.tables[index];
    return stamps.known && w->keeping >= TR_KEEPS_VERSIONS && !file.settings.sink_is_log && !w->exclusion &&
           !w->filtered && !w->keyed_by_code && w->mask != LEFT_OUT && w->route < MERGED_WITH_ORIGIN &&
           !version_of(index)->keyless && !history.reshaped && !history.replaced && !history.paused && !h->moved &&
           !h->altered && !history.cut_copies[version_of(index)->name] && !past.continued && !past.unevolved;
}

void stamps_confirm(void)
{
    for (int i = 0; i < world.table_count; i++) {
        const replica_table *t =
            world.tables[i].exists ? tr_map_get(&delivered.tables, file.targets[version_of(i)->name]) : NULL;
        int added = t && is_plain(i) ? count_additions(i, t) : -1;
        /* A large value that is read back is a later one, so the change that made it adds no version. */
        bool exact = version_of(i)->whole_old_rows || wishes.tables[i].keeping == TR_KEEPS_CHANGES;
        size_t wanted = stamps.sink_rows[i] + (size_t)added;
        if (added >= 0 && exact && t->rows.count != wanted)
            fault("%s has %zu rows, and should have %zu", t->name, t->rows.count, wanted);
        stamps.tables[i] = world.tables[i];
        stamps.sink_rows[i] = t ? t->rows.count : 0;
    }
    stamps.position = world.log.count;
    stamps.known = true;
}

void stamps_clear(void)
{
    tr_map_free(&stamps.keys);
    tr_map_free(&stamps.rekeyed);
    stamps = (struct stamps){0};
}
