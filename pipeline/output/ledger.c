/*
 *   GENERATION h     -> the version, the header, and each slot's column and fill
 *   GENERATION r KEY -> the entry's numbers and, if it is live, a cell for each slot that there was
 */
#include "pipeline/output/ledger.h"

#include "core/types/compare.h"
#include "core/types/text.h"
#include "udf/pack.h"

enum { VERSION = 1, MOVED_AT_ONCE = 1024 };

static tr_value text_cell(const char *text)
{
    return text ? (tr_value){.bytes = text, .length = (uint32_t)strlen(text), .state = TR_TEXT}
                : (tr_value){.state = TR_NULL};
}

static void pack_cell(tr_buffer *out, tr_value cell)
{
    tr_pack_integer(out, cell.state == TR_TEXT ? (int64_t)cell.length + 1 : 0);
    if (cell.state == TR_TEXT)
        tr_buffer_add(out, cell.bytes, cell.length);
}

static tr_value unpack_cell(tr_bytes *in)
{
    size_t size = (size_t)tr_unpack_integer(in);
    if (!size)
        return (tr_value){.state = TR_NULL};
    tr_value cell = {.bytes = in->data, .length = (uint32_t)TR_MIN(size - 1, in->length), .state = TR_TEXT};
    *in = (tr_bytes){cell.bytes + cell.length, in->length - cell.length};
    return cell;
}

static const char *unpack_string(tr_bytes *in, tr_arena *arena)
{
    tr_value cell = unpack_cell(in);
    return cell.state == TR_NULL ? NULL : tr_arena_copy(arena, cell.bytes, cell.length);
}

#define HEADER_FIELDS(h)                                                                                               \
    {                                                                                                                  \
        &(h).epoch, &(h).first_live_epoch, &(h).earlier_live_epoch, &(h).expired.time_us, &(h).expired.transaction,    \
            &(h).latest.time_us, &(h).latest.transaction, &(h).last_transaction, &(h).snapshot_us, &(h).position,      \
            &(h).emptied, &(h).floor_us                                                                                \
    }

int tr_ledger_open(tr_local_state *state, int64_t generation, tr_ledger **ledger, tr_error *error)
{
    tr_ledger *self = *ledger = tr_alloc(sizeof *self);
    *self = (tr_ledger){.header.epoch = 1, .store = tr_local_state_keys(state), .generation = generation};
    int found = self->store->get(self->store, tr_local_key(&self->key, generation, 'h'), &self->value, error);
    if (found <= 0)
        return found;
    tr_bytes in = tr_buffer_bytes(&self->value);
    if (tr_unpack_integer(&in) != VERSION)
        return tr_fail(error, TR_CONFIG, "the local state was written by a newer tailrace; upgrade this one");
    int64_t *fields[] = HEADER_FIELDS(self->header);
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        *fields[i] = tr_unpack_integer(&in);
    while (in.length) {
        const char *column = unpack_string(&in, &self->arena);
        TR_PUSH(self->slots, (tr_ledger_slot){column, unpack_string(&in, &self->arena)});
    }
    return 0;
}

int tr_ledger_save(tr_ledger *self, tr_error *error)
{
    if (!self->unsaved)
        return 0;
    self->unsaved = false;
    tr_buffer *out = &self->next_value;
    out->length = 0;
    tr_pack_integer(out, VERSION);
    int64_t *fields[] = HEADER_FIELDS(self->header);
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        tr_pack_integer(out, *fields[i]);
    for (size_t i = 0; i < self->slots.count; i++) {
        pack_cell(out, text_cell(self->slots.items[i].column));
        pack_cell(out, text_cell(self->slots.items[i].fill));
    }
    return self->store->put(self->store, tr_local_key(&self->scratch, self->generation, 'h'), tr_buffer_bytes(out),
                            error);
}

void tr_ledger_close(tr_ledger *self)
{
    tr_buffer *buffers[] = {&self->key, &self->value, &self->next_value, &self->scratch};
    for (size_t i = 0; i < TR_COUNT(buffers); i++)
        tr_buffer_free(buffers[i]);
    tr_arena_free(&self->arena);
    tr_arena_free(&self->entry_arena);
    free(self->slots.items);
    free(self->columns);
    free(self);
}

/* Slots */

static tr_ledger_slot *find_slot(const tr_ledger *self, const char *column)
{
    for (size_t i = 0; i < self->slots.count; i++)
        if (tr_same(self->slots.items[i].column, column))
            return &self->slots.items[i];
    return NULL;
}

