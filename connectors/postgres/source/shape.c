#include "connectors/postgres/source/shape.h"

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
#define SHAPE(member) FIELD(tr_shape, member)
#define COLUMN(member) FIELD(tr_shape_column, member)
#define MEMBER(member) FIELD(tr_shape_member, member)
#define DROPPED(member) FIELD(tr_shape_dropped, member)

/* clang-format off */
static const field shape_fields[] = {
    SHAPE(oid), SHAPE(schema), SHAPE(name), SHAPE(comment), SHAPE(signature), SHAPE(published), SHAPE(row_filter),
    SHAPE(last_attnum), SHAPE(last_number), SHAPE(partitioned), SHAPE(through_root), SHAPE(key_deferrable),
    SHAPE(identity_full), SHAPE(append_only), {0},
};
static const field column_fields[] = {
    COLUMN(name), COLUMN(attnum), COLUMN(number), COLUMN(type), COLUMN(modifier), COLUMN(native), COLUMN(detail),
    COLUMN(comment), COLUMN(default_text), COLUMN(fill), COLUMN(changed_by), COLUMN(default_id), COLUMN(key),
    COLUMN(not_null), COLUMN(toastable), COLUMN(identity), COLUMN(generated), COLUMN(computed), COLUMN(expression),
    COLUMN(inputs), {0},
};
static const field member_fields[] = {MEMBER(oid), MEMBER(filenode), MEMBER(attached_by), MEMBER(born), {0}};
static const field dropped_fields[] = {DROPPED(attnum), DROPPED(dropped_by), {0}};
/* clang-format on */

void tr_shape_set_text(char **field_, const char *text)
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
            tr_shape_set_text(place, json_string_value(value));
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
            tr_shape_set_text((char **)((char *)record + each->offset), NULL);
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

#define READ_LIST(shape, list, fields, json)                                                                           \
    for (size_t i_ = 0; i_ < json_array_size(json_object_get(json, #list)); i_++) {                                    \
        TR_PUSH((shape)->list, (__typeof__(*(shape)->list.items)){0});                                                 \
        read_fields(fields, json_array_get(json_object_get(json, #list), i_), &(shape)->list.items[i_]);               \
    }

tr_shape *tr_shape_from_json(const json_t *json)
{
    tr_shape *shape = tr_alloc(sizeof *shape);
    read_fields(shape_fields, json, shape);
    READ_LIST(shape, columns, column_fields, json)
    READ_LIST(shape, members, member_fields, json)
    READ_LIST(shape, dropped, dropped_fields, json)
    return shape;
}

static json_t *write_list(const field *fields, const void *items, size_t count, size_t size)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, write_fields(fields, (const char *)items + i * size));
    return list;
}

#define WRITE_LIST(shape, list, fields, json)                                                                          \
    json_object_set_new(json, #list,                                                                                   \
                        write_list(fields, (shape)->list.items, (shape)->list.count, sizeof *(shape)->list.items))

json_t *tr_shape_to_json(const tr_shape *shape)
{
    json_t *json = write_fields(shape_fields, shape);
    WRITE_LIST(shape, columns, column_fields, json);
    WRITE_LIST(shape, members, member_fields, json);
    WRITE_LIST(shape, dropped, dropped_fields, json);
    return json;
}

tr_shape *tr_shape_copy(const tr_shape *shape)
{
    TR_AUTO(json_t) *json = tr_shape_to_json(shape);
    return tr_shape_from_json(json);
}

tr_shape_column tr_shape_column_copy(const tr_shape_column *column)
{
    tr_shape_column copy = *column;
    own_fields(column_fields, &copy);
    return copy;
}

void tr_shape_column_clear(tr_shape_column *column)
{
    clear_fields(column_fields, column);
}

void tr_shape_free(tr_shape *shape)
{
    if (!shape)
        return;
    for (size_t i = 0; i < shape->columns.count; i++)
        tr_shape_column_clear(&shape->columns.items[i]);
    clear_fields(shape_fields, shape);
    free(shape->columns.items);
    free(shape->members.items);
    free(shape->dropped.items);
    free(shape);
}

tr_shape_column *tr_shape_column_at(const tr_shape *shape, int64_t attnum)
{
    for (size_t i = 0; shape && i < shape->columns.count; i++)
        if (shape->columns.items[i].attnum == attnum)
            return &shape->columns.items[i];
    return NULL;
}

tr_shape_column *tr_shape_column_named(const tr_shape *shape, const char *name)
{
    for (size_t i = 0; shape && i < shape->columns.count; i++)
        if (tr_same(shape->columns.items[i].name, name))
            return &shape->columns.items[i];
    return NULL;
}

static int compare_members(const void *oid, const void *member)
{
    int64_t wanted = *(const int64_t *)oid, found = ((const tr_shape_member *)member)->oid;
    return (wanted > found) - (wanted < found);
}

/* Members are kept in the order of their OIDs. */
tr_shape_member *tr_shape_member_of(const tr_shape *shape, int64_t oid)
{
    if (!shape || !shape->members.count)
        return NULL;
    return bsearch(&oid, shape->members.items, shape->members.count, sizeof(tr_shape_member), compare_members);
}

void tr_shape_number(tr_shape *shape, const tr_shape *earlier)
{
    shape->last_number = earlier ? earlier->last_number : 0;
    for (size_t i = 0; i < shape->columns.count; i++) {
        tr_shape_column *column = &shape->columns.items[i];
        const tr_shape_column *same = earlier && earlier->oid == shape->oid
                                          ? tr_shape_column_at(earlier, column->attnum)
                                          : tr_shape_column_named(earlier, column->name);
        column->number = same ? same->number : ++shape->last_number;
    }
}

tr_table *tr_shape_table(const tr_shape *shape, const char *database, bool database_in_id, tr_arena *arena)
{
    tr_table *table = TR_NEW(arena, tr_table, 1);
    tr_column *columns = TR_NEW(arena, tr_column, shape->columns.count);
    uint32_t *key = TR_NEW(arena, uint32_t, shape->columns.count);
    tr_table_set_name(table, arena, database_in_id ? database : NULL, shape->schema, shape->name);
    table->database = tr_arena_string(arena, database);
    table->comment = tr_arena_string(arena, shape->comment);
    table->append_only = shape->append_only;
    table->key_deferrable = shape->key_deferrable;
    table->columns = columns;
    table->column_count = (uint32_t)shape->columns.count;
    table->key.items = key;
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_shape_column *column = &shape->columns.items[i];
        columns[i] = (tr_column){
            .name = tr_arena_string(arena, column->name),
            .type = tr_pg_type_of_detail(column->detail, arena),
            .not_null = column->not_null,
            .in_old_row = column->identity,
            .may_be_absent = !column->identity && !shape->append_only && (column->toastable || column->computed),
            .number = (int32_t)column->number,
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
