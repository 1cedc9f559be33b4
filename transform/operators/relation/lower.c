/* One SELECT, clause by clause. */
#include <strings.h>

#include "transform/operators/relation/lowering.h"
#include "transform/operators/view/planner.h"

/* A WITH entry or a view is lowered once for each use, so these bound the work. */
enum { SELECT_LIMIT = 2000, DEPTH_LIMIT = 256 };

void *tr_lower_fail(const tr_scope *scope, const tr_ast *at, const char *format, ...)
{
    TR_AUTO(tr_buffer) message = {0};
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    tr_diagnose(scope->lowering->setup.diagnostics, TR_PROBLEM, tr_ast_place(at), "%s", tr_buffer_string(&message));
    return NULL;
}

tr_ast *tr_lower_column(const tr_scope *scope, const tr_ast *ast)
{
    tr_relations *all = scope->lowering->all;
    const char *name = ast->kind == TR_AST_NAME ? ast->text : ast->kind == TR_AST_CALL ? ast->text : "value";
    return tr_column_ast(all, ast, tr_column_new(all, name));
}

tr_ast *tr_lower_store(const tr_scope *scope, tr_computed_list *extension, tr_ast *ast)
{
    if (!ast || ast->kind == TR_AST_NAME)
        return ast;
    tr_ast *column = tr_lower_column(scope, ast);
    TR_APPEND(scope->arena, *extension, (tr_computed){tr_column_of(column), ast});
    return column;
}

tr_ast *tr_lower_extend(tr_scope *scope, tr_ast *ast)
{
    if (!ast || ast->kind == TR_AST_NAME)
        return ast;
    tr_relation *extension = tr_relation_new(scope->arena, TR_REL_EXTEND, ast, scope->rows, NULL);
    scope->rows = extension;
    return tr_lower_store(scope, &extension->computed, ast);
}

static tr_ast *compute(tr_scope *scope, tr_ast *ast, bool tested)
{
    tr_ast *value = NULL;
    if (!ast || (scope->grouping && !scope->clause && tr_lower_from_group(scope, ast, &value) != 0))
        return value;
    if (ast->over || tr_is_aggregate(scope->lowering->setup.view->settings, ast))
        return ast->over && !scope->clause ? tr_lower_over(scope, ast)
                                           : tr_lower_fail(scope, ast, "%s is %s, which cannot be in %s", ast->text,
                                                           ast->over ? "a window function" : "an aggregate",
                                                           scope->clause ? scope->clause : "this place");
    value = tr_tree_copy(scope->arena, ast);
    for (uint32_t i = 0; i < ast->count; i++)
        if (!(value->children[i] =
                  compute(scope, ast->children[i], tested && (ast->kind == TR_AST_AND || ast->kind == TR_AST_OR))))
            return NULL;
    return ast->select ? tr_lower_subquery(scope, value, tested) : value;
}

tr_ast *tr_lower_compute(tr_scope *scope, tr_ast *ast)
{
    return compute(scope, ast, false);
}

tr_ast *tr_lower_expression(tr_scope *scope, const tr_ast *ast)
{
    return compute(scope, tr_lower_resolve(scope, ast), false);
}

int tr_lower_filter(tr_scope *scope, tr_ast *condition)
{
    if (!(condition = compute(scope, condition, true)))
        return -1;
    if (!tr_relation_covers(scope->rows, condition))
        return TR_LOWER_FAIL(scope, condition,
                             "a column of an outer query cannot be read here; move the test to WHERE");
    scope->rows = tr_relation_filter(scope->arena, scope->rows, condition);
    return 0;
}

static bool has_subquery(const tr_ast *ast)
{
    bool has = ast->select;
    for (uint32_t i = 0; !has && i < ast->count; i++)
        has = has_subquery(ast->children[i]);
    return has;
}

/* Whether a row of its result depends on more than one row of its FROM. */
static bool combines_rows(const tr_scope *scope)
{
    const tr_select *select = scope->select;
    bool combines = select->distinct || select->distinct_on.count || select->limit >= 0 || select->offset ||
                    scope->nesting->is_value || tr_lower_is_grouped(scope);
    for (uint32_t i = 0; i < select->items.count; i++)
        combines |= tr_tree_has_over(select->items.items[i].ast);
    return combines;
}

