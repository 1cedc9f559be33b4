#include "connectors/postgres/sink/sink.h"

extern const tr_sink_type tr_postgres_sink;

static const tr_option options[] = {
    TR_PG_OPTIONS(tr_pg_sink_config, server),
    TR_STRING(tr_pg_sink_config, database, "database", .required = true,
              .doc = "The database to write to. Schemas, tables and types are created in it as needed."),
    TR_DURATION(
        tr_pg_sink_config, silence_ms, "connect.silence-timeout", .fallback = "30s",
        .doc = "How long a connection may be silent, while the server is not at work on it, before it is made again."),
    {0},
};

/* Statements for rows are planned once, often while a table is still
 * small, and must stay good as it grows. */
static const char session_sql[] =
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;"
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

int tr_pg_sink_connect(const tr_pg_sink *self, tr_pg *pg, const char *setup, tr_error *error)
{
    const tr_pg_sink_config *config = self->config;
    /* The functions in the user's indexes, checks and triggers expect the usual search path. */
    TR_AUTO(char) *sql = tr_format("RESET search_path; %s", setup);
    if (tr_pg_connect_with(pg, &config->server, config->database, sql, self->database.host->stop_fd, error) < 0)
        return tr_wrap(error, "the sink");
    pg->timeout_ms = (int)TR_MIN(config->silence_ms, INT32_MAX);
    pg->waits_for_work = true;
    return 0;
}

static tr_sink *create(const void *config, const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    size_t problems = diagnostics->problems;
    tr_pg_check_config(&((const tr_pg_sink_config *)config)->server, block, diagnostics);
    if (diagnostics->problems > problems)
        return NULL;
    tr_pg_sink *self = tr_alloc(sizeof *self);
    self->database = (tr_database){.sink = {&tr_postgres_sink, .holds_rows = true}, &tr_pg_engine, host};
    self->config = config;
    return &self->database.sink;
}

static int open_session(tr_pg_sink *self, tr_error *error)
{
    TR_AUTO(char) *describing = tr_pg_describing_setup(), *setup = tr_format("%s; %s", session_sql, describing);
    return tr_pg_sink_connect(self, &self->wire.pg, setup, error);
}

static int claim(tr_sink *sink, const tr_claim *wanted, tr_checkpoint *committed, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    TR_TRY(open_session(self, error));
    self->upstream = tr_same(wanted->source_type, "postgres") ? wanted->source_detail : NULL;
    TR_TRY(tr_pg_claim(self, wanted, committed, error));
    return tr_pg_check_stages(self, error);
}

static int rehearse(tr_sink *sink, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    self->database.rehearsing = true;
    return open_session(self, error);
}

static int define(tr_sink *sink, const tr_table *table, TR_UNUSED bool altered, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    tr_pg_target *target;
    TR_TRY(tr_database_define(&self->database, table, error));
    TR_TRY(tr_pg_target_of(self, table, NULL, &target, error));
    if (tr_pg_is_linked(target) && !self->is_replica)
        sink->checks_references = true;
    return 0;
}

static int commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    return tr_pg_commit((tr_pg_sink *)sink, changes, true, error);
}

static int publish(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    return tr_pg_commit((tr_pg_sink *)sink, changes, false, error);
}

static void release(tr_sink *sink)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    if (self->database.rehearsing)
        tr_pg_drop_stand_ins(self);
    tr_pg_wire_close(&self->wire);
    tr_pg_close(&self->side);
    tr_pg_close(&self->merging);
    tr_map_free(&self->targets);
    tr_map_free(&self->staged);
    tr_map_free(&self->expected);
    tr_map_free(&self->compared);
    tr_map_free(&self->types_seen);
    tr_map_free(&self->types_lacking);
    tr_pg_window_free(&self->uncompared);
    tr_pg_window_free(&self->filling);
    for (size_t i = 0; i < TR_PG_MOST_FLIGHTS; i++)
        tr_pg_window_free(&self->flights[i].window);
    tr_pg_plan_free(&self->plan);
    tr_database_reset(&self->database);
    *self = (tr_pg_sink){.database = self->database, .config = self->config, .met_other_types = self->met_other_types};
}

static void close_sink(tr_sink *sink)
{
    release(sink);
    free(sink);
}

const tr_sink_type tr_postgres_sink = {
    .name = "postgres",
    .doc = "Keeps tables in a PostgreSQL database equal to the pipeline's, exactly once.",
    .options = options,
    .config_size = sizeof(tr_pg_sink_config),
    .create = create,
    .inspect = tr_pg_inspect,
    .claim = claim,
    .expect = tr_pg_expect,
    .define = define,
    .alter = tr_pg_alter,
    .write = tr_database_write,
    .remove_within = tr_pg_remove_within,
    .commit = commit,
    .commit_lazily = publish,
    .release = release,
    .peek = tr_pg_peek,
    .forget = tr_pg_forget,
    .rehearse = rehearse,
    .freeze = tr_pg_freeze,
    .compare = tr_pg_compare,
    .close = close_sink,
};
