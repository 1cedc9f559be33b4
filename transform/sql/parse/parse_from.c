/* FROM: tables, subqueries, table functions and windows, and the joins between them. */
#include <strings.h>

#include "transform/sql/parse/grammar.h"

static const tr_from *parse_primary(tr_parser *parser);
static const tr_from *parse_joins(tr_parser *parser, const tr_from *from);

static tr_from *begin_from(tr_parser *parser, tr_from_kind kind)
{
    tr_from *from = TR_NEW(parser->arena, tr_from, 1);
    *from = (tr_from){kind, tr_parser_here(parser)};
    return from;
}

int tr_parse_names(tr_parser *parser, tr_strings *names)
{
    TR_ARENA_LIST(const char *) list = {0};
    TR_TRY(tr_parser_expect(parser, "("));
    do {
        const char *name;
        TR_TRY(tr_parser_check_count(parser, list.count));
        TR_TRY(tr_parse_name(parser, &name));
        TR_APPEND(parser->arena, list, name);
    } while (tr_parser_accept(parser, ","));
    *names = (tr_strings){list.items, list.count};
    return tr_parser_expect(parser, ")");
}

/* These words are not reserved, so only what follows them shows that they are no alias. */
bool tr_parser_at_clause(const tr_parser *parser)
{
    static const char *const pairs[][2] = {{"FETCH", "FIRST"},   {"FETCH", "NEXT"},    {"USING", "("},
                                           {"NATURAL", "JOIN"},  {"NATURAL", "INNER"}, {"NATURAL", "LEFT"},
                                           {"NATURAL", "RIGHT"}, {"NATURAL", "FULL"},  {"PARTITION", "BY"}};
    for (size_t i = 0; i < TR_COUNT(pairs); i++)
        if (tr_parser_at(parser, pairs[i][0], pairs[i][1]))
            return true;
    return tr_parser_at(parser, "OFFSET", NULL) && tr_parser_peek(parser, 1)->kind == TR_TOKEN_NUMBER;
}

static int parse_alias(tr_parser *parser, tr_from *from)
{
    if (tr_parser_at(parser, "MATCH_RECOGNIZE", "("))
        return tr_parser_refuse(parser, "MATCH_RECOGNIZE", "LAG and LEAD can compare a row with its neighbours");
    if (tr_parser_at(parser, "FOR", "SYSTEM_TIME"))
        return tr_parser_refuse(
            parser, "FOR SYSTEM_TIME",
            "it reads each table as it is now, so leave the clause out, or join on a range of time");
    if (tr_parser_at(parser, "TABLESAMPLE", NULL))
        return tr_parser_refuse(parser, "TABLESAMPLE", "its rows would be others each time, so filter on the key");
    if (!tr_parser_accept(parser, "AS") &&
        (!tr_token_is_name(tr_parser_peek(parser, 0)) || tr_parser_at_clause(parser)))
        return 0;
    TR_TRY(tr_parse_name(parser, &from->alias));
    return tr_parser_at(parser, "(", NULL) ? tr_parse_names(parser, &from->columns) : 0;
}

static int parse_table(tr_parser *parser, tr_from *from)
{
    tr_table_ref *table = &from->table;
    table->place = tr_ast_place(from->at);
    do {
        if (table->count == TR_COUNT(table->parts))
            return tr_parser_fail(parser, tr_parser_peek(parser, 0)->start, "a table's name has at most three parts");
        tr_query_name *part = &table->parts[table->count++];
        part->quoted = tr_parser_peek(parser, 0)->kind == TR_TOKEN_QUOTED;
        TR_TRY(tr_parse_name(parser, &part->text));
        table->text = table->text ? tr_arena_format(parser->arena, "%s.%s", table->text, part->text) : part->text;
        from->alias = part->text;
    } while (tr_parser_accept(parser, "."));
    return 0;
}

