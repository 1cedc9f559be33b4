#include "connectors/kafka/witness.h"

#include "core/cdc/checkpoint.h"

#define STORE "kafka-sink"
enum { VERSION = 1 };

static char *key_of(tr_kafka_client *client, const char *topic)
{
    TR_AUTO(char) *cluster = tr_kafka_cluster_id(client);
    return tr_format("%s:%s", cluster, topic);
}

int tr_kafka_fail_lost_positions(const char *topic, tr_error *error)
{
    return tr_fail(error, TR_DATA,
                   "topic %s was deleted or made again, and the pipeline's checkpoint with it; run `tailrace drop` to "
                   "start over, which sends everything again",
                   topic);
}

int tr_kafka_witness_check(tr_kafka_client *client, const char *topic, tr_error *error)
{
    const tr_host *host = client->cluster->host;
    TR_AUTO(tr_checkpoint) bookmarks = {0};
    tr_store *store;
    TR_TRY(host->open_store(host, STORE, false, &store, error));
    if (!store)
        return 0;
    int loaded = tr_checkpoint_load(store, &bookmarks, error);
    store->close(store);
    TR_TRY(loaded);

    TR_AUTO(char) *key = key_of(client, topic);
    TR_AUTO(json_t) *record = NULL;
    TR_TRY(tr_checkpoint_read_json(&bookmarks, key, VERSION, &record, error));
    int holds = tr_kafka_bookmark_holds(client, topic, 1, tr_kafka_bookmark_from_json(record), error);
    TR_TRY(holds);
    return holds ? 0 : tr_kafka_fail_lost_positions(topic, error);
}

int tr_kafka_witness_renew(tr_kafka_client *client, const char *topic, tr_kafka_bookmark *bookmark, tr_error *error)
{
    TR_TRY(tr_kafka_bookmark_take(client, topic, 1, bookmark, error));
    TR_AUTO(json_t) *record = tr_kafka_bookmark_to_json(*bookmark);
    TR_AUTO(char) *key = key_of(client, topic), *text = tr_checkpoint_print_json(record, VERSION);
    TR_AUTO(tr_checkpoint) bookmarks = {0};
    tr_checkpoint_set(&bookmarks, key, text);

    const tr_host *host = client->cluster->host;
    tr_store *store;
    TR_TRY(host->open_store(host, STORE, true, &store, error));
    int result = tr_checkpoint_save(store, &bookmarks, error) < 0 ? -1 : store->commit(store, error);
    store->close(store);
    return result;
}
