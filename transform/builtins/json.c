#include "core/types/value_json.h"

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

int tr_bind_json_document(tr_site *site, tr_error *error)
{
    tr_kind kind = site->given[0]->kind;
    if (kind != TR_STRING && kind != TR_VARIANT && kind != TR_UNTYPED)
        return tr_site_refuse(site, 0, "a STRING or a VARIANT", error);
    return tr_bind_json_text(site, error);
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

static const char *const kind_names[] = {
    [TR_JSON_NULL] = "null",     [TR_JSON_FALSE] = "boolean", [TR_JSON_TRUE] = "boolean",  [TR_JSON_NUMBER] = "number",
    [TR_JSON_STRING] = "string", [TR_JSON_ARRAY] = "array",   [TR_JSON_OBJECT] = "object",
};

static int kind_of(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_json *root;
    TR_TRY(tr_json_cache_read(call->json, &arguments[0], &root, call->error));
    *result = (tr_value){.bytes = kind_names[root->kind], .length = (uint32_t)strlen(kind_names[root->kind])};
    return 0;
}

static int array_length(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_json *root;
    TR_TRY(tr_json_cache_read(call->json, &arguments[0], &root, call->error));
    return root->kind == TR_JSON_ARRAY ? tr_return_integer(result, root->count)
                                       : tr_fail(call->error, TR_DATA, "this JSON is not an array");
}

/* The second argument is VALUE, SCALAR, ARRAY or OBJECT. */
static int is_json(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_json *root;
    if (tr_json_cache_read(call->json, &arguments[0], &root, call->error) < 0)
        return tr_json_is_malformed(call->error) ? tr_return_integer(result, false) : -1;
    char initial = root->kind == TR_JSON_ARRAY ? 'A' : root->kind == TR_JSON_OBJECT ? 'O' : 'S';
    return tr_return_integer(result, tr_has_any_of(&arguments[1], "V") ||
                                         (arguments[1].length && *arguments[1].bytes == initial));
}

static int quote(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_json_add_string(tr_scratch(call), arguments[0].bytes, arguments[0].length);
    return tr_return_scratch(call, result);
}

static int unquote(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_json *root;
    *result = arguments[0];
    if (tr_json_cache_read(call->json, &arguments[0], &root, call->error) < 0)
        return tr_json_is_malformed(call->error) ? 0 : -1;
    if (root->kind == TR_JSON_STRING)
        *result = tr_json_node_text(root, call->arena);
    return 0;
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
    {"->", "(ANY json, STRING key) -> VARIANT", follow_arrow, 0,
     "Written `json -> 'key'` or `json -> 0`: a member of an object, or an element of an array. Elements count from 0, "
     "or back from the end if negative. NULL if there is none.",
     {"'{\"a\": [1, \"x\"]}' -> 'a' -> -1", "\"x\""}, tr_bind_json_document},
    {"->", "(ANY json, BIGINT index) -> VARIANT", follow_arrow, .bind = tr_bind_json_document},
    {"->>", "(ANY json, STRING key) -> STRING", follow_arrow, 0,
     "The same as text: a string loses its quotes, and a JSON null is NULL.",
     {"'{\"a\": \"x\"}' ->> 'a'", "x"}, tr_bind_json_document, true},
    {"->>", "(ANY json, BIGINT index) -> STRING", follow_arrow, .bind = tr_bind_json_document, .variant = true},
    {"TO_JSON", "(ANY value) -> VARIANT", to_json, 0,
     "A value as JSON, as PostgreSQL writes it. An array becomes an array, and a ROW or a MAP an object. A timestamp is "
     "an ISO 8601 string, with the offset of `local-time-zone` if it is an instant.",
     {"TO_JSON(MAP['at', TIMESTAMP '2031-04-05 06:07:08'])", "{\"at\":\"2031-04-05T06:07:08\"}"}},
    {"TO_JSONB", "(ANY value) -> VARIANT", to_json, 0, "The same.", {"TO_JSONB('x')", "\"x\""}},
    {"JSON_STRING", "(ANY value) -> STRING", to_json, 0, "The same as a STRING.", {"JSON_STRING(ARRAY[1, 2])", "[1,2]"}},
    {"JSON_QUOTE", "(STRING text) -> STRING", quote, 0, "The text as a JSON string.", {"JSON_QUOTE('a\"b')", "\"a\\\"b\""}},
    {"JSON_UNQUOTE", "(ANY json) -> STRING", unquote, 0, "The text of a JSON string. Anything else stays as it is.",
     {"JSON_UNQUOTE('\"a\"')", "a"}, tr_bind_json_document},
    {"IS JSON", "(ANY text, STRING kind) -> BOOLEAN", is_json, 0,
     "Written `x IS [NOT] JSON [VALUE | SCALAR | ARRAY | OBJECT]`: whether the text is well-formed JSON of that kind.",
     {"'[1]' IS JSON OBJECT", "false"}, tr_bind_json_document},
    {"JSON_TYPEOF", "(ANY json) -> STRING", kind_of, 0, "object, array, string, number, boolean or null.",
     {"JSON_TYPEOF('[1]')", "array"}, tr_bind_json_document},
    {"JSONB_TYPEOF", "(ANY json) -> STRING", kind_of, 0, "The same.", {"JSONB_TYPEOF('1')", "number"}, tr_bind_json_document},
    {"JSON_ARRAY_LENGTH", "(ANY json) -> INT", array_length, 0, "The number of elements. Anything but an array is an error.",
     {"JSON_ARRAY_LENGTH('[1, [2, 3]]')", "2"}, tr_bind_json_document},
    {"JSONB_ARRAY_LENGTH", "(ANY json) -> INT", array_length, 0, "The same.", {"JSONB_ARRAY_LENGTH('[]')", "0"},
     tr_bind_json_document},
    {0},
};
/* clang-format on */
