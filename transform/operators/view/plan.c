/* A view's SELECT against one version of its table. */
#include "transform/operators/view/planner.h"

typedef TR_LIST(tr_query_item) item_list;

static int expand_stars(tr_planner *planner, item_list *items)
{
    const tr_query *query = planner->query;
    for (const tr_query_item *item = query->items; item < query->items + query->item_count; item++) {
        tr_scope_column **columns = item->star ? tr_plan_star(planner, item) : NULL;
        if (!item->star)
            TR_PUSH(*items, *item);
        else if (!columns)
            return -1;
        for (; columns && *columns; columns++)
            TR_PUSH(*items, (tr_query_item){
                                tr_query_column(planner->arena, item->ast, (*columns)->qualifier, (*columns)->name)});
    }
    return items->count || planner->plan->view->inner
               ? 0
               : TR_PLAN_FAIL(planner, query->items[0].ast, "the view has no column left");
}

/* GROUP BY may also give a column of the view, by its number or its name. */
/* What an entry of GROUP BY means: it may be the number or the name of an item. NULL if a problem is listed. */
static const tr_ast *grouped_by(tr_planner *planner, const tr_ast *ast, const item_list *items)
{
    if (ast->kind == TR_AST_NUMBER) {
        char *end;
        long number = strtol(ast->text, &end, 10);
        if (!*end && number >= 1 && (size_t)number <= items->count)
            return items->items[number - 1].ast;
        tr_bind_fail(&planner->rows, ast, "SELECT has no column number %s", ast->text);
        return NULL;
    }
    if (ast->kind == TR_AST_NAME && !tr_plan_find_column(planner, ast))
        for (size_t i = 0; i < items->count; i++)
            if (tr_same(items->items[i].alias, ast->text))
                return items->items[i].ast;
    return ast;
}

static int bind_keys(tr_planner *planner, const item_list *items)
{
    const tr_query *query = planner->query;
    const tr_ast **keys = TR_NEW(planner->arena, const tr_ast *, query->group_count);
    for (size_t i = 0; i < query->group_count; i++)
        if (!(keys[i] = grouped_by(planner, query->group_by[i], items)))
            return -1;
    TR_TRY(planner->plan->view->watermark ? tr_plan_watermark(planner, keys, query->group_count) : 0);
    for (size_t i = 0; query->distinct && i < items->count; i++)
        TR_TRY(tr_plan_add_key(planner, items->items[i].ast));
    for (size_t i = 0; i < query->group_count; i++)
        TR_TRY(tr_plan_add_key(planner, keys[i]));
    return 0;
}

static int select_table_aggregate(tr_planner *planner, const tr_query_item *item)
{
    if (tr_plan_table_aggregate(planner->plan))
        return TR_PLAN_FAIL(planner, item->ast, "a view can have one table aggregate; write another view for this one");
    const tr_aggregate *aggregate = tr_plan_aggregate(planner, item->ast);
    if (!aggregate)
        return -1;
    const tr_type *row = aggregate->result;
    tr_strings names = item->alias ? (tr_strings){&item->alias, 1} : item->columns;
    if (names.count && names.count != row->field_count)
        return TR_PLAN_FAIL(planner, item->ast, "%s gives %s, so it needs %u names, as in AS (a, b)", item->ast->text,
                            tr_type_name(planner->arena, row), row->field_count);
    for (uint32_t i = 0; i < row->field_count; i++) {
        const char *name = names.count ? names.items[i] : row->fields[i].name;
        const tr_expression *field =
            tr_expression_column(planner->plan->group_program, aggregate->cell + i,
                                 &(tr_column){name, row->fields[i].type, .withheld = aggregate->withheld});
        TR_PUSH(planner->columns,
                (tr_selected){name, item->ast, tr_plan_output(planner, &planner->groups, field, item->ast), NULL,
                              (int32_t)(aggregate->cell + i)});
    }
    return 0;
}

static int select_item(tr_planner *planner, const tr_query_item *item)
{
    const tr_ast *ast = item->ast;
    if (tr_is_table_aggregate(planner->plan->view->settings, ast))
        return select_table_aggregate(planner, item);
    if (item->columns.count)
        return TR_PLAN_FAIL(planner, ast, "only a table aggregate takes a list of names; write AS name");
    tr_selected column = tr_plan_select(planner, item);
    if (!column.expression)
        return -1;
    TR_PUSH(planner->columns, column);
    return 0;
}

