/* The functions that the binder knows itself, because they are lazy, take types, or take any type. */
#include "core/base/secret.h"
#include "transform/sql/bind/forms.h"

static const tr_expression *bind_coalesce(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_type *type = tr_unify(binder, ast, TR_TO_CHOOSE, "the arguments", operands, ast->count);
    return type ? tr_expression_new(binder->program, TR_STEP_COALESCE, type, ast, operands, ast->count) : NULL;
}

static const tr_expression *bind_if(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    operands[0] = tr_as_condition(binder, ast->children[0], operands[0], "the first argument of IF");
    return tr_make_case(binder, ast, operands, 3);
}

static const tr_expression *bind_nullif(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_expression *value = tr_expression_shared(binder->program, operands[0]);
    const tr_expression *branches[] = {tr_standard_compare(binder, ast, TR_EQUAL, value, operands[1]),
                                       tr_make_constant(binder, ast, value->type, tr_null_value()), value};
    return tr_make_case(binder, ast, branches, 3);
}

static const tr_expression *bind_greatest(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    return tr_make_extreme(binder, ast, TR_GREATER, operands, ast->count);
}

static const tr_expression *bind_least(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    return tr_make_extreme(binder, ast, TR_LESS, operands, ast->count);
}

static const tr_expression *bind_mod(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    return binder->program->dialect->arithmetic(binder, ast, '%', operands[0], operands[1]);
}

/* tr_native_of_result does the rest. */
static const tr_expression *bind_collate(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    if (!tr_type_holds_text(operands[0]->type) && operands[0]->type->kind != TR_UNTYPED)
        return tr_bind_fail(binder, ast, "COLLATE takes text, not %s", tr_type_name_of(binder, operands[0]));
    return operands[0];
}

static const tr_expression *bind_secret(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    if (ast->children[0]->kind != TR_AST_STRING)
        return tr_bind_fail(binder, ast, "SECRET takes a name in single quotes: SECRET('MASKING_KEY')");
    const char *text;
    tr_error error;
    if (tr_secret_read(operands[0]->value.bytes, &text, &error) < 0)
        return tr_bind_error(binder, ast, &error);
    if (!*text)
        return tr_bind_fail(binder, ast, "the secret %s is empty", operands[0]->value.bytes);
    const tr_value value = {.bytes = tr_arena_string(tr_binder_arena(binder), text), .length = (uint32_t)strlen(text)};
    tr_expression *secret = tr_make_constant(binder, ast, tr_type_of(TR_STRING), value);
    secret->shows_secret = true;
    return secret;
}

#define FORM(bind, least, most) .variant = (intptr_t)(&(const tr_special_form){bind, least, most})

