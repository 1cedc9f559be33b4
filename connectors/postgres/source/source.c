/* The PostgreSQL source: a copy of each table, then logical replication through pgoutput. session.h has the rules. */
#include <inttypes.h>

#include "connectors/postgres/source/admin.h"
#include "connectors/postgres/source/inspect.h"
#include "connectors/postgres/source/metrics.h"
#include "connectors/postgres/source/session.h"
#include "connectors/postgres/upstream.h"
#include "core/base/log.h"

extern const tr_source_type tr_postgres_source;

typedef struct {
    tr_source base;
    const tr_host *host;
    tr_pg_settings settings;
    /* As `inspect` left them, until a session takes them over. */
    tr_pg_catalog surveyed;
    tr_pg surveying;
    tr_pg_session session;
    tr_pg_upstream upstream;
    /* The backend that had the lock for this process. After a silent connection it may live on, and still have it. */
    char *earlier_pid, *earlier_start;
    uint64_t target; /* of until_caught_up, which a new session does not move */
    int64_t wal_held;
    char home[TR_HOME_SIZE];
    bool has_no_slot; /* the position has none, so one of that name is not the pipeline's */
} postgres_source;

static void close_source(tr_source *source)
{
    postgres_source *self = (postgres_source *)source;
    tr_pg_catalog_clear(&self->surveyed);
    tr_pg_close(&self->surveying);
    tr_pg_settings_clear(&self->settings);
    free(self->earlier_pid);
    free(self->earlier_start);
    free(self);
}

static tr_source *create(const void *config, const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    const tr_pg_source_config *given = config;
    postgres_source *self = tr_alloc(sizeof *self);
    if (tr_pg_settings_read(&self->settings, given, block, host, diagnostics) < 0) {
        close_source(&self->base);
        return NULL;
    }
    self->base = (tr_source){.type = &tr_postgres_source,
                             .can_snapshot = true,
                             .skips_snapshot =
                                 self->settings.startup != TR_STARTUP_INITIAL && tr_pg_settings_stream(&self->settings),
                             .first_retries = (int)given->retries,
                             .metadata = self->settings.metadata};
    if (self->settings.message_prefixes.count)
        self->base.transient_table = tr_pg_messages_table(&self->settings, &self->settings.arena)->full_name;
    self->host = host;
    self->wal_held = -1;
    return &self->base;
}

static int connect_to(const postgres_source *self, tr_pg *pg, tr_error *error)
{
    return tr_pg_settings_connect(&self->settings, pg, TR_PG_NORMAL, self->host->stop_fd, error);
}

static int inspect(tr_source *source, bool offline, tr_survey *survey, tr_diagnostics *diagnostics, tr_error *error)
{
    postgres_source *self = (postgres_source *)source;
    TR_AUTO(tr_pg) pg = {0};
    if (offline)
        return 0;
    TR_TRY(connect_to(self, &pg, error));
    TR_TRY(tr_pg_home(&pg, self->home, sizeof self->home, error));
    self->surveyed.settings = &self->settings;
    tr_pg_catalog_clear(&self->surveyed);
    int status = tr_pg_survey(&self->surveyed, &pg, survey, diagnostics, error);
    if (status < 0)
        tr_pg_catalog_clear(&self->surveyed);
    tr_pg_close(&self->surveying);
    if (status == 0) {
        self->surveying = pg;
        pg = (tr_pg){0};
    }
    return status;
}

static bool reads(const tr_source *source, const char *home, const tr_table *table)
{
    const postgres_source *self = (const postgres_source *)source;
    return *home && tr_same(home, self->home) &&
           tr_pg_settings_select(&self->settings, table->schema ? table->schema : "public", table->name);
}

static int recall(tr_source *source, const tr_checkpoint *committed, tr_recall_visitor *visit, void *context,
                  tr_error *error)
{
    return tr_pg_recall(&((postgres_source *)source)->settings, committed, visit, context, error);
}

