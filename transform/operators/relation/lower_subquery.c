/* Subqueries become joins. lowering.h has the method. */
#include "transform/operators/relation/lowering.h"

int tr_lower_need_domain(const tr_scope *scope)
{
    scope->nesting->by_domain = scope->nesting->again = true;
    return -1;
}

int tr_lower_nested(tr_scope *scope, const tr_select *select, const tr_with *with, tr_nesting *nesting, tr_lowered *out)
{
    int status;
    do {
        nesting->again = false;
        status = tr_lower_select(scope->lowering, select, with, nesting, out);
    } while (status < 0 && nesting->again);
    return status;
}

/* Those of the scope's rows that have all these columns. */
static const tr_relation **side_for(tr_scope *scope, tr_asts read, const tr_ast *at)
{
    if (tr_relation_covers_all(scope->rows, read))
        return &scope->rows;
    if (tr_relation_covers_all(scope->other_rows, read))
        return &scope->other_rows;
    return tr_lower_fail(scope, at,
                         "a subquery here can read only one side of the join; move it to WHERE, or into FROM");
}

/* A part of the relation that has at least the same values in these columns, and is cheaper to keep a second time. */
static const tr_relation *narrowed(const tr_relation *rows, tr_asts read)
{
    tr_relation_kind kind = rows->kind;
    uint32_t count = kind == TR_REL_PRODUCT ? rows->inputs.count
                                            : kind == TR_REL_LEFT || kind == TR_REL_MARK || kind == TR_REL_EXTEND ||
                                                  kind == TR_REL_EXPAND || kind == TR_REL_OVER ||
                                                  (kind == TR_REL_FILTER && rows->inputs.items[0]->inputs.count > 1);
    for (uint32_t i = 0; i < count; i++)
        if (tr_relation_covers_all(rows->inputs.items[i], read))
            return narrowed(rows->inputs.items[i], read);
    return rows;
}

int tr_lower_domain(const tr_scope *scope, const tr_relation **rows, tr_links *links)
{
    const tr_nesting *nesting = scope->nesting;
    *rows = NULL;
    *links = (tr_links){0};
    if (!nesting || !nesting->by_domain)
        return 0;
    const tr_relation **source = side_for(nesting->outer, nesting->read, scope->select->at);
    if (!source)
        return -1;
    for (uint32_t i = 0; i < nesting->read.count; i++)
        TR_APPEND(scope->arena, *links, (tr_link){nesting->read.items[i], nesting->read.items[i], true});
    *rows = tr_lower_distinct(scope, narrowed(*source, nesting->read), links, (tr_asts){0});
    return 0;
}

tr_asts tr_lower_conditions(tr_arena *arena, const tr_lowered *subquery)
{
    tr_asts all = {0};
    for (uint32_t i = 0; i < subquery->links.count; i++) {
        const tr_link *link = &subquery->links.items[i];
        tr_ast *equality = tr_tree_equal(arena, link->outer, link->outer, link->inner, link->null_safe);
        equality->links = true;
        TR_APPEND(arena, all, equality);
    }
    for (uint32_t i = 0; i < subquery->conditions.count; i++)
        TR_APPEND(arena, all, subquery->conditions.items[i]);
    return all;
}

/* A subquery of an expression, with the rows that it is joined to. */
typedef struct {
    tr_scope *scope;
    const tr_ast *ast;
    tr_lowered query;
    const tr_relation **rows;
} joining;

/* Whether some row of the subquery meets this further condition, which may be NULL. */
static tr_ast *mark(joining *self, tr_ast *condition)
{
    tr_arena *arena = self->scope->arena;
    tr_asts conditions = tr_lower_conditions(arena, &self->query);
    if (condition)
        TR_APPEND(arena, conditions, condition);
    tr_relation *join = tr_relation_join(arena, TR_REL_MARK, *self->rows, self->query.rows, conditions);
    tr_ast *column = tr_lower_column(self->scope, self->ast);
    join->at = self->ast;
    TR_APPEND(arena, join->columns, tr_column_of(column));
    *self->rows = join;
    return column;
}

