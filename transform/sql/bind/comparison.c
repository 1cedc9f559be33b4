/* Comparisons, IN, BETWEEN, GREATEST and LEAST. A kernel's variant is the set of orders for which it is true. */
#include "core/types/compare.h"
#include "transform/sql/bind/forms.h"

static inline int store_order(const tr_invocation *call, int order, tr_value *result)
{
    result->i64 = (call->site->variant >> (1 + (order > 0) - (order < 0))) & 1;
    return 0;
}

static inline int compare_integers(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    return store_order(call, (operands[0].i64 > operands[1].i64) - (operands[0].i64 < operands[1].i64), result);
}

static inline int compare_floats(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    return store_order(call, tr_float_compare(operands[0].f64, operands[1].f64), result);
}

static inline int compare_bytes(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    return store_order(call, tr_bytes_compare(&operands[0], &operands[1]), result);
}

static inline int match_bytes(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    return store_order(call, operands[0].length != operands[1].length || tr_bytes_compare(&operands[0], &operands[1]),
                       result);
}

static inline int compare_values(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    return store_order(call, tr_value_compare(call->site->types[0], &operands[0], &operands[1]), result);
}

TR_BINARY_KERNEL(integer_order, compare_integers);
TR_BINARY_KERNEL(float_order, compare_floats);
TR_BINARY_KERNEL(byte_order, compare_bytes);
TR_BINARY_KERNEL(byte_equality, match_bytes);
TR_BINARY_KERNEL(value_order, compare_values);

static bool has_order(const tr_type *type)
{
    for (uint32_t i = 0; i < type->field_count; i++) {
        if (!has_order(type->fields[i].type))
            return false;
    }
    return type->kind != TR_MAP && type->kind != TR_VARIANT;
}

static const tr_type *unify_ordered(tr_binder *binder, const tr_ast *ast, tr_purpose purpose, bool by_order,
                                    const tr_expression **operands, uint32_t count)
{
    if (purpose == TR_TO_COMPARE &&
        tr_compare_as_source(binder, ast, by_order ? TR_BY_ORDER : TR_BY_EQUALITY, operands, count) < 0)
        return NULL;
    /* Text as written takes the type of a CHAR that it meets, so its padding means nothing either. */
    bool meets_char = false;
    for (uint32_t i = 0; i < count; i++)
        meets_char |= operands[i]->was_char;
    for (uint32_t i = 0; meets_char && i < count; i++) {
        if (tr_is_written_text(operands[i]))
            operands[i] = tr_make_unpadded(binder, ast, operands[i]);
    }
    const tr_type *type = tr_unify(binder, ast, purpose, "the values to compare", operands, count);
    if (type && by_order && !has_order(type)) {
        tr_bind_fail(binder, ast, "values of %s have no order", tr_type_name(tr_binder_arena(binder), type));
        return NULL;
    }
    return type;
}

int tr_bind_equal_keys(tr_binder *binder, const tr_ast *ast, const tr_expression *operands[2])
{
    for (int i = 0; i < 2; i++) {
        const tr_expression *bound = tr_bind(binder, ast->children[i]);
        if (!bound)
            return -1;
        operands[i] = tr_expression_like(binder->program, tr_standard_operand(binder, ast->children[i], bound), bound);
    }
    return unify_ordered(binder, ast, TR_TO_COMPARE, false, operands, 2) ? 0 : -1;
}

const tr_expression *tr_standard_compare(tr_binder *binder, const tr_ast *ast, unsigned orders, const tr_expression *a,
                                         const tr_expression *b)
{
    const tr_expression *operands[] = {a, b};
    bool by_order = orders != TR_EQUAL && orders != TR_UNEQUAL;
    const tr_type *type = unify_ordered(binder, ast, TR_TO_COMPARE, by_order, operands, 2);
    if (!type)
        return NULL;
    const tr_kernel *kernel = &value_order;
    if (type->kind <= TR_BIGINT || type->kind == TR_DATE || type->kind == TR_TIME)
        kernel = &integer_order;
    else if (tr_kind_is_float(type->kind))
        kernel = &float_order;
    else if (type->kind == TR_STRING || type->kind == TR_BYTES)
        kernel = by_order ? &byte_order : &byte_equality;
    return tr_make_call(binder, ast, *kernel, orders, tr_type_of(TR_BOOLEAN), operands, 2);
}

const tr_expression *tr_standard_same(tr_binder *binder, const tr_ast *ast, const tr_expression *a,
                                      const tr_expression *b)
{
    const tr_expression *operands[] = {a, b};
    if (!unify_ordered(binder, ast, TR_TO_COMPARE, false, operands, 2))
        return NULL;
    const tr_kernel kernel = {compare_values, TR_BUILTIN_SEES_NULLS | TR_KERNEL_TOTAL};
    return tr_make_call(binder, ast, kernel, TR_EQUAL, tr_type_of(TR_BOOLEAN), operands, 2);
}

