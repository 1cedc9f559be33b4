#include "connectors/kafka/producer.h"

#include <inttypes.h>

#include "connectors/kafka/properties.h"

enum { QUEUE_BYTES = 16 << 20, ABORT_MS = 3000 };
enum { LANES = 32, BUFFER_RECORDS = 64, BUFFER_BYTES = 32 << 10 };

/*
 * Records on their way to one partition. librdkafka takes a run of them with one look at the clock and at the topic,
 * and its copies then lie side by side for the thread that sends them. A partition always uses the same buffer.
 */
struct tr_kafka_buffer {
    rd_kafka_topic_t *topic;
    int32_t partition;
    int count;
    size_t used;
    rd_kafka_message_t records[BUFFER_RECORDS];
    char bytes[BUFFER_BYTES];
};

int64_t tr_kafka_record_limit(const tr_kafka_cluster *cluster)
{
    return tr_kafka_number(cluster->settings, "message.max.bytes", QUEUE_BYTES);
}

int64_t tr_kafka_batch_limit(const tr_kafka_cluster *cluster)
{
    return tr_kafka_number(cluster->settings, "batch.size", 1000000);
}

int64_t tr_kafka_transaction_timeout(const tr_kafka_cluster *cluster)
{
    return tr_kafka_number(cluster->settings, "transaction.timeout.ms", 60000);
}

static bool is_purge(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT;
}

static void on_delivery(TR_UNUSED rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque)
{
    tr_kafka_client *client = opaque;
    tr_kafka_producer *producer = client->owner;
    /* Records behind the one that failed are purged, and may be reported before it. */
    if (is_purge(message->err))
        tr_map_put(&producer->purged, rd_kafka_topic_name(message->rkt), producer);
    else if (message->err && (!producer->failure.kind || producer->failure.kind == TR_RETRY))
        tr_kafka_fail(client, message->err, NULL, &producer->failure, "writing to topic %s partition %" PRId32,
                      rd_kafka_topic_name(message->rkt), message->partition);
}

/* For a refusal that only says that something else went wrong. A transaction that has failed gives its cause in answer
 * to any call, and this one can do nothing else while it is open. */
static int fail_spoilt(tr_kafka_producer *producer, rd_kafka_resp_err_t code, tr_error *error)
{
    rd_kafka_t *handle = producer->client.handle;
    TR_AUTO(rd_kafka_error_t) *cause = producer->in_transaction ? rd_kafka_begin_transaction(handle) : NULL;
    const char *detail = NULL;
    if (rd_kafka_fatal_error(handle, NULL, 0)) {
        code = RD_KAFKA_RESP_ERR__FATAL;
    } else if (rd_kafka_error_txn_requires_abort(cause)) {
        code = rd_kafka_error_code(cause);
        detail = rd_kafka_error_string(cause);
    }
    /* librdkafka does not say which topic it was, but reports the records that it drops. */
    rd_kafka_flush(handle, ABORT_MS);
    TR_AUTO(tr_buffer) topics = {0};
    TR_MAP_EACH (entry, &producer->purged)
        tr_buffer_printf(&topics, "%s%s", topics.length ? " or " : "topic ", entry->key);
    return tr_kafka_fail(&producer->client, code, detail, error, "writing to %s",
                         topics.length ? tr_buffer_string(&topics) : "Kafka");
}

static int check_deliveries(tr_kafka_producer *producer, tr_error *error)
{
    rd_kafka_poll(producer->client.handle, 0);
    if (!producer->failure.kind)
        return producer->purged.entries.count ? fail_spoilt(producer, RD_KAFKA_RESP_ERR__PURGE_QUEUE, error) : 0;
    *error = producer->failure;
    return -1;
}

/* Between the slices of a wait. */
static int check_progress(tr_kafka_producer *producer, tr_error *error)
{
    TR_TRY(check_deliveries(producer, error));
    return tr_kafka_tend(&producer->client, error);
}

/* A failed delivery is the cause of whatever fails after it, and says more. */
static int fail(tr_kafka_producer *producer, const rd_kafka_error_t *failure, const char *doing, tr_error *error)
{
    TR_TRY(check_deliveries(producer, error));
    return tr_kafka_fail(&producer->client, rd_kafka_error_code(failure), rd_kafka_error_string(failure), error, "%s",
                         doing);
}

/* Repeats one of the calls that go on where a timeout left them. */
static int complete(tr_kafka_producer *producer, rd_kafka_error_t *(*call)(rd_kafka_t *, int), const char *doing,
                    tr_error *error)
{
    int64_t deadline = tr_monotonic_ms() + producer->client.cluster->timeout_ms;
    for (;;) {
        TR_AUTO(rd_kafka_error_t) *failure = call(producer->client.handle, 5 * TR_KAFKA_SLICE_MS);
        if (!failure)
            return 0;
        if (!rd_kafka_error_is_retriable(failure) || tr_monotonic_ms() >= deadline)
            return fail(producer, failure, doing, error);
        TR_TRY(check_progress(producer, error));
    }
}

