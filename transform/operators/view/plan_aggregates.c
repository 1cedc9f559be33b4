/* The built-in aggregates' arguments and result types, which are PostgreSQL's. */
#include "transform/builtins/json_writer.h"
#include "transform/operators/view/planner.h"
#include "transform/sql/bind/forms.h"

/* A call, as it is being bound. */
typedef struct {
    tr_planner *planner;
    tr_aggregate *aggregate;
    const tr_ast *ast;
    uint32_t count; /* of the arguments before any ORDER BY */
    tr_term *terms;
} call;

#define REFUSE(self, ...) TR_PLAN_FAIL((self)->planner, (self)->ast, __VA_ARGS__)

/* Returns the argument's type, or NULL. */
static const tr_type *add_argument(call *self, const tr_ast *ast)
{
    const tr_expression *bound = tr_plan_bind_kept(self->planner, ast);
    self->terms[self->aggregate->argument_count++].expression = bound;
    return bound ? bound->type : NULL;
}

static const tr_type *add_only_argument(call *self)
{
    if (self->count == 1)
        return add_argument(self, self->ast->children[0]);
    tr_bind_fail(&self->planner->rows, self->ast, "%s takes one value%s", self->ast->text,
                 self->aggregate->kind == TR_AGGREGATE_COUNT ? ", or *" : "");
    return NULL;
}

static int add_order(call *self)
{
    tr_aggregate *aggregate = self->aggregate;
    tr_binder *binder = &self->planner->rows;
    aggregate->order = &self->ast->children[self->count];
    aggregate->order_count = self->ast->count - self->count;
    for (uint32_t i = 0; i < aggregate->order_count; i++) {
        const tr_ast *key = aggregate->order[i]->children[0];
        if (aggregate->distinct && !tr_plan_same(self->planner, key, self->ast->children[0]))
            return TR_PLAN_FAIL(self->planner, key, "with DISTINCT, %s can be ordered only by its value",
                                self->ast->text);
        const tr_type *type = add_argument(self, key);
        tr_term *term = &self->terms[aggregate->argument_count - 1];
        if (!type || !(term->expression = tr_bind_order_key(binder, key, term->expression)))
            return -1;
        TR_TRY(tr_require_comparable(binder, key, type, "ORDER BY"));
    }
    return 0;
}

static int require_kind(call *self, const tr_type *type, bool fits, const char *wanted)
{
    if (fits || type->kind == TR_UNTYPED)
        return 0;
    return REFUSE(self, "%s takes %s, not %s%s", self->ast->text, wanted, tr_type_name(self->planner->arena, type),
                  self->aggregate->kind == TR_AGGREGATE_LISTAGG ? "; use CAST(... AS STRING)" : "");
}

static int bind_count(call *self)
{
    self->aggregate->result = tr_type_of(TR_BIGINT);
    if (self->ast->star) {
        self->aggregate->never_null = -1;
        return 0;
    }
    if (!add_only_argument(self))
        return -1;
    /* Whether a column is NULL can be told without decoding it, which a NaN in a numeric would not survive. */
    self->terms->untouched = !self->ast->distinct && tr_expression_input_index(self->terms->expression) >= 0;
    return 0;
}

const tr_type *tr_total_type(tr_arena *arena, tr_aggregate_kind kind, const tr_type *type)
{
    if (type->kind == TR_UNTYPED)
        return type;
    if (tr_kind_is_float(type->kind))
        return kind == TR_AGGREGATE_SUM ? type : tr_type_of(TR_DOUBLE);
    if (kind != TR_AGGREGATE_SUM || (type->kind == TR_DECIMAL && type->precision == TR_UNBOUNDED))
        return tr_type_of(TR_DECIMAL);
    if (type->kind < TR_BIGINT)
        return tr_type_of(TR_BIGINT);
    return tr_type_sized(arena, TR_DECIMAL, TR_DECIMAL_DIGITS, type->kind == TR_DECIMAL ? type->scale : 0);
}

static int bind_total(call *self)
{
    const tr_type *type = add_only_argument(self);
    if (!type)
        return -1;
    TR_TRY(require_kind(self, type, tr_kind_is_number(type->kind), "a number"));
    self->aggregate->result = tr_total_type(self->planner->arena, self->aggregate->kind, type);
    return 0;
}

