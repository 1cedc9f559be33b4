/* Rows: their keys, their way into a lane, and updates that need the row at the server. */
#include <openssl/sha.h>

#include "connectors/common/batch_sink/tables.h"
#include "core/base/log.h"
#include "core/cdc/refusal.h"
#include "core/types/compare.h"
#include "core/types/decimal.h"
#include "core/types/encoding.h"
#include "core/types/text.h"

#define COUNTS "count/"

enum { KEYS_IN_A_READ = 1000 };

/* Keys */

void tr_add_canonical(tr_buffer *out, const tr_type *type, const tr_value *cell, tr_arena *scratch)
{
    tr_value value = *cell;
    tr_decimal fitted;
    tr_error ignored;
    if (cell->state == TR_TEXT && !tr_kind_is_integer(type->kind) &&
        tr_text_decode(type, cell, scratch, &value, &ignored) < 0)
        value = *cell;
    if (type->kind == TR_DECIMAL && value.state == TR_SET && tr_decimal_fit(value.decimal, type, &fitted))
        value.decimal = &fitted;
    tr_text_print(out, type, &value);
}

/* Rewrites the text from `start` on, with % and perhaps _ as in a URL. */
static void escape(tr_buffer *out, size_t start, bool joined, tr_arena *scratch)
{
    size_t length = out->length - start;
    const char *text = out->data + start;
    if (joined ? !memchr(text, '%', length) && !memchr(text, '_', length) : *text != '%')
        return;
    text = tr_arena_copy(scratch, text, length);
    out->length = start;
    for (size_t i = 0; i < length; i++) {
        if (joined ? text[i] == '%' || text[i] == '_' : i == 0)
            tr_buffer_printf(out, "%%%02X", text[i]);
        else
            tr_buffer_add_char(out, text[i]);
    }
}

static void replace_by_digest(tr_buffer *out)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)out->data, out->length, digest);
    out->length = 0;
    tr_buffer_add_string(out, "%sha256:");
    tr_hex_add(out, digest, sizeof digest);
}

static void add_part(tr_buffer *out, const tr_type *type, const tr_value *cell, bool joined, tr_arena *scratch)
{
    size_t start = out->length;
    if (cell->state == TR_NULL || cell->state == TR_ABSENT) {
        tr_buffer_add_string(out, "%null");
        return;
    }
    tr_add_canonical(out, type, cell, scratch);
    if (out->length == start)
        tr_buffer_add_string(out, "%empty");
    else if (!tr_kind_is_integer(type->kind))
        escape(out, start, joined, scratch);
}

/* The values with _ between them, as Flink CDC names a document, but such that two keys never have one text. */
tr_bytes tr_key_of(tr_buffer *out, const tr_table *table, const tr_value *cells, tr_arena *scratch)
{
    out->length = 0;
    for (uint32_t i = 0; i < table->key.count; i++) {
        uint32_t column = table->key.items[i];
        if (i)
            tr_buffer_add_char(out, '_');
        add_part(out, table->columns[column].type, &cells[column], table->key.count > 1, scratch);
    }
    if (out->length > TR_LONGEST_KEY)
        replace_by_digest(out);
    return tr_buffer_bytes(out);
}

tr_bytes tr_digest_of(tr_buffer *out, const tr_table *table, const tr_value *cells, uint32_t count, const bool *skipped,
                      tr_arena *scratch)
{
    out->length = 0;
    for (uint32_t column = 0; column < count; column++) {
        if (!skipped || !skipped[column])
            add_part(out, table->columns[column].type, &cells[column], true, scratch);
        tr_buffer_add_char(out, '_');
    }
    replace_by_digest(out);
    return tr_buffer_bytes(out);
}

