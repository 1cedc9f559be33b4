#include "transform/operators/dataflow/memory.h"

#include "core/types/schema_diff.h"
#include "core/types/text.h"

enum { KEY_HEADER = 'M', KEY_ROW = 'I', FORMAT_VERSION = 1 };

struct tr_table_version {
    const tr_table *table;
    tr_columns kept;
    bool is_bag;
    /* For each of the last version's columns: its index here, or -1; and if so the value that older rows have. */
    int32_t *sources;
    const char **fills;
};

/* An entry's value. */
typedef struct {
    int64_t version, snapshot, count, seen;
    tr_bytes cells;
} stored_row;

static const tr_table_version *last_version(const tr_memory *self)
{
    return self->versions.items[self->versions.count - 1];
}

static tr_column_set set_of(tr_columns columns)
{
    return (tr_column_set){columns.items, columns.count};
}

static tr_column_set key_of(const tr_table_version *version)
{
    return version->is_bag ? set_of(version->kept) : version->table->key;
}

static tr_buffer *start_key(tr_memory *self, char kind)
{
    self->key.length = 0;
    tr_pack_integer(&self->key, self->generation);
    tr_buffer_add_char(&self->key, kind);
    if (kind == KEY_ROW)
        tr_pack_integer(&self->key, self->keying);
    return &self->key;
}

/* A column is traced back version by version, so that one which was dropped and added again is a new one. */
static void trace_columns(tr_memory *self)
{
    const tr_table *table = self->table = last_version(self)->table;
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
        if (tr_flag_in(json_array_get(columns, i), "kept"))
            TR_APPEND(&self->arena, version->kept, i);
    }
    TR_PUSH(self->versions, version);
    return 0;
}

int tr_memory_open(tr_memory *self, tr_store *store, int64_t generation, const char *view, tr_error *error)
{
    tr_memory_close(self);
    *self = (tr_memory){store, generation, view};
    int found = store->get(store, tr_buffer_bytes(start_key(self, KEY_HEADER)), &self->value, error);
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
        }
        json_array_append_new(versions, json_pack("{so sb}", "table", table, "bag", version->is_bag));
    }
    TR_AUTO(json_t) *header = json_pack("{si sI sI sb sb so}", "version", FORMAT_VERSION, "keying",
                                        (json_int_t)self->keying, "snapshot", (json_int_t)self->snapshot, "partial",
                                        self->partial, "forgetful", self->forgetful, "tables", versions);
    TR_AUTO(char) *text = json_dumps(header, JSON_COMPACT);
    return self->store->put(self->store, tr_buffer_bytes(start_key(self, KEY_HEADER)), tr_bytes_of(text), error);
}

/* Whether a stored value of one type is, as it stands, one of the other. */
static bool stores_alike(const tr_type *from, const tr_type *to)
{
    TR_AUTO(tr_buffer) old = {0}, new = {0};
    tr_layout_add_type(&old, from);
    tr_layout_add_type(&new, to);
    return tr_view_layout_fits(tr_buffer_string(&old), tr_buffer_string(&new));
}

static tr_table_version version_of(const tr_table *table, const bool *wanted, bool as_bag, tr_arena *arena)
{
    tr_table_version version = {table, .is_bag = as_bag || !table->key.count || table->key_deferrable};
    for (uint32_t i = 0; i < table->column_count; i++)
        if (wanted[i] || tr_column_set_has(table->key, i))
            TR_APPEND(arena, version.kept, i);
    return version;
}

/* Whether two lists of columns are the same ones, and are stored alike. `sources` leads from the new to the old. */
static bool same_columns(const tr_table_version *old, tr_column_set was, const tr_table_version *new, tr_column_set is,
                         const int32_t *sources)
{
    for (uint32_t i = 0; was.count == is.count && i < is.count; i++)
        if (sources[is.items[i]] != (int32_t)was.items[i] ||
            !stores_alike(old->table->columns[was.items[i]].type, new->table->columns[is.items[i]].type))
            return false;
    return was.count == is.count && old->is_bag == new->is_bag;
}

