/*
 * The kit's part in `verify`. The rehearsal has a journal of its own, which is delivered to stand-ins in a local store:
 *
 *   TABLE NUL KEY -> the row's version, then its body
 *
 * The server has no snapshot to hold still, so a daemon that runs meanwhile keeps what it delivers (tr_journal_watch),
 * and the rows that it has changed since the freeze are left out.
 */
#include <inttypes.h>

#include "connectors/common/batch_sink/tables.h"
#include "core/types/text.h"

enum { POLL_MS = 20 };

struct tr_rehearsal {
    tr_host host;
    tr_store *stand_ins;
    tr_store *findings; /* the differences in the table that is being compared */
    tr_journal real;
    uint64_t frozen; /* the number of the real journal's first entry after the freeze */
    tr_batch_engine requests;
    tr_buffer key, value;
};

static tr_bytes stand_in_key(struct tr_rehearsal *self, const tr_layout *layout, tr_bytes key)
{
    self->key.length = 0;
    tr_buffer_add(&self->key, layout->table->full_name, strlen(layout->table->full_name) + 1);
    tr_buffer_add(&self->key, key.data, key.length);
    return tr_buffer_bytes(&self->key);
}

static int take_items(tr_batch_sink *batch, tr_lane *lane, const tr_items *items, tr_error *error)
{
    struct tr_rehearsal *self = ((tr_table_sink *)batch)->rehearsal;
    tr_store *store = self->stand_ins;
    for (size_t i = 0; i < items->list.count; i++) {
        const tr_item *item = &items->list.items[i];
        tr_bytes key = stand_in_key(self, tr_table_sink_layout(lane), item->key);
        self->value.length = 0;
        tr_buffer_add(&self->value, &item->version, sizeof item->version);
        tr_buffer_add(&self->value, item->body.data, item->body.length);
        TR_TRY(item->kind == TR_ITEM_DELETE ? store->remove(store, key, error)
                                            : store->put(store, key, tr_buffer_bytes(&self->value), error));
    }
    return 0;
}

typedef struct {
    tr_table_sink *sink;
    const tr_layout *layout;
    tr_keyed_row_visitor *visit;
    void *context;
    tr_arena arena;
} reading;

static int visit_stand_in(void *context, tr_bytes key, tr_bytes value, tr_error *error)
{
    reading *self = context;
    size_t skipped = strlen(key.data) + 1;
    tr_keyed_row row = {{(const char *)key.data + skipped, key.length - skipped}};
    tr_item item = {.body = {(const char *)value.data + sizeof row.version, value.length - sizeof row.version}};
    tr_value *cells;
    memcpy(&row.version, value.data, sizeof row.version);
    tr_arena_reset(&self->arena);
    TR_TRY(tr_item_cells(self->sink, self->layout, &item, &cells, &self->arena, error));
    row.cells = cells;
    return self->visit(self->context, &row, error);
}

int tr_stand_in_read(tr_table_sink *sink, const tr_layout *layout, const tr_keyed_row *keys, size_t count,
                     tr_keyed_row_visitor *visit, void *context, tr_error *error)
{
    struct tr_rehearsal *self = sink->rehearsal;
    tr_store *store = self->stand_ins;
    reading r = {sink, layout, visit, context};
    const char *name = layout->table->full_name;
    int result = keys ? 0 : store->scan(store, (tr_bytes){name, strlen(name) + 1}, false, visit_stand_in, &r, error);
    for (size_t i = 0; keys && i < count && result >= 0; i++) {
        tr_bytes key = stand_in_key(self, layout, keys[i].key);
        if ((result = store->get(store, key, &self->value, error)) > 0)
            result = visit_stand_in(&r, key, tr_buffer_bytes(&self->value), error);
    }
    tr_arena_free(&r.arena);
    return result;
}

int tr_stand_in_empty(tr_table_sink *sink, const tr_layout *layout, tr_error *error)
{
    tr_store *store = sink->rehearsal->stand_ins;
    return store->remove_prefix(store, stand_in_key(sink->rehearsal, layout, (tr_bytes){0}), error);
}

