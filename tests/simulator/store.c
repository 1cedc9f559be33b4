#include "tests/simulator/store.h"

#include "tests/simulator/sink.h"

typedef struct {
    tr_bytes key, value;
} item;

/* Sorted by key. */
typedef TR_LIST(item) items;

static items committed, current;
static tr_arena bytes;

static void copy_items(items *to, const items *from)
{
    to->count = 0;
    for (size_t i = 0; i < from->count; i++)
        TR_PUSH(*to, from->items[i]);
}

static size_t seek(tr_bytes key)
{
    size_t low = 0;
    for (size_t high = current.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (tr_bytes_order(current.items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(size_t at, tr_bytes key)
{
    return at < current.count && tr_bytes_order(current.items[at].key, key) == 0;
}

static size_t end_of_prefix(size_t at, tr_bytes prefix)
{
    for (; at < current.count; at++) {
        tr_bytes key = current.items[at].key;
        if (tr_bytes_order((tr_bytes){key.data, TR_MIN(key.length, prefix.length)}, prefix) != 0)
            break;
    }
    return at;
}

static int cut(size_t from, size_t to)
{
    if (from < to)
        memmove(&current.items[from], &current.items[to], (current.count - to) * sizeof(item));
    current.count -= to - from;
    return 0;
}

static int get(TR_UNUSED tr_store *store, tr_bytes key, tr_buffer *value, TR_UNUSED tr_error *error)
{
    size_t at = seek(key);
    if (!is_at(at, key))
        return 0;
    value->length = 0;
    tr_buffer_add(value, current.items[at].value.data, current.items[at].value.length);
    return 1;
}

static int put(TR_UNUSED tr_store *store, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *error)
{
    size_t at = seek(key);
    if (!is_at(at, key)) {
        TR_PUSH(current, (item){0});
        memmove(&current.items[at + 1], &current.items[at], (current.count - 1 - at) * sizeof(item));
    }
    current.items[at] = (item){tr_bytes_copy(&bytes, key), tr_bytes_copy(&bytes, value)};
    return 0;
}

static int remove_key(TR_UNUSED tr_store *store, tr_bytes key, TR_UNUSED tr_error *error)
{
    size_t at = seek(key);
    return cut(at, at + is_at(at, key));
}

static int remove_prefix(TR_UNUSED tr_store *store, tr_bytes prefix, TR_UNUSED tr_error *error)
{
    size_t at = seek(prefix);
    return cut(at, end_of_prefix(at, prefix));
}

static int scan_from(TR_UNUSED tr_store *store, tr_bytes prefix, tr_bytes start, bool reverse, tr_store_visitor *visit,
                     void *context, tr_error *error)
{
    size_t from = seek(prefix), to = end_of_prefix(from, prefix);
    if (start.data)
        *(reverse ? &to : &from) = seek(start);
    int status = 0;
    for (size_t i = 0; !status && i < to - from; i++) {
        item each = current.items[reverse ? to - 1 - i : from + i];
        status = visit(context, each.key, each.value, error);
    }
    return status < 0 ? -1 : 0;
}

static int scan(tr_store *store, tr_bytes prefix, bool reverse, tr_store_visitor *visit, void *context, tr_error *error)
{
    return scan_from(store, prefix, (tr_bytes){0}, reverse, visit, context, error);
}

static int commit(TR_UNUSED tr_store *store, tr_error *error)
{
    TR_TRY(trouble_at(BEFORE_STATE_COMMIT, error));
    copy_items(&committed, &current);
    return 0;
}

static void close_store(TR_UNUSED tr_store *store)
{
    current.count = 0;
}

int store_open(TR_UNUSED const tr_host *host, TR_UNUSED const char *name, TR_UNUSED bool writable, tr_store **store,
               TR_UNUSED tr_error *error)
{
    static tr_store only = {get, put, remove_key, remove_prefix, scan, commit, close_store, scan_from};
    copy_items(&current, &committed);
    *store = &only;
    return 0;
}

void store_erase(void)
{
    free(committed.items);
    free(current.items);
    committed = current = (items){0};
    tr_arena_free(&bytes);
}
