/*
 * The transactions in the log. Most are committed by the time that they are there, and their rows go straight on. Three
 * kinds are not that simple:
 *
 *   - After a SAVEPOINT, rows may be undone by a ROLLBACK TO, so they wait for the end.
 *   - An XA transaction is logged when it is prepared, and its rows wait for the statement that commits it.
 *   - One that changed a table with no transactions may end in ROLLBACK. The session then starts over, and skips it.
 */
#include <strings.h>

#include "connectors/formats/mysql_tokens.h"
#include "connectors/mysql/source/session.h"

static void close_transaction(tr_my_transaction *transaction)
{
    while (transaction->savepoints.count)
        free(transaction->savepoints.items[--transaction->savepoints.count].name);
    if (TR_UNLIKELY(transaction->taping))
        tr_my_tape_clear(&transaction->tape);
    free(TR_TAKE(transaction->xid));
    transaction->open = transaction->emitted = transaction->taping = false;
}

static void forget_prepared(tr_my_session *session, const char *xid)
{
    tr_my_prepared *prepared = tr_map_get(&session->prepared, xid);
    if (prepared)
        tr_my_tape_clear(&prepared->tape);
    free(prepared);
    /* A map keeps the keys that were removed from it. */
    TR_AUTO(tr_map) all = session->prepared;
    session->prepared = (tr_map){0};
    TR_MAP_EACH (each, &all)
        if (!tr_same(each->key, xid))
            tr_map_put(&session->prepared, each->key, each->value);
}

void tr_my_free_transactions(tr_my_session *session)
{
    close_transaction(&session->transaction);
    free(session->transaction.savepoints.items);
    TR_MAP_EACH (each, &session->prepared) {
        tr_my_tape_clear(&((tr_my_prepared *)each->value)->tape);
        free(each->value);
    }
    tr_map_free(&session->prepared);
}

static const tr_log_place *describe_place(const tr_my_session *session, tr_arena *arena)
{
    const tr_my_transaction *transaction = &session->transaction;
    TR_AUTO(tr_buffer) gtid = {0};
    tr_log_place *place = TR_NEW(arena, tr_log_place, 1);
    *place = (tr_log_place){.server = transaction->server_id, .thread = transaction->thread};
    tr_my_gtids_print(&gtid, &transaction->beginning.id, transaction->beginning.id.first > 0);
    snprintf(place->gtid, sizeof place->gtid, "%s", tr_buffer_string(&gtid));
    snprintf(place->file, sizeof place->file, "%s", session->cursor.file);
    return place;
}

tr_change *tr_my_add_change(tr_my_session *session, tr_op op, const tr_table *table)
{
    tr_my_transaction *transaction = &session->transaction;
    tr_batch *batch = session->feed->batch;
    if (!transaction->shared) {
        tr_provenance *origin = tr_arena_take(&batch->arena, sizeof *origin);
        *origin =
            (tr_provenance){.time_us = transaction->beginning.time_us,
                            .transaction = transaction->beginning.id.last,
                            .commit_lsn = session->place.transactions + 1,
                            .connector = "mysql",
                            .in_log = session->host->like_debezium ? describe_place(session, &batch->arena) : NULL};
        transaction->shared = origin;
    }
    transaction->emitted = true;
    tr_change *change = tr_batch_add(batch, op, table);
    change->provenance = transaction->shared;
    change->offset = session->cursor.event_start;
    return change;
}

static int begin(tr_my_session *session, const tr_my_event *event, tr_error *error)
{
    tr_my_transaction *transaction = &session->transaction;
    tr_my_place *place = &session->place;
    if (transaction->open)
        return tr_fail(error, TR_DATA, "the binary log has a transaction with no end, in %s", session->cursor.file);
    TR_TRY(tr_my_beginning_read(event, &transaction->beginning, error));
    const tr_my_beginning *beginning = &transaction->beginning;
    if (beginning->time_us / 1000 >= place->since_ms && !session->cursor.replaying)
        place->since_ms = 0;
    transaction->open = true;
    transaction->passed =
        session->cursor.replaying || place->since_ms || tr_my_gtids_have(&place->gtids, &beginning->id);
    transaction->start = (tr_my_point){session->cursor.at.file, session->cursor.event_start};
    transaction->undone = memcmp(&transaction->start, &session->memory->undone, sizeof(tr_my_point)) == 0;
    transaction->taping = beginning->is_xa;
    transaction->server_id = event->server_id;
    transaction->thread = 0;
    transaction->events = 0;
    transaction->delivered_events = place->events;
    transaction->shared = NULL;
    session->mapped.count = 0;
    return 0;
}

static int take_change(void *context, const tr_my_event *event, tr_error *error)
{
    return (event->type == TR_MY_TABLE_MAP ? tr_my_take_table_map : tr_my_take_rows)(context, event, error);
}