int tr_parse_window_call(tr_parser *parser, const tr_ast *call, tr_query_join *window)
{
    *window = (tr_query_join){TR_JOIN_WINDOW, call, tr_ast_is_call(call, "HOP"), tr_ast_is_call(call, "CUMULATE")};
    uint32_t least = 2U + window->hops + window->cumulates;
    if (tr_ast_is_call(call, "SESSION") && call->count != 2)
        return tr_parser_fail(parser, call->at, "%s takes a time column and a gap", call->text);
    if (call->count < least || call->count > least + 1)
        return tr_parser_fail(parser, call->at, "%s takes a time column, %sa size and, if need be, an offset",
                              call->text,
                              window->hops        ? "a slide, "
                              : window->cumulates ? "a step, "
                                                  : "");
    return 0;
}

static bool at_window(const tr_parser *parser)
{
    return tr_parser_at(parser, "TUMBLE", "(") || tr_parser_at(parser, "HOP", "(") ||
           tr_parser_at(parser, "CUMULATE", "(") || tr_parser_at(parser, "SESSION", "(");
}

/* PARTITION BY a, or PARTITION BY (a, b) */
static int parse_session_partition(tr_parser *parser, tr_from *from)
{
    TR_TRY(tr_parser_expect(parser, "BY"));
    do {
        TR_TRY(tr_parse_keys(parser, &from->partition));
    } while (!tr_parser_at(parser, ",", "DESCRIPTOR") && tr_parser_accept(parser, ","));
    return 0;
}

/* TUMBLE(TABLE t, DESCRIPTOR(time), size). A subquery may stand for TABLE t. */
static int parse_window(tr_parser *parser, tr_from *from)
{
    tr_ast *call = tr_ast_begin(parser, TR_AST_CALL, tr_parser_peek(parser, 0));
    call->text = tr_parser_take(parser)->text;
    tr_parser_take(parser);
    bool named = tr_parser_accept(parser, "TABLE");
    tr_from *rows = begin_from(parser, tr_parser_at(parser, "(", NULL) ? TR_FROM_SELECT : TR_FROM_TABLE);
    if (rows->kind == TR_FROM_SELECT)
        TR_TRY((rows->select = tr_parse_subquery(parser)) ? 0 : -1);
    else
        TR_TRY(named ? parse_table(parser, rows) : tr_parser_unexpected(parser, "TABLE"));
    from->kind = tr_ast_is_call(call, "SESSION") ? TR_FROM_SESSION : TR_FROM_WINDOW;
    from->left = rows;
    from->alias = rows->alias;
    if (from->kind == TR_FROM_SESSION && tr_parser_accept(parser, "PARTITION"))
        TR_TRY(parse_session_partition(parser, from));
    TR_TRY(tr_parser_expect(parser, ","));
    TR_TRY(tr_parser_expect(parser, "DESCRIPTOR"));
    TR_TRY(tr_parse_list(parser, call));
    TR_TRY(tr_parser_expect(parser, ")"));
    return tr_ast_finish(parser, call) ? tr_parse_window_call(parser, call, &from->call) : -1;
}

static int parse_function(tr_parser *parser, tr_from *from)
{
    const tr_ast *call = from->call.call = tr_parse_expression(parser);
    if (!call)
        return -1;
    if (call->kind != TR_AST_CALL || call->star || call->distinct || call->filter || call->over)
        return tr_parser_fail(parser, call->start, "expected a call of a table function");
    from->call.kind = tr_ast_is_call(call, "UNNEST") ? TR_JOIN_UNNEST : TR_JOIN_FUNCTION;
    from->alias = call->text;
    return 0;
}

/* f(x), or TABLE(f(x)) */
static int parse_call(tr_parser *parser, tr_from *from)
{
    bool wrapped = tr_parser_at(parser, "TABLE", "(");
    parser->next += wrapped ? 2 : 0;
    from->kind = TR_FROM_CALL;
    TR_TRY(at_window(parser) ? parse_window(parser, from) : parse_function(parser, from));
    if (wrapped)
        TR_TRY(tr_parser_expect(parser, ")"));
    from->call.ordinality = from->kind == TR_FROM_CALL && tr_parser_at(parser, "WITH", "ORDINALITY");
    parser->next += from->call.ordinality ? 2 : 0;
    return 0;
}

