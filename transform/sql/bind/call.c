/* Binding calls. A name is a registered function, else a special form, else a built-in. */
#include <strings.h>

#include "transform/sql/bind/aggregates.h"
#include "transform/sql/bind/eval.h"
#include "transform/sql/bind/forms.h"
#include "udf/models/models.h"
#include "udf/registry.h"
#include "udf/signature.h"

void tr_builtins_each(void (*visit)(void *context, const char *group, const tr_builtin *builtin), void *context)
{
    for (const tr_builtin *row = tr_builtin_forms; row->name; row++)
        visit(context, "Choices, casts and constructors", row);
    for (const tr_builtin_group *group = tr_builtin_groups; group->title; group++) {
        for (const tr_builtin *row = group->rows; row->name; row++)
            visit(context, group->title, row);
    }
}

static const tr_function *find_user_function(const tr_binder *binder, const tr_ast *ast)
{
    return ast->keyword ? NULL : tr_registry_find(binder->program->settings->functions, ast->text);
}

static const tr_builtin *find_form(const char *name)
{
    for (const tr_builtin *row = tr_builtin_forms; row->name; row++) {
        if (row->variant && strcasecmp(row->name, name) == 0)
            return row;
    }
    return NULL;
}

/* Counts the rows of this name in the dialect, and puts them in `rows` if that is given. */
static size_t find_builtins(const tr_binder *binder, const char *name, const tr_builtin **rows)
{
    size_t count = 0;
    for (const tr_builtin_group *group = tr_builtin_groups; group->title; group++) {
        for (const tr_builtin *row = group->rows; row->name; row++) {
            if (strcasecmp(row->name, name) != 0 || (row->flags & binder->program->dialect->lacks_builtins))
                continue;
            if (rows)
                rows[count] = row;
            count++;
        }
    }
    return count;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

bool tr_ast_calls(const tr_ast *ast, const char *const *names)
{
    return ast->kind == TR_AST_CALL && is_among(ast->text, names);
}

static void offer_builtin(void *nearest, const char *group TR_UNUSED, const tr_builtin *builtin)
{
    tr_nearest_offer(nearest, builtin->name);
}

/* What to write for a function of another SQL, whose name is too unlike ours to be found as a misspelling. */
static const char *counterpart_of(const char *name)
{
    static const char *const counterparts[][2] = {
        {"ANY", "x IN (a, b), or ARRAY_CONTAINS(array, x)"},
        {"ARRAY_LENGTH", "CARDINALITY(array)"},
        {"ARRAY_CAT", "ARRAY_CONCAT(a, b)"},
        {"DATE_PART", "EXTRACT(YEAR FROM x)"},
        {"DATEDIFF", "TIMESTAMPDIFF(DAY, earlier, later)"},
        {"DAY", "DAYOFMONTH(x)"},
        {"GEN_RANDOM_UUID", "UUID()"},
        {"JSON_ARRAY_ELEMENTS", "UNNEST(json) in the FROM of a view"},
        {"JSONB_ARRAY_ELEMENTS", "UNNEST(json) in the FROM of a view"},
        {"NVL", "COALESCE(x, y)"},
        {"POW", "POWER(base, exponent)"},
        {"REGEXP", "REGEXP_LIKE(text, pattern)"},
        {"STRPOS", "INSTR(text, part)"},
        {"TO_CHAR", "DATE_FORMAT(x, 'yyyy-MM-dd HH:mm:ss'), or CAST(x AS STRING)"},
    };
    for (size_t i = 0; i < TR_COUNT(counterparts); i++) {
        if (strcasecmp(counterparts[i][0], name) == 0)
            return counterparts[i][1];
    }
    return NULL;
}

static void refuse_unknown(tr_binder *binder, const tr_ast *ast)
{
    if (tr_aggregate_form_find(ast->text)) {
        tr_bind_fail(binder, ast, "%s is an aggregate, which belongs in the SELECT list or the HAVING of a view",
                     ast->text);
    } else if (is_among(ast->text, TR_CHOICES("AI_COMPLETE", "AI_EMBED"))) {
        tr_bind_fail(binder, ast, "%s needs a model; list one under pipeline.model", ast->text);
    } else if (counterpart_of(ast->text)) {
        tr_bind_fail(binder, ast, "unknown function %s; write %s", ast->text, counterpart_of(ast->text));
    } else {
        tr_nearest nearest = {.wanted = ast->text};
        tr_registry_offer(binder->program->settings->functions, &nearest);
        tr_builtins_each(offer_builtin, &nearest);
        tr_bind_fail(binder, ast, "unknown function %s%s", ast->text,
                     nearest.best ? tr_nearest_hint(&nearest)
                                  : "; `tailrace functions` lists the built-in ones, and your own go under "
                                    "pipeline.user-defined-function");
    }
}

int tr_check_call(tr_binder *binder, const tr_ast *ast)
{
    const tr_function *function = find_user_function(binder, ast);
    if (function && tr_function_kind_of(function) == TR_TABLE)
        tr_bind_fail(binder, ast, "%s gives rows, so it belongs in a view: FROM t, LATERAL TABLE(%s(...))", ast->text,
                     ast->text);
    else if (function && tr_function_kind_of(function) != TR_SCALAR)
        tr_bind_fail(binder, ast, "%s is an aggregate, which belongs in the SELECT list of a view", ast->text);
    else if (!function && !find_form(ast->text) && !find_builtins(binder, ast->text, NULL))
        refuse_unknown(binder, ast);
    else if (ast->star || ast->distinct || ast->filter)
        tr_bind_fail(binder, ast, "%s is not an aggregate, so it takes no *, DISTINCT or FILTER", ast->text);
    else
        return 0;
    return -1;
}

static const tr_type **types_of(tr_binder *binder, const tr_expression *const *operands, uint32_t count)
{
    const tr_type **types = TR_NEW(tr_binder_arena(binder), const tr_type *, count);
    for (uint32_t i = 0; i < count; i++)
        types[i] = operands[i]->type;
    return types;
}

static const tr_value **constants_of(tr_binder *binder, const tr_expression *const *operands, uint32_t count)
{
    const tr_value **constants = TR_NEW(tr_binder_arena(binder), const tr_value *, count);
    for (uint32_t i = 0; i < count; i++)
        constants[i] = tr_expression_value(operands[i]);
    return constants;
}

static int coerce_arguments(tr_binder *binder, const tr_ast *ast, const tr_expression *const *operands,
                            const tr_type *const *types, const tr_expression **coerced)
{
    for (uint32_t i = 0; i < ast->count; i++) {
        if (!(coerced[i] = tr_bind_coerce(binder, operands[i], types[i], ast->children[i])))
            return -1;
    }
    return 0;
}

static const tr_expression *bind_user_call(tr_binder *binder, const tr_ast *ast, const tr_function *function,
                                           const tr_expression **operands)
{
    if (tr_function_asks_model(function) && ast->count && ast->children[0]->kind != TR_AST_STRING)
        return tr_bind_fail(binder, ast, "%s takes first the name of a model, in single quotes", ast->text);
    const tr_bound_function *bound;
    tr_error error;
    if (tr_function_bind(function, types_of(binder, operands, ast->count), constants_of(binder, operands, ast->count),
                         ast->count, tr_binder_arena(binder), &bound, &error) < 0)
        return tr_bind_error(binder, ast, &error);
    if (coerce_arguments(binder, ast, operands, bound->parameters, operands) < 0)
        return NULL;

    tr_expression *call =
        tr_expression_new(binder->program, TR_STEP_USER_CALL, bound->result, ast, operands, ast->count);
    call->function = bound;
    call->asks_model |= tr_function_asks_model(function);
    call->never_null = call->shows_secret = false;
    if (!bound->deterministic)
        call->volatile_name = bound->name;
    binder->program->calls_users = true;
    return call;
}

/* Text as written may stand for a date or a time, as it may beside an operator. */
static bool choose_reading_text(const tr_ast *ast, const tr_signature *signatures, size_t count,
                                const tr_expression *const *operands, const tr_type **types, tr_arena *arena,
                                tr_overload *chosen)
{
    static const tr_kind readings[] = {TR_TIMESTAMP, TR_DATE, TR_TIME};
    enum { MOST_TEXTS = 4 };
    uint32_t texts[MOST_TEXTS], text_count = 0;
    for (uint32_t i = 0; i < ast->count && text_count < MOST_TEXTS; i++) {
        if (tr_is_written_text(operands[i]))
            texts[text_count++] = i;
    }
    tr_error ignored;
    for (size_t r = 0; r < TR_COUNT(readings); r++) {
        for (unsigned subset = 1; subset < 1U << text_count; subset++) {
            for (uint32_t t = 0; t < text_count; t++)
                types[texts[t]] = tr_type_of(subset >> t & 1 ? readings[r] : TR_STRING);
            if (tr_overload_choose(ast->text, signatures, count, types, ast->count, arena, chosen, &ignored) == 0)
                return true;
        }
    }
    return false;
}

static int choose_builtin(tr_binder *binder, const tr_ast *ast, const tr_expression *const *operands,
                          const tr_builtin **row, tr_overload *chosen, tr_error *error)
{
    tr_arena *arena = tr_binder_arena(binder);
    size_t count = find_builtins(binder, ast->text, NULL);
    const tr_builtin **rows = TR_NEW(arena, const tr_builtin *, count);
    tr_signature *signatures = TR_NEW(arena, tr_signature, count);
    find_builtins(binder, ast->text, rows);
    for (size_t i = 0; i < count; i++)
        TR_TRY(tr_signature_parse(rows[i]->signature, arena, &signatures[i], error));

    const tr_type **types = types_of(binder, operands, ast->count);
    if (tr_overload_choose(rows[0]->name, signatures, count, types, ast->count, arena, chosen, error) < 0 &&
        !choose_reading_text(ast, signatures, count, operands, types, arena, chosen))
        return -1;
    *row = rows[chosen->index];
    return 0;
}

static const tr_expression *bind_builtin(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_builtin *row;
    tr_overload chosen;
    tr_error error;
    if (choose_builtin(binder, ast, operands, &row, &chosen, &error) < 0)
        return tr_bind_error(binder, ast, &error);
    tr_collation *collation = NULL;
    if (tr_search_as_source(binder, ast, operands, &collation) < 0)
        return NULL;
    const tr_expression **coerced = TR_NEW(tr_binder_arena(binder), const tr_expression *, ast->count);
    if (coerce_arguments(binder, ast, operands, chosen.parameters, coerced) < 0)
        return NULL;

    tr_site *site = tr_site_new(binder->program, chosen.result, coerced, ast->count);
    site->given = types_of(binder, operands, ast->count);
    site->constants = constants_of(binder, coerced, ast->count);
    site->variant = row->variant;
    site->collation = collation;
    site->eval = row->eval;
    if (row->bind && row->bind(site, &error) < 0) {
        for (uint32_t i = 0; i < ast->count; i++) {
            if (operands[i]->shows_secret)
                return tr_bind_fail(binder, ast, "%s cannot take this secret", row->name);
        }
        return tr_bind_error(binder, site->blame < 0 ? ast : ast->children[site->blame], &error);
    }
    for (uint32_t i = 0; tr_same(row->name, "CONCAT") && i < ast->count; i++) {
        if (operands[i]->meets_nulls)
            site->in_flink = "CONCAT turns a NULL into the text 'null'";
    }
    if (site->warning)
        tr_bind_find(binder, TR_WARNING, ast, site->warning);
    if (site->in_flink)
        tr_flink_warn(binder, ast, site->in_flink);
    if (coerce_arguments(binder, ast, coerced, site->types, coerced) < 0)
        return NULL;

    return tr_expression_call(binder->program, ast, site, (tr_kernel){site->eval, row->flags}, coerced);
}

const tr_expression *tr_bind_call(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_function *function = find_user_function(binder, ast);
    if (function)
        return bind_user_call(binder, ast, function, operands);
    const tr_builtin *row = find_form(ast->text);
    if (!row)
        return bind_builtin(binder, ast, operands);
    const tr_special_form *form = (const tr_special_form *)row->variant;
    if (ast->count < form->least || ast->count > form->most)
        return tr_bind_fail(binder, ast, "%s cannot take %u argument%s: it is %s%s", row->name, ast->count,
                            ast->count == 1 ? "" : "s", row->name, row->signature);
    return form->bind(binder, ast, operands);
}
