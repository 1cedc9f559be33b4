#include "tests/simulator/promises.h"

#include <ctype.h>

#include "tests/simulator/sink.h"
#include "tests/simulator/story.h"

/* What is kept back of a table. */
typedef struct {
    bool email, filtered_rows, from_tables, from_views;
} secrecy;

/* A row of an archive, known by its note. */
typedef struct {
    int name;
    const char *target;
    int32_t note;
    bool only_at_sink;
} kept_row;

/* How much of a text a sink table has had. To send that again, as a delete's last values, is no leak. */
typedef enum { UNSENT, SENT_MASKED, SENT_PLAIN } exposure;

static struct promises {
    secrecy confirmed[MOST_TABLES], binding[MOST_TABLES];
    TR_LIST(exposure) sent;     /* for each text */
    TR_LIST(unsigned) archived; /* for each text, a bit for each view that has had it under a write mode */
    TR_LIST(kept_row) kept;
    size_t confirmed_position;
} promises;

static secrecy both(secrecy a, secrecy b)
{
    return (secrecy){a.email && b.email, a.filtered_rows && b.filtered_rows, a.from_tables && b.from_tables,
                     a.from_views && b.from_views};
}

static secrecy wished(int index)
{
    const wish *w = &wishes.tables[index];
    return (secrecy){w->mask != UNMASKED, w->filtered || w->exclusion, w->exclusion != INCLUDED,
                     w->exclusion == EXCLUDED_AT_SOURCE};
}

static bool still_keeps(const kept_row *kept)
{
    bool archive = file.tables[kept->name].mode != TR_MIRROR;
    return !world.texts.items[kept->note].overwritten && file.targets[kept->name] == kept->target &&
           (archive || (kept->only_at_sink && !history.truncated));
}

void promises_renew(void)
{
    /* A wish that the pipeline has not seen yet binds it only if the file names the table and column as the log does.
     */
    bool stale = file_is_stale();
    for (int i = 0; i < world.table_count; i++) {
        bool evident = !stale && !history.tables[i].moved && !history.tables[i].altered;
        promises.confirmed[i] = both(promises.confirmed[i], wished(i));
        promises.binding[i] = evident && world.tables[i].exists ? wished(i) : promises.confirmed[i];
    }
    while (promises.sent.count < world.texts.count) {
        TR_PUSH(promises.sent, UNSENT);
        TR_PUSH(promises.archived, 0);
    }
    for (size_t i = promises.kept.count; i-- > 0;)
        if (!still_keeps(&promises.kept.items[i]))
            promises.kept.items[i] = promises.kept.items[--promises.kept.count];
}

/* A mask turns x~7 into X~7. A view reads the rows that a filter, or the sink's exclusion, keeps from the tables. */
static const char *find_leak(const text *t, bool masked, bool in_view)
{
    secrecy s = promises.binding[t->table];
    if (in_view ? s.from_views : s.from_tables)
        return "an excluded table";
    if (s.filtered_rows && !t->passed && !in_view)
        return "a filtered row";
    return s.email && t->role == EMAIL && !masked ? "a masked column" : NULL;
}

void promises_watch(const char *content, const char *place)
{
    bool in_view = !tr_starts_with(place, "public.") && !tr_starts_with(place, "out.");
    for (const char *mark = strchr(content, '~'); mark; mark = strchr(mark + 1, '~')) {
        long index = strtol(mark + 1, NULL, 10);
        bool masked = isupper(mark[-1]);
        exposure *sent = &promises.sent.items[index], now = masked ? SENT_MASKED : SENT_PLAIN;
        const char *leak = *sent >= now ? NULL : find_leak(&world.texts.items[index], masked, in_view);
        if (leak)
            fault("a leak: x~%ld, of %s, reached %s", index, leak, place);
        if (!in_view)
            *sent = TR_MAX(*sent, now);
    }
}

void promises_watch_cell(const char *cell, const tr_table *target)
{
    const char *mark = strchr(cell, '~');
    bool archives = tr_starts_with(target->full_name, "views.v") &&
                    (tr_table_find(target, "_valid_from") >= 0 || tr_table_find(target, "_op") >= 0);
    if (mark && archives) {
        unsigned *views = &promises.archived.items[strtol(mark + 1, NULL, 10)];
        unsigned view = 1U << (target->full_name[strlen("views.v")] - '0');
        if (*views & view)
            return;
        *views |= view;
    }
    promises_watch(cell, target->full_name);
}

