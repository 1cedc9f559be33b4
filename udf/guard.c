/* The rules that are the same for every language, around an instance: NULLs, checked results, and metrics. */
#include "core/base/metric.h"
#include "udf/check.h"
#include "udf/entries.h"
#include "udf/wrappers.h"

static const tr_metric_family calls_family = {
    "tailrace_function_calls_total", TR_COUNTER, "Rows given to a user-defined function.", {"function"}};
static const tr_metric_family errors_family = {
    "tailrace_function_errors_total", TR_COUNTER, "Calls of a user-defined function that failed.", {"function"}};
static const tr_metric_family time_family = {
    "tailrace_function_seconds_total", TR_COUNTER, "Time spent in a user-defined function.", {"function"}, 1e-9};

typedef struct {
    tr_instance base;
    tr_instance *inner;
    const tr_bound_function *bound;
    tr_metric *calls, *errors, *time;

    /* The inputs that have no NULL argument, and where each came from. */
    TR_LIST(tr_value) arguments;
    TR_LIST(uint32_t) places;
    TR_LIST(tr_fold_group) groups;
    TR_LIST(bool) retracts;
    TR_LIST(uint32_t) ends;
} guard;

static bool has_null(const tr_value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i].state == TR_NULL)
            return true;
    return false;
}

/* If the NULL rule settles any of the rows, copies the others to `arguments` and `places` and returns true. */
static bool leave_out_nulls(guard *self, const tr_value *arguments, size_t count)
{
    uint32_t width = self->bound->argument_count;
    if (self->bound->sees_nulls || !has_null(arguments, count * width))
        return false;
    self->arguments.count = self->places.count = 0;
    for (size_t row = 0; row < count; row++) {
        if (has_null(&arguments[row * width], width))
            continue;
        TR_PUSH(self->places, (uint32_t)row);
        for (uint32_t i = 0; i < width; i++)
            TR_PUSH(self->arguments, arguments[row * width + i]);
    }
    return true;
}

static void restore_places(const guard *self, tr_failures *failures)
{
    for (size_t i = 0; i < failures->count; i++)
        failures->items[i].index = self->places.items[failures->items[i].index];
}

static inline bool check_cell(const tr_type *type, tr_value *cell, size_t index, tr_arena *arena, tr_failures *failures)
{
    const char *wrong = tr_result_is_plain(type, cell) ? NULL : tr_result_check(type, cell, arena);
    if (TR_UNLIKELY(wrong)) {
        const char *message =
            tr_arena_format(arena, "a result is not a valid %s: %s", tr_type_name(arena, type), wrong);
        TR_PUSH(*failures, (tr_failure){(uint32_t)index, message});
    }
    return !wrong;
}

/* Takes out all the rows of an input that gave a wrong value. */
static void check_emitted(const guard *self, tr_emitted *emitted, tr_arena *arena, tr_failures *failures)
{
    size_t width = tr_result_width(self->bound), row = 0, kept = 0;
    const tr_field only = {.type = self->bound->result};
    const tr_field *fields = tr_function_emits(self->bound->function) ? only.type->fields : &only;
    tr_value *cells = emitted->cells.items;
    for (size_t input = 0; input < emitted->ends.count; input++) {
        size_t first = row, end = emitted->ends.items[input];
        bool good = true;
        for (; row < end; row++)
            for (size_t i = 0; i < width && good; i++)
                good = check_cell(fields[i].type, &cells[row * width + i], input, arena, failures);
        if (good && kept != first)
            memmove(&cells[kept * width], &cells[first * width], (end - first) * width * sizeof *cells);
        kept += good ? end - first : 0;
        emitted->ends.items[input] = (uint32_t)kept;
    }
    emitted->cells.count = kept * width;
}

static int compare_failures(const void *a, const void *b)
{
    uint32_t left = ((const tr_failure *)a)->index, right = ((const tr_failure *)b)->index;
    return (left > right) - (left < right);
}

static int finish(guard *self, int status, size_t calls, int64_t started, tr_arena *arena, tr_failures *failures,
                  tr_error *error)
{
    tr_metric_add(self->calls, (int64_t)calls);
    tr_metric_add(self->time, tr_monotonic_ns() - started);
    if (status < 0) {
        tr_metric_add(self->errors, error->kind != TR_STOPPED);
        return tr_wrap(error, "function %s", self->bound->name);
    }
    if (!failures->count)
        return 0;
    tr_metric_add(self->errors, (int64_t)failures->count);
    qsort(failures->items, failures->count, sizeof *failures->items, compare_failures);
    for (size_t i = 0; i < failures->count; i++)
        failures->items[i].message = tr_arena_format(arena, "%s: %s", self->bound->name, failures->items[i].message);
    return 0;
}

