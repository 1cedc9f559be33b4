#include "connectors/kafka/member.h"

#include <inttypes.h>

#include "connectors/kafka/admin.h"
#include "connectors/kafka/expansion.h"
#include "connectors/kafka/properties.h"
#include "core/base/log.h"

enum { LEAVE_MS = 3000, SESSION_MS = 10000 };

static void forget_share(tr_kafka_member *self)
{
    if (self->share.partitions)
        rd_kafka_topic_partition_list_destroy(TR_TAKE(self->share.partitions));
    if (self->share.generation)
        rd_kafka_consumer_group_metadata_destroy(TR_TAKE(self->share.generation));
    self->assigned = false;
}

static void fetch_nothing(rd_kafka_t *handle)
{
    TR_AUTO(tr_kafka_partitions) *none = rd_kafka_topic_partition_list_new(0);
    rd_kafka_assign(handle, none);
}

static void on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t event, tr_kafka_partitions *partitions, void *opaque)
{
    tr_kafka_member *self = ((tr_kafka_client *)opaque)->owner;
    if (event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
        forget_share(self);
        self->share.partitions = rd_kafka_topic_partition_list_copy(partitions);
        if (partitions->cnt > 0)
            rd_kafka_topic_partition_list_sort(self->share.partitions, NULL, NULL);
        self->share.generation = rd_kafka_consumer_group_metadata(handle);
        self->assigned = true;
        fetch_nothing(handle);
    } else if (self->leaving) {
        rd_kafka_assign(handle, NULL);
    } else {
        /* The answer is put off, which keeps the generation valid while the session commits what it has read. */
        self->revoked = true;
        self->incumbent &= !rd_kafka_assignment_lost(handle);
        rd_kafka_yield(handle);
    }
}

static void hand_back(tr_kafka_member *self)
{
    if (!self->revoked)
        return;
    self->revoked = false;
    forget_share(self);
    rd_kafka_assign(self->client.handle, NULL);
}

static int open_consumer(tr_kafka_member *self, tr_error *error)
{
    const tr_pair defaults[] = {
        {"session.timeout.ms", "10000"},
        {"heartbeat.interval.ms", "1000"},
        {"partition.assignment.strategy", self->deals_by_range ? "range" : "roundrobin"},
        {"fetch.wait.max.ms", "100"},
        {"fetch.error.backoff.ms", "100"},
        {"queued.max.messages.kbytes", "8192"},
        {"queued.min.messages", "20000"},
        {0},
    };
    rd_kafka_conf_t *conf = tr_kafka_configure(self->cluster, defaults);
    tr_kafka_set(conf, "group.id", self->group);
    tr_kafka_set(conf, "enable.auto.commit", "false");
    tr_kafka_set(conf, "enable.auto.offset.store", "false");
    tr_kafka_set(conf, "enable.partition.eof", "true");
    tr_kafka_set(conf, "isolation.level", "read_committed");
    tr_kafka_set(conf, "auto.offset.reset", "error");
    self->needs_waking = !tr_kafka_set(conf, "fetch.queue.backoff.ms", "5");
    self->batch_limit = tr_kafka_number(self->cluster->settings, "receive.message.max.bytes", 100000000);
    tr_kafka_expansion_bound(conf, self->batch_limit);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    self->client.owner = self;
    if (tr_kafka_open(&self->client, self->cluster, RD_KAFKA_CONSUMER, conf, error) < 0) {
        tr_kafka_close(&self->client);
        return -1;
    }
    self->share.consumer = self->client.handle;
    self->share.subscription = self->subscription;
    self->share.cluster_id = tr_kafka_cluster_id(&self->client);
    return 0;
}

/* Before 2.2, librdkafka sleeps for a second once its queue is full, however soon that drains. Setting the credentials,
 * to what they were, is the one call that wakes its broker threads and does nothing else. */
static void wake_fetchers(const tr_kafka_member *self)
{
    const char *username = tr_pairs_get(self->cluster->settings, "sasl.username");
    const char *password = tr_pairs_get(self->cluster->settings, "sasl.password");
    rd_kafka_error_destroy(
        rd_kafka_sasl_set_credentials(self->client.handle, username ? username : "", password ? password : ""));
}

static bool same_partitions(const tr_kafka_partitions *a, const tr_kafka_partitions *b)
{
    if (a->cnt != b->cnt)
        return false;
    for (int i = 0; i < a->cnt; i++)
        if (a->elems[i].partition != b->elems[i].partition || !tr_same(a->elems[i].topic, b->elems[i].topic))
            return false;
    return true;
}

