/*
 * Where to ask the server for its log. On the server that the place was read from, that is a file and an offset, and an
 * event that was read before must be there again. GTIDs serve where that is impossible: after a failover, or when the
 * file is purged though nothing after the place was.
 */
#include <inttypes.h>

#include "connectors/mysql/source/session.h"
#include "core/base/log.h"

enum { FIRST_OFFSET = 4 };

int tr_my_refuse_log(const tr_my_session *session, const char *why, tr_error *error)
{
    const tr_my_place *place = &session->place;
    TR_AUTO(tr_buffer) where = {0};
    if (*place->file)
        tr_buffer_printf(&where, "%s:%" PRIu64, place->file, place->offset);
    else
        tr_my_gtids_print(&where, place->gtids.items, TR_MIN(place->gtids.count, (size_t)8));
    return tr_fail(error, TR_CONFIG, "the source's binary log does not go on from the position %s: %s; %s",
                   tr_buffer_string(&where), why,
                   session->memory->is_new ? "choose another in scan.startup.mode, after `tailrace drop`"
                                           : "point hostname at a server that has it, or " TR_MY_START_OVER);
}

static void set_file(tr_my_place *place, const char *file, uint64_t offset)
{
    snprintf(place->file, sizeof place->file, "%s", file);
    place->offset = offset;
}

/* A first run from a file needs the GTIDs before its offset. MySQL's are gathered by reading the file from its start.
 */
static int find_gtids(tr_my_session *session, tr_error *error)
{
    tr_my_place *place = &session->place;
    TR_AUTO(tr_buffer) file = {0};
    TR_AUTO(char) *gtids = NULL;
    if (!session->server.is_mariadb) {
        place->prepared = (tr_my_point){tr_my_file_number(place->file), FIRST_OFFSET};
        return 0;
    }
    tr_my_add_literal(&file, place->file);
    TR_TRY(tr_my_value(&session->server.control, &gtids, error, "SELECT BINLOG_GTID_POS(%s, %" PRIu64 ")",
                       tr_buffer_string(&file), place->offset));
    if (!gtids || !tr_my_gtids_parse(&place->gtids, gtids))
        return tr_my_refuse_log(session, "no event starts there", error);
    return 0;
}

/* MySQL's set of GTIDs may lag behind its offset, so the two are not taken together. */
static int choose_start(tr_my_session *session, MYSQL_RES *files, tr_error *error)
{
    const tr_my_source_config *given = &session->settings->given;
    tr_my_server *server = &session->server;
    tr_my_place *place = &session->place;
    TR_AUTO(MYSQL_RES) *status = NULL;
    TR_AUTO(char) *executed = NULL;
    MYSQL_ROW row = mysql_fetch_row(files);
    place->exists = session->place_moved = session->memory->is_new = true;
    place->has_gtids = server->has_gtids;
    place->since_ms = given->start_ms;
    snprintf(place->server, sizeof place->server, "%s", server->identity);
    if (given->start_gtids) {
        tr_my_gtids_parse(&place->gtids, given->start_gtids);
        return 0;
    }
    if (given->startup > TR_MY_START_LATEST) {
        set_file(place, given->start_file ? given->start_file : row[0], (uint64_t)given->start_offset);
        return find_gtids(session, error);
    }
    if (!server->is_mariadb) {
        TR_TRY(tr_my_value(&server->control, &executed, error, "SELECT @@global.gtid_executed"));
        tr_my_gtids_parse(&place->gtids, executed ? executed : "");
        if (server->has_gtids)
            return 0;
    }
    TR_TRY(tr_my_log_status(server, &status, &row, error));
    set_file(place, row[0], tr_my_number(row[1]));
    return server->is_mariadb ? find_gtids(session, error) : 0;
}

/* Returns 1 if the server has run every transaction of the place. A new primary gets a moment to finish them. */
static int has_transactions(tr_my_session *session, tr_error *error)
{
    enum { PATIENCE_S = 3 };
    tr_my_server *server = &session->server;
    const tr_my_gtids *gtids = &session->place.gtids;
    TR_AUTO(tr_buffer) text = {0};
    TR_AUTO(char) *answer = NULL;
    tr_my_gtids_print(&text, gtids->items, gtids->count);
    if (!server->is_mariadb) {
        int patience_s = (int)TR_MIN(PATIENCE_S, server->control.silence_ms / 2000);
        TR_TRY(tr_my_value(&server->control, &answer, error, "SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', %d)",
                           tr_buffer_string(&text), patience_s));
        return tr_same(answer, "0");
    }
    /* This has the latest of each domain from each server, so each is read as a set of its own. */
    TR_TRY(tr_my_value(&server->control, &answer, error, "SELECT @@global.gtid_binlog_state"));
    size_t found = 0;
    for (char *rest = answer, *member; (member = strsep(&rest, ","));) {
        TR_AUTO(tr_my_gtids) latest = {0};
        for (size_t i = 0; (i || tr_my_gtids_parse(&latest, member)) && latest.count && i < gtids->count; i++)
            found += gtids->items[i].domain == latest.items->domain && gtids->items[i].server == latest.items->server &&
                     gtids->items[i].last <= latest.items->last;
    }
    return found == gtids->count;
}

