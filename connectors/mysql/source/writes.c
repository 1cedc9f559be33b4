/*
 * Writes that the log has as statements, in place of their rows. Such a statement may change tables that it does not
 * name, through a trigger, a view or a stored function. It is passed over only if it is shown to change no captured
 * table: by the list of its databases that MySQL logs with it, or else by the catalog.
 */
#include <mysqld_error.h>

#include "connectors/formats/mysql_tokens.h"
#include "connectors/mysql/source/session.h"

typedef struct {
    tr_my_session *session;
    const tr_my_statement *event;
    const char *database; /* the one in use */
    tr_arena arena;
    const char *doubt;     /* why it may write to other tables, or NULL */
    tr_map databases_seen; /* of the tables that the catalog has vouched for */
} write;

static void write_clear(write *self)
{
    tr_arena_free(&self->arena);
    tr_map_free(&self->databases_seen);
}
TR_DEFINE_AUTO_VALUE(write, write_clear)

static const char *literal(write *self, const char *text)
{
    TR_AUTO(tr_buffer) sql = {0};
    tr_my_add_literal(&sql, text);
    return tr_arena_copy(&self->arena, sql.data, sql.length);
}

/* The server's own tables have no triggers. Amazon RDS writes a heartbeat to one, as a statement. */
static int review_table(write *self, tr_my_name name, bool is_written, tr_error *error)
{
    enum { IS_TABLE, HAS_TRIGGER, SEES_TRIGGERS };
    TR_AUTO(MYSQL_RES) *result = NULL;
    if (tr_same(name.database, "mysql"))
        return 0;
    const char *d = literal(self, name.database), *t = literal(self, name.name);
    TR_TRY(tr_my_query(
        &self->session->server.control, &result, error,
        "SELECT EXISTS (SELECT 1 FROM information_schema.TABLES WHERE table_schema = %s AND table_name = %s"
        "  AND table_type = 'BASE TABLE'),"
        " EXISTS (SELECT 1 FROM information_schema.TRIGGERS WHERE event_object_schema = %s AND event_object_table = "
        "%s),"
        " EXISTS (SELECT 1 FROM (SELECT grantee, privilege_type FROM information_schema.USER_PRIVILEGES UNION ALL"
        "  SELECT grantee, privilege_type FROM information_schema.SCHEMA_PRIVILEGES WHERE %s LIKE table_schema UNION "
        "ALL"
        "  SELECT grantee, privilege_type FROM information_schema.TABLE_PRIVILEGES WHERE table_schema = %s AND"
        "  table_name = %s) p WHERE privilege_type = 'TRIGGER' AND REPLACE(grantee, '''', '') = CURRENT_USER())",
        d, t, d, t, d, d, t));
    MYSQL_ROW row = mysql_fetch_row(result);
    const char *trouble = is_written && tr_my_number(row[HAS_TRIGGER]) ? "has a trigger"
                          : is_written && !tr_my_number(row[SEES_TRIGGERS])
                              ? "may have a trigger; if it has none, grant TRIGGER on it so that tailrace can tell"
                          : !tr_my_number(row[IS_TABLE]) ? "is a view, or a table that tailrace cannot see"
                                                         : NULL;
    if (trouble)
        self->doubt = tr_arena_format(&self->arena, "%s.%s %s", name.database, name.name, trouble);
    tr_map_put(&self->databases_seen, name.database, self);
    return 0;
}

/* Only the server knows which names are keywords and its own functions. Preparing a call runs nothing, and with no
 * database in use, a stored function cannot even be found. */
static int review_call(write *self, const tr_mysql_tokens *name, tr_error *error)
{
    tr_my *control = &self->session->server.control;
    TR_AUTO(tr_buffer) call = {0};
    tr_buffer_add_string(&call, "SELECT ");
    if (name->kind == TR_MYSQL_WORD)
        tr_buffer_add_string(&call, name->text);
    else
        tr_buffer_add_quoted(&call, name->text, '`');
    tr_buffer_add_string(&call, "()");
    if (tr_my_query(control, NULL, error, "PREPARE tailrace FROM %s", literal(self, tr_buffer_string(&call))) == 0)
        return 0;
    unsigned code = tr_my_code(control);
    if (control->interruption || tr_my_is_client_code(code))
        return -1;
    if (code != ER_PARSE_ERROR && code != ER_WRONG_PARAMCOUNT_TO_NATIVE_FCT)
        self->doubt = tr_arena_format(&self->arena, "it calls the stored function %s", name->text);
    return 0;
}

