#include <strings.h>

#include "core/base/slow_hash.h"
#include "core/http/http.h"
#include "udf/models/model.h"

struct tr_models {
    struct model_function {
        tr_function base;
        tr_registration registration;
        const tr_models *all;
    } functions[2]; /* by task */
    tr_model *items;
    size_t count;
};

typedef struct {
    const char *name;
    int type;
    const tr_node *options;
} entry_config;

#define OLD_SPELLING "give the model a name, type: openai-compatible and options, and call AI_EMBED or AI_COMPLETE"

const tr_option tr_model_entry_options[] = {
    TR_STRING(entry_config, name, "name", .required = true, .doc = "The first argument of AI_EMBED and AI_COMPLETE."),
    TR_CHOICE(entry_config, type, "type", .choices = TR_CHOICES("openai-compatible"), .fallback = "openai-compatible",
              .doc = "The protocol that the server speaks."),
    TR_NODE(entry_config, options, "options", .required = true, .doc = "Where the model is, and how to ask it."),
    TR_REFUSED("model-name", OLD_SPELLING),
    TR_REFUSED("class-name", OLD_SPELLING),
    TR_REFUSED("openai.", OLD_SPELLING),
    {0},
};

/* What goes into requests as it is written. */
typedef struct {
    tr_model model;
    const char *temperature, *top_p, *max_tokens, *presence_penalty, *frequency_penalty, *n, *seed;
    tr_strings stop;
    int response_format, content_type;
    const char *extra_header, *extra_body;
} model_config;

const tr_option tr_model_options[] = {
    TR_STRING(model_config, model.model, "model", .required = true, .doc = "The model's name at the server."),
    TR_STRING(model_config, model.endpoint, "endpoint", .required = true,
              .doc = "The base URL, such as https://host/v1."),
    TR_STRING(model_config, model.api_key, "api-key", .secret = true, .doc = "Sent as a bearer token."),
    TR_STRING(model_config, model.authority, "ssl.ca.location",
              .doc = "A PEM file of the certificates to trust, in place of the system's."),
    TR_INT(model_config, model.dimension, "dimension", .min = 1, .max = 100000,
           .doc = "The length of embedding to ask for. An answer of another length fails its row."),
    TR_STRING(model_config, model.system_prompt, "system-prompt", .doc = "Put before the prompt of each AI_COMPLETE."),
    TR_STRING(model_config, model.user_prompt, "user-prompt", .doc = "One more message, after the text."),
    TR_STRING(model_config, temperature, "temperature", .doc = "A number that is passed on to completions."),
    TR_STRING(model_config, top_p, "top-p", .doc = "Likewise."),
    TR_STRING(model_config, max_tokens, "max-tokens", .doc = "Likewise."),
    TR_STRING(model_config, presence_penalty, "presence-penalty", .doc = "Likewise."),
    TR_STRING(model_config, frequency_penalty, "frequency-penalty", .doc = "Likewise."),
    TR_STRING(model_config, seed, "seed", .doc = "Likewise."),
    TR_STRING(model_config, n, "n", .doc = "Likewise. Only the first choice is used."),
    TR_STRINGS(model_config, stop, "stop", .doc = "Texts at which a completion ends."),
    TR_CHOICE(model_config, response_format, "response-format", .choices = TR_CHOICES("json_object"),
              .doc = "Has the server hold completions to JSON."),
    TR_CHOICE(model_config, content_type, "content-type", .choices = TR_CHOICES("text", "image_url"),
              .fallback = "text", .doc = "With image_url, the text of AI_COMPLETE is the URL of an image."),
    TR_STRING(model_config, extra_header, "extra-header", .secret = true, .doc = "More headers, as a JSON object."),
    TR_STRING(model_config, extra_body, "extra-body", .doc = "More members of each request, as a JSON object."),
    TR_INT(model_config, model.batch_size, "batch.size.max", .fallback = "64", .min = 1, .max = 1024,
           .doc = "The most texts to embed in one request."),
    TR_INT(model_config, model.in_flight, "inflight.requests.max", .fallback = "4", .min = 1, .max = 256,
           .doc = "The most requests under way, for each call site and worker."),
    TR_DURATION(model_config, model.timeout_ms, "request.timeout", .fallback = "2min", .min = 1, .max = 86400000,
                .doc = "How long one request may take."),
    TR_CHOICE(model_config, model.strategy, "error-handling-strategy",
              .choices = TR_CHOICES("failover", "ignore", "retry"), .fallback = "retry",
              .doc = "What a failed request does: fail at once, give NULL, or be tried again."),
    TR_INT(model_config, model.attempts, "retry-num", .fallback = "100", .min = 1, .max = 1000000,
           .doc = "The most attempts at one request."),
    TR_CHOICE(model_config, model.fallback, "retry-fallback-strategy", .choices = TR_CHOICES("failover", "ignore"),
              .fallback = "failover", .doc = "What follows the last attempt."),
    TR_CHOICE(model_config, model.exponential, "retry-backoff-strategy", .choices = TR_CHOICES("fixed", "exponential"),
              .fallback = "fixed", .doc = "Whether the pause between attempts doubles, up to a minute."),
    TR_DURATION(model_config, model.pause_ms, "retry-backoff-base-interval", .fallback = "1s", .min = 1, .max = 3600000,
                .doc = "The first pause. A longer Retry-After counts instead."),
    TR_INT(model_config, model.cache_mib, "cache.max-mib", .fallback = "10240", .max = 1000000000,
           .doc = "The disk space for this model's answers, past which the oldest are dropped. With 0, none are kept."),
    {0},
};