/* The server ends this connection, and so frees the lock, if the daemon dies in a query or is not heard from. */
static int open_session(postgres_source *self, tr_error *error)
{
    self->session = (tr_pg_session){&self->settings,
                                    self->host,
                                    .control = self->surveying,
                                    .catalog = self->surveyed,
                                    .feedback = {self->settings.slot, .wal_held = -1},
                                    .target = {self->host->until_caught_up}};
    self->surveyed = (tr_pg_catalog){0};
    self->surveying = (tr_pg){0};
    self->session.catalog.settings = &self->settings;
    self->session.catalog.without_inserts = false;
    tr_pg *control = &self->session.control;
    TR_AUTO(PGresult) *server = NULL;
    if (!control->raw)
        TR_TRY(connect_to(self, control, error));
    TR_TRY(tr_pg_query(
        control,
        "SELECT pid, backend_start, pg_is_in_recovery(), (SELECT pg_terminate_backend(pid)"
        "  FROM pg_stat_activity WHERE pid = $1 AND backend_start = $2),"
        " has_function_privilege('lo_create(oid)', 'EXECUTE') AND has_function_privilege('lo_unlink(oid)', 'EXECUTE'),"
        " set_config('synchronous_commit', 'local', false), set_config('default_transaction_read_only', 'off', false)"
        " FROM pg_stat_activity WHERE pid = pg_backend_pid()",
        TR_PG_PARAMETERS(self->earlier_pid, self->earlier_start), &server, error));
    if (tr_pg_bool(server, 0, 2) && tr_pg_settings_stream(&self->settings))
        return tr_fail(error, TR_RETRY, "the source is a standby");
    self->session.checks_text = tr_pg_holds_any_bytes(control);
    self->session.can_flush = tr_pg_bool(server, 0, 4);
    tr_pg_set_text(&self->earlier_pid, tr_pg_text(server, 0, 0));
    tr_pg_set_text(&self->earlier_start, tr_pg_text(server, 0, 1));
    return 0;
}

static int acquire(tr_source *source, tr_claim *claim, tr_error *error)
{
    enum { SHORT_PAUSE_MS = 20, LONG_PAUSE_MS = 250, PAUSES_OF_GRACE = 15 };
    postgres_source *self = (postgres_source *)source;
    tr_pg_session *session = &self->session;
    const char *slot = self->settings.slot;
    const tr_pg_settings *settings = &self->settings;
    self->upstream = (tr_pg_upstream){
        &settings->connection, settings->database, slot, {settings->publication, settings->insert_publication}};
    *claim = (tr_claim){.source_type = "postgres",
                        .source_detail = tr_pg_settings_stream(settings) ? &self->upstream : NULL};
    TR_TRY(open_session(self, error));
    /* While the sink is down the stream never starts, and the slot holds more at each attempt. */
    int64_t held = 0;
    if (tr_pg_settings_stream(&self->settings))
        TR_TRY(tr_pg_wal_held(&session->control, slot, &held, error));
    tr_metric_set(tr_metric_get(&tr_pg_wal_held_metric, slot), TR_MAX(held, 0));
    for (int64_t pauses = 0, holder;; pauses++) {
        int won = tr_pg_try_lock(&session->control, slot, &holder, error);
        TR_TRY(won);
        source->standby = !won;
        if (won)
            return 0;
        if (pauses == PAUSES_OF_GRACE)
            tr_log(TR_LOG_INFO, "waiting as a standby: another daemon has the slot %s (server process %" PRId64 ")",
                   slot, holder);
        if (tr_readable(self->host->stop_fd, pauses < PAUSES_OF_GRACE ? SHORT_PAUSE_MS : LONG_PAUSE_MS))
            return tr_fail(error, TR_STOPPED, "stopped");
    }
}

static int run_snapshot(tr_pg_session *session, tr_error *error)
{
    if (session->slot.exists)
        return tr_fail_at(
            error, tr_node_place(session->settings->block, "scan.startup.mode"),
            "this pipeline has the slot %s, which a snapshot would leave to hold WAL; run `tailrace drop` "
            "first",
            session->slot.name);
    TR_TRY(tr_pg_begin_tables(session, false, error));
    TR_TRY(tr_pg_copy_tables(session, error));
    TR_TRY(tr_pg_reconcile(session, error));
    return tr_pg_sync(session, error);
}

