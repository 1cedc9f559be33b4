#include "connectors/kafka/client.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <syslog.h>

#include "core/base/log.h"
#include "core/base/scope.h"

enum { CLOSE_SECONDS = 3 };

static void on_log(TR_UNUSED const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    /* librdkafka traces only when properties.debug asks for it. Its errors also reach on_error. */
    tr_log(level == LOG_DEBUG ? TR_LOG_INFO : TR_LOG_DEBUG, "librdkafka: %s: %s", facility, text);
}

static void on_error(TR_UNUSED rd_kafka_t *handle, int code, const char *text, void *opaque)
{
    tr_kafka_client *client = opaque;
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        client->down = true;
        return;
    }
    /* librdkafka connects again by itself, and meanwhile that broker's partitions stand still. */
    if (client->reached && code != RD_KAFKA_RESP_ERR__FATAL)
        tr_log(TR_LOG_WARNING, "Kafka: %s", text);
    client->fault = code;
    snprintf(client->fault_text, sizeof client->fault_text, "%s", text);
}

bool tr_kafka_set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    char reason[256];
    return rd_kafka_conf_set(conf, name, value, reason, sizeof reason) == RD_KAFKA_CONF_OK;
}

void tr_kafka_set_number(rd_kafka_conf_t *conf, const char *name, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    tr_kafka_set(conf, name, text);
}

int64_t tr_kafka_silence_ms(const tr_kafka_cluster *cluster)
{
    return TR_MIN(TR_MAX(cluster->timeout_ms, 1000), 300000); /* librdkafka's range */
}

rd_kafka_conf_t *tr_kafka_configure(const tr_kafka_cluster *cluster, const tr_pair *defaults)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    tr_kafka_set(conf, "client.id", "tailrace");
    tr_kafka_set(conf, "allow.auto.create.topics", "false");
    tr_kafka_set(conf, "socket.keepalive.enable", "true");
    tr_kafka_set_number(conf, "socket.timeout.ms", tr_kafka_silence_ms(cluster));
    tr_kafka_set_number(conf, "socket.connection.setup.timeout.ms", tr_kafka_silence_ms(cluster));
    tr_kafka_set(conf, "socket.nagle.disable", "true");
    tr_kafka_set(conf, "reconnect.backoff.ms", "50");
    tr_kafka_set(conf, "check.crcs", "true");
    tr_kafka_set(conf, "fetch.max.bytes", "1048576");
    for (; defaults && defaults->key; defaults++)
        tr_kafka_set(conf, defaults->key, defaults->value);
    for (size_t i = 0; i < cluster->settings.count; i++)
        tr_kafka_set(conf, cluster->settings.items[i].key, cluster->settings.items[i].value);
    return conf;
}

int tr_kafka_open(tr_kafka_client *client, const tr_kafka_cluster *cluster, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                  tr_error *error)
{
    if (!conf)
        conf = tr_kafka_configure(cluster, NULL);
    *client = (tr_kafka_client){.cluster = cluster, .owner = client->owner};
    /* It limits only what is written, yet librdkafka refuses a fetch.max.bytes below it. */
    if (type == RD_KAFKA_CONSUMER)
        tr_kafka_set(conf, "message.max.bytes", "1000");
    else /* so that the offsets which a producer looks up count its own open transaction */
        tr_kafka_set(conf, "isolation.level", "read_uncommitted");
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    char reason[512];
    client->handle = rd_kafka_new(type, conf, reason, sizeof reason);
    if (!client->handle) {
        rd_kafka_conf_destroy(conf);
        return tr_fail(error, TR_CONFIG, "Kafka's properties.* cannot be used: %s", reason);
    }
    TR_TRY(tr_kafka_reach(client, error));
    client->reached = true;
    return 0;
}

static void *destroy(void *handle)
{
    rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return NULL;
}

/* librdkafka may wait for its threads for ever, as 2.0 does once a topic that it read has been made again. The handle
 * is then left behind; nothing polls it, so it calls nobody back. */
void tr_kafka_close(tr_kafka_client *client)
{
    rd_kafka_t *handle = TR_TAKE(client->handle);
    if (!handle)
        return;
    pthread_t thread;
    struct timespec deadline = {tr_wall_us() / 1000000 + CLOSE_SECONDS};
    if (tr_thread_start(&thread, destroy, handle))
        destroy(handle);
    else if (pthread_timedjoin_np(thread, NULL, &deadline))
        pthread_detach(thread);
}

int tr_kafka_check_stop(const tr_kafka_client *client, tr_error *error)
{
    return tr_readable(client->cluster->host->stop_fd, 0) ? tr_fail(error, TR_STOPPED, "stopped") : 0;
}