/* librdkafka 2.0 does not always give up the partitions of a deleted topic. */
static int notice_deletion(tr_kafka_member *self, tr_kafka_partitions *found, tr_error *error)
{
    for (int i = 0; self->all && i < self->all->cnt; i++) {
        const rd_kafka_topic_partition_t *each = &self->all->elems[i];
        self->stale = !rd_kafka_topic_partition_list_find(found, each->topic, each->partition);
        if (self->stale)
            return tr_fail(error, TR_RESTART, "topic %s was deleted", each->topic);
    }
    return 0;
}

/* A new subscription makes the group deal again, and so does librdkafka once it sees that a topic has grown. */
static int discover(tr_kafka_member *self, tr_error *error)
{
    TR_AUTO(tr_kafka_partitions) *found = NULL;
    TR_AUTO(tr_buffer) missing = {0};
    TR_TRY(tr_kafka_subscription_resolve(self->subscription, &self->client, &found, &missing, error));
    if (missing.length && self->cluster->host->until_caught_up)
        return tr_fail(error, TR_CONFIG, "%s", tr_buffer_string(&missing));
    self->discover_at = tr_monotonic_ms() + (missing.length ? TR_MIN(self->discovery_ms, 1000) : self->discovery_ms);
    if (self->all && same_partitions(self->all, found))
        return 0;
    TR_TRY(notice_deletion(self, found, error));
    if (missing.length)
        tr_log(TR_LOG_WARNING, "waiting, because %s", tr_buffer_string(&missing));

    TR_AUTO(tr_kafka_partitions) *topics = rd_kafka_topic_partition_list_new(0);
    for (int i = 0; i < found->cnt; i++)
        if (found->elems[i].partition == 0)
            rd_kafka_topic_partition_list_add(topics, found->elems[i].topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = topics->cnt ? rd_kafka_subscribe(self->client.handle, topics) : 0;
    if (code)
        return tr_kafka_fail(&self->client, code, NULL, error, "joining group %s", self->group);
    tr_auto_tr_kafka_partitions(&self->all);
    self->all = TR_TAKE(found);
    return 0;
}

int tr_kafka_member_tend(tr_kafka_member *self, tr_error *error)
{
    if (self->needs_waking)
        wake_fetchers(self);
    TR_TRY(tr_kafka_tend(&self->client, error));
    return tr_monotonic_ms() >= self->discover_at ? discover(self, error) : 0;
}

int tr_kafka_member_judge(tr_kafka_member *self, const rd_kafka_message_t *message, tr_error *error)
{
    if (message->err == RD_KAFKA_RESP_ERR__BAD_COMPRESSION && tr_kafka_expansion_was_put_off())
        return 0;
    const char *text = rd_kafka_message_errstr(message);
    if (message->rkt && message->partition >= 0)
        tr_kafka_fail(&self->client, message->err, text, error, "topic %s partition %" PRId32 ", offset %" PRId64,
                      rd_kafka_topic_name(message->rkt), message->partition, message->offset);
    else
        tr_kafka_fail(&self->client, message->err, text, error, "group %s", self->group);

    switch (message->err) {
    case RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED: /* a revocation follows */
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
        tr_log(TR_LOG_WARNING, "%s", error->message);
        return 0;
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
        return tr_fail(error, TR_CONFIG,
                       "%s; unless it is damaged, the batch expands past the limit of %" PRId64
                       " bytes: raise properties.receive.message.max.bytes",
                       error->message, self->batch_limit);
    default:
        /* librdkafka would go on past a batch that it cannot read. The next session meets it again, or explains an
         * offset that is out of range. */
        return -1;
    }
}

/* Finds out whether the partitions that this member lacks are another's. Fails with TR_RESTART if they are nobody's
 * yet: a topic has just appeared or grown, and the group is about to deal again. */
static int survey_group(tr_kafka_member *self, tr_error *error)
{
    if (!same_partitions(self->share.partitions, self->all))
        TR_TRY(discover(self, error));
    self->alone = same_partitions(self->share.partitions, self->all);
    self->incumbent |= self->alone;
    if (self->alone)
        return 0;
    size_t members = 0;
    TR_TRY(tr_kafka_count_members(&self->client, self->group, &members, error));
    if (members > 1)
        return 0;
    tr_readable(self->cluster->host->stop_fd, 5 * TR_KAFKA_SLICE_MS);
    return tr_fail(error, TR_RESTART, "group %s has partitions left to deal out", self->group);
}

/* librdkafka would wait max.poll.interval.ms for the answer to a join, even on a connection that hangs. A group may
 * take one session timeout to notice that a member is gone. */
static int limit_wait(tr_kafka_member *self, int64_t asked_at, tr_error *error)
{
    int64_t session_ms = tr_kafka_number(self->cluster->settings, "session.timeout.ms", SESSION_MS);
    if (tr_monotonic_ms() - asked_at < self->cluster->timeout_ms + session_ms)
        return 0;
    tr_kafka_member_leave(self);
    return tr_fail(error, TR_RETRY, "joining group %s: no answer within connect.timeout", self->group);
}

int tr_kafka_member_join(tr_kafka_member *self, _Atomic bool *standby, tr_error *error)
{
    if (self->client.handle && (self->stale || rd_kafka_fatal_error(self->client.handle, NULL, 0)))
        tr_kafka_member_leave(self);
    if (!self->client.handle)
        TR_TRY(open_consumer(self, error));
    self->discover_at = 0;
    self->share.sink_commits_offsets = self->share.in_group = false;
    if (self->assigned && !self->revoked)
        fetch_nothing(self->client.handle);

    int64_t asked_at = tr_monotonic_ms();
    for (int timeout_ms = 0;; timeout_ms = self->assigned && !*standby ? 0 : TR_KAFKA_SLICE_MS) {
        hand_back(self);
        TR_TRY(tr_kafka_member_tend(self, error));
        if (self->assigned || self->all->cnt == 0)
            asked_at = tr_monotonic_ms();
        TR_TRY(limit_wait(self, asked_at, error));
        TR_AUTO(rd_kafka_message_t) *message = rd_kafka_consumer_poll(self->client.handle, timeout_ms);
        /* Whatever comes from a partition is left over from the last session. */
        if (message && message->err && !(message->rkt && message->partition >= 0))
            TR_TRY(tr_kafka_member_judge(self, message, error));
        if (message || !self->assigned || self->revoked)
            continue;
        if (self->share.partitions->cnt > 0 || self->cluster->host->until_caught_up)
            return survey_group(self, error);
        if (!*standby)
            tr_log(TR_LOG_INFO, "standing by: the other members of group %s have all the partitions", self->group);
        *standby = true;
    }
}

int tr_kafka_member_fetch(tr_kafka_member *self, const tr_kafka_partitions *partitions, tr_error *error)
{
    TR_AUTO(tr_kafka_partitions) *resumed = rd_kafka_topic_partition_list_copy(partitions);
    rd_kafka_resume_partitions(self->client.handle, resumed);
    rd_kafka_resp_err_t code = rd_kafka_assign(self->client.handle, partitions);
    return code ? tr_kafka_fail(&self->client, code, NULL, error, "reading as a member of group %s", self->group) : 0;
}

void tr_kafka_member_pause(tr_kafka_member *self, const char *topic, int32_t partition)
{
    TR_AUTO(tr_kafka_partitions) *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, partition);
    rd_kafka_pause_partitions(self->client.handle, list);
}

