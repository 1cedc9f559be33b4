#include "pipeline/control/evolve.h"

#include "core/base/log.h"
#include "core/types/schema_diff.h"

/* An evolution under way. `draft` and its arrays live in `scratch`; each step makes a new one. */
typedef struct {
    tr_evolution *evolution;
    const tr_table *draft;
    const char *last_to_drop; /* a table needs a column at all times, so its last one goes after the new ones come */
    tr_arena scratch;
    const int32_t *now, *earlier; /* for each column of `previous` its index in `input`, and the other way round */
} work;

static void end_work(work *w)
{
    tr_arena_free(&w->scratch);
}
TR_DEFINE_AUTO_VALUE(work, end_work)

bool tr_key_is_unsafe(const tr_sink *sink, const tr_table *table)
{
    return !sink->holds_rows && table->key_deferrable && !table->key_chosen && !table->append_only;
}

const tr_table *tr_table_as_sent(const tr_sink *sink, const tr_table *table, tr_arena *arena)
{
    if (!sink->says_snapshots || !tr_key_is_unsafe(sink, table))
        return table;
    tr_table *keyless = tr_table_copy(arena, table);
    keyless->key.count = 0;
    keyless->key_deferrable = false;
    return keyless;
}

tr_evolution tr_evolution_of(const tr_definition *definition, const tr_flow *flow, const tr_result *result,
                             bool snapshot_follows, tr_arena *arena)
{
    bool merged = tr_sink_table_is_merged(flow->target);
    tr_evolution evolution = {
        .policy = definition->policy,
        .shape = flow->target->shape,
        .input = tr_table_as_sent(definition->sink, result->table, arena),
        .previous = flow->schema,
        .abandoned = flow->abandoned,
        .merged = merged,
        .copy_follows = snapshot_follows && !merged && !(definition->sink->holds_rows && tr_flow_keeps_rows(flow)),
        .may_copy = tr_definition_can_replay(definition, flow->input->name) && !merged && !tr_flow_keeps_rows(flow),
        .edited = flow->edited,
        .keeps_rows = definition->sink->holds_rows && definition->source->can_snapshot && tr_flow_keeps_rows(flow) &&
                      flow->cause != TR_CAUSE_UNINDEXED && !result->is_backlog,
        .key_rewritten = flow->edited && result->key_recipe != flow->key_recipe,
        .key_is_fixed = definition->sink->holds_rows && !definition->source->can_snapshot && flow->edited &&
                        flow->written && !flow->input->is_view && !result->table->append_only &&
                        definition->settings.on_rule_change != TR_CONTINUE,
    };
    /* Kept rows have the only copy of the values in a column that the source has dropped. */
    bool keeps_values = result->keeping != TR_KEEPS_CURRENT && !flow->edited && !definition->policy.asks_to_drop;
    if (result->withholds || keeps_values)
        evolution.policy.events &= ~(unsigned)TR_EVENT_DROP_COLUMN;
    /* An update with absent cells cannot bring its row, and this source cannot read it back. */
    if (!definition->source->can_snapshot && definition->sink->holds_rows && flow->mode != TR_SOFT_DELETE) {
        tr_table *input = TR_NEW(arena, tr_table, 1);
        *input = *evolution.input;
        input->partial_needs_row = true;
        evolution.input = input;
    }
    return evolution;
}

tr_table *tr_shape_create(const tr_table *input, const tr_table *destination, tr_arena *arena)
{
    tr_table *shape = tr_table_copy(arena, input);
    tr_table_set_name(shape, arena, destination->namespace_, destination->schema, destination->name);
    shape->id = 0;
    return shape;
}

/* A copy of the draft whose columns may be changed, with room for one more. */
static tr_table *redraft(work *w, tr_column **columns)
{
    tr_table *next = TR_NEW(&w->scratch, tr_table, 1);
    *next = *w->draft;
    *columns = TR_NEW(&w->scratch, tr_column, next->column_count + 1);
    next->columns = memcpy(*columns, w->draft->columns, next->column_count * sizeof **columns);
    return next;
}

/* The same columns, by name, in another table; those that it lacks are left out. */
static tr_column_set translate(work *w, tr_column_set set, const tr_table *from, const tr_table *to)
{
    uint32_t *items = TR_NEW(&w->scratch, uint32_t, set.count), count = 0;
    for (uint32_t i = 0; i < set.count; i++) {
        int index = tr_table_find(to, from->columns[set.items[i]].name);
        if (index >= 0)
            items[count++] = (uint32_t)index;
    }
    return (tr_column_set){items, count};
}