int tr_kafka_producer_connect(tr_kafka_producer *producer, const tr_kafka_cluster *cluster, const char *id,
                              int64_t batch_limit, tr_error *error)
{
    static const tr_pair defaults[] = {
        {"enable.idempotence", "true"},
        {"linger.ms", "20"}, /* a commit does not wait for it */
        {"retry.backoff.ms", "20"},
        {"queue.buffering.max.messages", "50000"},
        {0},
    };
    rd_kafka_conf_t *conf = tr_kafka_configure(cluster, defaults);
    int64_t record_limit = tr_kafka_record_limit(cluster);
    int64_t queue_kilobytes = tr_kafka_number(cluster->settings, "queue.buffering.max.kbytes", QUEUE_BYTES / 1024);
    tr_kafka_set_number(conf, "message.max.bytes", record_limit);
    tr_kafka_set_number(conf, "queue.buffering.max.kbytes", TR_MAX(queue_kilobytes, record_limit / 1024 + 1));
    tr_kafka_set_number(conf, "batch.size", batch_limit);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);

    const char *idempotence = tr_pairs_get(cluster->settings, "enable.idempotence");
    if (id) {
        /* No record outlasts its transaction. Java's client takes a longer timeout, and librdkafka refuses it. */
        int64_t longest = tr_kafka_transaction_timeout(cluster);
        if (tr_kafka_number(cluster->settings, "message.timeout.ms", 0) > longest)
            tr_kafka_set_number(conf, "message.timeout.ms", longest);
        if (tr_kafka_number(cluster->settings, "socket.timeout.ms", tr_kafka_silence_ms(cluster)) > longest)
            tr_kafka_set_number(conf, "socket.timeout.ms", longest);
        tr_kafka_set(conf, "transactional.id", id);
    } else if (idempotence && !strchr("tT1", *idempotence)) {
        tr_kafka_set(conf, "max.in.flight", "1"); /* a retry must not overtake a later change of its key */
    }

    *producer = (tr_kafka_producer){.client.owner = producer, .transactional = id != NULL};
    producer->buffers = tr_alloc(LANES * sizeof *producer->buffers);
    return tr_kafka_open(&producer->client, cluster, RD_KAFKA_PRODUCER, conf, error);
}

int tr_kafka_producer_open(tr_kafka_producer *producer, const tr_kafka_cluster *cluster, const char *id,
                           int64_t batch_limit, tr_error *error)
{
    TR_TRY(tr_kafka_producer_connect(producer, cluster, id, batch_limit, error));
    if (!id)
        return 0;
    TR_AUTO(char) *doing = tr_format("taking transactional id %s", id);
    if (complete(producer, rd_kafka_init_transactions, doing, error) == 0)
        return 0;
    if (error->kind == TR_RETRY && !producer->client.down)
        tr_fail(error, TR_RETRY,
                "%s; a cluster with fewer than three brokers needs transaction.state.log.replication.factor and "
                "transaction.state.log.min.isr lowered, or sink.delivery-guarantee: at-least-once here",
                error->message);
    return -1;
}

static int begin(tr_kafka_producer *producer, tr_error *error)
{
    TR_AUTO(rd_kafka_error_t) *failure = rd_kafka_begin_transaction(producer->client.handle);
    if (failure)
        return fail(producer, failure, "beginning a Kafka transaction", error);
    producer->in_transaction = true;
    return 0;
}

/* Returns 0 if librdkafka refused a record only because its queue was full, after waiting for room. */
static int await_room(tr_kafka_producer *producer, rd_kafka_resp_err_t code, const tr_kafka_buffer *buffer,
                      tr_error *error)
{
    if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        rd_kafka_poll(producer->client.handle, TR_KAFKA_SLICE_MS);
        return check_progress(producer, error);
    }
    TR_TRY(check_deliveries(producer, error));
    if (code == RD_KAFKA_RESP_ERR__STATE)
        return fail_spoilt(producer, code, error);
    return tr_kafka_fail(&producer->client, code, NULL, error, "writing to topic %s partition %" PRId32,
                         rd_kafka_topic_name(buffer->topic), buffer->partition);
}

static int submit_buffer(tr_kafka_producer *producer, tr_kafka_buffer *buffer, tr_error *error)
{
    for (int done = 0; done < buffer->count;) {
        const rd_kafka_message_t *refused = buffer->records + done;
        done += rd_kafka_produce_batch(buffer->topic, buffer->partition, RD_KAFKA_MSG_F_COPY, buffer->records + done,
                                       buffer->count - done);
        if (done == buffer->count)
            break;
        while (!refused->err)
            refused++;
        /* The rest may be offered again only if none of it was taken. */
        bool hole = refused != buffer->records + done && refused->err == RD_KAFKA_RESP_ERR__QUEUE_FULL;
        TR_TRY(await_room(producer, hole ? RD_KAFKA_RESP_ERR__PARTIAL : refused->err, buffer, error));
    }
    buffer->count = 0;
    buffer->used = 0;
    return 0;
}

