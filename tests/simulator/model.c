#include "tests/simulator/model.h"

#include "tests/simulator/sink.h"
#include "tests/simulator/stamps.h"
#include "tests/simulator/steps.h"
#include "tests/simulator/story.h"

struct history history;
struct past past;

/* What a sink table may have besides the source's rows. */
typedef enum { NOTHING, MARKED_ROWS, ANY_ROWS } surplus;

/* What the sink may have wrong, since the file did not ask for the copy that would have put it right. */
typedef struct {
    bool rows;
    unsigned columns; /* a bit for each role */
} doubt;

static struct model {
    doubt doubts[MOST_TABLES];
    tr_map surpluses; /* by the sink table's name */
} model;

static surplus *surplus_of(const char *target)
{
    void **slot = tr_map_slot(&model.surpluses, target, strlen(target));
    return *slot = *slot ? *slot : tr_alloc(sizeof(surplus));
}

static void allow(const char *target, surplus most)
{
    *surplus_of(target) = TR_MAX(*surplus_of(target), most);
}

static const char *view_name(int number)
{
    return intern("views.v%d", number);
}

static void note_surpluses(void)
{
    const settings *s = &file.settings;
    /* Under lenient no TRUNCATE is sent, and a log needs one to forget the rows before a snapshot. */
    bool untruncated = s->behavior == LENIENT && (history.truncated || s->sink_is_log);
    for (int name = 0; name < NAMES; name++) {
        const wish *w = &file.tables[name];
        const char *target = file.targets[name];
        bool marks = w->mode == TR_SOFT_DELETE && !s->sink_is_log;
        if (untruncated || (w->mode != TR_MIRROR && !marks) || (*surplus_of(target) && !marks) ||
            (w->route == MERGED && history.reshaped))
            allow(target, ANY_ROWS);
        else if (marks && !w->keeping)
            allow(target, MARKED_ROWS);
        /* The backlog of a table that has gone is written under its own name, in its old mode. */
        if (w->mode == TR_APPEND_ONLY)
            allow(intern("public.t%d", name), ANY_ROWS);
    }
    for (int i = 0; i < VIEWS && untruncated; i++)
        allow(view_name(i), ANY_ROWS);
}

void model_note_run(void)
{
    const settings *s = &file.settings;
    bool copies = s->on_rule_change == RESNAPSHOT || (s->on_rule_change == UNSAID && !s->sink_is_log);
    bool went_on = s->behavior == TRY_EVOLVE && trouble.spot == AT_ALTER && trouble.struck;
    for (int i = 0; i < world.table_count; i++) {
        const table_history *h = &history.tables[i];
        doubt *d = &model.doubts[i];
        d->rows |= !copies && h->edited;
        past.continued |= !copies && h->edited;
        /* A log gets no new copy for a column that it is sent late. */
        d->rows |= s->sink_is_log && s->behavior == IGNORE && (h->edited || h->altered || h->moved);
        /* Nor, under lenient or with an edit, for the new columns of a table with no key. The run warns of that. */
        d->rows |= s->sink_is_log && version_of(i)->keyless && h->altered && (s->behavior == LENIENT || h->edited);
        /* Earlier rows keep a value under its old name, and earlier records of a log lack a new column. */
        if (s->sink_is_log || s->behavior == LENIENT || wishes.tables[i].route == MERGED || went_on)
            d->columns |= h->renamed;
        if (s->sink_is_log)
            d->columns |= h->added;
    }
    note_surpluses();
}

void model_note_rebuild(int index)
{
    const wish *w = &wishes.tables[index];
    const settings *s = &file.settings;
    if (w->exclusion || w->route == MERGED || (s->sink_is_log && (s->behavior == LENIENT || s->behavior == IGNORE)))
        return;
    model.doubts[index] = (doubt){0};
    if (w->route != MERGED_WITH_ORIGIN)
        *surplus_of(file.targets[version_of(index)->name]) = NOTHING;
    for (int i = 0; i < VIEWS; i++)
        if (s->views[i].kind && (s->views[i].table == index || s->views[i].other == index))
            *surplus_of(view_name(i)) = NOTHING;
}

/* Rows that the sink must have. Only the cells that are listed count. */
typedef struct {
    tr_pair cells[ROLES + 2];
    size_t count;
} wanted_row;

typedef struct {
    const char *target, *origin;
    bool soft_deletes;
    wanted_row rows[MOST_ROWS * MOST_ROWS];
    int count;
} wanted_rows;

