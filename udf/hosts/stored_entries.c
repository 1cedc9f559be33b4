#include "udf/hosts/stored_entries.h"

enum { PAGE_BYTES = 64 << 10 };

typedef struct {
    tr_buffer *answer;
    char view; /* the first byte of the keys that are wanted */
} page;

static void put_entry(tr_buffer *answer, tr_bytes key, tr_bytes value)
{
    tr_buffer_add_char(answer, 1);
    tr_wire_put_u32(answer, (uint32_t)key.length);
    tr_buffer_add(answer, key.data, key.length);
    tr_wire_put_u32(answer, (uint32_t)value.length);
    tr_buffer_add(answer, value.data, value.length);
}

static int add_to_page(void *context, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *error)
{
    const page *self = context;
    if (*(const char *)key.data != self->view)
        return 1;
    put_entry(self->answer, key, value);
    return self->answer->length >= PAGE_BYTES;
}

static tr_bytes get_prefix(const tr_fold *fold, tr_wire_reader *in)
{
    uint32_t group = tr_wire_get_u32(in);
    in->broken |= !fold || !fold->entries || group >= fold->group_count;
    return in->broken ? (tr_bytes){0} : fold->groups[group].prefix;
}

static tr_bytes get_bytes(tr_wire_reader *in)
{
    uint32_t length = tr_wire_get_count(in);
    in->next += length;
    return (tr_bytes){in->next - length, length};
}

static int look_up(const tr_fold *fold, int stop_fd, tr_wire_reader *question, tr_buffer *answer, tr_error *error)
{
    tr_bytes prefix = get_prefix(fold, question);
    bool scans = tr_wire_get_byte(question);
    tr_bytes key = get_bytes(question), value;
    question->broken |= !key.length;
    TR_TRY(tr_wire_finish(question, error));
    /* A function that reads on and on never looks hung, so a stop ends it here. */
    if (scans && stop_fd >= 0 && tr_readable(stop_fd, 0))
        return tr_fail(error, TR_STOPPED, "stopped");
    if (scans)
        return tr_entries_scan(fold->entries, prefix, &key, false, add_to_page,
                               &(page){answer, *(const char *)key.data}, error);
    int found = tr_entries_get(fold->entries, prefix, key, &value, error);
    if (found > 0)
        put_entry(answer, key, value);
    return found;
}

int tr_hosted_answer(const tr_fold *fold, int stop_fd, tr_wire_reader *question, tr_buffer *answer, tr_error *error)
{
    tr_wire_begin(answer, TR_REQUEST_ANSWER);
    size_t verdict = answer->length;
    tr_buffer_add_char(answer, 0);
    TR_TRY(look_up(fold, stop_fd, question, answer, error));
    answer->data[verdict] = 1;
    tr_buffer_add_char(answer, 0);
    return 0;
}

int tr_hosted_take_writes(const tr_fold *fold, tr_wire_reader *reply, tr_error *error)
{
    for (uint32_t left = tr_wire_get_count(reply); left && !reply->broken; left--) {
        tr_bytes prefix = get_prefix(fold, reply), key = get_bytes(reply);
        bool exists = tr_wire_get_byte(reply);
        tr_bytes value = exists ? get_bytes(reply) : (tr_bytes){0};
        if (!reply->broken)
            TR_TRY(tr_entries_set(fold->entries, prefix, key, exists ? &value : NULL, error));
    }
    return 0;
}
