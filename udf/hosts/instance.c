/*
 * An open function in a worker, and its supervision. A worker keeps nothing of a batch, and accumulators travel with
 * the request, so a batch whose worker is lost is sent again to a new one, and counts once.
 */
#include "core/base/log.h"
#include "core/base/metric.h"
#include "udf/hosts/hosted.h"
#include "udf/hosts/stored_entries.h"

enum {
    CLOSING_PATIENCE_MS = 20000,
    LONGEST_PAUSE_MS = 5000, /* before a host tries a lookup again */
    /* Inputs of one batch that may each be found to end the worker, before the function as a whole is given up. */
    FATAL_INPUT_LIMIT = 3,
};

static const tr_metric_family restarts_family = {"tailrace_function_worker_restarts_total",
                                                 TR_COUNTER,
                                                 "Java and Python workers that died or hung in a function.",
                                                 {"function"}};

typedef struct {
    tr_instance base;
    const tr_bound_function *bound;
    const tr_hosted_function *function;
    tr_worker *worker;
    uint32_t id;
    uint64_t generation; /* of the worker's process in which it is open */
    int stop_fd;
    tr_buffer request, answer;
    const tr_fold *fold; /* that is under way */
    tr_arena scratch;
} instance;

static bool is_open(const instance *self)
{
    return self->generation == self->worker->generation;
}

/* A new Python worker loads the code that is on disk now, which may not be what the other workers run. */
static int confirm_code(instance *self, tr_error *error)
{
    TR_AUTO(tr_buffer) request = {0};
    tr_wire_begin(&request, TR_REQUEST_DESCRIBE);
    tr_buffer_add(&request, self->function->entry.data, self->function->entry.length);
    tr_process_wait wait = {tr_hosted_loading_patience(self->function), self->stop_fd};
    tr_wire_reader reply = {.arena = &self->scratch};
    int outcome = tr_worker_ask(self->worker, &request, &wait, TR_CONFIG, &reply, error);
    TR_TRY(outcome);
    tr_hosted_function now = {0};
    tr_hosted_read_traits(&reply, &now);
    if (outcome == TR_REPLY_NOT_FOUND || !tr_same(now.digest, self->function->digest) ||
        now.state_version != self->function->state_version)
        return tr_fail(error, TR_CONFIG,
                       "its code was changed or removed since it was loaded; start again to use what is there now");
    return 0;
}

static int open_in_worker(instance *self, tr_error *error)
{
    TR_TRY(confirm_code(self, error));
    const tr_bound_function *bound = self->bound;
    const tr_bytes *site = bound->detail;
    TR_AUTO(tr_buffer) request = {0};
    tr_wire_begin(&request, TR_REQUEST_OPEN);
    tr_wire_put_u32(&request, self->id);
    tr_buffer_add(&request, self->function->entry.data, self->function->entry.length);
    tr_wire_put_u32(&request, bound->argument_count);
    for (uint32_t i = 0; i < bound->argument_count; i++)
        tr_wire_put_type(&request, bound->parameters[i]);
    tr_wire_put_type(&request, bound->result);
    tr_buffer_add(&request, site->data, site->length);

    tr_process_wait wait = {tr_hosted_loading_patience(self->function), self->stop_fd};
    tr_wire_reader reply = {.arena = &self->scratch};
    TR_TRY(tr_worker_ask(self->worker, &request, &wait, TR_CONFIG, &reply, error));
    self->generation = self->worker->generation;
    return 0;
}

/* After the worker was lost for the `losses`th time in a row: whether to try again. */
static bool may_retry(const instance *self, int64_t losses, const tr_error *error)
{
    tr_metric_add(tr_metric_get(&restarts_family, self->bound->name), 1);
    int64_t retries = self->function->settings.retries;
    if (losses <= retries)
        tr_log(TR_LOG_WARNING, "function %s: %s; trying again in a new worker (%lld of %lld)", self->bound->name,
               error->message, (long long)losses, (long long)retries);
    return losses <= retries;
}

static int64_t patience(const instance *self)
{
    bool async = self->function->base.kind == TR_ASYNC_SCALAR || self->function->base.kind == TR_ASYNC_TABLE;
    int64_t waiting_ms = TR_MAX(self->function->base.registration->async_timeout_ms, LONGEST_PAUSE_MS);
    return self->function->settings.timeout_ms + (async ? waiting_ms : 0);
}

/* Sends the request, and answers the worker's questions until it replies. Returns 1 if an answer could not be found,
 * which is no fault of the worker's. */
static int converse(instance *self, tr_process_wait *wait, tr_wire_reader *reply, tr_error *error)
{
    bool unanswered = false;
    tr_error cause;
    int outcome = tr_worker_ask(self->worker, &self->request, wait, TR_DATA, reply, error);
    while (outcome == TR_REPLY_READ) {
        unanswered |= tr_hosted_answer(self->fold, self->stop_fd, reply, &self->answer, &cause) < 0;
        outcome = tr_worker_ask(self->worker, &self->answer, wait, TR_DATA, reply, error);
    }
    if (unanswered)
        *error = cause;
    return unanswered ? 1 : TR_MIN(outcome, 0);
}

