#include "pipeline/runtime/session.h"

#include <sys/eventfd.h>

#include "core/base/log.h"
#include "core/base/number.h"
#include "core/base/scope.h"
#include "pipeline/control/pauses.h"
#include "pipeline/control/request.h"
#include "pipeline/output/dead_letter.h"
#include "pipeline/output/replay.h"
#include "pipeline/views/shares.h"

typedef struct {
    tr_session *session;
    pthread_t thread;
    size_t number;
    int result;
    tr_error error;
} stage;

static void *run_worker(void *argument)
{
    stage *worker = argument;
    pthread_setname_np(pthread_self(), "worker");
    tr_session_work(worker->session, worker->number);
    return NULL;
}

/* When the writer ends first, nothing that the others do can be committed any more. */
static void *run_writer(void *argument)
{
    stage *writer = argument;
    pthread_setname_np(pthread_self(), "writer");
    writer->result = tr_session_write(writer->session, &writer->error);
    writer->session->progress->in_views_since_ms = 0;
    if (writer->result < 0) {
        if (!tr_output_refused_edit(writer->session->output))
            tr_pauses_blame_named(writer->session->definition->pauses, &writer->session->records.flows, &writer->error);
        eventfd_write(writer->session->definition->source_host.stop_fd, 1);
    }
    tr_queue_abort(&writer->session->queue);
    return NULL;
}

static size_t count_workers(const tr_session *s)
{
    const tr_definition *definition = s->definition;
    bool computes = definition->rules.count || definition->views || definition->sink_tables ||
                    definition->sink_exclude || tr_labels_withhold_any(&s->records.labels);
    return computes ? (size_t)definition->settings.parallelism : 0;
}

static int run_stages(tr_session *s, size_t workers, const tr_checkpoint *committed, tr_error *error)
{
    size_t count = workers + 1, started = 0;
    stage *stages = tr_alloc(count * sizeof *stages), *writer = &stages[0];
    for (; started < count; started++) {
        stages[started] = (stage){.session = s, .number = started - 1};
        if (tr_thread_start(&stages[started].thread, started ? run_worker : run_writer, &stages[started]))
            break;
    }
    int result = started < count ? tr_fail(error, TR_RETRY, "cannot start %zu threads", count)
                                 : tr_session_read(s, committed, error);
    tr_queue_close(&s->queue);
    for (size_t i = 0; i < started; i++)
        pthread_join(stages[i].thread, NULL);
    /* The writer's failure concerns an earlier change than the reader's, or caused it. */
    if (writer->result < 0) {
        *error = writer->error;
        result = -1;
    }
    free(stages);
    return result;
}

/* Time at the sink does not count towards a stuck function. */
static int emit(void *session, const tr_change *changes, size_t count, tr_error *error)
{
    tr_session *s = session;
    bool timed = atomic_exchange(&s->progress->in_views_since_ms, 0);
    int result = tr_output_write(s->output, changes, NULL, count, error);
    s->progress->in_views_since_ms = timed ? tr_monotonic_ms() : 0;
    return result;
}

static bool refers_to_state(const tr_flows *flows)
{
    TR_MAP_EACH (entry, &flows->inputs) {
        const tr_input *input = entry->value;
        for (size_t i = 0; i < input->flows.count; i++)
            if (input->flows.items[i]->ledger || input->flows.items[i]->roster)
                return true;
        if (input->generation || input->letters || input->tables.count)
            return true;
    }
    TR_MAP_EACH (entry, &flows->sink_tables)
        if (((const tr_sink_table *)entry->value)->generation)
            return true;
    return false;
}

/* Opens the local state if the records refer to it, and says whether it is the one that they mean. */
static int open_state(tr_session *s, const tr_claim *claim, const tr_checkpoint *committed, bool *intact,
                      tr_error *error)
{
    const char *text = tr_checkpoint_get(committed, TR_LOCAL_STATE_KEY);
    int64_t token = 0;
    if (text && tr_int_parse(text, strlen(text), &token) != TR_PARSED)
        return tr_fail(error, TR_CONFIG, "%s in the sink's position was written by a newer tailrace; upgrade this one",
                       TR_LOCAL_STATE_KEY);
    s->state.host = &s->definition->source_host;
    s->state.budget = (size_t)s->definition->settings.view_memory_mib << 20;
    *intact = false;
    if (claim->shared || !refers_to_state(&s->records.flows))
        return 0;
    return tr_local_state_open(s->state.host, s->state.budget, token, &s->state.state, intact, error);
}

