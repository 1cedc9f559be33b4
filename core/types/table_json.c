/* The stored form of a table. A member that is false, zero or empty is left out. */
#include "core/types/table.h"

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_string(text));
}

static void set_columns(json_t *object, const char *key, tr_column_set set)
{
    if (!set.count)
        return;
    json_t *list = json_array();
    for (uint32_t i = 0; i < set.count; i++)
        json_array_append_new(list, json_integer(set.items[i]));
    json_object_set_new(object, key, list);
}

static json_t *column_to_json(const tr_column *column)
{
    TR_AUTO(tr_buffer) type = {0};
    tr_type_print(&type, column->type);
    json_t *json = json_object();
    set_text(json, "name", column->name);
    set_text(json, "type", tr_buffer_string(&type));
    tr_set_flag(json, "json", (column->type->kind == TR_ARRAY ? column->type->fields[0].type : column->type)->json);
    tr_set_flag(json, "not_null", column->not_null);
    tr_set_flag(json, "in_old_row", column->in_old_row);
    tr_set_flag(json, "may_be_absent", column->may_be_absent);
    if (column->id)
        json_object_set_new(json, "number", json_integer(column->id));
    set_text(json, "comment", column->comment);
    set_text(json, "default", column->default_text);
    set_text(json, "native", column->native);
    set_text(json, "native_detail", column->native_detail);
    set_text(json, "fill", column->fill);
    return json;
}

json_t *tr_table_to_json(const tr_table *table)
{
    json_t *json = json_object(), *columns = json_array();
    set_text(json, "namespace", table->namespace_);
    set_text(json, "schema", table->schema);
    set_text(json, "name", table->name);
    set_text(json, "database", table->database);
    if (table->id)
        json_object_set_new(json, "id", json_integer((json_int_t)table->id));
    for (uint32_t i = 0; i < table->column_count; i++)
        json_array_append_new(columns, column_to_json(&table->columns[i]));
    json_object_set_new(json, "columns", columns);
    set_columns(json, "key", table->key);
    set_columns(json, "partition_key", table->partition_key);
    set_columns(json, "message_key", table->message_key);
    set_columns(json, "origin", table->origin);
    if (table->options.count) {
        json_t *options = json_object();
        for (size_t i = 0; i < table->options.count; i++)
            set_text(options, table->options.items[i].key, table->options.items[i].value);
        json_object_set_new(json, "options", options);
    }
    set_text(json, "comment", table->comment);
    tr_set_flag(json, "append_only", table->append_only);
    tr_set_flag(json, "key_deferrable", table->key_deferrable);
    tr_set_flag(json, "partial_needs_row", table->partial_needs_row);
    return json;
}

static const char *get_text(const json_t *object, const char *key, tr_arena *arena)
{
    return tr_arena_string(arena, tr_text_in(object, key));
}

static int fail_damaged(tr_error *error)
{
    return tr_fail(error, TR_CONFIG, "a stored table schema is damaged");
}

static int get_columns(const json_t *object, const char *key, uint32_t column_count, tr_arena *arena,
                       tr_column_set *set, tr_error *error)
{
    const json_t *list = json_object_get(object, key);
    uint32_t *items = TR_NEW(arena, uint32_t, json_array_size(list));
    *set = (tr_column_set){items, (uint32_t)json_array_size(list)};
    for (uint32_t i = 0; i < set->count; i++) {
        items[i] = (uint32_t)json_integer_value(json_array_get(list, i));
        if (items[i] >= column_count)
            return fail_damaged(error);
    }
    return 0;
}

static int column_from_json(const json_t *json, tr_arena *arena, tr_column *column, tr_error *error)
{
    static const tr_type json_text = {.kind = TR_STRING, .json = true};
    *column = (tr_column){
        .name = get_text(json, "name", arena),
        .not_null = tr_flag_in(json, "not_null"),
        .in_old_row = tr_flag_in(json, "in_old_row"),
        .may_be_absent = tr_flag_in(json, "may_be_absent"),
        .id = (int32_t)tr_number_in(json, "number"),
        .comment = get_text(json, "comment", arena),
        .default_text = get_text(json, "default", arena),
        .native = get_text(json, "native", arena),
        .native_detail = get_text(json, "native_detail", arena),
        .fill = get_text(json, "fill", arena),
    };
    const char *type = tr_text_in(json, "type");
    if (!column->name || !type || tr_type_parse(type, arena, &column->type, NULL, error) < 0)
        return fail_damaged(error);
    if (tr_flag_in(json, "json"))
        column->type = column->type->kind == TR_ARRAY ? tr_type_array(arena, &json_text) : &json_text;
    return 0;
}

int tr_table_from_json(const json_t *json, tr_arena *arena, tr_table **result, tr_error *error)
{
    const json_t *columns = json_object_get(json, "columns");
    const char *name = tr_text_in(json, "name");
    if (!name || !json_is_array(columns))
        return fail_damaged(error);
    tr_table *table = *result = TR_NEW(arena, tr_table, 1);
    tr_table_set_name(table, arena, tr_text_in(json, "namespace"), tr_text_in(json, "schema"), name);
    table->database = get_text(json, "database", arena);
    table->id = (uint64_t)tr_number_in(json, "id");
    table->comment = get_text(json, "comment", arena);
    table->append_only = tr_flag_in(json, "append_only");
    table->key_deferrable = tr_flag_in(json, "key_deferrable");
    table->partial_needs_row = tr_flag_in(json, "partial_needs_row");

    table->column_count = (uint32_t)json_array_size(columns);
    tr_column *read = TR_NEW(arena, tr_column, table->column_count);
    table->columns = read;
    for (uint32_t i = 0; i < table->column_count; i++)
        TR_TRY(column_from_json(json_array_get(columns, i), arena, &read[i], error));

    json_t *options = json_object_get(json, "options");
    tr_pair *pairs = TR_NEW(arena, tr_pair, json_object_size(options));
    table->options.items = pairs;
    for (void *at = json_object_iter(options); at; at = json_object_iter_next(options, at)) {
        const char *key = json_object_iter_key(at);
        pairs[table->options.count++] = (tr_pair){tr_arena_string(arena, key), get_text(options, key, arena)};
    }
    TR_TRY(get_columns(json, "key", table->column_count, arena, &table->key, error));
    TR_TRY(get_columns(json, "partition_key", table->column_count, arena, &table->partition_key, error));
    TR_TRY(get_columns(json, "message_key", table->column_count, arena, &table->message_key, error));
    return get_columns(json, "origin", table->column_count, arena, &table->origin, error);
}
