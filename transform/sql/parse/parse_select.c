/* A query: WITH, SELECT or VALUES, set operations, and ORDER BY with LIMIT. */
#include "core/base/number.h"
#include "transform/sql/parse/grammar.h"

static tr_select *parse_query(tr_parser *parser);

bool tr_parser_at(const tr_parser *parser, const char *word, const char *then)
{
    return tr_token_is(tr_parser_peek(parser, 0), word) && (!then || tr_token_is(tr_parser_peek(parser, 1), then));
}

const tr_ast *tr_parser_here(tr_parser *parser)
{
    const tr_token *token = tr_parser_peek(parser, 0);
    tr_ast *ast = tr_ast_begin(parser, TR_AST_NULL, token);
    ast->end = token->end;
    return ast;
}

int tr_parser_refuse(tr_parser *parser, const char *what, const char *why)
{
    return tr_parser_fail(parser, tr_parser_peek(parser, 0)->start, "%s is not supported in a view; %s", what, why);
}

int tr_parser_check_count(tr_parser *parser, size_t count)
{
    if (count < TR_QUERY_LIST_LIMIT)
        return 0;
    return tr_parser_fail(parser, tr_parser_peek(parser, 0)->start, "the list is longer than the limit of %d items",
                          TR_QUERY_LIST_LIMIT);
}

int tr_parser_descend(tr_parser *parser)
{
    if (++parser->select_depth <= TR_SELECT_DEPTH_LIMIT)
        return 0;
    return tr_parser_fail(parser, tr_parser_peek(parser, 0)->start,
                          "the query is nested deeper than the limit of %d levels", TR_SELECT_DEPTH_LIMIT);
}

static bool starts_query(const tr_token *token)
{
    return tr_token_is(token, "SELECT") || (tr_token_is(token, "VALUES") && tr_token_is(token + 1, "(")) ||
           (tr_token_is(token, "WITH") && tr_token_is_name(token + 1));
}

/* ((SELECT 1) + 1) is an expression, and ((SELECT 1) UNION ...) a query: what follows the inner bracket decides. */
static bool opens_query(const tr_token *token, int room)
{
    if (!tr_token_is(token, "(") || !room)
        return false;
    if (starts_query(++token))
        return true;
    if (!opens_query(token, room - 1))
        return false;
    for (int open = 0; token->kind != TR_TOKEN_END && (open += tr_token_is(token, "(") - tr_token_is(token, ")"));)
        token++;
    token += token->kind != TR_TOKEN_END;
    return tr_token_is(token, ")") || tr_token_is(token, "UNION") || tr_token_is(token, "INTERSECT") ||
           tr_token_is(token, "EXCEPT") || tr_token_is(token, "ORDER") || tr_token_is(token, "LIMIT");
}

bool tr_parser_at_subquery(const tr_parser *parser)
{
    return opens_query(tr_parser_peek(parser, 0), TR_SELECT_DEPTH_LIMIT);
}

const tr_select *tr_parse_subquery(tr_parser *parser)
{
    if (!parser->select_depth) {
        tr_parser_fail(parser, tr_parser_peek(parser, 1)->start,
                       "subqueries are not supported in a rule, which sees one row; write a view");
        return NULL;
    }
    const tr_select *select = tr_parser_expect(parser, "(") < 0 ? NULL : parse_query(parser);
    return select && tr_parser_expect(parser, ")") == 0 ? select : NULL;
}

static int parse_except(tr_parser *parser, tr_query_item *item)
{
    tr_ast *names = tr_ast_begin(parser, TR_AST_CALL, tr_parser_peek(parser, 0));
    item->except = names;
    TR_TRY(tr_parser_expect(parser, "("));
    do {
        tr_ast *name = tr_ast_begin(parser, TR_AST_NAME, tr_parser_peek(parser, 0));
        name->quoted = tr_parser_peek(parser, 0)->kind == TR_TOKEN_QUOTED;
        TR_TRY(tr_parse_name(parser, &name->text));
        tr_ast_add(parser, names, tr_ast_finish(parser, name));
    } while (tr_parser_accept(parser, ","));
    return tr_parser_expect(parser, ")");
}

int tr_query_parse_star(tr_parser *parser, tr_query_item *item)
{
    if (tr_token_is(tr_parser_peek(parser, 1), ".") && tr_token_is(tr_parser_peek(parser, 2), "*")) {
        TR_TRY(tr_parse_name(parser, &item->qualifier));
        tr_parser_take(parser);
    }
    if (!tr_parser_at(parser, "*", NULL))
        return 0;
    item->star = true;
    item->ast = tr_ast_finish(parser, tr_ast_begin(parser, TR_AST_NULL, tr_parser_take(parser)));
    return tr_parser_accept(parser, "EXCEPT") && parse_except(parser, item) < 0 ? -1 : 1;
}