static int prune_memories(tr_session *s, bool intact, tr_input *input, tr_error *error)
{
    const tr_view_entry *entry = tr_views_find(s->definition->views, input->name->full_name);
    size_t kept = 0;
    for (size_t i = 0; i < input->tables.count; i++) {
        tr_view_table *table = input->tables.items[i];
        if (intact && entry && !entry->view.query && tr_view_ref(&entry->view, table->name))
            input->tables.items[kept++] = table;
        else if (intact)
            TR_TRY(tr_local_state_retire(s->state.state, &table->generation, error));
    }
    if (kept < input->tables.count)
        s->records.flows.unsaved = input->unsaved = true;
    input->tables.count = kept;
    return 0;
}

static void note_request(void *requested, TR_UNUSED const char *path, TR_UNUSED const char *table_name,
                         TR_UNUSED bool replaces)
{
    *(bool *)requested = true;
}

/* Without its ledger a flow can go on only from a snapshot, and the changes until then are lost. The user must ask. */
static int give_up_ledger(tr_session *s, tr_flow *flow, tr_error *error)
{
    const char *name = flow->input->name->full_name, *directory = s->state.host->state_directory;
    bool requested = false, can_replay = tr_definition_can_replay(s->definition, flow->input->name);
    tr_requests_each(directory, note_request, &requested);
    if (flow->streamed && tr_flow_is_attached(flow) && !flow->discards && !(requested && can_replay))
        return tr_fail(error, TR_CONFIG,
                       "write-mode %s of %s needs the state of the last run, which in %s is missing or not the sink's; "
                       "use that run's --state-dir, and stop any other daemon; if the state is lost, %s",
                       tr_keeping_names[flow->target->keeping], name, directory,
                       can_replay ? "`tailrace resnapshot` goes on from a new copy, without the changes until then"
                                  : "route the table to a new sink table");
    flow->ledger = 0;
    tr_flow_touch(&s->records.flows, flow);
    if (tr_flow_move(&s->records.flows, flow, TR_ON_INVALIDATED, TR_CAUSE_UNUSABLE, "its local state was lost"))
        tr_log(TR_LOG_WARNING, "%s will be copied again: its local state was lost", name);
    return 0;
}

static int prune_rosters(tr_session *s, bool intact, const tr_input *input, tr_error *error)
{
    for (size_t i = 0; i < input->flows.count; i++) {
        tr_flow *flow = input->flows.items[i];
        if (!flow->roster || (intact && flow->state != TR_FLOW_DETACHED))
            continue;
        TR_TRY(intact ? tr_local_state_retire(s->state.state, &flow->roster, error) : 0);
        flow->roster = 0;
        tr_flow_touch(&s->records.flows, flow);
    }
    return 0;
}

/* Lets go of the local state that is lost, or that the file no longer needs. */
static int prune_state(tr_session *s, bool intact, const tr_checkpoint *committed, tr_error *error)
{
    tr_flows *flows = &s->records.flows;
    TR_MAP_EACH (entry, &flows->inputs) {
        tr_input *input = entry->value;
        for (size_t i = 0; !intact && i < input->flows.count; i++)
            if (input->flows.items[i]->ledger)
                TR_TRY(give_up_ledger(s, input->flows.items[i], error));
        if (!intact && input->letters) {
            input->letters = 0;
            flows->unsaved = input->letters_unsaved = input->lacks_letters = true;
        }
        TR_TRY(prune_memories(s, intact, input, error));
        TR_TRY(prune_rosters(s, intact, input, error));
        if (!input->generation || (intact && tr_views_find(s->definition->views, entry->key)))
            continue;
        if (intact)
            TR_TRY(tr_local_state_retire(s->state.state, &input->generation, error));
        input->generation = input->state_bytes = 0;
        flows->unsaved = input->unsaved = true;
    }
    TR_MAP_EACH (entry, &flows->sink_tables) {
        tr_sink_table *target = entry->value;
        if (intact || !target->generation)
            continue;
        tr_log(TR_LOG_WARNING, "the key index of %s, in %s, is missing or not the sink's", entry->key,
               s->state.host->state_directory);
        for (size_t i = 0; i < target->flows.count; i++) {
            target->flows.items[i]->claimant = 0;
            tr_flow_touch(flows, target->flows.items[i]);
        }
        target->generation = 0;
        flows->unsaved = target->unsaved = true;
    }
    if (!refers_to_state(flows) && tr_checkpoint_get(committed, TR_LOCAL_STATE_KEY)) {
        tr_local_state_close(TR_TAKE(s->state.state));
        tr_local_state_note_unused();
        tr_checkpoint_set(&s->pending, TR_LOCAL_STATE_KEY, NULL);
    }
    return 0;
}

