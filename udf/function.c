#include "udf/function.h"

#include <ctype.h>

#include "core/base/slow_hash.h"
#include "core/types/compare.h"
#include "core/types/decimal.h"
#include "udf/wrappers.h"

void tr_emitted_free(tr_emitted *emitted)
{
    free(emitted->cells.items);
    free(emitted->ends.items);
    *emitted = (tr_emitted){0};
}

tr_function_kind tr_function_kind_of(const tr_function *function)
{
    return function->kind == TR_ASYNC_SCALAR ? TR_SCALAR : function->kind == TR_ASYNC_TABLE ? TR_TABLE : function->kind;
}

bool tr_function_emits(const tr_function *function)
{
    return tr_function_kind_of(function) == TR_TABLE || function->kind == TR_TABLE_AGGREGATE;
}

static uint64_t hash_node(const tr_node *node, uint64_t hash)
{
    if (node->key)
        hash = tr_hash_string(node->key, hash);
    if (node->kind == TR_NODE_SCALAR)
        return tr_hash_string(node->text, hash);
    /* The order of a map's keys means nothing. */
    uint64_t members = 0;
    for (size_t i = 0; i < node->count; i++)
        members += hash_node(node->items[i], node->kind == TR_NODE_LIST ? i : 0);
    return tr_hash(&members, sizeof members, hash);
}

uint64_t tr_function_fingerprint(const tr_function *function)
{
    static const char *const deciding[] = {"classpath", "options",     "return-type",
                                           "arguments", "python-code", "key-fields"};
    uint64_t hash = 0;
    for (size_t i = 0; i < TR_COUNT(deciding); i++) {
        const tr_node *node = tr_node_get(function->registration->entry, deciding[i]);
        if (node)
            hash = hash_node(node, hash);
    }
    return hash;
}

uint64_t tr_function_code_hash(const tr_function *function, uint64_t salt)
{
    const tr_registration *registration = function->registration;
    uint64_t settings = 0;
    /* The order of the options means nothing, and that of the arguments does. */
    for (size_t i = 0; i < registration->options.count; i++)
        settings +=
            tr_hash_string(registration->options.items[i].value, tr_hash_string(registration->options.items[i].key, 0));
    for (size_t i = 0; i < function->arguments.count; i++)
        settings = tr_hash_string(function->arguments.items[i], settings);
    if (settings)
        settings = tr_slow_hash((const char *)&settings, sizeof settings, salt);

    TR_AUTO(tr_arena) arena = {0};
    const char *result = registration->return_type ? tr_type_name(&arena, registration->return_type) : NULL;
    uint64_t hash = tr_hash_string(registration->classpath, tr_hash(&settings, sizeof settings, function->code));
    /* With the name, two functions that swap their options count as changed. Its letter case means nothing. */
    for (const char *c = registration->name; *c; c++)
        hash = tr_hash(&(char){(char)tolower((unsigned char)*c)}, 1, hash);
    return tr_hash_string(result, hash);
}

/* A constant as its parameter's type, or NULL where only the evaluator can convert it. */
static const tr_value *convert_constant(const tr_value *value, const tr_type *from, const tr_type *to, tr_arena *arena)
{
    tr_value *converted = TR_NEW(arena, tr_value, 1);
    bool integer = tr_kind_is_integer(from->kind);
    if (value->state == TR_NULL || tr_type_equal(from, to) || (integer && tr_kind_is_integer(to->kind)) ||
        (from->kind == to->kind && from->kind != TR_DECIMAL && !tr_kind_is_nested(from->kind)) ||
        (from->kind == TR_FLOAT && to->kind == TR_DOUBLE)) {
        *converted = tr_value_copy(from, value, arena);
        return converted;
    }
    if (!integer && from->kind != TR_DECIMAL)
        return NULL;
    tr_decimal number = integer ? (tr_decimal){value->i64, 0} : *value->decimal;
    if (to->kind == TR_FLOAT || to->kind == TR_DOUBLE)
        converted->f64 = tr_decimal_to_float(&number, to->kind == TR_FLOAT);
    else if (to->kind == TR_DECIMAL && tr_decimal_fit(&number, to, &number))
        *converted = tr_decimal_value(arena, number);
    else
        return NULL;
    return converted;
}

