/* Calls into a C library. */
#include "udf/native.h"

#include "core/types/compare.h"
#include "udf/check.h"
#include "udf/native_services.h"

/* Why the last callback failed. */
static const char *take_message(tr_native_instance *self)
{
    if (!self->message.length)
        return "it failed without saying why";
    const char *message = tr_arena_copy(self->arena, self->message.data, self->message.length);
    self->message.length = 0;
    return message;
}

static void note_failure(tr_native_instance *self, size_t index, tr_failures *failures)
{
    TR_PUSH(*failures, (tr_failure){(uint32_t)index, take_message(self)});
}

static int call_rows(tr_instance *instance, const tr_value *arguments, size_t count, tr_value *results, tr_arena *arena,
                     tr_failures *failures, TR_UNUSED tr_error *error)
{
    tr_native_instance *self = (tr_native_instance *)instance;
    self->arena = arena;
    if (self->descriptor->eval_batch) {
        if (self->descriptor->eval_batch(&self->call, arguments, count, results) == 0)
            return 0;
        self->message.length = 0;
        memset(results, 0, count * sizeof *results);
    }
    uint32_t width = self->call.argument_count;
    for (size_t i = 0; i < count; i++)
        if (TR_UNLIKELY(self->descriptor->eval(&self->call, width ? &arguments[i * width] : NULL, &results[i]) != 0))
            note_failure(self, i, failures);
    return 0;
}

/* Runs a table function's `eval`, or with an accumulator a table aggregate's `value`. A failure leaves no rows. */
static int collect_rows(tr_native_instance *self, const tr_value *arguments, const void *accumulator,
                        tr_emitted *emitted)
{
    size_t before = emitted->cells.count;
    tr_value unused = {0};
    volatile int status = -1;
    self->emitted = emitted;
    self->emitted_rows = 0;
    if (_setjmp(self->escape) == 0)
        status = accumulator ? self->descriptor->value(&self->call, accumulator, &unused)
                             : self->descriptor->eval(&self->call, arguments, &unused);
    self->emitted = NULL;
    if (self->emitted_rows > TR_EMIT_LIMIT)
        status = tr_call_fail(&self->call, "it emitted more than the limit of %d rows in one call", TR_EMIT_LIMIT);
    if (status != 0)
        emitted->cells.count = before;
    return status;
}

static int expand_rows(tr_instance *instance, const tr_value *arguments, size_t count, tr_emitted *emitted,
                       tr_arena *arena, tr_failures *failures, TR_UNUSED tr_error *error)
{
    tr_native_instance *self = (tr_native_instance *)instance;
    self->arena = arena;
    uint32_t width = self->call.argument_count;
    size_t rows = 0;
    for (size_t i = 0; i < count && rows < TR_EXPAND_ROWS; i++) {
        if (collect_rows(self, width ? &arguments[i * width] : NULL, NULL, emitted) == 0)
            rows += self->emitted_rows;
        else
            note_failure(self, i, failures);
        TR_PUSH(emitted->ends, (uint32_t)rows);
    }
    return 0;
}

static int load(tr_native_instance *self, void *accumulator, tr_bytes state)
{
    size_t size = self->descriptor->accumulator_size;
    memset(accumulator, 0, size);
    if (!state.data)
        return 0;
    if (self->descriptor->load)
        return self->descriptor->load(&self->call, accumulator, state.data, state.length);
    if (state.length != size)
        return tr_call_fail(&self->call, "a stored accumulator has %zu bytes, not %zu; change state_version",
                            state.length, size);
    memcpy(accumulator, state.data, size);
    return 0;
}

static int save(tr_native_instance *self, tr_bytes *state)
{
    *state = (tr_bytes){self->accumulator, self->descriptor->accumulator_size};
    if (self->descriptor->save) {
        self->saved.length = 0;
        if (self->descriptor->save(&self->call, self->accumulator) != 0)
            return -1;
        *state = (tr_bytes){self->saved.data, self->saved.length};
    }
    state->data = tr_arena_copy(self->arena, state->data, state->length);
    return 0;
}

static void destroy(tr_native_instance *self, void *accumulator)
{
    if (self->descriptor->destroy)
        self->descriptor->destroy(&self->call, accumulator);
}

/* Brings `accumulator` up to date with one group, whose steps start at `step`. */
static int fold_group(tr_native_instance *self, const tr_fold *fold, const tr_fold_group *group, size_t step)
{
    const tr_descriptor *descriptor = self->descriptor;
    if (load(self, self->accumulator, group->state) != 0)
        return -1;
    for (uint32_t i = 0; i < group->partial_count; i++) {
        bool failed = load(self, self->partial, group->partials[i]) != 0 ||
                      descriptor->merge(&self->call, self->accumulator, self->partial) != 0;
        destroy(self, self->partial);
        if (failed)
            return -1;
    }
    uint32_t width = self->call.argument_count;
    for (size_t i = step; i < step + group->step_count; i++) {
        const tr_value *arguments = width ? &fold->arguments[i * width] : NULL;
        if (fold->retracts[i] && !descriptor->retract)
            return tr_call_fail(&self->call, "it has no retract, and a row was updated or deleted");
        if ((fold->retracts[i] ? descriptor->retract : descriptor->accumulate)(&self->call, self->accumulator,
                                                                               arguments) != 0)
            return -1;
    }
    return 0;
}

