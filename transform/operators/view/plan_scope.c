/* FROM and WHERE: the columns that a view can name, and the joins and conditions that make its working rows. */
#include <strings.h>

#include "core/types/datetime.h"
#include "core/types/decimal.h"
#include "transform/operators/view/planner.h"
#include "transform/sql/bind/forms.h"
#include "udf/registry.h"

enum { WINDOWS_PER_ROW_LIMIT = 10000 };

static bool is_hidden(const tr_scope_column *column)
{
    return tr_same(column->qualifier, TR_GROUP_WINDOW);
}

/* Counts the columns of this name, and gives one. A name in another letter case counts only if none is exact. */
static size_t look_up(tr_planner *planner, const char *qualifier, const char *name, bool any_case,
                      tr_scope_column **found)
{
    size_t count = 0;
    for (int exact = 1; exact >= !any_case && !count; exact--) {
        for (size_t i = 0; i < planner->scope.count; i++) {
            tr_scope_column *column = &planner->scope.items[i];
            if (column->name && (exact ? strcmp : strcasecmp)(column->name, name) == 0 &&
                (qualifier ? strcasecmp(column->qualifier, qualifier) == 0 : !is_hidden(column))) {
                *found = column;
                count++;
            }
        }
    }
    return count;
}

tr_scope_column *tr_plan_look_up(tr_planner *planner, const char *name, bool any_case)
{
    tr_scope_column *found = NULL;
    return look_up(planner, NULL, name, any_case, &found) == 1 ? found : NULL;
}

static bool is_qualifier(const tr_planner *planner, const char *name)
{
    for (size_t i = 0; i < planner->scope.count; i++)
        if (strcasecmp(planner->scope.items[i].qualifier, name) == 0)
            return true;
    return false;
}

/* The `d` of d.id or public.d.id, or NULL if the tree is no qualified name. */
static const char *qualifier_of(tr_planner *planner, const tr_ast *ast)
{
    if (ast->kind != TR_AST_FIELD)
        return NULL;
    const tr_ast *owner = ast->children[0];
    const char *schema = planner->plan->input->schema;
    bool named =
        owner->kind == TR_AST_NAME || (owner->kind == TR_AST_FIELD && owner->children[0]->kind == TR_AST_NAME &&
                                       schema && strcasecmp(owner->children[0]->text, schema) == 0);
    return named && is_qualifier(planner, owner->text) ? owner->text : NULL;
}

const char *tr_window_bound_of(const tr_ast *ast, bool *hops)
{
    static const char *const names[] = {"TUMBLE_START", "TUMBLE_END", "HOP_START", "HOP_END"};
    for (size_t i = 0; ast->kind == TR_AST_CALL && i < TR_COUNT(names); i++) {
        *hops = i >= 2;
        if (strcasecmp(ast->text, names[i]) == 0)
            return i % 2 ? "window_end" : "window_start";
    }
    return NULL;
}

static bool matches_group_window(tr_planner *planner, const tr_ast *call, bool hops)
{
    const tr_query *query = planner->query;
    const tr_query_join *window = query->join_count ? &query->joins[query->join_count - 1] : NULL;
    if (!window || !tr_same(window->alias, TR_GROUP_WINDOW) || window->hops != hops ||
        window->call->count != call->count)
        return false;
    for (uint32_t i = 0; i < call->count; i++)
        if (!tr_plan_same(planner, call->children[i], window->call->children[i]))
            return false;
    return true;
}

static size_t count_columns(tr_planner *planner, const tr_ast *ast, tr_scope_column **found)
{
    bool hops;
    const char *bound = tr_window_bound_of(ast, &hops), *qualifier = qualifier_of(planner, ast);
    if (bound)
        return matches_group_window(planner, ast, hops) ? look_up(planner, TR_GROUP_WINDOW, bound, false, found) : 0;
    return ast->kind == TR_AST_NAME || qualifier
               ? look_up(planner, qualifier, ast->text, planner->any_case && !ast->quoted, found)
               : 0;
}

