/* From trees to typed expressions: the walk, literals, and which form binds each kind of node. */
#include "core/types/datetime.h"
#include "core/types/zone.h"
#include "transform/sql/bind/forms.h"

void tr_bind_find(tr_binder *binder, tr_severity severity, const tr_ast *ast, const char *text)
{
    enum { MOST = 100 };
    size_t *listed = severity == TR_PROBLEM ? &binder->program->problems : &binder->program->warnings;
    if (++*listed <= MOST)
        tr_diagnose(binder->diagnostics, severity, tr_ast_place(ast), "%s%s", text,
                    *listed == MOST ? " (any later ones in this SQL are not listed)" : "");
}

const tr_expression *tr_bind_fail(tr_binder *binder, const tr_ast *ast, const char *format, ...)
{
    TR_AUTO(tr_buffer) message = {0};
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    tr_bind_find(binder, TR_PROBLEM, ast, tr_buffer_string(&message));
    return NULL;
}

const tr_expression *tr_bind_error(tr_binder *binder, const tr_ast *ast, const tr_error *error)
{
    return tr_bind_fail(binder, ast, "%s", error->message);
}

tr_expression *tr_make_constant(tr_binder *binder, const tr_ast *ast, const tr_type *type, tr_value value)
{
    tr_expression *constant = tr_expression_new(binder->program, TR_STEP_CONSTANT, type, ast, NULL, 0);
    constant->value = value;
    constant->meets_nulls = value.state == TR_NULL;
    constant->never_null = !constant->meets_nulls;
    return constant;
}

const tr_expression *tr_make_call(tr_binder *binder, const tr_ast *ast, tr_kernel kernel, intptr_t variant,
                                  const tr_type *result, const tr_expression *const *operands, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (!operands[i])
            return NULL;
    }
    tr_site *site = tr_site_new(binder->program, result, operands, count);
    site->variant = variant;
    return tr_expression_call(binder->program, ast, site, kernel, operands);
}

const tr_expression *tr_make_unary(tr_binder *binder, const tr_ast *ast, tr_kernel kernel, intptr_t variant,
                                   const tr_type *result, const tr_expression *operand)
{
    return tr_make_call(binder, ast, kernel, variant, result, &operand, 1);
}

const tr_expression *tr_make_binary(tr_binder *binder, const tr_ast *ast, tr_kernel kernel, intptr_t variant,
                                    const tr_type *result, const tr_expression *a, const tr_expression *b)
{
    return tr_make_call(binder, ast, kernel, variant, result, (const tr_expression *[]){a, b}, 2);
}

static const tr_expression *make_literal(tr_binder *binder, const tr_ast *ast, const tr_type *type, tr_value value)
{
    tr_expression *literal = tr_make_constant(binder, ast, type, value);
    literal->literal = true;
    literal->in_days = ast->in_days;
    return literal;
}

static const tr_expression *bind_number(tr_binder *binder, const tr_ast *ast)
{
    tr_arena *arena = tr_binder_arena(binder);
    tr_value value = {0};
    if (strpbrk(ast->text, "eE")) {
        if (tr_float_parse(ast->text, ast->length, false, &value.f64) != TR_PARSED)
            return tr_bind_fail(binder, ast, "this number is out of range for DOUBLE");
        return make_literal(binder, ast, tr_type_of(TR_DOUBLE), value);
    }
    if (tr_int_parse(ast->text, ast->length, &value.i64) == TR_PARSED)
        return make_literal(binder, ast, tr_type_of(value.i64 == (int32_t)value.i64 ? TR_INT : TR_BIGINT), value);

    tr_decimal decimal;
    if (tr_decimal_parse(ast->text, ast->length, TR_OWN_SCALE, &decimal) != TR_PARSED)
        return tr_bind_fail(binder, ast, "this number has more than %d digits; end it with e0 to make it a DOUBLE",
                            TR_DECIMAL_DIGITS);
    int precision = TR_MAX(tr_decimal_digits(&decimal), TR_MIN(decimal.scale + 1, TR_DECIMAL_DIGITS));
    return make_literal(binder, ast, tr_type_sized(arena, TR_DECIMAL, precision, decimal.scale),
                        tr_decimal_value(arena, decimal));
}

