#include "pipeline/views/graphs.h"

#include <inttypes.h>

#include "core/base/log.h"
#include "pipeline/control/reconcile.h"
#include "transform/operators/dataflow/dataflow.h"
#include "transform/operators/rows/reject.h"

/* A table that is swapped for another of its name is gone for a moment. */
enum { GONE_FOR_GOOD_MS = 3000, PROGRESS_EVERY_MS = 5000, PENDING_BYTES = 1 << 20 };

typedef struct {
    tr_view_table *record;
    tr_memory memory;
    tr_change_list pending; /* true changes that the graph has yet to get */
    bool declared;          /* in this session */
    bool passes_over;       /* the snapshot that is under way */
    int64_t gone_since_ms;
} remembered;

struct tr_graph_run {
    tr_views_run *run;
    tr_view_run *owner;
    const tr_view *view;
    const tr_table **declared; /* the reader's: for each of view->tables, its last version, or NULL */

    tr_input *input;
    TR_LIST(remembered *) tables;
    TR_LIST(tr_graph *) graphs; /* the output knows their tables until the session ends; the last is the present one */
    tr_dataflow *dataflow;      /* open only while that one is bound to the memories' tables */
    tr_arena scratch;           /* for the pending changes */
    const tr_change *latest;
    bool has_warned;

    /* While it builds. */
    tr_change_receiver *receive;
    void *receiver;
    int64_t rows_read, reported_ms;
};

static const tr_definition *definition_of(const tr_graph_run *self)
{
    return self->run->setup.definition;
}

static bool is_append_only(const tr_graph_run *self, const tr_table *table)
{
    return self->view->append_only || table->append_only;
}

static void set_state(tr_graph_run *self, remembered *table, tr_flow_state state)
{
    if (table->record->state != state)
        tr_views_note_change(self->run, self->owner);
    table->record->state = state;
}

/* How a table starts whose memory is empty. */
static tr_flow_state first_state(const tr_graph_run *self, const char *name)
{
    return tr_view_copies_table(definition_of(self), self->owner->entry, name) ? TR_FLOW_PENDING : TR_FLOW_LIVE;
}

static void close_dataflow(tr_graph_run *self)
{
    tr_dataflow_close(TR_TAKE(self->dataflow));
}

/* From now on only the memories follow the source. */
static int drop_graph(tr_graph_run *self, tr_error *error)
{
    close_dataflow(self);
    for (size_t i = 0; i < self->tables.count; i++)
        self->tables.items[i]->pending.count = 0;
    if (!self->input->generation)
        return 0;
    tr_views_note_change(self->run, self->owner);
    TR_TRY(tr_local_state_retire(self->run->setup.state->state, &self->input->generation, error));
    return 0;
}

static int open_memory(tr_graph_run *self, remembered *table, tr_error *error)
{
    TR_TRY(tr_memory_open(&table->memory, tr_local_state_keys(self->run->setup.state->state), table->record->generation,
                          self->view->name, error));
    table->memory.may_miss_rows = self->owner->entry->starts_empty;
    table->memory.source_reads_back = definition_of(self)->source->can_snapshot;
    return 0;
}

static int adopt(tr_graph_run *self, remembered *table, const tr_table *version, tr_error *error);

static int empty_memory(tr_graph_run *self, remembered *table, const tr_table *version, tr_error *error)
{
    TR_TRY(drop_graph(self, error));
    tr_views_note_change(self->run, self->owner);
    TR_TRY(tr_local_state_renew(self->run->setup.state->state, &table->record->generation, error));
    TR_TRY(open_memory(self, table, error));
    return version ? adopt(self, table, version, error) : 0;
}