tr_scope_column *tr_plan_find_column(tr_planner *planner, const tr_ast *ast)
{
    tr_scope_column *found = NULL;
    return count_columns(planner, ast, &found) == 1 ? found : NULL;
}

bool tr_plan_same(tr_planner *planner, const tr_ast *a, const tr_ast *b)
{
    if (!a || !b)
        return a == b;
    const tr_scope_column *left = tr_plan_find_column(planner, a), *right = tr_plan_find_column(planner, b);
    if (left || right)
        return left == right;
    tr_ast bare_a = *a, bare_b = *b;
    bare_a.count = bare_b.count = 0;
    bare_a.filter = bare_b.filter = NULL;
    if (a->count != b->count || !tr_ast_equal(&bare_a, &bare_b))
        return false;
    for (uint32_t i = 0; i < a->count; i++)
        if (!tr_plan_same(planner, a->children[i], b->children[i]))
            return false;
    return tr_plan_same(planner, a->filter, b->filter);
}

const tr_expression *tr_plan_read(tr_planner *planner, tr_scope_column *column)
{
    tr_view_plan *plan = planner->plan;
    if (column->cell < 0) {
        column->cell = (int32_t)plan->cells.count;
        TR_PUSH(plan->cells, column->source);
    }
    planner->latest_depth = TR_MAX(planner->latest_depth, column->source.depth);
    if (column->source.depth == 0) {
        const tr_expression *cell =
            tr_expression_column(plan->program, (uint32_t)column->cell, &plan->input->columns[column->source.field]);
        return plan->view->natives
                   ? tr_expression_as_native(plan->program, cell, plan->view->natives[column->source.field])
                   : cell;
    }
    const tr_join *join = &plan->joins.items[column->source.depth - 1];
    tr_column read = {column->name ? column->name : "ordinal", column->type, .withheld = join->withheld};
    const tr_expression *input = tr_expression_column(plan->program, (uint32_t)column->cell, &read);
    bool is_element = join->kind == TR_JOIN_UNNEST && column->source.field < join->row->field_count;
    return is_element ? tr_expression_like(plan->program, input, join->arguments->expression) : input;
}

int tr_plan_refuse_name(tr_planner *planner, const tr_ast *ast, tr_nearest *nearest, const char *hint)
{
    for (size_t i = 0; i < planner->scope.count; i++)
        if (planner->scope.items[i].name && !is_hidden(&planner->scope.items[i]))
            tr_nearest_offer(nearest, planner->scope.items[i].name);
    hint = hint ? hint : tr_nearest_hint(nearest);
    return TR_PLAN_FAIL(planner, ast, "%s has no column %s%s",
                        ast->kind == TR_AST_NAME ? planner->plan->input->full_name : ast->children[0]->text, ast->text,
                        !*hint && ast->quoted ? "; if this is text, put it in single quotes" : hint);
}

int tr_plan_resolve_row(tr_binder *binder, const tr_ast *ast, const tr_expression **expression)
{
    tr_planner *planner = binder->context;
    if (tr_is_aggregate(planner->plan->view->settings, ast))
        return TR_PLAN_FAIL(planner, ast, "%s is an aggregate, which cannot be in %s", ast->text, planner->clause);
    tr_scope_column *column = NULL;
    size_t count = count_columns(planner, ast, &column);
    if (count == 1) {
        *expression = tr_plan_read(planner, column);
        return 1;
    }
    if (count > 1)
        return TR_PLAN_FAIL(planner, ast, "column %s is ambiguous; qualify it, as in %s.%s", ast->text,
                            column->qualifier, column->name);
    bool hops;
    if (tr_window_bound_of(ast, &hops))
        return TR_PLAN_FAIL(planner, ast, "%s needs %s in GROUP BY, with the same arguments", ast->text,
                            hops ? "HOP" : "TUMBLE");
    /* What looks like a table's alias may be a column too, whose field is meant. */
    if (ast->kind != TR_AST_NAME && (!qualifier_of(planner, ast) || tr_plan_find_column(planner, ast->children[0])))
        return 0;
    return tr_plan_refuse_name(planner, ast, &(tr_nearest){.wanted = ast->text}, NULL);
}

