#include "connectors/mysql/server/connection.h"

#include <errmsg.h>
#include <errno.h>
#include <mysqld_error.h>
#include <poll.h>
#include <sys/socket.h>

/* The library's hook for waits has no argument for this. */
static _Thread_local tr_my *current;

static MYSQL *use(tr_my *my)
{
    current = my;
    return my->raw;
}

static int interrupt(tr_my *my, const tr_error *cause)
{
    if (!my->interruption)
        my->interruption = memcpy(tr_alloc(sizeof *cause), cause, sizeof *cause);
    errno = ETIMEDOUT;
    return -1;
}

static int await_socket(my_socket socket, my_bool reads, TR_UNUSED int timeout)
{
    tr_my *my = current;
    tr_error error;
    struct pollfd waited[] = {{socket, reads ? POLLIN : POLLOUT}, {my->stop_fd, POLLIN}};
    int ready = my->on_idle ? poll(waited, 2, my->idle_ms) : 0;
    if (!ready && my->on_idle) {
        int status = my->on_idle(my->context, &error);
        current = my;
        if (status < 0)
            return interrupt(my, &error);
    }
    while (ready <= 0 && (ready = poll(waited, 2, (int)my->silence_ms)) < 0 && errno == EINTR)
        continue;
    if (ready > 0 && !waited[1].revents)
        return 1;
    if (ready > 0)
        tr_fail(&error, TR_STOPPED, "stopped");
    else
        tr_fail(&error, TR_RETRY, "the server was silent for %.0f s", (double)my->silence_ms / 1000);
    return interrupt(my, &error);
}

static const char *hint_for(unsigned code)
{
    switch (code) {
    case ER_ACCESS_DENIED_ERROR:
        return "; check `username` and `password`";
    case CR_UNKNOWN_HOST:
        return "; check the spelling of `hostname`, and that this machine can look it up";
    case CR_CONNECTION_ERROR:
    case CR_CONN_HOST_ERROR:
        return "; check that the server is running, `hostname` and `port`";
    default:
        return "";
    }
}

static int fail(const tr_my *my, tr_error *error)
{
    if (my->interruption) {
        *error = *my->interruption;
        return -1;
    }
    unsigned code = mysql_errno(my->raw);
    const char *state = mysql_sqlstate(my->raw), *text = mysql_error(my->raw);
    bool of_tls = code == CR_SSL_CONNECTION_ERROR && !strstr(text, "eof") && !strstr(text, "reset by") &&
                  !strstr(text, "Broken pipe") && !mysql_get_ssl_cipher(my->raw);
    enum { MYSQL_NEEDS_TLS = 3159 };
    /* MySQL treats a user that does not exist as if it had one of the login methods, picked at random. */
    if (code == ER_PLUGIN_IS_NOT_LOADED)
        return tr_fail(error, TR_CONFIG, "Access denied: the user does not exist, or its login method is off (%s)",
                       text);
    bool lasting =
        of_tls || tr_starts_with(state, "28") || code == CR_AUTH_PLUGIN_CANNOT_LOAD || code == CR_AUTH_PLUGIN_ERR ||
        code == ER_HOST_NOT_PRIVILEGED || code == MYSQL_NEEDS_TLS || code == ER_MUST_CHANGE_PASSWORD ||
        code == ER_NO_BINARY_LOGGING ||
        (tr_starts_with(state, "42") && code != ER_TOO_MANY_USER_CONNECTIONS && code != ER_USER_LIMIT_REACHED);
    return tr_fail(error, lasting ? TR_CONFIG : TR_RETRY, "%s%s", text, hint_for(code));
}

