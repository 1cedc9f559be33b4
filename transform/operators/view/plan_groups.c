/* GROUP BY and aggregates: the records that feed groups, and the names that a group row has. */
#include "transform/operators/view/planner.h"
#include "transform/sql/bind/forms.h"
#include "udf/pack.h"
#include "udf/registry.h"

bool tr_is_aggregate(const tr_sql_settings *settings, const tr_ast *ast)
{
    if (ast->kind != TR_AST_CALL)
        return false;
    const tr_function *function = ast->keyword ? NULL : tr_registry_find(settings->functions, ast->text);
    if (!function)
        return tr_aggregate_form_find(ast->text) != NULL;
    return tr_function_kind_of(function) == TR_AGGREGATE || tr_function_kind_of(function) == TR_TABLE_AGGREGATE;
}

bool tr_is_table_aggregate(const tr_sql_settings *settings, const tr_ast *ast)
{
    const tr_function *function =
        ast->kind == TR_AST_CALL && !ast->keyword ? tr_registry_find(settings->functions, ast->text) : NULL;
    return function && tr_function_kind_of(function) == TR_TABLE_AGGREGATE;
}

int tr_plan_find_key(tr_planner *planner, const tr_ast *ast)
{
    for (size_t i = 0; i < planner->keys.count; i++)
        if (tr_plan_same(planner, planner->keys.items[i], ast))
            return (int)i;
    return -1;
}

int tr_plan_add_key(tr_planner *planner, const tr_ast *ast)
{
    if (tr_plan_find_key(planner, ast) >= 0)
        return 0;
    tr_view_plan *plan = planner->plan;
    planner->clause = "GROUP BY";
    const tr_expression *bound = tr_bind_matched(&planner->rows, ast, tr_plan_bind_kept(planner, ast));
    if (!bound)
        return -1;
    TR_TRY(tr_require_comparable(&planner->rows, ast, tr_expression_type(bound), "GROUP BY"));
    TR_PUSH(planner->keys, ast);
    TR_PUSH(plan->record, (tr_term){bound});
    plan->key_has_synonyms |= tr_pack_has_synonyms(tr_expression_type(bound));
    plan->group_width = ++plan->key_count;
    return 0;
}

static int bind_user(tr_planner *planner, const tr_function *function, tr_aggregate *aggregate, tr_term *terms)
{
    const tr_ast *call = aggregate->call;
    if (!(aggregate->function = tr_plan_bind_call(planner, function, call, terms)))
        return -1;
    if (!aggregate->function->can_retract && !planner->plan->append_only)
        return TR_PLAN_FAIL(planner, call,
                            "%s has no retract, so it cannot follow updates and deletes; add one, or, if %s only ever "
                            "gets inserts, give the view append-only: true",
                            call->text, planner->plan->input->full_name);
    aggregate->kind = TR_AGGREGATE_USER;
    aggregate->emits = tr_function_kind_of(function) == TR_TABLE_AGGREGATE;
    aggregate->argument_count = call->count;
    aggregate->result = aggregate->function->result;
    return 0;
}

/* DISTINCT compares an argument's values, and stores them. */
static int review_distinct(tr_planner *planner, const tr_aggregate *aggregate, uint32_t index, tr_term *argument)
{
    const tr_ast *call = aggregate->call;
    TR_TRY(tr_require_comparable(&planner->rows, call, tr_expression_type(argument->expression), "DISTINCT"));
    const tr_ast *ast = call->children[index];
    argument->expression =
        tr_bind_matched(&planner->rows, ast, tr_bind_keep(&planner->rows, argument->expression, ast));
    if (argument->expression && tr_is_weighed(argument->expression) && aggregate->kind != TR_AGGREGATE_COUNT)
        return TR_PLAN_FAIL(
            planner, ast,
            "%s has the collation %s at the source, which DISTINCT can follow only in COUNT; use SELECT "
            "DISTINCT in a subquery, or write COLLATE \"C\" after it to compare by code point",
            argument->expression->native->collated_column, argument->expression->native->collation);
    return argument->expression ? 0 : -1;
}

/* An argument is not computed for a row that the aggregate's FILTER drops, so it cannot fail there. */
static const tr_expression *only_if(tr_planner *planner, const tr_ast *call, const tr_expression *filter,
                                    const tr_expression *value)
{
    const tr_expression *parts[] = {filter, value,
                                    tr_make_constant(&planner->rows, call, value->type, tr_null_value())};
    return tr_expression_new(planner->plan->program, TR_STEP_CASE, value->type, call, parts, TR_COUNT(parts));
}

