/* Making expressions, and what is known of one without running it. */
#include "transform/eval/program.h"

#include "core/base/map.h"
#include "core/base/secret.h"
#include "transform/eval/dialect.h"

tr_program *tr_program_new(const tr_sql_settings *settings)
{
    tr_program *program = tr_alloc(sizeof *program);
    program->settings = settings;
    program->dialect = tr_dialect_of(settings);
    return program;
}

tr_arena *tr_program_arena(tr_program *program)
{
    return &program->arena;
}

void tr_program_free(tr_program *program)
{
    if (!program)
        return;
    for (size_t i = 0; i < program->sites.count; i++) {
        const tr_site *site = program->sites.items[i];
        if (site->release && site->prepared)
            site->release(site->prepared);
    }
    free(program->sites.items);
    free(program->stateful.items);
    free(program->inputs.items);
    tr_arena_free(&program->arena);
    free(program);
}

static void infer_nulls(tr_expression *expression)
{
    bool first_that_is_set = expression->step == TR_STEP_COALESCE;
    expression->never_null = !first_that_is_set;
    expression->meets_nulls = first_that_is_set;
    for (uint32_t i = 0; i < expression->count; i++) {
        const tr_expression *operand = expression->operands[i];
        if (first_that_is_set) {
            expression->never_null |= operand->never_null;
            expression->meets_nulls &= operand->meets_nulls;
        } else if (expression->step != TR_STEP_CASE || i % 2 == 1 || i + 1 == expression->count) {
            expression->never_null &= operand->never_null;
            expression->meets_nulls |= operand->meets_nulls;
        }
    }
}

tr_expression *tr_expression_new(tr_program *program, tr_step step, const tr_type *type, const tr_ast *ast,
                                 const tr_expression *const *operands, uint32_t count)
{
    tr_expression *expression = TR_NEW(&program->arena, tr_expression, 1);
    *expression = (tr_expression){.step = step, .type = type, .ast = ast, .count = count};
    expression->operands = (const void *)tr_arena_copy(&program->arena, operands, count * sizeof *operands);
    expression->reads_supplied = step == TR_STEP_SUPPLIED;
    for (uint32_t i = 0; i < count; i++) {
        expression->reads_supplied |= operands[i]->reads_supplied;
        if (!expression->volatile_name)
            expression->volatile_name = operands[i]->volatile_name;
        expression->shows_secret |= operands[i]->shows_secret && type->kind != TR_BOOLEAN;
        expression->asks_model |= operands[i]->asks_model;
        expression->withheld |= operands[i]->withheld;
        expression->in_days |= operands[i]->in_days && type->kind == TR_INTERVAL_SECONDS;
    }
    infer_nulls(expression);
    if (step == TR_STEP_INPUT || step == TR_STEP_SUPPLIED || step == TR_STEP_SHARED || step == TR_STEP_CALL ||
        step == TR_STEP_USER_CALL) {
        expression->slot = (uint32_t)program->stateful.count;
        TR_PUSH(program->stateful, expression);
    }
    return expression;
}

const tr_expression *tr_expression_column(tr_program *program, uint32_t index, const tr_column *column)
{
    while (program->inputs.count <= index)
        TR_PUSH(program->inputs, NULL);
    tr_expression *input = program->inputs.items[index];
    if (input && tr_type_equal(input->type, column->type))
        return input;
    input = tr_expression_new(program, TR_STEP_INPUT, column->type, NULL, NULL, 0);
    input->index = index;
    input->name = tr_arena_string(&program->arena, column->name ? column->name : "a value");
    input->native = tr_native_text_of(column, program->settings->collations, &program->arena);
    input->withheld = column->withheld;
    input->never_null = column->not_null;
    input->meets_nulls = !column->not_null;
    return program->inputs.items[index] = input;
}

static void become_constant(tr_expression *expression, tr_value value)
{
    expression->step = TR_STEP_CONSTANT;
    expression->value = value;
    expression->count = 0;
    expression->meets_nulls = value.state == TR_NULL;
    expression->never_null = value.state != TR_NULL;
}

const tr_expression *tr_expression_shared(tr_program *program, const tr_expression *expression)
{
    if (!expression || expression->step <= TR_STEP_SHARED)
        return expression;
    tr_expression *shared =
        tr_expression_new(program, TR_STEP_SHARED, expression->type, expression->ast, &expression, 1);
    shared->was_char = expression->was_char;
    shared->native = expression->native;
    return shared;
}

/* The copy has the same slot, and so shares the original's working state. */
const tr_expression *tr_expression_as_native(tr_program *program, const tr_expression *expression,
                                             const tr_native_text *native)
{
    if (!expression || expression->native == native)
        return expression;
    tr_expression *copy = TR_NEW(&program->arena, tr_expression, 1);
    *copy = *expression;
    copy->native = native;
    return copy;
}

