#include "connectors/postgres/source/schema.h"

#include "connectors/postgres/source/types.h"

typedef struct {
    const char *name;
    enum { NUMBER, FLAG, TEXT } kind;
    size_t offset;
} field;

#define FIELD(type, member)                                                                                            \
    {                                                                                                                  \
#member, _Generic(((type *)0)->member, int64_t : NUMBER, bool : FLAG, char * : TEXT), offsetof(type, member)   \
    }
#define TABLE(member) FIELD(tr_pg_schema, member)
#define COLUMN(member) FIELD(tr_pg_schema_column, member)
#define MEMBER(member) FIELD(tr_pg_schema_member, member)
#define DROPPED(member) FIELD(tr_pg_schema_dropped, member)

/* clang-format off */
static const field schema_fields[] = {
    TABLE(oid), {"schema", TEXT, offsetof(tr_pg_schema, namespace_)}, TABLE(name), TABLE(comment), TABLE(signature), TABLE(published), TABLE(row_filter),
    TABLE(last_attnum), TABLE(partitioned), TABLE(through_root), TABLE(key_deferrable),
    TABLE(identity_full), TABLE(append_only), TABLE(by_ancestor), TABLE(stays_logged), TABLE(partitioned_by), {0},
};
static const field column_fields[] = {
    COLUMN(name), COLUMN(attnum), COLUMN(type), COLUMN(modifier), COLUMN(native), COLUMN(detail),
    COLUMN(comment), COLUMN(default_text), COLUMN(fill), COLUMN(changed_by), COLUMN(default_id), COLUMN(key),
    COLUMN(not_null), COLUMN(toastable), COLUMN(identity), COLUMN(generated), COLUMN(computed), COLUMN(expression),
    COLUMN(inputs), COLUMN(redacted), COLUMN(detail_digest), COLUMN(collation), COLUMN(message_key),
    COLUMN(user_code), {0},
};
static const field member_fields[] = {
    MEMBER(oid), MEMBER(filenode), MEMBER(attached_by), MEMBER(toast), MEMBER(born), MEMBER(truncated),
    MEMBER(bound), MEMBER(top), {0},
};
static const field dropped_fields[] = {DROPPED(attnum), DROPPED(dropped_by), {0}};
/* clang-format on */

void tr_pg_set_text(char **field_, const char *text)
{
    char *copy = text ? tr_strdup(text) : NULL;
    free(*field_);
    *field_ = copy;
}

static void read_fields(const field *fields, const json_t *json, void *record)
{
    for (const field *each = fields; each->name; each++) {
        const json_t *value = json_object_get(json, each->name);
        void *place = (char *)record + each->offset;
        if (each->kind == NUMBER)
            *(int64_t *)place = json_integer_value(value);
        else if (each->kind == FLAG)
            *(bool *)place = json_is_true(value);
        else
            tr_pg_set_text(place, json_string_value(value));
    }
}

static json_t *write_fields(const field *fields, const void *record)
{
    json_t *json = json_object();
    for (const field *each = fields; each->name; each++) {
        const void *place = (const char *)record + each->offset;
        if (each->kind == NUMBER && *(const int64_t *)place)
            json_object_set_new(json, each->name, json_integer(*(const int64_t *)place));
        else if (each->kind == FLAG && *(const bool *)place)
            json_object_set_new(json, each->name, json_true());
        else if (each->kind == TEXT && *(char *const *)place)
            json_object_set_new(json, each->name, json_string(*(char *const *)place));
    }
    return json;
}

static void clear_fields(const field *fields, void *record)
{
    for (const field *each = fields; each->name; each++)
        if (each->kind == TEXT)
            tr_pg_set_text((char **)((char *)record + each->offset), NULL);
}

/* Gives a record that was copied by assignment strings of its own. */
static void own_fields(const field *fields, void *record)
{
    for (const field *each = fields; each->name; each++) {
        char **text = (char **)((char *)record + each->offset);
        if (each->kind == TEXT && *text)
            *text = tr_strdup(*text);
    }
}