static tr_ast *lower_value(joining *self)
{
    tr_scope *scope = self->scope;
    tr_arena *arena = scope->arena;
    tr_lowered *query = &self->query;
    tr_ast *value = query->columns.items->column;
    if (!query->single) {
        tr_relation *group = tr_lower_distinct(scope, query->rows, &query->links, (tr_asts){0});
        tr_ast *count = tr_lower_store(scope, &group->computed, tr_tree_count_rows(arena, self->ast));
        tr_ast *any =
            tr_lower_store(scope, &group->computed, TR_TREE(arena, self->ast, TR_AST_CALL, "ANY_VALUE", value));
        value = TR_TREE(arena, self->ast, TR_AST_SUBQUERY, NULL, count, any);
        query->rows = group;
    }
    *self->rows = tr_relation_join(arena, TR_REL_LEFT, *self->rows, query->rows, tr_lower_conditions(arena, query));
    return query->counts ? tr_tree_coalesce(arena, value, tr_tree_number(arena, self->ast, 0)) : value;
}

static bool is_never_null(const tr_relation *rows, const tr_ast *ast)
{
    return ast->kind == TR_AST_NAME && tr_relation_never_null(rows, tr_column_of(ast));
}

static tr_ast *is_null(tr_arena *arena, tr_ast *operand)
{
    return TR_TREE(arena, operand, TR_AST_IS, "NULL", operand);
}

/* Where no row matches: whether some comparison is NULL. NULL if none can be. */
static tr_ast *doubt_of(joining *self, tr_asts operands, tr_ast *comparison)
{
    tr_arena *arena = self->scope->arena;
    tr_asts doubts = {0};
    bool certain = true;
    for (uint32_t i = 0; i < operands.count; i++)
        certain &= is_never_null(*self->rows, operands.items[i]) &&
                   is_never_null(self->query.rows, self->query.columns.items[i].column);
    if (certain)
        return NULL;
    if (operands.count > 1)
        return mark(self, is_null(arena, comparison));
    tr_ast *listed = self->query.columns.items->column;
    bool operand_is_set = is_never_null(*self->rows, operands.items[0]);
    if (!is_never_null(self->query.rows, listed))
        TR_APPEND(arena, doubts, mark(self, is_null(arena, listed)));
    if (!operand_is_set)
        TR_APPEND(arena, doubts,
                  TR_TREE(arena, self->ast, TR_AST_AND, NULL, is_null(arena, operands.items[0]), mark(self, NULL)));
    return tr_tree_logic(arena, self->ast, TR_AST_OR, doubts);
}

static tr_ast *lower_any(joining *self, tr_asts operands, bool tested)
{
    tr_arena *arena = self->scope->arena;
    const tr_ast *ast = self->ast;
    if (operands.count > 1 && !tr_same(ast->text, "="))
        return tr_lower_fail(self->scope, ast, "a row can be compared with a subquery only by IN or NOT IN");
    tr_asts tests = {0};
    for (uint32_t i = 0; i < operands.count; i++)
        TR_APPEND(
            arena, tests,
            TR_TREE(arena, ast, TR_AST_OPERATOR, ast->text, operands.items[i], self->query.columns.items[i].column));
    tr_ast *comparison = tr_tree_logic(arena, ast, TR_AST_AND, tests), *value = mark(self, comparison);
    tr_ast *doubt = tested && !ast->negated ? NULL : doubt_of(self, operands, comparison);
    if (doubt)
        value = TR_TREE(arena, ast, TR_AST_CASE, NULL, value, tr_tree_boolean(arena, ast, true), doubt,
                        tr_tree_null(arena, ast), tr_tree_boolean(arena, ast, false));
    return ast->negated ? TR_TREE(arena, ast, TR_AST_NOT, NULL, value) : value;
}

tr_ast *tr_lower_subquery(tr_scope *scope, tr_ast *ast, bool tested)
{
    joining self = {scope, ast};
    tr_nesting nesting = {scope, true, !ast->text};
    if (tr_lower_nested(scope, ast->select, scope->with, &nesting, &self.query) < 0)
        return NULL;
    tr_asts operands = {ast->children, ast->count};
    if (ast->count && ast->children[0]->keyword && tr_ast_is_call(ast->children[0], "ROW"))
        operands = (tr_asts){ast->children[0]->children, ast->children[0]->count};
    for (uint32_t i = 0; i < operands.count; i++)
        TR_APPEND(scope->arena, nesting.read, operands.items[i]);
    if (!(self.rows = side_for(scope, nesting.read, ast)))
        return NULL;
    if (ast->text && !ast->count)
        return mark(&self, NULL);
    if (self.query.columns.count != TR_MAX(operands.count, 1))
        return tr_lower_fail(scope, ast, "this subquery must give %u column%s, and gives %u", TR_MAX(operands.count, 1),
                             operands.count > 1 ? "s" : "", self.query.columns.count);
    return ast->text ? lower_any(&self, operands, tested) : lower_value(&self);
}
