/* The SQL/JSON spellings of calls, which become plain calls (see transform/eval/builtin.h). */
#include <strings.h>

#include "transform/sql/parse/grammar.h"

static bool at_null_rule(const tr_parser *parser)
{
    const tr_token *first = tr_parser_peek(parser, 0);
    return (tr_token_is(first, "NULL") || tr_token_is(first, "ABSENT")) && tr_token_is(tr_parser_peek(parser, 1), "ON");
}

/* What may follow the values of a constructor: ORDER BY in an aggregate, and NULL ON NULL or ABSENT ON NULL. */
static int parse_ending(tr_parser *parser, tr_ast *call)
{
    TR_TRY(tr_parse_call_order(parser, call));
    if (!at_null_rule(parser))
        return 0;
    call->keyword = true;
    call->skips_nulls = tr_token_is(tr_parser_take(parser), "ABSENT");
    tr_parser_take(parser);
    return tr_parser_expect(parser, "NULL");
}

int tr_parse_json_array(tr_parser *parser, tr_ast *call)
{
    call->skips_nulls = true;
    call->distinct = tr_parser_accept(parser, "DISTINCT");
    if (!at_null_rule(parser))
        TR_TRY(tr_parse_list(parser, call));
    return parse_ending(parser, call);
}

static int parse_member(tr_parser *parser, tr_ast *call)
{
    const tr_token *next = tr_parser_peek(parser, 1);
    /* A column may be called key. */
    if (next->kind != TR_TOKEN_SYMBOL && !tr_token_is(next, "VALUE"))
        tr_parser_accept(parser, "KEY");
    TR_TRY(tr_ast_add(parser, call, tr_parse_expression(parser)));
    if (!tr_parser_accept(parser, "VALUE") && !tr_parser_accept(parser, ":"))
        return call->keyword ? tr_parser_unexpected(parser, "VALUE") : 0;
    call->keyword = true;
    return tr_ast_add(parser, call, tr_parse_expression(parser));
}

int tr_parse_json_object(tr_parser *parser, tr_ast *call)
{
    if (!at_null_rule(parser)) {
        do
            TR_TRY(parse_member(parser, call));
        while (tr_parser_accept(parser, ","));
    }
    return parse_ending(parser, call);
}
