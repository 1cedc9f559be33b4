#include "transform/operators/rows/stand_ins.h"

#include "core/storage/cursor.h"
#include "transform/operators/rows/operators.h"
#include "udf/pack.h"

static tr_bytes start_key(tr_stand_ins *self)
{
    self->key.length = 0;
    tr_pack_integer(&self->key, self->generation);
    tr_buffer_add_char(&self->key, 's');
    return tr_buffer_bytes(&self->key);
}

int tr_stand_ins_open(tr_stand_ins *self, const tr_view_plan *plan, tr_store *store, int64_t generation,
                      tr_error *error)
{
    tr_stand_ins_close(self);
    *self = (tr_stand_ins){plan, store, generation};
    int found = store ? tr_store_has_prefix(store, start_key(self), error) : 0;
    self->any = found > 0;
    return found < 0 ? -1 : 0;
}

void tr_stand_ins_close(tr_stand_ins *self)
{
    tr_buffer_free(&self->key);
    tr_buffer_free(&self->value);
    *self = (tr_stand_ins){0};
}

/* Counts the stand-ins for one of a change's images, and leaves the key of that count in self->key. */
static int read_count(tr_stand_ins *self, const tr_change *change, bool before, tr_arena *arena, int64_t *count,
                      tr_error *error)
{
    *count = 0;
    if (before && (!self->any || (change->op != TR_UPDATE && change->op != TR_DELETE)))
        return 0;
    start_key(self);
    tr_scan_pack_image(&self->key, self->plan, change, before, arena);
    int found = self->store->get(self->store, tr_buffer_bytes(&self->key), &self->value, error);
    tr_bytes stored = tr_buffer_bytes(&self->value);
    if (found > 0)
        *count = tr_unpack_integer(&stored);
    return found < 0 ? -1 : 0;
}

static int write_count(tr_stand_ins *self, int64_t count, tr_error *error)
{
    tr_store *store = self->store;
    tr_bytes key = tr_buffer_bytes(&self->key);
    self->value.length = 0;
    tr_pack_integer(&self->value, count);
    return count ? store->put(store, key, tr_buffer_bytes(&self->value), error) : store->remove(store, key, error);
}

int tr_stand_ins_find(tr_stand_ins *self, const tr_change *change, tr_arena *arena, tr_error *error)
{
    int64_t count;
    TR_TRY(read_count(self, change, true, arena, &count, error));
    return count > 0;
}

/* Takes out the last of the stand-ins that were just counted. */
static int take_last(tr_stand_ins *self, int64_t number, tr_arena *arena, tr_records *records, tr_error *error)
{
    size_t width = self->plan->record.count;
    TR_TRY(write_count(self, number - 1, error));
    tr_pack_integer(&self->key, number);
    TR_TRY(self->store->get(self->store, tr_buffer_bytes(&self->key), &self->value, error));
    tr_bytes stored = tr_bytes_copy(arena, tr_buffer_bytes(&self->value));
    uint32_t count = (uint32_t)tr_unpack_integer(&stored);
    tr_value *cells = TR_NEW(arena, tr_value, count * width);
    for (size_t i = 0; i < count * width; i++)
        cells[i] = tr_unpack(&stored, tr_record_type(self->plan, i % width), arena);
    *records = (tr_records){cells, count};
    return self->store->remove(self->store, tr_buffer_bytes(&self->key), error);
}

/*
 * An old row that fails in a built-in failed when it was new too, so the view has nothing from it. A user's function
 * may have worked then; had it not, the row would have a stand-in.
 */
static int require_known(const tr_view_plan *plan, const tr_view_step *step, tr_error *error)
{
    const tr_records *failed = step->after.lacking ? &step->after : &step->before;
    if (!failed->lacking && !(failed->failure && plan->calls_users))
        return 0;
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, step->change);
    return tr_fail(
        error, TR_DATA, "view %s: %s: %s; %s", plan->view->name, tr_buffer_string(&row), failed->failure->shown,
        failed->lacking ? "the change cannot be skipped, unless the view has `rebuild: empty`, which lets it "
                          "miss rows"
                        : "that is in the old row, which the view must take back, so it cannot be skipped: "
                          "start again once the function works, or run `tailrace resnapshot`");
}

int tr_stand_ins_take(tr_stand_ins *self, tr_view_step *step, bool may_miss_rows, tr_arena *arena, tr_error *error)
{
    int64_t count;
    TR_TRY(read_count(self, step->change, true, arena, &count, error));
    if (count)
        TR_TRY(take_last(self, count, arena, &step->before, error));
    return may_miss_rows || self->plan->append_only ? 0 : require_known(self->plan, step, error);
}

int tr_stand_ins_add(tr_stand_ins *self, const tr_change *change, tr_records records, tr_arena *arena, tr_error *error)
{
    size_t width = self->plan->record.count;
    int64_t count;
    TR_TRY(read_count(self, change, false, arena, &count, error));
    TR_TRY(write_count(self, ++count, error));
    tr_pack_integer(&self->key, count);
    self->value.length = 0;
    tr_pack_integer(&self->value, records.count);
    for (size_t i = 0; i < records.count * width; i++)
        tr_pack(&self->value, tr_record_type(self->plan, i % width), &records.cells[i]);
    self->any = true;
    return self->store->put(self->store, tr_buffer_bytes(&self->key), tr_buffer_bytes(&self->value), error);
}
