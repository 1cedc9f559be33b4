/* A session, and the way of an item into the journal. delivery.c takes it from there. */
#include "connectors/common/batch_sink/batch_sink.h"

#include "core/base/failpoint.h"

enum { BUNDLE_BYTES = 1 << 20, BUFFERED_BYTES = 4 << 20 };

void tr_batch_sink_init(tr_batch_sink *self, const tr_http_settings *settings)
{
    tr_http_settings own = *settings;
    own.tls_options = "the sink's ssl options";
    self->http = tr_http_create(&own);
    self->timeout_ms = settings->timeout_ms;
}

tr_lane *tr_batch_sink_lane(tr_batch_sink *self, const char *name)
{
    tr_lane *lane = tr_map_get(&self->lanes, name);
    if (!lane) {
        tr_map_put(&self->lanes, name, lane = tr_alloc(sizeof *lane));
        lane->name = tr_strdup(name);
    }
    return lane;
}

static void note_busy(tr_batch_sink *self, tr_lane *lane)
{
    if (!lane->due.list.count && !lane->bundle.records.count && !self->journal.replacing)
        TR_PUSH(self->busy, lane);
}

static int recall_entry(void *context, const char *name, const tr_journal_entry *entry, TR_UNUSED tr_error *error)
{
    tr_lane *lane = tr_batch_sink_lane(context, name);
    note_busy(context, lane);
    TR_PUSH(lane->due.list, *entry);
    return 0;
}

int tr_batch_sink_open(tr_batch_sink *self, const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    if (claim->shared)
        return tr_fail(error, tr_claim_refusal(claim),
                       "the %s sink keeps its position in the state directory, so it cannot share a consumer group "
                       "with other daemons; run one",
                       self->sink.type->name);
    TR_TRY(tr_journal_open(&self->journal, self->host, committed, error));
    return tr_journal_each(&self->journal, false, recall_entry, self, error);
}

int tr_batch_sink_recover(tr_batch_sink *self, tr_error *error)
{
    self->recovering = true;
    int result = tr_batch_sink_deliver(self, error);
    self->recovering = false;
    return result;
}

int tr_batch_sink_claim(tr_sink *sink, const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    TR_TRY(tr_batch_sink_open((tr_batch_sink *)sink, claim, committed, error));
    return tr_batch_sink_recover((tr_batch_sink *)sink, error);
}

static int add_entry(tr_batch_sink *self, tr_lane *lane, tr_journal_entry entry, tr_bytes bytes, tr_error *error)
{
    TR_TRY(tr_journal_add(&self->journal, lane->name, bytes, &entry, error));
    TR_PUSH(lane->due.list, entry);
    return 0;
}

static int store_bundle(tr_batch_sink *self, tr_lane *lane, tr_error *error)
{
    tr_bundle *bundle = &lane->bundle;
    if (!bundle->records.count)
        return 0;
    self->buffered -= tr_bundle_size(bundle);
    tr_journal_entry entry = {.kind = bundle->has_patches ? TR_ENTRY_PATCHES : TR_ENTRY_ITEMS,
                              .bodies_length = tr_bundle_seal(bundle)};
    int result = add_entry(self, lane, entry, tr_buffer_bytes(&bundle->bodies), error);
    tr_bundle_clear(bundle);
    return result;
}

/* A lane that may now be quiet gives its memory back, since there can be thousands. */
int tr_batch_sink_flush(tr_batch_sink *self, tr_lane *lane, tr_error *error)
{
    int result = store_bundle(self, lane, error);
    tr_bundle_free(&lane->bundle);
    return result;
}

static int flush_all(tr_batch_sink *self, tr_error *error)
{
    for (size_t i = 0; i < self->busy.count; i++)
        TR_TRY(tr_batch_sink_flush(self, self->busy.items[i], error));
    return 0;
}

int tr_batch_sink_add(tr_batch_sink *self, tr_lane *lane, tr_item_kind kind, tr_bytes key, uint64_t version,
                      bool replaces, tr_error *error)
{
    size_t before = tr_bundle_size(&lane->bundle);
    note_busy(self, lane);
    tr_bundle_add(&lane->bundle, kind, key, version, replaces);
    size_t after = tr_bundle_size(&lane->bundle);
    self->buffered += after - before;
    if (after >= BUNDLE_BYTES)
        return self->busy.count > 2 ? tr_batch_sink_flush(self, lane, error) : store_bundle(self, lane, error);
    return self->buffered >= BUFFERED_BYTES ? flush_all(self, error) : 0;
}

int tr_batch_sink_act(tr_batch_sink *self, tr_lane *lane, json_t *action, tr_error *error)
{
    TR_AUTO(char) *text = json_dumps(action, JSON_COMPACT);
    json_decref(action);
    note_busy(self, lane);
    TR_TRY(tr_batch_sink_flush(self, lane, error));
    return add_entry(self, lane, (tr_journal_entry){.kind = TR_ENTRY_ACTION}, tr_bytes_of(text), error);
}

int tr_batch_sink_commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    tr_batch_sink *self = (tr_batch_sink *)sink;
    TR_TRY(flush_all(self, error));
    TR_TRY(tr_journal_commit(&self->journal, changes, error));
    tr_failpoint("before-delivery");
    return tr_batch_sink_deliver(self, error);
}

void tr_batch_sink_release(tr_sink *sink)
{
    tr_batch_sink *self = (tr_batch_sink *)sink;
    TR_MAP_EACH (entry, &self->lanes) {
        tr_lane *lane = entry->value;
        tr_bundle_free(&lane->bundle);
        free(lane->due.list.items);
        free((char *)lane->name);
        free(lane);
    }
    tr_map_free(&self->lanes);
    free(self->busy.items);
    memset(&self->busy, 0, sizeof self->busy);
    self->buffered = 0;
    tr_journal_close(&self->journal);
}

int tr_batch_sink_peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    TR_AUTO(tr_journal) journal = {0};
    return tr_journal_peek(&journal, ((tr_batch_sink *)sink)->host, committed, error);
}

void tr_batch_sink_close(tr_sink *sink)
{
    sink->type->release(sink);
    tr_http_free(((tr_batch_sink *)sink)->http);
    free(sink);
}
