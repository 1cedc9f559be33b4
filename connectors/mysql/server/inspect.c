#include "connectors/mysql/server/inspect.h"

#include <strings.h>

static const struct {
    const char *name, *value, *why;
} needed[] = {
    {"binlog_format", "ROW", "statements do not say which rows they changed"},
    {"binlog_row_image", "FULL", "rows would lack columns"},
    {"binlog_row_metadata", "FULL", "the log would not name the columns"},
    {"binlog_row_value_options", "", "updates would have only parts of JSON values"},
};

static bool is_amiss(const tr_my_server *server, size_t setting)
{
    return strcasecmp(tr_my_variable(server, needed[setting].name), needed[setting].value) != 0;
}

/* The databases that `tables` names with no wildcard, as `name`.*; or *.* alone. */
static tr_strings granted_databases(const tr_my_settings *settings, tr_arena *arena)
{
    size_t count = 0;
    const char **names = TR_NEW(arena, const char *, tr_pattern_alternatives(settings->tables));
    for (size_t i = 0; i < tr_pattern_alternatives(settings->tables); i++) {
        const char *database = tr_pattern_part(settings->tables, i, 0);
        TR_AUTO(tr_buffer) name = {0};
        if (strpbrk(database, "*+?|()[]{}^\\.")) {
            names[0] = "*.*";
            return (tr_strings){names, 1};
        }
        tr_buffer_add_quoted(&name, database, '`');
        names[count] = tr_arena_format(arena, "%s.*", tr_buffer_string(&name));
        size_t same = 0;
        while (!tr_same(names[same], names[count]))
            same++;
        count += same == count;
    }
    return (tr_strings){names, count};
}

void tr_my_write_script(const tr_my_settings *settings, const tr_my_server *server, tr_buffer *sql)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) quoted = {0};
    tr_my_add_literal(&quoted, settings->given.connection.username);
    const char *user = tr_buffer_string(&quoted);
    bool streams = tr_my_settings_stream(settings), known = server->identity;
    tr_buffer_printf(sql,
                     "-- Run this as an administrator of the source, after putting a password in.\n"
                     "CREATE USER IF NOT EXISTS %s@'%%' IDENTIFIED BY 'CHANGE ME';\n",
                     user);
    if (streams)
        tr_buffer_printf(
            sql,
            "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s@'%%';\n"
            "-- A table is locked for a moment only if it has no key and is busy, or MySQL has no GTIDs.\n",
            user);
    tr_strings databases = granted_databases(settings, &arena);
    for (size_t i = 0; i < databases.count; i++)
        tr_buffer_printf(sql, "GRANT SELECT%s ON %s TO %s@'%%';\n", streams ? ", LOCK TABLES" : "", databases.items[i],
                         user);
    bool first = true;
    for (size_t i = 0; streams && i < TR_COUNT(needed); i++) {
        if (known ? !is_amiss(server, i) : !*needed[i].value)
            continue;
        if (first)
            tr_buffer_printf(sql, "-- Sessions that are open keep their old settings. Put these in the server's option "
                                  "file too,\n-- or on a managed server in its parameter group.\n");
        first = false;
        tr_buffer_printf(sql, "SET GLOBAL %s = '%s';\n", needed[i].name, needed[i].value);
    }
}

/* Only an attempt shows the privilege for sure, since it may come through a role. */
static int try_reading(tr_my_server *server, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    TR_AUTO(tr_my) stream = {0};
    MYSQL_ROW row;
    tr_bytes packet;
    TR_TRY(tr_my_log_status(server, &result, &row, error));
    TR_TRY(tr_my_server_connect(server, &stream, error));
    TR_TRY(tr_my_request_log(server, &stream, row[0], (uint32_t)TR_MIN(tr_my_number(row[1]), UINT32_MAX), NULL, error));
    return tr_my_read_packet(&stream, &packet, error) < 0 && error->kind != TR_RETRY ? -1 : 0;
}

static bool is_replica(tr_my_server *server)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    tr_error ignored;
    const char *query = server->is_mariadb ? "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0"
                        : mysql_get_server_version(server->control.raw) >= 80022 ? "SHOW REPLICA STATUS"
                                                                                 : "SHOW SLAVE STATUS";
    return tr_my_query(&server->control, &result, &ignored, "%s", query) == 0 && mysql_num_rows(result);
}

void tr_my_check_log(tr_my_server *server, tr_diagnostics *diagnostics)
{
    tr_place place = tr_node_place(server->settings->block, "hostname");
    if (!tr_same(tr_my_variable(server, "log_bin"), "ON"))
        tr_diagnose(diagnostics, TR_PROBLEM, place, "the source writes no binary log; start it with --log-bin");
    for (size_t i = 0; i < TR_COUNT(needed); i++)
        if (is_amiss(server, i))
            tr_diagnose(diagnostics, TR_PROBLEM, place, "%s is %s at the source, so %s; run: SET %s %s = '%s';",
                        needed[i].name, tr_my_variable(server, needed[i].name), needed[i].why,
                        server->is_mariadb ? "GLOBAL" : "PERSIST", needed[i].name, needed[i].value);
    if (!tr_same(tr_my_variable(server, "log_slave_updates"), "ON") &&
        !tr_same(tr_my_variable(server, "log_replica_updates"), "ON") && is_replica(server))
        tr_diagnose(diagnostics, TR_PROBLEM, place,
                    "the source is a replica that does not log what it replicates; start it with --log-%s-updates",
                    server->is_mariadb ? "slave" : "replica");
}

