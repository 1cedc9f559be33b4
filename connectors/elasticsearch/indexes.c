/* Indexes: their names, mappings and aliases. A field that someone else has mapped keeps that mapping. */
#include <inttypes.h>
#include <utf8proc.h>

#include "connectors/elasticsearch/sink.h"
#include "core/types/value_json.h"

enum {
    LONGEST_NAME = 210,   /* which leaves room for the alias's */
    FIELD_LIMIT = 1000,   /* the server's own */
    WHOLE_KEYWORD = 8191, /* characters that always fit in one term */
};

/* More than any session writes after it has made its alias. */
#define VERSIONS_IN_A_SESSION (UINT64_C(1) << 40)

/* Layouts */

static const char *lower_case(const char *text, tr_arena *arena)
{
    utf8proc_uint8_t *start = tr_arena_take(arena, 4 * strlen(text) + 1), *out = start;
    utf8proc_int32_t point;
    for (utf8proc_ssize_t length; *text && (length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &point)) > 0;
         text += length)
        out += utf8proc_encode_char(utf8proc_tolower(point), out);
    *out = 0;
    return (const char *)start;
}

static int check_field_name(const tr_table *table, const char *name, tr_arena *arena, tr_error *error)
{
    static const char *const reserved[] = {
        "_id",        "_index",  "_source",       "_type",    "_routing",
        "_version",   "_seq_no", "_primary_term", "_ignored", "_field_names",
        "_doc_count", "_tier",   "_nested_path",  "_feature", "_data_stream_timestamp"};
    bool taken = !name[strspn(name, " \t")] || *name == '.' || name[strlen(name) - 1] == '.' || strstr(name, "..");
    for (size_t i = 0; i < TR_COUNT(reserved); i++)
        taken |= tr_same(name, reserved[i]);
    /* To the server, a.b is a field inside a. */
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        taken |= tr_table_find(table, tr_arena_copy(arena, name, (size_t)(dot - name))) >= 0;
    return taken ? tr_fail(error, TR_DATA, "no field can be named `%s`; rename that column in a projection", name) : 0;
}

static int find_dimensions(const tr_search *self, const tr_column *column, int *dimensions, tr_error *error)
{
    const char *given = tr_pairs_get(self->config->dimensions, column->name);
    TR_AUTO(json_t) *detail =
        column->native_detail && column->type->kind == TR_STRING ? json_loads(column->native_detail, 0, NULL) : NULL;
    bool of_pgvector = tr_same(tr_text_in(detail, "base"), "vector") &&
                       tr_same(tr_text_in(detail, "kind"), "extension") && !tr_flag_in(detail, "array");
    *dimensions = given ? (int)strtol(given, NULL, 10) : of_pgvector ? (int)tr_number_in(detail, "modifier") : 0;
    if (given && !of_pgvector &&
        (column->type->kind != TR_ARRAY || !tr_kind_is_number(column->type->fields[0].type->kind)))
        return tr_fail(error, TR_DATA, "vector.dimensions names its column %s, which is not an array of numbers",
                       column->name);
    return 0;
}

int tr_search_lay_out(tr_table_sink *sink, tr_layout *layout, tr_arena *arena, tr_error *error)
{
    const tr_search *self = (tr_search *)sink;
    const tr_table *table = layout->table;
    const char *name = layout->name = lower_case(table->full_name, arena);
    if (strpbrk(name, "\\/*?\"<>| ,#:") || strchr("-_+.", *name) || strlen(name) > LONGEST_NAME)
        return tr_fail(error, TR_DATA,
                       "the name of an index has at most %d bytes, no space and none of \\/*?\"<>|,#: and does not "
                       "start with -, _, + or a dot; "
                       "add a route that gives the table another name",
                       LONGEST_NAME);
    TR_AUTO(tr_buffer) text = {0};
    tr_search_index *index = layout->own = TR_NEW(arena, tr_search_index, 1);
    tr_http_add_escaped(&text, name, strlen(name));
    *index = (tr_search_index){tr_arena_string(arena, tr_buffer_string(&text)),
                               TR_NEW(arena, tr_search_field, table->column_count), (size_t)self->config->record_bytes};
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_column *column = &table->columns[i];
        TR_TRY(check_field_name(table, column->name, arena, error));
        TR_TRY(find_dimensions(self, column, &index->fields[i].dimensions, error));
        text.length = 0;
        tr_buffer_add_char(&text, i ? ',' : '{');
        tr_json_add_string(&text, column->name, strlen(column->name));
        tr_buffer_add_char(&text, ':');
        index->fields[i].opening = tr_bytes_copy(arena, tr_buffer_bytes(&text));
    }
    return 0;
}

