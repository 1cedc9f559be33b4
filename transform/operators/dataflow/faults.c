/*
 * The store's keys:
 *
 *     F IMAGE   how many rows with this image are left out
 *     U IMAGE   why, in both wordings, until that is reported
 */
#include "transform/operators/dataflow/operator.h"
#include "transform/operators/rows/reject.h"

enum { LEFT_OUT = 'F', UNREPORTED = 'U' };

int tr_faults_open(tr_operator *self, tr_error *error)
{
    int found =
        tr_store_has_prefix(self->store, tr_buffer_bytes(tr_operator_key(self, LEFT_OUT, (tr_bytes){0})), error);
    self->has_faults = self->has_new_faults = found > 0;
    return found < 0 ? -1 : 0;
}

/* Returns 1 if it changed the count, which it does not take below 0. */
static int add_to_count(tr_operator *self, tr_bytes image, int64_t times, tr_error *error)
{
    tr_operator_key(self, LEFT_OUT, image);
    int found = tr_operator_get(self, error);
    tr_bytes stored = tr_buffer_bytes(&self->value);
    if (found < 0 || (!found && times < 0))
        return found;
    times += found ? tr_unpack_integer(&stored) : 0;
    self->value.length = 0;
    tr_pack_integer(&self->value, times);
    if (times > 0)
        return tr_operator_put(self, error) < 0 ? -1 : 1;
    TR_TRY(tr_operator_remove(self, error));
    tr_operator_key(self, UNREPORTED, image);
    return tr_operator_remove(self, error) < 0 ? -1 : 1;
}

int tr_faults_add(tr_operator *self, tr_bytes image, int64_t times, const tr_cause *cause, tr_error *error)
{
    self->has_faults = self->has_new_faults = true;
    TR_TRY(add_to_count(self, image, times, error));
    tr_operator_key(self, UNREPORTED, image);
    self->value.length = 0;
    tr_pack_blob(&self->value, tr_bytes_of(cause->shown));
    tr_pack_blob(&self->value, tr_bytes_of(cause->whole));
    return tr_operator_put(self, error);
}

int tr_faults_take(tr_operator *self, tr_bytes image, int64_t times, const tr_cause *cause, tr_error *error)
{
    int taken = self->has_faults ? add_to_count(self, image, -times, error) : 0;
    if (taken || !cause)
        return taken;
    return tr_fail(error, TR_DATA,
                   "view %s: %s; that is in an old row, which the view must take back, so it cannot be skipped: start "
                   "again once the function works, or run `tailrace resnapshot`",
                   self->vertex->table->full_name, cause->shown);
}

int tr_faults_report(tr_operator *self, tr_error *error)
{
    if (!self->has_new_faults)
        return 0;
    TR_AUTO(tr_cursor) cursor = {0};
    TR_AUTO(tr_arena) arena = {0};
    const char *view = self->vertex->table->full_name;
    tr_bytes prefix = tr_buffer_bytes(tr_operator_key(self, UNREPORTED, (tr_bytes){0}));
    tr_cursor_start(&cursor, self->store, prefix, prefix.length, false);
    tr_entry entry;
    for (int found; (found = tr_cursor_next(&cursor, &entry, error)); tr_arena_reset(&arena)) {
        TR_TRY(found);
        tr_cause *cause = (tr_cause *)tr_cause_new(&arena, tr_bytes_copy(&arena, tr_unpack_blob(&entry.value)).data);
        cause->whole = tr_bytes_copy(&arena, tr_unpack_blob(&entry.value)).data;
        const char *place = tr_arena_format(&arena, "view %s", view);
        tr_rejection rejection = {
            .message = tr_bytes_of("a row inside its query"), .partition = place, .is_group = true, .view = view};
        TR_TRY(tr_reject_with(self->host, rejection, place, cause, error));
        TR_TRY(self->store->remove(self->store, entry.key, error));
    }
    self->has_new_faults = false;
    return 0;
}
