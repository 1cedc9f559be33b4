/* The expression grammar, by precedence climbing, with PostgreSQL's precedences. */
#include <strings.h>

#include "transform/sql/parse/grammar.h"

typedef enum {
    NO_OPERATOR,
    OR,
    AND,
    NOT,
    IS,
    COMPARISON,
    MEMBERSHIP,
    CONCATENATION,
    ARROW,
    SUM,
    PRODUCT,
    SIGN
} precedence;

static const struct {
    const char *word;
    precedence binds;
} operators[] = {
    {"OR", OR},
    {"AND", AND},
    {"IS", IS},
    {"=", COMPARISON},
    {"<>", COMPARISON},
    {"<", COMPARISON},
    {"<=", COMPARISON},
    {">", COMPARISON},
    {">=", COMPARISON},
    {"BETWEEN", MEMBERSHIP},
    {"IN", MEMBERSHIP},
    {"LIKE", MEMBERSHIP},
    {"ILIKE", MEMBERSHIP},
    {"SIMILAR", MEMBERSHIP},
    {"||", CONCATENATION},
    {"->", ARROW},
    {"->>", ARROW},
    {"+", SUM},
    {"-", SUM},
    {"*", PRODUCT},
    {"/", PRODUCT},
    {"%", PRODUCT},
};

static tr_ast *parse_from(tr_parser *parser, precedence least);

static const char *one_of(const tr_token *token, const char *const *words)
{
    while (*words && !tr_token_is(token, *words))
        words++;
    return *words;
}

#define ONE_OF(token, ...) one_of(token, (const char *const[]){__VA_ARGS__, NULL})

/* A node whose first child is `left`, with messages pointing at `token`. */
static tr_ast *continue_from(tr_parser *parser, tr_ast_kind kind, tr_ast *left, const tr_token *token)
{
    tr_ast *ast = tr_ast_begin(parser, kind, token);
    ast->start = left->start;
    tr_ast_add(parser, ast, left);
    return ast;
}

static tr_ast *take_leaf(tr_parser *parser, tr_ast_kind kind)
{
    const tr_token *token = tr_parser_take(parser);
    tr_ast *ast = tr_ast_begin(parser, kind, token);
    ast->text = token->text;
    ast->length = token->length;
    ast->quoted = token->kind == TR_TOKEN_QUOTED;
    return tr_ast_finish(parser, ast);
}

int tr_parse_list(tr_parser *parser, tr_ast *parent)
{
    do
        TR_TRY(tr_ast_add(parser, parent, tr_parse_expression(parser)));
    while (tr_parser_accept(parser, ","));
    return 0;
}

int tr_parse_type(tr_parser *parser, const tr_type **type)
{
    const tr_token *first = tr_parser_peek(parser, 0);
    if (first->kind != TR_TOKEN_WORD)
        return tr_parser_unexpected(parser, "a type");
    const char *cursor = parser->source->text + first->start;
    if (tr_type_read(&cursor, parser->arena, type, parser->error) < 0)
        return tr_parser_fail(parser, first->start, "%s", parser->error->message);
    size_t end = (size_t)(cursor - parser->source->text);
    while (tr_parser_peek(parser, 0)->kind != TR_TOKEN_END && tr_parser_peek(parser, 0)->end <= end)
        parser->next++;
    return 0;
}

static tr_ast *add_unwritten_null(tr_parser *parser, tr_ast *parent)
{
    tr_ast *null = tr_ast_begin(parser, TR_AST_NULL, tr_parser_peek(parser, 0));
    null->end = null->start;
    tr_ast_add(parser, parent, null);
    return null;
}

