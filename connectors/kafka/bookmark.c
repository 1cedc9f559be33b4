#include "connectors/kafka/bookmark.h"

enum { RENEW_MS = 60000 };

int tr_kafka_bookmark_take(tr_kafka_client *client, const char *topic, int32_t partitions, tr_kafka_bookmark *bookmark,
                           tr_error *error)
{
    TR_AUTO(tr_kafka_partitions) *ends = rd_kafka_topic_partition_list_new(partitions);
    for (int32_t i = 0; i < partitions; i++)
        rd_kafka_topic_partition_list_add(ends, topic, i)->offset = RD_KAFKA_OFFSET_END;
    TR_TRY(tr_kafka_look_up(client, ends, error));
    tr_kafka_bookmark taken = {.time_ms = tr_wall_us() / 1000 + 1};
    for (int i = 0; i < ends->cnt; i++) {
        if (ends->elems[i].offset > taken.offset) {
            taken.partition = ends->elems[i].partition;
            taken.offset = ends->elems[i].offset;
        }
    }
    /* Another writer's clock may be ahead of ours. */
    TR_AUTO(tr_kafka_partitions) *later = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(later, topic, taken.partition)->offset = taken.time_ms;
    TR_TRY(tr_kafka_look_up(client, later, error));
    if (later->elems[0].offset >= 0)
        taken.offset = TR_MIN(taken.offset, later->elems[0].offset);
    *bookmark = taken;
    return 0;
}

void tr_kafka_bookmark_list(tr_kafka_partitions *list, const char *topic, tr_kafka_bookmark *bookmark)
{
    if (bookmark->offset == 0)
        return;
    rd_kafka_topic_partition_t *added = rd_kafka_topic_partition_list_add(list, topic, bookmark->partition);
    added->offset = bookmark->time_ms;
    added->opaque = bookmark;
}

int tr_kafka_bookmarks_test(tr_kafka_client *client, tr_kafka_partitions *list, const char **lost, tr_error *error)
{
    TR_TRY(tr_kafka_look_up(client, list, error));
    TR_AUTO(tr_kafka_partitions) *ends = rd_kafka_topic_partition_list_new(0);
    for (rd_kafka_topic_partition_t *each = list->elems; each < list->elems + list->cnt; each++)
        if (each->offset < 0)
            rd_kafka_topic_partition_list_add(ends, each->topic, each->partition)->offset = RD_KAFKA_OFFSET_END;
    TR_TRY(tr_kafka_look_up(client, ends, error));

    *lost = NULL;
    for (int i = 0, at = 0; i < list->cnt; i++) {
        const rd_kafka_topic_partition_t *each = &list->elems[i];
        int64_t found = each->offset < 0 ? ends->elems[at++].offset : each->offset;
        if (found < ((const tr_kafka_bookmark *)each->opaque)->offset)
            *lost = each->topic;
    }
    return 0;
}

int tr_kafka_bookmark_holds(tr_kafka_client *client, const char *topic, int32_t partitions, tr_kafka_bookmark bookmark,
                            tr_error *error)
{
    if (bookmark.offset == 0 || bookmark.partition >= partitions)
        return bookmark.offset == 0;
    TR_AUTO(tr_kafka_partitions) *list = rd_kafka_topic_partition_list_new(1);
    const char *lost;
    tr_kafka_bookmark_list(list, topic, &bookmark);
    TR_TRY(tr_kafka_bookmarks_test(client, list, &lost, error));
    return !lost;
}

json_t *tr_kafka_bookmark_to_json(tr_kafka_bookmark bookmark)
{
    return json_pack("{si sI sI}", "partition", bookmark.partition, "offset", (json_int_t)bookmark.offset, "time",
                     (json_int_t)bookmark.time_ms);
}

tr_kafka_bookmark tr_kafka_bookmark_from_json(const json_t *json)
{
    return (tr_kafka_bookmark){(int32_t)tr_number_in(json, "partition"), tr_number_in(json, "offset"),
                               tr_number_in(json, "time")};
}

bool tr_kafka_bookmark_is_due(tr_kafka_bookmark bookmark)
{
    return llabs(tr_wall_us() / 1000 - bookmark.time_ms) > RENEW_MS;
}