int tr_count(tr_table_sink *self, tr_bytes key, int64_t amount, int64_t *before, tr_error *error)
{
    tr_store *store = self->batch.journal.store;
    TR_AUTO(tr_buffer) name = {0}, value = {0};
    tr_buffer_add_string(&name, COUNTS);
    tr_buffer_add(&name, key.data, key.length);
    int found = store->get(store, tr_buffer_bytes(&name), &value, error);
    TR_TRY(found);
    *before = 0;
    if (found)
        memcpy(before, value.data, sizeof *before);
    int64_t after = *before + amount;
    return after < 0 ? 0 : store->put(store, tr_buffer_bytes(&name), (tr_bytes){&after, sizeof after}, error);
}

int tr_forget_counts(tr_table_sink *self, tr_error *error)
{
    return self->batch.journal.store->remove_prefix(self->batch.journal.store, tr_bytes_of(COUNTS), error);
}

/* Refusals */

int tr_table_sink_fail_unfit(const tr_column *column, const char *type, const char *why, tr_error *error)
{
    return tr_fail(error, TR_DATA,
                   "column %s is %s at the sink, which cannot store this value as it is (%s); change or cast the value "
                   "in a projection",
                   column->name, type, why);
}

/*
 * The row is committed, so an edit of the file or of the source's row would not reach it. At the next start it is tried
 * once more, and then given up for a new copy of its table, which does see such an edit.
 */
static int refuse_committed(tr_table_sink *self, tr_lane *lane, const tr_value *cells, tr_error *cause)
{
    tr_journal *journal = &self->batch.journal;
    const tr_layout *layout = tr_table_sink_layout(lane);
    tr_table table = *layout->table;
    table.column_count -= layout->numbered;
    table.key.count -= layout->numbered;
    if (tr_sink_refuse(self->batch.host, &(tr_change){TR_INSERT, .table = &table, .after = (tr_value *)cells}, cause) ==
        0)
        return 0;
    if (cause->kind != TR_DATA || !self->batch.recovering || !self->can_snapshot ||
        tr_journal_note(journal, "keeps", lane->name))
        return -1;
    tr_log(TR_LOG_WARNING, "%s", cause->message);
    return tr_journal_set_note(journal, "lacks", lane->name, "the sink refused a row of it", cause);
}

int tr_table_sink_refuse(tr_table_sink *self, tr_lane *lane, const tr_item *item, tr_error *cause)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_value *cells;
    TR_TRY(tr_item_cells(self, tr_table_sink_layout(lane), item, &cells, &arena, cause));
    return refuse_committed(self, lane, cells, cause);
}

/* Writing */

static int encode(tr_table_sink *self, tr_lane *lane, const tr_layout *layout, const tr_keyed_row *row,
                  tr_arena *scratch, tr_error *error)
{
    if (self->engine->encode(layout, row, &lane->bundle.bodies, scratch, error) == 0)
        return 0;
    tr_bundle_undo(&lane->bundle);
    return -1;
}

static int add_encoded(tr_table_sink *self, tr_lane *lane, const tr_keyed_row *row, bool replaces, tr_error *error)
{
    return tr_batch_sink_add(&self->batch, lane, row->deleted ? TR_ITEM_DELETE : TR_ITEM_PUT, row->key, row->version,
                             replaces, error);
}

int tr_add_row(tr_table_sink *self, tr_lane *lane, const tr_keyed_row *row, tr_arena *scratch, tr_error *error)
{
    if (encode(self, lane, tr_table_sink_layout(lane), row, scratch, error) < 0)
        return refuse_committed(self, lane, row->cells, error);
    return add_encoded(self, lane, row, true, error);
}

/* A patch is its new cells and then its old key's, each as a state, a length and a text. */
static void pack_cell(tr_buffer *out, const tr_type *type, const tr_value *cell)
{
    bool has_text = cell->state != TR_NULL && cell->state != TR_ABSENT;
    uint32_t length = 0;
    tr_buffer_add_char(out, (char)(has_text ? TR_TEXT : cell->state));
    tr_buffer_add(out, &length, sizeof length);
    size_t start = out->length;
    if (has_text)
        tr_text_print(out, type, cell);
    length = (uint32_t)(out->length - start);
    memcpy(out->data + start - sizeof length, &length, sizeof length);
}

