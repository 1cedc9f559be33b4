/* One model, and the OpenAI protocol in which it is asked. */
#pragma once

#include "udf/models/models.h"

typedef enum { TR_EMBEDS, TR_COMPLETES } tr_model_task;
typedef enum { TR_MODEL_FAILS_OVER, TR_MODEL_IGNORES, TR_MODEL_RETRIES } tr_model_strategy;

/* Immutable, and in the registry's arena. */
typedef struct {
    const char *name, *directory;
    const char *model, *endpoint, *api_key;
    const char *system_prompt, *user_prompt;
    bool sees_images;
    int64_t dimension;
    int strategy, fallback; /* each a tr_model_strategy */
    int exponential;
    int64_t attempts, pause_ms;
    int64_t batch_size, in_flight, timeout_ms, cache_mib;
    const char *authority;

    const char *const *headers;
    const char *bodies[2]; /* for each task: a request's JSON, without its input and its last brace */
} tr_model;

/* The `detail` of a bound call. Its arguments are the model's name, the text and, to complete it, the prompt. */
typedef struct {
    const tr_model *model;
    tr_model_task task;
} tr_model_call;

/* openai.c */

/* Appends the body of a request for these rows of arguments. A completion takes one. */
void tr_openai_write(const tr_model_call *call, const tr_value *const *rows, size_t count, tr_buffer *out);
/* Gives each row's answer: its floats, its JSON, or a NULL `data` if the model said nothing. Returns NULL, or what is
 * wrong. */
const char *tr_openai_read(const tr_model_call *call, tr_bytes body, size_t count, tr_arena *arena, tr_bytes *answers);
/* What the server said of a request that it refused, without the key. */
const char *tr_openai_complaint(const tr_model *model, tr_bytes body, tr_arena *arena);

/* ask.c */

int tr_model_open(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error);
