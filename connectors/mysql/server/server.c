#include "connectors/mysql/server/server.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/random.h>
#include <utf8proc.h>

#include "core/types/encoding.h"

static int ask_character(void *context, const char *charset, tr_bytes character, tr_buffer *out, tr_error *error)
{
    TR_AUTO(tr_buffer) hex = {0};
    TR_AUTO(MYSQL_RES) *result = NULL;
    tr_hex_add(&hex, character.data, character.length);
    const char *digits = tr_buffer_string(&hex);
    TR_TRY(tr_my_query(
        &((tr_my_server *)context)->control, &result, error,
        "SELECT CONVERT(CONVERT(x'%s' USING %s) USING utf8mb4), x'%s' = CAST(CONVERT('?' USING %s) AS BINARY)", digits,
        charset, digits, charset));
    MYSQL_ROW row = mysql_fetch_row(result);
    /* A question mark is also what the server gives for a character that it cannot convert. */
    if (row && row[0] && (!tr_same(row[0], "?") || tr_my_number(row[1])))
        tr_buffer_add(out, row[0], mysql_fetch_lengths(result)[0]);
    return 0;
}

/* Since MariaDB 10.10 a collation may serve several character sets, under an id for each. */
static int read_charsets(tr_my_server *server, tr_error *error)
{
    bool shared = server->is_mariadb && mysql_get_server_version(server->control.raw) >= 101001;
    TR_AUTO(MYSQL_RES) *result = NULL;
    server->charsets = (tr_my_charsets){ask_character, server};
    TR_TRY(tr_my_query(&server->control, &result, error,
                       "SELECT id, character_set_name, maxlen, %scollation_name FROM information_schema.%s"
                       " JOIN information_schema.CHARACTER_SETS USING (character_set_name)",
                       shared ? "full_" : "", shared ? "COLLATION_CHARACTER_SET_APPLICABILITY" : "COLLATIONS"));
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));)
        if (!row[1][strspn(row[1], "abcdefghijklmnopqrstuvwxyz0123456789")])
            tr_my_charsets_add(&server->charsets, (uint32_t)tr_my_number(row[0]), row[3], row[1],
                               (uint32_t)tr_my_number(row[2]));
    return 0;
}

static int read_variables(tr_my_server *server, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    TR_TRY(
        tr_my_query(&server->control, &result, error,
                    "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'server_id', 'gtid_mode', 'log_bin',"
                    " 'binlog_format', 'binlog_row_image', 'binlog_row_metadata', 'binlog_row_value_options',"
                    " 'log_slave_updates', 'log_replica_updates', 'lower_case_table_names', 'version',"
                    " 'innodb_native_foreign_keys', 'sync_binlog', 'binlog_order_commits')"));
    for (MYSQL_ROW row; (row = mysql_fetch_row(result));)
        tr_map_put(&server->variables, row[0], tr_arena_string(&server->arena, row[1]));
    server->is_mariadb = mariadb_connection(server->control.raw);
    server->identity = tr_my_variable(server, server->is_mariadb ? "server_id" : "server_uuid");
    server->has_gtids = server->is_mariadb || tr_same(tr_my_variable(server, "gtid_mode"), "ON");
    server->logs_cascades = tr_same(tr_my_variable(server, "innodb_native_foreign_keys"), "OFF");
    server->folds_names = tr_same(tr_my_variable(server, "lower_case_table_names"), "1");
    if (mysql_get_server_version(server->control.raw) < (server->is_mariadb ? 100600 : 80000))
        return tr_fail(error, TR_CONFIG, "its version is %s; tailrace needs MySQL 8.0 or MariaDB 10.6, or a later one",
                       tr_my_variable(server, "version"));
    return 0;
}

int tr_my_connect_first(tr_my *my, const tr_my_settings *settings, tr_my_address *address, tr_error *error)
{
    int status = -1;
    for (size_t i = 0; status < 0 && i < settings->addresses.count && (!i || error->kind == TR_RETRY); i++) {
        tr_my_close(my);
        *address = settings->addresses.items[i];
        status = tr_my_connect(my, &settings->given.connection, *address, settings->host->stop_fd, error);
    }
    return status;
}

int tr_my_server_open(tr_my_server *server, const tr_my_settings *settings, tr_error *error)
{
    *server = (tr_my_server){settings, .mapping = tr_my_settings_mapping(settings)};
    if (tr_my_connect_first(&server->control, settings, &server->address, error) < 0 ||
        read_variables(server, error) < 0 || read_charsets(server, error) < 0)
        return tr_wrap(error, "connecting to the source");
    return 0;
}

int tr_my_server_connect(const tr_my_server *server, tr_my *my, tr_error *error)
{
    const tr_my_settings *settings = server->settings;
    TR_AUTO(char) *identity = NULL;
    if (tr_my_connect(my, &settings->given.connection, server->address, settings->host->stop_fd, error) < 0 ||
        tr_my_value(my, &identity, error, "SELECT @@global.%s", server->is_mariadb ? "server_id" : "server_uuid") < 0)
        return tr_wrap(error, "connecting to the source");
    return tr_same(identity, server->identity)
               ? 0
               : tr_fail(error, TR_RETRY, "two connections to %s came to different servers", server->address.host);
}

