#include "core/storage/leaf.h"

typedef struct {
    size_t shared;
    tr_bytes suffix;
    tr_leaf_value value;
    size_t size; /* of the whole entry */
} leaf_entry;

static size_t read_number(const uint8_t **at, const uint8_t *end)
{
    if (*at < end && **at < 0x80)
        return *(*at)++;
    size_t number = 0;
    for (int shift = 0; *at < end && shift < 63; shift += 7) {
        number |= (size_t)(**at & 0x7F) << shift;
        if (*(*at)++ < 0x80)
            break;
    }
    return number;
}

static void add_number(tr_buffer *out, size_t number)
{
    for (; number >= 0x80; number >>= 7)
        tr_buffer_add_char(out, (char)(number | 0x80));
    tr_buffer_add_char(out, (char)number);
}

/* Even if the bytes are damaged, it stays within them. */
static inline leaf_entry read_entry(const void *start, size_t length)
{
    const uint8_t *at = start, *end = at + length;
    size_t shared = read_number(&at, end), suffix = read_number(&at, end), stored = read_number(&at, end);
    suffix = TR_MIN(suffix, (size_t)(end - at));
    size_t value = TR_MIN(stored - (stored > 0), (size_t)(end - at) - suffix);
    return (leaf_entry){
        shared, {at, suffix}, {{at + suffix, value}, !stored}, (size_t)(at - (const uint8_t *)start) + suffix + value};
}

static inline leaf_entry entry_at(const tr_leaf *self, size_t at)
{
    return read_entry(self->bytes.data + at, self->bytes.length - at);
}

static void add_head(tr_buffer *out, size_t shared, size_t suffix_length, tr_leaf_value value)
{
    add_number(out, shared);
    add_number(out, suffix_length);
    add_number(out, value.is_elsewhere ? 0 : value.value.length + 1);
}

static void add_entry(tr_buffer *out, size_t shared, tr_bytes suffix, tr_leaf_value value)
{
    add_head(out, shared, suffix.length, value);
    tr_buffer_add(out, suffix.data, suffix.length);
    tr_buffer_add(out, value.value.data, value.is_elsewhere ? 0 : value.value.length);
}

static size_t offset_of(const tr_leaf *self, tr_bytes part)
{
    return (size_t)((const char *)part.data - self->bytes.data);
}

/* Puts self->head in the place of the bytes from `start` up to `end`. */
static void splice(tr_leaf *self, size_t start, size_t end)
{
    tr_buffer *bytes = &self->bytes;
    size_t length = self->head.length, after = bytes->length - end;
    tr_buffer_reserve(bytes, length);
    if (start + length != end)
        memmove(bytes->data + start + length, bytes->data + end, after);
    if (length)
        memcpy(bytes->data + start, self->head.data, length);
    bytes->length = start + length + after;
    self->head.length = 0;
}

static void rewind_search(tr_leaf *self)
{
    self->sought.length = self->at = self->shared_before = 0;
}

void tr_leaf_load(tr_leaf *self, tr_bytes bytes)
{
    self->bytes.length = 0;
    tr_buffer_add(&self->bytes, bytes.data, bytes.length);
    rewind_search(self);
}

/* Sets `shared` to the length of what the two start with alike. */
static inline bool is_less(tr_bytes a, tr_bytes b, size_t *shared)
{
    const uint8_t *x = a.data, *y = b.data;
    size_t i = 0, most = TR_MIN(a.length, b.length);
    while (i + 8 <= most && memcmp(x + i, y + i, 8) == 0)
        i += 8;
    while (i < most && x[i] == y[i])
        i++;
    *shared = i;
    return i < most ? x[i] < y[i] : a.length < b.length;
}

/* An entry that shares more with the one before it than the key does is less than the key too, and one that shares less
 * is greater. So few are compared, and no key is put together. */