const tr_aggregate *tr_plan_aggregate(tr_planner *planner, const tr_ast *call)
{
    tr_view_plan *plan = planner->plan;
    for (size_t i = 0; i < plan->aggregates.count; i++)
        if (tr_plan_same(planner, plan->aggregates.items[i].call, call))
            return &plan->aggregates.items[i];

    tr_aggregate aggregate = {.call = call,
                              .text = tr_ast_quote(planner->arena, call),
                              .distinct = call->distinct,
                              .filter = -1,
                              .never_null = -1};
    if (call->filter) {
        planner->clause = "FILTER";
        tr_term filter = {tr_expression_shared(plan->program, tr_plan_bind_row(planner, call->filter, true))};
        if (!filter.expression)
            return NULL;
        aggregate.filter = (int32_t)plan->record.count;
        TR_PUSH(plan->record, filter);
    }
    planner->clause = "another aggregate";
    tr_term *terms = TR_NEW(planner->arena, tr_term, call->count + 1);
    const tr_function *function = call->keyword ? NULL : tr_registry_find(plan->view->settings->functions, call->text);
    if ((function ? bind_user(planner, function, &aggregate, terms)
                  : tr_plan_builtin_aggregate(planner, &aggregate, terms)) < 0)
        return NULL;

    const tr_type **types = TR_NEW(planner->arena, const tr_type *, aggregate.argument_count);
    aggregate.argument_types = types;
    aggregate.first_argument = (uint32_t)plan->record.count;
    for (uint32_t i = 0; i < aggregate.argument_count; i++) {
        types[i] = tr_expression_type(terms[i].expression);
        if (aggregate.distinct && i < aggregate.argument_count - aggregate.order_count &&
            review_distinct(planner, &aggregate, i, &terms[i]) < 0)
            return NULL;
        aggregate.withheld |= tr_expression_withheld(terms[i].expression);
        if (call->filter && !terms[i].untouched)
            terms[i].expression =
                only_if(planner, call, plan->record.items[aggregate.filter].expression, terms[i].expression);
        TR_PUSH(plan->record, terms[i]);
    }
    aggregate.keeps_values |= aggregate.distinct;
    aggregate.cell = plan->group_width;
    plan->group_width += aggregate.emits ? aggregate.result->field_count + 1 : 1;
    TR_PUSH(plan->aggregates, aggregate);
    return &plan->aggregates.items[plan->aggregates.count - 1];
}

const tr_aggregate *tr_plan_table_aggregate(const tr_view_plan *plan)
{
    for (size_t i = 0; i < plan->aggregates.count; i++)
        if (plan->aggregates.items[i].emits)
            return &plan->aggregates.items[i];
    return NULL;
}

/* A group of 'Paid' and 'PAID' has only their weights for its key. As in MySQL, it shows one of the spellings. */
static const tr_ast *any_spelling(tr_planner *planner, const tr_ast *key)
{
    tr_ast *call = TR_NEW(planner->arena, tr_ast, 1);
    *call = (tr_ast){
        TR_AST_CALL,         "ANY_VALUE",     .children = (void *)tr_arena_copy(planner->arena, &key, sizeof(tr_ast *)),
        .count = 1,          .keyword = true, .source = key->source,
        .start = key->start, .end = key->end, .at = key->at};
    return call;
}

int tr_plan_resolve_group(tr_binder *binder, const tr_ast *ast, const tr_expression **expression)
{
    tr_planner *planner = binder->context;
    tr_view_plan *plan = planner->plan;
    int key = tr_plan_find_key(planner, ast);
    if (key >= 0 && tr_is_weighed(plan->record.items[key].expression)) {
        ast = any_spelling(planner, ast);
    } else if (key >= 0) {
        tr_column read = {tr_ast_quote(planner->arena, ast), tr_record_type(plan, (size_t)key),
                          .withheld = tr_expression_withheld(plan->record.items[key].expression)};
        *expression = tr_expression_column(plan->group_program, (uint32_t)key, &read);
        *expression = tr_expression_like(plan->group_program, *expression, plan->record.items[key].expression);
        return 1;
    }
    if (tr_is_aggregate(plan->view->settings, ast)) {
        const tr_aggregate *aggregate = tr_plan_aggregate(planner, ast);
        if (!aggregate)
            return -1;
        if (aggregate->emits)
            return TR_PLAN_FAIL(planner, ast,
                                "%s emits rows, so it must stand alone after SELECT, as in %s(...) AS (a, b)",
                                ast->text, ast->text);
        tr_column read = {aggregate->text, aggregate->result, .withheld = aggregate->withheld};
        *expression = tr_expression_column(plan->group_program, aggregate->cell, &read);
        if (aggregate->sorted)
            *expression = tr_bind_from_sort_key(binder, ast, *expression, aggregate->sorted);
        else
            *expression = tr_expression_like(plan->group_program, *expression, aggregate->like);
        return 1;
    }
    const tr_scope_column *column = tr_plan_find_column(planner, ast);
    if (column)
        return TR_PLAN_FAIL(planner, ast, "column %s must be in GROUP BY, or inside an aggregate", column->name);
    /* No column, then: this only words the error for a name that is unknown. */
    return tr_plan_resolve_row(binder, ast, expression);
}