void tr_my_server_close(tr_my_server *server)
{
    tr_my_close(&server->control);
    tr_my_charsets_clear(&server->charsets);
    tr_map_free(&server->variables);
    tr_arena_free(&server->arena);
    *server = (tr_my_server){0};
}

const char *tr_my_variable(const tr_my_server *server, const char *name)
{
    const char *value = tr_map_get(&server->variables, name);
    return value ? value : "";
}

const char *tr_my_fold(const tr_my_server *server, const char *name, tr_arena *arena)
{
    if (!server->folds_names)
        return name;
    uint8_t *folded = tr_arena_zeroed(arena, 2 * strlen(name) + 1), *out = folded;
    utf8proc_int32_t code;
    for (utf8proc_ssize_t length; *name && (length = utf8proc_iterate((const uint8_t *)name, -1, &code)) > 0;
         name += length)
        out += utf8proc_encode_char(utf8proc_tolower(code), out);
    return (char *)folded;
}

int tr_my_log_status(tr_my_server *server, MYSQL_RES **result, MYSQL_ROW *row, tr_error *error)
{
    bool renamed = !server->is_mariadb && mysql_get_server_version(server->control.raw) >= 80200;
    TR_TRY(tr_my_query(&server->control, result, error, "SHOW %s STATUS", renamed ? "BINARY LOG" : "MASTER"));
    *row = mysql_fetch_row(*result);
    return *row ? 0 : tr_fail(error, TR_CONFIG, "the source writes no binary log; start it with --log-bin");
}

int tr_my_log_end(tr_my_server *server, tr_my_point *end, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    MYSQL_ROW row;
    TR_TRY(tr_my_log_status(server, &result, &row, error));
    *end = (tr_my_point){tr_my_file_number(row[0]), tr_my_number(row[1])};
    return 0;
}

int tr_my_log_after(tr_my_server *server, tr_my_point from, int64_t *bytes, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *files = NULL;
    TR_TRY(tr_my_query(&server->control, &files, error, "SHOW BINARY LOGS"));
    *bytes = 0;
    for (MYSQL_ROW row; (row = mysql_fetch_row(files));) {
        tr_my_point end = {tr_my_file_number(row[0]), tr_my_number(row[1])};
        if (tr_my_before(from, end))
            *bytes += (int64_t)(end.offset - (end.file == from.file ? from.offset : 0));
    }
    return 0;
}

int tr_my_lock_holder(tr_my_server *server, uint64_t *holder, tr_error *error)
{
    TR_AUTO(char) *value = NULL;
    TR_TRY(tr_my_value(&server->control, &value, error, "SELECT IS_USED_LOCK('%s')", server->settings->lock));
    *holder = tr_my_number(value);
    return 0;
}

/* A server ends the stream of a replica when another comes with the same id. Real ones rarely have ids this high. */
static uint32_t pick_server_id(void)
{
    uint32_t id = 0;
    while (getrandom(&id, sizeof id, 0) != sizeof id)
        continue;
    return id | UINT32_C(3) << 30;
}

int tr_my_request_log(const tr_my_server *server, tr_my *stream, const char *file, uint32_t offset,
                      const tr_my_gtids *gtids, tr_error *error)
{
    enum { DUMP = 18, DUMP_BY_GTID = 30, HEARTBEAT_NS = 250000000, FIRST_OFFSET = 4 };
    TR_AUTO(tr_buffer) request = {0}, set = {0};
    /* Naming any checksum says that this reader knows of them. */
    TR_TRY(tr_my_query(stream, NULL, error,
                       "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',"
                       " @master_heartbeat_period = %d, @source_heartbeat_period = %d, @mariadb_slave_capability = 4",
                       HEARTBEAT_NS, HEARTBEAT_NS));
    if (!file && !server->is_mariadb) {
        tr_my_gtids_encode(&set, gtids);
        tr_my_add_little(&request, 0, 2);
        tr_my_add_little(&request, pick_server_id(), 4);
        tr_my_add_little(&request, 0, 4); /* the length of a file's name */
        tr_my_add_little(&request, FIRST_OFFSET, 8);
        tr_my_add_little(&request, set.length, 4);
        tr_buffer_add(&request, set.data, set.length);
        return tr_my_command(stream, DUMP_BY_GTID, &request, error);
    }
    if (!file) {
        tr_my_gtids_print(&set, gtids->items, gtids->count);
        TR_TRY(tr_my_query(stream, NULL, error, "SET @slave_connect_state = '%s', @slave_gtid_strict_mode = 1",
                           tr_buffer_string(&set)));
    }
    tr_my_add_little(&request, file ? offset : FIRST_OFFSET, 4);
    tr_my_add_little(&request, 0, 2);
    tr_my_add_little(&request, pick_server_id(), 4);
    tr_buffer_add_string(&request, file ? file : "");
    return tr_my_command(stream, DUMP, &request, error);
}
