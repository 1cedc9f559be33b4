/* Splits MySQL's SQL into tokens: enough for a column's type, and for the statements in mysql_ddl.h. */
#pragma once

#include "core/base/arena.h"

typedef enum {
    TR_MYSQL_END,
    TR_MYSQL_WORD, /* a keyword, a bare name or a number */
    TR_MYSQL_NAME, /* in backquotes */
    TR_MYSQL_STRING,
    TR_MYSQL_SIGN, /* any other character */
} tr_mysql_token;

/* Set `rest` and `arena`, and call tr_mysql_next for the first token. */
typedef struct {
    const char *rest;
    tr_arena *arena;
    tr_mysql_token kind;
    const char *text; /* with its quotes and escapes undone */
    bool has_nul;     /* a string with \0 in it, where `text` ends */
} tr_mysql_tokens;

/* Moves on, and returns the text of the token that it leaves. */
const char *tr_mysql_next(tr_mysql_tokens *tokens);
/* Whether the token is one of these keywords or signs, which are in upper case with spaces between them. */
bool tr_mysql_at(const tr_mysql_tokens *tokens, const char *choices);
/* The same, and if so it moves on. */
bool tr_mysql_take(tr_mysql_tokens *tokens, const char *choices);