int tr_table_sink_rehearse(tr_sink *base, tr_error *error)
{
    tr_table_sink *sink = (tr_table_sink *)base;
    const tr_host *host = sink->batch.host;
    TR_AUTO(tr_checkpoint) unused = {0};
    struct tr_rehearsal *self = sink->rehearsal = TR_NEW(&sink->arena, struct tr_rehearsal, 1);
    self->host = *host;
    self->host.state_directory = tr_arena_format(&sink->arena, "%s/" TR_VERIFY_DIRECTORY, host->state_directory);
    self->requests =
        (tr_batch_engine){.perform = sink->requests.perform, .resolve = sink->requests.resolve, .take = take_items};
    sink->batch.engine = &self->requests;
    TR_TRY(tr_greet(sink, error));
    TR_TRY(tr_journal_peek(&self->real, host, &unused, error));
    TR_TRY(tr_journal_watch(&self->real, error));
    TR_TRY(host->open_store(&self->host, "stand-ins", true, &self->stand_ins, error));
    TR_TRY(host->open_store(&self->host, "findings", true, &self->findings, error));
    return tr_journal_open(&sink->batch.journal, &self->host, &unused, error);
}

void tr_rehearsal_end(tr_table_sink *sink)
{
    struct tr_rehearsal *self = sink->rehearsal;
    sink->batch.engine = &sink->requests;
    if (!self)
        return;
    if (self->stand_ins)
        self->stand_ins->close(self->stand_ins);
    if (self->findings)
        self->findings->close(self->findings);
    tr_journal_close(&self->real);
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->value);
}

static int note_first(void *first, TR_UNUSED const char *lane, const tr_journal_entry *entry, TR_UNUSED tr_error *error)
{
    *(uint64_t *)first = entry->number;
    return 1;
}

int tr_table_sink_freeze(tr_sink *base, tr_checkpoint *committed, tr_error *error)
{
    tr_table_sink *sink = (tr_table_sink *)base;
    struct tr_rehearsal *self = sink->rehearsal;
    TR_TRY(tr_journal_reload(&self->real, committed, error));
    self->frozen = self->real.next_number;
    for (;;) {
        uint64_t first = UINT64_MAX;
        TR_TRY(tr_journal_each(&self->real, false, note_first, &first, error));
        if (first >= self->frozen)
            return 0;
        if (!tr_journal_has_writer(&self->real))
            return tr_fail(error, TR_CONFIG,
                           "the last run ended before the sink had taken its last commit; run the pipeline first");
        if (tr_readable(sink->batch.host->stop_fd, POLL_MS))
            return tr_fail(error, TR_STOPPED, "stopped");
    }
}

/* Comparing */

typedef struct {
    tr_table_sink *sink;
    tr_comparison *comparison;
    const tr_layout *expected, *actual, *stored; /* the stand-in's, the one that is read, and the daemon's */
    int *place;                                  /* for each column of `expected`, its index in `actual`, or -1 */
    bool *skipped;                               /* for each of them too */
    int ended_by;
    const tr_value *row; /* the server's that is being compared, in the columns of `expected` */
    bool found, unsettled;
    uint64_t serial;
    tr_buffer key, one, other, finding, bytes;
    tr_items items;
    tr_arena arena, scratch;
} comparer;

static void end_comparer(comparer *self)
{
    tr_buffer *buffers[] = {&self->key, &self->one, &self->other, &self->finding, &self->bytes};
    for (size_t i = 0; i < TR_COUNT(buffers); i++)
        tr_buffer_free(buffers[i]);
    tr_items_free(&self->items);
    tr_arena_free(&self->arena);
    tr_arena_free(&self->scratch);
}
TR_DEFINE_AUTO_VALUE(comparer, end_comparer)