int tr_plan_check_volatile(tr_planner *planner, const tr_ast *ast, const char *name)
{
    planner->plan->varies |= name != NULL;
    if (!name || planner->allows_volatile)
        return 0;
    return TR_PLAN_FAIL(planner, ast,
                        "%s is not deterministic, so the view could not take back what it gave for a row; it is "
                        "allowed only if %s is append-only",
                        name, planner->plan->input->full_name);
}

const tr_expression *tr_plan_bind_row(tr_planner *planner, const tr_ast *ast, bool condition)
{
    const tr_expression *bound =
        condition ? tr_bind_condition(&planner->rows, ast, planner->clause) : tr_bind(&planner->rows, ast);
    return bound && tr_plan_check_volatile(planner, ast, tr_expression_volatile(bound)) == 0 ? bound : NULL;
}

const tr_expression *tr_plan_bind_kept(tr_planner *planner, const tr_ast *ast)
{
    return tr_bind_keep(&planner->rows, tr_plan_bind_row(planner, ast, false), ast);
}

const tr_bound_function *tr_plan_bind_call(tr_planner *planner, const tr_function *function, const tr_ast *call,
                                           tr_term *terms)
{
    const tr_type **types = TR_NEW(planner->arena, const tr_type *, call->count);
    const tr_value **constants = TR_NEW(planner->arena, const tr_value *, call->count);
    for (uint32_t i = 0; i < call->count; i++) {
        terms[i] = (tr_term){tr_plan_bind_row(planner, call->children[i], false)};
        if (!terms[i].expression)
            return NULL;
        types[i] = tr_expression_type(terms[i].expression);
        constants[i] = tr_expression_value(terms[i].expression);
    }
    const tr_bound_function *bound;
    tr_error error;
    if (tr_function_bind(function, types, constants, call->count, planner->arena, &bound, &error) < 0) {
        tr_bind_fail(&planner->rows, call, "%s", error.message);
        return NULL;
    }
    for (uint32_t i = 0; i < call->count; i++) {
        terms[i].expression =
            tr_bind_coerce(&planner->rows, terms[i].expression, bound->parameters[i], call->children[i]);
        if (!terms[i].expression)
            return NULL;
    }
    return bound;
}

static int bind_function(tr_planner *planner, const tr_ast *call, tr_join *join, tr_term *terms)
{
    const tr_registry *registry = planner->plan->view->settings->functions;
    const tr_function *function = tr_registry_find(registry, call->text);
    if (!function) {
        tr_nearest nearest = {.wanted = call->text};
        tr_registry_offer(registry, &nearest);
        tr_nearest_offer(&nearest, "UNNEST");
        return TR_PLAN_FAIL(planner, call, "there is no table function %s in pipeline.user-defined-function%s",
                            call->text, tr_nearest_hint(&nearest));
    }
    if (!(join->function = tr_plan_bind_call(planner, function, call, terms)))
        return -1;
    if (tr_function_kind_of(function) != TR_TABLE)
        return TR_PLAN_FAIL(planner, call, "%s is not a table function; call it after SELECT", call->text);
    join->row = join->function->result;
    join->argument_count = call->count;
    return tr_plan_check_volatile(planner, call, join->function->deterministic ? NULL : call->text);
}

static const tr_type *row_of(tr_arena *arena, const char *const *names, const tr_field *fields, uint32_t count)
{
    tr_field *named = TR_NEW(arena, tr_field, count);
    for (uint32_t i = 0; i < count; i++)
        named[i] = (tr_field){names[i], fields[i].type};
    return tr_type_row(arena, named, count);
}

