#include "pipeline/control/labels.h"

#include <inttypes.h>
#include <strings.h>

#include "core/types/schema_diff.h"

/* "#ID", or the name of a table with no id. To be freed. */
static char *key_of(const tr_table *table)
{
    return table->id ? tr_format("#%" PRIu64, table->id) : tr_strdup(table->full_name);
}

const tr_table_labels *tr_labels_own(const tr_labels *all, const tr_table *table)
{
    TR_AUTO(char) *key = key_of(table);
    const tr_table_labels *own = tr_map_get(&all->by_key, key);
    return own ? own : tr_map_get(&all->by_key, table->full_name);
}

static bool withholds(const tr_table_labels *labels)
{
    for (uint32_t i = 0; i < labels->table->column_count; i++)
        if (labels->columns[i].label != TR_SENT)
            return true;
    return false;
}

bool tr_labels_withhold_any(const tr_labels *all)
{
    TR_MAP_EACH (entry, &all->by_key)
        if (withholds(entry->value))
            return true;
    return false;
}

/* A table that keeps something back remembers its former partitions too: one may turn up as a table of its own. */
static const tr_table *outline_of(const tr_table_labels *noted, const tr_table_labels *earlier, tr_arena *arena)
{
    const tr_table *table = noted->table;
    tr_table *outline = tr_table_name_only(arena, table);
    tr_column *columns = TR_NEW(arena, tr_column, table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++)
        columns[i] = (tr_column){tr_arena_string(arena, table->columns[i].name),
                                 tr_type_copy(arena, table->columns[i].type), .id = table->columns[i].id};
    tr_ids former = earlier && (noted->restriction || withholds(noted)) ? earlier->table->partitions : (tr_ids){0};
    uint64_t *partitions = TR_NEW(arena, uint64_t, former.count + table->partitions.count);
    size_t count = 0;
    for (; count < former.count; count++)
        partitions[count] = former.items[count];
    for (size_t i = 0; i < table->partitions.count; i++)
        if (!tr_ids_have(former, table->partitions.items[i]))
            partitions[count++] = table->partitions.items[i];
    outline->id = table->id;
    outline->columns = columns;
    outline->column_count = table->column_count;
    outline->partitions = (tr_ids){partitions, count};
    return outline;
}

static bool same_labels(const tr_table_labels *a, const tr_table_labels *b)
{
    const tr_ids left = a->table->partitions, right = b->table->partitions;
    bool same = a->restriction == b->restriction && tr_same(a->held, b->held) && a->recipe == b->recipe &&
                a->named == b->named && a->limits_star == b->limits_star && a->superseded == b->superseded &&
                a->attached == b->attached && left.count == right.count && tr_table_equal(a->table, b->table);
    for (size_t i = 0; same && i < left.count; i++)
        same = left.items[i] == right.items[i];
    for (uint32_t i = 0; same && i < a->table->column_count; i++)
        same = a->columns[i].label == b->columns[i].label && a->columns[i].is_new == b->columns[i].is_new;
    return same;
}

static void pass_name(tr_labels *all, tr_table_labels *taker)
{
    const char *name = taker->table->full_name;
    tr_table_labels *former = tr_map_get(&all->by_name, name);
    if (former && former != taker && former->table->id) {
        former->superseded = former->unsaved = true;
    } else if (former && former != taker) {
        tr_map_put(&all->by_key, name, NULL);
        TR_PUSH(all->dropped_keys, name);
    }
    tr_map_put(&all->by_name, name, taker);
}

tr_vacated_name *tr_labels_vacate(tr_labels *all, const char *name, uint64_t recipe)
{
    tr_vacated_name *vacated = TR_NEW(&all->arena, tr_vacated_name, 1);
    vacated->recipe = recipe;
    tr_map_put(&all->vacated, name, vacated);
    return vacated;
}

bool tr_labels_name_is_unedited(const tr_labels *all, const char *name, uint64_t recipe)
{
    const tr_table_labels *namesake = tr_map_get(&all->by_name, name);
    const tr_vacated_name *vacated = tr_map_get(&all->vacated, name);
    return namesake ? namesake->recipe == recipe : vacated && vacated->recipe == recipe;
}

static tr_table_labels *find_by_id(const tr_labels *all, uint64_t id)
{
    TR_AUTO(char) *key = key_of(&(tr_table){.id = id, .full_name = ""});
    return tr_map_get(&all->by_key, key);
}

/* A table that was attached gets rows under its parent's rule, and takes them along if it is detached again. */
static void note_attachments(tr_labels *all, tr_ids gained)
{
    for (size_t i = 0; i < gained.count; i++) {
        tr_table_labels *partition = find_by_id(all, gained.items[i]);
        if (partition)
            all->unsaved = partition->attached = partition->unsaved = true;
    }
}

void tr_labels_note(tr_labels *all, const tr_table_labels *noted)
{
    TR_AUTO(tr_arena) scratch = {0};
    TR_AUTO(char) *key = key_of(noted->table);
    tr_table_labels *kept = tr_map_get(&all->by_key, key), next = *noted;
    next.table = outline_of(noted, kept, &scratch);
    next.gained = (tr_ids){0};
    note_attachments(all, noted->gained);
    if (kept && same_labels(kept, &next))
        return;
    if (kept && !kept->superseded && !tr_same(kept->table->full_name, next.table->full_name))
        tr_labels_vacate(all, kept->table->full_name, kept->recipe)->unsaved = true;
    if (!kept)
        tr_map_put(&all->by_key, key, kept = TR_NEW(&all->arena, tr_table_labels, 1));
    else if (!kept->superseded)
        tr_map_put(&all->by_name, kept->table->full_name, NULL);
    *kept = next;
    kept->table = tr_table_copy(&all->arena, next.table);
    kept->columns = (void *)tr_arena_copy(&all->arena, next.columns, next.table->column_count * sizeof *next.columns);
    kept->held = tr_arena_string(&all->arena, next.held);
    all->unsaved = kept->unsaved = true;
    if (!kept->superseded)
        pass_name(all, kept);
}