static bool reads_any(const tr_relation *rows, const tr_ast *ast)
{
    bool reads = ast->kind == TR_AST_NAME && tr_relation_has(rows, tr_column_of(ast));
    for (uint32_t i = 0; !reads && i < ast->count; i++)
        reads = reads_any(rows, ast->children[i]);
    return reads;
}

/* For a condition of WHERE that reads the outer query. */
static int lend_condition(tr_scope *scope, tr_ast *condition, tr_lowered *out)
{
    if (!combines_rows(scope)) {
        TR_APPEND(scope->arena, out->conditions, condition);
        return 0;
    }
    for (int inner = 0; condition->kind == TR_AST_OPERATOR && tr_same(condition->text, "=") && inner < 2; inner++) {
        if (tr_relation_covers(scope->rows, condition->children[inner]) &&
            !reads_any(scope->rows, condition->children[!inner])) {
            TR_APPEND(scope->arena, scope->links,
                      (tr_link){condition->children[!inner], tr_lower_extend(scope, condition->children[inner])});
            return 0;
        }
    }
    return tr_lower_need_domain(scope);
}

/* Subqueries come last, so that they meet as few rows as can be. */
static int lower_where(tr_scope *scope, tr_lowered *out)
{
    tr_asts parts = {0};
    scope->clause = "WHERE";
    if (scope->select->where)
        tr_split_condition(scope->arena, scope->select->where, &parts);
    for (int subqueries = 0; subqueries <= 1; subqueries++) {
        for (uint32_t i = 0; i < parts.count; i++) {
            if (has_subquery(parts.items[i]) != subqueries)
                continue;
            scope->lends_outer = !subqueries;
            tr_ast *condition = tr_lower_resolve(scope, parts.items[i]);
            scope->lends_outer = false;
            if (!condition)
                return -1;
            if (subqueries || tr_relation_covers(scope->rows, condition))
                TR_TRY(tr_lower_filter(scope, condition));
            else
                TR_TRY((condition = tr_lower_compute(scope, condition)) ? lend_condition(scope, condition, out) : -1);
        }
    }
    return 0;
}

static bool is_null_without_rows(const tr_scope *scope, const tr_ast *ast)
{
    static const char *const aggregates[] = {"SUM", "AVG", "MIN", "MAX", NULL};
    if (tr_is_aggregate(scope->lowering->setup.view->settings, ast))
        for (const char *const *name = aggregates; *name; name++)
            if (tr_ast_is_call(ast, *name))
                return true;
    bool strict = ast->kind == TR_AST_CAST || (ast->kind == TR_AST_OPERATOR && strchr("+-*/%", ast->text[0]));
    for (uint32_t i = 0; strict && i < ast->count; i++)
        if (is_null_without_rows(scope, ast->children[i]))
            return true;
    return false;
}

/* With no GROUP BY there is a group even for an outer row that matches nothing. A join can stand in for it only where
 * the value is plain to see. */
static int allow_missing_group(const tr_scope *scope, tr_result_columns columns, tr_lowered *out)
{
    const tr_select *select = scope->select;
    bool has_empty_set = !select->group_by.count && !select->groupings.count;
    for (uint32_t i = 0; !select->group_by.count && i < select->groupings.count; i++)
        has_empty_set |= !select->groupings.items[i].count;
    out->single = !select->group_by.count && !select->groupings.count;
    if (!has_empty_set || !scope->links.count || scope->nesting->by_domain)
        return 0;
    if (!scope->nesting->is_value || !out->single || columns.count != 1 || select->having || select->limit >= 0 ||
        select->offset)
        return tr_lower_need_domain(scope);
    const tr_ast *value = columns.items->column;
    out->counts = tr_ast_is_call(value, "COUNT") && !value->over;
    return out->counts || is_null_without_rows(scope, value) ? 0 : tr_lower_need_domain(scope);
}

/* ORDER BY and DISTINCT ON may give a column of the result, by its number, its name or its expression. `written` has
 * those expressions, and `columns` what became of them. */
