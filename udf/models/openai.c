#include <ctype.h>
#include <math.h>

#include "core/base/number.h"
#include "core/base/secret.h"
#include "core/base/utf8.h"
#include "core/http/http.h"
#include "core/types/value_json.h"
#include "udf/models/model.h"

#define ANSWER_IN_JSON                                                                                                 \
    "Reply with valid JSON and nothing else. Unless another form is asked for above, use {\"result\": ...}."

static void add_message(tr_buffer *out, const char *role, const char *text, size_t length)
{
    tr_buffer_printf(out, "{\"role\":\"%s\",\"content\":", role);
    tr_json_add_string(out, text, length);
    tr_buffer_add_char(out, '}');
}

static void add_messages(const tr_model *model, const tr_value *text, const tr_value *prompt, tr_buffer *out)
{
    TR_AUTO(tr_buffer) system = {0};
    if (model->system_prompt)
        tr_buffer_printf(&system, "%s\n", model->system_prompt);
    tr_buffer_add(&system, prompt->bytes, prompt->length);
    tr_buffer_add_string(&system, "\n" ANSWER_IN_JSON);
    add_message(out, "system", system.data, system.length);
    tr_buffer_add_char(out, ',');
    if (model->sees_images) {
        tr_buffer_add_string(out, "{\"role\":\"user\",\"content\":[{\"type\":\"image_url\",\"image_url\":{\"url\":");
        tr_json_add_string(out, text->bytes, text->length);
        tr_buffer_add_string(out, "}}]}");
    } else {
        add_message(out, "user", text->bytes, text->length);
    }
    if (model->user_prompt) {
        tr_buffer_add_char(out, ',');
        add_message(out, "user", model->user_prompt, strlen(model->user_prompt));
    }
}

void tr_openai_write(const tr_model_call *call, const tr_value *const *rows, size_t count, tr_buffer *out)
{
    tr_buffer_add_string(out, call->model->bodies[call->task]);
    tr_buffer_add_string(out, call->task == TR_EMBEDS ? ",\"input\":[" : ",\"messages\":[");
    if (call->task == TR_COMPLETES)
        add_messages(call->model, &rows[0][1], &rows[0][2], out);
    for (size_t i = 0; call->task == TR_EMBEDS && i < count; i++) {
        tr_buffer_add(out, ",", i > 0);
        tr_json_add_string(out, rows[i][1].bytes, rows[i][1].length);
    }
    tr_buffer_add_string(out, "]}");
}

static const char *read_vector(const tr_model *model, const tr_json *vector, tr_arena *arena, tr_bytes *answer)
{
    if (!vector || vector->kind != TR_JSON_ARRAY || !vector->count)
        return "its answer has no embedding";
    if (model->dimension && vector->count != model->dimension)
        return tr_arena_format(arena, "its embedding has %u numbers, but dimension is %lld", vector->count,
                               (long long)model->dimension);
    float *floats = tr_arena_take(arena, vector->count * sizeof *floats);
    *answer = (tr_bytes){floats, vector->count * sizeof *floats};
    TR_JSON_EACH (element, vector) {
        double number;
        if (element->kind != TR_JSON_NUMBER ||
            tr_float_parse(element->text, element->length, false, &number) != TR_PARSED ||
            !isfinite(*floats++ = (float)number))
            return "its embedding holds something that is not a FLOAT";
    }
    return NULL;
}

/* A server may give them in any order. */
static const char *read_embeddings(const tr_model *model, const tr_json *data, size_t count, tr_arena *arena,
                                   tr_bytes *answers)
{
    if (!data || data->kind != TR_JSON_ARRAY || data->count != count)
        return "its answer does not have one embedding for each text";
    int64_t place = 0;
    TR_JSON_EACH (item, data) {
        const tr_json *given = tr_json_get(item, "index");
        int64_t index = place++;
        if ((given && tr_int_parse(given->text, given->length, &index) != TR_PARSED) || (uint64_t)index >= count ||
            answers[index].data)
            return "its answer does not say which text each embedding is for";
        const char *fault = read_vector(model, tr_json_get(item, "embedding"), arena, &answers[index]);
        if (fault)
            return fault;
    }
    return NULL;
}

/* Models like to put their JSON in a Markdown block, whatever they are told. */
static tr_bytes without_fence(const tr_json *content)
{
    const char *start = content->text, *end = start + content->length;
    while (start < end && isspace((uint8_t)*start))
        start++;
    while (start < end && isspace((uint8_t)end[-1]))
        end--;
    const char *line = end - start > 6 && memcmp(start, "```", 3) == 0 && memcmp(end - 3, "```", 3) == 0
                           ? memchr(start, '\n', (size_t)(end - start))
                           : NULL;
    return line ? (tr_bytes){line, (size_t)(end - 3 - line)} : (tr_bytes){start, (size_t)(end - start)};
}

static const char *read_completion(const tr_json *choice, tr_arena *arena, tr_bytes *answer)
{
    const tr_json *message = tr_json_get(choice, "message"), *content = tr_json_get(message, "content"), *root;
    if (message && (!content || content->kind == TR_JSON_NULL))
        return NULL;
    if (!content || content->kind != TR_JSON_STRING)
        return "its answer has no message";
    tr_bytes text = without_fence(content);
    TR_AUTO(tr_buffer) out = {0};
    tr_error ignored;
    if (tr_json_parse(text.data, text.length, arena, &root, &ignored) == 0) {
        tr_json_add_node(&out, root, 0);
        *answer = tr_bytes_copy(arena, tr_buffer_bytes(&out));
        return NULL;
    }
    const tr_json *reason = tr_json_get(choice, "finish_reason");
    if (reason && tr_text_is(reason->text, reason->length, "length"))
        return "its reply was cut short, and so is not JSON; raise max-tokens";
    tr_text_excerpt(&out, text.data, text.length);
    return tr_arena_format(arena, "its reply is not JSON: %s; try response-format: json_object",
                           tr_buffer_string(&out));
}

const char *tr_openai_read(const tr_model_call *call, tr_bytes body, size_t count, tr_arena *arena, tr_bytes *answers)
{
    const tr_json *root;
    tr_error error;
    if (tr_json_parse(body.data, body.length, arena, &root, &error) < 0)
        return tr_json_is_malformed(&error) ? "its answer is not JSON; see that endpoint is the base URL of the API"
                                            : "its answer is too large";
    if (call->task == TR_EMBEDS)
        return read_embeddings(call->model, tr_json_get(root, "data"), count, arena, answers);
    return read_completion(tr_json_element(tr_json_get(root, "choices"), 0), arena, answers);
}

const char *tr_openai_complaint(const tr_model *model, tr_bytes body, tr_arena *arena)
{
    const tr_json *root = NULL;
    tr_error ignored;
    const tr_json *complaint =
        tr_json_parse(body.data, body.length, arena, &root, &ignored) == 0 ? tr_json_get(root, "error") : NULL;
    const tr_json *message = tr_json_get(complaint, "message");
    message = message ? message : complaint;
    body = message ? (tr_bytes){message->text, message->length} : body;
    char *text = tr_arena_copy(arena, body.data, body.length);
    tr_secret_blot_out(text, body.length, model->api_key);
    tr_http_blot_out_headers(text, body.length, model->headers);
    TR_AUTO(tr_buffer) out = {0};
    tr_http_add_excerpt(&out, text, body.length);
    return tr_arena_copy(arena, out.data, out.length);
}