static const char *unpack_cell(const char *at, tr_value *cell)
{
    *cell = (tr_value){.bytes = at + 1 + sizeof cell->length, .state = (uint8_t)*at};
    memcpy(&cell->length, at + 1, sizeof cell->length);
    return cell->bytes + cell->length;
}

static void unpack_patch(const tr_table *table, const tr_item *item, tr_value *cells, tr_value *old_key)
{
    const char *at = item->body.data;
    for (uint32_t column = 0; column < table->column_count; column++)
        at = unpack_cell(at, &cells[column]);
    for (uint32_t i = 0; old_key && i < table->key.count; i++)
        at = unpack_cell(at, &old_key[table->key.items[i]]);
}

static int add_patch(tr_table_sink *self, tr_lane *lane, const tr_table *table, const tr_keyed_row *row,
                     const tr_value *before, tr_error *error)
{
    tr_bundle_undo(&lane->bundle);
    for (uint32_t column = 0; column < table->column_count; column++)
        pack_cell(&lane->bundle.bodies, table->columns[column].type, &row->cells[column]);
    for (uint32_t i = 0; i < table->key.count; i++)
        pack_cell(&lane->bundle.bodies, table->columns[table->key.items[i]].type, &before[table->key.items[i]]);
    return tr_batch_sink_add(&self->batch, lane, TR_ITEM_PATCH, row->key, row->version, false, error);
}

/* A cell of the key that only one of an update's rows has did not change. NULL if neither has it. */
static const tr_value *with_key(const tr_table *table, const tr_value *row, const tr_value *other, tr_arena *scratch)
{
    tr_value *copy = NULL;
    for (uint32_t i = 0; i < table->key.count; i++) {
        uint32_t column = table->key.items[i];
        if (row[column].state != TR_ABSENT)
            continue;
        if (!other || other[column].state == TR_ABSENT)
            return NULL;
        copy = copy ? copy : (void *)tr_arena_copy(scratch, row, table->column_count * sizeof *row);
        copy[column] = other[column];
    }
    return copy ? copy : row;
}

/* A row whose key the server cannot hold was never there. */
static int add_delete(tr_table_sink *self, tr_lane *lane, const tr_layout *layout, tr_bytes key, const tr_value *cells,
                      tr_error *error)
{
    tr_keyed_row row = {key, tr_batch_sink_version(&self->batch), cells, .deleted = true};
    return encode(self, lane, layout, &row, &self->scratch, error) < 0 ? 0 : add_encoded(self, lane, &row, true, error);
}

static int write_row(tr_table_sink *self, tr_lane *lane, const tr_layout *layout, const tr_change *change,
                     tr_error *error)
{
    const tr_table *table = layout->table;
    tr_keyed_row row = {.version = tr_batch_sink_version(&self->batch)};
    const tr_value *before = NULL;
    if (!layout->numbered) {
        row.cells = change->after ? with_key(table, change->after, change->before, &self->scratch) : NULL;
        before = change->before ? with_key(table, change->before, change->after, &self->scratch) : NULL;
    } else if (change->op == TR_INSERT || change->op == TR_READ) {
        tr_value *cells = tr_arena_take(&self->scratch, table->column_count * sizeof *cells);
        row.cells = memcpy(cells, change->after, (table->column_count - 1) * sizeof *cells);
        cells[table->column_count - 1] = (tr_value){.i64 = (int64_t)row.version};
    }
    if (!row.cells && !before) {
        tr_fail(error, TR_DATA, "%s",
                layout->numbered ? "the table has no key: name one with `primary-keys`" : "the change lacks its key");
        return tr_sink_refuse(self->batch.host, change, error);
    }
    tr_bytes old_key = before ? tr_key_of(&self->old_key, table, before, &self->scratch) : (tr_bytes){0};
    if (row.cells) {
        row.key = tr_key_of(&self->key, table, row.cells, &self->scratch);
        if (encode(self, lane, layout, &row, &self->scratch, error) < 0)
            TR_TRY(tr_sink_refuse(self->batch.host, change, error));
        else if (change->op == TR_UPDATE && tr_row_has_absent(table, row.cells))
            TR_TRY(add_patch(self, lane, table, &row, before ? before : row.cells, error));
        else
            TR_TRY(add_encoded(self, lane, &row, change->op != TR_READ && !layout->numbered, error));
    }
    return before && tr_bytes_order(old_key, row.key) ? add_delete(self, lane, layout, old_key, before, error) : 0;
}