const tr_expression *tr_equals_any(tr_binder *binder, const tr_ast *ast, const tr_expression **operands, uint32_t count)
{
    const tr_expression *subject = tr_expression_shared(binder->program, operands[0]);
    for (uint32_t i = 1; i < count; i++) {
        if (!(operands[i] =
                  binder->program->dialect->compare(binder, ast->children[i], TR_EQUAL, subject, operands[i])))
            return NULL;
    }
    return tr_make_logic(binder, ast, TR_STEP_OR, operands + 1, count - 1);
}

/* The constants of an IN, in order, so with any NULLs last. */
typedef struct {
    tr_value *items;
    uint32_t count;
} sorted_set;

static int find_in_set(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    const sorted_set *set = (const sorted_set *)call->site->variant;
    for (uint32_t low = 0, high = set->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        int order = tr_value_compare(call->site->types[0], &operands[0], &set->items[middle]);
        if (order == 0) {
            result->i64 = true;
            return 0;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    result->state = set->items[set->count - 1].state;
    return 0;
}

static int by_value(const void *a, const void *b, void *type)
{
    return tr_value_compare(type, a, b);
}

const tr_expression *tr_standard_in(tr_binder *binder, const tr_ast *ast, const tr_expression **operands,
                                    uint32_t count)
{
    for (uint32_t i = 1; i < count; i++) {
        if (!tr_expression_value(operands[i]))
            return tr_equals_any(binder, ast, operands, count);
    }
    const tr_type *type = unify_ordered(binder, ast, TR_TO_COMPARE, false, operands, count);
    if (!type)
        return NULL;
    sorted_set *set = TR_NEW(tr_binder_arena(binder), sorted_set, 1);
    set->items = TR_NEW(tr_binder_arena(binder), tr_value, count - 1);
    for (uint32_t i = 1; i < count; i++) {
        if (!has_order(type) || !tr_expression_value(operands[i]))
            return tr_equals_any(binder, ast, operands, count);
        set->items[set->count++] = operands[i]->value;
    }
    qsort_r(set->items, set->count, sizeof(tr_value), by_value, (void *)type);
    const tr_kernel kernel = {find_in_set, set->items[set->count - 1].state == TR_SET ? TR_KERNEL_TOTAL : 0};
    return tr_make_unary(binder, ast, kernel, (intptr_t)set, tr_type_of(TR_BOOLEAN), operands[0]);
}

static const tr_expression *make_range(tr_binder *binder, const tr_ast *ast, const tr_expression *subject,
                                       const tr_expression *low, const tr_expression *high)
{
    const tr_dialect_forms *dialect = binder->program->dialect;
    const tr_expression *above = dialect->compare(binder, ast, TR_GREATER | TR_EQUAL, subject, low);
    const tr_expression *below = above ? dialect->compare(binder, ast, TR_LESS | TR_EQUAL, subject, high) : NULL;
    return tr_make_logic(binder, ast, TR_STEP_AND, (const tr_expression *[]){above, below}, 2);
}

const tr_expression *tr_bind_between(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    for (uint32_t i = 0; i < (ast->symmetric ? 3 : 1); i++)
        operands[i] = tr_expression_shared(binder->program, operands[i]);
    const tr_expression *forward = make_range(binder, ast, operands[0], operands[1], operands[2]);
    if (!ast->symmetric)
        return forward;
    const tr_expression *backward = make_range(binder, ast, operands[0], operands[2], operands[1]);
    return tr_make_logic(binder, ast, TR_STEP_OR, (const tr_expression *[]){forward, backward}, 2);
}

static int pick_extreme(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    *result = operands[0];
    for (size_t i = 1; i < call->count; i++) {
        if (operands[i].state == TR_NULL)
            continue;
        int order = tr_value_compare(call->site->result, &operands[i], result);
        if (result->state == TR_NULL || (call->site->variant == TR_GREATER ? order > 0 : order < 0))
            *result = operands[i];
    }
    return 0;
}

const tr_expression *tr_make_extreme(tr_binder *binder, const tr_ast *ast, unsigned order,
                                     const tr_expression **operands, uint32_t count)
{
    const tr_native_text *native = tr_native_in_common(binder, operands, count);
    int keyed = tr_compare_as_source(binder, ast, TR_BY_SORT_KEY, operands, count);
    const tr_type *type = keyed < 0 ? NULL : unify_ordered(binder, ast, TR_TO_CHOOSE, true, operands, count);
    if (!type)
        return NULL;
    const tr_expression *picked =
        tr_make_call(binder, ast, (tr_kernel){pick_extreme, TR_BUILTIN_SEES_NULLS}, order, type, operands, count);
    return keyed ? tr_make_from_sort_key(binder, ast, native, picked) : picked;
}
