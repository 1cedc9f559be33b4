/*
 * One call site's use of a model. A batch of rows becomes distinct questions; those that have no stored answer go out
 * in requests, several at once; and the call returns when each has its answer or has failed.
 */
#include <openssl/sha.h>

#include "core/base/log.h"
#include "core/base/map.h"
#include "core/base/metric.h"
#include "core/http/http.h"
#include "udf/models/answers.h"

enum { REQUEST_BYTES = 256 << 10, LONGEST_PAUSE_MS = 60000, WARNING_SPACING_MS = 60000 };

static const tr_metric_family requests_family = {
    "tailrace_model_requests_total", TR_COUNTER, "Requests to a model, with those that are tried again.", {"model"}};
static const tr_metric_family reused_family = {"tailrace_model_answers_reused_total",
                                               TR_COUNTER,
                                               "Rows that got a model's earlier answer, with no request.",
                                               {"model"}};

typedef struct {
    const tr_value *row;
    uint8_t hash[TR_QUESTION_HASH_BYTES];
    tr_value result;
    const char *failure;
} question;

/* Some questions that go in one request. */
typedef struct {
    question **questions;
    size_t count;
    int64_t attempts, due_ms;
    tr_http_request request;
    tr_buffer body;
} errand;

typedef struct {
    tr_instance base;
    const tr_bound_function *bound;
    const tr_model_call *call;
    const tr_model *model;
    int stop_fd;
    char *url;
    tr_http *http;
    tr_answers *answers;
    bool has_looked; /* for the stored answers, which `check` must not create */
    tr_metric *requests, *reused;
    int64_t resume_ms; /* nothing is sent before this, as the server asked */
    int64_t warn_ms;   /* nor is a warning logged before this */

    /* For one batch. */
    tr_arena *arena;
    tr_arena scratch;
    TR_LIST(question *) open;
    size_t next;               /* the first of those that is in no errand */
    TR_LIST(errand *) errands; /* in flight, or waiting to be */
} asker;