/* Mappings */

static json_t *vector_mapping(const tr_search *self, int dimensions)
{
    static const char *const spaces[] = {"cosinesimil", "l2", "innerproduct"}, *const similarities[] = {
                                                                                   "cosine", "l2_norm",
                                                                                   "max_inner_product"};
    if (self->is_opensearch)
        return json_pack("{ss si s{ss ss ss}}", "type", "knn_vector", "dimension", dimensions, "method", "name", "hnsw",
                         "engine", "lucene", "space_type", spaces[self->config->similarity]);
    return json_pack("{ss si sb ss}", "type", "dense_vector", "dims", dimensions, "index", true, "similarity",
                     similarities[self->config->similarity]);
}

/* NaN, infinity and the like stay in the document, and are only not indexed. */
static json_t *lenient(const char *type)
{
    return json_pack("{ss sb}", "type", type, "ignore_malformed", true);
}

static json_t *keyword(int longest)
{
    return json_pack("{ss si}", "type", "keyword", "ignore_above", longest);
}

static json_t *type_mapping(const tr_type *type, bool is_label)
{
    while (type->kind == TR_ARRAY)
        type = type->fields[0].type;
    if (tr_kind_is_integer(type->kind))
        return lenient("long");
    if (tr_kind_is_number(type->kind)) {
        json_t *mapping = lenient(type->kind == TR_FLOAT ? "float" : "double");
        if (type->kind == TR_DECIMAL && (!type->precision || type->precision > 15))
            json_object_set_new(mapping, "fields", json_pack("{so}", "keyword", keyword(256)));
        return mapping;
    }
    if (tr_kind_has_date(type->kind))
        return lenient("date");
    if (type->kind == TR_STRING && !is_label)
        return json_pack("{ss s{so}}", "type", "text", "fields", "keyword", keyword(256));
    if (type->kind == TR_BOOLEAN || type->kind == TR_BYTES)
        return json_pack("{ss}", "type", type->kind == TR_BOOLEAN ? "boolean" : "binary");
    if (type->kind == TR_MAP || type->kind == TR_VARIANT)
        return json_pack("{ss sb}", "type", "object", "enabled", false);
    if (type->kind != TR_ROW)
        return keyword(WHOLE_KEYWORD);
    json_t *properties = json_object();
    for (uint32_t i = 0; i < type->field_count; i++)
        json_object_set_new(properties, type->fields[i].name, type_mapping(type->fields[i].type, false));
    return json_pack("{so}", "properties", properties);
}

static bool is_object(const json_t *mapping)
{
    return !tr_text_in(mapping, "type") || tr_same(tr_text_in(mapping, "type"), "object");
}

static json_t *field_mapping(const tr_search *self, const tr_layout *layout, uint32_t at)
{
    const tr_column *column = &layout->table->columns[at];
    int dimensions = ((const tr_search_index *)layout->own)->fields[at].dimensions;
    TR_AUTO(json_t) *detail = column->native_detail ? json_loads(column->native_detail, 0, NULL) : NULL;
    bool is_label = tr_column_set_has(layout->table->key, at) || tr_same(tr_text_in(detail, "base"), "uuid") ||
                    tr_same(tr_text_in(detail, "kind"), "enum");
    json_t *mapping = dimensions ? vector_mapping(self, dimensions) : type_mapping(column->type, is_label);
    if (!is_object(mapping))
        json_object_set_new(mapping, "meta", json_pack("{ss}", "mapped_by", "tailrace"));
    return mapping;
}

/* An object cannot carry the mark. */
static bool is_our_mapping(const json_t *mapping)
{
    return is_object(mapping) || tr_same(tr_text_in(json_object_get(mapping, "meta"), "mapped_by"), "tailrace");
}

static int64_t dimensions_in(const json_t *mapping)
{
    return tr_number_in(mapping, "dimension") + tr_number_in(mapping, "dims");
}

static bool maps_alike(const json_t *a, const json_t *b)
{
    if (is_object(a) || is_object(b))
        return is_object(a) && is_object(b) &&
               json_is_false(json_object_get(a, "enabled")) == json_is_false(json_object_get(b, "enabled"));
    return tr_same(tr_text_in(a, "type"), tr_text_in(b, "type")) && dimensions_in(a) == dimensions_in(b);
}