static int adopt(tr_graph_run *self, remembered *table, const tr_table *version, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    bool *wanted = TR_NEW(&arena, bool, version->column_count), as_bag = is_append_only(self, version);
    tr_view_mentions(self->view, version, wanted);
    if (tr_memory_serves(&table->memory, version, wanted, as_bag, false) ||
        first_state(self, version->full_name) == TR_FLOW_LIVE)
        return tr_memory_adopt(&table->memory, version, wanted, as_bag, error);
    tr_log(TR_LOG_INFO, "%s will be copied again: view %s needs more of it than it has kept", version->full_name,
           self->view->name);
    set_state(self, table, TR_FLOW_PENDING);
    return empty_memory(self, table, version, error);
}

static remembered *find_table(const tr_graph_run *self, const char *name)
{
    for (size_t i = 0; i < self->tables.count; i++)
        if (strcmp(self->tables.items[i]->record->name, name) == 0)
            return self->tables.items[i];
    return NULL;
}

static remembered *add_table(tr_graph_run *self, tr_view_table *record)
{
    remembered *table = tr_alloc(sizeof *table);
    table->record = record;
    TR_PUSH(self->tables, table);
    return table;
}

static int need_table(tr_graph_run *self, const char *name, remembered **table, tr_error *error)
{
    if ((*table = find_table(self, name)))
        return 0;
    *table = add_table(self, tr_input_add_table(self->run->setup.flows, self->input, name, first_state(self, name)));
    return empty_memory(self, *table, NULL, error);
}

/* Gives a table that the source has not declared the labels that it would get. NULL if it cannot be read. */
static const tr_table *labelled(const tr_graph_run *self, const tr_table *table)
{
    TR_AUTO(tr_diagnostics) said_when_declared = {0};
    const tr_table *copy = tr_table_copy(&self->run->arena, table);
    TR_AUTO(tr_plan) *plan =
        tr_plan_make(definition_of(self), self->run->setup.labels, copy, copy, &said_when_declared);
    return plan && !plan->result.held ? copy : NULL;
}

static int empty_memories(tr_graph_run *self, tr_error *error)
{
    for (size_t i = 0; i < self->tables.count; i++) {
        remembered *table = self->tables.items[i];
        set_state(self, table, first_state(self, table->record->name));
        TR_TRY(empty_memory(self, table, table->memory.table, error));
    }
    self->input->layout = "not built";
    return 0;
}

static int open_tables(tr_graph_run *self, tr_error *error)
{
    const tr_survey *survey = self->run->setup.survey;
    for (size_t i = 0; i < self->input->tables.count; i++) {
        remembered *table = add_table(self, self->input->tables.items[i]);
        TR_TRY(open_memory(self, table, error));
        const tr_table *stored = table->memory.table ? labelled(self, table->memory.table) : NULL;
        table->memory.table = stored ? table->memory.table : NULL;
        TR_TRY(stored ? adopt(self, table, stored, error) : 0);
    }
    if (tr_input_find(self->input, TR_FLOW_PENDING, TR_CAUSE_EMPTIED) && !*self->input->layout)
        TR_TRY(empty_memories(self, error));
    /* A source of messages declares a table only with its first row, and the view is right without any. */
    for (size_t i = 0; i < survey->tables.count; i++) {
        const tr_table *listed = survey->tables.items[i];
        if (!tr_view_ref(self->view, listed->full_name) || !listed->column_count || listed->selection == TR_EXCLUDED ||
            !(listed = labelled(self, listed)))
            continue;
        remembered *table;
        for (uint32_t k = 0; k < self->view->tables.count; k++)
            if (tr_table_ref_matches(self->view->tables.items[k], listed->full_name))
                self->declared[k] = listed;
        if (tr_definition_can_replay(definition_of(self), listed))
            continue;
        TR_TRY(need_table(self, listed->full_name, &table, error));
        TR_TRY(table->memory.versions.count ? 0 : adopt(self, table, listed, error));
    }
    return 0;
}