/* Orders a copy for each flow into a table that the sink says lacks rows. */
static int refill(tr_session *s, tr_error *error)
{
    tr_pairs lacking = s->definition->sink->lacking;
    for (size_t i = 0; i < lacking.count; i++) {
        const tr_sink_table *target = tr_map_get(&s->records.flows.sink_tables, lacking.items[i].key);
        for (size_t j = 0; target && j < target->flows.count; j++) {
            tr_flow *flow = target->flows.items[j];
            const char *name = flow->input->name->full_name, *reason = lacking.items[i].value;
            if (!tr_flow_is_attached(flow) || !flow->written)
                continue;
            if (!s->definition->source->can_snapshot)
                return tr_fail(error, TR_CONFIG,
                               "%s needs a new copy (%s), which this source cannot make; run `tailrace drop` and start "
                               "again",
                               name, reason);
            tr_log(TR_LOG_WARNING, "%s will be copied again: %s", name, reason);
            tr_flow_move(&s->records.flows, flow, TR_ON_INVALIDATED, TR_CAUSE_REQUESTED, reason);
        }
    }
    return 0;
}

/* The check at the start has reported all that does not depend on the records. */
static int reconcile(tr_session *s, const tr_claim *claim, const tr_checkpoint *committed, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    bool intact;
    TR_TRY(tr_stored_load(s->definition, committed, &s->records, error));
    TR_TRY(open_state(s, claim, committed, &intact, error));
    TR_TRY(tr_views_choose_rewinding(s->definition, &s->checked->survey, &s->records.flows, claim, intact, &s->rewinds,
                                     error));
    TR_TRY(refill(s, error));
    tr_reconcile(s->definition, &s->checked->survey, !intact && !s->rewinds, &s->records, &s->outline, &diagnostics);
    /* The session plans each table when the source declares it, and needs only the shapes of merged tables. */
    tr_outline_drop_plans(&s->outline);
    for (size_t i = 0; i < diagnostics.list.count; i++)
        if (diagnostics.list.items[i].severity == TR_PROBLEM)
            return tr_fail(error, TR_CONFIG, "%s", diagnostics.list.items[i].text);
    TR_MAP_EACH (entry, &s->records.flows.inputs) {
        const tr_flow *pending = tr_input_find(entry->value, TR_FLOW_PENDING, TR_CAUSE_EDITED);
        if (pending && pending->unsaved)
            tr_log(TR_LOG_INFO, "%s will be copied again: %s", entry->key, pending->reason);
    }
    return prune_state(s, intact, committed, error);
}

/* The sink has not caught up with a table that is held back or paused. */
static int report_held(const tr_flows *flows, tr_error *error)
{
    TR_MAP_EACH (entry, &flows->inputs) {
        const tr_flow *held = tr_input_find(entry->value, TR_FLOW_FAILED, TR_CAUSE_HELD);
        if (held)
            return tr_fail(error, TR_CONFIG, TR_HELD_BACK, entry->key, held->reason);
    }
    TR_MAP_EACH (entry, &flows->inputs) {
        const tr_flow *paused = tr_input_find(entry->value, TR_FLOW_FAILED, TR_CAUSE_PAUSED);
        if (paused)
            return tr_fail(error, TR_DATA, TR_PAUSED, entry->key, paused->reason);
    }
    return 0;
}