static int fail_unreachable(const tr_kafka_client *client, tr_error *error)
{
    tr_pairs settings = client->cluster->settings;
    const char *servers = tr_pairs_get(settings, "bootstrap.servers");
    const char *mechanism = tr_pairs_get(settings, "sasl.mechanism");
    const char *text = client->fault ? client->fault_text : "no answer within connect.timeout";

    /* A broker that goes down during the handshake is reported as a failed login too. */
    if (client->fault == RD_KAFKA_RESP_ERR__AUTHENTICATION && !strstr(text, "Local: ")) {
        if (mechanism && strcasestr(mechanism, "SCRAM") && rd_kafka_version() < 0x02060100)
            return tr_fail(error, TR_CONFIG,
                           "Kafka at %s refused the login: %s; if the password is right, note that librdkafka %s "
                           "cannot use SCRAM with Kafka 4: install 2.6.1 or later, or use PLAIN over TLS",
                           servers, text, rd_kafka_version_str());
        return tr_fail(error, TR_CONFIG,
                       "Kafka at %s refused the login: %s; check properties.sasl.mechanism, the user and the password",
                       servers, text);
    }
    if (client->fault == RD_KAFKA_RESP_ERR__SSL && strstr(text, "certificate"))
        return tr_fail(error, TR_CONFIG,
                       "TLS with Kafka at %s failed: %s; properties.ssl.ca.location must hold the authority that "
                       "signed the broker's certificate, and that certificate must name the host",
                       servers, text);
    return tr_fail(error, TR_RETRY,
                   "cannot reach Kafka at %s: %s; check that the broker is running, and properties.bootstrap.servers "
                   "and properties.security.protocol",
                   servers, text);
}

bool tr_kafka_is_silence(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__TIMED_OUT ||
           code == RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE || code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
}

int tr_kafka_next_try(int timeout_ms, int64_t deadline)
{
    return (int)TR_MAX(TR_MIN(timeout_ms * 2, deadline - tr_monotonic_ms()), TR_KAFKA_SLICE_MS);
}

static int fetch_metadata(tr_kafka_client *client, bool all, rd_kafka_topic_t *topic, tr_kafka_metadata **metadata,
                          tr_error *error)
{
    int64_t deadline = tr_monotonic_ms() + client->cluster->timeout_ms;
    for (int timeout_ms = 500;; timeout_ms = tr_kafka_next_try(timeout_ms, deadline)) {
        rd_kafka_resp_err_t code = rd_kafka_metadata(client->handle, all, topic, metadata, timeout_ms);
        rd_kafka_poll(client->handle, 0);
        if (!code) {
            client->down = false;
            client->fault = 0;
            return 0;
        }
        TR_TRY(tr_kafka_check_stop(client, error));
        if (!tr_kafka_is_silence(code))
            return tr_kafka_fail(client, code, NULL, error, "asking Kafka for its topics");
        if ((client->down && client->fault) || tr_monotonic_ms() >= deadline)
            return fail_unreachable(client, error);
        tr_readable(client->cluster->host->stop_fd, TR_KAFKA_SLICE_MS);
    }
}

int tr_kafka_reach(tr_kafka_client *client, tr_error *error)
{
    TR_AUTO(tr_kafka_metadata) *metadata = NULL;
    return fetch_metadata(client, false, NULL, &metadata, error);
}

int tr_kafka_tend(tr_kafka_client *client, tr_error *error)
{
    TR_TRY(tr_kafka_check_stop(client, error));
    rd_kafka_poll(client->handle, 0);
    /* On a connection that had been working, this is a record's size, and no other protocol's greeting. */
    if (client->fault == RD_KAFKA_RESP_ERR__BAD_MSG && strstr(client->fault_text, "receive.message.max.bytes") &&
        strstr(client->fault_text, "state UP"))
        return tr_fail(error, TR_CONFIG,
                       "a record is too large to fetch: %s; raise properties.receive.message.max.bytes",
                       client->fault_text);
    return client->down ? tr_kafka_reach(client, error) : 0;
}

int tr_kafka_await(tr_kafka_client *client, rd_kafka_queue_t *queue, rd_kafka_event_t **answer, tr_error *error)
{
    int64_t deadline = tr_monotonic_ms() + client->cluster->timeout_ms;
    while (!(*answer = rd_kafka_queue_poll(queue, TR_KAFKA_SLICE_MS))) {
        TR_TRY(tr_kafka_tend(client, error));
        if (tr_monotonic_ms() >= deadline)
            return fail_unreachable(client, error);
    }
    return 0;
}

int tr_kafka_describe(tr_kafka_client *client, const char *topic, tr_kafka_metadata **metadata, tr_error *error)
{
    if (!topic)
        return fetch_metadata(client, true, NULL, metadata, error);
    TR_AUTO(rd_kafka_topic_t) *handle = rd_kafka_topic_new(client->handle, topic, NULL);
    if (!handle)
        return tr_kafka_fail(client, rd_kafka_last_error(), NULL, error, "opening topic %s", topic);
    TR_TRY(fetch_metadata(client, false, handle, metadata, error));
    if ((*metadata)->topic_cnt != 1)
        return tr_fail(error, TR_RETRY, "Kafka did not describe topic %s", topic);
    return 0;
}

