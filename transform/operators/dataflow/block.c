/* A block: the same stateless operators and groups that run a view over one table. */
#include "transform/operators/dataflow/operator.h"
#include "transform/operators/groups/aggregator.h"
#include "transform/operators/rows/operators.h"

typedef struct {
    tr_operator base;
    const tr_view_plan *plan;
    tr_recorder *recorder;
    tr_aggregator *aggregator;
    tr_differ differ;
    TR_LIST(const tr_change *) changes;
    tr_buffer image;
} block;

static int emit_groups(void *context, const tr_change *changes, size_t count, tr_error *error)
{
    tr_operator *self = context;
    return self->consumer->type->push(self->consumer, self->side, changes, count, error);
}

static int block_open(tr_operator *base, tr_error *error)
{
    block *self = (block *)base;
    self->plan = base->vertex->block;
    TR_TRY(tr_recorder_open(self->plan, base->host->stop_fd, &self->recorder, error));
    tr_aggregator_setup setup = {base->store, base->vertex->number, base->host, emit_groups, base};
    return self->plan->grouped ? tr_aggregator_open(self->plan, &setup, base->building, &self->aggregator, error) : 0;
}

/* Takes the rows that fail out of a step. */
static int take_faults(block *self, tr_view_step *step, tr_error *error)
{
    tr_operator *base = &self->base;
    for (int before = 1; before >= 0; before--) {
        tr_records *image = before ? &step->before : &step->after;
        if (!image->failure && !(before && image->weight && base->has_faults))
            continue;
        self->image.length = 0;
        tr_scan_pack_image(&self->image, self->plan, step->change, before, &base->arena);
        int left_out =
            (before ? tr_faults_take : tr_faults_add)(base, tr_buffer_bytes(&self->image), 1, image->failure, error);
        TR_TRY(left_out);
        if (left_out || !before)
            *image = (tr_records){.weight = image->weight};
    }
    return 0;
}

static int block_push(tr_operator *base, TR_UNUSED int side, const tr_change *changes, size_t count, tr_error *error)
{
    block *self = (block *)base;
    const tr_change model = {.table = self->plan->output};
    self->changes.count = 0;
    for (size_t i = 0; i < count; i++)
        TR_PUSH(self->changes, &changes[i]);
    tr_view_piece piece;
    for (size_t done = 0; done < count; done += piece.taken) {
        if (tr_recorder_run(self->recorder, &self->changes.items[done], count - done, &base->arena, &piece, error) < 0)
            return tr_wrap(error, "view %s", self->plan->view->name);
        for (tr_view_step *step = piece.steps; step < piece.steps + piece.step_count; step++) {
            if (TR_UNLIKELY(base->has_faults || step->before.failure || step->after.failure))
                TR_TRY(take_faults(self, step, error));
            if (!self->aggregator)
                tr_differ_run(&self->differ, &model, step->before, step->after, &base->out);
        }
        if (self->aggregator)
            TR_TRY(tr_aggregator_apply(self->aggregator, piece.steps, piece.step_count, NULL, error));
        TR_TRY(tr_operator_send(base, error));
    }
    return 0;
}

static int block_flush(tr_operator *base, bool whole, tr_error *error)
{
    block *self = (block *)base;
    return self->aggregator ? tr_aggregator_flush(self->aggregator, NULL, whole, error) : 0;
}

static int block_settle(tr_operator *base, tr_error *error)
{
    block *self = (block *)base;
    return self->aggregator ? tr_aggregator_settle(self->aggregator, error) : 0;
}

static int block_finish(tr_operator *base, tr_error *error)
{
    block *self = (block *)base;
    TR_TRY(block_settle(base, error));
    return self->aggregator ? tr_aggregator_send_all(self->aggregator, error) : 0;
}

static void block_close(tr_operator *base)
{
    block *self = (block *)base;
    tr_recorder_close(self->recorder);
    tr_aggregator_close(self->aggregator);
    tr_differ_free(&self->differ);
    free(self->changes.items);
    tr_buffer_free(&self->image);
}

const tr_operator_type tr_block_operator = {sizeof(block), block_open,   block_push, block_flush,
                                            block_settle,  block_finish, block_close};