void tr_labels_clear(tr_labels *all)
{
    tr_map_free(&all->by_key);
    tr_map_free(&all->by_name);
    tr_map_free(&all->vacated);
    free(all->dropped_keys.items);
    tr_arena_free(&all->arena);
    *all = (tr_labels){0};
}

void tr_labels_inherit(tr_table_labels *result, const tr_table_labels *from, const bool *lifted, tr_arena *arena)
{
    const int32_t *now = tr_schema_diff(from->table, result->table, TR_BY_ID, arena);
    for (uint32_t i = 0; i < from->table->column_count; i++) {
        tr_label label = from->columns[i].label == TR_WITHHELD ? TR_REMEMBERED : from->columns[i].label;
        if (now[i] >= 0 && !(lifted && lifted[i]))
            result->columns[now[i]].label = TR_MAX(result->columns[now[i]].label, label);
    }
}

/* `relation` goes before the other table's name in the reason. */
static void restrict_like(tr_table_labels *result, const tr_table_labels *other, const char *relation, tr_arena *arena)
{
    if (other->restriction <= result->restriction)
        return;
    result->restriction = other->restriction;
    result->held = tr_arena_format(arena, "%s %s, which is %s", relation, other->table->full_name,
                                   other->held                        ? "held back"
                                   : other->restriction == TR_NO_ROWS ? "excluded"
                                                                      : "filtered");
}

static bool has_rows_of(const tr_table_labels *other, uint64_t id)
{
    return other->table->id == id || tr_ids_have(other->table->partitions, id);
}

/* `own` lists former partitions too. One of those is back if it was last seen as a table, unless only a backlog from
 * before it was detached says so. */
static bool has_gained(const tr_labels *all, const tr_table_labels *own, const tr_table *present, uint64_t id)
{
    if (!own || !tr_ids_have(own->table->partitions, id))
        return true;
    const tr_table_labels *partition = find_by_id(all, id);
    return partition && !partition->attached && present && tr_ids_have(present->partitions, id);
}

void tr_labels_inherit_from_relatives(tr_table_labels *result, const tr_labels *all, const tr_table_labels *own,
                                      const tr_table *present, tr_arena *arena)
{
    const tr_table *table = result->table;
    uint64_t *fresh = TR_NEW(arena, uint64_t, table->partitions.count + 1);
    size_t count = 0;
    for (size_t i = 0; i < table->partitions.count; i++)
        if (table->partitions.items[i] != table->id && has_gained(all, own, present, table->partitions.items[i]))
            fresh[count++] = table->partitions.items[i];
    result->gained = (tr_ids){fresh, count};
    if ((!own || (own->attached && !result->attached)) && table->id)
        fresh[count++] = table->id;
    if (!count)
        return;
    TR_MAP_EACH (entry, &all->by_key) {
        const tr_table_labels *other = entry->value;
        bool related = false;
        for (size_t i = 0; !related && other != own && i < count; i++)
            related = has_rows_of(other, fresh[i]);
        if (related) {
            tr_labels_inherit(result, other, NULL, arena);
            restrict_like(result, other, "it has rows of", arena);
        }
    }
}

/* A copy of a table may spell its columns in another letter case. */
static int find_alike(const tr_table *table, const char *name)
{
    int found = tr_table_find(table, name);
    for (uint32_t i = 0; found < 0 && i < table->column_count; i++)
        found = strcasecmp(table->columns[i].name, name) == 0 ? (int)i : -1;
    return found;
}

static bool has_all_columns(const tr_table *table, const tr_table *other)
{
    for (uint32_t i = 0; i < other->column_count; i++)
        if (find_alike(table, other->columns[i].name) < 0)
            return false;
    return other->column_count > 0;
}

/* The table that withholds a column of this name, if none sends one. */
static const tr_table *find_withholder(const tr_labels *all, const char *name)
{
    const tr_table *found = NULL;
    TR_MAP_EACH (entry, &all->by_key) {
        const tr_table_labels *other = entry->value;
        int column = other->superseded ? -1 : find_alike(other->table, name);
        if (column >= 0 && other->columns[column].label >= TR_WITHHELD)
            found = other->table;
        else if (column >= 0 && !other->held && other->restriction != TR_NO_ROWS)
            return NULL;
    }
    return found;
}

void tr_labels_inherit_from_twins(tr_table_labels *result, const tr_labels *all, const tr_table_labels *replaced,
                                  tr_arena *arena)
{
    const tr_table *table = result->table, *usual = replaced && !replaced->held ? replaced->table : &(tr_table){0};
    TR_MAP_EACH (entry, &all->by_key) {
        const tr_table_labels *other = entry->value;
        if (other->restriction && !other->held && !other->superseded && has_all_columns(table, other->table) &&
            !has_all_columns(usual, other->table))
            restrict_like(result, other, "it has all the columns of", arena);
    }
    for (uint32_t i = 0; i < table->column_count; i++) {
        bool known = result->columns[i].label || tr_table_find(usual, table->columns[i].name) >= 0;
        const tr_table *withholder = known ? NULL : find_withholder(all, table->columns[i].name);
        if (withholder)
            result->columns[i].label = TR_SUSPECT;
        if (withholder && !result->held)
            result->held = tr_arena_format(arena, "it has a column %s, which is withheld from %s",
                                           table->columns[i].name, withholder->full_name);
    }
}