/* Returns 1 if the step was made, or 0 if try_evolve went on without it. */
static int take_step(work *w, tr_alteration_kind kind, const tr_table *after, uint32_t column, tr_error *error)
{
    const tr_evolution *e = w->evolution;
    tr_alteration step = {kind, w->draft, after, column, e->copy_follows, e->may_copy};
    int made = e->alter ? e->alter(e->context, &step, error) : 0;
    w->evolution->needs_copy |= made > 0;
    if (made < 0) {
        if (error->kind != TR_DATA)
            return -1;
        if (e->policy.behavior != TR_TRY_EVOLVE)
            return tr_fail(
                error, TR_DATA,
                "the sink refused a schema change to %s: %s; make the change there by hand, or go on without "
                "it by setting pipeline.schema.change.behavior to ignore",
                after->full_name, error->message);
        tr_log(TR_LOG_WARNING, "the sink refused a schema change to %s, so rows are fitted to its old columns: %s",
               after->full_name, error->message);
        return 0;
    }
    w->draft = after;
    return 1;
}

/* Returns 1 if the policy wants this kind of change made, and fails under `exception`. */
static int wanted(const work *w, unsigned event, const char *column, const char *what, tr_error *error)
{
    const tr_evolution *e = w->evolution;
    if (!(e->policy.events & event) || e->policy.behavior == TR_IGNORE)
        return 0;
    if (e->policy.behavior == TR_EXCEPTION)
        return tr_fail(error, TR_DATA,
                       "column %s of %s was %s, and pipeline.schema.change.behavior is exception; set it to evolve, "
                       "lenient or ignore to go on",
                       column, e->input->full_name, what);
    return 1;
}

/* A column that no longer gets values must take NULL. */
static int relax(work *w, uint32_t index, tr_error *error)
{
    if (!w->draft->columns[index].not_null || tr_column_set_has(w->draft->key, index))
        return 0;
    tr_column *columns;
    const tr_table *after = redraft(w, &columns);
    columns[index].not_null = false;
    return take_step(w, TR_RETYPE_COLUMN, after, index, error);
}

static int drop_column(work *w, uint32_t index, tr_error *error)
{
    tr_column *columns;
    tr_table *after = redraft(w, &columns);
    memmove(&columns[index], &columns[index + 1], (--after->column_count - index) * sizeof *columns);
    after->key = translate(w, w->draft->key, w->draft, after);
    if (after->key.count < w->draft->key.count)
        after->key.count = 0;
    after->partition_key = translate(w, w->draft->partition_key, w->draft, after);
    after->message_key = translate(w, w->draft->message_key, w->draft, after);
    after->origin = translate(w, w->draft->origin, w->draft, after);
    return take_step(w, TR_DROP_COLUMN, after, index, error);
}

static int drop_columns(work *w, tr_error *error)
{
    const tr_evolution *e = w->evolution;
    for (uint32_t i = 0; i < e->previous->column_count; i++) {
        const char *name = e->previous->columns[i].name;
        int index = tr_table_find(w->draft, name);
        if (index < 0 || w->now[i] >= 0)
            continue;
        int made = wanted(w, TR_EVENT_DROP_COLUMN, name, "dropped", error);
        TR_TRY(made);
        if (!made || e->policy.behavior == TR_LENIENT)
            continue;
        if (w->draft->column_count > 1)
            TR_TRY(drop_column(w, (uint32_t)index, error));
        else if (tr_table_find(e->input, name) < 0)
            w->last_to_drop = name;
        else
            w->evolution->needs_copy = true;
    }
    return 0;
}

static int rename_column(work *w, uint32_t index, const char *name, tr_error *error)
{
    tr_column *columns;
    const tr_table *after = redraft(w, &columns);
    columns[index].name = name;
    return take_step(w, TR_RENAME_COLUMN, after, index, error);
}

