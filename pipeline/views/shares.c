#include "pipeline/views/shares.h"

#include "pipeline/config/view_sharing.h"
#include "pipeline/views/internal.h"

int tr_views_choose_rewinding(const tr_definition *definition, const tr_survey *survey, const tr_flows *flows,
                              const tr_claim *claim, bool intact, bool *rewinds, tr_error *error)
{
    const tr_views *views = definition->views;
    *rewinds = false;
    if (!views || !definition->source->reads_kafka || (!claim->shared && (intact || !flows->has_begun)))
        return 0;
    TR_AUTO(tr_arena) arena = {0};
    const char *why = NULL, *name = NULL;
    for (size_t i = 0; i < views->count; i++) {
        const tr_view_entry *entry = &views->entries[i];
        if (entry->has_state && !why) {
            const tr_input *input = tr_map_get(&flows->inputs, name = entry->view.name);
            why = input && input->began_empty
                      ? "it began with rebuild: empty, so a member could not rebuild its share"
                      : tr_view_needs_all_partitions(views, entry, definition->source, survey, &arena);
        }
    }
    *rewinds = name && !why;
    if (!why || !claim->shared)
        return 0;
    return tr_fail(error, tr_claim_refusal(claim),
                   "another member of the consumer group has some of the partitions, but view %s needs one daemon: %s",
                   name, why);
}

static int emit_event(const tr_views_run *run, tr_change event, tr_error *error)
{
    bool is_snapshot = event.op == TR_SNAPSHOT_BEGIN || event.op == TR_SNAPSHOT_END || event.op == TR_SNAPSHOT_PASSED;
    if (run->silent && (is_snapshot || event.op == TR_TRUNCATE))
        return 0;
    if (run->shared && is_snapshot)
        return tr_fail(error, TR_CONFIG,
                       "view %s must send all its rows again, and other members of the consumer group have some of "
                       "them; run one daemon until it has",
                       event.table->full_name);
    event.flags = run->silent && event.op == TR_SCHEMA ? 0 : event.flags;
    return run->unfiltered.emit(run->unfiltered.context, &event, 1, error);
}

/* An event comes alone. */
static int emit_news(void *context, const tr_change *changes, size_t count, tr_error *error)
{
    const tr_views_run *run = context;
    if (count && !tr_op_is_row(changes->op))
        return emit_event(run, *changes, error);
    return run->unfiltered.emit(run->unfiltered.context, changes, run->silent ? 0 : count, error);
}

/* A row that fails again became a dead letter the first time. */
static int reject_news(const tr_host *host, const tr_rejection *rejection, tr_error *cause)
{
    const tr_views_run *run = (const tr_views_run *)((const char *)host - offsetof(tr_views_run, filtered_host));
    const tr_definition *definition = run->setup.definition;
    if (run->silent && definition->settings.on_error == TR_ON_ERROR_DEAD_LETTER)
        return 0;
    return definition->source_host.reject(&definition->source_host, rejection, cause);
}

static bool has_new_route(const tr_input *input)
{
    for (size_t i = 0; i < input->flows.count; i++)
        if (input->flows.items[i]->written)
            return tr_input_find(input, TR_FLOW_PENDING, TR_CAUSE_NONE);
    return false;
}

int tr_views_filter_output(tr_views_run *run, tr_error *error)
{
    for (tr_view_run *view = run->each; view < run->each + run->views->count; view++) {
        if (!view->entry->has_state)
            continue;
        if (has_new_route(view->input))
            return tr_fail_at(error, view->entry->view.entry->place,
                              "view %s has other routes, and no one daemon has all its state; run one daemon with the "
                              "earlier routes until it has caught up, and then make the edit",
                              view->entry->view.name);
        /* Members share the view's record, and it must say that there is state even if this one gets no row. */
        if (view->entry->view.query) {
            tr_views_note_change(run, view);
            TR_TRY(tr_local_state_renew(run->setup.state->state, &view->input->generation, error));
        }
    }
    run->unfiltered = run->setup;
    run->setup.emit = emit_news;
    run->setup.context = run;
    run->filtered_host = *run->host;
    run->filtered_host.reject = reject_news;
    run->host = &run->filtered_host;
    run->silent = true;
    return 0;
}
