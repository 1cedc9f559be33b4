/* The aggregates whose result holds every value of a group, which is read from the store in order. */
#include "transform/builtins/json_writer.h"
#include "transform/operators/groups/groups.h"
#include "udf/pack.h"

enum { BYTE_LIMIT = 64 << 20 };

typedef struct {
    const tr_aggregate *aggregate;
    size_t prefix;
    tr_buffer *out; /* the text so far; for an array, its packed elements */
    size_t count;
    const char *failure;
    tr_arena arena; /* for one value */
} joining;

static void add_item(joining *list, tr_bytes packed)
{
    const tr_aggregate *aggregate = list->aggregate;
    const tr_type *const *types = aggregate->argument_types;
    if (aggregate->kind == TR_AGGREGATE_ARRAY) {
        tr_buffer_add(list->out, packed.data, packed.length);
        return;
    }
    tr_value value = tr_unpack(&packed, *types, &list->arena);
    if (aggregate->kind == TR_AGGREGATE_LISTAGG) {
        tr_buffer_add(list->out, aggregate->separator.bytes, list->count ? aggregate->separator.length : 0);
        tr_buffer_add(list->out, value.bytes, value.length);
        return;
    }
    bool object = aggregate->kind == TR_AGGREGATE_JSON_OBJECT;
    tr_buffer_add_string(list->out, list->count ? "," : object ? "{" : "[");
    if (object) {
        list->failure = value.state == TR_NULL ? TR_JSON_NULL_KEY : NULL;
        tr_sql_json_key(list->out, *types, &value, aggregate->zone);
        value = tr_unpack(&packed, *++types, &list->arena);
    }
    tr_sql_json_add(list->out, *types, &value, aggregate->zone);
}

static int join(void *context, tr_bytes key, tr_bytes count, TR_UNUSED tr_error *error)
{
    joining *list = context;
    tr_bytes packed = tr_groups_arguments_in(
        list->aggregate, (tr_bytes){(const char *)key.data + list->prefix, key.length - list->prefix});
    for (int64_t times = list->aggregate->distinct ? 1 : tr_unpack_integer(&count); times > 0 && !list->failure;
         times--) {
        add_item(list, packed);
        tr_arena_reset(&list->arena);
        list->count++;
        size_t elements = list->aggregate->kind == TR_AGGREGATE_ARRAY ? list->count * sizeof(tr_value) : 0;
        if (list->out->length + elements > BYTE_LIMIT)
            list->failure = "the result is longer than the limit of 64 MiB";
    }
    return list->failure != NULL;
}

static tr_value finish(const joining *list, tr_arena *arena)
{
    const tr_aggregate *aggregate = list->aggregate;
    if (aggregate->result->kind == TR_VARIANT)
        tr_buffer_add_char(list->out, aggregate->kind == TR_AGGREGATE_JSON_OBJECT ? '}' : ']');
    tr_bytes bytes = tr_bytes_copy(arena, tr_buffer_bytes(list->out));
    if (aggregate->kind != TR_AGGREGATE_ARRAY)
        return tr_bytes_value(bytes.data, bytes.length);
    tr_value *items = tr_arena_take(arena, list->count * sizeof *items);
    for (size_t i = 0; i < list->count; i++)
        items[i] = tr_unpack(&bytes, aggregate->argument_types[0], arena);
    return tr_items_value(items, list->count);
}

int tr_list_value(tr_aggregator *self, size_t index, const tr_group *group, tr_value *value, tr_error *error)
{
    tr_store *store = self->setup.store;
    tr_bytes prefix = tr_groups_prefix(self, TR_KEY_VALUE, index, group);
    joining list = {&self->plan->aggregates.items[index], prefix.length, &self->value};
    self->value.length = 0;
    int status = store->scan(store, prefix, false, join, &list, error);
    tr_arena_free(&list.arena);
    TR_TRY(status);
    *value = list.failure ? tr_groups_failure(self, list.aggregate, list.failure)
             : list.count ? finish(&list, &self->arena)
                          : tr_null_value();
    return 0;
}