int tr_graph_run_open(tr_views_run *run, tr_view_run *view, tr_error *error)
{
    tr_graph_run *self = view->graph = tr_alloc(sizeof *self);
    *self = (tr_graph_run){run, view, &view->entry->view,
                           TR_NEW(&run->arena, const tr_table *, view->entry->view.tables.count), view->input};
    /* The state of an earlier query. */
    if (!*self->input->layout)
        TR_TRY(drop_graph(self, error));
    return open_tables(self, error);
}

int tr_graph_run_declare(tr_graph_run *self, const tr_table *table, tr_error *error)
{
    const tr_view *view = self->view;
    TR_AUTO(tr_arena) arena = {0};
    const tr_table **tables = TR_NEW(&arena, const tr_table *, view->tables.count);
    bool whole = true, differs = false;
    for (uint32_t i = 0; i < view->tables.count; i++) {
        const tr_table_ref *ref = view->tables.items[i];
        const tr_table *known = self->declared[i];
        bool named = tr_table_ref_matches(ref, table->full_name);
        if (named && known && strcmp(known->full_name, table->full_name) != 0)
            return tr_fail_at(error, ref->place, TR_VIEW_TABLE_AMBIGUOUS, ref->text, known->full_name,
                              table->full_name);
        differs |= named && !(known && tr_table_equal(known, table));
        whole &= (tables[i] = named ? table : known) != NULL;
    }
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    TR_AUTO(tr_bound_view) bound = {0};
    if (whole && differs &&
        !tr_views_bind(self->owner->entry, definition_of(self)->source, tables, &bound, &diagnostics))
        return tr_views_fail_with(&diagnostics, error);
    memcpy((void *)self->declared, (const void *)tables, view->tables.count * sizeof *tables);
    return 0;
}

/* Gives NULL if a table is not known yet, and then says which. */
static const tr_table **present_tables(tr_graph_run *self, const tr_table_ref **missing)
{
    const tr_table **tables = TR_NEW(&self->scratch, const tr_table *, self->view->tables.count);
    for (uint32_t i = 0; i < self->view->tables.count; i++) {
        *missing = self->view->tables.items[i];
        for (size_t k = 0; k < self->tables.count; k++)
            if (tr_table_ref_matches(*missing, self->tables.items[k]->record->name))
                tables[i] = self->tables.items[k]->memory.table;
        if (!tables[i])
            return NULL;
    }
    return tables;
}

static bool is_current(const tr_graph_run *self)
{
    for (size_t i = 0; i < self->tables.count; i++)
        if (self->tables.items[i]->record->state != TR_FLOW_LIVE)
            return false;
    return true;
}

static bool can_replay(const tr_graph_run *self)
{
    for (size_t i = 0; i < self->tables.count; i++)
        if (self->tables.items[i]->memory.forgetful)
            return false;
    return true;
}

/* Returns 0, and binds nothing, if the tables are not all known, or if a copy will bring versions that fit. */
static int bind_graph(tr_graph_run *self, tr_error *error)
{
    const tr_table_ref *missing;
    const tr_table **tables = present_tables(self, &missing);
    if (!tables && !self->has_warned && !definition_of(self)->source->can_snapshot)
        tr_log(TR_LOG_WARNING,
               "view %s waits for a row of %s, to learn its columns; the source's `schema` can declare them",
               self->view->name, missing->text);
    self->has_warned |= !tables;
    if (!tables)
        return 0;
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_graph *graph = tr_graph_bind(self->view, tables, &diagnostics);
    if (graph) {
        TR_PUSH(self->graphs, graph);
        return 1;
    }
    for (size_t i = 0; i < self->tables.count; i++)
        if (!self->tables.items[i]->declared)
            set_state(self, self->tables.items[i], first_state(self, self->tables.items[i]->record->name));
    return is_current(self) ? tr_views_fail_with(&diagnostics, error) : 0;
}

static const tr_graph *present_graph(const tr_graph_run *self)
{
    return self->graphs.items[self->graphs.count - 1];
}

