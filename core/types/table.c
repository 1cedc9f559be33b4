#include "core/types/table.h"

static bool is_listed(const char *names, const char *name)
{
    TR_AUTO(char) *word = tr_format(" %s ", name);
    return strstr(names, word);
}

/* The names in upper case are MySQL's. */
tr_text_likeness tr_column_likeness(const tr_column *column)
{
    const tr_type *type = column->type->kind == TR_ARRAY ? column->type->fields[0].type : column->type;
    if (type->kind != TR_STRING || type->fixed || !column->native_detail)
        return TR_TEXT_ALIKE;
    TR_AUTO(json_t) *detail = json_loads(column->native_detail, 0, NULL);
    const char *kind = tr_string_in(detail, "kind"), *base = tr_string_in(detail, "base");
    if (!tr_same(kind, "builtin"))
        return tr_same(kind, "enum") ? TR_TEXT_SORTS_OTHERWISE : TR_TEXT_HAS_SYNONYMS;
    if (tr_same(base, "uuid"))
        return TR_TEXT_IS_UUID;
    if (is_listed(" bit char macaddr macaddr8 name text varbit varchar ENUM SET ", base))
        return TR_TEXT_ALIKE;
    bool one_spelling = is_listed(" cidr daterange inet int4range int8range money oid pg_lsn tsrange tstzrange"
                                  " INET4 INET6 TIME UUID ",
                                  base);
    return one_spelling ? TR_TEXT_SORTS_OTHERWISE : TR_TEXT_HAS_SYNONYMS;
}

void tr_table_set_name(tr_table *table, tr_arena *arena, const char *namespace_, const char *schema, const char *name)
{
    table->full_name = tr_arena_format(arena, "%s%s%s%s%s", namespace_ ? namespace_ : "", namespace_ ? "." : "",
                                       schema ? schema : "", schema ? "." : "", name);
    table->namespace_ = tr_arena_string(arena, namespace_);
    table->schema = tr_arena_string(arena, schema);
    table->name = tr_arena_string(arena, name);
}

void tr_table_set_full_name(tr_table *table, tr_arena *arena, const char *full_name)
{
    TR_AUTO(char) *copy = tr_strdup(full_name);
    char *namespace_ = NULL, *schema = NULL, *name = copy;
    for (char *dot; !namespace_ && (dot = strchr(name, '.')); name = dot + 1) {
        *dot = 0;
        namespace_ = schema;
        schema = name;
    }
    tr_table_set_name(table, arena, namespace_, schema, name);
}