bool tr_memory_serves(const tr_memory *self, const tr_table *table, const bool *wanted, bool as_bag, bool may_rekey)
{
    if (!self->versions.count)
        return true;
    TR_AUTO(tr_arena) arena = {0};
    const tr_table_version *old = last_version(self), new = version_of(table, wanted, as_bag, &arena);
    const int32_t *sources = tr_schema_diff(table, old->table, TR_BY_ID, &arena);
    for (uint32_t i = 0; i < new.kept.count; i++)
        if (sources[new.kept.items[i]] >= 0 && !tr_columns_have(old->kept, (uint32_t)sources[new.kept.items[i]]))
            return false;
    return may_rekey || same_columns(old, key_of(old), &new, key_of(&new), sources);
}

/* One value must always be stored as the same bytes, however it came. A nested one keeps its text, unless it is a key.
 */
static tr_value normal_form(const tr_table_version *version, uint32_t column, tr_value cell, tr_arena *arena)
{
    const tr_type *type = version->table->columns[column].type;
    if (cell.state != TR_TEXT || (tr_kind_is_nested(type->kind) && !tr_column_set_has(key_of(version), column)))
        return cell;
    tr_value decoded;
    tr_error stays_text;
    return tr_text_decode(type, &cell, arena, &decoded, &stays_text) == 0 ? decoded : cell;
}

/* A row of the last version. Its cells that are not kept are absent. */
static tr_value *read_row(tr_memory *self, stored_row stored, tr_arena *arena)
{
    const tr_table_version *version = self->versions.items[stored.version], *last = last_version(self);
    const tr_table *table = version->table;
    tr_value *cells = tr_arena_take(arena, table->column_count * sizeof *cells);
    tr_bytes packed = tr_bytes_copy(arena, stored.cells);
    for (uint32_t i = 0; i < table->column_count; i++)
        cells[i] = (tr_value){.state = TR_ABSENT};
    for (uint32_t i = 0; i < version->kept.count; i++)
        cells[version->kept.items[i]] = tr_unpack(&packed, table->columns[version->kept.items[i]].type, arena);
    if (version == last)
        return cells;
    tr_value *row = tr_arena_take(arena, self->table->column_count * sizeof *row);
    for (uint32_t i = 0; i < self->table->column_count; i++) {
        int32_t source = version->sources[i];
        const char *fill = version->fills[i];
        row[i] = source >= 0 ? cells[source]
                 : fill      ? (tr_value){.bytes = fill, .length = (uint32_t)strlen(fill), .state = TR_TEXT}
                             : tr_null_value();
        row[i] = row[i].state == TR_ABSENT ? tr_null_value() : row[i];
        if (row[i].state == TR_SET && !tr_type_equal(table->columns[source].type, self->table->columns[i].type) &&
            !stores_alike(table->columns[source].type, self->table->columns[i].type)) {
            TR_AUTO(tr_buffer) text = {0};
            tr_text_print(&text, table->columns[source].type, &row[i]);
            row[i] = (tr_value){.bytes = tr_arena_copy(arena, text.data, text.length),
                                .length = (uint32_t)text.length,
                                .state = TR_TEXT};
        }
        row[i] = normal_form(last, i, row[i], arena);
    }
    return row;
}

static stored_row read_stored(const tr_memory *self, tr_bytes value)
{
    stored_row row;
    row.version = tr_unpack_integer(&value);
    row.snapshot = tr_unpack_integer(&value);
    row.count = tr_unpack_integer(&value);
    row.seen = tr_unpack_integer(&value);
    row.seen = row.snapshot == self->snapshot ? row.seen : 0;
    row.cells = value;
    return row;
}

void tr_memory_expect(tr_memory *self, const tr_change *change, tr_arena *arena)
{
    const tr_table_version *last = last_version(self);
    const tr_value *row = change->op == TR_DELETE ? change->before : change->after;
    if (last->is_bag)
        return;
    start_key(self, KEY_ROW);
    for (uint32_t i = 0; i < self->table->key.count; i++) {
        uint32_t column = self->table->key.items[i];
        tr_value cell = normal_form(last, column, row[column], arena);
        tr_pack_canonical(&self->key, self->table->columns[column].type, &cell);
    }
    tr_store_expect(self->store, tr_buffer_bytes(&self->key));
}

