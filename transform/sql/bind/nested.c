/* Making arrays, maps and rows, and reading into them and into JSON. Subscripts count from 1; what is missing is NULL.
 */
#include <strings.h>

#include "core/base/nearest.h"
#include "core/types/compare.h"
#include "transform/builtins/json_writer.h"
#include "transform/sql/bind/forms.h"

static int collect(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    size_t size = call->count * sizeof(tr_value);
    *result = tr_items_value(memcpy(tr_arena_take(call->arena, size), operands, size), (uint32_t)call->count);
    return 0;
}

static uint32_t find_key(const tr_type *type, const tr_value *keys, uint32_t count, const tr_value *key)
{
    uint32_t i = 0;
    while (i < count && !tr_value_equal(type, &keys[i], key))
        i++;
    return i;
}

/* The operands are the keys, then their values. Of two equal keys, the later's value counts. */
static int collect_entries(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    uint32_t given = (uint32_t)call->count / 2, count = 0;
    tr_value *items = tr_arena_take(call->arena, call->count * sizeof(tr_value));
    for (uint32_t i = 0; i < given; i++) {
        uint32_t at = find_key(call->site->types[0], items, count, &operands[i]);
        count += at == count;
        items[at] = operands[i];
        items[given + at] = operands[given + i];
    }
    memmove(items + count, items + given, count * sizeof(tr_value));
    *result = tr_items_value(items, count);
    return 0;
}

int tr_type_depth(const tr_type *type)
{
    int deepest = -1;
    for (uint32_t i = 0; i < type->field_count; i++) {
        int depth = tr_type_depth(type->fields[i].type);
        deepest = TR_MAX(deepest, depth);
    }
    return deepest + 1;
}

static const tr_expression *construct(tr_binder *binder, const tr_ast *ast, tr_builtin_eval *row, const tr_type *type,
                                      const tr_expression **operands)
{
    if (tr_type_depth(type) > TR_TYPE_DEPTH_LIMIT)
        return tr_bind_fail(binder, ast, "this value is nested deeper than the limit of %d levels",
                            TR_TYPE_DEPTH_LIMIT);
    const tr_kernel kernel = {row, TR_BUILTIN_SEES_NULLS | TR_KERNEL_TOTAL};
    return tr_make_call(binder, ast, kernel, 0, type, operands, ast->count);
}

const tr_expression *tr_bind_array(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_type *element = tr_unify(binder, ast, TR_TO_CHOOSE, "the elements", operands, ast->count);
    return element ? construct(binder, ast, collect, tr_type_array(tr_binder_arena(binder), element), operands) : NULL;
}

const tr_expression *tr_bind_map(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    if (ast->count % 2)
        return tr_bind_fail(binder, ast, "a MAP takes a value after each key: MAP['a', 1, 'b', 2]");
    uint32_t count = ast->count / 2;
    const tr_expression **sorted = TR_NEW(tr_binder_arena(binder), const tr_expression *, ast->count);
    for (uint32_t i = 0; i < ast->count; i++)
        sorted[i % 2 * count + i / 2] = operands[i];
    const tr_type *key = tr_unify(binder, ast, TR_TO_CHOOSE, "the keys", sorted, count);
    const tr_type *value = tr_unify(binder, ast, TR_TO_CHOOSE, "the values", sorted + count, count);
    if (!key || !value)
        return NULL;
    return construct(binder, ast, collect_entries, tr_type_map(tr_binder_arena(binder), key, value), sorted);
}

const tr_expression *tr_bind_row(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    tr_arena *arena = tr_binder_arena(binder);
    tr_field *fields = TR_NEW(arena, tr_field, ast->count);
    for (uint32_t i = 0; i < ast->count; i++)
        fields[i] = (tr_field){tr_arena_format(arena, "f%u", i), operands[i]->type};
    return construct(binder, ast, collect, tr_type_row(arena, fields, ast->count), operands);
}

static int read_element(tr_invocation *call TR_UNUSED, const tr_value *operands, tr_value *result)
{
    int64_t index = operands[1].i64;
    *result = index >= 1 && index <= operands[0].length ? operands[0].items[index - 1] : tr_null_value();
    return 0;
}

static int read_entry(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    const tr_value *map = &operands[0];
    uint32_t at = find_key(call->site->types[1], map->items, map->length, &operands[1]);
    *result = at < map->length ? map->items[map->length + at] : tr_null_value();
    return 0;
}

static int read_field(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    *result = operands[0].items[call->site->variant];
    return 0;
}

/* The operands are a document and the subscripts to follow in it, so that it is read once. */
static int read_json(tr_invocation *call, const tr_value *operands, tr_value *result)
{
    const tr_json *node;
    TR_TRY(tr_json_cache_read(call->json, &operands[0], &node, call->error));
    for (size_t i = 1; i < call->count; i++) {
        if (call->site->types[i]->kind == TR_STRING)
            node = tr_json_member(node, operands[i].bytes, operands[i].length);
        else
            node = operands[i].i64 < 1 ? NULL : tr_json_element(node, operands[i].i64 - 1);
    }
    *result = node ? tr_json_node_value(node, call->scratch, call->arena) : tr_null_value();
    return 0;
}