void promises_watch_drop(const char *sink_table)
{
    if (file.settings.behavior != EVOLVE && file.settings.behavior != TRY_EVOLVE)
        fault("%s was dropped at the sink, which the file does not ask for", sink_table);
}

static bool sink_has(const char *target, int32_t note)
{
    const replica_table *t = tr_map_get(&delivered.tables, target);
    const char *wanted = intern("x~%d", note);
    for (size_t i = 0; t && i < t->rows.count; i++)
        if (replica_cell(t, &t->rows.items[i], "note") == wanted)
            return true;
    return false;
}

void promises_check_kept_rows(void)
{
    for (size_t i = 0; i < promises.kept.count; i++)
        if (!sink_has(promises.kept.items[i].target, promises.kept.items[i].note))
            fault("a kept row is lost: %s no longer has x~%d", promises.kept.items[i].target,
                  promises.kept.items[i].note);
}

static bool source_has(int32_t note)
{
    for (const table *t = world.tables; t < world.tables + world.table_count; t++)
        for (int at = 0; t->exists && at < t->row_count; at++)
            if (t->rows[at].cells[NOTE] == note)
                return true;
    return false;
}

static void keep(int name, int32_t note)
{
    size_t at = 0;
    while (at < promises.kept.count && (promises.kept.items[at].note != note || promises.kept.items[at].name != name))
        at++;
    if (at == promises.kept.count)
        TR_PUSH(promises.kept, (kept_row){name, file.targets[name], note});
    promises.kept.items[at].only_at_sink = !source_has(note);
}

static void note_kept_rows(int index)
{
    int name = version_of(index)->name;
    const replica_table *t = tr_map_get(&delivered.tables, file.targets[name]);
    const char *origin = file.tables[name].route == MERGED_WITH_ORIGIN ? intern("t%d", name) : NULL;
    for (size_t i = 0; t && i < t->rows.count; i++) {
        const char *cell = replica_cell(t, &t->rows.items[i], "note");
        int32_t note = cell ? (int32_t)strtol(cell + 2, NULL, 10) : NO_VALUE;
        if (cell && world.texts.items[note].table == index &&
            (!origin || replica_cell(t, &t->rows.items[i], "origin") == origin))
            keep(name, note);
    }
}

/* An archive must also have the rows that came and went since the last time, unless DDL or an edit came between. */
static void note_passing_rows(int index)
{
    const table_history *h = &history.tables[index];
    if (h->moved || h->edited || h->altered || history.replaced || history.paused ||
        history.cut_copies[version_of(index)->name] || wishes.tables[index].filtered)
        return;
    for (size_t at = promises.confirmed_position; at < world.log.count; at++) {
        const log_entry *entry = &world.log.items[at];
        int32_t note = entry->after.cells[NOTE];
        if (entry->kind == INSERTED && wishes.tables[index].keeping != TR_KEEPS_VERSIONS &&
            world.texts.items[note].table == index && !world.texts.items[note].overwritten)
            keep(version_of(index)->name, note);
    }
}

void promises_confirm(void)
{
    for (int i = 0; i < world.table_count; i++) {
        if (!world.tables[i].exists)
            continue;
        promises.confirmed[i] = wished(i);
        if (wishes.tables[i].mode != TR_MIRROR && !wishes.tables[i].exclusion) {
            note_kept_rows(i);
            note_passing_rows(i);
        }
    }
    promises.confirmed_position = world.log.count;
    promises_check_kept_rows();
}

void promises_inherit(int heir, int index, bool with_mask)
{
    promises.confirmed[heir] = promises.confirmed[index];
    promises.confirmed[heir].email &= with_mask;
}

void promises_void(int index)
{
    promises.confirmed[index] = (secrecy){0};
}

void promises_hand_over(int index, int parent)
{
    promises.confirmed[parent] = both(promises.confirmed[parent], promises.confirmed[index]);
    for (size_t i = 0; i < world.texts.count; i++)
        if (world.texts.items[i].table == index)
            world.texts.items[i].table = parent;
}

void promises_release_rows(int name)
{
    history.replaced = true;
    for (size_t i = promises.kept.count; i-- > 0;)
        if (promises.kept.items[i].name == name)
            promises.kept.items[i] = promises.kept.items[--promises.kept.count];
}

void promises_clear(void)
{
    free(promises.sent.items);
    free(promises.archived.items);
    free(promises.kept.items);
    promises = (struct promises){0};
}