static int end(tr_my_session *session, tr_error *error)
{
    tr_my_transaction *transaction = &session->transaction;
    tr_my_place *place = &session->place;
    const tr_my_gtid *id = &transaction->beginning.id;
    if (TR_UNLIKELY(transaction->taping) && !transaction->passed)
        TR_TRY(tr_my_tape_play(&transaction->tape, take_change, session, error));
    close_transaction(transaction);
    if (id->first && !(id->of_mariadb && session->cursor.replaying))
        tr_my_gtids_add(&place->gtids, id);
    if (session->cursor.replaying)
        return 1;
    place->has_gtids = id->first > 0;
    place->prepared = (tr_my_point){0};
    TR_MAP_EACH (each, &session->prepared) {
        tr_my_point start = ((const tr_my_prepared *)each->value)->start;
        place->prepared = !place->prepared.file || tr_my_before(start, place->prepared) ? start : place->prepared;
    }
    place->transactions += !transaction->passed;
    place->events = transaction->passed ? place->events : 0;
    session->place_moved = true;
    return 1;
}

static int end_first_phase(tr_my_session *session, tr_error *error)
{
    tr_my_transaction *transaction = &session->transaction;
    if (!transaction->xid)
        return tr_my_malformed("XA transaction", error);
    forget_prepared(session, transaction->xid);
    tr_my_prepared *prepared = tr_alloc(sizeof *prepared);
    *prepared = (tr_my_prepared){transaction->start, transaction->tape};
    transaction->tape = (tr_my_tape){0};
    tr_map_put(&session->prepared, transaction->xid, prepared);
    return end(session, error);
}

static int end_second_phase(tr_my_session *session, const char *xid, bool commits, tr_error *error)
{
    const tr_my_prepared *prepared = tr_map_get(&session->prepared, xid);
    if (commits && !session->transaction.passed && prepared)
        TR_TRY(tr_my_tape_play(&prepared->tape, take_change, session, error));
    else if (commits && !session->transaction.passed)
        tr_my_report_gap_in_all(session, "an XA transaction was committed that was prepared before the stream's start");
    forget_prepared(session, xid);
    return end(session, error);
}

static int take_xa(tr_my_session *session, tr_mysql_tokens *tokens, tr_error *error)
{
    tr_my_transaction *transaction = &session->transaction;
    const char *xid = tokens->rest + strspn(tokens->rest, " ");
    if (tr_mysql_at(tokens, "COMMIT ROLLBACK"))
        return end_second_phase(session, xid, tr_mysql_at(tokens, "COMMIT"), error);
    transaction->beginning.is_transaction = transaction->beginning.is_xa = transaction->taping = true;
    free(transaction->xid);
    transaction->xid = tr_strdup(xid);
    return 0;
}

static int roll_back(tr_my_session *session, tr_error *error)
{
    tr_my_transaction *transaction = &session->transaction;
    tr_my_tape_cut(&transaction->tape, 0);
    if (!transaction->passed && !transaction->undone && transaction->events) {
        session->memory->undone = transaction->start;
        return tr_fail(error, TR_RESTART,
                       "a transaction in the binary log ends in ROLLBACK; reading it again, to pass it by");
    }
    /* The place is committed now, so that the next such transaction does not bring the stream back to this one. */
    session->owes_boundary = true;
    if (!transaction->passed && transaction->delivered_events)
        tr_my_report_gap_in_all(session, "the sink has part of a transaction that was rolled back");
    return end(session, error);
}

static int roll_back_to(tr_my_session *session, const char *name)
{
    tr_my_transaction *transaction = &session->transaction;
    for (size_t count = transaction->savepoints.count; count; count--) {
        if (strcasecmp(transaction->savepoints.items[count - 1].name, name) != 0)
            continue;
        tr_my_tape_cut(&transaction->tape, transaction->savepoints.items[count - 1].length);
        return 0;
    }
    if (!transaction->passed)
        tr_my_report_gap_in_all(session, "a transaction was rolled back to a savepoint that is not in the log");
    return 0;
}

/* Of a savepoint that is set again and again, only the latest is kept. */
static void set_savepoint(tr_my_transaction *transaction, const char *name)
{
    tr_my_savepoint *last =
        transaction->savepoints.count ? &transaction->savepoints.items[transaction->savepoints.count - 1] : NULL;
    transaction->taping = true;
    if (last && tr_same(last->name, name))
        last->length = tr_my_tape_length(&transaction->tape);
    else
        TR_PUSH(transaction->savepoints, (tr_my_savepoint){tr_strdup(name), tr_my_tape_length(&transaction->tape)});
}

/* A statement is in the character set of the client that sent it. Its strings may hold any bytes. */
static int read_sql(tr_my_session *session, const tr_my_statement *statement, tr_arena *arena, const char **sql,
                    tr_error *error)
{
    tr_my_charset *charset = tr_my_charset_of(&session->server.charsets, statement->collation);
    tr_value text = {.bytes = (const char *)statement->text.at, .length = (uint32_t)tr_my_left(&statement->text)};
    if (charset && charset->extends_ascii && tr_my_to_utf8(charset, &text, arena, error) < 0 && error->kind != TR_DATA)
        return -1;
    char *copy = tr_arena_copy(arena, text.bytes, text.length);
    for (char *at = copy; (at = memchr(at, 0, text.length - (size_t)(at - copy)));)
        *at = '\\';
    *sql = copy;
    return 0;
}