int tr_kafka_member_fail_revoked(const tr_kafka_member *self, tr_error *error)
{
    return tr_fail(error, TR_RESTART, "group %s is dealing its partitions out again", self->group);
}

/* rd_kafka_consumer_close would wait out the session timeout if the cluster is gone. */
static void say_goodbye(tr_kafka_member *self)
{
    rd_kafka_t *handle = self->client.handle;
    self->leaving = true;
    hand_back(self);
    TR_AUTO(rd_kafka_queue_t) *queue = rd_kafka_queue_new(handle);
    TR_AUTO(rd_kafka_error_t) *failure = rd_kafka_consumer_close_queue(handle, queue);
    int64_t deadline = tr_monotonic_ms() + LEAVE_MS;
    while (!failure && !rd_kafka_consumer_closed(handle) && tr_monotonic_ms() < deadline) {
        rd_kafka_message_t *unread = rd_kafka_consume_queue(queue, 10);
        if (unread)
            rd_kafka_message_destroy(unread);
    }
}

void tr_kafka_member_leave(tr_kafka_member *self)
{
    if (self->client.handle)
        say_goodbye(self);
    forget_share(self);
    tr_auto_tr_kafka_partitions(&self->all);
    tr_kafka_close(&self->client);
    free(self->share.cluster_id);
    *self = (tr_kafka_member){self->cluster, self->subscription, self->group, self->discovery_ms, self->deals_by_range};
}