static int parse_item(tr_parser *parser, tr_query_item *item)
{
    int star = tr_query_parse_star(parser, item);
    if (star)
        return star;
    if (!(item->ast = tr_parse_expression(parser)))
        return -1;
    bool named = tr_parser_accept(parser, "AS");
    if (named && tr_parser_at(parser, "(", NULL))
        return tr_parse_names(parser, &item->columns);
    named |= tr_token_is_name(tr_parser_peek(parser, 0)) && !tr_parser_at_clause(parser);
    return named ? tr_parse_name(parser, &item->alias) : 0;
}

static int parse_windows(tr_parser *parser, tr_select *select)
{
    do {
        const char *name;
        TR_TRY(tr_parser_check_count(parser, select->windows.count));
        TR_TRY(tr_parse_name(parser, &name));
        TR_TRY(tr_parser_expect(parser, "AS"));
        tr_over *over = tr_parse_over(parser);
        if (!over)
            return -1;
        over->name = name;
        TR_APPEND(parser->arena, select->windows, over);
    } while (tr_parser_accept(parser, ","));
    return 0;
}

static int parse_plain(tr_parser *parser, tr_select *select)
{
    TR_TRY(tr_parser_expect(parser, "SELECT"));
    select->distinct = !tr_parser_accept(parser, "ALL") && tr_parser_accept(parser, "DISTINCT");
    if (select->distinct && tr_parser_accept(parser, "ON")) {
        tr_ast *keys = tr_ast_begin(parser, TR_AST_CALL, tr_parser_peek(parser, 0));
        TR_TRY(tr_parser_expect(parser, "("));
        TR_TRY(tr_parse_list(parser, keys));
        TR_TRY(tr_parser_expect(parser, ")"));
        select->distinct = false;
        select->distinct_on = (tr_asts){keys->children, keys->count};
    }
    do {
        tr_query_item item = {0};
        TR_TRY(tr_parser_check_count(parser, select->items.count));
        TR_TRY(parse_item(parser, &item));
        TR_APPEND(parser->arena, select->items, item);
    } while (tr_parser_accept(parser, ","));
    if (tr_parser_accept(parser, "FROM") && !(select->from = tr_parse_from(parser)))
        return -1;
    if (tr_parser_accept(parser, "WHERE") && !(select->where = tr_parse_expression(parser)))
        return -1;
    if (tr_parser_accept(parser, "GROUP"))
        TR_TRY(tr_parse_group_by(parser, select));
    if (tr_parser_accept(parser, "HAVING") && !(select->having = tr_parse_expression(parser)))
        return -1;
    return tr_parser_accept(parser, "WINDOW") ? parse_windows(parser, select) : 0;
}

static int parse_values(tr_parser *parser, tr_select *select)
{
    do {
        tr_ast *row = tr_ast_begin(parser, TR_AST_CALL, tr_parser_peek(parser, 0));
        TR_TRY(tr_parser_check_count(parser, select->rows.count));
        TR_TRY(tr_parser_expect(parser, "("));
        TR_TRY(tr_parse_list(parser, row));
        TR_TRY(tr_parser_expect(parser, ")"));
        if (select->rows.count && row->count != select->rows.items->count)
            return tr_parser_fail(parser, row->at, "each row of VALUES needs the same number of values");
        TR_APPEND(parser->arena, select->rows, (tr_asts){row->children, row->count});
    } while (tr_parser_accept(parser, ","));
    return 0;
}

static tr_select *begin_select(tr_parser *parser, tr_select_kind kind)
{
    tr_select *select = TR_NEW(parser->arena, tr_select, 1);
    *select = (tr_select){kind, tr_parser_here(parser), .limit = -1};
    return select;
}

static tr_select *parse_term(tr_parser *parser)
{
    if (tr_parser_at(parser, "(", NULL)) {
        tr_select *select = begin_select(parser, TR_NESTED);
        return (select->left = tr_parse_subquery(parser)) ? select : NULL;
    }
    tr_select *select = begin_select(parser, TR_PLAIN_SELECT);
    select->kind = tr_parser_accept(parser, "VALUES") ? TR_VALUES : TR_PLAIN_SELECT;
    return (select->kind == TR_VALUES ? parse_values : parse_plain)(parser, select) < 0 ? NULL : select;
}

/* INTERSECT binds more tightly than UNION and EXCEPT. */
static tr_select *parse_set(tr_parser *parser, bool intersects)
{
    enum { LIMIT = 100 };
    tr_select *select = intersects ? parse_term(parser) : parse_set(parser, true);
    for (int count = 0; select; count++) {
        bool unites = tr_parser_at(parser, "UNION", NULL);
        if (intersects ? !tr_parser_at(parser, "INTERSECT", NULL) : !unites && !tr_parser_at(parser, "EXCEPT", NULL))
            break;
        tr_select *both = begin_select(parser, intersects ? TR_INTERSECT : unites ? TR_UNION : TR_EXCEPT);
        if (count == LIMIT) {
            tr_parser_fail(parser, both->at->at, "a query has a limit of %d set operations in a row", LIMIT);
            return NULL;
        }
        tr_parser_take(parser);
        both->all = !tr_parser_accept(parser, "DISTINCT") && tr_parser_accept(parser, "ALL");
        both->left = select;
        select = (both->right = intersects ? parse_term(parser) : parse_set(parser, true)) ? both : NULL;
    }
    return select;
}