/* What is there */

typedef struct {
    json_t *answer, *index; /* NULL if there is none */
    const char *name;       /* its own, if the layout's is an alias */
    tr_arena arena;
} description;

static void end_description(description *self)
{
    json_decref(self->answer);
    tr_arena_free(&self->arena);
}
TR_DEFINE_AUTO_VALUE(description, end_description)

static const char *path_of(const char *name, const char *rest, tr_arena *arena)
{
    TR_AUTO(tr_buffer) path = {0};
    tr_http_add_escaped(&path, name, strlen(name));
    return tr_arena_format(arena, "%s%s", tr_buffer_string(&path), rest);
}

static int describe(tr_search *self, const tr_layout *layout, description *there, tr_error *error)
{
    json_decref(TR_TAKE(there->answer));
    TR_TRY(tr_search_ask(self, "GET", ((const tr_search_index *)layout->own)->path, NULL, &there->answer, error));
    if (json_object_size(there->answer) > 1)
        return tr_fail(error, TR_CONFIG, "%s stands for several indexes at the sink, and must be one", layout->name);
    there->name = json_object_iter_key(json_object_iter(there->answer));
    there->index = json_object_iter_value(json_object_iter(there->answer));
    return 0;
}

/* The properties that have a column's field, with the field's name in them. */
static json_t *properties_of(const description *there, const char **name, tr_arena *arena)
{
    json_t *properties = json_object_get(json_object_get(there->index, "mappings"), "properties");
    for (const char *dot; (dot = strchr(*name, '.')); *name = dot + 1)
        properties = json_object_get(json_object_get(properties, tr_arena_copy(arena, *name, (size_t)(dot - *name))),
                                     "properties");
    return properties;
}

static json_t *mapping_there(description *there, const char *name)
{
    json_t *properties = properties_of(there, &name, &there->arena);
    return json_object_get(properties, name);
}

/* With a capital in it, the alias's name is none that an index could have, so no late request can create one by it. */
static const char *alias_infix(const tr_search *self, tr_arena *arena)
{
    const char *pipeline = self->tables.batch.host->pipeline;
    return tr_arena_format(arena, ".Tailrace-%08x-", (uint32_t)tr_hash_string(pipeline, 0));
}

/* The version at which this pipeline made its alias, or 0 if it has none. `removals` may be NULL. */
static uint64_t find_aliases(const tr_search *self, description *there, json_t *removals)
{
    const char *infix = alias_infix(self, &there->arena), *name;
    uint64_t newest = 0;
    json_t *alias;
    json_object_foreach (json_object_get(there->index, "aliases"), name, alias) {
        if (!strstr(name, infix))
            continue;
        newest = TR_MAX(newest, strtoull(strstr(name, infix) + strlen(infix), NULL, 10));
        json_array_append_new(removals, json_pack("{s{ss ss}}", "remove", "index", there->name, "alias", name));
    }
    return newest;
}

static const char *find_misfit(const tr_search *self, const tr_layout *layout, description *there, tr_arena *arena)
{
    const json_t *source = json_object_get(json_object_get(there->index, "mappings"), "_source");
    if (json_is_false(json_object_get(source, "enabled")) || json_object_get(source, "excludes") ||
        json_object_get(source, "includes") || tr_same(tr_text_in(source, "mode"), "synthetic"))
        return tr_arena_format(arena,
                               "index %s must keep the whole _source of its documents, since the sink reads them back",
                               layout->name);
    for (uint32_t i = 0; i < layout->table->column_count; i++) {
        const char *name = layout->table->columns[i].name;
        const json_t *mapping = mapping_there(there, name);
        TR_AUTO(json_t) *wanted = field_mapping(self, layout, i);
        /* Text is the same in a field of either type. */
        bool both_text = strstr("text keyword", tr_string_in(mapping, "type")) &&
                         strstr("text keyword", tr_string_in(wanted, "type"));
        if (mapping && !is_object(mapping) && is_our_mapping(mapping) && !maps_alike(mapping, wanted) &&
            (!both_text || is_object(wanted)))
            return tr_arena_format(arena,
                                   "field %s of index %s was mapped for another type or length; delete the index, "
                                   "which the sink then creates and fills",
                                   name, layout->name);
    }
    return NULL;
}