static const char *number_text(int64_t value)
{
    return value == NO_VALUE ? NULL : intern("%ld", (long)value);
}

static void want_row(wanted_rows *wanted, int index, const row *r, masking mask)
{
    wanted_row *out = &wanted->rows[wanted->count++];
    for (role each = 0; each < ROLES; each++) {
        const column *c = &version_of(index)->columns[each];
        if (!c->id || (model.doubts[index].columns & 1U << each) || (each == EMAIL && mask == LEFT_OUT))
            continue;
        const char *value = !holds_text(each) ? number_text(r->cells[each])
                                              : intern("%c~%d", each == EMAIL && mask ? 'X' : 'x', r->cells[each]);
        out->cells[out->count++] = (tr_pair){c->name, value};
    }
    if (wanted->origin)
        out->cells[out->count++] = (tr_pair){"origin", wanted->origin};
}

static bool is_marked(const replica_table *t, const replica_row *r)
{
    return tr_same(replica_cell(t, r, "op"), "-D");
}

/* A column may be missing if the file says to leave schema changes out. */
static bool matches(const wanted_rows *wanted, const wanted_row *w, const replica_table *t, const replica_row *r)
{
    bool may_lack = file.settings.behavior == IGNORE || file.settings.behavior == TRY_EVOLVE;
    for (size_t i = 0; i < w->count; i++)
        if (replica_find(t, w->cells[i].key) < 0 ? !may_lack && (w->cells[i].value || !file.settings.sink_is_log)
                                                 : replica_cell(t, r, w->cells[i].key) != w->cells[i].value)
            return false;
    return !wanted->soft_deletes || !is_marked(t, r);
}

/* Takes the wanted rows out of `t`, which is a copy. */
static void take_wanted(const wanted_rows *wanted, replica_table *t)
{
    for (const wanted_row *w = wanted->rows; w < wanted->rows + wanted->count; w++) {
        size_t at = 0;
        while (t && at < t->rows.count && !matches(wanted, w, t, &t->rows.items[at]))
            at++;
        if (t && at < t->rows.count) {
            t->rows.items[at] = t->rows.items[--t->rows.count];
            continue;
        }
        TR_AUTO(tr_buffer) cells = {0};
        for (size_t i = 0; i < w->count; i++)
            tr_buffer_printf(&cells, " %s=%s", w->cells[i].key, w->cells[i].value ? w->cells[i].value : "NULL");
        fault("a row is missing or wrong: %s lacks%s", wanted->target, tr_buffer_string(&cells));
    }
}

static void refuse_surplus(const wanted_rows *wanted, const replica_table *t)
{
    surplus allowed = *surplus_of(wanted->target);
    for (size_t i = 0; t && allowed != ANY_ROWS && i < t->rows.count; i++) {
        const replica_row *r = &t->rows.items[i];
        if ((wanted->origin && replica_cell(t, r, "origin") != wanted->origin) ||
            (allowed == MARKED_ROWS && (is_marked(t, r) || replica_find(t, "op") < 0)))
            continue;
        TR_AUTO(tr_buffer) cells = {0};
        replica_print_row(&cells, t, r);
        fault("a row too many: %s has%s", wanted->target, tr_buffer_string(&cells));
    }
}

static wanted_rows want_table(int index)
{
    const wish *w = &wishes.tables[index];
    const table *t = &world.tables[index];
    int name = version_of(index)->name;
    wanted_rows wanted = {file.targets[name], w->route == MERGED_WITH_ORIGIN ? intern("t%d", name) : NULL,
                          w->mode == TR_SOFT_DELETE && !w->keeping};
    for (const row *r = t->rows; r < t->rows + t->row_count; r++)
        if (!w->filtered || passes_filter(r))
            want_row(&wanted, index, r, w->mask);
    return wanted;
}

static void want_group(wanted_rows *wanted, view_wish view, int32_t group)
{
    const table *t = &world.tables[view.table];
    int64_t count = 0, result = NO_VALUE;
    for (const row *r = t->rows; r < t->rows + t->row_count; r++) {
        if (view.kind != TOTAL && r->cells[GROUP] != group)
            continue;
        count++;
        if (r->cells[SCORE] != NO_VALUE)
            result = view.kind == GREATEST ? TR_MAX(result, r->cells[SCORE]) : TR_MAX(result, 0) + r->cells[SCORE];
    }
    if (count || view.kind == TOTAL)
        wanted->rows[wanted->count++] =
            (wanted_row){{{"n", number_text(count)}, {"result", number_text(result)}, {"label", number_text(group)}},
                         view.kind == TOTAL ? 2 : 3};
}

