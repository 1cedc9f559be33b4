/* SQL text to trees. A larger grammar, such as a rule's projection, is written with the token calls here. */
#pragma once

#include "core/config/node.h"
#include "core/types/type.h"

enum {
    /* Levels of nesting in an expression. A run of AND, OR or || is one level, as is a list of WHEN or IN items. */
    TR_EXPRESSION_DEPTH_LIMIT = 200,
    TR_EXPRESSION_BYTES_LIMIT = 1 << 20,
    TR_ARGUMENT_LIMIT = 1000, /* arguments of a call or a constructor; operands of a run of || */
};

typedef enum {
    TR_TOKEN_END,
    TR_TOKEN_WORD,   /* a keyword or a bare name, as written */
    TR_TOKEN_QUOTED, /* `name` or "name", without its quotes */
    TR_TOKEN_STRING, /* without its quotes */
    TR_TOKEN_BYTES,  /* X'00ff', decoded */
    TR_TOKEN_NUMBER,
    TR_TOKEN_SYMBOL,
} tr_token_kind;

typedef struct {
    tr_token_kind kind;
    const char *text; /* with a NUL after it */
    uint32_t length;
    uint32_t start, end; /* bytes of the source */
} tr_token;

typedef enum {
    TR_AST_NULL,
    TR_AST_BOOLEAN,   /* text: TRUE or FALSE */
    TR_AST_NUMBER,    /* text, perhaps with a minus sign */
    TR_AST_STRING,    /* text, length */
    TR_AST_BYTES,     /* text, length */
    TR_AST_TYPED,     /* DATE '2031-04-05': type, text */
    TR_AST_INTERVAL,  /* type, value */
    TR_AST_NAME,      /* text */
    TR_AST_FIELD,     /* children[0].text: a field of a ROW, or a qualified name such as d.id */
    TR_AST_SUBSCRIPT, /* children[0][children[1]] */
    TR_AST_OPERATOR,  /* text: + - * / % = <> < <= > >= with two children, + - with one, || with two or more */
    TR_AST_AND,       /* two or more children */
    TR_AST_OR,
    TR_AST_NOT,
    TR_AST_IS,       /* text: NULL, TRUE, FALSE or UNKNOWN; negated */
    TR_AST_DISTINCT, /* IS DISTINCT FROM; negated */
    TR_AST_BETWEEN,  /* value, low, high; negated, symmetric */
    TR_AST_IN,       /* value, items; negated */
    TR_AST_CASE,     /* the operand if the count is even, each WHEN and THEN, and the ELSE (a NULL if left out) */
    TR_AST_CAST,     /* type; text: CAST or TRY_CAST */
    TR_AST_CALL, /* text, as written; also ARRAY[], MAP[], ROW() and the keyword forms of transform/eval/builtin.h */
    /* `select`, as one value if there is no text. Else text is EXISTS, or the operator of children[0] op ANY (...);
     * negated. The planner replaces each. What it leaves has no `select`: the second child, unless the first, a count
     * of rows, is above 1. */
    TR_AST_SUBQUERY,
    TR_AST_SORT, /* children[0] after ORDER BY; descending, nulls_first. Those of a call follow its arguments. */
} tr_ast_kind;

typedef struct tr_select tr_select; /* select.h */
typedef struct tr_over tr_over;
typedef struct tr_ast tr_ast;
struct tr_ast {
    tr_ast_kind kind;
    const char *text;
    uint32_t length;
    const tr_type *type;
    tr_value value;
    tr_ast **children;
    uint32_t count;

    bool negated, symmetric;
    bool quoted;  /* a name */
    bool in_days; /* an interval that was written with days or weeks */
    bool omitted; /* the NULL that stands for a THEN after each value but the last in WHEN 1, 2 THEN */
    bool links;   /* an equality with a column by which a subquery was grouped, so both must compare alike */
    bool keyword; /* a call in keyword syntax, which no user function hides */
    /* Only an aggregate may have these: f(*), f(DISTINCT x), f(x) FILTER (WHERE filter). */
    bool star, distinct;
    tr_ast *filter;
    const tr_over *over;
    const tr_select *select;
    bool skips_nulls; /* a call with ABSENT ON NULL or IGNORE NULLS, written or by default */
    bool descending, nulls_first;

    const tr_node *source; /* the scalar that was parsed */
    uint32_t start, end;   /* bytes of its text */
    uint32_t at;           /* where a message points: the operator, say */
    uint32_t depth;
};

typedef struct {
    const tr_node *source;
    tr_arena *arena;
    tr_error *error;        /* every failure is a TR_CONFIG error with its place */
    const tr_token *tokens; /* the last is TR_TOKEN_END */
    size_t token_count, next;
    uint32_t depth;
    uint32_t select_depth; /* 0 outside a query, where OVER and subqueries are refused */
} tr_parser;

/* Splits a scalar's text into tokens. Trees borrow `source`, and live in the arena. */
int tr_parser_start(tr_parser *parser, const tr_node *source, tr_arena *arena, tr_error *error);
/* The next token, or one further on. */
const tr_token *tr_parser_peek(const tr_parser *parser, size_t ahead);
const tr_token *tr_parser_take(tr_parser *parser);
/* Whether the token is this keyword, in any letter case and not quoted, or this symbol. */
bool tr_token_is(const tr_token *token, const char *word);
/* Whether the token is quoted, or a word that the grammar does not reserve (as it does FROM, WHERE, AS, ON...). */
bool tr_token_is_name(const tr_token *token);
/* Takes the next token if it is `word`. */
bool tr_parser_accept(tr_parser *parser, const char *word);
int tr_parser_expect(tr_parser *parser, const char *word);
/* Fails with "expected WANTED, found ..." at the next token. */
int tr_parser_unexpected(tr_parser *parser, const char *wanted);
int tr_parser_fail(tr_parser *parser, size_t offset, const char *format, ...) TR_PRINTF(3, 4);
/* Takes any word, or a quoted name. */
int tr_parse_name(tr_parser *parser, const char **name);
/* Reads one expression, and stops before the first token that cannot continue it. NULL on failure. */
tr_ast *tr_parse_expression(tr_parser *parser);
/* Reads `x [ASC | DESC] [NULLS FIRST | NULLS LAST]` as a TR_AST_SORT. */
tr_ast *tr_parse_sort(tr_parser *parser);
/* Reads a scalar that is one expression and nothing else. */
tr_ast *tr_parse_whole(const tr_node *source, tr_arena *arena, tr_error *error);

tr_place tr_ast_place(const tr_ast *ast);
/* The source of a tree on one line, cut short if it is long, for a message. */
const char *tr_ast_quote(tr_arena *arena, const tr_ast *ast);
/* The same but for spacing, parentheses and the letter case of keywords and functions. */
bool tr_ast_equal(const tr_ast *a, const tr_ast *b);
bool tr_ast_is_call(const tr_ast *ast, const char *name);
/* Hashes all the tokens, so not spacing or comments, nor the letter case of keywords and functions. May be stored. */
uint64_t tr_parser_fingerprint(const tr_parser *parser, uint64_t seed);