static void add_slot(tr_ledger *self, const char *column, const char *fill)
{
    TR_PUSH(self->slots, (tr_ledger_slot){tr_arena_string(&self->arena, column), tr_arena_string(&self->arena, fill)});
    self->unsaved = true;
}

void tr_ledger_use(tr_ledger *self, const tr_table *shape)
{
    if (shape == self->shape)
        return;
    self->shape = shape;
    for (uint32_t i = 0; i < shape->column_count; i++)
        if (!find_slot(self, shape->columns[i].name))
            add_slot(self, shape->columns[i].name, NULL);
    self->columns = tr_realloc(self->columns, self->slots.count * sizeof *self->columns);
    for (size_t i = 0; i < self->slots.count; i++)
        self->columns[i] = self->slots.items[i].column ? tr_table_find(shape, self->slots.items[i].column) : -1;
}

/* Rows */

static bool same_cell(const tr_value *a, const tr_value *b)
{
    return a->state == b->state &&
           (a->state != TR_TEXT || (a->length == b->length && (!a->length || !memcmp(a->bytes, b->bytes, a->length))));
}

/* 1.50 is the key 1.5. */
static tr_value key_cell(const tr_ledger *self, const tr_value *row, uint32_t part)
{
    uint32_t column = self->shape->key.items[part];
    tr_value cell = row[column];
    if (self->shape->columns[column].type->kind != TR_DECIMAL || cell.state != TR_TEXT ||
        !memchr(cell.bytes, '.', cell.length))
        return cell;
    while (cell.bytes[cell.length - 1] == '0')
        cell.length--;
    cell.length -= cell.bytes[cell.length - 1] == '.';
    return cell;
}

static bool same_key(const tr_ledger *self, const tr_value *a, const tr_value *b)
{
    for (uint32_t i = 0; i < self->shape->key.count; i++) {
        tr_value one = key_cell(self, a, i), other = key_cell(self, b, i);
        if (one.state != TR_ABSENT && other.state != TR_ABSENT && !same_cell(&one, &other))
            return false;
    }
    return true;
}

/* The row with text for its cells. An absent one gets its value from `former`, unless that is NULL. */
static tr_value *complete(tr_ledger *self, const tr_value *row, const tr_value *former, tr_arena *arena)
{
    tr_value *cells = tr_arena_take(arena, self->shape->column_count * sizeof *cells);
    for (uint32_t i = 0; i < self->shape->column_count; i++) {
        cells[i] = row[i];
        if (row[i].state == TR_SET) {
            self->scratch.length = 0;
            tr_text_print(&self->scratch, self->shape->columns[i].type, &row[i]);
            cells[i] =
                (tr_value){.bytes = self->scratch.data, .length = (uint32_t)self->scratch.length, .state = TR_TEXT};
        } else if (row[i].state == TR_ABSENT && former) {
            cells[i] = former[i];
        } else {
            continue;
        }
        if (cells[i].state == TR_TEXT)
            cells[i].bytes = tr_arena_copy(arena, cells[i].bytes, cells[i].length);
    }
    return cells;
}

tr_value *tr_ledger_keep(const tr_ledger *self, const tr_ledger_entry *entry, tr_arena *arena)
{
    tr_value *cells = tr_arena_take(arena, self->shape->column_count * sizeof *cells);
    for (uint32_t i = 0; i < self->shape->column_count; i++)
        cells[i] = tr_value_copy(self->shape->columns[i].type, &entry->row[i], arena);
    return cells;
}

/* The entry may be from before its column got another type, in which 1.5 is spelt 1.50, or a date has a time. */
static bool is_respelt(tr_ledger *self, const tr_type *type, const tr_value *stored, const tr_value *cell)
{
    tr_value value;
    tr_error ignored;
    if (type->kind == TR_STRING || stored->state != TR_TEXT || cell->state != TR_TEXT ||
        (tr_kind_is_integer(type->kind) && !memchr(stored->bytes, '.', stored->length)) ||
        tr_text_parse(type, stored->bytes, stored->length, &self->entry_arena, &value, &ignored) < 0)
        return false;
    self->scratch.length = 0;
    tr_text_print(&self->scratch, type, &value);
    return tr_bytes_order(tr_buffer_bytes(&self->scratch), (tr_bytes){cell->bytes, cell->length}) == 0;
}

