/* Function calls, and SQL's keyword spellings of them, which become plain calls (see transform/eval/builtin.h). */
#include <ctype.h>

#include "transform/sql/parse/grammar.h"

static int add_expression(tr_parser *parser, tr_ast *call)
{
    return tr_ast_add(parser, call, tr_parse_expression(parser));
}

static int add_after(tr_parser *parser, tr_ast *call, const char *keyword)
{
    if (!tr_parser_accept(parser, keyword))
        return 0;
    call->keyword = true;
    return add_expression(parser, call);
}

static int add_remaining(tr_parser *parser, tr_ast *call)
{
    return !call->keyword && tr_parser_accept(parser, ",") ? tr_parse_list(parser, call) : 0;
}

static tr_ast *text_at(tr_parser *parser, const tr_token *token, const char *text)
{
    tr_ast *ast = tr_ast_begin(parser, TR_AST_STRING, token);
    char *upper = tr_arena_string(parser->arena, text);
    for (char *c = upper; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    ast->text = upper;
    ast->length = (uint32_t)strlen(upper);
    ast->end = token->end;
    return ast;
}

static int add_unit(tr_parser *parser, tr_ast *call)
{
    const tr_token *unit = tr_parser_peek(parser, 0);
    if (unit->kind != TR_TOKEN_WORD && unit->kind != TR_TOKEN_STRING)
        return tr_parser_unexpected(parser, "a unit of time, such as DAY");
    return tr_ast_add(parser, call, text_at(parser, tr_parser_take(parser), unit->text));
}

static int parse_cast(tr_parser *parser, tr_ast *call)
{
    call->kind = TR_AST_CAST;
    call->text = strlen(call->text) == strlen("CAST") ? "CAST" : "TRY_CAST";
    TR_TRY(add_expression(parser, call));
    TR_TRY(tr_parser_expect(parser, "AS"));
    return tr_parse_type(parser, &call->type);
}

static int parse_substring(tr_parser *parser, tr_ast *call)
{
    TR_TRY(add_expression(parser, call));
    const tr_token *next = tr_parser_peek(parser, 0);
    if (tr_token_is(next, "FOR")) {
        tr_ast *start = text_at(parser, next, "1");
        start->kind = TR_AST_NUMBER;
        tr_ast_add(parser, call, start);
    }
    TR_TRY(add_after(parser, call, "FROM"));
    TR_TRY(add_after(parser, call, "FOR"));
    return add_remaining(parser, call);
}

static int parse_overlay(tr_parser *parser, tr_ast *call)
{
    TR_TRY(add_expression(parser, call));
    TR_TRY(add_after(parser, call, "PLACING"));
    if (!call->keyword)
        return add_remaining(parser, call);
    TR_TRY(tr_parser_expect(parser, "FROM"));
    TR_TRY(add_expression(parser, call));
    return add_after(parser, call, "FOR");
}

static int parse_position(tr_parser *parser, tr_ast *call)
{
    TR_TRY(tr_ast_add(parser, call, tr_parse_operand(parser)));
    TR_TRY(add_after(parser, call, "IN"));
    return call->keyword ? add_after(parser, call, "FROM") : add_remaining(parser, call);
}

static int parse_trim(tr_parser *parser, tr_ast *call)
{
    const tr_token *first = tr_parser_peek(parser, 0);
    bool sided =
        tr_parser_accept(parser, "BOTH") || tr_parser_accept(parser, "LEADING") || tr_parser_accept(parser, "TRAILING");
    tr_ast *characters = text_at(parser, first, " "), *text = NULL;
    if (!tr_token_is(tr_parser_peek(parser, 0), "FROM") && !(text = tr_parse_expression(parser)))
        return -1;
    if (tr_parser_accept(parser, "FROM")) {
        characters = text ? text : characters;
        text = tr_parse_expression(parser);
    } else if (!sided) {
        TR_TRY(tr_ast_add(parser, call, text));
        return add_remaining(parser, call);
    }
    call->keyword = true;
    TR_TRY(tr_ast_add(parser, call, text));
    tr_ast_add(parser, call, characters);
    return tr_ast_add(parser, call, text_at(parser, first, sided ? first->text : "BOTH"));
}

static int parse_extract(tr_parser *parser, tr_ast *call)
{
    TR_TRY(add_unit(parser, call));
    if (tr_parser_accept(parser, ","))
        return tr_parse_list(parser, call);
    call->keyword = true;
    TR_TRY(tr_parser_expect(parser, "FROM"));
    return add_expression(parser, call);
}

static int parse_unit_first(tr_parser *parser, tr_ast *call)
{
    TR_TRY(add_unit(parser, call));
    return add_remaining(parser, call);
}

static int parse_rounding(tr_parser *parser, tr_ast *call)
{
    TR_TRY(add_expression(parser, call));
    call->keyword = tr_parser_accept(parser, "TO");
    return call->keyword ? add_unit(parser, call) : add_remaining(parser, call);
}

int tr_parse_call_order(tr_parser *parser, tr_ast *call)
{
    if (!tr_parser_accept(parser, "ORDER"))
        return 0;
    TR_TRY(tr_parser_expect(parser, "BY"));
    do
        TR_TRY(tr_ast_add(parser, call, tr_parse_sort(parser)));
    while (tr_parser_accept(parser, ","));
    return 0;
}

/* IGNORE NULLS or RESPECT NULLS, which may stand inside the parentheses or after them. */
static void parse_null_treatment(tr_parser *parser, tr_ast *call)
{
    bool ignores = tr_token_is(tr_parser_peek(parser, 0), "IGNORE");
    if (tr_token_is(tr_parser_peek(parser, 1), "NULLS") && tr_parser_accept(parser, ignores ? "IGNORE" : "RESPECT")) {
        tr_parser_take(parser);
        call->skips_nulls = ignores;
    }
}

static int parse_plain(tr_parser *parser, tr_ast *call)
{
    if ((call->star = tr_parser_accept(parser, "*")))
        return 0;
    call->distinct = tr_parser_accept(parser, "DISTINCT");
    TR_TRY(tr_parse_list(parser, call));
    parse_null_treatment(parser, call);
    TR_TRY(tr_parse_call_order(parser, call));
    parse_null_treatment(parser, call);
    return 0;
}

static const struct {
    const char *name;
    int (*parse_arguments)(tr_parser *, tr_ast *);
} spellings[] = {
    {"CAST", parse_cast},
    {"TRY_CAST", parse_cast},
    {"SUBSTRING", parse_substring},
    {"OVERLAY", parse_overlay},
    {"POSITION", parse_position},
    {"TRIM", parse_trim},
    {"EXTRACT", parse_extract},
    {"TIMESTAMPADD", parse_unit_first},
    {"TIMESTAMPDIFF", parse_unit_first},
    {"TIMESTAMP_DIFF", parse_unit_first},
    {"FLOOR", parse_rounding},
    {"CEIL", parse_rounding},
    {"CEILING", parse_rounding},
    {"JSON_ARRAY", tr_parse_json_array},
    {"JSON_ARRAYAGG", tr_parse_json_array},
    {"JSON_EXISTS", tr_parse_json_search},
    {"JSON_QUERY", tr_parse_json_search},
    {"JSON_VALUE", tr_parse_json_search},
    {"JSON_OBJECT", tr_parse_json_object},
    {"JSON_OBJECTAGG", tr_parse_json_object},
};

static int parse_arguments(tr_parser *parser, tr_ast *call, const tr_token *name)
{
    int (*parse)(tr_parser *, tr_ast *) = parse_plain;
    for (size_t i = 0; i < TR_COUNT(spellings); i++) {
        if (tr_token_is(name, spellings[i].name))
            parse = spellings[i].parse_arguments;
    }
    if (parse == parse_cast || !tr_token_is(tr_parser_peek(parser, 0), ")"))
        TR_TRY(parse(parser, call));
    return tr_parser_accept(parser, ")") ? 0 : tr_parser_unexpected(parser, parse == parse_plain ? ", or )" : ")");
}

static int parse_within_group(tr_parser *parser, tr_ast *call)
{
    if (!tr_token_is(tr_parser_peek(parser, 1), "GROUP") || !tr_token_is(tr_parser_peek(parser, 2), "(") ||
        !tr_parser_accept(parser, "WITHIN"))
        return 0;
    parser->next += 2;
    if (!tr_token_is(tr_parser_peek(parser, 0), "ORDER"))
        return tr_parser_unexpected(parser, "ORDER BY");
    TR_TRY(tr_parse_call_order(parser, call));
    return tr_parser_expect(parser, ")");
}

static int parse_clauses(tr_parser *parser, tr_ast *call)
{
    parse_null_treatment(parser, call);
    TR_TRY(parse_within_group(parser, call));
    if (tr_token_is(tr_parser_peek(parser, 1), "(") && tr_parser_accept(parser, "FILTER")) {
        tr_parser_take(parser);
        TR_TRY(tr_parser_expect(parser, "WHERE"));
        if (!(call->filter = tr_parse_expression(parser)))
            return -1;
        call->depth = TR_MAX(call->depth, call->filter->depth + 1);
        TR_TRY(tr_parser_expect(parser, ")"));
    }
    const tr_token *next = tr_parser_peek(parser, 0);
    if (!tr_parser_accept(parser, "OVER"))
        return 0;
    if (!parser->select_depth)
        return tr_parser_fail(parser, next->start, "OVER is not supported in a rule, which sees one row; write a view");
    return (call->over = tr_parse_over(parser)) ? 0 : -1;
}

tr_ast *tr_parse_call(tr_parser *parser)
{
    const tr_token *name = tr_parser_take(parser);
    tr_parser_take(parser);
    tr_ast *call = tr_ast_begin(parser, TR_AST_CALL, name);
    call->text = name->text;
    if (parse_arguments(parser, call, name) < 0 || (call->kind == TR_AST_CALL && parse_clauses(parser, call) < 0))
        return NULL;
    return tr_ast_finish(parser, call);
}
