/* The result's key: the one that the user chose, or the one that the query implies. */
#include "transform/operators/view/planner.h"

/* A key, as it is put together. */
typedef struct {
    uint32_t *columns;
    uint32_t count;
    const char *missing;         /* a part of it that is not selected */
    const tr_column_set *within; /* if set, it may only have these columns, as they are, and none is added for it */
} key_builder;

static key_builder start_key(const tr_planner *planner, const tr_column_set *within)
{
    return (key_builder){TR_NEW(planner->arena, uint32_t, planner->columns.count + TR_QUERY_JOIN_LIMIT + 1),
                         .within = within};
}

static tr_column_set finish_key(const key_builder *key)
{
    return (tr_column_set){key->columns, key->missing ? 0 : key->count};
}

static void add_to_key(key_builder *key, int column, const char *name)
{
    if (column < 0)
        key->missing = name;
    else if (!tr_column_set_has((tr_column_set){key->columns, key->count}, (uint32_t)column))
        key->columns[key->count++] = (uint32_t)column;
}

/* The result's column that is this column of FROM or, if that is NULL, this cell of a group row; or -1. Either end of a
 * window stands for the other. */
static int find_copy(const tr_planner *planner, const key_builder *key, const tr_scope_column *bare, int32_t cell)
{
    uint32_t depth = bare ? bare->source.depth : 0;
    bool of_window = depth && planner->plan->joins.items[depth - 1].kind == TR_JOIN_WINDOW &&
                     (!planner->plan->joins.items[depth - 1].cumulates || bare->source.field == 0);
    int other_end = -1;
    for (uint32_t i = 0; i < planner->columns.count; i++) {
        const tr_selected *column = &planner->columns.items[i];
        if (key->within && !tr_column_set_has(*key->within, i))
            continue;
        if (bare ? column->bare == bare : column->group_cell == cell)
            return (int)i;
        if (of_window && other_end < 0 && column->bare && column->bare->source.depth == depth)
            other_end = (int)i;
    }
    return other_end;
}

/* The result's column that has this column's name and is computed from it, as a masked key is; or -1. */
static int find_mask(const tr_planner *planner, const tr_scope_column *column)
{
    int namesake = tr_plan_find_selected(planner, column->name, false);
    bool *reads = TR_NEW(planner->arena, bool, planner->plan->cells.count);
    if (namesake >= 0)
        tr_expression_reads(planner->columns.items[namesake].expression, reads);
    return reads[column->cell] ? namesake : -1;
}

static void add_inherited(const tr_planner *planner, key_builder *key, tr_column_set set)
{
    for (uint32_t i = 0; i < set.count; i++) {
        const tr_scope_column *column = &planner->scope.items[set.items[i]];
        int mask = planner->masks_in_place && !key->within ? find_mask(planner, column) : -1;
        add_to_key(key, mask >= 0 ? mask : find_copy(planner, key, column, -1), column->name);
    }
}

tr_column_set tr_plan_inherit(tr_planner *planner, tr_column_set set)
{
    key_builder key = start_key(planner, NULL);
    add_inherited(planner, &key, set);
    return finish_key(&key);
}

/* Rows that nothing else tells apart get their number as a column. */
static void add_ordinal(tr_planner *planner, key_builder *key, tr_selected ordinal)
{
    ordinal.name = "ordinal";
    if (key->within || planner->plan->view->inner) {
        key->missing = ordinal.name;
        return;
    }
    for (int i = 2; tr_plan_find_selected(planner, ordinal.name, false) >= 0; i++)
        ordinal.name = tr_arena_format(planner->arena, "ordinal_%d", i);
    add_to_key(key, (int)planner->columns.count, NULL);
    TR_PUSH(planner->columns, ordinal);
}

