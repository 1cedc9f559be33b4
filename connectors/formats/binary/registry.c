#include "connectors/formats/binary/registry.h"

#include "connectors/formats/binary/codec.h"
#include "core/http/http.h"

enum {
    REFERENCE_LIMIT = 200,
    /* The registry's own codes for 404. */
    NO_SUBJECT = 40401,
    NO_SCHEMA = 40403,
};

struct tr_schema_registry {
    tr_arena arena;
    tr_strings urls;
    size_t current; /* the one that answered last */
    tr_http *http;
    const tr_host *host;
    bool registers;
};

typedef struct {
    long status;
    json_t *body; /* NULL if it is not JSON */
} answer;

static void free_answer(answer *self)
{
    json_decref(self->body);
}
TR_DEFINE_AUTO_VALUE(answer, free_answer)

static const char *given_url(const tr_registry_options *options)
{
    for (size_t i = 0; i < TR_COUNT(options->urls); i++) {
        if (options->urls[i])
            return options->urls[i];
    }
    return NULL;
}

static tr_http *make_client(const tr_registry_options *options, tr_arena *arena)
{
    const char *colon = options->user_info ? strchr(options->user_info, ':') : NULL;
    return tr_http_create(&(tr_http_settings){
        .username = colon ? tr_arena_copy(arena, options->user_info, (size_t)(colon - options->user_info)) : NULL,
        .password = colon ? colon + 1 : NULL,
        .token = options->token,
        .authority = options->authority,
        .certificate = options->certificate,
        .key = options->key,
        .key_password = options->key_password,
        .tls_options = "the schema-registry.ssl options",
        .timeout_ms = options->timeout_ms,
        .answer_limit = (size_t)2 * TR_SCHEMA_SIZE_LIMIT,
    });
}

tr_schema_registry *tr_schema_registry_create(const tr_format_choice *format, const tr_registry_options *options,
                                              const tr_node *block, const tr_host *host, tr_diagnostics *diagnostics)
{
    size_t problems = diagnostics->problems;
    const char *url = given_url(options);
    tr_place place = tr_node_place(block, "schema-registry.url");
    if (tr_format_chosen(format)->framing != TR_BEHIND_ID && !tr_key_codec_chosen(format)) {
        if (url)
            tr_diagnose(
                diagnostics, TR_PROBLEM, place,
                "a schema registry is named, but no format uses it; set value.format to one that ends in -confluent");
        return NULL;
    }
    tr_schema_registry *self = tr_alloc(sizeof *self);
    *self = (tr_schema_registry){.host = host, .registers = options->registers};
    self->http = make_client(options, &self->arena);
    self->urls = tr_strings_split((tr_strings){&url, url != NULL}, &self->arena);
    if (!self->urls.count)
        tr_diagnose(diagnostics, TR_PROBLEM, place, "this format needs schema-registry.url");
    for (size_t i = 0; i < self->urls.count; i++) {
        const char *fault = tr_http_url_fault(self->urls.items[i], false);
        if (fault)
            tr_diagnose(diagnostics, TR_PROBLEM, place, "schema-registry.url %s%s", fault,
                        strchr(self->urls.items[i], '@') ? "; put them in schema-registry.basic-auth.user-info" : "");
    }
    if (options->user_info && (options->token || !strchr(options->user_info, ':')))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "schema-registry.basic-auth.user-info"),
                    "schema-registry.basic-auth.user-info is USER:PASSWORD, and cannot be used with a bearer token");
    if (options->token && strpbrk(options->token, "\r\n"))
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "schema-registry.bearer-auth.token"),
                    "schema-registry.bearer-auth.token must be one line");
    if (diagnostics->problems == problems)
        return self;
    tr_schema_registry_free(self);
    return NULL;
}

void tr_schema_registry_free(tr_schema_registry *self)
{
    if (!self)
        return;
    tr_http_free(self->http);
    tr_arena_free(&self->arena);
    free(self);
}

/* What the registry says is wrong, on one line. */
static const char *complaint(const answer *got, tr_buffer *out)
{
    const char *message = tr_string_in(got->body, "message");
    tr_buffer_printf(out, "HTTP %ld%s", got->status, *message ? ", " : "");
    tr_http_add_excerpt(out, message, strlen(message));
    return tr_buffer_string(out);
}

