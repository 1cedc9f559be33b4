#include "core/types/value_json.h"

#include "core/base/number.h"
#include "transform/builtins/common.h"
#include "transform/builtins/json_writer.h"

int tr_bind_json_text(tr_site *site, TR_UNUSED tr_error *error)
{
    if (site->types[0]->kind != TR_STRING && site->types[0]->kind != TR_VARIANT)
        site->types[0] = tr_type_of(TR_STRING);
    return 0;
}

int tr_builtin_parse_json(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    intptr_t how = call->site->variant;
    const tr_json *root;
    if (tr_json_cache_read(call->json, &arguments[0], &root, call->error) < 0)
        return how & TR_BAD_JSON_IS_NULL ? tr_return_null(result) : -1;

    tr_json_add_node(tr_scratch(call), root, TR_JSON_SORT_KEYS);
    TR_TRY(tr_return_scratch(call, result));
    if (call->count > 1 ? arguments[1].i64 : !(how & TR_REFUSE_DUPLICATES))
        return 0;

    /* Sorting drops the earlier of two members with one key, which leaves fewer nodes. */
    uint32_t nodes = root->span;
    TR_TRY(tr_json_cache_read(call->json, result, &root, call->error));
    if (root->span == nodes)
        return 0;
    if (how & TR_BAD_JSON_IS_NULL)
        return tr_return_null(result);
    return tr_fail(call->error, TR_DATA, "an object has a duplicate key: pass TRUE as well, to keep the last");
}

typedef struct {
    const char *key; /* NULL for an index */
    size_t length;
    int64_t index;
} path_step;

typedef struct {
    path_step *steps;
    size_t count;
} json_path;

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* Undoes the escapes in place. Returns what follows the closing quote, or NULL. */
static const char *read_quoted(const char *at, path_step *step)
{
    char quote = *at++, *out = (char *)at;
    step->key = at;
    for (; *at != quote; at++) {
        at += *at == '\\';
        if (!*at)
            return NULL;
        *out++ = *at;
    }
    step->length = out - step->key;
    return at + 1;
}

static const char *read_step(const char *at, path_step *step)
{
    if (*at == '.') {
        if (*++at == '"')
            return read_quoted(at, step);
        *step = (path_step){.key = at, .length = strcspn(at, ".[]*?() \t\r\n")};
        return step->length ? at + step->length : NULL;
    }
    if (*at != '[')
        return NULL;
    at = skip_spaces(at + 1);
    if (*at == '"' || *at == '\'') {
        at = read_quoted(at, step);
    } else {
        size_t digits = strspn(at, "0123456789");
        at = tr_int_parse(at, digits, &step->index) == TR_PARSED ? at + digits : NULL;
    }
    return at && *(at = skip_spaces(at)) == ']' ? at + 1 : NULL;
}

static int read_path(const tr_value *text, tr_arena *arena, json_path *path, tr_error *error)
{
    const char *start = tr_arena_copy(arena, text->bytes, text->length), *at = skip_spaces(start);
    if (strncasecmp(at, "lax ", 4) == 0 || strncasecmp(at, "strict ", 7) == 0)
        at = skip_spaces(strchr(at, ' '));
    *path = (json_path){.steps = TR_NEW(arena, path_step, text->length / 2 + 1)};
    for (at = *at == '$' ? at + 1 : NULL; at && *(at = skip_spaces(at));)
        at = read_step(at, &path->steps[path->count++]);
    if (at != start + text->length)
        return tr_fail(error, TR_DATA, "a path is $ followed by steps such as .name, .\"any name\" and [0]");
    return 0;
}

static int bind_document(tr_site *site, tr_error *error)
{
    tr_kind kind = site->given[0]->kind;
    if (kind != TR_STRING && kind != TR_VARIANT && kind != TR_UNTYPED)
        return tr_site_refuse(site, 0, "a STRING or a VARIANT", error);
    return tr_bind_json_text(site, error);
}

static int bind_path(tr_site *site, tr_error *error)
{
    const tr_value *text = tr_site_constant(site, 1);
    if (text && read_path(text, site->arena, site->prepared = TR_NEW(site->arena, json_path, 1), error) < 0)
        return tr_site_blame(site, 1, error);
    return bind_document(site, error);
}

static int json_value(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    json_path own, *path = call->site->prepared;
    if (!path)
        TR_TRY(read_path(&arguments[1], call->arena, path = &own, call->error));
    const tr_json *node;
    if (tr_json_cache_read(call->json, &arguments[0], &node, call->error) < 0)
        return tr_json_is_malformed(call->error) ? tr_return_null(result) : -1;
    for (const path_step *step = path->steps; step < path->steps + path->count; step++)
        node = step->key ? tr_json_member(node, step->key, step->length) : tr_json_element(node, step->index);
    if (!node || node->kind == TR_JSON_NULL || node->kind == TR_JSON_ARRAY || node->kind == TR_JSON_OBJECT)
        return tr_return_null(result);
    *result = tr_json_node_text(node, call->arena);
    return 0;
}