static int parse_branches(tr_parser *parser, tr_ast *ast)
{
    bool has_subject = !tr_token_is(tr_parser_peek(parser, 0), "WHEN");
    if (has_subject)
        TR_TRY(tr_ast_add(parser, ast, tr_parse_expression(parser)));
    TR_TRY(tr_parser_expect(parser, "WHEN"));
    do {
        TR_TRY(tr_ast_add(parser, ast, tr_parse_expression(parser)));
        while (has_subject && tr_parser_accept(parser, ",")) {
            add_unwritten_null(parser, ast)->omitted = true;
            TR_TRY(tr_ast_add(parser, ast, tr_parse_expression(parser)));
        }
        TR_TRY(tr_parser_expect(parser, "THEN"));
        TR_TRY(tr_ast_add(parser, ast, tr_parse_expression(parser)));
    } while (tr_parser_accept(parser, "WHEN"));

    if (tr_parser_accept(parser, "ELSE"))
        TR_TRY(tr_ast_add(parser, ast, tr_parse_expression(parser)));
    else
        add_unwritten_null(parser, ast);
    return tr_parser_expect(parser, "END");
}

static tr_ast *parse_case(tr_parser *parser)
{
    tr_ast *ast = tr_ast_begin(parser, TR_AST_CASE, tr_parser_take(parser));
    return parse_branches(parser, ast) < 0 ? NULL : tr_ast_finish(parser, ast);
}

static tr_ast *begin_keyword_call(tr_parser *parser, const char *name)
{
    tr_ast *ast = tr_ast_begin(parser, TR_AST_CALL, tr_parser_take(parser));
    ast->text = name;
    ast->keyword = true;
    return ast;
}

/* ARRAY[...] or MAP[...] */
static tr_ast *parse_constructor(tr_parser *parser, const char *name)
{
    tr_ast *ast = begin_keyword_call(parser, name);
    tr_parser_take(parser);
    if (!tr_parser_accept(parser, "]") && (tr_parse_list(parser, ast) < 0 || tr_parser_expect(parser, "]") < 0))
        return NULL;
    return tr_ast_finish(parser, ast);
}

static int add_subquery(tr_parser *parser, tr_ast *ast, const char *test)
{
    ast->kind = TR_AST_SUBQUERY;
    ast->text = test;
    return (ast->select = tr_parse_subquery(parser)) ? 0 : -1;
}

/* (SELECT ...), or EXISTS before it */
static tr_ast *parse_subquery(tr_parser *parser)
{
    tr_ast *ast = tr_ast_begin(parser, TR_AST_SUBQUERY, tr_parser_peek(parser, 0));
    const char *test = tr_parser_accept(parser, "EXISTS") ? "EXISTS" : NULL;
    return add_subquery(parser, ast, test) < 0 ? NULL : tr_ast_finish(parser, ast);
}

/* Whether the next token is followed by a subquery. */
static bool before_subquery(const tr_parser *parser)
{
    tr_parser ahead = *parser;
    tr_parser_take(&ahead);
    return tr_parser_at_subquery(&ahead);
}

/* (x), or the row (x, y) */
static tr_ast *parse_parentheses(tr_parser *parser)
{
    if (tr_parser_at_subquery(parser))
        return parse_subquery(parser);
    tr_ast *row = begin_keyword_call(parser, "ROW");
    if (tr_parse_list(parser, row) < 0 || tr_parser_expect(parser, ")") < 0)
        return NULL;
    if (row->count > 1)
        return tr_ast_finish(parser, row);
    row->children[0]->start = row->start;
    return tr_ast_finish(parser, row->children[0]);
}

/* DATE '...', TIMESTAMP WITH TIME ZONE '...' and the like. */
static bool at_typed_literal(const tr_parser *parser)
{
    if (!ONE_OF(tr_parser_peek(parser, 0), "DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_LTZ"))
        return false;
    size_t ahead = 1;
    while (ahead < 5 && ONE_OF(tr_parser_peek(parser, ahead), "WITH", "WITHOUT", "LOCAL", "TIME", "ZONE"))
        ahead++;
    return tr_parser_peek(parser, ahead)->kind == TR_TOKEN_STRING;
}