static int guard_call(tr_instance *instance, const tr_value *arguments, size_t count, tr_value *results,
                      tr_arena *arena, tr_failures *failures, tr_error *error)
{
    guard *self = (guard *)instance;
    int64_t started = tr_monotonic_ns();
    bool sparse = leave_out_nulls(self, arguments, count);
    size_t calls = sparse ? self->places.count : count;
    if (calls) {
        memset(results, 0, calls * sizeof *results);
        if (self->inner->type->call(self->inner, sparse ? self->arguments.items : arguments, calls, results, arena,
                                    failures, error) < 0)
            return finish(self, -1, calls, started, arena, failures, error);
    }
    for (size_t i = 0; i < failures->count; i++)
        results[failures->items[i].index] = tr_null_value();
    for (size_t i = 0; i < calls; i++)
        if (!check_cell(self->bound->result, &results[i], i, arena, failures))
            results[i] = tr_null_value();
    if (sparse) {
        for (size_t row = count, left = calls; row-- > 0;)
            results[row] = left && self->places.items[left - 1] == row ? results[--left] : tr_null_value();
        restore_places(self, failures);
    }
    return finish(self, 0, calls, started, arena, failures, error);
}

/* Gives the inputs that were left out their entries in `ends`, up to the first input that is not done. */
static void restore_ends(guard *self, size_t count, tr_emitted *emitted)
{
    size_t done = emitted->ends.count, next = 0;
    size_t limit = done < self->places.count ? self->places.items[done] : count;
    self->ends.count = 0;
    for (size_t row = 0; row < limit; row++) {
        next += next < done && self->places.items[next] == row;
        TR_PUSH(self->ends, next ? emitted->ends.items[next - 1] : 0);
    }
    emitted->ends.count = 0;
    for (size_t row = 0; row < limit; row++)
        TR_PUSH(emitted->ends, self->ends.items[row]);
}

static int guard_expand(tr_instance *instance, const tr_value *arguments, size_t count, tr_emitted *emitted,
                        tr_arena *arena, tr_failures *failures, tr_error *error)
{
    guard *self = (guard *)instance;
    int64_t started = tr_monotonic_ns();
    bool sparse = leave_out_nulls(self, arguments, count);
    size_t offered = sparse ? self->places.count : count;
    if (offered && self->inner->type->expand(self->inner, sparse ? self->arguments.items : arguments, offered, emitted,
                                             arena, failures, error) < 0)
        return finish(self, -1, offered, started, arena, failures, error);
    size_t calls = emitted->ends.count;
    check_emitted(self, emitted, arena, failures);
    if (sparse) {
        restore_places(self, failures);
        restore_ends(self, count, emitted);
    }
    return finish(self, 0, calls, started, arena, failures, error);
}

/* The fold without the steps that leave_out_nulls dropped. */
static tr_fold thin_fold(guard *self, const tr_fold *fold)
{
    self->groups.count = self->retracts.count = 0;
    size_t end = 0, next = 0;
    for (size_t i = 0; i < fold->group_count; i++) {
        tr_fold_group group = fold->groups[i];
        end += group.step_count;
        for (group.step_count = 0; next < self->places.count && self->places.items[next] < end; next++) {
            TR_PUSH(self->retracts, fold->retracts[self->places.items[next]]);
            group.step_count++;
        }
        TR_PUSH(self->groups, group);
    }
    return (tr_fold){self->groups.items, fold->group_count, self->arguments.items, self->retracts.items, next,
                     fold->entries};
}

static int guard_fold(tr_instance *instance, const tr_fold *fold, tr_bytes *states, tr_emitted *values, tr_arena *arena,
                      tr_failures *failures, tr_error *error)
{
    guard *self = (guard *)instance;
    int64_t started = tr_monotonic_ns();
    size_t mark = fold->entries ? fold->entries->undo.count : 0;
    tr_fold given = leave_out_nulls(self, fold->arguments, fold->step_count) ? thin_fold(self, fold) : *fold;
    int status =
        given.group_count ? self->inner->type->fold(self->inner, &given, states, values, arena, failures, error) : 0;
    size_t failed = failures->count;
    if (status == 0 && values)
        check_emitted(self, values, arena, failures);
    for (size_t i = failed; status == 0 && fold->entries && i < failures->count; i++)
        status = tr_entries_undo_group(fold->entries, fold->groups[failures->items[i].index].prefix, mark, error);
    return finish(self, status, given.step_count, started, arena, failures, error);
}

static void guard_close(tr_instance *instance)
{
    guard *self = (guard *)instance;
    tr_function_close(self->inner);
    free(self->arguments.items);
    free(self->places.items);
    free(self->groups.items);
    free(self->retracts.items);
    free(self->ends.items);
    free(self);
}

tr_instance *tr_guard_wrap(const tr_bound_function *bound, tr_instance *inner)
{
    static const tr_instance_type type = {guard_call, guard_expand, guard_fold, guard_close};
    guard *self = tr_alloc(sizeof *self);
    *self = (guard){.base = {&type},
                    .inner = inner,
                    .bound = bound,
                    .calls = tr_metric_get(&calls_family, bound->name),
                    .errors = tr_metric_get(&errors_family, bound->name),
                    .time = tr_metric_get(&time_family, bound->name)};
    return &self->base;
}