static bool has_member(const char *list, const char *name)
{
    TR_AUTO(char) *members = tr_format(",%s,", list), *member = tr_format(",%s,", name);
    return strstr(members, member);
}

static int check_stream(tr_my_server *server, const tr_my_catalog *catalog, tr_diagnostics *diagnostics,
                        tr_error *error)
{
    enum { ONLY = 2, IGNORED };
    const tr_node *block = server->settings->block;
    TR_AUTO(MYSQL_RES) *status = NULL;
    MYSQL_ROW row;
    tr_my_check_log(server, diagnostics);
    if (!tr_same(tr_my_variable(server, "log_bin"), "ON"))
        return 0;
    if (try_reading(server, error) < 0) {
        if (error->kind != TR_CONFIG)
            return -1;
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "username"),
                    "the user may not read the binary log (%s); `tailrace check --sql` prints the grants",
                    error->message);
        return 0;
    }
    if (!server->has_gtids)
        tr_diagnose(
            diagnostics, TR_NOTE, TR_NOWHERE,
            "gtid_mode is not ON at the source, so the pipeline cannot follow a failover, and each chunk of a copy "
            "locks its table for a moment");
    TR_TRY(tr_my_log_status(server, &status, &row, error));
    TR_MAP_EACH (each, &catalog->entries) {
        const tr_my_entry *entry = each->value;
        bool logged =
            (!*row[ONLY] || has_member(row[ONLY], entry->database)) && !has_member(row[IGNORED], entry->database);
        if (entry->role == TR_MY_CAPTURED && !logged)
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "tables"),
                        "the source leaves the database %s out of its binary log; see its binlog-do-db and "
                        "binlog-ignore-db",
                        entry->database);
    }
    return 0;
}

static void find_missing(const tr_my_settings *settings, const tr_my_names *all, tr_survey *survey,
                         tr_diagnostics *diagnostics)
{
    const tr_pattern *tables = settings->tables;
    for (size_t i = 0; i < tr_pattern_alternatives(tables); i++) {
        bool found = !tr_pattern_is_literal(tables, i);
        for (size_t at = 0; !found && at < all->count; at++)
            found = tr_pattern_alternative_matches(
                tables, i, &(tr_table){.schema = all->items[at].database, .name = all->items[at].name});
        if (!found)
            TR_PUSH(survey->missing, tr_arena_format(survey->arena, "%s.%s", tr_pattern_part(tables, i, 0),
                                                     tr_pattern_part(tables, i, 1)));
    }
    for (size_t i = 0; i < all->count; i++) {
        tr_my_name name = all->items[i];
        tr_my_role role = tr_my_settings_role(settings, name.database, name.name);
        if (role == TR_MY_UNSELECTED && survey->missing.count)
            TR_PUSH(survey->others, tr_arena_format(survey->arena, "%s.%s", name.database, name.name));
        if (role == TR_MY_SHADOW)
            tr_diagnose(diagnostics, TR_WARNING, TR_NOWHERE,
                        "%s.%s is left out, since gh-ost and pt-online-schema-change name their tables so; to capture "
                        "it, name it in tables",
                        name.database, name.name);
    }
}

/* The tables have no ids, which only the checkpoint knows. */
int tr_my_survey(tr_my_server *server, tr_survey *survey, tr_diagnostics *diagnostics, tr_error *error)
{
    TR_AUTO(tr_my_catalog) catalog = {0};
    tr_my_names all = {0};
    int status = tr_my_catalog_read(&catalog, server, &all, error);
    if (status == 0)
        find_missing(server->settings, &all, survey, diagnostics);
    free(all.items);
    TR_TRY(status);
    TR_MAP_EACH (each, &catalog.entries) {
        const tr_my_entry *entry = each->value;
        tr_table *table = tr_my_settings_name(server->settings, entry->database, entry->name, survey->arena);
        tr_my_describe(table, tr_my_definition_copy(entry->definition, survey->arena), &server->mapping,
                       &server->charsets, survey->arena);
        TR_PUSH(survey->tables, table);
        if (entry->obstacle && entry->role == TR_MY_CAPTURED)
            TR_PUSH(survey->obstacles, (tr_obstacle){table, tr_arena_string(survey->arena, entry->obstacle)});
    }
    survey->complete = true;
    return tr_my_settings_stream(server->settings) ? check_stream(server, &catalog, diagnostics, error) : 0;
}