static tr_ast *parse_typed_literal(tr_parser *parser)
{
    tr_ast *ast = tr_ast_begin(parser, TR_AST_TYPED, tr_parser_peek(parser, 0));
    if (tr_parse_type(parser, &ast->type) < 0)
        return NULL;
    if (tr_parser_peek(parser, 0)->kind != TR_TOKEN_STRING) {
        tr_parser_unexpected(parser, "text in single quotes");
        return NULL;
    }
    const tr_token *text = tr_parser_take(parser);
    ast->text = text->text;
    ast->length = text->length;
    return tr_ast_finish(parser, ast);
}

static bool at_interval(const tr_parser *parser)
{
    const tr_token *next = tr_parser_peek(parser, 1);
    if (!tr_token_is(tr_parser_peek(parser, 0), "INTERVAL"))
        return false;
    if (ONE_OF(next, "+", "-"))
        return tr_parser_peek(parser, 2)->kind == TR_TOKEN_STRING;
    return next->kind == TR_TOKEN_STRING || next->kind == TR_TOKEN_NUMBER;
}

/* CURRENT_TIMESTAMP(3) and its kin are casts to that precision. */
static tr_ast *parse_clock_with_precision(tr_parser *parser, const char *name)
{
    const tr_token *first = tr_parser_peek(parser, 0);
    tr_ast *cast = continue_from(parser, TR_AST_CAST, tr_ast_finish(parser, begin_keyword_call(parser, name)), first);
    tr_parser_take(parser);
    const tr_token *digits = tr_parser_peek(parser, 0);
    if (digits->length != 1) {
        tr_parser_unexpected(parser, "a precision from 0 to 9");
        return NULL;
    }
    tr_parser_take(parser);
    tr_kind kind = !strstr(name, "STAMP") ? TR_TIME : tr_starts_with(name, "LOCAL") ? TR_TIMESTAMP : TR_TIMESTAMP_LTZ;
    cast->text = "CAST";
    cast->type = tr_type_sized(parser->arena, kind, digits->text[0] - '0', 0);
    return tr_parser_expect(parser, ")") < 0 ? NULL : tr_ast_finish(parser, cast);
}

static tr_ast *parse_word(tr_parser *parser)
{
    const tr_token *token = tr_parser_peek(parser, 0), *next = tr_parser_peek(parser, 1);
    const char *word;
    if (tr_token_is(token, "NULL")) {
        tr_ast *ast = tr_ast_begin(parser, TR_AST_NULL, tr_parser_take(parser));
        return tr_ast_finish(parser, ast);
    }
    if ((word = ONE_OF(token, "TRUE", "FALSE"))) {
        tr_ast *ast = take_leaf(parser, TR_AST_BOOLEAN);
        ast->text = word;
        return ast;
    }
    if (tr_token_is(token, "CASE"))
        return parse_case(parser);
    if (tr_token_is(token, "EXISTS") && before_subquery(parser))
        return parse_subquery(parser);
    if (tr_token_is(next, "[") && (word = ONE_OF(token, "ARRAY", "MAP")))
        return parse_constructor(parser, word);
    if (at_interval(parser))
        return tr_parse_interval(parser);
    if (at_typed_literal(parser))
        return parse_typed_literal(parser);
    if (tr_token_is(next, "(") && tr_parser_peek(parser, 2)->kind == TR_TOKEN_NUMBER &&
        (word = ONE_OF(token, "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP")))
        return parse_clock_with_precision(parser, word);
    if (tr_token_is(next, "(") && (tr_token_is_name(token) || ONE_OF(token, "LEFT", "RIGHT")))
        return tr_parse_call(parser);
    if ((word = ONE_OF(token, "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP")))
        return tr_ast_finish(parser, begin_keyword_call(parser, word));
    if (tr_token_is_name(token))
        return take_leaf(parser, TR_AST_NAME);

    if (tr_token_is(token, "SELECT"))
        tr_parser_fail(parser, token->start, "a subquery needs brackets of its own, and only a view can have one");
    else
        tr_parser_fail(parser, token->start,
                       "expected an expression, found %s; a column with that name is written `%s`", token->text,
                       token->text);
    return NULL;
}

