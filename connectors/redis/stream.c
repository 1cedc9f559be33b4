/* The mode stream: an entry for each record that Kafka would get, with the fields `key` and `value`. */
#include "connectors/redis/sink.h"

int tr_redis_check_stream(tr_redis_writer *self, const tr_redis_table *table, tr_error *error)
{
    tr_redis *side = &self->session.side;
    const char *name = table->naming.texts->data;
    tr_reply type;
    TR_TRY(tr_redis_connect(side, &self->server, error));
    TR_REDIS_ADD(side, "TYPE", name);
    TR_TRY(tr_redis_read(side, &type, error));
    if (tr_reply_is(&type, "none") || tr_reply_is(&type, "stream"))
        return 0;
    return tr_fail(error, TR_CONFIG,
                   "the key %s in %s is a %.*s, and no stream; remove it, or give the sink another key", name,
                   self->server.label, (int)type.text.length, (const char *)type.text.data);
}

static int add_entry(tr_redis_writer *self, const tr_redis_table *table, const tr_change *record, tr_error *error)
{
    tr_redis *redis = &self->session.redis;
    tr_buffer *key = &self->session.name, *value = &self->session.text;
    key->length = value->length = 0;
    int keyed = tr_encode_key(self->encoder, record, key, error);
    TR_TRY(keyed);
    TR_TRY(tr_encode_value(self->encoder, record, value, error));
    if (value->length > TR_REDIS_VALUE_LIMIT) {
        key->length = 0;
        tr_change_describe(key, record);
        return tr_fail(error, TR_DATA,
                       "the sink refused %s: it is larger than the 512 MiB that Redis takes in one value",
                       tr_buffer_string(key));
    }
    const char *name = table->naming.texts->data;
    if (self->max_length)
        TR_REDIS_START(redis, keyed ? 4 : 2, "XADD", name, "MAXLEN", "~", self->max_length, "*");
    else
        TR_REDIS_START(redis, keyed ? 4 : 2, "XADD", name, "*");
    if (keyed) {
        tr_resp_add_word(&redis->out, tr_bytes_of("key"));
        tr_resp_add_word(&redis->out, tr_buffer_bytes(key));
    }
    tr_resp_add_word(&redis->out, tr_bytes_of("value"));
    tr_resp_add_word(&redis->out, tr_buffer_bytes(value));
    return 0;
}

int tr_redis_append(tr_redis_writer *self, tr_redis_table *table, const tr_change *change, tr_error *error)
{
    tr_change records[2];
    size_t count = (size_t)tr_encoder_records(self->encoder, change, records);
    if (!count)
        return 0;
    tr_redis_queue(self);
    size_t start = self->session.redis.out.length;
    self->session.queued--;
    for (size_t i = 0; i < count; i++) {
        if (add_entry(self, table, &records[i], error) < 0) {
            self->session.redis.out.length = start;
            return self->host->reject(self->host, &(tr_rejection){.change = change}, error);
        }
    }
    self->session.queued += count;
    return 0;
}
