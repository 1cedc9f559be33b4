#include "daemon/cli/url.h"

#include <ctype.h>

#include "core/types/encoding.h"
#include "core/types/text.h"

#define ENCODE "write a / ? @ & or % in a password as %2F %3F %40 %26 or %25"

static int decode(char *text, const char **part, tr_error *error)
{
    char *out = text;
    for (const char *at = text; at && *at; at++) {
        char byte = *at;
        if (*at == '%' && (!at[1] || !tr_hex_read(&byte, at + 1, 2) || !byte))
            return tr_fail(error, TR_CONFIG, "%s", "a % must start an escape: " ENCODE);
        at += *at == '%' ? 2 : 0;
        *out++ = byte;
    }
    if (out == text)
        return 0;
    *out = 0;
    *part = text;
    return tr_utf8_valid(text, out - text) ? 0 : tr_fail(error, TR_CONFIG, "it is not UTF-8");
}

static int read_query(char *query, tr_arena *arena, tr_pairs *pairs, tr_error *error)
{
    tr_pair *items = TR_NEW(arena, tr_pair, query ? strlen(query) : 0);
    pairs->items = items;
    for (char *value; (value = strsep(&query, "&"));) {
        char *key = strsep(&value, "=");
        if (!*key && !value)
            continue;
        if (!*key || !value || strchr(key, '@'))
            return tr_fail(error, TR_CONFIG, "%s", "what follows the ? must be KEY=VALUE&KEY=VALUE: " ENCODE);
        tr_pair *pair = &items[pairs->count++];
        pair->value = "";
        TR_TRY(decode(key, &pair->key, error));
        TR_TRY(decode(value, &pair->value, error));
    }
    return 0;
}

static int read_authority(char *authority, tr_url *url, tr_error *error)
{
    char *hosts = strrchr(authority, '@');
    if (hosts) {
        *hosts++ = 0;
        TR_TRY(decode(strsep(&authority, ":"), &url->user, error));
        TR_TRY(decode(authority, &url->password, error));
    }
    return decode(hosts ? hosts : authority, &url->hosts, error);
}

int tr_url_parse(const char *text, tr_arena *arena, tr_url *url, tr_error *error)
{
    char *query = tr_arena_string(arena, text + (strncasecmp(text, "jdbc:", 5) == 0 ? 5 : 0));
    char *rest = strsep(&query, "?"), *scheme = strsep(&rest, ":");
    for (char *letter = scheme; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    *url = (tr_url){.scheme = scheme};
    TR_TRY(read_query(query, arena, &url->query, error));
    if (rest && tr_starts_with(rest, "//")) {
        rest += 2;
        char *authority = strsep(&rest, "/");
        if (*authority && rest && strchr(rest, '@'))
            return tr_fail(error, TR_CONFIG, "%s", "it has an @ after the host: " ENCODE);
        TR_TRY(read_authority(authority, url, error));
        url->rooted = !url->hosts;
    }
    return decode(rest, &url->path, error);
}
