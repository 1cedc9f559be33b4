/* Text to tokens, and the calls with which a grammar reads them. */
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "core/types/encoding.h"
#include "core/types/text.h"
#include "transform/sql/parse/syntax.h"

static const char *const reserved[] = {
    "AND",   "AS",      "BETWEEN", "CASE",  "CROSS",  "DISTINCT", "ELSE",  "END",       "EXCEPT",
    "FALSE", "FROM",    "FULL",    "GROUP", "HAVING", "IN",       "INNER", "INTERSECT", "IS",
    "JOIN",  "LATERAL", "LEFT",    "LIKE",  "LIMIT",  "NOT",      "NULL",  "ON",        "OR",
    "ORDER", "RIGHT",   "SELECT",  "THEN",  "TRUE",   "UNION",    "WHEN",  "WHERE",     "WINDOW",
};

/* What is typed out of another language's habit, or put in by an editor. Longest first. */
static const struct {
    const char *text, *advice;
} mistakes[] = {
    {"==", "equality is written ="},
    {"&&", "write AND"},
    {"!~", "write NOT REGEXP_LIKE(text, pattern)"},
    {"~", "write REGEXP_LIKE(text, pattern)"},
    {"^", "write POWER(base, exponent)"},
    {"\u2018", "this is a typographic quote; write '"},
    {"\u2019", "this is a typographic quote; write '"},
    {"\u201c", "this is a typographic quote; write ' around text, or ` around a name"},
    {"\u201d", "this is a typographic quote; write ' around text, or ` around a name"},
};

int tr_parser_fail(tr_parser *parser, size_t offset, const char *format, ...)
{
    TR_AUTO(tr_buffer) message = {0};
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    return tr_fail_at(parser->error, tr_node_place_within(parser->source, offset), "%s", tr_buffer_string(&message));
}

/* The bytes of the white space character at `text`, or 0. Text pasted from a web page has no-break spaces. */
static size_t space_at(const char *text)
{
    if (isspace((unsigned char)*text))
        return 1;
    return tr_starts_with(text, "\u00a0") ? 2 : tr_starts_with(text, "\ufeff") ? 3 : 0;
}

static const char *advice_at(const char *text, size_t *length)
{
    for (size_t i = 0; i < TR_COUNT(mistakes); i++) {
        if (*text == mistakes[i].text[0] && tr_starts_with(text, mistakes[i].text)) {
            *length = strlen(mistakes[i].text);
            return mistakes[i].advice;
        }
    }
    return NULL;
}

static bool is_word_at(const char *text)
{
    unsigned char c = (unsigned char)*text;
    size_t length;
    return c < 0x80 ? isalnum(c) || c == '_' || c == '$' : !space_at(text) && !advice_at(text, &length);
}

static int skip_blanks(tr_parser *parser, size_t *offset)
{
    const char *text = parser->source->text;
    for (;;) {
        const char *at = text + *offset;
        if (space_at(at)) {
            *offset += space_at(at);
        } else if (at[0] == '-' && at[1] == '-') {
            *offset += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            if (!end)
                return tr_parser_fail(parser, *offset, "this comment has no closing */");
            *offset = (size_t)(end + 2 - text);
        } else {
            return 0;
        }
    }
}

static int read_quoted(tr_parser *parser, size_t offset, tr_token *token)
{
    const char *open = parser->source->text + offset, *close = open + 1;
    while (*close != *open || close[1] == *open) {
        if (!*close)
            return tr_parser_fail(parser, offset, "this %c is never closed", *open);
        close += *close == *open ? 2 : 1;
    }
    char *text = tr_arena_take(parser->arena, (size_t)(close - open));
    for (const char *at = open + 1; at < close; at += *at == *open ? 2 : 1)
        text[token->length++] = *at;
    text[token->length] = 0;
    token->text = text;
    token->end = (uint32_t)(close + 1 - parser->source->text);
    return 0;
}