/* Returns 1 if the row's key has an entry. The key stays in self->key. */
static int find(tr_memory *self, const tr_value *row, stored_row *stored, tr_error *error)
{
    const tr_table_version *last = last_version(self);
    tr_column_set key = key_of(last);
    start_key(self, KEY_ROW);
    for (uint32_t i = 0; i < key.count; i++)
        (last->is_bag ? tr_pack : tr_pack_canonical)(&self->key, self->table->columns[key.items[i]].type,
                                                     &row[key.items[i]]);
    int found = self->store->get(self->store, tr_buffer_bytes(&self->key), &self->value, error);
    *stored = found > 0 ? read_stored(self, tr_buffer_bytes(&self->value)) : (stored_row){0};
    return found;
}

/* Under self->key. A partial memory notes that a key is gone, so as to believe no further old row of it. */
static int store_row(tr_memory *self, const tr_value *row, int64_t count, int64_t seen, tr_error *error)
{
    tr_store *store = self->store;
    if (!count && !self->partial)
        return store->remove(store, tr_buffer_bytes(&self->key), error);
    const int64_t fields[] = {(int64_t)self->versions.count - 1, self->snapshot, count, seen};
    self->packed.length = 0;
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        tr_pack_integer(&self->packed, fields[i]);
    tr_row_pack(&self->packed, self->table, set_of(last_version(self)->kept), row);
    return store->put(store, tr_buffer_bytes(&self->key), tr_buffer_bytes(&self->packed), error);
}

static int rekey(tr_memory *self, tr_error *error)
{
    TR_AUTO(tr_cursor) cursor = {0};
    TR_AUTO(tr_arena) arena = {0};
    tr_bytes prefix = tr_buffer_bytes(start_key(self, KEY_ROW));
    tr_cursor_start(&cursor, self->store, prefix, prefix.length, false);
    self->keying++;
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&cursor, &entry, error)); tr_arena_reset(&arena)) {
        TR_TRY(found);
        stored_row old = read_stored(self, entry.value), other;
        const tr_value *row = read_row(self, old, &arena);
        TR_TRY(self->store->remove(self->store, entry.key, error));
        TR_TRY(find(self, row, &other, error));
        if (!last_version(self)->is_bag && old.count + other.count > 1)
            return tr_fail(error, TR_DATA,
                           "view %s: the key of %s has changed, and two of its earlier rows share the new one",
                           self->view, self->table->full_name);
        TR_TRY(old.count ? store_row(self, row, old.count + other.count, old.seen + other.seen, error) : 0);
    }
    return 0;
}

int tr_memory_adopt(tr_memory *self, const tr_table *table, const bool *wanted, bool as_bag, tr_error *error)
{
    tr_table_version *new = TR_NEW(&self->arena, tr_table_version, 1);
    const tr_table_version *old = self->versions.count ? last_version(self) : NULL;
    *new = version_of(table, wanted, as_bag, &self->arena);
    const int32_t *sources = old ? tr_schema_diff(table, old->table, TR_BY_ID, &self->arena) : NULL;
    bool rekeys = old && !same_columns(old, key_of(old), new, key_of(new), sources);
    bool same = old && tr_table_equal(old->table, table) &&
                same_columns(old, set_of(old->kept), new, set_of(new->kept), sources);
    self->versions.count -= same;
    TR_PUSH(self->versions, new);
    trace_columns(self);
    for (uint32_t i = 0; same && i < table->column_count; i++)
        same = old->table->columns[i].withheld == table->columns[i].withheld;
    TR_TRY(rekeys ? rekey(self, error) : 0);
    return same ? 0 : tr_memory_save(self, error);
}

/* A copy with its kept cells in their normal form; or NULL. */
static tr_value *normal_row(const tr_memory *self, const tr_value *row, tr_arena *arena)
{
    const tr_table_version *last = last_version(self);
    size_t size = self->table->column_count * sizeof *row;
    tr_value *cells = row ? memcpy(tr_arena_take(arena, size), row, size) : NULL;
    for (uint32_t i = 0; cells && i < last->kept.count; i++) {
        uint32_t column = last->kept.items[i];
        if (row[column].state == TR_TEXT && self->table->columns[column].type->kind == TR_STRING)
            cells[column].state = TR_SET;
        else if (row[column].state == TR_TEXT)
            cells[column] = normal_form(last, column, row[column], arena);
    }
    return cells;
}