int tr_table_sink_write(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    tr_table_sink *self = (tr_table_sink *)sink;
    tr_lane *lane = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!lane || changes[i].table != changes[i - 1].table)
            lane = tr_batch_sink_lane(&self->batch, changes[i].table->full_name);
        const tr_layout *layout = tr_target_of(self, lane)->written;
        TR_ASSERT(layout && layout->table->column_count - layout->numbered == changes[i].table->column_count);
        if (tr_op_is_row(changes[i].op))
            TR_TRY(write_row(self, lane, layout, &changes[i], error));
        else
            TR_TRY(tr_take_table_event(self, lane, &changes[i], error));
        if (i % 64 == 63 || i + 1 == count)
            tr_arena_reset(&self->scratch);
    }
    return 0;
}

/* Reading */

typedef struct {
    const tr_table *table;
    tr_keyed_row_visitor *visit;
    void *context;
    tr_buffer key;
    tr_arena scratch;
} reading;

static int visit_with_key(void *context, const tr_keyed_row *row, tr_error *error)
{
    reading *self = context;
    tr_keyed_row keyed = *row;
    tr_arena_reset(&self->scratch);
    if (!keyed.key.length)
        keyed.key = tr_key_of(&self->key, self->table, row->cells, &self->scratch);
    return self->visit(self->context, &keyed, error);
}

int tr_read_rows(tr_table_sink *self, const tr_layout *layout, const tr_keyed_row *keys, size_t count,
                 tr_keyed_row_visitor *visit, void *context, tr_error *error)
{
    reading r = {layout->table, visit, context};
    int result =
        (self->rehearsal ? tr_stand_in_read : self->engine->read)(self, layout, keys, count, visit_with_key, &r, error);
    tr_buffer_free(&r.key);
    tr_arena_free(&r.scratch);
    return result;
}

static tr_value *absent_row(const tr_table *table, tr_arena *arena)
{
    tr_value *cells = TR_NEW(arena, tr_value, table->column_count);
    for (uint32_t column = 0; column < table->column_count; column++)
        cells[column].state = TR_ABSENT;
    return cells;
}

int tr_item_cells(tr_table_sink *self, const tr_layout *layout, const tr_item *item, tr_value **cells, tr_arena *arena,
                  tr_error *error)
{
    *cells = absent_row(layout->table, arena);
    if (item->kind != TR_ITEM_PATCH)
        return self->engine->decode(layout, item->body, *cells, arena, error);
    unpack_patch(layout->table, item, *cells, NULL);
    return 0;
}

/* Patches */

/* The row that a key has, at some point of a bundle. With neither member, it has none. */
typedef struct {
    const tr_value *cells;
    const tr_item *item;
} latest;

typedef struct {
    tr_table_sink *sink;
    tr_lane *lane;
    const tr_layout *layout;
    tr_arena arena;
    tr_map rows; /* by key */
    TR_LIST(tr_keyed_row) wanted;
} resolver;

static void end_resolver(resolver *self)
{
    tr_arena_free(&self->arena);
    tr_map_free(&self->rows);
    free(self->wanted.items);
}
TR_DEFINE_AUTO_VALUE(resolver, end_resolver)

static latest *latest_of(resolver *self, tr_bytes key)
{
    void **slot = tr_map_slot(&self->rows, key.data, key.length);
    return *slot ? *slot : (*slot = TR_NEW(&self->arena, latest, 1));
}

