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

/* A node that stands for a keyword, or for a clause that was left out. */
static tr_ast *unwritten(tr_parser *parser, tr_ast_kind kind, const char *text)
{
    tr_ast *ast = tr_ast_begin(parser, kind, tr_parser_peek(parser, 0));
    ast->text = text;
    ast->length = text ? (uint32_t)strlen(text) : 0;
    ast->end = ast->start;
    return ast;
}

void tr_parse_is_json(tr_parser *parser, tr_ast *test)
{
    static const char *const kinds[] = {"SCALAR", "ARRAY", "OBJECT", "VALUE"};
    size_t kind = 0;
    while (!tr_parser_accept(parser, kinds[kind]) && kind + 1 < TR_COUNT(kinds))
        kind++;
    test->kind = TR_AST_CALL;
    test->text = "IS JSON";
    test->keyword = true;
    tr_ast_add(parser, test, unwritten(parser, TR_AST_STRING, kinds[kind]));
}

/* As a NULL of the type, or of no type. */
static int parse_returning(tr_parser *parser, tr_ast *call)
{
    tr_ast *null = unwritten(parser, TR_AST_NULL, NULL);
    if (!tr_parser_accept(parser, "RETURNING"))
        return tr_ast_add(parser, call, null);
    tr_ast *cast = unwritten(parser, TR_AST_CAST, "CAST");
    tr_ast_add(parser, cast, null);
    TR_TRY(tr_parse_type(parser, &cast->type));
    return tr_ast_add(parser, call, tr_ast_finish(parser, cast));
}

/* As 0 for none, 1 for a conditional one, and 2 for an unconditional one. */
static tr_ast *parse_wrapper(tr_parser *parser)
{
    bool with = tr_parser_accept(parser, "WITH");
    if (!with && !tr_parser_accept(parser, "WITHOUT"))
        return unwritten(parser, TR_AST_NUMBER, "0");
    bool conditional = with && !tr_parser_accept(parser, "UNCONDITIONAL") && tr_parser_accept(parser, "CONDITIONAL");
    tr_parser_accept(parser, "ARRAY");
    return tr_parser_expect(parser, "WRAPPER") < 0 ? NULL
                                                   : unwritten(parser, TR_AST_NUMBER,
                                                               !with         ? "0"
                                                               : conditional ? "1"
                                                                             : "2");
}

/* What comes before ON EMPTY or ON ERROR, but for ERROR itself. */
static tr_ast *parse_fallback(tr_parser *parser)
{
    if (tr_parser_accept(parser, "UNKNOWN"))
        return unwritten(parser, TR_AST_NULL, NULL);
    if (!tr_parser_accept(parser, "EMPTY")) {
        const tr_token *next = tr_parser_peek(parser, 0);
        if (tr_token_is(next, "NULL") || tr_token_is(next, "TRUE") || tr_token_is(next, "FALSE") ||
            tr_parser_accept(parser, "DEFAULT"))
            return tr_parse_expression(parser);
        tr_parser_unexpected(parser, "), or a clause such as DEFAULT 0 ON EMPTY");
        return NULL;
    }
    bool object = !tr_parser_accept(parser, "ARRAY") && tr_parser_accept(parser, "OBJECT");
    tr_ast *made = unwritten(parser, TR_AST_CALL, object ? "JSON_OBJECT" : "JSON_ARRAY");
    made->keyword = true;
    return made;
}

/* Adds, for ON EMPTY and then for ON ERROR, whether it fails and else what it gives. */
static int parse_fallbacks(tr_parser *parser, tr_ast *call)
{
    bool fails[2] = {false, false}, tests = strcasecmp(call->text, "JSON_EXISTS") == 0;
    tr_ast *null = unwritten(parser, TR_AST_NULL, NULL);
    tr_ast *values[] = {null, tests ? unwritten(parser, TR_AST_BOOLEAN, "FALSE") : null};
    while (!tr_token_is(tr_parser_peek(parser, 0), ")")) {
        bool failing = tr_parser_accept(parser, "ERROR");
        tr_ast *value = failing ? null : parse_fallback(parser);
        if (!value || tr_parser_expect(parser, "ON") < 0)
            return -1;
        bool on_error = tr_parser_accept(parser, "ERROR");
        if (!on_error && !tr_parser_accept(parser, "EMPTY"))
            return tr_parser_unexpected(parser, "EMPTY or ERROR");
        fails[on_error] = failing;
        values[on_error] = value;
    }
    for (size_t i = 0; i < TR_COUNT(values); i++) {
        tr_ast_add(parser, call, unwritten(parser, TR_AST_BOOLEAN, fails[i] ? "TRUE" : "FALSE"));
        tr_ast_add(parser, call, values[i]);
    }
    return 0;
}

int tr_parse_json_search(tr_parser *parser, tr_ast *call)
{
    TR_TRY(tr_parse_list(parser, call));
    if (call->count != 2 || tr_parser_peek(parser, 0)->kind != TR_TOKEN_WORD)
        return 0;
    call->keyword = true;
    TR_TRY(parse_returning(parser, call));
    tr_ast *wrapper = parse_wrapper(parser);
    return !wrapper || parse_fallbacks(parser, call) < 0 ? -1 : tr_ast_add(parser, call, wrapper);
}