static void want_star(wanted_rows *wanted, view_wish view, const row *r)
{
    want_row(wanted, view.table, r, wishes.tables[view.table].mask ? LEFT_OUT : UNMASKED);
}

/* `b` may be NULL. */
static void want_pair(wanted_rows *wanted, view_wish view, const row *a, const row *b)
{
    want_star(wanted, view, a);
    wanted_row *out = &wanted->rows[wanted->count - 1];
    out->cells[out->count++] = (tr_pair){"other_id", b ? number_text(b->cells[ID]) : NULL};
    out->cells[out->count++] = (tr_pair){"other_large", b ? intern("x~%d", b->cells[LARGE]) : NULL};
}

static bool joins(view_wish view, const row *a, const row *b)
{
    return b->cells[GROUP] != NO_VALUE && b->cells[GROUP] == a->cells[view.kind == LEFT_JOIN ? SCORE : GROUP];
}

/* NOT IN is not true where a NULL leaves it open. */
static bool rules_out(const row *a, const row *b)
{
    return b->cells[GROUP] > 0 &&
           (a->cells[SCORE] == NO_VALUE || b->cells[SCORE] == NO_VALUE || a->cells[SCORE] == b->cells[SCORE]);
}

static void want_joined(wanted_rows *wanted, view_wish view, const row *a)
{
    const table *other = &world.tables[view.other];
    bool matched = false;
    for (const row *b = other->rows; b < other->rows + other->row_count; b++) {
        bool match = view.kind == NOT_IN ? rules_out(a, b) : joins(view, a, b);
        if (match && view.kind != NOT_IN)
            want_pair(wanted, view, a, b);
        matched |= match;
    }
    if (!matched && view.kind == LEFT_JOIN)
        want_pair(wanted, view, a, NULL);
    if (!matched && view.kind == NOT_IN)
        want_star(wanted, view, a);
}

static void want_joined_group(wanted_rows *wanted, view_wish view, int32_t group)
{
    const table *t = &world.tables[view.table], *other = &world.tables[view.other];
    int64_t count = 0, sum = NO_VALUE;
    for (const row *a = t->rows; a < t->rows + t->row_count; a++)
        for (const row *b = other->rows; a->cells[GROUP] == group && b < other->rows + other->row_count; b++) {
            count += joins(view, a, b);
            if (joins(view, a, b) && b->cells[SCORE] != NO_VALUE)
                sum = TR_MAX(sum, 0) + b->cells[SCORE];
        }
    if (count)
        wanted->rows[wanted->count++] =
            (wanted_row){{{"n", number_text(count)}, {"result", number_text(sum)}, {"label", number_text(group)}}, 3};
}

static wanted_rows want_graph(int number)
{
    view_wish view = file.settings.views[number];
    const table *t = &world.tables[view.table];
    wanted_rows wanted = {view_name(number)};
    for (int at = 0; view_has_star(view) && at < t->row_count; at++)
        want_joined(&wanted, view, &t->rows[at]);
    for (int32_t group = 0; !view_has_star(view) && group < 3; group++)
        want_joined_group(&wanted, view, group);
    return wanted;
}

static wanted_rows want_block(int number)
{
    view_wish view = file.settings.views[number];
    const table *t = &world.tables[view.table];
    wanted_rows wanted = {view_name(number)};
    for (const row *r = t->rows; view.kind <= BY_CODE && r < t->rows + t->row_count; r++)
        if (view.kind != SOME_ROWS || r->cells[GROUP] > 0)
            want_star(&wanted, view, r);
    for (int32_t group = NO_VALUE; view.kind > BY_CODE && group < (view.kind == TOTAL ? 0 : 3); group++)
        want_group(&wanted, view, group);
    return wanted;
}

static int note_paused(void *targets, TR_UNUSED const char *name, const json_t *flow, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_table *target;
    TR_TRY(tr_table_from_json(json_object_get(flow, "sink"), &arena, &target, error));
    if (tr_same(tr_text_in(flow, "cause"), tr_cause_names[TR_CAUSE_PAUSED]))
        tr_map_put(targets, target->full_name, targets);
    return 0;
}