static tr_dataflow_setup setup_of(const tr_graph_run *self)
{
    const tr_views_setup *setup = &self->run->setup;
    return (tr_dataflow_setup){tr_local_state_keys(setup->state->state), self->input->generation, self->run->host,
                               setup->emit, setup->context};
}

static int send_event(tr_graph_run *self, tr_op op, int flags, tr_error *error)
{
    tr_change cause = {.provenance = self->latest ? self->latest->provenance : NULL};
    if (op == TR_SCHEMA)
        cause.result = tr_views_result(self->run, self->owner, present_graph(self)->result);
    return tr_views_pass_on(self->run, self->owner, &cause, op, flags, error);
}

static void note_layout(tr_graph_run *self)
{
    if (strcmp(self->input->layout, present_graph(self)->layout) != 0)
        tr_views_note_change(self->run, self->owner);
    self->input->layout = present_graph(self)->layout;
}

/* Opens the graph that is built, or drops it if its state does not suit the tables as they are now. */
static int open_graph(tr_graph_run *self, tr_error *error)
{
    bool wanted = tr_input_find(self->input, TR_FLOW_PENDING, TR_CAUSE_NONE) ||
                  tr_input_find(self->input, TR_FLOW_LOADING, TR_CAUSE_NONE);
    if (wanted && can_replay(self))
        return drop_graph(self, error);
    if (self->dataflow || !self->input->generation)
        return 0;
    int bound = bind_graph(self, error);
    TR_TRY(bound);
    if (!bound || !tr_view_layout_fits(self->input->layout, present_graph(self)->layout)) {
        if (can_replay(self))
            return drop_graph(self, error);
        TR_TRY(tr_reconcile_layout(definition_of(self), self->run->setup.flows, self->owner->entry, "other", error));
        return empty_memories(self, error);
    }
    note_layout(self);
    TR_TRY(send_event(self, TR_SCHEMA, 0, error));
    tr_dataflow_setup setup = setup_of(self);
    TR_TRY(tr_dataflow_open(present_graph(self), &setup, &self->dataflow, error));
    return open_graph(self, error);
}

/* A build may take long and send nothing meanwhile. It shows that it is alive, and gives way to a stop. */
static int count_rows(void *context, const tr_change *changes, size_t count, tr_error *error)
{
    tr_graph_run *self = context;
    self->rows_read += (int64_t)count;
    if (tr_monotonic_ms() - self->reported_ms >= PROGRESS_EVERY_MS) {
        tr_log(TR_LOG_INFO, "view %s is being built: %" PRId64 " rows read", self->view->name, self->rows_read);
        self->reported_ms = tr_monotonic_ms();
    }
    if (tr_readable(definition_of(self)->sink_host.stop_fd, 0))
        return tr_fail(error, TR_STOPPED, "stopped");
    TR_TRY(self->run->setup.emit(self->run->setup.context, changes, 0, error));
    return self->receive(self->receiver, changes, count, error);
}

static int read_table(void *context, const tr_table *table, tr_change_receiver *receive, void *receiver,
                      tr_error *error)
{
    tr_graph_run *self = context;
    self->receive = receive;
    self->receiver = receiver;
    return tr_memory_replay(&find_table(self, table->full_name)->memory, count_rows, self, error);
}