/* The variant says whether a string is given as its text, and a JSON null as NULL. */
static int follow_arrow(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_json *node;
    TR_TRY(tr_json_cache_read(call->json, &arguments[0], &node, call->error));
    if (call->site->types[1]->kind == TR_STRING)
        node = tr_json_member(node, arguments[1].bytes, arguments[1].length);
    else
        node = tr_json_element(node, arguments[1].i64 + (arguments[1].i64 < 0 ? node->count : 0));
    if (!node || (call->site->variant && node->kind == TR_JSON_NULL))
        return tr_return_null(result);
    *result = call->site->variant ? tr_json_node_text(node, call->arena)
                                  : tr_json_node_value(node, call->scratch, call->arena);
    return 0;
}

static int to_json(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_sql_json_add(tr_scratch(call), call->site->types[0], &arguments[0], call->site->zone);
    return tr_return_scratch(call, result);
}

/* clang-format off */
const tr_builtin tr_json_builtins[] = {
    {"PARSE_JSON", "(ANY json) -> VARIANT", tr_builtin_parse_json, STANDARD,
     "Reads JSON text. Numbers keep their digits, and keys are sorted. Of two members with one key the last counts, "
     "unless `duplicates` is FALSE: that is then an error, as malformed JSON is.",
     {"PARSE_JSON('{\"b\": 1.50, \"a\": [true]}')", "{\"a\":[true],\"b\":1.50}"}, tr_bind_json_text},
    {"PARSE_JSON", "(ANY json, BOOLEAN duplicates) -> VARIANT", tr_builtin_parse_json, .bind = tr_bind_json_text},
    {"TRY_PARSE_JSON", "(ANY json) -> VARIANT", tr_builtin_parse_json, STANDARD, "The same, with NULL for an error.",
     {"TRY_PARSE_JSON('{oops')", "null"}, tr_bind_json_text, TR_BAD_JSON_IS_NULL},
    {"TRY_PARSE_JSON", "(ANY json, BOOLEAN duplicates) -> VARIANT", tr_builtin_parse_json,
     .bind = tr_bind_json_text, .variant = TR_BAD_JSON_IS_NULL},
    {"JSON_VALUE", "(ANY json, STRING path) -> STRING", json_value, 0,
     "The string, number or boolean at a path in a STRING or a VARIANT, as text. A path is `$` followed by steps: "
     "`.name`, `.\"any name\"`, `['any name']` or `[0]`. NULL if there is no such scalar, or if the JSON is malformed.",
     {"JSON_VALUE('{\"items\": [{\"sku\": \"A1\"}]}', '$.items[0].sku')", "A1"}, bind_path},
    {"->", "(ANY json, STRING key) -> VARIANT", follow_arrow, 0,
     "Written `json -> 'key'` or `json -> 0`: a member of an object, or an element of an array. Elements count from 0, "
     "or back from the end if negative. NULL if there is none.",
     {"'{\"a\": [1, \"x\"]}' -> 'a' -> -1", "\"x\""}, bind_document},
    {"->", "(ANY json, BIGINT index) -> VARIANT", follow_arrow, .bind = bind_document},
    {"->>", "(ANY json, STRING key) -> STRING", follow_arrow, 0,
     "The same as text: a string loses its quotes, and a JSON null is NULL.",
     {"'{\"a\": \"x\"}' ->> 'a'", "x"}, bind_document, true},
    {"->>", "(ANY json, BIGINT index) -> STRING", follow_arrow, .bind = bind_document, .variant = true},
    {"TO_JSON", "(ANY value) -> VARIANT", to_json, 0,
     "A value as JSON, as PostgreSQL writes it. An array becomes an array, and a ROW or a MAP an object. A timestamp is "
     "an ISO 8601 string, with the offset of `local-time-zone` if it is an instant.",
     {"TO_JSON(MAP['at', TIMESTAMP '2031-04-05 06:07:08'])", "{\"at\":\"2031-04-05T06:07:08\"}"}},
    {"TO_JSONB", "(ANY value) -> VARIANT", to_json, 0, "The same.", {"TO_JSONB('x')", "\"x\""}},
    {"JSON_STRING", "(ANY value) -> STRING", to_json, 0, "The same as a STRING.", {"JSON_STRING(ARRAY[1, 2])", "[1,2]"}},
    {0},
};
/* clang-format on */