static tr_value value_of(const asker *self, tr_bytes answer)
{
    if (!answer.data)
        return tr_null_value();
    if (self->call->task == TR_COMPLETES)
        return tr_bytes_value(tr_arena_copy(self->arena, answer.data, answer.length), answer.length);
    const float *floats = answer.data;
    size_t count = answer.length / sizeof *floats;
    tr_value *items = tr_arena_take(self->arena, count * sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = tr_double_value(floats[i]);
    return tr_items_value(items, count);
}

/* Finds or makes the question that a row asks. */
static int pose(asker *self, const tr_value *row, tr_map *posed, tr_buffer *text, question **out, tr_error *error)
{
    question asked = {row, .result = tr_null_value()};
    text->length = 0;
    tr_buffer_add_string(text, self->url);
    tr_openai_write(self->call, &row, 1, text);
    SHA256((const uint8_t *)text->data, text->length, asked.hash);
    void **slot = tr_map_slot(posed, asked.hash, sizeof asked.hash);
    int found = *slot != NULL;
    *out = *slot = found ? *slot : memcpy(TR_NEW(self->arena, question, 1), &asked, sizeof asked);
    /* Servers refuse to embed an empty text. */
    if (!row[1].length && self->call->task == TR_EMBEDS)
        return 0;
    if (!found) {
        tr_bytes answer = {0};
        tr_arena_reset(&self->scratch);
        TR_TRY(found = tr_answers_find(self->answers, asked.hash, &self->scratch, &answer, error));
        (*out)->result = value_of(self, answer);
    }
    if (found)
        tr_metric_add(self->reused, 1);
    else
        TR_PUSH(self->open, *out);
    return 0;
}

static void add_errand(asker *self, question **questions, size_t count)
{
    errand *added = tr_alloc(sizeof *added);
    *added = (errand){questions, count};
    const tr_value **rows = TR_NEW(self->arena, const tr_value *, count);
    for (size_t i = 0; i < count; i++)
        rows[i] = questions[i]->row;
    tr_openai_write(self->call, rows, count, &added->body);
    added->request = (tr_http_request){.url = self->url,
                                       .headers = self->model->headers,
                                       .body = added->body.data,
                                       .body_length = added->body.length,
                                       .context = added};
    TR_PUSH(self->errands, added);
}

static void end_errand(asker *self, errand *done)
{
    size_t at = 0;
    while (self->errands.items[at] != done)
        at++;
    self->errands.items[at] = self->errands.items[--self->errands.count];
    tr_http_cancel(self->http, &done->request);
    tr_http_request_clear(&done->request);
    tr_buffer_free(&done->body);
    free(done);
}

static void plan_errands(asker *self)
{
    size_t most = self->call->task == TR_EMBEDS ? (size_t)self->model->batch_size : 1;
    while (self->next < self->open.count && self->errands.count < (size_t)self->model->in_flight) {
        question **first = &self->open.items[self->next];
        size_t count = 1, bytes = first[0]->row[1].length;
        while (count < most && self->next + count < self->open.count &&
               (bytes += first[count]->row[1].length) <= REQUEST_BYTES)
            count++;
        add_errand(self, first, count);
        self->next += count;
    }
}

/* Starts the errands that are due. Returns the milliseconds until another is, or -1. */
static int start_errands(asker *self)
{
    int64_t now_ms = tr_monotonic_ms(), wait_ms = -1, flying = 0;
    for (size_t i = 0; i < self->errands.count; i++)
        flying += self->errands.items[i]->request.transfer != NULL;
    for (size_t i = 0; i < self->errands.count && flying < self->model->in_flight; i++) {
        errand *each = self->errands.items[i];
        int64_t left_ms = TR_MAX(each->due_ms, self->resume_ms) - now_ms;
        if (each->request.transfer)
            continue;
        if (left_ms > 0) {
            wait_ms = wait_ms < 0 ? left_ms : TR_MIN(wait_ms, left_ms);
            continue;
        }
        each->attempts++;
        flying++;
        tr_metric_add(self->requests, 1);
        tr_http_start(self->http, &each->request);
    }
    return (int)TR_MIN(wait_ms, LONGEST_PAUSE_MS);
}

static bool ignores_failures(const tr_model *model)
{
    return (model->strategy == TR_MODEL_RETRIES ? model->fallback : model->strategy) == TR_MODEL_IGNORES;
}

/* `trouble` quotes no row. */
static void warn(asker *self, const char *trouble, const char *outcome)
{
    if (tr_monotonic_ms() < self->warn_ms)
        return;
    self->warn_ms = tr_monotonic_ms() + WARNING_SPACING_MS;
    tr_log(TR_LOG_WARNING, "model %s: %s; %s", self->model->name, trouble, outcome);
}

/* For a failure that may be one text's: halves the errand until that text is alone. */
static void blame_rows(asker *self, const errand *failed, const char *cause)
{
    if (failed->count > 1) {
        add_errand(self, failed->questions, failed->count / 2);
        add_errand(self, failed->questions + failed->count / 2, failed->count - failed->count / 2);
    } else if (ignores_failures(self->model)) {
        warn(self, "it gave no answer for a row", "the result is NULL");
    } else {
        failed->questions[0]->failure = tr_arena_format(self->arena, "model %s: %s", self->model->name, cause);
    }
}

static int take_answers(asker *self, const errand *done, tr_error *error)
{
    tr_bytes *answers = TR_NEW(&self->scratch, tr_bytes, done->count);
    const char *fault =
        tr_openai_read(self->call, tr_buffer_bytes(&done->request.answer), done->count, &self->scratch, answers);
    if (fault) {
        blame_rows(self, done, fault);
        return 0;
    }
    const uint8_t **hashes = TR_NEW(&self->scratch, const uint8_t *, done->count);
    for (size_t i = 0; i < done->count; i++) {
        done->questions[i]->result = value_of(self, answers[i]);
        hashes[i] = done->questions[i]->hash;
    }
    return tr_answers_add(self->answers, hashes, answers, done->count, error);
}

/* For a failure that may pass. Returns 1 if the errand goes on. */
static int try_again(asker *self, errand *failed, const char *trouble, tr_error *error)
{
    const tr_model *model = self->model;
    int64_t now_ms = tr_monotonic_ms(), pause_ms = model->pause_ms;
    self->resume_ms = TR_MAX(self->resume_ms, now_ms + failed->request.retry_after_ms);
    if (model->strategy == TR_MODEL_RETRIES && failed->attempts < model->attempts) {
        if (model->exponential)
            pause_ms = TR_MAX(pause_ms, TR_MIN(pause_ms << TR_MIN(failed->attempts - 1, 20), LONGEST_PAUSE_MS));
        failed->due_ms = now_ms + pause_ms;
        warn(self, trouble, "trying again");
        return 1;
    }
    if (!ignores_failures(model))
        return tr_fail(error, TR_RETRY, "model %s: %s", model->name, trouble);
    warn(self, trouble, "the results are NULL");
    return 0;
}

/* Only a row's failure may quote what the server said, since that may hold the row's text. Returns 1 if the errand goes
 * on. */
static int conclude(asker *self, errand *done, tr_error *error)
{
    long status = done->request.status;
    const char *answered = tr_arena_format(&self->scratch, "%s answered HTTP %ld", self->url, status);
    if (status / 100 == 2)
        return take_answers(self, done, error);
    if (tr_http_is_transient(status))
        return try_again(self, done, answered, error);
    if (status != 400 && status != 413 && status != 422)
        return tr_fail(error, TR_CONFIG, "model %s: %s; %s", self->model->name, answered,
                       status == 401 || status == 403
                           ? "see that api-key is right, and may use this model"
                           : "see that endpoint is the base URL of the API, and that the server has this model");
    const char *complaint = tr_openai_complaint(self->model, tr_buffer_bytes(&done->request.answer), &self->scratch);
    blame_rows(self, done, tr_arena_format(&self->scratch, "HTTP %ld: %s", status, complaint));
    return 0;
}

static int run_errands(asker *self, tr_error *error)
{
    for (plan_errands(self); self->errands.count; plan_errands(self)) {
        tr_http_request *ended;
        int status = tr_http_wait(self->http, start_errands(self), self->stop_fd, &ended, error);
        tr_arena_reset(&self->scratch);
        if (status < 0 && error->kind != TR_RETRY)
            return tr_wrap(error, "model %s", self->model->name);
        if (!ended)
            continue;
        status = status < 0 ? try_again(self, ended->context, tr_arena_string(&self->scratch, error->message), error)
                            : conclude(self, ended->context, error);
        TR_TRY(status);
        if (status == 0)
            end_errand(self, ended->context);
    }
    return 0;
}

static int call(tr_instance *instance, const tr_value *arguments, size_t count, tr_value *results, tr_arena *arena,
                tr_failures *failures, tr_error *error)
{
    asker *self = (asker *)instance;
    TR_TRY(self->has_looked ? 0 : tr_answers_open(self->model, &self->answers, error));
    self->has_looked = true;
    self->arena = arena;
    self->open.count = self->next = 0;
    TR_AUTO(tr_map) posed = {0};
    TR_AUTO(tr_buffer) text = {0};
    question **asked = TR_NEW(arena, question *, count);
    for (size_t i = 0; i < count; i++)
        TR_TRY(pose(self, &arguments[i * self->bound->argument_count], &posed, &text, &asked[i], error));
    int status = run_errands(self, error);
    while (self->errands.count)
        end_errand(self, self->errands.items[0]);
    for (size_t i = 0; status == 0 && i < count; i++) {
        results[i] = asked[i]->result;
        if (asked[i]->failure)
            TR_PUSH(*failures, (tr_failure){(uint32_t)i, asked[i]->failure});
    }
    return status;
}

static void close_asker(tr_instance *instance)
{
    asker *self = (asker *)instance;
    tr_http_free(self->http);
    tr_answers_close(self->answers);
    tr_arena_free(&self->scratch);
    free(self->open.items);
    free(self->errands.items);
    free(self->url);
    free(self);
}

int tr_model_open(const tr_bound_function *bound, int stop_fd, tr_instance **instance, TR_UNUSED tr_error *error)
{
    static const tr_instance_type type = {.call = call, .close = close_asker};
    const tr_model_call *site = bound->detail;
    const tr_model *model = site->model;
    asker *self = tr_alloc(sizeof *self);
    *self = (asker){
        {&type},
        bound,
        site,
        model,
        stop_fd,
        .url = tr_format("%s/%s", model->endpoint, site->task == TR_EMBEDS ? "embeddings" : "chat/completions"),
        .http = tr_http_create(&(tr_http_settings){.token = model->api_key,
                                                   .authority = model->authority,
                                                   .tls_options = "ssl.ca.location",
                                                   .timeout_ms = model->timeout_ms}),
        .requests = tr_metric_get(&requests_family, model->name),
        .reused = tr_metric_get(&reused_family, model->name),
    };
    *instance = &self->base;
    return 0;
}
