/* The order of joins, their keys, and what makes their rows unique. */
#include "transform/eval/program.h"
#include "transform/operators/graph/grapher.h"
#include "transform/sql/bind/forms.h"

typedef struct {
    tr_grapher *grapher;
    tr_vertex *vertex;
    tr_columns fixed[2]; /* for each side, the columns that have one value for a row of the other */
} joining;

static bool reads_only(const tr_vertex *vertex, tr_columns read)
{
    for (uint32_t i = 0; i < read.count; i++)
        if (tr_vertex_find(vertex, read.items[i]) < 0)
            return false;
    return read.count;
}

static bool is_equality(const tr_ast *ast)
{
    return (ast->kind == TR_AST_OPERATOR && tr_same(ast->text, "=")) || (ast->kind == TR_AST_DISTINCT && ast->negated);
}

/* Which operand of an equality belongs to the first side, if each has one side's columns alone; else -1. */
static int first_operand(tr_arena *arena, const tr_vertex *const inputs[2], const tr_ast *ast)
{
    tr_columns read[2] = {0};
    for (int i = 0; is_equality(ast) && i < 2; i++)
        tr_columns_add_read(arena, &read[i], ast->children[i]);
    for (int i = 0; i < 2; i++)
        if (reads_only(inputs[0], read[i]) && reads_only(inputs[1], read[!i]))
            return i;
    return -1;
}

/* Whether two values of a column are equal in the join just where GROUP BY, or a key, takes them for equal. */
static bool compares_as_itself(const tr_vertex *input, const tr_ast *column, const tr_expression *key)
{
    int32_t index = column->kind == TR_AST_NAME ? tr_vertex_find(input, tr_column_of(column)) : -1;
    if (index < 0)
        return false;
    tr_kind own = input->table->columns[index].type->kind, compared = key->type->kind;
    const tr_native_text *native = input->natives.items[index];
    if (native && native->folding)
        return key->step == TR_STEP_CALL;
    if (native && native->rules && own == TR_STRING)
        return tr_is_weighed(key) && key->native->rules == native->rules;
    return own == compared || own == TR_UNTYPED || (tr_kind_is_exact(own) && tr_kind_is_exact(compared)) ||
           (own <= TR_DOUBLE && own != TR_BIGINT && compared == TR_DOUBLE) ||
           (own == TR_DATE && compared == TR_TIMESTAMP);
}

static int refuse_volatile(tr_binder *binder, const tr_vertex *vertex, const tr_ast *ast, const tr_expression *bound)
{
    if (!tr_expression_volatile(bound) || vertex->table->append_only)
        return 0;
    tr_bind_fail(binder, ast, "%s is not deterministic, so the view could not take back the rows that it joined",
                 tr_expression_volatile(bound));
    return -1;
}

/* Each side binds the whole equality, with its own columns first, and keeps its own operand. */
static int add_key(joining *self, const tr_vertex *const shapes[2], const tr_ast *ast, int first)
{
    tr_vertex *vertex = self->vertex;
    tr_join_plan *join = &vertex->join;
    bool plain[2];
    join->null_safe[join->sides[0].keys.count] = ast->kind == TR_AST_DISTINCT;
    for (int side = 0; side < 2; side++) {
        tr_binder binder = tr_vertex_binder(self->grapher, shapes[side], join->sides[side].program);
        const tr_expression *operands[2];
        const tr_ast *own = ast->children[first ^ side];
        TR_TRY(tr_bind_equal_keys(&binder, ast, operands));
        const tr_expression *key = tr_bind_keep(&binder, operands[first ^ side], ast);
        TR_TRY(key ? tr_require_comparable(&binder, ast, key->type, "a join") : -1);
        TR_TRY(refuse_volatile(&binder, vertex, ast, key));
        TR_PUSH(join->sides[side].keys, (tr_term){key});
        if ((plain[side] = compares_as_itself(vertex->inputs[side], own, key))) {
            tr_columns_add(self->grapher->arena, &self->fixed[side], tr_column_of(own));
        } else if (ast->links && own == ast->children[1]) {
            tr_bind_fail(&binder, ast, "the subquery's side of this equality would be compared as %s; CAST it to that",
                         tr_type_name(self->grapher->arena, key->type));
            return -1;
        }
    }
    if (plain[0] && plain[1])
        TR_APPEND(self->grapher->arena, self->vertex->join.equalities,
                  (tr_equality){{tr_column_of(ast->children[first]), tr_column_of(ast->children[!first])}});
    return 0;
}

/* Whether a row of the other side meets at most one of this side's. */
static bool matches_once(const joining *self, int side)
{
    const tr_vertex *input = self->vertex->inputs[side];
    for (uint32_t k = 0; k < input->keys.count; k++) {
        uint32_t i = 0;
        while (i < input->keys.items[k].count && tr_columns_have(self->fixed[side], input->keys.items[k].items[i]))
            i++;
        if (i == input->keys.items[k].count)
            return true;
    }
    return false;
}

