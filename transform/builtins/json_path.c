/* JSON_VALUE, JSON_QUERY and JSON_EXISTS: what lies at a path in a document. */
#include <strings.h>

#include "core/base/number.h"
#include "core/types/value_json.h"
#include "transform/builtins/common.h"
#include "transform/builtins/json_writer.h"

typedef struct {
    const char *key; /* NULL for an index */
    size_t length;
    int64_t index;
    uint8_t any; /* for `.*` TR_JSON_OBJECT, for `[*]` TR_JSON_ARRAY, and else 0 */
} path_step;

typedef struct {
    path_step *steps;
    size_t count;
    bool strict;  /* what is missing is an error, not an empty result */
    bool spreads; /* a step is a `*` */
} json_path;

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* A name in either kind of quotes has JSON's escapes, and any other sign may follow a backslash. Returns what follows
 * the closing quote, or NULL. */
static const char *read_quoted(const char *at, tr_arena *arena, path_step *step)
{
    TR_AUTO(tr_buffer) json = {0};
    const char quote = *at++;
    tr_buffer_add_char(&json, '"');
    for (; *at != quote; at++) {
        bool escaped = *at == '\\';
        at += escaped;
        if (!*at)
            return NULL;
        if ((unsigned char)*at < ' ')
            tr_buffer_printf(&json, "\\u%04x", *at);
        else
            tr_buffer_printf(&json, strchr(escaped ? "\"\\bfnrtu" : "\"", *at) ? "\\%c" : "%c", *at);
    }
    tr_buffer_add_char(&json, '"');
    const tr_json *name;
    tr_error malformed;
    if (tr_json_parse(json.data, json.length, arena, &name, &malformed) < 0)
        return NULL;
    *step = (path_step){.key = name->text, .length = name->length};
    return at + 1;
}

static const char *read_step(const char *at, tr_arena *arena, path_step *step)
{
    if (*at == '.') {
        if (*++at == '"')
            return read_quoted(at, arena, step);
        if (*at == '*') {
            step->any = TR_JSON_OBJECT;
            return at + 1;
        }
        *step = (path_step){.key = at, .length = strcspn(at, ".[]*?() \t\r\n")};
        return step->length ? at + step->length : NULL;
    }
    if (*at != '[')
        return NULL;
    at = skip_spaces(at + 1);
    if (*at == '"' || *at == '\'') {
        at = read_quoted(at, arena, step);
    } else if (*at == '*') {
        step->any = TR_JSON_ARRAY;
        at++;
    } else {
        size_t digits = strspn(at, "0123456789");
        at = tr_int_parse(at, digits, &step->index) == TR_PARSED ? at + digits : NULL;
    }
    return at && *(at = skip_spaces(at)) == ']' ? at + 1 : NULL;
}

static int read_path(const tr_value *text, tr_arena *arena, json_path *path, tr_error *error)
{
    const char *start = tr_arena_copy(arena, text->bytes, text->length), *at = skip_spaces(start);
    *path = (json_path){.steps = TR_NEW(arena, path_step, text->length / 2 + 1),
                        .strict = strncasecmp(at, "strict ", 7) == 0};
    if (path->strict || strncasecmp(at, "lax ", 4) == 0)
        at = skip_spaces(strchr(at, ' '));
    for (at = *at == '$' ? at + 1 : NULL; at && *(at = skip_spaces(at));) {
        at = read_step(at, arena, &path->steps[path->count]);
        path->spreads |= path->steps[path->count++].any != 0;
    }
    if (at != start + text->length)
        return tr_fail(error, TR_DATA, "a path is $ followed by steps such as .name, .\"any name\", [0] and [*]");
    return 0;
}

/* The parser gives a call that has any clause all of these arguments (transform/sql/parse/parse_json.c). */
enum { DOCUMENT, PATH, RETURNING, FAILS_ON_EMPTY, ON_EMPTY, FAILS_ON_ERROR, ON_ERROR, WRAPPER, ALL_ARGUMENTS };
enum { WITHOUT_WRAPPER, CONDITIONAL_WRAPPER, UNCONDITIONAL_WRAPPER };
enum { VALUE, QUERY, EXISTS };

static int bind_clauses(tr_site *site, tr_error *error)
{
    if (site->count != ALL_ARGUMENTS || site->given[FAILS_ON_EMPTY]->kind != TR_BOOLEAN ||
        site->given[FAILS_ON_ERROR]->kind != TR_BOOLEAN || site->given[WRAPPER]->kind != TR_INT)
        return tr_fail(error, TR_CONFIG, "this function takes a document and a path, and no third argument");
    if (site->given[RETURNING]->kind != TR_UNTYPED)
        site->result = site->given[RETURNING];
    site->types[ON_EMPTY] = site->types[ON_ERROR] = site->result;
    return 0;
}

static int bind_path(tr_site *site, tr_error *error)
{
    const tr_value *text = tr_site_constant(site, PATH);
    if (text && read_path(text, site->arena, site->prepared = TR_NEW(site->arena, json_path, 1), error) < 0)
        return tr_site_blame(site, PATH, error);
    TR_TRY(site->count > RETURNING ? bind_clauses(site, error) : 0);
    return tr_bind_json_document(site, error);
}

/* What a path leads to. */
typedef struct {
    const json_path *path;
    const tr_json *first;
    size_t count;
    bool missed;     /* some step found nothing */
    tr_buffer *list; /* if not NULL, it gets each match after a comma */
} matches;