static int parse_count(tr_parser *parser, int64_t *count)
{
    const tr_token *token = tr_parser_peek(parser, 0);
    if (token->kind != TR_TOKEN_NUMBER || tr_int_parse(token->text, token->length, count) != TR_PARSED ||
        *count > INT64_MAX / 2)
        return tr_parser_unexpected(parser, "a number of rows");
    tr_parser_take(parser);
    return 0;
}

static void skip_rows(tr_parser *parser)
{
    if (!tr_parser_accept(parser, "ROW"))
        tr_parser_accept(parser, "ROWS");
}

static int parse_fetch(tr_parser *parser, tr_select *select)
{
    tr_parser_take(parser);
    select->limit = 1;
    if (tr_parser_peek(parser, 0)->kind == TR_TOKEN_NUMBER)
        TR_TRY(parse_count(parser, &select->limit));
    skip_rows(parser);
    select->with_ties = tr_parser_accept(parser, "WITH");
    return tr_parser_expect(parser, select->with_ties ? "TIES" : "ONLY");
}

static int parse_limits(tr_parser *parser, tr_select *select)
{
    if (tr_parser_accept(parser, "ORDER"))
        TR_TRY(tr_parse_ordering(parser, &select->order));
    for (int clauses = 0; clauses < 2; clauses++) {
        if (tr_parser_accept(parser, "LIMIT")) {
            TR_TRY(tr_parser_accept(parser, "ALL") ? 0 : parse_count(parser, &select->limit));
        } else if (tr_parser_accept(parser, "FETCH")) {
            TR_TRY(parse_fetch(parser, select));
        } else if (tr_parser_accept(parser, "OFFSET")) {
            TR_TRY(parse_count(parser, &select->offset));
            skip_rows(parser);
        }
    }
    return 0;
}

static int parse_with(tr_parser *parser, tr_select *select)
{
    if (tr_parser_at(parser, "RECURSIVE", NULL) && tr_token_is_name(tr_parser_peek(parser, 1)))
        return tr_parser_refuse(parser, "WITH RECURSIVE",
                                "one change could start any number of rounds, so join a fixed number of levels");
    do {
        tr_named_select named = {.name.quoted = tr_parser_peek(parser, 0)->kind == TR_TOKEN_QUOTED};
        TR_TRY(tr_parser_check_count(parser, select->with.count));
        TR_TRY(tr_parse_name(parser, &named.name.text));
        if (tr_parser_at(parser, "(", NULL))
            TR_TRY(tr_parse_names(parser, &named.columns));
        TR_TRY(tr_parser_expect(parser, "AS"));
        parser->next += tr_parser_at(parser, "NOT", "MATERIALIZED");
        tr_parser_accept(parser, "MATERIALIZED");
        if (!(named.select = tr_parse_subquery(parser)))
            return -1;
        TR_APPEND(parser->arena, select->with, named);
    } while (tr_parser_accept(parser, ","));
    return 0;
}

static tr_select *parse_query(tr_parser *parser)
{
    tr_select head = {0};
    if (tr_parser_descend(parser) < 0 || (tr_parser_accept(parser, "WITH") && parse_with(parser, &head) < 0))
        return NULL;
    tr_select *select = parse_set(parser, false);
    if (!select || parse_limits(parser, select) < 0)
        return NULL;
    select->with = head.with;
    parser->select_depth--;
    return select;
}

/* An edit rebuilds the view, so the letter case of keywords that are not reserved must not count as one, nor a `;`. */
static uint64_t fingerprint_of(tr_parser parser)
{
    static const char *const keywords[] = {"BY",       "TABLE", "OUTER",  "WITH",   "ORDINALITY",
                                           "INTERVAL", "DAY",   "MINUTE", "SECOND", "HOUR"};
    tr_token *tokens = TR_NEW(parser.arena, tr_token, parser.token_count);
    size_t count = 0;
    for (const tr_token *token = parser.tokens; token < parser.tokens + parser.token_count; token++) {
        tokens[count] = *token;
        for (size_t i = 0; i < TR_COUNT(keywords); i++)
            if (tr_token_is(token, keywords[i]))
                tokens[count].text = keywords[i];
        count += !tr_token_is(token, ";");
    }
    parser.tokens = tokens;
    parser.token_count = count;
    return tr_parser_fingerprint(&parser, 0);
}

int tr_select_parse(const tr_node *source, tr_arena *arena, const tr_select **select, uint64_t *fingerprint,
                    tr_error *error)
{
    tr_parser parser;
    TR_TRY(tr_parser_start(&parser, source, arena, error));
    if (!(*select = parse_query(&parser)))
        return -1;
    tr_parser_accept(&parser, ";");
    if (tr_parser_peek(&parser, 0)->kind != TR_TOKEN_END)
        return tr_parser_unexpected(&parser, "the end of the query");
    *fingerprint = fingerprint_of(parser);
    return 0;
}