static void add_group_key(tr_planner *planner, key_builder *key)
{
    for (size_t i = 0; i < planner->keys.count; i++) {
        const tr_ast *ast = planner->keys.items[i];
        add_to_key(key, find_copy(planner, key, tr_plan_find_column(planner, ast), (int32_t)i),
                   tr_ast_quote(planner->arena, ast));
    }
    const tr_aggregate *aggregate = tr_plan_table_aggregate(planner->plan);
    if (!aggregate || key->missing)
        return;
    const tr_bound_function *function = aggregate->function;
    for (uint32_t i = 0; i < function->key_count; i++)
        add_to_key(key, find_copy(planner, key, NULL, (int32_t)(aggregate->cell + function->key[i])),
                   aggregate->result->fields[function->key[i]].name);
    if (function->key_count)
        return;
    const tr_expression *ordinal =
        tr_expression_column(planner->plan->group_program, aggregate->cell + aggregate->result->field_count,
                             &(tr_column){"ordinal", tr_type_of(TR_BIGINT)});
    add_ordinal(planner, key, (tr_selected){.expression = ordinal, .group_cell = -1, .not_null = true});
}

static void add_row_key(tr_planner *planner, key_builder *key)
{
    const tr_table *input = planner->plan->input;
    add_inherited(planner, key, input->key);
    for (int ordinals = 0; ordinals <= 1 && input->key.count && !key->missing; ordinals++) {
        for (size_t i = input->column_count; i < planner->scope.count; i++) {
            tr_scope_column *column = &planner->scope.items[i];
            if (column->in_key && column->name && !ordinals)
                add_to_key(key, find_copy(planner, key, column, -1), column->name);
            if (column->in_key && !column->name && ordinals)
                add_ordinal(planner, key,
                            (tr_selected){NULL, NULL, tr_plan_read(planner, column), column, -1, column->not_null});
        }
    }
}

static key_builder implied_key(tr_planner *planner, const tr_column_set *within)
{
    key_builder key = start_key(planner, within);
    (planner->plan->grouped ? add_group_key : add_row_key)(planner, &key);
    return key;
}

int tr_plan_listed(tr_planner *planner, const char *key, tr_strings names, tr_column_set *set)
{
    tr_place place = tr_node_place(planner->plan->view->entry, key);
    uint32_t *items = TR_NEW(planner->arena, uint32_t, names.count);
    *set = (tr_column_set){items, 0};
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        int index = tr_plan_find_selected(planner, name, planner->any_case);
        if (index >= 0 && tr_column_set_has(*set, (uint32_t)index)) {
            tr_diagnose(planner->diagnostics, TR_PROBLEM, place, "%s has %s twice", key, name);
        } else if (index >= 0) {
            items[set->count++] = (uint32_t)index;
        } else {
            tr_nearest nearest = {.wanted = name};
            for (size_t k = 0; k < planner->columns.count; k++)
                tr_nearest_offer(&nearest, planner->columns.items[k].name);
            tr_diagnose(planner->diagnostics, TR_PROBLEM, place, "%s has %s, but %s comes out with no such column%s",
                        key, name, planner->output->full_name,
                        tr_plan_look_up(planner, name, false) ? "; add it to the projection"
                                                              : tr_nearest_hint(&nearest));
        }
    }
    return set->count == names.count ? 0 : -1;
}

int tr_plan_key(tr_planner *planner)
{
    tr_view_plan *plan = planner->plan;
    tr_table *output = planner->output;
    output->key_chosen = plan->view->primary_keys.count > 0;
    if (output->key_chosen) {
        TR_TRY(tr_plan_listed(planner, "primary-keys", plan->view->primary_keys, &output->key));
    } else {
        key_builder key = implied_key(planner, NULL);
        output->key = finish_key(&key);
        planner->missing_key = key.missing;
    }
    /* A key that is chosen or masked is sure to be unique only if it holds all of the implied one, as it is. */
    plan->key_is_unique = !output->key.count || !(output->key_chosen || planner->masks_in_place);
    if (!plan->key_is_unique) {
        key_builder held = implied_key(planner, &output->key);
        plan->key_is_unique = !held.missing && (plan->grouped || held.count);
    }
    return 0;
}
