/* GROUP BY, with its windows and grouping sets. */
#include <strings.h>

#include "transform/sql/parse/grammar.h"

typedef TR_ARENA_LIST(tr_asts) set_list;

int tr_parse_keys(tr_parser *parser, tr_asts *keys)
{
    if (tr_parser_at(parser, "(", ")")) {
        parser->next += 2;
        return 0;
    }
    bool bracketed = tr_parser_at(parser, "(", NULL);
    tr_ast *key = tr_parse_expression(parser);
    if (!key)
        return -1;
    bool list = bracketed && key->kind == TR_AST_CALL && tr_same(key->text, "ROW");
    for (uint32_t i = 0; i < (list ? key->count : 1); i++) {
        TR_TRY(tr_parser_check_count(parser, keys->count));
        TR_APPEND(parser->arena, *keys, list ? key->children[i] : key);
    }
    return 0;
}

static void add_keys(tr_arena *arena, tr_asts *to, tr_asts keys)
{
    for (uint32_t i = 0; i < keys.count; i++)
        TR_APPEND(arena, *to, keys.items[i]);
}

static int check_sets(tr_parser *parser, uint64_t count)
{
    if (count <= TR_GROUPING_SET_LIMIT)
        return 0;
    return tr_parser_fail(parser, tr_parser_peek(parser, 0)->start, "GROUP BY has a limit of %d grouping sets",
                          TR_GROUPING_SET_LIMIT);
}

/* ROLLUP has each run of its units from the first, and CUBE each choice of them. */
static int parse_units(tr_parser *parser, bool cube, set_list *sets)
{
    set_list units = {0};
    parser->next += 2;
    do {
        tr_asts unit = {0};
        TR_TRY(tr_parse_keys(parser, &unit));
        TR_APPEND(parser->arena, units, unit);
        TR_TRY(check_sets(parser, sets->count + (cube ? UINT64_C(1) << units.count : units.count + 1)));
    } while (tr_parser_accept(parser, ","));
    for (uint32_t choice = 0; choice < (cube ? 1U << units.count : units.count + 1); choice++) {
        tr_asts set = {0};
        for (uint32_t i = 0; i < units.count; i++)
            if (cube ? choice >> i & 1 : i < choice)
                add_keys(parser->arena, &set, units.items[i]);
        TR_APPEND(parser->arena, *sets, set);
    }
    return tr_parser_expect(parser, ")");
}

/* Returns 1 after ROLLUP or CUBE, or 0 if neither is next. */
static int parse_rollup(tr_parser *parser, set_list *sets)
{
    bool cube = tr_parser_at(parser, "CUBE", "(");
    if (!cube && !tr_parser_at(parser, "ROLLUP", "("))
        return 0;
    return parse_units(parser, cube, sets) < 0 ? -1 : 1;
}

/* The same for those or GROUPING SETS. */
static int parse_sets(tr_parser *parser, set_list *sets)
{
    if (!tr_parser_at(parser, "GROUPING", "SETS"))
        return parse_rollup(parser, sets);
    parser->next += 2;
    TR_TRY(tr_parser_expect(parser, "("));
    do {
        int found = parse_rollup(parser, sets);
        tr_asts set = {0};
        TR_TRY(found ? found : tr_parse_keys(parser, &set));
        if (!found)
            TR_APPEND(parser->arena, *sets, set);
        TR_TRY(check_sets(parser, sets->count));
    } while (tr_parser_accept(parser, ","));
    return tr_parser_expect(parser, ")") < 0 ? -1 : 1;
}

/* Each grouping so far is combined with each of the sets. */
static int multiply(tr_parser *parser, tr_select *select, set_list sets)
{
    uint32_t count = TR_MAX(select->groupings.count, 1);
    const tr_asts *earlier = select->groupings.count ? select->groupings.items : &(tr_asts){0};
    TR_TRY(check_sets(parser, (uint64_t)count * sets.count));
    select->groupings.count = 0;
    for (uint32_t i = 0; i < count * sets.count; i++) {
        tr_asts both = {0};
        add_keys(parser->arena, &both, earlier[i / sets.count]);
        add_keys(parser->arena, &both, sets.items[i % sets.count]);
        TR_TRY(tr_parser_check_count(parser, both.count));
        TR_APPEND(parser->arena, select->groupings, both);
    }
    return 0;
}

static int add_key(tr_parser *parser, tr_select *select, tr_ast *key)
{
    TR_TRY(tr_parser_check_count(parser, select->group_by.count));
    if (key->kind == TR_AST_CALL && strcasecmp(key->text, "SESSION") == 0)
        return tr_parser_fail(
            parser, key->at,
            "SESSION is not supported in GROUP BY; write FROM TABLE(SESSION(TABLE t PARTITION BY key, "
            "DESCRIPTOR(time), gap))");
    if (key->kind == TR_AST_CALL && (strcasecmp(key->text, "TUMBLE") == 0 || strcasecmp(key->text, "HOP") == 0)) {
        if (select->group_window)
            return tr_parser_fail(parser, key->at, "GROUP BY takes one window");
        tr_query_join *window = TR_NEW(parser->arena, tr_query_join, 1);
        TR_TRY(tr_parse_window_call(parser, key, window));
        window->alias = TR_GROUP_WINDOW;
        select->group_window = window;
        TR_APPEND(parser->arena, select->group_by, tr_query_column(parser->arena, key, TR_GROUP_WINDOW, "window_end"));
        key = tr_query_column(parser->arena, key, TR_GROUP_WINDOW, "window_start");
    }
    TR_APPEND(parser->arena, select->group_by, key);
    return 0;
}

int tr_parse_group_by(tr_parser *parser, tr_select *select)
{
    TR_TRY(tr_parser_expect(parser, "BY"));
    select->has_group_by = true;
    do {
        set_list sets = {0};
        tr_asts keys = {0};
        int found = parse_sets(parser, &sets);
        TR_TRY(found);
        TR_TRY(found ? multiply(parser, select, sets) : tr_parse_keys(parser, &keys));
        for (uint32_t i = 0; i < keys.count; i++)
            TR_TRY(add_key(parser, select, keys.items[i]));
    } while (tr_parser_accept(parser, ","));
    return 0;
}