static tr_ast *parse_primary(tr_parser *parser)
{
    const tr_token *token = tr_parser_peek(parser, 0);
    switch (token->kind) {
    case TR_TOKEN_NUMBER:
        return take_leaf(parser, TR_AST_NUMBER);
    case TR_TOKEN_STRING:
        return take_leaf(parser, TR_AST_STRING);
    case TR_TOKEN_BYTES:
        return take_leaf(parser, TR_AST_BYTES);
    case TR_TOKEN_WORD:
    case TR_TOKEN_QUOTED:
        return parse_word(parser);
    default:
        if (tr_token_is(token, "("))
            return parse_parentheses(parser);
        tr_parser_unexpected(parser, "an expression");
        return NULL;
    }
}

static tr_ast *parse_collate(tr_parser *parser, tr_ast *text)
{
    tr_ast *ast = continue_from(parser, TR_AST_CALL, text, tr_parser_take(parser));
    ast->text = "COLLATE";
    ast->keyword = true;
    const tr_token *name = tr_parser_take(parser);
    if (strcasecmp(name->text, "C") == 0 || strcasecmp(name->text, "POSIX") == 0 ||
        strcasecmp(name->text, "ucs_basic") == 0)
        return ast;
    tr_parser_fail(parser, name->start, "the only collation is \"C\", which compares by code point");
    return NULL;
}

/* A primary with its subscripts, fields, :: casts and COLLATE. */
static tr_ast *parse_postfix(tr_parser *parser)
{
    tr_ast *ast = parse_primary(parser);
    while (ast) {
        const tr_token *token = tr_parser_peek(parser, 0);
        if (tr_parser_accept(parser, "[")) {
            ast = continue_from(parser, TR_AST_SUBSCRIPT, ast, token);
            if (tr_ast_add(parser, ast, tr_parse_expression(parser)) < 0 || tr_parser_expect(parser, "]") < 0)
                return NULL;
        } else if (tr_parser_accept(parser, "::")) {
            ast = continue_from(parser, TR_AST_CAST, ast, token);
            ast->text = "CAST";
            if (tr_parse_type(parser, &ast->type) < 0)
                return NULL;
        } else if (tr_token_is(token, ".") && !tr_token_is(tr_parser_peek(parser, 1), "*")) {
            tr_parser_take(parser);
            ast = continue_from(parser, TR_AST_FIELD, ast, tr_parser_peek(parser, 0));
            ast->quoted = tr_parser_peek(parser, 0)->kind == TR_TOKEN_QUOTED;
            if (tr_parse_name(parser, &ast->text) < 0)
                return NULL;
        } else if (tr_token_is(token, "COLLATE") && tr_token_is_name(tr_parser_peek(parser, 1))) {
            if (!(ast = parse_collate(parser, ast)))
                return NULL;
        } else if (tr_token_is(token, "AT") && tr_token_is(tr_parser_peek(parser, 1), "TIME")) {
            tr_parser_fail(parser, token->start,
                           "AT TIME ZONE is not supported; a CAST converts in pipeline.local-time-zone, and "
                           "DATE_FORMAT_TZ and TO_TIMESTAMP_LTZ take any zone");
            return NULL;
        } else {
            break;
        }
        ast = tr_ast_finish(parser, ast);
    }
    return ast;
}