static bool is_text(tr_my_bytes bytes, const char *text)
{
    return tr_my_left(&bytes) == strlen(text) && !memcmp(bytes.at, text, strlen(text));
}

static int take_query(tr_my_session *session, const tr_my_event *event, tr_error *error)
{
    tr_my_transaction *transaction = &session->transaction;
    TR_AUTO(tr_arena) arena = {0};
    tr_my_statement statement;
    const char *sql;
    TR_TRY(tr_my_statement_read(event, &arena, &statement, error));
    transaction->thread = statement.thread;
    if (is_text(statement.text, "BEGIN")) {
        transaction->beginning.is_transaction = true;
        return 0;
    }
    if (is_text(statement.text, "COMMIT"))
        return end(session, error);
    if (is_text(statement.text, "ROLLBACK"))
        return roll_back(session, error);
    TR_TRY(read_sql(session, &statement, &arena, &sql, error));
    tr_mysql_tokens tokens = {.rest = sql, .arena = &arena};
    tr_mysql_next(&tokens);
    if (tr_mysql_take(&tokens, "XA"))
        return take_xa(session, &tokens, error);
    if (tr_mysql_take(&tokens, "ROLLBACK") && tr_mysql_take(&tokens, "TO"))
        return roll_back_to(session, tokens.text);
    if (tr_mysql_take(&tokens, "SAVEPOINT"))
        set_savepoint(transaction, tokens.text);
    else if (!transaction->passed && !transaction->beginning.is_void)
        TR_TRY(tr_my_take_statement(session, &statement, tr_my_string(statement.database, &arena), sql, error));
    return transaction->beginning.is_transaction ? 0 : end(session, error);
}

static int lose_everywhere(tr_my_session *session, const tr_error *cause, tr_error *error)
{
    TR_MAP_EACH (each, &session->tables) {
        *error = *cause;
        TR_TRY(tr_my_lose_change(session, each->value, error));
    }
    return 0;
}

static int take_other(tr_my_session *session, const tr_my_event *event, tr_error *error)
{
    tr_my_transaction *transaction = &session->transaction;
    tr_error cause;
    if (tr_my_event_is_harmless(event))
        return 0;
    if (event->type == TR_MY_INCIDENT)
        tr_fail(&cause, TR_DATA, "the server has noted that it failed to log some changes");
    else
        tr_fail(&cause, TR_DATA, "the log has an event of the type %d, which this release does not know", event->type);
    if (!session->cursor.replaying && !(transaction->open && transaction->passed))
        TR_TRY(lose_everywhere(session, &cause, error));
    return transaction->open && !transaction->beginning.is_transaction ? end(session, error) : 0;
}

static int take_inner(void *context, const tr_my_event *event, tr_error *error)
{
    tr_my_session *session = context;
    /* The place would move past the rest of the compressed transaction. */
    if (!session->transaction.open)
        return tr_my_malformed("compressed transaction", error);
    return tr_my_take_event(session, event, error);
}

int tr_my_take_event(tr_my_session *session, const tr_my_event *event, tr_error *error)
{
    tr_my_transaction *transaction = &session->transaction;
    uint8_t type = event->type;
    if (type == TR_MY_GTID || type == TR_MY_ANONYMOUS_GTID || type == TR_MY_TAGGED_GTID || type == TR_MY_MARIADB_GTID)
        return begin(session, event, error);
    if (type == TR_MY_PREVIOUS_GTIDS)
        return tr_my_gtids_decode(&session->place.gtids, event->body) ? 0 : tr_my_malformed("set of GTIDs", error);
    if (TR_UNLIKELY(!transaction->open)) {
        if (session->cursor.replaying || type == TR_MY_INCIDENT || tr_my_event_is_harmless(event))
            return take_other(session, event, error);
        return tr_my_refuse_log(session, "that is inside a transaction", error);
    }
    if (type == TR_MY_TABLE_MAP || tr_my_event_has_rows(type)) {
        if (TR_UNLIKELY(transaction->undone || (transaction->passed && !transaction->beginning.is_xa)))
            return 0;
        return TR_UNLIKELY(transaction->taping)
                   ? tr_my_tape_add(&transaction->tape, session->host->state_directory, event, error)
                   : take_change(session, event, error);
    }
    switch (type) {
    case TR_MY_XID:
        return end(session, error);
    case TR_MY_QUERY:
    case TR_MY_ZIPPED_QUERY:
    case TR_MY_LOAD_QUERY:
        return take_query(session, event, error);
    case TR_MY_XA_PREPARE:
        return tr_my_little(&(tr_my_bytes){event->body.at, event->body.end}, 1) ? end(session, error)
                                                                                : end_first_phase(session, error);
    case TR_MY_PAYLOAD:
        TR_TRY(tr_my_payload_each(event, take_inner, session, error));
        return !transaction->open;
    default:
        return take_other(session, event, error);
    }
}