/* Fills these cells, where they are absent, from another row, which may be NULL. Returns whether all are there. */
static bool complete(tr_value *row, tr_column_set columns, const tr_value *other)
{
    bool whole = true;
    for (uint32_t i = 0; i < columns.count; i++) {
        tr_value *cell = &row[columns.items[i]];
        *cell = cell->state == TR_ABSENT && other ? other[columns.items[i]] : *cell;
        whole &= cell->state != TR_ABSENT;
    }
    return whole;
}

static bool same_cells(tr_memory *self, tr_column_set columns, const tr_value *a, const tr_value *b)
{
    self->packed.length = self->old_packed.length = 0;
    tr_row_pack(&self->packed, self->table, columns, a);
    tr_row_pack(&self->old_packed, self->table, columns, b);
    return tr_bytes_order(tr_buffer_bytes(&self->packed), tr_buffer_bytes(&self->old_packed)) == 0;
}

static void add_change(tr_change_list *out, const tr_change *model, tr_value *before, tr_value *after)
{
    uint8_t op = !after ? TR_DELETE : before ? TR_UPDATE : model->op == TR_READ ? TR_READ : TR_INSERT;
    if (before || after)
        TR_PUSH(*out, (tr_change){op, 0, model->table, .before = before, after, model->provenance, model->offset});
}

static int refuse(const tr_memory *self, const tr_change *change, const char *why, tr_error *error)
{
    if (self->may_miss_rows)
        return 0;
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, change);
    return tr_fail(
        error, TR_DATA,
        "view %s: %s: %s; the change cannot be skipped, unless the view has `rebuild: empty`, which lets it miss rows",
        self->view, tr_buffer_string(&row), why);
}

#define LACKING                                                                                                        \
    "a value is needed that the source did not send; have it send whole old rows, as PostgreSQL does under REPLICA "   \
    "IDENTITY FULL"

static int take_in_bag(tr_memory *self, const tr_change *change, tr_value *before, tr_value *after, tr_change_list *out,
                       tr_error *error)
{
    tr_column_set kept = set_of(last_version(self)->kept);
    stored_row stored;
    if ((change->op == TR_UPDATE && !before) || (before && !complete(before, kept, NULL)) ||
        (after && !complete(after, kept, before)))
        return refuse(self, change, LACKING, error);
    if (before) {
        TR_TRY(find(self, before, &stored, error));
        if (stored.count)
            TR_TRY(store_row(self, before, stored.count - 1, TR_MAX(stored.seen - 1, 0), error));
        else
            TR_TRY(refuse(self, change, "it changes or deletes a row that the view never got", error));
        before = stored.count ? before : NULL;
    }
    if (after && !self->forgetful) {
        TR_TRY(find(self, after, &stored, error));
        bool comes = change->op != TR_READ || stored.seen == stored.count;
        TR_TRY(store_row(self, after, stored.count + comes, stored.seen + 1, error));
        after = comes ? after : NULL;
    }
    add_change(out, change, before, after);
    return 0;
}

/* Sets `old` to the row that the view has under a row's key, or to NULL. `claimed` is the source's word for it. */
static int find_old(tr_memory *self, const tr_value *row, tr_value *claimed, tr_arena *arena, tr_value **old,
                    bool *seen, tr_error *error)
{
    stored_row stored;
    int found = find(self, row, &stored, error);
    *old = stored.count ? read_row(self, stored, arena) : !found && self->partial ? claimed : NULL;
    *seen = stored.seen > 0;
    return found;
}