bool tr_ledger_is_unchanged(tr_ledger *self, const tr_ledger_entry *entry, const tr_value *row)
{
    for (uint32_t i = 0; entry->live && i < self->shape->column_count; i++)
        if (!same_cell(&entry->row[i], &row[i]) &&
            !is_respelt(self, self->shape->columns[i].type, &entry->row[i], &row[i]))
            return false;
    return entry->live;
}

uint64_t tr_ledger_hash(const tr_ledger *self, const tr_value *row)
{
    uint64_t hash = 0;
    for (uint32_t i = 0; i < self->shape->column_count; i++)
        hash =
            row[i].state == TR_TEXT ? tr_hash(row[i].length ? row[i].bytes : "", row[i].length, hash) : hash * 31 + 1;
    return hash;
}

/* Entries */

static void unpack_row(tr_ledger *self, tr_bytes in, tr_ledger_entry *entry)
{
    entry->row = tr_arena_take(&self->entry_arena, self->shape->column_count * sizeof *entry->row);
    for (size_t i = 0; i < self->slots.count; i++) {
        tr_value cell = in.length ? unpack_cell(&in) : text_cell(self->slots.items[i].fill);
        if (self->columns[i] >= 0)
            entry->row[self->columns[i]] = cell;
    }
}

/* An entry of an earlier epoch reads as if it had been deleted by itself. */
static void expire_entry(const tr_ledger *self, tr_ledger_entry *entry)
{
    tr_source_time expired = self->header.expired;
    if (entry->epoch < self->header.earlier_live_epoch) {
        entry->earlier_from_us = 0;
    } else if (!expired.transaction || entry->since.transaction != expired.transaction) {
        entry->earlier_from_us = entry->since.time_us;
        entry->earlier_hash = tr_ledger_hash(self, entry->row);
    }
    entry->since = expired;
    entry->live = false;
    entry->row = NULL;
}

static tr_ledger_entry unpack_entry(tr_ledger *self, tr_bytes in)
{
    tr_arena_reset(&self->entry_arena);
    tr_ledger_entry entry = {.live = tr_unpack_integer(&in)};
    entry.epoch = tr_unpack_integer(&in);
    entry.since.time_us = tr_unpack_integer(&in);
    entry.since.transaction = tr_unpack_integer(&in);
    entry.earlier_from_us = tr_unpack_integer(&in);
    entry.earlier_hash = (uint64_t)tr_unpack_integer(&in);
    if (entry.live)
        unpack_row(self, in, &entry);
    if (entry.live && entry.epoch < self->header.first_live_epoch)
        expire_entry(self, &entry);
    return entry;
}

static void make_key(tr_ledger *self, const tr_value *row)
{
    tr_local_key(&self->key, self->generation, 'r');
    for (uint32_t i = 0; i < self->shape->key.count; i++)
        pack_cell(&self->key, key_cell(self, row, i));
}

int tr_ledger_get(tr_ledger *self, const tr_value *row, tr_ledger_entry *entry, tr_error *error)
{
    make_key(self, row);
    int found = self->store->get(self->store, tr_buffer_bytes(&self->key), &self->value, error);
    TR_TRY(found);
    *entry = found ? unpack_entry(self, tr_buffer_bytes(&self->value)) : (tr_ledger_entry){0};
    return 0;
}

int tr_ledger_look_up(tr_ledger *self, const tr_change *change, tr_arena *arena, tr_value **old, tr_value **row,
                      tr_ledger_entry *entry, tr_error *error)
{
    *old = change->before ? complete(self, change->before, NULL, arena) : NULL;
    *row = change->after ? complete(self, change->after, *old, arena) : NULL;
    if (*old && *row && same_key(self, *old, *row))
        *old = NULL;
    TR_TRY(tr_ledger_get(self, *old ? *old : *row, entry, error));
    if (*row && entry->live && tr_row_has_absent(self->shape, *row))
        *row = complete(self, *row, entry->row, arena);
    return 0;
}

int tr_ledger_put(tr_ledger *self, const tr_ledger_entry *entry, tr_error *error)
{
    if (!entry)
        return self->store->remove(self->store, tr_buffer_bytes(&self->key), error);
    tr_buffer *out = &self->next_value;
    const int64_t fields[] = {entry->live,
                              self->header.epoch - entry->unread,
                              entry->since.time_us,
                              entry->since.transaction,
                              entry->earlier_from_us,
                              entry->earlier_from_us ? (int64_t)entry->earlier_hash : 0};
    out->length = 0;
    for (size_t i = 0; i < TR_COUNT(fields); i++)
        tr_pack_integer(out, fields[i]);
    for (size_t i = 0; entry->live && i < self->slots.count; i++)
        pack_cell(out, self->columns[i] < 0 ? text_cell(NULL) : entry->row[self->columns[i]]);
    return self->store->put(self->store, tr_buffer_bytes(&self->key), tr_buffer_bytes(out), error);
}

