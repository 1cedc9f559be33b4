/* The MySQL and MariaDB source: a copy of each table, beside the stream of the binary log. session.h has the rules. */
#include <inttypes.h>

#include "connectors/mysql/server/collations.h"
#include "connectors/mysql/server/inspect.h"
#include "connectors/mysql/source/session.h"
#include "core/base/log.h"

extern const tr_source_type tr_mysql_source;

typedef struct {
    tr_source base;
    tr_my_settings settings;
    tr_my_collations collations;
    tr_my_session session;
    tr_my_memory memory;
} mysql_source;

static void close_source(tr_source *source)
{
    mysql_source *self = (mysql_source *)source;
    tr_my_collations_clear(&self->collations);
    tr_my_settings_clear(&self->settings);
    free(self);
}

static tr_source *create(const void *config, const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    mysql_source *self = tr_alloc(sizeof *self);
    if (tr_my_settings_read(&self->settings, config, block, host, diagnostics) < 0) {
        close_source(&self->base);
        return NULL;
    }
    /* Left to the first connection, this would not be safe among threads. */
    mysql_library_init(0, NULL, NULL);
    tr_my_collations_init(&self->collations, &self->settings);
    self->settings.collations = &self->collations.base;
    self->base = (tr_source){.type = &tr_mysql_source,
                             .can_snapshot = true,
                             .skips_snapshot = self->settings.given.startup >= TR_MY_START_LATEST,
                             .first_retries = (int)self->settings.given.retries,
                             .metadata = self->settings.metadata,
                             .collations = &self->collations.base};
    return &self->base;
}

/* The script is for a user who may not exist yet, so it is written even if the server refuses the connection. */
static int inspect(tr_source *source, bool offline, tr_survey *survey, tr_diagnostics *diagnostics, tr_error *error)
{
    const tr_my_settings *settings = &((mysql_source *)source)->settings;
    TR_AUTO(tr_my_server) server = {0};
    int status = offline ? 0 : tr_my_server_open(&server, settings, error);
    if (survey->sql)
        tr_my_write_script(settings, &server, survey->sql);
    if (status < 0 && survey->sql && error->kind == TR_CONFIG) {
        tr_diagnose_error(diagnostics, error);
        return 0;
    }
    return offline || status < 0 ? status : tr_my_survey(&server, survey, diagnostics, error);
}

/* The server ends this connection, and so frees the lock, if the daemon is not heard from. */
static int acquire(tr_source *source, tr_claim *claim, tr_error *error)
{
    enum { SHORT_PAUSE_MS = 20, LONG_PAUSE_MS = 250, PAUSES_OF_GRACE = 15 };
    mysql_source *self = (mysql_source *)source;
    const tr_my_settings *settings = &self->settings;
    tr_my *control = &self->session.server.control;
    *claim = (tr_claim){.source_type = "mysql"};
    TR_TRY(tr_my_session_open(&self->session, settings, &self->memory, error));
    for (int pauses = 0;; pauses += pauses <= PAUSES_OF_GRACE) {
        TR_AUTO(char) *won = NULL;
        TR_TRY(tr_my_value(control, &won, error, "SELECT GET_LOCK('%s', 0)", settings->lock));
        source->standby = !tr_same(won, "1");
        if (!source->standby)
            return 0;
        if (pauses == PAUSES_OF_GRACE)
            tr_log(TR_LOG_INFO,
                   "waiting as a standby: another daemon runs the pipeline %s on these tables; if that is a different "
                   "pipeline, give this one another pipeline.name or server-id",
                   settings->host->pipeline);
        if (tr_readable(settings->host->stop_fd, pauses < PAUSES_OF_GRACE ? SHORT_PAUSE_MS : LONG_PAUSE_MS))
            return tr_fail(error, TR_STOPPED, "stopped");
    }
}

/* A server that has taken over, or was restarted, may be set up otherwise than the one that was checked. */
static int check_server(tr_my_server *server, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_my_check_log(server, &diagnostics);
    return diagnostics.problems ? tr_fail(error, TR_CONFIG, "%s", diagnostics.list.items->text) : 0;
}

static int run(tr_source *source, const tr_checkpoint *committed, tr_feed *feed, tr_error *error)
{
    enum { SHORTEST_LEASE_S = 10 };
    mysql_source *self = (mysql_source *)source;
    tr_my_session *session = &self->session;
    tr_my_point *target = &self->memory.target;
    tr_my_session_attach(session, feed);
    TR_TRY(tr_my_query(&session->server.control, NULL, error, "SET wait_timeout = %" PRId64,
                       TR_MAX(self->settings.given.connection.silence_ms / 500, SHORTEST_LEASE_S)));
    TR_TRY(tr_my_place_read(committed, &session->place, error));
    /* A run with no stream leaves a record with no place in the log. */
    if (session->place.exists && tr_my_streams(session) != (*session->place.server != 0))
        return tr_fail_at(error, tr_node_place(self->settings.block, "scan.startup.mode"),
                          "this pipeline began %s scan.startup.mode: snapshot; to change that, " TR_MY_START_OVER,
                          tr_my_streams(session) ? "with" : "without");
    bool from_now = !session->place.exists && source->skips_snapshot;
    if (tr_my_streams(session)) {
        TR_TRY(check_server(&session->server, error));
        TR_TRY(tr_my_open_log(session, error));
    }
    if (tr_my_streams(session) && session->host->until_caught_up && !target->file)
        TR_TRY(tr_my_log_end(&session->server, target, error));
    TR_TRY(tr_my_begin_tables(session, committed, from_now, error));
    return tr_my_follow(session, session->host->until_caught_up || !tr_my_streams(session) ? target : NULL, error);
}

