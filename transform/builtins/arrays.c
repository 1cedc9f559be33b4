/* Functions that make an array or a map out of others. Elements are not copied. */
#include "core/types/compare.h"
#include "transform/builtins/common.h"

static tr_value *new_items(tr_invocation *call, size_t count)
{
    return tr_arena_take(call->arena, count * sizeof(tr_value));
}

static int return_items(tr_value *result, const tr_value *items, size_t count)
{
    *result = (tr_value){.items = items, .length = (uint32_t)count};
    return 0;
}

static size_t length_of(const tr_value *array)
{
    return array->state == TR_SET ? array->length : 0;
}

static const tr_type *element_of(const tr_invocation *call)
{
    return call->site->types[0]->fields[0].type;
}

/* Copies the items to `out`, and returns their end. */
static tr_value *put_items(tr_value *out, const tr_value *items, size_t count)
{
    return count ? mempcpy(out, items, count * sizeof *out) : out;
}

/* Finds values among some items, by way of an open hash table of their numbers from 1. */
typedef struct {
    const tr_type *type;
    tr_value *items;
    size_t count, size;
    uint32_t *slots;
} value_set;

static value_set new_set(tr_invocation *call, const tr_type *type, size_t most)
{
    return (value_set){type, new_items(call, most), 0, 2 * most + 1, TR_NEW(call->arena, uint32_t, 2 * most + 1)};
}

static uint32_t *slot_of(const value_set *set, const tr_value *value)
{
    size_t at = tr_value_hash(set->type, value, 0) % set->size;
    while (set->slots[at] && !tr_value_equal(set->type, &set->items[set->slots[at] - 1], value))
        at = (at + 1) % set->size;
    return &set->slots[at];
}

/* Returns the value's index. */
static size_t add_to_set(value_set *set, const tr_value *value)
{
    uint32_t *slot = slot_of(set, value);
    if (!*slot) {
        set->items[set->count++] = *value;
        *slot = (uint32_t)set->count;
    }
    return *slot - 1;
}

enum { ELEMENT_LAST, ELEMENT_FIRST };

static int add_element(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    bool array_first =
        call->site->types[0]->kind == TR_ARRAY && tr_type_equal(call->site->types[0], call->site->result);
    const tr_value *array = &arguments[!array_first];
    size_t count = length_of(array);
    tr_value *items = new_items(call, count + 1);
    bool first = call->site->variant == ELEMENT_FIRST;
    put_items(items + first, array->items, count);
    items[first ? 0 : count] = arguments[array_first];
    return return_items(result, items, count + 1);
}

static int concatenate(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    size_t count = 0;
    for (size_t i = 0; i < call->count; i++)
        count += arguments[i].length;
    TR_TRY(tr_check_length(call, count * sizeof(tr_value)));
    tr_value *items = new_items(call, count), *end = items;
    for (size_t i = 0; i < call->count; i++)
        end = put_items(end, arguments[i].items, arguments[i].length);
    return return_items(result, items, count);
}

static int distinct(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    value_set set = new_set(call, element_of(call), arguments[0].length + (call->count > 1 ? arguments[1].length : 0));
    for (size_t i = 0; i < call->count; i++)
        for (uint32_t k = 0; k < arguments[i].length; k++)
            add_to_set(&set, &arguments[i].items[k]);
    return return_items(result, set.items, set.count);
}

enum { NOT_IN_OTHER, IN_OTHER };

static int compare_arrays(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    value_set other = new_set(call, element_of(call), arguments[1].length);
    value_set kept = new_set(call, element_of(call), arguments[0].length);
    for (uint32_t i = 0; i < arguments[1].length; i++)
        add_to_set(&other, &arguments[1].items[i]);
    for (uint32_t i = 0; i < arguments[0].length; i++)
        if ((*slot_of(&other, &arguments[0].items[i]) != 0) == (call->site->variant == IN_OTHER))
            add_to_set(&kept, &arguments[0].items[i]);
    return return_items(result, kept.items, kept.count);
}

