/* What the files of the grammar share. Every function that gives a tree gives NULL on failure. */
#pragma once

#include "transform/sql/parse/select.h"

/* A node that starts at `first`, and to which messages point there. */
tr_ast *tr_ast_begin(tr_parser *parser, tr_ast_kind kind, const tr_token *first);
/* Fails if `child` is NULL. */
int tr_ast_add(tr_parser *parser, tr_ast *parent, tr_ast *child);
/* Ends the node at the last token taken, and checks its depth. */
tr_ast *tr_ast_finish(tr_parser *parser, tr_ast *ast);

/* An expression with no comparison or logical operator outside parentheses. */
tr_ast *tr_parse_operand(tr_parser *parser);
int tr_parse_type(tr_parser *parser, const tr_type **type);
/* One or more expressions between commas, added to `parent`. */
int tr_parse_list(tr_parser *parser, tr_ast *parent);
/* Each of these starts at its first token. */
tr_ast *tr_parse_call(tr_parser *parser);
tr_ast *tr_parse_interval(tr_parser *parser);

/* parse_select.c */

/* Whether the next token is `word`, and the one after it `then`, unless that is NULL. */
bool tr_parser_at(const tr_parser *parser, const char *word, const char *then);
/* Whether a query in brackets is next. */
bool tr_parser_at_subquery(const tr_parser *parser);
/* A tree that only gives the place of the next token. */
const tr_ast *tr_parser_here(tr_parser *parser);
int tr_parser_refuse(tr_parser *parser, const char *what, const char *why);
/* Fails if a list that has this many items can take no more. */
int tr_parser_check_count(tr_parser *parser, size_t count);
/* Adds one to select_depth, or fails at the limit. */
int tr_parser_descend(tr_parser *parser);
const tr_select *tr_parse_subquery(tr_parser *parser);

/* parse_from.c; each keyword that starts a clause has been taken */

const tr_from *tr_parse_from(tr_parser *parser);
/* (a, b) */
int tr_parse_names(tr_parser *parser, tr_strings *names);
/* Whether the next word, though it could be a name, starts a clause. */
bool tr_parser_at_clause(const tr_parser *parser);
/* Makes a window of a call of TUMBLE or its like, if that has the right number of arguments. */
int tr_parse_window_call(tr_parser *parser, const tr_ast *call, tr_query_join *window);

/* parse_group.c */

int tr_parse_group_by(tr_parser *parser, tr_select *select);
/* Adds an expression. As in PostgreSQL, (a, b) is two, and () none. */
int tr_parse_keys(tr_parser *parser, tr_asts *keys);

/* parse_over.c */

int tr_parse_ordering(tr_parser *parser, tr_asts *order);
tr_over *tr_parse_over(tr_parser *parser);

/* parse_call.c */

/* Adds the items of an ORDER BY to the call, if one comes next. */
int tr_parse_call_order(tr_parser *parser, tr_ast *call);

/* parse_json.c: each reads what stands between the parentheses of a call */

int tr_parse_json_array(tr_parser *parser, tr_ast *call);
int tr_parse_json_object(tr_parser *parser, tr_ast *call);
/* JSON_VALUE, JSON_QUERY or JSON_EXISTS. */
int tr_parse_json_search(tr_parser *parser, tr_ast *call);
/* What follows IS [NOT] JSON. */
void tr_parse_is_json(tr_parser *parser, tr_ast *test);