static int shadow(tr_source *source, tr_feed *feed, tr_meeting *meeting, tr_error *error)
{
    mysql_source *self = (mysql_source *)source;
    TR_TRY(tr_my_session_open(&self->session, &self->settings, &self->memory, error));
    tr_my_session_attach(&self->session, feed);
    return tr_my_shadow(&self->session, meeting, error);
}

static int keep_alive(tr_source *source, TR_UNUSED tr_feed *feed, tr_error *error)
{
    return tr_my_keep_alive(&((mysql_source *)source)->session, error);
}

static void release(tr_source *source, TR_UNUSED uint64_t durable)
{
    tr_my_session_close(&((mysql_source *)source)->session);
}

static int add_tables(const tr_checkpoint *committed, json_t *facts, tr_error *error)
{
    TR_AUTO(json_t) *copies = json_object();
    json_int_t live = 0;
    TR_CHECKPOINT_EACH (key, committed, TR_MY_TABLE_KEY) {
        TR_AUTO(json_t) *record = NULL;
        TR_AUTO(tr_copy_progress) progress = {0};
        TR_AUTO(char) *progress_key = tr_format(TR_MY_PROGRESS_KEY "%s", key + strlen(TR_MY_TABLE_KEY));
        TR_TRY(tr_checkpoint_read_json(committed, key, TR_MY_RECORD_VERSION, &record, error));
        TR_TRY(tr_copy_progress_read(committed, progress_key, &progress, error));
        TR_AUTO(char) *name = tr_format("%s.%s", tr_string_in(record, "database"), tr_string_in(record, "name"));
        if (tr_flag_in(record, "captured") &&
            json_object_set_new(copies, name, tr_copy_progress_describe(&progress)) < 0)
            live++;
    }
    json_object_set_new(facts, "live_tables", json_integer(live));
    if (json_object_size(copies))
        json_object_set(facts, "copies", copies);
    const char *snapshot = tr_checkpoint_get(committed, TR_CHECKPOINT_LOADING) ? "under way"
                           : tr_checkpoint_count(committed)                    ? "done"
                                                                               : "not begun";
    json_object_set_new(facts, "snapshot", json_string(snapshot));
    return 0;
}

static int status(tr_source *source, const tr_checkpoint *committed, json_t *facts, tr_error *error)
{
    TR_AUTO(tr_my_server) server = {0};
    TR_AUTO(tr_my_place) place = {0};
    TR_AUTO(tr_buffer) gtids = {0};
    int64_t lag;
    TR_TRY(tr_my_server_open(&server, &((mysql_source *)source)->settings, error));
    TR_TRY(tr_my_place_read(committed, &place, error));
    TR_TRY(add_tables(committed, facts, error));
    tr_my_gtids_print(&gtids, place.gtids.items, place.gtids.count);
    if (place.has_gtids)
        json_object_set_new(facts, "gtids", json_string(tr_buffer_string(&gtids)));
    if (!*place.file || !tr_same(place.server, server.identity))
        return 0;
    TR_TRY(tr_my_log_after(&server, tr_my_place_point(&place), &lag, error));
    json_object_set_new(facts, "position", json_sprintf("%s:%" PRIu64, place.file, place.offset));
    json_object_set_new(facts, "lag_bytes", json_integer(lag));
    return 0;
}

/* The source makes nothing at the server. That may take a moment to notice that a daemon has gone. */
static int drop(tr_source *source, TR_UNUSED const tr_checkpoint *committed, tr_error *error)
{
    const tr_my_settings *settings = &((mysql_source *)source)->settings;
    TR_AUTO(tr_my_server) server = {0};
    TR_AUTO(char) *won = NULL;
    TR_TRY(tr_my_server_open(&server, settings, error));
    TR_TRY(tr_my_value(&server.control, &won, error, "SELECT GET_LOCK('%s', 1)", settings->lock));
    return tr_same(won, "1") ? 0 : tr_fail(error, TR_CONFIG, "a daemon is running this pipeline; stop it first");
}

const tr_source_type tr_mysql_source = {
    .name = "mysql",
    .doc = "Copies tables from MySQL 8.0 or MariaDB 10.6 or later, and follows their changes in the binary log.",
    .options = tr_my_source_options,
    .config_size = sizeof(tr_my_source_config),
    .create = create,
    .inspect = inspect,
    .acquire = acquire,
    .run = run,
    .shadow = shadow,
    .keep_alive = keep_alive,
    .release = release,
    .status = status,
    .drop = drop,
    .close = close_source,
};