const tr_builtin tr_builtin_forms[] = {
    {"CAST", "(ANY AS type) -> type", .doc = "Converts a value, and fails if it cannot. Also written `x::type`.",
     .example = {"CAST('12.345' AS DECIMAL(4, 2))", "12.35"}},
    {"TRY_CAST", "(ANY AS type) -> type", .doc = "Converts a value, or gives NULL if it cannot.",
     .example = {"TRY_CAST('x' AS INT) IS NULL", "true"}},
    {"COLLATE", "(T) -> T",
     .doc = "Written `x COLLATE \"C\"`: compares text by code point, whatever its collation at the source.",
     .example = {"'B' COLLATE \"C\" < 'a'", "true"}, FORM(bind_collate, 1, 1)},
    {"COALESCE", "(T, T...) -> T", .doc = "The first argument that is not NULL. Later ones are not computed.",
     .example = {"COALESCE(NULL, 2, 1 / 0)", "2"}, FORM(bind_coalesce, 1, TR_ARGUMENT_LIMIT)},
    {"IFNULL", "(T, T) -> T", .doc = "COALESCE of two values. Its column is NOT NULL if either of them is.",
     .example = {"IFNULL(NULL, 'none')", "none"}, FORM(bind_coalesce, 2, 2)},
    {"IF", "(BOOLEAN, T, T) -> T", .doc = "The second argument if the first is TRUE, else the third.",
     .example = {"IF(2 > 1, 'yes', 'no')", "yes"}, FORM(bind_if, 3, 3)},
    {"NULLIF", "(T, ANY) -> T", .doc = "NULL if the two are equal, else the first.",
     .example = {"NULLIF('', '') IS NULL", "true"}, FORM(bind_nullif, 2, 2)},
    {"GREATEST", "(T, T...) -> T", .doc = "The largest argument. NULLs are ignored.",
     .example = {"GREATEST(3, NULL, 7)", "7"}, FORM(bind_greatest, 1, TR_ARGUMENT_LIMIT)},
    {"LEAST", "(T, T...) -> T", .doc = "The smallest argument. NULLs are ignored.", .example = {"LEAST('b', 'a')", "a"},
     FORM(bind_least, 1, TR_ARGUMENT_LIMIT)},
    {"MOD", "(T, T) -> T", .doc = "The remainder, with the sign of the first argument. Also written `a % b`.",
     .example = {"MOD(-7, 3)", "-1"}, FORM(bind_mod, 2, 2)},
    {"ARRAY", "(T...) -> ARRAY<T>", .doc = "Makes an array. Also written with square brackets.",
     .example = {"ARRAY[1, 2, 3][2]", "2"}, FORM(tr_bind_array, 0, TR_ARGUMENT_LIMIT)},
    {"MAP", "(K, V, ...) -> MAP<K, V>",
     .doc = "Makes a map from keys and values in turn. Also written with square brackets.",
     .example = {"MAP['a', 1, 'b', 2]['b']", "2"}, FORM(tr_bind_map, 0, TR_ARGUMENT_LIMIT)},
    {"ROW", "(ANY, ANY...) -> ROW", .doc = "Makes a row, whose fields are f0, f1 and so on.",
     .example = {"ROW(7, 'x').f1", "x"}, FORM(tr_bind_row, 1, TR_ARGUMENT_LIMIT)},
    {"JSON_OBJECT", "(STRING key VALUE ANY, ...) -> VARIANT",
     .doc = "Makes a JSON object. Also written with `:` or a comma for `VALUE`. `ABSENT ON NULL` after the last member "
            "leaves out those that are NULL. Values are written as TO_JSON writes them.",
     .example = {"JSON_OBJECT('id' VALUE 7, 'tags' VALUE ARRAY['a'])", "{\"id\":7,\"tags\":[\"a\"]}"},
     FORM(tr_bind_json_object, 0, TR_ARGUMENT_LIMIT)},
    {"JSON_ARRAY", "(ANY...) -> VARIANT",
     .doc = "Makes a JSON array. NULLs are left out, unless `NULL ON NULL` follows the last value.",
     .example = {"JSON_ARRAY(1, NULL, 'x')", "[1,\"x\"]"}, FORM(tr_bind_json_array, 0, TR_ARGUMENT_LIMIT)},
    {"JSON_BUILD_OBJECT", "(STRING key, ANY, ...) -> VARIANT", .doc = "PostgreSQL's name for JSON_OBJECT.",
     .example = {"JSON_BUILD_OBJECT('a', NULL)", "{\"a\":null}"}, FORM(tr_bind_json_object, 0, TR_ARGUMENT_LIMIT)},
    {"JSONB_BUILD_OBJECT", "(STRING key, ANY, ...) -> VARIANT", .doc = "The same.",
     .example = {"JSONB_BUILD_OBJECT('a', 1)", "{\"a\":1}"}, FORM(tr_bind_json_object, 0, TR_ARGUMENT_LIMIT)},
    {"JSON_BUILD_ARRAY", "(ANY...) -> VARIANT", .doc = "PostgreSQL's name for JSON_ARRAY with `NULL ON NULL`.",
     .example = {"JSON_BUILD_ARRAY(1, NULL)", "[1,null]"}, FORM(tr_bind_json_array, 0, TR_ARGUMENT_LIMIT)},
    {"JSONB_BUILD_ARRAY", "(ANY...) -> VARIANT", .doc = "The same.", .example = {"JSONB_BUILD_ARRAY(1)", "[1]"},
     FORM(tr_bind_json_array, 0, TR_ARGUMENT_LIMIT)},
    {"SECRET", "(STRING name) -> STRING",
     .doc = "The systemd credential or environment variable of that name, as a key for HMAC_SHA256, say. An "
            "expression that would write it out is refused.",
     FORM(bind_secret, 1, 1)},
    {0},
};