static void set_options(MYSQL *raw, const tr_my_config *config)
{
    const my_bool verifies_name = config->tls == TR_MY_TLS_VERIFY_IDENTITY,
                  encrypts = config->tls != TR_MY_TLS_DISABLED;
    const unsigned no = 0, any_timeout = 1; /* with a timeout, the library waits through the hook */
    mysql_optionsv(raw, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_optionsv(raw, MYSQL_OPT_LOCAL_INFILE, &no);
    mysql_optionsv(raw, MARIADB_OPT_IO_WAIT, await_socket);
    mysql_optionsv(raw, MYSQL_OPT_CONNECT_TIMEOUT, &any_timeout);
    mysql_optionsv(raw, MYSQL_OPT_READ_TIMEOUT, &any_timeout);
    mysql_optionsv(raw, MYSQL_OPT_WRITE_TIMEOUT, &any_timeout);
    mysql_optionsv(raw, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "tailrace");
    /* Any other would send the password as it is, to a server that may not be the one it seems. */
    if (config->tls < TR_MY_TLS_VERIFY_CA)
        mysql_optionsv(raw, MARIADB_OPT_RESTRICTED_AUTH,
                       "mysql_native_password,caching_sha2_password,sha256_password,client_ed25519,parsec");
    mysql_optionsv(raw, MYSQL_OPT_SSL_ENFORCE, &encrypts);
    mysql_optionsv(raw, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies_name);
    if (!encrypts)
        return;
    mysql_optionsv(raw, MYSQL_OPT_SSL_CA, config->authority);
    mysql_optionsv(raw, MYSQL_OPT_SSL_CERT, config->certificate);
    mysql_optionsv(raw, MYSQL_OPT_SSL_KEY, config->key);
    if (config->key_password)
        mysql_optionsv(raw, MARIADB_OPT_TLS_PASSPHRASE, config->key_password);
}

int tr_my_connect(tr_my *my, const tr_my_config *config, tr_my_address address, int stop_fd, tr_error *error)
{
    bool is_socket = *address.host == '/';
    *my = (tr_my){mysql_init(NULL), stop_fd, config->timeout_ms};
    set_options(my->raw, config);
    mysql_optionsv(my->raw, MYSQL_OPT_PROTOCOL, &(unsigned){is_socket ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP});
    if (!mysql_real_connect(use(my), is_socket ? NULL : address.host, config->username,
                            config->password ? config->password : "", NULL, address.port,
                            is_socket ? address.host : NULL, 0))
        return fail(my, error);
    if (config->tls >= TR_MY_TLS_REQUIRED && !mysql_get_ssl_cipher(my->raw))
        return tr_fail(error, TR_CONFIG, "the server does not offer TLS, which ssl.mode asks for");
    my->silence_ms = config->silence_ms;
    /* A slow sink makes this a slow reader, and the limits that a server sets on queries are not meant for copies. */
    return tr_my_query(my, NULL, error,
                       "SET NAMES utf8mb4, character_set_results = NULL, sql_mode = '', time_zone = '+00:00',"
                       " autocommit = 1, sql_select_limit = 18446744073709551615, sql_big_selects = 1,"
                       " sql_auto_is_null = 0, sql_quote_show_create = 1, net_write_timeout = 86400,"
                       " wait_timeout = 86400, %s",
                       mariadb_connection(my->raw)
                           ? "max_statement_time = 0"
                           : "max_execution_time = 0 /*!80003 , information_schema_stats_expiry = 0 */");
}

void tr_my_close(tr_my *my)
{
    my->on_idle = NULL;
    my->silence_ms = 0;
    if (my->raw)
        mysql_close(use(my));
    free(my->interruption);
    *my = (tr_my){0};
}

static int run(tr_my *my, MYSQL_RES **result, tr_error *error, const char *format, va_list arguments) TR_PRINTF(4, 0);
static int run(tr_my *my, MYSQL_RES **result, tr_error *error, const char *format, va_list arguments)
{
    TR_AUTO(tr_buffer) sql = {0};
    tr_buffer_vprintf(&sql, format, arguments);
    if (mysql_real_query(use(my), sql.data, sql.length))
        return fail(my, error);
    TR_AUTO(MYSQL_RES) *rows = mysql_store_result(my->raw);
    if (!rows && (result || mysql_errno(my->raw)))
        return fail(my, error);
    if (result)
        *result = TR_TAKE(rows);
    return 0;
}

int tr_my_query(tr_my *my, MYSQL_RES **result, tr_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int status = run(my, result, error, format, arguments);
    va_end(arguments);
    return status;
}

int tr_my_value(tr_my *my, char **value, tr_error *error, const char *format, ...)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    va_list arguments;
    va_start(arguments, format);
    int status = run(my, &result, error, format, arguments);
    va_end(arguments);
    MYSQL_ROW row = result ? mysql_fetch_row(result) : NULL;
    *value = row && row[0] ? tr_strdup(row[0]) : NULL;
    return status;
}

int tr_my_send_query(tr_my *my, const tr_buffer *sql, tr_error *error)
{
    return mysql_send_query(use(my), sql->data, sql->length) ? fail(my, error) : 0;
}

int tr_my_open_rows(tr_my *my, MYSQL_RES **result, tr_error *error)
{
    return mysql_read_query_result(use(my)) || !(*result = mysql_use_result(my->raw)) ? fail(my, error) : 0;
}

int tr_my_next_row(tr_my *my, MYSQL_RES *result, MYSQL_ROW *row, tr_error *error)
{
    use(my);
    return (*row = mysql_fetch_row(result)) ? 1 : mysql_errno(my->raw) ? fail(my, error) : 0;
}

/* Freeing a result reads the rest of it, unless the socket has ended. */
void tr_my_abandon(tr_my *my, MYSQL_RES *result)
{
    my->on_idle = NULL;
    my->silence_ms = 0;
    if (result) {
        shutdown(mysql_get_socket(use(my)), SHUT_RDWR);
        mysql_free_result(result);
    }
    tr_my_close(my);
}

int tr_my_command(tr_my *my, int command, const tr_buffer *arguments, tr_error *error)
{
    return my->raw->methods->db_command(use(my), command, arguments->data, arguments->length, true, NULL)
               ? fail(my, error)
               : 0;
}

int tr_my_read_packet(tr_my *my, tr_bytes *packet, tr_error *error)
{
    unsigned long length = mysql_net_read_packet(use(my));
    if (TR_UNLIKELY(length == packet_error))
        return fail(my, error);
    *packet = (tr_bytes){my->raw->net.read_pos, length};
    return 0;
}

void tr_my_add_literal(tr_buffer *sql, const char *text)
{
    tr_buffer_add_char(sql, '\'');
    for (; *text; text++) {
        tr_buffer_add(sql, text, *text == '\'' || *text == '\\');
        tr_buffer_add_char(sql, *text);
    }
    tr_buffer_add_char(sql, '\'');
}

char *tr_my_table_key(tr_arena *arena, const char *database, const char *name)
{
    TR_AUTO(tr_buffer) key = {0};
    tr_buffer_add_quoted(&key, database, '`');
    tr_buffer_add_char(&key, '.');
    tr_buffer_add_quoted(&key, name, '`');
    return tr_arena_copy(arena, key.data, key.length);
}