static void add_label(comparer *self, const tr_value *cells)
{
    const tr_table *table = self->expected->table;
    uint32_t count = self->expected->numbered ? table->column_count - 1 : table->key.count;
    for (uint32_t i = 0, shown = 0; i < count; i++) {
        uint32_t column = self->expected->numbered ? i : table->key.items[i];
        if (self->skipped[column])
            continue;
        self->one.length = 0;
        if (cells[column].state == TR_NULL)
            tr_buffer_add_string(&self->one, "NULL");
        else
            tr_add_canonical(&self->one, table->columns[column].type, &cells[column], &self->scratch);
        tr_buffer_printf(&self->finding, "%s%s=%.*s", shown++ ? ", " : "", table->columns[column].name,
                         (int)tr_utf8_prefix(tr_buffer_string(&self->one), self->one.length, 200), self->one.data);
    }
    tr_buffer_add_char(&self->finding, 0);
}

/* Findings wait under KEY NUL SERIAL until it is known which keys the daemon has changed. */
static int note_finding(comparer *self, tr_difference_kind kind, tr_bytes key, const tr_value *cells,
                        const char *columns, tr_error *error)
{
    tr_store *store = self->sink->rehearsal->findings;
    TR_AUTO(tr_buffer) name = {0};
    tr_buffer_add(&name, key.data, key.length);
    tr_buffer_printf(&name, "%c%" PRIu64, 0, self->serial++);
    self->finding.length = 0;
    tr_buffer_add_char(&self->finding, (char)kind);
    add_label(self, cells);
    tr_buffer_add(&self->finding, columns, strlen(columns) + 1);
    return store->put(store, tr_buffer_bytes(&name), tr_buffer_bytes(&self->finding), error);
}

static bool same_cell(comparer *self, const tr_type *type, const tr_value *a, const tr_value *b)
{
    if (a->state == TR_NULL || b->state == TR_NULL)
        return a->state == b->state;
    self->one.length = self->other.length = 0;
    tr_add_canonical(&self->one, type, a, &self->scratch);
    tr_add_canonical(&self->other, type, b, &self->scratch);
    return tr_bytes_order(tr_buffer_bytes(&self->one), tr_buffer_bytes(&self->other)) == 0;
}

static int compare_cells(void *context, const tr_keyed_row *expected, tr_error *error)
{
    comparer *self = context;
    const tr_table *table = self->expected->table;
    TR_AUTO(tr_buffer) names = {0};
    self->found = true;
    for (uint32_t i = 0; i < table->column_count; i++)
        if (!self->skipped[i] && !same_cell(self, table->columns[i].type, &expected->cells[i], &self->row[i]))
            tr_buffer_printf(&names, "%s%s", names.length ? ", " : "", table->columns[i].name);
    return names.length ? note_finding(self, TR_ROW_DIFFERS, expected->key, self->row, tr_buffer_string(&names), error)
                        : 0;
}

static int count_row(comparer *self, const tr_value *cells, int64_t amount, int64_t *before, tr_error *error)
{
    const tr_table *table = self->expected->table;
    tr_bytes digest = tr_digest_of(&self->key, table, cells, table->column_count - 1, self->skipped, &self->scratch);
    return tr_count(self->sink, digest, amount, before, error);
}

static int count_expected(void *context, const tr_keyed_row *row, tr_error *error)
{
    int64_t before;
    tr_arena_reset(&((comparer *)context)->scratch);
    return count_row(context, row->cells, 1, &before, error);
}

/* A stand-in that has been matched is taken away, so those that are left are missing. */
static int match_actual(void *context, const tr_keyed_row *row, tr_error *error)
{
    comparer *self = context;
    struct tr_rehearsal *rehearsal = self->sink->rehearsal;
    const tr_table *table = self->expected->table;
    if (self->ended_by >= 0 && row->cells[self->ended_by].state != TR_NULL)
        return 0;
    tr_arena_reset(&self->scratch);
    tr_value *cells = TR_NEW(&self->scratch, tr_value, table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++)
        cells[i] = self->place[i] < 0 ? (tr_value){.state = TR_NULL} : row->cells[self->place[i]];
    int64_t left = 0;
    if (self->expected->numbered)
        TR_TRY(count_row(self, cells, -1, &left, error));
    tr_keyed_row key = {tr_key_of(&self->key, table, cells, &self->scratch)};
    self->row = cells;
    self->found = left > 0;
    if (!self->expected->numbered)
        TR_TRY(tr_stand_in_read(self->sink, self->expected, &key, 1, compare_cells, self, error));
    if (!self->found)
        return note_finding(self, TR_ROW_EXTRA, key.key, cells, "", error);
    self->comparison->rows++;
    return self->expected->numbered
               ? 0
               : rehearsal->stand_ins->remove(rehearsal->stand_ins, stand_in_key(rehearsal, self->expected, key.key),
                                              error);
}