static tr_ast *lower_result_key(tr_scope *scope, const tr_ast *ast, tr_result_columns written,
                                tr_result_columns columns)
{
    int64_t number;
    if (tr_tree_integer(ast, &number))
        return number >= 1 && number <= columns.count
                   ? columns.items[number - 1].column
                   : tr_lower_fail(scope, ast, "SELECT has no column number %s", ast->text);
    for (uint32_t i = 0; ast->kind == TR_AST_NAME && i < columns.count; i++)
        if (columns.items[i].name && (ast->quoted ? strcmp : strcasecmp)(columns.items[i].name, ast->text) == 0)
            return columns.items[i].column;
    tr_ast *resolved = scope->select->kind == TR_PLAIN_SELECT ? tr_lower_resolve(scope, ast) : NULL;
    for (uint32_t i = 0; resolved && i < written.count; i++)
        if (tr_ast_equal(written.items[i].column, resolved))
            return columns.items[i].column;
    if (scope->select->kind != TR_PLAIN_SELECT || (resolved && scope->select->distinct))
        return tr_lower_fail(scope, ast, "here ORDER BY takes only columns of the result");
    return tr_lower_extend(scope, tr_lower_compute(scope, resolved));
}

static tr_asts link_columns(const tr_scope *scope)
{
    tr_asts columns = {0};
    for (uint32_t i = 0; i < scope->links.count; i++)
        TR_APPEND(scope->arena, columns, scope->links.items[i].inner);
    return columns;
}

static void keep_top(tr_scope *scope, tr_asts partition, tr_asts order, int64_t limit)
{
    tr_relation *top = tr_relation_new(scope->arena, TR_REL_TOP, scope->select->at, scope->rows, NULL);
    top->partition = partition;
    top->order = order;
    top->limit = limit;
    scope->rows = top;
}

static int keep_ranks(tr_scope *scope, const char *function, tr_asts order, const char *symbol, int64_t bound)
{
    const tr_ast *at = scope->select->at;
    scope->overs.count = 0;
    tr_ast *rank = tr_lower_rank(scope, at, function, (tr_asts){0}, order);
    tr_ast *test = TR_TREE(scope->arena, at, TR_AST_OPERATOR, symbol, rank, tr_tree_number(scope->arena, at, bound));
    scope->rows = test ? tr_relation_filter(scope->arena, scope->rows, test) : NULL;
    return test ? 0 : -1;
}

/* A table's rows have no order, so ORDER BY matters only where it chooses rows. */
static int lower_limits(tr_scope *scope, tr_result_columns written, tr_lowered *out)
{
    const tr_select *select = scope->select;
    if (select->limit < 0 && !select->offset && !select->distinct_on.count)
        return 0;
    tr_asts order = {0}, partition = link_columns(scope);
    for (uint32_t i = 0; i < select->order.count; i++) {
        tr_ast *sort = tr_tree_copy(scope->arena, select->order.items[i]);
        if (!(sort->children[0] = lower_result_key(scope, sort->children[0], written, out->columns)))
            return -1;
        TR_APPEND(scope->arena, order, sort);
    }
    for (uint32_t i = 0; i < select->distinct_on.count; i++) {
        tr_ast *key = lower_result_key(scope, select->distinct_on.items[i], written, out->columns);
        if (!key)
            return -1;
        TR_APPEND(scope->arena, partition, key);
    }
    if (select->distinct_on.count)
        keep_top(scope, partition, order, 1);
    if (select->with_ties)
        TR_TRY(keep_ranks(scope, "RANK", order, "<=", select->limit + select->offset));
    else if (select->limit >= 0)
        keep_top(scope, link_columns(scope), order, select->limit + select->offset);
    out->single |= select->limit == 1 && !select->with_ties;
    return select->offset ? keep_ranks(scope, "ROW_NUMBER", order, ">", select->offset) : 0;
}