/* Appends the accumulator's rows, copied because they may point into it. Returns how many, or -1. */
static int64_t take_values(tr_native_instance *self, tr_emitted *values)
{
    const tr_type *type = self->call.result_type;
    size_t first = values->cells.count;
    bool many = self->descriptor->kind == TR_TABLE_AGGREGATE;
    tr_value result = {0};
    if (many ? collect_rows(self, NULL, self->accumulator, values)
             : self->descriptor->value(&self->call, self->accumulator, &result))
        return -1;
    if (!many)
        TR_PUSH(values->cells, result);
    for (size_t i = first; i < values->cells.count; i++) {
        const tr_type *field = many ? type->fields[(i - first) % type->field_count].type : type;
        tr_value *cell = &values->cells.items[i];
        const char *wrong = tr_result_check(field, cell, self->arena);
        if (wrong) {
            values->cells.count = first;
            return tr_call_fail(&self->call, "a result is not a valid %s: %s", tr_type_name(self->arena, field), wrong);
        }
        *cell = tr_value_copy(field, cell, self->arena);
    }
    return many ? (int64_t)self->emitted_rows : 1;
}

/* Returns how many rows it added to `values`, or -1. */
static int64_t finish_group(tr_native_instance *self, const tr_fold *fold, size_t index, size_t step, tr_bytes *state,
                            tr_emitted *values)
{
    size_t cells = values ? values->cells.count : 0;
    int64_t added = -1;
    self->entries = fold->entries;
    self->prefix = fold->groups[index].prefix;
    self->only_reads = false;
    self->misuse = NULL;
    if (fold_group(self, fold, &fold->groups[index], step) == 0 && save(self, state) == 0) {
        self->only_reads = true;
        added = values ? take_values(self, values) : 0;
    }
    self->entries = NULL;
    destroy(self, self->accumulator);
    if (!self->misuse)
        return added;
    if (values)
        values->cells.count = cells;
    return tr_call_fail(&self->call, "%s", self->misuse);
}

static int fold_groups(tr_instance *instance, const tr_fold *fold, tr_bytes *states, tr_emitted *values,
                       tr_arena *arena, tr_failures *failures, tr_error *error)
{
    tr_native_instance *self = (tr_native_instance *)instance;
    self->arena = arena;
    self->store_error = error;
    size_t step = 0, rows = 0;
    for (size_t i = 0; i < fold->group_count; step += fold->groups[i++].step_count) {
        size_t mark = fold->entries ? fold->entries->undo.count : 0;
        int64_t added = finish_group(self, fold, i, step, &states[i], values);
        if (self->store_failed)
            return -1;
        if (added < 0 && fold->entries)
            TR_TRY(tr_entries_undo(fold->entries, mark, error));
        if (added < 0)
            note_failure(self, i, failures);
        else
            rows += (size_t)added;
        if (values)
            TR_PUSH(values->ends, (uint32_t)rows);
    }
    return 0;
}

const char *tr_native_start(tr_instance *instance, const tr_value *arguments, tr_ticket *ticket, tr_arena *arena)
{
    tr_native_instance *self = (tr_native_instance *)instance;
    self->arena = arena;
    return self->descriptor->start(&self->call, arguments, ticket) == 0 ? NULL : take_message(self);
}

static void free_instance(tr_native_instance *self)
{
    tr_arena_free(&self->own_arena);
    tr_buffer_free(&self->message);
    tr_buffer_free(&self->text);
    tr_buffer_free(&self->saved);
    free(self);
}
TR_DEFINE_AUTO(tr_native_instance, free_instance)

static void close_instance(tr_instance *instance)
{
    tr_native_instance *self = (tr_native_instance *)instance;
    self->arena = &self->own_arena;
    if (self->descriptor->close)
        self->descriptor->close(&self->call);
    free_instance(self);
}

static tr_native_instance *new_instance(const tr_bound_function *bound)
{
    static const tr_instance_type type = {call_rows, expand_rows, fold_groups, close_instance};
    tr_native_instance *self = tr_alloc(sizeof *self);
    self->base.type = &type;
    self->bound = bound;
    self->descriptor = tr_native_descriptor(bound);
    self->arena = &self->own_arena;
    self->call = (tr_call){.size = sizeof(tr_call),
                           .host = &tr_native_services,
                           .argument_count = bound->argument_count,
                           .argument_types = bound->parameters,
                           .constants = bound->constants};
    return self;
}

int tr_native_infer(tr_bound_function *bound, tr_arena *arena, tr_error *error)
{
    TR_AUTO(tr_native_instance) *self = new_instance(bound);
    const char *name = NULL;
    if (self->descriptor->infer(&self->call, &name) != 0)
        return tr_fail(error, TR_CONFIG, "%s: %s", bound->name, take_message(self));
    if (name && tr_type_parse(name, arena, &bound->result, NULL, error) < 0)
        return tr_wrap(error, "the result type '%s' that %s inferred", name, bound->name);
    return 0;
}

int tr_native_open(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error)
{
    TR_AUTO(tr_native_instance) *self = new_instance(bound);
    const tr_descriptor *descriptor = self->descriptor;
    self->call.result_type = bound->result;
    if (descriptor->accumulate) {
        self->accumulator = tr_arena_take(&self->own_arena, descriptor->accumulator_size);
        self->partial = tr_arena_take(&self->own_arena, descriptor->accumulator_size);
    }
    if (descriptor->open && descriptor->open(&self->call) != 0)
        return tr_fail(error, TR_CONFIG, "%s", take_message(self));
    *instance = &TR_TAKE(self)->base;
    return tr_function_kind_of(bound->function) == bound->function->kind
               ? 0
               : tr_async_wrap(bound, stop_fd, instance, error);
}