static int remove_element(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    if (arguments[0].state == TR_NULL)
        return tr_return_null(result);
    tr_value *items = new_items(call, arguments[0].length);
    size_t count = 0;
    for (uint32_t i = 0; i < arguments[0].length; i++)
        if (!tr_value_equal(call->site->types[1], &arguments[0].items[i], &arguments[1]))
            items[count++] = arguments[0].items[i];
    return return_items(result, items, count);
}

static int reverse(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_value *items = new_items(call, arguments[0].length);
    for (uint32_t i = 0; i < arguments[0].length; i++)
        items[i] = arguments[0].items[arguments[0].length - 1 - i];
    return return_items(result, items, arguments[0].length);
}

/* A position from 1, or back from -1, as one from 1. 0 means the first. */
static int64_t position_in(const tr_value *array, int64_t position)
{
    return position < 0 ? position + array->length + 1 : TR_MAX(position, 1);
}

static int slice(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *array = &arguments[0];
    int64_t first = TR_MAX(position_in(array, arguments[1].i64), 1);
    int64_t last = call->count > 2 ? TR_MIN(position_in(array, arguments[2].i64), array->length) : array->length;
    return first > last ? return_items(result, NULL, 0)
                        : return_items(result, &array->items[first - 1], (size_t)(last - first + 1));
}

typedef struct {
    const tr_type *type;
    bool ascending, nulls_first;
} ordering;

static int compare_elements(const void *left, const void *right, void *context)
{
    const ordering *order = context;
    const tr_value *a = left, *b = right;
    bool as_is = a->state == TR_NULL || b->state == TR_NULL ? !order->nulls_first : order->ascending;
    return as_is ? tr_value_compare(order->type, a, b) : tr_value_compare(order->type, b, a);
}

static int sort(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    bool ascending = call->count < 2 || arguments[1].i64;
    ordering order = {element_of(call), ascending, call->count < 3 ? ascending : arguments[2].i64 != 0};
    tr_value *items = new_items(call, arguments[0].length);
    put_items(items, arguments[0].items, arguments[0].length);
    qsort_r(items, arguments[0].length, sizeof *items, compare_elements, &order);
    return return_items(result, items, arguments[0].length);
}

/* The variant is 1 for the largest, and -1 for the smallest. */
static int extreme(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    tr_return_null(result);
    for (uint32_t i = 0; i < arguments[0].length; i++) {
        const tr_value *item = &arguments[0].items[i];
        if (item->state == TR_SET &&
            (result->state == TR_NULL || tr_value_compare(element_of(call), item, result) * call->site->variant > 0))
            *result = *item;
    }
    return 0;
}

static int bind_join(tr_site *site, TR_UNUSED tr_error *error)
{
    site->types[0] = tr_type_array(site->arena, tr_type_of(TR_STRING));
    return 0;
}

static int join(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *separator = &arguments[1], *instead = call->count > 2 ? &arguments[2] : NULL;
    if (arguments[0].state == TR_NULL || separator->state == TR_NULL)
        return tr_return_null(result);
    tr_buffer *out = tr_scratch(call);
    for (uint32_t i = 0, joined = 0; i < arguments[0].length && out->length <= TR_LENGTH_LIMIT; i++) {
        const tr_value *text = arguments[0].items[i].state == TR_SET ? &arguments[0].items[i] : instead;
        if (!text || text->state == TR_NULL)
            continue;
        tr_buffer_add(out, separator->bytes, joined++ ? separator->length : 0);
        tr_buffer_add(out, text->bytes, text->length);
    }
    return tr_return_scratch(call, result);
}

/* The variant is 0 for the keys, and 1 for the values. */
static int map_part(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    const tr_value *map = &arguments[0];
    return return_items(result, map->length ? &map->items[call->site->variant * map->length] : NULL, map->length);
}

static int map_entries(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    size_t count = arguments[0].length;
    tr_value *rows = new_items(call, 3 * count), *fields = rows + count;
    for (size_t i = 0; i < count; i++) {
        fields[2 * i] = arguments[0].items[i];
        fields[2 * i + 1] = arguments[0].items[count + i];
        return_items(&rows[i], &fields[2 * i], 2);
    }
    return return_items(result, rows, count);
}