static int read_bytes(tr_parser *parser, tr_token *token)
{
    TR_TRY(read_quoted(parser, token->start + 1, token));
    tr_value bytes;
    if (!tr_hex_decode(token->text, token->length, parser->arena, &bytes))
        return tr_parser_fail(parser, token->start, "X'...' takes pairs of hex digits");
    token->text = tr_arena_copy(parser->arena, bytes.bytes, bytes.length);
    token->length = bytes.length;
    return 0;
}

static size_t number_length(const char *text)
{
    static const char digits[] = "0123456789";
    size_t length = strspn(text, digits);
    if (text[length] == '.')
        length += 1 + strspn(text + length + 1, digits);
    if (text[length] == 'e' || text[length] == 'E') {
        size_t exponent = length + 1 + (text[length + 1] == '+' || text[length + 1] == '-');
        if (isdigit((unsigned char)text[exponent]))
            length = exponent + strspn(text + exponent, digits);
    }
    return length;
}

static int read_symbol(tr_parser *parser, tr_token *token)
{
    static const char *const spellings[][2] = {{"<>", "<>"}, {"!=", "<>"}, {"<=", "<="},   {">=", ">="}, {"||", "||"},
                                               {"::", "::"}, {"\\*", "*"}, {"->>", "->>"}, {"->", "->"}};
    const char *at = parser->source->text + token->start;
    for (size_t i = 0; i < TR_COUNT(spellings); i++) {
        if (tr_starts_with(at, spellings[i][0])) {
            token->text = spellings[i][1];
            token->length = (uint32_t)strlen(token->text);
            token->end = token->start + (uint32_t)strlen(spellings[i][0]);
            return 0;
        }
    }
    if (!strchr("+-*/%=<>()[],.;:", *at)) {
        return isprint((unsigned char)*at) ? tr_parser_fail(parser, token->start, "unexpected character %c", *at)
                                           : tr_parser_fail(parser, token->start, "unexpected character U+%04X", *at);
    }
    token->text = tr_arena_copy(parser->arena, at, 1);
    token->length = 1;
    token->end = token->start + 1;
    return 0;
}

static int read_token(tr_parser *parser, tr_token *token)
{
    const char *at = parser->source->text + token->start;
    size_t length = 0;
    const char *advice = advice_at(at, &length);
    if (advice)
        return tr_parser_fail(parser, token->start, "unexpected %.*s: %s", (int)length, at, advice);

    if (*at == '\'' || *at == '`' || *at == '"') {
        token->kind = *at == '\'' ? TR_TOKEN_STRING : TR_TOKEN_QUOTED;
        TR_TRY(read_quoted(parser, token->start, token));
        if (token->kind == TR_TOKEN_QUOTED && !token->length)
            return tr_parser_fail(parser, token->start, "a name cannot be empty; empty text is written ''");
        return 0;
    }
    if ((*at == 'x' || *at == 'X') && at[1] == '\'') {
        token->kind = TR_TOKEN_BYTES;
        return read_bytes(parser, token);
    }
    if (isdigit((unsigned char)at[*at == '.'])) {
        token->kind = TR_TOKEN_NUMBER;
        length = number_length(at);
        if (is_word_at(at + length))
            return tr_parser_fail(parser, token->start, "malformed number; a name that starts with a digit goes in `");
    } else if (is_word_at(at)) {
        token->kind = TR_TOKEN_WORD;
        while (is_word_at(at + length))
            length++;
    } else {
        token->kind = TR_TOKEN_SYMBOL;
        return read_symbol(parser, token);
    }
    token->text = tr_arena_copy(parser->arena, at, length);
    token->length = (uint32_t)length;
    token->end = token->start + token->length;
    return 0;
}

typedef TR_LIST(tr_token) token_list;

static int read_tokens(tr_parser *parser, token_list *tokens)
{
    size_t offset = 0;
    for (;;) {
        uint32_t previous_end = (uint32_t)offset;
        TR_TRY(skip_blanks(parser, &offset));
        if (!parser->source->text[offset]) {
            TR_PUSH(*tokens, (tr_token){.kind = TR_TOKEN_END, .text = "", .start = previous_end, .end = previous_end});
            return 0;
        }
        tr_token token = {.start = (uint32_t)offset};
        TR_TRY(read_token(parser, &token));
        TR_PUSH(*tokens, token);
        offset = token.end;
    }
}

