#include "transform/operators/dataflow/dataflow.h"

struct tr_dataflow {
    tr_store_part store;
    tr_result_operator *result;
    size_t count;
    tr_operator *operators[]; /* by their vertices' numbers, from 1; then the result */
};

/* A table, a union and the one row only pass their rows on. */
static int pass_push(tr_operator *self, TR_UNUSED int side, const tr_change *changes, size_t count, tr_error *error)
{
    return self->consumer->type->push(self->consumer, self->side, changes, count, error);
}

static int send_one_row(tr_operator *self, tr_error *error)
{
    TR_TRY(tr_operator_emit(self, NULL, &(tr_value){0}, error));
    return tr_operator_send(self, error);
}

static const tr_operator_type passing = {sizeof(tr_operator), .push = pass_push};
static const tr_operator_type one_row = {sizeof(tr_operator), .push = pass_push, .finish = send_one_row};

static const tr_operator_type *const types[] = {
    [TR_VERTEX_TABLE] = &passing,         [TR_VERTEX_ONE_ROW] = &one_row, [TR_VERTEX_BLOCK] = &tr_block_operator,
    [TR_VERTEX_JOIN] = &tr_join_operator, [TR_VERTEX_UNION] = &passing,   [TR_VERTEX_TOP] = &tr_top_operator,
    [TR_VERTEX_OVER] = &tr_over_operator,
};

static tr_operator *operator_of(const tr_dataflow *self, const tr_vertex *vertex)
{
    return self->operators[vertex->number - 1];
}

static int start(const tr_graph *graph, const tr_dataflow_setup *setup, bool building, tr_dataflow **out,
                 tr_error *error)
{
    size_t count = graph->vertices.count;
    tr_dataflow *self = *out = tr_alloc(sizeof *self + (count + 1) * sizeof *self->operators);
    tr_store_part_open(&self->store, setup->store, setup->generation);
    while (self->count <= count) {
        bool last = self->count == count;
        const tr_vertex *vertex = graph->vertices.items[self->count - last];
        const tr_operator_type *type = last ? &tr_result_operator_type : types[vertex->kind];
        tr_operator *each = self->operators[self->count++] = tr_alloc(type->size);
        *each = (tr_operator){type, vertex, setup->host, &self->store.base, building};
        for (int side = 0; side < 2; side++) {
            const tr_vertex *input = !last ? vertex->inputs[side] : side ? NULL : vertex;
            if (input) {
                operator_of(self, input)->consumer = each;
                operator_of(self, input)->side = side;
            }
        }
        if ((type->open && type->open(each, error) < 0) || (!last && type->open && tr_faults_open(each, error) < 0))
            return tr_wrap(error, "view %s", graph->view->name);
    }
    self->result = (tr_result_operator *)self->operators[count];
    self->result->receive = setup->receive;
    self->result->context = setup->context;
    return 0;
}

static int closing_on_failure(int status, tr_dataflow **dataflow)
{
    if (status < 0)
        tr_dataflow_close(TR_TAKE(*dataflow));
    return status;
}

int tr_dataflow_open(const tr_graph *graph, const tr_dataflow_setup *setup, tr_dataflow **dataflow, tr_error *error)
{
    return closing_on_failure(start(graph, setup, false, dataflow, error), dataflow);
}

static int receive_rows(void *table, const tr_change *changes, size_t count, tr_error *error)
{
    return pass_push(table, 0, changes, count, error);
}

static int build(tr_dataflow *self, const tr_vertex *vertex, tr_table_reader *read, void *reader, tr_error *error)
{
    tr_operator *each = operator_of(self, vertex);
    for (int side = 1; side >= 0; side--)
        if (vertex->inputs[side])
            TR_TRY(build(self, vertex->inputs[side], read, reader, error));
    if (vertex->source)
        TR_TRY(read(reader, vertex->source, receive_rows, each, error));
    TR_TRY(each->type->finish ? each->type->finish(each, error) : 0);
    each->building = false;
    return tr_faults_report(each, error);
}

int tr_dataflow_build(const tr_graph *graph, const tr_dataflow_setup *setup, tr_table_reader *read, void *reader,
                      tr_dataflow **dataflow, tr_error *error)
{
    int status = start(graph, setup, true, dataflow, error);
    if (status == 0) {
        status = build(*dataflow, graph->vertices.items[graph->vertices.count - 1], read, reader, error);
        (*dataflow)->result->base.building = false;
    }
    return closing_on_failure(status, dataflow);
}

void tr_dataflow_follow(tr_dataflow *self, const tr_change *latest)
{
    self->result->latest = latest;
}

int tr_dataflow_push(tr_dataflow *self, const tr_table *table, const tr_change *changes, size_t count, tr_error *error)
{
    for (size_t i = 0; count && i < self->count; i++)
        if (self->operators[i]->vertex->source == table)
            TR_TRY(pass_push(self->operators[i], 0, changes, count, error));
    return 0;
}

/* An operator comes after its inputs, so one pass takes all through. */
int tr_dataflow_flush(tr_dataflow *self, bool whole, tr_error *error)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->operators[i]->type->flush)
            TR_TRY(self->operators[i]->type->flush(self->operators[i], whole, error));
    return 0;
}

int tr_dataflow_settle(tr_dataflow *self, tr_error *error)
{
    for (size_t i = 0; i < self->count; i++) {
        tr_operator *each = self->operators[i];
        TR_TRY(each->type->flush ? each->type->flush(each, true, error) : 0);
        TR_TRY(each->type->settle ? each->type->settle(each, error) : 0);
        TR_TRY(tr_faults_report(each, error));
    }
    return self->result->holding ? tr_result_release(self->result, error) : 0;
}

void tr_dataflow_hold(tr_dataflow *self)
{
    self->result->holding = true;
}

void tr_dataflow_close(tr_dataflow *self)
{
    for (size_t i = 0; self && i < self->count; i++) {
        tr_operator *each = self->operators[i];
        if (each->type->close)
            each->type->close(each);
        free(each->out.items);
        tr_arena_free(&each->arena);
        tr_buffer_free(&each->key);
        tr_buffer_free(&each->value);
        free(each);
    }
    if (self)
        tr_buffer_free(&self->store.key);
    free(self);
}