/* Its type has as many digits of a second as PostgreSQL's, unless the text has more. */
static const tr_expression *bind_typed_literal(tr_binder *binder, const tr_ast *ast)
{
    tr_arena *arena = tr_binder_arena(binder);
    tr_kind kind = ast->type->kind;
    tr_value value = {0};
    const char *wrong = tr_datetime_parse(kind, ast->text, ast->length, binder->program->zone, arena, &value);
    if (wrong)
        return tr_bind_fail(binder, ast, "%s: %s", tr_ast_quote(arena, ast), wrong);
    int64_t nanos = kind == TR_TIME ? value.i64 : kind == TR_TIMESTAMP_TZ ? value.zoned->nanos : value.nanos;
    return tr_make_constant(binder, ast, nanos % 1000 ? tr_type_sized(arena, kind, 9, 0) : ast->type, value);
}

static const tr_expression *bind_leaf(tr_binder *binder, const tr_ast *ast)
{
    const tr_value text = {.bytes = ast->text, .length = ast->length};
    switch (ast->kind) {
    case TR_AST_NULL:
        return tr_make_constant(binder, ast, tr_type_of(TR_UNTYPED), tr_null_value());
    case TR_AST_BOOLEAN:
        return tr_make_constant(binder, ast, tr_type_of(TR_BOOLEAN), tr_integer_value(ast->text[0] == 'T'));
    case TR_AST_NUMBER:
        return bind_number(binder, ast);
    case TR_AST_STRING:
        return make_literal(binder, ast, tr_type_of(TR_STRING), text);
    case TR_AST_BYTES:
        return tr_make_constant(binder, ast, tr_type_of(TR_BYTES), text);
    case TR_AST_TYPED:
        return bind_typed_literal(binder, ast);
    case TR_AST_INTERVAL:
        return make_literal(binder, ast, ast->type, ast->value);
    default:
        return tr_bind_fail(binder, ast, "there is no column %s here; text goes in single quotes", ast->text);
    }
}

static const tr_expression *bind_operator(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_dialect_forms *dialect = binder->program->dialect;
    if (ast->text[0] == '|')
        return dialect->concatenate(binder, ast, operands, ast->count);
    unsigned orders = (strchr(ast->text, '<') ? TR_LESS : 0) | (strchr(ast->text, '=') ? TR_EQUAL : 0) |
                      (strchr(ast->text, '>') ? TR_GREATER : 0);
    if (orders)
        return dialect->compare(binder, ast, orders, operands[0], operands[1]);
    if (ast->count == 1)
        return dialect->arithmetic(binder, ast, ast->text[0], NULL, operands[0]);
    return dialect->arithmetic(binder, ast, ast->text[0], operands[0], operands[1]);
}

static const tr_expression *bind_logic(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    bool is_and = ast->kind == TR_AST_AND;
    for (uint32_t i = 0; i < ast->count; i++)
        operands[i] =
            tr_as_condition(binder, ast->children[i], operands[i], is_and ? "each side of AND" : "each side of OR");
    return tr_make_logic(binder, ast, is_and ? TR_STEP_AND : TR_STEP_OR, operands, ast->count);
}

static const tr_expression *bind_is(tr_binder *binder, const tr_ast *ast, const tr_expression *operand)
{
    if (tr_same(ast->text, "NULL"))
        return tr_make_null_test(binder, ast, operand);
    unsigned truth = tr_same(ast->text, "TRUE") ? TR_IS_TRUE : tr_same(ast->text, "FALSE") ? TR_IS_FALSE : TR_IS_NULL;
    const char *what = tr_arena_format(tr_binder_arena(binder), "what IS %s tests", ast->text);
    return tr_make_truth_test(binder, ast, truth, tr_as_condition(binder, ast->children[0], operand, what));
}