static void follow(matches *found, const tr_json *node, size_t index)
{
    for (const path_step *step; node && index < found->path->count && !(step = &found->path->steps[index])->any;
         index++)
        node = step->key ? tr_json_member(node, step->key, step->length) : tr_json_element(node, step->index);
    if (!node || (index < found->path->count && node->kind != found->path->steps[index].any)) {
        found->missed = true;
    } else if (index < found->path->count) {
        TR_JSON_EACH (child, node) {
            follow(found, child, index + 1);
        }
    } else {
        found->first = found->count++ ? found->first : node;
        if (found->list) {
            tr_buffer_add_char(found->list, ',');
            tr_json_add_node(found->list, node, 0);
        }
    }
}

/* The ways in which a path can give no value. Each has its clause, and `error` says why. */
enum { FOUND, EMPTY, WRONG };

static int nothing_there(tr_invocation *call, const json_path *path, const char *wanted)
{
    tr_fail(call->error, TR_DATA, "there is no %s at the path", wanted);
    return path->strict ? WRONG : EMPTY;
}

static int take_scalar(tr_invocation *call, const matches *found, tr_value *result)
{
    const tr_json *node = found->first;
    if (found->count > 1) {
        tr_fail(call->error, TR_DATA, "the path leads to more than one value");
        return WRONG;
    }
    if (!node || node->kind == TR_JSON_ARRAY || node->kind == TR_JSON_OBJECT)
        return nothing_there(call, found->path, "string, number or boolean");
    if (node->kind == TR_JSON_NULL)
        return tr_return_null(result);
    const tr_type *type = call->site->result;
    *result = tr_json_node_text(node, call->arena);
    return type->kind == TR_STRING ||
                   tr_text_parse(type, result->bytes, result->length, call->arena, result, call->error) == 0
               ? FOUND
               : WRONG;
}

static int take_json(tr_invocation *call, const matches *found, int64_t wrapper, tr_value *result)
{
    const tr_json *node = found->first;
    bool nested = node && (node->kind == TR_JSON_ARRAY || node->kind == TR_JSON_OBJECT);
    bool wraps =
        found->path->spreads || wrapper == UNCONDITIONAL_WRAPPER || (wrapper == CONDITIONAL_WRAPPER && !nested);
    if (found->path->spreads ? !node && found->missed : !node || (!nested && !wraps))
        return nothing_there(call, found->path, "array or object");
    tr_buffer *list = found->list;
    if (wraps) {
        tr_buffer_add(list, ",", !list->length);
        list->data[0] = '[';
        tr_buffer_add_char(list, ']');
    }
    TR_TRY(tr_return_scratch(call, result));
    tr_return_slice(result, result, !wraps, result->length);
    const tr_type *type = call->site->result;
    if (type->kind == TR_STRING || type->kind == TR_VARIANT)
        return FOUND;
    return tr_json_parse(result->bytes, result->length, call->arena, &node, call->error) == 0 &&
                   tr_json_decode(type, node, call->arena, result, call->error) == 0
               ? FOUND
               : WRONG;
}

static int look(tr_invocation *call, const json_path *path, const tr_value *arguments, tr_value *result)
{
    const tr_json *root;
    if (tr_json_cache_read(call->json, &arguments[DOCUMENT], &root, call->error) < 0)
        return tr_json_is_malformed(call->error) ? WRONG : -1;
    matches found = {path, .list = call->site->variant == QUERY ? tr_scratch(call) : NULL};
    follow(&found, root, 0);
    if (call->site->variant == VALUE)
        return take_scalar(call, &found, result);
    if (call->site->variant == QUERY)
        return take_json(call, &found, call->count > WRAPPER ? arguments[WRAPPER].i64 : WITHOUT_WRAPPER, result);
    return found.count || !path->strict ? tr_return_integer(result, found.count > 0)
                                        : nothing_there(call, path, "value");
}

static int at_path(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    if (arguments[DOCUMENT].state == TR_NULL || arguments[PATH].state == TR_NULL)
        return tr_return_null(result);
    json_path own, *path = call->site->prepared;
    if (!path)
        TR_TRY(read_path(&arguments[PATH], call->arena, path = &own, call->error));
    int outcome = look(call, path, arguments, result);
    if (outcome <= FOUND)
        return outcome;
    if (call->count < ALL_ARGUMENTS)
        return call->site->variant == EXISTS ? tr_return_integer(result, false) : tr_return_null(result);
    *result = arguments[outcome == EMPTY ? ON_EMPTY : ON_ERROR];
    return arguments[outcome == EMPTY ? FAILS_ON_EMPTY : FAILS_ON_ERROR].i64 ? -1 : 0;
}

/* clang-format off */
const tr_builtin tr_json_path_builtins[] = {
    {"JSON_VALUE", "(ANY json, STRING path, ANY...) -> STRING", at_path, SEES_NULLS,
     "The string, number or boolean at a path in a STRING or a VARIANT, as text. NULL if there is no such scalar, or if "
     "the JSON is malformed. See [paths and clauses](../sql/function-notes.md#json-paths).",
     {"JSON_VALUE('{\"items\": [{\"n\": 2}]}', '$.items[0].n' RETURNING INT) + 1", "3"}, bind_path, VALUE},
    {"JSON_QUERY", "(ANY json, STRING path, ANY...) -> VARIANT", at_path, SEES_NULLS,
     "The array or object at a path, likewise. A path with `*` gives an array of all that it leads to.",
     {"JSON_QUERY('[{\"n\": 1}, {\"n\": 2}]', '$[*].n')", "[1,2]"}, bind_path, QUERY},
    {"JSON_EXISTS", "(ANY json, STRING path, ANY...) -> BOOLEAN", at_path, SEES_NULLS,
     "Whether the path leads to anything, even a JSON null.",
     {"JSON_EXISTS('{\"a\": null}', '$.a')", "true"}, bind_path, EXISTS},
    {0},
};
/* clang-format on */