static const tr_expression *bind_json_step(tr_binder *binder, const tr_ast *ast, const tr_expression *document,
                                           const tr_expression *step)
{
    bool continues = document->step == TR_STEP_CALL && document->kernel.row == read_json;
    uint32_t count = continues ? document->count + 1 : 2;
    const tr_expression **operands = TR_NEW(tr_binder_arena(binder), const tr_expression *, count);
    memcpy(operands, continues ? document->operands : &document, (count - 1) * sizeof *operands);
    operands[count - 1] = step;
    return tr_make_call(binder, ast, (tr_kernel){read_json}, 0, tr_type_of(TR_VARIANT), operands, count);
}

static bool holds_json(const tr_type *type)
{
    return type->kind == TR_VARIANT || type->json;
}

static const tr_expression *bind_field_at(tr_binder *binder, const tr_ast *ast, const tr_expression *row,
                                          uint32_t index)
{
    return tr_make_unary(binder, ast, (tr_kernel){read_field}, index, row->type->fields[index].type, row);
}

static const tr_expression *bind_field_named(tr_binder *binder, const tr_ast *ast, const tr_expression *row,
                                             const char *name, bool any_case)
{
    tr_nearest nearest = {.wanted = name};
    for (int loosely = 0; loosely <= any_case; loosely++) {
        for (uint32_t i = 0; i < row->type->field_count; i++) {
            if ((loosely ? strcasecmp : strcmp)(row->type->fields[i].name, name) == 0)
                return bind_field_at(binder, ast, row, i);
            tr_nearest_offer(&nearest, row->type->fields[i].name);
        }
    }
    return tr_bind_fail(binder, ast, "%s has no field %s%s", tr_type_name_of(binder, row), name,
                        tr_nearest_hint(&nearest));
}

const tr_expression *tr_bind_field(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_type *type = operands[0]->type;
    if (type->kind == TR_UNTYPED)
        return tr_convert(binder, ast, operands[0], type, TR_WIDENING, 0);
    if (type->kind == TR_ROW)
        return bind_field_named(binder, ast, operands[0], ast->text,
                                !ast->quoted && binder->program->dialect->names_in_any_case);
    if (holds_json(type) || type->kind == TR_MAP)
        return tr_bind_fail(binder, ast, "only a ROW has fields; write ['%s']", ast->text);
    return tr_bind_fail(binder, ast, "only a ROW has fields, and %s is %s",
                        tr_ast_quote(tr_binder_arena(binder), ast->children[0]), tr_type_name_of(binder, operands[0]));
}

static const tr_expression *bind_row_subscript(tr_binder *binder, const tr_ast *ast, const tr_expression *row,
                                               const tr_expression *index)
{
    const tr_value *constant = tr_expression_value(index);
    if (tr_is_written_text(index))
        return bind_field_named(binder, ast, row, constant->bytes, false);
    if (constant && constant->state == TR_SET && tr_kind_is_integer(index->type->kind) && constant->i64 >= 1 &&
        constant->i64 <= row->type->field_count)
        return bind_field_at(binder, ast, row, (uint32_t)constant->i64 - 1);
    return tr_bind_fail(binder, ast, "a subscript of %s is a constant from 1 to %u, or a field's name",
                        tr_type_name_of(binder, row), row->type->field_count);
}

static const tr_expression *bind_map_subscript(tr_binder *binder, const tr_ast *ast, const tr_expression *map,
                                               const tr_expression *key)
{
    const tr_type *value = map->type->fields[1].type;
    const tr_expression *keys[] = {tr_make_constant(binder, ast, map->type->fields[0].type, tr_null_value()), key};
    const tr_type *type = tr_unify(binder, ast, TR_TO_COMPARE, "the map's keys and the subscript", keys, 2);
    if (!type)
        return NULL;
    map = tr_bind_coerce(binder, map, tr_type_map(tr_binder_arena(binder), type, value), ast);
    return tr_make_binary(binder, ast, (tr_kernel){read_entry}, 0, value, map, keys[1]);
}

const tr_expression *tr_bind_subscript(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    const tr_expression *whole = operands[0], *index = operands[1];
    bool counts = tr_kind_is_integer(index->type->kind) || index->type->kind == TR_UNTYPED;
    if (whole->type->kind == TR_UNTYPED)
        return tr_convert(binder, ast, whole, whole->type, TR_WIDENING, 0);
    if (whole->type->kind == TR_ROW)
        return bind_row_subscript(binder, ast->children[1], whole, index);
    if (whole->type->kind == TR_MAP)
        return bind_map_subscript(binder, ast, whole, index);
    if (whole->type->kind == TR_ARRAY && counts)
        return tr_make_binary(binder, ast, (tr_kernel){read_element}, 0, whole->type->fields[0].type, whole, index);
    if (holds_json(whole->type) && (counts || index->type->kind == TR_STRING))
        return bind_json_step(binder, ast, whole, index);

    if (whole->type->kind == TR_ARRAY || holds_json(whole->type))
        return tr_bind_fail(binder, ast->children[1], "this subscript must be an integer%s, not %s",
                            whole->type->kind == TR_ARRAY ? "" : " or text", tr_type_name_of(binder, index));
    return tr_bind_fail(binder, ast, "%s takes no subscript%s", tr_type_name_of(binder, whole),
                        whole->type->kind == TR_STRING ? "; if it holds JSON, read it with PARSE_JSON first" : "");
}