static int note_missing(void *context, const tr_keyed_row *row, tr_error *error)
{
    comparer *self = context;
    int64_t left = 1;
    tr_arena_reset(&self->scratch);
    if (self->expected->numbered)
        TR_TRY(count_row(self, row->cells, -1, &left, error));
    self->comparison->rows += left > 0;
    return left ? note_finding(self, TR_ROW_MISSING, row->key, row->cells, "", error) : 0;
}

/* Where the sink's table has more columns in its key than the stand-in, only an item's cells say which row it is. */
static int key_of_item(comparer *self, const tr_item *item, tr_error *error)
{
    const tr_table *table = self->expected->table;
    tr_value *stored, *cells = TR_NEW(&self->scratch, tr_value, table->column_count);
    self->key.length = 0;
    if (self->stored->table->key.count == table->key.count || item->kind == TR_ITEM_DELETE) {
        tr_buffer_add(&self->key, item->key.data, item->key.length);
        return 0;
    }
    TR_TRY(tr_item_cells(self->sink, self->stored, item, &stored, &self->scratch, error));
    for (uint32_t i = 0; i < table->key.count; i++) {
        int from = tr_table_find(self->stored->table, table->columns[table->key.items[i]].name);
        cells[table->key.items[i]] = from < 0 ? (tr_value){.state = TR_NULL} : stored[from];
    }
    tr_key_of(&self->key, table, cells, &self->scratch);
    return 0;
}

static int excuse_entry(void *context, const char *lane, const tr_journal_entry *entry, tr_error *error)
{
    comparer *self = context;
    struct tr_rehearsal *rehearsal = self->sink->rehearsal;
    if (entry->number < rehearsal->frozen || !tr_same(lane, self->expected->table->full_name))
        return 0;
    if ((self->unsettled |= entry->kind == TR_ENTRY_ACTION))
        return 1;
    TR_TRY(tr_journal_read(&rehearsal->real, entry, &self->bytes, error));
    tr_bundle_read(tr_buffer_bytes(&self->bytes), entry->bodies_length, &self->items);
    for (size_t i = 0; i < self->items.list.count; i++) {
        tr_arena_reset(&self->scratch);
        TR_TRY(key_of_item(self, &self->items.list.items[i], error));
        tr_buffer_add_char(&self->key, 0);
        TR_TRY(rehearsal->findings->remove_prefix(rehearsal->findings, tr_buffer_bytes(&self->key), error));
    }
    return 0;
}

static int report_finding(void *context, TR_UNUSED tr_bytes key, tr_bytes value, tr_error *error)
{
    const tr_comparison *comparison = ((comparer *)context)->comparison;
    const char *kind = value.data, *label = kind + 1, *columns = label + strlen(label) + 1;
    return comparison->visit(comparison->context,
                             &(tr_difference){(tr_difference_kind)*kind, label, *columns ? columns : NULL}, error);
}

static bool has_column(const tr_found *found, const char *name)
{
    for (size_t i = 0; found->columns && i < found->columns->count; i++)
        if (tr_same(found->columns->items[i], name))
            return true;
    return !found->columns;
}