/* There may be thousands of schemas, so a list has no room to spare. */
#define START_LIST(list, size)                                                                                         \
    (list).count = 0;                                                                                                  \
    (list).capacity = (size);                                                                                          \
    (list).items = (list).capacity ? tr_alloc((list).capacity * sizeof *(list).items) : NULL;

#define READ_LIST(schema, list, fields, json)                                                                          \
    START_LIST((schema)->list, json_array_size(json_object_get(json, #list)))                                          \
    for (size_t i_ = 0; i_ < json_array_size(json_object_get(json, #list)); i_++) {                                    \
        TR_PUSH((schema)->list, (__typeof__(*(schema)->list.items)){0});                                               \
        read_fields(fields, json_array_get(json_object_get(json, #list), i_), &(schema)->list.items[i_]);              \
    }

tr_pg_schema *tr_pg_schema_from_json(const json_t *json)
{
    tr_pg_schema *schema = tr_alloc(sizeof *schema);
    read_fields(schema_fields, json, schema);
    READ_LIST(schema, columns, column_fields, json)
    READ_LIST(schema, members, member_fields, json)
    READ_LIST(schema, dropped, dropped_fields, json)
    return schema;
}

static json_t *write_list(const field *fields, const void *items, size_t count, size_t size)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, write_fields(fields, (const char *)items + i * size));
    return list;
}

#define WRITE_LIST(schema, list, fields, json)                                                                         \
    json_object_set_new(json, #list,                                                                                   \
                        write_list(fields, (schema)->list.items, (schema)->list.count, sizeof *(schema)->list.items))

json_t *tr_pg_schema_to_json(const tr_pg_schema *schema)
{
    json_t *json = write_fields(schema_fields, schema);
    WRITE_LIST(schema, columns, column_fields, json);
    WRITE_LIST(schema, members, member_fields, json);
    WRITE_LIST(schema, dropped, dropped_fields, json);
    return json;
}

#define COPY_LIST(copy, schema, list, fields)                                                                          \
    START_LIST((copy)->list, (schema)->list.count)                                                                     \
    for (size_t i_ = 0; i_ < (schema)->list.count; i_++) {                                                             \
        TR_PUSH((copy)->list, (schema)->list.items[i_]);                                                               \
        own_fields(fields, &(copy)->list.items[i_]);                                                                   \
    }

tr_pg_schema *tr_pg_schema_copy(const tr_pg_schema *schema)
{
    tr_pg_schema *copy = memcpy(tr_alloc(sizeof *copy), schema, sizeof *schema);
    own_fields(schema_fields, copy);
    COPY_LIST(copy, schema, columns, column_fields)
    COPY_LIST(copy, schema, members, member_fields)
    COPY_LIST(copy, schema, dropped, dropped_fields)
    return copy;
}

tr_pg_schema_column tr_pg_schema_column_copy(const tr_pg_schema_column *column)
{
    tr_pg_schema_column copy = *column;
    own_fields(column_fields, &copy);
    return copy;
}

void tr_pg_schema_column_clear(tr_pg_schema_column *column)
{
    clear_fields(column_fields, column);
}

void tr_pg_schema_free(tr_pg_schema *schema)
{
    if (!schema)
        return;
    for (size_t i = 0; i < schema->columns.count; i++)
        tr_pg_schema_column_clear(&schema->columns.items[i]);
    for (size_t i = 0; i < schema->members.count; i++)
        clear_fields(member_fields, &schema->members.items[i]);
    clear_fields(schema_fields, schema);
    free(schema->columns.items);
    free(schema->members.items);
    free(schema->dropped.items);
    free(schema);
}

tr_pg_schema_column *tr_pg_schema_column_at(const tr_pg_schema *schema, int64_t attnum)
{
    for (size_t i = 0; schema && i < schema->columns.count; i++)
        if (schema->columns.items[i].attnum == attnum)
            return &schema->columns.items[i];
    return NULL;
}

tr_pg_schema_column *tr_pg_schema_column_named(const tr_pg_schema *schema, const char *name)
{
    for (size_t i = 0; schema && i < schema->columns.count; i++)
        if (tr_same(schema->columns.items[i].name, name))
            return &schema->columns.items[i];
    return NULL;
}

static int compare_members(const void *oid, const void *member)
{
    int64_t wanted = *(const int64_t *)oid, found = ((const tr_pg_schema_member *)member)->oid;
    return (wanted > found) - (wanted < found);
}

/* Members are kept in the order of their OIDs. */
tr_pg_schema_member *tr_pg_schema_member_of(const tr_pg_schema *schema, int64_t oid)
{
    if (!schema || !schema->members.count)
        return NULL;
    return bsearch(&oid, schema->members.items, schema->members.count, sizeof(tr_pg_schema_member), compare_members);
}

/* A schema that was inferred from the stream may have only a part of it, and then has none. */
static tr_column_set message_key_of(const tr_pg_schema *schema, tr_arena *arena)
{
    uint32_t *items = TR_NEW(arena, uint32_t, schema->columns.count), count = 0, members = 0;
    for (size_t i = 0; i < schema->columns.count; i++)
        members += schema->columns.items[i].message_key > 0;
    for (uint32_t place = 1; place <= members && count == place - 1; place++)
        for (uint32_t i = 0; i < schema->columns.count; i++)
            if (schema->columns.items[i].message_key == place)
                items[count++] = i;
    return (tr_column_set){items, count == members ? count : 0};
}

/* Any database orders these as the source does. Texts are alike only in being equal, so they count only in a list. */
bool tr_pg_column_is_bounded(const tr_pg_schema *schema, const tr_pg_schema_column *column)
{
    static const char *const ordered[] = {"smallint", "integer", "bigint", "numeric", "date", "timestamp", "uuid"};
    if (column->attnum != schema->partitioned_by || schema->append_only)
        return false;
    TR_AUTO(json_t) *detail = json_loads(column->detail ? column->detail : "", 0, NULL);
    if (!tr_same(tr_text_in(detail, "kind"), "builtin") || json_object_get(detail, "array"))
        return false;
    for (size_t i = 0; i < TR_COUNT(ordered); i++)
        if (tr_starts_with(column->native, ordered[i]))
            return true;
    return column->type == TR_OID_TEXT || column->type == TR_OID_VARCHAR;
}

tr_table *tr_pg_schema_table(const tr_pg_schema *schema, const tr_pg_settings *settings, tr_arena *arena)
{
    tr_table *table = tr_pg_settings_name(settings, schema->namespace_, schema->name, arena);
    tr_column *columns = TR_NEW(arena, tr_column, schema->columns.count);
    uint32_t *key = TR_NEW(arena, uint32_t, schema->columns.count);
    uint64_t *partitions = TR_NEW(arena, uint64_t, schema->members.count);
    for (size_t i = 0; i < schema->members.count; i++)
        if (schema->members.items[i].oid != schema->oid)
            partitions[table->partitions.count++] = (uint64_t)schema->members.items[i].oid;
    table->partitions.items = partitions;
    table->id = (uint64_t)schema->oid;
    table->database = tr_arena_string(arena, settings->database);
    table->comment = tr_arena_string(arena, schema->comment);
    table->append_only = schema->append_only;
    table->key_deferrable = schema->key_deferrable;
    table->columns = columns;
    table->column_count = (uint32_t)schema->columns.count;
    table->key.items = key;
    table->message_key = message_key_of(schema, arena);
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_pg_schema_column *column = &schema->columns.items[i];
        columns[i] = (tr_column){
            .name = tr_arena_string(arena, column->name),
            .type = tr_pg_type_of_detail(column->detail, arena),
            .not_null = column->not_null,
            .in_old_row = column->identity,
            .may_be_absent = !column->identity && !schema->append_only && (column->toastable || column->computed),
            .id = (int32_t)column->attnum,
            .is_bounded = tr_pg_column_is_bounded(schema, column),
            .comment = tr_arena_string(arena, column->comment),
            .default_text = tr_arena_string(arena, column->default_text),
            .native = tr_arena_string(arena, column->native),
            .native_detail = tr_arena_string(arena, column->detail),
            .fill = tr_arena_string(arena, column->fill),
        };
        if (column->key > 0 && column->key <= table->column_count) {
            key[column->key - 1] = i;
            table->key.count++;
        }
    }
    return table;
}
