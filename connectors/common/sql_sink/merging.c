#include "connectors/common/sql_sink/merging.h"

#include <inttypes.h>

#include "connectors/common/sql_sink/staging.h"
#include "core/base/failpoint.h"
#include "core/base/log.h"

enum { REPORT_MS = 8000 };

/* Rows of other origins are written meanwhile, so they must not be able to take a key from this one. */
static bool key_has_scope(const tr_staging *staging)
{
    const tr_table *table = staging->table;
    for (uint32_t i = 0; staging->scope.count && i < table->origin.count; i++)
        if (table->key.count && !tr_column_set_has(table->key, table->origin.items[i]))
            return false;
    return true;
}

/* A stage that does not replace its table's rows cannot say, after a crash, which of them were deleted meanwhile. */
static int may_merge_apart(tr_database *self, const tr_staging *staging, tr_error *error)
{
    bool suits = self->engine->start_merge && staging->beside && staging->replaces && key_has_scope(staging) &&
                 !self->host->until_caught_up && !self->rehearsing;
    return suits ? self->engine->can_merge_apart(self, staging, error) : 0;
}

int tr_merge_ended(tr_database *self, tr_error *error)
{
    TR_LIST(tr_staging *) ready = {0};
    int status = 0;
    TR_MAP_EACH (entry, &self->stagings) {
        for (tr_staging *staging = entry->value; staging && status >= 0; staging = staging->next) {
            if (!staging->ended || staging->queued)
                continue;
            status = self->copying ? tr_staging_has_references(self, staging->table, error) : 0;
            if (status == 0)
                staging->queued = (status = may_merge_apart(self, staging, error)) > 0;
            if (status == 0)
                TR_PUSH(ready, staging);
            self->sink.busy |= staging->queued;
        }
    }
    if (status >= 0 && ready.count)
        status = self->engine->merge(self, (const tr_staging *const *)ready.items, ready.count, error);
    for (size_t i = 0; status >= 0 && i < ready.count; i++)
        status = tr_staging_drop(self, ready.items[i], error);
    free(ready.items);
    self->merge_due = false;
    return status < 0 ? -1 : 0;
}

int tr_database_committed(tr_database *self, tr_error *error)
{
    if (!self->sink.busy || self->apart.staging)
        return 0;
    TR_MAP_EACH (entry, &self->stagings) {
        for (tr_staging *staging = entry->value; staging; staging = staging->next) {
            if (!staging->queued)
                continue;
            self->apart = (tr_merge_apart){staging, tr_monotonic_ms(), tr_monotonic_ms()};
            return self->engine->start_merge(self, staging, error);
        }
    }
    self->sink.busy = false;
    return 0;
}

int tr_merge_note_changes(tr_database *self, const tr_staging *staging, const tr_change *changes, size_t count,
                          tr_error *error)
{
    for (size_t i = 0; staging == self->apart.staging && i < count; i++)
        TR_TRY(tr_spool_add(&self->apart.changes, 0, self->host->state_directory, &changes[i], error));
    return 0;
}

static int apply_later_changes(tr_database *self, tr_error *error)
{
    TR_AUTO(tr_batch) batch = {0};
    while (self->apart.changes.count) {
        tr_batch_reset(&batch);
        TR_TRY(tr_spool_take(&self->apart.changes, 0, &batch, error));
        TR_TRY(self->engine->write_rows(self, NULL, batch.changes.items, 1, error));
    }
    return 0;
}

static int merge_here(tr_database *self, tr_staging *staging, tr_error *error)
{
    TR_TRY(self->engine->merge(self, &(const tr_staging *){staging}, 1, error));
    return tr_staging_drop(self, staging, error);
}

/* A merge that was refused is tried again in the usual way, which says why if it fails too. */
static int finish(tr_database *self, bool wait, tr_error *error)
{
    tr_merge_apart *apart = &self->apart;
    int outcome = self->engine->await_merge(self, apart->staging, wait, error);
    TR_TRY(outcome);
    const char *name = apart->staging->table->full_name;
    int64_t now = tr_monotonic_ms();
    if (outcome == TR_MERGE_RUNS) {
        if (now - apart->reported_ms >= REPORT_MS)
            tr_log(TR_LOG_INFO, "still putting the copy of %s in place, after %" PRId64 " s", name,
                   ((apart->reported_ms = now) - apart->began_ms) / 1000);
        return 0;
    }
    tr_failpoint("after-merge");
    if (outcome == TR_MERGE_DONE)
        TR_TRY(apply_later_changes(self, error));
    tr_spool_clear(&apart->changes);
    TR_TRY((outcome == TR_MERGE_DONE ? tr_staging_drop : merge_here)(self, TR_TAKE(apart->staging), error));
    tr_log(TR_LOG_INFO, "put the copy of %s in place in %.1f s", name,
           (double)(tr_monotonic_ms() - apart->began_ms) / 1000);
    return 0;
}

int tr_merge_look(tr_database *self, tr_error *error)
{
    return self->apart.staging ? finish(self, false, error) : 0;
}

int tr_merge_now(tr_database *self, const tr_table *table, tr_error *error)
{
    if (!self->sink.busy)
        return 0;
    if (self->apart.staging && tr_same(self->apart.staging->table->full_name, table->full_name))
        TR_TRY(finish(self, true, error));
    for (tr_staging *staging = tr_database_stagings(self, table), *next; staging; staging = next) {
        next = staging->next;
        if (staging->queued)
            TR_TRY(merge_here(self, staging, error));
    }
    return 0;
}