static bool holds_json(const tr_type *type)
{
    for (uint32_t i = 0; i < type->field_count; i++)
        if (holds_json(type->fields[i].type))
            return true;
    return type->json || type->kind == TR_VARIANT;
}

/* Groups are told apart by their text. Under the column's own type a sink might take two of them for one row. */
static void keep_key_as_text(tr_column *column)
{
    if (tr_column_likeness(column) != TR_TEXT_HAS_SYNONYMS && !holds_json(column->type))
        return;
    if (column->type->json)
        column->type = tr_type_of(TR_STRING);
    column->native = "text";
    column->native_detail = NULL;
}

static int make_table(tr_planner *planner)
{
    tr_view_plan *plan = planner->plan;
    tr_table *table = planner->output;
    tr_table_set_full_name(table, planner->arena, plan->view->name);
    TR_TRY(tr_plan_key(planner));
    for (uint32_t i = 0; i < planner->columns.count; i++) {
        tr_selected *column = &planner->columns.items[i];
        if (tr_plan_find_selected(planner, column->name, false) != (int)i)
            return TR_PLAN_FAIL(planner, column->ast, "two columns are called %s; rename one with AS", column->name);
        TR_TRY(tr_plan_check_volatile(planner, column->ast, tr_expression_volatile(column->expression)));
        const tr_value *constant = tr_expression_value(column->expression);
        column->names_origin = constant && constant->state == TR_SET && tr_column_set_has(table->key, i) &&
                               tr_same(column->name, "origin");
    }
    if (planner->missing_key && plan->view->select)
        tr_diagnose(planner->diagnostics, TR_WARNING, tr_node_place(plan->view->entry, "query"),
                    "view %s does not select %s, so it has no key, which makes changes slow in a database; select it, "
                    "or set primary-keys",
                    plan->view->name, planner->missing_key);
    tr_plan_table(planner);
    for (uint32_t i = 0; i < table->column_count; i++) {
        tr_column *column = &planner->output_columns[i];
        column->in_old_row = true;
        column->may_be_absent = false;
        if ((plan->grouped || plan->view->natives) && !plan->view->inner && tr_column_set_has(table->key, i))
            keep_key_as_text(column);
    }
    table->database = plan->input->database;
    table->append_only = !plan->grouped && plan->append_only;
    table->key_deferrable = !plan->grouped && plan->input->key_deferrable;
    return 0;
}

static int bind_having(tr_planner *planner, const tr_ast *ast)
{
    const tr_expression *condition = tr_bind_condition(&planner->groups, ast, "HAVING");
    TR_PUSH(planner->plan->having, (tr_term){condition});
    return condition ? tr_plan_check_volatile(planner, ast, tr_expression_volatile(condition)) : -1;
}

static int bind_query(tr_planner *planner, item_list *items)
{
    TR_TRY(tr_plan_from(planner));
    TR_TRY(expand_stars(planner, items));
    TR_TRY(bind_keys(planner, items));
    int status = 0;
    for (size_t i = 0; i < items->count; i++)
        status |= select_item(planner, &items->items[i]);
    if (planner->query->having)
        status |= bind_having(planner, planner->query->having);
    TR_TRY(status);
    TR_TRY(make_table(planner));
    planner->plan->layout = tr_plan_layout(planner->plan, planner->arena);
    return 0;
}

tr_view_plan *tr_view_bind(const tr_view *view, const tr_table *input, tr_diagnostics *diagnostics)
{
    tr_planner planner;
    tr_plan_begin(&planner, view, input, diagnostics);
    tr_view_plan *plan = planner.plan;
    plan->grouped = tr_view_has_state(view);
    plan->append_only = planner.allows_volatile = view->append_only || input->append_only;
    planner.any_case = true;
    bool *unchanged = TR_NEW(planner.arena, bool, input->column_count);
    for (uint32_t i = 0; i < input->column_count; i++) {
        unchanged[i] = planner.scope.items[i].in_key;
        planner.scope.items[i].unstarred = input->columns[i].withheld;
    }
    plan->unchanged = unchanged;
    item_list items = {0};
    int status = bind_query(&planner, &items);
    free(items.items);
    return tr_plan_end(&planner, status);
}