int tr_table_find(const tr_table *table, const char *name)
{
    for (uint32_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return (int)i;
    return -1;
}

tr_table *tr_table_name_only(tr_arena *arena, const tr_table *table)
{
    tr_table *name = TR_NEW(arena, tr_table, 1);
    tr_table_set_name(name, arena, table->namespace_, table->schema, table->name);
    return name;
}

void tr_table_label_withheld(const tr_table *table, uint32_t column, bool withheld)
{
    ((tr_column *)table->columns)[column].withheld = withheld;
}

int tr_table_find_bounded(const tr_table *table)
{
    for (uint32_t i = 0; i < table->column_count; i++)
        if (table->columns[i].is_bounded)
            return (int)i;
    return -1;
}

bool tr_ids_have(tr_ids ids, uint64_t id)
{
    for (size_t i = 0; i < ids.count; i++)
        if (ids.items[i] == id)
            return true;
    return false;
}

bool tr_column_set_has(tr_column_set set, uint32_t column)
{
    for (uint32_t i = 0; i < set.count; i++)
        if (set.items[i] == column)
            return true;
    return false;
}

static tr_column_set copy_set(tr_arena *arena, tr_column_set set)
{
    return (tr_column_set){(const void *)tr_arena_copy(arena, set.items, set.count * sizeof *set.items), set.count};
}

static tr_column copy_column(tr_arena *arena, tr_column column)
{
    column.name = tr_arena_string(arena, column.name);
    column.type = tr_type_copy(arena, column.type);
    column.comment = tr_arena_string(arena, column.comment);
    column.default_text = tr_arena_string(arena, column.default_text);
    column.native = tr_arena_string(arena, column.native);
    column.native_detail = tr_arena_string(arena, column.native_detail);
    column.fill = tr_arena_string(arena, column.fill);
    return column;
}

tr_table *tr_table_copy(tr_arena *arena, const tr_table *table)
{
    tr_table *copy = TR_NEW(arena, tr_table, 1);
    *copy = *table;
    tr_table_set_name(copy, arena, table->namespace_, table->schema, table->name);
    copy->partitions.items =
        (const void *)tr_arena_copy(arena, table->partitions.items, table->partitions.count * sizeof(uint64_t));
    copy->database = tr_arena_string(arena, table->database);
    copy->comment = tr_arena_string(arena, table->comment);
    tr_column *columns = TR_NEW(arena, tr_column, table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++)
        columns[i] = copy_column(arena, table->columns[i]);
    copy->columns = columns;
    copy->key = copy_set(arena, table->key);
    copy->partition_key = copy_set(arena, table->partition_key);
    copy->message_key = copy_set(arena, table->message_key);
    copy->origin = copy_set(arena, table->origin);
    tr_pair *options = TR_NEW(arena, tr_pair, table->options.count);
    for (size_t i = 0; i < table->options.count; i++)
        options[i] = (tr_pair){tr_arena_string(arena, table->options.items[i].key),
                               tr_arena_string(arena, table->options.items[i].value)};
    copy->options.items = options;
    return copy;
}

/* A type that was read back has only what its name says, and whether it or its elements are JSON. */
static bool is_stored_alike(const tr_type *a, const tr_type *b)
{
    if (tr_type_equal(a, b))
        return true;
    TR_AUTO(tr_buffer) left = {0}, right = {0};
    tr_type_print(&left, a);
    tr_type_print(&right, b);
    return tr_same(tr_buffer_string(&left), tr_buffer_string(&right)) &&
           (a->kind == TR_ARRAY ? a->fields[0].type->json == b->fields[0].type->json : a->json == b->json);
}

static bool same_column(const tr_column *a, const tr_column *b)
{
    return tr_same(a->name, b->name) && is_stored_alike(a->type, b->type) && a->not_null == b->not_null &&
           a->in_old_row == b->in_old_row && a->may_be_absent == b->may_be_absent && a->id == b->id &&
           tr_same(a->comment, b->comment) && tr_same(a->default_text, b->default_text) &&
           tr_same(a->native, b->native) && tr_same(a->native_detail, b->native_detail) && tr_same(a->fill, b->fill);
}

static bool same_set(tr_column_set a, tr_column_set b)
{
    return a.count == b.count && (!a.count || memcmp(a.items, b.items, a.count * sizeof *a.items) == 0);
}

static bool has_options(tr_pairs options, tr_pairs wanted)
{
    bool found = true;
    for (size_t i = 0; found && i < wanted.count; i++) {
        found = !wanted.items[i].value;
        for (size_t at = 0; !found && at < options.count; at++)
            found = tr_same(options.items[at].key, wanted.items[i].key) &&
                    tr_same(options.items[at].value, wanted.items[i].value);
    }
    return found;
}

/* Compares what tr_table_to_json stores. */
bool tr_table_equal(const tr_table *a, const tr_table *b)
{
    bool same = tr_same(a->namespace_, b->namespace_) && tr_same(a->schema, b->schema) && tr_same(a->name, b->name) &&
                tr_same(a->database, b->database) && a->id == b->id && a->column_count == b->column_count &&
                same_set(a->key, b->key) && same_set(a->partition_key, b->partition_key) &&
                same_set(a->message_key, b->message_key) && same_set(a->origin, b->origin) &&
                has_options(a->options, b->options) && has_options(b->options, a->options) &&
                tr_same(a->comment, b->comment) && a->append_only == b->append_only &&
                a->key_deferrable == b->key_deferrable && a->partial_needs_row == b->partial_needs_row;
    for (uint32_t i = 0; same && i < a->column_count; i++)
        same = same_column(&a->columns[i], &b->columns[i]);
    return same;
}
