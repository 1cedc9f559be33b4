/* The start and the end of a plan, and the table that it makes. */
#include "transform/operators/view/planner.h"

void tr_plan_begin(tr_planner *planner, const tr_view *view, const tr_table *input, tr_diagnostics *diagnostics)
{
    tr_view_plan *plan = tr_alloc(sizeof *plan);
    *plan = (tr_view_plan){.view = view,
                           .input = input,
                           .calls_users = tr_view_facts_of(view).functions != 0,
                           .program = tr_program_new(view->settings),
                           .group_program = tr_program_new(view->settings)};
    *planner = (tr_planner){plan, view->query, tr_program_arena(plan->program), diagnostics};
    planner->rows = (tr_binder){plan->program, diagnostics, tr_plan_resolve_row, planner};
    planner->groups = (tr_binder){plan->group_program, diagnostics, tr_plan_resolve_group, planner};
    plan->output = planner->output = TR_NEW(planner->arena, tr_table, 1);
    for (uint32_t i = 0; i < input->column_count; i++) {
        const tr_column *column = &input->columns[i];
        TR_PUSH(planner->scope, (tr_scope_column){.qualifier = view->query->alias ? view->query->alias : input->name,
                                                  .name = column->name,
                                                  .type = column->type,
                                                  .source = {0, i},
                                                  .cell = -1,
                                                  .in_key = tr_column_set_has(input->key, i),
                                                  .not_null = column->not_null});
    }
}

/* A column's id tells a rename from a new column, so of several copies of one column, only one may have it. */
static bool keeps_id(const tr_planner *planner, size_t index)
{
    const tr_selected *columns = planner->columns.items;
    const tr_scope_column *bare = columns[index].bare;
    int namesake = planner->masks_in_place ? tr_plan_find_selected(planner, bare->name, false) : -1;
    size_t keeper = namesake >= 0 && columns[namesake].bare == bare ? (size_t)namesake : 0;
    while (columns[keeper].bare != bare)
        keeper++;
    return keeper == index && !planner->plan->grouped;
}

void tr_plan_table(tr_planner *planner)
{
    tr_view_plan *plan = planner->plan;
    tr_table *table = planner->output;
    table->column_count = (uint32_t)planner->columns.count;
    table->columns = planner->output_columns = TR_NEW(planner->arena, tr_column, table->column_count);
    uint32_t *origin = TR_NEW(planner->arena, uint32_t, table->column_count);
    tr_value *origin_row = TR_NEW(planner->arena, tr_value, table->column_count);
    table->origin = (tr_column_set){origin, 0};
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_selected *column = &planner->columns.items[i];
        tr_column *made = &planner->output_columns[i];
        if (column->bare && column->bare->source.depth == 0) {
            *made = plan->input->columns[column->bare->source.field];
            made->id = keeps_id(planner, i) ? made->id : 0;
        }
        made->name = column->name;
        made->type = tr_expression_type(column->expression);
        made->not_null = column->not_null;
        made->withheld = plan->view->inner && tr_expression_withheld(column->expression);
        origin_row[i] =
            column->names_origin ? *tr_expression_value(column->expression) : (tr_value){.state = TR_ABSENT};
        if (column->names_origin)
            origin[table->origin.count++] = i;
        tr_terms *terms = plan->grouped ? &plan->columns : &plan->record;
        TR_PUSH(*terms, (tr_term){column->expression, !plan->grouped && column->bare &&
                                                          tr_expression_input_index(column->expression) >= 0});
    }
    plan->origin_row = table->origin.count ? origin_row : NULL;
}

tr_view_plan *tr_plan_end(tr_planner *planner, int status)
{
    free(planner->scope.items);
    free(planner->keys.items);
    free(planner->columns.items);
    if (status < 0)
        tr_view_plan_free(TR_TAKE(planner->plan));
    return planner->plan;
}

bool tr_view_plan_reads(const tr_view_plan *plan, uint32_t column)
{
    for (size_t i = 0; i < plan->cells.count; i++)
        if (plan->cells.items[i].depth == 0 && plan->cells.items[i].field == column)
            return true;
    return plan->watermark && tr_view_plan_reads(plan->watermark, column);
}

void tr_view_plan_free(tr_view_plan *plan)
{
    if (!plan)
        return;
    tr_view_plan_free(plan->watermark);
    tr_program_free(plan->group_program);
    tr_program_free(plan->program);
    free(plan->cells.items);
    free(plan->joins.items);
    free(plan->conditions.items);
    free(plan->record.items);
    free(plan->aggregates.items);
    free(plan->having.items);
    free(plan->columns.items);
    free(plan);
}
