#include "udf/hosts/hosted.h"

#include <libgen.h>
#include <unistd.h>

#include "core/base/log.h"
#include "udf/hosts/places.h"

enum { LOADING_PATIENCE_MS = 120000 };

const tr_language *const tr_hosted_languages[] = {&tr_java_language, &tr_python_language, NULL};

const char *tr_hosted_file(const char *name, tr_arena *arena)
{
    static const char *const places[] = {"udf/hosts", TR_HOSTS_FROM_BINARY};
    TR_AUTO(char) *binary = realpath("/proc/self/exe", NULL);
    const char *folder = binary ? dirname(binary) : NULL;
    for (size_t i = 0; folder && i < TR_COUNT(places); i++) {
        const char *path = tr_arena_format(arena, "%s/%s/%s", folder, places[i], name);
        if (access(path, F_OK) == 0)
            return path;
    }
    return tr_arena_format(arena, "%s/%s", TR_HOSTS_DIRECTORY, name);
}

static const tr_option options[] = {TR_HOSTED_OPTIONS, {0}};

/* The registry gives a key to one language only, and has checked these. So each function reads them again. */
static tr_hosted_settings read_settings(const tr_node *entry, tr_arena *arena)
{
    const tr_node *members[TR_COUNT(options)];
    tr_node own = {.kind = TR_NODE_MAP, .items = members};
    for (const tr_option *option = options; option->kind; option++)
        if ((members[own.count] = tr_node_get(entry, option->key)))
            own.count++;
    tr_hosted_settings settings = {0};
    TR_AUTO(tr_diagnostics) repeated = {0};
    tr_options_read(&own, "a user-defined function", options, &settings, arena, &repeated);
    return settings;
}

static tr_bytes kept(const tr_buffer *buffer, tr_arena *arena)
{
    return (tr_bytes){tr_arena_copy(arena, buffer->data, buffer->length), buffer->length};
}

static tr_bytes encode_entry(const tr_registration *registration, const char *classpath, const char *code,
                             tr_strings arguments, tr_arena *arena)
{
    TR_AUTO(tr_buffer) out = {0};
    tr_wire_put_string(&out, registration->name);
    tr_wire_put_string(&out, classpath);
    tr_wire_put_string(&out, code);
    tr_wire_put_u32(&out, (uint32_t)arguments.count);
    for (size_t i = 0; i < arguments.count; i++)
        tr_wire_put_string(&out, arguments.items[i]);
    tr_wire_put_u32(&out, (uint32_t)registration->options.count);
    for (size_t i = 0; i < registration->options.count; i++) {
        tr_wire_put_string(&out, registration->options.items[i].key);
        tr_wire_put_string(&out, registration->options.items[i].value);
    }
    tr_wire_put_u32(&out, (uint32_t)TR_MIN(registration->async_capacity, INT32_MAX));
    tr_wire_put_u32(&out, (uint32_t)TR_MIN(registration->async_timeout_ms, INT32_MAX));
    tr_wire_put_u32(&out, (uint32_t)TR_MIN(registration->async_retries, INT32_MAX));
    return kept(&out, arena);
}

int64_t tr_hosted_loading_patience(const tr_hosted_function *function)
{
    return TR_MAX(function->settings.timeout_ms, LOADING_PATIENCE_MS);
}

int tr_hosted_ask(const tr_hosted_function *function, tr_buffer *request, tr_wire_reader *reply, tr_error *error)
{
    tr_process_wait wait = {tr_hosted_loading_patience(function), .stop_fd = -1};
    tr_worker *worker = tr_worker_claim(function->pool, true);
    pthread_mutex_lock(&worker->lock);
    bool was_running = worker->process;
    int outcome = tr_worker_ask(worker, request, &wait, TR_CONFIG, reply, error);
    /* A process that was idle may have died long ago. */
    if (outcome < 0 && error->kind == TR_RETRY && was_running) {
        tr_log(TR_LOG_WARNING, "%s; starting another", error->message);
        outcome = tr_worker_ask(worker, request, &wait, TR_CONFIG, reply, error);
    }
    pthread_mutex_unlock(&worker->lock);
    tr_worker_release(worker);
    if (outcome < 0 && error->kind == TR_RETRY)
        return tr_fail(error, TR_CONFIG, "%s\nif the runtime itself is at fault, %s", error->message,
                       tr_worker_pool_runtime(function->pool)->remedy);
    return outcome;
}