/* Fails for all that is no answer to the question itself. */
static int judge(const answer *got, tr_error *error)
{
    TR_AUTO(tr_buffer) text = {0};
    /* Its message is left out, since it may repeat the credentials. */
    if (got->status == 401 || got->status == 403)
        return tr_fail(error, TR_CONFIG,
                       "it refused %s (HTTP %ld); see schema-registry.basic-auth.user-info or "
                       "schema-registry.bearer-auth.token",
                       got->status == 401 ? "the credentials" : "access", got->status);
    if (tr_http_is_transient(got->status))
        return tr_fail(error, TR_RETRY, "%s", complaint(got, &text));
    if (got->status / 100 == 3)
        return tr_fail(error, TR_CONFIG,
                       "it answers with a redirect (HTTP %ld), which is not followed; set schema-registry.url to the "
                       "registry itself",
                       got->status);
    if (!json_is_object(got->body) || (got->status != 200 && !tr_number_in(got->body, "error_code")))
        return tr_fail(error, TR_CONFIG, "its answer (HTTP %ld) is not a schema registry's; see schema-registry.url",
                       got->status);
    return 0;
}

static int ask_one(tr_schema_registry *self, const char *base, const char *path, const char *body, answer *got,
                   tr_error *error)
{
    TR_AUTO(char) *url = tr_format("%.*s%s", (int)strlen(base) - (base[strlen(base) - 1] == '/'), base, path);
    static const char *const headers[] = {"Content-Type: application/vnd.schemaregistry.v1+json",
                                          "Accept: application/vnd.schemaregistry.v1+json, application/json", NULL};
    TR_AUTO(tr_http_request) request = {
        .url = url, .headers = headers, .body = body, .body_length = body ? strlen(body) : 0};
    int result = tr_http_ask(self->http, &request, self->host->stop_fd, error);
    got->status = request.status;
    json_decref(got->body);
    got->body = json_loads(tr_buffer_string(&request.answer), 0, NULL);
    if (result < 0 || judge(got, error) < 0)
        return tr_wrap(error, "the schema registry at %s", base);
    return 0;
}

/* Tries each URL once. Waiting and trying again is the run's job. */
static int ask(tr_schema_registry *self, const char *path, const char *body, answer *got, tr_error *error)
{
    for (size_t tried = 0; tried < self->urls.count; tried++) {
        if (ask_one(self, self->urls.items[self->current], path, body, got, error) == 0)
            return 0;
        if (error->kind != TR_RETRY)
            break;
        self->current = (self->current + 1) % self->urls.count;
    }
    return -1;
}

static char *subject_path(const char *subject, const char *rest)
{
    TR_AUTO(tr_buffer) path = {0};
    tr_buffer_add_string(&path, "/subjects/");
    tr_http_add_escaped(&path, subject, strlen(subject));
    return tr_format("%s%s", tr_buffer_string(&path), rest);
}

/* Schemas */

typedef struct {
    tr_schema_registry *registry;
    const tr_codec *codec;
    tr_arena *arena;
    tr_pair *texts;
    size_t count, size;
    json_t *seen; /* the paths of the references */
} gathering;

static int gather(gathering *self, const char *name, const json_t *found, tr_error *error);

static int gather_reference(gathering *self, const json_t *reference, tr_error *error)
{
    const char *subject = tr_string_in(reference, "subject");
    TR_AUTO(char) *rest = tr_format("/versions/%lld?deleted=true", (long long)tr_number_in(reference, "version"));
    TR_AUTO(char) *path = subject_path(subject, rest), *key = tr_format("%s %s", path, tr_string_in(reference, "name"));
    if (json_object_get(self->seen, key))
        return 0;
    if (json_object_size(self->seen) == REFERENCE_LIMIT)
        return tr_fail(error, TR_DATA, "it refers to more than the limit of %d other schemas", REFERENCE_LIMIT);
    json_object_set_new(self->seen, key, json_true());
    TR_AUTO(answer) got = {0};
    TR_AUTO(tr_buffer) text = {0};
    TR_TRY(ask(self->registry, path, NULL, &got, error));
    if (got.status != 200)
        return tr_fail(error, TR_DATA, "it refers to subject %.200s: %s", subject, complaint(&got, &text));
    return gather(self, tr_string_in(reference, "name"), got.body, error);
}

