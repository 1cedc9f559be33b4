#include "connectors/formats/connect.h"
#include "connectors/formats/debezium_types.h"
#include "connectors/formats/postgres_types.h"
#include "core/base/number.h"

typedef struct {
    const tr_debezium_modes *modes;
    tr_arena *arena;
    tr_error *error;
} schema_reader;

static const char *string_of(const tr_json *object, const char *key, tr_arena *arena)
{
    const tr_json *node = tr_json_get(object, key);
    return node && node->kind == TR_JSON_STRING ? tr_arena_copy(arena, node->text, node->length) : NULL;
}

static int32_t number_of(const tr_json *object, const char *key)
{
    const tr_json *node = tr_json_get(object, key);
    int64_t number = 0;
    bool parsed = node && tr_int_parse(node->text, node->length, &number) == TR_PARSED;
    return parsed && number >= INT32_MIN && number <= INT32_MAX ? (int32_t)number : 0;
}

static int read_spelling(const schema_reader *reader, const tr_json *schema, int depth, tr_spelling *spelling,
                         const char **postgres);

static int read_struct(const schema_reader *reader, const tr_json *schema, int depth, tr_spelling *spelling)
{
    const tr_json *list = tr_json_get(schema, "fields");
    if (!list || list->kind != TR_JSON_ARRAY || list->count > TR_MESSAGE_COLUMN_LIMIT)
        return tr_fail(reader->error, TR_DATA, "a struct needs a list of at most %d fields", TR_MESSAGE_COLUMN_LIMIT);
    tr_spelling *children = TR_NEW(reader->arena, tr_spelling, list->count);
    tr_field *fields = TR_NEW(reader->arena, tr_field, list->count);
    uint32_t i = 0;
    TR_JSON_EACH (field, list) {
        const char *unused = NULL;
        TR_TRY(read_spelling(reader, field, depth + 1, &children[i], &unused));
        fields[i] = (tr_field){string_of(field, "field", reader->arena), children[i].type};
        if (!fields[i++].name)
            return tr_fail(reader->error, TR_DATA, "a field has no name");
    }
    *spelling =
        (tr_spelling){.form = TR_FORM_NESTED, .type = tr_type_row(reader->arena, fields, i), .children = children};
    return 0;
}

static int read_nested(const schema_reader *reader, const tr_json *schema, const char *type, int depth,
                       tr_spelling *spelling, const char **postgres)
{
    if (tr_same(type, "struct"))
        return read_struct(reader, schema, depth, spelling);
    tr_spelling *children = TR_NEW(reader->arena, tr_spelling, 2);
    const char *inner = NULL;
    *spelling = (tr_spelling){.form = TR_FORM_NESTED, .children = children};
    if (tr_same(type, "array")) {
        TR_TRY(read_spelling(reader, tr_json_get(schema, "items"), depth + 1, children, &inner));
        spelling->type = tr_type_array(reader->arena, children->type);
        *postgres = inner ? tr_arena_format(reader->arena, "%s[]", inner) : NULL;
        return 0;
    }
    if (!tr_same(type, "map"))
        return tr_fail(reader->error, TR_DATA, "Kafka Connect has no type '%.40s'", type ? type : "");
    TR_TRY(read_spelling(reader, tr_json_get(schema, "keys"), depth + 1, children, &inner));
    TR_TRY(read_spelling(reader, tr_json_get(schema, "values"), depth + 1, children + 1, &inner));
    spelling->type = tr_type_map(reader->arena, children[0].type, children[1].type);
    return 0;
}

static int read_spelling(const schema_reader *reader, const tr_json *schema, int depth, tr_spelling *spelling,
                         const char **postgres)
{
    if (depth >= TR_TYPE_DEPTH_LIMIT)
        return tr_fail(reader->error, TR_DATA, "types are nested more than %d deep", TR_TYPE_DEPTH_LIMIT);
    tr_arena *arena = reader->arena;
    const tr_json *parameters = tr_json_get(schema, "parameters");
    const tr_connect_type type = {
        .type = string_of(schema, "type", arena),
        .name = string_of(schema, "name", arena),
        .sql_type = string_of(parameters, TR_TYPE_PARAMETER, arena),
        .source_type = string_of(parameters, "__debezium.source.column.type", arena),
        .precision = number_of(parameters, "connect.decimal.precision"),
        .scale = number_of(parameters, "scale"),
        .length = number_of(parameters, "length"),
    };
    int found = tr_debezium_spelling(&type, reader->modes, arena, spelling, postgres, reader->error);
    TR_TRY(found);
    return found ? 0 : read_nested(reader, schema, type.type, depth, spelling, postgres);
}

static tr_strings read_aliases(const tr_json *list, tr_arena *arena)
{
    if (!list || list->kind != TR_JSON_ARRAY || list->count > TR_MESSAGE_COLUMN_LIMIT)
        return (tr_strings){0};
    const char **names = TR_NEW(arena, const char *, list->count), **next = names;
    TR_JSON_EACH (alias, list) {
        *next++ = tr_arena_copy(arena, alias->text, alias->length);
    }
    return (tr_strings){names, list->count};
}

static int describe_field(const schema_reader *reader, const tr_json *field, tr_described_column *described)
{
    tr_column *column = &described->column;
    column->name = string_of(field, "field", reader->arena);
    if (!column->name)
        return tr_fail(reader->error, TR_DATA, "a field has no name");
    const char *postgres = NULL;
    if (read_spelling(reader, field, 1, &described->spelling, &postgres) < 0)
        return tr_wrap(reader->error, "field %s", column->name);
    column->type = described->spelling.type;

    const tr_json *parameters = tr_json_get(field, "parameters"), *optional = tr_json_get(field, "optional");
    const tr_json *fallback = tr_json_get(field, "default");
    const char *native = string_of(parameters, TR_NATIVE_PARAMETER, reader->arena);
    column->not_null = (optional && optional->kind == TR_JSON_FALSE) || tr_json_get(parameters, TR_NOT_NULL_PARAMETER);
    if (native || postgres)
        tr_column_set_builtin(column, native ? native : postgres, reader->arena);
    described->aliases = read_aliases(tr_json_get(field, "aliases"), reader->arena);
    described->fallback = fallback ? tr_arena_copy(reader->arena, fallback->text, fallback->length) : NULL;
    return 0;
}

static const tr_json *find_field(const tr_json *schema, const char *name)
{
    const tr_json *fields = tr_json_get(schema, "fields");
    if (!fields)
        return NULL;
    TR_JSON_EACH (field, fields) {
        const tr_json *label = tr_json_get(field, "field");
        if (label && tr_text_is(label->text, label->length, name))
            return field;
    }
    return NULL;
}

int tr_connect_describe(const tr_json *schema, bool envelope, const tr_debezium_modes *modes, tr_arena *arena,
                        tr_description *description, tr_error *error)
{
    const tr_json *fields = tr_json_get(envelope ? find_field(schema, "after") : schema, "fields");
    if (!fields || fields->kind != TR_JSON_ARRAY || fields->count > TR_MESSAGE_COLUMN_LIMIT)
        return tr_fail(error, TR_DATA, "the message's schema does not describe a row of at most %d columns",
                       TR_MESSAGE_COLUMN_LIMIT);
    const schema_reader reader = {modes, arena, error};
    tr_described_column *columns = TR_NEW(arena, tr_described_column, fields->count);
    *description = (tr_description){columns, fields->count};
    TR_JSON_EACH (field, fields) {
        if (describe_field(&reader, field, columns++) < 0) {
            error->kind = TR_DATA;
            return tr_wrap(error, "the message's schema");
        }
    }
    return 0;
}