static const char *file_numbered(MYSQL_RES *files, uint64_t number, uint64_t *size)
{
    mysql_data_seek(files, 0);
    for (MYSQL_ROW row; (row = mysql_fetch_row(files));) {
        *size = tr_my_number(row[1]);
        if (tr_my_file_number(row[0]) == number)
            return row[0];
    }
    return NULL;
}

static int request_by_file(tr_my_session *session, MYSQL_RES *files, tr_error *error)
{
    const tr_my_place *place = &session->place;
    const char *file = place->file;
    uint64_t offset = place->anchor ? place->anchor : place->offset, size;
    if (place->prepared.file && file_numbered(files, place->prepared.file, &size)) {
        file = file_numbered(files, place->prepared.file, &size);
        offset = place->prepared.offset;
    }
    /* A request has only 32 bits for it. */
    offset = offset > UINT32_MAX ? FIRST_OFFSET : offset;
    session->cursor.replaying = tr_my_before((tr_my_point){tr_my_file_number(file), offset}, tr_my_place_point(place));
    return tr_my_request_log(&session->server, &session->stream, file, (uint32_t)offset, NULL, error);
}

static int request_by_gtid(tr_my_session *session, tr_my_point end, tr_error *error)
{
    tr_my_place *place = &session->place;
    if (!tr_same(place->server, session->server.identity)) {
        tr_log(TR_LOG_INFO, "the source is now the server %s, and was %s; going on by GTID", session->server.identity,
               place->server);
        /* Another server may have split the transaction's rows into other events. */
        session->lost_count = place->events > 0;
        place->events = 0;
        place->trusted_until = end;
    }
    snprintf(place->server, sizeof place->server, "%s", session->server.identity);
    set_file(place, "", 0);
    place->born = 0;
    place->anchor = place->anchor_hash = 0;
    place->prepared = (tr_my_point){0};
    session->cursor.settled = end;
    return tr_my_request_log(&session->server, &session->stream, NULL, 0, &place->gtids, error);
}

static int send_when_idle(void *context, tr_error *error)
{
    tr_my_session *session = context;
    const tr_batch *batch = session->feed->batch;
    bool has_news = batch->changes.count || batch->checkpoint.count || session->owes_boundary;
    return has_news && !session->transaction.open ? tr_my_send(session, false, error) : 0;
}

int tr_my_open_log(tr_my_session *session, tr_error *error)
{
    tr_my_server *server = &session->server;
    const tr_my_place *place = &session->place;
    TR_AUTO(MYSQL_RES) *files = NULL;
    tr_my_point end;
    TR_TRY(tr_my_server_connect(server, &session->stream, error));
    TR_TRY(tr_my_query(&server->control, &files, error, "SHOW BINARY LOGS"));
    session->memory->is_new = false;
    if (!place->exists)
        TR_TRY(choose_start(session, files, error));
    bool same_server = tr_same(place->server, server->identity);
    bool by_gtid = place->has_gtids && server->has_gtids && (same_server || place->gtids.count) &&
                   (!place->gtids.count || place->gtids.items->of_mariadb == server->is_mariadb);
    if (!same_server && !by_gtid)
        return tr_my_refuse_log(session, "this is another server, and there are no GTIDs to find the position by",
                                error);
    /* On MariaDB a domain's GTIDs may be deleted once its files are purged, so the file alone is proof enough. */
    uint64_t size = 0;
    bool has_file = same_server && tr_same(file_numbered(files, tr_my_file_number(place->file), &size), place->file);
    int has_run = by_gtid && !(has_file && server->is_mariadb && place->anchor) ? has_transactions(session, error) : 1;
    TR_TRY(has_run);
    TR_TRY(tr_my_log_end(server, &end, error));
    if (!has_run && !same_server)
        return tr_my_refuse_log(
            session,
            "this is another server, which lacks transactions that the sink has: it is unrelated, or "
            "a replica that is behind",
            error);
    if (!has_run || (same_server && tr_my_before(end, tr_my_place_point(place))))
        return tr_my_refuse_log(session, "the log was reset, or has lost its end in a crash or a restore", error);
    if (!has_file && (!by_gtid || (session->memory->is_new && *place->file)))
        return tr_my_refuse_log(session, *place->file ? "its file was purged" : "gtid_mode is not ON", error);
    TR_TRY(has_file ? request_by_file(session, files, error) : request_by_gtid(session, end, error));
    session->stream.on_idle = send_when_idle;
    session->stream.context = session;
    return 0;
}
