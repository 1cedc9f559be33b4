/*
 * Changes through a rule. The operators filter and project the old and the new row of each change. This puts the two
 * back together, as the change that keeps the sink equal to the rule's query:
 *
 *                        the new row passes    it does not
 *     the old one did    update                delete
 *     it did not         insert                nothing
 *     that is unknown    update                delete
 *
 * The last line holds because a sink takes an update of a missing key as an insert, and a delete of one as done.
 */
#include "transform/operators/rows/records.h"
#include "transform/operators/rows/reject.h"
#include "transform/operators/rule/internal.h"

struct tr_rule_runner {
    const tr_bound_rule *bound;
    const tr_host *host;
    tr_recorder *recorder;
    tr_view_step *steps;
    size_t capacity;
};

int tr_rule_open(const tr_bound_rule *bound, const tr_host *host, tr_rule_runner **opened, tr_error *error)
{
    tr_recorder *recorder;
    TR_TRY(tr_recorder_open(bound->plan, host->stop_fd, &recorder, error));
    *opened = tr_alloc(sizeof **opened);
    **opened = (tr_rule_runner){bound, host, recorder};
    return 0;
}

void tr_rule_close(tr_rule_runner *runner)
{
    if (!runner)
        return;
    tr_recorder_close(runner->recorder);
    free(runner->steps);
    free(runner);
}

/* What is wrong with a new row's key, which the rule chose; or NULL. */
static const tr_cause *review_key(const tr_bound_rule *bound, const tr_value *row, tr_arena *arena)
{
    const tr_table *output = bound->facts.output;
    for (uint32_t i = 0; bound->plan->program->dialect->guards_keys && i < output->key.count; i++)
        if (row[output->key.items[i]].state == TR_NULL)
            return tr_cause_new(
                arena, tr_arena_format(
                           arena, "the key column %s is NULL; filter such rows out, or give it a value with COALESCE",
                           output->columns[output->key.items[i]].name));
    return NULL;
}

static int finish_change(tr_rule_runner *runner, const tr_view_step *step, tr_change *output, tr_arena *arena,
                         tr_error *error)
{
    const tr_bound_rule *bound = runner->bound;
    const tr_change *input = step->change;
    const tr_cause *failure = step->after.failure ? step->after.failure : step->before.failure;
    if (bound->own_key && step->after.count && !failure)
        failure = review_key(bound, step->after.cells, arena);
    if (TR_UNLIKELY(failure != NULL)) {
        TR_TRY(tr_reject_change(runner->host, NULL, input, failure, error));
        *output = (tr_change){.flags = TR_RULE_REJECTED};
        return 0;
    }
    tr_value *before = (tr_value *)step->before.cells, *after = (tr_value *)step->after.cells;
    uint8_t op = !after ? TR_DELETE : step->before.weight && !before ? TR_INSERT : input->op;
    /* An old row that was made up is sent only where the sink has no key to go by. */
    bool sends_old = !after || input->before || (bound->own_key && !bound->facts.output->key.count);
    *output = *input;
    output->op = op;
    output->table = before || after ? bound->facts.output : NULL;
    output->before = sends_old ? before : NULL;
    output->after = after;
    return 0;
}

int tr_rule_apply(tr_rule_runner *runner, const tr_change *input, const uint32_t *selection, size_t count,
                  tr_change *output, tr_arena *arena, tr_error *error)
{
    size_t most = TR_MIN(count, tr_rowset_limit(runner->bound->plan));
    if (most > runner->capacity) {
        runner->capacity = TR_MAX(most, 2 * runner->capacity);
        runner->steps = tr_realloc(runner->steps, runner->capacity * sizeof *runner->steps);
    }
    for (size_t taken; count; selection += taken, count -= taken) {
        taken = TR_MIN(count, most);
        for (size_t i = 0; i < taken; i++)
            runner->steps[i].change = &input[selection[i]];
        TR_TRY(tr_recorder_fill(runner->recorder, runner->steps, &taken, arena, error));
        for (size_t i = 0; i < taken; i++)
            TR_TRY(finish_change(runner, &runner->steps[i], &output[selection[i]], arena, error));
    }
    return 0;
}
