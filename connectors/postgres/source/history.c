#include "connectors/postgres/source/history.h"

uint64_t tr_lsn_parse(const char *text)
{
    if (!text)
        return 0;
    char *slash;
    uint64_t high = strtoull(text, &slash, 16);
    return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

void tr_pg_visibility_set(tr_pg_visibility *snapshot, const char *text)
{
    tr_pg_visibility_clear(snapshot);
    char *next = snapshot->text = tr_strdup(text);
    snapshot->oldest = (uint32_t)strtoull(next, &next, 10);
    if (*next)
        snapshot->next = (uint32_t)strtoull(next + 1, &next, 10);
    while (next[0] && next[1])
        TR_PUSH(snapshot->running, (uint32_t)strtoull(next + 1, &next, 10));
}

bool tr_pg_visibility_sees(const tr_pg_visibility *snapshot, uint32_t xid)
{
    if (!snapshot->text || !tr_xid_precedes(xid, snapshot->next))
        return false;
    if (tr_xid_precedes(xid, snapshot->oldest))
        return true;
    for (size_t i = 0; i < snapshot->running.count; i++)
        if (snapshot->running.items[i] == xid)
            return false;
    return true;
}

bool tr_pg_snapshot_sees(const char *text, uint32_t xid)
{
    char *next;
    if (tr_xid_precedes(xid, (uint32_t)strtoull(text, &next, 10)))
        return true;
    if (!*next || !tr_xid_precedes(xid, (uint32_t)strtoull(next + 1, &next, 10)))
        return false;
    while (next[0] && next[1])
        if ((uint32_t)strtoull(next + 1, &next, 10) == xid)
            return false;
    return true;
}

void tr_pg_visibility_clear(tr_pg_visibility *snapshot)
{
    free(snapshot->text);
    free(snapshot->running.items);
    *snapshot = (tr_pg_visibility){0};
}

uint64_t tr_timeline_end(const char *history, uint32_t timeline)
{
    for (const char *line = history; line; line = strchr(line + 1, '\n')) {
        char *rest;
        if (strtoul(line, &rest, 10) == timeline && *rest == '\t')
            return tr_lsn_parse(rest + 1);
        if (!*line)
            break;
    }
    return 0;
}