bool tr_leaf_find(tr_leaf *self, tr_bytes key, tr_leaf_value *value)
{
    size_t shared;
    if (is_less(key, tr_buffer_bytes(&self->sought), &shared))
        rewind_search(self);
    self->sought.length = 0;
    tr_buffer_add(&self->sought, key.data, key.length);
    size_t at = self->at, before = TR_MIN(self->shared_before, shared);
    bool found = false;
    for (leaf_entry entry; at < self->bytes.length; at += entry.size) {
        entry = entry_at(self, at);
        if (entry.shared > before)
            continue;
        shared = 0;
        if (entry.shared < before || !is_less(entry.suffix, tr_bytes_after(key, before), &shared)) {
            self->shared_at = entry.shared + shared;
            found = self->shared_at == key.length && shared == entry.suffix.length;
            *value = entry.value;
            break;
        }
        before += shared;
    }
    self->at = at;
    self->shared_before = before;
    return found;
}

void tr_leaf_insert(tr_leaf *self, tr_leaf_value value)
{
    size_t end = self->at;
    add_entry(&self->head, self->shared_before, tr_bytes_after(tr_buffer_bytes(&self->sought), self->shared_before),
              value);
    if (end < self->bytes.length) {
        leaf_entry next = entry_at(self, end);
        tr_bytes suffix = tr_bytes_after(next.suffix, self->shared_at - next.shared);
        add_head(&self->head, self->shared_at, suffix.length, next.value);
        end = offset_of(self, suffix);
    }
    splice(self, self->at, end);
}

void tr_leaf_replace(tr_leaf *self, tr_leaf_value value)
{
    leaf_entry old = entry_at(self, self->at);
    add_entry(&self->head, old.shared, old.suffix, value);
    splice(self, self->at, self->at + old.size);
}

void tr_leaf_remove(tr_leaf *self)
{
    leaf_entry old = entry_at(self, self->at);
    size_t end = self->at + old.size;
    leaf_entry next = entry_at(self, end);
    if (next.shared > old.shared) {
        size_t borrowed = TR_MIN(next.shared - old.shared, old.suffix.length);
        add_head(&self->head, old.shared, borrowed + next.suffix.length, next.value);
        tr_buffer_add(&self->head, old.suffix.data, borrowed);
        end = offset_of(self, next.suffix);
    }
    splice(self, self->at, end);
}

bool tr_leaf_remove_prefix(tr_leaf *self, tr_bytes prefix)
{
    for (bool any = false;; any = true) {
        tr_leaf_find(self, prefix, &(tr_leaf_value){0});
        if (self->at == self->bytes.length || self->shared_at < prefix.length)
            return any;
        tr_leaf_remove(self);
    }
}

tr_bytes tr_leaf_first_key(const tr_leaf *self)
{
    return self->bytes.length ? entry_at(self, 0).suffix : (tr_bytes){0};
}

tr_leaf_value tr_leaf_read(tr_bytes *rest, tr_buffer *key)
{
    leaf_entry entry = read_entry(rest->data, rest->length);
    key->length = TR_MIN(entry.shared, key->length);
    tr_buffer_add(key, entry.suffix.data, entry.suffix.length);
    *rest = tr_bytes_after(*rest, entry.size);
    return entry.value;
}

bool tr_leaf_split(tr_leaf *self, size_t size, tr_buffer *front, tr_buffer *bound)
{
    tr_buffer *key = &self->sought;
    tr_bytes rest = tr_buffer_bytes(&self->bytes);
    size_t cut;
    do {
        cut = offset_of(self, rest);
        tr_leaf_read(&rest, key);
    } while (rest.length && (!cut || offset_of(self, rest) <= size));
    if (cut) {
        leaf_entry first = entry_at(self, cut);
        tr_buffer_add(front, self->bytes.data, cut);
        tr_buffer_add(bound, key->data, TR_MIN(first.shared + 1, key->length));
        add_head(&self->head, 0, key->length, first.value);
        tr_buffer_add(&self->head, key->data, key->length);
        splice(self, 0, offset_of(self, first.value.value));
    }
    rewind_search(self);
    return cut > 0;
}

void tr_leaf_free(tr_leaf *self)
{
    tr_buffer_free(&self->bytes);
    tr_buffer_free(&self->sought);
    tr_buffer_free(&self->head);
}