static int submit_alone(tr_kafka_producer *producer, const tr_kafka_buffer *buffer, const tr_kafka_record *record,
                        tr_error *error)
{
    for (;;) {
        rd_kafka_headers_t *headers = record->headers ? rd_kafka_headers_copy(record->headers) : NULL;
        rd_kafka_resp_err_t code = rd_kafka_producev(
            producer->client.handle, RD_KAFKA_V_RKT(buffer->topic), RD_KAFKA_V_PARTITION(buffer->partition),
            RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(record->key.data, record->key.length),
            RD_KAFKA_V_VALUE((void *)record->value.data, record->value.length), RD_KAFKA_V_HEADERS(headers),
            RD_KAFKA_V_END);
        if (!code)
            return 0;
        if (headers)
            rd_kafka_headers_destroy(headers);
        TR_TRY(await_room(producer, code, buffer, error));
    }
}

static void *keep(tr_kafka_buffer *buffer, tr_bytes bytes)
{
    char *copy = bytes.data ? memcpy(buffer->bytes + buffer->used, bytes.data, bytes.length) : NULL;
    buffer->used += bytes.length;
    return copy;
}

int tr_kafka_send(tr_kafka_producer *producer, rd_kafka_topic_t *topic, int32_t partition,
                  const tr_kafka_record *record, tr_error *error)
{
    if (TR_UNLIKELY(producer->transactional && !producer->in_transaction))
        TR_TRY(begin(producer, error));
    tr_kafka_buffer *buffer = &producer->buffers[((uintptr_t)topic % 1021 + (uint32_t)partition) % LANES];
    size_t size = record->key.length + record->value.length;
    if (buffer->topic != topic || buffer->partition != partition || buffer->count == BUFFER_RECORDS ||
        size > BUFFER_BYTES - buffer->used || record->headers)
        TR_TRY(submit_buffer(producer, buffer, error));
    buffer->topic = topic;
    buffer->partition = partition;
    if (size > BUFFER_BYTES || record->headers)
        return submit_alone(producer, buffer, record, error);
    buffer->records[buffer->count++] = (rd_kafka_message_t){
        .key = keep(buffer, record->key),
        .key_len = record->key.length,
        .payload = keep(buffer, record->value),
        .len = record->value.length,
    };
    return 0;
}

int tr_kafka_submit(tr_kafka_producer *producer, tr_error *error)
{
    for (int i = 0; i < LANES; i++)
        TR_TRY(submit_buffer(producer, &producer->buffers[i], error));
    return check_deliveries(producer, error);
}

int tr_kafka_flush(tr_kafka_producer *producer, tr_error *error)
{
    TR_TRY(tr_kafka_submit(producer, error));
    for (int waited_ms = 0; waited_ms < 1000; waited_ms += TR_KAFKA_SLICE_MS) {
        if (!rd_kafka_flush(producer->client.handle, TR_KAFKA_SLICE_MS))
            return check_deliveries(producer, error) < 0 ? -1 : 1;
        TR_TRY(check_progress(producer, error));
    }
    return 0;
}

int tr_kafka_send_offsets(tr_kafka_producer *producer, const tr_kafka_partitions *offsets,
                          const rd_kafka_consumer_group_metadata_t *generation, tr_error *error)
{
    TR_AUTO(rd_kafka_error_t) *failure = rd_kafka_send_offsets_to_transaction(
        producer->client.handle, offsets, generation, (int)producer->client.cluster->timeout_ms);
    return failure ? fail(producer, failure, "committing the group's offsets", error) : 0;
}

int tr_kafka_commit(tr_kafka_producer *producer, tr_error *error)
{
    for (int flushed = 0; !flushed;)
        TR_TRY(flushed = tr_kafka_flush(producer, error));
    if (producer->in_transaction)
        TR_TRY(complete(producer, rd_kafka_commit_transaction, "committing a Kafka transaction", error));
    producer->in_transaction = false;
    return 0;
}

void tr_kafka_producer_close(tr_kafka_producer *producer)
{
    rd_kafka_t *handle = producer->client.handle;
    free(TR_TAKE(producer->buffers));
    if (!handle)
        return;
    /* If the abort fails, the id's next holder or the timeout ends the transaction; readers wait until then. */
    if (producer->in_transaction && !producer->client.down)
        rd_kafka_error_destroy(rd_kafka_abort_transaction(handle, ABORT_MS));
    rd_kafka_purge(handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    rd_kafka_poll(handle, 0);
    tr_map_free(&producer->purged);
    tr_kafka_close(&producer->client);
}
