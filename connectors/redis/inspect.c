/* What `check` asks of the server. */
#include "connectors/redis/sink.h"

/* The value of a line of INFO, or "". */
static const char *fact(const char *info, const char *name, tr_arena *arena)
{
    const char *line = strstr(info, tr_arena_format(arena, "\n%s:", name));
    const char *value = line ? line + strlen(name) + 2 : "";
    return tr_arena_copy(arena, value, strcspn(value, "\r\n"));
}

static int check_server(tr_redis_writer *self, tr_diagnostics *diagnostics, tr_error *error)
{
    tr_arena *arena = &self->session.arena;
    const char *label = self->server.label;
    tr_reply reply;
    TR_REDIS_ADD(&self->session.side, "INFO");
    TR_TRY(tr_redis_read(&self->session.side, &reply, error));
    const char *info = tr_bytes_copy(arena, reply.text).data, *policy = fact(info, "maxmemory_policy", arena);
    const char *version = fact(info, "redis_version", arena);
    if (*version && strtol(version, NULL, 10) < 6)
        tr_diagnose(diagnostics, TR_PROBLEM, TR_NOWHERE, "%s is version %s, and tailrace needs 6 or later", label,
                    version);
    if (tr_same(fact(info, "cluster_enabled", arena), "1"))
        tr_diagnose(diagnostics, TR_PROBLEM, TR_NOWHERE, "%s " TR_REDIS_IS_CLUSTER, label);
    if (tr_starts_with(policy, "allkeys") && !tr_same(fact(info, "maxmemory", arena), "0"))
        tr_diagnose(diagnostics, TR_PROBLEM, TR_NOWHERE,
                    "%s has maxmemory-policy %s, so it would evict rows and the position; set it to noeviction, or to "
                    "a volatile policy",
                    label, policy);
    if (tr_same(fact(info, "aof_enabled", arena), "0"))
        tr_diagnose(diagnostics, TR_NOTE, TR_NOWHERE,
                    "%s has no append-only file, so after a crash it is behind the source, and needs a new copy; "
                    "appendonly yes avoids that",
                    label);
    return 0;
}

/* The server judges a command's permissions as it queues it, and DISCARD then drops them all. */
static int check_permissions(tr_redis_writer *self, tr_error *error)
{
    tr_redis *side = &self->session.side;
    const char *own = self->position;
    const char *const for_all[][5] = {
        {"HSET", own, "f", "v"}, {"HDEL", own, "f"}, {"HGET", own, "f"}, {"HGETALL", own}};
    const char *const for_rows[][5] = {{"DEL", own},
                                       {"UNLINK", own},
                                       {"TYPE", own},
                                       {"EXISTS", own},
                                       {"GET", own},
                                       {"SET", own, "v"},
                                       {"MSET", own, "v"},
                                       {"SCAN", "0"},
                                       {"HSCAN", own, "0"},
                                       {"EVAL", "return", "0"},
                                       {"EVALSHA", self->script_hash, "0"}};
    size_t count = 2 + TR_COUNT(for_all);
    TR_REDIS_ADD(side, "MULTI");
    for (size_t i = 0; i < TR_COUNT(for_all); i++)
        tr_redis_add_words(side, 0, for_all[i]);
    for (size_t i = 0; !self->encoder && i < TR_COUNT(for_rows); i++, count++)
        tr_redis_add_words(side, 0, for_rows[i]);
    TR_MAP_EACH (entry, &self->session.tables) {
        const tr_redis_table *table = entry->value;
        if (!table->shape)
            continue;
        const tr_redis_naming *naming = &table->naming;
        const char *name = tr_arena_format(&self->session.arena, "%s1%s", (const char *)naming->texts->data,
                                           (const char *)naming->texts[naming->count].data);
        if (self->encoder)
            TR_REDIS_ADD(side, "XADD", naming->texts->data, "*", "f", "v");
        else
            TR_REDIS_ADD(side, "DEL", name, table->index);
        count++;
    }
    TR_REDIS_ADD(side, "DISCARD");
    return tr_redis_skip(side, count, error);
}

int tr_redis_inspect(tr_sink *sink, const tr_table *const *tables, size_t count, TR_UNUSED tr_buffer *sql,
                     tr_diagnostics *diagnostics, tr_error *error)
{
    tr_redis_writer *self = (tr_redis_writer *)sink;
    tr_error refusal;
    for (size_t i = 0; i < count; i++)
        if (tr_redis_table_plan(self, tables[i], &refusal) < 0)
            tr_diagnose_error(diagnostics, &refusal);
    size_t problems = diagnostics->problems;
    TR_TRY(tr_redis_connect(&self->session.side, &self->server, error));
    TR_TRY(check_server(self, diagnostics, error));
    if (diagnostics->problems > problems)
        return 0;
    TR_TRY(check_permissions(self, error));
    TR_MAP_EACH (entry, &self->session.tables)
        if (self->encoder && ((const tr_redis_table *)entry->value)->shape)
            TR_TRY(tr_redis_check_stream(self, entry->value, error));
    return 0;
}