static const tr_expression *bind_case(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    uint32_t first = ast->count % 2 == 0;
    const tr_expression *subject = first ? tr_expression_shared(binder->program, operands[0]) : NULL;
    for (uint32_t i = first; i + 1 < ast->count; i += 2) {
        const tr_ast *when = ast->children[i];
        operands[i] = subject ? binder->program->dialect->compare(binder, when, TR_EQUAL, subject, operands[i])
                              : tr_as_condition(binder, when, operands[i], "the condition after WHEN");
    }

    /* The values of WHEN 1, 2 THEN make one condition. */
    const tr_expression **branches = TR_NEW(tr_binder_arena(binder), const tr_expression *, ast->count);
    const tr_expression **tests = TR_NEW(tr_binder_arena(binder), const tr_expression *, ast->count);
    uint32_t count = 0, test_count = 0;
    for (uint32_t i = first; i + 1 < ast->count; i += 2) {
        tests[test_count++] = operands[i];
        if (ast->children[i + 1]->omitted)
            continue;
        branches[count++] = test_count > 1 ? tr_make_logic(binder, ast, TR_STEP_OR, tests, test_count) : tests[0];
        branches[count++] = operands[i + 1];
        tests += test_count;
        test_count = 0;
    }
    branches[count++] = operands[ast->count - 1];
    return tr_make_case(binder, ast, branches, count);
}

static int take_only_value(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    if (operands[0].state == TR_SET && operands[0].i64 > 1)
        return tr_fail(call->error, TR_DATA, "this subquery is used as a value, and gives more than one row");
    *result = operands[1];
    return 0;
}

/* Leaves out the NOT of NOT IN, IS NOT and the like. */
static const tr_expression *bind_form(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_dialect_forms *dialect = binder->program->dialect;
    switch (ast->kind) {
    case TR_AST_FIELD:
        return tr_bind_field(binder, ast, operands);
    case TR_AST_SUBSCRIPT:
        return tr_bind_subscript(binder, ast, operands);
    case TR_AST_OPERATOR:
        return bind_operator(binder, ast, operands);
    case TR_AST_AND:
    case TR_AST_OR:
        return bind_logic(binder, ast, operands);
    case TR_AST_NOT:
        return tr_make_not(binder, ast, tr_as_condition(binder, ast->children[0], operands[0], "what follows NOT"));
    case TR_AST_IS:
        return bind_is(binder, ast, operands[0]);
    case TR_AST_DISTINCT:
        return dialect->same(binder, ast, operands[0], operands[1]);
    case TR_AST_BETWEEN:
        return tr_bind_between(binder, ast, operands);
    case TR_AST_IN:
        return dialect->in(binder, ast, operands, ast->count);
    case TR_AST_CASE:
        return bind_case(binder, ast, operands);
    case TR_AST_SUBQUERY:
        return tr_make_call(binder, ast, (tr_kernel){take_only_value, TR_BUILTIN_SEES_NULLS}, 0, operands[1]->type,
                            operands, 2);
    case TR_AST_CAST:
        return dialect->cast(binder, ast, operands[0], tr_same(ast->text, "TRY_CAST"));
    case TR_AST_SORT:
        return tr_bind_fail(binder, ast,
                            "ORDER BY in a call is for built-in aggregates such as ARRAY_AGG and STRING_AGG");
    default:
        return tr_bind_call(binder, ast, operands);
    }
}

/* Not inlined: its error would take room in every level of the walk. */
__attribute__((noinline)) static int open_zone(tr_binder *binder)
{
    tr_error error;
    if (tr_zone_open(binder->program->settings->time_zone, &binder->program->zone, &error) == 0)
        return 0;
    tr_diagnose_error(binder->diagnostics, &error);
    return -1;
}