static int gather(gathering *self, const char *name, const json_t *found, tr_error *error)
{
    const char *schema = tr_text_in(found, "schema"), *type = tr_text_in(found, "schemaType");
    const json_t *references = json_object_get(found, "references");
    if (!schema)
        return tr_fail(error, TR_CONFIG, "the registry's answer has no schema; see schema-registry.url");
    if (!tr_same(type ? type : "AVRO", self->codec->registry_type))
        return tr_fail(error, TR_DATA, "its type is %.20s, but the format is %s; see value.format and key.format",
                       type ? type : "AVRO", self->codec->name);
    if ((self->size += strlen(schema)) > TR_SCHEMA_SIZE_LIMIT)
        return tr_fail(error, TR_DATA, "it is larger than the limit of %d MiB", TR_SCHEMA_SIZE_LIMIT >> 20);
    for (size_t i = 0; i < json_array_size(references); i++)
        TR_TRY(gather_reference(self, json_array_get(references, i), error));
    self->texts[self->count++] = (tr_pair){tr_arena_string(self->arena, name), tr_arena_string(self->arena, schema)};
    return 0;
}

static int gather_all(tr_schema_registry *registry, const json_t *found, const tr_codec *codec, tr_arena *arena,
                      tr_schema_texts *texts, tr_error *error)
{
    TR_AUTO(json_t) *seen = json_object();
    gathering self = {registry, codec, arena, TR_NEW(arena, tr_pair, REFERENCE_LIMIT + 1), .seen = seen};
    TR_TRY(gather(&self, "", found, error));
    *texts = (tr_schema_texts){self.texts, self.count};
    return 0;
}

int tr_schema_registry_fetch(tr_schema_registry *self, uint32_t id, const tr_codec *codec, tr_arena *arena,
                             tr_schema_texts *texts, tr_error *error)
{
    TR_AUTO(answer) got = {0};
    TR_AUTO(tr_buffer) text = {0};
    TR_AUTO(char) *path = tr_format("/schemas/ids/%u", id);
    if (id <= INT32_MAX)
        TR_TRY(ask(self, path, NULL, &got, error));
    if (id > INT32_MAX || tr_number_in(got.body, "error_code") == NO_SCHEMA)
        return tr_fail(error, TR_DATA, "the registry has no schema with this id");
    if (got.status != 200)
        return tr_fail(error, TR_CONFIG, "the registry answered %s; see schema-registry.url", complaint(&got, &text));
    return gather_all(self, got.body, codec, arena, texts, error);
}

int tr_schema_registry_latest(tr_schema_registry *self, const char *subject, const tr_codec *codec, tr_arena *arena,
                              tr_schema_texts *texts, tr_error *error)
{
    TR_AUTO(answer) got = {0};
    TR_AUTO(tr_buffer) text = {0};
    TR_AUTO(char) *path = subject_path(subject, "/versions/latest");
    *texts = (tr_schema_texts){0};
    TR_TRY(ask(self, path, NULL, &got, error));
    if (got.status == 404)
        return 0;
    if (got.status != 200)
        return tr_fail(error, TR_CONFIG, "subject %s: %s", subject, complaint(&got, &text));
    if (gather_all(self, got.body, codec, arena, texts, error) == 0)
        return 0;
    error->kind = error->kind == TR_DATA ? TR_CONFIG : error->kind;
    return tr_wrap(error, "the latest schema of subject %s", subject);
}

int tr_schema_registry_register(tr_schema_registry *self, const char *subject, const tr_codec *codec,
                                const char *schema, uint32_t *id, tr_error *error)
{
    TR_AUTO(answer) got = {0};
    TR_AUTO(tr_buffer) text = {0};
    TR_AUTO(json_t) *request = json_pack("{ss ss}", "schema", schema, "schemaType", codec->registry_type);
    TR_AUTO(char) *body = json_dumps(request, JSON_COMPACT);
    TR_AUTO(char) *path = subject_path(subject, self->registers ? "/versions" : "");
    TR_TRY(ask(self, path, body, &got, error));
    int64_t code = tr_number_in(got.body, "error_code"), number = tr_number_in(got.body, "id");
    if (!self->registers && (code == NO_SUBJECT || code == NO_SCHEMA))
        return tr_fail(error, TR_CONFIG,
                       "schema-registry.auto-register is false, and subject %s does not have this schema: %s", subject,
                       schema);
    if (got.status != 200 || !json_is_integer(json_object_get(got.body, "id")) || number < 0 || number > INT32_MAX)
        return tr_fail(error, TR_CONFIG, "the schema registry refused the schema for subject %s: %s%s", subject,
                       complaint(&got, &text),
                       got.status == 409 ? "; relax the subject's compatibility, keep the old type with a CAST, or "
                                           "write to another topic. Tables that share a topic need "
                                           "schema-registry.subject-name-strategy: topic-record"
                                         : "");
    *id = (uint32_t)number;
    return 0;
}
