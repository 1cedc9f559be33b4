/*
 * InnoDB carries out a foreign key's ON DELETE and ON UPDATE by itself, and the log shows only the change to the
 * parent. This finds the changes that may reach a table so. It reads SHOW CREATE TABLE, because MariaDB's catalog hides
 * the actions from a user who may only SELECT.
 */
#include "connectors/formats/mysql_tokens.h"
#include "connectors/mysql/server/catalog.h"

typedef struct {
    tr_my_server *server;
    tr_my_entry *entry;
    tr_arena *arena;
    TR_LIST(tr_my_cause) causes;
    TR_LIST(const char *) parents;
    const char *unreadable; /* the key of an ancestor whose own foreign keys are not known */
} search;

typedef struct {
    tr_my_name parent;
    tr_mysql_tokens columns, parent_columns; /* at the start of each list */
    bool deletes, nulls_on_delete, follows_update;
} foreign_key;

static void skip_list(tr_mysql_tokens *tokens)
{
    while (tokens->kind != TR_MYSQL_END && !tr_mysql_take(tokens, ")"))
        tr_mysql_next(tokens);
}

static bool next_foreign_key(tr_mysql_tokens *tokens, const char *database, foreign_key *key)
{
    while (tokens->kind != TR_MYSQL_END && !tr_mysql_take(tokens, "FOREIGN"))
        tr_mysql_next(tokens);
    *key = (foreign_key){.columns = *tokens};
    skip_list(tokens);
    if (!tr_mysql_take(tokens, "REFERENCES"))
        return false;
    key->parent = (tr_my_name){database, tr_mysql_next(tokens)};
    if (tr_mysql_take(tokens, "."))
        key->parent = (tr_my_name){key->parent.name, tr_mysql_next(tokens)};
    key->parent_columns = *tokens;
    skip_list(tokens);
    while (tr_mysql_take(tokens, "ON")) {
        bool on_delete = tr_mysql_at(tokens, "DELETE");
        tr_mysql_next(tokens);
        key->deletes |= on_delete && tr_mysql_at(tokens, "CASCADE");
        key->nulls_on_delete |= on_delete && tr_mysql_at(tokens, "SET");
        key->follows_update |= !on_delete && tr_mysql_at(tokens, "CASCADE SET");
        while (tokens->kind == TR_MYSQL_WORD && !tr_mysql_at(tokens, "ON"))
            tr_mysql_next(tokens);
    }
    return true;
}

/* The next name of a list, or NULL at its end. */
static const char *next_name(tr_mysql_tokens *list)
{
    while (list->kind != TR_MYSQL_END && list->kind != TR_MYSQL_NAME && !tr_mysql_at(list, ")"))
        tr_mysql_next(list);
    return list->kind == TR_MYSQL_NAME ? tr_mysql_next(list) : NULL;
}

static bool lists(tr_mysql_tokens list, const char *wanted)
{
    for (const char *name; (name = next_name(&list));)
        if (tr_same(name, wanted))
            return true;
    return false;
}

typedef enum { ANY_CHANGE, DELETES, UPDATES } sought;

static int find_causes(search *self, tr_my_name table, sought what, const char *column, tr_error *error);

static int add_cause(search *self, tr_my_name table, const char *column, tr_error *error)
{
    tr_my_cause cause = {tr_my_table_key(self->arena, table.database, table.name), column};
    for (size_t i = 0; i < self->causes.count; i++)
        if (tr_same(self->causes.items[i].table, cause.table) && tr_same(self->causes.items[i].column, column))
            return 0;
    TR_PUSH(self->causes, cause);
    return find_causes(self, table, column ? UPDATES : DELETES, column, error);
}

/* Adds the changes to the table's parents that cause what is sought in it, and then their causes in turn. */
static int find_causes(search *self, tr_my_name table, sought what, const char *column, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    const char *name = tr_my_table_key(self->arena, table.database, table.name);
    if (tr_my_query(&self->server->control, &result, error, "SHOW CREATE TABLE %s", name) < 0) {
        self->unreadable = name;
        return error->kind == TR_CONFIG ? 0 : -1;
    }
    MYSQL_ROW row = mysql_fetch_row(result);
    tr_mysql_tokens tokens = {.rest = row && row[1] ? row[1] : "", .arena = self->arena};
    tr_mysql_next(&tokens);
    for (foreign_key key; next_foreign_key(&tokens, table.database, &key);) {
        if (what == ANY_CHANGE)
            TR_PUSH(self->parents, tr_my_table_key(self->arena, key.parent.database, key.parent.name));
        if (self->server->logs_cascades || !tr_my_settings_stream(self->server->settings))
            continue;
        bool sets_column = what == ANY_CHANGE || (what == UPDATES && lists(key.columns, column));
        if ((key.deletes && what != UPDATES) || (key.nulls_on_delete && sets_column))
            TR_TRY(add_cause(self, key.parent, NULL, error));
        for (const char *referenced;
             key.follows_update && sets_column && (referenced = next_name(&key.parent_columns));)
            TR_TRY(add_cause(self, key.parent, referenced, error));
    }
    return 0;
}

int tr_my_read_cascades(tr_my_server *server, tr_my_entry *entry, tr_arena *arena, tr_error *error)
{
    search self = {server, entry, arena};
    int status = find_causes(&self, (tr_my_name){entry->database, entry->name}, ANY_CHANGE, NULL, error);
    tr_my_definition *definition = entry->definition;
    definition->cause_count = self.causes.count;
    definition->causes = (void *)tr_arena_copy(arena, self.causes.items, self.causes.count * sizeof(tr_my_cause));
    entry->parents = (tr_strings){(void *)tr_arena_copy(arena, self.parents.items, self.parents.count * sizeof(char *)),
                                  self.parents.count};
    free(self.causes.items);
    free(self.parents.items);
    if (self.unreadable)
        entry->obstacle = tr_arena_format(arena,
                                          "the foreign keys of %s may change rows of %s.%s, and cannot be read; grant "
                                          "SELECT on that table",
                                          self.unreadable, entry->database, entry->name);
    for (size_t i = 0; !entry->obstacle && !server->settings->copies_on_delete && i < definition->cause_count; i++)
        if (!definition->causes[i].column)
            entry->obstacle = tr_arena_format(
                arena,
                "a delete from %s changes rows of %s.%s through a foreign key's cascade, which this server leaves out "
                "of "
                "its binary log (MySQL 9.6 logs it); set on-delete-cascade to copy, which copies the table again after "
                "each such delete, or make the foreign key ON DELETE RESTRICT, or put the table in tables.exclude",
                definition->causes[i].table, entry->database, entry->name);
    return status;
}