const tr_expression *tr_bind(tr_binder *binder, const tr_ast *ast)
{
    if (!ast || (!binder->program->zone && open_zone(binder) < 0))
        return NULL;
    const tr_expression *expression = NULL;
    int resolved = binder->resolve ? binder->resolve(binder, ast, &expression) : 0;
    if (resolved)
        return resolved > 0 ? expression : NULL;
    if (ast->kind <= TR_AST_NAME)
        return bind_leaf(binder, ast);
    if (ast->kind == TR_AST_CALL && tr_check_call(binder, ast) < 0)
        return NULL;

    /* Every operand is tried, so that one check lists all their problems. */
    const tr_expression **operands = TR_NEW(tr_binder_arena(binder), const tr_expression *, ast->count);
    const tr_ast_path path = {ast, binder->within};
    binder->within = &path;
    bool bound = true;
    for (uint32_t i = 0; i < ast->count; i++) {
        const tr_expression *child = tr_bind(binder, ast->children[i]);
        if (child)
            operands[i] = tr_expression_like(binder->program,
                                             binder->program->dialect->operand(binder, ast->children[i], child), child);
        bound = bound && operands[i];
    }
    binder->within = path.outer;
    if (!bound || tr_review_money(binder, ast, operands) < 0)
        return NULL;
    const tr_native_text *native = tr_native_of_result(binder, ast, operands);
    tr_flink_review(binder, ast, operands);
    bool in_double = tr_flink_computes_in_double(ast, operands);
    expression = bind_form(binder, ast, operands);
    if (in_double && expression && expression->step != TR_STEP_USER_CALL)
        ((tr_expression *)expression)->java_double = true;
    if (expression && tr_type_holds_text(expression->type))
        expression = tr_expression_as_native(binder->program, expression, native);
    bool inverted = ast->negated != (ast->kind == TR_AST_DISTINCT);
    return inverted ? tr_make_not(binder, ast, expression) : expression;
}

const tr_expression *tr_bind_condition(tr_binder *binder, const tr_ast *ast, const char *what)
{
    return tr_as_condition(binder, ast, tr_bind(binder, ast), what);
}

const tr_expression *tr_bind_keep(tr_binder *binder, const tr_expression *operand, const tr_ast *ast)
{
    if (operand && operand->shows_secret)
        return tr_bind_fail(binder, ast,
                            "this would write a secret out; pass it to HMAC_SHA256, SHA256, MD5 or your own function");
    return operand;
}

const tr_expression *tr_bind_output(tr_binder *binder, const tr_expression *operand, const tr_ast *ast)
{
    if (!(operand = tr_bind_keep(binder, operand, ast)) || operand->step == TR_STEP_INPUT)
        return operand;
    tr_flink_review_truth(binder, operand);
    return tr_expression_like(binder->program, binder->program->dialect->output(binder, ast, operand), operand);
}

static const tr_expression *standard_output(tr_binder *binder, const tr_ast *ast, const tr_expression *operand)
{
    const tr_type *type =
        tr_column_type(tr_binder_arena(binder), operand->type, binder->program->settings->decimal_digits, 9);
    return tr_convert(binder, ast, operand, type, TR_FITTING, 0);
}

const tr_dialect_forms tr_standard_forms = {
    .lacks_builtins = TR_BUILTIN_FLINK_ONLY,
    .names_in_any_case = true,
    .guards_keys = true,
    .guards_masks = true,
    .distrusts_volatile = true,
    .compares_as_source = true,
    .float_holds_decimals = true,
    .operand = tr_standard_operand,
    .arithmetic = tr_standard_arithmetic,
    .compare = tr_standard_compare,
    .same = tr_standard_same,
    .in = tr_standard_in,
    .concatenate = tr_standard_concatenate,
    .cast = tr_standard_cast,
    .output = standard_output,
};
