#include "connectors/formats/binary/reader.h"

#include <endian.h>

#include "connectors/formats/avro/avro.h"
#include "connectors/formats/spelling.h"

enum { HEADER_SIZE = 5 /* a zero, and the schema's id */, CACHE_LIMIT = 32 << 20 };

struct tr_writer_schema {
    tr_bytes prefix; /* all that comes before its records */
    const void *steps;
    tr_json description;
    bool lists_absent;
};

static json_t *find_field(const json_t *connect, const char *name, size_t *index)
{
    json_t *field;
    for (*index = 0; (field = json_array_get(json_object_get(connect, "fields"), *index)); ++*index) {
        if (tr_same(tr_text_in(field, "field"), name))
            return field;
    }
    return NULL;
}

static int add_within_limit(const char *text, size_t length, void *context)
{
    tr_buffer *out = context;
    tr_buffer_add(out, text, length);
    return out->length > TR_SCHEMA_SIZE_LIMIT ? -1 : 0;
}

/* Keeps only what describes the row's columns, since the text is compared for each record. */
static int describe(tr_binary_reader *self, const json_t *connect, tr_writer_schema *schema, tr_error *error)
{
    size_t index = 0;
    json_t *fields = self->enveloped ? json_array() : json_copy(json_object_get(connect, "fields"));
    TR_AUTO(json_t) *row = json_pack("{so*}", "fields", fields);
    if (self->enveloped)
        json_array_append(fields, find_field(connect, "after", &index));
    else if (find_field(connect, TR_DELETED_MEMBER, &index))
        json_array_remove(fields, index);
    schema->lists_absent =
        self->enveloped && find_field(find_field(connect, "source", &index), TR_ABSENT_AFTER, &index);
    TR_AUTO(tr_buffer) text = {0};
    if (json_dump_callback(row, add_within_limit, &text, JSON_COMPACT) < 0)
        return tr_fail(error, TR_DATA, "its types, written out in full, are larger than the limit of %d MiB",
                       TR_SCHEMA_SIZE_LIMIT >> 20);
    schema->description = (tr_json){.kind = TR_JSON_STRING,
                                    .text = tr_arena_copy(&self->arena, text.data, text.length),
                                    .length = (uint32_t)text.length,
                                    .span = 1};
    return 0;
}

static int compile(tr_binary_reader *self, tr_schema_texts texts, tr_bytes prefix, tr_bytes selector, tr_error *error)
{
    self->last = NULL;
    if (self->arena.size > CACHE_LIMIT) {
        tr_map_free(&self->by_prefix);
        tr_arena_free(&self->arena);
    }
    tr_compiled compiled;
    TR_TRY(self->codec->compile(texts, selector, &self->arena, &compiled, error));
    TR_AUTO(json_t) *connect = compiled.connect;
    tr_writer_schema *schema = TR_NEW(&self->arena, tr_writer_schema, 1);
    *schema = (tr_writer_schema){tr_bytes_copy(&self->arena, prefix), compiled.steps};
    TR_TRY(describe(self, connect, schema, error));
    self->last = schema;
    if (prefix.length)
        *tr_map_slot(&self->by_prefix, prefix.data, prefix.length) = schema;
    return 0;
}

int tr_binary_reader_use(tr_binary_reader *self, const char *schema, tr_error *error)
{
    if (strlen(schema) > TR_SCHEMA_SIZE_LIMIT)
        return tr_fail(error, TR_DATA, "it is larger than the limit of %d MiB", TR_SCHEMA_SIZE_LIMIT >> 20);
    return compile(self, (tr_schema_texts){&(tr_pair){"", schema}, 1}, (tr_bytes){0}, self->codec->selector, error);
}

static int refuse_framing(const tr_binary_reader *self, tr_bytes record, tr_error *error)
{
    uint8_t first = record.length ? *(const uint8_t *)record.data : 0;
    if (!first)
        return tr_fail(error, TR_DATA, "the record is cut off before the end of its schema's id and message indexes");
    return tr_fail(error, TR_DATA, "the record starts with byte 0x%02x, but %s from a schema registry starts with 0%s",
                   first, self->codec->name, first == '{' ? "; it looks like JSON, so see value.format" : "");
}

