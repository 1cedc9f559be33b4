/* Conversions that nobody writes: to a common type, to a parameter's, and to a column's. */
#include "transform/sql/bind/forms.h"

static const tr_type *common_pair(tr_binder *binder, tr_purpose purpose, const tr_type *a, const tr_type *b)
{
    tr_arena *arena = tr_binder_arena(binder);
    if (a->kind > b->kind)
        return common_pair(binder, purpose, b, a);
    if (a->kind != b->kind && tr_kind_has_date(a->kind) && tr_kind_has_date(b->kind))
        return tr_type_sized(arena, TR_MIN(b->kind, TR_TIMESTAMP_LTZ), TR_MAX(a->precision, b->precision), 0);
    if (purpose == TR_TO_COMPARE && tr_kind_is_exact(a->kind) && b->kind == TR_DECIMAL)
        return tr_type_of(TR_DECIMAL);
    if (purpose == TR_TO_CHOOSE && tr_kind_is_integer(a->kind) && b->kind == TR_FLOAT)
        return b;
    if (purpose == TR_TO_CHOOSE && a->kind == TR_FLOAT && b->kind == TR_DECIMAL &&
        binder->program->dialect->float_holds_decimals)
        return a;
    return tr_type_common(arena, a, b);
}

/* What text is read as beside a value of `type`: not the type itself, to which it would be rounded. */
static const tr_type *type_for_text(const tr_type *type)
{
    if (type->kind == TR_VARIANT || type->kind == TR_MAP || type->kind == TR_ROW)
        return NULL;
    if (type->kind == TR_UNTYPED)
        return tr_type_of(TR_STRING);
    return tr_kind_has_time(type->kind) || type->kind == TR_ARRAY ? type : tr_type_of(type->kind);
}

/* On failure, `clash` is the first operand that does not fit `type`. */
static bool find_common(tr_binder *binder, tr_purpose purpose, const tr_expression *const *operands, uint32_t count,
                        const tr_type **type, const tr_expression **clash)
{
    *type = tr_type_of(TR_UNTYPED);
    for (int texts = 0; texts < 2; texts++) {
        for (uint32_t i = 0; i < count; i++) {
            *clash = operands[i];
            if (tr_is_written_text(operands[i]) != texts)
                continue;
            const tr_type *common =
                texts ? type_for_text(*type) : common_pair(binder, purpose, *type, operands[i]->type);
            if (!common)
                return false;
            *type = common;
        }
    }
    return true;
}

const tr_type *tr_common_type(tr_binder *binder, tr_purpose purpose, const tr_expression *const *operands,
                              uint32_t count)
{
    const tr_type *type;
    const tr_expression *clash;
    return find_common(binder, purpose, operands, count, &type, &clash) ? type : NULL;
}

const tr_type *tr_unify(tr_binder *binder, const tr_ast *ast, tr_purpose purpose, const char *what,
                        const tr_expression **operands, uint32_t count)
{
    const tr_type *type;
    const tr_expression *clash;
    if (!find_common(binder, purpose, operands, count, &type, &clash)) {
        bool of_json = type->kind == TR_VARIANT || clash->type->kind == TR_VARIANT;
        tr_bind_fail(binder, ast, "%s have no common type: %s and %s; CAST one of them%s", what,
                     tr_type_name(tr_binder_arena(binder), type), tr_type_name_of(binder, clash),
                     of_json ? ", or read text out of JSON with JSON_VALUE" : "");
        return NULL;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!(operands[i] = tr_bind_coerce(binder, operands[i], type, ast)))
            return NULL;
    }
    return type;
}

const tr_expression *tr_bind_coerce(tr_binder *binder, const tr_expression *operand, const tr_type *type,
                                    const tr_ast *ast)
{
    if (!operand || tr_type_equal(operand->type, type))
        return operand;
    ast = operand->ast ? operand->ast : ast;
    const tr_expression *converted = tr_convert(binder, ast, operand, type, TR_WIDENING, 0);
    if (converted && operand->literal && converted->value.state == TR_FAILED)
        return tr_bind_fail(binder, ast, "%s", converted->value.bytes);
    return converted;
}

const tr_type *tr_column_type(tr_arena *arena, const tr_type *type, int decimal_digits, int time_digits)
{
    if (type->kind == TR_UNTYPED || type->kind == TR_STRING)
        return tr_type_of(TR_STRING);
    if (type->kind == TR_DECIMAL && decimal_digits && type->precision > decimal_digits)
        return tr_type_sized(arena, TR_DECIMAL, decimal_digits, TR_MIN(type->scale, decimal_digits));
    if (tr_kind_has_time(type->kind) && type->precision > time_digits)
        return tr_type_sized(arena, type->kind, time_digits, 0);
    if (!tr_kind_is_nested(type->kind))
        return type;

    tr_type *nested = TR_NEW(arena, tr_type, 1);
    tr_field *fields = TR_NEW(arena, tr_field, type->field_count);
    for (uint32_t i = 0; i < type->field_count; i++) {
        fields[i].name = type->fields[i].name;
        fields[i].type = tr_column_type(arena, type->fields[i].type, decimal_digits, time_digits);
    }
    *nested = *type;
    nested->fields = fields;
    return nested;
}