typedef struct {
    tr_ledger *ledger;
    tr_ledger_visitor *visit;
    void *context;
} walk;

static int visit_entry(void *context, TR_UNUSED tr_bytes key, tr_bytes value, tr_error *error)
{
    const walk *self = context;
    tr_ledger_entry entry = unpack_entry(self->ledger, value);
    return entry.live ? self->visit(self->context, &entry, error) : 0;
}

int tr_ledger_each(tr_ledger *self, tr_ledger_visitor *visit, void *context, tr_error *error)
{
    return self->store->scan(self->store, tr_local_key(&self->key, self->generation, 'r'), false, visit_entry,
                             &(walk){self, visit, context}, error);
}

void tr_ledger_expire(tr_ledger *self, tr_source_time moment)
{
    tr_ledger_header *header = &self->header;
    header->earlier_live_epoch = header->first_live_epoch;
    header->first_live_epoch = header->epoch;
    header->expired = moment;
    self->unsaved = true;
}

int tr_ledger_empty(tr_ledger *self, tr_local_state *state, tr_error *error)
{
    self->header.emptied = self->unsaved = true;
    return tr_local_state_renew(state, &self->generation, error);
}

/* Schema changes */

typedef struct {
    tr_arena arena;
    tr_buffer next; /* the least key that has not been taken */
    size_t count;
    tr_bytes values[MOVED_AT_ONCE];
} portion;

static int take_value(void *context, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *error)
{
    portion *taken = context;
    taken->values[taken->count++] = tr_bytes_copy(&taken->arena, value);
    taken->next.length = 0;
    tr_buffer_add(&taken->next, key.data, key.length);
    tr_buffer_add_char(&taken->next, 0);
    return taken->count == MOVED_AT_ONCE;
}

static int move_entries(tr_ledger *self, tr_bytes prefix, portion *taken, tr_error *error)
{
    tr_buffer_add(&taken->next, prefix.data, prefix.length);
    do {
        tr_arena_reset(&taken->arena);
        taken->count = 0;
        tr_bytes from = tr_bytes_copy(&taken->arena, tr_buffer_bytes(&taken->next));
        TR_TRY(self->store->seek(self->store, prefix, from, false, take_value, taken, error));
        for (size_t i = 0; i < taken->count; i++) {
            tr_ledger_entry entry = unpack_entry(self, taken->values[i]);
            if (!entry.live)
                continue;
            make_key(self, entry.row);
            TR_TRY(self->store->put(self->store, tr_buffer_bytes(&self->key), taken->values[i], error));
        }
    } while (taken->count == MOVED_AT_ONCE);
    return 0;
}

/* A retired generation can be read until the next commit. */
static int change_key(tr_ledger *self, tr_local_state *state, const tr_table *shape, tr_error *error)
{
    TR_AUTO(tr_buffer) prefix = {0};
    tr_local_key(&prefix, self->generation, 'r');
    TR_TRY(tr_local_state_renew(state, &self->generation, error));
    if (!shape->key.count)
        return 0;
    tr_ledger_use(self, shape);
    portion *taken = tr_alloc(sizeof *taken);
    int result = move_entries(self, tr_buffer_bytes(&prefix), taken, error);
    tr_arena_free(&taken->arena);
    tr_buffer_free(&taken->next);
    free(taken);
    return result;
}

int tr_ledger_alter(tr_ledger *self, tr_local_state *state, const tr_alteration *step, tr_error *error)
{
    bool renames = step->kind == TR_RENAME_COLUMN;
    tr_ledger_slot *slot =
        renames || step->kind == TR_DROP_COLUMN ? find_slot(self, step->before->columns[step->column].name) : NULL;
    if (slot)
        slot->column = renames ? tr_arena_string(&self->arena, step->after->columns[step->column].name) : NULL;
    if (step->kind == TR_ADD_COLUMN)
        add_slot(self, step->after->columns[step->column].name, step->after->columns[step->column].fill);
    self->shape = NULL;
    int result = step->kind == TR_CHANGE_KEY ? change_key(self, state, step->after, error) : 0;
    self->shape = NULL;
    self->unsaved = true;
    return result;
}