static int find_schema(tr_binary_reader *self, tr_bytes record, tr_error *error)
{
    tr_byte_cursor in = tr_byte_cursor_over(record);
    tr_bytes header;
    if (!tr_take_bytes(&in, HEADER_SIZE, &header) || *(const uint8_t *)header.data ||
        (self->codec->take_selector && !self->codec->take_selector(&in)))
        return refuse_framing(self, record, error);
    const uint8_t *start = record.data;
    const tr_bytes prefix = {start, (size_t)(in.at - start)};
    if ((self->last = tr_map_find(&self->by_prefix, prefix.data, prefix.length)))
        return 0;
    uint32_t id;
    memcpy(&id, start + 1, sizeof id);
    TR_AUTO(tr_arena) scratch = {0};
    tr_schema_texts texts;
    if (tr_schema_registry_fetch(self->registry, be32toh(id), self->codec, &scratch, &texts, error) < 0 ||
        compile(self, texts, prefix, (tr_bytes){start + HEADER_SIZE, prefix.length - HEADER_SIZE}, error) < 0)
        return tr_wrap(error, "schema %u", be32toh(id));
    return 0;
}

/* Puts the placeholder in the members that `positions` lists in rising order, as JSON has it. */
static void mark_absent(const tr_binary_reader *self, const tr_json *row, const tr_json *positions, tr_arena *arena)
{
    if (!row || !positions || positions->kind != TR_JSON_ARRAY)
        return;
    const tr_json *next = positions + 1;
    const char *placeholder = tr_arena_string(arena, self->placeholder);
    int64_t index = 0, wanted = 0;
    TR_JSON_EACH (member, row) {
        if (next < positions + positions->span && tr_int_parse(next->text, next->length, &wanted) == TR_PARSED &&
            wanted == index) {
            next += next->span;
            if (member->kind == TR_JSON_NULL)
                *(tr_json *)member = (tr_json){
                    member->key, placeholder, member->key_length, (uint32_t)strlen(placeholder), 0, 1, TR_JSON_STRING};
        }
        index++;
    }
}

/* The two lists end `source`, and are nearly always null. */
static void restore_absent(const tr_binary_reader *self, const tr_json *root, tr_arena *arena)
{
    const tr_json *source = tr_json_get(root, "source");
    if (!source || source->span < 3 ||
        (source[source->span - 1].kind == TR_JSON_NULL && source[source->span - 2].kind == TR_JSON_NULL))
        return;
    mark_absent(self, tr_json_get(root, "before"), tr_json_get(source, TR_ABSENT_BEFORE), arena);
    mark_absent(self, tr_json_get(root, "after"), tr_json_get(source, TR_ABSENT_AFTER), arena);
}

static int read_tree(tr_binary_reader *self, tr_bytes record, tr_arena *arena, bool readable, size_t *length,
                     tr_error *error)
{
    tr_tree *tree = &self->tree;
    *tree = (tr_tree){.nodes = tree->nodes,
                      .capacity = tree->capacity,
                      .arena = arena,
                      .arena_limit = arena->size + TR_ROWS_GROWTH * record.length + TR_ROWS_ALLOWANCE,
                      .readable = readable,
                      .error = error};
    const uint8_t *start = record.data;
    tr_byte_cursor in = {start + self->last->prefix.length, start + record.length};
    TR_TRY(self->codec->read(self->last->steps, &in, tree));
    *length = (size_t)(in.at - start);
    return 0;
}

size_t tr_binary_measure(tr_binary_reader *self, tr_bytes rest, tr_arena *arena)
{
    tr_error left_to_the_reading;
    tr_byte_cursor in = tr_byte_cursor_over(rest);
    self->measured = (tr_bytes){0};
    if (arena && rest.length &&
        read_tree(self, rest, arena, false, &self->measured.length, &left_to_the_reading) == 0) {
        self->measured.data = rest.data;
        return self->measured.length;
    }
    return rest.length && tr_avro_skip(self->last->steps, &in) ? (size_t)(in.at - (const uint8_t *)rest.data) : 0;
}

int tr_binary_read(tr_binary_reader *self, tr_bytes record, tr_arena *arena, const tr_json **root,
                   const tr_json **description, tr_error *error)
{
    const tr_writer_schema *schema = self->last;
    if (self->registry && (!schema || record.length < schema->prefix.length ||
                           memcmp(record.data, schema->prefix.data, schema->prefix.length) != 0)) {
        TR_TRY(find_schema(self, record, error));
        schema = self->last;
    }
    size_t length = self->measured.length;
    if (TR_TAKE(self->measured.data) != record.data || length != record.length)
        TR_TRY(read_tree(self, record, arena, !description, &length, error));
    if (length != record.length)
        return tr_fail(error, TR_DATA, "the record has bytes left over, so it was not written with this schema");
    *root = self->tree.nodes;
    if (description)
        *description = &schema->description;
    if (schema->lists_absent)
        restore_absent(self, *root, arena);
    return 0;
}

void tr_binary_reader_free(tr_binary_reader *self)
{
    tr_map_free(&self->by_prefix);
    tr_arena_free(&self->arena);
    free(self->tree.nodes);
}
