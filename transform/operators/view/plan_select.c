/* The items of a SELECT list or a projection. */
#include <ctype.h>
#include <strings.h>

#include "transform/eval/program.h"
#include "transform/operators/view/planner.h"

static bool is_covered(const tr_query_item *star, const tr_scope_column *column)
{
    return column->name && !tr_same(column->qualifier, TR_GROUP_WINDOW) &&
           (!star->qualifier || strcasecmp(star->qualifier, column->qualifier) == 0);
}

/* Marks the columns that one name after EXCEPT means. A name that means none is refused, lest a slip leak a column. */
static int leave_out(tr_planner *planner, const tr_query_item *star, const tr_ast *name, bool *left_out)
{
    const tr_scope_column *found = tr_plan_find_column(planner, name);
    bool any = false;
    for (size_t i = 0; i < planner->scope.count; i++) {
        tr_scope_column *column = &planner->scope.items[i];
        if (is_covered(star, column) && (column == found || tr_same(column->name, name->text)))
            any = left_out[i] = column->named = true;
    }
    return any ? 0 : tr_plan_refuse_name(planner, name, &(tr_nearest){.wanted = name->text}, found ? "" : NULL);
}

tr_scope_column **tr_plan_star(tr_planner *planner, const tr_query_item *star)
{
    bool *left_out = TR_NEW(planner->arena, bool, planner->scope.count), covers_any = false;
    int status = 0;
    for (uint32_t i = 0; star->except && i < star->except->count; i++)
        status |= leave_out(planner, star, star->except->children[i], left_out);
    tr_scope_column **columns = TR_NEW(planner->arena, tr_scope_column *, planner->scope.count + 1), **next = columns;
    for (size_t i = 0; i < planner->scope.count; i++) {
        tr_scope_column *column = &planner->scope.items[i];
        covers_any |= is_covered(star, column);
        if (is_covered(star, column) && !left_out[i] && !column->unstarred)
            *next++ = column;
    }
    if (star->qualifier && !covers_any)
        status = TR_PLAN_FAIL(planner, star->ast, "FROM has nothing called %s", star->qualifier);
    return status < 0 ? NULL : columns;
}

/* As in PostgreSQL, a column keeps its name and a call takes its function's. */
static const char *name_of(tr_planner *planner, const tr_query_item *item, const tr_scope_column *bare)
{
    if (item->alias || bare)
        return item->alias ? item->alias : bare->name;
    if (item->ast->kind != TR_AST_CALL)
        return item->ast->kind == TR_AST_FIELD || item->ast->kind == TR_AST_NAME ? item->ast->text : NULL;
    char *name = tr_arena_string(planner->arena, item->ast->text);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return name;
}

const tr_expression *tr_plan_unless_failed(tr_planner *planner, const tr_ast *ast, const tr_expression *expression)
{
    if (expression && expression->step == TR_STEP_CONSTANT && expression->value.state == TR_FAILED)
        return tr_bind_fail(&planner->rows, ast, "%s", expression->value.bytes);
    return expression;
}

const tr_expression *tr_plan_output(const tr_planner *planner, tr_binder *binder, const tr_expression *value,
                                    const tr_ast *ast)
{
    return (planner->plan->view->inner ? tr_bind_keep : tr_bind_output)(binder, value, ast);
}

tr_selected tr_plan_select(tr_planner *planner, const tr_query_item *item)
{
    const tr_ast *ast = item->ast;
    bool grouped = planner->plan->grouped;
    planner->clause = "SELECT";
    const tr_expression *value = grouped ? tr_bind(&planner->groups, ast) : tr_plan_bind_row(planner, ast, false);
    tr_selected column = {.ast = ast, .group_cell = tr_plan_find_key(planner, ast)};
    column.expression = tr_plan_unless_failed(
        planner, ast, tr_plan_output(planner, grouped ? &planner->groups : &planner->rows, value, ast));
    if (!planner->plan->in_place)
        column.bare = tr_plan_find_column(planner, ast);
    else if (column.expression && column.expression->step == TR_STEP_INPUT)
        column.bare = &planner->scope.items[column.expression->index];
    column.not_null = column.bare && column.bare->not_null;
    column.name = name_of(planner, item, column.bare);
    column.any_case = item->alias && !item->alias_quoted && planner->any_case;
    if (column.expression && !column.name)
        column.expression = tr_bind_fail(&planner->rows, ast, "this column needs a name; add AS name");
    /* As in Flink CDC, IFNULL is the one function that makes a rule's column NOT NULL. */
    if (column.expression && !column.bare && planner->plan->in_place && ast->kind == TR_AST_CALL)
        column.not_null = strcasecmp(ast->text, "IFNULL") == 0 && value->never_null;
    return column;
}

int tr_plan_find_selected(const tr_planner *planner, const char *name, bool any_case)
{
    int alike = -1, alike_count = 0;
    for (size_t i = 0; i < planner->columns.count; i++) {
        const char *each = planner->columns.items[i].name;
        if (strcmp(each, name) == 0)
            return (int)i;
        if (any_case && strcasecmp(each, name) == 0 && alike_count++ == 0)
            alike = (int)i;
    }
    return alike_count == 1 ? alike : -1;
}