int tr_search_look(tr_table_sink *sink, const tr_layout *layout, bool closely, tr_found *found, tr_arena *arena,
                   tr_error *error)
{
    tr_search *self = (tr_search *)sink;
    TR_AUTO(description) there = {0};
    TR_AUTO(json_t) *count = NULL;
    TR_TRY(describe(self, layout, &there, error));
    uint64_t since = find_aliases(self, &there, NULL);
    *found = (tr_found){there.index, since, since, since ? since + VERSIONS_IN_A_SESSION : 0};
    if (!closely || !there.index || (found->misfit = find_misfit(self, layout, &there, arena)) || found->ours)
        return 0;
    TR_TRY(tr_search_ask(self, "GET", path_of(there.name, "/_count", arena), NULL, &count, error));
    found->has_rows = tr_number_in(count, "count") > 0;
    return 0;
}

/* Changes */

static int change(tr_search *self, const char *method, const char *path, json_t *body, tr_error *error)
{
    int found = tr_search_ask(self, method, path, body, NULL, error);
    return found ? found : tr_fail(error, TR_RETRY, "an index or an alias is gone from %s", self->tables.batch.server);
}

static int replace_alias(tr_search *self, const tr_layout *layout, description *there, tr_error *error)
{
    tr_search_index *index = layout->own;
    json_t *actions = json_array();
    uint64_t earlier = find_aliases(self, there, actions), version = tr_batch_sink_version(&self->tables.batch);
    index->alias = tr_arena_format(&self->tables.arena, "%s%" PRIu64, alias_infix(self, &there->arena),
                                   TR_MAX(earlier + 1, version));
    json_array_append_new(actions, json_pack("{s{ss ss+ sb}}", "add", "index", there->name, "alias", layout->name,
                                             index->alias, "is_hidden", true));
    return change(self, "POST", "_aliases", json_pack("{so}", "actions", actions), error);
}

int tr_search_open(tr_table_sink *sink, const tr_layout *layout, tr_error *error)
{
    tr_search *self = (tr_search *)sink;
    TR_AUTO(description) there = {0};
    TR_TRY(describe(self, layout, &there, error));
    if (!find_aliases(self, &there, NULL))
        return 0;
    const char *misfit = find_misfit(self, layout, &there, &there.arena);
    return misfit ? tr_fail(error, TR_CONFIG, "%s", misfit) : replace_alias(self, layout, &there, error);
}

/* Takes the reference to `properties`, and adds to them the fields that the index lacks. */
static int map_fields(tr_search *self, const tr_layout *layout, description *there, json_t *properties, tr_error *error)
{
    TR_AUTO(json_t) *body = json_pack("{so}", "properties", properties);
    for (uint32_t i = 0; i < layout->table->column_count; i++) {
        const char *name = layout->table->columns[i].name;
        if (!mapping_there(there, name) && !json_object_get(properties, name))
            json_object_set_new(properties, name, field_mapping(self, layout, i));
    }
    return json_object_size(properties)
               ? change(self, "PUT", path_of(there->name, "/_mapping", &there->arena), TR_TAKE(body), error)
               : 0;
}

/* OpenSearch builds a graph of vectors only in an index that was made for it. */
static bool needs_knn(const tr_search *self, const tr_layout *layout)
{
    for (uint32_t i = 0; self->is_opensearch && i < layout->table->column_count; i++)
        if (((const tr_search_index *)layout->own)->fields[i].dimensions)
            return true;
    return false;
}

/* It is made with no fields, so that those of an index template come first. */
int tr_search_create(tr_table_sink *sink, const tr_layout *layout, tr_error *error)
{
    tr_search *self = (tr_search *)sink;
    TR_AUTO(description) there = {0};
    TR_TRY(describe(self, layout, &there, error));
    if (!there.index) {
        json_t *settings = needs_knn(self, layout) ? json_pack("{sb}", "index.knn", true) : json_object();
        if (layout->table->column_count > FIELD_LIMIT / 4)
            json_object_set_new(settings, "index.mapping.total_fields.limit",
                                json_integer(FIELD_LIMIT + 2 * layout->table->column_count));
        TR_TRY(change(self, "PUT", ((const tr_search_index *)layout->own)->path,
                      json_pack("{so}", "settings", settings), error));
        TR_TRY(describe(self, layout, &there, error));
    }
    if (!there.index)
        return tr_fail(error, TR_RETRY, "index %s is gone from %s", layout->name, sink->batch.server);
    TR_TRY(map_fields(self, layout, &there, json_object(), error));
    return find_aliases(self, &there, NULL) ? 0 : replace_alias(self, layout, &there, error);
}

