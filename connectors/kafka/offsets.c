#include "connectors/kafka/offsets.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/base/log.h"

enum { VERSION = 1 };
#define IN_GROUP " in-group"

/* Under latest-offset: where every partition ended when the pipeline first ran, as JSON. */
#define FIRST_START "kafka-start"

void tr_kafka_offset_key(char key[TR_KAFKA_KEY_SIZE], const char *topic, int32_t partition)
{
    snprintf(key, TR_KAFKA_KEY_SIZE, "kafka:%s:%" PRId32, topic, partition);
}

void tr_kafka_offset_record(tr_batch *batch, const char *key, tr_kafka_place place)
{
    char value[128];
    snprintf(value, sizeof value, "%d %" PRId64 " %" PRId64 " %" PRIx64 IN_GROUP " %" PRId64 " %" PRId64, VERSION,
             place.next, place.last, place.digest, place.counted ? place.since : -1, place.count);
    tr_batch_record(batch, key, value);
}

int tr_kafka_place_load(const tr_checkpoint *position, const char *key, tr_kafka_place *place, tr_error *error)
{
    char *end;
    *place = (tr_kafka_place){RD_KAFKA_OFFSET_INVALID, -1};
    TR_TRY(tr_checkpoint_read_line(position, key, VERSION, &end, error));
    if (!end)
        return 0;
    place->next = strtoll(end, &end, 10);
    place->last = strtoll(end, &end, 10);
    place->digest = strtoull(end, &end, 16);
    place->was_in_group = tr_starts_with(end, IN_GROUP);
    end += place->was_in_group ? strlen(IN_GROUP) : 0;
    place->since = *end ? strtoll(end, &end, 10) : -1;
    place->count = strtoll(end, &end, 10);
    place->counted = place->since >= 0;
    return 0;
}

int tr_kafka_offsets_load(const tr_checkpoint *position, tr_kafka_partitions *partitions, tr_error *error)
{
    for (int i = 0; i < partitions->cnt; i++) {
        rd_kafka_topic_partition_t *each = &partitions->elems[i];
        char key[TR_KAFKA_KEY_SIZE];
        tr_kafka_offset_key(key, each->topic, each->partition);
        tr_kafka_place place;
        TR_TRY(tr_kafka_place_load(position, key, &place, error));
        each->offset = place.next;
    }
    return 0;
}

/* Reads `label`, a colon and a number, with any blanks around them. */
static bool read_field(const char **cursor, const char *label, int64_t *number)
{
    const char *at = *cursor + strspn(*cursor, " \t\n");
    if (strncasecmp(at, label, strlen(label)) != 0)
        return false;
    at += strlen(label);
    at += strspn(at, " ");
    if (*at++ != ':')
        return false;
    char *end;
    *number = strtoll(at, &end, 10);
    *cursor = end + strspn(end, " \t\n");
    return end != at && *number >= 0;
}

tr_kafka_partitions *tr_kafka_parse_offsets(const char *text, const char *topic)
{
    TR_AUTO(tr_kafka_partitions) *list = rd_kafka_topic_partition_list_new(0);
    do {
        int64_t partition, offset;
        if (!read_field(&text, "partition", &partition) || partition > INT32_MAX || *text++ != ',' ||
            !read_field(&text, "offset", &offset) || (*text && *text++ != ';'))
            return NULL;
        rd_kafka_topic_partition_list_add(list, topic, (int32_t)partition)->offset = offset;
    } while (*text);
    return TR_TAKE(list);
}

int tr_kafka_offsets_at(tr_kafka_client *client, const tr_kafka_partitions *partitions, int64_t when,
                        tr_kafka_partitions **offsets, tr_error *error)
{
    *offsets = rd_kafka_topic_partition_list_copy(partitions);
    for (int i = 0; i < partitions->cnt; i++)
        (*offsets)->elems[i].offset = when;
    return tr_kafka_look_up(client, *offsets, error);
}

/* The ends are fixed once, for all members, so that a partition which appears later is read from its start. */
static int first_ends(tr_kafka_client *client, const tr_checkpoint *committed, const tr_kafka_partitions *all,
                      tr_batch *batch, tr_kafka_partitions **ends, tr_error *error)
{
    char key[TR_KAFKA_KEY_SIZE];
    TR_AUTO(json_t) *record = NULL;
    TR_TRY(tr_checkpoint_read_json(committed, FIRST_START, VERSION, &record, error));
    if (record) {
        *ends = rd_kafka_topic_partition_list_copy(all);
        for (int i = 0; i < all->cnt; i++) {
            tr_kafka_offset_key(key, all->elems[i].topic, all->elems[i].partition);
            json_t *end = json_object_get(record, key);
            (*ends)->elems[i].offset = end ? json_integer_value(end) : RD_KAFKA_OFFSET_INVALID;
        }
        return 0;
    }
    TR_TRY(tr_kafka_offsets_at(client, all, RD_KAFKA_OFFSET_END, ends, error));
    record = json_object();
    for (int i = 0; i < all->cnt; i++) {
        tr_kafka_offset_key(key, all->elems[i].topic, all->elems[i].partition);
        json_object_set_new(record, key, json_integer((*ends)->elems[i].offset));
    }
    TR_AUTO(char) *text = tr_checkpoint_print_json(record, VERSION);
    tr_batch_record(batch, FIRST_START, text);
    return 0;
}

