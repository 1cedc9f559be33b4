/* Making JSON objects and arrays, and taking an array apart. */
#include "transform/builtins/json_writer.h"
#include "transform/sql/bind/forms.h"

/* The variant of both constructors says whether NULLs are left out. */
static int write_object(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    tr_buffer *out = tr_scratch(call);
    tr_buffer_add_char(out, '{');
    for (size_t i = 0; i < call->count; i += 2) {
        if (operands[i].state == TR_NULL)
            return tr_fail(call->error, TR_DATA, TR_JSON_NULL_KEY);
        if (call->site->variant && operands[i + 1].state == TR_NULL)
            continue;
        if (out->length > 1)
            tr_buffer_add_char(out, ',');
        tr_sql_json_key(out, call->site->types[i], &operands[i], call->site->zone);
        tr_sql_json_add(out, call->site->types[i + 1], &operands[i + 1], call->site->zone);
        TR_TRY(tr_check_length(call, out->length));
    }
    tr_buffer_add_char(out, '}');
    return tr_return_scratch(call, result);
}

static int write_array(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    tr_buffer *out = tr_scratch(call);
    tr_buffer_add_char(out, '[');
    for (size_t i = 0; i < call->count; i++) {
        if (call->site->variant && operands[i].state == TR_NULL)
            continue;
        if (out->length > 1)
            tr_buffer_add_char(out, ',');
        tr_sql_json_add(out, call->site->types[i], &operands[i], call->site->zone);
        TR_TRY(tr_check_length(call, out->length));
    }
    tr_buffer_add_char(out, ']');
    return tr_return_scratch(call, result);
}

static const tr_expression *construct(tr_binder *binder, const tr_ast *ast, tr_builtin_eval *write,
                                      const tr_expression **operands)
{
    const tr_kernel kernel = {write, TR_BUILTIN_SEES_NULLS | TR_KERNEL_TOTAL};
    return tr_make_call(binder, ast, kernel, ast->skips_nulls, tr_type_of(TR_VARIANT), operands, ast->count);
}

const tr_expression *tr_bind_json_object(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    if (ast->count % 2)
        return tr_bind_fail(binder, ast, "%s takes a value after each key: JSON_OBJECT('a' VALUE 1)", ast->text);
    for (uint32_t i = 0; i < ast->count; i += 2) {
        if (!tr_json_can_be_key(operands[i]->type))
            return tr_bind_fail(binder, ast->children[i], "a key in JSON cannot be %s",
                                tr_type_name_of(binder, operands[i]));
    }
    return construct(binder, ast, write_object, operands);
}

const tr_expression *tr_bind_json_array(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    return construct(binder, ast, write_array, operands);
}

static int list_elements(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    const tr_json *array;
    TR_TRY(tr_json_cache_read(call->json, &operands[0], &array, call->error));
    if (array->kind != TR_JSON_ARRAY && array->kind != TR_JSON_NULL)
        return tr_fail(call->error, TR_DATA, "this JSON is not an array");
    tr_value *items = tr_arena_take(call->arena, array->count * sizeof *items), *next = items;
    TR_JSON_EACH (element, array) {
        *next++ = tr_json_node_value(element, call->scratch, call->arena);
    }
    *result = tr_items_value(items, (size_t)(next - items));
    return 0;
}

const tr_expression *tr_make_json_elements(tr_binder *binder, const tr_ast *ast, const tr_expression *operand)
{
    if (!operand || (operand->type->kind != TR_VARIANT && !operand->type->json))
        return operand;
    const tr_type *type = tr_type_array(tr_binder_arena(binder), tr_type_of(TR_VARIANT));
    return tr_make_unary(binder, ast, (tr_kernel){list_elements, TR_KERNEL_TOTAL}, 0, type, operand);
}