int tr_kafka_look_up(tr_kafka_client *client, tr_kafka_partitions *partitions, tr_error *error)
{
    if (partitions->cnt == 0)
        return 0;
    int64_t deadline = tr_monotonic_ms() + client->cluster->timeout_ms;
    for (int timeout_ms = 2000;; timeout_ms = tr_kafka_next_try(timeout_ms, deadline)) {
        TR_AUTO(tr_kafka_partitions) *answer = rd_kafka_topic_partition_list_copy(partitions);
        rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client->handle, answer, timeout_ms);
        for (int i = 0; !code && i < answer->cnt; i++)
            code = answer->elems[i].err;
        if (!code) {
            for (int i = 0; i < answer->cnt; i++)
                partitions->elems[i].offset = answer->elems[i].offset;
            return 0;
        }
        TR_TRY(tr_kafka_reach(client, error));
        if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED || code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
            code == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION || tr_monotonic_ms() >= deadline)
            return tr_kafka_fail(client, code, NULL, error, "asking for the offsets of topic %s",
                                 partitions->elems[0].topic);
        tr_readable(client->cluster->host->stop_fd, TR_KAFKA_SLICE_MS);
        TR_TRY(tr_kafka_check_stop(client, error));
    }
}

char *tr_kafka_cluster_id(tr_kafka_client *client)
{
    char *id = rd_kafka_clusterid(client->handle, (int)client->cluster->timeout_ms);
    char *copy = tr_strdup(id ? id : "");
    rd_kafka_mem_free(client->handle, id);
    return copy;
}

#define ACL "; docs/connectors/kafka.md lists the ACLs that tailrace needs"
#define NO_TRANSACTIONS "; if this cluster has no transactions, set sink.delivery-guarantee: at-least-once"
#define TAKEN_OVER "; another process has taken the pipeline over, or the transaction outlived transaction.timeout.ms"
#define REBALANCED "; the group has given this process's partitions to another"

static const struct {
    rd_kafka_resp_err_t code;
    tr_error_kind kind;
    const char *advice;
} verdicts[] = {
    {RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, TR_CONFIG, ACL},
    {RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED, TR_CONFIG, ACL},
    {RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED, TR_CONFIG, ACL},
    {RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED, TR_CONFIG, ACL},
    {RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE, TR_CONFIG, NO_TRANSACTIONS},
    {RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT, TR_CONFIG, NO_TRANSACTIONS},
    {RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT, TR_CONFIG,
     "; lower properties.transaction.timeout.ms to the broker's transaction.max.timeout.ms"},
    {RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT, TR_CONFIG,
     "; set properties.session.timeout.ms within the broker's group.min.session.timeout.ms and its maximum"},
    {RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL, TR_CONFIG,
     "; another kind of consumer is in this group: give tailrace a properties.group.id of its own"},
    {RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID, TR_CONFIG, "; give each daemon its own properties.group.instance.id"},
    {RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION, TR_CONFIG, "; a topic's name has at most 249 letters, digits, . _ and -"},
    {RD_KAFKA_RESP_ERR_INVALID_PARTITIONS, TR_CONFIG, "; change topic.creation.partitions"},
    {RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR, TR_CONFIG, "; change topic.creation.replication-factor"},
    {RD_KAFKA_RESP_ERR_INVALID_CONFIG, TR_CONFIG, "; change topic.creation.config.*"},
    {RD_KAFKA_RESP_ERR_POLICY_VIOLATION, TR_CONFIG, "; create the topic yourself, or change topic.creation.*"},
    {RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED, TR_CONFIG, "; this librdkafka was built without what the topic needs"},
    {RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, TR_DATA,
     "; raise the topic's max.message.bytes, or set properties.max.request.size to it so that the row is named"},
    {RD_KAFKA_RESP_ERR_INVALID_RECORD, TR_DATA,
     "; a compacted topic takes no record without a key: give the table primary-keys, or another topic"},
    {RD_KAFKA_RESP_ERR__FENCED, TR_RETRY, TAKEN_OVER},
    {RD_KAFKA_RESP_ERR_PRODUCER_FENCED, TR_RETRY, TAKEN_OVER},
    {RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH, TR_RETRY, TAKEN_OVER},
    {RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION, TR_RETRY, REBALANCED},
    {RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID, TR_RETRY, REBALANCED},
};

int tr_kafka_fail(tr_kafka_client *client, rd_kafka_resp_err_t code, const char *detail, tr_error *error,
                  const char *doing, ...)
{
    char fatal[512];
    if (code == RD_KAFKA_RESP_ERR__FATAL) {
        code = rd_kafka_fatal_error(client->handle, fatal, sizeof fatal);
        detail = fatal;
    }
    tr_fail(error, TR_RETRY, "%s", detail && *detail ? detail : rd_kafka_err2str(code));
    for (size_t i = 0; i < TR_COUNT(verdicts); i++)
        if (verdicts[i].code == code)
            tr_fail(error, verdicts[i].kind, "%s%s", error->message, verdicts[i].advice);
    if (tr_kafka_is_silence(code) && client->fault)
        fail_unreachable(client, error);

    TR_AUTO(tr_buffer) context = {0};
    va_list arguments;
    va_start(arguments, doing);
    tr_buffer_vprintf(&context, doing, arguments);
    va_end(arguments);
    return tr_wrap(error, "%s", tr_buffer_string(&context));
}