static int build(tr_graph_run *self, tr_error *error)
{
    TR_TRY(open_graph(self, error));
    int bound = self->input->generation || !is_current(self) ? 0 : bind_graph(self, error);
    if (bound <= 0)
        return bound;
    TR_TRY(tr_local_state_renew(self->run->setup.state->state, &self->input->generation, error));
    tr_views_note_change(self->run, self->owner);
    note_layout(self);
    TR_TRY(send_event(self, TR_SCHEMA, TR_SCHEMA_SNAPSHOT_FOLLOWS, error));
    TR_TRY(send_event(self, TR_SNAPSHOT_BEGIN, 0, error));
    self->rows_read = 0;
    self->reported_ms = tr_monotonic_ms();
    tr_dataflow_setup setup = setup_of(self);
    TR_TRY(tr_dataflow_build(present_graph(self), &setup, read_table, self, &self->dataflow, error));
    TR_TRY(send_event(self, TR_SNAPSHOT_END, 0, error));
    /* Rows that only ever come, from a source that never sends them again, are needed only for this. */
    for (size_t i = 0; !definition_of(self)->source->can_snapshot && i < self->tables.count; i++) {
        tr_memory *memory = &self->tables.items[i]->memory;
        memory->forgetful = is_append_only(self, memory->table);
        TR_TRY(tr_memory_save(memory, error));
    }
    return send_event(self, TR_SNAPSHOT_PASSED, 0, error);
}

static void prepare_dataflow(tr_graph_run *self)
{
    tr_dataflow_follow(self->dataflow, self->latest);
    if (!is_current(self))
        tr_dataflow_hold(self->dataflow);
}

/* The order of changes matters only within each table. */
static int push_pending(tr_graph_run *self, tr_error *error)
{
    if (self->dataflow)
        prepare_dataflow(self);
    for (size_t i = 0; i < self->tables.count; i++) {
        remembered *table = self->tables.items[i];
        if (self->dataflow)
            TR_TRY(tr_dataflow_push(self->dataflow, table->memory.table, table->pending.items, table->pending.count,
                                    error));
        table->pending.count = 0;
    }
    tr_arena_reset(&self->scratch);
    return 0;
}

static int flush(tr_graph_run *self, bool whole, tr_error *error)
{
    TR_TRY(push_pending(self, error));
    return self->dataflow ? tr_dataflow_flush(self->dataflow, whole && is_current(self), error) : 0;
}

typedef struct {
    tr_graph_run *self;
    const tr_table *table;
} sweep;

static int push_swept(void *context, const tr_change *changes, size_t count, tr_error *error)
{
    const sweep *work = context;
    return work->self->dataflow ? tr_dataflow_push(work->self->dataflow, work->table, changes, count, error) : 0;
}

static int remove_unseen(tr_graph_run *self, remembered *table, tr_error *error)
{
    TR_TRY(open_graph(self, error));
    if (self->dataflow)
        prepare_dataflow(self);
    return table->memory.snapshot
               ? tr_memory_sweep(&table->memory, push_swept, &(sweep){self, table->memory.table}, error)
               : 0;
}

/* A graph that counts on a table's rows only coming cannot take them back, so it is built again. */
static int forget_rows(tr_graph_run *self, remembered *table, tr_error *error)
{
    if (table->memory.forgetful)
        return tr_fail(error, TR_DATA,
                       "%s was truncated, but view %s takes it for append-only and cannot take its rows back; edit the "
                       "view, with `rebuild: empty`",
                       table->record->name, self->view->name);
    TR_TRY(open_graph(self, error));
    bool takes_back = self->input->generation && !is_append_only(self, table->memory.table);
    return takes_back ? tr_memory_begin_snapshot(&table->memory, error)
                      : empty_memory(self, table, table->memory.table, error);
}

static int take_gap(tr_graph_run *self, remembered *table, const tr_change *gap, tr_error *error)
{
    int needs_copy = 1;
    if (table->record->state == TR_FLOW_LIVE && table->memory.table && !is_append_only(self, table->memory.table) &&
        tr_gap_bounds(gap)) {
        self->latest = gap;
        TR_TRY(open_graph(self, error));
        if (self->dataflow)
            prepare_dataflow(self);
        needs_copy =
            tr_memory_remove_within(&table->memory, gap, push_swept, &(sweep){self, table->memory.table}, error);
    }
    if (needs_copy > 0)
        set_state(self, table, TR_FLOW_PENDING);
    return needs_copy < 0 ? -1 : 0;
}