/* Leaves out the sink tables of paused flows. */
static size_t keep_unpaused(wanted_rows *all, size_t count)
{
    TR_AUTO(tr_map) paused = {0};
    tr_error error;
    if (tr_stored_each(&delivered.checkpoint, "flow", note_paused, &paused, &error) < 0)
        fault("%s", error.message);
    for (size_t i = count; i-- > 0;)
        if (tr_map_get(&paused, all[i].target))
            all[i] = all[--count];
    return count;
}

void model_compare(bool some_paused)
{
    replica rest = {0};
    wanted_rows all[NAMES + VIEWS];
    size_t count = 0;
    for (int i = 0; i < world.table_count; i++)
        if (world.tables[i].exists && !wishes.tables[i].exclusion && !model.doubts[i].rows)
            all[count++] = want_table(i);
    for (int i = 0; i < VIEWS; i++) {
        view_wish view = file.settings.views[i];
        if (view.kind && (!view_has_star(view) || !model.doubts[view.table].rows))
            all[count++] = view_is_graph(view) ? want_graph(i) : want_block(i);
    }
    count = some_paused ? keep_unpaused(all, count) : count;
    replica_copy(&rest, &delivered);
    stamps_keep_current(&rest);
    for (size_t i = 0; i < count; i++)
        take_wanted(&all[i], tr_map_get(&rest.tables, all[i].target));
    for (size_t i = 0; i < count; i++)
        refuse_surplus(&all[i], tr_map_get(&rest.tables, all[i].target));
    replica_clear(&rest);
}

remedy model_judge_error(const tr_error *error, int *index)
{
    const char *message = error->message;
    behavior chosen = file.settings.behavior;
    if (trouble.struck && strstr(message, TROUBLE_MESSAGE))
        return TRY_AGAIN;
    if (strstr(message, "would have the key"))
        return past.duplicated_key || (past.continued && past.keyless) ? GIVE_UP : UNEXPECTED;
    if (trouble.refused_key)
        return with(WITH_WRITE_MODES) || with(WITH_ARCHIVES) || past.duplicated_key || past.continued ? GIVE_UP
                                                                                                      : UNEXPECTED;
    if (strstr(message, "behavior is exception"))
        return chosen == EXCEPTION && history.reshaped ? LET_IT_EVOLVE : UNEXPECTED;
    if (strstr(message, "rows cannot be fitted to the old one") && history.reshaped)
        return chosen >= IGNORE ? LET_IT_EVOLVE : trouble.struck ? TRY_AGAIN : UNEXPECTED;
    if (strstr(message, "cannot be told from those of the other tables routed there"))
        return past.merged && strstr(message, "out.merged") ? GIVE_UP : UNEXPECTED;
    /* Under a stale file, a table with no key may have taken a name that is routed there. */
    if (strstr(message, "differs from that of the other tables that are routed to out.merged"))
        return past.keyless && with(WITH_STALE_FILES) ? GIVE_UP : UNEXPECTED;
    if (strstr(message, "the table has no key and the change has no old row"))
        return chosen == IGNORE ? LET_IT_EVOLVE : UNEXPECTED;
    if (strstr(message, "has no key and keeps rows") || strstr(message, "has no key to find its rows by"))
        return past.keyless ? GIVE_UP : UNEXPECTED;
    if (strstr(message, "at the sink were written as") || strstr(message, "add each row a second time"))
        return !with(WITH_WRITE_MODES) && !past.rekeyed && !past.merged && !with(WITH_MERGES) ? UNEXPECTED
               : file_is_stale()                                                              ? WRITE_THE_FILE
               : strstr(message, "resnapshot --replace")                                      ? REPLACE_THE_ROWS
                                                                                              : GIVE_UP;
    if (strstr(message, "it is append-only and has no key"))
        return file.settings.sink_is_log ? GIVE_UP : UNEXPECTED;
    if ((error->kind == TR_CONFIG || strstr(message, " is paused: ") ||
         strstr(message, "have it send whole old rows")) &&
        file_is_stale())
        return WRITE_THE_FILE;
    if (tr_starts_with(message, "public.t") && strstr(message, " is held back: ")) {
        *index = world_named(message[strlen("public.t")] - '0');
        return *index >= 0 && past.kept_back && history.tables[*index].moved ? NAME_THE_TABLE : UNEXPECTED;
    }
    return UNEXPECTED;
}

void model_clear(void)
{
    TR_MAP_EACH (entry, &model.surpluses)
        free(entry->value);
    tr_map_free(&model.surpluses);
    model = (struct model){0};
    history = (struct history){0};
    past = (struct past){0};
}