/* What scan.startup.mode says. A partition that is missing, or has a negative offset, starts at its beginning. */
static int configured_start(tr_kafka_client *client, const tr_kafka_start *start, const tr_checkpoint *committed,
                            const tr_kafka_partitions *all, const tr_kafka_partitions *ends, tr_batch *batch,
                            tr_kafka_partitions **offsets, tr_error *error)
{
    switch ((tr_kafka_start_mode)start->mode) {
    case TR_START_LATEST:
        return first_ends(client, committed, all, batch, offsets, error);
    case TR_START_GROUP: {
        *offsets = rd_kafka_topic_partition_list_copy(ends);
        rd_kafka_resp_err_t code = rd_kafka_committed(client->handle, *offsets, (int)client->cluster->timeout_ms);
        for (int i = 0; !code && i < ends->cnt; i++)
            code = (*offsets)->elems[i].err;
        return code ? tr_kafka_fail(client, code, NULL, error, "reading the group's offsets") : 0;
    }
    case TR_START_TIMESTAMP:
        TR_TRY(tr_kafka_offsets_at(client, ends, start->timestamp_ms, offsets, error));
        for (int i = 0; i < ends->cnt; i++)
            if ((*offsets)->elems[i].offset < 0)
                (*offsets)->elems[i].offset = ends->elems[i].offset;
        return 0;
    case TR_START_SPECIFIC:
        *offsets = rd_kafka_topic_partition_list_copy(start->specific);
        return 0;
    case TR_START_EARLIEST:
        break;
    }
    *offsets = rd_kafka_topic_partition_list_new(0);
    return 0;
}

int tr_kafka_pass_gap(const tr_kafka_start *start, const char *gap, int64_t first, tr_kafka_place *place,
                      tr_error *error)
{
    if (!start->skip_expired)
        return tr_fail(error, TR_DATA,
                       "%s; to accept the gap and go on from offset %" PRId64
                       ", run once with scan.expired-offsets: skip, and have the producer send its tables again",
                       gap, first);
    tr_log(TR_LOG_WARNING, "%s; going on from offset %" PRId64, gap, first);
    *place = (tr_kafka_place){first, -1};
    return 0;
}

static int check_range(const tr_kafka_start *start, const rd_kafka_topic_partition_t *in, tr_kafka_span *span,
                       tr_error *error)
{
    int64_t next = span->place.next;
    if (next >= span->first && next <= span->end)
        return 0;
    TR_AUTO(char) *gap =
        next < span->first
            ? tr_format("topic %s partition %" PRId32 ": offsets %" PRId64 " to %" PRId64
                        " expired before they were read",
                        in->topic, in->partition, next, span->first - 1)
            : tr_format("topic %s partition %" PRId32 ": the pipeline is at offset %" PRId64
                        ", but the partition ends at %" PRId64 ", so it was made again or has lost records",
                        in->topic, in->partition, next, span->end);
    return tr_kafka_pass_gap(start, gap, span->first, &span->place, error);
}

int tr_kafka_find_start(tr_kafka_client *client, const tr_kafka_start *start, const tr_checkpoint *committed,
                        const tr_kafka_partitions *all, const tr_kafka_partitions *mine, tr_kafka_span *spans,
                        tr_batch *batch, tr_error *error)
{
    TR_AUTO(tr_kafka_partitions) *firsts = NULL;
    TR_AUTO(tr_kafka_partitions) *ends = NULL;
    TR_AUTO(tr_kafka_partitions) *configured = NULL;
    TR_TRY(tr_kafka_offsets_at(client, mine, RD_KAFKA_OFFSET_BEGINNING, &firsts, error));
    TR_TRY(tr_kafka_offsets_at(client, mine, RD_KAFKA_OFFSET_END, &ends, error));

    for (int i = 0; i < mine->cnt; i++) {
        const rd_kafka_topic_partition_t *each = &mine->elems[i];
        tr_kafka_place *place = &spans[i].place;
        char key[TR_KAFKA_KEY_SIZE];
        tr_kafka_offset_key(key, each->topic, each->partition);
        TR_TRY(tr_kafka_place_load(committed, key, place, error));
        int64_t stored = place->next;
        if (stored < 0) {
            if (!configured) {
                TR_TRY(configured_start(client, start, committed, all, ends, batch, &configured, error));
                /* What was just looked up may be past the ends that were known. */
                rd_kafka_topic_partition_list_destroy(TR_TAKE(ends));
                TR_TRY(tr_kafka_offsets_at(client, mine, RD_KAFKA_OFFSET_END, &ends, error));
            }
            const rd_kafka_topic_partition_t *found =
                rd_kafka_topic_partition_list_find(configured, each->topic, each->partition);
            place->next = found && found->offset >= 0 ? found->offset : firsts->elems[i].offset;
            place->since = place->next;
            place->counted = true;
        }
        spans[i].first = firsts->elems[i].offset;
        spans[i].end = ends->elems[i].offset;
        TR_TRY(check_range(start, each, &spans[i], error));
        if (!place->was_in_group)
            tr_kafka_offset_record(batch, key, *place);
    }
    return 0;
}