static int begin_replay(tr_session *s, tr_error *error)
{
    const tr_definition *d = s->definition;
    if (!(s->replays = tr_replay_is_requested(d->source_host.state_directory)))
        return 0;
    tr_replay_begin(d, &s->records.flows);
    TR_MAP_EACH (entry, &s->records.flows.inputs) {
        tr_table *table;
        if (!((const tr_input *)entry->value)->replay_due || d->source->can_snapshot)
            continue;
        TR_TRY(tr_replay_table(s->state.state, entry->value, &s->arena, &table, error));
        TR_PUSH(s->to_replay, table);
    }
    return 0;
}

static int claim_and_run(tr_session *s, tr_error *error)
{
    const tr_definition *d = s->definition;
    tr_claim claim = {.source_type = d->source->type->name};
    TR_AUTO(tr_checkpoint) committed = {0};
    s->progress->phase = TR_PHASE_WAITING;
    int acquired = d->source->type->acquire ? d->source->type->acquire(d->source, &claim, error) : 0;
    d->source->standby = false;
    TR_TRY(acquired);
    claim.can_snapshot = d->source->can_snapshot;
    TR_TRY(d->sink->type->claim(d->sink, &claim, &committed, error));
    s->claimed = true;
    s->began_ms = tr_monotonic_ms();
    s->shared = claim.shared;
    TR_TRY(reconcile(s, &claim, &committed, error));
    /* The source keeps the checkpoint for the whole session, and with many tables most of it is the pipeline's. */
    TR_CHECKPOINT_EACH (key, &committed, "pipeline:")
        tr_checkpoint_set(&committed, key, NULL);
    TR_TRY(begin_replay(s, error));

    /* Only the labels show that a file with no rules has columns to leave out. */
    size_t workers = count_workers(s);
    s->queue.has_workers = workers > 0;
    s->output = tr_output_open(&(tr_output_setup){d, &s->records.flows, &claim, &s->state});
    TR_TRY(tr_output_begin(s->output, error));
    if (d->views)
        TR_TRY(tr_views_open(&(tr_views_setup){d, &s->records.flows, &s->state, workers, emit, s, &s->records.labels,
                                               &s->checked->survey, s->rewinds},
                             &claim, &s->views, error));
    s->progress->running_ms = tr_monotonic_ms();
    s->progress->phase = TR_PHASE_RUNNING;
    int result = run_stages(s, workers, &committed, error);
    s->refused_edit = result < 0 && error->kind != TR_RETRY && tr_output_refused_edit(s->output);
    return result < 0 ? -1 : report_held(&s->records.flows, error);
}

int tr_session_run(tr_session *s, tr_error *error)
{
    const tr_definition *d = s->definition;
    tr_queue_init(&s->queue, count_workers(s));
    int result = claim_and_run(s, error);

    d->sink->type->release(d->sink);
    if (s->views)
        tr_views_close(s->views);
    tr_local_state_close(s->state.state);
    if (d->dead_letters)
        tr_dead_letters_reset(d->dead_letters);
    /* The source is released last, since a standby takes over at that moment, and must be able to say goodbye. */
    eventfd_t unused;
    eventfd_read(d->source_host.stop_fd, &unused);
    if (d->source->type->release)
        d->source->type->release(d->source, tr_queue_durable_mark(&s->queue));

    if (s->output)
        tr_output_close(s->output);
    TR_MAP_EACH (entry, &s->plans)
        tr_plan_free(entry->value);
    tr_map_free(&s->plans);
    free(s->to_replay.items);
    tr_map_free(&s->renamed_early);
    tr_outline_clear(&s->outline);
    tr_stored_clear(&s->records);
    tr_checkpoint_clear(&s->pending);
    tr_queue_destroy(&s->queue);
    tr_arena_free(&s->arena);
    if (result < 0 && tr_pauses_settle(d->pauses, error, s->committed))
        return tr_fail(error, TR_RESTART, "going on with the other tables");
    return result;
}
