/* What every part of a session needs: handing batches over, waiting, and keeping the lock meanwhile. */
#include "connectors/mysql/source/session.h"

enum { MEASURE_MS = 1000, OFFSET_BITS = 40 };

static const tr_metric_family lag_metric = {"tailrace_mysql_lag_bytes", TR_GAUGE,
                                            "Binary log between what the sink has committed and the server's end."};
static const tr_metric_family rows_metric = {
    "tailrace_mysql_snapshot_rows", TR_GAUGE, "Rows read by the table's latest copy.", {"table"}};
static const tr_metric_family expected_rows_metric = {"tailrace_mysql_snapshot_expected_rows",
                                                      TR_GAUGE,
                                                      "Rows that the table's latest copy is expected to read.",
                                                      {"table"}};
static const tr_metric_family seconds_left_metric = {
    "tailrace_mysql_snapshot_left_seconds", TR_GAUGE, "About how long a table's current copy will go on.", {"table"}};
static const tr_metric_family copies_metric = {
    "tailrace_mysql_snapshots_total", TR_COUNTER, "Copies of the table that were finished.", {"table"}};
const tr_metric_family tr_my_tables_to_copy_metric = {"tailrace_mysql_snapshot_tables_remaining", TR_GAUGE,
                                                      "Tables that wait for a copy, or are being copied."};
const tr_metric_family tr_my_tables_left_out_metric = {"tailrace_mysql_tables_left_out", TR_GAUGE,
                                                       "Tables that match but cannot be captured; the log says why."};

static int send_for_copier(tr_copier *copier, bool wait, tr_error *error)
{
    return tr_my_send((tr_my_session *)copier, wait, error);
}

static int obey_for_copier(tr_copier *copier, tr_copy *copy, tr_error *error)
{
    return tr_my_obey((tr_my_session *)copier, (tr_my_table *)copy, error);
}

/* Each range is as of the stream's own place when it was read. */
static bool saw_transaction(TR_UNUSED tr_copier *copier, TR_UNUSED const tr_range *range)
{
    return false;
}

static bool has_passed(TR_UNUSED tr_copier *copier, TR_UNUSED const tr_range *range)
{
    return true;
}

static const tr_chunk_reader chunk_reader = {
    .connector = "mysql",
    .rows = &rows_metric,
    .expected_rows = &expected_rows_metric,
    .seconds_left = &seconds_left_metric,
    .copies = &copies_metric,
    .send = send_for_copier,
    .obey = obey_for_copier,
    .saw_transaction = saw_transaction,
    .has_passed = has_passed,
    .compare_keys = tr_my_compare_keys,
};

int tr_my_session_open(tr_my_session *session, const tr_my_settings *settings, tr_my_memory *memory, tr_error *error)
{
    *session = (tr_my_session){
        .copier = {.reader = &chunk_reader, .host = settings->host, .streams = tr_my_settings_stream(settings)},
        .settings = settings,
        .host = settings->host,
        .memory = memory,
        .generation = 1,
    };
    TR_TRY(tr_my_server_open(&session->server, settings, error));
    if (!tr_same(memory->server, session->server.identity)) {
        *memory = (tr_my_memory){0};
        snprintf(memory->server, sizeof memory->server, "%s", session->server.identity);
    }
    return 0;
}

void tr_my_session_attach(tr_my_session *session, tr_feed *feed)
{
    session->feed = session->copier.feed = feed;
}

void tr_my_session_close(tr_my_session *session)
{
    tr_my_free_held(session);
    tr_my_close(&session->locker);
    tr_my_close_lanes(session);
    tr_my_close(&session->stream);
    tr_my_server_close(&session->server);
    tr_my_free_bindings(session);
    tr_my_free_transactions(session);
    tr_my_free_tables(session);
    tr_my_catalog_clear(&session->catalog);
    tr_my_place_clear(&session->place);
    tr_copier_clear(&session->copier);
    tr_arena_free(&session->arena);
    *session = (tr_my_session){0};
}

int tr_my_send(tr_my_session *session, bool wait, tr_error *error)
{
    TR_TRY(tr_copier_sift(&session->copier, error));
    tr_feed *feed = session->feed;
    tr_batch *batch = feed->batch;
    tr_my_transaction *transaction = &session->transaction;
    tr_my_place *place = &session->place;
    bool boundary = !transaction->emitted && !session->copier.holding;
    if (transaction->emitted && transaction->events > place->events) {
        place->events = transaction->events;
        session->place_moved = true;
    }
    if (session->place_moved)
        tr_my_place_write(batch, place);
    if (!wait && !batch->changes.count && !batch->checkpoint.count && !(boundary && session->owes_boundary))
        return 0;
    batch->boundary = boundary;
    batch->mark = tr_my_file_number(place->file) << OFFSET_BITS | place->offset;
    session->owes_boundary = !boundary;
    session->place_moved = false;
    transaction->shared = NULL;
    TR_TRY((wait ? feed->sync : feed->send)(feed, error));
    session->sent_ms = tr_monotonic_ms();
    return tr_my_keep_alive(session, error);
}

int tr_my_keep_alive(tr_my_session *session, tr_error *error)
{
    int64_t now = tr_monotonic_ms(), lag;
    if (now - session->measured_ms < MEASURE_MS)
        return 0;
    session->measured_ms = now;
    if (tr_readable(session->host->stop_fd, 0))
        return tr_fail(error, TR_STOPPED, "stopped");
    uint64_t mark = session->feed->durable(session->feed);
    if (!tr_my_streams(session))
        return tr_my_query(&session->server.control, NULL, error, "DO 0");
    tr_my_point durable = {mark >> OFFSET_BITS, mark & ((UINT64_C(1) << OFFSET_BITS) - 1)}, end;
    durable = mark ? durable : session->cursor.at;
    TR_TRY(tr_my_log_end(&session->server, &end, error));
    lag = (int64_t)(end.offset - durable.offset);
    if (durable.file != end.file)
        TR_TRY(tr_my_log_after(&session->server, durable, &lag, error));
    tr_metric_set(tr_metric_get(&lag_metric), TR_MAX(lag, 0));
    return 0;
}

int tr_my_pause(tr_my_session *session, int milliseconds, tr_error *error)
{
    if (tr_readable(session->host->stop_fd, milliseconds))
        return tr_fail(error, TR_STOPPED, "stopped");
    return tr_my_keep_alive(session, error);
}