static int lower_plain(tr_scope *scope, tr_result_columns *written, tr_lowered *out)
{
    const tr_select *select = scope->select;
    TR_TRY(tr_lower_from(scope));
    TR_TRY(lower_where(scope, out));
    TR_TRY(tr_lower_items(scope, written));
    out->single = !select->from;
    if (tr_lower_is_grouped(scope)) {
        TR_TRY(allow_missing_group(scope, *written, out));
        uint32_t count = written->count;
        TR_TRY(tr_lower_group(scope, written));
        out->single &= count == written->count;
    }
    scope->clause = NULL;
    if (select->having && tr_tree_has_over(select->having))
        return TR_LOWER_FAIL(scope, select->having, "a window function cannot be in HAVING");
    if (select->having)
        TR_TRY(tr_lower_filter(scope, tr_lower_resolve(scope, select->having)));

    tr_computed_list computed = {0};
    tr_asts values = {0};
    for (uint32_t i = 0; i < written->count; i++) {
        tr_ast *value = tr_lower_store(scope, &computed, tr_lower_compute(scope, written->items[i].column));
        if (!value)
            return -1;
        TR_APPEND(scope->arena, values, value);
    }
    if (computed.count) {
        tr_relation *extension = tr_relation_new(scope->arena, TR_REL_EXTEND, select->at, scope->rows, NULL);
        extension->computed = computed;
        scope->rows = extension;
    }
    if (select->distinct)
        scope->rows = tr_lower_distinct(scope, scope->rows, &scope->links, values);
    for (uint32_t i = 0; i < values.count; i++)
        TR_APPEND(scope->arena, out->columns, (tr_result_column){written->items[i].name, values.items[i]});
    return 0;
}

/* VALUES (1, 2), (3, 4) is UNNEST(ARRAY[ROW(1, 2), ROW(3, 4)]). */
static int lower_values(tr_scope *scope, tr_result_columns *columns)
{
    const tr_select *select = scope->select;
    tr_asts rows = {0};
    TR_TRY(tr_lower_from(scope));
    for (uint32_t i = 0; i < select->rows.count; i++)
        TR_APPEND(
            scope->arena, rows,
            tr_tree_keyword(scope->arena, select->at, "ROW", select->rows.items[i].items, select->rows.items[i].count));
    tr_ast *list = tr_tree_keyword(scope->arena, select->at, "ARRAY", rows.items, rows.count);
    tr_ast *call = tr_lower_resolve(scope, TR_TREE(scope->arena, select->at, TR_AST_CALL, "UNNEST", list));
    TR_TRY(call ? tr_lower_expand(scope, (tr_query_join){TR_JOIN_UNNEST, call, .alias = "VALUES"}) : -1);
    for (uint32_t i = 0; i < scope->visible.count; i++)
        TR_APPEND(scope->arena, *columns,
                  (tr_result_column){tr_arena_format(scope->arena, "column%u", i + 1),
                                     tr_column_ast(scope->lowering->all, select->at, scope->visible.items[i].column)});
    return 0;
}

static int lower_body(tr_scope *scope, tr_result_columns *written, tr_lowered *out)
{
    const tr_select *select = scope->select;
    if (select->kind == TR_PLAIN_SELECT)
        return lower_plain(scope, written, out);
    if (select->kind == TR_VALUES)
        return lower_values(scope, &out->columns);
    if (select->kind != TR_NESTED)
        return tr_lower_set(scope, &out->columns);
    TR_TRY(tr_lower_select(scope->lowering, select->left, scope->with, scope->nesting, out));
    if ((out->conditions.count || out->counts) && (select->limit >= 0 || select->offset))
        return tr_lower_need_domain(scope);
    scope->rows = out->rows;
    scope->links = out->links;
    return 0;
}

int tr_lower_select(tr_lowering *lowering, const tr_select *select, const tr_with *with, tr_nesting *nesting,
                    tr_lowered *out)
{
    const tr_with own = {select, select->with.count, with};
    tr_scope scope = {lowering, lowering->arena, select, &own, nesting};
    if (++lowering->selects > SELECT_LIMIT || lowering->depth >= DEPTH_LIMIT)
        return TR_LOWER_FAIL(&scope, select->at,
                             "with each use of a WITH entry or a view written out, the query is past the limit of %d "
                             "SELECTs, or of %d inside one another",
                             SELECT_LIMIT, DEPTH_LIMIT);
    tr_result_columns written = {0};
    *out = (tr_lowered){0};
    lowering->depth++;
    int status = lower_body(&scope, &written, out) < 0 ? -1 : lower_limits(&scope, written, out);
    lowering->depth--;
    out->rows = scope.rows;
    out->links = scope.links;
    return status;
}

const tr_relation *tr_lower(const tr_lowering_setup *setup, tr_result_columns *columns)
{
    tr_lowering lowering = {*setup, setup->all->arena, setup->all};
    tr_lowered lowered;
    if (tr_lower_select(&lowering, setup->view->select, NULL, NULL, &lowered) < 0)
        return NULL;
    *columns = lowered.columns;
    return lowered.rows;
}