static int take_schema(tr_graph_run *self, remembered *table, const tr_change *event, tr_error *error)
{
    bool usable = !event->result->held && !event->result->unfit;
    if (!usable || ((event->flags & TR_SCHEMA_SNAPSHOT_FOLLOWS) && !table->memory.versions.count))
        set_state(self, table, TR_FLOW_PENDING);
    if (!usable)
        return 0;
    table->declared = true;
    table->gone_since_ms = 0;
    close_dataflow(self);
    TR_TRY(adopt(self, table, event->table, error));
    return definition_of(self)->source->can_snapshot ? 0 : build(self, error);
}

static int take_event(tr_graph_run *self, const tr_change *event, tr_error *error)
{
    remembered *table;
    TR_TRY(need_table(self, event->table->full_name, &table, error));
    if (event->op == TR_SNAPSHOT_BEGIN)
        table->passes_over = tr_view_passes_over(table->record->state == TR_FLOW_LIVE, event);
    /* The event may be part of a transaction, of which nothing must be seen before the rest. */
    if (self->dataflow && event->op != TR_TRUNCATE && event->op != TR_SCHEMA && !tr_gap_bounds(event))
        tr_dataflow_hold(self->dataflow);
    TR_TRY(flush(self, false, error));
    tr_flow_state state = table->record->state;
    bool replays = tr_definition_can_replay(definition_of(self), event->table);
    switch ((tr_op)event->op) {
    case TR_SCHEMA:
        return take_schema(self, table, event, error);
    case TR_SNAPSHOT_BEGIN:
        if (table->passes_over || (event->flags & TR_SNAPSHOT_RESUMED))
            return 0;
        set_state(self, table, TR_FLOW_LOADING);
        return forget_rows(self, table, error);
    case TR_SNAPSHOT_END:
        table->passes_over = false;
        if (state != TR_FLOW_LOADING)
            return 0;
        set_state(self, table, TR_FLOW_CATCHING_UP);
        return remove_unseen(self, table, error);
    case TR_SNAPSHOT_PASSED:
        set_state(self, table, state == TR_FLOW_CATCHING_UP ? TR_FLOW_LIVE : state);
        return 0;
    case TR_TRUNCATE:
        if (state == TR_FLOW_PENDING || !table->memory.table)
            return 0;
        TR_TRY(forget_rows(self, table, error));
        return remove_unseen(self, table, error);
    case TR_GAP:
        if (!replays || ((event->flags & TR_GAP_REMOVED) && event->table->append_only))
            return 0;
        return take_gap(self, table, event, error);
    case TR_DROP_TABLE:
        table->gone_since_ms = replays ? tr_monotonic_ms() : 0;
        set_state(self, table, replays ? TR_FLOW_PENDING : state);
        return 0;
    default:
        set_state(self, table, replays ? TR_FLOW_PENDING : state);
        return tr_views_pass_on(self->run, self->owner, event, event->op, event->flags, error);
    }
}

static int take_row(tr_graph_run *self, remembered *table, const tr_change *change, tr_error *error)
{
    if (table->record->state == TR_FLOW_PENDING || !tr_view_takes_row(table->passes_over, change))
        return 0;
    if (TR_UNLIKELY(!self->dataflow && self->input->generation))
        TR_TRY(open_graph(self, error));
    if (TR_UNLIKELY(change->op != TR_INSERT && change->op != TR_READ && is_append_only(self, change->table)))
        return tr_reject_change(self->run->host, self->view->name, change,
                                tr_cause_new(&self->scratch, TR_NOT_AN_INSERT), error);
    /* A write mode records what each transaction makes of the view. */
    if (self->owner->entry->keeping && self->latest && self->latest->provenance != change->provenance)
        TR_TRY(flush(self, true, error));
    self->latest = change;
    TR_TRY(tr_memory_take(&table->memory, change, &self->scratch, &table->pending, error));
    return self->scratch.size < PENDING_BYTES ? 0 : push_pending(self, error);
}