static int bind_unnest(tr_planner *planner, const tr_query_join *written, tr_join *join, tr_term *term)
{
    const tr_ast *call = written->call;
    if (call->count != 1)
        return TR_PLAN_FAIL(planner, call, "UNNEST takes one ARRAY or MAP");
    if (!(term->expression =
              tr_make_json_elements(&planner->rows, call, tr_plan_bind_kept(planner, call->children[0]))))
        return -1;
    const tr_type *type = tr_expression_type(term->expression);
    if (type->kind == TR_UNTYPED)
        type = tr_type_array(planner->arena, type);
    if (type->kind != TR_ARRAY && type->kind != TR_MAP)
        return TR_PLAN_FAIL(planner, call, "UNNEST takes an ARRAY, a MAP or a JSON array, not %s",
                            tr_type_name(planner->arena, type));
    const char *const names[] = {type->kind == TR_MAP ? "key" : written->alias, "value"};
    join->spreads = type->kind == TR_ARRAY && type->fields[0].type->kind == TR_ROW;
    join->row = join->spreads ? type->fields[0].type : row_of(planner->arena, names, type->fields, type->field_count);
    return 0;
}

static int bind_interval(tr_planner *planner, const tr_ast *ast, bool positive, tr_int128 *nanoseconds)
{
    const tr_expression *bound = tr_bind(&planner->rows, ast);
    if (!bound)
        return -1;
    const tr_value *value = tr_expression_value(bound);
    if (!value || value->state != TR_SET || tr_expression_type(bound)->kind != TR_INTERVAL_SECONDS)
        return TR_PLAN_FAIL(planner, ast,
                            "a window needs a constant interval of fixed length, such as INTERVAL '5' MINUTE");
    *nanoseconds = tr_nanos_of(value);
    if (!tr_seconds_in_range(value->i64) || (positive && *nanoseconds <= 0))
        return TR_PLAN_FAIL(planner, ast, "a window's interval must be above zero, and shorter than the calendar");
    return 0;
}

static int bind_window(tr_planner *planner, const tr_query_join *written, tr_join *join, tr_term *term)
{
    const tr_ast *call = written->call, *time = call->children[0];
    if (!(term->expression = tr_plan_bind_kept(planner, time)))
        return -1;
    const tr_type *type = tr_expression_type(term->expression);
    if (type->kind == TR_DATE || type->kind == TR_UNTYPED || type->kind == TR_TIMESTAMP_TZ)
        type = tr_type_of(type->kind == TR_TIMESTAMP_TZ ? TR_TIMESTAMP_LTZ : TR_TIMESTAMP);
    if (type->kind != TR_TIMESTAMP && type->kind != TR_TIMESTAMP_LTZ)
        return TR_PLAN_FAIL(planner, time,
                            "a window needs a timestamp, not %s; convert it with CAST or TO_TIMESTAMP_LTZ",
                            tr_type_name(planner->arena, type));
    if (!(term->expression = tr_bind_coerce(&planner->rows, term->expression, type, time)))
        return -1;
    TR_TRY(bind_interval(planner, call->children[1], true, &join->slide));
    uint32_t size_at = 1U + written->hops + written->cumulates;
    TR_TRY(bind_interval(planner, call->children[size_at], true, &join->size));
    if ((join->cumulates = written->cumulates) && join->size % join->slide)
        return TR_PLAN_FAIL(planner, call, "the size of %s must be a whole number of its steps", call->text);
    if (call->count == size_at + 2)
        TR_TRY(bind_interval(planner, call->children[call->count - 1], false, &join->offset));
    if (join->size > join->slide * WINDOWS_PER_ROW_LIMIT)
        return TR_PLAN_FAIL(planner, call, "each row would be in more than the limit of %d windows; slide further",
                            WINDOWS_PER_ROW_LIMIT);
    bool fine = join->slide % 1000 || join->size % 1000 || join->offset % 1000;
    type = tr_type_sized(planner->arena, type->kind, fine ? 9 : 6, 0);
    join->row = row_of(planner->arena, (const char *const[]){"window_start", "window_end"},
                       (tr_field[]){{.type = type}, {.type = type}}, 2);
    return 0;
}