static int take_by_key(tr_memory *self, const tr_change *change, tr_value *before, tr_value *after, tr_arena *arena,
                       tr_change_list *out, tr_error *error)
{
    tr_column_set kept = set_of(last_version(self)->kept), key = self->table->key;
    bool came_whole = !after || complete(after, kept, NULL), seen;
    if ((after && !complete(after, key, before)) || (before && !complete(before, key, after)))
        return refuse(self, change, LACKING, error);
    tr_value *old, *replaced = NULL;
    int found = find_old(self, before ? before : after, before, arena, &old, &seen, error);
    TR_TRY(found);
    /* Only the source's word can tell what a partial memory lacks. */
    bool unknown = self->partial && !found && (change->op == TR_UPDATE || change->op == TR_DELETE);
    if (unknown && !(before && complete(before, kept, NULL))) {
        TR_PUSH(*out, *change);
        return after && complete(after, kept, NULL) && store_row(self, after, 1, 1, error) < 0 ? -1 : 1;
    }
    if (after && !complete(after, kept, old) && !complete(after, kept, before))
        return self->source_reads_back && !old ? 0 : refuse(self, change, LACKING, error);
    bool moves = before && after && !same_cells(self, key, before, after);
    if (old && (moves || !after))
        TR_TRY(store_row(self, old, 0, 0, error));
    if (moves)
        TR_TRY(find_old(self, after, NULL, arena, &replaced, &seen, error));
    bool stays = !moves && old && after && same_cells(self, kept, old, after);
    if (after && !(stays && seen))
        TR_TRY(store_row(self, after, 1, 1, error));
    add_change(out, change, replaced, NULL);
    if (!stays)
        add_change(out, change, old, after);
    if (replaced || !came_whole || change->flags & TR_MAY_REPLACE)
        return !replaced && came_whole && !old && after && !before;
    return old ? before && same_cells(self, kept, old, before) : change->op == TR_INSERT || change->op == TR_READ;
}

int tr_memory_take(tr_memory *self, const tr_change *change, tr_arena *arena, tr_change_list *out, tr_error *error)
{
    bool has_old = change->op == TR_UPDATE || change->op == TR_DELETE;
    tr_value *before = normal_row(self, has_old ? change->before : NULL, arena);
    tr_value *after = normal_row(self, change->op == TR_DELETE ? NULL : change->after, arena);
    return last_version(self)->is_bag ? take_in_bag(self, change, before, after, out, error)
                                      : take_by_key(self, change, before, after, arena, out, error);
}

int tr_memory_begin_snapshot(tr_memory *self, tr_error *error)
{
    self->snapshot++;
    return tr_memory_save(self, error);
}

typedef struct {
    tr_change_receiver *receive;
    void *context;
    tr_change_list changes;
    tr_arena arena;
} sender;

static int send_changes(sender *to, tr_error *error)
{
    size_t count = to->changes.count;
    to->changes.count = 0;
    return count ? to->receive(to->context, to->changes.items, count, error) : 0;
}

static int send_rows(tr_memory *self, bool sweeps, sender *to, tr_error *error)
{
    TR_AUTO(tr_cursor) cursor = {0};
    tr_bytes prefix = tr_buffer_bytes(start_key(self, KEY_ROW));
    tr_cursor_start(&cursor, self->store, prefix, prefix.length, false);
    const tr_change model = {.table = self->table};
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&cursor, &entry, error));) {
        TR_TRY(found);
        stored_row stored = read_stored(self, entry.value);
        int64_t copies = stored.count - (sweeps ? stored.seen : 0);
        tr_value *row = copies ? read_row(self, stored, &to->arena) : NULL;
        if (sweeps && copies) {
            self->key.length = 0;
            tr_buffer_add(&self->key, entry.key.data, entry.key.length);
            TR_TRY(store_row(self, row, stored.seen, stored.seen, error));
        }
        for (; copies > 0; copies--) {
            add_change(&to->changes, &model, sweeps ? row : NULL, sweeps ? NULL : row);
            TR_TRY(to->changes.count < TR_BATCH_CHANGES ? 0 : send_changes(to, error));
        }
        if (to->arena.size >= TR_BATCH_BYTES) {
            TR_TRY(send_changes(to, error));
            tr_arena_reset(&to->arena);
        }
    }
    return send_changes(to, error);
}

static int send_all(tr_memory *self, bool sweeps, sender to, tr_error *error)
{
    int status = send_rows(self, sweeps, &to, error);
    free(to.changes.items);
    tr_arena_free(&to.arena);
    return status;
}

int tr_memory_sweep(tr_memory *self, tr_change_receiver *receive, void *context, tr_error *error)
{
    return send_all(self, true, (sender){receive, context}, error);
}

int tr_memory_replay(tr_memory *self, tr_change_receiver *receive, void *context, tr_error *error)
{
    return send_all(self, false, (sender){receive, context}, error);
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