typedef struct {
    model_config *config;
    const tr_node *block;
    tr_arena *arena;
    tr_diagnostics *diagnostics;
} reader;

static void refuse(const reader *self, const char *key, const char *fault)
{
    tr_diagnose(self->diagnostics, TR_PROBLEM, tr_node_place(self->block, key), "%s %s", key, fault);
}

/* NULL if the option is not set, or is wrong. */
static json_t *read_json(const reader *self, const char *key, const char *text, bool object)
{
    json_t *json = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    if (!text || (object ? json_is_object(json) : json_is_number(json)))
        return json;
    refuse(self, key, object ? "must be a JSON object in quotes, such as '{\"name\": \"value\"}'" : "must be a number");
    json_decref(json);
    return NULL;
}

static bool fits_header(const char *text)
{
    while ((uint8_t)*text >= ' ')
        text++;
    return !*text;
}

static void read_headers(const reader *self)
{
    TR_AUTO(json_t) *extra = read_json(self, "extra-header", self->config->extra_header, true);
    const char **headers = TR_NEW(self->arena, const char *, json_object_size(extra) + 2), *name;
    self->config->model.headers = headers;
    *headers++ = "Content-Type: application/json";
    json_t *value;
    json_object_foreach (extra, name, value) {
        *headers = tr_arena_format(self->arena, "%s: %s", name, json_is_string(value) ? json_string_value(value) : "");
        if (!json_is_string(value) || !fits_header(*headers++))
            refuse(self, "extra-header", "must have one line of text for each header");
    }
    if (self->config->model.api_key && !fits_header(self->config->model.api_key))
        refuse(self, "api-key", "must be one line");
}

static void add_sampling(const reader *self, json_t *body)
{
    const model_config *config = self->config;
    const char *const numbers[][3] = {
        {"temperature", "temperature", config->temperature},
        {"top-p", "top_p", config->top_p},
        {"max-tokens", "max_tokens", config->max_tokens},
        {"presence-penalty", "presence_penalty", config->presence_penalty},
        {"frequency-penalty", "frequency_penalty", config->frequency_penalty},
        {"seed", "seed", config->seed},
        {"n", "n", config->n},
    };
    for (size_t i = 0; i < TR_COUNT(numbers); i++)
        json_object_set_new(body, numbers[i][1], read_json(self, numbers[i][0], numbers[i][2], false));
    if (config->stop.count)
        json_object_set_new(body, "stop", json_array());
    for (size_t i = 0; i < config->stop.count; i++)
        json_array_append_new(json_object_get(body, "stop"), json_string(config->stop.items[i]));
    if (config->response_format >= 0)
        json_object_set_new(body, "response_format", json_pack("{ss}", "type", "json_object"));
}

static void read_bodies(const reader *self)
{
    tr_model *model = &self->config->model;
    TR_AUTO(json_t) *extra = read_json(self, "extra-body", self->config->extra_body, true);
    for (tr_model_task task = TR_EMBEDS; task <= TR_COMPLETES; task++) {
        TR_AUTO(json_t) *body = json_pack("{so?}", "model", json_string(model->model));
        if (task == TR_COMPLETES)
            add_sampling(self, body);
        else if (model->dimension)
            json_object_set_new(body, "dimensions", json_integer(model->dimension));
        json_object_update(body, extra);
        TR_AUTO(char) *text = json_dumps(body, JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(15));
        model->bodies[task] = tr_arena_copy(self->arena, text, strlen(text) - 1);
    }
}

static void read_options(const reader *self)
{
    tr_model *model = &self->config->model;
    if (tr_options_read(self->block, "a model's options", tr_model_options, self->config, self->arena,
                        self->diagnostics) < 0)
        return;
    const char *fault = tr_http_url_fault(model->endpoint, false);
    if (fault)
        refuse(self, "endpoint", fault);
    size_t length = strlen(model->endpoint);
    model->endpoint =
        tr_arena_copy(self->arena, model->endpoint, length - (length && model->endpoint[length - 1] == '/'));
    model->api_key = model->api_key && *model->api_key ? model->api_key : NULL;
    model->sees_images = self->config->content_type == 1;
    read_headers(self);
    read_bodies(self);
}

static const tr_model *find_model(const tr_models *models, const char *name, size_t length)
{
    for (size_t i = 0; i < models->count; i++)
        if (tr_text_is_in_any_case(name, length, models->items[i].name))
            return &models->items[i];
    return NULL;
}