static int rename_columns(work *w, tr_error *error)
{
    const tr_evolution *e = w->evolution;
    const char **new_names = TR_NEW(&w->scratch, const char *, w->draft->column_count);
    for (uint32_t i = 0; i < e->previous->column_count; i++) {
        const char *name = e->previous->columns[i].name;
        int index = tr_table_find(w->draft, name), now = w->now[i];
        if (now < 0 || tr_same(name, e->input->columns[now].name))
            continue;
        int made = index < 0 ? 0 : wanted(w, TR_EVENT_RENAME_COLUMN, name, "renamed", error);
        TR_TRY(made);
        /* Rows must keep their key, so even lenient renames a column of it. */
        if (made && (e->policy.behavior != TR_LENIENT || tr_column_set_has(w->draft->key, (uint32_t)index)))
            new_names[index] = e->input->columns[now].name;
        /* The sink has other values under the new name, or never had these under the old one. */
        else if (tr_table_find(w->draft, e->input->columns[now].name) >= 0 ||
                 (index < 0 && e->policy.behavior <= TR_LENIENT && (e->policy.events & TR_EVENT_RENAME_COLUMN)))
            w->evolution->needs_copy = true;
    }
    for (uint32_t i = 0; i < w->draft->column_count; i++) {
        int holder = new_names[i] ? tr_table_find(w->draft, new_names[i]) : -1;
        /* Two columns may swap names. A name that an earlier change left behind is taken over as it is. */
        if (holder > (int)i && new_names[holder])
            TR_TRY(rename_column(w, (uint32_t)holder, tr_arena_format(&w->scratch, "tailrace_%d", holder), error));
        else if (holder >= 0)
            w->evolution->needs_copy = true;
        if (new_names[i] && tr_table_find(w->draft, new_names[i]) < 0)
            TR_TRY(rename_column(w, i, new_names[i], error));
    }
    return 0;
}

static int add_column(work *w, uint32_t from, tr_error *error)
{
    tr_evolution *e = w->evolution;
    const tr_column *column = &e->input->columns[from];
    int earlier = e->previous ? w->earlier[from] : -1;
    bool renamed = earlier >= 0 && !tr_same(e->previous->columns[earlier].name, column->name);
    int made = renamed ? wanted(w, TR_EVENT_RENAME_COLUMN, e->previous->columns[earlier].name, "renamed", error)
                       : wanted(w, TR_EVENT_ADD_COLUMN, column->name, "added", error);
    if (made <= 0)
        return made;
    tr_column *columns;
    tr_table *after = redraft(w, &columns);
    uint32_t index = after->column_count++;
    columns[index] = *column;
    /* The source's fill is right only for a column that is new, and only for the rows of its own table. */
    if (earlier >= 0 || e->merged)
        columns[index].fill = NULL;
    columns[index].not_null = column->not_null && columns[index].fill;
    TR_TRY(made = take_step(w, TR_ADD_COLUMN, after, index, error));
    /* After a lenient rename old rows keep their value under the old name, unless rows must be found by it. So they do
     * in a merged table that cannot take a new copy of one member, for want of an origin. */
    bool identifies = !e->input->key.count || tr_column_set_has(e->input->key, from);
    bool moves = e->merged && e->input->origin.count && e->policy.behavior != TR_LENIENT;
    if (made && e->previous && (earlier >= 0 ? !renamed || identifies || moves : e->merged && column->fill))
        e->needs_copy = true;
    return 0;
}

static bool same_storage(const tr_column *a, const tr_column *b)
{
    return tr_type_equal(a->type, b->type) && tr_same(a->native, b->native);
}

static int retype_column(work *w, uint32_t index, const tr_column *column, tr_error *error)
{
    const tr_evolution *e = w->evolution;
    tr_column *columns;
    const tr_table *after = redraft(w, &columns);
    tr_column *changed = &columns[index];
    if (e->merged) {
        changed->type = tr_type_common_exact(&w->scratch, changed->type, column->type);
        if (!changed->type)
            return tr_fail(error, TR_DATA,
                           "column %s is %s in %s, but %s in the other tables that are routed to %s; CAST it to one "
                           "type in a transform",
                           column->name, tr_type_name(&w->scratch, column->type), e->input->full_name,
                           tr_type_name(&w->scratch, w->draft->columns[index].type), after->full_name);
        bool widest = tr_type_equal(changed->type, column->type);
        if (tr_type_equal(changed->type, w->draft->columns[index].type) && (!widest || !changed->native))
            return 0;
        if (tr_type_equal(changed->type, w->draft->columns[index].type))
            widest = false; /* alike in expressions, but not to PostgreSQL: uuid and text, say */
        changed->native = widest ? column->native : NULL;
        changed->native_detail = widest ? column->native_detail : NULL;
    } else {
        changed->type = column->type;
        changed->native = column->native;
        changed->native_detail = column->native_detail;
    }
    int made = wanted(w, TR_EVENT_RETYPE_COLUMN, column->name, "given another type", error);
    return made <= 0 ? made : take_step(w, TR_RETYPE_COLUMN, after, index, error);
}

/* Whether the sink's column of this name has, in the input's rows, other values than the input's column. It may have
 * outlived an earlier column of its name, or in a merged table have come from another member. */
