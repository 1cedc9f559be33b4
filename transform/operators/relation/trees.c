#include "transform/operators/relation/trees.h"

#include <inttypes.h>
#include <strings.h>

#include "core/base/number.h"

tr_ast *tr_tree_of(tr_arena *arena, const tr_ast *at, tr_ast_kind kind, const char *text, tr_ast *const *children,
                   uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!children[i])
            return NULL;
    return tr_tree_copy(arena, &(tr_ast){kind, text, text ? (uint32_t)strlen(text) : 0, .children = (tr_ast **)children,
                                         .count = count, .source = at->source, .start = at->start, .end = at->end,
                                         .at = at->at, .depth = at->depth});
}

tr_ast *tr_tree_copy(tr_arena *arena, const tr_ast *ast)
{
    tr_ast *copy = TR_NEW(arena, tr_ast, 1);
    *copy = *ast;
    copy->children = TR_NEW(arena, tr_ast *, ast->count);
    for (uint32_t i = 0; i < ast->count; i++)
        copy->children[i] = ast->children[i];
    return copy;
}

tr_ast *tr_tree_null(tr_arena *arena, const tr_ast *at)
{
    return tr_tree_of(arena, at, TR_AST_NULL, NULL, NULL, 0);
}

tr_ast *tr_tree_boolean(tr_arena *arena, const tr_ast *at, bool truth)
{
    return tr_tree_of(arena, at, TR_AST_BOOLEAN, truth ? "TRUE" : "FALSE", NULL, 0);
}

tr_ast *tr_tree_number(tr_arena *arena, const tr_ast *at, int64_t number)
{
    return tr_tree_of(arena, at, TR_AST_NUMBER, tr_arena_format(arena, "%" PRId64, number), NULL, 0);
}

tr_ast *tr_tree_cast(tr_arena *arena, tr_ast *operand, const tr_type *type)
{
    tr_ast *cast = operand ? tr_tree_of(arena, operand, TR_AST_CAST, "CAST", &operand, 1) : NULL;
    if (cast)
        cast->type = type;
    return cast;
}

tr_ast *tr_tree_count_rows(tr_arena *arena, const tr_ast *at)
{
    tr_ast *call = tr_tree_of(arena, at, TR_AST_CALL, "COUNT", NULL, 0);
    call->star = true;
    return call;
}

tr_ast *tr_tree_keyword(tr_arena *arena, const tr_ast *at, const char *name, tr_ast *const *children, uint32_t count)
{
    tr_ast *call = tr_tree_of(arena, at, TR_AST_CALL, name, children, count);
    if (call)
        call->keyword = true;
    return call;
}

tr_ast *tr_tree_coalesce(tr_arena *arena, tr_ast *first, tr_ast *second)
{
    return first ? tr_tree_keyword(arena, first, "COALESCE", (tr_ast *[]){first, second}, 2) : NULL;
}

tr_ast *tr_tree_equal(tr_arena *arena, const tr_ast *at, tr_ast *a, tr_ast *b, bool null_safe)
{
    tr_ast *test = tr_tree_of(arena, at, null_safe ? TR_AST_DISTINCT : TR_AST_OPERATOR, null_safe ? NULL : "=",
                              (tr_ast *[]){a, b}, 2);
    if (test)
        test->negated = null_safe;
    return test;
}

tr_ast *tr_tree_logic(tr_arena *arena, const tr_ast *at, tr_ast_kind kind, tr_asts operands)
{
    if (operands.count <= 1)
        return operands.count ? operands.items[0] : tr_tree_boolean(arena, at, kind == TR_AST_AND);
    return tr_tree_of(arena, at, kind, NULL, operands.items, operands.count);
}

bool tr_tree_integer(const tr_ast *ast, int64_t *number)
{
    return ast->kind == TR_AST_NUMBER && tr_int_parse(ast->text, ast->length, number) == TR_PARSED;
}

bool tr_tree_has_over(const tr_ast *ast)
{
    bool has = ast->over;
    for (uint32_t i = 0; !has && i < ast->count; i++)
        has = tr_tree_has_over(ast->children[i]);
    return has;
}