const tr_expression *tr_expression_like(tr_program *program, const tr_expression *expression,
                                        const tr_expression *model)
{
    return model ? tr_expression_as_native(program, expression, model->native) : expression;
}

tr_site *tr_site_new(tr_program *program, const tr_type *result, const tr_expression *const *operands, uint32_t count)
{
    const tr_type **types = TR_NEW(&program->arena, const tr_type *, count);
    for (uint32_t i = 0; i < count; i++)
        types[i] = operands[i]->type;
    tr_site *site = TR_NEW(&program->arena, tr_site, 1);
    *site = (tr_site){.settings = program->settings,
                      .zone = program->zone,
                      .arena = &program->arena,
                      .count = count,
                      .given = types,
                      .types = types,
                      .result = result,
                      .blame = -1};
    TR_PUSH(program->sites, site);
    return site;
}

static void fold(tr_program *program, tr_expression *expression)
{
    for (uint32_t i = 0; i < expression->count; i++) {
        if (expression->operands[i]->step != TR_STEP_CONSTANT)
            return;
    }
    tr_value *operands = TR_NEW(&program->arena, tr_value, expression->count), result;
    for (uint32_t i = 0; i < expression->count; i++)
        operands[i] = expression->operands[i]->value;

    TR_AUTO(tr_buffer) scratch = {0};
    TR_AUTO(tr_json_cache) json = {0};
    tr_error error;
    tr_invocation call = {expression->site, expression->count, &program->arena, &scratch, &json, .error = &error};
    if (tr_call_row(expression, &call, operands, &result) == 0)
        become_constant(expression, result);
    if (call.state && expression->site->close)
        expression->site->close(call.state);
}

tr_expression *tr_expression_call(tr_program *program, const tr_ast *ast, tr_site *site, tr_kernel kernel,
                                  const tr_expression *const *operands)
{
    tr_expression *expression =
        tr_expression_new(program, TR_STEP_CALL, site->result, ast, operands, (uint32_t)site->count);
    expression->site = site;
    expression->kernel = kernel;
    if (!(kernel.flags & TR_KERNEL_TOTAL) || (kernel.flags & TR_KERNEL_FORGIVING))
        expression->never_null = false;
    else if (kernel.flags & TR_BUILTIN_SEES_NULLS)
        expression->never_null = true;
    if (expression->never_null)
        expression->meets_nulls = false;
    if (kernel.flags & TR_BUILTIN_DIGEST)
        expression->shows_secret = false;

    if (kernel.flags & TR_BUILTIN_VOLATILE)
        expression->volatile_name = ast->text;
    else
        fold(program, expression);
    return expression;
}

tr_value tr_expression_failure(const tr_expression *expression, const char *reason, bool may_quote, tr_arena *arena)
{
    for (uint32_t i = 0; i < expression->count; i++) {
        /* A message may quote part of a value, which masking would not recognise. */
        if (expression->operands[i]->shows_secret && expression->step != TR_STEP_USER_CALL)
            reason = "it cannot be computed, and the cause is withheld because it may show a secret";
    }
    TR_AUTO(tr_buffer) masked = {0};
    tr_secret_mask(&masked, reason);
    const char *what = expression->ast ? tr_ast_quote(arena, expression->ast) : expression->name;
    return tr_failed_value(
        tr_cause_quoting(arena, what ? what : "a value", tr_buffer_string(&masked), may_quote && expression->withheld));
}

uint64_t tr_program_versions(const tr_program *program)
{
    uint64_t sum = program->native_version;
    for (size_t i = 0; i < program->stateful.count; i++)
        if (program->stateful.items[i]->function)
            sum += program->stateful.items[i]->function->state_version;
    return sum;
}

const tr_type *tr_expression_type(const tr_expression *expression)
{
    return expression->type;
}

const tr_value *tr_expression_value(const tr_expression *expression)
{
    return expression->step == TR_STEP_CONSTANT && expression->value.state != TR_FAILED ? &expression->value : NULL;
}

int32_t tr_expression_input_index(const tr_expression *expression)
{
    return expression->step == TR_STEP_INPUT ? (int32_t)expression->index : -1;
}

static void mark_reads(const tr_expression *expression, bool *reads, tr_map *seen)
{
    if (expression->step == TR_STEP_INPUT)
        reads[expression->index] = true;
    if (expression->step == TR_STEP_SHARED) {
        if (tr_map_get_address(seen, expression))
            return;
        tr_map_put_address(seen, expression, reads);
    }
    for (uint32_t i = 0; i < expression->count; i++)
        mark_reads(expression->operands[i], reads, seen);
}

void tr_expression_reads(const tr_expression *expression, bool *reads)
{
    TR_AUTO(tr_map) seen = {0};
    mark_reads(expression, reads, &seen);
}

const char *tr_expression_volatile(const tr_expression *expression)
{
    return expression->volatile_name;
}

bool tr_expression_withheld(const tr_expression *expression)
{
    return expression->withheld;
}
