/* A memory's header, and the versions of its table. */
#include "core/types/schema_diff.h"
#include "transform/operators/dataflow/memory_rows.h"

enum { FORMAT_VERSION = 1 };

static tr_column_set order_key(const tr_table_version *version, tr_arena *arena)
{
    tr_column_set given = version->is_bag ? tr_memory_kept(version) : version->table->key;
    tr_columns key = {0};
    for (int leads = 1; leads >= 0; leads--)
        for (uint32_t i = 0; i < given.count; i++)
            if (version->table->columns[given.items[i]].is_bounded == leads)
                TR_APPEND(arena, key, given.items[i]);
    return (tr_column_set){key.items, key.count};
}

/* A column is traced back version by version, so that one which was dropped and added again is a new one. */
static void trace_columns(tr_memory *self)
{
    const tr_table *table = self->table = tr_memory_last(self)->table;
    for (size_t v = self->versions.count; v-- > 0;) {
        tr_table_version *version = self->versions.items[v],
                         *later = v + 1 < self->versions.count ? self->versions.items[v + 1] : NULL;
        const int32_t *earlier = later ? tr_schema_diff(later->table, version->table, TR_BY_ID, &self->arena) : NULL;
        version->sources = TR_NEW(&self->arena, int32_t, table->column_count);
        version->fills = TR_NEW(&self->arena, const char *, table->column_count);
        for (uint32_t i = 0; i < table->column_count; i++) {
            int32_t there = later ? later->sources[i] : (int32_t)i;
            version->sources[i] = later && there >= 0 ? earlier[there] : there;
            version->fills[i] = !later ? NULL : there >= 0 ? later->table->columns[there].fill : later->fills[i];
        }
    }
}

static int read_version(tr_memory *self, const json_t *json, tr_error *error)
{
    tr_table_version *version = TR_NEW(&self->arena, tr_table_version, 1);
    tr_table *table;
    TR_TRY(tr_table_from_json(json_object_get(json, "table"), &self->arena, &table, error));
    *version = (tr_table_version){table, .is_bag = tr_flag_in(json, "bag")};
    const json_t *columns = json_object_get(json_object_get(json, "table"), "columns");
    for (uint32_t i = 0; i < table->column_count; i++) {
        tr_table_label_withheld(table, i, tr_flag_in(json_array_get(columns, i), "withheld"));
        ((tr_column *)table->columns)[i].is_bounded = tr_flag_in(json_array_get(columns, i), "bounded");
        if (tr_flag_in(json_array_get(columns, i), "kept"))
            TR_APPEND(&self->arena, version->kept, i);
    }
    version->key = order_key(version, &self->arena);
    TR_PUSH(self->versions, version);
    return 0;
}

int tr_memory_open(tr_memory *self, tr_store *store, int64_t generation, const char *view, tr_error *error)
{
    tr_memory_close(self);
    *self = (tr_memory){store, generation, view};
    int found = store->get(store, tr_buffer_bytes(tr_memory_key(self, TR_KEY_MEMORY_HEADER)), &self->value, error);
    if (found <= 0)
        return found;
    TR_AUTO(json_t) *header = json_loadb(self->value.data, self->value.length, 0, NULL);
    if (tr_number_in(header, "version") != FORMAT_VERSION)
        return tr_fail(error, TR_CONFIG, "the state of view %s was written by a newer tailrace; upgrade this one",
                       view);
    self->keying = tr_number_in(header, "keying");
    self->snapshot = tr_number_in(header, "snapshot");
    self->partial = tr_flag_in(header, "partial");
    self->forgetful = tr_flag_in(header, "forgetful");
    const json_t *versions = json_object_get(header, "tables");
    for (size_t i = 0; i < json_array_size(versions); i++)
        TR_TRY(read_version(self, json_array_get(versions, i), error));
    if (self->versions.count)
        trace_columns(self);
    return 0;
}

int tr_memory_save(tr_memory *self, tr_error *error)
{
    json_t *versions = json_array();
    for (size_t v = 0; v < self->versions.count; v++) {
        const tr_table_version *version = self->versions.items[v];
        json_t *table = tr_table_to_json(version->table);
        for (uint32_t i = 0; i < version->table->column_count; i++) {
            json_t *column = json_array_get(json_object_get(table, "columns"), i);
            json_object_set_new(column, "kept", json_boolean(tr_columns_have(version->kept, i)));
            json_object_set_new(column, "withheld", json_boolean(version->table->columns[i].withheld));
            tr_set_flag(column, "bounded", version->table->columns[i].is_bounded);
        }
        json_array_append_new(versions, json_pack("{so sb}", "table", table, "bag", version->is_bag));
    }
    TR_AUTO(json_t) *header = json_pack("{si sI sI sb sb so}", "version", FORMAT_VERSION, "keying",
                                        (json_int_t)self->keying, "snapshot", (json_int_t)self->snapshot, "partial",
                                        self->partial, "forgetful", self->forgetful, "tables", versions);
    TR_AUTO(char) *text = json_dumps(header, JSON_COMPACT);
    return self->store->put(self->store, tr_buffer_bytes(tr_memory_key(self, TR_KEY_MEMORY_HEADER)), tr_bytes_of(text),
                            error);
}

