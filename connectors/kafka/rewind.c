#include "connectors/kafka/rewind.h"

#include <inttypes.h>

#include "connectors/kafka/admin.h"
#include "core/base/log.h"

#define CANNOT "the views cannot rebuild their state from the topics, since "

static int32_t count_partitions(const tr_kafka_partitions *list, const char *topic)
{
    int32_t count = 0;
    for (int i = 0; i < list->cnt; i++)
        count += tr_same(list->elems[i].topic, topic);
    return count;
}

/* Rows that belong together are in partitions of one number, so a member must have those of every topic. */
static int check_dealing(const tr_kafka_member *member, const char *topic, tr_error_kind refusal, tr_error *error)
{
    tr_kafka_partitions *mine = member->share.partitions;
    const char *first = member->all->elems[0].topic;
    if (count_partitions(member->all, topic) != count_partitions(member->all, first))
        return tr_fail(error, refusal,
                       "daemons cannot share the views, since topics %s and %s have different numbers of partitions",
                       first, topic);
    for (int i = 0; i < mine->cnt; i++)
        if (!rd_kafka_topic_partition_list_find(mine, topic, mine->elems[i].partition))
            return tr_fail(error, refusal,
                           "daemons cannot share the views, since this one has partition %" PRId32
                           " of topic %s and not of %s; set properties.partition.assignment.strategy to range",
                           mine->elems[i].partition, mine->elems[i].topic, topic);
    return 0;
}

static int check_retention(tr_kafka_member *member, const char *topic, tr_error_kind refusal, tr_error *error)
{
    static const tr_pair wanted[] = {{"cleanup.policy", "delete"}, {"retention.ms", "-1"}, {"retention.bytes", "-1"}};
    for (size_t i = 0; i < TR_COUNT(wanted); i++) {
        TR_AUTO(char) *value = NULL;
        TR_TRY(tr_kafka_topic_setting(&member->client, topic, wanted[i].key, &value, error));
        if (!tr_same(value, wanted[i].value))
            return tr_fail(error, refusal,
                           "daemons that share views read topic %s from its start after each rebalance, so it must "
                           "keep every record; %s%s=%s",
                           topic, value ? "give it " : "allow this user DescribeConfigs on it, to see that it has ",
                           wanted[i].key, wanted[i].value);
    }
    return 0;
}

static int check_history(tr_kafka_member *member, const tr_checkpoint *committed, tr_error_kind refusal,
                         tr_error *error)
{
    TR_AUTO(tr_kafka_partitions) *firsts = NULL;
    TR_TRY(tr_kafka_offsets_at(&member->client, member->all, RD_KAFKA_OFFSET_BEGINNING, &firsts, error));
    for (const rd_kafka_topic_partition_t *each = firsts->elems; each < firsts->elems + firsts->cnt; each++) {
        char key[TR_KAFKA_KEY_SIZE];
        tr_kafka_place place;
        tr_kafka_offset_key(key, each->topic, each->partition);
        TR_TRY(tr_kafka_place_load(committed, key, &place, error));
        if (place.next >= 0 && (!place.counted || (place.count && place.since < each->offset)))
            return tr_fail(error, refusal,
                           CANNOT "%s of topic %s partition %" PRId32 "; run one daemon with the --state-dir that has "
                                  "the state, or start over under a new pipeline.name",
                           place.counted ? "records have expired that they had read"
                                         : "it is not known what they have read",
                           each->topic, each->partition);
    }
    return 0;
}

int tr_kafka_rewind_begin(tr_kafka_reader *reader, const tr_checkpoint *committed, tr_error *error)
{
    tr_kafka_member *member = reader->member;
    tr_error_kind refusal = member->incumbent && !member->alone ? TR_RETRY : TR_CONFIG;
    for (int i = 0; !member->alone && i < member->all->cnt; i++) {
        if (member->all->elems[i].partition != 0)
            continue;
        TR_TRY(check_dealing(member, member->all->elems[i].topic, refusal, error));
        TR_TRY(check_retention(member, member->all->elems[i].topic, refusal, error));
    }
    TR_TRY(check_history(member, committed, refusal, error));
    int64_t records = 0;
    for (tr_kafka_partition *each = reader->partitions; each < reader->partitions + reader->partition_count; each++) {
        if (!each->place.counted)
            return tr_fail(error, refusal, CANNOT "%s has a gap", each->label);
        each->committed = each->place;
        each->place = (tr_kafka_place){each->place.count ? each->place.since : each->place.next, -1};
        each->unconfirmed = false;
        records += each->committed.count;
    }
    if (records)
        tr_log(TR_LOG_INFO, "rebuilding the views' state from %" PRId64 " earlier records", records);
    return 0;
}

bool tr_kafka_rewind_reaches(tr_kafka_reader *reader, tr_kafka_partition *from, const rd_kafka_message_t *message)
{
    if (message->offset < from->committed.next)
        return false;
    tr_kafka_member_pause(reader->member, from->topic, from->number);
    from->place.next = from->committed.next;
    from->at_end = true;
    return true;
}

int tr_kafka_rewind_end(tr_kafka_reader *reader, tr_error *error)
{
    for (tr_kafka_partition *each = reader->partitions; each < reader->partitions + reader->partition_count; each++) {
        if (each->place.count != each->committed.count)
            return tr_fail(error, TR_CONFIG,
                           CANNOT "%s gave %" PRId64 " rows the first time and %" PRId64 " now: it was compacted, or "
                                  "the source's options were edited; undo the edit, or start over under a new "
                                  "pipeline.name",
                           each->label, each->committed.count, each->place.count);
        each->place = each->committed;
        each->unconfirmed = each->place.last >= each->first;
    }
    return 0;
}