const tr_value *const *tr_constants_convert(const tr_value *const *constants, const tr_type *const *from,
                                            const tr_type *const *to, uint32_t count, tr_arena *arena)
{
    const tr_value **converted = TR_NEW(arena, const tr_value *, count);
    for (uint32_t i = 0; i < count; i++)
        if (constants[i])
            converted[i] = convert_constant(constants[i], from[i], to[i], arena);
    return converted;
}

int tr_key_choose(tr_bound_function *bound, const char *names, const tr_type *row, tr_arena *arena, tr_error *error)
{
    if (!names || !row)
        return 0;
    uint32_t *key = TR_NEW(arena, uint32_t, strlen(names));
    char *rest = NULL;
    for (char *name = strtok_r(tr_arena_string(arena, names), ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        uint32_t field = 0;
        while (field < row->field_count && !tr_same(row->fields[field].name, name))
            field++;
        if (field == row->field_count)
            return tr_fail(error, TR_CONFIG, "the key of function %s names %s, which is not a field of %s", bound->name,
                           name, tr_type_name(arena, row));
        key[bound->key_count++] = field;
    }
    bound->key = key;
    return 0;
}

int tr_function_bind(const tr_function *function, const tr_type *const *arguments, const tr_value *const *constants,
                     uint32_t count, tr_arena *arena, const tr_bound_function **out, tr_error *error)
{
    const tr_registration *registration = function->registration;
    if (!function->language)
        return tr_fail(error, TR_CONFIG, "function %s could not be loaded", registration->name);
    if (!constants)
        constants = TR_NEW(arena, const tr_value *, count);
    tr_bound_function *bound = TR_NEW(arena, tr_bound_function, 1);
    *bound = (tr_bound_function){
        .function = function, .name = registration->name, .argument_count = count, .constants = constants};
    TR_TRY(function->language->bind(function, arguments, arena, bound, error));
    bound->constants = tr_constants_convert(constants, arguments, bound->parameters, count, arena);
    if (registration->return_type)
        bound->result = registration->return_type;
    if (!bound->result)
        return tr_fail(error, TR_CONFIG, "function %s does not say what it returns; add return-type to its entry",
                       bound->name);
    if (tr_function_emits(function) && bound->result->kind != TR_ROW)
        return tr_fail(error, TR_CONFIG, "function %s emits rows, so it must return a ROW, such as ROW<value %s>",
                       bound->name, tr_type_name(arena, bound->result));
    *out = bound;
    return 0;
}

int tr_function_open(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error)
{
    if (bound->function->language->open(bound, stop_fd, instance, error) < 0)
        return tr_wrap(error, "opening function %s", bound->name);
    *instance = tr_guard_wrap(bound, *instance);
    if (bound->function->registration->cache_rows)
        *instance = tr_cache_wrap(bound, *instance);
    return 0;
}

void tr_function_close(tr_instance *instance)
{
    if (instance)
        instance->type->close(instance);
}

int tr_function_call(tr_instance *instance, const tr_value *arguments, size_t count, tr_value *results, tr_arena *arena,
                     tr_failures *failures, tr_error *error)
{
    failures->count = 0;
    return instance->type->call(instance, arguments, count, results, arena, failures, error);
}

int tr_function_expand(tr_instance *instance, const tr_value *arguments, size_t count, tr_emitted *emitted,
                       tr_arena *arena, tr_failures *failures, tr_error *error)
{
    failures->count = emitted->cells.count = emitted->ends.count = 0;
    return instance->type->expand(instance, arguments, count, emitted, arena, failures, error);
}

int tr_function_fold(tr_instance *instance, const tr_fold *fold, tr_bytes *states, tr_emitted *values, tr_arena *arena,
                     tr_failures *failures, tr_error *error)
{
    failures->count = 0;
    if (values)
        values->cells.count = values->ends.count = 0;
    return instance->type->fold(instance, fold, states, values, arena, failures, error);
}