/* Where the reading of a statement stands, within one pair of parentheses. */
typedef struct {
    bool is_query;     /* so that FROM is not that of TRIM or EXTRACT */
    bool lists_tables; /* a comma is followed by a table */
} level;

/* Takes a keyword or a sign that says where tables are named, and sets whether one comes next. */
static bool take_keyword(tr_mysql_tokens *tokens, level *here, bool is_outermost, bool *table_follows)
{
    if (tr_mysql_take(tokens, "FOR")) {
        tr_mysql_take(tokens, "ORDER GROUP JOIN UPDATE");
        return true;
    }
    if (tr_mysql_at(tokens, "SELECT WHERE SET GROUP ORDER LIMIT HAVING UNION UPDATE")) {
        here->is_query |= tr_mysql_at(tokens, "SELECT");
        here->lists_tables = *table_follows = false;
    } else if ((here->is_query && tr_mysql_at(tokens, "FROM")) ||
               (here->lists_tables && tr_mysql_at(tokens, "JOIN STRAIGHT_JOIN ,"))) {
        here->lists_tables = *table_follows = true;
    } else if (tr_mysql_at(tokens, "TABLE") || (is_outermost && tr_mysql_at(tokens, "USING"))) {
        *table_follows = tokens->rest[strspn(tokens->rest, " ")] != '(';
    } else if (tr_mysql_at(tokens, "DUAL")) {
        *table_follows = false;
    } else if (!tr_mysql_at(tokens, "LOW_PRIORITY HIGH_PRIORITY DELAYED IGNORE INTO AGAINST")) {
        return false;
    }
    tr_mysql_next(tokens);
    return true;
}

/* Reviews each table that the statement names and each function that it calls, until there is a doubt. Whatever this
 * takes for a table by mistake is not in the catalog, and so is a doubt too. */
static int review_statement(write *self, tr_mysql_tokens tokens, tr_error *error)
{
    enum { DEEPEST = 64 };
    const tr_my_server *server = &self->session->server;
    bool writes_all = tr_mysql_at(&tokens, "UPDATE DELETE"), writes_next = !tr_mysql_at(&tokens, "SELECT");
    bool table_follows = tr_mysql_at(&tokens, "INSERT REPLACE UPDATE");
    level levels[DEEPEST] = {{tr_mysql_at(&tokens, "DELETE"), tr_mysql_at(&tokens, "UPDATE")}}, *here = levels;
    if (!tr_mysql_take(&tokens, "INSERT REPLACE UPDATE DELETE LOAD") && writes_next)
        self->doubt = "tailrace cannot tell which tables it writes to";
    while (!self->doubt && tokens.kind != TR_MYSQL_END) {
        if (take_keyword(&tokens, here, here == levels, &table_follows))
            continue;
        const tr_mysql_tokens first = tokens;
        tr_mysql_next(&tokens);
        if (tr_mysql_at(&first, "(") && here + 1 == levels + DEEPEST)
            self->doubt = "it is nested too deeply to be read";
        else if (tr_mysql_at(&first, "("))
            *++here = (level){.lists_tables = table_follows};
        here -= here > levels && tr_mysql_at(&first, ")");
        if (first.kind == TR_MYSQL_SIGN)
            continue;
        const char *second = NULL;
        while (tr_mysql_take(&tokens, "."))
            second = tr_mysql_next(&tokens);
        if (table_follows) {
            tr_my_name name = {tr_my_fold(server, second ? first.text : self->database, &self->arena),
                               tr_my_fold(server, second ? second : first.text, &self->arena)};
            TR_TRY(review_table(self, name, writes_next, error));
            table_follows = false;
            writes_next = writes_all;
        } else if (tr_mysql_at(&tokens, "(") && second) {
            self->doubt = tr_arena_format(&self->arena, "it calls the stored function %s.%s", first.text, second);
        } else if (tr_mysql_at(&tokens, "(")) {
            TR_TRY(review_call(self, &first, error));
        }
    }
    return 0;
}

/* Whether the table with this key is in one of the statement's databases, or the log does not list them. */
static bool may_be_within(write *self, const char *key)
{
    tr_my_bytes names = self->event->databases;
    for (const char *at = (const char *)names.at; at && at < (const char *)names.end; at += strlen(at) + 1) {
        char *prefix = tr_my_table_key(&self->arena, at, "");
        if (strncmp(key, prefix, strlen(prefix) - strlen("``")) == 0)
            return true;
    }
    return !names.at;
}

