/*
 * Which results keep an operand's native type and collation. As in PostgreSQL, the type lasts through whatever picks or
 * holds a value, such as COALESCE or a subscript, and the collation through every function that gives text.
 */
#include "transform/sql/bind/forms.h"

bool tr_type_holds_text(const tr_type *type)
{
    for (uint32_t i = 0; i < type->field_count; i++) {
        if (tr_type_holds_text(type->fields[i].type))
            return true;
    }
    return type->kind == TR_STRING;
}

bool tr_native_has_label(const tr_native_text *native, const tr_value *text)
{
    for (size_t i = 0; i < native->labels.count; i++) {
        const char *label = native->labels.items[i];
        if (tr_text_is(text->bytes, text->length, label))
            return true;
    }
    return false;
}

static bool same_type(const tr_native_text *a, const tr_native_text *b)
{
    if (!b || !tr_same(a->base, b->base) || a->likeness != b->likeness || a->labels.count != b->labels.count)
        return false;
    for (size_t i = 0; i < a->labels.count; i++) {
        if (!tr_same(a->labels.items[i], b->labels.items[i]))
            return false;
    }
    return true;
}

static tr_native_text as_mix(tr_native_text native)
{
    return (tr_native_text){
        .type = native.type, .column = native.column, .array = native.array, .likeness = native.likeness};
}

/* Text as written, and NULL, take the type of what they meet. With `yields`, citext that meets text is text. */
static tr_native_text type_in_common(const tr_expression *const *operands, uint32_t count, bool yields)
{
    tr_native_text common = {0};
    for (uint32_t i = 0; i < count; i++) {
        const tr_native_text *native = operands[i]->native;
        if (native && native->type && tr_type_holds_text(operands[i]->type) &&
            (!common.type || native->likeness > common.likeness))
            common = *native;
    }
    bool mixed = false;
    for (uint32_t i = 0; common.type && i < count; i++) {
        const tr_native_text *native = operands[i]->native;
        yields &= !tr_kind_is_nested(operands[i]->type->kind);
        if (tr_is_written_text(operands[i]) || !tr_type_holds_text(operands[i]->type) || same_type(&common, native))
            continue;
        mixed = true;
        yields &= !native || !native->type;
    }
    if (!mixed)
        return common;
    return yields && tr_same(common.base, "citext") ? (tr_native_text){0} : as_mix(common);
}

static bool overrules(const tr_native_text *a, const tr_native_text *b)
{
    if (a->precedence && b->precedence)
        return a->precedence > b->precedence;
    return a->collation_written || a->nondeterministic || (a->collation && !b->collation);
}

static const tr_native_text *with_collation(tr_binder *binder, tr_native_text native,
                                            const tr_expression *const *operands, uint32_t count)
{
    const tr_native_text *chosen = &(const tr_native_text){0};
    native.rival = NULL;
    for (uint32_t i = 0; i < count && !chosen->collation_written; i++) {
        const tr_native_text *each = operands[i]->native;
        if (!each || !tr_type_holds_text(operands[i]->type))
            continue;
        if (overrules(each, chosen))
            native.rival = (chosen = each)->rival;
        else if (each->precedence && each->precedence == chosen->precedence && !native.rival)
            native.rival = tr_same(each->collation, chosen->collation) ? each->rival : each->collated_column;
    }
    native.rules = native.rival ? NULL : chosen->rules;
    native.keeps_case = chosen->keeps_case && !native.rival;
    native.precedence = chosen->precedence;
    native.collation = chosen->collation;
    native.collated_column = chosen->collated_column;
    native.nondeterministic = chosen->nondeterministic;
    native.collation_written = chosen->collation_written;
    if (!native.type && !native.collation && !native.collation_written)
        return NULL;
    return (const void *)tr_arena_copy(tr_binder_arena(binder), &native, sizeof native);
}

const tr_native_text *tr_native_in_common(tr_binder *binder, const tr_expression *const *operands, uint32_t count)
{
    return with_collation(binder, type_in_common(operands, count, true), operands, count);
}

/* Whether the tree's result is this child's value, or holds it, or is a part of it. */
static bool passes_on(const tr_ast *ast, uint32_t child, const tr_type *type)
{
    if (ast->kind == TR_AST_CASE)
        return child + 1 == ast->count || (child > 0 && (ast->count - child) % 2 == 0);
    if (ast->kind == TR_AST_SUBQUERY)
        return child == 1;
    if (ast->kind == TR_AST_SUBSCRIPT || ast->kind == TR_AST_FIELD)
        return child == 0;
    if (ast->kind == TR_AST_OPERATOR)
        return type->kind == TR_ARRAY;
    if (tr_ast_calls(ast, TR_CHOICES("NULLIF", "ELEMENT", "COLLATE", "ARRAY_DISTINCT", "ARRAY_REMOVE", "ARRAY_REVERSE",
                                     "ARRAY_SLICE", "ARRAY_SORT", "ARRAY_MIN", "ARRAY_MAX", "ARRAY_INTERSECT",
                                     "ARRAY_EXCEPT", "MAP_KEYS", "MAP_VALUES", "MAP_ENTRIES")))
        return child == 0;
    return tr_ast_calls(ast, TR_CHOICES("COALESCE", "IFNULL", "IF", "GREATEST", "LEAST", "ARRAY", "ROW", "MAP", "ELT",
                                        "ARRAY_APPEND", "ARRAY_PREPEND", "ARRAY_CONCAT", "ARRAY_UNION",
                                        "MAP_FROM_ARRAYS", "MAP_UNION"));
}

const tr_native_text *tr_native_of_result(tr_binder *binder, const tr_ast *ast, const tr_expression *const *operands)
{
    const tr_expression **passed = TR_NEW(tr_binder_arena(binder), const tr_expression *, ast->count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < ast->count; i++) {
        if (passes_on(ast, i, operands[i]->type))
            passed[count++] = operands[i];
    }
    tr_native_text native =
        type_in_common(passed, count, !tr_ast_calls(ast, TR_CHOICES("ROW", "MAP", "MAP_FROM_ARRAYS")));
    /* COALESCE(level, 'none') is no longer of the enum. */
    for (uint32_t i = 0; i < count; i++) {
        if (native.labels.count && tr_is_written_text(passed[i]) && !tr_native_has_label(&native, &passed[i]->value))
            native = as_mix(native);
    }
    if (tr_ast_calls(ast, TR_CHOICES("COLLATE"))) {
        const tr_expression written = {.type = tr_type_of(TR_STRING),
                                       .native = &(const tr_native_text){.collation_written = true}};
        return with_collation(binder, native, &(const tr_expression *){&written}, 1);
    }
    return ast->kind == TR_AST_CASE ? with_collation(binder, native, passed, count)
                                    : with_collation(binder, native, operands, ast->count);
}