static const tr_from *parse_bracketed(tr_parser *parser)
{
    tr_parser_take(parser);
    if (tr_parser_descend(parser) < 0)
        return NULL;
    const tr_from *from = parse_joins(parser, parse_primary(parser));
    parser->select_depth--;
    return from && tr_parser_expect(parser, ")") == 0 ? from : NULL;
}

static const tr_from *parse_primary(tr_parser *parser)
{
    tr_from *from = begin_from(parser, TR_FROM_TABLE);
    from->lateral = tr_parser_accept(parser, "LATERAL");
    int status;
    if (tr_parser_at_subquery(parser)) {
        from->kind = TR_FROM_SELECT;
        status = (from->select = tr_parse_subquery(parser)) ? 0 : -1;
    } else if (tr_parser_at(parser, "(", NULL)) {
        return parse_bracketed(parser);
    } else {
        status = tr_token_is(tr_parser_peek(parser, 1), "(") ? parse_call(parser, from) : parse_table(parser, from);
    }
    if (status < 0 || parse_alias(parser, from) < 0)
        return NULL;
    from->call.alias = from->alias;
    if (from->kind == TR_FROM_CALL)
        from->call.columns = from->columns;
    return from;
}

static int parse_condition(tr_parser *parser, tr_from *join)
{
    if (tr_parser_accept(parser, "ON"))
        return (join->on = tr_parse_expression(parser)) ? 0 : -1;
    if (tr_parser_accept(parser, "USING")) {
        TR_TRY(tr_parse_keys(parser, &join->shared));
        for (uint32_t i = 0; i < join->shared.count; i++)
            if (join->shared.items[i]->kind != TR_AST_NAME)
                return tr_parser_fail(parser, join->shared.items[i]->start, "USING takes the names of columns");
        return 0;
    }
    return join->right->kind == TR_FROM_CALL ? 0 : tr_parser_unexpected(parser, "ON or USING");
}

/* Returns 1 after a join, or 0 if none follows. */
static int parse_join(tr_parser *parser, tr_from *join)
{
    size_t start = parser->next;
    join->natural = tr_parser_accept(parser, "NATURAL");
    bool crosses = !join->natural && tr_parser_accept(parser, "CROSS");
    join->side = tr_parser_accept(parser, "LEFT")    ? TR_LEFT
                 : tr_parser_accept(parser, "RIGHT") ? TR_RIGHT
                 : tr_parser_accept(parser, "FULL")  ? TR_FULL
                                                     : TR_INNER;
    tr_parser_accept(parser, join->side == TR_INNER ? "INNER" : "OUTER");
    if (parser->next == start && !tr_parser_at(parser, "JOIN", NULL))
        return 0;
    TR_TRY(tr_parser_expect(parser, "JOIN"));
    if (!(join->right = parse_primary(parser)))
        return -1;
    return crosses || join->natural || parse_condition(parser, join) == 0 ? 1 : -1;
}

static tr_from *begin_join(tr_parser *parser, const tr_from *left)
{
    enum { LIMIT = 64 };
    tr_from *join = begin_from(parser, TR_FROM_JOIN);
    join->left = left;
    size_t count = 0;
    for (; left; left = left->left)
        count++;
    if (count <= LIMIT)
        return join;
    tr_parser_fail(parser, join->at->at, "FROM has a limit of %d joins", LIMIT);
    return NULL;
}

static const tr_from *parse_joins(tr_parser *parser, const tr_from *from)
{
    while (from) {
        tr_from *join = begin_join(parser, from);
        int found = join ? parse_join(parser, join) : -1;
        if (!found)
            break;
        from = found > 0 ? join : NULL;
    }
    return from;
}

/* JOIN binds more tightly than a comma, except after something that reads the tables before the comma. */
const tr_from *tr_parse_from(tr_parser *parser)
{
    const tr_from *from = parse_joins(parser, parse_primary(parser));
    while (from && tr_parser_accept(parser, ",")) {
        tr_from *join = begin_join(parser, from);
        if (!join || !(join->right = parse_primary(parser)))
            return NULL;
        if (join->right->kind == TR_FROM_CALL || join->right->lateral)
            from = parse_joins(parser, join);
        else
            from = (join->right = parse_joins(parser, join->right)) ? join : NULL;
    }
    return from;
}