/* A map in the making. Of two values for one key, the later counts. */
typedef struct {
    value_set keys;
    tr_value *values;
} map_builder;

static map_builder new_map(tr_invocation *call, size_t most)
{
    return (map_builder){new_set(call, call->site->result->fields[0].type, most), new_items(call, most)};
}

static void add_entries(map_builder *map, const tr_value *keys, const tr_value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        map->values[add_to_set(&map->keys, &keys[i])] = values[i];
}

static int return_map(tr_invocation *call, const map_builder *map, tr_value *result)
{
    size_t count = map->keys.count;
    tr_value *items = new_items(call, 2 * count);
    put_items(put_items(items, map->keys.items, count), map->values, count);
    return return_items(result, items, count);
}

static int map_from_arrays(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    if (arguments[0].length != arguments[1].length)
        return tr_fail(call->error, TR_DATA, "there are %u keys and %u values", arguments[0].length,
                       arguments[1].length);
    map_builder map = new_map(call, arguments[0].length);
    add_entries(&map, arguments[0].items, arguments[1].items, arguments[0].length);
    return return_map(call, &map, result);
}

static int map_union(tr_invocation *call, const tr_value *arguments, tr_value *result)
{
    size_t most = 0;
    for (size_t i = 0; i < call->count; i++)
        most += arguments[i].length;
    map_builder map = new_map(call, most);
    for (const tr_value *each = arguments; each < arguments + call->count; each++)
        if (each->length)
            add_entries(&map, each->items, each->items + each->length, each->length);
    return return_map(call, &map, result);
}