/* In an inner join, a column stands for the one that it equals. */
static void offer_key(joining *self, tr_columns key)
{
    tr_arena *arena = self->grapher->arena;
    tr_vertex_add_key(self->grapher, self->vertex, key);
    for (int to = 0; self->vertex->join.kind == TR_REL_PRODUCT && to < 2; to++) {
        tr_columns other = {0};
        bool differs = false;
        for (uint32_t i = 0; i < key.count; i++) {
            uint32_t column = key.items[i];
            for (const tr_equality *each = self->vertex->join.equalities.items;
                 each && each < self->vertex->join.equalities.items + self->vertex->join.equalities.count; each++)
                if (each->columns[!to] == key.items[i] && tr_vertex_find(self->vertex, each->columns[to]) >= 0)
                    column = each->columns[to];
            differs |= column != key.items[i];
            tr_columns_add(arena, &other, column);
        }
        if (differs)
            tr_vertex_add_key(self->grapher, self->vertex, other);
    }
}

static bool has_set_column(const tr_vertex *input, tr_columns key)
{
    for (uint32_t i = 0; i < key.count; i++)
        if (input->table->columns[tr_vertex_find(input, key.items[i])].not_null)
            return true;
    return false;
}

static void derive_keys(joining *self)
{
    const tr_vertex *left = self->vertex->inputs[0], *right = self->vertex->inputs[1];
    tr_relation_kind kind = self->vertex->join.kind;
    bool by_left = kind == TR_REL_MARK || (kind != TR_REL_FULL && matches_once(self, 1));
    bool by_right = kind == TR_REL_PRODUCT && matches_once(self, 0);
    for (uint32_t i = 0; by_left && i < left->keys.count; i++)
        offer_key(self, left->keys.items[i]);
    for (uint32_t i = 0; by_right && i < right->keys.count; i++)
        offer_key(self, right->keys.items[i]);
    for (uint32_t i = 0; !by_left && !by_right && i < left->keys.count * right->keys.count; i++) {
        tr_columns first = left->keys.items[i / right->keys.count], second = right->keys.items[i % right->keys.count];
        tr_columns both = tr_columns_copy(self->grapher->arena, first);
        for (uint32_t k = 0; k < second.count; k++)
            TR_APPEND(self->grapher->arena, both, second.items[k]);
        /* A padded row of each side could be NULL in all of these. */
        if (kind != TR_REL_FULL || has_set_column(left, first) || has_set_column(right, second))
            offer_key(self, both);
    }
}

static const char *text_of(tr_arena *arena, tr_asts conditions)
{
    const char *text = "";
    for (uint32_t i = 0; i < conditions.count; i++) {
        const char *quote = tr_ast_quote(arena, conditions.items[i]);
        text = strstr(text, quote) ? text : tr_arena_format(arena, "%s%s%s", text, *text ? " AND " : "", quote);
    }
    return text;
}

static const tr_vertex *shape_of_both(tr_grapher *grapher, const tr_vertex *first, const tr_vertex *second)
{
    tr_vertex *shape = tr_vertex_shape(grapher);
    tr_vertex_take_columns(grapher, shape, first, first->columns, false);
    tr_vertex_take_columns(grapher, shape, second, second->columns, false);
    return shape;
}

static int bind_join(joining *self, const tr_relation *relation, tr_asts conditions, tr_columns needed)
{
    tr_grapher *grapher = self->grapher;
    tr_vertex *vertex = self->vertex, *pair = tr_vertex_shape(grapher);
    tr_join_plan *join = &vertex->join;
    const tr_vertex *const *inputs = vertex->inputs;
    const tr_vertex *shapes[] = {shape_of_both(grapher, inputs[0], inputs[1]),
                                 shape_of_both(grapher, inputs[1], inputs[0])};
    tr_asts others = {0};
    for (uint32_t i = 0; i < conditions.count; i++) {
        int first = first_operand(grapher->arena, inputs, conditions.items[i]);
        if (first >= 0) {
            TR_TRY(add_key(self, shapes, conditions.items[i], first));
        } else {
            TR_APPEND(grapher->arena, others, conditions.items[i]);
            tr_columns_add_read(grapher->arena, &needed, conditions.items[i]);
        }
    }
    for (int side = 0; side < 2; side++) {
        join->sides[side].kept = tr_vertex_take_columns(grapher, pair, inputs[side], needed, false);
        if (side == 0 || join->kind != TR_REL_MARK)
            tr_vertex_take_columns(grapher, vertex, inputs[side], needed,
                                   join->kind == TR_REL_FULL || (side && join->kind == TR_REL_LEFT));
    }
    if (join->kind == TR_REL_MARK)
        tr_vertex_add_column(grapher, vertex, relation->columns.items[0],
                             (tr_column){.type = tr_type_of(TR_BOOLEAN), .not_null = true}, NULL);
    tr_binder binder = tr_vertex_binder(grapher, pair, join->program);
    for (uint32_t i = 0; i < others.count; i++) {
        const tr_expression *bound = tr_bind_condition(&binder, others.items[i], "the condition of a join");
        TR_TRY(bound ? refuse_volatile(&binder, vertex, others.items[i], bound) : -1);
        TR_PUSH(join->conditions, (tr_term){bound});
    }
    derive_keys(self);
    return 0;
}