static bool has_other_values(const work *w, uint32_t index)
{
    const tr_evolution *e = w->evolution;
    const tr_column *column = &e->input->columns[index];
    int earlier = w->earlier[index];
    if (!e->merged)
        return earlier < 0;
    if (earlier >= 0 && tr_same(e->previous->columns[earlier].name, column->name))
        return false;
    bool reused = tr_table_find(e->previous, column->name) >= 0;
    for (size_t i = 0; i < e->abandoned.count; i++)
        reused |= tr_same(e->abandoned.items[i], column->name);
    return reused || (earlier >= 0 ? e->input->origin.count && e->policy.behavior != TR_LENIENT : !!column->fill);
}

static int fit_columns(work *w, tr_error *error)
{
    const tr_table *input = w->evolution->input;
    for (uint32_t i = 0; i < input->column_count; i++) {
        int index = tr_table_find(w->draft, input->columns[i].name);
        if (index < 0)
            TR_TRY(add_column(w, i, error));
        else if (!same_storage(&w->draft->columns[index], &input->columns[i]))
            TR_TRY(retype_column(w, (uint32_t)index, &input->columns[i], error));
        if (index >= 0 && w->earlier && has_other_values(w, i))
            w->evolution->needs_copy = true;
    }
    return 0;
}

static int relax_columns(work *w, tr_error *error)
{
    const tr_table *input = w->evolution->input;
    for (uint32_t i = 0; i < w->draft->column_count; i++) {
        int from = tr_table_find(input, w->draft->columns[i].name);
        if (from < 0 || !input->columns[from].not_null)
            TR_TRY(relax(w, i, error));
    }
    return 0;
}

static bool same_columns(tr_column_set a, tr_column_set b)
{
    bool same = a.count == b.count;
    for (uint32_t i = 0; same && i < a.count; i++)
        same = tr_column_set_has(b, a.items[i]);
    return same;
}

/* A column of the key in which the sink's rows lack the values that the source's rows have; or NULL. */
static const char *find_unknown_key_column(const work *w)
{
    const tr_evolution *e = w->evolution;
    for (uint32_t i = 0; e->previous && i < e->input->key.count; i++) {
        const tr_column *column = &e->input->columns[e->input->key.items[i]];
        int earlier = w->earlier[e->input->key.items[i]];
        bool filled = column->fill && !e->merged && tr_table_find(e->shape, column->name) < 0;
        bool same_table = e->previous->id == e->input->id;
        if (earlier < 0 ? !filled
                        : (e->key_rewritten && !column->id) ||
                              (e->edited && same_table && e->previous->columns[earlier].id != column->id))
            return column->name;
    }
    return NULL;
}

static int refuse_unknown_key(const work *w, tr_error *error)
{
    const tr_evolution *e = w->evolution;
    const char *column = e->keeps_rows || e->key_is_fixed ? find_unknown_key_column(w) : NULL;
    if (!column)
        return 0;
    if (e->key_is_fixed)
        return tr_fail(error, TR_CONFIG,
                       "the edit gives the key of %s other values in column %s, so later changes would not find the "
                       "rows that %s has, and this source cannot send those again; route it to a new sink table, or "
                       "run once with `on-rule-change: continue` to leave them as they are",
                       e->input->full_name, column, e->shape->full_name);
    return tr_fail(error, TR_CONFIG,
                   "the key of %s now has other values in column %s than the rows that %s keeps, so a new copy would "
                   "add each row a second time; route it to a new sink table, or run `tailrace resnapshot --replace`, "
                   "which removes the rows that the source no longer has",
                   e->input->full_name, column, e->shape->full_name);
}

/* Rows cannot be fitted to another key, so this step is made or the run stops. */
static int change_key(work *w, tr_error *error)
{
    const tr_evolution *e = w->evolution;
    tr_column *columns;
    tr_table *after = redraft(w, &columns);
    after->key = translate(w, e->input->key, e->input, after);
    after->key_deferrable = e->input->key_deferrable || (e->merged && after->key_deferrable);
    bool whole = after->key.count == e->input->key.count, takes_null = false;
    for (uint32_t i = 0; whole && e->policy.behavior <= TR_LENIENT && i < after->key.count; i++) {
        tr_column *column = &columns[after->key.items[i]];
        bool relaxed = column->not_null && !e->input->columns[e->input->key.items[i]].not_null;
        column->not_null &= !relaxed;
        takes_null |= relaxed;
    }
    if (whole && !takes_null && same_columns(after->key, w->draft->key) &&
        after->key_deferrable == w->draft->key_deferrable)
        return 0;
    if (e->merged && !(whole && same_columns(after->key, w->draft->key)))
        return tr_fail(error, TR_CONFIG,
                       "the key of %s differs from that of the other tables that are routed to %s; give them all the "
                       "same primary-keys in a transform%s",
                       e->input->full_name, after->full_name, e->previous ? "; " TR_NEW_MERGED_KEY : "");
    int made = whole && e->policy.behavior <= TR_LENIENT ? take_step(w, TR_CHANGE_KEY, after, 0, error) : 0;
    if (made == 0)
        return tr_fail(error, TR_DATA,
                       "the key of %s changed, and rows cannot be fitted to the old one; set "
                       "pipeline.schema.change.behavior to evolve, and exclude no change to its columns",
                       e->input->full_name);
    return made;
}