void tr_hosted_read_traits(tr_wire_reader *reply, tr_hosted_function *function)
{
    function->base.kind = (tr_function_kind)tr_wire_get_byte(reply);
    function->determinism = (tr_determinism)tr_wire_get_byte(reply);
    function->sees_nulls = tr_wire_get_byte(reply);
    function->can_retract = tr_wire_get_byte(reply);
    function->can_merge = tr_wire_get_byte(reply);
    function->keeps_entries = tr_wire_get_byte(reply);
    function->state_version = tr_wire_get_u32(reply);
    function->digest = tr_wire_get_string(reply);
}

void tr_hosted_depends_on(tr_hosted_function *function, const char *setting, tr_arena *arena)
{
    if (!setting)
        return;
    tr_strings before = function->base.arguments;
    const char **items = TR_NEW(arena, const char *, before.count + 1);
    for (size_t i = 0; i < before.count; i++)
        items[i] = before.items[i];
    items[before.count] = setting;
    function->base.arguments = (tr_strings){items, before.count + 1};
}

int tr_hosted_describe(tr_worker_pool *pool, const tr_registration *registration, const char *classpath,
                       const char *code, const tr_function_search *search, tr_hosted_function **function,
                       tr_error *error)
{
    tr_hosted_function *self = TR_NEW(search->arena, tr_hosted_function, 1);
    self->pool = pool;
    self->settings = read_settings(registration->entry, search->arena);
    self->entry = encode_entry(registration, classpath, code, self->settings.arguments, search->arena);

    TR_AUTO(tr_buffer) request = {0};
    tr_wire_begin(&request, TR_REQUEST_DESCRIBE);
    tr_buffer_add(&request, self->entry.data, self->entry.length);
    tr_wire_reader reply = {.arena = search->arena};
    int outcome = tr_hosted_ask(self, &request, &reply, error);
    TR_TRY(outcome);
    if (outcome == TR_REPLY_NOT_FOUND) {
        for (uint32_t left = tr_wire_get_count(&reply); left; left--)
            tr_nearest_offer(search->nearest, tr_wire_get_string(&reply));
        return tr_wire_finish(&reply, error);
    }

    tr_hosted_read_traits(&reply, self);
    self->base.code = tr_hash_string(self->digest, 0);
    self->base.arguments = self->settings.arguments;
    tr_hosted_depends_on(self, self->settings.key_fields, search->arena);
    const char *doc = tr_wire_get_string(&reply);
    self->base.doc = *doc ? doc : NULL;
    self->base.signature_count = tr_wire_get_count(&reply);
    tr_signature *signatures = TR_NEW(search->arena, tr_signature, self->base.signature_count);
    for (size_t i = 0; i < self->base.signature_count; i++)
        signatures[i].text = tr_wire_get_string(&reply);
    self->base.signatures = signatures;
    TR_TRY(tr_wire_finish(&reply, error));
    *function = self;
    return 1;
}

const tr_bytes *tr_hosted_site(tr_bound_function *bound, const tr_type *const *arguments, tr_arena *arena)
{
    TR_AUTO(tr_buffer) out = {0};
    tr_wire_put_u32(&out, bound->argument_count);
    for (uint32_t i = 0; i < bound->argument_count; i++) {
        tr_wire_put_type(&out, arguments[i]);
        tr_buffer_add_char(&out, (char)(bound->constants[i] != NULL));
        if (bound->constants[i])
            tr_wire_put_column(&out, arguments[i], bound->constants[i], 1, 1, arena);
    }
    tr_bytes *site = TR_NEW(arena, tr_bytes, 1);
    *site = kept(&out, arena);
    bound->detail = site;
    return site;
}

/* A function that cannot say is trusted, unless that would fold a counter or a clock into one value. */
static bool is_deterministic(const tr_hosted_function *function, const tr_bound_function *bound)
{
    if (function->settings.deterministic >= 0)
        return function->settings.deterministic;
    if (function->determinism != TR_UNDECLARED)
        return function->determinism == TR_DETERMINISTIC;
    for (uint32_t i = 0; i < bound->argument_count; i++)
        if (!bound->constants[i])
            return true;
    return function->base.kind != TR_SCALAR;
}

int tr_hosted_complete(tr_bound_function *bound, tr_arena *arena, tr_error *error)
{
    const tr_hosted_function *function = (const tr_hosted_function *)bound->function;
    bound->deterministic = is_deterministic(function, bound);
    bound->sees_nulls = function->sees_nulls;
    bound->can_retract = function->can_retract;
    bound->keeps_entries = function->keeps_entries;
    bound->can_merge = function->can_merge && !function->keeps_entries;
    bound->state_version = function->state_version;
    const tr_type *declared = bound->function->registration->return_type;
    return tr_key_choose(bound, function->settings.key_fields, declared ? declared : bound->result, arena, error);
}