static const tr_vertex *add_pair(tr_grapher *grapher, const tr_relation *relation, const tr_vertex *left,
                                 const tr_vertex *right, tr_asts conditions, tr_columns needed)
{
    tr_vertex *vertex = left && right ? tr_vertex_new(grapher, TR_VERTEX_JOIN, relation->at, left, right) : NULL;
    if (!vertex)
        return NULL;
    const tr_sql_settings *settings = grapher->graph->view->settings;
    vertex->join = (tr_join_plan){relation->kind,
                                  {{tr_program_new(settings)}, {tr_program_new(settings)}},
                                  TR_NEW(grapher->arena, bool, conditions.count),
                                  tr_program_new(settings)};
    vertex->table->append_only =
        relation->kind == TR_REL_PRODUCT && left->table->append_only && right->table->append_only;
    vertex->text = text_of(grapher->arena, conditions);
    joining self = {grapher, vertex};
    return bind_join(&self, relation, conditions, tr_columns_copy(grapher->arena, needed)) < 0 ? NULL : vertex;
}

/* The inputs of an inner join, as they are taken one by one. */
typedef struct {
    tr_arena *arena;
    const tr_relation *product;
    tr_relation *taken; /* has them as its inputs */
    bool *is_taken, *is_tested;
} ordering;

static bool connects(const ordering *self, const tr_relation *input, const tr_ast *condition)
{
    for (int i = 0; is_equality(condition) && i < 2; i++)
        if (tr_relation_covers(self->taken, condition->children[i]) &&
            tr_relation_covers(input, condition->children[!i]))
            return true;
    return false;
}

/* The first that an equality connects with those taken; failing that, the first of all. */
static const tr_relation *take_next(ordering *self)
{
    const tr_relation *product = self->product;
    for (int crosses = !self->taken->inputs.count;; crosses++) {
        for (uint32_t i = 0; i < product->inputs.count; i++) {
            bool fits = crosses;
            for (uint32_t k = 0; !fits && !self->is_taken[i] && k < product->conditions.count; k++)
                fits = !self->is_tested[k] && connects(self, product->inputs.items[i], product->conditions.items[k]);
            if (fits && !self->is_taken[i]) {
                self->is_taken[i] = true;
                TR_APPEND(self->arena, self->taken->inputs, product->inputs.items[i]);
                return product->inputs.items[i];
            }
        }
    }
}

static const tr_vertex *add_product(tr_grapher *grapher, const tr_relation *product, tr_columns needed, tr_columns read)
{
    tr_arena *arena = grapher->arena;
    ordering self = {arena, product, tr_relation_new(arena, TR_REL_PRODUCT, product->at, NULL, NULL),
                     TR_NEW(arena, bool, product->inputs.count), TR_NEW(arena, bool, product->conditions.count)};
    const tr_vertex *joined = tr_graph_add(grapher, take_next(&self), read);
    while (joined && self.taken->inputs.count < product->inputs.count) {
        const tr_vertex *next = tr_graph_add(grapher, take_next(&self), read);
        tr_columns later = tr_columns_copy(arena, needed);
        tr_asts conditions = {0};
        for (uint32_t i = 0; i < product->conditions.count; i++) {
            tr_ast *condition = product->conditions.items[i];
            if (self.is_tested[i])
                continue;
            if ((self.is_tested[i] = tr_relation_covers(self.taken, condition)))
                TR_APPEND(arena, conditions, condition);
            else
                tr_columns_add_read(arena, &later, condition);
        }
        joined = add_pair(grapher, product, joined, next, conditions, later);
    }
    return joined;
}

const tr_vertex *tr_graph_add_join(tr_grapher *grapher, const tr_relation *relation, tr_columns needed)
{
    tr_columns read = tr_columns_copy(grapher->arena, needed);
    for (uint32_t i = 0; i < relation->conditions.count; i++)
        tr_columns_add_read(grapher->arena, &read, relation->conditions.items[i]);
    if (relation->kind == TR_REL_PRODUCT)
        return add_product(grapher, relation, needed, read);
    const tr_vertex *left = tr_graph_add(grapher, relation->inputs.items[0], read);
    const tr_vertex *right = left ? tr_graph_add(grapher, relation->inputs.items[1], read) : NULL;
    return add_pair(grapher, relation, left, right, relation->conditions, needed);
}