/* An input on which every attempt lost its worker fails like any other bad row, and the batch goes on without it. */
static int supervise(instance *self, tr_wire_reader *reply, tr_error *error)
{
    tr_failure fatal[FATAL_INPUT_LIMIT];
    uint32_t fatal_count = 0;
    size_t length = self->request.length;
    int32_t suspect = -1;
    for (int64_t losses = 1;; losses++) {
        self->request.length = length;
        tr_wire_put_u32(&self->request, fatal_count);
        for (uint32_t i = 0; i < fatal_count; i++) {
            tr_wire_put_u32(&self->request, fatal[i].index);
            tr_wire_put_string(&self->request, fatal[i].message);
        }
        tr_process_wait wait = {patience(self), self->stop_fd, .input = -1};
        int status = is_open(self) || open_in_worker(self, error) == 0 ? converse(self, &wait, reply, error) : -1;
        if (status == 0)
            return 0;
        if (status > 0 || error->kind != TR_RETRY)
            return -1;
        /* A first loss outside any input, such as a process that was killed while it was idle, clears no suspect. */
        bool is_first = losses == 1 || (losses == 2 && suspect < 0);
        suspect = is_first || wait.input == suspect ? wait.input : -1;
        if (may_retry(self, losses, error))
            continue;
        tr_fail(error, TR_DATA, "given up after %lld %s: %s", (long long)losses, losses > 1 ? "attempts" : "attempt",
                error->message);
        if (suspect < 0 || fatal_count == FATAL_INPUT_LIMIT)
            return -1;
        fatal[fatal_count++] = (tr_failure){(uint32_t)suspect, tr_arena_string(&self->scratch, error->message)};
        losses = 0;
    }
}

static int send_request(instance *self, tr_wire_reader *reply, tr_error *error)
{
    pthread_mutex_lock(&self->worker->lock);
    int status = supervise(self, reply, error);
    pthread_mutex_unlock(&self->worker->lock);
    return status;
}

static void begin(instance *self, tr_request request)
{
    tr_arena_reset(&self->scratch);
    tr_wire_begin(&self->request, request);
    tr_wire_put_u32(&self->request, self->id);
}

static void put_inputs(instance *self, const tr_value *arguments, size_t count)
{
    const tr_bound_function *bound = self->bound;
    tr_wire_put_u32(&self->request, (uint32_t)count);
    for (uint32_t i = 0; i < bound->argument_count; i++)
        tr_wire_put_column(&self->request, bound->parameters[i], count ? &arguments[i] : NULL, bound->argument_count,
                           count, &self->scratch);
}

/* The last part of a reply. */
static int get_failures(tr_wire_reader *reply, size_t inputs, tr_failures *failures, tr_error *error)
{
    for (uint32_t left = tr_wire_get_count(reply); left && !reply->broken; left--) {
        uint32_t index = tr_wire_get_u32(reply);
        reply->broken |= index >= inputs;
        TR_PUSH(*failures, (tr_failure){index, tr_wire_get_string(reply)});
    }
    return tr_wire_finish(reply, error);
}

static void get_emitted(const instance *self, tr_wire_reader *reply, size_t least, size_t most, tr_emitted *emitted)
{
    uint32_t done = tr_wire_get_count(reply), rows = 0;
    for (uint32_t i = 0; i < done; i++) {
        uint32_t end = tr_wire_get_u32(reply);
        reply->broken |= end < rows;
        TR_PUSH(emitted->ends, rows = end);
    }
    reply->broken |= done < least || done > most || rows > (size_t)(reply->end - reply->next);
    if (reply->broken)
        return;
    const tr_type *result = self->bound->result;
    bool whole = self->function->base.kind == TR_AGGREGATE;
    size_t width = whole ? 1 : result->field_count;
    for (size_t i = 0; i < rows * width; i++)
        TR_PUSH(emitted->cells, tr_null_value());
    for (size_t i = 0; i < width; i++)
        tr_wire_get_column(reply, whole ? result : result->fields[i].type, rows ? &emitted->cells.items[i] : NULL,
                           width, rows);
}

static int call(tr_instance *base, const tr_value *arguments, size_t count, tr_value *results, tr_arena *arena,
                tr_failures *failures, tr_error *error)
{
    instance *self = (instance *)base;
    tr_wire_reader reply = {.arena = arena};
    begin(self, TR_REQUEST_CALL);
    put_inputs(self, arguments, count);
    TR_TRY(send_request(self, &reply, error));
    tr_wire_get_column(&reply, self->bound->result, results, 1, count);
    return get_failures(&reply, count, failures, error);
}

