/* Calls into a C library, and the services that it calls back. */
#include "udf/native.h"

#include <setjmp.h>

#include "core/base/log.h"
#include "core/types/compare.h"
#include "core/types/text.h"
#include "udf/check.h"
#include "udf/entries.h"
#include "udf/pack.h"

/* A function that goes on emitting this many times after it was refused is abandoned where it stands. */
enum { REFUSAL_LIMIT = 10000 };

typedef struct {
    tr_instance base;
    tr_call call;
    const tr_bound_function *bound;
    const tr_descriptor *descriptor;

    tr_arena *arena; /* the caller's, or else `own_arena` */
    tr_arena own_arena;
    tr_buffer message, text, saved;

    tr_emitted *emitted; /* NULL unless the running callback may emit */
    size_t emitted_rows; /* by the running callback */
    jmp_buf escape;

    void *accumulator, *partial;

    /* The entries of the group that is being folded. The calls that use them cannot fail, so trouble is noted here. */
    tr_entries *entries; /* NULL where the function may not use them */
    tr_bytes prefix;
    bool only_reads, scanning;
    const char *misuse;
    bool store_failed;
    tr_error *store_error;
} native_instance;

static native_instance *instance_of(tr_call *call)
{
    return (native_instance *)((char *)call - offsetof(native_instance, call));
}

static void *serve_alloc(tr_call *call, size_t size)
{
    return tr_arena_take(instance_of(call)->arena, size);
}

static int serve_emit(tr_call *call, const tr_value *fields)
{
    native_instance *self = instance_of(call);
    if (TR_UNLIKELY(!self->emitted))
        return tr_call_fail(call, "only a table function's eval and a table aggregate's value may emit");
    if (TR_UNLIKELY(++self->emitted_rows > TR_EMIT_LIMIT)) {
        if (self->emitted_rows > TR_EMIT_LIMIT + REFUSAL_LIMIT && !self->scanning)
            longjmp(self->escape, 1);
        return -1;
    }
    for (uint32_t i = 0; i < call->result_type->field_count; i++)
        TR_PUSH(self->emitted->cells, fields[i]);
    return 0;
}

TR_PRINTF(2, 0) static void serve_fail(tr_call *call, const char *format, va_list arguments)
{
    native_instance *self = instance_of(call);
    self->message.length = 0;
    tr_buffer_vprintf(&self->message, format, arguments);
}

TR_PRINTF(3, 0) static void serve_log(tr_call *call, int level, const char *format, va_list arguments)
{
    TR_AUTO(tr_buffer) line = {0};
    tr_buffer_vprintf(&line, format, arguments);
    tr_log_level known = level <= TR_LEVEL_ERROR     ? TR_LOG_ERROR
                         : level == TR_LEVEL_WARNING ? TR_LOG_WARNING
                         : level <= TR_LEVEL_INFO    ? TR_LOG_INFO
                                                     : TR_LOG_DEBUG;
    tr_log(known, "function %s: %s", instance_of(call)->bound->name, tr_buffer_string(&line));
}

/* Moves what was put in `text` to the arena. */
static tr_value take_text(native_instance *self)
{
    tr_value text = tr_bytes_value(tr_arena_copy(self->arena, self->text.data, self->text.length), self->text.length);
    self->text.length = 0;
    return text;
}

TR_PRINTF(2, 0) static const char *serve_format(tr_call *call, const char *format, va_list arguments)
{
    tr_buffer_vprintf(&instance_of(call)->text, format, arguments);
    return take_text(instance_of(call)).bytes;
}

static const char *serve_option(tr_call *call, const char *key)
{
    return tr_pairs_get(instance_of(call)->bound->function->registration->options, key);
}

static void serve_write(tr_call *call, const void *bytes, size_t length)
{
    tr_buffer_add(&instance_of(call)->saved, bytes, length);
}