static int refuse_gone(const tr_graph_run *self, tr_error *error)
{
    for (size_t i = 0; i < self->tables.count; i++) {
        const remembered *table = self->tables.items[i];
        if (table->gone_since_ms && tr_monotonic_ms() - table->gone_since_ms > GONE_FOR_GOOD_MS)
            return tr_fail_at(error, tr_view_ref(self->view, table->record->name)->place,
                              "view %s reads %s, which is gone from the source; bring the table back, or edit the view",
                              self->view->name, table->record->name);
    }
    return 0;
}

static bool is_paused(const tr_graph_run *self)
{
    return tr_input_find(self->input, TR_FLOW_FAILED, TR_CAUSE_PAUSED);
}

/* A paused view takes no change, but `resnapshot` of one of its tables has it tried again. */
static int pass_requests(tr_graph_run *self, const tr_batch *batch, tr_error *error)
{
    for (size_t i = 0; i < batch->changes.count; i++) {
        tr_change request = batch->changes.items[i];
        if (request.op != TR_RESNAPSHOT || !tr_view_ref(self->view, request.table->full_name))
            continue;
        request.table = self->input->name;
        TR_TRY(self->run->setup.emit(self->run->setup.context, &request, 1, error));
    }
    return 0;
}

/* The table whose memory has this version of it, or NULL. */
static remembered *table_at(const tr_graph_run *self, const tr_table *version)
{
    for (size_t i = 0; i < self->tables.count; i++)
        if (self->tables.items[i]->memory.table == version)
            return self->tables.items[i];
    return NULL;
}

static void look_ahead(tr_graph_run *self, const tr_change *change, ptrdiff_t left)
{
    if (left <= TR_EXPECTED_AHEAD + TR_PREFETCHED_CHANGES)
        return;
    const tr_change *soon = change + TR_EXPECTED_AHEAD;
    tr_change_prefetch(soon + TR_PREFETCHED_CHANGES);
    remembered *table = tr_op_is_row(soon->op) ? table_at(self, soon->table) : NULL;
    if (table)
        tr_memory_expect(&table->memory, soon, &self->scratch);
}

int tr_graph_run_apply(tr_graph_run *self, const tr_batch *batch, tr_error *error)
{
    if (is_paused(self))
        return pass_requests(self, batch, error);
    TR_TRY(refuse_gone(self, error));
    for (const tr_change *change = batch->changes.items;
         batch->changes.count && change < batch->changes.items + batch->changes.count; change++) {
        look_ahead(self, change, batch->changes.items + batch->changes.count - change);
        if (tr_op_is_row(change->op)) {
            remembered *table = table_at(self, change->table);
            TR_TRY(table ? take_row(self, table, change, error) : 0);
        } else if (change->table && tr_view_ref(self->view, change->table->full_name)) {
            TR_TRY(take_event(self, change, error));
        }
    }
    TR_TRY(flush(self, batch->boundary, error));
    TR_TRY(batch->boundary ? build(self, error) : 0);
    self->latest = NULL;
    return 0;
}

int tr_graph_run_settle(tr_graph_run *self, tr_error *error)
{
    if (is_paused(self))
        return 0;
    if (self->dataflow && is_current(self)) {
        tr_dataflow_follow(self->dataflow, NULL);
        TR_TRY(tr_dataflow_settle(self->dataflow, error));
    }
    return build(self, error);
}

void tr_graph_run_close(tr_graph_run *self)
{
    if (!self)
        return;
    close_dataflow(self);
    for (size_t i = 0; i < self->tables.count; i++) {
        tr_memory_close(&self->tables.items[i]->memory);
        free(self->tables.items[i]->pending.items);
        free(self->tables.items[i]);
    }
    for (size_t i = 0; i < self->graphs.count; i++)
        tr_graph_free(self->graphs.items[i]);
    free(self->tables.items);
    free(self->graphs.items);
    tr_arena_free(&self->scratch);
    free(self);
}
