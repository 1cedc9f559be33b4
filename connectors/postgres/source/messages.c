#include "connectors/postgres/source/session.h"
#include "connectors/postgres/source/widening.h"
#include "core/types/text.h"

enum { PREFIX, CONTENT, COLUMNS };

tr_table *tr_pg_messages_table(const tr_pg_settings *settings, tr_arena *arena)
{
    tr_table *table = tr_pg_settings_name(settings, "pg", "messages", arena);
    tr_column *columns = TR_NEW(arena, tr_column, COLUMNS);
    columns[PREFIX] = (tr_column){"prefix", tr_type_of(TR_STRING), .not_null = true};
    columns[CONTENT] =
        (tr_column){"content", tr_type_of(settings->binary_messages ? TR_BYTES : TR_STRING), .not_null = true};
    table->columns = columns;
    table->column_count = COLUMNS;
    table->database = tr_arena_string(arena, settings->database);
    table->selection = TR_LISTED;
    table->append_only = true;
    return table;
}

int tr_pg_declare_messages(tr_pg_session *session, tr_error *error)
{
    if (!session->settings->message_prefixes.count)
        return 0;
    tr_declaration declaration = {tr_pg_messages_table(session->settings, session->feed->arena)};
    TR_TRY(session->feed->declare(session->feed, &declaration, error));
    session->messages = declaration.table;
    return 0;
}

static bool is_wanted(tr_strings prefixes, const char *prefix)
{
    for (size_t i = 0; i < prefixes.count; i++) {
        size_t length = strlen(prefixes.items[i]);
        bool is_open = length && prefixes.items[i][length - 1] == '*';
        if (strncmp(prefixes.items[i], prefix, is_open ? length - 1 : length + 1) == 0)
            return true;
    }
    return false;
}

static bool is_ascii(const tr_value *text)
{
    for (uint32_t i = 0; i < text->length; i++)
        if (text->bytes[i] & 0x80)
            return false;
    return true;
}

/* The server sends the content as bytes, so text comes in the database's own encoding. */
static int convert(tr_pg_session *session, tr_value *content, tr_error *error)
{
    if (session->checks_text || tr_same(PQparameterStatus(session->control.raw, "server_encoding"), "UTF8") ||
        is_ascii(content))
        return 0;
    TR_AUTO(tr_buffer) bytes = {0};
    TR_AUTO(PGresult) *text = NULL;
    tr_text_print(&bytes, tr_type_of(TR_BYTES), content);
    TR_TRY(tr_pg_query(&session->control, "SELECT convert_from($1, getdatabaseencoding())",
                       TR_PG_PARAMETERS(tr_buffer_string(&bytes)), &text, error));
    content->length = (uint32_t)PQgetlength(text, 0, 0);
    content->bytes = tr_arena_copy(&session->feed->batch->arena, PQgetvalue(text, 0, 0), content->length);
    return 0;
}

static int read_text(tr_pg_session *session, const tr_pgoutput_message *message, tr_value *content, tr_error *error)
{
    int status = convert(session, content, error);
    if (status < 0 && error->kind != TR_DATA)
        return -1;
    if (status == 0 && tr_utf8_valid(content->bytes, content->length) && !memchr(content->bytes, 0, content->length))
        return 0;
    return tr_fail(error, TR_DATA,
                   "the logical message at LSN " TR_LSN_FORMAT
                   " with the prefix %s is not text; set messages.content to bytes",
                   TR_LSN_PARTS(message->lsn), message->prefix);
}

int tr_pg_take_logical_message(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error)
{
    tr_batch *batch = session->feed->batch;
    size_t length = strlen(message->prefix);
    if (message->transactional && tr_same(message->prefix, TR_PG_WIDENING_PREFIX))
        return tr_pg_take_widening(session, message, error);
    if (!session->messages || !is_wanted(session->settings->message_prefixes, message->prefix))
        return 0;
    if (!tr_utf8_valid(message->prefix, length))
        return tr_fail(error, TR_DATA, "the prefix of the logical message at LSN " TR_LSN_FORMAT " is not UTF-8",
                       TR_LSN_PARTS(message->lsn));
    tr_value *row = tr_batch_row(batch, session->messages);
    row[PREFIX] =
        (tr_value){.bytes = tr_arena_copy(&batch->arena, message->prefix, length), .length = (uint32_t)length};
    row[CONTENT] = (tr_value){.bytes = tr_arena_copy(&batch->arena, message->body, message->length),
                              .length = (uint32_t)message->length};
    if (!session->settings->binary_messages)
        TR_TRY(read_text(session, message, &row[CONTENT], error));
    tr_pg_add_change(session, TR_INSERT, session->messages, message->lsn)->after = row;
    return 0;
}
