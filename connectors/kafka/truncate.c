#include "connectors/kafka/truncate.h"

#include <inttypes.h>

#define CHOICES                                                                                                        \
    "set scan.truncate to ignore, which keeps the old rows, or to apply, which may also remove newer rows of other "   \
    "partitions"

static int32_t count_partitions(const tr_kafka_partitions *list, const char *topic, int32_t below)
{
    int32_t count = 0;
    for (int i = 0; i < list->cnt; i++)
        count += list->elems[i].partition < below && tr_same(list->elems[i].topic, topic);
    return count;
}

/* What the header says. */
typedef struct {
    int64_t stamp;
    int32_t copies;
    const char *table;
} label;

/* In the batch's arena; NULL if the message has no such header. */
static const char *header_text(tr_batch *batch, const rd_kafka_message_t *message)
{
    rd_kafka_headers_t *headers;
    const void *value;
    size_t size;
    if (rd_kafka_message_headers(message, &headers) ||
        rd_kafka_header_get_last(headers, TR_KAFKA_TRUNCATE_HEADER, &value, &size) || !value)
        return NULL;
    return tr_arena_copy(&batch->arena, value, size);
}

static int read_label(const char *text, label *read, tr_error *error)
{
    if (!tr_starts_with(text, "1 "))
        return tr_fail(error, TR_DATA, "was written by a newer tailrace; upgrade this one");
    char *end;
    read->stamp = strtoll(text + 2, &end, 10);
    read->copies = (int32_t)strtol(end, &end, 10);
    read->table = end + (*end == ' ');
    return 0;
}

static int check_copies(const tr_kafka_reader *reader, const tr_kafka_partition *from, int32_t copies, tr_error *error)
{
    const tr_kafka_member *member = reader->member;
    if (copies <= from->number || count_partitions(member->all, from->topic, copies) < copies)
        return tr_fail(error, TR_DATA, "comes from a topic with other partitions than this one; " CHOICES);
    /* The sink has had a TRUNCATE that is read again, so it concerns only this member's rows. */
    if (!reader->feed->rewinds && count_partitions(member->share.partitions, from->topic, copies) < copies)
        return tr_fail(error, TR_DATA,
                       "must be lined up across %" PRId32 " partitions, and other daemons of group %s have some of "
                       "them; run one daemon until it is past this offset, or " CHOICES,
                       copies, member->group);
    return 0;
}

static void move_on(tr_kafka_partition *partition)
{
    free(TR_TAKE(partition->held_table));
    partition->place.next++;
}

/* Sets `complete` if this was the last copy to arrive. */
static int line_up(tr_kafka_reader *reader, tr_kafka_partition *from, label copy, bool *complete, tr_error *error)
{
    TR_TRY(check_copies(reader, from, copy.copies, error));
    const tr_kafka_partitions *mine = reader->member->share.partitions;
    tr_kafka_partition *peers = from - count_partitions(mine, from->topic, from->number);
    copy.copies = count_partitions(mine, from->topic, copy.copies);

    /* Without transactions, a writer that died may have reached only some partitions. It then wrote the TRUNCATE
     * again, to all, and that later one stands for both. */
    bool refetch = false;
    int32_t arrived = 1;
    for (tr_kafka_partition *peer = peers; peer < peers + copy.copies; peer++) {
        if (!peer->held_table)
            continue;
        if (!tr_same(peer->held_table, copy.table))
            return tr_fail(error, TR_DATA,
                           "comes before that of %s here, and after it in partition %" PRId32 "; " CHOICES,
                           peer->held_table, peer->number);
        if (peer->held_stamp > copy.stamp) {
            move_on(from);
            return 0;
        }
        if (peer->held_stamp < copy.stamp) {
            move_on(peer);
            refetch = true;
        } else {
            arrived++;
        }
    }

    *complete = arrived == copy.copies;
    if (*complete) {
        for (int32_t i = 0; i < copy.copies; i++)
            move_on(&peers[i]);
        return copy.copies > 1 ? tr_kafka_reader_fetch(reader, error) : 0;
    }
    from->held_table = tr_strdup(copy.table);
    from->held_stamp = copy.stamp;
    tr_kafka_member_pause(reader->member, from->topic, from->number);
    return refetch ? tr_kafka_reader_fetch(reader, error) : 0;
}

static int align(tr_kafka_reader *reader, tr_kafka_partition *from, const char *header, bool *complete, tr_error *error)
{
    label copy = {.copies = 1, .table = ""};
    if (header)
        TR_TRY(read_label(header, &copy, error));
    else if (count_partitions(reader->member->all, from->topic, INT32_MAX) > 1)
        return tr_fail(
            error, TR_DATA,
            "was written to this partition alone, so it has no place among the rows of the others; " CHOICES);
    return line_up(reader, from, copy, complete, error);
}

int tr_kafka_truncate_arrive(tr_kafka_reader *reader, tr_kafka_partition *from, const rd_kafka_message_t *message,
                             const tr_change *change, tr_error *error)
{
    tr_batch *batch = reader->feed->batch;
    const char *header = header_text(batch, message);
    bool keep = reader->truncate_mode == TR_TRUNCATE_APPLY;
    int result = 0;
    if (reader->truncate_mode == TR_TRUNCATE_ALIGN && (header || change))
        result = align(reader, from, header, &keep, error);
    else
        move_on(from);
    if (change && !keep)
        batch->changes.count--;
    if (result < 0 && error->kind == TR_DATA)
        tr_fail(error, TR_DATA, "%s, offset %" PRId64 ": the TRUNCATE%s%s %s", from->label, message->offset,
                change ? " of " : "", change ? change->table->full_name : "", error->message);
    return result;
}

/* A held partition whose topic has nothing left to read, or NULL. */
static const tr_kafka_partition *find_stuck(const tr_kafka_reader *reader)
{
    const tr_kafka_partition *held = NULL, *end = reader->partitions + reader->partition_count;
    bool moving = false;
    for (const tr_kafka_partition *each = reader->partitions; each < end; each++) {
        if (each->held_table)
            held = each;
        else
            moving |= !each->at_end;
        if (each + 1 < end && each[1].number > each->number && tr_same(each[1].topic, each->topic))
            continue;
        if (held && !moving)
            return held;
        held = NULL;
        moving = false;
    }
    return NULL;
}

int tr_kafka_truncate_check(tr_kafka_reader *reader, tr_error *error)
{
    const tr_kafka_partition *stuck = find_stuck(reader);
    if (!stuck || !reader->stuck_since)
        reader->stuck_since = stuck ? tr_monotonic_ms() : 0;
    if (!stuck || tr_monotonic_ms() - reader->stuck_since < reader->member->cluster->timeout_ms)
        return 0;
    return tr_fail(error, reader->member->cluster->host->until_caught_up ? TR_DATA : TR_RETRY,
                   "%s, offset %" PRId64 ": the TRUNCATE of %s has not come in the other partitions; if reading began "
                   "after it there, or it has expired, " CHOICES,
                   stuck->label, stuck->place.next, stuck->held_table);
}
