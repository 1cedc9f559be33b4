#include "connectors/kafka/reader.h"

#include <inttypes.h>

#include "connectors/kafka/continuity.h"
#include "connectors/kafka/group.h"
#include "connectors/kafka/metadata.h"
#include "connectors/kafka/rewind.h"
#include "connectors/kafka/truncate.h"
#include "core/base/log.h"

/* No topic is deleted, made again, filled and fetched from in less time than this. */
enum { CHECK_MS = 100 };

static const tr_metric_family lag_family = {
    .name = "tailrace_kafka_lag_offsets",
    .kind = TR_GAUGE,
    .help = "How far the end of a partition is past what the sink has committed; 0 for another member's partition.",
    .labels = {"topic", "partition"},
};

static int compare_partition(const void *wanted, const void *element)
{
    const tr_kafka_partition *a = wanted, *b = element;
    int order = strcmp(a->topic, b->topic);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

tr_kafka_partition *tr_kafka_reader_find(const tr_kafka_reader *self, const char *topic, int32_t number)
{
    tr_kafka_partition wanted = {.topic = topic, .number = number};
    return bsearch(&wanted, self->partitions, self->partition_count, sizeof wanted, compare_partition);
}

static void add_partitions(tr_kafka_reader *self, const tr_kafka_partitions *mine, const tr_kafka_span *spans)
{
    self->partitions = TR_NEW(&self->arena, tr_kafka_partition, mine->cnt);
    self->partition_count = mine->cnt;
    for (int i = 0; i < mine->cnt; i++) {
        const rd_kafka_topic_partition_t *each = &mine->elems[i];
        tr_kafka_place place = spans[i].place;
        char key[TR_KAFKA_KEY_SIZE];
        tr_kafka_offset_key(key, each->topic, each->partition);
        self->partitions[i] = (tr_kafka_partition){
            .topic = tr_arena_string(&self->arena, each->topic),
            .number = each->partition,
            .key = tr_arena_string(&self->arena, key),
            .label = tr_arena_format(&self->arena, "topic %s partition %" PRId32, each->topic, each->partition),
            .place = place,
            .unconfirmed = place.last >= spans[i].first,
            .first = spans[i].first,
            .sent = place.next,
            .proposed = place.next,
            .durable = place.next,
            .goal = spans[i].end,
            .lag = tr_metric_get(&lag_family, each->topic, strrchr(key, ':') + 1),
        };
        tr_metric_set(self->partitions[i].lag, spans[i].end - place.next);
    }
    qsort(self->partitions, self->partition_count, sizeof *self->partitions, compare_partition);
}

int tr_kafka_reader_fetch(tr_kafka_reader *self, tr_error *error)
{
    TR_AUTO(tr_kafka_partitions) *list = rd_kafka_topic_partition_list_new((int)self->partition_count);
    for (size_t i = 0; i < self->partition_count; i++) {
        tr_kafka_partition *each = &self->partitions[i];
        each->at_end = false;
        if (!each->held_table)
            rd_kafka_topic_partition_list_add(list, each->topic, each->number)->offset =
                each->unconfirmed ? each->place.last : each->place.next;
    }
    return tr_kafka_member_fetch(self->member, list, error);
}

/* The group's offsets are for Kafka's own tools, and for a later start under group-offsets: the sink has the truth. */
static void tell_group(tr_kafka_reader *self)
{
    TR_AUTO(tr_kafka_partitions) *list = rd_kafka_topic_partition_list_new((int)self->partition_count);
    for (size_t i = 0; i < self->partition_count; i++) {
        tr_kafka_partition *each = &self->partitions[i];
        each->durable = each->proposed;
        rd_kafka_topic_partition_list_add(list, each->topic, each->number)->offset = each->durable;
    }
    if (!self->member->share.sink_commits_offsets)
        tr_kafka_group_advance(&self->member->share, list);
    self->proposed_mark = 0;
}

static void propose(tr_kafka_reader *self)
{
    for (size_t i = 0; i < self->partition_count; i++) {
        tr_kafka_partition *each = &self->partitions[i];
        each->proposed = each->sent;
        if (each->proposed != each->durable)
            self->proposed_mark = self->mark;
    }
}

void tr_kafka_reader_report(tr_kafka_reader *self)
{
    int64_t now = tr_monotonic_ms();
    if (now < self->report_at || !self->feed)
        return;
    self->report_at = now + 1000;
    uint64_t durable = self->feed->durable(self->feed);
    if (!self->proposed_mark || durable == self->mark)
        propose(self);
    if (self->proposed_mark && durable >= self->proposed_mark) {
        tell_group(self);
        propose(self);
    }
    for (size_t i = 0; i < self->partition_count; i++) {
        const tr_kafka_partition *each = &self->partitions[i];
        int64_t first, end;
        if (!rd_kafka_get_watermark_offsets(self->member->client.handle, each->topic, each->number, &first, &end) &&
            end >= 0)
            tr_metric_set(each->lag, TR_MAX(end - each->durable, 0));
    }
}

/* A sink that commits the group's offsets would bring lost ones back, so it looks for them itself, just before. */
static int check_topics(tr_kafka_reader *self, tr_error *error)
{
    int64_t now = tr_monotonic_ms();
    if (now < self->check_at || self->member->share.sink_commits_offsets)
        return 0;
    self->check_at = now + CHECK_MS;
    return tr_kafka_group_check(&self->member->client, &self->member->share, error);
}

static bool caught_up(const tr_kafka_reader *self)
{
    for (size_t i = 0; i < self->partition_count; i++)
        if (self->partitions[i].place.next <
            (self->feed->rewinds ? self->partitions[i].committed.next : self->partitions[i].goal))
            return false;
    return true;
}

static tr_batch_order order_of(const tr_kafka_reader *self)
{
    if (self->partition_count == 1)
        return TR_IN_ORDER;
    if (self->member->cluster->host->until_caught_up)
        return caught_up(self) ? TR_PARTITIONS_LEVEL : TR_PARTITIONS_BEHIND;
    for (size_t i = 0; i < self->partition_count; i++) {
        const tr_kafka_partition *each = &self->partitions[i];
        int64_t first, end = -1;
        rd_kafka_get_watermark_offsets(self->member->client.handle, each->topic, each->number, &first, &end);
        if (end < 0 ? !each->at_end : each->place.next < end)
            return TR_PARTITIONS_BEHIND;
    }
    return TR_PARTITIONS_LEVEL;
}

/* Sends the batch, if it has anything to say. A message is a whole transaction, so every batch is a boundary. */
static int send_batch(tr_kafka_reader *self, bool wait, tr_error *error)
{
    tr_batch *batch = self->feed->batch;
    for (size_t i = 0; !self->feed->rewinds && i < self->partition_count; i++) {
        tr_kafka_partition *each = &self->partitions[i];
        if (each->place.next != each->sent)
            tr_kafka_offset_record(batch, each->key, each->place);
        each->sent = each->place.next;
    }
    bool idle = !wait && batch->changes.count == 0 && batch->checkpoint.count == 0;
    if (idle && !self->is_behind)
        return 0;
    batch->order = order_of(self);
    self->is_behind = batch->order == TR_PARTITIONS_BEHIND;
    if (idle && self->is_behind)
        return 0;
    TR_TRY(check_topics(self, error));
    batch->boundary = true;
    batch->mark = ++self->mark;
    return wait ? self->feed->sync(self->feed, error) : self->feed->send(self->feed, error);
}

static int confirm_place(tr_kafka_reader *self, tr_kafka_partition *from, const rd_kafka_message_t *message,
                         tr_error *error)
{
    int moved = tr_kafka_continuity_confirm(self, from, message, error);
    return moved > 0 ? tr_kafka_reader_fetch(self, error) : moved;
}

static int take_message(tr_kafka_reader *self, tr_kafka_partition *from, const rd_kafka_message_t *message,
                        tr_error *error)
{
    /* The end is past the markers of transactions. Stopping short of it would look like a gap once they expire. */
    from->unconfirmed = false;
    from->at_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (from->at_end) {
        from->place.next = message->offset;
        return 0;
    }
    int64_t time_ms = rd_kafka_message_timestamp(message, NULL);
    tr_message parts = {
        .key = {message->key, message->key_len},
        .value = {message->payload, message->len},
        .partition = from->label,
        .offset = message->offset,
        .offset_name = "offset",
        .table = from->topic,
        .time_us = time_ms > 0 && time_ms < INT64_MAX / 1000 ? time_ms * 1000 : 0,
    };
    tr_batch *batch = self->feed->batch;
    size_t count = batch->changes.count;
    from->place.next = message->offset;
    TR_TRY(tr_decode(self->decoder, &parts, error));
    if (TR_UNLIKELY(self->with_metadata))
        tr_kafka_add_metadata(batch, count, message);
    from->place.last = message->offset;
    from->place.digest = tr_kafka_digest(message);
    const tr_change *last = batch->changes.count > count ? &batch->changes.items[batch->changes.count - 1] : NULL;
    if (TR_UNLIKELY(!last || last->op == TR_TRUNCATE))
        return tr_kafka_truncate_arrive(self, from, message, last, error);
    from->place.next++;
    from->place.count++;
    return 0;
}

/* Reads until the batch is full or there is nothing more, and waits a moment for the first message. */
static int fill_batch(tr_kafka_reader *self, tr_error *error)
{
    rd_kafka_t *handle = self->member->client.handle;
    const rd_kafka_topic_t *topic = NULL;
    tr_kafka_partition *from = NULL;
    for (int taken = 0; taken < TR_BATCH_CHANGES && !tr_batch_full(self->feed->batch); taken++) {
        TR_AUTO(rd_kafka_message_t) *message = rd_kafka_consumer_poll(handle, taken ? 0 : TR_KAFKA_SLICE_MS);
        if (!message || self->member->revoked)
            break;
        if (TR_UNLIKELY(message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)) {
            TR_TRY(tr_kafka_member_judge(self->member, message, error));
            continue;
        }
        if (!from || message->rkt != topic || message->partition != from->number) {
            topic = message->rkt;
            from = tr_kafka_reader_find(self, rd_kafka_topic_name(topic), message->partition);
        }
        if (!from || from->held_table || (self->feed->rewinds && tr_kafka_rewind_reaches(self, from, message)))
            continue;
        if (message->offset >= from->place.next)
            TR_TRY(take_message(self, from, message, error));
        else if (from->unconfirmed && !message->err)
            TR_TRY(confirm_place(self, from, message, error));
    }
    return 0;
}

static int read_again(tr_kafka_reader *self, const tr_checkpoint *committed, tr_error *error)
{
    TR_TRY(tr_kafka_rewind_begin(self, committed, error));
    TR_TRY(tr_kafka_reader_fetch(self, error));
    while (!caught_up(self)) {
        TR_TRY(fill_batch(self, error));
        if (self->member->revoked)
            return tr_kafka_member_fail_revoked(self->member, error);
        TR_TRY(send_batch(self, false, error));
        TR_TRY(tr_kafka_member_tend(self->member, error));
        TR_TRY(tr_kafka_truncate_check(self, error));
    }
    TR_TRY(tr_kafka_rewind_end(self, error));
    TR_TRY(send_batch(self, true, error));
    self->feed->rewinds = false;
    return send_batch(self, true, error);
}

static int start_reading(tr_kafka_reader *self, const tr_checkpoint *committed, tr_error *error)
{
    tr_kafka_member *member = self->member;
    const tr_kafka_partitions *mine = member->share.partitions;
    tr_kafka_span *spans = TR_NEW(&self->arena, tr_kafka_span, mine->cnt);
    TR_TRY(tr_kafka_find_start(&member->client, self->start, committed, member->all, mine, spans, self->feed->batch,
                               error));
    add_partitions(self, mine, spans);
    TR_TRY(tr_kafka_continuity_start(self, error));
    TR_TRY(tr_decoder_start(self->decoder, committed, self->feed, error));
    TR_TRY(self->feed->rewinds ? read_again(self, committed, error) : 0);
    TR_TRY(tr_kafka_reader_fetch(self, error));
    TR_TRY(send_batch(self, self->feed->batch->checkpoint.count > 0, error));
    tr_log(TR_LOG_INFO, "reading %d of %d partitions in group %s", mine->cnt, member->all->cnt, member->group);
    return 0;
}

int tr_kafka_read(tr_kafka_reader *self, const tr_checkpoint *committed, tr_feed *feed, tr_error *error)
{
    tr_kafka_member *member = self->member;
    self->feed = feed;
    TR_TRY(start_reading(self, committed, error));
    while (!member->cluster->host->until_caught_up || !caught_up(self)) {
        if (fill_batch(self, error) < 0) {
            /* The messages before a bad one are delivered, so that it is the first that the next run meets. */
            tr_error ignored;
            if (error->kind == TR_DATA)
                send_batch(self, true, &ignored);
            return -1;
        }
        if (member->revoked) {
            if (!rd_kafka_assignment_lost(member->client.handle))
                TR_TRY(send_batch(self, true, error));
            return tr_kafka_member_fail_revoked(member, error);
        }
        TR_TRY(send_batch(self, false, error));
        TR_TRY(tr_kafka_member_tend(member, error));
        TR_TRY(tr_kafka_truncate_check(self, error));
        tr_kafka_reader_report(self);
    }
    return 0;
}

void tr_kafka_reader_finish(tr_kafka_reader *self, uint64_t durable)
{
    if (durable == self->mark)
        propose(self);
    if (self->proposed_mark && durable >= self->proposed_mark)
        tell_group(self);
    for (size_t i = 0; i < self->partition_count; i++) {
        free(self->partitions[i].held_table);
        if (self->member->revoked)
            tr_metric_set(self->partitions[i].lag, 0);
    }
    tr_arena_free(&self->arena);
    *self = (tr_kafka_reader){self->member, self->decoder, self->start, self->truncate_mode};
}