/* The same, or with `named` whether it is that table; for the table or one whose changes cascade to it. */
static bool may_reach(write *self, const tr_my_table *table, const char *named)
{
    bool reaches = named ? tr_same(table->key, named) : may_be_within(self, table->key);
    for (size_t i = 0; table->definition && i < table->definition->cause_count; i++) {
        const char *parent = table->definition->causes[i].table;
        reaches |= named ? tr_same(parent, named) : may_be_within(self, parent);
    }
    return reaches && table->role == TR_MY_CAPTURED;
}

static int lose_changes(write *self, const char *named, tr_error *error)
{
    TR_MAP_EACH (each, &self->session->tables) {
        tr_my_table *table = each->value;
        if (!may_reach(self, table, named))
            continue;
        tr_fail(error, TR_DATA,
                "the log has a statement that %s it, in place of its rows%s; set binlog_format to ROW in every session",
                tr_same(table->key, named) ? "writes to" : "may write to",
                named ? "" : tr_arena_format(&self->arena, " (%s)", self->doubt));
        TR_TRY(tr_my_lose_change(self->session, table, error));
    }
    return 0;
}

/* The catalog is that of the log's end. tr_my_review_trust looks out for what was dropped on the way there. */
static int record_trust(write *self, tr_error *error)
{
    tr_my_place *place = &self->session->place;
    if (!self->databases_seen.entries.count)
        return 0;
    if (!place->trusted)
        place->trusted = json_object();
    TR_MAP_EACH (each, &self->databases_seen)
        json_object_set_new(place->trusted, each->key, json_true());
    return tr_my_log_end(&self->session->server, &place->trusted_until, error);
}

int tr_my_take_write(tr_my_session *session, const tr_my_statement *event, const char *database, const char *sql,
                     tr_strings named, tr_error *error)
{
    TR_AUTO(write) self = {session, event, database};
    tr_mysql_tokens tokens = {.rest = sql, .arena = &self.arena};
    tr_mysql_next(&tokens);
    for (bool creates = tr_mysql_at(&tokens, "CREATE"); creates && !tr_mysql_at(&tokens, "SELECT");
         tr_mysql_next(&tokens))
        if (tokens.kind == TR_MYSQL_END)
            return 0;
    for (size_t i = 0; i < named.count; i++)
        TR_TRY(lose_changes(&self, named.items[i], error));
    bool concerns_any = false;
    TR_MAP_EACH (each, &session->tables)
        concerns_any = concerns_any || may_reach(&self, each->value, NULL);
    if (!concerns_any)
        return 0;
    TR_TRY(review_statement(&self, tokens, error));
    return self.doubt ? lose_changes(&self, NULL, error) : record_trust(&self, error);
}

void tr_my_review_trust(tr_my_session *session, const char *database, const char *sql)
{
    tr_my_place *place = &session->place;
    if (!place->trusted)
        return;
    if (tr_my_before(place->trusted_until, session->cursor.at)) {
        json_decref(TR_TAKE(place->trusted));
        return;
    }
    TR_AUTO(tr_arena) arena = {0};
    bool removes = false, concerns = json_object_get(place->trusted, database);
    tr_mysql_tokens tokens = {.rest = sql, .arena = &arena};
    for (tr_mysql_next(&tokens); tokens.kind != TR_MYSQL_END;) {
        const tr_mysql_tokens verb = tokens;
        concerns |=
            json_object_get(place->trusted, tr_my_fold(&session->server, tr_mysql_next(&tokens), &arena)) != NULL;
        removes |= tr_mysql_at(&verb, "DROP OR") && (tr_mysql_take(&tokens, "REPLACE") || tr_mysql_at(&verb, "DROP")) &&
                   tr_mysql_at(&tokens, "TRIGGER DEFINER VIEW TABLE TABLES DATABASE SCHEMA");
        removes |= tr_mysql_at(&verb, "RENAME") && !tr_mysql_at(&tokens, "COLUMN INDEX KEY USER");
    }
    if (removes && concerns)
        tr_my_report_gap_in_all(session,
                                "a write was logged as a statement, and a trigger or view that it may have gone "
                                "through has been dropped since");
}