static tr_value serve_text(tr_call *call, const tr_type *type, const tr_value *value)
{
    if (value->state == TR_NULL)
        return *value;
    tr_text_print(&instance_of(call)->text, type, value);
    return take_text(instance_of(call));
}

static tr_value serve_pack(tr_call *call, const tr_type *type, const tr_value *value)
{
    tr_pack(&instance_of(call)->text, type, value);
    return take_text(instance_of(call));
}

static tr_value serve_unpack(tr_call *call, const tr_type *type, const void *bytes, size_t length)
{
    return tr_unpack(&(tr_bytes){bytes, length}, type, instance_of(call)->arena);
}

static tr_kind serve_type_kind(const tr_type *type)
{
    return type->kind;
}

static int32_t serve_type_precision(const tr_type *type)
{
    return type->precision;
}

static int32_t serve_type_scale(const tr_type *type)
{
    return type->scale;
}

static const tr_type *serve_type_field(const tr_type *type, uint32_t index, const char **name)
{
    if (index >= type->field_count)
        return NULL;
    if (name)
        *name = type->fields[index].name;
    return type->fields[index].type;
}

static const char *serve_type_name(tr_call *call, const tr_type *type)
{
    return tr_type_name(instance_of(call)->arena, type);
}

static bool may_use_entries(native_instance *self, bool writes)
{
    if (!self->bound->keeps_entries)
        self->misuse = "it uses entries, so it must be an aggregate with the flag TR_KEEPS_ENTRIES";
    else if (!self->entries)
        self->misuse = "it uses entries where there are none; only a group of a view has them";
    else if (self->scanning)
        self->misuse = "it uses entries from inside a scan of them";
    else if (writes && self->only_reads)
        self->misuse = "its `value` sets an entry";
    return !self->misuse && !self->store_failed;
}

static tr_bytes bytes_in(tr_value value)
{
    return (tr_bytes){value.bytes, value.length};
}

static tr_value serve_entry(tr_call *call, tr_value key)
{
    native_instance *self = instance_of(call);
    tr_bytes value;
    int found = may_use_entries(self, false)
                    ? tr_entries_get(self->entries, self->prefix, bytes_in(key), &value, self->store_error)
                    : 0;
    self->store_failed |= found < 0;
    return found > 0 ? tr_bytes_value(tr_arena_copy(self->arena, value.data, value.length), value.length)
                     : tr_null_value();
}

static void serve_set_entry(tr_call *call, tr_value key, tr_value value)
{
    native_instance *self = instance_of(call);
    tr_bytes bytes = bytes_in(value);
    if (may_use_entries(self, true))
        self->store_failed = tr_entries_set(self->entries, self->prefix, bytes_in(key),
                                            value.state == TR_NULL ? NULL : &bytes, self->store_error) < 0;
}

typedef struct {
    tr_entry_visitor *visit;
    void *context;
} entry_scan;

static int visit_entry(void *context, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *error)
{
    const entry_scan *scan = context;
    return scan->visit(scan->context, tr_bytes_value(key.data, key.length), tr_bytes_value(value.data, value.length)) !=
           0;
}

static void serve_scan_entries(tr_call *call, tr_value from, int direction, tr_entry_visitor *visit, void *context)
{
    native_instance *self = instance_of(call);
    if (!may_use_entries(self, false))
        return;
    tr_bytes start = bytes_in(from);
    self->scanning = true;
    self->store_failed =
        tr_entries_scan(self->entries, self->prefix, from.state == TR_NULL ? NULL : &start, direction == TR_BACKWARDS,
                        visit_entry, &(entry_scan){visit, context}, self->store_error) < 0;
    self->scanning = false;
}