/* The result is the one argument that some row has, in the source's order. */
static int choose_by_value(call *self, const tr_ast *ast)
{
    tr_binder *binder = &self->planner->rows;
    const tr_expression *value = self->aggregate->sorted = self->terms->expression;
    if (!(self->terms->expression = tr_bind_sort_key(binder, ast, value)))
        return -1;
    self->aggregate->result = self->terms->expression->type;
    return tr_require_comparable(binder, self->ast, value->type, self->ast->text);
}

static int bind_extreme(call *self)
{
    tr_aggregate *aggregate = self->aggregate;
    const tr_type *type = add_only_argument(self);
    if (!type)
        return -1;
    aggregate->distinct = false;
    aggregate->keeps_values = !self->planner->plan->append_only;
    if (aggregate->variant == TR_EXTREME_OF_BOOLEANS)
        TR_TRY(require_kind(self, type, type->kind == TR_BOOLEAN, "a BOOLEAN"));
    if (aggregate->variant == TR_EXTREME_ANY) {
        aggregate->like = self->terms->expression;
        aggregate->result = type;
        return 0;
    }
    if (aggregate->variant != TR_EXTREME_BY_ORDER)
        return choose_by_value(self, self->ast->children[0]);
    if (self->count == self->ast->count)
        return REFUSE(self, "the rows of a group have no order of their own; give one, as in %s(x ORDER BY id)",
                      self->ast->text);
    aggregate->never_null = self->ast->skips_nulls ? 0 : -1;
    aggregate->like = self->terms->expression;
    aggregate->result = type;
    return add_order(self);
}

/* Gives NULL after listing a problem. */
static const tr_value *bind_constant(call *self, const tr_ast *ast, tr_kind kind, const char *what)
{
    tr_binder *binder = &self->planner->rows;
    const tr_expression *bound = tr_bind_keep(binder, tr_bind(binder, ast), ast);
    if (bound && kind == TR_DOUBLE && tr_kind_is_number(bound->type->kind))
        bound = tr_bind_coerce(binder, bound, tr_type_of(kind), ast);
    if (!bound)
        return NULL;
    const tr_value *value = tr_expression_value(bound);
    if (value && value->state == TR_SET && bound->type->kind == kind)
        return value;
    tr_bind_fail(binder, ast, "the %s of %s must be a constant %s", what, self->ast->text,
                 kind == TR_DOUBLE ? "number" : "STRING");
    return NULL;
}

/* Returns the tree of the values, or NULL. */
static const tr_ast *bind_fraction(call *self)
{
    const tr_ast *ast = self->ast;
    if (self->count != 1 || ast->count != 2 || ast->distinct) {
        tr_bind_fail(&self->planner->rows, ast, "write %s(fraction) WITHIN GROUP (ORDER BY x)", ast->text);
        return NULL;
    }
    const tr_value *fraction = bind_constant(self, ast->children[0], TR_DOUBLE, "fraction");
    if (!fraction)
        return NULL;
    if (!(fraction->f64 >= 0 && fraction->f64 <= 1)) {
        tr_bind_fail(&self->planner->rows, ast->children[0], "the fraction of %s must be between 0 and 1", ast->text);
        return NULL;
    }
    self->aggregate->fraction = fraction->f64;
    self->aggregate->variant |= ast->children[1]->descending ? TR_PERCENTILE_DESCENDS : 0;
    return ast->children[1]->children[0];
}

static int bind_percentile(call *self)
{
    tr_aggregate *aggregate = self->aggregate;
    aggregate->keeps_values = true;
    aggregate->fraction = 0.5;
    bool median = aggregate->variant == TR_PERCENTILE_MEDIAN;
    const tr_ast *values = median ? self->ast : bind_fraction(self);
    const tr_type *type = median ? add_only_argument(self) : values ? add_argument(self, values) : NULL;
    if (!type)
        return -1;
    if (aggregate->distinct)
        return REFUSE(self, "%s takes no DISTINCT", self->ast->text);
    if (aggregate->variant & TR_PERCENTILE_DISCRETE)
        return choose_by_value(self, values);
    TR_TRY(require_kind(self, type, tr_kind_is_number(type->kind), "a number"));
    aggregate->result = tr_type_of(TR_DOUBLE);
    self->terms->expression = tr_bind_coerce(&self->planner->rows, self->terms->expression, aggregate->result, values);
    return self->terms->expression ? 0 : -1;
}