int tr_parser_start(tr_parser *parser, const tr_node *source, tr_arena *arena, tr_error *error)
{
    *parser = (tr_parser){.source = source, .arena = arena, .error = error};
    size_t length = strlen(source->text);
    if (length > TR_EXPRESSION_BYTES_LIMIT)
        return tr_parser_fail(parser, 0, "this SQL is longer than the limit of %d bytes", TR_EXPRESSION_BYTES_LIMIT);
    if (!tr_utf8_valid(source->text, length))
        return tr_parser_fail(parser, 0, "this SQL is not valid UTF-8");

    token_list tokens = {0};
    int status = read_tokens(parser, &tokens);
    if (status == 0) {
        parser->tokens = (const tr_token *)tr_arena_copy(arena, tokens.items, tokens.count * sizeof(tr_token));
        parser->token_count = tokens.count;
    }
    free(tokens.items);
    return status;
}

const tr_token *tr_parser_peek(const tr_parser *parser, size_t ahead)
{
    return &parser->tokens[TR_MIN(parser->next + ahead, parser->token_count - 1)];
}

const tr_token *tr_parser_take(tr_parser *parser)
{
    const tr_token *token = tr_parser_peek(parser, 0);
    parser->next += token->kind != TR_TOKEN_END;
    return token;
}

bool tr_token_is(const tr_token *token, const char *word)
{
    return (token->kind == TR_TOKEN_WORD || token->kind == TR_TOKEN_SYMBOL) && strcasecmp(token->text, word) == 0;
}

bool tr_token_is_name(const tr_token *token)
{
    if (token->kind != TR_TOKEN_WORD)
        return token->kind == TR_TOKEN_QUOTED;
    for (size_t i = 0; i < TR_COUNT(reserved); i++) {
        if (tr_token_is(token, reserved[i]))
            return false;
    }
    return true;
}

bool tr_parser_accept(tr_parser *parser, const char *word)
{
    bool found = tr_token_is(tr_parser_peek(parser, 0), word);
    parser->next += found;
    return found;
}

int tr_parser_unexpected(tr_parser *parser, const char *wanted)
{
    const tr_token *token = tr_parser_peek(parser, 0);
    if (token->kind == TR_TOKEN_END)
        return tr_parser_fail(parser, token->start, "expected %s, found the end", wanted);
    const tr_ast found = {.source = parser->source, .start = token->start, .end = token->end};
    return tr_parser_fail(parser, token->start, "expected %s, found %s", wanted, tr_ast_quote(parser->arena, &found));
}

int tr_parser_expect(tr_parser *parser, const char *word)
{
    return tr_parser_accept(parser, word) ? 0 : tr_parser_unexpected(parser, word);
}

int tr_parse_name(tr_parser *parser, const char **name)
{
    tr_token_kind kind = tr_parser_peek(parser, 0)->kind;
    if (kind != TR_TOKEN_WORD && kind != TR_TOKEN_QUOTED)
        return tr_parser_unexpected(parser, "a name");
    *name = tr_parser_take(parser)->text;
    return 0;
}

uint64_t tr_parser_fingerprint(const tr_parser *parser, uint64_t seed)
{
    TR_AUTO(tr_buffer) text = {0};
    for (size_t i = 0; i + 1 < parser->token_count; i++) {
        const tr_token *token = &parser->tokens[i];
        bool any_case = token->kind == TR_TOKEN_WORD && (!tr_token_is_name(token) || tr_token_is(token + 1, "("));
        tr_buffer_printf(&text, "%d %u ", token->kind, token->length);
        for (uint32_t k = 0; k < token->length; k++)
            tr_buffer_add_char(&text, any_case ? (char)toupper((unsigned char)token->text[k]) : token->text[k]);
    }
    return tr_hash(tr_buffer_string(&text), text.length, seed);
}