static tr_ast *parse_prefix(tr_parser *parser)
{
    const tr_token *token = tr_parser_peek(parser, 0);
    bool negation = tr_token_is(token, "NOT");
    if (!negation && !ONE_OF(token, "-", "+"))
        return parse_postfix(parser);
    tr_parser_take(parser);
    tr_ast *operand = parse_from(parser, negation ? NOT : SIGN);
    if (!operand)
        return NULL;

    /* The sign belongs to a number, or the least BIGINT could not be written. */
    if (tr_token_is(token, "-") && operand->kind == TR_AST_NUMBER && operand->text[0] != '-') {
        operand->text = tr_arena_format(parser->arena, "-%s", operand->text);
        operand->length++;
        operand->start = operand->at = token->start;
        return operand;
    }
    tr_ast *ast = tr_ast_begin(parser, negation ? TR_AST_NOT : TR_AST_OPERATOR, token);
    ast->text = negation ? NULL : token->text;
    tr_ast_add(parser, ast, operand);
    return tr_ast_finish(parser, ast);
}

static int parse_is(tr_parser *parser, tr_ast *ast)
{
    ast->negated = tr_parser_accept(parser, "NOT");
    if (tr_parser_accept(parser, "DISTINCT")) {
        ast->kind = TR_AST_DISTINCT;
        TR_TRY(tr_parser_expect(parser, "FROM"));
        return tr_ast_add(parser, ast, parse_from(parser, COMPARISON));
    }
    if (tr_parser_accept(parser, "JSON")) {
        tr_parse_is_json(parser, ast);
        return 0;
    }
    ast->kind = TR_AST_IS;
    ast->text = ONE_OF(tr_parser_peek(parser, 0), "NULL", "TRUE", "FALSE", "UNKNOWN");
    if (!ast->text)
        return tr_parser_unexpected(parser, "NULL, TRUE, FALSE, UNKNOWN, JSON or DISTINCT FROM");
    tr_parser_take(parser);
    return 0;
}

static int parse_membership(tr_parser *parser, tr_ast *ast, const tr_token *word)
{
    if (tr_token_is(word, "BETWEEN")) {
        ast->kind = TR_AST_BETWEEN;
        ast->symmetric = !tr_parser_accept(parser, "ASYMMETRIC") && tr_parser_accept(parser, "SYMMETRIC");
        TR_TRY(tr_ast_add(parser, ast, tr_parse_operand(parser)));
        TR_TRY(tr_parser_expect(parser, "AND"));
        return tr_ast_add(parser, ast, tr_parse_operand(parser));
    }
    if (tr_token_is(word, "IN") && tr_parser_at_subquery(parser))
        return add_subquery(parser, ast, "=");
    if (tr_token_is(word, "IN")) {
        ast->kind = TR_AST_IN;
        TR_TRY(tr_parser_expect(parser, "("));
        TR_TRY(tr_parse_list(parser, ast));
        return tr_parser_expect(parser, ")");
    }
    ast->kind = TR_AST_CALL;
    ast->keyword = true;
    ast->text = ONE_OF(word, "LIKE", "ILIKE");
    if (!ast->text) {
        ast->text = "SIMILAR TO";
        TR_TRY(tr_parser_expect(parser, "TO"));
    }
    TR_TRY(tr_ast_add(parser, ast, tr_parse_operand(parser)));
    return tr_parser_accept(parser, "ESCAPE") ? tr_ast_add(parser, ast, tr_parse_operand(parser)) : 0;
}

/* x < ALL (...) is NOT x >= ANY (...). */
static int parse_quantified(tr_parser *parser, tr_ast *ast, const char *symbol)
{
    static const char *const opposites[] = {"=", "<>", "<", ">=", ">", "<="};
    size_t index = 0;
    while (!tr_same(opposites[index], symbol))
        index++;
    ast->negated = tr_token_is(tr_parser_take(parser), "ALL");
    return add_subquery(parser, ast, opposites[index ^ ast->negated]);
}

