#include "connectors/formats/tombstones.h"

#include <endian.h>

#include "core/types/encoding.h"

#define CHECKPOINT_PREFIX "deleted:"
#define ENTRY_START "1 " /* its version; a digest in hex follows */

typedef struct {
    char digest[2 * sizeof(uint64_t)];
    size_t entry; /* where in a batch's checkpoint it was last put */
    char key[];
} last_delete;

/* Stands for a tombstone with this key at this offset. */
static void print_digest(char *out, tr_bytes key, uint64_t offset)
{
    uint64_t hash = htobe64(tr_hash(key.data, key.length, offset));
    tr_hex_print(out, &hash, sizeof hash);
}

static last_delete *last_in(tr_last_deletes *self, const char *partition)
{
    void **slot = tr_map_slot(&self->by_partition, partition, strlen(partition));
    if (!*slot) {
        last_delete *last = *slot = tr_alloc(sizeof *last + sizeof CHECKPOINT_PREFIX + strlen(partition));
        stpcpy(stpcpy(last->key, CHECKPOINT_PREFIX), partition);
    }
    return *slot;
}

int tr_last_deletes_load(tr_last_deletes *self, const tr_checkpoint *committed, tr_error *error)
{
    TR_CHECKPOINT_EACH (key, committed, CHECKPOINT_PREFIX) {
        char *digest;
        TR_TRY(tr_checkpoint_read_line(committed, key, 1, &digest, error));
        digest += strspn(digest, " ");
        last_delete *last = last_in(self, key + strlen(CHECKPOINT_PREFIX));
        memcpy(last->digest, digest, strnlen(digest, sizeof last->digest));
    }
    return 0;
}

void tr_last_deletes_note(tr_last_deletes *self, const tr_message *deletion, tr_batch *batch)
{
    last_delete *last = last_in(self, deletion->partition);
    print_digest(last->digest, deletion->key, deletion->offset + 1);
    /* A batch has one entry for a partition, which each further delete overwrites. */
    if (last->entry >= batch->checkpoint.count || !tr_same(batch->checkpoint.items[last->entry].key, last->key)) {
        last->entry = batch->checkpoint.count;
        tr_batch_record(batch, last->key, ENTRY_START "0000000000000000");
    }
    memcpy((char *)batch->checkpoint.items[last->entry].value + strlen(ENTRY_START), last->digest, sizeof last->digest);
}

bool tr_last_deletes_precede(const tr_last_deletes *self, const tr_message *tombstone)
{
    const last_delete *last = tr_map_get(&self->by_partition, tombstone->partition);
    char digest[sizeof last->digest];
    print_digest(digest, tombstone->key, tombstone->offset);
    return last && memcmp(digest, last->digest, sizeof digest) == 0;
}

void tr_last_deletes_clear(tr_last_deletes *self)
{
    TR_MAP_EACH (entry, &self->by_partition) {
        free(entry->value);
    }
    tr_map_free(&self->by_partition);
}

/* Whether a dotted name such as a topic's ends in the table's schema and name. */
static bool names_table(tr_bytes name, const tr_table *table)
{
    const char *own = table->full_name + (table->namespace_ ? strlen(table->namespace_) + 1 : 0);
    if (name.length < strlen(own))
        return false;
    const char *end = (const char *)name.data + name.length - strlen(own);
    return memcmp(end, own, strlen(own)) == 0 && (end == name.data || end[-1] == '.');
}

static bool has_key_of(const tr_json *key, const tr_known_table *known)
{
    const tr_table *table = known->table;
    for (uint32_t i = 0; !known->producer.mongodb && i < table->key.count; i++) {
        if (!tr_json_get(key, table->columns[table->key.items[i]].name))
            return false;
    }
    return true;
}

int tr_tombstone_table(tr_message_tables *tables, const char *topic, const tr_json *key, tr_known_table **known,
                       tr_error *error)
{
    const tr_json *named = tr_key_table(key);
    const tr_map *noted = tr_map_get(&tables->by_topic, topic),
                 *names = noted ? noted : tr_map_get(&tables->by_topic, "");
    const tr_known_table *rival = NULL;
    *known = NULL;
    if (!names)
        return 0;
    TR_MAP_EACH (entry, names) {
        tr_known_table *each;
        TR_TRY(tr_message_tables_get(tables, entry->key, &each, error));
        if (!each || !each->table->key.count ||
            (named ? !names_table((tr_bytes){named->text, named->length}, each->table)
                   : !noted && tables->stored.entries.count > 1 && !names_table(tr_bytes_of(topic), each->table)))
            continue;
        int gain = *known ? has_key_of(key, each) - has_key_of(key, *known) : 1;
        if (gain >= 0)
            rival = gain ? NULL : each;
        if (gain > 0)
            *known = each;
    }
    if (*known && !key)
        return tr_fail(error, TR_DATA,
                       "a tombstone deletes a row of %s, but its key is not a JSON object of the key's columns",
                       (*known)->table->full_name);
    if (rival)
        return tr_fail(
            error, TR_DATA,
            "a tombstone with no delete before it could be of %s or of %s; give each table a topic of its own",
            (*known)->table->full_name, rival->table->full_name);
    return 0;
}