static int run(tr_source *source, const tr_checkpoint *committed, tr_feed *feed, tr_error *error)
{
    postgres_source *self = (postgres_source *)source;
    tr_pg_session *session = &self->session;
    tr_pg_begin_copying(session, feed);
    session->sent.at_ms = tr_monotonic_ms();
    TR_TRY(tr_pg_read_slot_record(committed, &session->slot, error));
    TR_TRY(tr_pg_read_place(committed, &session->cursor.place, error));
    session->sent.place = session->cursor.place;
    uint64_t newest = session->cursor.place.lsn;
    TR_TRY(tr_pg_load_tables(session, committed, &newest, error));
    TR_TRY(tr_pg_run(&session->control, error, "SET idle_session_timeout = %" PRId64,
                     tr_pg_settings_lease_ms(&self->settings)));
    if (!tr_pg_settings_stream(&self->settings))
        return run_snapshot(session, error);

    int is_new = tr_pg_open_slot(session, newest, error);
    TR_TRY(is_new);
    if (is_new)
        TR_MAP_EACH (each, &session->tables) {
            tr_pg_report_gap(session, each->value, TR_GAP_MISSED, "its changes before the slot are unknown");
            tr_pg_suspend(session, each->value, NULL);
        }
    TR_TRY(tr_pg_begin_tables(session, is_new && self->settings.startup != TR_STARTUP_INITIAL, error));
    TR_TRY(tr_pg_declare_messages(session, error));
    /* Before the catalog is reviewed, so that it shows all the DDL up to the target. */
    if (self->host->until_caught_up && !self->target)
        TR_TRY(tr_pg_settle(session, &self->target, error));
    session->target.lsn = TR_MAX(self->target, newest);
    TR_TRY(tr_pg_copy_tables(session, error));
    TR_TRY(tr_pg_send(session, error));
    TR_TRY(tr_pg_start_stream(session, error));
    TR_TRY(tr_pg_follow(session, error));
    TR_TRY(tr_pg_sync(session, error));
    return tr_pg_check_none_left_out(session, error);
}

static int shadow(tr_source *source, tr_feed *feed, tr_meeting *meeting, tr_error *error)
{
    postgres_source *self = (postgres_source *)source;
    TR_TRY(open_session(self, error));
    tr_pg_begin_copying(&self->session, feed);
    return tr_pg_shadow(&self->session, meeting, error);
}

static int keep_alive(tr_source *source, TR_UNUSED tr_feed *feed, tr_error *error)
{
    return tr_pg_keep_alive(&((postgres_source *)source)->session, error);
}

static void release(tr_source *source, uint64_t durable)
{
    postgres_source *self = (postgres_source *)source;
    tr_pg_session *session = &self->session;
    tr_pg_end_copying(session);
    if (session->feedback.streaming)
        tr_pg_end_stream(session, durable);
    tr_pg_close(&session->stream);
    tr_pg_close(&session->control);
    if (session->feedback.confirmed && session->feedback.wal_held >= 0)
        self->wal_held = session->feedback.wal_held;
    if (session->feed)
        self->has_no_slot = !session->slot.exists;
    tr_pg_free_relations(session);
    tr_pg_free_tables(session);
    tr_pg_catalog_clear(&session->catalog);
    free(session->cursor.unseen.items);
    free(session->lookups.list.items);
    *session = (tr_pg_session){0};
}

static void farewell(tr_source *source, tr_buffer *out)
{
    postgres_source *self = (postgres_source *)source;
    TR_AUTO(tr_pg) pg = {0};
    tr_error ignored;
    if (self->has_no_slot)
        return;
    /* A server that cannot be reached leaves the last measurement. */
    if (tr_pg_settings_stream(&self->settings) && connect_to(self, &pg, &ignored) == 0)
        tr_pg_wal_held(&pg, self->settings.slot, &self->wal_held, &ignored);
    if (self->wal_held >= 0)
        tr_buffer_printf(out,
                         "the slot %s holds %.1f MiB of WAL at the source, and more with each write there, until the "
                         "pipeline runs again or `tailrace drop` removes it",
                         self->settings.slot, (double)self->wal_held / (1 << 20));
}

int tr_pg_source_connect(tr_source *source, tr_pg *pg, tr_error *error)
{
    return connect_to((postgres_source *)source, pg, error);
}

static int status(tr_source *source, const tr_checkpoint *committed, json_t *facts, tr_error *error)
{
    postgres_source *self = (postgres_source *)source;
    TR_AUTO(tr_pg) pg = {0};
    TR_TRY(connect_to(self, &pg, error));
    return tr_pg_status(&self->settings, &pg, committed, facts, error);
}

static int drop(tr_source *source, const tr_checkpoint *committed, tr_error *error)
{
    postgres_source *self = (postgres_source *)source;
    TR_AUTO(tr_pg) pg = {0};
    TR_TRY(connect_to(self, &pg, error));
    return tr_pg_drop(&self->settings, &pg, committed, error);
}

const tr_source_type tr_postgres_source = {
    .name = "postgres",
    .doc = "Copies tables from PostgreSQL 14 or later, then follows their changes through logical replication.",
    .options = tr_pg_source_options,
    .config_size = sizeof(tr_pg_source_config),
    .create = create,
    .inspect = inspect,
    .reads = reads,
    .recall = recall,
    .acquire = acquire,
    .run = run,
    .shadow = shadow,
    .keep_alive = keep_alive,
    .release = release,
    .farewell = farewell,
    .status = status,
    .drop = drop,
    .close = close_source,
};