static int parse_binary(tr_parser *parser, tr_ast *ast, const tr_token *symbol, precedence binds)
{
    if (binds == COMPARISON && ONE_OF(tr_parser_peek(parser, 0), "ANY", "SOME", "ALL") && before_subquery(parser))
        return parse_quantified(parser, ast, symbol->text);
    ast->kind = binds == OR ? TR_AST_OR : binds == AND ? TR_AST_AND : binds == ARROW ? TR_AST_CALL : TR_AST_OPERATOR;
    ast->text = binds > AND ? symbol->text : NULL;
    ast->keyword = binds == ARROW;
    bool runs = binds == OR || binds == AND || binds == CONCATENATION;
    do
        TR_TRY(tr_ast_add(parser, ast, parse_from(parser, binds + 1)));
    while (runs && tr_parser_accept(parser, symbol->text));
    return 0;
}

static precedence next_precedence(const tr_parser *parser)
{
    bool negated = tr_token_is(tr_parser_peek(parser, 0), "NOT");
    const tr_token *token = tr_parser_peek(parser, negated);
    for (size_t i = 0; i < TR_COUNT(operators); i++) {
        if (tr_token_is(token, operators[i].word))
            return !negated || operators[i].binds == MEMBERSHIP ? operators[i].binds : NO_OPERATOR;
    }
    return NO_OPERATOR;
}

static tr_ast *parse_infix(tr_parser *parser, tr_ast *left, precedence binds)
{
    const tr_token *first = tr_parser_peek(parser, 0);
    tr_ast *ast = continue_from(parser, TR_AST_OPERATOR, left, first);
    ast->negated = tr_parser_accept(parser, "NOT");
    const tr_token *word = tr_parser_take(parser);
    int status = binds == IS           ? parse_is(parser, ast)
                 : binds == MEMBERSHIP ? parse_membership(parser, ast, word)
                                       : parse_binary(parser, ast, word, binds);
    if (status < 0 || !tr_ast_finish(parser, ast))
        return NULL;
    if (ast->kind != TR_AST_CALL || !ast->negated)
        return ast;
    ast->negated = false;
    return tr_ast_finish(parser, continue_from(parser, TR_AST_NOT, ast, first));
}

static tr_ast *parse_from(tr_parser *parser, precedence least)
{
    if (parser->depth >= TR_EXPRESSION_DEPTH_LIMIT) {
        tr_parser_fail(parser, tr_parser_peek(parser, 0)->start,
                       "the expression is nested deeper than the limit of %d levels", TR_EXPRESSION_DEPTH_LIMIT);
        return NULL;
    }
    parser->depth++;
    tr_ast *ast = parse_prefix(parser);
    precedence binds;
    while (ast && (binds = next_precedence(parser)) >= least)
        ast = parse_infix(parser, ast, binds);
    parser->depth--;
    return ast;
}

tr_ast *tr_parse_operand(tr_parser *parser)
{
    return parse_from(parser, CONCATENATION);
}

tr_ast *tr_parse_expression(tr_parser *parser)
{
    return parse_from(parser, OR);
}

tr_ast *tr_parse_sort(tr_parser *parser)
{
    tr_ast *sort = tr_ast_begin(parser, TR_AST_SORT, tr_parser_peek(parser, 0));
    if (tr_ast_add(parser, sort, tr_parse_expression(parser)) < 0)
        return NULL;
    sort->nulls_first = sort->descending = !tr_parser_accept(parser, "ASC") && tr_parser_accept(parser, "DESC");
    if (tr_parser_accept(parser, "NULLS")) {
        sort->nulls_first = tr_parser_accept(parser, "FIRST");
        if (!sort->nulls_first && !tr_parser_accept(parser, "LAST")) {
            tr_parser_unexpected(parser, "FIRST or LAST");
            return NULL;
        }
    }
    return tr_ast_finish(parser, sort);
}

tr_ast *tr_parse_whole(const tr_node *source, tr_arena *arena, tr_error *error)
{
    tr_parser parser;
    if (tr_parser_start(&parser, source, arena, error) < 0)
        return NULL;
    tr_ast *ast = tr_parse_expression(&parser);
    if (ast && tr_parser_peek(&parser, 0)->kind != TR_TOKEN_END) {
        tr_parser_unexpected(&parser, "an operator or the end");
        return NULL;
    }
    return ast;
}
