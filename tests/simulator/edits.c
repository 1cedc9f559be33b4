/* The user's changes of mind. */
#include "tests/simulator/dice.h"
#include "tests/simulator/promises.h"
#include "tests/simulator/steps.h"
#include "tests/simulator/story.h"

unsigned features;

/* For each table, 1 + the index of the parent that it was attached to since the file was written; or 0. */
static int parents[MOST_TABLES];
static tr_keeping merged_keeping;

void note_attached(int index, int parent)
{
    parents[index] = parent + 1;
    /* The file is stale at least until the user has looked at the parent's rule. */
    wishes.tables[parent].answers++;
}

static tr_keeping any_keeping(void)
{
    if (with(WITH_RESTLESS_COPIES))
        return one_in(4) ? TR_KEEPS_CHANGES : TR_KEEPS_VERSIONS;
    return with(WITH_WRITE_MODES) && !with(WITH_LOG) ? (tr_keeping)roll(TR_KEEPS_CHANGES + 1) : TR_KEEPS_CURRENT;
}

/* Takes out what the pipeline refuses. Merged tables have one write mode between them. */
static void mend_wish(int index)
{
    wish *w = &wishes.tables[index];
    const version *v = version_of(index);
    tr_keeping was = w->keeping;
    if (w->route >= MERGED_WITH_ORIGIN)
        w->keeping = w->route == MERGED ? TR_KEEPS_CURRENT : merged_keeping;
    if (v->keyless && w->keeping == TR_KEEPS_VERSIONS)
        w->keeping = TR_KEEPS_DELETED;
    w->filtered &= w->keeping == TR_KEEPS_CURRENT || v->whole_old_rows;
    w->mode = w->keeping ? TR_SOFT_DELETE : was ? TR_MIRROR : w->mode;
}

static void change_wish(int index)
{
    wish *w = &wishes.tables[index];
    const version *v = version_of(index);
    feature f = (feature)(WITH_MASKS + roll(WITH_CHOSEN_KEYS - WITH_MASKS + 1));
    if (!with(f))
        return;
    if (f == WITH_MASKS)
        w->mask = (masking)roll(3);
    else if (f == WITH_FILTERS)
        w->filtered = !w->filtered;
    else if (f == WITH_EXCLUSIONS)
        w->exclusion = w->exclusion ? INCLUDED : (exclusion)(1 + roll(2));
    else if (f == WITH_ARCHIVES && (w->keeping = any_keeping()))
        w->mode = TR_SOFT_DELETE;
    else if (f == WITH_ARCHIVES)
        w->mode = v->keyless && one_in(2) ? TR_APPEND_ONLY : v->keyless ? TR_MIRROR : (tr_write_mode)roll(3);
    else if (f == WITH_ROUTES)
        w->route = (routing)roll(2);
    else if (f == WITH_MERGES && !v->keyless)
        w->route = one_in(3) ? MERGED : MERGED_WITH_ORIGIN;
    else if (f == WITH_CHOSEN_KEYS && v->whole_old_rows)
        w->keyed_by_code = !w->keyed_by_code;
}

static view_wish any_view(int index)
{
    int other = with(WITH_JOINS) && !one_in(6) ? any_table() : -1;
    return other < 0 ? (view_wish){(view_kind)roll(INNER_JOIN), index, index}
                     : (view_wish){(view_kind)(INNER_JOIN + roll(VIEW_KINDS - INNER_JOIN)), index, other};
}

static void change_something(void)
{
    int index = any_table(), choice = roll(8);
    settings *s = &wishes.settings;
    if (choice == 0 && with(WITH_SETTINGS))
        s->behavior = (behavior)roll(BEHAVIORS);
    else if (choice == 1 && with(WITH_SETTINGS))
        s->on_rule_change = roll(3);
    else if (choice == 2 && with(WITH_VIEWS) && index >= 0)
        s->views[roll(VIEWS)] = any_view(index);
    else if (index >= 0)
        change_wish(index);
    for (view_wish *view = s->views; choice == 2 && view < s->views + VIEWS; view++)
        if (view->table == index && view->kind != TOTAL && !version_of(index)->keyless &&
            !version_of(view->other)->keyless && one_in(2))
            view->keeping = any_keeping();
}

void choose_first_wishes(void)
{
    memset(parents, 0, sizeof parents);
    wishes.settings.sink_is_log = with(WITH_LOG);
    wishes.settings.on_rule_change = with(WITH_LOG) && !one_in(4) ? RESNAPSHOT : UNSAID;
    wishes.settings.parallelism = 1 + one_in(4);
    wishes.settings.pauses = with(WITH_PAUSES) && one_in(2);
    merged_keeping = any_keeping();
    for (int i = 0; i < world.table_count; i++)
        wishes.tables[i].keeping = any_keeping();
    /* Shards whose keys may collide. */
    for (int i = 0; with(WITH_MERGES) && with(WITH_DUPLICATE_KEYS) && i < world.table_count; i++)
        wishes.tables[i].route = version_of(i)->keyless ? OWN_NAME : MERGED;
    if (with(WITH_JOINS))
        wishes.settings.views[0] = any_view(0);
    for (int left = roll(16); left; left--)
        change_something();
    update_file();
}

void step_edit(void)
{
    for (int left = 2; left; left--)
        change_something();
    update_file();
}

void name_emails(void)
{
    for (int i = 0; past.masked && *file.text && i < world.table_count; i++)
        wishes.tables[i].names_email |= history.tables[i].moved || history.tables[i].altered;
}

static void note_wishes(void)
{
    for (int i = 0; i < world.table_count; i++) {
        const wish *w = &wishes.tables[i];
        past.kept_back |= w->mask || w->filtered || w->exclusion;
        past.rekeyed |= w->keyed_by_code;
        past.masked |= w->mask;
        past.sent_email |= !w->mask;
        past.merged |= w->route == MERGED;
        if (parents[i])
            promises_hand_over(i, parents[i] - 1);
        parents[i] = 0;
    }
    for (int i = 0; i < VIEWS; i++)
        past.rekeyed |= wishes.settings.views[i].kind != file.settings.views[i].kind && *file.text;
    past.unevolved |= wishes.settings.behavior >= TRY_EVOLVE;
    name_emails();
}

void update_file(void)
{
    pipeline_file next;
    for (int i = 0; i < world.table_count; i++)
        mend_wish(i);
    if (*file.text && !file_is_stale())
        return;
    note_wishes();
    file_write(&next);
    for (int name = 0; *file.text && name < NAMES; name++) {
        bool edited = next.rule_hashes[name] != file.rule_hashes[name];
        history.edited_names[name] |= edited;
        if (world_named(name) >= 0)
            history.tables[world_named(name)].edited |= edited;
    }
    history.reshaped = true;
    file = next;
    tell("the file is now:\n%s", file.text);
}