static tr_table_version version_of(const tr_table *table, const bool *wanted, bool as_bag, tr_arena *arena)
{
    tr_table_version version = {table, .is_bag = as_bag || !table->key.count || table->key_deferrable};
    for (uint32_t i = 0; i < table->column_count; i++)
        if (wanted[i] || tr_column_set_has(table->key, i) || table->columns[i].is_bounded)
            TR_APPEND(arena, version.kept, i);
    version.key = order_key(&version, arena);
    return version;
}

/* Whether two lists of columns are the same ones, and are stored alike. `sources` leads from the new to the old. */
static bool same_columns(const tr_table_version *old, tr_column_set was, const tr_table_version *new, tr_column_set is,
                         const int32_t *sources)
{
    for (uint32_t i = 0; was.count == is.count && i < is.count; i++)
        if (sources[is.items[i]] != (int32_t)was.items[i] ||
            !tr_stores_alike(old->table->columns[was.items[i]].type, new->table->columns[is.items[i]].type))
            return false;
    return was.count == is.count && old->is_bag == new->is_bag;
}

bool tr_memory_serves(const tr_memory *self, const tr_table *table, const bool *wanted, bool as_bag, bool may_rekey)
{
    if (!self->versions.count)
        return true;
    TR_AUTO(tr_arena) arena = {0};
    const tr_table_version *old = tr_memory_last(self), new = version_of(table, wanted, as_bag, &arena);
    const int32_t *sources = tr_schema_diff(table, old->table, TR_BY_ID, &arena);
    for (uint32_t i = 0; i < new.kept.count; i++)
        if (sources[new.kept.items[i]] >= 0 && !tr_columns_have(old->kept, (uint32_t)sources[new.kept.items[i]]))
            return false;
    return may_rekey || same_columns(old, old->is_bag ? tr_memory_kept(old) : old->table->key, &new,
                                     new.is_bag ? tr_memory_kept(&new) : table->key, sources);
}

static int rekey(tr_memory *self, tr_error *error)
{
    TR_AUTO(tr_cursor) cursor = {0};
    TR_AUTO(tr_arena) arena = {0};
    tr_bytes prefix = tr_buffer_bytes(tr_memory_key(self, TR_KEY_MEMORY_ROW));
    tr_cursor_start(&cursor, self->store, prefix, prefix.length, false);
    self->keying++;
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&cursor, &entry, error)); tr_arena_reset(&arena)) {
        TR_TRY(found);
        tr_stored_row old = tr_memory_unpack(self, entry.value), other;
        const tr_value *row = tr_memory_row(self, old, &arena);
        TR_TRY(self->store->remove(self->store, entry.key, error));
        TR_TRY(tr_memory_find(self, row, &other, error));
        if (!tr_memory_last(self)->is_bag && old.count + other.count > 1)
            return tr_fail(error, TR_DATA,
                           "view %s: the key of %s has changed, and two of its earlier rows share the new one",
                           self->view, self->table->full_name);
        TR_TRY(old.count ? tr_memory_store(self, row, old.count + other.count, old.seen + other.seen, error) : 0);
    }
    return 0;
}

int tr_memory_adopt(tr_memory *self, const tr_table *table, const bool *wanted, bool as_bag, tr_error *error)
{
    tr_table_version *new = TR_NEW(&self->arena, tr_table_version, 1);
    const tr_table_version *old = self->versions.count ? tr_memory_last(self) : NULL;
    *new = version_of(table, wanted, as_bag, &self->arena);
    const int32_t *sources = old ? tr_schema_diff(table, old->table, TR_BY_ID, &self->arena) : NULL;
    bool rekeys = old && !same_columns(old, old->key, new, new->key, sources);
    bool same = old && tr_table_equal(old->table, table) &&
                same_columns(old, tr_memory_kept(old), new, tr_memory_kept(new), sources);
    self->versions.count -= same;
    TR_PUSH(self->versions, new);
    trace_columns(self);
    for (uint32_t i = 0; same && i < table->column_count; i++)
        same = old->table->columns[i].withheld == table->columns[i].withheld &&
               old->table->columns[i].is_bounded == table->columns[i].is_bounded;
    TR_TRY(rekeys ? rekey(self, error) : 0);
    return same ? 0 : tr_memory_save(self, error);
}

void tr_memory_close(tr_memory *self)
{
    free(self->versions.items);
    tr_arena_free(&self->arena);
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->value);
    tr_buffer_free(&self->packed);
    tr_buffer_free(&self->old_packed);
    *self = (tr_memory){0};
}