static int expand(tr_instance *base, const tr_value *arguments, size_t count, tr_emitted *emitted, tr_arena *arena,
                  tr_failures *failures, tr_error *error)
{
    instance *self = (instance *)base;
    tr_wire_reader reply = {.arena = arena};
    begin(self, TR_REQUEST_EXPAND);
    put_inputs(self, arguments, count);
    TR_TRY(send_request(self, &reply, error));
    get_emitted(self, &reply, 1, count, emitted);
    return get_failures(&reply, emitted->ends.count, failures, error);
}

static tr_value state_value(tr_bytes state)
{
    return state.data ? tr_bytes_value(state.data, state.length) : tr_null_value();
}

static void put_groups(instance *self, const tr_fold_group *groups, size_t count)
{
    tr_buffer *out = &self->request;
    size_t partial_count = 0;
    for (size_t i = 0; i < count; i++)
        partial_count += groups[i].partial_count;
    tr_value *cells = TR_NEW(&self->scratch, tr_value, TR_MAX(count, partial_count));

    for (size_t i = 0; i < count; i++)
        cells[i] = state_value(groups[i].state);
    tr_wire_put_column(out, tr_type_of(TR_BYTES), cells, 1, count, &self->scratch);
    for (size_t i = 0, next = 0; i < count; i++) {
        tr_wire_put_u32(out, groups[i].partial_count);
        for (uint32_t j = 0; j < groups[i].partial_count; j++)
            cells[next++] = state_value(groups[i].partials[j]);
    }
    tr_wire_put_column(out, tr_type_of(TR_BYTES), cells, 1, partial_count, &self->scratch);
    for (size_t i = 0; i < count; i++)
        tr_wire_put_u32(out, groups[i].step_count);
}

static int fold(tr_instance *base, const tr_fold *work, tr_bytes *states, tr_emitted *values, tr_arena *arena,
                tr_failures *failures, tr_error *error)
{
    instance *self = (instance *)base;
    tr_wire_reader reply = {.arena = arena};
    size_t count = work->group_count;
    begin(self, TR_REQUEST_FOLD);
    tr_wire_put_u32(&self->request, (uint32_t)count);
    tr_buffer_add_char(&self->request, (char)((values ? TR_FOLD_VALUES : 0) | (work->entries ? TR_FOLD_ENTRIES : 0)));
    put_groups(self, work->groups, count);
    put_inputs(self, work->arguments, work->step_count);
    tr_buffer_add(&self->request, work->retracts, work->step_count);
    self->fold = work;
    int status = send_request(self, &reply, error);
    self->fold = NULL;
    TR_TRY(status);

    tr_value *cells = TR_NEW(&self->scratch, tr_value, count);
    tr_wire_get_column(&reply, tr_type_of(TR_BYTES), cells, 1, count);
    for (size_t i = 0; i < count; i++)
        states[i] = cells[i].bytes ? (tr_bytes){cells[i].bytes, cells[i].length} : (tr_bytes){"", 0};
    if (values)
        get_emitted(self, &reply, count, count, values);
    if (work->entries)
        TR_TRY(tr_hosted_take_writes(work, &reply, error));
    return get_failures(&reply, count, failures, error);
}

static void close_instance(tr_instance *base)
{
    instance *self = (instance *)base;
    tr_process_wait wait = {CLOSING_PATIENCE_MS, .stop_fd = -1};
    tr_wire_reader reply = {.arena = &self->scratch};
    tr_error error;
    begin(self, TR_REQUEST_CLOSE);
    pthread_mutex_lock(&self->worker->lock);
    if (is_open(self) && tr_worker_ask(self->worker, &self->request, &wait, TR_DATA, &reply, &error) < 0)
        tr_log(TR_LOG_WARNING, "closing function %s: %s", self->bound->name, error.message);
    pthread_mutex_unlock(&self->worker->lock);
    tr_worker_release(self->worker);
    tr_buffer_free(&self->request);
    tr_buffer_free(&self->answer);
    tr_arena_free(&self->scratch);
    free(self);
}

static int open_with_retries(instance *self, tr_error *error)
{
    for (int64_t losses = 1; open_in_worker(self, error) < 0; losses++) {
        if (error->kind != TR_RETRY)
            return -1;
        if (!may_retry(self, losses, error))
            return tr_fail(error, TR_CONFIG, "%s", error->message);
    }
    return 0;
}

int tr_hosted_open(const tr_bound_function *bound, int stop_fd, tr_instance **opened, tr_error *error)
{
    static const tr_instance_type type = {.call = call, .expand = expand, .fold = fold, .close = close_instance};
    const tr_hosted_function *function = (const tr_hosted_function *)bound->function;
    instance *self = tr_alloc(sizeof *self);
    *self = (instance){{&type}, bound, function, tr_worker_claim(function->pool, false), .stop_fd = stop_fd};

    pthread_mutex_lock(&self->worker->lock);
    self->id = ++self->worker->last_id;
    int status = open_with_retries(self, error);
    pthread_mutex_unlock(&self->worker->lock);
    if (status < 0)
        close_instance(&self->base);
    else
        *opened = &self->base;
    return status;
}