static tr_keyed_row base_of(resolver *self, const tr_item *patch, tr_value **cells)
{
    const tr_table *table = self->layout->table;
    tr_value *old = absent_row(table, &self->arena);
    unpack_patch(table, patch, *cells = absent_row(table, &self->arena), old);
    return (tr_keyed_row){tr_bytes_copy(&self->arena, tr_key_of(&self->sink->key, table, old, &self->arena)),
                          .cells = old};
}

static int keep_row(void *context, const tr_keyed_row *row, TR_UNUSED tr_error *error)
{
    resolver *self = context;
    const tr_table *table = self->layout->table;
    tr_value *cells = TR_NEW(&self->arena, tr_value, table->column_count);
    for (uint32_t column = 0; column < table->column_count; column++)
        cells[column] = tr_value_copy(table->columns[column].type, &row->cells[column], &self->arena);
    latest_of(self, row->key)->cells = cells;
    return 0;
}

/* Reads the rows that patches need, and that no earlier item of the bundle gives. */
static int read_bases(resolver *self, const tr_items *items, tr_error *error)
{
    for (size_t i = 0; i < items->list.count; i++) {
        const tr_item *item = &items->list.items[i];
        tr_value *cells;
        tr_keyed_row base = item->kind == TR_ITEM_PATCH ? base_of(self, item, &cells) : (tr_keyed_row){0};
        if (base.cells && !tr_map_find(&self->rows, base.key.data, base.key.length)) {
            latest_of(self, base.key);
            TR_PUSH(self->wanted, base);
        }
        if (item->kind != TR_ITEM_PATCH)
            latest_of(self, item->key);
    }
    for (size_t at = 0; at < self->wanted.count; at += KEYS_IN_A_READ)
        TR_TRY(tr_read_rows(self->sink, self->layout, self->wanted.items + at,
                            TR_MIN(self->wanted.count - at, KEYS_IN_A_READ), keep_row, self, error));
    return 0;
}

static int apply_patch(resolver *self, const tr_item *patch, tr_error *error)
{
    const tr_table *table = self->layout->table;
    tr_value *cells, *decoded;
    latest base = *latest_of(self, base_of(self, patch, &cells).key);
    if (base.item) {
        TR_TRY(tr_item_cells(self->sink, self->layout, base.item, &decoded, &self->arena, error));
        base.cells = decoded;
    }
    if (!base.cells && !table->partial_needs_row)
        return 0;
    if (!base.cells) {
        tr_fail(error, TR_DATA, TR_PARTIAL_WITHOUT_ROW);
        return refuse_committed(self->sink, self->lane, cells, error);
    }
    for (uint32_t column = 0; column < table->column_count; column++)
        if (cells[column].state == TR_ABSENT)
            cells[column] = base.cells[column];
    *latest_of(self, patch->key) = (latest){.cells = cells};
    return tr_add_row(self->sink, self->lane, &(tr_keyed_row){patch->key, patch->version, cells}, &self->arena, error);
}

int tr_resolve_patches(tr_batch_sink *batch, tr_lane *lane, const tr_items *items, tr_error *error)
{
    TR_AUTO(resolver) self = {(tr_table_sink *)batch, lane, tr_table_sink_layout(lane)};
    TR_TRY(read_bases(&self, items, error));
    for (size_t i = 0; i < items->list.count; i++) {
        const tr_item *item = &items->list.items[i];
        if (item->kind == TR_ITEM_PATCH) {
            TR_TRY(apply_patch(&self, item, error));
            continue;
        }
        *latest_of(&self, item->key) = (latest){.item = item->kind == TR_ITEM_PUT ? item : NULL};
        tr_buffer_add(&lane->bundle.bodies, item->body.data, item->body.length);
        TR_TRY(tr_batch_sink_add(batch, lane, item->kind, item->key, item->version, true, error));
    }
    return 0;
}
