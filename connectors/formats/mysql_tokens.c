#include "connectors/formats/mysql_tokens.h"

#include <ctype.h>
#include <strings.h>

static bool is_word_part(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

/* MySQL runs what is inside a comment that starts with an exclamation mark, so only the ends of that are skipped. */
static const char *skip_blanks(const char *at)
{
    for (;;) {
        if (isspace((unsigned char)*at)) {
            at++;
        } else if (*at == '#' || (tr_starts_with(at, "--") && isspace((unsigned char)at[2]))) {
            at = strchrnul(at, '\n');
        } else if (tr_starts_with(at, "/*!") || tr_starts_with(at, "/*M!")) {
            at = strchr(at, '!') + 1;
            at += strspn(at, "0123456789");
        } else if (tr_starts_with(at, "*/")) {
            at += 2;
        } else if (tr_starts_with(at, "/*")) {
            for (at += 2; *at && !tr_starts_with(at, "*/");)
                at++;
        } else {
            return at;
        }
    }
}

static char unescaped(char c)
{
    return c == '0' ? 0 : c == 'n' ? '\n' : c == 't' ? '\t' : c == 'r' ? '\r' : c == 'b' ? '\b' : c == 'Z' ? '\x1a' : c;
}

/* Before % and _, a backslash stands for itself. */
static bool is_escape(const char *at, char quote)
{
    return (*at == quote && at[1] == quote) || (*at == '\\' && quote != '`' && !strchr("%_", at[1]));
}

static void read_quoted(tr_mysql_tokens *self, const char *start)
{
    const char quote = *start, *end = start + 1;
    while (is_escape(end, quote) || (*end && *end != quote))
        end += 1 + is_escape(end, quote);
    char *out = tr_arena_zeroed(self->arena, (size_t)(end - start));
    self->text = out;
    for (const char *at = start + 1; at < end; at++)
        *out++ = is_escape(at, quote) ? unescaped(*++at) : *at;
    self->has_nul = strlen(self->text) < (size_t)(out - self->text);
    self->kind = quote == '`' ? TR_MYSQL_NAME : TR_MYSQL_STRING;
    self->rest = end + (*end != 0);
}

const char *tr_mysql_next(tr_mysql_tokens *self)
{
    const char *left = self->text, *start = skip_blanks(self->rest), *at = start;
    if (*at == '\'' || *at == '"' || *at == '`') {
        read_quoted(self, start);
        return left;
    }
    bool number = tr_is_digit(*at);
    while (is_word_part(*at) || (number && *at == '.'))
        number &= tr_is_digit(*at++);
    self->kind = at > start ? TR_MYSQL_WORD : *at ? TR_MYSQL_SIGN : TR_MYSQL_END;
    self->rest = at + (self->kind == TR_MYSQL_SIGN);
    self->text = tr_arena_copy(self->arena, start, (size_t)(self->rest - start));
    return left;
}

bool tr_mysql_at(const tr_mysql_tokens *self, const char *choices)
{
    if (self->kind != TR_MYSQL_WORD && self->kind != TR_MYSQL_SIGN)
        return false;
    for (const char *at = choices; *at; at += *at == ' ') {
        size_t length = strcspn(at, " ");
        if (strncasecmp(at, self->text, length) == 0 && !self->text[length])
            return true;
        at += length;
    }
    return false;
}

bool tr_mysql_take(tr_mysql_tokens *self, const char *choices)
{
    bool found = tr_mysql_at(self, choices);
    if (found)
        tr_mysql_next(self);
    return found;
}