/* Reports the columns that the server lacks, and lays out those that it has. Returns 1 if rows can be compared. */
static int choose_columns(comparer *self, const tr_found *found, tr_error *error)
{
    const tr_comparison *comparison = self->comparison;
    const tr_table *expected = self->expected->table;
    tr_table table = *expected;
    tr_column *columns = TR_NEW(&self->arena, tr_column, expected->column_count + 1);
    uint32_t *key = TR_NEW(&self->arena, uint32_t, expected->key.count);
    self->place = TR_NEW(&self->arena, int, expected->column_count);
    self->skipped = TR_NEW(&self->arena, bool, expected->column_count);
    table.columns = columns;
    table.column_count = table.partition_key.count = table.message_key.count = table.origin.count = 0;
    for (uint32_t i = 0; i < expected->column_count; i++) {
        const tr_column *column = &expected->columns[i];
        bool there = has_column(found, column->name);
        self->skipped[i] =
            !there || (comparison->skipped && i < comparison->table->column_count && comparison->skipped[i]);
        self->place[i] = there ? (int)table.column_count : -1;
        if (!there) {
            TR_TRY(comparison->visit(comparison->context, &(tr_difference){TR_COLUMN_MISSING, .columns = column->name},
                                     error));
            continue;
        }
        /* Under lenient rules, a column at the sink takes NULL that the source's does not. */
        int stored = tr_table_find(self->stored->table, column->name);
        columns[table.column_count] = *column;
        columns[table.column_count++].not_null &= stored < 0 || self->stored->table->columns[stored].not_null;
    }
    for (uint32_t i = 0; i < expected->key.count; i++) {
        if (self->place[expected->key.items[i]] < 0)
            return 0;
        key[i] = (uint32_t)self->place[expected->key.items[i]];
    }
    table.key.items = key;
    self->ended_by = comparison->ended_by && has_column(found, comparison->ended_by) ? (int)table.column_count : -1;
    if (self->ended_by >= 0)
        columns[table.column_count++] = (tr_column){comparison->ended_by, tr_type_of(TR_TIMESTAMP_LTZ)};
    return tr_layout_of_table(self->sink, &table, &self->actual, error) < 0 ? -1 : 1;
}

static int compare(comparer *self, tr_error *error)
{
    tr_table_sink *sink = self->sink;
    struct tr_rehearsal *rehearsal = sink->rehearsal;
    tr_comparison *comparison = self->comparison;
    const char *name = comparison->table->full_name, *record = tr_journal_note(&rehearsal->real, "table", name);
    tr_found found = {0};
    TR_TRY(tr_layout_of_table(sink, comparison->table, &self->expected, error));
    TR_TRY(tr_layout_of_record(sink, record ? record : self->expected->record, &self->stored, error));
    TR_TRY(sink->engine->look(sink, self->expected, false, &found, &self->arena, error));
    if (!found.exists)
        return comparison->visit(comparison->context, &(tr_difference){TR_TABLE_MISSING}, error);
    int comparable = choose_columns(self, &found, error);
    if (comparable <= 0)
        return comparable;

    TR_TRY(rehearsal->findings->remove_prefix(rehearsal->findings, tr_bytes_of(""), error));
    TR_TRY(tr_forget_counts(sink, error));
    if (self->expected->numbered)
        TR_TRY(tr_stand_in_read(sink, self->expected, NULL, 0, count_expected, self, error));
    TR_TRY(sink->engine->read(sink, self->actual, NULL, 0, match_actual, self, error));
    TR_TRY(tr_stand_in_read(sink, self->expected, NULL, 0, note_missing, self, error));
    /* In this order, an entry that is delivered meanwhile is seen at least once. */
    for (int done = 0; self->serial && done <= 1; done++)
        TR_TRY(tr_journal_each(&rehearsal->real, done, excuse_entry, self, error));
    if (self->unsettled)
        return tr_fail(error, TR_RETRY, "it was emptied, copied or altered meanwhile; verify again");
    return rehearsal->findings->scan(rehearsal->findings, tr_bytes_of(""), false, report_finding, self, error);
}

int tr_table_sink_compare(tr_sink *sink, tr_comparison *comparison, tr_error *error)
{
    TR_AUTO(comparer) self = {(tr_table_sink *)sink, comparison};
    return compare(&self, error) < 0 ? tr_wrap(error, "comparing %s at the sink", comparison->table->full_name) : 0;
}