static const tr_call_services services = {
    .size = sizeof services,
    .alloc = serve_alloc,
    .emit = serve_emit,
    .fail = serve_fail,
    .log = serve_log,
    .format = serve_format,
    .option = serve_option,
    .write = serve_write,
    .text = serve_text,
    .pack = serve_pack,
    .unpack = serve_unpack,
    .type_kind = serve_type_kind,
    .type_precision = serve_type_precision,
    .type_scale = serve_type_scale,
    .type_field = serve_type_field,
    .type_name = serve_type_name,
    .entry = serve_entry,
    .set_entry = serve_set_entry,
    .scan_entries = serve_scan_entries,
};

/* Why the last callback failed. */
static const char *take_message(native_instance *self)
{
    if (!self->message.length)
        return "it failed without saying why";
    const char *message = tr_arena_copy(self->arena, self->message.data, self->message.length);
    self->message.length = 0;
    return message;
}

static void note_failure(native_instance *self, size_t index, tr_failures *failures)
{
    TR_PUSH(*failures, (tr_failure){(uint32_t)index, take_message(self)});
}

static int call_rows(tr_instance *instance, const tr_value *arguments, size_t count, tr_value *results, tr_arena *arena,
                     tr_failures *failures, TR_UNUSED tr_error *error)
{
    native_instance *self = (native_instance *)instance;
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
static int collect_rows(native_instance *self, const tr_value *arguments, const void *accumulator, tr_emitted *emitted)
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
    native_instance *self = (native_instance *)instance;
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

static int load(native_instance *self, void *accumulator, tr_bytes state)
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

static int save(native_instance *self, tr_bytes *state)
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

static void destroy(native_instance *self, void *accumulator)
{
    if (self->descriptor->destroy)
        self->descriptor->destroy(&self->call, accumulator);
}

/* Brings `accumulator` up to date with one group, whose steps start at `step`. */
static int fold_group(native_instance *self, const tr_fold *fold, const tr_fold_group *group, size_t step)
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
static int64_t take_values(native_instance *self, tr_emitted *values)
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
static int64_t finish_group(native_instance *self, const tr_fold *fold, size_t index, size_t step, tr_bytes *state,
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
    native_instance *self = (native_instance *)instance;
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
    native_instance *self = (native_instance *)instance;
    self->arena = arena;
    return self->descriptor->start(&self->call, arguments, ticket) == 0 ? NULL : take_message(self);
}

static void free_instance(native_instance *self)
{
    tr_arena_free(&self->own_arena);
    tr_buffer_free(&self->message);
    tr_buffer_free(&self->text);
    tr_buffer_free(&self->saved);
    free(self);
}
TR_DEFINE_AUTO(native_instance, free_instance)

static void close_instance(tr_instance *instance)
{
    native_instance *self = (native_instance *)instance;
    self->arena = &self->own_arena;
    if (self->descriptor->close)
        self->descriptor->close(&self->call);
    free_instance(self);
}

static native_instance *new_instance(const tr_bound_function *bound)
{
    static const tr_instance_type type = {call_rows, expand_rows, fold_groups, close_instance};
    native_instance *self = tr_alloc(sizeof *self);
    self->base.type = &type;
    self->bound = bound;
    self->descriptor = tr_native_descriptor(bound);
    self->arena = &self->own_arena;
    self->call = (tr_call){.size = sizeof(tr_call),
                           .host = &services,
                           .argument_count = bound->argument_count,
                           .argument_types = bound->parameters,
                           .constants = bound->constants};
    return self;
}

int tr_native_infer(tr_bound_function *bound, tr_arena *arena, tr_error *error)
{
    TR_AUTO(native_instance) *self = new_instance(bound);
    const char *name = NULL;
    if (self->descriptor->infer(&self->call, &name) != 0)
        return tr_fail(error, TR_CONFIG, "%s: %s", bound->name, take_message(self));
    if (name && tr_type_parse(name, arena, &bound->result, NULL, error) < 0)
        return tr_wrap(error, "the result type '%s' that %s inferred", name, bound->name);
    return 0;
}

int tr_native_open(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error)
{
    TR_AUTO(native_instance) *self = new_instance(bound);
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