/* clang-format off */
const tr_builtin tr_array_builtins[] = {
    {"ARRAY_APPEND", "(ARRAY<T> array, T value) -> ARRAY<T>", add_element, SEES_NULLS,
     "With the value at the end. A NULL array counts as empty.", {"ARRAY_APPEND(ARRAY[1], 2)", "[1, 2]"}},
    {"ARRAY_PREPEND", "(ARRAY<T> array, T value) -> ARRAY<T>", add_element, SEES_NULLS,
     "With the value at the start, likewise.", {"ARRAY_PREPEND(ARRAY[1], 2)", "[2, 1]"}, NULL, ELEMENT_FIRST},
    {"ARRAY_PREPEND", "(T value, ARRAY<T> array) -> ARRAY<T>", add_element, SEES_NULLS, .variant = ELEMENT_FIRST},
    {"ARRAY_CONCAT", "(ARRAY<T> first, ARRAY<T>...) -> ARRAY<T>", concatenate, 0, "The arrays, one after another.",
     {"ARRAY_CONCAT(ARRAY[1], ARRAY[1, 2])", "[1, 1, 2]"}},
    {"ARRAY_DISTINCT", "(ARRAY<T> array) -> ARRAY<T>", distinct, 0, "Each element once, where it first occurs.",
     {"ARRAY_DISTINCT(ARRAY[2, 1, 2])", "[2, 1]"}},
    {"ARRAY_UNION", "(ARRAY<T> first, ARRAY<T> second) -> ARRAY<T>", distinct, 0, "Each element of either, once.",
     {"ARRAY_UNION(ARRAY[1, 2], ARRAY[2, 3])", "[1, 2, 3]"}},
    {"ARRAY_INTERSECT", "(ARRAY<T> first, ARRAY<T> second) -> ARRAY<T>", compare_arrays, 0, "Each element of both, once.",
     {"ARRAY_INTERSECT(ARRAY[1, 2], ARRAY[2, 3])", "[2]"}, NULL, IN_OTHER},
    {"ARRAY_EXCEPT", "(ARRAY<T> first, ARRAY<T> second) -> ARRAY<T>", compare_arrays, 0,
     "Each element that only the first has, once.", {"ARRAY_EXCEPT(ARRAY[1, 2], ARRAY[2, 3])", "[1]"}},
    {"ARRAY_REMOVE", "(ARRAY<T> array, T value) -> ARRAY<T>", remove_element, SEES_NULLS,
     "Without the elements that equal the value. NULL removes the NULLs.",
     {"ARRAY_REMOVE(ARRAY[1, NULL, 2], NULL)", "[1, 2]"}},
    {"ARRAY_REVERSE", "(ARRAY<T> array) -> ARRAY<T>", reverse, 0, "From the last element to the first.",
     {"ARRAY_REVERSE(ARRAY[1, 2, 3])", "[3, 2, 1]"}},
    {"ARRAY_SLICE", "(ARRAY<T> array, BIGINT first) -> ARRAY<T>", slice, 0,
     "The elements from position `first` to `last`, or to the end. Positions count from 1, or back from -1.",
     {"ARRAY_SLICE(ARRAY[1, 2, 3], -2)", "[2, 3]"}},
    {"ARRAY_SLICE", "(ARRAY<T> array, BIGINT first, BIGINT last) -> ARRAY<T>", slice},
    {"ARRAY_SORT", "(ARRAY<T> array) -> ARRAY<T>", sort, 0,
     "In order. As in Flink, NULL counts as the smallest, unless `nulls_first` says where it goes.",
     {"ARRAY_SORT(ARRAY[2, NULL, 1])", "[null, 1, 2]"}},
    {"ARRAY_SORT", "(ARRAY<T> array, BOOLEAN ascending) -> ARRAY<T>", sort},
    {"ARRAY_SORT", "(ARRAY<T> array, BOOLEAN ascending, BOOLEAN nulls_first) -> ARRAY<T>", sort},
    {"ARRAY_MIN", "(ARRAY<T> array) -> T", extreme, 0, "The smallest element that is not NULL.",
     {"ARRAY_MIN(ARRAY[2, NULL, 1])", "1"}, NULL, -1},
    {"ARRAY_MAX", "(ARRAY<T> array) -> T", extreme, 0, "The largest.", {"ARRAY_MAX(ARRAY[2, NULL, 1])", "2"}, NULL, 1},
    {"ARRAY_JOIN", "(ARRAY<T> array, STRING separator) -> STRING", join, 0,
     "The elements as text, with the separator between them. A NULL is left out, or written as `instead`.",
     {"ARRAY_JOIN(ARRAY['a', NULL, 'b'], '-')", "a-b"}, bind_join},
    {"ARRAY_JOIN", "(ARRAY<T> array, STRING separator, STRING instead) -> STRING", join, .bind = bind_join},
    {"ARRAY_TO_STRING", "(ARRAY<T> array, STRING separator) -> STRING", join, 0, "PostgreSQL's name for ARRAY_JOIN.",
     {"ARRAY_TO_STRING(ARRAY[1, 2], ', ')", "1, 2"}, bind_join},
    {"ARRAY_TO_STRING", "(ARRAY<T> array, STRING separator, STRING instead) -> STRING", join, SEES_NULLS,
     .bind = bind_join},

    {"MAP_KEYS", "(MAP<K, V> map) -> ARRAY<K>", map_part, 0, "The keys.", {"MAP_KEYS(MAP['a', 1])", "[a]"}},
    {"MAP_VALUES", "(MAP<K, V> map) -> ARRAY<V>", map_part, 0, "The values, in the same order.",
     {"MAP_VALUES(MAP['a', 1])", "[1]"}, NULL, 1},
    {"MAP_ENTRIES", "(MAP<K, V> map) -> ARRAY<ROW<key K, value V>>", map_entries, 0, "A row for each entry.",
     {"MAP_ENTRIES(MAP['a', 1])[1].key", "a"}},
    {"MAP_FROM_ARRAYS", "(ARRAY<K> keys, ARRAY<V> values) -> MAP<K, V>", map_from_arrays, 0,
     "A map from two arrays of one length. Of two values for one key, the later counts.",
     {"MAP_FROM_ARRAYS(ARRAY['a'], ARRAY[1])", "{a -> 1}"}},
    {"MAP_UNION", "(MAP<K, V> first, MAP<K, V>...) -> MAP<K, V>", map_union, 0, "The entries of all the maps, likewise.",
     {"MAP_UNION(MAP['a', 1], MAP['a', 2, 'b', 3])", "{a -> 2, b -> 3}"}},
    {0},
};
/* clang-format on */
