#include "connectors/kafka/topics.h"

#include <inttypes.h>

#include "core/base/log.h"

#define PREFIX "kafka-sink:"
enum { VERSION = 1 };

void tr_kafka_topics_separate(tr_checkpoint *committed, tr_checkpoint *own)
{
    TR_AUTO(tr_checkpoint) all = *committed;
    *committed = (tr_checkpoint){0};
    TR_CHECKPOINT_EACH (key, &all, "")
        tr_checkpoint_set(tr_starts_with(key, PREFIX) ? own : committed, key, tr_checkpoint_get(&all, key));
}

bool tr_kafka_topics_known(const tr_kafka_topics *self, const char *name)
{
    TR_AUTO(char) *key = tr_format(PREFIX "%s", name);
    return tr_checkpoint_get(&self->stored, key);
}

static int accept_loss(const tr_kafka_topics *self, tr_kafka_topic *topic, bool exists, tr_error *error)
{
    const char *what = exists ? "was made again or has lost records" : "was deleted";
    if (self->config->lost == TR_LOST_STOP)
        return tr_fail(error, TR_DATA,
                       "topic %s %s, so it lacks what the pipeline wrote to it; to fill it again, run once with "
                       "topic.lost: continue in the sink, and send its tables again with `tailrace resnapshot`",
                       topic->name, what);
    tr_log(TR_LOG_WARNING, "topic %s %s; going on without what the pipeline wrote to it", topic->name, what);
    topic->bookmark = (tr_kafka_bookmark){0};
    topic->partitions = 0;
    topic->unsaved = true;
    return 0;
}

/* A key that moves to another partition may be read before its older records, so keys stay where they are. */
static void choose_partitions(const tr_kafka_topics *self, tr_kafka_topic *topic, int32_t count)
{
    if (topic->partitions > 0 && count > topic->partitions && self->config->added_partitions == TR_ADDED_IGNORE &&
        self->config->partitioning == TR_HASH_BY_KEY) {
        tr_log(TR_LOG_WARNING,
               "topic %s has grown to %" PRId32 " partitions, and its keys stay in the first %" PRId32
               "; once its readers have caught up, run once with topic.added-partitions: use",
               topic->name, count, topic->partitions);
        return;
    }
    topic->unsaved |= topic->partitions > 0 && topic->partitions != count;
    topic->partitions = count;
}

static int read_settings(tr_kafka_client *client, tr_kafka_topic *topic, tr_error *error)
{
    TR_AUTO(char) *policy = NULL, *limit = NULL;
    TR_TRY(tr_kafka_topic_setting(client, topic->name, "cleanup.policy", &policy, error));
    TR_TRY(tr_kafka_topic_setting(client, topic->name, "max.message.bytes", &limit, error));
    topic->compacted = policy && strstr(policy, "compact");
    topic->max_message_bytes = limit ? strtoll(limit, NULL, 10) : INT64_MAX;
    return 0;
}

int tr_kafka_topics_open(tr_kafka_topics *self, const char *name, tr_kafka_topic **opened, tr_error *error)
{
    if ((*opened = tr_map_get(&self->open, name)))
        return 0;
    TR_AUTO(char) *key = tr_format(PREFIX "%s", name);
    TR_AUTO(json_t) *record = NULL;
    TR_TRY(tr_checkpoint_read_json(&self->stored, key, VERSION, &record, error));
    tr_kafka_topic *topic = *opened = TR_NEW(&self->arena, tr_kafka_topic, 1);
    *topic = (tr_kafka_topic){
        .name = tr_arena_string(&self->arena, name),
        .handle = rd_kafka_topic_new(self->client->handle, name, NULL),
        .partitions = (int32_t)tr_number_in(record, "partitions"),
        .bookmark = tr_kafka_bookmark_from_json(record),
        .table = tr_arena_string(&self->arena, tr_text_in(record, "table")),
    };
    tr_map_put(&self->open, name, topic);

    int32_t count;
    TR_TRY(tr_kafka_count_partitions(self->client, name, &count, error));
    int holds =
        count < topic->partitions ? 0 : tr_kafka_bookmark_holds(self->client, name, count, topic->bookmark, error);
    TR_TRY(holds);
    if (!holds)
        TR_TRY(accept_loss(self, topic, count > 0, error));
    if (count == 0)
        TR_TRY(tr_kafka_ensure_topic(self->client, name, &self->config->creation, &count, error));
    choose_partitions(self, topic, count);
    return read_settings(self->client, topic, error);
}

int tr_kafka_topics_name_after(tr_kafka_topics *self, tr_kafka_topic *topic, const char *table, tr_error *error)
{
    if (topic->table && !tr_same(topic->table, table))
        return tr_kafka_fail_shared_name(topic->table, table, topic->name, error);
    if (!topic->table)
        topic->table = tr_arena_string(&self->arena, table);
    return 0;
}

void tr_kafka_topics_list_bookmarks(tr_kafka_topics *self, tr_kafka_partitions *list)
{
    TR_MAP_EACH (entry, &self->open) {
        tr_kafka_topic *topic = entry->value;
        if (topic->written)
            tr_kafka_bookmark_list(list, topic->name, &topic->bookmark);
    }
}

static bool needs_bookmark(const tr_kafka_topic *topic)
{
    return topic->written && tr_kafka_bookmark_is_due(topic->bookmark);
}

bool tr_kafka_topics_unsaved(const tr_kafka_topics *self)
{
    TR_MAP_EACH (entry, &self->open) {
        const tr_kafka_topic *topic = entry->value;
        if (topic->unsaved || needs_bookmark(topic))
            return true;
    }
    return false;
}

int tr_kafka_topics_save(tr_kafka_topics *self, tr_checkpoint *changes, tr_error *error)
{
    TR_MAP_EACH (entry, &self->open) {
        tr_kafka_topic *topic = entry->value;
        if (needs_bookmark(topic))
            TR_TRY(tr_kafka_bookmark_take(self->client, topic->name, topic->partitions, &topic->bookmark, error));
        else if (!topic->unsaved)
            continue;
        TR_AUTO(json_t) *record = tr_kafka_bookmark_to_json(topic->bookmark);
        json_object_set_new(record, "partitions", json_integer(topic->partitions));
        if (topic->table)
            json_object_set_new(record, "table", json_string(topic->table));
        TR_AUTO(char) *key = tr_format(PREFIX "%s", topic->name), *text = tr_checkpoint_print_json(record, VERSION);
        tr_checkpoint_set(changes, key, text);
        topic->unsaved = false;
    }
    return 0;
}

void tr_kafka_topics_committed(tr_kafka_topics *self)
{
    TR_MAP_EACH (entry, &self->open)
        ((tr_kafka_topic *)entry->value)->written = false;
}

void tr_kafka_topics_clear(tr_kafka_topics *self)
{
    TR_MAP_EACH (entry, &self->open)
        tr_auto_rd_kafka_topic_t(&((tr_kafka_topic *)entry->value)->handle);
    tr_map_free(&self->open);
    tr_checkpoint_clear(&self->stored);
    tr_arena_free(&self->arena);
}
