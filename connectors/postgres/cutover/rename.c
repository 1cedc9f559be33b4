#include "connectors/postgres/cutover/rename.h"

#include <ctype.h>

#include "connectors/postgres/connection.h"

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$';
}

/* The end of the word, the quoted name or the literal that starts here; or of the one other character. */
static const char *end_of_token(const char *at, const char *end)
{
    char first = *at++;
    if (first == '\'' || first == '"') {
        while (at < end && (*at != first || (at + 1 < end && at[1] == first)))
            at += *at == first ? 2 : 1;
        return TR_MIN(at + 1, end);
    }
    while (is_in_word(first) && at < end && is_in_word(*at))
        at++;
    return at;
}

static bool spells(const char *name, const char *start, const char *end)
{
    TR_AUTO(tr_buffer) spelt = {0};
    if (*start == '"')
        tr_buffer_add_quoted(&spelt, name, '"');
    else if (!isupper((unsigned char)*start))
        tr_buffer_add_string(&spelt, name);
    return tr_bytes_order(tr_buffer_bytes(&spelt), (tr_bytes){start, (size_t)(end - start)}) == 0;
}

/* The same word may name a function, a schema, a type or a field, or be a later word of a type's name. */
static bool may_be_column(const char *sql, const char *start, const char *end)
{
    bool follows_word = start - sql >= 2 && start[-1] == ' ' && islower((unsigned char)start[-2]);
    return *end != '(' && *end != '.' && !follows_word && (start == sql || (start[-1] != '.' && start[-1] != ':'));
}

void tr_pg_add_renamed(tr_buffer *out, const char *sql, size_t length, const tr_cutover_table *table)
{
    for (const char *start = sql, *end; start < sql + length; start = end) {
        const char *renamed = NULL;
        end = end_of_token(start, sql + length);
        for (uint32_t i = 0; may_be_column(sql, start, end) && i < table->source->column_count; i++) {
            const char *name = table->source->columns[i].name;
            if (!tr_same(name, table->columns[i].name) && spells(name, start, end))
                renamed = table->columns[i].name;
        }
        if (renamed)
            tr_pg_add_identifier(out, renamed);
        else
            tr_buffer_add(out, start, (size_t)(end - start));
    }
}
