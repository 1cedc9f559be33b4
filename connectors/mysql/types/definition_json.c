/* The stored form of a definition. */
#include "connectors/mysql/types/definition.h"

static const char *const families[] = {"unknown", "integer",  "decimal",   "float",  "bit",     "year", "date",
                                       "time",    "datetime", "timestamp", "char",   "varchar", "text", "enum",
                                       "set",     "json",     "geometry",  "vector", NULL};
static const char *const variants[] = {"", "boolean", "uuid", "inet4", "inet6", "point", NULL};
static const char *const edits[] = {"", "added", "redefined", NULL};

/* These leave out what is zero or empty. */
static void set_text(json_t *json, const char *key, const char *text)
{
    if (text && *text)
        json_object_set_new(json, key, json_string(text));
}

static void set_number(json_t *json, const char *key, uint64_t number)
{
    if (number)
        json_object_set_new(json, key, json_integer((json_int_t)number));
}

static json_t *add_list(json_t *json, const char *key, size_t count)
{
    if (count)
        json_object_set_new(json, key, json_array());
    return json_object_get(json, key);
}

static json_t *column_to_json(const tr_my_column *column)
{
    json_t *json = json_object();
    set_text(json, "name", column->name);
    set_number(json, "id", (uint64_t)column->id);
    set_text(json, "type", families[column->family]);
    set_number(json, "size", column->size);
    set_number(json, "scale", column->scale);
    tr_set_flag(json, "unsigned", column->is_unsigned);
    tr_set_flag(json, "nullable", column->nullable);
    set_text(json, "charset", column->charset);
    set_text(json, "collation", column->collation);
    set_number(json, "labels_hash", column->labels_hash);
    set_text(json, "variant", variants[column->variant]);
    set_text(json, "edit", edits[column->edit]);
    set_text(json, "next_variant", variants[column->next_variant]);
    tr_set_flag(json, "lenient", column->lenient);
    tr_set_flag(json, "had_fill", column->edit == TR_MY_ADDED && column->fill);
    tr_set_flag(json, "shown", column->shown);
    if (!column->shown)
        return json;
    set_text(json, "comment", column->comment);
    if (column->default_text)
        json_object_set_new(json, "default", json_string(column->default_text));
    json_t *labels = add_list(json, "labels", column->labels.count);
    for (size_t i = 0; i < column->labels.count; i++)
        json_array_append_new(labels, json_string(column->labels.items[i]));
    return json;
}

json_t *tr_my_definition_to_json(const tr_my_definition *definition)
{
    json_t *json = json_object(), *list;
    set_number(json, "id", definition->id);
    set_number(json, "last_column_id", (uint64_t)definition->last_column_id);
    set_text(json, "comment", definition->comment);
    tr_set_flag(json, "key_is_ordered", definition->key_is_ordered);
    tr_set_flag(json, "edited", definition->edited);
    tr_set_flag(json, "unconfirmed", definition->unconfirmed);
    list = add_list(json, "columns", definition->column_count);
    for (uint32_t i = 0; i < definition->column_count; i++)
        json_array_append_new(list, column_to_json(&definition->columns[i]));
    list = add_list(json, "key", definition->key.count);
    for (uint32_t i = 0; i < definition->key.count; i++)
        json_array_append_new(list, json_integer(definition->key.items[i]));
    list = add_list(json, "relatives", definition->relatives.count);
    for (size_t i = 0; i < definition->relatives.count; i++)
        json_array_append_new(list, json_integer((json_int_t)definition->relatives.items[i]));
    list = add_list(json, "causes", definition->cause_count);
    for (size_t i = 0; i < definition->cause_count; i++)
        json_array_append_new(
            list, json_pack("{ss ss*}", "table", definition->causes[i].table, "column", definition->causes[i].column));
    return json;
}

static int choice_in(const json_t *json, const char *key, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (tr_same(tr_string_in(json, key), names[i]))
            return i;
    return 0;
}

static tr_my_column column_from_json(const json_t *json, tr_arena *arena)
{
    const json_t *list = json_object_get(json, "labels");
    const char **labels = TR_NEW(arena, const char *, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        labels[i] = json_is_string(json_array_get(list, i)) ? json_string_value(json_array_get(list, i)) : "";
    return (tr_my_column){
        .name = tr_string_in(json, "name"),
        .id = (int32_t)tr_number_in(json, "id"),
        .family = choice_in(json, "type", families),
        .size = (uint32_t)tr_number_in(json, "size"),
        .scale = (uint32_t)tr_number_in(json, "scale"),
        .is_unsigned = tr_flag_in(json, "unsigned"),
        .nullable = tr_flag_in(json, "nullable"),
        .charset = tr_text_in(json, "charset"),
        .labels = {labels, json_array_size(list)},
        .labels_hash = (uint64_t)tr_number_in(json, "labels_hash"),
        .variant = choice_in(json, "variant", variants),
        .collation = tr_text_in(json, "collation"),
        .comment = tr_text_in(json, "comment"),
        .default_text = tr_text_in(json, "default"),
        /* With its default lost, it counts as a column whose type, and so whose values, nothing explains. */
        .edit = tr_flag_in(json, "had_fill") ? TR_MY_REDEFINED : choice_in(json, "edit", edits),
        .next_variant = choice_in(json, "next_variant", variants),
        .lenient = tr_flag_in(json, "lenient"),
        .shown = tr_flag_in(json, "shown"),
    };
}

tr_my_definition *tr_my_definition_from_json(const json_t *json, tr_arena *arena)
{
    TR_AUTO(tr_arena) scratch = {0};
    const json_t *columns = json_object_get(json, "columns"), *key = json_object_get(json, "key"),
                 *relatives = json_object_get(json, "relatives"), *causes = json_object_get(json, "causes");
    uint32_t *key_items = TR_NEW(&scratch, uint32_t, json_array_size(key));
    uint64_t *relative_items = TR_NEW(&scratch, uint64_t, json_array_size(relatives));
    tr_my_cause *cause_items = TR_NEW(&scratch, tr_my_cause, json_array_size(causes));
    tr_my_definition definition = {
        .id = (uint64_t)tr_number_in(json, "id"),
        .last_column_id = (int32_t)tr_number_in(json, "last_column_id"),
        .columns = TR_NEW(&scratch, tr_my_column, json_array_size(columns)),
        .column_count = (uint32_t)json_array_size(columns),
        .key = {key_items, (uint32_t)json_array_size(key)},
        .relatives = {relative_items, json_array_size(relatives)},
        .comment = tr_text_in(json, "comment"),
        .key_is_ordered = tr_flag_in(json, "key_is_ordered"),
        .causes = cause_items,
        .cause_count = json_array_size(causes),
        .edited = tr_flag_in(json, "edited"),
        .unconfirmed = tr_flag_in(json, "unconfirmed"),
    };
    for (uint32_t i = 0; i < definition.column_count; i++)
        definition.columns[i] = column_from_json(json_array_get(columns, i), &scratch);
    for (uint32_t i = 0; i < definition.key.count; i++)
        if ((key_items[i] = (uint32_t)json_integer_value(json_array_get(key, i))) >= definition.column_count)
            return NULL;
    for (size_t i = 0; i < definition.relatives.count; i++)
        relative_items[i] = (uint64_t)json_integer_value(json_array_get(relatives, i));
    for (size_t i = 0; i < definition.cause_count; i++)
        cause_items[i] = (tr_my_cause){tr_string_in(json_array_get(causes, i), "table"),
                                       tr_text_in(json_array_get(causes, i), "column")};
    return definition.id ? tr_my_definition_copy(&definition, arena) : NULL;
}