int tr_search_remove(tr_table_sink *sink, const tr_layout *layout, tr_error *error)
{
    TR_AUTO(description) there = {0};
    TR_TRY(describe((tr_search *)sink, layout, &there, error));
    return there.index
               ? tr_search_ask((tr_search *)sink, "DELETE", path_of(there.name, "", &there.arena), NULL, NULL, error)
               : 0;
}

/* The new index has the old one's name, settings, aliases and fields, but for the one that is in the way. */
static void ask_remake(const tr_search *self, tr_reshape *step, description *there, const char *field)
{
    static const char *const own[] = {"uuid",    "version", "creation_date",        "provided_name",
                                      "history", "resize",  "verified_before_close"};
    json_t *settings = json_object_get(json_object_get(there->index, "settings"), "index");
    for (size_t i = 0; i < TR_COUNT(own); i++)
        json_object_del(settings, own[i]);
    if (needs_knn(self, step->after))
        json_object_set_new(settings, "knn", json_true());
    if (field) {
        json_t *properties = properties_of(there, &field, &there->arena);
        json_object_del(properties, field);
    }
    step->outcome = TR_TABLE_REMADE;
    step->definition = json_pack("{ss sO}", "name", there->name, "index", there->index);
}

int tr_search_remake(tr_table_sink *sink, const tr_layout *layout, const json_t *definition, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    const char *path = path_of(tr_string_in(definition, "name"), "", &arena);
    TR_TRY(tr_search_ask((tr_search *)sink, "DELETE", path, NULL, NULL, error));
    TR_TRY(change((tr_search *)sink, "PUT", path, json_incref(json_object_get(definition, "index")), error));
    return tr_search_create(sink, layout, error);
}

/* Whether a document stays as it is when a column of one type becomes one of the other. */
static bool writes_alike(const tr_type *a, const tr_type *b)
{
    if (a->kind == TR_ARRAY && b->kind == TR_ARRAY)
        return writes_alike(a->fields[0].type, b->fields[0].type);
    return (tr_kind_is_integer(a->kind) && tr_kind_is_integer(b->kind)) ||
           (tr_kind_is_nested(a->kind) ? tr_type_equal(a, b) : a->kind == b->kind && a->scale == b->scale);
}

/* A mapping can only gain fields. So a field that is dropped or renamed leaves the documents, and stays in it. */
int tr_search_alter(tr_table_sink *sink, tr_reshape *step, tr_error *error)
{
    tr_search *self = (tr_search *)sink;
    TR_AUTO(description) there = {0};
    TR_TRY(describe(self, step->after, &there, error));
    if (!there.index)
        return tr_fail(error, TR_RETRY, "the index is gone");
    bool names_column = step->kind == TR_ADD_COLUMN || step->kind == TR_RENAME_COLUMN || step->kind == TR_RETYPE_COLUMN;
    const tr_column *column = names_column ? &step->after->table->columns[step->column] : NULL;
    const tr_column *earlier =
        names_column && step->kind != TR_ADD_COLUMN ? &step->before->table->columns[step->column] : NULL;
    const json_t *mapping = column ? mapping_there(&there, column->name) : NULL;
    TR_AUTO(json_t) *wanted = column ? field_mapping(self, step->after, step->column) : NULL;
    bool rewrites = step->kind == TR_DROP_COLUMN || step->kind == TR_RENAME_COLUMN ||
                    (column && (earlier ? !writes_alike(earlier->type, column->type) : column->fill != NULL));
    bool in_the_way =
        mapping && is_our_mapping(mapping) && (!maps_alike(mapping, wanted) || (rewrites && is_object(mapping)));
    const json_t *settings = json_object_get(json_object_get(there.index, "settings"), "index");
    if (in_the_way || step->rekeys || (needs_knn(self, step->after) && !tr_same(tr_text_in(settings, "knn"), "true"))) {
        ask_remake(self, step, &there, in_the_way ? column->name : NULL);
        return 0;
    }
    step->outcome = rewrites ? TR_ROWS_REWRITTEN : TR_ROWS_STAND;
    json_t *properties = json_object(), *kept = earlier && !mapping ? mapping_there(&there, earlier->name) : NULL;
    if (kept && !is_our_mapping(kept))
        json_object_set(properties, column->name, kept);
    return map_fields(self, step->after, &there, properties, error);
}