static void add_model(tr_models *self, const tr_node *entry, const char *directory, tr_arena *arena,
                      tr_diagnostics *diagnostics)
{
    entry_config named = {0};
    tr_options_read(entry, "a model", tr_model_entry_options, &named, arena, diagnostics);
    if (!named.name)
        return;
    model_config config = {{named.name, directory}};
    if (named.options)
        read_options(&(reader){&config, named.options, arena, diagnostics});
    if (find_model(self, named.name, strlen(named.name)))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(entry, "name"), "two models are called %s; rename one",
                    named.name);
    self->items[self->count++] = config.model;
}

tr_models *tr_models_read(const tr_node *entries, const char *directory, tr_arena *arena, tr_diagnostics *diagnostics)
{
    static const char *const names[] = {[TR_EMBEDS] = "AI_EMBED", [TR_COMPLETES] = "AI_COMPLETE"};
    static const tr_node no_entry = {.kind = TR_NODE_MAP};
    tr_models *self = TR_NEW(arena, tr_models, 1);
    for (size_t i = 0; i < TR_COUNT(names); i++)
        self->functions[i] =
            (struct model_function){{.language = &tr_model_language, .registration = &self->functions[i].registration},
                                    {&no_entry, names[i]},
                                    self};
    if (entries->is_null)
        return self;
    if (entries->kind != TR_NODE_LIST) {
        tr_diagnose(diagnostics, TR_PROBLEM, entries->place,
                    "model must be a list; start each entry with a dash, as in \"- name: small\"");
        return self;
    }
    self->items = TR_NEW(arena, tr_model, entries->count);
    for (size_t i = 0; i < entries->count; i++)
        add_model(self, entries->items[i], tr_arena_string(arena, directory), arena, diagnostics);
    return self;
}

const tr_function *tr_models_function(const tr_models *models, const char *name)
{
    for (size_t i = 0; models && i < TR_COUNT(models->functions); i++)
        if (strcasecmp(models->functions[i].registration.name, name) == 0)
            return &models->functions[i].base;
    return NULL;
}

static tr_model_task task_of(const tr_function *function)
{
    const struct model_function *self = (const struct model_function *)function;
    return (tr_model_task)(self - self->all->functions);
}

uint64_t tr_model_code_hash(const tr_function *function, const char *name, uint64_t salt)
{
    const tr_models *all = ((const struct model_function *)function)->all;
    const tr_model_call call = {name ? find_model(all, name, strlen(name)) : NULL, task_of(function)};
    if (!call.model || !call.model->bodies[call.task])
        return 0;
    const tr_value blank = {.bytes = ""}, *row = (const tr_value[]){blank, blank, blank};
    TR_AUTO(tr_buffer) request = {0};
    tr_buffer_add_string(&request, call.model->endpoint);
    tr_openai_write(&call, &row, 1, &request);
    return tr_slow_hash(request.data, request.length, salt);
}

static int refuse_model(const tr_models *all, const tr_value *name, tr_arena *arena, tr_error *error)
{
    tr_nearest nearest = {.wanted = tr_arena_copy(arena, name->bytes, name->length)};
    for (size_t i = 0; i < all->count; i++)
        tr_nearest_offer(&nearest, all->items[i].name);
    return tr_fail(error, TR_CONFIG, "pipeline.model has no model called %s%s", nearest.wanted,
                   tr_nearest_hint(&nearest));
}

static int bind(const tr_function *function, const tr_type *const *arguments, tr_arena *arena, tr_bound_function *bound,
                tr_error *error)
{
    const tr_models *all = ((const struct model_function *)function)->all;
    tr_model_call *call = TR_NEW(arena, tr_model_call, 1);
    call->task = task_of(function);
    bool fits = bound->argument_count == (call->task == TR_EMBEDS ? 2 : 3) && bound->constants[0] &&
                bound->constants[0]->state == TR_SET;
    const tr_type **parameters = TR_NEW(arena, const tr_type *, bound->argument_count);
    for (uint32_t i = 0; i < bound->argument_count; i++) {
        fits &= arguments[i]->kind == TR_STRING ||
                (i && (arguments[i]->kind == TR_VARIANT || arguments[i]->kind == TR_UNTYPED));
        parameters[i] = tr_type_of(TR_STRING);
    }
    if (!fits)
        return tr_fail(error, TR_CONFIG,
                       "write %s('name', text%s), with the name of a model in pipeline.model and a STRING", bound->name,
                       call->task == TR_EMBEDS ? "" : ", 'prompt'");
    if (!(call->model = find_model(all, bound->constants[0]->bytes, bound->constants[0]->length)))
        return refuse_model(all, bound->constants[0], arena, error);
    if (!call->model->bodies[call->task])
        return tr_fail(error, TR_CONFIG, "the options of model %s could not be read", call->model->name);
    bound->parameters = parameters;
    bound->result = call->task == TR_EMBEDS ? tr_type_array(arena, tr_type_of(TR_FLOAT)) : tr_type_of(TR_VARIANT);
    bound->detail = call;
    return 0;
}

const tr_language tr_model_language = {.name = "model", .bind = bind, .open = tr_model_open};