static int bind_joined_text(call *self)
{
    if (self->count != 1 && self->count != 2)
        return REFUSE(self, "%s takes one value and, if need be, a separator", self->ast->text);
    const tr_type *type = add_argument(self, self->ast->children[0]);
    if (!type)
        return -1;
    TR_TRY(require_kind(self, type, type->kind == TR_STRING, "a STRING"));
    const tr_value comma = tr_bytes_value(",", 1);
    const tr_value *separator =
        self->count == 2 ? bind_constant(self, self->ast->children[1], TR_STRING, "separator") : &comma;
    if (!separator)
        return -1;
    self->aggregate->separator = *separator;
    self->aggregate->result = tr_type_of(TR_STRING);
    return 0;
}

static int bind_elements(call *self)
{
    tr_aggregate *aggregate = self->aggregate;
    const tr_type *type = add_only_argument(self);
    if (!type)
        return -1;
    aggregate->never_null = self->ast->skips_nulls ? 0 : -1;
    aggregate->result = tr_type_of(TR_VARIANT);
    if (aggregate->kind == TR_AGGREGATE_JSON_ARRAY)
        return 0;
    aggregate->like = self->terms->expression;
    aggregate->result = tr_type_array(self->planner->arena, type);
    if (tr_type_depth(aggregate->result) > TR_TYPE_DEPTH_LIMIT)
        return REFUSE(self, "this value is nested deeper than the limit of %d levels", TR_TYPE_DEPTH_LIMIT);
    return 0;
}

static int bind_members(call *self)
{
    if (self->count != 2 || self->ast->distinct)
        return REFUSE(self, "%s takes a key and a value", self->ast->text);
    const tr_type *key = add_argument(self, self->ast->children[0]);
    if (!key || !add_argument(self, self->ast->children[1]))
        return -1;
    if (!tr_json_can_be_key(key))
        return REFUSE(self, "a key in JSON cannot be %s", tr_type_name(self->planner->arena, key));
    self->aggregate->never_null = self->ast->skips_nulls ? 1 : -1;
    self->aggregate->result = tr_type_of(TR_VARIANT);
    return 0;
}

static int bind_list(call *self)
{
    tr_aggregate_kind kind = self->aggregate->kind;
    TR_TRY(kind == TR_AGGREGATE_LISTAGG       ? bind_joined_text(self)
           : kind == TR_AGGREGATE_JSON_OBJECT ? bind_members(self)
                                              : bind_elements(self));
    self->aggregate->keeps_values = true;
    self->aggregate->zone = self->planner->rows.program->zone;
    return add_order(self);
}

/* An ORDER BY that cannot change the result is left out, as in SUM(x ORDER BY y). */
int tr_plan_builtin_aggregate(tr_planner *planner, tr_aggregate *aggregate, tr_term *terms)
{
    call self = {planner, aggregate, aggregate->call, 0, terms};
    while (self.count < self.ast->count && self.ast->children[self.count]->kind != TR_AST_SORT)
        self.count++;
    const tr_aggregate_form *form = tr_aggregate_form_find(self.ast->text);
    aggregate->kind = form->kind;
    aggregate->variant = form->variant;
    aggregate->never_null = 0;
    switch (form->kind) {
    case TR_AGGREGATE_COUNT:
        return bind_count(&self);
    case TR_AGGREGATE_SUM:
    case TR_AGGREGATE_AVG:
    case TR_AGGREGATE_VARIANCE:
        return bind_total(&self);
    case TR_AGGREGATE_MIN:
    case TR_AGGREGATE_MAX:
        return bind_extreme(&self);
    case TR_AGGREGATE_PERCENTILE:
        return bind_percentile(&self);
    default:
        return bind_list(&self);
    }
}