static int change_comment(work *w, tr_error *error)
{
    const tr_evolution *e = w->evolution;
    if (e->merged || tr_same(w->draft->comment, e->input->comment) || !(e->policy.events & TR_EVENT_COMMENT) ||
        e->policy.behavior > TR_LENIENT)
        return 0;
    tr_column *columns;
    tr_table *after = redraft(w, &columns);
    after->comment = e->input->comment;
    return take_step(w, TR_COMMENT_TABLE, after, 0, error);
}

/* The members of a merged table must agree on it. */
static tr_column_set common_message_key(work *w, const tr_table *after)
{
    const tr_table *input = w->evolution->input;
    tr_column_set key = translate(w, input->message_key, input, after), earlier = after->message_key;
    bool agreed = key.count == input->message_key.count && (!w->evolution->merged || key.count == earlier.count);
    for (uint32_t i = 0; agreed && w->evolution->merged && i < key.count; i++)
        agreed = key.items[i] == earlier.items[i];
    return agreed ? key : (tr_column_set){0};
}

/* What describes the changes, and needs no step at the sink. In a merged table it must hold for every member. */
static void follow_input(work *w)
{
    const tr_table *input = w->evolution->input;
    bool merged = w->evolution->merged;
    tr_column *columns;
    tr_table *after = redraft(w, &columns);
    for (uint32_t i = 0; i < after->column_count; i++) {
        int from = tr_table_find(input, columns[i].name);
        const tr_column *column = from >= 0 ? &input->columns[from] : NULL;
        columns[i].in_old_row = column && column->in_old_row && (!merged || columns[i].in_old_row);
        columns[i].may_be_absent = (column && column->may_be_absent) || (merged && columns[i].may_be_absent);
        if (column && tr_same(column->native, columns[i].native))
            columns[i].native_detail = column->native_detail;
        if (column && !merged) {
            columns[i].id = column->id;
            columns[i].comment = column->comment;
            columns[i].default_text = column->default_text;
        }
    }
    after->partial_needs_row = input->partial_needs_row || (merged && after->partial_needs_row);
    after->append_only = input->append_only && (!merged || after->append_only);
    after->message_key = common_message_key(w, after);
    if (!merged || input->origin.count)
        after->origin = translate(w, input->origin, input, after);
    if (!merged) {
        after->database = input->database;
        after->partition_key = translate(w, input->partition_key, input, after);
        after->options = input->options;
    }
    w->draft = after;
}

int tr_evolve(tr_evolution *evolution, tr_arena *arena, const tr_table **result, tr_error *error)
{
    TR_AUTO(work) w = {.evolution = evolution, .draft = evolution->shape};
    if (evolution->previous) {
        tr_matching matching = evolution->edited ? TR_BY_NAME_FIRST : TR_BY_ID;
        w.now = tr_schema_diff(evolution->previous, evolution->input, matching, &w.scratch);
        w.earlier = tr_schema_diff(evolution->input, evolution->previous, matching, &w.scratch);
    }
    TR_TRY(refuse_unknown_key(&w, error));
    if (evolution->previous && !evolution->merged) {
        TR_TRY(drop_columns(&w, error));
        TR_TRY(rename_columns(&w, error));
    }
    TR_TRY(fit_columns(&w, error));
    if (w.last_to_drop && w.draft->column_count > 1)
        TR_TRY(drop_column(&w, (uint32_t)tr_table_find(w.draft, w.last_to_drop), error));
    TR_TRY(change_key(&w, error));
    TR_TRY(relax_columns(&w, error));
    TR_TRY(change_comment(&w, error));
    follow_input(&w);
    *result = tr_table_equal(w.draft, evolution->shape) ? evolution->shape : tr_table_copy(arena, w.draft);
    return 0;
}
