/* Building, comparing and quoting syntax trees. */
#include <ctype.h>
#include <strings.h>

#include "core/types/text.h"
#include "transform/sql/parse/grammar.h"

tr_ast *tr_ast_begin(tr_parser *parser, tr_ast_kind kind, const tr_token *first)
{
    tr_ast *ast = TR_NEW(parser->arena, tr_ast, 1);
    *ast = (tr_ast){.kind = kind, .source = parser->source, .start = first->start, .at = first->start, .depth = 1};
    return ast;
}

int tr_ast_add(tr_parser *parser, tr_ast *parent, tr_ast *child)
{
    if (!child)
        return -1;
    /* The list doubles whenever its count reaches a power of two. */
    if ((parent->count & (parent->count - 1)) == 0) {
        tr_ast **children = TR_NEW(parser->arena, tr_ast *, TR_MAX(parent->count * 2, 1));
        for (uint32_t i = 0; i < parent->count; i++)
            children[i] = parent->children[i];
        parent->children = children;
    }
    parent->children[parent->count++] = child;
    parent->depth = TR_MAX(parent->depth, child->depth + 1);
    return 0;
}

tr_ast *tr_ast_finish(tr_parser *parser, tr_ast *ast)
{
    ast->end = parser->tokens[parser->next - 1].end;
    if (ast->depth > TR_EXPRESSION_DEPTH_LIMIT) {
        tr_parser_fail(parser, ast->at, "the expression is nested deeper than the limit of %d levels",
                       TR_EXPRESSION_DEPTH_LIMIT);
        return NULL;
    }
    if ((ast->kind == TR_AST_CALL || ast->kind == TR_AST_OPERATOR) && ast->count > TR_ARGUMENT_LIMIT) {
        tr_parser_fail(parser, ast->at, "%s has more than the limit of %d arguments", ast->text, TR_ARGUMENT_LIMIT);
        return NULL;
    }
    return ast;
}

tr_place tr_ast_place(const tr_ast *ast)
{
    return ast ? tr_node_place_within(ast->source, ast->at) : TR_NOWHERE;
}

const char *tr_ast_quote(tr_arena *arena, const tr_ast *ast)
{
    enum { CHARACTERS = 120 };
    const char *text = ast->source->text + ast->start;
    size_t length = ast->end - ast->start, kept = tr_utf8_prefix(text, length, CHARACTERS);
    char *quote = tr_arena_take(arena, kept + sizeof "..."), *out = quote;
    for (size_t i = 0; i < kept; i++) {
        if (!iscntrl((unsigned char)text[i]))
            *out++ = text[i];
        else if (out > quote && out[-1] != ' ')
            *out++ = ' ';
    }
    memcpy(out, kept < length ? "..." : "\0\0\0", sizeof "...");
    return quote;
}

static bool same_text(const tr_ast *a, const tr_ast *b)
{
    if (!a->text || !b->text)
        return a->text == b->text;
    if (a->kind == TR_AST_BYTES)
        return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
    return (a->kind == TR_AST_CALL ? strcasecmp : strcmp)(a->text, b->text) == 0;
}

bool tr_ast_is_call(const tr_ast *ast, const char *name)
{
    return ast->kind == TR_AST_CALL && strcasecmp(ast->text, name) == 0;
}

bool tr_ast_equal(const tr_ast *a, const tr_ast *b)
{
    if (!a || !b)
        return a == b;
    if (a->kind != b->kind || a->count != b->count || !same_text(a, b) || a->negated != b->negated ||
        a->symmetric != b->symmetric || a->star != b->star || a->distinct != b->distinct || a->in_days != b->in_days ||
        a->omitted != b->omitted || a->over != b->over || a->select != b->select || a->skips_nulls != b->skips_nulls ||
        a->descending != b->descending || a->nulls_first != b->nulls_first || a->value.i64 != b->value.i64 ||
        a->value.nanos != b->value.nanos)
        return false;
    if (a->type && b->type ? !tr_type_equal(a->type, b->type) : a->type != b->type)
        return false;
    for (uint32_t i = 0; i < a->count; i++) {
        if (!tr_ast_equal(a->children[i], b->children[i]))
            return false;
    }
    return tr_ast_equal(a->filter, b->filter);
}
