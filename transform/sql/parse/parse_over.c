/* ORDER BY, and the window of OVER. */
#include "transform/sql/parse/grammar.h"

int tr_parse_ordering(tr_parser *parser, tr_asts *order)
{
    TR_TRY(tr_parser_expect(parser, "BY"));
    do {
        TR_TRY(tr_parser_check_count(parser, order->count));
        tr_ast *sort = tr_parse_sort(parser);
        if (!sort)
            return -1;
        TR_APPEND(parser->arena, *order, sort);
    } while (tr_parser_accept(parser, ","));
    return 0;
}

static int parse_edge(tr_parser *parser, tr_frame_edge *edge)
{
    if (tr_parser_accept(parser, "CURRENT")) {
        edge->kind = TR_CURRENT_ROW;
        return tr_parser_expect(parser, "ROW");
    }
    if (!tr_parser_accept(parser, "UNBOUNDED") && !(edge->offset = tr_parse_operand(parser)))
        return -1;
    if (tr_parser_accept(parser, "PRECEDING"))
        edge->kind = edge->offset ? TR_PRECEDING : TR_UNBOUNDED_PRECEDING;
    else if (tr_parser_accept(parser, "FOLLOWING"))
        edge->kind = edge->offset ? TR_FOLLOWING : TR_UNBOUNDED_FOLLOWING;
    else
        return tr_parser_unexpected(parser, "PRECEDING or FOLLOWING");
    return 0;
}

static int parse_frame(tr_parser *parser, tr_over *over)
{
    size_t start = tr_parser_peek(parser, 0)->start;
    if (tr_parser_at(parser, "GROUPS", NULL))
        return tr_parser_refuse(parser, "a GROUPS frame", "take a RANGE frame over DENSE_RANK() from a subquery");
    over->by_rows = tr_parser_accept(parser, "ROWS");
    if (!(over->framed = over->by_rows || tr_parser_accept(parser, "RANGE")))
        return 0;
    bool between = tr_parser_accept(parser, "BETWEEN");
    TR_TRY(parse_edge(parser, &over->start));
    if (between) {
        TR_TRY(tr_parser_expect(parser, "AND"));
        TR_TRY(parse_edge(parser, &over->end));
    }
    if (over->start.kind > over->end.kind || over->start.kind == TR_UNBOUNDED_FOLLOWING ||
        over->end.kind == TR_UNBOUNDED_PRECEDING)
        return tr_parser_fail(parser, start, "this frame ends before it starts");
    if (tr_parser_at(parser, "EXCLUDE", NULL))
        return tr_parser_refuse(parser, "EXCLUDE in a frame", "combine a frame before the row with one after it");
    return 0;
}

tr_over *tr_parse_over(tr_parser *parser)
{
    tr_over *over = TR_NEW(parser->arena, tr_over, 1);
    over->end.kind = TR_CURRENT_ROW;
    if (!tr_parser_accept(parser, "("))
        return tr_parse_name(parser, &over->base) < 0 ? NULL : over;
    const tr_token *first = tr_parser_peek(parser, 0);
    if (tr_token_is_name(first) && !tr_token_is(first, "PARTITION") && !tr_token_is(first, "ROWS") &&
        !tr_token_is(first, "RANGE") && !tr_token_is(first, "GROUPS"))
        over->base = tr_parser_take(parser)->text;
    if (tr_parser_at(parser, "PARTITION", "BY")) {
        parser->next += 2;
        do {
            if (tr_parse_keys(parser, &over->partition) < 0)
                return NULL;
        } while (tr_parser_accept(parser, ","));
    }
    if (tr_parser_accept(parser, "ORDER") && tr_parse_ordering(parser, &over->order) < 0)
        return NULL;
    return parse_frame(parser, over) < 0 || tr_parser_expect(parser, ")") < 0 ? NULL : over;
}