static bool field_in_key(const tr_join *join, uint32_t field)
{
    if (join->kind == TR_JOIN_WINDOW)
        return field == join->cumulates && join->size > join->slide;
    if (join->kind == TR_JOIN_UNNEST || !join->function->key_count)
        return field == join->row->field_count;
    return tr_column_set_has((tr_column_set){join->function->key, join->function->key_count}, field);
}

static int add_join(tr_planner *planner, const tr_query_join *written)
{
    const tr_ast *call = written->call;
    tr_term *terms = TR_NEW(planner->arena, tr_term, call->count + 1);
    tr_join join = {written->kind, tr_ast_quote(planner->arena, call), written->outer, terms, 1};
    TR_TRY(written->kind == TR_JOIN_FUNCTION ? bind_function(planner, call, &join, terms)
           : written->kind == TR_JOIN_UNNEST ? bind_unnest(planner, written, &join, terms)
                                             : bind_window(planner, written, &join, terms));
    uint32_t count = join.row->field_count;
    if (written->columns.count > count + written->ordinality)
        return TR_PLAN_FAIL(planner, call, "%zu names are given for the %u columns of %s", written->columns.count,
                            count + written->ordinality, tr_type_name(planner->arena, join.row));
    if (written->kind != TR_JOIN_WINDOW && is_qualifier(planner, written->alias))
        return TR_PLAN_FAIL(planner, call, "%s is in FROM twice; give one another name with AS", written->alias);
    for (uint32_t i = 0; i < join.argument_count; i++)
        join.withheld |= tr_expression_withheld(terms[i].expression);
    TR_PUSH(planner->plan->joins, join);
    for (uint32_t i = 0; i <= count; i++) {
        const char *name = i < count ? join.row->fields[i].name : written->ordinality ? "ordinality" : NULL;
        TR_PUSH(planner->scope, (tr_scope_column){
                                    .qualifier = written->alias,
                                    .name = i < written->columns.count ? written->columns.items[i] : name,
                                    .type = i < count ? join.row->fields[i].type : tr_type_of(TR_BIGINT),
                                    .source = {(uint32_t)planner->plan->joins.count, i},
                                    .cell = -1,
                                    .in_key = field_in_key(&join, i),
                                    .not_null = !join.outer && (i == count || join.kind == TR_JOIN_WINDOW),
                                });
    }
    return 0;
}

/* Each operand of an AND is tested as early as it can be, so that it guards the functions that come after. */
static int add_conditions(tr_planner *planner, const tr_ast *ast)
{
    if (ast->kind == TR_AST_AND) {
        int status = 0;
        for (uint32_t i = 0; i < ast->count; i++)
            status |= add_conditions(planner, ast->children[i]);
        return status;
    }
    planner->latest_depth = 0;
    const tr_expression *bound = tr_plan_bind_row(planner, ast, true);
    if (!bound)
        return -1;
    uint32_t depth = tr_expression_volatile(bound) ? (uint32_t)planner->plan->joins.count : planner->latest_depth;
    TR_PUSH(planner->plan->conditions, (tr_term){bound, .depth = depth});
    return 0;
}

int tr_plan_from(tr_planner *planner)
{
    planner->clause = "FROM";
    for (size_t i = 0; i < planner->query->join_count; i++)
        TR_TRY(add_join(planner, &planner->query->joins[i]));
    planner->clause = "WHERE";
    return planner->query->where ? add_conditions(planner, planner->query->where) : 0;
}
